"""Giving a map's groups other ids, and laying it over an earlier map of its first rows."""

import numpy as np

from daskmm.arrays import Array
from daskmm.manifold.cluster.identity import carry_ids
from daskmm.manifold.embed.mds import procrustes
from daskmm.manifold.extend.answers import labels_of, positions_of
from daskmm.manifold.indexing import evenly
from daskmm.manifold.records import UNPLACED, Event
from daskmm.manifold.state.engine import Engine, KeptRows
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
    if model.engine.ids:
        former = np.full(len(model.arrivals), UNPLACED)
        former[places[shared]] = labels_of(old, old_codes)
        labels = labels_of(model, model.arrivals.row)
        model.events = _carry(model.engine, labels, former, old.next_id, 0)
        model.next_id = max(old.next_id, model.engine.ids[-1] + 1)
    if old.settings.n_components == model.settings.n_components:
        some = evenly(np.arange(len(shared)), _CONTROL_POINTS)
        ours, theirs = positions_of(model, codes[some]), positions_of(old, old_codes[some])
        model.engine.move(*procrustes(ours, theirs))


def take_over(engine: Engine, former: Engine, kept: KeptRows) -> tuple[Event, ...]:
    """As `follow`, for an engine that has learnt all of ``kept``, and one that has the old rows."""
    old, some = np.arange(kept.n_old), evenly(np.arange(kept.n_old), _CONTROL_POINTS)
    engine.move(*procrustes(*(each.positions(kept.points, some) for each in (engine, former))))
    labels = engine.labels(np.arange(kept.points.shape[0])), former.labels(old)
    return _carry(engine, *labels, kept.next_id, kept.update) if engine.ids else ()


def _carry(
    engine: Engine, labels: Array, former: Array, next_id: int, update: int
) -> tuple[Event, ...]:
    """Rename the groups after those that the first rows had."""
    part = np.where(labels == UNPLACED, UNPLACED, np.searchsorted(engine.ids, labels))
    former = np.append(former, np.full(len(part) - len(former), UNPLACED))
    ids, events = carry_ids(former, part, np.ones(len(part)), {}, next_id, update)
    engine.rename(dict(zip(engine.ids, ids.tolist(), strict=True)))
    return tuple(events)
