"""What sets each of a map's groups apart, its typical rows, and the table of the groups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from daskmm.base.arrays import Array, as_objects, is_text
from daskmm.manifold.answers.columns import Column, RecordColumn, arrival_numbers, map_spans
from daskmm.manifold.answers.nearest import sampled_arrivals
from daskmm.manifold.answers.tallies import GroupTally, joined, tallies
from daskmm.manifold.answers.traits import Source, Trait, rows_for_traits, traits_of
from daskmm.manifold.answers.typical import central_rows
from daskmm.manifold.extend.lookup import Labeler, group_sizes, representative, with_rare_groups
from daskmm.manifold.indexing import by_label
from daskmm.manifold.records import UNPLACED
from daskmm.manifold.state.model import MapState
from daskmm.store.rowsets import RowSet

_TRAITS, _LABELS = 6, 3
_COUNTS = ["id", "name", "size", "first_row", "last_row", "new_rows", "growth"]
_LISTS = ["traits", "examples", "example_rows"]
# How a group's figures from several spans of rows are combined.
_ADDED = {"size": "sum", "new": "sum", "first": "min", "last": "max"}
_TIMES_ADDED = {"first_seen": "min", "last_seen": "max"}


@dataclass(frozen=True)
class Groups:
    """A map's groups at one ``level``, by default its own, and a ``source`` of their rows."""

    model: MapState
    source: Source
    level: int | None = None

    @cached_property
    def labels(self) -> RecordColumn:
        """Each row's group."""
        return RecordColumn.groups(self.model, self.level)

    @cached_property
    def numbers(self) -> RowSet:
        """The rows' arrival numbers."""
        return arrival_numbers(self.model.arrivals)

    @cached_property
    def pool(self) -> Array:
        """The places of the rows that describe the groups: a sample, with some of each.

        It is drawn in runs of consecutive rows, so that reading it opens few files.
        """
        places = self._known(representative(self.model))
        return self._known(with_rare_groups(self.model, places, self.level))

    @cached_property
    def ids(self) -> set[int]:
        return set(np.unique(Labeler.of(self.model, self.level).groups).tolist()) - {UNPLACED}

    @cached_property
    def traits(self) -> dict[int, list[Trait]]:
        return self.traits_of(sorted(self.ids))

    def traits_of(self, ids: Sequence[int]) -> dict[int, list[Trait]]:
        """The traits of only some groups, strongest first."""
        return traits_of(self.labels[self.pool], ids, self.source.among(self.pool))

    @cached_property
    def sizes(self) -> dict[int, int]:
        return group_sizes(self.model, self.level)

    @property
    def trait_rows(self) -> Array:
        """The places of the rows that `traits` reads."""
        return self.pool[rows_for_traits(self.labels[self.pool])]

    @cached_property
    def central(self) -> dict[int, Array]:
        """For each group, the places of a few distinct rows near its mean."""
        codes, numbers = np.arange(len(self.model.sampled)), self.model.sampled.number
        if self.source.known is not None:  # A copy may stand in for a row that is deleted.
            codes, numbers = sampled_arrivals(self.model)
            is_known = self.source.known[self.numbers.places(numbers)]
            codes, first = np.unique(codes[is_known], return_index=True)
            numbers = numbers[is_known][first]
        groups = Labeler.of(self.model, self.level).groups[codes]
        places = self.numbers.places(numbers)
        return central_rows(self.model.sampled.point, codes, groups, places, self.pool)

    def table(
        self,
        names: Mapping[int, str],
        present: Array | None = None,
        y: Column | None = None,
        times: Column | None = None,
        first_new: int | None = None,
    ) -> pd.DataFrame:
        """One row for each group of ``names`` that has rows. See `IMMIsomap.describe`.

        Only the rows that ``present`` marks count, if that is given. They are new from the place
        ``first_new``, by default those of the last batch. With ``times``, the table also has
        ``first_seen`` and ``last_seen``.
        """
        model, numbers = self.model, self.numbers
        if first_new is None:
            added = next(update.rows_added for update in model.updates[::-1] if update.rows_added)
            first_new = int(numbers.places(np.array(model.n_arrived - added)))
        spans = map_spans(partial(_figures, first_new), [self.labels, present, y, times])
        figures = pd.concat([own for own, _ in spans]).groupby(level=0)
        figures = figures.agg(_ADDED if times is None else _ADDED | _TIMES_ADDED)
        figures = figures[figures.index.isin(list(names))]
        examples, records = self._examples(), []
        for group, size, n_new, *ends in figures[list(_ADDED)].itertuples():
            typical = self.central.get(group, np.arange(0))
            records.append(
                [
                    *(group, names[group], size, *numbers.at(np.array(ends)), n_new, n_new / size),
                    strongest(self.traits[group]),
                    [examples[place] for place in typical.tolist()],
                    numbers.at(typical).tolist(),
                ]
            )
        table = pd.DataFrame(records, columns=[*_COUNTS, *_LISTS]).set_index("id")
        for at, name in enumerate(_TIMES_ADDED if times is not None else (), 2):
            table.insert(at, name, figures[name].to_numpy())
        if y is not None:
            shares = _commonest_labels(joined(labels for _, labels in spans))
            table["labels"] = [shares.get(group, {}) for group in table.index]
        return table

    def _examples(self) -> dict[int, Any]:
        """By its place, each central row's text if it has one, and else its arrival number."""
        places = np.unique(np.concatenate([np.arange(0), *self.central.values()]))
        has_texts = len(places) and is_text(self.source.take(places[:1]))
        shown = self.source.take(places) if has_texts else self.numbers.at(places).tolist()
        return dict(zip(places.tolist(), shown, strict=True))

    def _known(self, places: Array) -> Array:
        return places if self.source.known is None else places[self.source.known[places]]


def strongest(traits: Sequence[Trait]) -> list[str]:
    """The traits that are shown of a group, in words."""
    return [str(trait) for trait in traits[:_TRAITS]]


def _figures(
    first_new: int, span: slice, groups: Array, known: Array | None, y: Any, times: Any
) -> tuple[pd.DataFrame, Any]:
    """What one span of rows adds to each group's figures, and to the tally of its labels."""
    places, kept = np.arange(span.start, span.stop), slice(None) if known is None else known
    rows = pd.DataFrame({"place": places[kept], "new": places[kept] >= first_new}, copy=False)
    wanted = {"size": ("new", "size"), "new": ("new", "sum")}
    wanted |= {"first": ("place", "min"), "last": ("place", "max")}
    if times is not None:
        rows["time"] = np.ma.filled(times[kept], np.datetime64("NaT", "s")).astype("M8[s]")
        wanted |= {name: ("time", how) for name, how in _TIMES_ADDED.items()}
    labels = None if y is None else tallies([groups[kept]], y[kept])[0]
    return rows.groupby(groups[kept]).agg(**wanted), labels


def _commonest_labels(labels: GroupTally) -> dict[int, dict[Any, float]]:
    """For each group, the shares of its commonest labels among its rows that have one."""
    values, shares = as_objects(labels.values), {}
    for group, own in by_label(labels.groups):
        counts = pd.Series(labels.rows[own]).groupby(values[own], sort=False).sum()
        shares[group] = (counts.nlargest(_LABELS) / counts.sum()).to_dict()
    return shares
