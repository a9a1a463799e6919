"""The first part of `reproduce.py speed`: what users run, on 20 Newsgroups from raw text."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gefl import kernels
from gefl.classifier import TextClassifier
from gefl.files import write_table
from gefl.text import Reader

from . import tasks
from .experiments import Run
from .tasks import Task
from .timing import command, peer_module, report, timed

NEWS = "20-newsgroups"


def speed(run: Run) -> None:
    for _, task in tasks.longer(run, ["20news-conwea"]):
        texts = list(task.texts)
        run.say(f"From raw text: {len(texts):,} messages. The peers are given every label")
        peer_fit, peer_predict = _scikit_learn(run, task)
        seconds, model = _time(run, partial(TextClassifier(task.words).fit, texts))
        report(run, NEWS, "fit", seconds, peer_fit)
        seconds, _ = _time(run, partial(model.predict, texts))
        report(run, NEWS, "predict", seconds, peer_predict)
        with tempfile.TemporaryDirectory() as folder:
            _fasttext(run, task, Path(folder), seconds)
            _commands(run, model, texts, Path(folder), peer_predict)
        _larger_lists(run, texts)


def _time(run: Run, work: Callable[[], Any], repeats: int = 3) -> tuple[float, Any]:
    return timed(run, work, kernels.THREADS, repeats)


def _scikit_learn(run: Run, task: Task) -> tuple[float | None, float | None]:
    if not peer_module(run, "sklearn"):
        return None, None
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    peer = make_pipeline(TfidfVectorizer(sublinear_tf=True, min_df=2), LinearSVC())
    fit, _ = _time(run, partial(peer.fit, task.texts, task.labels))
    predict, _ = _time(run, partial(peer.predict, task.texts))
    report(run, NEWS, "scikit-learn-fit", fit)
    report(run, NEWS, "scikit-learn-predict", predict)
    return fit, predict


def _fasttext(run: Run, task: Task, folder: Path, ours: float) -> None:
    """fastText with its defaults. It needs each text on one line, which is not timed."""
    if fasttext := peer_module(run, "fasttext"):
        lines = [" ".join(text.lower().split()) for text in task.texts]
        labeled = (f"__label__{y} {line}\n" for y, line in zip(task.labels, lines, strict=True))
        (folder / "lines").write_text("".join(labeled), "utf-8")
        train = partial(fasttext.train_supervised, str(folder / "lines"), verbose=0)
        seconds, peer = _time(run, partial(train, thread=kernels.THREADS), repeats=1)
        report(run, NEWS, "fasttext-fit", seconds)
        seconds, _ = _time(run, partial(peer.predict, lines))
        report(run, NEWS, "fasttext-predict", seconds, times_ours=round(seconds / ours, 2))


def _commands(
    run: Run, model: TextClassifier, texts: list[str], folder: Path, peer: float | None
) -> None:
    model.save(folder / "model")
    for name, some in ("all.csv", texts), ("one.csv", texts[:1]):
        write_table(str(folder / name), [[["text"]], zip(some, strict=True)], verbatim=True)

    def less_start_up(*options: str) -> float:
        predict = partial(command, "predict", folder / "model", *options)
        whole, _ = _time(run, partial(predict, folder / "all.csv"), repeats=5)
        return whole - _time(run, partial(predict, folder / "one.csv"), repeats=5)[0]

    plain, explained = less_start_up(), less_start_up("--explain")
    report(run, NEWS, "gefl-predict", plain, peer)
    report(run, NEWS, "gefl-predict-explain", explained, times=round(explained / plain, 2))


def _larger_lists(run: Run, texts: list[str]) -> None:
    run.say("Fits to larger lists, of words drawn at random")
    X, terms, _ = Reader().count(texts)
    sizes = np.bincount(X.indices)
    usable = [w for j, w in enumerate(terms) if 5 <= sizes[j] <= 400 and w.isalpha() and w[4:]]
    drawn = np.random.default_rng(run.seed).permutation(usable).tolist()

    def fit(n_classes: int, each: int, ending: str = "", repeats: int = 3) -> float:
        words = {y: [w + ending for w in drawn[y::n_classes][:each]] for y in range(n_classes)}
        return _time(run, partial(TextClassifier(words).fit, texts), repeats)[0]

    few = fit(20, 3)
    report(run, NEWS, "20-classes", few)
    for n_classes in [50] if run.quick else [200, 1000]:
        seconds = fit(n_classes, 3, repeats=1)
        report(run, NEWS, f"{n_classes}-classes", seconds, times=round(seconds / few, 1))
    plain, wild = fit(20, 100), fit(20, 100, "*")
    report(run, NEWS, "2000-words", plain)
    report(run, NEWS, "2000-wildcards", wild, times=round(wild / plain, 2))
