"""Users' documents, one at a time: from a table, JSON Lines, a file of lines, or a folder."""

import csv
import json
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from gefl import headers, output, tables
from gefl.files import PathLike
from gefl.tables import Row, key

__all__ = ["Document", "read_documents"]

FORMATS = ("lines", "csv", "plain-tsv", "jsonl")
_SUFFIXES = {".csv": "csv", ".tsv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl"}
IDS_COMPARED = 1_000_000  # for repeats; more would take memory from a stream of any length


class Document(NamedTuple):
    id: str
    text: str
    label: str | None
    columns: list[tuple[str, str]]  # the input's own, as (name, value)


class _Columns(NamedTuple):
    """Those that the user named."""

    texts: Sequence[str]
    label: str | None
    id: str | None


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
) -> Iterator[Document]:
    """The documents of a folder, a file or "-", in order. Several text columns are joined.

    `on_open` is handed a text file once it is open, to show progress by.
    """
    texts = [text_column] if isinstance(text_column, str) else text_column or []
    named = _Columns([text for text in texts if text.strip()], label_column, id_column)
    name = tables.name_of(source)
    tables.check_sheet(source, sheet, "--sheet")
    if source != "-" and Path(source).is_dir():
        yield from _folder(Path(source), encoding)
    elif tables.is_workbook(source):
        rows = tables.workbook_rows(source, sheet, "--sheet")
        top = list(islice(rows, tables.HEAD))
        if found := headers.find({"": top}, named.texts, name):
            yield from _documents(_records(chain(top, rows), found[1], name), named, name)
    else:
        with tables.opened(source, encoding) as file:
            if on_open:
                on_open(file.buffer)
            lines = tables.lines_of(file, name)
            head = list(islice(lines, tables.HEAD))
            chosen = format or _SUFFIXES.get(Path(source).suffix.lower()) or _format(head, named)
            lines = chain(head, lines)
            if chosen == "lines":
                yield from _lines(lines)
            elif chosen == "jsonl":
                yield from _documents(_json_records(lines, named, name), named, name, True)
            elif found := headers.find(headers.readings(head), named.texts, name):
                rows = _rows(lines, head, *found, format, name)
                yield from _documents(_records(rows, found[1], name), named, name)


def _format(head: list[str], named: _Columns) -> str:
    """That of a stream, or of a file whose name does not tell."""
    first = next(filter(tables.holds_something, head), "").strip()
    braced = first.startswith("{") and first.endswith("}") and '":' in first
    if braced or first.startswith('[{"'):  # an array is refused there, and is not one document
        return "jsonl"
    return "csv" if any(named) or headers.opens_a_table(head) else "lines"


def _lines(lines: Iterable[str]) -> Iterator[Document]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            text = line.rstrip("\r\n")
            yield Document(str(number), text, None, [("text", text)])


