"""Word lists kept as tables. docs/files.md states these rules."""

import re
import warnings
from collections import Counter
from collections.abc import Iterator
from typing import Any

from gefl.entries import class_key, entries_of, with_strength
from gefl.tables import Row

__all__: list[str] = []

Pairs = Iterator[tuple[int, str, Any]]  # line number, class, its entries as `entries_of` takes them
_ROLES = {
    "word": r"((key|seed) ?)?words?|terms?|phrases?|features?|tokens?|seeds?|patterns?",
    "class": r"(class|label|category|topic|theme|code|tag|intent)( ?name)?|classes|labels",
    "strength": r"strength|weight",
}
# These are often a list's own words or classes, or name a column that holds something else.
_DOUBTFUL = r"(token|seed|pattern|theme|code|tag|intent)s?"
_BY_HEADER = "add a first line that names the columns, word,class or class,words"
_BY_LINES = "write a line for each class, as in 'hockey: puck, goalie'"


def role(cell: str) -> str | None:
    """What a column's name says that it holds. `word 1` and `word 2` both hold words."""
    name = class_key(cell).strip('"').replace("_", " ").rstrip(" 0123456789")
    return next((role for role, names in _ROLES.items() if re.fullmatch(names, name)), None)


def _is_doubtful(cell: str) -> bool:
    return bool(re.fullmatch(_DOUBTFUL, class_key(cell)))


def _roles(names: list[str]) -> list[str | None]:
    """A doubtful name yields to a plain one: in `word,class,code`, the code is no class."""
    plain = {role(name) for name in names if not _is_doubtful(name)}
    return [None if _is_doubtful(name) and role(name) in plain else role(name) for name in names]


def header(rows: list[Row]) -> tuple[list[str | None], int] | None:
    """What each column holds, and the header's line."""
    for i, row in enumerate(rows[:20]):
        roles = _roles(row.cells)
        if {"word", "class"} <= set(roles):
            at = roles.index("class")
            below_a_row = any(other.filled >= row.filled for other in rows[:i])
            may_be_data = below_a_row or _is_doubtful(row.cells[at])
            if not (may_be_data and _recurs(row, at, rows)):
                return roles, row.number
    return _half_known_header(_untitled(rows))


def _half_known_header(rows: list[Row]) -> tuple[list[str | None], int] | None:
    """Of two columns, one known name will do, unless that row looks like one of the others."""
    if len(rows) < 3 or rows[0].filled != 2 or not all(rows[0].cells[:2]):
        return None
    first, second = (None if _is_doubtful(name) else role(name) for name in rows[0].cells[:2])
    if not {first, second} & {"word", "class"} or any(_recurs(rows[0], at, rows) for at in (0, 1)):
        return None
    if first == "word" or second == "class":
        return ["word", "class"], rows[0].number
    firsts, seconds = _tallies(rows)
    return (["class", "word"], rows[0].number) if len(firsts) <= len(seconds) else None


def _recurs(row: Row, at: int, rows: list[Row]) -> bool:
    """The cell is also in a row that is no copy of this one."""
    others = (other for other in rows if other.cells != row.cells)
    return class_key(row.cells[at]) in {class_key(_cell(other, at)) for other in others}


def _tallies(rows: list[Row]) -> list[Counter[str]]:
    return [Counter(class_key(_cell(row, at)) for row in rows) for at in (0, 1)]


def appendable_columns(rows: list[Row]) -> list[str | None] | None:
    """What each column holds, if a row for one more word can be added."""
    if found := header(rows):
        return found[0]
    return ["word", "class"] if _width(rows) == 2 and not _has_lists(rows) else None


def pairs(rows: list[Row]) -> Pairs:
    rows = _without_empty_columns(rows)
    if found := header(rows):
        roles, line = found
        names = next(row.cells for row in rows if row.number == line)
        below = [row for row in rows if row.number > line and row.cells != names]
        if roles.count("class") > 1:
            last = [name for name, held in zip(names, roles, strict=True) if held == "class"][-1]
            several = f"line {line}: several columns name classes, and {last!r} is used"
            warnings.warn(f"{several}; rename it to use another", stacklevel=2)
        return _by_roles(below, roles, _is_lbl2vec(names, below))
    rows = _untitled(rows)
    if _width(rows) > 2:
        return _by_columns(rows) if _is_by_columns(rows) else _by_roles(rows, ["class", "word"])
    return _by_roles(rows, _two_columns(rows))


