"""The ``ihce`` step."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from typing import Any, Self

import numpy as np

from daskmm.base.arrays import Array
from daskmm.base.inputs import as_rows
from daskmm.base.state import State
from daskmm.ensemble.blocks import block_ends
from daskmm.ensemble.history import REFERENCE_BLOCKS
from daskmm.jobs.steps.base import Plan, Removal, StepInput, WorkflowStep
from daskmm.jobs.steps.records import AccuracyFall, StepRecord
from daskmm.store.models import Checkpoint, Step
from daskmm.store.rowsets import RowSet

_PREDICTIONS_VERSION = 2
_NONE = -1
# Version 1 did not note which rows were taught, and its ensembles cannot find them again.
_UNRECORDED = -2


class Classifier(WorkflowStep):
    """Predicts labels. For every row it keeps the first prediction, and the label it was taught.

    A labelled row is predicted before it is learnt, and any other just after its batch. The first
    ``_n_waited`` rows came before any label and were predicted late, so they are never scored.
    Labels are kept as codes: positions in ``_classes``, which only grows at its end.
    """

    method = "ihce"

    def __init__(self, plan: Plan, name: str) -> None:
        super().__init__(plan, name)
        self._classes: list[Any] = []
        self._predicted: Array = np.empty(0, self._code_type)
        self._taught: Array = np.empty(0, self._code_type)
        self._n_waited = 0

    @property
    def is_ready(self) -> bool:
        """Whether it has seen a label, and so can predict."""
        return bool(self.model.__sklearn_is_fitted__())

    def learn(self, batch: StepInput) -> StepRecord:
        rows, labels, was_ready = as_rows(batch.X), batch.read_labels(), self.is_ready
        X, known, n_blocks = rows.collect(), ~np.ma.getmaskarray(labels), self._n_blocks
        codes, taught = np.full((2, len(known)), _NONE, np.int32)
        tested = known & was_ready
        codes[tested] = self._predict(X[tested])
        keys = batch.rows.numbers()
        for part in self._parts(np.flatnonzero(known)):
            labeled = replace(rows, data=X[part], source="memory")
            taught[part] = self._teach(labeled, labels.data[part], keys[part])
        if self.is_ready:
            codes[~tested] = self._predict(X[~tested])
            if not was_ready:
                self._predict_waiting(batch)
        self._predicted, self._taught = (
            np.append(self._predicted, codes.astype(self._code_type)),
            np.append(self._taught, taught.astype(self._code_type)),
        )
        return self._record(n_blocks, keys[known])

    def label(self, batch: StepInput, places: Array) -> StepRecord:
        """Learn new labels of the rows at these places, and score what was predicted of them."""
        labels, keys, was_ready = batch.read_labels().data, batch.rows.numbers(), self.is_ready
        outcomes, n_blocks = np.full(len(places), np.nan), self._n_blocks
        scored = (places >= self._n_waited) & (self._predicted[places] != _NONE)
        predicted = np.array(self._classes, object)[self._predicted[places[scored]]]
        outcomes[scored] = predicted == labels[scored]
        corrected = keys[self._taught[places] != _NONE]
        # Members that saw a wrong label may stay: they are scored, and age out, as after a drift.
        if was_ready and len(corrected) and not self.model._forget(corrected, retire=False):
            self.is_stale = True
        taught = self._teach(batch.X, labels, keys, outcomes)
        self._taught[places] = taught
        if not was_ready:
            self._predict_waiting(batch)
        accuracy = float(outcomes[scored].mean()) if scored.any() else None
        record = self._record(n_blocks, keys)
        return replace(record, accuracy=accuracy, scored_rows=int(scored.sum()))

    def forget(self, removal: Removal) -> StepRecord:
        taught = self._taught[removal.places]
        self._n_waited -= int((removal.places < self._n_waited).sum())
        self._predicted = np.delete(self._predicted, removal.places)
        self._taught = np.delete(self._taught, removal.places)
        keys = removal.rows.numbers()[taught != _NONE]
        if removal.is_deleted and self._drop_untaught_classes():
            self.is_stale = True
        elif self.is_ready and len(keys):
            self.is_stale = _UNRECORDED in taught or not self.model._forget(keys)
        return StepRecord()

    def end_replay(self, old: Self | None) -> StepRecord:
        if old:  # A replay knows labels that had not come at the time.
            made = old._predicted != _NONE
            used = [old._classes[code] for code in np.unique(old._predicted[made])]
            self._add_classes(used)
            self._predicted[made] = self._codes_of(old._classes)[old._predicted[made]]
            self._n_waited = old._n_waited if made.any() else len(made)
        return self._record(0, np.empty(0, int))

    def predictions(self) -> Any:
        """Each row's first prediction, as a masked array. All are masked until a label is seen."""
        return np.ma.MaskedArray(
            np.array(self._classes or [""])[self._predicted], self._predicted < 0
        )

    def stored(self) -> dict[str, Step]:
        meta = {"classes": self._classes, "n_waited": self._n_waited}
        state = State(
            _PREDICTIONS_VERSION, meta, {"codes": self._predicted, "taught": self._taught}
        )
        own = {f"{self.name}.predictions": Step("predictions", state)}
        return (super().stored() if self.is_ready else {}) | own

    def restore(self, checkpoint: Checkpoint, held: RowSet) -> Self:
        state = checkpoint.read(f"{self.name}.predictions").state
        self._n_waited = state.meta.get("n_waited", 0)
        self._predicted = state.arrays["codes"]
        self._taught = state.arrays.get("taught", np.full_like(self._predicted, _UNRECORDED))
        self._add_classes(state.meta["classes"])
        return super().restore(checkpoint, held) if self.name in checkpoint.methods else self

    @property
    def _n_blocks(self) -> int:
        return len(self.model.history_) if self.is_ready else 0

    @property
    def _code_type(self) -> np.dtype:
        """The smallest integer type that holds all codes. Each run loads two for every row."""
        return np.min_scalar_type(min(_UNRECORDED, -len(self._classes)))

    def _add_classes(self, labels: list[Any]) -> None:
        self._classes = list(dict.fromkeys(self._classes + labels))
        self._predicted = self._predicted.astype(self._code_type, copy=False)
        self._taught = self._taught.astype(self._code_type, copy=False)

    def _parts(self, labeled: Array) -> list[Array]:
        """Cut a batch's labelled rows into those that are taught together.

        The first batch is cut into blocks as by `fit`, or else none of it would ever be scored.
        """
        ends = [] if self.is_ready else block_ends(len(labeled), "auto", whole_stream=True)
        return np.split(labeled, ends[:-1]) if len(labeled) else []

    def _teach(self, X: Any, labels: Array, keys: Array, outcomes: Array | None = None) -> Array:
        self.model._learn_keyed(X, labels, keys, outcomes)
        self._add_classes(self.model.classes_.tolist())
        return self._codes_of(labels.tolist())

    def _predict_waiting(self, batch: StepInput) -> None:
        """Predict the rows that came before the first label."""
        self._n_waited = len(self._predicted)
        if self._n_waited:
            late = np.concatenate([self._predict(X) for X in batch.read_first(self._n_waited)])
            self._predicted = np.where(self._predicted == _NONE, late, self._predicted)

    def _drop_untaught_classes(self) -> bool:
        """Drop predictions of classes that only deleted rows had. Say whether there were any."""
        kept = np.unique(self._taught[self._taught >= 0])
        if len(kept) == len(self._classes):
            return False
        if _UNRECORDED not in self._taught:
            self._predicted = np.where(np.isin(self._predicted, kept), self._predicted, _NONE)
        return True

    def _predict(self, X: Any) -> Array:
        rows = as_rows(X, allow_empty=True)
        return self._codes_of(self.model.predict(rows).tolist() if rows.n_rows else [])

    def _codes_of(self, labels: list[Any]) -> Array:
        place = {label: at for at, label in enumerate(self._classes)}
        return np.array([place.get(label, _NONE) for label in labels], self._code_type)

    def _record(self, known_blocks: int, keys: Array) -> StepRecord:
        """The scores of the blocks after the first `known_blocks`. The rows `keys` filled them."""
        blocks = self.model.history_[known_blocks:] if self.is_ready else ()
        scored = sum(block.n_rows for block in blocks)
        right = sum(block.accuracy * block.n_rows for block in blocks)
        return StepRecord(
            accuracy=right / scored if scored else None,
            scored_rows=scored,
            drift_alarms=sum(block.drift for block in blocks),
            falls=tuple(self._falls(known_blocks, keys)) if blocks and len(keys) else (),
        )

    def _falls(self, known_blocks: int, keys: Array) -> Iterator[AccuracyFall]:
        history, waiting = self.model.history_, self.model._waiting
        for at in range(known_blocks, len(history)):
            if (block := history[at]).drift:
                n_later = sum(own.n_rows for own in history[at + 1 :])
                n_later += len(waiting.keys) if waiting else 0
                earlier = history[max(0, at - REFERENCE_BLOCKS) : at]
                since_last = takewhile(lambda own: not own.drift, reversed(earlier))
                before = float(np.mean([own.accuracy for own in since_last]))
                row = int(keys[-1 - n_later]) + 1
                yield AccuracyFall(row, block.n_rows, round(block.accuracy, 4), round(before, 4))
