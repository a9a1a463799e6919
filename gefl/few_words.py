"""`reproduce.py few-words`: the default recipe beside the paper's, from raw text. docs/few-words.md discusses it."""

import time
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import gefl
from gefl import (
    Array,
    classifier,
    datasets,
    demo,
    harness,
    metrics,
    published,
    recipe,
    terms,
    wordlists,
)

__all__: list[str] = []

Run = harness.Run
TextClassifier = classifier.TextClassifier

# row: (corpus, its words or their file)
ROWS: dict[str, tuple[str, Any]] = {
    "20news-conwea": ("20-newsgroups", "20news-conwea.txt"),
    "20news-stm": ("20-newsgroups", "20news-stm.txt"),
    "20news-labelnames": ("20-newsgroups", "20news-labelnames.txt"),
    "ag-news": ("ag-news", "ag_news-westclass.txt"),
    "ibm-mac": ("ibm-mac", published.TABLE4["ibm-mac"]),
    "baseball-hockey": ("baseball-hockey", {"rec.sport.baseball": "baseball", "rec.sport.hockey": "hockey"}),
    "webkb": ("webkb", "webkb.txt"),
    "movie": ("movie", "movie.txt"),
    "sms-spam": ("sms-spam", "sms_spam.txt"),
    "demo": ("demo", demo.WORDS),
    "reuters-stm": ("reuters", "reuters-stm.txt"),
    "reuters-labelnames": ("reuters", "reuters-labelnames.txt"),
}


