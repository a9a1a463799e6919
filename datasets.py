"""From files to count matrices: tokens, the vocabulary and the public corpora.

Archives are read in place, never unpacked. docs/corpora.md has each corpus's credit and terms.
"""

import csv
import html
import itertools
import os
import re
import sys
import tempfile
import zipfile
import zlib
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

__all__ = [
    "DATASETS",
    "STOP_WORDS",
    "WORD_LISTS",
    "Absent",
    "Corpus",
    "CorpusError",
    "count_matrix",
    "load",
    "tokenize",
]

WORD_LISTS = Path(__file__).parent / "words"
STOP_WORDS = frozenset((WORD_LISTS / "stop-english.txt").read_text("utf-8").split())
TIMEOUT_SECONDS = 30


# Tokens and counts


def tokenize(text: str) -> list[str]:
    """The experiments' tokens: lower-cased runs of ASCII letters, less the stop words."""
    letters = text.encode("ascii", "replace").translate(_LOWER_CASE_OR_SPACE).decode()
    return [word for word in letters.split() if word not in STOP_WORDS]


_LOWER_CASE_OR_SPACE = bytes(byte | 32 if bytes([byte]).isalpha() else 32 for byte in range(256))


def count_matrix(
    documents: Iterable[Iterable[str]], vocabulary: Mapping[str, int] | None = None
) -> tuple[sparse.csr_array, Mapping[str, int]]:
    """Count each document's tokens: a documents-by-words matrix, and the column of each word.

    Words are numbered as they appear. Given a vocabulary, words outside it are left out.
    """
    growing: dict[str, int] = defaultdict(itertools.count().__next__)
    columns, ends = array("i"), [0]
    for tokens in documents:
        if vocabulary is None:
            columns.extend(map(growing.__getitem__, tokens))
        else:
            columns.extend([vocabulary[token] for token in tokens if token in vocabulary])
        ends.append(len(columns))
    vocabulary = dict(growing) if vocabulary is None else vocabulary
    parts = np.ones(len(columns), np.int32), np.asarray(columns), np.array(ends, np.int32)
    counts = sparse.csr_array(parts, shape=(len(ends) - 1, len(vocabulary)))
    counts.sum_duplicates()
    return counts.astype(float), vocabulary


# One reader for each kind of file. Each takes an archive's files and yields (text, label).

Files = Iterable[tuple[list[str], str]]  # each file's path, as its parts, and its text
Documents = Iterator[tuple[Any, Any]]


def _split_headers(text: str) -> tuple[str, str]:
    """Mail and HTTP headers end at the first blank line. Their names or dates betray the label."""
    headers, *body = re.split(r"\n\r?\n", text, maxsplit=1)
    return headers, "".join(body)


def _without_tags(markup: str) -> str:
    """Tags go, but the prose inside them stays: an image's `alt` and a <meta>'s `content`."""
    prose = re.compile(r'(?:alt|content)\s*=\s*"([^"]*)"', re.IGNORECASE)

    def prose_of(tag: re.Match[str]) -> str:
        return f" {' '.join(prose.findall(tag[0]))} "

    return html.unescape(re.sub(r"<[^<>]*>", prose_of, markup))


def _page_text(page: str) -> str:
    return _without_tags(_split_headers(page)[1])


def _messages(files: Files) -> Documents:
    """<group>/<number>. The text is the subject, a line break, then the body."""
    for path, message in files:
        if len(path) > 1:
            headers, body = _split_headers(message)
            subject = re.search(r"^Subject:(.*)", headers, re.MULTILINE)
            yield f"{subject[1] if subject else ''}\n{body}", path[-2]


def _reviews(files: Files) -> Documents:
    return ((text, path[-2]) for path, text in files if path[-2:-1] in (["neg"], ["pos"]))


def _university_pages(files: Files) -> Documents:
    """<class>/<university>/<page>"""
    return ((_page_text(page), path[-3]) for path, page in files if len(path) > 2)


def _company_pages(files: Files) -> Documents:
    """<top>.sector/.../<page>, at any depth."""
    for path, page in files:
        if sectors := [folder for folder in path[:-1] if folder.endswith(".sector")]:
            yield _page_text(page), sectors[0].removesuffix(".sector")


def _newswire(files: Files) -> Documents:
    """The ModApte stories. A label is the pair ("TRAIN" or "TEST", the story's topics)."""
    opening = r'<REUTERS TOPICS="YES" LEWISSPLIT="(TRAIN|TEST)"'
    story = re.compile(opening + r".*?<TOPICS>(.*?)</TOPICS>.*?<TEXT[^>]*>(.*?)</TEXT>", re.DOTALL)
    for path, sgml in files:
        if not path[-1].endswith(".sgm"):
            continue
        for part, topics, text in story.findall(sgml):
            yield _without_tags(text), (part, re.findall(r"<D>(.*?)</D>", topics))


