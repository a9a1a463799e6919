"""`reproduce.py few-words`: the default recipe beside the paper's, from raw text.

docs/few-words.md discusses the results.
"""

import time

import numpy as np

import gefl
import gefl.metrics as metrics
import gefl.views as views
from gefl import Array
from gefl.classifier import TextClassifier
from gefl.recipe import Settings
from gefl.text import Reader, document_frequencies, numbered

from .experiments import Run
from .tasks import LONGER, Column, Task, longer, table


def few_words(run: Run) -> None:
    tasks = dict(longer(run, list(LONGER)))
    main = [row for row in tasks if not row.endswith(("-stm", "-labelnames"))]
    _accuracy(run, tasks)
    _harder(run, _among(tasks, main))
    _catch_all(run, _among(tasks, ["20news-conwea", "ag-news", "demo"]))
    _labels(run, _among(tasks, ["20news-conwea", "ag-news", "movie", "sms-spam"]))
    ablation(run, _among(tasks, ["webkb", "movie", "demo", "reuters-labelnames"]))


def _among(tasks: dict[str, Task], rows: list[str]) -> dict[str, Task]:
    return {row: tasks[row] for row in rows if row in tasks}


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
    columns: list[Column] = ["voting", "paper", "default", ("default", "accuracy")]
    columns += [
        ("confident-half", "accuracy"),
        ("default", "calibration-error"),
        ("default", "seconds"),
    ]
    table(run, title, columns, tasks, pool)
    columns = ["voting-held-out", "paper-held-out", "default-held-out", "supervised"]
    table(run, "Macro-F1 on a held-out quarter.", columns, tasks, held_out)


def _supervised(train: Task, test: Task) -> Array:
    """Logistic regression on the default's tf-idf, from all of `train`'s labels."""
    X, terms, reading = Reader().count(train.texts)
    idf = views.inverse_frequency(document_frequencies(X), X.shape[0])
    classes, y = np.unique(train.labels[~reading.blank], return_inverse=True)
    theta = gefl.supervised(views.tf_idf(X, idf), y, len(classes), prior_variance=100)
    X_test = Reader().read(test.texts).matrix(numbered(terms))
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
    table(
        run,
        title,
        ["paper-300", "default-300", "paper-noisy", "default-noisy"],
        tasks,
        small_and_noisy,
        4,
    )
    title = "Class sizes falling from 10 to 1, in either order; and with those proportions stated."
    table(run, title, ["paper-skewed", "default-skewed", "stated-skewed"], tasks, skewed, 4)
    table(run, "The whole corpus with its proportions stated.", ["stated"], tasks, stated)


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
    columns: list[Column] = [
        "no-catch-all",
        "catch-all",
        ("catch-all", "precision"),
        ("catch-all", "recall"),
        "catch-all-stated",
    ]
    table(run, title, columns, tasks, trial, 2)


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
    columns = [
        "words+0",
        "words+10",
        "words+100",
        "words+1000",
        "alone-10",
        "alone-100",
        "alone-1000",
    ]
    table(run, title, columns, tasks, trial, 2)


WITHOUT = {  # each part of the recipe, and the settings that leave it out
    "ge-fl": Settings(tf_idf_variance=0, counts_variance=0, latent_variance=0),
    "forms": Settings(form=(0, 0)),
    "phrase-parts": Settings(enough=1e-9),
    "spellings": Settings(short_text=0),
    "stop-words": Settings(stop=-1),
    "counts": Settings(counts_variance=0),
    "latent": Settings(latent_variance=0),
    "em": Settings(rounds=0),
    "near-copies": Settings(near=2),
    "anchor-votes": Settings(anchor_vote=(0, 0)),
    "final-votes": Settings(final_vote=(0, 0)),
    "weights": Settings(unmatched=0),
    "background": Settings(background=0),
    "quota": Settings(first_rounds=0),
}


def ablation(run: Run, tasks: dict[str, Task]) -> None:
    def trial(task: Task, seed: int) -> list[float]:
        return list(map(task.fitted, [Settings(), *WITHOUT.values()]))

    title = "Ablation: macro-F1 on the fitted documents without each part."
    table(run, title, ["all-parts", *(f"no-{part}" for part in WITHOUT)], tasks, trial)
