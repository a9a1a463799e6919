import csv
import io
import os
import random
from pathlib import Path

import pytest
from hypothesis import settings

from gefl import cli, datasets

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

HF_HOME = os.environ.get("HF_HOME") or os.path.expanduser("~/.cache/huggingface")


@pytest.fixture
def corpora():
    return os.environ.get("GEFL_DATA") or pytest.skip("set GEFL_DATA to a folder of corpora")


@pytest.fixture(autouse=True)
def no_downloads(monkeypatch, tmp_path):
    """A corpus comes only from a test's own loopback server, and never to the user's cache."""
    download = datasets._download

    def loopback_only(url, path):
        assert url.startswith("http://127.0.0.1:"), url
        download(url, path)

    monkeypatch.setattr(datasets, "_download", loopback_only)
    monkeypatch.setenv("HF_HOME", HF_HOME)  # so that the encoder is downloaded once
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


TOPICS = {
    "Hockey": "puck goalie ice rink skate stick penalty period slapshot zamboni",
    "baseball": "pitcher inning bat homer dugout mound umpire bunt catcher outfield",
    "golf": "putt birdie fairway caddie bunker tee green bogey wedge clubhouse",
}


@pytest.fixture
def sports():
    """Simulated texts of 4 topical words and 4 common ones, and their classes."""
    chance, common = (
        random.Random(0),
        ["the", "game", "team", "season", "fans", "won", "played", "yesterday"],
    )
    labels = list(TOPICS) * 100
    return [
        " ".join(chance.sample(TOPICS[name].split(), 4) + chance.sample(common, 4))
        for name in labels
    ], labels


@pytest.fixture
def words():
    return {
        "Hockey": ["puck", "goalie"],
        "baseball": ["pitcher", "inning"],
        "golf": ["putt", "birdie"],
    }


@pytest.fixture
def command(sports, tmp_path, monkeypatch, capsys):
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


def fill(sports, source, target, change=str):
    """Fills in a sample as a simulated checker would, who also reorders it."""
    truth = dict(zip(*sports, strict=True))
    drawn = rows(Path(source).read_text("utf-8-sig"))
    filled = [(row["id"], row["text"], change(truth[row["text"]])) for row in drawn]
    with open(target, "w", newline="") as file:
        csv.writer(file, delimiter=";").writerows([("id", "text", "label"), *filled[::-1]])
    return drawn
