"""Passages that many different documents share, such as a signature or a legal notice."""

import heapq
import zlib
from collections.abc import Sequence

import numpy as np

from gefl import Array, matching, pieces

__all__: list[str] = []

LENGTH = 8  # pieces; a longer passage is covered by overlapping ones
SAMPLE, FEWEST, SHARE = 1000, 10, 0.07  # documents looked at, and how many must share a passage


def find(texts: Sequence[str]) -> list[str]:
    """The sample is drawn by each text's checksum, so that their order does not matter."""
    by_checksum = {zlib.crc32(text.encode(errors="replace")): text for text in texts}
    sample = [by_checksum[key] for key in heapq.nsmallest(SAMPLE, by_checksum)]
    ends = (text if len(text) < 3000 else f"{text[:1000]} {text[-2000:]}" for text in sample)
    ids, starts, distinct = pieces.cut(map(pieces.normalize, ends))
    owners = np.repeat(np.arange(len(sample)), np.diff(starts))
    is_word = np.array([piece.isalnum() for piece in distinct], bool)
    firsts = np.flatnonzero(owners[: 1 - LENGTH] == owners[LENGTH - 1 :])
    keys, words = np.zeros(len(firsts), np.int64), np.zeros(len(firsts), int)
    for offset in range(LENGTH):
        keys = keys * 1_000_003 + ids[firsts + offset]
        words += is_word[ids[firsts + offset]]
    firsts, keys = firsts[words > LENGTH // 2], keys[words > LENGTH // 2]
    _, once_a_text = np.unique(keys * SAMPLE + owners[firsts], return_index=True)
    _, places, sizes = np.unique(keys[once_a_text], return_index=True, return_counts=True)
    shared = firsts[once_a_text[places[sizes >= max(FEWEST, SHARE * len(sample))]]]
    return sorted(" ".join(distinct[j] for j in ids[first : first + LENGTH]) for first in shared)


class Remover:
    def __init__(self, passages: list[str]) -> None:
        self.passages, self.matcher = passages, matching.Matcher(passages, literal=True)

    def shared(self, stream: pieces.Stream) -> Array:
        """Which pieces to leave out. A text that would keep under three words is a form letter,
        whose shared part is its content."""
        found, size = self.matcher.find(stream), len(stream.ids) + 1
        depth = np.bincount(found.firsts, minlength=size) - np.bincount(found.lasts, minlength=size)
        covered = np.cumsum(depth)[:-1] > 0
        is_word = np.array([piece.isalpha() for piece in stream.pieces], bool)
        kept_before = np.append(0, np.cumsum(is_word[stream.ids] & ~covered))
        has_more = np.diff(kept_before[stream.starts]) >= 3
        return covered & np.repeat(has_more, np.diff(stream.starts))
