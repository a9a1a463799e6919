import pickle
import re
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import fill, rows

from gefl import checking, documents, report
from gefl.classifier import TextClassifier
from gefl.files import Progress

HOME = Path(__file__).parents[1]


def test_a_sample_passes_the_limit_and_keeps_the_checked(command, sports, monkeypatch):
    command("sample m.npz docs.csv -n 40 --seed 1 -o check.csv")
    fill(sports, "check.csv", "filled.csv")
    monkeypatch.setattr("gefl.text.MAX_DOCUMENTS", 200)
    train = "train docs.csv --words words.txt -o n.npz"
    assert (
        "--sample" in command(train, 1).err
        and "--sample" in command(f"{train} --use-labels", 1).err
    )
    err = command(f"{train} --sample 100").err
    assert "Drew 100 of 300 documents" in err and "Trained on 100 documents" in err
    err = command(f"{train} --sample 100 --checked filled.csv").err
    assert 100 < int(re.search(r"Trained on (\d+)", err)[1]) < 140 and "warning" not in err


def test_a_sample_does_not_hide_what_it_leaves_out(command, sports):
    train = "train docs.csv --words words.txt -o n.npz --sample"
    Path("other.csv").write_text("text,label\nthe puck of another file,hockey\n")
    err = command(f"{train} 1000 --checked other.csv").err
    assert "1 checked texts are not among" in err and "300 documents, 0 of them labelled" in err
    assert "labelled documents fill the sample" in command(f"{train} 50 --use-labels").err


def test_the_sample_to_check_is_independent_of_the_training_sample(command, monkeypatch):
    trained, fit = set(), TextClassifier.fit

    def noting(self, texts, **more):
        trained.update(texts)
        return fit(self, texts, **more)

    monkeypatch.setattr(TextClassifier, "fit", noting)
    command("train docs.csv --words words.txt -o n.npz --sample 60")
    drawn = {row["text"] for row in rows(command("sample n.npz docs.csv -n 50").out)}
    assert 0 < len(drawn & trained) < 25


@pytest.mark.parametrize("work", [checking.shares, report.page])
def test_memory_does_not_grow_with_a_stream(sports, words, work):
    model, checked = TextClassifier(words).fit(sports[0]), list(zip(*sports, strict=True))[:40]

    def peak(copies):
        tracemalloc.start()
        try:
            work(model, (text + " " * 10_000 for _ in range(copies) for text in sports[0]), checked)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(16) < 1.2 * peak(4)  # 48 and 12 million characters


def test_shares_add_up_over_batches(sports, words):
    model, checked = TextClassifier(words).fit(sports[0]), list(zip(*sports, strict=True))[:40]
    in_several = (text + " " * 10_000 for text in sports[0] * 3)
    one, other = (checking.shares(model, texts, checked) for texts in (in_several, sports[0] * 3))
    assert one[1:] == other[1:]
    assert [*one.classes.values()] == [pytest.approx(own) for own in other.classes.values()]


def test_progress_says_how_much_of_a_file_is_left(tmp_path, capsys):
    (tmp_path / "docs.txt").write_text("a line of text\n" * 20_000)
    progress = Progress()
    found = documents.read_documents(tmp_path / "docs.txt", on_open=progress.follow)
    for i, _ in enumerate(progress.of(found)):
        if i == 9_999:
            progress.due = 0
    assert re.search(r"10,000 documents read: 5\d%, about 0:00:\d\d left", capsys.readouterr().err)


def test_a_pickle_does_not_grow_with_the_documents(sports, words):
    few, many = (TextClassifier(words).fit(sports[0][:size]) for size in (60, 300))
    assert len(pickle.dumps(many)) < 1.1 * len(pickle.dumps(few)) < 20_000
    assert not any(text.encode() in pickle.dumps(many) for text in sports[0])


@pytest.mark.parametrize("several", [False, True])
def test_the_manuals_dask_recipe_gives_the_labels_of_one_process(
    sports, words, tmp_path, monkeypatch, several
):
    """With integer classes, a column of lists, and a partition that is past the limit."""
    words, texts = dict(enumerate(words.values())), [*sports[0] * 40, None]
    table = pd.DataFrame({"id": range(len(texts)), "text": texts, "tags": [[1, 2]] * len(texts)})
    whole = pa.Table.from_pandas(table)
    (tmp_path / "tickets").mkdir()
    for i, part in enumerate([whole[:100], whole[100:100], whole[100:]]):
        pq.write_table(part, tmp_path / f"tickets/{i}.parquet")
    recipe = re.search(r"```python\n(.*?)```", (HOME / "docs/scale.md").read_text(), re.DOTALL)[1]
    local = 'n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None'
    recipe = recipe.replace("Client()", f"Client({local})")
    recipe = recipe.replace("(words)", f"({words}, multi_label={several})")
    limit = 'import gefl.text\nif __name__ != "__main__": gefl.text.MAX_DOCUMENTS = 11_000\n'
    (tmp_path / "run.py").write_text(limit + recipe)
    monkeypatch.setenv("PYTHONPATH", str(HOME))
    done = subprocess.run([sys.executable, "run.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    labelled = pd.read_parquet(tmp_path / "labelled").sort_values("id")
    alone = TextClassifier(words, multi_label=several).fit(texts).predict(texts[:-1])
    cells = ["; ".join(map(str, y.nonzero()[0] if several else [y])) for y in alone]
    assert labelled["label"].tolist() == [*cells, ""]
    assert labelled["tags"].map(list).tolist() == table["tags"].tolist()
