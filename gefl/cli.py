"""The `gefl` command."""

import errno
import gc
import os
import re
import signal
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from gefl import (
    advice,
    arguments,
    checking,
    counting,
    demo,
    documents,
    entries,
    evaluation,
    files,
    identity,
    inputs,
    metrics,
    output,
    predictions,
    report,
    saved,
    terminal,
)
from gefl.classifier import TextClassifier
from gefl.documents import Document
from gefl.inputs import Options
from gefl.labeling import Labeling
from gefl.terminal import say

__all__ = ["main"]


def run_demo(options: Options) -> None:
    texts, labels = demo.docstrings()
    print(f"{len(texts):,} of SciPy's docstrings. Their true class, the subpackage, is hidden.")
    print("(The first run compiles the kernels, which takes a few seconds.)\n", flush=True)
    model = TextClassifier(demo.WORDS).fit(texts)
    rows = [("class", "words given", "strongest words learnt")]
    for name, learnt in model.new_words(5).items():
        rows.append((name, ", ".join(demo.WORDS[name]), ", ".join(learnt)))
    terminal.table(rows)
    answers = np.array([labels, model.predict(texts), model.keyword_vote(texts)])
    truth, *guesses = model.classes_.searchsorted(answers)
    ours, vote = (metrics.macro_f1(truth, guess) for guess in guesses)
    print(f"\nmacro-F1 {ours:.3f}, against {vote:.3f} for a vote of the same keywords")


def train(options: Options) -> None:
    inputs.check_output(options)
    words = inputs.with_catch_all(inputs.words_or_names(options), options)
    if any(re.match(r"/.*[\\[]", entry) for own in words.values() for entry in own):
        say("warning: a /regular expression/ is read as plain words, except with --spans")
    model = TextClassifier(words, paper=options.paper, seed=options.seed, verbose=True)
    model.set_params(proportions=options.proportions, encoder=options.encoder)
    model.set_params(multi_label=options.multi_label)
    texts, labels = _texts_and_labels(options, len(words))
    number = entries.numbers(words)
    more = (entries.names_in(label, number, options.multi_label) for label in {*labels} if label)
    checked = inputs.checked_rows(options, [*chain(*more), *words], options.multi_label)
    labels += [None] * (len(texts) - len(labels))
    model.fit(texts, labels=labels, checked=checked).save(options.output)
    say(*_training_report(model))
    learnt = model.model_.learnt
    labeled = np.isin(identity.keys(texts), learnt.keys).sum() if learnt else 0
    trained = f"Trained on {model.n_documents_:,} documents, {labeled:,} of them labelled."
    say(f"{trained} Saved {options.output}.")


def _texts_and_labels(options: Options, n_classes: int) -> tuple[list[str], list[str | None]]:
    uses_labels = options.use_labels or options.label_column
    labels: list[str | None] = []

    def noting_labels(found: Iterable[Document]) -> Iterator[str]:
        for document in found:
            if not labels and predictions.is_own_output(name for name, _ in document.columns):
                _warn_of_own_labels(options)
            labels.append(document.label)
            yield document.text

    checked = inputs.checked_texts(options)
    found = inputs.to_train_on(options, lambda document: uses_labels and document.label, checked)
    texts = noting_labels(found) if uses_labels else (document.text for document in found)
    held = list(counting.within_limits(texts, n_classes))
    if uses_labels and not any(labels):
        raise ValueError(f"{options.docs} has no labels: name their column with --label-column")
    return held, labels


def _warn_of_own_labels(options: Options) -> None:
    if (options.label_column or "label").casefold() == "label":
        risk = f"{options.docs} looks like gefl's own output, and its predictions pass for truth"
        say(f"warning: {risk}; to teach your corrections, use gefl sample and --checked")


