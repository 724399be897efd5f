"""One sheet of a workbook, as a table."""

import datetime
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from daskmm.errors import InputError
from daskmm.readers import limits
from daskmm.readers.ahead import parsed_ahead
from daskmm.readers.chunks import Request
from daskmm.readers.formats.volumes import volumes
from daskmm.readers.messages import Option, OptionError
from daskmm.readers.names import Names, listed, shown
from daskmm.readers.tables.blocks import Block
from daskmm.readers.tables.cells import like_number
from daskmm.readers.tables.layout import layout_of
from daskmm.readers.tables.splitting import Record

# The layout is judged on this many rows.
_TOP_ROWS = 200
# A cell in Python takes about this many times the memory of a number in an array.
_CELL_COST = 8

Row = tuple[int, Sequence[Any]]


def read_spreadsheet(path: Path, request: Request) -> Iterator[Block]:
    """Blocks of cells. A formula gives the value that was saved with it, and an error a gap."""
    source, options = str(path), request.options
    limits.check_archive(path, limits.WORKBOOK_BYTES)
    books = map(CalamineWorkbook.from_filelike, volumes(path))
    sheet = _sheet(source, next(books), request)
    rest = parsed_ahead(lambda book: book.get_sheet_by_name(sheet.name), books)
    rows = (
        row
        for row in _rows(source, sheet, rest, request)
        if row[0] > options.skip_lines and not all(map(_is_blank, row[1]))
    )
    top = list(islice(rows, _TOP_ROWS))
    written = _records(top, lambda cell: cell if isinstance(cell, str) else "")
    layout = layout_of(source, _records(top, _spelt), "\t", options, written)
    block = layout.blocks(source, request)
    rows = (row for row in chain(top, rows) if row[0] >= layout.first_line)
    while part := list(islice(rows, limits.chunk_rows(_CELL_COST * sheet.width))):
        numbers, cells = zip(*part, strict=True)
        columns = islice(zip(*cells, strict=True), layout.width)
        arrays = [_column(column, layout.notation.decimal) for column in columns]
        yield block(columns=arrays, lines=np.array(numbers), unit="row")


def _rows(source: str, first: Any, rest: Iterable[Any], request: Request) -> Iterator[Row]:
    """The numbered rows of a sheet's volumes, in the columns of the first."""
    left, number = first.start[1], 0
    for sheet in chain([first], rest):
        if sheet.start is None:
            continue
        rows, shift = sheet.to_python(), sheet.start[1] - left
        if shift < 0 or shift + sheet.width > first.width:
            request.note(f"{source}: left out cells far down, beside the table's columns")
        if shift or sheet.width != first.width:
            before, after = [""] * shift, [""] * first.width
            rows = [(before + row[max(0, -shift) :] + after)[: first.width] for row in rows]
        number = max(number, sheet.start[0])  # Some programs do not number their rows.
        yield from enumerate(rows, number + 1)
        number += len(rows)


def _sheet(source: str, book: Any, request: Request) -> Any:
    """The sheet that was asked for, or else the only visible one that could hold the rows."""
    names = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet
        and (request.options.sheet or sheet.visible == SheetVisibleEnum.Visible)
    ]
    if wanted := request.options.sheet:
        names = [names[Names(source, names, "sheet").one(wanted, "sheet")]]
    filled = [sheet for sheet in map(book.get_sheet_by_name, names) if sheet.start is not None]
    if not filled:
        raise InputError(f"{source} has no rows.")
    if len(filled) == 1:
        return filled[0]
    tables = list(filter(_has_rows_of_numbers, filled))
    if len(tables) != 1 or request.options.text:
        raise OptionError(
            f"{source} has the sheets {listed(names)}. Choose one, as with ",
            Option("sheet", (tables or filled)[0].name),
            ".",
        )
    request.note(f"{source}: read {shown(tables[0].name)}, the only sheet with rows of numbers")
    return tables[0]


def _has_rows_of_numbers(sheet: Any) -> bool:
    top = sheet.to_python(nrows=_TOP_ROWS)
    return sum(any(like_number(_spelt(cell)) for cell in row) for row in top) > 1


def _is_blank(cell: Any) -> bool:
    return isinstance(cell, str) and not cell.strip()


def _records(rows: list[Row], spell: Callable[[Any], str]) -> list[Record]:
    return [Record(number, number, list(map(spell, cells))) for number, cells in rows]


def _spelt(cell: Any, decimal: str = ".") -> str:
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() else repr(cell).replace(".", decimal)
    return cell.isoformat() if isinstance(cell, datetime.date) else str(cell)


def _column(cells: Sequence[Any], decimal: str) -> Any:
    """Cells of mixed types become text, so that the odd one is found as in a CSV file."""
    if set(map(type, cells)) <= {float, int}:
        return pa.array(np.array(cells, np.float64))
    if all(type(cell) in (float, int) or cell == "" for cell in cells):
        return pa.array([None if cell == "" else cell for cell in cells], pa.float64())
    return pa.array([_spelt(cell, decimal) for cell in cells], pa.large_string())
