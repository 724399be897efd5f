"""IMM-ISOMAP's update with the rules for clouds, step by step.

A batch costs what its rows cost: they are linked, join groups and are placed. Work on all rows
waits for a *review*, which comes when they have grown by a share, so its cost per row is constant.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from daskmm.arrays import Array
from daskmm.manifold import tasks
from daskmm.manifold.cloud.tables import NEIGHBORS, Tables
from daskmm.manifold.cluster import births, communities
from daskmm.manifold.cluster.affinity import affinities, strongest_pull
from daskmm.manifold.embed.frame import principal_frame
from daskmm.manifold.embed.layouts import GeodesicLayout, NeighborLayout
from daskmm.manifold.extend import novelty
from daskmm.manifold.indexing import distinct
from daskmm.manifold.memory import require_anchor_memory
from daskmm.manifold.neighbors.nearest_lists import entered, without_self
from daskmm.manifold.neighbors.searchers import Found, closest
from daskmm.manifold.records import UNPLACED, Event
from daskmm.manifold.state.engine import KeptRows
from daskmm.progress import announce

_REVIEW_GROWTH = 1.07  # A review then costs about as much as the batches since the last.
_LEVEL_GROWTH = 1.25  # The levels' stability is measured again.
_REACH = 2  # A new row may enter the lists of this many times the rows that it lists itself.
_JOINING_ROUNDS = 4  # A group spreads this many links into rows that list no old row.


def learn(
    cloud: Tables,
    kept: KeptRows,
    rng: np.random.Generator,
    frame: Callable[[], Array] | None = None,
) -> tuple[Event, ...]:
    """Take in ``kept.new``. Without a ``frame`` for the layout, it is the principal axes."""
    former, cloud.settings = cloud.settings, kept.settings
    count = kept.points.shape[0]

    require_anchor_memory(kept.settings, kept.points, len(kept.new))
    announce("Finding neighbors")
    if len(kept.new):
        among_old = link(cloud, kept)
    if len(kept.new) and not kept.outweighs_old:
        _join(cloud, kept.new)
        _place(cloud, kept, among_old)
    due = former.level != kept.settings.level or count >= _REVIEW_GROWTH * cloud.n_reviewed
    due = due or _has_newborn(cloud, kept, rng)
    if not due and cloud.layout is not None and former.layout == kept.settings.layout:
        if former != kept.settings:
            calibrate(cloud)
        return ()

    if not kept.is_large:
        _refresh_stale(cloud, kept)
    announce("Finding sub-manifolds, and laying out the map")
    revised, drawn = tasks.side_by_side(
        partial(_revised, cloud, kept, rng) if due else tuple,
        partial(_drawn, cloud, kept, frame, rng.spawn(1)[0]),
    )
    events = []
    if due:
        groups, cloud.level, events = revised
        set_groups(cloud, groups)
    if drawn:
        cloud.layout, positions, geodesic = drawn
        cloud.rows.replace(position=positions, geodesic=geodesic)
    calibrate(cloud)
    cloud.n_reviewed = count
    cloud.rows.reserve(1)
    return tuple(events)


def link(cloud: Tables, kept: KeptRows) -> Found:
    """Give the new rows lists, and enter them in the old rows'. Return their nearest old rows."""
    rows, new, old_index = cloud.rows, kept.new, cloud.index
    cloud.index, unplaced = cloud.index.grown(kept.points), {"group": UNPLACED, "groups": UNPLACED}
    if kept.is_large:  # All search afresh.
        rows.append(len(new), batch=kept.n_old, **unplaced)
        near, gap = _search(cloud, kept, np.arange(len(rows)), NEIGHBORS)
        rows.replace(near=near, gap=gap)
        near, gap = near[kept.n_old :], gap[kept.n_old :]
    else:
        near, gap = _search(cloud, kept, new, _REACH * NEIGHBORS)
        changed, *lists = entered(rows.near, rows.gap, (near, gap))
        own = {"near": near[:, :NEIGHBORS], "gap": gap[:, :NEIGHBORS], "batch": kept.n_old}
        rows.append(len(new), **own, **unplaced)
        rows.write("near", changed, lists[0])
        rows.write("gap", changed, lists[1])
    if kept.outweighs_old:
        return near, gap
    is_new = near >= kept.n_old
    near, gap = closest(np.where(is_new, -1, near), np.where(is_new, np.inf, gap), NEIGHBORS)
    if len(lost := np.flatnonzero(near[:, 0] < 0)):
        near[lost], gap[lost] = tasks.nearest(old_index, kept.points[new[lost]], NEIGHBORS)
    return near, gap


def _search(cloud: Tables, kept: KeptRows, rows: Array, k: int) -> Found:
    """Ascending ``rows``' nearest others."""
    filed = cloud.index.built(tasks.spread).filed
    if filed and len(filed.off) == len(rows) == kept.points.shape[0]:
        return without_self(*filed.own_nearest(kept.points, k + 1, tasks.spread), rows)
    whole = len(rows) and rows[-1] - rows[0] == len(rows) - 1
    points = kept.points[rows[0] : rows[-1] + 1] if whole else kept.points[rows]
    return without_self(*tasks.nearest(cloud.index, points, k + 1), rows)


