"""The lines of `daskmm status` and `daskmm history`."""

from collections.abc import Iterator
from typing import Any

from rich.filesize import decimal

from daskmm.cli import runs
from daskmm.jobs.state.runs import KINDS, Run
from daskmm.jobs.state.status import WorkflowStatus
from daskmm.jobs.steps.records import ManifoldEvent
from daskmm.readers.names import counted, listed
from daskmm.results.inspection import Status

_COLUMNS_SHOWN = 8
_EXTRA_TITLES = {"y": "labels", "ids": "ids", "times": "times"}


def status_lines(status: Status) -> list[str]:
    """What the store holds, and then how its workflow stands, each line after a title."""
    lines = _store_lines(status.facts)
    if status.workflow:
        lines += _workflow_lines(status.workflow)
    return [f"{title:<10}{text}" for title, text in lines]


def history_lines(commits: list[dict[str, Any]], done: list[Run]) -> Iterator[str]:
    """A line for each commit, but a workflow's run is shown once, at its last commit."""
    yield f"version  {'time':<23}  {'kind':<8}  details"
    ended = {run.version: run for run in done}
    for commit in commits:
        start = f"{commit['version']:>7}  {_moment(commit['time'])}  {commit['kind']:<8}"
        gone = [] if commit["kept"] else ["(no longer kept)"]
        if run := ended.get(commit["version"]):
            yield f"{start}  {' '.join([runs.summary(run), *gone])}"
            yield from (" " * 7 + line for line in runs.step_lines(run))
        elif commit["kind"] not in KINDS:
            yield f"{start}  {' '.join(_details(commit) + gone)}".rstrip()


def _details(commit: dict[str, Any]) -> list[str]:
    """A commit's record as ``key=value``, and then the events of a correction in words."""
    record = commit["record"]
    pairs = [f"{key}={own!r}" for key, own in record.items() if own is not None and key != "events"]
    events = [ManifoldEvent(**event) for event in record.get("events", ())]
    words = [
        _move_words(event, record["group"])
        if commit["kind"] == "move" and event.sources and record["group"] in event.results
        else runs.event_words(event)
        for event in events
    ]
    return [*pairs, f"({', '.join(words)})"] if words else pairs


def _move_words(event: ManifoldEvent, target: int) -> str:
    """The split or fusion that a move is stored as, in the words "move from 3+7 to 4"."""
    sources = "+".join(str(group) for group in event.sources if group != target)
    ends = [f"end of {group}" for group in event.sources if group not in event.results]
    return ", ".join([f"move from {sources} to {target}", *ends])


def _store_lines(facts: dict[str, Any]) -> list[tuple[str, str]]:
    heading = (facts["kind"], facts["path"])
    if not facts["version"]:
        return [heading]
    return [
        heading,
        *(_stream_lines(facts) if facts["kind"] == "stream" else _model_lines(facts)),
        ("version", f"{facts['version']} (kept from {facts['oldest_version']})"),
        ("updated", _moment(facts["updated"])),
        ("size", decimal(facts["bytes"])),
    ]


def _workflow_lines(workflow: WorkflowStatus) -> list[tuple[str, str]]:
    lines = [("stream", workflow.stream)] if workflow.stream else []
    left = "" if workflow.rows_behind is None else f", {workflow.rows_behind:,} left"
    left += f", {workflow.rows_to_forget:,} to forget" if workflow.rows_to_forget else ""
    lines.append(("rows", f"{workflow.rows_learnt:,} learnt{left}"))
    if workflow.problem:
        lines.append(("problem", workflow.problem))
    if run := workflow.last_run:
        lines.append(("last run", f"{_moment(run.started)}: {runs.summary(run)}"))
    if job := workflow.job:
        where = f" on {job.host}" if job.host else ""
        where += f" and set aside {counted(job.set_aside, 'file')}" if job.set_aside else ""
        lines.append(("job", f"{job.id} {job.state}{where}, as of {_moment(job.updated)}"))
        lines += [("cause", job.error)] if job.error else []
    lines += [("news", item.message) for item in workflow.news]
    shown = {item.key for item in workflow.news}
    for alert in (own for own in workflow.alerts if own["due"] or own["key"] not in shown):
        due = " (not yet delivered)" if alert["due"] else ""
        lines.append(("alert", f"{_moment(alert['time'])}: {alert['message']}{due}"))
    aside = workflow.set_aside.items()
    return lines + [("set aside", f"{listed([name])}: {reason}") for name, reason in aside]


def _stream_lines(facts: dict[str, Any]) -> list[tuple[str, str]]:
    parts = f"{counted(facts['batches'], 'append')}, {counted(facts['segments'], 'segment')}"
    columns = "text"
    if facts["width"] is not None:
        columns = f"{facts['width']:,} {facts['layout']} {facts['dtype']}"
    if names := facts["columns"]:
        columns += ": " + ", ".join(map(repr, names[:_COLUMNS_SHOWN]))
        columns += ", ..." if len(names) > _COLUMNS_SHOWN else ""
    lines = [("rows", f"{facts['rows']:,} ({parts})")]
    if deleted := facts["deleted_rows"]:
        lines.append(("deleted", f"{counted(deleted, 'row')}, on disk until compact --purge"))
    lines.append(("columns", columns))
    extras = facts["extras"]
    lines += [(title, extras[key]) for key, title in _EXTRA_TITLES.items() if key in extras]
    if facts["kept"]:
        lines.append(("kept", ", ".join(map(repr, facts["kept"]))))
    return lines


def _model_lines(facts: dict[str, Any]) -> list[tuple[str, str]]:
    return [
        ("step", f"{name!r}: {step['method']}, {decimal(step['bytes'])} in memory")
        for name, step in facts["steps"].items()
    ]


def _moment(time: str) -> str:
    return f"{time[:10]} {time[11:19]} UTC"
