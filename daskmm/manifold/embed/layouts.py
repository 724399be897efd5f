"""A cloud's two layouts: how each is drawn, and how it places a row among those that it shows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from daskmm.arrays import Array, Matrix
from daskmm.manifold import tasks
from daskmm.manifold.embed import descent
from daskmm.manifold.embed.attraction import settle
from daskmm.manifold.embed.geodesics import shortest_paths
from daskmm.manifold.embed.mds import landmark_mds, procrustes
from daskmm.manifold.embed.repulsion import Field, field_of
from daskmm.manifold.neighbors.distances import between
from daskmm.manifold.neighbors.nearest_lists import adjacency

_FARTHEST = 1e6  # Longer edges are cut to this many median ones, so that squares fit float32.


@dataclass(frozen=True)
class NeighborLayout:
    """The forces act on the shown positions times ``zoom``, which grows with the rows."""

    zoom: float
    field: Field

    @classmethod
    def of(cls, positions: Array, zoom: float) -> Self:
        return cls(zoom, field_of((zoom * positions).astype(np.float32)))

    def place(self, near: Array, positions: Array) -> Array:
        return settle(near, positions, self.zoom, self.field)

    def refined(self, near: Array, frame: Array, shown: Array, n_old: int) -> tuple[Self, Array]:
        """After a few steps, in which the first ``n_old`` rows hardly move."""
        start, old = self.zoom * shown, shown[:n_old] - shown[:n_old].mean(axis=0)
        settled = descent.refine(near, frame @ procrustes(frame, start)[0], start, n_old)
        settled -= settled[:n_old].mean(axis=0)
        zoom = float((settled[:n_old] * old).sum() / np.square(old).sum())
        positions = settled / zoom + shown[:n_old].mean(axis=0)
        return self.of(positions, zoom), positions

    @classmethod
    def drawn(
        cls, near: Array, frame: Array, old: Array, start: Array | None
    ) -> tuple[Self, Array]:
        """Freely, from ``start`` or the frame; then laid over the first rows' ``old`` positions."""
        frame = frame if start is None else frame @ procrustes(frame, start)[0]
        settled = descent.lay_out(near, frame, start)
        zoom = _radius(settled[: len(old)]) / _radius(old) if _radius(old) else 1.0
        positions = _laid_over(settled / zoom, old)[0]
        return cls.of(positions, zoom), positions


@dataclass(frozen=True)
class GeodesicLayout:
    """Landmark Isomap of the whole graph. The rows' geodesics to the landmarks are in ``unit``."""

    unit: float
    projection: Array

    def extend(
        self, near: Array, gap: Array, geodesic: Array, positions: Array, anchor: Array
    ) -> tuple[Array, Array]:
        """Other rows' geodesics, and their positions, taken from that of one ``anchor`` each."""
        # Squaring a far row's distances would throw it off the map in no meaningful direction.
        steps = gap / self.unit
        steps -= np.maximum(steps[:, :1] - 4, 0)
        paths = np.full((len(near), geodesic.shape[1]), np.inf, np.float32)
        for slot in range(near.shape[1]):
            onward = geodesic[near[:, slot]] + steps[:, slot, None].clip(max=_FARTHEST)
            np.minimum(paths, onward, out=paths, casting="same_kind")
        change = np.square(paths, dtype=np.float64) - np.square(geodesic[anchor], dtype=np.float64)
        return paths, positions[anchor] + change @ self.projection

    def turned(self, turn: Array) -> Self:
        return replace(self, projection=self.projection @ turn)

    @classmethod
    def drawn(
        cls,
        points: Matrix,
        near: Array,
        gap: Array,
        landmarks: Array,
        old: Array,
        manhattan: bool,
    ) -> tuple[Self, Array, Array]:
        """Laid over the first rows' ``old`` positions. Also the positions and the geodesics."""
        unit = float(np.median(gap[:, 0]) if len(gap) > 1 else 0) or 1.0
        graph = adjacency(near, np.minimum(gap / unit, _FARTHEST))
        parts = np.array_split(landmarks, min(8, len(landmarks)))
        geodesic = np.hstack(tasks.spread(_geodesics, (graph,), parts))
        if (apart := np.isinf(geodesic)).any():
            # Between islands: straight lines, longer by as much as paths are within them.
            straight = tasks.by_rows(_straight, (points[landmarks], manhattan), points) / unit
            detour = geodesic[~apart].sum(dtype=np.float64) / max(straight[~apart].sum(), 1e-300)
            geodesic[apart] = np.minimum(max(detour, 1) * straight[apart], _FARTHEST)
        projection, offset, _ = landmark_mds(geodesic[landmarks], old.shape[1])
        mapped = unit * (np.square(geodesic, dtype=np.float64) @ projection + offset)
        positions, turn = _laid_over(mapped, old)
        return cls(unit, unit * projection @ turn), positions, geodesic


def _geodesics(graph: tuple[Array, Array, Array], sources: Array) -> Array:
    return shortest_paths(graph, sources).T.astype(np.float32)


def _straight(landmarks: Matrix, manhattan: bool, points: Matrix) -> Array:
    return between(points, landmarks, manhattan)


def _laid_over(positions: Array, old: Array) -> tuple[Array, Array]:
    if not len(old):
        return positions, np.eye(positions.shape[1])
    turn, shift = procrustes(positions[: len(old)], old)
    return positions @ turn + shift, turn


def _radius(positions: Array) -> float:
    return float(np.sqrt(positions.var(axis=0).sum())) if len(positions) else 0.0
