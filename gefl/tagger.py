"""Texts and a few rules in, spans out. The rules become measurements on a CRF (measurements.py)."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain, pairwise
from typing import Any

import numpy as np

import gefl
from gefl import Array, Sparse, kernels

from . import measurements as m
from . import model, spans, text
from .answers import loose_keys
from .constraints import class_key, class_numbers, classes_of
from .files import InputError, PathLike, warn
from .model import SpanModel, Stored
from .sequences import shape_of
from .spans import Guess, Match, Opening, Pool, Rule, Rules, Span, field_of, looked_up

__all__ = ["Span", "Tagger"]

MAX_TOKENS = 2_000_000  # in training
TO_FIND_NAMES = "if some text is in no field, add a class with no entries, as --catch-all does"


class Tagger:
    """`Tagger({"author": ["et al", r"/[A-Z]\\./"], "date": [...]}).fit(texts).predict(texts)`

    The first field with no rules is the catch-all, the text outside any field. With one, the spans
    are names in running text. Fitting sets `fields_`; `matches_`, the tokens that each field's
    rules cover; and `unlisted_`, each field's other names with their counts, which is not saved.
    """

    def __init__(self, words: Mapping[Any, Any]) -> None:
        self.words = words

    def fit(self, texts: Iterable[Any], labels: Iterable[Any] | None = None) -> "Tagger":
        """`labels` has None for an unlabelled text, or else its spans, as `predict` gives them."""
        rules, texts = Rules(self.words), list(text.within_limits(texts))
        finds_names, examples = rules.outside is not None, _examples(texts, labels)
        pool = Pool(texts, finds_names, MAX_TOKENS)
        fields = _fields(rules, examples.values())
        given = {}
        for row, listed in examples.items():
            respelt = _respelt(listed, fields, rules.outside)
            given[row] = spans.to_labels(pool.tokens[row], respelt, finds_names)
        matches = rules.matches(pool)
        forms = list(rules.other_forms(pool, matches))
        if not given and not matches + forms:
            raise InputError("no rule matches a token", "check their spelling, and the text column")
        counts = _counted(rules, matches + forms)

        measured = _of_names if finds_names else _of_fields
        family, known = measured(pool, matches, forms, _labels(fields, rules, finds_names), given)
        fit = m.generalized_expectation(family, known, prior_variance=10 if finds_names else 3)
        # Row 0 is the bias. F1 is best if a name is taken from odds of about 1 to 2.
        fit.theta[0, :-1] += [np.log(2) * isinstance(y, Opening) for y in family.labels]
        # The features are stored in alphabetical order, or they would spell out the texts.
        names = sorted(family.vocabulary)
        theta = fit.theta[[*map(family.vocabulary.get, names), *range(len(names), len(fit.theta))]]
        learnt = loose_keys(texts[row] for row in given)
        self._adopt(SpanModel(fields, counts, names, theta, learnt, finds_names), rules)
        if finds_names:
            self.unlisted_ = self._unlisted(pool, matches)
        elif not given:
            _check_fields(matches + forms, self._tagged(pool))
        return self

    def _adopt(self, fitted: SpanModel, rules: Rules | None = None) -> "Tagger":
        self._model, self.matches_, self.unlisted_ = fitted, fitted.matches, {}
        self._rules = rules or Rules({field: list(own) for field, own in fitted.matches.items()})
        self.fields_ = [field for field in fitted.fields if field != self._rules.outside]
        labels = _labels(fitted.fields, self._rules, fitted.finds_names)
        family = m.CRF([], labels, _name_features if fitted.finds_names else _features)
        family.vocabulary = text.numbered(fitted.features)
        self._fit = m.Fit(family, fitted.theta)
        return self

    def predict(self, texts: Iterable[Any]) -> list[list[Span]]:
        """For each text, its spans in order. A field keeps its punctuation, and a name does not."""
        found: list[list[Span]] = []
        for pool in self._pools(texts):
            found += map(spans.from_labels, pool.texts, pool.tokens, self._tagged(pool))
        return found

    def _pools(self, texts: Iterable[Any]) -> Iterator[Pool]:
        finds_names = self._fitted().finds_names
        return (Pool(batch, finds_names) for batch in text.batches(text.strings(texts), most=1000))

    def _tagged(self, pool: Pool, matches: list[Match] | None = None) -> list[list[Any]]:
        if not self._model.finds_names:
            return self._fit.predict(pool.by_text(pool.words))
        examples = _with_guesses(pool, self._rules.matches(pool) if matches is None else matches)
        return list(map(self._tidied, examples, self._fit.predict(examples)))

    def _tidied(self, tokens: list[tuple[str, Guess]], labels: list[Any]) -> list[Any]:
        """One text's labels, with each name inside its sentence and free of punctuation."""
        words, known = [word for word, _ in tokens], self._fit.family.vocabulary
        is_taught = len(self._model.learnt) > 0
        for t, (word, guess) in enumerate(tokens):
            allowed = [y for y, share in guess if share]
            if not guess:
                may_be_new = is_taught or field_of(labels[t]) in self._rules.open_fields
                if not may_be_new or _ends_sentence(words[t - 1], word):
                    labels[t] = None
            elif labels[t] not in allowed:  # only examples may overrule the list, and never a veto
                may_differ = is_taught and allowed and _case(tokens, t) in known
                labels[t] = labels[t] if may_differ else looked_up(guess)
        tidied: list[Any] = [None] * len(labels)
        is_word = [unicodedata.category(w[0])[0] != "P" or w[0] in "#%@" for w in words]
        start = 0
        for first, last, field in spans.runs(labels):
            if kept := [t for t in range(first, last) if tokens[t][1] or is_word[t]]:
                first, last = kept[0], kept[-1] + 1
                is_beside = field_of(tidied[first - 1]) == field and words[first - 1][-1] == " "
                if not is_beside or _is_number(words[start:first]) == _is_number(words[first:last]):
                    start = first  # or else a bare number joins its neighbour, as in June 5
                tidied[start:last] = [Opening(field)] + [field] * (last - start - 1)
        return tidied

    def _unlisted(self, pool: Pool, matches: list[Match]) -> dict[Any, dict[str, int]]:
        listed, found = {match.tokens for match in matches}, defaultdict[Any, Counter](Counter)
        spelling: dict[str, str] = {}
        for first, last, field in spans.runs([*chain(*self._tagged(pool, matches))]):
            if range(first, last) not in listed:
                name = pool.text_of(range(first, last))
                found[field][spelling.setdefault(name.casefold(), name)] += 1
        return {field: dict(found[field].most_common()) for field in self.fields_}

    def evaluate(self, texts: Iterable[Any], labels: Iterable[Any]) -> list[spans.Scores]:
        """The model's scores against these true spans, and those of the rules alone."""
        ours, baseline = spans.Scores(), spans.Scores()
        texts = list(text.within_limits(texts))
        examples = _examples(texts, labels)
        texts = [texts[row] for row in examples]
        if seen := np.isin(loose_keys(texts), self._fitted().learnt).sum():
            warn(f"the model learnt from {seen:,} of these examples, so its scores are too high")
        outside = self._rules.outside
        truths = (_respelt(own, self.fields_, outside) for own in examples.values())
        for pool in self._pools(texts):
            matches = self._rules.matches(pool)
            listed = pool.by_text([*map(looked_up, pool.guesses(matches))])
            tagged = self._tagged(pool, matches)
            for tokens, own, alone, truth in zip(pool.tokens, tagged, listed, truths, strict=False):
                ours.add(tokens, truth, own)
                if outside is None:  # for fields, each rule's label is carried forward to the next
                    last = next((label for label in alone if label is not None), None)
                    alone = [field_of(last := last if y is None else y) for y in alone]
                baseline.add(tokens, truth, alone)
        return [ours, baseline]

    def save(self, path: PathLike) -> None:
        """Write one .npz file, whole or not at all. It has words, but no document."""
        model.write(path, model.tagger_contents(self._fitted()))

    @classmethod
    def load(cls, path: PathLike) -> "Tagger":
        tagger = cls({})._adopt(model.read(path).tagger())
        tagger.words = tagger._rules.words
        return tagger

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds a saved file's contents, and none of our inner classes."""
        left_out = "_rules", "_fit", "unlisted_"
        state = {name: part for name, part in vars(self).items() if name not in left_out}
        if "_model" in state:
            state["_model"] = model.tagger_contents(self._model)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "_model" in state:
            self._adopt(Stored(state["_model"]).tagger())

    def _fitted(self) -> SpanModel:
        if not hasattr(self, "_model"):
            raise ValueError("this Tagger is not fitted: call fit first")
        return self._model


