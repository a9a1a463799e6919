"""Section 6 with a person: a round of labelling words, apart from any keys or screen."""

import codecs
import os
from collections import Counter
from pathlib import Path
from typing import Any

from gefl import advice, documents, entries, files, logs, tables, wordlists

__all__: list[str] = []


class Labeling:
    """Each answer is in the word list and the log before the next question is chosen."""

    def __init__(
        self, docs: str, reading: dict[str, Any], path: Path, log: Path, encoding: str, seed: int
    ) -> None:
        self.path, self.log, self.encoding = path, log, encoding
        self.words = wordlists.read_words(path, encoding)
        if tables.is_workbook(path):
            raise wordlists.cannot_add(path)
        wordlists.with_word(tables.read_text(path, encoding), "trial", [*self.words][0], path)
        self._name_the_wordless()
        self.answers = logs.read_log(log)[1] if log.exists() else []
        texts = (document.text for document in documents.read_documents(docs, **reading))
        self.adviser = advice.Adviser(texts, seed)
        self.likely = ""  # the class suggested for the word that is asked
        self.misses = Counter[str]()  # how often each class's suggestion went elsewhere
        self._undone: str | None = None
        start = {"docs": os.path.abspath(docs), "options": reading, "words": self.words}
        logs.append(log, "start", {"version": logs.VERSION, **start})

    def question(self) -> str | None:
        """The word to ask about, if any is left."""
        if self._undone:
            self.likely = ""
            return self._undone
        asked = {answer.word for answer in self.answers}
        suggested = self.adviser.suggestions(self.words, self.misses)
        word, self.likely = next((pair for pair in suggested if pair[0] not in asked), (None, ""))
        return word

    def answer(self, word: str, label: str | None, seconds: float) -> None:
        """A label of None skips the word."""
        answer = logs.Answer(word, label, seconds)
        self._record("skip" if label is None else "label", answer, wordlists.with_word)
        self.answers.append(answer)
        if label != self.likely:
            self.misses[self.likely] += 1
        self._undone = None

    def undo(self, seconds: float) -> logs.Answer:
        answer = self.answers.pop()
        self._record("undo", answer._replace(seconds=seconds), wordlists.without_word)
        self._undone = answer.word
        return answer

    def _name_the_wordless(self) -> None:
        """Or quitting early would leave a catch-all. Among classes with words, one may be meant."""
        wordless = [name for name, words in self.words.items() if not words]
        if len(wordless) > 1 and entries.class_key(wordless[-1]) in ("other", "others", "none"):
            wordless.pop()
        elif len(wordless) == 1:
            return
        for name, (word,) in entries.from_names(wordless).items():
            self._edit(wordlists.with_word, word, name)

    def _record(self, event: str, answer: logs.Answer, change: Any) -> None:
        if answer.label is not None:
            self._edit(change, answer.word, answer.label)
        fields = {"word": answer.word, "seconds": answer.seconds, "class": answer.label}
        logs.append(self.log, event, fields)

    def _edit(self, change: Any, word: str, name: str) -> None:
        # Read again, in case the user changed the list meanwhile.
        text = change(tables.read_text(self.path, self.encoding), word, name, self.path)
        marked = self.path.read_bytes().startswith(codecs.BOM_UTF8)
        with files.replacing(self.path) as partial:
            partial.write_text(text, "utf-8-sig" if marked else self.encoding, newline="")
            self.words = wordlists.read_words(partial, self.encoding)  # or the good list stays
