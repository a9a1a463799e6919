"""`reproduce.py shares` and `reproduce.py label`: the work with a person, who is simulated."""

from collections import Counter
from importlib.util import find_spec

import numpy as np

import gefl.checking as checking
from gefl import Array
from gefl.classifier import TextClassifier
from gefl.constraints import from_names
from gefl.labeling import CHARACTERS, Adviser
from gefl.text import without_markup

from . import tasks
from .experiments import Run
from .tasks import Task, table

DRAWS, ANSWERS = 200, 60


def shares(run: Run) -> None:
    found = dict(tasks.everyday(run, tasks.EVERYDAY))
    methods = ["ours", "sample", "ppi"]
    if not find_spec("ppi_py"):
        methods.remove("ppi")
        run.say("ppi_py is not installed, so it has no columns: pip install '.[peers]'")
    columns = [
        (f"{method}-{size}", what)
        for size in (100, 300)
        for method in methods
        for what in ("coverage", "width")
    ]

    def trial(task: Task, seed: int) -> list[float]:
        model = TextClassifier(task.words).fit(task.texts)
        truth, predicted = np.searchsorted(model.classes_, [task.labels, model.predict(task.texts)])
        random, scores = np.random.default_rng(seed), [np.mean(truth == predicted)]
        true_shares = np.bincount(truth) / len(truth)
        for size in 100, 300:
            count = 20 if run.quick else DRAWS
            draws = [random.choice(len(truth), size, replace=False) for _ in range(count)]
            for method in methods:
                intervals = [_interval(method, truth, predicted, rows) for rows in draws]
                low, high = np.stack(intervals, axis=1)
                holds = (low <= true_shares) & (true_shares <= high)
                scores += [holds.mean(), np.mean(high - low)]
        return scores

    title = (
        "How often 95% intervals hold a class's true share, from 100 and 300 checks; their width."
    )
    table(run, title, [("model", "accuracy"), *columns], found, trial)


def _interval(method: str, truth: Array, predicted: Array, rows: Array) -> Array:
    n_classes = truth.max() + 1
    if method == "sample":
        return checking.wilson(np.bincount(truth[rows], minlength=n_classes), len(rows))[1:]
    if method == "ours":
        table = np.zeros((n_classes, n_classes))
        np.add.at(table, (predicted[rows], truth[rows]), 1)
        return checking.stratified(table, np.bincount(predicted, minlength=n_classes))[1:]
    from ppi_py import ppi_mean_ci

    one_hot, others = np.eye(n_classes), np.delete(predicted, rows)
    labels = one_hot[truth[rows]], one_hot[predicted[rows]], one_hot[others]
    return np.array(ppi_mean_ci(*labels, alpha=0.05, lam=1))


def label(run: Run) -> None:
    found = dict(tasks.longer(run, ["ag-news", "20news-conwea"]))
    found |= tasks.everyday(run, ["clinc-domains", "thucnews", "sib-deu"])

    def trial(task: Task, seed: int) -> list[float]:
        lists = [task.words, answered(task, seed, False), answered(task, seed, True)]
        return [task._replace(words=words).fitted() for words in lists]

    title = f"Macro-F1 from a typed list, and from {ANSWERS} answers of a simulated annotator."
    table(run, title, ["typed", "keys-only", "answered"], found, trial, 2)


def answered(task: Task, seed: int, types: bool) -> dict[str, list[str]]:
    """A simulated annotator's list. It gives a word the class with 60% of its documents, or skips.

    If it `types`, it also gives each class whose name matches nothing the first word of the task's
    own list, as `gefl label` advises. Those count among its answers.
    """
    adviser, words = Adviser(task.texts, seed), from_names(list(task.words))
    shown = (without_markup(text)[:CHARACTERS] for text in task.texts)
    label_of = dict(zip(shown, task.labels, strict=True))
    labels = np.array([label_of[text] for text in adviser.texts])[~adviser.reading.blank]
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
