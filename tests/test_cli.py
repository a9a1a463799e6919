import contextlib
import csv
import gc
import io
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
import warnings
from pathlib import Path

import openpyxl
import pytest
from conftest import rows
from sklearn.metrics import f1_score

from gefl import cli
from gefl.classifier import TextClassifier

PROGRAM = [sys.executable, "-m", "gefl.cli"]


def test_train_reports_on_standard_error(command, sports):
    out, err = command.trained
    assert not out and f"puck {sum('puck' in text for text in sports[0])}," in err
    assert "golf: 100 documents" in err and "zamboni" in err and "0 of them labelled" in err
    assert (
        "300 of them labelled"
        in command("train docs.csv --words words.txt -o m.npz --use-labels").err
    )


def test_predict_keeps_order_and_marks_the_unknown(command):
    Path("new.txt").write_text("rink ice\nxyzzy\nbogey\n")
    out, err = command("predict m.npz new.txt")
    assert list(rows(out)[0]) == ["id", "label", "confidence"] and "1 of 3 documents" in err
    assert [(row["id"], row["confidence"] != "0") for row in rows(out)] == [
        ("1", True),
        ("2", False),
        ("3", True),
    ]
    command("predict m.npz docs.csv -o out.csv --probabilities --explain --keep-columns")
    for row in rows(Path("out.csv").read_text()):
        assert row["label"] == row["input_label"] and row["confidence"] == row[f"p({row['label']})"]
        assert row["words"].split()[0] in row["Text"]


def test_users_text_stays_text(command):
    texts = ["=1+1", " @SUM(A1)", "-2+3", "\tputt", "\x1b[2J\u202eputt\rx", "-5.0", "two\nlines"]
    Path("new.jsonl").write_text(
        "".join(json.dumps({"id": "+cmd", "text": text}) + "\n" for text in texts)
    )
    found = rows(command("predict m.npz new.jsonl --keep-columns").out)
    assert [row["text"] for row in found] == [
        *(f"'{text}" for text in texts[:4]),
        r"\x1b[2J\u202eputt\rx",
        *texts[5:],
    ]
    assert found[0]["id"] == "'+cmd"


def test_evaluate_agrees_with_scikit_learn(command):
    Path("test.csv").write_text(
        "text,label\npuck,hockey\nputt,golf\nputt,baseball\ninning,baseball\nbat,\n"
    )
    out, err = command("evaluate m.npz test.csv")
    expected = f1_score(list("hgbb"), list("hggb"), average="macro")
    assert (
        re.search(rf"macro average +4 +\S+ +\S+ +{expected:.3f} +{expected:.3f}", out)
        and "1 of 5" in err
    )
    assert re.search(r"2 baseball +0 +1 +1", out)


def test_options_of_train(command):
    Path("two.txt").write_text("puck hockey\npitcher baseball\n")
    assert re.search(
        r"other: (9\d|10\d) ",
        command("train docs.csv --words two.txt -o n.npz --catch-all other").err,
    )
    command("train docs.csv --words two.txt -o n.npz --paper --proportions hockey=40%,baseball=0.6")
    assert TextClassifier.load("n.npz").proportions == {"hockey": 0.4, "baseball": 0.6}


def test_the_named_catch_all_wins_over_a_class_without_words(command):
    Path("two.txt").write_text("curling:\nhockey: puck\nbaseball: pitcher\n")
    err = command("train docs.csv --words two.txt -o n.npz --catch-all other").err
    assert re.search(r"other: (9\d|10\d) ", err) and "warning: class 'curling' has no word" in err


def test_labels_from_standard_input(command):
    done = subprocess.run(
        [*PROGRAM, "train", "-", "--words", "words.txt", "-o", "n.npz", "--use-labels"],
        input=Path("docs.csv").read_bytes(),
        capture_output=True,
    )
    assert b"300 documents, 300 of them labelled" in done.stderr