def _training_report(model: TextClassifier) -> Iterator[str]:
    total, learnt = model.n_documents_, model.new_words(8)
    listed = {entries.class_key(name): own for name, own in reversed(dict(model.words).items())}
    for name, size in model.sizes_.items():
        own = listed.get(entries.class_key(name), [])
        matched = [f"{entry} {model.matches_[entries.parse_entry(entry).word]:,}" for entry in own]
        yield f"{name}: {size:,} documents predicted ({size / total:.0%})"
        yield f"  documents matched: {', '.join(matched) or 'it has no words'}"
        forms = [model.forms_.get(entries.parse_entry(entry).word, []) for entry in own]
        if taken := [form for found in forms for form in found[:5]]:
            more = sum(map(len, forms)) - len(taken)
            yield f"  other forms taken: {', '.join(taken)}" + (f" and {more} more" if more else "")
        yield f"  strongest new words: {', '.join(learnt[name]) or 'none'}"


def predict(options: Options) -> None:
    inputs.check_output(options)
    model = _load(options).model_
    if options.table:
        raise ValueError("--table is for a model of spans, and this one labels whole documents")
    layout = predictions.Layout(*(getattr(options, name) for name in predictions.Layout._fields))
    with output.table(options.output) as write:
        batches = predictions.batches(inputs.documents_of(options, required=False))
        first = next(batches, [])
        table = predictions.Table(model, layout, first)
        write([table.header, *table.rows(first)])
        for batch in batches:
            write(table.rows(batch))
    if table.unknown:
        unknown = f"{table.unknown:,} of {table.total:,} documents"
        say(f"warning: {unknown} have no word that the model knows; their confidence is 0")


def evaluate(options: Options) -> None:
    fitted, found = _load(options), inputs.documents_of(options)
    counts = evaluation.Evaluation(fitted.model_, found, options.docs, fitted.seed)
    terminal.table(counts.score_rows())
    ours, vote = counts.right / counts.scored
    print(f"\naccuracy {ours:.3f}, keyword vote {vote:.3f}\n")
    terminal.table(counts.threshold_rows())
    if not fitted.multi_label:
        print("\nconfusion matrix: true classes in rows, predicted in columns")
        terminal.table(counts.confusion_rows())


def sample(options: Options) -> None:
    inputs.check_output(options)
    if options.output and _may_have_labels(options.output):
        risk = "may have labels that would be lost"
        raise ValueError(f"-o {options.output} {risk}: choose another name")
    model = _load(options)
    with inputs.as_sampled():
        earlier = [row for path in options.exclude for row in documents.read_documents(path)]
    found = inputs.documents_of(options)
    drawn = checking.sample_documents(found, options.count, options.seed, earlier)
    if not drawn:
        raise ValueError(f"no document of {options.docs} is left to draw")
    rows = [["id", "text", "label"], *([row.id, row.text, ""] for row in drawn)]
    if options.suggest:
        scores = model.model_.score([row.text for row in drawn]).scores
        labels = predictions.joined(model.model_, model.model_.chosen(scores))
        suggested = ["suggested", *(label or entries.NONE for label in labels)]
        rows = [[*row, label] for row, label in zip(rows, suggested, strict=True)]
    with output.table(options.output, for_excel=True) as write:
        write(rows)
    classes = ", ".join(map(str, model.classes_))
    rule = (
        f"its classes, parted by ; or else {entries.NONE}"
        if model.multi_label
        else "a label, one of"
    )
    say(f"Drew {len(drawn):,} documents. Give every row {rule}: {classes}")


def _may_have_labels(path: str) -> bool:
    try:
        return os.path.isfile(path) and any(row.label for row in documents.read_documents(path))
    except ValueError:
        return True


def shares(options: Options) -> None:
    model = _load(options)
    checked = inputs.checked_rows(options, model.model_.classes, model.multi_label)
    estimate = checking.shares(model, inputs.texts_of(options), checked)
    with output.table(None) as write:
        write([["class", *checking.Share._fields]])
        for name, figures in estimate.classes.items():
            write([[name, *("" if x is None else output.Number(f"{x:.4f}") for x in figures)]])
    say(*checking.in_words(estimate))


