"""Everyday tasks for the benchmarks: short texts, many classes, six languages.

They are read from everyday.tar.gz, which docs/corpora.md describes.
"""

import csv
import io
import json
import os
import tarfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gefl import Array, datasets, metrics, wordlists
from gefl.classifier import TextClassifier

__all__: list[str] = []

SIB = {
    "sib-eng": "eng_Latn",
    "sib-deu": "deu_Latn",
    "sib-rus": "rus_Cyrl",
    "sib-arb": "arb_Arab",
    "sib-kor": "kor_Hang",
}
EVERYDAY = ["banking77", "clinc-domains", "stackoverflow", "tweet-emotion", "thucnews", *SIB]
NOT_ENGLISH = {"thucnews", *SIB} - {"sib-eng"}
Files = dict[str, str]  # by the end of the path: the last folder and the name
Pairs = Iterator[tuple[str, Any]]


class Task(NamedTuple):
    texts: Array
    labels: Array
    words: dict[str, list[str]]
    name: str = ""

    def part(self, rows: Array) -> "Task":
        return self._replace(texts=self.texts[rows], labels=self.labels[rows])

    def split(self, seed: int) -> list["Task"]:
        order = np.random.default_rng(seed).permutation(len(self.texts))
        return [self.part(rows) for rows in np.split(order, [len(order) * 3 // 4])]

    def macro_f1(self, predicted: Array) -> float:
        _, numbers = np.unique([self.labels, predicted], return_inverse=True)
        return metrics.macro_f1(*numbers.reshape(2, -1))

    def fitted(self, **options: Any) -> float:
        """Macro-F1 on the documents of the fit, whose labels it never saw."""
        model = TextClassifier(self.words, **options).fit(self.texts)
        return self.macro_f1(model.predict(self.texts))

    def shares(self) -> dict[str, float]:
        return {name: float(np.mean(self.labels == name)) for name in self.words}


def load(name: str, folder: str | None = None) -> Task:
    """One of EVERYDAY; or nlupp-banking, whose labels are sets."""
    words = wordlists.read_words(datasets.WORD_LISTS / f"{name}.txt")
    texts, labels = zip(*_pairs(name, _files(folder), list(words)), strict=True)
    return Task(np.array(texts, object), np.array(labels), words, name)


def all_titles(folder: str | None = None) -> Task:
    """The task stackoverflow has every fifth of these."""
    files, words = _files(folder), load("stackoverflow", folder).words
    numbers = np.array(_lines(files["rawText/label_StackOverflow.txt"]), int)
    titles = _lines(files["rawText/title_StackOverflow.txt"])
    return Task(np.array(titles, object), np.array(list(words))[numbers - 1], words)


def off_topic(folder: str | None = None) -> list[str]:
    """CLINC150's requests that fit no class."""
    return [text for text, _ in json.loads(_files(folder)["data/data_full.json"])["oos_test"]]


def gpt4_answers(name: str, folder: str | None = None) -> list[str]:
    """On SIB-200's test sentences, which come last in a task: the first class that each names."""
    rows = _table(_files(folder)[f"output_gpt4/{SIB[name]}.tsv"], "\t")
    classes = sorted({row["category"] for row in rows})
    answers = []
    for row in rows:
        said = row["gpt-4"].lower()
        named = [(said.find(part), c) for c in classes for part in c.split("/") if part in said]
        answers.append(min(named)[1].replace("/", " and ") if named else "")
    return answers


@cache
def _files(folder: str | None) -> Files:
    path = Path(folder or os.environ.get("GEFL_DATA") or ".", "everyday.tar.gz")
    if not path.is_file():
        raise datasets.Absent(f"{path} is missing: docs/corpora.md says how to make it")
    with tarfile.open(path) as tar:
        found = ((entry.name.split("/"), tar.extractfile(entry)) for entry in tar)
        return {"/".join(parts[-2:]): file.read().decode() for parts, file in found if file}


def _pairs(name: str, files: Files, classes: list[str]) -> Pairs:
    if name == "banking77":
        for row in _table(files["banking_data/train.csv"], ","):
            yield row["text"], row["category"].lower().replace("_", " ").replace("?", "")
    elif name == "clinc-domains":
        domains = zip(classes, json.loads(files["data/domains.json"]).values(), strict=True)
        domain_of = {intent: domain for domain, intents in domains for intent in intents}
        for text, intent in json.loads(files["data/data_full.json"])["test"]:
            yield text, domain_of[intent]
    elif name == "stackoverflow":
        titles = _lines(files["rawText/title_StackOverflow.txt"])[::5]
        numbers = _lines(files["rawText/label_StackOverflow.txt"])[::5]
        yield from zip(titles, (classes[int(number) - 1] for number in numbers), strict=True)
    elif name == "tweet-emotion":
        labels = (classes[int(number)] for number in _lines(files["emotion/train_labels.txt"]))
        yield from zip(_lines(files["emotion/train_text.txt"]), labels, strict=True)
    elif name == "thucnews":
        for text, number in (line.rsplit("\t", 1) for line in _lines(files["data/test.txt"])[::2]):
            yield text, classes[int(number)]
    elif name == "nlupp-banking":
        for fold in range(20):
            for row in json.loads(files[f"banking/fold{fold}.json"]):
                yield row["text"], set(row.get("intents", [])) & set(classes)
    else:
        for part in "train", "dev", "test":
            for row in _table(files[f"{SIB[name]}/{part}.tsv"], "\t"):
                yield row["text"], row["category"].replace("/", " and ")


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n")


def _table(text: str, separator: str) -> list[dict[str, str]]:
    return list(csv.DictReader(io.StringIO(text, newline=""), delimiter=separator))
