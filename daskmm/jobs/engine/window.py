"""Which rows have left a window. Only the rows decide, never the clock, so a rerun agrees."""

from datetime import timedelta

import numpy as np
import pandas as pd

from daskmm.base.arrays import Array
from daskmm.store.rowsets import RowSet
from daskmm.store.snapshot import Snapshot

# If fewer rows than this are dated over a window later than the rest, they are taken for typos,
# such as the year 2204, and do not move the window.
_ROWS_FOR_LEAP = 10


def expired(window: int | timedelta | None, held: Snapshot) -> RowSet:
    """The rows of `held` that lie before the window. At least one row always stays."""
    if window is None or not len(held):
        return RowSet()
    if isinstance(window, int):
        return held.rows[: max(0, len(held) - window)]
    stated = held.extra("times")
    if stated.mask.all():
        return RowSet()
    # A row without a time takes that of the row before it.
    times = pd.Series(stated.data).mask(stated.mask).ffill().bfill().to_numpy("M8[us]")
    span = np.timedelta64(window)
    return RowSet.of(held.rows.at(np.flatnonzero(times <= _newest(times, span) - span)))


def _newest(times: Array, span: np.timedelta64) -> np.datetime64:
    """The time at which the window ends: the latest, but for a few rows far ahead of the rest."""
    n_last = min(_ROWS_FOR_LEAP, (len(times) + 1) // 2)
    last = np.sort(np.partition(times, -n_last)[-n_last:])
    leaps = np.flatnonzero(np.diff(last) > span)
    newest: np.datetime64 = last[leaps[0] if len(leaps) else -1]
    return newest
