"""The `gefl` command."""

import argparse
import csv
import os
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from gefl import (
    advice,
    arguments,
    classifier,
    demo,
    documents,
    entries,
    files,
    metrics,
    terminal,
    wordlists,
)
from gefl.labeling import Labeling
from gefl.progress import Progress

__all__ = ["main"]

Options = argparse.Namespace
TextClassifier = classifier.TextClassifier


# Commands


def run_demo(options: Options) -> None:
    texts, labels = demo.docstrings()
    print(
        f"{len(texts):,} of SciPy's docstrings. Their true class, the subpackage, is hidden from "
        "training."
    )
    print("(The first run compiles the kernels, which takes a few seconds.)\n", flush=True)
    model = TextClassifier(demo.WORDS).fit(texts)
    terminal.table(
        [
            ("class", "words given", "strongest words learnt"),
            *(
                (name, ", ".join(demo.WORDS[name]), ", ".join(words))
                for name, words in model.new_words(5).items()
            ),
        ]
    )
    print()
    truth, voted, predicted = model.classes_.searchsorted(
        np.array([labels, model.keyword_vote(texts), model.predict(texts)])
    )
    print(
        f"macro-F1 {metrics.macro_f1(truth, predicted):.3f}, against "
        f"{metrics.macro_f1(truth, voted):.3f} for a vote "
        "of the same keywords"
    )


def train(options: Options) -> None:
    _check_output(options.output, options.docs, options.words)
    words = _words(options)
    if options.catch_all:
        key = entries.class_key(options.catch_all)
        name = next((name for name in words if entries.class_key(name) == key), options.catch_all)
        if words.get(name):
            raise ValueError(
                f"the catch-all {options.catch_all!r} has words in {options.words}: choose "
                "another name"
            )
        words = {name: [], **words}  # the first class with no words is the catch-all
    model = TextClassifier(
        words, paper=options.paper, proportions=options.proportions, seed=options.seed, verbose=True
    )
    found, labels = _documents(options), None  # once, since standard input cannot be read again
    texts: Iterable[str] = (document.text for document in found)
    if options.use_labels or options.label_column:
        texts, labels = zip(*((document.text, document.label) for document in found), strict=True)
        if not any(labels):
            raise ValueError(f"{options.docs} has no labels: name their column with --label-column")
    model.fit(texts, labels=labels).save(options.output)

    total, learnt = sum(model.sizes_.values()), model.new_words(8)
    listed = {entries.class_key(name): own for name, own in reversed(words.items())}
    for name, size in model.sizes_.items():
        own = listed.get(entries.class_key(name), [])
        matched = [f"{entry} {model.matches_[entries.parse_entry(entry).word]:,}" for entry in own]
        terminal.say(f"{name}: {size:,} documents predicted ({size / total:.0%})")
        terminal.say(f"  documents matched: {', '.join(matched) or 'it has no words'}")
        terminal.say(f"  strongest new words: {', '.join(learnt[name]) or 'none'}")
    terminal.say(
        f"Trained on {total:,} documents, {sum(map(bool, labels or [])):,} of them labelled. "
        f"Saved {options.output}."
    )


def predict(options: Options) -> None:
    _check_output(options.output, options.docs, options.model)
    model, unknown, total = TextClassifier.load(options.model), 0, 0
    header = ["id", "label", "confidence"]
    if options.probabilities:
        header += [f"p({name})" for name in model.classes_]
    if options.explain:
        header.append("words")
    with _csv(options.output) as write:
        for batch in _batches(Progress().of(_documents(options, required=False))):
            if not total:
                own = list(
                    dict.fromkeys(
                        key
                        for document in batch
                        if options.keep_columns
                        for key in _cells(document)
                    )
                )
                write(
                    [
                        [
                            *header,
                            *(
                                f"input_{name}" if name.casefold() in header else name
                                for name, _ in own
                            ),
                        ]
                    ]
                )
            texts = [document.text for document in batch]
            p, known = model.predict_proba(texts), model.known_words(texts) > 0
            rows = [
                [
                    document.id,
                    model.classes_[row.argmax()],
                    f"{row.max():.4f}" if knows else "0",
                    *(f"{share:.4f}" for share in row if options.probabilities),
                ]
                for document, row, knows in zip(batch, p, known, strict=True)
            ]
            if options.explain:
                for row, why in zip(rows, model.explain(texts), strict=True):
                    favourable = [
                        f"{word} {part:+.2f}" for word, part in why.words[:5] if part >= 0.005
                    ]
                    row.append(
                        ", ".join(favourable)
                        or ("(no word favours it)" if why.words else "(no known word)")
                    )
            if options.keep_columns:
                for row, cells in zip(rows, map(_cells, batch), strict=True):
                    row += [cells.pop(key, "") for key in own]
                    if cells:
                        warnings.warn(
                            f"column {next(iter(cells))[0]!r} first appears too late to be kept",
                            stacklevel=1,
                        )
            write(rows)
            unknown, total = unknown + (~known).sum(), total + len(batch)
        if not total:
            write([header])
    if unknown:
        terminal.say(
            f"warning: {unknown:,} of {total:,} documents have no word that the model knows; "
            "their confidence is 0"
        )


