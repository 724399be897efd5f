"""Each row's nearest other rows, kept current as rows come and go."""

import numpy as np
from scipy import sparse

from daskmm.arrays import Array
from daskmm.compiled import kernel
from daskmm.manifold.indexing import distinct
from daskmm.manifold.neighbors.graph import Adjacency
from daskmm.manifold.neighbors.searchers import Found, insert_neighbors


@kernel
def without_self(near: Array, gap: Array, rows: Array) -> Found:
    """What a search found for its own ``rows``, one column narrower."""
    others = np.empty((len(near), near.shape[1] - 1), np.int32)
    distances = np.empty(others.shape)
    for at, row in enumerate(rows):
        passed = 0
        for slot in range(others.shape[1]):
            passed |= near[at, slot] == row
            others[at, slot], distances[at, slot] = near[at, slot + passed], gap[at, slot + passed]
    return others, distances


def entered(near: Array, gap: Array, found: Found) -> tuple[Array, Array, Array]:
    """The old rows whose lists the next rows enter, by what those ``found``; and the new lists."""
    lists, gaps = found
    row, slot = np.nonzero((lists >= 0) & (lists < len(near)))
    closer = gaps[row, slot] < gap[lists[row, slot], -1]
    row, slot = row[closer], slot[closer]
    changed, places = distinct(lists[row, slot])
    updated = near[changed], gap[changed]
    insert_neighbors(*updated, places, len(near) + row, gaps[row, slot])
    return changed, *updated


@kernel
def remaining(near: Array, gap: Array, place: Array) -> Found:
    """The lists of the rows that have a new ``place``, without those whose place is -1."""
    shape = place.max() + 1, near.shape[1]
    others, distances = np.full(shape, -1, np.int32), np.full(shape, np.inf)
    for row in range(len(near)):
        count = 0
        for slot in range(near.shape[1] if place[row] >= 0 else 0):
            if near[row, slot] >= 0 and place[near[row, slot]] >= 0:
                others[place[row], count] = place[near[row, slot]]
                distances[place[row], count], count = gap[row, slot], count + 1
    return others, distances


def adjacency(near: Array, length: Array) -> Adjacency:
    """The lists as an undirected graph."""
    row, slot = np.nonzero(near >= 0)
    directed = sparse.csr_array((length[row, slot], (row, near[row, slot])), (len(near),) * 2)
    both = directed.maximum(directed.T)
    return both.indptr.astype(np.int64), both.indices.astype(np.int32), both.data


def by_locality(near: Array) -> tuple[Array, Array, Array]:
    """An order in which neighbors come close, each row's place in it, and the lists in that order.

    A pass over a large graph waits on memory, and in this order half as long.
    """
    order = _breadth_first(near)
    place = np.full(len(near) + 1, -1, np.int32)  # Padding reads the last.
    place[order] = np.arange(len(near))
    return order, place[:-1], place[near[order]]


@kernel
def _breadth_first(near: Array) -> Array:
    order, seen, at, end = np.empty(len(near), np.int64), np.zeros(len(near), np.bool_), 0, 0
    for root in range(len(near)):
        if not seen[root]:
            order[end], seen[root], end = root, True, end + 1
        while at < end:
            for slot in range(near.shape[1]):
                other = near[order[at], slot]
                if other >= 0 and not seen[other]:
                    order[end], seen[other], end = other, True, end + 1
            at += 1
    return order
