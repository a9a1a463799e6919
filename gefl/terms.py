"""What is counted in a text of any language: its tokens, and the user's own words wherever they
occur."""

import re
import unicodedata
from collections.abc import Callable, Iterable

from gefl.entries import fold

__all__: list[str] = []

Tokenizer = Callable[[str], Iterable[str]]

# Thai, Lao, Myanmar, Khmer, kana and Han put no spaces between words.
_UNSPACED = re.compile(
    "([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
    "\u3005\u3040-\u30ff\u3400-\u9fff\U00020000-\U000323af]+)"
)


class _Table(dict[int, str]):
    """For str.translate, filled as characters are met. Unlike re's \\w, it keeps combining marks in
    their words."""

    def __init__(self, rule: Callable[[str, str], str]) -> None:
        self.rule = rule

    def __missing__(self, code: int) -> str:
        category = unicodedata.category(chr(code))
        invisible = (
            category == "Cf" and code != 0x200B
        )  # soft hyphens and joiners; U+200B is a space
        return self.setdefault(code, "" if invisible else self.rule(chr(code), category[0]))


_LETTERS = _Table(lambda c, kind: c if kind in "LM" else " ")
# Digits become 0, so that prices, years and telephone numbers are each one token.
_LETTERS_AND_ZEROS = _Table(lambda c, kind: c if kind in "LM" else "0" if kind == "N" else " ")
_PIECES = _Table(lambda c, kind: c if kind in "LMN" and not _UNSPACED.match(c) else f" {c} ")


def _tokens(folded: str, paper: bool) -> list[str]:
    text = folded.translate(_LETTERS if paper else _LETTERS_AND_ZEROS)
    if text.isascii():
        return text.split()
    parts = _UNSPACED.split(text)
    ngrams = [
        run[i : i + n] for run in parts[1::2] for n in (1, 2) for i in range(len(run) - n + 1)
    ]
    return " ".join(parts[::2]).split() + ngrams


def is_worth_asking(term: str) -> bool:
    """A person can judge a word, but not a lone letter or the shape of a number."""
    return len(term) > 1 and term.translate(_LETTERS) == term and " " not in term


class Terms:
    """Call it on a text for the terms to count. `names[k]` is the term that stands for words[k].

    A plain word is a token. Any other (a phrase, `goalie*`, `c++`, `401k`) is searched for with
    every symbol set
    apart, as ` c + + `, and counted under a name that starts with a space, which no token does.
    """

    def __init__(
        self, words: Iterable[str], paper: bool = False, tokenizer: Tokenizer | None = None
    ) -> None:
        self.paper, self.tokenizer = paper, tokenizer
        self.names: list[str] = []
        self.searched: list[tuple[str, str, str]] = []  # name, a piece to look for first, the whole
        for word in words:
            pieces = self._pieces(word.removesuffix("*"))
            plain = not tokenizer and _tokens(word, True) == pieces == [word]
            self.names.append(word if plain else f" {word}")
            if pieces and not plain:
                whole = f" {' '.join(pieces)}{'' if word.endswith('*') else ' '}"
                self.searched.append((f" {word}", max(pieces, key=len), whole))

    def _pieces(self, folded: str) -> list[str]:
        return folded.translate(_PIECES).split()

    def __call__(self, text: str) -> list[str]:
        folded = fold(text)
        terms = (
            [fold(token) for token in self.tokenizer(text)]
            if self.tokenizer
            else _tokens(folded, self.paper)
        )
        spaced = ""
        for name, piece, whole in self.searched:
            own = (
                terms.count(name[1:]) if self.tokenizer else 0
            )  # the user's tokenizer may make the word itself
            if piece in folded:
                spaced = spaced or f" {' '.join(self._pieces(folded))} "
                own = max(own, spaced.count(whole))
            terms += [name] * own
        return terms
