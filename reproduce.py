"""The experiments of both texts, in their order, with our figures beside theirs.

With no experiment named, runs all that come from the texts. docs/results.md discusses the results.
"""

import importlib
import sys
import time
import warnings
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache, partial
from itertools import islice
from typing import Any

import numpy as np

import gefl
import gefl.benchmarks.experiments as experiments
import gefl.datasets as datasets
import gefl.measurements as measurements
import gefl.metrics as metrics
from gefl import Array
from gefl.benchmarks.experiments import Run, Split
from gefl.constraints import class_key, constraints_of
from gefl.files import InputError
from gefl.tagger import Tagger
from gefl.wordlists import read_words

__all__ = ["main"]


# Section 5.1: Tables 1 and 2


def table1(run: Run) -> None:
    _table(run, "table1", "Table 1: macro-F1 with oracle-features.")


def table2(run: Run) -> None:
    _table(run, "table2", "Table 2: macro-F1 with LDA-features.")


def _table(run: Run, table: str, title: str) -> None:
    legend = "The paper's figures are in brackets; * means that GE-FL is significantly better."
    run.say(f"{title} {legend}")
    headings = ["data set", "features", "feat. voting", "feat. label", "labeled only", "GE-FL"]
    if run.measurements:
        headings.append("measurements")
    run.say(*headings)
    for name in run.each(experiments.TABLES[table]):
        with experiments.without_advice():  # as measurements, overlapping words' shares do conflict
            labeled, *scores = run.repeat(name, partial(_table_scores, run, table, name)).T
        run.say(name, *_table_cells(run, table, name, labeled, scores))


def _table_scores(run: Run, table: str, name: str, seed: int) -> list[float]:
    split = run.split(name, seed)
    columns, associated, ge_fl = _oracle_ge_fl(run, table, name, seed)
    reference = gefl.schapire_distributions(associated)
    votes = gefl.feature_voting(gefl.presence(split.X_test, columns), associated, seed)
    voting = metrics.macro_f1(split.y_test, votes)
    labeling = split.macro_f1(gefl.feature_labeling(split.X, columns, associated, seed))
    labeled_only = split.macro_f1(gefl.labeled_only(split.X, columns, reference))
    row = [len(columns), voting, labeling, labeled_only, ge_fl]
    if run.measurements:
        row.append(_words_as_measurements(split, columns, reference))
    return row


def _table_cells(run: Run, table: str, name: str, labeled: Array, scores: list[Array]) -> list[str]:
    paper = experiments.TABLES[table][name].split()
    count = run.record(name, "oracle", "features-labeled", labeled, float(paper[0]), ".1f")
    cells = [f"{count} [{paper[0]}]"]
    methods, ge_fl = ["voting", "labeling", "labeled-only", "ge-fl"], scores[3]
    for method, ours, theirs in zip(methods, scores[:4], paper[1:5], strict=True):
        mean = run.record(name, method, "macro-f1", ours, float(theirs.rstrip("*")))
        star = "*" if metrics.significantly_better(ge_fl, ours) else " "
        cells.append(f"{mean}{star} [{theirs}]")
    if run.measurements:
        cells.append(run.record(name, "measurements", "macro-f1", scores[4]))
    return cells


@cache
def _oracle_ge_fl(run: Run, table: str, name: str, seed: int) -> tuple[Array, Array, float]:
    """The oracle's labels for 25·L candidates, and the macro-F1 of GE-FL on them."""
    split = run.split(name, seed)
    shown = 25 * split.n_classes
    if table == "table1":
        candidates = gefl.oracle_features(split.X, split.y, shown)
    else:
        candidates = _lda(run, name, seed)[:shown]
    columns, associated = gefl.oracle_labeler(split.X, split.y, candidates)
    return columns, associated, split.macro_f1(_ge_fl(split.X, columns, associated))


