"""How a word list becomes GE-FL's constraints. `constraints_of` and `presence_of` do that.

A list is `{class: [entry, ...]}`. An entry is a word or phrase, with optional marks: `goalie*` any
ending, `-puck` against the class, `puck^2` twice the strength, `puck:0.9` a share of its documents,
and `"puck"` in no other form. Each word becomes one term of the paper's Equation 1, which needs

    p̂(y | x_k > 0)   the classes wanted of the word's documents   `Constraints.reference`
    I(x_k > 0)       which documents those are                    `Presence.degrees`
"""

import os
import re
from bisect import bisect_left
from collections.abc import Collection, Iterable, Mapping
from functools import cache, lru_cache
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gefl import Array, Sparse, schapire_distributions

from . import text
from .files import InputError, warn
from .text import NEGATED_VERB, STOP_WORDS, UNSPACED, document_frequencies, numbered, selection

MAX_WORDS, MAX_CLASSES = 20_000, 1000


class Constraints(NamedTuple):
    classes: list[Any]  # sorted, each spelt as it first was
    words: list[str]
    reference: Array  # (K, L)
    strengths: Array  # (K,)
    votes: Array  # (K, L): positive for a word's classes, negative where it is against one
    exact: set[str]  # the words that count only as written
    listed: list[int]  # the classes that the list names, in its order
    catch_all: int | None


def catch_all_among(listed: Iterable[int], votes: Array) -> int | None:
    """The first class of the list that no word favours."""
    return next((y for y in listed if not (votes[:, y] > 0).any()), None)


def constraints_of(
    words: Mapping[Any, Any], more_classes: Iterable[Any] = (), multi_label: bool = False
) -> Constraints:
    """A constraint for each word of a list (Section 4.3), with warnings of likely mistakes."""
    listed = word_list(words)
    classes = classes_of([*listed, *more_classes], multi_label)
    number = class_numbers(classes)
    by_word: dict[str, dict[int, Entry]] = {}  # each word's entry for each of its classes
    for name, own in listed.items():
        for entry in map(parse_entry, own):
            first = by_word.setdefault(entry.word, {}).setdefault(number[class_key(name)], entry)
            if first._replace(written=entry.written, exact=entry.exact) != entry:
                warn(f"{entry.word!r} is listed twice for {name!r}, in conflict; the first is used")
            if len(by_word) > MAX_WORDS:
                raise InputError(f"the limit is {MAX_WORDS:,} words", "keep the most telling ones")

    reference, votes = np.zeros((2, len(by_word), len(classes)))
    strengths = np.zeros(len(by_word))
    for k, (word, entries) in enumerate(by_word.items()):
        reference[k] = _reference(word, entries, len(classes))
        strengths[k] = max(entry.strength for entry in entries.values())
        # A stated share is a vote for its class only if it is above this.
        favoured = min(reference[k].max() / 2, 1 / len(classes))
        for y, entry in entries.items():
            if entry.against or entry.share is None or entry.share > favoured:
                votes[k, y] = -entry.strength if entry.against else entry.strength
    exact = {word for word, entries in by_word.items() if any(e.exact for e in entries.values())}
    in_order = [number[class_key(name)] for name in listed]
    other = catch_all_among(in_order, votes)
    return Constraints(classes, list(by_word), reference, strengths, votes, exact, in_order, other)


def _reference(word: str, entries: dict[int, "Entry"], n_classes: int) -> Array:
    """The word's stated shares, or else Schapire's distribution, tilted by the strengths."""
    row = np.zeros(n_classes)
    if shares := {y: entry.share for y, entry in entries.items() if entry.share is not None}:
        total = sum(shares.values())
        if total > 1.02 or (total < 0.98 and len(shares) == n_classes):
            raise InputError(f"the shares of {word!r} sum to {total:g}", "make them sum to 1")
        if len(shares) < len(entries):
            warn(f"{word!r} is listed with and without shares, in conflict; the shares are used")
        row[:] = max(1 - total, 0) / max(n_classes - len(shares), 1)
        row[list(shares)] = list(shares.values())
        return row / row.sum()
    against = [y for y, entry in entries.items() if entry.against]
    row[list(entries)] = [0 if entry.against else entry.strength for entry in entries.values()]
    if not row.any():  # a word that is only against some classes is for all the others
        row[:] = 1
        row[against] = 0
    reference = schapire_distributions(row[None] > 0)[0]
    reference[row > 0] *= row[row > 0] * np.count_nonzero(row) / (row.sum() or 1)
    reference[against] = np.minimum(reference[against], 0.02 / n_classes)
    return reference / reference.sum()


