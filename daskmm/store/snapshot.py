"""Reading a stream as it stood at one commit."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypedDict, TypeVar

import dask.array as da

from daskmm.base.arrays import Array, Matrix
from daskmm.store.checked import digest, read_document
from daskmm.store.edits import Deletion, Labeling, put_late_labels, read_row_set
from daskmm.store.errors import ConflictError, DamagedStoreError, StoreError
from daskmm.store.id_search import IdSearch
from daskmm.store.ledger import Ledger, empty_ledger, entries_from, length_of
from daskmm.store.log import Commit, Log
from daskmm.store.rows import Placed, StreamRows, read_extras, read_features, segment_rows
from daskmm.store.rowsets import RowSet
from daskmm.store.schema import Schema
from daskmm.store.tasks import lazy_rows

T = TypeVar("T")

# With this many, a task takes far longer than scheduling it, and few segments are read by two.
_SEGMENTS_PER_TASK = 8


class BatchEntry(TypedDict):
    """One append: the row number after its last, the version that it made, and its batch id."""

    stop: int
    version: int
    id: str | None


@dataclass(frozen=True)
class Position:
    """A bookmark after a stream's first ``offset`` rows.

    It has the stream's id, and the version and hash of the commit that added the last of them.
    """

    stream: str
    version: int
    hash: str
    offset: int


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A stream as it stood at one version. Only a purge can take its rows away later.

    Each row keeps for good the *number* that it got when appended. `rows`, `end`, `appends`,
    `segments` and `position` use those numbers. The other methods count from 0 through the rows
    that are *shown*: all that are not deleted, or those picked by `only`.
    """

    log: Log
    commit: Commit
    shown: RowSet | None = None
    labelings_shown: int | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def end(self) -> int:
        """The number that the next row will get."""
        return int(self.commit.content.get("rows", 0))

    @property
    def last_change(self) -> str:
        """The hash of the last commit that was no compaction."""
        return next(self.log.changes(self.commit), self.commit).hash

    @cached_property
    def rows(self) -> RowSet:
        """The numbers of the rows that are shown."""
        return RowSet.between(0, self.end) - self.deleted if self.shown is None else self.shown

    @cached_property
    def deleted(self) -> RowSet:
        """All deleted rows, purged or not."""
        return read_row_set(self.log.files, self.commit.content.get("deleted"))

    @cached_property
    def purged(self) -> RowSet:
        return read_row_set(self.log.files, self.commit.content.get("purged"))

    def only(self, rows: RowSet) -> "Snapshot":
        """Show those of its rows that are also among `rows`."""
        return replace(self, shown=rows & self.rows.within(rows.start, rows.stop))

    def narrowed_to(self, ids: Array, search: IdSearch | None = None) -> "Snapshot":
        """Show those of its rows that have one of `ids`, and perhaps a few others."""
        (reader,) = self._readers()
        return replace(self, shown=reader.read(partial((search or IdSearch()).find, ids)))

    def as_appended(self, rows: RowSet | None = None) -> "Snapshot":
        """Show `rows`, by default all that are not purged, ignoring deletions and late labels."""
        rows = RowSet.between(0, self.end) - self.purged if rows is None else rows
        return replace(self, shown=rows, labelings_shown=0)

    @property
    def schema(self) -> Schema:
        if not self.end:
            raise StoreError(f"There is no stream at {self.log.files.location}, or it has no rows.")
        schema: Schema = self.commit.content["schema"]
        return schema

    @cached_property
    def columns(self) -> list[str] | None:
        names = self.commit.content.get("columns")
        return None if names is None else list(read_document(self.log.files, names))

    @cached_property
    def image_shape(self) -> tuple[int, ...] | None:
        """The shape of each row, if the first append came from pictures."""
        first = self.appends()[:1]
        shape = self.log.read(first[0]["version"]).record.get("image_shape") if first else None
        return tuple(shape) if shape else None

    def ledger(self, name: str) -> Ledger:
        """Its "segments", "batches", "deletions" or "labelings", without reading any page."""
        ledger: Ledger = self.commit.content.get(name, empty_ledger())
        return ledger

    def appends(self, start: int = 0) -> list[BatchEntry]:
        """The append that holds row number `start`, and all later ones."""
        return self._entries("batches", start, self.end)

    @property
    def n_appends(self) -> int:
        return length_of(self.ledger("batches"))

    def segments(self, start: int = 0) -> list[Placed]:
        """The segment that holds row number `start`, and all later ones."""
        return self._entries("segments", start, self.end)

    def deletions(self) -> list[Deletion]:
        """The deletions that can still be undone, oldest first."""
        return self._entries("deletions", 0, length_of(self.ledger("deletions")))

    @property
    def n_labelings(self) -> int:
        return length_of(self.ledger("labelings"))

    def labelings(self, start: int = 0) -> list[Labeling]:
        """The commits of late labels, after the first `start` of them."""
        shown = self.n_labelings if self.labelings_shown is None else self.labelings_shown
        return self._entries("labelings", start, shown) if start < shown else []

    def position(self, offset: int) -> Position:
        """Bookmark the first `offset` rows, so that `holds` can tell if they are still there."""
        _check_range(offset, offset, self.end)
        if offset == 0:
            return Position(self.commit.store, 0, "", 0)
        version = self.appends(offset - 1)[0]["version"]
        return Position(self.commit.store, version, self.log.read(version).hash, offset)

    def holds(self, position: Position) -> bool:
        """Whether the bookmarked rows are still there, and were not replaced or rolled back."""
        return position.offset <= self.end and self.position(position.offset) == position

    def read(self, start: int = 0, stop: int | None = None) -> StreamRows:
        """Read a range of rows, with their labels, ids and times, into memory."""
        (reader,) = self._readers(start, stop)
        return self._table(reader)

    def extras(self) -> dict[str, Any]:
        """Read only `StreamRows.extras`: labels, ids, times and kept columns."""
        (reader,) = self._readers()
        return self._extras(reader, reader.schema["extras"])

    def extra(self, key: str) -> Any:
        """The labels, ids or times alone, as a masked array. None if no row ever had one."""
        (reader,) = self._readers()
        return self._extras(reader, [key]).get(key)

    def tables(self) -> Iterator[StreamRows]:
        """Read the rows, a block at a time."""
        return map(self._table, self._readers(step=self.block_rows))

    def to_dask(self, block_rows: int = 0) -> da.Array:
        """X of all the rows shown. The blocks do not depend on how the rows are stored."""
        readers = self._readers(step=(step := block_rows or self.block_rows))
        name = f"stream-{self.commit.hash}-{step}-{digest(self.rows.edges)}"
        lengths = [len(reader.rows) for reader in readers]
        return lazy_rows(name, self.schema, [reader.features for reader in readers], lengths)

    @property
    def block_rows(self) -> int:
        """How many rows one task reads."""
        return _SEGMENTS_PER_TASK * segment_rows(self.schema)

    def _table(self, reader: "_RowReader") -> StreamRows:
        return StreamRows(reader.features(), self._extras(reader, reader.schema["extras"]))

    def _extras(self, reader: "_RowReader", keys: Container[str]) -> dict[str, Any]:
        """Read the extras with these keys, with late labels applied."""
        wanted = {key: extra for key, extra in reader.schema["extras"].items() if key in keys}
        extras = replace(reader, schema={**reader.schema, "extras": wanted}).read(read_extras)
        if "y" in extras:
            put_late_labels(self.log.files, self.labelings(), reader.rows, extras["y"])
        return extras

    def _readers(
        self, start: int = 0, stop: int | None = None, step: int = 0
    ) -> list["_RowReader"]:
        """Readers for a range of the rows shown: one for all, or one for each `step` rows."""
        schema, stop = self.schema, len(self) if stop is None else stop
        _check_range(start, stop, len(self))
        rows = self.rows[start:stop]
        segments = self.segments(rows.start) if rows else []
        stops = [segment["stop"] for segment in segments]
        # A worker needs only the version and the hash, so the rest is not sent.
        origin = replace(self.commit, content={}, record={}, abandoned=[])
        readers = []
        for piece in rows.pieces(step) if rows and step else [rows]:
            own = segments[bisect_right(stops, piece.start) : bisect_left(stops, piece.stop) + 1]
            readers.append(_RowReader(self.log, origin, schema, own, piece))
        return readers

    def _entries(self, ledger: str, start: int, stop: int) -> list[Any]:
        """A ledger's entries from the one that holds `start` to the one that reaches `stop`."""
        if not stop:
            return []
        try:
            entries = entries_from(self.ledger(ledger), self.log.files, start)
        except DamagedStoreError as error:
            entries = _after_compaction(self.log, self.commit, error)._entries(ledger, start, stop)
        # A later version's list goes on past this one's rows, and so may its last segment.
        return entries[: bisect_left(entries, stop, key=lambda entry: entry["stop"]) + 1]


