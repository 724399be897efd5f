"""All that a map has learnt."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from daskmm.arrays import Array, Matrix
from daskmm.compiled import sum_kernel
from daskmm.manifold.extend.unsampled import guest_code, no_guests
from daskmm.manifold.indexing import by_label
from daskmm.manifold.neighbors.distances import magnitude, prepare
from daskmm.manifold.neighbors.duplicates import UNSEEN, KeyIndex
from daskmm.manifold.neighbors.graph import Graph
from daskmm.manifold.neighbors.search import Index
from daskmm.manifold.records import Event, Update
from daskmm.manifold.state.settings import Settings
from daskmm.manifold.state.table import Table


@dataclass(frozen=True)
class Scale:
    """How a region of the data is looked at.

    Anchors lie at least ``radius`` apart, and ``blurred`` ones are means of the rows around them.
    Tangents have a dimension from ``low`` to ``high``. Both are 0 on rough data, where support
    fades with rank, ``width`` times more slowly than usual. On smooth data a width above 1 says
    that other sheets lie close by.
    """

    radius: float = 0.0
    blurred: bool = False
    low: int = 0
    high: int = 0
    width: float = 1.0

    @property
    def crowded(self) -> bool:
        """Whether an anchor must look far: across random gaps, or past other sheets."""
        return self.low == 1 or self.width > 1.5

    def resembles(self, other: "Scale") -> bool:
        """Whether anchors made at one scale would do for the other."""
        radii, widths = sorted([self.radius, other.radius]), sorted([self.width, other.width])
        if self.blurred or other.blurred:  # Means get better with more rows.
            return False
        same_dims = (self.low, self.high) == (other.low, other.high)
        return (
            same_dims
            and radii[1] <= 1.7 * radii[0]
            and (self.high > 0 or widths[1] <= 1.15 * widths[0])
        )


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

    def positions(self, table: Table, anchors: Array) -> Array:
        positions: Array = self.project(table.geodesic, anchors) + table.lag[anchors]
        return positions

    def project(self, geodesic: Array, anchors: Array) -> Array:
        projection = np.ascontiguousarray(self.projection.T)
        positions: Array = _project(geodesic, anchors.astype(np.int64), projection) + self.offset
        return positions


@dataclass(frozen=True)
class Group:
    """A sub-manifold's tallies. Rows are distinct rows."""

    n_anchors: int
    n_rows: int
    strength: float
    anchors_decomposed: int
    """Its anchors when it was last decomposed afresh."""
    rows_surveyed: int
    """Its rows when its scale was last chosen."""


