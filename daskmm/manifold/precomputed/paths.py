"""Coordinates for the rows of a sparse graph, from their shortest paths to landmarks."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra

from daskmm.arrays import Array, Matrix
from daskmm.compiled import kernel
from daskmm.manifold.indexing import split_by
from daskmm.manifold.precomputed.matrices import by_length
from daskmm.manifold.precomputed.scaling import Scaling, landmarks_among

# Each landmark costs a search of its part, and four bytes for every row.
_LANDMARKS, _AXES = 256, 128
_GAP = 4  # Between parts, in longest paths: no row is then near another part's.
_NO_PART = -1


@dataclass(frozen=True)
class GraphFrame:
    """Each connected part has its own landmarks, ``starts[part] : starts[part + 1]``, and axes.

    One more column sets the parts apart. A last one is the length by which a row's shortest edge
    exceeds ``reach``, the longest such edge in the first batch.
    """

    is_sparse: ClassVar[bool] = True

    count: int
    part: Array
    paths: Array
    """From each row to the landmarks of its part, padded with infinity."""
    starts: Array
    means: Array
    axes: Array
    gap: float
    reach: float

    @classmethod
    def start(cls, graph: Matrix) -> tuple["GraphFrame", Array]:
        part, paths, scalings = _parts(graph, _AXES)
        width = max(scaling.axes.shape[1] for scaling in scalings)
        gap = _GAP * float(paths.max(initial=0, where=np.isfinite(paths))) or 1.0
        shortest = _shortest_edges(graph)[1]
        reach = float(shortest.max(initial=0, where=np.isfinite(shortest)))
        none = np.zeros(1, np.int64), np.empty(0), np.empty((0, width))
        frame = cls(len(part), part, paths, *none, gap, reach)._with(scalings)
        return frame, frame._coordinates(part, paths, np.zeros(len(part)))

    def place(self, edges: Matrix) -> Array:
        """Rows with edges to the learnt ones. Each lies in the part of its nearest."""
        nearest, shortest = _shortest_edges(edges)
        part = np.where(nearest < 0, _NO_PART, self.part[nearest])
        return self._coordinates(part, self._paths_over(edges, part), shortest)

    def grown(self, edges: Matrix) -> tuple["GraphFrame", Array]:
        """Add rows, whose last columns may be edges among themselves. No learnt row moves."""
        count, to_old = edges.shape[0], edges[:, : self.count]
        among = edges[:, self.count :] if edges.shape[1] > self.count else None
        among = sparse.csr_array((count, count)) if among is None else among
        nearest, shortest = _shortest_edges(to_old)
        entry = _entry_rows(among, shortest)
        part = np.where(entry < 0, _NO_PART, self.part[nearest[entry]])
        paths = _extended(_within(among, part), self._paths_over(to_old, part))
        frame, apart = self, np.flatnonzero(part == _NO_PART)
        if len(apart):
            own, paths[apart], scalings = _parts(among[apart][:, apart], self.axes.shape[1])
            part[apart], frame = own + len(self.starts) - 1, self._with(scalings)
        placed = frame._coordinates(part, paths, np.minimum(shortest, _shortest_edges(among)[1]))
        part, paths = np.r_[self.part, part], np.vstack([self.paths, paths])
        return replace(frame, count=len(part), part=part, paths=paths), placed

    def _with(self, scalings: list[Scaling]) -> "GraphFrame":
        width = self.axes.shape[1]
        axes = [np.pad(own.axes, [(0, 0), (0, width - own.axes.shape[1])]) for own in scalings]
        return replace(
            self,
            starts=np.r_[self.starts, self.starts[-1] + np.cumsum([len(own) for own in axes])],
            means=np.concatenate([self.means, *(own.means for own in scalings)]),
            axes=np.vstack([self.axes, *axes]),
        )

    def _paths_over(self, edges: Matrix, part: Array) -> Array:
        return _over_edges(edges.indptr, edges.indices, edges.data, part, self.part, self.paths)

    def _coordinates(self, part: Array, paths: Array, shortest: Array) -> Array:
        placed = np.zeros((len(part), self.axes.shape[1] + 2))
        parts, which = np.unique(part, return_inverse=True)
        for own, rows in zip(parts, split_by(which, len(parts)), strict=False):
            if own != _NO_PART:
                span = slice(*self.starts[own : own + 2])
                scaling = Scaling(self.means[span], self.axes[span])
                placed[rows, :-2] = scaling.place(paths[rows, : len(scaling.means)])
        placed[:, -2] = self.gap * part
        placed[:, -1] = np.maximum(np.where(np.isfinite(shortest), shortest, 0) - self.reach, 0)
        return placed


def _parts(graph: Matrix, most_axes: int) -> tuple[Array, Array, list[Scaling]]:
    """Each row's connected part and paths, and each part's scaling."""
    count, part = connected_components(graph, directed=False)
    paths, scalings = np.full((len(part), _LANDMARKS), np.inf, np.float32), []
    paths[:, 0], lone = 0, Scaling(np.zeros(1), np.empty((1, 0)))
    for rows in split_by(part, count):
        if len(rows) == 1:
            scalings.append(lone)
            continue
        landmarks = landmarks_among(len(rows), _LANDMARKS)
        own = dijkstra(graph[rows][:, rows], directed=False, indices=landmarks).T
        paths[rows, : len(landmarks)] = own
        scalings.append(Scaling.of(own[landmarks], most_axes))
    return part.astype(np.int64), paths, scalings


def _shortest_edges(edges: Matrix) -> tuple[Array, Array]:
    """Where each row's shortest edge ends, and its length: -1 and infinity if it has none."""
    ends, lengths = np.full(edges.shape[0], -1), np.full(edges.shape[0], np.inf)
    linked = np.diff(edges.indptr) > 0
    first = by_length(edges)[edges.indptr[:-1][linked]]
    ends[linked], lengths[linked] = edges.indices[first], edges.data[first]
    return ends, lengths


