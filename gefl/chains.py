"""Kernels for the linear chain of sequences.py.

A sequence's weight is the product of its potentials: nodes[t, y] for each token, edges[y', y] for
each pair of neighbours, and nodes[t, L] once more wherever token t's label differs from the last.
"""

import numpy as np

from gefl import Array, kernels

__all__: list[str] = []


@kernels.inlined
def _forward(
    nodes: Array, edges: Array, first: int, last: int, alpha: Array, scales: Array
) -> None:
    """alpha[t] = p(y_t | tokens up to t). Rescaling keeps any length in range; Z is Π scales."""
    n_labels = len(edges)
    for t in range(first, last):
        if t == first:
            for y in range(n_labels):
                alpha[t, y] = 1
        else:
            for y in range(n_labels):
                alpha[t, y] = 0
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
        # Complex division by zero would raise; log 0 still reports it.
        inverse = 1 / (scales[t] + 1e-300)
        for y in range(n_labels):
            alpha[t, y] *= inverse


@kernels.kernel
def forward_backward(
    nodes: Array,
    edges: Array,
    starts: Array,
    weights: Array,
    marginals: Array,
    pairs: Array,
    scales: Array,
) -> None:
    """Fill marginals[t] with p(y_t) and then p(y_t ≠ y_t-1), and add each p(y_t-1, y_t) to pairs.

    All are multiplied by their sequence's weight. The arrays may be complex, for derivatives by the
    complex step.
    """
    n_labels = len(edges)
    beta = np.empty_like(edges[0])
    ahead = np.empty_like(edges[0])
    for i in range(len(starts) - 1):
        first, last = starts[i], starts[i + 1]
        _forward(nodes, edges, first, last, marginals, scales)  # alpha, until overwritten below
        beta[:] = weights[i]
        for t in range(last - 1, first - 1, -1):
            inverse = 1 / (scales[t] + 1e-300)
            for y in range(n_labels):
                ahead[y] = nodes[t, y] * beta[y] * inverse
                marginals[t, y] *= beta[y]
            marginals[t, n_labels] = 0
            if t == first:
                break
            for before in range(n_labels):
                alpha = marginals[t - 1, before]
                change = nodes[t, n_labels]
                changing = 0 * inverse  # real or complex, as the arrays are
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
    """Draw each sequence's labels backwards. The largest log weight plus Gumbel noise is a draw."""
    alpha = np.empty_like(nodes)
    scales = np.empty(len(nodes))
    for i in range(len(starts) - 1):
        first, last = starts[i], starts[i + 1]
        _forward(nodes, edges, first, last, alpha, scales)
        for t in range(last - 1, first - 1, -1):
            best = -np.inf
            for y in range(len(edges)):
                weight = alpha[t, y]
                if t + 1 < last:
                    weight *= edges[y, labels[t + 1]]
                    if y != labels[t + 1]:
                        weight *= nodes[t + 1, -1]
                score = np.log(weight) + gumbels[t, y]
                if score > best:
                    best = score
                    labels[t] = y


@kernels.kernel
def viterbi(nodes: Array, edges: Array, starts: Array, paths: Array) -> None:
    """Fill the rows of `paths` with each sequence's best labellings, best first.

    Here the potentials are logarithms. A sequence with fewer possible labellings than there are
    rows repeats its best.
    """
    n_best, n_labels = len(paths), len(edges)
    steps = np.empty(n_labels)
    taken = np.empty(n_labels, np.int64)
    for i in range(len(starts) - 1):
        first, length = starts[i], starts[i + 1] - starts[i]
        if length == 0:
            continue
        # best[t, y, r]: the score of the r-th best path to label y at t.
        best = np.full((length + 1, n_labels, n_best), -np.inf)
        origin = np.zeros((length + 1, n_labels, n_best), np.int64)
        for y in range(n_labels):
            best[0, y, 0] = nodes[first, y]
        for t in range(1, length):
            for y in range(n_labels):
                for before in range(n_labels):
                    steps[before] = edges[before, y] + nodes[first + t, y]
                    if y != before:
                        steps[before] += nodes[first + t, -1]
                _merge(best, origin, t, y, steps, taken)
        steps[:] = 0  # a last step, at no cost, joins all labels in one state
        _merge(best, origin, length, 0, steps, taken)
        for row in range(n_best):
            y, rank = 0, row
            if not best[length, 0, row] > -np.inf:
                rank = 0
            for t in range(length, 0, -1):
                y, rank = divmod(origin[t, y, rank], n_best)
                paths[row, first + t - 1] = y


@kernels.inlined
def _merge(best: Array, origin: Array, t: int, y: int, steps: Array, taken: Array) -> None:
    """Fill best[t, y] and its origin from the sorted lists best[t - 1, before] + steps[before]."""
    _, n_labels, n_best = best.shape
    taken[:] = 0  # how much of each list is used up
    for rank in range(n_best):
        for before in range(n_labels):
            score = best[t - 1, before, taken[before]] + steps[before]
            if score > best[t, y, rank]:
                best[t, y, rank] = score
                origin[t, y, rank] = before * n_best + taken[before]
        taken[origin[t, y, rank] // n_best] += 1
