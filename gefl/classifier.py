"""Texts and words in, labels out."""

import os
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
from scipy import sparse

import gefl
from gefl import Array, counting, entries, reasons, saved, terms, training
from gefl.encoders import Encode, Encoder
from gefl.model import Scored
from gefl.progress import Progress
from gefl.reasons import Explanation

__all__ = ["Explanation", "TextClassifier"]


class TextClassifier(gefl.Estimator):
    """`TextClassifier({"hockey": ["puck", "goalie*"], ...}).fit(texts).predict(texts)`

    The first class with no words is the catch-all. `paper` selects the paper's recipe.
    `proportions` maps classes to their shares of the documents. `tokenizer` maps a text to tokens.
    `encoder` is a sentence-transformers model's name or folder, or a function: texts to vectors.
    With `multi_label`, each class is decided on its own, and `predict` has a column for each.
    Fitting sets `classes_`, `matches_` (documents for each word), `forms_` (the other forms taken
    for each word) and `sizes_` (documents for each class).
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
        encoder: str | os.PathLike[str] | Encode | None = None,
        multi_label: bool = False,
    ) -> None:
        self.words, self.paper, self.proportions = words, paper, proportions
        self.tokenizer, self.seed, self.verbose = tokenizer, seed, verbose
        self.flat_decision, self.encoder, self.multi_label = flat_decision, encoder, multi_label

    def fit(
        self,
        texts: Iterable[Any],
        y: Any = None,
        *,
        labels: Iterable[Any] | None = None,
        features: Any = None,
        checked: Iterable[tuple[str, Any]] = (),
    ) -> "TextClassifier":
        """Train on unlabelled texts. `y` is ignored, since pipelines pass it along for scoring.

        `labels` has a class or None for each text. `features` has a dense row for each text, such
        as its embedding; a model fitted with them needs them to predict. `checked` is a random
        sample as (text, class): it also tells the class sizes, and its texts keep their classes.
        With `multi_label`, a label is a list of classes, and `labels` may be an array of 0 and 1.
        """
        if self.paper and (features is not None or self.encoder is not None):
            raise ValueError("the paper's recipe takes no encoder or dense features: leave one out")
        if self.multi_label and (self.paper or self.proportions is not None):
            raise ValueError("several labels go with neither the paper's recipe nor proportions")
        if self.multi_label and labels is not None:
            labels = _listed(labels, entries.classes_of(list(self.words)))
        progress = Progress(self.verbose)
        n_classes = len(self.words) if isinstance(self.words, Mapping) else 1
        texts = list(progress.of(counting.within_limits(texts, n_classes)))
        known = gefl.known_labels(labels, len(texts))
        known = {row: label for row, label in known.items() if str(label).strip()}
        encoder = self.encoder
        if encoder is not None and not isinstance(encoder, Encoder):
            encoder = Encoder(encoder, verbose=self.verbose)
        settings = self.words, self.paper, self.proportions, self.tokenizer, encoder
        work = training.Training(*settings, self.multi_label, self.seed, progress)
        self.model_, summary = work.run(texts, known, entries.filled(checked), features)
        self.classes_ = np.array(self.model_.classes)
        self.matches_, self.forms_, self.sizes_, self._new_words, self.n_documents_ = summary
        self._remember_columns(features)
        return self

    def _score(self, texts: Iterable[Any], features: Any = None) -> Scored:
        self._check_fitted()
        self._check_columns(features)
        return self.model_.score(texts, features)

    def decision_function(self, texts: Iterable[Any], features: Any = None) -> Array:
        """The scores, (n, L). `predict` and `predict_proba` take `features` too."""
        scores = self._score(texts, features).scores
        return scores if self.model_.multi_label else self._flattened(scores)

    def predict_proba(self, X: Iterable[Any], features: Any = None) -> Array:  # type: ignore[override]
        scores = self._score(X, features).scores
        return self.model_.probabilities(scores)

    def predict(self, X: Iterable[Any], features: Any = None) -> Array:  # type: ignore[override]
        scores = self._score(X, features).scores
        return self._labels(self.model_.chosen(scores))

    def _labels(self, chosen: Array) -> Array:
        return (
            chosen.astype(int) if self.model_.multi_label else self.classes_[chosen.argmax(axis=1)]
        )

    def known_words(self, texts: Iterable[Any]) -> Array:
        """How many of the model's words each text has. With none, its label is only the bias."""
        self._check_fitted()
        reading = self.model_.terms.read(counting.within_limits(texts))
        return np.diff(self.model_.inputs(reading)[0].indptr)

    def keyword_vote(self, texts: Iterable[Any]) -> Array:
        """The baseline: each text's class by the user's words alone, with ties broken at random."""
        self._check_fitted()
        present = self.model_.terms.read(counting.within_limits(texts)).written > 0
        return self._labels(self.model_.voted(present, self.seed))

    def explain(self, texts: str | Iterable[Any], features: Any = None) -> Any:
        """An Explanation for one text, or a list of them for several.

        With `multi_label`, a text has a list: an Explanation for each of its labels.
        """
        if isinstance(texts, str):
            one = None if features is None else np.reshape(features, (1, -1))
            return self.explain([texts], one)[0]
        scored = self._score(texts, features)
        found = reasons.explain(self.model_, scored)
        return found if self.model_.multi_label else [only for (only,) in found]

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
        header["matches"], header["forms"] = self.matches_, self.forms_
        header["documents"] = self.n_documents_
        saved.write(path, header, arrays)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        tokenizer: terms.Tokenizer | None = None,
        encoder: str | os.PathLike[str] | Encode | None = None,
    ) -> "TextClassifier":
        """A saved model. A function cannot be saved safely, so give again any that `fit` had.

        `encoder` may also say where the model's own encoder is now.
        """
        fitted, header = saved.read(path, partial(cls._restore, tokenizer, encoder))
        for what, had, given in (
            ("tokenizer", header["tokenizer"], tokenizer is not None),
            ("encoder", "encoder" in header, fitted.encoder is not None),
        ):
            if had != given:
                was = f"{path} was fitted {'with' if had else 'without'} your own {what}"
                raise ValueError(f"{was}: give TextClassifier.load the same {what} as fit had")
        return fitted

    @classmethod
    def _restore(
        cls, tokenizer: Any, encoder: Any, header: saved.Header, arrays: saved.Arrays
    ) -> Any:
        encoder = header.get("encoder") if encoder is None else encoder
        fitted = cls(
            dict(header["words"]), paper=header["paper"], tokenizer=tokenizer, encoder=encoder
        )
        fitted.set_params(proportions=dict(header["proportions"]) or None, **header["options"])
        fitted.matches_, fitted.sizes_ = header["matches"], dict(header["sizes"])
        fitted.forms_, fitted._new_words = header.get("forms", {}), header["new_words"]
        fitted.model_ = saved.model(header, arrays, tokenizer, encoder)
        fitted.classes_, fitted.multi_label = (
            np.array(fitted.model_.classes),
            "multi_label" in header,
        )
        fitted.n_documents_ = header.get("documents", sum(fitted.sizes_.values()))
        return fitted, header


def _listed(labels: Any, classes: list[Any]) -> Any:
    """Lists of classes, from scikit-learn's table of 0 and 1. NaN or -1 marks an unlabelled row."""
    if hasattr(labels, "columns") and {*labels.columns} == {*classes}:
        labels = labels[classes]
    elif hasattr(labels, "columns") and any(isinstance(name, str) for name in labels.columns):
        raise ValueError(f"the columns of labels must be the classes, {classes}")
    if sparse.issparse(labels):
        labels = labels.toarray()
    if getattr(labels, "ndim", 1) != 2:
        labels = list(labels)
        rows = (row if isinstance(row, list | np.ndarray) else [] for row in labels)
        if not labels or not all(len(row) == len(classes) and {*row} <= {0, 1} for row in rows):
            return labels
    table = np.asarray(labels, float).reshape(len(labels), -1)
    if table.shape[1] != len(classes):
        raise ValueError(f"an array of labels needs a column for each of {classes}")
    return [[*compress(classes, row)] if (row >= 0).all() else None for row in table]
