"""Noticing a column whose units would let it decide every distance."""

import numpy as np

from daskmm.arrays import Matrix

# A column dwarfs the rest if it has most of the variance, and this many times the usual spread.
_DWARFING_SPREAD = 10
_ROWS_LOOKED_AT = 10_000


def dwarfing_column(X: Matrix) -> int | None:
    """Its position, if dense rows of numbers have one."""
    if not isinstance(X, np.ndarray) or X.ndim != 2:
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        variances = X[:: 1 + len(X) // _ROWS_LOOKED_AT].var(axis=0, dtype=float)
    widest = int(variances.argmax())
    others = np.delete(variances, widest)
    others = others[others > 0]
    if not len(others):
        return None
    usual = max(others.sum(), _DWARFING_SPREAD**2 * np.median(others))
    return widest if variances[widest] > usual else None
