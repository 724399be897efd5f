"""`daskmm apply`: new rows through a stored model."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from daskmm.cli.console import note, showing_progress
from daskmm.cli.flags import Inputs, Reading, reads_files
from daskmm.cli.locating import check_outside, locate
from daskmm.progress import announce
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
    version: Annotated[
        int | None, typer.Option(metavar="N", help="An earlier version of the model.")
    ] = None,
    step: Annotated[
        str | None, typer.Option(metavar="NAME", help="Give the results of this step alone.")
    ] = None,
    *,
    reading: Reading,
) -> None:
    """Put new rows through a stored model, learning nothing."""
    from daskmm.cli.applying import open_model
    from daskmm.cli.results import check_not_overwriting, result_table
    from daskmm.readers.reading import read
    from daskmm.readers.writing import check_table_destination, write_table

    check_table_destination(out)
    found = locate(store)
    check_outside(out, found.log.files.location, found.stream)
    model = open_model(found, version, step)
    request = model.request(reading, note)
    check_not_overwriting([Path(store), out], inputs, request.options.text)

    # A label that only the model remembers is no measurement, and no result either.
    written_as = request.without(["label"]).options

    def tables() -> Iterator[dict[str, Any]]:
        done = 0
        for chunk in read(inputs, request):
            yield result_table(chunk, written_as, model.results(chunk))
            done += len(chunk)
            announce(f"{counted(done, 'row')} done")

    with showing_progress():
        written = write_table(out, tables())
    print(f"Wrote {counted(written, 'row')} to {out}.")
