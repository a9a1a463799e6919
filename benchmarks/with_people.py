"""`reproduce.py shares` and `reproduce.py label`: the work with a person, who is simulated."""

import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

import gefl.checking as checking
import gefl.estimates as estimates
from gefl import Array
from gefl.classifier import TextClassifier
from gefl.constraints import from_names
from gefl.labeling import Adviser, excerpt

from . import tasks
from .experiments import Run
from .tasks import Task, table

DRAWS, REFITS, ANSWERS = 2000, 40, 60
SIZES = 100, 300


def shares(run: Run) -> None:
    found = dict(_to_check(run))
    methods = ["ours", "wilson", "wilson-finite", "ppi"]
    if not find_spec("ppi_py"):
        methods.remove("ppi")
        run.say("ppi_py is not installed, so it has no columns: pip install '.[peers]'")
    run.say("All intervals are at 95%. Ours and wilson-finite correct for a finite population.")
    for size in SIZES:
        title = f"{size} checks: how often an interval holds the truth, over the classes and for "
        columns = [(f"{m}-{size}", what) for m in methods for what in ("mean", "worst", "width")]
        trial = partial(_coverage, run, methods, size)
        table(run, f"{title}the worst; its width.", columns, found, trial)
    title = "How often 100 and 300 rows get a warning: drawn at random, or not."
    columns = [(f"{kind}-{size}", "warned") for size in SIZES for kind in KINDS]
    table(run, title, columns, found, partial(_warned, run))
    title = (
        "After learning from the checks: how far any bound moves; cross-validated accuracy less "
        "that on unchecked rows, and its standard error; the same for mean precision and recall."
    )
    measures = "moved", "accuracy-bias", "its-error", "precision-bias", "recall-bias"
    columns = [(f"learnt-{size}", what) for size in SIZES for what in measures]
    table(run, title, columns, found, partial(_after_learning, run))


