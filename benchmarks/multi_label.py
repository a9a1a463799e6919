"""`reproduce.py multi-label`: several labels for a document, or none."""

from functools import partial
from importlib.util import find_spec

import numpy as np

import gefl.datasets as datasets
import gefl.metrics as metrics
from gefl import Array
from gefl.classifier import TextClassifier
from gefl.wordlists import read_words

from . import everyday, tasks
from .experiments import Run
from .tasks import Task, table


def multi_label(run: Run) -> None:
    found = dict(tasks.everyday(run, ["nlupp-banking"]))
    for name in run.each(["reuters"]):
        words = read_words(datasets.WORD_LISTS / "reuters-stand-in.txt")
        texts, labels = run.corpus(name)
        topics = [set(own) & set(words) for _, own in labels]
        found[name] = Task(np.array(texts, object), np.array(topics), words, name)

    def words_alone(task: Task, seed: int) -> list[float]:
        model = TextClassifier(task.words, multi_label=True).fit(task.texts)
        guesses = model.keyword_vote(task.texts), model.predict(task.texts)
        drawn, rest = np.split(np.random.default_rng(seed).permutation(len(task.texts)), [300])
        model.fit(task.texts, checked=zip(task.texts[drawn], task.labels[drawn], strict=True))
        corrected = _macro_f1(task.part(rest), model.predict(task.texts[rest]))
        return [*map(partial(_macro_f1, task), guesses), corrected]

    def with_encoder(task: Task, seed: int) -> list[float]:
        model = TextClassifier(task.words, multi_label=True, encoder=everyday.ENGLISH)
        return [_macro_f1(task, model.fit(task.texts).predict(task.texts))]

    title = "Several labels: macro-F1 of the rule that a word occurs, ours, and after 300 checks."
    table(run, title, ["rule", "words", "checked"], found, words_alone)
    if find_spec("sentence_transformers") and not run.quick:
        found.pop("reuters", None)
        table(run, "With an encoder.", ["encoder"], found, with_encoder)


def _macro_f1(task: Task, predicted: Array) -> float:
    truth = np.array([[name in own for name in sorted(task.words)] for own in task.labels])
    return float(np.mean([f1 for *_, f1 in map(metrics.binary_scores, truth.T, predicted.T)]))
