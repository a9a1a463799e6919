"""Compiled loops over plain arrays, and the wrappers that allocate their results.

Shapes: n documents, V features, L classes, K labelled features. Dense arrays are C-ordered, and float64
except in the rough products. A kernel is serial and releases the GIL. Threads run it over blocks whose bounds depend
on the problem alone, so results are the same at any thread count.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir  # a part of Numba
from numba.core.cgutils import alloca_once
from numpy.typing import NDArray

__all__ = ["THREADS"]

Array = NDArray[Any]
Sparse = Any  # a SciPy CSR matrix of float64
Rows = tuple[Array, Array, Array]  # the same as plain arrays: where each row starts, its columns, its values

THREADS: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


def kernel(function: Callable[..., Any], inline: str = "never") -> Callable[..., Any]:
    """Compile at the first call, and cache on disk where a folder can be written."""
    # A cache entry remembers its module's name, so each name that this file is imported under needs its own.
    function.__qualname__ = f"{__name__}.{function.__qualname__}"
    # Reordered sums vectorise. Full fastmath would also assume away the infinities that a line search must see.
    options: Any = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy", "inline": inline}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:
        return numba.njit(**options)(function)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    return kernel(function, "always")


def in_blocks(task: Callable[[int, int], Any], rows: int, shares: float) -> list[Any]:
    """task(first, last) on 1, 2, 4 or 8 blocks of rows: as many as there are `shares` of worthwhile work."""
    blocks = 1 << min(int(shares) // 2, 4).bit_length()
    bounds = [rows * block // blocks for block in range(blocks + 1)]
    run: Any = _pool(THREADS, os.getpid()).map if min(blocks, THREADS) > 1 else map
    return list(run(task, bounds, bounds[1:]))


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """A pool for each process, because a fork inherits none of its parent's threads."""
    return ThreadPoolExecutor(threads)


def _rows(matrix: Sparse, first: int, last: int) -> Rows:
    # Unsigned columns spare every look-up Numba's check for a negative index.
    columns = np.ascontiguousarray(matrix.indices).view(f"u{matrix.indices.itemsize}")
    return matrix.indptr[first : last + 1].astype(np.int64), columns, np.ascontiguousarray(matrix.data)


# Sparse products. They are made of these two loops, which take four entries at a time:
# one entry's loop over the classes is too short to repay its set-up.


@inlined
def _gather(matrix: Rows, row: int, dense: Array, total: Array) -> None:
    """total = Σ_j matrix[row, j] · dense[j]"""
    starts, columns, x = matrix
    rest = starts[row + 1] - (starts[row + 1] - starts[row]) % 4
    for y in range(len(total)):
        total[y] = 0
    for e in range(starts[row], rest, 4):
        j0, j1, j2, j3 = columns[e], columns[e + 1], columns[e + 2], columns[e + 3]
        x0, x1, x2, x3 = x[e], x[e + 1], x[e + 2], x[e + 3]
        for y in range(len(total)):
            total[y] += x0 * dense[j0, y] + x1 * dense[j1, y] + x2 * dense[j2, y] + x3 * dense[j3, y]
    for e in range(rest, starts[row + 1]):
        j0, x0 = columns[e], x[e]
        for y in range(len(total)):
            total[y] += x0 * dense[j0, y]


@inlined
def _scatter(matrix: Rows, row: int, vector: Array, dense: Array) -> None:
    """dense[j] += matrix[row, j] · vector, for every j"""
    starts, columns, x = matrix
    rest = starts[row + 1] - (starts[row + 1] - starts[row]) % 4
    for e in range(starts[row], rest, 4):
        j0, j1, j2, j3 = columns[e], columns[e + 1], columns[e + 2], columns[e + 3]
        x0, x1, x2, x3 = x[e], x[e + 1], x[e + 2], x[e + 3]
        for y in range(len(vector)):
            value = vector[y]
            dense[j0, y] += x0 * value
            dense[j1, y] += x1 * value
            dense[j2, y] += x2 * value
            dense[j3, y] += x3 * value
    for e in range(rest, starts[row + 1]):
        j0, x0 = columns[e], x[e]
        for y in range(len(vector)):
            dense[j0, y] += x0 * vector[y]


