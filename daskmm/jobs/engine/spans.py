"""Cutting a stream into batches, and handing their rows to the workers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskmm.inputs import Readers
from daskmm.store.rows import blank, segment_rows
from daskmm.store.rowsets import RowSet
from daskmm.store.snapshot import Snapshot


def batches_of(stream: Snapshot, rows: RowSet, batch_rows: int) -> Iterator[RowSet]:
    """Batches end where an append ended, or after `batch_rows`.

    So they depend on the stream alone, and not on when runs happened or where they were cut short.
    """
    start = rows.start
    for append in stream.appends(start) if rows else ():
        yield from rows.within(start, append["stop"]).pieces(batch_rows)
        start = append["stop"]


@dataclass(frozen=True)
class StoredRows:
    """Rows that estimators take as they take a `Stream`: tasks read them from the store."""

    stream: Snapshot
    rows: RowSet

    @property
    def columns(self) -> list[str] | None:
        return self.stream.columns

    def to_dask(self) -> Any:
        import dask.array as da  # Slow, and rows of numbers are learnt without it.

        return da.concatenate([piece.to_dask() for piece in self._pieces()])

    @property
    def _readers(self) -> Readers:
        """The blocks of `to_dask`. Each piece is one."""
        pieces, schema = self._pieces(), self.stream.schema
        across = () if schema["width"] is None else ((schema["width"],),)
        chunks = (tuple(map(len, pieces)), *across)
        calls = [piece.reader() for piece in pieces]
        return Readers(calls, chunks, np.dtype(schema["dtype"]), self.to_dask)

    def _pieces(self) -> list[Snapshot]:
        return [*map(self.stream.only, self.rows.pieces(segment_rows(self.stream.schema)))]


def labels_of(stream: Snapshot, rows: RowSet) -> Any:
    """The labels, as a masked array."""
    labels = stream.only(rows).extra("y")
    return blank(len(rows), np.int64) if labels is None else labels
