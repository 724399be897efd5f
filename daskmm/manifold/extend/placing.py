"""Setting rows beside the anchors: where they lie on the charts, and how novel they are."""

from dataclasses import dataclass

import numpy as np

from daskmm.arrays import Array, Matrix
from daskmm.compiled import kernel
from daskmm.manifold.embed.charts import Embedding
from daskmm.manifold.extend.linear import along_tangents
from daskmm.manifold.extend.novelty import MOST_NOVEL, relative, scores
from daskmm.manifold.extend.unsampled import choose_supports, interpolate
from daskmm.manifold.geometry.anchoring import uncovered
from daskmm.manifold.geometry.anchors import FARTHEST, Anchors
from daskmm.manifold.geometry.tangents import best_fitting
from daskmm.manifold.indexing import by_label
from daskmm.manifold.neighbors.search import Index
from daskmm.manifold.records import UNPLACED
from daskmm.manifold.state.engine import Coverage

_LOOKED_AT = 8  # Nearest anchors that a new row considers.
_MOST_GEODESICS = 2**22  # Held at once.


@dataclass(frozen=True)
class Placer:
    """The anchors, an index of them, and their embedding."""

    anchors: Anchors
    index: Index
    embedding: Embedding
    threshold: float

    def classify(self, points: Matrix) -> tuple[Array, Array]:
        near, gap, best = self._nearest(points)
        novelty = self.novelty(near, gap)
        return np.where(novelty <= 1, self.embedding.group[best], UNPLACED), novelty

    def novelty(self, near: Array, gap: Array) -> Array:
        if self.threshold:
            return relative(scores(near, gap), self.threshold)
        return _least_ratio(gap, self.anchors.reach(near))

    def coverage(self, kept: Matrix | None, points: Matrix, with_supports: bool) -> Coverage:
        """``kept`` are the kept rows, or None if each anchor is its own row and not a mean."""
        anchors, (near, gap, best) = self.anchors, self._nearest(points)
        novelty = self.novelty(near, gap)
        nearest = near[np.arange(len(near)), gap.argmin(axis=1)]
        thin = (anchors.scale_of("radius", nearest) > 0) & uncovered(anchors, points, nearest)
        if not with_supports:
            return Coverage(novelty, thin, novelty > FARTHEST)
        supports, weights = choose_supports(near, gap, best, self.embedding.group)
        rows = anchors.row[supports]
        if anchors.tangent.shape[1]:
            among = (anchors.point, supports) if kept is None else (kept, rows)
            interpolate(points, *among, anchors.tangent, best, weights)
        return Coverage(novelty, thin, novelty > FARTHEST, rows, weights)

    def place_kept(self, points: Matrix, rows: Array, owners: Array) -> Array:
        """Positions of the kept rows ``points[rows]``, which are attached to ``owners``."""
        anchors, embedding = self.anchors, self.embedding
        placed = embedding.group[owners] != UNPLACED
        averaged = anchors.scale_of("averaged", owners).astype(bool)
        exact = placed & (anchors.row[owners] == rows) & ~averaged
        around = placed & ~exact & (anchors.dim[owners] > 0)
        others = ~exact & ~around
        positions = np.empty((len(rows), anchors.settings.n_components))
        positions[exact] = embedding.positions(owners[exact])
        positions[around] = along_tangents(anchors, embedding, points, rows[around], owners[around])
        if others.any():
            positions[others] = self.place(points[rows[others]], embedding.group[owners[others]])
        return positions

    def place(self, points: Matrix, groups: Array | None = None) -> Array:
        """Positions from the nearest anchors: those in ``groups``, where there are any."""
        anchors, embedding, (near, gap, best) = self.anchors, self.embedding, self._nearest(points)
        if groups is not None:
            own = (near >= 0) & (embedding.group[near] == groups[:, None])
            best = np.where(own.any(axis=1), near[np.arange(len(own)), own.argmax(axis=1)], best)
        positions = np.empty((len(best), anchors.settings.n_components))
        is_smooth = (anchors.dim[best] > 0) & (anchors.settings.neighborhood == "robust")
        smooth, rest = np.flatnonzero(is_smooth), np.flatnonzero(~is_smooth)
        positions[smooth] = along_tangents(anchors, embedding, points, smooth, best[smooth])
        for group, own in by_label(embedding.group[best[rest]]):
            step = max(1, _MOST_GEODESICS // len(embedding.charts[group].landmarks))
            for rows in np.split(rest[own], range(step, len(own), step)):
                positions[rows] = self._through_graph(group, near[rows], gap[rows])
        return positions

    def _nearest(self, points: Matrix) -> tuple[Array, Array, Array]:
        """Placed anchors (m, k) padded with -1, their distances, and the one that fits best."""
        anchors, settings, charts = self.anchors, self.anchors.settings, self.embedding.charts
        k = settings.n_neighbors if settings.neighborhood == "knn" else _LOOKED_AT
        near, gap = self.index.query(points, k)
        if (lost := _drop_unplaced(near, gap, self.embedding.group)).any():
            landmarks = np.concatenate([charts[group].landmarks for group in sorted(charts)])
            index = Index(settings.manhattan, exact=True).grown(anchors.point[landmarks])
            found, gap[lost] = index.query(points[lost], k)
            near[lost] = np.where(found < 0, -1, landmarks[found])
        return near, gap, best_fitting(points, near, anchors.point, anchors.tangent)

    def _through_graph(self, group: int, near: Array, gap: Array) -> Array:
        """Isomap's own extension: geodesics by way of the nearest anchors in the group."""
        embedding, settings = self.embedding, self.anchors.settings
        chart, gap = embedding.charts[group], np.where(embedding.group[near] == group, gap, np.inf)
        # Squaring a far row's distances would throw it off the map in no meaningful direction.
        usual = np.where(np.isfinite(gap), self.anchors.reach(near), 0).max(axis=1, keepdims=True)
        if settings.neighborhood != "knn":
            gap = gap - np.maximum(gap.min(axis=1, keepdims=True) - FARTHEST * usual, 0)
        geodesic = np.full((len(near), len(chart.landmarks)), np.inf)
        for slot in range(near.shape[1]):
            onward = embedding.geodesic[near[:, slot], : len(chart.landmarks)]
            np.minimum(geodesic, settings.path_length(gap[:, slot, None]) + onward, out=geodesic)
        inside = np.isfinite(gap)[..., None]
        lag = (embedding.lag[near] * inside).sum(axis=1) / inside.sum(axis=1)
        positions: Array = chart.project(geodesic, np.arange(len(near))) + lag
        return positions


@kernel
def _drop_unplaced(near: Array, gap: Array, group: Array) -> Array:
    """Turn unplaced anchors into padding, and mark the rows that are left with none."""
    lost = np.ones(len(near), np.bool_)
    for row in range(len(near)):
        for slot in range(near.shape[1]):
            if near[row, slot] >= 0 and group[near[row, slot]] != UNPLACED:
                lost[row] = False
            else:
                near[row, slot], gap[row, slot] = -1, np.inf
    return lost


@kernel
def _least_ratio(gap: Array, reach: Array) -> Array:
    novelty = np.empty(len(gap))
    for row in range(len(gap)):
        least = MOST_NOVEL
        for slot in range(gap.shape[1]):
            ratio = gap[row, slot] / reach[row, slot]
            least = ratio if ratio < least else least
        novelty[row] = least
    return novelty
