"""Checking a model against a person's labels: the sample, the class shares, and the scores."""

import heapq
import math
import random
import re
from collections import Counter, deque, namedtuple
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import ROUND_FLOOR, Context
from functools import partial
from itertools import compress, islice
from typing import Any

import numpy as np

from gefl import Array

from . import answers, documents, estimates, files, metrics
from .answers import NONE, Agreement, Checked, Chosen, Filed, Labels, id_of, place_of, text_keys
from .classifier import TextClassifier
from .constraints import class_key
from .documents import Column, Document, cells_of, in_batches, is_own_output, read_documents
from .estimates import wilson
from .files import InputError, PathLike, column_key, warn
from .groups import Group, Sums, name_of, with_groups
from .model import Model, Scored
from .text import batches, strings

__all__ = [
    "Agreement", "Chosen", "Share", "Shares",
    "doubtful", "read_checked", "sample", "sample_size", "shares",
]  # fmt: skip

Texts = Iterable[str]
Documents = Iterable[Document]
DOUBTFUL = "chosen", "as doubtful"  # the column and its value that mark a row of a doubtful draw
TO_SCORE = "train it again with --checked, or check a new sample, drawn with --exclude"


def sample(texts: Texts, count: int, seed: int = 0, exclude: Iterable[int] = ()) -> list[int]:
    """The positions of `count` texts drawn at random, in random order. Blank ones are left out."""
    excluded = set(map(int, exclude))
    numbered = enumerate(strings(texts))
    fresh = (i for i, text in numbered if text.strip() and i not in excluded)
    return drawn(fresh, count, _seed_after(seed, excluded))


def sample_size(model: TextClassifier, width: float, n_documents: float = math.inf) -> int:
    """About how many documents to check, so that no interval is wider than `width`."""
    if not 0 < width <= 1:
        raise ValueError(f"width is a share, such as 0.05, and not {width}")
    summary = model._fitted().summary
    p = np.array([*summary.sizes.values()]) / summary.documents
    # Wilson's interval, with no help from the model. The second term is for rare classes.
    of_infinite = (2 * estimates.Z / width) ** 2 * (p * (1 - p)).max() + estimates.Z**2 / width
    return math.ceil(of_infinite / (1 + of_infinite / n_documents))


def _seed_after(seed: int, earlier: Iterable[int]) -> int | str:
    """A seed for a further draw. The same one would take the earlier rows' neighbours."""
    return f"{seed} {sorted(earlier)}" if earlier else seed


def drawn(
    items: Iterable[Any], count: int, seed: int | str, first: Callable[[Any], Any] = lambda _: False
) -> list[Any]:
    """A random sample, in one pass. Items for which `first` is true are taken before any other."""
    chance = random.Random(seed)
    return heapq.nsmallest(count, items, key=lambda item: chance.random() - bool(first(item)))


def sample_documents(
    found: Documents, count: int, seed: int, earlier: list[Document]
) -> list[Document]:
    """A sample without the `earlier` rows. Each keeps out one copy of its text, by id if it can."""
    if any(map(is_doubtful, earlier)):
        warn("without the doubtful rows, a sample gives biased shares: exclude only random ones")
    keys = _keys(earlier)
    left, ids = Counter(keys), {row.id: [row] for row in earlier}

    def fresh() -> Iterator[Document]:
        for document in found:
            if (same := ids.get(document.id)) and _keys([document], same) == _keys(same):
                left[_keys(same)[0]] -= 1
            elif document.text.strip():
                yield document

    candidates, kept = drawn(fresh(), count + len(earlier), _seed_after(seed, keys)), []
    for document, key in zip(candidates, _keys(candidates, earlier), strict=True):
        left[key] -= 1
        if left[key] < 0:
            kept.append(document)
    return kept[:count]


def doubtful(
    model: TextClassifier, texts: Texts, count: int, seed: int = 0, exclude: Iterable[int] = ()
) -> list[int]:
    """The positions of `count` texts that will teach the model most. Check them as `Chosen` rows.

    No text comes twice, and none is one that the model has learnt from.
    """
    excluded, numbered = set(exclude), enumerate(strings(texts))
    found = (Document(str(i), text, None, []) for i, text in numbered if i not in excluded)
    return [int(row.id) for row in doubtful_documents(model._fitted(), found, count, seed, [])]


