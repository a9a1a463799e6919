"""gefl.py and kernels.py, each result by a second route."""

import itertools
import multiprocessing
import os
import pickle
import platform
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba.core.codegen import get_host_cpu_features
from scipy import optimize, sparse, special, stats
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import mutual_info_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import gefl
from gefl import kernels

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
seeds = st.integers(0, 10_000)
WORDS = {0: ["a"], 1: ["b"]}


def problem(seed, n=12, V=7, L=3, K=3):
    random = np.random.default_rng(seed)
    X = random.poisson(0.7, (n, V)).astype(float)
    X[0] = 1
    return X, random.dirichlet(np.ones(L), K), random.normal(size=(V + 1, L))


def topical(n=300, V=60, L=2, length=20, seed=0):
    """Column j leans to class j mod L."""
    random = np.random.default_rng(seed)
    y = random.integers(L, size=n)
    rates = np.where(np.arange(V) % L == y[:, None], 5.0, 1.0)
    counts = random.poisson(length * rates / rates.sum(axis=1, keepdims=True))
    return sparse.csr_array(counts.astype(float)), y


def finite_differences(function, point, h=1e-6):
    steps = h * np.eye(point.size).reshape(-1, *point.shape)
    rises = [function(point + step) - function(point - step) for step in steps]
    return np.reshape(rises, point.shape) / (2 * h)


def ge_term(X, reference):
    return gefl.ge_term(gefl.presence(X, range(len(reference))), reference)


def with_ones(X):
    """X as a dense matrix, with a last column for the bias."""
    return np.column_stack([sparse.csr_array(X).toarray(), np.ones(X.shape[0])])


def accuracy(X, theta, y):
    return np.mean(gefl.scores_of(X, theta).argmax(axis=1) == y)


# Section 3


@given(seeds, st.integers(2, 6))
def test_objective_is_the_papers_formulas(seed, L):
    X, reference, theta = problem(seed, L=L)
    ones = with_ones(X)
    p = special.softmax(ones @ theta, axis=1)
    value, gradient = (theta**2).sum() / (2 * 3.0), theta / 3.0
    for k, wanted in enumerate(reference):
        covered = np.flatnonzero(X[:, k])
        expected = p[covered].mean(axis=0)
        value += (wanted * np.log(wanted / expected)).sum()
        for i, y, other in itertools.product(covered, range(L), range(L)):
            slope = p[i, y] * ((y == other) - p[i, other]) * ones[i]
            gradient[:, other] -= wanted[y] / expected[y] / len(covered) * slope
    ours = gefl.objective(theta.ravel(), X, ge_term(X, reference), prior_variance=3.0)
    assert ours[0] == pytest.approx(value)
    np.testing.assert_allclose(ours[1], gradient.ravel(), atol=1e-12)


@given(seeds)
def test_ge_terms_weight_counts_a_feature_that_many_times(seed):
    X, reference, theta = problem(seed, K=4)
    X[:, 1] = 0  # a feature in no document must take its own weight away with it
    scores, repeated = with_ones(X) @ theta, [0, 0, 3, 3, 3]
    weighted = gefl.ge_term(gefl.presence(X, range(4)), reference, np.array([2, 5, 0, 3]))
    plain = gefl.ge_term(gefl.presence(X, repeated), reference[repeated])
    for ours, theirs in zip(weighted(scores), plain(scores), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-12)


@given(seeds)
def test_likelihood_term_is_cross_entropy_for_targets_of_any_weight(seed):
    random = np.random.default_rng(seed)
    scores, targets = random.normal(size=(6, 3)), random.random((6, 3))
    targets[0] = 0
    log_p = special.log_softmax(scores, axis=1)
    assert gefl.likelihood_term(targets)(scores)[0] == pytest.approx(-(targets * log_p).sum())


@given(seeds)
def test_every_terms_gradient_matches_finite_differences(seed):
    X, reference, theta = problem(seed)
    weights = np.random.default_rng(seed).random(len(X))
    targets = np.eye(3)[np.arange(len(X)) % 3] * (weights * (weights > 0.5))[:, None]
    entropies = [gefl.entropy_term(weights, temperature) for temperature in (1, 0.7)]
    terms = [ge_term(X, reference), gefl.likelihood_term(targets), *entropies]
    for term in [*terms, gefl.sum_terms(*terms)]:

        def loss(point, term=term):
            return gefl.objective(point, X, term)[0]

        gradient = gefl.objective(theta, X, term)[1]
        np.testing.assert_allclose(gradient, finite_differences(loss, theta), atol=1e-5)


