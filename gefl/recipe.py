"""The default recipe, which is ours and not the paper's. Matrices in, θ out.

Every table here has a row for each document and a column for each class:

    a = (votes + GE-FL's scores) / 2  (+ more votes)  (+ closeness to a class's words)
    repeat:  q ∝ exp(a + Σ_v w_v · log p_v(x | y; q without x) + s · log π + b)
    θ = logistic regression on softmax((scores + votes) / T), as any labels correct it

`train` has these three steps. Each view v is naive Bayes on the words, or a Gaussian or the
neighbours among the vectors (views.py). π is the mean of q. The biases b meet the stated class
sizes, or a catch-all's estimated one. The weights are in `Settings`, and docs/few-words.md
shows what is lost without each of the main parts.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

import gefl
from gefl import Array, Sparse, kernels

from . import views
from .constraints import Constraints, Lexicon, Presence, class_key, class_numbers, presence_of
from .text import Counted
from .views import VectorView, WordView


def text_length(X: Sparse) -> float:
    """The one measure of how long a collection's texts are: their mean number of distinct terms."""
    return X.nnz / X.shape[0]


@dataclass(frozen=True)
class Settings:
    """The recipe's weights.

    A pair is (the weight for short texts, the weight for long ones), and `longness` says how far
    a collection lies from the first to the second.
    """

    # Thresholds on `text_length`
    short_text: float = 45  # below it, terms that are spelt alike share their evidence
    topical_text: float = 50 * 0.2 ** (1 / 3)  # 29; above it, GE-FL has two more views
    long_text: float = 50  # from it, a pair's second weight applies in full
    # What a word speaks for
    form: tuple[float, float] = 0.5, 0.15  # another form's degree. Long texts have many by chance
    enough: float = 0.2  # a phrase in over this share of an average class needs no help from parts
    stop: float = 0.01  # a frequent term with less information, as a share of log L, is a stop word
    near: float = 2 / 3  # texts that share so much of their terms count as one
    # The first step. A prior variance of 0 leaves out GE-FL on that view.
    vote: float = 3
    anchor_vote: tuple[float, float] = 1, 0  # more of the votes in a: EM overrules short texts
    tf_idf_variance: float = 100
    counts_variance: float = 1
    counts_classes: int = 15  # with more classes, that view is left out
    latent_variance: float = 20
    latent_classes: int = 40
    closeness: float = 2  # in the first q
    lasting_closeness: float = 0.3  # the share of that which stays in a
    vote_with_vectors: float = 2  # still more of the votes in a, against two more views
    # The second step. Naive Bayes overrates a long text's evidence.
    rounds: int = 12
    first_rounds: int = 7  # after which a catch-all's size is estimated; 0 leaves it to EM
    bayes: tuple[float, float] = 2.1, 1.68
    smoothing: tuple[float, float] = 0.1, 0.3
    unmatched: float = 0.8  # how much less a text with no word teaches, if most have one
    background: float = 0.1  # of each text goes to all classes, so common words favour none
    gaussians: float = 0.2
    neighbours: float = 3
    sizes: tuple[float, float] = 0.5, 1.25  # s
    label: float = 2  # one labelled document weighs as much as so many unlabelled ones
    dimensions: int = 160  # of the vectors
    # The third step
    final_vote: tuple[float, float] = 2, 0  # of the words as written
    temperature: float = 2.5  # T: the scores count the same evidence several times
    lone_class: float = 0.5  # against a catch-all, so much of its score is as with several labels
    corrections: bool = True
    prior_variance: float = 30
    caution: float = 0.6  # with vectors and no labels, θ is divided by 1 + this
    # Several labels: the weight of a mention, and the likeness that half a mention needs
    by_words: tuple[float, float] = 1.3, 0.6
    by_vectors: tuple[float, float] = 0.4, 0.52
    sharpness: float = 5  # log-odds for a mention
    several_dimensions: int = 384  # of the vectors

    def longness(self, X: Sparse) -> float:
        """Near 0 for documents of a few words, and 1 for articles."""
        return min(1, text_length(X) / self.long_text) ** 3

    def between(self, pair: tuple[float, float], X: Sparse) -> float:
        """The weight for these texts, between the pair's for short ones and for long ones."""
        short, long = pair
        return short + (long - short) * self.longness(X)


