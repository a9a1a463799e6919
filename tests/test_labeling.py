import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from gefl import cli, files, logs, reproduce, wordlists


@pytest.fixture
def press(sports, tmp_path, monkeypatch):
    def press(keys):
        monkeypatch.setattr(sys, "stdin", io.StringIO(keys))
        assert (
            cli.main(
                ["label", "docs.jsonl", "--words", "w.txt", "--classes", "Hockey,baseball,golf"]
            )
            == 0
        )
        return wordlists.read_words("w.txt"), logs.read_log("w.txt.log.jsonl")[1]

    monkeypatch.chdir(tmp_path)
    Path("docs.jsonl").write_text(
        "".join(
            json.dumps({"text": text, "label": label}) + "\n"
            for text, label in zip(*sports, strict=True)
        )
    )
    return press


def test_answers_are_saved_undone_and_resumed(press):
    words, answers = press("u1s2?3uq1")
    assert [answer.label for answer in answers] == ["Hockey", None, "baseball"]
    assert words == {"Hockey": [answers[0].word], "baseball": [answers[2].word], "golf": []}
    words, resumed = press("u33")  # the undo reaches into the run before
    assert words == {
        "Hockey": [answers[0].word],
        "baseball": [],
        "golf": [answers[2].word, resumed[3].word],
    }
    assert len({answer.word for answer in resumed}) == 4


def test_the_users_own_lines_stay(press):
    Path("w.txt").write_bytes(
        before := b"\xef\xbb\xbf# mine\r\nHockey: puck\r\nbaseball: bat\r\ngolf: put*\r\n"
    )
    _, answers = press("1")
    assert Path("w.txt").read_bytes() == before + f"Hockey: {answers[0].word}\r\n".encode()


def test_figure_1_from_a_version_1_log(press):
    log = Path(__file__).parent / "fixtures/labels-v1.jsonl"
    assert [answer[:2] for answer in logs.read_log(log)[1]] == [
        ("puck", "Hockey"),
        ("game", None),
        ("bat", "baseball"),
        ("putt", "golf"),
    ]
    assert (
        reproduce.main(
            ["user-study", "--log", str(log), "--docs", "docs.jsonl", "--json", "r.json"]
        )
        == 0
    )
    curve = {r["method"]: r["mean"] for r in json.loads(Path("r.json").read_text())}
    assert curve["ge-fl-2s"] < 0.7 < 0.9 < curve["ge-fl-10s"] and Path("figure1.png").exists()


@pytest.mark.parametrize(
    "line, message",
    [
        ('{"event": "start", "version": 2, "docs": "", "options": {}, "words": {}}', "newer"),
        ("[1]", "line 1: not a record"),
    ],
)
def test_other_logs_are_refused(tmp_path, line, message):
    (tmp_path / "log").write_text(line)
    with pytest.raises(ValueError, match=message):
        logs.read_log(tmp_path / "log")


def test_a_terminal_needs_no_enter_and_is_restored(press):
    termios = pytest.importorskip("termios")
    keyboard, terminal = os.openpty()
    before = termios.tcgetattr(terminal)
    command = [
        sys.executable,
        "-m",
        "gefl.cli",
        "label",
        "docs.jsonl",
        "--words",
        "w.txt",
        "--classes",
        "a,b",
    ]
    with subprocess.Popen(command, stdin=terminal, stderr=subprocess.PIPE, text=True) as process:
        for key in b"2", b"q":
            next(line for line in process.stderr if "[q]uit" in line)
            os.write(keyboard, key)
        assert process.wait() == 0
    assert len(wordlists.read_words("w.txt")["b"]) == 1 and termios.tcgetattr(terminal) == before
    os.close(keyboard), os.close(terminal)


def test_a_second_run_on_one_list_is_refused(press, capsys):
    with files.sole_writer("w.txt"):
        assert cli.main(["label", "docs.jsonl", "--words", "w.txt", "--classes", "a,b"]) == 1
    assert "another gefl label" in capsys.readouterr().err
    assert len(press("1")[1]) == 1 and not list(Path().glob(".*"))
