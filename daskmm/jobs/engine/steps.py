"""A map as a step, and the kind of step that each method makes."""

from dataclasses import replace

import numpy as np

from daskmm.arrays import Array
from daskmm.errors import InputError
from daskmm.jobs.config.plan import CLASSIFIER, ENCODER, MAP, Plan
from daskmm.jobs.engine.classifying import Classifier
from daskmm.jobs.engine.encoding import Encode
from daskmm.jobs.engine.gathering import Gathering
from daskmm.jobs.engine.learner import Batch, Learner, Leaving
from daskmm.jobs.engine.transforming import Transform
from daskmm.jobs.state.runs import ManifoldEvent, StepRecord
from daskmm.persistence import from_step
from daskmm.store.models import Checkpoint, Step


class Map(Learner):
    """It gathers a replay or a backlog and learns it at once, which is far quicker than updates.

    If a map of other rows is to replace it, ``places`` has each row's place among those, or -1.
    """

    def __init__(self, plan: Plan, name: str) -> None:
        super().__init__(plan, name)
        self._gathered = Gathering()
        self.places: Array | None = None

    def learn(self, batch: Batch) -> StepRecord:
        known = len(getattr(self.model, "events_", ()))
        if self._gathered.rows:
            self._gathered.add(batch)
        self.model.partial_fit(self._gathered.take() if self._gathered.rows else batch.X)
        return replace(self._record(known), novel_rows=self.model.updates_[-1].novel_rows)

    def begin(self, batch: Batch) -> StepRecord:
        self.replay(batch)
        return StepRecord()

    def forget(self, leaving: Leaving) -> StepRecord:
        known = len(self.model.events_)
        try:
            self.model.forget(self.model.rows_[leaving.places])
        except InputError:  # They are its whole sample, by which it places the other rows.
            stays = np.ones(len(self.model.rows_), bool)
            stays[leaving.places] = False
            self.is_stale, self.places = True, np.where(stays, np.cumsum(stays) - 1, -1)
        return self._record(known)

    def end(self) -> StepRecord:
        """What becomes of the groups when no row is left."""
        ids = np.unique(self.model.labels_[self.model.labels_ >= 0]).tolist()
        return StepRecord(n_manifolds=0, events=tuple(ManifoldEvent("end", (i,), ()) for i in ids))

    def replay(self, batch: Batch) -> None:
        self._gathered.add(batch)

    def succeed(self, old: Learner | None) -> StepRecord:
        self.model.partial_fit(self._gathered.take())
        if isinstance(old, Map):
            self.model._follow(old.model, old.places)
        return self._record(0)

    def resume(self, checkpoint: Checkpoint) -> None:
        from daskmm.manifold.resumed import ResumedMap, can_resume  # Not every plan has a map.

        step = checkpoint.read(self.name)
        self.model = ResumedMap(step.state) if can_resume(step.state) else from_step(step)

    def stored(self) -> dict[str, Step]:
        return {self.name: Step(MAP, self.model._to_state())}

    def _record(self, known_events: int) -> StepRecord:
        events = self.model.events_[known_events:]
        return StepRecord(
            n_manifolds=self.model.n_manifolds_,
            events=tuple(ManifoldEvent(e.kind, e.sources, e.results) for e in events),
        )


def new_learner(plan: Plan, name: str) -> Learner:
    kinds: dict[str, type[Learner]] = {MAP: Map, CLASSIFIER: Classifier, ENCODER: Encode}
    return kinds.get(plan[name].method, Transform)(plan, name)