class Supervision(NamedTuple):
    """All that the user said of these documents."""

    constraints: Constraints
    present: Sparse  # (n, K): how far each word speaks for each document
    targets: Array  # (n, L): one-hot for a labelled document, else zero
    catch_all: int | None = None
    proportions: Array | None = None  # (L,)
    has_sample: bool = False  # some of the labels were checked at random
    is_own: Array = np.zeros(0, bool)  # (V,): the terms that are the user's words, in any form

    @property
    def votes(self) -> Array:
        """(n, L): the sum of each document's words' votes."""
        return self.present @ self.constraints.votes

    @property
    def is_listed(self) -> Array:
        """(L,): true for a class that has words."""
        return np.asarray((self.constraints.votes > 0).any(axis=0))

    def shared_votes(self, as_written: bool = False) -> Array:
        """(n, L): the votes, up to two. A word of several classes shares its vote among them."""
        votes = self.constraints.votes
        n_favoured = np.maximum((votes > 0).sum(axis=1, keepdims=True), 1)
        present = self.present >= 1 if as_written else self.present
        return np.clip(present @ (votes / n_favoured), -2, 2)


def presence(
    counted: Counted, constraints: Constraints, settings: Settings, paper: bool, several: bool
) -> Presence:
    X, terms, reading = counted
    matches = reading.matches[~reading.blank]
    if paper:
        return Presence(matches.sign(), {}, set())
    lexicon, form = Lexicon(terms, X), settings.between(settings.form, X)
    found = presence_of(constraints, matches.sign(), lexicon, form, settings.enough)
    return found._replace(degrees=mentions(matches, found.degrees)) if several else found


class Job(NamedTuple):
    """The documents' views, the user's words and labels, and the settings of one fit."""

    words: WordView
    vectors: VectorView | None
    given: Supervision
    settings: Settings
    seed: int = 0
    say: Callable[[str], object] = lambda _: None


def learner(job: Job) -> Callable[[Job], Array]:
    """`train`, for this job with any labels: the folds share what no label changes."""
    words, vectors, given, settings, seed, _ = job
    start = settings.vote * given.shared_votes() + _by_ge_fl(job)
    points = None
    if given.targets.any() and settings.corrections:
        points = vectors.points if vectors else views.latent(words.spelt, 60, seed)
    return partial(train, start=start, points=points)


def train(job: Job, start: Array, points: Any) -> Array:
    """The model's weights θ: a row for each column of `words.spelt` and of the vectors; a bias."""
    words, vectors, given, settings, _, say = job
    # a = (votes + GE-FL's scores) / 2 + ...; the first q comes from `start`, which is bolder.
    votes = given.shared_votes()
    anchor = start / 2 + settings.between(settings.anchor_vote, words.X) * votes
    if given.catch_all is not None:  # or other classes with no words would share its documents
        is_untaught = ~given.is_listed & ~given.targets.any(axis=0)
        is_untaught[given.catch_all] = False
        anchor[:, is_untaught] -= settings.vote

    # repeat:  q ∝ exp(a + Σ_v w_v · log p_v(x | y; q without x) + s · log π + b)
    scores = _all_rounds(job, start, anchor)

    # θ = logistic regression on softmax((scores + votes) / T), as any labels correct it
    written = given.shared_votes(as_written=True)
    scores += settings.between(settings.final_vote, words.X) * written
    scores /= settings.temperature
    if given.catch_all is not None and given.is_listed.sum() == 1:
        mentioned = given._replace(present=mentions(given.present, given.present))
        alone, _ = _by_mentions(job._replace(given=mentioned))
        scores += settings.lone_class * (alone * given.is_listed - scores)
    if given.targets.any() and settings.corrections:
        say("learning from the labels")
        better = corrected(scores, votes, written, words.spelt, points, given.targets)
        # Without a random sample, the labels may have been picked by class, and tell no sizes.
        sizes = None if given.has_sample else _sharp_shares(_scale(scores) * scores)
        scores = better + size_biases(better, sizes)
    say("fitting the final model")
    q = _soft_labels(scores, given.targets, settings)
    theta = _one_model(words, vectors, lambda X: _regression(X, q, settings.prior_variance))
    if vectors:  # Their views agree with each other far more than with the truth.
        theta /= 1 + settings.caution * (1 - influence(given.targets))
    return theta