# Entries

# The commas and semicolons of Latin, CJK, Arabic, Armenian, Ethiopic and Greek script.
SEPARATORS = ",;\t\r\n\u3001\uff0c\uff1b\uff64\u060c\u061b\u055d\u1363\u1364\u037e"
NUMBER = r"(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_ENTRY = re.compile(rf'(-?)\s*(?:"([^"]+)"(\*?)|([^"^]+?))(?:\s*\^\s*({NUMBER}))?(?::({NUMBER}))?')
# A regular expression stands between slashes, as an entry of its own. It may hold a / or a space,
# but a space after a comma parts two entries.
_BODY = r"(?:\\[\S ]|\[(?:\\\S|[^]\t\r\n\\]){1,99}\]|[^\s[\\]|(?<![,;]) (?=\S)){1,200}?"
_APART = rf"\s{SEPARATORS}"
_PATTERN = re.compile(rf"""(?<![^{_APART}:"'[])/(?![/ ]){_BODY}/(?=["'\]]*(?![^{_APART}]))""")


class Entry(NamedTuple):
    word: str
    against: bool
    strength: float
    share: float | None
    written: str  # the word in the user's own spelling
    exact: bool  # its other forms and its parts do not count


def parse_entry(entry: str) -> Entry:
    is_short_text = isinstance(entry, str) and len(entry) <= 500
    match = _ENTRY.fullmatch(entry.strip()) if is_short_text else None
    written = (match[4] or match[2] + match[3]).strip() if match else ""
    is_acronym = written.isascii() and written.isupper() and written.lower() in STOP_WORDS
    word = written if is_acronym else _tidy(written)
    if not match or not word.strip("*- ") or re.search(r"\w\*+\w|\*\*|(^| )\* ", word):
        forms = 'puck, "power play", goalie*, *keeper, -puck or puck^2'
        raise InputError(f"cannot read the word {entry!r:.60}", f"write {forms}")
    strength, share = float(match[5] or 1), float(match[6]) if match[6] else None
    if not 0 < strength <= 1000 or (share or 0) > 1:
        rule = "a strength (^) must be above 0 and at most 1000, and a share (:) at most 1"
        raise InputError(f"in {entry!r}, {rule}", "put a word that has ^ or : in double quotes")
    exact = bool(match[2]) or is_acronym or "*" in word
    return Entry(word, bool(match[1]), strength, share, written, exact)


def _is_pattern(entry: Any) -> bool:
    return isinstance(entry, str) and len(entry) > 2 and entry[0] == entry[-1] == "/"


def parse_rule(entry: str) -> Entry | re.Pattern[str]:
    """An entry of a Tagger's list, which may also be a regular expression."""
    if not _is_pattern(entry):
        if isinstance(entry, str) and re.search(r"^-?/.|./$", entry):
            remedy = r"write /.../ alone, with its brackets closed; (?i) for any case; ,\s for ', '"
            raise InputError(f"{entry!r:.60} is no whole regular expression", remedy)
        return parse_entry(entry)
    try:
        return re.compile(entry[1:-1])
    except (re.error, OverflowError) as error:
        remedy = "put \\ before a character that is meant as it is"
        raise InputError(f"{entry} is no regular expression ({error})", remedy) from None


def hide_patterns(source: str) -> str:
    """Spells each /regular expression/ in hexadecimal, which every format reads as one word."""
    return _PATTERN.sub(lambda match: f"\u01c2{match[0].encode().hex()}", source)


def restore_pattern(entry: Any) -> Any:
    """The reverse of `hide_patterns`, for one entry."""
    if not isinstance(entry, str):
        return entry
    whole = re.sub("\u01c2(2f\\w+2f)", lambda match: bytes.fromhex(match[1]).decode(), entry)
    if whole != entry and not _is_pattern(whole):
        raise InputError(f"{whole!r:.60} holds a regular expression", "make that an entry alone")
    return whole


def entries_of(listed: Any, patterns: bool = False) -> list[str]:
    """A class's entries, from a list, a comma-separated string or `{word: strength}`."""
    if isinstance(listed, str) and patterns:
        return list(map(restore_pattern, entries_of(hide_patterns(listed))))
    if isinstance(listed, str):
        if re.search(r"\w[:^]0,\d", listed):
            remedy = "write the number with a decimal point, as in puck:0.7"
            raise InputError(f"{listed.strip()!r:.60} has a decimal comma", remedy)
        parts = re.findall(rf'(?:"[^"]*"|[^{SEPARATORS}])+', listed)
        return [entry.strip() for entry in parts if entry.strip()]
    if isinstance(listed, Mapping):
        if all(isinstance(strength, int | float) for strength in listed.values()):
            return [with_strength(word, str(strength)) for word, strength in listed.items()]
    elif isinstance(listed, Iterable):
        return list(listed)
    raise InputError(f"a class has {listed!r:.60}", "give a list of words, or a strength for each")


def word_list(words: Any, patterns: bool = False) -> dict[Any, list[str]]:
    """A caller's words, with a list of entries for each class."""
    if not isinstance(words, Mapping):
        example = '{"hockey": ["puck"], "baseball": ["bat"]}'
        raise ValueError(f"words must map each class to its words, as in {example}")
    return {name: entries_of(listed, patterns) for name, listed in words.items()}


def entries_by_class(words: Mapping[Any, list[str]], classes: list[Any]) -> list[list[str]]:
    """Each class's entries, under whichever spellings of its name the list has."""
    found: dict[Any, list[str]] = {class_key(name): [] for name in classes}
    for name, own in words.items():
        found.get(class_key(name), []).extend(own)  # a stored list may name other classes
    return list(found.values())


def from_names(names: Any) -> dict[str, list[str]]:
    """A word list in which each class's name is its word."""
    listed = [name.strip('"') for name in entries_of(names)]
    return {name: [re.sub(r"^-|[:^]", " ", name).strip()] for name in listed}


def with_strength(entry: str, strength: str) -> str:
    sign = "-" if strength.startswith("-") else ""
    return f"{sign}{entry}^{strength.lstrip('+-')}"


# Classes


def _tidy(name: str) -> str:
    return " ".join(text.fold(name).split())


@lru_cache(1000, typed=True)
def class_key(name: Any) -> Any:
    """A name without case or spacing. pandas writes the label 1 as 1.0 in a column with gaps."""
    return re.sub(r"^(-?\d+)\.0$", r"\1", _tidy(name)) if isinstance(name, str) else name


def class_numbers(classes: Iterable[Any]) -> dict[Any, int]:
    return {class_key(name): y for y, name in enumerate(classes)}


def classes_of(names: list[Any], multi_label: bool = False) -> list[Any]:
    """The distinct classes, sorted, each spelt as it first was."""
    spelling: dict[Any, Any] = {}
    for name in names:
        if "\0" in str(name):  # NumPy would drop it
            raise InputError(f"the class {name!r:.60} has a NUL character", "rename it")
        spelling.setdefault(class_key(name), name.item() if isinstance(name, np.generic) else name)
    fewest = 1 if multi_label else 2
    if not fewest <= len(spelling) <= MAX_CLASSES:
        allowed = f"from {fewest} to {MAX_CLASSES:,} classes"
        problem = f"the words must name {allowed}, not {len(spelling):,}"
        raise InputError(problem, "for all else, add a class with no words, as --catch-all does")
    if {type(name) for name in spelling.values()} not in ({str}, {int}, {bool}):
        raise ValueError(f"classes must be all strings or all integers, not {[*spelling.values()]}")
    keys = sorted(key for key in spelling if isinstance(key, str))
    for a, b in combinations(keys, 2):
        if one_slip_apart(a, b):
            warn(f"classes {spelling[a]!r} and {spelling[b]!r} are nearly alike: is one a typo?")
    return sorted(spelling.values())


def one_slip_apart(a: str, b: str) -> bool:
    """Whether a letter was added, dropped, changed or swapped with its neighbour."""
    if abs(len(a) - len(b)) > 1 or max(len(a), len(b)) <= 3:
        return False
    same = len(os.path.commonprefix([a, b]))
    x, y = a[same:], b[same:]
    swapped = x[:2] == y[1::-1] and x[2:] == y[2:]
    slip = x[1:] == y[1:] or x[1:] == y or x == y[1:] or swapped
    return slip and not (x[:1] + y[:1]).isdigit()


# Which documents a word speaks for. In the default recipe, I(x_k > 0) becomes a degree: 1 for the
# word as written, less for another form of it, and for a phrase, more as a document has more of
# its parts.

PART_IN_ANOTHER_FORM = 0.9  # of the part as written
ASSUMED_CLASSES = 10  # a shorter list may leave most texts out, so its classes may be as small
LEAST_COVERAGE = 0.17  # of a phrase, below which a document has none of it


class Presence(NamedTuple):
    degrees: Sparse  # (n, K), from 0 to 1
    forms: dict[str, list[str]]  # the other forms taken for each word, the commonest first
    parts: set[str]  # the tokens of the user's words and phrases


def presence_of(
    constraints: Constraints, written: Sparse, lexicon: "Lexicon", form_degree: float, enough: float
) -> Presence:
    """`written` is the paper's I(x_k > 0). The last two arguments are as in `recipe.Settings`."""
    terms, sizes, X = lexicon.terms, lexicon.sizes, lexicon.X
    parts, listed = _parts(constraints), set(constraints.words)
    distinct = sorted({part for own in parts.values() for part in own})
    occurs, number, n = X.sign(), numbered(terms), X.shape[0]

    # Which documents have each part, as written or in another form.
    forms = {}
    for part, found in zip(distinct, lexicon.forms(distinct), strict=True):
        commonest_first = sorted(found, key=lambda j: -sizes[j])
        forms[part] = [terms[j] for j in commonest_first if sizes[j] and terms[j] not in listed]
    itself = occurs @ selection(distinct, number, len(terms)).T
    in_another_form = (occurs @ _rows_of(forms.values(), number).T).sign()

    # From parts to words. A plain word has one part, and a phrase several.
    singles = _rows_of([own if len(own) == 1 else [] for own in parts.values()], numbered(distinct))
    phrases = _rows_of([own if len(own) > 1 else [] for own in parts.values()], numbered(distinct))
    by_form = form_degree * in_another_form @ singles.T
    by_parts = _coverage(itself.maximum(PART_IN_ANOTHER_FORM * in_another_form), phrases)
    share = (written.sum(axis=0) + 0.01) * max(len(constraints.classes), ASSUMED_CLASSES) / n
    by_parts = by_parts @ sparse.diags(1 / (1 + (share / enough) ** 2))

    taken = {word: forms[own[0]] if len(own) == 1 else [] for word, own in parts.items()}
    degrees = sparse.csr_array(written.maximum(by_form).maximum(by_parts))
    degrees.sort_indices()
    return Presence(degrees, taken, set(distinct))


def _parts(constraints: Constraints) -> dict[str, list[str]]:
    """The tokens of each of the user's words. An entry that is meant as written has none."""
    reading, parts = text.Reader().read(constraints.words), {}
    for k, word in enumerate(constraints.words):
        ids = reading.counts.indices[reading.counts.indptr[k] : reading.counts.indptr[k + 1]]
        tokens = list(dict.fromkeys(reading.tokens[j] for j in ids))
        with_symbols = tokens == [""] or ("" in tokens and len(tokens) == 2)  # as in c++
        tokens = [token for token in tokens if token and "0" not in token]
        is_exact = word in constraints.exact or with_symbols
        parts[word] = tokens if not is_exact and (len(tokens) > 1 or len(ids) == 1) else []
    return parts


def _rows_of(lists: Collection[list[str]], number: dict[str, int]) -> Sparse:
    columns = np.array([number[name] for names in lists for name in names], np.int32)
    starts = np.cumsum([0, *map(len, lists)]).astype(np.int32)
    return sparse.csr_array((np.ones(len(columns)), columns, starts), (len(lists), len(number)))


def _coverage(has_part: Sparse, phrases: Sparse) -> Sparse:
    """The square of the share of each phrase that a document has. Rare words weigh more."""
    sizes = document_frequencies(has_part)
    rarity = np.log((has_part.shape[0] + 2) / (sizes + 1)).clip(max=6)
    weights = phrases @ sparse.diags(np.where(sizes > 0, rarity, 0.3 * rarity))
    shares = sparse.diags(1 / (weights.sum(axis=1) + 1e-9)) @ weights
    coverage = sparse.csr_array(has_part @ shares.T)
    return coverage.power(2) * (coverage > LEAST_COVERAGE)


# A word's other forms, in any language

MANY_TERMS = 50_000  # among more, a term that only one document has is mostly noise
TELLING = 5  # letters: a word this long is meant wherever it starts a term, or ends a compound
STEM = 4  # letters that two forms must share, and that the first half of a compound must have
LONGEST_ENDING = 6
TERMS_AN_ENDING, TERMS_A_PREFIX = 3000, 50  # an affix must be seen once in so many terms
# Two endings must share this much of their stems, if two forms share three letters. Each further
# letter halves it, since it makes chance less likely.
REGULAR = 0.3
# No count can tell that an affix reverses a word, so those of some languages are listed.
REVERSING_PREFIXES = (text.WORD_LISTS / "reversing-prefixes.txt").read_text("utf-8").split()
REVERSING_ENDING = re.compile(
    "less|free|l[oøö]s|frei|loos|vrij|fri|s[iuü]z|t[ae]l[ae]n|\u110b\u1165\u11b9"  # Korean's 없
)


class Lexicon:
    """Terms and their counts, which show the endings and prefixes that their language has."""

    def __init__(self, terms: list[str], X: Sparse) -> None:
        self.terms, self.X, self.sizes = terms, X, document_frequencies(X)
        self.numbers = np.flatnonzero((self.sizes > 1) | (len(terms) <= MANY_TERMS))
        self.words = [text.letters(terms[j]) for j in self.numbers.tolist()]
        self.known = dict(zip(self.words, self.sizes[self.numbers].tolist(), strict=True))
        self.forwards = sorted(self.known)
        self.backwards = sorted(word[::-1] for word in self.known)
        self._stems, self._is_prefix = cache(self._stems_with), cache(self._has_prefix)

    def forms(self, wanted: list[str]) -> list[list[int]]:
        """For each word, the numbers of the terms that may be other forms of it."""
        spelt = [text.letters(text.respell(word)) for word in wanted]
        stems = [word[: max(3, len(word) - 3, (len(word) + 1) // 2)] for word in spelt]
        has_forms = [len(word) >= 3 and not UNSPACED.match(word) for word in spelt]
        searched = [stem if able else "" for stem, able in zip(stems, has_forms, strict=True)]
        candidates = text.Trie(map(ord, stem) for stem in searched).count_in(self.words)
        found: list[list[int]] = [[] for _ in wanted]
        for j, k in zip(*candidates.nonzero(), strict=True):
            if self._is_form(spelt[k], stems[k], self.words[j]):
                found[k].append(int(self.numbers[j]))
        return found

    def _is_form(self, word: str, stem: str, other: str) -> bool:
        if other == word or other.startswith(" ") or "0" in other:
            return False
        if len(other) <= 4 and other in STOP_WORDS:  # "than" is no form of "thanks"
            return False
        at = other.find(stem)
        prefix, rest = other[:at], other[at:]
        shared = len(os.path.commonprefix([word, rest]))
        endings, whole = (word[shared:], rest[shared:]), shared == len(word)
        start = max(shared - 1, 3)  # an ending such as -less counts about where the two part
        negated = [REVERSING_ENDING.search(w, start) or NEGATED_VERB.match(w) for w in (word, rest)]
        if prefix in REVERSING_PREFIXES or any(negated) != all(negated):
            return False
        if prefix and not (whole and self._is_prefix(prefix)):
            # A compound's short start must be a word, which the tran of transport is not.
            is_word = self.known.get(prefix, 0) >= self.known[other] or prefix in STOP_WORDS
            return whole and shared >= TELLING and len(prefix) >= (STEM if is_word else STEM + 1)
        if whole and (shared >= TELLING or rest == word):
            return True
        is_close = shared >= max(STEM, len(word) - 1)  # then, among few terms, one pair is enough
        fewest = max(1 if is_close else 2, len(self.known) // TERMS_AN_ENDING)
        if not (whole or shared >= STEM) or max(map(len, endings)) > LONGEST_ENDING:
            return False
        with_both, with_rarer = self._stems(*endings)
        return with_both >= max(fewest, REGULAR / 2 ** (shared - 3) * with_rarer)

    def _stems_with(self, *endings: str) -> tuple[int, int]:
        """How many stems occur with both endings, and how many with the rarer."""
        ending_so = {end: _starting(self.backwards, end[::-1]) for end in endings}
        rarer, other = sorted(endings, key=lambda end: len(ending_so[end]))
        stems = [word[len(rarer) :][::-1] for word in ending_so[rarer] if word[len(rarer) + 2 :]]
        return sum(stem + other in self.known for stem in stems), len(stems)

    def _has_prefix(self, prefix: str) -> bool:
        """Whether many terms occur with and without it. Arabic's article does; English un- not."""
        rests = (word[len(prefix) :] for word in _starting(self.forwards, prefix))
        n_both = sum(rest in self.known for rest in rests if len(rest) > 2)
        return n_both >= max(2, len(self.known) // TERMS_A_PREFIX)


def _starting(ordered: list[str], start: str) -> list[str]:
    return ordered[bisect_left(ordered, start) : bisect_left(ordered, start + "\U0010ffff")]
