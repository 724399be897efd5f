"""Distances between rows, and the form in which rows are kept."""

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise_distances
from sklearn.utils.extmath import safe_sparse_dot

from daskmm.base.arrays import Array, Matrix, dense
from daskmm.compiled import sum_kernel
from daskmm.errors import InputError
from daskmm.manifold.indexing import evenly
from daskmm.parallel.blocks import row_slices

_LARGEST = {4: 1e38, 8: 1e70}  # By the size of a float: fourth powers must stay finite in float64.
_WIDE = 128  # From this many columns, fetching a point costs more than measuring it.
_FOR_MIDDLE = 9  # Rows whose median is hardly ever a glitch, and costs next to nothing.
# Products give a distance of this share of the rows' lengths to six digits.
PRODUCT_RESOLUTION = 1e-5

SparseRows = tuple[Array, Array, Array]
"""A CSR matrix's ``indptr, indices, data``, with ascending indices."""


def prepare(
    dtype: np.dtype[np.generic],
    keep_sparse: bool,
    unit: bool,
    rows: Matrix,
    out: Array | None = None,
) -> Matrix:
    """Copy rows into the form that the map keeps, so that equal rows have equal bytes.

    ``unit`` scales each to length 1, for cosine distance. Dense rows are written to ``out`` if
    given.
    """
    if rows.dtype == np.float64 and magnitude(rows) > (largest := _LARGEST[dtype.itemsize]):
        raise InputError(
            f"X has a value of size {magnitude(rows):.3g}, and this map measures distances only "
            f"between values up to {largest:.0e}. Scale the columns, or mend that value."
        )
    if keep_sparse:
        points = sparse.csr_array(rows, dtype=dtype, copy=True)
        points.sum_duplicates()
        points.eliminate_zeros()
        if unit:
            lengths = np.sqrt(points.astype(np.float64).power(2).sum(axis=1))
            points.data /= np.repeat(lengths, np.diff(points.indptr)).astype(dtype)
        return points
    points = np.empty(rows.shape, dtype) if out is None else out
    points[:] = dense(rows)
    if unit:
        lengths = np.sqrt(np.square(points, dtype=np.float64).sum(axis=1, keepdims=True))
        points /= np.where(lengths > 0, lengths, 1)
    points += 0.0  # Turns -0.0 into 0.0.
    return points


def magnitude(points: Matrix) -> float:
    """The largest absolute value."""
    values = points.data if sparse.issparse(points) else points
    return max(float(values.max(initial=0)), -float(values.min(initial=0)))


