"""From texts to a fitted model, by the paper's recipe or by the default."""

import warnings
import zlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

import gefl
from gefl import (
    Array,
    Sparse,
    counting,
    dense,
    diagnosis,
    entries,
    evidence,
    footers,
    identity,
    kernels,
    multilabel,
    recipe,
    spelling,
    terms,
    views,
)
from gefl.encoders import Encoder
from gefl.model import Model, Unseen, vectors_of

__all__: list[str] = []

ALL_WORDS = 20_000  # short documents, up to which a word that only one of them has is kept
MOST_EMBEDDED = 100_000  # distinct documents whose vectors take part in training
Classes = tuple[int, ...]  # one document's


class Summary(NamedTuple):
    """What the training report says."""

    matches: dict[str, int]  # documents for each word, as written
    forms: dict[str, list[str]]
    sizes: dict[Any, int]
    new_words: list[list[str]]
    documents: int


@dataclass
class Training:
    """One fit. Each step leaves on this object what the next ones need."""

    words: Mapping[Any, Any]
    paper: bool
    proportions: Mapping[Any, float] | None
    tokenizer: terms.Tokenizer | None
    encoder: Encoder | None
    multi_label: bool
    seed: int
    say: recipe.Say

    def run(
        self,
        texts: list[str],
        labels: dict[int, Any],
        checked: list[tuple[str, Any]],
        features: Any,
    ) -> tuple[Model, Summary]:
        listed = entries.numbers(self.words if isinstance(self.words, Mapping) else [])
        named = (entries.names_in(label, listed, self.multi_label) for label in labels.values())
        self.told = entries.constraints(self.words, dict.fromkeys(chain.from_iterable(named)))
        if self.multi_label:
            diagnosis.check_names_for_several(self.told.classes)
        number = entries.numbers(self.told.classes)
        numbers_in = partial(entries.numbers_in, number=number, multi_label=self.multi_label)
        numbered = {row: numbers_in(label) for row, label in labels.items()}
        by_person = [(text, numbers_in(label)) for text, label in checked]
        learnt = _learnt(texts, numbered, by_person)
        in_sample = [y for _, classes in by_person for y in classes]
        sampled = np.bincount(in_sample, minlength=len(number)) if checked else None
        self._count(texts)
        known = self._knowledge(numbered)._replace(sampled=sampled)
        self.vectors = vectors_of(texts, self.encoder, features)
        model = self._by_paper(known) if self.paper else self._by_default(known)
        model.learnt, model.multi_label = learnt, self.multi_label
        return model, self._summary(model, known, texts)

    def _count(self, texts: list[str]) -> None:
        self.say(f"counting the words of {len(texts):,} documents")
        passages = [] if self.paper or self.tokenizer else footers.find(texts)
        for shared in passages, []:
            self.terms = terms.Terms(self.told.words, self.paper, self.tokenizer, passages=shared)
            self.X, vocabulary, self.written, self.reading = counting.count(texts, self.terms)
            # Passages that hold nearly all of a class's matches are no footers, but its templates.
            favouring = self.told.votes > 0
            outside = self.reading.matches.sign().sum(axis=0) @ favouring
            if (outside >= 0.05 * self.written.sum(axis=0) @ favouring).all():
                break
        self.columns = list(vocabulary)
        gefl.check_memory(self.X.shape, len(self.told.classes))

    def _knowledge(self, labels: dict[int, Classes]) -> recipe.Knowledge:
        """The user's words, labels and class sizes, checked against the documents."""
        told, number = self.told, entries.numbers(self.told.classes)
        proportions = entries.shares(self.proportions, told.classes)
        targets = np.zeros((len(self.reading.blank), len(number)))
        for row, classes in labels.items():
            targets[row] = -1 if self.multi_label else 0
            targets[row, list(classes)] = 1
        targets = targets[~self.reading.blank]
        listed = [number[entries.class_key(name)] for name in self.words]
        wordless = (y for y in listed if not (told.votes[:, y] > 0).any())
        catch_all = None if self.multi_label else next(wordless, None)

        self.evidence = evidence.Evidence(self.written, {}, set())
        if not self.paper:
            counts = self.reading.matches[~self.reading.blank]  # outside footers
            lexicon = spelling.Lexicon(self.columns, np.bincount(self.X.indices))
            self.evidence = evidence.gather(self.X, self.columns, told, counts.sign(), lexicon)
        present = self.evidence.present
        if self.multi_label:
            present = multilabel.mentions(counts, present)
        is_heard = present.sum(axis=0) + self.written.sum(axis=0) > 0
        if not self.encoder:  # to which a word means something even if it never occurs
            typos = self._likely_typos(is_heard)
            diagnosis.check_words([told.words[k] for k in typos], self.columns)
            if not is_heard.any() and not targets.any():
                raise diagnosis.nothing_matched(told)
            is_heard[typos] = False
        taught = (told.votes[is_heard | bool(self.encoder)] > 0).any(axis=0)
        taught |= (targets > 0).any(axis=0)
        diagnosis.check_classes(told, taught, listed, catch_all)
        words = present, told.reference, told.strengths, told.votes
        return recipe.Knowledge(*words, targets, proportions, catch_all)

    def _likely_typos(self, is_heard: Array) -> list[int]:
        """The words that no document has: as written, inside a longer form, or through parts."""
        doubtful = []
        for k in np.flatnonzero(self.written.sum(axis=0) == 0):
            word = self.told.words[k]
            forms = self.evidence.forms.get(word)
            if not is_heard[k] or (forms and not any(word in form for form in forms)):
                doubtful.append(int(k))
        return doubtful

    def _model(self, columns: list[str], idf: Array, center: Array, theta: Array) -> Model:
        vocabulary = dict(zip(columns, range(len(columns)), strict=True))
        return Model(self.told.classes, self.terms, vocabulary, idf, center, self.told.votes, theta)

    def _by_paper(self, known: recipe.Knowledge) -> Model:
        theta = gefl.train_or_warn(self.X, known.term(), len(self.told.classes))
        return self._model(self.columns, np.ones(len(self.columns)), np.zeros(0), theta)

    def _by_default(self, known: recipe.Knowledge) -> Model:
        vectors = self.vectors[~self.reading.blank] if self.reading.blank.any() else self.vectors
        rows = _distinct_rows(self.X, self.columns, known.targets, vectors)
        if vectors.shape[1]:
            rows = rows[(np.arange(len(rows)) < MOST_EMBEDDED) | known.targets[rows].any(axis=1)]
        X, vectors = self.X[rows], vectors[rows]
        known = known._replace(present=known.present[rows], targets=known.targets[rows])
        short = X.nnz < views.SHORT * len(rows)
        kept, stop = self._columns_kept(X, known, short)
        columns = [self.columns[j] for j in kept]
        seen = views.Views(X[:, kept], columns, short)

        center = vectors.mean(axis=0, dtype=float)
        embedded = self._embedded(vectors, center, known)
        if self.multi_label:
            theta = multilabel.train(seen, known, embedded, self.seed)
        else:
            theta = recipe.train(seen, known, embedded, self.seed, self.say)
        # A word's runs of letters are folded into its own weights, so predicting needs no more.
        of_words, of_runs, rest = np.split(theta, [len(kept), seen.spelt.shape[1]])
        theta = np.vstack([of_words + kernels.product(seen.runs, of_runs), rest])
        model = self._model(columns, seen.idf, center, theta)
        model.unseen = Unseen(seen.spellings, of_runs, [self.columns[j] for j in stop])
        model.encoder = self.encoder
        return model

    def _embedded(
        self, vectors: Array, center: Array, known: recipe.Knowledge
    ) -> recipe.Vectors | None:
        if not len(center):
            return None
        of_texts = dense.unit_rows(vectors - center.astype(vectors.dtype))
        if not self.encoder:
            return recipe.Vectors(of_texts, None)
        of_classes = _class_vectors(self.words, self.told.classes, known.catch_all, self.encoder)
        return recipe.Vectors(of_texts, of_classes)

    def _columns_kept(self, X: Sparse, known: recipe.Knowledge, short: bool) -> tuple[Array, Array]:
        """Those to train on, and the stop words. The user's words stay, however common or rare."""
        n, sizes = X.shape[0], np.bincount(X.indices, minlength=X.shape[1])
        own = self.evidence.parts.union(self.terms.names)
        is_own = np.array([word in own for word in self.columns], bool)
        stop = views.stop_words(X, known.present @ known.votes + known.targets) & ~is_own
        is_kept = sizes >= (1 if n < 200 else 2)
        if short and n <= ALL_WORDS:  # a lone word is still related to others by its spelling
            is_kept |= np.array([len(spelling.letters(word)) > 3 for word in self.columns], bool)
        return np.flatnonzero(is_own | (~stop & is_kept & (sizes > 0))), np.flatnonzero(stop)

    def _summary(self, model: Model, known: recipe.Knowledge, texts: list[str]) -> Summary:
        scored = model.score_reading(texts, self.reading, self.vectors)
        scores, inputs = scored.scores[~scored.blank], scored.inputs[~scored.blank]
        if not self.paper and not self.multi_label:
            biases = known.biases(scores)  # the sizes are those of all the rows, copies included
            model.theta[-1] += biases
            scores += biases
        chosen = model.chosen(scores)
        sizes = chosen.sum(axis=0)
        if not self.multi_label:
            diagnosis.check_sizes(sizes, model.classes, known.proportions)
        matched = self.written.sum(axis=0).astype(int).tolist()
        own = set(self.terms.names).union(*self.evidence.forms.values())
        return Summary(
            dict(zip(self.told.words, matched, strict=True)),
            self.evidence.forms,
            dict(zip(model.classes, sizes.tolist(), strict=True)),
            diagnosis.new_words(inputs, chosen, model.theta, list(model.vocabulary), own),
            len(scores),
        )


