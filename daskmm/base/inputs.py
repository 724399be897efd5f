"""Any ``X`` that an estimator accepts, as ordered blocks of rows for Dask tasks.

An estimator calls `as_rows`, learns, and only then calls `remember_columns` and stores what it
learnt, so that a refused batch changes nothing.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise
from math import isnan, prod
from typing import Any, Literal
from uuid import uuid4

import dask.array as da
import numpy as np
from dask.base import compute, is_dask_collection
from dask.delayed import Delayed, delayed
from scipy import sparse

from daskmm.base.anndata import index_names, is_anndata, matrix_of
from daskmm.base.arrays import Array, Matrix
from daskmm.base.validation import (
    Origin,
    check_block,
    check_columns,
    check_shape,
    float_type,
    from_polars,
    spread_vectors,
)
from daskmm.base.zarr_arrays import absent_chunks, is_zarr, unpacked
from daskmm.errors import InputError
from daskmm.parallel.blas import one_blas_thread_for

# A block this large takes far longer than scheduling its task, and a few per core fit in memory.
BLOCK_BYTES = 32 * 2**20
# Stored chunks are read whole, unless those across one stripe of rows together exceed this.
_STRIPE_BYTES = 8 * BLOCK_BYTES
# Sums of weights are squared, and must stay finite.
_MAX_WEIGHT = 1e100


@dataclass(frozen=True, eq=False)
class Rows:
    """A table of numbers. Each block is a finite NumPy or CSR array of ``dtype``, never written to.

    Rows in memory are checked already. Lazy ones are checked by the tasks that read them, their
    blocks may be empty, and each may be dense or sparse.

    Attributes
    ----------
    data : ndarray, CSR array or Dask array
        In memory, the caller's own array where possible, so perhaps still of integers.
    names : tuple of str or None
        The columns' names.
    source : {"memory", "store", "dask"}
        A store is a Zarr array, a stream, or AnnData that is backed by a file.
    """

    data: Any
    names: tuple[str, ...] | None
    source: Literal["memory", "store", "dask"]

    @property
    def in_memory(self) -> bool:
        return self.source == "memory"

    @property
    def n_rows(self) -> int | None:
        """The row count, or None if only computing would tell."""
        return None if isnan(self.data.shape[0]) else int(self.data.shape[0])

    @property
    def n_columns(self) -> int:
        return int(self.data.shape[1])

    @property
    def dtype(self) -> np.dtype[Any]:
        """float32 for float32 input, else float64."""
        return float_type(self.data.dtype)

    def blocks(self, block_rows: int | None = None) -> list[Delayed]:
        """The blocks in order. ``block_rows`` cuts rows in memory; lazy ones keep their chunks."""
        if not self.in_memory:
            return list(self.data.to_delayed().ravel())
        step = block_rows or self._block_rows()
        starts = range(0, self.data.shape[0], step)
        return [task(_as_float, constant(self.data[at : at + step])) for at in starts]

    def starts(self, block_rows: int | None = None) -> list[int] | None:
        """The first row of each of `blocks`, or None if only computing would tell."""
        if self.in_memory:
            return list(range(0, self.data.shape[0], block_rows or self._block_rows()))
        return _chunk_starts(self.data)

    def sizes(self, block_rows: int | None = None) -> list[int]:
        """The length of each of `blocks`. If those are unknown, this reads the rows."""
        starts = self.starts(block_rows)
        if starts is None:
            return list(compute(*(task(_count, block) for block in self.blocks())))
        return [stop - start for start, stop in pairwise([*starts, self.data.shape[0]])]

    def is_sparse(self) -> bool:
        """Whether the rows are sparse, judged by their first block."""
        if self.in_memory:
            return bool(sparse.issparse(self.data))
        return bool(task(sparse.issparse, self.blocks()[0]).compute())

    def collect(self) -> Matrix:
        """All rows as one matrix, which may be a view of the caller's array."""
        if self.in_memory:
            return _as_float(self.data)
        blocks = compute(*self.blocks())
        if any(sparse.issparse(block) for block in blocks):
            return sparse.vstack([sparse.csr_array(block) for block in blocks], format="csr")
        return np.vstack(blocks)

    def map(self, function: Callable[[Matrix], Array], width: int | None, dtype: Any) -> Any:
        """Apply ``function`` to each block that has rows, and join the dense results.

        It returns ``width`` columns per row, or one value if that is None. Bind a model to it with
        `functools.partial`. Dask input gives a lazy Dask array, any other a NumPy array.
        The model is then part of that array's graph, so any scheduler can compute it later, and it
        must not change meanwhile.
        """
        empty = np.empty((0,) if width is None else (0, width), dtype)
        apply = partial(_apply, function, empty)
        if self.in_memory and self.data.shape[0] <= self._block_rows():
            return apply(self.collect())
        shared = constant(apply)
        if self.source != "dask":
            return np.concatenate(compute(*(task(_call, b, shared) for b in self.blocks())))
        return self.data.map_blocks(
            _call,
            shared,
            name=_key("map"),
            chunks=(self.data.chunks[0], *((size,) for size in empty.shape[1:])),
            drop_axis=1 if width is None else None,
            meta=empty,
        )

    def lazily(self) -> "Rows":
        """The same stored rows, marked so that `map` gives a lazy Dask array."""
        return replace(self, source="dask")

    def _block_rows(self) -> int:
        per_row = self.data.size / max(self.data.shape[0], 1)  # Sparse: stored values only.
        return max(1, int(BLOCK_BYTES / 8 / max(per_row, 1)))


