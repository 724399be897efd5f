"""`daskmm append`: from files into a stream."""

from typing import Annotated

import typer

from daskmm.cli.console import note, showing_progress
from daskmm.cli.flags import Inputs, Reading, reads_files
from daskmm.readers.names import counted
from daskmm.readers.options import ReadOptions


@reads_files
def append(
    stream: Annotated[
        str,
        typer.Argument(metavar="STREAM", help="A folder or s3:// URL. The first append makes it."),
    ],
    inputs: Inputs,
    batch_id: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Makes the call safe to repeat: rows are added once."),
    ] = None,
    *,
    reading: Reading,
) -> None:
    """Add the rows of files to a stream: all of them, or none."""
    from daskmm.readers.appending import append_files
    from daskmm.store.stream import Stream

    options, target = ReadOptions(**reading), Stream(stream)
    with showing_progress():
        added = append_files(target, inputs, options, batch_id, note)
    outcome = (
        f"Appended {counted(added, 'row')}" if added else f"Batch {batch_id!r} is there already"
    )
    print(f"{outcome}. {stream} has {counted(len(target), 'row')}.")
