"""Words that are spelt alike, in any language: a word's other forms, and runs of letters."""

import os
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator
from functools import cache
from itertools import islice

import numpy as np
from scipy import sparse

from gefl import Array, Sparse, kernels, matching, pieces

__all__: list[str] = []

RUN = 4  # letters
MANY = 50_000  # words


def letters(word: str) -> str:
    """A Hangul syllable is several letters, and an ending may change its last."""
    return unicodedata.normalize("NFD", word) if "\uac00" <= word[:1] <= "\ud7a3" else word


class Lexicon:
    """A collection's words. They show which endings and prefixes its language has."""

    def __init__(self, words: list[str], sizes: Array | None = None) -> None:
        """Among very many words, those of one document are mostly noise, and are left out."""
        self.numbers = np.arange(len(words))
        if sizes is not None and len(words) > MANY:
            self.numbers = np.flatnonzero(sizes > 1)
        self.words = [letters(words[j]) for j in self.numbers.tolist()]
        self.known = set(self.words)
        self.forwards = sorted(self.known)
        self.backwards = sorted(word[::-1] for word in self.known)
        self._alternate, self._is_prefix = cache(self._has_endings), cache(self._has_prefix)

    def forms(self, wanted: list[str]) -> list[list[int]]:
        """For each word, the numbers of the collection's words that may be other forms of it."""
        spelt = [letters(pieces.normalize(word)) for word in wanted]
        stems = [word[: max(3, len(word) - 3, (len(word) + 1) // 2)] for word in spelt]
        has_forms = [len(word) >= 3 and not pieces.UNSPACED.match(word) for word in spelt]
        searched = [stem if able else "" for stem, able in zip(stems, has_forms, strict=True)]
        candidates = matching.containing(self.words, searched)
        found: list[list[int]] = [[] for _ in wanted]
        for j, k in zip(*candidates.nonzero(), strict=True):
            if self._is_form(spelt[k], stems[k], self.words[j]):
                found[k].append(int(self.numbers[j]))
        return found

    def _is_form(self, word: str, stem: str, other: str) -> bool:
        at = other.find(stem)
        prefix, rest = other[:at], other[at:]
        shared = len(os.path.commonprefix([word, rest]))
        whole = shared == len(word)
        if other == word or other.startswith(" ") or "0" in other:
            return False
        if prefix and not (whole and self._is_prefix(prefix)):
            return whole and shared >= 5 and len(prefix) >= 4  # the end of a compound
        if whole and (shared >= 5 or rest == word):
            return True
        is_close = shared >= max(4, len(word) - 1)  # then this one pair is enough, among few words
        fewest = max(1 if is_close else 2, len(self.known) // 3000)
        return (whole or shared >= 4) and self._alternate(word[shared:], rest[shared:], fewest)

    def _has_endings(self, one: str, other: str, fewest: int) -> bool:
        """Whether enough stems occur with both endings."""
        shorter, longer = sorted([one, other], key=len)
        stems = (rest[::-1] for rest in _after(self.backwards, longer[::-1]))
        with_both = (stem for stem in stems if len(stem) > 2 and stem + shorter in self.known)
        return len(longer) <= 6 and len(list(islice(with_both, fewest))) == fewest

    def _has_prefix(self, prefix: str) -> bool:
        """Arabic's article passes. English un-, which would turn the sense round, is too rare."""
        fewest = max(2, len(self.known) // 50)
        first, last = _bounds(self.forwards, prefix)
        also_without = (rest in self.known for rest in _after(self.forwards, prefix) if rest[2:])
        return last - first >= fewest and sum(also_without) >= fewest


def _bounds(ordered: list[str], start: str) -> tuple[int, int]:
    return bisect_left(ordered, start), bisect_left(ordered, start + "\U0010ffff")


def _after(ordered: list[str], start: str) -> Iterator[str]:
    """What follows `start` in the words that begin with it."""
    return (ordered[j][len(start) :] for j in range(*_bounds(ordered, start)))


def runs(words: list[str]) -> tuple[Array, Array]:
    """Each run of letters in each word, its ends included: the word's number, and the run's key."""
    spaced = [f" {letters(word)} " if word[:1] != " " else "" for word in words]
    codes = pieces.code_points("".join(spaced)).astype(np.int64)
    owners = np.repeat(np.arange(len(words)), list(map(len, spaced)))
    count = max(len(codes) - RUN + 1, 0)
    keys = np.zeros(count, np.int64)
    for offset in range(RUN):
        keys = keys * 46_337 + codes[offset : offset + count]  # as large a base as cannot overflow
    inside = owners[:count] == owners[RUN - 1 :]
    return owners[:count][inside], keys[inside]


def shared_runs(words: list[str]) -> Array:
    """The keys of the runs that occur more than once, in order."""
    keys, counts = np.unique(runs(words)[1], return_counts=True)
    return keys[counts > 1]


def run_matrix(words: list[str], keys: Array) -> Sparse:
    """Words by the runs of `keys`: 1 where a word has the run."""
    owners, found = runs(words)
    columns = np.searchsorted(keys, found)
    known = np.append(keys, -1)[columns] == found
    places = owners[known].astype(np.int32), columns[known].astype(np.int32)
    return sparse.csr_array((np.ones(known.sum()), places), (len(words), len(keys))).sign()


def unit_rows(matrix: Sparse, weights: Array) -> Sparse:
    """The columns times their weights, and then each row scaled to length 1."""
    values = np.empty(matrix.nnz)
    _scale(kernels.rows_of(matrix), weights, values)
    return sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


@kernels.kernel
def _scale(matrix: kernels.Rows, weights: Array, values: Array) -> None:
    starts, columns, x = matrix
    for row in range(len(starts) - 1):
        square = 0.0
        for e in range(starts[row], starts[row + 1]):
            values[e] = x[e] * weights[columns[e]]
            square += values[e] ** 2
        for e in range(starts[row], starts[row + 1]):
            values[e] /= np.sqrt(square)
