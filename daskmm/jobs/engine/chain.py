"""Taking the rows of a stream through all the steps of a plan."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias, TypeVar

from daskmm.errors import InputError
from daskmm.jobs.state.progress import Progress, Refusal
from daskmm.jobs.steps.base import Plan, Removal, StepInput, WorkflowStep, readers_of
from daskmm.jobs.steps.classifier import Classifier
from daskmm.jobs.steps.encode import Encode
from daskmm.jobs.steps.map import Map
from daskmm.jobs.steps.records import StepRecord, joined_steps
from daskmm.jobs.steps.registry import new_step
from daskmm.jobs.steps.stored_rows import StoredRows, batches_of, labels_of
from daskmm.jobs.steps.transform import Transform
from daskmm.manifold.maintenance import drop_lasting_labels
from daskmm.parallel.progress import announce
from daskmm.store.errors import StoreError
from daskmm.store.models import Checkpoint, Step
from daskmm.store.rowsets import RowSet
from daskmm.store.snapshot import Snapshot

Records: TypeAlias = dict[str, StepRecord]
_Kind = TypeVar("_Kind", bound=WorkflowStep)


class RefusedRowsError(InputError):
    """A step cannot learn some rows."""

    def __init__(self, refusal: Refusal, cause: str) -> None:
        super().__init__(refusal, cause)
        self.refusal, self.cause = refusal, cause

    def __str__(self) -> str:
        return f"steps.{self.refusal.step} refused {self.refusal.rows}: {self.cause}"


class Chain:
    """A plan's steps in memory. After an error they may be half changed, and must not be stored.

    ``held`` is the rows that they hold, and ``stream`` shows the late labels that they have taken.
    A ``source`` is the name of a step whose output others read, or None for the stream.
    """

    def __init__(self, plan: Plan, stream: Snapshot, batch_rows: int) -> None:
        self._plan, self._batch_rows, self.stream = plan, batch_rows, stream
        self._seconds: dict[str, float] = defaultdict(float)
        self._rebuilt_from: Checkpoint | None = None
        self._clear()

    def restore(self, checkpoint: Checkpoint, progress: Progress) -> None:
        """Load the steps of a stored version."""
        self.held = progress.learnt
        checkpoint.prefetch()
        for step in self._steps.values() if self.held else ():
            step.restore(checkpoint, self.held)
        for name, count in progress.n_expired.items():
            self._all(Transform)[name].n_expired = count

    def stored(self) -> dict[str, Step]:
        """What a commit must hold for `restore`."""
        steps = self._steps.values() if self.held else ()
        return {key: part for step in steps for key, part in step.stored().items()}

    @property
    def maps(self) -> dict[str, Any]:
        """Each fitted `IMMIsomap`, by the name of its step."""
        return {name: step.model for name, step in self._all(Map).items() if self.held}

    @property
    def n_expired(self) -> dict[str, int]:
        return {name: own.n_expired for name, own in self._all(Transform).items() if own.n_expired}

    def steps_before(self, name: str) -> list[Any]:
        """The estimators that rows pass through on their way to a step, in order."""
        if (source := self._plan[name].input) is None:
            return []
        return [*self.steps_before(source), self._all(Transform)[source].read_model]

    def learn(self, *batches: RowSet) -> Records:
        """Learn the next batches. If a transform is pinned anew, its readers are replayed first."""
        records: Records = {}
        outputs: dict[str, Any] = {}  # Of the last batch alone, so that a backlog is never held.
        before, count = self.held, sum(map(len, batches))
        for source, names in self._readers().items():
            self.held = before
            if source and (records[source].repinned or records[source].rebuilt):
                records |= _unscored(self._replay(names, self._maps_and_classifiers()))
            for rows in batches:
                is_last = rows is batches[-1]
                batch = self._input(source, rows, outputs if is_last else {}, count)
                for name in names:
                    step = self._steps[name]
                    with self._working(name, rows):
                        record = step.learn(batch) if is_last else step.learn_part(batch)
                    records = joined_steps(records, {name: record})
                self.held |= rows
        return self._timed(records)

    def label(self, rows: RowSet) -> Records:
        """Teach the steps the labels that ``stream`` now shows for some of the rows held."""
        records: Records = {}
        for name, guided in self._all(Map).items():
            if guided.model.guided and rows:
                labels, places = labels_of(self.stream, rows), self.held.places(rows.numbers())
                with self._working(name, rows):
                    records[name] = guided.label(labels, places)
        for piece in rows.pieces(self._batch_rows):
            outputs: dict[str, Any] = {}
            for name, step in self._all(Classifier).items():
                batch = self._input(step.spec.input, piece, outputs)
                with self._working(name, piece):
                    record = step.label(batch, self.held.places(piece.numbers()))
                records = joined_steps(records, {name: record})
        return self._timed(joined_steps(records, self._replace_stale()))

    def forget(self, rows: RowSet, is_deleted: bool) -> Records:
        """Take some of the rows held out of every step. The others keep their results."""
        places, self.held = self.held.places(rows.numbers()), self.held - rows
        if not self.held:
            ends = {name: step.end_groups() for name, step in self._all(Map).items()}
            self._clear()
            return ends
        records = {}
        # Last steps first, so that an encoder still has the embeddings that they subtract.
        for name, step in reversed(self._steps.items()):
            read = partial(self._outputs, step.spec.input, rows)
            with self._working(name, rows):
                records[name] = step.forget(Removal(rows, places, len(self.held), is_deleted, read))
        records = joined_steps(records, self._replace_stale())
        if is_deleted:  # A window's rows leave after a batch, and the next batch looks for drift.
            records = joined_steps(records, self._review_pins(None))
        return self._timed(records)

    def relearn(self) -> None:
        """Make every sum, mean, axis and graph afresh from the rows held, and pin anew.

        No row's group, position, novelty or prediction changes.
        """
        for model in self.maps.values():
            drop_lasting_labels(model)
        learning = {name: step for name, step in self._steps.items() if step.learns}
        for names in self._readers().values():
            if names := [name for name in names if name in learning]:
                self._replay(names, learning)
                self._pin(names)

    def rebuild(self, rows: RowSet, old: Mapping[str, Map], last: Checkpoint) -> Records:
        """Learn these rows afresh. Each map takes its ids from the one of its name in `old`."""
        self.held, self._rebuilt_from = rows, last
        if not rows:
            return {name: step.end_groups() for name, step in old.items()}
        return self._timed(self._replay_below(None, old))

    def _clear(self) -> None:
        self._steps = {name: new_step(self._plan, name) for name in self._plan}
        self.held = RowSet()

    def _all(self, kind: type[_Kind]) -> dict[str, _Kind]:
        return {name: step for name, step in self._steps.items() if isinstance(step, kind)}

    def _readers(self) -> dict[str | None, list[str]]:
        """For each source in order, the steps that read it. They share one pass over the rows."""
        sources = (None, *self._plan)
        return {source: names for source in sources if (names := readers_of(self._plan, source))}

    def _maps_and_classifiers(self) -> dict[str, WorkflowStep]:
        """The steps whose results users have seen, and which must outlast a new pin."""
        return {name: own for name, own in self._steps.items() if not isinstance(own, Transform)}

    def _pin(self, names: list[str]) -> None:
        for name, step in self._all(Transform).items():
            if name in names:
                step.pin()

    def _replace_stale(self) -> Records:
        """Replay each step that could not follow a change."""
        records: Records = {}
        for names in self._readers().values():
            if stale := [name for name in names if self._steps[name].is_stale]:
                records |= _unscored(self._replay(stale, self._steps))
        return records

    def _review_pins(self, source: str | None) -> Records:
        """Pin anew the transforms below `source` that have drifted, and replay what reads them."""
        records: Records = {}
        for name in readers_of(self._plan, source):
            if isinstance(step := self._steps[name], Transform):
                records[name] = step.review_pin()
                if records[name].repinned:
                    records |= _unscored(self._replay_below(name, self._maps_and_classifiers()))
                else:
                    records |= self._review_pins(name)
        return records

    def _replay_below(self, source: str | None, old: Mapping[str, WorkflowStep]) -> Records:
        """Replay every step that reads `source`, directly or through others."""
        names = readers_of(self._plan, source)
        records = self._replay(names, old) if names else {}
        self._pin(names)
        for name in names:
            records |= self._replay_below(name, old)
        return records

    def _replay(self, names: list[str], old: Mapping[str, WorkflowStep]) -> Records:
        """Replace steps that have one source by new ones, which are given all the rows held.

        Each takes over from the step of its name in `old`, if there is one.
        """
        steps = {name: new_step(self._plan, name) for name in names}
        if self._rebuilt_from is not None:
            for step in steps.values():
                step.reuse(self._rebuilt_from)
        announce(f"rebuilding {', '.join(steps)} from {len(self.held):,} rows")
        for rows in batches_of(self.stream, self.held, self._batch_rows):
            batch = self._input(self._plan[names[0]].input, rows, {}, len(self.held))
            for name, step in steps.items():
                with self._working(name, rows):
                    step.learn_part(batch)
        records = {}
        for name, step in steps.items():
            try:
                with self._working(name, self.held):
                    records[name] = replace(step.end_replay(old.get(name)), rebuilt=True)
            except RefusedRowsError:
                self._find_refused_batch(name)
                raise
        self._steps |= steps
        return records

    def _find_refused_batch(self, name: str) -> None:
        """Have a step that refused all the rows at once take them batch by batch."""
        step = new_step(self._plan, name)
        for rows in batches_of(self.stream, self.held, self._batch_rows):
            batch = self._input(step.spec.input, rows, {})
            with self._working(name, rows):
                step.learn(batch)

    def _input(
        self, source: str | None, rows: RowSet, outputs: dict[str, Any], n_together: int = 0
    ) -> StepInput:
        """What the readers of `source` are given for some rows."""
        layout = self.stream.schema["layout"]
        can_be_lazy = self._stems_from_dense_rows(source) or (layout == "sparse" and source is None)
        return StepInput(
            rows,
            n_together or len(rows),
            read=partial(self._output, source, rows, outputs),
            read_labels=partial(labels_of, self.stream, rows),
            read_first=lambda count: self._outputs(source, self.held[:count]),
            read_lazily=partial(self._lazy_output, source) if can_be_lazy else None,
        )

    def _stems_from_dense_rows(self, source: str | None) -> bool:
        """Whether `source` begins at stored dense rows: the stream's, or an encoder's."""
        if source is None:
            return bool(self.stream.schema["layout"] == "dense")
        is_encoder = isinstance(self._steps[source], Encode)
        return is_encoder or self._stems_from_dense_rows(self._plan[source].input)

    def _output(self, source: str | None, rows: RowSet, known: dict[str, Any]) -> Any:
        """Put rows through the steps up to `source`. `known` keeps each one's output for them."""
        if source is None:
            return StoredRows(self.stream, rows)
        if source not in known:
            X = self._output(self._plan[source].input, rows, known)
            with self._working(source, rows):
                known[source] = self._all(Transform)[source].transform(X)
        return known[source]

    def _outputs(self, source: str | None, rows: RowSet) -> Iterator[Any]:
        """As `_output`, a batch at a time."""
        return (self._output(source, piece, {}) for piece in rows.pieces(self._batch_rows))

    def _lazy_output(self, source: str | None, rows: RowSet) -> Any:
        """As `_output`, as Dask tasks."""
        if source is None:
            return StoredRows(self.stream, rows)
        X = self._lazy_output(self._plan[source].input, rows)
        return self._all(Transform)[source].transform_lazily(X)

    @contextmanager
    def _working(self, name: str, rows: RowSet) -> Iterator[None]:
        """Time a step's work on some rows, and name both in any error about its input."""
        start, counted = time.perf_counter(), sum(self._seconds.values())
        try:
            yield
        except (StoreError, RefusedRowsError):
            raise
        except InputError as error:
            raise RefusedRowsError(Refusal(rows.start, rows.stop, name), str(error)) from error
        within = sum(self._seconds.values()) - counted  # The earlier steps that made its input.
        self._seconds[name] += time.perf_counter() - start - within

    def _timed(self, records: Records) -> Records:
        """The records in the plan's order, with each step's seconds since the last call."""
        return {
            name: replace(records[name], seconds=round(self._seconds.pop(name, 0.0), 3))
            for name in self._plan
            if name in records
        }


def _unscored(replayed: Records) -> Records:
    """Leave out a replay's accuracy, which is on old rows and so none of this run's."""
    return {
        name: replace(record, accuracy=None, scored_rows=None, drift_alarms=None, falls=())
        for name, record in replayed.items()
    }
