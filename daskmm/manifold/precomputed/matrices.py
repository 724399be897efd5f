"""Checking the distances that a user gives, and reading neighbors off them."""

from typing import Any

import numpy as np
from scipy import sparse

from daskmm.arrays import Array, Matrix
from daskmm.errors import InputError
from daskmm.inputs import as_rows

_LARGEST = 1e35  # Squares of long paths must leave room for the map's own arithmetic.


def as_distances(X: Any) -> Matrix:
    """``X`` in memory. A stored zero of a sparse graph stays: it is an edge between copies."""
    rows = as_rows(X, allow_empty=True)
    distances = sparse.csr_array(X, dtype=np.float64) if sparse.issparse(X) else rows.collect()
    values = distances.data if sparse.issparse(distances) else distances
    low, high = values.min(initial=0), values.max(initial=0)
    if low < -1e-6 * high or high > _LARGEST:
        raise InputError(
            f"With metric='precomputed', X holds distances from 0 to {_LARGEST:.0e}, not "
            f"{low if low < 0 else high:.3g}. Negative values in data are not distances."
        )
    return abs(distances) if low < 0 else distances


def check_own_distances(among: Matrix) -> None:
    """Refuse distances among rows that are not those of each row to each."""
    if among.shape[0] != among.shape[1]:
        raise InputError(
            "With metric='precomputed', X must be square: the distances among its rows, as a "
            f"matrix or a sparse graph. Its shape is {among.shape}."
        )
    if among.shape[0] and (own := among.diagonal().max()) > 1e-2 * among.max():
        raise InputError(
            f"With metric='precomputed', a row's distance to itself is 0, but X has {own:.3g} on "
            "its diagonal. If these are similarities, turn them into distances first."
        )


def nearest_in(distances: Matrix, k: int) -> tuple[Array, Array]:
    """The ``k`` least entries of each row, and their columns."""
    if not sparse.issparse(distances):
        columns = np.argsort(distances, axis=1, stable=True)[:, :k]
        return np.take_along_axis(distances, columns, axis=1), columns
    if (fewest := np.diff(distances.indptr).min()) < k:
        raise InputError(f"n_neighbors is {k}, but a row of the graph X has only {fewest} edges.")
    places = by_length(distances)[distances.indptr[:-1, None] + np.arange(k)]
    return distances.data[places], distances.indices[places].astype(np.int64)


def by_length(graph: Matrix) -> Array:
    """An order of the stored edges: row by row, and in each row the shortest first."""
    return np.lexsort((graph.data, np.repeat(np.arange(graph.shape[0]), np.diff(graph.indptr))))