def _to_check(run: Run) -> Iterator[tuple[str, Task]]:
    for name, task in tasks.everyday(run, [*tasks.EVERYDAY, *tasks.COLLECTIONS, "nlupp-banking"]):
        yield name, task
        if name == "banking77":  # twenty classes, and a catch-all for 73% of the texts
            words: dict[str, list[str]] = dict([*task.words.items()][:20]) | {"other": []}
            labels = np.where(np.isin(task.labels, list(words)), task.labels, "other")
            yield "large-catch-all", Task(task.texts, labels, words)
        elif name == "stackoverflow":
            titles = tasks.all_titles(run.data)
            is_kept = (titles.labels == titles.labels[0]) | (np.arange(len(titles.texts)) % 19 == 0)
            yield "half-one-class", titles.part(is_kept)
        elif name == "clinc-domains":  # 60% of the texts are one answer
            texts = np.append(task.texts[::3], ["no comment"] * (len(task.texts) // 2))
            labels = np.append(task.labels[::3], ["other"] * (len(task.texts) // 2))
            yield "no-comment", Task(texts, labels, task.words | {"other": []})


def _fitted(task: Task, checked: Iterable[tuple[str, Any]] = ()) -> TextClassifier:
    return task.model(checked=checked, folds=5, multi_label=isinstance(task.labels[0], set))


def _truth(task: Task, model: TextClassifier) -> Array:
    sets = (own if isinstance(own, set) else {own} for own in task.labels)
    return np.array([[name in own for name in model.classes_] for own in sets], float)


def _draws(run: Run, task: Task, size: int, seed: int, count: int = DRAWS) -> list[Array]:
    random = np.random.default_rng([seed, size])
    count = count // 100 + 2 if run.quick else count
    return [random.choice(len(task.texts), size, replace=False) for _ in range(count)]


def _coverage(run: Run, methods: list[str], size: int, task: Task, seed: int) -> list[float]:
    model = _fitted(task)
    truth, p = _truth(task, model), model.predict_proba(task.texts)
    true_shares, scores = truth.mean(axis=0), []
    for method in methods:
        draws = _draws(run, task, size, seed, DRAWS // 4 if method == "ppi" else DRAWS)
        intervals = [_interval(method, truth, p, rows, model.multi_label) for rows in draws]
        low, high = np.stack(intervals, axis=1)
        coverage = ((low <= true_shares) & (true_shares <= high)).mean(axis=0)
        scores += [coverage.mean(), coverage.min(), np.mean(high - low)]
    return scores


def _interval(method: str, truth: Array, p: Array, rows: Array, multi_label: bool) -> Array:
    if method == "ours":
        return estimates.regression(truth[rows], p[rows] - p.mean(axis=0), len(p), not multi_label)[
            1:
        ]
    if method != "ppi":
        count = len(rows) / (1 - len(rows) / len(p) if method == "wilson-finite" else 1)
        return estimates.wilson(truth[rows].mean(axis=0) * count, count)[1:]
    from ppi_py import ppi_mean_ci

    # One class at a time, so that it tunes a weight for each.
    each = zip(truth[rows].T, p[rows].T, np.delete(p, rows, axis=0).T, strict=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        return np.hstack([ppi_mean_ci(*of_class, alpha=0.05) for of_class in each])


KINDS = "random", "own", "shuffled", "doubtful", "one-class", "per-class", "top"


def _warned(run: Run, task: Task, seed: int) -> list[float]:
    model, random = _fitted(task), np.random.default_rng(seed)
    scored, truth = model.model_.score(task.texts), _truth(task, model)
    keys = np.unique(task.texts, return_inverse=True)[1]
    classes, profile, n = truth.argmax(axis=1), scored.profile(), len(truth)

    def is_warned(kind: str, rows: Array) -> bool:
        size, order = len(rows), random.permutation(n)  # the documents, as the file has them
        if kind == "doubtful":
            doubt = checking._doubt(model.model_, scored)
            rows = np.argsort(random.exponential(size=n) / doubt)[:size]
        elif kind == "one-class":
            rows = order[classes[order] == classes[rows[0]]][:size]
        elif kind == "per-class":
            each = max(size // truth.shape[1], 3)
            rows = np.concatenate([order[classes[order] == y][:each] for y in set(classes)])
        elif kind == "top":
            order = np.argsort(task.texts, kind="stable")  # alphabetical
            rows = order[:size]
        some = scored._replace(scores=scored.scores[rows])
        labels = {"own": some.chosen(), "shuffled": random.permutation(truth[rows])}
        places = np.argsort(order)[rows], scored.scores.argmax(axis=1)[order]
        sign = estimates.suspicion(
            some, 1.0 * labels.get(kind, truth[rows]), keys[rows], profile, places, alike=True
        )
        return sign is not None

    rates = []
    for size in SIZES:
        for kind in KINDS:
            draws = _draws(run, task, size, seed, DRAWS if kind == "random" else 100)
            rates.append(float(np.mean([is_warned(kind, rows) for rows in draws])))
    return rates


def _after_learning(run: Run, task: Task, seed: int) -> list[float]:
    before = _fitted(task)
    truth, by_words = _truth(task, before), before.model_.score(task.texts).chosen()
    scores = []
    for size in SIZES:
        moved, biases = 0.0, []
        for rows in _draws(run, task, size, seed, REFITS):
            checked = list(zip(task.texts[rows], task.labels[rows], strict=True))
            after = _fitted(task, checked)
            first, then = (checking.shares(model, task.texts, checked) for model in (before, after))
            bounds = np.array([[own[1:3] for own in one.classes.values()] for one in (first, then)])
            moved = max(moved, np.ptp(bounds, axis=0).max())
            rest = np.delete(np.arange(len(truth)), rows)
            chosen = after.model_.score(task.texts[rest]).chosen()
            # The words' own error on these rows is the draw's luck, which averages to 0.
            luck = _reported(first) - _rates(by_words[rest], truth[rest], first)
            biases.append(_reported(then) - _rates(chosen, truth[rest], then) - luck)
        accuracy, *others = np.mean(biases, axis=0)
        scores += [moved, accuracy, np.std(biases, axis=0, ddof=1)[0] / len(biases) ** 0.5, *others]
    return scores


def _reported(estimate: checking.Shares) -> Array:
    """The accuracy, and the mean precision and recall of the classes that have one."""
    rates = np.array([own[4:] for own in estimate.classes.values()], float)
    return np.append((estimate.accuracy or [np.nan])[0], np.nanmean(rates, axis=0))


def _rates(chosen: Array, truth: Array, estimate: checking.Shares) -> Array:
    """The true values of what `_reported` gives, over the same classes."""
    counts = np.column_stack([chosen.sum(axis=0), truth.sum(axis=0)])
    rates = (chosen * truth).sum(axis=0)[:, None] / counts.clip(1)
    is_given = np.array([own[4:] for own in estimate.classes.values()]) != None  # noqa: E711
    return np.append((chosen == truth).all(axis=1).mean(), rates.mean(axis=0, where=is_given))


def label(run: Run) -> None:
    found = dict(tasks.longer(run, ["ag-news", "20news-conwea"]))
    found |= tasks.everyday(run, ["clinc-domains", "thucnews", "sib-deu"])

    def trial(task: Task, seed: int) -> list[float]:
        lists = [task.words, answered(task, seed, False), answered(task, seed, True)]
        return [task._replace(words=words).fitted() for words in lists]

    title = f"Macro-F1 from a typed list, and from {ANSWERS} answers of a simulated annotator."
    table(run, title, ["typed", "keys-only", "answered"], found, trial, 2)


def labels_of_rows(task: Task, adviser: Adviser) -> Array:
    label_of = dict(zip(map(excerpt, task.texts), task.labels, strict=True))
    return np.array([label_of[text] for text in adviser.texts])


def answered(task: Task, seed: int, types: bool) -> dict[str, list[str]]:
    """A simulated annotator's list. It gives a word the class with 60% of its documents, or skips.

    If it `types`, it also gives each class whose name matches nothing the first word of the task's
    own list, as `gefl label` advises. Those count among its answers.
    """
    adviser, words = Adviser(task.texts, seed), from_names(list(task.words))
    labels = labels_of_rows(task, adviser)
    asked: set[str] = set()
    misses: Counter[str] = Counter()
    unheard = adviser.unheard(words) if types else []
    for name in unheard:
        words[name].append(next(word for word in task.words[name] if word not in words[name]))
    for _ in range(ANSWERS - len(unheard)):
        suggested = adviser.suggestions(words, misses)
        word, likely = next(pair for pair in suggested if pair[0] not in asked)
        asked.add(word)
        classes = Counter(labels[adviser.occurs[:, [adviser.number[word]]].nonzero()[0]])
        name, count = classes.most_common(1)[0]
        if count >= 0.6 * classes.total():
            words[name].append(word)
        if count < 0.6 * classes.total() or name != likely:
            misses[likely] += 1
    return words
