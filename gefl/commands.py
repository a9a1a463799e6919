"""What each command of `gefl` does, given its options. cli.py declares those, and shows errors."""

import argparse
import json
import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, compress, count, islice, tee
from pathlib import Path
from typing import Any

import numpy as np

from . import answers, checking, demo, documents, files, labeling, metrics, model, report, wordlists
from .answers import NONE, Labels, text_keys
from .classifier import TextClassifier
from .constraints import class_key, class_numbers, entries_by_class, from_names, parse_entry
from .documents import Document, in_batches, kept_cells, kept_names, read_documents
from .files import InputError, Number, Progress, say, warn
from .groups import Group, by_columns, column_and_unit, name_of, parts_of
from .model import Model, Scored
from .spans import Span, validated
from .tagger import MAX_TOKENS, Tagger
from .text import within_limits

Options = argparse.Namespace
Words = dict[str, list[str]]


def run_demo(options: Options) -> None:
    texts, labels = demo.docstrings()
    print(f"{len(texts):,} of SciPy's docstrings. Their true class, the subpackage, is hidden.")
    print("(The first run compiles the kernels, which takes a few seconds.)\n", flush=True)
    fitted = TextClassifier(demo.WORDS).fit(texts)
    rows = [("class", "words given", "strongest words learnt")]
    for name, learnt in fitted.new_words(5).items():
        rows.append((name, ", ".join(demo.WORDS[name]), ", ".join(learnt)))
    files.print_table(rows)
    answers = np.array([labels, fitted.predict(texts), fitted.keyword_vote(texts)])
    truth, *guesses = fitted.classes_.searchsorted(answers)
    ours, vote = (metrics.macro_f1(truth, guess) for guess in guesses)
    print(f"\nmacro-F1 {ours:.3f}, against {vote:.3f} for a vote of the same keywords")


def train(options: Options) -> None:
    options.use_labels = bool(options.use_labels or options.label_column)
    if options.spans:
        return _train_spans(options)
    if bool(options.words) == bool(options.classes):
        raise ValueError("give either a word list, with --words, or names alone, with --classes")
    listed = _word_list(options) if options.words else from_names(options.classes)
    words = _with_catch_all(listed, options)
    if any(re.match(r"/.*[\\[]", entry) for own in words.values() for entry in own):
        warn("a /regular expression/ is read as plain words, except with --spans")
    known = Labels(words, options.multi_label)
    checked = _read_checked(options, known)
    checking.count_empty(checked, options.multi_label, "and teach nothing")
    filled = [text for text, label in checked if label]
    found = _to_train_on(options, lambda row: checking.label_of(row, known, ["-1"]), filled)
    rows, again = tee(found)
    texts, labels = [], []
    for text, row in zip(within_limits((row.text for row in rows), len(words)), again, strict=True):
        texts.append(text)
        if options.use_labels:
            labels.append(checking.label_of(row, known, missing=()))
    if options.use_labels and not any(labels):
        raise ValueError(f"{options.docs} has no labels: name their column with --label-column")
    more = [answers.names_in(y, known.number, known.multi_label) for y in {*labels} if y]
    _review(checked, Labels([*words, *chain(*more)], options.multi_label))
    shared = "paper", "proportions", "seed", "encoder", "multi_label", "folds"
    parameters = {name: getattr(options, name) for name in shared}
    fitted = TextClassifier(words, verbose=True, **parameters)
    fitted.fit(texts, labels=labels or None, checked=checked).save(options.output)
    say(*_training_report(fitted.model_))
    labeled = (fitted.model_.learnt.places(texts) >= 0).sum()
    trained = f"Trained on {fitted.n_documents_:,} documents, {labeled:,} of them labelled."
    say(f"{trained} Saved {options.output}.")


def _with_catch_all(words: Words, options: Options) -> Words:
    if not options.catch_all:
        return words
    if options.multi_label:
        raise ValueError("with --multi-label, a document may have no class: leave out --catch-all")
    spelling = {class_key(name): name for name in words}
    name = spelling.get(class_key(options.catch_all), options.catch_all)
    if words.get(name) and options.words:
        raise ValueError(f"the catch-all {name!r} has words in the list: choose another name")
    return {name: [], **words} | {name: []}  # the first class with no words is the catch-all


