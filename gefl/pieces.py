"""Texts of any language as one stream of numbered pieces: words, numbers and single symbols.

The user's words and the documents both come this way, so they are always spelt alike.
"""

import html
import re
import unicodedata
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import NamedTuple

import numpy as np

from gefl import Array, kernels

__all__: list[str] = []

# Thai, Lao, Myanmar, Khmer, kana and Han put no spaces between words: each character is a piece.
UNSPACED = re.compile(
    "([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
    "\u3005\u3040-\u30ff\u3400-\u9fff\U00020000-\U000323af]+)"
)
SPACE, ALONE, LETTER, DIGIT = range(4)  # a run of LETTER, or of DIGIT, is one piece
BATCH = 4_000_000  # characters cut at a time

_ENTITY = re.compile(r"&#?\w+;")
# Variation selectors and the keycap; Arabic's vowel marks and stretch; Hebrew's points.
_SILENT = re.compile(
    "[\ufe00-\ufe0f\U000e0100-\U000e01ef\u20e3\u064b-\u065f\u0670\u0640\u0591-\u05bd\u05c1\u05c2]"
)
# Letters that writers use for one another: Turkish i, Russian e, Arabic alef, and the apostrophe.
_ALIKE = dict(zip("ıёأإآ’ʼ\u200b", "iеااا'' ", strict=True))


class Spellings(dict[int, str]):
    """For str.translate, filled as characters are met."""

    def __missing__(self, code: int) -> str:
        character = _ALIKE.get(chr(code), chr(code))
        category = unicodedata.category(character)
        if category == "Cf" or _SILENT.match(character):  # Cf has soft hyphens and joiners
            character = ""
        elif category == "Pd":
            character = "-"
        return self.setdefault(code, character)


_SPELLINGS = Spellings()


def normalize(text: str, acronyms: re.Pattern[str] | None = None) -> str:
    """One spelling for all the ways to write a word. What `acronyms` finds keeps its capitals."""
    if "&" in text:
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    text = unicodedata.normalize("NFKC", text)
    if acronyms:
        parts = acronyms.split(text)
        parts[::2] = map(str.casefold, parts[::2])
        text = "".join(parts)
    else:
        text = text.casefold()
    if text.isascii():
        return text
    return text.replace("i\u0307", "i").translate(_SPELLINGS)  # İ folds to i and a dot


class Stream(NamedTuple):
    ids: Array  # of all the texts' pieces, end to end
    starts: Array  # text i has ids[starts[i] : starts[i + 1]]
    pieces: list[str]  # by id


def cut(texts: Iterable[str], digits_apart: bool = False) -> Stream:
    """The pieces of normalised texts. With `digits_apart`, mp3 is two pieces."""
    cutter, last = _Cutter(digits_apart), None
    with ThreadPoolExecutor(1) as worker:  # it cuts one batch while Python prepares the next
        for batch in batches(texts):
            codes, bounds = code_points("".join(batch)), np.cumsum([0, *map(len, batch)])
            if last:
                last.result()
            last = worker.submit(cutter.add, codes, bounds)
    assert last
    last.result()
    starts = np.concatenate(cutter.lengths).cumsum()
    return Stream(np.concatenate(cutter.ids), starts, cutter.pieces)


class _Cutter:
    def __init__(self, digits_apart: bool) -> None:
        self.digits_apart, self.keys = digits_apart, np.zeros(0, np.uint64)
        self.ids, self.lengths = [np.zeros(0, np.int32)], [np.zeros(1, int)]
        self.pieces: list[str] = []

    def _make_room(self, count: int) -> None:
        self.keys = np.resize(self.keys, 1 << count.bit_length())
        self.table = np.full(2 * len(self.keys), -1, np.int32)  # so it is at most half full
        _index(self.keys[: len(self.pieces)], self.table)

    def add(self, codes: Array, bounds: Array) -> None:
        kinds = _kinds(int(codes.max(initial=0)).bit_length(), self.digits_apart)
        ids, counts = np.empty(len(codes), np.int32), np.zeros(len(bounds) - 1, int)
        spelt, known = np.empty(2 * len(codes), np.uint32), len(self.pieces)
        if len(self.keys) <= (expected := known + len(codes) // 50):
            self._make_room(expected)
        while (
            end := _cut(codes, bounds, kinds, ids, counts, self.keys, self.table, known, spelt)
        ) < 0:
            self._make_room(2 * len(self.keys))
        self.pieces += from_code_points(spelt[:end]).split(" ")[:-1]
        self.ids.append(ids[: counts.sum()].copy())
        self.lengths.append(counts)


def from_code_points(codes: Array) -> str:
    return codes.tobytes().decode("utf-32-le", "surrogatepass")


def code_points(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def batches(texts: Iterable[str], most: int | None = None) -> Iterator[list[str]]:
    """Of about BATCH characters, or `most` texts. The last may be empty."""
    batch, size = [], 0
    for text in texts:
        batch.append(text)
        size += len(text)
        if size > BATCH or len(batch) == most:
            yield batch
            batch, size = [], 0
    yield batch


def kind(character: str) -> int:
    category = unicodedata.category(character)
    if character.isspace() or category == "Cc":
        return SPACE
    if category[0] not in "LMN" or UNSPACED.match(character):
        return ALONE
    return DIGIT if category[0] == "N" else LETTER


@cache
def _kinds(bits: int, digits_apart: bool) -> Array:
    kinds = np.array([kind(chr(code)) for code in range(min(1 << bits, 0x110000))], np.uint8)
    return kinds if digits_apart else np.minimum(kinds, LETTER)


@kernels.inlined
def _slot(key: np.uint64, keys: Array, table: Array) -> np.uint64:
    """Where the hash table has this key's number, or else -1."""
    mask = np.uint64(len(table) - 1)
    slot = (key >> np.uint64(32)) & mask
    while table[slot] >= 0 and keys[np.uint32(table[slot])] != key:
        slot = (slot + np.uint64(1)) & mask
    return slot


@kernels.kernel
def _index(keys: Array, table: Array) -> None:
    for number in range(len(keys)):
        table[_slot(keys[number], keys, table)] = number


@kernels.kernel
def _cut(
    codes: Array,
    bounds: Array,
    kinds: Array,
    ids: Array,
    counts: Array,
    keys: Array,
    table: Array,
    distinct: int,
    spelt: Array,
) -> int:
    """Fill `ids` and each text's count of them. A piece is known by a 64-bit hash, its key.

    `keys` has those of the `distinct` pieces so far. New ones are added, and spelt out with a space
    after each. Returns the length of that spelling, or -1 if `keys` is too short.
    """
    one, total, length = np.uint64(1), 0, 0
    for text in range(len(counts)):
        at, end, before = np.uint64(bounds[text]), np.uint64(bounds[text + 1]), total
        while at < end:
            first, first_kind, key = at, kinds[codes[at]], np.uint64(codes[at]) + one
            at += one
            if first_kind == SPACE:
                continue
            key *= np.uint64(0x9E3779B97F4A7C15)
            while first_kind != ALONE and at < end and kinds[codes[at]] == first_kind:
                key = (key ^ (key >> np.uint64(29)) ^ codes[at]) * np.uint64(0x9E3779B97F4A7C15)
                at += one
            slot = _slot(key, keys, table)
            if table[slot] < 0:
                if distinct == len(keys):
                    return -1
                keys[distinct], table[slot] = key, distinct
                distinct += 1
                for place in range(first, at + one):
                    spelt[length] = codes[place] if place < at else 32
                    length += 1
            ids[total] = table[slot]
            total += 1
        counts[text] = total - before
    return length