@pytest.mark.parametrize("n, V, L", [(80, 20, 3), (20, 80, 3), (40, 200, 12), (80, 20, 18)])
@pytest.mark.parametrize("bias", [True, False])
def test_optimum_is_scipys_in_either_space(n, V, L, bias):
    X, _ = topical(n, V, L, length=V)
    term = ge_term(X, gefl.schapire_distributions(np.eye(L, dtype=bool)))
    zeros, arguments = np.zeros((V + bias) * L), (X, term, 1, bias)
    best = optimize.minimize(gefl.objective, zeros, arguments, "L-BFGS-B", jac=True, tol=1e-13)
    theta, report = gefl.train(X, term, L, bias=bias, tol=1e-12)
    assert report.converged and report.objective == pytest.approx(best.fun, rel=1e-7)
    np.testing.assert_allclose(theta.ravel(), best.x, atol=1e-3)
    theta, report = gefl.train(X, term, L, bias=bias)
    assert report.objective == pytest.approx(best.fun, rel=5e-3)
    assert report.objective == pytest.approx(gefl.objective(theta, X, term, 1.0, bias)[0], rel=1e-5)


@pytest.mark.parametrize("n, V", [(80, 20), (20, 80)])
def test_the_start_decides_between_two_minima(n, V):
    X, _ = topical(n, V)
    term = gefl.entropy_term(np.ones(n))  # as low with every document in one class as in the other
    for favoured in 0, 1:
        start = np.zeros((V + 1, 2))
        start[:, favoured] = 0.1
        theta, _ = gefl.train(X, term, 2, start=start)
        assert accuracy(X, theta, favoured) == 1


@given(seeds, st.integers(1, 40))
def test_products_match_dense_ones(seed, L):
    random = np.random.default_rng(seed)
    X = random.poisson(0.8, (9, 14)).astype(float)
    right, left = random.normal(size=(14, L)), random.normal(size=(9, L))
    matrix = sparse.csr_array(X)
    np.testing.assert_allclose(kernels.product(matrix, right), X @ right, atol=1e-12)
    np.testing.assert_allclose(kernels.transposed_product(matrix, left), X.T @ left, atol=1e-12)
    cases = [
        (kernels.rough_product, right, X @ right),
        (kernels.rough_transposed_product, left, X.T @ left),
        (kernels.rough_gram_product, right, X.T @ X @ right),
    ]
    for rough, dense, exact in cases:
        ours = kernels.in_lanes(rough, matrix, dense, np.empty(exact.shape))
        np.testing.assert_allclose(ours, exact, atol=1e-3)


def test_products_in_blocks_match_dense_ones(monkeypatch):
    monkeypatch.setattr(kernels, "SHARE", 1)  # so that even this little work is divided
    X, _, theta = problem(0, n=1001)
    matrix, scores = sparse.csr_array(X), with_ones(X) @ theta
    np.testing.assert_allclose(kernels.product(matrix, theta), scores, atol=1e-12)
    ours = kernels.transposed_product(matrix, scores, bias=True)
    np.testing.assert_allclose(ours, with_ones(X).T @ scores)


@given(seeds, st.sampled_from([1, 30, 1000]))
def test_probabilities_match_scipys_at_any_scale(seed, scale):
    scores = np.random.default_rng(seed).normal(size=(6, 4)) * scale
    scores[0, 1] = -np.inf
    p, log_z = kernels.class_probabilities(scores)
    np.testing.assert_allclose(p, special.softmax(scores, axis=1), rtol=1e-12, atol=1e-300)
    np.testing.assert_allclose(log_z, special.logsumexp(scores, axis=1), atol=1e-12)


def large_fit(shape=(3000, 7000)):
    X = sparse.random(*shape, 0.03, "csr", random_state=np.random.default_rng(0))
    return gefl.GEClassifier({k: [k] for k in range(20)}, max_iter=100).fit(X).coef_


@pytest.mark.parametrize("shape", [(3000, 7000), (20_000, 1000)])
def test_same_bits_at_any_thread_count(monkeypatch, shape):
    results = []
    for threads in 1, 2, 5:
        monkeypatch.setattr(kernels, "THREADS", threads)
        results.append(large_fit(shape).tobytes())
    assert len(set(results)) == 1


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork")
def test_a_fork_after_a_fit_still_works(monkeypatch):
    monkeypatch.setattr(kernels, "THREADS", 2)
    before = large_fit()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(large_fit).get(120), before)


