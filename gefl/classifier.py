"""Texts and words in, labels out; and the saved model."""

import json
import os
import sys
import time
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

import gefl
from gefl import Array, Sparse, datasets, files, recipe, terms, wordlists

__all__ = ["Explanation", "TextClassifier"]

FORMAT_VERSION = 1
MAX_DOCUMENTS, MAX_TOKENS = 5_000_000, 300_000_000  # in one call


class Explanation(NamedTuple):
    """Why a text got `label` and not `runner_up`. The words' parts and `baseline` sum to the log-odds between them."""

    label: Any
    runner_up: Any
    words: list[tuple[str, float]]  # every known word of the text, the most favourable first
    baseline: float  # the bias, and the dense features if there are any


class Counted(NamedTuple):
    X: Sparse
    vocabulary: dict[str, int]
    present: Sparse  # (n, K)
    dropped: list[str]  # stop words and rare words


class TextClassifier(gefl.Estimator):
    """A classifier from a few words for each class: `TextClassifier({"hockey": ["puck", "goalie*"], ...}).fit(texts)`.

    The first class with no words is the catch-all. `paper` selects the paper's recipe in place of recipe.py's.
    `proportions` maps classes to their shares of the documents. `tokenizer` maps a text to its tokens.
    Fitting sets `classes_`, `matches_` (documents for each word) and `sizes_` (documents for each class).
    """

    def __init__(self, words: Mapping[Any, Any], *, paper: bool = False, proportions: Mapping[Any, float] | None = None,
                 tokenizer: terms.Tokenizer | None = None, seed: int = 0, verbose: bool = False) -> None:
        self.words, self.paper, self.proportions = words, paper, proportions
        self.tokenizer, self.seed, self.verbose = tokenizer, seed, verbose

    def fit(self, texts: Iterable[Any], y: Any = None, *, labels: Iterable[Any] | None = None,
            features: Any = None) -> "TextClassifier":
        """Train on unlabelled texts. `y` is ignored, since pipelines pass it along for scoring.

        `labels` has a class or None for each text. `features` has a dense row for each text, such as its embedding;
        a model fitted with them needs them to predict.
        """
        if self.paper and features is not None:
            raise ValueError("the paper's recipe takes no dense features: leave out paper=True")
        progress = Progress(self.verbose)
        if labels is not None and not isinstance(labels, Mapping):
            labels = [None if isinstance(label, str) and not label.strip() else label for label in labels]
        told = wordlists.constraints(self.words, dict.fromkeys(gefl.known_labels(labels, len(labels or [])).values()))
        proportions = _shares(self.proportions, told.classes)
        counter = terms.Terms(told.words, self.paper, self.tokenizer)
        X, vocabulary, present, dropped = count(progress.of(texts), counter)
        gefl.check_memory(X.shape, len(told.classes))

        targets, number = np.zeros((X.shape[0], len(told.classes))), wordlists.numbers(told.classes)
        for row, label in gefl.known_labels(labels, X.shape[0]).items():
            targets[row, number[wordlists.class_key(label)]] = 1
        matches = dict(zip(told.words, present.sum(axis=0).astype(int).tolist(), strict=True))
        catch_all = _check_matches(told, matches, targets, [*vocabulary, *dropped], self.words)
        known = recipe.Knowledge(present, told.reference, told.strengths, told.votes, targets, proportions, catch_all)

        dense = _dense(features, X.shape[0])
        idf, center = recipe.inverse_document_frequency(X), dense.mean(axis=0)
        inputs = _inputs(X, None if self.paper else idf, dense - center)
        if self.paper:
            theta, report = gefl.train(X, known.term(), len(told.classes))
        else:
            theta, report = recipe.train(X, inputs, known, self.seed, progress)
        if not report.converged:
            warnings.warn(f"training did not converge: {report.reason}", gefl.ConvergenceWarning, stacklevel=2)

        self.classes_, self.matches_ = np.array(told.classes), matches
        self._vocabulary, self._terms, self._votes = vocabulary, counter, told.votes
        self._theta, self._idf, self._center = theta, idf, center
        predicted = gefl.scores_of(inputs, theta).argmax(axis=1)
        sizes = np.bincount(predicted, minlength=len(told.classes))
        self.sizes_ = dict(zip(told.classes, sizes.tolist(), strict=True))
        self._new_words = _new_words(X, predicted, theta, list(vocabulary), counter.names)
        top = sizes.argmax()
        if sizes[top] >= 0.95 * len(predicted) and (proportions is None or proportions[top] < 0.9):
            warnings.warn(f"nearly everything ({sizes[top] / len(predicted):.0%}) lands in one class, "
                          f"{told.classes[top]!r}: remove its words that are common everywhere, add words for the "
                          "others, or state the proportions", stacklevel=2)
        return self

    def _counts(self, texts: Iterable[Any]) -> Sparse:
        self._check_fitted()
        return datasets.count_matrix(_tokenized(texts, self._terms), self._vocabulary)[0]

    def _read(self, texts: Iterable[Any], features: Any = None) -> Sparse:
        """The model's inputs."""
        X = self._counts(texts)
        gefl.check_memory((X.shape[0], 0), len(self.classes_))
        dense = _dense(features, X.shape[0])
        if dense.shape[1] != len(self._center):
            raise ValueError(f"the model was fitted with {len(self._center)} dense features, but got {dense.shape[1]}: "
                             "pass the same kind as features=, from Python")
        return _inputs(X, None if self._terms.paper else self._idf, dense - self._center)

    def decision_function(self, texts: Iterable[Any], features: Any = None) -> Array:
        """The scores, (n, L). `predict` and `predict_proba` take `features` too."""
        return gefl.scores_of(self._read(texts, features), self._theta)

    def known_words(self, texts: Iterable[Any]) -> Array:
        """How many of the model's words each text has. With none, its label is only the bias."""
        return np.diff(self._counts(texts).indptr)

    def keyword_vote(self, texts: Iterable[Any]) -> Array:
        """The baseline: each text's class by the user's words alone, with ties broken at random."""
        present = gefl.presence(self._counts(texts), [self._vocabulary[name] for name in self._terms.names])
        return self.classes_[gefl.feature_voting(present, self._votes, self.seed)]

    def explain(self, texts: str | Iterable[Any], features: Any = None) -> Any:
        """An Explanation for one text, or a list of them for several."""
        if isinstance(texts, str):
            return self.explain([texts], None if features is None else np.reshape(features, (1, -1)))[0]
        inputs = self._read(texts, features)
        names, classes, explanations = list(self._vocabulary), self.classes_.tolist(), []
        for i, scores in enumerate(gefl.scores_of(inputs, self._theta)):
            best, second = np.argsort(-scores, kind="stable")[:2]
            columns, values = (part[inputs.indptr[i] : inputs.indptr[i + 1]] for part in (inputs.indices, inputs.data))
            parts = values * (self._theta[columns, best] - self._theta[columns, second])
            words = [(names[columns[e]].strip(), float(parts[e]))
                     for e in np.argsort(-parts, kind="stable") if columns[e] < len(names)]
            baseline = self._theta[-1, best] - self._theta[-1, second] + parts[columns >= len(names)].sum()
            explanations.append(Explanation(classes[best], classes[second], words, float(baseline)))
        return explanations

    def new_words(self, count: int = 10) -> dict[Any, list[str]]:
        """For each class, the strongest words that the model learnt beyond the user's own; 50 at most."""
        self._check_fitted()
        return {name: words[:count] for name, words in zip(self.classes_.tolist(), self._new_words, strict=True)}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one .npz file, whole or not at all. docs/reference.md describes it."""
        self._check_fitted()
        header = {
            "format": "gefl", "version": FORMAT_VERSION, "paper": self._terms.paper, "seed": self.seed,
            "tokenizer": bool(self._terms.tokenizer),
            "proportions": [] if self.proportions is None else [*self.proportions.items()],
            "words": [(name, wordlists.entries_of(listed)) for name, listed in self.words.items()],
            "matches": self.matches_, "sizes": list(self.sizes_.items()), "new_words": self._new_words,
            "vocabulary": list(self._vocabulary),
        }
        encoded = np.frombuffer(json.dumps(header, default=lambda number: number.item()).encode(), np.uint8)
        with files.replacing(path) as partial, partial.open("wb") as file:
            np.savez(file, header=encoded, theta=self._theta, idf=self._idf, center=self._center, votes=self._votes)

    @classmethod
    def load(cls, path: str | os.PathLike[str], tokenizer: terms.Tokenizer | None = None) -> "TextClassifier":
        """A saved model. A function cannot be saved safely, so a model fitted with a tokenizer needs it again."""
        with open(path, "rb") as file:
            try:
                if sum(entry.file_size for entry in zipfile.ZipFile(file).infolist()) > 50 * os.path.getsize(path):
                    raise ValueError("it unpacks to far more than its size")
                with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                    header = json.loads(archive["header"].tobytes())
                    if header["format"] != "gefl":
                        raise ValueError("another format")
                    model = cls._restore(header, archive, tokenizer) if header["version"] <= FORMAT_VERSION else None
            except Exception as error:  # zipfile, NumPy and json have a dozen ways to refuse a file
                cause = "it is cut short or no .npz file" if isinstance(error, zipfile.BadZipFile) else error
                raise ValueError(f"{path} is not a whole gefl model ({cause!s:.80}): copy it again, or make one with "
                                 "gefl train") from None
        if model is None:
            raise ValueError(f"{path} has format version {header['version']}, newer than this gefl's "
                             f"{FORMAT_VERSION}: upgrade gefl")
        if header["tokenizer"] != bool(tokenizer):
            raise ValueError(f"{path} was fitted {'with' if header['tokenizer'] else 'without'} a tokenizer of your "
                             "own: give TextClassifier.load the same tokenizer as fit had")
        return model

    @classmethod
    def _restore(cls, header: dict[str, Any], arrays: Any, tokenizer: terms.Tokenizer | None) -> "TextClassifier":
        model = cls(dict(header["words"]), paper=header["paper"], proportions=dict(header["proportions"]) or None,
                    tokenizer=tokenizer, seed=header["seed"] and int(header["seed"]))
        model.matches_, model.sizes_, model._new_words = header["matches"], dict(header["sizes"]), header["new_words"]
        model.classes_ = np.array(list(model.sizes_))
        model._vocabulary = {word: j for j, word in enumerate(header["vocabulary"])}
        model._terms = terms.Terms(model.matches_, header["paper"], tokenizer)
        loaded = [arrays[name].astype(float, casting="safe") for name in ("theta", "idf", "center", "votes")]
        model._theta, model._idf, model._center, model._votes = loaded
        V, L, D, K = len(header["vocabulary"]), len(model.classes_), len(model._center), len(model.matches_)
        if [part.shape for part in loaded] != [(V + D + 1, L), (V,), (D,), (K, L)] or L < 2 or not all(
                np.isfinite(part).all() for part in loaded):
            raise ValueError("its arrays do not fit together")
        return model


class Progress:
    """Says what is under way, on standard error, but at most every other second."""

    def __init__(self, shown: bool = True) -> None:
        self.due = time.monotonic() + 2 if shown else np.inf

    def __call__(self, message: str) -> None:
        if time.monotonic() > self.due:
            print(f"... {message}", file=sys.stderr, flush=True)
            self.due = time.monotonic() + 2

    def of(self, documents: Iterable[Any]) -> Iterator[Any]:
        for i, document in enumerate(_listed(documents)):
            if not i % 100:
                self(f"{i:,} documents read")
            yield document


def _listed(texts: Iterable[Any]) -> Iterable[Any]:
    if isinstance(texts, str | bytes | Mapping) or getattr(texts, "ndim", 1) != 1:
        raise ValueError("texts must be a list or one column of strings: put a single text in a list, and pick a "
                         "table's text column")
    return texts


def _tokenized(texts: Iterable[Any], counter: terms.Terms) -> Iterator[list[str]]:
    total = 0
    for i, text in enumerate(_listed(texts)):
        if not isinstance(text, str) and not gefl.is_missing(text):
            raise ValueError(f"text {i} is {text!r:.40}, not a string: convert it with str, or decode it")
        tokens = counter(text) if isinstance(text, str) else []
        if (total := total + len(tokens)) > MAX_TOKENS or i >= MAX_DOCUMENTS:
            raise ValueError(f"the limit is {MAX_DOCUMENTS:,} documents or {MAX_TOKENS:,} words at a time: train on a "
                             "sample, and predict in batches")
        yield tokens


def count(texts: Iterable[Any], counter: terms.Terms) -> Counted:
    """Counts of the user's words, and of others that are no stop words and, unless `paper`, not in one text alone."""
    X, vocabulary = datasets.count_matrix(_tokenized(texts, counter))
    if not X.shape[0]:
        raise ValueError("there are no documents to train on")
    words, own = list(dict.fromkeys([*vocabulary, *counter.names])), set(counter.names)
    X.resize(X.shape[0], len(words))
    common = np.bincount(X.indices, minlength=len(words)) >= (1 if counter.paper or X.shape[0] < 200 else 2)
    stop_words = () if counter.tokenizer else datasets.STOP_WORDS
    kept = np.array([word in own or (common[j] and word not in stop_words) for j, word in enumerate(words)], bool)
    vocabulary = {words[j]: column for column, j in enumerate(np.flatnonzero(kept))}
    X = X[:, np.flatnonzero(kept)]
    present = gefl.presence(X, [vocabulary[name] for name in counter.names])
    return Counted(X, vocabulary, present, [words[j] for j in np.flatnonzero(~kept)])


