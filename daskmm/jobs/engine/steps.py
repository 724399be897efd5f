"""The three kinds of step: how each learns a batch, learns a stream afresh, and is stored."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from daskmm.arrays import Array, Matrix
from daskmm.errors import InputError
from daskmm.inputs import as_rows
from daskmm.jobs.config.methods import new_estimator
from daskmm.jobs.config.plan import CLASSIFIER, MAP, Plan, readers_of
from daskmm.jobs.engine.drift import drift
from daskmm.jobs.state.runs import ManifoldEvent, StepRecord
from daskmm.jobs.state.stored import PINNED, PREDICTIONS
from daskmm.persistence import from_step, to_step
from daskmm.state import State
from daskmm.store.models import Checkpoint, Step

_PREDICTIONS_VERSION = 1
# Rounding in the last digits would make records differ between machines.
_DRIFT_DIGITS = 6


@dataclass(frozen=True)
class Batch:
    """A step's input. ``labels`` reads a masked array, and ``earlier`` all the batches before."""

    X: Any
    labels: Callable[[], Any]
    earlier: Callable[[], Iterator[Any]]


class Learner:
    """One step of a plan. It starts with nothing learnt."""

    def __init__(self, plan: Plan, name: str) -> None:
        self.name, self.spec = name, plan[name]
        self.model = new_estimator(self.spec)

    def learn(self, batch: Batch) -> StepRecord:
        raise NotImplementedError

    def replay(self, batch: Batch) -> None:
        """Take the next batch of a stream that is learnt afresh."""
        self.learn(batch)

    def succeed(self, old: Any) -> StepRecord:
        """End a replay. `old` is the estimator that had learnt the first of those rows, if any."""
        return StepRecord()

    def stored(self) -> dict[str, Step]:
        return {self.name: to_step(self.model)}

    def restore(self, checkpoint: Checkpoint) -> Self:
        self.model = from_step(checkpoint.read(self.name))
        return self


class Transform(Learner):
    """Learns every row, while later steps read a pinned copy, whose coordinates stay put."""

    def __init__(self, plan: Plan, name: str) -> None:
        super().__init__(plan, name)
        self.is_read = bool(readers_of(plan, name))
        self.pinned: Any = None

    def learn(self, batch: Batch) -> StepRecord:
        self.replay(batch)
        if self.pinned is None:
            self.pin()
            return StepRecord()
        behind = drift(self.spec.method, self.model, self.pinned)
        if repinned := behind > self.spec.max_drift:
            self.pin()
        return StepRecord(drift=round(behind, _DRIFT_DIGITS), repinned=repinned)

    def replay(self, batch: Batch) -> None:
        if self.spec.method != "scale":
            self.model.partial_fit(batch.X)
            return
        with np.errstate(over="ignore", invalid="ignore"):  # scikit-learn would only warn.
            self.model.partial_fit(self._suited(batch.X))
        if self.model.var_ is not None and not np.isfinite(self.model.var_).all():
            raise InputError("X has values so large that their squares overflow.")

    def pin(self) -> None:
        self.pinned = deepcopy(self.model) if self.is_read else None

    def transform(self, X: Any) -> Matrix:
        return (self.pinned if self.is_read else self.model).transform(self._suited(X))

    def stored(self) -> dict[str, Step]:
        pinned = {PINNED.format(self.name): to_step(self.pinned)} if self.is_read else {}
        return super().stored() | pinned

    def restore(self, checkpoint: Checkpoint) -> Self:
        if self.is_read:
            self.pinned = from_step(checkpoint.read(PINNED.format(self.name)))
        return super().restore(checkpoint)

    def _suited(self, X: Any) -> Any:
        return as_rows(X).collect() if self.spec.method == "scale" else X