def test_suggest(command):
    assert len(rows(command("suggest docs.csv -n 7").out)) == 7
    found = {
        row["word"]: row["class"]
        for row in rows(command("suggest docs.csv --words words.txt -n 24").out)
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
def test_errors_are_one_line_and_write_nothing(command, line, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    err = command(line, 1).err
    assert err.startswith("error: ") and message in err and err.count("\n") == 1
    assert before == {path: path.read_bytes() for path in Path().iterdir()}


def test_warnings_do_not_stop_training(command):
    Path("typo.txt").write_text("puck hockey\nice hocky\npitchr baseball\n")
    lines = command("train docs.csv --words typo.txt -o n.npz").err.splitlines()
    assert sum(line.startswith("warning: ") for line in lines) >= 3 and Path("n.npz").exists()


def test_it_streams_and_a_closed_pipe_is_no_error(command):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*PROGRAM, "predict", "m.npz", "-"], **pipes) as process:
        process.stdin.write(b"puck\n" * 1100)
        process.stdin.flush()
        watchdog = threading.Timer(120, process.kill)  # so that a failure does not hang
        watchdog.start()
        header, first = process.stdout.readline(), process.stdout.readline()
        watchdog.cancel()
        assert header == b"id,label,confidence\n"
        assert first.startswith(b"1,Hockey,")  # before the input ends
        process.stdout.close()
        process.stdin.close()
        assert process.wait() == 0 and b"rror" not in process.stderr.read()


def test_demo(capsys):
    assert cli.main(["demo"]) == 0
    ours, vote = map(float, re.findall(r"0\.\d{3}", capsys.readouterr().out))
    assert ours > 0.75 and ours > vote + 0.1


def test_the_demo_says_when_its_docstrings_are_stripped():
    done = subprocess.run([sys.executable, "-OO", *PROGRAM[1:], "demo"], capture_output=True)
    assert done.returncode == 1 and b"-OO strips" in done.stderr


def test_blank_rows_keep_their_place_and_count_for_nothing(command):
    Path("gaps.csv").write_text(Path("docs.csv").read_text() + ",\n" * 900 + "putt,\n")
    Path("more.csv").write_text(Path("docs.csv").read_text() + "putt,\n")
    reports = [
        command(f"train {name}.csv --words words.txt -o n.npz").err for name in ("gaps", "more")
    ]
    assert reports[0] == reports[1]
    out, err = command("predict n.npz gaps.csv --explain")
    assert [row["label"] for row in rows(out)[300:]] == [""] * 900 + ["golf"] and not err


def test_an_earlier_output_leaves_no_column_that_could_pass_for_new(command):
    command("predict m.npz docs.csv -o first.csv --probabilities --explain --keep-columns")
    header = command("predict m.npz first.csv --keep-columns").out.partition("\n")[0].split(",")
    assert len(header) == len(set(header)) == 12 and "input_p(golf)" in header
    assert not [name for name in header if name == "words" or name.startswith("p(")]


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_a_signed_class_survives_the_trip_to_evaluate(command, name):
    Path("signs.txt").write_text("+ve: puck\n-ve: putt\n=: bat\n")
    command("train docs.csv --words signs.txt -o n.npz")
    command(f"predict n.npz docs.csv --keep-columns -o {name}")
    assert "accuracy 1.000" in command(f"evaluate n.npz {name}").out


def test_a_workbooks_cells_stay_text(command):
    Path("new.csv").write_text("id,text\n007,=putt()\n8,#N/A\x07\n")
    command("predict m.npz new.csv --keep-columns -o out.xlsx")
    _, first, second = openpyxl.load_workbook("out.xlsx").active.rows
    assert [cell.data_type for cell in first] == ["s", "s", "n", "s", "s"]
    assert (first[0].value, first[4].value, second[4].value) == ("007", "=putt()", r"#N/A\x07")


def test_an_input_is_never_overwritten(command):
    Path("in").mkdir()
    Path("in/a.txt").write_text("puck")
    assert "overwrite an input" in command("predict m.npz in -o in/a.txt", 1).err
    with open("docs.csv") as file:
        line = [*PROGRAM, "predict", "m.npz", "-", "-o", "docs.csv"]
        assert b"overwrite an input" in subprocess.run(line, stdin=file, capture_output=True).stderr


def test_a_replaced_file_keeps_its_permissions(command):
    Path("m.npz").chmod(0o600)
    command("train docs.csv --words words.txt -o m.npz")
    assert Path("m.npz").stat().st_mode & 0o777 == 0o600


def test_termination_leaves_nothing_behind(command):
    line = [*PROGRAM, "predict", "m.npz", "-", "-o", "out.csv"]
    with subprocess.Popen(line, stdin=subprocess.PIPE) as process:
        process.stdin.write(b"puck\n" * 1100)  # the first batch, after which writing starts
        process.stdin.flush()
        while not list(Path().glob(".gefl-*")) and process.poll() is None:
            time.sleep(0.05)
        time.sleep(0.2)
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 143
    assert not list(Path().glob(".gefl-*")) and not Path("out.csv").exists()


