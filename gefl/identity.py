"""How a document is recognised: by its text, even after a trip through a spreadsheet."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gefl import Array

__all__: list[str] = []

# White space, apostrophes, control characters and the escapes that they are written as.
_CHANGEABLE = re.compile(
    r"(?:\\r|\\x[0-9a-f]{2}|\\u[0-9a-f]{4}|[\s'\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069"
    r"\ud800-\udfff\ufffe\uffff])+"
)


def keys(texts: Iterable[str]) -> Array:
    """A number for each text. A workbook's cell may have cut a long one, so its start decides."""
    lasting = (_CHANGEABLE.sub("", text[:30_000])[:10_000] for text in texts)
    spelt = (unicodedata.normalize("NFC", text).encode() for text in lasting)
    digests = b"".join(hashlib.blake2b(text, digest_size=8).digest() for text in spelt)
    return np.frombuffer(digests, "<i8")


class Learnt(NamedTuple):
    """The labelled documents that a model learnt from."""

    keys: Array  # in order; repeated for each class of a document that has several
    classes: Array  # -1 for none
    checked: Array  # a checked document keeps its label, whatever the weights say

    def places(self, keys: Array) -> Array:
        """Where each key stands, or -1."""
        at = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[at] == keys, at, -1)

    def labels(self, places: Array, n_classes: int) -> Array:
        """True for the classes of the document at each place."""
        cells = np.searchsorted(self.keys, self.keys), self.classes + 1
        shape = len(self.keys), n_classes + 1
        table = sparse.csr_array((np.ones(len(self.keys), bool), cells), shape)
        return table[places].toarray()[:, 1:]
