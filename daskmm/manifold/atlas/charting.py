"""The steps that write the geodesics, the charts and the lags."""

from dataclasses import dataclass

import numpy as np

from daskmm.arrays import Array
from daskmm.manifold.atlas.sorting import Change
from daskmm.manifold.atlas.tables import Tables
from daskmm.manifold.embed import landmarks, stillness
from daskmm.manifold.embed.arrangement import rearrange
from daskmm.manifold.embed.charts import Chart, Motion, embed
from daskmm.manifold.embed.geodesics import repair_conflict_paths
from daskmm.manifold.indexing import by_label, distinct
from daskmm.manifold.records import UNPLACED
from daskmm.manifold.state.engine import KeptRows


@dataclass(frozen=True)
class Measured:
    """The groups whose geodesics ``changed``, and the charts of those measured ``afresh``."""

    changed: set[int]
    afresh: dict[int, Chart]


def measure_geodesics(
    atlas: Tables, change: Change, cut: set[int], rng: np.random.Generator
) -> Measured:
    """Repair the paths of groups that only grew. Measure the others, as those ``cut``, afresh."""
    group, alive, left, entered = (
        atlas.anchors.group,
        set(atlas.groups),
        change.left,
        change.entered,
    )
    touched = {*entered.tolist(), *group[distinct(change.edges)[0]].tolist(), *cut} & alive
    repick = {
        g
        for g in touched
        if g not in atlas.charts
        or (
            change.controls.complete
            and landmarks.outgrown(atlas.charts[g], atlas.groups[g].n_anchors)
        )
    }
    moved = change.moved
    afresh = (repick | cut | {*left[moved].tolist(), *entered[moved].tolist()}) & alive
    if extended := list(touched - afresh):
        joined = change.free[(left == UNPLACED) & np.isin(entered, extended)]
        _repair(atlas, joined, change.edges[np.isin(group[change.edges], extended).all(axis=1)])
        repick |= landmarks.outreached(atlas.embedding, joined)
    afresh |= repick
    return Measured(touched | afresh, _measure_afresh(atlas, afresh, repick, rng) if afresh else {})


def _repair(atlas: Tables, joined: Array, edges: Array) -> None:
    """Reach the ``joined`` anchors, and repair the paths that the new ``edges`` shorten."""
    anchors, graph = atlas.anchors, atlas.graph
    anchors.write("geodesic", joined, landmarks.unreached(atlas.embedding, joined))
    anchors.write("lag", joined, stillness.inherited_lags(atlas.embedding, anchors.near, joined))
    # An anchor that waited unplaced may have older edges into its group.
    edges = np.concatenate([edges, graph.ends[graph.touching(joined)]])
    table, tolerance = anchors.writable("geodesic"), atlas.settings.tolerance
    changed, former = repair_conflict_paths(graph.chains, anchors.group, table, edges, tolerance)
    anchors.remember("geodesic", changed, former)


def _measure_afresh(
    atlas: Tables, groups: set[int], repick: set[int], rng: np.random.Generator
) -> dict[int, Chart]:
    anchors = atlas.anchors
    inside = np.flatnonzero(np.isin(anchors.group, list(groups)))
    members = {group: inside[own] for group, own in by_label(anchors.group[inside])}
    charts, geodesics = landmarks.compute_geodesics(
        atlas.geometry, atlas.graph, atlas.embedding, members, repick, rng
    )
    anchors.widen("geodesic", max(len(chart.landmarks) for chart in charts.values()))
    for group, own in members.items():
        spare = anchors.geodesic.shape[1] - len(charts[group].landmarks)
        anchors.write("geodesic", own, np.pad(geodesics.pop(group), ((0, 0), (0, spare))))
    return charts


def embed_groups(
    atlas: Tables, measured: Measured, controls: stillness.ControlPoints, large: bool
) -> set[int]:
    """Embed the changed groups where they lay. Return all groups that have a place."""
    anchors, charts, former = atlas.anchors, atlas.charts | measured.afresh, controls.positions
    held = dict(by_label(anchors.group[controls.anchors]))
    members = dict(by_label(anchors.group)) if controls.complete else {}
    radius = np.sqrt(former.var(axis=0).sum()) if len(former) else 0.0
    most = np.inf if large else stillness.STEP * radius
    for group in sorted(measured.changed & {*measured.afresh, *held}):
        own = held.get(group, np.arange(0))
        old = controls.anchors[own]
        target = former[own] - (0 if controls.complete else anchors.lag[old])
        chart = charts[group] = embed(charts[group], anchors.geodesic, old, target)
        if controls.complete:
            inside = members[group]
            lag = stillness.choose_lags(
                chart, anchors.geodesic, anchors.near, inside, old, target, most
            )
            differs = (lag != anchors.lag[inside]).any(axis=1)
            anchors.write("lag", inside[differs], lag[differs])
    atlas.charts, atlas.pinned = (
        {g: charts[g] for g in sorted(atlas.groups)},
        atlas.pinned[:0].copy(),
    )
    return set(atlas.groups) - (set(measured.afresh) - set(held))


def arrange(atlas: Tables, steady: set[int], change: Change, large: bool, rebuilt: bool) -> None:
    """Stitch the charts if the map is changing anyway, or after a rebuild if that hardly shows.

    An anchor that changes smooth sub-manifolds may have misled the last stitching, which is then
    mended. Otherwise another layout is only another choice among gaps of like width.
    """
    fixed, most, events = None, np.inf, change.events
    smooth = atlas.anchors.dim[[chart.landmarks[0] for chart in atlas.charts.values()]].all()
    mend = bool(smooth and change.moved.any())
    if large or events or len(steady) < len(atlas.groups):
        # Between rough sub-manifolds no arrangement is the true one, so the known one stays.
        if not smooth and not large:
            fixed = steady - {group for event in events for group in event.results}
    elif rebuilt:
        most = stillness.STILL / 2
    elif mend:
        most = 0.0
    else:
        return
    sizes = {group: counts.n_rows for group, counts in atlas.groups.items()}
    views = atlas.geometry, atlas.graph, atlas.embedding
    move(atlas, rearrange(*views, sizes, steady, fixed, most, mend))


def move(atlas: Tables, motions: dict[int, Motion]) -> None:
    """Turn and shift sub-manifolds on the map."""
    anchors = atlas.anchors
    atlas.charts = atlas.charts | {g: atlas.charts[g].moved(*to) for g, to in motions.items()}
    lagging = np.flatnonzero(anchors.lag.any(axis=1))
    for group, own in by_label(anchors.group[lagging]):
        if group in motions:
            anchors.write("lag", lagging[own], anchors.lag[lagging[own]] @ motions[group][0])


def pin(atlas: Tables, kept: KeptRows, positions: Array) -> None:
    """Show the rows at ``positions``, and lag the anchors so that the charts agree with that."""
    anchors, each = atlas.anchors, np.arange(len(atlas.anchors))
    misses = positions - atlas.positions(kept.points, np.arange(len(positions)))
    sums = np.column_stack([np.bincount(atlas.rows.anchor, axis) for axis in misses.T])
    averaged = atlas.geometry.scale_of("averaged", each)[:, None]
    anchors.write(
        "lag", each, np.where(averaged, sums / anchors.size[:, None], misses[anchors.row])
    )
    atlas.pinned = positions
