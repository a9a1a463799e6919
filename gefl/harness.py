"""What the experiments share: options, seeded splits, progress, results and plots."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import gefl
from gefl import Array, datasets, files, metrics

__all__: list[str] = []

QUICK_DOCUMENTS = 2000
Panel = tuple[str, dict[str, tuple[Any, Any]]]  # the x axis's label, and each curve's x and y


class Split(NamedTuple):
    """75% of a corpus to train on and 25% to test on. Methods without labels do not see `y`."""

    X: gefl.Sparse
    y: Array
    X_test: gefl.Sparse
    y_test: Array
    n_classes: int

    @classmethod
    def of(cls, X: gefl.Sparse, y: Array, n_classes: int, seed: int) -> "Split":
        order = np.random.default_rng(seed).permutation(len(y))
        train, test = np.split(order, [len(y) * 3 // 4])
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
        """Many datasets share an archive, and a download that failed would only fail again."""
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
        self.progress(f"{what}: 0 of {len(seeds)} splits")
        with ThreadPool(min(gefl.kernels.THREADS, len(seeds))) as pool:
            for result in pool.imap(trial, seeds):
                results.append(result)
                self.progress(f"{what}: {len(results)} of {len(seeds)} splits")
        return np.array(results, float)

    def progress(self, message: str) -> None:
        if sys.stderr.isatty():
            print(f"\r\x1b[K{message}", end="", file=sys.stderr, flush=True)
        elif ": 0 of" in message:
            print(f"  [{message.replace('0 of ', '', 1)}]", file=sys.stderr, flush=True)

    def say(self, *cells: str, width: int = 16) -> None:
        """A line, or a row of a table."""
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
        """Accuracy curves, in panels named by their titles."""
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


@cache
def counts(run: Run, name: str) -> Counts:
    texts, labels = run.corpus(name)
    X, vocabulary = datasets.count_matrix(map(datasets.tokenize, texts))
    classes, y = np.unique(labels, return_inverse=True)
    return Counts(X, y, vocabulary, classes.tolist())
