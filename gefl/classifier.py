"""Texts and words in, labels out: TextClassifier, and then `train`, with the steps of a fit."""

import difflib
import zlib
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import KW_ONLY, dataclass
from itertools import chain, compress
from typing import Any, NamedTuple

import numpy as np

import gefl
from gefl import Array, Sparse, kernels

from . import answers, estimates, model, recipe, text, views
from .answers import NONE, Checked, Checks
from .constraints import Constraints, Presence, class_key, class_numbers, constraints_of, word_list
from .encoders import Encoder, Source
from .files import InputError, PathLike, Progress, warn
from .model import Explanation, Learnt, Model, Scored, Stored, Summary, Unseen, Weights
from .recipe import Settings, Supervision, size_biases, stated_sizes
from .text import Counted, Reader, Tokenizer, document_frequencies, numbered, within_limits

__all__ = ["Explanation", "TextClassifier"]


@dataclass(eq=False, repr=False)
class TextClassifier(gefl.Estimator):
    """`TextClassifier({"hockey": ["puck", "goalie*"], ...}).fit(texts).predict(texts)`

    The first class with no words is the catch-all. `paper` selects the paper's recipe.
    `proportions` maps classes to their shares of the documents. `tokenizer` maps a text to tokens.
    `encoder` is a sentence encoder's name on the hub or folder, or a function: texts to vectors.
    With `multi_label`, each class is decided on its own, and `predict` has a column for each.
    `folds` is for cross-validating a checked sample; 0 saves that time.
    Fitting sets `classes_`, `matches_` (documents for each word), `forms_` (the other forms taken
    for each word) and `sizes_` (documents for each class).
    """

    words: Mapping[Any, Any]
    _: KW_ONLY
    paper: bool = False
    proportions: Mapping[Any, float] | None = None
    tokenizer: Tokenizer | None = None
    seed: int = 0
    verbose: bool = False
    flat_decision: bool = False
    encoder: Source | None = None
    multi_label: bool = False
    folds: int = 5

    def fit(
        self,
        texts: Iterable[Any],
        y: Any = None,
        *,
        labels: Iterable[Any] | None = None,
        features: Any = None,
        checked: Checked = (),
    ) -> "TextClassifier":
        """Train on unlabelled texts. `y` is ignored, since pipelines pass it along for scoring.

        `labels` has a class or None for each text. `features` has a dense row for each text, such
        as its embedding; a model fitted with them needs them to predict. `checked` has a random
        sample as (text, class), which also tells the class sizes, and any `checking.Chosen` rows.
        Checked texts keep their classes.
        With `multi_label`, a label is a list of classes, and `labels` may be an array of 0 and 1.
        """
        self._adopt(train(self, texts, labels, checked, features))
        self._remember_columns(features)
        return self

    def _adopt(self, fitted: Model) -> "TextClassifier":
        self.model_, self.classes_ = fitted, np.array(fitted.classes)
        self.matches_, self.forms_, self.sizes_, _, self.n_documents_ = fitted.summary
        return self

    def _fitted(self) -> Model:
        self._check_fitted()
        return self.model_

    def _score(self, texts: Iterable[Any], features: Any = None) -> Scored:
        self._check_columns(features)
        return self._fitted().score(texts, features)

    def decision_function(self, texts: Iterable[Any], features: Any = None) -> Array:
        """The scores, (n, L). `predict` and `predict_proba` take `features` too."""
        scores = self._score(texts, features).scores
        return scores if self.model_.multi_label else self._flattened(scores)

    def predict_proba(self, X: Any = None, features: Any = None, texts: Any = None) -> Array:  # type: ignore[override]
        return self._score(X if texts is None else texts, features).probabilities()

    def predict(self, X: Any = None, features: Any = None, texts: Any = None) -> Array:  # type: ignore[override]
        """Each text's label. `X` is scikit-learn's name for `texts`."""
        return self._labels(self._score(X if texts is None else texts, features).chosen())

    def _labels(self, chosen: Array) -> Array:
        if self.model_.multi_label:
            return chosen.astype(int)
        return self.classes_[chosen.argmax(axis=1)]

    def known_words(self, texts: Iterable[Any]) -> Array:
        """How many of the model's words each text has. With none, its label is only the bias."""
        reading = self._fitted().reader.read(within_limits(texts))
        return np.diff(self.model_.weights.inputs(reading)[0].indptr)

    def keyword_vote(self, texts: Iterable[Any]) -> Array:
        """The baseline: each text's class by the user's words alone, or else the catch-all."""
        present = self._fitted().reader.read(within_limits(texts)).written > 0
        return self._labels(self.model_.voted(present))

    def explain(self, texts: str | Iterable[Any], features: Any = None) -> Any:
        """An Explanation for each text, or for each of its labels if `multi_label` is set."""
        if isinstance(texts, str):
            one = None if features is None else np.reshape(features, (1, -1))
            return self.explain([texts], one)[0]
        scored = self._score(texts, features)
        found = model.explain(self.model_, scored)
        return found if self.model_.multi_label else [only for (only,) in found]

    def new_words(self, count: int = 10) -> dict[Any, list[str]]:
        """For each class, the strongest words learnt beyond the user's own; 50 at most."""
        learnt = zip(self._fitted().classes, self.model_.summary.new_words, strict=True)
        return {name: words[:count] for name, words in learnt}

    def save(self, path: PathLike) -> None:
        """Write one .npz file, whole or not at all."""
        options = {"seed": self._fitted().seed, "flat_decision": self.flat_decision}
        model.write(path, model.classifier_contents(self.model_, **options))

    @classmethod
    def load(
        cls, path: PathLike, tokenizer: Tokenizer | None = None, encoder: Source | None = None
    ) -> "TextClassifier":
        """A saved model. Give again any function that `fit` had, or an encoder that has moved."""
        stored = model.read(path)
        fitted = stored.classifier(tokenizer, encoder)
        restored = cls(fitted.words, paper=fitted.reader.paper, multi_label=fitted.multi_label)
        restored.set_params(proportions=fitted.proportions, tokenizer=tokenizer, seed=fitted.seed)
        restored.encoder = encoder or (fitted.encoder and fitted.encoder.name)
        restored.flat_decision = stored.header["options"].get("flat_decision", False)
        return restored._adopt(fitted)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds a saved file's contents and the user's functions, but no inner class."""
        state = dict(vars(self))
        if fitted := state.get("model_"):
            source = fitted.encoder and (fitted.encoder.name or fitted.encoder.function)
            state["model_"] = model.classifier_contents(fitted), fitted.reader.tokenizer, source
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "model_" in state:
            contents, tokenizer, source = state["model_"]
            self.model_ = Stored(contents).classifier(tokenizer, source)._replace(seed=self.seed)


# The steps of a fit

ALL_WORDS = 20_000  # with at most so many short documents, a word that only one has is kept
MOST_WITH_VECTORS = 100_000  # distinct documents that the recipe is given, if they have vectors
SMALL = 1_000_000  # documents times classes. Smaller fits run side by side; larger have threads


def train(
    options: TextClassifier,
    texts: Iterable[Any],
    labels: Iterable[Any] | None = None,
    checked: Checked = (),
    features: Any = None,
    settings: Settings = Settings(),  # noqa: B008 (it is frozen)
) -> Model:
    """A model fitted with the words and parameters of `options`, and the recipe's `settings`."""
    if options.paper and (features is not None or options.encoder is not None):
        raise ValueError("the paper's recipe takes no encoder or dense features: leave one out")
    if options.folds == 1 or options.folds < 0:
        raise ValueError("cross-validation needs two folds or more; 0 leaves it out")
    if options.multi_label and (options.paper or options.proportions is not None):
        raise ValueError("several labels go with neither the paper's recipe nor proportions")
    words, encoder, say = word_list(options.words), options.encoder, Progress(options.verbose)
    if encoder is not None and not isinstance(encoder, Encoder):
        encoder = Encoder(encoder)
        encoder.verbose = options.verbose
    texts = list(say.of(within_limits(texts, len(words))))

    # 1. Words become constraints, and labels become numbers.
    named = answers.named_labels(labels, len(texts), words, options.multi_label)
    more_classes = dict.fromkeys(y for own in named.values() for y in own)
    checks = answers.settled(checked, [*words, *more_classes], options.multi_label)
    constraints = constraints_of(words, checks.classes, options.multi_label)
    examples = _examples(texts, named, checks, constraints.classes, options.multi_label)
    if encoder:  # it embeds only the labelled texts, and as many others as the recipe takes
        keys = examples.keys if len(examples.keys) else answers.text_keys(texts)
        rows = np.isin(keys, np.unique(keys)[:MOST_WITH_VECTORS]) | examples.targets.any(axis=1)
        texts = list(compress(texts, rows))
        examples = examples._replace(targets=examples.targets[rows], keys=keys[rows])
        encoder.warn_of_cuts(map(text.without_markup, texts))

    # 2. Texts become counts, and the constraints find their documents.
    say(f"counting the words of {len(texts):,} documents")
    reader, counted = _count(texts, constraints, options)
    presence = recipe.presence(counted, constraints, settings, options.paper, options.multi_label)
    blank, targets = counted.reading.blank, examples.targets[~counted.reading.blank]
    catch_all = None if options.multi_label else constraints.catch_all
    sizes = stated_sizes(options.proportions, constraints.classes)
    given = Supervision(constraints, presence.degrees, targets, catch_all, sizes)
    heard = np.ones(len(constraints.words), bool) if encoder else _heard(counted, presence, given)
    _check_classes(given, heard)
    vectors = model.vectors_of(texts, reader, encoder, features)
    of_classes = encoder.of_classes(words, constraints.classes, catch_all) if encoder else None
    corpus = _Corpus(texts, counted, presence, vectors, of_classes, options, settings, say)

    # 3. The words alone show whether a sample is a random one. Shares will rest on them too.
    learner = _by_paper if options.paper else _by_default
    by_words = profile = None
    if len(examples.sample):
        unlabeled = given._replace(targets=np.zeros_like(targets))
        unsized = learner(corpus, unlabeled)(unlabeled.targets)
        by_words, scored = _sized(unsized, corpus, sizes, model.NOTHING_LEARNT)
        profile = scored.profile()
        sign = _suspicion(examples, scored, profile) or ""
        given = given._replace(has_sample=not sign.startswith(estimates.NO_SAMPLE))
        if sign:
            warn(sign if given.has_sample else f"{sign}. They train, but set no class sizes")
        if not given.has_sample and sizes is None:  # then the words' own sizes stay
            counts = np.maximum(scored.chosen()[~blank].sum(axis=0), examples.truth.sum(axis=0)) + 1
            sizes = counts / counts.sum()

    # 4. A recipe gives the weights: from all the labels, and without each fold of the sample.
    folds = _folds(examples, options.folds)
    without_each = (np.where(is_held[~blank, None], 0, targets) for is_held in folds)
    with ThreadPoolExecutor(kernels.THREADS) as pool:
        each: Any = pool.map if folds and targets.size < SMALL else map
        unsized, *of_folds = each(learner(corpus, given), chain([targets], without_each))
    weights, scored = _sized(unsized, corpus, sizes, examples.learnt)
    learnt = examples.learnt
    if options.folds and checks.texts:
        held_out, biases = scored.scores.copy(), weights.theta[-1] - unsized.theta[-1]
        for is_held, without in zip(folds, of_folds, strict=True):
            reading = reader.read(compress(texts, is_held))
            held_out[is_held] = without.score(reading, vectors[is_held]).scores + biases
        learnt = _with_held_out(examples, texts, held_out)

    _check_outcome(given, scored, settings.between(LEAST_KEPT, counted.X))
    summary = _summary(corpus, constraints, weights, scored)
    proportions = None if options.proportions is None else dict(options.proportions)
    said = words, proportions, constraints.classes, constraints.votes
    profile = scored.profile() if profile is None else profile
    return Model(*said, reader, encoder, weights, learnt, summary, by_words, profile, options.seed)


