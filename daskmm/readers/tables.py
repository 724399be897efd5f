"""From a table's cells to rows of numbers or text: which columns are used, and for what."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from daskmm.arrays import Array
from daskmm.errors import InputError
from daskmm.readers import cells
from daskmm.readers.chunks import Chunk, Request
from daskmm.readers.messages import Option, OptionError
from daskmm.readers.names import Names, fold, listed, shown

_TOTALS = frozenset({"total", "totals", "grand total", "sum", "summe", "gesamt"})


@dataclass(frozen=True, kw_only=True)
class Block:
    """Consecutive rows of a table, as Arrow arrays.

    ``numeric`` names the columns of numbers where the file declares them. In a ``typed`` file
    strings are text even if they spell numbers. ``index`` names saved row labels.
    """

    source: str
    names: list[str]
    columns: list[Any]
    lines: Array
    unit: str = "line"
    named: bool = True
    typed: bool = False
    decimal: str = "."
    numeric: frozenset[str] | None = None
    index: frozenset[str] = frozenset()

    def place(self, column: int) -> cells.Place:
        """Describes the rows of one column."""
        return partial(_place, self.source, self.unit, self.lines, self.names[column])

    def kind(self, column: int) -> str:
        """'numbers', or why a column is left out unless asked for."""
        name = self.names[column]
        if name in self.index:
            return "a saved index"
        if self.numeric is not None:
            return "numbers" if name in self.numeric else "text"
        return cells.kind(self.columns[column], self.typed)


def _place(source: str, unit: str, lines: Array, name: str | None, row: int) -> str:
    place = f"{source}, {unit} {lines[row]}"
    return place if name is None else f"{place}, column {shown(name)}"


def read_table(blocks: Iterable[Block], request: Request) -> Iterator[Chunk]:
    """Convert the blocks of one file. Its first block decides which columns are used."""
    choice: _Choice | None = None
    for block in blocks:
        if choice is None:
            choice = _Choice(block, request)
        else:
            choice.check_still_right(block)
        yield choice.convert(block)


class _Choice:
    """The use of each column of one file."""

    def __init__(self, block: Block, request: Request) -> None:
        self.options = options = request.options
        names = Names(block.source, block.names)
        self.label, self.id, self.time = (
            None if name is None else names.one(name, role)
            for role, name in (("label", options.label), ("id", options.id), ("time", options.time))
        )
        self.text = names.many(options.text, "text")
        taken = {self.label, self.id, self.time, *names.many(options.exclude, "exclude")}
        free = [at for at in range(len(block.names)) if at not in taken]
        self.known, self.sums = len(block.names), np.zeros(1)
        self.open = not (options.columns or options.text)
        self.left_out: dict[str, list[int]] = {}
        if options.text:
            self.features = []
            request.note(f"Text from: {listed(block.names[at] for at in self.text)}")
        elif options.columns:
            self.features = [i for i in names.many(options.columns, "columns") if i not in taken]
        else:
            # What a model or a stream holds as numbers must be numbers here too.
            expected = request.columns if block.named and request.columns else ()
            due = {names.holding(name) for name in expected}
            for at in free:
                kind = "numbers" if at in due else block.kind(at)
                if kind == "numbers" and due and at not in due and request.ignore_others:
                    kind = "unknown to the model"
                self.left_out.setdefault(kind, []).append(at)
            self.features = self.left_out.pop("numbers", [])
        if not (self.features or self.text):
            raise OptionError(
                f"{block.source} has no columns of numbers to use. It has: {listed(block.names)}. "
                "For rows of text, name their columns with ",
                Option("text"),
                ". If those names look wrong, see ",
                Option("separator"),
                ", ",
                Option("skip_lines"),
                " and ",
                Option("encoding"),
                ".",
            )
        for reason, columns in self.left_out.items():
            request.note(f"Left out as {reason}: {listed(block.names[at] for at in columns)}")

    def check_still_right(self, block: Block) -> None:
        """Refuse numbers in a column that the top of the file gave no reason to use."""
        late = range(self.known, len(block.names)) if self.open else ()
        for at in (*self.left_out.get("empty", ()), *late):
            if block.kind(at) == "numbers":
                raise OptionError(
                    f"{block.source}: column {shown(block.names[at])} is empty before "
                    f"{block.unit} {block.lines[0]}, but has numbers further down. "
                    "Choose the columns with ",
                    Option("columns"),
                    ".",
                )

    def convert(self, block: Block) -> Chunk:
        """One block as a chunk, with NaN and NaT for missing values."""
        extras: dict[str, Any] = {}
        if self.label is not None:
            extras |= {"labels": cells.labels(block.columns[self.label])}
            extras |= {"label_name": block.names[self.label] if block.named else "label"}
        if self.id is not None:
            extras |= {"ids": cells.values(block.columns[self.id])}
            extras |= {"id_name": block.names[self.id] if block.named else "id"}
        X, names = (self._texts(block), []) if self.text else self._numbers(block)
        if self.time is not None:
            column, place = block.columns[self.time], block.place(self.time)
            extras |= {"times": cells.times(column, self.options.time_format, place)}
        where = partial(_place, block.source, block.unit, block.lines)
        return Chunk(
            source=block.source,
            X=X,
            locate=lambda row, column: where(None if column is None else names[column], row),
            columns=tuple(names) if block.named and names else None,
            **extras,
        )

    def _texts(self, block: Block) -> Array:
        parts = [cells.texts(block.columns[at]) for at in self.text]
        return np.array(["\n".join(filter(None, row)) for row in zip(*parts, strict=True)], object)

    def _numbers(self, block: Block) -> tuple[Array, list[str]]:
        parts: list[Array] = []
        names: list[str] = []
        for at in self.features:
            column, name = block.columns[at], block.names[at]
            if cells.is_list(column):
                parts.append(cells.vectors(column, block.place(at)).T)
                names += [f"{name}[{element}]" for element in range(len(parts[-1]))]
            else:
                parts.append(cells.numbers(column, block.decimal, block.place(at))[None])
                names.append(name)
        X = np.ascontiguousarray(np.concatenate(parts).T)
        if not block.typed:
            self._check_not_totals(block, X)
        return X, names

    def _check_not_totals(self, block: Block, X: Array) -> None:
        """Refuse a spreadsheet's last row of sums, which would pass for a far outlier."""
        with np.errstate(all="ignore"):
            earlier = self.sums if self.sums.shape == X.shape[1:] else 0
            above = earlier + X[:-1].sum(axis=0, where=~np.isnan(X[:-1]))
            self.sums = above + np.nan_to_num(X[-1])
            if not (np.isclose(X[-1], above, rtol=1e-3) & (above != 0)).any():
                return
        for column in block.columns:
            if cells.is_text(column) and fold(column[-1].as_py() or "").rstrip(":") in _TOTALS:
                raise InputError(
                    f"{block.source}, line {block.lines[-1]} holds the totals of the rows "
                    "above it. Remove that line."
                )
