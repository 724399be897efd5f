"""Running a workflow again and again, until a signal says to stop."""

import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from daskmm.jobs.config.schedule import Schedule
from daskmm.jobs.config.workflow import Workflow
from daskmm.jobs.engine.runner import check
from daskmm.jobs.logs import cause_of, tell

# Sleeping in pieces notices a clock that was set, or a machine that was suspended.
_NAP_SECONDS = 30.0


@contextmanager
def interruptible() -> Iterator[threading.Event]:
    """Make SIGTERM act as Ctrl-C does. The batch in hand is dropped, and commits stand.

    The event is set too, since Python discards an exception that is raised in a finaliser.
    """
    stopped = threading.Event()

    def stop(*_: object) -> None:
        stopped.set()
        raise KeyboardInterrupt

    before = signal.signal(signal.SIGTERM, stop)
    try:
        yield stopped
    finally:
        signal.signal(signal.SIGTERM, before)


def watch(path: Path, run: Callable[[Workflow], None], schedule: str | None = None) -> None:
    """Run now, and then on schedule. The file is read anew each time.

    A mistake at the start is raised. Any later failure is logged, and the next run tries again.
    Times that pass during a run are skipped.
    """
    with interruptible() as stopped, suppress(KeyboardInterrupt):
        workflow = Workflow.from_file(path)
        Schedule(schedule or workflow.schedule, workflow.timezone)
        check(workflow, rebuild=False)
        while not stopped.is_set():
            try:
                workflow = Workflow.from_file(path)
                run(workflow)
            except Exception as error:
                cause = cause_of(error)
                tell("failed", f"The run failed: {cause}", level=logging.ERROR, error=cause)
            times = Schedule(schedule or workflow.schedule, workflow.timezone)
            due = times.after(datetime.now(UTC))
            message = f"The next run is at {due:%Y-%m-%d %H:%M:%S} UTC."
            tell("sleeping", message, until=due.isoformat())
            while not stopped.is_set() and (left := due.timestamp() - time.time()) > 0:
                time.sleep(min(left, _NAP_SECONDS))
    tell("stopped", "Stopped.")
