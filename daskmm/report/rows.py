"""What a report is told about the rows of a map."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from daskmm.arrays import Array
from daskmm.manifold.records import Manifold
from daskmm.report.batches import Batches


@dataclass(frozen=True)
class Change:
    """What one update did to a map, which had then learnt the rows before ``stop``.

    Each of the ``events`` has a ``kind``, ``sources`` and ``results``.
    """

    stop: int
    novel_rows: int = 0
    events: Sequence[Any] = ()
    rebuilt: bool = False
    of_last_run: bool = False


@dataclass(frozen=True)
class Description:
    """A group's name, the phrases that set it apart, and the positions of typical rows."""

    name: str = ""
    traits: Sequence[str] = ()
    examples: Sequence[int] = ()


@dataclass(frozen=True)
class Level:
    """The id of each row's group, or -1 for none, and what is known of those groups."""

    groups: Array
    described: Mapping[int, Description] = field(default_factory=dict)
    manifolds: Sequence[Manifold] = ()

    def name(self, group: int) -> str:
        if group < 0:
            return "no group"
        return self.described.get(group, Description()).name or f"group {group}"


@dataclass(frozen=True, kw_only=True)
class MapRows:
    """What is known of each row of a map, in order of arrival.

    Attributes
    ----------
    embedding : ndarray of shape (n_rows, n_components)
        The first two components are drawn.
    level : Level
        The map's own groups.
    coarser, finer : sequence of Level
        The other levels, each from coarse to fine. They nest.
    labels, ids, times, texts, novelty : ndarray of shape (n_rows,), optional
        Gaps are masked, or None.
    kept : mapping of str to ndarray of shape (n_rows,)
        The user's other columns.
    arrivals : ndarray of shape (n_rows,), optional
        Each row's place among all that ever arrived, if some are gone. Batches count in these.
    numbers : ndarray of shape (n_rows,), optional
        The number that each row goes by, if not that place from 1. They ascend.
    pictures : ndarray of shape (n_rows, height, width) or (n_rows, height, width, 3), optional
    changes : sequence of Change
    batches : Batches, optional
        Without it, each change is a batch.
    since : int
        The first of the arrivals that are news. With 0, those of the last batch are.
    reasons : mapping of int to str
        Why the row at a position is odd.
    export : str
        A command that writes out every row.
    """

    embedding: Array
    level: Level
    coarser: Sequence[Level] = ()
    finer: Sequence[Level] = ()
    labels: Array | None = None
    ids: Array | None = None
    times: Array | None = None
    texts: Array | None = None
    novelty: Array | None = None
    kept: Mapping[str, Array] = field(default_factory=dict)
    arrivals: Array | None = None
    numbers: Array | None = None
    pictures: Array | None = None
    changes: Sequence[Change] = ()
    batches: Batches | None = None
    since: int = 0
    reasons: Mapping[int, str] = field(default_factory=dict)
    export: str = ""

    def __len__(self) -> int:
        return len(self.embedding)

    @property
    def levels(self) -> list[Level]:
        return [*self.coarser, self.level, *self.finer]

    @cached_property
    def arrival(self) -> Array:
        return np.arange(len(self)) if self.arrivals is None else self.arrivals

    @cached_property
    def number(self) -> Array:
        return self.arrival + 1 if self.numbers is None else self.numbers

    @cached_property
    def timeline(self) -> Batches:
        stops = [change.stop for change in self.changes]
        return self.batches or Batches.ending_at(stops or [self.arrival[-1] + 1])

    @property
    def news_start(self) -> int:
        """The first arrival that is news, or 0 if nothing came before."""
        return self.since or int(self.timeline.starts[-1])

    @property
    def n_earlier(self) -> int:
        """How many of the rows are older than the news."""
        return int(np.searchsorted(self.arrival, self.news_start))

    @cached_property
    def news_events(self) -> list[Any]:
        latest = (
            change
            for change in self.changes
            # A run that only forgets rows ends where it began.
            if change.stop > self.news_start > 0 or (change.of_last_run and self.since)
        )
        return [event for change in latest for event in change.events]

    @cached_property
    def new_groups(self) -> set[int]:
        """Those that were born, or split off, with the news."""
        return {key for event in self.news_events for key in {*event.results} - {*event.sources}}

    @cached_property
    def odd(self) -> Array:
        """The positions of the novel rows among the news, the most novel first.

        Those of new groups come last, since the group is their explanation.
        """
        if self.novelty is None or not self.news_start:
            return np.empty(0, int)
        novel = self.n_earlier + np.flatnonzero(self.novelty[self.n_earlier :] > 1)
        is_explained = np.isin(self.level.groups[novel], list(self.new_groups))
        return novel[np.lexsort([-self.novelty[novel], is_explained])]
