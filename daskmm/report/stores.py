"""The report on a store: a stream, or one version of a model with the rows that it learnt."""

import shlex
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from daskmm.ensemble.estimator import IHCEClassifier
from daskmm.errors import InputError
from daskmm.jobs.state.notes import set_aside_files
from daskmm.jobs.state.progress import open_stream, require_rows
from daskmm.jobs.steps.stored_rows import source_of
from daskmm.manifold.answers.terms import OPENING
from daskmm.manifold.answers.view import MapView
from daskmm.readers.options import ReadOptions
from daskmm.report.fields import headings_in
from daskmm.report.models import ReportedChain
from daskmm.report.page import Report, Section
from daskmm.report.runs import History
from daskmm.report.stream_summary import StreamSummary
from daskmm.report.streams import at_places, known_rows, stream_section
from daskmm.results.news import news_of
from daskmm.results.opener import open_version
from daskmm.results.saved import SavedVersion
from daskmm.results.store import Store
from daskmm.results.tables import extra_headings
from daskmm.results.version import Version
from daskmm.results.workflow import WorkflowVersion
from daskmm.store.rowsets import RowSet
from daskmm.store.snapshot import Snapshot

Note = Callable[[str], None]

# With a larger share of late labels, the previous row's label is no guess that one could make.
_MOST_LATE = 0.1


def store_report(
    store: Store, number: int | None, note: Note, stream: str | None, image_size: str | None
) -> Report:
    """The report on a store. `stream` and `image_size` are the options of `daskmm report`."""
    title = _name(store) if number is None else f"{_name(store)}, version {number}"
    if store.log.kind == "stream":
        if stream or image_size:
            raise InputError(
                f"--stream and --image-size apply to models, and {store.path} is a stream."
            )
        commit = store.log.resolve(number, store.log.head())
        return Report(title, [stream_section("", StreamSummary.of(Snapshot(store.log, commit)))])
    version = open_version(replace(store, stream=stream or store.stream), number)
    if stream and isinstance(version, WorkflowVersion) and version.stream is None:
        raise InputError(f"{stream} does not hold the rows that this version learnt.")
    return version_report(version, note, title, image_size)


def version_report(
    version: Version, note: Note, title: str | None = None, image_size: str | None = None
) -> Report:
    """The report on a model. With `image_size`, its rows are shown as pictures of that size."""
    steps = {step: version.latest_estimator(step) for step in version.inputs}
    chain = ReportedChain(steps=steps, inputs=version.inputs)
    if isinstance(version, WorkflowVersion):
        size = image_size or version.read_options.image_size
        sections = _workflow_sections(version, chain, size, note)
    else:
        assert isinstance(version, SavedVersion)
        sections = _saved_sections(version, chain, image_size)
    return Report(_name(version.store) if title is None else title, sections)


def _name(store: Store) -> str:
    return Path(store.path if store.workflow else store.location).name


def _saved_sections(
    version: SavedVersion, chain: ReportedChain, image_size: str | None
) -> list[Section]:
    """The rows' ids, labels and texts come from the stream if one is given, else from the store."""
    views = {step: version.view(step) for step in chain.maps()}
    numbers = next((view.numbers for view in views.values()), RowSet())
    stream = open_stream(version.store.stream) if version.store.stream else None
    if stream is not None:
        if stream.schema["width"] != version.width or len(stream) < numbers.stop:
            raise InputError(
                f"{stream.log.files.location} has other columns or fewer rows than the model "
                "learnt. --stream takes the stream that it learnt, from the first row on."
            )
        stream = at_places(stream, numbers.numbers())
        rows = source_of(stream, stream.rows)
        views = {step: replace(view, rows=rows) for step, view in views.items()}
    chain = _with_rows(replace(chain, views=views), version, stream, numbers, image_size)
    excerpts = version.excerpts | {"text_limit": 0 if stream else OPENING}
    known = {step: excerpts | dict(own) for step, own in chain.known.items()}
    return replace(chain, known=known).sections()


