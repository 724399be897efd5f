"""Tuning an inverted file to its points: axes, centers, and how many of each a query looks at."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from daskmm.arrays import Array
from daskmm.manifold.neighbors.cells import (
    BLOCK,
    Cells,
    Filed,
    blocks,
    center_scores,
    nearest_center,
    reach,
    transformed,
)
from daskmm.manifold.neighbors.lists import Shortlist, best, file_points, rerank, visit_all
from daskmm.manifold.neighbors.reduction import LEAST_VARIANCE, MOST_CANDIDATES, Axes
from daskmm.manifold.neighbors.searchers import (
    TRIAL_NEIGHBORS,
    Found,
    Spread,
    closest,
    recall_by_rank,
)

WIDTHS = (16, 32, 48, 64, 96, 128, 192)  # Numbers of principal axes that are tried.
_RECALL = 0.98  # Of each of the two shortcuts, fewer axes and fewer cells. Together they keep 0.96.
_RIVALS = 128  # A query's nearest points. Few others pass for its neighbors along the axes.
_CELL = 128  # Points in a cell, at least: smaller products are slow.
_PER_CENTER, _LLOYD_STEPS = 24, 3  # More of either saves less search than it costs.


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
    axes, variance = principal or (Axes.around(queries), np.empty(0))
    widths = [w for w in WIDTHS if w <= len(variance) and variance[w - 1] >= LEAST_VARIANCE]
    manhattan, wanted = principal is None, _RIVALS if widths else TRIAL_NEIGHBORS
    rivals = _exact(replace(axes, directions=None), points, queries, wanted, manhattan, spread)
    axes, candidates = _narrowed(axes, widths, points, queries, rivals, spread)
    coordinates, off = transformed(axes, points, spread)

    centers = _k_means(coordinates, min(len(points) // _CELL, int(2 * len(points) ** 0.5)), rng)
    cells = np.concatenate(spread(nearest_center, (centers,), blocks(coordinates)))
    lists = file_points(coordinates, centers, cells)
    rank = center_scores(centers, axes(queries)[0]).argsort(axis=1).argsort(axis=1)
    needed = np.take_along_axis(rank, cells[rivals[:, :TRIAL_NEIGHBORS]], axis=1)
    probes = min(len(centers), int(np.quantile(needed, _RECALL)) + 2)
    return Filed(Cells(axes, centers, manhattan, probes, candidates, reach(lists, off)), lists, off)


def _exact(
    axes: Axes, points: Array, queries: Array, k: int, manhattan: bool, spread: Spread
) -> Array:
    """The ``k`` nearest points to each query."""
    shared = axes, axes(queries)[0], k, manhattan
    near, scores = zip(*spread(_in_block, shared, blocks(points)), strict=True)
    numbers = np.hstack([own + np.int32(at * BLOCK) for at, own in enumerate(near)])
    found = np.ascontiguousarray(closest(numbers, np.hstack(scores), k)[0])
    return rerank(queries, points, found, np.arange(len(queries)), manhattan, k)[0]


def _in_block(axes: Axes, asked: Array, k: int, manhattan: bool, block: Array) -> Found:
    """The nearest of a block, unsorted, and their scores."""
    k, step = min(k, len(block)), max(512, 2**18 // block.shape[1])
    found = Shortlist.empty(len(asked), k)
    for at in range(0, len(block), step):
        visit_all(axes(block[at : at + step])[0], at, asked, k, manhattan, found)
    best(found, k)
    return found.near[:, :k], found.scores[:, :k]


def _narrowed(
    axes: Axes, widths: list[int], points: Array, queries: Array, rivals: Array, spread: Spread
) -> tuple[Axes, float]:
    """The first axes that tell neighbors from ``rivals``, and the candidates per neighbor."""
    if widths:
        along = transformed(axes, points[rivals.ravel()], spread)[0].reshape(*rivals.shape, -1)
        squares = np.square(along - axes(queries)[0][:, None])
        most = int(MOST_CANDIDATES * TRIAL_NEIGHBORS)
        for width in widths:
            found = closest(rivals, squares[..., :width].sum(axis=2), most)[0]
            if (enough := recall_by_rank(found, rivals[:, :TRIAL_NEIGHBORS]) >= _RECALL).any():
                return axes.first(width), (1 + int(enough.argmax())) / TRIAL_NEIGHBORS
    return replace(axes, directions=None), 1.0


def _k_means(points: Array, count: int, rng: np.random.Generator) -> Array:
    """Centers that lie close get close numbers, so that queries in that order share their cells."""
    from scipy.spatial import KDTree

    sample = points[rng.choice(len(points), _PER_CENTER * count, replace=False)]
    centers, each = sample[:count], np.arange(len(sample))
    for _ in range(_LLOYD_STEPS):
        _, owner, sizes = np.unique(
            nearest_center(centers, sample), return_inverse=True, return_counts=True
        )
        centers = sparse.csr_array(((1 / sizes[owner]).astype(np.float32), (owner, each))) @ sample
    ordered: Array = centers[KDTree(centers, leafsize=1).indices]
    return ordered
