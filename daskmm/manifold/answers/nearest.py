"""The learnt rows that lie nearest to others."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from daskmm.arrays import Array, Matrix
from daskmm.manifold.neighbors.search import Index
from daskmm.manifold.neighbors.searchers import closest
from daskmm.manifold.state.model import Model, unsampled_code

FEW_QUERIES = 256  # Comparing this many with every row costs less than building an index.
_CARE = 3  # An index is tuned to its own rows, and misses more for others.


@dataclass(frozen=True)
class Finder:
    """A map's kept rows, as they were when it was made.

    ``numbers[starts[r] : starts[r + 1]]`` are the arrival numbers of kept row r and its copies.
    ``zero`` marks the rows that have no direction, and is None unless the metric is the cosine.
    """

    points: Matrix
    prepare: Callable[[Matrix], Matrix]
    index: Index
    starts: Array
    numbers: Array
    zero: Array | None

    @classmethod
    def of(cls, model: Model, exact: bool, without: Array | None = None) -> "Finder":
        """For all that a map keeps, or all but the arrival numbers ``without``."""
        points, codes, numbers = model.rows.point, model.arrivals.row, model.arrivals.number
        codes, numbers = codes[codes >= 0], numbers[codes >= 0]
        if without is not None and len(without):
            stay = ~np.isin(numbers, without)
            rows, codes = np.unique(codes[stay], return_inverse=True)
            points, numbers = points[rows], numbers[stay]
        return cls.over(model, points, codes, numbers, exact)

    @classmethod
    def over(
        cls, model: Model, points: Matrix, codes: Array, numbers: Array, exact: bool
    ) -> "Finder":
        """For any prepared ``points``. ``codes`` gives the point of each of the ``numbers``."""
        order, settings = np.argsort(codes, stable=True), model.settings
        return cls(
            points,
            model.prepare,
            Index(settings.manhattan, exact or settings.exact).grown(points).widened(_CARE),
            np.searchsorted(codes[order], np.arange(points.shape[0] + 1)),
            numbers[order],
            _is_zero(points) if settings.metric == "cosine" else None,
        )

    def nearest(self, k: int, rows: Matrix) -> tuple[Array, Array]:
        """Distances and arrival numbers, nearest first. Copies follow in their order of arrival."""
        near, distances = self.nearest_kept(k, self.prepare(rows))
        reached = np.minimum(np.cumsum(self.starts[near + 1] - self.starts[near], axis=1), k)
        copies = np.diff(reached, axis=1, prepend=0)

        def for_each_copy(values: Array) -> Array:
            return np.repeat(values.ravel(), copies.ravel()).reshape(-1, k)

        places = for_each_copy(self.starts[near] - (reached - copies)) + np.arange(k)
        return for_each_copy(distances), self.numbers[places]

    def nearest_kept(self, k: int, queries: Matrix) -> tuple[Array, Array]:
        """Up to ``k`` kept rows for each prepared query, and their distances in the metric."""
        # One more, since under the cosine a row of zeros is farther than its chord says.
        near, distances = self.index.query(queries, min(k + 1, self.points.shape[0]))
        if self.zero is not None:
            distances = np.where(self.zero[near] | _is_zero(queries)[:, None], 1, distances**2 / 2)
        return closest(near, distances, k)


def without_own(distances: Array, numbers: Array, own: Array) -> tuple[Array, Array]:
    """Drop each row's own number from its neighbors, or else the last of them."""
    dropped = numbers == own[:, None]
    dropped[:, -1] |= ~dropped.any(axis=1)
    return distances[~dropped].reshape(len(own), -1), numbers[~dropped].reshape(len(own), -1)


def unsampled_near(model: Model, numbers: Array) -> Array:
    """The positions in ``labels_`` of the rows past the sample that lean on these kept rows."""
    codes = model.arrivals.row
    kept = codes[np.searchsorted(model.arrivals.number, numbers)]
    leaning = np.isin(model.unsampled.supports, kept).any(axis=1)
    return np.flatnonzero(np.isin(codes, unsampled_code(np.flatnonzero(leaning))))


def _is_zero(points: Matrix) -> Array:
    return np.asarray((points != 0).sum(axis=1) == 0)
