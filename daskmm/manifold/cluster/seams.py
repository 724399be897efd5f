"""Joining parts that touch, if their rows show nothing that would set them apart.

Tangents, ranks and counts each read a few neighbors, so now and then they cut a thin or noisy group
by chance. The two sides of such a *seam* together take up no more room than they do apart. Parts
that cross, run side by side or have a gap between them take up more, as their union holds empty
space. Room is measured by the entropy of a Gaussian, in balls of every size around the seam.

`decomposition` explains the nodes. ``part`` has each node's part.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from daskmm.base.arrays import Array
from daskmm.manifold.cluster.evidence import Links
from daskmm.manifold.cluster.groups import Grouping
from daskmm.manifold.geometry.anchors import Anchors
from daskmm.manifold.indexing import by_label, evenly
from daskmm.manifold.neighbors.distances import to_listed
from daskmm.manifold.records import UNPLACED
from daskmm.manifold.state.settings import FEWEST_IN_GROUP

# The log of the room that a union may add. It is -0.19 for the halves of a Gaussian, 0 for those of
# an even rod, and 0.13 for two Gaussians that lie four deviations apart.
_ADDED_ROOM = 0.05
# Chance adds this much more, over the number of rows in a ball. A cut follows a chance gap, so it
# adds as much again for each halving of the ball.
_CHANCE = 6.0
_SMALLEST_BALL = 50  # In fewer rows, chance has more say than their shape.
_MOST_ROWS = 2000  # Of a ball, no more are needed.
_AXES = 4  # One more than a tangent can have, so that the direction off it counts.
_SEEN = 0.8  # If those hold less of the variance, as in images, the parts may differ along others.
_FLAT = 1e-8  # An axis with under this share of the first one's variance holds only rounding.


def join_at_seams(
    anchors: Anchors, grouping: Grouping, part: Array, node: Array, links: Links, n_free: int
) -> Array:
    """Each node's part, once those that meet at a seam are one. ``node`` has each anchor's."""
    if sparse.issparse(grouping.points):
        return part
    ends = node[links.pairs]  # Two whole groups were tested before.
    links = links.of((np.ptp(part[ends], axis=1) > 0) & (ends.min(axis=1) < n_free))
    links = links.of(links.length <= anchors.reach(links.pairs).max(axis=1))
    pairs = links.pairs[np.argsort(links.length, kind="stable")]
    part, changed = part.copy(), set(part.tolist())
    while len(pairs) and changed:
        of_anchors = np.append(part, UNPLACED)[node]
        members = dict(by_label(of_anchors[grouping.anchor]))
        untested, changed = changed, set()
        for sides, link in _borders(of_anchors, pairs):
            if untested.isdisjoint(sides) or not changed.isdisjoint(sides):
                continue
            first, second = (members.get(side, link[:0]) for side in sides)
            if _is_seam(grouping.points, first, second, anchors.point[link].mean(axis=0)):
                part[part == sides[1]] = sides[0]
                changed.update(sides)
    return part


def _borders(of_anchors: Array, pairs: Array) -> Iterator[tuple[list[int], Array]]:
    """Each two parts that the ``pairs`` of anchors link, with the middle one of those pairs.

    The shortest would mislead, since it often ends at a row that was put in the wrong part.
    """
    sides = np.sort(of_anchors[pairs], axis=1)
    for _, own in by_label(sides[:, 0] * (sides.max() + 2) + sides[:, 1]):
        middle = own[len(own) // 2]
        if UNPLACED < sides[middle, 0] < sides[middle, 1]:
            yield sides[middle].tolist(), pairs[middle]


def _is_seam(points: Array, first: Array, second: Array, center: Array) -> bool:
    """Whether the rows ``first`` and ``second`` look like one in every ball around ``center``."""
    rows = np.concatenate([first, second])
    order = np.argsort(to_listed(center[None], points, rows[None], False)[0])
    for halvings in range(max(int(np.log2(len(rows) / _SMALLEST_BALL)), 0), -1, -1):
        ball = evenly(order[: len(rows) >> halvings], _MOST_ROWS)
        is_first = ball < len(first)
        if min(is_first.sum(), (~is_first).sum()) < FEWEST_IN_GROUP:
            seen = 0.0
            continue
        whitened, seen = _whitened(points[rows[ball]])
        if _added_room(whitened, is_first) > _ADDED_ROOM + _CHANCE * (1 + halvings) / len(ball):
            return False
    return seen > _SEEN


def _whitened(points: Array) -> tuple[Array, float]:
    """The points on their main axes, with unit variances, and those axes' share of the variance."""
    axes, spreads, _ = np.linalg.svd(points - points.mean(axis=0, dtype=float), full_matrices=False)
    variances = (spreads / spreads[0]) ** 2
    dim = min(_AXES, int(np.count_nonzero(variances > _FLAT)))
    return axes[:, :dim] * np.sqrt(len(points)), variances[:dim].sum() / variances.sum()


def _added_room(whitened: Array, is_first: Array) -> float:
    """The entropy of one Gaussian for all the points, less that of one for each side."""
    added = 0.0
    for side in (is_first, ~is_first):
        covariance = np.cov(whitened[side].T) + _FLAT * np.eye(whitened.shape[1])
        added += side.mean() * (np.log(side.mean()) - np.linalg.slogdet(covariance)[1] / 2)
    return added