@cache
def _lda(run: Run, name: str, seed: int) -> Array:
    word_topic, _ = gefl.lda(run.split(name, seed).X, sweeps=30 if run.quick else 200, seed=seed)
    return gefl.lda_features(word_topic, 500)


def _ge_fl(X: gefl.Sparse, columns: Array, associated: Array, voted: bool = False) -> Array:
    present = gefl.presence(X, columns)
    if voted:
        reference = gefl.voted_distributions(present, associated)
    else:
        reference = gefl.schapire_distributions(associated)
    return gefl.train_or_warn(X, gefl.ge_term(present, reference), associated.shape[1])


def labeled_instances(run: Run) -> None:
    run.say(
        "Tables 1 and 2, right: the labelled documents at which entropy regularization (ER) is no "
        "longer significantly worse than GE-FL.\nMacro-F1 is at that number. 'largest' is the most "
        "of the test documents that ER put in one class, in any split."
    )
    headings = ["table", "documents", "speed-up", "GE-FL", "ER", "supervised", "largest"]
    run.say("data set", *headings, width=13)
    for name in run.each(experiments.TABLES["table1"]):
        for table in experiments.TABLES:
            run.say(name, table, *_instances_cells(run, table, name), width=13)


def _instances_cells(run: Run, table: str, name: str) -> list[str]:
    ge_fl = run.repeat(name, lambda seed: _oracle_ge_fl(run, table, name, seed)[2])
    needed, enough = _documents_needed(run, name, ge_fl)
    er, supervised, largest = _from_documents(run, name, needed).T
    shown = 25 * len(experiments.counts(run, name).classes)
    ratio = needed * experiments.FEATURES_PER_DOCUMENT / shown

    their_documents, their_speed_up = experiments.TABLES[table][name].split()[5:]
    record = partial(run.record, name)
    documents = record(f"er-{table}", "documents", needed, int(their_documents), ".0f")
    speed_up = record(f"ge-fl-{table}", "speed-up", ratio, float(their_speed_up), ".1f")
    if not enough:
        documents = f">{documents}"
    return [
        f"{documents} [{their_documents}]",
        f"{speed_up} [{their_speed_up}]",
        record(f"ge-fl-{table}", "macro-f1", ge_fl),
        record(f"er-{table}", "macro-f1", er),
        record(f"supervised-{table}", "macro-f1", supervised),
        record(f"er-{table}", "largest-class-share", largest.max(), form=".2f"),
    ]


def _documents_needed(run: Run, name: str, ge_fl: Array) -> tuple[int, bool]:
    """Bisection on a grid. A sample contains the smaller ones, so scores rise almost steadily."""

    def is_enough(size: int) -> bool:
        er = _from_documents(run, name, size)[:, 0]
        return not metrics.significantly_better(ge_fl, er)

    grid = [20, 100, 500] if run.quick else [*range(10, 200, 10), *range(200, 1001, 50), 1250, 1500]
    available = len(experiments.counts(run, name).y) * 3 // 4
    grid = [size for size in grid if size < available] or grid[:1]
    first = bisect_left(grid, True, key=is_enough)
    return grid[min(first, len(grid) - 1)], first < len(grid)


@cache
def _from_documents(run: Run, name: str, size: int) -> Array:
    def trial(seed: int) -> tuple[float, float, float]:
        split = run.split(name, seed)
        rows = np.arange(len(split.y))[:size]  # a split comes shuffled
        theta = gefl.entropy_regularization(split.X, rows, split.y[rows], split.n_classes)
        alone = gefl.supervised(split.X[rows], split.y[rows], split.n_classes)
        largest = np.bincount(split.predict(theta)).max() / len(split.y_test)
        return split.macro_f1(theta), split.macro_f1(alone), largest

    return run.repeat(f"{name}, {size} documents", trial)


# Sections 5.2 to 5.4: comparisons with earlier work