def doubtful_documents(
    model: Model, found: Documents, count: int, seed: int, earlier: list[Document]
) -> list[Document]:
    """A draw in one pass, weighted by doubt: each text waits a random time, and the first win."""
    excluded = np.array(_keys(earlier), np.int64)
    n_known = len(np.union1d(model.learnt.keys, excluded))
    chance = np.random.default_rng([seed, n_known])  # so that each round has its own luck
    first: dict[int, tuple[float, Document]] = {}  # by the text's key
    for batch in in_batches(found):
        texts = [row.text for row in batch]
        scored, keys = model.score(texts), _keys(batch, earlier)
        waits = chance.exponential(size=len(batch)) / _doubt(model, scored)
        is_known = (model.learnt.places(texts) >= 0) | np.isin(keys, excluded)
        for i in np.flatnonzero(~scored.blank & ~is_known):
            if keys[i] not in first or waits[i] < first[keys[i]][0]:
                first[keys[i]] = waits[i], batch[i]
        first = dict(heapq.nsmallest(count, first.items(), key=lambda item: item[1][0]))
    return [document for _, document in first.values()]


def _doubt(model: Model, scored: Scored) -> Array:
    """Each text's weight in a doubtful draw: a power of what its check should add to macro-F1."""
    chance_of_error = abs(scored.chosen() - scored.probabilities())
    sizes = np.array([*model.summary.sizes.values()]) + 3  # an error costs about 1 / the size
    return (chance_of_error / sizes).sum(axis=1) ** 8 + 1e-300


def is_doubtful(row: Document) -> bool:
    """Whether any cell has the mark, since a row may be pasted under another file's names."""
    return any(value.strip().casefold() == DOUBTFUL[1] for _, value in row.columns)


def _leave_out_chosen(n_chosen: int, n_others: int) -> None:
    cause = "chosen as doubtful, and so are no sample"
    if n_chosen and not n_others:
        remedy = "train with them, and check a random sample too, drawn without --doubtful"
        raise InputError(f"all the checked rows were {cause}", remedy)
    if n_chosen:
        warn(f"{n_chosen:,} checked rows are left out: they were {cause}")


def _keys(rows: list[Document], checked: Iterable[Document] = ()) -> list[int]:
    return text_keys((row.text for row in rows), (row.text for row in checked)).tolist()


# The filled file


def read_checked(
    path: PathLike,
    classes: Iterable[Any],
    encoding: str = "utf-8",
    multi_label: bool = False,
    *,
    sheet: str | None = None,
    label_column: str | Sequence[str] = (),
) -> list[tuple[str, Any]]:
    """A filled sample as (text, class), or as (text, classes). None stands for an empty label.

    A row that `gefl sample --doubtful` drew is a `Chosen`, which is such a pair too. Each pair
    remembers its id and its checker, so several files' rows may be joined in one list.
    """
    labels = Labels(classes, multi_label)
    columns = [label_column] if isinstance(label_column, str) else label_column
    rows = filled_rows(path, labels, encoding, sheet, columns)
    filled = [i for i, (_, label) in enumerate(rows) if label]
    numbers = answers.numbered_labels([rows[i] for i in filled], labels)
    for i, own in zip(filled, numbers, strict=True):
        names = [labels.classes[y] for y in own]
        pair = rows[i][0], names if multi_label else names[0]
        rows[i] = Chosen(*pair) if isinstance(rows[i], Chosen) else pair
    return rows


def filled_rows(
    path: PathLike, labels: Labels, encoding: str, sheet: str | None, named: Sequence[str]
) -> list[tuple[str, Any]]:
    """Each text with its label as typed: once for each checker's column that is filled."""
    first = named[0] if named else None
    found = read_documents(path, label_column=first, encoding=encoding, sheet=sheet, filled=True)
    table = [row for row in found if row.text.strip()]
    if table and not named:
        warn_of_own_output(table[0], path)
    with files.located(path):
        columns = _label_columns(table[0], named) if table else []
    rows: list[tuple[str, Any]] = []
    for row in table:
        cells = cells_of(row)
        typed: Any = [files.unguarded(cells.get(column, "").strip()) for column in columns]
        given = [label_of(row._replace(label=cell), labels) for cell in typed or [row.label]]
        for k in [k for k, label in enumerate(given) if label] or [0]:
            place = f"{path}, {place_of(row.text)}" + (f", {columns[k][0]}" if columns[1:] else "")
            checker = f"{path} {k} {cells.get(('annotator', 0))}"
            text = Filed.of(row.text, id=id_of(row.text), place=place, checker=checker)
            rows.append(Chosen(text, given[k]) if is_doubtful(row) else (text, given[k]))
    if all(label is None for _, label in rows):
        remedy = "fill in its column `label`"
        raise InputError("it has no labels yet", remedy, path, option=answers.LABEL_COLUMN)
    return rows


