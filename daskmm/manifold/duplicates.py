"""Recognising rows that were seen before, by a 64-bit fingerprint of their bytes."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from daskmm.arrays import Array, Matrix
from daskmm.compiled import kernel


def fingerprints(points: Matrix) -> Array:
    """One per row. Among ten million rows, the odds that any two collide are 3 in a million."""
    if not sparse.issparse(points):
        words = points.view(np.uint32)
        return _mix(words.ravel(), np.arange(len(words) + 1) * words.shape[1])
    words = points.data.view(np.uint32).reshape(-1, points.dtype.itemsize // 4)
    words = np.column_stack([points.indices.astype(np.uint32), words])
    return _mix(words.ravel(), points.indptr.astype(np.int64) * words.shape[1])


@kernel
def _mix(words: Array, starts: Array) -> Array:
    prints = np.empty(len(starts) - 1, np.uint64)
    for row in range(len(prints)):
        state = np.uint64(1)
        for at in range(starts[row], starts[row + 1]):
            state = (state ^ np.uint64(words[at])) * np.uint64(0x9E3779B97F4A7C15)
            state = (state ^ (state >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
            state ^= state >> np.uint64(29)
        prints[row] = state
    return prints


def grown_bounds(bounds: tuple[int, ...], count: int) -> tuple[int, ...]:
    """Where the runs of an index start and end, once it holds ``count`` items.

    New items form a run, which swallows earlier ones until each is over four times the next.
    There are then few runs, and each item is indexed again only a logarithmic number of times.
    """
    if count == bounds[-1]:
        return bounds
    while len(bounds) > 1 and bounds[-1] - bounds[-2] <= 4 * (count - bounds[-1]):
        bounds = bounds[:-1]
    return (*bounds, count)


@dataclass(frozen=True)
class Seen:
    """Sorted runs of fingerprints, each with the numbers of its rows."""

    bounds: tuple[int, ...] = (0,)
    runs: tuple[tuple[Array, Array], ...] = ()

    def grown(self, prints: Array) -> "Seen":
        """Cover ``prints``, which start with those covered already."""
        bounds = grown_bounds(self.bounds, len(prints))
        if bounds == self.bounds:
            return self
        order = bounds[-2] + np.argsort(prints[bounds[-2] :])
        return Seen(bounds, (*self.runs[: len(bounds) - 2], (prints[order], order)))

    def find(self, prints: Array) -> Array:
        """Each fingerprint's row, or -1."""
        found = np.full(len(prints), -1)
        for known, rows in self.runs:
            at = np.searchsorted(known, prints).clip(max=len(known) - 1)
            found = np.where(known[at] == prints, rows[at], found)
        return found
