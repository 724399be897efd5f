"""An inverted file: points are filed under centers, and a query looks into its nearest few."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from daskmm.arrays import Array
from daskmm.manifold.neighbors.lists import Lists, Shortlist, best, file_points, rerank, visit
from daskmm.manifold.neighbors.reduction import (
    LEAST_VARIANCE,
    MOST_CANDIDATES,
    TRUSTED,
    Axes,
    squares,
)
from daskmm.manifold.neighbors.searchers import (
    RECALL,
    TRIAL_NEIGHBORS,
    Found,
    Scan,
    Spread,
    recall_by_rank,
)

WIDTHS = (16, 32, 48, 64, 96, 128, 192)  # Numbers of principal axes that are tried.
_CELL = 128  # Points in a cell, at least: smaller products are slow.
_PER_CENTER, _LLOYD_STEPS = 24, 3  # More of either saves less search than it costs.
_BLOCK = 8192  # Points in a task.
_SPARE = 2  # Extra candidates, since distances from products may misorder near ties.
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

    def file(self, points: Array, spread: Spread) -> "Filed | None":
        """None if the points are of a kind that the centers do not suit."""
        coordinates, off = transformed(self.axes, points, spread)
        cells = np.concatenate(spread(nearest_center, (self.centers,), _blocks(coordinates)))
        lists = file_points(coordinates, self.centers, cells)
        return Filed(self, lists) if _reach(lists, off) <= _FOREIGN * self.reach else None

    def query(
        self, points: Array, filed: Sequence[tuple[int, Lists]], queries: Array, k: int
    ) -> Found:
        """Among the lists ``filed``, each with the number in ``points`` of its first point."""
        near, gap, doubtful = self._look(points, filed, queries, k, self.probes)
        if doubtful.any():
            whole = replace(self, candidates=4 * self.candidates)
            again = whole._look(points, filed, queries[doubtful], k, len(self.centers))
            near[doubtful], gap[doubtful], doubtful[doubtful.copy()] = again
        if doubtful.any():
            rows = np.concatenate([first + np.arange(len(own.members)) for first, own in filed])
            among = points if len(rows) == len(points) else points[rows]
            found, gap[doubtful] = Scan(self.manhattan).query(among, queries[doubtful], k)
            near[doubtful] = np.where(found < 0, -1, rows[found])
        return near, gap

    def _look(
        self, points: Array, filed: Sequence[tuple[int, Lists]], queries: Array, k: int, probes: int
    ) -> tuple[Array, Array, Array]:
        """Also marks the queries that found too few, or whose distances the axes miss."""
        (along, off), wanted = self.axes(queries), int(np.ceil(k * self.candidates)) + _SPARE
        probed, found = _nearest(self.centers, along, probes), Shortlist.empty(len(along), wanted)
        # The nearest cell goes first, since it sets the limits that spare the others most work.
        for cells in (probed[:, :1].copy(), probed[:, 1:].copy()):
            for first, lists in filed:
                visit(lists, first, self.centers, cells, along, self.manhattan, wanted, found)
        candidates, worst = best(found, wanted)
        order = np.argsort(probed[:, 0], kind="stable")  # These share points, which stay cached.
        near, gap = rerank(queries, points, candidates, order, self.manhattan, k)
        least = self.axes.unit * np.hypot(np.sqrt(worst), np.maximum(off - self.reach, 0))
        return near, gap, least < TRUSTED * gap[:, -1]


@dataclass(frozen=True)
class Filed:
    cells: Cells
    lists: Lists


def trained(
    points: Array,
    queries: Array,
    principal: tuple[Axes, Array] | None,
    rng: np.random.Generator,
    spread: Spread,
) -> Filed:
    """With the fewest ``principal`` axes and probes that find the neighbors of ``queries``.

    Without principal axes, distances are Manhattan.
    """
    manhattan, plain = principal is None, Axes.around(queries)
    found = _shortlists(plain, points, queries, TRIAL_NEIGHBORS, manhattan, spread)
    true, _ = rerank(queries, points, found, np.arange(len(queries)), manhattan, TRIAL_NEIGHBORS)
    axes, candidates, (coordinates, off) = _narrowed(points, queries, true, principal, spread)

    centers = _k_means(coordinates, min(len(points) // _CELL, int(2 * len(points) ** 0.5)), rng)
    cells = np.concatenate(spread(nearest_center, (centers,), _blocks(coordinates)))
    lists = file_points(coordinates, centers, cells)
    rank = _scores(centers, axes(queries)[0]).argsort(axis=1).argsort(axis=1)
    needed = np.take_along_axis(rank, cells[true], axis=1)
    probes = min(len(centers), int(np.quantile(needed, RECALL)) + 2)
    return Filed(Cells(axes, centers, manhattan, probes, candidates, _reach(lists, off)), lists)


def _narrowed(
    points: Array,
    queries: Array,
    true: Array,
    principal: tuple[Axes, Array] | None,
    spread: Spread,
) -> tuple[Axes, float, tuple[Array, Array]]:
    """The axes, the candidates per neighbor that they need, and the points along them."""
    axes, variance = principal or (Axes.around(queries), np.empty(0))
    widths = [w for w in WIDTHS if w <= len(variance) and variance[w - 1] >= LEAST_VARIANCE]
    most = int(MOST_CANDIDATES * TRIAL_NEIGHBORS)
    # Most data need two steps past the first width, and a pass costs more than its columns.
    for tried in filter(None, (widths[:4], widths[4:])):
        coordinates, off = transformed(axes.first(tried[-1]), points, spread)
        asked = axes.first(tried[-1])(queries)[0]
        recalls = spread(_recall, (coordinates, asked, true, most), tried)
        for width, recall in zip(tried, recalls, strict=True):
            if recall[-1] >= RECALL:
                narrow = np.ascontiguousarray(coordinates[:, :width])
                off = np.sqrt(np.maximum(off**2 + squares(coordinates) - squares(narrow), 0))
                candidates = (1 + int((recall >= RECALL).argmax())) / TRIAL_NEIGHBORS
                return axes.first(width), candidates, (narrow, off)
    plain = replace(axes, directions=None)
    return plain, 1.0, transformed(plain, points, spread)


def _recall(coordinates: Array, asked: Array, true: Array, most: int, width: int) -> Array:
    narrow, asked = np.ascontiguousarray(coordinates[:, :width]), asked[:, :width].copy()
    found = _nearest(narrow, asked, most)
    return recall_by_rank(rerank(asked, narrow, found, np.arange(len(asked)), False, most)[0], true)


def _shortlists(
    axes: Axes, points: Array, queries: Array, k: int, manhattan: bool, spread: Spread
) -> Array:
    """The ``k`` nearest of each block of points, side by side."""
    found = spread(_nearest_along, (axes, axes(queries)[0], k, manhattan), _blocks(points))
    return np.hstack([np.where(f < 0, -1, f + at * _BLOCK) for at, f in enumerate(found)])


def _nearest_along(axes: Axes, asked: Array, k: int, manhattan: bool, block: Array) -> Array:
    found, step = Shortlist.empty(len(asked), k), max(512, 2**18 // block.shape[1])
    for at in range(0, len(block), step):
        _visit_all(axes(block[at : at + step])[0], at, asked, k, manhattan, found)
    return best(found, k)[0]


def _nearest(points: Array, queries: Array, k: int) -> Array:
    found = Shortlist.empty(len(queries), k)
    _visit_all(points, 0, queries, k, False, found)
    return best(found, k)[0]


def _visit_all(
    points: Array, first: int, queries: Array, k: int, manhattan: bool, found: Shortlist
) -> None:
    members = np.arange(len(points), dtype=np.int32)
    lists = Lists(np.array([0, len(points)]), members, points, squares(points))
    origin, only = np.zeros_like(points[:1]), np.zeros((len(queries), 1), np.int32)
    visit(lists, first, origin, only, queries, manhattan, k, found)


def _k_means(points: Array, count: int, rng: np.random.Generator) -> Array:
    sample = points[rng.choice(len(points), _PER_CENTER * count, replace=False)]
    centers, each = sample[:count], np.arange(len(sample))
    for _ in range(_LLOYD_STEPS):
        _, owner, sizes = np.unique(
            nearest_center(centers, sample), return_inverse=True, return_counts=True
        )
        centers = sparse.csr_array(((1 / sizes[owner]).astype(np.float32), (owner, each))) @ sample
    return centers


def _scores(centers: Array, points: Array) -> Array:
    """Squared distances, less each point's own square."""
    scores: Array = points @ (-2 * centers.T)
    scores += squares(centers)
    return scores


def nearest_center(centers: Array, points: Array) -> Array:
    return np.concatenate([_scores(centers, b).argmin(axis=1) for b in _blocks(points, 512)])


def transformed(axes: Axes, points: Array, spread: Spread) -> tuple[Array, Array]:
    along, off = zip(*spread(Axes.__call__, (axes,), _blocks(points)), strict=True)
    return np.concatenate(along), np.concatenate(off)


def _reach(lists: Lists, off: Array) -> float:
    return float(np.sqrt(lists.norms.mean(dtype=np.float64) + np.square(off).mean()))


def _blocks(rows: Array, size: int = _BLOCK) -> list[Array]:
    return [rows[at : at + size] for at in range(0, len(rows), size)]
