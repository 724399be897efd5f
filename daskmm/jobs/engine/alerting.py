"""Recording a run's alerts when it ends, however it ends, and having them sent."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from daskmm.errors import InputError
from daskmm.jobs.config.workflow import Workflow
from daskmm.jobs.delivery.sender import deliver
from daskmm.jobs.logs import cause_of, tell
from daskmm.jobs.state.alerts import Alert
from daskmm.jobs.state.journal import Job, latest_job, now
from daskmm.jobs.state.outbox import Entry, Outbox, with_messages, with_names
from daskmm.jobs.state.progress import Progress
from daskmm.jobs.state.runs import Run
from daskmm.news.items import key_of
from daskmm.store.log import Log
from daskmm.store.models import Checkpoint, ModelStore


def alerting(workflow: Workflow, job: Job, work: Callable[[], Run]) -> Run:
    """Do a run's `work`, and give its record with the alerts that it raised."""
    lost = _lost_job(workflow)
    try:
        record = work()
    except Exception as error:
        failure = Alert(kind="failure", key=key_of(job.id)).with_cause(cause_of(error))
        try:
            _record_and_send(workflow, lost, job, failure)
        except (OSError, InputError):  # With no store to keep it in, it is sent once.
            if failure.kind in workflow._alerts.on:
                entry = Entry(failure, now(), due=True)
                deliver(workflow._alerts, str(workflow.store), [(entry, failure)])
        raise
    try:
        (record,) = with_names([record], ModelStore(workflow.store).log)
        alerts = _record_and_send(workflow, lost, job, None)
    except (OSError, InputError) as error:
        message = f"The alerts wait for the next run: {error}"
        tell("alerts_waiting", message, level=logging.WARNING)
        return record
    own = {alert.key: alert for alert in (*record.alerts, *alerts)}
    return replace(record, alerts=tuple(own.values()))


def _lost_job(workflow: Workflow) -> Job | None:
    """The last run, if it was killed and so could not tell of its own failure."""
    with suppress(OSError, InputError):  # The run itself will meet a store that is out of reach.
        job = latest_job(ModelStore(workflow.store).log.files)
        return job if job and job.state == "lost" else None
    return None


def _record_and_send(
    workflow: Workflow, lost: Job | None, job: Job, failure: Alert | None
) -> list[Alert]:
    """Add the new alerts to the outbox, send those that are due, and return the new ones."""
    log, options = ModelStore(workflow.store).log, workflow._alerts
    if not _has_been_run(log):
        if failure:
            raise InputError(f"{workflow.store} is not a workflow's store yet.")
        return []
    due, before = bool(options.receivers), Outbox.read(log.files)
    # A run that fails as the last one did, as under --watch, is not news.
    failing = key_of(failure.cause) if failure else None
    failures = []
    if lost:
        failures.append(Entry(Alert(kind="failure", key=key_of(lost.id)), now(), due, lost.id))
    if failure and failing != before.failing:
        failures.append(Entry(failure, now(), due, job.id))
    outbox = replace(before.with_new_alerts(log, options.on, due), failing=failing)
    outbox = outbox.with_entries(failures if "failure" in options.on else ())
    if outbox != before:
        outbox.write(log.files)

    known = {entry.alert.key for entry in before.entries}
    entries = [e for e in outbox.entries if e.alert.key not in known or (due and e.due)]
    alerts = with_messages(entries, log)
    alerts = [failure if failure and own.key == failure.key else own for own in alerts]
    waiting = [pair for pair in zip(entries, alerts, strict=True) if pair[0].due]
    deliver(options, str(workflow.store), waiting, log.files)
    return [alert for alert in alerts if alert.key not in known]


def _has_been_run(log: Log) -> bool:
    """Whether a run has ever had work there. A purge clears the jobs, but not the progress."""
    return latest_job(log.files) is not None or Progress.of(Checkpoint(log, log.head())) is not None
