"""Running means and variances of columns, in which a few wild values are clipped.

A column's *range* runs from its lowest to its highest value, but for the outer half percent at
each end. A value is *wild* if it lies outside that range by more than the range's length, and then
counts as the nearer end. `codes` for a missing value do not count at all. Clean data has neither,
and gets its plain mean and variance.

Whether a value is wild or a code may show only in later batches. So each column's most extreme
distinct values, its *tails*, are kept with their counts, and only those between are summed up.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from daskmm.base.arrays import Array
from daskmm.scaling.codes import without_codes
from daskmm.scaling.tally import Tally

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
    def of(cls, values: Array, counts: Array) -> Self:
        count = counts.sum(axis=0)
        mean = (counts * values).sum(axis=0) / np.maximum(count, 1)
        return cls(count, mean, (counts * (values - mean) ** 2).sum(axis=0))

    def plus(self, other: "Moments") -> "Moments":
        """The moments of both sets of values together, by Chan's formula."""
        count = self.count + other.count
        share, gap = other.count / np.maximum(count, 1), other.mean - self.mean
        between = self.count * share * gap * gap
        return Moments(count, self.mean + share * gap, self.squares + other.squares + between)

    def minus(self, other: "Moments") -> "Moments":
        """The moments that are left without some of the values."""
        count, mean, squares = self.plus(Moments(-other.count, other.mean, -other.squares))
        return Moments(count, np.where(count, mean, 0.0), np.where(count, squares, 0.0))


@dataclass(frozen=True)
class ClippedMoments:
    """Of ``count`` rows, each column's ``tails``, and the moments of its other, ``inner`` values.

    The tails are packed, and have up to `_TAIL` distinct values from each end.
    """

    count: int
    inner: Moments
    tails: Tally

    @classmethod
    def empty(cls, width: int) -> Self:
        return cls(0, Moments.of(*Tally.empty(width)), Tally.empty(width))

    def total(self) -> Moments:
        """The moments of all the values but the codes, with the wild ones clipped."""
        if not len(self.tails.values):
            return self.inner
        tails = self._tails_without_codes()
        clipped = _clipped(tails.values, *self._range(tails))
        return self.inner.plus(Moments.of(clipped, tails.counts))

    def added(self, X: Array) -> "ClippedMoments":
        """The moments with the dense rows ``X`` (n_rows, n_columns) too."""
        batch, deepest = Tally.of(X), _TAIL + int(_OUTER_SHARE * len(X))
        # Most of a large batch lies too deep to be wild or to enter the tails.
        is_deep = batch.depths() > deepest
        inner = self.inner.plus(Moments.of(*batch.without(~is_deep)))
        tally = self.tails.plus(batch.without(is_deep).packed()).packed()
        return ClippedMoments(self.count + len(X), inner, tally)._trimmed(deepest)

    def removed(self, X: Array) -> "ClippedMoments | None":
        """The moments without some dense rows that were added, or None if that cannot be done.

        It cannot if they are most of the rows, or if one has a wild value that the tails lack,
        since that was clipped for good. The other rows must then be summed anew.
        """
        if 2 * len(X) > self.count or not len(self.tails.values):
            return None
        left = self.tails.minus(Tally.of(X))
        from_inner = np.maximum(-left.counts, 0)
        is_wild = _clipped(left.values, *self._range(self._tails_without_codes())) != left.values
        inner = self.inner.minus(Moments.of(left.values, from_inner))
        if from_inner[is_wild].any() or (inner.count < 0).any():
            return None
        return ClippedMoments(self.count - len(X), inner, left.packed())

    def _trimmed(self, deepest: int) -> "ClippedMoments":
        """Cut overlong tails back to `_TAIL` values, and sum up the others."""
        values, counts = self.tails
        clipped = _clipped(values, *self._range(self._tails_without_codes(), deepest))
        tails = self.tails.without((clipped != values) & (self.tails.depths() > _UNDECIDED))
        tails = tails.without(tails.depths() > _TAIL)
        inner = self.inner.plus(Moments.of(clipped, counts - tails.counts))
        return ClippedMoments(self.count, inner, tails.packed())

    def _tails_without_codes(self) -> Tally:
        return without_codes(self.tails, self.count, _UNDECIDED)

    def _range(self, tails: Tally, deepest: int = _TAIL) -> tuple[Array, Array]:
        """The ends of each column's range, which are among the ``deepest`` values of each tail."""
        count = self.inner.count + tails.counts.sum(axis=0)
        fewest = np.minimum(_FEWEST_OUTER, count // _ROWS_PER_OUTER)
        outer = np.maximum(_OUTER_SHARE * count, fewest)

        def low_end(side: Tally, mean: Array) -> Array:
            end = side.first((side.counts.cumsum(axis=0) > outer) | (side.ranks() >= deepest))
            # A tail that has lost values runs out early. The other tail must not stand in for it.
            is_own = (side.counts > 0) & (side.values <= mean)
            innermost = side.values.max(axis=0, where=is_own, initial=-np.inf)
            limit = np.where(is_own.any(axis=0), innermost, mean)
            return np.where(self.inner.count > 0, np.minimum(end, limit), end)

        return low_end(tails, self.inner.mean), -low_end(tails.mirrored(), -self.inner.mean)


def _clipped(values: Array, low: Array, high: Array) -> Array:
    """The values, with each wild one at the nearer end of its column's range."""
    is_wild = (values < low - (high - low)) | (values > high + (high - low))
    return np.where(is_wild, values.clip(low, high), values)
