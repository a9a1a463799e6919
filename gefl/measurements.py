"""Learning from measurements, in the order of the slides.

Liang, Jordan and Klein, "Measurements: A Unifying Framework for Cost-Effective Learning", 2009.

    slides         here
    X_1 … X_n, φ   family         a LogisticRegression or CRF on the pool of examples (sequences.py)
    σ(x, y) ∈ R^k  sigma          sparse, k by the cells of the family's table:
                                  Σ_i σ(X_i, Y_i) = sigma · counts(Y)
    τ ∈ R^k        tau
    q_β, p_θ       Fit.q, Fit.p   marginals; q's scores are p's plus sigmaᵀ·β

What is not on the slides comes last: checks, and the stacking of measurements for training.
"""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import compress, pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

import gefl
from gefl import Array, Sparse, kernels

from .files import warn
from .sequences import CRF, LogisticRegression, token_features

__all__ = [
    "CRF", "LogisticRegression", "token_features",
    "Gaussian", "Box", "Measurement",
    "labeled_example", "partial_label", "labeled_predicate", "label_proportions", "label_changes",
    "Fit", "learn", "generalized_expectation", "constraint_driven",
    "Question", "ask_example", "ask_predicate", "expected_utility", "label_entropy", "choose",
]  # fmt: skip

Family = LogisticRegression
Measurements = Iterable["Measurement"]
MAX_ROUNDS = 200
MAX_BETA = 30.0  # an impossible measurement would drive β to infinity


# Measurements: τ = Σ_i σ(X_i, Y_i) + noise


class Gaussian(NamedTuple):
    sd: float


class Box(NamedTuple):
    """Anything within `tolerance` of τ is as good as τ. Box(0) is no noise."""

    tolerance: float


Noise = Gaussian | Box
EXACT = Box(0)


class Measurement(NamedTuple):
    name: str
    sigma: Sparse
    tau: Array
    noise: Noise


# Examples of measurements. `where` is a word, a test of a token, a mask, or a set of token numbers.


def labeled_example(
    family: Family, example: int, labels: Sequence[Any], noise: Noise = EXACT
) -> Measurement:
    """σ counts the positions whose label differs from `labels`, and τ is 0."""
    length = len(_span(family, example))
    if len(labels) != length:
        raise ValueError(f"example {example} has {length} tokens but {len(labels)} labels")
    return partial_label(family, example, dict(enumerate(labels)), noise)


def partial_label(
    family: Family, example: int, allowed: Mapping[int, Any], noise: Noise = EXACT
) -> Measurement:
    """`allowed` maps some positions to a label, or to a set or list of those possible there."""
    span = _span(family, example)
    cells = []
    for position, labels in allowed.items():
        if not 0 <= position < len(span):
            raise ValueError(f"example {example} has no position {position}")
        listed = labels if isinstance(labels, set | list) else [labels]
        possible = [_number(family, label) for label in listed]
        ruled_out = [y for y in range(len(family.labels)) if y not in possible]
        cells += [span[position] * family.width + y for y in ruled_out]
    sigma = _sigma(family, [cells])
    return Measurement(f"the labels of example {example}", sigma, np.zeros(1), noise)


def labeled_predicate(
    family: Family,
    where: Any,
    shares: Mapping[Any, float] | None = None,
    *,
    counts: Mapping[Any, float] | None = None,
    noise: Noise | None = None,
) -> Measurement:
    """If "bedroom" is SIZE 75% of the time: `labeled_predicate(family, "bedroom", {"SIZE": 0.75})`.

    Noise is in tokens. By default it is Gaussian, a tenth of the square root of their number.
    """
    values = counts if shares is None else shares
    if (shares is None) == (counts is None) or not isinstance(values, Mapping):
        raise ValueError("give either shares or counts, as {label: number}")
    tokens = _select(family, where)
    sigma = _sigma(family, [tokens * family.width + _number(family, label) for label in values])
    tau = np.array(list(values.values()), float) * (1 if shares is None else len(tokens))
    what = repr(where) if isinstance(where, str) else f"{len(tokens)} tokens"
    told = ", ".join(f"{label}: {value:.4g}" for label, value in list(values.items())[:3])
    return Measurement(f"{what} as {told}", sigma, tau, noise or _default_noise(tokens))


