"""Tallies: the distinct values of each column, and how often each occurs."""

from typing import NamedTuple, Self

import numpy as np

from daskmm.base.arrays import Array


class Tally(NamedTuple):
    """``values`` and their ``counts``, both (height, n_columns). Each column ascends on its own.

    Columns differ in how many values they have, so an entry with a count of 0 is only padding.
    """

    values: Array
    counts: Array

    @classmethod
    def empty(cls, width: int) -> Self:
        return cls(np.empty((0, width)), np.empty((0, width), np.int64))

    @classmethod
    def of(cls, X: Array) -> Self:
        """The tally of dense rows."""
        values = np.array(X, order="F")  # Each column is in one piece, which sorts fastest.
        values.sort(axis=0)
        is_first, counts = _are_first(values), np.zeros_like(values, np.int64)
        counts.T[is_first.T] = np.diff(np.flatnonzero(is_first.T), append=values.size)
        return cls(values, counts)

    def plus(self, other: "Tally") -> "Tally":
        """Both tallies together. The first of some equal values gets all their counts."""
        values, counts = map(np.vstack, zip(self, other, strict=True))
        order = np.argsort(values, axis=0, kind="stable")  # It merges the two sorted runs.
        values, counts = (np.take_along_axis(each, order, axis=0) for each in (values, counts))
        is_first, summed = _are_first(values), np.zeros_like(counts)
        summed.T[is_first.T] = np.add.reduceat(counts.T.ravel(), np.flatnonzero(is_first.T))
        return Tally(values, summed)

    def minus(self, other: "Tally") -> "Tally":
        """The tally less another. A value that only the other has gets a negative count."""
        return self.plus(Tally(other.values, -other.counts))

    def without(self, is_left_out: Array) -> "Tally":
        """The tally with the marked entries turned into padding."""
        return Tally(self.values, self.counts * ~is_left_out)

    def packed(self) -> "Tally":
        """The entries with a positive count. Padding follows them, and repeats the highest."""
        is_held = self.counts > 0
        lengths = is_held.sum(axis=0)
        is_filled = np.arange(lengths.max())[:, None] < lengths
        values, counts = np.full(is_filled.shape, -np.inf), np.zeros(is_filled.shape, np.int64)
        values.T[is_filled.T] = self.values.T[is_held.T]
        counts.T[is_filled.T] = self.counts.T[is_held.T]
        return Tally(np.where(lengths > 0, np.maximum.accumulate(values), 0.0), counts)

    def mirrored(self) -> "Tally":
        """The tally of the negated values. A rule for the low end then serves the high end."""
        return Tally(-self.values[::-1], self.counts[::-1])

    def ranks(self) -> Array:
        """Each entry's place among its column's values, from 1 for the lowest."""
        return np.cumsum(self.counts > 0, axis=0)

    def depths(self) -> Array:
        """Each entry's place from the nearer end, from 1 for the lowest and the highest."""
        ranks = self.ranks()
        depths: Array = np.minimum(ranks, ranks[-1:] + 1 - ranks)
        return depths

    def first(self, is_wanted: Array) -> Array:
        """Each column's lowest value among the marked entries, or its lowest if none is marked."""
        first: Array = np.take_along_axis(self.values, is_wanted.argmax(axis=0)[None], axis=0)[0]
        return first


def _are_first(values: Array) -> Array:
    """Mark the values that differ from the one before them in their sorted column."""
    is_first = np.ones_like(values, bool)
    is_first[1:] = values[1:] != values[:-1]
    return is_first