def badly_scaled(seed, n, V, columns, rows, density):
    """Noisy labels; features of sizes up to 10^columns, and a few documents 10^rows as long."""
    random = np.random.default_rng(seed)
    X, y = topical(n, V, 3, density * V, seed)
    y = np.where(random.random(n) < 0.15, random.integers(3, size=n), y)
    lengths = 10 ** (rows * random.random((n, 1)) ** 8)
    return X.toarray() * 10 ** random.uniform(0, columns, V) * lengths, y


@pytest.mark.filterwarnings("ignore:.*(ill-conditioned|onverge|ine search)")
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "shape",
    [(400, 40, 5, 0, 1), (300, 60, 0, 3.5, 0.3), (60, 200, 0, 4, 0.05), (300, 80, 2, 2, 0.2)],
)
def test_converged_means_within_one_percent_on_badly_scaled_problems(seed, shape):
    X, y = badly_scaled(seed, *shape)
    term = gefl.likelihood_term(np.eye(3)[y])
    theta, report = gefl.train(X, term, 3)
    ours, gradient = gefl.objective(theta, X, term)
    assert report.converged and report.objective == pytest.approx(ours, rel=1e-6)
    assert (gradient**2).sum() / 2 <= 0.01 * ours

    newton = LogisticRegression(solver="newton-cholesky", fit_intercept=False, max_iter=300)
    assert ours <= 1.01 * gefl.objective(newton.fit(with_ones(X), y).coef_.T, X, term)[0]
    polished = optimize.minimize(
        gefl.objective, theta.ravel(), (X, term), "L-BFGS-B", True, options={"maxiter": 100}
    )
    assert ours <= 1.01 * polished.fun


@pytest.mark.parametrize("max_iter", [5, 70])
def test_a_fit_that_has_only_slowed_down_has_not_converged(max_iter):
    X, y = badly_scaled(0, 300, 80, 3, 3, 0.2)
    term = gefl.likelihood_term(np.eye(3)[y])
    _, report = gefl.train(X, term, 3, tol=0.1, max_iter=max_iter)
    assert not report.converged and report.iterations == max_iter


def test_baselines_say_when_they_did_not_converge():
    X, y = topical()
    for fit in (
        lambda X: gefl.supervised(X, y, 2),
        lambda X: gefl.feature_labeling(X, np.arange(2), np.eye(2, dtype=bool)),
        lambda X: gefl.labeled_only(X, np.arange(2), np.array([[0.9, 0.1], [0.1, 0.9]])),
        lambda X: gefl.entropy_regularization(X, np.arange(9), y[:9], 2),
    ):
        with pytest.warns(gefl.ConvergenceWarning):
            fit(X * 1e200)


def test_add_scaled_changes_an_array_in_either_order():
    for order in "CF":
        u, v = np.ones((2, 3), order=order), np.arange(6.0).reshape(2, 3)
        kernels.add_scaled(u, 2, v)
        np.testing.assert_array_equal(u, 1 + 2 * v)


def in_another_process(script, **variables):
    command = [sys.executable, "-c", f"import gefl, numpy as np; {script}"]
    options = {"cwd": Path(__file__).parent, "env": os.environ | variables, "text": True}
    return subprocess.check_output(command, **options)


def test_a_reader_can_step_through_the_kernels_uncompiled():
    script = (
        "X = np.eye(4, 20); gefl.lda(X, 2, sweeps=1); "
        "print(gefl.GEClassifier({0: [0], 1: [1]}).fit(X).coef_[0, 0])"
    )
    compiled = gefl.GEClassifier({0: [0], 1: [1]}).fit(np.eye(4, 20)).coef_[0, 0]
    assert float(in_another_process(script, NUMBA_DISABLE_JIT="1")) == pytest.approx(compiled, 1e-4)


def test_numerical_failure_is_not_convergence():
    X, _ = topical()
    with pytest.warns(gefl.ConvergenceWarning, match="numerical failure"):
        assert not gefl.GEClassifier(WORDS).fit(X * 1e200).convergence_.converged

    def wrong_slope(scores):
        return 100 + scores.sum(), -np.ones(scores.shape)

    assert not gefl.train(X, wrong_slope, 2)[1].converged


