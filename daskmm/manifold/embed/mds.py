"""Landmark multidimensional scaling, and rigid alignment."""

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.linalg import eigsh

from daskmm.arrays import Array

_NEGLIGIBLE = 1e-6  # An eigenvalue below this share of the first is float32 rounding.
_DENSE_LANDMARKS = 500  # Past this, Lanczos finds a few eigenvectors faster.


def landmark_mds(between: Array, n_axes: int) -> tuple[Array, Array, Array]:
    """From the landmarks' distances to each other, the map ``distances**2 @ projection + offset``.

    Returns ``projection`` (landmarks, n_axes), ``offset`` and each axis's eigenvalue. Axes beyond
    the positive eigenvalues are zeros.
    """
    count = len(between)
    squares = np.square(between, dtype=np.float64)
    squares = (squares + squares.T) / 2
    means = squares.mean(axis=0)
    gram = (means + means[:, None] - means.mean() - squares) / 2
    wanted = min(n_axes, count)
    if count > max(_DENSE_LANDMARKS, 10 * wanted):
        start = np.random.default_rng(0).normal(size=count)
        values, vectors = eigsh(gram, wanted, which="LA", v0=start)
    else:
        values, vectors = eigh(gram, subset_by_index=(count - wanted, count - 1), driver="evx")
    values, vectors = values[::-1], vectors[:, ::-1]
    kept = int((values > max(_NEGLIGIBLE * values[0], 0)).sum())
    vectors = vectors[:, :kept]
    vectors = vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(kept)])
    projection, spectrum = np.zeros((count, n_axes)), np.zeros(n_axes)
    projection[:, :kept], spectrum[:kept] = -vectors / np.sqrt(values[:kept]) / 2, values[:kept]
    return projection, -means @ projection, spectrum


def procrustes(moving: Array, fixed: Array) -> tuple[Array, Array]:
    """``turn`` and ``shift`` that bring ``moving @ turn + shift`` closest to ``fixed``, rigidly.

    ``moving`` may have more columns, and ``turn`` then also picks the subspace.
    """
    center, target = moving.mean(axis=0), fixed.mean(axis=0)
    cross = (moving - center).T @ (fixed - target)
    # Axes that the points leave open stay where they are.
    cross += (1e-9 * np.abs(cross).max() or 1.0) * np.eye(*cross.shape)
    left, _, right = np.linalg.svd(cross, full_matrices=False)
    return left @ right, target - center @ left @ right
