"""Checking class labels. Some messages have the words that scikit-learn's checks expect."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import column_or_1d

from daskmm.base.arrays import Array
from daskmm.errors import InputError


def with_labels(X: Any, y: Any) -> tuple[Any, Any]:
    """Return ``X`` and ``y``. For a `Stream` without ``y``, both come from its newest version."""
    if y is not None or not hasattr(X, "_snapshot"):
        return X, y
    snapshot = X._snapshot()
    return snapshot, snapshot.extra("y")


def as_labels(y: Any, name: str = "y") -> Array:
    """One label per row, in memory: all text, all booleans or all whole numbers."""
    # NumPy would turn a list of words and numbers, or words and a NaN, into words.
    labels = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    if labels.ndim != 1:
        if labels.shape[1:] != (1,):
            raise InputError(f"{name} should be a 1d array, one label a row; got {labels.shape}.")
        labels = column_or_1d(labels, warn=True)
    masked = y.mask.ravel() if np.ma.is_masked(y) else False
    if (missing := pd.isna(labels) | masked).any():
        raise InputError(
            f"{name} has a missing label (NaN) at row {missing.argmax()} (counting from 0). "
            "Leave out the rows that have no label."
        )
    if labels.dtype.kind in "OT":
        cells = labels.tolist()
        if len({isinstance(cell, str) for cell in cells}) > 1:
            raise InputError(f"{name} mixes text with other labels. Convert them to one type.")
        labels = np.array(cells)
    if labels.dtype.kind not in "biufU" or labels.ndim != 1:
        raise InputError(
            f"Unknown label type: {name} holds {labels.dtype}. Use text, integers or booleans."
        )
    if (
        labels.dtype.kind == "f"
        and (fractional := np.isinf(labels) | (labels != labels.round())).any()
    ):
        raise InputError(
            f"Unknown label type: continuous. {name} has {labels[fractional.argmax()]} at row "
            f"{fractional.argmax()}, but classes must be text, whole numbers or booleans."
        )
    return labels


def merge_classes(*label_arrays: Array) -> Array:
    """The sorted classes that occur in any of the arrays. Text and numbers cannot be mixed."""
    distinct = [np.unique(labels) for labels in label_arrays if len(labels)]
    if len({labels.dtype.kind == "U" for labels in distinct}) > 1:
        examples = " and ".join(repr(labels[0].item()) for labels in distinct)
        raise InputError(f"The labels mix text and numbers ({examples}). Keep to one type.")
    if {"i", "u"} == {labels.dtype.kind for labels in distinct}:  # NumPy may join these as floats.
        distinct = [np.array([label for labels in distinct for label in labels.tolist()])]
    return np.unique(np.concatenate(distinct)) if distinct else np.zeros(0)
