"""Cutting a stream into batches, and handing their rows to the workers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import dask.array as da

from daskmm.jobs.state.stored import Refusal, without
from daskmm.store.rows import blank, segment_rows
from daskmm.store.snapshot import Snapshot

Span: TypeAlias = range


@dataclass(frozen=True)
class Batching:
    """Batches end where an append ended, or after `batch_rows`, and leave out refused rows.

    So they depend on the stream alone, and not on when runs happened or where they were cut short.
    """

    stream: Snapshot
    batch_rows: int
    refusals: tuple[Refusal, ...]

    def spans(self, start: int, stop: int) -> Iterator[Span]:
        for append in self.stream.batches(start):
            end = min(append["stop"], stop)
            for rows in without(range(start, end), self.refusals):
                yield from pieces(rows, self.batch_rows)
            start = end

    def n_rows(self, stop: int) -> int:
        """How many of the first `stop` rows are in batches."""
        return sum(map(len, without(range(stop), self.refusals)))


def pieces(rows: Span, size: int) -> Iterator[Span]:
    return (rows[at : at + size] for at in range(0, len(rows), size))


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
