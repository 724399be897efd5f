"""Finding which file, and which day's rows, brought each of a map's events."""

from dataclasses import replace

import numpy as np

from daskmm.jobs.engine.chain import Records
from daskmm.jobs.ingest.inbox import file_of
from daskmm.jobs.steps.records import ManifoldEvent
from daskmm.store.rowsets import RowSet
from daskmm.store.snapshot import Snapshot


def with_sources(records: Records, stream: Snapshot) -> Records:
    """The records, with a ``file`` and a ``date`` for each event that has a ``row``."""
    rows = {event.row for record in records.values() for event in record.events}
    sources = {row: origin_of(stream, row) for row in rows if row}

    def sourced(event: ManifoldEvent) -> ManifoldEvent:
        file, date = sources[event.row] if event.row else (None, None)
        return replace(event, file=file, date=date)

    return {
        name: replace(record, events=tuple(map(sourced, record.events)))
        for name, record in records.items()
    }


def origin_of(stream: Snapshot, row: int) -> tuple[str | None, str]:
    """The inbox file and the day of the append that brought a row, which counts from 1.

    The day is that of its middle row in time or, without dates, the day on which it was appended.
    """
    appends = stream.appends()
    stops = [0, *(append["stop"] for append in appends)]
    at = int(np.searchsorted(stops, row)) - 1
    times = stream.only(stream.rows & RowSet.between(stops[at], stops[at + 1])).extra("times")
    if times is not None and times.dtype.kind == "M" and times.count():
        day = str(np.sort(times.compressed())[times.count() // 2].astype("M8[D]"))
    else:
        day = stream.log.read(appends[at]["version"]).time[:10]
    return file_of(appends[at]["id"]), day