def _label_columns(first: Document, named: Sequence[str]) -> list[Column]:
    """Each checker's column: those that are named, or else label and any such as label2."""
    columns = list(cells_of(first))
    names = [column_key(name) for name, _ in columns]
    if named:
        return [columns[documents.place_of(names, name, "", "label")] for name in named]
    found: list[int] = []
    for at, name in enumerate(names):
        is_of_tally = name == "label" and found and found[-1] != at - 1
        if re.fullmatch(r"label([\W_]*\d+|[\W_]+[a-z])?", name) and not is_of_tally:
            found.append(at)
        elif re.search(r"^label.|.label$", name):
            warn(f"column {name!r} is not read: name each checker's with --checked-label-column")
    return [columns[at] for at in found]


def label_of(row: Document, labels: Labels, missing: Sequence[str] = ("na", "-1")) -> str | None:
    """The row's label, unless it says only that there is none. R writes NA, and scikit-learn -1."""
    key = class_key(row.label or "")
    is_tally = key.isdecimal() and class_key(row.text) in {*labels.number, "total", "sum"}
    is_error = re.fullmatch(r"#(n/a|(div/0|null|num|ref|value|spill|calc)!|name\?)", key)  # Excel's
    is_empty = key in missing or is_error or (key == "[]" and not labels.multi_label)
    if key not in labels.number and (is_empty or is_tally):
        return None
    verdict = dict(row.columns).get("answer")  # of a file from Prodigy
    if not row.label or verdict not in ("reject", "ignore"):
        return row.label or None
    is_one_of_two = labels.n_given == 2 and labels.number.get(key) in (0, 1)
    if verdict == "reject" and is_one_of_two and not labels.multi_label:
        return str(labels.classes[1 - labels.number[key]])
    warn('rows whose answer is "reject" or "ignore" tell no class, so they count as unchecked')
    return None


def warn_of_own_output(first: Document, path: PathLike) -> None:
    if is_own_output(name for name, _ in first.columns):
        risk = "looks like gefl's own output, and its predictions pass for truth"
        warn(f"{path} {risk}; to check them, fill in a file from gefl sample")


# Shares


class Share(namedtuple("Share", "share low high predicted precision recall")):
    """One class's share and scores. The fields below are not unpacked. A score may be None."""

    checked: float = 0  # rows of this class
    precision_low: float | None = None
    precision_high: float | None = None
    recall_low: float | None = None
    recall_high: float | None = None


class Shares(namedtuple("Shares", "classes accuracy documents checked learnt")):
    """Each class's Share, the accuracy with its interval or None, and what the estimate rests on.

    `learnt` counts the rows that the model learnt from, and `checked` counts the other rows.
    The fields below are not unpacked.
    """

    left_out: int = 0  # rows that are blank, or whose texts the documents lack
    cross_validated: int = 0  # of the rows that were learnt
    agreement: Agreement | None = None  # if some documents have several checkers
    suspicion: str | None = None  # why the rows seem to be no checked random sample
    groups: dict[Any, Group] = {}  # empty if the texts had none


def shares(model: TextClassifier, texts: Texts, checked: Checked, groups: Any = None) -> Shares:
    """Each class's share of `texts`, with a 95% interval, from a random sample of them.

    `groups` may have a value for each text, such as its author, its month, or a tuple of both.
    """
    tally = Tally(model._fitted(), checked)
    deque(tally.of(texts, groups), maxlen=0)
    return tally.shares()


