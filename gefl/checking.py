"""A random sample for a person to check, and the class shares that their labels give."""

import heapq
import random
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from gefl import Array, counting, diagnosis, documents, entries, identity, output
from gefl.classifier import TextClassifier
from gefl.documents import Document
from gefl.files import PathLike
from gefl.model import Model

__all__ = ["Share", "Shares", "read_checked", "sample", "shares"]

TAIL = 0.02  # a little under 2.5%, for a margin in small samples
Checked = Iterable[tuple[str, Any]]  # (text, label); a label of None is a row left empty


def sample(
    texts: Iterable[str], count: int, seed: int = 0, exclude: Iterable[int] = ()
) -> list[int]:
    """The positions of `count` texts drawn at random, in random order. Blank ones are left out."""
    excluded = set(exclude)
    numbered = enumerate(counting.strings(texts))
    return drawn((i for i, text in numbered if text.strip() and i not in excluded), count, seed)


def drawn(
    items: Iterable[Any], count: int, seed: int | str, first: Callable[[Any], Any] = lambda _: False
) -> list[Any]:
    """In one pass: each item gets a random number, and the smallest win. Some may come `first`."""
    chance = random.Random(seed)
    return heapq.nsmallest(count, items, key=lambda item: chance.random() - bool(first(item)))


def sample_documents(
    found: Iterable[Document], count: int, seed: int, earlier: list[Document]
) -> list[Document]:
    """Each earlier row keeps out one document with its text: by choice, the one with its id."""
    ids = {(row.id, key) for row, key in zip(earlier, _keys(earlier), strict=True)}
    left = Counter(_keys(earlier))
    wanted_ids = {row.id for row in earlier}

    def fresh() -> Iterator[Document]:
        for document in found:
            if document.id in wanted_ids and (document.id, key := _keys([document])[0]) in ids:
                left[key] -= 1
            elif document.text.strip():
                yield document

    candidates, kept = drawn(fresh(), count + len(earlier), seed), []
    for document, key in zip(candidates, _keys(candidates), strict=True):
        left[key] -= 1
        if left[key] < 0:
            kept.append(document)
    return kept[:count]


def _keys(rows: list[Document]) -> list[int]:
    return identity.keys(row.text for row in rows).tolist()


def read_checked(
    path: PathLike, classes: Iterable[Any], encoding: str = "utf-8", multi_label: bool = False
) -> list[tuple[str, Any]]:
    """A filled sample as (text, class), or as (text, classes). None stands for an empty label."""
    spelling = {entries.class_key(str(name)): name for name in classes}
    checked: list[tuple[str, Any]] = []
    rows = documents.read_documents(path, label_column="label", encoding=encoding)
    for row in (row for row in rows if row.text.strip()):
        names = entries.names_in(row.label, spelling, multi_label) if row.label else []
        for name in names:
            if (key := entries.class_key(name)) not in spelling:
                near = ", ".join(diagnosis.near_spellings(key, spelling) or list(spelling)[:10])
                problem = f"{path}, the row with id {row.id}: {name!r} is no class"
                otherwise = f"{entries.NONE} by itself" if multi_label else "leave it empty"
                raise ValueError(f"{problem}; write one such as {near}, or {otherwise}")
        found = [spelling[entries.class_key(name)] for name in names]
        label = (found if multi_label else found[0]) if row.label else None
        checked.append((output.unguarded(row.text), label))
    if all(label is None for _, label in checked):
        raise ValueError(f"{path} has no labels yet: fill in its column `label`")
    return checked


class Share(NamedTuple):
    """Precision and recall are the sample's own, and None if it has no document to tell them."""

    share: float
    low: float
    high: float
    predicted: float
    precision: float | None
    recall: float | None


class Shares(NamedTuple):
    classes: dict[Any, Share]
    accuracy: tuple[float, float, float] | None  # with its interval
    documents: int
    checked: int  # rows that the model did not learn from
    learnt: int  # rows that it did


