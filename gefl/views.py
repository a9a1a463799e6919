"""The views that the recipe takes of a collection: its words, their spellings, and its vectors.

A view maps soft labels q, which are documents by classes, to scores of the same shape. It leaves
a document out of its own evidence, or the document would only confirm the label that it has.
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from gefl import TINY, Array, Sparse, kernels

from .text import code_points, document_frequencies, letters


class WordView:
    """tf-idf. With `related`, terms that share runs of letters also share their evidence."""

    def __init__(self, X: Sparse, terms: list[str], related: bool) -> None:
        sizes = document_frequencies(X)
        self.X, self.idf = X, inverse_frequency(sizes, X.shape[0])
        self.T = tf_idf(X, self.idf)
        spelt = terms if related else [" "] * len(terms)
        keys, counts = np.unique(_runs(spelt)[1], return_counts=True)
        self.run_keys = keys[counts > 1]  # the runs that terms share, in order
        has_run = run_matrix(spelt, self.run_keys)
        with_run = (has_run.T @ sizes).clip(max=X.shape[0])
        self.run_idf = inverse_frequency(with_run, X.shape[0])
        self.runs = weighted_unit_rows(has_run, self.run_idf)  # terms by runs
        self.spelt = self.T  # tf-idf, with the runs of its terms beside it
        if len(self.run_keys):
            self.spelt = sparse.csr_array(sparse.hstack([self.T, self.T @ self.runs], "csr"))
        # A run that many terms have, such as an ending, relates them little.
        self._kin = has_run.copy()
        self._kin.data /= np.sqrt(has_run.sum(axis=0))[has_run.indices]
        self._kin_to_itself = (self._kin * self._kin).sum(axis=1)[:, None]

    def naive_bayes(self, T: Sparse, q: Array, smoothing: float) -> Array:
        """log p(x|y) for each row of tf-idf, estimated from the soft labels q of all the others."""
        lengths = T.sum(axis=1)
        counts = kernels.transposed_product(T, q, rough=kernels.COMPILED)
        # Equal smoothing would blur a small class most, and each round would shrink it further.
        mass = np.einsum("jy->y", counts, dtype=float) + 1e-9
        if self._kin.nnz:  # a term gets the counts of those spelt like it, up to a few documents'
            of_kin = kernels.product(self._kin, kernels.transposed_product(self._kin, counts))
            n_runs = np.maximum(np.diff(self._kin.indptr), 1)[:, None]
            others = np.maximum(of_kin - self._kin_to_itself * counts, 0) / n_runs
            counts += 3 * others / (1 + 2 * others.mean(axis=1, keepdims=True))
        counts += (smoothing * mass / mass.mean() + 1e-9).astype(counts.dtype)
        scores = kernels.product(T, np.log(counts), rough=kernels.COMPILED)
        # A document that counted itself would confirm its own label through its rare words.
        totals = np.einsum("jy->y", counts, dtype=float)
        whole = np.ascontiguousarray(counts.T), totals
        kernels.by_rows(_leave_out, T, q, lengths, scores, whole=whole, work=20 * T.nnz)
        return scores - lengths[:, None] * np.log(totals)


@kernels.kernel
def _leave_out(
    matrix: kernels.Rows, q: Array, lengths: Array, scores: Array, whole: tuple[Array, Array]
) -> None:
    """In Σ_j x_j log(counts[y, j] / totals[y]), take the document's own q[y]·x_j out of both."""
    (starts, columns, x), (counts, totals) = matrix, whole
    for i in range(len(q)):
        for y in range(q.shape[1]):
            if q[i, y] > 0.02:  # the other classes took too little to be worth the logarithms
                own = -lengths[i] * np.log(max(1 - q[i, y] * lengths[i] / totals[y], 1e-7))
                for e in range(starts[i], starts[i + 1]):
                    own += x[e] * np.log(max(1 - q[i, y] * x[e] / counts[y, columns[e]], 1e-7))
                scores[i, y] += own


