"""`reproduce.py names`: names in running text, beside looking the list up and a supervised CRF."""

import random
import string
import tempfile
import time
from collections.abc import Iterator
from typing import Any

import gefl.datasets as datasets
import gefl.spans as spans
from gefl.sequences import token_features
from gefl.spans import Opening, Pool, Rules, Scores
from gefl.tagger import Tagger
from gefl.wordlists import read_words

from . import tasks
from .experiments import Run
from .timing import peer_module

NAME = "ingredients"
EXAMPLES = 100  # the first texts. All methods are scored on the others
Words = dict[str, list[str]]


def names(run: Run) -> None:
    if not run.wants(NAME):
        return
    try:
        texts, labels = tasks.mentions(NAME, run.data)
    except datasets.Absent as error:
        return run.say(f"{NAME:<22}absent: {error}")
    if run.quick:
        texts, labels = texts[:300], labels[:300]
    words = read_words(datasets.WORD_LISTS / f"{NAME}.txt", patterns=True)

    def say(method: str, scores: Scores) -> None:
        figures = zip(["precision", "recall", "span-f1"], scores.of(), strict=True)
        run.say(method, *(run.record(NAME, method, metric, value) for metric, value in figures))

    run.say(f"Exact spans of {NAME}, in the {len(texts) - EXAMPLES} texts after the first 100.")
    run.say("", "precision", "recall", "F1")
    for n_examples in 0, 10, EXAMPLES:
        given = labels[:n_examples] + [None] * (len(texts) - n_examples)
        tagger = Tagger(words).fit(texts, given)
        ours, looked_up = tagger.evaluate(texts[EXAMPLES:], labels[EXAMPLES:])
        if not n_examples:
            say("lookup", looked_up)
        say(f"list+{n_examples}" if n_examples else "list", ours)
    if crfsuite := peer_module(run, "pycrfsuite"):
        say(f"crfsuite+{EXAMPLES}", _by_crfsuite(crfsuite, words, texts, labels))
    _time_long_lists(run, words, texts)


def _by_crfsuite(crfsuite: Any, words: Words, texts: list[str], labels: list[Any]) -> Scores:
    """Its test scores with the best of a few penalties, which flatters it."""
    pool = Pool(texts, for_names=True)
    truths = list(map(spans.validated, texts, labels))
    listed = map(spans.looked_up, pool.guesses(Rules(words).matches(pool)))
    stripped = pool.by_text([word.strip() for word in pool.words])
    items = [[*_features(*pair)] for pair in zip(stripped, pool.by_text([*listed]), strict=True)]
    label_of = {str(y): y for field in words for y in (field, Opening(field), None)}

    def scores_with(c1: float, c2: float) -> Scores:
        trainer = crfsuite.Trainer(params={"c1": c1, "c2": c2}, verbose=False)
        trainer.set("feature.possible_transitions", True)
        for row in range(EXAMPLES):
            truth = spans.to_labels(pool.tokens[row], truths[row], openings=True)
            trainer.append(items[row], list(map(str, truth)))
        tagger, scores = crfsuite.Tagger(), Scores()
        with tempfile.TemporaryDirectory() as folder:
            trainer.train(f"{folder}/model")
            with tagger.open(f"{folder}/model"):
                for row in range(EXAMPLES, len(texts)):
                    predicted = [label_of[name] for name in tagger.tag(items[row])]
                    scores.add(pool.tokens[row], truths[row], predicted)
        return scores

    tried = (scores_with(c1, c2) for c1 in (0, 0.1) for c2 in (0.01, 0.1, 1))
    return max(tried, key=lambda scores: scores.of()[2])


def _features(words: list[str], listed: list[Any]) -> Iterator[list[str]]:
    """The usual features of each token, and what the list says of it and of its neighbours."""
    padded = [None, *listed, None]
    for t in range(len(words)):
        of_list = [f"listed{offset}={padded[t + 1 + offset]}" for offset in (-1, 0, 1)]
        yield ["bias", *token_features(words, t), *of_list]


def _time_long_lists(run: Run, words: Words, texts: list[str]) -> None:
    chance = random.Random(run.seed)

    def made_up() -> str:
        return "".join(chance.choices(string.ascii_lowercase, k=chance.randint(5, 10)))

    more = [" ".join(made_up() for _ in range(chance.randint(1, 3))) for _ in range(50_000)]
    long_list = words | {"ingredient": words["ingredient"] + more[: 1000 if run.quick else None]}
    run.say("\nSeconds from the list alone, with made-up names added and the texts copied.")
    run.say("names x texts", "train", "predict")
    for listed, copies in (words, 1), (long_list, 1), (long_list, 2 if run.quick else 8):
        start = time.perf_counter()
        tagger = Tagger(listed).fit(texts * copies)
        fitted = time.perf_counter()
        tagger.predict(texts * copies)
        seconds = {"train": fitted - start, "predict": time.perf_counter() - fitted}
        size = f"{len(listed['ingredient']):,} x {len(texts) * copies:,}"
        run.say(size, *(run.record(NAME, size, *pair, form=".1f") for pair in seconds.items()))