def evaluate(options: Options) -> None:
    model = TextClassifier.load(options.model)
    names, number, results, total = (
        model.classes_.tolist(),
        entries.numbers(map(str, model.classes_)),
        [],
        0,
    )
    for batch in _batches(Progress().of(_documents(options))):
        total, batch = total + len(batch), [document for document in batch if document.label]
        for document in batch:
            if number.setdefault(entries.class_key(document.label), len(names)) == len(names):
                names.append(document.label)
        if len(names) > len(model.classes_) + 100:
            raise ValueError(
                f"{options.docs} has over 100 labels that the model lacks: check --label-column"
            )
        texts = [document.text for document in batch]
        results.append(
            [
                [number[entries.class_key(document.label)] for document in batch],
                *np.searchsorted(model.classes_, [model.predict(texts), model.keyword_vote(texts)]),
            ]
        )
    truth, predicted, voted = np.hstack(results).astype(int)
    if not (truth < len(model.classes_)).any():
        raise ValueError(
            f"no document in {options.docs} has one of the labels {model.classes_.tolist()} "
            "(found: "
            f"{names[len(model.classes_) :][:5] or 'none'}): name their column with "
            "--label-column, or put "
            "the files in a folder for each class"
        )
    if len(truth) < total:
        terminal.say(
            f"warning: {total - len(truth):,} of {total:,} documents have no label and are left out"
        )
    if len(names) > len(model.classes_):
        terminal.say(
            f"warning: the model has no class {names[len(model.classes_) :]}; those documents "
            "count as errors"
        )

    table, baseline = (metrics.confusion(truth, guess, len(names)) for guess in (predicted, voted))
    scores = np.column_stack(
        [*metrics.precision_recall_f1(table), metrics.precision_recall_f1(baseline)[2]]
    )
    terminal.table(
        [
            ("class", "documents", "precision", "recall", "F1", "keyword vote F1"),
            *(
                (name, table[y].sum(), *map("{:.3f}".format, scores[y]))
                for y, name in enumerate(names)
            ),
            (
                "macro average",
                len(truth),
                *map("{:.3f}".format, scores[table.any(axis=1)].mean(axis=0)),
            ),
        ]
    )
    print(
        f"\naccuracy {np.mean(predicted == truth):.3f}, keyword vote "
        f"{np.mean(voted == truth):.3f}\n"
    )
    print("confusion matrix: true classes in rows, predicted in columns")
    terminal.table(
        [
            ("", *range(1, len(names) + 1)),
            *((f"{y + 1} {names[y]}", *row) for y, row in enumerate(table)),
        ]
    )


def suggest(options: Options) -> None:
    words = _words(options) if options.words else None
    adviser = advice.Adviser(
        (document.text for document in _documents(options)), words, options.seed
    )
    with _csv(None) as write:
        write(
            [
                ["word", "class", "documents"],
                *(
                    [word, name, adviser.sizes[adviser.vocabulary[word]]]
                    for word, name in islice(adviser.suggestions(words), options.count)
                ),
            ]
        )