@kernel
def _product(matrix: Rows, dense: Array, out: Array) -> None:
    for row in range(len(out)):
        _gather(matrix, row, dense, out[row])


@kernel
def _transposed_product(matrix: Rows, dense: Array, out: Array) -> None:
    for row in range(len(dense)):
        _scatter(matrix, row, dense[row], out)


def product(matrix: Sparse, dense: Array) -> Array:
    """matrix · dense. The scores are S = X·θ."""
    out = np.empty((matrix.shape[0], dense.shape[1]))
    in_blocks(lambda a, b: _product(_rows(matrix, a, b), dense, out[a:b]), len(out), _shares(matrix, dense))
    return out


def transposed_product(matrix: Sparse, dense: Array) -> Array:
    """matrixᵀ · dense. The gradient in θ is Xᵀ·D, where D is the derivative in the scores."""

    def block(first: int, last: int) -> Array:
        out = np.zeros((matrix.shape[1], dense.shape[1]))
        _transposed_product(_rows(matrix, first, last), dense[first:last], out)
        return out

    # Each block has an output of its own, which its entries have to repay.
    total, *others = in_blocks(block, len(dense), min(_shares(matrix, dense), matrix.nnz / (25 * matrix.shape[1] + 1)))
    for other in others:
        total += other
    return total


def _shares(matrix: Sparse, dense: Array) -> float:
    """A share of work is about half a millisecond, several times the cost of waking a thread."""
    return matrix.nnz * (dense.shape[1] + 10) / 2e6


# The same products in float32, which training uses where it can: they take half the time or less, for an error of one
# in a million.

LANES = 16  # float32 numbers in a cache line
intrinsic: Any = numba.extending.intrinsic  # a function that writes its own machine code; callers omit `typing`


