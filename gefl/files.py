"""Users' files and screen: errors that name a remedy, reading text and tables, and writing them."""

import codecs
import csv
import gzip
import importlib
import io
import json
import os
import re
import shutil
import sqlite3
import sys
import tempfile
import time
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, NamedTuple, TextIO

PathLike = str | os.PathLike[str]


class Option(NamedTuple):
    """A reader's argument that would mend a problem: `encoding=`, or the command's --encoding."""

    advice: str  # the words that lead up to it
    name: str
    value: str = ""


@dataclass(eq=False)
class InputError(ValueError):
    """What is wrong with a user's input, and what to do about it. Every reader raises this."""

    problem: str
    remedy: str
    path: PathLike = ""
    place: int | str = ""  # a line's number, or words such as "the row with id 7"
    option: Option | None = None  # another remedy, for a caller who has that argument

    def __post_init__(self) -> None:
        self.args = self.problem, self.remedy  # a pickle makes the error again from these

    def message(self, argument: str = "") -> str:
        """The whole message. It offers the option only if `argument` says how to write that."""
        remedy = self.remedy
        if self.option and argument:
            remedy = f"{self.option.advice} {argument}, or {remedy}"
        path = "standard input" if self.path == "-" else str(self.path)
        place = f"line {self.place}" if isinstance(self.place, int) else self.place
        where = ", ".join(filter(None, [path, place]))
        return f"{where}: {self.problem}; {remedy}" if where else f"{self.problem}: {remedy}"

    def __str__(self) -> str:
        _, name, value = self.option or Option("", "")
        return self.message(f"{name}={value!r}" if value else f"{name}=")


class InputWarning(InputError, UserWarning):
    """A problem and its remedy, for input that is read in spite of the problem."""


@contextmanager
def located(path: PathLike = "", place: int | str = "") -> Iterator[None]:
    """Tells an InputError where it arose, unless it knows."""
    try:
        yield
    except InputError as error:
        error.path, error.place = error.path or path, error.place or place
        raise


def warn(message: str | Warning) -> None:
    """A warning that points at the line of the user's program, however deep in gefl it arises."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """An optional package, which is imported when it is first used."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        remedy = f'in gefl\'s folder, run pip install ".[{extra}]"'
        raise InputError(f"{purpose} needs the package {error.name}", remedy) from None


# Reading text

MAX_CHARACTERS = 10_000_000  # in one document or one word list
FENCE = re.compile(r"\s*```\w*\s*")  # the line around what is copied from a chat or a README
_NOT_TEXT = {  # a pattern for a file's first bytes: what it is, and the remedy
    rb"%PDF-": ("a PDF", "extract its text first, for example with pdftotext"),
    rb"PK\x03\x04": ("a zip file", "if it is a workbook, name it .xlsx, or save the sheet as CSV"),
    rb"\xd0\xcf\x11\xe0": ("an old or encrypted Office file", "save it as .xlsx or CSV (UTF-8)"),
    rb"BZh\d1AY|\xfd7zXZ|\(\xb5/\xfd|(?s:.{257})ustar ?\0": ("an archive", "unpack it first"),
    rb"PAR1": ("a Parquet file", "documents may be one, in a file that is named .parquet"),
    rb"\x89PNG|\xff\xd8\xff": ("an image", "keep it apart from the documents"),
}


def suffix_of(path: PathLike) -> str:
    return Path(str(path).lower().removesuffix(".gz")).suffix