class Task(NamedTuple):
    texts: Array
    labels: Array
    words: dict[str, list[str]]

    def part(self, rows: Array) -> "Task":
        return Task(self.texts[rows], self.labels[rows], self.words)

    def split(self, seed: int) -> list["Task"]:
        order = np.random.default_rng(seed).permutation(len(self.texts))
        return [self.part(rows) for rows in np.split(order, [len(order) * 3 // 4])]

    def macro_f1(self, predicted: Array) -> float:
        return metrics.macro_f1(*np.unique([self.labels, predicted], return_inverse=True)[1].reshape(2, -1))

    def fitted(self, **options: Any) -> float:
        """Macro-F1 on the documents of the fit, whose labels it never saw."""
        return self.macro_f1(TextClassifier(self.words, **options).fit(self.texts).predict(self.texts))

    def shares(self) -> dict[str, float]:
        return {name: float(np.mean(self.labels == name)) for name in self.words}


def few_words(run: Run) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # a small sample lacks some words
        tasks = dict(_tasks(run))
        main = {row: task for row, task in tasks.items() if not row.endswith(("-stm", "-labelnames"))}
        _accuracy(run, tasks)
        _harder(run, main)
        _catch_all(run, {row: main[row] for row in ("20news-conwea", "ag-news", "demo") if row in main})
        _labels(run, {row: main[row] for row in ("20news-conwea", "ag-news", "movie", "sms-spam") if row in main})
        _ablation(run, tasks)


def _tasks(run: Run) -> Iterator[tuple[str, Task]]:
    if run.words_dir and not Path(run.words_dir).is_dir():
        raise ValueError(f"--words-dir {run.words_dir} is not a folder")
    for row, (corpus, words) in ROWS.items():
        if not (run.wants(corpus) if corpus == "demo" else list(run.each([corpus]))):
            continue
        if isinstance(words, str):
            paths = [Path(folder, words) for folder in (run.words_dir, datasets.WORD_LISTS) if folder]
            if not (found := [path for path in paths if path.is_file()]):
                run.say(f"{row:<22}absent: {words} has no licence, so give its folder with --words-dir")
                continue
            words = wordlists.read_words(found[0])
        texts, labels = demo.docstrings() if corpus == "demo" else run.corpus(corpus, subjects=True)
        listed = {name: wordlists.entries_of(entries) for name, entries in words.items()}
        if corpus == "reuters":  # the stories that have exactly one topic, which the list names
            labels = [" ".join(label[1]) for label in labels]
        yield row, Task(np.array(texts, object), np.array(labels), listed).part(np.isin(labels, list(listed)))


def _table(run: Run, title: str, methods: str, tasks: dict[str, Task], trial: Any, repeats: int = 1) -> None:
    """One row of trial(task, seed) for each task. A method is scored in macro-F1 unless it is `method:metric`."""
    columns = [(method.partition(":")[0], method.partition(":")[2] or "macro-f1") for method in methods.split()]

    def say(row: str, scores: Array) -> None:
        run.say(row, *(run.record(row, *column, values) for column, values in zip(columns, scores.T, strict=True)),
                width=18)

    means = []
    if tasks:
        run.say(f"\n{title}")
        names = [method for method, _ in columns]  # a method heads its first column, and metrics head its others
        run.say("", *(metric if method in names[:i] else method for i, (method, metric) in enumerate(columns)),
                width=18)
    for row, task in tasks.items():
        say(row, scores := run.repeat(row, partial(trial, task), 1 if run.quick else repeats))
        means.append(scores.mean(axis=0))
    if len(tasks) > 4:
        say("mean", np.array(means))


def _accuracy(run: Run, tasks: dict[str, Task]) -> None:
    def pool(task: Task, seed: int) -> list[float]:
        start, model = time.perf_counter(), TextClassifier(task.words, seed=seed).fit(task.texts)
        seconds, p = time.perf_counter() - start, model.predict_proba(task.texts)
        predicted, confidence = model.classes_[p.argmax(axis=1)], p.max(axis=1)
        right = predicted == task.labels
        return [task.macro_f1(model.keyword_vote(task.texts)), task.fitted(paper=True), task.macro_f1(predicted),
                right.mean(), right[np.argsort(-confidence)[: len(right) // 2]].mean(),
                metrics.calibration_error(confidence, right), seconds]

    def held_out(task: Task, seed: int) -> list[float]:
        train, test = task.split(seed)
        paper, default = (TextClassifier(task.words, paper=paper).fit(train.texts) for paper in (True, False))
        return list(map(test.macro_f1, [paper.keyword_vote(test.texts), paper.predict(test.texts),
                                        default.predict(test.texts), _supervised(train, test)]))

    _table(run, "Macro-F1 on the fitted pool; then the default's accuracy, confidence and training time.",
           "voting paper default default:accuracy confident-half:accuracy default:calibration-error default:seconds",
           tasks, pool)
    _table(run, "Macro-F1 on a held-out quarter.", "voting-held-out paper-held-out default-held-out supervised",
           tasks, held_out)


def _supervised(train: Task, test: Task) -> Array:
    """Logistic regression on the default's tf-idf, from all of `train`'s labels."""
    X, vocabulary, _, _ = classifier.count(train.texts, counter := terms.Terms([]))
    idf, (classes, y) = recipe.inverse_document_frequency(X), np.unique(train.labels, return_inverse=True)
    theta = gefl.supervised(recipe.tf_idf(X, idf), y, len(classes), prior_variance=100)
    X_test, _ = datasets.count_matrix(map(counter, test.texts), vocabulary)
    return classes[gefl.scores_of(recipe.tf_idf(X_test, idf), theta).argmax(axis=1)]


def _harder(run: Run, tasks: dict[str, Task]) -> None:
    def trial(task: Task, seed: int) -> list[float]:
        small = task.part(np.random.default_rng(seed).permutation(len(task.texts))[:300])
        return [version.fitted(paper=paper) for version in (small, _noisy(task, seed)) for paper in (True, False)]

    def skewed(task: Task, seed: int) -> list[float]:
        task = _skewed(task, seed)
        return [task.fitted(paper=True), task.fitted(), task.fitted(proportions=task.shares())]

    _table(run, "300 documents; and one word in ten, but at least one of four or more, given the wrong class.",
           "paper-300 default-300 paper-noisy default-noisy", tasks, trial, 4)
    _table(run, "Class sizes falling from 10 to 1, in either order; and with those proportions stated.",
           "paper-skewed default-skewed stated-skewed", tasks, skewed, 4)
    _table(run, "The whole corpus with its proportions stated.", "stated", tasks,
           lambda task, seed: [task.fitted(proportions=task.shares(), seed=seed)])


def _skewed(task: Task, seed: int) -> Task:
    random = np.random.default_rng(seed // 2)
    members = [random.permutation(np.flatnonzero(task.labels == name)) for name in random.permutation(list(task.words))]
    shares = np.geomspace(1, 0.1, len(members))[:: -1 if seed % 2 else 1]
    largest = min(len(rows) / share for rows, share in zip(members, shares, strict=True))
    return task.part(np.concatenate([rows[: round(largest * shares[y])] for y, rows in enumerate(members)]))


def _noisy(task: Task, seed: int) -> Task:
    random, names = np.random.default_rng(seed), list(task.words)
    pairs = [(y, word) for y, name in enumerate(names) for word in task.words[name]]
    wrong = random.permutation(len(pairs))[: max(round(len(pairs) / 10), len(pairs) > 3)]
    for i in wrong:
        pairs[i] = (pairs[i][0] + int(random.integers(1, len(names)))) % len(names), pairs[i][1]
    return task._replace(words={name: [word for y, word in pairs if names[y] == name] for name in names})


def _catch_all(run: Run, tasks: dict[str, Task]) -> None:
    def trial(task: Task, seed: int) -> list[float]:
        left_out = np.random.default_rng(seed).permutation(list(task.words))[: round(len(task.words) / 4)]
        words = {name: entries for name, entries in task.words.items() if name not in left_out}
        task = Task(task.texts, np.where(np.isin(task.labels, left_out), "other", task.labels), words | {"other": []})
        predicted = TextClassifier(task.words).fit(task.texts).predict(task.texts)
        other = metrics.confusion(1 * (task.labels == "other"), 1 * (predicted == "other"), 2)
        return [task._replace(words=words).fitted(), task.macro_f1(predicted),
                *np.array(metrics.precision_recall_f1(other))[:2, 1], task.fitted(proportions=task.shares())]

    _table(run, "A quarter of the classes left out of the word list: their documents' true class is 'other'.",
           "no-catch-all catch-all catch-all:precision catch-all:recall catch-all-stated", tasks, trial, 2)


def _labels(run: Run, tasks: dict[str, Task]) -> None:
    def trial(task: Task, seed: int) -> list[float]:
        (train, test), scores = task.split(seed), []
        for size in 0, 10, 100, 1000:
            labels = [label if i < size else None for i, label in enumerate(train.labels)]
            scores.append(TextClassifier(task.words).fit(train.texts, labels=labels).predict(test.texts))
        alone = [_supervised(train.part(np.arange(len(train.texts))[:size]), test) for size in (10, 100, 1000)]
        return list(map(test.macro_f1, scores + alone))

    _table(run, "Held-out macro-F1 from the words and so many labelled documents, and from those labels alone.",
           "words+0 words+10 words+100 words+1000 alone-10 alone-100 alone-1000", tasks, trial, 2)


def _without_view(name: str) -> dict[str, Any]:
    views = recipe.views
    return {"views": lambda *arguments: (view for view in views(*arguments) if view[0] != name)}


# A part of the recipe: what takes its place in recipe.py when it is left out.
WITHOUT: dict[str, dict[str, Any]] = {
    **{name: _without_view(name) for name in ("counts", "tf-idf", "latent")},
    "votes": {"VOTE": 0},
    "em": {"ROUNDS": 0},
    "handicap": {"_handicap": lambda scores: 0},
    "leave-one-out": {"_own_share": np.zeros_like},
    "scaled-smoothing": {"_smoothing": lambda counts: 0.2},
}


def _ablation(run: Run, tasks: dict[str, Task]) -> None:
    def trial(task: Task, seed: int) -> list[float]:
        told = wordlists.constraints(task.words)
        X, _, present, _ = classifier.count(task.texts, terms.Terms(told.words))
        T = recipe.tf_idf(X, recipe.inverse_document_frequency(X))
        known = recipe.Knowledge(present, told.reference, told.strengths, told.votes,
                                 np.zeros((X.shape[0], len(told.classes))), None, None)
        fits = []
        for change in {}, *WITHOUT.values():
            with mock.patch.dict(vars(recipe), change):
                fits.append(recipe.train(X, T, known, seed)[0])
        return [task.macro_f1(np.array(told.classes)[gefl.scores_of(T, theta).argmax(axis=1)]) for theta in fits]

    skewed = {f"{row}/{seed}": _skewed(tasks[row], seed) for row in ("ag-news", "ibm-mac", "baseball-hockey", "movie")
              for seed in (0, 1) if row in tasks}
    _table(run, "Ablation: macro-F1 on the fitted pool without each part. Rows with / are the skewed versions.",
           " ".join(["all-parts", *(f"no-{part}" for part in WITHOUT)]), tasks | skewed, trial)