# a: what the words say

OFF_TOPIC = 0.8  # in the paper's recipe, a catch-all's share of the documents with no listed word


def _hit(votes: Array) -> Array:
    """How far a listed word speaks for each document, from 0 to 1."""
    return votes.max(axis=1).clip(0, 1)


def _by_ge_fl(job: Job) -> Array:
    """The sum of GE-FL's scores on each view, from the words alone."""
    words, _, given, settings, seed, say = job
    scores: Array = np.zeros(given.targets.shape)
    term = gefl.ge_term(given.present, given.constraints.reference, given.constraints.strengths)
    n_classes = scores.shape[1]

    def ge_fl(name: str, X: Array | Sparse, variance: float, bias: bool) -> Array:
        say(f"fitting GE-FL to the {name} view")
        options = {"prior_variance": variance, "bias": bias, "tol": 1e-2}
        return gefl.scores_of(X, gefl.train_or_warn(X, term, n_classes, **options))

    if settings.tf_idf_variance:
        # Runs of letters double a document's squared length, so they halve the prior's variance.
        variance = settings.tf_idf_variance / (1 if words.spelt is words.T else 2)
        scores += ge_fl("tf-idf", words.spelt, variance, bias=False)
    # The other two views help to tell a few classes' sizes. With many, or short texts, they harm.
    is_topical = text_length(words.X) > settings.topical_text
    if settings.counts_variance and is_topical and n_classes <= settings.counts_classes:
        scores += ge_fl("counts", words.X, settings.counts_variance, bias=True)
    if settings.latent_variance and is_topical and n_classes <= settings.latent_classes:
        topics = views.latent(words.T, min(max(5 * n_classes, 30), 100), seed)
        of_topics = ge_fl("latent", topics, settings.latent_variance, bias=True)
        scores += settings.longness(words.X) * of_topics
    # Every word speaks against a catch-all, so GE-FL would leave it nothing.
    if given.catch_all is not None and given.is_listed.sum() > 1:
        scores[:, given.catch_all] = scores[:, given.is_listed].mean(axis=1)
    return scores


def ge_fl_term(given: Supervision) -> gefl.Term:
    """The paper's objective. Class sizes and a catch-all constrain other sets of documents."""
    constraints, (n, n_classes) = given.constraints, given.targets.shape
    strength = constraints.strengths.sum()
    terms = [gefl.ge_term(given.present, constraints.reference, constraints.strengths)]
    if given.targets.any():
        terms.append(gefl.likelihood_term(given.targets))
    if given.proportions is not None:
        terms.append(gefl.ge_term(np.ones((n, 1)), given.proportions[None], strength))
    elif given.catch_all is not None:
        favouring = (constraints.votes > 0).any(axis=1).astype(float)
        unmatched = given.present @ favouring == 0
        mostly_other = np.full((1, n_classes), (1 - OFF_TOPIC) / n_classes)
        mostly_other[0, given.catch_all] += OFF_TOPIC
        terms.append(gefl.ge_term(unmatched[:, None], mostly_other, strength / (n_classes - 1)))
    return gefl.sum_terms(*terms)


# b: how large the classes are


