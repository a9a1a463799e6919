"""What vectors add to the recipe: nearness to each class's words, to its texts, and to others."""

import numpy as np
from scipy import sparse

from gefl import Array, Sparse, dense, kernels

__all__: list[str] = []

DIMENSIONS = 160
NEIGHBOURS, POOL = 15, 10_000  # a text's neighbours are sought among so many, which keeps it linear


def closeness(vectors: Array, of_classes: Array) -> Array:
    """Each text's cosine to each class, less the class's mean, in standard deviations."""
    described = of_classes.any(axis=1)
    scores = np.zeros((len(vectors), len(of_classes)))
    if not described.any():
        return scores
    directions = dense.unit_rows(of_classes[described])
    if described.sum() > 1:
        directions = dense.unit_rows(directions - directions.mean(axis=0))
    cosines = dense.inner_products(vectors, directions)
    cosines -= cosines.mean(axis=0)
    scores[:, described] = cosines / (cosines.std() + 1e-9)
    return scores


class Space:
    """The texts' vectors, centred and of length 1, in an order that is as good as random."""

    def __init__(self, vectors: Array, seed: int) -> None:
        self.axes = dense.principal_axes(vectors[: 2 * POOL], DIMENSIONS, seed)
        self.points = dense.inner_products(vectors, self.axes).astype(float)
        self.columns = np.ascontiguousarray(self.points.T)
        self.covariance = dense.inner_products(self.columns, self.columns) / len(vectors)
        self.links = _links(dense.unit_rows(self.points).astype(np.float32))

    def gaussians(self, q: Array) -> Array:
        """log p(vector | y), with a mean for each class and one covariance, shrunk halfway."""
        n, width = self.points.shape
        sizes = q.sum(axis=0) + 1e-6
        means = dense.inner_products(q.T, self.columns) / sizes[:, None]
        within = self.covariance - dense.inner_products(means.T * sizes / n, means.T)
        spread = np.trace(within) / width + 0.01 * np.trace(self.covariance) / width + 1e-9
        whiten = dense.whitening((within + spread * np.eye(width)) / 2)
        points, means = (dense.inner_products(rows, whiten) for rows in (self.points, means))
        distances = (points**2).sum(axis=1)[:, None] + (means**2).sum(axis=1)
        distances -= 2 * dense.inner_products(points, means)
        # Leave each text out of its class's mean, and allow for the error of a small class's mean.
        distances *= (sizes / np.maximum(sizes - q, np.minimum(sizes, 0.5))) ** 2
        distances -= width * (q**2).sum(axis=0) / np.maximum(sizes, 1) ** 2
        return -distances / 2

    def neighbours(self, q: Array) -> Array:
        """The mean label of each text's nearest."""
        return kernels.product(self.links, q)


def _links(points: Array) -> Sparse:
    n, pool = len(points), points[:POOL]
    count = min(NEIGHBOURS, len(pool) // 10)
    nearest = np.zeros((n, count), np.int32)
    for first in range(0, n, 1000):
        cosines = dense.inner_products(points[first : first + 1000], pool)
        np.fill_diagonal(cosines[:, first:], -2)
        nearest[first : first + 1000] = np.argpartition(-cosines, count, axis=1)[:, :count]
    starts = np.arange(n + 1) * count
    links = sparse.csr_array((np.ones(nearest.size), nearest.ravel(), starts), (n, n))
    links = links + links.T
    return sparse.csr_array(links.multiply(1 / np.maximum(links.sum(axis=1), 1)[:, None]))
