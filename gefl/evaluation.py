"""A model's labels beside true ones, for `gefl evaluate`."""

import warnings
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

import gefl
from gefl import Array, entries, identity, metrics, predictions
from gefl.documents import Document
from gefl.model import Model

__all__: list[str] = []


class Outcomes(NamedTuple):
    names: list[Any]  # the model's classes, then any others among the labels
    truth: Array
    predicted: Array
    voted: Array  # by the keywords alone
    confidence: Array


def outcomes(model: Model, documents: Iterable[Document], source: str, seed: int) -> Outcomes:
    names, number = list(model.classes), entries.numbers(map(str, model.classes))
    results, total = [np.zeros((3, 0), int)], 0
    confidences, learnt, checked = [np.zeros(0)], 0, 0
    for batch in predictions.batches(d for d in documents if d.text.strip()):
        total += len(batch)
        labeled, numbers = [document for document in batch if document.label], []
        for document in labeled:
            numbers.append(number.setdefault(entries.class_key(document.label), len(names)))
            if numbers[-1] == len(names):
                names.append(document.label)
        if len(names) > len(model.classes) + 100:
            raise ValueError(
                f"{source} has over 100 labels that the model lacks: check --label-column"
            )
        scored = model.score([document.text for document in labeled])
        voted = gefl.feature_voting(scored.present, model.votes, seed)
        results.append(
            np.array([numbers, scored.scores.argmax(axis=1), voted], int)[:, ~scored.checked]
        )
        top = gefl.kernels.class_probabilities(scored.scores)[0].max(axis=1)
        confidences.append(
            np.where((scored.known > 0) | bool(model.encoder), top, 0)[~scored.checked]
        )
        checked += scored.checked.sum()
        if model.learnt:
            learnt += (model.learnt.places(identity.keys(d.text for d in labeled)) >= 0).sum()
    truth, predicted, voted = np.hstack(results)
    found = Outcomes(names, truth, predicted, voted, np.concatenate(confidences))
    if checked and not len(truth):
        raise ValueError(f"the model learnt from all of {source}: check a new sample to score it")
    if checked:
        warnings.warn(f"{checked:,} rows that the model learnt from are left out", stacklevel=1)
    if learnt > checked:
        seen = f"the model learnt from {learnt - checked:,} of these labels"
        warnings.warn(f"{seen}, so its scores are too high", stacklevel=1)
    total -= checked
    _check(found, model.classes, total, source)
    return found


def _check(found: Outcomes, classes: list[Any], total: int, source: str) -> None:
    foreign = found.names[len(classes) :]
    if not (found.truth < len(classes)).any():
        raise ValueError(
            f"no document in {source} has one of the labels {classes} (found: "
            f"{foreign[:5] or 'none'}): name their column with --label-column, or put the files in "
            "a folder for each class"
        )
    if unlabeled := total - len(found.truth):
        warnings.warn(
            f"{unlabeled:,} of {total:,} documents have no label and are left out", stacklevel=1
        )
    if foreign:
        warnings.warn(f"the model has no class {foreign}; those count as errors", stacklevel=1)


def score_rows(found: Outcomes) -> Iterator[tuple[Any, ...]]:
    table = metrics.confusion(found.truth, found.predicted, len(found.names))
    baseline = metrics.confusion(found.truth, found.voted, len(found.names))
    _, _, baseline_f1 = metrics.precision_recall_f1(baseline)
    scores = np.column_stack([*metrics.precision_recall_f1(table), baseline_f1])
    yield "class", "documents", "precision", "recall", "F1", "keyword vote F1"
    for name, size, row in zip(found.names, table.sum(axis=1), scores, strict=True):
        yield name, size, *map("{:.3f}".format, row)
    means = scores[table.any(axis=1)].mean(axis=0)
    yield "macro average", len(found.truth), *map("{:.3f}".format, means)


def threshold_rows(found: Outcomes) -> Iterator[tuple[Any, ...]]:
    yield "--min-confidence", "share kept", "their accuracy"
    for threshold in 0.3, 0.5, 0.7, 0.9:
        kept = found.confidence >= threshold
        right = (found.predicted == found.truth)[kept]
        yield threshold, f"{kept.mean():.3f}", f"{right.mean():.3f}" if kept.any() else ""


def confusion_rows(found: Outcomes) -> Iterator[tuple[Any, ...]]:
    yield "", *range(1, len(found.names) + 1)
    for y, row in enumerate(metrics.confusion(found.truth, found.predicted, len(found.names))):
        yield f"{y + 1} {found.names[y]}", *row