def schapire(run: Run) -> None:
    for name in run.each(["20-newsgroups"]):
        _, _, vocabulary, classes = experiments.counts(run, name)
        words = _word_list(run, "20news-stand-in.txt")
        columns, associated = _listed(run, words, vocabulary, classes)
        errors = run.repeat(name, partial(_error, run, name, columns, associated))
        error = run.record(name, "ge-fl", "error", errors, experiments.SCHAPIRE_ERROR)
        paper = (
            f"paper {experiments.SCHAPIRE_ERROR}, against {experiments.BOOSTING_ERROR} for boosting"
        )
        run.say(f"Section 5.2: error on {name} from {len(columns)} words: {error} [{paper}]")


def _error(run: Run, name: str, columns: Array, associated: Array, seed: int) -> float:
    split = run.split(name, seed)
    return 1 - split.accuracy(_ge_fl(split.X, columns, associated))


def _word_list(run: Run, stand_in: str) -> dict[str, list[str]]:
    caveat = "a model-labelled stand-in for the original list (see --words)"
    source = run.words or f"{stand_in}, {caveat}"
    run.say(f"Words: {source}")
    return read_words(run.words or datasets.WORD_LISTS / stand_in)


def _listed(run: Run, words: Any, vocabulary: Any, classes: list[str]) -> tuple[Array, Array]:
    """A word list as columns and their classes."""
    if unknown := [name for name in words if class_key(name) not in classes]:
        choices = ", ".join(classes)
        raise ValueError(f"{run.words}: {unknown} are not among this corpus's classes, {choices}")
    constraints = constraints_of(words, classes)
    found = np.array([word in vocabulary for word in constraints.words])
    if missing := [word for word in constraints.words if word not in vocabulary]:
        run.say(f"Left out, as not among the corpus's tokens: {missing}")
    keys = [class_key(name) for name in constraints.classes]
    order = [keys.index(name) for name in classes]
    columns = np.array([vocabulary[word] for word in constraints.words if word in vocabulary], int)
    return columns, constraints.votes[found][:, order] > 0


def reuters(run: Run) -> None:
    ge_fl, wmsvm = experiments.REUTERS_BREAK_EVEN, experiments.WMSVM_BREAK_EVEN
    paper = f"paper {ge_fl:.3f}, against {wmsvm} for WMSVM"
    for name in run.each(["reuters"]):
        texts, labels = run.corpus(name)
        X, vocabulary = datasets.count_matrix(map(datasets.tokenize, texts))
        training = np.array([part == "TRAIN" for part, _ in labels])
        top_ten = _commonest_topics(datasets.load(name, run.data), 10)
        words = _word_list(run, "reuters-stand-in.txt")
        columns, associated = _listed(run, words, vocabulary, top_ten)

        margins = _one_vs_all(X[training], X[~training], _binary_tasks(columns, associated))
        relevant = np.array([np.isin(top_ten, topics) for _, topics in labels])[~training]
        tested = np.flatnonzero(relevant.any(axis=0))
        points = [metrics.break_even(relevant[:, y], margins[:, y]) for y in tested]
        point = run.record(name, "ge-fl", "break-even", np.mean(points), ge_fl)
        result = f"macro break-even point on {name} from {len(columns)} words: {point}"
        run.say(f"Section 5.3: {result} [{paper}]")


def _commonest_topics(corpus: datasets.Corpus, count: int) -> list[str]:
    frequency: Counter[str] = Counter()
    for part, topics in corpus.labels:
        if part == "TRAIN":
            frequency.update(topics)
    return [topic for topic, _ in frequency.most_common(count)]


def _binary_tasks(columns: Array, associated: Array) -> list[tuple[Array, Array]]:
    """Each class against the rest. A word votes for the rest if it has a class among them."""
    tasks = []
    for y in range(associated.shape[1]):
        rest = np.delete(associated, y, axis=1).any(axis=1)
        tasks.append((columns, np.column_stack([rest, associated[:, y]])))
    return tasks


