"""The atlas's neighbor graph: anchors that stand for the rows around them, and their edges."""

from dataclasses import astuple, dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from daskmm.base.arrays import Array, Matrix
from daskmm.manifold import tasks
from daskmm.manifold.extend import novelty
from daskmm.manifold.geometry import attachment, neighborhoods
from daskmm.manifold.geometry.anchors import Anchors, Scale
from daskmm.manifold.geometry.nets import Cover, cover
from daskmm.manifold.indexing import MEDIAN_SAMPLE, distinct, evenly
from daskmm.manifold.memory import require_anchor_memory
from daskmm.manifold.neighbors.graph import Graph
from daskmm.manifold.neighbors.index import Index
from daskmm.manifold.neighbors.searchers import Neighbors
from daskmm.manifold.state.parts import Packed
from daskmm.manifold.state.sample import REVIEW_GROWTH, Sample
from daskmm.manifold.state.settings import Settings
from daskmm.manifold.state.table import Table, Undoable, prefixed, unprefixed
from daskmm.parallel.blocks import ParallelMap
from daskmm.parallel.progress import announce

_SERVED = 0.98  # The anchors stay if their scales still suit this share of the rows.
_CALIBRATION_ROWS = 4000  # Rows that are scored. Forty of them then lie past the usual threshold.
_CALIBRATION_ANCHORS = 21  # Anchors found for each. Those that arrived near it are left out.
_TABLES = "rows", "anchors", "edges"
_GEOMETRY = "point row size scale neighbors distances tangent dim curvature horizon grown"