def _learnt(
    texts: list[str], labels: dict[int, Classes], checked: list[tuple[str, Classes]]
) -> identity.Learnt | None:
    """Adds the checked documents to `labels`."""
    if not labels and not checked:
        return None
    checked_keys = identity.keys(text for text, _ in checked).tolist()
    pairs = list(zip(checked_keys, (classes for _, classes in checked), strict=True))
    by_person = dict(pair for pair, _ in reversed(Counter(pairs).most_common()))
    keys = identity.keys(texts).tolist()
    if len(set(pairs)) > len(by_person):
        row = next(row for row, (key, classes) in enumerate(pairs) if by_person[key] != classes)
        conflict = f"copies of {checked[row][0][:60]!r} are checked in conflict"
        warnings.warn(f"{conflict}; their commonest label is used", stacklevel=4)
    if lost := len(by_person.keys() - keys):
        problem = f"{lost:,} checked texts are not among the documents"
        warnings.warn(f"{problem}, so they teach only the class sizes", stacklevel=4)
    labels |= {row: by_person[key] for row, key in enumerate(keys) if key in by_person}
    of_key = {keys[row]: classes for row, classes in labels.items()} | by_person
    ordered = sorted((key, y) for key, classes in of_key.items() for y in classes or [-1])
    sorted_keys, sorted_classes = np.array(ordered).T
    return identity.Learnt(sorted_keys, sorted_classes, np.isin(sorted_keys, list(by_person)))


