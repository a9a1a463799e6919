"""The experiments of both texts, in their order, with our figures beside theirs.

With no experiment named, runs all that come from the texts. docs/results.md discusses the results.
"""

import argparse
import sys
import warnings
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from itertools import islice
from typing import Any

import numpy as np

import gefl
from gefl import (
    Array,
    datasets,
    few_words,
    harness,
    labeling,
    measurements,
    metrics,
    published,
    speed,
    wordlists,
)

__all__ = ["main"]

Run = harness.Run
Split = harness.Split


# Section 5.1: Tables 1 and 2


def table1(run: Run) -> None:
    _table(run, "table1", "Table 1: macro-F1 with oracle-features.")


def table2(run: Run) -> None:
    _table(run, "table2", "Table 2: macro-F1 with LDA-features.")


def _table(run: Run, table: str, title: str) -> None:
    run.say(f"{title} The paper's figures are in brackets; * means that GE-FL is significantly better.")
    methods = ["voting", "labeling", "labeled-only", "ge-fl"]
    run.say("data set", "features", "feat. voting", "feat. label", "labeled only", "GE-FL",
            "measurements" * run.measurements)
    for name in run.each(published.TABLES[table]):
        with warnings.catch_warnings():  # as measurements, guessed shares of overlapping words do conflict
            warnings.filterwarnings("ignore", "contradictory")
            labeled, *scores = run.repeat(name, partial(_table_row, run, table, name)).T
        paper = published.TABLES[table][name].split()
        cells = [f"{run.record(name, 'oracle', 'features-labeled', labeled, float(paper[0]), '.1f')} [{paper[0]}]"]
        for method, ours, theirs in zip(methods, scores[:4], paper[1:5], strict=True):
            star = "*" if metrics.significantly_better(scores[3], ours) else " "
            cells.append(f"{run.record(name, method, 'macro-f1', ours, float(theirs.rstrip('*')))}{star} [{theirs}]")
        run.say(name, *cells, *(run.record(name, "measurements", "macro-f1", extra) for extra in scores[4:]))


def _table_row(run: Run, table: str, name: str, seed: int) -> list[float]:
    split, (columns, associated, ge_fl) = run.split(name, seed), _oracle_ge_fl(run, table, name, seed)
    return [
        len(columns),
        metrics.macro_f1(split.y_test, gefl.feature_voting(gefl.presence(split.X_test, columns), associated, seed)),
        split.macro_f1(gefl.feature_labeling(split.X, columns, associated, seed)),
        split.macro_f1(gefl.labeled_only(split.X, columns, gefl.schapire_distributions(associated))),
        ge_fl,
        *([_words_as_measurements(split, columns, associated)] if run.measurements else []),
    ]


@cache
def _oracle_ge_fl(run: Run, table: str, name: str, seed: int) -> tuple[Array, Array, float]:
    """The oracle's labels for 25·L candidates, and the macro-F1 of GE-FL on them."""
    split = run.split(name, seed)
    shown = 25 * split.n_classes
    candidates = gefl.oracle_features(split.X, split.y, shown) if table == "table1" else _lda(run, name, seed)[:shown]
    columns, associated = gefl.oracle_labeler(split.X, split.y, candidates)
    return columns, associated, split.macro_f1(_ge_fl(split.X, columns, associated))


@cache
def _lda(run: Run, name: str, seed: int) -> Array:
    word_topic, _ = gefl.lda(run.split(name, seed).X, sweeps=30 if run.quick else 200, seed=seed)
    return gefl.lda_features(word_topic, 500)


def _ge_fl(X: gefl.Sparse, columns: Array, associated: Array, voted: bool = False) -> Array:
    present = gefl.presence(X, columns)
    reference = gefl.voted_distributions(present, associated) if voted else gefl.schapire_distributions(associated)
    return gefl.train(X, gefl.ge_term(present, reference), associated.shape[1])[0]


