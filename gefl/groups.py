"""Shares by group or period: which group a text is in, each group's sums, and how two differ."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date
from itertools import repeat, tee, zip_longest
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from gefl import Array

from . import estimates
from .answers import Filed, id_of, is_filled
from .constraints import class_key
from .documents import Document, in_batches
from .files import InputError, column_key, located, unguarded, warn
from .model import Scored
from .text import strings

__all__ = ["Estimate", "Group"]

MOST_GROUPS = 1000
UNKNOWN = "(unknown)"  # the group of blank values, and of those that are no date


class Estimate(NamedTuple):
    share: float
    low: float
    high: float
    predicted: float


class Group(NamedTuple):
    classes: dict[Any, Estimate]
    documents: int
    checked: float  # a row without an id counts in part for each group that has its text

    def minus(self, other: "Group") -> dict[Any, tuple[float, float, float]]:
        """For each class, the difference in share and its 95% interval, by Newcombe's method."""
        found = {}
        for name, ours in self.classes.items():
            theirs = other.classes[name]
            below = math.hypot(ours.share - ours.low, theirs.high - theirs.share)
            above = math.hypot(ours.high - ours.share, theirs.share - theirs.low)
            difference = ours.share - theirs.share
            found[name] = difference, difference - below, difference + above
        return found


def clear_differences(groups: dict[Any, Group]) -> list[tuple[Any, Any, Any]]:
    """Differences too large for chance, clearest first: (class, higher group, lower group)."""
    names = [name for name in groups if UNKNOWN not in parts_of(name)]
    classes = list(groups[names[0]].classes) if names[1:] else []
    n_comparisons = max(len(classes) * math.comb(len(names), 2), 1)
    # Intervals are widened for a small group's luck and, as by Bonferroni, for the comparisons.
    widening = max(special.ndtri(1 - 0.025 / n_comparisons) / estimates.Z, math.sqrt(2))
    luck, found = estimates.Z / 2 / np.sqrt([groups[name].documents for name in names]), []
    for y in classes:
        share, low, high, _ = np.transpose([groups[name].classes[y] for name in names])
        below, above = np.hypot([share - low, high - share], luck)
        a, b = (share - widening * below).argmax(), (share + widening * above).argmin()
        if (surplus := share[a] - share[b] - widening * math.hypot(below[a], above[b])) > 0:
            found.append((surplus, (y, names[a], names[b])))
    return [claim for _, claim in sorted(found, key=lambda pair: -pair[0])]


class Sums:
    """Sums up each group, batch by batch, and notes which groups the checked texts are in."""

    def __init__(self, n_classes: int, ids: Iterable[str]) -> None:
        self.number: dict[tuple[Any, ...], int] = {}
        self.table = np.zeros((MOST_GROUPS, 3, n_classes))  # documents, labels and probabilities
        self.ids = {"", *ids}  # of the checked rows; "" stands for any id
        self.holders = defaultdict[tuple[int, str], Counter[int]](Counter)

    def add(self, texts: list[Any], scored: Scored, p: Array, checked: dict[int, int]) -> None:
        """Adds a batch. `checked` maps each row whose text was checked to that text's number."""
        numbers = [self.number.setdefault(text.group, len(self.number)) for text in texts]
        parts = np.stack([np.ones(p.shape), scored.chosen(), p], axis=1)
        np.add.at(self.table, numbers, parts * ~scored.blank[:, None, None])
        for row, at in checked.items():
            for id in self.ids & {"", texts[row].id}:
                self.holders[at, id][numbers[row]] += 1

    def groups(self, classes: list[Any], origins: Any = (), estimator: Any = None) -> dict:
        """The groups, in order. Without an estimator, their shares are the predicted ones."""
        if not self.number:
            return {}
        found, more = {}, [(0, 0), (0, 0), (0, len(classes) - self.table.shape[2])]
        documents, sizes, sums = np.pad(self.table[: len(self.number)], more).transpose(1, 0, 2)
        # A checked row that no id places is split among its text's groups.
        of_rows = sparse.lil_array((len(origins), len(self.number)))
        for row, (at, id) in enumerate(origins):
            holders = self.holders.get((at, id)) or self.holders[at, ""]
            of_rows[[row], list(holders)] = np.divide([*holders.values()], holders.total())
        if n_split := sum(len(own) > 1 for own in of_rows.rows):
            problem = f"{n_split:,} checked rows have a text that several groups hold"
            warn(f"{problem}, and count in part for each: each needs its document's `id`")
        members = of_rows.T.tocsr()
        counts = estimator(members, np.array([documents, sums])) if estimator else [sizes] * 3
        for name, g in sorted(self.number.items(), key=lambda pair: _in_order(pair[0])):
            if size := int(documents[g, 0]):
                figures = np.transpose([own[g] for own in (*counts, sizes)]) / size
                of_classes = dict(zip(classes, map(Estimate._make, figures.tolist()), strict=True))
                found[name if name[1:] else name[0]] = Group(of_classes, size, members[[g]].sum())
        if n_unknown := sum(own.documents for g, own in found.items() if UNKNOWN in parts_of(g)):
            warn(f"{n_unknown:,} documents have a blank or unreadable value: they are {UNKNOWN}")
        return found