def _one_vs_all(X: gefl.Sparse, X_test: gefl.Sparse, tasks: list[tuple[Array, Array]]) -> Array:
    """The test documents' log-odds in each binary task, trained with voted distributions."""
    thetas = (_ge_fl(X, columns, associated, voted=True) for columns, associated in tasks)
    return np.hstack([np.diff(gefl.scores_of(X_test, theta)) for theta in thetas])


def tandem(run: Run) -> None:
    readings = {
        "ge-fl": "adopted: the oracle labels once, for 20 classes; "
        "the most confident classifier wins",
        "ge-fl-threshold": "the same, but each classifier decides alone, at p = 0.5",
        "binary-oracle": "the oracle labels again for each binary task; the most confident wins",
        "binary-oracle-threshold": "the same, but each classifier decides alone",
    }
    ge_fl = experiments.TANDEM_GE_FL
    paper = f"paper {ge_fl}, against {experiments.TANDEM_LEARNING} for tandem learning"
    for name in run.each(["20-newsgroups"]):
        run.say(f"Section 5.4: macro-F1 on {name}, one-vs-all, from 100 LDA candidates [{paper}]")
        results = run.repeat(name, partial(_tandem_scores, run, name))
        for (method, reading), scores in zip(readings.items(), results.T, strict=True):
            mean = run.record(name, method, "macro-f1", scores, ge_fl)
            run.say(f"  {mean}  {reading}")


def _tandem_scores(run: Run, name: str, seed: int) -> list[float]:
    split = run.split(name, seed)
    candidates, classes = _lda(run, name, seed)[:100], range(split.n_classes)
    labeled_once = _binary_tasks(*gefl.oracle_labeler(split.X, split.y, candidates))
    binary_labels = [(split.y == y).astype(int) for y in classes]
    labeled_again = [gefl.oracle_labeler(split.X, y, candidates) for y in binary_labels]
    scores = []
    for binary_tasks in labeled_once, labeled_again:
        margins = _one_vs_all(split.X, split.X_test, binary_tasks)
        most_confident = metrics.macro_f1(split.y_test, margins.argmax(axis=1))
        each_alone = [metrics.binary_scores(split.y_test == y, margins[:, y] > 0) for y in classes]
        scores += [most_confident, float(np.mean([f1 for _, _, f1 in each_alone]))]
    return scores


# Section 6: user experiments

# Seconds. The last is the time of 100 documents.
CLOCK = np.array([15, 30, 60, 90, 120, 200, 300, 450, 600, 740])


def user_study(run: Run) -> None:
    if run.log:
        _logged_figure1(run, run.log)
        return
    run.say(
        "Section 6: GE-FL from the real users' words (Table 4). Precision is the share of them "
        "that the oracle labels alike;\nrecall is the share of the oracle's words, among 100 LDA "
        "candidates, that they include."
    )
    measures = ["accuracy", "precision", "recall"]
    run.say("data set", *measures)
    names = list(run.each(experiments.TABLE4))
    for name in names:
        scores = run.repeat(name, partial(_table4_words, run, name)).T
        run.say(name, *map(partial(run.record, name, "ge-fl"), measures, scores))
    _simulated_figure1(run, names)


def _table4_words(run: Run, name: str, seed: int) -> tuple[float, float, float]:
    def pairs(columns: Array, associated: Array) -> set[tuple[int, int]]:
        return set(zip(columns, associated.argmax(axis=1), strict=True))

    split = run.split(name, seed)
    _, _, vocabulary, classes = experiments.counts(run, name)
    columns, associated = _listed(run, experiments.TABLE4[name], vocabulary, classes)
    users = pairs(columns, associated)
    agreed = pairs(*gefl.oracle_labeler(split.X, split.y, columns))
    oracle = pairs(*gefl.oracle_labeler(split.X, split.y, _lda(run, name, seed)[:100]))
    accuracy = split.accuracy(_ge_fl(split.X, columns, associated))
    precision = len(users & agreed) / len(users)
    recall = len(users & oracle) / max(len(oracle), 1)
    return accuracy, precision, recall