def label(options: Options) -> None:
    path, classes = (
        Path(options.words),
        [name.strip() for name in options.classes.split(",") if name.strip()],
    )
    if options.docs == "-":
        raise ValueError(
            "gefl label reads keys from standard input: give the documents as a file or folder"
        )
    next(_documents(options))  # before any file is made
    if not path.exists() or not path.stat().st_size:
        if len(classes) < 2 or re.search('[:"#]', options.classes):
            raise ValueError(
                f'{path} has no classes yet: name two or more, without : " or #, as in '
                "--classes hockey,baseball"
            )
        path.write_text("".join(f"{name}:\n" for name in classes), options.words_encoding)
    listed = entries.numbers(_words(options))
    if missing := [name for name in classes if entries.class_key(name) not in listed]:
        raise ValueError(
            f"{path} exists and has no class {missing[0]!r}: add it there, and leave out --classes"
        )
    log = Path(options.log or f"{path}.log.jsonl")
    if len(listed) > len(terminal.KEYS):
        raise ValueError(
            f"{path} has more classes than the {len(terminal.KEYS)} keys: use gefl suggest"
        )
    work = Labeling(
        options.docs, _reading(options), path, log, options.words_encoding, options.seed
    )
    terminal.ask(work)
    labeled = sum(answer.label is not None for answer in work.answers)
    terminal.say(f"{labeled} words labelled, in {path}. Run again to go on.")
    if wordless := [name for name, own in work.words.items() if not own]:
        risk = f"training would take {wordless[0]} as the catch-all"
        terminal.say(f"warning: no words yet for {', '.join(wordless)}; {risk}")


COMMANDS = {
    "demo": run_demo,
    "train": train,
    "predict": predict,
    "evaluate": evaluate,
    "suggest": suggest,
    "label": label,
}


# Input and output


def _reading(options: Options) -> dict[str, Any]:
    return {
        name: getattr(options, name, None)
        for name in ("text_column", "label_column", "encoding", "format")
    }


def _documents(options: Options, required: bool = True) -> Iterator[documents.Document]:
    found = documents.read_documents(options.docs, **_reading(options))
    if not (first := list(islice(found, 1))) and required:
        raise ValueError(
            f"{options.docs} has no documents; a table needs a line of column names above its rows"
        )
    return chain(first, found)


def _words(options: Options) -> dict[str, list[str]]:
    try:
        return wordlists.read_words(options.words, options.words_encoding)
    except ValueError as error:
        raise ValueError(str(error).replace("--encoding", "--words-encoding")) from None


def _batches(stream: Iterable[documents.Document]) -> Iterator[list[documents.Document]]:
    batch, size = [], 0
    for document in stream:
        batch.append(document)
        size += sum(len(value) for _, value in document.columns)
        if len(batch) == 1000 or size > 2e6:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _cells(document: documents.Document) -> dict[tuple[str, int], str]:
    """By name and occurrence, since a spreadsheet may repeat a column's name."""
    names = [name for name, _ in document.columns]
    return {
        (name, names[:i].count(name)): value for i, (name, value) in enumerate(document.columns)
    }


def _check_output(output: str | None, *inputs: str) -> None:
    """Before the work, so that none is lost."""
    if output:
        files.writable(output)
        if output.lower().endswith((".xlsx", ".xls")):
            raise ValueError(f"-o {output}: gefl writes no workbooks; name a .csv file")
        if os.path.exists(output) and any(
            os.path.exists(path) and os.path.samefile(output, path) for path in inputs
        ):
            raise ValueError(f"-o {output} would overwrite an input: choose another name")


@contextmanager
def _csv(path: str | None) -> Iterator[Any]:
    """A function that writes rows, to a file that appears when it is whole, or to standard
    output."""

    def write(file: Any, rows: list[list[Any]]) -> None:
        csv.writer(file, lineterminator="\n").writerows(
            [_as_text(str(cell)) for cell in row] for row in rows
        )
        file.flush()

    if not path:
        yield lambda rows: write(sys.stdout, rows)
        return
    with files.replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        yield lambda rows: write(file, rows)


def _as_text(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running a cell as a formula. A signed number is
    harmless."""
    cell = documents.printable(cell.replace("\r\n", "\n"), keep="\n\t")
    return (
        "'" + cell
        if re.match(r"(?![-+][\d.,]+\Z)(\s*[-+=@\uff0b\uff0d\uff1d\uff20]|\t)", cell)
        else cell
    )


def main(argv: list[str] | None = None) -> int:
    options = arguments.parser().parse_args(argv)
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: terminal.say(f"warning: {message}")
            COMMANDS[options.command](options)
        sys.stdout.flush()
    except BrokenPipeError:  # as with `| head`; Python would complain again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        terminal.say(
            f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}"
        )
        return 1
    except (ValueError, MemoryError) as error:
        terminal.say(f"error: {str(error) or 'out of memory: use fewer documents'}")
        return 1
    except KeyboardInterrupt:
        terminal.say("interrupted")
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