@dataclass(frozen=True, eq=False)
class _RowReader:
    """All that a worker needs to read some rows without opening the log."""

    log: Log
    commit: Commit
    schema: Schema
    segments: list[Placed]
    rows: RowSet

    def features(self) -> Matrix:
        return self.read(read_features)

    def read(self, read: Callable[..., T]) -> T:
        """Call `read` on the segments. If a compaction has merged them, find the new ones."""
        try:
            return read(self.log.files, self.schema, self.segments, self.rows)
        except DamagedStoreError as error:
            later = _after_compaction(self.log, self.commit, error)
        segments = later.segments(self.rows.start)
        return replace(self, commit=later.commit, segments=segments).read(read)


def _check_range(start: int, stop: int, length: int) -> None:
    if not 0 <= start <= stop <= length:
        raise StoreError(f"Rows {start} to {stop} are not within the stream's {length}.")


def _after_compaction(log: Log, commit: Commit, error: DamagedStoreError) -> Snapshot:
    """Find the same rows in a later version, if a compaction can explain a missing file."""
    later = list(log.since(commit))
    kinds = {commit.kind for commit in later}
    if "purge" in kinds:
        raise ConflictError(f"{log.files.location} was purged while it was being read.") from error
    if "compact" not in kinds:
        raise error
    if "rollback" in kinds:
        raise ConflictError(
            f"{log.files.location} was rolled back and compacted while it was being read."
        ) from error
    return Snapshot(log, later[-1])
