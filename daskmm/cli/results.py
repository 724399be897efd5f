"""What `embed` and `apply` share: rows on their way into a model, and results on their way out."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import scipy.sparse

from daskmm.arrays import Array
from daskmm.errors import InputError
from daskmm.readers.chunks import Chunk
from daskmm.readers.finding import find_inputs
from daskmm.readers.options import ReadOptions


def check_not_overwriting(
    outputs: Iterable[Path | None], inputs: Sequence[str], text: tuple[str, ...] = ()
) -> None:
    """Refuse to write a result over an input, or over another result."""
    options = ReadOptions(text=text, encoding="latin-1")
    taken = {found.path.resolve() for found in find_inputs(inputs, options, lambda _: None)}
    for path in filter(None, outputs):
        if taken & {path.resolve(), *path.resolve().parents}:
            raise InputError(f"{path} would overwrite an input or another result. Rename it.")
        taken.add(path.resolve())


def model_input(chunk: Chunk) -> Any:
    """The rows, in a DataFrame if their columns have names, which estimators then remember."""
    if chunk.columns is None:
        return chunk.X
    dense = chunk.X.toarray() if scipy.sparse.issparse(chunk.X) else chunk.X
    return pd.DataFrame(dense, columns=list(chunk.columns), copy=False)


def coordinates(embedding: Array) -> dict[str, Array]:
    """The columns x0, x1, ..."""
    return {f"x{axis}": values for axis, values in enumerate(embedding.T)}


def result_table(chunk: Chunk, reading: ReadOptions, results: dict[str, Any]) -> dict[str, Any]:
    """What identifies each row, then `results`, then the row's number if nothing else does."""
    if reading.missing == "drop" and chunk.ids is None:
        results = results | {"row": chunk.rows}
    labels = chunk.labels if reading.label is not None or chunk.from_folders else None
    times = chunk.times if reading.time is not None else None
    roles = [(chunk.id_name, chunk.ids), (chunk.time_name, times), (chunk.label_name, labels)]
    table: dict[str, Any] = {}
    for name, values in (*roles, *chunk.kept.items()):
        while name in results or name in table:
            name += "_"
        if values is not None:
            table[name] = values
    return table | results
