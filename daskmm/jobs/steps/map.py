"""The ``imm-isomap`` step."""

import logging
from collections.abc import Set
from dataclasses import replace
from typing import Any, Self

import numpy as np

from daskmm.base.arrays import Array
from daskmm.errors import InputError
from daskmm.jobs.logs import tell
from daskmm.jobs.steps.base import Plan, Removal, StepInput, WorkflowStep
from daskmm.jobs.steps.buffer import RowBuffer
from daskmm.jobs.steps.records import ManifoldEvent, StepRecord
from daskmm.manifold.corrections.guidance import label_texts, require_few_labels
from daskmm.manifold.extend.lookup import group_sizes_between
from daskmm.manifold.maintenance import (
    inherit,
    label_learnt_rows,
    make_labels_last,
    replace_coordinates,
)
from daskmm.store.rowsets import RowSet

# A new group is dated to the batch that took it past this share of its rows. The few rows before
# that only resemble it.
_ONSET = 0.1


class Map(WorkflowStep):
    """Gives each row a group, a position and a novelty.

    It collects the batches of a backlog or a replay and learns them at once, which is far quicker
    than one update for each. If it is to be replaced by a map of other rows, ``new_places`` has
    the position of each of its rows among those, or -1.
    """

    method = "imm-isomap"

    def __init__(self, plan: Plan, name: str) -> None:
        super().__init__(plan, name)
        self._buffer = RowBuffer()
        self._labels: list[Any] = []  # Those of the rows that are yet to be learnt, or None.
        self.new_places: Array | None = None

    @classmethod
    def unsuited_option(cls, options: dict[str, Any], is_sparse: bool) -> tuple[str, str] | None:
        if options.get("metric") == "precomputed":
            return "metric", "a stream holds rows, not the distances among them."
        return None

    def learn(self, batch: StepInput) -> StepRecord:
        n_events = len(getattr(self.model, "events_", ()))
        X, batches = batch.X, [*self._buffer.batches, batch.rows]
        if self._buffer.batches:
            self._buffer.add(batch)
            X = self._buffer.take()
        self._note_labels(batch)
        update = self._learn(X).updates_[-1]
        record = self._record(n_events)
        onsets = self._onsets(record.events, batches)
        events = tuple(replace(own, row=onsets.get(own, batches[-1]).stop) for own in record.events)
        return replace(record, events=events, novel_rows=update.novel_rows, redrawn=update.redrawn)

    def learn_part(self, batch: StepInput) -> StepRecord:
        self._buffer.add(batch)
        self._note_labels(batch)
        return StepRecord()

    def label(self, labels: Any, places: Array) -> StepRecord:
        """Have a guided map follow new labels of the rows at these places."""
        n_events = len(self.model.events_)
        labels = self._followable(labels, self._known_labels, beside=self._known_labels)
        label_learnt_rows(self.model, self._numbers(places), labels)
        return self._record(n_events)

    def forget(self, removal: Removal) -> StepRecord:
        n_events = len(self.model.events_)
        if not removal.is_deleted:
            make_labels_last(self.model)
        try:
            self.model.forget(self._numbers(removal.places))
        except InputError:  # They are its whole sample, by which it places the other rows.
            stays = np.ones(len(removal.places) + removal.n_left, bool)
            stays[removal.places] = False
            self.is_stale, self.new_places = True, np.where(stays, np.cumsum(stays) - 1, -1)
        return self._record(n_events)

    def end_groups(self) -> StepRecord:
        """The record of losing every row."""
        ids = self.model._model.grouper.ids
        return StepRecord(n_manifolds=0, events=tuple(ManifoldEvent("end", (i,), ()) for i in ids))

    def end_replay(self, old: Self | None) -> StepRecord:
        if old is None:
            self._labels = self._followable(self._labels, known=set())
            self._learn(self._buffer.take())
            return self._record(0)
        n_events = len(old.model.events_)
        if old.new_places is None:  # The same rows in new coordinates, so nothing that shows moves.
            self.model, self._labels = old.model, []
            replace_coordinates(self.model, self._buffer.take())
            return self._record(n_events)
        self._labels = self._followable(self._labels, old._known_labels)
        inherit(self._learn(self._buffer.take()), old.model, old.new_places)
        return replace(self._record(n_events), redrawn=self.model.updates_[-1].redrawn)

    def _note_labels(self, batch: StepInput) -> None:
        if self.model.guided:
            self._labels += batch.read_labels().tolist()

    @property
    def _known_labels(self) -> set[str]:
        holds = self.model._model.holds
        return {text for text, _ in holds.labels} if holds else set()

    def _followable(self, labels: Any, known: Set[str], beside: Set[str] = frozenset()) -> Any:
        """The labels as text. If they and those `beside` are too many, only `known` ones are kept.

        Late labels cannot be refused, since they are in the stream already, on rows that are good.
        """
        texts = label_texts(labels, len(labels)).tolist()
        try:
            require_few_labels({*texts, *beside} - {None})
        except InputError as error:
            message = f"steps.{self.name} follows none of the labels that are new to it. {error}"
            tell("labels_ignored", message, level=logging.WARNING, step=self.name)
            return [text if text in known else None for text in texts]
        return texts

    def _learn(self, X: Any) -> Any:
        """Give the map these rows, with the labels that were noted for them."""
        labels, self._labels = self._labels, []
        return self.model.partial_fit(X, labels or None)

    def _numbers(self, places: Array) -> Array:
        """The map's arrival numbers of the rows at these places."""
        numbers: Array = self.model._model.arrivals.at(places)["number"]
        return numbers

    def _onsets(
        self, events: tuple[ManifoldEvent, ...], batches: list[RowSet]
    ) -> dict[ManifoldEvent, RowSet]:
        """For each birth of an update, which of its batches brought the group's first rows."""
        births = [event for event in events if event.kind == "birth"]
        if not births or len(batches) == 1:
            return {}
        model = self.model._model
        sizes = [len(rows) for rows in batches]
        bounds = len(model.arrivals) - sum(sizes) + np.cumsum([0, *sizes])
        counts = group_sizes_between(model, bounds)
        so_far = {event: counts[:, list(event.results)].sum(axis=1).cumsum() for event in births}
        return {
            event: batches[int(np.searchsorted(own, int(_ONSET * own[-1]), "right"))]
            for event, own in so_far.items()
            if own[-1]
        }

    def _record(self, n_earlier_events: int) -> StepRecord:
        events = self.model.events_[n_earlier_events:]
        return StepRecord(
            n_manifolds=self.model.n_manifolds_,
            events=tuple(ManifoldEvent(e.kind, e.sources, e.results) for e in events),
        )
