"""The tables of `apply` and `export`: what the steps say of new rows, and of learnt ones.

A map gives the columns ``manifold``, ``x0``, ``x1``, ..., ``novelty``, ``manifold_name`` and
``reason``. A classifier gives ``prediction``, and any other step ``x0``, ``x1``, ...
"""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

from daskmm.base.arrays import dense
from daskmm.errors import InputError
from daskmm.jobs.steps.classifier import Classifier
from daskmm.jobs.steps.map import Map
from daskmm.jobs.steps.stored_rows import StoredRows
from daskmm.manifold.answers.view import MapView
from daskmm.readers.chunks import Chunk, Request
from daskmm.readers.options import ReadOptions
from daskmm.results.inputs import model_rows
from daskmm.results.version import Version
from daskmm.results.workflow import WorkflowVersion
from daskmm.store.rowsets import RowSet
from daskmm.store.schema import kept_names
from daskmm.store.snapshot import Snapshot

Columns = dict[str, Any]
"""A table, as an array for each column. An array that may have gaps is a masked one."""

_DEFAULT_NAMES = {"ids": "id", "times": "time", "y": "label"}
_MOST_BLOCK_ROWS = 2**18  # The table of so many takes some tens of megabytes.


def apply_table(version: Version, step: str | None, request: Request, chunk: Chunk) -> Columns:
    """Put a chunk of new rows, read as `request` says, through the steps. Nothing is learnt."""
    X = model_rows(version, chunk)
    output_of = _outputs(version, X)

    def columns(name: str) -> Columns:
        kind = version.kind(name)
        if issubclass(kind, Classifier):
            return {"prediction": version.predict(name, output_of(version.inputs[name]))}
        if not issubclass(kind, Map):
            return coordinates(output_of(name))
        view = version.view(name)
        labels, positions, novelty = view.place(output_of(version.inputs[name]))
        return _map_columns(view, labels, positions, novelty, view.reasons(X, novelty))

    results = _joined({name: columns(name) for name in version.choose_steps(step)})
    if isinstance(version, WorkflowVersion) and _DEFAULT_NAMES["times"] not in chunk.kept:
        chunk = replace(chunk, time_name=_DEFAULT_NAMES["times"])  # As in the workflow's export.
    # A label column that only the model remembers was set aside, but was not asked for.
    return with_identifiers(chunk, request.without(["label"]).options, results)


def export_blocks(version: Version, step: str | None) -> list[RowSet]:
    """The rows that were learnt and not deleted since, in blocks for `export_table`."""
    if not isinstance(version, WorkflowVersion):
        rows = RowSet.between(0, len(version.view(version.choose_map(step)).labels))
        return list(rows.pieces(_MOST_BLOCK_ROWS)) or [rows]
    version.choose_steps(step)
    stream = version.require_stream()
    rows = require_some(stream.only(version.progress.learnt)).rows
    return list(rows.pieces(min(stream.block_rows, _MOST_BLOCK_ROWS)))


def export_table(version: Version, step: str | None, level: int | None, rows: RowSet) -> Columns:
    """What identifies each of these learnt rows, and what the steps say of it.

    A saved model has only its map's groups and positions to give.
    """
    if not isinstance(version, WorkflowVersion):
        view = version.view(version.choose_map(step)).at_level(level)
        labels, positions = view.labels[rows.numbers()], view.positions[rows.numbers()]
        names = view.names.column(labels)
        return {"manifold": labels, **coordinates(positions), "manifold_name": names}
    stream = version.require_stream().only(rows)
    results = _learnt_columns(version, version.choose_steps(step), level, stream)
    extras = stream.extras()
    table = {} if "ids" in extras else {"row": 1 + stream.rows.numbers()}
    headings = extra_headings(stream, [*table, *results])
    return table | {heading: extras[key] for key, heading in headings.items()} | results


def _learnt_columns(
    version: WorkflowVersion, steps: list[str], level: int | None, stream: Snapshot
) -> Columns:
    if level is not None and not set(steps) & set(version.maps):
        raise InputError(f"Only a map has levels, and there is none among: {', '.join(steps)}.")
    output_of = _outputs(version, StoredRows(stream, stream.rows))
    places = version.progress.learnt.places(stream.rows.numbers())

    def columns(name: str) -> Columns:
        kind = version.kind(name)
        if issubclass(kind, Classifier):
            return {"prediction": version.learnt_predictions(name)[places]}
        if not issubclass(kind, Map):
            return coordinates(output_of(name))
        view = version.view(name).at_level(level)
        placed = view.labels[places], view.positions[places], view.novelty[places]
        return _map_columns(view, *placed, view.reasons_of_learnt(places))

    return _joined({name: columns(name) for name in steps})


def _outputs(version: Version, X: Any) -> Callable[[str | None], Any]:
    """A function that gives any step's output for the rows `X`, computing each only once."""
    known: dict[str | None, Any] = {None: X}

    def output_of(name: str | None) -> Any:
        if name is not None and name not in known:
            known[name] = version.transform(name, output_of(version.inputs[name]))
        return known[name]

    return output_of


def _map_columns(view: MapView, labels: Any, positions: Any, novelty: Any, reasons: Any) -> Columns:
    return {
        "manifold": labels,
        **coordinates(positions),
        "novelty": novelty,
        "manifold_name": view.names.column(labels),
        "reason": reasons,
    }


def _joined(tables: Mapping[str, Columns]) -> Columns:
    """Several steps' columns side by side. Steps whose columns clash prefix theirs: ``map.x0``."""
    uses = Counter(heading for table in tables.values() for heading in table)
    joined: Columns = {}
    for step, table in tables.items():
        prefix = f"{step}." if any(uses[heading] > 1 for heading in table) else ""
        joined |= {prefix + heading: values for heading, values in table.items()}
    return joined


def coordinates(rows: Any) -> Columns:
    """The columns x0, x1, ... of a matrix."""
    return {f"x{axis}": values for axis, values in enumerate(dense(rows).T)}


def with_identifiers(chunk: Chunk, options: ReadOptions, results: Columns) -> Columns:
    """The chunk's id, time, label and kept columns, and after them `results`.

    If rows may have been dropped and they have no ids, a last column gives their numbers.
    """
    if options.missing == "drop" and chunk.ids is None:
        results = results | {"row": chunk.rows}
    labels = chunk.labels if options.label is not None or chunk.from_folders else None
    times = chunk.times if options.time is not None else None
    roles = [(chunk.id_name, chunk.ids), (chunk.time_name, times)]
    roles = [(heading, values) for heading, values in roles if heading not in chunk.kept]
    table: Columns = {}
    for heading, values in (*roles, (chunk.label_name, labels), *chunk.kept.items()):
        if values is not None:
            table[_unused(heading, [*results, *table])] = values
    return table | results


def extra_headings(stream: Snapshot, taken: Collection[str]) -> dict[str, str]:
    """A heading that is not `taken` for each of a stream's ids, times, labels and kept columns."""
    stored, headings = stream.schema["extras"], dict[str, str]()
    for key, default in (_DEFAULT_NAMES | kept_names(stream.schema)).items():
        if key in stored:
            headings[key] = _unused(stored[key]["name"] or default, [*taken, *headings.values()])
    return headings


def require_some(stream: Snapshot) -> Snapshot:
    if not len(stream):
        raise InputError(f"Nothing to export: the rows of {stream.log.files.location} are deleted.")
    return stream


def _unused(heading: str, taken: Collection[str]) -> str:
    while heading in taken:
        heading += "_"
    return heading
