"""What every reader gives, and what it is given."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from daskmm.arrays import Array, Matrix
from daskmm.readers.messages import Option, OptionError
from daskmm.readers.options import ReadOptions

_PER_ROW = ("labels", "ids", "times", "rows")


@dataclass(frozen=True, kw_only=True)
class Request:
    """The user's options, and what the command that reads adds to them.

    ``columns`` and ``width`` describe the rows that a model or a stream already holds. Other
    columns are a mistake, unless ``ignore_others``. Images' ids are their paths from ``base``.
    """

    options: ReadOptions
    note: Callable[[str], None]
    columns: tuple[str, ...] | None = None
    width: int | None = None
    ignore_others: bool = False
    base: Path | None = None


@dataclass(frozen=True, kw_only=True)
class Chunk:
    """Consecutive rows of one input.

    ``X`` is a dense or CSR matrix, or a one-dimensional array of texts. ``columns`` is `None`
    where the file names none. ``locate(row, column)`` says where a value stands in the file.
    ``rows`` counts input rows from 1, the dropped ones too.
    """

    source: str
    X: Matrix
    locate: Callable[[int, int | None], str]
    columns: tuple[str, ...] | None = None
    labels: Array | None = None
    label_name: str = "label"
    ids: Array | None = None
    id_name: str = "id"
    times: Array | None = None
    rows: Array | None = None
    image_shape: tuple[int, ...] | None = None
    from_images: bool = False

    def __len__(self) -> int:
        return int(self.X.shape[0])

    def take(self, index: Array) -> "Chunk":
        """The rows at `index`."""
        parts: dict[str, Any] = {
            name: values[index] for name in _PER_ROW if (values := getattr(self, name)) is not None
        }
        parts["locate"] = lambda row, column: self.locate(int(index[row]), column)
        return replace(self, X=self.X[index], **parts)


def join(chunks: Iterable[Chunk]) -> Chunk:
    """Put the chunks of one reading together in memory."""
    parts = list(chunks)
    blocks = [part.X for part in parts]
    sparse = any(scipy.sparse.issparse(block) for block in blocks)
    if sparse:
        X = scipy.sparse.vstack([scipy.sparse.csr_matrix(block) for block in blocks], "csr")
    else:
        X = np.concatenate(blocks)
    joined: dict[str, Any] = {
        name: _concatenate([getattr(part, name) for part in parts])
        for name in _PER_ROW
        if getattr(parts[0], name) is not None
    }
    return replace(parts[0], X=X, **joined)


def _concatenate(arrays: list[Array]) -> Array:
    if len({array.dtype.kind for array in arrays}) > 1:
        arrays = [array.astype(str).astype(object) for array in arrays]
    return np.concatenate(arrays)


def by_row(source: str, start: int) -> Callable[[int, int | None], str]:
    """`Chunk.locate` for files that have neither lines nor column names."""

    def locate(row: int, column: int | None) -> str:
        place = f"{source}, row {start + row + 1}"
        return place if column is None else f"{place}, column {column + 1}"

    return locate


def refuse_options(source: str, options: ReadOptions, *names: str) -> None:
    """Refuse options that would have no effect on this kind of file."""
    for name in names:
        if getattr(options, name):
            raise OptionError(Option(name), f" does not apply to {source}, which is no table.")
