"""Word of a long job, on standard error."""

import os
import sys
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import IO, Any

__all__: list[str] = []


class Progress:
    """Says what is under way, but at most every other second."""

    def __init__(self, shown: bool = True) -> None:
        self.start = time.monotonic()
        self.due = self.start + 2 if shown else float("inf")
        self.file: IO[bytes] | None = None

    def __call__(self, message: str) -> None:
        if time.monotonic() > self.due:
            print(f"... {message}", file=sys.stderr, flush=True)
            self.due = time.monotonic() + 2

    def part(self, what: str, done: float, total: float) -> None:
        """With the time left, at the pace since this object was made."""
        if done:
            left = round((time.monotonic() - self.start) * (total - done) / done)
            self(f"{what}: {done / total:.0%}, about {timedelta(seconds=max(left, 0))} left")

    def follow(self, file: IO[bytes]) -> None:
        """The file that the documents come from. Its position tells how much is left."""
        self.file = file if file.seekable() else None

    def of(self, documents: Iterable[Any]) -> Iterator[Any]:
        for i, document in enumerate(documents):
            if not i % 100 and time.monotonic() > self.due:
                read = f"{i:,} documents read"
                if self.file and (size := os.fstat(self.file.fileno()).st_size):
                    self.part(read, self.file.tell(), size)
                else:
                    self(read)
            yield document
