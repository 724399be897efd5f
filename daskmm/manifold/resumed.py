"""A stored map that only goes on learning.

`IMMIsomap` derives from scikit-learn's classes, and importing those takes longer than a workflow's
usual batch. This has the same `Model`, and stores what the estimator would.
"""

from dataclasses import fields
from typing import Any

from daskmm.inputs import as_rows, restore_columns
from daskmm.manifold import forgetting
from daskmm.manifold.attributes import FittedAttributes
from daskmm.manifold.choice import ENGINES
from daskmm.manifold.extend.sampling import Batch
from daskmm.manifold.state import stored
from daskmm.manifold.state.settings import Settings
from daskmm.manifold.update import learn
from daskmm.state import State
from daskmm.workers import explaining_losses

_OPTIONS = {field.name for field in fields(Settings)} - {"seed"} | {"random_state"}


def can_resume(state: State) -> bool:
    """Whether this is a map of plain rows, whose options the estimator would leave as they are."""
    return (
        state.version == stored.VERSION
        and bool(state.arrays)
        and state.meta["options"].keys() == _OPTIONS
        and state.meta["settings"]["metric"] != "precomputed"
    )


class ResumedMap(FittedAttributes):
    """Its options cannot change, and only one thread may use it."""

    def __init__(self, state: State) -> None:
        self._meta, self._views = state.meta, {}
        self._model = stored.unpack(state.version, state.meta, state.arrays, ENGINES)
        self.false_alarm_rate = self._model.settings.false_alarm_rate
        restore_columns(self, state.meta["columns"])

    @explaining_losses()
    def partial_fit(self, X: Any) -> None:
        model, self._views = self._model, {}
        learn(model, Batch(model, as_rows(X, self, allow_empty=True)), model.settings)

    @explaining_losses()
    def forget(self, rows: Any) -> None:
        if len(places := forgetting.places_of(self._model, rows)):
            self._views = {}
            forgetting.forget(self._model, places)

    def _to_state(self) -> State:
        meta, arrays = stored.pack(self._model)
        return State(stored.VERSION, self._meta | meta, arrays)