def _inputs(X: Sparse, idf: Array | None, dense: Array) -> Sparse:
    """What θ multiplies: the paper's raw counts, or tf-idf with the dense features beside it."""
    T = X if idf is None else recipe.tf_idf(X, idf)
    if not dense.shape[1]:
        return T
    return sparse.csr_array(sparse.hstack([T, sparse.csr_array(recipe.unit_rows(dense))], "csr"))


def _dense(features: Any, n: int) -> Array:
    dense = np.zeros((n, 0)) if features is None else np.asarray(features)
    if dense.ndim != 2 or len(dense) != n or dense.dtype.kind not in "biuf" or not np.isfinite(dense).all():
        raise ValueError(f"features must be a dense array of finite numbers, with a row for each of the {n} texts")
    return dense.astype(float)


def _shares(proportions: Mapping[Any, float] | None, classes: list[Any]) -> Array | None:
    if proportions is None:
        return None
    shares, number = np.full(len(classes), np.nan), wordlists.numbers(classes)
    for name, share in dict(proportions).items():
        if wordlists.class_key(name) not in number:
            raise ValueError(f"the proportions name {name!r}, which is not among the classes {classes}")
        shares[number[wordlists.class_key(name)]] = share
    if np.isnan(shares).sum() == 1:
        shares[np.isnan(shares)] = 1 - np.nansum(shares)
    if not (shares.min() > 0 and abs(shares.sum() - 1) <= 0.02):
        raise ValueError(f"the proportions must be above 0, sum to 1, and leave out at most one of {classes}")
    return shares / shares.sum()