def _workflow_sections(
    version: WorkflowVersion, chain: ReportedChain, image_size: str | None, note: Note
) -> list[Section]:
    checkpoint, progress, stream = version.checkpoint, version.progress, version.stream
    if stream is None:
        note(
            f"{progress.stream} does not hold the rows that this version learnt, so the report has "
            "no labels, ids or text. If it has moved, give the workflow's file, or pass --stream."
        )
    rows = progress.learnt if stream is None else progress.learnt & stream.rows
    require_rows(rows, checkpoint)
    learnt = None if stream is None else stream.only(rows)
    views = {step: _without_deleted(version.view(step), learnt) for step in chain.maps()}
    chain = _with_rows(replace(chain, views=views), version, learnt, rows, image_size)

    news = news_of(version)
    whole = None if stream is None else StreamSummary.of(stream)
    history = History.of(checkpoint, whole, news.run)
    known = {
        step: {
            **own,
            "changes": history.changes(step),
            "since": news.first_row,
            "news": [item for item in news.items if item.step == step],
        }
        for step, own in chain.known.items()
    }
    set_aside = set_aside_files(checkpoint.log.files) if _is_newest(version) else {}
    others = [item for item in news.items if item.step not in known]
    run = history.news(others, set_aside, progress.refusals)
    chain = replace(chain, batches=history.batches, known=known, run=run)
    if whole is None or learnt is None:
        return chain.sections()
    if any(isinstance(step, IHCEClassifier) for step in chain.steps.values()):
        arrivals = None if learnt.deleted or learnt.n_labelings else rows.numbers()
        chain = replace(chain, labels=_timely_labels(learnt), arrivals=arrivals)
    return [*chain.sections(), stream_section("Stream", whole)]


def _timely_labels(learnt: Snapshot) -> Any:
    """The labels that came with their rows, or None if many were added or corrected later."""
    labels = learnt.extra("y")
    if labels is None or not learnt.n_labelings:
        return labels
    timely = replace(learnt, labelings_shown=0).extra("y")
    n_late = labels.count() - np.ma.filled(timely == labels, False).sum()
    return timely if n_late <= _MOST_LATE * labels.count() else None


def _without_deleted(view: MapView, left: Snapshot | None) -> MapView:
    """A copy of the map that has forgotten the rows deleted since, as the next run will."""
    if view.present is None or left is None:
        return view
    model = deepcopy(view.model)
    model.forget(view.numbers.at(np.flatnonzero(~view.present)))
    return MapView(model, view.steps, source_of(left, left.rows), view.names)


def _with_rows(
    chain: ReportedChain,
    version: Version,
    stream: Snapshot | None,
    numbers: RowSet,
    image_size: str | None,
) -> ReportedChain:
    """Add what is known of the learnt rows, which have these `numbers` and are all of `stream`."""
    shape = ReadOptions(image_size=image_size).image_shape(version.width) if image_size else None
    fields: dict[str, Any] = {"arrivals": numbers, "headings": _headings(version, stream)}
    if stream is not None:
        shape, chain = shape or stream.image_shape, replace(chain, columns=stream.columns)
        if chain.views and len(numbers):
            fields |= known_rows(stream, shape)
    known = {step: fields | _commands(version, step) for step in chain.views}
    return replace(chain, image_shape=shape, known=known)


def _headings(version: Version, stream: Snapshot | None) -> dict[str, str]:
    """What the user's files called the columns of ids, labels, times and texts."""
    stored = extra_headings(stream, ()) if stream else {}
    keys = {"id": "ids", "label": "y", "time": "times"}
    in_stream = {role: stored[key] for role, key in keys.items() if key in stored}
    return headings_in(version.read_options) | in_stream


def _commands(version: Version, step: str) -> dict[str, str]:
    """The commands on a map's page. Only the newest version's groups can be corrected."""
    path = version.store.path
    options = ["--version", str(version.checkpoint.version), "--step", step, "--out", "rows.csv"]
    which = ["--step", step] if len(version.maps) > 1 else []
    return {
        "export": command_on("export", path, *options),
        "correct": command_on("groups", path, *which) if _is_newest(version) else "",
    }


def command_on(command: str, path: str, *options: str) -> str:
    """A daskmm command for a POSIX shell. Its path is never taken for an option."""
    return shlex.join(["daskmm", command, f"./{path}" if path.startswith("-") else path, *options])


def _is_newest(version: Version) -> bool:
    return version.checkpoint.version == version.checkpoint.log.head().version
