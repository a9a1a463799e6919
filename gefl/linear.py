"""Logistic regression on soft labels, one document at a time. It is the recipe's last step.

It minimises what `gefl.train(X, likelihood_term(targets), ...)` does, ten times as fast on tf-idf.
At the minimum, θ = σ² Σ_x x (targets[x] - weight[x] p(y|x)). So each document keeps a guess at its
own p(y|x), θ is kept equal to that sum, and a step moves one guess toward the model's answer. This
is dual coordinate ascent (Shalev-Shwartz and Zhang 2013).
"""

import warnings

import numpy as np

import gefl
from gefl import Array, Sparse, kernels
from gefl.kernels import LANES, add_lanes

__all__: list[str] = []

BIAS = 0.25  # the bias's feature. At 1, each step would jolt every other document
MAX_PASSES = 300


def train(X: Sparse, targets: Array, prior_variance: float, tol: float = 5e-4) -> Array:
    """θ, with a bias, for rows in random order. Under `tol` of the objective is left to gain."""
    n_classes = targets.shape[1]
    weights = targets.sum(axis=1)
    guesses = targets / weights[:, None]
    panels = -(-n_classes // LANES)
    theta = kernels.zero_lanes((X.shape[1] + 1) * panels).reshape(-1, panels, LANES)
    rows, random = kernels.rows_of(X.astype(np.float32)), np.random.default_rng(0)
    for _ in range(MAX_PASSES):
        order = random.permutation(len(targets))
        gap, loss = _one_pass(rows, order, targets, prior_variance * weights, guesses, theta)
        if gap <= tol * (loss + kernels.dot(theta, theta) / 2):
            break
    else:
        warnings.warn("the final model did not converge", gefl.ConvergenceWarning, stacklevel=2)
    theta = theta.reshape(len(theta), -1)[:, :n_classes].astype(float)
    theta[-1] *= BIAS
    return theta


@kernels.kernel
def _one_pass(
    matrix: kernels.Rows, order: Array, targets: Array, reach: Array, guesses: Array, theta: Array
) -> tuple[float, float]:
    """The duality gap and the loss, both times σ², as the pass found them. `reach` is σ²·weight."""
    starts, columns, x = matrix
    n_classes, panels = targets.shape[1], theta.shape[1]
    lanes = np.zeros((panels, LANES), np.float32)
    scores, p, bend = lanes.reshape(-1), np.empty(n_classes), np.empty(n_classes)
    gap = loss = 0.0
    for i in order:
        entries, guess = range(np.uint64(starts[i]), np.uint64(starts[i + 1])), guesses[i]
        # 1. The model's p(y|x).
        length = BIAS**2
        for y in range(len(scores)):
            scores[y] = 0
        for panel in range(panels):
            add_lanes(lanes[panel], np.float32(BIAS), theta[-1, panel])
        for e in entries:
            length += x[e] ** 2
            for panel in range(panels):
                add_lanes(lanes[panel], x[e], theta[columns[e], panel])
        top, z = scores[:n_classes].max(), 0.0
        for y in range(n_classes):
            p[y] = np.exp(scores[y] - top)
            z += p[y]
        # 2. Newton's step for the guess. Moving it moves θ, and so p, back by `stiffness`.
        stiffness, log_z = reach[i] * length, top + np.log(z)
        surplus = slack = 0.0
        for y in range(n_classes):
            p[y] /= z
            bend[y] = (p[y] + abs(guess[y])) / 2 + 1e-12
            surplus += (p[y] - guess[y]) / (1 + stiffness * bend[y])
            slack += bend[y] / (1 + stiffness * bend[y])
            gap += reach[i] * (p[y] - guess[y]) ** 2 / (2 * bend[y])  # about KL(guess ‖ p)
        share = reach[i] / targets[i].sum()
        for y in range(n_classes):
            loss += share * targets[i, y] * (log_z - scores[y])
            step = (p[y] - guess[y] - bend[y] * surplus / slack) / (1 + stiffness * bend[y])
            guess[y] += step
            scores[y] = -reach[i] * step
        # 3. θ follows. `lanes` now holds its change for a feature of 1.
        for panel in range(panels):
            add_lanes(theta[-1, panel], np.float32(BIAS), lanes[panel])
        for e in entries:
            for panel in range(panels):
                add_lanes(theta[columns[e], panel], x[e], lanes[panel])
    return gap, loss