def _to_train_on(
    options: Options, label_of: Callable[[Document], Any], checked: Sequence[str] = ()
) -> Iterable[Document]:
    """The documents that are not blank; or a sample, with labelled ones first, plus `checked`."""
    found = (row for row in docs_of(options) if row.text.strip())
    if options.sample is None:
        return found
    wanted, is_labeled = text_keys(checked), label_of if options.use_labels else lambda _: None
    sizes, met = [], {}  # of the batches; the checked documents, by their keys

    def noted() -> Iterator[Document]:
        for batch in in_batches(found):
            sizes.append(len(batch))
            if len(wanted):
                keys = text_keys((document.text for document in batch), checked)
                met.update({keys[i]: batch[i] for i in np.flatnonzero(np.isin(keys, wanted))})
            yield from batch

    # With the seed of `gefl sample`, a person would check only documents that trained the model.
    drawn = checking.drawn(noted(), options.sample, f"train {options.seed}", is_labeled)
    say(f"Drew {len(drawn):,} of {sum(sizes):,} documents.")
    if len(drawn) == options.sample and is_labeled(drawn[-1]):
        problem = "labelled documents fill the sample, so any others are left out"
        warn(f"{problem}: raise --sample to use them")
    for key in text_keys((document.text for document in drawn), checked) if met else []:
        met.pop(key, None)
    # At the end, the checked documents would pass for a sample from there.
    return checking.drawn([*drawn, *met.values()], len(drawn) + len(met), 0) if met else drawn


def _training_report(fitted: Model) -> Iterator[str]:
    summary, listed = fitted.summary, entries_by_class(fitted.words, fitted.classes)
    for name, own, learnt in zip(fitted.classes, listed, summary.new_words, strict=True):
        size, words = summary.sizes[name], [parse_entry(entry).word for entry in own]
        matched = [f"{e} {summary.matches[word]:,}" for e, word in zip(own, words, strict=True)]
        yield f"{name}: {size:,} documents predicted ({size / summary.documents:.0%})"
        yield f"  documents matched: {', '.join(matched) or 'it has no words'}"
        forms = [summary.forms.get(word, []) for word in words]
        if taken := [form for found in forms for form in found[:5]]:
            more = sum(map(len, forms)) - len(taken)
            yield f"  other forms taken: {', '.join(taken)}" + (f" and {more} more" if more else "")
        yield f"  strongest new words: {', '.join(learnt[:8]) or 'none'}"


def predict(options: Options) -> None:
    if model.read(options.model).finds_spans:
        return _predict_spans(Tagger.load(options.model), options)
    fitted = _classifier(options).model_
    if options.table:
        raise ValueError("--table is for a model of spans, and this one labels whole documents")
    header = ["id", "label", "confidence"]
    header += [f"p({name})" for name in fitted.classes if options.probabilities]
    header += ["words"] if options.explain else []
    thresholds = _by_class(options.threshold, fitted) if options.threshold else None
    if thresholds is not None and np.count_nonzero(thresholds) > 1 and not fitted.multi_label:
        warn("a text gets one label, so with several thresholds none is sure to give its recall")
    has_grounds = Counter[bool]()

    def cells_of(texts: list[str]) -> list[list[Any]]:
        scored = fitted.score(texts)._replace(thresholds=thresholds)
        has_grounds.update(fitted.has_grounds(scored)[~scored.blank].tolist())
        return _predictions(fitted, scored, options)

    _write_rows(options, header, cells_of)
    if has_grounds[False]:
        unknown = f"{has_grounds[False]:,} of {has_grounds.total():,} documents"
        warn(f"{unknown} have no word that the model knows; their confidence is 0")


def _write_rows(options: Options, header: list[str], cells_of: Callable[..., list]) -> None:
    """Writes a row for each document: its id, its text's cells, and any columns kept."""
    batches = in_batches(docs_of(options, required=False))
    first = next(batches, [])
    kept = dict.fromkeys(chain(*map(documents.cells_of, first if options.keep_columns else [])))

    def rows_of(batch: list[Document]) -> list[list[Any]]:
        rows = cells_of([document.text for document in batch])
        if options.keep_columns:
            rows = [row + kept_cells(one, kept) for one, row in zip(batch, rows, strict=True)]
        return [[document.id, *row] for document, row in zip(batch, rows, strict=True)]

    top = [header + kept_names([name for name, _ in kept], header), *rows_of(first)]
    files.write_table(options.output, chain([top], map(rows_of, batches)), False, options.verbatim)