def inverse_frequency(sizes: Array, n_documents: int) -> Array:
    """idf, for features that have these numbers of documents."""
    return 1 + np.log((1 + n_documents) / (1 + sizes))


def tf_idf(X: Sparse, idf: Array) -> Sparse:
    """(1 + log count) · idf, with each document scaled to length 1."""
    damped = sparse.csr_array((1 + np.log(X.data), X.indices, X.indptr), X.shape)
    return weighted_unit_rows(damped, idf)


def stop_words(X: Sparse, votes: Array, threshold: float) -> Array:
    """True for a frequent term that tells little of the votes: under `threshold` of log L."""
    sizes = document_frequencies(X)
    frequent = np.flatnonzero((sizes > 0.002 * sizes.sum()) & (sizes > 10))
    voted = np.maximum(votes, 0)
    totals = voted.sum(axis=1, keepdims=True)
    labels = np.where(totals > 0.3, voted / (totals + 1e-9), 0)
    overall = (labels.sum(axis=0) + 1e-9) / (labels.sum(axis=0) + 1e-9).sum()
    by_class = kernels.transposed_product(X[:, frequent].sign(), labels)
    # A word that the voted documents lack may belong to a topic that has no words yet.
    is_shared = by_class.sum(axis=1) >= 0.5 * sizes[frequent] * labels.sum() / len(labels)
    by_class += 5 * overall  # so that a word with few votes does not look decided
    given_word = by_class / by_class.sum(axis=1, keepdims=True)
    information = (given_word * np.log(given_word / overall)).sum(axis=1)
    is_idle = information < threshold * np.log(votes.shape[1])
    return np.isin(np.arange(X.shape[1]), frequent[is_shared & is_idle])


def ranked(merits: Array) -> Array:
    """The places of the merits above 0, from the largest."""
    return np.argsort(-merits, kind="stable")[: np.count_nonzero(merits > 0)]


def weighted_unit_rows(matrix: Sparse, weights: Array) -> Sparse:
    """The columns times their weights, and each row that is not zero scaled to length 1."""
    values, places = matrix.data * weights[matrix.indices], (matrix.indices, matrix.indptr)
    squares = sparse.csr_array((values**2, *places), matrix.shape).sum(axis=1)
    values /= np.sqrt(squares + TINY).repeat(np.diff(matrix.indptr))
    return sparse.csr_array((values, *places), matrix.shape)


RUN = 4  # letters, in the runs by which spellings are compared


def _runs(words: list[str]) -> tuple[Array, Array]:
    """Each run of letters in each word, its ends included: the word's number, and the run's key."""
    spaced = [f" {letters(word)} " if word[:1] != " " else "" for word in words]
    codes = code_points("".join(spaced)).astype(np.int64)
    owners = np.repeat(np.arange(len(words)), list(map(len, spaced)))
    firsts = np.flatnonzero(owners[: 1 - RUN] == owners[RUN - 1 :])
    digits = 46_337 ** np.arange(RUN, dtype=np.int64)[::-1]  # as large a base as cannot overflow
    return owners[firsts], codes[firsts[:, None] + np.arange(RUN)] @ digits


def run_matrix(words: list[str], keys: Array) -> Sparse:
    """A row for each word, with a 1 for each run of `keys` that it has."""
    owners, found = _runs(words)
    columns = np.searchsorted(keys, found)
    known = np.append(keys, -1)[columns] == found
    places = owners[known].astype(np.int32), columns[known].astype(np.int32)
    return sparse.csr_array((np.ones(known.sum()), places), (len(words), len(keys))).sign()


# Vectors

NEIGHBOURS, POOL = 15, 10_000  # a text's neighbours are sought among so many, which keeps it linear


