"""Why a text got its label: each word's part of the score."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gefl import Array, kernels
from gefl.model import Model, Scored

__all__: list[str] = []

ENCODER = "(encoder)"  # stands among an explanation's words for the encoder's part


class Explanation(NamedTuple):
    """Why a text got `label`. Its parts and `baseline` sum to the log-odds against `runner_up`.

    Where a text may have several labels, each has its own Explanation, and `runner_up` is None.
    """

    label: Any
    runner_up: Any
    words: list[tuple[str, float]]  # every known word of the text, the most favourable first
    baseline: float  # the bias, and the dense features if there are any


def explain(model: Model, scored: Scored, most: int | None = None) -> list[list[Explanation]]:
    """For each text, those of its labels, with the `most` favourable words or all of them."""
    found: list[list[Explanation]] = [[] for _ in scored.scores]
    for row, explanation in _of_labels(model, scored, most):
        found[row].append(explanation)
    return found


def _of_labels(model: Model, scored: Scored, most: int | None) -> Iterator[tuple[int, Explanation]]:
    chosen, classes = model.chosen(scored.scores), [*model.classes, None]
    rows, best = np.nonzero(chosen)
    second = np.full(len(rows), -1)
    if not model.multi_label:
        second = np.where(chosen, -np.inf, scored.scores).argmax(axis=1)

    def leads(table: Array) -> Array:
        table = np.broadcast_to(table, scored.scores.shape)
        return table[rows, best] - np.where(second < 0, 0, table[rows, second])

    # No word is the reason for a person's label.
    sizes = np.where(scored.checked, 0, np.minimum(scored.known, most or 1 << 30))[rows]
    starts = np.append(0, np.cumsum(sizes))
    columns, parts = np.zeros(starts[-1], int), np.full(starts[-1], -np.inf)
    weights = model.theta[: len(model.vocabulary)], scored.new_weights
    pairs = np.column_stack([rows, best, second])
    _strongest(kernels.rows_of(scored.inputs), *weights, pairs, starts, columns, parts)
    names = [*model.vocabulary, *scored.new_words]
    words = [*zip([names[j].strip() for j in columns.tolist()], parts.tolist(), strict=True)]

    of_vectors, checked = leads(scored.of_vectors), scored.checked[rows]
    baselines = leads(model.theta[-1]) + (0 if model.encoder else of_vectors)
    baselines = np.where(checked, leads(scored.scores), baselines).tolist()
    spans = pairwise(starts.tolist())
    for i, ((row, y, rival), (first, last)) in enumerate(zip(pairs.tolist(), spans, strict=True)):
        own = words[first:last]
        if model.encoder and not checked[i]:
            own = sorted([*own, (ENCODER, float(of_vectors[i]))], key=lambda pair: -pair[1])[:most]
        yield row, Explanation(classes[y], classes[rival], own, baselines[i])


@kernels.kernel
def _strongest(
    matrix: kernels.Rows,
    weights: Array,
    new_weights: Array,
    pairs: Array,
    starts: Array,
    columns: Array,
    parts: Array,
) -> None:
    """For each (text, class, rival or -1), fills its stretch with the largest parts, in order."""
    text_starts, words, x = matrix
    for i in range(len(pairs)):
        text, y, rival = pairs[i, 0], pairs[i, 1], pairs[i, 2]
        first, last = starts[i], starts[i + 1]
        for e in range(text_starts[text], text_starts[text + 1] if first < last else 0):
            j = np.int64(words[e])
            of_word = weights[j] if j < len(weights) else new_weights[j - len(weights)]
            part = x[e] * (of_word[y] - (of_word[rival] if rival >= 0 else 0))
            at = min(first + e - text_starts[text], last)  # an insertion sort, which drops the rest
            while at > first and parts[at - 1] < part:
                if at < last:
                    columns[at], parts[at] = columns[at - 1], parts[at - 1]
                at -= 1
            if at < last:
                columns[at], parts[at] = j, part