def parts_of(name: Any) -> tuple[Any, ...]:
    """A group's value in each column. By several columns, its name is a tuple."""
    return tuple(name) if isinstance(name, tuple | list | np.ndarray) else (name,)


def name_of(name: Any) -> str:
    return ", ".join(map(str, parts_of(name)))


def _in_order(parts: tuple[Any, ...]) -> list[Any]:
    """A key by which 9 comes before 10, and the unknown last."""
    padded = (re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(part)) for part in parts)
    return [(part == UNKNOWN, class_key(part)) for part in padded]


def with_groups(texts: Iterable[Any], groups: Iterable[Any]) -> Iterator[str]:
    """The texts, each marked with its group's first spelling, and with its id or row number."""
    spelling, names = dict[Any, Any](), set()
    for row, (text, group) in enumerate(zip_longest(strings(texts), groups, fillvalue=...), 1):
        if text is ... or group is ...:
            raise ValueError("groups must have one value for each text, or one tuple")
        parts = enumerate(part if is_filled(part) else UNKNOWN for part in parts_of(group))
        names.add(name := tuple(spelling.setdefault((k, class_key(p)), p) for k, p in parts))
        if len(names) > MOST_GROUPS:
            problem = f"there are over {MOST_GROUPS:,} groups, such as {name_of(name)[:60]!r}"
            raise InputError(problem, "choose a column with fewer values, or a longer period")
        yield Filed.of(text, id=id_of(text) or str(row), group=name)


def by_columns(rows: Iterable[Document], by: list[str], day_first: Any, path: str) -> Iterator[Any]:
    """Each document's group. `by` has columns' names, or such as date:month."""
    with located(path):
        yield from zip(*map(_values, tee(rows, len(by)), by, repeat(day_first)), strict=True)


def column_and_unit(by: str) -> tuple[str, str]:
    column, _, unit = by.rpartition(":")
    return (column, unit.lower()) if column and unit.lower() in PERIODS else (by, "")


def _values(rows: Iterable[Document], by: str, day_first: bool | None) -> Iterator[str]:
    """Each document's value in the column `by`; or with a unit, the period of its date."""
    (column, unit), key, unread = column_and_unit(by), "", ""
    orders = {True, False} if day_first is None else {day_first}  # that fit every date so far
    for batch in in_batches(rows, first=20_000):
        names = list(dict.fromkeys(name for row in batch for name, _ in row.columns))
        if not (key := key or next((n for n in names if column_key(n) == column_key(column)), "")):
            remedy = f"after a column of dates, add :{', :'.join(PERIODS)}; it has {names!r:.300}"
            raise InputError(f"no column is named {column!r}", remedy)
        values = [unguarded(dict(row.columns).get(key, "")).strip() for row in batch]
        values = [_IGNORED.sub(" ", value[:80]).strip() for value in values] if unit else values
        readings = {value: _periods(value, unit) for value in dict.fromkeys(values) if unit}
        if day_first is None:
            orders.intersection_update(*filter(None, readings.values()))
        period = {}
        for value, reading in readings.items():
            possible = {reading[order] for order in orders & reading.keys()}
            if len(possible) > 1 or (len(reading) == 1 and not orders):
                how = "could be swapped" if orders else "are swapped in some rows"
                problem = f"in column {column!r}, day and month {how}, as in {value!r}"
                raise InputError(problem, "say which is first, with --day-first or --month-first")
            period[value] = max(possible, default="")
            unread = unread or ("" if possible else value)
        yield from (period.get(value, value) for value in values)
    if unread:
        warn(f"in column {column!r}, {unread[:40]!r} tells no {unit}: write dates as 2015-02-24")


