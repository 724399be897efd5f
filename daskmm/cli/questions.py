"""The commands that ask a stored model: `apply`, `groups`, `similar` and `report`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from daskmm.cli.console import note, showing_progress
from daskmm.cli.flags import (
    AsJson,
    Inputs,
    Level,
    MapPath,
    MapStep,
    Reading,
    ResultStep,
    StorePath,
    TableOut,
    Version,
    reads_files,
)
from daskmm.errors import InputError
from daskmm.readers.names import counted


@reads_files
def apply(
    store: Annotated[
        str, typer.Argument(metavar="STORE", help="A saved model, or a workflow's store or file.")
    ],
    inputs: Inputs,
    out: Annotated[
        Path,
        typer.Option(metavar="FILE", help="The results: a .csv, .tsv, .xlsx or .parquet file."),
    ],
    version: Version = None,
    step: ResultStep = None,
    *,
    reading: Reading,
) -> None:
    """Put new rows through a stored model, learning nothing.

    The files are read with the options that the model's own rows were, unless you give others.
    """
    from daskmm.cli.answers import apply_to_files
    from daskmm.cli.schedulers import using_scheduler

    with using_scheduler(), showing_progress():
        n_rows = apply_to_files(store, version, step, inputs, reading, out)
    print(f"Wrote {counted(n_rows, 'row')} to {out}.")


def groups(
    path: MapPath,
    out: TableOut = None,
    rename: Annotated[
        tuple[int, str] | None,
        typer.Option(metavar="ID NAME", help='Give a group a name that lasts. "" takes it back.'),
    ] = None,
    merge: Annotated[
        str | None, typer.Option(metavar="ID,ID", help="Make one group of these.")
    ] = None,
    split: Annotated[
        int | None, typer.Option(metavar="ID", help="Cut a group where its rows are least alike.")
    ] = None,
    move: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Move these rows: a table with their ids, or a list."),
    ] = None,
    to: Annotated[
        str | None,
        typer.Option(
            metavar="ID_OR_NAME",
            help="The group to move them to. An unused name makes a new group.",
        ),
    ] = None,
    release: Annotated[
        int | None, typer.Option(metavar="ID", help="Take back a group's corrections and labels.")
    ] = None,
    encoding: Annotated[
        str, typer.Option(metavar="NAME", help="The encoding of the file for --move.")
    ] = "utf-8",
    level: Level = None,
    version: Version = None,
    step: MapStep = None,
    as_json: AsJson = False,
) -> None:
    """List a map's groups, with their names and what sets each apart, or correct them."""
    from daskmm.api.model import Model
    from daskmm.cli import answers, corrections
    from daskmm.cli.schedulers import using_scheduler

    request = corrections.CorrectionFlags(rename, merge, split, move, to, release, encoding)
    request.check(level, version)
    with using_scheduler():
        model = Model(answers.locate_for(path, out), version)
        lines = request.carry_out(model, step)
        if lines and not (out or as_json):
            print(*lines, sep="\n")
        else:
            answers.show_groups(model.groups(level, step=step), out, as_json)


@reads_files
def similar(
    path: MapPath,
    inputs: Annotated[
        list[str] | None, typer.Argument(metavar="[INPUT]", help="Files of rows to look for.")
    ] = None,
    query: Annotated[
        str | None, typer.Option(metavar="TEXT", help="A text, or numbers with commas between.")
    ] = None,
    count: Annotated[
        int, typer.Option("-k", min=1, metavar="N", help="Rows to find for each.")
    ] = 10,
    out: TableOut = None,
    version: Version = None,
    step: MapStep = None,
    as_json: AsJson = False,
    *,
    reading: Reading,
) -> None:
    """Find the learnt rows that are most like a row, a query, or the rows of a file.

    Without INPUT, --id is a learnt row's id, or its number if the rows have none. With INPUT it is
    the column of ids, as in other commands.
    """
    from daskmm.cli import answers
    from daskmm.cli.schedulers import using_scheduler
    from daskmm.results.opener import open_version
    from daskmm.results.similar import Search

    if bool(inputs) + (query is not None) + ("id" in reading and not inputs) != 1:
        raise InputError("Say what to look for, with one of: --id ID, --query TEXT, or a file.")
    if not inputs and (flags := sorted(reading.keys() - {"id"})):
        raise InputError(
            f"--{flags[0].replace('_', '-')} says how to read a file, and none is given."
        )
    with using_scheduler(), showing_progress():
        opened = open_version(answers.locate_for(path, out), version)
        search = Search(opened, step, count)
        search.note_unsearched(note)
        tables: Iterable[dict[str, Any]]
        if inputs:
            tables = map(search.like_rows, answers.read_for(opened, inputs, reading, out)[1])
        else:
            tables = [search.like_id(reading["id"]) if query is None else search.like_text(query)]
        text = answers.write_similar(tables, out, as_json)
    print(text)


def report(
    path: StorePath,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The page.")] = Path("report.html"),
    version: Version = None,
    stream: Annotated[
        str | None,
        typer.Option(
            metavar="PATH", help="The stream that a saved map learnt, for its labels, ids and text."
        ),
    ] = None,
    image_size: Annotated[
        str | None, typer.Option(metavar="WxH", help="Show the rows as images of this size.")
    ] = None,
) -> None:
    """Write one HTML page that shows what a store holds."""
    from daskmm.cli.schedulers import using_scheduler
    from daskmm.report.page import check_page_destination
    from daskmm.report.stores import store_report
    from daskmm.results.store import check_outside, locate

    check_page_destination(out)
    check_outside(out, path, stream)
    store = locate(path)
    store.check_outside(out)
    with using_scheduler(), showing_progress():
        page = store.log.attempt(lambda _: store_report(store, version, note, stream, image_size))
        page.save(out)
    print(f"Wrote {out}.")
