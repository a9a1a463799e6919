"""Users' files as lines, and as the rows of a table. Documents and word lists share this."""

import codecs
import csv
import io
import re
import sys
import warnings
import zipfile
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import chain, filterfalse
from pathlib import Path
from typing import Any, NamedTuple

from gefl import extras
from gefl.files import PathLike

__all__: list[str] = []

MAX_CHARACTERS = 10_000_000  # in one document or one word list
MAX_UNPACKED = 1e9  # bytes of a workbook; and past 20 MB, a hundred times its packed size
SEPARATORS = ",;\t|"
NO_SEPARATOR = "\x1f"
HEAD = 50  # lines in which a header is looked for
FENCE = re.compile(r"\s*```\w*\s*")  # the line around what is copied from a chat or a README
_NOT_TEXT = {
    b"%PDF-": "a PDF: extract its text first, for example with pdftotext",
    b"PK\x03\x04": "a zip file: if it is a workbook, name it .xlsx, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an old or encrypted Office file: save it as .xlsx or CSV (UTF-8)",
    b"\x1f\x8b": "compressed: unpack it first",
    b"PAR1": "a Parquet file: save it as CSV, or read it in Python",
    **dict.fromkeys([b"\x89PNG", b"\xff\xd8\xff"], "an image: keep it apart from the documents"),
}


class Row(NamedTuple):
    number: int  # of its first line
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


def key(column: str) -> str:
    """What identifies a column's name."""
    return " ".join(column.split()).casefold()


def name_of(source: PathLike) -> str:
    return "standard input" if source == "-" else str(source)


# Text


@contextmanager
def opened(source: PathLike, encoding: str) -> Iterator[io.TextIOWrapper]:
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        "".encode(codec)
    except LookupError:
        raise ValueError(
            f"unknown encoding {encoding!r}: try --encoding cp1252 or utf-16"
        ) from None
    with open(sys.stdin.fileno() if source == "-" else source, "rb", closefd=source != "-") as raw:
        for magic, what in _NOT_TEXT.items():
            if raw.peek(8).startswith(magic):
                raise ValueError(f"{name_of(source)} is {what}")
        try:
            if codec == "utf-8-sig" and b"\0" in raw.peek(8)[:8]:  # UTF-16 can pass for UTF-8
                raise UnicodeError
            yield io.TextIOWrapper(raw, codec, newline="")
        except UnicodeError:
            remedy = (
                "name its encoding with --encoding, such as cp1252 or utf-16, or save it as UTF-8"
            )
            raise ValueError(f"{name_of(source)} is not {encoding} text: {remedy}") from None


def read_text(path: PathLike, encoding: str = "utf-8") -> str:
    with opened(path, encoding) as file:
        text = file.read(MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS:
        raise _too_long(path)
    return text


def lines_of(file: io.TextIOWrapper, name: str) -> Iterator[str]:
    def blocks() -> Iterator[list[str]]:
        size = (1 << 15) if file.seekable() else 0  # a pipe may never fill a block
        number = 0
        while block := file.read(size) + file.readline(MAX_CHARACTERS + 1):
            lines = io.StringIO(block.replace("\0", " "), newline="").readlines()
            number += len(lines)
            if len(lines[-1]) > MAX_CHARACTERS:
                raise _too_long(f"{name}, line {number}")
            yield lines

    return chain.from_iterable(blocks())


def holds_something(line: str) -> bool:
    return bool(line.strip()) and not FENCE.fullmatch(line)


def _too_long(where: Any) -> ValueError:
    return ValueError(
        f"{where} is longer than the limit of {MAX_CHARACTERS:,} characters: split it"
    )


# Tables


def rows_of(lines: Iterable[str], separator: str, **dialect: Any) -> Iterator[Row]:
    """An empty line is no row, nor is a code fence. A line with a cell, even "", is one."""
    last: deque[str] = deque(maxlen=1)
    remembered = filterfalse(last.append, lines)  # every line passes, and the last is kept
    csv.field_size_limit(MAX_CHARACTERS)
    reader, number = csv.reader(remembered, delimiter=separator, **dialect), 1
    try:
        for cells in reader:
            if len(cells) > 1 or holds_something(last[0]):
                yield Row(number, cells)
            number = reader.line_num + 1
    except csv.Error as error:
        remedy = "close the cell's quotes and double those inside it"
        plain = "use --format plain-tsv if quotes are ordinary text"
        raise ValueError(f"line {number}: {error}; {remedy}, or {plain}") from None


def is_workbook(path: PathLike) -> bool:
    return Path(path).suffix.lower() in (".xlsx", ".xlsm")


def check_sheet(path: PathLike, sheet: str | None, option: str) -> None:
    if sheet and not is_workbook(path):
        raise ValueError(f"{name_of(path)} is no workbook, so it has no sheets: leave out {option}")


def workbook_rows(path: PathLike, sheet: str | None, option: str) -> Iterator[Row]:
    """Cells as text, with a formula's last value. Empty rows count only between others."""
    openpyxl = extras.load("openpyxl", "files", "a workbook")
    with open(path, "rb") as file:
        try:
            unpacked = sum(entry.file_size for entry in zipfile.ZipFile(file).infolist())
            if unpacked > min(max(2e7, 100 * Path(path).stat().st_size), MAX_UNPACKED):
                raise ValueError(f"it unpacks to {unpacked / 1e6:,.0f} MB, which is too much")
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # of styles and other things that are not read
                book = openpyxl.load_workbook(file, read_only=True, data_only=True)
                for each in book.worksheets:
                    each.reset_dimensions()  # some programs record wrong ones
                in_use = list(filter(_is_in_use, book.worksheets))
        except Exception as error:  # zipfile, XML and openpyxl have many ways to refuse a file
            raise _unreadable(path, error) from None
        with closing(book):
            chosen = _sheet(book.worksheets, in_use, path, sheet, option)
            try:
                yield from _filled_rows(chosen.iter_rows(values_only=True))
            except Exception as error:
                raise _unreadable(path, error) from None


def _unreadable(path: PathLike, error: Exception) -> ValueError:
    remedy = "save it again as .xlsx, or as CSV (UTF-8)"
    return ValueError(f"{path} cannot be read as a workbook ({error!s:.80}): {remedy}")


def _is_in_use(sheet: Any) -> bool:
    top = sheet.iter_rows(max_row=HEAD, values_only=True)
    return sheet.sheet_state == "visible" and any(map(any, top))


def _sheet(
    sheets: list[Any], in_use: list[Any], path: PathLike, name: str | None, option: str
) -> Any:
    titles = [sheet.title for sheet in sheets]
    if name is None:
        found = in_use or [sheet for sheet in sheets if sheet.sheet_state == "visible"][:1]
    else:
        found = [sheet for sheet in sheets if key(sheet.title) == key(name)]
    if len(found) != 1:
        problem = "several sheets" if name is None else f"no sheet {name!r}"
        raise ValueError(f"{path} has {problem}: choose one of {titles} with {option}")
    return found[0]


def _filled_rows(values: Iterable[tuple[Any, ...]]) -> Iterator[Row]:
    last = 0
    for number, cells in enumerate(values, 1):
        if number > 1 << 20:
            raise ValueError("it has more rows than Excel allows")
        if any(cell is not None for cell in cells):
            yield from (Row(empty, [""]) for empty in range(last + 1, number))
            yield Row(number, ["" if cell is None else _cell_text(cell) for cell in cells])
            last = number


def _cell_text(cell: Any) -> str:
    """Excel writes a carriage return as _x000D_."""
    return str(cell).replace("_x000D_\n", "\n").replace("_x000D_", "\r")
