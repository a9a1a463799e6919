"""People's labels for documents: which text a row is, which class it names, and who agrees.

`settled` turns checked rows into one answer for each document. The order of the rows is lost.
"""

import hashlib
import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import compress, product
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gefl import Array, is_missing, known_labels

from .constraints import SEPARATORS, class_key, class_numbers, classes_of, one_slip_apart
from .files import MAX_CELL, UNSAFE, InputError, Option, located, warn

Checked = Iterable[tuple[str, Any]]  # (text, label); a label of None is a row left empty


class Chosen(NamedTuple):
    """A checked row that was chosen for its doubt. It trains a model, and is part of no sample."""

    text: str
    label: Any


class Filed(str):
    """A text that knows where it came from, so that a row can stay a pair."""

    id = checker = place = ""  # the document's id, if the file has one; who; the file and the row
    group: Any = None

    @classmethod
    def of(cls, text: str, **origin: Any) -> "Filed":
        vars(filed := cls(text)).update(origin)
        return filed


def id_of(text: str) -> str:
    return getattr(text, "id", "")


# White space, control characters, and their escapes. Stored models' keys depend on this pattern.
_GAP = r"\\r|\\x[0-9a-f]{2}|\\u[0-9a-f]{4}|\s|" + UNSAFE.pattern


def text_keys(texts: Iterable[str], checked: Iterable[str] = ()) -> Array:
    """A hash of each text, whatever its spacing. One that was cut in `checked` gets the cut's."""
    cut = [_lasting(text) for text in checked if 0.98 * MAX_CELL < len(text) <= MAX_CELL]

    def as_checked(text: str) -> str:
        starts = (start for start in cut if text.startswith(start[:-6]))  # its end may be torn
        return text if text in cut else max(starts, default=text)

    lasting = map(_lasting, texts)
    return _hashes(map(as_checked, lasting) if cut else lasting)


def _lasting(text: str) -> str:
    if "\\" in text or not text.isprintable():
        text = re.sub(_GAP, " ", text)
    return " ".join(text.split()).lstrip("' ")  # an apostrophe may guard it against formulas


def loose_keys(texts: Iterable[str]) -> Array:
    """The keys of taggers, and of older models: of a text's start, without gaps or apostrophes."""
    return _hashes(re.sub(f"(?:{_GAP}|')+", "", text[:30_000])[:10_000] for text in texts)


def _hashes(texts: Iterable[str]) -> Array:
    spelt = (unicodedata.normalize("NFC", text).encode() for text in texts)
    digests = b"".join(hashlib.blake2b(text, digest_size=8).digest() for text in spelt)
    return np.frombuffer(digests, "<i8")


NONE = "none"  # the label of a document that has no class, where it could have several
MOST_FOUND = 100  # classes that the model lacks; more mean that the column is the wrong one
LABEL_COLUMN = Option("name the labels' column with", "label_column")


def is_filled(label: Any) -> bool:
    return not is_missing(label) and bool(str(label).strip())


def names_in(label: Any, number: Mapping[Any, int], multi_label: bool) -> list[Any]:
    """The classes in a label. Several are a collection, a list in JSON, "a; b" or "a#b"."""
    if not isinstance(label, Iterable) or (isinstance(label, str) and class_key(label) in number):
        return [label]
    if isinstance(label, str) and label.startswith("["):
        with suppress(ValueError, RecursionError):
            label = list(map(str, json.loads(label)))
    names = [] if isinstance(label, str) else list(label)
    for part in label.split(";") if isinstance(label, str) else []:
        is_class = class_key(part) in number  # people use commas too, but so may a class's name
        parts = [part] if is_class else re.split(rf"[{SEPARATORS}]|(?<=\S)#(?=[^#])", part)
        names += filter(None, map(str.strip, parts))
    if multi_label:
        return [] if list(map(class_key, names)) == [NONE] else names
    if isinstance(label, str) and not (names[1:] and {*map(class_key, names)} <= number.keys()):
        return [label]
    if len(names) > 1:
        raise InputError(f"{label!r:.60} is several classes", "give one, or use --multi-label")
    return names