def labeled_instances(run: Run) -> None:
    run.say("Tables 1 and 2, right: the labelled documents at which entropy regularization (ER) is no longer "
            "significantly worse than GE-FL.\nMacro-F1 is at that number. 'largest' is the most of the test documents "
            "that ER put in one class, in any split.")
    run.say("data set", "table", "documents", "speed-up", "GE-FL", "ER", "supervised", "largest", width=13)
    for name in run.each(published.TABLES["table1"]):
        for table in published.TABLES:
            ge_fl = run.repeat(name, lambda seed: _oracle_ge_fl(run, table, name, seed)[2])  # noqa: B023
            needed, enough = _documents_needed(run, name, ge_fl)
            er, supervised, largest = _from_documents(run, name, needed).T
            shown = 25 * len(harness.counts(run, name).classes)
            documents, speed_up = published.TABLES[table][name].split()[5:]
            record = partial(run.record, name)
            ratio = needed * published.FEATURES_PER_DOCUMENT / shown
            run.say(name, table,
                    f"{'' if enough else '>'}{record(f'er-{table}', 'documents', needed, int(documents), '.0f')} "
                    f"[{documents}]",
                    f"{record(f'ge-fl-{table}', 'speed-up', ratio, float(speed_up), '.1f')} [{speed_up}]",
                    record(f"ge-fl-{table}", "macro-f1", ge_fl), record(f"er-{table}", "macro-f1", er),
                    record(f"supervised-{table}", "macro-f1", supervised),
                    record(f"er-{table}", "largest-class-share", largest.max(), form=".2f"), width=13)


