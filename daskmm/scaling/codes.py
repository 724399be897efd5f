"""Finding codes, such as -999 or 9999, that stand in a column for a missing value.

A minority of the rows hold codes if an empty gap, wider than all the other values span, sets them
apart, and if many of them have the very same value. A skewed column has no such gap, a second
cluster has no such value, and the other values of a binary column span nothing.
"""

import numpy as np

from daskmm.base.arrays import Array
from daskmm.scaling.tally import Tally

# Values that more of the rows hold than this are a part of what the column measures.
_MOST_ROWS = 0.25
# Of the rows that gaps set apart, a code has over this share, even beside a second one.
_SAME_VALUE = 0.4
# Among fewer distinct values than this, wide gaps are common, so a gap must be wider in proportion.
# Beside 0 and 1, a 5 is a count and 99 is a code.
_MANY_VALUES = 20


def without_codes(tails: Tally, n_rows: int, deepest: int) -> Tally:
    """Leave the codes out of a packed tally of the extreme values of ``n_rows`` rows.

    They are looked for among the ``deepest`` values at each end.
    """
    low, high = _lowest(tails, n_rows, deepest), -_lowest(tails.mirrored(), n_rows, deepest)
    return tails.without((tails.values < low) | (tails.values > high))


def _lowest(tails: Tally, n_rows: int, deepest: int) -> Array:
    """The value above each column's innermost gap that has codes below it, or else its lowest."""

    def may_be_code(tally: Tally) -> Array:
        may_be: Array = tally.counts.cumsum(axis=0) <= _MOST_ROWS * n_rows
        return may_be & (tally.ranks() <= deepest)

    ranks, mirrored, above = tails.ranks(), tails.mirrored(), _next(tails.values)
    # The other values end where the codes of the high end may begin, but are at least two.
    span = np.maximum(-mirrored.first(~may_be_code(mirrored)), _next(above)) - above
    widening = np.maximum(_MANY_VALUES / np.maximum(ranks[-1] - ranks, 1), 1)
    is_gap = may_be_code(tails) & (span > 0) & (above - tails.values > widening * span)
    # A flag's two values are 1 apart. A mean filled in beside one makes no code of the other.
    is_gap &= tails.values[-1] - tails.values[0] != 1
    lowest: Array = tails.values[0].copy()
    for column in np.flatnonzero(is_gap.any(axis=0)):
        start = 0
        for gap in np.flatnonzero(is_gap[:, column]).tolist():
            counts, start = tails.counts[start : gap + 1, column], gap + 1
            if counts.max() > max(1, _SAME_VALUE * counts.sum()):
                lowest[column] = above[gap, column]
    return lowest


def _next(values: Array) -> Array:
    """The value after each, with the highest for the last."""
    return np.vstack([values[1:], values[-1:]])
