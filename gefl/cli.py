"""Train a text classifier from a few labelled words and unlabelled documents. Try `gefl demo`."""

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

from gefl import classifier, datasets, demo, documents, files, labeling, metrics, wordlists

__all__ = ["main"]

Options = argparse.Namespace
TextClassifier = classifier.TextClassifier


# Commands


def run_demo(options: Options) -> None:
    """train on SciPy's docstrings, offline, from three words a class"""
    texts, labels = demo.docstrings()
    print(f"{len(texts):,} of SciPy's docstrings. Their true class, the subpackage, is hidden from training.")
    print("(The first run compiles the kernels, which takes a few seconds.)\n", flush=True)
    model = TextClassifier(demo.WORDS).fit(texts)
    _table([("class", "words given", "strongest words learnt"),
            *((name, ", ".join(demo.WORDS[name]), ", ".join(words)) for name, words in model.new_words(5).items())])
    print()
    truth, voted, predicted = model.classes_.searchsorted(
        np.array([labels, model.keyword_vote(texts), model.predict(texts)]))
    print(f"macro-F1 {metrics.macro_f1(truth, predicted):.3f}, against {metrics.macro_f1(truth, voted):.3f} for a vote "
          "of the same keywords")


def train(options: Options) -> None:
    """learn a model from documents and a word list"""
    _check_output(options.output, options.docs, options.words)
    words = _words(options)
    if options.catch_all:
        key = wordlists.class_key(options.catch_all)
        name = next((name for name in words if wordlists.class_key(name) == key), options.catch_all)
        if words.get(name):
            raise ValueError(f"the catch-all {options.catch_all!r} has words in {options.words}: choose another name")
        words = {name: [], **words}  # the first class with no words is the catch-all
    model = TextClassifier(words, paper=options.paper, proportions=options.proportions, seed=options.seed, verbose=True)
    found, labels = _documents(options), None  # once, since standard input cannot be read again
    texts: Iterable[str] = (document.text for document in found)
    if options.use_labels or options.label_column:
        texts, labels = zip(*((document.text, document.label) for document in found), strict=True)
        if not any(labels):
            raise ValueError(f"{options.docs} has no labels: name their column with --label-column")
    model.fit(texts, labels=labels).save(options.output)

    total, learnt = sum(model.sizes_.values()), model.new_words(8)
    listed = {wordlists.class_key(name): entries for name, entries in reversed(words.items())}
    for name, size in model.sizes_.items():
        entries = listed.get(wordlists.class_key(name), [])
        matched = [f"{entry} {model.matches_[wordlists.parse_entry(entry).word]:,}" for entry in entries]
        _report(f"{name}: {size:,} documents predicted ({size / total:.0%})")
        _report(f"  documents matched: {', '.join(matched) or 'it has no words'}")
        _report(f"  strongest new words: {', '.join(learnt[name]) or 'none'}")
    _report(f"Trained on {total:,} documents, {sum(map(bool, labels or [])):,} of them labelled. "
            f"Saved {options.output}.")


def predict(options: Options) -> None:
    """label documents, as CSV"""
    _check_output(options.output, options.docs, options.model)
    model, unknown, total = TextClassifier.load(options.model), 0, 0
    header = ["id", "label", "confidence", *(f"p({name})" for name in model.classes_ if options.probabilities),
              *["words"] * options.explain]
    with _csv(options.output) as write:
        for batch in _batches(classifier.Progress().of(_documents(options, required=False))):
            if not total:
                own = list(dict.fromkeys(key for document in batch if options.keep_columns for key in _cells(document)))
                write([[*header, *(f"input_{name}" if name.casefold() in header else name for name, _ in own)]])
            texts = [document.text for document in batch]
            p, known = model.predict_proba(texts), model.known_words(texts) > 0
            rows = [[document.id, model.classes_[row.argmax()], f"{row.max():.4f}" if knows else "0",
                     *(f"{share:.4f}" for share in row if options.probabilities)]
                    for document, row, knows in zip(batch, p, known, strict=True)]
            for row, why in zip(rows, model.explain(texts), strict=True) if options.explain else []:
                favourable = [f"{word} {part:+.2f}" for word, part in why.words[:5] if part >= 0.005]
                row.append(", ".join(favourable) or ("(no word favours it)" if why.words else "(no known word)"))
            for row, cells in zip(rows, map(_cells, batch), strict=True) if options.keep_columns else []:
                row += [cells.pop(key, "") for key in own]
                if cells:
                    warnings.warn(f"column {next(iter(cells))[0]!r} first appears too late to be kept", stacklevel=1)
            write(rows)
            unknown, total = unknown + (~known).sum(), total + len(batch)
        if not total:
            write([header])
    if unknown:
        _report(f"warning: {unknown:,} of {total:,} documents have no word that the model knows; their confidence is 0")


