"""The commands that look at, check and tidy a stream or a model store."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from daskmm.cli import runs
from daskmm.cli.locating import Located, StorePath, locate
from daskmm.errors import InputError
from daskmm.readers.names import counted, listed

if TYPE_CHECKING:
    from daskmm.jobs.state.status import Standing
    from daskmm.store.upkeep import Compaction

KEPT_VERSIONS = 10
GRACE_SECONDS = 3600

_JSON_VERSION = 1
_COLUMNS_SHOWN = 8
_EXTRA_TITLES = {"y": "labels", "ids": "ids", "times": "times"}

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def status(
    path: StorePath,
    follow: Annotated[
        bool,
        typer.Option(
            "--follow", help="Wait for a workflow's job to end. A failure gives status 1."
        ),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show what a store holds, and how a workflow and its job stand."""
    from daskmm.jobs.state import status as jobs
    from daskmm.store import inspection

    found = locate(path, may_be_new=True)
    log = found.log
    if follow and log.kind == "stream":
        raise InputError(f"--follow waits for a workflow's job, and {path} is a stream.")
    followed = jobs.follow(log.files, runs.note_job) if follow else None
    standing = jobs.standing(log, found.stream, followed) if log.kind == "model" else None
    facts = {"path": log.files.location, "kind": log.kind, "version": 0}
    if standing is None or log.head().version:
        facts = inspection.status(log)
    if as_json:
        _print_json(facts | ({"workflow": asdict(standing)} if standing else {}))
    else:
        for title, text in _store_lines(facts) + (_workflow_lines(standing) if standing else []):
            print(f"{title:<10}{text}")
    if followed and followed.state != "succeeded":
        raise typer.Exit(1)


def history(
    path: StorePath,
    last: Annotated[int | None, typer.Option(min=1, metavar="N", help="Only the newest N.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the versions of a store, or the runs of a workflow, oldest first."""
    from daskmm.jobs.state import runs as records
    from daskmm.jobs.state.outbox import with_names
    from daskmm.store import inspection

    log = locate(path).log
    done = with_names(records.runs(log, last), log) if log.kind == "model" else []
    if done and last:  # It counts runs, each of which may have made many commits.
        last = log.head().version - done[0].version + done[0].batches
    commits = inspection.history(log, last)
    if as_json:
        _print_json({"commits": commits} | ({"runs": list(map(asdict, done))} if done else {}))
        return
    print(f"version  {'time':<23}  {'kind':<8}  details")
    ended = {run.version: run for run in done}
    for commit in commits:
        start = f"{commit['version']:>7}  {_moment(commit['time'])}  {commit['kind']:<8}"
        gone = [] if commit["kept"] else ["(no longer kept)"]
        if run := ended.get(commit["version"]):
            print(f"{start}  {' '.join([runs.summary(run), *gone])}")
            print(*(" " * 7 + line for line in runs.step_lines(run)), sep="\n")
        elif commit["kind"] not in records.KINDS:
            record = commit["record"].items()
            details = [f"{key}={value!r}" for key, value in record if value is not None]
            print(f"{start}  {' '.join(details + gone)}".rstrip())


def verify(path: StorePath) -> None:
    """Check a store's files against their hashes, and load its models. Damage gives status 1."""
    from daskmm.store import inspection

    log = locate(path).log
    verdict = inspection.verify(log)
    if log.kind == "model" and not verdict.problems:
        from daskmm.persistence import loading_problems
        from daskmm.store.models import Checkpoint

        verdict.problems += loading_problems(Checkpoint(log, log.head()))
    for problem in verdict.problems:
        typer.echo(problem, err=True)
    if verdict.problems:
        raise typer.Exit(1)
    print(f"OK: {counted(verdict.commits, 'commit')} and {counted(verdict.segments, 'segment')}.")


def compact(
    path: StorePath,
    keep: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help=f"Versions to keep. By default as keep_runs says, or {KEPT_VERSIONS}.",
        ),
    ] = None,
    grace: Annotated[
        int,
        typer.Option(
            min=0, metavar="SECONDS", help="Spare what readers and writers used this recently."
        ),
    ] = GRACE_SECONDS,
    purge: Annotated[
        bool,
        typer.Option("--purge", help="Erase deleted rows for good, and every earlier version."),
    ] = False,
    keep_expired: Annotated[
        bool,
        typer.Option("--keep-expired", help="For --purge: spare the rows from before a window."),
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="For --purge: say what it would erase.")
    ] = False,
) -> None:
    """Merge small segments, and delete what the last versions do not need."""
    if purge:
        if keep not in (None, 1, KEPT_VERSIONS) or grace not in (0, GRACE_SECONDS):
            raise InputError("--purge keeps no earlier version. Leave out --keep and --grace.")
        from daskmm.cli import purging

        with runs.showing_runs(as_json=False):
            purging.purge(locate(path, may_be_new=True), keep_expired, dry_run)
        return
    if keep_expired or dry_run:
        raise InputError("--keep-expired and --dry-run go with --purge.")
    found, waiting = locate(path), 0
    for location, done in compactions(found, keep, grace):
        waiting += done.waiting_bytes
        print(
            f"Merged {counted(done.merged_segments, 'segment')} and freed {_size(done.freed_bytes)}"
            f"{f' in {location}' if found.workflow else ''}. "
            f"Versions are kept from {done.oldest_version}."
        )
    if waiting:
        print(
            f"Another {_size(waiting)} was in use within the last {grace} seconds. "
            "A later compact frees it, or one with --grace 0."
        )


