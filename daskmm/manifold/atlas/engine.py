"""The atlas as an `Engine`, and its stored form."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import astuple, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from daskmm.arrays import Array, Matrix
from daskmm.manifold.atlas import charting, steps
from daskmm.manifold.atlas.tables import Tables, no_anchors, no_edges
from daskmm.manifold.cluster.groups import Group
from daskmm.manifold.embed.charts import Chart
from daskmm.manifold.embed.diagnostics import diagnose
from daskmm.manifold.extend.placing import Placer
from daskmm.manifold.geometry.anchors import Scale
from daskmm.manifold.neighbors.search import Index
from daskmm.manifold.records import UNPLACED, Event
from daskmm.manifold.state.engine import KeptRows, Probe
from daskmm.manifold.state.settings import Settings
from daskmm.manifold.state.table import Table, prefixed, undoable, unprefixed

_TABLES = ("rows", "anchors", "edges")
_COUNTERS = ("provisional", "rows_built", "rows_surveyed", "anchors_decomposed")


class Atlas(Tables):
    """Anchors over the kept rows, sorted into sub-manifolds that each have a chart."""

    name: ClassVar[str] = "atlas"
    version: ClassVar[int] = 1

    @classmethod
    def empty(cls, settings: Settings, points: Matrix) -> Self:
        tables = Table(anchor=np.empty(0, np.int64)), no_anchors(settings, points, ()), no_edges()
        index = Index(settings.manhattan, settings.exact)
        return cls(settings, *tables, index, np.empty((0, settings.n_components)))

    @classmethod
    def restore(
        cls, kept: KeptRows, labels: Array, positions: Array, rng: np.random.Generator
    ) -> Self:
        atlas = cls.empty(kept.settings, kept.points)
        with atlas.transaction():  # It clears the undo log.
            steps.restore(atlas, kept, labels, positions, rng)
        return atlas

    def learn(self, kept: KeptRows, rng: np.random.Generator) -> tuple[Event, ...]:
        self.settings = kept.settings
        return steps.learn(self, kept, rng)

    def forget(
        self,
        kept: KeptRows,
        labels: Array,
        positions: Array,
        stay: Array,
        rng: np.random.Generator,
    ) -> Self:
        """Means, tangents and paths all rest on many rows, so they are made afresh."""
        return self.restore(kept, labels, positions, rng)

    def transaction(self) -> AbstractContextManager[None]:
        return undoable(self)

    @property
    def ids(self) -> list[int]:
        return [] if self.provisional else list(self.groups)

    @property
    def n_axes(self) -> int:
        return int(np.any([c.projection.any(axis=0) for c in self.charts.values()], axis=0).sum())

    def place(self, points: Matrix) -> Array:
        return self.placer.place(points)

    def classify(self, points: Matrix) -> tuple[Array, Array]:
        labels, novelty = self.placer.classify(points)
        return np.where(self.provisional, UNPLACED, labels), novelty

    def build_index(self) -> None:
        self.index.built()

    def probe(self, points: Matrix) -> Probe:
        anchors = replace(self.geometry, near=self.anchors.near[:0])
        embedding = replace(self.embedding, geodesic=np.empty(0), lag=np.empty(0))
        kept = points if any(scale.averaged for scale in self.scales) else None
        return partial(Placer(anchors, self.index.built(), embedding).coverage, kept)

    def rename(self, ids: Mapping[int, int]) -> None:
        group, new = self.anchors.group, np.array([ids[old] for old in self.groups])
        renamed = np.where(group == UNPLACED, UNPLACED, new[np.searchsorted(self.ids, group)])
        self.anchors.write("group", np.arange(len(group)), renamed)
        self.groups = dict(sorted((ids[old], counts) for old, counts in self.groups.items()))
        self.charts = dict(sorted((ids[old], chart) for old, chart in self.charts.items()))

    def move(self, turn: Array, shift: Array) -> None:
        charting.move(self, dict.fromkeys(self.charts, (turn, shift)))
        self.pinned = self.pinned @ turn + shift

    def diagnose(self, points: Matrix) -> dict[int, tuple[int, float]]:
        return diagnose(self.geometry, self.embedding)

    def pack(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """The search index, and the points of anchors that are plain rows, are made again."""
        arrays: dict[str, Array] = {}
        for table in _TABLES:
            arrays |= prefixed(table, getattr(self, table).columns())
        points, charts = arrays.pop("anchors.point"), [self.charts[g] for g in self.groups]
        arrays = {name: column.copy() for name, column in arrays.items()} | {
            "groups": np.array([(g, *astuple(counts)) for g, counts in self.groups.items()], float),
            "charts": np.array(
                [(len(c.landmarks), c.cover, c.n_anchors, *c.offset) for c in charts]
            ),
            "landmarks": np.concatenate([chart.landmarks for chart in charts]),
            "projections": np.vstack([chart.projection for chart in charts]),
        }
        if not sparse.issparse(points):
            arrays["means"] = points[self.geometry.scale_of("averaged", np.arange(len(points)))]
        meta = {name: getattr(self, name) for name in _COUNTERS} | {
            "runs": list(self.index.bounds),
            "scales": [list(astuple(scale)) for scale in self.scales],
            "n_pinned": len(self.pinned),
        }
        return meta, arrays

    @classmethod
    def unpack(
        cls,
        meta: dict[str, Any],
        arrays: dict[str, Array],
        kept: KeptRows,
        labels: Array,
        positions: Array,
    ) -> Self:
        settings, scales = kept.settings, tuple(Scale(*scale) for scale in meta["scales"])
        points = kept.points[arrays["anchors.row"]]
        if "means" in arrays:
            points[np.array([s.averaged for s in scales])[arrays["anchors.scale"]]] = arrays[
                "means"
            ]
        arrays = arrays | {"anchors.point": points}
        rows, anchors, edges = (Table(**unprefixed(table, arrays)) for table in _TABLES)
        index = Index(settings.manhattan, settings.exact).over(points, tuple(meta["runs"]))
        pinned = positions[: meta["n_pinned"]].reshape(-1, settings.n_components).copy()
        counters = {name: meta[name] for name in _COUNTERS}
        atlas = cls(settings, rows, anchors, edges, index, pinned, scales, **counters)
        start = 0
        for counts, chart in zip(arrays["groups"].tolist(), arrays["charts"], strict=True):
            group, n_anchors, n_rows, _, decomposed, surveyed = map(int, counts)
            atlas.groups[group] = Group(n_anchors, n_rows, counts[3], decomposed, surveyed)
            own = slice(start, start := start + int(chart[0]))
            solution = arrays["landmarks"][own], arrays["projections"][own], chart[3:]
            atlas.charts[group] = Chart(*solution, float(chart[1]), int(chart[2]))
        return atlas
