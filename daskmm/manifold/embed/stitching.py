"""Placing the sub-manifolds' charts beside each other on one map."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy import sparse

from daskmm.arrays import Array
from daskmm.manifold.embed.geodesics import shortest_paths, spread_landmarks
from daskmm.manifold.embed.mds import landmark_mds, procrustes
from daskmm.manifold.indexing import evenly
from daskmm.manifold.neighbors.gaps import Crossing

_FRAME_POINTS = 16  # Landmarks of each chart that hold it in the frame.
_FRAME_LANDMARKS = 96  # Of all those, the ones that the frame's own Isomap measures to.
_HUBS = 64  # Edges within a part start at so many points, or many bridges would make a huge clique.
_CLEARANCE = 0.2  # The room left between parted outlines, in radii of the smaller.
_TOUCH = 0.05  # Outlines may overlap by this share of the smaller one's width.


def frame_anchors(landmarks: list[Array], crossings: list[Crossing]) -> list[Array]:
    """For each part, ascending, some landmarks and the ends of its bridges."""
    chosen = [[evenly(own, _FRAME_POINTS)] for own in landmarks]
    for crossing in crossings:
        for side, part in enumerate(crossing.parts):
            chosen[part].append(crossing.bridges[:, side])
    return [np.unique(np.concatenate(own)) for own in chosen]


def stitch(
    anchors: list[Array], positions: list[Array], crossings: list[Crossing]
) -> list[tuple[Array, Array]]:
    """Run Isomap on the `frame_anchors`, and fit each part on that frame: a turn and a shift."""
    starts = np.cumsum([0, *map(len, anchors)])
    first, second, length = [], [], []
    for start, own in zip(starts, positions, strict=False):
        hubs = evenly(np.arange(len(own)), _HUBS)
        a, b = np.repeat(hubs, len(own)), np.tile(np.arange(len(own)), len(hubs))
        once = (a < b) | ~np.isin(b, hubs)
        first.append(start + a[once])
        second.append(start + b[once])
        length.append(np.linalg.norm(own[a[once]] - own[b[once]], axis=1))
    for crossing in crossings:
        for ends, side in ((first, 0), (second, 1)):
            part = crossing.parts[side]
            ends.append(starts[part] + np.searchsorted(anchors[part], crossing.bridges[:, side]))
        length.append(crossing.length)
    pairs = np.concatenate(first + second), np.concatenate(second + first)
    edges = sparse.csr_array((np.concatenate(length + length), pairs), shape=(starts[-1],) * 2)
    graph = edges.indptr.astype(np.int64), edges.indices.astype(np.int32), edges.data

    sources = np.unique(spread_landmarks(graph, np.ones(starts[-1]), _FRAME_LANDMARKS))
    distances = shortest_paths(graph, sources).T
    projection, offset, _ = landmark_mds(distances[sources], positions[0].shape[1])
    frame = np.split(distances**2 @ projection + offset, starts[1:-1])
    return [procrustes(own, target) for own, target in zip(positions, frame, strict=True)]


def push_apart(outlines: list[Array], n_fixed: int) -> Array:
    """Shifts that part outlines. Each past ``n_fixed`` slides until clear of those before it."""
    centers = np.array([outline.mean(axis=0) for outline in outlines])
    spokes = [outline - center for outline, center in zip(outlines, centers, strict=True)]
    radii = np.array([np.linalg.norm(spoke, axis=1).max() for spoke in spokes])
    axes = [np.linalg.eigh(spoke.T @ spoke)[1].T[-3:] for spoke in spokes]
    moved = centers.copy()
    # With cells of this size the outlines cover a few each, on average.
    cell = 2 * np.sqrt(np.square(radii).mean()) or 1.0
    placed: defaultdict[tuple[int, ...], list[int]] = defaultdict(list)

    def cells(part: int) -> Iterator[tuple[int, ...]]:
        spans = ((at - radii[part], at + radii[part]) for at in moved[part, :2].tolist())
        return product(*(range(int(low // cell), int(high // cell) + 1) for low, high in spans))

    def obstacle(part: int) -> int | None:
        others = np.array(sorted({other for at in cells(part) for other in placed[at]}), int)
        gaps = np.linalg.norm(moved[others] - moved[part], axis=1)
        for other in others[gaps < radii[others] + radii[part]].tolist():
            tests = np.vstack([axes[part], axes[other], _unit(moved[part] - moved[other])]).T
            if _overlap(
                (spokes[part] + moved[part]) @ tests, (spokes[other] + moved[other]) @ tests
            ):
                return int(other)
        return None

    for part in range(len(outlines)):
        heading = None
        for _ in range(part * (part >= n_fixed)):  # Going straight, it passes each outline once.
            if (other := obstacle(part)) is None:
                break
            if heading is None:
                heading = _unit(moved[part] - moved[other])
            own, theirs = ((spokes[each] + moved[each]) @ heading for each in (part, other))
            room = _CLEARANCE * radii[[part, other]].min()
            moved[part] += (theirs.max() - own.min() + room) * heading
        for at in cells(part):
            placed[at].append(part)
    shifts: Array = moved - centers
    return shifts


def _unit(vector: Array) -> Array:
    length = np.linalg.norm(vector)
    unit: Array = vector / length if length > 0 else np.eye(len(vector))[0]
    return unit


def _overlap(first: Array, second: Array) -> bool:
    """Whether no axis, a column each, separates two sets of points."""
    depth = np.minimum(
        first.max(axis=0) - second.min(axis=0), second.max(axis=0) - first.min(axis=0)
    )
    return bool((depth >= _TOUCH * np.minimum(np.ptp(first, axis=0), np.ptp(second, axis=0))).all())
