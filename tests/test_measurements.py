from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special

import gefl
from gefl import measurements as m
from test_gefl import damaged, finite_differences, topical
from test_sequences import enumerated

POOL = [["x", "y", "x"], ["y", "z"]]
families = pytest.mark.parametrize("kind", [m.CRF, m.LogisticRegression])


def word(tokens, t):
    return [tokens[t]]


def mixed(family, noise=None):
    known = [
        m.labeled_predicate(family, "x", {"a": 0.7}, noise=noise),
        m.label_proportions(family, {"b": 0.3}, noise),
        m.partial_label(family, 1, {1: {"b", "c"}}),
    ]
    return known + (
        [m.label_changes(family, [True] * 5, 0.6, noise)] if isinstance(family, m.CRF) else []
    )


@families
def test_q_matches_enumeration_and_meets_exact_measurements(kind):
    family = kind(POOL, "abc", word)
    known = mixed(family, m.Box(0))
    fit = m.learn(family, known)
    labellings, tables, totals, _ = enumerated(family, fit.scores())
    soft = [each for each in known if each.tau.any()]
    sigma = np.hstack(
        [tables.reshape(len(tables), -1)[:, : each.sigma.shape[1]] @ each.sigma.T for each in soft]
    )
    q = special.softmax(
        np.where([y[4] != 0 for y in labellings], totals + sigma @ fit.beta, -np.inf)
    )
    np.testing.assert_allclose(fit.q, np.tensordot(q, tables, 1)[:5, :3], atol=1e-9)
    np.testing.assert_allclose(q @ sigma, np.concatenate([each.tau for each in soft]), atol=2e-3)


def test_noise_models():
    family = m.LogisticRegression([["x"]] * 10, "ab", word)
    for tau, met in (9, 8), (1, 2), (5.5, 5):
        fit = m.learn(
            family, [m.labeled_predicate(family, "x", counts={"a": tau}, noise=m.Box(1))], rounds=0
        )
        assert fit.q[:, 0].sum() == pytest.approx(met, abs=1e-2)
    fit = m.learn(
        family, [m.labeled_predicate(family, "x", counts={"a": 9}, noise=m.Gaussian(2))], rounds=0
    )
    balanced = optimize.brentq(lambda c: special.logit(c / 10) + (c - 9) / 4, 1, 9)
    assert fit.q[:, 0].sum() == pytest.approx(balanced, 1e-3)


@given(
    st.sampled_from([m.CRF, m.LogisticRegression]),
    st.sampled_from([m.Gaussian(0.3), m.Box(0), m.Box(0.2)]),
    st.floats(0.1, 1),
)
def test_alternation_never_worsens(kind, noise, weight):
    family = kind(POOL, "abc", word)
    objectives = m.learn(
        family, mixed(family, noise), unlabeled_weight=weight, rounds=6, tol=0
    ).objectives
    assert (np.diff(objectives) < 1e-6).all() and objectives[-1] < objectives[0]


@families
def test_full_labels_alone_are_supervised_training(kind):
    family, y = kind(POOL, "abc", word), (0, 1, 0, 1, 2)

    def loss(theta):
        labellings, _, _, p = enumerated(family, family.X @ theta.reshape(-1, family.width))
        return -np.log(p[labellings.index(y)]) + theta @ theta / 2

    known = [m.labeled_example(family, 0, "aba"), m.labeled_example(family, 1, "bc")]
    for method in m.learn, m.generalized_expectation, m.constraint_driven:
        fit = method(family, known)
        slope = finite_differences(loss, fit.theta.ravel())
        assert np.abs(slope).max() < 0.02 and fit.predict(POOL) == [list("aba"), list("bc")]


@families
def test_ge_gradient_matches_enumeration(kind):
    family = kind(POOL, "abc", word)
    known = mixed(family, m.Gaussian(0.5))
    problem = m.Problem(family, known, 1.0, 1.0)

    def value(scores):
        labellings, tables, _, p = enumerated(family, scores)
        expected = np.tensordot(p, tables, 1)[:5].ravel()
        misses = np.concatenate(
            [each.sigma @ expected - each.tau for each in known if each.tau.any()]
        )
        return -np.log(p[[y[4] != 0 for y in labellings]].sum()) + misses @ misses / (2 * 0.5**2)

    scores = np.random.default_rng(0).normal(size=problem.shape)
    ours, gradient = m._ge_term(problem, scores)
    assert ours == pytest.approx(value(scores))
    np.testing.assert_allclose(gradient, finite_differences(value, scores), atol=1e-6)


