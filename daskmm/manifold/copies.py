"""Sorting a batch's distinct rows into those to keep, and those that stand beside a kept row."""

from functools import partial

import numpy as np
from scipy import sparse

from daskmm.arrays import Array, Matrix
from daskmm.manifold import tasks
from daskmm.manifold.cloud.tables import NEIGHBORS
from daskmm.manifold.neighbors.near_copies import copied_rows, first_of_clump
from daskmm.manifold.state.model import Model


def stand_ins(model: Model, points: Matrix, void: Array) -> Array:
    """For each point the kept row that stands for it, counting on into ``points``.

    That is the point itself, unless it is a near-copy, or one of the ``void`` ones.
    """
    n_old, settings, engine = len(model.rows), model.settings, model.engine
    rows = n_old + np.arange(points.shape[0])
    spacing = engine.spacing if n_old > NEIGHBORS else np.inf
    if len(rows) and settings.allows_cloud and spacing and not sparse.issparse(points):
        copied = np.full(len(rows), -1)
        if spacing < np.inf:
            engine.build_index()
            copied = copied_rows(points, partial(engine.nearest, k=2), n_old, spacing)
        if len(others := np.flatnonzero((copied < 0) & ~void)) > 1:
            some = points if len(others) == len(rows) else points[others]
            largest = settings.min_manifold_size or NEIGHBORS
            clumps = first_of_clump(some, largest, n_old, spacing, tasks.spread_here)
            rows[others] = rows[others[clumps]]
        rows = np.where(copied < 0, rows, copied)
    if n_old or not void.all():
        rows[void] = 0 if n_old else rows[void.argmin()]
    return rows
