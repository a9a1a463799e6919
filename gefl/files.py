"""Writing that loses nothing: a file appears whole or not at all, and has one writer."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

__all__: list[str] = []

PathLike = str | os.PathLike[str]


def writable(path: PathLike) -> Path:
    target = Path(path).resolve()
    if not os.access(f"{target.parent}/.", os.W_OK) or (target.exists() and not target.is_file()):
        remedy = "name a regular file in a folder that exists and is not read-only"
        raise OSError(f"cannot write {path}: {remedy}")
    return target


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A temporary path that takes the place of `path` only if the block ends without error."""
    target = writable(path)
    with tempfile.TemporaryDirectory(prefix=".gefl-", dir=target.parent) as folder:
        partial = Path(folder, target.name)
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)


@contextmanager
def sole_writer(path: PathLike) -> Iterator[None]:
    """Refuses a second process. SQLite's lock works on every system, and dies with its holder."""
    target = writable(path)
    lock = target.with_name(f".{target.name}.lock")
    with closing(sqlite3.connect(lock, timeout=0)) as database:
        try:
            database.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.Error:
            raise OSError(f"another gefl label is using {path}: quit that one first") from None
        try:
            yield
        finally:
            with suppress(OSError):  # Windows cannot delete an open file
                lock.unlink()
