"""Connected parts and spanning forests of edge lists."""

import numpy as np

from daskmm.base.arrays import Array
from daskmm.compiled import kernel


def components(n: int, first: Array, second: Array) -> Array:
    """Number the connected parts of a graph from 0, in the order of their lowest nodes."""
    roots, _ = _union(n, first.astype(np.int64), second.astype(np.int64))
    numbers: Array = (np.cumsum(roots == np.arange(n)) - 1)[roots]
    return numbers


def spanning(n: int, first: Array, second: Array) -> Array:
    """Take edges in order, as Kruskal does, and mark those that join two trees."""
    return _union(n, first.astype(np.int64), second.astype(np.int64))[1]


@kernel
def _union(n: int, first: Array, second: Array) -> tuple[Array, Array]:
    """Union-find. Return each node's root, and which edges joined two trees."""
    parent = np.arange(n)
    taken = np.zeros(len(first), np.bool_)
    for edge in range(len(first)):
        a, b = root(parent, first[edge]), root(parent, second[edge])
        taken[edge] = a != b
        parent[max(a, b)] = min(a, b)
    for node in range(n):
        parent[node] = parent[parent[node]]
    return parent, taken


@kernel
def root(parent: Array, node: int) -> int:
    """The root of a node's tree in a union-find forest. It shortens the way there in ``parent``."""
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node
