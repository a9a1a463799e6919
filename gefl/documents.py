"""Users' documents, one at a time: a folder, a file of lines, CSV or TSV, JSON Lines, or standard
input."""

import codecs
import csv
import io
import itertools
import json
import os
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

__all__ = ["Document", "read_documents"]

MAX_CHARACTERS = 10_000_000  # in one document or one word list
FORMATS = ("lines", "csv", "plain-tsv", "jsonl")
_SUFFIXES = {".csv": "csv", ".tsv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl"}
_NOT_TEXT = {
    b"%PDF-": "a PDF: extract its text first, for example with pdftotext",
    b"PK\x03\x04": "a workbook or other zip file: save the sheet as CSV (UTF-8), or unpack it",
    b"\xd0\xcf\x11\xe0": "an old Office workbook or document: save it as CSV (UTF-8) or plain text",
    b"\x1f\x8b": "compressed: unpack it first",
    **dict.fromkeys([b"\x89PNG", b"\xff\xd8\xff"], "an image: keep it apart from the documents"),
}
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_HEAD = 50  # lines searched for a table's header


class Document(NamedTuple):
    id: str
    text: str
    label: str | None
    columns: list[tuple[str, str]]  # the input's own, as (name, value)


Rows = Iterator[tuple[int, list[tuple[str, str]]]]  # line number, columns


def read_documents(
    source: str | os.PathLike[str],
    *,
    text_column: str | None = None,
    label_column: str | None = None,
    encoding: str = "utf-8",
    format: str | None = None,
) -> Iterator[Document]:
    """The documents of a folder, a file or "-", in order. Labels come from `label_column`, `label`,
    or subfolders."""
    if source != "-" and Path(source).is_dir():
        yield from _folder(Path(source), encoding)
        return
    name = "standard input" if source == "-" else str(source)
    with _opened(source, encoding) as file:
        lines = _lines(file, name)
        head = list(itertools.islice(lines, _HEAD))
        lines = itertools.chain(head, lines)
        format = (
            format
            or _SUFFIXES.get(Path(source).suffix.lower())
            or _guess(head, bool(text_column or label_column))
        )
        if format == "lines":
            numbered = (
                (number, line.rstrip("\r\n"))
                for number, line in enumerate(lines, 1)
                if line.strip()
            )
            yield from (
                Document(str(number), text, None, [("text", text)]) for number, text in numbered
            )
            return
        rows = (
            _json_rows(lines, name)
            if format == "jsonl"
            else _table_rows(lines, head, name, text_column, format)
        )
        for count, (number, columns) in enumerate(rows, 1):
            cells = {_key(column): value for column, value in reversed(columns)}
            if count == 1 and not text_column and len(columns) == 1:
                text_column = columns[0][0]
            wanted = [_key(column) for column, _ in columns].count(_key(text_column or "text"))
            if wanted != 1:
                raise ValueError(
                    f"{name}, line {number}: {wanted or 'no'} columns are named "
                    f"{text_column or 'text'!r}"
                    f"; choose one of {[column for column, _ in columns]} with --text-column"
                )
            if label_column and _key(label_column) not in cells and format != "jsonl":
                raise ValueError(
                    f"{name} has no column {label_column!r}; choose one of "
                    f"{[column for column, _ in columns]} with --label-column"
                )
            label = cells.get(_key(label_column or "label"), "").strip() or None
            text = cells[_key(text_column or "text")]
            yield Document(cells.get("id", "").strip() or str(count), text, label, columns)


def read_text(path: str | os.PathLike[str], encoding: str = "utf-8") -> str:
    with _opened(path, encoding) as file:
        return _within_limit(file.read(MAX_CHARACTERS + 1), path)


def printable(text: str, keep: str = "") -> str:
    """Characters that could control a terminal, reorder its text or not be encoded are written as
    escapes."""
    return _UNSAFE.sub(lambda match: match[0] if match[0] in keep else ascii(match[0])[1:-1], text)


@contextmanager
def _opened(source: str | os.PathLike[str], encoding: str) -> Iterator[io.TextIOWrapper]:
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        "".encode(codec)
    except LookupError:
        raise ValueError(
            f"unknown encoding {encoding!r}: try --encoding cp1252 or --encoding utf-16"
        ) from None
    name = "standard input" if source == "-" else source
    with open(sys.stdin.fileno() if source == "-" else source, "rb", closefd=source != "-") as raw:
        for magic, what in _NOT_TEXT.items():
            if raw.peek(8).startswith(magic):
                raise ValueError(f"{name} is {what}")
        try:
            if codec == "utf-8-sig" and b"\0" in raw.peek(8)[:8]:  # UTF-16 can pass for UTF-8
                raise UnicodeError
            yield io.TextIOWrapper(raw, codec, newline="")
        except UnicodeError:
            raise ValueError(
                f"{name} is not {encoding} text: name its encoding with --encoding, such as "
                "cp1252 or "
                "utf-16, or save it as UTF-8"
            ) from None


def _within_limit(text: str, where: Any) -> str:
    if len(text) > MAX_CHARACTERS:
        raise ValueError(
            f"{where} is longer than the limit of {MAX_CHARACTERS:,} characters: split it"
        )
    return text


def _lines(file: io.TextIOWrapper, name: str) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_CHARACTERS + 1), ""), 1):
        yield _within_limit(line, f"{name}, line {number}").replace("\0", " ")


