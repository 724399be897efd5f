"""Sets of row numbers, without the sorting or hashing that `numpy.unique` would do."""

import numpy as np

from daskmm.arrays import Array

_SPARSE = 16  # Where numbers are rarer than one in this many, sorting them is cheaper.


def distinct(numbers: Array) -> tuple[Array, Array]:
    """The different values of ``numbers`` from 0 up, ascending, and each one's place among them."""
    top = int(numbers.max(initial=0))
    if top > _SPARSE * numbers.size:
        values, places = np.unique(numbers, return_inverse=True)
        return values.astype(np.int64), places
    present = np.zeros(top + 1, bool)
    present[numbers] = True
    return np.flatnonzero(present), (np.cumsum(present) - 1)[numbers]
