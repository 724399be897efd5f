"""Reading a stream as it stood at one commit."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar

from daskmm.arrays import Matrix
from daskmm.store.checked import read_document
from daskmm.store.errors import ConflictError, DamagedStoreError, StoreError
from daskmm.store.ledger import entries_from
from daskmm.store.log import Commit, Log
from daskmm.store.rows import Placed, Table, read_extras, read_features, segment_rows
from daskmm.store.schema import EXTRAS, Schema

if TYPE_CHECKING:
    import dask.array as da

T = TypeVar("T")

# A task then far outlasts its scheduling, and the segments that two tasks share waste little.
_SEGMENTS_PER_TASK = 8


class Batch(TypedDict):
    """One append: the row before which it ended, its commit, and its ``batch_id``."""

    stop: int
    version: int
    id: str | None


@dataclass(frozen=True)
class Position:
    """The first ``offset`` rows of one stream, known by the commit that added the last of them."""

    stream: str
    version: int
    hash: str
    offset: int


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The rows of one version. Later appends and compactions do not change what it reads."""

    log: Log
    commit: Commit

    def __len__(self) -> int:
        return int(self.commit.content.get("rows", 0))

    @property
    def schema(self) -> Schema:
        if not len(self):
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
        first = self.batches()[:1]
        shape = self.log.read(first[0]["version"]).record.get("image_shape") if first else None
        return tuple(shape) if shape else None

    def batches(self, start: int = 0) -> list[Batch]:
        """The appends that hold row `start` and all later rows."""
        return self._entries("batches", start)

    def segments(self, start: int = 0) -> list[Placed]:
        return self._entries("segments", start)

    def position(self, offset: int) -> Position:
        """Name the first `offset` rows, so that `holds` can tell later if they are unchanged."""
        self._range(offset, offset)
        if offset == 0:
            return Position(self.commit.store, 0, "", 0)
        version = self.batches(offset - 1)[0]["version"]
        return Position(self.commit.store, version, self.log.read(version).hash, offset)

    def holds(self, position: Position) -> bool:
        """False if the stream was replaced, or rolled back into those rows."""
        return position.offset <= len(self) and self.position(position.offset) == position

    def read(self, start: int = 0, stop: int | None = None) -> Table:
        """Read a range of rows, with their labels, ids and times, into memory."""
        (span,) = self._spans(start, stop)
        return span.table()

    def extras(self, start: int = 0, stop: int | None = None, kept: bool = False) -> dict[str, Any]:
        """Read the labels, ids and times alone, as in `Table.extras`, or with the kept columns."""
        (span,) = self._spans(start, stop)
        wanted = {key: own for key, own in span.schema["extras"].items() if kept or key in EXTRAS}
        return replace(span, schema={**span.schema, "extras": wanted}).extras()

    def tables(self, start: int = 0, stop: int | None = None) -> Iterator[Table]:
        """Read a range of rows, a block at a time."""
        return (span.table() for span in self._spans(start, stop, self.block_rows))

    def to_dask(self, start: int = 0, stop: int | None = None) -> "da.Array":
        """X for a range of rows. The blocks do not depend on how the rows are stored."""
        from daskmm.store.tasks import lazy_rows  # Late: a look at a stream needs no Dask.

        spans = self._spans(start, stop, self.block_rows)
        name = f"stream-{self.commit.hash}-{start}-{spans[-1].stop}"
        lengths = [span.stop - span.start for span in spans]
        return lazy_rows(name, self.schema, [span.features for span in spans], lengths)

    @property
    def block_rows(self) -> int:
        return _SEGMENTS_PER_TASK * segment_rows(self.schema)

    def _range(self, start: int, stop: int | None) -> int:
        stop = len(self) if stop is None else stop
        if not 0 <= start <= stop <= len(self):
            raise StoreError(f"Rows {start} to {stop} are not within the stream's {len(self)}.")
        return stop

    def _spans(self, start: int, stop: int | None, step: int | None = None) -> list["_Span"]:
        schema, stop = self.schema, self._range(start, stop)
        segments = self.segments(start)
        stops = [segment["stop"] for segment in segments]
        step = step or len(self)
        origin = replace(self.commit, content={}, record={}, abandoned=[])
        spans = []
        for low in range(start, stop, step) or [start]:
            high = min(low + step, stop)
            own = segments[bisect_right(stops, low) : bisect_left(stops, high) + 1]
            spans.append(_Span(self.log, origin, schema, own, low, high))
        return spans

    def _entries(self, ledger: str, start: int) -> list[Any]:
        if not len(self):
            return []
        try:
            entries = entries_from(self.commit.content[ledger], self.log.files, start)
        except DamagedStoreError as error:
            entries = _after_compaction(self.log, self.commit, error)._entries(ledger, start)
        # A later version's list goes on past this one's rows, and so may its last segment.
        return entries[: bisect_left(entries, len(self), key=lambda entry: entry["stop"]) + 1]


@dataclass(frozen=True, eq=False)
class _Span:
    """All that a worker needs to read a range of rows without opening the log."""

    log: Log
    commit: Commit
    schema: Schema
    segments: list[Placed]
    start: int
    stop: int

    def features(self) -> Matrix:
        return self._read(read_features)

    def extras(self) -> dict[str, Any]:
        return self._read(read_extras)

    def table(self) -> Table:
        return Table(self.features(), self.extras())

    def _read(self, read: Callable[..., T]) -> T:
        try:
            return read(self.log.files, self.schema, self.segments, self.start, self.stop)
        except DamagedStoreError as error:
            later = _after_compaction(self.log, self.commit, error)
        return replace(self, commit=later.commit, segments=later.segments(self.start))._read(read)


def _after_compaction(log: Log, commit: Commit, error: DamagedStoreError) -> Snapshot:
    """Find the same rows in a later version, if a compaction can explain a missing file."""
    later = list(log.since(commit))
    kinds = {commit.kind for commit in later}
    if "compact" not in kinds:
        raise error
    if "rollback" in kinds:
        raise ConflictError(
            f"{log.files.location} was rolled back and compacted while it was being read."
        ) from error
    return Snapshot(log, later[-1])
