"""Embedding a changed sub-manifold so that its old rows hardly move.

Where a sub-manifold has more dimensions than the map, many embeddings are about as good, and new
geodesics pick another by chance. Each anchor then keeps a *lag* from the new embedding toward
where it was shown, and gives up a little of it in each update. The lag goes at once if the new
embedding is clearly truer to the geodesics.
"""

import numpy as np
from scipy.spatial.distance import cdist

from daskmm.arrays import Array
from daskmm.manifold.indexing import evenly
from daskmm.manifold.state.model import Chart, Model

STEP = 0.012  # How far lagging anchors move in one update (RMS), over the map's radius.
_WORSE = 1.15  # A lagging embedding may have this many times the stress of the new one,
_NO_STRESS = 0.001  # plus this much.
_NEIGHBORS = 8


def set_lags(
    model: Model, chart: Chart, members: Array, old: Array, former: Array, most: float
) -> None:
    """Let the ``old`` among the ascending ``members`` move at most ``most`` from ``former``."""
    anchors, lag = model.anchors, np.zeros((len(members), former.shape[1]))
    behind = former - chart.project(anchors.geodesic, old)
    if len(old) and (distance := np.sqrt(np.square(behind).sum(axis=1).mean())) > most:
        known = np.zeros(len(members), bool)
        known[at := np.searchsorted(members, old)] = True
        lag[at] = behind * (1 - most / distance)
        near = anchors.near[members[~known], :_NEIGHBORS]
        slots = np.searchsorted(members, near).clip(max=len(members) - 1)
        lends = ((members[slots] == near) & known[slots])[..., None]
        lag[~known] = (lag[slots] * lends).sum(axis=1) / np.maximum(lends.sum(axis=1), 1)
        fresh, lagging = (_stress(model, chart, members, each) for each in (0 * lag, lag))
        if lagging > _WORSE * fresh + _NO_STRESS:
            lag[:] = 0
    differs = (lag != anchors.lag[members]).any(axis=1)
    anchors.write("lag", members[differs], lag[differs])


def _stress(model: Model, chart: Chart, members: Array, lag: Array) -> float:
    """The squared error of map distances to the landmarks, as a share of the geodesics."""
    table, sample = model.anchors.geodesic, evenly(np.arange(len(members)), 500)
    ends = sample, np.searchsorted(members, chart.landmarks)
    mapped = cdist(*(chart.project(table, members[end]) + lag[end] for end in ends))
    geodesic = table[members[sample], : len(chart.landmarks)].astype(np.float64)
    return float(np.square(mapped - geodesic).sum() / max(np.square(geodesic).sum(), 1e-300))
