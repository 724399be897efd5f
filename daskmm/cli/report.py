"""`daskmm report`: a page on a stream, a saved model or a workflow's store."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from daskmm.cli.console import note, showing_progress
from daskmm.cli.locating import StorePath, check_outside, locate
from daskmm.errors import InputError

if TYPE_CHECKING:
    from daskmm.report.page import Section


def report(
    path: StorePath,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The page.")] = Path("report.html"),
    version: Annotated[int | None, typer.Option(metavar="N", help="An earlier version.")] = None,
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
    from daskmm.report.page import check_page_destination, write_page
    from daskmm.report.streams import stream_section
    from daskmm.store.log import Commit
    from daskmm.store.models import Checkpoint
    from daskmm.store.snapshot import Snapshot

    check_page_destination(out)
    check_outside(out, path, stream)
    found = locate(path)
    log = found.log
    check_outside(out, log.files.location, found.stream)
    if log.kind == "stream" and (stream or image_size):
        raise InputError(f"--stream and --image-size apply to models, and {path} is a stream.")

    def sections(head: Commit) -> list["Section"]:
        commit = log.resolve(version, head)
        if log.kind == "stream":
            return [stream_section("", Snapshot(log, commit))]
        from daskmm.cli.excerpts import stored_excerpts  # Late: a stream needs no estimator.
        from daskmm.report.stores import StoreReport

        checkpoint = Checkpoint(log, commit)
        store, progress = (
            StoreReport(checkpoint, path, stream, image_size),
            found.progress(checkpoint),
        )
        return (
            store.of_workflow(progress, note)
            if progress
            else store.of_saved_model(stored_excerpts(checkpoint))
        )

    name = Path(path if found.stream else log.files.location).name
    with showing_progress():
        title = name if version is None else f"{name}, version {version}"
        write_page(out, title, log.attempt(sections))
    print(f"Wrote {out}.")
