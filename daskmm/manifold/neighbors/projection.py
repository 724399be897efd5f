"""Projecting wide rows on their first principal axes, where searching them costs less."""

from dataclasses import dataclass, replace

import numpy as np

from daskmm.base.arrays import Array
from daskmm.compiled import sum_kernel
from daskmm.manifold.neighbors.distances import middle
from daskmm.manifold.neighbors.searchers import TRIALS

MOST_CANDIDATES = 2.5  # For each neighbor wanted. Past this, using more axes costs less.
LEAST_VARIANCE = 0.8  # Axes that hold a smaller share of the variance are not worth trying.
# Projected distances are too short. Under this share of the true ones, the axes miss a query.
_TRUSTED = 0.6
_FLOAT32_RESOLUTION = 1e-6  # Distances under this share of the coordinates cannot be ranked.
_FARTHEST = 1e15  # Coordinates end here, so that their squares fit float32.


@dataclass(frozen=True)
class Projection:
    """A shift, a scaling to about 1 so that float32 is precise enough, and a projection."""

    center: Array
    unit: float
    directions: Array | None = None
    """The axes to project on, (width, columns). With None the columns stay as they are."""

    @classmethod
    def around(cls, sample: Array) -> "Projection":
        """Return the shift and the scaling that suit ``sample``, with no projection."""
        center = middle(sample)
        return cls(center, float(np.median(np.abs(sample[:TRIALS] - center).max(axis=1))) or 1.0)

    def first(self, width: int) -> "Projection":
        """Keep only the first ``width`` axes."""
        assert self.directions is not None
        return replace(self, directions=self.directions[:width])

    def __call__(self, points: Array) -> tuple[Array, Array]:
        """Return the points' coordinates, and their residuals: their distances from the axes."""
        width = points.shape[1] if self.directions is None else len(self.directions)
        coordinates, residuals = np.empty((len(points), width), np.float32), np.zeros(len(points))
        if self.directions is None:
            _scale(points, self.center, self.unit, coordinates)
            return coordinates, residuals
        step = max(64, 2**17 // points.shape[1])  # A block stays in the cache.
        scaled = np.empty((min(step, len(points)), points.shape[1]), np.float32)
        for at in range(0, len(points), step):
            own, block = slice(at, at + step), scaled[: len(points) - at]
            _scale(points[own], self.center, self.unit, block)
            np.matmul(block, self.directions.T, out=coordinates[own])
            residuals[own] = _squares(block) - _squares(coordinates[own])
        return coordinates, np.sqrt(np.maximum(residuals, 0))

    def is_doubtful(self, coordinates: Array, lower_bound: Array, found: Array) -> Array:
        """Mark the queries at these ``coordinates`` that may have nearer points than were found.

        ``found`` is the true distance of each one's last neighbor, and ``lower_bound`` is the least
        that a point which was passed over can have, in units. Either the axes hide much of the
        distance, or it is lost in rounding, as among rows that hold 1e20 for a missing value.
        """
        found = found / self.unit
        finest = _FLOAT32_RESOLUTION * np.abs(coordinates).max(axis=1, initial=1)
        doubtful: Array = (lower_bound < _TRUSTED * found) | ((found > 0) & (found < finest))
        return doubtful


@sum_kernel
def _scale(points: Array, center: Array, unit: float, scaled: Array) -> None:
    factor, most = points.dtype.type(1 / unit), points.dtype.type(_FARTHEST)
    for row in range(len(points)):
        for column in range(points.shape[1]):
            value = (points[row, column] - center[column]) * factor
            scaled[row, column] = most if value > most else -most if value < -most else value


def _squares(rows: Array) -> Array:
    """Each row's squared length."""
    totals: Array = np.vecdot(rows, rows)
    return totals


def principal_axes(sample: Array, count: int, rng: np.random.Generator) -> tuple[Projection, Array]:
    """Find ``count`` axes by a randomized SVD, and the share of variance in the first 1, 2, ..."""
    plain = Projection.around(sample)
    rows = plain(sample)[0]
    lengths = np.sqrt(_squares(rows))
    rows /= np.maximum(lengths / (4 * np.median(lengths) or 1), 1)[:, None]  # Outliers would lead.
    rows -= rows.mean(axis=0)
    basis = rows.T @ rng.standard_normal((len(rows), count), np.float32)
    basis = np.linalg.qr(rows.T @ (rows @ basis))[0]
    coordinates = rows @ basis
    values, vectors = np.linalg.eigh(coordinates.T @ coordinates)
    share = np.cumsum(values[::-1]) / max(float(_squares(rows).sum()), 1e-30)
    return replace(plain, directions=np.ascontiguousarray(vectors[:, ::-1].T @ basis.T)), share
