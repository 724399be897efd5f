"""The steps that write the edges, and each anchor's sub-manifold."""

from dataclasses import dataclass

import numpy as np

from daskmm.arrays import Array
from daskmm.manifold.atlas.covering import DECOMPOSE_GROWTH
from daskmm.manifold.atlas.tables import Tables
from daskmm.manifold.cluster.borders import find_crossings, nearest_in_group
from daskmm.manifold.cluster.decomposition import decompose
from daskmm.manifold.cluster.groups import Parts, tally
from daskmm.manifold.cluster.identity import carry_ids
from daskmm.manifold.embed.stillness import ControlPoints
from daskmm.manifold.geometry.short_circuits import find_short_circuits
from daskmm.manifold.records import UNPLACED, Event
from daskmm.manifold.state.engine import KeptRows

_CONTROLS_PER_CHANGE = 50  # Looking at this many anchors costs about as much as changing one.


@dataclass(frozen=True)
class Before:
    """The free anchors' former ids, the old rows' labels if any may change, and some positions."""

    ids: Array
    labels: Array
    controls: ControlPoints


@dataclass(frozen=True)
class Change:
    """The ``free`` anchors went from the groups ``left`` to ``entered``. ``edges`` are new."""

    free: Array
    left: Array
    entered: Array
    edges: Array
    events: tuple[Event, ...]
    controls: ControlPoints

    @property
    def moved(self) -> Array:
        """Marks the free anchors that left a group."""
        moved: Array = (self.left != self.entered) & (self.left != UNPLACED)
        return moved


def shown_rows(atlas: Tables, kept: KeptRows) -> tuple[Array, Array]:
    """The old rows' labels and positions, which carry over when the anchors are made afresh."""
    old = np.arange(kept.n_old)
    return atlas.labels(old), atlas.positions(kept.points, old[: 0 if atlas.provisional else None])


def remove_short_circuits(atlas: Tables, changed: Array) -> set[int]:
    """Cut the false edges at ``changed``, and return the groups that had them."""
    if not len(atlas.edges):
        return set()
    edges = find_short_circuits(atlas.geometry, atlas.graph, atlas.anchors.group, changed)
    atlas.edges.write("length", edges, np.inf)
    return set(atlas.anchors.group[atlas.edges.ends[edges, 0]].tolist()) - {UNPLACED}


def find_parts(
    atlas: Tables, kept: KeptRows, changed: Array, cut: set[int], shown: tuple[Array, Array] | None
) -> tuple[Parts, Before] | None:
    """Decompose around ``changed``, and any group that was ``cut`` or has grown enough."""
    group, loose = atlas.anchors.group, set(atlas.groups)
    if thorough := bool(shown) or len(group) >= DECOMPOSE_GROWTH * atlas.anchors_decomposed:
        atlas.anchors_decomposed = len(group)
    else:
        near = {g: atlas.groups[g] for g in np.intersect1d(group[changed], list(loose)).tolist()}
        loose = cut | {
            g
            for g, old in near.items()
            if old.n_anchors >= DECOMPOSE_GROWTH * old.anchors_decomposed
        }
    if not shown:  # An unplaced anchor that gained rows may now be enough for a sub-manifold.
        owners = np.unique(atlas.rows.anchor[kept.n_old :])
        changed = np.union1d(changed, owners[group[owners] == UNPLACED])
    if not len(changed):
        return None
    parts = decompose(
        atlas.geometry, atlas.graph, atlas.grouping(kept), changed, loose, not thorough
    )
    return parts, before_rebuild(atlas, *shown) if shown else _before(atlas, kept, parts, changed)


def _before(atlas: Tables, kept: KeptRows, parts: Parts, changed: Array) -> Before:
    group = atlas.anchors.group
    former = group[parts.free]
    redone, met = (former != UNPLACED).any(), sorted({*former.tolist(), *parts.whole} - {UNPLACED})
    if complete := bool(redone or len(group) <= _CONTROLS_PER_CHANGE * len(changed)):
        some = np.flatnonzero(np.isin(group, met))
    else:
        some = np.concatenate([np.arange(0), *(atlas.charts[g].landmarks for g in met)])
    controls = ControlPoints(some, group[some], atlas.embedding.positions(some), complete)
    return Before(former, atlas.labels(np.arange(kept.n_old if redone else 0)), controls)


def before_rebuild(atlas: Tables, labels: Array, positions: Array) -> Before:
    """What the old rows' ``labels`` and ``positions`` say of anchors that were made afresh."""
    placed, former = np.flatnonzero(labels != UNPLACED), np.full(len(atlas.anchors), UNPLACED)
    former[atlas.rows.anchor[placed]] = labels[placed]
    old = np.flatnonzero(np.isin(atlas.anchors.row, placed))
    rows = atlas.anchors.row[old]
    # A mean of rows was never shown, and its own row lay only near it.
    complete = not any(scale.averaged for scale in atlas.scales)
    return Before(former, labels, ControlPoints(old, labels[rows], positions[rows], complete))


def adopt(atlas: Tables, kept: KeptRows, parts: Parts, before: Before, hold_rows: bool) -> Change:
    """Give the parts their ids, tallies and edges."""
    anchors, settings, free = atlas.anchors, atlas.settings, parts.free
    left, sizes = anchors.group[free], anchors.size[free]
    # Rows that are all alike, or all far apart, are one sub-manifold once there are enough.
    enough = not settings.min_manifold_size and kept.n_arrivals >= settings.smallest
    atlas.provisional = parts.provisional and not enough and not (before.ids != UNPLACED).any()
    ids, found = carry_ids(before.ids, parts.part, sizes, parts.whole, kept.next_id, kept.update)
    events = () if atlas.provisional else tuple(found)
    atlas.groups = tally(atlas.grouping(kept), parts, ids, sizes)
    anchors.write("group", free, entered := np.append(ids, UNPLACED)[parts.part])

    robbed = free[atlas.rows.anchor[anchors.row[free]] != free]  # Their own rows were held back.
    atlas.rows.write("anchor", anchors.row[robbed], robbed)
    if hold_rows and len(before.labels) and not events:
        events = _hold_rows(atlas, kept, before.labels)

    new = atlas.graph.missing(parts.pairs, settings.path_length(parts.length))
    anchors.write("head", new.nodes, new.head)
    atlas.edges.append(len(new.ends), ends=new.ends, following=new.following, length=new.length)
    controls = before.controls.staying(anchors.group, list(atlas.groups), events)
    return Change(free, left, entered, new.ends, events, controls)


def _hold_rows(atlas: Tables, kept: KeptRows, former: Array) -> tuple[Event, ...]:
    """Keep the first rows in the sub-manifolds ``former``, or return the splits that they make."""
    labels = atlas.labels(np.arange(len(former)))
    rows, splits = find_crossings(atlas.grouping(kept), former, labels, kept.update)
    if len(rows) and not splits:
        owners = nearest_in_group(atlas.index, atlas.anchors.group, kept.points[rows], former[rows])
        # Anchors' sizes stay as they are, so the next decomposition sees the same evidence.
        atlas.rows.write("anchor", rows[owners >= 0], owners[owners >= 0])
    return splits
