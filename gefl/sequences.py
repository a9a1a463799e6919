"""The slides' two model families, p_θ(y|x) ∝ exp⟨φ(x, y), θ⟩: logistic regression and a chain CRF.

A family is built on a pool of examples, whose N tokens are numbered end to end. As in gefl.py, θ
acts only through a table of scores, X·θ. Logistic regression's is (N, L). A linear chain's is
(N + L, L + 1): L more rows score the transitions, and one more column scores a change of label at
each token. Marginals and counts are tables of the same shape.
"""

import copy
import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse

import gefl
from gefl import Array, kernels

__all__ = ["CRF", "LogisticRegression", "token_features"]

Examples = Iterable[Sequence[Any]]
Features = Callable[[Any, int], Iterable[str]]
_KINDS = ("A", str.isupper), ("a", str.isalpha), ("0", str.isdigit)


def token_features(tokens: Sequence[str], t: int) -> list[str]:
    """The word, its shape and affixes, and its neighbours."""
    word = tokens[t].lower()
    features = [f"word={word}", f"shape={shape_of(tokens[t])}"]
    features.append(f"length={min(len(word), 5)}{shape_of(word[:1])}")
    for size in (1, 2, 3):
        if len(word) > size:
            features += [f"prefix={word[:size]}", f"suffix={word[-size:]}"]
    for offset in (-2, -1, 1, 2):
        neighbour = tokens[t + offset] if 0 <= t + offset < len(tokens) else ""
        features.append(f"word{offset:+}={neighbour.lower()}")
        features.append(f"shape{offset:+}={shape_of(neighbour)}")
    return features


@lru_cache(100_000)
def shape_of(token: str) -> str:
    """McCallum is AaAa, and 1993 is 0."""
    kinds = (next((kind for kind, fits in _KINDS if fits(c)), c) for c in token)
    return re.sub(r"(.)\1+", r"\1", "".join(kinds))


class LogisticRegression:
    """Each token has its own label.

    `features(tokens, t)` names the features of token t; a bias is added. To classify documents,
    make each an example of one token, or see `from_matrix`.
    """

    def __init__(
        self, examples: Examples, labels: Iterable[Any], features: Features = token_features
    ) -> None:
        self.labels = list(dict.fromkeys(labels))
        self.features = features
        self.width = len(self.labels)  # of the table
        if len(self.labels) < 2:
            raise ValueError(f"at least two labels are needed, not {self.labels}")
        self.vocabulary: Any = None
        self._read(examples)

    @staticmethod
    def from_matrix(X: Any, labels: Iterable[Any]) -> "LogisticRegression":
        """Each row of X is an example of one token. θ is as in gefl.py: `scores_of` predicts."""
        X = gefl.as_sparse(X)
        examples = [[row] for row in range(X.shape[0])]
        family = LogisticRegression(examples, labels, lambda tokens, t: [])
        family.X = sparse.csr_array(sparse.hstack([X, family.X], "csr", float))
        family.vocabulary = None
        return family

    def _read(self, examples: Examples) -> None:
        from .datasets import count_matrix  # here, so that other commands load no corpus code

        examples = list(examples)
        if any(isinstance(example, str) for example in examples):
            raise ValueError("an example is a list of tokens, not a string: split it first")
        self.tokens = [token for example in examples for token in example]
        self.words = np.array([str(token).lower() for token in self.tokens], object)
        self.starts = np.cumsum([0, *map(len, examples)])
        positions = ((example, t) for example in examples for t in range(len(example)))
        named = (["", *self.features(example, t)] for example, t in positions)
        self.X, self.vocabulary = count_matrix(named, self.vocabulary)
        gefl.check_memory(self.X.shape, len(self.labels))

    def on(self, examples: Examples) -> Any:
        """The same family, with the same θ, on other examples."""
        if self.vocabulary is None:
            advice = "predict with gefl.scores_of(X, fit.theta)"
            raise ValueError(f"this family was made from a matrix: {advice}")
        other = copy.copy(self)
        other._read(examples)
        return other

    def around(self, tokens: Array) -> tuple[Any, Array]:
        """The least part of the pool that these tokens' labels depend on, and its rows of X."""
        rows = np.append(tokens, np.arange(self.starts[-1], self.X.shape[0]))  # any transitions too
        part = copy.copy(self)
        part.X = self.X[rows]
        part.starts = np.arange(len(tokens) + 1)
        return part, rows

    def infer(self, scores: Array, weights: Array) -> tuple[float, Array]:
        """Σ weight · log Z over the examples, and its derivative: weight times the marginals."""
        p, log_z = kernels.class_probabilities(scores)
        weights = np.repeat(weights, np.diff(self.starts))
        p *= weights[:, None]
        return kernels.dot(weights, log_z), p

    def likelihood(self, counts: Array, weights: Array) -> gefl.Term:
        """-Σ weight · E[log p_θ(Y|X)], where `counts` is the weighted table expected of Y."""

        def term(scores: Array) -> tuple[float, Array]:
            log_z, derivative = self.infer(scores, weights)
            derivative -= counts
            return log_z - kernels.dot(counts, scores), derivative

        return term

    def covariance(self, scores: Array, direction: Array) -> Array:
        """Cov(counts, ⟨direction, counts⟩): how the marginals move as the scores move that way."""
        # A central difference is right to ten digits.
        step, ones = 1e-5 / (abs(direction).max(initial=0) or 1), np.ones(len(self.starts) - 1)
        _, ahead = self.infer(scores + step * direction, ones)
        _, behind = self.infer(scores - step * direction, ones)
        return (ahead - behind) / (2 * step)

    def best(self, scores: Array, count: int = 1) -> Array:
        """(count, N): the best labellings. With independent tokens only the very best is of use."""
        return np.tile(scores.argmax(axis=1), (count, 1))

    def sample(self, scores: Array, random: np.random.Generator) -> Array:
        return (scores + random.gumbel(size=scores.shape)).argmax(axis=1)

    def counts(self, y: Array, weights: Array) -> Array:
        """The table that `infer` gives if the labels are surely y."""
        scores = np.zeros((self.X.shape[0], self.width))
        scores[: len(y), : len(self.labels)] = np.where(np.eye(len(self.labels))[y], 0, -np.inf)
        return self.infer(scores, weights)[1]