@contextmanager
def opened(path: PathLike, encoding: str) -> Iterator[io.TextIOWrapper]:
    """A text file, gzipped or not; standard input for "-". An InputError inside gets its name."""
    option = Option("name its encoding, such as cp1252 or utf-16, with", "encoding")
    refusal = partial(InputError, remedy="save it as UTF-8", path=path, option=option)
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        "".encode(codec)
    except LookupError:
        raise refusal(f"unknown encoding {encoding!r}") from None
    source = sys.stdin.fileno() if path == "-" else path
    with open(source, "rb", closefd=path != "-") as raw, located(path):
        file: Any = gzip.open(raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw  # noqa: SIM115
        try:
            start = file.peek(512)
            for magic, (what, remedy) in _NOT_TEXT.items():
                if re.match(magic, start):
                    raise InputError(f"it is {what}", remedy)
            if codec == "utf-8-sig" and b"\0" in start[:8]:  # UTF-16 can pass for UTF-8
                raise UnicodeError
            yield io.TextIOWrapper(file, codec, newline="")
        except UnicodeError:
            raise refusal(f"it is not {encoding} text") from None
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise InputError("its gzip data is cut short or damaged", "copy it again") from None


def read_text(path: PathLike, encoding: str = "utf-8") -> str:
    with opened(path, encoding) as file:
        text = file.read(MAX_CHARACTERS + 1)
        _check_length(text)
    return text


def lines_of(file: io.TextIOWrapper) -> Iterator[str]:
    size = (1 << 15) if os.path.isfile(file.fileno()) else 0  # a pipe may never fill a block
    number = 0
    while block := file.read(size) + file.readline(MAX_CHARACTERS + 1):
        lines = io.StringIO(block.replace("\0", " "), newline="").readlines()
        number += len(lines)
        _check_length(lines[-1], number)
        yield from lines


def _check_length(text: str, place: int | str = "") -> None:
    if len(text) > MAX_CHARACTERS:
        problem = f"it is longer than the limit of {MAX_CHARACTERS:,} characters"
        raise InputError(problem, "split it", place=place)


def holds_something(line: str) -> bool:
    return bool(line.strip()) and not FENCE.fullmatch(line)


# Reading tables

HEAD = 50  # lines in which a header is looked for
MAX_UNPACKED = 1e9  # bytes of a workbook; and past 20 MB, a hundred times its packed size
MAX_SHEET_ROWS, MAX_CELL = 1_048_576, 32_767  # Excel's limits
# A workbook writes _x000D_ for a character that XML lacks, and _x005F_ for the _ of such a code.
_CODED = re.compile(r"_(?=x[0-9A-Fa-f]{4})|[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


class Row(NamedTuple):
    number: int  # of its first line
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


def column_key(name: str) -> str:
    """A column's name without its letter case and spacing, which do not matter."""
    return " ".join(name.split()).casefold()


def rows_of(lines: Iterable[str], separator: str, **dialect: Any) -> Iterator[Row]:
    """CSV's rows. An empty line is no row, nor is a code fence, but a line with "" is one."""
    remembered = (last := line for line in lines)  # the reader does not tell its last line
    csv.field_size_limit(MAX_CHARACTERS)
    reader, number = csv.reader(remembered, delimiter=separator, **dialect), 1
    try:
        for cells in reader:
            if len(cells) > 1 or holds_something(last):
                yield Row(number, cells)
            number = reader.line_num + 1
    except csv.Error as error:
        remedy = "close the cell's quotes and double those inside it"
        as_text = Option("if quotes are ordinary text, use", "format", "plain-tsv")
        option = as_text if separator == "\t" else None
        raise InputError(str(error), remedy, place=number, option=option) from None


def is_workbook(path: PathLike) -> bool:
    return Path(path).suffix.lower() in (".xlsx", ".xlsm")


def check_sheet(path: PathLike, sheet: str | None) -> None:
    if sheet and not is_workbook(path):
        problem = "it is no workbook, so it has no sheets"
        raise InputError(problem, "name a workbook", path, option=Option("leave out", "sheet"))


def workbook_rows(path: PathLike, sheet: str | None, needed: Sequence[str] = ()) -> Iterator[Row]:
    """Cells as text, with a formula's last value. Empty rows count only between others."""
    import_extra("openpyxl", "files", "a workbook")
    with open(path, "rb") as file, located(path):
        try:
            unpacked = sum(entry.file_size for entry in zipfile.ZipFile(file).infolist())
            if unpacked > min(max(2e7, 100 * Path(path).stat().st_size), MAX_UNPACKED):
                raise ValueError(f"it unpacks to {unpacked / 1e6:,.0f} MB, which is too much")
            rows = partial(_sheet_rows, file, sheet, needed)
            yield from _filled_rows(rows(data_only=False), rows(data_only=True), path)
        except InputError:
            raise
        except Exception as error:  # zipfile, XML and openpyxl have many ways to refuse a file
            remedy = "save it again as .xlsx, or as CSV (UTF-8)"
            raise InputError(f"it cannot be read as a workbook ({error!s:.80})", remedy) from None


def _sheet_rows(file: Any, name: str | None, needed: Sequence[str], data_only: bool) -> Iterator:
    openpyxl, archive = sys.modules["openpyxl"], zipfile.ZipFile(file)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of styles and other things that are not read
        book = openpyxl.load_workbook(file, read_only=True, data_only=data_only)
        sheet = _sheet(book.worksheets, name, needed)
    # openpyxl undoes _x005F_ alone, after which a text's own _x000D_ would pass for a code.
    for strings in map(archive.read, {"xl/sharedStrings.xml"}.intersection(archive.namelist())):
        if b"x005F_" in strings:
            hidden = io.BytesIO(strings.replace(b"x005F_", b"x005f_"))
            sheet._shared_strings = openpyxl.reader.strings.read_string_table(hidden)
    yield from enumerate(sheet.iter_rows(), 1)


def _sheet(sheets: list[Any], name: str | None, needed: Sequence[str]) -> Any:
    def has_needed(row: tuple[Any, ...]) -> bool:
        cells = [column_key(str(cell)) for cell in row]
        return all(any(cell.startswith(column_key(name)) for cell in cells) for name in needed)

    for sheet in sheets:
        sheet.reset_dimensions()  # some programs record wrong ones
    if name is None:
        visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
        tops = {sheet: [*sheet.iter_rows(max_row=HEAD, values_only=True)] for sheet in visible}
        in_use = [sheet for sheet in visible if any(map(any, tops[sheet]))] or visible[:1]
        found = [sheet for sheet in in_use if any(map(has_needed, tops[sheet]))] or in_use
    else:
        found = [sheet for sheet in sheets if column_key(sheet.title) == column_key(name)]
    if len(found) != 1:
        problem = "it has several sheets" if name is None else f"it has no sheet {name!r}"
        option = Option(f"choose one of {[sheet.title for sheet in sheets]} with", "sheet")
        raise InputError(problem, "keep only the sheet that is meant", option=option)
    return found[0]


def _filled_rows(typed: Iterator, saved: Iterator, path: PathLike) -> Iterator[Row]:
    """A sheet's rows as text, from `typed`; one with a formula comes from `saved`, with values."""
    last, unsaved = 0, ""
    for number, cells in typed:
        if number > MAX_SHEET_ROWS:
            raise ValueError("it has more rows than Excel allows")
        if any(cell.value is not None for cell in cells):
            if formulas := [at for at, cell in enumerate(cells) if cell.data_type == "f"]:
                cells = next(own for other, own in saved if other == number)
                lacking = (cells[at] for at in formulas if cells[at].value is None)
                unsaved = unsaved or next((c.coordinate for c in lacking if c.data_type == "n"), "")
            yield from (Row(empty, [""]) for empty in range(last + 1, number))
            yield Row(number, list(map(_as_shown, cells)))
            last = number
    if unsaved:
        problem = f"formulas with no saved value, as in {unsaved}, are read as empty"
        warn(InputWarning(problem, "open the file in a spreadsheet, and save it", path))


def _as_shown(cell: Any) -> str:
    if cell.value is None or cell.data_type == "e":  # an error, such as #N/A
        return ""
    if type(cell.value) is int and cell.value >= 0:  # perhaps an id, as in 00000 or "T"000-000
        layout = re.sub(r'\[.*?\]|_.|;.*|[\\"]', "", cell.number_format)
        if re.fullmatch(r"[A-Za-z(-]*00[0() -]*", layout) and cell.value < 10 ** layout.count("0"):
            return layout.replace("0", "{}").format(*str(cell.value).zfill(layout.count("0")))
    text = re.sub("_x([0-9A-Fa-f]{4})_", lambda code: chr(int(code[1], 16)), str(cell.value))
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # an emoji has two


def parquet_records(path: PathLike) -> Iterator[dict[str, Any]]:
    parquet = import_extra("pyarrow.parquet", "files", "Parquet")
    with open(path, "rb") as file:
        try:
            table = parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            for batch in table.iter_batches(1000, use_threads=False):
                # Arrow spells out the times, since Python's lack nanoseconds.
                own = [c.cast("string") if str(c.type)[:4] == "time" else c for c in batch.columns]
                yield from batch.from_arrays(own, batch.schema.names).to_pylist()
        except Exception as error:  # Arrow's kinds share no base with those of its decoders
            problem = f"it cannot be read as Parquet ({error!s:.80})"
            raise InputError(problem, "copy it again, or save it as CSV", path) from None


# Writing that loses nothing: a file appears whole or not at all, and has one writer

# An output is known as unedited by the last digits of its time, which any later save replaces.
_TICK, _OURS = 10_000_000, 7_654_000  # nanoseconds


def writable(path: PathLike) -> Path:
    target = Path(path).resolve()
    if not os.access(f"{target.parent}/.", os.W_OK) or (target.exists() and not target.is_file()):
        remedy = "name a regular file in a folder that exists and is not read-only"
        raise OSError(f"cannot write {path}: {remedy}")
    if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise OSError(f"cannot write {path}, which is read-only: choose another name")
    return target


def contents(path: PathLike) -> bytes:
    return Path(path).read_bytes() if os.path.exists(path) else b""


def version(path: PathLike) -> str:
    return str(hash(contents(path)))


@contextmanager
def replacing(path: PathLike, seen: str | None = None) -> Iterator[Path]:
    """Yields a file to replace `path`, unless the block fails or its version is not `seen` now."""
    target = writable(path)
    with tempfile.TemporaryDirectory(prefix=".gefl-", dir=target.parent) as folder:
        partial = Path(folder, target.name)
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, partial)
        if seen and version(target) != seen:
            raise InputError("it was changed elsewhere, and is left so", "try again", path)
        partial.replace(target)


def mark_unedited(path: PathLike) -> None:
    with suppress(OSError):
        stat = os.stat(path)
        os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns // _TICK * _TICK + _OURS))


def is_unedited(path: PathLike) -> bool:
    return os.stat(path).st_mtime_ns % _TICK == _OURS


@contextmanager
def sole_writer(path: PathLike) -> Iterator[None]:
    """Refuses a second process. SQLite's lock works on every system, and dies with its holder."""
    target = writable(path)
    lock = target.with_name(f".{target.name}.lock")
    with closing(sqlite3.connect(lock, timeout=0)) as database:
        try:
            database.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.Error:
            raise OSError(f"another gefl label or review is using {path}: quit it first") from None
        try:
            yield
        finally:
            with suppress(OSError):  # Windows cannot delete an open file
                lock.unlink()


@contextmanager
def text_output(path: str | None, encoding: str = "utf-8") -> Iterator[TextIO]:
    """A text file that appears when it is whole; or standard output, if there is no path."""
    if not path:
        yield sys.stdout
        return
    create: Any = gzip.open if path.lower().endswith(".gz") else open
    as_text = {"encoding": encoding, "errors": "backslashreplace", "newline": ""}
    with replacing(path) as unfinished, create(unfinished, "wt", **as_text) as file:
        yield file


# Writing tables, in which users' text stays text

UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_FORMULA = re.compile(r"(?![-+][\d.,]+\Z)(\s*[-+=@\uff0b\uff0d\uff1d\uff20]|\t)")


class Number(str):
    """A figure as it is printed. Outside CSV it is written as a number, or if empty as null."""


def printable(text: str, keep: str = "") -> str:
    """The text, with an escape for what could control a terminal, reorder it, or not encode."""
    if text.isprintable():
        return text
    return UNSAFE.sub(lambda match: match[0] if match[0] in keep else ascii(match[0])[1:-1], text)


def cell_text(text: str) -> str:
    return printable(text.replace("\r\n", "\n"), keep="\n\t")


def guarded(value: Any) -> str:
    """An apostrophe keeps a spreadsheet from running a cell. A signed number is harmless."""
    cell = cell_text(str(value))
    return "'" + cell if _FORMULA.match(cell) else cell


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def json_line(record: Any) -> str:
    line = json.dumps(record, ensure_ascii=False)
    return UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", line) + "\n"


def write_table(
    path: str | None, batches: Iterable[Iterable], for_excel: bool = False, verbatim: bool = False
) -> None:
    """Writes batches of rows, in the format that the path names; or else as CSV."""
    rows, suffix = chain.from_iterable(batches), suffix_of(path or "")
    if path and is_workbook(path):
        return _write_workbook(path, rows, str if verbatim else cell_text)
    if path and suffix == ".parquet":
        return _write_parquet(path, list(next(rows)), rows)
    if suffix in (".jsonl", ".ndjson", ".json"):
        with text_output(path) as file:
            header = next(rows)
            records = (dict(zip(header, map(_typed, row), strict=True)) for row in rows)
            return file.writelines(map(json_line, records))
    encoding = "utf-8-sig" if for_excel else "utf-8"  # Excel needs the mark to see UTF-8
    with text_output(path, encoding) as file:
        verbatim &= not file.isatty()  # a text could control a terminal
        # csv puts a carriage return in quotes only if its own lines end in one.
        write = csv.writer(file, lineterminator="\r\n" if verbatim else "\n").writerow
        for batch in batches:
            for row in batch:
                write(row if verbatim else [c if type(c) is Number else guarded(c) for c in row])
            file.flush()


def _typed(cell: Any) -> str | float | None:
    if isinstance(cell, Number):
        return float(cell) if cell else None
    return str(cell).encode(errors="backslashreplace").decode()  # half an emoji is no text


def _write_parquet(path: str, header: list[str], rows: Iterator[Any]) -> None:
    parquet, arrow = import_extra("pyarrow.parquet", "files", "Parquet"), sys.modules["pyarrow"]
    batch = list(islice(rows, 20_000))
    kinds = ["double" if isinstance(cell, Number) else "string" for cell in [*batch, header][0]]
    schema = arrow.schema(zip(header, kinds, strict=True))
    with replacing(path) as unfinished, parquet.ParquetWriter(unfinished, schema) as file:
        while batch:
            columns = [list(map(_typed, column)) for column in zip(*batch, strict=True)]
            file.write(arrow.table(columns, schema=schema))
            batch = list(islice(rows, 20_000))


def _write_workbook(path: str, rows: Iterable[Iterable[Any]], spelt: Any) -> None:
    openpyxl = import_extra("openpyxl", "files", "a workbook")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("gefl")
    sheet.freeze_panes = "A2"

    def as_text(value: Any) -> Any:
        text = _CODED.sub(lambda one: f"_x{ord(one[0]):04X}_", spelt(str(value)))
        if len(text) > MAX_CELL:
            limit = f"a workbook's cell holds {MAX_CELL:,} characters, so longer texts are cut"
            warn(f"{limit}: write a .csv file to keep them whole")
        cell = openpyxl.cell.WriteOnlyCell(sheet, text)
        cell.data_type, cell.number_format = "s", "@"  # no formula, now or when it is edited
        return cell if text else None

    with replacing(path) as unfinished, ExitStack() as at_the_end:
        at_the_end.callback(book.save, unfinished)  # which also removes openpyxl's temporary file
        for number, row in enumerate(rows, 1):
            if number > MAX_SHEET_ROWS:
                raise InputError(f"a sheet holds {MAX_SHEET_ROWS:,} rows", "write a .csv file")
            sheet.append([_typed(c) if isinstance(c, Number) else as_text(c) for c in row])


# The screen


def say(*lines: str) -> None:
    """Prints to standard error. The work goes on if that is closed, as after `2>&1 | head`."""
    try:
        print(*map(printable, lines), sep="\n", file=sys.stderr or io.StringIO(), flush=True)
    except OSError:
        silence(sys.stderr)


def silence(stream: TextIO) -> None:
    """Sends a broken stream to nowhere, or Python would complain of it at the exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def print_table(rows: Iterable[Iterable[Any]]) -> None:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


class Progress:
    """Says on standard error what is under way, but at most every other second."""

    def __init__(self, shown: bool = True) -> None:
        self.start = time.monotonic()
        self.due = self.start + 2 if shown else float("inf")
        self.file: IO[bytes] | None = None

    def __call__(self, message: str) -> None:
        if time.monotonic() > self.due:
            say(f"... {message}")
            self.due = time.monotonic() + 2

    def part(self, what: str, done: float, total: float) -> None:
        """Says how much is done, and the time left at the pace since this object was made."""
        if done:
            left = round((time.monotonic() - self.start) * (total - done) / done)
            self(f"{what}: {done / total:.0%}, about {timedelta(seconds=max(left, 0))} left")

    def follow(self, file: IO[bytes]) -> None:
        """Notes the file that the documents come from, whose position tells how much is left."""
        self.file = file if os.path.isfile(file.fileno()) else None

    def of(self, documents: Iterable[Any]) -> Iterator[Any]:
        for i, document in enumerate(documents):
            if not i % 100 and time.monotonic() > self.due:
                read = f"{i:,} documents read"
                if self.file and (size := os.fstat(self.file.fileno()).st_size):
                    self.part(read, os.lseek(self.file.fileno(), 0, os.SEEK_CUR), size)
                else:
                    self(read)
            yield document
