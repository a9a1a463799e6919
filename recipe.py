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

PARTS = ("counts", "tf-idf", "latent", "votes", "em", "leave-one-out", "scaled-smoothing")
P = dict(raw=.4, tf=.4, tfnb=.6, svd=.7, votes=1., rounds=6, c=1.3, alpha=.16, pw=1.3, prior=.9, var=100., dense=1., dc=10., sharp=3, other=.5, ow=1., lw=1.)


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
            half = (1 - P["other"]) / n_classes + P["other"] * (np.arange(n_classes) == self.catch_all)
            terms.append(gefl.ge_term(unmatched, half[None], P["ow"] * self.strengths.sum() / (n_classes - 1)))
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
    basis = np.random.default_rng(seed).normal(size=(T.shape[1], min(dimensions, *T.shape)))
    for _ in range(4):
        basis = kernels.gram_product(T, basis)
    axes = np.ascontiguousarray(basis.T)
    for j, axis in enumerate(axes):  # Gram-Schmidt, because LAPACK's results change with its thread count
        for earlier in axes[:j]:
            kernels.add_scaled(axis, -kernels.dot(axis, earlier), earlier, axis)
        axis /= np.sqrt(kernels.dot(axis, axis)) or 1
    coordinates = kernels.product(T, np.ascontiguousarray(axes.T))
    return unit_rows(coordinates - coordinates.mean(axis=0))


# The three steps


def train(X: Sparse, inputs: Sparse, known: Knowledge, seed: int = 0, progress: Callable[[str], None] = str,
          without: Container[str] = ()) -> tuple[Array, gefl.Convergence]:
    """θ for `inputs`, which is the tf-idf of the counts X with any dense features beside it."""
    T, dense = inputs[:, : X.shape[1]], inputs[:, X.shape[1] :].toarray()
    term, n_classes = known.term(), known.targets.shape[1]

    def view(name, features, variance, bias=True):
        key = (name, variance, bias, P["other"], P["ow"])
        if key not in CACHE:
            features = features()
            theta, _ = gefl.train(features, term, n_classes, prior_variance=variance, bias=bias, tol=3e-4)
            CACHE[key] = gefl.scores_of(features, theta)
        return CACHE[key]
    scores = P["votes"] * np.clip(known.present @ known.votes, -2, 2)
    if P["raw"]: scores += P["raw"] * view("raw", lambda: X, 1)
    if P["tf"]: scores += P["tf"] * view("tf", lambda: T, 100)
    if P["tfnb"]: scores += P["tfnb"] * view("tf", lambda: T, 100, False)
    if P["svd"]: scores += P["svd"] * view("svd", lambda: latent(T, max(5 * n_classes, 30), seed), 20)
    if dense.shape[1]: scores += P["dense"] * view("dense", lambda: dense, P.get("dv", 20))
    q = _posterior(scores, known)
    for _ in range(P["rounds"]):
        sizes = q.mean(axis=0) + 1e-9
        s = scores + P["c"] * _naive_bayes(T, q) + P["prior"] * np.log(sizes)
        if dense.shape[1]:
            s += P["dc"] * dense @ unit_rows(q.T @ dense).T
        q = _posterior(s, known)
    if P.get("teacher"):
        return q
    theta, report = gefl.train(inputs, gefl.likelihood_term(q), n_classes, prior_variance=P["var"], tol=P.get("tol", 1e-3))
    if known.proportions is not None:
        theta[-1] += _shift(gefl.scores_of(inputs, theta), known.proportions)
    return theta, report

CACHE = {}

def _posterior(scores: Array, known: Knowledge) -> Array:
    if known.proportions is not None:
        scores = scores + _shift(scores, known.proportions)
    return np.where(known.targets.any(axis=1, keepdims=True), known.targets, kernels.class_probabilities(scores)[0])


def _shift(scores: Array, proportions: Array) -> Array:
    """The biases that give each class its share of the predicted labels, which sharpened probabilities stand for."""
    shift, sharp = np.zeros(len(proportions)), P["sharp"]
    for _ in range(30):
        shares = kernels.class_probabilities(sharp * (scores + shift))[0].mean(axis=0)
        shift += np.log(proportions / (shares + 1e-9)).clip(-3, 3) / 2
    return shift


def _naive_bayes(T: Sparse, q: Array) -> Array:
    lengths = T.sum(axis=1)[:, None]
    counts = kernels.transposed_product(T, q)
    mass = counts.sum(axis=0) + 1e-9
    counts += P["alpha"] * (mass / mass.mean()) ** P["pw"] + 1e-9
    return (kernels.product(T, np.log(counts)) - kernels.own_evidence(T, q, counts)
            - lengths * np.log(counts.sum(axis=0) - q * lengths))