def label_proportions(
    family: Family, shares: Mapping[Any, float], noise: Noise | None = None
) -> Measurement:
    """The share of all tokens that has each label."""
    everywhere = labeled_predicate(family, lambda token: True, shares, noise=noise)
    return everywhere._replace(name=f"the label proportions {dict(shares)}")


def label_changes(
    family: Family, where: Any, share: float, noise: Noise | None = None
) -> Measurement:
    """The share of these tokens whose label differs from that of the token before."""
    if not isinstance(family, CRF):
        raise ValueError("a preference on transitions needs a CRF")
    tokens = np.setdiff1d(_select(family, where), family.starts)
    sigma = _sigma(family, [tokens * family.width + len(family.labels)])
    tau = np.array([share * len(tokens)])
    name = f"a change of label at {share:.0%} of {len(tokens)} tokens"
    return Measurement(name, sigma, tau, noise or _default_noise(tokens))


def _default_noise(tokens: Array) -> Noise:
    return Gaussian(0.1 * len(tokens) ** 0.5)


# The prediction model


@dataclass
class Fit:
    """p_θ, which labels new examples, and q_β, which also obeys the measurements on the pool."""

    family: Family
    theta: Array
    beta: Array = field(default_factory=lambda: np.zeros(0))  # for each soft row of sigma
    tilt: Array | float = 0.0  # q's scores less p's
    objectives: list[float] = field(default_factory=list)  # after each round
    converged: bool | None = None  # from `learn`

    def scores(self, family: Family | None = None) -> Array:
        return gefl.scores_of((family or self.family).X, self.theta)

    @property
    def p(self) -> Array:
        """(N, L): p_θ's marginals on the pool."""
        return _marginals(self.family, self.scores())

    @property
    def q(self) -> Array:
        """(N, L): q_β's marginals on the pool."""
        return _marginals(self.family, self.scores() + self.tilt)

    def predict(self, examples: Iterable[Sequence[Any]]) -> list[list[Any]]:
        """The best labels under p_θ."""
        family = self.family.on(examples)
        best = family.best(self.scores(family))[0]
        labels = [family.labels[y] for y in best]
        return [labels[first:last] for first, last in pairwise(family.starts)]


def _marginals(family: Family, scores: Array) -> Array:
    _, table = family.infer(scores, np.ones(len(family.starts) - 1))
    return table[: family.starts[-1], : len(family.labels)]


# Learning via Bayesian inference


def learn(
    family: Family,
    measurements: Measurements,
    *,
    prior_variance: float = 1.0,
    unlabeled_weight: float = 1.0,
    rounds: int | None = None,
    tol: float = 1e-3,
    start: Fit | None = None,
) -> Fit:
    """Variational inference. Alternates two convex steps, neither of which can raise

        Σ_i weight_i · KL(q(Y_i) ‖ p_θ(Y_i))
        + Σ_j (E_q[σ_j] - τ_j)² / 2 sd_j²
        + ‖θ‖² / 2 prior_variance,

    with E_q[σ_j] kept inside its box, if it has one. An example's weight is 1 if it is fully
    labelled and `unlabeled_weight` if not. It has converged when θ is at its minimum for q, and a
    round gains less than `tol` of the objective. Given `rounds`, it may stop short of that without
    a warning: see the fit's `converged`.
    """
    problem = Problem(family, measurements, unlabeled_weight, prior_variance)
    part, weights = problem.part, problem.weights
    theta = start.theta[problem.columns] if start else problem.supervised()
    beta = np.zeros(len(problem.tau))
    if start and len(start.beta) <= len(beta):
        beta[: len(start.beta)] = start.beta

    objectives: list[float] = []
    theta_is_best, last = False, MAX_ROUNDS if rounds is None else rounds
    for done in range(last + 1):
        # The step in β: the q nearest to p_θ
        beta, q, value = _project(problem, gefl.scores_of(part.X, theta), beta)
        prior = kernels.dot(theta, theta) / (2 * prior_variance)
        objectives.append(float(value + prior))
        stalled = done > 0 and objectives[-2] - objectives[-1] <= tol * abs(objectives[-1])
        converged = stalled and theta_is_best
        if converged or done == last:
            break
        # The step in θ: the p_θ nearest to q. While q still moves, part of the way will do.
        term = part.likelihood(q, weights)
        theta, theta_is_best = problem.train(term, theta, 1000 if stalled else 15, is_step=True)

    if not converged and rounds is None:
        warn(gefl.ConvergenceWarning(f"training did not converge in {last} rounds"))
    problem.warn_of_unmet(q)
    tilt = np.zeros((family.X.shape[0], family.width))
    tilt[problem.rows] = problem.tilt(beta)
    return Fit(family, problem.theta_on_pool(theta), beta, tilt, objectives, converged)


