"""A fitted model: its terms and weights, and what they say of a batch of texts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

import gefl
from gefl import Array, Sparse, counting, dense, identity, kernels, terms, views
from gefl.encoders import Encoder
from gefl.terms import Reading

__all__: list[str] = []

CERTAIN = 50  # a lead in the scores that makes the probability 1
ENCODER = "(encoder)"  # stands among an explanation's words for the encoder's part


class Explanation(NamedTuple):
    """Why a text got `label`. Its parts and `baseline` sum to the log-odds against `runner_up`."""

    label: Any
    runner_up: Any
    words: list[tuple[str, float]]  # every known word of the text, the most favourable first
    baseline: float  # the bias, and the dense features if there are any


@dataclass
class Unseen:
    """Weights for a word that training never met, from its runs of letters."""

    spellings: views.Spellings
    theta: Array  # (runs, L)
    stop_words: list[str]

    def weights(self, words: list[str]) -> tuple[list[str], Array]:
        """For those of the words of which a good part is known."""
        runs = self.spellings.of(words)
        lengths = np.fromiter(map(len, words), int, len(words))
        known = np.flatnonzero(np.diff(runs.indptr) >= np.maximum(lengths / 3, 2))
        return [words[j] for j in known], kernels.product(runs[known], self.theta)


class Scored(NamedTuple):
    """Texts, read once. All that the commands print of them follows from this."""

    scores: Array
    inputs: Sparse  # texts by words
    new_words: list[str]  # the columns past the vocabulary's
    new_weights: Array
    of_vectors: Array  # their part of the scores
    present: Sparse  # texts by the user's words
    blank: Array
    checked: Array  # true where the label is a person's

    @property
    def known(self) -> Array:
        """How many words of each text the model has weights for."""
        return np.diff(self.inputs.indptr)


@dataclass
class Model:
    classes: list[Any]
    terms: terms.Terms
    vocabulary: dict[str, int]
    idf: Array  # (V,)
    center: Array  # (D,): the mean of the texts' vectors
    votes: Array  # (K, L)
    theta: Array  # (V + D + 1, L)
    unseen: Unseen | None = None
    encoder: Encoder | None = None
    learnt: identity.Learnt | None = None

    def score(self, texts: Iterable[Any], features: Any = None) -> Scored:
        texts = list(counting.checked(texts, len(self.classes)))
        reading = self.terms.read(texts)
        return self.score_reading(texts, reading, vectors_of(texts, self.encoder, features))

    def score_reading(self, texts: list[str], reading: Reading, vectors: Array) -> Scored:
        if vectors.shape[1] != len(self.center):
            fitted = f"the model was fitted with {len(self.center)} dense features"
            raise ValueError(
                f"{fitted}, but got {vectors.shape[1]}: pass the same kind as features="
            )
        inputs, new_words, new_weights = self.inputs(reading)
        n_words = len(self.vocabulary)
        of_vectors = np.zeros((len(vectors), 1))
        if len(self.center):
            directions = dense.unit_rows(vectors - self.center)
            of_vectors = dense.inner_products(directions, self.theta[n_words:-1].T)
        weights = self.theta[:n_words]
        if new_words:
            weights = np.vstack([weights, new_weights])
        scores = gefl.scores_of(inputs, weights) + of_vectors + self.theta[-1]
        by_person = self._checked_classes(texts)
        rows = np.flatnonzero(by_person >= 0)
        scores[rows, by_person[rows]] = scores[rows].max(axis=1) + CERTAIN
        words = inputs, new_words, new_weights
        return Scored(
            scores, *words, of_vectors, reading.written > 0, reading.blank, by_person >= 0
        )

    def _checked_classes(self, texts: list[str]) -> Array:
        """The class that a person gave each text, or -1."""
        if not self.learnt or not self.learnt.checked.any():
            return np.full(len(texts), -1)
        places = self.learnt.places(identity.keys(texts))
        return np.where(
            (places >= 0) & self.learnt.checked[places], self.learnt.classes[places], -1
        )

    def inputs(self, reading: Reading) -> tuple[Sparse, list[str], Array]:
        """The paper's counts or else tf-idf; and the new words in it, with their weights."""
        X, idf = self.terms.matrix(reading, self.vocabulary), self.idf
        new_words: list[str] = []
        new_weights = self.theta[:0]
        if self.unseen and len(self.unseen.theta):
            unknown = set(reading.tokens).difference(self.vocabulary, self.unseen.stop_words, [""])
            new_words, new_weights = self.unseen.weights(sorted(unknown))
        if new_words:
            number = {word: j for j, word in enumerate(new_words)}
            more = reading.counts @ terms.selection(reading.tokens, number, len(number))
            X = sparse.csr_array(sparse.hstack([X, more], "csr"))
            idf = np.append(idf, np.full(len(new_words), idf.max()))
        return X if self.terms.paper else views.tf_idf(X, idf), new_words, new_weights

    def explain(self, scored: Scored, most: int | None = None) -> Iterator[Explanation]:
        """With each text's `most` favourable words, or all of them."""
        inputs, rows = scored.inputs, np.arange(len(scored.scores))
        best, second = np.argsort(-scored.scores, axis=1, kind="stable")[:, :2].T
        names = [*self.vocabulary, *scored.new_words]
        weights = np.vstack([self.theta[: len(self.vocabulary)], scored.new_weights])
        owners, columns = np.repeat(rows, scored.known), inputs.indices
        parts = inputs.data * (weights[columns, best[owners]] - weights[columns, second[owners]])
        of_vectors = np.broadcast_to(scored.of_vectors, scored.scores.shape)
        of_vectors = of_vectors[rows, best] - of_vectors[rows, second]
        baselines = self.theta[-1, best] - self.theta[-1, second]
        for i, (first, last) in enumerate(pairwise(inputs.indptr.tolist())):
            top = first + (-parts[first:last]).argsort(kind="stable")[:most]
            found = [names[j].strip() for j in columns[top].tolist()]
            words = list(zip(found, parts[top].tolist(), strict=True))
            if self.encoder:
                words = sorted([*words, (ENCODER, float(of_vectors[i]))], key=lambda pair: -pair[1])
            baseline = baselines[i] if self.encoder else baselines[i] + of_vectors[i]
            if scored.checked[i]:  # no word is the reason
                words, baseline = [], scored.scores[i, best[i]] - scored.scores[i, second[i]]
            pair = self.classes[best[i]], self.classes[second[i]]
            yield Explanation(*pair, words[:most], float(baseline))


def vectors_of(texts: list[str], encoder: Encoder | None, features: Any) -> Array:
    if encoder and features is not None:
        raise ValueError("a model takes an encoder or features, not both")
    if encoder:
        return encoder(texts)
    vectors = np.zeros((len(texts), 0)) if features is None else np.asarray(features)
    numeric = vectors.dtype.kind in "biuf" and np.isfinite(vectors).all()
    if vectors.ndim != 2 or len(vectors) != len(texts) or not numeric:
        rule = f"a dense array of finite numbers, with a row for each of the {len(texts)} texts"
        raise ValueError(f"features must be {rule}")
    return vectors.astype(float)
