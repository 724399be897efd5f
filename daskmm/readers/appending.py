"""Reading files into a stream."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from daskmm.base.arrays import Array
from daskmm.errors import InputError
from daskmm.parallel.progress import announce
from daskmm.readers.chunks import Chunk, Request
from daskmm.readers.limits import chunk_rows
from daskmm.readers.means import Means
from daskmm.readers.messages import Option, OptionError
from daskmm.readers.names import counted, shown
from daskmm.readers.options import ReadOptions
from daskmm.readers.reading import read
from daskmm.store.intake import AppendPart
from daskmm.store.snapshot import Snapshot
from daskmm.store.stream import Stream

# Only these come back from a number exactly as they were written: not 007, +1 or 1.0.
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}").fullmatch
# Gaps are filled from this many of a stream's rows: enough for a mean, and recent if it drifts.
_LATEST_ROWS = 10_000


class _TextLabelsError(Exception):
    """A new stream's labels are not all whole numbers, so reading starts again with text."""


def append_files(
    stream: Stream,
    paths: Sequence[str | Path],
    options: ReadOptions,
    batch_id: str | None,
    note: Callable[[str], None],
    base: Path | None = None,
    screen: Callable[[Iterator[Chunk]], Iterator[Chunk]] = iter,
    select: Callable[[Iterator[AppendPart]], Iterator[AppendPart]] = iter,
) -> int:
    """Append in one commit, holding one chunk in memory at a time, and count the rows added.

    Labels and ids take the type that the stream has. Its first labels are numbers if all are
    plain whole numbers, and otherwise text. The chunks pass through `screen`, which may refuse
    them, and once typed through `select`, which may leave rows out.
    """
    snapshot = stream._snapshot()
    schema = snapshot.schema if snapshot.end else None
    extras = schema["extras"] if schema else {}
    kinds: dict[str, str] = {key: np.dtype(extra["dtype"]).kind for key, extra in extras.items()}
    request = Request(
        options=options,
        note=cache(note),
        columns=tuple(snapshot.columns) if snapshot.columns else None,
        width=schema["width"] if schema else None,
        base=base,
    )

    def append(kinds: dict[str, str]) -> int:
        means = None
        if options.missing == "impute":
            means = latest_means(snapshot, _start_of(batch_id, snapshot))
        rows = read(paths, replace(request, means=means))
        chunks = (_checked_shape(chunk, snapshot) for chunk in rows)
        return stream._append_chunks(select(_typed(screen(chunks), kinds)), batch_id)

    try:
        return append(kinds)
    except _TextLabelsError:
        return append(kinds | {"y": "O"})


def latest_means(stream: Snapshot, stop: int) -> Means:
    """Running means that have counted the last rows of a stream before `stop`."""
    means = Means()
    if stop and (width := stream.schema["width"]):
        means.add(stream.read(max(0, stop - min(_LATEST_ROWS, chunk_rows(width))), stop).X)
    return means


def _start_of(batch_id: str | None, stream: Snapshot) -> int:
    """How many rows come before a batch. If sent again, it must be filled as it was at first."""
    earlier = takewhile(lambda batch: batch_id is None or batch["id"] != batch_id, stream.appends())
    return len(stream.rows.within(0, max((batch["stop"] for batch in earlier), default=0)))


def _checked_shape(chunk: Chunk, stream: Snapshot) -> Chunk:
    """Refuse images of another shape than the stream's, even if they have as many pixels."""
    if chunk.image_shape and stream.image_shape not in (None, tuple(chunk.image_shape)):
        given, held = ("{1}x{0}".format(*(own.image_shape or ())) for own in (chunk, stream))
        raise OptionError(
            f"{chunk.source} has images of {given}, but the stream's are {held}. To scale them, ",
            Option("image_size", held, "pass"),
            ".",
        )
    return chunk


def _typed(chunks: Iterator[Chunk], kinds: dict[str, str]) -> Iterator[AppendPart]:
    """The chunks as a stream takes them. `kinds` has NumPy's dtype kinds of its labels and ids."""
    rows = 0
    for chunk in chunks:
        y = ids = None
        if chunk.labels is not None:
            guessing = "y" not in kinds and chunk.labels.dtype == object
            if guessing and not is_whole_numbers(chunk.labels):
                raise _TextLabelsError
            y = as_kind(chunk.labels, kinds.get("y", "i"), chunk, "label").rename(chunk.label_name)
        if chunk.ids is not None:
            ids = as_kind(chunk.ids, kinds.get("ids"), chunk, "id").rename(chunk.id_name)
        yield AppendPart(chunk.X, y, ids, chunk.times, chunk.columns, chunk.image_shape, chunk.kept)
        rows += len(chunk)
        announce(f"read {counted(rows, 'row')}")


def is_whole_numbers(texts: Array) -> bool:
    """Whether labels can be kept as numbers. Empty ones do not count."""
    return all(map(_WHOLE_NUMBER, set(texts) - {""}))


def as_kind(values: Array, kind: str | None, chunk: Chunk, role: str) -> Any:
    """Text as numbers or numbers as text, to suit the stream. Empty text is an absent value."""
    if kind == "O":
        values = values.astype(str).astype(object) if values.dtype != object else values
    if values.dtype != object:
        return pd.Series(values)
    parse: Callable[[str], Any] = _PARSERS.get(kind or "O", str)
    parsed = []
    for row, text in enumerate(values):
        try:
            parsed.append(parse(text) if text else None)
        except (ValueError, KeyError):
            raise InputError(
                f"{chunk.locate(row, None)}: the {role} {shown(text)} is not of the type that the "
                f"stream's {role}s have (see daskmm status)."
            ) from None
    return pd.Series(parsed, dtype=object)


def _whole(text: str) -> int:
    """Also reads 1.0, which is how pandas writes whole numbers in a column with gaps."""
    digits = text.removeprefix("+").removesuffix(".0")
    if not _WHOLE_NUMBER(digits):
        raise ValueError(text)
    return int(digits)


_PARSERS: dict[str, Callable[[str], Any]] = {
    "i": _whole,
    "u": _whole,
    "f": float,
    "b": lambda text: {"true": True, "false": False}[text.lower()],
}
