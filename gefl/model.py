"""A fitted model: its weights, the label that they give a text and why, and the model's file."""

import json
import os
import zipfile
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from gefl import Array, Sparse, feature_voting, kernels, scores_of

from . import files, views
from .answers import loose_keys, text_keys
from .constraints import catch_all_among, class_key, class_numbers
from .encoders import Encoder, Source
from .files import InputError, PathLike
from .text import Reader, Reading, Tokenizer, numbered, within_limits

CERTAIN = 50  # a lead in the scores that makes the probability 1


class Scored(NamedTuple):
    """Texts, read once. All that the commands print of them follows from this."""

    scores: Array  # (n, L)
    multi_label: bool
    inputs: Sparse  # texts by terms
    weights: "Weights"  # of those terms, with any that training never met
    of_vectors: Array  # the vectors' part of the scores
    present: Sparse  # texts by the user's words
    blank: Array
    checked: Array  # true where the label is a person's
    thresholds: Array | None = None  # (L,): on the probabilities; 0 for a class that has none

    def chosen(self) -> Array:
        """The decision, (n, L): true for the top score or, with several labels, each above 0."""
        scores = self.scores
        if self.thresholds is not None:  # a class is first where it reaches its own, or else last
            sides = np.where(self.probabilities() >= self.thresholds, 1e6, -1e6)
            scores = scores + np.where(self.thresholds > 0, sides, 0)
        if self.multi_label:
            return scores > 0
        return scores.argmax(axis=1)[:, None] == np.arange(scores.shape[1])

    def probabilities(self) -> Array:
        if self.multi_label:
            return special.expit(self.scores)
        return kernels.class_probabilities(self.scores)[0]

    def confidence(self) -> Array:
        """The label's probability. With several labels, that of the least sure decision."""
        p = self.probabilities()
        return np.where(self.chosen(), p, 1 - p).min(axis=1)

    def surer(self) -> "Scored":
        """The scores doubled, since a model from words alone is too unsure; not if multi-label."""
        return self._replace(scores=self.scores * (1 if self.multi_label else 2))

    def profile(self) -> Array:
        """Each class's count of labels; the sums of confidence and its square; the texts' count."""
        confidence = self.confidence()[~self.blank]
        powers = [(confidence**power).sum() for power in (1, 2, 0)]
        return np.append(self.chosen()[~self.blank].sum(axis=0), powers)


class Unseen(NamedTuple):
    """Weights for a word that training never met, from its runs of letters."""

    runs: Array  # their keys, in order
    idf: Array
    theta: Array  # (runs, L)
    stop_words: list[str]

    def weights(self, words: list[str]) -> tuple[list[str], Array]:
        """The words of which a good part is known, and their weights."""
        runs = views.weighted_unit_rows(views.run_matrix(words, self.runs), self.idf)
        lengths = np.fromiter(map(len, words), int, len(words))
        known = np.flatnonzero(np.diff(runs.indptr) >= np.maximum(lengths / 3, 2))
        return [words[j] for j in known], kernels.product(runs[known], self.theta)


