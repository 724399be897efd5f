"""Writing a stream's, a map's or a workflow's rows as one table or one ordinary Zarr group."""

import re
import shutil
import uuid
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import zarr
from scipy import sparse

from daskmm.arrays import Array
from daskmm.cli.locating import Located, check_outside
from daskmm.errors import InputError, naming_file
from daskmm.readers.writing import TABLE_ENDINGS, check_destination, write_table
from daskmm.store.log import Commit, Log
from daskmm.store.models import Checkpoint
from daskmm.store.rows import Table
from daskmm.store.schema import kept_names
from daskmm.store.snapshot import Snapshot

if TYPE_CHECKING:
    from daskmm.jobs.engine.results import Results

_DEFAULT_NAMES = {"ids": "id", "times": "time", "y": "label"}
_NAME = "manifold_name"
# Rows are made dense this many cells at a time, however wide a sparse stream is.
_CELLS = 2**22
_CF_UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}


@dataclass(frozen=True)
class _Source:
    """``names`` are those of X's columns. ``extras`` gives the column name of each extra."""

    rows: int
    variable: str
    names: list[str]
    extras: dict[str, str]
    tables: Iterable[Table]


def export_store(found: Located, out: str, version: int | None, step: str | None) -> int:
    """Write one version to `out`, whose ending chooses the format, and count its rows."""
    path, log = Path(out), found.log
    _check_out(out, path, found)
    commit = log.resolve(version, log.head())
    as_group = path.suffix.lower() == ".zarr"
    if log.kind == "stream":
        source = _stream(log, commit, step)
    elif progress := found.progress(checkpoint := Checkpoint(log, commit)):
        from daskmm.jobs.engine.results import Results  # Late: a stream needs no estimator.

        check_outside(path, progress.stream)
        results = Results(checkpoint, progress, step)
        stream = _with_rows(results.stream().only(progress.learnt))
        tables = _workflow_tables(results, stream)
        if as_group:
            _write_group(path, partial(_put_columns, tables, len(stream)))
        else:
            write_table(path, map(_arrow_columns, tables))
        return len(stream)
    else:
        source = _map(log, commit, step)
    if as_group:
        _write_group(path, partial(_put_source, source))
    else:
        write_table(path, (_columns(source, table) for table in _dense(source)))
    return source.rows


def _check_out(out: str, path: Path, found: Located) -> None:
    if "://" in out:
        raise InputError(f"Cannot write {out}. Export to a local path.")
    if not path.name.lower().endswith((*TABLE_ENDINGS, ".zarr")):
        endings = ", ".join(TABLE_ENDINGS)
        raise InputError(f"Cannot tell how to write {out}. End it in {endings}, .zarr.")
    check_outside(path, found.log.files.location)
    if path.suffix.lower() == ".zarr" and path.exists():
        raise InputError(f"{out} already exists. Give a new name, or delete it first.")
    check_destination(path)


def _stream(log: Log, commit: Commit, step: str | None) -> _Source:
    if step is not None:
        raise InputError(f"{log.files.location} is a stream, which has no steps.")
    stream = _with_rows(Snapshot(log, commit))
    schema = stream.schema
    names = stream.columns or [f"x{column}" for column in range(schema["width"] or 0)] or ["text"]
    variable = "text" if schema["layout"] == "text" else "X"
    return _Source(len(stream), variable, names, _extra_names(stream, names), stream.tables())


def _with_rows(stream: Snapshot) -> Snapshot:
    if not len(stream):
        raise InputError(f"Nothing to export: the rows of {stream.log.files.location} are deleted.")
    return stream


def _extra_names(stream: Snapshot, taken: Collection[str]) -> dict[str, str]:
    """A column name for each of the ids, times, labels and kept columns that a stream has."""
    stored, names = stream.schema["extras"], dict[str, str]()
    for key, default in (_DEFAULT_NAMES | kept_names(stream.schema)).items():
        if key in stored:
            name = stored[key]["name"] or default
            while name in taken or name in names.values():
                name += "_"
            names[key] = name
    return names


def _workflow_tables(results: "Results", stream: Snapshot) -> Iterator[dict[str, Any]]:
    """What identifies each row learnt, and then the steps' columns, as masked arrays."""
    for rows, columns in results.of_learnt_rows(stream):
        extras = stream.only(rows).extras(kept=True)
        table = {} if "ids" in extras else {"row": 1 + rows.numbers()}
        names = _extra_names(stream, [*table, *columns])
        table |= {name: extras[key] for key, name in names.items()} | columns
        yield {name: np.ma.MaskedArray(values) for name, values in table.items()}