def as_rows(X: Any, fitted: Any = None, *, allow_empty: bool = False) -> Rows:
    """Wrap ``X`` without computing, hashing or copying it.

    Parameters
    ----------
    X : array-like, DataFrame, sparse matrix, Dask array or DataFrame, Zarr array, AnnData or Stream
    fitted : estimator, optional
        ``X`` must have the columns that this estimator remembers, if it remembers any.
    allow_empty : bool
        Accept no rows. Dask input of unknown length always passes: see `require_rows`.
    """
    if isinstance(X, Rows):
        rows = X
    elif is_anndata(X):
        rows = _wrap(matrix_of(X), index_names(X.var_names))
        rows = replace(rows, source="store") if X.isbacked and not rows.in_memory else rows
    else:
        X = spread_vectors(from_polars(X))
        if allow_empty and isinstance(X, list | tuple) and not X:
            X = np.empty((0, getattr(fitted, "n_features_in_", 1)))
        names = _column_names(X)
        if names is not None:
            check_columns(fitted, len(names), names)
        rows = _wrap(X, names)
    check_columns(fitted, rows.n_columns, rows.names)
    if not allow_empty:
        require_rows(rows.n_rows)
    return rows


def require_rows(n_rows: int | None) -> None:
    """Refuse input that turned out to have no rows."""
    if n_rows == 0:
        raise InputError("X has no rows (0 samples). Only partial_fit accepts an empty batch.")


def as_weights(sample_weight: Any, n_rows: int) -> Array:
    """One weight for each row, in memory. None gives ones."""
    if sample_weight is None:
        return np.ones(n_rows)
    try:
        weights = np.asarray(sample_weight).astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"sample_weight must be numbers: {error}") from None
    if weights.shape != (n_rows,):
        raise InputError(f"X has {n_rows} rows, but sample_weight has shape {weights.shape}.")
    if not (usable := (weights >= 0) & (weights <= _MAX_WEIGHT)).all():
        raise InputError(
            f"sample_weight has {weights[usable.argmin()]} at row {usable.argmin()} (counting from "
            f"0). Weights must lie between 0 and {_MAX_WEIGHT}."
        )
    return weights


def require_weight(weights: Array) -> None:
    """Refuse to fit rows of which none counts."""
    if len(weights) and not weights.any():
        raise InputError("Every sample_weight is zero. Only partial_fit accepts such a batch.")


def remember_columns(estimator: Any, rows: Rows) -> None:
    """Set ``n_features_in_`` and ``feature_names_in_``, once a first batch has been learnt."""
    restore_columns(estimator, {"count": rows.n_columns, "names": rows.names})


def columns_state(estimator: Any) -> dict[str, Any]:
    """A fitted estimator's columns as JSON values."""
    names = getattr(estimator, "feature_names_in_", None)
    return {"count": estimator.n_features_in_, "names": None if names is None else list(names)}


def restore_columns(estimator: Any, state: dict[str, Any]) -> None:
    """Undo `columns_state`."""
    estimator.n_features_in_ = state["count"]
    if state["names"] is None:
        vars(estimator).pop("feature_names_in_", None)
    else:
        estimator.feature_names_in_ = np.array(state["names"], dtype=object)


def constant(value: Any) -> Any:
    """Put ``value`` in a graph once, neither hashed nor searched for Dask collections."""
    return delayed(value, name=_key("constant"), traverse=False)


