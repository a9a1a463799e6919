"""The labelling log: JSON Lines.

Each run opens with a "start" record, and every answer adds a "label", "skip" or "undo".
"""

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import gefl
from gefl import Array, counting, documents, entries, tables, terms

__all__: list[str] = []

VERSION = 1


def append(path: Path, event: str, fields: dict[str, Any]) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.write(json.dumps({"event": event, **fields}) + "\n")


class Answer(NamedTuple):
    word: str
    label: str | None  # None for a skip
    seconds: float  # of labelling so far, with the time of undone answers


def read_log(path: str | os.PathLike[str]) -> tuple[dict[str, Any], list[Answer]]:
    """The first "start" record, and the answers that stand."""
    start: dict[str, Any] = {}
    answers: list[Answer] = []
    clock = 0.0
    for number, line in enumerate(tables.read_text(path).split("\n"), 1):
        try:
            record: Any = json.loads(line) if line.strip() else {"event": None}
            newer = record["event"] == "start" and record["version"] > VERSION
            clock += record.get("seconds", 0)
            if record["event"] == "start":
                start = start or {key: record[key] for key in ("docs", "options", "words")}
            elif record["event"] == "undo":
                answers.pop()
            elif record["event"]:
                answers.append(Answer(str(record["word"]), record["class"], clock))
        except (ValueError, LookupError, TypeError, RecursionError):
            raise ValueError(
                f"{path}, line {number}: not a record of gefl label; delete that line, or name "
                "another "
                "log with --log"
            ) from None
        if newer:
            raise ValueError(
                f"{path}, line {number}: the log's format is newer than this gefl's: upgrade gefl"
            )
    return start, answers


def replay(log: str, docs: str | None = None) -> tuple[gefl.Sparse, Array, Array, Array, Array]:
    """For Figure 1: the labelled documents as X and y; and each word's column, classes and second
    of labelling."""
    start, answers = read_log(log)
    if not (labeled := [answer for answer in answers if answer.label]) or not start:
        raise ValueError(f"{log} has no labelled word yet: run gefl label")
    words = {name: list(listed) for name, listed in start["words"].items()}
    for word, name, _ in labeled:
        words.setdefault(str(name), []).append(word)
    told, seconds = entries.constraints(words), {answer.word: answer.seconds for answer in labeled}
    number, counter = entries.numbers(told.classes), terms.Terms(told.words, paper=True)
    found = documents.read_documents(docs or start["docs"], **start["options"])
    known = [
        document
        for document in found
        if entries.class_key(document.label) in number and document.text.strip()
    ]
    if len(known) < 8:
        raise ValueError(
            f"accuracy needs documents labelled {told.classes}, and {docs or start['docs']} has "
            f"{len(known)}: give --docs a file with a label column, or a folder for each class"
        )
    X, vocabulary, *_ = counting.count((document.text for document in known), counter)
    return (
        X,
        np.array([number[entries.class_key(document.label)] for document in known]),
        np.array([vocabulary[name] for name in counter.names]),
        told.votes > 0,
        np.array([seconds.get(word, 0) for word in told.words]),
    )
