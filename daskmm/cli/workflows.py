"""`daskmm init`, `run` and `submit`."""

from pathlib import Path
from typing import Annotated

import typer

from daskmm.cli.console import note
from daskmm.cli.encoder import BY_WORDS, Encoder, Precision, Prefix, encoder_options, require_text
from daskmm.cli.flags import Guided, Reading, Scheduler, Standardize, reads_files
from daskmm.errors import InputError
from daskmm.readers.options import ReadOptions

WorkflowFile = Annotated[Path, typer.Argument(metavar="WORKFLOW", help="A workflow's TOML file.")]
Rebuild = Annotated[
    bool,
    typer.Option(
        "--rebuild", help="Learn all stored rows again. Groups that persist keep their ids."
    ),
]
JsonLines = Annotated[bool, typer.Option("--json", help="Print results and logs as JSON Lines.")]


@reads_files
def init(
    path: Annotated[
        Path, typer.Argument(metavar="[WORKFLOW]", help="The file to write, or a folder for it.")
    ] = Path("workflow.toml"),
    encoder: Encoder = None,
    prefix: Prefix = None,
    precision: Precision = None,
    standardize: Standardize = None,
    guided: Guided = False,
    *,
    reading: Reading,
) -> None:
    """Write a workflow file to start from, and make its inbox. --label adds a classifier."""
    from daskmm.jobs.config.starter import INBOX, starter

    ReadOptions(**reading)
    require_text(encoder, reading)
    if standardize and "text" in reading:
        raise InputError("--standardize scales columns of numbers, and --text reads text.")
    encoding = encoder_options(encoder, prefix, precision)
    if path.is_dir() or not path.suffix:
        path /= "workflow.toml"
    if path.exists():
        raise InputError(f"{path} already exists. Give another name, or delete it first.")
    inbox = path.parent / INBOX
    try:
        inbox.mkdir(parents=True, exist_ok=True)
        path.write_text(starter(path.stem, reading, encoding, standardize, guided), "utf-8")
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
        typer.Option(
            min=0,
            metavar="SECONDS",
            help="Take only files that have not changed for at least this long.",
        ),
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
    """Learn the new files in a workflow's inbox, and say what changed."""
    from daskmm.cli.runner import Runner
    from daskmm.cli.runs import showing_runs
    from daskmm.cli.schedulers import check_scheduler
    from daskmm.jobs.config.workflow import Workflow
    from daskmm.jobs.engine import watcher

    check_scheduler(scheduler)
    if watch and rebuild:
        raise InputError("--rebuild is for one run. Do that first, and then --watch.")
    if schedule is not None and not watch:
        raise InputError("--schedule needs --watch.")
    if watch and fail_on_set_aside:
        raise InputError("--fail-on-set-aside is for one run. A watch logs each such file.")
    runner = Runner(scheduler, rebuild, settle, compact, purge, fail_on_set_aside, as_json)
    with showing_runs(as_json):
        workflow = Workflow.from_file(path)
        if watch:
            watcher.watch(path, runner.run_once, schedule)
        else:
            with watcher.interruptible():
                runner.run_once(workflow)


def submit(
    path: WorkflowFile,
    scheduler: Annotated[str, typer.Option(metavar="ADDRESS", help="A Dask scheduler's address.")],
    rebuild: Rebuild = False,
    as_json: JsonLines = False,
) -> None:
    """Hand a run to a cluster and return. `daskmm status` follows it."""
    from daskmm.api import clusters
    from daskmm.cli.runs import print_submitted, showing_runs

    with showing_runs(as_json):
        print_submitted(clusters.submit(path, scheduler, rebuild=rebuild), path, as_json)
