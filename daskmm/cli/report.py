"""`daskmm report`: a page on a stream, a saved model or a workflow's store."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from daskmm.cli.console import note, showing_progress
from daskmm.cli.locating import Located, StorePath, check_outside, locate
from daskmm.errors import InputError
from daskmm.readers.options import ReadOptions

if TYPE_CHECKING:
    from daskmm.report.models import Chain
    from daskmm.report.page import Section
    from daskmm.store.models import Checkpoint
    from daskmm.store.snapshot import Snapshot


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
        return _model_sections(found, Checkpoint(log, commit), stream, image_size)

    name = Path(path if found.stream else log.files.location).name
    with showing_progress():
        title = name if version is None else f"{name}, version {version}"
        write_page(out, title, log.attempt(sections))
    print(f"Wrote {out}.")


def _model_sections(
    found: Located, checkpoint: "Checkpoint", stream_path: str | None, image_size: str | None
) -> list["Section"]:
    from daskmm.jobs.engine.steps import new_learner
    from daskmm.jobs.state.stored import open_stream
    from daskmm.persistence import from_step
    from daskmm.report.models import Chain
    from daskmm.report.streams import stream_section

    progress = found.progress(checkpoint)
    if progress is None:
        steps = {name: from_step(checkpoint.read(name)) for name in checkpoint.methods}
        stream = open_stream(stream_path) if stream_path else None
        return _with_rows(Chain.in_line(steps), stream, image_size).sections()
    plan = progress.plan
    steps = {name: new_learner(plan, name).restore(checkpoint).model for name in plan}
    chain = Chain(steps=steps, inputs={name: spec.input for name, spec in plan.items()})
    image_size = image_size or progress.read.get("image_size")
    stream = open_stream(stream_path or progress.stream)
    if stream.holds(progress.position):
        chain = _with_rows(chain, stream, image_size, progress.learnt)
        return [*chain.sections(), stream_section("Stream", stream)]
    problem = f"{stream.log.files.location} does not hold the rows that this version learnt"
    if stream_path:
        raise InputError(f"{problem}.")
    note(f"{problem}, so the report has no labels, ids or text. If it has moved, pass --stream.")
    return _with_rows(chain, None, image_size).sections()


def _with_rows(
    chain: "Chain",
    stream: "Snapshot | None",
    image_size: str | None,
    learnt: list[range] | None = None,
) -> "Chain":
    """Add what the stream, and the size of its images, say about the rows that were learnt."""
    import numpy as np

    from daskmm.report.streams import known_rows

    width = getattr(next(iter(chain.steps.values())), "n_features_in_", None)
    chain = replace(chain, image_shape=_image_shape(image_size, width) if image_size else None)
    if stream is None:
        return chain
    n_rows = max((len(model.labels_) for model in chain.maps()), default=0)
    if stream.schema["width"] != width or len(stream) < n_rows:
        raise InputError(
            f"{stream.log.files.location} has other columns or fewer rows than the model learnt. "
            "--stream takes the stream that it learnt, from the first row on."
        )
    shape = chain.image_shape or stream.image_shape
    rows = np.concatenate([np.arange(run.start, run.stop) for run in learnt or [range(n_rows)]])
    known = known_rows(stream, rows, shape) if n_rows else {}
    return replace(chain, columns=stream.columns, image_shape=shape, known=known)


def _image_shape(size: str, width: int | None) -> tuple[int, ...]:
    across, down = ReadOptions(image_size=size).pixels
    shapes = {down * across: (down, across), down * across * 3: (down, across, 3)}
    if width is None or width not in shapes:
        raise InputError(
            f"Images of {size} have {down * across:,} values, or three times that in colour, but "
            f"the model's rows have {width or 'none'}."
        )
    return shapes[width]
