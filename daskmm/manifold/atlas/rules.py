"""The atlas: IMM-ISOMAP's update for sheets and curves. On an empty map it is DC-ISOMAP."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, NamedTuple, Self

import numpy as np

from daskmm.base.arrays import Array, Matrix
from daskmm.manifold import tasks
from daskmm.manifold.atlas.graph import AnchorGraph
from daskmm.manifold.atlas.grouper import AnchorGrouper
from daskmm.manifold.atlas.layout import ChartLayout
from daskmm.manifold.atlas.placement import coverage
from daskmm.manifold.cloud.graph import KnnGraph
from daskmm.manifold.cloud.neighbor_layout import NeighborLayout
from daskmm.manifold.cluster.decomposition import connect
from daskmm.manifold.cluster.groups import Parts
from daskmm.manifold.embed.diagnostics import diagnose
from daskmm.manifold.embed.lags import ControlPoints
from daskmm.manifold.geometry.anchors import Scale
from daskmm.manifold.geometry.scales import choose_scales
from daskmm.manifold.memory import require_anchor_memory
from daskmm.manifold.records import UNPLACED, Event
from daskmm.manifold.state.parts import Packed, Probe, Shown, joined, part_of
from daskmm.manifold.state.sample import REVIEW_GROWTH, Sample
from daskmm.manifold.state.settings import Settings
from daskmm.manifold.state.table import Undoable
from daskmm.parallel.progress import announce

SURVEY_GROWTH = 1.5  # The scale is chosen again once the rows have grown so much,
_GROUP_SURVEY_GROWTH = 1.1  # or so much, if one group has doubled.
_CONTROLS_PER_CHANGE = 50  # So many control points cost about as much as one changed anchor.


class _Before(NamedTuple):
    """What was shown before the anchors were sorted again."""

    ids: Array
    """The former group of each anchor that was sorted."""
    labels: Array
    """The old rows' labels, if any may change."""
    controls: ControlPoints


