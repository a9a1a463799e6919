"""The model file: an .npz of plain arrays and a JSON header. docs/reference.md describes it."""

import json
import os
import zipfile
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from gefl import Array, files, identity, terms, views
from gefl.encoders import Encoder
from gefl.model import Model, Unseen

__all__: list[str] = []

VERSION = 2
# A model lists in "needs" the parts that a reader must understand, so the version need not rise.
UNDERSTOOD = {"footers", "unseen", "encoder", "learnt", "multi_label", "spans"}
Restored = TypeVar("Restored")
Header = dict[str, Any]
Arrays = dict[str, Array]
_ARRAYS = "idf", "center", "votes", "theta"


class OtherKind(ValueError):
    """A tagger where a classifier was expected, or the reverse."""


def parts(model: Model) -> tuple[Header, Arrays]:
    header: Header = {
        "paper": model.terms.paper,
        "tokens": model.terms.version,
        "tokenizer": bool(model.terms.tokenizer),
        "vocabulary": list(model.vocabulary),
    }
    arrays = {name: getattr(model, name) for name in _ARRAYS}
    if model.terms.footers:
        header["footers"] = model.terms.footers.passages
    if unseen := model.unseen:
        header["unseen"] = {"stop_words": unseen.stop_words}
        arrays |= {"runs": unseen.spellings.keys, "run_idf": unseen.spellings.idf}
        arrays["run_theta"] = unseen.theta
    if model.encoder:
        header["encoder"], arrays["probe"] = model.encoder.name, model.encoder.probe
    if model.learnt:
        header["learnt"] = len(model.learnt.keys)
        arrays["learnt"] = np.array(model.learnt, np.int64)
    if model.multi_label:
        header["multi_label"] = True
    header["needs"] = sorted(UNDERSTOOD.intersection(header))
    return header, arrays


def model(header: Header, arrays: Arrays, tokenizer: terms.Tokenizer | None, encoder: Any) -> Model:
    """The reverse of `parts`."""
    classes = [name for name, _ in header["sizes"]]
    vocabulary = {word: j for j, word in enumerate(header["vocabulary"])}
    reading = header["paper"], tokenizer, header["tokens"], header.get("footers")
    counter = terms.Terms(header["matches"], *reading)
    V, L, D, R = len(vocabulary), len(classes), len(arrays["center"]), len(arrays.get("runs", ()))
    shapes = {
        "idf": (V,),
        "center": (D,),
        "votes": (len(counter.words), L),
        "theta": (V + D + 1, L),
    }
    shapes |= {"runs": (R,), "run_idf": (R,), "run_theta": (R, L), "probe": (3, D)}
    shapes["learnt"] = 3, header.get("learnt", 0)
    if L < 2 or any(arrays[name].shape != shapes[name] for name in shapes.keys() & arrays):
        raise ValueError("its arrays do not fit together")

    def floats(name: str) -> Array:
        return np.ascontiguousarray(arrays[name].astype(float, casting="safe"))

    idf, center, votes, theta = map(floats, _ARRAYS)
    found = Model(classes, counter, vocabulary, idf, center, votes, theta)
    found.multi_label = "multi_label" in header
    if "unseen" in header:
        spellings = views.Spellings(arrays["runs"].astype(np.int64), floats("run_idf"))
        found.unseen = Unseen(spellings, floats("run_theta"), header["unseen"]["stop_words"])
    if "encoder" in header and encoder is not None:
        found.encoder = Encoder(encoder, arrays["probe"])
    if header.get("learnt"):
        keys, numbers, checked = arrays["learnt"].astype(np.int64)
        found.learnt = identity.Learnt(keys, numbers.clip(-1, L - 1), checked > 0)
    return found


def write(path: str | os.PathLike[str], header: Header, arrays: Arrays) -> None:
    header = {"format": "gefl", "version": VERSION, **header}
    encoded = json.dumps(header, default=lambda number: number.item()).encode()
    contents: Any = {"header": np.frombuffer(encoded, np.uint8), **arrays}
    with files.replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, **contents)


def read(
    path: str | os.PathLike[str], restore: Callable[[Header, Arrays], Restored], spans: bool = False
) -> Restored:
    """What `restore` makes of a file. Whatever is wrong with it becomes one clear error."""
    with open(path, "rb") as file:
        try:
            header, arrays = _contents(file, os.path.getsize(path))
            if header["version"] == 1:
                header |= {"tokens": 1, "options": {"seed": header["seed"]}, "needs": []}
            is_known = header["version"] <= VERSION and set(header["needs"]) <= UNDERSTOOD
            if is_known and spans == ("spans" in header["needs"]):
                return restore(header, arrays)
        except Exception as error:  # zipfile, NumPy and json have a dozen ways to refuse a file
            no_zip = isinstance(error, zipfile.BadZipFile)
            cause = "it is cut short or no .npz file" if no_zip else f"{error!s:.80}"
            remedy = "copy it again, or make one with gefl train"
            raise ValueError(f"{path} is not a whole gefl model ({cause}): {remedy}") from None
    if not is_known:
        raise ValueError(f"{path} has a format newer than this gefl's: upgrade gefl")
    if spans:
        raise OtherKind(f"{path} labels whole documents: load it as a TextClassifier")
    raise OtherKind(f"{path} finds spans: only gefl predict, gefl evaluate and Tagger.load take it")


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
