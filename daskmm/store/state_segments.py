"""The segments of a model's state: tasks write them, a commit names them, and few are ever read."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from daskmm.base import segments
from daskmm.base.arrays import Array
from daskmm.store.checked import Reference
from daskmm.store.errors import ConflictError, DamagedStoreError
from daskmm.store.log import Log
from daskmm.store.segments import Segment, segment_hash
from daskmm.store.transaction import Writer, transaction_of

FORMAT = 3
"""The format of a store with such segments, which an older release's compaction would delete."""


@dataclass(eq=False)
class StoredSegment(Mapping[str, Array]):
    """A segment of a model's ``version``. Each use of a column reads it from the store."""

    log: Log
    version: int
    reference: Reference
    _opened: Segment | None = field(default=None, repr=False)

    def __getitem__(self, name: str) -> Array:
        with self._explaining_removal():
            return self._segment.read(name)

    def __contains__(self, name: object) -> bool:
        return name in self._segment.arrays

    def __iter__(self) -> Iterator[str]:
        return iter(self._segment.arrays)

    def __len__(self) -> int:
        return len(self._segment.arrays)

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredSegment, (self.log, self.version, self.reference)

    @property
    def _segment(self) -> Segment:
        if self._opened is None:
            with self._explaining_removal():
                self._opened = Segment(self.log.files, self.reference)
        return self._opened

    @contextmanager
    def _explaining_removal(self) -> Iterator[None]:
        """Files that went with their version are no damage."""
        try:
            yield
        except DamagedStoreError as error:
            if self.version < self.log.head().oldest:
                raise ConflictError(
                    f"Version {self.version} of {self.log.files.location} was removed by compact "
                    "while it was being read."
                ) from error
            raise


@dataclass(frozen=True)
class StoreWriter:
    """The `SegmentWriter` of a transaction that is to make this ``version``."""

    log: Log
    version: int
    writer: Writer

    def __call__(self, columns: Mapping[str, Array]) -> StoredSegment:
        return StoredSegment(self.log, self.version, self.writer.segment(columns))


def references_to(
    wanted: Sequence[segments.Segment], writer: Writer, previous: Sequence[Reference]
) -> list[Reference]:
    """A reference to each segment. It is written now, unless a task or the last version did so."""
    known = {reference["hash"]: reference for reference in previous}

    def reference_to(segment: segments.Segment) -> Reference:
        if isinstance(segment, StoredSegment):
            own = segment.reference
            if transaction_of(own["name"]) == writer.transaction or own == known.get(own["hash"]):
                return own
        columns = dict(segment)
        if known and (same := known.get(segment_hash(columns))):
            with suppress(DamagedStoreError):  # The new version need not inherit any damage.
                Segment(writer.files, same).check()
                return same
        return writer.segment(columns)

    return [reference_to(segment) for segment in wanted]
