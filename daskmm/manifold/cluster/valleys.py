"""Joining rough rows in up to three columns, wherever no valley in their density parts them.

Links are taken from the densest place to the thinnest. So the first link between two parts is the
saddle between their peaks. It lies in a *valley* if a ball there holds fewer rows than a ball of
the same radius does in both parts, by more than chance explains.
Only neighbors' distances are read and nothing is drawn at random, so far rows have no say.

`decomposition` explains the nodes. A *profile* is the distances to the nearest rows, ascending.
"""

from dataclasses import replace

import numpy as np

from daskmm.base.arrays import Array
from daskmm.compiled import kernel
from daskmm.manifold.cluster.contraction import SUPPORT
from daskmm.manifold.cluster.evidence import Links
from daskmm.manifold.geometry.anchors import Anchors
from daskmm.manifold.indexing import distinct
from daskmm.manifold.neighbors.connectivity import components, root
from daskmm.manifold.state.settings import FEWEST_IN_GROUP

# A valley's depth is a difference of square roots of counts, which vary by 0.5 whatever their mean.
# It must pass one of these, below the parts' peaks or their means. With less, thin groups break by
# chance. With more, two Gaussians that lie four deviations apart are one.
_BELOW_PEAK, _BELOW_MEAN = 2.3, 1.6
# The fringe of a far denser part falls off steadily, so it has few peaks by chance. There, a part
# of so many rows, with so many times the spacing at its peak, needs this much less depth.
_FRINGE_ROWS, _FRINGE_SPACING, _FRINGE_CREDIT = 20, 2.0, 0.7
_STEADY = 0.3  # A known group splits only at a valley this much deeper, and two fuse likewise.
_BORDER = 1.3  # A link between known groups waits as if so much thinner, so that borders stay.
_LISTED = 20  # So many neighbors get links. The others are only counted.
_LINKED = 12  # So many nearest neighbors reach across the chance gaps in a thin group.
# Parts of a few rows are too small for counts to tell. They stay apart if the link is this many
# times as long as their mean distances to the neighbor of this rank.
_GAP, _GAP_RANK = 2.0, 4
_COUNTABLE = 200  # In a part of fewer rows, ranks show some necks that counts do not.


def without_counted(anchors: Anchors) -> Anchors:
    """The anchors without the neighbors that are listed only to be counted, and need no links."""
    if anchors.tangent.shape[1] or not anchors.settings.seeks_valleys(anchors.point.shape[1]):
        return anchors
    return replace(anchors, neighbors=anchors.neighbors[:, :_LISTED].copy())


def join_without_valleys(
    anchors: Anchors, free: Array, ends: Array, links: Links, rows: Array, known: Array
) -> tuple[Array, Array]:
    """The joins (n_joins, 2) between nodes, and marks for the links that are left to `contraction`.

    Those are the links with a tangent, and those within a small part. ``known`` has each node's
    present group, or -1. A whole group counts as infinitely dense. So it takes in the free anchors
    that have no peak of their own, and never joins another whole group.
    """
    is_smooth = np.asarray(anchors.dim[links.pairs].any(axis=1))
    if is_smooth.all():
        return ends[:0], is_smooth
    lists = anchors.distances[:, :_LISTED]
    is_near = links.length <= lists[links.pairs, _LINKED - 1].max(axis=1)
    is_near &= links.length <= lists[links.pairs, -1].min(axis=1)
    near = np.flatnonzero(is_near & ~is_smooth & (links.evidence[:, SUPPORT] > 0))
    linked, places = distinct(links.pairs[near])
    spacing = np.mean(lists[linked], axis=1, where=np.isfinite(lists[linked]))
    thinness, sides = spacing[places].max(axis=1) + links.length[near], known[ends[near]]
    thinness[(sides >= 0).all(axis=1) & (sides[:, 0] != sides[:, 1])] *= _BORDER
    order = near[np.argsort(thinness)]
    profiles = np.pad(anchors.distances[free], ((0, len(rows) - len(free)), (0, 0)))
    nodes = profiles, rows.astype(np.float64), known
    joins = _join(anchors.distances, links.pairs[order], links.length[order], ends[order], *nodes)
    part = components(len(rows), *joins.T)
    is_small = np.bincount(part, rows)[part] < _COUNTABLE
    is_within = is_small[ends[:, 0]] & (part[ends[:, 0]] == part[ends[:, 1]])
    return joins[~is_small[joins[:, 0]]], is_smooth | is_within


@kernel
def _join(
    distances: Array,
    pairs: Array,
    length: Array,
    ends: Array,
    profiles: Array,
    size: Array,
    known: Array,
) -> Array:
    """Take the links in order, and return the joins (n_joins, 2). It overwrites the nodes' arrays.

    ``pairs`` (m, 2) are the links' anchors, whose profiles are ``distances`` (anchors, k), and
    ``ends`` (m, 2) are their nodes. A part is named by the node at its peak, whose row in
    ``profiles`` (nodes, k) comes to hold the part's mean profile.
    """
    n, k = profiles.shape
    parent, at_peak = np.arange(n), profiles[:, k - 1].copy()
    joins, n_joins = np.empty((n, 2), np.int64), 0
    for link in range(len(pairs)):
        low, high = root(parent, ends[link, 0]), root(parent, ends[link, 1])
        if low == high:
            continue
        if at_peak[low] < at_peak[high]:
            low, high = high, low
        if length[link] > _GAP * max(profiles[low, _GAP_RANK - 1], profiles[high, _GAP_RANK - 1]):
            continue
        fewer = min(size[low], size[high])
        if fewer >= FEWEST_IN_GROUP:
            first, second = distances[pairs[link, 0]], distances[pairs[link, 1]]
            # A low, broad peak shows only in the largest ball, and a narrow valley in smaller ones.
            excess = _depth(first, second, at_peak[low], k) - _BELOW_PEAK
            for rank in range(k):
                radius = max(profiles[low, rank], profiles[high, rank])
                excess = max(excess, _depth(first, second, radius, rank + 1) - _BELOW_MEAN)
            is_fringe = fewer >= _FRINGE_ROWS and at_peak[low] > _FRINGE_SPACING * at_peak[high]
            if is_fringe and (at_peak[high] > 0 or known[low] >= 0):
                excess += _FRINGE_CREDIT
            if min(known[low], known[high]) >= 0:
                excess += _STEADY if known[low] != known[high] else -_STEADY
            if excess > 0:
                continue
        joins[n_joins, 0], joins[n_joins, 1] = low, high
        n_joins += 1
        parent[low] = high
        size[high] += size[low]
        share = size[low] / size[high]
        for rank in range(k):
            profiles[high, rank] = (1 - share) * profiles[high, rank] + share * profiles[low, rank]
    return joins[:n_joins]


@kernel
def _depth(first: Array, second: Array, radius: float, expected: int) -> float:
    """How far the rows within ``radius`` of a link's thinner end fall short of those ``expected``.

    ``first`` and ``second`` (k,) are its ends' profiles. Counts go through Anscombe's transform.
    """
    found = 0
    while found < expected and max(first[found], second[found]) <= radius:
        found += 1
    return float(np.sqrt(expected + 3 / 8) - np.sqrt(found + 3 / 8))
