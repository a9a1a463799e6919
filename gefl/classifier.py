"""Texts and words in, labels out."""

import os
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

import gefl
from gefl import Array, Sparse, counting, datasets, diagnosis, entries, recipe, saved, terms
from gefl.progress import Progress

__all__ = ["Explanation", "TextClassifier"]


class Explanation(NamedTuple):
    """Why a text got `label`. Its parts and `baseline` sum to the log-odds against `runner_up`."""

    label: Any
    runner_up: Any
    words: list[tuple[str, float]]  # every known word of the text, the most favourable first
    baseline: float  # the bias, and the dense features if there are any


class TextClassifier(gefl.Estimator):
    """`TextClassifier({"hockey": ["puck", "goalie*"], ...}).fit(texts).predict(texts)`

    The first class with no words is the catch-all. `paper` selects the paper's recipe.
    `proportions` maps classes to their shares of the documents. `tokenizer` maps a text to tokens.
    Fitting sets `classes_`, `matches_` (documents for each word) and `sizes_` (for each class).
    """

    def __init__(
        self,
        words: Mapping[Any, Any],
        *,
        paper: bool = False,
        proportions: Mapping[Any, float] | None = None,
        tokenizer: terms.Tokenizer | None = None,
        seed: int = 0,
        verbose: bool = False,
        flat_decision: bool = False,
    ) -> None:
        self.words, self.paper, self.proportions = words, paper, proportions
        self.tokenizer, self.seed, self.verbose = tokenizer, seed, verbose
        self.flat_decision = flat_decision

    def fit(
        self,
        texts: Iterable[Any],
        y: Any = None,
        *,
        labels: Iterable[Any] | None = None,
        features: Any = None,
    ) -> "TextClassifier":
        """Train on unlabelled texts. `y` is ignored, since pipelines pass it along for scoring.

        `labels` has a class or None for each text. `features` has a dense row for each text, such
        as its embedding; a model fitted with them needs them to predict.
        """
        if self.paper and features is not None:
            raise ValueError("the paper's recipe takes no dense features: leave out paper=True")
        progress = Progress(self.verbose)
        if labels is not None and not isinstance(labels, Mapping):
            labels = [None if str(label).strip() == "" else label for label in labels]
        named = gefl.known_labels(labels, len(labels or [])).values()
        told = entries.constraints(self.words, dict.fromkeys(named))
        self._terms = terms.Terms(told.words, self.paper, self.tokenizer)
        counted = counting.count(progress.of(counting.listed(texts)), self._terms)
        known = self._knowledge(told, counted, labels)
        inputs = self._train(counted, _dense(features, counted.X.shape[0]), known, progress)
        self.classes_, self._votes = np.array(told.classes), told.votes
        self._summarize(counted.X, inputs, known)
        return self

    def _knowledge(
        self, told: entries.Constraints, counted: counting.Counted, labels: Any
    ) -> recipe.Knowledge:
        """The user's words, labels and class sizes, checked against the documents."""
        n, number = counted.X.shape[0], entries.numbers(told.classes)
        gefl.check_memory(counted.X.shape, len(number))
        proportions = entries.shares(self.proportions, told.classes)
        targets = np.zeros((n, len(number)))
        for row, label in gefl.known_labels(labels, n).items():
            targets[row, number[entries.class_key(label)]] = 1
        listed = [number[entries.class_key(name)] for name in self.words]
        catch_all = next((y for y in listed if not (told.votes[:, y] > 0).any()), None)

        matched = counted.present.sum(axis=0).astype(int)
        self.matches_ = dict(zip(told.words, matched.tolist(), strict=True))
        diagnosis.check_words(self.matches_, [*counted.vocabulary, *counted.dropped])
        if not matched.any() and not targets.any():
            raise diagnosis.nothing_matched(told)
        taught = (told.votes[matched > 0] > 0).any(axis=0) | targets.any(axis=0)
        diagnosis.check_classes(told, taught, listed, catch_all)
        words = counted.present, told.reference, told.strengths, told.votes
        return recipe.Knowledge(*words, targets, proportions, catch_all)

    def _train(
        self, counted: counting.Counted, dense: Array, known: recipe.Knowledge, progress: Progress
    ) -> Sparse:
        """Sets the weights, and returns what they multiply."""
        X, self._vocabulary = counted.X, counted.vocabulary
        self._idf, self._center = recipe.inverse_document_frequency(X), dense.mean(axis=0)
        inputs = self._inputs(X, dense)
        if self.paper:
            self._theta = gefl.train_or_warn(X, known.term(), known.votes.shape[1])
        else:
            self._theta = recipe.train(X, inputs, known, self.seed, progress)
        return inputs

    def _summarize(self, X: Sparse, inputs: Sparse, known: recipe.Knowledge) -> None:
        classes, words = self.classes_.tolist(), list(self._vocabulary)
        predicted = gefl.scores_of(inputs, self._theta).argmax(axis=1)
        sizes = np.bincount(predicted, minlength=len(classes))
        self.sizes_ = dict(zip(classes, sizes.tolist(), strict=True))
        self._new_words = diagnosis.new_words(
            X, predicted, self._theta, words, {*self._terms.names}
        )
        diagnosis.check_sizes(sizes, classes, known.proportions)

    def _counts(self, texts: Iterable[Any]) -> Sparse:
        self._check_fitted()
        return datasets.count_matrix(counting.tokenized(texts, self._terms), self._vocabulary)[0]

    def _inputs(self, X: Sparse, dense: Array) -> Sparse:
        """What θ multiplies: the paper's counts, or tf-idf with any dense features beside it."""
        if dense.shape[1] != len(self._center):
            fitted = f"the model was fitted with {len(self._center)} dense features"
            raise ValueError(f"{fitted}, but got {dense.shape[1]}: pass the same kind as features=")
        T = X if self._terms.paper else recipe.tf_idf(X, self._idf)
        if not dense.shape[1]:
            return T
        beside = sparse.csr_array(recipe.unit_rows(dense - self._center))
        return sparse.csr_array(sparse.hstack([T, beside], "csr"))

    def _read(self, texts: Iterable[Any], features: Any = None) -> Sparse:
        X = self._counts(texts)
        gefl.check_memory((X.shape[0], 0), len(self.classes_))
        return self._inputs(X, _dense(features, X.shape[0]))

    def decision_function(self, texts: Iterable[Any], features: Any = None) -> Array:
        """The scores, (n, L). `predict` and `predict_proba` take `features` too."""
        return self._flattened(gefl.scores_of(self._read(texts, features), self._theta))

    def known_words(self, texts: Iterable[Any]) -> Array:
        """How many of the model's words each text has. With none, its label is only the bias."""
        return np.diff(self._counts(texts).indptr)

    def keyword_vote(self, texts: Iterable[Any]) -> Array:
        """The baseline: each text's class by the user's words alone, with ties broken at random."""
        X = self._counts(texts)
        present = gefl.presence(X, [self._vocabulary[name] for name in self._terms.names])
        return self.classes_[gefl.feature_voting(present, self._votes, self.seed)]

    def explain(self, texts: str | Iterable[Any], features: Any = None) -> Any:
        """An Explanation for one text, or a list of them for several."""
        if isinstance(texts, str):
            one = None if features is None else np.reshape(features, (1, -1))
            return self.explain([texts], one)[0]
        inputs, theta = self._read(texts, features), self._theta
        names, classes, explanations = list(self._vocabulary), self.classes_.tolist(), []
        for i, scores in enumerate(gefl.scores_of(inputs, theta)):
            best, second = np.argsort(-scores, kind="stable")[:2]
            row = slice(inputs.indptr[i], inputs.indptr[i + 1])
            columns = inputs.indices[row]
            parts = inputs.data[row] * (theta[columns, best] - theta[columns, second])
            ranked = [e for e in np.argsort(-parts, kind="stable") if columns[e] < len(names)]
            words = [(names[columns[e]].strip(), float(parts[e])) for e in ranked]
            baseline = theta[-1, best] - theta[-1, second] + parts[columns >= len(names)].sum()
            explanations.append(Explanation(classes[best], classes[second], words, float(baseline)))
        return explanations

    def new_words(self, count: int = 10) -> dict[Any, list[str]]:
        """For each class, the strongest words learnt beyond the user's own; 50 at most."""
        self._check_fitted()
        learnt = zip(self.classes_.tolist(), self._new_words, strict=True)
        return {name: words[:count] for name, words in learnt}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one .npz file, whole or not at all."""
        self._check_fitted()
        header = {
            "paper": self._terms.paper,
            "seed": self.seed,
            "tokenizer": bool(self._terms.tokenizer),
            "proportions": [] if self.proportions is None else [*self.proportions.items()],
            "words": [(name, entries.entries_of(listed)) for name, listed in self.words.items()],
            "matches": self.matches_,
            "sizes": list(self.sizes_.items()),
            "new_words": self._new_words,
            "vocabulary": list(self._vocabulary),
        }
        saved.write(path, header, {name: getattr(self, f"_{name}") for name in _ARRAYS})

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], tokenizer: terms.Tokenizer | None = None
    ) -> "TextClassifier":
        """A saved model. A function cannot be saved safely, so give again any that `fit` had."""
        model, had_tokenizer = saved.read(path, partial(cls._restore, tokenizer))
        if had_tokenizer != bool(tokenizer):
            fitted = f"{path} was fitted {'with' if had_tokenizer else 'without'} a tokenizer"
            raise ValueError(f"{fitted}: give TextClassifier.load the same tokenizer as fit had")
        return model

    @classmethod
    def _restore(cls, tokenizer: Any, header: saved.Header, arrays: saved.Arrays) -> Any:
        model = cls(dict(header["words"]), paper=header["paper"], tokenizer=tokenizer)
        model.proportions = dict(header["proportions"]) or None
        model.seed = header["seed"] and int(header["seed"])
        model.matches_, model._new_words = header["matches"], header["new_words"]
        model.sizes_ = dict(header["sizes"])
        model.classes_ = np.array(list(model.sizes_))
        model._vocabulary = {word: j for j, word in enumerate(header["vocabulary"])}
        model._terms = terms.Terms(model.matches_, header["paper"], tokenizer)
        loaded = [arrays[name].astype(float, casting="safe") for name in _ARRAYS]
        model._theta, model._idf, model._center, model._votes = loaded
        V, L, D = len(header["vocabulary"]), len(model.classes_), len(model._center)
        shapes = [(V + D + 1, L), (V,), (D,), (len(model.matches_), L)]
        if [array.shape for array in loaded] != shapes or L < 2:
            raise ValueError("its arrays do not fit together")
        return model, header["tokenizer"]


_ARRAYS = "theta", "idf", "center", "votes"


def _dense(features: Any, n: int) -> Array:
    dense = np.zeros((n, 0)) if features is None else np.asarray(features)
    numeric = dense.dtype.kind in "biuf" and np.isfinite(dense).all()
    if dense.ndim != 2 or len(dense) != n or not numeric:
        rule = f"a dense array of finite numbers, with a row for each of the {n} texts"
        raise ValueError(f"features must be {rule}")
    return dense.astype(float)
