"""The rows behind a piece of news, and the words or columns that set them apart."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from daskmm.base.arrays import Array, dense
from daskmm.manifold.answers.naming import choose
from daskmm.manifold.answers.traits import Source, column_name, figure, sample_of, traits_of
from daskmm.news.items import NewsItem
from daskmm.store.rowsets import RowSet

_MOST_ROWS = 256  # As many as a group's name is taken from.
_RECENT_ROWS = 20_000  # The rows that they are compared with are a sample of so many before them.
_EXAMPLES = 3
_MOST_COLUMNS = 3
_MIN_RELATIVE_SCORE = 0.5  # A column that changed less than half as much as another is not named.


@dataclass(frozen=True)
class HeldRows:
    """The rows that a model holds: their numbers from 0, and a way to read them."""

    rows: RowSet
    source: Source

    def are_known(self, numbers: Array) -> Array:
        """Whether each of these rows is held, and has not been deleted since."""
        are_held, known = self.rows.has(numbers), self.source.known
        if known is not None:
            are_held[are_held] = known[self.rows.places(numbers[are_held])]
        return are_held


@dataclass(frozen=True)
class Evidence:
    """What an item shows of its rows. All of it goes when they are deleted.

    Attributes
    ----------
    rows : tuple of int
        Their numbers from 0, with the best examples first.
    terms : tuple of str
        Words, or columns with figures. Empty if the item needs none.
    columns : tuple of int
        The positions of the columns that ``terms`` give figures for, if they do.
    """

    rows: tuple[int, ...]
    terms: tuple[str, ...] = ()
    columns: tuple[int, ...] = ()

    @classmethod
    def of(cls, rows: Array, columns: tuple[int, ...] = ()) -> Self:
        """The first of these rows, as yet without terms."""
        return cls(tuple(rows[:_MOST_ROWS].tolist()), columns=columns)

    def shown(self) -> dict[str, Any]:
        """The fields of a `NewsItem` that it fills."""
        return {"terms": self.terms, "examples": tuple(row + 1 for row in self.rows[:_EXAMPLES])}

    def described(self, held: HeldRows) -> Self:
        """With the ``terms`` that set its rows apart from a sample of the earlier ones."""
        numbers = np.sort(self.rows)
        if not len(own := held.rows.places(numbers[held.are_known(numbers)])):
            return replace(self, terms=())
        nearby = np.arange(max(0, own[0] - _RECENT_ROWS), own[0] or len(held.rows))
        others = np.setdiff1d(nearby[held.are_known(held.rows.at(nearby))], own)
        if not len(others):
            return replace(self, terms=())
        describe = self._figures if self.columns else _name
        return replace(self, terms=describe(held.source, own, sample_of(others)))

    def without_lost_rows(self, held: HeldRows) -> Self:
        """Leave out the rows that are gone, and any word or figure that came from them."""
        left = np.array(self.rows, int)[held.are_known(np.array(self.rows, int))]
        if len(left) == len(self.rows):
            return self
        remaining = replace(self, rows=tuple(left.tolist()), terms=())
        return remaining.described(held) if self.terms and len(left) else remaining

    def _figures(self, source: Source, own: Array, others: Array) -> tuple[str, ...]:
        """Each column's range in the rows at the positions `own`, beside that in the `others`."""
        columns = list(self.columns)
        now, usual = (dense(source.take(at)[:, columns]).astype(float).T for at in (own, others))
        return tuple(
            f"{column_name(source.columns, column)} {_range(values)} (usually {_range(before)})"
            for column, values, before in zip(self.columns, now, usual, strict=True)
        )


class Finding(NamedTuple):
    """A new item, with its evidence if it has any."""

    item: NewsItem
    evidence: Evidence | None = None


def leading_columns(scores: Array) -> tuple[int, ...]:
    """The positions of the few highest scores, highest first."""
    highest = np.argsort(-scores, stable=True)[:_MOST_COLUMNS]
    return tuple(highest[scores[highest] > _MIN_RELATIVE_SCORE * scores.max()].tolist())


def _range(values: Array) -> str:
    """Where all but the outer tenths of the values lie."""
    ends = np.quantile(values, [0.1, 0.9], method="inverted_cdf")
    return " to ".join(dict.fromkeys(map(figure, ends)))


def _name(source: Source, own: Array, others: Array) -> tuple[str, ...]:
    """The name that the rows at the positions `own` would get as a group beside the `others`."""
    both = np.union1d(own, others)
    return choose(traits_of(np.isin(both, own).astype(int), [1], source.among(both)), {})[1]
