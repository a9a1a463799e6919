"""Several labels, or none: each class is decided on its own. Scores are log-odds.

A document is about a class if it mentions the class's words, or is much like those that do. GE-FL
is not used here: with no rival class to take them, it spreads a class over too many documents.
"""

import numpy as np
from scipy import sparse, special

import gefl
from gefl import Array, Sparse, dense, meaning
from gefl.recipe import LABEL, Knowledge, Vectors
from gefl.views import Views

__all__: list[str] = []

# The weight of a mention, and the likeness that a document needs at half a mention.
BY_WORDS, BY_VECTORS = (1.3, 0.6), (0.4, 0.52)
SHARPNESS = 5  # log-odds for a mention


def mentions(counts: Sparse, present: Sparse) -> Sparse:
    """Documents by words. Another form counts once, and a part of a phrase for little."""
    return counts.maximum((present / 0.45).minimum(1).power(2))


def train(views: Views, known: Knowledge, vectors: Vectors | None, seed: int) -> Array:
    """θ, laid out as `recipe.train`'s. `known.targets` is 1 for yes, -1 for no, 0 if unknown."""
    # One mention is enough in a text of the usual length. A longer one needs more.
    lengths = views.X.sum(axis=1)[:, None]
    weight = np.sqrt(max(20, np.median(lengths) / 4) / (lengths + 1e-9)).clip(max=1)
    mentioned = (weight * (known.present @ known.votes)).clip(0, 1)
    inputs = views.spelt
    if vectors:
        axes = dense.principal_axes(vectors.of_texts[: 2 * meaning.POOL], 384, seed)
        points = dense.inner_products(vectors.of_texts, axes).astype(float)
        inputs = sparse.hstack([inputs, sparse.csr_array(points)], "csr")
        if vectors.of_classes is not None:  # a class that is hardly mentioned starts from meaning
            close = meaning.closeness(vectors.of_texts, vectors.of_classes)
            is_near = close > np.minimum(2 * close.std(axis=0), 0.75 * close.max(axis=0))
            mentioned = np.maximum(mentioned, is_near * ((mentioned > 0.5).sum(axis=0) < 3))
    else:
        points = dense.latent(views.T, 100, seed)

    is_labeled = known.targets.any(axis=1, keepdims=True)
    members = np.where(is_labeled, known.targets > 0, mentioned)
    likeness = _likeness(points, members, shrinkage=0.9 if vectors else 0.1)
    of_mention, needed = BY_VECTORS if vectors else BY_WORDS
    scores = SHARPNESS * (mentioned - 0.5 + (likeness - needed) / of_mention)
    if known.sampled is not None:
        scores += _corrections(scores, [mentioned, likeness], known.targets)
    q = np.where(is_labeled, known.targets > 0, special.expit(scores))
    term = _yes_or_no(q, np.where(is_labeled, LABEL, 1))
    theta = gefl.train_or_warn(inputs, term, q.shape[1], prior_variance=30, tol=1e-2)
    if not vectors:
        return theta
    of_words, of_axes, bias = np.split(theta, [views.spelt.shape[1], -1])
    return np.vstack([of_words, dense.inner_products(axes.T, of_axes.T), bias])


def _likeness(points: Array, members: Array, shrinkage: float) -> Array:
    """To each class's other members: 1 for a typical member, and 0 for a typical document."""
    width = points.shape[1]
    covariance = dense.inner_products(points.T, points.T) / len(points)
    spread = shrinkage * np.trace(covariance) / width + 1e-9
    whiten = dense.whitening((1 - shrinkage) * covariance + spread * np.eye(width))
    points = dense.inner_products(points, whiten)
    centres = dense.inner_products(members.T, points.T)
    overlaps = dense.inner_products(points, centres) - members * (points**2).sum(axis=1)[:, None]
    typical = (overlaps * members).sum(axis=0) / (members.sum(axis=0) + 1e-9)
    # A class of a few unlike members has nothing typical, and its mentions decide alone.
    is_telling = typical > overlaps.std(axis=0) / 2
    return np.where(is_telling, overlaps / np.where(is_telling, typical, 1), members)


def _corrections(scores: Array, sources: list[Array], targets: Array) -> Array:
    """What a checked sample says of each class's threshold, and of each source's weight."""
    rows, corrections = targets.any(axis=1), np.zeros_like(scores)
    for y in range(scores.shape[1]):
        X = np.column_stack([source[:, y] for source in sources])
        term = _yes_or_no(targets[rows, y, None] > 0, 1, scores[rows, y, None])
        theta = gefl.train_or_warn(X[rows], term, 1, prior_variance=5, tol=1e-2)
        corrections[:, y] = gefl.scores_of(X, theta)[:, 0]
    return corrections


def _yes_or_no(q: Array, weights: Array | float, offsets: Array | float = 0.0) -> gefl.Term:
    """The logistic loss of each class, for soft answers q."""

    def term(scores: Array) -> tuple[float, Array]:
        scores = scores + offsets
        loss = np.logaddexp(0, scores) - q * scores
        return (weights * loss).sum(), weights * (special.expit(scores) - q)

    return term
