"""Sorting anchors into groups: the paper's decomposition into sub-manifolds.

The *free* anchors are those being sorted. A *loose* group is taken apart, so all its anchors are
free. Any other group stays *whole*. The *nodes* to be joined are the free anchors, followed by one
for each whole group. ``node`` gives each anchor's node or -1, and ``position`` only a free one's.
"""

import numpy as np

from daskmm.base.arrays import Array
from daskmm.manifold.cluster.contraction import SUPPORT, contract, pool
from daskmm.manifold.cluster.evidence import Links, weigh_links
from daskmm.manifold.cluster.fragments import absorb, absorb_enclosed, absorb_outlying
from daskmm.manifold.cluster.groups import Grouping, Parts
from daskmm.manifold.cluster.seams import join_at_seams
from daskmm.manifold.cluster.valleys import join_without_valleys, without_counted
from daskmm.manifold.geometry.anchors import Anchors
from daskmm.manifold.indexing import by_label, relabeled
from daskmm.manifold.neighbors.connectivity import components, spanning
from daskmm.manifold.neighbors.gaps import gap_tree
from daskmm.manifold.neighbors.graph import Graph
from daskmm.manifold.records import UNPLACED
from daskmm.manifold.state.settings import Settings

_Bridges = list[tuple[Array, Array]]
"""Edges that are added only to keep a part connected: pairs of anchors (m, 2), and lengths."""


def decompose(
    anchors: Anchors, graph: Graph, grouping: Grouping, changed: Array, loose: set[int], wary: bool
) -> Parts:
    """Find groups for the unplaced anchors near ``changed``, and for those of ``loose`` groups.

    If two whole groups would join, they are made loose too, so that a fusion rests on all the
    evidence between them. If ``wary``, a fusion needs more support than usual.
    """
    while True:
        parts = _decompose(anchors, graph, grouping, changed, loose, wary)
        ids, numbers = np.array(list(parts.whole)), np.array(list(parts.whole.values()), int)
        fusing = ids[np.bincount(numbers)[numbers] > 1]
        born = np.setdiff1d(parts.part, [UNPLACED, *numbers])
        miscounted = anchors.settings.n_manifolds and (len(born) != len(loose) or len(fusing))
        if miscounted and len(loose) < len(grouping.tallies):
            loose = set(grouping.tallies)
            continue
        if not len(fusing):
            return parts
        loose = loose | set(fusing.tolist())


