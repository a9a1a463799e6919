"""From a collection of texts to its vocabulary and count matrix, within the stated limits."""

from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any, NamedTuple

import gefl
from gefl import Sparse, datasets, pieces, terms

__all__: list[str] = []

MAX_DOCUMENTS, MAX_CHARACTERS = 5_000_000, 2_000_000_000  # in one call


class Counted(NamedTuple):
    X: Sparse  # a row for each text that is not blank
    vocabulary: dict[str, int]
    present: Sparse  # (n, K)
    reading: terms.Reading  # of every text


def listed(texts: Iterable[Any]) -> Iterable[Any]:
    if isinstance(texts, str | bytes | Mapping) or getattr(texts, "ndim", 1) != 1:
        remedy = "put a single text in a list, and pick a table's text column"
        raise ValueError(f"texts must be a list or one column of strings: {remedy}")
    return texts


def strings(texts: Iterable[Any]) -> Iterator[str]:
    """The texts, with "" for a missing one."""
    for i, text in enumerate(listed(texts)):
        if isinstance(text, str):
            yield text
        elif gefl.is_missing(text):
            yield ""
        else:
            raise ValueError(f"text {i} is {text!r:.40}, not a string: convert or decode it")


def batches(texts: Iterable[Any], most: int = 20_000) -> Iterator[list[str]]:
    """For a stream of any length."""
    return filter(None, pieces.batches(strings(texts), most))


def within_limits(texts: Iterable[Any], n_classes: int = 1) -> Iterator[str]:
    """For texts that are held all at once. Too many are refused as soon as that is known."""
    if isinstance(listed(texts), Sized):
        _check_size(len(texts), 0, n_classes)  # type: ignore[arg-type]
    size = 0
    for i, text in enumerate(strings(texts)):
        size += len(text)
        if i % 1000 == 0 or i >= MAX_DOCUMENTS:
            _check_size(i + 1, size, n_classes)
        yield text


def _check_size(n: int, characters: int, n_classes: int) -> None:
    if n > MAX_DOCUMENTS or characters > MAX_CHARACTERS:
        limit = f"{MAX_DOCUMENTS:,} documents or {MAX_CHARACTERS:,} characters at a time"
        raise ValueError(
            f"the limit is {limit}: train on a sample (--sample N), and predict in batches"
        )
    gefl.check_memory((n, 0), n_classes)


def count(texts: Iterable[str], counter: terms.Terms) -> Counted:
    """Counts of every term, in their alphabetical order. The paper's recipe has a stop list."""
    reading = counter.read(texts)
    if reading.blank.all():
        raise ValueError("there are no documents to train on, or all are blank")
    words = set(reading.tokens) - {""}
    if counter.paper and not counter.tokenizer:
        words -= datasets.STOP_WORDS
    vocabulary = {word: j for j, word in enumerate(sorted(words.union(counter.names)))}
    X = counter.matrix(reading, vocabulary)
    X = X.tocsc().tocsr()[~reading.blank]  # the quickest way to sort each row
    return Counted(X, vocabulary, reading.written[~reading.blank].sign(), reading)
