"""What a random sample says of a collection, and the signs that a sample is not one."""

import math
from typing import Any

import numpy as np
from scipy import sparse, special

from gefl import Array, Sparse

from . import views
from .model import Scored

Z = 1.959964  # for 95%


def regression(truth: Array, x: Array, n_documents: int, sum_to_one: bool) -> Array:
    """Rows of shares, lows and highs. Survey sampling's regression estimate is t̄ - β x̄.

    `truth` is t, and `x` is a model's probability less its mean over all documents: both (n, L).
    """
    n = len(truth)
    t, d = truth - truth.mean(axis=0), x - x.mean(axis=0)
    beta = _slopes(t, d)
    # The checked documents themselves are certain.
    least = truth.sum(axis=0) / n_documents
    most = least + (1 - n / n_documents)
    share = (truth.mean(axis=0) - beta * x.mean(axis=0)).clip(least, most)
    if sum_to_one:
        share /= share.sum()
    variance = ((t - beta * d) ** 2).sum(axis=0) / max(n - 2, 1)
    gain = (n * share * (1 - share) + 2) / (n * variance + 2)
    size = n / max(1 - n / n_documents, 1e-6) * gain  # of an equally precise plain sample
    return np.array([share, *_interval(share, size)]).clip(least, most)


def _slopes(t: Array, d: Array) -> Array:
    """Each class's slope β of the truth on the model. The ¼ holds it near 1 if rows are few."""
    return (((t * d).sum(axis=0) + 0.25) / ((d * d).sum(axis=0) + 0.25)).clip(0, 1)


def _interval(share: Array, size: Array) -> tuple[Array, Array]:
    hits = share * size
    _, low, high = wilson(hits, size)
    # After a few hits Wilson's bounds are too bold, and the exact one-sided ones lie beyond them.
    low = np.fmin(low, special.betaincinv(hits, size - hits + 1, 0.05))  # NaN with no hit
    high = np.fmax(high, special.betaincinv(hits + 1, size - hits, 0.95))
    return low, high


def wilson(hits: Any, count: Any) -> Array:
    """A sample's own share, and Wilson's 95% interval."""
    share = hits / count
    middle = (hits + Z**2 / 2) / (count + Z**2)
    margin = Z * np.sqrt(count * share * (1 - share) + Z**2 / 4) / (count + Z**2)
    return np.array([share, middle - margin, middle + margin]).clip(0, 1)


def rightness(chosen: Array, truth: Array) -> Array:
    """1 for a document whose labels are all right, and a part of 1 if its checkers tie."""
    return np.where(chosen, truth, 1 - truth).min(axis=1)


# Shares by group. One regression on the whole sample predicts each group's unchecked documents. The
# group's own n checked rows have errors e, and these move its prediction by Σe / (n + k).


def by_group(truth: Array, x: Array, one_label: bool, members: Sparse, totals: Array) -> Array:
    """(3, G, L): the documents of each class in each group, and their lows and highs."""
    # `members` is (G, n). `totals` has each group's documents, and then its sum of x: (2, G, L).
    n, known = members.sum(axis=1)[:, None], members @ truth
    sums, rest = totals[1], np.maximum(totals[0, :, :1] - n, 1e-9)
    expected = _predicted(truth, np.vstack([x, ((sums - members @ x) / rest).clip(0, 1)]))
    errors, expected = truth - expected[: len(x)], expected[len(x) :]
    drifts = members @ errors

    # The interval's k is 2, so that it holds even where the model goes wrong as in no other group.
    centre = (expected + drifts / (n + 2)).clip(0, 1)
    squares = members @ errors**2 - drifts**2 / (n + 2)
    gain = (n * centre * (1 - centre) + 2) / (squares + 2)
    low, high = _interval(centre, gain / (1 / (n + 2) + 1 / rest))

    share = (expected + drifts / (n + _worth(errors, drifts, n))).clip(0, 1)
    if one_label:
        share /= share.sum(axis=1, keepdims=True)
    # Counts become whole and keep their group's sum: the largest remainders go up.
    remainders, counts = np.modf(known + rest * share)
    ranks = (-remainders).argsort(axis=1, kind="stable").argsort(axis=1)
    counts += ranks < remainders.sum(axis=1, keepdims=True).round()
    low, high = np.round(known + rest * np.array([low, high]))
    return np.array([counts, np.minimum(low, counts), np.maximum(high, counts)])


def _predicted(truth: Array, x: Array) -> Array:
    """As in `regression`, and then by ridge regression, which learns what is taken for what."""
    n, t = len(truth), truth - truth.mean(axis=0)
    d = x - x[:n].mean(axis=0)  # the first rows are the checked ones
    by_own_class = _slopes(t, d[:n]) * d
    rows, X = np.arange(n)[: views.MOST_ROWS], sparse.csr_array(d / 2)
    by_others = views.ridge(X, d[:, :0], rows, t[rows] - by_own_class[rows])
    return truth.mean(axis=0) + by_own_class + by_others


def _worth(errors: Array, drifts: Array, n: Array) -> float:
    """How many checked rows the prediction counts as, k. It is 30 until the errors show more."""
    within = (errors**2).sum() / len(errors) + 1e-9
    between = (drifts**2 / np.maximum(n, 1)).sum() / within - (np.count_nonzero(n) - 1)
    evidence = len(errors) - (n**2).sum() / len(errors)
    return float(1 / np.clip((between + 100 / 30) / (evidence + 100), 1 / 200, 1 / 2))


# A sample that is not one. Together, the tests should flag under 1% of honest samples.