class _Examples(NamedTuple):
    targets: Array  # (n, L), as the recipe takes them
    learnt: Learnt  # the same, by each text's key, for the model to keep
    keys: Array  # of the rows, if there are labels
    sample: Array  # the keys of the documents that were checked at random
    truth: Array  # their answers


def _examples(
    texts: list[str], named: dict[int, list[Any]], checks: Checks, classes: list[Any], several: bool
) -> _Examples:
    """The labelled and the checked texts. Where a text is both, the check wins."""
    if unfit := [y for y in classes if several and (";" in str(y) or class_key(y) == NONE)]:
        rule = f"with several labels, ; parts the classes and {NONE!r} means no class"
        raise InputError(rule, f"rename the class {unfit[0]!r}")
    number = class_numbers(classes)
    truth = checks.truth @ text.selection([*map(class_key, checks.classes)], number, len(classes))
    by_person = _by_text(checks, truth, several)
    keys = answers.text_keys(texts if named or checks.texts else [], checks.texts)
    if lost := np.setdiff1d(checks.keys, keys).size:
        warn(f"{lost:,} checked texts are not among the documents, so they teach nothing")

    of_rows = {row: tuple({number[class_key(y)] for y in own}) for row, own in named.items()}
    checked = {row: by_person[key] for row, key in enumerate(keys.tolist()) if key in by_person}
    of_rows |= checked
    # A checked text may have been cut, and the model must know the whole one.
    whole = dict(zip(of_rows, answers.text_keys(texts[row] for row in of_rows), strict=True))
    by_person |= {whole[row]: own for row, own in checked.items()}
    of_keys = dict(sorted((whole[row], own) for row, own in of_rows.items())) | by_person
    ordered = sorted((key, y) for key, own in of_keys.items() for y in own or [-1])
    sorted_keys, sorted_classes = np.array(ordered, np.int64).reshape(-1, 2).T
    learnt = Learnt(sorted_keys, sorted_classes, np.isin(sorted_keys, list(by_person)))
    targets = np.zeros((len(texts), len(classes)))
    for row, own in of_rows.items():
        targets[row] = -1 if several else 0
        targets[row, list(own)] = 1
    sampled = checks.is_sampled
    return _Examples(targets, learnt, keys, checks.keys[sampled], truth[sampled])