def test_a_share_that_underflows_makes_the_search_step_back():
    X = np.array([[5e3, 0], [0, 5e3]])
    model = gefl.GEClassifier(WORDS).fit(X)
    assert model.convergence_.converged
    np.testing.assert_allclose(model.predict_proba(X).diagonal(), 0.9, atol=1e-3)


# Section 4


@given(seeds)
def test_mutual_information_matches_scikit_learn(seed):
    X, y = topical(30, 8, 3, 5, seed)
    theirs = [mutual_info_score(y, column > 0) for column in X.toarray().T]
    np.testing.assert_allclose(gefl.mutual_information(X, y), theirs, atol=1e-12)
    assert theirs[gefl.oracle_features(X, y, 1)[0]] == pytest.approx(max(theirs))


def test_gibbs_sampler_matches_the_enumerated_posterior():
    X, alpha, beta = np.array([[2, 1, 0], [0, 1, 1]]), 0.6, 0.4
    tokens = [(d, w) for (d, w), count in np.ndenumerate(X) for _ in range(count)]
    exact = Counter()
    for topics in itertools.product(range(2), repeat=len(tokens)):
        by_word, by_document = np.zeros((3, 2)), np.zeros((2, 2))
        for (d, w), t in zip(tokens, topics, strict=True):
            by_word[w, t] += 1
            by_document[d, t] += 1
        numerator = special.gamma(by_word + beta).prod() * special.gamma(by_document + alpha).prod()
        denominator = special.gamma(by_word.sum(axis=0) + 3 * beta).prod()
        exact[(*by_word[:, 0], *by_document[:, 0])] += numerator / denominator
    draws = (gefl.lda(X, 2, alpha=alpha, beta=beta, sweeps=15, seed=seed) for seed in range(4000))
    sampled = Counter((*words[:, 0], *documents[:, 0]) for words, documents in draws)
    errors = [sampled[state] / 4000 - weight / exact.total() for state, weight in exact.items()]
    total_variation = np.abs(errors).sum() / 2
    assert total_variation < 0.04


