"""Rows that an update would move from one sub-manifold to another, and so across the map.

A decomposition settles a few rows at each border by a hair. Unless the map is changing anyway,
those stay where they were shown, attached to an anchor of their former sub-manifold. Once enough
rows would cross, they do, and that is recorded as a split.
"""

import numpy as np

from daskmm.arrays import Array, Matrix
from daskmm.manifold import tasks
from daskmm.manifold.cluster.groups import Grouping
from daskmm.manifold.neighbors.search import Index
from daskmm.manifold.records import UNPLACED, Event

_FEW = 0.02  # The share of a sub-manifold's rows that may be held back from another.
_LOOKED_AT = 24  # A row with no anchor of its former sub-manifold among so many has left it.


def find_crossings(
    grouping: Grouping, former: Array, labels: Array, update: int
) -> tuple[Array, tuple[Event, ...]]:
    """The rows whose ``labels`` left a group that lives on, and the splits that they amount to."""
    rows = np.flatnonzero((labels != former) & (former != UNPLACED) & (labels != UNPLACED))
    rows = rows[np.isin(former[rows], list(grouping.tallies))]
    moves, counts = np.unique([former[rows], labels[rows]], axis=1, return_counts=True)
    return rows, tuple(
        Event("split", update, (source, target), (source, target))
        for (source, target), count in zip(moves.T.tolist(), counts, strict=True)
        if count >= max(grouping.smallest, _FEW * grouping.tallies[source].n_rows)
    )


def nearest_in_group(index: Index, group: Array, points: Matrix, wanted: Array) -> Array:
    """For each point, the nearest anchor of the group ``wanted``, or -1 if none is near."""
    near, _ = tasks.nearest(index, points, _LOOKED_AT)
    suits = (near >= 0) & (group[near] == wanted[:, None])
    return np.where(suits.any(axis=1), near[np.arange(len(near)), suits.argmax(axis=1)], -1)