def stated_sizes(proportions: Any, classes: list[Any]) -> Array | None:
    """The proportions in the order of `classes`. A class that is left out gets the rest."""
    if proportions is None:
        return None
    sizes, number = np.full(len(classes), np.nan), class_numbers(classes)
    for name, share in dict(proportions).items():
        if class_key(name) not in number:
            raise ValueError(f"the proportions name {name!r}, which is not among {classes}")
        sizes[number[class_key(name)]] = share
    if np.isnan(sizes).sum() == 1:
        sizes[np.isnan(sizes)] = 1 - np.nansum(sizes)
    if not (sizes.min() > 0 and abs(sizes.sum() - 1) <= 0.02):
        rule = f"above 0, sum to 1, and leave out at most one of {classes}"
        raise ValueError(f"the proportions must be {rule}")
    return sizes / sizes.sum()


def size_biases(scores: Array, proportions: Array | None) -> Array:
    """Each class's bias, which brings its share to the stated one."""
    if proportions is None:
        return np.zeros(scores.shape[1])
    scale, biases = _scale(scores), np.zeros(scores.shape[1])
    for _ in range(30):
        shares = _sharp_shares(scale * scores + biases)
        biases += np.log(proportions / shares).clip(-3, 3) / 2
    return biases / scale


def _scale(scores: Array) -> float:
    """Scores that lie close together are spread out first, or no probability would be sharp."""
    leads = np.diff(np.partition(scores, -2, axis=1)[:, -2:])
    return 1 / np.clip(np.median(leads), 0.01, 1)


def _sharp_shares(scores: Array) -> Array:
    """Each class's share of the labels, counted smoothly, by sharpened probabilities."""
    return kernels.class_probabilities(3 * scores)[0].mean(axis=0) + 1e-9


# A catch-all's size
#
# A catch-all has no words, so EM cannot tell where it ends. It gets a quota of the documents that
# have no listed word, the unmatched ones, and EM decides only which those are. The quota is the
# larger of two estimates, which docs/few-words.md derives: of a cluster, and of scattered texts.

LEVELS = np.array([0.2, 0.35, 0.5])  # shares of the matched documents that fit below each level
BY_CHANCE = 0.7  # `mixture_share` if none is on topic: any text is near one of many classes
MOST_ON_TOPIC = 0.94  # of the unmatched, or a user who names a catch-all would find it empty
LEAST_COVERAGE = 0.1  # with fewer matched, they are the classes' very centres, and fit too well
# The least share of their classes' texts that the words plausibly match, by the number of classes.
# A long list is likely to cover the collection, however few texts it matches.
LEAST_RECALL = {1: 0.3, 2: 0.11, 3: 0.1, 4: 0.06, 7: 0.015}
PARTLY = 0.35  # of the documents that have another form or part of a phrase, this many are on topic


