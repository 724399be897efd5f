"""Taking rows out of a transform at the cost of those rows, where it keeps sums."""

from typing import Any

import numpy as np

from daskmm.inputs import as_rows
from daskmm.pca.covariance import LEAST_SHARE_LEFT


def subtracts(method: str, model: Any) -> bool:
    return bool(model._subtracts) if method == "cipca" else True


def subtract(method: str, model: Any, X: Any) -> bool:
    """Subtract some of the rows learnt. False if rounding would swamp what is left."""
    return _from_scaler(model, as_rows(X).collect()) if method == "scale" else model._forget(X)


def _from_scaler(scaler: Any, X: Any) -> bool:
    part = type(scaler)(**scaler.get_params()).fit(X)
    n_all, n_part = scaler.n_samples_seen_, part.n_samples_seen_
    scaler.n_samples_seen_ = n_left = n_all - n_part
    if scaler.mean_ is None:
        return True
    scaler.mean_ = scaler.mean_ + n_part / n_left * (scaler.mean_ - part.mean_)
    if scaler.var_ is None:
        return True
    between = n_left * n_part / n_all * (scaler.mean_ - part.mean_) ** 2
    left = n_all * scaler.var_ - n_part * part.var_ - between
    varies = scaler.scale_ == np.sqrt(scaler.var_)  # Others are constant, and have a scale of 1.
    if (left < LEAST_SHARE_LEFT * n_all * scaler.var_)[varies].any():
        return False
    scaler.var_ = left.clip(min=0) / n_left
    scaler.scale_ = np.where(varies, np.sqrt(scaler.var_), 1.0)
    return True
