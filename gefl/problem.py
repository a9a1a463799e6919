"""Bookkeeping for measurements.py: from a list of measurements to the arrays that training needs.

Training sees only the part of the pool that the measurements touch. Elsewhere q = p, at no cost.
"""

import copy
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse

import gefl
from gefl import Array, Sparse, kernels
from gefl.sequences import CRF, LogisticRegression

if TYPE_CHECKING:
    from gefl.measurements import Measurement

__all__: list[str] = []


class Part:
    """The part of a pool that measurements touch, and training on it.

    `tokens` and `columns` number its tokens and features in the pool. Its θ has a row for each of
    those features: the others' weights stay zero.
    """

    def __init__(
        self, pool: LogisticRegression, measurements: Sequence["Measurement"], prior_variance: float
    ) -> None:
        self.pool = pool
        self.prior_variance = prior_variance
        cells = np.concatenate([[], *(m.sigma.indices for m in measurements)]).astype(int)
        self.family, self.tokens = pool.around(np.unique(cells // pool.width))
        X = self.family.X
        self.columns = np.unique(X.indices)
        self.X = X[:, self.columns]

    @property
    def shape(self) -> tuple[int, int]:
        """That of its table of scores."""
        return self.X.shape[0], self.pool.width

    def stack(self, measurements: Sequence["Measurement"]) -> Sparse:
        """Their sigmas, one below the other, over the cells of the part's table."""
        n_rows, width = self.shape
        no_rows = sparse.csr_array((0, len(self.pool.tokens) * width))
        sigma = sparse.vstack([no_rows, *(m.sigma for m in measurements)], "csr")
        token, column = np.divmod(sigma.indices, width)
        cells = np.searchsorted(self.tokens, token) * width + column
        shape = sigma.shape[0], n_rows * width
        return sparse.csr_array((sigma.data, cells, sigma.indptr), shape)

    def likelihood(self, counts: Array, weights: Array) -> gefl.Term:
        """-Σ weight · E[log p_θ(Y|X)], where `counts` is the weighted table expected of Y."""

        def term(scores: Array) -> tuple[float, Array]:
            log_z, derivative = self.family.infer(scores, weights)
            derivative -= counts
            return log_z - kernels.dot(counts, scores), derivative

        return term

    def train(self, term: gefl.Term, start: Array | None, max_iter: int = 1000) -> Array:
        theta, report = self.improve(term, start, max_iter)
        if not report.converged and report.iterations == max_iter:
            warnings.warn(f"training did not converge: {report.reason}", gefl.ConvergenceWarning, 3)
        return theta

    def improve(
        self, term: gefl.Term, start: Array | None, max_iter: int
    ) -> tuple[Array, gefl.Convergence]:
        """One step of an alternation, for which running out of iterations is no failure."""
        if isinstance(self.family, CRF) and not self.family.boundaries:
            term = _without_boundaries(term)
        theta, report = gefl.train(
            self.X,
            term,
            self.pool.width,
            prior_variance=self.prior_variance,
            bias=False,
            start=start,
            max_iter=max_iter,
        )
        if not report.converged and report.iterations < max_iter:
            warnings.warn(report.reason, gefl.ConvergenceWarning, stacklevel=3)
        return theta, report

    def supervised(self, hard: "HardLabels") -> Array:
        """θ from the fully labelled examples alone, where every method starts."""
        labeled_tokens = np.flatnonzero(np.repeat(hard.labeled, np.diff(self.family.starts)))
        family, rows = self.family.around(labeled_tokens)
        if not len(rows):
            return np.zeros((len(self.columns), self.pool.width))
        alone = copy.copy(self)
        alone.family = family
        alone.tokens = self.tokens[rows]
        alone.X = family.X[:, self.columns]
        y = hard.support[rows, : len(family.labels)].argmax(axis=1)
        weights = np.ones(len(family.starts) - 1)
        return alone.train(alone.likelihood(family.counts(y, weights), weights), None)

    def theta_on_pool(self, theta: Array) -> Array:
        whole = np.zeros((self.pool.X.shape[1], self.pool.width))
        whole[self.columns] = theta
        return whole

    def tilt_on_pool(self, tilt: Array) -> Array:
        whole = np.zeros((self.pool.X.shape[0], self.pool.width))
        whole[self.tokens] = tilt[: len(self.tokens)]
        return whole


def _without_boundaries(term: gefl.Term) -> gefl.Term:
    """The same term, but the weights of a change of label stay where they start."""

    def held(scores: Array) -> tuple[float, Array]:
        value, derivative = term(scores)
        derivative[:, -1] = 0
        return value, derivative

    return held


class HardLabels:
    """The labels that q may use.

    `support` is a table of scores: -∞ where a label is ruled out, and 0 elsewhere. `labeled` marks
    the examples that have one label left for each token.
    """

    def __init__(self, part: Part, measurements: Sequence["Measurement"]) -> None:
        self.support = np.zeros(part.shape)
        self.support.ravel()[part.stack(measurements).indices] = -np.inf
        of_labels = self.support[: len(part.tokens), : len(part.pool.labels)]
        clashes = np.flatnonzero(np.isinf(of_labels).all(axis=1))
        if len(clashes):
            _warn_of_clashes(measurements, part.tokens[clashes], part.pool.width)
            of_labels[clashes] = 0
        undecided = np.flatnonzero(np.isfinite(of_labels).sum(axis=1) > 1)
        undecided_before = np.searchsorted(undecided, part.family.starts)
        self.labeled = np.diff(undecided_before) == 0


def _warn_of_clashes(measurements: Sequence["Measurement"], tokens: Array, width: int) -> None:
    names = [m.name for m in measurements if np.isin(m.sigma.indices // width, tokens).any()]
    clash = f"contradictory measurements leave no label for {len(tokens)} tokens"
    warnings.warn(f"{clash}, which are treated as unlabelled: {'; '.join(names)}", stacklevel=5)


class SoftMeasurements:
    """Those that need a β, stacked: `tau`, `sd` and `tolerance` follow the rows of `sigma`."""

    def __init__(self, part: Part, measurements: Sequence["Measurement"], weights: Array) -> None:
        self.measurements = measurements
        self.sigma = part.stack(measurements)
        self.tau = np.concatenate([[], *(m.tau for m in measurements)])
        # A Gaussian has no tolerance, and a Box has no sd.
        noises = [m.noise for m in measurements for _ in m.tau]
        self.sd = np.array([getattr(noise, "sd", 0) for noise in noises], float)
        self.tolerance = np.array([getattr(noise, "tolerance", 0) for noise in noises], float)
        # Dividing by the examples' weights undoes those in `infer`'s marginals, and gives
        # q ∝ p · exp(⟨σ, β⟩ / weight).
        token_weights = np.repeat(weights, np.diff(part.family.starts))
        self.unweighted = self.sigma.copy()
        self.unweighted.data /= token_weights[self.sigma.indices // part.pool.width]

    def excess(self, expected: Array) -> Array:
        """How far an expectation of σ lies outside its box about τ."""
        return expected - np.clip(expected, self.tau - self.tolerance, self.tau + self.tolerance)

    def warn_of_unmet(self, q: Array) -> None:
        covered = np.maximum(abs(self.sigma).sum(axis=1), 1)
        allowed = 4 * self.sd + 0.01 * covered
        missed = abs(self.excess(self.unweighted @ q.ravel())) > allowed
        if missed.any():
            sizes = [len(m.tau) for m in self.measurements]
            owner = np.repeat(np.arange(len(sizes)), sizes)
            names = "; ".join(self.measurements[i].name for i in np.unique(owner[missed]))
            message = f"contradictory or impossible measurements were not met: {names}"
            warnings.warn(message, stacklevel=3)


class Problem(NamedTuple):
    part: Part
    hard: HardLabels
    soft: SoftMeasurements
    weights: Array  # of the part's examples

    def tilt(self, beta: Array) -> Array:
        """q_β's scores less p's."""
        return self.hard.support + (self.soft.unweighted.T @ beta).reshape(self.part.shape)
