"""Novelty: a row's distance from the sampled rows, over the distance that ordinary rows keep."""

import numpy as np

from daskmm.base.arrays import Array
from daskmm.compiled import kernel
from daskmm.manifold.cluster.ties import GAP

FALSE_ALARM_RATE = 0.01
NEAREST = 3  # A score is the mean distance to so many rows. With one, false alarms are commoner.
# Rows in time order resemble those just before and after them, as a new row will not. So a learnt
# row is scored without the rows within this share of all arrivals.
_WINDOW = 0.01
MOST_NOVEL = 1e30  # Finite in float32.


def scores(neighbors: Array, distances: Array) -> Array:
    """Each new point's mean distance to its `NEAREST` sampled rows, from its list of them."""
    return _mean_distances(neighbors, distances, np.full(len(neighbors), -1), 0)


def held_out_scores(neighbors: Array, distances: Array, rows: Array, n_rows: int) -> Array:
    """The scores that these of the ``n_rows`` sampled rows would have if they were new."""
    return _mean_distances(neighbors, distances, rows, int(_WINDOW * n_rows))


def threshold(held_out: Array, rate: float | None) -> float:
    """The score that this share of new rows will pass, if they are like the ``held_out`` ones."""
    share = 1 - (rate or FALSE_ALARM_RATE)
    return float(np.quantile(held_out, share, method="weibull")) or 1e-300


def relative(score: Array, limit: float) -> Array:
    """The scores as novelty, which is 1 at the threshold ``limit``."""
    novelty: Array = np.minimum(score, MOST_NOVEL * limit) / limit
    return novelty


def is_thin(neighbors: Array, distances: Array) -> Array:
    """Marks the points (m,) whose lists hold a few near rows, then a gap, and then the rest.

    The sample has too few rows of such a point's group to fill a list, and so to keep the group
    apart. A point with fewer than `NEAREST` near rows needs no mark, since it is novel.
    """
    nearer, farther = distances[:, NEAREST - 1 : -1], distances[:, NEAREST:]
    return np.asarray(((farther > GAP * nearer) & (neighbors[:, NEAREST:] >= 0)).any(axis=1))


@kernel
def _mean_distances(neighbors: Array, distances: Array, rows: Array, window: int) -> Array:
    """Each list's mean over its first `NEAREST` that lie over ``window`` from its own row's number.

    A list that runs out is filled with its last distance. A row of -1 leaves nothing out.
    """
    means = np.empty(len(neighbors))
    for at, row in enumerate(rows):
        count, total, last = 0, 0.0, 0.0
        for slot in range(neighbors.shape[1]):
            if neighbors[at, slot] < 0 or count == NEAREST:
                continue
            last = distances[at, slot]
            if row < 0 or abs(neighbors[at, slot] - row) > window:
                count, total = count + 1, total + last
        means[at] = (total + (NEAREST - count) * last) / NEAREST
    return means


@kernel
def by_reach(distances: Array, reach: Array) -> Array:
    """Novelty on smooth data: the least of a row's distances to anchors, each over its reach."""
    novelty = np.empty(len(distances))
    for row in range(len(distances)):
        least = MOST_NOVEL
        for slot in range(distances.shape[1]):
            ratio = distances[row, slot] / reach[row, slot]
            least = ratio if ratio < least else least
        novelty[row] = least
    return novelty
