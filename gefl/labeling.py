"""Section 6 with a person: which words are worth labelling, the answers' log, and the dialogue."""

import codecs
import json
import os
import re
import sys
import time
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, compress, count, islice, repeat, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

import gefl
from gefl import Array, kernels

from . import constraints, files, recipe, text, views
from .checking import drawn
from .constraints import Lexicon, class_key, constraints_of, entries_of, from_names, parse_entry
from .files import InputError, PathLike, say
from .text import LETTERS, STOP_WORDS, UNSPACED, document_frequencies, respell
from .wordlists import read_words, with_word, without_word

SAMPLE = 10_000  # documents; enough to choose words, and few enough to retrain between two keys
CHARACTERS = 1500  # of each
# The recipe's EM alone, on the words' votes: quick enough to run between two keys.
QUICK = recipe.Settings(
    rounds=4, bayes=(2, 2), sizes=(0, 0), smoothing=(0.1, 0.1), unmatched=0, background=0
)
# A word's merit is a product, and these are the powers of its factors. They were chosen on the
# tasks of docs/suggestions.md.
PURITY, COHESION, NEED = 3, 0.5, 1.5  # for a class that has words
APARTNESS, LIKENESS = 4, 1.5  # for a theme
THEMES = 5
Words = Mapping[Any, Any]


class Theme(NamedTuple):
    documents: int  # in the whole collection
    words: list[str]
    example: str
    rows: Array  # among the adviser's texts


def excerpt(document: str) -> str:
    """The part of a text that advice rests on. A link's letters would pass for words."""
    start = text.without_markup(document[:50_000])[:CHARACTERS]
    return re.sub(r"https?://\S+", " ", start).strip() or start


