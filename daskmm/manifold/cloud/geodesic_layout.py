"""The layout that keeps a cloud's geodesic distances: landmark Isomap of the whole graph."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from daskmm.base.arrays import Array, Matrix
from daskmm.manifold import tasks
from daskmm.manifold.cloud.graph import KnnGraph
from daskmm.manifold.embed.geodesics import shortest_paths
from daskmm.manifold.embed.mds import landmark_mds, procrustes
from daskmm.manifold.neighbors.distances import between
from daskmm.manifold.neighbors.nearest_lists import adjacency
from daskmm.manifold.state.parts import Packed
from daskmm.manifold.state.sample import Sample
from daskmm.manifold.state.table import Table, Undoable

_LONGEST = 1e6  # Longer edges are cut to this many median ones, so that their squares fit float32.
# A point is placed as if it were at most this many median edges from its nearest row. Squaring a
# far point's distances would throw it off the map in no meaningful direction.
_FARTHEST = 4
_TASKS = 8  # The landmarks' shortest paths are shared among so many tasks.


@dataclass
class GeodesicLayout(Undoable):
    """Each row's ``position``, and its ``geodesic`` distance to each landmark."""

    graph: KnnGraph
    rows: Table
    unit: float
    """The median distance to the nearest neighbor, in which the geodesics are measured."""
    projection: Array
    """Takes a change in the squared geodesics to a change in position."""
    zoom: ClassVar[None] = None

    @classmethod
    def drawn(cls, graph: KnnGraph, sample: Sample, old: Array, rng: np.random.Generator) -> Self:
        """A layout made afresh, and laid over the ``old`` positions of the first rows."""
        settings, (neighbors, distances) = sample.settings, graph.lists
        landmarks = rng.choice(len(sample), min(len(sample), settings.n_landmarks or 0), False)
        unit = float(np.median(distances[:, 0]) if len(sample) > 1 else 0) or 1.0
        edges = adjacency(neighbors, np.minimum(distances / unit, _LONGEST))
        shares = np.array_split(landmarks, min(_TASKS, len(landmarks)))
        geodesic = np.hstack(tasks.parallel_map(_geodesics, (edges,), shares))
        if (apart := np.isinf(geodesic)).any():
            # Between islands, take straight lines, made longer by as much as paths are within them.
            ends = sample.points[landmarks], settings.manhattan
            straight = tasks.map_rows(_straight, ends, sample.points) / unit
            detour = geodesic[~apart].sum(dtype=np.float64) / max(straight[~apart].sum(), 1e-300)
            geodesic[apart] = np.minimum(max(detour, 1) * straight[apart], _LONGEST)
        projection, offset, _ = landmark_mds(geodesic[landmarks], settings.n_components)
        positions = unit * (np.square(geodesic, dtype=np.float64) @ projection + offset)
        layout = cls(graph, Table(position=positions, geodesic=geodesic), unit, unit * projection)
        if len(old):
            layout.move(*procrustes(positions[: len(old)], old))
        return layout

    @classmethod
    def restore(cls, graph: KnnGraph, sample: Sample, positions: Array) -> Self:
        """A layout that keeps these positions, and has new geodesics to place later rows by."""
        layout = cls.drawn(graph, sample, positions, np.random.default_rng(sample.settings.seed))
        layout.rows.replace(position=positions)
        return layout

    def positions(self, points: Matrix, rows: Array) -> Array:
        positions: Array = self.rows.position.take(rows, axis=0)
        return positions

    def place(self, points: Matrix) -> Array:
        return self.place_by(*self.graph.query(points))

    def place_by(self, neighbors: Array, distances: Array) -> Array:
        """The positions of points that have these nearest rows."""
        return self._extended(neighbors, distances)["position"]

    def move(self, rotation: Array, shift: Array) -> None:
        self.rows.replace(position=self.rows.position @ rotation + shift)
        self.projection = self.projection @ rotation

    def add(self, sample: Sample, neighbors: Array, distances: Array) -> None:
        """Place the new rows by their nearest old ones, which stay where they are."""
        placed = {} if sample.outweighs_old else self._extended(neighbors, distances)
        self.rows.append(len(sample.new), **placed)

    def reviewed(self, sample: Sample, rng: np.random.Generator) -> Self:
        """The layout drawn afresh after a large batch, and otherwise this one."""
        old = self.rows.position[: sample.n_old]
        return self.drawn(self.graph, sample, old, rng) if sample.is_large else self

    def rebuilt(self, graph: KnnGraph, sample: Sample, stay: Array) -> "GeodesicLayout":
        """The same positions on a new graph. If all rows ``stay``, they have new coordinates."""
        if stay.all():
            return self.restore(graph, sample, self.rows.position.copy())
        rows = self.rows.take(np.flatnonzero(stay))
        return GeodesicLayout(graph, rows, self.unit, self.projection)

    def pack(self) -> Packed:
        arrays = {"geodesic": self.rows.geodesic.copy(), "projection": self.projection}
        return {"unit": self.unit}, arrays

    @classmethod
    def unpack(cls, packed: Packed, graph: KnnGraph, positions: Array) -> Self:
        meta, arrays = packed
        rows = Table(position=positions, geodesic=arrays["geodesic"])
        return cls(graph, rows, meta["unit"], arrays["projection"])

    def _extended(self, neighbors: Array, distances: Array) -> dict[str, Array]:
        """Points' geodesics by way of their neighbors, and their positions beside the nearest."""
        known, nearest, steps = self.rows.geodesic, neighbors[:, 0], distances / self.unit
        steps -= np.maximum(steps[:, :1] - _FARTHEST, 0)
        paths = np.full((len(neighbors), known.shape[1]), np.inf, np.float32)
        for slot in range(neighbors.shape[1]):
            onward = known[neighbors[:, slot]] + steps[:, slot, None].clip(max=_LONGEST)
            np.minimum(paths, onward, out=paths, casting="same_kind")
        change = np.square(paths, dtype=np.float64) - np.square(known[nearest], dtype=np.float64)
        positions = self.rows.position[nearest] + change @ self.projection
        return {"geodesic": paths, "position": positions}


def _geodesics(edges: tuple[Array, Array, Array], sources: Array) -> Array:
    return shortest_paths(edges, sources).T.astype(np.float32)


def _straight(landmarks: Matrix, manhattan: bool, points: Matrix) -> Array:
    return between(points, landmarks, manhattan)
