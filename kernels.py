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
        compiled = numba.njit(cache=True, **options)(function)
    except RuntimeError:
        return numba.njit(**options)(function)
    if on_disk := getattr(compiled, "_cache", None):
        on_disk.load_overload = partial(_load_or_forget, on_disk, on_disk.load_overload)
    return compiled


def _load_or_forget(on_disk: Any, load: Callable[..., Any], *signature: Any) -> Any:
    """A kernel from Numba's cache. One that is damaged there is compiled again."""
    try:
        return load(*signature)
    except Exception:  # pickle and LLVM have many ways to refuse it
        return on_disk.flush()


# Section 3: the model and the GE term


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
        gather(present, i, ratios, pull)  # pull[y] = Σ_k I(x_k > 0) ratios[k, y]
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


# Section 3: L-BFGS, in its textbook form

History = deque[tuple[Array, Array, float]]  # a step s, the gradient's change y, and s·y


class Convergence(NamedTuple):
    converged: bool
    reason: str
    iterations: int
    objective: float  # -O, so lower is better


def _lbfgs(f: "_Objective", iterations: range) -> Convergence:
    """Move f's point to a minimum. Only f knows how a vector is stored, and what it costs."""
    history: History = deque(maxlen=f.steps_remembered)
    gradient = f.gradient()
    for iteration in range(iterations.start, iterations.stop + 1):
        # 1. Stop if the gradient shows that little is left to gain.
        outcome = partial(Convergence, iterations=iteration, objective=f.value)
        if f.settings.verbose:
            print(f"iteration {iteration}: objective {f.value:.6g}", file=sys.stderr)
        left = f.share_left(gradient)
        if not np.isfinite(left + f.value):
            return outcome(False, "numerical failure: the objective or its gradient overflowed")
        if left <= f.tolerance():
            return outcome(True, "the gradient is small")
        if iteration == iterations.stop:
            break

        # 2. Choose a direction, from the gradient and the last few steps.
        direction = _two_loop_recursion(gradient, history, f.inverse_hessian_guess())

        # 3. Search along it. If that fails, forget the history and try straight downhill.
        found = _line_search(f.along(direction), f.value, _inner(gradient, direction))
        if found is None and history:
            history.clear()
            continue
        if found is None and left <= MOST_LEFT:
            return outcome(True, "the gradient is small, and rounding hides any lower point")
        if found is None:
            return outcome(False, "numerical failure: no step lowers the objective")

        # 4. Take the step, and remember how it changed the gradient.
        step = f.move(direction, found)
        previous, gradient = gradient, f.gradient()
        change = np.subtract(gradient, previous, out=previous)
        if (bend := _inner(step, change)) > 0:  # GE is not convex
            history.append((step, change, bend))
    return outcome(False, f"max_iter={f.settings.max_iter} iterations were not enough")


def _two_loop_recursion(gradient: Array, history: History, guess: Callable[..., Array]) -> Array:
    """-H·gradient, where H is the inverse Hessian that `guess` becomes by learning the history."""
    direction, alphas = -gradient, []
    for step, change, bend in reversed(history):
        alphas.append(_inner(step, direction) / bend)
        add_scaled(direction, -alphas[-1], change)
    direction = guess(direction)
    if history:  # the last step tells the guess's scale
        _, change, bend = history[-1]
        direction *= float(bend / _inner(change, guess(change)))
    else:
        direction /= float(np.sqrt(_inner(direction, direction)))
    for step, change, bend in history:
        beta = _inner(change, direction) / bend
        add_scaled(direction, alphas.pop() - beta, step)
    return direction


class _Trial(NamedTuple):
    """The objective at one point of a line."""

    distance: float  # in multiples of the direction
    value: float
    slope: float
    scores: Array
    derivative: Array


