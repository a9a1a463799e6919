"""A collection as the recipe sees it: tf-idf without stop words, and runs of letters if short."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from gefl import Array, Sparse, kernels, spelling

__all__: list[str] = []

SHORT = 45  # distinct words in a document, on average. Longer ones have enough without spellings
STOP = 0.01  # of the most information that a word could have about the class


def length(X: Sparse) -> float:
    """Near 0 for documents of a few words, and 1 for articles."""
    return min(1, X.nnz / X.shape[0] / 50) ** 3


def inverse_document_frequency(X: Sparse) -> Array:
    return 1 + np.log((1 + X.shape[0]) / (1 + np.bincount(X.indices, minlength=X.shape[1])))


def tf_idf(X: Sparse, idf: Array) -> Sparse:
    """(1 + log count) · idf, with each document scaled to length 1."""
    damped = sparse.csr_array((1 + np.log(X.data), X.indices, X.indptr), X.shape)
    return spelling.unit_rows(damped, idf)


def stop_words(X: Sparse, votes: Array) -> Array:
    """True for a word that is frequent, and about as frequent whichever class has the votes."""
    sizes = np.bincount(X.indices, minlength=X.shape[1])
    frequent = np.flatnonzero((sizes > 0.002 * sizes.sum()) & (sizes > 10))
    voted = np.maximum(votes, 0)
    totals = voted.sum(axis=1, keepdims=True)
    labels = np.where(totals > 0.3, voted / (totals + 1e-9), 0)
    overall = (labels.sum(axis=0) + 1e-9) / (labels.sum(axis=0) + 1e-9).sum()
    by_class = kernels.transposed_product(X[:, frequent].sign(), labels)
    # A word that the voted documents lack may belong to a topic that has no words yet.
    is_shared = by_class.sum(axis=1) >= 0.5 * sizes[frequent] * labels.sum() / len(labels)
    by_class += 5 * overall  # so that a word with few votes does not look decided
    given_word = by_class / by_class.sum(axis=1, keepdims=True)
    information = (given_word * np.log(given_word / overall)).sum(axis=1)
    stop = np.zeros(X.shape[1], bool)
    stop[frequent] = is_shared & (information < STOP * np.log(votes.shape[1]))
    return stop


@dataclass
class Spellings:
    """The runs of letters that the collection's words share, by which they share evidence."""

    keys: Array
    idf: Array

    def of(self, words: list[str]) -> Sparse:
        """Words by runs, each word of length 1."""
        return spelling.unit_rows(spelling.run_matrix(words, self.keys), self.idf)


class Views:
    def __init__(self, X: Sparse, words: list[str], short: bool) -> None:
        self.X, self.idf = X, inverse_document_frequency(X)
        self.T = tf_idf(X, self.idf)
        self.length, self.lengths = length(X), self.T.sum(axis=1)
        spelt = words if short else [" "] * len(words)
        keys = spelling.shared_runs(spelt)
        has_run = spelling.run_matrix(spelt, keys)
        with_run = has_run.T @ np.bincount(X.indices, minlength=len(words))
        rarity = (1 + X.shape[0]) / (1 + with_run.clip(max=X.shape[0]))
        self.spellings = Spellings(keys, 1 + np.log(rarity))
        self.runs = spelling.unit_rows(has_run, self.spellings.idf)
        self.spelt = self.T  # tf-idf, with the runs of its words beside it
        if len(keys):
            self.spelt = sparse.csr_array(sparse.hstack([self.T, self.T @ self.runs], "csr"))
        # A run that many words have, such as an ending, relates them little.
        self._kin = has_run.copy()
        self._kin.data /= np.sqrt(has_run.sum(axis=0))[has_run.indices]

    def of_relatives(self, counts: Array) -> Array | float:
        """For each word, the class counts of those spelt like it, up to a few documents' worth."""
        if not self._kin.nnz:
            return 0.0
        through_runs = kernels.product(self._kin, kernels.transposed_product(self._kin, counts))
        own = (self._kin * self._kin).sum(axis=1)[:, None] * counts
        n_runs = np.maximum(np.diff(self._kin.indptr), 1)[:, None]
        others = np.maximum(through_runs - own, 0) / n_runs
        return 3 * others / (1 + 2 * others.mean(axis=1, keepdims=True))
