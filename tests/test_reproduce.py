import json
import re
from pathlib import Path

import pytest

from gefl import datasets, reproduce
from gefl.benchmarks import experiments, tasks, timing


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    def run(line, status=0):
        assert reproduce.main([*line.split(), "--json", "records.json"]) == status
        run.out, run.err = capsys.readouterr()
        return json.loads(Path("records.json").read_text())

    monkeypatch.chdir(tmp_path)
    return run


def means(records, metric):
    return {(r["dataset"], r["method"]): r["mean"] for r in records if r["metric"] == metric}


def test_table1_reaches_the_paper(run, corpora):
    records = run("table1 --only med-space ibm-mac sraa")
    assert "absent" in run.out
    assert {tuple(r) for r in records} == {
        ("experiment", "dataset", "method", "metric", "mean", "std", "paper")
    }
    for record in (r for r in records if r["metric"] == "macro-f1"):
        assert f"{record['mean']:.3f}" in run.out
        assert record["method"] != "ge-fl" or record["mean"] > record["paper"] - 0.02
    assert len(means(records, "macro-f1")) == 8


def test_the_seed_decides_the_result(run, corpora):
    first, again, other = (
        run(f"table1 --only ibm-mac --splits 2 --measurements --seed {seed}") for seed in (0, 0, 5)
    )
    assert first == again != other and means(first, "macro-f1")["ibm-mac", "measurements"] > 0.8


def test_quick_versions_of_the_papers_experiments(run, corpora):
    records = run(
        "table2 labeled-instances schapire reuters tandem user-study --quick --splits 1 "
        "--only med-space 20-newsgroups reuters"
    )
    assert (
        len({r["experiment"] for r in records}) == 6
        and "stand-in" in run.out
        and "simulated" in run.out
    )
    assert (
        means(records, "largest-class-share")["med-space", "er-table1"] < 0.8
    )  # ER does not collapse
    assert means(records, "break-even")["reuters", "ge-fl"] > 0.5 and Path("figure1.png").exists()


def test_quick_versions_of_the_slides_experiments(run, corpora):
    accuracy = means(run("citations pos --quick --splits 1 --only cora-10 treebank"), "accuracy")
    assert accuracy["cora-10", "measurements"] > accuracy["cora-10", "supervised"] + 0.03
    assert accuracy["treebank", "examples-entropy-6"] > accuracy["treebank", "examples-entropy-2"]


def test_a_word_list_of_ones_own(run, corpora):
    Path("mine.txt").write_text("puck rec.sport.hockey\norbit sci.space\n")
    run("schapire --quick --words mine.txt")
    assert "from 2 words" in run.out and "stand-in" not in run.out


def test_few_words(run):
    scores = means(run("few-words --only demo --quick"), "macro-f1")
    assert (
        scores["demo", "voting"]
        < scores["demo", "paper"]
        < scores["demo", "default"]
        < scores["demo", "stated"]
    )
    assert scores["demo", "all-parts"] == scores["demo", "default"]
    for part in "ge-fl", "forms", "stop-words", "counts", "latent", "em":
        assert scores["demo", f"no-{part}"] != scores["demo", "all-parts"], part


def test_speed_says_when_a_peer_is_missing(run, corpora, monkeypatch):
    monkeypatch.setenv("PATH", "")
    run("speed --only baseball-hockey --quick")
    assert "MALLET is not installed" in run.out and "on one thread and on two: True" in run.out


