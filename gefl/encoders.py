"""Sentence encoders: from a name or a function to vectors, with progress and a cache on disk."""

import hashlib
import json
import os
import sqlite3
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from gefl import Array, kernels

from .constraints import entries_by_class, parse_entry
from .files import InputError, Progress, import_extra, warn
from .views import unit_rows

Source = str | os.PathLike[str] | Callable[[list[str]], Any]  # a name, a folder or a function
PROBES = ["Where is my parcel?", "Die Rechnung ist falsch.", "比赛已经结束"]
BATCH, MAX_CACHE = 256, 2e9  # texts; bytes


class Encoder:
    """Maps texts to vectors. `probe`, its vectors for PROBES, shows if the encoder has changed."""

    def __init__(self, source: Source, probe: Any = None, length: int = 0, revision: str = ""):
        self.function: Any = source if callable(source) else None
        name = "" if callable(source) else os.fspath(source)
        self.name = os.path.abspath(name) if os.path.isdir(name) else name or None
        self.probe, self.length, self.revision = probe, length, revision  # tokens read; on the hub
        self.verified = self.verbose = False
        self.has_cache = bool(self.name) and not os.environ.get("GEFL_NO_CACHE")

    def __call__(self, texts: Sequence[str]) -> Array:
        """A unit vector for each text."""
        if not self.revision:
            self._verify()  # a model from the hub is spared loading while the cache has every text
        # In order of length, which saves padding, and makes the batches the same in any order.
        distinct = sorted(set(texts), key=lambda text: (len(text), text))
        identity = f"{self.name} {self.revision} {self.length} {self.probe[:, :16].round(3)}"
        spelt = ((identity + text).encode(errors="surrogatepass") for text in distinct)
        keys = [hashlib.blake2b(text, digest_size=16).digest() for text in spelt]
        vectors = np.zeros((len(distinct), self.probe.shape[1]), "<f4")
        find = "SELECT ?, CAST(vector AS BLOB) FROM vectors WHERE key = ? AND length(vector) = ?"
        wanted = ((i, key, vectors[i].nbytes) for i, key in enumerate(keys))
        for i, vector in self._run_on_cache(find, wanted):
            vectors[i] = np.frombuffer(vector, "<f4", vectors.shape[1])
        is_whole = np.isclose(np.einsum("ij,ij->i", vectors, vectors), 1, 1e-4)  # if not damaged
        missing, progress = np.flatnonzero(~is_whole), Progress(self.verbose)
        for done in range(0, len(missing), BATCH):
            progress.part("embedding", done, len(missing))
            rows = missing[done : done + BATCH]
            self._verify()
            vectors[rows] = self._encode([distinct[i] for i in rows])
            entries = ((keys[i], vectors[i].tobytes()) for i in rows)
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

    def warn_of_cuts(self, texts: Iterable[str]) -> None:
        """Warns if a fifth of the texts are cut, as shown by one whose vector ignores a new end."""
        by_length = sorted(texts, key=len) or [""]
        long = by_length[len(by_length) * 4 // 5]
        if self.name and np.ptp(self([long, f"{long} too"]), axis=0).max() < 1e-6 and self.length:
            cut = f"the encoder reads only a text's first {self.length} tokens, and many are longer"
            warn(f"{cut}; put what matters first. Apart from the encoder, all their words count")

    def _verify(self) -> None:
        if self.verified:
            return
        drift = 0.01  # how far a number of the probe may move
        if self.name:
            loaded = _load(self.name, self.length, self.revision)
            self.function, self.length, self.revision, drift = loaded
        found = self._encode(PROBES)
        self.probe = found if self.probe is None else self.probe
        if found.shape != self.probe.shape or abs(found - self.probe).max() > drift:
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
        """Runs SQL on the file of vectors, once for each argument. The file holds no text."""
        if not self.has_cache:
            return
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gefl", "vectors")
        try:
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            with closing(sqlite3.connect(home / "all.sqlite", timeout=60)) as cache, cache:
                cache.execute("CREATE TABLE IF NOT EXISTS vectors (key PRIMARY KEY, vector)")
                if (home / "all.sqlite").stat().st_size > MAX_CACHE:
                    cache.executescript("DELETE FROM vectors; VACUUM")
                for own in arguments:
                    yield from cache.execute(statement, own)
        except (OSError, sqlite3.Error) as error:
            self.has_cache = False
            remedy = "delete gefl/vectors in your cache folder, or set GEFL_NO_CACHE=1"
            warn(f"the vectors' cache is not used ({error}): {remedy}")


# Models, from a folder or the Hugging Face hub. ONNX Runtime or PyTorch runs them.

Loaded = tuple[Callable, int, str, float]  # a model; its length, revision and allowed drift
EXPORTS = "onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx"
SETTINGS = "config tokenizer_config sentence_bert_config 1_Pooling/config"  # in JSON; the last wins
POOLINGS: Any = {"mean": partial(np.mean, axis=0), "max": partial(np.max, axis=0)}
POOLINGS |= {"cls": lambda states: states[0], "lasttoken": lambda states: states[-1]}


def _load(name: str, length: int, revision: str) -> Loaded:
    """Loads a model from disk if it can, and otherwise downloads it from the hub."""
    repos = [name] if os.path.dirname(name) else [f"sentence-transformers/{name}", name]
    for offline, repo in product([True] if os.path.isabs(name) else [True, False], repos):
        try:
            return _load_from(repo, length, revision, offline)
        except InputError:
            raise
        except Exception as error:  # the hub, the files and the runtimes each have their own kinds
            cause = str(error).partition("\n")[0]
    extras = 'ONNX exports need pip install ".[onnx]", and other models ".[encoder]"'
    remedy = f"check the network, or give a whole model's folder or hub name as --encoder. {extras}"
    raise InputError(f"cannot load the encoder {name} ({cause:.200})", remedy)


def _load_from(name: str, length: int, revision: str, offline: bool) -> Loaded:
    """Loads a folder or a hub's model: by PyTorch if it can, and otherwise by ONNX Runtime."""
    folder = original = Path(name)
    if is_on_hub := not folder.is_absolute():
        from huggingface_hub import model_info, snapshot_download

        info: Any = None if offline else model_info(name, revision=revision or None, timeout=30)
        home = os.environ.get("SENTENCE_TRANSFORMERS_HOME")
        fetch: Any = partial(snapshot_download, cache_dir=home, local_files_only=offline)
        folder = original = Path(fetch(name, revision=revision or None, allow_patterns="*.json"))
        revision = folder.name
    on_disk = [path.relative_to(folder).as_posix() for path in folder.rglob("*")]
    files = on_disk if offline else [file.rfilename for file in info.siblings]
    export = next((file for file in EXPORTS if file in files), None)
    has_weights = any(file.endswith((".safetensors", ".bin")) for file in files)
    if has_weights and (not export or find_spec("sentence_transformers")):
        return _by_torch(str(folder) if offline else name, length, revision, offline)
    if not export or "tokenizer.json" not in files:
        raise FileNotFoundError("it has no weights, nor a model.onnx with a tokenizer.json")
    if is_on_hub:
        fetch(name, revision=revision, allow_patterns=f"{export}*")
        with suppress(OSError, ValueError, KeyError):
            if "modules.json" not in files:  # its pooling and length stayed with the original
                original = Path(fetch(_settings(folder)["_name_or_path"], allow_patterns="*.json"))
    return _by_onnx(folder, export, original, length, revision)


def _settings(folder: Path) -> dict[str, Any]:
    paths = filter(Path.exists, (folder / f"{name}.json" for name in SETTINGS.split()))
    return {key: value for path in paths for key, value in json.loads(path.read_bytes()).items()}


def _by_onnx(folder: Path, export: str, original: Path, length: int, revision: str) -> Loaded:
    """Loads an export. It runs each text alone, since int8's rounding depends on the batch."""
    runtime = import_extra("onnxruntime", "onnx", "an ONNX export")
    tokenizers = import_extra("tokenizers", "onnx", "an ONNX export")
    told = _settings(original)
    modes = [key.split("_")[2] for key in told if key.startswith("pooling_mode_") and told[key]]
    pool = POOLINGS.get("+".join(modes) or str(told.get("pooling_mode", "mean")))
    if not pool or any(original.glob("*_Dense")):
        remedy = 'run pip install ".[encoder]", and name the model that was exported'
        raise InputError("this export lacks the model's last layers", remedy)
    longest = min(told.get("model_max_length", 512), told.get("max_position_embeddings", 512))
    if not length and not (original / "1_Pooling").is_dir():
        remedy = "if the model has others, add its 1_Pooling and sentence_bert_config.json"
        warn(f"{folder} states no pooling, so the mean of up to {longest} tokens is used; {remedy}")
    length = length or told.get("max_seq_length") or longest
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(length)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1  # our threads share out the texts
    session = runtime.InferenceSession(folder / export, options, ["CPUExecutionProvider"])

    def vector(text: str) -> Array:
        ids = np.array([tokenizer.encode(text[: 100 * length]).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        states = session.run(None, {one.name: inputs[one.name] for one in session.get_inputs()})
        return pool(states[0][0])

    def encode(texts: list[str]) -> list[Array]:
        with ThreadPoolExecutor(kernels.THREADS) as threads:
            return list(threads.map(vector, texts))

    return encode, length, revision, 0.04  # rounding to int8 moves a probe by up to 0.03


def _by_torch(name: str, length: int, revision: str, offline: bool) -> Loaded:
    # In a checkout, our kernels.py and datasets.py would hide Hugging Face's packages.
    path, ours = sys.path[:], Path(kernels.__file__).resolve().parent
    sys.path[:] = [folder for folder in path if Path(folder).resolve() != ours]
    try:
        library = import_extra("sentence_transformers", "encoder", "a PyTorch model")
        sys.modules["transformers"].logging.disable_progress_bar()
        where = {"revision": revision or None, "local_files_only": offline}
        model = library.SentenceTransformer(name, trust_remote_code=False, **where)
    finally:
        sys.path[:] = path
    if length:
        model.max_seq_length = length
    length = model.max_seq_length if isinstance(model.max_seq_length, int) else 0
    return partial(model.encode, batch_size=64, show_progress_bar=False), length, revision, 0.01
