"""From a command's options to what they name: documents, words, checked rows, the output."""

import argparse
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from gefl import (
    Array,
    checking,
    documents,
    entries,
    files,
    identity,
    output,
    predictions,
    wordlists,
)
from gefl.documents import Document
from gefl.progress import Progress
from gefl.terminal import say

__all__: list[str] = []

Options = argparse.Namespace
Words = dict[str, list[str]]


def words_or_names(options: Options) -> Words:
    if bool(options.words) == bool(options.classes):
        raise ValueError(
            "give either a word list, with --words, or the names alone, with --classes"
        )
    return word_list(options) if options.words else entries.from_names(options.classes)


def with_catch_all(words: Words, options: Options) -> Words:
    if not options.catch_all:
        return words
    if options.multi_label:
        raise ValueError("with --multi-label, a document may have no class: leave out --catch-all")
    spelling = {entries.class_key(name): name for name in words}
    name = spelling.get(entries.class_key(options.catch_all), options.catch_all)
    if words.get(name) and options.words:
        raise ValueError(f"the catch-all {name!r} has words in the list: choose another name")
    return {name: [], **words} | {name: []}  # the first class with no words is the catch-all


def reading(options: Options) -> dict[str, Any]:
    names = "text_column", "label_column", "id_column", "sheet", "encoding", "format"
    return {name: getattr(options, name, None) for name in names}


def documents_of(options: Options, required: bool = True) -> Iterator[Document]:
    progress = Progress()
    found = documents.read_documents(options.docs, on_open=progress.follow, **reading(options))
    if not (first := list(islice(found, 1))) and required:
        hint = "a table needs a line of column names above its rows"
        raise ValueError(f"{options.docs} has no documents; {hint}")
    return progress.of(chain(first, found))


def to_train_on(
    options: Options, is_labeled: Callable[[Document], Any], checked: Iterable[str] = ()
) -> Iterator[Document]:
    """All that are not blank; or a sample, with labelled ones first and `checked` ones added."""
    found = (row for row in documents_of(options) if row.text.strip())
    if options.sample is None:
        return found
    return _sampled(found, options, is_labeled, identity.keys(checked))


def _sampled(
    found: Iterator[Document],
    options: Options,
    is_labeled: Callable[[Document], Any],
    wanted: Array,
) -> Iterator[Document]:
    """The draw, and then the documents whose keys are `wanted`, if it missed them."""
    total, met = 0, {}

    def noted() -> Iterator[Document]:
        nonlocal total
        for batch in predictions.batches(found):
            total += len(batch)
            if len(wanted):
                keys = identity.keys(document.text for document in batch)
                met.update({keys[i]: batch[i] for i in np.flatnonzero(np.isin(keys, wanted))})
            yield from batch

    # With the seed of `gefl sample`, a person would check only documents that trained the model.
    drawn = checking.drawn(noted(), options.sample, f"train {options.seed}", is_labeled)
    say(f"Drew {len(drawn):,} of {total:,} documents.")
    if len(drawn) == options.sample and is_labeled(drawn[-1]):
        problem = "labelled documents fill the sample, so any others are left out"
        warnings.warn(f"{problem}: raise --sample to use them", stacklevel=1)
    if met:
        for key in identity.keys(document.text for document in drawn):
            met.pop(key, None)
    return chain(drawn, met.values())


def texts_of(options: Options) -> Iterator[str]:
    return (document.text for document in documents_of(options))


def checked_rows(
    options: Options, classes: Iterable[Any], multi_label: bool
) -> list[tuple[str, Any]]:
    read = partial(checking.read_checked, classes=classes, multi_label=multi_label)
    paths = {os.path.realpath(path): path for path in options.checked}  # each file once
    with as_sampled():
        return [row for path in paths.values() for row in read(path)]


def checked_texts(options: Options) -> Iterator[str]:
    with as_sampled():
        for path in options.checked:
            yield from (row.text for row in documents.read_documents(path) if row.label)


@contextmanager
def as_sampled() -> Iterator[None]:
    """The options for reading documents do not apply to a sample, so no error may advise them."""
    try:
        yield
    except ValueError as error:
        message = re.sub("name its encoding .*, or ", "", str(error))
        message = re.sub("choose one of .* with --sheet", "keep only the sample's", message)
        message = re.sub("choose one of .*-column", "keep those that gefl sample wrote", message)
        raise ValueError(message) from None


def word_list(options: Options) -> Words:
    try:
        patterns = getattr(options, "spans", False)
        return wordlists.read_words(
            options.words, options.words_encoding, options.words_sheet, patterns
        )
    except ValueError as error:
        raise ValueError(str(error).replace("--encoding", "--words-encoding")) from None


def check_output(options: Options) -> None:
    """Before the work, so that none is lost."""
    if not options.output:
        return
    target = files.writable(options.output)
    if options.command != "train":
        output.check_name(options.output)
    elif target.suffix.lower() in (".xlsx", ".xls"):
        raise ValueError(f"-o {options.output}: a model is no workbook; name an .npz file")
    if target.exists() and any(os.path.samestat(target.stat(), stat) for stat in _inputs(options)):
        raise ValueError(f"-o {options.output} would overwrite an input: choose another name")


def _inputs(options: Options) -> Iterator[os.stat_result]:
    paths = [getattr(options, name, None) for name in ("docs", "words", "model")]
    for path in *paths, *getattr(options, "checked", []), *getattr(options, "exclude", []):
        if path == "-":
            yield os.fstat(sys.stdin.fileno())
        elif path and os.path.isdir(path):
            yield from map(os.stat, documents.files_in(Path(path)))
        elif path and os.path.exists(path):
            yield os.stat(path)
