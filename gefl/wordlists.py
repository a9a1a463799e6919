"""Users' word lists, in every format: typed lines, tables, JSON, YAML and LIWC's dictionaries."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, compress, islice
from typing import Any

from . import constraints, files
from .constraints import MAX_WORDS, NUMBER, class_key, entries_of, hide_patterns, with_strength
from .files import InputError, PathLike, Row, warn

__all__ = ["read_words"]

# What each format's reader yields: a line's number or 0, a class, and entries for `entries_of`.
Pairs = Iterable[tuple[int, str, Any]]
# The first group is what is no comment: a quotation, or a hashtag that opens an entry.
_COMMENT = re.compile(r'("[^"]*"|[,;:]\s*#\w)|(?:^|\s)(#.*)')
_STRING = r'"(?:[^"\\\0-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'  # of JSON
MAX_ENTRIES = 250_000  # and lines: above what any model takes, and soon counted
_UNREAD = {
    r'(?s)\A(?=.*"label"\s*:\s*"[^\s,"]+")(?=.*"pattern"\s*:)': "spaCy's or Prodigy's patterns",
    r"(?m)^[ \t]+[^\s(]+ ?\([\d.]+\)\r?$": "WordStat's format",
    rf"(?m)^(?=.*\.)\S+([ \t]+[^\s:]+:{NUMBER},{NUMBER})+\s*?$": "MALLET's range format",
    rf"(?m)^(?=.*\.)\d+([ \t]+{NUMBER}){{2,}}\s*?$": "MALLET's index format",
}
_AS_TYPED = {0x201C: '"', 0x201D: '"', 0xFF1A: ":"}  # by word processors and CJK keyboards


def read_words(
    path: PathLike, encoding: str = "utf-8", sheet: str | None = None, patterns: bool = False
) -> dict[str, list[str]]:
    """A word list in any format of docs/files.md, as `{class: [entry, ...]}`.

    With `patterns`, for a Tagger, an entry between slashes is a regular expression.
    """
    files.check_sheet(path, sheet)
    words: dict[str, list[str]] = {}
    spelling, total = dict[str, str](), 0
    try:
        for number, name, listed in pairs_in(path, encoding, sheet, patterns):
            with files.located(path, number or f"class {name!r}"):
                if not name.strip():
                    raise InputError("the class is missing", "write it beside its words")
                entries = entries_of(listed)
                _check_size(total := total + max(len(entries), 1))  # YAML's aliases may repeat any
                if patterns:
                    entries = list(map(constraints.restore_pattern, entries))
                list(map(constraints.parse_rule if patterns else constraints.parse_entry, entries))
            first_spelling = spelling.setdefault(class_key(name), name.strip())
            words.setdefault(first_spelling, []).extend(entries)
    except RecursionError:
        raise InputError("it is nested too deeply", "use fewer brackets or aliases", path) from None
    if not words:
        raise InputError("it has no words", "write lines such as 'hockey: puck, goalie'", path)
    return words


def pairs_in(path: PathLike, encoding: str, sheet: str | None, patterns: bool = False) -> Pairs:
    with files.located(path):
        if files.is_workbook(path):
            rows = list(islice(files.workbook_rows(path, sheet), MAX_ENTRIES + 1))
            _check_size(len(rows))
            if patterns:
                rows = [Row(number, list(map(hide_patterns, cells))) for number, cells in rows]
            yield from _from_table(_tidied(rows))
            return
        text = files.read_text(path, encoding)
        _check_size(max(text.count("\n"), text.count("\r")))
        for sign, name in _UNREAD.items():
            if found := re.search(sign, text):
                line = text.count("\n", 0, found.start()) + 1
                raise InputError(f"gefl does not read {name}", _BY_LINES, place=line)
        if patterns and _format(text, path) == "json":
            text = re.sub(_STRING, lambda s: json.dumps(hide_patterns(json.loads(s[0]))), text)
        elif patterns:
            text = hide_patterns(text)
        kind = _format(text, path)
        readers = {"lines": _from_lines, "json": _from_json, "yaml": _from_yaml, "liwc": _from_liwc}
        yield from _from_table(_table(text)[1]) if kind == "table" else readers[kind](text)


def _check_size(count: int) -> None:
    if count > MAX_ENTRIES:
        limit = f"the limit is {MAX_WORDS:,} words, in at most {MAX_ENTRIES:,} lines or entries"
        raise InputError(limit, "keep the most telling ones")


def _unfenced(text: str) -> str:
    """The text with empty lines in place of code fences, so that lines keep their numbers."""
    lines = text.splitlines(keepends=True)
    return "".join("\n" if files.FENCE.fullmatch(line) else line for line in lines)


# Which format a list has


def _format(text: str, path: PathLike) -> str:
    lines, suffix = [line for _, line in _lines(text)], files.suffix_of(path)
    first, is_yaml = lines[0].strip() if lines else "", suffix in (".yml", ".yaml")
    if first == "%":
        return "liwc"
    commented_json = first.startswith("//") and suffix == ".json"
    if commented_json or (first.startswith(("{", "[")) and not is_yaml):
        return "json"
    yaml_marks = r"^[\s-]|[][{'|]" if is_yaml else r"^\s*- +\S+$|:\s+\[[^]]*,[^]]*\]$"
    if any(re.search(yaml_marks, line) for line in lines):
        return "yaml"
    cut = (re.split("[,;\t]", one[:9999]) for one in lines[:20] if not re.match(r"[^,;]*:", one))
    has_header = any({"word", "class"} <= set(map(_role, cells)) for cells in cut)
    has_flags = lines[1:] and all(re.fullmatch(_FLAGGED, one.strip()) for one in lines[1:][-999:])
    return "table" if has_header or has_flags or _has_cells(lines) else "lines"


def _has_cells(lines: list[str]) -> bool:
    """Whether lines with no header are a table's. A colon before any comma shows they are not."""
    unquoted = [re.sub(r'"[^"]*"', "x", line).strip(" ") for line in lines]
    if any(re.match(r"[^,;]*:", line) for line in unquoted):
        return False
    if any(re.search("[,;]", line) for line in unquoted):
        return True
    # MALLET's formats may use tabs too. There the last cells are classes, and so they repeat.
    last_cells = {line.rpartition("\t")[2].strip() for line in unquoted}
    labels = Counter(cell for line in unquoted for cell in re.split("\t", line)[1:] if cell)
    several_labels = any(" " in cell and {*cell.split()} <= last_cells for cell in last_cells)
    tabs = {line.count("\t") for line in unquoted}
    is_grid = tabs == {1} or (min(tabs, default=0) > 0 and max(labels.values(), default=0) == 1)
    return is_grid and not several_labels


