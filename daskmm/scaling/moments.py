"""Running means and variances of columns, in which a few wild values are clipped.

A column's *range* runs from its lowest to its highest value, but for the outer half percent at
each end. A value is *wild* if it lies outside that range by more than the range's length, and then
counts as the nearer end. Clean data has none, and gets its plain mean and variance.

Whether a value is wild may show only in later batches. So each column's most extreme values, its
*tails*, are kept as they came, and only the values between them are summed up.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from daskmm.base.arrays import Array

_OUTER_SHARE = 0.005
# Half a percent of a short table is less than a row. So up to 5 values at each end are outer
# ones too, as long as that is no more than one in 20.
_FEWEST_OUTER, _ROWS_PER_OUTER = 5, 20
# Wild values at each end that may yet turn out ordinary. Any more are clipped for good. With this
# many, the first 10,000 rows give the same result however they are cut into batches.
_UNDECIDED = 50
_TAIL = 2 * _UNDECIDED + 1


class Moments(NamedTuple):
    """A count of values in each column, their mean, and their squared deviations summed."""

    count: Any
    mean: Array
    squares: Array

    @classmethod
    def of(cls, values: Array) -> Self:
        mean = values.sum(axis=0) / max(1, len(values))
        return cls(len(values), mean, ((values - mean) ** 2).sum(axis=0))

    def plus(self, other: "Moments") -> "Moments":
        """The moments of both sets of values together, by Chan's formula."""
        count = self.count + other.count
        share, gap = other.count / np.maximum(count, 1), other.mean - self.mean
        between = self.count * share * gap * gap
        return Moments(count, self.mean + share * gap, self.squares + other.squares + between)

    def minus(self, other: "Moments") -> "Moments":
        """The moments that are left without some of the values."""
        return self.plus(Moments(-other.count, other.mean, -other.squares))


@dataclass(frozen=True)
class ClippedMoments:
    """Each column's extreme values as they came, and the moments of all its other, ``inner`` ones.

    ``tails`` is (up to 2 * `_TAIL`, n_columns), and each of its columns is sorted on its own.
    """

    inner: Moments
    tails: Array

    @classmethod
    def empty(cls, width: int) -> Self:
        return cls(Moments.of(np.empty((0, width))), np.empty((0, width)))

    @property
    def count(self) -> int:
        return int(self.inner.count) + len(self.tails)

    def total(self) -> Moments:
        """The moments of all the values, with the wild ones clipped."""
        if not len(self.tails):
            return self.inner
        return self.inner.plus(Moments.of(_clipped(self.tails, *self._range(self.tails, 0))))

    def added(self, X: Array) -> "ClippedMoments":
        """The moments with the dense rows ``X`` (n_rows, n_columns) too."""
        values = np.sort(np.vstack([self.tails, X]), axis=0)
        if len(values) <= 2 * _TAIL:
            return ClippedMoments(self.inner, values)
        decided = slice(_UNDECIDED, -_UNDECIDED)
        values[decided] = _clipped(values[decided], *self._range(values, len(X)))
        inner = self.inner.plus(Moments.of(values[_TAIL:-_TAIL]))
        return ClippedMoments(inner, np.sort(np.vstack([values[:_TAIL], values[-_TAIL:]]), axis=0))

    def removed(self, X: Array) -> "ClippedMoments | None":
        """The moments without some dense rows that were added, or None if that cannot be done.

        It cannot if they are most of the rows, or if one is wild, since it may have been clipped
        for good. The other rows must then be summed anew.
        """
        if 2 * len(X) > self.count or (_clipped(X, *self._range(self.tails, 0)) != X).any():
            return None
        if (lacking := len(X) + 1 - self.inner.count) > 0:  # The rows come out of the inner count.
            middle = (len(self.tails) - lacking) // 2 + np.arange(lacking)
            inner = self.inner.plus(Moments.of(self.tails[middle]))
            return ClippedMoments(inner, np.delete(self.tails, middle, axis=0)).removed(X)
        # The tails keep no value of a row that has gone. The mean fills its place.
        mean = self.total().minus(Moments.of(X)).mean
        is_gone = np.column_stack([*map(_are_all_among, self.tails.T, X.T)])
        tails = np.where(is_gone, mean, self.tails)
        taken_out, put_in = (
            Moments.of(np.where(is_gone, own, mean)) for own in (self.tails, tails)
        )
        inner = self.inner.plus(taken_out).minus(put_in).minus(Moments.of(X))
        return ClippedMoments(inner, np.sort(tails, axis=0))

    def _range(self, values: Array, n_new: int) -> tuple[Array, Array]:
        """The ends of each column's range. `values` are the tails and `n_new` rows, in order."""
        count = self.count + n_new
        outer = max(int(_OUTER_SHARE * count), min(_FEWEST_OUTER, count // _ROWS_PER_OUTER))
        outer = min(outer, _TAIL - 1 + int(_OUTER_SHARE * n_new), (len(values) - 1) // 2)
        return values[outer], values[-1 - outer]


def _clipped(values: Array, low: Array, high: Array) -> Array:
    """The values, with each wild one at the nearer end of its column's range."""
    is_wild = (values < low - (high - low)) | (values > high + (high - low))
    return np.where(is_wild, values.clip(low, high), values)


def _are_all_among(values: Array, others: Array) -> Array:
    """For each of the sorted `values`, whether `others` has it at least as often as they do."""

    def counts(among: Array) -> Array:
        return np.searchsorted(among, values, "right") - np.searchsorted(among, values)

    return counts(np.sort(others)) >= counts(values)
