"""From texts in any language to counts. A text is read once, by `Reader.read`.

    piece   a run of letters and digits, or one other character. All texts become a stream of them
    word    an entry of the user's list: one piece or several, perhaps with a wildcard
    token   what a tokenizer makes of a text
    term    a column of the counts: a token, or one of the user's words

The user's words and the documents are cut into pieces alike, so they are always spelt alike.
"""

import html
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from functools import cache, partial
from itertools import pairwise, repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

import gefl
from gefl import Array, Sparse, kernels

WORD_LISTS = Path(gefl.__file__).parent / "words"
STOP_WORDS = frozenset((WORD_LISTS / "stop-english.txt").read_text("utf-8").split())

MAX_DOCUMENTS, MAX_CHARACTERS = 5_000_000, 2_000_000_000  # in one call


def strings(texts: Iterable[Any]) -> Iterator[str]:
    """The texts, with "" for a missing one."""
    if isinstance(texts, str | bytes | Mapping | None) or getattr(texts, "ndim", 1) != 1:
        remedy = "put a single text in a list, and pick a table's text column"
        raise ValueError(f"texts must be a list or one column of strings: {remedy}")
    for i, text in enumerate(texts):
        if not isinstance(text, str) and not gefl.is_missing(text):
            raise ValueError(f"text {i} is {text!r:.40}, not a string: convert or decode it")
        yield text if isinstance(text, str) else ""


def within_limits(texts: Iterable[Any], n_classes: int = 1) -> Iterator[str]:
    """`strings`, for texts that are held at once. Too many are refused as soon as that is known."""
    size = 0
    for i, text in enumerate(strings(texts)):
        size += len(text)
        if i % 1000 == 0 or i >= MAX_DOCUMENTS:
            count = len(texts) if isinstance(texts, Sized) else i + 1
            if count > MAX_DOCUMENTS or size > MAX_CHARACTERS:
                limit = f"{MAX_DOCUMENTS:,} documents or {MAX_CHARACTERS:,} characters at a time"
                remedy = "train on a sample, and predict in batches"
                raise gefl.TooLarge(f"the limit is {limit}: {remedy}")
            gefl.check_memory((count, 0), n_classes)
        yield text


def batches(
    items: Iterable[Any], most: float = 20_000, characters: int = 4_000_000, size_of: Any = len
) -> Iterator[list[Any]]:
    """Lists of `most` items, or fewer once their sizes pass `characters`. Nothing is read ahead."""
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += size_of(item)
        if size > characters or len(batch) == most:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


# Markup. Prose has < and > too, so a tag must close, have an attribute's value, or be HTML's own.

_ENTITY = re.compile(r"&#?\w+;")
_ELEMENTS = (WORD_LISTS / "html-elements.txt").read_text("utf-8").split()
_MARKUP = re.compile(
    rf"""<(?: (style|script)\b[^<>]*>  # with the code that it holds
              (?=[^<]*?[{{(=;])(?:[^<]|<(?!/?\1))*(?=</\1)
            | (?:{"|".join(_ELEMENTS)})(?:\s[\w\s:-]*=[^<>]*|\s+nowrap|\s*)>
            | /[a-z][\w:-]*\s*> | [a-z][\w:-]*\s*/>
            | [a-z][\w:-]*\s[\w\s:-]*=["'][^<>]*>
            | !--(?:[^<]|<(?!!--))*?--> | (?:!doctype|\?xml)[^<>]*> )""",
    re.IGNORECASE | re.VERBOSE,
)


def without_markup(text: str) -> str:
    """The text with its entities decoded, and a space for each HTML tag."""
    text = _decoded(text)
    return _MARKUP.sub(" ", text) if "<" in text else text


def _decoded(text: str) -> str:
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text) if "&" in text else text


# One spelling for all the ways to write a word

# Variation selectors and the keycap; Arabic's vowel marks and stretch; Hebrew's points.
_SILENT = re.compile(
    "[\ufe00-\ufe0f\U000e0100-\U000e01ef\u20e3\u064b-\u065f\u0670\u0640\u0591-\u05bd\u05c1\u05c2]"
)
# Letters that writers use for one another: Turkish i, Russian e, Arabic alef, and the apostrophe.
_ALIKE = dict(zip("ıёأإآ’ʼ\u200b", "iеااا'' ", strict=True))
NEGATED_VERB = re.compile(
    "(ai|is|ca|wo|do|does|did|are|was|were|has|have|had|[cw]ould|should|must|need)nt"
)
_ANY_NEGATED = "\u01c1nt"  # the word `*n't`, which as `*nt` would match "payment"


