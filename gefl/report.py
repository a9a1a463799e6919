"""One page of HTML about a labelled collection. It has no scripts and makes no requests."""

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from html import escape
from itertools import groupby, islice
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from . import checking, files
from .answers import Checked
from .classifier import TextClassifier
from .constraints import entries_by_class, parse_entry
from .groups import (
    UNKNOWN,
    Group,
    clear_differences,
    day_of,
    name_of,
    parts_of,
    with_groups,
)
from .labeling import THEMES, Adviser, Theme
from .model import ENCODER, Explanation, Model, explain
from .text import LETTER, UNSPACED, batches, kind_of, respell, without_markup

__all__ = ["page"]

EXAMPLES, EXCERPT = 3, 400  # of each kind for a class; characters of each
MOST_BARS, MOST_SERIES, COLUMNS = 60, 12, 5  # in a chart; sets of line charts; classes in a table
BY_CHANCE = (
    "Among many groups or classes, about one pair in twenty seems to differ by chance alone."
)
_PAGE = Template(Path(__file__).with_name("report.html").read_text("utf-8"))
Example = tuple[float, str]  # confidence, text
Groups = dict[Any, Group]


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
        for batch in batches(with_groups(texts, groups)):
            scored = tally.add(batch)
            p, chosen = scored.probabilities(), scored.chosen()
            matched[:] += scored.present.sum(axis=0)
            is_shown = chosen & ~(scored.blank | scored.checked)[:, None]
            for i, y, confidence in zip(*is_shown.nonzero(), p[is_shown].tolist(), strict=True):
                examples[y].append((confidence, batch[i]))
            examples[:] = map(_extremes, examples)
            yield from batch
        if not tally.documents:
            raise ValueError("there are no documents to report on")

    themes = list(islice(Adviser(tallied()).themes(fitted.words), THEMES))
    matches = dict(zip(fitted.reader.words, matched.tolist(), strict=True))
    estimate = tally.shares() if checked else tally.unchecked()
    largest_first = sorted(estimate.classes, key=lambda name: -estimate.classes[name].share)
    parts = [
        *_summary(estimate, largest_first[0]),
        *_shares(estimate, largest_first, fitted.classes),
    ]
    if estimate.groups:
        parts += _by_group(estimate.groups, largest_first)
    parts += _themes(themes)
    for y in np.argsort(-tally.sizes, kind="stable").tolist():
        parts += _section(fitted, y, tally.sizes[y], matches, examples[y])
    return _PAGE.substitute(title=_text(title), body="\n".join(parts))


def _extremes(examples: list[Example]) -> list[Example]:
    ranked = sorted(set(examples), reverse=True)
    return ranked[:EXAMPLES] + ranked[EXAMPLES:][-EXAMPLES:]


def _text(value: Any) -> str:
    return escape(files.cell_text(str(value)))


def _isolated(value: Any) -> str:
    """The value as text, in its own direction of writing, whatever stands around it."""
    return f"<bdi>{_text(value)}</bdi>"


def _row(name: str, figures: Iterable[str], bar: str = "", tag: str = "td") -> str:
    cells = "".join(f'<{tag} class="figure">{figure}</{tag}>' for figure in figures)
    return f"<tr><{tag}>{name}</{tag}>{bar}{cells}</tr>"


def _bar(own: Any, most: float) -> str:
    """A cell with a share and its interval, where `most` fills the width."""
    share, low, high = (f"{figure / (most or 1):.1%}" for figure in own[:3])
    line = f'<line x1="{low}" x2="{high}" y1="8" y2="8"/>' * (own.low < own.high)
    return f'<td class="chart"><svg><rect width="{share}" y="1" height="14"/>{line}</svg></td>'


def _in_percent(own: Any) -> str:
    interval = f" <small>({own.low:.0%} to {own.high:.0%})</small>" * (own.low < own.high)
    return f"{own.share:.0%}{interval}"


# The whole collection


