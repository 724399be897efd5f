"""The stored form of those of scikit-learn's transformers that may stand before an estimator."""

from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd

from daskmm.errors import InputError
from daskmm.state import State

# By name, since scikit-learn is slow to import.
CLASSES = {
    "scale": "sklearn.preprocessing:StandardScaler",
    "impute": "sklearn.impute:SimpleImputer",
    "normalize": "sklearn.preprocessing:Normalizer",
}
VERSION = 1

_SCALE_ARRAYS = ("mean_", "var_", "scale_", "n_samples_seen_")


def to_state(method: str, step: Any) -> State:
    names = getattr(step, "feature_names_in_", None)
    meta = {
        "options": step.get_params(),
        "n_features": getattr(step, "n_features_in_", None),
        "names": None if names is None else list(names),
    }
    if method == "impute" and meta["n_features"] is not None:
        return State(VERSION, meta, _imputer_arrays(step))
    learnt = {name: getattr(step, name, None) for name in _SCALE_ARRAYS}
    arrays = {name: np.asarray(value) for name, value in learnt.items() if value is not None}
    return State(VERSION, meta, arrays)


def from_state(method: str, state: State) -> Any:
    step, names = resolve_name(CLASSES[method])(**state.meta["options"]), state.meta["names"]
    if state.meta["n_features"] is None:
        return step
    if method == "impute":
        _refit(step, state)
    if method == "scale":
        for name in _SCALE_ARRAYS:
            setattr(step, name, state.arrays[name][()] if name in state.arrays else None)
    step.n_features_in_ = state.meta["n_features"]
    if names is not None:
        step.feature_names_in_ = np.array(names, dtype=object)
    return step


def _imputer_arrays(imputer: Any) -> dict[str, Any]:
    dtype = imputer._fit_dtype  # It rounds its values to this, and says so nowhere in public.
    if dtype.kind not in "biuf":
        raise InputError("Cannot save a SimpleImputer of text or objects, only one of numbers.")
    flagged = np.zeros(imputer.n_features_in_, bool)
    if imputer.indicator_ is not None:
        flagged[imputer.indicator_.features_] = True
    values = pd.to_numeric(imputer.statistics_).astype(float)
    return {"statistics": values, "flagged": flagged, "example": np.zeros(0, dtype)}


def _refit(imputer: Any, state: State) -> None:
    """Its private attributes differ between releases, so it learns them from two made-up rows."""
    missing, arrays = imputer.missing_values, state.arrays
    rows = np.full((2, state.meta["n_features"]), missing == 0, arrays["example"].dtype)
    if arrays["flagged"].any():
        rows[0, arrays["flagged"]] = missing
    imputer.fit(rows).statistics_ = arrays["statistics"]