def _without_empty_columns(rows: list[Row]) -> list[Row]:
    used = sorted({at for row in rows for at, cell in enumerate(row.cells) if cell})
    if used == list(range(len(used))):
        return rows
    return [Row(n, [cells[at] for at in used if at < len(cells)]) for n, cells in rows]


def _is_lbl2vec(names: list[str], rows: list[Row]) -> bool:
    """Its labels.csv has one row for each class, with keywords parted by spaces."""
    keys = list(map(class_key, names))
    if not {"class_name", "keywords"} <= set(keys) or _has_lists(rows):
        return False
    return len({_cell(row, keys.index("class_name")) for row in rows}) == len(rows)


def _cell(row: Row, at: int) -> str:
    return row.cells[at] if at < len(row.cells) else ""


def _width(rows: list[Row]) -> int:
    return max((at + 1 for row in rows for at, cell in enumerate(row.cells) if cell), default=0)


def _has_lists(rows: list[Row]) -> bool:
    """Some row has several words in its last cell."""
    return any(len(entries_of(row.cells[-1] or _cell(row, 1))) > 1 for row in rows)


def _untitled(rows: list[Row]) -> list[Row]:
    """A title is one cell, with an empty line below it."""
    titled = len(rows) > 1 and rows[0].filled == 1 and rows[1].number > rows[0].number + 1
    return rows[1:] if titled else rows


def _two_columns(rows: list[Row]) -> list[str | None]:
    """With no header, the classes are in the column that repeats itself."""
    firsts, seconds = _tallies(rows)
    if _has_lists(rows) and len(firsts) >= len(seconds) == len(rows):
        return ["class", "word"]
    if len(firsts) < len(seconds):
        raise ValueError(
            f"line {rows[0].number}: the first column looks like the classes; {_BY_HEADER}"
        )
    if len(seconds) == len(rows) > 2:
        problem = "each row may be a word and its class, or each column a class"
        raise ValueError(f"line {rows[0].number}: {problem}; {_BY_HEADER}, or {_BY_LINES}")
    lone_classes = [name for name in seconds if name and seconds[name] == 1]
    if len(seconds) > 2 and lone_classes == [*seconds][:1]:
        lone = f"line {rows[0].number} makes {_cell(rows[0], 1)!r} a class, of one word"
        warnings.warn(f"{lone}; if that line is a header, write word,class there", stacklevel=2)
    return ["word", "class"]


def _is_by_columns(rows: list[Row]) -> bool:
    """A class's words follow its name with no gap, so the empty cells tell which way they run."""
    width = _width(rows)
    columns = [[class_key(_cell(row, at)) for row in rows] for at in range(width)]
    if any(2 * len(set(filter(None, column))) <= sum(map(bool, column)) > 0 for column in columns):
        raise ValueError(f"line {rows[0].number}: the table has no header; {_BY_HEADER}")
    down = all(all(column[: sum(map(bool, column))]) and column[0] for column in columns)
    across = all(row.filled > 1 and all(row.cells[: row.filled]) for row in rows)
    if down and across:
        down = len(rows) > 2 and len({len(row.cells) for row in rows}) == 1
        read, remedy = ("column", _BY_HEADER) if down else ("row", _BY_LINES)
        problem = f"the word list has no header, and each {read} is read as a class"
        warnings.warn(f"{problem}; if that is wrong, {remedy}", stacklevel=2)
    elif not down and rows[0].filled == 1:
        problem = f"line {rows[0].number} may be a title, or a class with no words"
        raise ValueError(f"{problem}; put an empty line below a title, or {_BY_LINES}")
    elif not down and (gaps := [row for row in rows if not all(row.cells[: row.filled])]):
        problem = f"line {gaps[0].number}: an empty cell hides whether columns or rows are classes"
        raise ValueError(f"{problem}; close the gap, or {_BY_HEADER}")
    return down


def _by_columns(rows: list[Row]) -> Pairs:
    for at, name in enumerate(rows[0].cells[: _width(rows)]):
        yield rows[0].number, name, []
        yield from ((row.number, name, _cell(row, at)) for row in rows[1:])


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
            raise ValueError(f"line {row.number}: {expected}; with more columns, {_BY_HEADER}")
        words = "\n".join(cells.get("word", []))
        entries = words.split() if spaced else entries_of(words)
        if "strength" in cells:
            entries = [with_strength(e, cells["strength"][0].replace(",", ".")) for e in entries]
        name = re.split(r"\s#(?!\d)", cells["class"][-1])[0]  # a class has no hashtags
        yield row.number, name, entries
