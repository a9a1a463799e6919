"""`reproduce.py everyday`: short texts in six languages, from words alone and with an encoder."""

from functools import cache
from importlib.util import find_spec

import numpy as np

import gefl.metrics as metrics
from gefl import Array
from gefl.classifier import TextClassifier
from gefl.encoders import Encoder
from gefl.text import without_markup
from gefl.views import unit_rows

from . import few_words, tasks
from .experiments import Run
from .tasks import Task, table

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
LARGER = "sentence-transformers/all-mpnet-base-v2"


def everyday(run: Run) -> None:
    found = dict(tasks.everyday(run, tasks.EVERYDAY))
    title = "Macro-F1 from words alone: on the fitted documents, and on a held-out quarter."
    table(run, title, ["paper", "words", "words-held-out"], found, _words_alone)
    _catch_all(run, found, with_encoder=False)
    if run.quick or not find_spec("sentence_transformers"):
        run.say('\nThe encoders\' tables need pip install ".[encoder]", and a run without --quick.')
    else:
        _with_encoders(run, found)
    few_words.ablation(run, found)


def encoder_for(task: Task) -> str:
    return MULTILINGUAL if task.name in tasks.NOT_ENGLISH else ENGLISH


def _words_alone(task: Task, seed: int) -> list[float]:
    train, test = task.split(seed)
    held_out = test.macro_f1(TextClassifier(task.words).fit(train.texts).predict(test.texts))
    return [task.fitted(paper=True), task.fitted(), held_out]


@cache
def loaded(name: str) -> Encoder:
    """The encoder, which is loaded once for all the fits."""
    encoder = Encoder(name)
    encoder.verbose = True
    return encoder


def vectors_of(task: Task, encoder: Encoder) -> Array:
    return encoder(list(map(without_markup, task.texts)))


def cosine(task: Task, encoder: Encoder) -> float:
    """The baseline's macro-F1: the class whose name and words have the nearest mean vector.

    It is tried with and without each class's mean cosine taken off, and the better one counts.
    """
    means = [encoder([name, *words]).mean(axis=0) for name, words in task.words.items()]
    cosines = vectors_of(task, encoder) @ unit_rows(np.array(means)).T
    names, both = np.array([*task.words]), (cosines, cosines - cosines.mean(axis=0))
    return max(task.macro_f1(names[scores.argmax(axis=1)]) for scores in both)


def _with_encoders(run: Run, found: dict[str, Task]) -> None:
    labels: dict[str, Array] = {}

    def trial(task: Task, seed: int, name: str = "") -> list[float]:
        encoder, (train, test) = loaded(name or encoder_for(task)), task.split(seed)
        model = TextClassifier(task.words, encoder=encoder)
        labels[task.name] = model.fit(task.texts).predict(task.texts)
        held_out = test.macro_f1(model.fit(train.texts).predict(test.texts))
        fitted = task.macro_f1(labels[task.name])
        return [cosine(task, encoder), fitted, cosine(test, encoder), held_out]

    def on_test_sentences(task: Task, seed: int) -> list[float]:
        answers = np.array(tasks.gpt4_answers(task.name, run.data))
        test = np.arange(len(task.texts))[-len(answers) :]
        return [task.part(test).macro_f1(guess) for guess in (labels[task.name][test], answers)]

    columns = ["cosine", "encoder", "cosine-held-out", "encoder-held-out"]
    table(run, "With an encoder.", columns, found, trial)
    sib = {name: task for name, task in found.items() if name in tasks.SIB}
    title = "SIB-200's test sentences, beside GPT-4's published answers, given the names alone."
    table(run, title, ["encoder-test", "gpt-4-test"], sib, on_test_sentences)
    table(
        run, "Two more corpora.", columns, dict(tasks.longer(run, ["ag-news", "sms-spam"])), trial
    )
    if "banking77" in found:
        larger = {"banking77-mpnet": found["banking77"]}
        table(run, f"With {LARGER}.", columns, larger, lambda task, seed: trial(task, seed, LARGER))
    _catch_all(run, found, with_encoder=True)


def _catch_all(run: Run, found: dict[str, Task], with_encoder: bool) -> None:
    def caught(task: Task, more: list[str]) -> Array:
        texts, encoder = [*task.texts, *more], loaded(ENGLISH) if with_encoder else None
        model = TextClassifier(task.words | {"other": []}, encoder=encoder)
        return model.fit(texts).predict(texts) == "other"

    def with_off_topic(task: Task, seed: int) -> tuple[float, ...]:
        taken = caught(task, tasks.off_topic(run.data))
        return metrics.binary_scores(np.arange(len(taken)) >= len(task.texts), taken)

    method = "catch-all-encoder" if with_encoder else "catch-all"
    on_topic: dict[str, Task] = {
        name: found[name] for name in ("sib-eng", "clinc-domains") if name in found
    }
    title = "The share that a catch-all takes when nothing is off topic."
    table(run, title, [(method, "share")], on_topic, lambda task, _: [caught(task, []).mean()])
    on_topic.pop("sib-eng", None)
    columns = [(method, metric) for metric in ("precision", "recall", "f1")]
    table(run, "With CLINC150's off-topic requests added.", columns, on_topic, with_off_topic)