def _lines(text: str, warns: bool = False) -> Iterator[tuple[int, str]]:
    """The numbered lines that hold something, without comments or code fences."""
    for number, line in enumerate(text.translate(_AS_TYPED).splitlines(), 1):
        kept = _uncommented(line)
        comment = line[len(kept) :].strip()
        if warns and kept.strip() and re.match(r"#\w", comment):
            remedy = "put a comma before a hashtag, and a space after a comment's #"
            warn(f"line {number}: {comment!r:.40} is a comment; {remedy}")
        if kept.strip(",; \t") and not kept.startswith("```"):
            yield number, kept


def _uncommented(line: str) -> str:
    return _COMMENT.sub(lambda match: match[1] or "", line).rstrip(" ")


# A line for each class, or for each word

_FIRST_WORD = r'(-?"[^"]+"\S*|[^\s"]+)'
_SHARE = rf"\s+([^\s:]+)\s*:\s*({NUMBER})(?!\S)"


def _shares(line: str) -> tuple[str, list[tuple[str, str]]] | None:
    """The word and the shares in `puck hockey:0.9 baseball:0.1`; but None for `tax forms: 1099`."""
    if match := re.fullmatch(rf"{_FIRST_WORD}((?:{_SHARE})+)", line):
        shares = re.findall(_SHARE, match[2])
        if not match[1].endswith(":") and (len(shares) > 1 or float(shares[0][1]) <= 1):
            return match[1], shares
    return None


def _class_line(line: str) -> re.Match[str] | None:
    return None if _shares(line.strip()) else re.fullmatch(r'([^:"]*):(.*)', line.strip())


