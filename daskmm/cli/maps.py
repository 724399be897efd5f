"""The map in a saved model or a workflow's store, with what is known of each of its rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from daskmm.arrays import Array
from daskmm.cli.excerpts import stored_excerpts
from daskmm.cli.locating import Located
from daskmm.errors import InputError
from daskmm.group_names import stored_names
from daskmm.jobs.config.plan import MAP
from daskmm.jobs.engine.results import Results
from daskmm.jobs.state.stored import require_rows
from daskmm.manifold.answers.traits import Source
from daskmm.manifold.answers.view import MapView
from daskmm.persistence import estimator_steps, from_step
from daskmm.readers.names import listed, shown
from daskmm.store.models import Checkpoint


@dataclass(frozen=True)
class StoredMap:
    """``read_facts`` gives an array for each of ``row``, ``ids``, ``y`` and ``times`` that the rows
    have. ``row`` counts from 1, in the stream or the input. Rows from the place ``recent`` on came
    with the last append. Where rows have no times of their own, ``times`` are their appends'.
    """

    checkpoint: Checkpoint
    step: str
    view: MapView
    read_facts: Callable[[], dict[str, Array]]
    recent: int | None = None

    @cached_property
    def facts(self) -> dict[str, Array]:
        return self.read_facts()

    def texts(self, places: Array) -> Array | None:
        """Those of the rows at any places, if the rows are texts."""
        if self.view.rows is None or not len(places):
            return None
        distinct, which = np.unique(places, return_inverse=True)
        rows = self.view.rows.take(distinct)
        return rows[which] if rows.ndim == 1 else None


def open_map(found: Located, version: int | None, step: str | None) -> StoredMap:
    """Open one version, by default the newest. `step` chooses among several maps."""
    log, store = found.log, found.log.files.location
    if log.kind == "stream":
        raise InputError(f"{store} is a stream, and has no map. Give a workflow's file or store.")
    checkpoint = Checkpoint(log, log.resolve(version, log.head()))
    if progress := found.progress(checkpoint):
        require_rows(progress.learnt, checkpoint)
    maps = [name for name, method in checkpoint.methods.items() if method == MAP]
    if not maps:
        raise InputError(f"{store} has no map, which is a step of the method {MAP}.")
    if step not in maps and (step is not None or len(maps) > 1):
        given = "several maps" if step is None else f"no map {shown(step)}"
        raise InputError(f"{store} has {given}. Choose with --step from: {listed(maps)}.")
    name = step or maps[0]
    return (
        _of_workflow(Results(checkpoint, progress, name), name)
        if progress
        else saved_map(checkpoint, name)
    )


def saved_map(checkpoint: Checkpoint, name: str, loaded: list[Any] | None = None) -> StoredMap:
    """The map `name` of a saved model. ``loaded`` are its steps up to that one, if at hand."""
    names = estimator_steps(checkpoint)
    used = names[: names.index(name) + 1]
    *steps, model = loaded or [from_step(checkpoint.read(step)) for step in used]
    if not hasattr(model, "labels_"):
        raise InputError(f"The map in {checkpoint.log.files.location} has learnt no rows yet.")
    facts = {"row": 1 + model.rows_} | stored_excerpts(checkpoint)
    rows = Source(facts.pop("texts").__getitem__) if "texts" in facts else None
    view = MapView(model, steps, rows, stored_names(checkpoint, name))
    return StoredMap(checkpoint, name, view, lambda: facts)


def _of_workflow(results: Results, name: str) -> StoredMap:
    stream, held = results.stream(), results.progress.learnt
    appends = stream.appends(held.start)
    stops = np.array([append["stop"] for append in appends])

    def facts() -> dict[str, Array]:
        numbers = held.numbers()
        found, present = {"row": 1 + numbers}, stream.rows.has(numbers)
        for key, values in (stream.only(held).extras() if present.any() else {}).items():
            kind = "datetime64[s]" if key == "times" else object
            found[key] = np.full(len(numbers), None, kind)
            known = ~np.ma.getmaskarray(values)
            found[key][np.flatnonzero(present)[known]] = values.data[known].astype(kind)
        if "times" not in found:
            times = [stream.log.read(append["version"]).time[:19] for append in appends]
            found["times"] = np.array(times, "datetime64[s]")[stops.searchsorted(numbers, "right")]
        return found

    recent = held.places(np.r_[0, stops][[stops.searchsorted(held.stop)]])[0]
    return StoredMap(results.checkpoint, name, results.view(name), facts, int(recent))
