"""`reproduce.py collections`: unequal classes, a large "other", one rare class, and checks.

The collection's own labels stand in for a person who checks. docs/few-words.md and docs/checking.md
discuss the results.
"""

import time
from collections import Counter
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

import gefl.checking as checking
import gefl.metrics as metrics
from gefl import Array
from gefl.classifier import TextClassifier
from gefl.encoders import Encoder
from gefl.recipe import Settings

from . import everyday, few_words, tasks
from .experiments import Run
from .tasks import Column, Task, table

SIZES = 100, 300, 1000


def collections(run: Run) -> None:
    found = dict(tasks.everyday(run, tasks.COLLECTIONS))
    if not find_spec("sklearn"):
        raise ValueError('logistic regression is scikit-learn\'s: pip install ".[dev]"')
    _words_alone(run, found)
    _one_rare_class(run, found)
    _three_rare_classes(run, found)
    _with_checks(run, found, None)
    if run.quick or not find_spec("sentence_transformers"):
        run.say('\nThe encoder\'s tables need pip install ".[encoder]", and a run without --quick.')
    else:
        _with_encoder(run, found, everyday.loaded(everyday.ENGLISH))
        _with_checks(run, found, everyday.loaded(everyday.ENGLISH))
    few_words.ablation(run, found)


# With no labels


def _outcome(task: Task, model: TextClassifier) -> list[float]:
    """Macro-F1, how far the mean confidence is from the accuracy, and the catch-all's share."""
    predicted, confidence = model.predict(task.texts), model.predict_proba(task.texts).max(axis=1)
    gap = abs(confidence.mean() - np.mean(predicted == task.labels))
    return [task.macro_f1(predicted), gap, np.mean(predicted == "other")]


def _outcome_columns(method: str) -> list[Column]:
    return [method, (method, "confidence-gap"), (method, "other-share")]


def _words_alone(run: Run, found: dict[str, Task]) -> None:
    def trial(task: Task, seed: int) -> list[float]:
        model = task.model()
        rivals = task.macro_f1(_rule(task, model)), task.fitted(paper=True)
        return [*rivals, *_outcome(task, model), np.mean(task.labels == "other")]

    columns = ["rule", "paper", *_outcome_columns("words"), ("truth", "other-share")]
    table(run, "Macro-F1 over the whole collection, from words alone.", columns, found, trial)


def _rule(task: Task, model: TextClassifier) -> Array:
    """The keyword vote. With no catch-all, a text with no word goes to its commonest class."""
    voted = model.keyword_vote(task.texts)
    if "other" in task.words:
        return voted
    has_word = model.model_.score(task.texts).present.sum(axis=1) > 0
    return np.where(has_word, voted, Counter(voted[has_word]).most_common(1)[0][0])


def _with_encoder(run: Run, found: dict[str, Task], encoder: Encoder) -> None:
    def trial(task: Task, seed: int) -> list[float]:
        cosine = everyday.cosine(task, encoder)
        no_votes = task.fitted(Settings(vote_with_vectors=0), encoder=encoder)
        _, bold_gap, _ = _outcome(task, task.model(Settings(caution=0), encoder=encoder))
        return [cosine, *_outcome(task, task.model(encoder=encoder)), no_votes, bold_gap]

    without: list[Column] = ["no-more-votes", ("no-caution", "confidence-gap")]
    columns = ["cosine", *_outcome_columns("encoder"), *without]
    table(run, "With an encoder; and without two of its parts.", columns, found, trial)


def _one_rare_class(run: Run, found: dict[str, Task]) -> None:
    def trial(task: Task, seed: int) -> list[float]:
        name, truth = next(iter(task.words)), task.labels != "other"
        model, unblended = task.model(), task.model(Settings(lone_class=0))
        alone = task._replace(words={name: task.words[name]}).model(multi_label=True)
        flagged = [
            model.keyword_vote(task.texts) == name,
            model.predict(task.texts) == name,
            unblended.predict(task.texts) == name,
            alone.predict(task.texts)[:, 0],
        ]
        scores = [metrics.binary_scores(truth, guess)[2] for guess in flagged]
        return [*scores, flagged[1].sum() / truth.sum()]

    methods = "rule", "catch-all", "no-mentions", "multi-label"
    columns = [*((method, "f1") for method in methods), ("catch-all", "flagged/true")]
    rare = {
        f"{row.partition('-')[0]}/{name}"[:21]: _against_the_rest(task, [name])
        for row, task in found.items()
        for name in _smallest(task)[:2]
    }
    table(run, "One rare class against the rest: that class's F1.", columns, rare, trial)