class CRF(LogisticRegression):
    """Neighbouring labels interact. With `boundaries`, features also weigh a change of label."""

    def __init__(
        self,
        examples: Examples,
        labels: Iterable[Any],
        features: Features = token_features,
        boundaries: bool = True,
    ) -> None:
        super().__init__(examples, labels, features)
        self.boundaries = boundaries
        self.width += 1

    def _read(self, examples: Examples) -> None:
        super()._read(examples)
        # Each row of transition scores is the weight of a feature of its own.
        transitions = sparse.identity(len(self.labels))
        self.X = sparse.csr_array(sparse.block_diag([self.X, transitions], "csr"))

    def around(self, tokens: Array) -> tuple[Any, Array]:
        example_of = np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))
        examples = np.unique(example_of[tokens])
        part, rows = super().around(np.flatnonzero(np.isin(example_of, examples)))
        part.starts = np.append(0, np.cumsum(np.diff(self.starts)[examples]))
        return part, rows

    def _parts(self, table: Array) -> tuple[Array, Array]:
        return table[: self.starts[-1]], table[self.starts[-1] :, :-1].copy()

    def _potentials(self, scores: Array) -> tuple[Array, Array, Array]:
        """exp(scores), shifted against overflow, and what that takes from log Z at each token."""
        nodes, edges = self._parts(scores)
        shifted, shifts = kernels.class_probabilities(nodes)
        shifted[:, -1] = np.exp(nodes[:, -1])
        shifts += edges.max()
        shifts[self.starts[:-1][np.diff(self.starts) > 0]] -= edges.max()  # no edge leads to them
        return shifted, np.exp(edges - edges.max()), shifts

    def infer(self, scores: Array, weights: Array) -> tuple[float, Array]:
        nodes, edges, shifts = self._potentials(scores)
        marginals = np.zeros_like(scores)
        scales = _forward(nodes, edges, self.starts, marginals)
        _backward(nodes, edges, self.starts, weights, (scales, marginals))
        log_z = kernels.dot(np.repeat(weights, np.diff(self.starts)), np.log(scales) + shifts)
        return log_z, marginals

    def best(self, scores: Array, count: int = 1) -> Array:
        paths = np.zeros((count, self.starts[-1]), int)
        _viterbi(*self._parts(scores), self.starts, paths)
        return paths

    def sample(self, scores: Array, random: np.random.Generator) -> Array:
        """Draws each label given the next. With Gumbel's noise, the largest weight is a draw."""
        nodes, edges, _ = self._potentials(scores)
        alpha, y, firsts = np.zeros_like(nodes), np.zeros(len(nodes), int), set(self.starts)
        _forward(nodes, edges, self.starts, alpha)
        for t in reversed(range(len(y))):
            weights = alpha[t, :-1] * np.exp(random.gumbel(size=len(edges)))
            if t + 1 not in firsts:
                weights *= edges[:, y[t + 1]]
                weights[y[t + 1]] /= nodes[t + 1, -1]  # any other label makes a change
            y[t] = weights.argmax()
        return y


