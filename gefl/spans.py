"""Spans of a text: a label for each token and back, their scores, and where rules match."""

import json
import re
import subprocess
import sys
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple, SupportsIndex

import numpy as np
from scipy import sparse

import gefl

from . import metrics
from .constraints import Lexicon, class_key, parse_rule, word_list
from .files import InputError
from .text import IN_TOKEN, IN_WORD, Matcher, Stream, Tokens, cut, name_tokens, tagger_tokens

__all__ = ["Scores", "Span"]

Labels = Sequence[Any]  # for each token: its field, an Opening, or None outside any field


class Span(NamedTuple):
    start: int
    end: int
    label: Any
    text: str


class Opening(NamedTuple):
    """The label of a name's first token, which parts it from any name just before."""

    field: Any


def field_of(label: Any) -> Any:
    return label.field if isinstance(label, Opening) else label


def from_labels(text: str, tokens: Tokens, labels: Labels) -> list[Span]:
    places = ((tokens.places[a][0], tokens.places[b - 1][1], field) for a, b, field in runs(labels))
    return [Span(start, end, field, text[start:end]) for start, end, field in places]


def runs(labels: Labels) -> Iterator[tuple[int, int, Any]]:
    """Each span's first token, the token after its last, and its field."""
    first = 0
    for last, (label, following) in enumerate(pairwise([*labels, None]), 1):
        if following != field_of(label):
            if label is not None:
                yield first, last, field_of(label)
            first = last


def validated(text: str, given: Any) -> list[Span]:
    """A person's spans, as mappings or as (start, end, label), in the text's order."""
    found = []
    for span in given if isinstance(given, Iterable) else [given]:
        fields = list(span) if isinstance(span, Iterable) else []
        if isinstance(span, Mapping):
            fields = [span.get(name, span.get(f"{name}_offset")) for name in Span._fields]
        if len(fields) < 3 or not all(isinstance(offset, SupportsIndex) for offset in fields[:2]):
            remedy = 'spans must be a list such as [{"start": 0, "end": 8, "label": "author"}]'
            raise InputError(f"cannot read {span!r:.60}", remedy)
        start, end, label, *said = fields
        if not 0 <= start < end <= len(text) or not isinstance(label, str | int) or label == "":
            problem = f"the span {span!r:.80} has no one label, or lies outside its text"
            raise InputError(problem, "correct it")
        if said and said[0] is not None and said[0] != (own := text[start:end]):
            problem = f"characters {start} to {end} are {own!r:.40}, not {said[0]!r:.40}"
            raise InputError(problem, "correct the span's offsets")
        found.append(Span(start, end, label, text[start:end]))
    found.sort(key=lambda span: span.start)
    for one, other in pairwise(found):
        if other.start < one.end:
            raise InputError(f"spans {one.text!r:.40} and {other.text!r:.40} overlap", "cut one")
    return found


def to_labels(tokens: Tokens, found: list[Span], openings: bool = False) -> list[Any]:
    """A token has the label of the last span that touches it."""
    labels: list[Any] = [None] * len(tokens.words)
    for start, end, field, _ in found:
        for i, t in enumerate(_touched(tokens, start, end)):
            labels[t] = Opening(field) if openings and not i else field
    return labels


def _touched(tokens: Tokens, start: int, end: int) -> range:
    first = bisect_left(tokens.places, True, key=lambda place: place[1] > start)
    return range(first, bisect_left(tokens.places, (end,)))


class Scores:
    """Token accuracy, and F1 of spans that have the right label and the right characters."""

    def __init__(self) -> None:
        self.tokens = self.right = 0
        self.true, self.predicted, self.hits = Counter[Any](), Counter[Any](), Counter[Any]()

    def add(self, tokens: Tokens, true_spans: list[Span], predicted: Labels) -> None:
        truth = to_labels(tokens, true_spans)
        self.tokens += len(truth)
        self.right += sum(a == field_of(b) for a, b in zip(truth, predicted, strict=True))
        true = {span[:3] for span in true_spans}
        found = {span[:3] for span in from_labels("", tokens, predicted)}
        self.true.update(label for *_, label in true)
        self.predicted.update(label for *_, label in found)
        self.hits.update(label for *_, label in true & found)

    @property
    def accuracy(self) -> float:
        return self.right / max(self.tokens, 1)

    def of(self, *fields: Any) -> tuple[float, ...]:
        """Precision, recall and F1: of these fields together, or else of all."""
        counts = self.hits, self.predicted, self.true
        hits, predicted, true = (sum(n[field] for field in fields or n) for n in counts)
        return tuple(map(float, metrics.from_counts(hits, predicted, true)))