def _examples(texts: list[str], labels: Iterable[Any] | None) -> dict[int, list[Span]]:
    known = gefl.known_labels(labels, len(texts))
    return {row: spans.validated(texts[row], listed) for row, listed in known.items()}


def _fields(rules: Rules, examples: Iterable[list[Span]]) -> list[Any]:
    named = list(dict.fromkeys(span.label for own in examples for span in own))
    listed = class_numbers(rules.words)
    if listed and (extra := [name for name in named if class_key(name) not in listed]):
        warn(f"the examples add fields that the rules lack: {extra}")
    if class_key(rules.outside) in map(class_key, named):
        problem = f"{rules.outside!r} has no rules, so it is the catch-all, and gives no spans"
        warn(f"{problem}: if it is a field, give it a rule, or leave it to the examples alone")
    return classes_of([*rules.words, *named])


def _respelt(given: list[Span], fields: list[Any], outside: Any) -> list[Span]:
    """The spans with the model's spellings of their fields, less any of the catch-all."""
    spelling = {class_key(field): field for field in fields} | {class_key(outside): None}
    found = (span._replace(label=spelling.get(class_key(span.label), span.label)) for span in given)
    return [span for span in found if span.label is not None]


def _labels(fields: list[Any], rules: Rules, finds_names: bool) -> list[Any]:
    """The CRF's labels, in the order of its stored weights."""
    openings = [Opening(field) for field in fields if finds_names and field != rules.outside]
    return [None if field == rules.outside else field for field in fields] + openings


