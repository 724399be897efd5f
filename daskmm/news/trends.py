"""How many rows each group has in each period."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from daskmm.base.arrays import Array
from daskmm.errors import InputError
from daskmm.manifold.answers.tallies import GroupTally

BY_BATCH = "batch"

_EVERY = re.compile(r"([1-9]\d{0,5}) ?(s|m|h|d|w|mo|y)")
_UNITS = {"s": "s", "m": "m", "h": "h", "d": "D", "w": "W", "mo": "M", "y": "Y"}  # NumPy's.
# NumPy's weeks begin on a Thursday, as 1970 did, and ours on a Monday.
_MONDAY_TO_THURSDAY = np.timedelta64(3, "D")
_MOST_LINES = 5_000_000


def trend_table(tally: GroupTally, names: Mapping[int, str], every: str) -> pd.DataFrame:
    """A line for every period and group, in order of time and then of id.

    The values of `tally` are times, or batches' numbers if `every` says so. Rows that lack a time
    are in a last period, NaT.
    """
    groups, group_of_pair = np.unique(tally.groups, return_inverse=True)
    if every == BY_BATCH:
        periods, period_of_pair = np.unique(tally.values, return_inverse=True)
    else:
        periods, period_of_pair = _periods(tally.values, every, _MOST_LINES // len(groups))
    counts = np.zeros((len(periods), len(groups)), np.int64)
    np.add.at(counts, (period_of_pair, group_of_pair), tally.rows)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return pd.DataFrame(
        {
            "period": np.repeat(periods, len(groups)),
            "manifold": np.tile(groups, len(periods)),
            "name": [names.get(group, "") for group in groups.tolist()] * len(periods),
            "rows": counts.ravel(),
            "share": shares.ravel(),
        }
    )


def check_period(every: str) -> None:
    if every != BY_BATCH:
        _unit(every)


def period_starts(times: Any, every: str) -> Array:
    """The start of the period that each time lies in, and NaT for each gap."""
    unit, shift = _unit(every)
    times = np.ma.filled(times, np.datetime64("NaT", "s")).astype("datetime64[s]", copy=False)
    starts: Array = (times + shift).astype(unit).astype("datetime64[s]") - shift
    return starts


def _unit(every: str) -> tuple[str, np.timedelta64]:
    """NumPy's type for times that count in steps of `every`, and how far to shift them first."""
    if not (isinstance(every, str) and (match := _EVERY.fullmatch(every.strip()))):
        raise InputError(
            f'A period is a time such as "12h", "1d", "1w", "1mo" or "1y", or "{BY_BATCH}", '
            f"not {every!r:.60}."
        )
    return f"datetime64[{match[1]}{_UNITS[match[2]]}]", _MONDAY_TO_THURSDAY * (match[2] == "w")


def _periods(times: Array, every: str, most: int) -> tuple[Array, Array]:
    """The start of each period from the first time's to the last's, and each time's among them."""
    (unit, shift), dated = _unit(every), ~np.isnat(times)
    steps = (times[dated] + shift).astype(unit).astype(np.int64)
    first, count = steps.min(), int(steps.max() - steps.min()) + 1
    if count > most:
        raise InputError(
            f"The rows run from {times[dated].min()} to {times[dated].max()}, which is {count:,} "
            "periods and too large a table. Choose a longer period."
        )
    starts = (first + np.arange(count)).astype(unit).astype("datetime64[s]") - shift
    period_of_time = np.full(len(times), count)
    period_of_time[dated] = steps - first
    return starts if dated.all() else np.append(starts, np.datetime64("NaT", "s")), period_of_time
