"""The layout that keeps neighbors together, by t-SNE's forces."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from daskmm.base.arrays import Array, Matrix
from daskmm.manifold.cloud.graph import KnnGraph
from daskmm.manifold.embed import descent
from daskmm.manifold.embed.attraction import settle
from daskmm.manifold.embed.frame import principal_frame
from daskmm.manifold.embed.mds import procrustes
from daskmm.manifold.embed.repulsion import Field, field_of
from daskmm.manifold.state.parts import Packed, Shown
from daskmm.manifold.state.sample import Sample
from daskmm.manifold.state.table import Table, Undoable


@dataclass
class NeighborLayout(Undoable):
    """Each row's ``position``, as it is shown."""

    graph: KnnGraph
    rows: Table
    zoom: float
    """The forces act on the shown positions times this. So the map need not swell as rows come."""
    n_settled: int
    """The rows up to here have been through a review. Later ones were placed among them."""
    repulsion: Field | None = None
    """That of the settled rows, which a row feels as it is placed.

    A loaded map measures it on first use. Threads that do so at once get the same field.
    """

    @classmethod
    def of(cls, graph: KnnGraph, positions: Array, zoom: float, n_settled: int) -> Self:
        layout = cls(graph, Table(position=positions), zoom, n_settled)
        layout.rows.reserve(1)  # Or the next batch would pay for copying all positions.
        layout._measure_repulsion()
        return layout

    def _measure_repulsion(self) -> None:
        if len(settled := self.rows.position[: max(self.n_settled, 1)]):
            self.repulsion = field_of((self.zoom * settled).astype(np.float32))

    @classmethod
    def restore(cls, graph: KnnGraph, shown: Shown) -> Self:
        """A layout that keeps the shown positions, whichever layout gave them."""
        positions = shown.positions
        usual = descent.usual_radius(len(positions)) / (_radius(positions) or np.inf)
        return cls.of(graph, positions, shown.zoom or usual or 1.0, len(positions))

    def positions(self, points: Matrix, rows: Array) -> Array:
        positions: Array = self.rows.position.take(rows, axis=0)
        return positions

    def place(self, points: Matrix) -> Array:
        return self.place_by(*self.graph.query(points))

    def place_by(self, neighbors: Array, distances: Array) -> Array:
        """The positions of points that have these nearest rows."""
        if self.repulsion is None:  # Loading leaves it out, since most questions place no row.
            self._measure_repulsion()
        assert self.repulsion is not None
        return settle(neighbors, self.rows.position, self.zoom, self.repulsion)

    def move(self, rotation: Array, shift: Array) -> None:
        self.rows.replace(position=self.rows.position @ rotation + shift)
        self._measure_repulsion()

    def add(self, sample: Sample, neighbors: Array, distances: Array) -> None:
        """Place the new rows among their nearest old ones, which stay where they are."""
        placed = 0 if sample.outweighs_old else self.place_by(neighbors, distances)
        self.rows.append(len(sample.new), position=placed)

    def reviewed(
        self, sample: Sample, rng: np.random.Generator, frame: Callable[[], Array] | None = None
    ) -> Self:
        """The layout after all rows have felt the forces. Only a large batch moves old rows far."""
        shown, old = self.rows.position, self.rows.position[: sample.n_old]
        if sample.outweighs_old or not np.ptp(old):
            return self.drawn(self.graph, sample, old, rng, frame)
        start = self.zoom * shown
        axes = frame() if frame else principal_frame(sample.points, rng)
        axes = axes @ procrustes(axes, start)[0]
        if sample.is_large:
            return self._over(self.graph, descent.lay_out(self.graph.lists[0], axes, start), old)
        settled = descent.refine(self.graph.lists[0], axes, start, sample.n_old)
        settled -= settled[: sample.n_old].mean(axis=0)
        center = old.mean(axis=0)
        zoom = (settled[: sample.n_old] * (old - center)).sum() / np.square(old - center).sum()
        return self.of(self.graph, settled / zoom + center, float(zoom), len(sample))

    @classmethod
    def drawn(
        cls,
        graph: KnnGraph,
        sample: Sample,
        old: Array,
        rng: np.random.Generator,
        frame: Callable[[], Array] | None = None,
    ) -> Self:
        """A layout made afresh, and laid over the ``old`` positions of the first rows.

        It keeps the large distances of the positions that ``frame`` gives, or else those of the
        principal axes.
        """
        axes = frame() if frame else principal_frame(sample.points, rng)
        return cls._over(graph, descent.lay_out(graph.lists[0], axes), old)

    @classmethod
    def _over(cls, graph: KnnGraph, settled: Array, old: Array) -> Self:
        """The ``settled`` positions, scaled and turned so that the first ones match ``old``."""
        zoom = _radius(settled[: len(old)]) / _radius(old) if _radius(old) else 1.0
        positions = settled / zoom
        if len(old):
            rotation, shift = procrustes(positions[: len(old)], old)
            positions = positions @ rotation + shift
        return cls.of(graph, positions, zoom, len(positions))

    def rebuilt(self, graph: KnnGraph, sample: Sample, stay: Array) -> Self:
        """The same positions on a new graph of the rows that ``stay``."""
        n_settled = int(stay[: self.n_settled].sum())
        return self.of(graph, self.rows.position[stay], self.zoom, n_settled)

    def pack(self) -> Packed:
        return {"zoom": self.zoom, "n_settled": self.n_settled}, {}

    @classmethod
    def unpack(cls, packed: Packed, graph: KnnGraph, positions: Array) -> Self:
        layout = cls(graph, Table(position=positions), **packed[0])
        layout.rows.reserve(1)
        return layout


def _radius(positions: Array) -> float:
    return float(np.sqrt(positions.var(axis=0).sum())) if len(positions) else 0.0