def _counted(rules: Rules, matches: list[Match]) -> dict[Any, dict[str, int]]:
    """How many tokens each of a field's rules covers. It warns of those that cover none."""
    covered = Counter((class_key(rule.field), rule.entry) for own, rule in matches for _ in own)
    counts = {y: {e: covered[class_key(y), e] for e in own} for y, own in rules.words.items()}
    if idle := [entry for own in counts.values() for entry, count in own.items() if not count]:
        others = f"; nor do {len(idle) - 1:,} more, such as {idle[1:6]}" if idle[1:] else ""
        warn(f"{idle[0]!r} matches no token{others}")
    return counts


# Fields, as in a reference: every token is in one, and they seldom change inside a phrase

# A guess is wrong by a share of the tokens that it covers, however many those are. The errors are
# standard deviations of that share.
RULE_ERROR = 0.1
CHANGES, CHANGES_ERROR = 0.02, 0.01  # of label, inside a phrase
Given = dict[int, list[Any]]  # the labels of each example's tokens, by its row
Measured = tuple[m.CRF, list[m.Measurement]]


def _features(tokens: Sequence[str], t: int) -> list[str]:
    """Stored weights depend on these."""
    word = _bare(tokens[t])
    features = [f"starts={word[:3]}", f"ends={word[-3:]}", f"fifth={5 * t // len(tokens)}"]
    for offset in -1, 0, 1:
        token = tokens[t + offset] if 0 <= t + offset < len(tokens) else ""
        features += [f"word{offset}={_bare(token)}", f"shape{offset}={shape_of(token)}"]
        if offset < 1:
            features.append(f"mark{offset}={'a' if _runs_on(token) else token[-1:]}")
    return features


def _runs_on(token: str) -> bool:
    """Whether the phrase goes on after this token, which no punctuation or line's end closes."""
    return token[-1:].isalnum()


