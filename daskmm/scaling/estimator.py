"""The scaler behind `daskmm embed` and a workflow's ``scale`` step."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.preprocessing import StandardScaler
from sklearn.utils.sparsefuncs import mean_variance_axis
from sklearn.utils.validation import check_is_fitted

from daskmm.base.arrays import Array, Matrix, dense
from daskmm.base.inputs import as_rows, columns_state, remember_columns, restore_columns
from daskmm.base.state import State
from daskmm.errors import InputError
from daskmm.scaling.families import UNSCALED, find_families, shared_scales
from daskmm.scaling.moments import ClippedMoments, Moments

_STATE_VERSION = 1
# The families are found again with each batch until there are this many rows, and then stay.
_ROWS_TO_DECIDE = 100
# They are found from a sample of a large batch, which spares pixels and embeddings a pass.
_ROWS_SAMPLED = 2000
# Sparse rows of this many columns are counts, of words or genes. Fewer are a table with zeros.
_WIDE_SPARSE = 32
# A column is constant if it varies by no more than this many steps of its type's rounding.
_ROUNDING_STEPS = 8
# Subtracting rows loses too many digits if it leaves less than this share of a column's variation.
_LEAST_SHARE_LEFT = 1e-6
# Sums of the squares of such values stay finite.
_LARGEST = 1e140


class ColumnScaler(StandardScaler):
    """A `StandardScaler` that a few wild values cannot spoil, and that can leave like columns be.

    It learns from the rows alone, so fitting it again without a row leaves no trace of that row.

    Parameters
    ----------
    columns : {"all", "unlike"}
        With "all", each column gets a scale of its own. With "unlike", the columns of a family,
        such as a vector's, share one; and rows that are all one family pass through unchanged.
    with_mean, with_std : bool
        As for `StandardScaler`. With "unlike", sparse rows are never centred.

    Attributes
    ----------
    mean_, var_, scale_, n_samples_seen_
        As for `StandardScaler`, but from values of which the wild ones are clipped.
    families_ : ndarray of shape (n_features,)
        A number for each column. Those with the same number share a scale.
    """

    _moments: ClippedMoments

    def __init__(
        self, *, columns: str = "all", with_mean: bool = True, with_std: bool = True
    ) -> None:
        self.columns, self.with_mean, self.with_std = columns, with_mean, with_std

    @property
    def changes_rows(self) -> bool:
        """False if the columns are all one family, so that `transform` gives the rows back."""
        return self.columns == "all" or bool(np.ptp(self.families_))

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the scales of these rows, and forget any earlier ones."""
        for name in ("families_", "n_features_in_", "feature_names_in_"):
            if hasattr(self, name):
                delattr(self, name)
        return self.partial_fit(X)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Learn more rows. If ``X`` has an ``image_shape``, its columns are one family."""
        self._check_options()
        rows, is_first = as_rows(X, self), not hasattr(self, "families_")
        if is_first or self.changes_rows or self.n_samples_seen_ < _ROWS_TO_DECIDE:
            are_pixels = bool(getattr(X, "image_shape", None))
            self._learn(rows.collect(), rows.names, are_pixels, is_first)
        else:
            self.n_samples_seen_: int = self.n_samples_seen_ + sum(rows.sizes())
        if is_first:
            remember_columns(self, rows)
        return self

    def transform(self, X: Any) -> Matrix:
        """The rows, centred and scaled. Sparse ones stay sparse unless they are centred."""
        check_is_fitted(self)
        values = as_rows(X, self).collect()
        if not self.changes_rows:
            return values
        dtype, scales = values.dtype, self.scale_ if self.with_std else 1.0
        shifts = self.mean_ if self.with_mean else 0.0
        if sparse.issparse(values) and not np.any(shifts):
            return sparse.csr_array(values.multiply(1 / scales), dtype=dtype)
        return ((dense(values) - shifts) / scales).astype(dtype, copy=False)

    def inverse_transform(self, X: Any) -> Array:
        """Undo `transform`. The result is dense."""
        scaled = dense(as_rows(X).collect()) * (self.scale_ if self.with_std else 1.0)
        return np.asarray(scaled + (self.mean_ if self.with_mean else 0.0))

    def _check_options(self) -> None:
        if self.columns not in ("all", "unlike"):
            raise InputError(f'columns must be "all" or "unlike", not {self.columns!r}.')
        for name in ("with_mean", "with_std"):
            if not isinstance(value := getattr(self, name), bool | np.bool_):
                raise InputError(f"The {name!r} parameter must be true or false, not {value!r}.")

    def _learn(
        self, X: Matrix, names: tuple[str, ...] | None, are_pixels: bool, is_first: bool
    ) -> None:
        """Add rows to the moments, and while there are few, find the families."""
        if sparse.issparse(X) and self.with_mean and self.columns == "all":
            raise InputError("Sparse rows cannot be centred. Set with_mean=False.")
        if max(float(X.max()), -float(X.min())) > _LARGEST:
            raise InputError("X has values so large that their squares overflow.")
        moments = ClippedMoments.empty(X.shape[1]) if is_first else self._moments
        count = moments.count + X.shape[0]
        rounding = float(np.finfo(X.dtype).eps) if is_first else self._rounding
        families = self.families_ if moments.count >= _ROWS_TO_DECIDE else np.arange(X.shape[1])
        if self.columns == "unlike" and moments.count < _ROWS_TO_DECIDE:
            families = np.full(X.shape[1], UNSCALED)
            if not (are_pixels or _is_wide_and_sparse(X)):
                sample = dense(X[:: 1 + X.shape[0] // _ROWS_SAMPLED]).astype(float)
                total = _added(moments, sample).total()
                families = find_families(
                    names, total.mean, _variances(total, rounding) ** 0.5, sample
                )
        # Rows that are all one family pass through for good, so their moments need not be kept.
        is_needless = self.columns == "unlike" and not np.ptp(families) and count >= _ROWS_TO_DECIDE
        moments = ClippedMoments.empty(X.shape[1]) if is_needless else _added(moments, X)
        self._is_sparse: bool = sparse.issparse(X) if is_first else self._is_sparse
        self.families_: Array = families
        self._rounding: float = rounding
        self._set_scales(moments, count)

    def _forget(self, X: Any) -> bool:
        """Take out rows that were learnt. False if the others must be learnt afresh instead."""
        rows = as_rows(X)
        if not self.changes_rows:
            self.n_samples_seen_ -= sum(rows.sizes())
            return not self._moments.count and self.n_samples_seen_ >= _ROWS_TO_DECIDE
        values, before = rows.collect(), self._moments
        moments: ClippedMoments | None
        if _is_wide_and_sparse(values):
            moments = ClippedMoments(before.inner.minus(_sparse_moments(values)), before.tails)
        else:
            moments = before.removed(dense(values).astype(float))
        if moments is None:
            return False
        is_imprecise = moments.total().squares < _LEAST_SHARE_LEFT * before.count * self.var_
        if is_imprecise[self.var_ > 0].any():
            return False
        self._set_scales(moments, moments.count)
        return True

    def _drop_tails(self) -> None:
        """Keep the scales but no row's own values, in a copy that will learn nothing more."""
        self._moments = ClippedMoments(self._moments.total(), self._moments.tails[:0].copy())

    def _set_scales(self, moments: ClippedMoments, count: int) -> None:
        """Derive the public attributes. Rows that pass through have means of 0 and scales of 1."""
        width = len(self.families_)
        self._moments = moments
        self.n_samples_seen_ = count
        if self.changes_rows:
            total = moments.total()
            self.var_: Array = _variances(total, self._rounding)
            is_uncentred = self._is_sparse and self.columns == "unlike"
            self.mean_: Array = np.zeros(width) if is_uncentred else total.mean
            self.scale_: Any = shared_scales(self.families_, self.var_) if self.with_std else None
        else:
            self.mean_, self.var_, self.scale_ = np.zeros(width), np.ones(width), np.ones(width)

    def _to_state(self) -> State:
        meta: dict[str, Any] = {"options": self.get_params()}
        if not hasattr(self, "families_"):
            return State(_STATE_VERSION, meta, {})
        inner = self._moments.inner
        meta |= {"columns": columns_state(self), "rows": self.n_samples_seen_}
        meta |= {
            "inner_rows": int(inner.count),
            "sparse": self._is_sparse,
            "rounding": self._rounding,
        }
        arrays = {"families": self.families_, "tails": self._moments.tails}
        return State(_STATE_VERSION, meta, arrays | {"mean": inner.mean, "squares": inner.squares})

    @classmethod
    def _from_state(cls, state: State) -> Self:
        if state.version != _STATE_VERSION:
            raise InputError("A newer daskmm stored this scaler. Upgrade to load it.")
        meta, arrays = state.meta, state.arrays
        scaler = cls(**meta["options"])
        if arrays:
            restore_columns(scaler, meta["columns"])
            scaler.families_ = np.array(arrays["families"])
            scaler._is_sparse, scaler._rounding = meta["sparse"], meta["rounding"]
            inner = Moments(meta["inner_rows"], arrays["mean"], arrays["squares"])
            scaler._set_scales(ClippedMoments(inner, arrays["tails"]), meta["rows"])
        return scaler


