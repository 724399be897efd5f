"""`daskmm delete` and `daskmm label`: changing the rows that a stream has."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from daskmm.cli.console import note, showing_progress
from daskmm.cli.flags import Inputs, Reading, StorePath, reads_files
from daskmm.errors import InputError
from daskmm.readers.names import counted
from daskmm.readers.options import ReadOptions

DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would happen, and do nothing.")]


def delete(
    path: StorePath,
    more_ids: Annotated[list[str] | None, typer.Argument(metavar="", hidden=True)] = None,
    id: Annotated[
        list[str] | None, typer.Option("--id", metavar="ID...", help="The rows with these ids.")
    ] = None,
    ids: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A list with one id on each line, or a table with the column of ids.",
        ),
    ] = None,
    before: Annotated[
        str | None, typer.Option(metavar="TIME", help="The rows with earlier times, in ISO 8601.")
    ] = None,
    undo: Annotated[
        int | None,
        typer.Option(metavar="VERSION", help="Bring back the rows that this version deleted."),
    ] = None,
    encoding: Annotated[
        str, typer.Option(metavar="NAME", help="The encoding of the file of ids.")
    ] = "utf-8",
    dry_run: DryRun = False,
) -> None:
    """Delete rows from a stream, and so from its workflows. It can be undone until a purge."""
    if sum(given is not None for given in (id or None, ids, before, undo)) != 1:
        raise InputError("Give one of --id, --ids, --before and --undo.")
    if more_ids and not id:
        raise InputError(f"{more_ids[0]!r} belongs to no option. Only --id takes several values.")
    from daskmm.readers.labels import read_ids
    from daskmm.results.store import locate
    from daskmm.store import editing

    stream = locate(path, may_be_new=True).rows()
    location, store = stream.log.files.location, shlex.quote(path)
    if undo is not None:
        rows = counted(editing.undo(stream.log, undo, dry_run).rows, "row")
        print(f"{'Would bring' if dry_run else 'Brought'} back {rows} in {location}.")
        return
    heading = stream.schema["extras"].get("ids", {"name": None})["name"] or "id"
    wanted = read_ids(ids, [heading], encoding) if ids else [*id, *(more_ids or ())] if id else None
    edit = editing.delete(stream.log, wanted, before, dry_run)
    if edit.unknown_ids:
        note(edit.unknown)
    verb = "Would delete" if dry_run else "Deleted"
    print(f"{verb} {edit.rows:,} of {counted(len(stream), 'row')} in {location}.")
    if edit.version:
        print(f"To undo it: daskmm delete {store} --undo {edit.version}")
        print(f"To erase them for good: daskmm compact {store} --purge")


@reads_files
def label(path: StorePath, inputs: Inputs, dry_run: DryRun = False, *, reading: Reading) -> None:
    """Add or correct the labels of a stream's rows, from tables of ids and labels."""
    from daskmm.readers.labels import read_labels
    from daskmm.results.store import locate
    from daskmm.store import editing

    stream, options = locate(path, may_be_new=True).rows(), ReadOptions(**reading)
    names = {key: extra["name"] for key, extra in stream.schema["extras"].items()}
    options = replace(
        options, id=options.id or names.get("ids"), label=options.label or names.get("y")
    )
    with showing_progress():
        ids, y = read_labels(inputs, options, stream, note)
        edit = editing.label(stream.log, ids, y, dry_run=dry_run)
    if edit.unknown_ids:
        note(edit.unknown)
    same = f" {edit.unchanged_rows:,} had that label already." if edit.unchanged_rows else ""
    verb = "Would label" if dry_run else "Labelled"
    print(f"{verb} {counted(edit.rows, 'row')} in {stream.log.files.location}.{same}")