def evaluate(options: Options) -> None:
    """score a model against true labels, beside the keyword vote"""
    model = TextClassifier.load(options.model)
    names, number, results, total = model.classes_.tolist(), wordlists.numbers(map(str, model.classes_)), [], 0
    for batch in _batches(classifier.Progress().of(_documents(options))):
        total, batch = total + len(batch), [document for document in batch if document.label]
        for document in batch:
            if number.setdefault(wordlists.class_key(document.label), len(names)) == len(names):
                names.append(document.label)
        if len(names) > len(model.classes_) + 100:
            raise ValueError(f"{options.docs} has over 100 labels that the model lacks: check --label-column")
        texts = [document.text for document in batch]
        results.append([[number[wordlists.class_key(document.label)] for document in batch],
                        *np.searchsorted(model.classes_, [model.predict(texts), model.keyword_vote(texts)])])
    truth, predicted, voted = np.hstack(results).astype(int)
    if not (truth < len(model.classes_)).any():
        raise ValueError(f"no document in {options.docs} has one of the labels {model.classes_.tolist()} (found: "
                         f"{names[len(model.classes_):][:5] or 'none'}): name their column with --label-column, or put "
                         "the files in a folder for each class")
    if len(truth) < total:
        _report(f"warning: {total - len(truth):,} of {total:,} documents have no label and are left out")
    if len(names) > len(model.classes_):
        _report(f"warning: the model has no class {names[len(model.classes_):]}; those documents count as errors")

    table, baseline = (metrics.confusion(truth, guess, len(names)) for guess in (predicted, voted))
    scores = np.column_stack([*metrics.precision_recall_f1(table), metrics.precision_recall_f1(baseline)[2]])
    _table([("class", "documents", "precision", "recall", "F1", "keyword vote F1"),
            *((name, table[y].sum(), *map("{:.3f}".format, scores[y])) for y, name in enumerate(names)),
            ("macro average", len(truth), *map("{:.3f}".format, scores[table.any(axis=1)].mean(axis=0)))])
    print(f"\naccuracy {np.mean(predicted == truth):.3f}, keyword vote {np.mean(voted == truth):.3f}\n")
    print("confusion matrix: true classes in rows, predicted in columns")
    _table([("", *range(1, len(names) + 1)), *((f"{y + 1} {names[y]}", *row) for y, row in enumerate(table))])


def suggest(options: Options) -> None:
    """list words worth labelling, as CSV"""
    words = _words(options) if options.words else None
    adviser = labeling.Adviser((document.text for document in _documents(options)), words, options.seed)
    with _csv(None) as write:
        write([["word", "class", "documents"], *([word, name, adviser.sizes[adviser.vocabulary[word]]]
                                                 for word, name in islice(adviser.suggestions(words), options.count))])


def label(options: Options) -> None:
    """label words one key at a time, in the terminal"""
    path, classes = Path(options.words), [name.strip() for name in options.classes.split(",") if name.strip()]
    if options.docs == "-":
        raise ValueError("gefl label reads keys from standard input: give the documents as a file or folder")
    next(_documents(options))  # before any file is made
    if not path.exists() or not path.stat().st_size:
        if len(classes) < 2 or re.search('[:"#]', options.classes):
            raise ValueError(f"{path} has no classes yet: name two or more, without : \" or #, as in "
                             "--classes hockey,baseball")
        path.write_text("".join(f"{name}:\n" for name in classes), options.words_encoding)
    listed = wordlists.numbers(_words(options))
    if missing := [name for name in classes if wordlists.class_key(name) not in listed]:
        raise ValueError(f"{path} exists and has no class {missing[0]!r}: add it there, and leave out --classes")
    log = Path(options.log or f"{path}.log.jsonl")
    labeling.label(options.docs, _reading(options), path, log, options.words_encoding, options.seed)


# Input and output


def _reading(options: Options) -> dict[str, Any]:
    return {name: getattr(options, name, None) for name in ("text_column", "label_column", "encoding", "format")}


def _documents(options: Options, required: bool = True) -> Iterator[documents.Document]:
    found = documents.read_documents(options.docs, **_reading(options))
    if not (first := list(islice(found, 1))) and required:
        raise ValueError(f"{options.docs} has no documents; a table needs a line of column names above its rows")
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
    return {(name, names[:i].count(name)): value for i, (name, value) in enumerate(document.columns)}


