"""The exact search that compares with all points, and what every search returns."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from daskmm.arrays import Array, Matrix
from daskmm.compiled import kernel
from daskmm.manifold.neighbors.distances import between, to_listed

TREE_COLUMNS = 12  # Past this a k-d tree visits most of its leaves.
SCAN_POINTS = 2048  # Up to this many, comparing with all costs little more than cutting cells.
# An approximate search is tuned on so many of its points, until each of its two shortcuts keeps
# this share of so many true neighbors.
TRIALS, RECALL, TRIAL_NEIGHBORS = 128, 0.985, 21
_SPARE = 2  # Extra candidates, since distances from products may misorder near ties.
_FEW_QUERIES = 8  # Measuring these pair by pair costs less than copying the points for a product.
_SCORES = 2**21  # Distances held at once.

Found = tuple[Array, Array]
"""Numbers of the nearest points and their distances, (m, k), padded with -1 and infinity."""

Spread = Callable[[Callable[..., Any], Sequence[Any], Sequence[Any]], list[Any]]
"""A way to get ``function(*shared, part)`` for each part."""


def in_turn(function: Callable[..., Any], shared: Sequence[Any], parts: Sequence[Any]) -> list[Any]:
    return [function(*shared, part) for part in parts]


def recall_by_rank(found: Array, true: Array) -> Array:
    """The share of the ``true`` lists that the first 1, 2, ... columns of ``found`` hold."""
    hits: Array = (found[:, :, None] == true[:, None]).sum(axis=(0, 2)) / true.size
    return hits.cumsum()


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
                asked = queries[start : start + step]
                if dense and len(asked) <= _FEW_QUERIES:
                    listed = np.tile(numbers, (len(asked), 1))
                    scores = to_listed(asked, points, listed, self.manhattan)
                else:
                    scores = between(asked, some, self.manhattan)
                merge(scores, np.arange(start, start + len(scores)), numbers, near, distances)
        if dense:
            distances = to_listed(queries, points, near, self.manhattan)
        return closest(near, distances, k)


def closest(near: Array, distances: Array, k: int) -> Found:
    """Sort each row's candidates by distance and keep ``k``."""
    order = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(near, order, axis=1), np.take_along_axis(distances, order, axis=1)


def nothing_found(count: int, k: int) -> Found:
    return np.full((count, k), -1), np.full((count, k), np.inf)


@kernel
def merge(scores: Array, rows: Array, numbers: Array, near: Array, best: Array) -> None:
    """Merge ``scores`` (len(rows), len(numbers)) into the sorted lists ``near`` and ``best``."""
    last = near.shape[1] - 1
    for at, row in enumerate(rows):
        worst = best[row, last]
        for column in range(len(numbers)):
            if scores[at, column] < worst:
                insert(near, best, row, numbers[column], np.float64(scores[at, column]))
                worst = best[row, last]


@kernel
def insert(near: Array, distances: Array, row: int, number: int, distance: float) -> None:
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
            insert(near, distances, row, numbers[at], gaps[at])
