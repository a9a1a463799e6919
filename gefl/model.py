"""A fitted model: its terms and weights, and what they say of a batch of texts."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

import gefl
from gefl import Array, Sparse, counting, dense, identity, kernels, terms, views
from gefl.encoders import Encoder
from gefl.terms import Reading

__all__: list[str] = []

CERTAIN = 50  # a lead in the scores that makes the probability 1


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
    multi_label: bool = False

    def probabilities(self, scores: Array) -> Array:
        return special.expit(scores) if self.multi_label else kernels.class_probabilities(scores)[0]

    def chosen(self, scores: Array) -> Array:
        """(n, L): true for each text's labels."""
        if self.multi_label:
            return scores > 0
        return scores.argmax(axis=1)[:, None] == np.arange(len(self.classes))

    def voted(self, present: Sparse, seed: int) -> Array:
        """(n, L): the labels by the user's words alone. With one label, ties fall at random."""
        if self.multi_label:
            return present @ self.votes > 0
        return gefl.feature_voting(present, self.votes, seed)[:, None] == range(len(self.classes))

    def has_grounds(self, scored: Scored) -> Array:
        """False for a text whose scores are only the bias."""
        return (scored.known > 0) | scored.checked | bool(self.encoder)

    def score(self, texts: Iterable[Any], features: Any = None) -> Scored:
        texts = list(counting.within_limits(texts, len(self.classes)))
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
            blocks = np.array_split(vectors, len(vectors) // 10_000 + 1)  # to spare memory
            directions = (dense.unit_rows(block - self.center) for block in blocks)
            axes = self.theta[n_words:-1].T
            of_vectors = np.vstack([dense.inner_products(block, axes) for block in directions])
        weights = self.theta[:n_words]
        if new_words:
            weights = np.vstack([weights, new_weights])
        scores = gefl.scores_of(inputs, weights) + of_vectors + self.theta[-1]
        if self.multi_label:
            scores[reading.blank] = -CERTAIN
        checked = self._overrule(texts, scores)
        words = inputs, new_words, new_weights
        return Scored(scores, *words, of_vectors, reading.written > 0, reading.blank, checked)

    def _overrule(self, texts: list[str], scores: Array) -> Array:
        """Gives the texts that a person checked that person's labels, and says which they are."""
        if not self.learnt or not self.learnt.checked.any():
            return np.zeros(len(texts), bool)
        places = self.learnt.places(identity.keys(texts))
        rows = (places >= 0) & self.learnt.checked[places]
        given = self.learnt.labels(places[rows], len(self.classes))
        if self.multi_label:
            scores[rows] = np.where(given, CERTAIN, -CERTAIN)
        else:
            scores[rows] = np.where(
                given, scores[rows].max(axis=1)[:, None] + CERTAIN, scores[rows]
            )
        return rows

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
