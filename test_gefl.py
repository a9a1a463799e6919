"""gefl.py and kernels.py, each result by a second route."""

import itertools
import multiprocessing
import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse, special
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import mutual_info_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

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
    return sparse.csr_array(random.poisson(length * rates / rates.sum(axis=1, keepdims=True)).astype(float)), y


def finite_differences(function, point, h=1e-6):
    steps = h * np.eye(point.size).reshape(-1, *point.shape)
    return np.array([function(point + step) - function(point - step) for step in steps]).reshape(point.shape) / (2 * h)


def ge_term(X, reference):
    return gefl.ge_term(gefl.presence(X, range(len(reference))), reference)


# Section 3


@given(seeds, st.integers(2, 6))
def test_objective_is_the_papers_formulas(seed, L):
    X, reference, theta = problem(seed, L=L)
    ones = np.column_stack([X, np.ones(len(X))])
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
def test_every_terms_gradient_matches_finite_differences(seed):
    X, reference, theta = problem(seed)
    weights = np.random.default_rng(seed).random(len(X))
    targets = np.eye(3)[np.arange(len(X)) % 3] * (weights > 0.5)[:, None]
    terms = [ge_term(X, reference), gefl.likelihood_term(targets), gefl.entropy_term(weights),
             gefl.entropy_term(weights, 0.7)]
    for term in [*terms, gefl.sum_terms(*terms)]:
        numeric = finite_differences(lambda point, term=term: gefl.objective(point, X, term)[0], theta)
        np.testing.assert_allclose(gefl.objective(theta, X, term)[1], numeric, atol=1e-5)


@pytest.mark.parametrize("n, V, L", [(80, 20, 3), (20, 80, 3), (40, 200, 12), (80, 20, 18)])
@pytest.mark.parametrize("bias", [True, False])
def test_optimum_is_scipys_in_either_space(n, V, L, bias):
    X, _ = topical(n, V, L, length=V)
    term = ge_term(X, gefl.schapire_distributions(np.eye(L, dtype=bool)))
    best = optimize.minimize(gefl.objective, np.zeros((V + bias) * L), (X, term, 1, bias), "L-BFGS-B", True, tol=1e-13)
    theta, report = gefl.train(X, term, L, bias=bias, tol=1e-12)
    assert report.converged and report.objective == pytest.approx(best.fun, rel=1e-7)
    np.testing.assert_allclose(theta.ravel(), best.x, atol=1e-3)
    theta, report = gefl.train(X, term, L, bias=bias)
    assert report.objective == pytest.approx(best.fun, rel=5e-3)
    assert report.objective == pytest.approx(gefl.objective(theta, X, term, 1.0, bias)[0], rel=1e-5)


@given(seeds, st.integers(1, 40))
def test_products_match_dense_ones(seed, L):
    random = np.random.default_rng(seed)
    X = random.poisson(0.8, (9, 14)).astype(float)
    right, left = random.normal(size=(14, L)), random.normal(size=(9, L))
    matrix = sparse.csr_array(X)
    np.testing.assert_allclose(kernels.product(matrix, right), X @ right, atol=1e-12)
    np.testing.assert_allclose(kernels.transposed_product(matrix, left), X.T @ left, atol=1e-12)
    for rough, dense, exact in [(kernels.rough_product, right, X @ right),
                                (kernels.rough_transposed_product, left, X.T @ left),
                                (kernels.rough_gram_product, right, X.T @ X @ right)]:
        np.testing.assert_allclose(kernels.in_lanes(rough, matrix, dense, np.empty(exact.shape)), exact, atol=1e-3)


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


def test_numerical_failure_is_not_convergence():
    X, _ = topical()
    with pytest.warns(gefl.ConvergenceWarning, match="numerical failure"):
        assert not gefl.GEClassifier(WORDS).fit(X * 1e200).convergence_.converged
    assert not gefl.train(X, lambda scores: (100 + scores.sum(), -np.ones(scores.shape)), 2)[1].converged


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


