"""From a collection of texts to its count matrix."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

import gefl
from gefl import Sparse, datasets, terms

__all__: list[str] = []

MAX_DOCUMENTS, MAX_TOKENS = 5_000_000, 300_000_000  # in one call


class Counted(NamedTuple):
    X: Sparse
    vocabulary: dict[str, int]
    present: Sparse  # (n, K)
    dropped: list[str]  # stop words and rare words


def listed(texts: Iterable[Any]) -> Iterable[Any]:
    if isinstance(texts, str | bytes | Mapping) or getattr(texts, "ndim", 1) != 1:
        remedy = "put a single text in a list, and pick a table's text column"
        raise ValueError(f"texts must be a list or one column of strings: {remedy}")
    return texts


def tokenized(texts: Iterable[Any], counter: terms.Terms) -> Iterator[list[str]]:
    total = 0
    for i, text in enumerate(listed(texts)):
        if not isinstance(text, str) and not gefl.is_missing(text):
            raise ValueError(f"text {i} is {text!r:.40}, not a string: convert or decode it")
        tokens = counter(text) if isinstance(text, str) else []
        total += len(tokens)
        if total > MAX_TOKENS or i >= MAX_DOCUMENTS:
            limit = f"the limit is {MAX_DOCUMENTS:,} documents or {MAX_TOKENS:,} words at a time"
            raise ValueError(f"{limit}: train on a sample, and predict in batches")
        yield tokens


def count(texts: Iterable[Any], counter: terms.Terms) -> Counted:
    """Counts of the user's words, and of all others but stop words and the rarest."""
    X, vocabulary = datasets.count_matrix(tokenized(texts, counter))
    if not X.shape[0]:
        raise ValueError("there are no documents to train on")
    words, own = list(dict.fromkeys([*vocabulary, *counter.names])), set(counter.names)
    X.resize(X.shape[0], len(words))
    fewest = 1 if counter.paper or X.shape[0] < 200 else 2
    kept = np.bincount(X.indices, minlength=len(words)) >= fewest
    if not counter.tokenizer:
        kept &= np.array([word not in datasets.STOP_WORDS for word in words], bool)
    kept |= np.array([word in own for word in words], bool)
    vocabulary = {words[j]: column for column, j in enumerate(np.flatnonzero(kept))}
    X = X[:, np.flatnonzero(kept)]
    present = gefl.presence(X, [vocabulary[name] for name in counter.names])
    return Counted(X, vocabulary, present, [words[j] for j in np.flatnonzero(~kept)])
