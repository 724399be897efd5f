"""Columns that grow at the cost of the new rows, and can take their last changes back."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy import sparse

from daskmm.arrays import Array, Matrix
from daskmm.room import claimed


class Table:
    """Named arrays of one length, read as attributes. A column may be a CSR matrix."""

    def __init__(self, **columns: Matrix) -> None:
        self._buffers = {name: claimed(column) for name, column in columns.items()}
        self._length: int = next(iter(columns.values())).shape[0]
        self._overwritten: list[tuple[Array, Any, Array]] = []
        self.commit()

    def __len__(self) -> int:
        return self._length

    def __getattr__(self, name: str) -> Matrix:
        if name.startswith("_") or name not in self._buffers:
            raise AttributeError(name)
        column = self._buffers[name]
        return column if column.shape[0] == self._length else column[: self._length]

    def __getstate__(self) -> dict[str, Matrix]:
        return self.columns()

    def __setstate__(self, columns: dict[str, Matrix]) -> None:
        Table.__init__(self, **columns)

    def columns(self) -> dict[str, Matrix]:
        return {name: getattr(self, name) for name in self._buffers}

    def append(self, count: int, **values: Any) -> Array:
        """Add ``count`` rows and return their numbers. Columns that are not given get zeros."""
        start, stop = self._length, self._length + count
        self.reserve(count)
        self._length = stop
        for name, column in self._buffers.items() if count else ():
            if sparse.issparse(column):
                self._buffers[name] = sparse.vstack([column, values[name]], format="csr")
            elif name in values:
                column[start:stop] = values[name]
        return np.arange(start, stop)

    def extend(self, count: int) -> dict[str, Array]:
        """Add ``count`` rows of zeros to dense columns, and return them to be filled in."""
        self.reserve(count)
        start, self._length = self._length, self._length + count
        return {name: column[start:] for name, column in self.columns().items()}

    def room(self, name: str, count: int) -> Array | None:
        """Where `append` will put a dense column's next rows. Rows made there are not copied."""
        self.reserve(count)
        column = self._buffers[name]
        return None if sparse.issparse(column) else column[self._length : self._length + count]

    def start_with(self, name: str, column: Matrix) -> None:
        """If the table is empty, take over what is about to be appended. It must never change."""
        if not self._length and not sparse.issparse(column):
            self._buffers[name] = column

    def reserve(self, count: int) -> None:
        """Make room for ``count`` more rows. Room that is never written takes no memory."""
        needed = self._length + count
        for name, column in self._buffers.items():
            if not sparse.issparse(column) and needed > len(column):
                self._buffers[name] = np.zeros((2 * needed, *column.shape[1:]), column.dtype)
                self._buffers[name][: self._length] = column[: self._length]

    def write(self, name: str, rows: Array, values: Any) -> None:
        self.remember(name, rows, self.writable(name)[rows])
        self._buffers[name][rows] = values

    def replace(self, **columns: Array) -> None:
        """Take over whole columns."""
        self._buffers = self._buffers | columns

    def remember(self, name: str, rows: Array, former: Array) -> None:
        """Note what ``rows`` held before a kernel changed them in place."""
        self._overwritten.append((self._buffers[name], rows, former))

    def writable(self, name: str) -> Array:
        """The column itself, for a kernel to change. Tell `remember` what it changed."""
        if not self._buffers[name].flags.writeable:
            self._buffers[name] = self._buffers[name].copy()
        column: Array = getattr(self, name)
        return column

    def widen(self, name: str, width: int) -> None:
        """Pad a column's second axis with zeros, to at least ``width``."""
        column = self._buffers[name]
        if column.shape[1] < width:
            self._buffers[name] = np.zeros((len(column), width, *column.shape[2:]), column.dtype)
            self._buffers[name][:, : column.shape[1]] = column

    def commit(self) -> None:
        self._committed = dict(self._buffers), self._length
        self._overwritten = []

    def rollback(self) -> None:
        """Return to the state of the last `commit`."""
        for column, rows, former in reversed(self._overwritten):
            column[rows] = former
        stop, (self._buffers, self._length) = self._length, self._committed
        for column in self._buffers.values():
            if not sparse.issparse(column) and len(column) > self._length:
                column[self._length : stop] = 0  # `append` counts on room being zeros.
        self.commit()


@contextmanager
def undoable(holder: Any) -> Iterator[None]:
    """Undo every change to ``holder`` if the block fails, at the cost of the changes alone.

    Its tables may change in place, and its other attributes only by replacement.
    """

    def each_table(action: Callable[[Table], None]) -> None:
        for value in vars(holder).values():
            if isinstance(value, Table):
                action(value)

    before = dict(vars(holder))
    each_table(Table.commit)
    try:
        yield
    except BaseException:
        vars(holder).update(before)
        each_table(Table.rollback)
        raise
    each_table(Table.commit)


def prefixed(prefix: str, columns: dict[str, Array]) -> dict[str, Array]:
    return {f"{prefix}.{name}": column for name, column in columns.items()}


def unprefixed(prefix: str, arrays: dict[str, Array]) -> dict[str, Array]:
    """The arrays that `prefixed` named so."""
    start = f"{prefix}."
    return {name.removeprefix(start): a for name, a in arrays.items() if name.startswith(start)}
