"""Sorting anchors into sub-manifolds."""

from dataclasses import dataclass

import numpy as np

from daskmm.arrays import Array
from daskmm.manifold.cluster.contraction import SUPPORT, contract, pool
from daskmm.manifold.cluster.fragments import absorb, absorb_enclosed, absorb_outlying
from daskmm.manifold.geometry.neighborhoods import Links, weigh_links
from daskmm.manifold.indexing import by_label
from daskmm.manifold.neighbors.connectivity import components, spanning
from daskmm.manifold.neighbors.gaps import gap_tree
from daskmm.manifold.records import UNPLACED
from daskmm.manifold.state.model import Model


@dataclass(frozen=True)
class Parts:
    """The outcome of a decomposition.

    ``part`` numbers the part of each ``free`` anchor, or is -1. ``whole`` maps the ids of the
    groups that took part as wholes to their parts. ``pairs`` and ``length`` are the edges that the
    graph should have: the passable links, and ties that keep each part connected.
    """

    free: Array
    part: Array
    whole: dict[int, int]
    strength: Array
    pairs: Array
    length: Array
    provisional: bool


def decompose(model: Model, changed: Array, loose: set[int], wary: bool) -> Parts:
    """Assign the unplaced anchors near ``changed``, and those of the ``loose`` groups afresh.

    Other groups count as wholes. If two of them would join, they too are decomposed afresh, so
    that a fusion rests on all the evidence between them. If ``wary``, it takes more than usual.
    """
    while True:
        parts = _decompose(model, changed, loose, wary)
        ids, numbers = np.array(list(parts.whole)), np.array(list(parts.whole.values()), int)
        fusing = ids[np.bincount(numbers)[numbers] > 1]
        born = np.setdiff1d(parts.part, [UNPLACED, *numbers])
        miscounted = model.settings.n_manifolds and (len(born) != len(loose) or len(fusing))
        if miscounted and len(loose) < len(model.groups):
            loose = set(model.groups)
            continue
        if not len(fusing):
            return parts
        loose = loose | set(fusing.tolist())


def _decompose(model: Model, changed: Array, loose: set[int], wary: bool) -> Parts:
    anchors, everything = model.anchors, len(loose) == len(model.groups)
    if everything:
        free = np.arange(len(anchors))
    else:
        around = np.union1d(changed, anchors.near[changed])
        free = around[(around >= 0) & (anchors.group[around] == UNPLACED)]
        if loose:
            free = np.union1d(free, np.flatnonzero(np.isin(anchors.group, list(loose))))
    links = weigh_links(model, np.union1d(free, changed))

    # Nodes are the free anchors, then the whole groups. Unplaced anchors elsewhere are left out.
    groups = anchors.group[links.pairs]
    position = np.full(len(anchors), -1)
    position[free] = np.arange(len(free))
    ends = position[links.pairs]
    in_whole = (ends < 0) & (groups != UNPLACED)
    ids, slot = np.unique(groups[in_whole], return_inverse=True)
    ends[in_whole] = len(free) + slot
    inside = (ends >= 0).all(axis=1)
    ends, links = ends[inside], Links(*(column[inside] for column in vars(links).values()))
    wholes = [model.groups[group] for group in ids.tolist()]
    rows = np.concatenate([anchors.size[free], [group.n_rows for group in wholes]])
    strength = np.concatenate([np.zeros(len(free)), [group.strength for group in wholes]])
    support = np.repeat(links.evidence[:, SUPPORT], 2)
    volume = np.bincount(ends.ravel(), support, len(rows)).astype(np.float64)
    usual = support.sum() / max(1, len(np.union1d(free, changed)))
    volume[len(free) :] += [usual * group.n_anchors for group in wholes]

    known = np.full(len(rows), UNPLACED)
    if wary:
        # One row may rightly close a gap in a curve, and so in rough data, which may be curves.
        thick = (anchors.dim[free] > 1) | (model.scale_of("width", free) > 1)
        known[: len(free)] = np.where(thick, anchors.group[free], UNPLACED)
    joins = _join(model, ends, links, rows, volume, strength, known)
    wanted = model.settings.n_manifolds if everything else None
    part = absorb(model, joins, ends, links, rows, len(free))
    if _by_evidence(model) and not model.settings.min_manifold_size:
        part = absorb_enclosed(model, part, free, position, rows)
        part = absorb_outlying(model, part, ends, links, rows)
    if wanted and _count(part) < wanted:
        joins = _undo_joins(joins, rows, model.smallest, wanted)
        part = absorb(model, joins, ends, links, rows, len(free), satellites=False)
    provisional = everything and _count(part) == 0
    pairs, length = links.pairs[links.passable], links.length[links.passable]
    bridges = _ties(model, free, position, part, ends, links)
    if provisional:
        part, bridges = _join_nearest(model, np.arange(len(free)), links, [], 1)
    elif wanted and _count(part) > wanted:
        part, bridges = _join_nearest(model, part, links, bridges, wanted)

    placed = part != UNPLACED
    _, part[placed] = np.unique(part[placed], return_inverse=True)
    strongest = np.zeros(_count(part))
    np.maximum.at(strongest, part[placed], strength[placed])
    return Parts(
        free,
        part[: len(free)],
        dict(zip(ids.tolist(), part[len(free) :].tolist(), strict=True)),
        strongest,
        np.concatenate([pairs, *(ties for ties, _ in bridges)]),
        np.concatenate([length, *(lengths for _, lengths in bridges)]),
        provisional,
    )


