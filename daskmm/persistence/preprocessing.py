"""How scikit-learn's StandardScaler, SimpleImputer and Normalizer are stored."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import Normalizer, StandardScaler

from daskmm.base.arrays import Array
from daskmm.base.state import State
from daskmm.errors import InputError

VERSION = 1

_SCALER_ARRAYS = ("mean_", "var_", "scale_", "n_samples_seen_")


@dataclass(frozen=True)
class StoredForm:
    """How to take what one class of transformer has learnt as arrays, and how to put it back."""

    estimator_class: Any
    get_arrays: Callable[[Any], dict[str, Array]] = lambda transformer: {}
    set_arrays: Callable[[Any, State], None] = lambda transformer, state: None

    def to_state(self, transformer: Any) -> State:
        """Its options and columns as JSON, and its arrays if it is fitted."""
        n_features = getattr(transformer, "n_features_in_", None)
        names = getattr(transformer, "feature_names_in_", None)
        meta = {
            "options": transformer.get_params(),
            "n_features": n_features,
            "names": None if names is None else list(names),
        }
        return State(VERSION, meta, {} if n_features is None else self.get_arrays(transformer))

    def from_state(self, state: State) -> Any:
        """The transformer whose state `to_state` gave."""
        transformer = self.estimator_class(**state.meta["options"])
        if state.meta["n_features"] is not None:
            self.set_arrays(transformer, state)
            transformer.n_features_in_ = state.meta["n_features"]
            if state.meta["names"] is not None:
                transformer.feature_names_in_ = np.array(state.meta["names"], dtype=object)
        return transformer


def _scaler_arrays(scaler: Any) -> dict[str, Array]:
    learnt = {name: getattr(scaler, name, None) for name in _SCALER_ARRAYS}
    return {name: np.asarray(value) for name, value in learnt.items() if value is not None}


def _restore_scaler(scaler: Any, state: State) -> None:
    for name in _SCALER_ARRAYS:
        setattr(scaler, name, state.arrays[name][()] if name in state.arrays else None)


def _imputer_arrays(imputer: Any) -> dict[str, Any]:
    """Its fill values, the columns that it adds an indicator for, and the type of its input."""
    filled = _filled_row(imputer) if isinstance(imputer.missing_values, Real) else None
    if filled is None or filled.dtype.kind != "f":
        raise InputError("Cannot save a SimpleImputer of text or objects, only one of numbers.")
    flagged = np.zeros(imputer.n_features_in_, bool)
    if imputer.indicator_ is not None:
        flagged[imputer.indicator_.features_] = True
    values = pd.to_numeric(imputer.statistics_).astype(float)
    example = np.zeros(0, _input_type(imputer, values[~np.isnan(values)], filled))
    return {"statistics": values, "flagged": flagged, "example": example}


def _filled_row(imputer: Any, dtype: Any = float, value: float | None = None) -> Array:
    """What an imputer makes of a row that has one ``value`` throughout, by default a gap."""
    row = np.full((1, imputer.n_features_in_), imputer.missing_values if value is None else value)
    with warnings.catch_warnings(action="ignore"):  # Of unnamed columns, and of empty ones.
        return np.asarray(imputer.transform(row.astype(dtype))).ravel()


def _input_type(imputer: Any, values: Array, filled: Array) -> Any:
    """A type like the one that an imputer was fitted on. scikit-learn shows it only by its effects.

    The ``values`` are rounded to it, and a constant may only fill rows of the same kind of number.
    """
    for dtype in (np.uint64, np.int64) if imputer.strategy == "constant" else ():
        with suppress(ValueError):
            _filled_row(imputer, dtype, 1)
            return dtype
    floats = np.float64, np.float32, np.float16
    filled = filled[: len(values)]
    return next((own for own in floats if np.array_equal(values.astype(own), filled)), float)


def _restore_imputer(imputer: Any, state: State) -> None:
    """Restore an imputer by fitting it to two made-up rows, which sets its private attributes."""
    missing, arrays = imputer.missing_values, state.arrays
    rows = np.full((2, state.meta["n_features"]), missing == 0, arrays["example"].dtype)
    if arrays["flagged"].any():
        rows[0, arrays["flagged"]] = missing
    imputer.fit(rows).statistics_ = arrays["statistics"]


FORMS = {
    "scale": StoredForm(StandardScaler, _scaler_arrays, _restore_scaler),
    "impute": StoredForm(SimpleImputer, _imputer_arrays, _restore_imputer),
    "normalize": StoredForm(Normalizer),
}
"""Each class's form, by the name of its method in a store."""
