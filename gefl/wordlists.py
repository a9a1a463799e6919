"""The formats of users' word lists. Each becomes `{class: [entry, ...]}`."""

import csv
import io
import json
import os
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from typing import Any

from gefl import documents
from gefl.entries import NUMBER, class_key, entries_of, parse_entry, with_strength

__all__ = ["read_words"]

_FIRST_WORD = r'(-?"[^"]+"\S*|[^\s"]+)'
_SHARE = rf"\s+([^\s:]+)\s*:\s*({NUMBER})(?!\S)"
_COMMENT = re.compile(
    r'("[^"]*"|[,:]\s*#\w)|(?:^|\s)#.*'
)  # the group is what is no comment: quotes and hashtags
_HEADERS = {
    **dict.fromkeys(["word", "words", "keyword", "keywords", "term", "phrase", "feature"], "word"),
    **dict.fromkeys(["class", "label", "category", "topic"], "class"),
    "strength": "strength",
    "weight": "strength",
}

Pairs = Iterator[tuple[int, str, Any]]  # line number, class, its entries as `entries_of` takes them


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
        raise ValueError(
            f"{path} has no words: write a line for each class, such as 'hockey: puck, goalie'"
        )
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
            {"word": word, "class": name}.get(column, "") for column in columns
        )
        line = row.getvalue().rstrip("\r\n")
    else:
        line = f"{name}: {word}" if _has_class_lines(text) or " " in name else f"{word} {name}"
    newline = "\r\n" if "\r\n" in text else "\n"
    if not text.endswith("\n"):
        text += newline
    return text + line + newline


def without_word(text: str, word: str, name: str) -> str:
    """The reverse of `with_word`."""
    if _format(text) == "json":
        merged = json.loads(with_word(text, word, name))
        merged[name] = [entry for entry in merged[name] if entry != word]
        return json.dumps(merged, ensure_ascii=False, indent=1) + "\n"
    added = {with_word(text, word, name).splitlines()[-1], f"{name}: {word}", f"{word} {name}"}
    return "".join(
        line for line in text.splitlines(keepends=True) if line.rstrip("\r\n") not in added
    )


def _lines(text: str) -> list[tuple[int, str]]:
    plain = text.translate(
        {0x201C: '"', 0x201D: '"', 0xFF1A: ":"}
    )  # as word processors and CJK keyboards type them
    lines = (
        _COMMENT.sub(lambda match: match[1] or "", line).rstrip() for line in plain.splitlines()
    )
    return [(number, line) for number, line in enumerate(lines, 1) if line.strip(",; \t")]


def _format(text: str) -> str:
    lines = [line.strip(" ") for _, line in _lines(text)]
    if lines and lines[0].lstrip().startswith(("{", "[")):
        return "json"
    if any(
        {"word", "class"}
        <= {_HEADERS.get(class_key(cell).strip('"')) for cell in re.split("[,;\t]", line)}
        for line in lines[:20]
        if not re.match(r"[^,;]*:", line)
    ):
        return "table"
    unquoted = [re.sub(r'"[^"]*"', "x", line) for line in lines]
    if any(re.match(r"[^,;]*:", line) for line in unquoted):
        return "lines"
    # MALLET's formats may use tabs too. In a table, a cell with a space in it is one phrase or one
    # class.
    last_cells = {line.rpartition("\t")[2].strip() for line in unquoted}
    several_labels = any(" " in cell and set(cell.split()) <= last_cells for cell in last_cells)
    tabbed = all(line.count("\t") == 1 for line in unquoted) and not several_labels
    return (
        "table"
        if lines and (tabbed or any(re.search("[,;]", line) for line in unquoted))
        else "lines"
    )


def _from_json(text: str) -> Pairs:
    try:
        # Pairs, not a dict, in which the last of two equal keys would win in silence.
        pairs = json.loads(text, object_pairs_hook=tuple)
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno}: not valid JSON ({error.msg})") from None
    if not isinstance(pairs, tuple):
        raise ValueError('line 1: write JSON as {"hockey": ["puck"], "baseball": ["bat"]}')
    for name, listed in pairs:
        for part in (
            [dict([pair]) for pair in listed]
            if isinstance(listed, tuple) and listed
            else [listed or []]
        ):
            yield 0, name, entries_of(part)