def _references(files: Files) -> Documents:
    """Cora. A text is a list of tokens, with punctuation apart, and its label a list of fields."""
    for line in _lines(files, "tagged_references.txt"):
        tokens, fields = [], []
        for field, text in re.findall(r"<(\w+)>(.*?)</\1>", line):
            for token in re.findall(r"\w+|\S", text):
                tokens.append(token)
                fields.append(field)
        if tokens:
            yield tokens, fields


def _fields(files: Files) -> Documents:
    """Cora as it was typed. A label is a list of (start, end, field)."""
    for line in _lines(files, "tagged_references.txt"):
        text, spans = "", []
        for field, part in re.findall(r"<(\w+)>\s*(\S.*?)\s*</\1>", line):
            spans.append((len(text), len(text + part), field))
            text += f"{part} "
        if spans:
            yield text[:-1], spans


def _trees(files: Files) -> Documents:
    """The Treebank. A text is a list of words and its label their tags. -NONE- marks a trace."""
    for path, trees in files:
        if not path[-1].endswith(".mrg"):
            continue
        for tree in re.split(r"^\(", trees, flags=re.MULTILINE)[1:]:
            leaves = re.findall(r"\((?!-NONE-)([^\s()]+) ([^\s()]+)\)", tree)
            yield [word for _, word in leaves], [tag for tag, _ in leaves]


def _headlines(files: Files) -> Documents:
    classes = "world", "sports", "business", "sci_tech"
    for number, title, description in csv.reader(_lines(files, "test.csv")):
        yield f"{title}\n{description}", classes[int(number) - 1]


def _text_messages(files: Files) -> Documents:
    for line in _lines(files, "SMSSpamCollection"):
        label, text = line.encode("latin-1").decode("utf-8").split("\t", 1)
        yield text, label


def _lines(files: Files, name: str) -> list[str]:
    return [line for path, text in files if path[-1] == name for line in text.split("\n") if line]


# Archives and datasets


class Archive(NamedTuple):
    name: str  # ours; the last part of `url` and `alias` are accepted too
    read: Callable[[Files], Documents]
    sizes: tuple[int, ...]  # the right numbers of documents, since no official checksum is known
    url: str = ""
    alias: str = ""


_CMU = "http://www.cs.cmu.edu/afs/cs.cmu.edu/project/theo-20/www/data/"
NEWSGROUPS = Archive(
    "20news-19997.tar.gz",
    _messages,
    (19997,),
    "http://qwone.com/~jason/20Newsgroups/20news-19997.tar.gz",
    "20_newsgroups.tar.gz",
)
MOVIE = Archive(
    "review_polarity.tar.gz",
    _reviews,
    (2000,),
    "https://www.cs.cornell.edu/people/pabo/movie-review-data/review_polarity.tar.gz",
)
# No copy of SRAA has been seen, so its exact size is unknown, and its absence is no failure.
SRAA = Archive(
    "sraa.tar.gz", _messages, (), "http://people.cs.umass.edu/~mccallum/data/sraa.tar.gz"
)
WEBKB = Archive("webkb.tar.gz", _university_pages, (8282,), _CMU + "webkb-data.gtar.gz")
SECTOR = Archive(
    "sector.tar.gz", _company_pages, (4581, 4582), _CMU + "bootstrappingIE/7sectors.tar.gz"
)
REUTERS = Archive(
    "reuters21578.tar.gz",
    _newswire,
    (9603 + 3299,),
    "http://kdd.ics.uci.edu/databases/reuters21578/reuters21578.tar.gz",
)
CORA = Archive(
    "cora.tar.gz", _references, (500,), "https://people.cs.umass.edu/~mccallum/data/cora-ie.tar.gz"
)
TREEBANK = Archive(
    "treebank.tar.gz",
    _trees,
    (3914,),
    "https://raw.githubusercontent.com/nltk/nltk_data/gh-pages/packages/corpora/treebank.zip",
)
AG_NEWS = Archive(
    "ag_news.tar.gz", _headlines, (7600,), "https://s3.amazonaws.com/fast-ai-nlp/ag_news_csv.tgz"
)
SMS = Archive(
    "sms_spam.tar.gz",
    _text_messages,
    (5574,),
    "https://archive.ics.uci.edu/static/public/228/sms+spam+collection.zip",
)

