"""Stitching the charts into one map, while those already shown move as little as they can."""

import numpy as np
from scipy.spatial import KDTree

from daskmm.arrays import Array
from daskmm.manifold.embed.charts import Embedding, Motion
from daskmm.manifold.embed.mds import procrustes
from daskmm.manifold.embed.stillness import movement
from daskmm.manifold.embed.stitching import frame_anchors, push_apart, stitch
from daskmm.manifold.geometry.anchors import Anchors
from daskmm.manifold.geometry.noise import core
from daskmm.manifold.indexing import by_label, evenly
from daskmm.manifold.neighbors.gaps import gap_tree
from daskmm.manifold.neighbors.graph import Graph
from daskmm.manifold.records import UNPLACED

_WATCHED = 2000  # Anchors by which the movement of the steady charts is measured.


def rearrange(
    anchors: Anchors,
    graph: Graph,
    embedding: Embedding,
    sizes: dict[int, int],
    steady: set[int],
    fixed: set[int] | None,
    most: float = np.inf,
) -> dict[int, Motion]:
    """The motions that stitch the charts, as near as can be to where the ``steady`` ones lie now.

    With ``fixed``, those charts stay, and the other steady ones move only to avoid an overlap.
    There are none if the steady charts would move by more than ``most``.
    """
    if len(embedding.charts) < 2:
        return {}
    members = {group: own for group, own in by_label(embedding.group) if group != UNPLACED}
    keep, fixed = fixed is not None, fixed or set()
    order = sorted(members, key=lambda g: (g not in fixed, g not in steady, -sizes[g]))
    motions = _stitched(anchors, graph, embedding, [members[group] for group in order], order)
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
        if movement(before, np.vstack(list(map(_moved, samples, motions)))) > most:
            return {}
    return dict(zip(order, motions, strict=True))


def _moved(positions: Array, motion: Motion) -> Array:
    moved: Array = positions @ motion[0] + motion[1]
    return moved


def _then(first: Motion, second: Motion) -> Motion:
    return first[0] @ second[0], _moved(first[1], second)


def _keeping(outlines: list[Array], motions: list[Motion], count: int) -> list[Motion]:
    """The first ``count`` stay. Each other keeps its stitched place beside the nearest of those."""
    centers = np.array([outline.mean(axis=0) for outline in map(_moved, outlines, motions)])
    kept = [(np.eye(centers.shape[1]), np.zeros(centers.shape[1]))] * count
    for at, nearest in enumerate(KDTree(centers[:count]).query(centers[count:])[1], count):
        turn, shift = motions[nearest]
        kept.append(_then(motions[at], (turn.T, -shift @ turn.T)))
    return kept


def _stitched(
    anchors: Anchors, graph: Graph, embedding: Embedding, members: list[Array], groups: list[int]
) -> list[Motion]:
    members = [own[core(anchors, graph, own)] for own in members]
    crossings = gap_tree(anchors.point, members, anchors.settings.manhattan)
    frame = frame_anchors([embedding.charts[group].landmarks for group in groups], crossings)
    positions = [embedding.on_chart(group, own) for group, own in zip(groups, frame, strict=True)]
    return stitch(frame, positions, crossings)