def along_axes(points: Array, origin: Array, axes: Array, rows: Array) -> Array:
    """``(points[rows] - origin) @ axes``, a block at a time, so that copies stay in the cache."""
    blocks = row_slices(len(rows), max(64, 2**17 // points.shape[1]))
    return np.vstack([(points[rows[block]] - origin) @ axes for block in blocks])


def between(first: Matrix, second: Matrix, manhattan: bool) -> Array:
    """All distances from the rows of ``first`` to those of ``second``, to six digits or more."""
    distances: Array
    if sparse.issparse(first) and manhattan:
        distances = pairwise_distances(_plain(first), _plain(second), metric="manhattan")
    elif sparse.issparse(first):
        a, b = _plain(first), _plain(second)
        distances = safe_sparse_dot(a, b.T, dense_output=True)
        _from_sparse_products(sparse_rows(a), sparse_rows(b), distances)
    elif manhattan:
        distances = cdist(first, second, "cityblock")
    else:
        center = middle(second).astype(np.float64)
        a, b = first - center, second - center
        distances = a @ b.T
        _from_products(
            a, b, np.asarray(first, np.float64), np.asarray(second, np.float64), distances
        )
    return distances


@sum_kernel
def _from_products(a: Array, b: Array, first: Array, second: Array, products: Array) -> None:
    """Turn the ``products`` (m, n) of the centered rows ``a`` and ``b`` into distances, in place.

    Two rows that lie far from the center and near each other, as when both hold 1e20 for a missing
    value, lose their distance in rounding. They are measured again, from ``first`` and ``second``.
    """
    origin, lengths = np.zeros(a.shape[1]), np.empty(len(b))
    for other in range(len(b)):
        lengths[other] = squared(b[other], origin)
    for row in range(len(a)):
        length, own = squared(a[row], origin), products[row]
        least = np.sqrt(length) * PRODUCT_RESOLUTION
        for other in range(len(b)):
            own[other] = np.sqrt(max(length + lengths[other] - 2 * own[other], 0.0))
        for other in range(len(b)):
            if own[other] < least:
                own[other] = np.sqrt(squared(first[row], second[other]))


@sum_kernel
def _from_sparse_products(first: SparseRows, second: SparseRows, products: Array) -> None:
    """As `_from_products`, for sparse rows, which are not centered."""
    lengths, other_lengths = _sparse_squares(first), _sparse_squares(second)
    for row, length in enumerate(lengths):
        own, least = products[row], np.sqrt(length) * PRODUCT_RESOLUTION
        for other in range(len(own)):
            own[other] = np.sqrt(max(length + other_lengths[other] - 2 * own[other], 0.0))
        for other in range(len(own)):
            if own[other] < least:
                own[other] = sparse_distance(first, row, second, other, False)


@sum_kernel
def _sparse_squares(rows: SparseRows) -> Array:
    """Each row's squared length."""
    starts, _, values = rows
    squares = np.zeros(len(starts) - 1)
    for row in range(len(squares)):
        for at in range(starts[row], starts[row + 1]):
            squares[row] += values[at] * values[at]
    return squares


def middle(points: Array) -> Array:
    """A point among most of the rows, whatever a few of them hold: the median of some."""
    median: Array = np.median(evenly(points, _FOR_MIDDLE), axis=0)
    return median


def _plain(rows: Matrix) -> Matrix:
    """Convert to float64 with the 32-bit indices that scikit-learn asks for."""
    index = sparse.safely_cast_index_arrays(rows)
    return sparse.csr_array((rows.data.astype(np.float64), *index), shape=rows.shape)


def sparse_rows(rows: Matrix) -> SparseRows:
    return rows.indptr, rows.indices, rows.data


@sum_kernel
def sparse_distance(
    first: SparseRows, row: int, second: SparseRows, other: int, manhattan: bool
) -> float:
    """The exact distance from one row of ``first`` to one of ``second``, by a merge of columns."""
    (a_starts, a_columns, a_values), (b_starts, b_columns, b_values) = first, second
    a, a_end, b, b_end = a_starts[row], a_starts[row + 1], b_starts[other], b_starts[other + 1]
    total = 0.0
    while a < a_end or b < b_end:
        in_a = b == b_end or (a < a_end and a_columns[a] <= b_columns[b])
        in_b = a == a_end or (b < b_end and b_columns[b] <= a_columns[a])
        step = np.float64(a_values[a] if in_a else 0) - (b_values[b] if in_b else 0)
        total += abs(step) if manhattan else step * step
        a, b = a + in_a, b + in_b
    return total if manhattan else float(np.sqrt(total))


@sum_kernel
def squared(a: Array, b: Array) -> float:
    """Return the squared Euclidean distance between two rows."""
    total = 0.0
    for column in range(len(a)):
        total += np.float64(a[column] - b[column]) ** 2
    return total


def to_listed(queries: Array, points: Array, listed: Array, manhattan: bool) -> Array:
    """Exact distances from each query to its ``listed`` points (m, k); infinite for -1."""
    # Lists that share wide points follow each other, for the cache's sake.
    wide = points.shape[1] >= _WIDE and listed.size
    order = np.argsort(listed.min(axis=1)) if wide else np.arange(len(listed))
    distances = np.full(listed.shape, np.inf)
    _measure_listed(queries, points, listed, order, manhattan, distances)
    return distances


@sum_kernel
def _measure_listed(
    queries: Array, points: Array, listed: Array, order: Array, manhattan: bool, distances: Array
) -> None:
    for row in order:
        for slot in range(listed.shape[1]):
            other = listed[row, slot]
            if other < 0:
                continue
            if manhattan:
                total = 0.0
                for column in range(points.shape[1]):
                    total += abs(queries[row, column] - points[other, column])
                distances[row, slot] = total
            else:
                distances[row, slot] = np.sqrt(squared(queries[row], points[other]))