def _check_matches(told: wordlists.Constraints, matches: dict[str, int], targets: Array, seen: list[str],
                   words: Mapping[Any, Any]) -> int | None:
    """Warn of words and classes that the documents do not bear out. Returns the catch-all class, if there is one."""
    unmatched = [word for word, documents in matches.items() if not documents]
    seen = [word for word in seen if matches.get(word.strip()) != 0]
    for i, word in enumerate(unmatched):
        near = wordlists.near_spellings(word.rstrip("*"), seen) if i < 20 else []  # each search reads the vocabulary
        warnings.warn(f"{word!r} matches no document" + f"; near spellings: {', '.join(near)}" * bool(near),
                      stacklevel=3)
    if len(unmatched) == len(matches) and not targets.any():
        raise ValueError(f"none of the words occurs in the documents; they were read as {unmatched[:3]}, for classes "
                         f"{told.classes[:3]}: check their spelling, the list's form ('hockey: puck, goalie') and the "
                         "text column")
    number = wordlists.numbers(told.classes)
    listed = [number[wordlists.class_key(name)] for name in words]
    if extra := [name for y, name in enumerate(told.classes) if y not in listed]:
        warnings.warn(f"the labels add classes that the word list lacks, {extra!r:.200}: if one means 'unknown', leave "
                      "it empty instead", stacklevel=3)
    wordless = [y for y in listed if not (told.votes[:, y] > 0).any()]
    taught = (told.votes[[documents > 0 for documents in matches.values()]] > 0).any(axis=0) | targets.any(axis=0)
    for y in np.flatnonzero(~taught):
        if [y] != wordless[:1]:
            warnings.warn(f"class {told.classes[y]!r} has no word that matches a document, so it will get few or "
                          "none: add words for it", stacklevel=3)
    return wordless[0] if wordless else None


def _new_words(X: Sparse, predicted: Array, theta: Array, words: list[str], own: list[str]) -> list[list[str]]:
    """A word's strength is its weight's lead over the next class, times the log of its documents in the class."""
    weights, taken = theta[: len(words)], set(own)
    lead = weights - np.partition(weights, -2, axis=1)[:, -2, None]
    strength = lead * np.log1p((X > 0).T @ np.eye(theta.shape[1])[predicted])
    return [[words[j] for j in np.argsort(-column, kind="stable")[: 50 + len(own)]
             if column[j] > 0 and words[j] not in taken and "0" not in words[j]][:50] for column in strength.T]
