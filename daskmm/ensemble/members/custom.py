"""Members that are the user's own scikit-learn classifiers."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import sklearn
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from daskmm.base.arrays import Array, Matrix
from daskmm.ensemble.members.ridge import one_hot
from daskmm.errors import InputError

TRUST_VARIABLE = "DASKMM_TRUSTED_TYPES"
# What scikit-learn's own classifiers hold, beyond the types that skops trusts by itself.
TRUSTED_TYPES = frozenset(
    {
        "sklearn.calibration._CalibratedClassifier",
        "sklearn.calibration._SigmoidCalibration",
        "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
        "sklearn.gaussian_process._gpc._BinaryGaussianProcessClassifierLaplace",
        "sklearn.gaussian_process.kernels.ConstantKernel",
        "sklearn.gaussian_process.kernels.Product",
        "sklearn.gaussian_process.kernels.RBF",
        "sklearn.metrics._dist_metrics.EuclideanDistance64",
        "sklearn.metrics._dist_metrics.ManhattanDistance64",
        "sklearn.neighbors._ball_tree.BallTree",
        "sklearn.neighbors._kd_tree.KDTree",
        "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
        "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
        "sklearn.tree._tree.Tree",
    }
)


@dataclass(frozen=True)
class CustomModel:
    """A fitted scikit-learn classifier. It reads rows as the user gave them, unscaled."""

    estimator: Any

    def proba(self, rows: Matrix, n_classes: int) -> Array:
        """Its probabilities, or a hard vote if it has none."""
        if hasattr(self.estimator, "predict_proba"):
            shares: Array = self.estimator.predict_proba(rows)
            return shares
        return one_hot(self.estimator.predict(rows), n_classes)


def fit_custom(
    template: Any, rows: Matrix, labels: Array, seed: int, weights: Array | None
) -> CustomModel:
    """Fit a clone, seeding every ``random_state`` in it that the user left open."""
    estimator = clone(template)
    unseeded = [
        name
        for name, value in estimator.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    weighting = {} if weights is None else {"sample_weight": weights}
    try:
        estimator.set_params(**dict.fromkeys(unseeded, seed)).fit(rows, labels, **weighting)
        estimator.predict(rows[:1])  # One that fits but cannot vote would stop every prediction.
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The member {type(template).__name__} cannot learn a block of {len(labels)} rows. "
            f"Change its options, or raise block_size. It says: {error}"
        ) from error
    return CustomModel(estimator)


def takes_weights(algorithm: Any) -> bool:
    """Whether a built-in algorithm's name, or a user's classifier, can train on weighted rows."""
    return isinstance(algorithm, str) or bool(has_fit_parameter(algorithm, "sample_weight"))


def require_weighting(members: Any) -> None:
    """Refuse weights that one of the user's classifiers could not take."""
    for member in members:
        if not takes_weights(member):
            raise InputError(
                f"The member {type(member).__name__} does not take sample_weight. Leave out the "
                "weights, or the member."
            )


def dump_estimator(estimator: Any) -> tuple[Array, dict[str, str]]:
    """The estimator as skops bytes, and a note of what saved it. Refuses what would not load."""
    saved = {"type": type(estimator).__name__, "scikit-learn": sklearn.__version__}
    data = _skops().dumps(estimator)
    _trusted_types(data, saved["type"])
    return np.frombuffer(data, np.uint8), saved


def load_estimator(data: Array, saved: dict[str, str], probe: Matrix | None = None) -> Any:
    """Undo `dump_estimator`. A fitted estimator must also be able to predict the row ``probe``."""
    trusted = _trusted_types(data.tobytes(), saved["type"])
    try:
        estimator = _skops().loads(data.tobytes(), trusted=trusted)
        clone(estimator)
        if probe is not None:
            estimator.predict(probe)
    except Exception as error:  # Another version's objects can fail in any way.
        raise InputError(
            f"Cannot load the member {saved['type']}, which was saved with scikit-learn "
            f"{saved['scikit-learn']} (this is {sklearn.__version__}): {error}. Install the "
            "versions that saved it, or train again. Built-in members load under any version."
        ) from error
    return estimator


def _trusted_types(data: bytes, name: str) -> list[str]:
    """The types in skops data that skops does not trust by itself. Raises unless we trust them."""
    needed: list[str] = _skops().get_untrusted_types(data=data)
    allowed = TRUSTED_TYPES | {each.strip() for each in os.getenv(TRUST_VARIABLE, "").split(",")}
    if unknown := sorted(set(needed) - allowed):
        raise InputError(
            f"The member {name} holds types that are not trusted, and loading them could run "
            f"their code. If you trust them, set {TRUST_VARIABLE}={','.join(unknown)} wherever "
            "this model is saved or loaded."
        )
    return needed


def _skops() -> Any:
    """The module ``skops.io``, which is an optional extra."""
    try:
        import skops.io
    except ImportError:
        raise InputError(
            "Saving or loading scikit-learn members needs skops: pip install 'daskmm[skops]'."
        ) from None
    return skops.io
