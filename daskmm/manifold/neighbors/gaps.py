"""Finding the narrowest gaps between separate parts of the data, and edges that bridge them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from daskmm.base.arrays import Array, Matrix
from daskmm.manifold.indexing import evenly
from daskmm.manifold.neighbors.connectivity import components, spanning
from daskmm.manifold.neighbors.distances import between
from daskmm.manifold.neighbors.index import Index

_SAMPLED = 1200  # Points sampled over all parts, to find which parts are neighbors.
_SEARCHED = 2048  # Points of a part that are searched for its edge.
_FACING = 96  # Those of them nearest to the other part, compared pair by pair.
_BRIDGES = 8  # Two parts could turn about one bridge. Several along their edges hold them in line.
_LONGEST = 1.5  # A bridge's length, in widths of the gap. A longer one may cut across a fold.


@dataclass(frozen=True)
class Crossing:
    """Two parts, and bridges (m, 2) from points of the first to the second, shortest first."""

    parts: tuple[int, int]
    bridges: Array
    length: Array


def gap_tree(
    points: Matrix, members: list[Array], manhattan: bool, known: Sequence[Crossing] = ()
) -> list[Crossing]:
    """A minimum spanning tree of the parts, in which an edge is the narrowest gap between two.

    ``members`` has the row numbers of each part. The crossings come narrowest first, and the
    ``known`` ones are not looked for again.
    """
    count, found = len(members), {crossing.parts: crossing for crossing in known}
    samples = [evenly(own, int(np.clip(_SAMPLED // count, 1, 48))) for own in members]
    chosen = points[np.concatenate(samples)]
    if count <= _SAMPLED // 2:
        pairs = _candidate_pairs(between(chosen, chosen, manhattan), list(map(len, samples)))
    else:
        pairs = _boruvka(chosen, manhattan)
    crossings = [
        found.get((a, b)) or _crossing(points, (a, b), members, samples, manhattan)
        for a, b in sorted({(min(pair), max(pair)) for pair in pairs})
    ]
    crossings.sort(key=lambda crossing: crossing.length[0])
    taken = spanning(count, *np.array([crossing.parts for crossing in crossings]).T)
    return [crossing for crossing, kept in zip(crossings, taken, strict=True) if kept]


def _candidate_pairs(gaps: Array, sizes: list[int]) -> list[tuple[int, int]]:
    """Return the pairs of parts that may be in the tree, from distances between their samples."""
    starts, count = np.cumsum([0, *sizes[:-1]]), len(sizes)
    rough = np.minimum.reduceat(np.minimum.reduceat(gaps, starts, axis=0), starts, axis=1)
    np.fill_diagonal(rough, np.inf)
    pairs = _prim(rough)
    if count <= 16:  # A sample misjudges gaps by its spacing, so look at the runners-up too.
        runners_up = np.argsort(rough, axis=1)[:, : min(3, count - 1)]
        pairs += [(part, int(other)) for part in range(count) for other in runners_up[part]]
    return pairs


def _boruvka(points: Matrix, manhattan: bool) -> list[tuple[int, int]]:
    """A minimum spanning tree of points, without all their distances.

    Two trees' numbers differ in some bit, so searching across each bit finds the nearest other.
    """
    count = points.shape[0]
    tree, pairs = np.arange(count), np.empty((0, 2), np.int64)
    while tree.any():
        best, partner = np.full(count, np.inf), np.arange(count)
        for bit in range(int(tree.max()).bit_length()):
            for asks in (side := (tree >> bit) % 2 == 1), ~side:
                own, others = np.flatnonzero(asks), np.flatnonzero(~asks)
                neighbors, distances = Index(manhattan).add(points[others]).query(points[own], 1)
                better = distances[:, 0] < best[own]
                best[own[better]] = distances[better, 0]
                partner[own[better]] = others[neighbors[better, 0]]
        order = np.argsort(best, kind="stable")
        leaders = order[np.unique(tree[order], return_index=True)[1]]
        pairs = np.vstack([pairs, np.column_stack([leaders, partner[leaders]])])
        tree = np.unique(components(count, *pairs.T), return_inverse=True)[1]
    return [(first, second) for first, second in pairs.tolist()]


def _prim(gaps: Array) -> list[tuple[int, int]]:
    """Return the edges of a minimum spanning tree, given all distances."""
    best, source, pairs = gaps[0].copy(), np.zeros(len(gaps), int), []
    outside = np.arange(len(gaps)) > 0
    for _ in range(len(gaps) - 1):
        part = int(np.where(outside, best, np.inf).argmin())
        pairs.append((int(source[part]), part))
        outside[part] = False
        source[gaps[part] < best] = part
        best = np.minimum(best, gaps[part])
    return pairs


def _crossing(
    points: Matrix,
    parts: tuple[int, int],
    members: list[Array],
    samples: list[Array],
    manhattan: bool,
) -> Crossing:
    """Find the points of two parts that face each other, and pick short bridges, well spread."""

    def facing(part: int, others: Array) -> Array:
        own = evenly(members[part], _SEARCHED)
        if len(own) <= _FACING:
            return own
        gaps = between(points[own], points[others], manhattan).min(axis=1)
        nearest: Array = own[np.argpartition(gaps, _FACING - 1)[:_FACING]]
        return nearest

    first = facing(parts[0], samples[parts[1]])
    second = facing(parts[1], first)
    gaps = between(points[first], points[second], manhattan)
    partner, length = gaps.argmin(axis=1), gaps.min(axis=1)
    apart = between(points[first], points[first], manhattan)
    short = np.flatnonzero(length <= _LONGEST * length.min())
    picked = [int(length.argmin())]
    while len(picked) < min(_BRIDGES, len(short)):
        picked.append(short[apart[picked].min(axis=0)[short].argmax()])
    chosen = np.array(list(dict.fromkeys(picked)))
    return Crossing(
        parts, np.column_stack([first[chosen], second[partner[chosen]]]), length[chosen]
    )
