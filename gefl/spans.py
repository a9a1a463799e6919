"""Spans of a text: from a label for each token to spans and back, and their scores."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby, pairwise
from typing import Any, NamedTuple, SupportsIndex

from . import metrics
from .files import InputError
from .text import Tokens

__all__ = ["Scores", "Span"]

Labels = Sequence[Any]  # for each token; None outside any field


class Span(NamedTuple):
    start: int
    end: int
    label: Any
    text: str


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
    if not isinstance(given, Iterable):
        raise _not_spans(given)
    found = sorted((_span(text, span) for span in given), key=lambda span: span.start)
    for one, other in pairwise(found):
        if other.start < one.end:
            raise InputError(f"spans {one.text!r:.40} and {other.text!r:.40} overlap", "cut one")
    return found


def _span(text: str, given: Any) -> Span:
    fields = list(given) if isinstance(given, Iterable) else []
    if isinstance(given, Mapping):
        fields = [given.get(name) for name in Span._fields if name != "text" or name in given]
    if len(fields) < 3 or not all(isinstance(offset, SupportsIndex) for offset in fields[:2]):
        raise _not_spans(given)
    start, end, label, *said = fields
    if not 0 <= start < end <= len(text) or not isinstance(label, str | int) or label == "":
        problem = f"the span {given!r:.80} has no one label, or lies outside its text"
        raise InputError(problem, "correct it")
    if said and said[0] != text[start:end]:
        problem = f"characters {start} to {end} are {text[start:end]!r:.40}, not {said[0]!r:.40}"
        raise InputError(problem, "correct the span's offsets")
    return Span(start, end, label, text[start:end])


def _not_spans(given: Any) -> InputError:
    remedy = 'spans must be a list such as [{"start": 0, "end": 8, "label": "author"}]'
    return InputError(f"cannot read {given!r:.60}", remedy)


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
        precision, recall, f1 = map(float, metrics.from_counts(hits, predicted, true))
        return precision, recall, f1
