"""Bursts and fading groups: far more rows than usual in the latest periods, or far fewer.

A period is a day or a batch. Say that the recent periods hold a share q of all rows. A steady
group then has about that share of its own rows in them, as if each had been drawn by chance.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from daskmm.base.arrays import Array
from daskmm.manifold.records import UNPLACED
from daskmm.news.evidence import Evidence, Finding
from daskmm.news.memory import Told
from daskmm.news.timeline import Timeline
from daskmm.store.rowsets import RowSet

_SPANS = (1, 3)  # The last period is tested, and for a slower rise the last three together.
_EARLIER_PERIODS = 60  # Two months of days, or five years of months and so of seasons.
_NEW_PERIODS = 14  # Of a batch that brings more, only the last are news.
_FEWEST_ROWS = 6
_FACTOR = 2.5  # Low enough that a rise to four times the usual count passes, despite its noise.
# The chance that a steady group passes. Most groups are too small to come near it, so that all the
# groups of Reuters' stories, in shuffled order, pass about once in two weeks.
_CHANCE = 2e-4
# A rise to four times the usual count in one period needs no such test, if that count is at least
# this. Chance alone often takes a count from 1 to 4, or from 2 to 8.
_FEWEST_USUAL = 3
# A level is steady unless two rows of one period are this many times likelier to share a group than
# two of different periods. That is about 1.2 for a day's news, and 3 for a month's weather.
_MOST_LIFT = 1.8
_OUTLYING_PERIODS = 0.1  # So many of a group's busiest periods may be bursts, and are not usual.
_PRIOR_ROWS = 10  # The other groups' share counts only once they have more rows than this.
_SHARE_TOLD = 1 / 3  # A burst or a fading is known if so many of its rows were in one told.


@dataclass(frozen=True)
class Comparison:
    """Each group's rows in the recent periods, against those in the earlier ones.

    Attributes
    ----------
    recent, earlier : ndarray of shape (n_groups,)
        The group's count of rows in the recent periods, and in the earlier ones.
    ordinary : ndarray of shape (n_groups,)
        As ``earlier``, but with the group's past bursts cut down to size if ``is_steady``.
    busiest : ndarray of shape (n_groups,)
        The share of a period's rows that the group has at its busiest, bursts aside.
    peak : ndarray of shape (n_groups,)
        The same, but erring upwards: in a short past, it is the greatest share of any period.
    dispersion : ndarray of shape (n_groups,)
        How many times more its counts vary than chance alone would have them. It is at least 1.
    share_of_time : float
        The share of all rows that the recent periods would have, if they were of typical size.
    is_steady : bool
        Whether the groups had about the same shares in most earlier periods.
    """

    recent: Array
    earlier: Array
    ordinary: Array
    busiest: Array
    peak: Array
    dispersion: Array
    share_of_time: float
    is_steady: bool

    @classmethod
    def of(cls, counts: Array, span: int) -> Self:
        """Compare the last `span` periods of `counts`, of shape (n_periods, n_groups)."""
        recent, earlier = counts[-span:].sum(axis=0), counts[:-span][-_EARLIER_PERIODS:]
        sizes = earlier.sum(axis=1, keepdims=True)
        shares = earlier / sizes
        usual_most = np.quantile(shares, 1 - _OUTLYING_PERIODS, axis=0, method="lower")
        is_steady = _is_steady(earlier)
        ordinary = np.minimum(earlier, np.ceil(usual_most * sizes)) if is_steady else earlier
        typical = span * np.quantile(sizes, 0.5, method="lower")
        if len(sizes) == 1:  # It may have been a backlog.
            typical = min(typical, recent.sum())
        return cls(
            recent,
            earlier.sum(axis=0),
            ordinary.sum(axis=0),
            usual_most,
            np.quantile(shares, 1 - _OUTLYING_PERIODS, axis=0, method="higher"),
            np.maximum(_dispersions(ordinary, sizes), _typical_dispersion(earlier, sizes)),
            typical / (typical + sizes.sum()),
            is_steady,
        )

    def changes(self, direction: int, fourfold_is_sure: bool = False) -> tuple[Array, Array]:
        """Find the groups that rose (``direction`` 1) or fell (-1).

        Returns their indices, the most significant first, and every group's usual count. A count
        must stand out against the group's own past, and also against the other groups. Otherwise a
        large batch would make all groups burst, or a fading one all the others. With
        ``fourfold_is_sure``, a fourfold rise needs no test of significance.
        """
        totals, cautious = self.recent + self.earlier, np.maximum if direction > 0 else np.minimum
        prior = _PRIOR_ROWS * self.recent.sum() / totals.sum()

        def share(recent: Any, total: Any) -> Any:
            """The recent share to expect: that of time or that of these rows, to be cautious."""
            return cautious(self.share_of_time, (recent + prior) / (total + _PRIOR_ROWS))

        chance = self._chance(
            share(self.recent.sum() - self.recent, totals.sum() - totals), direction
        )
        is_sure = (chance < _CHANCE) | (fourfold_is_sure & self._is_fourfold())
        # Several groups may change at once, so the size of a change is judged beside the rest.
        rest = ~(is_sure & self._is_large(self.share_of_time, direction))
        share_of_rest = share(self.recent[rest].sum(), totals[rest].sum())
        found = np.flatnonzero(is_sure & self._is_large(share_of_rest, direction))
        return found[np.argsort(chance[found])], self._usual(share_of_rest)

    def _is_fourfold(self) -> Array:
        """Whether a group has four times its usual rows, even those of its busiest season.

        Its share must rise too. If it does not, the batch is merely large.
        """
        others = (self.recent.sum() - self.recent) / (self.earlier.sum() - self.earlier).clip(1)
        scale = np.maximum(others, self.share_of_time / (1 - self.share_of_time))
        usual = scale * np.maximum(self.ordinary, self.busiest * self.earlier.sum())
        is_fourfold = (usual.round() >= _FEWEST_USUAL) & (self.recent >= np.floor(4 * usual))
        return np.asarray(is_fourfold & (self.recent > self.peak * self.recent.sum()))

    def _usual(self, share: float) -> Array:
        """Each group's expected recent rows, if the recent periods have this share of all rows."""
        return self.ordinary * (share / (1 - share))

    def _is_large(self, share: float, direction: int) -> Array:
        """Whether each group's count is `_FACTOR` times its usual one, or that much less."""
        more, fewer = (self.recent, self._usual(share))[::direction]
        return np.asarray((more >= _FEWEST_ROWS) & (more >= _FACTOR * fewer))

    def _chance(self, share: Array, direction: int) -> Array:
        """Each group's p-value, if each of its rows is recent with the probability ``share``.

        It is a binomial tail. The counts are divided by ``dispersion``, since rows come in clumps.
        """
        more, fewer = (self.recent / self.dispersion, self.earlier / self.dispersion)[::direction]
        chance: Array = special.betainc(
            np.maximum(more, 1e-9), fewer + 1, share if direction > 0 else 1 - share
        )
        return chance


