"""Kernels for the linear chain of sequences.py."""

import numpy as np

from gefl import Array, kernels

__all__: list[str] = []

# Linear chains, for measurements.py. A sequence's weight is the product of its potentials: nodes[t, y] for each token,
# edges[y', y] for each pair of neighbours, and nodes[t, L] once more wherever token t's label differs from the last.


@kernels.inlined
def _forward(nodes: Array, edges: Array, first: int, last: int, alpha: Array, scales: Array) -> None:
    """alpha[t] = p(y_t | tokens up to t). Rescaling at each token keeps any length in range; Z is Π scales."""
    n_labels = len(edges)
    for t in range(first, last):
        for y in range(n_labels):
            alpha[t, y] = t == first
        if t > first:
            for before in range(n_labels):
                weight = alpha[t - 1, before] * nodes[t, n_labels]
                for y in range(n_labels):
                    alpha[t, y] += weight * (edges[before, y] if y != before else 0)
            for y in range(n_labels):
                alpha[t, y] += alpha[t - 1, y] * edges[y, y]
        scales[t] = 0
        for y in range(n_labels):
            alpha[t, y] *= nodes[t, y]
            scales[t] += alpha[t, y]
        inverse = 1 / (scales[t] + 1e-300)  # complex division by zero would raise; log 0 still reports it
        for y in range(n_labels):
            alpha[t, y] *= inverse


@kernels.kernel
def forward_backward(nodes: Array, edges: Array, starts: Array, weights: Array,
                     marginals: Array, pairs: Array, scales: Array) -> None:
    """Fill marginals[t] with p(y_t) and, in its last column, p(y_t ≠ y_t-1), and add each p(y_t-1, y_t) to pairs.

    All are multiplied by their sequence's weight. The arrays may be complex, for derivatives by the complex step.
    """
    n_labels = len(edges)
    beta, ahead = np.empty_like(edges[0]), np.empty_like(edges[0])
    for i in range(len(starts) - 1):
        _forward(nodes, edges, starts[i], starts[i + 1], marginals, scales)  # alpha, until it is overwritten below
        beta[:] = weights[i]
        for t in range(starts[i + 1] - 1, starts[i] - 1, -1):
            inverse = 1 / (scales[t] + 1e-300)
            for y in range(n_labels):
                ahead[y] = nodes[t, y] * beta[y] * inverse
                marginals[t, y] *= beta[y]
            marginals[t, n_labels] = 0
            for before in range(n_labels if t > starts[i] else 0):
                alpha, change, changing = marginals[t - 1, before], nodes[t, n_labels], 0 * inverse
                for y in range(n_labels):
                    onward = (edges[before, y] if y != before else 0) * change * ahead[y]
                    changing += onward
                    pairs[before, y] += alpha * onward
                staying = edges[before, before] * ahead[before]
                pairs[before, before] += alpha * staying
                marginals[t, n_labels] += alpha * changing
                beta[before] = changing + staying


@kernels.kernel
def sample_chain(nodes: Array, edges: Array, starts: Array, gumbels: Array, labels: Array) -> None:
    """Draw each sequence's labels backwards. The largest of log weight plus Gumbel noise is an exact draw."""
    alpha, scales = np.empty_like(nodes), np.empty(len(nodes))
    for i in range(len(starts) - 1):
        _forward(nodes, edges, starts[i], starts[i + 1], alpha, scales)
        for t in range(starts[i + 1] - 1, starts[i] - 1, -1):
            best = -np.inf
            for y in range(len(edges)):
                weight = alpha[t, y]
                if t + 1 < starts[i + 1]:
                    weight *= edges[y, labels[t + 1]] * (nodes[t + 1, -1] if y != labels[t + 1] else 1)
                if np.log(weight) + gumbels[t, y] > best:
                    best, labels[t] = np.log(weight) + gumbels[t, y], y


@kernels.kernel
def viterbi(nodes: Array, edges: Array, starts: Array, paths: Array) -> None:
    """Fill the rows of `paths` with each sequence's best labellings, best first. Here the potentials are logarithms.

    A sequence with fewer possible labellings than there are rows repeats its best.
    """
    n_best, n_labels = len(paths), len(edges)
    for i in range(len(starts) - 1):
        first, length = starts[i], starts[i + 1] - starts[i]
        # best[t, y, r]: the score of the r-th best path to label y at t. A last step joins all labels in one state.
        best = np.full((length + 1, n_labels, n_best), -np.inf)
        origin = np.zeros((length + 1, n_labels, n_best), np.int64)
        for y in range(n_labels if length else 0):
            best[0, y, 0] = nodes[first, y]
        for t in range(1, length + 1):
            for y in range(n_labels if t < length else 1):
                taken = np.zeros(n_labels, np.int64)  # merge the sorted lists of the labels before
                for rank in range(n_best):
                    for before in range(n_labels):
                        score = best[t - 1, before, taken[before]]
                        if t < length:
                            score += edges[before, y] + nodes[first + t, y] + (y != before) * nodes[first + t, -1]
                        if score > best[t, y, rank]:
                            best[t, y, rank], origin[t, y, rank] = score, before * n_best + taken[before]
                    taken[origin[t, y, rank] // n_best] += 1
        for row in range(n_best):
            y, rank = 0, row if best[length, 0, row] > -np.inf else 0
            for t in range(length, 0, -1):
                y, rank = divmod(origin[t, y, rank], n_best)
                paths[row, first + t - 1] = y