class Weights(NamedTuple):
    """The linear model: scores = [tf-idf, the centred vector, 1] · θ."""

    vocabulary: dict[str, int]
    idf: Array | None  # (V,); the paper's recipe has none, and takes the counts as they are
    center: Array  # (D,): the mean of the texts' vectors
    theta: Array  # (V + D + 1, L)
    unseen: Unseen | None = None
    multi_label: bool = False

    def inputs(self, reading: Reading) -> tuple[Sparse, "Weights"]:
        """The texts' counts or tf-idf; and the weights, with a row for each new word of theirs."""
        weights, V = self, len(self.vocabulary)
        if self.unseen and len(self.unseen.theta) and self.idf is not None:
            unknown = set(reading.tokens).difference(self.vocabulary, self.unseen.stop_words, [""])
            new_words, new_weights = self.unseen.weights(sorted(unknown))
            vocabulary = self.vocabulary | {word: j for j, word in enumerate(new_words, V)}
            theta = np.vstack([self.theta[:V], new_weights, self.theta[V:]])
            idf = np.pad(self.idf, (0, len(new_words)), "maximum")
            weights = self._replace(vocabulary=vocabulary, idf=idf, theta=theta)
        X = reading.matrix(weights.vocabulary)
        return X if weights.idf is None else views.tf_idf(X, weights.idf), weights

    def score(self, reading: Reading, vectors: Array) -> Scored:
        if vectors.shape[1] != len(self.center):
            fitted = f"the model was fitted with {len(self.center)} dense features"
            raise ValueError(f"{fitted}, not {vectors.shape[1]}: pass the same kind as features=")
        inputs, weights = self.inputs(reading)
        of_terms, of_axes, bias = np.split(weights.theta, [len(weights.vocabulary), -1])
        blocks = np.array_split(vectors, len(vectors) // 10_000 + 1)  # to spare memory
        directions = (views.unit_rows(block - self.center) for block in blocks)
        of_vectors = np.vstack([views.inner_products(block, of_axes.T) for block in directions])
        scores = scores_of(inputs, of_terms) + of_vectors + bias
        if self.multi_label:
            scores[reading.blank] = -CERTAIN
        said = reading.written > 0, reading.blank, np.zeros(len(scores), bool)
        return Scored(scores, self.multi_label, inputs, weights, of_vectors, *said)


class Summary(NamedTuple):
    matches: dict[str, int]  # documents for each word, as written
    forms: dict[str, list[str]]  # the other forms taken for each word
    sizes: dict[Any, int]  # documents for each class
    new_words: list[list[str]]  # for each class
    documents: int


class Model(NamedTuple):
    """All that a TextClassifier knows once it is fitted."""

    words: dict[Any, list[str]]
    proportions: dict[Any, float] | None
    classes: list[Any]
    votes: Array  # (K, L)
    reader: Reader
    encoder: Encoder | None
    weights: Weights
    learnt: "Learnt"
    summary: Summary
    by_words: Weights | None = None  # if it learnt from a sample: those from the words alone
    profile: Array | None = None  # of the training documents, by `by_words` or else the weights
    seed: int = 0

    @property
    def multi_label(self) -> bool:
        return self.weights.multi_label

    def score(self, texts: Iterable[Any], features: Any = None) -> Scored:
        texts = list(within_limits(texts, len(self.classes)))
        return self.learnt.overrule(self.weights.score(*self.read(texts, features)), texts)

    def read(self, texts: list[str], features: Any = None) -> tuple[Reading, Array]:
        return self.reader.read(texts), vectors_of(texts, self.reader, self.encoder, features)

    def voted(self, present: Sparse) -> Array:
        """(n, L): the words' vote. Ties fall at random, and no vote goes to the catch-all."""
        votes = present @ self.votes
        if self.multi_label:
            return votes > 0
        best = feature_voting(present, self.votes, self.seed)
        number = class_numbers(self.classes)
        listed = [number[key] for key in map(class_key, self.words) if key in number]
        if (catch_all := catch_all_among(listed, self.votes)) is not None:
            best[(votes.max(axis=1) <= 0) & (votes[:, catch_all] == 0)] = catch_all
        return best[:, None] == range(len(self.classes))

    def has_grounds(self, scored: Scored) -> Array:
        """False for a text whose scores are only the bias."""
        return (np.diff(scored.inputs.indptr) > 0) | scored.checked | bool(self.encoder)


def vectors_of(texts: list[str], reader: Reader, encoder: Encoder | None, features: Any) -> Array:
    if encoder and features is not None:
        raise ValueError("a model takes an encoder or features, not both")
    if encoder:
        return encoder(list(reader.plain(texts)))
    vectors = np.zeros((len(texts), 0)) if features is None else np.asarray(features)
    numeric = vectors.dtype.kind in "biuf" and np.isfinite(vectors).all()
    if vectors.ndim != 2 or len(vectors) != len(texts) or not numeric:
        rule = f"a dense array of finite numbers, with a row for each of the {len(texts)} texts"
        raise ValueError(f"features must be {rule}")
    return vectors.astype(float)


# The labelled documents that a model learnt from


class Learnt(NamedTuple):
    keys: Array  # of the texts, in order; repeated for each class of one that has several
    classes: Array  # -1 for none
    checked: Array  # a checked document keeps its label, whatever the weights say
    held_keys: Array = np.zeros(0, np.int64)  # in order: the texts that were cross-validated
    held_scores: Array = np.zeros(0)  # (those, L), each from a model that did not learn it
    exact_keys: bool = True  # older models have `loose_keys`

    def keys_of(self, texts: Iterable[str]) -> Array:
        return text_keys(texts) if self.exact_keys else loose_keys(texts)

    def places(self, texts: list[str]) -> Array:
        """Where each text stands among ours, or -1."""
        keys = self.keys_of(texts) if len(self.keys) else np.zeros(len(texts), int)
        return np.where(np.isin(keys, self.keys), np.searchsorted(self.keys, keys), -1)

    def held_out(self, scored: Scored, texts: list[str], where: Any = True) -> tuple[Scored, Array]:
        """The scores, with cross-validation's put in for its texts; and a mask of those texts."""
        if not len(self.held_keys):
            return scored, np.zeros(len(texts), bool)
        keys, scores = self.keys_of(texts), scored.scores.copy()
        rows = np.isin(keys, self.held_keys) & where
        scores[rows] = self.held_scores[np.searchsorted(self.held_keys, keys[rows])]
        return scored._replace(scores=scores), rows

    def overrule(self, scored: Scored, texts: list[str]) -> Scored:
        """The scores, changed so that each text that a person checked gets that person's labels."""
        if not self.checked.any():
            return scored
        places, scores = self.places(texts), scored.scores.copy()
        rows = (places >= 0) & self.checked[places]
        ends = np.searchsorted(self.keys, self.keys, "right")
        for i, first in zip(np.flatnonzero(rows), places[rows], strict=True):
            if scored.multi_label:
                scores[i] = -CERTAIN
            given = [y for y in self.classes[first : ends[first]] if y >= 0]
            scores[i, given] = CERTAIN + (0 if scored.multi_label else scores[i].max())
        return scored._replace(scores=scores, checked=rows)


# Why a text got its label: each word's part of the score

ENCODER = "(encoder)"  # stands among an explanation's words for the encoder's part


class Explanation(NamedTuple):
    """Why a text got `label`. Its parts and `baseline` sum to the log-odds against `runner_up`."""

    label: Any
    runner_up: Any  # None where a text may have several labels; each has its own Explanation
    words: list[tuple[str, float]]  # every known word of the text, the most favourable first
    baseline: float  # the bias, and the dense features if there are any


def explain(model: Model, scored: Scored, most: int | None = None) -> list[list[Explanation]]:
    """For each text, an Explanation of each label, with the `most` favourable words or all."""
    X, classes = scored.inputs, [*model.classes, None]
    names = np.array([term.strip() for term in scored.weights.vocabulary], object)
    # With several labels, a class's rival is having none: one more column, of zeros.
    tables = scored.weights.theta, scored.scores, scored.of_vectors
    theta, scores, of_vectors = (np.pad(table, [(0, 0), (0, 1)]) for table in tables)
    runners_up = np.where(chosen := scored.chosen(), -np.inf, scored.scores).argmax(axis=1)
    found: list[list[Explanation]] = [[] for _ in chosen]
    for i, y in np.argwhere(chosen).tolist():
        rival, row = -1 if model.multi_label else runners_up[i], slice(*X.indptr[i : i + 2])
        # Each word's part: its input, times its weight's lead over the rival.
        columns = X.indices[row]
        parts = X.data[row] * (theta[columns, y] - theta[columns, rival])
        shown = (-parts).argsort(kind="stable")[:most]
        words = list(zip(names[columns[shown]], parts[shown].tolist(), strict=True))
        of_vector = float(of_vectors[i, y] - of_vectors[i, rival])
        baseline = theta[-1, y] - theta[-1, rival] + (0 if model.encoder else of_vector)
        if scored.checked[i]:
            words, baseline = [], scores[i, y] - scores[i, rival]
        elif model.encoder:
            words = sorted([*words, (ENCODER, of_vector)], key=lambda pair: -pair[1])[:most]
        found[i].append(Explanation(classes[y], classes[rival], words, float(baseline)))
    return found


# The file: an .npz of plain arrays and a JSON header. docs/reference.md describes it.

VERSION = 2
# A model lists in "needs" the parts that a reader must understand, so the version need not rise.
UNDERSTOOD = {"footers", "unseen", "encoder", "learnt", "multi_label", "plain", "exact"}
UNDERSTOOD |= {"spans", "names"}
Arrays = dict[str, Array]
NOTHING_LEARNT = Learnt(*np.zeros((3, 0), int))
BY_WORDS = "by_words/"  # before the names of the parts of that inner model

# Each field of a header has a form: a type, [a list's items], (a pair) or {str: a mapping's values}
_NAME = str | int | float
_TAGGER = {"fields": [_NAME], "matches": [(_NAME, {str: int})], "features": [str]}
_CLASSIFIER = {"paper": int | None, "tokens": int, "tokenizer": bool, "vocabulary": [str]}
_GIVEN = {"words": [(_NAME, [str])], "proportions": [(_NAME, object)], "options": dict}
_SUMMARY = {"matches": {str: int}, "sizes": [(_NAME, int)], "new_words": [[str]]}
_OPTIONAL = {"footers": [str], "unseen": {str: [str]}, "encoder": str | None, "learnt": int}
_OPTIONAL |= {"forms": {str: [str]}, "documents": int, "length": int, "revision": str}


class SpanModel(NamedTuple):
    """All that a Tagger knows once it is fitted."""

    fields: list[Any]  # the catch-all among them
    matches: dict[Any, dict[str, int]]  # for each field, its rules and the tokens that they cover
    features: list[str]
    theta: Array  # as a CRF of sequences.py has it
    learnt: Array  # the keys of the labelled examples
    finds_names: bool  # in running text; an older model with a catch-all has whole tokens instead


def classifier_contents(model: Model, **options: Any) -> Arrays:
    """What a classifier's file holds. `options` are the parameters that act on predicting."""
    reader, weights, summary = model.reader, model.weights, model.summary
    header: dict[str, Any] = {
        "paper": reader.paper,
        "tokens": reader.version,
        "tokenizer": bool(reader.tokenizer),
        "vocabulary": list(weights.vocabulary),
        "options": options,
        "proportions": list((model.proportions or {}).items()),
        "words": list(model.words.items()),
        **summary._asdict(),
        "sizes": list(summary.sizes.items()),  # as pairs, because JSON's keys must be strings
    }
    arrays: Any = {"center": weights.center, "votes": model.votes, "theta": weights.theta}
    arrays["idf"] = np.ones(len(weights.vocabulary)) if weights.idf is None else weights.idf
    if reader.version > 2:
        header["plain"] = True  # an earlier release would read markup as words, in silence
    if reader.footers:
        header["footers"] = reader.footers
    if unseen := weights.unseen:
        header["unseen"] = {"stop_words": unseen.stop_words}
        arrays |= {"runs": unseen.runs, "run_idf": unseen.idf, "run_theta": unseen.theta}
    if model.encoder:
        header["encoder"], arrays["probe"] = model.encoder.name, model.encoder.probe
        header["length"], header["revision"] = model.encoder.length, model.encoder.revision
    if len((learnt := model.learnt).keys):
        header["learnt"], arrays["learnt"] = len(learnt.keys), np.array(learnt[:3], np.int64)
        header |= {"exact": True} if learnt.exact_keys else {}
    if len(learnt.held_keys):
        arrays["held_keys"], arrays["held_scores"] = learnt.held_keys, learnt.held_scores
    if model.profile is not None:
        arrays["profile"] = model.profile
    if model.by_words:
        inner = model._replace(weights=model.by_words, by_words=None, learnt=NOTHING_LEARNT)
        arrays |= {BY_WORDS + name: part for name, part in classifier_contents(inner).items()}
    if model.multi_label:
        header["multi_label"] = True
    return _contents(header | {"needs": sorted(UNDERSTOOD.intersection(header))}, arrays)


def tagger_contents(model: SpanModel) -> Arrays:
    needs = ["spans", "names"] if model.finds_names else ["spans"]
    header = {"needs": needs, "fields": model.fields, "features": model.features}
    header["matches"] = list(model.matches.items())
    return _contents(header, {"theta": model.theta, "learnt": model.learnt})


def _contents(header: dict[str, Any], arrays: Arrays) -> Arrays:
    header = {"format": "gefl", "version": VERSION, **header}
    written = json.dumps(header, default=lambda x: x.item() if hasattr(x, "item") else float(x))
    return {"header": np.frombuffer(written.encode(), np.uint8), **arrays}


def write(path: PathLike, contents: Any) -> None:
    with files.replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, **contents)