def _summary(estimate: checking.Shares, largest: Any) -> Iterator[str]:
    if not estimate.checked + estimate.learnt:
        yield (
            f'<p class="caution">These are the model\'s own shares of {estimate.documents:,} '
            "documents. Nobody has checked them, and they may be far from the truth. For shares with "
            "intervals, fill in a <code>gefl sample</code> and give it as <code>--checked</code>.</p>"
        )
        return
    if estimate.suspicion:
        yield f'<p class="caution">These figures may be wrong: {estimate.suspicion}.</p>'
    share = _in_percent(estimate.classes[largest])
    yield f'<ul class="findings"><li>The largest estimate is for <b>{_isolated(largest)}</b>: {share}.'
    clear = clear_differences(estimate.groups)
    for y, *pair in clear[:5]:
        sides = (
            f"{_isolated(name_of(g))}, at {_in_percent(estimate.groups[g].classes[y])}"
            for g in pair
        )
        yield f"<li><b>{_isolated(y)}</b> has a larger share in {', than in '.join(sides)}."
    if estimate.groups and not clear:
        yield "<li>No two groups differ clearly. More checks, or fewer groups, may show that some do."
    yield f"</ul><p>{' '.join(checking.in_words(estimate))} Each range is a 95% interval.</p>"
    if estimate.agreement:
        overall, by_class, *_ = checking.of_agreement(estimate.agreement)
        yield f"<p>{overall} {_text(by_class)}</p>"


def _shares(
    estimate: checking.Shares, classes: list[Any], with_sections: list[Any]
) -> Iterator[str]:
    headings = (
        ["Share", "Interval", "Predicted"]
        if estimate.checked + estimate.learnt
        else ["Predicted share"]
    )
    yield f"<table><thead>{_row('Class', headings, '<th></th>', 'th')}</thead>"
    most = max(own.high for own in estimate.classes.values())
    for name in classes:
        own, shown = estimate.classes[name], _isolated(name)
        if name in with_sections:
            shown = f'<a href="#class-{with_sections.index(name)}">{shown}</a>'
        figures = f"{own.share:.1%}", f"{own.low:.1%} to {own.high:.1%}", f"{own.predicted:.1%}"
        yield _row(shown, figures[: len(headings)], _bar(own, most))
    yield "</table>"


def _themes(themes: list[Theme]) -> Iterator[str]:
    yield "<section><h2>What the words may have missed</h2><p>Each theme is a group of like documents"
    yield "that have no listed word. To make one a class, paste its words after a name and a colon.</p>"
    for size, words, example in themes:
        yield f"<h3><code>{_isolated(', '.join(words))}</code> <small>{size:,} documents</small></h3>"
        yield f'<p dir="auto">{_marked(example, words)}</p>'
    yield "</section>" if themes else "<p>None was found.</p></section>"


# Groups and periods


def _by_group(groups: Groups, classes: list[Any]) -> Iterator[str]:
    """A chart for each class, all on one scale; and then every figure."""
    yield f"<h2>{len(groups):,} groups or periods</h2><p>{BY_CHANCE}</p>"
    every_series = _series(groups)
    largest = sorted(groups, key=lambda name: -groups[name].documents)[:MOST_BARS]
    for title, series in islice(every_series.items(), MOST_SERIES):
        yield f'<h3>{_isolated(title)}</h3><div class="charts">'
        # A period of a few documents must not flatten the others.
        most = np.quantile(
            [[own.high for own in groups[g].classes.values()] for g in largest], 0.75, axis=0
        ).max()
        yield from (_line(y, series, min(most + 0.05, 1)) for y in classes)
        yield "</div>"
    if not every_series:
        most = max(own.high for name in largest for own in groups[name].classes.values())
        yield '<div class="charts">'
        for y in classes:
            yield f"<figure><figcaption>{_isolated(y)}</figcaption><table>"
            for name in sorted(largest, key=lambda name: -groups[name].classes[y].share):
                own = groups[name].classes[y]
                yield _row(_isolated(name_of(name)), [f"{own.share:.0%}"], _bar(own, most))
            yield "</table></figure>"
        yield "</div>"
    if len(every_series) > MOST_SERIES or (not every_series and len(groups) > MOST_BARS):
        yield "<p>The charts have only the largest groups.</p>"
    for first in range(0, len(classes), COLUMNS):
        some = classes[first : first + COLUMNS]
        headings = _row("", ["Documents", "Checked", *map(_isolated, some)], tag="th")
        yield f'<div class="wide"><table><thead>{headings}</thead>'
        for name, (own, documents, checked) in groups.items():
            shares = (_in_percent(own[y]).replace(" <", "<br><") for y in some)
            yield _row(_isolated(name_of(name)), [f"{documents:,}", f"{checked:,.0f}", *shares])
        yield "</table></div>"


