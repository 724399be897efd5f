"""From one version of a model store, and the stream that it learnt, to the sections of a report."""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from daskmm.arrays import Array
from daskmm.errors import InputError
from daskmm.group_names import stored_names
from daskmm.jobs.engine.steps import new_learner
from daskmm.jobs.state.notes import set_aside_files
from daskmm.jobs.state.stored import Progress, open_stream, require_rows
from daskmm.manifold.answers.naming import updated
from daskmm.manifold.answers.traits import Source
from daskmm.manifold.answers.view import MapView
from daskmm.persistence import estimator_steps, from_step
from daskmm.readers.options import ReadOptions
from daskmm.report.models import Chain
from daskmm.report.page import Section
from daskmm.report.runs import History
from daskmm.report.streams import at_places, known_rows, stream_section
from daskmm.store.models import Checkpoint
from daskmm.store.snapshot import Snapshot

# The field of `MapRows` for each excerpt.
_EXCERPTS = {"ids": "ids", "y": "labels", "times": "times", "texts": "texts", "row": "numbers"}


@dataclass(frozen=True)
class StoreReport:
    """``path`` is what the user called the store. The next two are the command's options."""

    checkpoint: Checkpoint
    path: str
    stream: str | None
    image_size: str | None

    def of_saved_model(self, excerpts: Mapping[str, Array]) -> list[Section]:
        """`excerpts` is what `embed` kept of the rows. A stream tells more."""
        read = self.checkpoint.read
        chain = Chain.in_line(
            {name: from_step(read(name)) for name in estimator_steps(self.checkpoint)}
        )
        learnt = next((own.rows_ for own in chain.maps().values()), np.arange(0))
        stream = open_stream(self.stream) if self.stream else None
        if stream is not None:
            if stream.schema["width"] != _width(chain) or len(stream) <= learnt.max(initial=-1):
                raise InputError(
                    f"{stream.log.files.location} has other columns or fewer rows than the model "
                    "learnt. --stream takes the stream that it learnt, from the first row on."
                )
            stream = at_places(stream, learnt)
        chain = self._with_rows(chain, chain, stream, learnt, self.image_size)
        kept = {_EXCERPTS[key]: values for key, values in excerpts.items()}
        texts = Source(kept["texts"].__getitem__) if "texts" in kept else None
        return replace(
            chain,
            known={name: kept | dict(own) for name, own in chain.known.items()},
            views={name: replace(own, rows=own.rows or texts) for name, own in chain.views.items()},
        ).sections()

    def of_workflow(self, progress: Progress, note: Callable[[str], None]) -> list[Section]:
        plan, checkpoint, stream = progress.plan, self.checkpoint, self._stream(progress, note)
        rows = progress.learnt if stream is None else progress.learnt & stream.rows
        require_rows(rows, checkpoint)
        learners = {name: new_learner(plan, name).restore(checkpoint) for name in plan}
        steps = {name: learner.model for name, learner in learners.items()}
        chain = Chain(steps=steps, inputs={name: spec.input for name, spec in plan.items()})
        deleted = progress.learnt.places((progress.learnt - rows).numbers())
        for model in chain.maps().values():  # The next run does so for good.
            model.forget(model.rows_[deleted])
        pins = {name: getattr(own, "read_model", own.model) for name, own in learners.items()}
        chain = self._with_rows(
            chain,
            replace(chain, steps=pins),
            stream and stream.only(rows),
            rows.numbers(),
            self.image_size or progress.read.get("image_size"),
        )
        if len(deleted):  # Nor may their groups and words live on in the stored names.
            chain = replace(chain, views={name: _renamed(own) for name, own in chain.views.items()})
        history = History.of(checkpoint, stream)
        known = {
            name: {**own, "changes": history.changes(name), "since": history.since}
            for name, own in chain.known.items()
        }
        is_newest = checkpoint.commit.version == checkpoint.log.head().version
        set_aside = set_aside_files(checkpoint.log.files) if is_newest else {}
        news = history.news(set_aside, progress.refusals)
        chain = replace(chain, batches=history.batches, known=known, news=news)
        if stream is None:
            return chain.sections()
        if not (stream.n_labelings or stream.deleted):
            chain = replace(chain, labels=stream.only(rows).extra("y"), arrivals=rows.numbers())
        return [*chain.sections(), stream_section("Stream", stream)]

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
        self, chain: Chain, read: Chain, stream: Snapshot | None, learnt: Array, size: str | None
    ) -> Chain:
        """Add what is known of the rows that were learnt, which are those that `stream` shows.

        `learnt` has their numbers, and `size` is that of their images. `read` has the steps as the
        maps read them.
        """
        shape = ReadOptions(image_size=size).image_shape(_width(chain)) if size else None
        rows: dict[str, Any] = {"arrivals": learnt}
        source = None
        if stream is not None:
            shape, chain = shape or stream.image_shape, replace(chain, columns=stream.columns)
            rows |= known_rows(stream, shape) if chain.maps() and len(learnt) else {}
            source = Source(lambda places: at_places(stream, places).read().X, stream.columns)
        views = {
            name: replace(read.view(name, source), stored=stored_names(self.checkpoint, name))
            for name in chain.maps()
        }
        known = {name: rows | {"export": self._export(name)} for name in views}
        return replace(chain, image_shape=shape, known=known, views=views)

    def _export(self, step: str) -> str:
        version = str(self.checkpoint.commit.version)
        options = ["--version", version, "--step", step, "--out", "rows.csv"]
        return shlex.join(["daskmm", "export", self.path, *options])


def _renamed(view: MapView) -> MapView:
    return replace(view, stored=updated(view.names, view.model.labels_, view.source, afresh=True))


def _width(chain: Chain) -> int | None:
    return getattr(next(iter(chain.steps.values())), "n_features_in_", None)
