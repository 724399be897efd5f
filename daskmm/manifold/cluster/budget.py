"""Limiting how many old rows change their group's id in one review."""

from dataclasses import dataclass

import numpy as np

from daskmm.base.arrays import Array
from daskmm.manifold.cluster.leiden import intersection
from daskmm.manifold.indexing import split_by
from daskmm.manifold.records import UNPLACED

_EARNED = 0.17  # The budget that each new arrival adds, counted in old rows that change their id.
_MOST_AT_ONCE = 0.075  # The share of the old rows that one review may change.


@dataclass(frozen=True)
class ArrivalCounts:
    """For each row of the sample, how many of the arrivals that it stands for are of each age."""

    old: Array
    """Those whose id the user has seen."""
    new: Array
    """Those that came since the last review."""
    recent: Array
    """Those that belong to a kind of row that has appeared only lately."""
    total: Array


def within_budget(
    present: Array, wanted: Array, arrivals: ArrivalCounts, allowance: float, turn: Array
) -> tuple[Array, float]:
    """Change the rows' ids from ``present`` to ``wanted`` (n,), as far as the budget allows.

    ``allowance`` is the budget: how many old rows may change their id. Returns the ids, and what is
    left of it.

    A *change* is all the rows that have the same present id and the same wanted id. It is *urgent*
    if most of its rows are new or recent. Urgent changes are made first, starting with the lowest
    share of old rows, and then the others, starting with the largest. A review may overdraw the
    budget by `_MOST_AT_ONCE`. Later ones then make only urgent changes, until arrivals have
    refilled it. A change that is too large for one review is made in steps, its rows in the order
    of ``turn`` (n,).
    """
    most = _MOST_AT_ONCE * arrivals.old.sum()
    allowance = float(np.clip(allowance + _EARNED * arrivals.new.sum(), -most, most))
    labels = np.where(present == UNPLACED, wanted, present)
    if not len(moving := np.flatnonzero(labels != wanted)):
        return labels, allowance
    change = intersection(labels[moving], wanted[moving] + 1)
    late = np.maximum(arrivals.total - arrivals.old, arrivals.recent)
    counts = arrivals.total, arrivals.old, late
    size, cost, n_late = (np.bincount(change, own[moving]) for own in counts)
    is_urgent, members = 2 * n_late > size, split_by(change, len(size))
    limit, spent = most + min(allowance, 0), 0.0
    for own in np.argsort(np.where(is_urgent, cost / size - 2, 1 / size), kind="stable"):
        if allowance <= 0 and not is_urgent[own]:
            break
        rows = moving[members[own]]
        if cost[own] > most and 2 * spent < limit:
            rows = rows[np.argsort(turn[rows], kind="stable")]
            rows = rows[np.cumsum(arrivals.old[rows]) <= limit - spent]
        if spent + arrivals.old[rows].sum() <= limit:
            labels[rows] = wanted[rows]
            spent += arrivals.old[rows].sum()
    # A new group does not start with a few stray rows while its largest change is put off.
    for group in np.setdiff1d(wanted[moving], present):
        largest = members[np.bincount(change[wanted[moving] == group]).argmax()]
        if (labels[moving[largest]] != group).all():
            labels[wanted == group] = present[wanted == group]
    return labels, float(allowance - spent)
