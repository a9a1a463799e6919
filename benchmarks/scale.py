"""`reproduce.py scale`: where a model stops improving, and files that do not fit in memory."""

import json
import pickle
import tempfile
from pathlib import Path

import numpy as np

from gefl.classifier import TextClassifier

from . import tasks
from .experiments import Run
from .tasks import Task, table
from .timing import command, report

YEAR = np.datetime64("2015-01-01T00:00:00")
SIZES = 500, 1000, 2000, 4000, 8000, 16_000


def scale(run: Run) -> None:
    found = dict(tasks.longer(run, ["20news-conwea"]))
    short = dict(tasks.everyday(run, ["stackoverflow"]))
    if short:
        found["stackoverflow"] = tasks.all_titles(run.data)

    def curve(task: Task, seed: int) -> list[float]:
        order = np.random.default_rng(seed).permutation(len(task.texts))
        train, test = map(task.part, np.split(order, [len(order) * 4 // 5]))
        models = (TextClassifier(task.words).fit(train.texts[:size]) for size in SIZES)
        return [test.macro_f1(model.predict(test.texts)) for model in models]

    title = "Macro-F1 on a held-out fifth, after training on so many documents."
    table(run, title, list(map(str, SIZES)), found, curve, 3)
    if short:
        _large_files(run, found["stackoverflow"])


def _large_files(run: Run, task: Task) -> None:
    sample, sizes = (2000, [10_000]) if run.quick else (200_000, [1_000_000, 10_000_000])
    run.say(f"\nSimulated titles, each from two real ones. Training has --sample {sample}.")
    with tempfile.TemporaryDirectory() as folder:
        names = "docs.csv", "words.json", "model", "check.csv", "out"
        docs, words, model, check, out = (Path(folder, name) for name in names)
        words.write_text(json.dumps(task.words))

        def measure(size: int, name: str, *arguments: object) -> None:
            seconds, peak, _ = command(name.removesuffix("-by"), *arguments)
            report(run, "simulated", f"{name}-{size}", seconds, peak_gigabytes=round(peak, 2))

        for size in sizes:
            simulate(task, size, docs)
            measure(size, "train", docs, "--words", words, "--sample", sample, "-o", model)
            measure(size, "predict", model, docs, "-o", out)
            out.unlink()
            measure(size, "sample", model, docs, "--suggest", "-o", out)
            # The suggestions stand in for a person's labels, since only the time counts.
            check.write_bytes(out.read_bytes().replace(b"label,suggested", b"empty,label", 1))
            measure(size, "shares", model, docs, "--checked", check)
            by = "--by", "team", "--by", "date:month"
            measure(size, "shares-by", model, docs, "--checked", check, *by)
            measure(size, "report", model, docs, "--checked", check, "-o", out)
        pickled = pickle.dumps(TextClassifier.load(model))
        megabytes = run.record("simulated", "pickle", "megabytes", len(pickled) / 1e6)
        run.say(f"The model pickles to {megabytes} MB.")


def simulate(task: Task, size: int, path: Path) -> None:
    random = np.random.default_rng(0)
    cut = [title.replace('"', " ").split() for title in task.texts]
    starts = np.array([" ".join(words[: len(words) // 2]) for words in cut], object)
    ends = np.array([" ".join(words[len(words) // 2 :]) for words in cut], object)
    members = [np.flatnonzero(task.labels == name) for name in task.words]
    with path.open("w", encoding="utf-8") as file:
        file.write("text,team,date\n")
        for block in range(size // 500):
            first, second = random.choice(members[block % len(members)], (2, 500))
            texts = starts[first] + " " + ends[second]
            teams, seconds = random.integers(10, size=500), random.integers(365 * 86_400, size=500)
            rows = zip(texts, teams.tolist(), (YEAR + seconds).astype(str), strict=True)
            file.writelines(f'"{text}",{team},{time}\n' for text, team, time in rows)