def _check_output(output: str | None, *inputs: str) -> None:
    """Before the work, so that none is lost."""
    if output:
        files.writable(output)
        if output.lower().endswith((".xlsx", ".xls")):
            raise ValueError(f"-o {output}: gefl writes no workbooks; name a .csv file")
        if os.path.exists(output) and any(os.path.exists(path) and os.path.samefile(output, path) for path in inputs):
            raise ValueError(f"-o {output} would overwrite an input: choose another name")


@contextmanager
def _csv(path: str | None) -> Iterator[Any]:
    """A function that writes rows, to a file that appears when it is whole, or to standard output."""
    def write(file: Any, rows: list[list[Any]]) -> None:
        csv.writer(file, lineterminator="\n").writerows([_as_text(str(cell)) for cell in row] for row in rows)
        file.flush()

    if not path:
        yield lambda rows: write(sys.stdout, rows)
        return
    with files.replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        yield lambda rows: write(file, rows)


def _as_text(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running a cell as a formula. A signed number is harmless."""
    cell = documents.printable(cell.replace("\r\n", "\n"), keep="\n\t")
    return "'" + cell if re.match(r"(?![-+][\d.,]+\Z)(\s*[-+=@\uff0b\uff0d\uff1d\uff20]|\t)", cell) else cell


def _table(rows: Iterable[Iterable[Any]]) -> None:
    cells = [[documents.printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def _report(line: str) -> None:
    print(documents.printable(line), file=sys.stderr, flush=True)


# The command line


def _proportions(text: str) -> dict[str, float]:
    try:
        pairs = [part.rsplit("=", 1) for part in text.split(",") if part.strip()]
        shares = {name.strip(): float(share.strip("% ")) / (100 if "%" in share else 1) for name, share in pairs}
    except ValueError:
        shares = {}
    if not shares or len(shares) < len(pairs):
        raise argparse.ArgumentTypeError("name each class once, as in spam=0.1,ham=0.9")
    return shares


def _natural(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError("give a whole number, 0 or more")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="gefl", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for function in run_demo, train, predict, evaluate, suggest, label:
        name = function.__name__.removeprefix("run_")
        command = commands.add_parser(name, help=function.__doc__, description=function.__doc__, allow_abbrev=False)
        command.set_defaults(run=function)
        add = command.add_argument
        if name in ("predict", "evaluate"):
            add("model", metavar="MODEL", help="a file from gefl train")
        if name != "demo":
            add("docs", metavar="DOCS", help="a folder, a file (lines, CSV, TSV, JSON Lines), or - for standard input")
            add("--text-column", metavar="NAME", help="default: the column named text, or the only one")
            add("--encoding", default="utf-8", help="of the documents (default: utf-8)")
            add("--format", choices=documents.FORMATS, help="default: by the file's name")
        if name in ("train", "evaluate", "label"):
            add("--label-column", metavar="NAME", help="the column of true labels (default: the one named label)")
        if name in ("train", "suggest", "label"):
            add("--words", required=name != "suggest", help="the word list, with lines such as 'hockey: puck, goalie'")
            add("--words-encoding", default="utf-8", metavar="ENCODING", help="of the word list (default: utf-8)")
            add("--seed", type=_natural, default=0)
        if name == "train":
            add("-o", "--output", required=True, metavar="MODEL", help="the .npz file to write")
            add("--paper", action="store_true", help="use exactly the paper's recipe")
            add("--proportions", type=_proportions, metavar="SHARES", help="class sizes, as in spam=0.1,ham=0.9")
            add("--catch-all", metavar="CLASS", help="a class with no words, for documents about none of the topics")
            add("--use-labels", action="store_true", help="learn from the documents that have labels too; "
                                                          "--label-column implies it")
        if name == "predict":
            add("-o", "--output", metavar="FILE", help="default: standard output")
            add("--probabilities", action="store_true", help="add a column for each class")
            add("--explain", action="store_true", help="add the words behind each label")
            add("--keep-columns", action="store_true", help="add the input's own columns")
        if name == "suggest":
            add("-n", "--count", type=_natural, default=50, help="how many words (default: 50)")
        if name == "label":
            add("--classes", default="", metavar="A,B", help="the classes, to start a new word list")
            add("--log", metavar="FILE", help="default: WORDS.log.jsonl")
    return parser


def main(argv: list[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: _report(f"warning: {message}")
            options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:  # as with `| head`; Python would complain again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        _report(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
        return 1
    except (ValueError, MemoryError) as error:
        _report(f"error: {str(error) or 'out of memory: use fewer documents'}")
        return 1
    except KeyboardInterrupt:
        _report("interrupted")
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