def _project(problem: "Problem", scores: Array, beta: Array) -> tuple[Array, Array, float]:
    """The q nearest to p, by the dual: maximise

        ⟨τ, β⟩ - Σ_i log(Z_q / Z_p) - Σ_j (sd_j² β_j² / 2 + tolerance_j |β_j|).

    Returns β, q's weighted marginals and the maximum.
    """
    part, weights = problem.part, problem.weights

    def smooth_part(beta: Array) -> tuple[float, Array]:
        """The dual's negative and its gradient, without |β| and the constant Z_p."""
        log_z_q, q = part.infer(scores + problem.tilt(beta), weights)
        value = log_z_q + kernels.dot(beta, problem.sd**2 * beta / 2 - problem.tau)
        gradient = problem.unweighted @ q.ravel() - problem.tau + problem.sd**2 * beta
        return value, gradient

    log_z_p, _ = part.infer(scores, weights)
    if len(beta):
        beta, least = _minimize_in_beta(smooth_part, problem, beta)
    log_z_q, q = part.infer(scores + problem.tilt(beta), weights)
    return beta, q, log_z_p - (least if len(beta) else log_z_q)


# The two rivals. They take the same measurements, and start from the labelled examples.


def generalized_expectation(
    family: Family, measurements: Measurements, *, prior_variance: float = 1.0, max_iter: int = 1000
) -> Fit:
    """Minimises the labels' likelihood loss, plus the noise's penalty on p_θ's own E[σ]."""
    problem = Problem(family, measurements, 1.0, prior_variance)
    theta, _ = problem.train(partial(_ge_term, problem), problem.supervised(), max_iter)
    return _checked(problem, theta)


def _ge_term(problem: "Problem", scores: Array) -> tuple[float, Array]:
    part, weights = problem.part, problem.weights
    log_z, p = part.infer(scores, weights)
    log_z_labeled, p_labeled = part.infer(scores + problem.support, weights)
    # p_θ cannot meet a measurement exactly, so a box is softened to one token.
    variance = np.where(problem.sd > 0, problem.sd**2, 1)
    excess = problem.excess(problem.sigma @ p.ravel())
    penalty = kernels.dot(excess, excess / variance) / 2
    direction = (problem.sigma.T @ (excess / variance)).reshape(problem.shape)
    derivative = p - p_labeled + part.covariance(scores, direction)
    return log_z - log_z_labeled + penalty, derivative


