"""What becomes of *fragments*: the parts that a contraction leaves too small to be groups.

`decomposition` explains the nodes, ``free`` and ``position``. ``part`` and ``rows`` have each
node's part and number of rows, and ``ends`` (m, 2) has the nodes at the ends of the ``links``.
"""

import numpy as np

from daskmm.base.arrays import Array
from daskmm.manifold.cluster.contraction import SUPPORT
from daskmm.manifold.cluster.evidence import Links
from daskmm.manifold.cluster.groups import Grouping
from daskmm.manifold.geometry.anchors import FARTHEST, Anchors
from daskmm.manifold.geometry.noise import is_noise
from daskmm.manifold.neighbors.connectivity import components
from daskmm.manifold.records import UNPLACED

_ABSORB_ROUNDS = 4  # A fragment may reach a group through this many others.
# A part is enclosed by one this many times larger that holds this share of its rows' nearest few.
_ENCLOSING_SIZE, _ENCLOSING_SHARE, _ENCLOSING_RANK = 8, 0.4, 5
# Chance holes in a surface cut off fewer rows than this, from a part this many times larger.
_OUTLYING_ROWS, _OUTLYING_SIZE = 80, 5
_ISOLATION = 4.0  # Fragments join each other if every larger part is this many times farther.
_SATELLITE = 0.3  # A part with under this × √rows that touches a larger one belongs to it.
_FEWEST_ANCHORS = 4  # So does one of fewer anchors, as where a dense curve pierces a sheet.


def absorb(
    anchors: Anchors,
    grouping: Grouping,
    joins: Array,
    ends: Array,
    links: Links,
    rows: Array,
    free: Array,
    satellites: bool = True,
) -> Array:
    """Each node's part after the ``joins``, once fragments have joined a neighboring part.

    A fragment that is far from every part is unplaced, unless it holds a pile of copies. With
    ``satellites``, a part that is small compared with all rows also joins one that it touches.
    """
    settings, part = anchors.settings, components(len(rows), *joins.T)
    size = np.bincount(part, rows)
    size[part[len(free) :]] = np.inf
    piles = np.flatnonzero(np.isin(free, grouping.piles))
    crossing = np.flatnonzero(part[ends[:, 0]] != part[ends[:, 1]])
    source = np.concatenate([ends[crossing, 0], ends[crossing, 1]])
    target = np.concatenate([ends[crossing, 1], ends[crossing, 0]])
    both = np.tile(crossing, 2)
    remoteness = links.length[both] / anchors.reach(links.pairs[crossing, ::-1].T.ravel())
    # No fragment joins through noise, unless it is very close: a tiny island looks like noise too.
    through_noise = is_noise(anchors, links.pairs[crossing, ::-1].T.ravel())
    remoteness[through_noise & (_ISOLATION * remoteness > 1)] = np.inf
    order = np.argsort(links.evidence[both, SUPPORT] - remoteness, kind="stable")  # The best last.
    source, target, remoteness = source[order], target[order], remoteness[order]

    stages = [(size < grouping.smallest, FARTHEST)]
    if satellites and not settings.min_manifold_size and settings.assignment == "evidence":
        few = (np.bincount(part) < _FEWEST_ANCHORS) & np.isfinite(size)
        least = max(_SATELLITE * np.sqrt(len(grouping.anchor)), grouping.smallest)
        stages.insert(0, (few | (size < least), 1.0))
    for small, farthest in stages:
        for _ in range(_ABSORB_ROUNDS):
            usable = small[part[source]] & ~small[part[target]] & (remoteness <= farthest)
            home = np.arange(len(size))
            home[part[source[usable]]] = part[target[usable]]
            part = home[part]
    left = size[part] < grouping.smallest
    if left.any() and not left.all() and not settings.min_manifold_size:
        part = _gather_isolated(part, left, ends, links.length)
        left &= np.bincount(part, rows)[part] < grouping.smallest
    left &= ~np.isin(part, part[piles])
    return np.where(left, UNPLACED, part)


def absorb_enclosed(
    anchors: Anchors, part: Array, free: Array, position: Array, rows: Array
) -> Array:
    """Without tangents, a part joins a far larger one that holds many of its rows' neighbors.

    In many dimensions, ranks alone cut chance pockets out of one cloud.
    """
    rough = np.flatnonzero((anchors.dim[free] == 0) & (part[: len(free)] != UNPLACED))
    if not len(rough):
        return part
    neighbors = anchors.neighbors[free[rough], :_ENCLOSING_RANK]
    own = np.broadcast_to(part[rough, None], neighbors.shape)
    other = np.where(
        (neighbors >= 0) & (position[neighbors] >= 0), part[position[neighbors]], UNPLACED
    )
    size = np.bincount(part + 1, rows)[1:]
    outward = (other != UNPLACED) & (size[other] >= _ENCLOSING_SIZE * size[own])
    moves, counts = np.unique([own[outward], other[outward]], axis=1, return_counts=True)
    enclosed = counts > _ENCLOSING_SHARE * neighbors.shape[1] * np.bincount(part[rough])[moves[0]]
    return _rehouse(part, moves[0, enclosed], moves[1, enclosed], counts[enclosed])


def absorb_outlying(anchors: Anchors, part: Array, ends: Array, links: Links, rows: Array) -> Array:
    """On thinly sampled surfaces, a small part that is no curve joins a far larger neighbor."""
    sides, size = part[ends], np.bincount(part + 1, rows)[1:]
    on_curve = np.where(anchors.dim[links.pairs] == 1, 1, -1)
    is_curve = np.bincount(sides.ravel() + 1, on_curve.ravel(), len(size) + 1)[1:] > 0
    usable = (sides != UNPLACED).all(axis=1) & (sides[:, 0] != sides[:, 1])
    sides, pairs = sides[usable], links.pairs[usable]
    order = size[sides].argsort(axis=1)
    small, large = np.take_along_axis(sides, order, axis=1).T
    outer = np.take_along_axis(pairs, order, axis=1)[:, 1]
    joins = (size[small] < _OUTLYING_ROWS) & (size[large] >= _OUTLYING_SIZE * size[small])
    joins &= (
        ~is_curve[small] & (anchors.dim[outer] > 1) & (links.length[usable] <= anchors.reach(outer))
    )
    return _rehouse(part, small[joins], large[joins], links.evidence[usable, SUPPORT][joins])


def _rehouse(part: Array, small: Array, large: Array, weight: Array) -> Array:
    """Move each ``small`` part to the ``large`` one with the most weight."""
    home, order = np.append(np.arange(part.max() + 1), UNPLACED), np.argsort(weight, kind="stable")
    home[small[order]] = large[order]
    moved: Array = home[home[home[part]]]
    return moved


def _gather_isolated(part: Array, left: Array, ends: Array, length: Array) -> Array:
    """Join the fragments that ``left`` marks, where they lie far nearer each other than any part.

    A handful of rows shows no tangent, so nothing else would ever join them.
    """
    clearance = np.full(len(part), np.inf)
    for side in range(2):
        outward = left[ends[:, side]] & ~left[ends[:, 1 - side]]
        np.minimum.at(clearance, ends[outward, side], length[outward])
    close = left[ends].all(axis=1) & (_ISOLATION * length < clearance[ends].min(axis=1))
    joined: Array = components(len(part), *part[ends[close]].T)[part]
    return joined
