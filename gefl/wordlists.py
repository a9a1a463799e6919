"""Users' word lists: the file formats, and what a list says about each word.

Every format becomes `{class: [entry, ...]}`. An entry is a word or phrase, with optional marks:
`goalie*` any ending, `-puck` against the class, `puck^2` twice the strength, `puck:0.9` a share of its documents.
"""

import csv
import difflib
import io
import json
import os
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

import gefl
from gefl import documents

__all__ = ["read_words"]

MAX_WORDS, MAX_CLASSES = 20_000, 1000

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_ENTRY = re.compile(rf'(-?)\s*(?:"([^"]+)"(\*?)|([^"^]+?))(?:\s*\^\s*({_NUMBER}))?(?::({_NUMBER}))?')
_FIRST_WORD = r'(-?"[^"]+"\S*|[^\s"]+)'
_SHARE = rf"\s+([^\s:]+)\s*:\s*({_NUMBER})(?!\S)"
_COMMENT = re.compile(r'("[^"]*"|[,:]\s*#\w)|(?:^|\s)#.*')  # the group is what is no comment: quotes and hashtags
_HEADERS = {
    **dict.fromkeys(["word", "words", "keyword", "keywords", "term", "phrase", "feature"], "word"),
    **dict.fromkeys(["class", "label", "category", "topic"], "class"), "strength": "strength", "weight": "strength",
}

Pairs = Iterator[tuple[int, str, Any]]  # line number, class, its entries as `entries_of` takes them


def fold(text: str) -> str:
    """One spelling for what differs only in letter case, Unicode form or the shape of an apostrophe."""
    return unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")


def _tidy(text: str) -> str:
    return " ".join(fold(text).split())


def class_key(name: Any) -> Any:
    """What identifies a class. pandas writes the label 1 as 1.0 when its column has gaps."""
    return re.sub(r"^(-?\d+)\.0$", r"\1", _tidy(name)) if isinstance(name, str) else name


def numbers(classes: Iterable[Any]) -> dict[Any, int]:
    return {class_key(name): y for y, name in enumerate(classes)}


# What a list says


class Entry(NamedTuple):
    word: str
    against: bool
    strength: float
    share: float | None


def parse_entry(text: str) -> Entry:
    match = _ENTRY.fullmatch(text.strip()) if isinstance(text, str) and len(text) <= 200 else None
    word = _tidy(match[4] or match[2] + match[3]) if match else ""
    if not match or not word.strip("*- ") or "*" in word[:-1]:
        raise ValueError(f'cannot read the word {text!r:.60}: write puck, "power play", goalie*, -puck or puck^2')
    entry = Entry(word, bool(match[1]), float(match[5] or 1), float(match[6]) if match[6] else None)
    if not 0 < entry.strength <= 1000 or (entry.share or 0) > 1:
        raise ValueError(f"in {text!r}, a strength (^) must be above 0 and at most 1000, and a share (:) at most 1; "
                         "put a word that contains ^ or : in double quotes")
    return entry


class Constraints(NamedTuple):
    classes: list[Any]  # sorted, each spelt as it first was
    words: list[str]
    reference: gefl.Array  # (K, L)
    strengths: gefl.Array  # (K,)
    votes: gefl.Array  # (K, L): positive for a word's classes, negative where it is against one