def read(path: PathLike) -> "Stored":
    with open(path, "rb") as file:
        try:
            unpacked = sum(entry.file_size for entry in zipfile.ZipFile(file).infolist())
            if unpacked > 50 * os.path.getsize(path):
                raise ValueError("it unpacks to far more than its size")
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                contents = dict(archive)
        except zipfile.BadZipFile:
            raise _damaged(path, "it is cut short or no .npz file") from None
        except Exception as error:  # only zipfile and NumPy run here, and they have a dozen kinds
            raise _damaged(path, f"{error!s:.80}") from None
    return Stored(contents, path)


def _damaged(path: PathLike, cause: str) -> InputError:
    remedy = "copy it again, or make one with gefl train"
    return InputError(f"{path} is not a whole gefl model ({cause})", remedy)


class Stored:
    """A file's contents, of any version. Each part is checked before a model takes it."""

    def __init__(self, contents: Arrays, path: PathLike = "the pickle") -> None:
        self.path = path
        self.arrays: Any = {name: np.asarray(part) for name, part in contents.items()}
        for array in self.arrays.values():
            is_finite = array.dtype.kind in "biuf" and np.isfinite(array).all()
            self._require(is_finite, "it has numbers that are not finite")
        try:
            header = json.loads(self.arrays["header"].tobytes())
        except (KeyError, ValueError, RecursionError):
            header = None
        self._require(isinstance(header, dict) and header.get("format") == "gefl", "another format")
        if header.get("version") == 1:
            header |= {"tokens": 1, "options": {"seed": header.get("seed")}}
        self.header = {"needs": [], "footers": []} | header
        self._check_header({"version": int, "needs": [str]})
        if self.header["version"] > VERSION or set(self.header["needs"]) - UNDERSTOOD:
            raise InputError(f"{path} has a format newer than this gefl's", "upgrade gefl")
        self.finds_spans = "spans" in self.header["needs"]

    def classifier(self, tokenizer: Tokenizer | None, source: Source | None) -> Model:
        """A function is not stored, so the caller gives the tokenizer and any encoder's source."""
        if self.finds_spans:
            remedy = "only gefl predict, gefl evaluate and Tagger.load take it"
            raise InputError(f"{self.path} finds spans", remedy)
        self._check_header(_CLASSIFIER | _GIVEN | _SUMMARY | _OPTIONAL)
        header, sizes, matches = self.header, dict(self.header["sizes"]), self.header["matches"]
        L, fewest = len(sizes), 1 if "multi_label" in header else 2
        self._require(len(header["new_words"]) == L >= fewest, "its classes do not fit together")
        weights = self._weights(L)
        source = header.get("encoder") if source is None else source
        had = {"tokenizer": header["tokenizer"], "encoder": "encoder" in header}
        for what, given in ("tokenizer", tokenizer), ("encoder", source):
            if had[what] != (given is not None):
                fitted = f"was fitted {'with' if had[what] else 'without'} your own {what}"
                remedy = f"give TextClassifier.load the same {what} as fit had"
                raise InputError(f"{self.path} {fitted}", remedy)
        is_same = source == header.get("encoder")  # one that has moved has no revision
        as_trained = header.get("length", 0), header.get("revision", "") if is_same else ""
        probe = self._array("probe", 3, len(weights.center)) if had["encoder"] else None
        forms, documents = header.get("forms", {}), header.get("documents", sum(sizes.values()))
        parts = [name.removeprefix(BY_WORDS) for name in self.arrays if name.startswith(BY_WORDS)]
        inner = {name: self.arrays[BY_WORDS + name] for name in parts if "/" not in name}
        by_words = Stored(inner, self.path).classifier(tokenizer, source).weights if inner else None
        self._require(not by_words or by_words.theta.shape[1] == L, "its parts differ")
        return Model(
            words=dict(header["words"]),
            proportions=dict(header["proportions"]) or None,
            classes=list(sizes),
            votes=self._floats("votes", len(matches), L),
            reader=Reader(matches, header["paper"], tokenizer, header["tokens"], header["footers"]),
            encoder=None if source is None else Encoder(source, probe, *as_trained),
            weights=weights,
            learnt=self._learnt(L) if header.get("learnt") else NOTHING_LEARNT,
            summary=Summary(matches, forms, sizes, header["new_words"], documents),
            by_words=by_words,
            profile=self._array("profile", L + 3) if "profile" in self.arrays else None,
            seed=header["options"].get("seed", 0),
        )

    def _learnt(self, L: int) -> Learnt:
        keys, numbers, checked = self._array("learnt", 3, self.header["learnt"]).astype(np.int64)
        held = np.zeros(0), np.zeros(0)
        if H := np.size(self.arrays.get("held_keys", [])):
            held = np.sort(self._array("held_keys", H)), self._array("held_scores", H, L)
        return Learnt(keys, numbers.clip(-1, L - 1), checked > 0, *held, "exact" in self.header)

    def _weights(self, L: int) -> Weights:
        header, floats, unseen = self.header, self._floats, None
        V, D = self._count("vocabulary"), np.size(self.arrays.get("center"))
        if "unseen" in header:
            R, stop_words = np.size(self.arrays.get("runs")), header["unseen"].get("stop_words", [])
            runs = self._array("runs", R).astype(np.int64)
            unseen = Unseen(runs, floats("run_idf", R), floats("run_theta", R, L), stop_words)
        idf, center, theta = floats("idf", V), floats("center", D), floats("theta", V + D + 1, L)
        vocabulary, several = numbered(header["vocabulary"]), "multi_label" in header
        return Weights(vocabulary, None if header["paper"] else idf, center, theta, unseen, several)

    def tagger(self) -> SpanModel:
        if not self.finds_spans:
            raise InputError(f"{self.path} labels whole documents", "load it as a TextClassifier")
        self._check_header(_TAGGER)
        header, finds_names = self.header, "names" in self.header["needs"]
        V, n_fields = self._count("features"), self._count("fields")
        outside = next((name for name, rules in header["matches"] if not rules), None)
        L = 2 * n_fields - (outside in header["fields"]) if finds_names else n_fields
        self._require(L >= 2, "its fields do not fit together")
        learnt = self._array("learnt", np.size(self.arrays.get("learnt")))
        said = header["fields"], dict(header["matches"]), header["features"]
        return SpanModel(*said, self._floats("theta", V + L, L + 1), learnt, finds_names)

    def _check_header(self, forms: dict[str, Any]) -> None:
        header = self.header
        for name, form in forms.items():
            is_sound = _has_form(header[name], form) if name in header else name in _OPTIONAL
            self._require(is_sound, f"its header's {name!r} is missing or wrong")

    def _count(self, name: str) -> int:
        """The length of a list in the header, whose items must all differ."""
        items = self.header[name]
        self._require(len(set(items)) == len(items), f"its header's {name!r} has repeats")
        return len(items)

    def _array(self, name: str, *shape: int) -> Array:
        self._require(np.shape(self.arrays.get(name)) == shape, "its arrays do not fit together")
        return self.arrays[name]

    def _floats(self, name: str, *shape: int) -> Array:
        return np.ascontiguousarray(self._array(name, *shape), float)

    def _require(self, condition: Any, cause: str) -> None:
        if not condition:
            raise _damaged(self.path, cause)


def _has_form(value: Any, form: Any) -> bool:
    if isinstance(form, dict):
        return isinstance(value, dict) and _has_form(list(value.values()), [form[str]])
    if isinstance(form, list):
        return isinstance(value, list) and all(_has_form(item, form[0]) for item in value)
    if isinstance(form, tuple):
        return isinstance(value, list) and len(value) == 2 and all(map(_has_form, value, form))
    return isinstance(value, form)
