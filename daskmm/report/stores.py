"""From one version of a model store, and the stream that it learnt, to the sections of a report."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from daskmm.arrays import Array
from daskmm.errors import InputError
from daskmm.jobs.engine.steps import new_learner
from daskmm.jobs.state.notes import set_aside_files
from daskmm.jobs.state.stored import Progress, open_stream, require_rows
from daskmm.persistence import from_step
from daskmm.readers.options import ReadOptions
from daskmm.report.models import Chain
from daskmm.report.page import Section
from daskmm.report.runs import History
from daskmm.report.streams import known_rows, stream_section
from daskmm.store.models import Checkpoint
from daskmm.store.snapshot import Snapshot


@dataclass(frozen=True)
class StoreReport:
    """``path`` is what the user called the store. The next two are the command's options."""

    checkpoint: Checkpoint
    path: str
    stream: str | None
    image_size: str | None

    def of_saved_model(self) -> list[Section]:
        read = self.checkpoint.read
        chain = Chain.in_line({name: from_step(read(name)) for name in self.checkpoint.methods})
        learnt = next((own.rows_ for own in chain.maps().values()), np.arange(0))
        stream = open_stream(self.stream) if self.stream else None
        return self._with_rows(chain, stream, learnt, self.image_size).sections()

    def of_workflow(self, progress: Progress, note: Callable[[str], None]) -> list[Section]:
        plan, checkpoint, stream = progress.plan, self.checkpoint, self._stream(progress, note)
        rows = progress.learnt if stream is None else progress.learnt & stream.rows
        require_rows(rows, checkpoint)
        steps = {name: new_learner(plan, name).restore(checkpoint).model for name in plan}
        chain = Chain(steps=steps, inputs={name: spec.input for name, spec in plan.items()})
        deleted = progress.learnt.places((progress.learnt - rows).numbers())
        for model in chain.maps().values():  # The next run does so for good.
            model.forget(model.rows_[deleted])
        size = self.image_size or progress.read.get("image_size")
        chain, history = (
            self._with_rows(chain, stream and stream.only(rows), rows.numbers(), size),
            History.of(checkpoint, stream),
        )
        known = {
            name: {**own, "changes": history.changes(name), "since": history.since}
            for name, own in chain.known.items()
        }
        is_newest = checkpoint.commit.version == checkpoint.log.head().version
        set_aside = set_aside_files(checkpoint.log.files) if is_newest else {}
        news = history.news(set_aside, progress.refusals)
        chain = replace(chain, batches=history.batches, known=known, news=news)
        return chain.sections() + ([stream_section("Stream", stream)] if stream else [])

    def _stream(self, progress: Progress, note: Callable[[str], None]) -> Snapshot | None:
        stream = open_stream(self.stream or progress.stream)
        if stream.holds(progress.position):
            return stream
        problem = f"{stream.log.files.location} does not hold the rows that this version learnt"
        if self.stream:
            raise InputError(f"{problem}.")
        note(
            f"{problem}, so the report has no labels, ids or text. If it has moved, pass --stream."
        )
        return None

    def _with_rows(
        self, chain: Chain, stream: Snapshot | None, learnt: Array, image_size: str | None
    ) -> Chain:
        """Add what the stream, and the size of its images, say about the rows that were learnt.

        They are the first that the stream shows, and `learnt` has their numbers.
        """
        width = getattr(next(iter(chain.steps.values())), "n_features_in_", None)
        shape = ReadOptions(image_size=image_size).image_shape(width) if image_size else None
        rows: dict[str, Any] = {"arrivals": learnt}
        if stream is not None:
            if stream.schema["width"] != width or len(stream) < len(learnt):
                raise InputError(
                    f"{stream.log.files.location} has other columns or fewer rows than the model "
                    "learnt. --stream takes the stream that it learnt, from the first row on."
                )
            shape, chain = shape or stream.image_shape, replace(chain, columns=stream.columns)
            if len(learnt):
                rows |= known_rows(stream, np.arange(len(learnt)), shape)
        known = {name: rows | {"export": self._export(name)} for name in chain.maps()}
        return replace(
            chain, image_shape=shape, known=known, arrivals=learnt, labels=rows.get("labels")
        )

    def _export(self, step: str) -> str:
        version = str(self.checkpoint.commit.version)
        options = ["--version", version, "--step", step, "--out", "rows.csv"]
        return shlex.join(["daskmm", "export", self.path, *options])
