"""How strongly a row of a cloud is tied to each of its nearest neighbors.

``near`` and ``gap`` (n, k) list the kept rows' neighbors, nearest first and padded with -1.
"""

from functools import partial

import numpy as np

from daskmm.arrays import Array
from daskmm.compiled import kernel
from daskmm.manifold import tasks
from daskmm.manifold.cluster.leiden import Network

_SPACING_RANK = 10  # A row's spacing is its mean distance to this many neighbors.
# A row this many times farther than all that a neighbor lists has no tie to it: it is an outlier,
# or in a group too small to fill its list.
_REMOTE = 2.0


@kernel
def affinities(near: Array, gap: Array, lists: Array, gaps: Array) -> Array:
    """Weights for any rows' ``lists`` of kept rows: √(share of common neighbors) / rank.

    The rank is by squared distance over the neighbor's spacing, which holds back the hubs that
    many dimensions bring.
    """
    k = lists.shape[1]
    weights, keys = np.zeros(lists.shape, np.float32), np.empty(k)
    listed = np.zeros(len(near) + 1, np.uint8)  # Padding marks the last place, which stays 0.
    for row in range(len(lists)):
        for slot in range(k):
            listed[lists[row, slot]] = lists[row, slot] >= 0
        for slot in range(k):
            other, keys[slot] = lists[row, slot], np.inf
            if other < 0 or gaps[row, slot] > _REMOTE * gap[other, -1]:
                continue
            common, spacing = 1, 1e-300
            for at in range(near.shape[1]):
                common += listed[near[other, at]]
            for at in range(_SPACING_RANK):
                spacing += gap[other, at] if near[other, at] >= 0 else 0.0
            keys[slot] = gaps[row, slot] * (gaps[row, slot] / spacing)
            weights[row, slot] = np.sqrt(common / (k + 1))
        for slot in range(k):
            rank = 1
            for at in range(k):
                rank += keys[at] < keys[slot]
            weights[row, slot] /= rank
            listed[lists[row, slot]] = 0
    return weights


def all_affinities(near: Array, gap: Array) -> Array:
    """Those of the kept rows' own lists."""
    weights: Array = tasks.by_rows_here(partial(_of_rows, near, gap), np.arange(len(near)))
    return weights


def _of_rows(near: Array, gap: Array, rows: Array) -> Array:
    return affinities(near, gap, near[rows], gap[rows])


def undirected(near: Array, weights: Array) -> Network:
    """The rows' lists as one network, in which the weights of the two directions add up."""
    return Network(*_both_ways(near, weights))


@kernel
def _both_ways(near: Array, weights: Array) -> tuple[Array, Array, Array, Array]:
    n, k = near.shape
    bounds = np.zeros(n + 2, np.int64)
    for row in range(n):
        for slot in range(k):
            if near[row, slot] >= 0 and weights[row, slot] > 0:
                bounds[near[row, slot] + 2] += 1
    for row in range(n):
        bounds[row + 2] += bounds[row + 1]
    sources, inward = np.empty(bounds[-1], np.int32), np.empty(bounds[-1], np.float32)
    for row in range(n):
        for slot in range(k):
            if near[row, slot] >= 0 and weights[row, slot] > 0:
                at = bounds[near[row, slot] + 1]
                sources[at], inward[at] = row, weights[row, slot]
                bounds[near[row, slot] + 1] += 1
    others, sums = np.empty(2 * len(sources) + 1, np.int32), np.empty(2 * len(sources), np.float32)
    starts, volume, tie, end = np.zeros(n + 1, np.int64), np.zeros(n), np.zeros(n, np.float32), 0
    for row in range(n):
        for at in range(bounds[row], bounds[row + 1]):
            others[end] = sources[at]
            end += tie[sources[at]] == 0
            tie[sources[at]] += inward[at]
        for slot in range(k):
            if near[row, slot] >= 0 and weights[row, slot] > 0:
                others[end] = near[row, slot]
                end += tie[near[row, slot]] == 0
                tie[near[row, slot]] += weights[row, slot]
        for at in range(starts[row], end):
            sums[at], tie[others[at]] = tie[others[at]], 0
            volume[row] += sums[at]
        starts[row + 1] = end
    return starts, others[:end], sums[:end], volume


@kernel
def strongest_pull(lists: Array, weights: Array, labels: Array) -> tuple[Array, Array]:
    """Per row, its strongest neighbor in the group that pulls hardest, and that pull's share.

    The neighbor is -1 if no listed row that it is tied to has a group.
    """
    chosen, share = np.full(len(lists), -1), np.zeros(len(lists))
    own = np.empty(lists.shape[1], np.int64)
    for row in range(len(lists)):
        total, most, strongest = 1e-300, 0.0, 0.0
        for slot in range(len(own)):
            own[slot] = labels[lists[row, slot]] if lists[row, slot] >= 0 else -1
            total += weights[row, slot]
        for slot in range(len(own)):
            if own[slot] < 0:
                continue
            pull = 0.0
            for other in range(len(own)):
                pull += weights[row, other] * (own[other] == own[slot])
            if pull > most or (pull == most and weights[row, slot] > strongest):
                chosen[row], most, strongest = lists[row, slot], pull, weights[row, slot]
        share[row] = most / total
    return chosen, share


def own_share(near: Array, weights: Array, labels: Array) -> Array:
    """The share of each row's ties that lead into its own group. 0 without a group."""
    weights = np.where(near >= 0, weights, 0)
    inside = (weights * (labels[near] == labels[:, None])).sum(axis=1, dtype=np.float64)
    share: Array = inside / np.maximum(weights.sum(axis=1, dtype=np.float64), 1e-300)
    return np.where(labels >= 0, share, 0.0)
