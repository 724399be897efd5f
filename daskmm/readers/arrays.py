"""Files of arrays: .npy, .npz, .mat and Zarr."""

import math
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse

from daskmm.arrays import Array
from daskmm.errors import InputError
from daskmm.readers import cells, limits
from daskmm.readers.chunks import Chunk, Request, by_row, refuse_options
from daskmm.readers.messages import Option, OptionError
from daskmm.readers.names import Names, distinct, fold, listed
from daskmm.readers.tables import Block, read_table

_ROW_NAMES = ("x", "fea", "data", "features", "images")
_LABEL_NAMES = ("y", "gnd", "labels", "label", "target")


def read_npy(path: Path, request: Request) -> Iterator[Chunk]:
    """One array, mapped into memory."""
    return _read_arrays(str(path), {"X": np.lib.format.open_memmap(path, mode="r")}, request)


def read_npz(path: Path, request: Request) -> Iterator[Chunk]:
    """Named arrays, or one sparse matrix saved by SciPy. Pickled objects are never loaded."""
    with zipfile.ZipFile(path) as archive:
        arrays: dict[str, Any] = {
            name.removesuffix(".npy"): _Member.of(archive, name)
            for name in archive.namelist()
            if name.endswith(".npy")
        }
        if {"format", "shape", "data"} <= arrays.keys():
            arrays = {"X": scipy.sparse.load_npz(path)}
        yield from _read_arrays(str(path), arrays, request)


def read_mat(path: Path, request: Request) -> Iterator[Chunk]:
    """The variables of a MATLAB file up to version 7.2."""
    from scipy.io import loadmat

    try:
        variables = loadmat(path, spmatrix=False)
    except NotImplementedError:
        raise InputError(f"{path} is a MATLAB 7.3 file. Save it with the option -v7.") from None
    arrays = {name: _without_cells(value) for name, value in variables.items() if name[0] != "_"}
    return _read_arrays(str(path), arrays, request)


def read_zarr(path: Path, request: Request) -> Iterator[Chunk]:
    """An array, or a group of them."""
    import zarr

    node = zarr.open(path, mode="r")
    arrays = dict(sorted(node.arrays())) if isinstance(node, zarr.Group) else {"X": node}
    _note_absent_chunks(
        path, arrays[_main_array(str(path), arrays, request.options.array)], request
    )
    return _read_arrays(str(path), arrays, request)