def _simulated_figure1(run: Run, names: list[str]) -> None:
    run.say(
        "\nFigure 1 with simulated annotators: accuracy after so many seconds. Their inputs are "
        f"Table 3's rates, {experiments.SECONDS_A_FEATURE:g} s a feature (assumed) and "
        f"{experiments.SECONDS_A_DOCUMENT:g} s a document."
    )
    run.say("".ljust(44), *map(str, CLOCK), width=6)
    panels = {}
    for user in 1, 2, 3:
        for name in names:
            title = f"{name}, simulated user {user}"
            results = run.repeat(title, partial(_simulate, run, name, user - 1))
            for i, method in enumerate(["ge-fl", "er"]):
                points = [f"{method}-simulated-{user}-{seconds}s" for seconds in CLOCK]
                cells = _accuracies(run, name, points, results[:, i])
                run.say(f"{title}, {method}".ljust(44), *cells, width=6)
            features, documents = results.mean(axis=0)
            curves = {"features (GE-FL)": (CLOCK, features), "documents (ER)": (CLOCK, documents)}
            panels[title] = "seconds of simulated annotation", curves
    run.plot("figure1.png", "Figure 1, with simulated annotators", panels)


def _simulate(run: Run, name: str, user: int, seed: int) -> list[list[float]]:
    """A simulated annotator's accuracy at each time on the CLOCK, from features and documents."""
    split, random = run.split(name, seed), np.random.default_rng([seed, user])
    rates = experiments.TABLE3[name][user]
    on_documents, on_features = rates[:2], rates[2:]
    shown = _lda(run, name, seed)[:100]
    so_far = experiments.label_features(split, shown, CLOCK, random, *on_features)
    from_features = [split.accuracy(_ge_fl(split.X, *labeled)) for labeled in so_far]
    from_documents = experiments.label_documents(run, split, CLOCK, random, *on_documents)
    return [from_features, from_documents]


def _accuracies(run: Run, name: str, methods: Iterable[str], results: Array) -> list[str]:
    """Record each method's column of `results`, which has a row for each split."""
    columns = zip(methods, results.T, strict=True)
    return [run.record(name, method, "accuracy", scores) for method, scores in columns]


def _logged_figure1(run: Run, log: str) -> None:
    X, y, columns, associated, seconds = experiments.replay(log, run.docs)
    clock = np.unique(np.quantile(seconds, np.linspace(0, 1, 10), method="higher"))
    so_far = [(columns[seconds <= now], associated[seconds <= now]) for now in clock]

    def trial(seed: int) -> list[list[float]]:
        split = Split.of(X, y, associated.shape[1], seed)
        from_features = [split.accuracy(_ge_fl(split.X, *labeled)) for labeled in so_far]
        from_documents = experiments.label_documents(run, split, clock, np.random.default_rng(seed))
        return [from_features, from_documents]

    run.say(
        f"Figure 1 from {log}: accuracy after so many seconds of labelling words, beside a "
        f"simulated annotator of documents\nwho takes {experiments.SECONDS_A_DOCUMENT:g} s for "
        "each and makes no mistake."
    )
    run.say("", *map("{:.1f}".format, clock), width=7)
    results = run.repeat("log", trial, 3)
    for i, method in enumerate(["ge-fl", "er-simulated"]):
        points = [f"{method}-{now:g}s" for now in clock]
        run.say(method, *_accuracies(run, "log", points, results[:, i]), width=7)
    words, documents = results.mean(axis=0)
    curves = {
        "logged features (GE-FL)": (clock, words),
        "simulated documents (ER)": (clock, documents),
    }
    panels = {"": ("seconds of annotation", curves)}
    run.plot("figure1.png", "Figure 1, from a labelling log", panels)


# The slides: learning from measurements

