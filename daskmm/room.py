"""Arrays with room after their last row, so that a table can grow them without a copy."""

from collections.abc import Sequence
from weakref import WeakValueDictionary

import numpy as np

from daskmm.arrays import Array, Matrix

_unclaimed: WeakValueDictionary[int, Array] = WeakValueDictionary()


def with_room(shape: Sequence[int], dtype: np.dtype) -> Array:
    """Zeros, with room for as many rows again. Room that is never written takes no memory."""
    if not shape:
        return np.zeros((), dtype)
    array = np.zeros((2 * shape[0], *shape[1:]), dtype)[: shape[0]]
    _unclaimed[id(array)] = array
    return array


def claimed(array: Matrix) -> Matrix:
    """The array with its room, if it has any. Only the first to ask gets that."""
    own = _unclaimed.pop(id(array), None)
    return array if own is None else own.base
