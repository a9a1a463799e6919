"""What a fit has to tell its user: words that matched nothing, and words that it learnt."""

import difflib
import warnings
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np

from gefl import Array, Sparse, entries
from gefl.datasets import STOP_WORDS

__all__: list[str] = []


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=6)


def near_spellings(word: str, vocabulary: Iterable[str]) -> list[str]:
    similar_length = [other for other in vocabulary if abs(len(other) - len(word)) < 3]
    return difflib.get_close_matches(word, similar_length, 3, 0.7)


def check_words(unmatched: list[str], seen: list[str]) -> None:
    if unmatched:
        seen = list(set(seen).difference(unmatched, (f" {word}" for word in unmatched)))
    for i, word in enumerate(unmatched):
        message = f"{word!r} matches no document"
        if i < 20 and (near := near_spellings(word.strip("*"), seen)):  # each search is slow
            message += f"; near spellings: {', '.join(near)}"
        _warn(message)


def nothing_matched(told: entries.Constraints) -> ValueError:
    return ValueError(
        f"none of the words occurs in the documents; they were read as {told.words[:3]}, for "
        f"classes {told.classes[:3]}: check their spelling, the list's form "
        "('hockey: puck, goalie') and the text column"
    )


def check_classes(
    told: entries.Constraints, taught: Array, listed: list[int], catch_all: int | None
) -> None:
    """`taught` is true for the classes that a document bears out. The list names `listed`."""
    if extra := [name for y, name in enumerate(told.classes) if y not in listed]:
        remedy = "if one means 'unknown', leave it empty instead"
        _warn(f"the labels add classes that the word list lacks, {extra!r:.200}: {remedy}")
    for y in np.flatnonzero(~taught):
        if y != catch_all:
            problem = f"class {told.classes[y]!r} has no word that matches a document"
            _warn(f"{problem}, so it may get few or none: add words for it")


def check_names_for_several(classes: list[Any]) -> None:
    for name in classes:
        if ";" in str(name) or entries.class_key(name) == entries.NONE:
            rule = f"with several labels, ; parts the classes and {entries.NONE!r} means no class"
            raise ValueError(f"{rule}: rename the class {name!r}")


def check_sizes(sizes: Array, classes: list[Any], proportions: Array | None) -> None:
    top = sizes.argmax()
    share = sizes[top] / sizes.sum()
    if share >= 0.95 and (proportions is None or proportions[top] < 0.9):
        _warn(
            f"nearly everything ({share:.0%}) lands in one class, {classes[top]!r}: remove its "
            "words that are common everywhere, add words for the others, or state the proportions"
        )


def new_words(
    X: Sparse, chosen: Array, theta: Array, words: list[str], own: set[str]
) -> list[list[str]]:
    """Strength is a weight's lead over the next class, times the log of the word's documents."""
    weights = theta[: len(words)]
    best, top_two = weights.argmax(axis=1), np.partition(weights, -2, axis=1)[:, -2:]
    X = X[:, : len(words)] if X.shape[1] > len(words) else X
    owners = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
    sizes = np.bincount(X.indices, chosen[owners, best[X.indices]], len(words))
    strengths = (top_two[:, 1] - top_two[:, 0]) * np.log1p(sizes)
    learnt: list[list[str]] = [[] for _ in theta.T]
    ranked = np.argsort(-strengths, kind="stable")[: np.count_nonzero(strengths > 0)]
    for y, found in enumerate(learnt):
        of_class = (words[j] for j in ranked[best[ranked] == y])
        new = (w for w in of_class if w not in own and w not in STOP_WORDS and "0" not in w)
        found += islice(new, 50)
    return learnt
