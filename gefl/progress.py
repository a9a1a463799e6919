"""Word of a long job, on standard error."""

import sys
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Any

__all__: list[str] = []


class Progress:
    """Says what is under way, but at most every other second."""

    def __init__(self, shown: bool = True) -> None:
        self.start = time.monotonic()
        self.due = self.start + 2 if shown else float("inf")

    def __call__(self, message: str) -> None:
        if time.monotonic() > self.due:
            print(f"... {message}", file=sys.stderr, flush=True)
            self.due = time.monotonic() + 2

    def part(self, what: str, done: float, total: float) -> None:
        """With the time left, at the pace since this object was made."""
        if done:
            left = round((time.monotonic() - self.start) * (total - done) / done)
            self(f"{what}: {done / total:.0%}, about {timedelta(seconds=max(left, 0))} left")

    def of(self, documents: Iterable[Any]) -> Iterator[Any]:
        for i, document in enumerate(documents):
            if not i % 100:
                self(f"{i:,} documents read")
            yield document
