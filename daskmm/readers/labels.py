"""Reading files of late labels, and lists of ids."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from daskmm.arrays import Array
from daskmm.readers.appending import as_kind, is_whole_numbers
from daskmm.readers.chunks import Chunk, Request, join
from daskmm.readers.messages import Option, OptionError
from daskmm.readers.names import NoColumnError, listed
from daskmm.readers.options import ReadOptions
from daskmm.readers.reading import read
from daskmm.store.snapshot import Snapshot


def read_labels(
    paths: Sequence[str | Path], options: ReadOptions, stream: Snapshot, note: Callable[[str], None]
) -> tuple[Any, Any]:
    """The ids and the labels in some tables, the labels in the type that the stream's have."""
    if options.id is None or options.label is None:
        raise OptionError("Name the columns with ", Option("id"), " and ", Option("label"), ".")
    extras = stream.schema["extras"]
    table = _two_columns(paths, options, note)
    labels, ids = np.asarray(table.labels), np.asarray(table.ids)
    kind = np.dtype(extras["y"]["dtype"]).kind if "y" in extras else None
    if kind is None and labels.dtype == object:
        kind = "i" if is_whole_numbers(labels) else "O"
    return _present(ids), as_kind(labels, kind, table, "label").rename(table.label_name)


def read_ids(path: Path, stream: Snapshot, encoding: str) -> Array:
    """The column of a table that is named as the stream's ids are, or else one id on each line."""
    name = stream.schema["extras"].get("ids", {"name": None})["name"]
    options = ReadOptions(id=name or "id", header=True, encoding=encoding)
    is_plain = path.suffix.lower() in ("", ".txt")
    if not is_plain:
        try:
            return _present(np.asarray(_two_columns([path], options, lambda _: None).ids))
        except NoColumnError as error:
            if len(error.names) > 1:
                raise OptionError(
                    f"{path} has no column {options.id!r}, but {listed(error.names)}. "
                    "Give it that column, or list one id on each line."
                ) from None
    options = replace(options, id="1", header=False, separator="tab" if is_plain else None)
    return _present(np.asarray(_two_columns([path], options, lambda _: None).ids))


def _two_columns(
    paths: Sequence[str | Path], options: ReadOptions, note: Callable[[str], None]
) -> Chunk:
    """Reading the ids as the rows' text spares the other columns every check."""

    def hint(said: str) -> None:
        if said.startswith("Hint"):
            note(said)

    unused: dict[str, Any] = dict.fromkeys(("columns", "exclude", "keep", "categorical"), ())
    options = replace(options, text=(str(options.id),), time=None, missing="error", **unused)
    chunks = list(read(paths, Request(options=options, note=hint)))
    starts = np.cumsum([0, *map(len, chunks)])

    def locate(row: int, column: int | None) -> str:
        at = int(np.searchsorted(starts, row, "right")) - 1
        return chunks[at].locate(row - int(starts[at]), column)

    return replace(join(chunks), locate=locate)


def _present(ids: Array) -> Array:
    """An empty cell is no id."""
    return np.where(ids == "", np.array(None), ids) if ids.dtype == object else ids