class Adviser:
    """Words, phrases and themes worth labelling, in a sample of the documents."""

    def __init__(self, texts: Iterable[str], seed: int = 0) -> None:
        counter = count()
        starts = (excerpt(one) for one, _ in zip(filter(str.strip, texts), counter, strict=False))
        sample, self.seed = Counter(drawn(starts, SAMPLE, seed)), seed
        X, terms, reading = text.Reader().count(sample)
        self.texts = list(compress(sample, ~reading.blank))
        # How many of all the documents each of these texts stands for
        self.weights = np.array([*map(sample.get, self.texts)]) * next(counter) / sample.total()
        self.stream = text.cut(map(respell, self.texts))
        is_kept = document_frequencies(X) >= min(2, len(self.texts) // 100)
        self.X, terms = X[:, np.flatnonzero(is_kept)], list(compress(terms, is_kept))
        self.lexicon = Lexicon(terms, self.X)
        self.view = views.WordView(self.X, terms, recipe.text_length(X) < QUICK.short_text)
        # The candidates: words that a person can judge, and then phrases.
        askable = np.flatnonzero(_is_askable(terms, document_frequencies(self.X)))
        self.counts, words = self.X[:, askable], [terms[j] for j in askable]
        phrases = _phrases(self.stream, set(words))
        self.candidates, self.number = words + phrases, text.numbered(words + phrases)
        self.occurs = sparse.hstack([self.counts.sign(), self._written(phrases)], "csr")
        self.sizes = document_frequencies(self.occurs)
        # Cohesion is the mean cosine between a candidate's documents, shrunk if they are few.
        self.points = views.latent(self.view.spelt, 100, seed)
        of_pairs = ((self.occurs.T @ self.points) ** 2).sum(axis=1) - self.sizes
        self.cohesion = (of_pairs / (self.sizes + 1) ** 2).clip(0.001)

    def _written(self, words: list[str]) -> gefl.Sparse:
        return text.Matcher(words).find(self.stream).counts((len(self.texts), len(words))).sign()

    def _supervision(self, words: Words) -> recipe.Supervision:
        listed = constraints_of(words, multi_label=True)  # so that one class is enough
        written, form = self._written(listed.words), QUICK.between(QUICK.form, self.X)
        presence = constraints.presence_of(listed, written, self.lexicon, form, QUICK.enough)
        no_labels = np.zeros((len(self.texts), len(listed.classes)))
        return recipe.Supervision(listed, presence.degrees, no_labels)

    def _novelty(self, is_new: Array) -> Array:
        """A word's merit as a theme's seed: its documents are many, alike, and mostly new."""
        n_new = self.occurs.T @ is_new
        return n_new * (n_new / (self.sizes + 3)) ** APARTNESS * self.cohesion**LIKENESS

    def unmatched(self, words: Words | None) -> Array:
        """True for a text with no listed word, in any form."""
        votes = self._supervision(words).votes if words else np.zeros((len(self.texts), 1))
        return votes.max(axis=1) < 0.45

    def themes(self, words: Words | None, count: int = THEMES) -> list[Theme]:
        """The most telling groups of like documents that have no listed word, the largest first."""
        is_new, found = self.unmatched(words), list[Theme]()
        while len(found) < count and (novelty := self._novelty(is_new)).any():
            # A theme starts as one word's documents, and moves twice to those near their centre.
            seed = novelty.argmax()
            has_seed = is_near = self.occurs[:, [seed]].toarray()[:, 0] > 0
            for _ in range(2):
                centre = self.points[is_near & is_new].mean(axis=0)
                likeness = (self.points * centre).sum(axis=1) / (centre @ centre + 1e-12)
                is_near = likeness > 0.6  # where its mean document has 1
                if len(rows := np.flatnonzero(is_near & is_new)) < 3:
                    return found
            # Its words are common in it, and mostly found in documents like its own.
            purity = self.occurs.T @ is_near / (self.sizes + 2)
            best = views.ranked(self.occurs[rows].sum(axis=0) * purity**2 * (purity > 0.5))
            own = [self.candidates[j] for j in [seed, *best[best != seed][:5]]]
            example = " ".join(self.texts[rows[likeness[rows].argmax()]].split())
            found.append(Theme(round(self.weights[rows].sum()), own, example[:200], rows))
            found.sort(key=lambda theme: -theme.documents)
            is_new &= ~has_seed & (likeness < 0.4)
        return found

    def to_add(self, words: Words | None, count: int) -> list[tuple[str, str]]:
        """The words whose class is clear; and then, with no class, themes' words and others."""
        seeds = [theme.words[0] for theme in self.themes(words, count // 10)] if words else []
        clear = self.suggestions(words, clear=True) if words else iter(())
        found = dict(islice(clear, count - len(seeds)))
        others = chain(seeds, (word for word, _ in self.suggestions(words)))
        found |= {word: "" for word in islice(others, 2 * count) if word not in found}
        return list(found.items())[:count]

    def suggestions(self, words: Any = None, misses: Any = (), clear: bool = False) -> Iterator:
        """Each word to ask, with its likely class or "". Classes take turns, from the weakest."""
        if words:
            given = self._supervision(words)
            offered = set(map(respell, given.constraints.words))
            queues = self._queues(given, Counter(misses), clear)
        else:  # LDA, as in Section 4.1, on about half a million tokens
            X, offered = self.counts[:: int(self.counts.sum() // 500_000) + 1], set()
            word_topic, _ = gefl.lda(X, 20, sweeps=100, alpha=0.1, seed=self.seed)
            queues = [zip(gefl.lda_features(word_topic, 5000), repeat(""))]
        for j, name in filter(None, chain.from_iterable(zip_longest(*queues))):
            if self.candidates[j] not in offered:
                offered.add(self.candidates[j])
                yield self.candidates[j], name

    def unheard(self, words: Words) -> list[str]:
        """The classes whose words match next to nothing. A typed word helps those the most."""
        given = self._supervision(words)
        return list(compress(given.constraints.classes, given.is_listed & ~_is_taught(given)))

    def _queues(self, given: recipe.Supervision, misses: Counter[str], clear: bool) -> list[Any]:
        """For each class, from the weakest, its candidates by merit; or only its `clear` ones."""
        votes, anchor = given.votes.clip(0, 1), QUICK.vote * given.votes.clip(-2, 2)
        reach, is_new = votes.sum(axis=0), 1 - votes.max(axis=1, keepdims=True)
        job = recipe.Job(self.view, None, given, QUICK)
        scores = recipe.spread(job, anchor, anchor, range(QUICK.rounds))
        q, _ = kernels.class_probabilities(scores)
        # The classes whose words match next to nothing are sought together, as one more class.
        is_taught = _is_taught(given)
        q = np.column_stack([q[:, is_taught], q[:, ~is_taught].sum(axis=1)])
        names = [*compress(given.constraints.classes, is_taught), ""]
        # A good word is mostly of one class, keeps to one topic, and reaches doubtful documents
        # that no word has reached yet.
        by_class = kernels.transposed_product(self.occurs, q)
        purity = by_class / (self.sizes[:, None] + 3)
        doubt = 1 - 0.9 * q.max(axis=1, keepdims=True)
        unreached = kernels.transposed_product(self.occurs, q * is_new)
        needed = kernels.transposed_product(self.occurs, q * is_new * doubt)
        merit = purity**PURITY * self.cohesion[:, None] ** COHESION * needed**NEED
        merit *= by_class == by_class.max(axis=1, keepdims=True)
        if clear:  # EM gives every text some class, so the listed words must agree beyond chance
            by_votes = self.occurs.T @ (votes / votes.sum(axis=1, keepdims=True).clip(1))
            agreement = by_votes / (by_votes.sum(axis=1, keepdims=True) + 2)
            agrees = agreement >= np.maximum(0.5, 0.25 + 0.75 * reach / (reach.sum() + 1))
            merit *= np.pad(agrees[:, is_taught], [(0, 0), (0, 1)]) & (purity >= 0.5)
        elif not is_taught.all():  # a word that is asked alone must keep closer to its topic
            merit[:, -1] = self._novelty(is_new[:, 0]) * self.cohesion**LIKENESS
        merit[unreached.sum(axis=1) < 0.1 * self.sizes] = 0  # as good as listed already

        # A class is weak if its words are few and reach few documents.
        n_words = np.append((given.constraints.votes > 0).sum(axis=0)[is_taught], 0)
        waits = np.array([misses[name] for name in names])  # its suggestions that went elsewhere
        strength = (np.append(reach[is_taught], reach.mean()) + 1) * (n_words + waits / 2)
        strength[-1] /= 6 * np.count_nonzero(~is_taught) + 1e-9  # so the untaught come first
        weakest_first = np.argsort(strength, kind="stable")
        return [zip(views.ranked(merit[:, y]), repeat(names[y])) for y in weakest_first]

    def evidence(self, word: str, count: int = 3) -> Iterator[str]:
        """A line with the word and how common it is, and then some of its uses."""
        if word not in self.number:  # an undone word may have been typed
            yield word
            return
        rows = self.occurs[:, [self.number[word]]].nonzero()[0]
        yield f"{word}   (in {len(rows):,} of {len(self.texts):,} documents)"
        for row in rows[:: max(len(rows) // count, 1)][:count]:
            line = " ".join(self.texts[row].split())
            found = re.search(rf"\b{re.escape(word)}\b", line, re.IGNORECASE)
            at = found.start() if found else max(respell(line).find(word.split()[0]), 0)
            end = at + len(word)
            yield f"{line[max(at - 28, 0) : at]:>28}[{line[at:end]}]{line[end : end + 28]}"


def _is_taught(given: recipe.Supervision) -> Array:
    """True for a class whose words reach a fiftieth of an even share of the documents."""
    n, n_classes = given.targets.shape
    return given.votes.clip(0, 1).sum(axis=0) >= max(1, 0.02 * n / n_classes)


def _is_askable(terms: list[str], sizes: Array) -> Array:
    """False for a lone letter, the shape of a number, and a function word of any language."""
    is_word = [len(term) > 1 and term.translate(LETTERS) == term for term in terms]
    is_common = np.array([term in STOP_WORDS for term in terms], bool)
    share = sizes / max(sizes.sum(), 1)
    # Without a list, short and frequent words go. In English those would be "bag" and "tax", and
    # in a vocabulary of a few words, all are frequent.
    if share[is_common].sum() < 0.15 and len(terms) > 500:
        lengths = np.array([np.inf if UNSPACED.match(term) else len(term) for term in terms])
        longest = 3 + (share > 0.002) + (share > 0.004)  # a commoner word may be longer
        is_common |= (share > 0.001) & (lengths <= longest)
    return np.array(is_word, bool) & ~is_common


def _phrases(stream: text.Stream, words: set[str]) -> list[str]:
    """Pairs of words that mostly stand together."""
    ids, _, distinct = stream
    is_word = np.array([piece in words for piece in distinct], bool)[ids]
    firsts = np.flatnonzero(is_word[:-1] & is_word[1:])
    pairs = ids[firsts] * np.int64(len(distinct)) + ids[firsts + 1]
    keys, counts = np.unique(pairs, return_counts=True)
    first, second = np.divmod(keys, max(len(distinct), 1))
    sizes = np.bincount(ids, minlength=len(distinct))
    is_phrase = (counts >= 5) & (counts > 0.3 * np.minimum(sizes[first], sizes[second]))
    best = views.ranked(counts * is_phrase)[:2000]
    return [f"{distinct[first[k]]} {distinct[second[k]]}" for k in best]


# The log, in JSON Lines. Each run opens with a "start" record, and every answer adds a "label",
# "skip" or "undo".

LOG_VERSION = 1


def _untorn(log: str) -> str:
    """The log's text, less a last record that a full disk cut short."""
    last = log.rpartition("\n")[2]
    is_closed = last.count("{") == last.count("}") > 0
    is_torn = '{"event"'.startswith(last[:8]) and not is_closed
    return log.removesuffix(last) if is_torn else log + "\n"


class Answer(NamedTuple):
    word: str
    label: str | None  # None for a skip
    seconds: float  # of labelling so far, with the time of undone answers


def read_log(path: PathLike) -> tuple[dict[str, Any], list[Answer]]:
    """The first "start" record, and the answers that stand."""
    start: dict[str, Any] = {}
    answers: list[Answer] = []
    clock = 0.0
    for number, line in enumerate(_untorn(files.read_text(path)).split("\n"), 1):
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
            remedy = "delete that line, or name another log with --log"
            raise InputError("not a record of gefl label", remedy, path, number) from None
        if newer:
            raise InputError("its format is newer than this gefl's", "upgrade gefl", path, number)
    return start, answers


class Labeling:
    """A word list and its log. Each answer is in both before the next question is chosen."""

    def __init__(self, path: Path, log: Path, encoding: str) -> None:
        self.path, self.log, self.encoding = path, log, encoding
        self.words = read_words(path, encoding)
        listed = "" if files.is_workbook(path) else files.read_text(path, encoding)
        with_word(listed, "trial", [*self.words][0], path)  # or refuse it now
        # A class with no words gets its own name as one, or it would pass for a catch-all.
        wordless = [name for name, words in self.words.items() if not words]
        ends_in_other = wordless and class_key(wordless[-1]) in ("other", "others", "none")
        if len(wordless) == 1 or ends_in_other:
            wordless.pop()  # that one is meant as the catch-all
        for name, (word,) in from_names(wordless).items():
            self._edit(with_word, word, name)
        self.answers = read_log(log)[1] if log.exists() else []
        if log.is_file():  # a new record must not follow a torn one
            with files.replacing(log) as mended:
                mended.write_text(_untorn(files.read_text(log)), "utf-8", newline="")

    def note(self, event: str, fields: dict[str, Any]) -> None:
        with self.log.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"event": event, **fields}) + "\n")

    def record(self, event: str, word: str, label: str | None, seconds: float) -> None:
        """Keeps a "label", a "skip", or an "undo" of an answer."""
        if label is not None:
            self._edit(without_word if event == "undo" else with_word, word, label)
        self.note(event, {"word": word, "seconds": seconds, "class": label})

    def _edit(self, change: Any, word: str, name: str) -> None:
        # Read again, in case the user changed the list meanwhile.
        changed = change(files.read_text(self.path, self.encoding), word, name, self.path)
        marked = self.path.read_bytes().startswith(codecs.BOM_UTF8)
        with files.replacing(self.path) as partial:
            partial.write_text(changed, "utf-8-sig" if marked else self.encoding, newline="")
            self.words = read_words(partial, self.encoding)  # or the good list stays


# The dialogue of gefl label

KEYS = "123456789abcdefghijklmnoprtvwxyz"  # s, u and q are taken
MENU = "[/] type a class  [=] type a word  [s]kip  [u]ndo  [q]uit"


def ask(labeling: Labeling, adviser: Adviser) -> None:
    """Asks about one word at a time, until the user quits."""
    names = list(labeling.words)
    keys = dict(zip(KEYS, names, strict=False)) if len(names) <= len(KEYS) else {}
    warnings.simplefilter("ignore")  # the list's warnings were shown, and would repeat at each key
    if unheard := adviser.unheard(labeling.words):
        say(f"Hardly any document has a word of: {', '.join(unheard)}")
        say("Press = and type one word for each. That helps more than any other answer.")
    misses, undone = Counter[str](), ""  # each class's suggestions that went elsewhere; a word
    with _keyboard() as pressed:
        while True:
            asked = {answer.word for answer in labeling.answers}
            suggested = adviser.suggestions(labeling.words, misses)
            fresh = (pair for pair in suggested if pair[0] not in asked)
            word, likely = (undone, "") if undone else next(fresh, ("", ""))
            if not word:
                return say("No more words to ask about.")
            choices = keys | ({"+": likely} if likely else {})
            say("", *adviser.evidence(word))
            say("  ".join([*(f"[{key}] {name}" for key, name in choices.items()), MENU]))
            shown = time.monotonic()
            allowed = [*choices, *("/=squ" if labeling.answers else "/=sq")]
            key = next((key for key in map(str.lower, pressed) if key in allowed), "q")
            if key == "q":
                return
            if key == "=":
                word = _typed_word(pressed)
            name = _typed_class(pressed, names) if word and key in "/=" else choices.get(key)
            seconds = round(time.monotonic() - shown, 3)
            if key == "u":
                undone, label, _ = labeling.answers.pop()
                labeling.record("undo", undone, label, seconds)
                say(f"undo: {undone}")
            elif name or key == "s":
                labeling.record("label" if name else "skip", word, name, seconds)
                labeling.answers.append(Answer(word, name, seconds))
                misses[likely] += name != likely
                undone = ""
                say(f"label: {word} -> {name}" if name else f"skip: {word}")


def _typed(prompt: str, pressed: Iterator[str]) -> str:
    """A typed line. A terminal that gives keys one by one neither shows nor erases them."""
    line = ""
    while True:
        if sys.stderr and sys.stderr.isatty():
            print(f"\r\x1b[K{prompt}{files.printable(line)}", end="", file=sys.stderr, flush=True)
        elif not line:
            say(prompt)
        key = next(pressed, "\n")
        if key in "\r\n":
            say("")
            return line.strip()
        line = line[:-1] if key in "\b\x7f" else line + key


def _typed_word(pressed: Iterator[str]) -> str:
    word = _typed("your word: ", pressed)
    try:
        if word and (entries_of(word) != [word] or ":" in word or " #" in word):
            raise InputError(f"{word!r} is not one entry", "type one word or phrase")
        return word and parse_entry(word) and word
    except InputError as error:
        say(f"error: {error}")
        return ""


def _typed_class(pressed: Iterator[str], names: list[str]) -> str | None:
    typed = class_key(_typed("its class, or a part of the name: ", pressed))
    found = [name for name in names if class_key(name) == typed]
    found = found or [name for name in names if typed in class_key(name)]
    if len(found) != 1:
        say(f"That names {len(found)} classes. Choose from: {', '.join(found or names)}")
    return found[0] if len(found) == 1 else None


@contextmanager
def _keyboard() -> Iterator[Iterator[str]]:
    """Keys as they are pressed. From a pipe, or on Windows, they come a line at a time."""
    if not sys.stdin.isatty() or sys.platform == "win32":
        # The Enter that sends = or / does not end the text that is to follow.
        yield (key for line in sys.stdin for key in re.sub(r"(?<=[=/])\s+$", "", line))
        return
    import termios
    import tty

    before = termios.tcgetattr(sys.stdin)
    try:
        tty.setcbreak(sys.stdin)
        bursts = iter(lambda: os.read(sys.stdin.fileno(), 64), b"")
        typed = (burst.decode(errors="ignore").replace("\x04", "q") for burst in bursts)
        # An arrow key is an escape that ends in a letter.
        yield (key for keys in typed for key in keys.partition("\x1b")[0])
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, before)