def _three_rare_classes(run: Run, found: dict[str, Task]) -> None:
    def trial(task: Task, seed: int) -> list[float]:
        model, rows = task.model(), np.random.default_rng(seed).permutation(len(task.texts))[:100]
        taught = task.model(checked=zip(task.texts[rows], task.labels[rows], strict=True))
        guesses = model.keyword_vote, model.predict, taught.predict
        return [task.macro_f1(guess(task.texts)) for guess in guesses]

    few = {row: _against_the_rest(task, _smallest(task)[:3]) for row, task in found.items()}
    title = "Three rare classes and a catch-all."
    table(run, title, ["rule-three", "words-three", "words-three+100"], few, trial, 3)


def _smallest(task: Task) -> list[str]:
    """The classes of 30 rows or more, from the smallest."""
    sizes = Counter(task.labels[task.labels != "other"].tolist())
    return [name for size, name in sorted((n, name) for name, n in sizes.items()) if size >= 30]


def _against_the_rest(task: Task, names: list[str]) -> Task:
    labels = np.where(np.isin(task.labels, names), task.labels, "other")
    return Task(task.texts, labels, {name: task.words[name] for name in names} | {"other": []})


# With checks


def _with_checks(run: Run, found: dict[str, Task], encoder: Encoder | None) -> None:
    on_the_rest: dict[tuple[str, int], Array] = {}
    draws = 3 if encoder else 5

    def on_all(task: Task, seed: int) -> list[float]:
        scores, seconds = _curve(task, seed, encoder)
        on_the_rest[task.name, seed] = scores[:, 1]
        return [*scores[:, 0], seconds]

    ours, peer = ("encoder", "lr-vectors") if encoder else ("words", "lr-tf-idf")
    names = [f"{ours}+0", *(name for n in SIZES for name in (f"{ours}+{n}", f"{peer}-{n}"))]
    names += [f"{ours}-uncorrected", f"{ours}+doubtful"]
    title = (
        "Macro-F1 with so many random checks, beside logistic regression on the same rows; "
        "with 300, but no corrections; with 100 and four rounds of 50 doubtful, and a round's time."
    )
    table(run, title, [*names, (names[-1], "seconds")], found, on_all, draws)
    columns = [(name, "unchecked-macro-f1") for name in names]
    title = "The same, on the rows that were not checked."
    table(run, title, columns, found, lambda task, seed: on_the_rest[task.name, seed], draws)


def _curve(task: Task, seed: int, encoder: Encoder | None) -> tuple[Array, float]:
    """Each method's macro-F1 on all rows and on the unchecked ones; and the slowest retraining."""
    order = np.random.default_rng(seed).permutation(len(task.texts))
    features = everyday.vectors_of(task, encoder) if encoder else _tf_idf(task)
    fit = partial(task.model, encoder=encoder)

    def checked(rows: Array) -> list[tuple[str, Any]]:
        return list(zip(task.texts[rows], task.labels[rows], strict=True))

    def ours(rows: Array, settings: Settings = Settings()) -> list[float]:  # noqa: B008
        return _scores(task, rows, fit(settings, checked(rows)).predict(task.texts))

    scores = [ours(order[:0])]
    for size in SIZES:
        rows = order[: min(size, 2 * len(order) // 3)]  # so that some are left to score
        peers = (_scores(task, rows, guess) for guess in _regressions(task, features, rows))
        scores += [ours(rows), max(peers)]
    scores.append(ours(order[:300], Settings(corrections=False)))

    rows, seconds = order[:100], 0.0
    answers = checked(rows)
    model = fit(checked=answers)
    for _ in range(4):
        drawn = np.array(checking.doubtful(model, task.texts, 50, seed))
        rows, start = np.append(rows, drawn), time.perf_counter()
        answers += map(checking.Chosen._make, checked(drawn))
        model = fit(checked=answers, folds=5)
        seconds = max(seconds, time.perf_counter() - start)
    return np.array([*scores, _scores(task, rows, model.predict(task.texts))]), seconds


def _scores(task: Task, rows: Array, predicted: Array) -> list[float]:
    """Macro-F1 where the checked rows count as right, and without them."""
    is_checked = np.isin(np.arange(len(predicted)), rows)
    on_all = task.macro_f1(np.where(is_checked, task.labels, predicted))
    return [on_all, task.part(~is_checked).macro_f1(predicted[~is_checked])]


def _tf_idf(task: Task) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer

    return TfidfVectorizer(sublinear_tf=True).fit_transform(task.texts)


def _regressions(task: Task, features: Any, rows: Array) -> Iterator[Array]:
    """The peer's labels, at three strengths of its prior. The best is reported, in its favour."""
    from sklearn.linear_model import LogisticRegression

    for strength in 1, 10, 100:
        peer = LogisticRegression(C=strength, class_weight="balanced", max_iter=1000)
        yield peer.fit(features[rows], task.labels[rows]).predict(features)
