"""Recognizing rows that were seen before, by a 64-bit fingerprint of their bytes: their key."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from daskmm.arrays import Array, Matrix
from daskmm.compiled import kernel

UNSEEN = -1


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
    keys = np.empty(len(starts) - 1, np.uint64)
    for row in range(len(keys)):
        state = np.uint64(1)
        for at in range(starts[row], starts[row + 1]):
            state = (state ^ np.uint64(words[at])) * np.uint64(0x9E3779B97F4A7C15)
            state = (state ^ (state >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
            state ^= state >> np.uint64(29)
        keys[row] = state
    return keys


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
class _Run:
    keys: Array

    @cached_property
    def ordered(self) -> tuple[Array, Array]:
        order = np.argsort(self.keys)
        return self.keys[order], order


@dataclass(frozen=True)
class KeyIndex:
    """Runs of fingerprints, each sorted when it is first searched."""

    bounds: tuple[int, ...] = (0,)
    runs: tuple[_Run, ...] = ()

    def grown(self, keys: Array) -> "KeyIndex":
        """Cover ``keys``, which start with those covered already."""
        bounds = grown_bounds(self.bounds, len(keys))
        if bounds == self.bounds:
            return self
        return KeyIndex(bounds, (*self.runs[: len(bounds) - 2], _Run(keys[bounds[-2] :])))

    def find(self, keys: Array) -> Array:
        """Each fingerprint's row, or `UNSEEN`."""
        found = np.full(len(keys), UNSEEN)
        for start, run in zip(self.bounds, self.runs, strict=False):
            _look_up(*run.ordered, start, keys, found)
        return found


@kernel
def _look_up(known: Array, order: Array, start: int, keys: Array, found: Array) -> None:
    """Fingerprints are spread evenly, so a few guesses by value come close to the place."""
    last, density = len(known) - 1, len(known) / 2.0**64
    for row, wanted in enumerate(keys):
        at = 0
        for _ in range(4):
            at = min(max(at + int((np.float64(wanted) - np.float64(known[at])) * density), 0), last)
        while at > 0 and known[at] > wanted:
            at -= 1
        while at < last and known[at] < wanted:
            at += 1
        if known[at] == wanted:
            found[row] = start + order[at]