@lru_cache(100_000)
def _bare(token: str) -> str:
    """The token without case, or the punctuation that clings to it. Punctuation alone stays."""
    word = text.normalize(token).strip()
    marks = {c for c in word if unicodedata.category(c)[0] == "P" or c in "<>`|"}
    marks -= set("#%@")  # the symbols of C++, C#, 5% and $5 belong to the word
    return word.strip("".join(marks)) or word


def _of_fields(pool: Pool, matches: list, forms: list, labels: list, given: Given) -> Measured:
    family, known = m.CRF(pool.by_text(pool.words), labels, _features), []
    for row, own in given.items():
        words = pool.tokens[row].words
        if any(word[0].isalnum() and y is None for word, y in zip(words, own, strict=True)):
            warn(f"text outside the examples' spans is taken as unlabelled: {TO_FIND_NAMES}")
        if inside_spans := {t: y for t, y in enumerate(own) if y is not None}:
            known.append(m.partial_label(family, row, inside_spans))

    covered, guesses = defaultdict[Rule, set[int]](set), pool.guesses(matches + forms)
    for tokens, rule in matches + forms:
        covered[rule].update(tokens)
    for rule, where in covered.items():
        count = sum(p for t in where for y, p in guesses[t] if field_of(y) == rule.field)
        noise = m.Gaussian(RULE_ERROR / rule.strength**0.5 * len(where))
        measured = m.labeled_predicate(family, where, counts={rule.field: count}, noise=noise)
        known.append(measured._replace(name=f"{rule.field}: {rule.entry}"))
    ruled = {t: field_of(own[0][0]) for t, own in enumerate(guesses) if own and own[0][1] > 0.5}

    inside = np.roll([_runs_on(word) for word in pool.words], 1)
    inside[pool.starts[:-1][np.diff(pool.starts) > 0]] = False
    if covered and inside.any():
        share = min(CHANGES + _customary_changes(family, ruled, inside) / inside.sum(), 1)
        noise = m.Gaussian(CHANGES_ERROR * inside.sum())
        known.append(m.label_changes(family, inside, share, noise))
    return family, known


