"""Users' word lists: which format a file has, and the formats that are typed line by line.

Every format becomes `{class: [entry, ...]}`. docs/files.md states the rules.
"""

import csv
import io
import json
import re
import warnings
from collections import Counter
from pathlib import Path

from gefl import dictionaries, tables, wordtables
from gefl.entries import NUMBER, class_key, entries_of, hidden, parse_entry, parse_rule, restored
from gefl.files import PathLike
from gefl.tables import Row
from gefl.wordtables import Pairs

__all__ = ["read_words"]

_FIRST_WORD = r'(-?"[^"]+"\S*|[^\s"]+)'
_SHARE = rf"\s+([^\s:]+)\s*:\s*({NUMBER})(?!\S)"
# The first group is what is no comment: a quotation, or a hashtag that opens an entry.
_COMMENT = re.compile(r'("[^"]*"|[,;:]\s*#\w)|(?:^|\s)(#.*)')
_AS_TYPED = {0x201C: '"', 0x201D: '"', 0xFF1A: ":"}  # by word processors and CJK keyboards
_DICTIONARIES = {
    "json": dictionaries.from_json,
    "yaml": dictionaries.from_yaml,
    "liwc": dictionaries.from_liwc,
}
_MALLET = {
    rf"\S+(\s+[^\s:]+:{NUMBER},{NUMBER})+": "range format (word class:low,high)",
    rf"\d+(\s+{NUMBER}){{2,}}": "index format (a feature's number, then its shares)",
}


def read_words(
    path: PathLike, encoding: str = "utf-8", sheet: str | None = None, patterns: bool = False
) -> dict[str, list[str]]:
    """A word list in any format of docs/files.md, as `{class: [entry, ...]}`.

    With `patterns`, for a Tagger, an entry between slashes is a regular expression.
    """
    tables.check_sheet(path, sheet, "--words-sheet")
    if tables.is_workbook(path):
        rows = _tidied(list(tables.workbook_rows(path, sheet, "--words-sheet")))
        if patterns:
            rows = [Row(number, list(map(hidden, cells))) for number, cells in rows]
    else:
        text = tables.read_text(path, encoding)
        if patterns:
            text = _without_patterns(text, path)
    words: dict[str, list[str]] = {}
    spelling: dict[str, str] = {}
    try:
        pairs = wordtables.pairs(rows) if tables.is_workbook(path) else _pairs(text, path)
        for number, name, listed in pairs:
            try:
                if not name.strip():
                    raise ValueError("the class is missing")
                entries = entries_of(listed)
                if patterns:
                    entries = list(map(restored, entries))
                list(map(parse_rule if patterns else parse_entry, entries))
            except ValueError as error:
                where = f"line {number}" if number else f"class {name!r}"
                raise ValueError(f"{where}: {error}") from None
            first_spelling = spelling.setdefault(class_key(name), name.strip())
            words.setdefault(first_spelling, []).extend(entries)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path}, {error}") from None
    if not words:
        raise ValueError(f"{path} has no words: write lines such as 'hockey: puck, goalie'")
    return words


def _without_patterns(text: str, path: PathLike) -> str:
    if _format(text, path) != "json":
        return hidden(text)
    string = r'"(?:[^"\\\0-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'
    return re.sub(string, lambda match: json.dumps(hidden(json.loads(match[0]))), text)


def _pairs(text: str, path: PathLike) -> Pairs:
    kind = _format(text, path)
    if kind == "table":
        return wordtables.pairs(_table(text)[1])
    return _from_lines(text) if kind == "lines" else _DICTIONARIES[kind](_unfenced(text))


def _unfenced(text: str) -> str:
    """The lines keep their numbers."""
    lines = text.splitlines(keepends=True)
    return "".join("\n" if tables.FENCE.fullmatch(line) else line for line in lines)