def _by_evidence(model: Model) -> bool:
    return model.settings.assignment == "evidence" and model.settings.neighborhood != "knn"


def _count(part: Array) -> int:
    return len(np.unique(part[part != UNPLACED]))


def _join(
    model: Model,
    ends: Array,
    links: Links,
    rows: Array,
    volume: Array,
    strength: Array,
    known: Array,
) -> Array:
    """The joins between nodes, in order. Leaves each part's strength in ``strength``."""
    if not _by_evidence(model):
        # Expansion takes in every neighbor, so whatever its order it ends at the connected parts.
        supported = np.flatnonzero(links.evidence[:, SUPPORT] > 0)
        pairs = ends[supported[np.argsort(links.length[supported], kind="stable")]]
        joins: Array = pairs[spanning(len(rows), *pairs.T)]
        return joins
    speaks = links.evidence.any(axis=1)
    pairs, evidence = pool(len(rows), ends[speaks], links.evidence[speaks])
    return contract(pairs, evidence, rows.astype(np.float64), volume, strength, known)


def _undo_joins(joins: Array, rows: Array, smallest: int, wanted: int) -> Array:
    """The longest start of ``joins`` that leaves ``wanted`` large parts, or as many as can be."""
    parent, size = list(range(len(rows))), rows.tolist()
    counts = [sum(count >= smallest for count in size)]
    for pair in joins.tolist():
        for side in range(2):
            while parent[pair[side]] != pair[side]:
                parent[pair[side]] = parent[parent[pair[side]]]
                pair[side] = parent[pair[side]]
        a, b = pair
        before = (size[a] >= smallest) + (size[b] >= smallest)
        parent[a], size[b] = b, size[a] + size[b]
        counts.append(counts[-1] - before + (size[b] >= smallest))
    return joins[: np.flatnonzero(np.array(counts) >= min(wanted, max(counts)))[-1]]


_Ties = list[tuple[Array, Array]]


def _ties(
    model: Model, free: Array, position: Array, part: Array, ends: Array, links: Links
) -> _Ties:
    """The fewest and shortest further links that connect each part. They never close a cycle."""
    stored = position[model.edges.ends[model.graph.touching(free)]]
    stored = stored[(stored >= 0).all(axis=1)]
    spare = np.flatnonzero(~links.passable)
    spare = spare[np.argsort(links.length[spare], kind="stable")]
    pairs = np.concatenate([stored, ends[links.passable], ends[spare]])
    inside = (part[pairs[:, 0]] == part[pairs[:, 1]]) & (part[pairs[:, 0]] != UNPLACED)
    taken = np.zeros(len(pairs), bool)
    taken[inside] = spanning(len(part), *pairs[inside].T)
    ties = spare[taken[len(pairs) - len(spare) :]]
    return [(links.pairs[ties], links.length[ties])]


def _join_nearest(
    model: Model, part: Array, links: Links, ties: _Ties, wanted: int
) -> tuple[Array, _Ties]:
    """Join parts of all the anchors until ``wanted`` are left: by support, then across gaps."""
    placed = part != UNPLACED
    part = part.copy()
    _, part[placed] = np.unique(part[placed], return_inverse=True)
    count, ends = _count(part), part[links.pairs]
    usable = np.flatnonzero((ends >= 0).all(axis=1) & (links.evidence[:, SUPPORT] > 0))
    supported = np.zeros((len(usable), 3))
    supported[:, SUPPORT] = links.evidence[usable, SUPPORT]
    volume = np.bincount(ends[usable].ravel(), np.repeat(supported[:, SUPPORT], 2), count)
    nodes = np.ones(count), volume.astype(np.float64), np.zeros(count), np.full(count, -1)
    joins = contract(*pool(count, ends[usable], supported), *nodes)[: count - wanted]
    merged = components(count, *joins.T)
    # Supported links may not be passable, so the shortest one per join becomes a tie.
    usable = usable[merged[ends[usable, 0]] == merged[ends[usable, 1]]]
    usable = usable[np.argsort(links.length[usable], kind="stable")]
    usable = usable[spanning(count, *ends[usable].T) & ~links.passable[usable]]
    ties = [*ties, (links.pairs[usable], links.length[usable])]
    part[placed], count = merged[part[placed]], count - len(joins)
    if count > wanted:
        members = [own for number, own in by_label(part) if number != UNPLACED]
        crossings = gap_tree(model.anchors.point, members, model.settings.manhattan)[
            : count - wanted
        ]
        ties += [(crossing.bridges, crossing.length) for crossing in crossings]
        part[placed] = components(count, *np.array([c.parts for c in crossings]).T)[part[placed]]
    return part, ties
