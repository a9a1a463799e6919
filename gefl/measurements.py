"""Learning from measurements, in the order of the slides.

Liang, Jordan and Klein, "Measurements: A Unifying Framework for Cost-Effective Learning", 2009.

    slides            here
    X_1 … X_n, φ      family   a LogisticRegression or CRF on the pool of examples (sequences.py)
    σ(x, y) ∈ R^k     sigma    sparse, k by the cells of the family's table: Σ_i σ(X_i, Y_i) = sigma · counts(Y)
    τ ∈ R^k           tau
    q_β, p_θ          Fit.q, Fit.p   marginals; q's scores are p's plus sigmaᵀ·β
"""

import copy
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse

import gefl
from gefl import Array, kernels
from gefl.sequences import CRF, LogisticRegression, token_features

__all__ = [
    "CRF", "Box", "Fit", "Gaussian", "LogisticRegression", "Measurement", "Question", "ask_example", "ask_predicate",
    "choose", "constraint_driven", "expected_utility", "generalized_expectation", "label_changes", "label_entropy",
    "label_proportions", "labeled_example", "labeled_predicate", "learn", "partial_label", "token_features",
]

Family = LogisticRegression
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
    sigma: gefl.Sparse
    tau: Array
    noise: Noise


# Examples of measurements. `where` is a word, a test of a token, or a mask over the pool's tokens.


def labeled_example(family: Family, example: int, labels: Sequence[Any], noise: Noise = EXACT) -> Measurement:
    """σ counts the positions whose label differs from `labels`, and τ is 0."""
    if len(labels) != len(_span(family, example)):
        raise ValueError(f"example {example} has {len(_span(family, example))} tokens but {len(labels)} labels")
    return partial_label(family, example, dict(enumerate(labels)), noise)


def partial_label(family: Family, example: int, allowed: Mapping[int, Any], noise: Noise = EXACT) -> Measurement:
    """`allowed` maps some positions to a label, or to a set or list of the labels that are possible there."""
    span, cells = _span(family, example), []
    for position, labels in allowed.items():
        if not 0 <= position < len(span):
            raise ValueError(f"example {example} has no position {position}")
        possible = [_number(family, label) for label in (labels if isinstance(labels, set | list) else [labels])]
        cells += [span[position] * family.width + y for y in range(len(family.labels)) if y not in possible]
    return Measurement(f"the labels of example {example}", _sigma(family, [cells]), np.zeros(1), noise)


def labeled_predicate(family: Family, where: Any, shares: Mapping[Any, float] | None = None, *,
                      counts: Mapping[Any, float] | None = None, noise: Noise | None = None) -> Measurement:
    """"bedroom is SIZE 75% of the time" is `labeled_predicate(family, "bedroom", {"SIZE": 0.75})`.

    Noise is in tokens. By default it is Gaussian, a tenth of the square root of the number of tokens covered.
    """
    if (shares is None) == (counts is None) or not isinstance(counts if shares is None else shares, Mapping):
        raise ValueError("give either shares or counts, as {label: number}")
    tokens, values = _select(family, where), shares or counts or {}
    sigma = _sigma(family, [tokens * family.width + _number(family, label) for label in values])
    tau = np.array(list(values.values()), float) * (len(tokens) if shares else 1)
    what = repr(where) if isinstance(where, str) else f"{len(tokens)} tokens"
    told = ", ".join(f"{label}: {value:.4g}" for label, value in list(values.items())[:3])
    return Measurement(f"{what} as {told}", sigma, tau, noise or _default_noise(tokens))


def label_proportions(family: Family, shares: Mapping[Any, float], noise: Noise | None = None) -> Measurement:
    """The share of all tokens that has each label."""
    everywhere = labeled_predicate(family, lambda token: True, shares, noise=noise)
    return everywhere._replace(name=f"the label proportions {dict(shares)}")


