"""Landmark MDS (de Silva and Tenenbaum): coordinates from the distances to a few rows."""

from dataclasses import dataclass

import numpy as np

from daskmm.arrays import Array

_ROUNDING = 1e-6  # Of a squared distance: what float32 input may be off by.


@dataclass(frozen=True)
class Scaling:
    """For each landmark, its mean squared distance to the others, and its weight on each axis."""

    means: Array
    axes: Array

    @classmethod
    def of(cls, between: Array, most_axes: int) -> "Scaling":
        """From the landmarks' distances to each other.

        Negative eigenvalues show how far those are from Euclidean. An axis that is weaker than
        the strongest of them holds mostly that misfit, and is left out.
        """
        squares = np.square((between + between.T) / 2, dtype=np.float64)
        means = squares.mean(axis=0)
        values, vectors = np.linalg.eigh((means + means[:, None] - squares - means.mean()) / 2)
        least = min(max(-values[0], _ROUNDING * values[-1]), values[-1] / 2)
        used = np.flatnonzero(values > max(least, 0))[::-1][:most_axes]
        axes = vectors[:, used] / np.sqrt(values[used])
        largest = np.abs(axes).argmax(axis=0)
        return cls(means, axes * np.sign(axes[largest, np.arange(len(used))]))

    def place(self, distances: Array) -> Array:
        """The coordinates of rows with these distances to the landmarks."""
        return self._rounded((self.means - np.square(distances, dtype=np.float64)) @ self.axes / 2)

    def height(self, distances: Array, placed: Array) -> Array:
        """How far those rows lie off the axes."""
        from_center = np.square(distances, dtype=np.float64).mean(axis=1)
        squares = from_center - self.means.mean() / 2 - np.square(placed).sum(axis=1)
        return self._rounded(np.sqrt(np.where(squares > 10 * _ROUNDING * from_center, squares, 0)))

    def _rounded(self, values: Array) -> Array:
        """A product's last digits depend on the batch, and a row must be known when it returns."""
        step = np.sqrt(self.means.mean()) * 2.0**-26 or 1.0
        rounded: Array = np.round(values / step) * step
        return rounded


def landmarks_among(count: int, most: int) -> Array:
    """Drawn at random, since rows may be sorted or repeat with a period."""
    return np.sort(np.random.default_rng(count).permutation(count)[:most])
