"""What a stream has that a workflow's steps have yet to take in."""

from dataclasses import dataclass

from daskmm.jobs.state.progress import LabelMark, Progress
from daskmm.store.rowsets import RowSet
from daskmm.store.snapshot import Snapshot


@dataclass(frozen=True)
class Backlog:
    """Rows to learn, learnt rows that are now deleted, and commits of late labels.

    ``is_undone`` if the stream has taken back a deletion or labels that the steps have acted on.
    """

    new: RowSet
    deleted: RowSet
    labelings: int
    is_undone: bool

    def __bool__(self) -> bool:
        return bool(self.new or self.deleted or self.labelings or self.is_undone)


def backlog(progress: Progress | None, stream: Snapshot) -> Backlog:
    """Compare a store's progress with its stream, which must still hold the rows learnt."""
    if progress is None:
        return Backlog(stream.rows, RowSet(), 0, False)
    taken = progress.labels.count
    is_undone = taken > stream.n_labelings or label_mark(stream, taken) != progress.labels
    return Backlog(
        new=stream.rows.within(progress.position.offset, stream.end) - progress.refused,
        deleted=progress.learnt & stream.deleted,
        labelings=max(0, stream.n_labelings - taken),
        is_undone=is_undone or bool(progress.deleted - stream.deleted),
    )


def label_mark(stream: Snapshot, count: int) -> LabelMark:
    """A bookmark after the stream's first `count` commits of late labels."""
    if not count:
        return LabelMark()
    return LabelMark(count, stream.log.read(stream.labelings(count - 1)[0]["version"]).hash)
