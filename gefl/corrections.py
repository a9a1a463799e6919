"""What labelled documents teach: where the scores from the words go wrong.

    r = ridge regression, on the texts, of (the label - what the words expect)
    new scores = w₁ · scores + w₂ · votes + w₃ · r + b - s · log(the class's size)

The words are often wrong in a regular way, which r learns from a few examples. The weights w and
the biases b are fitted to the labels, so these decide how far to trust each source. The last term
favours small classes, whose few documents would otherwise all be lost.
"""

import numpy as np
from scipy import sparse

import gefl
from gefl import Array, Sparse, kernels

from . import views

__all__: list[str] = []

MOST = 1500  # labels for r, whose time is cubic in them. The final model learns from all
OF_VOTES = 0.3  # their part in what the words expect; the rest is the scores'
USUAL = np.array([0.8, 0, 3])  # the prior's mean for w
SPREAD = np.array([0.3, 0.7, 2])  # and its standard deviation
BIAS_SPREAD = 0.5
FOR_SMALL_CLASSES = 0.25  # s, with many labels


def influence(targets: Array) -> float:
    """How far the labels are trusted, by their number: 0 with none, and toward 1 with many."""
    n_labels = targets.any(axis=1).sum()
    return n_labels / (n_labels + 30)


def corrected(
    scores: Array, votes: Array, written: Array, X: Sparse, points: Array, targets: Array
) -> Array:
    """Every document's new scores, by the formula at the top of this file.

    `votes` counts the words in any form, and `written` only as written. The texts are given twice:
    as tf-idf in X, and as dense vectors in `points`. `targets` is one-hot where there is a label.
    """
    rows = np.flatnonzero(targets.any(axis=1))[:MOST]
    p, _ = kernels.class_probabilities(scores)
    voted = votes.clip(0) + 0.01 * p  # where no word votes, p stands in
    by_words = (1 - OF_VOTES) * p + OF_VOTES * voted / voted.sum(axis=1, keepdims=True)
    expected = by_words / 2  # so that r also learns what the words get right, from true labels
    # From p and the votes, r can learn that one class's words often mean another.
    dense = np.hstack([p / np.sqrt(2), votes.clip(0, 1) / 2, points])
    residuals = ridge(X, dense, rows, targets[rows] - expected[rows])
    sources = np.array([scores - scores.mean(axis=1, keepdims=True), written, residuals])
    combined = stacked(sources, rows, targets[rows])
    sizes = kernels.class_probabilities(combined)[0].mean(axis=0)
    return combined - FOR_SMALL_CLASSES * influence(targets) * np.log(sizes + 1e-4)


def ridge(X: Sparse, dense: Array, rows: Array, values: Array) -> Array:
    """Ridge regression of `values` on those rows of [X, dense], for every document.

    Each of `rows` gets what a fit without it predicts. With G = (K + I)⁻¹ for the rows' inner
    products K, and a = G · values, that is values_i - a_i / G_ii, so no fit is repeated.
    """
    overlaps = (X[rows] @ X[rows].T).toarray() + views.inner_products(dense[rows], dense[rows])
    W = views.whitening(overlaps + np.eye(len(rows)))  # G = Wᵀ·W
    duals = views.inner_products(W.T, views.inner_products(values.T, W))
    predicted = kernels.product(X, kernels.transposed_product(X[rows], duals))
    predicted += views.inner_products(dense, views.inner_products(duals.T, dense[rows].T))
    predicted[rows] = values - duals / (W**2).sum(axis=0)[:, None]
    return predicted


def stacked(sources: Array, rows: Array, truth: Array) -> Array:
    """Σ_s w_s · sources[s] + b, with the likeliest w and b for the one-hot `truth` of `rows`."""
    usual = np.einsum("s,siy->iy", USUAL, sources)
    likelihood = gefl.likelihood_term(truth)

    def term(changes: Array) -> tuple[float, Array]:
        value, derivative = likelihood(usual[rows] + changes.reshape(truth.shape))
        return value, derivative.reshape(-1, 1)

    # A row for each document and class. The columns are scaled so that the prior is spherical.
    of_sources = SPREAD * sources[:, rows].reshape(len(sources), -1).T
    of_classes = BIAS_SPREAD * sparse.kron(np.ones((len(rows), 1)), sparse.eye(truth.shape[1]))
    X = sparse.csr_array(sparse.hstack([of_sources, of_classes], "csr"))
    theta = gefl.train_or_warn(X, term, 1, bias=False)[:, 0]
    changes, biases = SPREAD * theta[: len(sources)], BIAS_SPREAD * theta[len(sources) :]
    return usual + np.einsum("s,siy->iy", changes, sources) + biases
