"""What the experiments of reproduce.py share: a run and its splits, and the published figures."""

import argparse
import json
import math
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import gefl
import gefl.datasets as datasets
import gefl.files as files
import gefl.metrics as metrics
from gefl import Array
from gefl.constraints import class_key, class_numbers, constraints_of
from gefl.documents import read_documents
from gefl.labeling import read_log
from gefl.text import Reader, numbered

QUICK_DOCUMENTS = 2000
Panel = tuple[str, dict[str, tuple[Any, Any]]]  # the x axis's label, and each curve's x and y


def split_rows(n: int, seed: int) -> list[Array]:
    """Three quarters of the rows, and the rest, in random order."""
    return np.split(np.random.default_rng(seed).permutation(n), [n * 3 // 4])


class Split(NamedTuple):
    """75% of a corpus to train on and 25% to test on. Methods without labels do not see `y`."""

    X: gefl.Sparse
    y: Array
    X_test: gefl.Sparse
    y_test: Array
    n_classes: int

    @classmethod
    def of(cls, X: gefl.Sparse, y: Array, n_classes: int, seed: int) -> "Split":
        train, test = split_rows(len(y), seed)
        return cls(X[train], y[train], X[test], y[test], n_classes)

    def predict(self, theta: Array) -> Array:
        return gefl.scores_of(self.X_test, theta).argmax(axis=1)

    def macro_f1(self, theta: Array) -> float:
        return metrics.macro_f1(self.y_test, self.predict(theta))

    def accuracy(self, theta: Array) -> float:
        return float(np.mean(self.predict(theta) == self.y_test))


class Counts(NamedTuple):
    X: gefl.Sparse
    y: Array
    vocabulary: Any
    classes: list[str]


@dataclass(eq=False)
class Run:
    """The command's options, and the results so far."""

    data: str | None = None
    only: list[str] | None = None
    splits: int | None = None
    seed: int = 0
    quick: bool = False
    json: str | None = None
    figures: str = "."
    words: str | None = None
    words_dir: str | None = None
    measurements: bool = False
    log: str | None = None
    docs: str | None = None
    experiment: str = ""
    failed: bool = False
    unreadable: dict[Any, Exception] = field(default_factory=dict)
    records: list[dict[str, Any]] = field(default_factory=list)

    def wants(self, name: str) -> bool:
        if not self.only or name in self.only:
            return True
        return name.startswith("cora") and "cora" in self.only

    def each(self, names: Iterable[str], corpus: Callable[[str], str] = str) -> Iterator[str]:
        """The datasets that were asked for and can be read. For the others, a line says why not."""
        for name in filter(self.wants, names):
            self.progress(f"reading {name}")
            try:
                self._try_once(corpus(name))
            except datasets.Absent as error:
                self.say(f"{name:<22}absent: {error}")
            except datasets.CorpusError as error:
                self.failed = True
                self.say(f"{name:<22}not run")
                print(f"error: {error}", file=sys.stderr)
            else:
                yield name

    def _try_once(self, name: str) -> None:
        """Loads a dataset. Many share an archive, whose failed download is not tried again."""
        archive, _ = datasets.DATASETS[name]
        if archive in self.unreadable:
            raise self.unreadable[archive]
        try:
            datasets.load(name, self.data)
        except datasets.CorpusError as error:
            self.unreadable[archive] = error
            raise

    def corpus(self, name: str, subjects: bool = False) -> datasets.Corpus:
        texts, labels = datasets.load(name, self.data, subjects=subjects)
        order = np.random.default_rng(self.seed).permutation(len(texts))
        kept = sorted(order[: QUICK_DOCUMENTS if self.quick else None])
        return datasets.Corpus([texts[i] for i in kept], [labels[i] for i in kept])

    def split(self, name: str, seed: int) -> Split:
        X, y, _, classes = counts(self, name)
        return Split.of(X, y, len(classes), seed)

    def repeat(self, what: str, trial: Callable[[int], Any], default: int = 10) -> Array:
        """trial(seed) for each split, side by side, in daemon threads that Ctrl-C can abandon."""
        if self.quick:
            default = min(default, 2)
        seeds = range(self.seed, self.seed + (self.splits or default))
        results: list[Any] = []
        if not sys.stderr.isatty():  # a log gets one line, where a terminal gets a counter
            print(f"  [{what}: {len(seeds)} splits]", file=sys.stderr, flush=True)
        self.progress(f"{what}: 0 of {len(seeds)} splits")
        rounds = max(len(seeds) // gefl.kernels.THREADS, 1)  # so that no core idles in the last
        with ThreadPool(math.ceil(len(seeds) / rounds)) as pool:
            for result in pool.imap(trial, seeds):
                results.append(result)
                self.progress(f"{what}: {len(results)} of {len(seeds)} splits")
        return np.array(results, float)

    def progress(self, message: str) -> None:
        if sys.stderr.isatty():
            print(f"\r\x1b[K{message}", end="", file=sys.stderr, flush=True)

    def say(self, *cells: str, width: int = 16) -> None:
        """Prints a line, or a row of a table."""
        self.progress("")
        first, *others = cells
        padded = [first.ljust(21), *(cell.ljust(width - 1) for cell in others)]
        print(" ".join(padded).rstrip(), flush=True)

    def record(
        self,
        dataset: str,
        method: str,
        metric: str,
        values: Any,
        paper: float | None = None,
        form: str = ".3f",
    ) -> str:
        """Keep a result, at once on disk if asked, and return its mean as it is to be printed."""
        mean = float(np.mean(values))
        std = float(np.std(values, ddof=1)) if np.size(values) > 1 else 0.0
        about = {"experiment": self.experiment, "dataset": dataset, "method": method}
        self.records.append({**about, "metric": metric, "mean": mean, "std": std, "paper": paper})
        self.save()
        return format(mean, form)

    def save(self) -> None:
        if self.json:
            with files.replacing(self.json) as partial:
                partial.write_text(json.dumps(self.records, indent=1) + "\n")

    def plot(self, name: str, title: str, panels: dict[str, Panel]) -> None:
        """Draws accuracy curves, in panels named by their titles."""
        try:
            from matplotlib.figure import Figure
        except ImportError:
            self.say(f"{name} is not drawn, because matplotlib is not installed")
            return
        if not panels:
            return
        columns = min(len(panels), 3)
        rows = -(-len(panels) // columns)
        figure = Figure(figsize=(max(4.2 * columns, 6.5), 2.9 * rows + 0.6), layout="constrained")
        figure.suptitle(title)
        for i, (heading, (x_label, curves)) in enumerate(panels.items(), 1):
            axes = figure.add_subplot(rows, columns, i)
            axes.set(title=heading, xlabel=x_label, ylabel="test accuracy")
            for label, (x, y) in curves.items():
                axes.plot(x, y, ".-", label=label)
            axes.grid(alpha=0.3)
            axes.legend(loc="lower right")
        Path(self.figures).mkdir(parents=True, exist_ok=True)
        figure.savefig(Path(self.figures, name), dpi=80)
        self.say(f"drew {Path(self.figures, name)}")


@contextmanager
def without_advice() -> Iterator[None]:
    """Hides the warnings that advise a user on their words. A failure to converge still shows."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        warnings.simplefilter("default", gefl.ConvergenceWarning)
        yield


@cache
def counts(run: Run, name: str) -> Counts:
    texts, labels = run.corpus(name)
    X, vocabulary = datasets.count_matrix(map(datasets.tokenize, texts))
    classes, y = np.unique(labels, return_inverse=True)
    return Counts(X, y, vocabulary, classes.tolist())


# The options of reproduce.py. Each is a field of `Run`, which holds its default.

Parser = argparse.ArgumentParser


def build_parser(description: str, experiments: list[str], datasets: list[str]) -> Parser:
    parser = Parser(description=description, argument_default=argparse.SUPPRESS)
    add = parser.add_argument
    add("experiments", nargs="*", default=[], metavar="EXPERIMENT", help=", ".join(experiments))
    text = "the folder of archives (default: $GEFL_DATA, or download to the cache)"
    add("--data", metavar="DIR", help=text)
    add("--only", nargs="+", choices=datasets, metavar="DATASET", help=", ".join(datasets))
    add("--splits", type=int, metavar="N", help="the number of random splits (the paper has 10)")
    add("--seed", type=int, help="the seed of the first split (default 0)")
    text = "a small version, whose figures do not compare with the texts'"
    add("--quick", action="store_true", help=text)
    text = "save a record for each printed score, as soon as it is known"
    add("--json", metavar="FILE", help=text)
    add("--figures", metavar="DIR", help="where plots go (default: here)")
    text = "schapire, reuters: the original word list, in place of our stand-in"
    add("--words", metavar="FILE", help=text)
    text = "table1, table2: add a column for the slides' method"
    add("--measurements", action="store_true", help=text)
    add("--log", metavar="FILE", help="user-study: draw Figure 1 from this log of gefl label")
    text = "user-study: labelled documents for --log (default: those that it names)"
    add("--docs", metavar="DOCS", help=text)
    add("--words-dir", metavar="DIR", help="few-words: a folder that has STM's word lists")
    return parser


def check_options(parser: Parser, run: Run, chosen: list[str], experiments: list[str]) -> None:
    """Exit with the usage if the options do not go together."""
    if unknown := [name for name in chosen if name not in experiments]:
        parser.error(f"unknown experiment {unknown[0]!r}; choose from {', '.join(experiments)}")
    if run.seed < 0 or (run.splits is not None and run.splits < 1):
        parser.error("--splits must be at least 1, and --seed at least 0")
    if run.words and chosen not in (["schapire"], ["reuters"]):
        parser.error("--words goes with one experiment, schapire or reuters")
    if (run.log and chosen != ["user-study"]) or (run.docs and not run.log):
        parser.error("--log goes with the experiment user-study alone, and --docs with --log")


# Every figure that we quote from the two texts: printed beside ours, never used in their place

# Druck, Mann and McCallum 2008. A row: features labelled; macro-F1 of feature voting, feature
# labeling, labeled only and GE-FL, where * means that GE-FL is significantly better; labelled
# instances required; estimated speed-up.
TABLES = {
    "table1": {
        "movie": "43.7 0.763* 0.766* 0.772* 0.797 150 15.0",
        "sraa": "97.5 0.630* 0.596* 0.585* 0.651 160 8.0",
        "webkb": "88.8 0.496* 0.477* 0.745* 0.774 70 3.5",
        "med-space": "50.0 0.907* 0.932* 0.930* 0.952 90 9.0",
        "ibm-mac": "43.7 0.853 0.864 0.861 0.855 110 11.0",
        "baseball-hockey": "50.0 0.925* 0.927* 0.939* 0.954 200 20.0",
        "20-newsgroups": "494.4 0.554* 0.560* 0.643* 0.704 650 6.5",
        "financial-healthcare": "50.0 0.653 0.443* 0.539* 0.583 50 5.0",
        "sector.top": "163.9 0.664* 0.657* 0.719* 0.730 140 4.0",
    },
    "table2": {
        "movie": "4.6 0.616 0.608 0.607* 0.623 20 2.0",
        "sraa": "29.5 0.577 0.526* 0.520* 0.559 80 4.0",
        "webkb": "17.5 0.514* 0.513* 0.593* 0.615 20 1.0",
        "med-space": "14.3 0.857* 0.862* 0.867* 0.927 40 4.0",
        "ibm-mac": "10.4 0.740* 0.817 0.762* 0.817 50 5.0",
        "baseball-hockey": "10.8 0.779* 0.840* 0.853* 0.915 40 4.0",
        "20-newsgroups": "269.6 0.493* 0.514* 0.585* 0.667 300 3.0",
        "financial-healthcare": "9.4 0.552* 0.456* 0.595 0.588 50 5.0",
        "sector.top": "50.7 0.538* 0.534* 0.544* 0.596 60 1.7",
    },
}
FEATURES_PER_DOCUMENT = 5  # 5.1: labelled in the same time, after Raghavan et al.
SCHAPIRE_ERROR, BOOSTING_ERROR = 0.49, 0.64  # 5.2
REUTERS_BREAK_EVEN, WMSVM_BREAK_EVEN = 0.630, 0.53  # 5.3
TANDEM_GE_FL, TANDEM_LEARNING = 0.477, 0.354  # 5.4
USER_STUDY_SPEED_UP = 3.7  # Section 6

# Table 3, for users 1 to 3: precision and recall on documents, then on features.
TABLE3 = {
    "ibm-mac": [(0.90, 0.58, 0.80, 1.00), (0.92, 0.37, 0.50, 0.80), (0.91, 0.75, 0.86, 1.00)],
    "med-space": [(0.95, 0.86, 0.73, 1.00), (0.98, 0.80, 0.52, 0.96), (0.99, 0.75, 0.67, 1.00)],
    "baseball-hockey": [
        (0.98, 0.84, 0.52, 0.92),
        (0.96, 0.71, 0.41, 1.00),
        (0.96, 0.83, 0.54, 1.00),
    ],
}
# Table 4: the features that all three users labelled.
TABLE4 = {
    "ibm-mac": {"comp.sys.ibm.pc.hardware": "hp, dos, ibm", "comp.sys.mac.hardware": "apple, mac"},
    "med-space": {
        "sci.med": (
            "blood, cancer, care, disease, doctor, doctors, drugs, health, medical, medicine, "
            "pain, patients, vitamin, yeast"
        ),
        "sci.space": (
            "earth, launch, mars, mission, moon, nasa, orbit, planet, satellite, shuttle, sky, "
            "space, universe"
        ),
    },
    "baseball-hockey": {
        "rec.sport.baseball": "ball, baseball, braves, cubs, hit, hitter, jays, pitching, runs",
        "rec.sport.hockey": "flyers, goal, hockey, leafs, nhl, period, shots",
    },
}

# Liang, Jordan and Klein 2009: per-position accuracy on Craigslist ads, with 10, 25 and 100
# labelled examples.
CRAIGSLIST = {
    "ge": (0.746, 0.772, 0.805),
    "codl": (0.747, 0.785, 0.817),
    "measurements": (0.714, 0.765, 0.825),
}


# Section 6: simulated annotators, who have Table 3's precision and recall; and a real one's log

SECONDS_A_FEATURE = 2.0  # an assumption: the paper gives only its ratio to a document's time
SECONDS_A_DOCUMENT = SECONDS_A_FEATURE * USER_STUDY_SPEED_UP


def label_features(
    split: Split,
    shown: Array,
    clock: Array,
    random: np.random.Generator,
    precision: float,
    recall: float,
) -> list[tuple[Array, Array]]:
    """The columns labelled by each time, and their classes, as the annotator reads `shown`."""
    oracle_columns, _ = gefl.oracle_labeler(split.X, split.y, shown)
    relevant = np.isin(shown, oracle_columns)
    labeled = relevant & (random.random(len(shown)) < recall)

    # Words beyond the oracle's were "moderately relevant": here, the next most informative.
    information = gefl.mutual_information(split.X, split.y)[shown]
    ranked = np.argsort(-information, kind="stable")
    next_best = ranked[~relevant[ranked]]
    n_beyond = round(labeled.sum() * (1 / precision - 1))
    labeled[next_best[:n_beyond]] = True

    # Each word is given its usual class.
    containing = gefl.documents_by_class(split.X, split.y, split.n_classes)[shown]
    associated = np.eye(split.n_classes, dtype=bool)[containing.argmax(axis=1)]
    so_far = [np.flatnonzero(labeled[: int(seconds / SECONDS_A_FEATURE)]) for seconds in clock]
    return [(shown[done], associated[done]) for done in so_far]


def label_documents(
    run: Run,
    split: Split,
    clock: Array,
    random: np.random.Generator,
    precision: float = 1.0,
    recall: float = 1.0,
) -> list[float]:
    """Accuracy at each time, as the most uncertain document is labelled and ER retrains."""
    X, n_classes = split.X, split.n_classes
    seen: list[int] = []
    answers: dict[int, int] = {}
    theta, accuracies = np.zeros((X.shape[1], n_classes)), []
    for seconds in clock:
        n_read = min(int(seconds / SECONDS_A_DOCUMENT + 1e-9), len(split.y))
        while len(seen) < n_read:
            row = gefl.most_uncertain(gefl.scores_of(X, theta), seen)
            seen.append(row)
            if random.random() >= recall / precision:  # skipped
                continue
            answers[row] = split.y[row]
            if random.random() >= precision:  # mistaken
                answers[row] = (split.y[row] + 1) % n_classes
            if not run.quick or len(answers) % 8 == 2:
                rows, y = np.array(list(answers.items())).T
                theta = gefl.entropy_regularization(X, rows, y, n_classes, 0.01, anneal=False)
        accuracies.append(split.accuracy(theta))
    return accuracies


def replay(log: str, docs: str | None = None) -> tuple[gefl.Sparse, Array, Array, Array, Array]:
    """A log's labelled documents, as X and y; and each word's column, classes and second."""
    start, answers = read_log(log)
    if not (labeled := [answer for answer in answers if answer.label]) or not start:
        raise ValueError(f"{log} has no labelled word yet: run gefl label")
    words = {name: list(listed) for name, listed in start["words"].items()}
    for word, name, _ in labeled:
        words.setdefault(str(name), []).append(word)
    constraints = constraints_of(words)
    seconds = {answer.word: answer.seconds for answer in labeled}
    number, reader = class_numbers(constraints.classes), Reader(constraints.words, paper=True)
    found = read_documents(docs or start["docs"], **start["options"])
    known = [row for row in found if class_key(row.label) in number and row.text.strip()]
    if len(known) < 8:
        problem = f"only {len(known)} documents have one of the labels {constraints.classes}"
        remedy = "give --docs a file with a label column, or a folder for each class"
        raise files.InputError(problem, remedy, docs or start["docs"])
    X, terms, _ = reader.count(document.text for document in known)
    vocabulary = numbered(terms)
    return (
        X,
        np.array([number[class_key(document.label)] for document in known]),
        np.array([vocabulary[name] for name in reader.names]),
        constraints.votes > 0,
        np.array([seconds.get(word, 0) for word in constraints.words]),
    )
