"""The keys and the screen: tables, messages, and the dialogue of `gefl label`."""

import os
import sys
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from gefl import output
from gefl.labeling import Labeling

__all__: list[str] = []

KEYS = "123456789abcdefghijklmnoprtvwxyz"  # s, u and q are taken


def say(*lines: str) -> None:
    print(*map(output.printable, lines), sep="\n", file=sys.stderr, flush=True)


def table(rows: Iterable[Iterable[Any]]) -> None:
    cells = [[output.printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def ask(labeling: Labeling) -> None:
    """One word at a time, until the user quits."""
    keys = dict(zip(KEYS, labeling.words, strict=False))
    menu = "  ".join(f"[{key}] {name}" for key, name in keys.items())
    warnings.simplefilter("ignore")  # the list's warnings were shown, and would repeat at each key
    with _keyboard() as pressed:
        while word := labeling.question():
            _show(word, labeling)
            say(f"{menu}  [s]kip  [u]ndo  [q]uit")
            shown, allowed = time.monotonic(), [*keys, *("squ" if labeling.answers else "sq")]
            key = next((key for key in pressed if key in allowed), "q")
            seconds = round(time.monotonic() - shown, 3)
            if key == "q":
                return
            if key == "u":
                say(f"undo: {labeling.undo(seconds).word}")
            else:
                labeling.answer(word, keys.get(key), seconds)
                say(f"label: {word} -> {keys[key]}" if key in keys else f"skip: {word}")
    say("No more words to ask about.")


def _show(word: str, labeling: Labeling) -> None:
    adviser = labeling.adviser
    say("")
    if word in adviser.vocabulary:  # an undone word may come from other documents
        size = adviser.sizes[adviser.vocabulary[word]]
        say(f"{word}   (in {size:,} of {len(adviser.texts):,} documents)", *adviser.examples(word))


@contextmanager
def _keyboard() -> Iterator[Iterator[str]]:
    """Keys as they are pressed. From a pipe, or on Windows, they come a line at a time."""
    if not sys.stdin.isatty() or sys.platform == "win32":
        yield (key for line in sys.stdin for key in line.lower())
        return
    import termios
    import tty

    before = termios.tcgetattr(sys.stdin)
    try:
        tty.setcbreak(sys.stdin)
        bursts = iter(
            lambda: os.read(sys.stdin.fileno(), 64).decode("latin-1").replace("\x04", "q"), ""
        )
        yield (
            key for burst in bursts for key in burst.partition("\x1b")[0].lower()
        )  # an arrow key ends in a letter
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, before)