def _entry_rows(among: Matrix, shortest: Array) -> Array:
    """For each new row, the nearest new row with an edge to a learnt one, or below 0."""
    linked = np.flatnonzero(np.isfinite(shortest))
    if not len(linked):
        return np.full(len(shortest), -1)
    found = dijkstra(among, False, linked, return_predecessors=True, min_only=True)
    entry: Array = np.maximum(found[2], -1)
    entry[linked] = linked
    return entry


def _within(among: Matrix, part: Array) -> Matrix:
    """The edges that stay in one part, each in both directions."""
    edges = among.tocoo()
    kept = part[edges.row] == part[edges.col]
    start, end, length = edges.row[kept], edges.col[kept], edges.data[kept]
    start, end, length = np.r_[start, end], np.r_[end, start], np.r_[length, length]
    order = np.argsort(start, stable=True)  # By hand, since SciPy would add an edge to its twin.
    starts = np.searchsorted(start[order], np.arange(len(part) + 1))
    return sparse.csr_array((length[order], end[order], starts), shape=among.shape)


def _extended(among: Matrix, paths: Array) -> Array:
    """Let paths that reach new rows go on over the edges among those (Bellman and Ford)."""
    part = np.zeros(len(paths), np.int64)
    while True:
        onward = _over_edges(among.indptr, among.indices, among.data, part, part, paths)
        if not (onward < paths).any():
            return paths
        paths = np.minimum(paths, onward)


@kernel
def _over_edges(
    starts: Array, ends: Array, lengths: Array, part: Array, end_part: Array, paths: Array
) -> Array:
    """Each row's shortest ways to the landmarks, over one of its edges within its part."""
    found = np.full((len(part), paths.shape[1]), np.inf, np.float32)
    for row in range(len(part)):
        for edge in range(starts[row], starts[row + 1]):
            if end_part[ends[edge]] == part[row]:
                for landmark in range(paths.shape[1]):
                    way = np.float32(lengths[edge]) + paths[ends[edge], landmark]
                    found[row, landmark] = min(found[row, landmark], way)
    return found
