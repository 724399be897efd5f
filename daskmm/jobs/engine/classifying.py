"""The classifier as a step: labels that come with their rows or later, and kept predictions."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from daskmm.arrays import Array
from daskmm.inputs import as_rows
from daskmm.jobs.config.plan import Plan
from daskmm.jobs.engine.learner import Batch, Learner, Leaving
from daskmm.jobs.state.runs import StepRecord
from daskmm.jobs.state.stored import PREDICTIONS
from daskmm.state import State
from daskmm.store.models import Checkpoint, Step

_PREDICTIONS_VERSION = 2
_NONE = -1
# Version 1 did not note which rows were taught, and its ensembles cannot find them again.
_UNRECORDED = -2


class Classifier(Learner):
    """Keeps for every row the prediction made when it arrived, and the label that it taught.

    A labelled row is predicted before it is learnt, and any other just after its batch. The first
    ``_n_waited`` rows came before any label and were predicted late, so they are never scored.
    Both arrays hold places in ``_classes``, which grows at its end, so that old ones stay put.
    """

    def __init__(self, plan: Plan, name: str) -> None:
        super().__init__(plan, name)
        self._classes: list[Any] = []
        self._codes: Array = np.empty(0, np.int32)
        self._taught: Array = np.empty(0, np.int32)
        self._n_waited = 0

    @property
    def is_ready(self) -> bool:
        return bool(self.model.__sklearn_is_fitted__())

    def learn(self, batch: Batch) -> StepRecord:
        rows, labels, was_ready = as_rows(batch.X), batch.labels(), self.is_ready
        X, known, n_blocks = rows.collect(), ~np.ma.getmaskarray(labels), self._n_blocks
        codes, taught = np.full((2, len(known)), _NONE, np.int32)
        foreseen = known & was_ready
        codes[foreseen] = self._predict(X[foreseen])
        if known.any():
            labeled = replace(rows, data=X[known], source="memory")
            taught[known] = self._teach(labeled, labels.data[known], batch.rows.numbers()[known])
        if self.is_ready:
            codes[~foreseen] = self._predict(X[~foreseen])
            if not was_ready:
                self._predict_waiting(batch)
        self._codes, self._taught = np.append(self._codes, codes), np.append(self._taught, taught)
        return self._record(n_blocks)

    def label(self, batch: Batch, places: Array) -> StepRecord:
        """Learn new labels of the rows at these places, and score what was predicted of them."""
        labels, keys, was_ready = batch.labels().data, batch.rows.numbers(), self.is_ready
        outcomes, n_blocks = np.full(len(places), np.nan), self._n_blocks
        scored = (places >= self._n_waited) & (self._codes[places] != _NONE)
        predicted = np.array(self._classes, object)[self._codes[places[scored]]]
        outcomes[scored] = predicted == labels[scored]
        corrected = keys[self._taught[places] != _NONE]
        # Members that saw a wrong label may stay: they are scored, and age out, as after a drift.
        if was_ready and len(corrected) and not self.model._forget(corrected, retire=False):
            self.is_stale = True
        self._taught[places] = self._teach(batch.X, labels, keys, outcomes)
        if not was_ready:
            self._predict_waiting(batch)
        accuracy = float(outcomes[scored].mean()) if scored.any() else None
        return replace(self._record(n_blocks), accuracy=accuracy, scored_rows=int(scored.sum()))

    def forget(self, leaving: Leaving) -> StepRecord:
        taught = self._taught[leaving.places]
        self._n_waited -= int((leaving.places < self._n_waited).sum())
        self._codes = np.delete(self._codes, leaving.places)
        self._taught = np.delete(self._taught, leaving.places)
        keys = leaving.rows.numbers()[taught != _NONE]
        if leaving.is_deleted and self._drop_untaught_classes():
            self.is_stale = True
        elif self.is_ready and len(keys):
            self.is_stale = _UNRECORDED in taught or not self.model._forget(keys)
        return StepRecord()

    def succeed(self, old: Learner | None) -> StepRecord:
        if isinstance(old, Classifier):  # A replay knows labels that had not come at the time.
            made = old._codes != _NONE
            used = [old._classes[code] for code in np.unique(old._codes[made])]
            self._classes = list(dict.fromkeys(self._classes + used))
            self._codes[made] = self._places(old._classes)[old._codes[made]]
            self._n_waited = old._n_waited if made.any() else len(made)
        return self._record(0)

    def predictions(self) -> Any:
        """Those of all rows learnt, as a masked array. All are masked until a label is seen."""
        return np.ma.MaskedArray(np.array(self._classes or [""])[self._codes], self._codes < 0)

    def stored(self) -> dict[str, Step]:
        meta = {"classes": self._classes, "n_waited": self._n_waited}
        state = State(_PREDICTIONS_VERSION, meta, {"codes": self._codes, "taught": self._taught})
        own = {PREDICTIONS.format(self.name): Step("predictions", state)}
        return (super().stored() if self.is_ready else {}) | own

    def restore(self, checkpoint: Checkpoint) -> Self:
        state = checkpoint.read(PREDICTIONS.format(self.name)).state
        self._classes, self._n_waited = state.meta["classes"], state.meta.get("n_waited", 0)
        self._codes = state.arrays["codes"]
        self._taught = state.arrays.get("taught", np.full_like(self._codes, _UNRECORDED))
        return super().restore(checkpoint) if self.name in checkpoint.methods else self

    @property
    def _n_blocks(self) -> int:
        return len(self.model.history_) if self.is_ready else 0

    def _teach(self, X: Any, labels: Array, keys: Array, outcomes: Array | None = None) -> Array:
        self.model._learn_keyed(X, labels, keys, outcomes)
        self._classes = list(dict.fromkeys(self._classes + self.model.classes_.tolist()))
        return self._places(labels.tolist())

    def _predict_waiting(self, batch: Batch) -> None:
        self._n_waited = len(self._codes)
        if self._n_waited:
            late = np.concatenate([self._predict(X) for X in batch.earlier(self._n_waited)])
            self._codes = np.where(self._codes == _NONE, late, self._codes)

    def _drop_untaught_classes(self) -> bool:
        """A class that no remaining row has is a trace of rows that are gone. Say if any was."""
        kept = np.unique(self._taught[self._taught >= 0])
        if len(kept) == len(self._classes):
            return False
        if _UNRECORDED not in self._taught:
            self._codes = np.where(np.isin(self._codes, kept), self._codes, np.int32(_NONE))
        return True

    def _predict(self, X: Any) -> Array:
        rows = as_rows(X, allow_empty=True)
        return self._places(self.model.predict(rows).tolist() if rows.n_rows else [])

    def _places(self, labels: list[Any]) -> Array:
        place = {label: at for at, label in enumerate(self._classes)}
        return np.array([place.get(label, _NONE) for label in labels], np.int32)

    def _record(self, known_blocks: int) -> StepRecord:
        blocks = self.model.history_[known_blocks:] if self.is_ready else ()
        scored = sum(block.n_rows for block in blocks)
        right = sum(block.accuracy * block.n_rows for block in blocks)
        return StepRecord(
            accuracy=right / scored if scored else None,
            scored_rows=scored,
            drift_alarms=sum(block.drift for block in blocks),
        )
