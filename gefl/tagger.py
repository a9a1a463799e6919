"""Texts and a few rules in, spans out. The rules become measurements on a CRF (measurements.py)."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

import gefl
from gefl import Array

from . import measurements as m
from . import model, sequences, spans
from .answers import loose_keys
from .constraints import MAX_WORDS, class_key, class_numbers, classes_of, parse_rule, word_list
from .files import InputError, PathLike, warn
from .model import SpanModel, Stored
from .spans import Span
from .text import Tokens, batches, normalize, numbered, strings, tagger_tokens, within_limits

__all__ = ["Span", "Tagger"]

MAX_TOKENS = 2_000_000  # in training
PRIOR_VARIANCE = 3


class Tagger:
    """`Tagger({"author": ["et al", r"/[A-Z]\\./"], "date": [...]}).fit(texts).predict(texts)`

    The first field with no rules is the text outside any field. Fitting sets `fields_`, and
    `matches_`: the tokens that each field's rules cover.
    """

    def __init__(self, words: Mapping[Any, Any]) -> None:
        self.words = words

    def fit(self, texts: Iterable[Any], labels: Iterable[Any] | None = None) -> "Tagger":
        """`labels` has None for an unlabelled text, or else its spans, as `predict` gives them."""
        rules, texts = Rules(self.words), list(within_limits(texts))
        tokens, total = [], 0
        for own in map(tagger_tokens, texts):
            tokens.append(own)
            if (total := total + len(own.words)) > MAX_TOKENS:
                raise gefl.TooLarge(f"the limit for spans is {MAX_TOKENS:,} tokens: use fewer")
        given = {}
        for row, listed in gefl.known_labels(labels, len(texts)).items():
            given[row] = spans.to_labels(tokens[row], spans.validated(texts[row], listed))
        fields = _fields(rules, given.values())
        number = class_numbers(fields)
        family = m.CRF([own.words for own in tokens], range(len(fields)), _features)
        masks = _covered(rules, family)
        if not given and not any(map(len, masks)):
            raise InputError("no rule matches a token", "check their spelling, and the text column")
        known = [*_from_examples(family, given, rules, number)]
        known += _from_rules(family, rules, masks, number)
        theta = m.generalized_expectation(family, known, prior_variance=PRIOR_VARIANCE).theta
        # The features are stored in alphabetical order, or they would spell out the texts.
        names = sorted(family.vocabulary)
        rows = [*map(family.vocabulary.get, names), *range(len(names), len(theta))]
        matches: dict[Any, dict[str, int]] = {name: {} for name in rules.words}
        for rule, covered in zip(rules.all, masks, strict=True):
            matches[rule.field][rule.entry] = len(covered)
        learnt = loose_keys(texts[row] for row in given)
        return self._adopt(SpanModel(fields, matches, names, theta[rows], learnt))

    def _adopt(self, fitted: SpanModel) -> "Tagger":
        self._model, self.matches_ = fitted, fitted.matches
        self._rules = Rules({field: list(own) for field, own in fitted.matches.items()})
        self.fields_ = [field for field in fitted.fields if field != self._rules.outside]
        family = m.CRF([], range(len(fitted.fields)), _features)
        family.vocabulary = numbered(fitted.features)
        self._fit = m.Fit(family, fitted.theta)
        return self

    def predict(self, texts: Iterable[Any]) -> list[list[Span]]:
        """For each text, its spans in order. A span is whole tokens, with their punctuation."""
        return [spans.from_labels(*tagged) for tagged in self._tagged(texts)]

    def _tagged(self, texts: Iterable[Any]) -> Iterator[tuple[str, Tokens, list[Any]]]:
        self._check_fitted()
        names = [field if field in self.fields_ else None for field in self._model.fields]
        for batch in batches(strings(texts), most=1000):
            tokens = list(map(tagger_tokens, batch))
            numbers = self._fit.predict(own.words for own in tokens)
            yield from zip(batch, tokens, ([names[y] for y in own] for own in numbers), strict=True)

    def evaluate(self, texts: Iterable[Any], labels: Iterable[Any]) -> list[spans.Scores]:
        """The model's scores against these true spans, and those of the rules alone."""
        self._check_fitted()
        ours, baseline = spans.Scores(), spans.Scores()
        spelling = {class_key(field): field for field in self.fields_}
        spelling[class_key(self._rules.outside)] = None
        texts = list(within_limits(texts))
        given = gefl.known_labels(labels, len(texts))
        texts = [texts[row] for row in given]
        if seen := np.isin(loose_keys(texts), self._model.learnt).sum():
            warn(f"the model learnt from {seen:,} of these examples, so its scores are too high")
        tagged = self._tagged(texts)
        for (text, tokens, predicted), listed in zip(tagged, given.values(), strict=True):
            truth = []
            for span in spans.validated(text, listed):
                field = spelling.get(class_key(span.label), span.label)
                if field is not None:
                    truth.append(span._replace(label=field))
            ours.add(tokens, truth, predicted)
            baseline.add(tokens, truth, self._rules.alone(tokens.words))
        return [ours, baseline]

    def save(self, path: PathLike) -> None:
        """Write one .npz file, whole or not at all. It has words, but no document."""
        self._check_fitted()
        model.write(path, model.tagger_contents(self._model))

    @classmethod
    def load(cls, path: PathLike) -> "Tagger":
        return cls._of(model.read(path))

    @classmethod
    def _of(cls, stored: Stored) -> "Tagger":
        tagger = cls({})._adopt(stored.tagger())
        tagger.words = tagger._rules.words
        return tagger

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds a saved file's contents, and none of our inner classes."""
        state = {name: part for name, part in vars(self).items() if name not in ("_rules", "_fit")}
        if "_model" in state:
            state["_model"] = model.tagger_contents(self._model)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "_model" in state:
            self._adopt(Stored(state["_model"]).tagger())

    def _check_fitted(self) -> None:
        if not hasattr(self, "fields_"):
            raise ValueError("this Tagger is not fitted: call fit first")


