"""Putting rows on a common scale, dense or sparse."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from daskmm.arrays import Array, Matrix

# Rows evaluated at once: enough that threads seldom wait for the GIL, within 16 MB of values.
TILE_ROWS = 2560
TILE_VALUES = 2**21


@dataclass(frozen=True)
class Frame:
    """A choice of columns, each with the centre and scale that standardise it."""

    columns: Array
    centre: Array
    scale: Array

    def apply(self, rows: Matrix) -> Matrix:
        """Standardise the chosen columns. Sparse rows stay sparse."""
        if len(self.columns) < rows.shape[1]:
            rows = rows[:, self.columns]
        if sparse.issparse(rows):
            values = rows.data / self.scale[rows.indices]
            return sparse.csr_array((values, rows.indices, rows.indptr), shape=rows.shape)
        scaled = np.subtract(rows, self.centre, order="C")
        scaled /= self.scale
        return scaled


def fit_frame(rows: Matrix, max_sparse_columns: int | None = None) -> Frame:
    """Standardise the columns that vary; of sparse rows, keep the most often filled ones.

    Sparse columns are only shrunk into [-1, 1]. Centring would fill them, and dividing by their
    deviation would make the rarest words the loudest.
    """
    if not sparse.issparse(rows):
        # Measured from a row of their own, constant columns are exactly 0 and offsets cancel.
        shifted = rows - rows[0]
        mean = np.einsum("ij->j", shifted) / len(rows)
        variance = np.einsum("ij,ij->j", shifted, shifted) / len(rows) - mean**2
        columns = np.flatnonzero(variance > 0)
        return Frame(columns, (rows[0] + mean)[columns], np.sqrt(variance[columns]))
    columns, place, filled = np.unique(rows.indices, return_inverse=True, return_counts=True)
    scale = np.ones(len(columns))
    np.maximum.at(scale, place, np.abs(rows.data))
    kept = np.sort(np.argsort(-filled, kind="stable")[:max_sparse_columns])
    return Frame(columns[kept].astype(np.int64), np.zeros(len(kept)), scale[kept])


def dense(rows: Matrix) -> Array:
    """The rows as a NumPy array."""
    return np.asarray(rows.toarray() if sparse.issparse(rows) else rows)


def laid_out(rows: Matrix, as_sparse: bool) -> Matrix:
    """The rows in float64, as a CSR array or a NumPy one."""
    if as_sparse:
        return sparse.csr_array(rows, dtype=float)
    return np.ascontiguousarray(dense(rows), dtype=float)


def stack(parts: Sequence[Matrix], as_sparse: bool) -> Matrix:
    """Join runs of rows into a new matrix."""
    parts = [laid_out(part, as_sparse) for part in parts]
    return sparse.vstack(parts, format="csr") if as_sparse else np.concatenate(parts)


def tiles(shape: tuple[int, int], as_sparse: bool) -> list[slice]:
    """The runs of rows to evaluate at once."""
    step = TILE_ROWS if as_sparse else max(1, min(TILE_ROWS, TILE_VALUES // shape[1]))
    return [slice(start, start + step) for start in range(0, shape[0], step)]
