"""The frame of a t-SNE layout: rough positions that show the data's large distances."""

import numpy as np
from scipy import sparse

from daskmm.base.arrays import Array, Matrix
from daskmm.manifold.indexing import evenly
from daskmm.manifold.neighbors.projection import principal_axes

_SAMPLE = 2048  # Rows that the axes are fitted to: plenty for two axes, at a constant cost.
_TRIED_AXES = 24  # A randomized SVD finds the first two well among so many.
# Outliers are drawn in to this many times the median distance from the center. One far row would
# otherwise set the frame's scale, and all others would be pulled to a single point.
_FARTHEST = 4.0


def principal_frame(points: Matrix, rng: np.random.Generator) -> Array:
    """The rows' coordinates (rows, 2) on their first two principal axes, up to a common scale."""
    if sparse.issparse(points):
        points = _reduce_sparse(points, rng)
    axes, _ = principal_axes(evenly(points, _SAMPLE), min(_TRIED_AXES, points.shape[1]), rng)
    coordinates = axes.first(2)(points)[0].astype(np.float64)
    coordinates = np.pad(
        coordinates - np.median(coordinates, axis=0), ((0, 0), (0, 2 - coordinates.shape[1]))
    )
    lengths = np.linalg.norm(coordinates, axis=1, keepdims=True)
    coordinates /= np.maximum(lengths / (_FARTHEST * np.median(lengths) or 1), 1)
    return coordinates


def _reduce_sparse(points: Matrix, rng: np.random.Generator) -> Array:
    """Sparse rows' coordinates on roughly their first principal axes, by subspace iteration."""
    columns, indices = np.unique(points.indices, return_inverse=True)
    rows = sparse.csr_array((points.data, indices, points.indptr), (points.shape[0], len(columns)))
    coordinates = rng.standard_normal((rows.shape[0], _TRIED_AXES))
    for _ in range(3):
        coordinates = rows @ np.linalg.qr(rows.T @ (coordinates - coordinates.mean(axis=0)))[0]
    return coordinates
