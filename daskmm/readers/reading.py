"""Reading any mix of inputs as one run of checked chunks."""

import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError

from daskmm.errors import InputError
from daskmm.readers.categories import categorical_among, commonest_values, encoded, loose_spelling
from daskmm.readers.chunks import ROLES, Chunk, Request
from daskmm.readers.finding import Input, find_inputs
from daskmm.readers.formats.anndata import read_h5ad
from daskmm.readers.formats.arff import read_arff
from daskmm.readers.formats.arrays import (
    read_mat,
    read_matrix_market,
    read_npy,
    read_npz,
    read_zarr,
)
from daskmm.readers.formats.delimited import read_delimited
from daskmm.readers.formats.documents import read_documents
from daskmm.readers.formats.images import read_images
from daskmm.readers.formats.items import Item
from daskmm.readers.formats.json_lines import read_json_lines
from daskmm.readers.formats.libsvm import read_libsvm
from daskmm.readers.formats.parquet import read_parquet
from daskmm.readers.formats.spreadsheets import read_spreadsheet
from daskmm.readers.formats.streams import read_stream
from daskmm.readers.gaps import Gaps
from daskmm.readers.messages import Hint, Option, OptionError
from daskmm.readers.names import ColumnFinder, counted, fold, listed, listed_files, shown
from daskmm.readers.tables.columns import read_table

_TABLES: dict[str, Callable[..., Any]] = {
    "delimited": read_delimited,
    "spreadsheet": read_spreadsheet,
    "arff": read_arff,
    "json": read_json_lines,
    "parquet": read_parquet,
}
_OTHERS: dict[str, Callable[..., Any]] = {
    "npy": read_npy,
    "npz": read_npz,
    "mat": read_mat,
    "mtx": read_matrix_market,
    "zarr": read_zarr,
    "h5ad": read_h5ad,
    "libsvm": read_libsvm,
    "image": read_images,
    "document": read_documents,
}
_ITEMS = ("image", "document")
_USUAL_ROLES = {"id": "id", "index": "id", "label": "label", "class": "label", "target": "label"}
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d\d").fullmatch
# Beyond this many, labels are names or a quantity, and their spellings are not compared.
_MOST_CLASSES = 1000
# What the libraries raise for a file that is cut short, damaged or not what its name says.
_UNREADABLE = (
    OSError,
    ValueError,
    EOFError,
    LookupError,
    RuntimeError,
    OverflowError,
    CalamineError,
    lzma.LZMAError,
    pa.ArrowException,
    zipfile.BadZipFile,
    zlib.error,
)


def read(paths: Sequence[str | Path], request: Request) -> Iterator[Chunk]:
    """Read files and folders in order, a chunk at a time.

    Every chunk has rows, finite values and the same columns in the same order. What was used,
    left out or dropped is told to ``request.note``.

    Raises
    ------
    InputError
        At any chunk, so a caller that writes as it reads must be able to undo that.
    """
    note: Callable[[str], None] = cache(request.note)  # says each thing once
    request = replace(request, note=note)
    batches = list(_batches(find_inputs(paths, request.options, note)))
    vocabulary = categorical_among(request.columns or ())
    if request.options.categorical and request.columns is None:
        vocabulary = commonest_values(c for inputs in batches for c in _read_batch(inputs, request))
    first: Chunk | None = None
    spellings: dict[str, str] = {}
    gaps, seen = Gaps(request), 0
    for inputs in batches:
        before = seen
        chunks = filter(len, _read_batch(inputs, request))
        for chunk in (part for whole in chunks for part in encoded(whole, vocabulary, note)):
            if first is None:
                chunk = aligned(chunk, request, "is expected")
                request = replace(request, columns=chunk.columns, width=_width(chunk))
                _describe(first := chunk.take(np.arange(1)), note)
            else:
                chunk = _with_same_roles(aligned(chunk, request, "came before"), first)
            if request.options.image_size and not chunk.image_shape:
                chunk = _as_pictures(chunk, request)
            _hint_at_spellings(chunk, spellings, note)
            chunk = replace(chunk, rows=seen + 1 + np.arange(len(chunk)))
            seen += len(chunk)
            if len(chunk := gaps.without_gaps(chunk)):
                yield chunk
        if seen == before and len(batches) == 1:
            raise InputError(f"{inputs[0].path} has no rows.")
        if seen == before:  # Spark writes a job's first part even if it is empty.
            note(f"Left out {inputs[0].path}, which has no rows")
    if not seen:
        raise InputError("None of the files has rows.")
    gaps.finish()


def _batches(inputs: Iterable[Input]) -> Iterator[list[Input]]:
    """Lists of inputs to read in one go: images, documents or LIBSVM files, or one other file."""
    for name, group in groupby(inputs, lambda found: found.format):
        if name in (*_ITEMS, "libsvm"):
            yield list(group)
        else:
            yield from ([found] for found in group)


