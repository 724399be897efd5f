"""How strongly a row of a cloud is tied to each of its nearest neighbors.

``neighbors`` and ``distances`` (n, k) list each sampled row's nearest rows, nearest first and
padded with -1.
"""

import numpy as np

from daskmm.base.arrays import Array
from daskmm.compiled import kernel
from daskmm.manifold import tasks
from daskmm.manifold.cluster.leiden import Network
from daskmm.manifold.neighbors.nearest_lists import by_locality

_SPACING_RANK = 10  # A row's spacing is its mean distance to this many neighbors.
# A row has no tie to a neighbor that lies this many times as far from it as from its own farthest
# neighbor. Such a row is an outlier, or in a group too small to fill its list.
_REMOTE = 2.0


@kernel
def affinities(neighbors: Array, distances: Array, lists: Array, listed_distances: Array) -> Array:
    """The weights (m, k) of the ties from m points to their nearest sampled rows.

    ``lists`` and ``listed_distances`` (m, k) give those rows. A weight is the square root of the
    share of neighbors that both ends have, divided by the neighbor's rank. Neighbors are ranked by
    squared distance over their own spacing, which holds back hubs: the rows that, in many
    dimensions, are near to almost everything.
    """
    k = lists.shape[1]
    weights, keys = np.zeros(lists.shape, np.float32), np.empty(k)
    listed = np.zeros(len(neighbors) + 1, np.uint8)  # Padding marks the last place, which stays 0.
    for row in range(len(lists)):
        for slot in range(k):
            listed[lists[row, slot]] = lists[row, slot] >= 0
        for slot in range(k):
            other, keys[slot] = lists[row, slot], np.inf
            if other < 0 or listed_distances[row, slot] > _REMOTE * distances[other, -1]:
                continue
            common, spacing = 1, 1e-300
            for at in range(neighbors.shape[1]):
                common += listed[neighbors[other, at]]
            for at in range(_SPACING_RANK):
                spacing += distances[other, at] if neighbors[other, at] >= 0 else 0.0
            keys[slot] = listed_distances[row, slot] * (listed_distances[row, slot] / spacing)
            weights[row, slot] = np.sqrt(common / (k + 1))
        for slot in range(k):
            rank = 1
            for at in range(k):
                rank += keys[at] < keys[slot]
            weights[row, slot] /= rank
            listed[lists[row, slot]] = 0
    return weights


def is_tied_to_first(distances: Array, lists: Array, listed_distances: Array) -> Array:
    """Marks the points (m,) that `affinities` ties to their nearest sampled row."""
    is_tied: Array = listed_distances[:, 0] <= _REMOTE * distances[lists[:, 0], -1]
    return is_tied


def all_affinities(neighbors: Array, distances: Array) -> Array:
    """The weights (n, k) of every sampled row's ties."""
    order, place, local = by_locality(neighbors)
    lists = local, distances.take(order, axis=0)
    weights: Array = tasks.map_rows(_of_rows, lists, np.arange(len(order)), local=True)
    return weights.take(place, axis=0)


def _of_rows(neighbors: Array, distances: Array, rows: Array) -> Array:
    return affinities(neighbors, distances, neighbors[rows], distances[rows])


def undirected(neighbors: Array, weights: Array) -> Network:
    """The rows' lists as one network, in which the weights of the two directions add up."""
    return Network(*_both_ways(neighbors, weights))


@kernel
def _both_ways(neighbors: Array, weights: Array) -> tuple[Array, Array, Array, Array]:
    """The fields of `Network`: each row's incoming ties are gathered, and then added to its own."""
    n, k = neighbors.shape
    bounds = np.zeros(n + 2, np.int64)
    for row in range(n):
        for slot in range(k):
            if neighbors[row, slot] >= 0 and weights[row, slot] > 0:
                bounds[neighbors[row, slot] + 2] += 1
    for row in range(n):
        bounds[row + 2] += bounds[row + 1]
    sources, inward = np.empty(bounds[-1], np.int32), np.empty(bounds[-1], np.float32)
    for row in range(n):
        for slot in range(k):
            if neighbors[row, slot] >= 0 and weights[row, slot] > 0:
                at = bounds[neighbors[row, slot] + 1]
                sources[at], inward[at] = row, weights[row, slot]
                bounds[neighbors[row, slot] + 1] += 1
    others, sums = np.empty(2 * len(sources) + 1, np.int32), np.empty(2 * len(sources), np.float32)
    starts, volume, tie, end = np.zeros(n + 1, np.int64), np.zeros(n), np.zeros(n, np.float32), 0
    for row in range(n):
        for at in range(bounds[row], bounds[row + 1]):
            others[end] = sources[at]
            end += tie[sources[at]] == 0
            tie[sources[at]] += inward[at]
        for slot in range(k):
            if neighbors[row, slot] >= 0 and weights[row, slot] > 0:
                others[end] = neighbors[row, slot]
                end += tie[neighbors[row, slot]] == 0
                tie[neighbors[row, slot]] += weights[row, slot]
        for at in range(starts[row], end):
            sums[at], tie[others[at]] = tie[others[at]], 0
            volume[row] += sums[at]
        starts[row + 1] = end
    return starts, others[:end], sums[:end], volume


def own_share(neighbors: Array, weights: Array, labels: Array, copies: Array) -> Array:
    """The share of each row's ties that lead into its own group. 0 without a group.

    A row's other ``copies`` are its nearest neighbors, so they take up that much of its list.
    """
    weights = np.where(neighbors >= 0, weights, 0)
    inside = (weights * (labels[neighbors] == labels[:, None])).sum(axis=1, dtype=np.float64)
    share: Array = inside / np.maximum(weights.sum(axis=1, dtype=np.float64), 1e-300)
    taken = np.minimum((copies - 1) / np.maximum((neighbors >= 0).sum(axis=1), 1), 1)
    return np.where(labels >= 0, share + taken * (1 - share), 0.0)