def _from_lines(text: str) -> Pairs:
    lines = {number: line.strip() for number, line in _lines(text, warns=True)}
    headed = {number: match for number, line in lines.items() if (match := _class_line(line))}
    named = {class_key(match[1]) for match in headed.values()}
    labelled: dict[int, tuple[str, list[str]]] = {}
    for number, line in lines.items():
        if number in headed and re.search(rf":\s*-?{NUMBER}\s+\S+:|^\S+( \S+:\S*){{2,}}$", line):
            remedy = "write shares as in 'puck hockey:0.9 baseball:0.1'"
            raise InputError(f"cannot read {line!r:.60}", remedy, place=number)
        match = re.fullmatch(rf'{_FIRST_WORD}\s+([^:,"]+)', line)
        if shares := _shares(line):
            if (total := sum(float(share) for _, share in shares[1])) > 1.02:
                raise InputError(f"the shares sum to {total:g}", "make them sum to 1", place=number)
            yield from ((number, name, [f"{shares[0]}:{share}"]) for name, share in shares[1])
        elif number in headed:
            yield number, headed[number][1], headed[number][2]
        elif match and (2 * len(headed) <= len(lines) or {*class_key(match[2]).split()} <= named):
            labelled[number] = match[1], match[2].split()
            yield from ((number, name, [match[1]]) for name in match[2].split())
        else:
            forms = "write 'hockey: puck, goalie' or 'puck hockey' throughout"
            remedy = f"{forms}, and start a comment with #"
            raise InputError(f"cannot read {line!r:.60}", remedy, place=number)
    _warn_of_slips(labelled, named)


def _warn_of_slips(labelled: dict[int, tuple[str, list[str]]], named: set[str]) -> None:
    uses = Counter(class_key(name) for _, names in labelled.values() for name in names)
    seen: dict[str, tuple[int, set[str]]] = {}
    for number, (word, names) in labelled.items():
        for name in names:
            if len(names) > 1 and uses[class_key(name)] == 1 and class_key(name) not in named:
                lone = f"line {number} makes {name!r} a class, which no other line mentions"
                warn(f"{lone}; put a phrase in double quotes, and start a title with #")
        first, labels = seen.setdefault(class_key(word), (number, set(map(class_key, names))))
        if labels != set(map(class_key, names)):
            twice = f"{word!r} is listed twice in conflict, on lines {first} and {number}"
            warn(f"{twice}; it counts for the classes of both")


# Tables

_ROLES = {
    "word": r"((key|seed) ?)?words?|terms?|phrases?|features?|tokens?|seeds?|patterns?",
    "class": r"(class|label|category|topic|theme|code|tag|intent)( ?name)?|classes|labels",
    "strength": r"strength|weight",
}
# These are often a list's own words or classes, or name a column that holds something else.
_DOUBTFUL = r"(token|seed|pattern|theme|code|tag|intent)s?"
_FLAGS = {"0": False, "1": True, "false": False, "true": True}
_FLAGGED = r"(?i)[^:]{1,500}([,;\t ]\D{1,99}[,;\t ]|\t[01]\t)([01](\.\d+)?|true|false)"
_BY_HEADER = "add a first line that names the columns, word,class or class,words"
_BY_LINES = "write a line for each class, as in 'hockey: puck, goalie'"


def _table(text: str) -> tuple[str, list[Row]]:
    """The separator and the rows. Under a header, a # that touches a word is a hashtag."""
    unquoted = [re.sub(r'"[^"]*"', "", line) for _, line in _lines(text)]
    n_lines = {mark: sum(mark in line for line in unquoted) for mark in "\t;,"}
    separator = max(n_lines, key=n_lines.__getitem__) if any(n_lines.values()) else " "
    lines = text.translate(_AS_TYPED).splitlines()

    def rows(header_line: float) -> list[Row]:
        kept, in_quotes = [], False
        for number, line in enumerate(lines, 1):
            is_row = separator in line and not re.match(r"\s*#\W", line)
            tagged = number > header_line and is_row and re.search(r"#\w", line)
            kept.append(line if in_quotes or tagged else _uncommented(line))
            in_quotes ^= kept[-1].count('"') % 2 == 1
        cut = files.rows_of((f"{line}\n" for line in kept), separator, skipinitialspace=True)
        return _tidied(list(cut))

    plain = rows(header_line=len(lines))
    header = _header(plain)
    return separator, rows(header[1].number) if header else plain


