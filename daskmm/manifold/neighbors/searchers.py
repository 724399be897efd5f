"""Ways to find the nearest of a fixed set of points."""

import numpy as np
from scipy import sparse

from daskmm.arrays import Array, Matrix
from daskmm.compiled import kernel
from daskmm.manifold.neighbors.distances import between, to_listed
from daskmm.manifold.neighbors.kdtree import Tree

TREE_COLUMNS = 12  # Past this a k-d tree visits most of its leaves.
SCAN_POINTS = 2048  # Up to this many, comparing with all costs little more than cutting cells.
RECALL = 0.98  # The share of true neighbors that the probed cells must hold, on a sample.
_SPARE = 2  # Extra candidates, since distances from products may misorder near ties.
_SCORES = 2**21  # Distances held at once.

Found = tuple[Array, Array]
"""Numbers of the nearest points and their distances, (m, k), padded with -1 and infinity."""


class Scan:
    def __init__(self, manhattan: bool) -> None:
        self.manhattan = manhattan

    def query(self, points: Matrix, queries: Matrix, k: int) -> Found:
        near, distances = nothing_found(queries.shape[0], k + _SPARE)
        dense = not sparse.issparse(points)
        span = max(SCAN_POINTS, _SCORES // points.shape[1]) if dense else 8 * SCAN_POINTS
        span = min(span, points.shape[0], 8 * SCAN_POINTS)
        step = max(256, _SCORES // span)
        for first in range(0, points.shape[0], span):
            some = points[first : first + span]
            numbers = np.arange(first, first + some.shape[0])
            for start in range(0, len(near), step):
                scores = between(queries[start : start + step], some, self.manhattan)
                _merge(scores, np.arange(start, start + len(scores)), numbers, near, distances)
        if dense:
            distances = to_listed(queries, points, near, self.manhattan)
        return closest(near, distances, k)


class Cells:
    """Points cut into cells around centers. A query looks into its few nearest cells."""

    def __init__(self, points: Array, manhattan: bool) -> None:
        self.manhattan = manhattan
        rng = np.random.default_rng(len(points))
        count = min(int(np.sqrt(len(points))), len(points) // 128)
        sample = points[rng.choice(len(points), 16 * count, replace=False)]
        owner = between(sample, sample[:count], False).argmin(axis=1)
        self.centers = np.array(
            [sample[owner == cell].mean(axis=0) for cell in np.unique(owner)], points.dtype
        )
        cells = Scan(False).query(self.centers, points, 1)[0][:, 0]
        self.members = split_by(cells, len(self.centers))
        # Offsets from the center, in units near 1, keep float32 products accurate.
        self.unit = float(np.abs(sample - self.centers[0]).max()) or 1.0
        self.offsets = [self._offsets(points[own], cell) for cell, own in enumerate(self.members)]
        self.norms = [np.einsum("ij,ij->i", block, block) for block in self.offsets]
        self.probes = self._enough_probes(points, cells, sample[-128:])

    def _offsets(self, points: Array, cell: int) -> Array:
        offsets = (points - self.centers[cell]) / self.unit
        bounded: Array = np.clip(offsets, -1e15, 1e15, out=offsets)  # Squares must fit float32.
        return bounded.astype(np.float32, copy=False)

    def _enough_probes(self, points: Array, cells: Array, sample: Array) -> int:
        true, _ = self._look(points, sample, 21, len(self.centers))
        rank = between(sample, self.centers, False).argsort(axis=1).argsort(axis=1)
        needed = np.take_along_axis(rank, cells[true], axis=1)
        return min(len(self.centers), int(np.quantile(needed, RECALL)) + 2)

    def query(self, points: Array, queries: Array, k: int) -> Found:
        near, distances = self._look(points, queries, k, self.probes)
        if (short := near[:, -1] < 0).any():
            near[short], distances[short] = self._look(points, queries[short], k, len(self.centers))
        return near, distances

    def _look(self, points: Array, queries: Array, k: int, probes: int) -> Found:
        near, scores = nothing_found(len(queries), k + _SPARE)
        probed = np.argpartition(between(queries, self.centers, False), probes - 1)[:, :probes]
        for cell, visits in enumerate(split_by(probed.ravel(), len(self.centers))):
            step = max(1, _SCORES // max(1, len(self.members[cell])))
            for start in range(0, len(visits), step):
                asking = visits[start : start + step] // probes
                block = self._scores(self._offsets(queries[asking], cell), cell)
                _merge(block, asking, self.members[cell], near, scores)
        return closest(near, to_listed(queries, points, near, self.manhattan), k)

    def _scores(self, offsets: Array, cell: int) -> Array:
        if self.manhattan:
            return between(offsets, self.offsets[cell], True)
        scores: Array = (-2 * offsets) @ self.offsets[cell].T
        scores += self.norms[cell]
        scores += np.einsum("ij,ij->i", offsets, offsets)[:, None]
        return scores


def searcher_for(points: Matrix, manhattan: bool, exact: bool) -> Tree | Scan | Cells:
    dense = not sparse.issparse(points)
    if dense and points.shape[1] <= TREE_COLUMNS:
        return Tree(points, manhattan)
    if dense and not exact and len(points) > SCAN_POINTS:
        return Cells(points, manhattan)
    return Scan(manhattan)


def closest(near: Array, distances: Array, k: int) -> Found:
    """Sort each row's candidates by distance and keep ``k``."""
    order = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(near, order, axis=1), np.take_along_axis(distances, order, axis=1)


def split_by(labels: Array, count: int) -> list[Array]:
    """For each label below ``count``, the positions that hold it, ascending."""
    order = np.argsort(labels.astype(np.min_scalar_type(count)), kind="stable")
    return np.split(order, np.cumsum(np.bincount(labels, minlength=count))[:-1])


def nothing_found(count: int, k: int) -> Found:
    return np.full((count, k), -1), np.full((count, k), np.inf)


@kernel
def _merge(scores: Array, rows: Array, numbers: Array, near: Array, best: Array) -> None:
    """Merge ``scores`` (len(rows), len(numbers)) into the sorted lists ``near`` and ``best``."""
    last = near.shape[1] - 1
    for at, row in enumerate(rows):
        worst = best[row, last]
        for column in range(len(numbers)):
            if scores[at, column] < worst:
                _insert(near, best, row, numbers[column], np.float64(scores[at, column]))
                worst = best[row, last]


@kernel
def _insert(near: Array, distances: Array, row: int, number: int, distance: float) -> None:
    slot = near.shape[1] - 1
    while slot > 0 and distances[row, slot - 1] > distance:
        near[row, slot], distances[row, slot] = near[row, slot - 1], distances[row, slot - 1]
        slot -= 1
    near[row, slot], distances[row, slot] = number, distance


@kernel
def insert_neighbors(
    near: Array, distances: Array, rows: Array, numbers: Array, gaps: Array
) -> None:
    """Put ``numbers[i]``, at distance ``gaps[i]``, in the sorted list of ``rows[i]`` if it fits."""
    for at, row in enumerate(rows):
        if gaps[at] < distances[row, -1]:
            _insert(near, distances, row, numbers[at], gaps[at])
