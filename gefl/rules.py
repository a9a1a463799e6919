"""A word list as rules for tokens: words, phrases, wildcards and /regular expressions/."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, NamedTuple

from gefl import entries, pieces, spans

__all__: list[str] = []

SHARE = 1.0  # of a rule's tokens that are in its field, unless it says. The noise allows for fewer


class Rule(NamedTuple):
    entry: str
    field: Any
    share: float
    strength: float
    parts: tuple[str | re.Pattern[str], ...]  # one for each token


@lru_cache(100_000)
def bare(token: str) -> str:
    """Without case, or the punctuation that clings to it. Punctuation alone stays as it is."""
    word = pieces.normalize(token).strip()
    inside = [i for i, c in enumerate(word) if not _clings(c)]
    return word[inside[0] : inside[-1] + 1] if inside else word


def _clings(character: str) -> bool:
    """The symbols of C++, C#, 5% and $5 belong to the word."""
    is_punctuation = unicodedata.category(character)[0] == "P" or character in "<>`|"
    return is_punctuation and character not in "#%@"


def _rule(entry: str, field: Any) -> Rule:
    parsed = entries.parse_rule(entry)
    if isinstance(parsed, re.Pattern):
        return Rule(entry, field, SHARE, 1, (parsed,))
    parts = []
    for word in spans.tokens_of(parsed.word).words:
        parts.append("*" * word.startswith("*") + bare(word) + "*" * word.endswith("*"))
    share = 0.0 if parsed.against else SHARE if parsed.share is None else parsed.share
    return Rule(entry, field, share, parsed.strength, tuple(parts))


def _fits(part: str | re.Pattern[str], token: str) -> bool:
    if isinstance(part, re.Pattern):
        return bool(part.fullmatch(token.rstrip("\n")))
    return bare(token) == part or ("*" in part and fnmatchcase(bare(token), part))


class Rules:
    """The first field with no entries is the text outside any field."""

    def __init__(self, words: Mapping[Any, Any]) -> None:
        if not isinstance(words, Mapping):
            raise ValueError('words must map each field to its rules, as in {"date": ["june"]}')
        self.words = {name: entries.entries_of(own, patterns=True) for name, own in words.items()}
        self.outside = next((name for name, own in self.words.items() if not own), None)
        self.all = [_rule(e, name) for name, own in self.words.items() for e in dict.fromkeys(own)]
        if len(self.all) > entries.MAX_WORDS:
            raise ValueError(f"the limit is {entries.MAX_WORDS:,} rules: keep the most telling")
        self._plain: dict[Any, list[int]] = {}  # by their first word; under None, the others
        for k, rule in enumerate(self.all):
            first = rule.parts[0]
            is_plain = isinstance(first, str) and "*" not in first
            self._plain.setdefault(first if is_plain else None, []).append(k)

    def matches(self, tokens: Sequence[str]) -> Iterator[tuple[int, range]]:
        """Each rule's number with the tokens that it covers, in the text's order."""
        for t, token in enumerate(tokens):
            for k in self._plain.get(None, []) + self._plain.get(bare(token), []):
                parts = self.all[k].parts
                stretch = tokens[t : t + len(parts)]
                if len(stretch) == len(parts) and all(map(_fits, parts, stretch)):
                    yield k, range(t, t + len(parts))

    def alone(self, tokens: Sequence[str]) -> list[Any]:
        """The baseline. With no text outside the fields, a rule's label is carried forward."""
        labels: list[Any] = [None] * len(tokens)
        for k, covered in self.matches(tokens):
            if self.all[k].share >= 0.5:
                labels[covered.start : covered.stop] = [self.all[k].field] * len(covered)
        if self.outside is None:
            last = next((label for label in labels if label is not None), None)
            labels = [last := last if label is None else label for label in labels]
        return labels