PRIOR_VARIANCE, UNLABELED_WEIGHT = 10.0, 0.1
GE_ITERATIONS = 100  # converging takes about 600, and moves a mean accuracy by .005 at most
CORA = {"cora-10": 10, "cora-25": 25, "cora-100": 100}  # the numbers of labelled references
CITATION_METHODS = ["supervised", "ge", "codl", "measurements"]
SPAN_ROWS = {  # whether it has the rules, and how many labelled references
    "rules": (True, 0),
    "ten-labeled": (False, 10),
    "rules-and-ten": (True, 10),
}


def _words_as_measurements(split: Split, columns: Array, reference: Array) -> float:
    """GE-FL's words and distributions as labelled predicates, for the tables' last column."""
    family = measurements.LogisticRegression.from_matrix(split.X, range(split.n_classes))
    masks = gefl.presence(split.X, columns).T.astype(bool).toarray()
    known = []
    for mask, distribution in zip(masks, reference, strict=True):
        shares = dict(enumerate(distribution))
        # These shares are guesses, not counts, so their error grows with the number of documents.
        noise = measurements.Gaussian(0.1 * mask.sum())
        known.append(measurements.labeled_predicate(family, mask, shares, noise=noise))
    fit = measurements.learn(family, known, unlabeled_weight=UNLABELED_WEIGHT)
    return split.macro_f1(fit.theta)


def citations(run: Run) -> None:
    for i, name in enumerate(run.each(CORA, lambda name: "cora")):
        if not i:
            run.say(
                "Per-token accuracy on 100 Cora references, standing in for Craigslist. All but "
                "`supervised` also get 39 word predicates and\none preference on transitions, "
                "chosen and counted (τ) from the hidden labels of the training references. "
                f"GE stops after {GE_ITERATIONS} iterations."
            )
            run.say("labelled references", *CITATION_METHODS)
        trial = partial(_citation_scores, run, CORA[name])
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", f".*max_iter={GE_ITERATIONS} ")
            results = run.repeat(name, trial, 1 if run.quick else 5)
        run.say(name, *_accuracies(run, name, CITATION_METHODS, results))
    if any(map(run.wants, CORA)):
        run.say("\nAnother corpus, not comparable: the slides' results on Craigslist ads.")
        run.say("labelled ads", *experiments.CRAIGSLIST)
        for i, size in enumerate(CORA.values()):
            run.say(
                str(size), *(f"{figures[i]:.3f}" for figures in experiments.CRAIGSLIST.values())
            )
    _citation_spans(run)


def _citation_scores(run: Run, size: int, seed: int) -> list[float]:
    test, pool = _shuffled(run, "cora", seed, 100, 120 if run.quick else 400)
    fields = sorted(set(np.concatenate(pool.labels).tolist()))
    family = measurements.CRF(pool.texts, fields)
    examples = [measurements.labeled_example(family, i, pool.labels[i]) for i in range(size)]
    known = examples + _citation_knowledge(family, _numbered(family, pool))
    prior: Any = {"prior_variance": PRIOR_VARIANCE}
    fits = [
        measurements.learn(family, examples, **prior),
        measurements.generalized_expectation(family, known, max_iter=GE_ITERATIONS, **prior),
        measurements.constraint_driven(family, known, unlabeled_weight=UNLABELED_WEIGHT, **prior),
        measurements.learn(family, known, unlabeled_weight=UNLABELED_WEIGHT, **prior),
    ]
    return [_token_accuracy(fit, test) for fit in fits]


