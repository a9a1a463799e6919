"""Writing a file whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

__all__: list[str] = []


def writable(path: str | os.PathLike[str]) -> Path:
    target = Path(path).resolve()
    if not os.access(f"{target.parent}/.", os.W_OK) or (target.exists() and not target.is_file()):
        raise OSError(
            f"cannot write {path}: name a regular file in a folder that exists and is not read-only"
        )
    return target


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A temporary path that takes the place of `path` only if the block ends without error."""
    target = writable(path)
    with tempfile.TemporaryDirectory(prefix=".gefl-", dir=target.parent) as folder:
        yield Path(folder, target.name)
        os.replace(Path(folder, target.name), target)
