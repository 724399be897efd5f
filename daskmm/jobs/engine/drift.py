"""How far a pinned transform has fallen behind the live one: 0 is not at all, and 1 wholly.

Each measure comes from what the two have stored, so no row is read.
"""

from typing import Any

import numpy as np

from daskmm.arrays import Array


def drift(method: str, live: Any, pinned: Any) -> float:
    measure = {"cipca": _lost_variance, "scale": _column_weights, "text": _word_weights}[method]
    return float(np.clip(measure(live, pinned), 0, 1))


def _lost_variance(live: Any, pinned: Any) -> float:
    return float(1 - live._variance_kept_by(pinned))


def _column_weights(live: Any, pinned: Any) -> float:
    """The columns' deviations under the pinned scaling, against those under the live one."""
    if live.scale_ is None:
        return 0.0
    deviations = np.sqrt(live.var_)
    return _squared_sine(deviations / live.scale_, deviations / pinned.scale_)


def _word_weights(live: Any, pinned: Any) -> float:
    """The words' weights, each counted once for every text that has it."""
    columns, weight = live._tally.columns, np.sqrt(live._tally.frequencies)
    return _squared_sine(weight * live.idf_[columns], weight * pinned.idf_[columns])


def _squared_sine(a: Array, b: Array) -> float:
    """A factor common to all columns harms no later step, so only the angle counts."""
    if not (a.any() and b.any()):
        return float(a.any() != b.any())
    return float(1 - (a / np.linalg.norm(a) @ (b / np.linalg.norm(b))) ** 2)
