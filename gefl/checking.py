"""Checking a model against a person's labels: the sample, the class shares, and the scores.

A class's share is estimated by `stratified`. The documents predicted as class h are a stratum of
N_h, of which n_h were checked and c_hy proved to be of class y. With a prior α_hy that sums to 1,

    p_hy = (c_hy + α_hy) / (n_h + 1)
    share_y = Σ_h (c_hy + (N_h - n_h) p_hy) / N
"""

import heapq
import math
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from decimal import ROUND_FLOOR, Context
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from gefl import Array

from . import files, metrics
from .classifier import TextClassifier
from .constraints import (
    NONE,
    Chosen,
    class_key,
    class_numbers,
    filled,
    names_in,
    near_spellings,
    numbers_in,
)
from .documents import Document, in_batches, read_documents
from .files import InputError, PathLike, warn
from .model import Model, Scored, text_keys
from .text import batches, strings

__all__ = ["Chosen", "Share", "Shares", "doubtful", "read_checked", "sample", "shares"]

Checked = Iterable[tuple[str, Any]]  # (text, label); a label of None is a row left empty


# The sample


def sample(
    texts: Iterable[str], count: int, seed: int = 0, exclude: Iterable[int] = ()
) -> list[int]:
    """The positions of `count` texts drawn at random, in random order. Blank ones are left out."""
    excluded = set(exclude)
    numbered = enumerate(strings(texts))
    return drawn((i for i, text in numbered if text.strip() and i not in excluded), count, seed)


def drawn(
    items: Iterable[Any], count: int, seed: int | str, first: Callable[[Any], Any] = lambda _: False
) -> list[Any]:
    """A random sample, in one pass. Items for which `first` is true are taken before any other."""
    chance = random.Random(seed)
    return heapq.nsmallest(count, items, key=lambda item: chance.random() - bool(first(item)))


def sample_documents(
    found: Iterable[Document], count: int, seed: int, earlier: list[Document]
) -> list[Document]:
    """A sample without the `earlier` rows. Each keeps out one copy of its text, by id if it can."""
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


def doubtful(
    model: TextClassifier,
    texts: Iterable[str],
    count: int,
    seed: int = 0,
    exclude: Iterable[int] = (),
) -> list[int]:
    """The positions of `count` texts that will teach the model most. Check them as `Chosen` rows.

    No text comes twice, and none is one that the model has learnt from.
    """
    excluded, numbered = set(exclude), enumerate(strings(texts))
    found = (Document(str(i), text, None, []) for i, text in numbered if i not in excluded)
    return [int(row.id) for row in doubtful_documents(model._fitted(), found, count, seed, [])]


def doubtful_documents(
    model: Model, found: Iterable[Document], count: int, seed: int, earlier: list[Document]
) -> list[Document]:
    """A draw in one pass, weighted by doubt: each text waits a random time, and the first win."""
    known = np.union1d(model.learnt.keys, np.array(_keys(earlier), np.int64))
    chance = np.random.default_rng([seed, len(known)])  # so that each round has its own luck
    first: dict[int, tuple[float, Document]] = {}  # by the text's key
    for batch in in_batches(found):
        scored, keys = model.score(row.text for row in batch), _keys(batch)
        waits = chance.exponential(size=len(batch)) / _doubt(model, scored)
        for i in np.flatnonzero(~scored.blank & ~np.isin(keys, known)):
            if keys[i] not in first or waits[i] < first[keys[i]][0]:
                first[keys[i]] = waits[i], batch[i]
        first = dict(heapq.nsmallest(count, first.items(), key=lambda item: item[1][0]))
    return [document for _, document in first.values()]


def _doubt(model: Model, scored: Scored) -> Array:
    """A power of what checking each text is expected to add to macro-F1.

    A wrong decision costs a class about 1 / its size. Taking simply the texts with most to add
    would give texts that are too alike.
    """
    chance_of_error = abs(scored.chosen() - scored.probabilities())
    sizes = np.array([*model.summary.sizes.values()]) + 3
    return (chance_of_error / sizes).sum(axis=1) ** 8 + 1e-300


