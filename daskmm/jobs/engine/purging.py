"""Purging a workflow: its steps forget, and then its stream, its store and its logs are erased.

No step needs a deleted row in order to forget it, so the parts may be cut short or repeated.
"""

import time
from dataclasses import dataclass, replace
from itertools import takewhile

from daskmm.jobs.config.window import parse_window
from daskmm.jobs.config.workflow import Workflow
from daskmm.jobs.engine.running import locked
from daskmm.jobs.engine.window import expired
from daskmm.jobs.state.backlog import backlog
from daskmm.jobs.state.continuity import progress_of, require_continuable, require_times
from daskmm.jobs.state.journal import Job, clear_jobs, now
from daskmm.jobs.state.notes import clear_notes
from daskmm.jobs.state.runs import Run
from daskmm.jobs.state.stored import Progress, open_stream
from daskmm.store import editing, purging
from daskmm.store.log import Log
from daskmm.store.models import Checkpoint, ModelStore
from daskmm.store.protocol import SCRATCH_PREFIX
from daskmm.store.purging import Purge
from daskmm.store.rowsets import RowSet
from daskmm.store.snapshot import Snapshot


@dataclass(frozen=True)
class WorkflowPurge:
    """``expired_rows`` are those among the stream's that had left the window."""

    stream: Purge | None
    store: Purge | None
    forgotten_rows: int = 0
    expired_rows: int = 0


def purge(
    store: Log,
    stream_path: str,
    keep_expired: bool,
    dry_run: bool,
    workflow: Workflow | None = None,
) -> WorkflowPurge:
    """Erase every deleted row, and unless `keep_expired` every row that has left the window.

    That is the window of `workflow`, or without it that of the last run.
    """
    if dry_run:
        return _preview(store, open_stream(stream_path), keep_expired, workflow)
    store.prepare()
    with locked(store.files):
        stream, forgotten, n_old = open_stream(stream_path), 0, 0
        if progress := _continuable(store, stream):
            forgotten = _forget_deleted(store, progress, stream)
        if not keep_expired and (progress := _continuable(store, stream)):
            too_old = _too_old(progress, stream, workflow)
            n_old = editing.delete_chosen(stream.log, lambda new: (too_old & new.rows, ())).rows
        of_stream = purging.purge(stream.log) if stream.end else None
        of_store = purging.purge(store) if store.head().version else None
        _clear_logs(store)
    return WorkflowPurge(of_stream, of_store, forgotten, n_old)


def is_due(workflow: Workflow) -> bool:
    """Whether forgotten rows are on disk. A purge closes old versions, so none is made idly."""
    store = ModelStore(workflow.store).log
    stream, head = open_stream(workflow.stream), store.head()
    if not (progress := progress_of(Checkpoint(store, head))):
        return False
    if stream.deleted - stream.purged or _too_old(progress, stream, workflow):
        return True
    # A forgotten row lies under the patches of later versions, even once its own are compacted.
    commits = map(store.read, range(head.version, 0, -1))
    return any(
        commit.record.get("deleted_rows") or commit.record.get("expired_rows")
        for commit in takewhile(lambda commit: commit.kind != "purge", commits)
    )


def _too_old(progress: Progress, stream: Snapshot, workflow: Workflow | None) -> RowSet:
    """The rows that left the window and still lie before it. It may have been a mistake."""
    if not (left := progress.expired & stream.rows):
        return left
    if workflow is not None:
        require_times(workflow, stream)
    window = parse_window((workflow or progress).window)
    return left & expired(window, stream.only(left | (progress.learnt & stream.rows)))


def _clear_logs(store: Log) -> None:
    """Errors and the reasons for setting files aside may quote rows."""
    clear_jobs(store.files)
    clear_notes(store.files)
    for name in store.files.names(""):
        if name.startswith(SCRATCH_PREFIX):
            store.files.remove(name)


def _preview(
    store: Log, stream: Snapshot, keep_expired: bool, workflow: Workflow | None
) -> WorkflowPurge:
    progress = _continuable(store, stream)
    too_old = RowSet() if keep_expired or not progress else _too_old(progress, stream, workflow)
    of_stream = purging.preview(stream.log) if stream.end else None
    return WorkflowPurge(
        of_stream and replace(of_stream, rows=of_stream.rows + len(too_old)),
        purging.preview(store) if progress else None,
        len(backlog(progress, stream).deleted),
        len(too_old),
    )


def _continuable(store: Log, stream: Snapshot) -> Progress | None:
    """Steps that learnt other rows than the stream's could hold any, and must be rebuilt first."""
    progress = progress_of(Checkpoint(store, store.head()))
    if progress is not None:
        require_continuable(progress, progress.plan, stream)
    return progress


def _forget_deleted(store: Log, progress: Progress, stream: Snapshot) -> int:
    if not (due := backlog(progress, stream)).deleted:
        return 0
    from daskmm.jobs.engine.committing import Learning  # Late: it loads the estimators.

    workflow = Workflow._of_plan(
        progress.plan,
        stream=stream.log.files.location,
        store=store.files.location,
        read=progress.read,
        window=progress.window,
    )
    record = Run(id=Job().id, started=now())
    Learning(workflow, record, time.perf_counter(), only_deletions=True).catch_up()
    return len(due.deleted)
