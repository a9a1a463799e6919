import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import TOPICS, rows

from gefl import cli, files, labeling, reproduce, wordlists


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
        return wordlists.read_words("w.txt"), labeling.read_log("w.txt.log.jsonl")[1]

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
    first, third = answers[0].word, answers[2].word
    assert words == {"Hockey": ["Hockey", first], "baseball": ["baseball", third], "golf": ["golf"]}
    words, resumed = press("u33")  # the undo reaches into the run before
    assert (words["baseball"], words["golf"]) == (["baseball"], ["golf", third, resumed[3].word])
    assert len({answer.word for answer in resumed}) == 4


def test_the_users_own_lines_stay(press):
    Path("w.txt").write_bytes(
        before := b"\xef\xbb\xbf# mine\r\nHockey: puck\r\nbaseball: bat\r\ngolf: put*\r\n"
    )
    _, answers = press("1")
    assert Path("w.txt").read_bytes() == before + f"Hockey: {answers[0].word}\r\n".encode()


def test_figure_1_from_a_version_1_log(press):
    log = Path(__file__).parent / "fixtures/labels-v1.jsonl"
    assert [answer[:2] for answer in labeling.read_log(log)[1]] == [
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
        labeling.read_log(tmp_path / "log")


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
    assert len(wordlists.read_words("w.txt")["b"]) == 2 and termios.tcgetattr(terminal) == before
    os.close(keyboard), os.close(terminal)


def test_a_second_run_on_one_list_is_refused(press, capsys):
    with files.sole_writer("w.txt"):
        assert cli.main(["label", "docs.jsonl", "--words", "w.txt", "--classes", "a,b"]) == 1
    assert "another gefl label" in capsys.readouterr().err
    assert len(press("1")[1]) == 1 and not list(Path().glob(".*"))


def test_many_classes_are_named_by_typing_and_a_word_of_ones_own_is_taken(press):
    more = "".join(f"class {i}:\n" for i in range(77))
    Path("w.txt").write_text(f"Hockey: puck\nbaseball: bat\ngolf: putt\n{more}")
    words, answers = press("=Power Play\nhock\n/class 7\n/class\n")
    assert words["Hockey"] == ["puck", "Power Play"] and all(words.values())
    assert [answer.label for answer in answers] == ["Hockey", "class 7"]


def test_the_weakest_class_is_asked_about_first_and_phrases_are_offered(sports):
    texts = [text.replace("caddie", "sand trap") for text in sports[0]]
    words = {"Hockey": ["puck", "ice", "rink"], "baseball": ["bat", "bunt"], "golf": ["putt"]}
    suggested = list(labeling.Adviser(texts).suggestions(words))
    assert suggested[0][1] == "golf" and ("sand trap", "golf") in suggested


def test_a_class_that_the_list_lacks_is_the_first_theme_and_its_words_can_be_pasted(
    command, sports
):
    Path("two.txt").write_text("Hockey: puck, goalie, ice, rink\nbaseball: pitcher, bat, inning\n")
    themes = rows(command("suggest docs.csv --words two.txt --themes").out)
    first, golf = themes[0], set(TOPICS["golf"].split())
    assert len(themes) <= 5 and 60 <= int(first["documents"]) <= 100
    assert {*first["words"].split(", ")} <= golf and golf & {*first["example"].split()}
    command("train docs.csv --words two.txt -o two.npz")
    command("report two.npz docs.csv -o r.html")
    assert first["words"] in Path("r.html").read_text("utf-8")
    with open("two.txt", "a") as file:
        file.write(f"golf: {first['words']}\n")
    command("train docs.csv --words two.txt -o three.npz")
    assert [row["label"] for row in rows(command("predict three.npz docs.csv").out)] == sports[1]


def test_a_themes_size_is_of_the_whole_collection(sports, words, monkeypatch):
    monkeypatch.setattr(labeling, "SAMPLE", 600)
    del words["golf"]
    assert 500 < labeling.Adviser(sports[0] * 10).themes(words)[0].documents < 1150


def test_a_word_gets_a_class_only_if_it_belongs_there(command):
    Path("two.txt").write_text("Hockey: puck, goalie\nbaseball: pitcher, inning\n")
    found = rows(command("suggest docs.csv --words two.txt").out)
    assert sum(bool(row["class"]) for row in found) > 10
    assert all(row["word"] in TOPICS[row["class"]] for row in found if row["class"])
    assert {row["word"] for row in found if not row["class"]} & {*TOPICS["golf"].split()}


@pytest.mark.parametrize("texts", [["puck"], ["puck", "bat"] * 3, ["...", "<p></p>", "12"]])
def test_a_tiny_collection_has_no_themes(texts, words):
    assert not labeling.Adviser(texts).themes(words)


def test_links_are_left_out_unless_a_text_has_nothing_else():
    assert labeling.excerpt("see https://t.co/x1") == "see"
    assert "hockey" in labeling.Adviser([f"https://a.org/hockey/{i}" for i in range(9)]).candidates


@pytest.mark.parametrize(
    "listed",
    [
        "Hockey: puck\nbaseball: bat\ngolf: putt\n",
        "word,class\npuck,Hockey\nbat,baseball\nputt,golf\n",
        json.dumps({"Hockey": ["puck"], "baseball": ["bat"], "golf": ["putt"]}, indent=1) + "\n",
    ],
)
def test_undo_leaves_a_word_that_was_listed_already(press, listed):
    Path("w.txt").write_text(listed)
    _, answers = press("=puck\nhockey\nu")
    assert not answers and Path("w.txt").read_text() == listed


def test_where_keys_need_enter_typed_text_is_no_keys(press):
    words, answers = press("1\n=\nrefund\ngolf\n/\nbase\n=\n\nq\n")
    assert [answer.label for answer in answers] == ["Hockey", "golf", "baseball"]
    assert "refund" in words["golf"]


def test_a_log_that_is_torn_anywhere_in_its_last_line_goes_on(press):
    _, answers = press("12")
    log = Path("w.txt.log.jsonl")
    whole = log.read_text()
    for cut in range(1, len(whole)):
        log.write_text(whole[:cut])
        n_whole = whole[: cut + 1].count("\n")
        assert labeling.read_log(log)[1] == answers[: max(n_whole - 1, 0)]
    log.write_text(whole[:-9])
    assert [answer.label for answer in press("3")[1]] == ["Hockey", "golf"]
    assert all(map(json.loads, log.read_text().splitlines()))


def test_a_word_is_typed_though_nothing_is_shown(press, monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)
    assert "refund" in press("=refund\ngolf\n")[0]["golf"]
