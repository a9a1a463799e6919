"""The default recipe, which is ours and not the paper's. Matrices in, θ out.

    1. GE-FL is fitted to views of the documents, and its scores are added to the words' votes.
    2. Rounds of EM spread those scores to documents that use other words, or have like vectors.
    3. One linear model learns the result, so that it alone is saved, predicts and explains.

Some weights follow the documents' length, because naive Bayes overrates a long one's evidence.
docs/few-words.md has the ablation that each part passed.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

import gefl
from gefl import Array, Sparse, dense, kernels, linear, meaning
from gefl.views import Views

__all__: list[str] = []

ROUNDS = 12
# The weight of each source of evidence. A pair is for short documents, then for long ones.
VOTE = 3  # one of the user's words
LABEL = 3  # a labelled document, in unlabelled ones
OFF_TOPIC = 0.8  # of the documents that have no listed word, if there is a catch-all
COUNTS, LATENT = True, True  # for the ablation to switch off
BAYES, SIZES, SMOOTHING = (2, 1.6), (0.5, 1.25), (0.1, 0.3)
CLOSENESS, GAUSSIANS, NEIGHBOURS = 2, 0.25, 4  # with vectors
Say = Callable[[str], object]


class Knowledge(NamedTuple):
    """All that the user said."""

    present: Sparse  # (n, K)
    reference: Array  # (K, L)
    strengths: Array  # (K,)
    votes: Array  # (K, L)
    targets: Array  # (n, L): one-hot for a labelled document, else zero
    proportions: Array | None  # (L,)
    catch_all: int | None
    sampled: Array | None = None  # (L,): the checked documents of each class

    def biases(self, scores: Array) -> Array:
        """For the stated class sizes; or for the checked ones, blended with the scores' own."""
        if self.proportions is not None or self.sampled is None:
            return shift(scores, self.proportions)
        own = kernels.class_probabilities(3 * scores)[0].mean(axis=0) + 1e-9
        # The sample counts as far as it differs from them by more than chance: James and Stein.
        n = self.sampled.sum()
        surprise = 4 * ((np.sqrt(self.sampled + 3 / 8) - np.sqrt(n * own + 3 / 8)) ** 2).sum()  # χ²
        trust = 1 - (len(own) + 1) / max(surprise, len(own) + 1)
        return shift(scores, own + trust * (self.sampled / n - own))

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
            mostly_other = np.full((1, n_classes), (1 - OFF_TOPIC) / n_classes)
            mostly_other[0, self.catch_all] += OFF_TOPIC
            terms.append(gefl.ge_term(unmatched[:, None], mostly_other, strength / (n_classes - 1)))
        return gefl.sum_terms(*terms)


class Vectors(NamedTuple):
    of_texts: Array  # (n, D), centred and of length 1
    of_classes: Array | None  # (L, D), if they come from an encoder; zero for a class with no words


def train(views: Views, known: Knowledge, vectors: Vectors | None, seed: int, say: Say) -> Array:
    """θ for the columns of `views.spelt`, then for the vectors', then the bias."""
    start = _from_words(views, known, seed, say)
    anchor = start / 2
    if vectors and vectors.of_classes is not None:
        # The meaning of a class's words is a good start, but a poor guide to where the class ends.
        close = CLOSENESS * meaning.closeness(vectors.of_texts, vectors.of_classes)
        if known.catch_all is not None:
            close[:, known.catch_all] = np.quantile(close.max(axis=1), 0.1)
        start, anchor = anchor + close, anchor + 0.3 * close
    if known.catch_all is not None and known.proportions is None:
        untaught = np.flatnonzero(~(known.votes > 0).any(axis=0) & ~known.targets.any(axis=0))
        anchor[:, untaught[untaught != known.catch_all]] -= VOTE  # or they would share it
        anchor[:, known.catch_all] += 2.5 * _strangeness(views, known) - 0.4
    space = meaning.Space(vectors.of_texts, seed) if vectors else None
    scores = _spread(views, space, start, anchor, known, say)
    say("fitting the final model")
    # Those scores count the same evidence several times. Scaled down, they can be believed.
    return _linear_model(views, space, _posterior(scores / 2.5, known.targets))


def _from_words(views: Views, known: Knowledge, seed: int, say: Say) -> Array:
    # Stated proportions are shares of labels, and a GE term would match soft shares, so they wait.
    # A word speaks for many documents, so a label counts for a tenth of one.
    term = known._replace(proportions=None, targets=known.targets / 10).term()
    n_favoured = np.maximum((known.votes > 0).sum(axis=1, keepdims=True), 1)
    scores = VOTE * np.clip(known.present @ (known.votes / n_favoured), -2, 2)
    n_classes = scores.shape[1]

    def ge_fl(name: str, view: Array | Sparse, variance: float, bias: bool) -> Array:
        say(f"fitting GE-FL to the {name} view")
        options = {"prior_variance": variance, "bias": bias, "tol": 1e-2}
        return gefl.scores_of(view, gefl.train_or_warn(view, term, n_classes, **options))

    # Runs of letters double a document's squared length, so they halve the prior's variance.
    scores += ge_fl("tf-idf", views.spelt, 100 if views.spelt is views.T else 50, bias=False)
    # The other two views help to tell a few classes' sizes. With many, or short texts, they harm.
    if COUNTS and n_classes <= 15 and views.length > 0.2:
        scores += ge_fl("counts", views.X, 1, bias=True)
    if LATENT and n_classes <= 40 and views.length > 0.2:
        topics = dense.latent(views.T, min(max(5 * n_classes, 30), 100), seed)
        scores += views.length * ge_fl("latent", topics, 20, bias=True)
    return scores


