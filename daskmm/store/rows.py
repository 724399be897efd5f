"""A stream's rows in memory, and their form in segments."""

from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xxhash
from scipy import sparse

from daskmm.base.arrays import Array, Matrix, dense
from daskmm.errors import InputError
from daskmm.store.checked import Reference
from daskmm.store.protocol import Files, R
from daskmm.store.rowsets import RowSet
from daskmm.store.schema import Layout, Schema
from daskmm.store.segments import IO_THREADS, SEGMENT_BYTES, Segment
from daskmm.store.transaction import Writer

# The most sparse or text rows in a segment. They vary in size, so tasks take them by count.
UNEVEN_SEGMENT_ROWS = 8192
# The array that goes with ids of text. Searching it is far quicker than decoding them.
ID_HASHES = "id_hashes"


class Written(Reference):
    """A segment of rows. ``size`` is about the bytes that its X takes in memory."""

    rows: int
    size: int


class Placed(Written):
    """A segment that has its place in the stream: its rows end before the number ``stop``."""

    stop: int


@dataclass(frozen=True, eq=False)
class StreamRows:
    """Consecutive rows.

    ``X`` is a NumPy array, a CSR array, or for text a flat array of `str`. ``extras`` has those of
    ``y``, ``ids`` and ``times`` that the stream has, as masked arrays: a row may lack any of them.
    """

    X: Matrix
    extras: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return int(self.X.shape[0])

    def __getitem__(self, rows: slice | Array) -> "StreamRows":
        return StreamRows(self.X[rows], {key: values[rows] for key, values in self.extras.items()})

    @property
    def layout(self) -> Layout:
        if sparse.issparse(self.X):
            return "sparse"
        return "text" if self.X.ndim == 1 else "dense"

    def equals(self, other: "StreamRows") -> bool:
        """Compare with a table of the same schema and length."""
        return not (self.X != other.X).sum() and all(
            np.array_equal(values.mask, other.extras[key].mask)
            and np.array_equal(values.compressed(), other.extras[key].compressed())
            for key, values in self.extras.items()
        )


