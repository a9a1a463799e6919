"""Scores for predictions. Classes are numbers from 0."""

from typing import Any

import numpy as np
from scipy.special import stdtrit

from gefl import Array

__all__ = [
    "confusion", "precision_recall_f1", "binary_scores", "macro_f1",
    "break_even", "calibration_error", "significantly_better",
]  # fmt: skip


def confusion(truth: Array, predicted: Array, n_classes: int) -> Array:
    """Documents by true class (rows) and predicted class (columns)."""
    cells = np.bincount(truth * n_classes + predicted, minlength=n_classes**2)
    return cells.reshape(n_classes, n_classes)


def from_counts(right: Any, predicted: Any, true: Any) -> tuple[Array, Array, Array]:
    """Precision, recall and F1, from how many labels were right, predicted and true. 0/0 is 0."""
    precision = right / np.maximum(predicted, 1)
    recall = right / np.maximum(true, 1)
    f1 = 2 * right / np.maximum(true + predicted, 1)
    return precision, recall, f1


def precision_recall_f1(table: Array) -> tuple[Array, Array, Array]:
    """The three scores of each class of a confusion matrix."""
    return from_counts(table.diagonal(), table.sum(axis=0), table.sum(axis=1))


def binary_scores(truth: Array, predicted: Array) -> tuple[float, float, float]:
    """Precision, recall and F1 of a yes-or-no decision."""
    table = confusion(truth.astype(int), predicted.astype(int), 2)
    precision, recall, f1 = precision_recall_f1(table)
    return precision[1], recall[1], f1[1]


def macro_f1(truth: Array, predicted: Array) -> float:
    """The mean F1 of the classes that have documents."""
    table = confusion(truth, predicted, max(truth.max(), predicted.max()) + 1)
    return float(precision_recall_f1(table)[2][table.any(axis=1)].mean())


def break_even(relevant: Array, scores: Array) -> float:
    """Precision where it equals recall: among as many top documents as there are relevant ones."""
    return float(relevant[np.argsort(-scores, kind="stable")[: relevant.sum()]].mean())


def calibration_error(confidence: Array, correct: Array) -> float:
    """The mean gap between confidence and accuracy, over ten bins of equal width."""
    gaps = np.bincount(np.minimum(confidence * 10, 9).astype(int), confidence - correct)
    return float(np.abs(gaps).sum() / len(correct))


def significantly_better(ours: Array, theirs: Array) -> bool:
    """A two-tailed paired t-test at p = 0.05, as in Section 5.1."""
    gains = np.subtract(ours, theirs)
    n = len(gains)
    return n > 1 and bool(gains.mean() * n**0.5 > stdtrit(n - 1, 0.975) * gains.std(ddof=1))
