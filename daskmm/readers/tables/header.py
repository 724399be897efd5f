"""Finding the titles, the names and the units above the rows of a table."""

import re
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

import numpy as np

from daskmm.base.arrays import Array
from daskmm.errors import InputError
from daskmm.readers.messages import Option, OptionError
from daskmm.readers.names import counted, fold, shown
from daskmm.readers.options import ReadOptions
from daskmm.readers.tables.cells import is_missing, like_number
from daskmm.readers.tables.records import Record

# Eight values in a row ascend by chance once in 40,000 rows.
_UNLIKELY_RUN = 8
_USUAL_NAMES = frozenset({"id", "label", "class", "name", "sample", "target", "date", "time"})

# A survey's header is looked for in this many rows, which leaves room for titles.
_SURVEY_ROWS = 10
_IMPORT_ID = re.compile(r"""\s*\{\s*["']ImportId["']\s*:""").match
_QUALTRICS_COLUMNS = {
    ("StartDate", "Start Date"),
    ("RecordedDate", "Recorded Date"),
    ("ResponseId", "Response ID"),
    ("V1", "ResponseID"),
}

_PLAIN = re.compile(r"-?[0-9]+([.,][0-9]+)?").fullmatch


class Heading(NamedTuple):
    """The column names, if any, the number of title records, and the first data row's index."""

    names: list[str] | None
    titles: int
    start: int


