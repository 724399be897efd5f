"""How a workflow's store stands: against its stream, its inbox and its latest job."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from daskmm.errors import InputError
from daskmm.jobs.state.backlog import backlog
from daskmm.jobs.state.journal import Job, latest_job, read_job
from daskmm.jobs.state.news import NewsReader
from daskmm.jobs.state.notes import set_aside_files
from daskmm.jobs.state.outbox import Outbox, with_messages, with_names
from daskmm.jobs.state.progress import Progress, open_stream
from daskmm.jobs.state.runs import Run, runs
from daskmm.news.items import NewsItem
from daskmm.store.log import Log
from daskmm.store.models import Checkpoint
from daskmm.store.protocol import Files

_POLL_SECONDS = 0.25
_ALERTS_SHOWN = 10


@dataclass(frozen=True)
class WorkflowStatus:
    """What `status` shows of a workflow.

    ``rows_behind`` is None if the stream cannot be compared, and ``problem`` then says why.
    """

    stream: str | None
    rows_learnt: int
    rows_behind: int | None
    problem: str | None
    job: Job | None
    last_run: Run | None
    set_aside: dict[str, str]
    rows_to_forget: int
    alerts: list[dict[str, Any]]
    """The last few, oldest first, each with its ``time`` and whether it is ``due`` to a webhook."""
    news: tuple[NewsItem, ...]
    """The news of the last run that learnt new rows."""


def workflow_status(
    log: Log, stream: str | None = None, job: Job | None = None
) -> WorkflowStatus | None:
    """The status of a store's workflow, by default for its own stream and latest job, or None."""
    job = job or latest_job(log.files)  # Read first: a job that is over has made all its commits.
    progress = Progress.of(head := Checkpoint(log, log.head()))
    if progress is None and job is None and stream is None:
        return None
    stream = stream or (progress.stream if progress else None)
    learnt, to_forget = len(progress.learnt) if progress else 0, 0
    behind = problem = None
    try:
        if stream is not None:
            rows = open_stream(stream)
            if progress is None or rows.holds(progress.position):
                due = backlog(progress, rows)
                behind, to_forget = len(due.new), len(due.deleted)
            else:
                problem = "The stream was moved, replaced or rolled back."
    except (InputError, OSError) as error:
        problem = str(error)
    reader, last_run = NewsReader(head, stream), next(iter(with_names(runs(log, 1), log)), None)
    aside = set_aside_files(log.files)
    for refusal in progress.refusals if progress else ():
        aside[refusal.rows] = f"steps.{refusal.step} refused them. --rebuild tries them again."
    entries = Outbox.read(log.files).entries[-_ALERTS_SHOWN:]
    alerts = [
        asdict(alert) | {"time": entry.time, "due": entry.due}
        for entry, alert in zip(entries, with_messages(entries, log, reader), strict=True)
    ]
    news = reader.latest().items
    return WorkflowStatus(
        stream, learnt, behind, problem, job, last_run, aside, to_forget, alerts, news
    )


def follow(store: Files, changed: Callable[[Job], None] = lambda _: None) -> Job | None:
    """Wait for the latest job to end, telling `changed` of each state in which it is found."""
    job, last_state = latest_job(store), None
    while job is not None and not job.is_over:
        if job.state != last_state:
            changed(job)
            last_state = job.state
        time.sleep(_POLL_SECONDS)
        job = read_job(store, job.id) or latest_job(store)
    return job
