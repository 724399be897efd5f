"""The commands that look at, check and tidy a stream or a model store."""

from dataclasses import asdict
from typing import Annotated

import typer

from daskmm.cli.console import json_text, note
from daskmm.cli.flags import (
    GRACE_SECONDS,
    KEPT_VERSIONS,
    AsJson,
    Level,
    ResultStep,
    Scheduler,
    StorePath,
    Version,
)
from daskmm.errors import InputError
from daskmm.readers.names import counted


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
    from daskmm.cli.status_lines import status_lines
    from daskmm.jobs.state.status import follow as wait_for_job
    from daskmm.results import inspection
    from daskmm.results.store import locate

    store, job = locate(path, may_be_new=True), None
    if follow:
        if store.log.kind == "stream":
            raise InputError(f"--follow waits for a workflow's job, and {path} is a stream.")
        job = wait_for_job(store.log.files, lambda job: note(f"Job {job.id} is {job.state}."))
    found = inspection.status(store, job)
    if as_json:
        print(json_text(found.as_json()))
    else:
        print(*status_lines(found), sep="\n")
    if job and job.state != "succeeded":
        raise typer.Exit(1)


def history(
    path: StorePath,
    last: Annotated[int | None, typer.Option(min=1, metavar="N", help="Only the newest N.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the versions of a store, or the runs of a workflow, oldest first."""
    from daskmm.cli.status_lines import history_lines
    from daskmm.results import inspection
    from daskmm.results.store import locate

    commits, runs = inspection.history(locate(path), last)
    if as_json:
        print(json_text({"commits": commits} | ({"runs": list(map(asdict, runs))} if runs else {})))
    else:
        print(*history_lines(commits, runs), sep="\n")


def verify(path: StorePath) -> None:
    """Check a store's files against their hashes, and load its models. Damage gives status 1."""
    from daskmm.results import inspection
    from daskmm.results.store import locate

    verdict = inspection.verify(locate(path))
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
            min=0, metavar="SECONDS", help="Keep whatever was written or in use within this time."
        ),
    ] = GRACE_SECONDS,
    purge: Annotated[
        bool,
        typer.Option("--purge", help="Erase deleted rows for good, and every earlier version."),
    ] = False,
    keep_expired: Annotated[
        bool,
        typer.Option(
            "--keep-expired", help="For --purge: keep the rows that are older than the window."
        ),
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="For --purge: say what it would erase.")
    ] = False,
) -> None:
    """Free the space of old versions. With --purge, erase deleted rows for good."""
    from daskmm.cli import compaction, runs
    from daskmm.cli.purge import purge as purge_store
    from daskmm.results.store import locate

    if purge:
        if keep not in (None, 1, KEPT_VERSIONS) or grace not in (0, GRACE_SECONDS):
            raise InputError("--purge keeps no earlier version. Leave out --keep and --grace.")
        with runs.showing_runs(as_json=False):
            purge_store(locate(path, may_be_new=True), keep_expired, dry_run)
    elif keep_expired or dry_run:
        raise InputError("--keep-expired and --dry-run go with --purge.")
    else:
        compaction.compact_and_print(locate(path), keep, grace)


def rollback(
    path: StorePath,
    version: Annotated[int, typer.Argument(help="The version to return to: see history.")],
) -> None:
    """Return to an earlier version, as a new one, so that this too can be undone."""
    from daskmm.results.store import locate
    from daskmm.store import upkeep

    commit = upkeep.rollback(locate(path).log, version)
    print(f"Version {commit.version} now holds what version {version} did.")


def export(
    path: StorePath,
    out: Annotated[
        str,
        typer.Option(
            metavar="FILE",
            help="A .csv, .tsv or .parquet file, a new .zarr, or a new FOLDER/ of Parquet files.",
        ),
    ],
    version: Version = None,
    step: ResultStep = None,
    level: Level = None,
    scheduler: Scheduler = "threads",
) -> None:
    """Write out a stream's rows, or what a map or a workflow says of each row learnt."""
    from daskmm.cli.schedulers import using_scheduler
    from daskmm.results.exports import export_store
    from daskmm.results.store import locate

    store = locate(path)
    with using_scheduler(scheduler):
        n_rows = export_store(store, out, version, step, level)
    print(f"Wrote {counted(n_rows, 'row')} to {out}.")
