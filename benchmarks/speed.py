"""`reproduce.py speed`: us and the peers, on the same input in the same run.

docs/performance.md has the figures.
"""

import multiprocessing
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse, special

import gefl
import gefl.datasets as datasets
import gefl.measurements as measurements
from gefl import Array, Sparse, kernels
from gefl.text import Reader

from . import speed_of_encoders, speed_of_texts
from .experiments import Run
from .timing import HOME, peer_module, report, timed

Features = dict[int, list[int]]  # the classes of each labelled column
NEWS = "20-newsgroups"


def speed(run: Run) -> None:
    run.say(f"Times are medians, on {os.cpu_count()} cores. A ratio is the peer's time over ours.")
    speed_of_texts.speed(run)
    speed_of_encoders.speed(run)
    on_request = ["webkb", "movie", "sector.top"] if run.only else []
    for name in run.each([NEWS, "baseball-hockey", *on_request]):
        _against_mallet(run, name)
    for _ in run.each(["cora"]):
        _against_crfsuite(run)
    for _ in run.each([NEWS]):
        _against_tomotopy(run)
        _against_count_vectorizer(run)
        _ten_times(run)
        _a_million(run)
        _start_up(run)


def _problem(run: Run, name: str) -> tuple[Sparse, Array, Features]:
    """Table 1's first split, less the words of its test documents alone; the 25·L best words."""
    split = run.split(name, run.seed)
    X = split.X[:, np.unique(split.X.indices)]
    candidates = gefl.oracle_features(X, split.y, 25 * split.n_classes)
    columns, associated = gefl.oracle_labeler(X, split.y, candidates)
    classes = [np.flatnonzero(row).tolist() for row in associated]
    return X, split.y, dict(zip(columns, classes, strict=True))


def _tokens(X: Sparse) -> list[Array]:
    """Each document's columns, repeated as often as they are counted."""
    tokens = np.repeat(X.indices, X.data.astype(int))
    ends = np.cumsum(X.sum(axis=1)).astype(int)
    return np.split(tokens, ends[:-1])


def _against_mallet(run: Run, name: str) -> None:
    X, y, features = _problem(run, name)
    size = f"{X.shape[0]:,} documents, {X.shape[1]:,} words, {len(features)} of them labelled"
    run.say(f"GE-FL on {name}: {size}")
    has_mallet = shutil.which("mallet") and shutil.which("vectors2vectors")
    models = {threads: gefl.GEClassifier(features, classes=set(y)) for threads in (1, 2)}
    ours: dict[int, list[float]] = {threads: [] for threads in models}
    mallet_runs = []
    with tempfile.TemporaryDirectory() as folder:
        if has_mallet:
            _write_for_mallet(folder, X, y, features)
        for _ in range(1 if run.quick else 5):  # in turns, because a shared machine's speed drifts
            mallet_runs += [_train_mallet(folder)] if has_mallet else []
            for threads, model in models.items():
                ours[threads].append(timed(run, partial(model.fit, X), threads)[0])
    theirs = None
    if has_mallet:
        theirs, objective = np.median(mallet_runs, axis=0)
        report(run, name, "mallet", theirs, objective=objective)
    else:
        remedy = "docs/performance.md says how to get it"
        run.say(f"  MALLET is not installed, so there is no ratio: {remedy}")
    for threads, model in models.items():
        seconds = float(np.median(ours[threads]))
        figures = {"objective": model.convergence_.objective, "iterations": model.n_iter_}
        report(run, name, f"ge-fl-{threads}-thread", seconds, theirs, **figures)
    same = np.array_equal(models[1].coef_, models[2].coef_)
    run.say(f"  the same weights on one thread and on two: {same}")


def _write_for_mallet(folder: str, X: Sparse, y: Array, features: Features) -> None:
    with Path(folder, "docs").open("w") as file:
        for i, row in enumerate(_tokens(X)):
            text = " ".join(f"w{j}" for j in row)
            file.write(f"{i} c{y[i]} {text}\n")
    associated = np.array([np.isin(range(y.max() + 1), classes) for classes in features.values()])
    with Path(folder, "words").open("w") as file:
        for j, shares in zip(features, gefl.schapire_distributions(associated), strict=True):
            distribution = " ".join(f"c{c}:{share:.17g}" for c, share in enumerate(shares))
            file.write(f"w{j} {distribution}\n")
    read = "mallet import-file --input docs --output labeled --token-regex w[0-9]+"
    hide_labels = "vectors2vectors --input labeled --output unlabeled --hide-targets"
    for command in read, hide_labels:
        subprocess.run(command.split(), cwd=folder, capture_output=True)