@dataclass
class Atlas(Undoable):
    """Anchors over the sample, sorted into groups that each have a chart."""

    settings: Settings
    graph: AnchorGraph
    grouper: AnchorGrouper
    charts: ChartLayout
    n_surveyed: int = 0
    """The number of rows when the scale was last chosen."""
    neighbors: NeighborLayout | None = None
    """A t-SNE layout that is shown in place of the charts, which serve as its frame."""

    name: ClassVar[str] = "atlas"
    version: ClassVar[int] = 1

    @classmethod
    def empty(cls, settings: Settings, points: Matrix) -> Self:
        grouper = AnchorGrouper.empty(AnchorGraph.empty(settings, points))
        return cls(settings, grouper.graph, grouper, ChartLayout.empty(grouper, points))

    @property
    def layout(self) -> ChartLayout | NeighborLayout:
        return self.neighbors or self.charts

    def learn(self, sample: Sample, rng: np.random.Generator) -> tuple[Event, ...]:
        former, self.settings = self.settings, sample.settings
        self.graph.settings = self.settings
        is_due = len(sample.new) or self.grouper.provisional
        events = self._update(sample, rng) if is_due else ()
        self.graph.calibrate(sample, former.false_alarm_rate != self.settings.false_alarm_rate)
        if self.settings.asks_for_neighbors and self.grouper.ids:
            self._show_neighbors(sample, rng)
        else:
            self.neighbors = None
        return events

    def _update(self, sample: Sample, rng: np.random.Generator) -> tuple[Event, ...]:
        """Take in the new rows. The sections are those of the paper."""
        # §1.1, §2.1: the dynamic neighborhoods of the new rows, and of the old ones they affect.
        shown = None
        if scales := self._survey(sample, rng):
            old = np.arange(sample.n_old)
            placed = old[:0] if self.grouper.provisional else old
            shown = self.grouper.labels(old), self.charts.positions(sample.points, placed)
            changed = self._cover_all(sample, *scales, rng)
        else:
            changed = self._cover_new(sample, rng)

        # §2.2: join, start or fuse groups, once no short circuit (§2.3) holds them together.
        announce("Finding groups")
        cut = self.grouper.remove_short_circuits(changed)
        if not (parts := self.grouper.propose(sample, changed, cut)):
            return ()
        before = self._before_rebuild(*shown) if shown else self._before(sample, parts, changed)
        held = before.labels[:0] if sample.is_large else before.labels
        change = self.grouper.adopt(sample, parts, before.ids, held)
        group, alive = self.grouper.anchors.group, list(self.grouper.tallies)
        controls = before.controls.staying(group, alive, change.events)

        # §2.3: repair conflict paths, and embed each group that changed.
        announce("Measuring geodesics")
        measured = self.charts.measure_geodesics(change, cut, controls.complete, rng)
        announce("Laying out the map")
        self.charts.is_settling &= not change.events
        steady = self.charts.embed_groups(measured, controls, sample.is_large)

        # §2.4: place the groups beside each other.
        self.charts.arrange(steady, change, sample.is_large, rebuilt=shown is not None)
        return change.events

    def _survey(self, sample: Sample, rng: np.random.Generator) -> tuple[list[Scale], Array] | None:
        """Choose the scales again, if that is due. Return them if the present ones will not do."""
        grouper, growth = self.grouper, len(sample) / max(self.n_surveyed, 1)
        has_doubled = any(own.n_rows >= 2 * own.rows_surveyed for own in grouper.tallies.values())
        needed = _GROUP_SURVEY_GROWTH if has_doubled else SURVEY_GROWTH
        needed = REVIEW_GROWTH if sample.is_small else needed
        if not (sample.scales or grouper.provisional or growth >= needed):
            return None
        announce("Choosing the scale")
        scales = sample.scales or choose_scales(sample.points, sample.settings, rng)
        self.n_surveyed = len(sample)
        grouper.tallies = {
            group: replace(own, rows_surveyed=own.n_rows) for group, own in grouper.tallies.items()
        }
        return scales if grouper.provisional or not self.graph.suits(*scales) else None

    def _cover_all(
        self, sample: Sample, scales: list[Scale], scale_of: Array, rng: np.random.Generator
    ) -> Array:
        """Make all anchors afresh at these scales, with no groups or charts, and return them."""
        self.graph = AnchorGraph.of(sample, scales, scale_of, rng)
        self.grouper = AnchorGrouper.empty(self.graph)
        charts = ChartLayout.empty(self.grouper, sample.points)
        self.charts = replace(charts, is_settling=self.charts.is_settling)
        return np.arange(len(self.graph.anchors))

    def _cover_new(self, sample: Sample, rng: np.random.Generator) -> Array:
        """Give each new row an anchor. Return the anchors that are new, or have new neighbors."""
        if self.settings.exact:
            count = len(self.graph.anchors) + len(sample.new)
            held = self.charts.anchors.geodesic.nbytes
            require_anchor_memory(self.settings, sample.points, count, held)
        changed = self.graph.add(sample, rng)
        self.grouper.add(sample)
        self.charts.add()
        return changed

    def _before(self, sample: Sample, parts: Parts, changed: Array) -> _Before:
        """Note the groups and positions that must be kept steady, before ``parts`` are adopted.

        The control points are all anchors of the groups concerned if that costs little, and
        otherwise only their landmarks.
        """
        group = self.grouper.anchors.group
        former = group[parts.free]
        are_old_sorted = (former != UNPLACED).any()
        concerned = sorted({*former.tolist(), *parts.whole} - {UNPLACED})
        if complete := bool(are_old_sorted or len(group) <= _CONTROLS_PER_CHANGE * len(changed)):
            some = np.flatnonzero(np.isin(group, concerned))
        else:
            some = np.concatenate(
                [changed[:0], *(self.charts.charts[g].landmarks for g in concerned)]
            )
        controls = ControlPoints(some, group[some], self.charts.embedding.positions(some), complete)
        labels = self.grouper.labels(np.arange(sample.n_old if are_old_sorted else 0))
        return _Before(former, labels, controls)

    def _before_rebuild(self, labels: Array, positions: Array) -> _Before:
        """As `_before`, for anchors made afresh, from old rows' ``labels`` and ``positions``."""
        graph, placed = self.graph, np.flatnonzero(labels != UNPLACED)
        former = np.full(len(graph.anchors), UNPLACED)
        former[graph.rows.anchor[placed]] = labels[placed]
        old = np.flatnonzero(np.isin(graph.anchors.row, placed))
        rows = graph.anchors.row[old]
        # An anchor that is a mean of rows was never shown, and its own row lay only near it.
        complete = not any(scale.averaged for scale in graph.scales)
        return _Before(former, labels, ControlPoints(old, labels[rows], positions[rows], complete))

    def _show_neighbors(self, sample: Sample, rng: np.random.Generator) -> None:
        """Add the new rows to the t-SNE layout, or draw that for the first time."""
        frame = partial(self.charts.positions, sample.points, np.arange(len(sample)))
        if not (layout := self.neighbors):
            nothing = np.empty((0, self.settings.n_components))
            self.neighbors = NeighborLayout.drawn(KnnGraph.of(sample), sample, nothing, rng, frame)
            return
        layout.add(sample, *layout.graph.add(sample))
        if len(sample) >= REVIEW_GROWTH * layout.n_settled:
            self.neighbors = layout.reviewed(sample, rng, frame)

    @classmethod
    def restore(cls, sample: Sample, shown: Shown, rng: np.random.Generator) -> Self:
        atlas = cls._with_charts(sample, shown.labels, shown.positions, rng)
        if sample.settings.asks_for_neighbors and atlas.grouper.ids:
            atlas.neighbors = NeighborLayout.restore(KnnGraph.of(sample), shown)
        return atlas

    def rebuilt(
        self, sample: Sample, former: Matrix, stay: Array, rng: np.random.Generator
    ) -> Self:
        """Keep only groups and positions, since means, tangents and paths rest on many rows."""
        rows = np.flatnonzero(stay)
        shown = self.grouper.labels(rows), self.charts.positions(former, rows)
        atlas = self._with_charts(sample, *shown, rng)
        atlas.charts.is_settling = self.charts.is_settling or bool(stay.all())
        if layout := self.neighbors:
            atlas.neighbors = layout.rebuilt(layout.graph.rebuilt(sample, stay), sample, stay)
        return atlas

    @classmethod
    def _with_charts(
        cls, sample: Sample, labels: Array, positions: Array, rng: np.random.Generator
    ) -> Self:
        """The steps of an update, but with the groups and the positions given."""
        graph = AnchorGraph.of(sample, *choose_scales(sample.points, sample.settings, rng), rng)
        graph.separate(sample, labels)
        grouper = AnchorGrouper.empty(graph)
        charts = ChartLayout.empty(grouper, sample.points)
        atlas = cls(sample.settings, graph, grouper, charts, len(sample))

        provisional = bool((labels == UNPLACED).all())
        group = np.where(provisional, sample.next_id, labels[graph.anchors.row])
        before = atlas._before_rebuild(labels, positions)
        parts = connect(graph.geometry, graph.edge_view, group)
        change = grouper.adopt(sample, parts, before.ids, labels[:0])
        grouper.provisional, grouper.n_reviewed = provisional, len(graph.anchors)

        measured = charts.measure_geodesics(change, set(), before.controls.complete, rng)
        charts.embed_groups(measured, before.controls, freely=True)
        charts.show_at(sample.points, positions)
        graph.calibrate(sample, at_once=True)
        return atlas

    def rename(self, ids: Mapping[int, int]) -> None:
        self.grouper.rename(ids)
        self.charts.rename(ids)

    def build_indexes(self) -> None:
        self.graph.index.build(tasks.parallel_map)
        if self.neighbors:
            self.neighbors.graph.index.build(tasks.parallel_map)

    def classify_and_place(self, points: Matrix) -> tuple[Array, Array, Array]:
        return *self.grouper.classify(points), self.layout.place(points)

    def probe(self, points: Matrix) -> Probe:
        self.build_indexes()
        has_means = any(scale.averaged for scale in self.graph.scales)
        return partial(coverage, self.slim(False).grouper, points if has_means else None)

    def slim(self, with_layout: bool) -> Self:
        grouper = replace(self.grouper, graph=self.graph.slim(with_layout))
        charts = replace(self.charts, grouper=grouper)
        slim = replace(self, graph=grouper.graph, grouper=grouper, charts=charts)
        if not with_layout or self.neighbors:
            slim.charts = ChartLayout.empty(grouper, self.graph.anchors.point[:0])
        return slim if with_layout else replace(slim, neighbors=None)

    def diagnose(self, points: Matrix) -> dict[int, tuple[int, float]]:
        return diagnose(self.graph.geometry, self.charts.embedding)

    def pack(self) -> Packed:
        parts = {name: getattr(self, name).pack() for name in ("graph", "grouper", "charts")}
        if layout := self.neighbors:
            parts |= {"neighbors": layout.pack(), "lists": layout.graph.pack()}
        meta, arrays = joined(**parts)
        return meta | {"n_surveyed": self.n_surveyed}, arrays

    @classmethod
    def unpack(cls, packed: Packed, sample: Sample, shown: Shown) -> Self:
        graph = AnchorGraph.unpack(part_of(packed, "graph"), sample)
        grouper = AnchorGrouper.unpack(part_of(packed, "grouper"), graph)
        charts = ChartLayout.unpack(part_of(packed, "charts"), grouper)
        atlas = cls(sample.settings, graph, grouper, charts, packed[0]["n_surveyed"])
        if "neighbors" in packed[0]:
            lists = KnnGraph.unpack(part_of(packed, "lists"), sample)
            atlas.neighbors = NeighborLayout.unpack(
                part_of(packed, "neighbors"), lists, shown.positions
            )
        return atlas
