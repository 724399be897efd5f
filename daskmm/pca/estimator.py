"""The CIPCA estimator."""

from dataclasses import fields
from functools import partial
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from scipy.linalg import orth
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin
from sklearn.utils.validation import check_is_fitted

from daskmm.base.arrays import Array
from daskmm.base.inputs import (
    Rows,
    as_rows,
    columns_state,
    remember_columns,
    require_rows,
    require_weight,
    restore_columns,
)
from daskmm.base.outputs import LazyTransformerMixin
from daskmm.base.state import State
from daskmm.base.validation import require_memory
from daskmm.errors import InputError
from daskmm.parallel.locks import changes, locked, reads
from daskmm.parallel.workers import explaining_losses
from daskmm.pca.basis import Basis, align_signs, leading_components
from daskmm.pca.covariance import CovarianceSolver
from daskmm.pca.merge import MergeSolver, ShareSolver
from daskmm.pca.sequential import SequentialSolver
from daskmm.pca.summary import Solver, Summary
from daskmm.pca.tasks import map_rows, summarize

_SOLVERS = ("auto", "covariance", "merge", "sequential")
# Up to here a scatter matrix takes 32 MiB, and its eigenvectors under a second.
_AUTO_COVARIANCE_COLUMNS = 2048
# Here one takes 2 GiB, and a reduction holds several.
_MOST_COVARIANCE_COLUMNS = 16384
# Components beyond the columns are zeros. A few keep a pipeline's width; more are a mistake.
_MOST_PADDED_COMPONENTS = 2**16
_STATE_VERSION = 1