def _dispersions(counts: Array, sizes: Array) -> Array:
    """For each group, the variance of its ``counts`` (n_periods, n_groups) over what chance gives.

    This is Pearson's estimate. Seasons make it large, and so do not count as bursts.
    """
    expected = sizes * (counts.sum(axis=0) / sizes.sum())
    squares = np.square(counts - expected) / np.maximum(expected, 1e-9)
    return np.asarray(squares.sum(axis=0) / max(len(sizes) - 1, 1))


def _typical_dispersion(counts: Array, sizes: Array) -> float:
    """The median group's dispersion, or at least 1. It is the least that any group is given."""
    return max(1.0, float(np.median(_dispersions(counts, sizes)[counts.any(axis=0)])))


class BurstFinder:
    """Looks for bursts and fading groups in the periods that a map's new rows fall in.

    ``own`` has each row's group in the map, and ``levels`` that at each level, from coarse to fine.
    ``born`` are the groups that those rows brought. They are told as births, and not as bursts.
    """

    def __init__(
        self,
        step: str,
        own: Array,
        levels: list[Array],
        timeline: Timeline,
        told: Told,
        born: list[int],
    ) -> None:
        self._step, self._timeline = step, timeline
        self._own = own[-len(timeline.numbers) :]
        # Of the other levels the finest come first, since they tell a story most exactly.
        others = [labels[-len(timeline.numbers) :] for labels in levels]
        self._others = [labels for labels in others[::-1] if (labels != self._own).any()]
        self._is_told = told.rows.has(timeline.numbers) | np.isin(self._own, born)
        self._is_fading = told.fading.has(timeline.numbers)

    @property
    def told(self) -> Told:
        """What has been reported so far, for the next batch. Read it after `findings`."""
        periods, numbers = self._timeline.periods, self._timeline.numbers
        is_recent = periods > np.median(periods[self._timeline.is_new]) - 2 * max(_SPANS)
        return Told(
            *(RowSet.of(numbers[own]) for own in (self._is_told & is_recent, self._is_fading))
        )

    def findings(self) -> Iterator[Finding]:
        periods = self._timeline.periods
        new_periods = np.unique(periods[self._timeline.is_new])[-_NEW_PERIODS:].tolist()
        tables = [_counts(periods, labels) for labels in (self._own, *self._others)]
        for period in new_periods:
            for labels, (groups, counts) in zip((self._own, *self._others), tables, strict=True):
                yield from self._bursts(labels, groups, counts[: period + 1])
        groups, counts = tables[0]
        yield from self._fadings(groups, counts[: new_periods[-1] + 1])

    def _bursts(self, labels: Array, groups: Array, counts: Array) -> Iterator[Finding]:
        """The bursts among one level's ``groups`` in the last period of ``counts``.

        ``labels`` has each row's group at that level. A burst that was told at another level is
        left out. So is one that carries on an earlier burst, unless it has risen as sharply again.
        """
        periods, last = self._timeline.periods, len(counts) - 1
        for span in _spans(counts):
            comparison = Comparison.of(counts, span)
            if not (comparison.is_steady or labels is self._own):
                continue
            found, usual = comparison.changes(1, span == 1 and labels is self._own)
            in_span = (periods > last - span) & (periods <= last)
            for at in found[groups[found] != UNPLACED]:
                members = (labels == groups[at]) & (periods <= last)
                rows = members & in_span
                is_known = self._is_told[rows].mean() >= _SHARE_TOLD or (
                    self._carries_on(members, range(last - span, last))
                    and not _rose_again(counts, at)
                )
                if (rows & self._timeline.is_new).any() and not is_known:
                    yield self._burst(rows, int(in_span.sum()), usual[at], labels is self._own)
                self._is_told |= rows

    def _carries_on(self, members: Array, periods: range) -> bool:
        """Whether a group's rows were told in any of these periods."""
        told = (self._is_told[members & (self._timeline.periods == at)] for at in periods)
        return any(len(own) and own.mean() >= _SHARE_TOLD for own in told)

    def _burst(self, rows: Array, of_rows: int, usual: float, is_own: bool) -> Finding:
        """The finding for the rows in this mask, among ``of_rows`` rows of their periods."""
        timeline = self._timeline
        numbers = timeline.numbers[rows]
        groups, sizes = np.unique(self._own[rows], return_counts=True)
        group = int(groups[sizes.argmax()])
        item = timeline.item(
            "burst",
            self._step,
            int(numbers[-1]),
            numbers[0],
            groups=(group,) if group != UNPLACED and 2 * sizes.max() > len(numbers) else (),
            rows=len(numbers),
            of_rows=of_rows,
            usual=round(float(usual), 1),
            **timeline.dates(rows),
        )
        evidence = Evidence.of(numbers[::-1])
        return Finding(item, evidence if is_own else evidence.described(timeline.held))

    def _fadings(self, groups: Array, counts: Array) -> Iterator[Finding]:
        """The map's own groups that began to fade by the last period of `counts`."""
        timeline, last = self._timeline, len(counts) - 1
        # A group stays in this list until it is back to a fair part of what it had.
        shares_told = pd.Series(self._is_fading).groupby(self._own).mean()
        fading = set(shares_told.index[shares_told >= _SHARE_TOLD])
        for span in _spans(counts):
            comparison = Comparison.of(counts, span)
            found, usual = comparison.changes(-1)
            if span == 1:
                is_back = (comparison.recent > 0) & (_FACTOR * comparison.recent > usual)
                fading -= set(groups[is_back].tolist())
            in_span = (timeline.periods > last - span) & (timeline.periods <= last)
            for at in found[~np.isin(groups[found], [UNPLACED, *fading])]:
                if _FACTOR * counts[-1, at] * span > usual[at]:
                    continue  # It was low in the periods before, and is back by now.
                fading.add(group := int(groups[at]))
                item = timeline.item(
                    "fading",
                    self._step,
                    int(timeline.numbers[in_span][-1]),
                    group,
                    groups=(group,),
                    rows=int(comparison.recent[at]),
                    of_rows=int(in_span.sum()),
                    usual=round(float(usual[at]), 1),
                    **timeline.dates(in_span),
                )
                yield Finding(item)
        self._is_fading = np.isin(self._own, list(fading))