def _predictions(fitted: Model, scored: Scored, options: Options) -> list[list[Any]]:
    """For each text, its label and confidence, and the other cells that the options ask for."""
    p, has_grounds = scored.probabilities(), fitted.has_grounds(scored)
    sure = np.where(has_grounds[:, None], p, 0).round(4) >= options.min_confidence
    if scored.thresholds is not None:
        sure |= scored.thresholds > 0  # or --min-confidence would undo the threshold
    chosen = scored.chosen()
    labels = _joined(fitted.classes, chosen & sure)
    top = scored.confidence() if fitted.multi_label else p[chosen]
    found = zip(labels, top.tolist(), has_grounds.tolist(), strict=True)
    rows = [[label, Number(f"{value:.4f}" if known else "0")] for label, value, known in found]
    if options.probabilities:
        for row, shares in zip(rows, p.tolist(), strict=True):
            row += [Number(f"{share:.4f}") for share in shares]
    if options.explain:
        explained = model.explain(fitted, scored, 5)
        for row, whys, is_checked in zip(rows, explained, scored.checked, strict=True):
            row.append("(checked)" if is_checked else "; ".join(map(_in_words, whys)))
    for i in np.flatnonzero(scored.blank):
        rows[i] = [type(cell)() for cell in rows[i]]  # an empty Number is still one
    return rows


def _joined(classes: list[Any], chosen: Any) -> list[str]:
    """Each text's labels, as one cell."""
    names = list(map(str, classes))
    return ["; ".join(compress(names, row)) for row in chosen.tolist()]


def _in_words(why: model.Explanation) -> str:
    favourable = [f"{word} {part:+.2f}" for word, part in why.words if part >= 0.005]
    words = ", ".join(favourable) or ("(no word favours it)" if why.words else "(no known word)")
    return f"{why.label}: {words}" if why.runner_up is None else words


def evaluate(options: Options) -> None:
    if model.read(options.model).finds_spans:
        return _evaluate_spans(Tagger.load(options.model), options)
    fitted, found = _classifier(options), docs_of(options, filled=True)
    recalls = _by_class(options.recall, fitted.model_)
    counts = checking.Evaluation(fitted.model_, found, options.docs, recalls)
    if counts.held:
        say(f"The model learnt from {counts.held:,} rows, so their scores are by cross-validation.")
    files.print_table(counts.score_rows())
    ours, vote = counts.right / counts.scored
    print(f"\naccuracy {ours:.3f}, keyword vote {vote:.3f}\n")
    files.print_table(counts.threshold_rows())
    if not fitted.multi_label:
        print("\nconfusion matrix: true classes in rows, predicted in columns")
        n = len(names := counts.names)
        rows = ([f"{y + 1} {name}", *counts.confusion[y, :n]] for y, name in enumerate(names))
        files.print_table([["", *range(1, n + 1)], *rows])
    if options.recall:
        print("\nfor that recall of one class, give gefl predict --threshold CLASS=P")
        files.print_table(counts.recall_rows())


def sample(options: Options) -> None:
    if options.width and options.doubtful:
        raise ValueError("--width is for a random sample: leave out --doubtful")
    fitted = _classifier(options)
    how = {"encoding": options.checked_encoding, "sheet": options.checked_sheet, "filled": True}
    excluded = (row for path in options.exclude for row in read_documents(path, **how) if row.text)
    earlier = list({(row.id, row.text): row for row in excluded}.values())  # once for all checkers
    arguments = docs_of(options), options.count, options.seed, earlier
    if options.doubtful:
        drawn = checking.doubtful_documents(fitted.model_, *arguments)
    elif options.width:
        drawn = _sample_for_width(fitted, options, earlier)
    else:
        drawn = checking.sample_documents(*arguments)
    if not (texts := [row.text for row in drawn]):
        raise ValueError(f"no document of {options.docs} is left to draw")
    if n_learnt := (fitted.model_.learnt.places(texts) >= 0).sum():
        learnt = f"the model has learnt from {n_learnt:,} of these texts"
        warn(f"{learnt}, or from their copies; --exclude keeps out an earlier sample")
    table = {"id": [row.id for row in drawn], "text": texts, "label": [""] * len(drawn)}
    if options.suggest:
        labels = _joined(fitted.model_.classes, fitted.model_.score(texts).chosen())
        table["suggested"] = [label or NONE for label in labels]
    if options.doubtful:
        column, mark = checking.DOUBTFUL
        table[column] = [mark] * len(drawn)
    rows = [list(table), *zip(*table.values(), strict=True)]
    files.write_table(options.output, [rows], for_excel=True, verbatim=options.verbatim)
    classes = ", ".join(map(str, fitted.classes_))
    rule = f"its classes, parted by ; or else {NONE}" if fitted.multi_label else "a label, one of"
    say(f"Drew {len(drawn):,} documents. Give every row {rule}: {classes}")
    if options.doubtful:
        say(f"Keep the column `{column}`: these rows can train a model, but not give shares.")