def test_lda_finds_planted_topics_and_repeats_with_its_seed():
    random = np.random.default_rng(0)
    X = random.poisson(3 * (np.arange(30) // 10 == np.arange(90)[:, None] % 3))
    word_topic, document_topic = gefl.lda(X, 3, alpha=0.1, sweeps=60)
    found = word_topic.argmax(axis=1).reshape(3, 10)
    assert sorted(found[:, 0]) == [0, 1, 2] and (found == found[:, :1]).all()
    np.testing.assert_array_equal(document_topic.sum(axis=1), X.sum(axis=1))
    np.testing.assert_array_equal(word_topic, gefl.lda(X, 3, alpha=0.1, sweeps=60)[0])
    assert sorted(gefl.lda_features(word_topic, 3) // 10) == [0, 1, 2]


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="the features are x86's")
def test_a_seed_gives_the_same_samples_on_any_processor(tmp_path):
    script = (
        "X = np.random.default_rng(0).poisson(0.5, (400, 500)); "
        "print(gefl.lda(X, sweeps=150)[1].tolist())"
    )
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    processors = [{}, generic]
    if "+avx2" in get_host_cpu_features():
        processors.append(
            {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,-avx512f"}
        )
    samples = {in_another_process(script, NUMBA_CACHE_DIR=str(tmp_path), **p) for p in processors}
    assert len(samples) == 1


def test_lda_features_go_rank_by_rank_from_the_largest_topic():
    topic_word = [
        [0, 0, 0, 0, 0, 0, 4, 0],  # third in size: word 6 alone
        [0, 1, 9, 0, 0, 7, 0, 0],  # first: words 2, 5, 1
        [0, 0, 3, 2, 5, 0, 0, 0],  # second: words 4, 2, 3
    ]
    wanted = [2, 4, 6, 5, 1, 3]  # word 2 comes once, and the unused 0 and 7 never
    for count in range(1, 9):
        assert gefl.lda_features(np.transpose(topic_word), count).tolist() == wanted[:count]


def test_oracle_gives_classes_with_half_the_top_count_and_discards_weak_words():
    y = np.repeat([0, 1, 2], 10)
    documents = {0: [10, 0, 0], 1: [10, 5, 0], 2: [10, 4, 0], 3: [10, 5, 5], 4: [3, 3, 3]}
    X = np.zeros((30, 40))
    for column, counts in documents.items():
        X[:, column] = np.arange(30) % 10 < np.repeat(counts, 10)
    columns, associated = gefl.oracle_labeler(X, y, np.arange(5))
    assert columns.tolist() == [0, 1, 2, 3]
    assert associated.tolist() == [[1, 0, 0], [1, 1, 0], [1, 0, 0], [1, 0, 0]]


def test_oracle_accepts_what_beats_the_mean_of_the_top_hundred_features_a_class():
    random = np.random.default_rng(0)
    y = np.arange(200) % 2
    leanings = np.linspace(0, 0.45, 260)  # finely graded, so that any other threshold shows
    X = random.random((200, 260)) < 0.5 + np.outer(2 * y - 1, leanings)
    information = [mutual_info_score(y, column) for column in X.T]
    threshold = np.mean(sorted(information, reverse=True)[:200])
    candidates = random.permutation(260)[:180]  # the threshold is of all features, not of these
    wanted = [k for k in candidates if information[k] > threshold]
    assert 0 < len(wanted) < len(candidates)
    assert gefl.oracle_labeler(X, y, candidates)[0].tolist() == wanted


def test_schapire_distributions_by_hand():
    associated = np.array([[1, 0, 0], [1, 1, 0], [1, 1, 1]], bool)
    wanted = [[0.9, 0.05, 0.05], [0.45, 0.45, 0.1], [1 / 3] * 3]
    np.testing.assert_allclose(gefl.schapire_distributions(associated), wanted)


def test_voted_distributions_by_hand():
    present = sparse.csr_array([[1.0, 0, 0], [1, 1, 0], [0, 0, 0]])
    associated = np.array([[1, 0], [0, 1], [0, 1]], bool)
    wanted = [[0.75, 0.25], [0.5, 0.5], [0, 1]]  # a feature in no document keeps its own label
    np.testing.assert_allclose(gefl.voted_distributions(present, associated), wanted)


# Sections 5 and 6


def test_votes_go_to_the_majority_and_ties_fall_evenly_among_the_tied():
    associated = np.eye(3, dtype=bool)[[0, 1, 2, 2]]
    cases = [([1, 0, 1, 1], [0, 0, 1]), ([0, 1, 1, 0], [0, 0.5, 0.5]), ([0, 0, 0, 0], [1 / 3] * 3)]
    for document, shares in cases:
        votes = gefl.feature_voting(sparse.csr_array(np.tile(document, (2000, 1))), associated)
        np.testing.assert_allclose(np.bincount(votes, minlength=3) / 2000, shares, atol=0.04)


@pytest.mark.parametrize("prior_variance", [1, 0.05])
def test_supervised_matches_scikit_learn(prior_variance):
    X, y = topical(100, 15, 3, 6)
    peer = LogisticRegression(C=prior_variance, fit_intercept=False, tol=1e-10).fit(with_ones(X), y)
    np.testing.assert_allclose(gefl.supervised(X, y, 3, prior_variance), peer.coef_.T, atol=0.03)


def test_feature_labeling_learns_only_from_documents_with_a_vote():
    X = np.array([[1, 0, 2, 0], [0, 0, 1, 3], [0, 2, 1, 0], [0, 0, 0, 1]])
    theta = gefl.feature_labeling(X, np.arange(2), np.eye(2, dtype=bool))
    np.testing.assert_allclose(theta, gefl.supervised(X[[0, 2]], [0, 1], 2), atol=1e-12)


def test_ge_fl_beats_baselines_that_use_only_the_labelled_features():
    X, y = topical()
    columns, associated = np.arange(2), np.eye(2, dtype=bool)
    present = gefl.presence(X, columns)
    votes = gefl.feature_voting(present, associated)
    alone = present.sum(axis=1) == 1
    np.testing.assert_array_equal(votes[alone], present.toarray()[alone].argmax(axis=1))
    only = gefl.labeled_only(X, columns, gefl.schapire_distributions(associated))
    assert not only[2:-1].any()
    best_baseline = max(accuracy(X, only, y), np.mean(votes == y))
    assert gefl.GEClassifier({0: [0], 1: [1]}).fit(X).score(X, y) > best_baseline + 0.1
    assert accuracy(X, gefl.feature_labeling(X, columns, associated), y) > 0.7


def entropies(p, temperature):
    """Shannon's at temperature 1, and below it Rényi's of order 1 / temperature."""
    if temperature == 1:
        return stats.entropy(p, axis=1)
    order = 1 / temperature
    return np.log((p**order).sum(axis=1)) / (1 - order)


@given(seeds, st.sampled_from([1, 0.95, 0.5]))
def test_entropy_term_is_shannons_or_renyis(seed, temperature):
    random = np.random.default_rng(seed)
    scores, weights = random.normal(size=(6, 3)), random.random(6)
    wanted = weights @ entropies(special.softmax(scores, axis=1), temperature)
    assert gefl.entropy_term(weights, temperature)(scores)[0] == pytest.approx(wanted)


@pytest.mark.parametrize(
    "options, unlabeled_weight, schedule",
    [
        ({}, 3 / 9, [(0.05, 0.95), (0.1, 0.9), (0.2, 0.8)]),
        ({"weight": 0.4}, 3 / 9, [(0.1, 0.9), (0.2, 0.8), (0.4, 0.6)]),
        ({"weight": 0.01, "anneal": False}, 1, [(0.01, 1)]),
    ],
)
def test_entropy_regularization_ends_where_scipy_does(options, unlabeled_weight, schedule):
    X, _, _ = problem(0)
    rows, y = np.array([7, 2, 4]), np.array([0, 0, 1])  # 3 labelled documents, and 9 not
    strength = 3 + 4 * schedule[-1][0] * 9 * unlabeled_weight

    def loss(theta, lam, temperature):
        p = special.softmax(with_ones(X) @ theta.reshape(-1, 3), axis=1)
        balance = strength * stats.entropy([3 / 6, 2 / 6, 1 / 6], p.mean(axis=0)) if lam else 0
        entropy = unlabeled_weight * entropies(np.delete(p, rows, axis=0), temperature).sum()
        return -np.log(p[rows, y]).sum() + balance + lam * entropy + theta @ theta / 2

    theta = np.zeros(8 * 3)
    for stage in [(0, 1), *schedule]:
        theta = optimize.minimize(loss, theta, stage).x
    ours = gefl.entropy_regularization(X, rows, y, 3, **options)
    np.testing.assert_allclose(ours.ravel(), theta, atol=0.01)


@pytest.mark.parametrize("options", [{}, {"weight": 0.01, "anneal": False}])
def test_entropy_regularization_helps_and_does_not_collapse(options):
    X, y = topical(600, 200, length=25)
    rows = np.concatenate([np.flatnonzero(y == k)[:4] for k in (0, 1)])
    theta = gefl.entropy_regularization(X, rows, y[rows], 2, **options)
    assert 0.4 < gefl.scores_of(X, theta).argmax(axis=1).mean() < 0.6
    assert accuracy(X, theta, y) > accuracy(X, gefl.supervised(X[rows], y[rows], 2), y)


def test_uncertainty_sampling():
    scores = np.array([[3.0, 0], [0.1, 0], [0, 1]])
    assert (gefl.most_uncertain(scores), gefl.most_uncertain(scores, [1])) == (1, 2)
    # The first has the smaller margin and top probability, but the second has more entropy.
    assert gefl.most_uncertain(np.log([[0.5, 0.49, 0.01], [0.6, 0.2, 0.2]])) == 1


# The estimator


@pytest.mark.parametrize("bias", [True, False])
def test_estimator_minimises_the_objective_that_its_options_describe(bias):
    X, _ = topical(60, 9, 3)
    options = {"q_maj": 0.7, "prior_variance": 3, "fit_intercept": bias, "tol": 1e-12}
    model = gefl.GEClassifier({0: ["a"], 1: ["b", "c"]}, **options).fit(X)
    term = ge_term(X, np.array([[0.7, 0.15, 0.15], [0.3, 0.35, 0.35]]))
    theta = np.vstack([model.coef_.T, model.intercept_]) if bias else model.coef_.T
    np.testing.assert_allclose(gefl.objective(theta, X, term, 3, bias)[1], 0, atol=1e-4)


def test_estimator_attributes_for_any_kind_of_matrix():
    X, _ = topical()
    X = sparse.vstack([X, np.zeros((1, 60))], "csr")  # an empty document
    first = gefl.GEClassifier({0: ["b"], 1: ["a"]}, classes=["c"]).fit(X)
    assert first.classes_.tolist() == ["a", "b", "c"] and first.coef_.shape == (3, 60)
    scores = X @ first.coef_.T + first.intercept_
    np.testing.assert_allclose(first.decision_function(X), scores, atol=1e-12)
    same = {0: {"a": 0.05, "b": 0.9, "c": 0.05}, 1: ["a"]}
    dense = X.toarray()
    lists, single = dense.astype(int).tolist(), X.tocsc().astype(np.float32)
    for other in dense, lists, sparse.coo_matrix(X), single:
        np.testing.assert_allclose(gefl.GEClassifier(same).fit(other).coef_, first.coef_, atol=1e-8)


def test_scikit_learn_conventions_and_y_never_trains():
    X, y = topical()
    model = gefl.GEClassifier({0: [0], 1: [1]})
    pipeline = make_pipeline(TfidfTransformer(), clone(model))
    grid = {"geclassifier__prior_variance": [10, 100]}
    search = GridSearchCV(pipeline, grid, cv=2, scoring="f1_macro").fit(X, y)
    assert search.best_score_ > 0.7
    restored = pickle.loads(pickle.dumps(search))
    np.testing.assert_array_equal(restored.predict(X), search.predict(X))
    np.testing.assert_array_equal(clone(model).fit(X, 1 - y).coef_, model.fit(X).coef_)


def test_minus_one_is_no_label_unless_it_may_be_a_class():
    X, y = topical(length=8)
    model = gefl.GEClassifier({0: [0], 1: [1]})
    with_gaps = model.fit(X, labels=[*y[:9], *[None] * (len(y) - 9)]).coef_
    assert (model.fit(X, labels=[*y[:9], *[-1] * (len(y) - 9)]).coef_ == with_gaps).all()
    for features in {}, {1: [1]}:
        assert gefl.GEClassifier(features).fit(X, labels=2 * y - 1).classes_.tolist() == [-1, 1]


def test_labels_add_their_likelihood_and_minus_one_is_a_class():
    X, y = topical(length=8)
    labels = [2 * k - 1 if i < 100 else None for i, k in enumerate(y)]
    model = gefl.GEClassifier({0: [-1], 1: [1]})
    held_out = X[100:], 2 * y[100:] - 1
    assert model.fit(X, labels=labels).score(*held_out) > model.fit(X).score(*held_out)


@pytest.mark.parametrize(
    "features, X, cause",
    [
        (WORDS, [[np.nan, 1]], "NaN"),
        ({0: ["a"], 2: ["b"]}, [[1, 1]], "out of range"),
        ({-1: ["a"], 0: ["b"]}, [[1, 1]], "out of range"),
        ({0: ["a"]}, [[1, 1]], "two classes"),
        ({0: {"a": 0.5, "b": 0.2}}, [[1, 1]], "sum to one"),
        (WORDS, [[0, 0]], "no labelled feature occurs"),
        (WORDS, ["some text"], "matrix"),
        (WORDS, sparse.csr_array((1, 10**9)), "GB of memory"),
    ],
)
def test_bad_input_names_its_cause(features, X, cause):
    with pytest.raises(ValueError, match=cause):
        gefl.GEClassifier(features).fit(X)


def test_warnings_progress_and_the_wrong_width(capsys):
    with pytest.warns(UserWarning, match=r"no document.*\[1\]"):
        model = gefl.GEClassifier(WORDS, verbose=True).fit([[1, 0], [2, 0]])
    assert "iteration 0" in capsys.readouterr().err
    with pytest.raises(ValueError, match="3 features"):
        model.predict([[1, 2, 3]])
    with pytest.warns(gefl.ConvergenceWarning, match="max_iter"):
        gefl.GEClassifier(WORDS, max_iter=1).fit(topical()[0])


def test_score_takes_a_column_and_weights():
    X, y = topical(length=5)
    model = gefl.GEClassifier({0: [0], 1: [1]}).fit(X)
    right = model.predict(X) == y
    assert model.score(X, y[:, None]) == right.mean() < 1 == model.score(X, y, sample_weight=right)
    with pytest.raises(ValueError, match="y has shape"):
        model.score(X, y[:1])


def test_a_data_frames_columns_must_keep_their_order():
    frame = pd.DataFrame(np.eye(3), columns=["puck", "bat", "ice"])
    model = gefl.GEClassifier(WORDS).fit(frame)
    assert model.feature_names_in_.tolist() == ["puck", "bat", "ice"]
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[["bat", "puck", "ice"]])
    assert not hasattr(model.fit(np.eye(3)), "feature_names_in_")


def test_an_unfitted_model():
    model = gefl.GEClassifier(WORDS, q_maj=0.8)
    assert repr(model) == "GEClassifier(labeled_features={0: ['a'], 1: ['b']}, q_maj=0.8)"
    with pytest.raises(NotFittedError) as caught:
        model.predict(np.eye(2))
    assert isinstance(caught.value, ValueError)


def test_a_flat_decision_serves_calibration_and_roc_auc():
    X, y = topical()
    model, wide = (gefl.GEClassifier({0: [0], 1: [1]}, flat_decision=f) for f in (True, False))
    np.testing.assert_allclose(model.fit(X).predict_proba(X), wide.fit(X).predict_proba(X))
    assert cross_val_score(model, X, y, cv=2, scoring="roc_auc").min() > 0.9
    assert CalibratedClassifierCV(model, cv=2).fit(X, y).score(X, y) > 0.9


Y_IS_IGNORED, OWN_CLASSES = "fit never reads y", "the classes are the labelled features', not y's"
CANNOT_APPLY = {
    "check_classifiers_regression_target": Y_IS_IGNORED,
    "check_classifiers_train": Y_IS_IGNORED,
    "check_supervised_y_2d": Y_IS_IGNORED,
    "check_supervised_y_no_nan": Y_IS_IGNORED,
    "check_classifiers_classes": OWN_CLASSES,
    "check_classifiers_one_label": OWN_CLASSES,
    "check_estimator_sparse_array": OWN_CLASSES,
    "check_estimator_sparse_matrix": OWN_CLASSES,
    "check_non_transformer_estimators_n_iter": "every iris has both features, so θ = 0 is optimal",
}


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_own_checks():
    model = gefl.GEClassifier({0: [0], 1: [1]}, flat_decision=True)
    results = check_estimator(model, expected_failed_checks=CANNOT_APPLY)
    assert sum(result["status"] == "passed" for result in results) >= 40


# Checks


def damaged(format, index):
    X = sparse.csr_array(np.eye(4, dtype=int)).asformat(format)
    if format == "lil":
        X.rows[0] = [index]
    else:
        (X.col if format == "coo" else X.indices)[0] = index
    return X


@pytest.mark.parametrize("index", [-1, 4, 10**9])
@pytest.mark.parametrize("format", ["csr", "csc", "coo", "bsr", "lil"])
def test_an_index_out_of_range_is_refused(format, index):
    model = gefl.GEClassifier(WORDS).fit(np.eye(4))
    for use in model.predict, model.fit:
        with pytest.raises(ValueError, match="X is a damaged"):
            use(damaged(format, index))
    with pytest.raises(ValueError, match="present is a damaged"):
        gefl.ge_term(damaged(format, index), np.eye(4))


def test_other_damage_is_refused():
    falling, ragged = sparse.csc_array(np.eye(4)), sparse.lil_array(np.eye(4))
    falling.indptr[1:] = 10**8, 0, 0, 0
    ragged.data[0] = [1.0] * 1000
    for X in falling, ragged:
        with pytest.raises(ValueError, match="X is a damaged"):
            gefl.GEClassifier(WORDS).fit(X)


@pytest.mark.parametrize(
    "terms",
    [
        [],
        lambda scores: (0.0, np.zeros((2, 2))),
        gefl.sum_terms(gefl.entropy_term(np.ones(4)), lambda scores: (0.0, np.zeros(2))),
        gefl.likelihood_term(np.eye(2)),
        gefl.likelihood_term(np.eye(4, 3)),
        gefl.entropy_term(np.ones(9)),
        gefl.ge_term(np.eye(2), np.eye(2)),
    ],
)
def test_terms_that_do_not_fit_are_refused(terms):
    with pytest.raises(ValueError, match="^terms"):
        gefl.train(np.eye(4), terms, 2)


@pytest.mark.parametrize("y", [[0, 1], [0, 1, -1], [0, 1, 2], [0, 0.5, 1]])
def test_labels_that_do_not_fit_are_refused(y):
    with pytest.raises(ValueError, match="^y "):
        gefl.supervised(np.eye(3), np.array(y), 2)