def shares(model: TextClassifier, texts: Iterable[str], checked: Checked) -> Shares:
    """Each class's share of `texts`, with a 95% interval, from a random sample of them."""
    model._check_fitted()
    tally = Tally(model.model_, checked)
    for batch in counting.batches(texts):
        scored = model.model_.score(batch)
        tally.add(batch, model.model_.chosen(scored.scores), scored.blank)
    return tally.shares()


class Tally:
    """Counts a collection batch by batch, and finds the checked rows in it."""

    def __init__(self, model: Model, checked: Checked) -> None:
        self.model, number = model, entries.numbers(model.classes)
        checked = list(checked)
        filled = entries.filled(checked)
        if len(filled) < 0.9 * len(checked):
            skipped = f"{len(checked) - len(filled):,} of {len(checked):,} rows have no label"
            risk = "if the hard ones were skipped, the sample is no longer random"
            hint = f"; for no class, write {entries.NONE}" if model.multi_label else ""
            warnings.warn(f"{skipped}: {risk}, and the shares are biased{hint}", stacklevel=3)
        self.texts = [text for text, _ in filled]
        self.keys = identity.keys(self.texts)
        self.truth = np.zeros((len(filled), len(number)), bool)
        for row, (_, label) in zip(self.truth, filled, strict=True):
            row[list(entries.numbers_in(label, number, model.multi_label))] = True
        self.strata: dict[int, Array] = {}  # of each checked text
        self.copies = Counter[int]()
        self.predicted, self.total = np.zeros(len(number), int), 0
        # The strata: documents by their predicted classes; and then, for those that the model
        # learnt from, by the labels that it learnt.
        self.sizes, self.totals = np.zeros((2, len(number)), int), np.zeros(2, int)

    def add(self, texts: list[str], chosen: Array, blank: Array) -> None:
        chosen = chosen[~blank]
        self.predicted += chosen.sum(axis=0)
        self.total += len(chosen)
        if not len(self.keys):
            return
        keys = identity.keys(texts)[~blank]
        places = self._learnt(keys)
        if self.model.learnt:
            chosen[places >= 0] = self.model.learnt.labels(places[places >= 0], chosen.shape[1])
        for kind, rows in enumerate([places < 0, places >= 0]):
            self.sizes[kind] += chosen[rows].sum(axis=0)
            self.totals[kind] += rows.sum()
        for i in np.flatnonzero(np.isin(keys, self.keys)):
            self.strata.setdefault(keys[i], chosen[i].copy())
            self.copies[keys[i]] += 1

    def _learnt(self, keys: Array) -> Array:
        return self.model.learnt.places(keys) if self.model.learnt else np.full(len(keys), -1)

    def _rows_found(self) -> Array:
        """The checked rows that are documents, each document once."""
        seen: Counter[int] = Counter()
        rows = []
        for row, key in enumerate(self.keys):
            seen[key] += 1
            if seen[key] <= self.copies[key]:
                rows.append(row)
        if not rows:
            raise ValueError("no checked text is among the documents: give those that were sampled")
        if lost := len(self.keys) - len(rows):
            cause = "their texts are not among the documents, or are repeated"
            first = self.texts[min(set(range(len(self.keys))).difference(rows))]
            left_out = f"{lost:,} checked rows, such as {first[:50]!r}, are left out"
            warnings.warn(f"{left_out}: {cause}", stacklevel=4)
        return np.array(rows)

    def shares(self) -> Shares:
        rows = self._rows_found()
        truth, chosen = self.truth[rows], np.array([self.strata[key] for key in self.keys[rows]])
        fresh = self._learnt(self.keys[rows]) < 0
        if 3 * fresh.sum() < len(rows):  # the model has seen most of the sample, which speaks alone
            estimates = wilson(truth.sum(axis=0), len(rows))
        elif self.model.multi_label:
            each = (self._yes_or_no(y, chosen, truth, fresh) for y in range(truth.shape[1]))
            estimates = np.column_stack(list(each))
        else:
            estimates = stratified(_crossed(chosen, truth, fresh), self.sizes.ravel())
        truth, chosen = truth[fresh], chosen[fresh]
        classes, hits = {}, (chosen & truth).sum(axis=0).tolist()
        for y, name in enumerate(self.model.classes):
            share, low, high = estimates[:, y].tolist()
            counts = int(chosen[:, y].sum()), int(truth[:, y].sum())
            precision, recall = (hits[y] / count if count else None for count in counts)
            predicted = int(self.predicted[y]) / self.total
            classes[name] = Share(share, low, high, predicted, precision, recall)
        right = (chosen == truth).all(axis=1).sum()
        accuracy = tuple(wilson(right, len(truth)).tolist()) if len(truth) else None
        return Shares(classes, accuracy, self.total, len(truth), len(rows) - len(truth))

    def _yes_or_no(self, y: int, chosen: Array, truth: Array, fresh: Array) -> Array:
        """One class against its absence."""
        chosen, truth = (labels[:, [y]] == [True, False] for labels in (chosen, truth))
        sizes = np.column_stack([self.sizes[:, y], self.totals - self.sizes[:, y]])
        return stratified(_crossed(chosen, truth, fresh), sizes.ravel())[:, 0]