def _sample_for_width(fitted: TextClassifier, options: Options, earlier: list) -> list[Document]:
    """As many documents as the width takes, less the earlier ones."""
    counter = count()
    found = (row for row, _ in zip(docs_of(options), counter, strict=False))
    most = checking.sample_size(fitted, options.width)
    drawn = checking.sample_documents(found, most, options.seed, earlier)
    needed = checking.sample_size(fitted, options.width, next(counter))
    say(f"Intervals {options.width:g} wide take about {needed:,} checks; fewer with a good model.")
    if needed <= len(earlier):
        raise ValueError(f"the {len(earlier):,} excluded rows are enough, so none is drawn")
    return drawn[: needed - len(earlier)]


def shares(options: Options) -> None:
    if options.compare and not options.by:
        raise ValueError("--compare names two groups: give their column with --by")
    estimate = checking.shares(**_to_sum_up(options))
    columns = [*checking.Share._fields, *checking.Share.__annotations__]
    rows: list[Any] = [["class", *columns]]
    for name, share in estimate.classes.items():
        rows.append([name, *(_figure(getattr(share, each), each) for each in columns)])
    if options.by:
        rows = list((_differences if options.compare else _group_rows)(estimate.groups, options))
    files.write_table(options.output, [rows], verbatim=options.verbatim)
    say(*checking.in_words(estimate))


def _figure(value: float | None, column: str = "") -> str:
    return Number("" if value is None else format(value, ".10g" if column == "checked" else ".4f"))


def _group_rows(groups: dict[Any, Group], options: Options) -> Iterator[list[Any]]:
    header = ["class", "share", "low", "high", "predicted", "documents", "checked"]
    yield kept_names([column_and_unit(by)[0] for by in options.by], header) + header
    for name, group in groups.items():
        counts = Number(group.documents), _figure(round(group.checked, 2), "checked")
        for y, figures in group.classes.items():
            yield [*parts_of(name), y, *map(_figure, figures), *counts]


def _differences(groups: dict[Any, Group], options: Options) -> Iterator[list[Any]]:
    named = {class_key(name_of(name).replace(", ", ",")): own for name, own in groups.items()}
    first, second = (named.get(class_key(name.replace(", ", ","))) for name in options.compare)
    if not first or not second:
        problem = f"there is no group {options.compare[bool(first)]!r}"
        raise InputError(problem, f"give --compare two of {[*map(name_of, groups)]!r:.300}")
    yield ["class", "difference", "low", "high"]
    for y, figures in first.minus(second).items():
        yield [y, *map(_figure, figures)]


def write_report(options: Options) -> None:
    page = report.page(**_to_sum_up(options), title=Path(options.docs).name)
    with files.text_output(options.output) as file:
        file.write(page)


def _to_sum_up(options: Options) -> dict[str, Any]:
    """The arguments that `checking.shares` and `report.page` share."""
    fitted = _classifier(options)
    known = Labels(fitted.model_.classes, fitted.multi_label)
    _review(checked := _read_checked(options, known), known)
    if not options.by:
        return dict(model=fitted, texts=(row.text for row in docs_of(options)), checked=checked)
    rows, again = tee(row for row in docs_of(options) if row.text.strip())
    texts = (answers.Filed.of(row.text, id=row.id) for row in rows)
    groups = by_columns(again, options.by, options.day_first, options.docs)
    return dict(model=fitted, texts=texts, checked=checked, groups=groups)


def suggest(options: Options) -> None:
    words = _word_list(options) if options.words else None
    adviser = labeling.Adviser((row.text for row in docs_of(options)), options.seed)
    if options.themes:
        themes = adviser.themes(words, labeling.THEMES if options.count is None else options.count)
        rows = [(theme.documents, ", ".join(theme.words), theme.example) for theme in themes]
        return files.write_table(options.output, [[("documents", "words", "example")], rows])
    pairs = adviser.to_add(words, 50 if options.count is None else options.count)
    sized = [(word, name, adviser.sizes[adviser.number[word]]) for word, name in pairs]
    files.write_table(options.output, [[("word", "class", "documents")], sized])