def constraint_driven(
    family: Family,
    measurements: Measurements,
    *,
    prior_variance: float = 1.0,
    unlabeled_weight: float = 1.0,
    rounds: int = 10,
    n_best: int = 5,
) -> Fit:
    """CODL (Chang, Ratinov and Roth 2007): refit to each example's N best labellings.

    They are ranked by score less penalties. A rule that holds for a share s of its tokens costs
    log(s / (1 - s)) each time that it is broken.
    """
    problem = Problem(family, measurements, unlabeled_weight, prior_variance)
    part, weights = problem.part, problem.weights
    covered = problem.sigma.sum(axis=1)
    shares = np.clip((problem.tau + 0.5) / (covered + 1), 1e-3, 1 - 1e-3)
    log_odds = np.log(shares / (1 - shares))
    penalties = problem.support + (problem.sigma.T @ log_odds).reshape(problem.shape)
    theta = problem.supervised()
    for done in range(1, rounds + 1):
        best = part.best(gefl.scores_of(part.X, theta) + penalties, n_best)
        counts = np.mean([part.counts(y, weights) for y in best], axis=0)
        term = part.likelihood(counts, weights)
        theta, _ = problem.train(term, theta, 15 if done < rounds else 1000, is_step=done < rounds)
    return _checked(problem, theta)


def _checked(problem: "Problem", theta: Array) -> Fit:
    """A rival's Fit, with a warning of contradictions. Only a q tells those from a weak model."""
    _, q, _ = _project(problem, gefl.scores_of(problem.part.X, theta), np.zeros(len(problem.tau)))
    problem.warn_of_unmet(q)
    return Fit(problem.pool, problem.theta_on_pool(theta))


# Bayesian experimental design


class Question(NamedTuple):
    """A measurement whose τ is not yet known. `answer` gives it from `tokens`' label numbers."""

    tokens: Array
    answer: Callable[[Array], Measurement]
    cost: float  # C(σ): the time that answering takes, in units of accuracy


def ask_example(family: Family, example: int, cost: float = 0.0) -> Question:
    tokens = np.array(_span(family, example), int)

    def answer(y: Array) -> Measurement:
        return labeled_example(family, example, [family.labels[i] for i in y])

    return Question(tokens, answer, cost)


def ask_predicate(family: Family, where: Any, cost: float = 0.0) -> Question:
    """How often do these tokens have each label? Counts are noisy, unless one label has all."""
    tokens = _select(family, where)

    def answer(y: Array) -> Measurement:
        counts = np.bincount(y, minlength=len(family.labels))
        is_pure = counts.max() == len(y)  # ruling out the others says the same, and needs no β
        labels = np.flatnonzero(counts == 0) if is_pure else np.arange(len(counts))
        noise = EXACT if is_pure else _default_noise(tokens)
        sigma = _sigma(family, [tokens * family.width + label for label in labels])
        tau = counts[labels].astype(float)
        return Measurement(f"the labels of {where!r:.40}", sigma, tau, noise)

    return Question(tokens, answer, cost)


def expected_utility(
    fit: Fit,
    measurements: Sequence[Measurement],
    questions: Sequence[Question],
    held_out: Family,
    *,
    samples: int = 3,
    seed: int = 0,
    prior_variance: float = 1.0,
) -> Array:
    """U(σ) = E_τ[R(σ, τ)] - C(σ) for each question. `held_out` is `family.on(unlabelled examples)`.

    R is the Hamming accuracy that the model, updated by one round of `learn`, expects on the
    held-out tokens. Each sample of τ comes from a θ drawn from a diagonal Laplace approximation to
    its posterior, and then labels drawn from q. With θ fixed, a frequent word's counts would seem
    known already. All questions share the samples.
    """
    # Each weight's precision is 1 / prior_variance + Σ x² p (1 - p) over the tokens measured so far
    family = fit.family
    _, p = family.infer(fit.scores(), np.ones(len(family.starts) - 1))
    p = p.clip(0, 1)
    measured = np.broadcast_to(fit.tilt, p.shape).any(axis=1, keepdims=True)
    variance = p * (1 - p) * measured
    precision = 1 / prior_variance + kernels.transposed_product(family.X**2, variance)

    random = np.random.default_rng(seed)
    rewards = np.zeros(len(questions))
    for _ in range(samples):
        theta = fit.theta + random.normal(size=fit.theta.shape) / np.sqrt(precision)
        y = family.sample(gefl.scores_of(family.X, theta) + fit.tilt, random)
        for i, question in enumerate(questions):
            known = [*measurements, question.answer(y[question.tokens])]
            updated = learn(family, known, prior_variance=prior_variance, rounds=1, start=fit)
            predicted = _marginals(held_out, updated.scores(held_out))
            rewards[i] += predicted.max(axis=1).mean() / samples
    return rewards - [question.cost for question in questions]