def _by_text(checks: Checks, truth: Array, several: bool) -> dict[int, tuple[int, ...]]:
    """The classes of each checked text, by its key. Its copies vote, and a tie gives it none."""
    keys, firsts, n_copies = np.unique(checks.keys, return_index=True, return_counts=True)
    won = answers.majority(np.add.reduceat(truth, firsts), n_copies[:, None], several)
    if len(outvoted := np.flatnonzero((won.repeat(n_copies, axis=0) != truth).any(axis=1))):
        conflict = f"copies of {checks.texts[outvoted[0]][:60]!r} are checked in conflict"
        warn(f"{conflict}; their commonest label is used, or in a tie, none")
    pairs = zip(keys.tolist(), won, strict=True)
    return {key: tuple(np.flatnonzero(own)) for key, own in pairs if not (own % 1).any()}


def _count(
    texts: list[str], constraints: Constraints, options: TextClassifier
) -> tuple[Reader, Counted]:
    """The counts, without any footers, and the reader that made them."""
    passages = [] if options.paper or options.tokenizer else text.find_footers(texts)
    for footers in passages, []:
        reader = Reader(constraints.words, options.paper, options.tokenizer, footers=footers)
        counted = reader.count(texts)
        # Passages that hold nearly all of a class's matches are no footers, but its templates.
        reading, favouring = counted.reading, constraints.votes > 0
        outside = reading.matches.sign().sum(axis=0) @ favouring
        if (outside >= 0.05 * reading.written.sign().sum(axis=0) @ favouring).all():
            break
    gefl.check_memory(counted.X.shape, len(constraints.classes))
    return reader, counted


