"""The model file: an .npz of plain arrays and a JSON header. docs/reference.md describes it."""

import json
import os
import zipfile
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from gefl import Array, files, terms
from gefl.model import Model

__all__: list[str] = []

VERSION = 2
# A model lists in "needs" the parts that a reader must understand, so the version need not rise.
UNDERSTOOD: set[str] = set()
Restored = TypeVar("Restored")
Header = dict[str, Any]
Arrays = dict[str, Array]


_ARRAYS = "idf", "center", "votes", "theta"


def parts(model: Model) -> tuple[Header, Arrays]:
    header = {
        "needs": [],
        "paper": model.terms.paper,
        "tokens": model.terms.version,
        "tokenizer": bool(model.terms.tokenizer),
        "vocabulary": list(model.vocabulary),
    }
    return header, {name: getattr(model, name) for name in _ARRAYS}


def model(header: Header, arrays: Arrays, tokenizer: terms.Tokenizer | None) -> Model:
    """The reverse of `parts`."""
    classes = [name for name, _ in header["sizes"]]
    vocabulary = {word: j for j, word in enumerate(header["vocabulary"])}
    counter = terms.Terms(header["matches"], header["paper"], tokenizer, header["tokens"])
    loaded = [arrays[name].astype(float, casting="safe") for name in _ARRAYS]
    V, L, D = len(vocabulary), len(classes), len(arrays["center"])
    shapes = [(V,), (D,), (len(counter.words), L), (V + D + 1, L)]
    if [array.shape for array in loaded] != shapes or L < 2:
        raise ValueError("its arrays do not fit together")
    return Model(classes, counter, vocabulary, *loaded)


def write(path: str | os.PathLike[str], header: Header, arrays: Arrays) -> None:
    header = {"format": "gefl", "version": VERSION, **header}
    encoded = json.dumps(header, default=lambda number: number.item()).encode()
    contents: Any = {"header": np.frombuffer(encoded, np.uint8), **arrays}
    with files.replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, **contents)


def read(path: str | os.PathLike[str], restore: Callable[[Header, Arrays], Restored]) -> Restored:
    """What `restore` makes of a file. Whatever is wrong with it becomes one clear error."""
    with open(path, "rb") as file:
        try:
            header, arrays = _contents(file, os.path.getsize(path))
            if header["version"] == 1:
                header |= {"tokens": 1, "options": {"seed": header["seed"]}, "needs": []}
            if header["version"] <= VERSION and set(header["needs"]) <= UNDERSTOOD:
                return restore(header, arrays)
        except Exception as error:  # zipfile, NumPy and json have a dozen ways to refuse a file
            no_zip = isinstance(error, zipfile.BadZipFile)
            cause = "it is cut short or no .npz file" if no_zip else f"{error!s:.80}"
            remedy = "copy it again, or make one with gefl train"
            raise ValueError(f"{path} is not a whole gefl model ({cause}): {remedy}") from None
    raise ValueError(f"{path} has a format newer than this gefl's: upgrade gefl")


def _contents(file: Any, size: int) -> tuple[Header, Arrays]:
    if sum(entry.file_size for entry in zipfile.ZipFile(file).infolist()) > 50 * size:
        raise ValueError("it unpacks to far more than its size")
    with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        arrays = dict(archive)
    header = json.loads(arrays.pop("header").tobytes())
    if header["format"] != "gefl":
        raise ValueError("another format")
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("it has numbers that are not finite")
    return header, arrays
