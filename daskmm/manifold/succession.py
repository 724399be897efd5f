"""Giving a map that was made afresh the group ids and the orientation of the one before.

`follow` does so for a whole new model, and `take_over` for new rules within one model.
"""

from functools import partial

import numpy as np

from daskmm.base.arrays import Array
from daskmm.manifold.cluster.identity import carry_ids
from daskmm.manifold.embed.diagnostics import movement
from daskmm.manifold.embed.mds import procrustes
from daskmm.manifold.extend.lookup import labels_of, positions_of
from daskmm.manifold.extend.recording import rewrite
from daskmm.manifold.indexing import evenly, relabeled, share_changed
from daskmm.manifold.records import UNPLACED, Event, Update
from daskmm.manifold.state.arrivals import Block
from daskmm.manifold.state.model import MapState
from daskmm.manifold.state.parts import Rules
from daskmm.manifold.state.sample import Sample

_CONTROL_POINTS = 20_000  # More rows would not change a rigid fit.


def number_afresh(model: MapState) -> None:
    """Number the groups from 0, and replace the events so far by one birth for each group."""
    ids = {old: new for new, old in enumerate(model.grouper.ids)}
    model.rename(ids)
    model.events, model.next_id = tuple(Event("birth", 0, (), (i,)) for i in ids.values()), len(ids)


def follow(model: MapState, old: MapState, places: Array) -> None:
    """Take over the ids, the orientation and the history of ``old``, as one more update of it.

    ``places`` has the place of each of its rows among this map's rows, or -1.
    """
    shared, update = np.flatnonzero(places >= 0), len(old.updates)
    former = np.full(len(model.arrivals), UNPLACED)
    former[places[shared]] = labels_of(old, old.arrivals)[shared]
    ended = np.setdiff1d(old.grouper.ids, former).tolist()
    labels = labels_of(model, model.arrivals)
    model.events, model.next_id = old.events, old.next_id
    model.note(tuple(Event("end", update, (group,), ()) for group in ended))
    ids, events = _matched(model.grouper.ids, labels, former, old.next_id, update)
    if ids:  # A map of very few rows has no groups yet.
        model.rename(ids)
    model.note(events)
    was_placed = former != UNPLACED
    regrouped = share_changed(former[was_placed], relabeled(labels, ids)[was_placed])

    moved = 1.0  # With other axes or no row in common, nothing is where it was.
    if len(shared) and old.settings.n_components == model.settings.n_components:
        some = evenly(shared, _CONTROL_POINTS)
        before = positions_of(old, old.arrivals.at(some))
        records = dict(model.arrivals.at(places[some]))
        model.layout.move(*procrustes(positions_of(model, records), before))
        moved = movement(before, positions_of(model, records))

    # Arrival numbers ascend, so the shared rows keep theirs only if no new row lies among them.
    kept = shared if np.array_equal(places[shared], np.arange(len(shared))) else shared[:0]
    n_added = len(model.arrivals) - len(kept)
    if len(kept) != old.n_arrived:  # Otherwise each row's number is its place, as it is now.
        numbers = np.r_[old.arrivals.number[kept], old.n_arrived + np.arange(n_added)]
        rewrite(model, partial(_numbered, numbers))
    model.n_arrived = old.n_arrived + n_added
    n_forgotten = len(old.arrivals) - len(kept)
    model.updates = (*old.updates, Update(n_added, 0, moved, n_forgotten, regrouped))


def _numbered(numbers: Array, block: Block) -> dict[str, Array]:
    return dict(block.records) | {"number": numbers[block.start : block.stop]}


def take_over(rules: Rules, former: Rules, sample: Sample) -> tuple[Event, ...]:
    """Give ``rules`` the ids and the orientation of the ``former`` ones, which had the old rows."""
    old = np.arange(sample.n_old)
    some = evenly(old, _CONTROL_POINTS)
    ours, theirs = (each.layout.positions(sample.points, some) for each in (rules, former))
    rules.layout.move(*procrustes(ours, theirs))
    if not rules.grouper.ids:
        return ()
    labels = rules.grouper.labels(np.arange(len(sample))), former.grouper.labels(old)
    ids, events = _matched(rules.grouper.ids, *labels, sample.next_id, sample.update)
    rules.rename(ids)
    return events


def _matched(
    groups: list[int], labels: Array, former: Array, next_id: int, update: int
) -> tuple[dict[int, int], tuple[Event, ...]]:
    """Each group's lasting id, by the ``former`` groups of the first rows, and the events."""
    part = np.where(labels == UNPLACED, UNPLACED, np.searchsorted(groups, labels))
    former = np.append(former, np.full(len(part) - len(former), UNPLACED))
    ids, events = carry_ids(former, part, np.ones(len(part)), {}, next_id, update)
    return dict(zip(groups, ids.tolist(), strict=True)), tuple(events)