def segment_rows(schema: Schema) -> int:
    """The most rows in one segment."""
    if schema["layout"] != "dense":
        return UNEVEN_SEGMENT_ROWS
    return max(1, SEGMENT_BYTES // ((schema["width"] or 1) * np.dtype(schema["dtype"]).itemsize))


def blank(length: int, dtype: Any) -> Any:
    """Labels, ids or times that are all absent."""
    values = np.full(length, "", object) if np.dtype(dtype).hasobject else np.zeros(length, dtype)
    return np.ma.MaskedArray(values, np.ones(length, bool))


def text_hashes(texts: Collection[str]) -> Array:
    """The XXH3-64 of each text's UTF-8."""
    encoded = (text.encode("utf-8", "surrogatepass") for text in texts)
    return np.fromiter(map(xxhash.xxh3_64_intdigest, encoded), np.uint64, len(texts))


def placed(segments: Sequence[Written], start: int) -> list[Placed]:
    """Give segments their rows in the stream, from `start` on."""
    stops = start + np.cumsum([segment["rows"] for segment in segments], dtype=np.int64)
    return [{**segment, "stop": int(stop)} for segment, stop in zip(segments, stops, strict=True)]


def write_rows(writer: Writer, table: StreamRows) -> list[Written]:
    """Write a table as one or more segments."""

    def write(cut: tuple[int, int, int]) -> Written:
        start, stop, size = cut
        try:
            segment = writer.segment(_arrays(table[start:stop]))
        except UnicodeEncodeError as error:
            raise InputError(f"The text {error.object!r:.60} is not valid Unicode.") from None
        return {**segment, "rows": stop - start, "size": size}

    with ThreadPoolExecutor(IO_THREADS) as pool:
        return list(pool.map(write, _segment_bounds(table)))


def read_features(files: Files, schema: Schema, segments: Sequence[Placed], rows: RowSet) -> Matrix:
    """Read X for some rows, which `segments` must cover."""
    width = schema["width"]
    if schema["layout"] == "sparse":

        def read_sparse(segment: Segment, taken: slice | Array, _: slice) -> Matrix:
            values = _read_matrix(segment, width)[taken]
            return sparse.csr_array(values.astype(schema["dtype"], copy=False))

        parts = _map_segments(read_sparse, files, segments, rows)
        parts.append(sparse.csr_array((0, width), dtype=schema["dtype"]))
        return sparse.vstack(parts, format="csr", dtype=schema["dtype"])
    out = np.empty((len(rows),) if width is None else (len(rows), width), schema["dtype"])

    def read_dense(segment: Segment, taken: slice | Array, place: slice) -> None:
        target = out[place]
        values = _read_matrix(segment, width, target)
        if values is not target:
            target[:] = dense(values[taken])

    _map_segments(read_dense, files, segments, rows)
    return out


def read_extras(
    files: Files, schema: Schema, segments: Sequence[Placed], rows: RowSet
) -> dict[str, Any]:
    """Read the labels, ids and times of some rows, which `segments` must cover."""
    extras = {key: blank(len(rows), extra["dtype"]) for key, extra in schema["extras"].items()}

    def read(segment: Segment, taken: slice | Array, place: slice) -> None:
        for key, out in extras.items():
            if key in segment:
                out.data[place] = segment.read(key)[taken]
                absent = f"{key}_absent"
                out.mask[place] = absent in segment and segment.read(absent)[taken]

    _map_segments(read, files, segments if extras else [], rows)
    return extras


def _map_segments(
    read: Callable[[Segment, slice | Array, slice], R],
    files: Files,
    segments: Sequence[Placed],
    rows: RowSet,
) -> list[R]:
    """Call `read` with each segment that has some of the rows, which to take, and where they go."""
    parts, done = [], 0
    for entry in segments:
        first = entry["stop"] - entry["rows"]
        if own := rows.within(first, entry["stop"]):
            is_run = len(own) == own.stop - own.start
            taken = slice(own.start - first, own.stop - first) if is_run else own.numbers() - first
            parts.append((entry, taken, slice(done, done := done + len(own))))
    return list(files.map(lambda part: read(Segment(files, part[0]), part[1], part[2]), parts))


def _read_matrix(segment: Segment, width: int | None, out: Array | None = None) -> Matrix:
    """A segment's X, dense or sparse. A dense one is decoded into `out` if it fits."""
    if "X" in segment:
        return segment.read("X", out)
    data, indices, indptr = (segment.read(name) for name in ("data", "indices", "indptr"))
    return sparse.csr_array((data, indices, indptr), shape=(len(indptr) - 1, width))


def _arrays(table: StreamRows) -> dict[str, Array]:
    """The named arrays of a table's segment. Extras that no row has are left out."""
    X = table.X
    arrays = {"X": X}
    if table.layout == "sparse":
        arrays = {"data": X.data, "indices": X.indices, "indptr": X.indptr}
    for key, values in table.extras.items():
        if not values.mask.all():
            arrays[key] = values.data
            if values.mask.any():
                arrays[f"{key}_absent"] = values.mask
    if "ids" in arrays and arrays["ids"].dtype == object:
        arrays[ID_HASHES] = text_hashes(arrays["ids"])
    return arrays


def _segment_bounds(table: StreamRows) -> Iterator[tuple[int, int, int]]:
    """Yield the start, stop and size of each segment."""
    X = table.X
    if table.layout == "dense":
        row_bytes = X.shape[1] * X.itemsize
        step = max(1, SEGMENT_BYTES // row_bytes)
        for start in range(0, len(X), step):
            stop = min(start + step, len(X))
            yield start, stop, (stop - start) * row_bytes
        return
    if table.layout == "sparse":
        ends = X.indptr.astype(np.int64) * (X.data.itemsize + X.indices.itemsize)
    else:
        ends = np.cumsum([0, *map(len, X)])
    start = 0
    while start < len(table):
        fitting = int(np.searchsorted(ends, ends[start] + SEGMENT_BYTES, "right")) - 1
        stop = max(start + 1, min(fitting, start + UNEVEN_SEGMENT_ROWS))
        yield start, stop, int(ends[stop] - ends[start])
        start = stop
