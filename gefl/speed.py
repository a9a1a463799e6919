"""`reproduce.py speed`: us and the peers, on the same input in the same run. docs/performance.md has the figures."""

import importlib
import multiprocessing
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse, special

import gefl
from gefl import Array, Sparse, classifier, datasets, harness, kernels, measurements, terms

__all__: list[str] = []

Run = harness.Run
NEWS = "20-newsgroups"


def speed(run: Run) -> None:
    run.say(f"Times are medians, on {os.cpu_count()} cores. A ratio is the peer's time over ours.")
    for name in run.each([NEWS, "baseball-hockey"]):
        _against_mallet(run, name)
    for _ in run.each(["cora"]):
        _against_crfsuite(run)
    for _ in run.each([NEWS]):
        for part in _against_tomotopy, _against_count_vectorizer, _floor, _ten_times, _a_million, _start_up:
            part(run)


def _timed(run: Run, work: Callable[[], Any], threads: int = 1, repeats: int = 5) -> tuple[float, Any]:
    """The median time and the result. A first call, not timed, compiles the kernels."""
    before, kernels.THREADS, times = kernels.THREADS, threads, []
    try:
        for _ in range(1 + (1 if run.quick else repeats)):
            start, result = time.perf_counter(), work()
            times.append(time.perf_counter() - start)
    finally:
        kernels.THREADS = before
    return float(np.median(times[1:])), result


def _line(run: Run, dataset: str, method: str, seconds: float, peer: float | None = None, **figures: float) -> None:
    figures |= {"ratio": peer / seconds} if peer else {}
    run.say(f"  {method}".ljust(30), run.record(dataset, method, "seconds", seconds) + " s", *(
        f"{metric} {run.record(dataset, method, metric, value, form='.3g' if metric == 'ratio' else '.6g')}"
        for metric, value in figures.items()), width=20)


