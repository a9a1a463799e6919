"""How large the classes are: as a user states it, and for a catch-all, as the texts suggest."""

from typing import Any, NamedTuple

import numpy as np

from gefl import Array, kernels

from .constraints import class_key, class_numbers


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


def sizes_by(scores: Array) -> Array:
    """The proportions that these scores give the classes, with no bias."""
    return _sharp_shares(_scale(scores) * scores)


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
        n_held = self.unmatched[scores.argmax(axis=1) == self.column].sum()
        is_cluster = self.may_exceed and n_held > self.quota + 2  # more than it was given
        quota = max(self._scattered(fit), n_held if is_cluster else 0)
        return self._replace(quota=quota, may_exceed=False)

    def _scattered(self, fit: Array) -> float:
        """How many of the unmatched documents are not on topic."""
        unmatched = self.unmatched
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
        return max(n_off_topic, 0.02 * n_unmatched)  # with none, EM could learn nothing of it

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
