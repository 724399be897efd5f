"""Adopting a decomposition: ids and events, then geodesics, embeddings and the layout."""

from dataclasses import dataclass, replace

import numpy as np

from daskmm.arrays import Array
from daskmm.manifold.cluster.borders import hold_rows
from daskmm.manifold.cluster.decomposition import Parts
from daskmm.manifold.cluster.identity import carry_ids
from daskmm.manifold.embed import landmarks
from daskmm.manifold.embed.arrangement import STILL, Witnesses, rearrange
from daskmm.manifold.embed.stillness import STEP, set_lags
from daskmm.manifold.indexing import by_label, distinct
from daskmm.manifold.records import UNPLACED
from daskmm.manifold.state.model import Chart, Group, Model
from daskmm.progress import announce


@dataclass(frozen=True)
class Before:
    """The free anchors' former ids, the old rows' labels if any may change, and some positions."""

    ids: Array
    labels: Array
    witnesses: Witnesses


def settle(
    model: Model,
    parts: Parts,
    before: Before,
    cut: set[int],
    large: bool,
    rng: np.random.Generator,
) -> None:
    """``cut`` has the groups that lost edges. A ``large`` batch may rearrange the map."""
    anchors, rebuilt = model.anchors, not model.charts
    stored = anchors.group[parts.free]
    n_events = len(model.events)
    ids = _adopt(model, parts, before.ids)
    if len(before.labels) and not large and len(model.events) == n_events:
        hold_rows(model, before.labels)
    events = model.events[n_events:]
    witnesses = before.witnesses.staying(model, events)
    added = model.graph.add(parts.pairs, model.settings.path_length(parts.length))

    announce("Measuring geodesics")
    whole = witnesses.complete or rebuilt
    moved = (stored != ids) & (stored != UNPLACED)
    touched = {*ids.tolist(), *anchors.group[distinct(added)[0]].tolist(), *cut} & set(model.groups)
    repick = {
        g for g in touched if g not in model.charts or (whole and landmarks.outgrown(model, g))
    }
    afresh = (repick | cut | {*stored[moved].tolist(), *ids[moved].tolist()}) & set(model.groups)
    if extended := list(touched - afresh):
        joined = parts.free[(stored == UNPLACED) & np.isin(ids, extended)]
        within = added[np.isin(anchors.group[added], extended).all(axis=1)]
        repick |= landmarks.extend_geodesics(model, joined, within)
    afresh |= repick
    members = np.flatnonzero(np.isin(anchors.group, list(afresh))) if afresh else np.arange(0)
    own_members = {group: members[own] for group, own in by_label(anchors.group[members])}
    charts = model.charts | landmarks.compute_geodesics(model, own_members, repick, rng)

    announce("Laying out the map")
    steady = _embed(model, charts, touched | afresh, afresh, witnesses, large)
    if large or events or len(steady) < len(model.groups):
        # Between rough sub-manifolds no arrangement is the true one, so the known one stays.
        rough = not anchors.dim[[chart.landmarks[0] for chart in model.charts.values()]].all()
        changed = {group for event in events for group in event.results}
        rearrange(model, steady, steady - changed if rough and not large else None)
    elif rebuilt:
        rearrange(model, steady, None, most=STILL / 2)


def _embed(
    model: Model,
    charts: dict[int, Chart],
    changed: set[int],
    afresh: set[int],
    witnesses: Witnesses,
    large: bool,
) -> set[int]:
    """Embed the ``changed`` groups where they lay. Return all groups that have a place."""
    anchors, former = model.anchors, witnesses.positions
    seen_by = dict(by_label(anchors.group[witnesses.anchors]))
    members = dict(by_label(anchors.group)) if witnesses.complete else {}
    radius = np.sqrt(former.var(axis=0).sum()) if len(former) else 0.0
    steady = set(model.groups) - (afresh - set(seen_by))
    for group in sorted(changed & (afresh | set(seen_by))):
        own = seen_by.get(group, np.arange(0))
        old = witnesses.anchors[own]
        lag = 0 if witnesses.complete else anchors.lag[old]
        charts[group] = landmarks.embed(model, charts[group], old, former[own] - lag)
        if witnesses.complete:
            most = np.inf if large else STEP * radius
            set_lags(model, charts[group], members[group], old, former[own], most)
    model.charts = {group: charts[group] for group in sorted(model.groups)}
    return steady


def _adopt(model: Model, parts: Parts, former: Array) -> Array:
    """Write the parts' ids, tallies and events into the model. Return the free anchors' ids."""
    anchors, settings = model.anchors, model.settings
    sizes = anchors.size[parts.free]
    # Rows that are all alike, or all far apart, are one sub-manifold once there are enough.
    enough = not settings.min_manifold_size and len(model.arrivals) >= settings.smallest
    model.provisional = parts.provisional and not enough and not (former != UNPLACED).any()
    part_ids, events = carry_ids(
        former, parts.part, sizes, parts.whole, model.next_id, len(model.updates)
    )
    if not model.provisional:
        model.next_id = max(model.next_id, int(part_ids.max(initial=UNPLACED)) + 1)
        model.events += tuple(events)
    ids: Array = np.append(part_ids, UNPLACED)[parts.part]
    dissolved = set(anchors.group[parts.free].tolist())
    groups = {group: tally for group, tally in model.groups.items() if group not in dissolved}
    for part, own in by_label(parts.part):
        if part == UNPLACED:
            continue
        group, n_rows = int(part_ids[part]), int(sizes[own].sum())
        if whole := groups.get(group):
            groups[group] = replace(
                whole, n_anchors=whole.n_anchors + len(own), n_rows=whole.n_rows + n_rows
            )
        else:
            surveyed = model.groups[group].rows_surveyed if group in model.groups else n_rows
            groups[group] = Group(len(own), n_rows, float(parts.strength[part]), len(own), surveyed)
    model.groups = dict(sorted(groups.items()))
    anchors.write("group", parts.free, ids)
    return ids
