"""The benchmarks' tasks, each a corpus with a word list, and the table of their results.

docs/corpora.md describes their archives, everyday.tar.gz, collections.tar.gz and mentions.tar.gz.
"""

import csv
import io
import json
import os
import tarfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import gefl.datasets as datasets
import gefl.demo as demo
import gefl.metrics as metrics
from gefl import Array
from gefl.classifier import TextClassifier, train
from gefl.constraints import word_list
from gefl.recipe import Settings
from gefl.wordlists import read_words

from .experiments import TABLE4, Run, split_rows


class Task(NamedTuple):
    texts: Array
    labels: Array
    words: dict[str, list[str]]
    name: str = ""
    groups: Array = np.zeros(0)  # for each text, if shares are wanted by group

    def part(self, rows: Array) -> "Task":
        return self._replace(texts=self.texts[rows], labels=self.labels[rows])

    def split(self, seed: int) -> list["Task"]:
        return list(map(self.part, split_rows(len(self.texts), seed)))

    def macro_f1(self, predicted: Array) -> float:
        _, numbers = np.unique([self.labels, predicted], return_inverse=True)
        return metrics.macro_f1(*numbers.reshape(2, -1))

    def model(
        self,
        settings: Settings = Settings(),  # noqa: B008
        checked: Iterable[tuple[str, Any]] = (),
        **options: Any,
    ) -> TextClassifier:
        options = {"folds": 0} | options  # they change no label
        classifier = TextClassifier(self.words, **options)
        return classifier._adopt(train(classifier, self.texts, checked=checked, settings=settings))

    def fitted(self, settings: Settings = Settings(), **options: Any) -> float:  # noqa: B008
        """Macro-F1 on the documents of the fit, whose labels it never saw."""
        return self.macro_f1(self.model(settings, **options).predict(self.texts))

    def shares(self) -> dict[str, float]:
        return {name: float(np.mean(self.labels == name)) for name in self.words}


Column = str | tuple[str, str]  # a method that is scored in macro-F1, or a method and its metric


def table(
    run: Run,
    title: str,
    columns: Sequence[Column],
    tasks: dict[str, Task],
    trial: Callable[[Task, int], Any],
    repeats: int = 1,
) -> None:
    """Prints and records a row of trial(task, seed) for each task."""
    if not tasks:
        return
    named = [(column, "macro-f1") if isinstance(column, str) else column for column in columns]
    headings: list[str] = []
    for method, metric in named:
        headings.append(metric if method in headings else method)  # a method is named only once

    def say(row: str, scores: Array) -> None:
        pairs = zip(named, scores.T, strict=True)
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


# Longer English texts

SPORT_NAMES = {"rec.sport.baseball": "baseball", "rec.sport.hockey": "hockey"}
# row: (corpus, its words or their file)
LONGER: dict[str, tuple[str, Any]] = {
    "20news-conwea": ("20-newsgroups", "20news-conwea.txt"),
    "20news-stm": ("20-newsgroups", "20news-stm.txt"),
    "20news-labelnames": ("20-newsgroups", "20news-labelnames.txt"),
    "ag-news": ("ag-news", "ag_news-westclass.txt"),
    "ibm-mac": ("ibm-mac", TABLE4["ibm-mac"]),
    "baseball-hockey": ("baseball-hockey", SPORT_NAMES),
    "webkb": ("webkb", "webkb.txt"),
    "movie": ("movie", "movie.txt"),
    "sms-spam": ("sms-spam", "sms_spam.txt"),
    "demo": ("demo", demo.WORDS),
    "reuters-stm": ("reuters", "reuters-stm.txt"),
    "reuters-labelnames": ("reuters", "reuters-labelnames.txt"),
}