def _format(text: str, path: PathLike) -> str:
    lines = [line for _, line in _lines(text)]
    first = lines[0].strip() if lines else ""
    is_yaml = Path(path).suffix.lower() in (".yml", ".yaml")
    yaml_marks = r"^[\s-]|[][{'|]" if is_yaml else r"^\s*- +\S+$|:\s+\[[^]]*,[^]]*\]$"
    if first == "%":
        return "liwc"
    commented_json = first.startswith("//") and Path(path).suffix.lower() == ".json"
    if commented_json or (first.startswith(("{", "[")) and not is_yaml):
        return "json"
    if any(re.search(yaml_marks, line) for line in lines):
        return "yaml"
    for line in lines[:20]:
        roles = set(map(wordtables.role, re.split("[,;\t]", line)))
        if {"word", "class"} <= roles and not re.match(r"[^,;]*:", line):
            return "table"
    unquoted = [re.sub(r'"[^"]*"', "x", line).strip(" ") for line in lines]
    if any(re.match(r"[^,;]*:", line) for line in unquoted):
        return "lines"
    if any(re.search("[,;]", line) for line in unquoted):
        return "table"
    # MALLET's formats may use tabs too. There the last cells are classes, and so they repeat.
    last_cells = {line.rpartition("\t")[2].strip() for line in unquoted}
    labels = Counter(cell for line in unquoted for cell in re.split("\t", line)[1:] if cell)
    several_labels = any(" " in cell and {*cell.split()} <= last_cells for cell in last_cells)
    tabs = {line.count("\t") for line in unquoted}
    is_grid = tabs == {1} or (min(tabs, default=0) > 0 and max(labels.values(), default=0) == 1)
    return "table" if is_grid and not several_labels else "lines"


def _lines(text: str, warn: bool = False) -> list[tuple[int, str]]:
    """Those that hold something, without comments or code fences."""
    lines = []
    for number, line in enumerate(text.translate(_AS_TYPED).splitlines(), 1):
        kept = _uncommented(line, number, warn)
        if kept.strip(",; \t") and not kept.startswith("```"):
            lines.append((number, kept))
    return lines


def _uncommented(line: str, number: int, warn: bool) -> str:
    kept = _COMMENT.sub(lambda match: match[1] or "", line)
    comment = line[len(kept) :].strip()
    if warn and kept.strip() and re.match(r"#\w", comment):
        remedy = "put a comma before a hashtag, and a space after a comment's #"
        warnings.warn(f"line {number}: {comment!r:.40} is a comment; {remedy}", stacklevel=2)
    return kept.rstrip(" ")


def _table(text: str) -> tuple[str, list[Row]]:
    """The separator and the rows. Under a header, a # that touches a word is a hashtag."""
    unquoted = [re.sub(r'"[^"]*"', "", line) for _, line in _lines(text)]
    separator = max("\t;,", key=lambda mark: sum(mark in line for line in unquoted))
    lines = text.translate(_AS_TYPED).splitlines()

    def rows(header_line: float) -> list[Row]:
        kept, in_quotes = [], False
        for number, line in enumerate(lines, 1):
            is_row = separator in line and not re.match(r"\s*#\W", line)
            tagged = number > header_line and is_row and re.search(r"#\w", line)
            kept.append(line if in_quotes or tagged else _uncommented(line, number, False))
            in_quotes ^= kept[-1].count('"') % 2 == 1
        cut = tables.rows_of((f"{line}\n" for line in kept), separator, skipinitialspace=True)
        return _tidied(list(cut))

    plain = rows(header_line=len(lines))
    header = wordtables.header(plain)
    return separator, rows(header[1]) if header else plain


def _tidied(rows: list[Row]) -> list[Row]:
    """Excel's first line `sep=;` is no row."""
    filled = [row for row in rows if row.filled and not row.cells[0].startswith("sep=")]
    return [Row(row.number, [cell.strip() for cell in row.cells]) for row in filled]


# A line for each class, or for each word


def _shares(line: str) -> tuple[str, list[tuple[str, str]]] | None:
    """MALLET's `puck hockey:0.9 baseball:0.1`. The line `tax forms: 1099` is a class and a word."""
    if match := re.fullmatch(rf"{_FIRST_WORD}((?:{_SHARE})+)", line):
        shares = re.findall(_SHARE, match[2])
        if not match[1].endswith(":") and (len(shares) > 1 or float(shares[0][1]) <= 1):
            return match[1], shares
    return None


def _class_line(line: str) -> re.Match[str] | None:
    return None if _shares(line.strip()) else re.fullmatch(r'([^:"]*):(.*)', line.strip())


