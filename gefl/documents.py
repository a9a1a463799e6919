"""Users' documents, one at a time: from a table, JSON Lines, a file of lines, or a folder."""

import csv
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from . import files
from .answers import Filed
from .files import InputError, InputWarning, Option, PathLike, Row, column_key, warn
from .text import batches

__all__ = ["Document", "read_documents"]

FORMATS = ("lines", "csv", "plain-tsv", "jsonl")
_SUFFIXES = {".csv": "csv", ".tsv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl"}
_AS_JSON = 'write each row as {"text": "..."}; with pandas, to_json(orient="records", lines=True)'
IDS_COMPARED = 1_000_000  # for repeats; more would take memory from a stream of any length


class Document(NamedTuple):
    id: str
    text: str
    label: str | None
    columns: list[tuple[str, str]]  # the input's own, as (name, value)


class _Columns(NamedTuple):
    texts: Sequence[str]  # the names that the user gave
    label: str | None
    id: str | None
    filled: bool


Records = Iterator[tuple[int, Sequence[str], Sequence[str]]]  # line number, names, values


def read_documents(
    source: PathLike,
    *,
    text_column: str | Sequence[str] | None = None,
    label_column: str | None = None,
    encoding: str = "utf-8",
    format: str | None = None,
    id_column: str | None = None,
    sheet: str | None = None,
    on_open: Callable[[Any], object] | None = None,
    filled: bool = False,
) -> Iterator[Document]:
    """The documents of a folder, a file or "-", in order. Several text columns are joined.

    `on_open` is handed a text file once it is open, to show progress by. `filled` is for a table
    that a person has worked in: notes and other sheets may be beside it, and each text is `Filed`.
    """
    texts = [text_column] if isinstance(text_column, str) else text_column or []
    named = _Columns([text for text in texts if text.strip()], label_column, id_column, filled)
    files.check_sheet(source, sheet)
    if format and format not in FORMATS:
        raise InputError(f"there is no format {format!r}", f"choose one of {FORMATS}")
    if source != "-" and Path(source).is_dir():
        yield from _folder(Path(source), encoding)
    elif files.suffix_of(source) == ".parquet":
        with files.located(source):
            records = flat(enumerate(files.parquet_records(source), 1), named.texts)
            yield from _documents(records, named, source)
    elif files.is_workbook(source):
        needed = [*(named.texts or ["text"]), label_column or "label"] if filled else []
        rows = files.workbook_rows(source, sheet, needed)
        top = list(islice(rows, files.HEAD))
        with files.located(source):
            if found := _find_header({"": top}, named.texts, source):
                records = _records(chain(top, rows), found[1], source, filled)
                yield from _documents(records, named, source)
    else:
        with files.opened(source, encoding) as file:
            if on_open:
                on_open(file.buffer)
            lines = files.lines_of(file)
            head = list(islice(lines, files.HEAD))
            if not format and re.search(r"(?m)^(TY +|PMID)- \w+\s+[A-Z]\w+ +- ", "".join(head[:9])):
                raise InputError("it is in RIS or PubMed's format", "export the references as CSV")
            chosen = format or _SUFFIXES.get(files.suffix_of(source)) or _format(head, named)
            lines = chain(head, lines)
            if chosen == "lines":
                for number, text in enumerate((line.rstrip("\r\n") for line in lines), 1):
                    if text.strip():
                        yield Document(str(number), text, None, [("text", text)])
            elif chosen == "jsonl":
                records = flat(json_objects(lines), named.texts)
                yield from _documents(records, named, source, ragged=True)
            elif found := _find_header(_cut_every_way(head), named.texts, source):
                rows = _rows(lines, head, found, format, source)
                rows = _as_in_a_sheet(rows) if filled else rows
                yield from _documents(_records(rows, found[1], source, filled), named, source)


def in_batches(documents: Iterable[Document], first: int = 1000) -> Iterator[list[Document]]:
    """A small batch first, so that output starts at once. Larger ones share more of their words."""
    rest, size_of = iter(documents), lambda row: sum([len(value) for _, value in row.columns])
    small, large = (batches(rest, most, 8_000_000, size_of) for most in (first, 20_000))
    return chain(islice(small, 1), large)


