"""Linear algebra on dense arrays. BLAS and LAPACK would do, but change with their thread count."""

import numpy as np

from gefl import Array, Sparse, kernels

__all__: list[str] = []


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


def orthonormal(rows: Array) -> Array:
    """Gram-Schmidt. A row that adds nothing to the others becomes zero."""
    axes = unit_rows(np.ascontiguousarray(rows))
    for j, axis in enumerate(axes):
        for earlier in axes[:j]:
            kernels.add_scaled(axis, -kernels.dot(axis, earlier), earlier)
        length = np.sqrt(kernels.dot(axis, axis))
        axis *= 1 / length if length > 1e-12 else 0
    return axes


def principal_axes(vectors: Array, count: int, seed: int) -> Array:
    """Orthonormal rows that span about the directions of most variance, by subspace iteration."""
    scatter = inner_products(vectors.T, vectors.T).astype(float)
    axes = np.random.default_rng(seed).normal(size=(min(count, len(scatter)), len(scatter)))
    for _ in range(6):
        axes = orthonormal(inner_products(axes, scatter))
    return axes


def latent(T: Sparse, dimensions: int, seed: int) -> Array:
    """Latent semantic analysis, by subspace iteration. A prior is spherical, so any basis will do.

    The basis is Tᵀ·A, so that only arrays as long as the documents are kept.
    """
    by_word = T.T.tocsr()

    def spread(A: Array) -> Array:
        if not kernels.COMPILED:
            return T @ (by_word @ A)
        return kernels.in_lanes(kernels.rough_gram_product, by_word, A, np.empty(A.shape))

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


def whitening(covariance: Array) -> Array:
    """W with W·covariance·Wᵀ = I: the inverse of Cholesky's factor, by elimination."""
    both = np.hstack([covariance, np.eye(len(covariance))])
    for j, row in enumerate(both):
        row /= np.sqrt(row[j])
        both[j + 1 :] -= row[j + 1 : len(both), None] * row
    return both[:, len(both) :]