# Rules: the classifier's words, phrases and wildcards, and /regular expressions/

MAX_RULES = 200_000
_OF_A_PLACE = re.compile(r"[A-Z].*(ans?|[lnqt]is?|ish|se)$")  # as Roman is, or Japanese
Guess = tuple[tuple[Any, float], ...]  # a token's likely labels, each with its share, in order


class Pool:
    """Texts with their tokens, which are numbered end to end."""

    def __init__(self, texts: list[str], for_names: bool, most: float = np.inf) -> None:
        self.texts, self.tokens, self.words = texts, list[Tokens](), list[str]()
        for own in map(name_tokens if for_names else tagger_tokens, texts):
            self.tokens.append(own)
            self.words += own.words
            if len(self.words) > most:
                raise gefl.TooLarge(f"the limit for spans is {most:,} tokens: use fewer")
        self.starts = np.cumsum([0, *(len(own.words) for own in self.tokens)])

    def text_of(self, tokens: range) -> str:
        return " ".join("".join(self.words[tokens.start : tokens.stop]).split())

    def by_text(self, items: list[Any]) -> list[list[Any]]:
        return [items[first:last] for first, last in pairwise(self.starts)]

    def guesses(self, matches: list["Match"]) -> list[Guess]:
        """Each token's likely labels, by the rules that match it. The longest match wins."""
        rivals = defaultdict[range, list[Rule]](list)
        for tokens, rule in matches:
            rivals[tokens].append(rule)
        found: list[Guess] = [()] * len(self.words)
        for tokens in sorted(rivals, key=lambda tokens: (-len(tokens), tokens.start)):
            if any(found[t] for t in tokens):
                continue
            # Rules that match the same tokens share them by strength. One against a field vetoes.
            rules, votes = rivals[tokens], defaultdict[Any, float](float)
            for rule in rules:
                votes[rule.field] += rule.share * rule.strength
            votes |= {rule.field: 0 for rule in rules if not rule.share}
            scale = min(sum(rule.share for rule in rules), 1) / (sum(votes.values()) or 1)
            ranked = sorted(votes, key=lambda field: -votes[field])
            shares = tuple((field, round(scale * votes[field], 2)) for field in ranked)
            found[tokens.start : tokens.stop] = [shares] * len(tokens)
            found[tokens.start] = tuple((Opening(field), share) for field, share in shares)
        return found


class Rule(NamedTuple):
    field: Any
    entry: str = ""
    word: str = ""  # empty for a regular expression
    share: float = 1  # of its matches that are taken to be in its field
    strength: float = 1
    exact: bool = True  # it takes no other forms. A field of only such rules gets no new names


class Match(NamedTuple):
    tokens: range
    rule: Rule


def _rule(field: Any, entry: str) -> Rule:
    parsed = parse_rule(entry)
    if isinstance(parsed, re.Pattern):
        return Rule(field, entry)
    share = 0 if parsed.against else 1 if parsed.share is None else parsed.share
    is_exact = parsed.exact or not parsed.word[-1].isalnum()  # as c++ and proc. are
    return Rule(field, entry, parsed.word, share, parsed.strength, is_exact)