class _Table(dict[int, str]):
    """A table for str.translate, which is filled as characters are met."""

    def __init__(self, replacement: Callable[[str], str]) -> None:
        self.replacement = replacement

    def __missing__(self, code: int) -> str:
        return self.setdefault(code, self.replacement(chr(code)))


@_Table
def _spellings(character: str) -> str:
    character = _ALIKE.get(character, character)
    category = unicodedata.category(character)
    if category == "Cf" or _SILENT.match(character):  # Cf has soft hyphens and joiners
        return ""
    return "-" if category == "Pd" else character


def normalize(text: str, acronyms: re.Pattern[str] | None = None) -> str:
    """The spelling in which texts are cut and matched. What `acronyms` finds keeps its capitals."""
    text = unicodedata.normalize("NFKC", _decoded(text))
    parts = acronyms.split(text) if acronyms else [text]
    parts[::2] = map(str.casefold, parts[::2])
    text = "".join(parts)
    if text.isascii():
        return text
    return text.replace("i\u0307", "i").translate(_spellings)  # İ folds to i and a dot


def respell(text: str, acronyms: re.Pattern[str] | None = None) -> str:
    """`normalize`, with the variants that it must keep apart for the sake of stored models."""
    text = normalize(text.replace("n\xb4t", "nt"), acronyms).replace("n't", "nt")
    # Persian's kaf and yeh, and the dotless yeh, become Arabic's.
    return text.replace("\u06a9", "\u0643").replace("\u06cc", "\u064a").replace("\u0649", "\u064a")


def fold(text: str) -> str:
    """A milder `normalize`, for classes' names, the stored words and `letter_tokens`."""
    return unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")


def letters(word: str) -> str:
    """The word with each Hangul syllable as its letters, since an ending may change the last."""
    return unicodedata.normalize("NFD", word) if "\uac00" <= word[:1] <= "\ud7a3" else word


# Pieces

# Thai, Lao, Myanmar, Khmer, kana and Han put no spaces between words: each character is a piece.
UNSPACED = re.compile(
    "([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
    "\u3005\u3040-\u30ff\u3400-\u9fff\U00020000-\U000323af]+)"
)
SPACE, ALONE, LETTER, DIGIT = range(4)  # a run of LETTER, or of DIGIT, is one piece


class Stream(NamedTuple):
    ids: Array  # of all the texts' pieces, end to end
    starts: Array  # text i has ids[starts[i] : starts[i + 1]]
    pieces: list[str]  # by id


def cut(texts: Iterable[str], digits_apart: bool = False) -> Stream:
    """The pieces of normalised texts. With `digits_apart`, mp3 is two pieces."""
    pieces: list[str] = []
    all_ids, lengths = [np.zeros(0, np.int32)], [np.zeros(1, int)]
    keys = np.zeros(0, np.uint64)
    for batch in batches(texts, most=np.inf):
        joined = "".join(batch)
        codes, bounds = code_points(joined), np.cumsum([0, *map(len, batch)])
        kinds = _kinds(int(codes.max(initial=0)).bit_length(), digits_apart)
        ids, counts, keys, new = _cut(codes, bounds, kinds, keys)
        pieces += [joined[first:last] for first, last in new]
        all_ids.append(ids)
        lengths.append(counts)
    return Stream(np.concatenate(all_ids), np.concatenate(lengths).cumsum(), pieces)