@dataclass
class AnchorGraph(Undoable):
    """Each row's ``anchor``; the anchors, as `Anchors` describes them; and their edges."""

    settings: Settings
    scales: tuple[Scale, ...]
    rows: Table
    anchors: Table
    edges: Table
    index: Index
    threshold: float = 0.0
    """The score at which novelty is 1. If it is 0, novelty goes by each anchor's own reach."""
    n_calibrated: int = 0
    """The number of rows when the threshold was set."""

    @classmethod
    def empty(cls, settings: Settings, points: Matrix, scales: tuple[Scale, ...] = ()) -> Self:
        max_dim = max((scale.high for scale in scales), default=0)
        are_counted = settings.seeks_valleys(points.shape[1]) and not all(s.high for s in scales)
        k = settings.n_candidates(max_dim, are_counted or any(scale.crowded for scale in scales))
        anchors = Table(
            point=points[:0].copy(),
            row=np.empty(0, np.int64),
            size=np.empty(0, np.int64),
            scale=np.empty(0, np.int32),
            neighbors=np.empty((0, k), np.int32),
            distances=np.empty((0, k)),
            tangent=np.empty((0, max_dim, points.shape[1]), np.float32),
            dim=np.empty(0, np.int8),
            curvature=np.empty(0),
            horizon=np.empty(0),
            grown=np.empty((0, k * (settings.neighborhood == "growth")), bool),
            head=np.empty(0, np.int32),
        )
        rows, index = Table(anchor=np.empty(0, np.int64)), Index(settings.manhattan, settings.exact)
        return cls(settings, scales, rows, anchors, _no_edges(), index)

    @classmethod
    def of(
        cls, sample: Sample, scales: list[Scale], scale_of: Array, rng: np.random.Generator
    ) -> Self:
        """Anchors for a whole sample, in which row i has the `Scale` ``scales[scale_of[i]]``."""
        is_own_anchor = np.array([scale.radius == 0 for scale in scales])[scale_of]
        require_anchor_memory(sample.settings, sample.points, int(is_own_anchor.sum()))
        graph = cls.empty(sample.settings, sample.points, tuple(scales))
        graph._cover(replace(sample, n_old=0), scale_of, np.ones(len(sample), bool), rng)
        return graph

    @property
    def geometry(self) -> Anchors:
        """A view of the anchors, which lasts until the next write."""
        columns = (getattr(self.anchors, name) for name in _GEOMETRY.split())
        return Anchors(self.settings, self.scales, *columns)

    @property
    def edge_view(self) -> Graph:
        """A view of the edges, which lasts until the next write."""
        return Graph(self.anchors.head, **self.edges.columns())

    @property
    def is_smooth(self) -> bool:
        """Whether any anchors have tangents."""
        return any(scale.high for scale in self.scales)

    @property
    def spacing(self) -> float:
        if self.is_smooth or not len(self.anchors):
            return 0.0
        return float(np.median(evenly(self.anchors.distances[:, 0], MEDIAN_SAMPLE)))

    def nearest(self, points: Matrix, k: int, parallel_map: ParallelMap | None = None) -> Neighbors:
        anchors, distances = self.index.query(points, k, parallel_map)
        return self._rows_of(anchors), distances

    def ties(self, rows: Array) -> tuple[Array, Array]:
        """A row is tied to its anchor and that anchor's neighbors, by the inverse of their rank."""
        own = self.rows.anchor[rows]
        neighbors = self._rows_of(np.column_stack([own, self.anchors.neighbors[own]]))
        neighbors[neighbors[:, 0] == rows, 0] = -1
        weights = (neighbors >= 0) / np.arange(neighbors.shape[1]).clip(1)
        return neighbors.astype(np.int32), weights.astype(np.float32)

    def novelty(self, anchors: Array, distances: Array) -> Array:
        """The novelty of points whose nearest ``anchors`` lie at these distances."""
        if self.threshold:
            return novelty.relative(novelty.scores(anchors, distances), self.threshold)
        return novelty.by_reach(distances, self.geometry.reach(anchors))

    def held_out_novelty(self, sample: Sample) -> Array:
        if self.threshold:
            scores = self._held_out_scores(sample, np.arange(len(sample)))
            return novelty.relative(scores, self.threshold)
        of_anchors = self.novelty(self.anchors.neighbors, self.anchors.distances)
        of_rows: Array = of_anchors[self.rows.anchor]
        return of_rows

    def calibrate(self, sample: Sample, at_once: bool) -> None:
        """Renew `threshold` if it is due. Only rough data and a given false-alarm rate use one."""
        settings = sample.settings
        is_rough = settings.allows_cloud and not self.is_smooth
        is_due = at_once or len(sample) >= REVIEW_GROWTH * self.n_calibrated
        if len(self.anchors) <= _CALIBRATION_ANCHORS or not (is_rough or settings.false_alarm_rate):
            self.threshold = 0.0
        elif is_due or not self.threshold:
            some = evenly(np.arange(len(sample)), _CALIBRATION_ROWS)
            scores = self._held_out_scores(sample, some)
            self.threshold = novelty.threshold(scores, settings.false_alarm_rate)
            self.n_calibrated = len(sample)

    def suits(self, scales: list[Scale], scale_of: Array) -> bool:
        """Whether these anchors may stay, now that row i should have ``scales[scale_of[i]]``."""
        alike = np.array([[old.resembles(new) for new in scales] for old in self.scales])
        served = alike[self.anchors.scale, scale_of[self.anchors.row]]
        return bool(np.average(served, weights=self.anchors.size) > _SERVED)

    def add(self, sample: Sample, rng: np.random.Generator) -> Array:
        """Give each new row an anchor. Return the anchors that are new, or have new neighbors."""
        self.scales, scale_of, is_uncovered = attachment.extend_scales(
            self.geometry, self.index, sample.points[sample.n_old :], rng
        )
        self.anchors.widen("tangent", max(scale.high for scale in self.scales))
        return self._cover(sample, scale_of, is_uncovered, rng)

    def separate(self, sample: Sample, labels: Array) -> None:
        """Make an anchor of each row whose label is not that of its anchor's row."""
        rows = np.flatnonzero(labels != labels[self.anchors.row[self.rows.anchor]])
        self._append(Cover(rows, sample.points[rows]), self.anchors.scale[self.rows.anchor[rows]])
        self.anchors.write("size", np.arange(len(self.anchors)), np.bincount(self.rows.anchor))

    def connect(self, pairs: Array, distances: Array) -> Array:
        """Add an edge for each pair of anchors that has none, and return those pairs."""
        new = self.edge_view.missing(pairs, self.settings.path_length(distances))
        self.anchors.write("head", new.nodes, new.head)
        self.edges.append(len(new.ends), ends=new.ends, following=new.following, length=new.length)
        return new.ends

    def slim(self, with_neighbors: bool) -> Self:
        """A copy for queries, which read no edges. Only a layout reads the neighbors."""
        columns = self.anchors.columns()
        for name in ("grown",) if with_neighbors else ("grown", "neighbors"):
            columns[name] = columns[name][:, :0]
        return replace(self, anchors=Table(**columns), edges=_no_edges())

    def pack(self) -> Packed:
        """The search index is left out, and so are the anchors' points, except those of means."""
        arrays: dict[str, Array] = {}
        for table in _TABLES:
            arrays |= prefixed(table, getattr(self, table).columns())
        points = arrays.pop("anchors.point")
        arrays = {name: column.copy() for name, column in arrays.items()}
        if not sparse.issparse(points):
            arrays["means"] = points[self.geometry.scale_of("averaged", np.arange(len(points)))]
        return {
            "counters": [self.threshold, self.n_calibrated],
            **self.index.pack(with_tuning=False)[0],
            "scales": [list(astuple(scale)) for scale in self.scales],
        }, arrays

    @classmethod
    def unpack(cls, packed: Packed, sample: Sample) -> Self:
        (meta, arrays), settings = packed, sample.settings
        scales = tuple(Scale(*scale) for scale in meta["scales"])
        points = sample.points[arrays["anchors.row"]]
        if "means" in arrays:
            is_mean = np.array([scale.averaged for scale in scales])[arrays["anchors.scale"]]
            points[is_mean] = arrays["means"]
        arrays = arrays | {"anchors.point": points}
        rows, anchors, edges = (Table(**unprefixed(table, arrays)) for table in _TABLES)
        index = Index(settings.manhattan, settings.exact).unpack(points, meta, arrays)
        return cls(settings, scales, rows, anchors, edges, index, *meta["counters"])

    def _cover(
        self, sample: Sample, scale_of: Array, is_uncovered: Array, rng: np.random.Generator
    ) -> Array:
        """Choose anchors among the uncovered new rows, and attach every other new row to one."""
        rows, points = self.rows.append(len(sample.new)), sample.points[sample.n_old :]
        uncovered = np.flatnonzero(is_uncovered)
        radius = np.array([scale.radius for scale in self.scales])[scale_of[uncovered]]
        averaged = np.array([scale.averaged for scale in self.scales])[scale_of[uncovered]]
        announce("Finding neighbors")
        net = cover(points if is_uncovered.all() else points[uncovered], radius, averaged, rng)
        chosen = uncovered[net.rows]
        changed = self._append(Cover(rows[chosen], net.points), scale_of[chosen])
        if len(others := np.delete(rows, chosen)):
            owners = attachment.choose_owners(self.geometry, self.index, sample.points[others])
            self.rows.write("anchor", others, owners)
            gaining, places = distinct(owners)
            self.anchors.write("size", gaining, self.anchors.size[gaining] + np.bincount(places))
        return changed

    def _append(self, net: Cover, scale_of: Array) -> Array:
        """Append anchors. Return them, with the old ones whose neighborhoods they change."""
        anchors = self.anchors
        if not len(net.rows):
            return net.rows
        anchors.start_with("point", net.points)
        columns = {"point": net.points, "row": net.rows, "scale": scale_of}
        new = anchors.append(len(net.rows), **columns, size=1, head=-1)
        self.rows.write("anchor", net.rows, new)
        self.index = self.index.add(anchors.point)
        found = attachment.list_candidates(self.geometry, self.index, new)
        anchors.write("neighbors", found.which, found.neighbors)
        anchors.write("distances", found.which, found.distances)
        announce("Fitting neighborhoods")
        if self.settings.neighborhood == "growth":
            self._grow_tangents(found.which)
        elif len(smooth := found.which[self.geometry.scale_of("high", found.which) > 0]):
            self._fit_tangents(smooth)
        return found.which

    def _grow_tangents(self, which: Array) -> None:
        """The paper's rule: grow each neighborhood for as long as it stays flat."""
        tangents, taken = neighborhoods.grow(self.geometry, which)
        self.anchors.write("tangent", which, tangents)
        self.anchors.write("grown", which, taken)
        self.anchors.write("dim", which, self.scales[0].high)

    def _fit_tangents(self, which: Array) -> None:
        """Fit each anchor's tangent, then let it take a neighbor's if that fits it better."""
        tangents, dims = neighborhoods.fit(self.geometry, which)
        self.anchors.write("tangent", which, tangents)
        self.anchors.write("dim", which, dims)
        for _ in range(1 + any(scale.crowded for scale in self.scales)):
            self.anchors.write("tangent", which, neighborhoods.borrow(self.geometry, which))
        if any(scale.low == 1 < scale.high for scale in self.scales):
            lenders = neighborhoods.curve_lenders(self.geometry, which)
            self.anchors.write("tangent", which, self.anchors.tangent[lenders])
            self.anchors.write("dim", which, self.anchors.dim[lenders])
        curvature, horizon = neighborhoods.measure(self.geometry, which)
        self.anchors.write("curvature", which, curvature)
        self.anchors.write("horizon", which, horizon)

    def _rows_of(self, anchors: Array) -> Array:
        return np.where(anchors < 0, -1, self.anchors.row[anchors])

    def _held_out_scores(self, sample: Sample, rows: Array) -> Array:
        found = self.nearest(sample.points[rows], _CALIBRATION_ANCHORS, tasks.parallel_map)
        return novelty.held_out_scores(*found, rows, len(sample))


def _no_edges() -> Table:
    halves = np.empty((0, 2), np.int32)
    return Table(ends=halves, following=halves.copy(), length=np.empty(0))
