"""From a table's cells to rows of numbers or text: which columns are used, and for what."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from daskmm.arrays import Array
from daskmm.errors import InputError
from daskmm.readers.categories import categorical_among
from daskmm.readers.chunks import Chunk, Request
from daskmm.readers.messages import Message, Option, OptionError
from daskmm.readers.names import Names, listed, shown
from daskmm.readers.tables import cells
from daskmm.readers.tables.blocks import Block, cell_place
from daskmm.readers.tables.numbers import numbers, vectors
from daskmm.readers.tables.times import TimeReader
from daskmm.readers.tables.totals import Sums, captioned_rows
from daskmm.readers.tables.transposing import transposed

_MEASURED = ("numbers", "booleans", "vectors")


def read_table(blocks: Iterable[Block], request: Request) -> Iterator[Chunk]:
    """Convert the blocks of one file. Its first block decides which columns are used."""
    choice: _Choice | None = None
    for block in transposed(blocks, request) if request.options.transpose else blocks:
        if choice is None:
            choice = _Choice(block, request)
        else:
            choice.check_still_right(block)
        yield choice.convert(block)


class _Choice:
    """The use of each column of one file."""

    def __init__(self, block: Block, request: Request) -> None:
        names = Names(block.source, block.names)
        request = request.without(_absent_roles(block, names, request))
        self.note, options = request.note, request.options
        self.label, self.id, self.time = (
            None if name is None else names.one(name, role)
            for role, name in (("label", options.label), ("id", options.id), ("time", options.time))
        )
        self.times = TimeReader(
            options.time_format, lambda what: self.note(f"{block.source}: {what}")
        )
        self.text = names.many(options.text, "text")
        self.kept = _kept(names, request)
        encoded = (names.get(name) for name in categorical_among(request.columns or ()))
        self.categorical = names.many(options.categorical, "categorical")
        self.categorical += [at for at in encoded if at is not None and at not in self.categorical]
        taken = {self.label, self.time, *self.categorical, *_excluded(block, names, request)}
        if self.id is None and block.id and 0 not in taken:
            self.id = 0
        taken.add(self.id)
        self.known = len(block.names)
        self.sums: Sums | None = None
        self.open = not (options.columns or options.text)
        self.left_out: dict[str, list[int]] = {}
        if options.text:
            self.features = []
            self.note(f"Text from: {listed(block.names[at] for at in self.text)}")
        elif options.columns:
            self.features = [i for i in names.many(options.columns, "columns") if i not in taken]
        else:
            free = [at for at in range(len(block.names)) if at not in taken]
            self.features = self._measurements(block, names, free, request)
        if not (self.features or self.text or self.categorical):
            raise _no_numbers(block)
        self.vectors = {
            at for at in self.features if cells.kind(block.columns[at], block.typed) == "vectors"
        }
        self._describe(block)

    def _measurements(
        self, block: Block, names: Names, free: list[int], request: Request
    ) -> list[int]:
        """What a model or a stream holds as numbers must be numbers here too."""
        expected = request.columns if block.named and request.columns else ()
        due = {names.holding(name) for name in expected}
        used: list[int] = []
        for at in free:
            if at in self.kept and at not in due:
                continue
            kind = "numbers" if at in due else block.kind(at)
            is_new = kind in _MEASURED and bool(due) and at not in due
            if is_new and (request.ignore_others or kind != "numbers"):
                kind = f"unknown to the {'model' if request.ignore_others else 'earlier rows'}"
            (used if kind in _MEASURED else self.left_out.setdefault(kind, [])).append(at)
        return used

    def _describe(self, block: Block) -> None:
        for reason, columns in self.left_out.items():
            self.note(f"Left out as {reason}: {listed(block.names[at] for at in columns)}")
        if "text" in self.left_out:
            use, carry = Option("categorical", verb="pass"), Option("keep")
            self.note(Message("To use a column of text, ", use, "; to carry it along, ", carry))
        if self.open and self.vectors and len(self.vectors) < len(self.features):
            alone = Option("columns", listed([block.names[min(self.vectors)]]), "pass")
            self.note(Message("Hint: to use the vectors without the other columns, ", alone))

    def check_still_right(self, block: Block) -> None:
        """Refuse numbers in a column that the top of the file gave no reason to use."""
        late = range(self.known, len(block.names)) if self.open else ()
        for at in (*self.left_out.get("empty", ()), *late):
            if block.kind(at) in ("numbers", "vectors"):
                raise OptionError(
                    f"{block.source}: column {shown(block.names[at])} is empty before "
                    f"{block.unit} {block.lines[0]}, but has numbers further down. "
                    "Choose the columns with ",
                    Option("columns"),
                    ".",
                )

    def convert(self, block: Block) -> Chunk:
        """One block as a chunk, with NaN and NaT for missing values."""
        names: list[str] = []
        if self.text:
            X = self._texts(block)
        else:
            block, X, names = self._above_totals(block)
        extras: dict[str, Any] = {}
        if self.label is not None:
            extras |= {"labels": cells.labels(block.columns[self.label])}
            extras |= {"label_name": block.names[self.label] if block.named else "label"}
        if self.id is not None:
            extras |= {"ids": cells.values(block.columns[self.id])}
            extras |= {"id_name": block.names[self.id] if block.named else block.id or "id"}
        if self.time is not None:
            extras |= {"times": self.times.read(block.columns[self.time], block.place(self.time))}
            extras |= {"time_name": block.names[self.time] if block.named else "time"}
        where = partial(cell_place, block.source, block.unit, block.lines)
        return Chunk(
            source=block.source,
            X=X,
            locate=lambda row, column: where(None if column is None else names[column], row),
            columns=tuple(names) if (block.named and names) or self.categorical else None,
            kept={block.names[at]: cells.texts(block.columns[at]) for at in self.kept},
            categories={
                block.names[at]: cells.categories(block.columns[at]) for at in self.categorical
            },
            **extras,
        )

    def _texts(self, block: Block) -> Array:
        parts = [cells.texts(block.columns[at]) for at in self.text]
        return np.array(["\n".join(filter(None, row)) for row in zip(*parts, strict=True)], object)

    def _numbers(self, block: Block) -> tuple[Array, list[str]]:
        parts: list[Array] = [np.empty((0, len(block.lines)), np.float32)]
        names: list[str] = []
        for at in self.features:
            column, name = block.columns[at], block.names[at]
            if at in self.vectors or cells.is_list(column):
                parts.append(vectors(column, block.place(at)).T)
                names += [f"{name}[{element}]" for element in range(len(parts[-1]))]
            else:
                parts.append(numbers(column, block.notation, block.place(at))[None])
                names.append(name)
        return np.ascontiguousarray(np.concatenate(parts).T), names

    def _above_totals(self, block: Block) -> tuple[Block, Array, list[str]]:
        """A block and its numbers, but for last rows that sum up the others."""
        if block.typed:
            return block, *self._numbers(block)
        for count in range(captioned_rows(block), 0, -1):
            X, names = self._numbers(block[:-count])
            sums, last = Sums(X, self.sums), block[-count:]
            if all(sums.are_in_captioned(last[at : at + 1], names) for at in range(count)):
                return self._without_last(block, count), X, names
        X, names = self._numbers(block)
        sums = Sums(X[:-1], self.sums)
        if len(self.features) < len(block.names) and len(X) and sums.are_in(X[-1]):
            return self._without_last(block, 1), X[:-1], names
        self.sums = Sums(X[-1:], sums)
        return block, X, names

    def _without_last(self, block: Block, count: int) -> Block:
        for line in block.lines[-count:]:
            self.note(f"{block.source}: left out the totals in {block.unit} {line}")
        return block[:-count]


def _no_numbers(block: Block) -> InputError:
    return OptionError(
        f"{block.source} has no columns of numbers to use. It has: {listed(block.names)}. "
        "For rows of text, name their columns with ",
        Option("text"),
        ", or for a document in each file, their ending: ",
        Option("text", ".txt"),
        ". If those names look wrong, see ",
        Option("separator"),
        ", ",
        Option("skip_lines"),
        " and ",
        Option("encoding"),
        ".",
    )


def _absent_roles(block: Block, names: Names, request: Request) -> Iterator[str]:
    """The optional roles that have no column here, or only one that the model measures."""
    is_all_measured = not block.named and len(block.names) <= (request.width or 0)
    for role in request.optional:
        try:
            name = block.names[names.one(getattr(request.options, role) or "", role)]
        except InputError:
            yield role
        else:
            if is_all_measured or name in (request.columns or ()):
                yield role


def _kept(names: Names, request: Request) -> list[int]:
    """New rows for a model need not have the columns that its own rows carried."""
    try:
        return names.many(request.options.keep, "keep")
    except InputError as error:
        if not request.ignore_others:
            raise
        request.note(f"No columns are kept. {error}")
        return []


def _excluded(block: Block, names: Names, request: Request) -> list[int]:
    """The columns to exclude, and the vectors that were taken from within them."""
    named = names.many(request.options.exclude, "exclude")
    outer = tuple(f"{block.names[at]}." for at in named)
    lists = (at for at, column in enumerate(block.columns) if outer and cells.is_list(column))
    return named + [at for at in lists if block.names[at].startswith(outer)]
