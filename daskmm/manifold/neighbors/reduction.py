"""Searching wide rows along their first principal axes, and checking the finds in full."""

from dataclasses import dataclass, replace

import numpy as np

from daskmm.arrays import Array
from daskmm.compiled import sum_kernel
from daskmm.manifold.neighbors.distances import to_listed
from daskmm.manifold.neighbors.kdtree import Tree
from daskmm.manifold.neighbors.searchers import (
    RECALL,
    TREE_COLUMNS,
    TRIAL_NEIGHBORS,
    TRIALS,
    Found,
    Scan,
    closest,
    recall_by_rank,
)

MOST_CANDIDATES = 2.5  # Per neighbor. If more are needed, more axes are cheaper.
LEAST_VARIANCE = 0.8  # Axes that hold less are not worth trying.
# The axes understate distances. Where they do so by more than this, they do not suit the query.
TRUSTED = 0.6
_FARTHEST = 1e15  # Coordinates end here, so that their squares fit float32.


@dataclass(frozen=True)
class Axes:
    """A change to coordinates in units near 1, so that float32 will do."""

    center: Array
    unit: float
    directions: Array | None = None
    """(width, columns). None keeps the columns."""

    @classmethod
    def around(cls, sample: Array) -> "Axes":
        center = np.median(sample[:TRIALS], axis=0)
        return cls(center, float(np.median(np.abs(sample[:TRIALS] - center).max(axis=1))) or 1.0)

    def first(self, width: int) -> "Axes":
        assert self.directions is not None
        return replace(self, directions=self.directions[:width])

    def __call__(self, points: Array) -> tuple[Array, Array]:
        """Coordinates, and distances from the axes."""
        width = points.shape[1] if self.directions is None else len(self.directions)
        along, off = np.empty((len(points), width), np.float32), np.zeros(len(points))
        if self.directions is None:
            _scale(points, self.center, self.unit, along)
            return along, off
        step = max(64, 2**17 // points.shape[1])  # A block stays in the cache.
        scaled = np.empty((min(step, len(points)), points.shape[1]), np.float32)
        for at in range(0, len(points), step):
            own, block = slice(at, at + step), scaled[: len(points) - at]
            _scale(points[own], self.center, self.unit, block)
            np.matmul(block, self.directions.T, out=along[own])
            off[own] = squares(block) - squares(along[own])
        return along, np.sqrt(np.maximum(off, 0))


@sum_kernel
def _scale(points: Array, center: Array, unit: float, scaled: Array) -> None:
    factor, most = points.dtype.type(1 / unit), points.dtype.type(_FARTHEST)
    for row in range(len(points)):
        for column in range(points.shape[1]):
            value = (points[row, column] - center[column]) * factor
            scaled[row, column] = most if value > most else -most if value < -most else value


@sum_kernel
def squares(rows: Array) -> Array:
    """Each float32 row's squared length."""
    totals = np.empty(len(rows), np.float32)
    for row in range(len(rows)):
        total = np.float32(0)
        for column in range(rows.shape[1]):
            total += rows[row, column] * rows[row, column]
        totals[row] = total
    return totals


def principal_axes(sample: Array, count: int, rng: np.random.Generator) -> tuple[Axes, Array]:
    """By a randomized SVD. Also the share of the variance that each number of axes holds."""
    plain = Axes.around(sample)
    rows = plain(sample)[0]
    lengths = np.sqrt(squares(rows))
    rows /= np.maximum(lengths / (4 * np.median(lengths) or 1), 1)[:, None]  # Outliers would lead.
    rows -= rows.mean(axis=0)
    basis = rows.T @ rng.standard_normal((len(rows), count), np.float32)
    basis = np.linalg.qr(rows.T @ (rows @ basis))[0]
    along = rows @ basis
    values, vectors = np.linalg.eigh(along.T @ along)
    share = np.cumsum(values[::-1]) / max(float(squares(rows).sum()), 1e-30)
    return replace(plain, directions=np.ascontiguousarray(vectors[:, ::-1].T @ basis.T)), share


@dataclass(frozen=True)
class Reduced:
    """A tree on a few axes."""

    axes: Axes
    coordinates: Array
    tree: Tree
    candidates: float
    farthest_off: float

    def query(self, points: Array, queries: Array, k: int) -> Found:
        wanted = int(np.ceil(k * self.candidates)) + 2
        along, off = self.axes(queries)
        near, flat = self.tree.query(self.coordinates, along, wanted)
        least = self.axes.unit * np.hypot(flat[:, -1], np.maximum(off - self.farthest_off, 0))
        near, gap = closest(near, to_listed(queries, points, near, False), k)
        if (unsuited := least < TRUSTED * gap[:, -1]).any():
            near[unsuited], gap[unsuited] = Scan(False).query(points, queries[unsuited], k)
        return near, gap


def reduced(points: Array, queries: Array, axes: Axes, variance: Array) -> Reduced | None:
    """A tree on the fewest axes that find the neighbors of ``queries``, if a few will do."""
    true = None
    for width in (3, 6, TREE_COLUMNS):
        if width > len(variance) or variance[width - 1] < LEAST_VARIANCE:
            continue
        if true is None:
            true, _ = Scan(False).query(points, queries, TRIAL_NEIGHBORS)
        first, most = axes.first(width), int(MOST_CANDIDATES * TRIAL_NEIGHBORS)
        coordinates, off = first(points)
        recall = recall_by_rank(Scan(False).query(coordinates, first(queries)[0], most)[0], true)
        if recall[-1] >= RECALL:
            candidates = (1 + int((recall >= RECALL).argmax())) / TRIAL_NEIGHBORS
            tree = Tree(coordinates, False)
            return Reduced(first, coordinates, tree, candidates, float(off.max()))
    return None
