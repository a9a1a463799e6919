"""One page of HTML about a labelled collection. It has no scripts and makes no requests."""

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from html import escape
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from . import checking, files
from .answers import Checked
from .classifier import TextClassifier
from .constraints import entries_by_class, parse_entry
from .model import ENCODER, Explanation, Model, explain
from .text import LETTER, UNSPACED, batches, kind_of, respell, strings, without_markup

__all__ = ["page"]

EXAMPLES, EXCERPT = 3, 400  # of each kind for a class; characters of each
_STYLE = Path(__file__).with_name("report.css").read_text("utf-8")
Example = tuple[float, str]  # confidence, text


def page(
    model: TextClassifier,
    texts: Iterable[str],
    checked: Checked | None = None,
    title: str = "Labels",
) -> str:
    """The shares, with intervals if a random sample was `checked`; each class's words and texts."""
    fitted, checked = model._fitted(), list(checked or [])
    tally = checking.Tally(fitted, checked)
    examples: list[list[Example]] = [[] for _ in fitted.classes]
    matched = np.zeros(len(fitted.reader.words), int)
    for batch in batches(strings(texts)):
        scored = tally.add(batch)
        p, chosen = scored.probabilities(), scored.chosen()
        matched += scored.present.sum(axis=0)
        is_shown = chosen & ~(scored.blank | scored.checked)[:, None]
        for i, y, confidence in zip(*is_shown.nonzero(), p[is_shown].tolist(), strict=True):
            examples[y].append((confidence, batch[i]))
        examples = list(map(_extremes, examples))
    sizes, total = tally.sizes, tally.documents
    if not total:
        raise ValueError("there are no documents to report on")
    matches = dict(zip(fitted.reader.words, matched.tolist(), strict=True))
    estimate = tally.shares() if checked else None
    largest_first = np.argsort(-sizes, kind="stable").tolist()
    parts = [
        '<!DOCTYPE html><html lang="en"><meta charset="utf-8">',
        '<meta http-equiv="Content-Security-Policy" content="default-src \'none\'; '
        "style-src 'unsafe-inline'\">",
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{_text(title)}</title><style>{_STYLE}</style><h1>{_isolated(title)}</h1>",
        _summary(estimate, total),
        *_chart(fitted.classes, sizes / total, estimate),
    ]
    for y in largest_first:
        parts += _section(fitted, y, sizes[y], matches, examples[y])
    return "\n".join([*parts, "</html>\n"])


def _extremes(examples: list[Example]) -> list[Example]:
    ranked = sorted(set(examples), reverse=True)
    return ranked[:EXAMPLES] + ranked[EXAMPLES:][-EXAMPLES:]


def _text(value: Any) -> str:
    return escape(files.cell_text(str(value)))


def _isolated(value: Any) -> str:
    """The value as text, in its own direction of writing, whatever stands around it."""
    return f"<bdi>{_text(value)}</bdi>"


def _summary(estimate: checking.Shares | None, total: int) -> str:
    if not estimate:
        return (
            f'<p class="caution">These are the model\'s own shares of {total:,} documents. Nobody '
            "has checked them, and they may be far from the truth. For shares with intervals, "
            "fill in a <code>gefl sample</code> and give it as <code>--checked</code>.</p>"
        )
    summary = f"<p>{' '.join(checking.in_words(estimate))} Each line is a 95% interval.</p>"
    if estimate.agreement:
        overall, by_class, *_ = checking.of_agreement(estimate.agreement)
        summary += f"<p>{overall} {_text(by_class)}</p>"
    if estimate.suspicion:
        summary += f'<p class="caution">These figures may be wrong: {estimate.suspicion}.</p>'
    return summary


def _chart(classes: list[Any], predicted: Any, estimate: checking.Shares | None) -> Iterator[str]:
    rows = [(share, share, share, share) for share in predicted]
    headings = ["Predicted share"]
    if estimate:
        rows = [share[:4] for share in estimate.classes.values()]
        headings, classes = ["Share", "Interval", "Predicted"], list(estimate.classes)
    scale = 100 / (max(high for _, _, high, _ in rows) or 1)
    named = "".join(f'<th class="figure">{heading}</th>' for heading in headings)
    yield f'<table><thead><tr><th>Class</th><th class="chart"></th>{named}</tr></thead>'
    for y in sorted(range(len(rows)), key=lambda y: -rows[y][0]):
        share, low, high, by_model = rows[y]
        bar, figures = f'<rect width="{share * scale:.1f}%" height="16"/>', [f"{share:.1%}"]
        if estimate:
            bar += f'<line x1="{low * scale:.1f}%" x2="{high * scale:.1f}%" y1="8" y2="8"/>'
            figures += [f"{low:.1%} to {high:.1%}", f"{by_model:.1%}"]
        cells = "".join(f'<td class="figure">{figure}</td>' for figure in figures)
        name = _isolated(classes[y])
        if y < len(predicted):  # a class that the checker found has no section
            name = f'<a href="#class-{y}">{name}</a>'
        yield f"<tr><td>{name}</td><td><svg>{bar}</svg></td>{cells}</tr>"
    yield "</table>"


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
