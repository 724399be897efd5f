"""Each sub-manifold's own embedding, from its anchors' geodesics to its landmarks."""

from dataclasses import dataclass, replace

import numpy as np

from daskmm.arrays import Array
from daskmm.compiled import sum_kernel
from daskmm.manifold.embed.mds import landmark_mds, procrustes
from daskmm.manifold.indexing import by_label

_NEAR_TIE = 0.6  # An axis with this share of the last one's variance may stand in for it.
_SPARE_AXES = 4  # Solved for beside those wanted, in case they tie.

Motion = tuple[Array, Array]
"""A turn, and then a shift."""


@dataclass(frozen=True)
class Chart:
    """A sub-manifold's map. An anchor lies at ``geodesic**2 @ projection + offset + lag``."""

    landmarks: Array
    projection: Array
    offset: Array
    cover: float
    """How far an anchor was, at most, from its nearest landmark when those were picked."""
    n_anchors: int
    """How many anchors there were then."""

    def moved(self, turn: Array, shift: Array) -> "Chart":
        return replace(self, projection=self.projection @ turn, offset=self.offset @ turn + shift)

    def project(self, geodesic: Array, anchors: Array) -> Array:
        projection = np.ascontiguousarray(self.projection.T)
        positions: Array = _project(geodesic, anchors.astype(np.int64), projection) + self.offset
        return positions


@dataclass(frozen=True)
class Embedding:
    """The charts, and what they need of each anchor, for stages to read."""

    charts: dict[int, Chart]
    group: Array
    geodesic: Array  # To the landmarks of its group.
    lag: Array  # From where its geodesics put it to where it is shown.

    def on_chart(self, group: int, anchors: Array) -> Array:
        positions: Array = self.charts[group].project(self.geodesic, anchors) + self.lag[anchors]
        return positions

    def positions(self, anchors: Array) -> Array:
        """Where placed anchors lie on the map."""
        positions = np.empty((len(anchors), self.lag.shape[1]))
        for group, own in by_label(self.group[anchors]):
            positions[own] = self.on_chart(group, anchors[own])
        return positions


def embed(chart: Chart, geodesic: Array, controls: Array, former: Array) -> Chart:
    """Solve a chart's embedding, laid so that the anchors ``controls`` stay near ``former``."""
    between, wanted = geodesic[chart.landmarks, : len(chart.landmarks)], former.shape[1]
    projection, offset, spectrum = landmark_mds(between, wanted + _SPARE_AXES)
    if len(controls):
        # Axes of nearly equal variance trade places by chance. Keep those that were shown.
        wanted = max(wanted, int((spectrum > _NEAR_TIE * spectrum[wanted - 1]).sum()))
    chart = replace(chart, projection=projection[:, :wanted], offset=offset[:wanted])
    if not len(controls):
        return chart
    return chart.moved(*procrustes(chart.project(geodesic, controls), former))


@sum_kernel
def _project(geodesic: Array, anchors: Array, axes: Array) -> Array:
    """Unlike a matrix product, this rounds each row the same way in any batch."""
    positions = np.empty((len(anchors), len(axes)))
    for at, anchor in enumerate(anchors):
        for axis in range(len(axes)):
            total = 0.0
            for landmark in range(axes.shape[1]):
                total += np.float64(geodesic[anchor, landmark]) ** 2 * axes[axis, landmark]
            positions[at, axis] = total
    return positions