LEVEL, FAR, FEWEST = 0.001, 3.5, 20  # a chance; standard errors; rows
WEAK = 0.38  # the correlation of labels and probabilities in the benchmarks' weakest tasks
# Documents that a model never saw may differ from its own by so many standard deviations.
CLASS_SLACK, CONFIDENCE_SLACK = 0.2, 0.7
OWN_LABELS = "the checked labels seem to be gefl's own predictions: hardly any is different"
NO_SAMPLE = "the checked rows seem to be no random sample"
Order = tuple[Array, Array]  # the rows' places in the collection; all its documents' top classes


def suspicion(
    scored: Scored, truth: Array, keys: Array, profile: Any, order: Order | None, alike: bool
) -> str | None:
    """Why these rows are no random sample that a person checked, if they seem not to be.

    `scored` is from a model that did not learn from them, and `profile` is its `Scored.profile` of
    the collection. The two are `alike` if the model saw both or neither. `order` may be unknown.
    """
    n, distinct = len(truth), np.unique(keys, return_index=True)[1]  # copies share their errors
    if n < FEWEST:
        return None
    if are_predictions(scored, truth, keys):
        return OWN_LABELS
    if profile is not None and n < 0.9 * profile[-1]:
        *shares, mean, mean_square, _ = profile / profile[-1]
        if order and _lie_at_one_end(*order):
            return f"{NO_SAMPLE}: they lie toward one end of documents that are in some order"
        if sign := _unlike(scored.chosen(), truth, np.array(shares), 0 if alike else CLASS_SLACK):
            return f"{NO_SAMPLE}: {sign}"
        excess = (scored.confidence().mean() - mean) / math.sqrt(mean_square - mean**2 + 1e-4)
        if (abs(excess) - (0 if alike else CONFIDENCE_SLACK)) * math.sqrt(n) > FAR:
            return f"{NO_SAMPLE}: the model is {'more' if excess > 0 else 'less'} sure of them"
    if _are_unrelated(scored.probabilities()[distinct], truth[distinct]):
        cause = "their column was sorted alone, or the words miss their classes"
        return f"the checked labels agree with the model no better than chance, as if {cause}"
    return None


def are_predictions(scored: Scored, truth: Array, keys: Array) -> bool:
    """Whether errors are a small part of those expected, even of a surer model."""
    distinct, chosen = np.unique(keys, return_index=True)[1], scored.chosen()
    n_wrong = (1 - rightness(chosen, truth))[distinct].sum()
    expected = (1 - scored.surer().confidence())[distinct].sum()
    # A timid model may be always right on an easy task, but then none of its calls is close.
    leads = scored.confidence() - np.where(chosen, 0, scored.probabilities()).max(axis=1)
    has_close_calls = np.quantile(leads, 0.02) < np.median(leads) / 2
    return has_close_calls and n_wrong < expected / 5 and special.pdtr(n_wrong, expected) < LEVEL


def _are_unrelated(p: Array, truth: Array) -> bool:
    """Whether labels and probabilities correlate as if shuffled, and less than a weak model's."""
    x, t = p - p.mean(axis=0), truth - truth.mean(axis=0)
    scale = math.sqrt((x * x).sum() * (t * t).sum())
    if (t * t).sum() < 25 or scale < 1e-6:  # a dozen rows of a rare class may all have been missed
        return False
    correlation = (x * t).sum() / scale
    by_chance = 2.5 * math.sqrt(((x.T @ x) * (t.T @ t)).sum() / len(t)) / scale  # standard errors
    return bool(correlation < min(by_chance, WEAK - by_chance))


def _unlike(chosen: Array, truth: Array, shares: Array, slack: float) -> str | None:
    """A sign that rows were picked by class. `shares` are the predicted ones of the collection."""
    n, counts = len(chosen), chosen.sum(axis=0)
    leeway = slack * np.sqrt(shares * (1 - shares))
    usual = (counts / n).clip(shares - leeway, shares + leeway).clip(1e-4, 1 - 1e-4)
    tails = np.minimum(special.bdtr(counts, n, usual), special.bdtr(n - counts, n, 1 - usual))
    chance = min(2 * len(shares) * tails.min(), 1)
    if n >= 2 * FEWEST and (truth == truth[0]).all() and (shares[truth[0] > 0] < 0.6).any():
        return "all are of one class"
    # An honest sample has equal counts only if the classes are equal, so this test may be bolder.
    sizes = truth.sum(axis=0)[truth.any(axis=0)]
    most, k = sizes.max(initial=0), (sizes == sizes.max(initial=0)).sum()  # a small class runs out
    log_even = math.lgamma(k * most + 1) - k * (math.lgamma(most + 1) + most * math.log(k or 1))
    of_even = chance * math.comb(len(sizes), k) * math.exp(log_even)
    if most > 2 and 2 * k > len(sizes) > 1 and of_even < 6 * LEVEL:
        return "each class has the same number"
    return "their predicted classes are unlike the documents'" if chance < LEVEL else None


def _lie_at_one_end(places: Array, classes: Array) -> bool:
    """Whether the rows lie toward one end of a file whose classes drift. A shuffled one's pass."""
    if abs((places.mean() + 0.5) / len(classes) - 0.5) * math.sqrt(12 * len(places)) < FAR:
        return False
    table = np.zeros((10, classes.max() + 1))
    np.add.at(table, (np.arange(len(classes)) * 10 // len(classes), classes), 1)
    even = np.outer(table.sum(axis=1), table.sum(axis=0)) / len(classes)
    surprise = ((table - even) ** 2 / (even + 1e-9)).sum()  # χ²
    return bool(special.chdtrc(9 * (table.any(axis=0).sum() - 1), surprise) < 0.01)
