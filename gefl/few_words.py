"""`reproduce.py few-words`: the default recipe beside the paper's, from raw text.

docs/few-words.md discusses the results.
"""

import time
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import gefl
from gefl import (
    Array,
    classifier,
    counting,
    datasets,
    demo,
    entries,
    evidence,
    harness,
    metrics,
    published,
    recipe,
    terms,
    views,
    wordlists,
)
from gefl.tasks import Task

__all__: list[str] = []

Run = harness.Run
TextClassifier = classifier.TextClassifier

SPORT_NAMES = {"rec.sport.baseball": "baseball", "rec.sport.hockey": "hockey"}
# row: (corpus, its words or their file)
ROWS: dict[str, tuple[str, Any]] = {
    "20news-conwea": ("20-newsgroups", "20news-conwea.txt"),
    "20news-stm": ("20-newsgroups", "20news-stm.txt"),
    "20news-labelnames": ("20-newsgroups", "20news-labelnames.txt"),
    "ag-news": ("ag-news", "ag_news-westclass.txt"),
    "ibm-mac": ("ibm-mac", published.TABLE4["ibm-mac"]),
    "baseball-hockey": ("baseball-hockey", SPORT_NAMES),
    "webkb": ("webkb", "webkb.txt"),
    "movie": ("movie", "movie.txt"),
    "sms-spam": ("sms-spam", "sms_spam.txt"),
    "demo": ("demo", demo.WORDS),
    "reuters-stm": ("reuters", "reuters-stm.txt"),
    "reuters-labelnames": ("reuters", "reuters-labelnames.txt"),
}


def few_words(run: Run) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # a small sample lacks some words
        tasks = dict(load(run, list(ROWS)))
        main = [row for row in tasks if not row.endswith(("-stm", "-labelnames"))]
        _accuracy(run, tasks)
        _harder(run, _among(tasks, main))
        _catch_all(run, _among(tasks, ["20news-conwea", "ag-news", "demo"]))
        _labels(run, _among(tasks, ["20news-conwea", "ag-news", "movie", "sms-spam"]))
        ablation(run, _among(tasks, ["webkb", "movie", "demo", "reuters-labelnames"]))


def _among(tasks: dict[str, Task], rows: list[str]) -> dict[str, Task]:
    return {row: tasks[row] for row in rows if row in tasks}


def load(run: Run, rows: list[str]) -> Iterator[tuple[str, Task]]:
    if run.words_dir and not Path(run.words_dir).is_dir():
        raise ValueError(f"--words-dir {run.words_dir} is not a folder")
    folders = [folder for folder in (run.words_dir, datasets.WORD_LISTS) if folder]
    for row in rows:
        corpus, words = ROWS[row]
        if not (run.wants(corpus) if corpus == "demo" else list(run.each([corpus]))):
            continue
        if isinstance(words, str):
            paths = [Path(folder, words) for folder in folders]
            if not (found := [path for path in paths if path.is_file()]):
                remedy = "give its folder with --words-dir"
                run.say(f"{row:<22}absent: {words} has no licence, so {remedy}")
                continue
            words = wordlists.read_words(found[0])
        texts, labels = demo.docstrings() if corpus == "demo" else run.corpus(corpus, subjects=True)
        listed = {name: entries.entries_of(given) for name, given in words.items()}
        if corpus == "reuters":  # the stories that have exactly one topic, which the list names
            labels = [" ".join(label[1]) for label in labels]
        whole = Task(np.array(texts, object), np.array(labels), listed, row)
        yield row, whole.part(np.isin(labels, list(listed)))


def table(
    run: Run, title: str, methods: str, tasks: dict[str, Task], trial: Any, repeats: int = 1
) -> None:
    """A row of trial(task, seed) for each task. A `method:metric` is not scored in macro-F1."""
    if not tasks:
        return
    columns: list[tuple[str, str]] = []
    headings: list[str] = []
    for column in methods.split():
        method, _, metric = column.partition(":")
        metric = metric or "macro-f1"
        columns.append((method, metric))
        headings.append(metric if method in headings else method)  # a method is named only once

    def say(row: str, scores: Array) -> None:
        pairs = zip(columns, scores.T, strict=True)
        cells = [run.record(row, method, metric, values) for (method, metric), values in pairs]
        run.say(row, *cells, width=18)

    run.say(f"\n{title}")
    run.say("", *headings, width=18)
    means = []
    for row, task in tasks.items():
        scores = run.repeat(row, partial(trial, task), 1 if run.quick else repeats)
        say(row, scores)
        means.append(scores.mean(axis=0))
    if len(tasks) > 4:
        say("mean", np.array(means))


