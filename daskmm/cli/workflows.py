"""`daskmm init`, `run` and `submit`."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from daskmm.cli.console import note
from daskmm.cli.encoder import BY_WORDS, Encoder, require_text
from daskmm.cli.flags import Reading, Scheduler, reads_files
from daskmm.cli.locating import locate
from daskmm.cli.runs import print_run, print_submitted, showing_runs
from daskmm.cli.scheduling import check_scheduler, scheduling
from daskmm.cli.stores import GRACE_SECONDS, compactions
from daskmm.errors import InputError
from daskmm.jobs.logs import tell
from daskmm.readers.names import listed
from daskmm.readers.options import ReadOptions

if TYPE_CHECKING:
    from daskmm.jobs.config.workflow import Workflow
    from daskmm.jobs.state.runs import Run

_LOCAL = ("threads", "processes")

WorkflowFile = Annotated[Path, typer.Argument(metavar="WORKFLOW", help="A workflow's TOML file.")]
Rebuild = Annotated[
    bool, typer.Option("--rebuild", help="Learn the whole stream afresh, keeping ids that persist.")
]
JsonLines = Annotated[bool, typer.Option("--json", help="Print results and logs as JSON Lines.")]


@reads_files
def init(
    path: Annotated[
        Path, typer.Argument(metavar="[WORKFLOW]", help="The file to write, or a folder for it.")
    ] = Path("workflow.toml"),
    encoder: Encoder = None,
    *,
    reading: Reading,
) -> None:
    """Write a workflow file to start from, and make its inbox. --label adds a classifier."""
    from daskmm.jobs.config.starter import INBOX, starter

    ReadOptions(**reading)
    require_text(encoder, reading)
    if encoder and os.path.isdir(encoder):
        encoder = os.path.abspath(encoder)
    if path.is_dir() or not path.suffix:
        path /= "workflow.toml"
    if path.exists():
        raise InputError(f"{path} already exists. Give another name, or delete it first.")
    inbox = path.parent / INBOX
    try:
        inbox.mkdir(parents=True, exist_ok=True)
        path.write_text(starter(path.stem, reading, encoder), "utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {error.filename}: {error.strerror}.") from None
    print(f"Wrote {path}. Put files in {inbox}/, then: daskmm run {path}")
    if "text" in reading and encoder is None:
        note(BY_WORDS)


def run(
    path: WorkflowFile,
    scheduler: Scheduler = "threads",
    rebuild: Rebuild = False,
    watch: Annotated[
        bool, typer.Option("--watch", help="Run now and on the file's schedule, until stopped.")
    ] = False,
    schedule: Annotated[
        str | None,
        typer.Option(metavar="WHEN", help="For --watch: a cron line, or an interval such as 10m."),
    ] = None,
    settle: Annotated[
        float,
        typer.Option(min=0, metavar="SECONDS", help="Raise the file's settle to at least this."),
    ] = 0,
    compact: Annotated[
        bool, typer.Option("--compact", help="After learning, compact the stream and the store.")
    ] = False,
    purge: Annotated[
        bool,
        typer.Option("--purge", help="After forgetting rows, erase them, as compact --purge does."),
    ] = False,
    fail_on_set_aside: Annotated[
        bool,
        typer.Option("--fail-on-set-aside", help="End with status 2 if the run set a file aside."),
    ] = False,
    as_json: JsonLines = False,
) -> None:
    """Append a workflow's new files, and learn its new rows."""
    check_scheduler(scheduler)
    if watch and rebuild:
        raise InputError("--rebuild is for one run. Do that first, and then --watch.")
    if schedule is not None and not watch:
        raise InputError("--schedule needs --watch.")
    if watch and fail_on_set_aside:
        raise InputError("--fail-on-set-aside is for one run. A watch logs each such file.")
    from daskmm.jobs.config.workflow import Workflow

    with showing_runs(as_json):
        workflow = Workflow.from_file(path)
        from daskmm.jobs.engine import watching

        def once(workflow: Workflow) -> None:
            settled = replace(workflow, settle=max(workflow.settle, settle))
            record = _run_once(settled, scheduler, rebuild)
            print_run(record, as_json)
            if purge and _has_rows_to_erase(workflow):
                from daskmm.cli import purging

                purging.purge(locate(str(path)), say=partial(tell, "purged"))
            elif compact and record.batches:
                _compact(workflow)
            if fail_on_set_aside and record.set_aside:
                raise InputError(f"The run set aside {listed(record.set_aside_names)}.")

        if watch:
            watching.watch(path, once, schedule)
            return
        with watching.interruptible():
            once(workflow)


def submit(
    path: WorkflowFile,
    scheduler: Annotated[str, typer.Option(metavar="ADDRESS", help="A Dask scheduler's address.")],
    rebuild: Rebuild = False,
    as_json: JsonLines = False,
) -> None:
    """Hand a run to a cluster and return. `daskmm status` follows it."""
    check_scheduler(scheduler)
    if scheduler in _LOCAL:
        raise InputError(f"submit needs a cluster's address. For {scheduler}, use daskmm run.")
    from daskmm.jobs.config.workflow import Workflow

    with showing_runs(as_json):
        workflow = Workflow.from_file(path)
        from daskmm.jobs.engine import submitting
        from daskmm.workers import current_client

        with scheduling(scheduler):
            job = submitting.submit(workflow, current_client(), rebuild)
        print_submitted(job, path, as_json)


def _run_once(workflow: "Workflow", scheduler: str, rebuild: bool) -> "Run":
    """A cluster is checked first. Local processes start only if there are rows to learn."""
    from daskmm.jobs.engine.running import execute

    if scheduler in _LOCAL:
        return execute(workflow, rebuild, partial(scheduling, scheduler))
    with scheduling(scheduler):
        return execute(workflow, rebuild)


def _has_rows_to_erase(workflow: "Workflow") -> bool:
    from daskmm.jobs.engine.purging import is_due

    return is_due(workflow)


def _compact(workflow: "Workflow") -> None:
    from daskmm.jobs.engine.running import tell_compacted

    found = replace(locate(str(workflow.store)), workflow=workflow)
    for location, done in compactions(found, None, GRACE_SECONDS):
        tell_compacted(location, done)