def _customary_changes(family: m.CRF, ruled: dict[Any, Any], inside: Array) -> int:
    """How often a field starts inside a phrase by custom, as a postcode does after a city."""
    phrase_of = np.cumsum(~inside)
    text_of = np.searchsorted(family.starts, np.arange(len(inside)), "right")
    texts_with, joined = defaultdict[Any, set](set), Counter[tuple[Any, Any]]()
    for before, t in pairwise([None, *sorted(ruled)]):
        is_first = text_of[t] not in texts_with[ruled[t]]
        if is_first and before is not None and phrase_of[before] == phrase_of[t]:
            joined[ruled[before], ruled[t]] += 1
        texts_with[ruled[t]].add(text_of[t])
    starts: Counter[Any] = Counter()
    for (earlier, later), count in joined.items():
        rarer, commoner = sorted([len(texts_with[earlier]), len(texts_with[later])])
        if count > rarer / 2:  # a custom shows in most of the texts that have the rarer field
            starts[later] = max(starts[later], commoner * count // rarer)
    return starts.total()


def _check_fields(matches: list[Match], predicted: list[list[Any]]) -> None:
    """Warns if the list seems to be one of names, which would each swallow the text around them."""
    coverage = len({t for match in matches for t in match.tokens}) / sum(map(len, predicted))
    length = np.mean([last - first for own in predicted for first, last, _ in spans.runs(own)])
    if coverage < 0.15:
        warn(f"the rules cover {coverage:.0%} of the text, yet all is in spans: {TO_FIND_NAMES}")
    elif length > 6 * np.mean([len(match.tokens) for match in matches]):
        warn(f"a span has {length:.0f} tokens, far more than a rule's match: {TO_FIND_NAMES}")


# Names in running text: most tokens are outside, and a name's first token has its own label

GUESS_WORTH, OUTSIDE_WORTH = 10, 1000  # labelled tokens that a name's guess, or none, counts as
GUESS_ERROR, HALF_TRUST = 0.05, 1000  # so many labelled tokens double the error


def _name_features(tokens: Sequence[tuple[str, Guess]], t: int) -> list[str]:
    """Stored weights depend on these."""
    word = _bare(tokens[t][0])
    features = [f"starts={word[:3]}", f"ends={word[-3:]}", f"{tokens[t][1]}", _case(tokens, t)]
    for offset in -1, 0, 1:
        token, guess = tokens[t + offset] if 0 <= t + offset < len(tokens) else ("", ())
        features += [f"word{offset}={_bare(token)}", f"shape{offset}={shape_of(token.strip())}"]
        features += [f"listed{offset}={looked_up(guess)}"] if offset else []
    return features


def _case(tokens: Sequence[tuple[str, Guess]], t: int) -> str:
    """A feature for the list's guess at a token, with any listed field just before it."""
    before = tokens[t - 1][1] if t else ()
    return f"{tokens[t][1]} after {field_of(looked_up(before))}" if tokens[t][1] else "unlisted"


def _is_number(words: list[str]) -> bool:
    return len(words) == 1 and words[0].strip().isdigit()


def _ends_sentence(before: str, token: str) -> bool:
    is_abbreviation = token[0] == "." and len(before) < 3 and before.istitle()
    return bool(re.match(r"[.!?…؟।]\s|[¶。！？]", token)) and not is_abbreviation


def _with_guesses(pool: Pool, matches: list[Match]) -> list[list[tuple[str, Guess]]]:
    return pool.by_text(list(zip(pool.words, pool.guesses(matches), strict=True)))


def _of_names(pool: Pool, matches: list, forms: list, labels: list, given: Given) -> Measured:
    """A measurement for each set of tokens with the same guess, which any examples correct."""
    family = m.CRF(_with_guesses(pool, matches), labels, _name_features)
    known = [m.labeled_example(family, row, own) for row, own in given.items() if own]
    truth = {pool.starts[row] + t: y for row, own in given.items() for t, y in enumerate(own)}
    of_listed = [truth[own[0]] for own, rule in matches if own[0] in truth and rule.share]
    if of_listed.count(None) > len(of_listed) / 2 + 2:
        warn("the examples leave most listed names unmarked: leave out texts that nobody labelled")
    matches = [*matches, *forms, *_like_listed(pool, matches + forms)]
    alike = defaultdict[tuple[Guess, str], set[int]](set)
    for t, guess in enumerate(pool.guesses(matches)):
        alike[guess, _case(family.tokens, t)].add(t)  # listed names stay apart from guessed ones
    error = GUESS_ERROR * (1 + len(truth) / HALF_TRUST)
    for (guess, _), tokens in alike.items():
        votes: Any = Counter(truth[t] for t in tokens if t in truth)
        for label, share in *guess, (None, 1 - sum(share for _, share in guess)):
            votes[label] += share * (GUESS_WORTH if guess else OUTSIDE_WORTH)
        shares = {label: count / votes.total() for label, count in votes.items() if count}
        # The names that were missed are about as many as those found, however long the text is.
        noise: m.Noise = m.Gaussian(error * max(len(tokens if guess else matches), 5))
        if not given and len(shares) == 1:  # with nothing to correct it, the guess is the label
            shares, noise = {label: 0 for label in labels if label not in shares}, m.EXACT
        if unlabeled := tokens - truth.keys():
            measured = m.labeled_predicate(family, unlabeled, shares, noise=noise)
            known.append(measured._replace(name="what the list and the examples say of names"))
    return family, known


# Names that are not listed. A model that sees only the context learns where listed names stand.
# An unlisted word is a name if, over all its uses, it stands there about as they do.

MOST_USES = 5  # of a word, that teach in full; or a few common ones would teach everything
CLEAR, LEAST_LIKENESS = 0.8, 0.45  # where 1 is the likeness of a usual listed name


def _like_listed(pool: Pool, matches: list[Match]) -> Iterator[Match]:
    listed = list(map(looked_up, pool.guesses(matches)))
    open_fields = {rule.field for _, rule in matches if rule.share and not rule.exact}
    fields = list(dict.fromkeys([None, *map(field_of, listed)]))
    if not open_fields.intersection(fields):
        return
    common = {_bare(word) for word in pool.words if word.islower()} | text.STOP_WORDS
    texts = zip(pool.starts, pool.by_text(pool.words), pool.by_text(listed), strict=False)
    places = [place for own in texts for place in _uses(*own, fields, common)]
    uses = sorted({use for _, use in places})  # a repeated sentence, as in a form letter, is one
    y, names = np.array([use[0] for use in uses]), [use[1] for use in uses]
    X = m.LogisticRegression([uses], fields, lambda uses, i: uses[i][2:]).X
    likeness = _likeness(X, np.eye(len(fields))[y], [f"{use[:2]}" for use in uses])[:, 1:]
    # A list that has most of the clear cases is nearly whole, so a new name must be clearer.
    is_clear = likeness > CLEAR
    coverage = (is_clear[y > 0].sum(axis=0) + 1) / (is_clear.sum(axis=0) + 2)
    likeness *= [field in open_fields for field in fields[1:]]
    surplus = likeness - np.maximum(LEAST_LIKENESS, 0.9 * coverage)
    new = np.flatnonzero((y == 0) & (surplus.max(axis=1) > 0))
    rules = {names[i]: Rule(fields[1 + surplus[i].argmax()]) for i in new}
    yield from (Match(tokens, rules[use[1]]) for tokens, use in places if use[1] in rules)


def _likeness(X: Sparse, listed: Array, names: list[str]) -> Array:
    """How well each use's word fits each field by its contexts alone; 1 for a listed name."""
    uses = text.selection(names, text.numbered(sorted(set(names))), len(names))
    n_uses = (uses @ uses.sum(axis=0))[:, None]
    targets, p = listed * np.minimum(1, MOST_USES / n_uses), np.zeros(listed.shape)
    for is_held in uses.indices % 4 == np.arange(4)[:, None]:  # no model scores its own words
        term = gefl.likelihood_term(targets * ~is_held[:, None])
        theta = gefl.train_or_warn(X, term, listed.shape[1], tol=1e-2)
        p[is_held], _ = kernels.class_probabilities(gefl.scores_of(X[is_held], theta))
    # Each 2 is a doubt of means that rest on a few uses.
    usual = ((p * targets).sum(axis=0) + 2) / (targets.sum(axis=0) + 2)
    by_chance = (p * listed[:, :1]).sum(axis=0) / (listed[:, 0].sum() + 1)  # of the other words
    return uses @ (uses.T @ p) / (n_uses + 2) / np.maximum(usual, 3 * by_chance)


def _uses(start: int, words: list[str], listed: list, fields: list, common: set) -> Iterator[Any]:
    """What may be a name: a listed one, a run of capitalised words, or one other word."""
    labels = []
    for t, (before, label) in enumerate(zip(["¶", *words], listed, strict=False)):
        if before[0] in '.!?"¶' and _bare(words[t]) in common:  # that capital tells nothing
            words[t] = words[t].lower()
        y = -1 if label is None and words[t][0].isupper() else fields.index(field_of(label))
        goes_on = not isinstance(label, Opening) if y > 0 else y < 0 and before[-1] == " "
        labels.append(y if goes_on else Opening(y))
    units = [(a, b, max(y, 0), " ".join(map(_bare, words[a:b]))) for a, b, y in spans.runs(labels)]
    around = ["", "", *(y or name for *_, y, name in units), "", ""]
    shapes = ["", *(shape_of(words[first].strip()) for first, *_ in units), ""]
    for t, (first, last, y, name) in enumerate(units):
        if y or (name[:1].isalnum() and not (name in text.STOP_WORDS or text.UNSPACED.match(name))):
            a, b, _, c, d = around[t : t + 5]
            context = a, b, c, d, (a, b), (b, c), (c, d), *shapes[t : t + 3]
            features = (f"{place}={what}" for place, what in enumerate(context))
            # Its tokens, and its use: its field's number or 0, itself, and its context's features.
            yield range(start + first, start + last), (y, name, *features)