def _tidied(rows: list[Row]) -> list[Row]:
    """The filled rows, with their cells stripped. Excel's first line `sep=;` is no row."""
    filled = [row for row in rows if row.filled and not row.cells[0].startswith("sep=")]
    return [Row(row.number, [cell.strip() for cell in row.cells]) for row in filled]


def _from_table(rows: list[Row]) -> Pairs:
    used = sorted({at for row in rows for at, cell in enumerate(row.cells) if cell})
    if used != list(range(len(used))):  # an empty column is no column
        rows = [Row(n, [cells[at] for at in used if at < len(cells)]) for n, cells in rows]
    if found := _header(rows):
        roles, (line, names) = found
        below = [row for row in rows if row.number > line and row.cells != names]
        if roles.count("class") > 1:
            last = [name for name, held in zip(names, roles, strict=True) if held == "class"][-1]
            several = f"line {line}: several columns name classes, and {last!r} is used"
            warn(f"{several}; rename it to use another")
        return _flagged(below, roles) or _by_roles(below, roles, _is_lbl2vec(names, below))
    if flagged := _flagged(rows := _untitled(rows), []):
        return flagged
    if _width(rows) > 2 and _is_by_columns(rows):
        names = rows[0].cells[: _width(rows)]
        words = [(r.number, y, _cell(r, at)) for at, y in enumerate(names) for r in rows[1:]]
        return [(rows[0].number, name, "") for name in names] + words
    return _by_roles(rows, ["class", "word"] if _width(rows) > 2 else _two_columns(rows))


def _flagged(rows: list[Row], roles: list[str | None]) -> list[tuple[int, str, str]]:
    """The words of a lexicon such as NRC's, in which 0 or 1 says if a word is of a class."""
    columns = [[class_key(_cell(row, at)) for row in rows] for at in range(min(_width(rows), 999))]
    flags = [at for at, own in enumerate(columns) if {""} < {*own[1:], ""} <= {*_FLAGS, ""}]
    others = [at for at in range(len(columns)) if at not in flags]
    if flags[1:] and len(others) == 1 and not roles:
        raise InputError("a column of 0 and 1 for each class is not read", _BY_LINES)
    if len(flags) != 1 or len(others) < 2 or (others[2:] and not roles):
        return []
    in_order = others[::-1] if _role(columns[others[1]][0]) == "word" else others
    word, y = (roles.index("word"), roles.index("class")) if roles else in_order
    is_on = [_FLAGS.get(cell or "1") for cell in columns[flags[0]]]  # None for a header
    # The column may only number the classes; or under a header, say something else of each word.
    varies = [len({*zip(own, is_on, strict=True)}) > len({*own}) for own in columns]
    is_flag = varies[y] and varies[word] if roles else varies[y] or False not in is_on
    return [(r.number, _cell(r, y), _cell(r, word)) for r in compress(rows, is_on) if is_flag]


def _role(cell: str) -> str | None:
    """What a column's name says that it holds. `word 1` and `word 2` both hold words."""
    name = class_key(cell).strip('"').replace("_", " ").rstrip(" 0123456789")
    return next((role for role, names in _ROLES.items() if re.fullmatch(names, name)), None)


def _is_doubtful(cell: str) -> bool:
    return bool(re.fullmatch(_DOUBTFUL, class_key(cell)))


def _header(rows: list[Row]) -> tuple[list[str | None], Row] | None:
    """What each column holds, and the header's row."""
    for i, row in enumerate(row for row in rows[:20] if len(row.cells) <= 1000):
        # A doubtful name yields to a plain one, as in `word,class,code`.
        plain = {_role(name) for name in row.cells if not _is_doubtful(name)}
        roles = [None if _is_doubtful(n) and _role(n) in plain else _role(n) for n in row.cells]
        if {"word", "class"} <= set(roles):
            at = roles.index("class")
            below_a_row = any(other.filled >= row.filled for other in rows[:i])
            may_be_data = below_a_row or _is_doubtful(row.cells[at])
            if not (may_be_data and _recurs(row, at, rows)):
                return roles, row
    return _half_known_header(_untitled(rows))