def test_oracle_gives_classes_with_half_the_top_count_and_discards_weak_words():
    y = np.repeat([0, 1, 2], 10)
    documents = {0: [10, 0, 0], 1: [10, 5, 0], 2: [10, 4, 0], 3: [10, 5, 5], 4: [3, 3, 3]}
    X = np.zeros((30, 40))
    for column, counts in documents.items():
        X[:, column] = np.arange(30) % 10 < np.repeat(counts, 10)
    columns, associated = gefl.oracle_labeler(X, y, np.arange(5))
    assert columns.tolist() == [0, 1, 2, 3]
    assert associated.tolist() == [[1, 0, 0], [1, 1, 0], [1, 0, 0], [1, 0, 0]]


def test_reference_distributions_by_hand():
    np.testing.assert_allclose(gefl.schapire_distributions(np.array([[1, 0, 0], [1, 1, 0], [1, 1, 1]], bool)),
                               [[0.9, 0.05, 0.05], [0.45, 0.45, 0.1], [1 / 3] * 3])
    present = sparse.csr_array(np.array([[1.0, 0], [1, 1], [0, 0]]))
    np.testing.assert_allclose(gefl.voted_distributions(present, np.eye(2, dtype=bool)), [[0.75, 0.25], [0.5, 0.5]])


def test_gibbs_sampler_matches_the_enumerated_posterior():
    X, alpha, beta = np.array([[2, 1, 0], [0, 1, 1]]), 0.6, 0.4
    tokens = [(d, w) for (d, w), count in np.ndenumerate(X) for _ in range(count)]
    exact = Counter()
    for topics in itertools.product(range(2), repeat=len(tokens)):
        by_word, by_document = np.zeros((3, 2)), np.zeros((2, 2))
        for (d, w), t in zip(tokens, topics, strict=True):
            by_word[w, t] += 1
            by_document[d, t] += 1
        exact[(*by_word[:, 0], *by_document[:, 0])] += (
            special.gamma(by_word + beta).prod() * special.gamma(by_document + alpha).prod()
            / special.gamma(by_word.sum(axis=0) + 3 * beta).prod())
    draws = (gefl.lda(X, 2, alpha=alpha, beta=beta, sweeps=15, seed=seed) for seed in range(4000))
    sampled = Counter((*words[:, 0], *documents[:, 0]) for words, documents in draws)
    assert sum(abs(sampled[state] / 4000 - weight / exact.total()) for state, weight in exact.items()) / 2 < 0.04


