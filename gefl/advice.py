"""Which words are worth labelling."""

import heapq
import random
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import zip_longest
from typing import Any

import numpy as np
from scipy import sparse

import gefl
from gefl import (
    Array,
    counting,
    datasets,
    entries,
    evidence,
    kernels,
    pieces,
    recipe,
    spelling,
    terms,
    views,
)

__all__: list[str] = []

SAMPLE = 10_000  # documents; enough to choose words, and few enough to retrain between two keys
CHARACTERS = 1500  # of each


class Adviser:
    """Words and phrases worth labelling, in a sample of the documents."""

    def __init__(self, texts: Iterable[str], seed: int = 0) -> None:
        chance, self.seed = random.Random(seed), seed
        drawn = heapq.nsmallest(SAMPLE, filter(str.strip, texts), key=lambda _: chance.random())
        self.texts = list(dict.fromkeys(text[:CHARACTERS] for text in drawn))
        self.plain = terms.Terms([])
        self.reading = self.plain.read(self.texts)
        self.stream = pieces.cut(map(pieces.normalize, self.texts))
        X, vocabulary, *_ = counting.count(self.texts, self.plain)
        sizes = np.bincount(X.indices, minlength=X.shape[1])
        kept = np.flatnonzero(sizes >= min(2, len(self.texts) // 100))
        self.columns = np.array(list(vocabulary), object)[kept].tolist()
        self.X, self.lexicon = X[:, kept], spelling.Lexicon(self.columns)
        self.views = views.Views(self.X, self.columns, X.nnz < views.SHORT * X.shape[0])
        # The candidates: words that a person can judge, and then phrases.
        is_askable = ~_function_words(self.columns, sizes[kept])
        is_askable &= np.array(list(map(terms.is_worth_asking, self.columns)), bool)
        words = [self.columns[j] for j in np.flatnonzero(is_askable)]
        phrases = _phrases(self.stream, set(words))
        self.counts = self.X[:, np.flatnonzero(is_askable)]
        self.candidates = words + phrases
        self.occurs = sparse.hstack([self.counts.sign(), self._written(phrases)], "csr")
        self.number = {word: j for j, word in enumerate(self.candidates)}
        self.sizes = np.bincount(self.occurs.indices, minlength=len(self.candidates))
        self._from_lda: list[int] | None = None

    def _written(self, words: list[str]) -> gefl.Sparse:
        found = terms.Terms(words).matcher.find(self.stream)
        return found.counts((len(self.texts), len(words)))[~self.reading.blank].sign()

    def from_lda(self) -> list[int]:
        """The LDA-features of Section 4.1, from about half a million tokens."""
        if self._from_lda is None:
            X = self.counts[:: int(self.counts.sum() // 500_000) + 1]
            word_topic, _ = gefl.lda(X, 20, sweeps=100, alpha=0.1, seed=self.seed)
            self._from_lda = gefl.lda_features(word_topic, 5000).tolist()
        return self._from_lda

    def suggestions(
        self, words: Mapping[str, Any] | None = None, misses: Mapping[str, int] | None = None
    ) -> Iterator[tuple[str, str]]:
        """(word, its likely class or ""). The classes take turns, from the weakest.

        `misses` counts the suggestions for each class that went elsewhere; it then waits longer.
        LDA speaks for the classes whose words match nothing.
        """
        queues: list[Iterable[tuple[int, str]]] = []
        offered = set()
        if words:
            told = entries.constraints(words)
            offered = set(map(pieces.normalize, told.words))
            queues = self._queues(told, misses or {})
        for turn in zip_longest(*queues or [((j, "") for j in self.from_lda())]):
            for j, name in filter(None, turn):
                if self.candidates[j] not in offered:
                    offered.add(self.candidates[j])
                    yield self.candidates[j], name

    def _queues(self, told: entries.Constraints, misses: Mapping[str, int]) -> list[Any]:
        written = self._written(told.words)
        present = evidence.gather(self.X, self.columns, told, written, self.lexicon).present
        votes = np.clip(present @ told.votes, 0, 1)
        q = recipe.quick_labels(self.views, present @ told.votes)
        # A good word is mostly of one class, and reaches documents that no word has reached yet.
        by_class = kernels.transposed_product(self.occurs, q)
        purity = by_class / (self.sizes[:, None] + 3)
        unreached = kernels.transposed_product(self.occurs, q * (1 - votes.max(axis=1))[:, None])
        merit = purity**2 * unreached * (by_class == by_class.max(axis=1, keepdims=True))
        merit[unreached.sum(axis=1) < 0.1 * self.sizes] = 0  # as good as listed already

        def queue(y: int) -> Iterator[tuple[int, str]]:
            if votes[:, y].sum() >= 1:
                best = np.argsort(-merit[:, y], kind="stable")[: np.count_nonzero(merit[:, y])]
                yield from ((j, told.classes[y]) for j in best)
            else:  # topics that the other classes' words have not reached come first
                topical = np.array(self.from_lda(), int)
                is_reached = purity[topical].max(axis=1) > 0.6
                yield from ((j, "") for j in topical[np.argsort(is_reached, kind="stable")])

        reach = votes.sum(axis=0)
        waits = np.array(
            [misses.get(name if reach[y] >= 1 else "", 0) for y, name in enumerate(told.classes)]
        )
        weakness = (reach + 0.2 * reach.mean() + 1) * (1 + waits / np.where(reach >= 1, 2, 8))
        return list(map(queue, np.argsort(weakness, kind="stable")))

    def examples(self, word: str, count: int = 3) -> Iterator[str]:
        rows = self.occurs[:, [self.number[word]]].nonzero()[0]
        texts, first = np.flatnonzero(~self.reading.blank), word.split()[0]
        for row in rows[:: max(len(rows) // count, 1)][:count]:
            text = " ".join(self.texts[texts[row]].split())
            found = re.search(rf"\b{re.escape(word)}\b", text, re.IGNORECASE)
            at = found.start() if found else max(pieces.normalize(text).find(first), 0)
            end = at + len(word)
            yield f"{text[max(at - 28, 0) : at]:>28}[{text[at:end]}]{text[end : end + 28]}"


def _function_words(words: list[str], sizes: Array) -> Array:
    """With no labels yet to judge by: English ones, and in any language the short and frequent."""
    lengths = np.array(
        [len(word) if word.isascii() or not pieces.UNSPACED.match(word) else 9 for word in words]
    )
    is_english = np.array([word in datasets.STOP_WORDS for word in words], bool)
    share = sizes / max(sizes.sum(), 1)
    is_rich = len(words) > 500  # in a vocabulary of a few words, all are frequent
    return is_english | (
        is_rich & (share > 0.001) & (lengths <= 3 + (share > 0.002) + (share > 0.004))
    )


def _phrases(stream: pieces.Stream, words: set[str]) -> list[str]:
    """Pairs of words that mostly stand together."""
    ids, _, distinct = stream
    is_word = np.array([piece in words for piece in distinct], bool)[ids]
    firsts = np.flatnonzero(is_word[:-1] & is_word[1:])
    keys, counts = np.unique(
        ids[firsts] * np.int64(len(distinct)) + ids[firsts + 1], return_counts=True
    )
    first, second = np.divmod(keys, max(len(distinct), 1))
    sizes = np.bincount(ids, minlength=len(distinct))
    is_phrase = (counts >= 5) & (counts > 0.3 * np.minimum(sizes[first], sizes[second]))
    best = np.flatnonzero(is_phrase)[np.argsort(-counts[is_phrase], kind="stable")[:2000]]
    return [f"{distinct[first[k]]} {distinct[second[k]]}" for k in best]