def test_a_timed_command_is_this_copy_whatever_the_folder_holds(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("gefl.py").write_text("raise SystemExit('another copy')")
    seconds, gigabytes, cpu = timing.command("--help")
    assert cpu > 0
    assert seconds > 0 and 0.01 < gigabytes < 2
    with pytest.raises(ValueError, match="No such file"):
        timing.command("predict", "absent.npz", "absent.csv")


def test_every_benchmarks_corpus_can_be_named():
    assert {
        *tasks.EVERYDAY,
        *tasks.COLLECTIONS,
        *(corpus for corpus, _ in tasks.LONGER.values()),
    } < set(reproduce.DATASETS)


def test_a_missing_corpus_fails_but_the_others_run(run, corpora, tmp_path):
    (tmp_path / "review_polarity.tar.gz").symlink_to(Path(corpora, "review_polarity.tar.gz"))
    records = run("table1 --only webkb movie --splits 1 --data .", 1)
    assert {r["dataset"] for r in records} == {"movie"} and re.search(
        "error: webkb.tar.gz.*save it as", run.err
    )


def test_a_failed_download_is_tried_once(run, monkeypatch):
    tried = []

    def offline(url, path):
        tried.append(url)
        raise OSError("offline")

    monkeypatch.delenv("GEFL_DATA", raising=False)
    monkeypatch.setattr(datasets, "_download", offline)
    run("table1 table2 tandem --only sraa med-space ibm-mac 20-newsgroups", 1)
    assert tried == [datasets.SRAA.url, datasets.NEWSGROUPS.url] and "absent" in run.out


def test_an_interrupted_run_keeps_its_results(run, corpora, monkeypatch):
    repeat = experiments.Run.repeat

    def interrupted(self, name, trial):
        if name == "ibm-mac":
            raise KeyboardInterrupt
        return repeat(self, name, trial)

    monkeypatch.setattr(experiments.Run, "repeat", interrupted)
    assert {r["dataset"] for r in run("table1 --only med-space ibm-mac --splits 1", 130)} == {
        "med-space"
    }


@pytest.mark.filterwarnings("ignore")
def test_everyday(run, corpora):
    scores = means(run("everyday --only sib-kor --quick"), "macro-f1")
    assert scores["sib-kor", "paper"] + 0.2 < scores["sib-kor", "words"]
    assert (
        scores["sib-kor", "no-forms"] < scores["sib-kor", "all-parts"] == scores["sib-kor", "words"]
    )


@pytest.mark.filterwarnings("ignore")
def test_collections(run, corpora):
    records = run("collections --only crisis-tweets --quick")
    scores = {method: score for (_, method), score in means(records, "macro-f1").items()}
    assert scores["rule"] + 0.1 < scores["words"] < scores["words+300"] < scores["words+doubtful"]
    assert scores["lr-tf-idf-1000"] < scores["words+1000"]
    assert scores["no-quota"] + 0.03 < scores["all-parts"]
    assert scores["words-uncorrected"] < scores["words+300"]
    shares = means(records, "other-share")
    assert shares["crisis-tweets", "words"] == pytest.approx(shares["crisis-tweets", "truth"], 0.2)
    assert max(means(records, "flagged/true").values()) < 3


@pytest.mark.filterwarnings("ignore")
def test_several_labels_and_large_files(run, corpora):
    records = run("multi-label scale --only nlupp-banking stackoverflow --quick")
    scores = means(records, "macro-f1")
    assert scores["nlupp-banking", "words"] > max(0.74, scores["nlupp-banking", "rule"])
    assert scores["stackoverflow", "500"] < scores["stackoverflow", "16000"]
    assert 0 < means(records, "peak-gigabytes")["simulated", "predict-10000"] < 1


@pytest.mark.filterwarnings("ignore")
def test_work_with_a_simulated_person(run, corpora):
    records = run("shares label --only sib-deu --quick")
    assert means(records, "worst")["sib-deu", "ours-100"] > 0.8  # of 22 draws
    widths, warned = means(records, "width"), means(records, "warned")
    assert widths["sib-deu", "ours-300"] < widths["sib-deu", "wilson-finite-300"]
    assert (warned["sib-deu", "random-100"], warned["sib-deu", "doubtful-100"]) == (0, 1)
    assert max(means(records, "moved").values()) == 0
    assert means(records, "macro-f1")["sib-deu", "answered"] > 0.3


@pytest.mark.filterwarnings("ignore")
def test_shares_by_group_and_what_the_words_missed(run, corpora):
    records = run("groups suggest --only nhs-feedback --quick")
    assert means(records, "holds")["nhs-group", "ours"] > 0.85  # of two draws
    assert means(records, "to-pivot")["nhs-group", "ratio"] < 0.9
    assert means(records, "found")["nhs-feedback", "themes"] >= 0.5
    right = means(records, "right")
    assert right["nhs-feedback", "clear"] > right["nhs-feedback", "every"]


def test_names_are_found_better_than_by_looking_them_up(run, corpora):
    f1 = {method: mean for (_, method), mean in means(run("names --quick"), "span-f1").items()}
    assert f1["lookup"] + 0.1 < f1["list"] < f1["list+100"]
