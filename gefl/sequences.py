"""The two model families of the slides, p_θ(y|x) ∝ exp⟨φ(x, y), θ⟩: logistic regression and the linear-chain CRF.

A family is built on a pool of examples, whose N tokens are numbered end to end. As in gefl.py, θ acts only through a
table of scores, X·θ. Logistic regression's is (N, L). A chain's is (N + L, L + 1): L more rows score the transitions,
and one more column scores a change of label at each token. Marginals and counts are tables of the same shape.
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
    features = [f"word={word}", f"shape={_shape(tokens[t])}", f"length={min(len(word), 5)}{_shape(word[:1])}"]
    features += [f"{side}={affix}" for size in (1, 2, 3) if len(word) > size
                 for side, affix in (("prefix", word[:size]), ("suffix", word[-size:]))]
    for offset in (-2, -1, 1, 2):
        neighbour = tokens[t + offset] if 0 <= t + offset < len(tokens) else ""
        features += [f"word{offset:+}={neighbour.lower()}", f"shape{offset:+}={_shape(neighbour)}"]
    return features


def _shape(token: str) -> str:
    """McCallum is AaAa, and 1993 is 0."""
    shape = "".join("A" if c.isupper() else "a" if c.isalpha() else "0" if c.isdigit() else c for c in token)
    return re.sub(r"(.)\1+", r"\1", shape)


class LogisticRegression:
    """Each token has its own label. To classify documents, make each an example of one token, or see `from_matrix`.

    `features(tokens, t)` names the features of token t; a bias is added.
    """

    def __init__(self, examples: Iterable[Sequence[Any]], labels: Iterable[Any],
                 features: Callable[[Any, int], Iterable[str]] = token_features) -> None:
        self.labels, self.features = list(dict.fromkeys(labels)), features
        if len(self.labels) < 2:
            raise ValueError(f"at least two labels are needed, not {self.labels}")
        self.vocabulary: Any = None
        self._read(examples)

    @staticmethod
    def from_matrix(X: Any, labels: Iterable[Any]) -> "LogisticRegression":
        """Each row of X is an example of one token. θ is then as in gefl.py, so `gefl.scores_of` predicts."""
        family = LogisticRegression([[row] for row in range(X.shape[0])], labels, lambda tokens, t: [])
        family.token_X = sparse.csr_array(sparse.hstack([sparse.csr_array(X), family.token_X], "csr", float))
        family.vocabulary = None
        return family

    def _read(self, examples: Iterable[Sequence[Any]]) -> None:
        examples = list(examples)
        if any(isinstance(example, str) for example in examples):
            raise ValueError("an example is a list of tokens, not a string: split it first")
        self.tokens = [token for example in examples for token in example]
        self.words = np.array([str(token).lower() for token in self.tokens], object)
        self.starts = np.cumsum([0, *map(len, examples)])
        named = (["", *self.features(example, t)] for example in examples for t in range(len(example)))
        self.token_X, self.vocabulary = datasets.count_matrix(named, self.vocabulary)
        gefl.check_memory(self.token_X.shape, len(self.labels))

    def on(self, examples: Iterable[Sequence[Any]]) -> Any:
        """The same family, with the same θ, on other examples."""
        if self.vocabulary is None:
            raise ValueError("this family was made from a matrix: predict with gefl.scores_of(X, fit.theta)")
        other = copy.copy(self)
        other._read(examples)
        return other

    def around(self, tokens: Array) -> tuple[Any, Array]:
        """The least part of the pool on which these tokens' labels depend, and the numbers of its tokens."""
        part = copy.copy(self)
        part.token_X, part.starts = self.token_X[tokens], np.arange(len(tokens) + 1)
        return part, tokens

    @property
    def X(self) -> gefl.Sparse:
        return self.token_X

    @property
    def width(self) -> int:
        return len(self.labels)

    def infer(self, scores: Array, weights: Array) -> tuple[float, Array]:
        """Σ weight · log Z over the examples, and its derivative: the marginals times their examples' weights."""
        p, log_z = kernels.class_probabilities(scores)
        weights = np.repeat(weights, np.diff(self.starts))
        p *= weights[:, None]
        return kernels.dot(weights, log_z), p

    def covariance(self, scores: Array, direction: Array) -> Array:
        """Cov(counts, ⟨direction, counts⟩): how the marginals move when the scores move in that direction."""
        p, _ = kernels.class_probabilities(scores)
        return p * (direction - (p * direction).sum(axis=1, keepdims=True))

    def best(self, scores: Array, count: int = 1) -> Array:
        """(count, N): the best labellings. Tokens are independent, so only the very best is of use."""
        return np.tile(scores.argmax(axis=1), (count, 1))

    def sample(self, scores: Array, random: np.random.Generator) -> Array:
        return (scores + random.gumbel(size=scores.shape)).argmax(axis=1)

    def counts(self, y: Array, weights: Array) -> Array:
        """The table that `infer` would give if the labels were surely y."""
        return np.eye(self.width)[y] * np.repeat(weights, np.diff(self.starts))[:, None]


class CRF(LogisticRegression):
    """Neighbouring labels interact. With `boundaries`, a token's features also weigh a change of label there."""

    def __init__(self, examples: Iterable[Sequence[Any]], labels: Iterable[Any],
                 features: Callable[[Any, int], Iterable[str]] = token_features, boundaries: bool = True) -> None:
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
        return sparse.csr_array(sparse.block_diag([self.token_X, sparse.identity(len(self.labels))], "csr"))

    @property
    def width(self) -> int:
        return len(self.labels) + 1

    def _parts(self, table: Array) -> tuple[Array, Array]:
        return table[: self.starts[-1]], table[self.starts[-1] :, :-1].copy()

    def _potentials(self, scores: Array) -> tuple[Array, Array, Array]:
        """exp(scores), shifted so that nothing overflows, and what the shifts take from log Z at each token."""
        nodes, edges = self._parts(scores)
        shifts, top = nodes.real[:, :-1].max(axis=1), edges.real.max()
        shifted = nodes - shifts[:, None]
        shifted[:, -1] = nodes[:, -1]
        shifts += top
        shifts[self.starts[:-1][np.diff(self.starts) > 0]] -= top
        return np.exp(shifted, out=shifted), np.exp(edges - top), shifts

    def infer(self, scores: Array, weights: Array) -> tuple[float, Array]:
        nodes, edges, shifts = self._potentials(scores)
        marginals, pairs, scales = np.zeros_like(scores), np.zeros_like(edges), np.empty_like(nodes[:, 0])
        chains.forward_backward(nodes, edges, self.starts, weights, marginals, pairs, scales)
        marginals[len(nodes) :, :-1] = pairs
        return kernels.dot(np.repeat(weights, np.diff(self.starts)), np.log(scales.real) + shifts), marginals

    def covariance(self, scores: Array, direction: Array) -> Array:
        # The complex step: Im f(S + ihU) / h is f's derivative along U, exact to rounding, from one more pass.
        return self.infer(scores + 1e-30j * direction, np.ones(len(self.starts) - 1))[1].imag * 1e30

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
        table = np.vstack([super().counts(y, weights), np.zeros((len(self.labels), self.width))])
        later = np.setdiff1d(np.arange(len(y)), self.starts)
        weight = table[later, y[later]]
        table[later, -1] = weight * (y[later] != y[later - 1])
        np.add.at(table, (len(y) + y[later - 1], y[later]), weight)
        return table