def _table(text: str) -> tuple[str, list[Any], list[tuple[int, list[str]]]]:
    """The delimiter, what each column holds, and the numbered rows below the header."""
    lines = _lines(text)
    delimiter = max(
        "\t;,", key=lambda mark: sum(mark in re.sub(r'"[^"]*"', "", line) for _, line in lines)
    )
    rows = [
        (
            number,
            [
                cell.strip()
                for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            ],
        )
        for number, line in lines
    ]
    for i, (_, cells) in enumerate(rows[:20]):
        if {"word", "class"} <= set(columns := [_HEADERS.get(class_key(cell)) for cell in cells]):
            return delimiter, columns, [row for row in rows[i + 1 :] if row[1] != cells]
    if len({class_key(cells[0]) for _, cells in rows}) < len(
        {class_key(cells[-1]) for _, cells in rows if cells[-1]}
    ):
        raise ValueError(
            f"line {rows[0][0]}: the first column looks like the classes; add a first line that "
            "says "
            f"which is which, class{delimiter}word or word{delimiter}class"
        )
    if len({class_key(cells[-1]) for _, cells in rows}) == len(rows) > 2:
        warnings.warn(
            "each row of the word list is read as a word and its class; if each column is a "
            "class, write a "
            "line for each class instead, as in 'hockey: puck, goalie'",
            stacklevel=2,
        )
    return delimiter, ["word", "class"], rows


def _from_table(text: str) -> Pairs:
    delimiter, columns, rows = _table(text)
    for number, cells in rows:
        row = dict(zip(columns, cells, strict=False))
        if any(cells[len(columns) :]) or not row.get("class"):
            raise ValueError(
                f"line {number}: expected a word and a class, as in puck{delimiter}hockey; with "
                "a title "
                f"or more columns, name the two in a header line, word{delimiter}class"
            )
        entries, strength = (
            entries_of(row.get("word", "")),
            row.get("strength", "").replace(",", "."),
        )
        marked = [with_strength(entry, strength) for entry in entries]
        yield number, row["class"], marked if strength else entries


def _shares(line: str) -> tuple[str, list[tuple[str, str]]] | None:
    """MALLET's `puck hockey:0.9 baseball:0.1`. The line `tax forms: 1099` is a class and its
    word."""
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
    labelled = {
        n: match
        for n, line in lines
        if (match := re.fullmatch(rf'{_FIRST_WORD}\s+([^:,"]+)', line.strip()))
    }
    uses = Counter(class_key(name) for match in labelled.values() for name in match[2].split())
    seen: dict[str, tuple[int, set[str]]] = {}
    for number, line in lines:
        if shares := _shares(line):
            if (total := sum(float(share) for _, share in shares[1])) > 1.02:
                raise ValueError(f"line {number}: the shares sum to {total:g}: make them sum to 1")
            yield from ((number, name, [f"{shares[0]}:{share}"]) for name, share in shares[1])
        elif match := _class_line(line):
            if re.search(rf":\s*-?{NUMBER}\s+\S+:", line) or re.fullmatch(
                r"\S+ \S+:\S+( \S+:\S*)+", line.strip()
            ):
                raise ValueError(
                    f"line {number}: write shares as in 'puck hockey:0.9 baseball:0.1'"
                )
            yield number, match[1], match[2]
        elif (match := labelled.get(number)) and (
            not mostly_headed or set(class_key(match[2]).split()) <= named
        ):
            word, names = match[1], match[2].split()
            for name in names:
                if len(names) > 1 and uses[class_key(name)] == 1 and class_key(name) not in named:
                    warnings.warn(
                        f"line {number} makes {name!r} a class, which no other line mentions; if "
                        "it is "
                        "part of a phrase, put the phrase in double quotes, and start a title "
                        "with #",
                        stacklevel=3,
                    )
            first, labels = seen.setdefault(class_key(word), (number, set(map(class_key, names))))
            if labels != set(map(class_key, names)):
                warnings.warn(
                    f"{word!r} is listed twice in conflict, on lines {first} and {number}; it "
                    "counts for "
                    "the classes of both",
                    stacklevel=3,
                )
            yield from ((number, name, [word]) for name in names)
        else:
            raise ValueError(
                f"line {number}: cannot read {line.strip()!r:.60}; write 'hockey: puck, goalie' or "
                "'puck hockey' throughout, and start a comment with #"
            )


_READERS = {"json": _from_json, "table": _from_table, "lines": _from_lines}
