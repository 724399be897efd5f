"""Drift: whether rows change slowly or suddenly, and why a step was brought up to date."""

from itertools import pairwise

import numpy as np

from daskmm.base.arrays import Array
from daskmm.news.evidence import Evidence, Finding, leading_columns
from daskmm.news.timeline import FEWEST_ROWS, Timeline

_EARLIER_WINDOWS = 10
_TIMES_FASTER = 2  # A change is sudden if it is this many times any from one window to the next.
_TIMES_TYPICAL = 3  # Or this many times the median, so that one jump does not excuse the next.
_QUANTILES = np.linspace(0, 1, 21)
_WINDOWS_IN_BATCH = 4  # So that a trend shows already in the first two batches.
# A column has a trend if its means correlate so well with time, and move by so much of its spread.
_CORRELATION, _LEAST_MOVE = 0.8, 0.75


def drifts_slowly(timeline: Timeline) -> bool:
    """Whether the new rows carry on a steady trend in some column, with no sudden change in any.

    Groups then come and go at the trend's leading edge, and rows there are novel. That is no news.
    """
    size = max(timeline.n_new // _WINDOWS_IN_BATCH, FEWEST_ROWS)
    n_new = -(-timeline.n_new // size)
    windows = timeline.windows(len(timeline.numbers), size, n_new + 3 * _WINDOWS_IN_BATCH)
    if not timeline.is_dense or len(windows) < n_new + 3:
        return False
    rows = timeline.held.source.take(windows.ravel()).reshape(*windows.shape, -1).astype(float)
    earlier, new = np.split(_changes(list(rows)).max(axis=1), [-n_new])
    if new.max() > min(_TIMES_FASTER * earlier.max(), _TIMES_TYPICAL * np.median(earlier)):
        return False
    means, times = rows.mean(axis=1), np.linspace(-0.5, 0.5, len(rows))
    moves = np.abs(times @ (means - means.mean(axis=0))) / (times @ times)  # From first to last.
    is_straight = moves * times.std() > _CORRELATION * means.std(axis=0)
    return bool((is_straight & (moves > _LEAST_MOVE * np.median(rows.std(axis=1), axis=0))).any())


def new_pin(step: str, timeline: Timeline) -> Finding:
    """The item for a step that was brought up to date, with the columns or words that changed."""
    held, n_rows = timeline.held, len(timeline.numbers)
    size = min(max(timeline.n_new, FEWEST_ROWS), n_rows // 2)
    windows = timeline.windows(n_rows, size, 1 + _EARLIER_WINDOWS)
    columns, is_gradual = tuple[int, ...](), False
    if timeline.is_dense:
        rows = [held.source.take(window) for window in windows]
        changes = _changes(rows)
        is_gradual = len(changes) > 1 and changes[-1].max() < _TIMES_FASTER * changes[:-1].max()
        is_gradual = is_gradual or drifts_slowly(timeline)
        columns = leading_columns(_changes([rows[0], rows[-1]])[0] if is_gradual else changes[-1])
    item = timeline.item("drift", step, held.rows.stop - 1, is_gradual=bool(is_gradual))
    return Finding(item, Evidence.of(held.rows.at(windows[-1]), columns).described(held))


def _changes(windows: list[Array]) -> Array:
    """How far each column's values moved between neighboring windows, of shape (n - 1, n_columns).

    That is the mean distance between their quantiles, over the column's earlier spread.
    """
    quantiles = [np.quantile(rows.astype(np.float64), _QUANTILES, axis=0) for rows in windows]
    moves = np.array(
        [np.abs(later - earlier).mean(axis=0) for earlier, later in pairwise(quantiles)]
    )
    spread = np.median([own.std(axis=0) for own in quantiles[:-1]], axis=0)
    # A column that had been constant is measured by its largest move.
    spread = np.where(spread > 0, spread, moves.max(axis=0) / _TIMES_FASTER**2)
    return np.asarray(np.divide(moves, spread, out=np.zeros_like(moves), where=spread > 0))
