"""The cloud as an `Engine`, and its stored form."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import astuple, replace
from typing import Any, ClassVar, Self

import numpy as np

from daskmm.arrays import Array, Matrix
from daskmm.manifold import tasks
from daskmm.manifold.cloud import steps
from daskmm.manifold.cloud.tables import NEIGHBORS, Tables, no_rows
from daskmm.manifold.cluster.affinity import all_affinities, own_share
from daskmm.manifold.cluster.communities import Levels, level_of
from daskmm.manifold.embed.diagnostics import diagnose_cloud
from daskmm.manifold.embed.layouts import GeodesicLayout, NeighborLayout
from daskmm.manifold.extend import novelty
from daskmm.manifold.indexing import MEDIAN_SAMPLE, evenly
from daskmm.manifold.neighbors.cells import Filed
from daskmm.manifold.neighbors.nearest_lists import remaining
from daskmm.manifold.neighbors.search import Index
from daskmm.manifold.neighbors.searchers import Found
from daskmm.manifold.records import UNPLACED, Event
from daskmm.manifold.state.engine import KeptRows, Probe
from daskmm.manifold.state.settings import Settings
from daskmm.manifold.state.table import Table, prefixed, undoable, unprefixed

_COUNTERS = ("threshold", "n_reviewed", "n_surveyed", "next_stale")
_SHORTEST_LIST = NEIGHBORS * 3 // 4  # A row searches again once forgetting leaves it fewer.


class Cloud(Tables):
    """Every kept row with its nearest neighbors, its community at each level, and its position."""

    name: ClassVar[str] = "cloud"
    version: ClassVar[int] = 1

    @classmethod
    def empty(cls, settings: Settings, points: Matrix) -> Self:
        return cls(settings, no_rows(settings), Index(settings.manhattan))

    @classmethod
    def restore(
        cls, kept: KeptRows, labels: Array, positions: Array, rng: np.random.Generator
    ) -> Self:
        cloud = cls.empty(kept.settings, kept.points)
        with cloud.transaction():  # It clears the undo log.
            steps.link(cloud, replace(kept, n_old=0))
            groups, cloud.level = level_of(cloud.rows.near, cloud.rows.gap, labels, kept, rng)
            steps.set_groups(cloud, groups)
            cloud.rows.replace(position=positions)
            if kept.settings.keeps_neighbors:
                cloud.layout = NeighborLayout.of(positions, kept.zoom)
            else:
                cloud.layout, _, geodesic = steps.geodesic_layout(cloud, kept, rng)
                cloud.rows.replace(geodesic=geodesic)
            steps.calibrate(cloud)
            cloud.n_reviewed = cloud.n_surveyed = len(labels)
        return cloud

    def learn(self, kept: KeptRows, rng: np.random.Generator) -> tuple[Event, ...]:
        return steps.learn(self, kept, rng)

    def forget(
        self,
        kept: KeptRows,
        labels: Array,
        positions: Array,
        stay: Array,
        rng: np.random.Generator,
    ) -> Self:
        """The lists close up. What was forgotten counts toward the next review, as growth does."""
        before, staying = np.append(0, np.cumsum(stay)), np.flatnonzero(stay)
        near, gap = remaining(self.rows.near, self.rows.gap, np.where(stay, before[:-1], -1))
        others = {name: getattr(self.rows, name)[staying] for name in ("groups", "geodesic")}
        batch = before[self.rows.batch[staying]].astype(np.int32)
        self.rows = Table(
            near=near, gap=gap, batch=batch, group=labels, position=positions, **others
        )
        self.index = Index(self.settings.manhattan).grown(kept.points)
        self.n_reviewed, self.next_stale = (
            int(before[self.n_reviewed]),
            int(before[self.next_stale]),
        )
        self.n_surveyed = int(before[self.n_surveyed])
        self.level = replace(self.level, n_rows=int(before[self.level.n_rows]))
        steps.set_groups(self, others["groups"])
        if len(short := np.flatnonzero(near[:, _SHORTEST_LIST - 1] < 0)):
            steps.search_afresh(self, kept, short)
        self._renew_field()
        return self

    def transaction(self) -> AbstractContextManager[None]:
        return undoable(self)

    @property
    def n_axes(self) -> int:
        return int(self.rows.position.any(axis=0).sum())

    @property
    def stabilities(self) -> tuple[float, ...]:
        return self.level.stability

    @property
    def zoom(self) -> float:
        return self.layout.zoom if isinstance(self.layout, NeighborLayout) else 1.0

    @property
    def spacing(self) -> float:
        return float(np.median(evenly(self.rows.gap[:, 0], MEDIAN_SAMPLE)))

    def labels(self, rows: Array, level: int | None = None) -> Array:
        labels: Array = self.rows.group[rows] if level is None else self.rows.groups[rows, level]
        return labels.astype(np.int64, copy=False)

    def probabilities(self) -> Array:
        near, gap = self.rows.near, self.rows.gap
        return own_share(near, all_affinities(near, gap), self.rows.group)

    def held_out_novelty(self, points: Matrix) -> Array:
        return novelty.relative(steps.held_out_scores(self), self.threshold)

    def positions(self, points: Matrix, rows: Array) -> Array:
        positions: Array = self.rows.position.take(rows, axis=0)
        return positions

    def nearest(self, points: Matrix, k: int) -> Found:
        return tasks.nearest(self.index, points, k)

    def place(self, points: Matrix) -> Array:
        return self.puller.place(points)

    def classify(self, points: Matrix) -> tuple[Array, Array]:
        return self.puller.classify(points)

    def build_index(self) -> None:
        self.index.built(tasks.spread)

    def slim(self, with_positions: bool) -> Self:
        return self

    def probe(self, points: Matrix) -> Probe:
        self.build_index()
        return self.puller.coverage

    def rename(self, ids: Mapping[int, int]) -> None:
        groups, new = self.rows.groups.copy(), np.array([*map(ids.get, self.ids), UNPLACED])
        places = np.where(
            self.rows.group == UNPLACED, -1, np.searchsorted(self.ids, self.rows.group)
        )
        groups[:, self.level.chosen] = new[places]
        steps.set_groups(self, groups)

    def move(self, turn: Array, shift: Array) -> None:
        self.rows.replace(position=self.rows.position @ turn + shift)
        if isinstance(self.layout, GeodesicLayout):
            self.layout = self.layout.turned(turn)
        self._renew_field()

    def _renew_field(self) -> None:
        """It is that of the reviewed rows, which have not moved since."""
        if isinstance(self.layout, NeighborLayout):
            reviewed = self.rows.position[: max(self.n_reviewed, 1)]
            self.layout = NeighborLayout.of(reviewed, self.layout.zoom)

    def diagnose(self, points: Matrix) -> dict[int, tuple[int, float]]:
        rows = self.rows
        limits = self.settings.intrinsic_dim, points.shape[1]
        return diagnose_cloud(rows.near, rows.gap, rows.group, rows.position, *limits)

    def pack(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """The layout's field is made again, and so is most of the search index."""
        names = ("near", "gap", "batch", "groups", "geodesic")
        arrays = {name: getattr(self.rows, name).copy() for name in names}
        meta = {name: getattr(self, name) for name in _COUNTERS}
        meta |= {"runs": list(self.index.bounds), "level": astuple(self.level)}
        if filed := self.index.filed:
            meta["index"], own = filed.pack()
            arrays |= prefixed("index", own)
        if isinstance(self.layout, NeighborLayout):
            return meta, arrays
        assert self.layout is not None
        return meta | {"unit": self.layout.unit}, arrays | {"projection": self.layout.projection}

    @classmethod
    def unpack(
        cls,
        meta: dict[str, Any],
        arrays: dict[str, Array],
        kept: KeptRows,
        labels: Array,
        positions: Array,
    ) -> Self:
        columns = {name: array for name, array in arrays.items() if "." not in name}
        chosen, stability, *counts = meta["level"]
        layout = (
            NeighborLayout.of(positions[: max(meta["n_reviewed"], 1)], kept.zoom)
            if "unit" not in meta
            else GeodesicLayout(meta["unit"], columns.pop("projection"))
        )
        rows = Table(**columns, group=labels, position=positions)
        index = Index(kept.settings.manhattan).over(kept.points, tuple(meta["runs"]))
        if "index" in meta:
            stored = meta["index"], unprefixed("index", arrays), kept.points[: index.bounds[1]]
            index.runs[0].searcher = Filed.unpack(*stored, tasks.spread)
        counters = {name: meta[name] for name in _COUNTERS}
        cloud = cls(
            kept.settings,
            rows,
            index,
            layout,
            Levels(chosen, tuple(stability), *counts),
            **counters,
        )
        steps.set_groups(cloud, rows.groups)
        rows.reserve(1)
        cloud.build_index()
        return cloud
