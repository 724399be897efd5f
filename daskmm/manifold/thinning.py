"""Thinning a cloud's recent rows into its sample.

Past the sample's size, a small batch still enters the sample whole, so that a new kind of a few
rows is seen among any number of old ones. Only later do most of its rows leave again.
"""

import numpy as np

from daskmm.base.arrays import Array
from daskmm.manifold.corrections.upkeep import drop_rows, keep_labelled
from daskmm.manifold.indexing import by_label
from daskmm.manifold.records import UNPLACED
from daskmm.manifold.removal import RecordRepair, drop_sampled, group_keys
from daskmm.manifold.state.model import MapState

_FEWEST_KEPT = 50  # Rows of a group: enough for them to go on being each other's neighbors.
_MOST_GROWTH = 2  # Thinning lets the sample approach this many times its size, and never pass it.


def thin(model: MapState, sample_size: int, n_whole: int) -> None:
    """Thin out the recent rows, except those among the last ``n_whole`` arrivals.

    Most of them leave the sample. Those that stay are then *settled*, and stay for good.
    """
    recent = model.sampled.number[model.n_settled :]
    aged = model.n_settled + np.arange(np.searchsorted(recent, model.n_arrived - n_whole))
    if not len(aged):
        return
    stay = np.ones(len(model.sampled), bool)
    stay[aged] = _drawn(model, aged, sample_size)
    model.settle(int(aged[-1]) + 1)
    if model.holds:
        keep_labelled(model, stay)
    # Records in segments refer only to settled rows, so only those of the tail change.
    records = RecordRepair.of(model, stay)(model.arrivals.tail.columns())
    n_arrivals = len(model.arrivals)
    model.drop_tail()
    drop_sampled(model, stay, n_arrivals)
    model.add_records(records)
    model.sampled_share = len(model.sampled) / (len(model.sampled) + model.n_unsampled)
    if model.holds:
        drop_rows(model, np.arange(0), stay)


def _drawn(model: MapState, aged: Array, sample_size: int) -> Array:
    """Mark the ``aged`` rows that stay in the sample.

    They are a random share, and each group keeps at least `_FEWEST_KEPT`. Rows in no group are
    favored, since they may be the first of a kind that trickles in.
    """
    groups, n_rows = group_keys(model), len(model.sampled) + model.n_unsampled
    room = np.clip(_MOST_GROWTH - model.n_settled / sample_size, 0, 1)
    share = np.where(groups[aged] == UNPLACED, 1, sample_size / n_rows)
    rng = np.random.default_rng([model.settings.seed, model.n_arrived])
    lots = rng.random(len(aged))
    stays: Array = lots < room * share
    for group, own in by_label(groups[aged]):
        missing = _FEWEST_KEPT - np.count_nonzero(groups[: model.n_settled] == group)
        stays[own[np.argsort(lots[own])[: max(missing, 0)]]] = True
    if model.holds:  # Rows that a user has moved draw later ones after them.
        stays |= model.holds.is_moved[aged]
    return stays