def label(options: Options) -> None:
    if options.docs == "-":
        raise ValueError("gefl label reads keys from standard input: give the documents as a file")
    next(docs_of(options))  # before any file is made
    path, log = Path(options.words), Path(options.log or f"{options.words}.log.jsonl")
    with files.sole_writer(path):
        start_word_list(path, options)
        work = labeling.Labeling(path, log, options.words_encoding)
        adviser = labeling.Adviser((row.text for row in docs_of(options)), options.seed)
        start = {"docs": os.path.abspath(options.docs), "options": _reading(options)}
        work.note("start", {"version": labeling.LOG_VERSION, **start, "words": work.words})
        labeling.ask(work, adviser)
    labeled = sum(answer.label is not None for answer in work.answers)
    say(f"{labeled} words labelled, in {path}. Run again to go on.")


def start_word_list(path: Path, options: Options) -> None:
    classes = [name.strip() for name in options.classes.split(",") if name.strip()]
    if not path.exists() or not path.stat().st_size:
        if len(classes) < 2 or re.search('[:"#]', options.classes):
            remedy = 'name two or more, without : " or #, as in --classes hockey,baseball'
            raise ValueError(f"{path} has no classes yet: {remedy}")
        lines = (f"{name}: {name.lstrip('-')}\n" for name in classes)
        path.write_text("".join(lines), options.words_encoding)
    listed = class_numbers(_word_list(options))
    if missing := [name for name in classes if class_key(name) not in listed]:
        remedy = "add it there, and leave out --classes"
        raise ValueError(f"{path} exists and has no class {missing[0]!r}: {remedy}")


# Spans

NOT_FOR_SPANS = """classes encoder paper proportions multi_label probabilities explain
    min_confidence threshold recall"""


def _refuse_other_options(options: Options) -> None:
    for name in NOT_FOR_SPANS.split():
        if getattr(options, name, None):
            raise ValueError(f"--{name.replace('_', '-')} does not apply to spans: leave it out")


def _train_spans(options: Options) -> None:
    _refuse_other_options(options)
    if not options.words:
        raise ValueError("--spans needs rules: give them with --words")
    words = _with_catch_all(_word_list(options), options)
    found = _to_train_on(options, lambda row: _spans_of(row, options))
    rows = islice(found, MAX_TOKENS + 1)
    pairs = _with_spans(rows, options) if options.use_labels else [(row.text, None) for row in rows]
    say(f"Training on {len(pairs):,} documents.")
    checked = dict(pair for path in options.checked for pair in _examples(path, options))
    pairs = [(text, checked.pop(text, given)) for text, given in pairs] + [*checked.items()]
    tagger = Tagger(words).fit([text for text, _ in pairs], [given for _, given in pairs])
    tagger.save(options.output)
    for field, matches in tagger.matches_.items():
        say(f"{field}: tokens matched: {_commonest(matches)}" if matches else f"{field}: no rules")
    for field, names in tagger.unlisted_.items():
        say(f"{field}: names found that are not in the list: {_commonest(names) or 'none'}")
    labeled = sum(given is not None for _, given in pairs)
    examples = f"Learnt from {labeled:,} labelled examples too. " if labeled else ""
    say(f"{examples}Saved {options.output}.")


def _commonest(counts: dict[str, int], most: int = 50) -> str:
    shown = ", ".join(f"{name} {count:,}" for name, count in Counter(counts).most_common(most))
    return shown + (f" and {len(counts) - most:,} more" if len(counts) > most else "")


def _spans_of(document: Document, options: Options) -> list[Span] | None:
    cell = _listed_spans(document.columns, options.label_column)
    with files.located(options.docs, f"the row with id {document.id}"):
        return _read_spans(document.text, cell) if cell.strip() else None


def _listed_spans(columns: Iterable[tuple[str, str]], named: str | None = None) -> str:
    """The cell that has a row's spans. doccano's is `label`, which might also hold a class."""
    cells = {files.column_key(name): value for name, value in columns}
    of_doccano = cells["label"] if cells.get("label", "").startswith("[") else ""
    return cells.get(files.column_key(named), "") if named else cells.get("spans", of_doccano)