def describe_scaling(scaler: ColumnScaler) -> str:
    """A sentence that tells the user what a scaler for unlike columns has done."""
    families = scaler.families_[scaler.families_ != UNSCALED]
    n_scales = len(np.unique(families))
    shared = f", with {n_scales:,} scales among them" if 1 < n_scales < len(families) else ""
    plural = "s" * (len(families) != 1)
    return f"Standardised {len(families):,} column{plural}{shared}, as their units seem to differ."


def _added(moments: ClippedMoments, X: Matrix) -> ClippedMoments:
    """The moments with these rows too."""
    if _is_wide_and_sparse(X):
        return ClippedMoments(moments.inner.plus(_sparse_moments(X)), moments.tails)
    return moments.added(dense(X).astype(float))


def _variances(total: Moments, rounding: float) -> Array:
    """The columns' variances, with 0 for those that vary only by the `rounding` of their type."""
    variances = total.squares / total.count
    noise = _ROUNDING_STEPS * rounding * abs(total.mean)
    return np.where(np.sqrt(variances.clip(min=0)) > noise, variances, 0.0)


def _is_wide_and_sparse(X: Matrix) -> bool:
    """Such rows are one family, and are never made dense, so their values are not clipped."""
    return bool(sparse.issparse(X) and X.shape[1] >= _WIDE_SPARSE)


def _sparse_moments(X: Matrix) -> Moments:
    mean, variance = mean_variance_axis(X.astype(float), axis=0)
    return Moments(X.shape[0], mean, variance * X.shape[0])
