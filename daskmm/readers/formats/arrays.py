"""Files of arrays: .npy, .npz, .mat, Matrix Market and Zarr."""

import io
import math
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse
from scipy.io import loadmat, mminfo, mmread, whosmat
from scipy.io.matlab import MatReadError

from daskmm.base.arrays import Array
from daskmm.base.zarr_arrays import absent_chunks, unpacked
from daskmm.errors import InputError
from daskmm.readers import limits
from daskmm.readers.chunks import ROLES, Chunk, Request, by_row, refuse_options
from daskmm.readers.formats.anndata import is_anndata_group, read_anndata
from daskmm.readers.messages import Message, Option, OptionError
from daskmm.readers.names import ColumnFinder, fold, listed
from daskmm.readers.tables import cells
from daskmm.readers.tables.blocks import TableBlock
from daskmm.readers.tables.columns import read_table
from daskmm.readers.tables.times import TimeReader
from daskmm.readers.text import passages

_ROW_NAMES = ("x", "fea", "data", "features", "images")
_LABEL_NAMES = ("y", "gnd", "labels", "label", "target")
_MAYBE_SPARSE = ("sparse", "logical")


def read_npy(path: Path, request: Request) -> Iterator[Chunk]:
    """One array, mapped into memory."""
    return _read_arrays(str(path), {"X": np.lib.format.open_memmap(path, mode="r")}, request)


def read_npz(path: Path, request: Request) -> Iterator[Chunk]:
    """Named arrays, or one sparse matrix saved by SciPy. Pickled objects are never loaded."""
    limits.check_archive(path, limits.ARCHIVE_BYTES)
    with zipfile.ZipFile(path) as archive:
        arrays: dict[str, Any] = {
            name.removesuffix(".npy"): _NpzArray.of(archive, name)
            for name in archive.namelist()
            if name.endswith(".npy")
        }
        if {"format", "shape", "data"} <= arrays.keys():
            arrays = {"X": scipy.sparse.load_npz(path)}
        yield from _read_arrays(str(path), arrays, request)


def read_mat(path: Path, request: Request) -> Iterator[Chunk]:
    """The variables of a MATLAB file up to version 7.2."""
    try:
        sizes = (math.prod(shape) for _, shape, kind in whosmat(path) if kind not in _MAYBE_SPARSE)
        limits.check_unpacked(path, sum(sizes), limits.ARCHIVE_BYTES)  # A byte or more each.
        variables = loadmat(path, spmatrix=False)
    except NotImplementedError:
        raise InputError(f"{path} is a MATLAB 7.3 file. Save it with the option -v7.") from None
    except MatReadError as error:
        raise ValueError(str(error)) from error
    arrays = {
        name: _cell_array_as_text(value) for name, value in variables.items() if name[0] != "_"
    }
    return _read_arrays(str(path), arrays, request)


def read_matrix_market(path: Path, request: Request) -> Iterator[Chunk]:
    """A sparse or dense matrix, as from SciPy, R or Cell Ranger."""
    parts = (passage.encode() for _, passage in passages(path, request.options.encoding))
    height, width, entries, *_ = mminfo(io.BytesIO(top := next(parts, b"")))
    shape = (width, height) if request.options.transpose else (height, width)
    limits.check_shape(str(path), shape, is_sparse=True)
    text = b"".join([top, *parts])
    if entries > len(text):  # Memory would be set aside for them all.
        raise InputError(f"{path} is cut short: its header counts {entries:,} values.")
    return _read_arrays(str(path), {"X": mmread(io.BytesIO(text), spmatrix=False)}, request)


def read_zarr(path: Path, request: Request) -> Iterator[Chunk]:
    """An array, a group of them, or AnnData. The option ``array`` may be a path in the group."""
    import zarr  # It takes 0.2 s, which every run of a workflow would pay.

    node = zarr.open(path, mode="r")
    arrays: dict[str, Any] = {"X": node}
    if isinstance(node, zarr.Group):
        if is_anndata_group(node):
            return read_anndata(path, node, request)
        arrays, wanted = dict(sorted(node.arrays())), request.options.array
        if wanted and isinstance(inner := node.get(wanted), zarr.Array):
            arrays[wanted] = inner
    main = _main_array(str(path), arrays, request.options.array)
    if absent := absent_chunks(arrays[main]):
        request.note(f"{path}: {absent}")
    return _read_arrays(str(path), arrays | {main: unpacked(arrays[main])}, request)


