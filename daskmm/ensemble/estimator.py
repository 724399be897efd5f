"""The scikit-learn estimator for IHCE."""

from collections.abc import Sequence, Set
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from daskmm.base.arrays import Array
from daskmm.base.inputs import (
    as_rows,
    as_weights,
    columns_state,
    remember_columns,
    require_rows,
    require_weight,
    restore_columns,
)
from daskmm.base.state import State
from daskmm.base.validation import require_memory
from daskmm.ensemble import serialization
from daskmm.ensemble.blocks import WaitingRows, block_ends
from daskmm.ensemble.forgetting import waiting_without, without_rows
from daskmm.ensemble.history import BlockRecord, records, rescored
from daskmm.ensemble.labels import as_labels, merge_classes, with_labels
from daskmm.ensemble.learning import Ensemble
from daskmm.ensemble.members.custom import require_weighting
from daskmm.ensemble.options import Options
from daskmm.ensemble.scaling import TILE_ROWS
from daskmm.ensemble.sketch import NO_KEY
from daskmm.ensemble.tasks import RowSource, learn_blocks, vote_on
from daskmm.errors import InputError
from daskmm.parallel.locks import locked, reads
from daskmm.parallel.workers import explaining_losses


class IHCEClassifier(ClassifierMixin, BaseEstimator):
    """An ensemble of unlike classifiers that follows a drifting stream at a fixed size.

    Each block of rows scores the members, enters a sketch of hashed buckets, and trains new
    members. A member's vote on a row weighs its recent accuracy (alpha) and its accuracy in that
    row's bucket (beta). Rows are learnt in order, and later ones count for more. A rare class is
    given extra weight, so that it is not outvoted.

    Parameters
    ----------
    block_size : int or "auto", default="auto"
        Rows per block; a remainder waits for more. With "auto", each `partial_fit` call is a block
        once 20 rows have gathered, and `fit` picks a size from the row count.
    members : sequence, default=("extra-trees", "rbf", "linear")
        The algorithms trained on each block: these names, the paper's "tree", "svm" and
        "adaboost", or scikit-learn classifiers.
    max_members : int or None, default=12
        The most members kept. None keeps all.
    n_buckets : int, default=16
        Buckets in the sketch.
    bucket_size : int, float or "auto", default="auto"
        Rows per bucket, or a share of the block. "auto" is 200, or up to 512 for many classes in
        wide rows, with unused room lent to others.
    train_on_sketch : bool, default=True
        Also train each algorithm on the sketch's rows, which reach back over many blocks.
    voting : {"recent", "paper"}, default="recent"
        "recent" averages probabilities under sharpened weights that favour recent rows. "paper"
        gives each member one vote of weight alpha times beta.
    random_state : int, RandomState or None, default=0

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes seen or declared so far, sorted.
    history_ : tuple of BlockRecord
        Each block's accuracy from before it was learnt, with baselines and a drift flag.
    n_samples_seen_ : int
        Rows given so far, waiting ones included.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if the columns had names.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(2000, 2))
    >>> y = np.where(X[:, 0] > 0, "east", "west")
    >>> y[1000:] = np.where(X[1000:, 0] > 0, "west", "east")
    >>> model = IHCEClassifier(block_size=200).fit(X, y)
    >>> [record.block for record in model.history_ if record.drift]
    [5]
    >>> model.predict([[2.0, 0.0]]).tolist()
    ['west']
    """

    _ensemble: Ensemble | None
    _waiting: WaitingRows | None
    _seed: int

    def __init__(
        self,
        block_size: int | str = "auto",
        *,
        members: Sequence[Any] = ("extra-trees", "rbf", "linear"),
        max_members: int | None = 12,
        n_buckets: int = 16,
        bucket_size: int | float | str = "auto",
        train_on_sketch: bool = True,
        voting: str = "recent",
        random_state: Any = 0,
    ) -> None:
        self.block_size = block_size
        self.members = members
        self.max_members = max_members
        self.n_buckets = n_buckets
        self.bucket_size = bucket_size
        self.train_on_sketch = train_on_sketch
        self.voting = voting
        self.random_state = random_state

    @classmethod
    def paper(cls, **options: Any) -> Self:
        """The published settings, which ``options`` override. This form grows with every block."""
        settings: dict[str, Any] = {
            "members": ("tree", "svm", "adaboost"),
            "max_members": None,
            "n_buckets": 10,
            "bucket_size": 0.01,
            "train_on_sketch": False,
            "voting": "paper",
        }
        return cls(**(settings | options))

    @explaining_losses()
    def fit(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> Self:
        """Forget everything, then learn ``X`` block by block, in order.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        y : array-like of shape (n_rows,)
            Text, whole numbers or booleans. For a `Stream`, the default is its own labels.
        sample_weight : array-like of shape (n_rows,), optional
            How much each row counts in training and in the members' weights. A row of weight zero
            is left out.
        """
        return self._learn(X, y, sample_weight, None, afresh=True)

    @explaining_losses()
    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, *, sample_weight: Any = None
    ) -> Self:
        """Learn the stream's next rows. A refused batch changes nothing.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            May be empty, and then needs no ``y``.
        y : array-like of shape (n_rows,)
            As for `fit`.
        classes : array-like, optional
            Classes to list in ``classes_`` before they appear. Others may still follow.
        sample_weight : array-like of shape (n_rows,), optional
            As for `fit`, on the same scale in every batch.
        """
        return self._learn(X, y, sample_weight, classes, afresh=False)

    @reads
    def predict(self, X: Any) -> Any:
        """The class of each row. Dask input gives a lazy Dask array."""
        predict = partial(self._current().voters().predict, self.classes_)
        return vote_on(as_rows(X, self), predict, None, self.classes_.dtype)

    @reads
    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote, of shape (n_rows, n_classes), ordered as ``classes_``."""
        voters = self._current().voters()
        return vote_on(as_rows(X, self), voters.proba, len(self.classes_), float)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The share of rows predicted rightly. ``X`` and ``y`` are as for `fit`."""
        X, y = with_labels(X, y)
        predicted = np.asarray(self.predict(X))
        weights = None if sample_weight is None else np.asarray(sample_weight)
        labels = _labels_of(len(predicted), y)
        return float(accuracy_score(labels, predicted, sample_weight=weights))

    @reads
    def explain(self, X: Any) -> pd.DataFrame:
        """Which members decided each row, and with what weights.

        Returns
        -------
        DataFrame
            One line per row and member, heaviest first: ``row``, ``algorithm``, ``trained_on``
            ("block" or "sketch"), ``block``, ``alpha``, ``beta``, ``weight`` (a row's sum to 1)
            and ``vote``, the member's likeliest class.
        """
        ensemble = self._current()
        voters, members = ensemble.voters(), ensemble.members
        _, choices, buckets = voters.vote(as_rows(X, self).collect())
        voter = np.argsort(-voters.weights[:, buckets].T, axis=1, kind="stable").ravel()
        row = np.repeat(np.arange(len(buckets)), len(members))
        return pd.DataFrame(
            {
                "row": row,
                "algorithm": np.array([member.algorithm for member in members])[voter],
                "trained_on": np.array([member.kind.trained_on for member in members])[voter],
                "block": np.array([member.block for member in members])[voter],
                "alpha": ensemble.alpha[voter],
                "beta": ensemble.beta[voter, buckets[row]],
                "weight": voters.weights[voter, buckets[row]],
                "vote": self.classes_[choices[voter, row]],
            }
        )

    @property
    @reads
    def history_(self) -> tuple[BlockRecord, ...]:
        check_is_fitted(self)
        return () if self._ensemble is None else records(self._ensemble.history)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_samples_seen_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _current(self) -> Ensemble:
        """The ensemble that predicts: a provisional one until the first block is full."""
        check_is_fitted(self)
        if self._ensemble is not None:
            return self._ensemble
        assert self._waiting is not None
        return self._waiting.provisional

    def _options(self, seed: int | None) -> Options:
        """The checked options. Without a ``seed``, one is drawn from ``random_state``."""
        params = self.get_params(deep=False)
        random_state = params.pop("random_state")
        if seed is None:
            try:
                seed = int(check_random_state(random_state).randint(2**31 - 1))
            except ValueError as error:
                raise InputError(f"random_state is not usable: {error}") from None
        return Options(**params, seed=seed)

    def _learn_keyed(self, X: Any, y: Any, keys: Array, outcomes: Array | None = None) -> None:
        """As `partial_fit`, with a number for each row by which `_forget` can find it.

        Rows that were predicted long before their labels came enter ``history_`` with the
        ``outcomes`` of those predictions: 1, 0, or NaN if there was none.
        """
        before, waiting = getattr(self, "_ensemble", None), getattr(self, "_waiting", None)
        self._learn(X, y, None, None, afresh=False, keys=keys)
        if outcomes is not None and before is not None and self._ensemble is not None:
            unknown = np.full(0 if waiting is None else len(waiting.keys), np.nan)
            outcomes = np.concatenate([unknown, outcomes])
            history = rescored(self._ensemble.history, len(before.history), outcomes)
            self._ensemble = replace(self._ensemble, history=history)

    def _forget(self, keys: Array, retire: bool = True) -> bool:
        """Remove the rows with these sorted keys, and with ``retire`` the members trained on them.

        Returns False, with nothing changed, if too few rows would be left to go on learning.
        """
        ensemble, waiting = self._ensemble, self._waiting and waiting_without(self._waiting, keys)
        if ensemble is not None:
            ensemble = without_rows(ensemble, keys, self._options(self._seed), retire)
        if ensemble is None and (self._ensemble is not None or waiting is None):
            return False
        self._ensemble, self._waiting = ensemble, waiting
        return True

    def _learn(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        declared: Any,
        afresh: bool,
        keys: Array | None = None,
    ) -> Self:
        """Check a batch, learn the blocks that it completes, and keep the rest waiting.

        ``declared`` lists classes that may have no rows yet. With ``afresh``, what was learnt
        before is dropped. The estimator changes only at the end, so an error leaves it as it was.
        """
        resumes = not afresh and self.__sklearn_is_fitted__()
        ensemble, waiting = (self._ensemble, self._waiting) if resumes else (None, None)
        options = self._options(self._seed if resumes else None)
        # The hash compares each row of a tile with every bucket's direction.
        require_memory("n_buckets", options.n_buckets, int(options.n_buckets) * TILE_ROWS)
        X, y = with_labels(X, y)
        rows = as_rows(X, self if resumes else None, allow_empty=not afresh)
        chunks = RowSource(None if waiting is None else waiting.rows, rows)
        if afresh:
            require_rows(chunks.n_new)
        labels = _labels_of(chunks.n_new, y)
        weights = as_weights(sample_weight, chunks.n_new)
        keys = np.full(chunks.n_new, NO_KEY) if keys is None else keys
        if sample_weight is not None:
            require_weighting(options.members)
        if afresh:
            require_weight(weights)
        known = getattr(self, "classes_", labels[:0]) if not afresh else labels[:0]
        declared = list(declared) if isinstance(declared, Set) else declared
        declared = as_labels([] if declared is None else declared, "classes")
        classes = merge_classes(known, declared, labels)
        labels = labels[weights > 0]
        if not resumes and not len(labels):
            if len(classes):
                self.classes_ = classes
            return self

        # Classes are numbered in sorted order, so a new class may renumber the known ones.
        codes = np.searchsorted(classes, labels.astype(classes.dtype))
        known_codes = np.searchsorted(classes, known.astype(classes.dtype))
        if ensemble is not None and len(classes) > len(known):
            ensemble = ensemble.recoded(known_codes, len(classes))
        if waiting is not None:
            codes = np.concatenate([known_codes[waiting.labels], codes])
            weights = np.concatenate([waiting.weights, weights])
            keys = np.concatenate([waiting.keys, keys])
        chunks.select(weights > 0)
        keys, weights = keys[weights > 0], weights[weights > 0]
        ends = block_ends(len(codes), options.block_size, whole_stream=afresh)
        ensemble = learn_blocks(ensemble, chunks, codes, weights, keys, ends, len(classes), options)
        waiting, n_learnt = None, max(ends, default=0)
        if n_learnt < len(codes):
            rest = chunks.collect(n_learnt, len(codes))
            codes, weights, keys = (part[n_learnt:].copy() for part in (codes, weights, keys))
            waiting = WaitingRows(rest, codes, weights, keys, len(classes), options)

        with locked(self, exclusive=True):
            if not resumes:
                remember_columns(self, rows)
            self._ensemble, self._waiting, self._seed = ensemble, waiting, options.seed
            self.classes_ = classes
            self.n_samples_seen_: int = len(labels) + (self.n_samples_seen_ if resumes else 0)
        return self

    @reads
    def _to_state(self) -> State:
        if self.__sklearn_is_fitted__():
            options = self._options(self._seed)
            meta, arrays = serialization.pack(self._ensemble, self._waiting, options)
            meta |= {"columns": columns_state(self), "n_samples_seen": self.n_samples_seen_}
        else:  # The seed is a placeholder: the real one is drawn when learning starts.
            meta, arrays = serialization.pack(None, None, self._options(seed=0))
        seeded = isinstance(self.random_state, int | np.integer)
        meta["options"]["random_state"] = int(self.random_state) if seeded else None
        if hasattr(self, "classes_"):  # They may be declared before any row.
            meta["classes"] = {"values": self.classes_.tolist(), "dtype": self.classes_.dtype.str}
        return State(serialization.VERSION, meta, arrays)

    @classmethod
    def _from_state(cls, state: State) -> Self:
        state = serialization.upgraded(state)
        model = cls(**serialization.unpack_options(state))
        if classes := state.meta.get("classes"):
            model.classes_ = np.array(classes["values"], classes["dtype"])
        if "n_samples_seen" not in state.meta:
            return model
        model._seed = state.meta["seed"]
        model._ensemble = serialization.unpack_ensemble(state)
        model._waiting = serialization.unpack_waiting(state, model._options(model._seed))
        model.n_samples_seen_ = state.meta["n_samples_seen"]
        restore_columns(model, state.meta["columns"])
        return model


def _labels_of(n_rows: int, y: Any) -> Array:
    """``y`` as checked labels, of which there must be ``n_rows``."""
    if y is None and n_rows:
        raise InputError("IHCEClassifier requires y to be passed, but the target y is None.")
    labels = as_labels([] if y is None else y)
    if len(labels) != n_rows:
        raise InputError(f"X has {n_rows} rows, but y has {len(labels)} labels.")
    return labels