def _half_known_header(rows: list[Row]) -> tuple[list[str | None], Row] | None:
    """A header of two columns with one known name, unless that row looks like the others."""
    if len(rows) < 3 or rows[0].filled != 2 or not all(rows[0].cells[:2]):
        return None
    first, second = (None if _is_doubtful(name) else _role(name) for name in rows[0].cells[:2])
    if not {first, second} & {"word", "class"} or any(_recurs(rows[0], at, rows) for at in (0, 1)):
        return None
    if first == "word" or second == "class":
        return ["word", "class"], rows[0]
    firsts, seconds = _tallies(rows)
    return (["class", "word"], rows[0]) if len(firsts) <= len(seconds) else None


def _recurs(row: Row, at: int, rows: list[Row]) -> bool:
    """Whether the cell is also in a row that is no copy of this one."""
    others = (other for other in rows if other.cells != row.cells)
    return class_key(row.cells[at]) in {class_key(_cell(other, at)) for other in others}


def _tallies(rows: list[Row]) -> list[Counter[str]]:
    return [Counter(class_key(_cell(row, at)) for row in rows) for at in (0, 1)]


def _is_lbl2vec(names: list[str], rows: list[Row]) -> bool:
    """Whether it is Lbl2Vec's labels.csv: a row for each class, with keywords parted by spaces."""
    keys = list(map(class_key, names))
    if not {"class_name", "keywords"} <= set(keys) or _has_lists(rows):
        return False
    return len({_cell(row, keys.index("class_name")) for row in rows}) == len(rows)


def _cell(row: Row, at: int) -> str:
    return row.cells[at] if at < len(row.cells) else ""


def _width(rows: list[Row]) -> int:
    return max((at + 1 for row in rows for at, cell in enumerate(row.cells) if cell), default=0)


def _has_lists(rows: list[Row]) -> bool:
    """Whether some row has several words in its last cell."""
    return any(len(entries_of(row.cells[-1] or _cell(row, 1))) > 1 for row in rows)


def _untitled(rows: list[Row]) -> list[Row]:
    """The rows without a title, which is one cell with an empty line below it."""
    titled = len(rows) > 1 and rows[0].filled == 1 and rows[1].number > rows[0].number + 1
    return rows[1:] if titled else rows


def _two_columns(rows: list[Row]) -> list[str | None]:
    """What two columns with no header hold. The classes are in the one that repeats itself."""
    firsts, seconds = _tallies(rows)
    if _has_lists(rows) and len(firsts) >= len(seconds) == len(rows):
        return ["class", "word"]
    if len(firsts) < len(seconds):
        problem = "the first column looks like the classes"
        raise InputError(problem, _BY_HEADER, place=rows[0].number)
    if len(seconds) == len(rows) > 2:
        problem = "each row may be a word and its class, or each column a class"
        raise InputError(problem, f"{_BY_HEADER}, or {_BY_LINES}", place=rows[0].number)
    lone_classes = [name for name in seconds if name and seconds[name] == 1]
    if len(seconds) > 2 and lone_classes == [*seconds][:1]:
        lone = f"line {rows[0].number} makes {_cell(rows[0], 1)!r} a class, of one word"
        warn(f"{lone}; if that line is a header, write word,class there")
    return ["word", "class"]


def _is_by_columns(rows: list[Row]) -> bool:
    """Whether each column is a class. Words follow a name with no gap, so empty cells tell."""
    width = _width(rows)
    columns = [[class_key(_cell(row, at)) for row in rows] for at in range(width)]
    if any(2 * len(set(filter(None, column))) <= sum(map(bool, column)) > 0 for column in columns):
        raise InputError("the table has no header", _BY_HEADER, place=rows[0].number)
    down = all(all(column[: sum(map(bool, column))]) and column[0] for column in columns)
    across = all(row.filled > 1 and all(row.cells[: row.filled]) for row in rows)
    if down and across:
        down = len(rows) > 2 and len({len(row.cells) for row in rows}) == 1
        read, remedy = ("column", _BY_HEADER) if down else ("row", _BY_LINES)
        problem = f"the word list has no header, and each {read} is read as a class"
        warn(f"{problem}; if that is wrong, {remedy}")
    elif not down and rows[0].filled == 1:
        remedy = f"put an empty line below a title, or {_BY_LINES}"
        raise InputError("it may be a title, or a wordless class", remedy, place=rows[0].number)
    elif not down and (gaps := [row for row in rows if not all(row.cells[: row.filled])]):
        problem = "an empty cell hides whether columns or rows are classes"
        raise InputError(problem, f"close the gap, or {_BY_HEADER}", place=gaps[0].number)
    return down


