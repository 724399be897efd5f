"""A transform as a step: how it learns, forgets, is pinned, and is stored."""

from copy import deepcopy
from typing import Any, Self

import numpy as np

from daskmm.arrays import Matrix
from daskmm.errors import InputError
from daskmm.inputs import as_rows
from daskmm.jobs.config.plan import Plan, readers_of
from daskmm.jobs.engine.drift import drift
from daskmm.jobs.engine.learner import Batch, Learner, Leaving
from daskmm.jobs.engine.subtracting import subtract, subtracts
from daskmm.jobs.state.runs import StepRecord
from daskmm.jobs.state.stored import PINNED
from daskmm.persistence import from_step, to_step
from daskmm.store.models import Checkpoint, Step

# Rounding in the last digits would make records differ between machines.
_DRIFT_DIGITS = 6
# A transform learns its window afresh once this many windows of rows have left it. So one that
# cannot subtract reads four rows for each that leaves, and in the others no rounding piles up.
_TURNS_UNSUBTRACTED, _TURNS_SUBTRACTED = 0.25, 4.0
# The mean of fewer rows says too much about each, so such a pinned copy outlives no deletion.
_ROWS_FOR_AGGREGATE = 10


class Transform(Learner):
    """Learns every row, while later steps read a pinned copy, whose coordinates stay put.

    ``n_expired`` counts the rows that have left the window since it last learnt afresh.
    """

    def __init__(self, plan: Plan, name: str) -> None:
        super().__init__(plan, name)
        self.is_read = bool(readers_of(plan, name))
        self.pinned: Any = None
        self.n_expired = 0

    def learn(self, batch: Batch) -> StepRecord:
        self.replay(batch)
        return self.review()

    def begin(self, batch: Batch) -> StepRecord:
        self.replay(batch)
        return StepRecord()

    def forget(self, leaving: Leaving) -> StepRecord:
        method, can_subtract = self.spec.method, subtracts(self.spec.method, self.model)
        self.n_expired += len(leaving.rows)
        turns = _TURNS_SUBTRACTED if can_subtract else _TURNS_UNSUBTRACTED
        self.is_stale = leaving.is_deleted or self.n_expired >= turns * leaving.n_left
        if can_subtract and not self.is_stale:
            self.is_stale = not all(subtract(method, self.model, X) for X in leaving.inputs())
        return StepRecord()

    def succeed(self, old: Learner | None) -> StepRecord:
        if isinstance(old, Transform):
            self.pinned = old.pinned
            if self.spec.method == "cipca":
                self.model._follow(old.model)
        return StepRecord()

    def drop_lost_words(self) -> None:
        """A pinned vectorizer keeps its weights, but no word that has gone from the live one."""
        if self.spec.method == "text" and self.pinned is not None:
            self.pinned._narrow_to(self.model)

    def review(self, after_deletion: bool = False) -> StepRecord:
        """Pin the live step anew if the pinned copy has fallen too far behind it."""
        if self.pinned is None:
            self.pin()
            return StepRecord()
        behind = drift(self.spec.method, self.model, self.pinned)
        is_bare = after_deletion and np.max(self.pinned.n_samples_seen_) < _ROWS_FOR_AGGREGATE
        if repinned := bool(behind > self.spec.max_drift or is_bare):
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

    @property
    def read_model(self) -> Any:
        """The estimator that rows go through."""
        return self.pinned if self.is_read else self.model

    def transform(self, X: Any) -> Matrix:
        return self.read_model.transform(self._suited(X))

    def transform_lazily(self, X: Any) -> Any:
        """As `transform`, for dense rows, but as a Dask array."""
        rows = as_rows(X).lazily()
        if self.spec.method == "scale":
            return rows.map(self.read_model.transform, rows.n_columns, rows.dtype)
        return self.read_model.transform(rows)

    def stored(self) -> dict[str, Step]:
        pinned = {PINNED.format(self.name): to_step(self.pinned)} if self.is_read else {}
        return super().stored() | pinned

    def restore(self, checkpoint: Checkpoint) -> Self:
        if self.is_read:
            self.pinned = from_step(checkpoint.read(PINNED.format(self.name)))
        return super().restore(checkpoint)

    def _suited(self, X: Any) -> Any:
        return as_rows(X).collect() if self.spec.method == "scale" else X
