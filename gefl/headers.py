"""Which row of a table of documents is its header. docs/files.md states these rules."""

import warnings
from collections import Counter
from collections.abc import Sequence

from gefl import tables
from gefl.tables import Row, key

__all__: list[str] = []

Readings = dict[str, list[Row]]  # a table's first rows, as each separator cuts them


def readings(head: list[str]) -> Readings:
    short = [line[:10_000] for line in head]
    separators = [*tables.SEPARATORS, tables.NO_SEPARATOR]
    return {mark: list(tables.rows_of(short, mark, skipinitialspace=True)) for mark in separators}


def opens_a_table(head: list[str]) -> bool:
    """A first row of several short names, `text` or `id` among them, that the next rows fit."""
    for rows in filter(None, readings(head).values()):
        names = list(map(key, rows[0].cells))
        short = all(len(name.split()) < 4 for name in names)
        if short and len(names) > 1 and {"text", "id"} & {*names} and _fitted(rows, 0):
            return True
    return False


def find(cut: Readings, named: Sequence[str], name: str) -> tuple[str, Row] | None:
    """The separator and the header: the first row that names the text column, or else the first."""
    wanted = key(named[0] if named else "text")
    found = [
        (row.number, -len(row.cells), mark, row)
        for mark, rows in cut.items()
        for i, row in enumerate(rows[:20])
        if wanted in map(key, row.cells) and _may_be_header(rows, i, bool(named))
    ]
    if found:
        _, _, mark, header = min(found)
        # A spreadsheet quotes only its own separator, so a lone column may hold any of the others.
        return (mark if len(header.cells) > 1 else tables.NO_SEPARATOR), header
    for mark, rows in cut.items():
        if first := _first_wide_row(rows):
            return mark, first
    mark, rows = list(cut.items())[-1]
    rows = [row for row in rows if row.filled]
    if rows and not named:
        _check_lone_column(rows, name)
    return (mark, rows[0]) if rows else None


def _first_wide_row(rows: list[Row]) -> Row | None:
    """The top row if it has several cells. Below a title, the first of the usual width."""
    wide = [row for row in rows if row.filled > 1]
    if not wide:
        return None
    if wide[0] is rows[0]:
        return rows[0]
    [(width, count)] = Counter(len(row.cells) for row in wide).most_common(1)
    if count < max(3, len(rows) - 3):
        return None
    return next(row for row in wide if len(row.cells) == width)


def _fitted(rows: list[Row], i: int) -> bool:
    below = rows[i + 1 :]
    return 2 * sum(len(row.cells) >= len(rows[i].cells) for row in below) >= len(below)


def _may_be_header(rows: list[Row], i: int, named: bool) -> bool:
    """Rows above a header are a title. But "text" may also be a word in some document."""
    row = rows[i]
    above = [other for other in rows[:i] if other.filled and not _is_preamble(other)]
    if not above:
        return True
    names = set(map(key, row.cells))
    if len(row.cells) > 1 and names & {"id", "label"}:
        return True
    if not _fitted(rows, i) or (row is rows[-1] and not named):
        return False
    if named:
        return True
    spans_lines = any("\n" in cell for cell in above[-1].cells)
    after_a_gap = above[-1].number < row.number - 1 and not spans_lines
    if after_a_gap and len(above) == 1:
        return True
    if row.filled == 1:  # a first line of one word is a likelier name than a title
        return len(above[0].cells[0].split()) > 1 and (after_a_gap or len(above) == 1)
    return not any(other.filled >= row.filled for other in above)


def _is_preamble(row: Row) -> bool:
    """An export's comment, or the line that tells Excel the separator."""
    return row.cells[0].startswith(("# ", "sep="))


def _check_lone_column(rows: list[Row], name: str) -> None:
    title = rows[0].cells[0]
    text_below = any(key(row.cells[0]) == "text" for row in rows[1:8])
    if_a_title = "if it is a title, use --text-column text"
    if len(title.split()) > 3:
        remedy = "put a line 'text' above the documents, or use --format lines"
        remedy += f"; {if_a_title}" if text_below else ""
        raise ValueError(f"{name}: the first line is no column name; {remedy}")
    taken = f"{name}: {title!r} is taken as the column's name"
    if len(title.split()) > 1:
        remedy = if_a_title if text_below else "if it is a document, use --format lines"
        warnings.warn(f"{taken}; {remedy}", stacklevel=2)
    elif rows[1:] and key(rows[1].cells[0]) == "text":
        warnings.warn(f"{taken}; {if_a_title}", stacklevel=2)
