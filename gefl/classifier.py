"""Texts and words in, labels out."""

import os
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

import gefl
from gefl import Array, Sparse, counting, diagnosis, entries, recipe, saved, terms
from gefl.model import Explanation, Model, Scored, dense_features
from gefl.progress import Progress

__all__ = ["Explanation", "TextClassifier"]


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
        counter = terms.Terms(told.words, self.paper, self.tokenizer)
        counted = counting.count(progress.of(counting.checked(texts, len(told.classes))), counter)
        X, dense = counted.X, dense_features(features, len(counted.blank))[~counted.blank]
        known = self._knowledge(told, counted, labels)
        idf, center = recipe.inverse_document_frequency(X), dense.mean(axis=0)
        model = Model(told.classes, counter, counted.vocabulary, idf, center, told.votes, idf)
        inputs = model.inputs(X, dense)
        if self.paper:
            model.theta = gefl.train_or_warn(X, known.term(), len(told.classes))
        else:
            model.theta = recipe.train(X, inputs, known, self.seed, progress)
        self.model_, self.classes_ = model, np.array(told.classes)
        self._remember_columns(features)
        self._summarize(X, inputs, known)
        return self

    def _knowledge(
        self, told: entries.Constraints, counted: counting.Counted, labels: Any
    ) -> recipe.Knowledge:
        """The user's words, labels and class sizes, checked against the documents."""
        n, number = len(counted.blank), entries.numbers(told.classes)
        gefl.check_memory(counted.X.shape, len(number), gefl.kernels.vector_rows(counted.X, None))
        proportions = entries.shares(self.proportions, told.classes)
        targets = np.zeros((n, len(number)))
        for row, label in gefl.known_labels(labels, n).items():
            targets[row, number[entries.class_key(label)]] = 1
        targets = targets[~counted.blank]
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

    def _summarize(self, X: Sparse, inputs: Sparse, known: recipe.Knowledge) -> None:
        model = self.model_
        predicted = gefl.scores_of(inputs, model.theta).argmax(axis=1)
        sizes = np.bincount(predicted, minlength=len(model.classes))
        self.sizes_ = dict(zip(model.classes, sizes.tolist(), strict=True))
        words, own = list(model.vocabulary), set(model.terms.names)
        self._new_words = diagnosis.new_words(X, predicted, model.theta, words, own)
        diagnosis.check_sizes(sizes, model.classes, known.proportions)

    def _score(self, texts: Iterable[Any], features: Any = None) -> Scored:
        self._check_fitted()
        self._check_columns(features)
        return self.model_.score(texts, features)

    def decision_function(self, texts: Iterable[Any], features: Any = None) -> Array:
        """The scores, (n, L). `predict` and `predict_proba` take `features` too."""
        return self._flattened(self._score(texts, features).scores)

    def known_words(self, texts: Iterable[Any]) -> Array:
        """How many of the model's words each text has. With none, its label is only the bias."""
        self._check_fitted()
        reading = self.model_.terms.read(counting.checked(texts))
        return np.diff(self.model_.terms.matrix(reading, self.model_.vocabulary).indptr)

    def keyword_vote(self, texts: Iterable[Any]) -> Array:
        """The baseline: each text's class by the user's words alone, with ties broken at random."""
        self._check_fitted()
        present = self.model_.terms.read(counting.checked(texts)).matches > 0
        return self.classes_[gefl.feature_voting(present, self.model_.votes, self.seed)]

    def explain(self, texts: str | Iterable[Any], features: Any = None) -> Any:
        """An Explanation for one text, or a list of them for several."""
        if isinstance(texts, str):
            one = None if features is None else np.reshape(features, (1, -1))
            return self.explain([texts], one)[0]
        scored = self._score(texts, features)
        return self.model_.explain(scored)

    def new_words(self, count: int = 10) -> dict[Any, list[str]]:
        """For each class, the strongest words learnt beyond the user's own; 50 at most."""
        self._check_fitted()
        learnt = zip(self.classes_.tolist(), self._new_words, strict=True)
        return {name: words[:count] for name, words in learnt}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one .npz file, whole or not at all."""
        self._check_fitted()
        header, arrays = saved.parts(self.model_)
        header["options"] = {"seed": self.seed, "flat_decision": self.flat_decision}
        header["proportions"] = [] if self.proportions is None else [*self.proportions.items()]
        header["words"] = [(name, entries.entries_of(own)) for name, own in self.words.items()]
        header["sizes"], header["new_words"] = list(self.sizes_.items()), self._new_words
        header["matches"] = self.matches_
        saved.write(path, header, arrays)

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
        fitted = cls(dict(header["words"]), paper=header["paper"], tokenizer=tokenizer)
        fitted.set_params(proportions=dict(header["proportions"]) or None, **header["options"])
        fitted.matches_, fitted.sizes_ = header["matches"], dict(header["sizes"])
        fitted.model_, fitted._new_words = (
            saved.model(header, arrays, tokenizer),
            header["new_words"],
        )
        fitted.classes_ = np.array(fitted.model_.classes)
        return fitted, header["tokenizer"]
