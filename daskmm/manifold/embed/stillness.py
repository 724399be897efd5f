"""Embedding a changed sub-manifold so that its old rows hardly move.

Where a sub-manifold has more dimensions than the map, many embeddings are about as good, and new
geodesics pick another by chance. Each anchor then keeps a *lag* from the new embedding toward
where it was shown, and gives up a little of it in each update. The lag goes at once if the new
embedding is clearly truer to the geodesics.
"""

from dataclasses import dataclass

import numpy as np

from daskmm.arrays import Array
from daskmm.manifold.embed.charts import Chart, Embedding
from daskmm.manifold.indexing import MEDIAN_SAMPLE, evenly
from daskmm.manifold.records import Event

STILL = 0.015  # Movement, over the map's radius, that an update without events may cause.
STEP = 0.012  # How far lagging anchors move in one update (RMS), over the map's radius.
_WORSE = 1.15  # A lagging embedding may have this many times the stress of the new one,
_NO_STRESS = 0.001  # plus this much.
_NEIGHBORS = 8  # A new anchor takes the mean lag of the old ones among so many.


@dataclass(frozen=True)
class ControlPoints:
    """Anchors, and on which sub-manifold and where they lay before the update."""

    anchors: Array
    groups: Array
    positions: Array
    complete: bool
    """They are all the old anchors of their sub-manifolds, not a sample."""

    def staying(self, group: Array, alive: list[int], events: tuple[Event, ...]) -> "ControlPoints":
        """Without those that left a sub-manifold for another that was there before."""
        now, results = group[self.anchors], [new for event in events for new in event.results]
        split_off = np.isin(now, results) & ~np.isin(now, self.groups)
        kept = (now == self.groups) | ~np.isin(self.groups, alive) | split_off
        return ControlPoints(
            self.anchors[kept], self.groups[kept], self.positions[kept], self.complete
        )


def movement(before: Array, after: Array) -> float:
    """The root mean square of the moves, over that of the earlier distances from the center."""
    spread = np.square(before - before.mean(axis=0)).sum() if len(before) else 0.0
    return float(np.sqrt(np.square(after - before).sum() / spread)) if spread > 0 else 0.0


def inherited_lags(embedding: Embedding, near: Array, joined: Array) -> Array:
    """For anchors that have ``joined`` groups, the lag of the nearest earlier member."""
    near = near[joined]
    lends = (near >= 0) & (embedding.group[near] == embedding.group[joined, None])
    lends &= ~np.isin(near, joined)
    lender = near[np.arange(len(near)), lends.argmax(axis=1)]
    lags: Array = embedding.lag[lender] * lends.any(axis=1, keepdims=True)
    return lags


def choose_lags(
    chart: Chart,
    geodesic: Array,
    near: Array,
    members: Array,
    old: Array,
    former: Array,
    most: float,
) -> Array:
    """Lags for ascending ``members``, whose ``old`` then move at most ``most`` from ``former``."""
    lag = np.zeros((len(members), former.shape[1]))
    behind = former - chart.project(geodesic, old)
    if len(old) and (distance := np.sqrt(np.square(behind).sum(axis=1).mean())) > most:
        known = np.zeros(len(members), bool)
        known[at := np.searchsorted(members, old)] = True
        lag[at] = behind * (1 - most / distance)
        near = near[members[~known], :_NEIGHBORS]
        slots = np.searchsorted(members, near).clip(max=len(members) - 1)
        lends = ((members[slots] == near) & known[slots])[..., None]
        lag[~known] = (lag[slots] * lends).sum(axis=1) / np.maximum(lends.sum(axis=1), 1)
        fresh, lagging = (_stress(chart, geodesic, members, each) for each in (0 * lag, lag))
        if lagging > _WORSE * fresh + _NO_STRESS:
            lag[:] = 0
    return lag


def _stress(chart: Chart, table: Array, members: Array, lag: Array) -> float:
    """The squared error of map distances to the landmarks, as a share of the geodesics."""
    from scipy.spatial.distance import cdist

    sample = evenly(np.arange(len(members)), MEDIAN_SAMPLE)
    ends = sample, np.searchsorted(members, chart.landmarks)
    mapped = cdist(*(chart.project(table, members[end]) + lag[end] for end in ends))
    geodesic = table[members[sample], : len(chart.landmarks)].astype(np.float64)
    return float(np.square(mapped - geodesic).sum() / max(np.square(geodesic).sum(), 1e-300))
