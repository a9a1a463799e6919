"""The rows that `gefl predict` writes."""

import re
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gefl import Array, reasons
from gefl.documents import Document
from gefl.model import Model
from gefl.output import Number
from gefl.tables import key

__all__: list[str] = []

Column = tuple[str, int]  # a name and its occurrence, since a spreadsheet may repeat a name


class Layout(NamedTuple):
    """Which columns the user asked for."""

    probabilities: bool = False
    explain: bool = False
    keep_columns: bool = False
    min_confidence: float = 0


def batches(documents: Iterable[Document]) -> Iterator[list[Document]]:
    """The first is small, so that output starts at once. Larger ones share more of their words."""
    batch, size, most = [], 0, 1000
    for document in documents:
        batch.append(document)
        for _, value in document.columns:
            size += len(value)
        if len(batch) == most or size > 8e6:
            yield batch
            batch, size, most = [], 0, 20_000
    if batch:
        yield batch


class Table:
    """Labels batches of documents. It counts those that it could say nothing of."""

    def __init__(self, model: Model, layout: Layout, first: list[Document]) -> None:
        self.model, self.layout = model, layout
        self.total = self.unknown = 0
        self.header = ["id", "label", "confidence"]
        if layout.probabilities:
            self.header += [f"p({name})" for name in model.classes]
        if layout.explain:
            self.header.append("words")
        self.width = len(self.header)
        self.kept = KeptColumns(first if layout.keep_columns else [], self.header)
        self.header += self.kept.names

    def rows(self, batch: list[Document]) -> list[list[Any]]:
        scored = self.model.score([document.text for document in batch])
        p = self.model.probabilities(scored.scores)
        unknown = ~scored.blank & ~self.model.has_grounds(scored)
        sure = np.where(unknown[:, None], 0, p).round(4) >= self.layout.min_confidence
        labels = joined(self.model, self.model.chosen(scored.scores) & sure)
        # With several labels, a row is as sure as its least sure decision.
        top = np.maximum(p, 1 - p).min(axis=1) if self.model.multi_label else p.max(axis=1)
        confidences = [Number(f"{confidence:.4f}") for confidence in top.tolist()]
        for i in unknown.nonzero()[0]:
            confidences[i] = Number("0")
        rows = list(map(list, zip([d.id for d in batch], labels, confidences, strict=True)))
        if self.layout.probabilities:
            for row, shares in zip(rows, p.tolist(), strict=True):
                row += [Number(f"{share:.4f}") for share in shares]
        if self.layout.explain:
            explained = reasons.explain(self.model, scored, 5)
            for row, whys, is_checked in zip(rows, explained, scored.checked, strict=True):
                row.append("(checked)" if is_checked else "; ".join(map(_in_words, whys)))
        for i in scored.blank.nonzero()[0]:
            rows[i][1:] = [""] * (self.width - 1)
        if self.layout.keep_columns:
            for row, document in zip(rows, batch, strict=True):
                row += self.kept.cells(document)
        self.total += (~scored.blank).sum()
        self.unknown += unknown.sum()
        return rows


class KeptColumns:
    """The input's own, as its first documents have them, under names that `header` lacks."""

    def __init__(self, first: list[Document], header: list[str]) -> None:
        self.columns = list(dict.fromkeys(column for one in first for column in _cells(one)))
        self.names = _kept_names([name for name, _ in self.columns], header)

    def cells(self, document: Document) -> list[str]:
        cells = _cells(document)
        kept = [cells.pop(column, "") for column in self.columns]
        for name, _ in cells:
            warnings.warn(f"column {name!r} first appears too late to be kept", stacklevel=1)
        return kept


def joined(model: Model, chosen: Array) -> list[str]:
    """Each text's labels, as one cell."""
    names, cells = list(map(str, model.classes)), [""] * len(chosen)
    for row, y in zip(*(places.tolist() for places in chosen.nonzero()), strict=True):
        cells[row] += f"; {names[y]}" if cells[row] else names[y]
    return cells


def _in_words(why: reasons.Explanation) -> str:
    favourable = [f"{word} {part:+.2f}" for word, part in why.words if part >= 0.005]
    words = ", ".join(favourable) or ("(no word favours it)" if why.words else "(no known word)")
    return f"{why.label}: {words}" if why.runner_up is None else words


def _cells(document: Document) -> dict[Column, str]:
    cells: dict[Column, str] = {}
    for name, value in document.columns:
        occurrence = 0
        while (name, occurrence) in cells:
            occurrence += 1
        cells[name, occurrence] = value
    return cells


def is_own_output(names: Iterable[str]) -> bool:
    return {"id", "label", "confidence"} <= set(map(key, names))


def _kept_names(names: list[str], header: list[str]) -> list[str]:
    """None stands twice, and no column of an earlier output could pass for a new one."""
    ours, kept = set(map(key, header)), []
    taken = ours | set(map(key, names))
    earlier = is_own_output(names)
    for name in names:
        is_old = earlier and re.fullmatch(r"p\(.*\)|words", key(name), re.DOTALL)
        if is_old or key(name) in ours:
            while key(name) in taken:
                name = f"input_{name}"
        taken.add(key(name))
        ours.add(key(name))
        kept.append(name)
    return kept