def _map(log: Log, commit: Commit, step: str | None) -> _Source:
    from daskmm.cli.maps import saved_map

    checkpoint = Checkpoint(log, commit)
    methods = checkpoint.methods
    maps = [name for name in methods if methods[name] == "imm-isomap" and step in (None, name)]
    if len(maps) != 1:
        held = ", ".join(f"{name!r} ({method})" for name, method in methods.items())
        advice = "Choose a map with --step." if maps else "Only a map has rows to export."
        raise InputError(f"{log.files.location} has the steps {held}. {advice}")
    view = saved_map(checkpoint, maps[0]).view
    labels = view.model.labels_
    extras = {"manifold": labels, _NAME: view.names.column(labels)}
    table = Table(
        view.model.embedding_, {key: np.ma.MaskedArray(own, False) for key, own in extras.items()}
    )
    names = [f"x{axis}" for axis in range(table.X.shape[1])]
    return _Source(len(table), "embedding", names, {key: key for key in extras}, [table])


def _dense(source: _Source) -> Iterator[Table]:
    step = max(1, _CELLS // len(source.names))
    for table in source.tables:
        for start in range(0, len(table), step):
            part = table[start : start + step]
            yield Table(part.X.toarray(), part.extras) if sparse.issparse(part.X) else part


def _columns(source: _Source, table: Table) -> dict[str, Any]:
    extras = {
        name: _arrow(table.extras[key].data, table.extras[key].mask)
        for key, name in source.extras.items()
    }
    values = table.X.reshape(len(table), -1).T
    last = {_NAME: extras.pop(_NAME)} if source.variable == "embedding" else {}
    cells = {name: _arrow(own) for name, own in zip(source.names, values, strict=True)}
    return extras | cells | last


def _arrow_columns(table: dict[str, Any]) -> dict[str, Any]:
    return {name: _arrow(values.data, np.ma.getmaskarray(values)) for name, values in table.items()}


def _arrow(values: Array, absent: Array | None = None) -> Any:
    if values.dtype == np.float16:  # Few readers know it, and float32 holds it exactly.
        values = values.astype(np.float32)
    return pa.array(values, pa.string() if values.dtype.hasobject else None, mask=absent)


def _write_group(path: Path, fill: Callable[[Any], None]) -> None:
    scratch = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with naming_file(path):
            fill(zarr.create_group(scratch))
        with naming_file(path), warnings.catch_warnings():
            # Zarr warns that this is not yet in its specification. xarray warns if it is missing.
            warnings.filterwarnings("ignore", "Consolidated metadata")
            zarr.consolidate_metadata(scratch)
        scratch.rename(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _put_source(source: _Source, group: Any) -> None:
    if source.variable != "text":
        _put(group, "column", np.array(source.names, object), 0, len(source.names), "column")
    names = {key: key for key in _DEFAULT_NAMES.keys() & source.extras}
    for key, name in source.extras.items():
        while key not in names and name in (source.variable, "column", *names.values()):
            name += "_"
        names.setdefault(key, name)
    tables = (
        {source.variable: table.X} | {names[key]: values for key, values in table.extras.items()}
        for table in _dense(source)
    )
    _put_columns(tables, source.rows, group)


def _put_columns(tables: Iterable[dict[str, Any]], length: int, group: Any) -> None:
    """Write each column as an array, with a second that marks its gaps if it has any."""
    start = 0
    for table in tables:
        for heading, values in table.items():
            name = re.sub(r"[/\\]|^\.|^_(?=_)", "-", heading)  # Zarr gives these a meaning.
            _put(group, name, _filled(values), start, length)
            if np.ma.is_masked(values):
                _put(group, f"{name}_absent", values.mask, start, length)
        start += len(values)


def _filled(values: Any) -> Array:
    gap: Any = {"f": np.nan, "M": np.datetime64("NaT", "s")}.get(values.dtype.kind)
    plain = np.asarray(values, object if values.dtype.kind == "U" else None)
    has_gaps = gap is not None and np.ma.is_masked(values)
    return np.where(values.mask, gap, plain) if has_gaps else plain


def _put(group: Any, name: str, values: Array, start: int, length: int, axis: str = "row") -> None:
    """Write rows into an array, which the first call creates. Dates follow the CF conventions."""
    attributes = {}
    if values.dtype.kind == "M":
        units = f"{_CF_UNITS[np.datetime_data(values.dtype)[0]]} since 1970-01-01"
        attributes = {"units": units, "calendar": "proleptic_gregorian"}
        values = values.view(np.int64)
    if name not in group:
        group.create_array(
            name,
            shape=(length, *values.shape[1:]),
            chunks=values.shape,
            dtype=str if values.dtype.hasobject else values.dtype,
            dimension_names=(axis, "column")[: values.ndim],
            attributes=attributes,
        )
    group[name][start : start + len(values)] = values