DOUBTFUL = "chosen", "as doubtful"  # the column and its value that mark a row of such a draw


def _is_doubtful(row: Document) -> bool:
    """Whether any cell has the mark, since a row may be pasted under another file's names."""
    return any(value.strip().casefold() == DOUBTFUL[1] for _, value in row.columns)


def _at_random(checked: Checked) -> list[tuple[str, Any]]:
    """The rows that are a sample, with a warning if there are others."""
    rows = list(checked)
    sampled = [row for row in rows if not isinstance(row, Chosen)]
    _leave_out_chosen(len(rows) - len(sampled), len(sampled))
    return sampled


def _leave_out_chosen(n_chosen: int, n_others: int) -> None:
    cause = "chosen as doubtful, and so are no sample"
    if n_chosen and not n_others:
        remedy = "train with them, and check a random sample too, drawn without --doubtful"
        raise InputError(f"all the checked rows were {cause}", remedy)
    if n_chosen:
        warn(f"{n_chosen:,} checked rows are left out: they were {cause}")


def _keys(rows: list[Document]) -> list[int]:
    return text_keys(row.text for row in rows).tolist()


def read_checked(
    path: PathLike, classes: Iterable[Any], encoding: str = "utf-8", multi_label: bool = False
) -> list[tuple[str, Any]]:
    """A filled sample as (text, class), or as (text, classes). None stands for an empty label.

    A row that `gefl sample --doubtful` drew is a `Chosen`, which is such a pair too.
    """
    spelling = {class_key(str(name)): name for name in classes}
    checked: list[tuple[str, Any]] = []
    rows = read_documents(path, label_column="label", encoding=encoding)
    for row in (row for row in rows if row.text.strip()):
        names = names_in(row.label, spelling, multi_label) if row.label else []
        for name in names:
            if (key := class_key(name)) not in spelling:
                near = ", ".join(near_spellings(key, spelling) or list(spelling)[:10])
                otherwise = f"{NONE} by itself" if multi_label else "leave it empty"
                remedy = f"write one such as {near}, or {otherwise}"
                raise InputError(f"{name!r} is no class", remedy, path, f"the row with id {row.id}")
        found = [spelling[class_key(name)] for name in names]
        label = (found if multi_label else found[0]) if row.label else None
        pair = files.unguarded(row.text), label
        checked.append(Chosen(*pair) if _is_doubtful(row) else pair)
    if all(label is None for _, label in checked):
        raise InputError("it has no labels yet", "fill in its column `label`", path)
    return checked


# Shares

TAIL = 0.02  # a little under 2.5%, for a margin in small samples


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
    tally = Tally(model._fitted(), checked)
    for batch in batches(strings(texts)):
        tally.add(batch, tally.model.score(batch))
    return tally.shares()