class CIPCA(ClassNamePrefixFeaturesOutMixin, LazyTransformerMixin, BaseEstimator):
    """Centred principal components, learnt in one pass and updated by new rows alone.

    Sparse rows are never made dense, and memory does not grow with the rows.

    Parameters
    ----------
    n_components : int or float, default=5
        Components beyond the data's rank are zeros. A float between 0 and 1 asks for the fewest
        that keep that share of the variance, so their number may change with each batch.
    solver : {"auto", "covariance", "merge", "sequential"}, default="auto"
        ``"covariance"`` is exact and keeps a square matrix as wide as the data. ``"merge"`` keeps
        a thin summary and bounds its error. ``"auto"`` takes the first up to 2,048 columns, else
        the second. ``"sequential"`` is the paper's recurrence, and runs on one core.
    amnesia : float, default=0.0
        Row i weighs about ``i ** amnesia``, so positive values favour recent rows.
    whiten : bool, default=False
        Scale each output column to unit variance.
    recenter : bool, default=True
        False leaves earlier rows about their old mean, which is CCIPCA. It needs
        ``solver="sequential"``.
    keep_zeros : bool, default=False
        Give a row of zeros, such as an empty text, scores of zero, so that later steps know it.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Unit vectors, each turned towards its value before the update. The sequential solver's
        keep the recurrence's signs, and become orthogonal and ordered only as they converge.
    explained_variance_, explained_variance_ratio_ : ndarray of shape (n_components,)
    error_bound_ : float
        No exact variance exceeds its entry in ``explained_variance_`` by more than this. It is
        zero for the covariance solver, and infinite for the sequential one, which has no bound.
    mean_ : ndarray of shape (n_features,)
    solver_ : str
        The solver in use.
    n_samples_seen_, n_components_, n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Set if the first batch named its columns.

    Examples
    --------
    >>> from daskmm import CIPCA
    >>> pca = CIPCA(n_components=1).fit([[0, 0], [3, 4]]).partial_fit([[6, 8]])
    >>> pca.components_.round(2)
    array([[0.6, 0.8]])
    >>> pca.transform([[9, 12]]).round(2)
    array([[10.]])
    """

    def __init__(
        self,
        n_components: int | float = 5,
        *,
        solver: str = "auto",
        amnesia: float = 0.0,
        whiten: bool = False,
        recenter: bool = True,
        keep_zeros: bool = False,
    ) -> None:
        self.n_components = n_components
        self.solver = solver
        self.amnesia = amnesia
        self.whiten = whiten
        self.recenter = recenter
        self.keep_zeros = keep_zeros

    @explaining_losses()
    def fit(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> Self:
        """Learn from ``X`` alone, of shape (n_samples, n_features). ``y`` is ignored.

        ``sample_weight`` has a weight for each row, as ``aweights`` in `numpy.cov`. A row of weight
        zero is left out.
        """
        self._check_options(sample_weight)
        count = self._learn_first(as_rows(X), sample_weight)
        if not count and sample_weight is not None:
            require_weight(np.asarray(sample_weight, float))
        require_rows(count)
        return self

    @explaining_losses()
    def partial_fit(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> Self:
        """Learn from more rows, or none, given as to `fit`. A refused batch changes nothing."""
        self._check_options(sample_weight)
        rows = as_rows(X, self, allow_empty=True)
        if rows.n_rows == 0:
            return self
        if not self.__sklearn_is_fitted__():
            self._learn_first(rows, sample_weight)
            return self
        if self.n_components != self._requested or self.solver not in ("auto", self.solver_):
            raise InputError(
                f"This model began with n_components={self._requested} and "
                f"solver={self.solver_!r}. Set those again, or call fit to start afresh."
            )
        self._learn(rows, sample_weight, self.solver_, self._summary, self._basis)
        return self

    @reads
    def transform(self, X: Any) -> Any:
        """The rows' scores, of shape (n_samples, n_components). Lazy for Dask input."""
        check_is_fitted(self)
        project = partial(self._basis.project, whiten=self.whiten, keep_zeros=self.keep_zeros)
        return map_rows(as_rows(X, self), project, self.n_components_)

    def fit_transform(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> Any:
        """`fit`, then `transform`, which reads ``X`` again."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    @reads
    def inverse_transform(self, X: Any) -> Any:
        """The dense rows that have the scores ``X``. Lazy for Dask input."""
        check_is_fitted(self)
        scores = as_rows(X)
        if scores.n_columns != self.n_components_:
            raise InputError(
                f"X has {scores.n_columns} columns, but this model has {self.n_components_} "
                "components. Pass the output of transform."
            )
        reconstruct = partial(self._basis.reconstruct, whiten=self.whiten)
        return map_rows(scores, reconstruct, self.n_features_in_)

    @reads
    def reconstruction_error(self, X: Any) -> Any:
        """Each row's squared distance from ``inverse_transform(transform(X))``.

        Returns an array of shape (n_samples,), lazy for Dask input.
        """
        check_is_fitted(self)
        return map_rows(as_rows(X, self), self._basis.squared_errors, None)

    def _variance_kept_by(self, pinned: "CIPCA") -> float:
        """The variance that ``pinned``'s components keep, as a share of what this model's keep.

        Both are measured on this model's summary, so no row is read.
        """
        solver, summary = self._solver(self.solver_), self._summary
        kept, best = (
            solver.scatter_along(summary, orth(model._basis.vectors)[summary.columns])
            for model in (pinned, self)
        )
        return kept / best if best > 0 else 1.0

    def _new_direction_missed_by(self, pinned: "CIPCA") -> float:
        """The largest share that ``pinned``'s components miss of a direction that is new since.

        A direction among this model's components is new if most of its variance came after
        ``pinned`` was copied. No row is read.
        """
        columns = self._summary.columns
        live = orth(self._basis.vectors[columns])
        if not live.size:
            return 0.0
        overlap = live.T @ pinned._basis.vectors[columns]
        # The directions of the live space, from the one that ``pinned`` sees least of.
        seen, mixtures = np.linalg.eigh(overlap @ overlap.T)
        direction = np.zeros((self.n_features_in_, 1))
        for share_seen, mixture in zip(seen, mixtures.T, strict=True):
            direction[columns, 0] = live @ mixture
            if self._variance_along(direction) > 2 * pinned._variance_along(direction):
                return float(1 - share_seen)
        return 0.0

    def _variance_along(self, direction: Array) -> float:
        """The rows' variance along a unit vector of shape (n_features, 1)."""
        solver, summary = self._solver(self.solver_), self._summary
        return solver.scatter_along(summary, direction[summary.columns]) / summary.weight

    @property
    def _subtracts(self) -> bool:
        """Whether `_forget` can work. It needs the whole scatter matrix, and no amnesia."""
        return self.solver_ == "covariance" and not self.amnesia

    def _forget(self, X: Any) -> bool:
        """Unlearn some rows. Returns False, with nothing changed, if rounding would spoil that."""
        solver = CovarianceSolver(self._requested, 0.0)
        part = summarize(solver, Summary(np.zeros(self.n_features_in_)), as_rows(X, self))
        if (summary := solver.subtract(self._summary, part)) is None:
            return False
        basis = align_signs(leading_components(solver, summary, self._requested), self._basis)
        self._adopt(self.solver_, self._requested, summary, basis)
        return True

    def _align_signs_with(self, old: "CIPCA") -> None:
        """Flip the components' signs to agree with those of the model that this one replaces."""
        if self.solver_ != "sequential":
            basis = align_signs(self._basis, old._basis)
            self._adopt(self.solver_, self._requested, self._summary, basis)

    def _learn_first(self, rows: Rows, sample_weight: Any) -> int:
        """Learn a first batch, and return the number of its rows."""
        name = self.solver
        if name == "auto":
            name = "covariance" if rows.n_columns <= _AUTO_COVARIANCE_COLUMNS else "merge"
        if name == "covariance" and rows.n_columns > _MOST_COVARIANCE_COLUMNS:
            raise InputError(
                f"solver='covariance' needs {8 * rows.n_columns**2 / 2**30:.0f} GiB per block "
                f"for {rows.n_columns} columns. Use solver='merge'."
            )
        if self.n_components > max(rows.n_columns, _MOST_PADDED_COMPONENTS):
            raise InputError(
                f"n_components={self.n_components} is far beyond the {rows.n_columns} columns of "
                "X. Choose a smaller n_components."
            )
        require_memory("n_components", self.n_components, int(self.n_components) * rows.n_columns)
        return self._learn(rows, sample_weight, name, Summary(np.zeros(rows.n_columns)), None)

    def _learn(
        self, rows: Rows, sample_weight: Any, name: str, before: Summary, previous: Basis | None
    ) -> int:
        """Update ``before`` by ``rows``, keeping the signs of ``previous``. Count the new rows."""
        solver, requested = self._solver(name), _count_or_share(self.n_components)
        summary = summarize(solver, before, rows, sample_weight)
        if summary.count > before.count:
            basis = leading_components(solver, summary, requested)
            basis = basis if name == "sequential" else align_signs(basis, previous)
            with locked(self, exclusive=True):
                self._adopt(name, requested, summary, basis)
                if previous is None:
                    remember_columns(self, rows)
        return summary.count - before.count

    @changes
    def _adopt(self, name: str, requested: int | float, summary: Summary, basis: Basis) -> None:
        """Take this as the model's state, and set the public attributes from it."""
        total = summary.trace / summary.degrees_of_freedom
        self._summary, self._basis, self.solver_, self._requested = summary, basis, name, requested
        self.components_ = basis.vectors.T
        self.mean_ = basis.mean
        self.explained_variance_ = basis.variances
        self.explained_variance_ratio_ = basis.variances / (total if total > 0 else 1.0)
        self.error_bound_ = summary.lost / summary.degrees_of_freedom
        self.n_samples_seen_ = summary.count
        self.n_components_ = self._n_features_out = len(basis.variances)

    def _solver(self, name: str) -> Solver:
        requested, amnesia = _count_or_share(self.n_components), float(self.amnesia)
        if name == "covariance":
            return CovarianceSolver(requested, amnesia)
        if isinstance(requested, float):
            return ShareSolver(requested, amnesia)
        if name == "merge":
            return MergeSolver(requested, amnesia)
        return SequentialSolver(requested, amnesia, bool(self.recenter))

    def _check_options(self, sample_weight: Any) -> None:
        is_share = isinstance(_count_or_share(self.n_components), float)
        if self.solver == "sequential" and (is_share or sample_weight is not None):
            what = "a share as n_components" if is_share else "sample_weight"
            raise InputError(f"solver='sequential' does not take {what}. Use solver='auto'.")
        if self.solver not in _SOLVERS:
            raise InputError(f"solver must be one of {_SOLVERS}, not {self.solver!r}.")
        if not isinstance(self.amnesia, Real) or not 0 <= self.amnesia < np.inf:
            raise InputError(f"amnesia must be a finite number from 0, not {self.amnesia!r}.")
        for name in ("whiten", "recenter", "keep_zeros"):
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise InputError(f"{name} must be True or False, not {getattr(self, name)!r}.")
        if not self.recenter and self.solver != "sequential":
            raise InputError(
                "recenter=False needs solver='sequential': the others always recentre."
            )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_summary")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @reads
    def _to_state(self) -> State:
        options = {name: np.asarray(value).item() for name, value in self.get_params().items()}
        if not self.__sklearn_is_fitted__():
            return State(_STATE_VERSION, {"options": options}, {})
        # Numbers go as arrays too, since JSON has no infinity.
        arrays: dict[str, Array] = {
            part.name: np.atleast_1d(getattr(self._summary, part.name)) for part in fields(Summary)
        }
        arrays["vectors"] = self._basis.vectors[self._summary.columns]
        arrays["variances"] = self._basis.variances
        meta: dict[str, Any] = {
            "options": options,
            "solver": self.solver_,
            "columns": columns_state(self),
        }
        if isinstance(self._requested, float):
            meta["share"] = self._requested
        return State(_STATE_VERSION, meta, arrays)

    @classmethod
    def _from_state(cls, state: State) -> Self:
        if state.version != _STATE_VERSION:
            raise InputError(f"This CIPCA was saved in layout {state.version}. Upgrade daskmm.")
        model, arrays = cls(**state.meta["options"]), state.arrays
        if arrays:
            parts: dict[str, Any] = {part.name: arrays[part.name] for part in fields(Summary)}
            numbers = [part.name for part in fields(Summary) if part.type in (int, float)]
            summary = Summary(**parts | {name: parts[name].item() for name in numbers})
            vectors = np.zeros((len(summary.mean), len(arrays["variances"])))
            vectors[summary.columns] = arrays["vectors"]
            basis = Basis(summary.mean, vectors, arrays["variances"])
            requested = state.meta.get("share", len(basis.variances))
            model._adopt(state.meta["solver"], requested, summary, basis)
            restore_columns(model, state.meta["columns"])
        return model


def _count_or_share(value: Any) -> int | float:
    """``n_components``, checked: an int for a number of them, or a float for a share."""
    if isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 1:
        return int(value)
    if isinstance(value, Real) and 0 < float(value) < 1:
        return float(value)
    raise InputError(
        f"n_components must be an integer from 1, or a share between 0 and 1, not {value!r}."
    )
