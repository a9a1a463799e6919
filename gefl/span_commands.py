"""`gefl train`, `predict` and `evaluate`, for spans."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any, TextIO

from gefl import files, inputs, output, predictions, spans, tables, terminal
from gefl.documents import Document
from gefl.inputs import Options
from gefl.spans import Span
from gefl.tagger import MAX_TOKENS, Tagger
from gefl.terminal import say

__all__: list[str] = []

REFUSED = "classes encoder paper proportions multi_label probabilities explain min_confidence"


def run(options: Options) -> None:
    for name in REFUSED.split():
        if getattr(options, name, None):
            raise ValueError(f"--{name.replace('_', '-')} does not apply to spans: leave it out")
    {"train": train, "predict": predict, "evaluate": evaluate}[options.command](options)


def train(options: Options) -> None:
    inputs.check_output(options)
    if not options.words:
        raise ValueError("--spans needs rules: give them with --words")
    words = inputs.with_catch_all(inputs.word_list(options), options)
    uses_labels = options.use_labels or options.label_column
    drawn = inputs.to_train_on(options, lambda row: uses_labels and _spans_of(row, options))
    found = list(islice(drawn, MAX_TOKENS + 1))
    labels: list[list[Span] | None] = [None] * len(found)
    if uses_labels:
        labels = [_spans_of(document, options) for document in found]
        if all(given is None for given in labels):
            raise _unlabeled(options)
    texts = [document.text for document in found]
    row_of = {text: row for row, text in enumerate(texts)}
    for path in options.checked:
        for text, given in _examples(path, options):
            if text not in row_of:
                row_of[text] = len(texts)
                texts.append(text)
                labels.append(None)
            labels[row_of[text]] = given
    say(f"Training on {len(found):,} documents.")
    tagger = Tagger(words).fit(texts, labels)
    tagger.save(options.output)
    for field, matches in tagger.matches_.items():
        counted = ", ".join(f"{entry} {count:,}" for entry, count in matches.items())
        say(f"{field}: tokens matched: {counted}" if counted else f"{field}: it has no rules")
    labeled = sum(given is not None for given in labels)
    say(
        f"Learnt from {labeled:,} labelled examples too. " * bool(labeled)
        + f"Saved {options.output}."
    )


def _spans_of(document: Document, options: Options) -> list[Span] | None:
    cells = {tables.key(name): value for name, value in document.columns}
    cell = cells.get(tables.key(options.label_column or "spans"), "")
    with _located(f"{options.docs}, the row with id {document.id}"):
        return spans.validated(document.text, json.loads(cell)) if cell.strip() else None


def _examples(path: str, options: Options) -> Iterator[tuple[str, list[Span]]]:
    """Corrected output of `predict`. A line has its own text, or else the id of a document."""
    records = {}
    for number, line in enumerate(tables.read_text(path).split("\n"), 1):
        if tables.holds_something(line):
            with _located(f"{path}, line {number}"):
                records[number] = record = json.loads(line)
                if not isinstance(record, dict) or "spans" not in record:
                    raise ValueError('write each line as predict does: {"id": "1", "spans": [...]}')
    wanted = {str(record.get("id")) for record in records.values() if "text" not in record}
    found = inputs.documents_of(options) if wanted and options.docs != "-" else []
    text_of = {document.id: document.text for document in found if document.id in wanted}
    for number, record in records.items():
        with _located(f"{path}, line {number}"):
            text = record.get("text", text_of.get(str(record.get("id"))))
            if not isinstance(text, str):
                raise ValueError("it has no text, and no id of a document: give it one of them")
            given = spans.validated(text, record["spans"])
        yield text, given


@contextmanager
def _located(where: str) -> Iterator[None]:
    try:
        yield
    except (json.JSONDecodeError, RecursionError):
        raise ValueError(f"{where}: not valid JSON; write spans as gefl predict does") from None
    except ValueError as error:
        raise ValueError(f"{where}: {error}") from None


def _unlabeled(options: Options) -> ValueError:
    example = '{"text": "...", "spans": [{"start": 0, "end": 8, "label": "author"}]}'
    remedy = f"write each line as {example}, as gefl predict --keep-columns does"
    return ValueError(f"{options.docs} has no texts with spans: {remedy}")


def predict(options: Options) -> None:
    tagger = Tagger.load(options.model)
    batches = predictions.batches(inputs.documents_of(options, required=False))
    first = next(batches, [])
    tagged = (
        pair
        for batch in chain([first], batches)
        for pair in zip(batch, tagger.predict([row.text for row in batch]), strict=True)
    )
    if options.table or (options.output or "").lower().endswith((".csv", ".xlsx")):
        header = ["id", *map(str, tagger.fields_)]
        kept = predictions.KeptColumns(first if options.keep_columns else [], header)
        with output.table(options.output) as write:
            write([header + kept.names])
            write(_rows(tagged, tagger.fields_, kept if options.keep_columns else None))
        return
    with _text_file(options.output) as file:
        for document, found in tagged:
            record = {"id": document.id, "spans": [span._asdict() for span in found]}
            own = document.columns if options.keep_columns else []
            file.write(output.json_line(record | {k: v for k, v in own if k not in record}))


def _rows(
    tagged: Iterable[tuple[Document, list[Span]]],
    fields: list[Any],
    kept: predictions.KeptColumns | None,
) -> Iterator[list[str]]:
    for document, found in tagged:
        cells = ["; ".join(span.text for span in found if span.label == field) for field in fields]
        yield [document.id, *cells, *(kept.cells(document) if kept else [])]


@contextmanager
def _text_file(path: str | None) -> Iterator[TextIO]:
    if not path:
        yield sys.stdout
        return
    with files.replacing(path) as unfinished, unfinished.open("w", encoding="utf-8") as file:
        yield file


def evaluate(options: Options) -> None:
    tagger = Tagger.load(options.model)
    try:
        pairs = [(row.text, _spans_of(row, options)) for row in inputs.documents_of(options)]
    except ValueError as error:
        if "['id', 'spans']" in str(error):  # predict's own output, which lacks the texts
            raise _unlabeled(options) from None
        raise
    labeled = [(text, given) for text, given in pairs if given is not None]
    if not labeled:
        raise _unlabeled(options)
    if missing := len(pairs) - len(labeled):
        say(f"warning: {missing:,} of {len(pairs):,} documents have no spans and are left out")
    ours, alone = tagger.evaluate(*zip(*labeled, strict=True))
    rows: list[tuple[Any, ...]] = [
        ("field", "spans", "precision", "recall", "F1", "rules alone F1")
    ]
    fields = {field: [field] for field in [*tagger.fields_, *ours.true]}
    for name, chosen in [*fields.items(), ("micro average", [])]:
        figures = *ours.of(*chosen), alone.of(*chosen)[2]
        count = ours.true[name] if chosen else ours.true.total()
        rows.append((name, count, *map("{:.3f}".format, figures)))
    terminal.table(rows)
    print(f"\ntoken accuracy {ours.accuracy:.3f}, rules alone {alone.accuracy:.3f}")
