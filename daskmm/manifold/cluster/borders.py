"""Rows that an update would move from one sub-manifold to another, and so across the map.

A decomposition settles a few rows at each border by a hair. Unless the map is changing anyway,
those stay where they were shown, attached to an anchor of their former sub-manifold. Once enough
rows would cross, they do, and that is recorded as a split.
"""

import numpy as np

from daskmm.arrays import Array
from daskmm.manifold import tasks
from daskmm.manifold.extend.placing import labels_of
from daskmm.manifold.records import UNPLACED, Event
from daskmm.manifold.state.model import Model

_FEW = 0.02  # The share of a sub-manifold's rows that may be held back from another.
_LOOKED_AT = 24


def release_rows(model: Model, anchors: Array) -> None:
    """Give these anchors their own rows again."""
    anchors = anchors[model.rows.anchor[model.anchors.row[anchors]] != anchors]
    model.rows.write("anchor", model.anchors.row[anchors], anchors)


def hold_rows(model: Model, former: Array) -> None:
    """Keep the first rows in the sub-manifolds ``former``, or record that they left."""
    labels = labels_of(model, np.arange(len(former)))
    rows = np.flatnonzero((labels != former) & (former != UNPLACED) & (labels != UNPLACED))
    rows = rows[np.isin(former[rows], list(model.groups))]
    moves, counts = np.unique([former[rows], labels[rows]], axis=1, return_counts=True)
    splits = tuple(
        Event("split", len(model.updates), (source,), (source, target))
        for (source, target), count in zip(moves.T.tolist(), counts, strict=True)
        if count >= max(model.smallest, _FEW * model.groups[source].n_rows)
    )
    model.events += splits
    if len(rows) and not splits:
        near, _ = tasks.nearest(model.index, model.rows.point[rows], _LOOKED_AT)
        suits = (near >= 0) & (model.anchors.group[near] == former[rows, None])
        held = suits.any(axis=1)
        # Anchors' sizes stay as they are, so the next decomposition sees the same evidence.
        model.rows.write("anchor", rows[held], near[held, suits[held].argmax(axis=1)])
