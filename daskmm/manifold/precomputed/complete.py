"""Coordinates for rows whose distances to all others are known."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from daskmm.arrays import Array
from daskmm.errors import InputError
from daskmm.manifold.precomputed.scaling import Scaling, landmarks_among

# Twice as many landmarks as axes, which are enough for the neighbors of images and embeddings.
_LANDMARKS, _AXES = 512, 256
_ASYMMETRY = 1e-3  # Of the largest distance. Rounding explains less.


@dataclass(frozen=True)
class MatrixFrame:
    """Axes through landmarks of the first batch. A last column is the distance from those axes."""

    is_sparse: ClassVar[bool] = False

    count: int
    landmarks: Array
    means: Array
    axes: Array

    @classmethod
    def start(cls, distances: Array) -> tuple["MatrixFrame", Array]:
        landmarks = landmarks_among(len(distances), _LANDMARKS)
        between = distances[np.ix_(landmarks, landmarks)]
        if np.abs(between - between.T).max() > _ASYMMETRY * between.max():
            raise InputError(
                "With metric='precomputed', a dense X must be symmetric. Pass (X + X.T) / 2, or if "
                "its zeros stand for missing edges, a SciPy sparse matrix."
            )
        scaling = Scaling.of(between, _AXES)
        frame = cls(len(distances), landmarks, scaling.means, scaling.axes)
        return frame, frame.place(distances)

    def place(self, distances: Array) -> Array:
        scaling, to_landmarks = Scaling(self.means, self.axes), distances[:, self.landmarks]
        placed = scaling.place(to_landmarks)
        return np.column_stack([placed, scaling.height(to_landmarks, placed)])

    def grown(self, distances: Array) -> tuple["MatrixFrame", Array]:
        return replace(self, count=self.count + len(distances)), self.place(distances)
