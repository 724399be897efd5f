"""The cells of a table, some rows at a time."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from daskmm.arrays import Array
from daskmm.readers.names import shown
from daskmm.readers.tables import cells
from daskmm.readers.tables.numbers import Notation


@dataclass(frozen=True, kw_only=True)
class Block:
    """Consecutive rows of a table, as Arrow arrays.

    ``numeric`` names the columns of numbers where the file declares them. In a ``typed`` file
    strings are text even if they spell numbers. ``index`` names saved row labels. ``id`` is the
    name to give the first column, if the format says that it identifies the rows.
    """

    source: str
    names: list[str]
    columns: list[Any]
    lines: Array
    unit: str = "line"
    named: bool = True
    typed: bool = False
    notation: Notation = field(default_factory=Notation)
    numeric: frozenset[str] | None = None
    index: frozenset[str] = frozenset()
    id: str | None = None

    def __getitem__(self, rows: slice) -> "Block":
        return replace(
            self, columns=[cells[rows] for cells in self.columns], lines=self.lines[rows]
        )

    def place(self, column: int) -> cells.Place:
        """Describes the rows of one column."""
        return partial(cell_place, self.source, self.unit, self.lines, self.names[column])

    def kind(self, column: int) -> str:
        """As `cells.kind`, or 'a saved index'."""
        name = self.names[column]
        if name in self.index:
            return "a saved index"
        if self.numeric is not None:
            return "numbers" if name in self.numeric else "text"
        return cells.kind(self.columns[column], self.typed)


def cell_place(source: str, unit: str, lines: Array, name: str | None, row: int) -> str:
    """Where a row stands in its file, or its cell in the column `name`."""
    place, across = f"{source}, {unit} {lines[row]}", "row" if unit == "column" else "column"
    return place if name is None else f"{place}, {across} {shown(name)}"
