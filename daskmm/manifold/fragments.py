"""What becomes of the pieces that a contraction leaves too small to be sub-manifolds."""

import numpy as np

from daskmm.arrays import Array
from daskmm.manifold.contraction import SUPPORT
from daskmm.manifold.forest import components
from daskmm.manifold.model import UNPLACED, Model
from daskmm.manifold.neighbourhoods import Links

FARTHEST = 2.0  # Reaches from a sub-manifold, past which a learnt row stays unplaced.
_ABSORB_ROUNDS = 4  # A fragment may reach a sub-manifold through this many others.
# A part is enclosed by one this many times larger that holds this share of its rows' nearest few.
_ENCLOSING_SIZE, _ENCLOSING_SHARE, _ENCLOSING_RANK = 8, 0.4, 5
_ISOLATION = 4.0  # How many times nearer each other than any part fragments must be, to join.
_SATELLITE = 0.3  # A part with under this × √rows that touches a larger one belongs to it.


def absorb(
    model: Model,
    joins: Array,
    ends: Array,
    links: Links,
    rows: Array,
    n_free: int,
    satellites: bool = True,
) -> Array:
    """Each node's part. Fragments join a neighbouring part, or are unplaced if far from all."""
    settings, part = model.settings, components(len(rows), *joins.T)
    size = np.bincount(part, rows)
    size[part[n_free:]] = np.inf
    crossing = np.flatnonzero(part[ends[:, 0]] != part[ends[:, 1]])
    source = np.concatenate([ends[crossing, 0], ends[crossing, 1]])
    target = np.concatenate([ends[crossing, 1], ends[crossing, 0]])
    both = np.tile(crossing, 2)
    remoteness = links.length[both] / model.reach(links.pairs[crossing, ::-1].T.ravel())
    order = np.argsort(links.evidence[both, SUPPORT] - remoteness, kind="stable")  # The best last.
    source, target, remoteness = source[order], target[order], remoteness[order]

    stages = [(float(settings.smallest), FARTHEST)]
    if satellites and not settings.min_manifold_size and settings.assignment == "evidence":
        stages.insert(0, (_SATELLITE * np.sqrt(len(model.rows)), 1.0))
    for least, farthest in stages:
        small = size < max(least, settings.smallest)
        for _ in range(_ABSORB_ROUNDS):
            usable = small[part[source]] & ~small[part[target]] & (remoteness <= farthest)
            home = np.arange(len(size))
            home[part[source[usable]]] = part[target[usable]]
            part = home[part]
    left = size[part] < settings.smallest
    if left.any() and not left.all() and not settings.min_manifold_size:
        part = _gather_isolated(part, left, ends, links.length)
        left &= np.bincount(part, rows)[part] < settings.smallest
    return np.where(left, UNPLACED, part)


def absorb_enclosed(model: Model, part: Array, free: Array, position: Array, rows: Array) -> Array:
    """Without tangents, a part joins a far larger one that holds many of its rows' neighbours.

    In many dimensions, ranks alone cut chance pockets out of one cloud.
    """
    rough = np.flatnonzero((model.anchors.dim[free] == 0) & (part[: len(free)] != UNPLACED))
    if not len(rough):
        return part
    near = model.anchors.near[free[rough], :_ENCLOSING_RANK]
    own = np.broadcast_to(part[rough, None], near.shape)
    other = np.where((near >= 0) & (position[near] >= 0), part[position[near]], UNPLACED)
    size = np.bincount(part + 1, rows)[1:]
    outward = (other != UNPLACED) & (size[other] >= _ENCLOSING_SIZE * size[own])
    moves, counts = np.unique([own[outward], other[outward]], axis=1, return_counts=True)
    enclosed = counts > _ENCLOSING_SHARE * near.shape[1] * np.bincount(part[rough])[moves[0]]
    order = np.flatnonzero(enclosed)[np.argsort(counts[enclosed], kind="stable")]
    home = np.append(np.arange(len(size)), UNPLACED)
    home[moves[0, order]] = moves[1, order]
    joined: Array = home[home[part]]
    return joined


def _gather_isolated(part: Array, left: Array, ends: Array, length: Array) -> Array:
    """Join the fragments that are ``left`` where they lie far nearer each other than any part.

    A handful of rows shows no tangent, and would otherwise wait for ever.
    """
    clearance = np.full(len(part), np.inf)
    for side in range(2):
        outward = left[ends[:, side]] & ~left[ends[:, 1 - side]]
        np.minimum.at(clearance, ends[outward, side], length[outward])
    close = left[ends].all(axis=1) & (_ISOLATION * length < clearance[ends].min(axis=1))
    joined: Array = components(len(part), *part[ends[close]].T)[part]
    return joined
