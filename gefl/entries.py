"""What a word list says: its entries, and the reference distribution that each word gets.

A list is `{class: [entry, ...]}`. An entry is a word or phrase, with optional marks: `goalie*` any
ending, `-puck` against the class, `puck^2` twice the strength, `puck:0.9` a share of its documents,
and `"puck"` in no other form.
"""

import os
import re
import unicodedata
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

import gefl
from gefl import Array, datasets

__all__: list[str] = []

MAX_WORDS, MAX_CLASSES = 20_000, 1000
NONE = "none"  # the label of a document that has no class, where it could have several
# The commas and semicolons of Latin, CJK, Arabic, Armenian, Ethiopic and Greek script.
SEPARATORS = ",;\t\r\n\u3001\uff0c\uff1b\uff64\u060c\u061b\u055d\u1363\u1364\u037e"
NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_ENTRY = re.compile(rf'(-?)\s*(?:"([^"]+)"(\*?)|([^"^]+?))(?:\s*\^\s*({NUMBER}))?(?::({NUMBER}))?')
_BODY = r"(?:\\\S|\[(?:\\\S|[^]\s\\]){1,99}\]|[^\s[\\]){1,200}?"  # a / may stand inside
_APART = rf"\s{SEPARATORS}"
_PATTERN = re.compile(rf"""(?<![^{_APART}:"'[])/(?!/){_BODY}/(?=["'\]]*(?![^{_APART}]))""")


def fold(text: str) -> str:
    """One spelling for what differs only in case, Unicode form or the shape of an apostrophe."""
    return unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")


def _tidy(text: str) -> str:
    return " ".join(fold(text).split())


def class_key(name: Any) -> Any:
    """What identifies a class. pandas writes the label 1 as 1.0 when its column has gaps."""
    return re.sub(r"^(-?\d+)\.0$", r"\1", _tidy(name)) if isinstance(name, str) else name


def numbers(classes: Iterable[Any]) -> dict[Any, int]:
    return {class_key(name): y for y, name in enumerate(classes)}


def names_in(label: Any, number: Mapping[Any, int], multi_label: bool) -> list[Any]:
    """The classes in a label. Several are a collection or "a; b", and "none" is none of them."""
    if not multi_label or not isinstance(label, Iterable):
        return [label]
    if not isinstance(label, str):
        return list(label)
    names: list[str] = []
    for part in label.split(";"):  # people use commas too, but so may a class's name
        names += [part] if class_key(part) in number else re.split(f"[{SEPARATORS}]", part)
    names = [name.strip() for name in names if name.strip()]
    return [] if list(map(class_key, names)) == [NONE] else names