def lower_half(records: list[Record]) -> list[Record]:
    """The rows that are surely below any title and header."""
    return records[len(records) // 2 :]


def is_monotonic(values: Array) -> bool:
    """Whether there are several values, and they only rise or only fall."""
    return len(values) > 1 and bool(
        (values[1:] > values[:-1]).all() or (values[1:] < values[:-1]).all()
    )


def is_axis(row: Sequence[str], others: Sequence[Sequence[str]]) -> bool:
    """Whether `row` is a header of numbers, such as wavelengths or years.

    It must rise or fall throughout, and differ from the `others` below it: by lying far outside
    their range, by even steps, or by being too long a run to be chance.
    """
    values = _floats(row)
    if not (others and is_monotonic(values)):
        return False
    below = np.array([_floats(other) for other in others])
    if not len(known := below[np.isfinite(below)]) or not np.isfinite(values).all():
        return False
    # Whole numbers above fractions tell as much as one more value would.
    length = len(values) + bool((known % 1).any() and not (values % 1).any())
    gap = max(values.min() - known.max(), known.min() - values.max())
    return bool(
        (length >= 3 and gap > np.ptp(known))
        or (length >= 4 and _is_evenly_spaced(values) and not any(map(_is_evenly_spaced, below)))
        or (length >= _UNLIKELY_RUN and not any(map(is_monotonic, below)))
    )


def _floats(row: Sequence[str]) -> Array:
    def value(cell: str) -> float:
        try:
            return float(cell.replace(",", "."))
        except ValueError:
            return np.nan

    return np.array([value(cell) for cell in row])


def _is_evenly_spaced(values: Array) -> bool:
    is_finite = np.isfinite(values).all()
    return bool(is_finite and is_monotonic(values) and np.allclose(np.diff(values, 2), 0))


def _is_word(cell: str) -> bool:
    return not (like_number(cell) or is_missing(cell))


def _is_import_ids(row: list[str]) -> bool:
    """Whether this is Qualtrics' third header row, of cells such as {"ImportId":"QID1"}."""
    return 2 * sum(bool(_IMPORT_ID(cell)) for cell in row) > sum(map(bool, row))


def _describes_questions(row: list[str], above: list[str]) -> bool:
    """Whether this is the second header row of SurveyMonkey or of Qualtrics."""
    spelt_out = any(pair in _QUALTRICS_COLUMNS for pair in zip(above, row, strict=True))
    is_kinds = "Open-Ended Response" in row or ("Response" in row and "Respondent ID" in above)
    return spelt_out or (is_kinds and not any(map(like_number, row[:1])))


class HeaderFinder:
    """Finds the header among a table's first records.

    ``body`` is a sample of rows that are surely data, ``columns`` holds their cells, and
    ``numeric`` the positions of the columns that are mostly numbers.
    """

    def __init__(self, source: str, records: list[Record], width: int, separator: str) -> None:
        self.source, self.records, self.width, self.separator = source, records, width, separator
        self.body = [record for record in lower_half(records) if len(record.cells) == width][-50:]
        rows = (record.cells for record in self.body)
        self.columns = [[cell.strip() for cell in cells] for cells in zip(*rows, strict=True)]
        self.numeric = [
            at
            for at, cells in enumerate(self.columns)
            if all(map(_PLAIN, cells))
            or sum(map(like_number, cells)) >= max(1, sum(map(_is_word, cells)))
        ]

    def heading(self, options: ReadOptions) -> Heading:
        """Find the header, and refuse to guess where two readings are likely."""
        records = self.records
        start = next(at for at, record in enumerate(records) if not self._is_title(record))
        if options.header is False:
            return Heading(None, start, start)
        if survey := self._survey_heading():
            return survey
        data = next((at for at, record in enumerate(records) if self._is_data(record)), None)
        found = self._header_among(records[:data], only_text=data is None)
        if found is not None:
            # Transposed, a second row of words is a column of labels.
            start = found + 1 if options.transpose else self._below_units(found, data or 0)
            return Heading(self._header_cells(records[found]), found, start)
        first = records[start]
        if len(self._header_cells(first)) != self.width:
            raise OptionError(
                f"{self.source}, line {first.line} has {counted(len(first.cells), 'cell')}, but "
                f"the rows below have {self.width}. If it is a title, ",
                Option("skip_lines", first.last_line, "pass"),
                f". In a header, quote names that contain {self.separator!r}.",
            )
        if options.header or self._numbers_are_names(first, options):
            below = range(start + 1, len(records))
            end = next((at for at in below if not self._is_axis(records[at])), start + 1)
            return Heading(self._header_cells(first), start, end)
        if start and self.width == 2 and self.separator == "," and not options.separator:
            self._check_not_one_column(start)
        return Heading(None, start, start)

    def _survey_heading(self) -> Heading | None:
        """The header of a survey's export, which has rows that describe the questions under it."""
        rows = [record.cells for record in self.records[:_SURVEY_ROWS]]
        for at, row in enumerate(rows):
            if at and len(row) == len(rows[at - 1]) == self.width:
                if at + 1 < len(rows) and _is_import_ids(rows[at + 1]):
                    return Heading(self._header_cells(self.records[at - 1]), at - 1, at + 2)
                if _is_import_ids(row) or _describes_questions(row, rows[at - 1]):
                    return Heading(self._header_cells(self.records[at - 1]), at - 1, at + 1)
        return None

    def _is_data(self, record: Record) -> bool:
        """Whether a record has numbers in most columns of numbers."""
        if len(record.cells) != self.width or record.cells[0].startswith("# "):
            return False
        return 2 * sum(like_number(record.cells[at]) for at in self.numeric) > len(self.numeric)

    def _is_title(self, record: Record) -> bool:
        """Whether a record is a # comment, or has words in its first cell and nothing else."""
        first, *others = record.cells
        if record is self.records[-1] or self.width == 1:
            return False
        if first.startswith("#") and not self._is_data(record):
            return True
        if self.separator == " " and len(record.cells) != self.width:
            after = self.records[self.records.index(record) + 1]
            return after.line > record.last_line + 1 and _is_word(first)
        could_be_row = len(record.cells) == self.width and 0 not in self.numeric
        return _is_word(first) and not "".join(others).strip() and not could_be_row

    def _header_cells(self, record: Record) -> list[str]:
        """A header's cells, one per column where that is possible."""
        cells = [cell.strip() for cell in record.cells]
        cells[0] = re.sub(r"^#\s+", "", cells[0])  # as numpy.savetxt writes it
        if cells[0] == "#" and len(cells) > self.width:
            del cells[0]
        while len(cells) > self.width and not cells[-1]:
            cells.pop()
        if len(cells) == self.width - 1 > 1:
            if not any(self.columns[-1]):
                return [*cells, ""]
            first = self.columns[0]
            counts = all(map(str.isdecimal, first)) and _is_word(cells[0])
            if len(set(first)) == len(first) and (counts or 0 not in self.numeric):
                return ["", *cells]  # R and pandas give row names no heading
        return cells

    def _could_be_header(self, record: Record) -> bool:
        """Whether words stand above most columns of numbers."""
        cells = self._header_cells(record)
        if len(cells) != self.width or (self.width > 2 and not any(cells[1:])):
            return False
        filled = [cells[at] for at in self.numeric if cells[at]]
        return not self.numeric or 2 * sum(map(_is_word, filled)) >= max(1, len(filled))

    def _header_among(self, above: list[Record], only_text: bool) -> int | None:
        """The record with the most names. Of equals, the first without a blank line under it."""

        def rank(at: int) -> tuple[int, bool]:
            cut_off = at + 1 < len(above) and above[at + 1].line > above[at].last_line + 1
            comment = above[at].cells[0].startswith("#")
            filled = len(set(self._header_cells(above[at])[1:]) - {""})
            return filled, only_text or not (cut_off or comment)

        candidates = [at for at, record in enumerate(above) if self._could_be_header(record)]
        if only_text:
            candidates = [at for at in candidates if any(above[at].cells[1:]) or self.width == 1]
            return candidates[0] if candidates else None
        return max(candidates, key=rank, default=None)

    def _below_units(self, header: int, data: int) -> int:
        """The first record under the header that holds neither units nor other names."""
        at = header + 1
        while at < data and self._is_units(self.records[at]):
            at += 1
        if at < data and self._could_be_header(self.records[at]):
            self._refuse_second_header(header, at)
        return at

    def _is_units(self, record: Record) -> bool:
        """Whether a row holds units: words above the numbers, but none like a failed reading."""
        cells = self._header_cells(record)
        if len(cells) != self.width or any(like_number(cells[at]) for at in self.numeric):
            return False
        words = [cells[at] for at in self.numeric if _is_word(cells[at])]
        if not words or any(word[0] in "<>" for word in words):
            return set(cells) - {""} == {"-"}
        others = [at for at in set(range(self.width)).difference(self.numeric) if cells[at]]
        if any(re.search(r"\d", cells[at]) or cells[at] in self.columns[at] for at in others):
            return False
        return len(words) > 1 or words[0][0] in "([" or (self.width > 1 and not others)

    def _is_axis(self, record: Record) -> bool:
        if len(cells := self._header_cells(record)) != self.width:
            return False
        numeric = [at for at in self.numeric if like_number(cells[at])]
        rows = [record.cells for record in self.body[-20:] if record.line > self.records[0].line]
        others = [[row[at] for at in numeric] for row in rows if row is not record.cells]
        return is_axis([cells[at] for at in numeric], others)

    def _numbers_are_names(self, first: Record, options: ReadOptions) -> bool:
        """Whether a first row that is mostly numbers is a header, such as pandas' 0, 1, 2."""
        cells = self._header_cells(first)
        words = {
            fold(cell): column
            for cell, column in zip(cells, self.columns, strict=True)
            if _is_word(cell) and cell not in column
        }
        usual = [column for word, column in words.items() if word in _USUAL_NAMES]
        above_digits = any(all(cell[:1].isdigit() for cell in column) for column in usual)
        if above_digits or not words.keys().isdisjoint(map(fold, options.names)):
            return True
        numeric = [at for at in self.numeric if like_number(cells[at])]
        run = [cells[at] for at in numeric]
        is_whole, in_order = all(map(str.isdecimal, run)), is_monotonic(_floats(run))
        if first is self.records[-1]:
            return False
        if usual and (self._is_axis(first) or (is_whole and in_order)):
            return True
        doubtful = bool(usual) and is_whole
        if len(run) > 1 and run == [str(count) for count in range(len(run))]:
            fractions = any(not cell.isdecimal() for at in numeric for cell in self.columns[at])
            if not cells[0] or len(run) >= (3 if fractions else _UNLIKELY_RUN):
                return True
            doubtful = fractions or len(run) > 2
        elif in_order and not cells[0] and self.columns[0] and all(self.columns[0]):
            # An empty corner above row names, unless it is a gap in a first row of data.
            if len(run) >= _UNLIKELY_RUN:
                return True
            doubtful = True
        if doubtful or self._is_axis(first):
            raise OptionError(
                f"{self.source}, line {first.line}: {shown(self.separator.join(cells))} could be "
                "column names or a row of data. ",
                Option("header", True, "Pass"),
                " or ",
                Option("header", False),
                ".",
            )
        return False

    def _refuse_second_header(self, header: int, below: int) -> NoReturn:
        first, second = self.records[header], self.records[below]
        names, cells = self._header_cells(first), self._header_cells(second)
        at = next(at for at in self.numeric if _is_word(cells[at]))
        raise InputError(
            f"{self.source}, line {second.line}, column {shown(names[at])}: {shown(cells[at])} is "
            "not a number. Mend the cell; or if the line holds units, remove it, or put them in "
            "brackets."
        )

    def _check_not_one_column(self, start: int) -> None:
        """Refuse lines such as 1,5 under one word, which may be a column with decimal commas."""
        title, first = self.records[start - 1 : start + 1]
        if all(map(str.isdecimal, self.columns[1])) and first.line == title.last_line + 1:
            raise OptionError(
                f"{self.source}, line {first.line} could be two columns or one number with a "
                "decimal comma. ",
                Option("separator", ",", "Pass"),
                " for two, or ",
                Option("separator", ";"),
                " for one.",
            )