def _peer(run: Run, module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        run.say(f"  {module} is not installed, so there is no ratio: pip install '.[peers]'")
        return None


def _problem(run: Run, name: str) -> tuple[Sparse, Array, dict[int, list[int]]]:
    """Table 1's first split, without the words that only its test documents have, and the 25·L best words."""
    split = run.split(name, run.seed)
    X = split.X[:, np.unique(split.X.indices)]
    columns, associated = gefl.oracle_labeler(X, split.y, gefl.oracle_features(X, split.y, 25 * split.n_classes))
    return X, split.y, {j: np.flatnonzero(row).tolist() for j, row in zip(columns, associated, strict=True)}


def _against_mallet(run: Run, name: str) -> None:
    X, y, features = _problem(run, name)
    run.say(f"GE-FL on {name}: {X.shape[0]:,} documents, {X.shape[1]:,} words, {len(features)} of them labelled")
    theirs = None
    if shutil.which("mallet") and shutil.which("vectors2vectors"):
        theirs, objective = _mallet(X, y, features, 1 if run.quick else 3)
        _line(run, name, "mallet", theirs, objective=objective)
    else:
        run.say("  MALLET is not installed, so there is no ratio: docs/performance.md says how to get it")
    weights = []
    for threads in 1, 2:
        seconds, model = _timed(run, partial(gefl.GEClassifier(features, classes=set(y)).fit, X), threads)
        _line(run, name, f"ge-fl-{threads}-thread", seconds, theirs, objective=model.convergence_.objective,
              iterations=model.n_iter_)
        weights.append(model.coef_)
    run.say(f"  the same weights on one thread and on two: {np.array_equal(*weights)}")


def _mallet(X: Sparse, y: Array, features: dict[int, list[int]], repeats: int) -> tuple[float, float]:
    """Its training time, between its own two announcements, which leaves out start-up and loading; its objective."""
    with tempfile.TemporaryDirectory() as folder:
        rows = np.split(np.repeat(X.indices, X.data.astype(int)), np.cumsum(X.sum(axis=1)).astype(int)[:-1])
        Path(folder, "docs").write_text("".join(
            f"{i} c{y[i]} {' '.join(f'w{j}' for j in row)}\n" for i, row in enumerate(rows)))
        associated = np.array([np.isin(range(y.max() + 1), classes) for classes in features.values()])
        Path(folder, "words").write_text("".join(
            f"w{j} {' '.join(f'c{c}:{share:.17g}' for c, share in enumerate(shares))}\n"
            for j, shares in zip(features, gefl.schapire_distributions(associated), strict=True)))
        for command in ("mallet import-file --input docs --output labeled --token-regex w[0-9]+",
                        "vectors2vectors --input labeled --output unlabeled --hide-targets"):
            subprocess.run(command.split(), cwd=folder, capture_output=True)
        command = ("mallet train-classifier --training-file unlabeled --testing-file labeled --report test:accuracy "
                   '--trainer MaxEntGETrainer,gaussianPriorVariance=1,constraintsFile="words"')
        times = []
        for _ in range(repeats):
            with subprocess.Popen(command.split(), cwd=folder, text=True, stdout=subprocess.PIPE,
                                  stderr=subprocess.STDOUT) as process:
                log = [(time.perf_counter(), line) for line in process.stdout or []]
            marks = [when for when, line in log if line.startswith("Trial 0 Training")]
            values = re.findall(r"newValue: ?-([\d.]+)", "".join(line for _, line in log))
            if len(marks) != 2 or not values:
                raise ValueError(f"MALLET did not train; it said: {''.join(line for _, line in log[-5:])}")
            times.append(marks[1] - marks[0])
    return float(np.median(times)), min(map(float, values))


def _against_crfsuite(run: Run) -> None:
    run.say("Supervised CRF on Cora: 400 references, the same features and prior, and 100 for testing")
    texts, labels = datasets.load("cora", run.data)
    test, train = np.split(np.random.default_rng(run.seed).permutation(len(texts)), [100])
    truth, theirs = np.concatenate([labels[i] for i in test]), None
    if crfsuite := _peer(run, "pycrfsuite"):
        items = [[["bias", *measurements.token_features(text, t)] for t in range(len(text))] for text in texts]
        trainer, tagger = crfsuite.Trainer(params={"c2": 0.5}, verbose=False), crfsuite.Tagger()  # c2 is 1 / 2σ²
        trainer.set_params({"feature.possible_states": True, "feature.possible_transitions": True})
        for i in train:
            trainer.append(items[i], labels[i])
        with tempfile.TemporaryDirectory() as folder:
            theirs, _ = _timed(run, partial(trainer.train, f"{folder}/model"), repeats=3)
            with tagger.open(f"{folder}/model"):
                accuracy = np.mean(np.concatenate([tagger.tag(items[i]) for i in test]) == truth)
        _line(run, "cora", "crfsuite", theirs, objective=trainer.logparser.last_iteration["loss"], accuracy=accuracy)
    family = measurements.CRF([texts[i] for i in train], np.unique(np.concatenate(labels)), boundaries=False)
    examples = [measurements.labeled_example(family, k, labels[i]) for k, i in enumerate(train)]
    for threads in 1, 2:
        seconds, fit = _timed(run, partial(measurements.learn, family, examples), threads, 3)
        _line(run, "cora", f"crf-{threads}-thread", seconds, theirs, objective=fit.objectives[-1],
              accuracy=np.mean(np.concatenate(fit.predict([texts[i] for i in test])) == truth))


def _against_tomotopy(run: Run) -> None:
    X, sweeps, alpha, beta, theirs = _problem(run, NEWS)[0][:4000], 100, 0.1, 0.01, None
    X = X[np.flatnonzero(X.sum(axis=1))][:, np.unique(X.indices)]
    run.say(f"LDA, one thread each: 50 topics, {sweeps} sweeps, {X.sum():,.0f} tokens; log-likelihood is for a token")
    if tomotopy := _peer(run, "tomotopy"):
        documents = [list(map(str, np.repeat(X.indices[a:b], X.data[a:b].astype(int))))
                     for a, b in zip(X.indptr, X.indptr[1:], strict=False)]
        models = [tomotopy.LDAModel(k=50, alpha=alpha, eta=beta, seed=run.seed + 1) for _ in range(4)]
        for model in models:
            model.optim_interval = 0  # α stays fixed, as ours does
            for document in documents:
                model.add_doc(document)
        fresh = reversed(models)
        theirs, _ = _timed(run, lambda: next(fresh).train(sweeps, workers=1), repeats=3)
        _line(run, NEWS, "tomotopy", theirs, **{"log-likelihood": models[-1].ll_per_word})

    def log_polya(counts: Array, prior: float) -> float:
        total = prior * counts.shape[1]
        return float((special.gammaln(counts + prior) - special.gammaln(prior)).sum()
                     + (special.gammaln(total) - special.gammaln(counts.sum(axis=1) + total)).sum())

    seconds, (words, topics) = _timed(run, partial(gefl.lda, X, alpha=alpha, sweeps=sweeps, seed=run.seed), repeats=3)
    joint = log_polya(words.T.astype(float), beta) + log_polya(topics.astype(float), alpha)
    _line(run, NEWS, "lda", seconds, theirs, **{"log-likelihood": joint / X.sum()})


def _against_count_vectorizer(run: Run) -> None:
    texts, theirs = run.corpus(NEWS).texts, None
    run.say(f"Text to counts: {len(texts):,} messages, by the experiments' tokenizer and by TextClassifier's")
    if text := _peer(run, "sklearn.feature_extraction.text"):
        vectorizer = text.CountVectorizer(token_pattern="[a-z]+", stop_words=list(datasets.STOP_WORDS))
        theirs, X = _timed(run, partial(vectorizer.fit_transform, texts), repeats=3)
        _line(run, NEWS, "count-vectorizer", theirs, words=X.shape[1])
    for method, count in (("counts", lambda: datasets.count_matrix(map(datasets.tokenize, texts))),
                          ("counts-any-language", lambda: classifier.count(texts, terms.Terms([], paper=True)))):
        seconds, (X, *_) = _timed(run, count, repeats=3)
        _line(run, NEWS, method, seconds, theirs, words=X.shape[1])


def _floor(run: Run) -> None:
    X, y, features = _problem(run, NEWS)
    seconds, model = _timed(run, partial(gefl.GEClassifier(features, classes=set(y)).fit, X))
    run.say("An iteration on one thread, beside its floor: the bare products X·θ and Xᵀ·D")
    _line(run, NEWS, "iteration", seconds / model.n_iter_)
    theta, derivative = np.ascontiguousarray(model.coef_.T), model.predict_proba(X)
    fused = partial(kernels.in_lanes, kernels.rough_gram_product, X.T.tocsr(), derivative, derivative.copy())
    for method, work in (("products-scipy", lambda: (X @ theta, X.T @ derivative)),
                         ("products", lambda: (kernels.product(X, theta), kernels.transposed_product(X, derivative))),
                         ("products-fused", fused)):
        floor, _ = _timed(run, work, repeats=15)
        _line(run, NEWS, method, floor, **{"iteration-over-floor": round(seconds / model.n_iter_ / floor, 2)})


def _ten_times(run: Run) -> None:
    run.say("Ten times the documents: copies of the corpus")
    X, y, features = _problem(run, NEWS)
    for threads in 1, 2:
        fit = gefl.GEClassifier(features, classes=set(y)).fit
        once, _ = _timed(run, partial(fit, X), threads)
        seconds, model = _timed(run, partial(fit, sparse.vstack([X] * 10, "csr")), threads, 1)
        _line(run, NEWS, f"ten-copies-{threads}-thread", seconds, times=round(seconds / once, 1),
              iterations=model.n_iter_)


def _a_million(run: Run) -> None:
    n = 20_000 if run.quick else 1_000_000
    run.say(f"{n:,} simulated documents, drawn from the newsgroups' word frequencies, in a process of their own")
    X, y, features = _problem(run, NEWS)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        seconds, figures = pool.apply(_fit_simulated, (n, np.eye(y.max() + 1)[y].T @ X, features))
    _line(run, "simulated", f"ge-fl-{kernels.THREADS}-thread", seconds, **figures)


def _fit_simulated(n: int, frequencies: Array, features: dict[int, list[int]]) -> tuple[float, dict[str, float]]:
    import resource  # not on Windows

    random, length, blocks = np.random.default_rng(0), 84, []
    for row in frequencies:
        tokens = random.choice(len(row), (n // len(frequencies), length), p=row / row.sum()).astype(np.int32)
        starts = np.arange(0, tokens.size + 1, length, dtype=np.int32)
        blocks.append(sparse.csr_array((np.ones(tokens.size), tokens.ravel(), starts), (len(tokens), len(row))))
        blocks[-1].sum_duplicates()
    X = sparse.vstack(blocks, "csr")
    del blocks
    start, model = time.perf_counter(), gefl.GEClassifier(features).fit(X)
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, {"peak-gigabytes": round(peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024), 2),
                     "distinct-words": round(X.nnz / n, 1), "iterations": model.n_iter_}


def _start_up(run: Run) -> None:
    run.say("A new process that imports gefl and fits a small problem")
    script = ("import gefl, numpy; gefl.GEClassifier({0: [0], 1: [1]}).fit(numpy.eye(20, 50))\n"
              "print(sum(bool(getattr(kernel, 'signatures', 0)) for kernel in vars(gefl.kernels).values()))")
    with tempfile.TemporaryDirectory() as cache:
        fit = partial(subprocess.check_output, [sys.executable, "-c", script],
                      cwd=Path(gefl.__file__).parents[bool(__package__)], env=os.environ | {"NUMBA_CACHE_DIR": cache})
        start, compiled = time.perf_counter(), int(fit())
        _line(run, "small", "first-use", time.perf_counter() - start, **{"kernels-compiled": compiled})
        _line(run, "small", "later-use", _timed(run, fit)[0])