@pytest.mark.parametrize("method", [m.learn, m.generalized_expectation, m.constraint_driven])
def test_predicates_teach_their_neighbours(method):
    ads = [["two", "bedroom"], ["near", "park"], ["big", "bedroom"], ["near", "station"]] * 5
    family = m.CRF(ads, ["SIZE", "AREA"])
    fit = method(
        family,
        [
            m.labeled_predicate(family, "bedroom", {"SIZE": 0.9}),
            m.labeled_predicate(family, "near", {"AREA": 0.9}),
            m.label_changes(family, [1] * 40, 0.05),
        ],
    )
    assert fit.predict([["two", "bedroom"], [], ["near", "park"]]) == [
        ["SIZE"] * 2,
        [],
        ["AREA"] * 2,
    ]


def test_a_matrix_is_a_family():
    X, y = topical()
    family = m.LogisticRegression.from_matrix(X, [0, 1])
    known = [m.labeled_predicate(family, X[:, [k]].toarray()[:, 0] > 0, {k: 0.8}) for k in (0, 1)]
    assert np.mean(gefl.scores_of(X, m.learn(family, known).theta).argmax(axis=1) == y) > 0.85


@families
@pytest.mark.parametrize("method", [m.learn, m.generalized_expectation, m.constraint_driven])
def test_contradictions_are_finite_and_named(kind, method):
    family = kind(POOL, "abc", word)
    for known, name in [
        ([m.labeled_predicate(family, "x", counts={"a": 5}, noise=m.Box(0))], "'x' as"),
        (
            [m.labeled_predicate(family, "y", {label: 0.9}, noise=m.Box(0)) for label in "ab"],
            "'y' as.*'y' as",
        ),
        ([m.labeled_example(family, 1, "ab"), m.labeled_example(family, 1, "ac")], "example 1"),
        ([m.labeled_predicate(family, "absent", {"a": 1})], "'absent'"),
    ]:
        with pytest.warns(UserWarning, match=name):
            fit = method(family, known)
        assert np.isfinite(fit.theta).all() and np.isfinite(fit.q).all()


def test_utility_prefers_what_the_held_out_inputs_need_less_its_cost():
    family = m.LogisticRegression([["common"]] * 4 + [["rare"]] * 4, "ab", word)
    fit, held_out = m.learn(family, []), family.on([["common"]] * 5)
    free, dear = ([m.ask_example(family, 0, cost), m.ask_example(family, 4)] for cost in (0, 1))
    utility = m.expected_utility(fit, [], free, held_out)
    assert utility[0] > utility[1]
    np.testing.assert_allclose(m.expected_utility(fit, [], dear, held_out), utility - [1, 0])
    np.testing.assert_allclose(m.label_entropy(fit, dear), [np.log(2) - 1, np.log(2)])


@families
@pytest.mark.parametrize("by", ["random", "entropy", "utility"])
def test_choosing_asks_each_question_once_and_learns_the_answers(kind, by):
    family, y = kind(POOL * 3, "abc", word), np.tile([0, 1, 0, 1, 2], 3)
    questions = [m.ask_predicate(family, name) for name in "xyz"]
    steps = list(
        islice(
            m.choose(family, questions, lambda q: q.answer(y[q.tokens]), by=by, held_out=POOL), 9
        )
    )
    assert sorted(question.tokens[0] for question, _ in steps) == [0, 1, 4]
    assert steps[-1][1].predict(POOL) == [list("aba"), list("bc")]