def label_entropy(fit: Fit, questions: Sequence[Question]) -> Array:
    """The slides' surrogate for U: the summed entropy of the labels asked about, less the cost."""
    q = fit.q
    entropy = -(q * np.log(q + 1e-300)).sum(axis=1)
    return np.array([entropy[question.tokens].sum() - question.cost for question in questions])


def choose(
    family: Family,
    questions: Sequence[Question],
    respond: Callable[[Question], Measurement],
    *,
    by: str = "utility",
    held_out: Iterable[Sequence[Any]] = (),
    measurements: Measurements = (),
    shortlist: int = 10,
    samples: int = 3,
    seed: int = 0,
    prior_variance: float = 1.0,
) -> Iterator[tuple[Question, Fit]]:
    """Ask the best question, learn from the answer, and repeat, for as long as the caller iterates.

    `by` is "entropy", "random" or "utility", which tries the `shortlist` questions of most entropy.
    """
    remaining = list(questions)
    known = list(measurements)
    random = np.random.default_rng(seed)
    unlabeled = family.on(held_out)
    if by not in ("utility", "entropy", "random") or (by == "utility" and not unlabeled.tokens):
        choices = '"entropy", "random", or "utility" with unlabelled held_out examples'
        raise ValueError(f"by must be {choices}")
    utility_of = partial(expected_utility, samples=samples, prior_variance=prior_variance)
    fit = learn(family, known, prior_variance=prior_variance)
    while remaining:
        ranked = random.permutation(len(remaining))  # also breaks ties
        if by != "random":
            entropy = label_entropy(fit, remaining)[ranked]
            ranked = ranked[np.argsort(-entropy, kind="stable")]
        if by == "utility":
            candidates = [remaining[i] for i in ranked[:shortlist]]
            sample_seed = int(random.integers(2**32))
            utility = utility_of(fit, known, candidates, unlabeled, seed=sample_seed)
            ranked = ranked[np.argsort(-utility, kind="stable")]
        question = remaining.pop(ranked[0])
        known.append(respond(question))
        fit = learn(family, known, prior_variance=prior_variance, rounds=3, start=fit)
        yield question, fit


# Not on the slides: finding tokens and cells, and driving the optimiser


def _span(family: Family, example: int) -> range:
    n_examples = len(family.starts) - 1
    if not 0 <= example < n_examples:
        raise ValueError(f"there is no example {example}: the pool has {n_examples}")
    return range(*family.starts[example : example + 2])


def _number(family: Family, label: Any) -> int:
    if label not in family.labels:
        raise ValueError(f"unknown label {label!r}: the labels are {family.labels}")
    return family.labels.index(label)


def _select(family: Family, where: Any) -> Array:
    if isinstance(where, str):
        return np.flatnonzero(family.words == where.lower())
    if isinstance(where, set) and all(t in range(len(family.tokens)) for t in where):
        return np.array(sorted(where), int)
    mask = [where(token) for token in family.tokens] if callable(where) else where
    n_tokens = len(family.tokens)
    if len(mask) != n_tokens:
        raise ValueError(f"the mask has {len(mask)} entries, but the pool has {n_tokens} tokens")
    return np.flatnonzero(mask)


def _sigma(family: Family, cells: Sequence[Any]) -> Sparse:
    """One indicator feature for each list of cells."""
    flat = np.concatenate([[], *cells]).astype(int)
    ends = np.cumsum([0, *map(len, cells)])
    shape = len(cells), len(family.tokens) * family.width
    return sparse.csr_array((np.ones(len(flat)), flat, ends), shape)


