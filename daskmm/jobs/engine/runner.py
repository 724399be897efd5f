"""One run of a workflow, from the checks to its record."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from daskmm.errors import InputError
from daskmm.jobs.config.plan import check_options, check_rows_suit
from daskmm.jobs.config.samples import SAMPLES
from daskmm.jobs.config.workflow import Workflow
from daskmm.jobs.engine.alerting import alerting
from daskmm.jobs.engine.catch_up import CatchUp
from daskmm.jobs.engine.hints import hint_at_encoder, hint_at_reading
from daskmm.jobs.ingest.appends import append_sample
from daskmm.jobs.ingest.inbox import Inbox, Intake
from daskmm.jobs.ingest.labels import LabelInbox
from daskmm.jobs.logs import tell
from daskmm.jobs.state import retention
from daskmm.jobs.state.backlog import backlog
from daskmm.jobs.state.continuity import (
    progress_of,
    require_continuable,
    require_same_kind,
    require_times,
)
from daskmm.jobs.state.journal import Job, journaled, latest_job, now
from daskmm.jobs.state.progress import open_stream
from daskmm.jobs.state.runs import Run
from daskmm.readers.names import counted
from daskmm.store import upkeep
from daskmm.store.files import caching, open_files
from daskmm.store.local import LocalFiles
from daskmm.store.models import ModelStore
from daskmm.store.protocol import Files

Workers = Callable[[], AbstractContextManager[Any]]

_LOCK = "run.lock"


def run(workflow: Workflow | str | os.PathLike[str], *, rebuild: bool = False) -> Run:
    """Append a workflow's new files, then learn the rows that its store has not, each once.

    Work goes to the current Dask scheduler. Each batch commits all the steps together, so a run
    may be killed at any moment, and runs may overlap.

    Parameters
    ----------
    workflow : Workflow, str or Path
        A workflow, or its TOML file.
    rebuild : bool, default=False
        Learn the whole stream afresh, as one commit. Without it, changed steps and a stream that
        has diverged are refused. Groups that persist keep their ids.

    Returns
    -------
    Run
        What ``daskmm history`` shows. Its ``rows`` is 0 if nothing was new.
    """
    if not isinstance(workflow, Workflow | str | os.PathLike):
        raise InputError(f"run takes a Workflow or its file's path, not {workflow!r:.60}.")
    if not isinstance(workflow, Workflow):
        workflow = Workflow.from_file(workflow)
    return execute(workflow, rebuild)


def execute(workflow: Workflow, rebuild: bool, workers: Workers = nullcontext) -> Run:
    """As `run`. The context that `workers` gives is entered only if there are rows to learn."""
    job = Job()
    with caching():
        return alerting(workflow, job, partial(_execute, workflow, rebuild, job, workers))


def _execute(workflow: Workflow, rebuild: bool, job: Job, workers: Workers) -> Run:
    """Do the run's work under an entry in the journal. With nothing to do, write nothing."""
    store = open_files(workflow.store)
    if not check(workflow, rebuild):
        last = latest_job(store)
        if last is None or last.state == "succeeded":  # Else record that all is well again.
            return _nothing_learnt(workflow, Run(id=job.id, started=now()))
    return journaled(store, job, partial(work, workflow, rebuild, job, workers))


def check(workflow: Workflow, rebuild: bool) -> bool:
    """Raise any error that can be found before work begins, and say whether there may be work.

    If there may be, the store is created.
    """
    store, plan = ModelStore(workflow.store), workflow._plan
    progress = progress_of(store.checkpoint())
    stream = open_stream(workflow.stream)
    if progress is None or progress.plan != plan:  # The stored options have passed before.
        check_options(plan)
    require_same_kind(workflow, stream)
    if progress is not None:
        if not rebuild:
            require_continuable(progress, plan, stream)
        hint_at_reading(workflow, progress)
    require_times(workflow, stream)
    if stream.end:
        check_rows_suit(plan, stream.schema["layout"] == "text")
    elif workflow.inbox is None and workflow.sample is None:
        raise InputError(
            f"stream: there is none at {workflow.stream}. "
            "Fill it with daskmm append, or give the workflow an inbox."
        )
    has_files = workflow.inbox is not None and Inbox(workflow).has_changes
    has_files |= workflow.labels is not None and LabelInbox(workflow).has_changes
    has_work = has_files or _is_behind(workflow, rebuild) or _next_sample(workflow) is not None
    if has_work and progress is None:
        store.log.prepare()
    return has_work