class CatchAll(NamedTuple):
    """A class with no words, and how many of the unmatched documents it is to take."""

    column: int
    hit: Array  # (n,): how far a listed word speaks for each document, from 0 to 1
    n_listed: int  # the classes that have words
    coverage: float  # the share of the documents that have a listed word
    quota: float = 0  # documents
    may_exceed: bool = False  # the quota

    @property
    def unmatched(self) -> Array:
        """1 with no listed word, and 0 with one. Another form of a word hardly counts."""
        return 1 - self.hit**4

    def guessed(self) -> "CatchAll":
        """With a quota for the first rounds, from counts: the more classes, the more they cover."""
        n_unmatched = self.unmatched.sum()
        n_matched = len(self.hit) - n_unmatched
        n_on_topic = min(0.88 * n_unmatched, 0.7 * n_matched * self.n_listed**2)
        return self._replace(quota=n_unmatched - n_on_topic, may_exceed=self.n_listed > 1)

    def estimated(self, scores: Array, fit: Array) -> "CatchAll":
        """With its quota, from the first rounds' scores and from how well each document fits."""
        unmatched = self.unmatched
        n_held = unmatched[scores.argmax(axis=1) == self.column].sum()
        is_cluster = self.may_exceed and n_held > self.quota + 2  # more than it was given

        # The scattered texts are those of the unmatched that are not on topic.
        n_matched, n_unmatched = (1 - unmatched).sum(), unmatched.sum()
        on_topic = alike = mixture_share(fit, unmatched)
        if self.n_listed > 1:
            chance = BY_CHANCE * (1 - 1 / self.n_listed)
            error = 1 / np.sqrt(n_matched + 1)  # so that few matches do not fill the catch-all
            off_topic = np.clip((1 - alike - error) / (1 - chance), 0, 1)
            trust = _above(self.coverage, LEAST_COVERAGE)
            on_topic = min(1 - trust * off_topic, MOST_ON_TOPIC)
        recall = n_matched / (n_matched + alike * n_unmatched + 1e-9)
        least = np.interp(self.n_listed, [*LEAST_RECALL], [*LEAST_RECALL.values()])
        plausible = _above(recall, least)
        n_partly = PARTLY * (self.hit**2 * unmatched).sum()
        n_off_topic = n_unmatched * (1 - min(on_topic, 1) * plausible) - n_partly
        n_scattered = max(n_off_topic, 0.02 * n_unmatched)  # with none, EM could learn nothing
        return self._replace(quota=max(n_scattered, n_held if is_cluster else 0), may_exceed=False)

    def filled(self, scores: Array) -> Array:
        """The scores, with the catch-all's shifted until it leads in its quota of the unmatched."""
        unmatched = self.unmatched
        rivals = np.delete(scores, self.column, axis=1).max(axis=1)
        needed = (rivals - scores[:, self.column]) / np.maximum(unmatched, 1e-3)
        order = np.argsort(needed, kind="stable")
        last = np.searchsorted(np.cumsum(unmatched[order])[:-1], self.quota)
        shift = needed[order[last]].clip(0 if self.may_exceed else -50, 50)
        return scores + np.outer(shift * unmatched, np.arange(scores.shape[1]) == self.column)


def _above(value: float, level: float) -> float:
    """A smooth step from 0 to 1, where the value passes the level."""
    return value**6 / (value**6 + level**6)


def mixture_share(fit: Array, unmatched: Array) -> float:
    """The share of the unmatched documents that fit as well as the matched ones do."""
    in_order = unmatched[np.argsort(fit, kind="stable")]
    matched_below, unmatched_below = np.cumsum(1 - in_order), np.cumsum(in_order)
    places = np.searchsorted(matched_below, LEVELS * matched_below[-1])
    above = 1 - unmatched_below[places] / (unmatched_below[-1] + 1e-9)
    return float(np.mean(above / (1 - LEVELS)))


# q: rounds of EM


def _all_rounds(job: Job, start: Array, anchor: Array) -> Array:
    """The scores after EM. Its first rounds, on the words alone, tell a catch-all's size."""
    _, vectors, given, settings, _, _ = job
    votes, n_listed = given.shared_votes(), int(given.is_listed.sum())
    scores, rounds, catch_all = start, range(settings.rounds), None
    is_estimated = n_listed and given.proportions is None and settings.first_rounds
    if given.catch_all is not None and is_estimated:
        first, rounds = rounds[: settings.first_rounds], rounds[settings.first_rounds :]
        near, coverage = _near_unmentioned(vectors, votes), np.mean(_hit(votes) == 1)
        guess = CatchAll(given.catch_all, _hit(votes + near), n_listed, coverage).guessed()
        lift = settings.vote * near
        scores = spread(job._replace(vectors=None), start + lift, anchor + lift / 2, first, guess)
        catch_all = guess.estimated(scores, _fit_without_words(job, scores))
    if not vectors:
        return spread(job, scores, anchor, rounds, catch_all)

    # With vectors, EM starts again.
    anchor = anchor + settings.vote_with_vectors * votes
    if vectors.closeness is not None:
        # The meaning of a class's words is a good start, but a poor guide to where the class ends.
        close = settings.closeness * vectors.closeness
        start, anchor = start / 2 + close, anchor + settings.lasting_closeness * close
    return spread(job, start, anchor, range(settings.rounds), catch_all)


