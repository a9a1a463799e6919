import csv
import io
import json
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import openpyxl
import pytest
from sklearn.metrics import f1_score

from gefl import cli

COMMAND = [sys.executable, "-m", "gefl.cli"]


@pytest.fixture
def gefl(sports, tmp_path, monkeypatch, capsys):
    """Runs the command in a folder that has docs.csv, words.txt and a trained m.npz."""

    def run(line, status=0):
        assert cli.main(line.split()) == status
        return capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    with open("docs.csv", "w", newline="") as file:
        csv.writer(file).writerows([("Text", "label"), *zip(*sports, strict=True)])
    Path("words.txt").write_text(
        "Hockey: puck, goalie\nbaseball: pitcher, inning\ngolf: putt, birdie\n"
    )
    run.trained = run("train docs.csv --words words.txt -o m.npz")
    return run


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_train_reports_on_standard_error(gefl, sports):
    out, err = gefl.trained
    assert not out and f"puck {sum('puck' in text for text in sports[0])}," in err
    assert "golf: 100 documents" in err and "zamboni" in err and "0 of them labelled" in err
    assert (
        "300 of them labelled" in gefl("train docs.csv --words words.txt -o m.npz --use-labels").err
    )


def test_predict_keeps_order_and_marks_the_unknown(gefl):
    Path("new.txt").write_text("rink ice\nxyzzy\nbogey\n")
    out, err = gefl("predict m.npz new.txt")
    assert list(rows(out)[0]) == ["id", "label", "confidence"] and "1 of 3 documents" in err
    assert [(row["id"], row["confidence"] != "0") for row in rows(out)] == [
        ("1", True),
        ("2", False),
        ("3", True),
    ]
    gefl("predict m.npz docs.csv -o out.csv --probabilities --explain --keep-columns")
    for row in rows(Path("out.csv").read_text()):
        assert row["label"] == row["input_label"] and row["confidence"] == row[f"p({row['label']})"]
        assert row["words"].split()[0] in row["Text"]


def test_users_text_stays_text(gefl):
    texts = ["=1+1", " @SUM(A1)", "-2+3", "\tputt", "\x1b[2J\u202eputt\rx", "-5.0", "two\nlines"]
    Path("new.jsonl").write_text(
        "".join(json.dumps({"id": "+cmd", "text": text}) + "\n" for text in texts)
    )
    found = rows(gefl("predict m.npz new.jsonl --keep-columns").out)
    assert [row["text"] for row in found] == [
        *(f"'{text}" for text in texts[:4]),
        r"\x1b[2J\u202eputt\rx",
        *texts[5:],
    ]
    assert found[0]["id"] == "'+cmd"


def test_evaluate_agrees_with_scikit_learn(gefl):
    Path("test.csv").write_text(
        "text,label\npuck,hockey\nputt,golf\nputt,baseball\ninning,baseball\nbat,\n"
    )
    out, err = gefl("evaluate m.npz test.csv")
    expected = f1_score(list("hgbb"), list("hggb"), average="macro")
    assert (
        re.search(rf"macro average +4 +\S+ +\S+ +{expected:.3f} +{expected:.3f}", out)
        and "1 of 5" in err
    )
    assert re.search(r"2 baseball +0 +1 +1", out)


def test_options_of_train(gefl):
    Path("two.txt").write_text("puck hockey\npitcher baseball\n")
    assert re.search(
        r"other: (9\d|10\d) ", gefl("train docs.csv --words two.txt -o n.npz --catch-all other").err
    )
    gefl("train docs.csv --words two.txt -o n.npz --paper --proportions hockey=40%,baseball=0.6")
    assert cli.TextClassifier.load("n.npz").proportions == {"hockey": 0.4, "baseball": 0.6}


def test_the_named_catch_all_wins_over_a_class_without_words(gefl):
    Path("two.txt").write_text("curling:\nhockey: puck\nbaseball: pitcher\n")
    err = gefl("train docs.csv --words two.txt -o n.npz --catch-all other").err
    assert re.search(r"other: (9\d|10\d) ", err) and "warning: class 'curling' has no word" in err


def test_labels_from_standard_input(gefl):
    done = subprocess.run(
        [*COMMAND, "train", "-", "--words", "words.txt", "-o", "n.npz", "--use-labels"],
        input=Path("docs.csv").read_bytes(),
        capture_output=True,
    )
    assert b"300 documents, 300 of them labelled" in done.stderr


def test_suggest(gefl):
    assert len(rows(gefl("suggest docs.csv -n 7").out)) == 7
    found = {
        row["word"]: row["class"]
        for row in rows(gefl("suggest docs.csv --words words.txt -n 24").out)
    }
    assert (found["zamboni"], found["dugout"], "puck" in found) == ("Hockey", "baseball", False)


