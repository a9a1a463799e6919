"""Texts and a few rules in, spans out. The rules become measurements on a CRF (measurements.py)."""

import os
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

import gefl
from gefl import Array, counting, entries, identity, rules, saved, sequences, spans
from gefl import measurements as m
from gefl.spans import Span

__all__ = ["Span", "Tagger"]

MAX_TOKENS = 2_000_000  # in training
PRIOR_VARIANCE = 3
# A guess is wrong by a share of the tokens that it covers, however many those are. The errors are
# standard deviations of that share.
RULE_ERROR = 0.1
OUTSIDE_ERROR = 0.08  # that tokens which no rule covers are the catch-all's
CHANGES, CHANGES_ERROR = 0.02, 0.01  # of label, inside a phrase
CHANGES_ERROR_WITH_CATCH_ALL = 0.3  # in running text, a field may start anywhere
_shape = lru_cache(100_000)(sequences.shape_of)


class Tagger:
    """`Tagger({"author": ["et al", r"/[A-Z]\\./"], "date": [...]}).fit(texts).predict(texts)`

    The first field with no rules is the text outside any field. Fitting sets `fields_`, and
    `matches_`: the tokens that each field's rules cover.
    """

    def __init__(self, words: Mapping[Any, Any]) -> None:
        self.words = words

    def fit(self, texts: Iterable[Any], labels: Iterable[Any] | None = None) -> "Tagger":
        """`labels` has None for an unlabelled text, or else its spans, as `predict` gives them."""
        told, texts = rules.Rules(self.words), list(counting.within_limits(texts))
        tokens = _within_limit(texts)
        given = {}
        for row, listed in gefl.known_labels(labels, len(texts)).items():
            given[row] = spans.to_labels(tokens[row], spans.validated(texts[row], listed))
        fields = _fields(told, given.values())
        number = entries.numbers(fields)
        family = m.CRF([own.words for own in tokens], range(len(fields)), _features)
        masks = _covered(told, family)
        if not given and not any(map(len, masks)):
            raise ValueError("no rule matches a token: check their spelling, and the text column")
        known = [*_from_examples(family, given, told, number)]
        known += _from_rules(family, told, masks, number)
        theta = m.generalized_expectation(family, known, prior_variance=PRIOR_VARIANCE).theta
        # In alphabetical order, or the features would spell out the texts.
        names = sorted(family.vocabulary)
        rows = [*map(family.vocabulary.get, names), *range(len(names), len(theta))]
        matches: dict[Any, dict[str, int]] = {name: {} for name in told.words}
        for rule, covered in zip(told.all, masks, strict=True):
            matches[rule.field][rule.entry] = len(covered)
        self._learnt = identity.keys(texts[row] for row in given)
        return self._fitted(fields, names, theta[rows], matches)

    def _fitted(self, fields: list[Any], names: list[str], theta: Array, matches: Any) -> "Tagger":
        self._rules, self._labels, self.matches_ = rules.Rules(self.words), fields, matches
        self.fields_ = [field for field in fields if field != self._rules.outside]
        family = m.CRF([], range(len(fields)), _features)
        family.vocabulary = {name: j for j, name in enumerate(names)}
        self._fit = m.Fit(family, theta)
        return self

    def predict(self, texts: Iterable[Any]) -> list[list[Span]]:
        """For each text, its spans in order. A span is whole tokens, with their punctuation."""
        return [spans.from_labels(*tagged) for tagged in self._tagged(texts)]

    def _tagged(self, texts: Iterable[Any]) -> Iterator[tuple[str, spans.Tokens, list[Any]]]:
        self._check_fitted()
        names = [field if field in self.fields_ else None for field in self._labels]
        for batch in counting.batches(texts, most=1000):
            tokens = list(map(spans.tokens_of, batch))
            numbers = self._fit.predict(own.words for own in tokens)
            yield from zip(batch, tokens, ([names[y] for y in own] for own in numbers), strict=True)

    def evaluate(self, texts: Iterable[Any], labels: Iterable[Any]) -> list[spans.Scores]:
        """The model's scores against these true spans, and those of the rules alone."""
        self._check_fitted()
        ours, baseline = spans.Scores(), spans.Scores()
        spelling = {entries.class_key(field): field for field in self.fields_}
        spelling[entries.class_key(self._rules.outside)] = None
        texts = list(counting.within_limits(texts))
        given = gefl.known_labels(labels, len(texts))
        texts = [texts[row] for row in given]
        if seen := np.isin(identity.keys(texts), self._learnt).sum():
            problem = f"the model learnt from {seen:,} of these examples"
            warnings.warn(f"{problem}, so its scores are too high", stacklevel=2)
        tagged = self._tagged(texts)
        for (text, tokens, predicted), listed in zip(tagged, given.values(), strict=True):
            truth = []
            for span in spans.validated(text, listed):
                field = spelling.get(entries.class_key(span.label), span.label)
                if field is not None:
                    truth.append(span._replace(label=field))
            ours.add(tokens, truth, predicted)
            baseline.add(tokens, truth, self._rules.alone(tokens.words))
        return [ours, baseline]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one .npz file, whole or not at all. It has words, but no document."""
        self._check_fitted()
        header: saved.Header = {"needs": ["spans"], "fields": self._labels}
        header["matches"] = list(self.matches_.items())
        header["features"] = list(self._fit.family.vocabulary)
        saved.write(path, header, {"theta": self._fit.theta, "learnt": self._learnt})

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Tagger":
        return saved.read(path, cls._restore, spans=True)

    @classmethod
    def _restore(cls, header: saved.Header, arrays: saved.Arrays) -> "Tagger":
        fields, names, matches = header["fields"], header["features"], dict(header["matches"])
        theta = np.ascontiguousarray(arrays["theta"].astype(float, casting="safe"))
        if theta.shape != (len(names) + len(fields), len(fields) + 1):
            raise ValueError("its arrays do not fit together")
        words = {name: list(own) for name, own in matches.items()}
        tagger = cls(words)._fitted(fields, names, theta, matches)
        tagger._learnt = arrays["learnt"]
        return tagger

    def _check_fitted(self) -> None:
        if not hasattr(self, "fields_"):
            raise ValueError("this Tagger is not fitted: call fit first")


def _fields(told: rules.Rules, examples: Iterable[list[Any]]) -> list[Any]:
    named = list(dict.fromkeys(label for own in examples for label in own if label is not None))
    listed = entries.numbers(told.words)
    if listed and (extra := [name for name in named if entries.class_key(name) not in listed]):
        warnings.warn(f"the examples add fields that the rules lack: {extra}", stacklevel=3)
    if entries.class_key(told.outside) in map(entries.class_key, named):
        problem = f"{told.outside!r} has no rules, so it is the catch-all, and gives no spans"
        remedy = "if it is a field, give it a rule, or leave it to the examples alone"
        warnings.warn(f"{problem}: {remedy}", stacklevel=3)
    return entries.classes_of([*told.words, *named])


def _within_limit(texts: list[str]) -> list[spans.Tokens]:
    tokens, total = [], 0
    for text in texts:
        tokens.append(spans.tokens_of(text))
        total += len(tokens[-1].words)
        if total > MAX_TOKENS:
            remedy = "train on fewer texts, with --sample"
            raise ValueError(f"the limit for spans is {MAX_TOKENS:,} tokens: {remedy}")
    return tokens


def _features(tokens: Sequence[str], t: int) -> list[str]:
    word = rules.bare(tokens[t])
    features = [f"starts={word[:3]}", f"ends={word[-3:]}", f"fifth={5 * t // len(tokens)}"]
    for offset in -1, 0, 1:
        token = tokens[t + offset] if 0 <= t + offset < len(tokens) else ""
        features += [f"word{offset}={rules.bare(token)}", f"shape{offset}={_shape(token)}"]
        if offset < 1:
            features.append(f"mark{offset}={'a' if _runs_on(token) else token[-1:]}")
    return features


def _runs_on(token: str) -> bool:
    """No punctuation, and no line's end, closes a phrase after it."""
    return token[-1:].isalnum()


