"""What the report says of a labelled collection. The page itself is report.html."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from html import escape
from itertools import groupby
from pathlib import Path
from string import Formatter
from typing import Any

import numpy as np

from . import checking, files
from .answers import Checked
from .classifier import TextClassifier
from .constraints import entries_by_class, parse_entry
from .groups import UNKNOWN, Group, clear_differences, day_of, name_of, parts_of
from .labeling import Adviser
from .model import ENCODER, Model, explain
from .text import LETTER, UNSPACED, kind_of, respell, without_markup

__all__ = ["page"]

EXAMPLES, EXCERPT = 3, 400  # of each kind for a class; characters of each
MOST_BARS, COLUMNS = 60, 5  # groups in a chart; classes in a table, so that it fits a printed page
Example = tuple[float, str]  # confidence, text
Values = dict[str, Any]  # of the template's fields


def page(
    model: TextClassifier,
    texts: Iterable[str],
    checked: Checked | None = None,
    title: str = "Labels",
    groups: Iterable[Any] | None = None,
) -> str:
    """The shares, with intervals if a random sample was `checked`; each class's words and texts.

    `groups` is as in `checking.shares`. Names such as 2015-Q1 or 2015-02 are drawn as periods.
    """
    fitted, checked = model._fitted(), list(checked or [])
    tally = checking.Tally(fitted, checked)
    examples: list[list[Example]] = [[] for _ in fitted.classes]
    matched = np.zeros(len(fitted.reader.words), int)

    def tallied() -> Iterator[str]:
        for batch, scored in tally.of(texts, groups):
            p, chosen = scored.probabilities(), scored.chosen()
            matched[:] += scored.present.sum(axis=0)
            is_shown = chosen & ~(scored.blank | scored.checked)[:, None]
            for i, y, confidence in zip(*is_shown.nonzero(), p[is_shown].tolist(), strict=True):
                examples[y].append((confidence, batch[i]))
            ranked = (sorted(set(own), reverse=True) for own in examples)
            examples[:] = [own[:EXAMPLES] + own[EXAMPLES:][-EXAMPLES:] for own in ranked]
            yield from batch
        if not tally.documents:
            raise ValueError("there are no documents to report on")

    themes = Adviser(tallied()).themes(fitted.words)
    estimate = tally.shares() if checked else tally.unchecked()
    shares = sorted(estimate.classes.items(), key=lambda pair: -pair[1].share)
    anchors = {name: f"class-{y}" for y, name in enumerate(fitted.classes)}
    values: Values = {"title": title, "estimate": estimate, "checked": checked}
    values["notes"] = checking.in_words(estimate)
    agreement = checking.of_agreement(estimate.agreement) if estimate.agreement else []
    values["agreement"] = [*agreement][:2]
    values["shares"] = [(name, own, anchors.get(name)) for name, own in shares]
    values["largest"], values["widest"] = shares[:3], max(own.high for _, own in shares)
    values["themes"] = [(n, ", ".join(own), marked(text, own)) for n, own, text, _ in themes]
    matches = dict(zip(fitted.reader.words, matched.tolist(), strict=True))
    largest_first = np.argsort(-tally.sizes, kind="stable").tolist()
    sections = (_section(fitted, y, tally.sizes[y], matches, examples[y]) for y in largest_first)
    values["sections"] = sections
    values |= _by_group(estimate.groups, [name for name, _ in shares])
    return _filled(Path(__file__).with_name("report.html").read_text("utf-8"), values)


def _filled(template: str, values: Values) -> str:
    """The template with its ${fields} and its blocks: for, if and unless. Values stay text."""

    def filled(tag: re.Match[str]) -> str:
        kind, names, source, block, field = tag.groups()
        if field:
            return escape(files.cell_text(f"{{{field}}}".format_map(values)))
        value, _ = Formatter().get_field(source or names, (), values)
        if kind != "for":
            return _filled(block, values) if bool(value) == (kind == "if") else ""
        rows = (zip(names.split(","), row if "," in names else [row], strict=True) for row in value)
        return "".join(_filled(block, values | dict(row)) for row in rows)

    tags = r"<!-- (for|if|unless) (\S+)(?: in (\S+))? -->(.*?)<!-- end \2 -->|\$\{(.*?)\}"
    return re.sub(tags, filled, template, flags=re.DOTALL)


def _by_group(groups: dict[Any, Group], classes: list[Any]) -> Values:
    def share(name: Any, y: Any) -> tuple[str, Any]:
        return name_of(name), groups[name].classes[y]

    clear = [(y, *share(a, y), *share(b, y)) for y, a, b in clear_differences(groups)]
    largest = sorted(groups, key=lambda name: -groups[name].documents)[:MOST_BARS]
    unsorted = [(y, [share(name, y) for name in largest]) for y in classes]
    bars = [(y, sorted(own, key=lambda bar: -bar[1].share)) for y, own in unsorted]
    tables = []
    for some in (classes[first : first + COLUMNS] for first in range(0, len(classes), COLUMNS)):
        rows = [(name_of(g), own, map(own.classes.get, some)) for g, own in groups.items()]
        tables.append((some, rows))
    top = max((own.high for group in groups.values() for own in group.classes.values()), default=1)
    charts = {"bars": bars, "lines": [*_lines(groups, classes)], "top": np.ceil(10 * top) / 10}
    left_out = len(groups) - len(largest)
    return charts | {"differences": clear[:5], "tables": tables, "left_out": left_out}


def _lines(groups: dict[Any, Group], classes: list[Any]) -> Iterator[tuple[Any, ...]]:
    """If a column has periods, a set of charts for each value of any other column."""
    series = defaultdict[str, dict[str, Group]](dict)
    for name, group in groups.items():
        *others, period = sorted(parts_of(name), key=day_of)
        if day_of(period):
            series[name_of(tuple(others))][period] = group
        elif UNKNOWN not in parts_of(name):
            return
    periods = sorted({period for own in series.values() for period in own}, key=day_of)
    for title, own in series.items() if periods[1:] else ():
        across = np.interp([*map(day_of, own)], [day_of(periods[0]), day_of(periods[-1])], [0, 1])
        by_class = ([group.classes[y] for group in own.values()] for y in classes)
        points = [[*zip(across, shares, strict=True)] for shares in by_class]
        charts = zip(classes, points, map(reversed, points), strict=True)
        yield title, periods[0], periods[-1], charts


def _section(model: Model, y: int, size: int, matches: Values, examples: list[Example]) -> Any:
    name, entries = model.classes[y], entries_by_class(model.words, model.classes)[y]
    given = [(entry, matches.get(parse_entry(entry).word, 0)) for entry in entries]
    shown, explained = [], explain(model, model.score(text for _, text in examples), 6)
    for (confidence, text), whys in zip(examples, explained, strict=True):
        words = next((why.words for why in whys if why.label == name), [])
        parts = [(word, part) for word, part in words if word != ENCODER]
        telling = [word for word, part in parts if part > max(0.05, parts[0][1] / 3)]
        shown.append((confidence, marked(without_markup(text), telling)))
    kinds = ("Surest", shown[:EXAMPLES]), ("Most doubtful", shown[EXAMPLES:][::-1])
    return y, name, size, given, model.summary.new_words[y][:12], kinds


def marked(text: str, telling: list[str], length: int = EXCERPT) -> Iterator[tuple[str, bool]]:
    """The start of a text in pieces, and whether each is a telling word."""
    parts = [part for word in telling for part in re.split(r"[\s_-]+", respell(word))]
    unspaced = "|".join(re.escape(part) for part in parts if UNSPACED.match(part))
    excerpt = files.cell_text(text[:length]) + ("…" if len(text) > length else "")
    for i, stretch in enumerate(re.split(f"({unspaced or '(?!)'})", excerpt)):
        for _, characters in groupby(stretch, lambda c: min(kind_of(c), LETTER)):
            piece = "".join(characters)
            yield piece, bool(i % 2) or any(fnmatchcase(respell(piece), part) for part in parts)
