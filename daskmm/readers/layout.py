"""Working out the separator, the header and the decimal mark from the top of a text table."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from typing import NoReturn

from daskmm.errors import InputError
from daskmm.readers.cells import is_missing, like_number
from daskmm.readers.limits import check_table_width
from daskmm.readers.messages import Option, OptionError
from daskmm.readers.names import counted, fold, shown
from daskmm.readers.options import ReadOptions
from daskmm.readers.splitting import Record, split

# Of separators that fit equally well the first wins: commas and spaces also occur inside cells.
_SEPARATORS = "\t;,| "
# Eight values in a row ascend by chance once in 40,000 rows.
_TELLING_RUN = 8
# A few mistyped cells cannot outvote this many.
_ENOUGH_MARKS = 200
_USUAL_NAMES = frozenset({"id", "label", "class", "name", "sample", "target", "date", "time"})

_PLAIN = re.compile(r"-?[0-9]+([.,][0-9]+)?").fullmatch
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}").fullmatch


@dataclass(frozen=True)
class Layout:
    """How a text table is written. `header` is `None` if it has none."""

    separator: str
    width: int
    header: list[str] | None
    first_line: int
    decimal: str
    titles: list[Record]


def find_layout(source: str, top: list[tuple[int, str]], options: ReadOptions) -> Layout:
    """Judge by the numbered lines in `top`, and refuse to guess where two readings are likely."""
    separator = options.delimiter
    if top and (declared := re.fullmatch(r'"?sep=([^"])"?', top[0][1], re.IGNORECASE)):
        separator, top = separator or declared[1], top[1:]
    if top and fold(top[0][1].strip('"')) in map(fold, options.text):
        separator = separator or ","  # One column of texts, whose spaces would pass for separators.
    separator = separator or _separator(source, top)
    records = list(split(source, top, separator))
    if not records:
        raise InputError(f"{source} has no rows.")
    width = _usual_width(records)
    check_table_width(source, width)
    table = _Top(source, records, width, separator)
    header, start = table.header(options)
    titles = records[: start - (header is not None)]
    first_line = records[start - 1].last_line + 1 if start else records[0].line
    decimal = options.decimal or table.decimal(start)
    return Layout(separator, width, header, first_line, decimal, titles)


def _lower_half(records: list[Record]) -> list[Record]:
    """The rows that are surely below any title and header."""
    return records[len(records) // 2 :]


def _usual_width(records: list[Record]) -> int:
    lower = Counter(len(record.cells) for record in _lower_half(records))
    everywhere = Counter(len(record.cells) for record in records)
    return max(lower, key=lambda width: (lower[width] + everywhere[width], width))


def _separator(source: str, top: list[tuple[int, str]]) -> str:
    """The separator that gives the most numbers in rows of one width, then the most such rows."""
    shares: dict[str, float] = {}
    fitting: dict[str, float] = {}
    for separator in _SEPARATORS:
        if not any(separator in line for _, line in top):
            continue
        if not (records := list(split(source, top, separator))):
            return separator
        width, lower = _usual_width(records), _lower_half(records)
        rows = [record.cells for record in lower if len(record.cells) == width]
        if width > 1 and 2 * len(rows) >= len(lower):
            cells = [cell for row in rows[-20:] for cell in row[:200] if cell.strip()]
            numeric = [like_number(cell) and " " not in cell.strip() for cell in cells]
            shares[separator] = sum(numeric) / max(1, len(numeric)) * len(rows) / len(lower)
            fitting[separator] = sum(len(row.cells) == width for row in records) / len(records)
    if " " in shares and not all(_inside_aligned_table(mark, top, shares) for mark in shares):
        del shares[" "]
    return max(shares, key=lambda mark: (shares[mark], fitting[mark]), default=",")


def _inside_aligned_table(mark: str, top: list[tuple[int, str]], shares: dict[str, float]) -> bool:
    """Spaces also occur in dates and sentences, so they separate only if `mark` does not."""
    if mark == ",":
        words = (word for _, line in top[-200:] for word in line.split() if "," in word)
        return all(re.fullmatch(r"[-+]?\d+,\d+([eE][-+]?\d+)?", word) for word in words)
    return mark == " " or (mark == "\t" and shares[mark] == 0 and shares[" "] > 0.5)


def _is_word(cell: str) -> bool:
    return not (like_number(cell) or is_missing(cell))


def _ascends(cells: list[str]) -> bool:
    try:
        values = [float(cell.replace(",", ".")) for cell in cells]
    except ValueError:
        return False
    return values[0] != values[-1] and len({(a < b) - (a > b) for a, b in pairwise(values)}) == 1


class _Top:
    """The first rows of a table, and which of its columns hold numbers."""

    def __init__(self, source: str, records: list[Record], width: int, separator: str) -> None:
        self.source, self.records, self.width, self.separator = source, records, width, separator
        body = [record.cells for record in _lower_half(records) if len(record.cells) == width]
        self.columns = [[cell.strip() for cell in cells] for cells in zip(*body[-50:], strict=True)]
        self.numeric = [
            at
            for at, cells in enumerate(self.columns)
            if all(map(_PLAIN, cells))
            or sum(map(like_number, cells)) >= max(1, sum(map(_is_word, cells)))
        ]

    def header(self, options: ReadOptions) -> tuple[list[str] | None, int]:
        """The header, and the index of the record that data starts at."""
        records = self.records
        data = next((at for at, record in enumerate(records) if self._is_data(record)), None)
        if options.header is False:
            return None, next(at for at, row in enumerate(records) if not self._is_title(row))
        above = records if data is None else records[:data]
        found = self._header_among(above, only_text=data is None)
        if found is not None:
            if found + 1 < (data or 0) and self._names(records[found + 1]):
                self._refuse_second_header(found)
            return self._aligned(records[found]), found + 1
        start = next(at for at, record in enumerate(records) if not self._is_title(record))
        first = records[start]
        if len(self._aligned(first)) != self.width:
            raise OptionError(
                f"{self.source}, line {first.line} has {counted(len(first.cells), 'cell')}, but "
                f"the rows below have {self.width}. If it is a title, ",
                Option("skip_lines", first.last_line, "pass"),
                f". In a header, quote names that contain {self.separator!r}.",
            )
        if options.header or self._numbers_are_names(start, options):
            return self._aligned(first), start + 1
        if start and self.width == 2 and self.separator == "," and not options.separator:
            self._check_not_one_column(start)
        return None, start

    def decimal(self, start: int) -> str:
        """The mark that most numbers use, counting first those where it cannot mean thousands."""
        clear: Counter[str] = Counter()
        unclear: dict[str, tuple[Record, int]] = {}
        numeric = self.numeric[:200]
        for record in (row for row in self.records[start:] if len(row.cells) == self.width):
            if clear.total() > _ENOUGH_MARKS:
                break
            for at in numeric:
                cell = record.cells[at].strip()
                mark = max(".,", key=cell.rfind)
                if _THOUSANDS(cell):
                    unclear.setdefault(mark, (record, at))
                elif cell.count(mark) == 1 and like_number(cell):
                    clear[mark] += 1
        if clear or not unclear:
            return max(".,", key=clear.__getitem__)
        mark, (record, at) = max(unclear.items())
        always = all(mark in cell for cell in self.columns[at] if not is_missing(cell))
        if (mark == "." and self.separator != ";") or (always and self.separator == ";"):
            return mark
        raise OptionError(
            f"{self.source}, line {record.line}: the {mark!r} in {shown(record.cells[at])} could "
            f"mark decimals or thousands. ",
            Option("decimal", mark, "Pass"),
            " or save without thousands marks.",
        )

    def _is_data(self, record: Record) -> bool:
        if len(record.cells) != self.width or record.cells[0].startswith("# "):
            return False
        return 2 * sum(like_number(record.cells[at]) for at in self.numeric) > len(self.numeric)

    def _is_title(self, record: Record) -> bool:
        """A comment, or a line with words in its first cell alone, above a table of numbers."""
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

    def _aligned(self, record: Record) -> list[str]:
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

    def _names(self, record: Record) -> bool:
        """Whether words stand above most columns of numbers."""
        cells = self._aligned(record)
        if len(cells) != self.width or (self.width > 2 and not any(cells[1:])):
            return False
        filled = [cells[at] for at in self.numeric if cells[at]]
        return not self.numeric or 2 * sum(map(_is_word, filled)) >= max(1, len(filled))

    def _header_among(self, above: list[Record], only_text: bool) -> int | None:
        """The fullest row of names; of equal ones, the first that no blank line cuts off."""

        def rank(at: int) -> tuple[int, bool]:
            cut_off = at + 1 < len(above) and above[at + 1].line > above[at].last_line + 1
            comment = above[at].cells[0].startswith("#")
            filled = sum(map(bool, self._aligned(above[at])[1:]))
            return filled, only_text or not (cut_off or comment)

        candidates = [at for at, record in enumerate(above) if self._names(record)]
        if only_text:
            candidates = [at for at in candidates if any(above[at].cells[1:]) or self.width == 1]
            return candidates[0] if candidates else None
        return max(candidates, key=rank, default=None)

    def _numbers_are_names(self, start: int, options: ReadOptions) -> bool:
        """Whether a first row that is mostly numbers is a header, such as pandas' 0, 1, 2."""
        first, below = self.records[start], self.records[start + 1 :]
        cells = self._aligned(first)
        asked = {fold(name) for name in (*options.roles, *options.text, *options.exclude)}
        for cell, column in zip(cells, self.columns, strict=True):
            if _is_word(cell) and fold(cell) in asked | _USUAL_NAMES and cell not in column:
                return True
        at = [at for at in self.numeric if like_number(cells[at])]
        run = [cells[column] for column in at]
        if len(run) < 2 or not below:
            return False
        if run == [str(count) for count in range(len(run))]:
            fractions = any(not cell.isdecimal() for i in at for cell in self.columns[i])
            if not cells[0] or len(run) >= (3 if fractions else _TELLING_RUN):
                return True
            doubtful = fractions or len(run) > 2
        else:
            others = (row.cells for row in below[:20] if len(row.cells) == self.width)
            doubtful = (
                len(run) >= _TELLING_RUN
                and _ascends(run)
                and not any(_ascends([row[column] for column in at]) for row in others)
            )
            if not cells[0] and self.columns[0] and all(self.columns[0]) and _ascends(run):
                # An empty corner above row names, unless it is a gap in a first row of data.
                if len(run) >= _TELLING_RUN:
                    return True
                doubtful = True
        if doubtful:
            raise OptionError(
                f"{self.source}, line {first.line}: {shown(self.separator.join(cells))} could be "
                "column names or a row of data. ",
                Option("header", True, "Pass"),
                " or ",
                Option("header", False),
                ".",
            )
        return False

    def _refuse_second_header(self, found: int) -> NoReturn:
        first, second = self.records[found : found + 2]
        at = next(at for at in self.numeric if _is_word(self._aligned(second)[at]))
        raise OptionError(
            f"{self.source}, line {second.line}, column {shown(self._aligned(first)[at])}: "
            f"{shown(self._aligned(second)[at])} is not a number. If this line is a second header "
            f"or holds units, remove it, or take it for the header with ",
            Option("skip_lines", first.line),
            ".",
        )

    def _check_not_one_column(self, start: int) -> None:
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