def test_constructors_count_the_tokens_they_cover():
    family = m.CRF([["X", "y", "x"], ["x", "x"]], "ab", word)
    predicate = m.labeled_predicate(family, "X", {"a": 0.75})
    assert predicate.tau.tolist() == [3]
    assert predicate.noise == m.Gaussian(0.2)
    changes = m.label_changes(family, [True] * 5, 0.5)  # an example's first token cannot change
    assert changes.tau.tolist() == [1.5]
    assert (changes.sigma.indices // family.width).tolist() == [1, 2, 4]


def test_only_an_exact_zero_of_labels_rules_them_out():
    family = m.CRF(POOL, "ab", word)
    doubted = m.labeled_example(family, 1, "ab", m.Gaussian(1))
    assert 0.5 < m.learn(family, [doubted], rounds=0).q[3, 0] < 0.9
    # With no change of label allowed, one label decides its whole example.
    known = [m.label_changes(family, [True] * 5, 0, m.Box(0)), m.partial_label(family, 0, {0: "b"})]
    fit = m.learn(family, known, rounds=0)
    assert len(fit.beta) == 1
    np.testing.assert_allclose(fit.q[:3, 1], 1, atol=0.01)


def test_learning_minimises_the_stated_objective():
    family = m.LogisticRegression([["x"]] * 5, "ab", word)
    known = [
        m.labeled_example(family, 0, "b"),
        m.labeled_predicate(family, [0, 1, 1, 1, 1], counts={"a": 3.6}, noise=m.Box(0)),
    ]

    def objective(theta):
        p = special.softmax(theta.reshape(2, 2).sum(axis=0))  # the word and the bias
        divergence = special.rel_entr([0.9, 0.1], p).sum()
        return -np.log(p[1]) + 0.1 * 4 * divergence + theta @ theta / (2 * 3)

    best = optimize.minimize(objective, np.zeros(4))
    fit = m.learn(family, known, unlabeled_weight=0.1, prior_variance=3)
    assert fit.objectives[-1] == pytest.approx(best.fun, abs=1e-3)
    np.testing.assert_allclose(fit.theta.ravel(), best.x, atol=0.01)


def test_learning_resumes_from_a_start():
    family = m.CRF(POOL, "abc", word)
    first = m.learn(family, mixed(family), rounds=2)
    resumed = m.learn(family, mixed(family), rounds=0, start=first)
    np.testing.assert_array_equal(resumed.theta, first.theta)
    assert resumed.objectives == pytest.approx(first.objectives[-1:])


def test_an_answer_is_exact_only_if_one_label_has_every_token():
    question = m.ask_predicate(m.LogisticRegression([["x"]] * 4, "abc", word), "x")
    split = question.answer(np.array([0, 0, 0, 2]))
    assert (split.tau.tolist(), split.noise) == ([3, 0, 1], m.Gaussian(0.2))
    unanimous = question.answer(np.array([1, 1, 1, 1]))
    assert (unanimous.tau.tolist(), unanimous.noise) == ([0, 0], m.Box(0))


@pytest.mark.parametrize(("by", "best"), [("entropy", 1), ("utility", 0)])
def test_choosing_asks_the_best_question_first(by, best):
    # The longer example has more entropy, but only the shorter has the held-out word.
    family = m.LogisticRegression([["common"], ["rare", "odd"]], "ab", word)
    questions = [m.ask_example(family, i) for i in range(2)]
    y = np.array([0, 0, 1])
    steps = m.choose(
        family, questions, lambda q: q.answer(y[q.tokens]), by=by, held_out=[["common"]]
    )
    assert next(steps)[0] is questions[best]


def test_a_fit_that_stops_short_says_so(monkeypatch):
    family = m.CRF(POOL, "abc", word)
    assert m.learn(family, mixed(family)).converged
    assert not m.learn(family, mixed(family), rounds=1).converged
    monkeypatch.setattr(m, "MAX_ROUNDS", 1)
    with pytest.warns(gefl.ConvergenceWarning, match="1 rounds"):
        m.learn(family, mixed(family))
    with pytest.warns(gefl.ConvergenceWarning, match="max_iter"):
        m.generalized_expectation(family, mixed(family), max_iter=1)


def test_a_damaged_matrix_is_refused():
    with pytest.raises(ValueError, match="X is a damaged"):
        m.LogisticRegression.from_matrix(damaged("csc", 10**9), "ab")