def _minimize_in_beta(smooth: gefl.Term, problem: "Problem", start: Array) -> tuple[Array, float]:
    """The β within ±MAX_BETA that minimises smooth(β) + Σ_j tolerance_j |β_j|, and the minimum."""
    from scipy import optimize  # which is slow to load

    # One predicate covers three tokens and the next a thousand. Dividing out their curvature saves
    # most iterations.
    curvature = 0.1 * (problem.unweighted * problem.sigma).sum(axis=1) + problem.sd**2
    # Writing β = up - down, both non-negative, makes |β| smooth. The optimiser's x has both.
    units = np.array([[1], [-1]]) / np.sqrt(curvature + 1e-9)  # of up, and of down
    price = (problem.tolerance * abs(units)).ravel()

    def objective(x: Array) -> tuple[float, Array]:
        value, gradient = smooth((units * x.reshape(2, -1)).sum(axis=0))
        return value + kernels.dot(price, x), (units * gradient).ravel() + price

    bounds = optimize.Bounds(0, MAX_BETA * problem.weights.min() / abs(units).ravel())
    x = np.clip((start / units).ravel(), bounds.lb, bounds.ub)
    options = {"ftol": 1e-9, "gtol": 1e-4, "maxiter": 200}
    result = optimize.minimize(objective, x, jac=True, bounds=bounds, options=options)  # L-BFGS-B
    return (units * result.x.reshape(2, -1)).sum(axis=0), result.fun


# From measurements to the arrays that training needs. Where they touch no token, q = p at no cost.


