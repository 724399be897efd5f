"""Showing a workflow's runs and their logs, as sentences or as JSON Lines."""

import json
import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import typer

from daskmm.cli.console import JSON_VERSION, note, showing_progress
from daskmm.errors import InputError
from daskmm.jobs.logs import LOGGER, cause_of, tell
from daskmm.jobs.state.journal import Job
from daskmm.jobs.state.runs import Run, summary_of
from daskmm.jobs.steps.records import ManifoldEvent, StepRecord
from daskmm.parallel.progress import listen
from daskmm.readers.names import counted, listed_files

_CHANGES_SHOWN = 3


@contextmanager
def showing_runs(as_json: bool) -> Iterator[None]:
    """Show a workflow's logs on standard error. With `as_json`, each is a line of JSON."""
    handler, level, package = _Handler(as_json), LOGGER.level, logging.getLogger("daskmm")
    with ExitStack() as stack:
        package.addHandler(handler)
        LOGGER.setLevel(logging.INFO)
        stack.callback(package.removeHandler, handler)
        stack.callback(LOGGER.setLevel, level)
        stack.enter_context(_logging_all() if as_json else showing_progress())
        # A step's input is at most a batch, and travels in the graph so as to outlive a worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        yield


def print_run(run: Run, as_json: bool) -> None:
    alerts = (f"Alert: {alert.message}" for alert in run.alerts if alert.kind != "set_aside")
    raised = {alert.key for alert in run.alerts}  # A file set aside has been logged.
    news = (f"News: {item.message}" for item in run.news if item.key not in raised)
    sentences = [summary(run), *step_lines(run), *alerts, *news]
    lines = [_json_line("run", asdict(run))] if as_json else sentences
    print(*lines, sep="\n", flush=True)


def print_submitted(job: Job, path: Path, as_json: bool) -> None:
    if as_json:
        print(_json_line("submitted", asdict(job)))
    else:
        print(f"Submitted job {job.id}. To follow it: daskmm status {path} --follow")


def summary(run: Run) -> str:
    """One sentence on what a run did, and one on the version that it left."""
    files = {
        "appended": run.appended,
        "still being written": run.waiting,
        "set aside": run.set_aside,
    }
    inbox = ", ".join(f"{counted(count, 'file')} {fate}" for fate, count in files.items() if count)
    rows = {"resent": run.resent_rows, "with known ids but other values": run.differing_rows}
    repeats = [f"{counted(count, 'row')} {fate}" for fate, count in rows.items() if count]
    unknown = counted(run.unknown_ids, "unknown id") if run.unknown_ids else ""
    inbox = ", ".join(filter(None, [inbox, *repeats, unknown]))
    done = f"{summary_of(run)} in {run.seconds:.1f} s" if summary_of(run) else "Nothing new"
    held = f"Version {run.version} has {counted(run.total_rows, 'row')}."
    return f"{done}{f' ({inbox})' if inbox else ''}. {held if run.version else 'No rows yet.'}"


def step_lines(run: Run) -> list[str]:
    """A line for each step, with its time and what it did."""
    width = max(map(len, run.steps), default=0)
    return [
        f"  {name:<{width}}  {', '.join([f'{step.seconds:.2f} s', *_facts(step, run)])}"
        for name, step in run.steps.items()
    ]


def _facts(step: StepRecord, run: Run) -> Iterator[str]:
    """Short phrases on what a step did in a run, such as "drift 0.012" or "birth of 7"."""
    if step.rebuilt and run.kind != "rebuild":
        yield "rebuilt"
    if step.drift is not None:
        yield f"drift {step.drift:.3f}{', brought up to date' if step.repinned else ''}"
    if step.n_manifolds is not None:
        yield counted(step.n_manifolds, "group")
    if step.redrawn:
        yield "redrawn, so earlier rows moved or changed group"
    if step.novel_rows:
        yield counted(step.novel_rows, "novel row")
    changes = [event for event in step.events if event.sources]
    births = [event for event in step.events if not event.sources]
    if len(births) >= _CHANGES_SHOWN:
        yield counted(len(births), "birth")
    else:
        yield from map(event_words, births)
    yield from map(event_words, changes[:_CHANGES_SHOWN])
    if len(changes) > _CHANGES_SHOWN:
        yield counted(len(changes) - _CHANGES_SHOWN, "more event")
    if step.accuracy is not None:
        yield f"accuracy {step.accuracy:.3f} on {counted(step.scored_rows or 0, 'row')}"
    if step.drift_alarms:
        yield counted(step.drift_alarms, "drift alarm")


def event_words(event: ManifoldEvent) -> str:
    """An event in words, such as "fusion of 3+7 into 3"."""
    sources, results = ("+".join(map(str, ids)) for ids in (event.sources, event.results))
    source = f" with {listed_files([event.file])}" if event.file else ""
    if event.kind in ("birth", "end"):
        return f"{event.kind} of {sources or results}{source}"
    if set(event.sources) == set(event.results):  # Stored as a split, though no group is new.
        return f"move of rows between {sources}{source}"
    return f"{event.kind} of {sources} into {results or 'no group'}{source}"


def _json_line(event: str, facts: dict[str, Any]) -> str:
    time = datetime.now(UTC).isoformat(timespec="milliseconds")
    return json.dumps({"json_version": JSON_VERSION, "event": event, "time": time, **facts})


class _Handler(logging.Handler):
    """Prints each log record on standard error, as its message or as a line of JSON."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def emit(self, record: logging.LogRecord) -> None:
        message, extra = record.getMessage(), vars(record)
        if self._as_json:
            facts = {"level": record.levelname.lower(), "message": message}
            line = _json_line(extra.get("event", "note"), facts | extra.get("facts", {}))
            print(line, file=sys.stderr, flush=True)
        else:
            note(message)


@contextmanager
def _logging_all() -> Iterator[None]:
    """Turn stages, warnings and a failure into logs, so that all output is JSON."""
    with listen(lambda stage: tell("stage", stage)), warnings.catch_warnings():
        warnings.showwarning = lambda text, *_, **__: tell(
            "warning", str(text), level=logging.WARNING
        )
        try:
            yield
        except Exception as error:
            tell("failed", cause_of(error), level=logging.ERROR, error=cause_of(error))
            raise typer.Exit(2 if isinstance(error, InputError) else 1) from error
