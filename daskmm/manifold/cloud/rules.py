"""The cloud: IMM-ISOMAP's update for rough rows, such as images, spectra and embeddings.

A batch costs what its own rows cost: they are linked, join groups and are placed. Work on all rows
waits for a *review*, which comes when they have grown by a share, so its cost per row is constant.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np

from daskmm.base.arrays import Array, Matrix
from daskmm.manifold import tasks
from daskmm.manifold.cloud.geodesic_layout import GeodesicLayout
from daskmm.manifold.cloud.graph import NEIGHBORS, KnnGraph
from daskmm.manifold.cloud.grouper import CommunityGrouper
from daskmm.manifold.cloud.neighbor_layout import NeighborLayout
from daskmm.manifold.cluster.affinity import is_tied_to_first
from daskmm.manifold.embed.diagnostics import diagnose_cloud
from daskmm.manifold.extend.novelty import is_thin
from daskmm.manifold.extend.unsampled import choose_supports, nearest_on_map
from daskmm.manifold.neighbors.index import Index
from daskmm.manifold.records import UNPLACED, Event
from daskmm.manifold.state.parts import Coverage, Packed, Probe, Shown, joined, part_of
from daskmm.manifold.state.sample import Sample
from daskmm.manifold.state.settings import Settings
from daskmm.manifold.state.table import Undoable
from daskmm.parallel.progress import announce

# With so many of a row's neighbors in the nearest one's group, a vote hardly ever picks another.
_MAJORITY = NEIGHBORS * 4 // 5


@dataclass
class Cloud(Undoable):
    """A graph of nearest neighbors, its communities, and one layout of all of it."""

    settings: Settings
    graph: KnnGraph
    grouper: CommunityGrouper
    layout: NeighborLayout | GeodesicLayout

    name: ClassVar[str] = "cloud"
    version: ClassVar[int] = 1

    @classmethod
    def empty(cls, settings: Settings, points: Matrix) -> Self:
        graph = KnnGraph.empty(settings)
        layout = NeighborLayout.of(graph, np.empty((0, settings.n_components)), 1.0, 0)
        return cls(settings, graph, CommunityGrouper.empty(graph), layout)

    @classmethod
    def restore(cls, sample: Sample, shown: Shown, rng: np.random.Generator) -> Self:
        graph = KnnGraph.of(sample)
        grouper = CommunityGrouper.restore(graph, sample, shown.labels, rng)
        if sample.settings.keeps_neighbors:
            return cls(sample.settings, graph, grouper, NeighborLayout.restore(graph, shown))
        layout = GeodesicLayout.restore(graph, sample, shown.positions)
        return cls(sample.settings, graph, grouper, layout)

    def learn(self, sample: Sample, rng: np.random.Generator) -> tuple[Event, ...]:
        former, self.settings = self.settings, sample.settings
        announce("Finding neighbors")
        nearest_old = self.graph.add(sample)
        self.grouper.add(sample)
        self.layout.add(sample, *nearest_old)

        is_new_level = former.level != self.settings.level
        is_review_due = is_new_level or self.grouper.is_review_due(sample, rng)
        events: tuple[Event, ...] = ()
        lay_out = partial(self._laid_out, sample, former)
        if is_review_due:
            announce("Finding groups, and laying out the map")
            events, self.layout = tasks.concurrently(
                partial(self.grouper.review, sample, rng), partial(lay_out, rng.spawn(1)[0])
            )
        elif former.layout != self.settings.layout:
            self.layout = lay_out(rng)
        if is_review_due or former != self.settings:
            self.graph.calibrate(self.settings)
        return events

    def _laid_out(
        self, sample: Sample, former: Settings, rng: np.random.Generator
    ) -> NeighborLayout | GeodesicLayout:
        """The layout after a review. It is drawn afresh if the user has asked for another."""
        wanted = NeighborLayout if self.settings.keeps_neighbors else GeodesicLayout
        is_newly_asked = self.settings.layout not in ("auto", former.layout)
        if isinstance(self.layout, wanted) and not is_newly_asked:
            return self.layout.reviewed(sample, rng)
        return wanted.drawn(self.graph, sample, self.layout.rows.position[: sample.n_old], rng)

    def rebuilt(
        self, sample: Sample, former: Matrix, stay: Array, rng: np.random.Generator
    ) -> Self:
        graph = self.graph.rebuilt(sample, stay)
        grouper, layout = (
            self.grouper.rebuilt(graph, stay),
            self.layout.rebuilt(graph, sample, stay),
        )
        return type(self)(self.settings, graph, grouper, layout)

    def rename(self, ids: Mapping[int, int]) -> None:
        self.grouper.rename(ids)

    def build_indexes(self) -> None:
        self.graph.index.build(tasks.parallel_map)

    def classify_and_place(self, points: Matrix) -> tuple[Array, Array, Array]:
        lists = self.graph.query(points)
        return *self.grouper.classify_by(*lists), self.layout.place_by(*lists)

    def probe(self, points: Matrix) -> Probe:
        self.build_indexes()
        return partial(self._coverage, self.graph.index.narrowed())

    def _coverage(self, index: Index, points: Matrix, with_supports: bool) -> Coverage:
        """Most rows lie well inside a group, and a search of the narrow ``index`` shows it.

        The others get the full search and the vote of their neighbors, as in `classify_and_place`.
        """
        graph, labels = self.graph, self.grouper.rows.group
        neighbors, distances = replace(graph, index=index).query(points)
        leaders, outlying = neighbors[:, 0].copy(), np.zeros(len(neighbors), bool)
        if len(rows := np.flatnonzero(~self._is_inside(neighbors, distances))):
            if index is not graph.index:
                neighbors[rows], distances[rows] = graph.query(points[rows])
            leaders[rows], is_tied = self.grouper.leaders(neighbors[rows], distances[rows])
            outlying[rows] = ~is_tied
        measured = graph.novelty(neighbors, distances), is_thin(neighbors, distances), outlying
        if not with_supports:
            return Coverage(*measured)
        placed, shown = self.layout.place_by(neighbors, distances), self.layout.rows.position
        nearest, on_map = nearest_on_map(neighbors, placed, leaders, shown, labels)
        return Coverage(*measured, *choose_supports(nearest, on_map, nearest[:, 0].copy(), labels))

    def _is_inside(self, neighbors: Array, distances: Array) -> Array:
        """Marks the points that are not novel, and are tied to the group of most of their list."""
        groups = np.where(neighbors < 0, UNPLACED, self.grouper.rows.group.take(neighbors))
        is_inside: Array = (
            (np.count_nonzero(groups == groups[:, :1], axis=1) >= _MAJORITY)
            & (groups[:, 0] != UNPLACED)
            & (self.graph.novelty(neighbors, distances) <= 1)
            & is_tied_to_first(self.graph.rows.distances, neighbors, distances)
        )
        return is_inside

    def slim(self, with_layout: bool) -> Self:
        return self

    def diagnose(self, points: Matrix) -> dict[int, tuple[int, float]]:
        shown = self.grouper.rows.group, self.layout.rows.position
        limits = self.settings.intrinsic_dim, points.shape[1]
        return diagnose_cloud(*self.graph.lists, *shown, *limits)

    def pack(self) -> Packed:
        return joined(
            graph=self.graph.pack(), grouper=self.grouper.pack(), layout=self.layout.pack()
        )

    @classmethod
    def unpack(cls, packed: Packed, sample: Sample, shown: Shown) -> Self:
        graph = KnnGraph.unpack(part_of(packed, "graph"), sample)
        grouper = CommunityGrouper.unpack(part_of(packed, "grouper"), graph, sample)
        kind = NeighborLayout if sample.settings.keeps_neighbors else GeodesicLayout
        layout = kind.unpack(part_of(packed, "layout"), graph, shown.positions)
        return cls(sample.settings, graph, grouper, layout)