def _key(column: str) -> str:
    return column.strip().casefold()


def _folder(folder: Path, encoding: str) -> Iterator[Document]:
    for path in sorted(folder.rglob("*")):
        parts = path.relative_to(folder).parts
        clutter = any(
            part.startswith((".", "__MACOSX")) or part in ("Thumbs.db", "desktop.ini")
            for part in parts
        )
        if path.is_file() and not clutter:
            if path.suffix.lower() in _SUFFIXES:
                raise ValueError(
                    f"{path} is a table, but each file of a folder is one document: give that file "
                    "instead of the folder, or move it out"
                )
            text = read_text(path, encoding)
            yield Document(
                "/".join(parts), text, parts[0] if len(parts) > 1 else None, [("text", text)]
            )


def _guess(head: list[str], has_columns: bool) -> str:
    """The format of a stream, or of a file whose name does not tell."""
    first = next((line.strip() for line in head if line.strip()), "")
    if first.startswith("{") and first.endswith("}") and '":' in first:
        return "jsonl"
    for header, *rows in filter(None, (_split(head, mark) for mark in ",;\t")):
        named = {"text", "id"} & {*map(_key, header)} and all(
            len(cell.split()) < 4 for cell in header
        )
        if (
            named
            and len(header) > 1
            and 2 * sum(len(cells) >= len(header) for cells in rows) >= len(rows)
        ):
            return "csv"
    return "csv" if has_columns else "lines"


def _json_rows(lines: Iterator[str], name: str) -> Rows:
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                record = json.loads(line).items()
            except (ValueError, AttributeError, RecursionError):
                raise ValueError(
                    f"{name}, line {number}: write one JSON object on each line, as in "
                    f'{{"text": "..."}}'
                ) from None
            yield (
                number,
                [
                    (
                        key,
                        ""
                        if value is None
                        else value
                        if isinstance(value, str)
                        else json.dumps(value),
                    )
                    for key, value in record
                ],
            )


def _split(lines: list[str], delimiter: str) -> list[list[str]]:
    csv.field_size_limit(MAX_CHARACTERS)
    return [cells for cells in csv.reader(lines, delimiter=delimiter) if any(map(str.strip, cells))]


def _header(head: list[str], text_column: str | None) -> tuple[str, list[str]]:
    """The delimiter and the header: the first row that names the text column. A title may stand
    above it."""
    tables = {mark: _split([line[:10_000] for line in head], mark) for mark in ",;\t|"}
    named = [
        (row, -len(cells), mark)
        for mark, rows in tables.items()
        for row, cells in enumerate(rows)
        if _key(text_column or "text") in map(_key, cells)
        and all(len(c.split()) < 20 for c in cells)
    ]
    if named:
        row, _, mark = min(named)
        header = tables[mark][row]
        # Under a full row of the same width, "text" is more likely a value than a name.
        below_a_row = any(
            len(cells) == len(header) > 1 and all(cells[1:]) for cells in tables[mark][:row]
        )
        if row < 8 and (text_column or not below_a_row or {"id", "label"} & {*map(_key, header)}):
            # A spreadsheet quotes only its own delimiter, so a lone column may hold any of the
            # others.
            return mark if len(header) > 1 else "\0", header
    for mark, rows in tables.items():
        widest = [cells for cells in rows if len(cells) == len(rows[-2:][0]) > 1]
        if widest and (widest[0] is rows[0] or len(widest) >= max(3, len(rows) - 3)):
            return mark, widest[0]
    return "\0", next(iter(_split(head[:10], "\x1f")), [])


def _table_rows(
    lines: Iterator[str], head: list[str], name: str, text_column: str | None, format: str
) -> Rows:
    delimiter, header = _header(head, text_column)
    if len(header) == 1 and len(header[0].split()) > 3 and not text_column:
        raise ValueError(
            f"{name}: the first line is no column name; put a line 'text' above the documents, "
            "or use "
            "--format lines"
        )
    if len(header) == 1 and len(header[0].split()) > 1 and not text_column:
        warnings.warn(
            f"{name}: {header[0]!r} is taken as the column's name; if it is a document, use "
            "--format lines",
            stacklevel=2,
        )
    quoting: Any = csv.QUOTE_NONE if format == "plain-tsv" else csv.QUOTE_MINIMAL
    reader = csv.reader(
        lines, delimiter=delimiter.replace("\0", "\x1f"), strict=True, quoting=quoting
    )
    names = [column.strip() for column in header]
    while names and not names[-1]:
        names.pop()
    started, number = False, 1
    try:
        for cells in reader:
            if [cell.strip().strip('"') for cell in cells[: len(names)]] == [
                column.strip('"') for column in names
            ]:
                started = True  # also drops the header's repeats in files that were joined
            elif started and "".join(cells).strip() not in (
                "",
                "```",
            ):  # the fence closes a table pasted from a chat
                if any(map(str.strip, cells[len(names) :])):
                    raise ValueError(
                        f"{name}, line {number}: {len(cells)} cells under {len(names)} column "
                        "names; "
                        f"put text that contains {delimiter!r} in double quotes"
                    )
                yield number, list(itertools.zip_longest(names, cells[: len(names)], fillvalue=""))
            number = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"{name}, line {number}: {error}; close the cell's quotes and double those inside "
            "it, or use "
            "--format plain-tsv if quotes are ordinary text"
        ) from None