def named_labels(labels: Any, n_texts: int, words: Any, several: bool) -> dict[int, list[Any]]:
    """The names of the classes of each row that has a label."""
    if several and labels is not None:
        labels = _listed(labels, classes_of(list(words), several))
    rivals = [*words, NONE] if several else words  # so that -1 never passes for a second class
    known, number = known_labels(labels, n_texts, rivals), class_numbers(words)
    named = {row: names_in(y, number, several) for row, y in known.items() if is_filled(y)}
    return {row: names for row, names in named.items() if names or several}


def _listed(labels: Any, classes: list[Any]) -> Any:
    """Lists of classes, from scikit-learn's table of 0 and 1. NaN or -1 marks an unlabelled row."""
    if hasattr(labels, "columns") and {*labels.columns} == {*classes}:
        labels = labels[classes]
    elif hasattr(labels, "columns") and any(isinstance(name, str) for name in labels.columns):
        raise ValueError(f"the columns of labels must be the classes, {classes}")
    if sparse.issparse(labels):
        labels = labels.toarray()
    is_numeric = getattr(getattr(labels, "dtype", None), "kind", "O") in "biuf"
    if getattr(labels, "ndim", 1) != 2 and not (is_numeric and len(classes) == 1):
        labels = list(labels)
        rows = (row if isinstance(row, list | np.ndarray) else [] for row in labels)
        if not labels or not all(len(row) == len(classes) and {*row} <= {0, 1} for row in rows):
            return labels
        if classes == [0, 1] and all(list(row) == classes for row in labels):  # names, not marks
            return labels
    table = np.asarray(labels, float).reshape(len(labels), -1)
    if table.shape[1] != len(classes):
        raise ValueError(f"an array of labels needs a column for each of {classes}")
    return [[*compress(classes, row)] if (row >= 0).all() else None for row in table]


class Labels:
    """Numbers the classes that labels name. A name that is no class's becomes one more."""

    def __init__(self, classes: Iterable[Any], multi_label: bool) -> None:
        self.classes, self.multi_label = list(classes), multi_label
        self.n_given, names = len(self.classes), list(map(str, self.classes))
        self.number = class_numbers(map(_plain, names)) | class_numbers(names)
        self.number |= class_numbers(self.classes)  # so that True is the class 1

    def numbers(self, label: Any) -> tuple[int, ...]:
        return tuple(sorted({*map(self._number, names_in(label, self.number, self.multi_label))}))

    def _number(self, name: Any) -> int:
        if (key := class_key(name)) not in self.number:
            self.number[key] = self.number.setdefault(_plain(str(name)), len(self.classes))
        if self.number[key] == len(self.classes):
            self.classes.append(name.item() if isinstance(name, np.generic) else name)
            if len(self.classes) > self.n_given + MOST_FOUND:
                problem = f"over {MOST_FOUND} labels, such as {name!r:.40}, are no class"
                raise InputError(problem, "write only classes there", option=LABEL_COLUMN)
        return self.number[key]

    def typos(self) -> dict[int, Any]:
        """For each found class that is spelt nearly as a given one is, that given one."""
        plain = [_plain(str(name)) for name in self.classes]
        single = [re.sub(r"(\D)\1", r"\1", name) for name in plain]  # as in bussines
        found = {}
        for y, near in product(range(self.n_given, len(plain)), range(self.n_given)):
            is_alike = len(plain[near]) > 3 and plain[near].isalpha() and single[y] == single[near]
            if is_alike or one_slip_apart(plain[y], plain[near]):
                found[y] = self.classes[near]
        return found


def _plain(name: str) -> str:
    """A name with a space for each _ and -, and with no full stop."""
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", " ", class_key(name)).rstrip(".")


def numbered_labels(rows: list[tuple[str, Any]], labels: Labels) -> list[tuple[int, ...]]:
    """The classes of each row, which must have a label. One error names every typo."""
    found: list[tuple[int, ...]] = [()] * len(rows)
    for i in sorted(range(len(rows)), key=lambda i: str(rows[i][1])):  # for any order of rows
        with located(place=getattr(rows[i][0], "place", "")):
            found[i] = labels.numbers(rows[i][1])
    named = []
    for y, meant in labels.typos().items():
        places = [place_of(row[0]) for row, own in zip(rows, found, strict=True) if y in own]
        named.append(f"{labels.classes[y]!r} is no class, but near {meant!r} ({'; '.join(places)})")
    if named:
        remedy = "correct each typo, or if one is a new class, add it to the word list"
        raise InputError(". ".join(named), remedy)
    return found