def _citation_knowledge(family: measurements.CRF, y: Array) -> list[measurements.Measurement]:
    """Each field's three most informative words, and how rarely a field changes after a word."""
    X, vocabulary = datasets.count_matrix([word] if word.isalnum() else [] for word in family.words)
    words = list(vocabulary)
    counts = gefl.documents_by_class(X, y, len(family.labels))  # each token is a document
    usual_field = counts.argmax(axis=1)
    known = []
    for k, field in enumerate(family.labels):
        information = gefl.mutual_information(X, (y == k).astype(int))
        information[usual_field != k] = 0
        for j in np.argsort(-information)[:3]:
            tau = {field: counts[j, k]}
            known.append(measurements.labeled_predicate(family, words[j], counts=tau))
    after_word = np.roll([word.isalnum() for word in family.words], 1)
    after_word[family.starts[:-1]] = False
    changes = y != np.roll(y, 1)
    return [*known, measurements.label_changes(family, after_word, changes[after_word].mean())]


@experiments.without_advice()
def _citation_spans(run: Run) -> None:
    for name in run.each(["cora"]):
        run.say("\nSpans in raw references, from 74 guessed rules. Field F1 is of exact spans.")
        run.say("", "token accuracy", "field F1", "seconds to train")
        for row, setting in SPAN_ROWS.items():
            results = run.repeat(row, partial(_tagged, run, *setting), 1 if run.quick else 5).T
            shown = {"carried-forward": results[3:]} if row == "rules" else {}
            for method, figures in (shown | {row: results[:3]}).items():
                measures = "accuracy", "field-f1", "seconds"
                run.say(
                    method, *map(partial(run.record, f"{name}-spans", method), measures, figures)
                )


def _tagged(run: Run, has_rules: bool, n_labeled: int, seed: int) -> list[float]:
    words = read_words(datasets.WORD_LISTS / "cora.txt", patterns=True)
    texts, labels = datasets.load("cora-spans", run.data)
    order = np.random.default_rng(seed).permutation(len(texts))
    test, train = order[:100], order[100 : 160 if run.quick else None]
    given = [labels[i] if k < n_labeled else None for k, i in enumerate(train)]
    start = time.perf_counter()
    tagger = Tagger(words if has_rules else {}).fit([texts[i] for i in train], given)
    seconds = time.perf_counter() - start
    ours, alone = tagger.evaluate([texts[i] for i in test], [labels[i] for i in test])
    return [ours.accuracy, ours.of()[2], seconds, alone.accuracy, alone.of()[2]]


def pos(run: Run) -> None:
    steps = np.array([2, 4, 6] if run.quick else [5, 10, 20, 30, 40, 50])
    titles = {"examples": "(a) Labelling examples", "word-types": "(b) Labelling word types"}
    for name in run.each(["treebank"]):
        run.say(
            "Part-of-speech tagging: accuracy on 100 sentences after so many questions, all of "
            "equal cost."
        )
        run.say("".ljust(21), *map(str, steps), width=7)
        panels = {}
        for kind, title in titles.items():
            curves = {}
            for by in "random", "entropy", "utility":
                results = run.repeat(f"{kind}, {by}", partial(_pos_curve, run, kind, by, steps), 2)
                points = [f"{kind}-{by}-{step}" for step in steps]
                run.say(f"{kind}, {by}", *_accuracies(run, name, points, results), width=7)
                curves[by] = steps, results.mean(axis=0)
            best = max(curves, key=lambda by: curves[by][1].mean())
            run.say(f"  best on average: {best}")
            panels[title] = "questions answered", curves
        run.plot("pos.png", "Choosing what to measure, on the Penn Treebank sample", panels)


def _pos_curve(run: Run, kind: str, by: str, steps: Array, seed: int) -> list[float]:
    test, held_out, pool = _shuffled(run, "treebank", seed, 100, 100, 200 if run.quick else 800)
    tags = sorted({tag for tags in datasets.load("treebank", run.data).labels for tag in tags})
    family = measurements.LogisticRegression(pool.texts, tags)
    if kind == "examples":
        questions = [measurements.ask_example(family, i) for i in range(len(pool.texts))]
    else:
        questions = [measurements.ask_predicate(family, word) for word in sorted(set(family.words))]
    y = _numbered(family, pool)

    def answer(question: Any) -> Any:
        return question.answer(y[question.tokens])

    search: Any = {"held_out": held_out.texts, "shortlist": 5, "samples": 2, "seed": seed}
    asked = measurements.choose(family, questions, answer, by=by, **search)
    fits = (fit for _, fit in islice(asked, steps[-1]))
    return [_token_accuracy(fit, test) for step, fit in enumerate(fits, 1) if step in steps]