def code_points(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def kind_of(character: str) -> int:
    category = unicodedata.category(character)
    if character.isspace() or category == "Cc":
        return SPACE
    if category[0] not in "LMN" or UNSPACED.match(character):
        return ALONE
    return DIGIT if category[0] == "N" else LETTER


@cache
def _kinds(bits: int, digits_apart: bool) -> Array:
    kinds = np.array([kind_of(chr(code)) for code in range(min(1 << bits, 0x110000))], np.uint8)
    return kinds if digits_apart else np.minimum(kinds, LETTER)


@kernels.kernel
def _cut(codes: Array, bounds: Array, kinds: Array, known: Array) -> tuple[Any, ...]:
    """The pieces' ids, each text's count of them, the keys by id, and the new pieces' places.

    A piece is known by a 64-bit hash, its key; `known` has those of earlier batches. In the hash
    table, `latest` has each bucket's last id, and `earlier` leads from an id to the one before it.
    """
    keys, earlier = list(known), np.empty(len(known) + len(codes), np.int32)
    n_buckets = np.uint64(4 * len(known) + len(codes) // 8 + 1)  # so that the chains are short
    latest = np.full(n_buckets, -1, np.int32)
    for number, key in enumerate(known):
        earlier[number], latest[key % n_buckets] = latest[key % n_buckets], number
    ids, counts = np.empty(len(codes), np.int32), np.zeros(len(bounds) - 1, np.int64)
    one, total, new = np.uint64(1), 0, []
    for text in range(len(counts)):
        at, end, before = np.uint64(bounds[text]), np.uint64(bounds[text + 1]), total
        while at < end:
            first, first_kind, key = at, kinds[codes[at]], np.uint64(codes[at]) + one
            at += one
            if first_kind == SPACE:
                continue
            key *= np.uint64(0x9E3779B97F4A7C15)
            while first_kind != ALONE and at < end and kinds[codes[at]] == first_kind:
                key = (key ^ (key >> np.uint64(29)) ^ codes[at]) * np.uint64(0x9E3779B97F4A7C15)
                at += one
            number = latest[key % n_buckets]
            while number >= 0 and keys[number] != key:
                number = earlier[number]
            if number < 0:
                number = len(keys)
                earlier[number], latest[key % n_buckets] = latest[key % n_buckets], number
                keys.append(key)
                new.append((first, at))
            ids[total] = number
            total += 1
        counts[text] = total - before
    return ids[:total].copy(), counts, np.array(keys), new


# Matching. One search finds all the user's words, however many there are. It runs twice: over the
# characters of the distinct pieces, for the pieces that fit each part of a word, wildcards
# included; then over the stream of pieces, for the parts in their order.

ANY = "\u01c2"  # stands for * while a word is cut: a letter, and one that hardly any language has
JOINERS = "-", "_"  # as good as a space, inside a phrase


class Matches(NamedTuple):
    """Word `words[m]` is in text `texts[m]`, from `firsts[m]` to `lasts[m]` of the stream."""

    texts: Array
    firsts: Array
    lasts: Array
    words: Array

    def where(self, chosen: Array) -> "Matches":
        return Matches(*(column[chosen] for column in self))

    def counts(self, shape: tuple[int, int]) -> Sparse:
        places = self.texts.astype(np.int32), self.words.astype(np.int32)
        return sparse.csr_array((np.ones(len(self.texts)), places), shape)


class Matcher:
    """Finds words in a stream. With `literal`, a * in a word is no wildcard."""

    def __init__(
        self,
        words: Sequence[str],
        digits_apart: bool = False,
        literal: bool = False,
        spell: Callable[..., str] = respell,
    ) -> None:
        # Only acronyms keep their capitals when a word list is read.
        capitals = "|".join(re.escape(word) for word in words if word.isascii() and word.isupper())
        pattern = rf"(?<![A-Za-z\d])({capitals})(?![A-Za-z\d])"
        self.acronyms = re.compile(pattern) if capitals else None
        self.spell = partial(spell, acronyms=self.acronyms)  # for the texts too
        if spell is respell:
            words = [word.replace("*n't", _ANY_NEGATED) for word in words]
        spelt = [self.spell(word).replace("*", "*" if literal else ANY) for word in words]
        ids, starts, pieces = cut(spelt, digits_apart)
        number: dict[str, int] = {}
        phrases = []
        for first, last in pairwise(starts):
            parts = [pieces[j] for j in ids[first:last] if pieces[j] != ANY]
            parts[1:-1] = [part for part in parts[1:-1] if part not in JOINERS]
            phrases.append([number.setdefault(part, len(number)) for part in parts])
        self.parts, self.phrases = list(number), Trie(phrases)
        # A piece is searched with a space at each end, so a wildcard is a space left out.
        spaced = [f" {part} ".replace(f" {ANY}", "").replace(f"{ANY} ", "") for part in number]
        self.spellings = Trie(map(ord, part) for part in spaced)

    def find(self, stream: Stream) -> Matches:
        """The words' matches, less those that lie inside a longer match."""
        ids, starts, pieces = stream
        by_id = np.array(pieces, object)
        if self.acronyms:  # an acronym also fits its lower case, in some phrase
            pieces = [f"{one} {one.lower()}" if one.isupper() else one for one in pieces]
        if _ANY_NEGATED in self.parts:
            pieces = [f"{p} {_ANY_NEGATED}" if NEGATED_VERB.fullmatch(p) else p for p in pieces]
        fits = self.spellings.count_in(pieces)  # pieces by parts
        found = self.phrases.search(ids, starts, fits, np.isin(by_id, JOINERS))
        # `won` is not in "won't", but `customer` is in "customer's".
        after, then = (ids.take(found.lasts + step, mode="clip") for step in (0, 1))
        is_before_nt = (by_id[after] == "'") & (by_id[then] == "t")
        found = found.where(~is_before_nt | (found.lasts + 2 > starts[found.texts + 1]))
        found = found.where(np.lexsort((-found.lasts, found.firsts)))
        new_span = np.diff(found.firsts, prepend=-1) | np.diff(found.lasts, prepend=-1) != 0
        lasts = found.lasts[new_span]
        outermost = lasts > np.maximum.accumulate(np.append(0, lasts))[:-1]
        return found.where(outermost[np.cumsum(new_span) - 1])


class Trie:
    """Patterns of symbols. An edge's key is its node's number and its symbol, in one integer."""

    def __init__(self, patterns: Iterable[Iterable[int]]) -> None:
        child: dict[int, int] = {}
        ends = []
        for pattern in patterns:
            node = 0
            for symbol in pattern:
                node = child.setdefault(node << 32 | symbol, len(child) + 1)
            ends.append(node)
        self.keys = np.array([*sorted(child), 1 << 62])
        self.children = np.array([*map(child.get, sorted(child))], int)
        places = np.array(ends, int), np.arange(len(ends))
        self.ending = sparse.csr_array((np.ones(len(ends)), places), (len(child) + 1, len(ends)))

    def count_in(self, strings: list[str]) -> Sparse:
        """How often each string, between spaces, holds each pattern of code points."""
        codes = code_points(f" {'  '.join(strings)} " if strings else "").astype(np.int32)
        starts = np.append(0, np.cumsum(np.fromiter(map(len, strings), int, len(strings)) + 2))
        itself = sparse.identity(codes.max(initial=0) + 1, format="csr")
        found = self.search(codes, starts, itself, np.zeros(itself.shape[0], bool))
        return found.counts((len(strings), self.ending.shape[1]))

    def search(self, ids: Array, starts: Array, symbols: Sparse, skippable: Array) -> Matches:
        """The patterns' matches. Row j of `symbols` has the symbols that id j can stand for."""
        at_root = np.isin(np.arange(symbols.shape[1]), self.keys[self.keys < 1 << 32])
        firsts = np.flatnonzero((symbols @ at_root.astype(float) > 0)[ids])
        paths = Matches(np.searchsorted(starts, firsts, "right") - 1, firsts, firsts, 0 * firsts)
        found = [paths.where(firsts[:0])]
        # All the partial matches advance together, an id at a time. Their `words` are their nodes.
        while len((paths := paths.where(paths.lasts < starts[paths.texts + 1])).texts):
            here, before = ids[paths.lasts], ids[paths.lasts - 1]
            paths = paths._replace(lasts=paths.lasts + 1)
            skipping = paths.where((paths.words > 0) & skippable[here] & ~skippable[before])
            rows, own = symbols[here].nonzero()
            keys = paths.words[rows] << 32 | own
            edges = np.searchsorted(self.keys, keys)
            is_edge = self.keys[edges] == keys
            moved = paths.where(rows[is_edge])._replace(words=self.children[edges[is_edge]])
            rows, patterns = self.ending[moved.words].nonzero()
            found.append(moved.where(rows)._replace(words=patterns))
            paths = Matches(*np.hstack([moved, skipping]))
        return Matches(*np.hstack(found))


# Footers: passages that many different documents share, such as a signature or a legal notice

PASSAGE = 8  # pieces; a longer passage is covered by overlapping ones
SAMPLE = 1000  # documents in which footers are looked for
FEWEST, SHARE = 10, 0.07  # the number and the share of those that must have a passage


def find_footers(texts: Sequence[str]) -> list[str]:
    """The shared passages of a sample, drawn by checksum so that the order does not matter."""
    by_checksum = {zlib.crc32(text.encode(errors="replace")): text for text in texts}
    sample = [without_markup(by_checksum[key]) for key in sorted(by_checksum)[:SAMPLE]]
    ends = (text if len(text) < 3000 else f"{text[:1000]} {text[-2000:]}" for text in sample)
    ids, starts, distinct = cut(map(respell, ends))
    owners = np.repeat(np.arange(len(sample)), np.diff(starts))
    firsts = np.flatnonzero(owners[: 1 - PASSAGE] == owners[PASSAGE - 1 :])
    passages = ids[firsts[:, None] + np.arange(PASSAGE)]
    keys = passages @ 1_000_003 ** np.arange(PASSAGE, dtype=np.int64)
    _, once_a_text = np.unique(keys * SAMPLE + owners[firsts], return_index=True)
    _, places, sizes = np.unique(keys[once_a_text], return_index=True, return_counts=True)
    shared = passages[once_a_text[places[sizes >= max(FEWEST, SHARE * len(sample))]]]
    spelt = [[distinct[j] for j in passage] for passage in shared]
    return sorted(" ".join(own) for own in spelt if sum(map(str.isalnum, own)) > PASSAGE // 2)


def _in_footers(stream: Stream, footers: Matcher) -> Array:
    """True for each piece that is to be left out."""
    found, size = footers.find(stream), len(stream.ids) + 1
    depth = np.bincount(found.firsts, minlength=size) - np.bincount(found.lasts, minlength=size)
    covered = np.cumsum(depth)[:-1] > 0
    # A text that would keep under three words is a form letter, whose shared part is its content.
    is_word = np.array([piece.isalpha() for piece in stream.pieces], bool)
    kept_before = np.append(0, np.cumsum(is_word[stream.ids] & ~covered))
    has_more = np.diff(kept_before[stream.starts]) >= 3
    return covered & np.repeat(has_more, np.diff(stream.starts))


# The five tokenizers. Stored weights depend on each, so none may change.
#
#     the paper's recipe                letter_tokens(text, digits=False)
#     the default, in version 1 models  letter_tokens(text, digits=True)
#     the default, from version 2       _tokens_of_pieces(stream)
#     a tagger of fields                tagger_tokens(text)
#     a tagger of names                 name_tokens(text)
#
# From version 3 of the tokens, a classifier reads a text `without_markup`, and uses `respell`.


def _letter(character: str, digit: str = " ") -> str:
    """Unlike re's \\w, this keeps combining marks in their words."""
    category = unicodedata.category(character)
    if category == "Cf" and character != "\u200b":  # soft hyphens and joiners, but not that space
        return ""
    return {"L": character, "M": character, "N": digit}.get(category[0], " ")


LETTERS, LETTERS_AND_ZEROS = _Table(_letter), _Table(partial(_letter, digit="0"))
_UNSPACED = UNSPACED.pattern[2:-3]
IN_TOKEN, IN_WORD = rf"[^\s{_UNSPACED}]", rf"[^\W_{_UNSPACED}]"  # a character of either
_TOKEN = re.compile(rf"[{_UNSPACED}][^\w\s]*|{IN_TOKEN}+")
# re's \w lacks combining marks, so this one searches a copy of the text with ANY for each.
_NAME_TOKEN = re.compile(rf"(?!{ANY})({IN_WORD}+(?:(?<=n)['’]t\b)?|&#?\w+;|\S{ANY}*)\s?")
_MARKS = _Table(lambda c: ANY if unicodedata.category(c) in ("Mn", "Mc", "Me", "Cf") else c)
_BLOCK = re.compile(r"</?(br|div|h\d|li|p|t[dhr])\b", re.IGNORECASE)


def letter_tokens(text: str, digits: bool = False) -> list[str]:
    """Runs of letters, and of `digits` as 0. Scripts without spaces give characters and pairs."""
    text = fold(text).translate(LETTERS_AND_ZEROS if digits else LETTERS)
    if text.isascii():
        return text.split()
    parts = UNSPACED.split(text)
    short = [run[i : i + n] for run in parts[1::2] for n in (1, 2) for i in range(len(run) - n + 1)]
    return " ".join(parts[::2]).split() + short


def _tokens_of_pieces(stream: Stream) -> tuple[Sparse, list[str]]:
    """Each text's counts, and the tokens. Digits become 0, so that all years are one token."""
    ids, starts, pieces = stream
    tokens = [p if p.isalpha() else p.translate(LETTERS_AND_ZEROS).replace(" ", "") for p in pieces]
    n, ones = len(starts) - 1, np.ones(len(ids), np.int8)
    counts = sparse.csr_array((ones, ids, starts.astype(np.int32)), (n, len(tokens)))
    # In scripts without spaces, each pair of neighbours is a token too.
    unspaced = [j for j, one in enumerate(tokens) if not one.isascii() and UNSPACED.match(one)]
    if not unspaced:
        return counts, tokens
    in_run = np.isin(np.arange(len(tokens)), unspaced)[ids]
    seconds = np.flatnonzero(in_run[:-1] & in_run[1:]) + 1
    seconds = np.setdiff1d(seconds, starts, assume_unique=True)
    pair_keys = ids[seconds - 1] * np.int64(len(tokens)) + ids[seconds]
    keys, columns = np.unique(pair_keys, return_inverse=True)
    rows = np.searchsorted(starts, seconds, "right") - 1
    pair_counts = sparse.csr_array((np.ones(len(rows)), (rows, columns)), (n, len(keys)))
    pairs = [tokens[a] + tokens[b] for a, b in zip(*np.divmod(keys, len(tokens)), strict=True)]
    return sparse.csr_array(sparse.hstack([counts, pair_counts], "csr")), tokens + pairs


class Tokens(NamedTuple):
    words: list[str]  # the last of a line ends in \n
    places: list[tuple[int, int]]


def tagger_tokens(text: str) -> Tokens:
    """What stands between spaces; in a script without them, a character and its marks."""
    places = [match.span() for match in _TOKEN.finditer(text)]
    bounds = pairwise([*places, (0, 0)])
    words = [text[start:end] + "\n" * ("\n" in text[end:to]) for (start, end), (to, _) in bounds]
    return Tokens(words, places)


def name_tokens(text: str) -> Tokens:
    """Words and lone marks, each with any space after it. A paragraph ends in ¶; a tag is space."""
    text = _MARKUP.sub(lambda tag: ("¶" if _BLOCK.match(tag[0]) else "").ljust(len(tag[0])), text)
    text = re.sub(r"\n(?=[^\S\n]*\n)", "¶", re.sub("[\u200b\u200e\u200f]", " ", text))
    plain = _ENTITY.sub(lambda e: "e" * len(e[0]) if html.unescape(e[0]).isalpha() else e[0], text)
    found = list(_NAME_TOKEN.finditer(plain.replace("\u02bc", "'").translate(_MARKS)))
    return Tokens([text[one.start() : one.end()] for one in found], [one.span(1) for one in found])


# Counting

Tokenizer = Callable[[str], Iterable[str]]


class Reading(NamedTuple):
    """What was found in some texts."""

    counts: Sparse  # texts by tokens; an entry may be repeated
    tokens: list[str]  # "" for what is not counted
    matches: Sparse  # texts by the user's words
    written: Sparse  # the same, with the matches inside footers
    names: list[str]  # the term of each of the user's words
    blank: Array  # true for a text that has no piece

    def matrix(self, vocabulary: Mapping[str, int]) -> Sparse:
        """The counts of a vocabulary's terms, with a row for each text."""
        of_tokens = self.counts @ selection(self.tokens, vocabulary, len(vocabulary))
        return of_tokens + self.matches @ selection(self.names, vocabulary, len(vocabulary))


class Counted(NamedTuple):
    X: Sparse  # a row for each text that is not blank, and a column for each term
    terms: list[str]  # in alphabetical order
    reading: Reading  # of every text


class Reader:
    """Finds the user's words and the tokens in texts. `version` is that of a model's tokens."""

    def __init__(
        self,
        words: Iterable[str] = (),
        paper: bool = False,
        tokenizer: Tokenizer | None = None,
        version: int = 3,
        footers: Sequence[str] = (),
    ) -> None:
        self.words, self.paper = list(words), paper
        self.tokenizer, self.version, self.footers = tokenizer, version, footers
        spell = respell if version > 2 else normalize
        self.matcher = Matcher(self.words, digits_apart=paper, spell=spell)
        self.footer_matcher = Matcher(footers, literal=True, spell=spell) if footers else None
        # A plain word takes the place of its token. The term of any other (a phrase, `goalie*`,
        # `c++`, `401k`) starts with a space, which no token does.
        plain = {w for w in self.words if not tokenizer and letter_tokens(w) == [w.casefold()]}
        self.names = [word if word in plain else f" {word}" for word in self.words]

    def plain(self, texts: Iterable[str]) -> Iterable[str]:
        return map(without_markup, texts) if self.version > 2 else texts

    def read(self, texts: Iterable[str]) -> Reading:
        by_pieces = not self.tokenizer and not self.paper and self.version > 1
        texts = texts if by_pieces else list(texts)
        spell = self.matcher.spell
        stream = cut(map(spell, self.plain(texts)), digits_apart=self.paper)
        blank = np.diff(stream.starts) == 0
        found, shape = self.matcher.find(stream), (len(blank), len(self.words))
        written = matches = found.counts(shape)
        if self.footer_matcher:
            shared = _in_footers(stream, self.footer_matcher)
            matches = found.where(~shared[found.firsts]).counts(shape)
            ids = np.where(shared, np.int32(len(stream.pieces)), stream.ids)
            stream = Stream(ids, stream.starts, [*stream.pieces, ""])
        counts, tokens = _tokens_of_pieces(stream) if by_pieces else self._tokens_in_python(texts)
        if self.tokenizer:  # one of its tokens may be the user's word itself
            folded = {fold(word): k for k, word in enumerate(self.words)}
            written = matches = matches.maximum(counts @ selection(tokens, folded, len(self.words)))
        else:
            replaced = {spelling for name in self.names for spelling in (name, spell(name))}
            tokens = ["" if token in replaced else token for token in tokens]
        return Reading(counts, tokens, matches, written, self.names, blank)

    def _tokens_in_python(self, texts: Iterable[str]) -> tuple[Sparse, list[str]]:
        from .datasets import count_matrix  # here, so that the default loads no corpus code

        if self.tokenizer:  # it gets the texts as they are, since it may want their tags
            documents: Any = (map(fold, self.tokenizer(text)) if text else [] for text in texts)
        else:
            documents = (letter_tokens(text, digits=not self.paper) for text in self.plain(texts))
        counts, number = count_matrix(documents)
        return counts, list(number)

    def count(self, texts: Iterable[str]) -> Counted:
        """The counts of every term that the texts have. The paper's recipe has a stop list."""
        reading = self.read(texts)
        if reading.blank.all():
            raise ValueError("there are no documents to train on, or all are blank")
        tokens = set(reading.tokens) - {""}
        if self.paper and not self.tokenizer:
            tokens -= STOP_WORDS
        terms = sorted(tokens.union(self.names))
        X = reading.matrix(numbered(terms)).tocsc().tocsr()  # the quickest way to sort each row
        return Counted(X[~reading.blank], terms, reading)


def numbered(names: Iterable[Any]) -> dict[Any, int]:
    return {name: j for j, name in enumerate(names)}


def selection(names: list[str], number: Mapping[str, int], width: int) -> Sparse:
    """A row for each name, with a 1 in the column of its number, if it has one."""
    columns = np.fromiter(map(number.get, names, repeat(-1)), np.int32, len(names))
    rows = np.flatnonzero(columns >= 0).astype(np.int32)
    return sparse.csr_array((np.ones(len(rows)), (rows, columns[rows])), (len(names), width))


def document_frequencies(X: Sparse) -> Array:
    """How many documents have each term."""
    return np.bincount(X.indices, minlength=X.shape[1])