@intrinsic
def _add_lanes(typing: Any, out: Any, scale: Any, row: Any) -> Any:
    """out[:LANES] += scale · row[:LANES], as one vector instruction. As a loop, it doubles the time of the product."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = ir.VectorType(ir.FloatType(), LANES)
        target, source = (builder.bitcast(context.make_array(out)(context, builder, array).data, vector.as_pointer())
                          for array in values[::2])
        scales = vector(None)
        for lane in range(LANES):
            scales = builder.insert_element(scales, values[1], ir.IntType(32)(lane))
        scaled = builder.fmul(scales, builder.load(source, align=4), flags=["contract"])
        builder.store(builder.fadd(builder.load(target, align=4), scaled, flags=["contract"]), target, align=4)

    return numba.void(out, numba.float32, row), generate


@intrinsic
def _stack_lanes(typing: Any) -> Any:
    """Room for LANES numbers that no array can overlap, so that the compiler keeps them in registers."""
    return numba.types.CPointer(numba.float32)(), lambda _, builder, *__: alloca_once(builder, ir.FloatType(), LANES)


@inlined
def _entries(starts: Array, row: int) -> range:
    return range(np.uint64(starts[row]), np.uint64(starts[row + 1]))  # unsigned, as the columns are


@kernel
def rough_product(matrix: Rows, dense: Array, out: Array) -> None:
    """out += matrix · dense"""
    starts, columns, x = matrix
    for row in range(len(out)):
        for e in _entries(starts, row):
            _add_lanes(out[row], x[e], dense[columns[e]])


@kernel
def rough_transposed_product(matrix: Rows, dense: Array, out: Array) -> None:
    """out += matrixᵀ · dense"""
    starts, columns, x = matrix
    for row in range(len(dense)):
        for e in _entries(starts, row):
            _add_lanes(out[columns[e]], x[e], dense[row])


@kernel
def rough_gram_product(matrix: Rows, dense: Array, out: Array) -> None:
    """out += matrixᵀ · matrix · dense, in one pass."""
    starts, columns, x = matrix
    total = numba.carray(_stack_lanes(), LANES)
    for row in range(len(starts) - 1):
        for y in range(LANES):
            total[y] = 0
        for e in _entries(starts, row):
            _add_lanes(total, x[e], dense[columns[e]])
        for e in _entries(starts, row):
            _add_lanes(out[columns[e]], x[e], total)


def in_lanes(rough: Callable[..., None], matrix: Sparse, dense: Array, out: Array) -> Array:
    """Fill `out` with one of those three products. Threads share out the classes, LANES at a time."""

    def panels(first: int, last: int) -> None:
        for y in range(first * LANES, last * LANES, LANES):
            part, result, width = _zeros(len(dense)), _zeros(len(out)), min(LANES, dense.shape[1] - y)
            part[:, :width] = dense[:, y : y + width]
            rough(_rows(matrix, 0, matrix.shape[0]), part, result)
            out[:, y : y + width] = result[:, :width]

    count = -(-dense.shape[1] // LANES)
    in_blocks(panels, count, min(count, _shares(matrix, dense)))
    return out


def _zeros(rows: int) -> Array:
    """(rows, LANES), starting on a cache line, so that no row straddles two."""
    spare = np.zeros((rows + 1) * LANES, np.float32)
    return spare[-spare.ctypes.data % 64 // 4 :][: rows * LANES].reshape(rows, LANES)


# Section 3


@kernel
def _class_probabilities(scores: Array, p: Array, log_z: Array) -> None:
    for i in range(len(scores)):
        top, z = scores[i, 0], 0.0
        for y in range(scores.shape[1]):
            top = max(top, scores[i, y])
        for y in range(scores.shape[1]):
            p[i, y] = np.exp(scores[i, y] - top)
            z += p[i, y]
        for y in range(scores.shape[1]):
            p[i, y] /= z
        log_z[i] = top + np.log(z)


def class_probabilities(scores: Array) -> tuple[Array, Array]:
    """p(y|x) = exp(S[x, y]) / Z(x) as (n, L), and log Z(x) as (n,)."""
    p, log_z = np.empty(scores.shape), np.empty(len(scores))
    in_blocks(lambda a, b: _class_probabilities(scores[a:b], p[a:b], log_z[a:b]), len(p), p.size / 1e5)
    return p, log_z


def constrained_expectations(present: Sparse, p: Array, sizes: Array) -> Array:
    """p̃(y | x_k > 0) = Σ_x I(x_k > 0) p(y|x) / C_k, as (K, L). `present` is I(x_k > 0), (n, K)."""
    return transposed_product(present, p) / sizes[:, None]


@kernel
def _ge_derivative(present: Rows, ratios: Array, p: Array, out: Array) -> None:
    for i in range(len(p)):
        pull = out[i]
        _gather(present, i, ratios, pull)
        mean = 0.0
        for y in range(len(pull)):
            mean += p[i, y] * pull[y]
        for y in range(len(pull)):
            out[i, y] = -p[i, y] * (pull[y] - mean)


def ge_derivative(present: Sparse, ratios: Array, p: Array) -> Array:
    """The gradient of Equation 1, summed over k, up to its last factor x_j. With ratios[k, y] = p̂ / (p̃ C_k):

        D[x, y'] = -Σ_k I(x_k > 0) Σ_y ratios[k, y] p(y|x) (I(y = y') - p(y'|x))
    """
    out = np.empty(p.shape)
    in_blocks(lambda a, b: _ge_derivative(_rows(present, a, b), ratios, p[a:b], out[a:b]), len(p), _shares(present, p))
    return out


# Vectors for L-BFGS. BLAS would do, but its sums change with its thread count.


@kernel
def _dot(u: Array, v: Array) -> float:
    total = 0.0
    for i in range(len(u)):
        total += u[i] * v[i]
    return total


@kernel
def _add_scaled(u: Array, scale: float, v: Array) -> None:
    for i in range(len(u)):
        u[i] += scale * v[i]


def dot(u: Array, v: Array) -> np.float64:
    return np.float64(_dot(u.ravel(), v.ravel()))


def add_scaled(u: Array, scale: float, v: Array) -> Array:
    """u += scale · v, with no temporary array."""
    _add_scaled(u.ravel(), u.dtype.type(scale), v.ravel())
    return u


# Section 4.1: latent Dirichlet allocation


@kernel
def gibbs_sweep(starts: Array, words: Array, topics: Array, uniforms: Array,
                word_topic: Array, totals: Array, alpha: float, beta: float) -> None:
    """Draw each token's topic t again, in proportion to (n_wt + β) · (n_dt + α) / (n_t + Vβ).

    Document d owns tokens starts[d] to starts[d + 1]. `word_topic` (V, T) holds n_wt and `totals` holds n_t.
    """
    n_topics, smoothing = len(totals), len(word_topic) * beta
    in_document = np.empty(n_topics)
    # The second factor changes for two topics a token, so it is kept. float32 doubles the topics per instruction.
    factor, weights, small_beta = np.empty(n_topics, np.float32), np.empty(n_topics, np.float32), np.float32(beta)
    for d in range(len(starts) - 1):
        in_document[:] = alpha
        for i in range(starts[d], starts[d + 1]):
            in_document[topics[i]] += 1
        for t in range(n_topics):
            factor[t] = in_document[t] / (totals[t] + smoothing)
        for i in range(starts[d], starts[d + 1]):
            word, topic = words[i], topics[i]
            total = np.float32(0)
            for t in range(n_topics):
                weights[t] = (word_topic[word, t] + small_beta) * factor[t]
                total += weights[t]
            # The token must not count itself. Most tokens keep their topic, so that is tried first.
            without = (in_document[topic] - 1) / (totals[topic] - 1 + smoothing)
            stay = (word_topic[word, topic] - 1 + beta) * without
            draw = uniforms[i] * (total - weights[topic] + stay) - stay
            if draw < 0:
                continue
            weights[topic] = 0
            for new in range(n_topics):
                draw -= weights[new]
                if draw < 0:
                    for t, change in ((numba.int64(topic), -1), (new, 1)):
                        word_topic[word, t] += change
                        in_document[t] += change
                        totals[t] += change
                        factor[t] = in_document[t] / (totals[t] + smoothing)
                    topics[i] = new
                    break


# Naive Bayes, for recipe.py


@kernel
def _own_evidence(matrix: Rows, q: Array, counts: Array, out: Array) -> None:
    starts, columns, x = matrix
    for i in range(len(q)):
        for y in range(q.shape[1]):
            if q[i, y] > 0.02:  # the other classes took too little from this document to be worth the logarithms
                for e in range(starts[i], starts[i + 1]):
                    out[i, y] -= x[e] * np.log1p(-q[i, y] * x[e] / counts[columns[e], y])


def own_evidence(X: Sparse, q: Array, counts: Array) -> Array:
    """How much of Σ_j X[i, j] · log counts[j, y] is due to document i's own part of the counts, q[i, y] · X[i, j]."""
    out = np.zeros(q.shape)
    in_blocks(lambda a, b: _own_evidence(_rows(X, a, b), q[a:b], counts, out[a:b]), len(q), X.nnz / 1e5)
    return out


# Linear chains, for measurements.py. A sequence's weight is the product of its potentials: nodes[t, y] for each token,
# edges[y', y] for each pair of neighbours, and nodes[t, L] once more wherever token t's label differs from the last.


@inlined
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


@kernel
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


@kernel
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


@kernel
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
