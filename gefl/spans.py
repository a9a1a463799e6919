"""Texts as tokens with offsets; from spans to a label for each token and back; and their scores."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from gefl import pieces

__all__ = ["Scores", "Span"]

_UNSPACED = pieces.UNSPACED.pattern[2:-3]
# What stands between spaces. In a script without spaces: a character, with the marks after it.
_TOKEN = re.compile(rf"[{_UNSPACED}][^\w\s]*|[^\s{_UNSPACED}]+")
Labels = Sequence[Any]  # for each token; None outside any field


class Span(NamedTuple):
    start: int
    end: int
    label: Any
    text: str


class Tokens(NamedTuple):
    words: list[str]  # the last of a line ends in \n
    places: list[tuple[int, int]]


def tokens_of(text: str) -> Tokens:
    places = [match.span() for match in _TOKEN.finditer(text)]
    nexts = [start for start, _ in places[1:]] + [0]
    words = [
        text[start:end] + "\n" * ("\n" in text[end:following])
        for (start, end), following in zip(places, nexts, strict=False)
    ]
    return Tokens(words, places)


def from_labels(text: str, tokens: Tokens, labels: Labels) -> list[Span]:
    found = []
    for first, last, label in _runs(labels):
        start, end = tokens.places[first][0], tokens.places[last - 1][1]
        found.append(Span(start, end, label, text[start:end]))
    return found


def _runs(labels: Labels) -> Iterable[tuple[int, int, Any]]:
    first = 0
    for label, run in groupby(labels):
        last = first + len(list(run))
        if label is not None:
            yield first, last, label
        first = last


def validated(text: str, given: Any) -> list[Span]:
    """A person's spans, as mappings or as (start, end, label), in the text's order."""
    found = []
    try:
        for span in given:
            start, end, label, *said = _fields(span) if isinstance(span, Mapping) else span
            if not 0 <= start < end <= len(text) or not isinstance(label, str | int) or label == "":
                raise ValueError(
                    f"the span {span!r:.80} has no one label, or lies outside its text"
                )
            if said and said[0] != text[start:end]:
                problem = f"characters {start} to {end} are {text[start:end]!r:.40}"
                raise ValueError(f"{problem}, not {said[0]!r:.40}: correct the span's offsets")
            found.append(Span(start, end, label, text[start:end]))
    except (TypeError, KeyError):
        example = '[{"start": 0, "end": 8, "label": "author"}]'
        raise ValueError(f"spans must be a list such as {example}, not {given!r:.60}") from None
    found.sort(key=lambda span: span.start)
    for one, other in zip(found, found[1:], strict=False):
        if other.start < one.end:
            raise ValueError(f"the spans {one.text!r:.40} and {other.text!r:.40} overlap: cut one")
    return found


def _fields(span: Mapping[str, Any]) -> list[Any]:
    return [span[name] for name in Span._fields if name != "text" or name in span]


def to_labels(tokens: Tokens, found: list[Span]) -> list[Any]:
    """A token has the label of the first span that touches it."""
    labels, k = [], 0
    for start, end in tokens.places:
        while k < len(found) and found[k].end <= start:
            k += 1
        labels.append(found[k].label if k < len(found) and found[k].start < end else None)
    return labels


class Scores:
    """Token accuracy, and F1 of spans that have the right label and the right tokens."""

    def __init__(self) -> None:
        self.tokens = self.right = 0
        self.true, self.predicted, self.hits = Counter[Any](), Counter[Any](), Counter[Any]()

    def add(self, tokens: Tokens, true_spans: list[Span], predicted: Labels) -> None:
        truth = to_labels(tokens, true_spans)
        self.tokens += len(truth)
        self.right += sum(a == b for a, b in zip(truth, predicted, strict=True))
        # Two true spans of one field stay two, even side by side.
        apart = to_labels(tokens, [span._replace(label=span) for span in true_spans])
        true_runs = {(first, last, span.label) for first, last, span in _runs(apart)}
        runs = set(_runs(predicted))
        self.true.update(label for *_, label in true_runs)
        self.predicted.update(label for *_, label in runs)
        self.hits.update(label for *_, label in true_runs & runs)

    @property
    def accuracy(self) -> float:
        return self.right / max(self.tokens, 1)

    def of(self, *fields: Any) -> tuple[float, float, float]:
        """Precision, recall and F1: of these fields together, or else of all."""
        counts = self.hits, self.predicted, self.true
        hits, predicted, true = (sum(n[field] for field in fields or n) for n in counts)
        return hits / max(predicted, 1), hits / max(true, 1), 2 * hits / max(predicted + true, 1)