def _crossed(chosen: Array, truth: Array, fresh: Array) -> Array:
    """Checked documents, by stratum and true class."""
    return np.vstack([chosen[rows].T.astype(float) @ truth[rows] for rows in (fresh, ~fresh)])


def wilson(hits: Any, count: int) -> Array:
    """A sample's own share, and Wilson's 95% interval."""
    z, share = 1.96, hits / count
    middle = (hits + z**2 / 2) / (count + z**2)
    margin = z * np.sqrt(count * share * (1 - share) + z**2 / 4) / (count + z**2)
    return np.array([share, middle - margin, middle + margin]).clip(0, 1)


def stratified(table: Array, sizes: Array) -> Array:
    """Rows of shares, lows and highs. The predicted classes are strata of known `sizes`.

    `table` counts the checked documents, predicted by true. Each stratum has Jeffreys' prior on
    being right or wrong, with the wrong half spread over the other classes, so that the prior's
    mass does not grow with their number. A beta distribution is fitted to each share's moments.
    Any further strata are those of learnt labels, which are right unless the checks say otherwise.
    """
    n_classes, total = table.shape[1], sizes.sum()
    prior = np.where(np.eye(n_classes, dtype=bool), 0.5, 0.5 / (n_classes - 1))
    prior = np.vstack([prior, np.eye(n_classes)])[: len(table)]
    weight = table.sum(axis=1, keepdims=True) + 1
    unchecked = sizes[:, None] - table.sum(axis=1, keepdims=True)
    p = (table + prior) / weight
    mean = (table + unchecked * p).sum(axis=0) / total
    spread = unchecked * p * (1 - p) * (weight + unchecked) / (weight + 1)  # a beta-binomial's
    variance = spread.sum(axis=0) / total**2
    strength = np.maximum(mean * (1 - mean) / (variance + 1e-300) - 1, 1e-6).clip(max=1e12)
    low, high = special.betaincinv(mean * strength, (1 - mean) * strength, [[TAIL], [1 - TAIL]])
    return np.where(variance > 0, [mean, np.minimum(low, mean), np.maximum(high, mean)], mean)


def in_words(estimate: Shares) -> Iterator[str]:
    checked = estimate.checked + estimate.learnt
    yield f"Shares of {estimate.documents:,} documents, from {checked:,} that were checked."
    if estimate.learnt:
        yield f"The model learnt from {estimate.learnt:,} of those, so they are no evidence for it."
    if estimate.accuracy:
        accuracy, low, high = estimate.accuracy
        yield f"Estimated accuracy {accuracy:.3f}, from {low:.3f} to {high:.3f}."
    else:
        yield "To estimate its accuracy, check a new sample, drawn with --exclude."