def closeness(vectors: Array, of_classes: Array) -> Array:
    """Each text's cosine to each class, less the class's mean, in standard deviations."""
    described = of_classes.any(axis=1)
    scores = np.zeros((len(vectors), len(of_classes)))
    if not described.any():
        return scores
    directions = unit_rows(of_classes[described])
    if described.sum() > 1:
        directions = unit_rows(directions - directions.mean(axis=0))
    cosines = inner_products(vectors, directions)
    cosines -= cosines.mean(axis=0)
    scores[:, described] = cosines / (cosines.std() + 1e-9)
    return scores


def project(vectors: Array, dimensions: int, seed: int) -> tuple[Array, Array]:
    """Roughly the axes of most variance, by subspace iteration; and the vectors along them."""
    some = vectors[: 2 * POOL]
    scatter = inner_products(some.T, some.T).astype(float)
    axes = np.random.default_rng(seed).normal(size=(min(dimensions, len(scatter)), len(scatter)))
    for _ in range(6):
        axes = unit_rows(inner_products(axes, scatter))
        overlaps = inner_products(axes, axes) + 1e-13 * np.eye(len(axes))  # for too few texts
        axes = inner_products(whitening(overlaps), axes.T)  # orthonormal, as by Gram-Schmidt
    return axes, inner_products(vectors, axes).astype(float)