def label_changes(family: Family, where: Any, share: float, noise: Noise | None = None) -> Measurement:
    """The share of these tokens whose label differs from the one before: "fields rarely change inside a phrase"."""
    if not isinstance(family, CRF):
        raise ValueError("a preference on transitions needs a CRF")
    tokens = np.setdiff1d(_select(family, where), family.starts)
    sigma = _sigma(family, [tokens * family.width + len(family.labels)])
    return Measurement(f"a change of label at {share:.0%} of {len(tokens)} tokens", sigma,
                       np.array([share * len(tokens)]), noise or _default_noise(tokens))


def _default_noise(tokens: Array) -> Noise:
    return Gaussian(0.1 * len(tokens) ** 0.5)


def _span(family: Family, example: int) -> range:
    if not 0 <= example < len(family.starts) - 1:
        raise ValueError(f"there is no example {example}: the pool has {len(family.starts) - 1}")
    return range(*family.starts[example : example + 2])


def _number(family: Family, label: Any) -> int:
    if label not in family.labels:
        raise ValueError(f"unknown label {label!r}: the labels are {family.labels}")
    return family.labels.index(label)


def _select(family: Family, where: Any) -> Array:
    if isinstance(where, str):
        where = family.words == where.lower()
    mask = list(map(where, family.tokens)) if callable(where) else where
    if len(mask) != len(family.tokens):
        raise ValueError(f"the mask has {len(mask)} entries, but the pool has {len(family.tokens)} tokens")
    return np.flatnonzero(mask)


def _sigma(family: Family, cells: Sequence[Any]) -> gefl.Sparse:
    """One indicator feature for each list of cells."""
    flat, ends = np.concatenate([[], *cells]).astype(int), np.cumsum([0, *map(len, cells)])
    return sparse.csr_array((np.ones(len(flat)), flat, ends), (len(cells), len(family.tokens) * family.width))


# The prediction model


@dataclass
class Fit:
    """p_θ, which labels new examples, and q_β, which also obeys the measurements on the pool."""

    family: Family
    theta: Array
    beta: Array = field(default_factory=lambda: np.zeros(0))  # one for each row of sigma that is not a hard label
    tilt: Array | float = 0.0  # q's scores less p's
    objectives: list[float] = field(default_factory=list)  # after each round

    def scores(self, family: Family | None = None) -> Array:
        return kernels.product((family or self.family).X, self.theta)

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
        return [[family.labels[y] for y in labels] for labels in np.split(best, family.starts[1:])[:-1]]


def _marginals(family: Family, scores: Array) -> Array:
    return family.infer(scores, np.ones(len(family.starts) - 1))[1][: family.starts[-1], : len(family.labels)]