def filled(checked: Iterable[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """The (text, label) that have a label."""
    return [(text, y) for text, y in checked if not gefl.is_missing(y) and str(y).strip()]


def numbers_in(label: Any, number: Mapping[Any, int], multi_label: bool) -> tuple[int, ...]:
    names = names_in(label, number, multi_label)
    if unknown := [name for name in names if class_key(name) not in number]:
        raise ValueError(f"the label {unknown[0]!r} is not among the classes {[*number]!r:.200}")
    return tuple(sorted({number[class_key(name)] for name in names}))


class Entry(NamedTuple):
    word: str
    against: bool
    strength: float
    share: float | None
    written: str  # the word in the user's own spelling
    exact: bool  # its other forms and its parts do not count


def parse_entry(text: str) -> Entry:
    match = _ENTRY.fullmatch(text.strip()) if isinstance(text, str) and len(text) <= 500 else None
    written = (match[4] or match[2] + match[3]).strip() if match else ""
    is_acronym = written.isascii() and written.isupper() and written.lower() in datasets.STOP_WORDS
    word = written if is_acronym else _tidy(written)
    if not match or not word.strip("*- ") or re.search(r"\w\*+\w|\*\*|(^| )\* ", word):
        forms = 'puck, "power play", goalie*, *keeper, -puck or puck^2'
        raise ValueError(f"cannot read the word {text!r:.60}: write {forms}")
    strength, share = float(match[5] or 1), float(match[6]) if match[6] else None
    if not 0 < strength <= 1000 or (share or 0) > 1:
        raise ValueError(
            f"in {text!r}, a strength (^) must be above 0 and at most 1000, and a share (:) at "
            "most 1; put a word that contains ^ or : in double quotes"
        )
    exact = bool(match[2]) or is_acronym or "*" in word
    return Entry(word, bool(match[1]), strength, share, written, exact)


def is_pattern(entry: Any) -> bool:
    return isinstance(entry, str) and len(entry) > 2 and entry[0] == entry[-1] == "/"


def parse_rule(entry: str) -> Entry | re.Pattern[str]:
    """An entry of a Tagger's list."""
    if not is_pattern(entry):
        if isinstance(entry, str) and re.search(r"^-?/.|./$", entry):
            rule = "it stands between slashes, with its brackets closed, no space and no mark"
            raise ValueError(f"{entry!r:.60} is no whole regular expression: {rule}")
        return parse_entry(entry)
    try:
        return re.compile(entry[1:-1])
    except (re.error, OverflowError) as error:
        remedy = "put \\ before a character that is meant as it is"
        raise ValueError(f"{entry} is no regular expression ({error}): {remedy}") from None


def hidden(text: str) -> str:
    """With a plain word in place of each /regular expression/, so that no reader cuts it up."""
    return _PATTERN.sub(lambda match: f"\u01c2{match[0].encode().hex()}", text)


def restored(entry: Any) -> Any:
    if not isinstance(entry, str):
        return entry
    whole = re.sub("\u01c2(2f\\w+2f)", lambda match: bytes.fromhex(match[1]).decode(), entry)
    if whole != entry and not is_pattern(whole):
        raise ValueError(f"in {whole!r:.60}, a regular expression must be an entry by itself")
    return whole


def entries_of(listed: Any, patterns: bool = False) -> list[str]:
    """A class's entries, from a list, a comma-separated string or `{word: strength}`."""
    if isinstance(listed, str) and patterns:
        return list(map(restored, entries_of(hidden(listed))))
    if isinstance(listed, str):
        if re.search(r"\w[:^]0,\d", listed):
            remedy = "write the number with a decimal point, as in puck:0.7"
            raise ValueError(f"in {listed.strip()!r:.60}, {remedy}")
        parts = re.findall(rf'(?:"[^"]*"|[^{SEPARATORS}])+', listed)
        return [entry.strip() for entry in parts if entry.strip()]
    if isinstance(listed, Mapping):
        if all(isinstance(strength, int | float) for strength in listed.values()):
            return [with_strength(word, str(strength)) for word, strength in listed.items()]
    elif isinstance(listed, Iterable):
        return list(listed)
    raise ValueError(f"a class needs a list of words, or a strength for each, not {listed!r:.60}")


def from_names(names: Any) -> dict[str, list[str]]:
    """A word list in which each class's name is its word."""
    listed = [name.strip('"') for name in entries_of(names)]
    return {name: [re.sub(r"^-|[:^]", " ", name).strip()] for name in listed}


def with_strength(entry: str, strength: str) -> str:
    sign = "-" if strength.startswith("-") else ""
    return f"{sign}{entry}^{strength.lstrip('+-')}"


class Constraints(NamedTuple):
    classes: list[Any]  # sorted, each spelt as it first was
    words: list[str]
    reference: Array  # (K, L)
    strengths: Array  # (K,)
    votes: Array  # (K, L): positive for a word's classes, negative where it is against one
    exact: set[str]  # the words that count only as written


def constraints(words: Mapping[Any, Any], more_classes: Iterable[Any] = ()) -> Constraints:
    """A reference distribution for each word (Section 4.3), with warnings of likely mistakes."""
    if not isinstance(words, Mapping):
        example = '{"hockey": ["puck"], "baseball": ["bat"]}'
        raise ValueError(f"words must map each class to its words, as in {example}")
    classes = classes_of([*words, *more_classes])
    number = numbers(classes)
    told: dict[str, dict[int, Entry]] = {}
    for name, listed in words.items():
        for entry in map(parse_entry, entries_of(listed)):
            first = told.setdefault(entry.word, {}).setdefault(number[class_key(name)], entry)
            if first[:4] != entry[:4]:
                conflict = f"{entry.word!r} is listed twice for {name!r}, in conflict"
                warnings.warn(f"{conflict}; the first is used", stacklevel=2)
    if len(told) > MAX_WORDS:
        limit = f"{len(told):,} words are more than the limit of {MAX_WORDS:,}"
        raise ValueError(f"{limit}: keep the most telling ones")

    reference, votes = np.zeros((2, len(told), len(classes)))
    strengths = np.zeros(len(told))
    for k, (word, entries) in enumerate(told.items()):
        reference[k] = _reference(word, entries, len(classes))
        strengths[k] = max(entry.strength for entry in entries.values())
        favoured = min(reference[k].max() / 2, 1 / len(classes))
        for y, entry in entries.items():
            if entry.against:
                votes[k, y] = -entry.strength
            elif entry.share is None or entry.share > favoured:
                votes[k, y] = entry.strength
    exact = {word for word, entries in told.items() if any(e.exact for e in entries.values())}
    return Constraints(classes, list(told), reference, strengths, votes, exact)


def classes_of(names: list[Any]) -> list[Any]:
    spelling: dict[Any, Any] = {}
    for name in names:
        spelling.setdefault(class_key(name), name.item() if isinstance(name, np.generic) else name)
    if not 2 <= len(spelling) <= MAX_CLASSES:
        raise ValueError(
            f"the words must name from 2 to {MAX_CLASSES:,} classes, not {len(spelling):,}; for "
            "everything else, name a catch-all class that has no words"
        )
    if {type(name) for name in spelling.values()} not in ({str}, {int}, {bool}):
        raise ValueError(f"classes must be all strings or all integers, not {[*spelling.values()]}")
    keys = sorted(key for key in spelling if isinstance(key, str))
    for i, key in enumerate(keys):
        for other in keys[:i]:
            if _one_slip_apart(key, other):
                pair = f"{spelling[other]!r} and {spelling[key]!r}"
                warnings.warn(f"classes {pair} are nearly alike: is one a typo?", stacklevel=3)
    return sorted(spelling.values())


def _reference(word: str, entries: dict[int, Entry], n_classes: int) -> Array:
    row = np.zeros(n_classes)
    if shares := {y: entry.share for y, entry in entries.items() if entry.share is not None}:
        total = sum(shares.values())
        if total > 1.02 or (total < 0.98 and len(shares) == n_classes):
            raise ValueError(f"the shares of {word!r} sum to {total:g}: make them sum to 1")
        if len(shares) < len(entries):
            conflict = f"{word!r} is listed with and without shares, in conflict"
            warnings.warn(f"{conflict}; the shares are used", stacklevel=3)
        row[:] = max(1 - total, 0) / max(n_classes - len(shares), 1)
        row[list(shares)] = list(shares.values())
        return row / row.sum()
    against = [y for y, entry in entries.items() if entry.against]
    row[list(entries)] = [0 if entry.against else entry.strength for entry in entries.values()]
    if not row.any():  # only against: it is for all the others
        row[:] = 1
        row[against] = 0
    reference = gefl.schapire_distributions(row[None] > 0)[0]
    reference[row > 0] *= row[row > 0] * np.count_nonzero(row) / (row.sum() or 1)
    reference[against] = np.minimum(reference[against], 0.02 / n_classes)
    return reference / reference.sum()


def _one_slip_apart(a: str, b: str) -> bool:
    """A letter added, dropped, changed or swapped with its neighbour."""
    if abs(len(a) - len(b)) > 1 or max(len(a), len(b)) <= 3:
        return False
    same = len(os.path.commonprefix([a, b]))
    x, y = a[same:], b[same:]
    swapped = x[:2] == y[1::-1] and x[2:] == y[2:]
    slip = x[1:] == y[1:] or x[1:] == y or x == y[1:] or swapped
    return slip and not (x[:1] + y[:1]).isdigit()


def shares(proportions: Mapping[Any, float] | None, classes: list[Any]) -> Array | None:
    """Stated class sizes in the order of `classes`. One may be left out."""
    if proportions is None:
        return None
    sizes, number = np.full(len(classes), np.nan), numbers(classes)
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