def place_of(text: str) -> str:
    """Where a checked text stands, or else how it starts."""
    return getattr(text, "place", f"{text!r:.40}")


class Agreement(NamedTuple):
    """Krippendorff's alpha, over the documents with several labels. It is NaN if all are one."""

    alpha: float
    classes: dict[Any, float]  # of each class against its absence
    documents: int
    disagreements: list[tuple[str, list[tuple[str, Any]]]]  # a text, and each row's place and label


class Checks(NamedTuple):
    """An answer for each checked document."""

    texts: list[str]
    keys: Array
    truth: Array  # (n, L): 1 for its classes, or a part of 1 in a tie
    is_sampled: Array  # false for one that was `Chosen`
    classes: list[Any]  # the given ones, and then any that the checkers found
    agreement: Agreement | None


def settled(checked: Checked, classes: Iterable[Any], multi_label: bool) -> Checks:
    """Each document's answer is that of most of its checkers."""
    rows, labels = [row for row in checked if is_filled(row[1])], Labels(classes, multi_label)
    numbers, keys = numbered_labels(rows, labels), text_keys(text for text, _ in rows)
    documents = _documents(rows, keys.tolist(), numbers)
    votes = np.zeros((len(documents), len(labels.classes)))
    for own, of_document in zip(votes, documents, strict=True):
        np.add.at(own, [y for i in of_document for y in numbers[i]], 1)
    n_voters = np.array([len(own) for own in documents], int)[:, None]
    firsts = [own[0] for own in documents]
    is_sampled = [any(not isinstance(rows[i], Chosen) for i in own) for own in documents]

    agreement = None
    if shared := [own for own in documents if len(own) > 1]:
        answers = [[numbers[i] for i in own] for own in shared]
        each = (alpha([y in one for one in own] for own in answers) for y in range(votes.shape[1]))
        of_classes = dict(zip(labels.classes, each, strict=True))
        disputed = [[rows[i] for i in own] for own in shared if numbers[own[0]] != numbers[own[-1]]]
        listed = [(own[0][0], [(place_of(text), y) for text, y in own]) for own in disputed]
        agreement = Agreement(alpha(answers), of_classes, len(shared), listed)
        if disputed:
            rule = "the majority decides; a tie counts in equal parts in shares, and trains nothing"
            warn(f"the checkers disagree on {len(disputed):,} of {len(shared):,} documents: {rule}")
    texts, truth = [rows[i][0] for i in firsts], majority(votes, n_voters, multi_label)
    return Checks(texts, keys[firsts], truth, np.array(is_sampled, bool), labels.classes, agreement)


def _documents(rows: list[Any], keys: list[int], numbers: list[Any]) -> list[list[int]]:
    """Groups rows by text and id. With no id, each checker's nth copy is the same document."""
    origins = [(id_of(text), getattr(text, "checker", "")) for text, _ in rows]
    without_id = {key for key, (id, _) in zip(keys, origins, strict=True) if not id}
    seen, documents = Counter[tuple[int, str]](), defaultdict(list)
    for i in sorted(range(len(rows)), key=lambda i: (numbers[i], origins[i], rows[i][0])):
        key, (id, checker) = keys[i], origins[i]
        seen[key, checker] += 1
        documents[key, seen[key, checker] if key in without_id else id].append(i)
    if any(nth == 2 and len(own) > 1 for (_, nth), own in documents.items()):
        warn("without ids, several checkers' repeated texts pass for the same documents: keep `id`")
    return [documents[key] for key in sorted(documents)]


def majority(votes: Array, n_voters: Array, multi_label: bool) -> Array:
    """(n, L): 1 for the classes that win. Those that tie share it."""
    if multi_label:
        return (1 + np.sign(2 * votes - n_voters)) / 2
    is_top = np.isclose(votes, votes.max(axis=1, keepdims=True))
    return is_top / is_top.sum(axis=1, keepdims=True)


def alpha(units: Iterable[list[Any]]) -> float:
    """Krippendorff's alpha for categories: 1 - unlike pairs within units / those of chance."""

    def unlike_pairs(answers: list[Any]) -> float:
        n_alike = sum(count**2 for count in Counter(answers).values())
        return (len(answers) ** 2 - n_alike) / (len(answers) - 1)

    units = list(units)
    by_chance = unlike_pairs([answer for unit in units for answer in unit])
    return 1 - sum(map(unlike_pairs, units)) / by_chance if by_chance else np.nan
