"""The keys and the screen: tables, messages, and the dialogue of `gefl label`."""

import os
import sys
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from gefl import entries, output
from gefl.labeling import Labeling

__all__: list[str] = []

KEYS = "123456789abcdefghijklmnoprtvwxyz"  # s, u and q are taken
MENU = "[/] type a class  [=] type a word  [s]kip  [u]ndo  [q]uit"


def say(*lines: str) -> None:
    print(*map(output.printable, lines), sep="\n", file=sys.stderr, flush=True)


def table(rows: Iterable[Iterable[Any]]) -> None:
    cells = [[output.printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def ask(labeling: Labeling) -> None:
    """One word at a time, until the user quits."""
    names = list(labeling.words)
    keys = dict(zip(KEYS, names, strict=False)) if len(names) <= len(KEYS) else {}
    warnings.simplefilter("ignore")  # the list's warnings were shown, and would repeat at each key
    if unheard := labeling.adviser.unheard(labeling.words):
        say(f"Hardly any document has a word of: {', '.join(unheard)}")
        say("Press = and type one word for each. That helps more than any other answer.")
    with _keyboard() as pressed:
        while word := labeling.question():
            choices = keys | ({"+": labeling.likely} if labeling.likely else {})
            _show(word, labeling)
            say("  ".join([*(f"[{key}] {name}" for key, name in choices.items()), MENU]))
            shown = time.monotonic()
            allowed = [*choices, *("/=squ" if labeling.answers else "/=sq")]
            key = next((key for key in map(str.lower, pressed) if key in allowed), "q")
            if key == "q":
                return
            if key == "=":
                word = _typed_word(pressed)
            name = _typed_class(pressed, names) if word and key in "/=" else choices.get(key)
            seconds = round(time.monotonic() - shown, 3)
            if key == "u":
                say(f"undo: {labeling.undo(seconds).word}")
            elif name or key == "s":
                labeling.answer(word, name, seconds)
                say(f"label: {word} -> {name}" if name else f"skip: {word}")
    say("No more words to ask about.")


def _typed(prompt: str, pressed: Iterator[str]) -> str:
    """A line. A terminal that gives keys one by one neither shows nor erases them itself."""
    line = ""
    while True:
        if sys.stderr.isatty() or not line:
            start = "\r\x1b[K" if sys.stderr.isatty() else ""
            print(f"{start}{prompt}{output.printable(line)}", end="", file=sys.stderr, flush=True)
        key = next(pressed, "\n")
        if key in "\r\n":
            say("")
            return line.strip()
        line = line[:-1] if key in "\b\x7f" else line + key


def _typed_word(pressed: Iterator[str]) -> str:
    word = _typed("your word: ", pressed)
    try:
        if word and (entries.entries_of(word) != [word] or ":" in word or " #" in word):
            raise ValueError("type one word or phrase")
        return word and entries.parse_entry(word) and word
    except ValueError as error:
        say(f"error: {error}")
        return ""


def _typed_class(pressed: Iterator[str], names: list[str]) -> str | None:
    typed = entries.class_key(_typed("its class, or a part of the name: ", pressed))
    found = [name for name in names if entries.class_key(name) == typed]
    found = found or [name for name in names if typed in entries.class_key(name)]
    if len(found) != 1:
        say(f"That names {len(found)} classes. Choose from: {', '.join(found or names)}")
    return found[0] if len(found) == 1 else None


def _show(word: str, labeling: Labeling) -> None:
    adviser = labeling.adviser
    say("")
    if word not in adviser.number:  # an undone word may have been typed
        say(word)
        return
    size = adviser.sizes[adviser.number[word]]
    say(f"{word}   (in {size:,} of {len(adviser.texts):,} documents)", *adviser.examples(word))


@contextmanager
def _keyboard() -> Iterator[Iterator[str]]:
    """Keys as they are pressed. From a pipe, or on Windows, they come a line at a time."""
    if not sys.stdin.isatty() or sys.platform == "win32":
        yield (key for line in sys.stdin for key in line)
        return
    import termios
    import tty

    before = termios.tcgetattr(sys.stdin)
    try:
        tty.setcbreak(sys.stdin)
        bursts = iter(partial(os.read, sys.stdin.fileno(), 64), b"")
        typed = (burst.decode(errors="ignore").replace("\x04", "q") for burst in bursts)
        # An arrow key is an escape that ends in a letter.
        yield (key for keys in typed for key in keys.partition("\x1b")[0])
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, before)
