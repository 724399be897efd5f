"""Recognizing rows that were seen before, by a 64-bit fingerprint of their bytes: their key."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from daskmm.arrays import Array, Matrix
from daskmm.compiled import kernel

UNSEEN = -1
# A hash table is at most half full. One that fits the cache is emptier, so misses are quick.
_ROOMY, _CACHED_SLOTS = 16, 2**17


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
    def table(self) -> Array:
        """Open addressing: each slot has a place in ``keys``, or `UNSEEN`."""
        count = len(self.keys)
        least = max(2 * count, min(_ROOMY * count, _CACHED_SLOTS))
        table = np.full(1 << (least - 1).bit_length(), UNSEEN, np.int32)
        _enter(self.keys, table)
        return table


@dataclass(frozen=True)
class KeyIndex:
    """Runs of fingerprints, each hashed when it is first searched."""

    bounds: tuple[int, ...] = (0,)
    runs: tuple[_Run, ...] = ()

    def grown(self, keys: Array) -> "KeyIndex":
        """Cover ``keys``, which start with those covered already."""
        bounds = grown_bounds(self.bounds, len(keys))
        if bounds == self.bounds:
            return self
        return KeyIndex(bounds, (*self.runs[: len(bounds) - 2], _Run(keys[bounds[-2] :])))

    def built(self) -> "KeyIndex":
        """Hash the runs now, so that tasks do not each do it."""
        _ = [run.table for run in self.runs]
        return self

    def find(self, keys: Array) -> Array:
        """Each fingerprint's row, or `UNSEEN`."""
        found = np.full(len(keys), UNSEEN)
        for start, run in zip(self.bounds, self.runs, strict=False):
            _look_up(run.keys, run.table, start, keys, found)
        return found


@kernel
def _enter(known: Array, table: Array) -> None:
    """Fingerprints are spread evenly, so their last bits serve as a hash."""
    mask = len(table) - 1
    for row in range(len(known)):
        slot = np.int64(known[row]) & mask
        while table[slot] != UNSEEN and known[table[slot]] != known[row]:
            slot = (slot + 1) & mask
        table[slot] = row


@kernel
def _look_up(known: Array, table: Array, start: int, keys: Array, found: Array) -> None:
    mask = len(table) - 1
    for row in range(len(keys)):
        slot = np.int64(keys[row]) & mask
        while table[slot] != UNSEEN and known[table[slot]] != keys[row]:
            slot = (slot + 1) & mask
        if table[slot] != UNSEEN:
            found[row] = start + table[slot]