def _shuffled(run: Run, name: str, seed: int, *sizes: int) -> list[datasets.Corpus]:
    texts, labels = datasets.load(name, run.data)
    order = np.random.default_rng(seed).permutation(len(texts))
    parts = np.split(order, np.cumsum(sizes))[:-1]
    return [datasets.Corpus([texts[i] for i in part], [labels[i] for i in part]) for part in parts]


def _numbered(family: measurements.Family, corpus: datasets.Corpus) -> Array:
    return np.searchsorted(family.labels, np.concatenate(corpus.labels))


def _token_accuracy(fit: measurements.Fit, test: datasets.Corpus) -> float:
    return float(np.mean(np.concatenate(fit.predict(test.texts)) == np.concatenate(test.labels)))


# The command

EXPERIMENTS: dict[str, Callable[[Run], None]] = {
    "table1": table1,
    "table2": table2,
    "labeled-instances": labeled_instances,
    "schapire": schapire,
    "reuters": reuters,
    "tandem": tandem,
    "user-study": user_study,
    "citations": citations,
    "pos": pos,
}
# The benchmarks of our product, each with its module in benchmarks/; and their own datasets.
BENCHMARKS = {
    "speed": "speed",
    "few-words": "few_words",
    "everyday": "everyday",
    "collections": "as_they_come",
    "shares": "with_people",
    "groups": "by_group",
    "label": "with_people",
    "suggest": "what_was_missed",
    "multi-label": "multi_label",
    "names": "names",
    "scale": "scale",
    "review": "in_the_browser",
}
BENCHMARK_DATASETS = """ag-news sms-spam demo nlupp-banking banking77 clinc-domains stackoverflow
    tweet-emotion thucnews sib-eng sib-deu sib-rus sib-arb sib-kor airline-tweets cfpb-complaints
    congress-bills crisis-tweets msha-injuries nhs-feedback osha-accidents
    ingredients"""
NAMES = [*EXPERIMENTS, *BENCHMARKS]
DATASETS = [*experiments.TABLES["table1"], "reuters", "cora", *CORA, "treebank"]
DATASETS += BENCHMARK_DATASETS.split()


def _named(name: str) -> Callable[[Run], None]:
    if name in EXPERIMENTS:
        return EXPERIMENTS[name]
    module = importlib.import_module(f"gefl.benchmarks.{BENCHMARKS[name]}")
    return experiments.without_advice()(getattr(module, name.replace("-", "_")))


def main(argv: list[str] | None = None) -> int:
    parser = experiments.build_parser(__doc__, NAMES, DATASETS)
    options = vars(parser.parse_args(argv))
    names = options.pop("experiments") or list(EXPERIMENTS)
    run = Run(**options)
    experiments.check_options(parser, run, names, NAMES)
    try:
        if run.quick:
            limit = f"at most {experiments.QUICK_DOCUMENTS:,} documents"
            run.say(f"Quick run: {limit}, fewer splits and shorter searches.\n")
        for run.experiment in names:
            _named(run.experiment)(run)
            run.say("")
        run.save()
    except BrokenPipeError:
        return 0
    except (OSError, ValueError) as error:
        message = error.message() if isinstance(error, InputError) else error
        print(f"error: {message}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        saved = f", and are in {run.json}" if run.json else ""
        print(f"\ninterrupted; the results above stand{saved}", file=sys.stderr)
        return 130
    if not run.records and not run.failed and run.only and run.only != ["sraa"]:
        parser.error(f"{', '.join(names)} uses none of {', '.join(run.only)}")
    return int(run.failed)


if __name__ == "__main__":
    sys.exit(main())
