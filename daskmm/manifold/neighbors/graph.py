"""The neighborhood graph: undirected edges that are added, and now and then cut."""

import heapq
from dataclasses import dataclass

import numpy as np

from daskmm.arrays import Array
from daskmm.compiled import kernel
from daskmm.manifold.indexing import distinct
from daskmm.manifold.state.table import Table

Chains = tuple[Array, Array, Array, Array]
"""``head, following, ends, length``. Edge e has the halves 2e and 2e + 1, which start at
``ends[half]``. A node's halves are ``head[node]``, then ``following[half]`` until -1. A cut edge
has infinite length."""

Adjacency = tuple[Array, Array, Array]
"""``starts, neighbors, lengths``, as in a CSR matrix."""


@dataclass(frozen=True)
class Graph:
    """Edges between the rows of ``nodes``, which has a column ``head``."""

    nodes: Table
    edges: Table

    @staticmethod
    def no_edges() -> Table:
        halves = np.empty((0, 2), np.int32)
        return Table(ends=halves, following=halves.copy(), length=np.empty(0))

    @property
    def chains(self) -> Chains:
        edges = self.edges
        return self.nodes.head, edges.following.ravel(), edges.ends.ravel(), edges.length

    def add(self, pairs: Array, length: Array) -> Array:
        """Add those of the distinct ``pairs`` (m, 2) that are not edges yet. Return the added."""
        pairs = np.ascontiguousarray(pairs, np.int32)
        fresh = ~_present(self.chains, pairs)
        pairs = pairs[fresh]
        head, touched = self.nodes.writable("head"), distinct(pairs)[0]
        self.nodes.remember("head", touched, head[touched])
        following = _chain(head, pairs.ravel(), 2 * len(self.edges)).reshape(-1, 2)
        self.edges.append(len(pairs), ends=pairs, following=following, length=length[fresh])
        return pairs

    def cut(self, edges: Array) -> None:
        self.edges.write("length", edges, np.inf)

    def touching(self, nodes: Array) -> Array:
        """The numbers of the edges at any of ``nodes``."""
        return distinct(_halves(self.chains, nodes.astype(np.int64)) // 2)[0]

    def degrees(self, nodes: Array) -> Array:
        """The number of edges at each of the ascending ``nodes``."""
        ends = self.edges.ends.ravel()[_halves(self.chains, nodes.astype(np.int64))]
        return np.bincount(np.searchsorted(nodes, ends), minlength=len(nodes))

    def among(self, members: Array) -> Adjacency:
        """The graph on ascending ``members`` alone, numbered by their positions there."""
        halves = _halves(self.chains, members.astype(np.int64))
        position = np.full(len(self.nodes), -1, np.int32)
        position[members] = np.arange(len(members))
        ends = self.edges.ends.ravel()
        halves = halves[position[ends[halves ^ 1]] >= 0]
        starts = np.searchsorted(position[ends[halves]], np.arange(len(members) + 1))
        return starts, position[ends[halves ^ 1]], self.edges.length[halves // 2]


@kernel
def _present(chains: Chains, pairs: Array) -> Array:
    head, following, ends, length = chains
    present = np.zeros(len(pairs), np.bool_)
    for pair in range(len(pairs)):
        half = head[pairs[pair, 0]]
        while half >= 0 and not present[pair]:
            present[pair] = ends[half ^ 1] == pairs[pair, 1] and length[half // 2] < np.inf
            half = following[half]
    return present


@kernel
def _chain(head: Array, ends: Array, first_half: int) -> Array:
    following = np.empty(len(ends), np.int32)
    for at, node in enumerate(ends):
        following[at], head[node] = head[node], first_half + at
    return following


@kernel
def _halves(chains: Chains, nodes: Array) -> Array:
    head, following, _, length = chains
    count, found = 0, np.empty(0, np.int64)
    for filling in (False, True):
        count, found = 0, np.empty(count, np.int64)
        for node in nodes:
            half = head[node]
            while half >= 0:
                if length[half // 2] < np.inf:
                    if filling:
                        found[count] = half
                    count += 1
                half = following[half]
    return found


@kernel
def find_short_circuits(chains: Chains, suspects: Array, limits: Array) -> Array:
    """Mark the suspect edges whose ends are more than their ``limits`` apart without any suspect.

    They are tested together since two false edges would each be the other's detour. An edge that
    only ties a small pocket to the rest shortens no path, and is no short circuit.
    """
    head, following, ends, length = chains
    closed, is_short = np.zeros(len(length), np.bool_), np.zeros(len(suspects), np.bool_)
    for edge in suspects:
        closed[edge] = True
    visit = np.zeros(len(head), np.int64)
    for at, edge in enumerate(suspects):
        is_short[at] = True
        for side in range(2):
            target, stamp = ends[2 * edge + 1 - side], 2 * at + side + 1
            queue, leaves = [(0.0, np.int64(ends[2 * edge + side]))], False
            while queue and visit[target] != stamp:
                distance, node = heapq.heappop(queue)
                if visit[node] == stamp:
                    continue
                visit[node], half = stamp, head[node]
                while half >= 0:
                    further = distance + length[half // 2]
                    if (
                        further < np.inf
                        and not closed[half // 2]
                        and visit[ends[half ^ 1]] != stamp
                    ):
                        if further <= limits[at]:
                            heapq.heappush(queue, (further, np.int64(ends[half ^ 1])))
                        else:
                            leaves = True
                    half = following[half]
            if visit[target] == stamp or not leaves:
                is_short[at] = False
                break
        closed[edge] = is_short[at]
    return is_short
