"""Tables for the user, as CSV or a workbook, in which their text stays text."""

import csv
import json
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from gefl import extras, files, tables

__all__: list[str] = []

Write = Callable[[Iterable[Sequence[Any]]], None]
MAX_SHEET_ROWS, MAX_CELL = 1_048_576, 32_767  # Excel's limits
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_FORMULA = re.compile(r"(?![-+][\d.,]+\Z)(\s*[-+=@\uff0b\uff0d\uff1d\uff20]|\t)")


class Number(str):
    """A figure as it is printed. A workbook gets it as a number."""


def printable(text: str, keep: str = "") -> str:
    """What could control a terminal, reorder its text or not be encoded is written as an escape."""
    if text.isprintable():
        return text
    return _UNSAFE.sub(lambda match: match[0] if match[0] in keep else ascii(match[0])[1:-1], text)


def cell_text(text: str) -> str:
    return printable(text.replace("\r\n", "\n"), keep="\n\t")


def guarded(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running a cell. A signed number is harmless."""
    return "'" + cell if _FORMULA.match(cell) else cell


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def json_line(record: Any) -> str:
    line = json.dumps(record, ensure_ascii=False)
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", line) + "\n"


def check_name(path: str) -> None:
    if path.lower().endswith((".xls", ".xlsm", ".ods")):
        raise ValueError(f"-o {path}: name a .csv or .xlsx file")
    if tables.is_workbook(path):
        extras.load("openpyxl", "files", "a workbook")


@contextmanager
def table(path: str | None, for_excel: bool = False) -> Iterator[Write]:
    """A function that writes rows: to a file that appears when it is whole, or to the screen."""
    if not path:
        yield partial(_write_csv, sys.stdout)
        return
    with files.replacing(path) as unfinished:
        if tables.is_workbook(path):
            sheet = _Sheet()
            try:
                yield sheet.write
            finally:  # saving also removes openpyxl's own temporary file
                sheet.book.save(unfinished)
        else:
            encoding = "utf-8-sig" if for_excel else "utf-8"  # Excel needs the mark to see UTF-8
            with unfinished.open("w", encoding=encoding, newline="") as file:
                yield partial(_write_csv, file)


def _write_csv(file: Any, rows: Iterable[Sequence[Any]]) -> None:
    safe = ([c if type(c) is Number else guarded(cell_text(str(c))) for c in row] for row in rows)
    csv.writer(file, lineterminator="\n").writerows(safe)
    file.flush()


class _Sheet:
    def __init__(self) -> None:
        self.openpyxl = extras.load("openpyxl", "files", "a workbook")
        self.book = self.openpyxl.Workbook(write_only=True)
        self.sheet, self.rows = self.book.create_sheet("gefl"), 0
        self.sheet.freeze_panes = "A2"

    def write(self, rows: Iterable[Sequence[Any]]) -> None:
        for row in rows:
            self.rows += 1
            if self.rows > MAX_SHEET_ROWS:
                raise ValueError(f"a sheet holds {MAX_SHEET_ROWS:,} rows: write a .csv file")
            self.sheet.append(list(map(self._cell, row)))

    def _cell(self, value: Any) -> Any:
        if isinstance(value, Number):
            return float(value)
        if not (text := cell_text(str(value))):
            return None
        if len(text) > MAX_CELL:
            limit = f"a workbook's cell holds {MAX_CELL:,} characters, so longer texts are cut"
            warnings.warn(f"{limit}: write a .csv file to keep them whole", stacklevel=2)
        cell = self.openpyxl.cell.WriteOnlyCell(self.sheet, text)
        cell.data_type, cell.number_format = "s", "@"  # no formula, now or when it is edited
        return cell
