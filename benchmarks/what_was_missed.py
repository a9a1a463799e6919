"""`reproduce.py suggest`: themes that a word list lacks, and words for the classes that it has."""

from itertools import islice

import numpy as np

import gefl
from gefl import Array
from gefl.labeling import THEMES, Adviser

from . import tasks
from .experiments import Run
from .tasks import Task, table
from .with_people import labels_of_rows

LEAST_SHARE, WORDS = 0.03, 50
# LDA's number of topics, and whether it sees only the documents that have no listed word
PEERS = [(5, True), (10, True), (20, True), (10, False), (20, False), (40, False)]


def suggest(run: Run) -> None:
    others = ["clinc-domains", "stackoverflow", "tweet-emotion", "thucnews", "sib-eng", "sib-deu"]
    for names in tasks.COLLECTIONS, others:
        found = dict(tasks.everyday(run, names))
        title = (
            f"Each class with {LEAST_SHARE:.0%} of the texts is left out in turn: how often one of "
            f"{THEMES} themes is mostly that class, and one of {THEMES} of LDA's topics."
        )
        peers = [f"lda-{k}-{'unmatched' if only else 'all'}" for k, only in PEERS]
        columns = [("classes", "count"), *((name, "found") for name in ["themes", *peers])]
        table(run, title, columns, found, _left_out)
        title = (
            f"Of {WORDS} suggested words: how many get a class; the share of those whose documents "
            "are mostly of it; and that share if every word were given its likeliest class."
        )
        columns = [("words", "count"), ("clear", "right"), ("every", "right")]
        table(run, title, columns, found, _words)


def _left_out(task: Task, seed: int) -> list[float]:
    adviser = Adviser(task.texts, seed)
    labels, hits = labels_of_rows(task, adviser), []
    on_all = {k: _topics(adviser.counts, k, seed) for k, only in PEERS if not only}
    for name, share in task.shares().items():
        if share < LEAST_SHARE or not task.words[name]:
            continue
        words = {other: own for other, own in task.words.items() if other != name}
        methods = [[theme.rows for theme in adviser.themes(words)]]
        unmatched = np.flatnonzero(adviser.unmatched(words))
        for k, only in PEERS:
            topics = _topics(adviser.counts[unmatched], k, seed) if only else on_all[k][unmatched]
            # The largest topics; or, of all the documents, those that the list covers least.
            sizes = np.bincount(topics, minlength=k)
            merits = sizes if only else sizes / (np.bincount(on_all[k], minlength=k) + 3)
            methods.append([unmatched[topics == t] for t in np.argsort(-merits)[:THEMES]])
        is_it = labels == name
        hits.append([any(_mostly(adviser, is_it, rows) for rows in found) for found in methods])
    return [len(hits), *np.mean(hits, axis=0)]


def _topics(X: gefl.Sparse, n_topics: int, seed: int) -> Array:
    """Each document's main topic."""
    _, document_topic = gefl.lda(X, n_topics, sweeps=200, alpha=0.1, seed=seed)
    return document_topic.argmax(axis=1)


def _mostly(adviser: Adviser, is_it: Array, rows: Array) -> bool:
    return adviser.weights[rows] @ is_it[rows] > adviser.weights[rows].sum() / 2


def _words(task: Task, seed: int) -> list[float]:
    adviser = Adviser(task.texts, seed)
    labels = labels_of_rows(task, adviser)

    def is_right(word: str, name: str) -> bool:
        rows = adviser.occurs[:, [adviser.number[word]]].nonzero()[0]
        return _mostly(adviser, labels == name, rows)

    lists = adviser.to_add(task.words, WORDS), islice(adviser.suggestions(task.words), WORDS)
    clear, every = ([is_right(word, name) for word, name in pairs if name] for pairs in lists)
    return [len(clear), float(np.mean(clear)), float(np.mean(every))]