def _note_absent_chunks(path: Path, X: Any, request: Request) -> None:
    """Zarr does not store a chunk that holds only the fill value, so a lost one looks the same."""
    if not X.size:
        return
    unit = X.shards or X.chunks
    due = math.prod(math.ceil(size / step) for size, step in zip(X.shape, unit, strict=True))
    if (absent := due - X.nchunks_initialized * math.prod(X.chunks) // math.prod(unit)) > 0:
        request.note(
            f"{path}: {absent:,} of {due:,} chunks are not stored, and read as {X.fill_value}"
        )


def _without_cells(value: Any) -> Any:
    """MATLAB keeps a list of names as a cell array, each in an array of its own."""
    if isinstance(value, np.ndarray) and value.dtype == object:
        return np.array(["".join(map(str, np.ravel(cell))) for cell in value.flat]).reshape(
            value.shape
        )
    return value


@dataclass
class _Member:
    """An array in a .npz file whose shape is known before it is unpacked."""

    archive: zipfile.ZipFile
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    content: Array | None = None

    @classmethod
    def of(cls, archive: zipfile.ZipFile, name: str) -> "_Member":
        with archive.open(name) as file:
            if np.lib.format.read_magic(file) == (1, 0):
                shape, _, dtype = np.lib.format.read_array_header_1_0(file)
            else:
                shape, _, dtype = np.lib.format.read_array_header_2_0(file)
        return cls(archive, name, shape, dtype)

    def __getitem__(self, index: Any) -> Any:
        if self.dtype.hasobject:
            raise InputError(
                f"{self.archive.filename}: {self.name} holds pickled objects, which are not "
                "loaded. Save it as numbers, or as text with astype(str)."
            )
        if self.content is None:
            with self.archive.open(self.name) as file:
                self.content = np.lib.format.read_array(file, allow_pickle=False)
        return self.content[index]


def _read_arrays(source: str, arrays: Mapping[str, Any], request: Request) -> Iterator[Chunk]:
    options = request.options
    refuse_options(source, options, "text")
    main = _main_array(source, arrays, options.array)
    X = arrays[main]
    if not X.shape or (X.dtype.kind not in "biuf" and not X.dtype.names):
        raise InputError(
            f"{source}: {main} holds {X.dtype} of shape {X.shape}, not rows of numbers."
        )
    n_rows, width = X.shape[0], math.prod(X.shape[1:])
    sparse = scipy.sparse.issparse(X)
    limits.check_width(source, width, limits.SPARSE_WIDTH if sparse else limits.ROW_WIDTH)
    beside = _arrays_beside(source, arrays, main, request)
    image_shape = _image_shape(arrays, X.shape)
    unused = set(arrays) - {main, *beside.values(), "shape" if image_shape else main}
    if len(arrays) > 1:
        request.note(f"Rows from the array {listed([main])}")
    if unused:
        request.note(f"Arrays left out: {listed(sorted(unused))}")

    within = replace(options, **dict.fromkeys(beside))  # type: ignore[arg-type]
    if sparse:
        refuse_options(source, within, "columns", "exclude", "label", "id", "time")
        X = scipy.sparse.csr_matrix(X)
        X.check_format()
    step = limits.chunk_rows(X.nnz // max(1, n_rows) if sparse else width)
    starts = range(0, n_rows, step)
    parts = (X[start : start + step] for start in starts)
    if not (sparse or X.dtype.names):
        parts = (_native(part).reshape(len(part), width) for part in parts)
    if X.dtype.names or within.roles or within.columns or within.exclude:
        limits.check_table_width(source, width)
        chunks = read_table(
            map(partial(_block, source), starts, parts), replace(request, options=within)
        )
    else:
        chunks = (
            Chunk(source=source, X=part, locate=by_row(source, start), image_shape=image_shape)
            for start, part in zip(starts, parts, strict=True)
        )
    for start, chunk in zip(starts, chunks, strict=True):
        for role, name in beside.items():
            column = _arrow(_rows(arrays[name], start, step))
            if role == "label":
                chunk = replace(chunk, labels=cells.labels(column), label_name=name)
            elif role == "id":
                chunk = replace(chunk, ids=cells.values(column), id_name=name)
            else:
                place = partial(lambda locate, row: locate(row, None), chunk.locate)
                chunk = replace(chunk, times=cells.times(column, options.time_format, place))
        yield chunk


def _main_array(source: str, arrays: Mapping[str, Any], wanted: str | None) -> str:
    names = list(arrays)
    if wanted is not None:
        return names[Names(source, names, "array").one(wanted, "array")]
    matrices = [name for name in names if sum(size > 1 for size in arrays[name].shape) > 1]
    usual = [name for name in names if fold(name) in _ROW_NAMES]
    for candidates in (names, [name for name in usual if name in matrices], matrices, usual):
        if len(candidates) == 1:
            return candidates[0]
    if not names:
        raise InputError(f"{source} holds no arrays.")
    described = listed(f"{name} {arrays[name].shape}" for name in names)
    raise OptionError(
        f"{source} holds {described}. Choose the one with the rows by ", Option("array"), "."
    )


def _arrays_beside(
    source: str, arrays: Mapping[str, Any], main: str, request: Request
) -> dict[str, str]:
    """The arrays that hold a label, id or time for each row, by that role."""
    others = [name for name in arrays if name != main]
    names, shape = Names(source, others, "array"), arrays[main].shape
    found = {}
    for role in ("label", "id", "time"):
        wanted = getattr(request.options, role)
        if wanted is None:
            continue
        is_column = wanted.strip().isdecimal() or arrays[main].dtype.names or not others
        if names.get(wanted) is not None or not is_column:
            found[role] = others[names.one(wanted, role)]
    for name in others:
        usual = fold(name) in _LABEL_NAMES and not arrays[name].dtype.hasobject
        if usual and request.options.label is None and _length(arrays[name]) in shape[:2]:
            found.setdefault("label", name)
    for name in found.values():
        if _length(arrays[name]) != shape[0]:
            turned = _length(arrays[name]) in shape[1:]
            raise InputError(
                f"{source}: {name} has shape {arrays[name].shape}, but {main} has {shape[0]:,} "
                f"rows.{f' Save {main} transposed, one sample to a row.' if turned else ''}"
            )
    return found


def _length(array: Any) -> int | None:
    """The length of a vector, be it a row or a column."""
    size = math.prod(array.shape)
    return size if size in array.shape and not scipy.sparse.issparse(array) else None


def _rows(vector: Any, start: int, count: int) -> Any:
    axis = vector.shape.index(_length(vector))
    return vector[(slice(None),) * axis + (slice(start, start + count),)]


def _image_shape(arrays: Mapping[str, Any], shape: tuple[int, ...]) -> tuple[int, ...] | None:
    """Rows are pictures if the array's own shape says so, or an array called `shape` does."""
    picture = shape[1:]
    stated = arrays.get("shape")
    if stated is not None and stated.dtype.kind in "iu" and _length(stated) in (2, 3):
        picture = tuple(int(size) for size in np.ravel(stated[...]))
    if len(picture) == 3 and picture[2] == 1:
        picture = picture[:2]
    fits = math.prod(picture) == math.prod(shape[1:]) and min(picture, default=0) > 1
    return picture if fits and (len(picture) == 2 or picture[2:] == (3,)) else None


def _native(values: Any) -> Array:
    array = np.asarray(values)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _arrow(values: Any) -> Any:
    values = _native(values).ravel()
    return pa.array(values.tolist() if values.dtype.kind in "SUT" else values, from_pandas=True)


def _block(source: str, start: int, part: Array) -> Block:
    fields = part.dtype.names
    columns = [part[field] for field in fields] if fields else list(part.T)
    if any(column.ndim > 1 for column in columns):
        raise InputError(f"{source} has fields with several values. Save a plain matrix.")
    return Block(
        source=source,
        names=distinct(fields or [""] * len(columns)),
        columns=[_arrow(column + 0 if column.dtype == bool else column) for column in columns],
        lines=start + 1 + np.arange(len(part)),
        unit="row",
        named=bool(fields),
        typed=True,
    )