@dataclass
class Model:
    """Tables change in place, and every other field by replacement, so `transaction` can undo.

    ``arrivals`` has a row per row given: ``row``, as `find` gives it, and ``novelty`` on arrival.
    ``rows`` has the distinct rows kept: ``point``, ``print`` (the fingerprint) and ``anchor``.
    ``anchors`` is described by `no_anchors`, ``edges`` by `Graph` and ``guests`` by `no_guests`.
    """

    settings: Settings
    arrivals: Table
    rows: Table
    anchors: Table
    edges: Table
    index: Index
    guests: Table = field(default_factory=no_guests)
    seen: KeyIndex = field(default_factory=KeyIndex)
    seen_guests: KeyIndex = field(default_factory=KeyIndex)
    scales: tuple[Scale, ...] = ()
    groups: dict[int, Group] = field(default_factory=dict)
    charts: dict[int, Chart] = field(default_factory=dict)
    provisional: bool = True
    """No group is large enough yet. All anchors share one chart, and every label is -1."""
    next_id: int = 0
    rows_built: int = 0
    """Distinct rows when the anchors were last made afresh."""
    rows_surveyed: int = 0
    anchors_decomposed: int = 0
    kept_share: float = 1.0
    """Of the rows learnt, the share that is in the sample."""
    events: tuple[Event, ...] = ()
    updates: tuple[Update, ...] = ()

    @classmethod
    def empty(cls, settings: Settings, points: Matrix) -> "Model":
        """A model for rows of the width and kind of ``points``."""
        numbers = np.empty(0, np.int64)
        return cls(
            settings,
            arrivals=Table(row=numbers, novelty=np.empty(0, np.float32)),
            rows=Table(point=points[:0].copy(), print=np.empty(0, np.uint64), anchor=numbers),
            anchors=no_anchors(settings, points, ()),
            edges=Graph.no_edges(),
            index=Index(settings.manhattan, settings.exact),
        )

    @property
    def graph(self) -> Graph:
        return Graph(self.anchors, self.edges)

    @property
    def smallest(self) -> int:
        """The fewest kept rows in a sub-manifold."""
        smallest = self.settings.smallest
        return max(min(smallest, 6), int(np.ceil(smallest * self.kept_share)))

    def prepared(self, block: Matrix) -> Matrix:
        """A copy of any rows, in the form of the kept ones."""
        kept = self.rows.point
        return prepare(block, kept.dtype, sparse.issparse(kept), self.settings.metric == "cosine")

    def find(self, keys: Array) -> Array:
        """Each fingerprint's kept row, `UNSEEN`, or the `guest_code` of its guest."""
        rows, guests = self.seen.find(keys), self.seen_guests.find(keys)
        return np.where(guests == UNSEEN, rows, guest_code(guests))

    def for_search(self) -> "Model":
        """Only what it takes to set new rows beside the anchors, so that little goes to workers."""
        bare = Model.empty(self.settings, self.rows.point)
        means = any(scale.blurred for scale in self.scales)
        return replace(
            self,
            arrivals=bare.arrivals,
            rows=self.rows if means else Table(point=bare.rows.point),
            anchors=self.anchors.without("geodesic", "lag", "near", "head"),
            edges=bare.edges,
            guests=bare.guests,
            seen_guests=bare.seen_guests,
        )

    def scale_of(self, name: str, anchors: Array) -> Array:
        """One field of the scales of ``anchors``."""
        values: Array = np.array([getattr(scale, name) for scale in self.scales])
        chosen: Array = values[self.anchors.scale[anchors]]
        return chosen

    def reach(self, anchors: Array) -> Array:
        """How far from each anchor a row may lie and still be in its neighborhood."""
        if anchors.size > len(self.anchors):
            each: Array = self.reach(np.arange(len(self.anchors)))[anchors]
            return each
        gaps = self.anchors.gap[anchors, :8]
        gaps = np.maximum.accumulate(np.where(np.isfinite(gaps), gaps, 0), axis=-1)
        # In a small sub-manifold the eighth neighbor belongs to another, so the fourth has a say.
        spacing = np.minimum(gaps[..., -1], 4 * gaps[..., min(3, gaps.shape[-1] - 1)])
        reach: Array = np.maximum(1.15 * spacing, 1.5 * self.scale_of("radius", anchors))
        return np.maximum(reach, 1e-100)

    def positions(self, anchors: Array) -> Array:
        """Where placed anchors lie on the map."""
        positions = np.empty((len(anchors), self.settings.n_components))
        for group, own in by_label(self.anchors.group[anchors]):
            positions[own] = self.charts[group].positions(self.anchors, anchors[own])
        return positions

    def move(self, motions: dict[int, tuple[Array, Array]]) -> None:
        """Turn and shift sub-manifolds on the map."""
        self.charts = self.charts | {g: self.charts[g].moved(*to) for g, to in motions.items()}
        lagging = np.flatnonzero(self.anchors.lag.any(axis=1))
        for group, own in by_label(self.anchors.group[lagging]):
            if group in motions:
                turned = self.anchors.lag[lagging[own]] @ motions[group][0]
                self.anchors.write("lag", lagging[own], turned)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Undo every change if the block fails, at the cost of the changes alone."""
        before: dict[str, Any] = dict(vars(self))
        try:
            yield
        except BaseException:
            vars(self).update(before)
            for table in self._tables():
                table.rollback()
            raise
        for table in self._tables():
            table.commit()

    def _tables(self) -> tuple[Table, ...]:
        return self.arrivals, self.rows, self.anchors, self.edges, self.guests


def no_anchors(settings: Settings, points: Matrix, scales: tuple[Scale, ...]) -> Table:
    """An empty table of anchors: the rows, or means of rows, that stand for those around them."""
    max_dim = max((scale.high for scale in scales), default=0)
    k = settings.n_candidates(max_dim, any(scale.crowded for scale in scales))
    single = not settings.exact and 1e-25 < (magnitude(points) or 1) < 1e30
    return Table(
        point=points[:0].copy(),
        row=np.empty(0, np.int64),  # The distinct row that it was made from.
        size=np.empty(0, np.int64),  # Distinct rows attached.
        scale=np.empty(0, np.int32),  # A position in `Model.scales`.
        near=np.empty((0, k), np.int32),  # Candidates, nearest first, padded with -1.
        gap=np.empty((0, k)),  # Their distances.
        tangent=np.empty((0, max_dim, points.shape[1]), np.float32),
        dim=np.empty(0, np.int8),
        curvature=np.empty(0),
        horizon=np.empty(0),  # The distance within which its dynamic neighborhood lies.
        grown=np.empty((0, k * (settings.neighborhood == "growth")), bool),  # Candidates taken in.
        head=np.empty(0, np.int32),
        group=np.empty(0, np.int64),
        geodesic=np.empty((0, 0), np.float32 if single else np.float64),  # To landmarks.
        lag=np.empty(
            (0, settings.n_components)
        ),  # From where geodesics put it to where it is shown.
    )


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
