"""Setting rows among a cloud's: the group that pulls hardest, a position, and novelty."""

from dataclasses import dataclass

import numpy as np

from daskmm.arrays import Array, Matrix
from daskmm.manifold.cluster.affinity import affinities, strongest_pull
from daskmm.manifold.embed.layouts import GeodesicLayout, NeighborLayout
from daskmm.manifold.extend import novelty
from daskmm.manifold.extend.unsampled import choose_supports
from daskmm.manifold.neighbors.search import Index
from daskmm.manifold.records import UNPLACED
from daskmm.manifold.state.engine import Coverage


@dataclass(frozen=True)
class Puller:
    """An index of the kept rows, and their lists, labels, positions and geodesics."""

    index: Index
    near: Array
    gap: Array
    labels: Array
    positions: Array
    geodesic: Array
    layout: NeighborLayout | GeodesicLayout
    threshold: float

    def classify(self, points: Matrix) -> tuple[Array, Array]:
        near, gap = self._search(points)
        novel = novelty.relative(novelty.scores(near, gap), self.threshold)
        return np.where(novel <= 1, self.labels[self._anchors(near, gap)[0]], UNPLACED), novel

    def place(self, points: Matrix) -> Array:
        return self.extend(*self._search(points))[1]

    def extend(self, near: Array, gap: Array) -> tuple[Array, Array]:
        """The geodesics and positions of rows that have these nearest kept rows."""
        if isinstance(self.layout, NeighborLayout):
            return np.empty((len(near), 0), np.float32), self.layout.place(near, self.positions)
        anchors = self._anchors(near, gap)[0]
        return self.layout.extend(near, gap, self.geodesic, self.positions, anchors)

    def coverage(self, points: Matrix, with_supports: bool) -> Coverage:
        near, gap = self._search(points)
        novel = novelty.relative(novelty.scores(near, gap), self.threshold)
        (anchors, tied), thin = self._anchors(near, gap), np.zeros(len(near), bool)
        if not with_supports:
            return Coverage(novel, thin, ~tied)
        # The neighbors in its group that are shown nearest to where it would lie.
        apart = np.linalg.norm(self.positions[near] - self.extend(near, gap)[1][:, None], axis=2)
        apart[(near < 0) | (self.labels[near] != self.labels[anchors, None])] = np.inf
        order = np.argsort(apart, axis=1)
        near, apart = (np.take_along_axis(each, order, axis=1) for each in (near, apart))
        return Coverage(
            novel, thin, ~tied, *choose_supports(near, apart, near[:, 0].copy(), self.labels)
        )

    def _search(self, points: Matrix) -> tuple[Array, Array]:
        near, gap = self.index.query(points, self.near.shape[1])
        return near.astype(np.int32), gap

    def _anchors(self, near: Array, gap: Array) -> tuple[Array, Array]:
        """Each row's neighbor in the group that pulls hardest, or its nearest; and if one pulls."""
        chosen, _ = strongest_pull(near, affinities(self.near, self.gap, near, gap), self.labels)
        return np.where(chosen < 0, near[:, 0], chosen), chosen >= 0