class Problem:
    """Measurements on the `part` of a pool that they touch: some `rows` and `columns` of its X.

    A hard measurement counts exactly zero of some labels. With β = -∞, they leave q's `support`, a
    table of scores. The soft ones need a β, and `tau`, `sd` and `tolerance` follow their `sigma`.
    """

    def __init__(self, pool: Family, known: Measurements, weight: float, variance: float) -> None:
        if not 0 < weight <= 1:
            raise ValueError(f"unlabeled_weight must be above 0 and at most 1, not {weight}")
        self.pool, self.prior_variance = pool, variance
        hard, soft = list[Measurement](), list[Measurement]()
        for m in known:
            if m.sigma.shape != (len(m.tau), len(pool.tokens) * pool.width):
                raise ValueError(f"{m.name} was made for another pool of examples")
            finite = isinstance(m.noise, Noise) and np.isfinite([*m.tau, *m.noise]).all()
            if not finite or m.noise[0] < 0:
                raise ValueError(f"{m.name} needs a finite value and non-negative noise")
            on_labels = (m.sigma.indices % pool.width < len(pool.labels)).all()
            if not m.sigma.nnz:
                warn(f"{m.name} covers no token and is ignored")
            elif on_labels and not m.noise[0] and not m.tau.any() and m.sigma.min() >= 0:
                hard.append(m)
            else:
                soft.append(m)

        # The sigmas, one below the other, over the cells of the part's table
        sigma = sparse.vstack([_sigma(pool, []), *(m.sigma for m in soft + hard)], "csr")
        token, column = np.divmod(sigma.indices, pool.width)
        self.part, self.rows = pool.around(np.unique(token))
        self.shape = len(self.rows), pool.width
        cells = np.searchsorted(self.rows, token) * pool.width + column
        shape = sigma.shape[0], len(self.rows) * pool.width
        sigma = sparse.csr_array((sigma.data, cells, sigma.indptr), shape)
        self.columns = np.unique(self.part.X.indices)  # the rows of θ; the other weights stay zero
        self.part.X = self.part.X[:, self.columns]

        self.owners = [m for m in soft for _ in m.tau]  # of each soft row
        self.sigma = sigma[: len(self.owners)]
        self.tau = np.concatenate([[], *(m.tau for m in soft)])
        # A Gaussian has no tolerance, and a Box has no sd.
        self.sd = np.array([getattr(m.noise, "sd", 0) for m in self.owners], float)
        self.tolerance = np.array([getattr(m.noise, "tolerance", 0) for m in self.owners], float)
        self.support, self.is_labeled = self._support(hard, sigma[len(self.owners) :].indices)
        self.weights = np.where(self.is_labeled, 1.0, weight)  # of the part's examples
        # Dividing by the examples' weights undoes those in `infer`'s marginals, and gives
        # q ∝ p · exp(⟨σ, β⟩ / weight).
        token_weights = np.repeat(self.weights, np.diff(self.part.starts))
        self.unweighted = self.sigma.copy()
        self.unweighted.data /= token_weights[self.sigma.indices // pool.width]

    def _support(self, hard: Sequence[Measurement], cells: Array) -> tuple[Array, Array]:
        """Scores of -∞ in the cells that `hard` rules out; and which examples it labels fully."""
        support = np.zeros(self.shape)
        support.ravel()[cells] = -np.inf
        of_labels = support[: self.part.starts[-1], : len(self.pool.labels)]
        if len(clashes := np.flatnonzero(np.isinf(of_labels).all(axis=1))):
            tokens, width = self.rows[clashes], self.pool.width
            names = [m.name for m in hard if np.isin(m.sigma.indices // width, tokens).any()]
            clash = f"contradictory measurements leave no label for {len(tokens)} tokens"
            warn(f"{clash}, which are treated as unlabelled: {'; '.join(names)}")
            of_labels[clashes] = 0
        undecided = np.flatnonzero(np.isfinite(of_labels).sum(axis=1) > 1)
        return support, np.diff(np.searchsorted(undecided, self.part.starts)) == 0

    def train(self, term: gefl.Term, start: Any, max_iter: int = 1000, is_step: Any = False) -> Any:
        """θ, and whether it converged. A step of an alternation may run out of iterations."""

        def allowed(scores: Array) -> tuple[float, Array]:
            value, derivative = term(scores)
            if isinstance(self.pool, CRF) and not self.pool.boundaries:
                derivative[:, -1] = 0  # the weights of a change of label stay where they start
            return value, derivative

        options: Any = {"prior_variance": self.prior_variance, "start": start, "max_iter": max_iter}
        theta, report = gefl.train(self.part.X, allowed, self.pool.width, bias=False, **options)
        if not report.converged and not (is_step and report.iterations == max_iter):
            warn(gefl.ConvergenceWarning(f"training did not converge: {report.reason}"))
        return theta, report.converged

    def supervised(self) -> Array:
        """θ from the fully labelled examples alone, where every method starts."""
        tokens = np.flatnonzero(np.repeat(self.is_labeled, np.diff(self.part.starts)))
        if not len(tokens):
            return np.zeros((len(self.columns), self.pool.width))
        labeled, weights = copy.copy(self), self.weights[self.is_labeled]
        labeled.part, rows = self.part.around(tokens)
        _, counts = labeled.part.infer(self.support[rows], weights)
        return labeled.train(labeled.part.likelihood(counts, weights), None)[0]

    def theta_on_pool(self, theta: Array) -> Array:
        whole = np.zeros((self.pool.X.shape[1], self.pool.width))
        whole[self.columns] = theta
        return whole

    def tilt(self, beta: Array) -> Array:
        """q_β's scores less p's."""
        return self.support + (self.unweighted.T @ beta).reshape(self.shape)

    def excess(self, expected: Array) -> Array:
        """How far an expectation of σ lies outside its box about τ."""
        return expected - np.clip(expected, self.tau - self.tolerance, self.tau + self.tolerance)

    def warn_of_unmet(self, q: Array) -> None:
        allowed = 4 * self.sd + 0.01 * np.maximum(abs(self.sigma).sum(axis=1), 1)
        missed = abs(self.excess(self.unweighted @ q.ravel())) > allowed
        if missed.any():
            names = "; ".join(dict.fromkeys(m.name for m in compress(self.owners, missed)))
            warn(f"contradictory or impossible measurements were not met: {names}")
