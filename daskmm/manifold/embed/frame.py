"""Views of a whole cloud that keep its large distances."""

import numpy as np
from scipy import sparse

from daskmm.arrays import Array, Matrix
from daskmm.manifold.indexing import evenly
from daskmm.manifold.neighbors.reduction import principal_axes

_SAMPLE = 2048  # Rows that the axes are fitted to.
_TRIED_AXES = 24  # A randomized SVD finds the first two well among so many.
_FARTHEST = 4.0  # Outliers are drawn in to this many times the median distance from the center.


def principal_frame(points: Matrix, rng: np.random.Generator) -> Array:
    """The rows along their first two principal axes, at any scale."""
    if sparse.issparse(points):
        points = _sketch(points, rng)
    axes, _ = principal_axes(evenly(points, _SAMPLE), min(_TRIED_AXES, points.shape[1]), rng)
    along = axes.first(2)(points)[0].astype(np.float64)
    along = np.pad(along - np.median(along, axis=0), ((0, 0), (0, 2 - along.shape[1])))
    lengths = np.linalg.norm(along, axis=1, keepdims=True)
    along /= np.maximum(lengths / (_FARTHEST * np.median(lengths) or 1), 1)
    return along


def _sketch(points: Matrix, rng: np.random.Generator) -> Array:
    """Sparse rows along about their first `_TRIED_AXES`, by subspace iteration."""
    columns, indices = np.unique(points.indices, return_inverse=True)
    rows = sparse.csr_array((points.data, indices, points.indptr), (points.shape[0], len(columns)))
    along = rng.standard_normal((rows.shape[0], _TRIED_AXES))
    for _ in range(3):
        along = rows @ np.linalg.qr(rows.T @ (along - along.mean(axis=0)))[0]
    return along
