"""When the map is stitched afresh, and how it stays still otherwise."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from daskmm.arrays import Array
from daskmm.manifold.embed.mds import procrustes
from daskmm.manifold.embed.stitching import frame_anchors, push_apart, stitch
from daskmm.manifold.geometry.noise import core
from daskmm.manifold.indexing import by_label, evenly
from daskmm.manifold.neighbors.gaps import gap_tree
from daskmm.manifold.records import UNPLACED, Event
from daskmm.manifold.state.model import Model

STILL = 0.015  # Movement, over the map's radius, that an update without events may cause.

_Motion = tuple[Array, Array]
"""A turn, and then a shift."""


@dataclass(frozen=True)
class Witnesses:
    """Anchors, and on which sub-manifold and where they lay before the update."""

    anchors: Array
    groups: Array
    positions: Array
    complete: bool
    """They are all the old anchors of their sub-manifolds, not a sample."""

    def staying(self, model: Model, events: tuple[Event, ...]) -> "Witnesses":
        """Without those that left a sub-manifold for another that was there before."""
        now = model.anchors.group[self.anchors]
        split_off = [group for event in events for group in event.results]
        fused = ~np.isin(self.groups, list(model.groups))
        kept = (now == self.groups) | fused | (np.isin(now, split_off) & ~np.isin(now, self.groups))
        return Witnesses(self.anchors[kept], self.groups[kept], self.positions[kept], self.complete)


def movement(before: Array, after: Array) -> float:
    """The root mean square of the moves, over that of the earlier distances from the center."""
    spread = np.square(before - before.mean(axis=0)).sum() if len(before) else 0.0
    return float(np.sqrt(np.square(after - before).sum() / spread)) if spread > 0 else 0.0


def rearrange(model: Model, steady: set[int], fixed: set[int] | None, most: float = np.inf) -> None:
    """Stitch the charts, as near as can be to where the ``steady`` ones lie now.

    With ``fixed``, those charts stay, and the other steady ones move only to avoid an overlap.
    Nothing changes if the steady charts would move by more than ``most``.
    """
    if len(model.charts) < 2:
        return
    members = {group: own for group, own in by_label(model.anchors.group) if group != UNPLACED}
    keep, fixed = fixed is not None, fixed or set()
    order = sorted(
        members, key=lambda g: (g not in fixed, g not in steady, -model.groups[g].n_rows)
    )
    motions = _stitched(model, [members[group] for group in order], order)
    outlines = [_shown(model, group, model.charts[group].landmarks) for group in order]
    if keep and steady:
        motions = _keeping(outlines, motions, len(steady))
    shifts = push_apart(list(map(_moved, outlines, motions)), len(fixed))
    motions = [(turn, shift + push) for (turn, shift), push in zip(motions, shifts, strict=True)]
    if steady:
        total = sum(len(members[group]) for group in steady)
        samples = [
            _shown(model, g, evenly(members[g], 1 + 2000 * len(members[g]) // total))
            for g in order[: len(steady)]
        ]
        before = np.vstack(samples)
        if not keep:
            back = procrustes(np.vstack(list(map(_moved, samples, motions))), before)
            motions = [_then(motion, back) for motion in motions]
        if movement(before, np.vstack(list(map(_moved, samples, motions)))) > most:
            return
    model.move(dict(zip(order, motions, strict=True)))


def _shown(model: Model, group: int, anchors: Array) -> Array:
    return model.charts[group].positions(model.anchors, anchors)


def _moved(positions: Array, motion: _Motion) -> Array:
    moved: Array = positions @ motion[0] + motion[1]
    return moved


def _then(first: _Motion, second: _Motion) -> _Motion:
    return first[0] @ second[0], _moved(first[1], second)


def _keeping(outlines: list[Array], motions: list[_Motion], count: int) -> list[_Motion]:
    """The first ``count`` stay. Each other keeps its stitched place beside the nearest of those."""
    centers = np.array([outline.mean(axis=0) for outline in map(_moved, outlines, motions)])
    kept = [(np.eye(centers.shape[1]), np.zeros(centers.shape[1]))] * count
    for at, host in enumerate(KDTree(centers[:count]).query(centers[count:])[1], count):
        turn, shift = motions[host]
        kept.append(_then(motions[at], (turn.T, -shift @ turn.T)))
    return kept


def _stitched(model: Model, members: list[Array], groups: list[int]) -> list[_Motion]:
    members = [own[core(model, own)] for own in members]
    crossings = gap_tree(model.anchors.point, members, model.settings.manhattan)
    frame = frame_anchors([model.charts[group].landmarks for group in groups], crossings)
    positions = [_shown(model, group, own) for group, own in zip(groups, frame, strict=True)]
    return stitch(frame, positions, crossings)