def spread(job: Job, start: Array, anchor: Array, rounds: range, catch_all: Any = None) -> Array:
    """Each document's class scores, after rounds of EM that begin from the scores `start`."""
    words, vectors, given, settings, _, say = job

    def sized(scores: Array) -> Array:
        if catch_all:
            return catch_all.filled(scores)
        return scores + size_biases(scores, given.proportions)

    pairs = settings.bayes, settings.sizes, settings.smoothing
    bayes, sizes, smoothing = (settings.between(pair, words.X) for pair in pairs)
    hit = _hit(given.shared_votes())
    weights = hit + (1 - hit) * np.exp(-settings.unmatched * hit.mean())
    scores = sized(start)
    for done in rounds:
        say(f"spreading the labels, round {done + 1} of {settings.rounds}")
        q = _soft_labels(scores, given.targets, settings)
        counted = weights[:, None] * q
        counted += settings.background * counted.mean(axis=0)
        # Each round adds the equation's a, or EM would drift to clusters that nobody meant.
        scores = anchor + bayes * words.naive_bayes(words.T, counted, smoothing)
        scores += sizes * np.log(q.mean(axis=0) + 1e-9)
        if vectors:
            by_gaussians = settings.gaussians * vectors.gaussians(q.clip(max=1))
            scores += by_gaussians + settings.neighbours * kernels.product(vectors.links, q)
        scores = sized(scores)
    return scores


def _fit_without_words(job: Job, scores: Array) -> Array:
    """How well each document fits a listed class, by all its terms but the user's words."""
    words, _, given, settings, _, _ = job
    is_rival = given.is_listed
    if is_rival.sum() == 1:  # a lone class has no rival but the catch-all
        is_rival[given.catch_all] = True
    q, _ = kernels.class_probabilities(np.ascontiguousarray(scores[:, is_rival]))
    smoothing = settings.between(settings.smoothing, words.X)
    others = views.weighted_unit_rows(words.T, ~given.is_own)
    evidence = words.naive_bayes(others, q, smoothing)
    lead = evidence[:, given.is_listed[is_rival]].max(axis=1) - evidence.mean(axis=1)
    if given.is_listed.sum() == 1:
        return lead
    # Among articles, the unmatched ones are just the shorter ones, which have less evidence.
    return lead / (others.sum(axis=1) + 1e-9) ** settings.longness(words.X)


def _soft_labels(scores: Array, targets: Array, settings: Settings) -> Array:
    """p(y|x), except where the label is known. There it counts for several guesses."""
    p, _ = kernels.class_probabilities(scores)
    return np.where(targets.any(axis=1, keepdims=True), settings.label * targets, p)


# What labelled documents teach: where the scores from the words go wrong.
#
#     r = ridge regression, on the texts, of (the label - what the words expect)
#     new scores = w₁ · scores + w₂ · votes + w₃ · r + b - s · log(the class's size)
#
# The words are often wrong in a regular way, which r learns from a few examples. The weights w and
# the biases b are fitted to the labels, so these decide how far to trust each source. The last term
# favours small classes, whose few documents would otherwise all be lost.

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
    """Every document's new scores, by the formula above. X is tf-idf; `points` are dense."""
    rows = np.flatnonzero(targets.any(axis=1))[: views.MOST_ROWS]
    p, _ = kernels.class_probabilities(scores)
    voted = votes.clip(0) + 0.01 * p  # where no word votes, p stands in
    by_words = (1 - OF_VOTES) * p + OF_VOTES * voted / voted.sum(axis=1, keepdims=True)
    expected = by_words / 2  # so that r also learns what the words get right, from true labels
    # From p and the votes, r can learn that one class's words often mean another.
    dense = np.hstack([p / np.sqrt(2), votes.clip(0, 1) / 2, points])
    residuals = views.ridge(X, dense, rows, targets[rows] - expected[rows])
    # These votes are of the words as written, and those above of the words in any form.
    sources = np.array([scores - scores.mean(axis=1, keepdims=True), written, residuals])
    combined = stacked(sources, rows, targets[rows])
    sizes = kernels.class_probabilities(combined)[0].mean(axis=0)
    return combined - FOR_SMALL_CLASSES * influence(targets) * np.log(sizes + 1e-4)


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


