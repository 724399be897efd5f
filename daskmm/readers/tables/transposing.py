"""Tables with a sample in each column."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskmm.errors import InputError
from daskmm.readers.chunks import Request
from daskmm.readers.limits import check_table_width
from daskmm.readers.names import distinct, listed
from daskmm.readers.tables import cells
from daskmm.readers.tables.blocks import Block
from daskmm.readers.tables.header import is_monotonic
from daskmm.readers.tables.numbers import numbers


def transposed(blocks: Iterable[Block], request: Request) -> Iterator[Block]:
    """One block with a row for each column of numbers, whose name becomes its id."""
    parts = list(blocks)
    if not parts:
        return
    top = parts[0]
    check_table_width(top.source, height := sum(len(part.lines) for part in parts))
    if len(parts[-1].names) > len(top.names):
        raise InputError(f"{top.source} has keys that start late, so it cannot be transposed.")
    whole = replace(
        top,
        columns=[
            _joined([part.columns[at] for part in parts], top) for at in range(len(top.names))
        ],
        lines=np.concatenate([part.lines for part in parts]),
    )
    axis = _naming_column(whole)
    others = [at for at in range(len(top.names)) if at != axis]
    samples = [at for at in others if whole.kind(at) in ("numbers", "booleans")]
    if not samples:
        raise InputError(f"{top.source} has no columns of numbers to make rows of.")
    if left_out := sorted(set(others) - set(samples)):
        request.note(f"Left out before transposing: {listed(top.names[at] for at in left_out)}")
    if axis is not None:
        request.note(f"{top.source}: column {listed([top.names[axis]])} names the measurements")

    flat = _joined([whole.columns[at] for at in samples], top)
    starts = height * np.arange(len(samples))
    columns = [flat.take(starts + row) for row in range(height)]
    names = [""] * height if axis is None else list(cells.texts(whole.columns[axis]))
    if top.named:
        columns, names = [pa.array([top.names[at] for at in samples]), *columns], ["id", *names]
    yield Block(
        source=top.source,
        names=distinct(names),
        columns=columns,
        lines=1 + np.array(samples),
        unit="column",
        named=axis is not None,
        notation=top.notation,
        index=frozenset(["id"] * top.named),
        id="id" if top.named else None,
    )


def _naming_column(block: Block) -> int | None:
    """A saved index; or the first column, if it holds words or an axis such as wavelengths."""
    if block.index:
        return min(map(block.names.index, block.index))
    if block.kind(0) == "numbers":
        is_axis = is_monotonic(numbers(block.columns[0], block.notation, block.place(0)))
        return 0 if is_axis else None
    return 0 if block.kind(0) == "text" else None


def _joined(columns: list[Any], table: Block) -> Any:
    """Arrays end to end: as they are if of one type, else as numbers, else as text."""
    if len({column.type for column in columns}) > 1:
        if all(cells.kind(column, typed=True) in ("numbers", "booleans") for column in columns):
            columns = [column.cast(pa.float64(), safe=False) for column in columns]
        else:
            columns = [_as_text(column, table.notation.decimal) for column in columns]
    return pa.concat_arrays(columns)


def _as_text(column: Any, decimal: str) -> Any:
    text = column.cast(pa.large_string())
    return text if cells.is_text(column) else pc.replace_substring(text, ".", decimal)
