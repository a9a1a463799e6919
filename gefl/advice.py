"""Which words are worth labelling."""

import heapq
import random
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import repeat, zip_longest
from typing import Any

import numpy as np
from scipy import sparse

import gefl
from gefl import (
    Array,
    counting,
    datasets,
    dense,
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

    def _written(self, words: list[str]) -> gefl.Sparse:
        found = terms.Terms(words).matcher.find(self.stream)
        return found.counts((len(self.texts), len(words)))[~self.reading.blank].sign()

    @cached_property
    def _word_topic(self) -> Array:
        """LDA, as in Section 4.1, on about half a million tokens."""
        X = self.counts[:: int(self.counts.sum() // 500_000) + 1]
        return gefl.lda(X, 20, sweeps=100, alpha=0.1, seed=self.seed)[0]

    @cached_property
    def _cohesion(self) -> Array:
        """The mean cosine between a candidate's documents, shrunk if they are few."""
        sums = kernels.transposed_product(self.occurs, dense.latent(self.views.T, 30, self.seed))
        of_pairs = (sums**2).sum(axis=1) - self.sizes
        return (of_pairs / (self.sizes + 1) ** 2).clip(0.001)

    def _topicality(self) -> Array:
        """How far each word keeps to one topic. A phrase is asked once its class has a word."""
        share = self._word_topic.max(axis=1) / (self._word_topic.sum(axis=1) + 2)
        return np.append(share, np.full(len(self.candidates) - len(share), 0.1))

    def suggestions(
        self, words: Mapping[str, Any] | None = None, misses: Mapping[str, int] | None = None
    ) -> Iterator[tuple[str, str]]:
        """(word, its likely class or ""). The classes take turns, from the weakest.

        `misses` counts the suggestions for each class that went elsewhere; it then waits longer.
        Classes whose words match nothing come first, with the words that LDA finds most topical.
        """
        queues: list[Iterable[tuple[int, str]]] = []
        offered = set()
        if words:
            told = entries.constraints(words)
            offered = set(map(pieces.normalize, told.words))
            queues = self._queues(told, misses or {})
        for turn in zip_longest(
            *queues or [zip(gefl.lda_features(self._word_topic, 5000), repeat(""))]
        ):
            for j, name in filter(None, turn):
                if self.candidates[j] not in offered:
                    offered.add(self.candidates[j])
                    yield self.candidates[j], name

    def unheard(self, words: Mapping[str, Any]) -> list[str]:
        """The classes whose words match next to nothing. A typed word helps those the most."""
        told = entries.constraints(words)
        is_taught = _is_taught(self._votes(told).clip(0, 1))
        return [told.classes[y] for y in np.flatnonzero(~is_taught & told.votes.any(axis=0))]

    def _votes(self, told: entries.Constraints) -> Array:
        written = self._written(told.words)
        present = evidence.gather(self.X, self.columns, told, written, self.lexicon).present
        return present @ told.votes

    def _queues(self, told: entries.Constraints, misses: Mapping[str, int]) -> list[Any]:
        for_and_against = self._votes(told)
        votes = for_and_against.clip(0, 1)
        reach, is_new = votes.sum(axis=0), 1 - votes.max(axis=1, keepdims=True)
        q = recipe.quick_labels(self.views, for_and_against)
        # The classes whose words match next to nothing are sought together, as one more class.
        is_taught = _is_taught(votes)
        q = np.column_stack([q[:, is_taught], q[:, ~is_taught].sum(axis=1)])
        names = [*(told.classes[y] for y in np.flatnonzero(is_taught)), ""]
        # A good word is mostly of one class, keeps to one topic, and reaches doubtful documents
        # that no word has reached yet.
        by_class = kernels.transposed_product(self.occurs, q)
        purity = by_class / (self.sizes[:, None] + 3)
        doubt = 1 - 0.9 * q.max(axis=1, keepdims=True)
        unreached = kernels.transposed_product(self.occurs, q * is_new)
        needed = kernels.transposed_product(self.occurs, q * is_new * doubt)
        merit = purity**3 * self._cohesion[:, None] ** 0.5 * needed**1.5
        merit *= by_class == by_class.max(axis=1, keepdims=True)
        if not is_taught.all():
            # EM gives every document to some class, so look for words far from the listed ones.
            apart = unreached.sum(axis=1)
            merit[:, -1] = apart * (apart / (self.sizes + 1)) ** 8 * self._topicality() ** 3
        merit[unreached.sum(axis=1) < 0.1 * self.sizes] = 0  # as good as listed already

        # A class is weak if its words are few and reach few documents.
        n_words = np.append((told.votes > 0).sum(axis=0)[is_taught], 0)
        waits = np.array([misses.get(name, 0) for name in names])
        strength = (np.append(reach[is_taught], reach.mean()) + 1) * (n_words + waits / 2)
        strength[-1] /= 6 * np.count_nonzero(~is_taught) + 1e-9
        queues = []
        for y in np.argsort(strength, kind="stable"):
            best = np.argsort(-merit[:, y], kind="stable")[: np.count_nonzero(merit[:, y])]
            queues.append(zip(best, repeat(names[y])))
        return queues

    def examples(self, word: str, count: int = 3) -> Iterator[str]:
        rows = self.occurs[:, [self.number[word]]].nonzero()[0]
        texts, first = np.flatnonzero(~self.reading.blank), word.split()[0]
        for row in rows[:: max(len(rows) // count, 1)][:count]:
            text = " ".join(self.texts[texts[row]].split())
            found = re.search(rf"\b{re.escape(word)}\b", text, re.IGNORECASE)
            at = found.start() if found else max(pieces.normalize(text).find(first), 0)
            end = at + len(word)
            yield f"{text[max(at - 28, 0) : at]:>28}[{text[at:end]}]{text[end : end + 28]}"


def _is_taught(votes: Array) -> Array:
    n, n_classes = votes.shape
    return votes.sum(axis=0) >= max(1, 0.02 * n / n_classes)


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