class _Corpus(NamedTuple):
    """The documents in every form, and the options. All the fits of one call share them."""

    texts: list[str]
    counted: Counted
    presence: Presence
    vectors: Array
    of_classes: Array | None  # the classes' vectors
    options: TextClassifier
    settings: Settings
    say: Progress


def _by_paper(corpus: _Corpus, given: Supervision) -> Callable[[Array], Weights]:
    """A function that fits the weights to a table of labels: all of them, or all but a fold."""

    def fit(targets: Array) -> Weights:
        term = recipe.ge_fl_term(given._replace(targets=targets))
        theta = gefl.train_or_warn(corpus.counted.X, term, targets.shape[1])
        return Weights(numbered(corpus.counted.terms), None, np.zeros(0), theta)

    return fit


def _by_default(corpus: _Corpus, given: Supervision) -> Callable[[Array], Weights]:
    """The same for the default recipe, on the documents and terms that are worth training on."""
    _, counted, presence, of_texts, of_classes, options, settings, say = corpus
    if counted.reading.blank.any():
        of_texts = of_texts[~counted.reading.blank]
    checksums = [zlib.crc32(term.encode(errors="replace")) for term in counted.terms]
    hashes = _scrambled(np.array(checksums, np.uint64))
    rows = _distinct_rows(counted.X, hashes, given.targets, of_texts)
    if options.encoder or not of_texts.shape[1]:  # a user's features may tell them apart
        is_copy = _near_copies(counted.X[rows], hashes, given.votes[rows], settings.near)
        rows = rows[~is_copy | given.targets[rows].any(axis=1)]
    if has_vectors := of_texts.shape[1] > 0:  # with an encoder, `train` has drawn already
        rows = rows[(np.arange(len(rows)) < MOST_WITH_VECTORS) | given.targets[rows].any(axis=1)]
    X, of_texts = counted.X[rows], of_texts[rows]
    given = given._replace(present=given.present[rows], targets=given.targets[rows])

    # The user's words stay, however common or rare.
    own, sizes = presence.parts.union(counted.reading.names), document_frequencies(X)
    is_own = np.array([term in own for term in counted.terms], bool)
    is_stop = views.stop_words(X, given.votes + given.targets, settings.stop) & ~is_own
    is_short = recipe.text_length(X) < settings.short_text
    is_useful = sizes >= (1 if len(rows) < 200 else 2)
    if is_short and len(rows) <= ALL_WORDS:  # a lone word is still related to others by spelling
        is_useful |= np.array([len(text.letters(term)) > 3 for term in counted.terms], bool)
    is_kept = is_own | (~is_stop & is_useful & (sizes > 0))
    terms = list(compress(counted.terms, is_kept))
    words = views.WordView(X[:, np.flatnonzero(is_kept)], terms, related=is_short)
    own = own.union(*presence.forms.values())
    given = given._replace(is_own=np.array([term in own for term in terms], bool))

    center, vectors = of_texts.mean(axis=0, dtype=float), None
    if has_vectors:
        directions = views.unit_rows(of_texts - center.astype(of_texts.dtype))
        dimensions = settings.several_dimensions if options.multi_label else settings.dimensions
        vectors = views.VectorView(directions, dimensions, options.seed, of_classes)
    job = recipe.Job(words, vectors, given, settings, options.seed, say)
    learn = recipe.train_several if options.multi_label else recipe.learner(job)

    def fit(targets: Array) -> Weights:
        theta = learn(job._replace(given=given._replace(targets=targets[rows])))
        # A term's runs of letters are folded into its own weights, so predicting needs no more.
        of_terms, of_runs, rest = np.split(theta, [len(terms), words.spelt.shape[1]])
        theta = np.vstack([of_terms + kernels.product(words.runs, of_runs), rest])
        unseen = Unseen(words.run_keys, words.run_idf, of_runs, [*compress(counted.terms, is_stop)])
        return Weights(numbered(terms), words.idf, center, theta, unseen, options.multi_label)

    return fit


