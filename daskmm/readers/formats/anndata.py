"""AnnData, as an .h5ad file or a Zarr group, through the optional `anndata` package."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse

from daskmm.base.anndata import import_anndata, index_names, stored_rows
from daskmm.base.arrays import Matrix
from daskmm.base.zarr_arrays import absent_chunks, is_zarr
from daskmm.errors import InputError
from daskmm.readers import limits
from daskmm.readers.chunks import Chunk, Request, by_row, refuse_options
from daskmm.readers.messages import Option, OptionError
from daskmm.readers.names import ColumnFinder, distinct, listed
from daskmm.readers.tables.annotations import Annotations
from daskmm.readers.tables.blocks import TableBlock


class _Matrix(NamedTuple):
    """``read`` gives a slice of its rows, and ``n_values`` counts the values that are stored."""

    read: Callable[[slice], Matrix]
    shape: tuple[int, ...]
    n_values: int
    names: tuple[str, ...] | None


def read_h5ad(path: Path, request: Request) -> Iterator[Chunk]:
    """The rows of an .h5ad file, as `read_anndata` gives them."""
    import_anndata(path)
    import h5py

    with h5py.File(path, "r") as file:
        yield from read_anndata(path, file, request)


def is_anndata_group(group: Any) -> bool:
    """Whether an HDF5 or Zarr group is laid out as AnnData 0.7 and later write it."""
    return "obs" in group and group["obs"].attrs.get("encoding-type") == "dataframe"


def read_anndata(path: Path, group: Any, request: Request) -> Iterator[Chunk]:
    """Rows from `X` or the option ``array``, columns from `var`, and annotations from `obs`."""
    source, options, io = str(path), request.options, import_anndata(path).io
    refuse_options(source, options, "text", "categorical", "transpose")
    if not is_anndata_group(group):
        raise InputError(
            f"{source} is not AnnData, or is older than its version 0.7. If so, save it again: "
            "anndata.read_h5ad(old).write_h5ad(new)."
        )
    key = _matrix_key(source, group, request)
    X = _open_matrix(source, group, key, request)
    names = X.names
    used = _used_columns(source, names, X.shape[1], request)
    columns = names and tuple(distinct(names[at] for at in used or range(len(names))))

    obs = _obs_table(source, io.read_elem(group["obs"]))
    if len(obs.lines) != X.shape[0]:
        raise InputError(f"{source}: obs has {len(obs.lines):,} rows, but {key} {X.shape[0]:,}.")
    annotations = Annotations(obs, request)
    if annotations.id is None and obs.id:
        annotations.id = len(obs.columns) - 1
    step = limits.chunk_rows(X.n_values // max(1, X.shape[0]))
    for start in range(0, X.shape[0], step):
        rows = slice(start, min(start + step, X.shape[0]))
        part = X.read(rows)
        yield Chunk(
            source=source,
            X=part[:, used] if used else part,
            columns=columns,
            locate=by_row(source, start, columns),
            **annotations.read(obs[rows]),
        )


def _matrix_key(source: str, group: Any, request: Request) -> str:
    """The path of the matrix to read. `X_pca` is short for `obsm/X_pca`."""
    keys = [key for key in ("X", "raw/X") if key in group]
    for part in ("layers", "obsm"):
        keys += [f"{part}/{key}" for key in sorted(group[part])] if part in group else []
    wanted = request.options.array
    if wanted is None and "X" not in keys:
        raise OptionError(f"{source} has no X. See ", Option("array"), f": it has {listed(keys)}.")
    if wanted is None:
        if keys[1:]:
            request.note(f"Rows from X. Arrays left out: {listed(keys[1:])}")
        return "X"
    endings = [key for key in keys if key.endswith(f"/{wanted}")]
    if wanted not in keys and len(endings) == 1:
        return endings[0]
    return keys[ColumnFinder(source, keys, "array").one(wanted, "array")]


def _open_matrix(source: str, group: Any, key: str, request: Request) -> _Matrix:
    """The matrix at `key`, which stays on disk unless it is a table or is stored by columns."""
    io, element = import_anndata(source).io, group[key]
    encoding = element.attrs.get("encoding-type", "array")
    if encoding == "dataframe":
        frame = io.read_elem(element).select_dtypes(["number", "bool"])
        values = frame.to_numpy(float, na_value=np.nan)
        return _Matrix(values.__getitem__, values.shape, values.size, tuple(frame.columns))
    is_sparse = encoding in ("csr_matrix", "csc_matrix")
    X, values = (io.sparse_dataset(element), element["data"]) if is_sparse else (element, element)
    if not (is_sparse or encoding == "array") or len(X.shape) != 2 or X.dtype.kind not in "biuf":
        raise InputError(f"{source}: {key} is not a matrix of numbers.")
    limits.check_shape(source, X.shape, is_sparse)
    if is_zarr(values) and (absent := absent_chunks(values)):
        request.note(f"{source}: {absent}")
    if encoding == "csc_matrix":  # Any slice of its rows would read all of it.
        read = scipy.sparse.csr_matrix(X.to_memory()).__getitem__
    else:
        read = partial(stored_rows, element)
    if key.startswith("obsm/"):
        names: Any = tuple(f"{key.removeprefix('obsm/')}[{at}]" for at in range(X.shape[1]))
    else:
        names = index_names(io.read_elem(group["raw/var" if key == "raw/X" else "var"]).index)
    return _Matrix(read, X.shape, values.size, names)


def _used_columns(
    source: str, headings: tuple[str, ...] | None, width: int, request: Request
) -> list[int] | None:
    """The positions that ``columns`` and ``exclude`` leave, or `None` for all."""
    options = request.options
    if not (options.columns or options.exclude):
        return None
    names = ColumnFinder(source, headings or [""] * width)
    excluded = set(names.many(options.exclude, "exclude"))
    chosen = names.many(options.columns, "columns") or range(width)
    if not (used := [at for at in chosen if at not in excluded]):
        raise InputError(f"Every column of {source} is excluded.")
    return used


def _obs_table(source: str, obs: pd.DataFrame) -> TableBlock:
    """The columns of `obs`, and its index last. That gives the ids, unless it only counts rows."""
    index_name = obs.index.name if obs.index.name not in (None, *obs.columns) else "obs_names"
    columns = [*(column for _, column in obs.items()), obs.index]
    return TableBlock(
        source=source,
        headings=[*obs.columns, index_name],
        columns=[pa.array(_plain_values(column), from_pandas=True) for column in columns],
        lines=1 + np.arange(len(obs)),
        unit="row",
        typed=True,
        id=index_name if index_names(obs.index) else None,
    )


def _plain_values(column: Any) -> Any:
    """Categories and texts as objects. Floats keep their type, so that 0.1 is spelt as 0.1."""
    return column if column.dtype.kind == "f" else column.to_numpy(object)