class Tally:
    """Sums up a collection batch by batch, and finds the checked texts in it."""

    def __init__(self, model: Model, checked: Checked) -> None:
        rows = list(checked)
        sampled = [row for row in rows if not isinstance(row, Chosen)]
        _leave_out_chosen(len(rows) - len(sampled), len(sampled))
        self.n_empty = count_empty(sampled, model.multi_label, "so the sample is no longer random")
        self.model, self.checks = model, answers.settled(sampled, model.classes, model.multi_label)
        self.keys, firsts = np.unique(self.checks.keys, return_index=True)
        self.texts = [self.checks.texts[i] for i in firsts]
        self.copies, self.places = np.zeros((2, len(self.keys)))  # their number; their places' sum
        self.sizes, self.documents = np.zeros(len(model.classes), int), 0
        self.sums = self.profile = np.zeros(1)  # of the guide's probabilities; its `profile`
        self.order: list[Array] = []  # its top class for each document
        self.of_groups = Sums(len(model.classes), map(id_of, self.checks.texts))

        # The model has learnt from the sample if it knows a tenth more of it than chance would.
        n_learnt = (model.learnt.places(self.texts) >= 0).sum()
        by_chance = 0 if model.by_words else len(model.learnt.keys) / model.summary.documents
        self.has_learnt = n_learnt > (0.1 + min(by_chance, 0.5)) * len(self.keys)
        # The estimate's guide must not have learnt it: if the model has, its words alone guide.
        self.by_words = model.by_words if self.has_learnt else None
        self.has_guide = bool(self.by_words or not self.has_learnt)
        n_held = np.isin(model.learnt.keys_of(self.texts), model.learnt.held_keys).sum()
        self.is_validated = self.has_learnt and n_held >= 0.95 * n_learnt  # all but a few ties

    def _score(self, texts: list[str], grouped: bool = True) -> tuple[Scored, Scored, Scored]:
        """The scores of the model, of the guide, and those on which groups' shares are to rest."""
        read, learnt = self.model.read(texts), self.model.learnt
        scored = learnt.overrule(self.model.weights.score(*read), texts)
        guide = self.by_words.score(*read) if self.by_words else scored
        fair = guide if self.has_guide else guide._replace(scores=np.zeros_like(guide.scores))
        best = learnt.held_out(scored, texts)[0] if grouped and self.is_validated else fair
        return scored, guide, best

    def of(self, texts: Texts, groups: Any) -> Iterator[tuple[list[str], Scored]]:
        """Adds the texts to the sums, and yields each batch of them with its scores."""
        for batch in batches(strings(texts) if groups is None else with_groups(texts, groups)):
            scored, guide, best = self._score(batch, grouped=groups is not None)
            rows, checked = np.flatnonzero(~scored.blank), {}
            if len(self.keys):
                self.sums = self.sums + guide.probabilities()[rows].sum(axis=0)
                self.profile = self.profile + guide.profile()
                self.order.append(guide.scores[rows].argmax(axis=1).astype(np.int16))
                keys = text_keys((batch[i] for i in rows), self.checks.texts)
                for i in np.flatnonzero(np.isin(keys, self.keys)):
                    checked[rows[i]] = at = self.keys.searchsorted(keys[i])
                    self.copies[at] += 1
                    self.places[at] += self.documents + i
                    self.texts[at] = batch[rows[i]]  # whole, if the checked one was cut
            if groups is not None:
                self.of_groups.add(batch, scored, best.surer().probabilities(), checked)
            self.sizes += scored.chosen()[rows].sum(axis=0)
            self.documents += len(rows)
            yield batch, scored

    def shares(self) -> Shares:
        at, origins, truth, classes = self._found()
        texts, known = [self.texts[i] for i in at], truth[:, : len(self.sizes)]
        more = (0, 0), (0, len(classes) - len(self.sizes))  # columns for any found classes
        scored, guide, best = self._score(texts)
        x, sign = np.zeros(truth.shape), None
        if self.has_guide:
            x = np.pad(guide.probabilities() - self.sums / self.documents, more)
            order = self.places[at] / self.copies[at], np.concatenate(self.order)
            alike = not self.by_words or self.documents <= self.model.summary.documents  # --sample
            sign = estimates.suspicion(guide, known, at, self.profile, order, alike)
        estimated = estimates.regression(truth, x, self.documents, not self.model.multi_label)
        predicted = np.pad(self.sizes / self.documents, more[1])
        p = np.pad(best.surer().probabilities(), more)
        estimator = partial(estimates.by_group, truth, p, not self.model.multi_label)
        of_groups = self.of_groups.groups(classes, origins, estimator)

        # A learnt text is scored by cross-validation, or not at all. In a new sample, it is a copy.
        is_learnt = self.model.learnt.places(texts) >= 0
        is_learnt &= self.has_learnt | (self.copies[at] == 1)
        scored, is_held = self.model.learnt.held_out(scored, texts, is_learnt)
        is_scored = ~is_learnt | is_held
        is_scored &= is_scored.mean() > 0.1  # fewer are leftovers, such as ties
        if is_scored.all() and estimates.are_predictions(scored, known, at):
            sign = estimates.OWN_LABELS
        if sign:
            warn(f"{sign}. If so, these figures are wrong: check a sample from gefl sample")
        chosen, true = np.pad(scored.chosen(), more)[is_scored], truth[is_scored]
        accuracy = _rate(estimates.rightness(chosen, true).sum(), len(true)) if len(true) else None

        of_classes = {}
        n_right, n_chosen, n_true = np.sum([chosen * true, chosen, true], axis=1)
        for y, figures in enumerate(np.transpose([*estimated, predicted]).tolist()):
            precision, recall = _rate(n_right[y], n_chosen[y]), _rate(n_right[y], n_true[y])
            of_classes[classes[y]] = own = Share._make([*figures, precision[0], recall[0]])
            own.checked = float(truth[:, y].sum())
            own.precision_low, own.precision_high = precision[1:]
            own.recall_low, own.recall_high = recall[1:]
        n_learnt = int(is_learnt.sum())
        result = Shares(of_classes, accuracy, self.documents, len(at) - n_learnt, n_learnt)
        result.cross_validated, result.suspicion = int(is_held.sum()), sign
        result.left_out = self.n_empty + len(self.checks.keys) - len(at)
        result.agreement, result.groups = self.checks.agreement, of_groups
        return result

    def unchecked(self) -> Shares:
        """The predicted shares, as if they were the true ones."""
        predicted = zip(self.model.classes, (self.sizes / self.documents).tolist(), strict=True)
        of_classes = {name: Share(p, p, p, p, None, None) for name, p in predicted}
        result = Shares(of_classes, None, self.documents, 0, 0)
        result.groups = self.of_groups.groups(self.model.classes)
        return result

    def _found(self) -> tuple[Array, list[Any], Array, list[Any]]:
        """The checked rows that were met: places in `keys`, (place, id) pairs, answers, classes."""
        checks, n_known = self.checks, len(self.model.classes)
        at = np.searchsorted(self.keys, checks.keys)
        firsts, n_rows = np.searchsorted(checks.keys, self.keys), np.bincount(at)
        is_kept = np.arange(len(at)) - firsts[at] < self.copies[at]
        if not is_kept.any():
            raise InputError("no checked text is among the documents", "give the sampled ones")
        # Where a text has more rows than copies, each copy gets their mean answer.
        means = np.add.reduceat(checks.truth, firsts) / n_rows[:, None]
        truth = np.where((n_rows > self.copies)[at, None], means[at], checks.truth)[is_kept]
        if lost := list(compress(checks.texts, ~is_kept)):
            left_out = f"{len(lost):,} checked rows, such as {lost[0][:50]!r}, are left out"
            warn(f"{left_out}: their texts are not among the documents, or are repeated")
        if (truth != checks.truth[is_kept]).any():
            remedy = "for their agreement, give each checker a file, or keep the column `id`"
            warn(f"repeated rows disagree, and each label counts in part; {remedy}")
        is_used = truth.any(axis=0) | (np.arange(len(checks.classes)) < n_known)
        classes = list(compress(checks.classes, is_used))
        if found := classes[n_known:]:
            remedy = "train with the checks to add them, or if one means 'unknown', leave it empty"
            warn(f"the checks have classes that the model lacks, {found!r:.200}: {remedy}")
        origins = list(compress(zip(at, map(id_of, checks.texts), strict=True), is_kept))
        return at[is_kept], origins, truth[:, is_used], classes


