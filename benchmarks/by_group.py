"""`reproduce.py groups`: shares by group and period from one sample, whose checker is simulated."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import combinations, islice
from typing import Any

import numpy as np

import gefl.checking as checking
import gefl.estimates as estimates
from gefl import Array
from gefl.answers import Filed
from gefl.classifier import TextClassifier
from gefl.documents import Document
from gefl.groups import Group, by_columns, clear_differences

from . import tasks
from .experiments import Run
from .tasks import Task, table

CHECKS, DRAWS, REFITS = 300, 200, 10
LARGE = 30  # documents. A smaller group's interval is often from 0 to 1, which cannot miss
GROUPINGS = {
    "airline-tweets": ["group", "date:week", "date:day"],
    "cfpb-complaints": ["group", "date:year", "date:quarter", "date:month"],
    "congress-bills": ["group"],
    "crisis-tweets": ["group", "date:year", "date:quarter", "date:month"],
    "msha-injuries": ["date:year", "date:quarter", "date:month"],
    "nhs-feedback": ["group"],
}


def groups(run: Run) -> None:
    found = dict(_groupings(run))
    title = (
        f"{CHECKS} checks. How often an interval holds the truth: in large groups, in the one of "
        "them where the model errs most, in the worst of all groups, for the worst class, and for "
        "a difference. Its width, beside Wilson's on a group's own checks. The mean error, beside "
        "the pivot's and that of a group's own checks."
    )
    measures = "holds", "most-wrong", "worst-group", "worst-class", "difference", "width"
    columns = [("ours", what) for what in measures]
    columns += [("wilson", "width"), ("share", "error"), ("pivot", "error"), ("own", "error")]
    columns += [("ratio", "to-pivot"), ("ratio", "to-own")]
    table(run, title, [("groups", "count"), *columns], found, partial(_trial, run))
    title = "How often the report claims a difference; a false one; any in shuffled groups."
    columns = [("claims", "any"), ("claims", "wrong"), ("shuffled", "any")]
    table(run, title, columns, found, partial(_claims, run))
    title = "The model has learnt from the checks: how often an interval holds; the mean errors."
    columns = [("learnt", "holds"), ("learnt-share", "error"), ("learnt-pivot", "error")]
    table(run, title, columns, found, partial(_after_learning, run))


def _groupings(run: Run) -> Iterator[tuple[str, Task]]:
    for name, task in tasks.everyday(run, list(GROUPINGS)):
        rows = [Document("", "", None, [*row.items()]) for row in tasks.collection(name, run.data)]
        for by in GROUPINGS[name][: 2 if run.quick else None]:
            values = np.array([value for (value,) in by_columns(rows, [by], None, name)], object)
            yield f"{name.split('-')[0]}-{by.split(':')[-1]}", task._replace(groups=values)


def _draws(run: Run, task: Task, seed: int, count: int = DRAWS) -> Iterator[Array]:
    random = np.random.default_rng(seed)
    for _ in range(2 if run.quick else count):
        yield random.choice(len(task.texts), CHECKS, replace=False)


def _estimated(model: TextClassifier, task: Task, rows: Array, of: Any) -> dict[Any, Group]:
    checked = [(Filed.of(task.texts[i], id=str(i + 1)), task.labels[i]) for i in rows]
    return checking.shares(model, task.texts, checked, of).groups


def _true_shares(task: Task) -> tuple[Array, Array, Array, Array]:
    """Each text's group number; groups by texts; texts by classes; and each group's shares."""
    numbers = np.unique([str(value).casefold() for value in task.groups], return_inverse=True)[1]
    truth = 1.0 * (task.labels[:, None] == sorted(task.words))
    members = 1.0 * (numbers == np.arange(numbers.max() + 1)[:, None])
    return numbers, members, truth, members @ truth / members.sum(axis=1, keepdims=True)


def _figures(found: Iterable[Group]) -> Array:
    """(4, G, L): the shares, lows, highs and predicted shares."""
    return np.array([[*group.classes.values()] for group in found]).transpose(2, 0, 1)


def _holds(low: Array, true: Array, high: Array) -> Array:
    return (low <= true + 1e-9) & (true <= high + 1e-9)


def _trial(run: Run, task: Task, seed: int) -> list[float]:
    model = task.model()
    numbers, members, truth, true = _true_shares(task)
    holds, others = [], []
    for rows in _draws(run, task, seed):
        found = list(_estimated(model, task, rows, numbers.tolist()).values())
        share, low, high, pivot = _figures(found)
        holds.append(_holds(low, true, high))

        # A group with no check has the whole sample's shares, and an interval from 0 to 1.
        counts, n = members[:, rows] @ truth[rows], members[:, rows].sum(axis=1, keepdims=True)
        own = np.where(n > 0, counts / n.clip(1), truth[rows].mean(axis=0))
        size = n / (1 - n / members.sum(axis=1, keepdims=True)).clip(1e-9) + 1e-9
        _, own_low, own_high = estimates.wilson(own * size, size)
        sizes = high - low, own_high - own_low, share - true, pivot - true, own - true
        others.append([_differences_held(found, true), *(abs(each).mean() for each in sizes)])
    of_cells, is_large = np.mean(holds, axis=0), members.sum(axis=1) >= LARGE
    of_groups = of_cells.mean(axis=1)
    most_wrong = (abs(pivot - true).sum(axis=1) * is_large).argmax()
    coverage = of_groups[is_large].mean(), of_groups[most_wrong], of_groups.min(), of_cells.min()
    *_, error, of_pivot, of_own = means = np.mean(others, axis=0)
    return [len(true), *coverage, *means, error / of_pivot, error / of_own]


def _differences_held(found: list[Group], true: Array) -> float:
    """Over the classes, and the pairs of the ten largest groups."""
    largest = sorted(range(len(found)), key=lambda g: -found[g].documents)
    is_held = []
    for a, b in combinations(islice(largest, 10), 2):
        _, low, high = np.transpose([*found[a].minus(found[b]).values()])
        is_held.append(_holds(low, true[a] - true[b], high))
    return float(np.mean(is_held))


def _claims(run: Run, task: Task, seed: int) -> list[float]:
    model, random, counts = task.model(), np.random.default_rng(seed), []
    numbers, _, _, true = _true_shares(task)
    column = {name: y for y, name in enumerate(model.classes_)}
    for rows in _draws(run, task, seed, DRAWS // 2):
        claims = clear_differences(_estimated(model, task, rows, numbers.tolist()))
        is_wrong = any(true[a, column[y]] <= true[b, column[y]] for y, a, b in claims)
        shuffled = _estimated(model, task, rows, random.permutation(numbers).tolist())
        counts.append([bool(claims), is_wrong, bool(clear_differences(shuffled))])
    return np.mean(counts, axis=0).tolist()


def _after_learning(run: Run, task: Task, seed: int) -> list[float]:
    (numbers, _, _, true), scores = _true_shares(task), []
    for rows in _draws(run, task, seed, REFITS):
        model = task.model(checked=zip(task.texts[rows], task.labels[rows], strict=True), folds=5)
        share, low, high, pivot = _figures(_estimated(model, task, rows, numbers.tolist()).values())
        scores.append([_holds(low, true, high), abs(share - true), abs(pivot - true)])
    return np.mean(scores, axis=(0, 2, 3)).tolist()
