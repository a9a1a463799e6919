"""A fitted model: its terms and weights, and what they say of a batch of texts."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

import gefl
from gefl import Array, Sparse, counting, recipe, terms

__all__: list[str] = []


class Explanation(NamedTuple):
    """Why a text got `label`. Its parts and `baseline` sum to the log-odds against `runner_up`."""

    label: Any
    runner_up: Any
    words: list[tuple[str, float]]  # every known word of the text, the most favourable first
    baseline: float  # the bias, and the dense features if there are any


class Scored(NamedTuple):
    """Texts, read once. All that the commands print of them follows from this."""

    inputs: Sparse  # what θ multiplies
    scores: Array
    present: Sparse  # texts by the user's words
    known: Array  # how many of the model's words each has
    blank: Array


@dataclass
class Model:
    classes: list[Any]
    terms: terms.Terms
    vocabulary: dict[str, int]
    idf: Array  # (V,)
    center: Array  # (D,): the mean of the dense features
    votes: Array  # (K, L)
    theta: Array  # (V + D + 1, L)

    def inputs(self, X: Sparse, dense: Array) -> Sparse:
        """The paper's counts, or tf-idf with any dense features beside it."""
        if dense.shape[1] != len(self.center):
            fitted = f"the model was fitted with {len(self.center)} dense features"
            raise ValueError(f"{fitted}, but got {dense.shape[1]}: pass the same kind as features=")
        T = X if self.terms.paper else recipe.tf_idf(X, self.idf)
        if not dense.shape[1]:
            return T
        beside = sparse.csr_array(recipe.unit_rows(dense - self.center))
        return sparse.csr_array(sparse.hstack([T, beside], "csr"))

    def score(self, texts: Iterable[Any], features: Any = None) -> Scored:
        reading = self.terms.read(counting.checked(texts, len(self.classes)))
        X = self.terms.matrix(reading, self.vocabulary)
        inputs = self.inputs(X, dense_features(features, X.shape[0]))
        scores = gefl.scores_of(inputs, self.theta)
        return Scored(inputs, scores, reading.matches > 0, np.diff(X.indptr), reading.blank)

    def explain(self, scored: Scored) -> list[Explanation]:
        inputs, theta, names = scored.inputs, self.theta, list(self.vocabulary)
        explanations = []
        for i, scores in enumerate(scored.scores):
            best, second = np.argsort(-scores, kind="stable")[:2]
            row = slice(inputs.indptr[i], inputs.indptr[i + 1])
            columns = inputs.indices[row]
            parts = inputs.data[row] * (theta[columns, best] - theta[columns, second])
            ranked = [e for e in np.argsort(-parts, kind="stable") if columns[e] < len(names)]
            words = [(names[columns[e]].strip(), float(parts[e])) for e in ranked]
            baseline = theta[-1, best] - theta[-1, second] + parts[columns >= len(names)].sum()
            pair = self.classes[best], self.classes[second]
            explanations.append(Explanation(*pair, words, float(baseline)))
        return explanations


def dense_features(features: Any, n: int) -> Array:
    dense = np.zeros((n, 0)) if features is None else np.asarray(features)
    numeric = dense.dtype.kind in "biuf" and np.isfinite(dense).all()
    if dense.ndim != 2 or len(dense) != n or not numeric:
        rule = f"a dense array of finite numbers, with a row for each of the {n} texts"
        raise ValueError(f"features must be {rule}")
    return dense.astype(float)