def _examples(path: str, options: Options) -> Iterator[tuple[str, list[Span]]]:
    """The examples in a corrected output of `predict`. A line has a text, or a document's id."""
    with files.opened(path, options.checked_encoding) as file:
        found = documents.flat(documents.json_objects(files.lines_of(file)))
        records = {number: dict(zip(names, own, strict=True)) for number, names, own in found}
    wanted = {record.get("id") for record in records.values() if "text" not in record}
    rows = docs_of(options) if wanted and options.docs != "-" else []
    text_of = {document.id: document.text for document in rows if document.id in wanted}
    for number, record in records.items():
        with files.located(path, number):
            if not (cell := _listed_spans(record.items(), *options.checked_label_column[:1])):
                remedy = 'write each line as predict does: {"id": "1", "spans": [...]}'
                raise InputError("it has no spans", remedy, option=answers.LABEL_COLUMN)
            if (text := record.get("text", text_of.get(record.get("id", "")))) is None:
                raise InputError("it has no text, and no id of a document", "give it one of them")
            yield text, _read_spans(text, cell)


def _read_spans(text: str, cell: str) -> list[Span]:
    with suppress(json.JSONDecodeError, RecursionError):
        return validated(text, json.loads(cell))
    raise InputError("not valid JSON", "write spans as gefl predict does")


def _with_spans(rows: Iterable[Document], options: Options) -> list[tuple[str, Any]]:
    pairs = [(row.text, _spans_of(row, options)) for row in rows]
    if all(given is None for _, given in pairs):
        example = '{"text": "...", "spans": [{"start": 0, "end": 8, "label": "author"}]}'
        remedy = f"write each line as {example}, as gefl predict --keep-columns does"
        raise InputError("no text has spans", remedy, options.docs, option=answers.LABEL_COLUMN)
    return pairs


def _predict_spans(tagger: Tagger, options: Options) -> None:
    def cells(found: list[Span]) -> list[str]:
        return ["; ".join(s.text for s in found if s.label == field) for field in tagger.fields_]

    _refuse_other_options(options)
    if options.table or files.suffix_of(options.output or "") in (".csv", ".xlsx", ".parquet"):
        header = ["id", *map(str, tagger.fields_)]
        return _write_rows(options, header, lambda texts: [*map(cells, tagger.predict(texts))])
    with files.text_output(options.output) as file:
        for batch in in_batches(docs_of(options, required=False)):
            tagged = tagger.predict([document.text for document in batch])
            for document, found in zip(batch, tagged, strict=True):
                record = {"id": document.id, "spans": [span._asdict() for span in found]}
                own = document.columns if options.keep_columns else []
                file.write(files.json_line(record | {k: v for k, v in own if k not in record}))


def _evaluate_spans(tagger: Tagger, options: Options) -> None:
    _refuse_other_options(options)
    pairs = _with_spans(docs_of(options), options)
    if missing := sum(given is None for _, given in pairs):
        warn(f"{missing:,} of {len(pairs):,} documents have no spans and are left out")
    ours, alone = tagger.evaluate(*zip(*pairs, strict=True))
    rows: list[Any] = [("field", "spans", "precision", "recall", "F1", "rules alone F1")]
    fields = {field: [field] for field in [*tagger.fields_, *ours.true]}
    for name, chosen in [*fields.items(), ("micro average", [])]:
        figures = *ours.of(*chosen), alone.of(*chosen)[2]
        count = ours.true[name] if chosen else ours.true.total()
        rows.append((name, count, *map("{:.3f}".format, figures)))
    files.print_table(rows)
    print(f"\ntoken accuracy {ours.accuracy:.3f}, rules alone {alone.accuracy:.3f}")


# What the options name: documents, words, checked rows, the model and the output


def _reading(options: Options) -> dict[str, Any]:
    names = "text_column", "label_column", "id_column", "sheet", "encoding", "format"
    return {name: getattr(options, name, None) for name in names}


def docs_of(options: Options, required: bool = True, filled: bool = False) -> Iterator:
    if held := getattr(options, "held", None):  # by gefl review
        return iter(held)
    progress = Progress()
    reading: Any = _reading(options) | {"on_open": progress.follow, "filled": filled}
    found = read_documents(options.docs, **reading)
    if not (first := list(islice(found, 1))) and required:
        remedy = "a table needs a line of column names above its rows"
        raise InputError("it has no documents", remedy, options.docs)
    uses_labels = filled or getattr(options, "use_labels", False)
    if first and uses_labels and files.column_key(options.label_column or "label") == "label":
        checking.warn_of_own_output(first[0], options.docs)
    return progress.of(chain(first, found))