def _from_lines(text: str) -> Pairs:
    lines = {number: line.strip() for number, line in _lines(text, warn=True)}
    headed = {number: match for number, line in lines.items() if (match := _class_line(line))}
    named = {class_key(match[1]) for match in headed.values()}
    labelled = {}
    for number, line in lines.items():
        match = re.fullmatch(rf'{_FIRST_WORD}\s+([^:,"]+)', line)
        if match and (2 * len(headed) <= len(lines) or {*class_key(match[2]).split()} <= named):
            labelled[number] = match[1], match[2].split()
    for number, line in lines.items():
        _refuse_other_formats(number, line)
        if shares := _shares(line):
            if (total := sum(float(share) for _, share in shares[1])) > 1.02:
                raise ValueError(f"line {number}: the shares sum to {total:g}: make them sum to 1")
            yield from ((number, name, [f"{shares[0]}:{share}"]) for name, share in shares[1])
        elif number in headed:
            yield number, headed[number][1], headed[number][2]
        elif number in labelled:
            yield from ((number, name, [labelled[number][0]]) for name in labelled[number][1])
        else:
            remedy = "write 'hockey: puck, goalie' or 'puck hockey' throughout"
            problem = f"line {number}: cannot read {line!r:.60}"
            raise ValueError(f"{problem}; {remedy}, and start a comment with #")
    _warn_of_slips(labelled, named)


def _refuse_other_formats(number: int, line: str) -> None:
    remedy = "write shares as in 'puck hockey:0.9 baseball:0.1'"
    for pattern, name in _MALLET.items():
        if re.fullmatch(pattern, line) and "." in line:
            raise ValueError(f"line {number}: MALLET's {name} is not read; {remedy}")
    slip = re.search(rf":\s*-?{NUMBER}\s+\S+:", line) or re.fullmatch(r"\S+( \S+:\S*){2,}", line)
    if slip and _class_line(line):
        raise ValueError(f"line {number}: {remedy}")


def _warn_of_slips(labelled: dict[int, tuple[str, list[str]]], named: set[str]) -> None:
    uses = Counter(class_key(name) for _, names in labelled.values() for name in names)
    seen: dict[str, tuple[int, set[str]]] = {}
    for number, (word, names) in labelled.items():
        for name in names:
            if len(names) > 1 and uses[class_key(name)] == 1 and class_key(name) not in named:
                lone = f"line {number} makes {name!r} a class, which no other line mentions"
                remedy = "put a phrase in double quotes, and start a title with #"
                warnings.warn(f"{lone}; {remedy}", stacklevel=3)
        first, labels = seen.setdefault(class_key(word), (number, set(map(class_key, names))))
        if labels != set(map(class_key, names)):
            twice = f"{word!r} is listed twice in conflict, on lines {first} and {number}"
            warnings.warn(f"{twice}; it counts for the classes of both", stacklevel=3)


# Adding a word, for gefl label


def with_word(text: str, word: str, name: str, path: PathLike = "") -> str:
    """A word list's text with one more word, in the list's own format. What was there stays."""
    kind = _format(text, path)
    if kind == "json":
        merged: dict[str, list[str]] = {}
        for _, other, entries in [*dictionaries.from_json(_unfenced(text)), (0, name, [word])]:
            merged.setdefault(other, []).extend(entries)
        return json.dumps(merged, ensure_ascii=False, indent=1) + "\n"
    separator, rows = _table(text)
    if kind == "table" and (columns := wordtables.appendable_columns(rows)):
        cells = {"word": word, "class": name}
        row = [cells.pop(column or "", "") for column in columns]
        csv.writer(written := io.StringIO(), delimiter=separator).writerow(row)
        line = written.getvalue().rstrip("\r\n")
    elif kind == "lines":
        by_class = any((match := _class_line(line)) and match[2] for _, line in _lines(text))
        line = f"{name}: {word}" if by_class or " " in name + word else f"{word} {name}"
    else:
        raise cannot_add(path)
    newline = "\r\n" if "\r\n" in text else "\n"
    if not text.endswith("\n"):
        text += newline
    return text + line + newline


def cannot_add(path: PathLike) -> ValueError:
    remedy = "copy its words to a text file, with lines such as 'hockey: puck, goalie'"
    return ValueError(f"gefl label cannot add to the format of {path}: {remedy}")


def without_word(text: str, word: str, name: str, path: PathLike = "") -> str:
    """The reverse of `with_word`."""
    longer = with_word(text, word, name, path)
    if _format(text, path) == "json":
        merged = json.loads(longer)
        merged[name] = [entry for entry in merged[name] if entry != word]
        return json.dumps(merged, ensure_ascii=False, indent=1) + "\n"
    added = {longer.splitlines()[-1], f"{name}: {word}", f"{word} {name}"}
    lines = text.splitlines(keepends=True)
    return "".join(line for line in lines if line.rstrip("\r\n") not in added)
