"""From a collection of texts to its vocabulary and count matrix, within the stated limits."""

from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any, NamedTuple

import numpy as np

import gefl
from gefl import Array, Sparse, datasets, terms

__all__: list[str] = []

MAX_DOCUMENTS, MAX_CHARACTERS = 5_000_000, 2_000_000_000  # in one call


class Counted(NamedTuple):
    X: Sparse  # a row for each text that is not blank
    vocabulary: dict[str, int]
    present: Sparse  # (n, K)
    dropped: list[str]  # stop words and rare words
    blank: Array  # true or false, for every text


def listed(texts: Iterable[Any]) -> Iterable[Any]:
    if isinstance(texts, str | bytes | Mapping) or getattr(texts, "ndim", 1) != 1:
        remedy = "put a single text in a list, and pick a table's text column"
        raise ValueError(f"texts must be a list or one column of strings: {remedy}")
    return texts


def checked(texts: Iterable[Any], n_classes: int = 1) -> Iterator[str]:
    """The texts, with "" for a missing one. Too many are refused as soon as that is known."""
    if isinstance(listed(texts), Sized):
        _check_size(len(texts), 0, n_classes)  # type: ignore[arg-type]
    size = 0
    for i, text in enumerate(texts):
        if not isinstance(text, str):
            if not gefl.is_missing(text):
                raise ValueError(f"text {i} is {text!r:.40}, not a string: convert or decode it")
            text = ""
        size += len(text)
        if i % 1000 == 0 or i >= MAX_DOCUMENTS:
            _check_size(i + 1, size, n_classes)
        yield text


def _check_size(n: int, characters: int, n_classes: int) -> None:
    if n > MAX_DOCUMENTS or characters > MAX_CHARACTERS:
        limit = f"{MAX_DOCUMENTS:,} documents or {MAX_CHARACTERS:,} characters at a time"
        raise ValueError(f"the limit is {limit}: train on a sample, and predict in batches")
    gefl.check_memory((n, 0), n_classes)


def count(texts: Iterable[str], counter: terms.Terms) -> Counted:
    """Counts of the user's words, and of all others but stop words and the rarest."""
    reading = counter.read(texts)
    if reading.blank.all():
        raise ValueError("there are no documents to train on, or all are blank")
    words = sorted({*reading.tokens, *counter.names} - {""})
    X = counter.matrix(reading, dict(zip(words, range(len(words)), strict=True)))[~reading.blank]
    fewest = 1 if counter.paper or X.shape[0] < 200 else 2
    kept = np.bincount(X.indices, minlength=len(words)) >= fewest
    if not counter.tokenizer:
        kept &= np.array([word not in datasets.STOP_WORDS for word in words], bool)
    own = set(counter.names)
    kept |= np.array([word in own for word in words], bool)
    vocabulary = {words[j]: column for column, j in enumerate(np.flatnonzero(kept))}
    X = X[:, np.flatnonzero(kept)]
    present = gefl.presence(X, [vocabulary[name] for name in counter.names])
    return Counted(X, vocabulary, present, [words[j] for j in np.flatnonzero(~kept)], reading.blank)