def _rate(hits: float, count: float) -> Any:
    return tuple(wilson(hits, count).tolist()) if count else (None, None, None)


def count_empty(rows: list[tuple[str, Any]], multi_label: bool, harm: str) -> int:
    """How many rows have no label. Over a tenth get a warning that names the `harm`."""
    if (n_empty := sum(not answers.is_filled(label) for _, label in rows)) > 0.1 * len(rows):
        remedy = f"for no class, write {NONE if multi_label else 'a catch-all'}"
        warn(f"{n_empty:,} of {len(rows):,} rows have no label, {harm}; {remedy}")
    return n_empty


def in_words(estimate: Shares) -> Iterator[str]:
    checked, held = estimate.checked + estimate.learnt, estimate.cross_validated
    yield f"Shares of {estimate.documents:,} documents, from {checked:,} that were checked."
    if estimate.left_out:
        harm = "the shares are biased if those are the hard ones, or the ones of no class"
        yield f"{estimate.left_out:,} rows are blank or unmatched: {harm}."
    if held:
        yield f"The model learnt from {held:,} of those, so its scores are by cross-validation."
    if left_out := estimate.learnt - held:
        yield f"The model learnt from {left_out:,} of those, so they are no evidence for it."
    if len(names := [*map(name_of, estimate.groups)]) > 2:
        chance = "among many, about one pair in twenty seems to differ by chance alone"
        yield f"There are {len(names):,} groups, from {names[0]:.40} to {names[-1]:.40}; {chance}."
    if estimate.accuracy:
        accuracy, low, high = estimate.accuracy
        yield f"Estimated accuracy {accuracy:.3f}, from {low:.3f} to {high:.3f}."
    else:
        yield f"To estimate its accuracy, {TO_SCORE}."