def _distinct_rows(X: Sparse, columns: list[str], targets: Array, vectors: Array) -> Array:
    """One of each set of copies, in the order of a hash. So neither copies nor order matter."""
    checksums = np.array([zlib.crc32(word.encode(errors="replace")) for word in columns], np.uint64)
    # Integers wrap around, so these sums are the same in any order.
    parts = _scrambled(checksums)[X.indices] * X.data.astype(np.uint64)
    keys = np.diff(np.append(np.uint64(0), np.cumsum(parts))[X.indptr])
    keys += np.where(targets.any(axis=1), targets.argmax(axis=1) + 1, 0).astype(np.uint64)
    if vectors.shape[1]:
        keys += np.array([zlib.crc32(vector.tobytes()) for vector in vectors], np.uint64)
    return np.unique(_scrambled(keys), return_index=True)[1]


def _scrambled(keys: Array) -> Array:
    for _ in range(2):
        keys = (keys ^ keys >> np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1)
    return keys


def _class_vectors(
    words: Mapping[Any, Any], classes: list[Any], catch_all: int | None, encoder: Encoder
) -> Array:
    """The mean of the vectors of a class's name and words, plus that of all of them as one text."""
    number = entries.numbers(classes)
    phrases: dict[int, dict[str, None]] = {}
    for name, listed in words.items():
        own = phrases.setdefault(number[entries.class_key(name)], {})
        if isinstance(name, str) and any(map(str.isalpha, name)):
            own[name.replace("_", " ")] = None
        for entry in map(entries.parse_entry, entries.entries_of(listed)):
            if not entry.against:
                own[entry.written.replace("*", "")] = None
    described = {y: [*own, ", ".join(own)] for y, own in phrases.items() if own and y != catch_all}
    found = iter(encoder([text for texts in described.values() for text in texts]))
    assert encoder.probe is not None
    vectors = np.zeros((len(classes), encoder.probe.shape[1]))
    for y, texts in described.items():
        *each, together = (next(found) for _ in texts)
        vectors[y] = dense.unit_rows(np.sum(each, axis=0, keepdims=True))[0] + together
    return vectors
