"""The default recipe, which is ours and not the paper's: more accuracy from a few words. Matrices in, θ out.

    1. GE-FL is fitted to several views of the documents, and its scores are added.
    2. Rounds of naive Bayes EM spread those scores to documents that use other words.
    3. One linear model learns the result, so that it alone is saved, predicts and explains.

docs/few-words.md has the ablation that each part passed.
"""

from collections.abc import Callable, Container
from typing import NamedTuple

import numpy as np
from scipy import sparse

import gefl
from gefl import Array, Sparse, kernels

__all__: list[str] = []

PARTS = ("counts", "tf-idf", "latent", "votes", "em", "handicap", "leave-one-out", "scaled-smoothing")
ROUNDS = 12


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
        """The paper's objective. Class sizes and a catch-all are constraints on other sets of documents."""
        n, n_classes = self.targets.shape
        terms = [gefl.ge_term(self.present, self.reference, self.strengths)]
        if self.targets.any():
            terms.append(gefl.likelihood_term(self.targets))
        if self.proportions is not None:
            terms.append(gefl.ge_term(np.ones((n, 1)), self.proportions[None], self.strengths.sum()))
        elif self.catch_all is not None:
            unmatched = (self.present @ (self.votes > 0).any(axis=1).astype(float) == 0)[:, None]
            mostly_other = 0.2 / n_classes + 0.8 * (np.arange(n_classes) == self.catch_all)
            terms.append(gefl.ge_term(unmatched, mostly_other[None], self.strengths.sum() / (n_classes - 1)))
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
    """Latent semantic analysis. Any orthonormal basis of the leading subspace will do, as the prior is spherical."""
    affordable = int(gefl.MEMORY_LIMIT / 40 / sum(T.shape))  # about five copies of each dimension are alive at once
    basis = np.random.default_rng(seed).normal(size=(T.shape[1], min(dimensions, 300, affordable, *T.shape)))
    for _ in range(4):
        basis = kernels.transposed_product(T, kernels.product(T, basis))
    axes = np.ascontiguousarray(basis.T)
    for j, axis in enumerate(axes):  # Gram-Schmidt, because LAPACK's results change with its thread count
        for earlier in axes[:j]:
            kernels.add_scaled(axis, -kernels.dot(axis, earlier), earlier)
        axis /= np.sqrt(kernels.dot(axis, axis)) or 1
    coordinates = kernels.product(T, np.ascontiguousarray(axes.T))
    return unit_rows(coordinates - coordinates.mean(axis=0))


# The three steps


def train(X: Sparse, inputs: Sparse, known: Knowledge, seed: int = 0, progress: Callable[[str], object] = str,
          without: Container[str] = ()) -> tuple[Array, gefl.Convergence]:
    """θ for `inputs`, the tf-idf of the counts X with any dense features beside it. `without` names PARTS to skip."""
    T, dense, n_classes = inputs[:, : X.shape[1]], inputs[:, X.shape[1] :], known.targets.shape[1]

    # 1. Stated proportions wait for step 2: they are shares of labels, and a GE term would match soft shares.
    # A label counts for a tenth of a word, which speaks for many documents; at full weight a few labels do harm.
    term = known._replace(proportions=None, targets=known.targets / 10).term()
    views = {  # name: (features, σ², whether it has a bias)
        "counts": (lambda: X, 1, True),
        "tf-idf": (lambda: T, 100, False),
        "latent": (lambda: latent(T, max(5 * n_classes, 30), seed), 20, True),
        **({"dense": (lambda: dense, 20, True)} if dense.nnz else {}),
    }
    from_words = ("votes" not in without) * 3 * np.clip(known.present @ known.votes, -2, 2)
    for name, (make, variance, bias) in views.items():
        if name not in without:
            progress(f"fitting GE-FL to the {name} view")
            theta, _ = gefl.train(view := make(), term, n_classes, prior_variance=variance, bias=bias, tol=3e-4)
            from_words += gefl.scores_of(view, theta)

    # 2. The words' scores stay in every round, so that EM cannot drift to clusters that the user did not mean.
    scores = from_words + _shift(from_words, known.proportions)
    # A class that starts at under half of an even share is held back, or it would take over a cluster of a large one.
    relative_sizes = np.bincount(scores.argmax(axis=1), minlength=n_classes) * n_classes / len(scores)
    handicap = ("handicap" not in without) * np.log(2 * relative_sizes + 0.2).clip(max=0)
    for done in range(0 if "em" in without else ROUNDS):
        progress(f"spreading the labels, round {done + 1} of {ROUNDS}")
        q = _posterior(scores, known.targets)
        log_sizes = np.log(q.mean(axis=0) + 1e-9)
        scores = from_words / 2 + 1.6 * _naive_bayes(T, q, without) + log_sizes + handicap
        if dense.nnz:  # under a prior too tight to memorise q; its bias counts the class sizes again
            theta, _ = gefl.train(dense, gefl.likelihood_term(q), n_classes, prior_variance=400 / len(q), tol=1e-3)
            scores += 3 * (gefl.scores_of(dense, theta) - log_sizes / 2)
        scores += _shift(scores, known.proportions)

    # 3. Those scores count the same evidence several times; scaled down, they make a confidence that can be believed.
    progress("fitting the final model")
    q = _posterior(scores / 2.5, known.targets)
    theta, report = gefl.train(inputs, gefl.likelihood_term(q), n_classes, prior_variance=30)
    theta[-1] += _shift(gefl.scores_of(inputs, theta), known.proportions)
    return theta, report


def _posterior(scores: Array, targets: Array) -> Array:
    """p(y|x), except where the label is known."""
    return np.where(targets.any(axis=1, keepdims=True), targets, kernels.class_probabilities(scores)[0])


def _shift(scores: Array, proportions: Array | None) -> Array:
    """The biases that give each class its share of the predicted labels, which sharpened probabilities stand for."""
    shift = np.zeros(scores.shape[1])
    for _ in range(0 if proportions is None else 30):
        shares = kernels.class_probabilities(3 * (scores + shift))[0].mean(axis=0)
        shift += np.log(proportions / (shares + 1e-9)).clip(-3, 3) / 2
    return shift


def _naive_bayes(T: Sparse, q: Array, without: Container[str] = ()) -> Array:
    """log p(x|y) for each document, estimated from the soft labels q of all the others."""
    counts = kernels.transposed_product(T, q)
    # Equal smoothing would blur a small class more than a large one, and each round would shrink it further.
    mass = counts.sum(axis=0) + 1e-9
    counts += 0.2 * (1 if "scaled-smoothing" in without else mass / mass.mean()) + 1e-9
    # A document that counted itself would confirm its own label through its rare words.
    own, lengths = q * ("leave-one-out" not in without), T.sum(axis=1)[:, None]
    return (kernels.product(T, np.log(counts)) - kernels.own_evidence(T, own, counts)
            - lengths * np.log(counts.sum(axis=0) - own * lengths))