class Rules:
    """A word list as tests of tokens. The first field with no entries is `outside` the others."""

    def __init__(self, words: Mapping[Any, Any]) -> None:
        self.words = word_list(words, patterns=True)
        self.outside = next((name for name, own in self.words.items() if not own), None)
        if sum(map(len, self.words.values())) > MAX_RULES:
            raise InputError(f"the limit is {MAX_RULES:,} rules", "keep the most telling")
        spelling = {class_key(name): np.array(name).item() for name in reversed(self.words)}
        listed = ((spelling[class_key(y)], entry) for y, own in self.words.items() for entry in own)
        self.all = [_rule(*pair) for pair in dict.fromkeys(listed)]
        self.open_fields = {rule.field for rule in self.all if rule.share and not rule.exact}
        self.matcher = Matcher([rule.word for rule in self.all])

    def matches(self, pool: Pool) -> list[Match]:
        """Where the rules match as they are written."""
        found = self._of_words(pool)
        for rule in (rule for rule in self.all if not rule.word):
            for row, start, end in _searched(rule.entry, pool.texts, self.outside is not None):
                if own := _touched(pool.tokens[row], start, end):
                    first = pool.starts[row] + own.start
                    found.append(Match(range(first, first + len(own)), rule))
        return found

    def other_forms(self, pool: Pool, matches: list[Match]) -> Iterator[Match]:
        """Matches of words in other forms: tomatoes for tomato, but not Roman for Rome."""
        taken = {match.tokens for match in matches}
        for tokens, rule in self._of_words(pool, in_any_form=True):
            written = pool.text_of(tokens)
            is_close = written[0].isupper() and -1 <= len(written) - len(rule.word) <= 3
            is_derived = _OF_A_PLACE.match(written) and written.lower() != f"{rule.word}s"
            is_same = (is_close or not rule.entry[0].isupper()) and not is_derived
            if is_same and not rule.exact and tokens not in taken:
                yield Match(tokens, rule)

    def _of_words(self, pool: Pool, in_any_form: bool = False) -> list[Match]:
        ids, of_tokens, pieces = cut(map(cache(self.matcher.spell), pool.words))
        if in_any_form:  # a piece fits each part that is spelt in it, between spaces
            parts = [part for part in self.matcher.parts if part.isalpha()]
            lexicon = Lexicon(list(pieces), sparse.identity(len(pieces), format="csr")[ids])
            for part, forms in zip(parts, lexicon.forms(parts), strict=True):
                for j in forms:
                    pieces[j] += f" {part}"
        found = self.matcher.find(Stream(ids, of_tokens[pool.starts], pieces))
        firsts = np.searchsorted(of_tokens, found.firsts, "right") - 1
        stretches = map(range, firsts, np.searchsorted(of_tokens, found.lasts))
        return list(map(Match, stretches, [self.all[k] for k in found.words]))


def looked_up(guess: Guess) -> Any:
    """A token's label by the rules alone."""
    return guess[0][0] if sum(share for _, share in guess) >= 0.5 else None


# A regular expression can take for ever, and only another process can be stopped on every system.
# The marks around a match are left out, unless the rule needs them or a bracket would be left open.
_AROUND = ".,;:!?()[]<>\"'“”‘’«»。、"
_SEARCH = """import json, re, sys
pattern, part, marks, texts = json.load(sys.stdin)
rule = re.compile(pattern)
for row, text in enumerate(texts):
    for stretch in re.finditer(part, re.sub(r"[\\xa0\\u202f]", " ", text)):
        for match in rule.finditer(stretch[0]):
            bare = match[0].strip(marks)
            name = bare if rule.fullmatch(bare) and bare.count("(") == bare.count(")") else match[0]
            start = stretch.start() + match.start() + match[0].index(name)
            print(row, start, start + len(name))"""


def _searched(entry: str, texts: list[str], for_names: bool) -> list[list[int]]:
    """A regular expression's matches of whole tokens or words, as (text's row, start, end)."""
    parts: Any = re.fullmatch(r"(?s)/((?:\(\?[a-z]+\))*)\^?(.*?)(?:(?<!\\)\$)?/", entry)
    flags, body = parts.groups()
    edge, marks = rf"(?!(?<={IN_TOKEN}){IN_TOKEN})", ""
    if for_names:  # 3.14 is one word
        edge, marks = rf"(?!(?<={IN_WORD}){IN_WORD}|(?<=\d)[.,]\d|(?<=\d[.,])\d)", _AROUND
    has_space = re.search(r" |\\s", re.sub(r"\[\^.*?\]", "", body))  # or .* stays within a token
    body += "\n" * ("x" in flags)  # which ends any comment
    job = [f"{flags}{edge}(?:{body}){edge}", ".+" if has_space else r"\S{1,1000}", marks, texts]
    command, seconds = [sys.executable, "-I", "-S", "-c", _SEARCH], 3 + sum(map(len, texts)) / 5e5
    try:
        found = subprocess.check_output(command, input=json.dumps(job).encode(), timeout=seconds)
        return np.array(found.split(), int).reshape(-1, 3).tolist()
    except subprocess.TimeoutExpired:
        remedy = r"put no repeat inside another, and bound each: [\w.]{1,60} and not (\w+\.?)+"
        raise InputError(f"the rule {entry:.200} takes too long to match", remedy) from None