# θ: one linear model learns the result, so that it alone is saved, predicts and explains

BIAS = 0.25  # the bias's feature. At 1, each step would jolt every other document
MAX_PASSES = 300


def _one_model(words: WordView, vectors: VectorView | None, fit: Callable) -> Array:
    """`fit` on the words and the projected vectors, with θ mapped back to the whole vectors."""
    if not vectors:
        return fit(words.spelt)
    theta = fit(sparse.hstack([words.spelt, sparse.csr_array(vectors.points)], "csr"))
    of_words, of_axes, bias = np.split(theta, [words.spelt.shape[1], -1])
    return np.vstack([of_words, views.inner_products(vectors.axes.T, of_axes.T), bias])


def _regression(X: Sparse, targets: Array, prior_variance: float, tol: float = 5e-4) -> Array:
    """Logistic regression on soft labels, until under `tol` of the objective is left to gain.

    The objective is that of `gefl.train` with `likelihood_term`, but the bias's feature is BIAS and
    not 1, so the prior holds it tighter. At the minimum, θ = σ² Σ_x x (targets - weight · p(y|x)).
    So each document keeps a guess at its own p(y|x), θ is kept equal to that sum, and a step moves
    one guess toward the model's answer. This is dual coordinate ascent (Shalev-Shwartz and Zhang
    2013), which on tf-idf is much faster than L-BFGS.
    """
    guesses = targets / targets.sum(axis=1, keepdims=True)
    X = sparse.hstack([X, sparse.csr_array(np.full((len(targets), 1), BIAS))], "csr", np.float32)
    theta = np.zeros((X.shape[1], targets.shape[1]), np.float32)
    rows, random = kernels.rows_of(X), np.random.default_rng(0)
    for _ in range(MAX_PASSES):
        order = random.permutation(len(targets))
        gap, loss = _one_pass(rows, order, targets, prior_variance, guesses, theta)
        if gap <= tol * (loss + kernels.dot(theta, theta) / 2):
            break
    else:
        warnings.warn("the final model did not converge", gefl.ConvergenceWarning, stacklevel=2)
    theta[-1] *= BIAS
    return theta.astype(float)


@kernels.kernel
def _one_pass(
    rows: kernels.Rows, order: Array, targets: Array, variance: float, guesses: Array, theta: Array
) -> tuple[float, float]:
    """The duality gap and the loss, both times σ², as the pass found them."""
    starts, _, x = rows
    scores, p, log_z = np.empty_like(theta[0]), np.empty_like(targets[0]), np.empty(1)
    gap = loss = 0.0
    for i in order:
        values, guess = x[starts[i] : starts[i + 1]], guesses[i]
        # 1. The model's p(y|x).
        kernels.gather(rows, i, theta, scores)
        kernels._class_probabilities(scores[None], p[None], log_z)
        # 2. Newton's step for the guess. Moving it moves θ, and so p, back by `stiffness`.
        reach = variance * targets[i].sum()  # σ²·weight
        stiffness = reach * kernels._dot(values, values)
        bend, error = (p + np.abs(guess)) / 2 + 1e-12, p - guess
        damping = 1 + stiffness * bend
        step = (error - bend * (error / damping).sum() / (bend / damping).sum()) / damping
        guess += step
        gap += reach * (error**2 / (2 * bend)).sum()  # about KL(guess ‖ p)
        loss += variance * (targets[i] * (log_z[0] - scores)).sum()
        # 3. θ follows.
        kernels.scatter(rows, i, (-reach * step).astype(np.float32), theta)
    return gap, loss