def _covered(told: rules.Rules, family: m.CRF) -> list[Array]:
    """Each rule's tokens, by their numbers in the pool."""
    found: list[list[int]] = [[] for _ in told.all]
    for first, last in zip(family.starts.tolist(), family.starts[1:].tolist(), strict=False):
        for k, covered in told.matches(family.tokens[first:last]):
            found[k] += [first + t for t in covered]
    return [np.unique(np.array(tokens, int)) for tokens in found]


def _from_rules(
    family: m.CRF, told: rules.Rules, masks: list[Array], number: dict[Any, int]
) -> Iterator[m.Measurement]:
    def guess(tokens: Array, field: Any, share: float, error: float) -> m.Measurement:
        where = np.bincount(tokens, minlength=len(family.tokens)) > 0
        shares, noise = {number[entries.class_key(field)]: share}, m.Gaussian(error * len(tokens))
        return m.labeled_predicate(family, where, shares, noise=noise)

    rivals = Counter(rule.parts for rule in told.all if rule.share == rules.SHARE)
    is_covered = np.zeros(len(family.tokens), bool)
    ruled: dict[Any, Any] = {}  # the field of each token that a rule decides
    for rule, tokens in zip(told.all, masks, strict=True):
        if len(tokens):
            share = rule.share / rivals[rule.parts] if rule.share == rules.SHARE else rule.share
            measured = guess(tokens, rule.field, share, RULE_ERROR / rule.strength**0.5)
            yield measured._replace(name=f"{rule.field}: {rule.entry}")
            is_covered[tokens] |= rule.share > 0
            ruled |= dict.fromkeys(tokens.tolist() if share > 0.5 else [], rule.field)
        else:
            warnings.warn(f"{rule.entry!r} matches no token", stacklevel=3)
    inside = np.roll([_runs_on(token) for token in family.tokens], 1)
    inside[family.starts[:-1][np.diff(family.starts) > 0]] = False
    error = CHANGES_ERROR
    if told.outside is not None and not is_covered.all():
        yield guess(np.flatnonzero(~is_covered), told.outside, 1, OUTSIDE_ERROR)
        error = CHANGES_ERROR_WITH_CATCH_ALL
    if told.all and inside.any():
        customary = _customary_changes(family, ruled, inside) if told.outside is None else 0
        share = min(CHANGES + customary / inside.sum(), 1)
        yield m.label_changes(family, inside, share, m.Gaussian(error * inside.sum()))