def constraints(words: Mapping[Any, Any], more_classes: Iterable[Any] = ()) -> Constraints:
    """A reference distribution for each word (Section 4.3), with a warning for whatever looks like a mistake."""
    if not isinstance(words, Mapping):
        raise ValueError('words must map each class to its words, as in {"hockey": ["puck"], "baseball": ["bat"]}')
    spelling: dict[Any, Any] = {}
    for name in [*words, *more_classes]:
        spelling.setdefault(class_key(name), name.item() if isinstance(name, np.generic) else name)
    if not 2 <= len(spelling) <= MAX_CLASSES:
        raise ValueError(f"the words must name from 2 to {MAX_CLASSES:,} classes, not {len(spelling):,}; for "
                         "everything else, name a catch-all class that has no words")
    if {type(name) for name in spelling.values()} not in ({str}, {int}, {bool}):
        raise ValueError(f"classes must be all strings or all integers, not {list(spelling.values())}")
    classes = sorted(spelling.values())

    told: dict[str, dict[int, Entry]] = {}
    for name, listed in words.items():
        y = classes.index(spelling[class_key(name)])
        for entry in map(parse_entry, entries_of(listed)):
            if told.setdefault(entry.word, {}).setdefault(y, entry) != entry:
                warnings.warn(f"{entry.word!r} is listed twice for {name!r}, in conflict; the first is used",
                              stacklevel=2)
    if len(told) > MAX_WORDS:
        raise ValueError(f"{len(told):,} words are more than the limit of {MAX_WORDS:,}: keep the most telling ones")
    for i, name in enumerate(names := [name for name in classes if isinstance(name, str)]):
        for other in names[:i]:
            if _one_slip_apart(class_key(name), class_key(other)):
                warnings.warn(f"classes {other!r} and {name!r} are nearly alike: is one a typo?", stacklevel=2)

    reference, votes = np.zeros((2, len(told), len(classes)))
    for k, (word, entries) in enumerate(told.items()):
        reference[k] = _reference(word, entries, len(classes))
        for y, entry in entries.items():
            favoured = entry.share is None or entry.share > min(reference[k].max() / 2, 1 / len(classes))
            votes[k, y] = entry.strength * (-1 if entry.against else favoured)
    strengths = np.array([max(entry.strength for entry in entries.values()) for entries in told.values()])
    return Constraints(classes, list(told), reference, strengths, votes)


def _reference(word: str, entries: dict[int, Entry], n_classes: int) -> gefl.Array:
    row = np.zeros(n_classes)
    if shares := {y: entry.share for y, entry in entries.items() if entry.share is not None}:
        total = sum(shares.values())
        if total > 1.02 or (total < 0.98 and len(shares) == n_classes):
            raise ValueError(f"the shares of {word!r} sum to {total:g}: make them sum to 1")
        if len(shares) < len(entries):
            warnings.warn(f"{word!r} is listed with and without shares, in conflict; the shares are used", stacklevel=3)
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


def entries_of(listed: Any) -> list[str]:
    """A class's entries, from a list, a comma-separated string or `{word: strength}`."""
    if isinstance(listed, str):
        if re.search(r"\w[:^]0,\d", listed):
            raise ValueError(f"in {listed.strip()!r:.60}, write the number with a decimal point, as in puck:0.7")
        return [entry.strip() for entry in re.findall(r'(?:"[^"]*"|[^,;\t\u3001\uff0c])+', listed) if entry.strip()]
    if isinstance(listed, Mapping) and all(isinstance(value, int | float) for value in listed.values()):
        return [f"{'-' * (value < 0)}{word}^{abs(value)}" for word, value in listed.items()]
    if isinstance(listed, Mapping) or not isinstance(listed, Iterable):
        raise ValueError(f"a class needs a list of words, or a strength for each word, not {listed!r:.60}")
    return list(listed)


def _one_slip_apart(a: str, b: str) -> bool:
    """A letter added, dropped, changed or swapped with its neighbour."""
    same = len(os.path.commonprefix([a, b]))
    x, y = a[same:], b[same:]
    slip = x[1:] == y[1:] or x[1:] == y or x == y[1:] or (x[:2] == y[1::-1] and x[2:] == y[2:])
    return slip and max(len(a), len(b)) > 3 and not (x[:1] + y[:1]).isdigit()


def near_spellings(word: str, vocabulary: Iterable[str]) -> list[str]:
    return difflib.get_close_matches(word, [other for other in vocabulary if abs(len(other) - len(word)) < 3], 3, 0.7)


# Files


def read_words(path: str | os.PathLike[str], encoding: str = "utf-8") -> dict[str, list[str]]:
    """A word list in any format of docs/reference.md, as `{class: [entry, ...]}`."""
    text = documents.read_text(path, encoding)
    words: dict[str, list[str]] = {}
    spelling: dict[str, str] = {}
    try:
        for number, name, entries in _READERS[_format(text)](text):
            where = f"line {number}" if number else f"class {name!r}"
            if not name.strip():
                raise ValueError(f"{where}: the class is missing")
            try:
                list(map(parse_entry, entries := entries_of(entries)))
            except ValueError as error:
                raise ValueError(f"{where}: {error}") from None
            words.setdefault(spelling.setdefault(class_key(name), name.strip()), []).extend(entries)
    except (ValueError, csv.Error, RecursionError) as error:
        raise ValueError(f"{path}, {error}") from None
    if not words:
        raise ValueError(f"{path} has no words: write a line for each class, such as 'hockey: puck, goalie'")
    return words


