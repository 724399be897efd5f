"""Shortest paths from every node of a sub-manifold to a few landmarks."""

import numpy as np

from daskmm.arrays import Array
from daskmm.compiled import kernel
from daskmm.manifold.neighbors.graph import Adjacency, Chains


@kernel
def _lower(graph: Adjacency, source: int, distance: Array, keys: Array, nodes: Array) -> None:
    """Dijkstra from ``source``, only where it lowers ``distance``. The last two are scratch."""
    starts, neighbors, lengths = graph
    distance[source] = keys[0] = 0.0
    nodes[0], size = source, 1
    while size:
        reached, node = keys[0], nodes[0]
        size -= 1
        at = 0
        while 2 * at + 1 < size:
            child = 2 * at + 1
            child += keys[child + 1] < keys[child]  # Past the end lies the key being placed.
            if keys[child] >= keys[size]:
                break
            keys[at], nodes[at], at = keys[child], nodes[child], child
        keys[at], nodes[at] = keys[size], nodes[size]
        if reached > distance[node]:
            continue
        for edge in range(starts[node], starts[node + 1]):
            other, further = neighbors[edge], reached + lengths[edge]
            if further < distance[other]:
                distance[other] = further
                at = size
                size += 1
                while at and keys[(at - 1) // 2] > further:
                    parent = (at - 1) // 2
                    keys[at], nodes[at], at = keys[parent], nodes[parent], parent
                keys[at], nodes[at] = further, other


@kernel
def shortest_paths(graph: Adjacency, sources: Array) -> Array:
    """Distances from each source to every node, shape (len(sources), n)."""
    distances = np.full((len(sources), len(graph[0]) - 1), np.inf)
    keys, nodes = np.empty(len(graph[1]) + 1), np.empty(len(graph[1]) + 1, np.int64)
    for at in range(len(sources)):
        _lower(graph, sources[at], distances[at], keys, nodes)
    return distances


@kernel
def spread_landmarks(graph: Adjacency, appeal: Array, count: int) -> Array:
    """Pick nodes in turn: that whose distance from those picked, times its appeal, is most."""
    distance = np.full(len(appeal), np.inf)
    keys, nodes = np.empty(len(graph[1]) + 1), np.empty(len(graph[1]) + 1, np.int64)
    picked = np.zeros(count, np.int64)
    for at in range(count):
        best = -1.0
        for node in range(len(appeal)):
            if distance[node] * appeal[node] > best:
                best, picked[at] = distance[node] * appeal[node], node
        _lower(graph, picked[at], distance, keys, nodes)
    return picked


@kernel
def repair_conflict_paths(
    chains: Chains, group: Array, table: Array, added: Array, tolerance: float
) -> tuple[Array, Array]:
    """Pass the gains of the ``added`` edges (m, 2) through ``table`` (n, landmarks), in place.

    Paths stay within a group, and gains of under ``tolerance`` of a distance are not passed on.
    Returns the rows that changed, and what they held before.
    """
    head, following, ends, length = chains
    n, keep = len(head), 1 - tolerance
    queue, waiting, first, size = np.empty(n + 1, np.int64), np.zeros(n, np.bool_), 0, 0
    noted, changed, former, n_changed = np.zeros(n, np.bool_), np.empty(n, np.int64), table[:0], 0
    for node in added.ravel():
        if not waiting[node] and group[node] >= 0:
            queue[size], waiting[node] = node, True
            size += 1
    while size:
        node, first, size = queue[first], (first + 1) % (n + 1), size - 1
        waiting[node], half = False, head[node]
        while half >= 0:
            other, step, half = ends[half ^ 1], length[half // 2], following[half]
            if group[other] != group[node] or not _gains(table[node], step, table[other], keep):
                continue
            if not noted[other]:
                if n_changed == len(former):
                    former = np.concatenate((former, np.empty_like(table[: n_changed + 64])))
                for column in range(table.shape[1]):
                    former[n_changed, column] = table[other, column]
                noted[other], changed[n_changed] = True, other
                n_changed += 1
            for column in range(table.shape[1]):
                table[other, column] = min(table[other, column], table[node, column] + step)
            if not waiting[other]:
                queue[(first + size) % (n + 1)], waiting[other] = other, True
                size += 1
    return changed[:n_changed], former[:n_changed]


@kernel
def _gains(source: Array, step: float, target: Array, keep: float) -> bool:
    gains = False
    for column in range(len(source)):
        gains |= source.dtype.type(source[column] + step) < keep * target[column]
    return gains
