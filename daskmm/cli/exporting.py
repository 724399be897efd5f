"""Writing a stream's rows, or a map's, as one table or one ordinary Zarr group."""

import shutil
import uuid
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import zarr
from scipy import sparse

from daskmm.arrays import Array
from daskmm.errors import InputError
from daskmm.readers.writing import check_destination, write_table
from daskmm.store.log import Commit, Log
from daskmm.store.models import Checkpoint
from daskmm.store.rows import Table
from daskmm.store.snapshot import Snapshot

_TABLES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet")
_DEFAULT_NAMES = {"ids": "id", "times": "time", "y": "label"}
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


def export_store(log: Log, out: str, version: int | None, step: str | None) -> int:
    """Write one version to `out`, whose ending chooses the format, and count its rows."""
    path = Path(out)
    _check_out(out, path, log)
    commit = log.resolve(version, log.head())
    source = _stream(log, commit, step) if log.kind == "stream" else _map(log, commit, step)
    if path.suffix.lower() == ".zarr":
        _write_group(path, source)
    else:
        write_table(path, (_columns(source, table) for table in _dense(source)))
    return source.rows


def _check_out(out: str, path: Path, log: Log) -> None:
    if "://" in out:
        raise InputError(f"Cannot write {out}. Export to a local path.")
    if not path.name.lower().endswith((*_TABLES, ".zarr")):
        raise InputError(f"Cannot tell how to write {out}. End it in {', '.join(_TABLES)}, .zarr.")
    if path.resolve().is_relative_to(Path(log.files.location).resolve()):
        raise InputError(f"{out} is within the store. Export to somewhere else.")
    if path.suffix.lower() == ".zarr" and path.exists():
        raise InputError(f"{out} already exists. Give a new name, or delete it first.")
    check_destination(path)


def _stream(log: Log, commit: Commit, step: str | None) -> _Source:
    if step is not None:
        raise InputError(f"{log.files.location} is a stream, which has no steps.")
    stream = Snapshot(log, commit)
    schema = stream.schema
    names = stream.columns or [f"x{column}" for column in range(schema["width"] or 0)] or ["text"]
    extras: dict[str, str] = {}
    for key, default in _DEFAULT_NAMES.items():
        if key in schema["extras"]:
            name = schema["extras"][key]["name"] or default
            while name in names or name in extras.values():
                name += "_"
            extras[key] = name
    variable = "text" if schema["layout"] == "text" else "X"
    return _Source(len(stream), variable, names, extras, stream.tables())


def _map(log: Log, commit: Commit, step: str | None) -> _Source:
    from daskmm.persistence import from_step

    checkpoint = Checkpoint(log, commit)
    methods = checkpoint.methods
    maps = [name for name in methods if methods[name] == "imm-isomap" and step in (None, name)]
    if len(maps) != 1:
        held = ", ".join(f"{name!r} ({method})" for name, method in methods.items())
        advice = "Choose a map with --step." if maps else "Only a map has rows to export."
        raise InputError(f"{log.files.location} has the steps {held}. {advice}")
    model = from_step(checkpoint.read(maps[0]))
    if not hasattr(model, "labels_"):
        raise InputError(f"The map in {log.files.location} has learnt no rows yet.")
    table = Table(model.embedding_, {"manifold": np.ma.MaskedArray(model.labels_, False)})
    names = [f"x{axis}" for axis in range(table.X.shape[1])]
    return _Source(len(table), "embedding", names, {"manifold": "manifold"}, [table])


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
    return extras | {name: _arrow(cells) for name, cells in zip(source.names, values, strict=True)}


def _arrow(values: Array, absent: Array | None = None) -> Any:
    if values.dtype == np.float16:  # Few readers know it, and float32 holds it exactly.
        values = values.astype(np.float32)
    return pa.array(values, pa.string() if values.dtype.hasobject else None, mask=absent)


def _write_group(path: Path, source: _Source) -> None:
    scratch = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        group = zarr.create_group(scratch)
        if source.variable != "text":
            _put(group, "column", np.array(source.names, object), 0, len(source.names), "column")
        start = 0
        for table in _dense(source):
            _put(group, source.variable, table.X, start, source.rows)
            for key, values in table.extras.items():
                _put(group, key, _filled(values), start, source.rows)
                if values.mask.any():
                    _put(group, f"{key}_absent", values.mask, start, source.rows)
            start += len(table)
        with warnings.catch_warnings():
            # Zarr warns that this is not yet in its specification. xarray warns if it is missing.
            warnings.filterwarnings("ignore", "Consolidated metadata")
            zarr.consolidate_metadata(scratch)
        scratch.rename(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _filled(values: Any) -> Array:
    gap: Any = {"f": np.nan, "M": np.datetime64("NaT", "s")}.get(values.dtype.kind)
    return np.asarray(values.data if gap is None else np.where(values.mask, gap, values.data))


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