def _sized(weights: Weights, corpus: _Corpus, sizes: Any, learnt: Learnt) -> tuple[Weights, Scored]:
    """The weights and their scores, biased to meet the class sizes over all rows, copies too."""
    scored = learnt.overrule(weights.score(corpus.counted.reading, corpus.vectors), corpus.texts)
    if corpus.options.paper or corpus.options.multi_label:
        return weights, scored
    biases = size_biases(scored.scores[~scored.blank], sizes)
    theta = np.vstack([weights.theta[:-1], weights.theta[-1] + biases])
    return weights._replace(theta=theta), scored._replace(scores=scored.scores + biases)


# One sample both trains and scores


def _suspicion(examples: _Examples, scored: Scored, profile: Array) -> str | None:
    keys, firsts, of_rows = np.unique(examples.keys, return_index=True, return_inverse=True)
    places = np.bincount(of_rows, np.arange(len(of_rows))) / np.bincount(of_rows)  # among copies
    is_found = np.isin(examples.sample, keys)
    at = np.searchsorted(keys, examples.sample[is_found])
    sampled, truth = scored._replace(scores=scored.scores[firsts[at]]), examples.truth[is_found]
    order = places[at], scored.scores.argmax(axis=1)
    return estimates.suspicion(sampled, truth, at, profile, order, alike=True)


