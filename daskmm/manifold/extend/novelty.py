"""Novelty on rough rows: the distance to the nearest kept rows, over a calibrated threshold."""

import numpy as np

from daskmm.arrays import Array
from daskmm.compiled import kernel

FALSE_ALARM_RATE = 0.01
NEAREST = 3  # A score is the mean distance to so many rows.
# Rows in time order resemble those just before and after them, as a new row will not. So a learnt
# row is scored without the rows within this share of all arrivals.
_WINDOW = 0.01
MOST_NOVEL = 1e30  # Finite in float32.


def scores(near: Array, gap: Array) -> Array:
    """Of other points, from their nearest kept rows."""
    return _mean_gaps(near, gap, np.full(len(near), -1), 0)


def held_out_scores(near: Array, gap: Array, rows: Array, n_kept: int) -> Array:
    """Of the kept ``rows``, as if they were new."""
    return _mean_gaps(near, gap, rows, int(_WINDOW * n_kept))


def threshold(held_out: Array, rate: float | None) -> float:
    """The score that this share of new rows will pass, if they are like the ``held_out`` ones."""
    share = 1 - (rate or FALSE_ALARM_RATE)
    return float(np.quantile(held_out, share, method="weibull")) or 1e-300


def relative(score: Array, limit: float) -> Array:
    novelty: Array = np.minimum(score, MOST_NOVEL * limit) / limit
    return novelty


@kernel
def _mean_gaps(near: Array, gap: Array, rows: Array, window: int) -> Array:
    """A list that runs out is filled with its last distance."""
    means = np.empty(len(near))
    for at, row in enumerate(rows):
        count, total, last = 0, 0.0, 0.0
        for slot in range(near.shape[1]):
            if near[at, slot] < 0 or count == NEAREST:
                continue
            last = gap[at, slot]
            if row < 0 or abs(near[at, slot] - row) > window:
                count, total = count + 1, total + last
        means[at] = (total + (NEAREST - count) * last) / NEAREST
    return means