def _decompose(
    anchors: Anchors, graph: Graph, grouping: Grouping, changed: Array, loose: set[int], wary: bool
) -> Parts:
    """One try of `decompose`: weigh the links, join the nodes, and find homes for fragments."""
    settings, everything = anchors.settings, len(loose) == len(grouping.tallies)
    if everything:
        free = np.arange(len(anchors))
    else:
        around = np.union1d(changed, anchors.neighbors[changed])
        free = around[(around >= 0) & (grouping.group[around] == UNPLACED)]
        if loose:
            free = np.union1d(free, np.flatnonzero(np.isin(grouping.group, list(loose))))
    links = weigh_links(without_counted(anchors), np.union1d(free, changed))

    # Turn the links' ends into nodes. Unplaced anchors that are not free are left out.
    position = np.full(len(anchors), -1)
    position[free] = np.arange(len(free))
    ids = np.setdiff1d(grouping.group[links.pairs[position[links.pairs] < 0]], [UNPLACED])
    of_wholes = relabeled(grouping.group, {own: len(free) + at for at, own in enumerate(ids)})
    node = np.where(position < 0, of_wholes, position)
    ends = node[links.pairs]
    inside = np.flatnonzero((ends >= 0).all(axis=1))
    ends, links = ends[inside], links.of(inside)
    wholes = [grouping.tallies[group] for group in ids.tolist()]
    rows = np.concatenate([anchors.size[free], [group.n_rows for group in wholes]])
    strength = np.concatenate([np.zeros(len(free)), [group.strength for group in wholes]])
    support = np.repeat(links.evidence[:, SUPPORT], 2)
    volume = np.bincount(ends.ravel(), support, len(rows)).astype(np.float64)
    usual = support.sum() / max(1, len(np.union1d(free, changed)))
    volume[len(free) :] += [usual * group.n_anchors for group in wholes]

    known = np.full(len(rows), UNPLACED)
    if wary:
        # Curves are exempt, as one row may rightly join two. So are rough data that may be curves.
        thick = (anchors.dim[free] > 1) | (anchors.scale_of("width", free) > 1)
        known[: len(free)] = np.where(thick, grouping.group[free], UNPLACED)
    is_open, joins = np.ones(len(ends), bool), ends[:0]
    if settings.seeks_valleys(anchors.point.shape[1]):
        groups = np.append(grouping.group[free], ids)
        joins, is_open = join_without_valleys(anchors, free, ends, links, rows, groups)
    others = _join(settings, ends[is_open], links.of(is_open), rows, volume, strength, known)
    joins = np.concatenate([others, joins])
    wanted = settings.n_manifolds if everything else None
    part = absorb(anchors, grouping, joins, ends, links, rows, free)
    if _by_evidence(settings):
        part = join_at_seams(anchors, grouping, part, node, links, len(free))
    if _by_evidence(settings) and not settings.min_manifold_size:
        lone = _lone_piles(part, free, rows, grouping)
        part = np.where(lone == UNPLACED, part, UNPLACED)
        part = absorb_enclosed(anchors, part, free, position, rows)
        part = absorb_outlying(anchors, part, ends, links, rows)
        part = np.where(lone == UNPLACED, part, lone)
    if wanted and _count(part) < wanted:
        joins = _undo_joins(joins, rows, grouping.smallest, wanted)
        part = absorb(anchors, grouping, joins, ends, links, rows, free, satellites=False)
    provisional = everything and _count(part) == 0
    bridges = _bridges(graph, free, position, part, ends, links)
    if provisional:
        part, bridges = _join_nearest(anchors, np.arange(len(free)), links, [], 1)
    elif wanted and _count(part) > wanted:
        part, bridges = _join_nearest(anchors, part, links, bridges, wanted)

    return _parts(free, part, ids, strength, links, bridges, provisional)


def connect(anchors: Anchors, graph: Graph, group: Array) -> Parts:
    """The `Parts` for anchors whose ``group`` is given, with edges that hold each together."""
    each, settings = np.arange(len(anchors)), anchors.settings
    links, strength = weigh_links(without_counted(anchors), each), np.zeros(len(each))
    inner = links.of(np.ptp(group[links.pairs], axis=1) == 0)
    volume = np.bincount(inner.pairs.ravel(), np.repeat(inner.evidence[:, SUPPORT], 2), len(each))
    known = np.full(len(each), UNPLACED)
    _join(settings, inner.pairs, inner, anchors.size, volume.astype(np.float64), strength, known)
    bridges, piece = (
        _bridges(graph, each, each, group, links.pairs, links),
        components(len(each), *inner.pairs.T),
    )
    for label, own in by_label(group):
        if label != UNPLACED and np.ptp(piece[own]):
            pieces = [own[some] for _, some in by_label(piece[own])]
            bridges += [
                (c.bridges, c.length) for c in gap_tree(anchors.point, pieces, settings.manhattan)
            ]
    return _parts(each, group.copy(), each[:0], strength, links, bridges, provisional=False)


def _parts(
    free: Array,
    part: Array,
    ids: Array,
    strength: Array,
    links: Links,
    bridges: _Bridges,
    provisional: bool,
) -> Parts:
    """The result. ``part`` and ``strength`` cover the free anchors, then the groups ``ids``."""
    placed = part != UNPLACED
    _, part[placed] = np.unique(part[placed], return_inverse=True)
    strongest = np.zeros(_count(part))
    np.maximum.at(strongest, part[placed], strength[placed])
    return Parts(
        free,
        part[: len(free)],
        dict(zip(ids.tolist(), part[len(free) :].tolist(), strict=True)),
        strongest,
        np.concatenate([links.pairs[links.passable], *(pairs for pairs, _ in bridges)]),
        np.concatenate([links.length[links.passable], *(length for _, length in bridges)]),
        provisional,
    )


