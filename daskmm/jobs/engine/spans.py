"""Cutting a stream into batches, and handing their rows to the workers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import dask.array as da

from daskmm.store.rows import blank, segment_rows
from daskmm.store.snapshot import Snapshot

Span: TypeAlias = range


def spans(stream: Snapshot, start: int, stop: int, batch_rows: int) -> Iterator[Span]:
    """Batches end where an append ended, or after `batch_rows`.

    So they depend on the stream alone, and not on when runs happened or where they were cut short.
    """
    for append in stream.batches(start):
        end = min(append["stop"], stop)
        for first in range(start, end, batch_rows):
            yield range(first, min(first + batch_rows, end))
        start = end


@dataclass(frozen=True)
class StoredRows:
    """Rows that estimators take as they take a `Stream`: tasks read them from the store."""

    stream: Snapshot
    span: Span

    @property
    def columns(self) -> list[str] | None:
        return self.stream.columns

    def to_dask(self) -> Any:
        starts = self.span[:: segment_rows(self.stream.schema)]
        stops = [*starts[1:], self.span.stop]
        return da.concatenate(list(map(self.stream.to_dask, starts, stops)))


def labels_of(stream: Snapshot, span: Span) -> Any:
    """The labels, as a masked array."""
    return stream.extras(span.start, span.stop).get("y", blank(len(span), int))