def _by_roles(rows: list[Row], roles: list[str | None], spaced: bool = False) -> Pairs:
    while not roles[-1] and not any(_cell(row, len(roles) - 1) for row in rows):
        roles = roles[:-1]
    for row in rows:
        # Words may run on to the right of their column.
        beyond = "word" if roles[-1] == "word" else "extra"
        spread = roles + [beyond] * (len(row.cells) - len(roles))
        cells: dict[str | None, list[str]] = {}
        for held, cell in zip(spread, row.cells, strict=False):
            if cell:
                cells.setdefault(held, []).append(cell)
        if "extra" in cells or "class" not in cells:
            expected = "expected a word and a class, as in puck,hockey"
            raise InputError(expected, f"with more columns, {_BY_HEADER}", place=row.number)
        words = "\n".join(cells.get("word", []))
        entries = words.split() if spaced else entries_of(words)
        if "strength" in cells:
            entries = [with_strength(e, cells["strength"][0].replace(",", ".")) for e in entries]
        name = re.split(r"\s#(?!\d)", cells["class"][-1])[0]  # a class has no hashtags
        yield row.number, name, entries


# Other tools' formats: JSON, YAML and LIWC's

MAX_YAML = 1_000_000  # characters; PyYAML reads about as many in a few seconds
_AS_YAML = "write a class and its words, as in 'hockey: [puck]'"


def _from_json(text: str) -> Pairs:
    try:
        # Pairs, not a dict, in which the last of two equal keys would win in silence.
        pairs = json.loads(_unfenced(text), object_pairs_hook=tuple)
    except json.JSONDecodeError as error:
        remedy = "JSON takes straight double quotes, no comments, and no comma after the last item"
        raise InputError(f"not valid JSON ({error.msg})", remedy, place=error.lineno) from None
    except ValueError:  # a number of thousands of digits
        pairs = None
    if not isinstance(pairs, tuple):
        remedy = 'write JSON as {"hockey": ["puck"], "baseball": ["bat"]}'
        raise InputError("it is no mapping of classes to words", remedy, place=1)
    for name, listed in pairs:
        if listed and isinstance(listed, tuple):
            yield from ((0, name, entries_of(dict([pair]))) for pair in listed)
        else:
            yield 0, name, entries_of(listed or [])