def _lone_piles(part: Array, free: Array, rows: Array, grouping: Grouping) -> Array:
    """Each node's part if that is a group only because of a pile of copies, or else `UNPLACED`.

    Such a part lies far from all others, but neighbors' ranks ignore distance, so the nearest part
    seems to enclose it. Ranks also join far piles to each other, so a part with several piles is
    divided.
    """
    piles = np.flatnonzero(np.isin(free, grouping.piles))
    is_small = np.bincount(part + 1, rows)[part + 1] < grouping.smallest
    lone = np.where(np.isin(part, part[piles]) & is_small, part, UNPLACED)
    founders = np.r_[len(free) : len(part), piles]  # A whole group keeps its part.
    firsts = founders[np.unique(lone[founders], return_index=True)[1]]
    further = np.setdiff1d(piles[lone[piles] != UNPLACED], firsts)
    lone[further] = part.max() + 1 + np.arange(len(further))
    return lone


def _by_evidence(settings: Settings) -> bool:
    """Whether joins are decided by `contract`. Otherwise any supported link joins its ends."""
    return settings.assignment == "evidence" and settings.neighborhood != "knn"


def _count(part: Array) -> int:
    return len(np.unique(part[part != UNPLACED]))


def _join(
    settings: Settings,
    ends: Array,
    links: Links,
    rows: Array,
    volume: Array,
    strength: Array,
    known: Array,
) -> Array:
    """The joins (n_joins, 2) between nodes, in order. Leaves parts' strengths in ``strength``."""
    if not _by_evidence(settings):
        # The paper's expansion takes in every neighbor, so it ends at the connected components.
        supported = np.flatnonzero(links.evidence[:, SUPPORT] > 0)
        pairs = ends[supported[np.argsort(links.length[supported], kind="stable")]]
        joins: Array = pairs[spanning(len(rows), *pairs.T)]
        return joins
    speaks = links.evidence.any(axis=1)
    pairs, evidence = pool(len(rows), ends[speaks], links.evidence[speaks])
    return contract(pairs, evidence, rows.astype(np.float64), volume, strength, known)


def _undo_joins(joins: Array, rows: Array, smallest: int, wanted: int) -> Array:
    """As many of the first ``joins`` as leave ``wanted`` large parts, or else the most possible."""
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


def _bridges(
    graph: Graph, free: Array, position: Array, part: Array, ends: Array, links: Links
) -> _Bridges:
    """The fewest and shortest links that, with the passable ones, make each part connected."""
    stored = position[graph.ends[graph.touching(free)]]
    stored = stored[(stored >= 0).all(axis=1)]
    spare = np.flatnonzero(~links.passable)
    spare = spare[np.argsort(links.length[spare], kind="stable")]
    pairs = np.concatenate([stored, ends[links.passable], ends[spare]])
    inside = (part[pairs[:, 0]] == part[pairs[:, 1]]) & (part[pairs[:, 0]] != UNPLACED)
    taken = np.zeros(len(pairs), bool)
    taken[inside] = spanning(len(part), *pairs[inside].T)
    bridges = spare[taken[len(pairs) - len(spare) :]]
    return [(links.pairs[bridges], links.length[bridges])]


def _join_nearest(
    anchors: Anchors, part: Array, links: Links, bridges: _Bridges, wanted: int
) -> tuple[Array, _Bridges]:
    """Join parts until ``wanted`` are left: first by support, and then across the narrowest gaps.

    ``part`` covers all anchors. Returns their new parts, and ``bridges`` with those of the joins
    added.
    """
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
    # Supported links may not be passable, so the shortest one per join becomes a bridge.
    usable = usable[merged[ends[usable, 0]] == merged[ends[usable, 1]]]
    usable = usable[np.argsort(links.length[usable], kind="stable")]
    usable = usable[spanning(count, *ends[usable].T) & ~links.passable[usable]]
    bridges = [*bridges, (links.pairs[usable], links.length[usable])]
    part[placed], count = merged[part[placed]], count - len(joins)
    if count > wanted:
        members = [own for number, own in by_label(part) if number != UNPLACED]
        crossings = gap_tree(anchors.point, members, anchors.settings.manhattan)
        crossings = crossings[: count - wanted]
        bridges += [(crossing.bridges, crossing.length) for crossing in crossings]
        part[placed] = components(count, *np.array([c.parts for c in crossings]).T)[part[placed]]
    return part, bridges
