"""Taking the rows of a stream through all the steps of a plan."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

from daskmm.errors import InputError
from daskmm.jobs.config.plan import Plan, readers_of
from daskmm.jobs.engine.classifying import Classifier
from daskmm.jobs.engine.learner import Batch, Learner, Leaving
from daskmm.jobs.engine.spans import StoredRows, batches_of, labels_of
from daskmm.jobs.engine.steps import Map, new_learner
from daskmm.jobs.engine.transforming import Transform
from daskmm.jobs.state.runs import StepRecord, joined_steps
from daskmm.jobs.state.stored import Progress, Refusal
from daskmm.progress import announce
from daskmm.store.errors import StoreError
from daskmm.store.models import Checkpoint, Step
from daskmm.store.rowsets import RowSet
from daskmm.store.snapshot import Snapshot

Records: TypeAlias = dict[str, StepRecord]


class RefusedRowsError(InputError):
    """A step cannot learn some rows."""

    def __init__(self, refusal: Refusal, cause: str) -> None:
        super().__init__(refusal, cause)
        self.refusal, self.cause = refusal, cause

    def __str__(self) -> str:
        return f"steps.{self.refusal.step} refused {self.refusal.rows}: {self.cause}"


class Chain:
    """The steps in memory. After an error they may be half changed, and must not be stored.

    ``held`` is the rows that they hold. ``stream`` shows the late labels that they have taken.
    """

    def __init__(self, plan: Plan, stream: Snapshot, batch_rows: int) -> None:
        self._plan, self._batch_rows, self.stream = plan, batch_rows, stream
        self._seconds: dict[str, float] = defaultdict(float)
        self._rebuilt_from: Checkpoint | None = None
        self._clear()

    def restore(self, checkpoint: Checkpoint, progress: Progress) -> None:
        self.held = progress.learnt
        for step in self._steps.values() if self.held else ():
            step.resume(checkpoint)
        for name, count in progress.n_expired.items():
            self._transform(name).n_expired = count

    def stored(self) -> dict[str, Step]:
        steps = self._steps.values() if self.held else ()
        return {key: part for step in steps for key, part in step.stored().items()}

    @property
    def maps(self) -> dict[str, Any]:
        steps = self._steps.values() if self.held else ()
        return {step.name: step.model for step in steps if isinstance(step, Map)}

    @property
    def n_expired(self) -> dict[str, int]:
        return {step.name: step.n_expired for step in self._transforms() if step.n_expired}

    def learn(self, *batches: RowSet) -> Records:
        """Learn the next batches. Steps below a new pin first learn the earlier rows afresh."""
        records: Records = {}
        inputs: dict[str | None, Any] = {}
        before = self.held
        for source, names in self._families():
            replayed, self.held = {}, before
            if source and (records[source].repinned or records[source].rebuilt):
                replayed = self._replay(names, self._heirlooms(names))
            for rows in batches:
                is_last = rows is batches[-1]
                batch = self._batch(source, rows, inputs if is_last else {})
                for name in names:
                    step = self._steps[name]
                    with self._working(name, rows):
                        record = step.learn(batch) if is_last else step.begin(batch)
                    if name in records:
                        record = joined_steps(records, {name: record})[name]
                    records[name] = record
                self.held |= rows
            for name, replay in replayed.items():
                events = replay.events + records[name].events
                records[name] = replace(records[name], rebuilt=True, events=events)
        return self._timed(records)

    def label(self, rows: RowSet) -> Records:
        """Teach the classifiers the labels that ``stream`` now shows for some of the rows held."""
        records: Records = {}
        classifiers = [step for step in self._steps.values() if isinstance(step, Classifier)]
        for piece in rows.pieces(self._batch_rows):
            inputs: dict[str | None, Any] = {}
            for step in classifiers:
                batch = self._batch(step.spec.input, piece, inputs)
                with self._working(step.name, piece):
                    record = step.label(batch, self.held.places(piece.numbers()))
                records = joined_steps(records, {step.name: record})
        return self._timed(joined_steps(records, self._replace_stale()))

    def forget(self, rows: RowSet, is_deleted: bool) -> Records:
        """Take some of the rows held out of every step. The others keep their coordinates."""
        places, self.held = self.held.places(rows.numbers()), self.held - rows
        if not self.held:
            ends = {name: step.end() for name, step in self._steps.items() if isinstance(step, Map)}
            self._clear()
            return ends
        records = {}
        # Last steps first, so that an encoder still has the embeddings that they subtract.
        for name, step in reversed(self._steps.items()):
            inputs = partial(self._inputs, step.spec.input, rows)
            with self._working(name, rows):
                records[name] = step.forget(
                    Leaving(rows, places, len(self.held), is_deleted, inputs)
                )
        records = joined_steps(records, self._replace_stale())
        for transform in self._transforms():
            transform.drop_lost_words()
        if is_deleted:  # A window's rows leave after a batch, and the next looks for drift.
            records = joined_steps(records, self._review(None))
        return self._timed(records)

    def rebuild(self, rows: RowSet, old: Mapping[str, Learner], last: Checkpoint) -> Records:
        """Learn these rows afresh. Maps follow those of the same name in `old`."""
        self.held, self._rebuilt_from = rows, last
        return self._timed(self._rebuild_below(None, old) if rows else {})

    def _clear(self) -> None:
        self._steps = {name: new_learner(self._plan, name) for name in self._plan}
        self.held = RowSet()

    def _families(self) -> list[tuple[str | None, list[str]]]:
        """Each input with the steps that read it, which share one pass over the rows."""
        families = [(source, readers_of(self._plan, source)) for source in (None, *self._plan)]
        return [(source, names) for source, names in families if names]

    def _heirlooms(self, names: Iterable[str]) -> dict[str, Learner]:
        """The steps with something to hand on when their input changes: ids, or predictions."""
        steps = (self._steps[name] for name in names)
        return {step.name: step for step in steps if not isinstance(step, Transform)}

    def _replace_stale(self) -> Records:
        records: Records = {}
        for _, names in self._families():
            if stale := {name: step for name in names if (step := self._steps[name]).is_stale}:
                records |= _unscored(self._replay(list(stale), stale))
        return records

    def _review(self, source: str | None) -> Records:
        """Pin anew the transforms below `source` that have drifted, and rebuild what reads them."""
        records: Records = {}
        for name in readers_of(self._plan, source):
            if isinstance(step := self._steps[name], Transform):
                records[name] = step.review(after_deletion=True)
                if records[name].repinned:
                    records |= _unscored(self._rebuild_below(name, self._heirlooms(self._plan)))
                else:
                    records |= self._review(name)
        return records

    def _rebuild_below(self, source: str | None, old: Mapping[str, Learner]) -> Records:
        names = readers_of(self._plan, source)
        records = {
            name: replace(own, rebuilt=True) for name, own in self._replay(names, old).items()
        }
        for name in names:
            if readers_of(self._plan, name):
                self._transform(name).pin()
                records |= self._rebuild_below(name, old)
        return records

    def _replay(self, names: list[str], old: Mapping[str, Learner]) -> Records:
        """Replace steps that have one input by new ones, which learn the rows held."""
        steps = {name: new_learner(self._plan, name) for name in names}
        if self._rebuilt_from is not None:
            for step in steps.values():
                step.inherit(self._rebuilt_from)
        announce(f"rebuilding {', '.join(steps)} from {len(self.held):,} rows")
        for rows in self._batches(self.held):
            batch = self._batch(self._plan[names[0]].input, rows, {})
            for name, step in steps.items():
                with self._working(name, rows):
                    step.replay(batch)
        records = {}
        for name, step in steps.items():
            try:
                with self._working(name, self.held):
                    records[name] = step.succeed(old.get(name))
            except RefusedRowsError:
                self._find_refused_batch(name)
                raise
        self._steps |= steps
        return records

    def _find_refused_batch(self, name: str) -> None:
        """Have a step that refused all the rows at once take them batch by batch."""
        step = new_learner(self._plan, name)
        for rows in self._batches(self.held):
            batch = self._batch(step.spec.input, rows, {})
            with self._working(name, rows):
                step.learn(batch)

    def _batches(self, rows: RowSet) -> Iterator[RowSet]:
        return batches_of(self.stream, rows, self._batch_rows)

    def _batch(self, source: str | None, rows: RowSet, inputs: dict[str | None, Any]) -> Batch:
        def earlier(count: int) -> Iterator[Any]:
            return self._inputs(source, self.held[:count])

        labels = partial(labels_of, self.stream, rows)
        layout = self.stream.schema["layout"]
        can_be_lazy = layout == "dense" or (layout == "sparse" and source is None)
        lazily = partial(self._lazy_output, source) if can_be_lazy else None
        return Batch(self._output(source, rows, inputs), labels, earlier, rows, lazily)

    def _lazy_output(self, source: str | None, rows: RowSet) -> Any:
        if source is None:
            return StoredRows(self.stream, rows)
        X = self._lazy_output(self._plan[source].input, rows)
        return self._transform(source).transform_lazily(X)

    def _inputs(self, source: str | None, rows: RowSet) -> Iterator[Any]:
        return (self._output(source, piece, {}) for piece in rows.pieces(self._batch_rows))

    def _output(self, source: str | None, rows: RowSet, known: dict[str | None, Any]) -> Any:
        if source is None:
            return StoredRows(self.stream, rows)
        if source not in known:
            X = self._output(self._plan[source].input, rows, known)
            with self._working(source, rows):
                known[source] = self._transform(source).transform(X)
        return known[source]

    def _transforms(self) -> list[Transform]:
        return [step for step in self._steps.values() if isinstance(step, Transform)]

    def _transform(self, name: str) -> Transform:
        step: Learner = self._steps[name]
        assert isinstance(step, Transform)
        return step

    @contextmanager
    def _working(self, name: str, rows: RowSet) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        except (StoreError, RefusedRowsError):
            raise
        except ValueError as error:
            if not isinstance(error, InputError) and self._plan[name].method != "scale":
                raise  # scikit-learn's scaler alone refuses rows with a plain ValueError.
            raise RefusedRowsError(Refusal(rows.start, rows.stop, name), str(error)) from error
        self._seconds[name] += time.perf_counter() - start

    def _timed(self, records: Records) -> Records:
        return {
            name: replace(records[name], seconds=round(self._seconds.pop(name, 0.0), 3))
            for name in self._plan
            if name in records
        }


def _unscored(replayed: Records) -> Records:
    """A replay's accuracy is on old rows, and so none of this run's."""
    return {
        name: replace(record, rebuilt=True, accuracy=None, scored_rows=None, drift_alarms=None)
        for name, record in replayed.items()
    }