class _Problem:
    """Measurements stacked for training, on the part of the pool that they touch. Elsewhere q = p, at no cost."""

    def __init__(self, family: Family, measurements: Iterable[Measurement], unlabeled_weight: float,
                 prior_variance: float) -> None:
        self.pool, self.prior_variance, width, n_labels = family, prior_variance, family.width, len(family.labels)
        if not 0 < unlabeled_weight <= 1:
            raise ValueError(f"unlabeled_weight must be above 0 and at most 1, not {unlabeled_weight}")
        hard, self.soft = [], []
        for m in measurements:
            if m.sigma.shape != (len(m.tau), len(family.tokens) * width):
                raise ValueError(f"{m.name} was made for another pool of examples")
            if not isinstance(m.noise, Noise) or not np.isfinite([*m.tau, *m.noise]).all() or m.noise[0] < 0:
                raise ValueError(f"{m.name} needs a finite value and non-negative noise: a Gaussian or a Box")
            if not m.sigma.nnz:
                warnings.warn(f"{m.name} covers no token and is ignored", stacklevel=3)
            # An exact count of zero needs β = -∞, which is to take those labels out of q's support.
            elif not (m.noise[0] or m.tau.any()) and m.sigma.min() >= 0 and (m.sigma.indices % width < n_labels).all():
                hard.append(m)
            else:
                self.soft.append(m)
        touched = np.concatenate([[], *(m.sigma.indices // width for m in hard + self.soft)]).astype(int)
        self.family, self.tokens = family.around(np.unique(touched))
        self.X = self.family.X
        self.columns = np.unique(self.X.indices)  # the other features' weights stay zero
        self.X, self.shape = self.X[:, self.columns], (self.X.shape[0], width)

        self.support = np.zeros(self.shape)
        self.support.ravel()[self._stack(hard).indices] = -np.inf
        if (clash := np.isinf(self.support[:, :n_labels]).all(axis=1)).any():
            tokens = self.tokens[np.flatnonzero(clash)]
            names = [m.name for m in hard if np.isin(m.sigma.indices // width, tokens).any()]
            warnings.warn(f"contradictory measurements leave no label for {len(tokens)} tokens, which are treated as "
                          f"unlabelled: {'; '.join(names)}", stacklevel=3)
            self.support[clash] = 0
        undecided = np.isfinite(self.support[: len(self.tokens), :n_labels]).sum(axis=1) > 1
        self.labeled = np.diff(np.append(0, np.cumsum(undecided))[self.family.starts]) == 0
        self.weights = np.where(self.labeled, 1.0, unlabeled_weight)

        self.sigma, self.tau = self._stack(self.soft), np.concatenate([[], *(m.tau for m in self.soft)])
        self.owner = np.repeat(np.arange(len(self.soft)), [len(m.tau) for m in self.soft])
        self.sd, self.tolerance = (np.array([m.noise[0] * isinstance(m.noise, kind) for m in self.soft], float)[
            self.owner] for kind in (Gaussian, Box))
        # Dividing by the weights undoes those in `infer`'s marginals, and gives q ∝ p · exp(⟨σ, β⟩ / weight).
        self.unweighted = self.sigma.copy()
        self.unweighted.data /= np.repeat(self.weights, np.diff(self.family.starts))[self.sigma.indices // width]

    def _stack(self, measurements: list[Measurement]) -> gefl.Sparse:
        sigma = sparse.vstack([_sigma(self.pool, []), *(m.sigma for m in measurements)], "csr")
        token, column = np.divmod(sigma.indices, self.pool.width)
        cells = np.searchsorted(self.tokens, token) * self.pool.width + column
        return sparse.csr_array((sigma.data, cells, sigma.indptr), (sigma.shape[0], self.support.size))

    def tilt(self, beta: Array) -> Array:
        return self.support + (self.unweighted.T @ beta).reshape(self.shape)

    def excess(self, expected: Array) -> Array:
        """How far an expectation of σ lies outside its box about τ."""
        return expected - np.clip(expected, self.tau - self.tolerance, self.tau + self.tolerance)

    def warn_of_unmet(self, q: Array) -> None:
        allowed = 4 * self.sd + 0.01 * np.maximum(abs(self.sigma).sum(axis=1), 1)
        if (missed := abs(self.excess(self.unweighted @ q.ravel())) > allowed).any():
            names = [self.soft[i].name for i in np.unique(self.owner[missed])]
            warnings.warn(f"contradictory or impossible measurements were not met: {'; '.join(names)}", stacklevel=3)

    def likelihood(self, counts: Array, weights: Array) -> gefl.Term:
        """-Σ weight · E[log p_θ(Y|X)], where `counts` is the weighted table that Y is expected to have."""

        def term(scores: Array) -> tuple[float, Array]:
            log_z, marginals = self.family.infer(scores, weights)
            return log_z - kernels.dot(counts, scores), np.subtract(marginals, counts, out=marginals)

        return term

    def train(self, term: gefl.Term, start: Array | None, max_iter: int = 1000) -> tuple[Array, float]:
        def tied(scores: Array) -> tuple[float, Array]:
            value, derivative = term(scores)
            derivative[:, -1] = 0
            return value, derivative

        theta, report = gefl.train(self.X, term if getattr(self.family, "boundaries", True) else tied, self.shape[1],
                                   prior_variance=self.prior_variance, bias=False, start=start, max_iter=max_iter)
        if not report.converged and report.iterations < max_iter:
            warnings.warn(report.reason, gefl.ConvergenceWarning, stacklevel=3)
        return theta, report.objective

    def supervised(self) -> Array:
        """θ from the fully labelled examples alone, where every method starts."""
        part, rows = self.family.around(np.flatnonzero(np.repeat(self.labeled, np.diff(self.family.starts))))
        if not len(rows):
            return np.zeros((len(self.columns), self.shape[1]))
        alone = copy.copy(self)
        alone.family, alone.X, weights = part, part.X[:, self.columns], np.ones(len(part.starts) - 1)
        counts = part.counts(self.support[rows, : len(part.labels)].argmax(axis=1), weights)
        return alone.train(alone.likelihood(counts, weights), None)[0]

    def fit(self, theta: Array, beta: Array | None = None) -> Fit:
        rows, columns = self.pool.X.shape
        full, tilt = np.zeros((columns, self.shape[1])), np.zeros((rows, self.shape[1]))
        full[self.columns] = theta
        if beta is None:
            return Fit(self.pool, full)
        tilt[self.tokens] = self.tilt(beta)[: len(self.tokens)]
        return Fit(self.pool, full, beta, tilt)


# Learning via Bayesian inference


def learn(family: Family, measurements: Iterable[Measurement], *, prior_variance: float = 1.0,
          unlabeled_weight: float = 1.0, rounds: int = 30, tol: float = 1e-3, start: Fit | None = None) -> Fit:
    """Variational inference. Alternates two convex steps, neither of which can raise

        Σ_i weight_i · KL(q(Y_i) ‖ p_θ(Y_i)) + Σ_j (E_q[σ_j] - τ_j)² / 2 sd_j² + ‖θ‖² / 2 prior_variance,

    with E_q[σ_j] kept inside its box, if it has one. An example's weight is 1 if it is fully labelled and
    `unlabeled_weight` if not. Stops when a round gains less than `tol` of the objective.
    """
    problem = _Problem(family, measurements, unlabeled_weight, prior_variance)
    theta = start.theta[problem.columns] if start else problem.supervised()
    beta, objectives = np.zeros(len(problem.tau)), []
    if start and len(start.beta) <= len(beta):
        beta[: len(start.beta)] = start.beta
    for done in range(rounds + 1):
        beta, q, value = _project(problem, kernels.product(problem.X, theta), beta)
        objectives.append(float(value + kernels.dot(theta, theta) / (2 * prior_variance)))
        if done == rounds or (done and objectives[-2] - objectives[-1] <= tol * abs(objectives[-1])):
            break
        theta, _ = problem.train(problem.likelihood(q, problem.weights), theta, max_iter=15)

    problem.warn_of_unmet(q)
    fit = problem.fit(theta, beta)
    fit.objectives = objectives
    return fit


def _project(problem: _Problem, scores: Array, beta: Array) -> tuple[Array, Array, float]:
    """The q nearest to p, by the dual: maximise ⟨τ, β⟩ - Σ_i log(Z_q / Z_p) - Σ_j (sd_j² β_j² / 2 + tolerance_j |β_j|).

    Returns β, q's weighted marginals and the maximum. Writing β = up - down, both non-negative, makes |β| smooth.
    """
    def infer(beta: Array) -> tuple[float, Array]:
        return problem.family.infer(scores + problem.tilt(beta), problem.weights)

    # One predicate covers three tokens and the next a thousand. Dividing out their curvature saves most iterations.
    unit = 1 / np.sqrt(0.1 * (problem.unweighted * problem.sigma).sum(axis=1) + problem.sd**2 + 1e-9)
    boxed = np.flatnonzero(problem.tolerance)

    def unpack(x: Array) -> Array:
        return unit * (x[: len(unit)] - np.bincount(boxed, x[len(unit) :], len(unit)))

    def negative_dual(x: Array) -> tuple[float, Array]:
        beta = unpack(x)
        log_z, q = infer(beta)
        slope = unit * (problem.unweighted @ q.ravel() - problem.tau + problem.sd**2 * beta)
        value = log_z + kernels.dot(beta, problem.sd**2 * beta / 2 - problem.tau) + kernels.dot(price, x)
        return value, np.append(slope, -slope[boxed]) + price

    value, price = 0.0, np.append(problem.tolerance * unit, (problem.tolerance * unit)[boxed])
    if len(beta):
        high = MAX_BETA * problem.weights.min() / np.append(unit, unit[boxed])
        low = np.where(price > 0, 0, -high)
        x = np.clip(np.append(beta / unit, (-beta / unit)[boxed]), low, high)
        result = optimize.minimize(negative_dual, x, jac=True, method="L-BFGS-B", bounds=optimize.Bounds(low, high),
                                   options={"ftol": 1e-9, "gtol": 1e-4, "maxiter": 200})
        beta, value = unpack(result.x), result.fun
    log_z, q = infer(beta)
    return beta, q, problem.family.infer(scores, problem.weights)[0] - (value if len(beta) else log_z)


# The two rivals. They take the same measurements, and start from the labelled examples.


def generalized_expectation(family: Family, measurements: Iterable[Measurement], *, prior_variance: float = 1.0,
                            max_iter: int = 100) -> Fit:
    """No q: the likelihood of the labels, plus the noise model's penalty on p_θ's own expectations of σ."""
    problem = _Problem(family, measurements, 1.0, prior_variance)
    return _checked(problem, problem.train(partial(_ge_term, problem), problem.supervised(), max_iter)[0])


def _ge_term(problem: _Problem, scores: Array) -> tuple[float, Array]:
    log_z, p = problem.family.infer(scores, problem.weights)
    log_z_labeled, p_labeled = problem.family.infer(scores + problem.support, problem.weights)
    # p_θ cannot meet a measurement exactly, so a box is softened to one token.
    excess, variance = problem.excess(problem.sigma @ p.ravel()), np.where(problem.sd > 0, problem.sd**2, 1)
    direction = (problem.sigma.T @ (excess / variance)).reshape(problem.shape)
    return (log_z - log_z_labeled + kernels.dot(excess, excess / variance) / 2,
            p - p_labeled + problem.family.covariance(scores, direction))


def constraint_driven(family: Family, measurements: Iterable[Measurement], *, prior_variance: float = 1.0,
                      unlabeled_weight: float = 1.0, rounds: int = 10, n_best: int = 5) -> Fit:
    """CODL (Chang, Ratinov and Roth 2007): refit to each example's N best labellings, less penalties for violations.

    A rule that holds for a share s of its tokens costs log(s / (1 - s)) each time that it is broken.
    """
    problem = _Problem(family, measurements, unlabeled_weight, prior_variance)
    shares = np.clip((problem.tau + 0.5) / (problem.sigma.sum(axis=1) + 1), 1e-3, 1 - 1e-3)
    penalties = problem.support + (problem.sigma.T @ np.log(shares / (1 - shares))).reshape(problem.shape)
    theta = problem.supervised()
    for _ in range(rounds):
        best = problem.family.best(kernels.product(problem.X, theta) + penalties, n_best)
        counts = np.mean([problem.family.counts(y, problem.weights) for y in best], axis=0)
        theta, _ = problem.train(problem.likelihood(counts, problem.weights), theta, max_iter=15)
    return _checked(problem, theta)


def _checked(problem: _Problem, theta: Array) -> Fit:
    """The rivals have no q of their own, but it takes one to tell a contradiction from a model that falls short."""
    problem.warn_of_unmet(_project(problem, kernels.product(problem.X, theta), np.zeros(len(problem.tau)))[1])
    return problem.fit(theta)


# Bayesian experimental design


class Question(NamedTuple):
    """A measurement whose τ is not yet known. `answer` gives it from the label numbers of `tokens`."""

    tokens: Array
    answer: Callable[[Array], Measurement]
    cost: float  # C(σ): the time that answering takes, in units of accuracy


def ask_example(family: Family, example: int, cost: float = 0.0) -> Question:
    return Question(np.array(_span(family, example), int),
                    lambda y: labeled_example(family, example, [family.labels[i] for i in y]), cost)


def ask_predicate(family: Family, where: Any, cost: float = 0.0) -> Question:
    """How often do these tokens have each label? The counts are noisy, unless one label has them all."""
    tokens = _select(family, where)

    def answer(y: Array) -> Measurement:
        counts = np.bincount(y, minlength=len(family.labels))
        # Where one label has them all, ruling out the others says the same and needs no β.
        labels = np.flatnonzero(counts == 0) if counts.max() == len(y) else np.arange(len(counts))
        return Measurement(f"the labels of {where!r:.40}", _sigma(family, [tokens * family.width + i for i in labels]),
                           counts[labels].astype(float), EXACT if counts.max() == len(y) else _default_noise(tokens))

    return Question(tokens, answer, cost)


def expected_utility(fit: Fit, measurements: Sequence[Measurement], questions: Sequence[Question], held_out: Family, *,
                     samples: int = 3, seed: int = 0, prior_variance: float = 1.0) -> Array:
    """U(σ) = E_τ[R(σ, τ)] - C(σ) for each question. `held_out` is `family.on(unlabelled examples)`.

    R is the Hamming accuracy that the model, updated by one round of `learn`, expects on the held-out tokens.
    Each sample of τ comes from a θ drawn from a diagonal Laplace approximation to its posterior, and then labels drawn
    from q. With θ fixed, a frequent word's counts would seem known already. All questions share the samples.
    """
    family, random = fit.family, np.random.default_rng(seed)
    marginals = family.infer(fit.scores(), np.ones(len(family.starts) - 1))[1].clip(0, 1)
    measured = np.any(np.broadcast_to(fit.tilt, marginals.shape) != 0, axis=1, keepdims=True)
    precision = 1 / prior_variance + kernels.transposed_product(family.X**2, measured * marginals * (1 - marginals))
    rewards = np.zeros(len(questions))
    for _ in range(samples):
        theta = fit.theta + random.normal(size=fit.theta.shape) / np.sqrt(precision)
        y = family.sample(kernels.product(family.X, theta) + fit.tilt, random)
        for i, question in enumerate(questions):
            updated = learn(family, [*measurements, question.answer(y[question.tokens])], prior_variance=prior_variance,
                            rounds=1, start=fit)
            rewards[i] += _marginals(held_out, updated.scores(held_out)).max(axis=1).mean() / samples
    return rewards - [question.cost for question in questions]


def label_entropy(fit: Fit, questions: Sequence[Question]) -> Array:
    """The slides' surrogate for the reward: the summed entropy of the labels asked about, less the cost."""
    q = fit.q
    entropy = -(q * np.log(q + 1e-300)).sum(axis=1)
    return np.array([entropy[question.tokens].sum() - question.cost for question in questions])


def choose(family: Family, questions: Sequence[Question], respond: Callable[[Question], Measurement], *,
           by: str = "utility", held_out: Iterable[Sequence[Any]] = (), measurements: Iterable[Measurement] = (),
           shortlist: int = 10, samples: int = 3, seed: int = 0, prior_variance: float = 1.0,
           ) -> Iterator[tuple[Question, Fit]]:
    """Ask the best question, learn from the answer, and repeat, for as long as the caller iterates.

    `by` is "utility", "entropy" or "random". Utility is computed for the `shortlist` questions of most entropy.
    """
    remaining, known, random = list(questions), list(measurements), np.random.default_rng(seed)
    unlabeled = family.on(held_out)
    if by not in ("utility", "entropy", "random") or (by == "utility" and not unlabeled.tokens):
        raise ValueError('by must be "entropy", "random", or "utility" with unlabelled held_out examples')
    fit = learn(family, known, prior_variance=prior_variance)
    while remaining:
        ranked = random.permutation(len(remaining))  # also breaks ties
        if by != "random":
            ranked = ranked[np.argsort(-label_entropy(fit, remaining)[ranked], kind="stable")]
        if by == "utility":
            utility = expected_utility(fit, known, [remaining[i] for i in ranked[:shortlist]], unlabeled,
                                       samples=samples, seed=int(random.integers(2**32)), prior_variance=prior_variance)
            ranked = ranked[np.argsort(-utility, kind="stable")]
        question = remaining.pop(ranked[0])
        known.append(respond(question))
        fit = learn(family, known, prior_variance=prior_variance, rounds=3, start=fit)
        yield question, fit
