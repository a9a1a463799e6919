"""The slides' two model families, p_θ(y|x) ∝ exp⟨φ(x, y), θ⟩: logistic regression and a chain CRF.

A family is built on a pool of examples, whose N tokens are numbered end to end. As in gefl.py, θ
acts only through a table of scores, X·θ. Logistic regression's is (N, L). A linear chain's is
(N + L, L + 1): L more rows score the transitions, and one more column scores a change of label at
each token. Marginals and counts are tables of the same shape.
"""

import copy
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

import gefl
from gefl import Array, chains, datasets, kernels

__all__ = ["CRF", "LogisticRegression", "token_features"]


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
        features += [
            f"word{offset:+}={neighbour.lower()}",
            f"shape{offset:+}={shape_of(neighbour)}",
        ]
    return features


def shape_of(token: str) -> str:
    """McCallum is AaAa, and 1993 is 0."""
    shape = "".join(map(_kind, token))
    return re.sub(r"(.)\1+", r"\1", shape)


def _kind(character: str) -> str:
    if character.isupper():
        return "A"
    if character.isalpha():
        return "a"
    if character.isdigit():
        return "0"
    return character


class LogisticRegression:
    """Each token has its own label.

    `features(tokens, t)` names the features of token t; a bias is added. To classify documents,
    make each an example of one token, or see `from_matrix`.
    """

    def __init__(
        self,
        examples: Iterable[Sequence[Any]],
        labels: Iterable[Any],
        features: Callable[[Any, int], Iterable[str]] = token_features,
    ) -> None:
        self.labels = list(dict.fromkeys(labels))
        self.features = features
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
        with_bias = sparse.hstack([X, family.token_X], "csr", float)
        family.token_X = sparse.csr_array(with_bias)
        family.vocabulary = None
        return family

    def _read(self, examples: Iterable[Sequence[Any]]) -> None:
        examples = list(examples)
        if any(isinstance(example, str) for example in examples):
            raise ValueError("an example is a list of tokens, not a string: split it first")
        self.tokens = [token for example in examples for token in example]
        self.words = np.array([str(token).lower() for token in self.tokens], object)
        self.starts = np.cumsum([0, *map(len, examples)])
        positions = ((example, t) for example in examples for t in range(len(example)))
        named = (["", *self.features(example, t)] for example, t in positions)
        self.token_X, self.vocabulary = datasets.count_matrix(named, self.vocabulary)
        gefl.check_memory(self.token_X.shape, len(self.labels))

    def on(self, examples: Iterable[Sequence[Any]]) -> Any:
        """The same family, with the same θ, on other examples."""
        if self.vocabulary is None:
            advice = "predict with gefl.scores_of(X, fit.theta)"
            raise ValueError(f"this family was made from a matrix: {advice}")
        other = copy.copy(self)
        other._read(examples)
        return other

    def around(self, tokens: Array) -> tuple[Any, Array]:
        """The least part of the pool that these tokens' labels depend on, and its token numbers."""
        part = copy.copy(self)
        part.token_X = self.token_X[tokens]
        part.starts = np.arange(len(tokens) + 1)
        return part, tokens

    @property
    def X(self) -> gefl.Sparse:
        return self.token_X

    @property
    def width(self) -> int:
        return len(self.labels)

    def infer(self, scores: Array, weights: Array) -> tuple[float, Array]:
        """Σ weight · log Z over the examples, and its derivative: weight times the marginals."""
        p, log_z = kernels.class_probabilities(scores)
        weights = np.repeat(weights, np.diff(self.starts))
        p *= weights[:, None]
        return kernels.dot(weights, log_z), p

    def covariance(self, scores: Array, direction: Array) -> Array:
        """Cov(counts, ⟨direction, counts⟩): how the marginals move as the scores move that way."""
        p, _ = kernels.class_probabilities(scores)
        return p * (direction - (p * direction).sum(axis=1, keepdims=True))

    def best(self, scores: Array, count: int = 1) -> Array:
        """(count, N): the best labellings. With independent tokens only the very best is of use."""
        return np.tile(scores.argmax(axis=1), (count, 1))

    def sample(self, scores: Array, random: np.random.Generator) -> Array:
        return (scores + random.gumbel(size=scores.shape)).argmax(axis=1)

    def counts(self, y: Array, weights: Array) -> Array:
        """The table that `infer` would give if the labels were surely y."""
        return np.eye(self.width)[y] * np.repeat(weights, np.diff(self.starts))[:, None]