def _folds(examples: _Examples, n_folds: int) -> list[Array]:
    """For each fold, true for the rows that it holds out. The classes are dealt out evenly."""
    keys, firsts, n_checked = np.unique(examples.sample, return_index=True, return_counts=True)
    # A text that two sampled documents have is never held out: each would learn from the other.
    is_single = (n_checked == 1) | ~np.isin(keys, _repeated(examples.keys))
    by_class = np.argsort(examples.truth[firsts].argmax(axis=1), kind="stable")
    single = keys[by_class][is_single[by_class]]
    folds = [np.isin(examples.keys, single[k::n_folds]) for k in range(n_folds)]
    return [is_held for is_held in folds if is_held.any()]


def _repeated(keys: Array) -> Array:
    distinct, counts = np.unique(keys, return_counts=True)
    return distinct[counts > 1]


def _with_held_out(examples: _Examples, texts: list[str], scores: Array) -> Learnt:
    """What was learnt, with scores for the sample's texts, and for other checked ones' copies."""
    copied = np.intersect1d(_repeated(examples.keys), examples.learnt.keys[examples.learnt.checked])
    rows = np.flatnonzero(np.isin(examples.keys, np.append(examples.sample, copied)))
    whole = answers.text_keys(texts[row] for row in rows)  # which differ where a text was cut
    keys, firsts = np.unique([examples.keys[rows], whole], return_index=True)
    return examples.learnt._replace(held_keys=keys, held_scores=scores[np.tile(rows, 2)[firsts]])


# Copies. A text that is repeated, as a retweet or a form letter is, would become a class's centre.

LEAST_SHARED = 7  # terms, between near-copies. Shorter texts are often alike by chance