def _customary_changes(family: m.CRF, ruled: dict[Any, Any], inside: Array) -> int:
    """How often a field starts inside a phrase by custom, as a postcode does after a city.

    It is a custom if the rules show it in most of the texts that have the rarer of the two fields.
    """
    phrase_of = np.cumsum(~inside)
    text_of = np.searchsorted(family.starts, np.arange(len(inside)), "right")
    texts_with, joined = defaultdict[Any, set](set), Counter[tuple[Any, Any]]()
    for before, t in pairwise([None, *sorted(ruled)]):
        is_first = text_of[t] not in texts_with[ruled[t]]
        if is_first and before is not None and phrase_of[before] == phrase_of[t]:
            joined[ruled[before], ruled[t]] += 1
        texts_with[ruled[t]].add(text_of[t])
    starts: Counter[Any] = Counter()
    for (earlier, later), count in joined.items():
        rarer, commoner = sorted([len(texts_with[earlier]), len(texts_with[later])])
        if count > rarer / 2:
            starts[later] = max(starts[later], commoner * count // rarer)
    return starts.total()


def _from_examples(
    family: m.CRF, given: dict[int, list[Any]], told: rules.Rules, number: dict[Any, int]
) -> Iterator[m.Measurement]:
    for row, labels in given.items():
        named = (told.outside if label is None else label for label in labels)
        known = {t: number[entries.class_key(y)] for t, y in enumerate(named) if y is not None}
        words = family.tokens[family.starts[row] : family.starts[row + 1]]
        if any(word[0].isalnum() and t not in known for t, word in enumerate(words)):
            problem = "text outside the examples' spans is taken as unlabelled"
            warnings.warn(f"{problem}: if it is in no field, add a catch-all", stacklevel=3)
        if known:
            yield m.partial_label(family, row, known)
