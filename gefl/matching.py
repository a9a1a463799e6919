"""Where the user's words occur. One search finds them all, however many there are.

It runs twice: over the characters of the distinct pieces, for the pieces that fit each part of a
word, wildcards included; then over the stream of pieces, for the parts in their order.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gefl import Array, Sparse, kernels, pieces

__all__: list[str] = []

ANY = "\u01c2"  # stands for * while a word is cut: a letter, and one that hardly any language has
JOINERS = "-", "_"  # as good as a space, inside a phrase


class Matches(NamedTuple):
    """Word `words[m]` is in text `texts[m]`, from `firsts[m]` to `lasts[m]` of the stream."""

    texts: Array
    firsts: Array
    lasts: Array
    words: Array

    def where(self, chosen: Array) -> "Matches":
        return Matches(*(column[chosen] for column in self))

    def counts(self, shape: tuple[int, int]) -> Sparse:
        return sparse.csr_array((np.ones(len(self.texts)), (self.texts, self.words)), shape)


def is_acronym(word: str) -> bool:
    """Only these keep their capitals when a word list is read."""
    return word.isascii() and word.isupper()


class Matcher:
    def __init__(
        self, words: Sequence[str], digits_apart: bool = False, literal: bool = False
    ) -> None:
        acronyms = "|".join(filter(is_acronym, words))
        self.acronyms = (
            re.compile(rf"(?<![A-Za-z\d])({acronyms})(?![A-Za-z\d])") if acronyms else None
        )
        spelt = [pieces.normalize(word, self.acronyms) for word in words]
        if not literal:
            spelt = [word.replace("*", ANY) for word in spelt]
        ids, starts, cut = pieces.cut(spelt, digits_apart)
        number: dict[str, int] = {}
        phrases = []
        for first, last in pairwise(starts):
            parts = [cut[j] for j in ids[first:last] if cut[j] != ANY]
            parts[1:-1] = [part for part in parts[1:-1] if part not in JOINERS]
            phrases.append([number.setdefault(part, len(number)) for part in parts])
        self.parts, self.phrases = list(number), _Trie(phrases)
        # A piece is searched with a space at each end, so a wildcard is a space left out.
        spaced = [f" {part} ".replace(f" {ANY}", "").replace(f"{ANY} ", "") for part in number]
        self.spellings = _Trie([list(map(ord, part)) for part in spaced])

    def find(self, stream: pieces.Stream) -> Matches:
        """Text inside a longer match belongs to that one alone."""
        joiners = np.isin(np.arange(len(stream.pieces)), _ids(stream, JOINERS))
        found = self.phrases.search(stream.ids, stream.starts, self._fits(stream.pieces), joiners)
        found = found.where(~_before_nt(found, stream))
        found = found.where(np.lexsort((-found.lasts, found.firsts)))
        new_span = np.diff(found.firsts, prepend=-1) | np.diff(found.lasts, prepend=-1) != 0
        lasts = found.lasts[new_span]
        outermost = lasts > np.maximum.accumulate(np.append(0, lasts))[:-1]
        return found.where(outermost[np.cumsum(new_span) - 1])

    def _fits(self, distinct: list[str]) -> Sparse:
        """Pieces by parts. An acronym also fits its lower case, as a part of some phrase."""
        if self.acronyms:
            distinct = [
                f"{piece} {piece.lower()}" if piece.isupper() else piece for piece in distinct
            ]
        return _spelt_with(distinct, self.spellings, len(self.parts))


def containing(strings: list[str], parts: list[str]) -> Sparse:
    """Strings by parts: how often each holds each."""
    return _spelt_with(strings, _Trie([list(map(ord, part)) for part in parts]), len(parts))


def _spelt_with(strings: list[str], spellings: "_Trie", count: int) -> Sparse:
    codes = pieces.code_points(f" {'  '.join(strings)} ").astype(np.int32)
    starts = np.append(0, np.cumsum(np.fromiter(map(len, strings), int, len(strings)) + 2))
    itself = sparse.identity(codes.max() + 1, format="csr")
    found = spellings.search(codes, starts, itself, np.zeros(itself.shape[0], bool))
    return found.counts((len(strings), count))


def _ids(stream: pieces.Stream, wanted: Sequence[str]) -> list[int]:
    return [stream.pieces.index(piece) for piece in wanted if piece in stream.pieces]


def _before_nt(found: Matches, stream: pieces.Stream) -> Array:
    """`won` is not in "won't", though `customer` is in "customer's"."""
    has_room = found.lasts + 2 <= stream.starts[found.texts + 1]
    apostrophe = np.isin(stream.ids.take(found.lasts, mode="clip"), _ids(stream, ["'"]))
    t = np.isin(stream.ids.take(found.lasts + 1, mode="clip"), _ids(stream, ["t"]))
    return has_room & apostrophe & t


class _Trie:
    """Patterns of symbols. An edge's key is its node's number and its symbol, in one integer."""

    def __init__(self, patterns: list[list[int]]) -> None:
        child: dict[int, int] = {}
        ends = []
        for pattern in patterns:
            node = 0
            for symbol in pattern:
                node = child.setdefault(node << 32 | symbol, len(child) + 1)
            ends.append(node)
        self.keys = np.array([*sorted(child), 1 << 62])
        self.children = np.array([*map(child.get, sorted(child))], int)
        places = np.array(ends, int), np.arange(len(ends))
        self.ending = sparse.csr_array((np.ones(len(ends)), places), (len(child) + 1, len(ends)))

    def search(self, ids: Array, starts: Array, symbols: Sparse, skippable: Array) -> Matches:
        """Row j of `symbols` has those that id j can stand for."""
        tables = symbols.indptr, symbols.indices, self.ending.indptr, self.ending.indices
        tables = tuple(table.astype(np.int64) for table in tables)
        at_root = np.isin(np.arange(symbols.shape[1]), self.keys[self.keys < 1 << 32])
        opens = symbols @ at_root.astype(float) > 0
        found = _search(ids, starts, opens, skippable, self.keys, self.children, *tables)
        return Matches(*found.reshape(-1, 4).T)


@kernels.kernel
def _search(
    ids: Array,
    starts: Array,
    opens: Array,
    skippable: Array,
    keys: Array,
    children: Array,
    symbol_starts: Array,
    symbols: Array,
    ending_starts: Array,
    endings: Array,
) -> Array:
    found = [0][:0]  # empty, and of a type that Numba can tell
    paths = [(0, 0)][:0]  # how far each has come in the stream, and in the trie
    for text in range(len(starts) - 1):
        for first in range(starts[text], starts[text + 1]):
            if not opens[ids[first]]:
                continue
            paths.append((first, 0))
            while len(paths):
                at, node = paths.pop()
                if at == starts[text + 1]:
                    continue
                if node and skippable[ids[at]] and not skippable[ids[at - 1]]:
                    paths.append((at + 1, node))
                for s in range(symbol_starts[ids[at]], symbol_starts[ids[at] + 1]):
                    key = node << 32 | symbols[s]
                    edge, beyond = 0, len(keys) - 1
                    while edge < beyond:  # bisection; np.searchsorted takes seconds to compile
                        middle = (edge + beyond) // 2
                        if keys[middle] < key:
                            edge = middle + 1
                        else:
                            beyond = middle
                    if keys[edge] == key:
                        child = children[edge]
                        paths.append((at + 1, child))
                        for e in range(ending_starts[child], ending_starts[child + 1]):
                            for number in text, first, at + 1, endings[e]:
                                found.append(number)
    return np.array(found)
