"""The default recipe, which is ours and not the paper's. Matrices in, θ out.

    1. GE-FL is fitted to several views of the documents, and its scores are added.
    2. Rounds of naive Bayes EM spread those scores to documents that use other words.
    3. One linear model learns the result, so that it alone is saved, predicts and explains.

docs/few-words.md has the ablation that each part passed.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

import gefl
from gefl import Array, Sparse, kernels

__all__: list[str] = []

ROUNDS = 12
VOTE = 3  # the score that one of the user's words adds to its class
Progress = Callable[[str], object]


class Knowledge(NamedTuple):
    """All that the user said."""

    present: Sparse  # (n, K)
    reference: Array  # (K, L)
    strengths: Array  # (K,)
    votes: Array  # (K, L)
    targets: Array  # (n, L): one-hot for a labelled document, else zero
    proportions: Array | None  # (L,)
    catch_all: int | None

    def term(self) -> gefl.Term:
        """The paper's objective. Class sizes and a catch-all constrain other sets of documents."""
        n, n_classes = self.targets.shape
        strength = self.strengths.sum()
        terms = [gefl.ge_term(self.present, self.reference, self.strengths)]
        if self.targets.any():
            terms.append(gefl.likelihood_term(self.targets))
        if self.proportions is not None:
            terms.append(gefl.ge_term(np.ones((n, 1)), self.proportions[None], strength))
        elif self.catch_all is not None:
            favouring = (self.votes > 0).any(axis=1).astype(float)
            unmatched = self.present @ favouring == 0
            mostly_other = np.full((1, n_classes), 0.2 / n_classes)
            mostly_other[0, self.catch_all] += 0.8
            terms.append(gefl.ge_term(unmatched[:, None], mostly_other, strength / (n_classes - 1)))
        return gefl.sum_terms(*terms)


# Views of the documents


def inverse_document_frequency(X: Sparse) -> Array:
    return 1 + np.log((1 + X.shape[0]) / (1 + np.bincount(X.indices, minlength=X.shape[1])))


def tf_idf(X: Sparse, idf: Array) -> Sparse:
    """(1 + log count) · idf, with each document scaled to length 1."""
    T = sparse.csr_array(((1 + np.log(X.data)) * idf[X.indices], X.indices, X.indptr), X.shape)
    T.data /= np.repeat(np.sqrt((T * T).sum(axis=1)), np.diff(T.indptr))
    return T


def unit_rows(dense: Array) -> Array:
    return dense / (np.sqrt(np.einsum("ij,ij->i", dense, dense))[:, None] + 1e-12)


def latent(T: Sparse, dimensions: int, seed: int) -> Array:
    """Latent semantic analysis. The prior is spherical, so any orthonormal basis will do."""
    affordable = int(gefl.MEMORY_LIMIT / 40 / sum(T.shape))  # five copies are alive at once
    dimensions = min(dimensions, 300, affordable, *T.shape)
    basis = np.random.default_rng(seed).normal(size=(T.shape[1], dimensions))
    for _ in range(4):
        basis = kernels.transposed_product(T, kernels.product(T, basis))
    axes = np.ascontiguousarray(basis.T)
    for j, axis in enumerate(axes):  # Gram-Schmidt: LAPACK's results change with its thread count
        for earlier in axes[:j]:
            kernels.add_scaled(axis, -kernels.dot(axis, earlier), earlier)
        axis /= np.sqrt(kernels.dot(axis, axis)) or 1
    coordinates = kernels.product(T, np.ascontiguousarray(axes.T))
    return unit_rows(coordinates - coordinates.mean(axis=0))


def views(X: Sparse, inputs: Sparse, n_classes: int, seed: int) -> Iterator[tuple]:
    """Each view's name, its features, its σ², and whether it has a bias."""
    T, dense = inputs[:, : X.shape[1]], inputs[:, X.shape[1] :]
    yield "counts", X, 1, True
    yield "tf-idf", T, 100, False
    yield "latent", latent(T, max(5 * n_classes, 30), seed), 20, True
    if dense.nnz:
        yield "dense", dense, 20, True


# The three steps


def train(
    X: Sparse, inputs: Sparse, known: Knowledge, seed: int = 0, progress: Progress = str
) -> Array:
    """θ for `inputs`, the tf-idf of the counts X with any dense features beside it."""
    from_words = _from_words(X, inputs, known, seed, progress)
    scores = _spread(from_words, inputs[:, : X.shape[1]], inputs[:, X.shape[1] :], known, progress)
    progress("fitting the final model")
    # Those scores count the same evidence several times. Scaled down, they can be believed.
    q = _posterior(scores / 2.5, known.targets)
    theta = gefl.train_or_warn(inputs, gefl.likelihood_term(q), q.shape[1], prior_variance=30)
    theta[-1] += _shift(gefl.scores_of(inputs, theta), known.proportions)
    return theta


