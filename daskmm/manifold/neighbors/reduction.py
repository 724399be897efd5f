"""Searching wide rows along their first principal axes, and checking the finds in full."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from daskmm.arrays import Array, Matrix
from daskmm.compiled import sum_kernel
from daskmm.manifold.neighbors.distances import to_listed
from daskmm.manifold.neighbors.kdtree import Tree
from daskmm.manifold.neighbors.searchers import (
    SCAN_POINTS,
    TREE_COLUMNS,
    Cells,
    Found,
    Scan,
    closest,
    searcher_for,
)

_WIDTHS = (3, 6, 12, 32, 64, 128, 256)
_SAMPLE, _QUERIES, _NEIGHBORS = 2048, 96, 20
_RECALL = 0.99  # Of the true neighbors of sampled points, the share that candidates must hold.
_MOST_CANDIDATES = 2.5  # Per neighbor. If more are needed, more axes are cheaper.
_LEAST_VARIANCE = 0.8  # Axes that hold less are not worth trying.
# The axes understate distances. Where they do so by more than this, they do not suit the query.
_TRUSTED = 0.7


@dataclass(frozen=True)
class Axes:
    center: Array
    directions: Array
    unit: float

    def __call__(self, points: Array) -> tuple[Array, Array]:
        """Coordinates, and distances from the axes, in units near 1 so that float32 will do."""
        along = np.empty((len(points), self.directions.shape[1]), np.float32)
        off, step = np.empty(len(points)), max(1, 2**18 // points.shape[1])
        for at in range(0, len(points), step):
            block = points[at : at + step] - self.center
            flat = (block @ self.directions).astype(np.float64) / self.unit
            along[at : at + step] = np.clip(flat, -1e15, 1e15)
            off[at : at + step] = _squares(block) / self.unit**2 - _squares(flat)
        return along, np.sqrt(np.maximum(off, 0))


@sum_kernel
def _squares(rows: Array) -> Array:
    squares = np.zeros(len(rows))
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            squares[row] += np.float64(rows[row, column]) ** 2
    return squares


@dataclass(frozen=True)
class Reduced:
    axes: Axes
    coordinates: Array
    inner: Tree | Scan | Cells
    candidates: float
    farthest_off: float

    def query(self, points: Array, queries: Array, k: int) -> Found:
        wanted = int(np.ceil(k * self.candidates)) + 2
        along, off = self.axes(queries)
        near, flat = self.inner.query(self.coordinates, along, wanted)
        least = self.axes.unit * np.hypot(flat[:, -1], np.maximum(off - self.farthest_off, 0))
        near, gap = closest(near, to_listed(queries, points, near, False), k)
        if (unsuited := least < _TRUSTED * gap[:, -1]).any():
            near[unsuited], gap[unsuited] = Scan(False).query(points, queries[unsuited], k)
        return near, gap


def reduced(points: Matrix) -> Reduced | None:
    """A searcher on the fewest axes that find a sample's neighbors, if under half will do."""
    if sparse.issparse(points) or points.shape[1] <= TREE_COLUMNS or len(points) <= SCAN_POINTS:
        return None
    rng = np.random.default_rng(len(points))
    sample = points[rng.choice(len(points), _SAMPLE, replace=False)]
    widths = [width for width in _WIDTHS if 2 * width <= points.shape[1]]
    axes, variance = _principal_axes(sample, widths[-1], rng)
    queries, true = sample[:_QUERIES], None
    for width in (width for width in widths if variance[width - 1] >= _LEAST_VARIANCE):
        if true is None:
            true, _ = Scan(False).query(points, queries, _NEIGHBORS)
        first = Axes(axes.center, np.ascontiguousarray(axes.directions[:, :width]), axes.unit)
        (coordinates, off), most = first(points), int(_MOST_CANDIDATES * _NEIGHBORS)
        found, _ = Scan(False).query(coordinates, first(queries)[0], most)
        recall = np.cumsum((found[:, :, None] == true[:, None]).sum(axis=(0, 2))) / true.size
        if recall[-1] >= _RECALL:
            candidates = (1 + int((recall >= _RECALL).argmax())) / _NEIGHBORS
            inner = searcher_for(coordinates, manhattan=False, exact=False)
            return Reduced(first, coordinates, inner, candidates, float(off.max()))
    return None


def _principal_axes(sample: Array, count: int, rng: np.random.Generator) -> tuple[Axes, Array]:
    """By a randomized SVD. Also the share of the variance that each number of axes holds."""
    center = sample.mean(axis=0, dtype=np.float64).astype(sample.dtype)
    unit = float(np.abs(sample - center).max()) or 1.0
    rows = ((sample - center) / unit).astype(np.float32)
    basis = np.linalg.qr(rows.T @ rng.standard_normal((len(rows), count), np.float32))[0]
    basis = np.linalg.qr(rows.T @ (rows @ basis))[0]
    along = (rows @ basis).astype(np.float64)
    values, vectors = np.linalg.eigh(along.T @ along)
    share = np.cumsum(values[::-1]) / max(np.square(rows, dtype=np.float64).sum(), 1e-300)
    return Axes(center, (basis @ vectors[:, ::-1]).astype(sample.dtype), unit), share
