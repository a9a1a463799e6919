"""A part of `reproduce.py speed`: one encoder, run by ONNX Runtime and by sentence-transformers."""

import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import gefl.datasets as datasets
from gefl.encoders import Encoder
from gefl.files import write_table

from . import everyday, tasks
from .experiments import Run
from .tasks import Task
from .timing import command, report

ENCODERS = {"sentence-transformers": everyday.ENGLISH, "onnx": "Xenova/all-MiniLM-L6-v2"}
TIMED = "congress-bills"


def speed(run: Run) -> None:
    if not any(map(run.wants, tasks.COLLECTIONS)):
        return
    if run.quick or not (find_spec("onnxruntime") and find_spec("sentence_transformers")):
        return run.say(
            'The encoders need pip install ".[onnx,encoder]", and a run without --quick.'
        )
    found = dict(tasks.everyday(run, tasks.COLLECTIONS))
    if TIMED in found:
        _training(run, found[TIMED])
    columns: list[tasks.Column] = [*ENCODERS, ("onnx", "moved-by-order"), ("onnx", "moved-alone")]
    title = "Macro-F1; and ONNX's labels that change in reverse order, or alone (of 100 texts)."
    tasks.table(run, title, columns, found, _accuracy)


def _training(run: Run, task: Task) -> None:
    run.say(f"gefl train on {TIMED}, with the model downloaded and no vectors cached: CPU time")
    with tempfile.TemporaryDirectory() as folder:
        docs, words = Path(folder, "docs.csv"), datasets.WORD_LISTS / f"{TIMED}.txt"
        write_table(str(docs), [[["text"]], zip(task.texts, strict=True)], verbatim=True)
        train = "train", docs, "--words", words, "--catch-all", "other", "-o", Path(folder, "m.npz")
        # They take turns, since the machine's speed drifts. The first turn downloads and compiles.
        run_with = partial(command, *train, "--encoder", GEFL_NO_CACHE="1")
        turns = [list(map(run_with, ENCODERS.values())) for _ in range(6)]
    medians = np.median(turns[1:], axis=0)
    for method, (clock, gigabytes, cpu) in zip(ENCODERS, medians, strict=True):
        figures = {"clock_seconds": round(clock, 1), "peak_gigabytes": round(gigabytes, 3)}
        report(run, TIMED, method, cpu, medians[0, 2] if method == "onnx" else None, **figures)


def _accuracy(task: Task, seed: int) -> list[float]:
    by_peer = task.fitted(encoder=everyday.loaded(ENCODERS["sentence-transformers"]))
    encoder = Encoder(ENCODERS["onnx"])
    encoder.has_cache = False  # or a text would get its first vector again, whatever its batch
    model = task.model(encoder=encoder)
    labels = model.predict(task.texts)
    backwards = task.part(np.arange(len(labels))[::-1])
    n_by_order = (backwards.model(encoder=encoder).predict(backwards.texts)[::-1] != labels).sum()
    n_alone = sum(model.predict([task.texts[i]])[0] != labels[i] for i in range(100))
    return [by_peer, task.macro_f1(labels), n_by_order, n_alone]