def _accuracy(run: Run, tasks: dict[str, Task]) -> None:
    def pool(task: Task, seed: int) -> list[float]:
        start = time.perf_counter()
        model = TextClassifier(task.words, seed=seed).fit(task.texts)
        seconds = time.perf_counter() - start
        p = model.predict_proba(task.texts)
        predicted, confidence = model.classes_[p.argmax(axis=1)], p.max(axis=1)
        right = predicted == task.labels
        confident_half = np.argsort(-confidence)[: len(right) // 2]
        return [
            task.macro_f1(model.keyword_vote(task.texts)),
            task.fitted(paper=True),
            task.macro_f1(predicted),
            right.mean(),
            right[confident_half].mean(),
            metrics.calibration_error(confidence, right),
            seconds,
        ]

    def held_out(task: Task, seed: int) -> list[float]:
        train, test = task.split(seed)
        paper = TextClassifier(task.words, paper=True).fit(train.texts)
        default = TextClassifier(task.words).fit(train.texts)
        return [
            test.macro_f1(paper.keyword_vote(test.texts)),
            test.macro_f1(paper.predict(test.texts)),
            test.macro_f1(default.predict(test.texts)),
            test.macro_f1(_supervised(train, test)),
        ]

    title = (
        "Macro-F1 on the fitted pool; then the default's accuracy, confidence and training time."
    )
    methods = (
        "voting paper default default:accuracy confident-half:accuracy "
        "default:calibration-error default:seconds"
    )
    table(run, title, methods, tasks, pool)
    methods = "voting-held-out paper-held-out default-held-out supervised"
    table(run, "Macro-F1 on a held-out quarter.", methods, tasks, held_out)


def _supervised(train: Task, test: Task) -> Array:
    """Logistic regression on the default's tf-idf, from all of `train`'s labels."""
    counter = terms.Terms([])
    X, vocabulary, _, reading = counting.count(train.texts, counter)
    idf = views.inverse_document_frequency(X)
    classes, y = np.unique(train.labels[~reading.blank], return_inverse=True)
    theta = gefl.supervised(views.tf_idf(X, idf), y, len(classes), prior_variance=100)
    X_test = counter.matrix(counter.read(test.texts), vocabulary)
    return classes[gefl.scores_of(views.tf_idf(X_test, idf), theta).argmax(axis=1)]


def _harder(run: Run, tasks: dict[str, Task]) -> None:
    def small_and_noisy(task: Task, seed: int) -> list[float]:
        small = task.part(np.random.default_rng(seed).permutation(len(task.texts))[:300])
        noisy = _noisy(task, seed)
        return [small.fitted(paper=True), small.fitted(), noisy.fitted(paper=True), noisy.fitted()]

    def skewed(task: Task, seed: int) -> list[float]:
        task = _skewed(task, seed)
        return [task.fitted(paper=True), task.fitted(), task.fitted(proportions=task.shares())]

    def stated(task: Task, seed: int) -> list[float]:
        return [task.fitted(proportions=task.shares(), seed=seed)]

    title = (
        "300 documents; "
        "and one word in ten, but at least one of four or more, given the wrong class."
    )
    table(run, title, "paper-300 default-300 paper-noisy default-noisy", tasks, small_and_noisy, 4)
    title = "Class sizes falling from 10 to 1, in either order; and with those proportions stated."
    table(run, title, "paper-skewed default-skewed stated-skewed", tasks, skewed, 4)
    table(run, "The whole corpus with its proportions stated.", "stated", tasks, stated)


def _skewed(task: Task, seed: int) -> Task:
    random = np.random.default_rng(seed // 2)
    names = random.permutation(list(task.words))
    members = [random.permutation(np.flatnonzero(task.labels == name)) for name in names]
    shares = np.geomspace(1, 0.1, len(members))
    if seed % 2:
        shares = shares[::-1]
    largest = min(len(rows) / share for rows, share in zip(members, shares, strict=True))
    kept = [rows[: round(largest * shares[y])] for y, rows in enumerate(members)]
    return task.part(np.concatenate(kept))


def _noisy(task: Task, seed: int) -> Task:
    random, names = np.random.default_rng(seed), list(task.words)
    pairs = [(y, word) for y, name in enumerate(names) for word in task.words[name]]
    n_wrong = round(len(pairs) / 10)
    if len(pairs) > 3:
        n_wrong = max(n_wrong, 1)
    for i in random.permutation(len(pairs))[:n_wrong]:
        y, word = pairs[i]
        wrong = (y + int(random.integers(1, len(names)))) % len(names)
        pairs[i] = wrong, word
    words = {name: [word for y, word in pairs if names[y] == name] for name in names}
    return task._replace(words=words)


def _catch_all(run: Run, tasks: dict[str, Task]) -> None:
    def trial(task: Task, seed: int) -> list[float]:
        names = np.random.default_rng(seed).permutation(list(task.words))
        left_out = names[: round(len(names) / 4)]
        words = {name: listed for name, listed in task.words.items() if name not in left_out}
        labels = np.where(np.isin(task.labels, left_out), "other", task.labels)
        task = Task(task.texts, labels, words | {"other": []})
        predicted = TextClassifier(task.words).fit(task.texts).predict(task.texts)
        precision, recall, _ = metrics.binary_scores(labels == "other", predicted == "other")
        without = task._replace(words=words).fitted()
        stated = task.fitted(proportions=task.shares())
        return [without, task.macro_f1(predicted), precision, recall, stated]

    title = (
        "A quarter of the classes left out of the word list: "
        "their documents' true class is 'other'."
    )
    methods = "no-catch-all catch-all catch-all:precision catch-all:recall catch-all-stated"
    table(run, title, methods, tasks, trial, 2)


def _labels(run: Run, tasks: dict[str, Task]) -> None:
    def trial(task: Task, seed: int) -> list[float]:
        train, test = task.split(seed)
        predictions = []
        for size in 0, 10, 100, 1000:
            labels = [label if i < size else None for i, label in enumerate(train.labels)]
            model = TextClassifier(task.words).fit(train.texts, labels=labels)
            predictions.append(model.predict(test.texts))
        for size in 10, 100, 1000:
            labeled = train.part(np.arange(len(train.texts))[:size])
            predictions.append(_supervised(labeled, test))
        return list(map(test.macro_f1, predictions))

    title = (
        "Held-out macro-F1 from the words and so many labelled documents, "
        "and from those labels alone."
    )
    methods = "words+0 words+10 words+100 words+1000 alone-10 alone-100 alone-1000"
    table(run, title, methods, tasks, trial, 2)


# A part of the recipe: the constant that leaves it out, and the value with which it does.
WITHOUT: dict[str, tuple[Any, str, float]] = {
    "forms": (evidence, "FORM", 0),
    "phrase-parts": (evidence, "ENOUGH", 1e-9),
    "spellings": (views, "SHORT", 0),
    "stop-words": (views, "STOP", -1),
    "counts": (recipe, "COUNTS", 0),
    "latent": (recipe, "LATENT", 0),
    "em": (recipe, "ROUNDS", 0),
}


def ablation(run: Run, tasks: dict[str, Task]) -> None:
    def trial(task: Task, seed: int) -> list[float]:
        scores = [task.fitted()]
        for module, name, value in WITHOUT.values():
            with mock.patch.object(module, name, value):
                scores.append(task.fitted())
        return scores

    methods = " ".join(["all-parts", *(f"no-{part}" for part in WITHOUT)])
    once = replace(run, splits=1)  # the constants are shared, so trials cannot run side by side
    table(
        once, "Ablation: macro-F1 on the fitted documents without each part.", methods, tasks, trial
    )