def _train_mallet(folder: str) -> tuple[float, float]:
    """MALLET's time for training alone, between its two announcements, and its objective."""
    files = "--training-file unlabeled --testing-file labeled"
    trainer = 'MaxEntGETrainer,gaussianPriorVariance=1,constraintsFile="words"'
    command = f"mallet train-classifier {files} --report test:accuracy --trainer {trainer}"
    one_pipe: Any = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command.split(), cwd=folder, text=True, **one_pipe) as process:
        log = [(time.perf_counter(), line) for line in process.stdout or []]
    lines = [line for _, line in log]
    marks = [when for when, line in log if line.startswith("Trial 0 Training")]
    values = re.findall(r"newValue: ?-([\d.]+)", "".join(lines))
    if len(marks) != 2 or not values:
        raise ValueError(f"MALLET did not train; it said: {''.join(lines[-5:])}")
    return marks[1] - marks[0], min(map(float, values))


def _against_crfsuite(run: Run) -> None:
    sizes = "400 references, the same features and prior, and 100 for testing"
    run.say(f"Supervised CRF on Cora: {sizes}")
    texts, labels = datasets.load("cora", run.data)
    test, train = np.split(np.random.default_rng(run.seed).permutation(len(texts)), [100])
    truth, theirs = np.concatenate([labels[i] for i in test]), None
    if crfsuite := peer_module(run, "pycrfsuite"):
        items = [_crfsuite_features(text) for text in texts]
        trainer = crfsuite.Trainer(params={"c2": 0.5}, verbose=False)  # c2 is 1 / 2σ²
        trainer.set_params({"feature.possible_states": True, "feature.possible_transitions": True})
        for i in train:
            trainer.append(items[i], labels[i])
        tagger = crfsuite.Tagger()
        with tempfile.TemporaryDirectory() as folder:
            theirs, _ = timed(run, partial(trainer.train, f"{folder}/model"), repeats=3)
            with tagger.open(f"{folder}/model"):
                accuracy = np.mean(np.concatenate([tagger.tag(items[i]) for i in test]) == truth)
        objective = trainer.logparser.last_iteration["loss"]
        report(run, "cora", "crfsuite", theirs, objective=objective, accuracy=accuracy)
    fields = np.unique(np.concatenate(labels))
    family = measurements.CRF([texts[i] for i in train], fields, boundaries=False)
    examples = [measurements.labeled_example(family, k, labels[i]) for k, i in enumerate(train)]
    for threads in 1, 2:
        seconds, fit = timed(run, partial(measurements.learn, family, examples), threads, 3)
        predicted = np.concatenate(fit.predict([texts[i] for i in test]))
        figures = {"objective": fit.objectives[-1], "accuracy": np.mean(predicted == truth)}
        report(run, "cora", f"crf-{threads}-thread", seconds, theirs, **figures)


def _crfsuite_features(text: list[str]) -> list[list[str]]:
    return [["bias", *measurements.token_features(text, t)] for t in range(len(text))]


def _against_tomotopy(run: Run) -> None:
    sweeps, alpha, beta, theirs = 100, 0.1, 0.01, None
    X = _problem(run, NEWS)[0][:4000]
    X = X[np.flatnonzero(X.sum(axis=1))][:, np.unique(X.indices)]
    size = f"50 topics, {sweeps} sweeps, {X.sum():,.0f} tokens"
    run.say(f"LDA, one thread each: {size}; log-likelihood is for a token")
    if tomotopy := peer_module(run, "tomotopy"):
        documents = [list(map(str, row)) for row in _tokens(X)]
        untrained = partial(tomotopy.LDAModel, k=50, alpha=alpha, eta=beta, seed=run.seed + 1)
        models = [untrained() for _ in range(4)]
        for model in models:
            model.optim_interval = 0  # α stays fixed, as ours does
            for document in documents:
                model.add_doc(document)
        fresh = reversed(models)
        theirs, _ = timed(run, lambda: next(fresh).train(sweeps, workers=1), repeats=3)
        report(run, NEWS, "tomotopy", theirs, log_likelihood=models[-1].ll_per_word)
    sample = partial(gefl.lda, X, alpha=alpha, sweeps=sweeps, seed=run.seed)
    seconds, (words, topics) = timed(run, sample, repeats=3)
    joint = _log_polya(words.T.astype(float), beta) + _log_polya(topics.astype(float), alpha)
    report(run, NEWS, "lda", seconds, theirs, log_likelihood=joint / X.sum())