def task(function: Callable[..., Any], *arguments: Any) -> Any:
    """A lazy call. Wrap large or structured arguments in `constant`."""
    return delayed(function, name=_key("function"), pure=False)(*arguments)


def _key(prefix: str) -> str:
    return f"{prefix}-{uuid4().hex}"


def _column_names(X: Any) -> tuple[str, ...] | None:
    columns = getattr(X, "columns", None)
    names = () if columns is None else tuple(columns)
    return names if names and all(isinstance(name, str) for name in names) else None


def _wrap(X: Any, names: tuple[str, ...] | None) -> Rows:
    if hasattr(X, "to_dask"):
        return Rows(_checked_array(X.to_dask(), names), names, "store")
    if is_zarr(X):
        check_shape(X.shape)
        return Rows(_checked_array(from_zarr(X), names), names, "store")
    if not is_dask_collection(X):
        return Rows(check_block(X, Origin(names)), names, "memory")
    if hasattr(X, "map_partitions") and hasattr(X, "shape"):
        return Rows(_checked_frame(X, names), names, "dask")
    array = getattr(X, "data", X)  # xarray keeps its Dask array there.
    if not isinstance(array, da.Array):
        raise InputError(f"X is a {type(X).__name__}. Pass a Dask array or DataFrame.")
    return Rows(_checked_array(array, names), names, "dask")


def from_zarr(array: Any) -> Any:
    """A Dask array whose blocks hold whole rows, and whole stored chunks where those fit."""
    if absent := absent_chunks(array):
        warnings.warn(f"{array.store_path}: {absent}.", stacklevel=2)
    array = unpacked(array)
    row_bytes, stored = 8 * max(1, prod(array.shape[1:])), array.chunks[0]
    step = stored * max(1, BLOCK_BYTES // (stored * row_bytes))
    step = min(step, max(1, _STRIPE_BYTES // row_bytes))
    meta, chunks = np.empty((0,) * array.ndim, array.dtype), (step, *array.shape[1:])
    return da.from_array(array, chunks, name=_key("zarr"), meta=meta, inline_array=True)


def _chunk_starts(array: Any) -> list[int] | None:
    return None if isnan(array.shape[0]) else [0, *accumulate(array.chunks[0][:-1])]


def _checked_array(array: Any, names: tuple[str, ...] | None) -> Any:
    """A Dask array in blocks of whole rows, each checked by the task that reads it."""
    check_shape(array.shape)
    if isnan(array.shape[1]):
        raise InputError("X has an unknown number of columns. Call X.compute_chunk_sizes() first.")
    if array.numblocks[1] > 1:
        array = array.rechunk({1: -1})
    meta = np.empty((0, 0), float_type(array.dtype))
    check = constant(partial(_checked_block, names, _chunk_starts(array), meta.dtype))
    return array.map_blocks(_call_at, check, name=_key("check"), meta=meta)


def _checked_frame(frame: Any, names: tuple[str, ...] | None) -> Any:
    """A Dask DataFrame as a Dask array, with a checked block for each partition."""
    check_shape((np.nan, *frame.shape[1:]))  # type: ignore[arg-type]
    meta = np.empty((0, 0), float_type(*frame.dtypes))
    check = constant(partial(_checked_block, names, None, meta.dtype))
    shape = (np.nan, frame.shape[1])
    parts = [task(_call_at, part, check, (at,)) for at, part in enumerate(frame.to_delayed())]
    return da.concatenate([da.from_delayed(part, shape, meta=meta) for part in parts])


def _checked_block(
    names: tuple[str, ...] | None, starts: list[int] | None, dtype: Any, block: Any, index: int
) -> Matrix:
    origin = Origin(names, block=index or None) if starts is None else Origin(names, starts[index])
    return check_block(block, origin).astype(dtype, copy=False)


def _count(block: Matrix) -> int:
    return int(block.shape[0])


def _as_float(block: Matrix) -> Matrix:
    return block.astype(float_type(block.dtype), copy=False)


def _apply(function: Callable[[Matrix], Array], empty: Array, block: Matrix) -> Array:
    if not block.shape[0]:
        return empty
    with one_blas_thread_for(block.shape[0]):
        return np.asarray(function(block), empty.dtype)


def _call(block: Any, function: Callable[..., Any]) -> Any:
    return function(block)


def _call_at(block: Any, function: Callable[..., Any], block_id: tuple[int, ...] = ()) -> Any:
    return function(block, block_id[0])
