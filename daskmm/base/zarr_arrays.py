"""Zarr arrays from other programs: their packed values, their gaps and their lost chunks."""

import base64
import math
from typing import Any

import numpy as np

from daskmm.base.arrays import Array


def is_zarr(X: Any) -> bool:
    """Whether `X` has the interface of a Zarr array."""
    return all(hasattr(type(X), name) for name in ("__getitem__", "chunks", "shards", "store_path"))


def absent_chunks(array: Any) -> str | None:
    """Say how many chunks are not stored, if any are.

    Zarr does not store a chunk that holds only the fill value, so a lost one looks the same.
    """
    if not array.size:
        return None
    unit = array.shards or array.chunks
    due = math.prod(math.ceil(size / step) for size, step in zip(array.shape, unit, strict=True))
    absent = due - array.nchunks_initialized * math.prod(array.chunks) // math.prod(unit)
    if absent <= 0:
        return None
    return f"{absent:,} of {due:,} chunks are not stored, and read as {array.fill_value}"


def unpacked(array: Any) -> Any:
    """The array itself, or a view that follows its attributes in the CF conventions."""
    if array.dtype.kind not in "iuf":
        return array
    scale, offset = array.attrs.get("scale_factor", 1), array.attrs.get("add_offset", 0)
    gaps = [gap for gap in _gap_values(array) if not math.isnan(gap)]
    return _Unpacked(array, gaps, scale, offset) if gaps or (scale, offset) != (1, 0) else array


def _gap_values(array: Any) -> list[float]:
    """The stored values that stand for a missing one."""
    stated = [array.attrs.get("_FillValue"), *np.ravel(array.attrs.get("missing_value", []))]
    if "_ARRAY_DIMENSIONS" in array.attrs and array.fill_value:
        stated.append(array.fill_value)  # Where xarray puts _FillValue in Zarr's format 2.
    return [_number(value) for value in stated if value is not None]


def _number(value: Any) -> float:
    if isinstance(value, str) and value.endswith("="):  # How xarray writes a float.
        return float(np.frombuffer(base64.b64decode(value), "<f8")[0])
    return float(value)


class _Unpacked:
    """Gives stored value × scale + offset, and NaN for a gap."""

    def __init__(self, array: Any, gaps: list[float], scale: float, offset: float) -> None:
        self._array, self._gaps, self._scale, self._offset = array, gaps, scale, offset
        self.shape, self.ndim, self.chunks = array.shape, array.ndim, array.chunks
        self.dtype = np.dtype(np.float32 if array.dtype == np.float32 else np.float64)

    def __getitem__(self, index: Any) -> Array:
        stored = np.asarray(self._array[index], self.dtype)
        is_gap = np.isin(stored, np.array(self._gaps, self.dtype))
        return np.where(is_gap, np.nan, stored * self._scale + self._offset)
