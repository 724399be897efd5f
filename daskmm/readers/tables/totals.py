"""Recognising rows of totals or means at the end of a table, so that they are not read as data."""

import re

import numpy as np

from daskmm.base.arrays import Array
from daskmm.readers.names import ColumnFinder, fold
from daskmm.readers.tables import cells
from daskmm.readers.tables.blocks import TableBlock
from daskmm.readers.tables.numbers import numbers

_CAPTION = re.compile(r"((grand )?totals?|sum|summe|gesamt|average|mean):?( \(.*\))?").fullmatch
_MOST_ROWS = 2
# A spreadsheet saves a total as it shows it, which is rounded.
_ROUNDING = 1e-3
# Flags and rare counts often equal a sum of fewer values by chance.
_FEWEST_NONZEROS = 3


def captioned_rows(block: TableBlock) -> int:
    """How many of the last rows have a cell such as "Total"."""
    texts = list(filter(cells.is_text, block.columns))
    for count in range(most := min(_MOST_ROWS, len(block.lines))):
        if not any(_CAPTION(fold(column[-1 - count].as_py() or "")) for column in texts):
            return count
    return most


class Sums:
    """For each column over the rows so far: its sum, its count of values, and of nonzero values."""

    def __init__(self, X: Array, earlier: "Sums | None") -> None:
        with np.errstate(all="ignore"):
            self.sums, self.counts = X.sum(axis=0), np.full(X.shape[1], len(X))
            self.nonzeros = np.count_nonzero(abs(X) > 0, axis=0)
            if np.isnan(self.sums).any():
                self.sums, self.counts = np.nansum(X, axis=0), (~np.isnan(X)).sum(axis=0)
            if earlier and earlier.sums.shape == self.sums.shape:
                self.sums, self.counts = self.sums + earlier.sums, self.counts + earlier.counts
                self.nonzeros += earlier.nonzeros

    def match_captioned_row(self, row: TableBlock, names: list[str]) -> bool:
        """Whether a row captioned "Total" has a column's sum, or only means and empty cells."""
        if any(cells.kind(column, typed=False) == "vectors" for column in row.columns):
            return False
        stated = np.full(len(names), np.nan)
        for position, at in enumerate(map(ColumnFinder(row.source, row.headings).get, names)):
            if at is not None and cells.kind(row.columns[at], typed=False) == "numbers":
                stated[position] = numbers(row.columns[at], row.notation, row.place(at))[0]
        filled = ~np.isnan(stated)
        are_means = self._match(stated * self.counts, 10 * _ROUNDING)[filled].all()
        return bool(self._match(stated, _ROUNDING).any() or are_means)

    def match_row(self, values: Array) -> bool:
        """Whether a row without a caption holds the sums of two or more columns, and no other."""
        filled = ~np.isnan(values) & (values != 0)
        is_telling = (self.nonzeros[filled] >= _FEWEST_NONZEROS).sum() > 1
        no_false_zeros = not self.sums[values == 0].any()
        return bool(is_telling and no_false_zeros and self._match(values, _ROUNDING)[filled].all())

    def _match(self, stated: Array, tolerance: float) -> Array:
        return np.asarray(np.isclose(stated, self.sums, rtol=tolerance, atol=0) & (self.sums != 0))
