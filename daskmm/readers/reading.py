"""Reading any mix of inputs as one run of checked chunks."""

import lzma
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import scipy.io.matlab
import scipy.sparse

from daskmm.arrays import Array
from daskmm.errors import InputError
from daskmm.readers.arff import read_arff
from daskmm.readers.arrays import read_mat, read_npy, read_npz, read_zarr
from daskmm.readers.chunks import Chunk, Request
from daskmm.readers.delimited import read_delimited
from daskmm.readers.finding import Input, find_inputs
from daskmm.readers.images import ImageFile, read_images
from daskmm.readers.libsvm import read_libsvm
from daskmm.readers.messages import Message, Option, OptionError
from daskmm.readers.names import Names, counted, fold, listed, shown
from daskmm.readers.records import read_json_lines, read_parquet
from daskmm.readers.tables import read_table

_TABLES = {
    "delimited": read_delimited,
    "arff": read_arff,
    "json": read_json_lines,
    "parquet": read_parquet,
}
_ARRAYS = {"npy": read_npy, "npz": read_npz, "mat": read_mat, "zarr": read_zarr}
_USUAL_ROLES = {"id": "id", "index": "id", "label": "label", "class": "label", "target": "label"}
_GAPS_NAMED = 20
# Beyond this many, labels are names or a quantity, and their spellings are not compared.
_MOST_CLASSES = 1000
# What the libraries raise for a file that is cut short, damaged or not what its name says.
_UNREADABLE = (
    OSError,
    ValueError,
    EOFError,
    LookupError,
    RuntimeError,
    lzma.LZMAError,
    pa.ArrowException,
    scipy.io.matlab.MatReadError,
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
    first: Chunk | None = None
    spellings: dict[str, str] = {}
    seen = dropped = 0
    for inputs in _batches(find_inputs(paths, request.options.encoding, note)):
        before = seen
        for chunk in _guarded(inputs, request):
            if not len(chunk):
                continue
            if first is None:
                chunk = first = _aligned(chunk, request, "is expected")
                request = replace(request, columns=first.columns, width=_width(first))
                _describe(first, note)
            else:
                chunk = _aligned(chunk, request, "came before")
                _check_same_roles(chunk, first)
            _hint_at_spellings(chunk, spellings, note)
            chunk = replace(chunk, rows=seen + 1 + np.arange(len(chunk)))
            seen += len(chunk)
            complete = _complete_rows(chunk, request)
            dropped += len(chunk) - len(complete)
            if len(complete):
                yield chunk if len(complete) == len(chunk) else chunk.take(complete)
        if seen == before:
            raise InputError(f"{inputs[0].path} has no rows.")
    if dropped == seen:
        raise OptionError(
            "Every row has a missing value. Leave gappy columns out with ", Option("exclude"), "."
        )
    if dropped:
        note(f"Dropped {dropped:,} of {counted(seen, 'row')} for missing values")


def _batches(inputs: Iterable[Input]) -> Iterator[list[Input]]:
    """Images are read together, as are LIBSVM files, since together they settle the width."""
    for name, group in groupby(inputs, lambda found: found.format):
        if name in ("image", "libsvm"):
            yield list(group)
        else:
            yield from ([found] for found in group)


def _guarded(inputs: list[Input], request: Request) -> Iterator[Chunk]:
    path, name, _ = inputs[0]
    if name == "stream":  # A store reports its own damage. Imported late, as it brings in Dask.
        from daskmm.readers.streams import read_stream

        yield from read_stream(path, request)
        return
    try:
        if name == "image":
            folders = {found.within for found in inputs}
            base = request.base or (folders.pop() if len(folders) == 1 else None)
            yield from read_images([_image_file(found, base) for found in inputs], request)
        elif name == "libsvm":
            yield from read_libsvm([found.path for found in inputs], request)
        elif name in _TABLES:
            yield from read_table(_TABLES[name](path, request), request)
        else:
            yield from _ARRAYS[name](path, request)
    except InputError:
        raise
    except _UNREADABLE as error:
        paths = listed(str(found.path) for found in inputs)
        raise InputError(f"Cannot read {paths}: {str(error).rstrip('.')[:300]}.") from error


def _image_file(found: Input, base: Path | None) -> ImageFile:
    def text(path: Path) -> str:  # A name need not be valid Unicode; results must be.
        return path.as_posix().encode(errors="backslashreplace").decode()

    inner = found.path.relative_to(found.within or found.path.parent)
    label = unicodedata.normalize("NFC", text(inner.parent)) if len(inner.parts) > 1 else ""
    return ImageFile(found.path, text(found.path.relative_to(base) if base else found.path), label)


def _width(chunk: Chunk) -> int | None:
    return int(chunk.X.shape[1]) if chunk.X.ndim == 2 else None


def _describe(chunk: Chunk, note: Callable[[str], None]) -> None:
    if (width := _width(chunk)) is not None:
        names = f": {listed(chunk.columns)}" if chunk.columns else ""
        note(f"Using {counted(width, 'column')}{names}")
    for name in chunk.columns or ():
        if role := _USUAL_ROLES.get(fold(name)):
            hint = f"Hint: {name} counts as a measurement. If it is none, "
            note(Message(hint, Option(role, name, "pass")))
    if chunk.labels is not None:
        note(f"Labels from: {'sub-folders' if chunk.from_images else listed([chunk.label_name])}")


def _hint_at_spellings(chunk: Chunk, first: dict[str, str], note: Callable[[str], None]) -> None:
    """Point out labels such as Oak and oak, or 1 and 1.0. They may differ on purpose."""
    if chunk.labels is None or chunk.labels.dtype != object or len(first) > _MOST_CLASSES:
        return
    for label in islice(dict.fromkeys(chunk.labels), _MOST_CLASSES):
        other = first.setdefault(fold(label).removesuffix(".0").rstrip("."), label)
        if other != label:
            note(f"Hint: the labels {shown(other)} and {shown(label)} count as two classes")
            return


def _aligned(chunk: Chunk, request: Request, what: str) -> Chunk:
    """Put the columns in the expected order: by name where both sides have names."""
    width, expected = _width(chunk), request.columns
    if width == 0:
        raise InputError(f"{chunk.source} has no columns.")
    if width is None or request.width is None or (expected and chunk.columns == expected):
        return chunk
    if expected is None or chunk.columns is None:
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
    names = Names(chunk.source, chunk.columns)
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


def _check_same_roles(chunk: Chunk, first: Chunk) -> None:
    for role in ("labels", "ids", "times"):
        if (getattr(chunk, role) is None) != (getattr(first, role) is None):
            raise InputError(f"Only one of {first.source} and {chunk.source} has {role}.")


def _complete_rows(chunk: Chunk, request: Request) -> Array:
    """The rows without missing values; an error for the others unless they are to be dropped."""
    rows, columns, values = _not_finite(chunk)
    if len(infinite := np.flatnonzero(np.isinf(values))):
        place = chunk.locate(rows[infinite[0]], columns[infinite[0]])
        raise OptionError(
            f"{place}: the value is infinite. Mend it, or ", Option("exclude"), " the column."
        )
    gaps = {"value": rows}
    if chunk.times is not None and request.options.time is not None:
        gaps["time"] = np.flatnonzero(np.isnat(chunk.times))
    for what, at in gaps.items():
        if len(at) and request.options.missing == "error":
            place, *others = (
                chunk.locate(row, columns[gap] if what == "value" else None)
                for gap, row in enumerate(at[:_GAPS_NAMED])
            )
            more = ""
            if others:
                named = [other.removeprefix(f"{chunk.source}, ") for other in others]
                named += ["..."] * (len(at) > _GAPS_NAMED)
                more = f", as are at least {len(at) - 1:,} more ({'; '.join(named)})"
            raise OptionError(
                f"{place}: the {what} is missing{more}. ",
                Option("missing", "drop", "Pass"),
                " to leave out such rows",
                Message(", or ", Option("exclude"), " the column") if what == "value" else "",
                ".",
            )
    complete = np.ones(len(chunk), bool)
    complete[np.concatenate(list(gaps.values()))] = False
    return np.flatnonzero(complete)


def _not_finite(chunk: Chunk) -> tuple[Array, Array, Array]:
    X = chunk.X
    if X.dtype.kind != "f":
        return np.empty(0, int), np.empty(0, int), np.empty(0)
    if scipy.sparse.issparse(X):
        at = np.flatnonzero(~np.isfinite(X.data))
        return np.searchsorted(X.indptr, at, "right") - 1, X.indices[at], X.data[at]
    rows, columns = np.divmod(np.flatnonzero(~np.isfinite(X)), X.shape[1])
    return rows, columns, X[rows, columns]