def _read_checked(options: Options, labels: Labels) -> list[tuple[str, Any]]:
    how = options.checked_encoding, options.checked_sheet, options.checked_label_column
    paths = {os.path.realpath(path): path for path in options.checked}  # each file once
    return [row for path in paths.values() for row in checking.filled_rows(path, labels, *how)]


def _review(checked: answers.Checked, labels: Labels) -> None:
    """Refuses typos before any long work, and shows any checkers' agreement."""
    if agreement := answers.settled(checked, labels.classes, labels.multi_label).agreement:
        say(*checking.of_agreement(agreement))


def _by_class(pairs: list[tuple[str, float]], fitted: Model) -> np.ndarray:
    """From CLASS=P options, each class's P or else 0. A bare P is for all that have words."""
    numbers, number = np.zeros(len(fitted.classes)), class_numbers(map(str, fitted.classes))
    for name, value in sorted(pairs, key=lambda pair: bool(pair[0])):
        if name and class_key(name) not in number:
            remedy = f"name one of {fitted.classes!r:.200}, and repeat the option for another"
            raise InputError(f"the model has no class {name!r}", remedy)
        numbers[number[class_key(name)] if name else (fitted.votes > 0).any(axis=0)] = value
    return numbers


def _word_list(options: Options) -> Words:
    encoding, sheet = options.words_encoding, options.words_sheet
    return wordlists.read_words(options.words, encoding, sheet, getattr(options, "spans", False))


def _classifier(options: Options) -> TextClassifier:
    fitted = TextClassifier.load(options.model, encoder=options.encoder)
    if fitted.model_.encoder:
        fitted.model_.encoder.verbose = True
    return fitted


def check_output(options: Options) -> None:
    """Refuses an output that cannot or must not be written, before any work is done."""
    if sys.stdin is None and (vars(options).get("docs") == "-" or options.command == "label"):
        raise OSError("standard input is closed: give the command a terminal, a pipe or a file")
    if not options.output:
        if sys.stdout is None and options.command not in ("label", "review"):
            raise OSError("standard output is closed: redirect it to a file")
        return
    target = files.writable(options.output)
    unfit, remedy = {
        "train": (r"xlsx?", "a model is no workbook; name an .npz file"),
        "report": (r"csv|xlsx|npz", "the report is a page; name an .html file"),
    }.get(options.command, (r"xlsm?|ods|(xlsx|parquet)\.gz", "name a .csv, .xlsx or .parquet file"))
    if re.search(rf"\.({unfit})$", options.output.lower()):
        raise ValueError(f"-o {options.output}: {remedy}")
    if package := {".xlsx": "openpyxl", ".parquet": "pyarrow"}.get(target.suffix.lower()):
        files.import_extra(package, "files", f"-o {options.output}")
    if target.exists() and any(os.path.samestat(target.stat(), stat) for stat in _inputs(options)):
        raise ValueError(f"-o {options.output} would overwrite an input: choose another name")
    if target.exists() and not files.is_unedited(target) and _may_have_labels(target):
        risk = "may have labels that would be lost"
        raise ValueError(f"-o {options.output} {risk}: choose another name, or delete that file")


def _may_have_labels(path: Path) -> bool:
    """False for a model, a report, and a table that has nothing but ids and texts."""
    with path.open("rb") as file:
        start = file.read(100)
    if path.suffix == ".npz" or b"header.npy" in start or start.startswith(b"<!DOCTYPE html>"):
        return False
    with suppress(InputError):
        rows = read_documents(path, format="jsonl" if start.startswith(b"{") else "csv")
        filled = (name for row in rows for name, cell in row.columns if cell and row.columns[1:])
        return any(name not in ("id", "text", checking.DOUBTFUL[0]) for name in filled)
    return True


def _inputs(options: Options) -> Iterator[os.stat_result]:
    paths = [getattr(options, name, None) for name in ("docs", "words", "model")]
    for path in *paths, *getattr(options, "checked", []), *getattr(options, "exclude", []):
        if path and os.path.isdir(path):
            yield from map(os.stat, documents.files_in(Path(path)))
        elif path == "-" or (path and os.path.exists(path)):
            yield os.stat(sys.stdin.fileno() if path == "-" else path)
