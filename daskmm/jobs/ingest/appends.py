"""Adding inbox files, or one batch of a sample, to a workflow's stream."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase

from daskmm.errors import InputError
from daskmm.jobs.config.samples import SAMPLES
from daskmm.jobs.config.workflow import Workflow, in_workflow_terms
from daskmm.jobs.ingest.arrivals import NAME_TAKEN, Arrival, inbox_folder
from daskmm.jobs.ingest.extremes import ExtremeValueError, refusing_extremes
from daskmm.jobs.ingest.repeats import Repeats, StreamHashes
from daskmm.jobs.logs import tell
from daskmm.jobs.state.progress import open_stream
from daskmm.readers import chunks as readers
from daskmm.readers.appending import append_files
from daskmm.readers.names import NoColumnError, listed_files
from daskmm.readers.options import ReadOptions
from daskmm.store import editing
from daskmm.store.errors import StartOverError
from daskmm.store.intake import AppendPart
from daskmm.store.stream import Stream


def append_arrivals(
    workflow: Workflow,
    arrivals: Sequence[Arrival],
    batch_id: str,
    known: StreamHashes,
    is_loose: bool = False,
) -> tuple[int, Repeats]:
    """Append all of the files' new rows, or none, and count them and the others.

    The rows of loose files have the files' names as ids, which must not come with other values.
    """
    names, stream, repeats = [own.name for own in arrivals], Stream(workflow.stream), Repeats()

    def note(message: str) -> None:
        tell("note", in_workflow_terms(message), file=names[0])

    def screen(chunks: Iterator[readers.Chunk]) -> Iterator[readers.Chunk]:
        is_allowed = all(
            any(name == own or fnmatchcase(name, own) for own in workflow.allow_extremes)
            for name in names
        )
        yield from chunks if is_allowed else refusing_extremes(open_stream(workflow.stream), chunks)
        for arrival in arrivals:
            arrival.require_unchanged()
        if is_loose and repeats.differing_rows:
            raise InputError(NAME_TAKEN)

    def only_new(parts: Iterator[AppendPart]) -> Iterator[AppendPart]:
        nonlocal repeats
        held, repeats = open_stream(workflow.stream), Repeats()
        yield from known.new_rows(held, parts, repeats)
        # Before the append's commit, so that a kill loses none. An old export undoes no label.
        if repeats.resent_ids and held.end and "ids" in held.schema["extras"]:
            editing.label(held.log, repeats.resent_ids, repeats.resent_labels, correct=False)

    paths, inbox = [arrival.path for arrival in arrivals], inbox_folder(str(workflow.inbox))

    def append(reading: ReadOptions) -> tuple[int, Repeats]:
        arguments = (stream, paths, reading, batch_id, note, inbox, screen, only_new)
        with suppress(StartOverError):  # Another writer created or compacted the stream meanwhile.
            return append_files(*arguments), repeats
        return append_files(*arguments), repeats

    try:
        try:
            return append(workflow._reading)
        except NoColumnError as error:
            if error.option != "label" or error.is_misspelt or not _may_lack_labels(workflow):
                raise
        if workflow.labels is None:
            note(f"{listed_files(names)} has no column {workflow._reading.label!r}, so no labels")
        return append(replace(workflow._reading, label=None))
    except ExtremeValueError as error:
        allow = f"allow_extremes = {json.dumps(names, ensure_ascii=False)}"
        raise InputError(f"{error} Mend it, or if it is right, set {allow}.") from None


def _may_lack_labels(workflow: Workflow) -> bool:
    """Whether a file without the label column is taken.

    The first table of numbers is not: its labels, under another name, would become a column.
    """
    return bool(workflow.labels or workflow._reading.text or open_stream(workflow.stream).end)


def append_sample(workflow: Workflow, batch: int) -> None:
    """Append one batch of the workflow's example rows."""
    name = str(workflow.sample)
    X, y = SAMPLES[name].rows(batch)
    chunk = AppendPart(X, y, image_shape=SAMPLES[name].image_shape)
    rows = Stream(workflow.stream)._append_chunks([chunk], f"{name}-{batch}")
    message = f"Appended batch {batch + 1} of {SAMPLES[name].batches} of the sample {name}."
    tell("appended", message, rows=rows)