def _log_polya(counts: Array, prior: float) -> float:
    total = prior * counts.shape[1]
    cells = special.gammaln(counts + prior) - special.gammaln(prior)
    rows = special.gammaln(total) - special.gammaln(counts.sum(axis=1) + total)
    return float(cells.sum() + rows.sum())


def _against_count_vectorizer(run: Run) -> None:
    texts, theirs = run.corpus(NEWS).texts, None
    ours = "by the experiments' tokenizer and by TextClassifier's"
    run.say(f"Text to counts: {len(texts):,} messages, {ours}")
    if text := peer_module(run, "sklearn.feature_extraction.text"):
        stop_words = list(datasets.STOP_WORDS)
        vectorizer = text.CountVectorizer(token_pattern="[a-z]+", stop_words=stop_words)
        theirs, X = timed(run, partial(vectorizer.fit_transform, texts), repeats=3)
        report(run, NEWS, "count-vectorizer", theirs, words=X.shape[1])
    counters = {
        "counts": lambda: datasets.count_matrix(map(datasets.tokenize, texts)),
        "counts-any-language": lambda: Reader().count(texts),
    }
    for method, count in counters.items():
        seconds, (X, *_) = timed(run, count, repeats=3)
        report(run, NEWS, method, seconds, theirs, words=X.shape[1])


def _ten_times(run: Run) -> None:
    run.say("Ten times the documents: copies of the corpus")
    X, y, features = _problem(run, NEWS)
    for threads in 1, 2:
        fit = gefl.GEClassifier(features, classes=set(y)).fit
        once, _ = timed(run, partial(fit, X), threads)
        seconds, model = timed(run, partial(fit, sparse.vstack([X] * 10, "csr")), threads, 1)
        figures = {"times": round(seconds / once, 1), "iterations": model.n_iter_}
        report(run, NEWS, f"ten-copies-{threads}-thread", seconds, **figures)


def _a_million(run: Run) -> None:
    n = 20_000 if run.quick else 1_000_000
    source = "drawn from the newsgroups' word frequencies"
    run.say(f"{n:,} simulated documents, {source}, in a process of their own")
    X, y, features = _problem(run, NEWS)
    frequencies = np.eye(y.max() + 1)[y].T @ X  # tokens by class, not documents
    with multiprocessing.get_context("forkserver").Pool(1) as pool:  # spawn inherits our peak
        seconds, figures = pool.apply(_fit_simulated, (n, frequencies, features))
    report(run, "simulated", f"ge-fl-{kernels.THREADS}-thread", seconds, **figures)


def _fit_simulated(n: int, frequencies: Array, features: Features) -> tuple[float, dict]:
    import resource  # not on Windows

    X = _simulated(n, frequencies)
    start = time.perf_counter()
    model = gefl.GEClassifier(features).fit(X)
    seconds = time.perf_counter() - start
    unit = 1 if sys.platform == "darwin" else 1024
    peak_bytes = unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, {
        "peak-gigabytes": round(peak_bytes / 1e9, 2),
        "distinct-words": round(X.nnz / n, 1),
        "iterations": model.n_iter_,
    }


def _simulated(n: int, frequencies: Array, length: int = 84) -> Sparse:
    """n documents of `length` tokens, equally many from each row of word frequencies."""
    random, blocks = np.random.default_rng(0), []
    n_classes, n_words = frequencies.shape
    each = n // n_classes
    for row in frequencies:
        tokens = random.choice(n_words, each * length, p=row / row.sum()).astype(np.int32)
        starts = np.arange(0, tokens.size + 1, length, dtype=np.int32)
        block = sparse.csr_array((np.ones(tokens.size), tokens, starts), (each, n_words))
        block.sum_duplicates()
        blocks.append(block)
    return sparse.vstack(blocks, "csr")


START_UP = """
import gefl, numpy
gefl.GEClassifier({0: [0], 1: [1]}).fit(numpy.eye(20, 50))
print(sum(bool(getattr(kernel, "signatures", 0)) for kernel in vars(gefl.kernels).values()))
"""


def _start_up(run: Run) -> None:
    run.say("A new process that imports gefl and fits a small problem")
    command = [sys.executable, "-c", START_UP]
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        fit = partial(subprocess.check_output, command, cwd=HOME, env=environment)
        start = time.perf_counter()
        compiled = int(fit())
        report(run, "small", "first-use", time.perf_counter() - start, kernels_compiled=compiled)
        report(run, "small", "later-use", timed(run, fit)[0])
