"""The atlas as an `Engine`, and its stored form."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import astuple, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from daskmm.arrays import Array, Matrix
from daskmm.manifold import tasks
from daskmm.manifold.atlas import calibrating, charting, steps
from daskmm.manifold.atlas.tables import Tables, no_anchors, no_edges
from daskmm.manifold.cluster.affinity import own_share
from daskmm.manifold.cluster.groups import Group
from daskmm.manifold.embed.charts import Chart
from daskmm.manifold.embed.diagnostics import diagnose
from daskmm.manifold.extend.novelty import relative
from daskmm.manifold.geometry.anchors import Scale
from daskmm.manifold.indexing import MEDIAN_SAMPLE, evenly
from daskmm.manifold.neighbors.search import Index
from daskmm.manifold.neighbors.searchers import Found
from daskmm.manifold.records import UNPLACED, Event
from daskmm.manifold.state.engine import KeptRows, Probe
from daskmm.manifold.state.settings import Settings
from daskmm.manifold.state.table import Table, prefixed, undoable, unprefixed

_TABLES = ("rows", "anchors", "edges")
_COUNTERS = (
    "provisional",
    "rows_built",
    "rows_surveyed",
    "anchors_decomposed",
    "threshold",
    "rows_calibrated",
)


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
            calibrating.calibrate(atlas, kept, retuned=True)
        return atlas

    def learn(self, kept: KeptRows, rng: np.random.Generator) -> tuple[Event, ...]:
        retuned, self.settings = kept.settings != self.settings, kept.settings
        events = steps.learn(self, kept, rng) if len(kept.new) or self.provisional else ()
        calibrating.calibrate(self, kept, retuned)
        return events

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

    @property
    def stabilities(self) -> tuple[float, ...]:
        return (1.0,)

    @property
    def zoom(self) -> float:
        return 1.0

    @property
    def spacing(self) -> float:
        if any(scale.high for scale in self.scales) or not len(self.anchors):
            return 0.0
        return float(np.median(evenly(self.anchors.gap[:, 0], MEDIAN_SAMPLE)))

    def probabilities(self) -> Array:
        """By the anchors' lists, of which the nearest count most."""
        near, group = self.anchors.near, self.anchors.group
        shares = own_share(near, 1 / np.arange(1, near.shape[1] + 1), group)
        return np.where(self.provisional, 0.0, shares[self.rows.anchor])

    def held_out_novelty(self, points: Matrix) -> Array:
        if self.threshold:
            scores = calibrating.held_out_scores(self, points, np.arange(len(self.rows)))
            return relative(scores, self.threshold)
        novelty: Array = self.placer.novelty(self.anchors.near, self.anchors.gap)
        return novelty[self.rows.anchor]

    def nearest(self, points: Matrix, k: int) -> Found:
        near, gap = tasks.nearest(self.index, points, k)
        return np.where(near < 0, -1, self.anchors.row[near]), gap

    def place(self, points: Matrix) -> Array:
        return self.placer.place(points)

    def classify(self, points: Matrix) -> tuple[Array, Array]:
        labels, novelty = self.placer.classify(points)
        return np.where(self.provisional, UNPLACED, labels), novelty

    def build_index(self) -> None:
        self.index.built(tasks.spread)

    def slim(self, with_positions: bool) -> Self:
        columns = self.anchors.columns()
        for name in ("grown",) if with_positions else ("grown", "near", "geodesic", "lag"):
            columns[name] = columns[name][:, :0]
        return replace(self, anchors=Table(**columns), edges=no_edges())

    def probe(self, points: Matrix) -> Probe:
        self.build_index()
        kept = points if any(scale.averaged for scale in self.scales) else None
        return partial(self.slim(with_positions=False).placer.coverage, kept)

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
        counters = {name: meta[name] for name in _COUNTERS if name in meta}
        atlas = cls(settings, rows, anchors, edges, index, pinned, scales, **counters)
        start = 0
        for counts, chart in zip(arrays["groups"].tolist(), arrays["charts"], strict=True):
            group, n_anchors, n_rows, _, decomposed, surveyed = map(int, counts)
            atlas.groups[group] = Group(n_anchors, n_rows, counts[3], decomposed, surveyed)
            own = slice(start, start := start + int(chart[0]))
            solution = arrays["landmarks"][own], arrays["projections"][own], chart[3:]
            atlas.charts[group] = Chart(*solution, float(chart[1]), int(chart[2]))
        return atlas
