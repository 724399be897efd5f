"""The ``encode`` step, which keeps its output, since that costs far more than all the others."""

import os
from functools import cached_property
from typing import Any, Self

from daskmm.arrays import Matrix
from daskmm.errors import InputError
from daskmm.jobs.config.methods import new_estimator
from daskmm.jobs.config.plan import Plan
from daskmm.jobs.engine.learner import Batch, Learner, Leaving
from daskmm.jobs.engine.spans import StoredRows
from daskmm.jobs.engine.transforming import Transform
from daskmm.jobs.engine.vectors import Vectors
from daskmm.jobs.state.runs import StepRecord
from daskmm.store.models import Checkpoint, Step


class Encode(Transform):
    """It learns nothing, so it never drifts, and later steps need no pinned copy of it."""

    def __init__(self, plan: Plan, name: str) -> None:
        super().__init__(plan, name)
        self.is_read = False
        self._checkpoint: Checkpoint | None = None
        self._inherited: Vectors | None = None

    def replay(self, batch: Batch) -> None:
        self.model.partial_fit()
        known = self._held if self._inherited is None else self._inherited
        self._held = self._held.followed_by(known.of(_texts(batch.X), self.model))

    def review(self, after_deletion: bool = False) -> StepRecord:
        return StepRecord()

    def forget(self, leaving: Leaving) -> StepRecord:
        self._held = self._held.without(leaving.places)
        return StepRecord()

    def inherit(self, checkpoint: Checkpoint) -> None:
        """Keep a version's model and embeddings, unless the options or a folder's files changed."""
        if checkpoint.methods.get(self.name) == self.spec.method:
            old = Learner.restore(Encode({self.name: self.spec}, self.name), checkpoint).model
            is_same = old.get_params() == self.model.get_params()
            if is_same and not os.path.isdir(old._pin.source):
                self.model = old
        self._inherited = Vectors.stored_for(self.model.partial_fit(), checkpoint, self.name)

    def succeed(self, old: Learner | None) -> StepRecord:
        self._inherited = None
        return StepRecord()

    def transform(self, X: Any) -> Matrix:
        if not isinstance(X, StoredRows):
            return self.model.transform(X)
        return self._held.of(_texts(X), self.model).rows

    def stored(self) -> dict[str, Step]:
        return super().stored() | self._held.stored(self.name)

    def restore(self, checkpoint: Checkpoint) -> Self:
        self._checkpoint, wanted = checkpoint, self.model.model
        super().restore(checkpoint)
        if self.model.model != wanted:  # Its folder has moved.
            pinned, self.model = self.model._pin, new_estimator(self.spec).fit()
            if self.model._pin.digest != pinned.digest:
                raise InputError(
                    f"steps.{self.name}.options.model: {wanted} is another model than the one that "
                    f"made the store, {pinned.source}. Change it back, or run with --rebuild."
                )
        return self

    @cached_property
    def _held(self) -> Vectors:
        """Read only when needed, which for new rows it is not."""
        if self._checkpoint is None:
            return Vectors.none(self.model)
        return Vectors.stored_for(self.model, self._checkpoint, self.name)


def _texts(rows: StoredRows) -> list[str]:
    return list(rows.stream.only(rows.rows).read().X)