class Map(Learner):
    """A replay gathers the rows and fits them at once, which is far quicker than updates."""

    def __init__(self, plan: Plan, name: str) -> None:
        super().__init__(plan, name)
        self._gathered: list[Any] = []

    def learn(self, batch: Batch) -> StepRecord:
        known = len(getattr(self.model, "events_", ()))
        self.model.partial_fit(batch.X)
        return replace(self._record(known), novel_rows=self.model.updates_[-1].novel_rows)

    def replay(self, batch: Batch) -> None:
        rows = as_rows(batch.X)
        self._gathered.append(replace(rows, data=rows.collect(), source="memory"))

    def succeed(self, old: Any) -> StepRecord:
        gathered, self._gathered = self._gathered, []
        stack = sparse.vstack if sparse.issparse(gathered[0].data) else np.vstack
        rows = replace(gathered[0], data=stack([rows.data for rows in gathered]))
        del gathered
        self.model.partial_fit(rows)
        if old is not None:
            self.model._follow(old)
        return self._record(0)

    def _record(self, known_events: int) -> StepRecord:
        events = self.model.events_[known_events:]
        return StepRecord(
            n_manifolds=self.model.n_manifolds_,
            events=tuple(ManifoldEvent(e.kind, e.sources, e.results) for e in events),
        )


class Classifier(Learner):
    """Keeps a prediction for every row, made when the row arrived.

    A labelled row is predicted before it is learnt, and any other just after its batch. Rows that
    came before the first label wait for it. Predictions are places in ``_classes``, which only
    grows at its end, so that old ones are never written again.
    """

    def __init__(self, plan: Plan, name: str) -> None:
        super().__init__(plan, name)
        self._classes: list[Any] = []
        self._codes = [np.empty(0, np.int32)]

    @property
    def is_ready(self) -> bool:
        return bool(self._classes)

    def learn(self, batch: Batch) -> StepRecord:
        rows, labels, was_ready = as_rows(batch.X), batch.labels(), self.is_ready
        X, known = rows.collect(), ~np.ma.getmaskarray(labels)
        n_blocks = len(self.model.history_) if was_ready else 0
        codes, foreseen = np.full(len(known), -1, np.int32), known & was_ready
        codes[foreseen] = self._predict(X[foreseen])
        if known.any():
            labeled = replace(rows, data=X[known], source="memory")
            self.model.partial_fit(labeled, labels.data[known])
            self._classes = list(dict.fromkeys(self._classes + self.model.classes_.tolist()))
        if self.is_ready:
            codes[~foreseen] = self._predict(X[~foreseen])
            if not was_ready:
                self._codes[1:] = map(self._predict, batch.earlier())
        self._codes.append(codes)
        return self._record(n_blocks)

    def succeed(self, old: Any) -> StepRecord:
        return self._record(0)

    def predictions(self) -> Any:
        """Those of all rows learnt, as a masked array. All are masked until a label is seen."""
        codes = np.concatenate(self._codes)
        return np.ma.MaskedArray(np.array(self._classes or [""])[codes], codes < 0)

    def stored(self) -> dict[str, Step]:
        arrays = {"codes": np.concatenate(self._codes)}
        state = State(_PREDICTIONS_VERSION, {"classes": self._classes}, arrays)
        own = {PREDICTIONS.format(self.name): Step("predictions", state)}
        return (super().stored() if self.is_ready else {}) | own

    def restore(self, checkpoint: Checkpoint) -> Self:
        state = checkpoint.read(PREDICTIONS.format(self.name)).state
        self._classes = state.meta["classes"]
        self._codes.append(state.arrays["codes"])
        return super().restore(checkpoint) if self.is_ready else self

    def _predict(self, X: Any) -> Array:
        rows = as_rows(X, allow_empty=True)
        if not rows.n_rows:
            return np.empty(0, np.int32)
        place = {label: at for at, label in enumerate(self._classes)}
        return np.array([place[label] for label in self.model.predict(rows).tolist()], np.int32)

    def _record(self, known_blocks: int) -> StepRecord:
        blocks = self.model.history_[known_blocks:] if self.is_ready else ()
        scored = sum(block.n_rows for block in blocks)
        right = sum(block.accuracy * block.n_rows for block in blocks)
        return StepRecord(
            accuracy=right / scored if scored else None,
            scored_rows=scored,
            drift_alarms=sum(block.drift for block in blocks),
        )


def new_learner(plan: Plan, name: str) -> Learner:
    return {MAP: Map, CLASSIFIER: Classifier}.get(plan[name].method, Transform)(plan, name)