def stratified(table: Array, sizes: Array) -> Array:
    """Rows of shares, lows and highs, by the formula at the top of this file.

    `table[h, y]` counts the checked documents predicted h and truly y; `sizes[h]`, all predicted h.
    Each stratum has Jeffreys' prior on being right or wrong, with the wrong half spread over the
    other classes, so that the prior's mass does not grow with their number. Any further strata are
    those of learnt labels, which are right unless the checks say otherwise.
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
    # The interval is that of a beta distribution with this mean and variance.
    strength = np.maximum(mean * (1 - mean) / (variance + 1e-300) - 1, 1e-6).clip(max=1e12)
    low, high = special.betaincinv(mean * strength, (1 - mean) * strength, [[TAIL], [1 - TAIL]])
    return np.where(variance > 0, [mean, np.minimum(low, mean), np.maximum(high, mean)], mean)


def wilson(hits: Any, count: int) -> Array:
    """A sample's own share, and Wilson's 95% interval."""
    z, share = 1.96, hits / count
    middle = (hits + z**2 / 2) / (count + z**2)
    margin = z * np.sqrt(count * share * (1 - share) + z**2 / 4) / (count + z**2)
    return np.array([share, middle - margin, middle + margin]).clip(0, 1)


class Tally:
    """Counts a collection's strata batch by batch, and finds the checked rows in it."""

    def __init__(self, model: Model, checked: Checked) -> None:
        self.model, number = model, class_numbers(model.classes)
        checked = _at_random(checked)
        answered = filled(checked)
        if len(answered) < 0.9 * len(checked):
            skipped = f"{len(checked) - len(answered):,} of {len(checked):,} rows have no label"
            risk = "if the hard ones were skipped, the sample is no longer random"
            hint = f"; for no class, write {NONE}" if model.multi_label else ""
            warn(f"{skipped}: {risk}, and the shares are biased{hint}")
        self.texts = [text for text, _ in answered]
        self.keys = text_keys(self.texts)
        self.truth = np.zeros((len(answered), len(number)), bool)
        for row, (_, label) in zip(self.truth, answered, strict=True):
            row[list(numbers_in(label, number, model.multi_label))] = True
        self.strata: dict[int, Array] = {}  # each checked text's predicted or learnt labels
        self.copies = Counter[int]()  # of each checked text, among the documents
        self.predicted = _Counts(len(number))
        # A document that the model learnt from says nothing of its errors, so those stand apart.
        self.fresh, self.learnt = _Counts(len(number)), _Counts(len(number))

    def add(self, texts: list[str], scored: Scored) -> None:
        labels = scored.chosen()[~scored.blank]
        self.predicted.add(labels)
        if not len(self.keys):
            return
        keys = text_keys(texts)[~scored.blank]
        places = self.model.learnt.places(keys)
        is_learnt = places >= 0
        labels[is_learnt] = self.model.learnt.labels(places[is_learnt], labels.shape[1])
        self.fresh.add(labels[~is_learnt])
        self.learnt.add(labels[is_learnt])
        for i in np.flatnonzero(np.isin(keys, self.keys)):
            self.strata.setdefault(keys[i], labels[i].copy())
            self.copies[keys[i]] += 1

    def shares(self) -> Shares:
        rows, total = self._rows_found(), self.predicted.documents
        truth, chosen = self.truth[rows], np.array([self.strata[key] for key in self.keys[rows]])
        is_fresh = self.model.learnt.places(self.keys[rows]) < 0
        estimates = self._estimates(chosen, truth, is_fresh)

        truth, chosen = truth[is_fresh], chosen[is_fresh]
        n_chosen, n_true = chosen.sum(axis=0), truth.sum(axis=0)
        precision, recall, _ = metrics.from_counts((chosen & truth).sum(axis=0), n_chosen, n_true)
        unknown = np.array(None)
        figures = [
            *estimates,
            self.predicted.sizes / total,
            np.where(n_chosen, precision, unknown),
            np.where(n_true, recall, unknown),
        ]
        of_classes = map(Share._make, np.transpose(figures).tolist())
        classes = dict(zip(self.model.classes, of_classes, strict=True))
        right = (chosen == truth).all(axis=1).sum()
        accuracy = tuple(wilson(right, len(truth)).tolist()) if len(truth) else None
        return Shares(classes, accuracy, total, len(truth), len(rows) - len(truth))

    def _estimates(self, chosen: Array, truth: Array, is_fresh: Array) -> Array:
        # If the model has learnt from most of the sample, then the sample speaks alone.
        if 3 * is_fresh.sum() < len(truth):
            return wilson(truth.sum(axis=0), len(truth))
        if not self.model.multi_label:
            sizes = np.append(self.fresh.sizes, self.learnt.sizes)
            return stratified(_crossed(chosen, truth, is_fresh), sizes)
        each = []
        for y in range(truth.shape[1]):  # one class against its absence
            guessed, true = (labels[:, [y]] == [True, False] for labels in (chosen, truth))
            sizes = np.append(self.fresh.with_and_without(y), self.learnt.with_and_without(y))
            each.append(stratified(_crossed(guessed, true, is_fresh), sizes)[:, 0])
        return np.column_stack(each)

    def _rows_found(self) -> Array:
        """The checked rows that are documents, each document once."""
        seen: Counter[int] = Counter()
        rows = []
        for row, key in enumerate(self.keys):
            seen[key] += 1
            if seen[key] <= self.copies[key]:
                rows.append(row)
        if not rows:
            raise InputError("no checked text is among the documents", "give the sampled ones")
        if lost := len(self.keys) - len(rows):
            cause = "their texts are not among the documents, or are repeated"
            first = self.texts[min(set(range(len(self.keys))).difference(rows))]
            left_out = f"{lost:,} checked rows, such as {first[:50]!r}, are left out"
            warn(f"{left_out}: {cause}")
        return np.array(rows)


