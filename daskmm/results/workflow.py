"""A version that a workflow's run wrote, together with the stream that holds its rows."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from daskmm.base.arrays import Array
from daskmm.jobs.config.workflow import read_options
from daskmm.jobs.state.progress import Progress, open_stream, require_rows
from daskmm.jobs.steps.base import WorkflowStep
from daskmm.jobs.steps.registry import METHODS, new_step
from daskmm.jobs.steps.stored_rows import source_of
from daskmm.jobs.steps.transform import Transform
from daskmm.manifold.answers.naming import updated
from daskmm.manifold.answers.view import MapView
from daskmm.persistence.group_names import stored_names
from daskmm.readers.appending import latest_means
from daskmm.results.learnt_rows import LearntRows, StreamColumn
from daskmm.results.store import Store
from daskmm.results.version import Cache, Version
from daskmm.store.errors import StoreError
from daskmm.store.models import Checkpoint
from daskmm.store.snapshot import Snapshot


class WorkflowVersion(Version):
    """``stream`` is None if it no longer has the learnt rows. New rows are placed without it."""

    def __init__(
        self, store: Store, checkpoint: Checkpoint, progress: Progress, steps: Cache | None = None
    ) -> None:
        super().__init__(store, checkpoint)
        self.progress, self._steps = progress, steps or Cache()
        self.inputs = {name: spec.input for name, spec in progress.plan.items()}
        self.read_options = replace(read_options(progress.read), label=None)  # No step reads it.
        self.stream = _stream_of(progress)

    def __reduce__(self) -> tuple[Any, ...]:
        checkpoint = Checkpoint(self.store.log, self.checkpoint.commit)
        return WorkflowVersion, (self.store, checkpoint, self.progress)

    def with_latest_stream(self) -> "WorkflowVersion":
        if _hash_of(_stream_of(self.progress)) == _hash_of(self.stream):
            return self
        return WorkflowVersion(self.store, self.checkpoint, self.progress, self._steps)

    def require_stream(self) -> Snapshot:
        if self.stream is None:
            raise StoreError(
                f"The rows that this version learnt are no longer those of {self.progress.stream}: "
                "that stream was moved, replaced or rolled back. If it was moved, give the "
                "workflow's file in place of its store."
            )
        return self.stream

    def kind(self, step: str) -> type[WorkflowStep]:
        """By the plan, since a version whose rows are all deleted has stored no steps."""
        return METHODS[self.progress.plan[step].method]

    def step(self, name: str) -> Any:
        """The workflow's step of that name, as its last run left it."""

        def load() -> Any:
            require_rows(self.progress.learnt, self.checkpoint)
            return new_step(self.progress.plan, name).restore(self.checkpoint, self.progress.learnt)

        return self._steps.get(name, load)

    def estimator(self, step: str) -> Any:
        loaded = self.step(step)
        return loaded.read_model if isinstance(loaded, Transform) else loaded.model

    def latest_estimator(self, step: str) -> Any:
        return self.step(step).model

    def transform(self, step: str, X: Any) -> Any:
        return self.step(step).transform(X)

    def predict(self, step: str, X: Any) -> Any:
        """All are masked until the classifier has seen a label."""
        if self.step(step).is_ready:
            return super().predict(step, X)
        return np.ma.MaskedArray(np.full(X.shape[0], ""), True)

    def learnt_predictions(self, step: str) -> Any:
        """What a classifier predicted for each row before it learnt that row."""
        return self._steps.get(("predictions", step), self.step(step).predictions)

    @cached_property
    def columns(self) -> tuple[str, ...] | None:
        in_stream = self.stream.columns if self.stream is not None else None
        return super().columns or tuple(in_stream or ()) or None

    def column_means(self) -> Any:
        if (stream := self.stream) is None or self.width is None:
            return None

        def read() -> Any:
            learnt = stream.only(self.progress.learnt)
            return latest_means(learnt, len(learnt)).values if len(learnt) else None

        return self._cache.get("means", read)

    def load(self) -> None:
        if self.progress.learnt:
            super().load()
            for step in self.maps:
                self._names(step)

    def view(self, step: str) -> MapView:
        return self._cache.get(("view", step), lambda: self._new_view(step))

    def learnt_rows(self, step: str) -> LearntRows:
        return self._cache.get("rows", self._new_learnt_rows)

    def times_appended(self, numbers: Array) -> Array:
        """When the stream's rows with these numbers were appended."""
        stream = self.require_stream()
        appends = stream.appends()
        holding = np.searchsorted([append["stop"] for append in appends], numbers, "right")
        times = {at: stream.log.read(appends[at]["version"]).time[:19] for at in set(holding)}
        return np.array([times[at] for at in holding], "datetime64[s]")

    def _names(self, step: str) -> Any:
        return self._steps.get(("names", step), lambda: stored_names(self.checkpoint, step))

    def _new_view(self, step: str) -> MapView:
        rows = None if self.stream is None else source_of(self.stream, self.progress.learnt)
        view = MapView(self.estimator(step), self.steps_before(step), rows, self._names(step))
        if rows is None or rows.known is None:
            return view
        # Rows were deleted since the last run, and no name may keep a word that was theirs alone.
        return replace(view, stored=updated(view.names, view.groups, afresh=True))

    def _new_learnt_rows(self) -> LearntRows:
        stream, learnt = self.require_stream(), self.progress.learnt
        stops = learnt.places(np.array([append["stop"] for append in stream.appends()]))
        columns = (StreamColumn.of(stream, learnt, key) for key in ("ids", "y", "times"))
        return LearntRows(learnt, stops, *columns)


def _stream_of(progress: Progress) -> Snapshot | None:
    try:
        stream = open_stream(progress.stream)
        return stream if stream.holds(progress.position) else None
    except StoreError:
        return None


def _hash_of(stream: Snapshot | None) -> str | None:
    return None if stream is None else stream.commit.hash
