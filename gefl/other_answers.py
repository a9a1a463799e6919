"""Benchmarks of several labels, for `reproduce.py multi-label`, and of spans, for `citations`."""

import time
import warnings
from functools import partial
from importlib.util import find_spec

import numpy as np

from gefl import Array, datasets, everyday, few_words, metrics, wordlists
from gefl.classifier import TextClassifier
from gefl.harness import Run
from gefl.tagger import Tagger
from gefl.tasks import Task

__all__: list[str] = []

SPAN_ROWS = {  # whether it has the rules, and how many labelled references
    "rules": (True, 0),
    "ten-labeled": (False, 10),
    "rules-and-ten": (True, 10),
}


def multi_label(run: Run) -> None:
    found = dict(everyday.load(run, ["nlupp-banking"]))
    for name in run.each(["reuters"]):
        words = wordlists.read_words(datasets.WORD_LISTS / "reuters-stand-in.txt")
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
    few_words.table(run, title, "rule words checked", found, words_alone)
    if find_spec("sentence_transformers") and not run.quick:
        found.pop("reuters", None)
        few_words.table(run, "With an encoder.", "encoder", found, with_encoder)


def _macro_f1(task: Task, predicted: Array) -> float:
    truth = np.array([[name in own for name in sorted(task.words)] for own in task.labels])
    return float(np.mean([f1 for *_, f1 in map(metrics.binary_scores, truth.T, predicted.T)]))


def spans(run: Run) -> None:
    warnings.filterwarnings("ignore", ".*matches no token")
    for name in run.each(["cora"]):
        run.say("\nSpans in raw references, from 74 guessed rules. Field F1 is of exact spans.")
        run.say("", "token accuracy", "field F1", "seconds to train")
        for row, setting in SPAN_ROWS.items():
            results = run.repeat(row, partial(_tagged, run, *setting), 1 if run.quick else 5).T
            shown = {"carried-forward": results[3:]} if row == "rules" else {}
            for method, figures in (shown | {row: results[:3]}).items():
                measures = "accuracy", "field-f1", "seconds"
                run.say(
                    method, *map(partial(run.record, f"{name}-spans", method), measures, figures)
                )


def _tagged(run: Run, has_rules: bool, n_labeled: int, seed: int) -> list[float]:
    words = wordlists.read_words(datasets.WORD_LISTS / "cora.txt", patterns=True)
    texts, labels = datasets.load("cora-spans", run.data)
    order = np.random.default_rng(seed).permutation(len(texts))
    test, train = order[:100], order[100 : 160 if run.quick else None]
    given = [labels[i] if k < n_labeled else None for k, i in enumerate(train)]
    start = time.perf_counter()
    tagger = Tagger(words if has_rules else {}).fit([texts[i] for i in train], given)
    seconds = time.perf_counter() - start
    ours, alone = tagger.evaluate([texts[i] for i in test], [labels[i] for i in test])
    return [ours.accuracy, ours.of()[2], seconds, alone.accuracy, alone.of()[2]]