@pytest.mark.parametrize(
    "line, message",
    [
        ("train absent.csv --words words.txt -o n.npz", "absent.csv: No such file"),
        ("train docs.csv --words words.txt -o absent/n.npz", "cannot write absent/n.npz"),
        ("train docs.csv --words words.txt -o words.txt", "would overwrite an input"),
        ("train docs.csv --words words.txt -o n.npz --catch-all golf", "has words"),
        ("predict docs.csv m.npz", "not a whole gefl model"),
        ("predict m.npz m.npz -o out.csv", "zip file"),
        ("evaluate m.npz words.txt", "--label-column"),
        ("label docs.csv --words new.txt", "--classes"),
    ],
)
def test_errors_are_one_line_and_write_nothing(gefl, line, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    err = gefl(line, 1).err
    assert err.startswith("error: ") and message in err and err.count("\n") == 1
    assert before == {path: path.read_bytes() for path in Path().iterdir()}


def test_warnings_do_not_stop_training(gefl):
    Path("typo.txt").write_text("puck hockey\nice hocky\npitchr baseball\n")
    lines = gefl("train docs.csv --words typo.txt -o n.npz").err.splitlines()
    assert sum(line.startswith("warning: ") for line in lines) >= 3 and Path("n.npz").exists()


def test_it_streams_and_a_closed_pipe_is_no_error(gefl):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*COMMAND, "predict", "m.npz", "-"], **pipes) as process:
        process.stdin.write(b"puck\n" * 1100)
        process.stdin.flush()
        watchdog = threading.Timer(120, process.kill)  # so that a failure does not hang
        watchdog.start()
        header = process.stdout.readline()
        watchdog.cancel()
        assert header == b"id,label,confidence\n"  # before the input ends
        process.stdout.close()
        process.stdin.close()
        assert process.wait() == 0 and b"rror" not in process.stderr.read()


def test_demo(capsys):
    assert cli.main(["demo"]) == 0
    ours, vote = map(float, re.findall(r"0\.\d{3}", capsys.readouterr().out))
    assert ours > 0.75 and ours > vote + 0.1


def test_the_demo_says_when_its_docstrings_are_stripped():
    done = subprocess.run([sys.executable, "-OO", *COMMAND[1:], "demo"], capture_output=True)
    assert done.returncode == 1 and b"-OO strips" in done.stderr


def test_blank_rows_keep_their_place_and_count_for_nothing(gefl):
    Path("gaps.csv").write_text(Path("docs.csv").read_text() + ",\n" * 900 + "putt,\n")
    Path("more.csv").write_text(Path("docs.csv").read_text() + "putt,\n")
    reports = [
        gefl(f"train {name}.csv --words words.txt -o n.npz").err for name in ("gaps", "more")
    ]
    assert reports[0] == reports[1]
    out, err = gefl("predict n.npz gaps.csv --explain")
    assert [row["label"] for row in rows(out)[300:]] == [""] * 900 + ["golf"] and not err


def test_an_earlier_output_leaves_no_column_that_could_pass_for_new(gefl):
    gefl("predict m.npz docs.csv -o first.csv --probabilities --explain --keep-columns")
    header = gefl("predict m.npz first.csv --keep-columns").out.partition("\n")[0].split(",")
    assert len(header) == len(set(header)) == 12 and "input_p(golf)" in header
    assert not [name for name in header if name == "words" or name.startswith("p(")]


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_a_signed_class_survives_the_trip_to_evaluate(gefl, name):
    Path("signs.txt").write_text("+ve: puck\n-ve: putt\n=: bat\n")
    gefl("train docs.csv --words signs.txt -o n.npz")
    gefl(f"predict n.npz docs.csv --keep-columns -o {name}")
    assert "accuracy 1.000" in gefl(f"evaluate n.npz {name}").out


def test_a_workbooks_cells_stay_text(gefl):
    Path("new.csv").write_text("id,text\n007,=putt()\n8,#N/A\x07\n")
    gefl("predict m.npz new.csv --keep-columns -o out.xlsx")
    _, first, second = openpyxl.load_workbook("out.xlsx").active.rows
    assert [cell.data_type for cell in first] == ["s", "s", "n", "s", "s"]
    assert (first[0].value, first[4].value, second[4].value) == ("007", "=putt()", r"#N/A\x07")


def test_an_input_is_never_overwritten(gefl):
    Path("in").mkdir()
    Path("in/a.txt").write_text("puck")
    assert "overwrite an input" in gefl("predict m.npz in -o in/a.txt", 1).err
    with open("docs.csv") as file:
        command = [*COMMAND, "predict", "m.npz", "-", "-o", "docs.csv"]
        assert (
            b"overwrite an input" in subprocess.run(command, stdin=file, capture_output=True).stderr
        )


def test_a_replaced_file_keeps_its_permissions(gefl):
    Path("m.npz").chmod(0o600)
    gefl("train docs.csv --words words.txt -o m.npz")
    assert Path("m.npz").stat().st_mode & 0o777 == 0o600


def test_termination_leaves_nothing_behind(gefl):
    command = [*COMMAND, "predict", "m.npz", "-", "-o", "out.csv"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        while not list(Path().glob(".gefl-*")) and process.poll() is None:
            time.sleep(0.05)
        time.sleep(0.2)
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 143
    assert not list(Path().glob(".gefl-*")) and not Path("out.csv").exists()


def test_ctrl_c_during_start_up_gives_no_traceback(tmp_path):
    (tmp_path / "numba.py").write_text("import signal; signal.raise_signal(signal.SIGINT)")
    launcher = Path(cli.__file__).with_name("gefl")
    variables = {"PYTHONPATH": f"{tmp_path}:{launcher.parents[1]}"}
    done = subprocess.run([sys.executable, launcher, "demo"], env=variables, capture_output=True)
    assert (done.returncode, done.stderr) == (130, b"")


def test_windows_closed_pipe_is_no_error():
    script = """if True:
        from gefl import cli
        def closed(options): raise OSError(22, "Invalid argument")
        cli.COMMANDS["demo"] = closed
        raise SystemExit(cli.main(["demo"]))"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_names_alone_and_the_forms_taken(gefl):
    Path("new.txt").write_text("refunds are late\nrefunded at last\nlogin fails\nno login\n")
    err = gefl("train new.txt --classes refund,login -o n.npz").err
    assert "refund: 2 documents" in err and "other forms taken: refunded, refunds" in err
    assert "either" in gefl("train new.txt -o n.npz", 1).err
