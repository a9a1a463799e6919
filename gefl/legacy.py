"""Runs of letters: the tokens of the paper's recipe, and of models of version 1.

The default recipe spells its pieces by the same tables. Saved weights depend on them.
"""

import unicodedata

from gefl import entries, pieces

__all__: list[str] = []


class _Letters(dict[int, str]):
    """For str.translate. Unlike re's \\w, it keeps combining marks in their words."""

    def __init__(self, digit: str) -> None:
        self.digit = digit

    def __missing__(self, code: int) -> str:
        category = unicodedata.category(chr(code))
        if category == "Cf" and code != 0x200B:  # soft hyphens and joiners; U+200B is a space
            return self.setdefault(code, "")
        kept = {"L": chr(code), "M": chr(code), "N": self.digit}
        return self.setdefault(code, kept.get(category[0], " "))


LETTERS, LETTERS_AND_ZEROS = _Letters(" "), _Letters("0")


def tokens(text: str, paper: bool) -> list[str]:
    """Runs of letters; in scripts without spaces, single characters and pairs."""
    text = entries.fold(text).translate(LETTERS if paper else LETTERS_AND_ZEROS)
    if text.isascii():
        return text.split()
    parts = pieces.UNSPACED.split(text)
    short = [run[i : i + n] for run in parts[1::2] for n in (1, 2) for i in range(len(run) - n + 1)]
    return " ".join(parts[::2]).split() + short