def _spread(
    views: Views,
    space: meaning.Space | None,
    start: Array,
    anchor: Array,
    known: Knowledge,
    say: Say,
) -> Array:
    """The anchor stays in every round, so that EM cannot drift to clusters that nobody meant."""
    bayes, sizes, smoothing = (a + (b - a) * views.length for a, b in (BAYES, SIZES, SMOOTHING))
    scores = start + known.biases(start)
    for done in range(ROUNDS):
        say(f"spreading the labels, round {done + 1} of {ROUNDS}")
        q = _posterior(scores, known.targets)
        scores = anchor + bayes * _naive_bayes(views, q, smoothing)
        scores += sizes * np.log(q.mean(axis=0) + 1e-9)
        if space:
            scores += GAUSSIANS * space.gaussians(q.clip(max=1)) + NEIGHBOURS * space.neighbours(q)
        scores += known.biases(scores)
    return scores


def quick_labels(views: Views, votes: Array) -> Array:
    """p(y|x) from the words' votes and a few rounds of EM: quick enough to run between two keys."""
    anchor = scores = VOTE * np.clip(votes, -2, 2)
    for _ in range(4):
        scores = anchor + BAYES[0] * _naive_bayes(
            views, kernels.class_probabilities(scores)[0], SMOOTHING[0]
        )
    return kernels.class_probabilities(scores)[0]


def _linear_model(views: Views, space: meaning.Space | None, q: Array) -> Array:
    inputs = views.spelt
    if space:
        inputs = sparse.hstack([inputs, sparse.csr_array(space.points)], "csr")
    theta = linear.train(inputs, q, prior_variance=30)
    if not space:
        return theta
    of_words, of_axes, bias = np.split(theta, [views.spelt.shape[1], -1])
    return np.vstack([of_words, dense.inner_products(space.axes.T, of_axes.T), bias])


def _strangeness(views: Views, known: Knowledge) -> Array:
    """How much rarer a document's words are than those of the documents that have a listed word.

    It counts only as far as the others' are rarer on the whole, as when some are off topic.
    """
    occurs, is_matched = views.X.sign(), (known.present @ known.votes).max(axis=1) > 0.3
    if not 1 < is_matched.sum() < len(is_matched):
        return np.zeros(len(is_matched))
    rarity = (occurs @ views.idf) / np.maximum(occurs.sum(axis=1), 1)
    excess = (rarity - rarity[is_matched].mean()) / (rarity[is_matched].std() + 1e-9)
    return excess.clip(-3, 3) * excess[~is_matched].mean().clip(0, 1)


def _posterior(scores: Array, targets: Array) -> Array:
    """p(y|x), except where the label is known. There it counts for several guesses."""
    p, _ = kernels.class_probabilities(scores)
    return np.where(targets.any(axis=1, keepdims=True), LABEL * targets, p)


def shift(scores: Array, proportions: Array | None) -> Array:
    """The biases that give each class its share of the labels, counted by sharp probabilities."""
    biases = np.zeros(scores.shape[1])
    if proportions is None:
        return biases
    # Scores that lie close together are spread out first, or no probability would be sharp.
    leads = np.diff(np.partition(scores, -2, axis=1)[:, -2:])
    scale = 1 / np.clip(np.median(leads), 0.01, 1)
    for _ in range(30):
        shares = kernels.class_probabilities(3 * (scale * scores + biases))[0].mean(axis=0)
        biases += np.log(proportions / (shares + 1e-9)).clip(-3, 3) / 2
    return biases / scale


def _naive_bayes(views: Views, q: Array, smoothing: float) -> Array:
    """log p(x|y) for each document, estimated from the soft labels q of all the others."""
    T, lengths = views.T, views.lengths
    counts = kernels.transposed_product(T, q, rough=kernels.COMPILED)
    # Equal smoothing would blur a small class most, and each round would shrink it further.
    mass = np.einsum("jy->y", counts, dtype=float) + 1e-9
    counts += views.of_relatives(counts)
    counts += (smoothing * mass / mass.mean() + 1e-9).astype(counts.dtype)
    scores = kernels.product(T, np.log(counts), rough=kernels.COMPILED)
    # A document that counted itself would confirm its own label through its rare words.
    totals = np.einsum("jy->y", counts, dtype=float)
    whole = np.ascontiguousarray(counts.T), totals, np.log(totals)
    kernels.by_rows(_leave_out, T, q, lengths, scores, whole=whole, work=20 * T.nnz)
    return scores


@kernels.kernel
def _leave_out(
    matrix: kernels.Rows, q: Array, lengths: Array, scores: Array, whole: tuple[Array, Array, Array]
) -> None:
    """From Σ_j x_j log counts[y, j] to Σ_j x_j log p(j|y), without the document's own q[y]·x_j."""
    (starts, columns, x), (counts, totals, log_totals) = matrix, whole
    for i in range(len(q)):
        for y in range(q.shape[1]):
            scores[i, y] -= lengths[i] * log_totals[y]
            if q[i, y] > 0.02:  # the other classes took too little to be worth the logarithms
                own = -lengths[i] * _log_rest(q[i, y] * lengths[i] / totals[y])
                for e in range(starts[i], starts[i + 1]):
                    own += x[e] * _log_rest(q[i, y] * x[e] / counts[y, columns[e]])
                scores[i, y] += own


@kernels.inlined
def _log_rest(share: float) -> float:
    """log(1 - share). Most shares are small, and for those a ratio is as good, to 1e-5."""
    if share < 0.2:
        return -share * (6 - share) / (6 - 4 * share)
    return np.log(max(1 - share, 1e-7))