def _distinct_rows(X: Sparse, hashes: Array, targets: Array, vectors: Array) -> Array:
    """One row of each set of copies, in the order of a hash, so that the given order is lost."""
    # Integers wrap around, so these sums are the same in any order.
    parts = hashes[X.indices] * X.data.astype(np.uint64)
    keys = np.diff(np.append(np.uint64(0), np.cumsum(parts))[X.indptr])
    keys += np.where(targets.any(axis=1), targets.argmax(axis=1) + 1, 0).astype(np.uint64)
    keys += (targets < 0) @ _scrambled(np.arange(targets.shape[1], dtype=np.uint64))  # by each "no"
    if vectors.shape[1]:
        keys += np.array([zlib.crc32(vector.tobytes()) for vector in vectors], np.uint64)
    return np.unique(_scrambled(keys), return_index=True)[1]


def _near_copies(X: Sparse, hashes: Array, votes: Array, overlap: float) -> Array:
    """True for a row that shares `overlap` of its terms with an earlier one of the same classes."""
    occurs, sizes = X.sign(), document_frequencies(X)
    lengths = occurs @ (sizes > 1)  # a term that one row has, such as a short link, does not count
    of_classes = (votes > 0.3) @ _scrambled(np.arange(votes.shape[1], dtype=np.uint64))
    is_copy = np.zeros(len(lengths), bool)
    for _ in range(4):  # as in MinHash, only rows that draw two terms alike are compared
        keys = of_classes.copy()
        for _ in range(2):
            hashes = _scrambled(hashes)
            # Rare terms are drawn first, so that few unrelated rows draw alike.
            ranks = np.where(sizes > 1, sizes * (hashes / 2**64), np.inf)
            drawn = np.minimum.reduceat(np.append(ranks[X.indices], np.inf), X.indptr[:-1])
            keys += drawn.view(np.uint64)
        rows = np.flatnonzero(~is_copy & (lengths >= LEAST_SHARED))
        _, firsts, groups = np.unique(keys[rows], return_index=True, return_inverse=True)
        originals = rows[firsts][groups]
        rows, originals = rows[rows != originals], originals[rows != originals]
        shared = (occurs[rows] * occurs[originals]).sum(axis=1)
        longer = np.maximum(lengths[rows], lengths[originals])
        is_copy[rows] = shared >= np.maximum(overlap * longer, LEAST_SHARED)
    return is_copy


def _scrambled(keys: Array) -> Array:
    for _ in range(2):
        keys = (keys ^ keys >> np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1)
    return keys


# What a fit tells its user: words that matched nothing, classes that are amiss, and words learnt

LEAST_KEPT = 0.5, 0.1  # of its words' documents, for a class. Long texts have many words by chance


def _heard(counted: Counted, presence: Presence, given: Supervision) -> Array:
    """True for each word that a document has, in some form. It warns of the others."""
    words, written = given.constraints.words, counted.reading.written.sum(axis=0)
    is_heard = given.present.sum(axis=0) + written > 0
    # A word that is no part of any of its forms is more likely a typo of them.
    typos = []
    for k in np.flatnonzero(written == 0):
        forms = presence.forms.get(words[k])
        if not is_heard[k] or (forms and not any(words[k] in form for form in forms)):
            typos.append(k)
    unmatched = {name for k in typos for name in (words[k], f" {words[k]}")}
    others = list(set(counted.terms) - unmatched) if typos else []
    for i, k in enumerate(typos):
        bare = words[k].strip("*")
        as_long = (other for other in others if abs(len(other) - len(bare)) < 3)
        near = difflib.get_close_matches(bare, as_long, 3, 0.7) if i < 20 else []  # each is slow
        hint = f"; near spellings: {', '.join(near)}" if near else ""
        warn(f"{words[k]!r} matches no document{hint}")
    if not is_heard.any() and not given.targets.any():
        read = f"they were read as {words[:3]}, for classes {given.constraints.classes[:3]}"
        remedy = "check their spelling, the list's form ('hockey: puck, ice') and the text column"
        raise InputError(f"none of the words occurs in the documents; {read}", remedy)
    is_heard[typos] = False
    return is_heard


