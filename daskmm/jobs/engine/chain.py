"""Taking the rows of a stream through all the steps of a plan."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from daskmm.errors import InputError
from daskmm.jobs.config.plan import Plan, readers_of
from daskmm.jobs.engine.spans import Batching, Span, StoredRows, labels_of
from daskmm.jobs.engine.steps import Batch, Learner, Transform, new_learner
from daskmm.jobs.state.runs import StepRecord
from daskmm.jobs.state.stored import Refusal
from daskmm.progress import announce
from daskmm.store.errors import StoreError
from daskmm.store.models import Checkpoint, Step


class RefusedRowsError(InputError):
    """A step cannot learn some rows."""

    def __init__(self, refusal: Refusal, cause: str) -> None:
        super().__init__(refusal, cause)
        self.refusal, self.cause = refusal, cause

    def __str__(self) -> str:
        return f"steps.{self.refusal.step} refused {self.refusal.rows}: {self.cause}"


class Chain:
    """The steps in memory. After an error they may be half changed, and must not be stored."""

    def __init__(self, plan: Plan, batching: Batching) -> None:
        self._plan, self._stream, self._spans = plan, batching.stream, batching.spans
        self._steps = {name: new_learner(plan, name) for name in plan}
        self._seconds: dict[str, float] = defaultdict(float)

    def restore(self, checkpoint: Checkpoint) -> None:
        for step in self._steps.values():
            step.restore(checkpoint)

    def stored(self) -> dict[str, Step]:
        return {key: part for step in self._steps.values() for key, part in step.stored().items()}

    def learn(self, span: Span) -> dict[str, StepRecord]:
        """Learn the next batch. Steps below a new pin first learn the earlier rows afresh."""
        records: dict[str, StepRecord] = {}
        inputs: dict[str | None, Any] = {}
        for source, names in self._families():
            replayed = {}
            if source and (records[source].repinned or records[source].rebuilt):
                old = {name: self._steps[name].model for name in names}
                replayed = self._replay(source, span.start, old)
            batch = self._batch(source, span, inputs)
            for name in names:
                with self._working(name, span):
                    record = self._steps[name].learn(batch)
                if name in replayed:
                    events = replayed[name].events + record.events
                    record = replace(record, rebuilt=True, events=events)
                records[name] = record
        return self._timed(records)

    def rebuild(self, old: Mapping[str, Any]) -> dict[str, StepRecord]:
        """Learn the whole stream afresh. Maps follow those of the same name in `old`."""
        records: dict[str, StepRecord] = {}
        for source, _ in self._families():
            if source:
                self._transform(source).pin()
            records |= self._replay(source, len(self._stream), old)
        return self._timed(
            {name: replace(record, rebuilt=True) for name, record in records.items()}
        )

    def _families(self) -> list[tuple[str | None, list[str]]]:
        """Each input with the steps that read it, which share one pass over the rows."""
        families = [(source, readers_of(self._plan, source)) for source in (None, *self._plan)]
        return [(source, names) for source, names in families if names]

    def _replay(
        self, source: str | None, stop: int, old: Mapping[str, Any]
    ) -> dict[str, StepRecord]:
        steps = {name: new_learner(self._plan, name) for name in readers_of(self._plan, source)}
        announce(f"rebuilding {', '.join(steps)} from {stop:,} rows")
        for span in self._spans(0, stop):
            batch = self._batch(source, span, {})
            for name, step in steps.items():
                with self._working(name, span):
                    step.replay(batch)
        records = {}
        for name, step in steps.items():
            try:
                with self._working(name, range(stop)):
                    records[name] = step.succeed(old.get(name))
            except RefusedRowsError:
                self._find_refused_batch(name, stop)
                raise
        self._steps |= steps
        return records

    def _find_refused_batch(self, name: str, stop: int) -> None:
        """Have a step that refused all the rows at once take them batch by batch."""
        step = new_learner(self._plan, name)
        for span in self._spans(0, stop):
            batch = self._batch(step.spec.input, span, {})
            with self._working(name, span):
                step.learn(batch)

    def _batch(self, source: str | None, span: Span, inputs: dict[str | None, Any]) -> Batch:
        def earlier() -> Iterator[Any]:
            before = self._spans(0, span.start)
            return (self._output(source, other, {}) for other in before)

        labels: Callable[[], Any] = partial(labels_of, self._stream, span)
        return Batch(self._output(source, span, inputs), labels, earlier)

    def _output(self, source: str | None, span: Span, known: dict[str | None, Any]) -> Any:
        if source is None:
            return StoredRows(self._stream, span)
        if source not in known:
            X = self._output(self._plan[source].input, span, known)
            with self._working(source, span):
                known[source] = self._transform(source).transform(X)
        return known[source]

    def _transform(self, name: str) -> Transform:
        step: Learner = self._steps[name]
        assert isinstance(step, Transform)
        return step

    @contextmanager
    def _working(self, name: str, span: Span) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        except (StoreError, RefusedRowsError):
            raise
        except ValueError as error:
            if not isinstance(error, InputError) and self._plan[name].method != "scale":
                raise  # scikit-learn's scaler alone refuses rows with a plain ValueError.
            raise RefusedRowsError(Refusal(span.start, span.stop, name), str(error)) from error
        self._seconds[name] += time.perf_counter() - start

    def _timed(self, records: dict[str, StepRecord]) -> dict[str, StepRecord]:
        return {
            name: replace(records[name], seconds=round(self._seconds.pop(name), 3))
            for name in self._plan
        }
