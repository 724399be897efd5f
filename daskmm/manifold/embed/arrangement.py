"""Stitching the charts into one map, while those already shown move as little as they can."""

import numpy as np

from daskmm.arrays import Array
from daskmm.manifold.embed.charts import Embedding, Motion
from daskmm.manifold.embed.mds import procrustes
from daskmm.manifold.embed.stillness import movement
from daskmm.manifold.embed.stitching import frame_anchors, push_apart, stitch
from daskmm.manifold.geometry.anchors import Anchors
from daskmm.manifold.geometry.noise import core
from daskmm.manifold.indexing import by_label, evenly
from daskmm.manifold.neighbors.gaps import Crossing, gap_tree
from daskmm.manifold.neighbors.graph import Graph
from daskmm.manifold.records import UNPLACED

_WATCHED = 2000  # Anchors by which the movement of the steady charts is measured.
# Between sheets, a gap whose bridges all end at so few anchors may be a gap to a misplaced row.
_PIVOTS, _PIVOT_ROUNDS = 2, 3
# Charts that miss a gap's width by this share of it move anyway, if that mends it so many times.
_STRAINED, _TRUER = 0.5, 3.0


def rearrange(
    anchors: Anchors,
    graph: Graph,
    embedding: Embedding,
    sizes: dict[int, int],
    steady: set[int],
    fixed: set[int] | None,
    most: float,
    mend: bool,
) -> dict[int, Motion]:
    """The motions that stitch the charts, as near as can be to where the ``steady`` ones lie now.

    With ``fixed``, those charts stay, and the other steady ones move only to avoid an overlap.
    There are none if the steady charts would move by more than ``most``, unless they may
    ``mend`` the map and would then lie far truer.
    """
    if len(embedding.charts) < 2:
        return {}
    members = {group: own for group, own in by_label(embedding.group) if group != UNPLACED}
    keep, fixed = fixed is not None, fixed or set()
    order = sorted(members, key=lambda g: (g not in fixed, g not in steady, -sizes[g]))
    crossings = _crossings(anchors, graph, [members[group] for group in order])
    motions = _stitched(embedding, crossings, order)
    outlines = [embedding.on_chart(group, embedding.charts[group].landmarks) for group in order]
    if keep and steady:
        motions = _keeping(outlines, motions, len(steady))
    shifts = push_apart(list(map(_moved, outlines, motions)), len(fixed))
    motions = [(turn, shift + push) for (turn, shift), push in zip(motions, shifts, strict=True)]
    if steady:
        total = sum(len(members[group]) for group in steady)
        samples = [
            embedding.on_chart(g, evenly(members[g], 1 + _WATCHED * len(members[g]) // total))
            for g in order[: len(steady)]
        ]
        before = np.vstack(samples)
        if not keep:
            back = procrustes(np.vstack(list(map(_moved, samples, motions))), before)
            motions = [_then(motion, back) for motion in motions]
        moved = movement(before, np.vstack(list(map(_moved, samples, motions))))
        if moved > most and not (mend and _truer(embedding, crossings, order, motions)):
            return {}
    return dict(zip(order, motions, strict=True))


def _moved(positions: Array, motion: Motion) -> Array:
    moved: Array = positions @ motion[0] + motion[1]
    return moved


def _then(first: Motion, second: Motion) -> Motion:
    return first[0] @ second[0], _moved(first[1], second)


def _keeping(outlines: list[Array], motions: list[Motion], count: int) -> list[Motion]:
    """The first ``count`` stay. Each other keeps its stitched place beside the nearest of those."""
    from scipy.spatial import KDTree

    centers = np.array([outline.mean(axis=0) for outline in map(_moved, outlines, motions)])
    kept = [(np.eye(centers.shape[1]), np.zeros(centers.shape[1]))] * count
    for at, nearest in enumerate(KDTree(centers[:count]).query(centers[count:])[1], count):
        turn, shift = motions[nearest]
        kept.append(_then(motions[at], (turn.T, -shift @ turn.T)))
    return kept


def _crossings(anchors: Anchors, graph: Graph, members: list[Array]) -> list[Crossing]:
    """The gaps to stitch across. Sheets would swing about a pivot, so those are passed over."""
    members = [own[core(anchors, graph, own)] for own in members]
    for _ in range(_PIVOT_ROUNDS):
        crossings, found = gap_tree(anchors.point, members, anchors.settings.manhattan), False
        for crossing in crossings:
            for part, ends in zip(crossing.parts, map(np.unique, crossing.bridges.T), strict=True):
                is_sheet = (anchors.dim[crossing.bridges] > 1).all()
                if is_sheet and len(ends) <= _PIVOTS < len(members[part]):
                    members[part], found = np.setdiff1d(members[part], ends), True
        if not found:
            break
    return crossings


def _truer(
    embedding: Embedding, crossings: list[Crossing], groups: list[int], motions: list[Motion]
) -> bool:
    """Whether the motions mend the gap whose width the map shows worst."""
    strains = []
    for crossing in crossings:
        sides = list(zip(crossing.parts, crossing.bridges.T, strict=True))
        now = [embedding.on_chart(groups[part], ends) for part, ends in sides]
        then = [_moved(ends, motions[part]) for part, ends in zip(crossing.parts, now, strict=True)]
        shown = np.linalg.norm([now[0] - now[1], then[0] - then[1]], axis=2)
        strains.append(np.abs(shown - crossing.length).sum(axis=1) / (crossing.length.sum() or 1))
    before, after = np.max(strains, axis=0)
    return bool(after < _STRAINED and before > max(_STRAINED, _TRUER * after))


def _stitched(embedding: Embedding, crossings: list[Crossing], groups: list[int]) -> list[Motion]:
    frame = frame_anchors([embedding.charts[group].landmarks for group in groups], crossings)
    positions = [embedding.on_chart(group, own) for group, own in zip(groups, frame, strict=True)]
    return stitch(frame, positions, crossings)