def with_word(text: str, word: str, name: str) -> str:
    """A word list's text with one more word, in the list's own format. What was there stays."""
    kind = _format(text)
    if kind == "json":
        merged: dict[str, list[str]] = {}
        for _, other, entries in [*_from_json(text), (0, name, [word])]:
            merged.setdefault(other, []).extend(entries)
        return json.dumps(merged, ensure_ascii=False, indent=1) + "\n"
    if kind == "table":
        delimiter, columns, _ = _table(text)
        csv.writer(row := io.StringIO(), delimiter=delimiter).writerow(
            {"word": word, "class": name}.get(column, "") for column in columns)
        line = row.getvalue().rstrip("\r\n")
    else:
        line = f"{name}: {word}" if _has_class_lines(text) or " " in name else f"{word} {name}"
    newline = "\r\n" if "\r\n" in text else "\n"
    return text + newline * (not text.endswith("\n")) + line + newline


def without_word(text: str, word: str, name: str) -> str:
    """The reverse of `with_word`."""
    if _format(text) == "json":
        merged = json.loads(with_word(text, word, name))
        merged[name] = [entry for entry in merged[name] if entry != word]
        return json.dumps(merged, ensure_ascii=False, indent=1) + "\n"
    added = {with_word(text, word, name).splitlines()[-1], f"{name}: {word}", f"{word} {name}"}
    return "".join(line for line in text.splitlines(keepends=True) if line.rstrip("\r\n") not in added)


def _lines(text: str) -> list[tuple[int, str]]:
    plain = text.translate({0x201C: '"', 0x201D: '"', 0xFF1A: ":"})  # as word processors and CJK keyboards type them
    lines = (_COMMENT.sub(lambda match: match[1] or "", line).rstrip() for line in plain.splitlines())
    return [(number, line) for number, line in enumerate(lines, 1) if line.strip(",; \t")]


def _format(text: str) -> str:
    lines = [line.strip(" ") for _, line in _lines(text)]
    if lines and lines[0].lstrip().startswith(("{", "[")):
        return "json"
    if any({"word", "class"} <= {_HEADERS.get(class_key(cell).strip('"')) for cell in re.split("[,;\t]", line)}
           for line in lines[:20] if not re.match(r"[^,;]*:", line)):
        return "table"
    unquoted = [re.sub(r'"[^"]*"', "x", line) for line in lines]
    if any(re.match(r"[^,;]*:", line) for line in unquoted):
        return "lines"
    # MALLET's formats may use tabs too. In a table, a cell with a space in it is one phrase or one class.
    last_cells = {line.rpartition("\t")[2].strip() for line in unquoted}
    several_labels = any(" " in cell and set(cell.split()) <= last_cells for cell in last_cells)
    tabbed = all(line.count("\t") == 1 for line in unquoted) and not several_labels
    return "table" if lines and (tabbed or any(re.search("[,;]", line) for line in unquoted)) else "lines"


def _from_json(text: str) -> Pairs:
    try:
        # Pairs, not a dict, in which the last of two equal keys would win in silence.
        pairs = json.loads(text, object_pairs_hook=tuple)
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno}: not valid JSON ({error.msg})") from None
    if not isinstance(pairs, tuple):
        raise ValueError('line 1: write JSON as {"hockey": ["puck"], "baseball": ["bat"]}')
    for name, listed in pairs:
        for part in [dict([pair]) for pair in listed] if isinstance(listed, tuple) and listed else [listed or []]:
            yield 0, name, entries_of(part)


def _table(text: str) -> tuple[str, list[Any], list[tuple[int, list[str]]]]:
    """The delimiter, what each column holds, and the numbered rows below the header."""
    lines = _lines(text)
    delimiter = max("\t;,", key=lambda mark: sum(mark in re.sub(r'"[^"]*"', "", line) for _, line in lines))
    rows = [(number, [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))])
            for number, line in lines]
    for i, (_, cells) in enumerate(rows[:20]):
        if {"word", "class"} <= set(columns := [_HEADERS.get(class_key(cell)) for cell in cells]):
            return delimiter, columns, [row for row in rows[i + 1 :] if row[1] != cells]
    if len({class_key(cells[0]) for _, cells in rows}) < len({class_key(cells[-1]) for _, cells in rows if cells[-1]}):
        raise ValueError(f"line {rows[0][0]}: the first column looks like the classes; add a first line that says "
                         f"which is which, class{delimiter}word or word{delimiter}class")
    if len({class_key(cells[-1]) for _, cells in rows}) == len(rows) > 2:
        warnings.warn("each row of the word list is read as a word and its class; if each column is a class, write a "
                      "line for each class instead, as in 'hockey: puck, goalie'", stacklevel=2)
    return delimiter, ["word", "class"], rows


