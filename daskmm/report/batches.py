"""How a report names the batches of a stream: by file or date, and by rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from daskmm.base.arrays import Array
from daskmm.report.panels import Steps
from daskmm.store.snapshot import Snapshot

_INBOX = "inbox:"


@dataclass(frozen=True)
class Batches:
    """The batches in which a stream's rows came.

    ``stops`` has the number of the first row after each batch. ``sources`` has each batch's file,
    id or date, or "" if it has none.
    """

    stops: Array
    sources: Sequence[str]

    @classmethod
    def ending_at(cls, stops: Any) -> Self:
        """Batches that are known by their rows alone. Empty ones are left out."""
        distinct = np.setdiff1d(np.asarray(stops, int), [0])
        return cls(distinct, [""] * len(distinct))

    @classmethod
    def of_stream(cls, stream: Snapshot, times: pd.DataFrame) -> Self:
        """A stream's appends, deleted ones too. `times` is as in `StreamSummary`."""
        appends, sources = stream.appends(), []
        days = dict(zip(times.index, map(_days, *times.to_numpy().T), strict=True))
        for at, batch in enumerate(appends):
            given = batch["id"] or ""
            if given.startswith(_INBOX):
                given = given.split(":", 2)[-1]
            sources.append(given or days.get(at) or moment(stream.log.read(batch["version"]).time))
        return cls(np.array([batch["stop"] for batch in appends]), sources)

    def before(self, stop: int) -> Self:
        """The batches that brought the rows numbered below `stop`."""
        count = int(np.searchsorted(self.stops, stop)) + 1 if stop else 0
        return type(self)(np.minimum(self.stops[:count], stop), self.sources[:count])

    def __len__(self) -> int:
        return len(self.stops)

    @property
    def starts(self) -> Array:
        return np.concatenate([[0], self.stops[:-1]])

    def holding(self, rows: Any) -> Any:
        """For each of these row numbers, the position of its batch."""
        return np.searchsorted(self.stops[:-1], rows, "right")

    def name(self, start: int, stop: int) -> str:
        """What to call the rows from `start` to `stop`, such as "monday.csv (rows 1–200)"."""
        rows = _rows(start, stop)
        ends = dict.fromkeys(self.sources[at] for at in self.holding([start, stop - 1]))
        return f"{' to '.join(ends)} ({rows})" if all(ends) else rows

    def tick(self, start: int, stop: int) -> str:
        """A shorter name, for a chart's axis: the batch's source, or else its rows."""
        source = self.sources[self.holding(start)] if len(self) > 1 else ""
        return source or _rows(start, stop)

    def steps(self, starts: Array, stops: Array) -> Steps:
        """The steps of a chart whose values each cover the rows from a start to a stop."""
        return Steps(
            len(stops),
            lambda first, last: self.name(starts[first], stops[last]),
            lambda first, last: self.tick(starts[first], stops[last]),
        )


def moment(time: str) -> str:
    """A commit's or a run's time, which is in UTC, to the minute."""
    return f"{time[:16].replace('T', ' ')} UTC"


def _days(first: Any, last: Any) -> str:
    """The days of two times, or their one day."""
    return "/".join(dict.fromkeys(str(np.datetime64(end, "D")) for end in (first, last)))


def _rows(start: int, stop: int) -> str:
    return f"row {stop:,}" if stop - start == 1 else f"rows {start + 1:,}–{stop:,}"