def _read_batch(inputs: list[Input], request: Request) -> Iterator[Chunk]:
    """Call the reader of the inputs' format, and turn its library's failures into `InputError`."""
    path, name, _ = inputs[0]
    if name == "stream":  # A store reports its own damage.
        yield from read_stream(path, request)
        return
    reader = _TABLES.get(name) or _OTHERS[name]
    try:
        if name in _ITEMS:
            folders = {found.within for found in inputs}
            base = request.base or (folders.pop() if len(folders) == 1 else None)
            items = [Item.of(found, base) for found in inputs]
            yield from reader(items, request.without(ROLES))
        elif name == "libsvm":
            yield from reader([found.path for found in inputs], request.without(ROLES))
        elif name in _TABLES:
            yield from read_table(reader(path, request), request)
        else:
            yield from reader(path, request)
    except InputError:
        raise
    except _UNREADABLE as error:
        paths = listed_files(found.path for found in inputs)
        raise InputError(f"Cannot read {paths}: {str(error).rstrip('.')[:300]}.") from error


def _as_pictures(chunk: Chunk, request: Request) -> Chunk:
    """Mark flat rows as pictures of the option ``image_size``, or note that they do not fit."""
    try:
        return replace(chunk, image_shape=request.options.image_shape(_width(chunk)))
    except OptionError as error:
        request.note(error.args[0])
        return chunk


def _width(chunk: Chunk) -> int | None:
    return int(chunk.X.shape[1]) if chunk.X.ndim == 2 else None


def _describe(chunk: Chunk, note: Callable[[str], None]) -> None:
    """Note which columns the first chunk uses, and hint at any that look like ids or labels."""
    if (width := _width(chunk)) is not None:
        names = f": {listed(chunk.columns)}" if chunk.columns else ""
        note(f"Using {counted(width, 'column')}{names}")
    for name in chunk.columns or ():
        if role := _USUAL_ROLES.get(fold(name)):
            hint = f"Hint: {name} counts as a measurement. If it is none, "
            note(Hint(hint, Option(role, name, "pass")))
    if chunk.ids is not None and _ROUNDED(first := str(chunk.ids[0])):
        note(Hint(f"Hint: the id {first} looks rounded by a spreadsheet. Read the workbook itself"))
    if chunk.labels is not None:
        note(f"Labels from: {'sub-folders' if chunk.from_folders else listed([chunk.label_name])}")


def _hint_at_spellings(chunk: Chunk, first: dict[str, str], note: Callable[[str], None]) -> None:
    """Point out labels such as Oak and oak, or 1 and 1.0. They may differ on purpose."""
    if chunk.labels is None or chunk.labels.dtype != object or len(first) > _MOST_CLASSES:
        return
    for label in islice(dict.fromkeys(chunk.labels), _MOST_CLASSES):
        other = first.setdefault(loose_spelling(label), label)
        if other != label:
            note(Hint(f"Hint: the labels {shown(other)} and {shown(label)} count as two classes"))
            return


def aligned(chunk: Chunk, request: Request, what: str) -> Chunk:
    """Put the columns in the expected order: by name where both sides have names.

    `what` tells in an error where that order is from: "is expected" or "came before".
    """
    width, expected = _width(chunk), request.columns
    if width == 0:
        raise InputError(f"{chunk.source} has no columns.")
    if width is None or request.width is None or (expected and chunk.columns == expected):
        return chunk
    if expected is None or chunk.columns is None:
        if width != request.width and chunk.image_shape:
            tall, wide, *colours = chunk.image_shape
            raise OptionError(
                f"{chunk.source} has {'colour' if colours else 'grey'} images of {wide}x{tall}, "
                f"with {width:,} values each, unlike the {request.width:,} of what {what}. See ",
                Option("image_size"),
                ".",
            )
        if width != request.width:
            raise OptionError(
                f"{chunk.source} gives {counted(width, 'column')} of numbers, unlike the "
                f"{request.width:,} of what {what}. See ",
                Option("label"),
                ", ",
                Option("columns"),
                " and ",
                Option("exclude"),
                ".",
            )
        if expected or chunk.columns:
            request.note(f"{chunk.source}: columns matched by position, for want of names")
        return replace(chunk, columns=expected)
    names = ColumnFinder(chunk.source, chunk.columns)
    order = [names.get(name) for name in expected]
    absent = [name for name, at in zip(expected, order, strict=True) if at is None]
    extra = [chunk.columns[at] for at in sorted(set(range(width)).difference(order))]
    if absent or len(set(order)) < len(order) or (extra and not request.ignore_others):
        raise InputError(
            f"The columns of {chunk.source} differ from what {what}. "
            f"Missing: {listed(absent) or 'none'}. Extra: {listed(extra) or 'none'}."
        )
    if extra:
        request.note(f"Left out as unknown to the model: {listed(extra)}")
    return replace(
        chunk,
        X=chunk.X[:, order],
        columns=expected,
        locate=lambda row, column: chunk.locate(row, None if column is None else order[column]),
    )


def _with_same_roles(chunk: Chunk, first: Chunk) -> Chunk:
    """The chunk with the kept columns of the first, which are empty where it lacks them."""
    for role in ("labels", "ids", "times"):
        if (getattr(chunk, role) is None) != (getattr(first, role) is None):
            raise InputError(f"Only one of {first.source} and {chunk.source} has {role}.")
    own = {fold(name): values for name, values in chunk.kept.items()} | chunk.kept
    empty = np.full(len(chunk), "", object)
    return replace(
        chunk, kept={name: own.get(name, own.get(fold(name), empty)) for name in first.kept}
    )
