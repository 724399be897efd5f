"""Adding one inbox file, or one batch of a sample, to a workflow's stream."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from daskmm.jobs.config.samples import SAMPLES
from daskmm.jobs.config.workflow import Workflow, in_workflow_terms
from daskmm.jobs.ingest.arrivals import Arrival, inbox_folder
from daskmm.jobs.logs import tell
from daskmm.readers.appending import append_files
from daskmm.store.errors import StartOverError
from daskmm.store.intake import Chunk
from daskmm.store.stream import Stream


def append_arrival(workflow: Workflow, arrival: Arrival, batch_id: str) -> int:
    """Append all of a file's rows, or none, and count them."""

    def note(message: str) -> None:
        tell("note", in_workflow_terms(message), file=arrival.name)

    stream, inbox = _Guarded(workflow, arrival), inbox_folder(str(workflow.inbox))
    arguments = (stream, [arrival.path], workflow._reading, batch_id, note, inbox)
    with suppress(StartOverError):  # Another writer created or compacted the stream meanwhile.
        return append_files(*arguments)
    return append_files(*arguments)


def append_sample(workflow: Workflow, batch: int) -> None:
    name = str(workflow.sample)
    X, y = SAMPLES[name].rows(batch)
    chunk = Chunk(X, y, image_shape=SAMPLES[name].image_shape)
    rows = Stream(workflow.stream)._append_chunks([chunk], f"{name}-{batch}")
    message = f"Appended batch {batch + 1} of {SAMPLES[name].batches} of the sample {name}."
    tell("appended", message, rows=rows)


class _Guarded(Stream):
    """Commits a file's rows only if the file is still as it was before they were read."""

    def __init__(self, workflow: Workflow, arrival: Arrival) -> None:
        super().__init__(workflow.stream)
        self._arrival = arrival

    def _append_chunks(self, chunks: Iterable[Chunk], batch_id: str | None = None) -> int:
        def checked() -> Iterator[Chunk]:
            yield from chunks
            self._arrival.require_unchanged()

        return super()._append_chunks(checked(), batch_id)