# Several labels, or none: each class is decided on its own, and scores are log-odds.
#
# A document is about a class if it mentions the class's words, or is much like those that do. GE-FL
# is not used here: with no rival class to take them, it spreads a class over too many documents.


def mentions(counts: Sparse, present: Sparse) -> Sparse:
    """How often each document has each word. Another form counts about 1, a phrase's part less."""
    return counts.maximum((present / 0.45).minimum(1).power(2))


def train_several(job: Job) -> Array:
    """θ, laid out as `train`'s. Here `given.targets` is 1 for yes, -1 for no, and 0 if unknown."""
    words, vectors, given, settings, _, _ = job
    scores, sources = _by_mentions(job)
    is_labeled = given.targets.any(axis=1, keepdims=True)
    if given.has_sample and is_labeled.any():
        rows = given.targets.any(axis=1)  # These correct each threshold, and each source's weight.
        for y in range(scores.shape[1]):
            X = np.column_stack([source[:, y] for source in sources])
            term = _yes_or_no(given.targets[rows, y, None] > 0, 1, scores[rows, y, None])
            theta = gefl.train_or_warn(X[rows], term, 1, prior_variance=5, tol=1e-2)
            scores[:, y] += gefl.scores_of(X, theta)[:, 0]
        # True odds would lose nearly all of a rare class, so half of its rarity is forgiven.
        rarity = -special.logit(special.expit(scores).mean(axis=0).clip(1e-3, 0.5))
        scores += influence(given.targets) * rarity / 2
    q = np.where(is_labeled, given.targets > 0, special.expit(scores))
    term = _yes_or_no(q, np.where(is_labeled, settings.label, 1))
    fit = partial(gefl.train_or_warn, terms=term, n_classes=q.shape[1], tol=1e-2)
    return _one_model(words, vectors, partial(fit, prior_variance=settings.prior_variance))


def _by_mentions(job: Job) -> tuple[Array, list[Array]]:
    """Each class's log-odds, and their two sources: the mentions, and the likeness to those."""
    words, vectors, given, settings, seed, _ = job
    # One mention is enough in a text of the usual length. A longer one needs more.
    lengths = words.X.sum(axis=1)[:, None]
    weight = np.sqrt(max(20, np.median(lengths) / 4) / (lengths + 1e-9)).clip(max=1)
    mentioned = (weight * given.votes).clip(0, 1)
    mentioned = np.maximum(mentioned, _near_unmentioned(vectors, mentioned))

    points = vectors.points if vectors else views.latent(words.T, 100, seed)
    is_labeled = given.targets.any(axis=1, keepdims=True)
    members = np.where(is_labeled, given.targets > 0, mentioned)
    likeness = views.likeness(points, members, shrinkage=0.9 if vectors else 0.1)

    of_mention, needed = settings.by_vectors if vectors else settings.by_words
    scores = settings.sharpness * (mentioned - 0.5 + (likeness - needed) / of_mention)
    return scores, [mentioned, likeness]


def _near_unmentioned(vectors: VectorView | None, mentioned: Array) -> Array:
    """For a class that is hardly mentioned, 1 for the texts nearest to its words' meaning."""
    if not vectors or (close := vectors.closeness) is None:
        return np.zeros(mentioned.shape)
    is_near = close > np.minimum(2 * close.std(axis=0), 0.75 * close.max(axis=0))
    return (is_near & ((mentioned > 0.5).sum(axis=0) < 3)).astype(float)


def _yes_or_no(q: Array, weights: Array | float, offsets: Array | float = 0.0) -> gefl.Term:
    """The logistic loss of each class, for soft answers q."""

    def term(scores: Array) -> tuple[float, Array]:
        scores = scores + offsets
        loss = np.logaddexp(0, scores) - q * scores
        return (weights * loss).sum(), weights * (special.expit(scores) - q)

    return term
