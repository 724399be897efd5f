"""Entering what workers report of a batch in the model's tables.

The tables are in this process, so its own threads do it, each for a run of rows.
"""

from functools import partial
from itertools import accumulate, pairwise

import numpy as np

from daskmm.arrays import Array
from daskmm.manifold import tasks
from daskmm.manifold.extend.sampling import Supported
from daskmm.manifold.neighbors.duplicates import UNSEEN, KeyIndex
from daskmm.manifold.state.model import Model, unsampled_code


def record(model: Model, runs: list[Supported], since: KeyIndex, arrivals: Array) -> None:
    """Add the rows that are still unknown to the unsampled, and put all's codes in ``arrivals``.

    ``since`` has the rows that were kept after the workers reported. ``runs`` is emptied.
    """
    known = since.built(), model.unsampled_keys.built()
    model.row_keys.built()
    fresh = tasks.here([partial(_unknown, known, run.columns["key"]) for run in runs])
    firsts = [*accumulate((int(np.count_nonzero(own)) for own in fresh), initial=0)]
    starts = accumulate((len(run.novelty) for run in runs), initial=0)
    n_old, room = len(model.unsampled), model.unsampled.extend(firsts[-1])
    waiting, spans = dict(enumerate(runs)), [*pairwise(starts)]
    runs.clear()

    def enter(at: int) -> None:
        run, first, last = waiting.pop(at), firsts[at], firsts[at + 1]  # Its memory goes with it.
        taken, codes = np.flatnonzero(fresh[at]), np.empty(len(fresh[at]), np.int64)
        for name, column in run.columns.items():
            column.take(taken, axis=0, out=room[name][first:last], mode="clip")
        codes[taken] = unsampled_code(np.arange(n_old + first, n_old + last))
        codes[~fresh[at]] = model.find(run.columns["key"][~fresh[at]])
        among = run.places - np.arange(len(run.places))
        arrivals[slice(*spans[at])] = np.insert(codes, among, run.rows)

    tasks.here([partial(enter, at) for at in range(len(spans))])
    model.unsampled_keys = model.unsampled_keys.grown(model.unsampled.key)


def _unknown(indexes: tuple[KeyIndex, ...], keys: Array) -> Array:
    unknown: Array = np.all([index.find(keys) == UNSEEN for index in indexes], axis=0)
    return unknown