def _series(groups: Groups) -> dict[str, Groups]:
    """If a column has periods, those of each value of any other column, from the largest."""
    names = {parts_of(name): group for name, group in groups.items()}
    series: dict[str, Groups] = {}
    for at, column in enumerate(zip(*names, strict=True)):
        periods = set(column) - {UNKNOWN}
        if not series and len(periods) > 1 and None not in map(day_of, periods):
            for parts in filter(lambda parts: parts[at] != UNKNOWN, names):
                series.setdefault(name_of(parts[:at] + parts[at + 1 :]), {})[parts[at]] = names[
                    parts
                ]
    return dict(
        sorted(series.items(), key=lambda pair: -sum(g.documents for g in pair[1].values()))
    )


def _line(y: Any, series: Groups, most: float) -> str:
    days = np.array([day_of(period) for period in series], float)
    across = 1 + 98 * (days - days[0]) / (np.ptp(days) or 1)
    heights = 100 - 100 * np.array([group.classes[y][:3] for group in series.values()]).T / most
    line, low, high = (
        [f"{x:.1f},{h:.1f}" for x, h in zip(across, own, strict=True)] for own in heights
    )
    first, last = (
        f"<span>{_text(period)}</span>" for period in (next(iter(series)), [*series][-1])
    )
    return (
        f'<figure class="line"><figcaption>{_isolated(y)}</figcaption>'
        f'<div><small class="scale">{most:.0%}</small><svg viewBox="0 0 100 100" preserveAspectRatio="none">'
        f'<polygon points="{" ".join(low + high[::-1])}"/><polyline points="{" ".join(line[:1] + line)}"/>'
        f"</svg></div><small>{first}{last}</small></figure>"
    )


# Each class


def _section(
    model: Model, y: int, size: int, matches: dict[str, int], examples: list[Example]
) -> Iterator[str]:
    name, given = model.classes[y], entries_by_class(model.words, model.classes)[y]
    counts = (matches.get(parse_entry(entry).word, 0) for entry in given)
    counted = [f"{_isolated(e)} <small>({n:,})</small>" for e, n in zip(given, counts, strict=True)]
    yield f'<section id="class-{y}"><h2>{_isolated(name)} <small>{size:,} documents</small></h2>'
    yield f"<p><b>Words given</b>, with their documents: {', '.join(counted) or 'none'}</p>"
    learnt = ", ".join(map(_isolated, model.summary.new_words[y][:12]))
    yield f"<p><b>Words learnt</b>: {learnt or 'none'}</p>"
    for heading, some in (
        ("Surest", examples[:EXAMPLES]),
        ("Most doubtful", examples[EXAMPLES:][::-1]),
    ):
        if some:
            yield f"<h3>{heading}</h3><table>"
            scored = model.score([text for _, text in some])
            explained = explain(model, scored, 6)
            for (confidence, text), whys in zip(some, explained, strict=True):
                telling = [word for why in whys if why.label == name for word in _telling(why)]
                cells = f'<td dir="auto">{_marked(without_markup(text), telling)}</td>'
                yield f'<tr>{cells}<td class="figure"><small>{confidence:.0%}</small></td></tr>'
            yield "</table>"
    yield "</section>"


def _telling(why: Explanation) -> list[str]:
    strongest = [(word, part) for word, part in why.words if word != ENCODER]
    return [word for word, part in strongest if part > max(0.05, strongest[0][1] / 3)]


def _marked(text: str, telling: list[str]) -> str:
    """The start of a text, with the telling words marked."""
    parts = [part for word in telling for part in re.split(r"[\s_-]+", respell(word))]
    unspaced = "|".join(re.escape(part) for part in parts if UNSPACED.match(part))
    excerpt = files.cell_text(text[:EXCERPT]) + ("…" if len(text) > EXCERPT else "")
    shown = []
    for i, stretch in enumerate(re.split(f"({unspaced or '(?!)'})", excerpt)):
        for _, characters in groupby(stretch, lambda c: min(kind_of(c), LETTER)):
            piece = "".join(characters)
            is_telling = i % 2 or any(fnmatchcase(respell(piece), part) for part in parts)
            shown.append(f"<mark>{escape(piece)}</mark>" if is_telling else escape(piece))
    return "".join(shown)