def _from_table(text: str) -> Pairs:
    delimiter, columns, rows = _table(text)
    for number, cells in rows:
        row = dict(zip(columns, cells, strict=False))
        if any(cells[len(columns) :]) or not row.get("class"):
            raise ValueError(f"line {number}: expected a word and a class, as in puck{delimiter}hockey; with a title "
                             f"or more columns, name the two in a header line, word{delimiter}class")
        entries, strength = entries_of(row.get("word", "")), row.get("strength", "").replace(",", ".")
        marked = [f"{'-' * strength.startswith('-')}{entry}^{strength.lstrip('+-')}" for entry in entries]
        yield number, row["class"], marked if strength else entries


def _shares(line: str) -> tuple[str, list[tuple[str, str]]] | None:
    """MALLET's `puck hockey:0.9 baseball:0.1`. The line `tax forms: 1099` is a class and its word."""
    if match := re.fullmatch(rf"{_FIRST_WORD}((?:{_SHARE})+)", line.strip()):
        shares = re.findall(_SHARE, match[2])
        if not match[1].endswith(":") and (len(shares) > 1 or float(shares[0][1]) <= 1):
            return match[1], shares
    return None


def _class_line(line: str) -> re.Match[str] | None:
    return None if _shares(line) else re.fullmatch(r'([^:"]*):(.*)', line.strip())


def _has_class_lines(text: str) -> bool:
    return any((match := _class_line(line)) and match[2] for _, line in _lines(text))


def _from_lines(text: str) -> Pairs:
    lines = _lines(text)
    headed = [match for _, line in lines if (match := _class_line(line))]
    named = {class_key(match[1]) for match in headed}
    mostly_headed = 2 * len(headed) > len(lines)
    labelled = {n: match for n, line in lines if (match := re.fullmatch(rf'{_FIRST_WORD}\s+([^:,"]+)', line.strip()))}
    uses = Counter(class_key(name) for match in labelled.values() for name in match[2].split())
    seen: dict[str, tuple[int, set[str]]] = {}
    for number, line in lines:
        if shares := _shares(line):
            if (total := sum(float(share) for _, share in shares[1])) > 1.02:
                raise ValueError(f"line {number}: the shares sum to {total:g}: make them sum to 1")
            yield from ((number, name, [f"{shares[0]}:{share}"]) for name, share in shares[1])
        elif match := _class_line(line):
            if re.search(rf":\s*-?{_NUMBER}\s+\S+:", line) or re.fullmatch(r"\S+ \S+:\S+( \S+:\S*)+", line.strip()):
                raise ValueError(f"line {number}: write shares as in 'puck hockey:0.9 baseball:0.1'")
            yield number, match[1], match[2]
        elif (match := labelled.get(number)) and (not mostly_headed or set(class_key(match[2]).split()) <= named):
            word, names = match[1], match[2].split()
            for name in names if len(names) > 1 else []:
                if uses[class_key(name)] == 1 and class_key(name) not in named:
                    warnings.warn(f"line {number} makes {name!r} a class, which no other line mentions; if it is "
                                  "part of a phrase, put the phrase in double quotes, and start a title with #",
                                  stacklevel=3)
            first, labels = seen.setdefault(class_key(word), (number, set(map(class_key, names))))
            if labels != set(map(class_key, names)):
                warnings.warn(f"{word!r} is listed twice in conflict, on lines {first} and {number}; it counts for "
                              "the classes of both", stacklevel=3)
            yield from ((number, name, [word]) for name in names)
        else:
            raise ValueError(f"line {number}: cannot read {line.strip()!r:.60}; write 'hockey: puck, goalie' or "
                             "'puck hockey' throughout, and start a comment with #")


_READERS = {"json": _from_json, "table": _from_table, "lines": _from_lines}
