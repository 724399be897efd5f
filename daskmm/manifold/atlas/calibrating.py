"""The step that sets the atlas's threshold of novelty, where a false-alarm rate applies."""

import numpy as np

from daskmm.arrays import Array, Matrix
from daskmm.manifold import tasks
from daskmm.manifold.atlas.covering import DECOMPOSE_GROWTH
from daskmm.manifold.atlas.tables import Tables
from daskmm.manifold.extend import novelty
from daskmm.manifold.indexing import evenly
from daskmm.manifold.state.engine import KeptRows

_SAMPLE = 4000  # Rows that are scored. Forty of them then lie past the usual threshold.
_LISTED = 21  # Anchors that each lists, since those that arrived beside it are left out.


def calibrate(atlas: Tables, kept: KeptRows, retuned: bool) -> None:
    """Without a stated rate, smooth data and the published rules go by each anchor's reach."""
    settings, count = kept.settings, len(atlas.rows)
    rough = settings.allows_cloud and not any(scale.high for scale in atlas.scales)
    if len(atlas.anchors) <= _LISTED or not (rough or settings.false_alarm_rate):
        atlas.threshold = 0.0
    elif retuned or not atlas.threshold or count >= DECOMPOSE_GROWTH * atlas.rows_calibrated:
        held_out = held_out_scores(atlas, kept.points, evenly(np.arange(count), _SAMPLE))
        atlas.threshold = novelty.threshold(held_out, settings.false_alarm_rate)
        atlas.rows_calibrated = count


def held_out_scores(atlas: Tables, points: Matrix, rows: Array) -> Array:
    near, gap = tasks.nearest(atlas.index, points[rows], _LISTED)
    listed = np.where(near < 0, -1, atlas.anchors.row[near])
    return novelty.held_out_scores(listed, gap, rows, len(atlas.rows))