class _Counts:
    """Some documents, and how many of them have each label."""

    def __init__(self, n_classes: int) -> None:
        self.documents, self.sizes = 0, np.zeros(n_classes, int)

    def add(self, labels: Array) -> None:
        self.documents += len(labels)
        self.sizes += labels.sum(axis=0)

    def with_and_without(self, y: int) -> list[int]:
        return [self.sizes[y], self.documents - self.sizes[y]]


def _crossed(chosen: Array, truth: Array, fresh: Array) -> Array:
    """Checked documents, by stratum and true class."""
    return np.vstack([chosen[rows].T.astype(float) @ truth[rows] for rows in (fresh, ~fresh)])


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


# Scores against true labels, for gefl evaluate

FOREIGN = 100  # labels that the model lacks; more mean that the column is the wrong one
Rows = Iterator[tuple[Any, ...]]


class Evaluation:
    """Counts of right and wrong labels. Row 0 of a count is the model's, and 1 the keywords'."""

    def __init__(
        self, model: Model, documents: Iterable[Document], source: str, seed: int, recalls: Array
    ) -> None:
        """`recalls` has the recall that is wanted of each class, or 0."""
        self.model, self.source, self.seed = model, source, seed
        self.recalls, self.wanted = recalls, np.flatnonzero(recalls)
        self.of_wanted: list[Array] = []  # each batch's probabilities and truth, for those classes
        self.names = list(model.classes)  # and then any others among the labels
        self.number = class_numbers(map(str, model.classes))
        width = len(self.names) + FOREIGN
        self.true, self.confusion = np.zeros(width, int), np.zeros((width, width), int)
        self.hits, self.predicted = np.zeros((2, 2, width), int)
        self.right = np.zeros(2, int)  # documents
        self.thresholds = [0.6, 0.7, 0.8, 0.9] if model.multi_label else [0.3, 0.5, 0.7, 0.9]
        self.kept, self.kept_right = np.zeros((2, len(self.thresholds)), int)  # labels
        self.total = self.scored = self.checked = self.learnt = n_chosen = 0
        for batch in in_batches(d for d in documents if d.text.strip()):
            sampled = [document for document in batch if not _is_doubtful(document)]
            n_chosen += len(batch) - len(sampled)
            self.total += len(sampled)
            self._add([document for document in sampled if document.label])
        _leave_out_chosen(n_chosen, self.total)
        self._check()

    def _add(self, labeled: list[Document]) -> None:
        model, texts = self.model, [document.text for document in labeled]
        scored = model.score(texts)
        fresh = ~scored.checked
        truth = self._truth(labeled)[fresh]
        guesses = np.array([scored.chosen(), model.voted(scored.present, self.seed)])
        guesses = np.pad(guesses[:, fresh], [(0, 0), (0, 0), (0, FOREIGN)])
        self.true += truth.sum(axis=0)
        self.predicted += guesses.sum(axis=1)
        self.hits += (guesses & truth).sum(axis=1)
        self.right += (guesses == truth).all(axis=2).sum(axis=1)
        self.confusion += sparse.csr_array(truth.T, dtype=int) @ guesses[0]
        p = scored.probabilities()
        self.of_wanted.append(np.array([p[fresh][:, self.wanted], truth[:, self.wanted]]))
        p *= model.has_grounds(scored)[:, None]
        given = guesses[0].nonzero()
        is_kept = p[fresh][given] >= np.array(self.thresholds)[:, None]
        self.kept += is_kept.sum(axis=1)
        self.kept_right += (is_kept & truth[given]).sum(axis=1)
        self.scored += len(truth)
        self.checked += int(scored.checked.sum())
        if len(model.learnt.keys):
            self.learnt += int((model.learnt.places(text_keys(texts)) >= 0).sum())

    def _truth(self, labeled: list[Document]) -> Array:
        truth = np.zeros((len(labeled), len(self.true)), bool)
        for row, document in zip(truth, labeled, strict=True):
            for name in names_in(document.label, self.number, self.model.multi_label):
                y = self.number.setdefault(class_key(name), len(self.names))
                if y == len(row):
                    raise self._wrong_column(f"it has over {FOREIGN} labels that the model lacks")
                if y == len(self.names):
                    self.names.append(name)
                row[y] = True
        return truth

    def _check(self) -> None:
        classes, foreign = self.model.classes, self.names[len(self.model.classes) :]
        if self.checked and not self.scored:
            problem = f"the model learnt from all of {self.source}"
            raise InputError(problem, "check a new sample to score it")
        if not self.true[: len(classes)].any():
            found = f"found: {foreign[:5] or 'none'}"
            raise self._wrong_column(f"no document has one of the labels {classes} ({found})")
        if self.checked:
            warn(f"{self.checked:,} rows that the model learnt from are left out")
        if seen := self.learnt - self.checked:
            warn(f"the model learnt from {seen:,} of these labels, so its scores are too high")
        total = self.total - self.checked
        if unlabeled := total - self.scored:
            warn(f"{unlabeled:,} of {total:,} documents have no label and are left out")
        if foreign:
            warn(f"the model has no class {foreign}; those count as errors")

    def _wrong_column(self, problem: str) -> InputError:
        option = files.Option("name the labels' column with", "label_column")
        remedy = "put the files in a folder for each class"
        return InputError(problem, remedy, self.source, option=option)

    def score_rows(self) -> Rows:
        precision, recall, f1 = metrics.from_counts(self.hits, self.predicted, self.true)
        scores = np.column_stack([precision[0], recall[0], *f1])
        yield "class", "documents", "precision", "recall", "F1", "keyword vote F1"
        for name, size, row in zip(self.names, self.true, scores, strict=False):
            yield name, size, *map("{:.3f}".format, row)
        means = scores[self.true > 0].mean(axis=0)
        yield "macro average", self.scored, *map("{:.3f}".format, means)

    def threshold_rows(self) -> Rows:
        measure = "precision" if self.model.multi_label else "accuracy"
        yield "--min-confidence", "share kept", f"their {measure}"
        labels = max(self.predicted[0].sum(), 1)
        for threshold, kept, right in zip(self.thresholds, self.kept, self.kept_right, strict=True):
            yield threshold, f"{kept / labels:.3f}", f"{right / kept:.3f}" if kept else ""

    def recall_rows(self) -> Rows:
        """For each class with a wanted recall, the highest threshold that reaches it."""
        yield "class", "--threshold", "found", "flagged", "precision", "recall", "its 95% interval"
        p, truth = np.hstack(self.of_wanted).transpose(0, 2, 1)
        for y, own, is_true in zip(self.wanted, p, truth > 0, strict=True):
            if not (n_true := is_true.sum()):
                warn(f"no scored row is of class {self.names[y]!r}, so it has no threshold")
                continue
            needed = math.ceil(round(self.recalls[y] * n_true, 9))
            last = np.sort(own[is_true])[-max(needed, 1)]
            threshold = Context(4, ROUND_FLOOR).create_decimal_from_float(max(last, 1e-20))
            is_flagged = own >= float(threshold)
            n_found, n_flagged = (is_flagged & is_true).sum(), is_flagged.sum()
            recall, low, high = wilson(n_found, n_true)
            counts = f"{n_found:,} of {n_true:,}", f"{n_flagged:,}"
            precision, _, _ = metrics.from_counts(n_found, n_flagged, n_true)
            scores = f"{precision:.3f}", f"{recall:.3f}"
            yield self.names[y], f"{threshold:g}", *counts, *scores, f"{low:.3f} to {high:.3f}"

    def confusion_rows(self) -> Rows:
        yield "", *range(1, len(self.names) + 1)
        for y, name in enumerate(self.names):
            yield f"{y + 1} {name}", *self.confusion[y, : len(self.names)]
