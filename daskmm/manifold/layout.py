"""When the map is stitched afresh, and how it stays still otherwise."""

from dataclasses import dataclass

import numpy as np

from daskmm.arrays import Array
from daskmm.manifold.gaps import evenly, gap_tree
from daskmm.manifold.mds import procrustes
from daskmm.manifold.model import UNPLACED, Chart, Model, by_label
from daskmm.manifold.stitching import frame_anchors, push_apart, stitch

STILL = 0.015  # Movement, over the map's radius, that an update without events may cause.


@dataclass(frozen=True)
class Witnesses:
    """Anchors, and where they lay before the update."""

    anchors: Array
    positions: Array


def movement(before: Array, after: Array) -> float:
    """The root mean square of the moves, over that of the earlier distances from the centre."""
    spread = np.square(before - before.mean(axis=0)).sum() if len(before) else 0.0
    return float(np.sqrt(np.square(after - before).sum() / spread)) if spread > 0 else 0.0


def rearrange(model: Model, steady: set[int], keep: bool, most: float = np.inf) -> None:
    """Stitch the charts, as near as can be to where the ``steady`` ones lie now.

    With ``keep``, steady charts move only to avoid an overlap. Nothing changes if they would move
    by more than ``most``.
    """
    if len(model.charts) < 2:
        return
    table = model.anchors.geodesic
    members = {group: own for group, own in by_label(model.anchors.group) if group != UNPLACED}
    order = sorted(members, key=lambda group: (group not in steady, -model.groups[group].n_rows))
    stitched = _stitched(model, {group: members[group] for group in order})

    total = sum(len(members[group]) for group in steady)
    sample = {
        g: evenly(members[g], 1 + 2000 * len(members[g]) // total) for g in order if g in steady
    }

    def sampled(charts: dict[int, Chart]) -> Array:
        return np.vstack([charts[group].positions(table, own) for group, own in sample.items()])

    charts = dict(stitched)
    if keep:
        charts.update({group: model.charts[group] for group in steady})
    outlines = [charts[group].positions(table, charts[group].landmarks) for group in order]
    if keep and steady:
        # A newcomer keeps its stitched place relative to the nearest chart that stays.
        centres = np.array(
            [stitched[g].positions(table, stitched[g].landmarks).mean(0) for g in order]
        )
        for at in range(len(steady), len(order)):
            host = int(np.linalg.norm(centres[: len(steady)] - centres[at], axis=1).argmin())
            own = stitched[order[host]].positions(table, stitched[order[host]].landmarks)
            turn, shift = procrustes(own, outlines[host])
            charts[order[at]] = charts[order[at]].moved(turn, shift)
            outlines[at] = outlines[at] @ turn + shift
    unturned = np.eye(model.settings.n_components)
    for group, shift in zip(order, push_apart(outlines), strict=True):
        charts[group] = charts[group].moved(unturned, shift)
    if steady and not keep:
        turn, shift = procrustes(sampled(charts), sampled(model.charts))
        charts = {group: chart.moved(turn, shift) for group, chart in charts.items()}
    if not steady or movement(sampled(model.charts), sampled(charts)) <= most:
        model.charts = charts


def _stitched(model: Model, members: dict[int, Array]) -> dict[int, Chart]:
    charts = [model.charts[group] for group in members]
    crossings = gap_tree(model.anchors.point, list(members.values()), model.settings.manhattan)
    frame = frame_anchors([chart.landmarks for chart in charts], crossings)
    positions = [
        c.positions(model.anchors.geodesic, own) for c, own in zip(charts, frame, strict=True)
    ]
    motions = stitch(frame, positions, crossings)
    return {
        g: chart.moved(*motion) for g, chart, motion in zip(members, charts, motions, strict=True)
    }