def work(workflow: Workflow, rebuild: bool, job: Job, workers: Workers = nullcontext) -> Run:
    """Append the inboxes' new files and learn what is new. Call `check` first."""
    with locked(open_files(workflow.store)):
        began, started = time.perf_counter(), now()
        intake = Intake() if workflow.inbox is None else Inbox(workflow).append_new()
        if workflow.labels is not None:
            intake = LabelInbox(workflow).apply_new(intake)
        if not rebuild and (batch := _next_sample(workflow)) is not None:
            append_sample(workflow, batch)
        record = Run(
            id=job.id, started=started, kind="rebuild" if rebuild else "run", **asdict(intake)
        )
        if not _is_behind(workflow, rebuild):
            return _nothing_learnt(workflow, record)
        if rebuild or not ModelStore(workflow.store).checkpoint().version:
            hint_at_encoder(workflow)
        with workers():
            learnt = CatchUp(workflow, record, began).run()
        _trim(workflow)
        return learnt or _nothing_learnt(workflow, record)


def _trim(workflow: Workflow) -> None:
    """Free the versions that ``keep_runs`` no longer needs.

    The stream goes first, so that the next run still finds the work due if this one is killed.
    """
    with _only_warning():
        for log, first in retention.first_kept(workflow) if retention.is_due(workflow) else ():
            with _only_warning():  # A stream may be another user's, and only readable.
                tell_compacted(log.files.location, upkeep.trim(log, first))


@contextmanager
def _only_warning() -> Iterator[None]:
    try:
        yield
    except OSError as error:  # What the run has learnt stands.
        message = f"Old versions wait for a later run to free them: {error}"
        tell("not_compacted", message, level=logging.WARNING)


def tell_compacted(location: str, done: upkeep.Compaction) -> None:
    message = f"Compacted {location}, freeing {counted(done.freed_bytes, 'byte')}."
    tell("compacted", message, freed_bytes=done.freed_bytes)


def _is_behind(workflow: Workflow, rebuild: bool) -> bool:
    """Whether the stream has anything that the steps have yet to take in."""
    progress = progress_of(ModelStore(workflow.store).checkpoint())
    stream = open_stream(workflow.stream)
    if progress is None or rebuild:
        return bool(stream.end if progress else len(stream))
    return progress.window != workflow.window or bool(backlog(progress, stream))


def _nothing_learnt(workflow: Workflow, record: Run) -> Run:
    """The record of a run that made no commit."""
    checkpoint = ModelStore(workflow.store).checkpoint()
    progress = progress_of(checkpoint)
    learnt = len(progress.learnt) if progress else 0
    return replace(record, total_rows=learnt, version=checkpoint.version)


def _next_sample(workflow: Workflow) -> int | None:
    """The first batch of the workflow's example rows that its stream lacks, if any."""
    if workflow.sample is None:
        return None
    taken = {batch["id"] for batch in open_stream(workflow.stream).appends()}
    batches = range(SAMPLES[workflow.sample].batches)
    return next((batch for batch in batches if f"{workflow.sample}-{batch}" not in taken), None)


@contextmanager
def locked(store: Files) -> Iterator[None]:
    """Wait for any other run on a local store. That only saves work: commits keep runs correct."""
    if not isinstance(store, LocalFiles):
        yield
        return
    lock = FileLock(Path(store.location, _LOCK))
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        tell("queued", "Another run has the store. Waiting for it to end.")
        held = lock.acquire()
    with held:
        yield