def _fields(rules: "Rules", examples: Iterable[list[Any]]) -> list[Any]:
    named = list(dict.fromkeys(label for own in examples for label in own if label is not None))
    listed = class_numbers(rules.words)
    if listed and (extra := [name for name in named if class_key(name) not in listed]):
        warn(f"the examples add fields that the rules lack: {extra}")
    if class_key(rules.outside) in map(class_key, named):
        problem = f"{rules.outside!r} has no rules, so it is the catch-all, and gives no spans"
        remedy = "if it is a field, give it a rule, or leave it to the examples alone"
        warn(f"{problem}: {remedy}")
    return classes_of([*rules.words, *named])


# A token's features. Stored weights depend on them.

_shape = lru_cache(100_000)(sequences.shape_of)


def _features(tokens: Sequence[str], t: int) -> list[str]:
    word = _bare(tokens[t])
    features = [f"starts={word[:3]}", f"ends={word[-3:]}", f"fifth={5 * t // len(tokens)}"]
    for offset in -1, 0, 1:
        token = tokens[t + offset] if 0 <= t + offset < len(tokens) else ""
        features += [f"word{offset}={_bare(token)}", f"shape{offset}={_shape(token)}"]
        if offset < 1:
            features.append(f"mark{offset}={'a' if _runs_on(token) else token[-1:]}")
    return features


def _runs_on(token: str) -> bool:
    """Whether the phrase goes on after this token, which no punctuation or line's end closes."""
    return token[-1:].isalnum()


@lru_cache(100_000)
def _bare(token: str) -> str:
    """The token without case, or the punctuation that clings to it. Punctuation alone stays."""
    word = normalize(token).strip()
    marks = {c for c in word if unicodedata.category(c)[0] == "P" or c in "<>`|"}
    marks -= set("#%@")  # the symbols of C++, C#, 5% and $5 belong to the word
    return word.strip("".join(marks)) or word


# Rules: words, phrases, wildcards and /regular expressions/

SHARE = 1.0  # of a rule's tokens that are taken to be in its field, unless the rule states a share


class Rule(NamedTuple):
    entry: str
    field: Any
    share: float
    strength: float
    parts: tuple[str | re.Pattern[str], ...]  # one for each token


def _rule(entry: str, field: Any) -> Rule:
    parsed = parse_rule(entry)
    if isinstance(parsed, re.Pattern):
        return Rule(entry, field, SHARE, 1, (parsed,))
    parts = []
    for word in tagger_tokens(parsed.word).words:
        parts.append("*" * word.startswith("*") + _bare(word) + "*" * word.endswith("*"))
    share = 0.0 if parsed.against else SHARE if parsed.share is None else parsed.share
    return Rule(entry, field, share, parsed.strength, tuple(parts))


def _fits(part: str | re.Pattern[str], token: str) -> bool:
    if isinstance(part, re.Pattern):
        return bool(part.fullmatch(token.rstrip("\n")))
    return _bare(token) == part or ("*" in part and fnmatchcase(_bare(token), part))


