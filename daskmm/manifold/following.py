"""Giving a map's sub-manifolds other ids, and laying it over an earlier map of its first rows."""

import numpy as np

from daskmm.arrays import Array
from daskmm.manifold.cluster.identity import carry_ids
from daskmm.manifold.embed.mds import procrustes
from daskmm.manifold.extend.placing import labels_of, positions_of
from daskmm.manifold.indexing import evenly
from daskmm.manifold.records import UNPLACED, Event
from daskmm.manifold.state.model import Model

_WITNESSES = 20_000


def number_afresh(model: Model) -> None:
    """Make the ids consecutive, as if each sub-manifold had been born as it is."""
    ids = np.arange(len(model.groups))
    _rename(model, ids)
    model.events, model.next_id = tuple(Event("birth", 0, (), (i,)) for i in ids.tolist()), len(ids)


def follow(model: Model, old: Model) -> None:
    """Take over the ids and the orientation of ``old``, whose rows are this map's first rows."""
    count = min(len(old.arrivals), len(model.arrivals))
    rows, old_rows = model.arrivals.row[:count], old.arrivals.row[:count]
    if not model.provisional:
        groups, labels = np.array(list(model.groups)), labels_of(model, model.arrivals.row)
        part = np.where(labels == UNPLACED, UNPLACED, np.searchsorted(groups, labels))
        former = np.full(len(part), UNPLACED)
        former[:count] = labels_of(old, old_rows)
        ids, events = carry_ids(former, part, np.ones(len(part)), {}, old.next_id, 0)
        _rename(model, ids)
        model.events, model.next_id = tuple(events), max(old.next_id, int(ids.max()) + 1)
    if old.settings.n_components == model.settings.n_components:
        witnesses = evenly(np.arange(count), _WITNESSES)
        motion = procrustes(
            positions_of(model, rows[witnesses]), positions_of(old, old_rows[witnesses])
        )
        model.move(dict.fromkeys(model.charts, motion))


def _rename(model: Model, ids: Array) -> None:
    """``ids`` has the new id of each group, in the order of the present ones."""
    names = dict(zip(model.groups, ids.tolist(), strict=True))
    group = model.anchors.group
    renamed = np.where(group == UNPLACED, UNPLACED, ids[np.searchsorted(list(names), group)])
    model.anchors.write("group", np.arange(len(group)), renamed)
    model.groups = dict(sorted((names[g], tally) for g, tally in model.groups.items()))
    model.charts = dict(sorted((names[g], chart) for g, chart in model.charts.items()))
