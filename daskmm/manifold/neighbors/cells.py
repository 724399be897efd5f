"""An inverted file: points are filed under centers, and a query looks into its nearest few."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from daskmm.arrays import Array
from daskmm.manifold.neighbors.lists import Lists, Shortlist, best, file_points, rerank, visit
from daskmm.manifold.neighbors.reduction import TRUSTED, Axes, squares
from daskmm.manifold.neighbors.searchers import Found, Scan, Spread, merge, nothing_found

BLOCK = 8192  # Points in a task.
_TOGETHER = 2048  # Queries of neighboring cells. Their shortlists stay in the cache.
_SCORED = 256  # Points whose distances to all centers stay in the cache.
_SPARE = 2  # Extra candidates, since distances from products may misorder near ties.
_WIDER = 4  # A second look. All cells would take quadratic time where many rows are in doubt.
_FOREIGN = 2.0  # Points this many times as far from the centers as the first get their own.


@dataclass(frozen=True, eq=False)
class Cells:
    """What is learnt from the first points, and serves for later ones too."""

    axes: Axes
    centers: Array
    manhattan: bool
    probes: int
    candidates: float
    """Per neighbor."""
    reach: float
    """The root mean square distance of the points from their centers."""

    def widened(self, factor: int) -> "Cells":
        """With so many times the probes and the candidates."""
        probes = min(factor * self.probes, len(self.centers))
        return replace(self, candidates=factor * self.candidates, probes=probes)

    def file(self, points: Array, spread: Spread) -> "Filed | None":
        """None if the points are of a kind that the centers do not suit."""
        coordinates, off = transformed(self.axes, points, spread)
        cells = np.concatenate(spread(nearest_center, (self.centers,), blocks(coordinates)))
        lists = file_points(coordinates, self.centers, cells)
        return Filed(self, lists, off) if reach(lists, off) <= _FOREIGN * self.reach else None

    def query(
        self, points: Array, filed: Sequence[tuple[int, Lists]], queries: Array, k: int
    ) -> Found:
        """Among the lists ``filed``, each with the number in ``points`` of its first point."""
        near, gap, doubtful = self.look(points, filed, k, queries, *self.axes(queries))
        if doubtful.any():
            near[doubtful], gap[doubtful] = self.thoroughly(points, filed, k, queries[doubtful])
        return near, gap

    def thoroughly(
        self, points: Array, filed: Sequence[tuple[int, Lists]], k: int, queries: Array
    ) -> Found:
        """With more cells and candidates, and for a query that is still in doubt, by a scan."""
        wider = self.widened(_WIDER)
        near, gap, doubtful = wider.look(points, filed, k, queries, *self.axes(queries))
        if doubtful.any():
            rows = np.concatenate([first + np.arange(len(own.members)) for first, own in filed])
            among = points if len(rows) == len(points) else points[rows]
            found, gap[doubtful] = Scan(self.manhattan).query(among, queries[doubtful], k)
            near[doubtful] = np.where(found < 0, -1, rows[found])
        return near, gap

    def look(
        self,
        points: Array,
        filed: Sequence[tuple[int, Lists]],
        k: int,
        queries: Array,
        along: Array,
        off: Array,
    ) -> tuple[Array, Array, Array]:
        """Also marks the queries that found too few, or whose distances the axes miss."""
        wanted = int(np.ceil(k * self.candidates)) + _SPARE
        probed = _nearest(self.centers, along, self.probes)
        candidates, worst = np.empty((len(along), wanted), np.int32), np.empty(len(along))
        order = np.argsort(probed[:, 0], kind="stable")  # These share points, which stay cached.
        for rows in blocks(order, _TOGETHER):
            asked, found = along[rows], Shortlist.empty(len(rows), wanted)
            # The nearest cell goes first, since it sets the limits that spare the others most work.
            for cells in (probed[rows, :1], probed[rows, 1:]):
                for first, lists in filed:
                    visit(lists, first, self.centers, cells, asked, self.manhattan, wanted, found)
            candidates[rows], worst[rows] = best(found, wanted)
        near, gap = rerank(queries, points, candidates, order, self.manhattan, k)
        least = self.axes.unit * np.hypot(np.sqrt(worst), np.maximum(off - self.reach, 0))
        return near, gap, least < TRUSTED * gap[:, -1]


@dataclass(frozen=True)
class Filed:
    cells: Cells
    lists: Lists
    off: Array
    """Each point's distance from the axes."""

    def pack(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """What took time to learn. The points' coordinates are quick to make again."""
        cells, (starts, members, *_) = self.cells, self.lists
        cell = np.empty(len(members), np.int32)
        cell[members] = np.repeat(np.arange(len(cells.centers)), np.diff(starts))
        meta = {
            name: getattr(cells, name) for name in ("manhattan", "probes", "candidates", "reach")
        }
        arrays = {"cell": cell, "centers": cells.centers, "origin": cells.axes.center}
        if cells.axes.directions is not None:
            arrays["directions"] = cells.axes.directions
        return meta | {"unit": cells.axes.unit}, arrays

    @classmethod
    def unpack(
        cls, meta: dict[str, Any], arrays: dict[str, Array], points: Array, spread: Spread
    ) -> "Filed":
        options = dict(meta)
        axes = Axes(arrays["origin"], options.pop("unit"), arrays.get("directions"))
        coordinates, off = transformed(axes, points, spread)
        lists = file_points(coordinates, arrays["centers"], arrays["cell"].astype(np.int64))
        return cls(Cells(axes, arrays["centers"], **options), lists, off)

    def own_nearest(self, points: Array, k: int, spread: Spread) -> Found:
        """`Cells.query` for the filed ``points`` themselves, cell by cell."""
        parts = spread(_own, (self, points, k), blocks(np.arange(len(points)), _TOGETHER))
        place = np.empty(len(points), np.int64)
        place[self.lists.members] = np.arange(len(points))
        near, gap, doubtful = (np.concatenate(each)[place] for each in zip(*parts, strict=True))
        if doubtful.any():
            shared = self.cells, points, [(0, self.lists)], k
            again = spread(Cells.thoroughly, shared, blocks(points[doubtful], _SCORED))
            near[doubtful], gap[doubtful] = map(np.concatenate, zip(*again, strict=True))
        return near, gap


def _own(filed: Filed, points: Array, k: int, places: Array) -> tuple[Array, Array, Array]:
    (starts, members, offsets, _), cells = filed.lists, filed.cells
    along = offsets[places] + cells.centers[np.searchsorted(starts, places, "right") - 1]
    rows = members[places]
    return cells.look(points, [(0, filed.lists)], k, points[rows], along, filed.off[rows])


def _nearest(centers: Array, queries: Array, k: int) -> Array:
    near, scores = nothing_found(len(queries), k)
    for rows in blocks(np.arange(len(queries)), _SCORED):
        merge(center_scores(centers, queries[rows]), rows, np.arange(len(centers)), near, scores)
    return near.astype(np.int32)


def center_scores(centers: Array, points: Array) -> Array:
    """Squared distances, less each point's own square."""
    scores: Array = points @ (-2 * centers.T)
    scores += squares(centers)
    return scores


def nearest_center(centers: Array, points: Array) -> Array:
    return np.concatenate(
        [center_scores(centers, b).argmin(axis=1) for b in blocks(points, _SCORED)]
    )


def transformed(axes: Axes, points: Array, spread: Spread) -> tuple[Array, Array]:
    along, off = zip(*spread(Axes.__call__, (axes,), blocks(points)), strict=True)
    return np.concatenate(along), np.concatenate(off)


def reach(lists: Lists, off: Array) -> float:
    return float(np.sqrt(lists.norms.mean(dtype=np.float64) + np.square(off).mean()))


def blocks(rows: Array, size: int = BLOCK) -> list[Array]:
    return [rows[at : at + size] for at in range(0, len(rows), size)]
