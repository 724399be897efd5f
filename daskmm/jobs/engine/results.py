"""Reading a workflow's store: results for the rows that it has learnt, and for new ones."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from daskmm.errors import InputError
from daskmm.group_names import stored_names
from daskmm.jobs.config.keys import advice
from daskmm.jobs.config.plan import readers_of
from daskmm.jobs.engine.classifying import Classifier
from daskmm.jobs.engine.learner import Learner
from daskmm.jobs.engine.naming import source_of
from daskmm.jobs.engine.spans import StoredRows
from daskmm.jobs.engine.steps import Map, new_learner
from daskmm.jobs.engine.transforming import Transform
from daskmm.jobs.state.stored import Progress, open_stream, require_rows
from daskmm.manifold.answers.view import MapView
from daskmm.store.errors import StoreError
from daskmm.store.models import Checkpoint
from daskmm.store.rowsets import RowSet
from daskmm.store.snapshot import Snapshot

Columns = dict[str, Any]


@dataclass
class Results:
    """One version of a workflow's store, seen through `step`, or else through its last steps.

    A map gives the columns ``manifold``, ``x0``, ``x1``, ..., ``novelty``, ``manifold_name`` and
    ``reason``. A classifier gives ``prediction``, and a transform ``x0``, ``x1``, ...
    """

    checkpoint: Checkpoint
    progress: Progress
    step: str | None = None

    def __post_init__(self) -> None:
        plan, store = self.progress.plan, self.checkpoint.log.files.location
        require_rows(self.progress.learnt, self.checkpoint)
        if self.step is not None and self.step not in plan:
            raise InputError(f"{store} has no step {self.step!r}. {advice(self.step, plan)}")
        names = [self.step] if self.step else [name for name in plan if not readers_of(plan, name)]
        self._shown = [name for name in names if plan[name].method != "text"]
        if not self._shown:
            raise InputError(
                f"The rows of the text step {names[0]!r} are too wide for a table. "
                "Use a step after it, such as cipca."
            )
        self._steps: dict[str, Learner] = {}
        self._views: dict[str, MapView] = {}

    def learner(self, name: str) -> Learner:
        """Load a step when it is first needed."""
        if name not in self._steps:
            self._steps[name] = new_learner(self.progress.plan, name).restore(self.checkpoint)
        return self._steps[name]

    def view(self, name: str) -> MapView:
        """A map with its names, the steps before it and, if the stream still has them, its rows."""
        if name not in self._views:
            steps, source = list[Any](), self.progress.plan[name].input
            while source is not None:
                step = self.learner(source)
                assert isinstance(step, Transform)
                steps, source = [step.read_model, *steps], step.spec.input
            rows = None
            with suppress(StoreError):  # New rows can be placed without the stream.
                rows = source_of(self.stream(), self.progress.learnt)
            names = stored_names(self.checkpoint, name)
            self._views[name] = MapView(self.learner(name).model, steps, rows, names)
        return self._views[name]

    def stream(self) -> Snapshot:
        """The stream, which must still begin with the rows that were learnt."""
        stream = open_stream(self.progress.stream)
        if not stream.holds(self.progress.position):
            raise StoreError(
                f"The rows that this version learnt are no longer those of {self.progress.stream}: "
                "that stream was moved, replaced or rolled back. If it was moved, give the "
                "workflow's file in place of its store."
            )
        return stream

    def of_new_rows(self, X: Any) -> Columns:
        """Put rows through the steps, learning nothing."""
        outputs = {None: X}

        def columns(step: Learner) -> Columns:
            if isinstance(step, Transform):
                return _coordinates(self._output(step.name, outputs))
            rows, model = self._output(step.spec.input, outputs), step.model
            if isinstance(step, Classifier):
                blank = np.ma.MaskedArray(np.full(rows.shape[0], ""), True)
                return {"prediction": model.predict(rows) if step.is_ready else blank}
            placed = _placed(model.predict(rows), model.transform(rows), model.novelty(rows))
            view = self.view(step.name)
            return in_words(placed, view, view.reasons(X, placed["novelty"]))

        return self._gathered(columns)

    def of_learnt_rows(self, stream: Snapshot) -> Iterator[tuple[RowSet, Columns]]:
        """Give what is known of each row learnt and not deleted since, a block at a time."""
        whole: dict[str, Columns] = {}
        for step in map(self.learner, self._shown):
            if isinstance(step, Map):
                model = step.model
                whole[step.name] = _placed(model.labels_, model.embedding_, model.novelty_)
            elif isinstance(step, Classifier):
                whole[step.name] = {"prediction": step.predictions()}

        learnt = self.progress.learnt

        def block(rows: RowSet) -> Columns:
            outputs, places = {None: StoredRows(stream, rows)}, learnt.places(rows.numbers())

            def columns(step: Learner) -> Columns:
                if step.name not in whole:
                    return _coordinates(self._output(step.name, outputs))
                known = {key: own[places] for key, own in whole[step.name].items()}
                if not isinstance(step, Map):
                    return known
                view = self.view(step.name)
                return in_words(known, view, view.reasons_of_learnt(places))

            return self._gathered(columns)

        for rows in (learnt & stream.rows).pieces(stream.block_rows):
            yield rows, block(rows)

    def _output(self, name: str | None, known: dict[Any, Any]) -> Any:
        if name not in known:
            step = self.learner(name or "")
            assert isinstance(step, Transform)
            known[name] = step.transform(self._output(step.spec.input, known))
        return known[name]

    def _gathered(self, columns: Callable[[Learner], Columns]) -> Columns:
        """Join the steps' columns. Where names clash, each of those steps prefixes its own."""
        tables = {name: columns(self.learner(name)) for name in self._shown}
        uses = Counter(key for table in tables.values() for key in table)
        return {
            f"{name}.{key}" if clashes else key: values
            for name, table in tables.items()
            for clashes in [any(uses[key] > 1 for key in table)]
            for key, values in table.items()
        }


def in_words(placed: Columns, view: MapView, reasons: Any) -> Columns:
    """A map's columns, and after them each row's group by name, and why it is novel if it is."""
    return placed | {"manifold_name": view.names.column(placed["manifold"]), "reason": reasons}


def _coordinates(rows: Any) -> Columns:
    dense = rows.toarray() if sparse.issparse(rows) else rows
    return {f"x{axis}": values for axis, values in enumerate(dense.T)}


def _placed(manifolds: Any, positions: Any, novelty: Any) -> Columns:
    return {"manifold": manifolds, **_coordinates(positions), "novelty": novelty}
