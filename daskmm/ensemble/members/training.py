"""Training one member with any algorithm, and finding its held-out prediction for each row."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from daskmm.base.arrays import Array, Matrix, dense
from daskmm.ensemble.members.custom import fit_custom
from daskmm.ensemble.members.forest import train_extra_trees
from daskmm.ensemble.members.paper import fit_adaboost, fit_svm, fit_tree
from daskmm.ensemble.members.ridge import Linear, train_linear, train_rbf
from daskmm.ensemble.scaling import Scaler, fit_scaler, tile_slices

# These give each training row a held-out class as they fit. The others are cross-validated.
WITH_HELD_OUT: dict[str, Callable[..., Any]] = {
    "extra-trees": train_extra_trees,
    "rbf": train_rbf,
    "linear": train_linear,
}
PAPER_ALGORITHMS: dict[str, Callable[..., Any]] = {
    "tree": fit_tree,
    "svm": fit_svm,
    "adaboost": fit_adaboost,
}
BUILT_IN = (*WITH_HELD_OUT, *PAPER_ALGORITHMS)
# Of sparse rows, only the linear model reads every column; the rest read this many, made dense.
MAX_DENSE_COLUMNS = 512
# Built-in members gain little from more rows than this, and their scratch arrays keep growing.
MAX_TRAINING_ROWS = 32768
# The fewest folds whose models still resemble the member.
N_FOLDS = 3
# The least weight, as a share of the greatest. Below it, rounding would decide a held-out class.
MIN_WEIGHT = 1e-12


class Predictor(Protocol):
    """A trained classifier over classes 0 to ``n_classes - 1``."""

    def proba(self, rows: Matrix, n_classes: int) -> Array: ...


@dataclass(frozen=True)
class ScaledPredictor:
    """A trained model, and the scaler of its input, or None if it reads raw rows.

    ``classes`` gives the ensemble's number for each of the model's classes.
    """

    classes: Array
    scaler: Scaler | None
    model: Predictor

    def proba(self, rows: Matrix) -> Array:
        """Probabilities of the known classes, (rows, classes)."""
        if self.scaler is not None:
            rows = self.scaler.apply(rows)
            rows = rows if isinstance(self.model, Linear) else dense(rows)
        return self.model.proba(rows, len(self.classes))

    def predict(self, rows: Matrix) -> Array:
        """The code of each row's likeliest class."""
        parts = tile_slices(rows.shape, sparse.issparse(rows))
        likeliest = [self.proba(rows[part]).argmax(axis=1) for part in parts]
        codes: Array = self.classes[np.concatenate(likeliest)]
        return codes


def train_member(
    algorithm: Any, rows: Matrix, labels: Array, rng: np.random.Generator, weights: Array
) -> tuple[ScaledPredictor, Array]:
    """Train a built-in algorithm, by name, or a clone of a scikit-learn classifier.

    Also returns each row's class according to a model that did not see it, or -1 if there is none.
    """
    if isinstance(algorithm, str) and len(labels) > MAX_TRAINING_ROWS:
        used = np.sort(rng.choice(len(labels), MAX_TRAINING_ROWS, replace=False))
        classifier, of_used = train_member(algorithm, rows[used], labels[used], rng, weights[used])
        of_all = classifier.predict(rows)
        of_all[used] = of_used
        return classifier, of_all
    classifier, held_out = _fit(algorithm, rows, labels, weights, rng)
    if held_out is None:
        held_out = _cross_validate(partial(_fit, algorithm, rng=rng), rows, labels, weights, rng)
    return classifier, held_out


def with_mean_one(weights: Array) -> Array:
    """Positive weights scaled to a mean of 1, so that their unit changes no penalty or prior."""
    shares = np.maximum(weights / weights.max(), MIN_WEIGHT)
    scaled: Array = shares / shares.mean()
    return scaled


def _fit(
    algorithm: Any, rows: Matrix, labels: Array, row_weights: Array, rng: np.random.Generator
) -> tuple[ScaledPredictor, Array | None]:
    """Train one classifier. Also return the held-out classes, if the algorithm gives them.

    With one class, or no column that varies, the classifier just predicts the classes' shares.
    """
    classes, codes = np.unique(labels, return_inverse=True)
    weights = None if (row_weights == row_weights[0]).all() else with_mean_one(row_weights)
    counts = np.bincount(codes, weights)
    scaler = fit_scaler(rows, None if algorithm == "linear" else MAX_DENSE_COLUMNS)
    if len(classes) == 1 or not len(scaler.columns):
        no_columns = Scaler(np.zeros(0, np.int64), np.zeros(0), np.zeros(0))
        prior = Linear(np.zeros((0, len(classes))), np.log(counts))
        commonest = np.full(len(labels), classes[counts.argmax()])
        return ScaledPredictor(classes, no_columns, prior), commonest
    seed = int(rng.integers(2**31))
    if not isinstance(algorithm, str):
        custom = fit_custom(algorithm, rows, codes, seed, weights)
        return ScaledPredictor(classes, None, custom), None
    scaled = scaler.apply(rows) if algorithm == "linear" else dense(scaler.apply(rows))
    if algorithm in PAPER_ALGORITHMS:
        model = PAPER_ALGORITHMS[algorithm](scaled, codes, seed, weights)
        return ScaledPredictor(classes, scaler, model), None
    model, held_out = WITH_HELD_OUT[algorithm](scaled, codes, rng, weights)
    return ScaledPredictor(classes, scaler, model), np.where(held_out < 0, -1, classes[held_out])


def _cross_validate(
    fit: Callable[[Matrix, Array, Array], tuple[ScaledPredictor, Any]],
    rows: Matrix,
    labels: Array,
    weights: Array,
    rng: np.random.Generator,
) -> Array:
    """Each row's class as predicted by a model of the other folds, or -1 if that failed to fit."""
    folds = np.empty(len(labels), int)
    folds[np.lexsort((rng.random(len(labels)), labels))] = np.arange(len(labels)) % N_FOLDS
    held_out = np.full(len(labels), -1)
    for fold in np.unique(folds):
        in_fold = folds == fold
        # A fold may be too small for an algorithm that can fit the whole. Its rows go unscored.
        with suppress(ValueError):
            classifier, _ = fit(rows[~in_fold], labels[~in_fold], weights[~in_fold])
            held_out[in_fold] = classifier.predict(rows[in_fold])
    return held_out
