"""A model's labels beside true ones, for `gefl evaluate`."""

import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from gefl import Array, entries, identity, predictions
from gefl.documents import Document
from gefl.model import Model

__all__: list[str] = []

FOREIGN = 100  # labels that the model lacks; more mean that the column is the wrong one
Rows = Iterator[tuple[Any, ...]]


class Evaluation:
    """Counts, batch by batch. Where there are two rows, they are the model's and the keywords'."""

    def __init__(self, model: Model, documents: Iterable[Document], source: str, seed: int) -> None:
        self.model, self.source, self.seed = model, source, seed
        self.names = list(model.classes)  # and then any others among the labels
        self.number = entries.numbers(map(str, model.classes))
        width = len(self.names) + FOREIGN
        self.true, self.confusion = np.zeros(width, int), np.zeros((width, width), int)
        self.hits, self.predicted = np.zeros((2, 2, width), int)
        self.right = np.zeros(2, int)  # documents
        self.thresholds = [0.6, 0.7, 0.8, 0.9] if model.multi_label else [0.3, 0.5, 0.7, 0.9]
        self.kept, self.kept_right = np.zeros((2, len(self.thresholds)), int)  # labels
        self.total = self.scored = self.checked = self.learnt = 0
        for batch in predictions.batches(d for d in documents if d.text.strip()):
            self.total += len(batch)
            self._add([document for document in batch if document.label])
        self._check()

    def _add(self, labeled: list[Document]) -> None:
        model, texts = self.model, [document.text for document in labeled]
        scored = model.score(texts)
        fresh = ~scored.checked
        truth = self._truth(labeled)[fresh]
        guesses = np.array([model.chosen(scored.scores), model.voted(scored.present, self.seed)])
        guesses = np.pad(guesses[:, fresh], [(0, 0), (0, 0), (0, FOREIGN)])
        self.true += truth.sum(axis=0)
        self.predicted += guesses.sum(axis=1)
        self.hits += (guesses & truth).sum(axis=1)
        self.right += (guesses == truth).all(axis=2).sum(axis=1)
        self.confusion += sparse.csr_array(truth.T, dtype=int) @ guesses[0]
        p = model.probabilities(scored.scores) * model.has_grounds(scored)[:, None]
        given = guesses[0].nonzero()
        is_kept = p[fresh][given] >= np.array(self.thresholds)[:, None]
        self.kept += is_kept.sum(axis=1)
        self.kept_right += (is_kept & truth[given]).sum(axis=1)
        self.scored += len(truth)
        self.checked += int(scored.checked.sum())
        if model.learnt:
            self.learnt += int((model.learnt.places(identity.keys(texts)) >= 0).sum())

    def _truth(self, labeled: list[Document]) -> Array:
        truth = np.zeros((len(labeled), len(self.true)), bool)
        for row, document in zip(truth, labeled, strict=True):
            for name in entries.names_in(document.label, self.number, self.model.multi_label):
                y = self.number.setdefault(entries.class_key(name), len(self.names))
                if y == len(row):
                    problem = f"{self.source} has over {FOREIGN} labels that the model lacks"
                    raise ValueError(f"{problem}: check --label-column")
                if y == len(self.names):
                    self.names.append(name)
                row[y] = True
        return truth

    def _check(self) -> None:
        classes, source = self.model.classes, self.source
        foreign = self.names[len(classes) :]
        if self.checked and not self.scored:
            raise ValueError(
                f"the model learnt from all of {source}: check a new sample to score it"
            )
        if not self.true[: len(classes)].any():
            problem = f"no document in {source} has one of the labels {classes}"
            remedy = "name their column with --label-column, or put the files in a folder for each"
            raise ValueError(f"{problem} (found: {foreign[:5] or 'none'}): {remedy} class")
        if self.checked:
            _warn(f"{self.checked:,} rows that the model learnt from are left out")
        if seen := self.learnt - self.checked:
            _warn(f"the model learnt from {seen:,} of these labels, so its scores are too high")
        total = self.total - self.checked
        if unlabeled := total - self.scored:
            _warn(f"{unlabeled:,} of {total:,} documents have no label and are left out")
        if foreign:
            _warn(f"the model has no class {foreign}; those count as errors")

    def score_rows(self) -> Rows:
        precision = self.hits[0] / np.maximum(self.predicted[0], 1)
        recall = self.hits[0] / np.maximum(self.true, 1)
        f1 = 2 * self.hits / np.maximum(self.true + self.predicted, 1)
        scores = np.column_stack([precision, recall, *f1])
        yield "class", "documents", "precision", "recall", "F1", "keyword vote F1"
        for name, size, row in zip(self.names, self.true, scores, strict=False):
            yield name, size, *map("{:.3f}".format, row)
        means = scores[self.true > 0].mean(axis=0)
        yield "macro average", self.scored, *map("{:.3f}".format, means)

    def threshold_rows(self) -> Rows:
        measure = "precision" if self.model.multi_label else "accuracy"
        yield "--min-confidence", "share kept", f"their {measure}"
        labels = max(self.predicted[0].sum(), 1)
        for threshold, kept, right in zip(self.thresholds, self.kept, self.kept_right, strict=True):
            yield threshold, f"{kept / labels:.3f}", f"{right / kept:.3f}" if kept else ""

    def confusion_rows(self) -> Rows:
        yield "", *range(1, len(self.names) + 1)
        for y, name in enumerate(self.names):
            yield f"{y + 1} {name}", *self.confusion[y, : len(self.names)]


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)
