"""What is counted in a text: its tokens, and the user's own words wherever they occur."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import repeat
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gefl import Array, Sparse, datasets, entries, footers, kernels, legacy, matching, pieces

__all__: list[str] = []

Tokenizer = Callable[[str], Iterable[str]]


def is_worth_asking(term: str) -> bool:
    """A person can judge a word, but not a lone letter or the shape of a number."""
    return len(term) > 1 and term.translate(legacy.LETTERS) == term and " " not in term


class Reading(NamedTuple):
    """Texts, read once."""

    counts: Sparse  # texts by tokens; an entry may be repeated
    tokens: list[str]  # "" for what is not counted
    matches: Sparse  # texts by the user's words
    written: Sparse  # the same, with those inside footers
    blank: Array


class Terms:
    """`names[k]` is the term that stands for words[k].

    A plain word takes the place of its token. Any other (a phrase, `goalie*`, `c++`, `401k`) has a
    name that starts with a space, which no token does.
    """

    def __init__(
        self,
        words: Iterable[str],
        paper: bool = False,
        tokenizer: Tokenizer | None = None,
        version: int = 2,
        passages: list[str] | None = None,
    ) -> None:
        self.words, self.paper = list(words), paper
        self.tokenizer, self.version = tokenizer, version
        self.matcher = matching.Matcher(self.words, digits_apart=paper)
        self.footers = footers.Remover(passages) if passages else None
        self.names = [word if self._is_plain(word) else f" {word}" for word in self.words]

    def _is_plain(self, word: str) -> bool:
        return not self.tokenizer and legacy.tokens(word, paper=True) == [word.casefold()]

    def read(self, texts: Iterable[str]) -> Reading:
        by_pieces = not self.tokenizer and not self.paper and self.version > 1
        texts = texts if by_pieces else list(texts)
        normalize = partial(pieces.normalize, acronyms=self.matcher.acronyms)
        stream = pieces.cut(map(normalize, texts), digits_apart=self.paper)
        blank = np.diff(stream.starts) == 0
        found, shape = self.matcher.find(stream), (len(blank), len(self.words))
        written = matches = found.counts(shape)
        if self.footers:
            shared = self.footers.shared(stream)
            matches = found.where(~shared[found.firsts]).counts(shape)
            ids = np.where(shared, np.int32(len(stream.pieces)), stream.ids)
            stream = pieces.Stream(ids, stream.starts, [*stream.pieces, ""])
        if by_pieces:
            counts, tokens = _tokens_of_pieces(stream)
        else:
            counts, number = datasets.count_matrix(self._tokenized(texts))
            tokens = list(number)
        if self.tokenizer:  # it may make the word itself
            folded = {entries.fold(word): k for k, word in enumerate(self.words)}
            written = matches = matches.maximum(counts @ selection(tokens, folded, len(self.words)))
        else:
            replaced = {spelling for name in self.names for spelling in (name, normalize(name))}
            tokens = ["" if token in replaced else token for token in tokens]
        return Reading(counts, tokens, matches, written, blank)

    def _tokenized(self, texts: Iterable[str]) -> Iterator[Iterable[str]]:
        for text in texts:
            if not self.tokenizer:
                yield legacy.tokens(text, self.paper)
            else:
                yield map(entries.fold, self.tokenizer(text)) if text else []

    def matrix(self, reading: Reading, vocabulary: Mapping[str, int]) -> Sparse:
        """Texts by the terms of a vocabulary."""
        named = selection(self.names, vocabulary, len(vocabulary))
        matches, counts = reading.matches @ named, reading.counts
        (n, _), width = counts.shape, len(vocabulary)
        column_of = _numbers(reading.tokens, vocabulary, missing=width).astype(np.uint32)
        starts, size = np.zeros(n + 1, np.int32), counts.nnz + matches.nnz + 1
        columns, sums = np.empty(size, np.uint32), np.empty(size)
        tables = kernels.rows_of(counts), column_of, kernels.rows_of(matches)
        _add_up(*tables, np.zeros(width + 1), starts, columns, sums)
        end = starts[-1]
        return sparse.csr_array((sums[:end], columns[:end].view(np.int32), starts), (n, width))


@kernels.kernel
def _add_up(
    counts: kernels.Rows,
    column_of: Array,
    matches: kernels.Rows,
    totals: Array,
    starts: Array,
    columns: Array,
    sums: Array,
) -> None:
    """Each text's matches and tokens, summed by column. The last column is of unknown tokens."""
    (token_starts, tokens, x), (match_starts, matched, times) = counts, matches
    totals[-1] = 1  # so that it never looks new
    end = 0
    for text in range(len(starts) - 1):
        for e in range(match_starts[text], match_starts[text + 1]):
            columns[end], totals[matched[e]] = matched[e], times[e]
            end += 1
        for e in range(token_starts[text], token_starts[text + 1]):
            columns[end] = column = column_of[tokens[e]]
            end += totals[column] == 0  # a branch would be mispredicted half the time
            totals[column] += x[e]
        for e in range(starts[text], end):
            sums[e], totals[columns[e]] = totals[columns[e]], 0
        starts[text + 1] = end


def _numbers(names: list[str], number: Mapping[str, int], missing: int = -1) -> Array:
    return np.fromiter(map(number.get, names, repeat(missing)), np.int32, len(names))


def selection(names: list[str], number: Mapping[str, int], width: int) -> Sparse:
    """A row for each name, with a 1 in the column of its number, if it has one."""
    columns = _numbers(names, number)
    known = columns >= 0
    starts = np.append(0, np.cumsum(known)).astype(np.int32)
    return sparse.csr_array((np.ones(starts[-1]), columns[known], starts), (len(names), width))


def _tokens_of_pieces(stream: pieces.Stream) -> tuple[Sparse, list[str]]:
    """Digits become 0, so that all years are one token. Scripts without spaces add pairs."""
    ids, starts, distinct = stream
    codes = pieces.code_points("\0".join([*distinct, ""]))
    used = np.flatnonzero(np.bincount(codes, minlength=1)[1:]) + 1
    spelling = np.zeros(codes.max(initial=0) + 1, np.uint32)
    spelling[used] = [ord(legacy.LETTERS_AND_ZEROS[code] or " ") for code in used.tolist()]
    tokens = pieces.from_code_points(spelling[codes]).replace(" ", "").split("\0")[:-1]
    n, ones = len(starts) - 1, np.ones(len(ids), np.int8)
    counts = sparse.csr_array((ones, ids, starts.astype(np.int32)), (n, len(tokens)))
    unspaced = []
    if pieces.UNSPACED.search(pieces.from_code_points(spelling[used])):
        unspaced = [j for j, token in enumerate(tokens) if pieces.UNSPACED.match(token)]
    if not unspaced:
        return counts, tokens
    in_run = np.isin(np.arange(len(tokens)), unspaced)[ids]
    seconds = np.flatnonzero(in_run[:-1] & in_run[1:]) + 1
    seconds = np.setdiff1d(seconds, starts, assume_unique=True)
    pair_keys = ids[seconds - 1] * np.int64(len(tokens)) + ids[seconds]
    keys, columns = np.unique(pair_keys, return_inverse=True)
    rows = np.searchsorted(starts, seconds, "right") - 1
    pair_counts = sparse.csr_array((np.ones(len(rows)), (rows, columns)), (n, len(keys)))
    pairs = [tokens[a] + tokens[b] for a, b in zip(*np.divmod(keys, len(tokens)), strict=True)]
    return sparse.csr_array(sparse.hstack([counts, pair_counts], "csr")), tokens + pairs