def search_afresh(cloud: Tables, kept: KeptRows, which: Array) -> None:
    near, gap = _search(cloud, kept, which, NEIGHBORS)
    cloud.rows.write("near", which, near)
    cloud.rows.write("gap", which, gap)


def _refresh_stale(cloud: Tables, kept: KeptRows) -> None:
    """A list misses the later rows that did not find its row. So old rows search again, in turn."""
    count = min(_REACH * (len(cloud.rows) - cloud.n_reviewed), cloud.n_reviewed)
    if count:
        search_afresh(
            cloud, kept, np.sort((cloud.next_stale + np.arange(count)) % cloud.n_reviewed)
        )
        cloud.next_stale = (cloud.next_stale + count) % cloud.n_reviewed


def _join(cloud: Tables, waiting: Array) -> None:
    """Give each row the groups of its strongest neighbor in the group that pulls it hardest."""
    rows, lists = cloud.rows, cloud.rows.near[waiting]
    weights = affinities(rows.near, rows.gap, lists, rows.gap[waiting])
    for _ in range(_JOINING_ROUNDS):
        chosen, _ = strongest_pull(lists, weights, rows.group)
        if not (joins := chosen >= 0).any():
            return
        for name in ("group", "groups"):
            rows.write(name, waiting[joins], getattr(rows, name)[chosen[joins]])


def _place(cloud: Tables, kept: KeptRows, among_old: Found) -> None:
    if cloud.layout is None:
        return
    geodesic, positions = cloud.puller.extend(*among_old)
    cloud.rows.write("geodesic", kept.new, geodesic)
    cloud.rows.write("position", kept.new, positions)


def _has_newborn(cloud: Tables, kept: KeptRows, rng: np.random.Generator) -> bool:
    """Whether the new rows complete an island, or a kind that lies within an old group."""
    rows, loose = cloud.rows, kept.new[cloud.rows.group[kept.n_old :] == UNPLACED]
    tied = affinities(rows.near, rows.gap, rows.near[loose], rows.gap[loose]) > 0
    if (tied.sum(axis=1) + 1 >= min(kept.smallest, NEIGHBORS)).any():
        return True
    if kept.settings.n_manifolds:
        return False
    recent = births.recent_rows(rows.near, rows.batch, kept.new)
    kinds = births.kinds(rows.near, rows.gap, recent, cloud.level.resolution, rng)
    return any(births.is_new(kind, rows.group, rows.batch) for kind in kinds)


def _revised(
    cloud: Tables, kept: KeptRows, rng: np.random.Generator
) -> tuple[Array, communities.Levels, list[Event]]:
    rows, survey = cloud.rows, len(cloud.rows) >= _LEVEL_GROWTH * cloud.level.n_rows
    known = communities.Known(rows.groups, cloud.level, rows.batch, cloud.n_reviewed)
    return communities.revise(rows.near, rows.gap, known, kept, survey, rng)


def set_groups(cloud: Tables, groups: Array) -> None:
    labels = groups[:, cloud.level.chosen].astype(np.int64)
    cloud.rows.replace(groups=groups, group=labels)
    cloud.ids = distinct(labels[labels != UNPLACED])[0].tolist()


def _drawn(
    cloud: Tables, kept: KeptRows, frame: Callable[[], Array] | None, rng: np.random.Generator
) -> tuple[NeighborLayout | GeodesicLayout, Array, Array] | None:
    """The layout, the positions and the geodesics; or None if they stay as they are."""
    near, layout, shown = cloud.rows.near, cloud.layout, cloud.rows.position
    if not kept.settings.keeps_neighbors:
        stays = isinstance(layout, GeodesicLayout) and not kept.is_large
        return None if stays else geodesic_layout(cloud, kept, rng)
    axes, none = (
        frame() if frame else principal_frame(kept.points, rng),
        np.empty((len(near), 0), "f4"),
    )
    if isinstance(layout, NeighborLayout) and not kept.is_large and np.ptp(shown[: kept.n_old]):
        return *layout.refined(near, axes, shown, kept.n_old), none
    placed = isinstance(layout, NeighborLayout) and not kept.outweighs_old
    start = layout.zoom * shown if placed and isinstance(layout, NeighborLayout) else None
    return *NeighborLayout.drawn(near, axes, shown[: kept.n_old], start), none


def geodesic_layout(
    cloud: Tables, kept: KeptRows, rng: np.random.Generator
) -> tuple[GeodesicLayout, Array, Array]:
    """With the positions and the geodesics. In a stored one, rows that have a place keep it."""
    rows, settings, old = cloud.rows, kept.settings, cloud.rows.position[: kept.n_old]
    landmarks = rng.choice(len(rows), min(len(rows), settings.n_landmarks or 0), replace=False)
    layout, positions, geodesic = GeodesicLayout.drawn(
        kept.points, rows.near, rows.gap, landmarks, old, settings.manhattan
    )
    if settings.layout == "stored":
        placed = kept.n_old if kept.outweighs_old else len(rows)
        positions[:placed] = rows.position[:placed]
    return layout, positions, geodesic


def calibrate(cloud: Tables) -> None:
    cloud.threshold = novelty.threshold(held_out_scores(cloud), cloud.settings.false_alarm_rate)


def held_out_scores(cloud: Tables) -> Array:
    rows = cloud.rows
    return novelty.held_out_scores(rows.near, rows.gap, np.arange(len(rows)), len(rows))