def of_agreement(agreement: Agreement) -> Iterator[str]:
    """Two lines on the checkers' agreement, and then one for each disagreement."""
    each = [f"{name} {alpha:.3f}" for name, alpha in agreement.classes.items() if alpha <= 1]
    shared = f"{agreement.documents:,} documents have several checkers"
    yield f"{shared}, who disagree on {len(agreement.disagreements):,}."
    yield f"Krippendorff's alpha is {agreement.alpha:.3f}. By class: {', '.join(each) or 'none'}."
    for text, rows in agreement.disagreements:
        yield f"  {text[:40]!r}: {' / '.join(f'{label} ({place})' for place, label in rows)}"


# Scores against true labels, for gefl evaluate

SCREENED = 5000  # rows that are kept, to see whether they are a checked sample


class Evaluation:
    """Counts of right and wrong labels. Row 0 of a count is the model's, and 1 the keywords'."""

    def __init__(self, model: Model, documents: Documents, source: str, recalls: Array) -> None:
        """`recalls` has the recall that is wanted of each class, or 0."""
        self.model, self.source = model, source
        self.recalls, self.wanted = recalls, np.flatnonzero(recalls)
        self.of_wanted: list[Array] = []  # each batch's probabilities and truth, for those classes
        self.labels = Labels(model.classes, model.multi_label)
        self.names = self.labels.classes  # the model's, and then any others among the labels
        width = len(self.names) + answers.MOST_FOUND
        self.true, self.confusion = np.zeros(width, int), np.zeros((width, width), int)
        self.thresholds = [0.6, 0.7, 0.8, 0.9] if model.multi_label else [0.3, 0.5, 0.7, 0.9]
        # The further rows count only the model's labels that reach each threshold.
        self.hits, self.predicted = np.zeros((2, 2 + len(self.thresholds), width), int)
        self.right = np.zeros(2, int)  # documents
        self.first_rows: list[tuple[Any, Array]] = []  # the texts that were scored, and their truth
        self.total = self.scored = self.held = self.left_out = self.seen = n_chosen = 0
        for batch in in_batches(d for d in documents if d.text.strip()):
            sampled = [document for document in batch if not is_doubtful(document)]
            n_chosen += len(batch) - len(sampled)
            self.total += len(sampled)
            self._add([(row, label) for row in sampled if (label := label_of(row, self.labels))])
        _leave_out_chosen(n_chosen, self.total)
        self._check()

    def _add(self, labeled: list[tuple[Document, str]]) -> None:
        model, texts = self.model, [document.text for document, _ in labeled]
        scored, is_held = model.learnt.held_out(model.score(texts), texts)
        fresh = ~scored.checked | is_held
        truth = np.zeros((len(labeled), len(self.true)), bool)
        for row, (document, label) in zip(truth, labeled, strict=True):
            with files.located(self.source, place_of(document.text)):
                row[list(self.labels.numbers(label))] = True
        truth = truth[fresh]
        p, chosen, has_grounds = scored.probabilities(), scored.chosen(), model.has_grounds(scored)
        sure = [chosen & (p >= least) & has_grounds[:, None] for least in self.thresholds]
        guesses = np.array([chosen, model.voted(scored.present), *sure])
        guesses = np.pad(guesses[:, fresh], [(0, 0), (0, 0), (0, answers.MOST_FOUND)])
        self.true += truth.sum(axis=0)
        self.predicted += guesses.sum(axis=1)
        self.hits += (guesses & truth).sum(axis=1)
        self.right += (guesses[:2] == truth).all(axis=2).sum(axis=1)
        np.add.at(self.confusion, (truth.argmax(axis=1), guesses[0].argmax(axis=1)), 1)
        self.of_wanted.append(np.array([p[fresh][:, self.wanted], truth[:, self.wanted]]))
        kept = zip(compress(texts, fresh), truth[:, : len(model.classes)], strict=True)
        self.first_rows += islice(kept, SCREENED - len(self.first_rows))
        self.scored += len(truth)
        self.held += is_held.sum()
        self.left_out += (~fresh).sum()
        self.seen += ((model.learnt.places(texts) >= 0) & ~scored.checked & ~is_held).sum()

    def _check(self) -> None:
        classes, foreign = self.model.classes, self.names[len(self.model.classes) :]
        if self.left_out and not self.scored:
            raise InputError(f"the model learnt from all of {self.source}", TO_SCORE)
        if not self.true[: len(classes)].any():
            problem = f"no document has one of the labels {classes} (found: {foreign[:5]})"
            remedy = "put the files in a folder for each class"
            raise InputError(problem, remedy, self.source, option=answers.LABEL_COLUMN)
        if self.left_out:
            warn(f"{self.left_out:,} rows that the model learnt from are left out")
        if self.seen:
            warn(f"the model learnt from {self.seen:,} of these labels, so its scores are too high")
        total = self.total - self.left_out
        if unlabeled := total - self.scored:
            warn(f"{unlabeled:,} of {total:,} documents have no label and are left out")
        if foreign:
            typos = self.labels.typos().items()
            hints = "".join(f"; {self.names[y]!r} may be a typo of {meant!r}" for y, meant in typos)
            warn(f"the model has no class {foreign}; those count as errors{hints}")
        ids = Counter((text.id, text) for text, _ in self.first_rows if id_of(text))
        if ids.total() > len(ids):
            warn("some documents have several rows, and each row counts; gefl shares joins them")
        if not self.seen and (sign := self._suspicion()):
            warn(f"{sign}. If so, these scores do not hold for your documents")

    def _suspicion(self) -> str | None:
        model, texts = self.model, [text for text, _ in self.first_rows]
        truth = np.array([own for _, own in self.first_rows], float)
        read, keys = model.read(texts), text_keys(texts)
        scored, _ = model.learnt.held_out(model.weights.score(*read), texts)
        if estimates.are_predictions(scored, truth, keys):
            return estimates.OWN_LABELS
        guide = (model.by_words or model.weights).score(*read)
        profile = model.profile if self.scored <= SCREENED else None
        return estimates.suspicion(guide, truth, keys, profile, None, alike=False)

    def score_rows(self) -> Iterator[tuple]:
        precision, recall, f1 = metrics.from_counts(self.hits, self.predicted, self.true)
        scores = np.column_stack([precision[0], recall[0], f1[0], f1[1]])
        yield "class", "documents", "precision", "recall", "F1", "keyword vote F1"
        for name, size, row in zip(self.names, self.true, scores, strict=False):
            yield name, size, *map("{:.3f}".format, row)
        means = scores[self.true > 0].mean(axis=0)
        yield "macro average", self.scored, *map("{:.3f}".format, means)

    def threshold_rows(self) -> Iterator[tuple]:
        measure = "precision" if self.model.multi_label else "accuracy"
        yield "--min-confidence", "share kept", f"their {measure}"
        labels = max(self.predicted[0].sum(), 1)
        for row, threshold in enumerate(self.thresholds, 2):
            kept, right = self.predicted[row].sum(), self.hits[row].sum()
            yield threshold, f"{kept / labels:.3f}", f"{right / kept:.3f}" if kept else ""

    def recall_rows(self) -> Iterator[tuple]:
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