def _line_search(along: Callable[[float], _Trial], value: float, slope: float) -> _Trial | None:
    """A point that meets Wolfe's conditions; failing that, any lower point, or None."""
    low, high, distance, best = 0.0, np.inf, 1.0, None
    for _ in range(40):
        trial = along(distance)
        is_lower = trial.value < value + 1e-4 * distance * min(slope, 0)
        if is_lower and np.isfinite(trial.value + trial.slope):
            best = trial
            if abs(trial.slope) <= -0.9 * slope:
                break
            low, high = (distance, high) if trial.slope < 0 else (low, distance)
        else:
            high = distance
        if high == np.inf:
            distance *= 4
        else:
            distance = (low + high) / 2 if low else high / 4
    return best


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
# (`transposed_product`), and gives L-BFGS an objective that is cheap to evaluate (`minimize`).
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
def gather(matrix: Rows, row: int, dense: Array, total: Array) -> None:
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
def scatter(matrix: Rows, row: int, vector: Array, dense: Array) -> None:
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
        gather(matrix, row, dense, out[row])


@kernel
def _transposed_product(matrix: Rows, dense: Array, out: Array) -> None:
    for row in range(len(dense)):
        scatter(matrix, row, dense[row], out)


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


# Two ways to write θ. L-BFGS runs on whichever is shorter; docs/mathematics.md explains why.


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


# The objective as L-BFGS sees it

MOST_LEFT = 0.009  # of the objective: at convergence, it is within 1% of a convex one's minimum
HISTORY = 3  # steps remembered; on text, ten needed as many iterations


class Settings(NamedTuple):
    prior_variance: float
    bias: bool
    tol: float
    max_iter: int
    verbose: bool
    may_scale: bool  # there is memory for vectors as long as θ


class _Objective:
    """term(X·θ) + ‖θ‖² / 2σ² at a point that moves. It keeps the point's scores between steps."""

    steps_remembered = HISTORY

    def __init__(self, term: Term, space: Any, point: Array, settings: Settings) -> None:
        self.term, self.space, self.point, self.settings = term, space, point, settings
        self.scores = space.scores(point)
        value, self.derivative = term(self.scores)
        self.value = float(value + _inner(point, point) / (2 * settings.prior_variance))
        self.earlier_values: list[float] = []
        self.has_settled = False  # the value has nearly stopped falling

    def gradient(self) -> Array:
        return self.space.gradient(self.derivative, self.point, self.settings.prior_variance)

    def share_left(self, gradient: Array) -> float:
        """The prior's curvature is 1/σ², so a convex objective can fall by σ²·‖gradient‖²/2."""
        left = self.settings.prior_variance * abs(_inner(gradient, gradient)) / 2
        return left / (abs(self.value) + 1e-25)

    def tolerance(self) -> float:
        tol = self.settings.tol
        return min(50 * tol if self.has_settled else tol / 100, MOST_LEFT)

    def inverse_hessian_guess(self) -> Callable[[Array], Array]:
        return lambda vector: vector

    def along(self, direction: Array) -> Callable[[float], _Trial]:
        """The scores are linear along a line, so a line search needs only one sparse product."""
        variance, direction_scores = self.settings.prior_variance, self.space.scores(direction)
        squared, cross = _inner(self.point, self.point), _inner(self.point, direction)
        length = _inner(direction, direction)

        def trial(distance: float) -> _Trial:
            scores = add_scaled(self.scores.copy(), distance, direction_scores)
            value, derivative = self.term(scores)
            value += (squared + 2 * distance * cross + distance**2 * length) / (2 * variance)
            slope = dot(derivative, direction_scores) + (cross + distance * length) / variance
            return _Trial(distance, value, slope, scores, derivative)

        return trial

    def move(self, direction: Array, to: _Trial) -> Array:
        """Go to a trial's point. Returns the step, which takes over `direction`'s memory."""
        step = np.multiply(direction, to.distance, out=direction)
        add_scaled(self.point, 1, step)
        self.earlier_values.append(self.value)
        self.value, self.scores, self.derivative = float(to.value), to.scores, to.derivative
        gain = self.earlier_values[-3] - self.value if len(self.earlier_values) > 2 else np.inf
        self.has_settled = gain <= 3 * self.settings.tol * abs(self.value)
        return step


