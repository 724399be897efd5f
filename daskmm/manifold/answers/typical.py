"""Rows that stand for others: for a group, for a place on the map, and for an odd row."""

from itertools import pairwise

import numpy as np
from scipy import sparse

from daskmm.arrays import Array, Matrix
from daskmm.compiled import kernel
from daskmm.manifold.indexing import split_by
from daskmm.manifold.neighbors.search import Index
from daskmm.manifold.state.model import Model

_BLENDED = 8  # Rows around a place on the map: enough to surround it on two or three axes.
_MATCHES = 5  # Enough rows to average out their noise, and few enough to stay local.
_CANDIDATES = 64  # From twice as many, a faulty column is found at most 1% more often.


def central_rows(model: Model, count: int, known: Array | None = None) -> dict[int, Array]:
    """For each group, the arrival numbers of the distinct rows that lie nearest to its mean.

    Only the arrivals that ``known`` marks are used, if that is given.
    """
    used = np.flatnonzero((model.arrivals.row >= 0) & (True if known is None else known))
    rows, first = np.unique(model.arrivals.row[used], return_index=True)
    numbers = model.arrivals.number[used[first]]
    ids, part = np.unique(model.engine.labels(rows), return_inverse=True)
    central = {}
    for group, members in zip(ids.tolist(), split_by(part, len(ids)), strict=False):
        points = model.rows.point[rows[members]].astype(np.float64)
        if sparse.issparse(points):
            away = points.power(2).sum(axis=1) - 2 * (points @ points.mean(axis=0))
        else:
            away = np.square(points - points.mean(axis=0)).sum(axis=1)
        central[group] = numbers[members[np.argsort(away, stable=True)[:count]]]
    return central


def rows_at(index: Index, labels: Array, points: Matrix, places: Array) -> Matrix:
    """Blend the kept rows around each place, of the nearest one's group alone.

    ``index`` covers the positions of ``points``. A row's own position gives that row.
    """
    near, distances = index.query(places.astype(np.float64), min(_BLENDED, len(labels)))
    with np.errstate(invalid="ignore"):
        weights = np.where(distances > 0, distances[:, :1] / distances, 1) ** 2
    return _blend(near, weights * (labels[near] == labels[near[:, :1]]), points)


def matching_rows(index: Index, points: Matrix, queries: Matrix) -> Matrix:
    """What each query would be if it were ordinary: the mean of the points that match it best.

    A fault in one column draws a row's nearest neighbors towards it, which smears the fault over
    the columns that go with that one. So each candidate's worst column is left out of the match,
    and the search is repeated with the query's worst column mended. A query that is among the
    points does not match itself, unless there is no other.
    """
    dense = not sparse.issparse(points)
    count = min((_CANDIDATES if dense else _MATCHES) + 1, index.bounds[-1])
    near, distances = index.query(queries, count)
    own = np.where((distances[:, :1] == 0) & (count > 1), near[:, :1], -1)
    if not dense:
        return _mean_of_best(near, distances, own, points)
    matches = _mean_of_best(near, _misfit(queries, points, near), own, points)
    near, _ = index.query(mended(queries, queries - matches, queries - matches), count)
    return _mean_of_best(near, _misfit(queries, points, near), own, points)


def mended(rows: Array, parts: Array, weighed: Array) -> Array:
    """A copy of the rows, with the part taken off each one's column that weighs most."""
    rows, worst = rows.astype(parts.dtype), (np.arange(len(rows)), np.abs(weighed).argmax(axis=1))
    rows[worst] -= parts[worst]
    return rows


def matching_earlier_rows(model: Model, numbers: Array, queries: Matrix) -> Matrix:
    """`matching_rows` for learnt rows, in order, among those known before their batch."""
    arrived = model.n_arrived - np.cumsum([0, *(u.rows_added for u in model.updates[::-1])])[::-1]
    highest = np.maximum.accumulate(np.r_[-1, model.arrivals.row])
    known = 1 + highest[np.searchsorted(model.arrivals.number, arrived)]
    points, index, matches = model.rows.point, Index(model.settings.manhattan), []
    for count, (start, stop) in zip(
        known, pairwise(np.searchsorted(numbers, arrived)), strict=False
    ):
        if start < stop:
            # Where all the earlier rows are forgotten, any other row must do.
            index = index.grown(points[:count]) if count else index
            among = index if count else Index(model.settings.manhattan).grown(points)
            matches.append(matching_rows(among, points, queries[start:stop]))
    return sparse.vstack(matches, format="csr") if sparse.issparse(points) else np.vstack(matches)


def in_rows_scale(matches: Matrix, rows: Matrix, metric: str) -> Matrix:
    """Under the cosine a map keeps only directions, so give each match its row's length."""
    if metric != "cosine":
        return matches
    squares = (
        rows.astype(np.float64).power(2) if sparse.issparse(rows) else np.square(rows, dtype=float)
    )
    return sparse.diags_array(np.sqrt(squares.sum(axis=1))) @ matches


def _mean_of_best(near: Array, misfit: Array, own: Array, points: Matrix) -> Matrix:
    best = np.argsort(np.where(near == own, np.inf, misfit), axis=1, stable=True)[:, :_MATCHES]
    near = np.take_along_axis(near, best, axis=1)
    return _blend(near, near != own, points)


def _blend(near: Array, weights: Array, points: Matrix) -> Matrix:
    shares = (weights / weights.sum(axis=1, keepdims=True)).astype(points.dtype)
    starts = np.arange(len(near) + 1) * near.shape[1]
    shape = (len(near), points.shape[0])
    return sparse.csr_array((shares.ravel(), near.ravel(), starts), shape=shape) @ points


@kernel
def _misfit(queries: Array, points: Array, near: Array) -> Array:
    """Squared distances (m, k) to the points ``near``, each without its largest term."""
    misfit = np.empty(near.shape)
    for row in range(len(near)):
        for slot in range(near.shape[1]):
            rest = worst = 0.0
            for column in range(points.shape[1]):
                term = np.float64(queries[row, column] - points[near[row, slot], column]) ** 2
                rest += min(term, worst)
                worst = max(term, worst)
            misfit[row, slot] = rest
    return misfit