def files_in(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        parts = path.relative_to(folder).parts
        hidden = any(part.startswith((".", "__MACOSX")) for part in parts)
        if path.is_file() and not hidden and path.name not in ("Thumbs.db", "desktop.ini"):
            yield path


def _folder(folder: Path, encoding: str) -> Iterator[Document]:
    for path in files_in(folder):
        if path.suffix.lower() in _SUFFIXES or tables.is_workbook(path):
            problem = f"{path} is a table, but each file of a folder is one document"
            raise ValueError(f"{problem}: give that file instead of the folder, or move it out")
        parts, text = path.relative_to(folder).parts, tables.read_text(path, encoding)
        yield Document("/".join(parts), text, parts[0] if parts[1:] else None, [("text", text)])


def _json_records(lines: Iterable[str], named: _Columns, name: str) -> Records:
    text_keys = set(map(key, named.texts or ["text"]))
    remedy = (
        'write one JSON object on each line, as in {"text": "..."}; with pandas, use '
        'to_json(orient="records", lines=True)'
    )
    for number, line in enumerate(lines, 1):
        if not tables.holds_something(line):
            continue
        try:
            record = json.loads(line, parse_constant=lambda _: None).items()  # NaN is no value
        except (ValueError, AttributeError, RecursionError):
            problem = f"{line.strip()!r:.40} is not one valid JSON object"
            raise ValueError(f"{name}, line {number}: {problem}; {remedy}") from None
        for column, value in record:
            if isinstance(value, dict | list) and (key(column) in text_keys or len(record) == 1):
                raise ValueError(f"{name}, line {number}: {column!r} is not one text; {remedy}")
        yield number, [column for column, _ in record], [_json_text(value) for _, value in record]


def _json_text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _rows(
    lines: Iterable[str],
    head: list[str],
    separator: str,
    header: Row,
    format: str | None,
    name: str,
) -> Iterator[Row]:
    """The rows from the header down. A title above it need not be good CSV."""
    line = head[header.number - 1].strip()
    dialect = {
        "quoting": csv.QUOTE_NONE if format == "plain-tsv" else csv.QUOTE_MINIMAL,
        "skipinitialspace": line.count(f"{separator} ") == line.count(separator) > 0,
    }
    quotes_may_be_text = separator == "\t" and not format and not name.lower().endswith(".csv")
    untitled = chain(["\n"] * (header.number - 1), islice(lines, header.number - 1, None))
    try:
        for row in tables.rows_of(untitled, separator, strict=True, **dialect):
            if quotes_may_be_text and _swallows_rows(row):
                raise ValueError(
                    f"line {row.number}: a stray quote seems to join several rows; use --format "
                    "plain-tsv if quotes are ordinary text, or --format csv if this is one cell"
                )
            yield row
    except UnicodeError:
        raise
    except ValueError as error:
        raise ValueError(f"{name}, {str(error).removeprefix(f'{name}, ')}") from None


def _swallows_rows(row: Row) -> bool:
    """Without its quotes, each of the row's lines would be a whole row."""
    lines = "\t".join(row.cells).split("\n")
    whole = (line.count("\t") == len(row.cells) - 1 and line[:1].strip() for line in lines)
    return len(lines) > 1 and all(whole)


def _records(rows: Iterator[Row], header: Row, name: str) -> Records:
    names = [column.strip() for column in header.cells]
    while not names[-1]:
        names.pop()
    body = (row for row in rows if row.number > header.number)
    top = list(islice(body, 2))
    for i, row in enumerate(top):
        if row.cells[0].startswith('{"ImportId"'):  # the last of Qualtrics's three header rows
            top = top[i + 1 :]
    for number, cells in chain(top, body):
        if len(cells) != len(names):
            if any(map(str.strip, cells[len(names) :])):
                problem = f"{len(cells)} cells under {len(names)} column names"
                remedy = "name every column, and put text that has the separator in double quotes"
                raise ValueError(f"{name}, line {number}: {problem}; {remedy}")
            cells = (cells + [""] * len(names))[: len(names)]
        if len(names) > 1 and cells[-1].strip() == names[-1] and [*map(str.strip, cells)] == names:
            warnings.warn(
                f"{name}, line {number} repeats the header, and is left out", stacklevel=2
            )
        else:
            yield number, names, cells


def _documents(
    records: Records, named: _Columns, name: str, ragged: bool = False
) -> Iterator[Document]:
    """In `ragged` records, each has names of its own, and may lack the label or the id."""
    known: Sequence[str] = ()
    ids = _Ids(name)
    for count, (number, names, values) in enumerate(records, 1):
        if names != known:
            if count == 1 and len(names) == 1 and not named.texts:
                named = named._replace(texts=names)
            known, where = names, f"{name}, line {number}" if ragged else name
            texts = [_place(names, text, where, "text") for text in named.texts or ["text"]]
            label_at = _optional_place(names, named.label, where, "label", ragged)
            id_at = _optional_place(names, named.id, where, "id", ragged and count > 1)
        text = "\n".join([values[at] for at in texts if values[at]])
        label = None if label_at is None else output.unguarded(values[label_at].strip())
        given = "" if id_at is None else output.unguarded(values[id_at].strip())
        if id_at is not None and text.strip():
            ids.check(given, number)
        yield Document(given or str(count), text, label or None, [*zip(names, values, strict=True)])


def _place(names: Sequence[str], column: str, where: str, role: str) -> int:
    places = [at for at, name in enumerate(names) if key(name) == key(column)]
    if len(places) != 1:
        problem = f"{len(places) or 'no'} columns are named {column!r}"
        raise ValueError(f"{where}: {problem}; choose one of {names} with --{role}-column")
    return places[0]


def _optional_place(
    names: Sequence[str], column: str | None, where: str, role: str, may_lack: bool
) -> int | None:
    keys = list(map(key, names))
    if key(column or role) in keys:
        return keys.index(key(column or role))
    return None if may_lack or not column else _place(names, column, where, role)


class _Ids:
    """Warns once if the ids cannot tell the documents apart."""

    def __init__(self, name: str) -> None:
        self.name, self.seen, self.done = name, {""}, False

    def check(self, id: str, number: int) -> None:
        if self.done:
            return
        if id in self.seen:
            problem = f"the id {id!r:.40} is repeated" if id else "the id is blank"
            remedy = "choose another column with --id-column"
            warnings.warn(f"{self.name}, line {number}: {problem}; {remedy}", stacklevel=2)
        self.done = id in self.seen or len(self.seen) > IDS_COMPARED
        self.seen.add(id)
