"""All that the atlas derives from the kept rows, and the views of it that stages are given."""

from dataclasses import dataclass, field

import numpy as np

from daskmm.arrays import Array, Matrix
from daskmm.manifold.cluster.groups import Group, Grouping
from daskmm.manifold.embed.charts import Chart, Embedding
from daskmm.manifold.extend.placing import Placer
from daskmm.manifold.geometry.anchors import Anchors, Scale
from daskmm.manifold.neighbors.distances import magnitude
from daskmm.manifold.neighbors.graph import Graph
from daskmm.manifold.neighbors.search import Index
from daskmm.manifold.records import UNPLACED
from daskmm.manifold.state.engine import KeptRows
from daskmm.manifold.state.settings import Settings
from daskmm.manifold.state.table import Table

_SINGLE_RANGE = 1e-25, 1e30  # Between values of these sizes, float32 holds any path's length.


@dataclass
class Tables:
    """Tables change in place, and every other field by replacement. A view lasts until a write."""

    settings: Settings
    rows: Table
    """Each kept row's ``anchor``."""
    anchors: Table
    edges: Table
    index: Index
    pinned: Array
    """The first rows' positions as they were restored, until the charts next change."""
    scales: tuple[Scale, ...] = ()
    groups: dict[int, Group] = field(default_factory=dict)
    charts: dict[int, Chart] = field(default_factory=dict)
    provisional: bool = True
    """No group is large enough yet. All anchors share one chart, and every label is -1."""
    rows_built: int = 0
    """Kept rows when the anchors were last made afresh."""
    rows_surveyed: int = 0
    anchors_decomposed: int = 0
    threshold: float = 0.0
    """The score at which novelty is 1. Without one, novelty goes by each anchor's reach."""
    rows_calibrated: int = 0
    foreseen: tuple[list[Scale], Array] | None = None
    """The scales of a survey that was made for the next batch, in choosing the engine."""

    @property
    def geometry(self) -> Anchors:
        columns = self.anchors.columns()
        for name in ("head", "group", "geodesic", "lag"):
            del columns[name]
        return Anchors(self.settings, self.scales, **columns)

    @property
    def graph(self) -> Graph:
        return Graph(self.anchors.head, **self.edges.columns())

    @property
    def embedding(self) -> Embedding:
        return Embedding(self.charts, self.anchors.group, self.anchors.geodesic, self.anchors.lag)

    @property
    def placer(self) -> Placer:
        return Placer(self.geometry, self.index, self.embedding, self.threshold)

    def grouping(self, kept: KeptRows) -> Grouping:
        return Grouping(self.anchors.group, self.groups, len(self.rows), kept.smallest)

    def labels(self, rows: Array, level: int | None = None) -> Array:
        if self.provisional:
            return np.full(len(rows), UNPLACED)
        labels: Array = self.anchors.group[self.rows.anchor[rows]]
        return labels

    def positions(self, points: Matrix, rows: Array) -> Array:
        positions = self.placer.place_kept(points, rows, self.rows.anchor[rows])
        pinned = np.flatnonzero(rows < len(self.pinned))
        positions[pinned] = self.pinned[rows[pinned]]
        return positions


def no_edges() -> Table:
    halves = np.empty((0, 2), np.int32)
    return Table(ends=halves, following=halves.copy(), length=np.empty(0))


def no_anchors(settings: Settings, points: Matrix, scales: tuple[Scale, ...]) -> Table:
    """The columns of `Anchors`, then the one of `Graph`, then those of `Embedding`."""
    max_dim = max((scale.high for scale in scales), default=0)
    k = settings.n_candidates(max_dim, any(scale.crowded for scale in scales))
    single = not settings.exact and _SINGLE_RANGE[0] < (magnitude(points) or 1) < _SINGLE_RANGE[1]
    return Table(
        point=points[:0].copy(),
        row=np.empty(0, np.int64),
        size=np.empty(0, np.int64),
        scale=np.empty(0, np.int32),
        near=np.empty((0, k), np.int32),
        gap=np.empty((0, k)),
        tangent=np.empty((0, max_dim, points.shape[1]), np.float32),
        dim=np.empty(0, np.int8),
        curvature=np.empty(0),
        horizon=np.empty(0),
        grown=np.empty((0, k * (settings.neighborhood == "growth")), bool),
        head=np.empty(0, np.int32),
        group=np.empty(0, np.int64),
        geodesic=np.empty((0, 0), np.float32 if single else np.float64),
        lag=np.empty((0, settings.n_components)),
    )