def _from_yaml(text: str) -> Pairs:
    """YAML as quanteda writes it. Only the tree is built, so `no` stays a word and no tag runs."""
    yaml = files.import_extra("yaml", "files", "YAML")
    text = _unfenced(text)
    if len(text) > MAX_YAML:
        raise InputError(f"the limit for YAML is {MAX_YAML:,} characters", "use fewer words")
    try:
        root = yaml.compose(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        line = error.problem_mark.line + 1 if hasattr(error, "problem_mark") else 1
        cause = getattr(error, "problem", "a control character")
        remedy = "put a word that starts with * or # in quotes"
        raise InputError(f"not valid YAML ({cause})", remedy, place=line) from None
    except (ValueError, OverflowError):  # an escape that is no character
        raise InputError("not valid YAML", _AS_YAML) from None
    homes: dict[str, tuple[str, ...]] = {}
    for line, path, entries in _leaves(root) if root else ():
        if homes.setdefault(class_key(path[-1]), path[:-1]) != path[:-1]:
            twice = f"{path[-1]!r} is named under two headings, and is read as one class"
            warn(f"{twice}: rename one to keep them apart")
        yield line, path[-1], entries


def _leaves(node: Any, path: tuple[str, ...] = (), is_item: bool = False) -> Iterator[Any]:
    """The entries in a YAML tree, each with its line and the names above it."""
    line, pairs = node.start_mark.line + 1, node.value if node.id == "mapping" else []
    has_weights = all(v.id == "scalar" and re.fullmatch(f"-?{NUMBER}", v.value) for _, v in pairs)
    has_names = all(key.id == "scalar" for key, _ in pairs)
    if not has_names or (is_item and pairs[1:] and not has_weights) or len(path) > 20:
        raise InputError("a list of records, or such a tree, is not read", _AS_YAML, place=line)
    if node.id == "sequence" and node.value:
        yield from chain.from_iterable(_leaves(item, path, True) for item in node.value)
    elif pairs and not (path and has_weights):
        for key, value in pairs:
            is_own = path and key.value in ("__", "")  # quanteda's mark for a heading's own words
            yield from _leaves(value, path if is_own else (*path, key.value))
    elif not path:
        raise InputError("a word has no class", _AS_YAML, place=line)
    elif pairs or not node.value or (node.value in ("~", "null") and not is_item):
        yield line, path, [with_strength(word.value, weight.value) for word, weight in pairs]
    else:
        yield line, path, [node.value] if is_item else node.value


def _from_liwc(text: str) -> Pairs:
    """A LIWC file numbers its classes between two lines of %. Then words have those numbers."""
    names: dict[int, str] = {}
    marks = 0
    for number, line in enumerate(map(str.strip, _unfenced(text).splitlines()), 1):
        if line == "%":
            marks += 1
        elif marks == 1 and (match := re.fullmatch(r"(\d+)\s+(.+?)(\s+\(.*\))?", line)):
            names[int(match[1])] = match[2]
            yield number, match[2], []
        elif line:
            word, _, rest = line.partition("\t")
            if not rest:  # spaces part the numbers from the word, which may be a phrase
                word = re.sub(r"(?: \d+)+$", "", " ".join(line.split())[:1000])
                rest = " ".join(line.split())[len(word) :]
            has_condition = re.search(r"\([\w ]+\) ?\w|[\w*] ?\([\w ]+\)|[\w*] <[a-z]", word)
            is_known = all(n.isdecimal() and int(n) in names for n in rest.split())
            if has_condition or not rest or not is_known:
                expected = "expected a word, then numbers of the classes that the file begins with"
                raise InputError(expected, "leave out any of LIWC's conditions", place=number)
            literal = f'"{word}"' if re.search(r"^-|[:^]", word) else word  # as in emoticons
            yield from ((number, names[int(n)], [literal]) for n in rest.split())


# Adding a word


def with_word(text: str, word: str, name: str, path: PathLike = "") -> str:
    """A word list's text with one more word, in the list's own format. What was there stays."""
    kind = "packed" if re.search(r"(?i)\.(xls[xm]|gz)$", str(path)) else _format(text, path)
    if kind == "json":
        merged: dict[str, list[str]] = {}
        for _, other, entries in [*_from_json(text), (0, name, [word])]:
            merged.setdefault(other, []).extend(entries)
        return json.dumps(merged, ensure_ascii=False, indent=1) + "\n"
    separator, rows = _table(text)
    header = _header(rows) if kind == "table" else None
    if header or (kind == "table" and _width(rows) == 2 and not _has_lists(rows)):
        columns: Any = header[0] if header else ["word", "class"]
        cells = {"word": word, "class": name}
        row = [cells.pop(column or "", "") for column in columns]
        csv.writer(written := io.StringIO(), delimiter=separator).writerow(row)
        line = written.getvalue().rstrip("\r\n")
    elif kind == "lines":
        by_class = any((match := _class_line(line)) and match[2] for _, line in _lines(text))
        line = f"{name}: {word}" if by_class or " " in name + word else f"{word} {name}"
    else:
        remedy = "copy its words to a text file, with lines such as 'hockey: puck, goalie'"
        raise InputError("gefl cannot add to this format", remedy, path)
    newline = "\r\n" if "\r\n" in text else "\n"
    if not text.endswith("\n"):
        text += newline
    return text + line + newline


def without_word(text: str, word: str, name: str, path: PathLike = "") -> str:
    """The reverse of `with_word`. Only the last copy goes, since the user may have listed one."""
    longer = with_word(text, word, name, path)
    if _format(text, path) == "json":
        merged = json.loads(longer)
        merged[name] = _without_last(merged[name][:-1], {word})
        return json.dumps(merged, ensure_ascii=False, indent=1) + "\n"
    added = {longer.splitlines()[-1], f"{name}: {word}", f"{word} {name}"}
    return "".join(_without_last(text.splitlines(keepends=True), added))


def _without_last(items: list[str], unwanted: set[str]) -> list[str]:
    last = max((i for i, item in enumerate(items) if item.rstrip("\r\n") in unwanted), default=-1)
    return [item for i, item in enumerate(items) if i != last]