PERIODS = {"year": "%Y", "quarter": "%Y-Q%q", "month": "%Y-%m", "week": "%G-W%V", "day": "%Y-%m-%d"}
_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:n]: m for m, name in enumerate(_NAMES.split(), 1) for n in (3, 4, 9)}
# A time with its zone, a weekday, and an ordinal's ending. Without times, few dates differ.
_IGNORED = re.compile(
    r"(?i)t?(?<!\d)\d\d?:\d\d[:.\d]*([ (.]*([ap]\.?m|z|(?!oct|sept)[a-z]{1,3}t|utc|[-+][\d:]+)\b)*"
    r"|t\d{4,6}z?|\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)|\b(at|of)\b"
)
# What the parts of a date are, by their kinds: four digits (y), a month's name (m) or a number (n).
_LAYOUTS = {"ynn": "ymd", "ymn": "ymd", "nmy": "dmy", "nmn": "dmy", "mny": "mdy", "mnn": "mdy"}
_LAYOUTS |= {"yn": "ym", "ym": "ym", "ny": "my", "my": "my", "y": "y"}
_KINDS = {"0000": "y", "00": "n", "0": "n"}


def _periods(value: str, unit: str) -> dict[bool, str]:
    """The date's period if its day comes first (True) and if not, where each is possible."""
    spaced = re.sub(r"^(\d{4})(\d\d)(\d\d)\b", r"\1 \2 \3", value.lower())
    parts = re.findall(r"\d+|[^\W\d_年月日년월일]+", spaced)
    kinds = "".join("m" if p in _MONTHS else _KINDS.get(re.sub(r"\d", "0", p), "?") for p in parts)
    if kinds == "nnn" and "-" in value[:3]:
        warn("a date such as 15-02-24 is read with its year last: write years in four digits")
    found = {}
    for day_first, of_numbers in (True, "dmy"), (False, "mdy"):
        layout = of_numbers if kinds in ("nny", "nnn") else _LAYOUTS.get(kinds, "")
        if len(layout) >= {"year": 1, "quarter": 2, "month": 2}.get(unit, 3):
            numbers = zip(layout, [_MONTHS.get(part) or int(part) for part in parts], strict=True)
            own = {"m": 1, "d": 1} | dict(numbers)
            year = own["y"] + (0 if "y" in kinds else 2000 if own["y"] < 69 else 1900)  # as in C
            with suppress(ValueError):
                form = PERIODS[unit].replace("%q", str((own["m"] + 2) // 3))
                found[day_first] = date(year, own["m"], own["d"]).strftime(form)
    return {order: name for order, name in found.items() if day_of(name)}  # 9999 stands for none


def day_of(name: Any) -> int:
    """About when a period starts, in days; or 0 if this is no period's name."""
    period = r"((?:1[5-9]|20)\d\d(?:-\d\d)*)(?:-?Q(\d)|-W(\d\d)|[ T]00:00.*|/\d{4}-.*)?"
    with suppress(ValueError):
        if found := re.fullmatch(period, str(name)):
            start, quarter, week = found.groups("0")
            first = date.fromisoformat(f"{start}-01-01"[:10])
            return first.toordinal() + 91 * int(quarter) + 7 * int(week)
    return 0