def write_report(options: Options) -> None:
    if options.output.lower().endswith((".csv", ".xlsx", ".npz")):
        raise ValueError(f"-o {options.output}: the report is a page; name an .html file")
    inputs.check_output(options)
    model = _load(options)
    checked = inputs.checked_rows(options, model.model_.classes, model.multi_label)
    page = report.page(model, inputs.texts_of(options), checked, title=Path(options.docs).name)
    with files.replacing(options.output) as unfinished:
        unfinished.write_text(page, "utf-8")


def suggest(options: Options) -> None:
    words = inputs.word_list(options) if options.words else None
    adviser = advice.Adviser(inputs.texts_of(options), options.seed)
    with output.table(None) as write:
        write([["word", "class", "documents"]])
        for word, name in islice(adviser.suggestions(words), options.count):
            write([[word, name, adviser.sizes[adviser.number[word]]]])


def label(options: Options) -> None:
    if options.docs == "-":
        raise ValueError("gefl label reads keys from standard input: give the documents as a file")
    next(inputs.documents_of(options))  # before any file is made
    path, log = Path(options.words), Path(options.log or f"{options.words}.log.jsonl")
    with files.sole_writer(path):
        _start_word_list(path, options)
        work = Labeling(
            options.docs, inputs.reading(options), path, log, options.words_encoding, options.seed
        )
        terminal.ask(work)
    labeled = sum(answer.label is not None for answer in work.answers)
    say(f"{labeled} words labelled, in {path}. Run again to go on.")


def _start_word_list(path: Path, options: Options) -> None:
    classes = [name.strip() for name in options.classes.split(",") if name.strip()]
    if not path.exists() or not path.stat().st_size:
        if len(classes) < 2 or re.search('[:"#]', options.classes):
            remedy = 'name two or more, without : " or #, as in --classes hockey,baseball'
            raise ValueError(f"{path} has no classes yet: {remedy}")
        path.write_text(
            "".join(f"{name}: {name.lstrip('-')}\n" for name in classes), options.words_encoding
        )
    listed = entries.numbers(inputs.word_list(options))
    if missing := [name for name in classes if entries.class_key(name) not in listed]:
        remedy = "add it there, and leave out --classes"
        raise ValueError(f"{path} exists and has no class {missing[0]!r}: {remedy}")


COMMANDS = {"demo": run_demo, "report": write_report}
COMMANDS |= {
    run.__name__: run for run in (train, predict, evaluate, sample, shares, suggest, label)
}


def _load(options: Options) -> TextClassifier:
    fitted = TextClassifier.load(options.model, encoder=options.encoder)
    if fitted.model_.encoder:
        fitted.model_.encoder.verbose = True
    return fitted


def _run(options: Options) -> None:
    try:
        if not getattr(options, "spans", False):
            COMMANDS[options.command](options)
            return
    except saved.OtherKind:  # raised as the model is loaded, before anything is read or written
        if options.command not in ("predict", "evaluate"):
            raise
    from gefl import span_commands  # SciPy's optimiser is slow to import

    span_commands.run(options)


def main(argv: list[str] | None = None) -> int:
    options = arguments.parser().parse_args(argv)
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    # A batch of rows has no cycles, and searching it for them takes a third longer.
    gc.set_threshold(200_000)
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that partial files are removed
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            _run(options)
        sys.stdout.flush()
    except OSError as error:
        # A closed pipe, as after `| head`, is EINVAL on Windows.
        to_screen = not error.filename and not vars(options).get("output")
        if error.errno != errno.EPIPE and not (error.errno == errno.EINVAL and to_screen):
            say(f"error: {f'{error.filename}: {error.strerror}' if error.filename else error}")
            return 1
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the exit would complain
    except (ValueError, MemoryError) as error:
        message = str(error) or "out of memory: use fewer documents"
        if options.command == "train":
            message = message.replace("use fewer documents", "use fewer documents with --sample N")
        say(f"error: {message}")
        return 1
    except KeyboardInterrupt:
        say("interrupted")
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