def test_lda_finds_planted_topics_and_repeats_with_its_seed():
    random = np.random.default_rng(0)
    X = random.poisson(3 * (np.arange(30) // 10 == np.arange(90)[:, None] % 3))
    word_topic, document_topic = gefl.lda(X, 3, alpha=0.1, sweeps=60)
    found = word_topic.argmax(axis=1).reshape(3, 10)
    assert sorted(found[:, 0]) == [0, 1, 2] and (found == found[:, :1]).all()
    np.testing.assert_array_equal(document_topic.sum(axis=1), X.sum(axis=1))
    np.testing.assert_array_equal(word_topic, gefl.lda(X, 3, alpha=0.1, sweeps=60)[0])
    assert sorted(gefl.lda_features(word_topic, 3) // 10) == [0, 1, 2]


# Sections 5 and 6


def test_supervised_matches_scikit_learn():
    X, y = topical(100, 15, 3, 6)
    peer = LogisticRegression(C=1, fit_intercept=False, tol=1e-10).fit(np.column_stack([X.toarray(), np.ones(100)]), y)
    np.testing.assert_allclose(gefl.supervised(X, y, 3), peer.coef_.T, atol=0.03)


def test_ge_fl_beats_baselines_that_use_only_the_labelled_features():
    X, y = topical()
    columns, associated = np.arange(2), np.eye(2, dtype=bool)
    present = gefl.presence(X, columns)
    votes = gefl.feature_voting(present, associated)
    alone = present.sum(axis=1) == 1
    np.testing.assert_array_equal(votes[alone], present.toarray()[alone].argmax(axis=1))
    only = gefl.labeled_only(X, columns, gefl.schapire_distributions(associated))
    assert not only[2:-1].any()
    accuracy = [np.mean(gefl.scores_of(X, theta).argmax(axis=1) == y)
                for theta in (only, gefl.feature_labeling(X, columns, associated))]
    assert gefl.GEClassifier({0: [0], 1: [1]}).fit(X).score(X, y) > max(accuracy[0], np.mean(votes == y)) + 0.1
    assert accuracy[1] > 0.7


@pytest.mark.parametrize("options", [{}, {"weight": 0.01, "anneal": False}])
def test_entropy_regularization_helps_and_does_not_collapse(options):
    X, y = topical(600, 200, length=25)
    rows = np.concatenate([np.flatnonzero(y == k)[:4] for k in (0, 1)])
    predicted = gefl.scores_of(X, gefl.entropy_regularization(X, rows, y[rows], 2, **options)).argmax(axis=1)
    assert 0.4 < predicted.mean() < 0.6
    alone = gefl.scores_of(X, gefl.supervised(X[rows], y[rows], 2)).argmax(axis=1)
    assert np.mean(predicted == y) > np.mean(alone == y)


def test_uncertainty_sampling():
    scores = np.array([[3.0, 0], [0.1, 0], [0, 1]])
    assert (gefl.most_uncertain(scores), gefl.most_uncertain(scores, [1])) == (1, 2)


# The estimator


def test_estimator_attributes_for_any_kind_of_matrix():
    X, _ = topical()
    X = sparse.vstack([X, np.zeros((1, 60))], "csr")  # an empty document
    first = gefl.GEClassifier({0: ["b"], 1: ["a"]}, classes=["c"]).fit(X)
    assert first.classes_.tolist() == ["a", "b", "c"] and first.coef_.shape == (3, 60)
    np.testing.assert_allclose(first.decision_function(X), X @ first.coef_.T + first.intercept_, atol=1e-12)
    same = {0: {"a": 0.05, "b": 0.9, "c": 0.05}, 1: ["a"]}
    for other in X.toarray(), X.toarray().astype(int).tolist(), sparse.coo_matrix(X), X.tocsc().astype(np.float32):
        np.testing.assert_allclose(gefl.GEClassifier(same).fit(other).coef_, first.coef_, atol=1e-8)


def test_scikit_learn_conventions_and_y_never_trains():
    X, y = topical()
    model = gefl.GEClassifier({0: [0], 1: [1]})
    search = GridSearchCV(make_pipeline(TfidfTransformer(), clone(model)), {"geclassifier__prior_variance": [10, 100]},
                          cv=2, scoring="f1_macro").fit(X, y)
    assert search.best_score_ > 0.7
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))
    np.testing.assert_array_equal(clone(model).fit(X, 1 - y).coef_, model.fit(X).coef_)


def test_labels_add_their_likelihood_and_minus_one_is_a_class():
    X, y = topical(length=8)
    labels = [2 * k - 1 if i < 100 else None for i, k in enumerate(y)]
    model = gefl.GEClassifier({0: [-1], 1: [1]})
    assert model.fit(X, labels=labels).score(X[100:], 2 * y[100:] - 1) > model.fit(X).score(X[100:], 2 * y[100:] - 1)


@pytest.mark.parametrize("features, X, cause", [
    (WORDS, [[np.nan, 1]], "NaN"), ({0: ["a"], 2: ["b"]}, [[1, 1]], "out of range"),
    ({-1: ["a"], 0: ["b"]}, [[1, 1]], "out of range"), ({0: ["a"]}, [[1, 1]], "two classes"),
    ({0: {"a": 0.5, "b": 0.2}}, [[1, 1]], "sum to one"), (WORDS, [[0, 0]], "no labelled feature occurs"),
    (WORDS, ["some text"], "matrix"), (WORDS, sparse.csr_array((1, 10**9)), "GB of memory"),
])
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
