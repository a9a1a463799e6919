"""Compiled loops over plain arrays: first the paper's, then what makes training fast.

Shapes: n documents, V features, L classes, K labelled features, T topics. A kernel only fills
arrays; the plain function after it allocates them, and shares out the rows among threads.
"""

import os
import sys
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir  # a part of Numba
from numba.core.cgutils import alloca_once
from numpy.typing import NDArray
from scipy import sparse

__all__ = ["THREADS"]

Array = NDArray[Any]  # in C order
Sparse = Any  # a SciPy CSR matrix of float64
Rows = tuple[Array, Array, Array]  # the same as arrays: where each row starts, columns, values
Term = Callable[[Array], tuple[float, Array]]  # scores -> a value, and its derivative in them


def kernel(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile at the first call, and cache on disk where a folder can be written."""
    # A cache entry remembers its module's name, so each name of this file needs its own entry.
    function.__qualname__ = f"{function.__module__}.{function.__qualname__}"
    # Reordered sums vectorise. Full fastmath would assume away the infinities of a line search.
    options.setdefault("fastmath", {"reassoc", "contract"})
    options.update(nogil=True, error_model="numpy")
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:
        return numba.njit(**options)(function)


# Section 3


@kernel
def _class_probabilities(scores: Array, p: Array, log_z: Array) -> None:
    n, n_classes = scores.shape
    for i in range(n):
        top, z = scores[i, 0], 0.0
        for y in range(n_classes):
            top = max(top, scores[i, y])  # taken out of every score, so that exp cannot overflow
        for y in range(n_classes):
            p[i, y] = np.exp(scores[i, y] - top)
            z += p[i, y]
        for y in range(n_classes):
            p[i, y] /= z
        log_z[i] = top + np.log(z)


def class_probabilities(scores: Array) -> tuple[Array, Array]:
    """p(y|x) = exp(scores[x, y]) / Z(x) as (n, L), and log Z(x) as (n,)."""
    p, log_z = np.empty(scores.shape), np.empty(len(scores))
    by_rows(_class_probabilities, scores, p, log_z, work=20 * p.size)
    return p, log_z


def constrained_expectations(present: Sparse, p: Array, sizes: Array) -> Array:
    """p̃(y | x_k > 0) = Σ_x I(x_k > 0) p(y|x) / C_k, as (K, L)."""
    return transposed_product(present, p) / sizes[:, None]


@kernel
def _ge_derivative(present: Rows, p: Array, out: Array, ratios: Array) -> None:
    n, n_classes = p.shape
    pull = np.empty(n_classes)
    for i in range(n):
        _gather(present, i, ratios, pull)  # pull[y] = Σ_k I(x_k > 0) ratios[k, y]
        mean_pull = 0.0
        for y in range(n_classes):
            mean_pull += p[i, y] * pull[y]
        for y in range(n_classes):
            out[i, y] = -p[i, y] * (pull[y] - mean_pull)


def ge_derivative(present: Sparse, ratios: Array, p: Array) -> Array:
    """The last line of Section 3's gradient, summed over k, without its factor x_j and its Σ_x.

    With ratios[k, y] = p̂ / (p̃ C_k), and pull[y] their sum over the document's labelled features:

        D[x, y'] = -Σ_y pull[y] p(y|x) (I(y = y') - p(y'|x))
                 = -p(y'|x) (pull[y'] - Σ_y p(y|x) pull[y])
    """
    out = np.empty(p.shape)
    by_rows(_ge_derivative, present, p, out, whole=ratios, work=_work(present, p))
    return out


# Section 4.1: latent Dirichlet allocation


@partial(kernel, fastmath=False)  # a reordered sum would give each processor its own samples
def gibbs_sweep(
    starts: Array,  # document d owns the tokens from starts[d] up to starts[d + 1]
    words: Array,  # each token's word
    topics: Array,  # each token's topic
    uniforms: Array,  # a random number for each token
    word_topic: Array,  # n_wt, (V, T)
    totals: Array,  # n_t, (T,)
    alpha: float,
    beta: float,
) -> None:
    """Draw each token's topic t again, in proportion to (n_wt + β) · (n_dt + α) / (n_t + Vβ)."""
    n_words, n_topics = word_topic.shape
    in_document = np.empty(n_topics)  # n_dt
    factor = np.empty(n_topics, np.float32)  # (n_dt + α) / (n_t + Vβ)
    weights = np.zeros(n_topics + -n_topics % 4, np.float32)  # padded, to be summed in fours

    def count(word: int, t: int, change: int) -> None:
        word_topic[word, t] += change
        in_document[t] += change
        totals[t] += change
        factor[t] = (in_document[t] + alpha) / (totals[t] + n_words * beta)

    for d in range(len(starts) - 1):
        in_document[:] = 0
        for i in range(starts[d], starts[d + 1]):
            in_document[topics[i]] += 1
        for t in range(n_topics):
            count(0, t, 0)  # sets this document's factors
        for i in range(starts[d], starts[d + 1]):
            word, old = words[i], topics[i]
            for t in range(n_topics):
                weights[t] = (word_topic[word, t] + np.float32(beta)) * factor[t]
            # 1. Take the token out. That changes the weight of its own topic alone.
            factor_without = (in_document[old] - 1 + alpha) / (totals[old] - 1 + n_words * beta)
            weights[old] = (word_topic[word, old] - 1 + beta) * factor_without
            # 2. Draw a topic.
            new = _draw(weights, uniforms[i], old)
            # 3. Put the token back, under that topic.
            if new != old:
                count(word, old, -1)
                count(word, new, +1)
                topics[i] = new


@partial(kernel, fastmath=False, inline="always")
def _draw(weights: Array, uniform: float, likeliest: int) -> int:
    """A topic, in proportion to its weight. Most tokens keep theirs, so that is tried first."""
    total = np.float32(0)
    for four in range(len(weights) // 4):
        t = 4 * four
        total += (weights[t] + weights[t + 1]) + (weights[t + 2] + weights[t + 3])
    left = uniform * total - weights[likeliest]
    if left >= 0:
        weights[likeliest] = 0
        for t in range(len(weights)):
            left -= weights[t]
            if left < 0:
                return t
    return likeliest


# --------------------------------------------------------------------------------------------------
# The rest may be skipped: it only makes training fast. It computes X·θ (`product`) and Xᵀ·D
# (`transposed_product`), and runs L-BFGS (`minimize`). docs/mathematics.md explains the two spaces.
# --------------------------------------------------------------------------------------------------

# Threads. A kernel is serial and releases the GIL. Threads run it over blocks whose bounds depend
# on the problem alone, so results are the same at any thread count.

THREADS: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
SHARE = 2e6  # multiplications in about half a millisecond, several times the cost of a thread
inlined = partial(kernel, inline="always")


def in_blocks(task: Callable[[int, int], Any], rows: int, shares: float) -> list[Any]:
    """task(first, last) on 1, 2, 4 or 8 blocks of rows: as many as there are `shares` of work."""
    blocks = 1 << min(int(shares) // 2, 4).bit_length()
    bounds = [rows * block // blocks for block in range(blocks + 1)]
    if min(blocks, THREADS) == 1:
        return list(map(task, bounds, bounds[1:]))
    return list(_pool(THREADS, os.getpid()).map(task, bounds, bounds[1:]))


def by_rows(function: Callable[..., None], *tables: Any, work: float, whole: Any = None) -> None:
    """Run a kernel on blocks of the tables' rows. Its last argument may be given `whole`."""
    if len({table.shape[0] for table in tables}) > 1:
        raise ValueError(f"the arrays' rows differ: {[table.shape for table in tables]}")
    rest = [] if whole is None else [whole]

    def block(first: int, last: int) -> None:
        function(*[rows_of(table, first, last) for table in tables], *rest)

    in_blocks(block, tables[0].shape[0], work / SHARE)


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """A pool for each process, because a fork inherits none of its parent's threads."""
    return ThreadPoolExecutor(threads)


def rows_of(table: Any, first: int = 0, last: int = sys.maxsize - 1) -> Any:
    if isinstance(table, np.ndarray):
        return table[first:last]
    starts = table.indptr[first : last + 1].astype(np.int64)
    # Unsigned columns spare every look-up Numba's check for a negative index.
    columns = np.ascontiguousarray(table.indices).view(f"u{table.indices.itemsize}")
    return starts, columns, np.ascontiguousarray(table.data)


def _work(matrix: Sparse, dense: Array) -> float:
    return matrix.nnz * (dense.shape[1] + 10)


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
            first_pair = x0 * dense[j0, y] + x1 * dense[j1, y]
            total[y] += first_pair + x2 * dense[j2, y] + x3 * dense[j3, y]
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
def _product(matrix: Rows, out: Array, dense: Array) -> None:
    for row in range(len(out)):
        _gather(matrix, row, dense, out[row])


@kernel
def _transposed_product(matrix: Rows, dense: Array, out: Array) -> None:
    for row in range(len(dense)):
        _scatter(matrix, row, dense[row], out)


def product(matrix: Sparse, dense: Array, rough: bool = False) -> Array:
    """matrix · dense. If `dense` has one row too many, that is a bias, added to every row."""
    out, n_columns = np.empty((matrix.shape[0], dense.shape[1])), matrix.shape[1]
    if rough:
        in_lanes(rough_product, matrix, dense, out)
    else:
        by_rows(_product, matrix, out, whole=dense, work=_work(matrix, dense))
    if len(dense) > n_columns:
        out += dense[n_columns]
    return out


def transposed_product(
    matrix: Sparse, dense: Array, bias: bool = False, rough: bool = False
) -> Array:
    """matrixᵀ · dense. With `bias`, a last row is added for a column of ones."""
    n_columns = matrix.shape[1]
    shape = n_columns + bias, dense.shape[1]

    def block(first: int, last: int) -> Array:
        out = np.zeros(shape)
        _transposed_product(rows_of(matrix, first, last), dense[first:last], out)
        return out

    if rough:
        total = in_lanes(rough_transposed_product, matrix, dense, np.empty(shape, np.float32))
    else:
        affordable = matrix.nnz / (25 * n_columns + 1)  # each block fills an output of its own
        total, *others = in_blocks(block, len(dense), min(_work(matrix, dense) / SHARE, affordable))
        for other in others:
            total += other
    if bias:
        total[n_columns] = np.einsum("iy->y", dense)
    return total


# The "rough" products, in float32. They take half the time or less, for an error of 1e-6.

LANES = 16  # float32 numbers in a cache line
COMPILED = not numba.config.DISABLE_JIT  # type: ignore[attr-defined]
intrinsic: Any = numba.extending.intrinsic  # writes its own machine code; callers omit `typing`


@intrinsic
def add_lanes(typing: Any, out: Any, scale: Any, row: Any) -> Any:
    """out[:LANES] += scale · row[:LANES], as one instruction. A loop takes twice as long."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = ir.VectorType(ir.FloatType(), LANES)
        arrays = [context.make_array(out)(context, builder, value) for value in values[::2]]
        target, source = [builder.bitcast(array.data, vector.as_pointer()) for array in arrays]
        scales = vector(None)
        for lane in range(LANES):
            scales = builder.insert_element(scales, values[1], ir.IntType(32)(lane))
        scaled = builder.fmul(scales, builder.load(source, align=4), flags=["contract"])
        total = builder.fadd(builder.load(target, align=4), scaled, flags=["contract"])
        builder.store(total, target, align=4)

    return numba.void(out, numba.float32, row), generate


if not COMPILED:  # the same, for a reader who steps through a kernel

    def _add_in_python(out: Array, scale: float, row: Array) -> None:
        out += scale * row

    add_lanes = _add_in_python


@intrinsic
def _stack_lanes(typing: Any) -> Any:
    """Room for LANES numbers that no array can overlap, so that they stay in registers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return alloca_once(builder, ir.FloatType(), LANES)

    return numba.types.CPointer(numba.float32)(), generate


@inlined
def _entries(starts: Array, row: int) -> range:
    return range(np.uint64(starts[row]), np.uint64(starts[row + 1]))  # unsigned, as the columns are


@kernel
def rough_product(matrix: Rows, dense: Array, out: Array) -> None:
    """out += matrix · dense"""
    starts, columns, x = matrix
    for row in range(len(out)):
        for e in _entries(starts, row):
            add_lanes(out[row], x[e], dense[columns[e]])


@kernel
def rough_transposed_product(matrix: Rows, dense: Array, out: Array) -> None:
    """out += matrixᵀ · dense"""
    starts, columns, x = matrix
    for row in range(len(dense)):
        for e in _entries(starts, row):
            add_lanes(out[columns[e]], x[e], dense[row])


@kernel
def rough_gram_product(matrix: Rows, dense: Array, out: Array) -> None:
    """out += matrixᵀ · matrix · dense, in one pass."""
    starts, columns, x = matrix
    total = numba.carray(_stack_lanes(), LANES)
    for row in range(len(starts) - 1):
        for y in range(LANES):
            total[y] = 0
        for e in _entries(starts, row):
            add_lanes(total, x[e], dense[columns[e]])
        for e in _entries(starts, row):
            add_lanes(out[columns[e]], x[e], total)


def in_lanes(rough: Callable[..., None], matrix: Sparse, dense: Array, out: Array) -> Array:
    """Fill `out` with one of those three products. Threads take LANES classes at a time."""
    n_classes = dense.shape[1]

    def panels(first: int, last: int) -> None:
        for y in range(first * LANES, last * LANES, LANES):
            width = min(LANES, n_classes - y)
            part, result = zero_lanes(len(dense)), zero_lanes(len(out))
            part[:, :width] = dense[:, y : y + width]
            rough(rows_of(matrix), part, result)
            out[:, y : y + width] = result[:, :width]

    count = -(-n_classes // LANES)
    in_blocks(panels, count, min(count, _work(matrix, dense) / SHARE))
    return out


def zero_lanes(rows: int) -> Array:
    """(rows, LANES), starting on a cache line, so that no row straddles two."""
    spare = np.zeros((rows + 1) * LANES, np.float32)
    first = -spare.ctypes.data % 64 // 4
    return spare[first : first + rows * LANES].reshape(rows, LANES)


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
    """u += scale · v, with no temporary array if u is in C order."""
    if u.flags.c_contiguous and u.shape == v.shape:
        _add_scaled(u.ravel(), u.dtype.type(scale), v.ravel())
    else:
        u += scale * v
    return u


# Two ways to write θ. L-BFGS runs on whichever is shorter.


class _WeightSpace:
    """A vector is [θ]. In either space, `rough` puts gradients and their products in float32."""

    def __init__(self, X: Sparse, bias: bool, rough: bool) -> None:
        self.X, self.bias, self.rough = X, bias, rough
        self.shape = 1, X.shape[1] + bias

    def scores(self, vector: Array) -> Array:
        return product(self.X, vector[0], self.rough)

    def gradient(self, derivative: Array, point: Array, prior_variance: float) -> Array:
        gradient = transposed_product(self.X, derivative, self.bias, self.rough)
        return add_scaled(gradient[None], 1 / prior_variance, point)

    def theta(self, vector: Array) -> Array:
        return vector[0]


class _DocumentSpace:
    """A vector is [A, X·Xᵀ·A] and stands for θ = Xᵀ·A, where A is documents by classes.

    The gradient Xᵀ·(D + A/σ²) has that form, so from θ = 0 every iterate has it too.
    """

    def __init__(self, X: Sparse, bias: bool, rough: bool) -> None:
        ones = sparse.csr_array(np.ones((int(bias), X.shape[0])))
        self.by_feature, self.rough = sparse.vstack([X.T.tocsr(), ones], "csr"), rough
        self.shape = 2, X.shape[0]

    def scores(self, vector: Array) -> Array:
        return vector[1]

    def gradient(self, derivative: Array, point: Array, prior_variance: float) -> Array:
        gradient = np.empty(point.shape, np.float32 if self.rough else float)
        gradient[0] = add_scaled(derivative.copy(), 1 / prior_variance, point[0])
        if self.rough:
            in_lanes(rough_gram_product, self.by_feature, *gradient)
        else:
            gradient[1] = transposed_product(self.by_feature, self.theta(gradient))
        return gradient

    def theta(self, vector: Array) -> Array:
        return product(self.by_feature, vector[0])


def _inner(u: Array, v: Array) -> float:
    """The inner product of the two θs. In document space, (Xᵀ·A)·(Xᵀ·B) = A·(X·Xᵀ·B)."""
    return dot(u[0], v[-1])


# Scaling, for problems that are hard without it


def _shortened(X: Sparse) -> Sparse | None:
    """X with its few very long documents scaled down, if it has any.

    They make the objective all but kinked, and the minimum without them is a far better start.
    """
    lengths = np.sqrt(X.multiply(X).sum(axis=1))
    longest = 10 * np.median(lengths)
    if not 0 < longest < lengths.max():
        return None
    return X.multiply(longest / np.maximum(lengths, longest)[:, None]).tocsr()


def _preconditioner(
    space: _WeightSpace, curvature: Array, prior_variance: float, softmax: bool
) -> Any:
    """A function that divides a vector by about the Hessian, I/σ² + Xᵀ·diag(curvature[:, y])·X.

    Most documents add only to its diagonal, which evens out common and rare features. A very long
    one is a steep wall across many features, so the steepest are kept whole (Woodbury's identity).
    """
    X, by_document = space.X, curvature.mean(axis=1)
    squares, count = X.multiply(X), min(64, X.shape[0] // 4)
    steepest = np.argsort(-by_document * squares.sum(axis=1), kind="stable")[:count]
    by_document[steepest] = 0
    diagonal = 1 / prior_variance + transposed_product(squares, by_document[:, None], space.bias)
    walls = sparse.csr_array(sparse.hstack([X[steepest], np.ones((count, int(space.bias)))]))
    scaled_walls = walls.multiply(1 / diagonal.T).tocsr()
    roots = np.sqrt(curvature[steepest].T)
    heights = roots[:, :, None] * roots[:, None, :]  # (L, count, count)
    overlaps = np.nan_to_num(heights * (scaled_walls @ walls.T).toarray())
    # The slightly larger diagonal keeps each matrix positive definite in spite of rounding.
    inverses = heights * np.linalg.inv(overlaps + np.eye(count) * (1 + 1e-10 * overlaps))
    # To raise every class's score alike changes no softmax, so no wall stands in that direction.
    centring = np.eye(len(roots)) - (1 / len(roots) if softmax else 0)

    def divide(vector: Array) -> Array:
        into_walls = np.einsum("jz,zy->jy", product(scaled_walls, vector[0]), centring)
        pushed_back = np.einsum("yij,jy->iy", inverses, into_walls)
        pushed_back = np.einsum("iz,zy->iy", pushed_back, centring, order="C")
        return add_scaled(
            vector / diagonal, -1, transposed_product(scaled_walls, pushed_back)[None]
        )

    return divide


# L-BFGS

HISTORY = 3  # steps remembered; on text, ten needed as many iterations
MOST_LEFT = 0.009  # of the objective: at convergence, it is within 1% of a convex one's minimum
PATIENCE = 100  # iterations without scaling, within which most problems converge
History = deque[tuple[Array, Array, float]]  # a step, the gradient's change, their inner product


class Convergence(NamedTuple):
    converged: bool
    reason: str
    iterations: int
    objective: float  # -O, so lower is better


class Settings(NamedTuple):
    prior_variance: float
    bias: bool
    tol: float
    max_iter: int
    verbose: bool
    may_scale: bool  # there is memory for vectors as long as θ


def vector_rows(X: Sparse, start: Array | None) -> int:
    """How many rows each of the optimiser's vectors has, until it needs scaling."""
    return min(2 * X.shape[0], X.shape[1]) if start is None else X.shape[1]


@np.errstate(all="ignore")  # _lbfgs checks for numbers that are not finite
def minimize(
    X: Sparse, stages: list[Term], n_classes: int, start: Array | None, settings: Settings
) -> tuple[Array, Convergence]:
    """The θ that minimises term(X·θ) + ‖θ‖² / 2σ², for each term of `stages` in turn.

    A quick run comes first. A careful one, in float64 and with scaling, then has the last word:
    usually it only confirms that the gradient is small.
    """
    patience = min(PATIENCE, settings.max_iter) if settings.may_scale else settings.max_iter
    theta, report, exact = _quick_run(X, stages, n_classes, start, settings, range(patience))
    finished = exact if report.converged else report.iterations == settings.max_iter
    if finished or not settings.may_scale:
        return theta, report
    term, careful = stages[-1], _WeightSpace(X, settings.bias, rough=False)
    if not report.converged and (shortened := _shortened(X)) is not None:
        rest = range(report.iterations, min(3 * PATIENCE, settings.max_iter))
        other, progress, _ = _quick_run(shortened, stages, n_classes, start, settings, rest)
        value = term(product(X, other))[0] + dot(other, other) / (2 * settings.prior_variance)
        theta = other if value < report.objective else theta
        report = report._replace(iterations=progress.iterations)
    rest = range(report.iterations, settings.max_iter)
    return theta, _lbfgs(term, careful, theta[None], settings, rest, resumed=report)


def _quick_run(
    X: Sparse,
    stages: list[Term],
    n_classes: int,
    start: Array | None,
    settings: Settings,
    iterations: range,
) -> tuple[Array, Convergence, bool]:
    """θ, the report, and whether that report is exact."""
    # float32 needs a loose tolerance and numbers of ordinary size.
    spread = X.data.max(initial=0) - X.data.min(initial=0)
    rough = settings.tol >= 1e-5 and 1e-4 < spread < 1e5 and COMPILED
    space: _WeightSpace | _DocumentSpace
    if vector_rows(X, start) < X.shape[1]:
        space = _DocumentSpace(X, settings.bias, rough)
    else:  # here, few classes would not repay the conversions
        space = _WeightSpace(X, settings.bias, rough and n_classes > LANES)
    point = np.zeros((*space.shape, n_classes))
    if start is not None:
        point[0] = start
    for term in stages:
        report = _lbfgs(term, space, point, settings, iterations)
    return space.theta(point), report, isinstance(space, _WeightSpace) and not space.rough


def _lbfgs(
    term: Term,
    space: Any,
    point: Array,
    settings: Settings,
    iterations: range,
    resumed: Convergence | None = None,
) -> Convergence:
    """Move `point` to a minimum. A run that is `resumed` from another uses scaling."""
    prior_variance, tol = settings.prior_variance, settings.tol
    scores = space.scores(point)
    value, derivative = term(scores)
    values = [float(value + _inner(point, point) / (2 * prior_variance))]
    gradient = space.gradient(derivative, point, prior_variance)
    affordable = min(
        max(10**7 // (point.size + 1), HISTORY), 60
    )  # hard problems repay a long memory
    history: History = deque(maxlen=affordable if resumed else HISTORY)
    settled = resumed and resumed.converged  # the objective has nearly stopped falling
    divide, curvature = None, np.zeros(())

    def along(step: float) -> tuple[float, float, tuple[Array, Array]]:
        """The scores are linear along a line, so a line search needs no sparse product."""
        moved = add_scaled(scores.copy(), step, direction_scores)
        value, derivative = term(moved)
        value += (squared + 2 * step * cross + step**2 * length) / (2 * prior_variance)
        slope = dot(derivative, direction_scores) + (cross + step * length) / prior_variance
        return value, slope, (moved, derivative)

    for iteration in range(iterations.start, iterations.stop + 1):
        outcome = partial(Convergence, iterations=iteration, objective=values[-1])
        if settings.verbose:
            print(f"iteration {iteration}: objective {values[-1]:.6g}", file=sys.stderr)
        # The prior's curvature is 1/σ², so a convex objective can fall by at most σ²·‖gradient‖²/2.
        left = prior_variance * abs(_inner(gradient, gradient)) / 2
        share_left = left / (abs(values[-1]) + 1e-25)
        if not np.isfinite(left + values[-1]):
            return outcome(False, "numerical failure: the objective or its gradient overflowed")
        if share_left <= min(50 * tol if settled else tol / 100, MOST_LEFT):
            return outcome(True, "the gradient is small")
        if iteration == iterations.stop:
            break
        if resumed:  # for these terms, |D| is about the second derivative in the scores
            curvature = 0.75 * curvature + 0.25 * abs(derivative)
            if (iteration - iterations.start) % 10 == 0:
                softmax = np.allclose(derivative.sum(axis=1), 0)
                divide = _preconditioner(space, curvature, prior_variance, softmax)
        direction = _direction(gradient, history, divide)
        direction_scores = space.scores(direction)
        squared, cross = _inner(point, point), _inner(point, direction)
        length = _inner(direction, direction)
        found = _line_search(along, values[-1], _inner(gradient, direction))
        if found is None and history:
            history.clear()
            continue
        if found is None and share_left <= MOST_LEFT:
            return outcome(True, "the gradient is small, and rounding hides any lower point")
        if found is None:
            return outcome(False, "numerical failure: no step lowers the objective")
        step, value, (scores, derivative) = found
        direction *= step
        add_scaled(point, 1, direction)
        values.append(float(value))
        settled = len(values) > 3 and values[-4] - value <= 3 * tol * abs(value)
        previous, gradient = gradient, space.gradient(derivative, point, prior_variance)
        change = np.subtract(gradient, previous, out=previous)
        if (bend := _inner(direction, change)) > 0:  # GE is not convex
            history.append((direction, change, bend))
    return outcome(False, f"max_iter={settings.max_iter} iterations were not enough")


def _direction(gradient: Array, history: History, divide: Any) -> Array:
    """The two-loop recursion. `divide`, if given, is the first guess at the inverse Hessian."""
    divide = divide or (lambda vector: vector)
    direction, alphas = -gradient, []
    for step, change, bend in reversed(history):
        alphas.append(_inner(step, direction) / bend)
        add_scaled(direction, -alphas[-1], change)
    direction = divide(direction)
    if history:
        _, change, bend = history[-1]
        direction *= float(bend / _inner(change, divide(change)))
    else:
        direction /= float(np.sqrt(_inner(direction, direction)))
    for step, change, bend in history:
        add_scaled(direction, alphas.pop() - _inner(change, direction) / bend, step)
    return direction


def _line_search(along: Callable[[float], Any], start: float, start_slope: float) -> Any:
    """(step, value, state) that meet Wolfe's conditions; failing that, any lower point, or None."""
    low, high, step, best = 0.0, np.inf, 1.0, None
    for _ in range(40):
        value, slope, state = along(step)
        if np.isfinite(value + slope) and value < start + 1e-4 * step * min(start_slope, 0):
            best = step, value, state
            if abs(slope) <= -0.9 * start_slope:
                break
            low, high = (step, high) if slope < 0 else (low, step)
        else:
            high = step
        if high == np.inf:
            step *= 4
        else:
            step = (low + high) / 2 if low else high / 4
    return best
