"""Why rows are odd, in their owner's columns, whatever steps lie between those and the map."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import Normalizer, StandardScaler

from daskmm.arrays import Array, Matrix
from daskmm.errors import InputError
from daskmm.manifold.answers.terms import Terms
from daskmm.manifold.answers.traits import Source, column_name, figure
from daskmm.manifold.answers.typical import mended
from daskmm.pca.estimator import CIPCA

if TYPE_CHECKING:
    from daskmm.manifold.estimator import IMMIsomap

_REASONS = 3
_WEAKEST = 1 / 3  # Of the first column's part. One that is smaller adds under a tenth as much.
_AS_RARE = 0.01  # A word in this share of texts more than the rarest is no reason beside it.
_MENDINGS = 2  # Each takes about half of what is left of a fault, or more.
_CELLS = 2**22  # Rows are made dense this many cells at a time.


def suited(step: Any, X: Any) -> Any:
    """Rows whose columns are in a step's order, in the form and with the names that it knows."""
    names = getattr(step, "feature_names_in_", None)
    if sparse.issparse(X) and (names is not None or getattr(step, "with_mean", False)):
        X = X.toarray()
    return X if names is None else pd.DataFrame(X, columns=names, copy=False)


def parts_of(
    model: "IMMIsomap", steps: Sequence[Any], X: Matrix, places: Array | None = None
) -> tuple[Array, Array]:
    """`IMMIsomap.explain`, taken back through ``steps``: in the units of ``X``, and as the map
    weighs each column. ``places`` are the rows' positions in ``labels_``, if they were learnt.
    """
    parts, weighed = _taken_back(model, steps, X, places)
    if sparse.issparse(X) or not any(isinstance(step, CIPCA) for step in steps):
        return parts, weighed
    # Components spread one column's fault over all of theirs, where the map cannot single it out.
    rows, units = X, np.divide(weighed, parts, out=np.ones(parts.shape), where=parts != 0)
    left = parts
    for _ in range(_MENDINGS):
        rows = mended(rows, left, weighed)
        left = _taken_back(model, steps, rows, places)[0]
    parts = np.nan_to_num(X - rows) + left
    return parts, parts * units


def column_reasons(
    model: "IMMIsomap",
    steps: Sequence[Any],
    X: Matrix,
    columns: Sequence[str] | None,
    places: Array | None = None,
) -> list[str]:
    """For each row its oddest columns, such as ``"wind 31.2 (usually 9.8)"``."""
    reasons, count = [], max(1, _CELLS // X.shape[1])
    for start in range(0, X.shape[0], count):
        some = slice(start, start + count)
        parts, weighed = parts_of(model, steps, X[some], None if places is None else places[some])
        for row, part, size in zip(_dense(X[some]), parts, np.abs(weighed), strict=True):
            first = np.argsort(-size, stable=True)[:_REASONS]
            reasons.append(
                "; ".join(
                    f"{column_name(columns, at)} {figure(row[at])} "
                    f"(usually {figure(row[at] - part[at])})"
                    for at in first[size[first] > _WEAKEST * size[first[0]]]
                )
            )
    return reasons


def word_reasons(texts: Sequence[str], usual: Sequence[str]) -> list[str]:
    """For each text, its words that the fewest ``usual`` texts have. Longer ones win a tie."""
    terms, reasons = Terms([*texts, *usual]), []
    known = terms.count(np.arange(len(texts), len(texts) + len(usual)))
    for row in np.arange(len(texts))[:, None]:
        own = terms.uses[row].indices
        own = own[known[own] <= known[own].min(initial=len(usual)) + _AS_RARE * len(usual)]
        words = [forms[0] for forms in terms.spellings(own, row)]
        ranked = sorted(zip(known[own], (-len(word) for word in words), words, strict=True))
        reasons.append(", ".join(word for *_, word in ranked[:_REASONS]))
    return reasons


def own_rows(model: "IMMIsomap", steps: Sequence[Any]) -> Source:
    """The rows that a map holds, taken back through as many of ``steps`` as can be undone."""
    source, undone = model._own_rows(), []
    columns = source.columns
    for step in reversed(steps):
        if isinstance(step, StandardScaler | CIPCA):
            undone.append(step)
        elif not _keeps_columns(step):
            break
        columns = getattr(step, "feature_names_in_", None)
    if undone and undone[-1].n_features_in_ > _CELLS // 1024:  # Too wide to be made dense.
        return source

    def take(positions: Array) -> Matrix:
        rows = source.take(positions)
        for step in undone:
            rows = step.inverse_transform(_dense(rows))
        return rows

    return replace(source, take=take, columns=columns)


def _taken_back(
    model: "IMMIsomap", steps: Sequence[Any], X: Matrix, places: Array | None
) -> tuple[Array, Array]:
    stages = [X]
    for step in steps:
        stages.append(step.transform(suited(step, stages[-1])))
    parts = weighed = _dense(model._differences(suited(model, stages[-1]), places))
    for at, step in reversed(list(enumerate(steps))):
        if isinstance(step, StandardScaler):
            parts = parts if step.scale_ is None else parts * step.scale_
        elif isinstance(step, CIPCA):
            # What the components leave out of a row is no less a part of its oddness.
            usual = step.inverse_transform(_dense(stages[at + 1]) - parts)
            parts = weighed = _dense(stages[at]) - usual
        elif isinstance(step, Normalizer):
            order = {"l1": 1, "l2": 2, "max": np.inf}[step.norm]
            parts = parts * np.linalg.norm(_dense(stages[at]), order, axis=1, keepdims=True)
        elif isinstance(step, SimpleImputer):
            parts, weighed = _in_all_columns(step, parts), _in_all_columns(step, weighed)
        else:
            raise InputError(
                f"explain cannot go back through a {type(step).__name__} to columns of numbers. "
                "kneighbors gives the known rows that are most alike."
            )
    return parts, weighed


def _keeps_columns(step: Any) -> bool:
    if isinstance(step, SimpleImputer):
        return bool(
            _filled(step).all() and len(step.get_feature_names_out()) == step.n_features_in_
        )
    return isinstance(step, Normalizer)


def _filled(imputer: SimpleImputer) -> Array:
    """The columns that it passes on. It drops those that never had a value."""
    return np.asarray(pd.notna(imputer.statistics_))


def _in_all_columns(imputer: SimpleImputer, parts: Array) -> Array:
    filled = _filled(imputer)
    spread = np.zeros((len(parts), len(filled)))
    spread[:, filled] = parts[:, : filled.sum()]
    return spread


def _dense(rows: Any) -> Array:
    return np.asarray(rows.toarray() if sparse.issparse(rows) else rows)