# name: (archive, the classes kept, or all of them)
DATASETS: dict[str, tuple[Archive, tuple[str, ...]]] = {
    "movie": (MOVIE, ()),
    "sraa": (SRAA, ()),
    "webkb": (WEBKB, ("course", "faculty", "project", "student")),
    "med-space": (NEWSGROUPS, ("sci.med", "sci.space")),
    "ibm-mac": (NEWSGROUPS, ("comp.sys.ibm.pc.hardware", "comp.sys.mac.hardware")),
    "baseball-hockey": (NEWSGROUPS, ("rec.sport.baseball", "rec.sport.hockey")),
    "20-newsgroups": (NEWSGROUPS, ()),
    "financial-healthcare": (SECTOR, ("financial", "healthcare")),
    "sector.top": (SECTOR, ()),
    "reuters": (REUTERS, ()),
    "cora": (CORA, ()),
    "cora-spans": (CORA._replace(read=_fields), ()),
    "treebank": (TREEBANK, ()),
    "ag-news": (AG_NEWS, ()),
    "sms-spam": (SMS, ()),
}


class Corpus(NamedTuple):
    texts: list[Any]
    labels: list[Any]


class CorpusError(Exception):
    """A corpus could not be read. The message says which file to put where."""


class Absent(CorpusError):
    """A corpus that few people have, SRAA, cannot be found."""


Folder = str | os.PathLike[str] | None


def load(name: str, folder: Folder = None, *, subjects: bool = False) -> Corpus:
    """One of DATASETS, from the archives in `folder` or $GEFL_DATA, or downloaded to the cache.

    `subjects` keeps a message's Subject line, which the paper's tables go without.
    """
    if name not in DATASETS:
        raise ValueError(f"unknown dataset {name!r}; choose from {', '.join(DATASETS)}")
    archive, classes = DATASETS[name]
    documents = _read(archive, _find(archive, folder or os.environ.get("GEFL_DATA")))
    kept = [(text, label) for text, label in documents if not classes or label in classes]
    if archive.read is _messages and not subjects:
        kept = [(text.partition("\n")[2], label) for text, label in kept]
    return Corpus([text for text, _ in kept], [label for _, label in kept])


def _find(archive: Archive, folder: Folder) -> Path:
    home = Path(folder or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gefl"))
    # Official names come first: a different official corpus is also called sector.tar.gz.
    for name in (archive.url.rpartition("/")[2], archive.alias, archive.name):
        if (home / name).is_file():
            return home / name
    path = home / archive.name
    failure = Absent if archive is SRAA else CorpusError
    remedy = f"download {archive.url} and save it as {path}"
    if folder:
        raise failure(f"{archive.name} is not in {home}: {remedy}")
    try:
        home.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".gefl-", dir=home) as scratch:
            partial = Path(scratch, archive.name)
            _download(archive.url, partial)
            _read(archive, partial)  # only a whole archive takes the final name
            partial.replace(path)
    except (OSError, CorpusError) as error:
        raise failure(f"the download failed ({error.__cause__ or error}): {remedy}") from error
    return path


def _download(url: str, path: Path) -> None:
    import http.client  # here, so that using the classifier loads no network code
    import urllib.request

    try:
        reply = urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS)
        with reply, path.open("wb") as file:
            while block := reply.read(1 << 20):
                file.write(block)
                progress = f"\rdownloading {url}: {file.tell() / 1e6:.1f} MB"
                print(progress, end="", file=sys.stderr, flush=True)
    except http.client.HTTPException as error:
        raise OSError(error) from error
    print(file=sys.stderr)


@lru_cache(maxsize=4)
def _read(archive: Archive, path: Path) -> list[tuple[Any, Any]]:
    try:
        # Sorted, so that splits do not depend on how the archive was packed.
        members = sorted((Path(name).parts, data) for name, data in _members(path))
        visible = ((parts, data) for parts, data in members if not parts[-1].startswith("."))
        # Latin-1 reads any byte.
        files = ((list(parts), data.decode("latin-1")) for parts, data in visible)
        documents = list(archive.read(files))
        if not documents or (archive.sizes and len(documents) not in archive.sizes):
            expected = archive.sizes[0] if archive.sizes else 73218  # SRAA's published size
            raise ValueError(f"it holds {len(documents):,} documents, not {expected:,}")
    except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        remedy = f"replace it with {archive.url}"
        raise CorpusError(f"{path} is damaged or another corpus ({cause}): {remedy}") from error
    return documents


def _members(path: Path) -> list[tuple[str, bytes]]:
    import tarfile

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as zipped:
            entries = [entry for entry in zipped.infolist() if not entry.is_dir()]
            return [(entry.filename, zipped.read(entry)) for entry in entries]
    try:
        with tarfile.open(path) as tar:
            files = ((entry.name, tar.extractfile(entry)) for entry in tar if entry.isfile())
            return [(name, file.read()) for name, file in files if file]
    except tarfile.TarError as error:
        raise ValueError(error) from error