def _cell_array_as_text(value: Any) -> Any:
    """A cell array, in which MATLAB keeps a list of names, as an array of strings."""
    if isinstance(value, np.ndarray) and value.dtype == object:
        texts = ["".join(map(str, np.ravel(cell))) for cell in value.flat]
        return np.array(texts).reshape(value.shape)
    return value


@dataclass
class _NpzArray:
    """An array in a .npz file whose shape is known before it is unpacked."""

    archive: zipfile.ZipFile
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    content: Array | None = None

    @classmethod
    def of(cls, archive: zipfile.ZipFile, name: str) -> "_NpzArray":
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


class _Transposed:
    """An array with its last axis first, read in slices of that axis."""

    def __init__(self, array: Any) -> None:
        self._array, self.dtype = array, array.dtype
        self.shape = (*array.shape[-1:], *array.shape[:-1])

    def __getitem__(self, rows: slice) -> Array:
        return np.moveaxis(np.asarray(self._array[..., rows]), -1, 0)


def _read_arrays(source: str, arrays: Mapping[str, Any], request: Request) -> Iterator[Chunk]:
    """Rows from one of the named arrays, with labels, ids, times and kept columns from others."""
    refuse_options(source, request.options, "text")
    main = _main_array(source, arrays, request.options.array)
    X = arrays[main]
    if len(arrays) > 1 or scipy.sparse.issparse(X):
        held = set(map(fold, arrays))
        named = {role: fold(getattr(request.options, role) or "") for role in request.optional}
        request = request.without(
            role
            for role, name in named.items()
            if name not in held and (scipy.sparse.issparse(X) or not name.isdecimal())
        )
    options = request.options
    if not X.shape or (X.dtype.kind not in "biuf" and not X.dtype.names):
        raise InputError(
            f"{source}: {main} holds {X.dtype} of shape {X.shape}, not rows of numbers."
        )
    sparse = scipy.sparse.issparse(X)
    if options.transpose and not X.dtype.names:
        X = X.T if sparse else _Transposed(X)
        arrays, options = {**arrays, main: X}, replace(options, transpose=False)
    n_rows, width = X.shape[0], math.prod(X.shape[1:])
    limits.check_shape(source, X.shape, sparse)
    beside = _arrays_beside(source, arrays, main, request)
    image_shape = _image_shape(arrays, X.shape)
    kept = _arrays_kept(source, arrays, main, request)
    unused = set(arrays) - {main, *beside.values(), *kept, "shape" if image_shape else main}
    if len(arrays) > 1:
        request.note(f"Rows from the array {listed([main])}")
    if unused:
        request.note(f"Arrays left out: {listed(sorted(unused))}")

    within = replace(options, **dict.fromkeys(beside))  # type: ignore[arg-type]
    within = replace(within, keep=()) if kept else within
    if sparse:
        refused = ("columns", "exclude", "label", "id", "time", "keep", "categorical")
        refuse_options(source, within, *refused)
        X = scipy.sparse.csr_matrix(X)
        X.check_format()
    step = limits.chunk_rows(X.nnz // max(1, n_rows) if sparse else width)
    starts = range(0, n_rows, step)
    parts = (X[start : start + step] for start in starts)
    if not (sparse or X.dtype.names):
        parts = (_in_native_byte_order(part).reshape(len(part), width) for part in parts)
    if X.dtype.names or within.names or within.columns:
        limits.check_table_width(source, width)
        refuse_options(source, within, "transpose")
        chunks = read_table(
            map(partial(_block, source), starts, parts), replace(request, options=within)
        )
    else:
        chunks = (
            Chunk(source=source, X=part, locate=by_row(source, start), image_shape=image_shape)
            for start, part in zip(starts, parts, strict=True)
        )
    times = TimeReader(options.time_format, request.note)
    for start, chunk in zip(starts, chunks, strict=True):
        for role, name in beside.items():
            column = _arrow(_vector_slice(arrays[name], start, step))
            if role == "label":
                chunk = replace(chunk, labels=cells.labels(column), label_name=name)
            elif role == "id":
                chunk = replace(chunk, ids=cells.values(column), id_name=name)
            else:
                place = partial(lambda locate, row: locate(row, None), chunk.locate)
                chunk = replace(chunk, times=times.read(column, place), time_name=name)
        carried = {
            name: cells.texts(_arrow(_vector_slice(arrays[name], start, step))) for name in kept
        }
        yield replace(chunk, kept=chunk.kept | carried)


def _main_array(source: str, arrays: Mapping[str, Any], wanted: str | None) -> str:
    """The name of the array with the rows: the one `wanted`, or else the only likely one."""
    names = list(arrays)
    if wanted is not None:
        return names[ColumnFinder(source, names, "array").one(wanted, "array")]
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
    names, shape = ColumnFinder(source, others, "array"), arrays[main].shape
    found = {}
    for role in ROLES:
        wanted = getattr(request.options, role)
        if wanted is None:
            continue
        is_column = wanted.strip().isdecimal() or arrays[main].dtype.names or not others
        if names.get(wanted) is not None or not is_column:
            found[role] = others[names.one(wanted, role)]
    for name in others:
        usual = fold(name) in _LABEL_NAMES and not arrays[name].dtype.hasobject
        if usual and request.options.label is None and _vector_length(arrays[name]) in shape[:2]:
            found.setdefault("label", name)
    _check_lengths(source, arrays, main, found.values())
    return found


def _arrays_kept(source: str, arrays: Mapping[str, Any], main: str, request: Request) -> list[str]:
    """The arrays that ``keep`` names. If the file has only one array, it names columns instead."""
    if not (others := [name for name in arrays if name != main]):
        return []
    names = ColumnFinder(source, others, "array")
    kept = [others[at] for at in names.many(request.options.keep, "keep")]
    _check_lengths(source, arrays, main, kept)
    return kept


def _check_lengths(source: str, arrays: Mapping[str, Any], main: str, names: Iterable[str]) -> None:
    shape = arrays[main].shape
    for name in names:
        if _vector_length(arrays[name]) != shape[0]:
            turn = Message(" For a sample in each column, ", Option("transpose", True, "pass"), ".")
            raise OptionError(
                f"{source}: {name} has shape {arrays[name].shape}, but {main} has "
                f"{shape[0]:,} rows.",
                turn if _vector_length(arrays[name]) == shape[-1] else "",
            )


def _vector_length(array: Any) -> int | None:
    """The length of a vector, be it a row or a column."""
    size = math.prod(array.shape)
    return size if size in array.shape and not scipy.sparse.issparse(array) else None


def _vector_slice(vector: Any, start: int, count: int) -> Any:
    axis = vector.shape.index(_vector_length(vector))
    return vector[(slice(None),) * axis + (slice(start, start + count),)]


def _image_shape(arrays: Mapping[str, Any], shape: tuple[int, ...]) -> tuple[int, ...] | None:
    """Rows are pictures if the array's own shape says so, or an array called `shape` does."""
    picture = shape[1:]
    stated = arrays.get("shape")
    if stated is not None and stated.dtype.kind in "iu" and _vector_length(stated) in (2, 3):
        picture = tuple(int(size) for size in np.ravel(stated[...]))
    if len(picture) == 3 and picture[2] == 1:
        picture = picture[:2]
    fits = math.prod(picture) == math.prod(shape[1:]) and min(picture, default=0) > 1
    return picture if fits and (len(picture) == 2 or picture[2:] == (3,)) else None


def _in_native_byte_order(values: Any) -> Array:
    array = np.asarray(values)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _arrow(values: Any) -> Any:
    values = _in_native_byte_order(values).ravel()
    return pa.array(values.tolist() if values.dtype.kind in "SUT" else values, from_pandas=True)


def _block(source: str, start: int, part: Array) -> TableBlock:
    """Rows of an array as a table, so that options can name its columns or fields."""
    fields = part.dtype.names
    columns = [part[field] for field in fields] if fields else list(part.T)
    if any(column.ndim > 1 for column in columns):
        raise InputError(f"{source} has fields with several values. Save a plain matrix.")
    return TableBlock(
        source=source,
        headings=list(fields or [""] * len(columns)),
        columns=[_arrow(column + 0 if column.dtype == bool else column) for column in columns],
        lines=start + 1 + np.arange(len(part)),
        unit="row",
        named=bool(fields),
        typed=True,
    )
