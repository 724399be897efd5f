"""Giving a map's groups other ids, and laying it over an earlier map of its first rows."""

import numpy as np

from daskmm.arrays import Array
from daskmm.manifold.cluster.identity import carry_ids
from daskmm.manifold.embed.mds import procrustes
from daskmm.manifold.extend.answers import labels_of, positions_of
from daskmm.manifold.indexing import evenly
from daskmm.manifold.records import UNPLACED, Event
from daskmm.manifold.state.model import Model

_CONTROL_POINTS = 20_000  # More rows would not change a rigid fit.


def number_afresh(model: Model) -> None:
    """Make the ids consecutive, as if each group had been born as it is."""
    ids = {old: new for new, old in enumerate(model.engine.ids)}
    model.engine.rename(ids)
    model.events, model.next_id = tuple(Event("birth", 0, (), (i,)) for i in ids.values()), len(ids)


def follow(model: Model, old: Model, places: Array | None = None) -> None:
    """Take over the ids and the orientation of ``old``, whose rows are this map's first rows.

    If they are not, ``places`` has the place of each among this map's rows, or -1.
    """
    places = np.arange(min(len(old.arrivals), len(model.arrivals))) if places is None else places
    shared = np.flatnonzero(places >= 0)
    codes, old_codes = model.arrivals.row[places[shared]], old.arrivals.row[shared]
    if groups := model.engine.ids:
        labels = labels_of(model, model.arrivals.row)
        part = np.where(labels == UNPLACED, UNPLACED, np.searchsorted(groups, labels))
        former = np.full(len(part), UNPLACED)
        former[places[shared]] = labels_of(old, old_codes)
        ids, events = carry_ids(former, part, np.ones(len(part)), {}, old.next_id, 0)
        model.engine.rename(dict(zip(groups, ids.tolist(), strict=True)))
        model.events, model.next_id = tuple(events), max(old.next_id, int(ids.max()) + 1)
    if old.settings.n_components == model.settings.n_components:
        some = evenly(np.arange(len(shared)), _CONTROL_POINTS)
        ours, theirs = positions_of(model, codes[some]), positions_of(old, old_codes[some])
        model.engine.move(*procrustes(ours, theirs))
