"""`reproduce.py groups`: shares by group and period from one sample, whose checker is simulated."""

from collections.abc import Iterator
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

CHECKS, DRAWS = 300, 200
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
        f"{CHECKS} checks. How often an interval holds the truth: overall, in the group where the "
        "model errs most, in the worst group, and for a difference. Its width, beside Wilson's on "
        "a group's own checks. The mean error, beside the pivot's and that of a group's own checks."
    )
    columns = [("ours", what) for what in ("holds", "most-wrong", "worst", "difference", "width")]
    columns += [("wilson", "width"), ("share", "error"), ("pivot", "error"), ("own", "error")]
    table(run, title, [("groups", "count"), *columns], found, partial(_trial, run))
    title = "How often the report claims a difference: as the groups are, and if they are shuffled."
    columns = [("claims", "any"), ("claims", "wrong"), ("shuffled", "any")]
    table(run, title, columns, found, partial(_claims, run))


def _groupings(run: Run) -> Iterator[tuple[str, Task]]:
    for name, task in tasks.everyday(run, list(GROUPINGS)):
        rows = [Document("", "", None, [*row.items()]) for row in tasks.collection(name, run.data)]
        for by in GROUPINGS[name][: 2 if run.quick else None]:
            values = np.array([value for (value,) in by_columns(rows, [by], None, name)], object)
            yield f"{name.split('-')[0]}-{by.split(':')[-1]}", task._replace(groups=values)


def _draws(run: Run, task: Task, seed: int) -> Iterator[Array]:
    random = np.random.default_rng(seed)
    for _ in range(3 if run.quick else DRAWS):
        yield random.choice(len(task.texts), CHECKS, replace=False)


def _estimated(model: TextClassifier, task: Task, rows: Array, of: Any) -> dict[Any, Group]:
    checked = [(Filed.of(task.texts[i], id=str(i + 1)), task.labels[i]) for i in rows]
    return checking.shares(model, task.texts, checked, of).groups


def _true_shares(model: TextClassifier, task: Task, of: Array) -> tuple[Array, Array, Array]:
    """Each text's group as a number, its class as a row of 0 and 1, and each group's shares."""
    numbers = np.unique([str(value).casefold() for value in of], return_inverse=True)[1]
    truth = 1.0 * (task.labels[:, None] == model.classes_)
    members = numbers == np.arange(numbers.max() + 1)[:, None]
    return numbers, truth, members @ truth / members.sum(axis=1, keepdims=True)


def _trial(run: Run, task: Task, seed: int) -> list[float]:
    model = task.model()
    numbers, truth, true = _true_shares(model, task, task.groups)
    members = 1.0 * (numbers == np.arange(len(true))[:, None])
    holds, others = [], []
    for rows in _draws(run, task, seed):
        found = list(_estimated(model, task, rows, numbers.tolist()).values())
        share, low, high, pivot = np.array([[*g.classes.values()] for g in found]).transpose(
            2, 0, 1
        )
        holds.append(((low <= true + 1e-9) & (true <= high + 1e-9)).mean(axis=1))

        # A group with no check has the whole sample's shares, and an interval from 0 to 1.
        counts, n = members[:, rows] @ truth[rows], members[:, rows].sum(axis=1, keepdims=True)
        own = np.where(n > 0, counts / n.clip(1), truth[rows].mean(axis=0))
        size = n / (1 - n / members.sum(axis=1, keepdims=True)).clip(1e-9) + 1e-9
        _, own_low, own_high = estimates.wilson(own * size, size)
        sizes = high - low, own_high - own_low, share - true, pivot - true, own - true
        others.append([_differences_held(found, true), *(abs(each).mean() for each in sizes)])
    of_groups, most_wrong = np.mean(holds, axis=0), abs(pivot - true).sum(axis=1).argmax()
    coverage = of_groups.mean(), of_groups[most_wrong], of_groups.min()
    return [len(true), *coverage, *np.mean(others, axis=0)]


def _differences_held(found: list[Group], true: Array) -> float:
    """Over the classes, and the pairs of the ten largest groups."""
    largest = sorted(range(len(found)), key=lambda g: -found[g].documents)
    is_held = []
    for a, b in combinations(islice(largest, 10), 2):
        _, low, high = np.transpose([*found[a].minus(found[b]).values()])
        is_held.append((low <= true[a] - true[b] + 1e-9) & (true[a] - true[b] <= high + 1e-9))
    return float(np.mean(is_held))


def _claims(run: Run, task: Task, seed: int) -> list[float]:
    model, random, counts = task.model(), np.random.default_rng(seed), []
    numbers, _, true = _true_shares(model, task, task.groups)
    column = {name: y for y, name in enumerate(model.classes_)}
    for rows in _draws(run, task, seed):
        claims = clear_differences(_estimated(model, task, rows, numbers.tolist()))
        is_wrong = any(true[a, column[y]] <= true[b, column[y]] for y, a, b in claims)
        shuffled = _estimated(model, task, rows, random.permutation(numbers).tolist())
        counts.append([bool(claims), is_wrong, bool(clear_differences(shuffled))])
    return np.mean(counts, axis=0).tolist()
