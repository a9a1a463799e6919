"""Section 6 in a terminal: which word to ask about, the labelling loop, and its log."""

import codecs
import json
import os
import random
import sys
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import gefl
from gefl import Array, classifier, datasets, documents, files, recipe, terms, wordlists

__all__: list[str] = []

LOG_VERSION = 1
SAMPLE = 10_000  # documents; enough to choose words, and few enough to retrain between two keys
KEYS = "123456789abcdefghijklmnoprtvwxyz"  # s, u and q are taken


class Adviser:
    """Words worth labelling in a sample of the documents."""

    def __init__(self, texts: Iterable[str], words: Mapping[str, Any] | None = None, seed: int = 0) -> None:
        self.texts: list[str] = []
        chance = random.Random(seed)
        for i, text in enumerate(classifier.Progress().of(texts)):  # reservoir sampling
            if i < SAMPLE:
                self.texts.append(text)
            elif (slot := chance.randrange(i + 1)) < SAMPLE:
                self.texts[slot] = text
        self.seed, self.counter = seed, terms.Terms(wordlists.constraints(words).words if words else [])
        self.X, self.vocabulary, _, _ = classifier.count(self.texts, self.counter)
        self.T, self.words = recipe.tf_idf(self.X, recipe.inverse_document_frequency(self.X)), list(self.vocabulary)
        self.sizes = np.bincount(self.X.indices, minlength=len(self.words))
        self._from_lda: list[int] = []

    def from_lda(self) -> list[int]:
        """The LDA-features of Section 4.1. Long documents are sampled again, to about half a million tokens."""
        if not self._from_lda and self.X.nnz:
            X = self.X[:: int(self.X.sum() // 500_000) + 1]
            self._from_lda = gefl.lda_features(gefl.lda(X, sweeps=100, alpha=0.1, seed=self.seed)[0], 5000).tolist()
        return self._from_lda

    def suggestions(self, words: Mapping[str, Any] | None = None, first: int = 0) -> Iterator[tuple[str, str]]:
        """(word, its likely class or ""). Classes take turns from number `first`; LDA speaks for those with no words.

        A class's words are those with the most information about GE-FL's present labels.
        """
        told = wordlists.constraints(words) if words else None
        own = terms.Terms(told.words if told else []).names
        found = [k for k, name in enumerate(own) if name in self.vocabulary and self.sizes[self.vocabulary[name]]]
        queues: list[list[tuple[int, str]]] = []
        taught: Any = np.flatnonzero((told.votes[found] > 0).any(axis=0)) if told else []
        if told and len(taught) > 1:
            present = gefl.presence(self.X, [self.vocabulary[own[k]] for k in found])
            term = gefl.ge_term(present, told.reference[found], told.strengths[found])
            theta, _ = gefl.train(self.T, term, len(told.classes), prior_variance=100, bias=False, tol=1e-3)
            predicted = gefl.scores_of(self.T, theta).argmax(axis=1)
            ranked = gefl.oracle_features(self.X, predicted, len(self.words))
            members = np.eye(len(told.classes))[predicted]
            likely = ((self.X > 0).T @ members / (members.sum(axis=0) + 1)).argmax(axis=1)[ranked]
            queues = [[(j, name) for j in ranked[likely == y]] if y in taught else [(j, "") for j in self.from_lda()]
                      for y, name in enumerate(told.classes)]
        queues = queues or [[(j, "") for j in self.from_lda()]]
        offered, prefixes = set(own), tuple(name[1:-1] for name in own if name.endswith("*"))
        first %= len(queues)
        for turn in zip_longest(*queues[first:], *queues[:first]):
            for j, name in filter(None, turn):
                word = self.words[j]
                if word not in offered and not word.startswith(prefixes) and terms.is_worth_asking(word):
                    offered.add(word)
                    yield word, name

    def examples(self, word: str, count: int = 3) -> Iterator[str]:
        rows = self.X[:, [self.vocabulary[word]]].nonzero()[0]
        for row in rows[:: max(len(rows) // count, 1)][:count]:
            pieces = self.texts[row].split()
            at = next((i for i, piece in enumerate(pieces) if word in self.counter(piece)), 0)
            start = max(wordlists.fold(pieces[at]).find(word) - 15, 0)  # in a script without spaces, a piece is long
            before, after = " ".join(pieces[max(at - 9, 0) : at]), " ".join(pieces[at + 1 : at + 10])
            yield f"{before[-28:]:>28} [{pieces[at][start : start + 32]}] {after[:28]}"


# The log: JSON Lines. Each run opens with a "start" record, and every key adds a "label", "skip" or "undo".


class Answer(NamedTuple):
    word: str
    label: str | None  # None for a skip
    seconds: float  # of labelling so far, with the time of undone answers


def read_log(path: str | os.PathLike[str]) -> tuple[dict[str, Any], list[Answer]]:
    """The first "start" record, and the answers that stand."""
    start: dict[str, Any] = {}
    answers: list[Answer] = []
    clock = 0.0
    for number, line in enumerate(documents.read_text(path).split("\n"), 1):
        try:
            record: Any = json.loads(line) if line.strip() else {"event": None}
            newer = record["event"] == "start" and record["version"] > LOG_VERSION
            clock += record.get("seconds", 0)
            if record["event"] == "start":
                start = start or {key: record[key] for key in ("docs", "options", "words")}
            elif record["event"] == "undo":
                answers.pop()
            elif record["event"]:
                answers.append(Answer(str(record["word"]), record["class"], clock))
        except (ValueError, LookupError, TypeError, RecursionError):
            raise ValueError(f"{path}, line {number}: not a record of gefl label; delete that line, or name another "
                             "log with --log") from None
        if newer:
            raise ValueError(f"{path}, line {number}: the log's format is newer than this gefl's: upgrade gefl")
    return start, answers


def replay(log: str, docs: str | None = None) -> tuple[gefl.Sparse, Array, Array, Array, Array]:
    """For Figure 1: the labelled documents as X and y; and each word's column, classes and second of labelling."""
    start, answers = read_log(log)
    if not (labeled := [answer for answer in answers if answer.label]) or not start:
        raise ValueError(f"{log} has no labelled word yet: run gefl label")
    words = {name: list(entries) for name, entries in start["words"].items()}
    for word, name, _ in labeled:
        words.setdefault(str(name), []).append(word)
    told, seconds = wordlists.constraints(words), {answer.word: answer.seconds for answer in labeled}
    number, counter = wordlists.numbers(told.classes), terms.Terms(told.words, paper=True)
    found = documents.read_documents(docs or start["docs"], **start["options"])
    known = [document for document in found if wordlists.class_key(document.label) in number]
    if len(known) < 8:
        raise ValueError(f"accuracy needs documents labelled {told.classes}, and {docs or start['docs']} has "
                         f"{len(known)}: give --docs a file with a label column, or a folder for each class")
    X, vocabulary, _, _ = classifier.count((document.text for document in known), counter)
    return (X, np.array([number[wordlists.class_key(document.label)] for document in known]),
            np.array([vocabulary[name] for name in counter.names]), told.votes > 0,
            np.array([seconds.get(word, 0) for word in told.words]))


# The loop


def label(docs: str, options: dict[str, Any], path: Path, log: Path, encoding: str = "utf-8", seed: int = 0) -> None:
    """Ask about one word at a time. An answer is in the word list and the log before the next question is chosen."""
    words = wordlists.read_words(path, encoding)
    if len(words) > len(KEYS):
        raise ValueError(f"{path} has {len(words)} classes, and there are keys for {len(KEYS)}: use gefl suggest")
    keys, answers = dict(zip(KEYS, words, strict=False)), read_log(log)[1] if log.exists() else []
    adviser = Adviser((document.text for document in documents.read_documents(docs, **options)), words, seed)
    warnings.simplefilter("ignore")  # the list's warnings were shown once, and would repeat at each key

    def record(event: str, **fields: Any) -> None:
        with log.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"event": event, **fields}) + "\n")

    record("start", version=LOG_VERSION, docs=os.path.abspath(docs), options=options, words=words)
    again = None
    with _keyboard() as pressed:
        while True:
            words, asked = wordlists.read_words(path, encoding), {answer.word for answer in answers}
            word = again or next((w for w, _ in adviser.suggestions(words, len(answers)) if w not in asked), None)
            if word is None:
                _say("No more words to ask about.")
                break
            _say("")
            if word in adviser.vocabulary:  # an undone word may come from other documents
                _say(f"{word}   (in {adviser.sizes[adviser.vocabulary[word]]:,} of {len(adviser.texts):,} documents)",
                     *adviser.examples(word))
            _say("  ".join(f"[{key}] {name}" for key, name in keys.items()) + "  [s]kip  [u]ndo  [q]uit")
            shown = time.monotonic()
            key = next((key for key in pressed if key in keys or key in "sq" or (key == "u" and answers)), "q")
            seconds, again = round(time.monotonic() - shown, 3), None
            if key == "q":
                break
            answer = answers.pop() if key == "u" else Answer(word, keys.get(key), seconds)
            if answer.label is not None:
                _edit(path, encoding, wordlists.without_word if key == "u" else wordlists.with_word, answer)
            event = {"u": "undo", "s": "skip"}.get(key, "label")
            record(event, word=answer.word, seconds=seconds, **{"class": answer.label})
            _say(f"{event}: {answer.word}" + (f" -> {answer.label}" if answer.label else ""))
            if key == "u":
                again = answer.word
            else:
                answers.append(answer)
    _say(f"{sum(answer.label is not None for answer in answers)} words labelled, in {path}. Run again to go on.")
    if wordless := [name for name, entries in words.items() if not entries]:
        _say(f"warning: no words yet for {', '.join(wordless)}; training would take {wordless[0]} as the catch-all")


def _edit(path: Path, encoding: str, change: Any, answer: Answer) -> None:
    """Read the list again, in case the user changed it meanwhile. It keeps its byte-order mark and its permissions."""
    text = change(documents.read_text(path, encoding), answer.word, answer.label)
    with files.replacing(path) as partial:
        marked = path.read_bytes().startswith(codecs.BOM_UTF8)
        partial.write_text(text, "utf-8-sig" if marked else encoding, newline="")
        partial.chmod(path.stat().st_mode)
        wordlists.read_words(partial, encoding)  # never replace a good list with one that cannot be read


@contextmanager
def _keyboard() -> Iterator[Iterator[str]]:
    """Keys as they are pressed. From a pipe, or on Windows, they come a line at a time."""
    if not sys.stdin.isatty() or sys.platform == "win32":
        yield (key for line in sys.stdin for key in line.lower())
        return
    import termios
    import tty

    before = termios.tcgetattr(sys.stdin)
    try:
        tty.setcbreak(sys.stdin)
        bursts = iter(lambda: os.read(sys.stdin.fileno(), 64).decode("latin-1").replace("\x04", "q"), "")
        yield (key for burst in bursts for key in burst.partition("\x1b")[0].lower())  # an arrow key ends in a letter
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, before)


def _say(*lines: str) -> None:
    print(*map(documents.printable, lines), sep="\n", file=sys.stderr, flush=True)