class Rules:
    """A word list as tests of tokens. The first field with no entries is `outside` the others."""

    def __init__(self, words: Mapping[Any, Any]) -> None:
        self.words = word_list(words, patterns=True)
        self.outside = next((name for name, own in self.words.items() if not own), None)
        self.all = [_rule(e, name) for name, own in self.words.items() for e in dict.fromkeys(own)]
        if len(self.all) > MAX_WORDS:
            raise InputError(f"the limit is {MAX_WORDS:,} rules", "keep the most telling")
        self._plain: dict[Any, list[int]] = {}  # by their first word; under None, the others
        for k, rule in enumerate(self.all):
            first = rule.parts[0]
            is_plain = isinstance(first, str) and "*" not in first
            self._plain.setdefault(first if is_plain else None, []).append(k)

    def matches(self, tokens: Sequence[str]) -> Iterator[tuple[int, range]]:
        """Each rule's number with the tokens that it covers, in the text's order."""
        for t, token in enumerate(tokens):
            for k in self._plain.get(None, []) + self._plain.get(_bare(token), []):
                parts = self.all[k].parts
                stretch = tokens[t : t + len(parts)]
                if len(stretch) == len(parts) and all(map(_fits, parts, stretch)):
                    yield k, range(t, t + len(parts))

    def alone(self, tokens: Sequence[str]) -> list[Any]:
        """Labels by the rules alone. With no catch-all, each rule's label is carried forward."""
        labels: list[Any] = [None] * len(tokens)
        for k, covered in self.matches(tokens):
            if self.all[k].share >= 0.5:
                labels[covered.start : covered.stop] = [self.all[k].field] * len(covered)
        if self.outside is None:
            last = next((label for label in labels if label is not None), None)
            labels = [last := last if label is None else label for label in labels]
        return labels


# From rules and examples to measurements

# A guess is wrong by a share of the tokens that it covers, however many those are. The errors are
# standard deviations of that share.
RULE_ERROR = 0.1
OUTSIDE_ERROR = 0.08  # that tokens which no rule covers are the catch-all's
CHANGES, CHANGES_ERROR = 0.02, 0.01  # of label, inside a phrase
CHANGES_ERROR_WITH_CATCH_ALL = 0.3  # in running text, a field may start anywhere


def _covered(rules: Rules, family: m.CRF) -> list[Array]:
    """Each rule's tokens, by their numbers in the pool."""
    found: list[list[int]] = [[] for _ in rules.all]
    for first, last in pairwise(family.starts.tolist()):
        for k, covered in rules.matches(family.tokens[first:last]):
            found[k] += [first + t for t in covered]
    return [np.unique(np.array(tokens, int)) for tokens in found]


def _from_rules(
    family: m.CRF, rules: Rules, masks: list[Array], number: dict[Any, int]
) -> Iterator[m.Measurement]:
    def guess(tokens: Array, field: Any, share: float, error: float) -> m.Measurement:
        where = np.bincount(tokens, minlength=len(family.tokens)) > 0
        shares, noise = {number[class_key(field)]: share}, m.Gaussian(error * len(tokens))
        return m.labeled_predicate(family, where, shares, noise=noise)

    rivals = Counter(rule.parts for rule in rules.all if rule.share == SHARE)
    is_covered = np.zeros(len(family.tokens), bool)
    ruled: dict[Any, Any] = {}  # the field of each token that a rule decides
    for rule, tokens in zip(rules.all, masks, strict=True):
        if len(tokens):
            share = rule.share / rivals[rule.parts] if rule.share == SHARE else rule.share
            measured = guess(tokens, rule.field, share, RULE_ERROR / rule.strength**0.5)
            yield measured._replace(name=f"{rule.field}: {rule.entry}")
            is_covered[tokens] |= rule.share > 0
            ruled |= dict.fromkeys(tokens.tolist() if share > 0.5 else [], rule.field)
        else:
            warn(f"{rule.entry!r} matches no token")
    inside = np.roll([_runs_on(token) for token in family.tokens], 1)
    inside[family.starts[:-1][np.diff(family.starts) > 0]] = False
    error = CHANGES_ERROR
    if rules.outside is not None and not is_covered.all():
        yield guess(np.flatnonzero(~is_covered), rules.outside, 1, OUTSIDE_ERROR)
        error = CHANGES_ERROR_WITH_CATCH_ALL
    if rules.all and inside.any():
        customary = _customary_changes(family, ruled, inside) if rules.outside is None else 0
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
    family: m.CRF, given: dict[int, list[Any]], rules: Rules, number: dict[Any, int]
) -> Iterator[m.Measurement]:
    for row, labels in given.items():
        named = (rules.outside if label is None else label for label in labels)
        known = {t: number[class_key(y)] for t, y in enumerate(named) if y is not None}
        words = family.tokens[family.starts[row] : family.starts[row + 1]]
        if any(word[0].isalnum() and t not in known for t, word in enumerate(words)):
            problem = "text outside the examples' spans is taken as unlabelled"
            warn(f"{problem}: if it is in no field, add a catch-all")
        if known:
            yield m.partial_label(family, row, known)