def compactions(found: Located, keep: int | None, grace: int) -> Iterator[tuple[str, "Compaction"]]:
    """Compact a store, and first the stream of a workflow's file, if that is still there."""
    from daskmm.jobs.state.retention import first_kept
    from daskmm.jobs.state.stored import open_stream
    from daskmm.store import upkeep

    if keep is None and found.workflow and found.workflow.keep_runs:
        for log, first in first_kept(found.workflow):
            if log.head().version:
                yield log.files.location, upkeep.compact_from(log, first, grace)
        return
    has_stream = found.stream and (stream := open_stream(found.stream)).commit.version
    for log in [stream.log, found.log] if has_stream else [found.log]:
        yield log.files.location, upkeep.compact(log, keep or KEPT_VERSIONS, grace)


def rollback(
    path: StorePath,
    version: Annotated[int, typer.Argument(help="The version to return to: see history.")],
) -> None:
    """Return to an earlier version, as a new one, so that this too can be undone."""
    from daskmm.store import upkeep

    commit = upkeep.rollback(locate(path).log, version)
    print(f"Version {commit.version} now holds what version {version} did.")


def export(
    path: StorePath,
    out: Annotated[
        str, typer.Option(metavar="FILE", help="A .csv, .tsv or .parquet file, or a new .zarr.")
    ],
    version: Annotated[int | None, typer.Option(metavar="N", help="An earlier version.")] = None,
    step: Annotated[
        str | None, typer.Option(metavar="NAME", help="Give the results of this step alone.")
    ] = None,
) -> None:
    """Write out a stream's rows, or what a map or a workflow says of each row learnt."""
    from daskmm.cli.exporting import export_store

    print(f"Wrote {counted(export_store(locate(path), out, version, step), 'row')} to {out}.")


def _print_json(facts: dict[str, Any]) -> None:
    print(json.dumps({"json_version": _JSON_VERSION, **facts}, indent=2))


def _store_lines(facts: dict[str, Any]) -> list[tuple[str, str]]:
    heading = (facts["kind"], facts["path"])
    if not facts["version"]:
        return [heading]
    return [
        heading,
        *(_stream_lines(facts) if facts["kind"] == "stream" else _model_lines(facts)),
        ("version", f"{facts['version']} (kept from {facts['oldest_version']})"),
        ("updated", _moment(facts["updated"])),
        ("size", _size(facts["bytes"])),
    ]


def _workflow_lines(standing: "Standing") -> list[tuple[str, str]]:
    lines = [("stream", standing.stream)] if standing.stream else []
    left = "" if standing.rows_behind is None else f", {standing.rows_behind:,} left"
    left += f", {standing.rows_to_forget:,} to forget" * bool(standing.rows_to_forget)
    lines.append(("rows", f"{standing.rows_learnt:,} learnt{left}"))
    if standing.problem:
        lines.append(("problem", standing.problem))
    if run := standing.last_run:
        lines.append(("last run", f"{_moment(run.started)}: {runs.summary(run)}"))
    if job := standing.job:
        where = f" on {job.host}" if job.host else ""
        where += f" and set aside {counted(job.set_aside, 'file')}" if job.set_aside else ""
        lines.append(("job", f"{job.id} {job.state}{where}, as of {_moment(job.updated)}"))
        lines += [("cause", job.error)] if job.error else []
    for alert in standing.alerts:
        due = " (not yet taken by the webhook)" * alert["due"]
        lines.append(("alert", f"{_moment(alert['time'])}: {alert['message']}{due}"))
    aside = standing.set_aside.items()
    return lines + [("set aside", f"{listed([name])}: {reason}") for name, reason in aside]


def _stream_lines(facts: dict[str, Any]) -> list[tuple[str, str]]:
    parts = f"{counted(facts['batches'], 'append')}, {counted(facts['segments'], 'segment')}"
    columns = "text"
    if facts["width"] is not None:
        columns = f"{facts['width']:,} {facts['layout']} {facts['dtype']}"
    if names := facts["columns"]:
        columns += ": " + ", ".join(map(repr, names[:_COLUMNS_SHOWN]))
        columns += ", ..." * (len(names) > _COLUMNS_SHOWN)
    extras, deleted = facts["extras"], facts["deleted_rows"]
    return [
        ("rows", f"{facts['rows']:,} ({parts})"),
        *[("deleted", f"{counted(deleted, 'row')}, on disk until compact --purge")] * bool(deleted),
        ("columns", columns),
        *((title, extras[key]) for key, title in _EXTRA_TITLES.items() if key in extras),
        *([("kept", ", ".join(map(repr, facts["kept"])))] if facts["kept"] else []),
    ]


def _model_lines(facts: dict[str, Any]) -> list[tuple[str, str]]:
    return [
        ("step", f"{name!r}: {step['method']}, {_size(step['bytes'])} in memory")
        for name, step in facts["steps"].items()
    ]


def _moment(time: str) -> str:
    return f"{time[:10]} {time[11:19]} UTC"


def _size(nbytes: int) -> str:
    from rich.filesize import decimal

    return decimal(nbytes)