def _format(head: list[str], named: _Columns) -> str:
    """The format of a stream, or of a file whose name does not tell it."""
    first = next(filter(files.holds_something, head), "").strip()
    braced = first.startswith("{") and first.endswith("}") and '":' in first
    if braced or first.startswith('[{"'):  # an array is refused there, and is not one document
        return "jsonl"
    # A table's first row has short names, `text` or `id` among them, that the next rows fit.
    for rows in filter(None, _cut_every_way(head).values()):
        names = list(map(column_key, rows[0].cells))
        short = all(len(name.split()) < 4 for name in names)
        if short and len(names) > 1 and {"text", "id"} & {*names} and _fits_below(rows, 0):
            return "csv"
    return "csv" if any(named[:3]) else "lines"


def files_in(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        parts = path.relative_to(folder).parts
        hidden = any(part.startswith((".", "__MACOSX")) for part in parts)
        if path.is_file() and not hidden and path.name not in ("Thumbs.db", "desktop.ini"):
            yield path


def _folder(folder: Path, encoding: str) -> Iterator[Document]:
    for path in files_in(folder):
        if files.suffix_of(path) in (*_SUFFIXES, ".parquet") or files.is_workbook(path):
            problem = "it is a table, but each file of a folder is one document"
            raise InputError(problem, "give that file instead of the folder, or move it out", path)
        parts, text = path.relative_to(folder).parts, files.read_text(path, encoding)
        name, label = "/".join(parts), parts[0] if parts[1:] else None
        yield Document(name, Filed.of(text, place=f"the document {name}"), label, [("text", text)])


def json_objects(lines: Iterable[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(lines, 1):
        if files.holds_something(line):
            try:
                yield number, {**json.loads(line, parse_constant=lambda _: None)}  # NaN is no value
            except (ValueError, TypeError, RecursionError):
                problem = f"{line.strip()!r:.40} is not one valid JSON object"
                raise InputError(problem, _AS_JSON, place=number) from None


def flat(objects: Iterable[tuple[int, dict[str, Any]]], texts: Sequence[str] = ()) -> Records:
    """JSON's or Parquet's records as text. No column named in `texts` may be a list or object."""
    text_keys = set(map(column_key, texts or ["text"]))
    for number, record in objects:
        for column, value in record.items():
            is_nested = isinstance(value, dict | list)
            if is_nested and (column_key(column) in text_keys or len(record) == 1):
                raise InputError(f"{column!r} is not one text", _AS_JSON, place=number)
        yield number, list(record), list(map(_as_text, record.values()))


def _as_text(value: Any) -> str:
    if isinstance(value, bool | dict | list):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, bytes):  # as older programs store text in Parquet
        return value.decode(errors="replace")
    return "" if value is None or value != value else str(value)


def _rows(
    lines: Iterable[str], head: list[str], found: tuple[str, Row], format: Any, path: PathLike
) -> Iterator[Row]:
    """The rows from the header down. A title above it need not be good CSV."""
    separator, header = found
    line = head[header.number - 1].strip()
    dialect: Any = {"skipinitialspace": line.count(f"{separator} ") == line.count(separator) > 0}
    dialect["quoting"] = csv.QUOTE_NONE if format == "plain-tsv" else csv.QUOTE_MINIMAL
    quotes_may_be_text = separator == "\t" and not format and not str(path).lower().endswith(".csv")
    untitled = chain(["\n"] * (header.number - 1), islice(lines, header.number - 1, None))
    for row in files.rows_of(untitled, separator, strict=True, **dialect):
        own = "\t".join(row.cells).split("\n") if quotes_may_be_text else []
        are_whole_rows = (one.count("\t") == len(row.cells) - 1 and one[:1].strip() for one in own)
        if len(own) > 1 and all(are_whole_rows):
            problem = "a stray quote seems to join several rows"
            advice = "choose plain-tsv if quotes are ordinary text, or csv if it is one cell, with"
            raise InputError(problem, "remove it", path, row.number, Option(advice, "format"))
        yield row


def _as_in_a_sheet(rows: Iterable[Row]) -> Iterator[Row]:
    """The rows with a spreadsheet's numbers, in which a cell's further lines do not count."""
    n_further = 0
    for number, cells in rows:
        yield Row(number - n_further, cells)
        n_further += len(re.findall("\r\n?|\n", ",".join(cells)))


def _records(rows: Iterator[Row], header: Row, path: PathLike, has_notes: bool) -> Records:
    names = [column.strip() for column in header.cells]
    body = (row for row in rows if row.number > header.number)
    top = list(islice(body, 2))
    marks = {"open-ended response", *["response"] * ("collector id" in map(column_key, names))}
    for i, (_, cells) in enumerate(top):
        if cells[0].startswith('{"ImportId"'):  # the last of Qualtrics's three header rows
            top = top[i + 1 :]
        elif not i and marks & {*map(column_key, cells)}:  # the second of SurveyMonkey's two
            names, top = [a or b for a, b in zip_longest(names, cells, fillvalue="")], top[1:]
    while not names[-1]:
        names.pop()
    for number, cells in chain(top, body):
        notes = []
        if len(cells) != len(names):
            notes = list(filter(str.strip, cells[len(names) :]))
            if notes and not has_notes:
                problem = f"{len(cells)} cells under {len(names)} column names"
                remedy = "name every column, and put text that has the separator in double quotes"
                raise InputError(problem, remedy, place=number)
            cells = (cells + [""] * len(names))[: len(names)]
        if len(names) > 1 and cells[-1].strip() == names[-1] and [*map(str.strip, cells)] == names:
            warn(InputWarning("it repeats the header, and is left out", "delete it", path, number))
        elif notes:
            yield number, names + [""] * len(notes), cells + notes
        else:
            yield number, names, cells


def _documents(
    records: Records, named: _Columns, path: PathLike, ragged: bool = False
) -> Iterator[Document]:
    """In `ragged` records, each has names of its own, and may lack the label or the id."""
    known: Sequence[str] = ()
    ids = {""}  # it is emptied by a warning, so that there is only one
    for count, (number, names, values) in enumerate(records, 1):
        if names != known:
            if count == 1 and len(names) == 1 and not named.texts:
                named = named._replace(texts=names)
            known, line = names, number if ragged else ""
            texts = [place_of(names, text, line, "text") for text in named.texts or ["text"]]
            label_at = _optional_place(names, named.label, line, "label", ragged)
            id_at = _optional_place(names, named.id, line, "id", ragged and count > 1)
        text = "\n".join([values[at] for at in texts if values[at]])
        label = None if label_at is None else files.unguarded(values[label_at].strip())
        given = "" if id_at is None else files.unguarded(values[id_at].strip())
        if named.filled:  # where several checkers' rows may repeat an id
            text = Filed.of(files.unguarded(text), id=given, place=f"row {number}")
        elif id_at is not None and text.strip() and 0 < len(ids) <= IDS_COMPARED:
            if given in ids:
                problem = f"the id {given!r:.40} is repeated" if given else "the id is blank"
                option = Option("choose another column with", "id_column")
                warn(InputWarning(problem, "give each row its own", path, number, option))
                ids.clear()
            else:
                ids.add(given)
        yield Document(given or str(count), text, label or None, [*zip(names, values, strict=True)])


def place_of(names: Sequence[str], column: str, line: int | str, role: str) -> int:
    places = [at for at, name in enumerate(names) if column_key(name) == column_key(column)]
    if len(places) != 1:
        problem = f"{len(places) or 'no'} columns are named {column!r}"
        if role == "text" and (is_own_output(names) or list(names) == ["id", "spans"]):
            raise InputError(problem, "gefl predict writes the texts only with --keep-columns")
        option = Option(f"choose one of {names} with", f"{role}_column")
        remedy = f"put the {role}s in one column named {column!r}"
        raise InputError(problem, remedy, place=line, option=option)
    return places[0]


def _optional_place(
    names: Sequence[str], column: str | None, line: int | str, role: str, may_lack: bool
) -> int | None:
    keys = list(map(column_key, names))
    if column_key(column or role) in keys:
        return keys.index(column_key(column or role))
    return None if may_lack or not column else place_of(names, column, line, role)


# Which row of a table is its header. docs/files.md states these rules.

SEPARATORS = ",;\t|"
NO_SEPARATOR = "\x1f"  # for a table of one column
PREAMBLE = "# ", "sep="  # an export's comment, and the line that tells Excel the separator
Cuts = dict[str, list[Row]]  # a table's first rows, as each separator cuts them


def _cut_every_way(head: list[str]) -> Cuts:
    short = [line[:10_000] for line in head]
    separators = [*SEPARATORS, NO_SEPARATOR]
    return {mark: list(files.rows_of(short, mark, skipinitialspace=True)) for mark in separators}


def _find_header(cut: Cuts, named: Sequence[str], path: PathLike) -> tuple[str, Row] | None:
    """The separator and the header: the first row that names the text column, or else the first."""
    wanted = column_key(named[0] if named else "text")
    found = [
        (row.number, -len(row.cells), mark, row)
        for mark, rows in cut.items()
        for i, row in enumerate(rows[:20])
        if wanted in map(column_key, row.cells) and _may_be_header(rows, i, bool(named))
    ]
    if found:
        _, _, mark, header = min(found)
        # A spreadsheet quotes only its own separator, so a lone column may hold any of the others.
        return (mark if len(header.cells) > 1 else NO_SEPARATOR), header
    for mark, rows in cut.items():
        if first := _first_wide_row(rows):
            return mark, first
    mark, rows = list(cut.items())[-1]
    rows = [row for row in rows if row.filled]
    if rows and not named:
        _check_lone_column(rows, path)
    return (mark, rows[0]) if rows else None


def _first_wide_row(rows: list[Row]) -> Row | None:
    """The top row if it has several cells. Below a title, the first of the usual width."""
    wide = [row for row in rows if row.filled > 1]
    if wide and wide[0] is rows[0]:
        return rows[0]
    widths = Counter(len(row.cells) for row in wide)
    usual = (row for row in wide if widths[len(row.cells)] >= max(3, len(rows) - 3))
    return next(usual, None)


def _fits_below(rows: list[Row], i: int) -> bool:
    """Whether at least half of the rows below row i are as wide as it is."""
    below = rows[i + 1 :]
    return 2 * sum(len(row.cells) >= len(rows[i].cells) for row in below) >= len(below)


def _may_be_header(rows: list[Row], i: int, named: bool) -> bool:
    """Whether row i, which has the text column's name, is the header. It may be just a document."""
    row = rows[i]
    above = [one for one in rows[:i] if one.filled and not one.cells[0].startswith(PREAMBLE)]
    names_others = len(row.cells) > 1 and {"id", "label"} & set(map(column_key, row.cells))
    if not above or names_others:
        return True
    spans_lines = any("\n" in cell for cell in above[-1].cells)
    after_a_gap = above[-1].number < row.number - 1 and not spans_lines
    is_title = all(other.filled < row.filled for other in above)
    if row.filled == 1:  # a first line of one word is a likelier name than a title
        is_title = len(above[0].cells[0].split()) > 1 and (after_a_gap or len(above) == 1)
    is_title |= after_a_gap and len(above) == 1
    return _fits_below(rows, i) and (named or (row is not rows[-1] and is_title))


def _check_lone_column(rows: list[Row], path: PathLike) -> None:
    """The first line of a lone column is its name, unless it looks like a document or a title."""
    first = rows[0].cells[0]
    below, n_words = [column_key(row.cells[0]) for row in rows[1:8]], len(first.split())
    remedy = "put a line 'text' above the documents"
    option = Option("if it is a document, use", "format", "lines")
    if "text" in below:
        remedy, option = "delete it", Option("if it is a title, use", "text_column", "text")
    if n_words > 3:
        raise InputError("the first line is no column name", remedy, path, option=option)
    if n_words > 1 or below[:1] == ["text"]:
        warn(InputWarning(f"{first!r} is taken as the column's name", remedy, path, option=option))


# The input's own columns, in the output of gefl predict

Column = tuple[str, int]  # a name and its occurrence, since a spreadsheet may repeat a name


def kept_cells(document: Document, columns: Iterable[Column]) -> list[str]:
    cells = cells_of(document)
    kept = [cells.pop(column, "") for column in columns]
    for name, _ in cells:
        warn(f"column {name!r} first appears too late to be kept")
    return kept


def cells_of(document: Document) -> dict[Column, str]:
    cells, seen = {}, Counter[str]()
    for name, value in document.columns:
        cells[name, seen[name]] = value
        seen[name] += 1
    return cells


def is_own_output(names: Iterable[str]) -> bool:
    return {"id", "label", "confidence"} <= set(map(column_key, names))


def kept_names(names: list[str], header: list[str]) -> list[str]:
    """The names, with input_ before one that is taken, or could pass for a column of ours."""
    ours, kept = set(map(column_key, header)), []
    theirs = set(map(column_key, names))
    earlier = is_own_output(names)
    for name in names:
        is_old = earlier and re.fullmatch(r"p\(.*\)|words", column_key(name), re.DOTALL)
        if is_old or column_key(name) in ours:
            while column_key(name) in ours or column_key(name) in theirs:
                name = f"input_{name}"
        ours.add(column_key(name))
        kept.append(name)
    return kept