# The chain's kernels. A sequence's weight is the product of its potentials: nodes[t, y] for each
# token, edges[y', y] for each pair of neighbours, and nodes[t, L] once more wherever token t's
# label differs from the last.


@kernels.kernel
def _forward(nodes: Array, edges: Array, starts: Array, alpha: Array) -> Array:
    """alpha[t] = p(y_t | tokens up to t). Returns each row's divisor; Z is their product."""
    n_labels, scales = len(edges), np.zeros(len(nodes))
    changes_to = (edges * (1 - np.eye(n_labels))).T.copy()
    for i in range(len(starts) - 1):
        for t in range(starts[i], starts[i + 1]):
            total = 0.0
            for y in range(n_labels):
                arriving = 1.0
                if t > starts[i]:
                    changing = 0.0
                    for before in range(n_labels):
                        changing += alpha[t - 1, before] * changes_to[y, before]
                    arriving = changing * nodes[t, n_labels] + alpha[t - 1, y] * edges[y, y]
                alpha[t, y] = arriving * nodes[t, y]
                total += alpha[t, y]
            scales[t] = total
            for y in range(n_labels):
                alpha[t, y] /= total
    return scales


@kernels.kernel
def _backward(nodes: Array, edges: Array, starts: Array, weights: Array, forward: Any) -> None:
    """Turn alpha into weighted marginals: p(y_t), p(y_t ≠ y_t-1), and below, Σ p(y_t-1, y_t)."""
    (scales, out), n_labels, pairs = forward, len(edges), np.zeros_like(edges)
    changes, beta, ahead = edges * (1 - np.eye(n_labels)), np.empty(n_labels), np.empty(n_labels)
    for i in range(len(starts) - 1):
        beta[:] = weights[i]
        for t in range(starts[i + 1] - 1, starts[i] - 1, -1):
            for y in range(n_labels):
                ahead[y] = nodes[t, y] * beta[y] / scales[t]
                out[t, y] *= beta[y]
            for before in range(n_labels if t > starts[i] else 0):
                leaving, onward = out[t - 1, before] * nodes[t, n_labels], 0.0
                for y in range(n_labels):
                    onward += changes[before, y] * ahead[y]
                    pairs[before, y] += leaving * changes[before, y] * ahead[y]
                staying = edges[before, before] * ahead[before]
                pairs[before, before] += out[t - 1, before] * staying
                out[t, n_labels] += leaving * onward
                beta[before] = nodes[t, n_labels] * onward + staying
    out[len(nodes) :, :n_labels] = pairs


@kernels.kernel
def _viterbi(nodes: Array, edges: Array, starts: Array, paths: Array) -> None:
    """Fill the rows of `paths` with each sequence's best labellings, from log-potentials."""
    n_best, n_labels = len(paths), len(edges)
    for i in range(len(starts) - 1):
        first, length = starts[i], starts[i + 1] - starts[i]
        # best[t, y, r]: the score of the r-th best path to label y at t.
        best = np.full((length + 1, n_labels, n_best), -np.inf)
        origin = np.zeros((length + 1, n_labels, n_best), np.int64)
        best[0, :, 0] = nodes[first, :-1] if length else np.zeros(n_labels)
        for t, y in np.ndindex(length, n_labels):
            taken = np.zeros(n_labels, np.int64)  # of each earlier label's paths, best first
            for rank in range(n_best):
                for before in range(n_labels):
                    score = best[t, before, taken[before]]
                    if t + 1 < length:  # a last step, at no cost, joins all the labels
                        node = nodes[first + t + 1]
                        score += edges[before, y] + node[y] + (y != before) * node[-1]
                    if score > best[t + 1, y, rank]:
                        best[t + 1, y, rank] = score
                        origin[t + 1, y, rank] = before * n_best + taken[before]
                taken[origin[t + 1, y, rank] // n_best] += 1
        for row in range(n_best):
            y, rank = 0, row if best[length, 0, row] > -np.inf else 0  # or repeat the best
            for t in range(length, 0, -1):
                y, rank = divmod(origin[t, y, rank], n_best)
                paths[row, first + t - 1] = y