class CRF(LogisticRegression):
    """Neighbouring labels interact.

    With `boundaries`, a token's features also weigh a change of label there.
    """

    def __init__(
        self,
        examples: Iterable[Sequence[Any]],
        labels: Iterable[Any],
        features: Callable[[Any, int], Iterable[str]] = token_features,
        boundaries: bool = True,
    ) -> None:
        super().__init__(examples, labels, features)
        self.boundaries = boundaries

    def around(self, tokens: Array) -> tuple[Any, Array]:
        example_of = np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))
        examples = np.unique(example_of[tokens])
        part, tokens = super().around(np.flatnonzero(np.isin(example_of, examples)))
        part.starts = np.append(0, np.cumsum(np.diff(self.starts)[examples]))
        return part, tokens

    @property
    def X(self) -> gefl.Sparse:
        """Each row of transition scores is the weight of a feature of its own."""
        transitions = sparse.identity(len(self.labels))
        return sparse.csr_array(sparse.block_diag([self.token_X, transitions], "csr"))

    @property
    def width(self) -> int:
        return len(self.labels) + 1

    def _parts(self, table: Array) -> tuple[Array, Array]:
        return table[: self.starts[-1]], table[self.starts[-1] :, :-1].copy()

    def _potentials(self, scores: Array) -> tuple[Array, Array, Array]:
        """exp(scores), shifted against overflow, and what that takes from log Z at each token."""
        nodes, edges = self._parts(scores)
        shifts = nodes.real[:, :-1].max(axis=1)
        top = edges.real.max()
        shifted = nodes - shifts[:, None]
        shifted[:, -1] = nodes[:, -1]
        shifts += top
        first_tokens = self.starts[:-1][np.diff(self.starts) > 0]
        shifts[first_tokens] -= top  # no transition leads to them
        return np.exp(shifted, out=shifted), np.exp(edges - top), shifts

    def infer(self, scores: Array, weights: Array) -> tuple[float, Array]:
        nodes, edges, shifts = self._potentials(scores)
        marginals = np.zeros_like(scores)
        pairs = np.zeros_like(edges)
        scales = np.empty_like(nodes[:, 0])
        chains.forward_backward(nodes, edges, self.starts, weights, marginals, pairs, scales)
        marginals[len(nodes) :, :-1] = pairs
        token_weights = np.repeat(weights, np.diff(self.starts))
        log_z = kernels.dot(token_weights, np.log(scales.real) + shifts)
        return log_z, marginals

    def covariance(self, scores: Array, direction: Array) -> Array:
        # The complex step: Im f(S + ihU) / h is f's derivative along U, exact to rounding, from one
        # more pass.
        _, marginals = self.infer(scores + 1e-30j * direction, np.ones(len(self.starts) - 1))
        return marginals.imag * 1e30

    def best(self, scores: Array, count: int = 1) -> Array:
        paths = np.zeros((count, self.starts[-1]), int)
        chains.viterbi(*self._parts(scores), self.starts, paths)
        return paths

    def sample(self, scores: Array, random: np.random.Generator) -> Array:
        nodes, edges, _ = self._potentials(scores)
        y = np.zeros(len(nodes), int)
        chains.sample_chain(nodes, edges, self.starts, random.gumbel(size=nodes.shape), y)
        return y

    def counts(self, y: Array, weights: Array) -> Array:
        transitions = np.zeros((len(self.labels), self.width))
        table = np.vstack([super().counts(y, weights), transitions])
        later = np.setdiff1d(np.arange(len(y)), self.starts)
        np.add.at(table, (len(y) + y[later - 1], y[later]), table[later, y[later]])
        changes = later[y[later] != y[later - 1]]
        table[changes, -1] = table[changes, y[changes]]
        return table
