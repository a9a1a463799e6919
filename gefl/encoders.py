"""Sentence encoders: from a name or a function to vectors, with progress and a cache on disk."""

import hashlib
import os
import sqlite3
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from gefl import Array, kernels

from .constraints import entries_by_class, parse_entry
from .files import InputError, Progress, import_extra, warn
from .views import unit_rows

__all__: list[str] = []

Encode = Callable[[list[str]], Any]
Source = str | os.PathLike[str] | Encode  # a model's name or folder, or a function
PROBES = ["Where is my parcel?", "Die Rechnung ist falsch.", "比赛已经结束"]
BATCH = 256
_FIND = "SELECT ?, vector FROM vectors WHERE key = ? AND length(vector) = ?"


class Encoder:
    """Maps texts to vectors. `probe`, its vectors for PROBES, shows if the encoder has changed."""

    def __init__(self, source: Source, probe: Any = None, verbose: bool = False) -> None:
        self.function: Any = source if callable(source) else None
        self.name = None if callable(source) else os.fspath(source)
        if self.name and os.path.isdir(self.name):
            self.name = os.path.abspath(self.name)
        self.probe, self.verified, self.verbose = probe, False, verbose
        self.has_cache = bool(self.name) and not os.environ.get("GEFL_NO_CACHE")

    def __call__(self, texts: Sequence[str]) -> Array:
        """A unit vector for each text."""
        if self.probe is None or not self.name or os.path.isdir(self.name):
            self._verify()  # a model from the hub is spared loading while the cache has every text
        # In order of length, which saves padding, and makes the batches the same in any order.
        distinct = sorted(set(texts), key=lambda text: (len(text), text))
        vectors = np.empty((len(distinct), self.probe.shape[1]), np.float32)
        is_missing, progress = np.ones(len(distinct), bool), Progress(self.verbose)
        wanted = ((i, _hash(text), vectors[i].nbytes) for i, text in enumerate(distinct))
        for i, vector in self._run_on_cache(_FIND, wanted):
            vectors[i], is_missing[i] = np.frombuffer(vector, "<f4"), False
        missing = np.flatnonzero(is_missing)
        for done in range(0, len(missing), BATCH):
            progress.part("embedding", done, len(missing))
            rows = missing[done : done + BATCH]
            self._verify()
            vectors[rows] = self._encode([distinct[i] for i in rows])
            entries = ((_hash(distinct[i]), vectors[i].astype("<f4").tobytes()) for i in rows)
            list(self._run_on_cache("INSERT OR REPLACE INTO vectors VALUES (?, ?)", entries))
        row = {text: i for i, text in enumerate(distinct)}
        return vectors[[row[text] for text in texts]]

    def of_classes(self, words: Any, classes: list[Any], catch_all: int | None) -> Array:
        """A vector for each class: its name's and words' mean, plus that of them as one text."""
        vectors = np.zeros((len(classes), self([]).shape[1]))
        listed = entries_by_class(words, classes)
        for y, (name, own) in enumerate(zip(classes, listed, strict=True)):
            is_telling = name in words and isinstance(name, str) and any(map(str.isalpha, name))
            phrases = [name.replace("_", " ")] if is_telling else []
            phrases += [e.written.replace("*", "") for e in map(parse_entry, own) if not e.against]
            if phrases and y != catch_all:
                *each, together = self([*dict.fromkeys(phrases), ", ".join(dict.fromkeys(phrases))])
                vectors[y] = unit_rows(np.sum(each, axis=0, keepdims=True))[0] + together
        return vectors

    def _verify(self) -> None:
        if self.verified:
            return
        self.function = self.function or _load(str(self.name))
        found = self._encode(PROBES)
        if self.probe is None:
            self.probe = found
        elif found.shape != self.probe.shape or abs(found - self.probe).max() > 0.01:
            problem = "now gives other vectors than in training: restore it, or train again"
            raise ValueError(f"the encoder {self.name or 'function'} {problem}")
        self.verified = True

    def _encode(self, texts: list[str]) -> Array:
        readable = [text.encode(errors="replace").decode() for text in texts]
        vectors = np.asarray(self.function(readable), np.float32)
        like = vectors if self.probe is None or texts is PROBES else self.probe
        has_shape = vectors.shape == (len(texts), *like.shape[-1:]) and vectors.size > 0
        if not has_shape or not np.isfinite(vectors).all():
            raise ValueError("the encoder must give each text a finite vector, of one length")
        return vectors / (np.sqrt((vectors**2).sum(axis=1, keepdims=True)) + 1e-12)

    def _run_on_cache(self, statement: str, arguments: Iterable[Any]) -> Iterator[Any]:
        """Runs SQL on this encoder's file of vectors, once for each argument. It holds no text."""
        if not self.has_cache:
            return
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gefl", "vectors")
        identity = _hash(f"{self.name} {np.round(self.probe[:, :16], 3).tolist()}").hex()
        try:
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            with closing(sqlite3.connect(home / f"{identity}.sqlite", timeout=60)) as cache, cache:
                cache.execute("CREATE TABLE IF NOT EXISTS vectors (key PRIMARY KEY, vector)")
                for own in arguments:
                    yield from cache.execute(statement, own)
        except (OSError, sqlite3.Error) as error:
            self.has_cache = False
            remedy = "delete gefl/vectors in your cache folder, or set GEFL_NO_CACHE=1"
            warn(f"the vectors' cache is not used ({error}): {remedy}")


def _load(name: str) -> Encode:
    # In a checkout, our kernels.py and datasets.py would hide Hugging Face's packages.
    path, ours = sys.path[:], Path(kernels.__file__).resolve().parent
    sys.path[:] = [folder for folder in path if Path(folder).resolve() != ours]
    try:
        library = import_extra("sentence_transformers", "encoder", "an encoder")
        import_extra("transformers", "encoder", "an encoder").logging.disable_progress_bar()
        model = library.SentenceTransformer(name, trust_remote_code=False)
    except InputError:
        raise
    except Exception as error:  # the hub, the files and PyTorch each have their own kinds
        cause = str(error).partition("\n")[0]
        remedy = "give a sentence-transformers model's folder, or its name on the hub"
        raise InputError(f"cannot load the encoder {name} ({cause:.200})", remedy) from None
    finally:
        sys.path[:] = path
    return lambda texts: model.encode(texts, batch_size=64, show_progress_bar=False)


def _hash(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()
