"""The state of recent runs, kept beside the commits so that `status` can follow one anywhere.

These files are no part of any version. Losing them loses nothing that was learnt.
"""

import json
import secrets
import socket
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from typing import Literal

from daskmm.jobs.logs import cause_of
from daskmm.jobs.state.runs import Run
from daskmm.store.checked import to_json
from daskmm.store.protocol import Files

_FOLDER = "jobs"
# Weeks of nights to look back on, yet few enough for `status` to list at once.
_KEPT = 20
_BEAT_SECONDS = 5.0
# Long enough for a paused process or a clock that is a little off.
_LOST_SECONDS = 90.0
_LOST = "Its process stopped reporting. The next run goes on from the last commit."


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def _new_id() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{secrets.token_hex(2)}"


@dataclass(frozen=True)
class Job:
    """One run, from its submission to its end. Ids sort by time."""

    id: str = field(default_factory=_new_id)
    state: Literal["queued", "running", "succeeded", "failed", "lost"] = "queued"
    updated: str = field(default_factory=now)
    host: str | None = None
    error: str | None = None
    traceback: str | None = None
    set_aside: int = 0

    @property
    def key(self) -> str:
        return f"{_FOLDER}/{self.id}.json"

    @property
    def is_over(self) -> bool:
        return self.state not in ("queued", "running")


def write_job(store: Files, job: Job) -> None:
    """Record a job's state as of now."""
    content = to_json(asdict(replace(job, updated=now())))
    if not store.create(job.key, content):
        store.replace(job.key, content)


def read_job(store: Files, job_id: str) -> Job | None:
    """A job's state, which is ``lost`` if it ran and has fallen silent. None if unreadable."""
    try:
        job = Job(**json.loads(store.read(Job(job_id).key) or b""))
        silence = datetime.now(UTC) - datetime.fromisoformat(job.updated)
    except (ValueError, TypeError):
        return None
    lost = job.state == "running" and silence.total_seconds() > _LOST_SECONDS
    return replace(job, state="lost", error=_LOST) if lost else job


def latest_job(store: Files) -> Job | None:
    jobs = (read_job(store, name.removesuffix(".json")) for name in _names(store))
    return next(filter(None, jobs), None)


def journaled(store: Files, job: Job, work: Callable[[], Run]) -> Run:
    """Mark a job as running while it does its `work`, and then record how it ended."""
    job, done = replace(job, state="running", host=socket.gethostname()), threading.Event()

    def beat() -> None:
        while not done.wait(_BEAT_SECONDS):
            with suppress(OSError):  # The run itself will meet a store that is out of reach.
                write_job(store, job)

    write_job(store, job)
    heart = threading.Thread(target=beat, name="daskmm-heartbeat", daemon=True)
    heart.start()
    try:
        record = work()
        ending = replace(job, state="succeeded", set_aside=record.set_aside)
        return record
    except BaseException as error:
        ending = replace(
            job, state="failed", error=cause_of(error), traceback=traceback.format_exc()
        )
        raise
    finally:
        done.set()
        heart.join()
        with suppress(OSError):  # It must not hide the run's own outcome.
            write_job(store, ending)
            for name in _names(store)[_KEPT:]:
                store.remove(f"{_FOLDER}/{name}")


def clear_jobs(store: Files) -> None:
    for name in _names(store):
        store.remove(f"{_FOLDER}/{name}")


def _names(store: Files) -> list[str]:
    """The jobs' files, newest first."""
    return sorted(store.names(_FOLDER), reverse=True)