class VectorView:
    """The texts' vectors, centred and of length 1, in an order that is as good as random.

    `points` are along the `axes` of most variance. With an encoder, the classes have vectors too.
    """

    def __init__(self, directions: Array, dimensions: int, seed: int, of_classes: Array | None):
        self.axes, self.points = project(directions, dimensions, seed)
        self.closeness = None if of_classes is None else closeness(directions, of_classes)
        self.columns = np.ascontiguousarray(self.points.T)
        self.covariance = inner_products(self.columns, self.columns) / len(self.points)

    def gaussians(self, q: Array) -> Array:
        """log p(vector | y), with a mean for each class and one covariance, shrunk halfway."""
        n, width = self.points.shape
        sizes = q.sum(axis=0) + 1e-6
        means = inner_products(q.T, self.columns) / sizes[:, None]
        within = self.covariance - inner_products(means.T * sizes / n, means.T)
        spread = np.trace(within) / width + 0.01 * np.trace(self.covariance) / width + 1e-9
        whiten = whitening((within + spread * np.eye(width)) / 2)
        points, means = (inner_products(rows, whiten) for rows in (self.points, means))
        distances = (points**2).sum(axis=1)[:, None] + (means**2).sum(axis=1)
        distances -= 2 * inner_products(points, means)
        # Leave each text out of its class's mean, and allow for the error of a small class's mean.
        distances *= (sizes / np.maximum(sizes - q, np.minimum(sizes, 0.5))) ** 2
        distances -= width * (q**2).sum(axis=0) / np.maximum(sizes, 1) ** 2
        return -distances / 2

    @cached_property
    def links(self) -> Sparse:
        """Each text's row averages its neighbours: those nearest to it, and the reverse."""
        points = unit_rows(self.points).astype(np.float32)
        n, pool = len(points), points[:POOL]
        count = min(NEIGHBOURS, len(pool) // 10)
        nearest = np.zeros((n, count), np.int32)
        for first in range(0, n, 1000):
            cosines = inner_products(points[first : first + 1000], pool)
            np.fill_diagonal(cosines[:, first:], -2)
            nearest[first : first + 1000] = np.argpartition(-cosines, count, axis=1)[:, :count]
        starts = np.arange(n + 1) * count
        links = sparse.csr_array((np.ones(nearest.size), nearest.ravel(), starts), (n, n))
        links = links + links.T
        return sparse.csr_array(links.multiply(1 / np.maximum(links.sum(axis=1), 1)[:, None]))


def likeness(points: Array, members: Array, shrinkage: float) -> Array:
    """How like each text is to each class's members: 1 for a typical member, 0 for any text."""
    width = points.shape[1]
    covariance = inner_products(points.T, points.T) / len(points)
    spread = shrinkage * np.trace(covariance) / width + 1e-9
    whiten = whitening((1 - shrinkage) * covariance + spread * np.eye(width))
    points = inner_products(points, whiten)
    centres = inner_products(members.T, points.T)
    overlaps = inner_products(points, centres) - members * (points**2).sum(axis=1)[:, None]
    typical = (overlaps * members).sum(axis=0) / (members.sum(axis=0) + 1e-9)
    # A class of a few unlike members has nothing typical, and its mentions decide alone.
    is_telling = typical > overlaps.std(axis=0) / 2
    return np.where(is_telling, overlaps / np.where(is_telling, typical, 1), members)


def latent(T: Sparse, dimensions: int, seed: int) -> Array:
    """Latent semantic analysis, by subspace iteration. To a spherical prior any basis will do."""

    def spread(A: Array) -> Array:  # the basis is Tᵀ·A, and only the shorter A is kept
        basis = kernels.transposed_product(T, A, rough=kernels.COMPILED)
        return kernels.product(T, basis, rough=kernels.COMPILED)

    def whitened(A: Array, B: Array) -> Array:
        """B·W, where W makes A·W and B·W orthonormal to each other."""
        overlaps = inner_products(A.T, B.T)
        overlaps = (overlaps + overlaps.T) / 2 + 1e-6 * np.diag(overlaps.diagonal() + 1e-9)
        return inner_products(B, whitening(overlaps))

    A = np.random.default_rng(seed).normal(size=(T.shape[0], min(dimensions, *T.shape)))
    A = spread(A)
    A = spread(whitened(A, A))
    coordinates = whitened(A, spread(A))
    return unit_rows(coordinates - coordinates.mean(axis=0))


# Dense linear algebra. BLAS and LAPACK would do, but their sums change with their thread count.

MOST_ROWS = 1500  # for `ridge`, whose time is cubic in them


@kernels.kernel
def _inner_products(left: Array, out: Array, right: Array) -> None:
    for i in range(len(left)):
        for j in range(len(right)):
            total = left.dtype.type(0)
            for k in range(left.shape[1]):
                total += left[i, k] * right[j, k]
            out[i, j] = total


def inner_products(left: Array, right: Array) -> Array:
    """left · rightᵀ, in the precision of `left`."""
    left, right = np.ascontiguousarray(left), np.ascontiguousarray(right, left.dtype)
    out = np.empty((len(left), len(right)), left.dtype)
    kernels.by_rows(_inner_products, left, out, whole=right, work=out.size * left.shape[1] / 2)
    return out


def unit_rows(dense: Array) -> Array:
    return dense / (np.sqrt(np.einsum("ij,ij->i", dense, dense))[:, None] + 1e-12)


def ridge(X: Sparse, dense: Array, rows: Array, values: Array) -> Array:
    """Ridge regression of `values` on `rows` of [X, dense]; for those, it is leave-one-out."""
    overlaps = (X[rows] @ X[rows].T).toarray() + inner_products(dense[rows], dense[rows])
    W = whitening(overlaps + np.eye(len(rows)))  # G = (K + I)⁻¹ = Wᵀ·W, for the overlaps K
    duals = inner_products(W.T, inner_products(values.T, W))  # a = G · values
    predicted = kernels.product(X, kernels.transposed_product(X[rows], duals))
    predicted += inner_products(dense, inner_products(duals.T, dense[rows].T))
    # Each of `rows` gets what a fit without it would predict, which is values_i - a_i / G_ii.
    predicted[rows] = values - duals / (W**2).sum(axis=0)[:, None]
    return predicted


@kernels.kernel
def whitening(covariance: Array) -> Array:
    """W with W·covariance·Wᵀ = I. Elimination turns [covariance, I] into [Cholesky's Lᵀ, W]."""
    n, rows = len(covariance), np.hstack((covariance, np.eye(len(covariance))))
    for i in range(n):
        for j in range(i):
            kernels._add_scaled(rows[i, i : n + j + 1], -rows[j, i], rows[j, i : n + j + 1])
        rows[i, i:] /= np.sqrt(rows[i, i])
    return rows[:, n:].copy()
