"""Type names shared by the array code, and a few helpers for rows of any form."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any
"""A two-dimensional NumPy array or a SciPy CSR matrix."""


def dense(rows: Any) -> Array:
    """The rows as a NumPy array, copied only if they are sparse."""
    return np.asarray(rows.toarray() if sparse.issparse(rows) else rows)


def as_objects(values: Any) -> Array:
    """An array's values as Python's own objects, with None for each that is masked."""
    objects: Array = np.ma.getdata(values).astype(object)
    objects[np.ma.getmaskarray(values)] = None
    return objects


def is_text(rows: Matrix) -> bool:
    """Whether rows that were read from a file or a stream are texts, and not numbers."""
    return bool(rows.dtype.kind in "OUT")
