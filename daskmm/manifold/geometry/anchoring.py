"""Covering rows with anchors, and keeping each anchor's list of candidates."""

from dataclasses import dataclass

import numpy as np

from daskmm.arrays import Array, Matrix
from daskmm.compiled import kernel, sum_kernel
from daskmm.manifold import tasks
from daskmm.manifold.geometry.ordering import shuffled
from daskmm.manifold.geometry.patches import CROWDED
from daskmm.manifold.geometry.tangents import best_fitting
from daskmm.manifold.indexing import distinct
from daskmm.manifold.neighbors.search import Index
from daskmm.manifold.neighbors.searchers import insert_neighbors
from daskmm.manifold.state.model import Model

_ATTACH_CANDIDATES = 6


@dataclass(frozen=True)
class Cover:
    """New anchors: the rows that they come from, and where they lie."""

    rows: Array
    points: Matrix


def cover(points: Matrix, radius: Array, blurred: Array, rng: np.random.Generator) -> Cover:
    """A greedy net: each row lies within its ``radius`` of an anchor. Radius 0 keeps a row."""
    thinned = np.flatnonzero(radius > 0)
    if not len(thinned):
        return Cover(np.arange(len(radius)), points)
    order = shuffled(points, rng)
    net = _net(points, radius, order[radius[order] > 0])
    centers = points[net]
    if blurred[net].any():
        means, mass = _ball_means(
            points if len(thinned) == len(points) else points[thinned], centers, radius[net]
        )
        centers = np.where(blurred[net, None], means, centers).astype(points.dtype)
        heaviest = np.argsort(-mass, kind="stable")
        kept = heaviest[_separated(centers[heaviest], CROWDED * radius[net][heaviest])]
        net, centers = net[kept], centers[kept]
    plain = np.flatnonzero(radius == 0)
    rows = np.concatenate([net, plain])
    order = np.argsort(rows)
    return Cover(rows[order], np.vstack([centers, points[plain]])[order])


def _net(points: Array, radius: Array, order: Array) -> Array:
    """Batches grow with the net, so that few of a batch's uncovered rows compete."""
    net, start = order[:0], 0
    while start < len(order):
        batch = order[start : 3 * start + 32]
        start += len(batch)
        if len(net):
            index, queries = Index().grown(points[net]), points[batch]
            search = tasks.nearest if len(batch) > 4096 else Index.query
            batch = batch[search(index, queries, 1)[1][:, 0] > radius[batch]]
        net = np.concatenate([net, batch[_separated(points[batch], radius[batch])]])
    return net


def _separated(points: Array, radius: Array) -> Array:
    """Keep each point unless an earlier kept one lies within its radius."""
    k = 32 if len(points) <= 32 else 10
    return _first_come(*Index().grown(points).query(points, k), radius)


@kernel
def _first_come(near: Array, gaps: Array, radius: Array) -> Array:
    kept = np.zeros(len(near), np.bool_)
    for point in range(len(near)):
        free = True
        for slot in range(near.shape[1]):
            if gaps[point, slot] <= radius[point] and kept[near[point, slot]]:
                free = False
        kept[point] = free
    return kept


def _ball_means(points: Array, centers: Array, radius: Array) -> tuple[Array, Array]:
    near, gaps = tasks.nearest(Index().grown(centers), points, 4)
    return _means(points, centers, np.where(gaps <= radius[near], near, -1))


@sum_kernel
def _means(points: Array, centers: Array, balls: Array) -> tuple[Array, Array]:
    """Each center moved to the mean of the rows that list it in ``balls``, and their number."""
    sums, mass = np.zeros(centers.shape), np.zeros(len(centers))
    for row in range(len(points)):
        for ball in balls[row]:
            if ball >= 0:
                mass[ball] += 1
                for column in range(points.shape[1]):
                    sums[ball, column] += points[row, column] - centers[ball, column]
    for ball in range(len(centers)):
        for column in range(points.shape[1]):
            sums[ball, column] = centers[ball, column] + sums[ball, column] / max(mass[ball], 1)
    return sums, mass


def list_candidates(model: Model, new: Array) -> Array:
    """Find candidates for the ``new`` anchors, and enter them in the old anchors' lists.

    Returns the anchors whose lists changed, the new ones among them.
    """
    anchors = model.anchors
    if not len(new):
        return new
    k, n_old = anchors.near.shape[1], new[0]
    model.index = model.index.grown(anchors.point)
    # An old anchor may count a new one among its nearest without being among that one's.
    near, gap = tasks.nearest(model.index, anchors.point[n_old:], (3 * k if n_old else k) + 1)
    others = np.argsort(near == new[:, None], axis=1, kind="stable")[:, :-1]
    near, gap = np.take_along_axis(near, others, axis=1), np.take_along_axis(gap, others, axis=1)
    anchors.write("near", new, near[:, :k])
    anchors.write("gap", new, gap[:, :k])

    rows, slots = np.nonzero((near >= 0) & (near < n_old) & (gap < anchors.gap[near, -1]))
    old, position = np.unique(near[rows, slots], return_inverse=True)
    lists, gaps = anchors.near[old], anchors.gap[old]
    insert_neighbors(lists, gaps, position, new[rows], gap[rows, slots])
    anchors.write("near", old, lists)
    anchors.write("gap", old, gaps)
    return np.concatenate([old, new])


def attach(model: Model, rows: Array) -> None:
    """Give each of the distinct ``rows`` to the nearby anchor whose tangent fits it best."""
    if not len(rows):
        return
    anchors = model.anchors
    shared = model.index.built(), anchors.point, anchors.tangent
    owners = tasks.by_rows(_best_anchors, shared, model.rows.point[rows])
    model.rows.write("anchor", rows, owners)
    gaining, places = distinct(owners)
    anchors.write("size", gaining, anchors.size[gaining] + np.bincount(places))


def _best_anchors(index: Index, points: Array, tangents: Array, queries: Array) -> Array:
    return best_fitting(queries, index.query(queries, _ATTACH_CANDIDATES)[0], points, tangents)