def _counts(periods: Array, labels: Array) -> tuple[Array, Array]:
    """The groups' ids, and their counts of rows, of shape (n_periods, n_groups)."""
    groups, group_of_row = np.unique(labels, return_inverse=True)
    n_cells = (periods.max() + 1) * len(groups)
    counts = np.bincount(periods * len(groups) + group_of_row, minlength=n_cells)
    return groups, counts.reshape(-1, len(groups))


def _spans(counts: Array) -> list[int]:
    """Those of `_SPANS` that have at least as many earlier periods to compare with."""
    return [span for span in _SPANS if len(counts) >= 2 * span]


def _is_steady(counts: Array) -> bool:
    """Whether a level's groups have about the same shares in most periods.

    With seasons or slow drift they do not. Small groups then come and go all the time.
    """
    counts = counts[counts.sum(axis=1) > 1].astype(float)
    if len(counts) < 2:
        return False
    sizes, others = counts.sum(axis=1), counts.sum(axis=0) - counts
    within = (counts * (counts - 1)).sum(axis=1) / (sizes * (sizes - 1))
    between = (counts * others).sum(axis=1) / (sizes * others.sum(axis=1))
    return bool(np.median(within - _MOST_LIFT * between) < 0)


def _rose_again(counts: Array, at: int) -> bool:
    """Whether the group at this position bursts in the last period, against the one before."""
    return at in Comparison.of(counts[-2:], 1).changes(1, fourfold_is_sure=True)[0]
