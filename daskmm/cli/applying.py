"""A saved model or a workflow's store, as `apply` uses either."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import issparse

from daskmm.cli.flags import Reading
from daskmm.cli.locating import Located
from daskmm.cli.maps import saved_map
from daskmm.cli.results import coordinates
from daskmm.errors import InputError
from daskmm.jobs.config.workflow import read_options
from daskmm.jobs.engine.results import Results, in_words
from daskmm.jobs.state.stored import open_stream
from daskmm.manifold.answers.reasons import suited
from daskmm.manifold.answers.view import MapView
from daskmm.pca.text import TextVectorizer
from daskmm.persistence import estimator_steps, from_step
from daskmm.readers.appending import latest_means
from daskmm.readers.chunks import ROLES, Chunk, Request
from daskmm.readers.means import Means
from daskmm.readers.messages import Option
from daskmm.readers.names import listed, shown
from daskmm.readers.options import ReadOptions
from daskmm.report.models import is_fitted
from daskmm.store.models import Checkpoint

Columns = dict[str, Any]


@dataclass(frozen=True)
class StoredModel:
    """What rows a model takes, and what it says of them. Text has no ``width``.

    ``habits`` are the options that its own rows were read with, and ``means`` gives the means of
    their columns, if it knows them.
    """

    columns: tuple[str, ...] | None
    width: int | None
    answer: Callable[[Any], Columns]
    habits: ReadOptions
    means: Callable[[], Any]

    def request(self, given: Reading, note: Callable[[str], None]) -> Request:
        """Read new rows as the model's own were read, but for the options that were `given`."""
        habits = replace(self.habits, categorical=())  # Named columns choose themselves.
        habits = replace(habits, columns=(), exclude=()) if self.columns else habits
        unset = vars(ReadOptions())
        flags = [
            Option(name, ",".join(value) if isinstance(value, tuple) else value).as_flag()
            for name, value in vars(habits).items()
            if value != unset[name] and name not in given
        ]
        if flags:
            note(f"Reading as the model's rows were read: {' '.join(flags)}")
        options = replace(habits, **given)
        means = self.means() if options.missing == "impute" else None
        return Request(
            options=options,
            note=note,
            columns=self.columns,
            width=self.width,
            ignore_others=True,
            means=Means(means),
            optional=frozenset(ROLES).difference(given),
        )

    def results(self, chunk: Chunk) -> Columns:
        """The columns to write for rows that are in the model's order of columns."""
        return self.answer(self.rows_of(chunk))

    def rows_of(self, chunk: Chunk) -> Any:
        if chunk.X.ndim == 1 and self.width is not None:
            raise InputError("This model reads numbers, not text.")
        if chunk.X.ndim == 2 and self.width is None:
            raise InputError("This model reads text. Name its columns with --text.")
        return chunk.X


def open_model(found: Located, version: int | None, step: str | None) -> StoredModel:
    """Open one version, by default the newest, as far as `step` or else to its last steps."""
    log, store = found.log, found.log.files.location
    if log.kind == "stream":
        raise InputError(f"{store} is a stream. Give the model first, and then the rows.")
    checkpoint = Checkpoint(log, log.resolve(version, log.head()))
    if progress := found.progress(checkpoint):
        return _of_workflow(Results(checkpoint, progress, step))
    names = estimator_steps(checkpoint)
    if step is not None and step not in names:
        raise InputError(f"{store} has no step {shown(step)}. It has: {listed(names)}.")
    used = names if step is None else names[: names.index(step) + 1]
    steps = [from_step(checkpoint.read(name)) for name in used]
    if isinstance(steps[-1], TextVectorizer):
        raise InputError(
            "The rows of a TextVectorizer are too wide for a table. "
            "Save it in a Pipeline with a step after it, such as CIPCA."
        )
    if not is_fitted(steps[-1]):
        raise InputError(f"The model in {store} has learnt no rows yet.")
    habits, means = read_options(checkpoint.info.get("read", {})), checkpoint.info.get("means")
    view = saved_map(checkpoint, used[-1], steps).view if hasattr(steps[-1], "novelty") else None
    return StoredModel(*_rows_of(steps[0]), partial(_through, steps, view), habits, lambda: means)


def _rows_of(estimator: Any) -> tuple[tuple[str, ...] | None, int | None]:
    names = getattr(estimator, "feature_names_in_", None)
    return None if names is None else tuple(names), getattr(estimator, "n_features_in_", None)


def _of_workflow(results: Results) -> StoredModel:
    progress = results.progress
    columns, width = _rows_of(results.learner(next(iter(progress.plan))).model)
    if columns is None and (stream := open_stream(progress.stream)).holds(progress.position):
        columns = tuple(stream.columns or ()) or None

    def means() -> Any:
        stream = open_stream(progress.stream)
        is_known = width is not None and stream.holds(progress.position)
        return latest_means(stream, progress.position.offset).values if is_known else None

    habits = replace(read_options(progress.read), label=None, id=None, time=None)
    return StoredModel(columns, width, results.of_new_rows, habits, means)


def _through(steps: list[Any], view: MapView | None, given: Any) -> Columns:
    *earlier, last = steps
    X = given
    for step in earlier:
        X = step.transform(suited(step, X))
    X = suited(last, X)
    if hasattr(last, "predict_proba"):
        return {"prediction": last.predict(X)}
    placed = last.transform(X)
    columns = coordinates(placed.toarray() if issparse(placed) else np.asarray(placed))
    if view is None:
        return columns
    columns = {"manifold": last.predict(X), **columns, "novelty": last.novelty(X)}
    return in_words(columns, view, view.reasons(given, columns["novelty"]))