# Scaling, for problems that are hard without it


class _ScaledObjective(_Objective):
    """The objective in float64, with more steps remembered and an estimate of the Hessian."""

    def __init__(self, term: Term, X: Sparse, theta: Array, settings: Settings) -> None:
        super().__init__(term, _WeightSpace(X, settings.bias, rough=False), theta[None], settings)
        affordable = 10**7 // (theta.size + 1)
        self.steps_remembered = min(max(affordable, HISTORY), 60)
        self.curvature, self.guesses = np.zeros(()), 0

    def inverse_hessian_guess(self) -> Callable[[Array], Array]:
        # For these terms, |D| is about the second derivative in the scores.
        self.curvature = 0.75 * self.curvature + 0.25 * abs(self.derivative)
        if self.guesses % 10 == 0:
            softmax = np.allclose(self.derivative.sum(axis=1), 0)
            variance = self.settings.prior_variance
            self.guess = _preconditioner(self.space, self.curvature, variance, softmax)
        self.guesses += 1
        return self.guess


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


# The runs of L-BFGS that make one fit

PATIENCE = 100  # iterations without scaling, within which most problems converge


def vector_rows(X: Sparse, start: Array | None) -> int:
    """How many rows each of the optimiser's vectors has, until it needs scaling."""
    return min(2 * X.shape[0], X.shape[1]) if start is None else X.shape[1]


@np.errstate(all="ignore")  # _lbfgs checks for numbers that are not finite
def minimize(
    X: Sparse, stages: list[Term], n_classes: int, start: Array | None, settings: Settings
) -> tuple[Array, Convergence]:
    """The θ that minimises term(X·θ) + ‖θ‖² / 2σ², for each term of `stages` in turn."""

    def quick_run(X: Sparse, iterations: range) -> tuple[Array, Convergence, bool]:
        """θ, the report, and whether the run was exact enough to need no confirming."""
        space = _quickest_space(X, n_classes, start, settings)
        point = np.zeros((*space.shape, n_classes))
        if start is not None:
            point[0] = start
        for term in stages:
            report = _lbfgs(_Objective(term, space, point, settings), iterations)
        return space.theta(point), report, isinstance(space, _WeightSpace) and not space.rough

    # 1. A quick run solves most problems. With no memory for more, it gets every iteration.
    patience = min(PATIENCE, settings.max_iter) if settings.may_scale else settings.max_iter
    theta, report, is_exact = quick_run(X, range(patience))
    is_final = is_exact if report.converged else report.iterations == settings.max_iter
    if is_final or not settings.may_scale:
        return theta, report

    # 2. If it did not converge, the same problem with shortened documents may be a better start.
    done = report.iterations
    if not report.converged and (shortened := _shortened(X)) is not None:
        other, progress, _ = quick_run(shortened, range(done, min(3 * PATIENCE, settings.max_iter)))
        value = stages[-1](product(X, other))[0] + dot(other, other) / (2 * settings.prior_variance)
        theta = other if value < report.objective else theta
        done = progress.iterations

    # 3. A careful run has the last word. Usually it only confirms that the gradient is small.
    careful = _ScaledObjective(stages[-1], X, theta, settings)
    careful.has_settled = report.converged
    return theta, _lbfgs(careful, range(done, settings.max_iter))


def _quickest_space(
    X: Sparse, n_classes: int, start: Array | None, settings: Settings
) -> _WeightSpace | _DocumentSpace:
    # float32 needs a loose tolerance and numbers of ordinary size.
    spread = X.data.max(initial=0) - X.data.min(initial=0)
    rough = settings.tol >= 1e-5 and 1e-4 < spread < 1e5 and COMPILED
    if vector_rows(X, start) < X.shape[1]:
        return _DocumentSpace(X, settings.bias, rough)
    # Here, few classes would not repay the conversions to float32.
    return _WeightSpace(X, settings.bias, rough and n_classes > LANES)
