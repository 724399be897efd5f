"""Anchors: the rows, or means of rows, that stand for those around them."""

from dataclasses import dataclass

import numpy as np

from daskmm.base.arrays import Array, Matrix
from daskmm.manifold.state.settings import Settings

FARTHEST = 2.0  # A learnt row stays unplaced if it is over this many times `reach` from any group.
_CROWDED_WIDTH = 1.5  # Ranks that fade this much more slowly need a longer list of candidates.
_ALIKE_RADII = 1.7  # One level apart.
# The reach passes the eighth neighbor by a margin, and any row of the anchor's own cell. In a small
# group the eighth belongs to another, so a multiple of the fourth's distance caps it.
_REACH_RANK, _REACH_MARGIN, _REACH_RADII = 8, 1.15, 1.5
_CAP_RANK, _CAP = 4, 4


@dataclass(frozen=True)
class Scale:
    """How a region of the data is looked at.

    Anchors lie at least ``radius`` apart, and ``averaged`` ones are means of the rows around them.
    Tangents have a dimension from ``low`` to ``high``. Both are 0 on rough data, where support
    fades with rank, ``width`` times more slowly than usual. On smooth data a width above 1 says
    that other sheets lie close by.
    """

    radius: float = 0.0
    averaged: bool = False
    low: int = 0
    high: int = 0
    width: float = 1.0

    @property
    def crowded(self) -> bool:
        """Whether an anchor must look far: across random gaps, or past other sheets."""
        return self.low == 1 or self.width > _CROWDED_WIDTH

    def resembles(self, other: "Scale") -> bool:
        """Whether anchors made at one scale would do for the other."""
        radii = sorted([self.radius, other.radius])
        return (
            not (self.averaged or other.averaged)  # Means get better with more rows.
            and (self.low, self.high) == (other.low, other.high)
            and radii[1] <= _ALIKE_RADII * radii[0]
            and (self.high > 0 or self.width == other.width)
        )


@dataclass(frozen=True)
class Anchors:
    """The anchors' geometry, for stages to read. Each array has an entry per anchor."""

    settings: Settings
    scales: tuple[Scale, ...]
    point: Matrix
    row: Array  # The sampled row that it was made from.
    size: Array  # Sampled rows attached.
    scale: Array  # A position in ``scales``.
    neighbors: Array  # Candidates, nearest first, padded with -1.
    distances: Array  # Their distances.
    tangent: Array  # Orthonormal axes (max_dim, columns), of which the first ``dim`` are in use.
    dim: Array
    curvature: Array  # How far the tangent turns per unit of length, as a sine.
    horizon: Array  # The distance within which its dynamic neighborhood lies.
    grown: Array  # The candidates that the paper's rule took in.

    def __len__(self) -> int:
        return len(self.scale)

    def scale_of(self, name: str, which: Array) -> Array:
        """One field of the scales of ``which``."""
        values: Array = np.array([getattr(s, name) for s in self.scales])[self.scale[which]]
        return values

    def reach(self, which: Array) -> Array:
        """How far from each anchor a row may lie and still be in its neighborhood."""
        if which.size > len(self):
            each: Array = self.reach(np.arange(len(self)))[which]
            return each
        distances = self.distances[which, :_REACH_RANK]
        distances = np.maximum.accumulate(np.where(np.isfinite(distances), distances, 0), axis=-1)
        spacing = np.minimum(
            distances[..., -1], _CAP * distances[..., min(_CAP_RANK, distances.shape[-1]) - 1]
        )
        cell = _REACH_RADII * self.scale_of("radius", which)
        reach: Array = np.maximum(np.maximum(_REACH_MARGIN * spacing, cell), 1e-100)
        return reach
