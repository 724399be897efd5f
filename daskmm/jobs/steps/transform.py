"""What the steps that feed other steps share: pinning, drift and forgetting."""

from copy import deepcopy
from typing import Any, Self

import numpy as np

from daskmm.base.arrays import Array, Matrix
from daskmm.base.inputs import as_rows
from daskmm.jobs.steps.base import Plan, Removal, StepInput, WorkflowStep, readers_of
from daskmm.jobs.steps.records import StepRecord
from daskmm.persistence.estimators import from_step, to_step
from daskmm.store.models import Checkpoint, Step
from daskmm.store.rowsets import RowSet

# Rounding in the last digits would make records differ between machines.
_DRIFT_DIGITS = 6
# A transform is fitted afresh once the expired rows are this multiple of those that it holds. One
# that cannot subtract rows needs that often. The others need it only to clear rounding errors.
_REFIT_WITHOUT_SUBTRACTION, _REFIT_WITH_SUBTRACTION = 0.25, 4.0


class Transform(WorkflowStep):
    """A step that turns rows into other rows.

    ``model`` learns every row, so its coordinates keep changing. Later steps therefore read
    ``pinned``, a copy that stays as it is until it has drifted too far from ``model``.
    ``n_expired`` counts the rows that have left the window since ``model`` last learnt afresh.
    """

    def __init__(self, plan: Plan, name: str) -> None:
        super().__init__(plan, name)
        self.is_pinned = self.learns and bool(readers_of(plan, name))
        self.pinned: Any = None
        self.n_expired = 0

    @property
    def read_model(self) -> Any:
        """The estimator that rows go through."""
        return self.pinned if self.is_pinned else self.model

    @property
    def can_subtract(self) -> bool:
        """Whether `subtract` works under the estimator's options."""
        return True

    def subtract(self, X: Any) -> bool:
        """Take some rows out of the estimator's sums. False if rounding would swamp the rest."""
        return bool(self.model._forget(X))

    def drift(self) -> float:
        """How far ``pinned`` has fallen behind ``model``: 0 is not at all, and 1 wholly."""
        raise NotImplementedError

    def transform(self, X: Any) -> Matrix:
        """The rows as later steps read them."""
        return self.read_model.transform(X)

    def transform_lazily(self, X: Any) -> Any:
        """As `transform`, for dense rows, but as a Dask array."""
        return self.read_model.transform(as_rows(X).lazily())

    def learn(self, batch: StepInput) -> StepRecord:
        self.learn_part(batch)
        return self.review_pin()

    def learn_part(self, batch: StepInput) -> StepRecord:
        self.model.partial_fit(batch.X)
        return StepRecord()

    def forget(self, removal: Removal) -> StepRecord:
        self.n_expired += len(removal.rows)
        multiple = _REFIT_WITH_SUBTRACTION if self.can_subtract else _REFIT_WITHOUT_SUBTRACTION
        self.is_stale = removal.is_deleted or self.n_expired >= multiple * removal.n_left
        if self.can_subtract and not self.is_stale:
            self.is_stale = not all(map(self.subtract, removal.read()))
        return StepRecord()

    def end_replay(self, old: Self | None) -> StepRecord:
        self.pinned = old.pinned if old else None
        return StepRecord()

    def review_pin(self) -> StepRecord:
        """Pin the estimator if it has no pinned copy yet, or has drifted past ``max_drift``."""
        if self.pinned is None:
            self.pin()
            return StepRecord()
        drift = float(np.clip(self.drift(), 0, 1))
        if repinned := drift > self.spec.max_drift:
            self.pin()
        return StepRecord(drift=round(drift, _DRIFT_DIGITS), repinned=repinned)

    def pin(self) -> None:
        """Have later steps read the estimator as it is now."""
        self.pinned = deepcopy(self.model) if self.is_pinned else None

    def stored(self) -> dict[str, Step]:
        pinned = {f"{self.name}.pinned": to_step(self.pinned)} if self.is_pinned else {}
        return super().stored() | pinned

    def restore(self, checkpoint: Checkpoint, held: RowSet) -> Self:
        if self.is_pinned:
            self.pinned = from_step(checkpoint.read(f"{self.name}.pinned"))
        return super().restore(checkpoint, held)


def squared_sine(a: Array, b: Array) -> float:
    """How much two sets of column weights differ. A common factor harms no step, and gives 0."""
    if not (a.any() and b.any()):
        return float(a.any() != b.any())
    return float(1 - (a / np.linalg.norm(a) @ (b / np.linalg.norm(b))) ** 2)