def test_windows_closed_pipe_is_no_error(command):
    script = """if True:
        import io, sys
        from gefl import cli
        class ClosedOnWindows(io.TextIOWrapper):
            def write(self, text): raise OSError(22, "Invalid argument")
        sys.stdout = ClosedOnWindows(sys.stdout.detach())
        raise SystemExit(cli.main(["predict", "m.npz", "docs.csv"]))"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_names_alone_and_the_forms_taken(command):
    Path("new.txt").write_text("refunds are late\nrefunded at last\nlogin fails\nno login\n")
    err = command("train new.txt --classes refund,login -o n.npz").err
    assert "refund: 2 documents" in err and "other forms taken: refunded, refunds" in err
    assert "either" in command("train new.txt -o n.npz", 1).err


@pytest.mark.parametrize(
    "line, flags",
    [
        ("predict m.npz latin.csv", ["--encoding"]),
        ("predict m.npz folder", ["--encoding"]),
        ("train docs.csv --words latin.csv -o n.npz", ["--words-encoding"]),
        ("train docs.csv --words words.txt --words-sheet May -o n.npz", ["--words-sheet"]),
        ("predict m.npz open.tsv", ["--format plain-tsv"]),
        ("predict m.npz open.csv", []),
        ("predict m.npz unnamed.csv", ["--text-column"]),
        ("shares m.npz docs.csv --checked latin.csv", ["--checked-encoding"]),
        ("shares m.npz docs.csv --checked open.tsv", []),
        ("sample m.npz docs.csv --exclude unnamed.csv", []),
        ("label docs.csv --words words.txt --log latin.csv", []),
    ],
)
def test_an_error_offers_only_a_flag_that_applies_to_its_file(command, line, flags):
    Path("folder").mkdir()
    for name in "latin.csv", "folder/latin.txt":
        Path(name).write_text("text,label\ncafé,golf\n", "cp1252")
    Path("open.csv").write_text('text,label\n"putt,golf\n')
    Path("open.tsv").write_text('text\tlabel\n"putt\tgolf\n')
    Path("unnamed.csv").write_text("body,label\nputt,golf\n")
    assert re.findall(r"--[\w-]+(?: plain-tsv)?", command(line, 1).err) == flags


def test_a_warning_offers_its_flag_too(command):
    Path("twice.csv").write_text("id,text\n1,putt\n1,puck\n")
    assert "line 3: the id '1' is repeated" in (err := command("predict m.npz twice.csv").err)
    assert "--id-column" in err


def test_a_program_may_call_main_and_finds_its_settings_as_they_were(command):
    def settings():
        handlers = signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGINT)
        return handlers, gc.get_threshold(), csv.field_size_limit(), warnings.showwarning

    csv.field_size_limit(123_456)
    before, narrow = settings(), io.TextIOWrapper(io.BytesIO(), "ascii", "replace")
    for out in io.StringIO(), narrow:
        with contextlib.redirect_stdout(out):
            assert cli.main(["predict", "m.npz", "docs.csv"]) == 0
        out.seek(0)
        assert len(rows(out.read())) == 300 and settings() == before
    assert (narrow.encoding, narrow.errors) == ("ascii", "replace")


def test_training_ends_though_nobody_reads_its_report(command):
    Path("typo.txt").write_text("a: puck, pucck\nb: putt\n")
    reading, writing = os.pipe()
    os.close(reading)
    line = [*PROGRAM, "train", "docs.csv", "--words", "typo.txt", "-o", "new.npz"]
    assert subprocess.run(line, stdout=writing, stderr=writing).returncode == 0
    os.close(writing)
    assert TextClassifier.load("new.npz").n_documents_ == 300


def test_closed_streams(command, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", None)
        assert "standard output is closed" in command("predict m.npz docs.csv", 1).err
        command("predict m.npz docs.csv -o out.csv")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdin", None)
        assert "standard input is closed" in command("predict m.npz -", 1).err
        assert "standard input is closed" in command("label docs.csv --words words.txt", 1).err
    monkeypatch.setattr(sys, "stderr", None)
    assert len(rows(command("sample m.npz docs.csv -n 5").out)) == 5


@pytest.mark.parametrize("more", ["", " --spans"])
def test_a_nul_in_a_classs_name_is_refused(command, more):
    Path("nul.json").write_text(json.dumps({"a\0": ["puck"], "b": ["putt"]}))
    assert "NUL" in command("train docs.csv --words nul.json -o n.npz" + more, 1).err