def _documents_needed(run: Run, name: str, ge_fl: Array) -> tuple[int, bool]:
    """Bisection on a grid. A larger sample contains the smaller ones, so scores rise almost monotonically."""
    grid = [20, 100, 500] if run.quick else [*range(10, 200, 10), *range(200, 1001, 50), 1250, 1500]
    grid = [size for size in grid if size < len(harness.counts(run, name).y) * 3 // 4] or grid[:1]
    first = bisect_left(grid, True, key=lambda size: not metrics.significantly_better(
        ge_fl, _from_documents(run, name, size)[:, 0]))
    return grid[min(first, len(grid) - 1)], first < len(grid)


@cache
def _from_documents(run: Run, name: str, size: int) -> Array:
    def trial(seed: int) -> tuple[float, float, float]:
        split = run.split(name, seed)
        rows = np.arange(len(split.y))[:size]  # a split comes shuffled
        theta = gefl.entropy_regularization(split.X, rows, split.y[rows], split.n_classes)
        alone = gefl.supervised(split.X[rows], split.y[rows], split.n_classes)
        return split.macro_f1(theta), split.macro_f1(alone), np.bincount(split.predict(theta)).max() / len(split.y_test)

    return run.repeat(f"{name}, {size} documents", trial)


# Sections 5.2 to 5.4: comparisons with earlier work


def schapire(run: Run) -> None:
    for name in run.each(["20-newsgroups"]):
        _, _, vocabulary, classes = harness.counts(run, name)
        columns, associated = _listed(run, _word_list(run, "20news-stand-in.txt"), vocabulary, classes)

        def trial(seed: int) -> float:
            split = run.split("20-newsgroups", seed)
            return 1 - split.accuracy(_ge_fl(split.X, columns, associated))  # noqa: B023

        error = run.record(name, "ge-fl", "error", run.repeat(name, trial), published.SCHAPIRE_ERROR)
        run.say(f"Section 5.2: error on {name} from {len(columns)} words: {error} [paper {published.SCHAPIRE_ERROR}, "
                f"against {published.BOOSTING_ERROR} for boosting]")


def reuters(run: Run) -> None:
    for name in run.each(["reuters"]):
        texts, labels = run.corpus(name)
        X, vocabulary = datasets.count_matrix(map(datasets.tokenize, texts))
        training = np.array([part == "TRAIN" for part, _ in labels])
        frequency = Counter(topic for part, topics in datasets.load(name, run.data).labels if part == "TRAIN"
                            for topic in topics)
        top_ten = [topic for topic, _ in frequency.most_common(10)]
        columns, associated = _listed(run, _word_list(run, "reuters-stand-in.txt"), vocabulary, top_ten)
        margins = _one_vs_all(X[training], X[~training], [(columns, _against_rest(associated, y)) for y in range(10)])
        relevant = np.array([[topic in topics for topic in top_ten] for _, topics in labels])[~training]
        points = [metrics.break_even(relevant[:, y], margins[:, y]) for y in range(10) if relevant[:, y].any()]
        point = run.record(name, "ge-fl", "break-even", np.mean(points), published.REUTERS_BREAK_EVEN)
        run.say(f"Section 5.3: macro break-even point on {name} from {len(columns)} words: {point} "
                f"[paper {published.REUTERS_BREAK_EVEN:.3f}, against {published.WMSVM_BREAK_EVEN} for WMSVM]")


def tandem(run: Run) -> None:
    def trial(seed: int) -> list[float]:
        split = run.split("20-newsgroups", seed)
        candidates, classes = _lda(run, "20-newsgroups", seed)[:100], range(split.n_classes)
        columns, associated = gefl.oracle_labeler(split.X, split.y, candidates)
        scores = []
        for tasks in ([(columns, _against_rest(associated, y)) for y in classes],
                      [gefl.oracle_labeler(split.X, (split.y == y).astype(int), candidates) for y in classes]):
            margins = _one_vs_all(split.X, split.X_test, tasks)
            tables = [metrics.confusion(1 * (split.y_test == y), 1 * (margins[:, y] > 0), 2) for y in classes]
            scores += [metrics.macro_f1(split.y_test, margins.argmax(axis=1)),
                       float(np.mean([metrics.precision_recall_f1(table)[2][1] for table in tables]))]
        return scores

    readings = {"ge-fl": "adopted: the oracle labels once, for 20 classes; the most confident classifier wins",
                "ge-fl-threshold": "the same, but each classifier decides alone, at p = 0.5",
                "binary-oracle": "the oracle labels again for each binary task; the most confident wins",
                "binary-oracle-threshold": "the same, but each classifier decides alone"}
    for name in run.each(["20-newsgroups"]):
        run.say(f"Section 5.4: macro-F1 on {name}, one-vs-all, from 100 LDA candidates "
                f"[paper {published.TANDEM_GE_FL}, against {published.TANDEM_LEARNING} for tandem learning]")
        for (method, reading), scores in zip(readings.items(), run.repeat(name, trial).T, strict=True):
            run.say(f"  {run.record(name, method, 'macro-f1', scores, published.TANDEM_GE_FL)}  {reading}")


def _against_rest(associated: Array, y: int) -> Array:
    """A word votes for the rest if any of its classes is among them."""
    return np.column_stack([np.delete(associated, y, axis=1).any(axis=1), associated[:, y]])


def _one_vs_all(X: gefl.Sparse, X_test: gefl.Sparse, tasks: list[tuple[Array, Array]]) -> Array:
    """The test documents' log-odds in each binary task, trained with voted distributions."""
    return np.hstack([np.diff(gefl.scores_of(X_test, _ge_fl(X, *task, voted=True))) for task in tasks])


def _word_list(run: Run, stand_in: str) -> dict[str, list[str]]:
    run.say(f"Words: {run.words or f'{stand_in}, a model-labelled stand-in for the original list (see --words)'}")
    return wordlists.read_words(run.words or datasets.WORD_LISTS / stand_in)


def _listed(run: Run, words: Any, vocabulary: Any, classes: list[str]) -> tuple[Array, Array]:
    """A word list as columns and their classes."""
    if unknown := [name for name in words if wordlists.class_key(name) not in classes]:
        raise ValueError(f"{run.words}: {unknown} are not among this corpus's classes, {', '.join(classes)}")
    told = wordlists.constraints(words, classes)
    found = np.array([word in vocabulary for word in told.words])
    if not found.all():
        run.say(f"Left out, as not among the corpus's tokens: {np.array(told.words)[~found].tolist()}")
    order = [[wordlists.class_key(name) for name in told.classes].index(name) for name in classes]
    columns = np.array([vocabulary[word] for word in told.words if word in vocabulary], int)
    return columns, told.votes[found][:, order] > 0


# Section 6: user experiments

SECONDS_A_FEATURE = 2.0  # an assumption: the paper gives only the ratio between features and documents
SECONDS_A_DOCUMENT = SECONDS_A_FEATURE * published.USER_STUDY_SPEED_UP
CLOCK = np.array([15, 30, 60, 90, 120, 200, 300, 450, 600, 740])  # seconds; the last is 100 documents


def user_study(run: Run) -> None:
    if run.log:
        _logged_study(run, run.log)
        return
    run.say("Section 6: GE-FL from the real users' words (Table 4). Precision is the share of them that the oracle "
            "labels alike;\nrecall is the share of the oracle's words, among 100 LDA candidates, that they include.")
    run.say("data set", "accuracy", "precision", "recall")
    tasks = list(run.each(published.TABLE4))
    for name in tasks:
        scores = run.repeat(name, partial(_table4_words, run, name)).T
        run.say(name, *map(partial(run.record, name, "ge-fl"), ["accuracy", "precision", "recall"], scores))

    run.say(f"\nFigure 1 with simulated annotators: accuracy after so many seconds. Their inputs are Table 3's rates, "
            f"{SECONDS_A_FEATURE:g} s a feature (assumed) and {SECONDS_A_DOCUMENT:g} s a document.")
    run.say("".ljust(44), *map(str, CLOCK), width=6)
    panels = {}
    for user in range(3):
        for name in tasks:
            results = run.repeat(f"{name}, simulated user {user + 1}", partial(_simulate, run, name, user))
            for method, curve in zip(["ge-fl", "er"], results.transpose(1, 2, 0), strict=True):
                run.say(f"{name}, simulated user {user + 1}, {method}".ljust(44), *(
                    run.record(name, f"{method}-simulated-{user + 1}-{seconds}s", "accuracy", scores)
                    for seconds, scores in zip(CLOCK, curve, strict=True)), width=6)
            features, documents = results.mean(axis=0)
            panels[f"{name}, simulated user {user + 1}"] = "seconds of simulated annotation", {
                "features (GE-FL)": (CLOCK, features), "documents (ER)": (CLOCK, documents)}
    run.plot("figure1.png", "Figure 1, with simulated annotators", panels)


def _table4_words(run: Run, name: str, seed: int) -> tuple[float, float, float]:
    split = run.split(name, seed)
    columns, associated = _listed(run, published.TABLE4[name], *harness.counts(run, name)[2:])

    def pairs(columns: Array, associated: Array) -> set[tuple[int, int]]:
        return set(zip(columns, associated.argmax(axis=1), strict=True))

    users = pairs(columns, associated)
    agreed, oracle = (pairs(*gefl.oracle_labeler(split.X, split.y, shown))
                      for shown in (columns, _lda(run, name, seed)[:100]))
    return (split.accuracy(_ge_fl(split.X, columns, associated)), len(users & agreed) / len(users),
            len(users & oracle) / max(len(oracle), 1))


def _simulate(run: Run, name: str, user: int, seed: int) -> list[list[float]]:
    """One simulated annotator's accuracy at each time on the CLOCK, from features and from documents."""
    split, random = run.split(name, seed), np.random.default_rng([seed, user])
    document_precision, document_recall, precision, recall = published.TABLE3[name][user]

    # Words beyond the oracle's were "moderately relevant": here, the next most informative, given their usual class.
    shown = _lda(run, name, seed)[:100]
    relevant = np.isin(shown, gefl.oracle_labeler(split.X, split.y, shown)[0])
    labeled = relevant & (random.random(len(shown)) < recall)
    ranked = np.argsort(-gefl.mutual_information(split.X, split.y)[shown], kind="stable")
    labeled[ranked[~relevant[ranked]][: round(labeled.sum() * (1 / precision - 1))]] = True
    usual = np.eye(2, dtype=bool)[(gefl.presence(split.X, shown).T @ np.eye(2)[split.y]).argmax(axis=1)]
    so_far = [np.flatnonzero(labeled[: int(seconds / SECONDS_A_FEATURE)]) for seconds in CLOCK]
    from_features = [split.accuracy(_ge_fl(split.X, shown[done], usual[done])) for done in so_far]
    return [from_features, _label_documents(run, split, CLOCK, random, document_precision, document_recall)]


def _label_documents(run: Run, split: Split, clock: Array, random: np.random.Generator, precision: float = 1.0,
                     recall: float = 1.0) -> list[float]:
    """Accuracy at each time, as a simulated annotator labels the most uncertain document and ER retrains."""
    seen: list[int] = []
    answers: dict[int, int] = {}
    theta, accuracies = np.zeros((split.X.shape[1], split.n_classes)), []
    for seconds in clock:
        while len(seen) < min(int(seconds / SECONDS_A_DOCUMENT + 1e-9), len(split.y)):
            seen.append(row := gefl.most_uncertain(gefl.scores_of(split.X, theta), seen))
            if random.random() < recall / precision:
                answers[row] = (split.y[row] + (random.random() >= precision)) % split.n_classes
                if not run.quick or len(answers) % 8 == 2:
                    rows, y = np.array(list(answers.items())).T
                    theta = gefl.entropy_regularization(split.X, rows, y, split.n_classes, weight=0.01, anneal=False)
        accuracies.append(split.accuracy(theta))
    return accuracies


def _logged_study(run: Run, log: str) -> None:
    X, y, columns, associated, seconds = labeling.replay(log, run.docs)
    clock = np.unique(np.quantile(seconds, np.linspace(0, 1, 10), method="higher"))

    def trial(seed: int) -> list[list[float]]:
        split = Split.of(X, y, associated.shape[1], seed)
        return [[split.accuracy(_ge_fl(split.X, columns[seconds <= now], associated[seconds <= now])) for now in clock],
                _label_documents(run, split, clock, np.random.default_rng(seed))]

    run.say(f"Figure 1 from {log}: accuracy after so many seconds of labelling words, beside a simulated annotator of "
            f"documents\nwho takes {SECONDS_A_DOCUMENT:g} s for each and makes no mistake.")
    run.say("", *map("{:.1f}".format, clock), width=7)
    results = run.repeat("log", trial, 3)
    for method, curve in zip(["ge-fl", "er-simulated"], results.transpose(1, 2, 0), strict=True):
        run.say(method, *(run.record("log", f"{method}-{now:g}s", "accuracy", scores)
                          for now, scores in zip(clock, curve, strict=True)), width=7)
    words, documents = results.mean(axis=0)
    run.plot("figure1.png", "Figure 1, from a labelling log", {"": ("seconds of annotation", {
        "logged features (GE-FL)": (clock, words), "simulated documents (ER)": (clock, documents)})})


# The slides: learning from measurements


def _words_as_measurements(split: Split, columns: Array, associated: Array) -> float:
    """GE-FL's words and reference distributions as labelled predicates, for the last column of the tables."""
    family = measurements.LogisticRegression.from_matrix(split.X, range(split.n_classes))
    masks = gefl.presence(split.X, columns).T.astype(bool).toarray()
    # These shares are guesses, not counts, so their error grows with the number of documents.
    known = [measurements.labeled_predicate(family, mask, dict(enumerate(shares)),
                                            noise=measurements.Gaussian(0.1 * mask.sum()))
             for mask, shares in zip(masks, gefl.schapire_distributions(associated), strict=True)]
    return split.macro_f1(measurements.learn(family, known, unlabeled_weight=UNLABELED_WEIGHT, rounds=10).theta)


PRIOR_VARIANCE, UNLABELED_WEIGHT = 10.0, 0.1


def citations(run: Run) -> None:
    sizes = dict(zip(CORA, (10, 25, 100), strict=True))
    for i, name in enumerate(run.each(sizes, lambda name: "cora")):
        if not i:
            run.say("Per-token accuracy on 100 Cora references, standing in for Craigslist. All but `supervised` also "
                    "get 39 word predicates and\none preference on transitions, chosen and counted (τ) from the hidden "
                    "labels of the training references.")
            run.say("labelled references", *CITATION_METHODS)
        scores = run.repeat(name, partial(_citation_scores, run, sizes[name]), 1 if run.quick else 5).T
        run.say(name, *(run.record(name, method, "accuracy", column)
                        for method, column in zip(CITATION_METHODS, scores, strict=True)))
    if any(map(run.wants, sizes)):
        run.say("\nAnother corpus, not comparable: the slides' results on Craigslist ads.")
        run.say("labelled ads", *published.CRAIGSLIST)
        for i, size in enumerate(sizes.values()):
            run.say(str(size), *(f"{figures[i]:.3f}" for figures in published.CRAIGSLIST.values()))


CORA, CITATION_METHODS = ["cora-10", "cora-25", "cora-100"], ["supervised", "ge", "codl", "measurements"]


def _citation_scores(run: Run, size: int, seed: int) -> list[float]:
    test, pool = _shuffled(run, "cora", seed, 100, 120 if run.quick else 400)
    family = measurements.CRF(pool.texts, sorted(set(np.concatenate(pool.labels).tolist())))
    examples = [measurements.labeled_example(family, i, pool.labels[i]) for i in range(size)]
    known = examples + _citation_knowledge(family, _numbered(family, pool))
    options: Any = {"prior_variance": PRIOR_VARIANCE}
    return [_token_accuracy(fit, test) for fit in (
        measurements.learn(family, examples, **options),
        measurements.generalized_expectation(family, known, **options),
        measurements.constraint_driven(family, known, unlabeled_weight=UNLABELED_WEIGHT, **options),
        measurements.learn(family, known, unlabeled_weight=UNLABELED_WEIGHT, **options))]


def _citation_knowledge(family: measurements.CRF, y: Array) -> list[measurements.Measurement]:
    """Each field's three most informative words, and how rarely a field changes straight after a word."""
    X, vocabulary = datasets.count_matrix([word] if word.isalnum() else [] for word in family.words)
    words, counts = list(vocabulary), X.T @ np.eye(len(family.labels))[y]
    known = [measurements.labeled_predicate(family, words[j], counts={field: counts[j, k]})
             for k, field in enumerate(family.labels)
             for j in np.argsort(-gefl.mutual_information(X, 1 * (y == k)) * (counts.argmax(axis=1) == k))[:3]]
    inside = np.roll([word.isalnum() for word in family.words], 1)
    inside[family.starts[:-1]] = False
    return [*known, measurements.label_changes(family, inside, (y != np.roll(y, 1))[inside].mean())]


def pos(run: Run) -> None:
    steps = np.array([2, 4, 6] if run.quick else [5, 10, 20, 30, 40, 50])
    for name in run.each(["treebank"]):
        run.say("Part-of-speech tagging: accuracy on 100 sentences after so many questions, all of equal cost.")
        run.say("".ljust(21), *map(str, steps), width=7)
        panels = {}
        for kind, title in ("examples", "(a) Labelling examples"), ("word-types", "(b) Labelling word types"):
            curves = {}
            for by in "random", "entropy", "utility":
                trials = run.repeat(f"{kind}, {by}", partial(_pos_curve, run, kind, by, steps), 2)
                run.say(f"{kind}, {by}", *(run.record(name, f"{kind}-{by}-{step}", "accuracy", scores)
                                           for step, scores in zip(steps, trials.T, strict=True)), width=7)
                curves[by] = steps, trials.mean(axis=0)
            run.say(f"  best on average: {max(curves, key=lambda by: curves[by][1].mean())}")
            panels[title] = "questions answered", curves
        run.plot("pos.png", "Choosing what to measure, on the Penn Treebank sample", panels)


def _pos_curve(run: Run, kind: str, by: str, steps: Array, seed: int) -> list[float]:
    test, held_out, pool = _shuffled(run, "treebank", seed, 100, 100, 200 if run.quick else 800)
    tags = sorted({tag for tags in datasets.load("treebank", run.data).labels for tag in tags})
    family = measurements.LogisticRegression(pool.texts, tags)
    questions = ([measurements.ask_example(family, i) for i in range(len(pool.texts))] if kind == "examples" else
                 [measurements.ask_predicate(family, word) for word in sorted(set(family.words))])
    y = _numbered(family, pool)
    asked = measurements.choose(family, questions, lambda question: question.answer(y[question.tokens]), by=by,
                                held_out=held_out.texts, shortlist=5, samples=2, seed=seed)
    return [_token_accuracy(fit, test) for step, (_, fit) in enumerate(islice(asked, steps[-1]), 1) if step in steps]


def _shuffled(run: Run, name: str, seed: int, *sizes: int) -> list[datasets.Corpus]:
    texts, labels = datasets.load(name, run.data)
    parts = np.split(np.random.default_rng(seed).permutation(len(texts)), np.cumsum(sizes))[:-1]
    return [datasets.Corpus([texts[i] for i in part], [labels[i] for i in part]) for part in parts]


def _numbered(family: measurements.Family, corpus: datasets.Corpus) -> Array:
    return np.searchsorted(family.labels, np.concatenate(corpus.labels))


def _token_accuracy(fit: measurements.Fit, test: datasets.Corpus) -> float:
    return float(np.mean(np.concatenate(fit.predict(test.texts)) == np.concatenate(test.labels)))


# The command

EXPERIMENTS: dict[str, Callable[[Run], None]] = {
    "table1": table1, "table2": table2, "labeled-instances": labeled_instances, "schapire": schapire,
    "reuters": reuters, "tandem": tandem, "user-study": user_study, "citations": citations, "pos": pos,
}
BY_NAME = EXPERIMENTS | {"speed": speed.speed, "few-words": few_words.few_words}  # the last two are not the texts'
DATASETS = [*published.TABLES["table1"], "reuters", "cora", *CORA, "treebank", "ag-news", "sms-spam", "demo"]


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    add = parser.add_argument
    add("experiments", nargs="*", default=[], metavar="EXPERIMENT", help=", ".join(BY_NAME))
    add("--data", metavar="DIR", help="the folder of archives (default: $GEFL_DATA, or download to the cache)")
    add("--only", nargs="+", choices=DATASETS, metavar="DATASET", help=", ".join(DATASETS))
    add("--splits", type=int, metavar="N", help="the number of random splits (the paper has 10)")
    add("--seed", type=int, help="the seed of the first split (default 0)")
    add("--quick", action="store_true", help="a small version, whose figures do not compare with the texts'")
    add("--json", metavar="FILE", help="save a record for each printed score, as soon as it is known")
    add("--figures", metavar="DIR", help="where plots go (default: here)")
    add("--words", metavar="FILE", help="schapire, reuters: the original word list, in place of our stand-in")
    add("--measurements", action="store_true", help="table1, table2: add a column for the slides' method")
    add("--log", metavar="FILE", help="user-study: draw Figure 1 from this log of gefl label")
    add("--docs", metavar="DOCS", help="user-study: labelled documents for --log (default: those that it names)")
    add("--words-dir", metavar="DIR", help="few-words: a folder that has STM's word lists")
    options = vars(parser.parse_args(argv))
    names, run = options.pop("experiments") or list(EXPERIMENTS), Run(**options)
    if unknown := [name for name in names if name not in BY_NAME]:
        parser.error(f"unknown experiment {unknown[0]!r}; choose from {', '.join(BY_NAME)}")
    if run.seed < 0 or (run.splits is not None and run.splits < 1):
        parser.error("--splits must be at least 1, and --seed at least 0")
    if run.words and names not in (["schapire"], ["reuters"]):
        parser.error("--words goes with one experiment, schapire or reuters")
    if (run.log and names != ["user-study"]) or (run.docs and not run.log):
        parser.error("--log goes with the experiment user-study alone, and --docs with --log")
    try:
        if run.quick:
            run.say(f"Quick run: at most {harness.QUICK_DOCUMENTS:,} documents, fewer splits and shorter searches.\n")
        for run.experiment in names:
            BY_NAME[run.experiment](run)
            run.say("")
        run.save()
    except BrokenPipeError:
        return 0
    except (OSError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\ninterrupted; the results above stand" + (f", and are in {run.json}" if run.json else ""),
              file=sys.stderr)
        return 130
    if not run.records and not run.failed and run.only and run.only != ["sraa"]:
        parser.error(f"{', '.join(names)} uses none of {', '.join(run.only)}")
    return int(run.failed)


if __name__ == "__main__":
    sys.exit(main())
