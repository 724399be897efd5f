"""What identifies the rows that a map has learnt: their numbers, ids, labels and times."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from daskmm.base.arrays import Array
from daskmm.manifold.answers.columns import Column, map_spans
from daskmm.store.rows import blank
from daskmm.store.rowsets import RowSet
from daskmm.store.snapshot import Snapshot

_is_whole_number = re.compile(r"0|-?[1-9][0-9]{0,19}").fullmatch


@dataclass(frozen=True)
class StreamColumn:
    """A `Column` of the ids, labels, times or kept values of some ``rows`` of a stream.

    ``key`` is that of the stream's extras. A row that is deleted or has no such value is masked.
    """

    stream: Snapshot
    rows: RowSet
    key: str
    is_stored = True

    @classmethod
    def of(cls, stream: Snapshot, rows: RowSet, key: str) -> "StreamColumn | None":
        """None if no row of the stream has such a value."""
        return cls(stream, rows, key) if key in stream.schema["extras"] else None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, places: Array | slice) -> Any:
        if isinstance(places, slice):
            shown = self.stream.only(wanted := self.rows[places])
            if shown.rows == wanted:
                return shown.extra(self.key)
            numbers = wanted.numbers()
        else:
            shown = self.stream.only(RowSet.of(numbers := self.rows.at(places)))
        values = blank(len(numbers), self.stream.schema["extras"][self.key]["dtype"])
        is_shown = shown.rows.has(numbers)
        values[is_shown] = shown.extra(self.key)[shown.rows.places(numbers[is_shown])]
        return values


@dataclass(frozen=True)
class LearntRows:
    """What identifies each row of a map, in the order of its ``labels_``.

    Attributes
    ----------
    numbers : RowSet
        The rows' numbers in the stream or the input, from 0. Users see them from 1.
    batch_stops : ndarray
        The position before which each batch ends. Some batches may have no rows left.
    ids, labels, times : Column, optional
        Gaps are masked, or None.
    """

    numbers: RowSet
    batch_stops: Array
    ids: Column | None = None
    labels: Column | None = None
    times: Column | None = None

    @property
    def first_new(self) -> int:
        """The position of the first row of the last batch that has any."""
        return int(self.batch_stops[self.batch_stops < len(self.numbers)].max(initial=0))

    def find(self, ids: Collection[str], present: Array | None) -> dict[int, str]:
        """The id of each row that has one of these, by its position, in order.

        If the rows have no ids, their numbers from 1 serve. ``present`` marks those not deleted.
        """
        if self.ids is not None:
            spans = map_spans(partial(_found_in_span, set(ids)), [self.ids])
            found = {place: own for span in spans for place, own in span.items()}
        else:
            numbers = np.unique(_whole_numbers(ids, np.dtype(np.int64)))
            numbers = numbers[self.numbers.has(numbers - 1)]
            places = self.numbers.places(numbers - 1)
            found = dict(zip(places.tolist(), map(str, numbers), strict=True))
        return {place: own for place, own in found.items() if present is None or present[place]}


def _found_in_span(wanted: set[str], span: slice, ids: Any) -> dict[int, str]:
    values = np.ma.getdata(ids)
    may_match = ~np.ma.getmaskarray(ids) & pd.notna(values)
    if values.dtype.kind in "iu":  # Spelling out millions of numbers would take seconds.
        may_match &= np.isin(values, _whole_numbers(wanted, values.dtype))
    places = np.flatnonzero(may_match)
    texts = zip((span.start + places).tolist(), map(str, values[places].tolist()), strict=True)
    return {place: text for place, text in texts if text in wanted}


def _whole_numbers(texts: Collection[str], dtype: np.dtype[Any]) -> Array:
    """The numbers of this type that any of the texts spell out."""
    numbers, limits = map(int, filter(_is_whole_number, texts)), np.iinfo(dtype)
    return np.array([own for own in numbers if limits.min <= own <= limits.max], dtype)