def longer(run: Run, rows: list[str]) -> Iterator[tuple[str, Task]]:
    if run.words_dir and not Path(run.words_dir).is_dir():
        raise ValueError(f"--words-dir {run.words_dir} is not a folder")
    folders = [folder for folder in (run.words_dir, datasets.WORD_LISTS) if folder]
    for row in rows:
        corpus, words = LONGER[row]
        if not (run.wants(corpus) if corpus == "demo" else list(run.each([corpus]))):
            continue
        if isinstance(words, str):
            paths = [Path(folder, words) for folder in folders]
            if not (found := [path for path in paths if path.is_file()]):
                remedy = "give its folder with --words-dir"
                run.say(f"{row:<22}absent: {words} has no licence, so {remedy}")
                continue
            words = read_words(found[0])
        texts, labels = demo.docstrings() if corpus == "demo" else run.corpus(corpus, subjects=True)
        listed = word_list(words)
        if corpus == "reuters":  # the stories that have exactly one topic, which the list names
            labels = [" ".join(label[1]) for label in labels]
        whole = Task(np.array(texts, object), np.array(labels), listed, row)
        yield row, whole.part(np.isin(labels, list(listed)))


# Everyday texts: short, with many classes, in six languages

SIB = {
    "sib-eng": "eng_Latn",
    "sib-deu": "deu_Latn",
    "sib-rus": "rus_Cyrl",
    "sib-arb": "arb_Arab",
    "sib-kor": "kor_Hang",
}
EVERYDAY = ["banking77", "clinc-domains", "stackoverflow", "tweet-emotion", "thucnews", *SIB]
NOT_ENGLISH = {"thucnews", *SIB} - {"sib-eng"}
# Collections as they come: unequal classes, repeats, and in most a class that has no words
COLLECTIONS = ["airline-tweets", "cfpb-complaints", "congress-bills", "crisis-tweets"]
COLLECTIONS += ["msha-injuries", "nhs-feedback", "osha-accidents"]
Files = dict[str, str]  # by the end of the path: the last folder and the name
Pairs = Iterator[tuple[str, Any]]


def everyday(run: Run, names: list[str]) -> Iterator[tuple[str, Task]]:
    for name in filter(run.wants, names):
        try:
            yield name, load(name, run.data)
        except datasets.Absent as error:
            run.say(f"{name:<22}absent: {error}")
            return


def load(name: str, folder: str | None = None) -> Task:
    """One of EVERYDAY or COLLECTIONS; or nlupp-banking, whose labels are sets."""
    words = read_words(datasets.WORD_LISTS / f"{name}.txt")
    if name in COLLECTIONS:
        rows = collection(name, folder)
        texts, labels = zip(*((row["text"], row["label"]) for row in rows), strict=True)
        words |= {"other": []} if "other" in labels else {}
    else:
        texts, labels = zip(*_pairs(name, _files(folder), list(words)), strict=True)
    return Task(np.array(texts, object), np.array(labels), words, name)


def collection(name: str, folder: str | None = None) -> list[dict[str, str]]:
    return _table(_files(folder, "collections.tar.gz")[f"collections/{name}.csv"], ",")


def mentions(name: str, folder: str | None = None) -> datasets.Corpus:
    """Running texts, each with the spans of its names."""
    lines = _lines(_files(folder, "mentions.tar.gz")[f"mentions/{name}.jsonl"])
    records = list(map(json.loads, lines))
    return datasets.Corpus([one["text"] for one in records], [one["spans"] for one in records])


def all_titles(folder: str | None = None) -> Task:
    """Stack Overflow's titles, of which the task stackoverflow has every fifth."""
    files, words = _files(folder), load("stackoverflow", folder).words
    numbers = np.array(_lines(files["rawText/label_StackOverflow.txt"]), int)
    titles = _lines(files["rawText/title_StackOverflow.txt"])
    return Task(np.array(titles, object), np.array(list(words))[numbers - 1], words)


def off_topic(folder: str | None = None) -> list[str]:
    """CLINC150's requests that fit no class."""
    return [text for text, _ in json.loads(_files(folder)["data/data_full.json"])["oos_test"]]


def gpt4_answers(name: str, folder: str | None = None) -> list[str]:
    """The first class in each answer, for SIB-200's test sentences. Those come last in a task."""
    rows = _table(_files(folder)[f"output_gpt4/{SIB[name]}.tsv"], "\t")
    classes = sorted({row["category"] for row in rows})
    answers = []
    for row in rows:
        said = row["gpt-4"].lower()
        named = [(said.find(part), c) for c in classes for part in c.split("/") if part in said]
        answers.append(min(named)[1].replace("/", " and ") if named else "")
    return answers


@cache
def _files(folder: str | None, archive: str = "everyday.tar.gz") -> Files:
    path = Path(folder or os.environ.get("GEFL_DATA") or ".", archive)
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