def _check_classes(given: Supervision, heard: Array) -> None:
    """Warns of classes that the word list does not name, and of those that nothing teaches."""
    classes, votes = given.constraints.classes, given.constraints.votes
    if extra := [name for y, name in enumerate(classes) if y not in given.constraints.listed]:
        remedy = "if one means 'unknown', leave it empty instead"
        warn(f"the labels add classes that the word list lacks, {extra!r:.200}: {remedy}")
    is_taught = (votes[heard] > 0).any(axis=0) | (given.targets > 0).any(axis=0)
    for y in np.flatnonzero(~is_taught):
        if y != given.catch_all:
            problem = f"class {classes[y]!r} has no word that matches a document"
            warn(f"{problem}, so it may get few or none: add words for it")


def _check_outcome(given: Supervision, scored: Scored, least_kept: float) -> None:
    """Warns of a class that has nearly all the documents, or few of those with its own words."""
    names, chosen = given.constraints.classes, scored.chosen()[~scored.blank]
    shares = chosen.mean(axis=0)
    top = shares.argmax()
    is_stated = given.proportions is not None and given.proportions[top] >= 0.9
    is_search = top == given.catch_all and given.is_listed.sum() < 3  # for something rare
    if shares[top] >= 0.95 and not (scored.multi_label or is_stated or is_search):
        problem = f"nearly everything ({shares[top]:.0%}) lands in one class, {names[top]!r}"
        remedy = "remove its words that are common everywhere, add words for the others"
        warn(f"{problem}: {remedy}, or state the proportions")
    if given.has_sample:  # then the checks have overruled the words
        return
    is_voted = scored.present[~scored.blank] @ given.constraints.votes > 0
    is_own = is_voted & (is_voted.sum(axis=1, keepdims=True) == 1)
    n_own, n_kept = is_own.sum(axis=0), (is_own & chosen).sum(axis=0)
    for y in np.flatnonzero((n_own >= 3) & (n_kept < least_kept * n_own)):
        kept = f"it has {n_kept[y]:,} of the {n_own[y]:,} that have its words and no others"
        remedy = "Read some of its documents, then change its words or check a sample"
        warn(f"class {names[y]!r} has lost its own words' documents: {kept}. {remedy}")


def _summary(corpus: _Corpus, listed: Constraints, weights: Weights, scored: Scored) -> Summary:
    chosen, forms = scored.chosen()[~scored.blank], corpus.presence.forms
    own = {*map(text.respell, listed.words)}.union(corpus.counted.reading.names, *forms.values())
    matches = dict(zip(listed.words, scored.present.sum(axis=0).tolist(), strict=True))
    sizes = dict(zip(listed.classes, chosen.sum(axis=0).tolist(), strict=True))

    # New words rank by their weight's lead over the next class times log(their documents).
    words, X = list(weights.vocabulary), scored.inputs[~scored.blank]
    theta = weights.theta[: len(words)]
    if len(sizes) == 1:  # a lone class's rival is having no class, whose weights are 0
        theta, chosen = np.pad(theta, [(0, 0), (0, 1)]), np.pad(chosen, [(0, 0), (0, 1)])
    best, top_two = theta.argmax(axis=1), np.partition(theta, -2, axis=1)[:, -2:]
    support = (X.sign().T @ chosen.astype(float))[np.arange(len(words)), best]
    strengths = (top_two[:, 1] - top_two[:, 0]) * np.log1p(support)
    is_new = [w not in own and w not in text.STOP_WORDS and "0" not in w for w in words]
    ranked = views.ranked(strengths * is_new)
    learnt = [[words[j] for j in ranked[best[ranked] == y][:50]] for y in range(len(sizes))]
    return Summary(matches, forms, sizes, learnt, len(chosen))
