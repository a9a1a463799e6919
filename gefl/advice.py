"""Which words are worth labelling."""

import random
from collections.abc import Iterable, Iterator, Mapping
from itertools import zip_longest
from typing import Any

import numpy as np

import gefl
from gefl import counting, entries, pieces, terms, views
from gefl.progress import Progress

__all__: list[str] = []

SAMPLE = 10_000  # documents; enough to choose words, and few enough to retrain between two keys


class Adviser:
    """Words worth labelling in a sample of the documents."""

    def __init__(
        self, texts: Iterable[str], words: Mapping[str, Any] | None = None, seed: int = 0
    ) -> None:
        self.texts: list[str] = []
        chance = random.Random(seed)
        for i, text in enumerate(Progress().of(filter(str.strip, texts))):  # reservoir sampling
            if i < SAMPLE:
                self.texts.append(text)
            elif (slot := chance.randrange(i + 1)) < SAMPLE:
                self.texts[slot] = text
        self.seed, self.counter = (
            seed,
            terms.Terms(entries.constraints(words).words if words else [], paper=True),
        )
        self.X, self.vocabulary, *_ = counting.count(self.texts, self.counter)
        self.T, self.words = (
            views.tf_idf(self.X, views.inverse_document_frequency(self.X)),
            list(self.vocabulary),
        )
        self.sizes = np.bincount(self.X.indices, minlength=len(self.words))
        self._from_lda: list[int] = []

    def from_lda(self) -> list[int]:
        """The LDA-features of Section 4.1. Long documents are sampled again, to about half a
        million tokens."""
        if not self._from_lda and self.X.nnz:
            X = self.X[:: int(self.X.sum() // 500_000) + 1]
            self._from_lda = gefl.lda_features(
                gefl.lda(X, sweeps=100, alpha=0.1, seed=self.seed)[0], 5000
            ).tolist()
        return self._from_lda

    def suggestions(
        self, words: Mapping[str, Any] | None = None, first: int = 0
    ) -> Iterator[tuple[str, str]]:
        """(word, its likely class or ""). Classes take turns from number `first`; LDA speaks for
        those with no words.

        A class's words are those with the most information about GE-FL's present labels.
        """
        told = entries.constraints(words) if words else None
        own = terms.Terms(told.words if told else []).names
        found = [
            k
            for k, name in enumerate(own)
            if name in self.vocabulary and self.sizes[self.vocabulary[name]]
        ]
        queues: list[list[tuple[int, str]]] = []
        taught: Any = np.flatnonzero((told.votes[found] > 0).any(axis=0)) if told else []
        if told and len(taught) > 1:
            present = gefl.presence(self.X, [self.vocabulary[own[k]] for k in found])
            term = gefl.ge_term(present, told.reference[found], told.strengths[found])
            theta = gefl.train_or_warn(
                self.T, term, len(told.classes), prior_variance=100, bias=False, tol=1e-3
            )
            predicted = gefl.scores_of(self.T, theta).argmax(axis=1)
            ranked = gefl.oracle_features(self.X, predicted, len(self.words))
            containing = gefl.documents_by_class(self.X, predicted, len(told.classes))
            sizes = np.bincount(predicted, minlength=len(told.classes))
            likely = (containing / (sizes + 1)).argmax(axis=1)[ranked]
            queues = [
                [(j, name) for j in ranked[likely == y]]
                if y in taught
                else [(j, "") for j in self.from_lda()]
                for y, name in enumerate(told.classes)
            ]
        queues = queues or [[(j, "") for j in self.from_lda()]]
        offered, prefixes = set(own), tuple(name[1:-1] for name in own if name.endswith("*"))
        first %= len(queues)
        for turn in zip_longest(*queues[first:], *queues[:first]):
            for j, name in filter(None, turn):
                word = self.words[j]
                if (
                    word not in offered
                    and not word.startswith(prefixes)
                    and terms.is_worth_asking(word)
                ):
                    offered.add(word)
                    yield word, name

    def examples(self, word: str, count: int = 3) -> Iterator[str]:
        rows = self.X[:, [self.vocabulary[word]]].nonzero()[0]
        for row in rows[:: max(len(rows) // count, 1)][:count]:
            chunks = self.texts[row].split()
            at = next((i for i, piece in enumerate(chunks) if word in pieces.normalize(piece)), 0)
            start = max(
                entries.fold(chunks[at]).find(word) - 15, 0
            )  # in a script without spaces, a piece is long
            before, after = (
                " ".join(chunks[max(at - 9, 0) : at]),
                " ".join(chunks[at + 1 : at + 10]),
            )
            yield f"{before[-28:]:>28} [{chunks[at][start : start + 32]}] {after[:28]}"