def _from_words(X: Sparse, inputs: Sparse, known: Knowledge, seed: int, say: Progress) -> Array:
    # Stated proportions are shares of labels, and a GE term would match soft shares, so they wait.
    # A word speaks for many documents, so a label counts for a tenth of one.
    term = known._replace(proportions=None, targets=known.targets / 10).term()
    scores = VOTE * np.clip(known.present @ known.votes, -2, 2)
    n_classes = scores.shape[1]
    for name, view, variance, bias in views(X, inputs, n_classes, seed):
        say(f"fitting GE-FL to the {name} view")
        theta = gefl.train_or_warn(
            view, term, n_classes, prior_variance=variance, bias=bias, tol=3e-4
        )
        scores += gefl.scores_of(view, theta)
    return scores


def _spread(from_words: Array, T: Sparse, dense: Sparse, known: Knowledge, say: Progress) -> Array:
    """The words' scores stay in every round, so that EM cannot drift to other clusters."""
    n, n_classes = from_words.shape
    scores = from_words + _shift(from_words, known.proportions)
    handicap = _handicap(scores)
    for done in range(ROUNDS):
        say(f"spreading the labels, round {done + 1} of {ROUNDS}")
        q = _posterior(scores, known.targets)
        log_sizes = np.log(q.mean(axis=0) + 1e-9)
        scores = from_words / 2 + 1.6 * _naive_bayes(T, q) + log_sizes + handicap
        if dense.nnz:  # under a prior too tight to memorise q; its bias counts the sizes again
            term = gefl.likelihood_term(q)
            theta = gefl.train_or_warn(dense, term, n_classes, prior_variance=400 / n, tol=1e-3)
            scores += 3 * (gefl.scores_of(dense, theta) - log_sizes / 2)
        scores += _shift(scores, known.proportions)
    return scores


def _handicap(scores: Array) -> Array:
    """Holds back a class that starts small, or it would take over a cluster of a large one."""
    n, n_classes = scores.shape
    relative_sizes = np.bincount(scores.argmax(axis=1), minlength=n_classes) * n_classes / n
    return np.log(2 * relative_sizes + 0.2).clip(max=0)


def _posterior(scores: Array, targets: Array) -> Array:
    """p(y|x), except where the label is known."""
    p, _ = kernels.class_probabilities(scores)
    return np.where(targets.any(axis=1, keepdims=True), targets, p)


def _shift(scores: Array, proportions: Array | None) -> Array:
    """The biases that give each class its share of the labels, counted by sharp probabilities."""
    shift = np.zeros(scores.shape[1])
    if proportions is None:
        return shift
    for _ in range(30):
        shares = kernels.class_probabilities(3 * (scores + shift))[0].mean(axis=0)
        shift += np.log(proportions / (shares + 1e-9)).clip(-3, 3) / 2
    return shift


def _naive_bayes(T: Sparse, q: Array) -> Array:
    """log p(x|y) for each document, estimated from the soft labels q of all the others."""
    counts = kernels.transposed_product(T, q)
    counts += _smoothing(counts) + 1e-9
    scores = kernels.product(T, np.log(counts))
    # A document that counted itself would confirm its own label through its rare words.
    own, lengths = _own_share(q), T.sum(axis=1)[:, None]
    kernels.by_rows(_leave_out, T, own, scores, whole=counts, work=20 * T.nnz)
    return scores - lengths * np.log(counts.sum(axis=0) - own * lengths)


def _own_share(q: Array) -> Array:
    return q


def _smoothing(counts: Array) -> Array:
    """Equal smoothing would blur a small class most, and each round would shrink it further."""
    mass = counts.sum(axis=0) + 1e-9
    return 0.2 * mass / mass.mean()


@kernels.kernel
def _leave_out(matrix: kernels.Rows, q: Array, scores: Array, counts: Array) -> None:
    """Take from Σ_j x_j log counts[j, y] what is due to the document's own part, q[y] · x_j."""
    starts, columns, x = matrix
    for i in range(len(q)):
        for y in range(q.shape[1]):
            if q[i, y] > 0.02:  # the other classes took too little to be worth the logarithms
                for e in range(starts[i], starts[i + 1]):
                    scores[i, y] += x[e] * np.log1p(-q[i, y] * x[e] / counts[columns[e], y])
