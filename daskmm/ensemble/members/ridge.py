"""The linear model and the RBF machine: ridge regression on the classes' indicators.

Ridge has a closed form for leaving each row out, so held-out predictions need no second fit.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import cholesky, lapack

from daskmm.base.arrays import Array, Matrix, dense
from daskmm.compiled import sum_kernel

# Standardised values are held within this, so that one spike cannot bend a least-squares fit.
MAX_DEVIATIONS = 4.0
# Cost grows with the square of the number of landmarks. A few classes in narrow rows gain nothing
# from more than the minimum. The maximum keeps the linear system within 32 MB.
MIN_LANDMARKS, MAX_LANDMARKS = 128, 2048
# Each class gets a landmark for this many columns. On sentence embeddings, a third as many
# landmarks lose 0.03 of accuracy.
COLUMNS_PER_LANDMARK = 16
# Below the usual 1, since having few landmarks already smooths the fit.
RBF_PENALTY = 0.3
# Keeps the system definite when landmarks repeat.
JITTER = 1e-6
# Wide rows are solved through their Gram matrix, of the newest rows: 130 MB at most.
MAX_GRAM_ROWS = 4096
# Scores lie near [0, 1]; one of these factors turns them into logits.
SHARPNESSES = np.array([2.0, 3.0, 4.5, 6.5, 9.0, 13.0, 20.0])
# Enough rows to pick among the factors.
CALIBRATION_ROWS = 256
# Rows of kernel values that fit in the second-level cache.
CACHED_ROWS = 512


@dataclass(frozen=True)
class Linear:
    """Logits that are linear in the row."""

    weights: Array
    intercept: Array

    def proba(self, rows: Matrix, n_classes: int) -> Array:
        """The softmax of the logits."""
        return _softmax(_clip(rows) @ self.weights + self.intercept)


@dataclass(frozen=True)
class RBF:
    """Logits that are linear in the row's Gaussian similarity to some landmarks."""

    landmarks: Array
    gamma: Array
    weights: Array
    intercept: Array

    def proba(self, rows: Array, n_classes: int) -> Array:
        """The softmax of the logits."""
        similarities = gaussian_kernel(_clip(rows), self.landmarks, float(self.gamma[0]))
        return _softmax(similarities @ self.weights + self.intercept)


def train_linear(
    rows: Matrix, labels: Array, rng: np.random.Generator, weights: Array | None = None
) -> tuple[Linear, Array]:
    """Fit the linear model. Also return the class that each row gets when it is left out."""
    rows = _clip(rows)
    targets, prior = _centered_indicators(labels, weights)
    n_rows, n_columns = rows.shape
    mean_square = float((rows * rows).sum()) / n_rows or 1.0
    # With about as many columns as rows, a unit penalty would interpolate the noise.
    penalty = mean_square * min(1.0, n_columns / n_rows)
    # Without a constant column, centring would give a left-out row's class away.
    constant = np.full((n_rows, 1), np.sqrt(mean_square))
    is_sparse = sparse.issparse(rows)
    rows = sparse.hstack([rows, constant], "csr") if is_sparse else np.hstack([rows, constant])
    rows, targets = _weighted(rows, weights), _weighted(targets, weights)
    if n_columns <= min(n_rows, MAX_GRAM_ROWS) and not is_sparse:
        coefficients, held_out = solve_primal(rows, targets, penalty * np.eye(n_columns + 1))
    else:
        n_older = max(0, n_rows - MAX_GRAM_ROWS)
        coefficients, held_out = solve_dual(rows[n_older:], targets[n_older:], penalty)
        held_out = np.concatenate([rows[:n_older] @ coefficients, held_out])
    sharpness, held_out_classes = _calibrate(held_out, prior, labels, weights, rng)
    intercept = prior + constant[0] * coefficients[-1]
    return Linear(sharpness * coefficients[:-1], sharpness * intercept), held_out_classes


def train_rbf(
    rows: Array, labels: Array, rng: np.random.Generator, weights: Array | None = None
) -> tuple[RBF, Array]:
    """Fit a Nystroem kernel machine. Also return the class each row gets when it is left out."""
    rows = _clip(rows)
    targets, prior = _centered_indicators(labels, weights)
    count = min(landmark_count(rows.shape[1], len(prior)), len(rows))
    chosen = rng.choice(len(rows), count, replace=False)
    gamma = rbf_gamma(rows)
    similarities = gaussian_kernel(rows, rows[chosen], gamma)
    penalty = RBF_PENALTY * similarities[chosen] + JITTER * np.eye(len(chosen))
    duals, held_out = solve_primal(
        _weighted(similarities, weights), _weighted(targets, weights), penalty
    )
    sharpness, held_out_classes = _calibrate(held_out, prior, labels, weights, rng)
    machine = RBF(rows[chosen], np.array([gamma]), sharpness * duals, sharpness * prior)
    return machine, held_out_classes


def landmark_count(n_columns: int, n_classes: int) -> int:
    """How many rows become landmarks: more for many classes in wide rows."""
    wanted = n_classes * n_columns // COLUMNS_PER_LANDMARK
    return min(max(wanted, MIN_LANDMARKS), MAX_LANDMARKS)


def one_hot(labels: Array, n_classes: int) -> Array:
    """A matrix (rows, classes) with 1 at each row's label, and 0 elsewhere."""
    return np.asarray(labels[:, None] == np.arange(n_classes), float)


def rbf_gamma(rows: Array) -> float:
    """One over the rows' mean squared length, which for centred rows is their total variance."""
    return len(rows) / float(np.vdot(rows, rows) or 1.0)


def gaussian_kernel(rows: Array, landmarks: Array, gamma: float) -> Array:
    """exp(-gamma |row - landmark|^2), as (rows, landmarks), from a single product."""
    left = np.column_stack([rows, np.einsum("ij,ij->i", rows, rows), np.ones(len(rows))])
    squares = np.einsum("ij,ij->i", landmarks, landmarks)
    right = np.column_stack([2 * landmarks, -np.ones(len(landmarks)), -squares])
    similarities: Array = left @ (gamma * right).T
    _exponentiate(similarities.reshape(-1))
    return similarities


@sum_kernel
def _exponentiate(values: Array) -> None:
    """Replace values of 0 or less by their exponentials, to within 1e-13.

    A series for exp(x / 128), squared seven times, vectorises. Without AVX-512, NumPy's float64
    exp does not, and took a quarter of all the time.
    """
    for at in range(len(values)):
        x = max(values[at], -32.0) / 128
        tail = 1 / 24 + x * (1 / 120 + x * (1 / 720))
        power = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * tail)))
        for _ in range(7):
            power *= power
        values[at] = power


def solve_primal(features: Array, targets: Array, penalty: Array) -> tuple[Array, Array]:
    """Ridge regression of ``targets`` (rows, classes) on ``features`` (rows, columns).

    ``penalty`` is (columns, columns). Returns the coefficients (columns, classes), and each row's
    prediction by a fit to all the other rows (rows, classes).
    """
    root = _inverse_root(features.T @ features + penalty)
    weights = root.T @ (root @ (features.T @ targets))
    # A general product: SciPy's triangular one does half the sums, but holds the GIL.
    whitened = (
        features[at : at + CACHED_ROWS] @ root.T for at in range(0, len(features), CACHED_ROWS)
    )
    leverage = np.concatenate([np.einsum("ij,ij->i", part, part) for part in whitened])[:, None]
    return weights, (features @ weights - leverage * targets) / (1 - leverage)


def solve_dual(features: Matrix, targets: Array, penalty: float) -> tuple[Array, Array]:
    """As `solve_primal` with a scalar penalty, but faster when columns outnumber rows."""
    gram = dense(features @ features.T)
    gram[np.diag_indices_from(gram)] += penalty
    root = _inverse_root(gram)
    duals = root.T @ (root @ targets)
    return features.T @ duals, targets - duals / np.einsum("ij,ij->j", root, root)[:, None]


def _inverse_root(matrix: Array) -> Array:
    """The lower triangle R with R.T @ R equal to the inverse of a positive definite matrix."""
    factor = cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    return np.asarray(lapack.dtrtri(factor, lower=True, overwrite_c=True)[0])


def _weighted(rows: Matrix, weights: Array | None, power: float = 0.5) -> Matrix:
    """Multiply each row by its weight to a power.

    Weighted least squares is ordinary least squares on rows multiplied by the square roots of their
    weights. A power of -0.5 undoes that.
    """
    return rows if weights is None else sparse.diags_array(weights**power) @ rows


def _centered_indicators(labels: Array, weights: Array | None) -> tuple[Array, Array]:
    """One-hot labels (rows, classes) less their mean, and that mean: the classes' shares."""
    indicators = one_hot(labels, labels.max() + 1)
    prior = np.average(indicators, axis=0, weights=weights)
    return indicators - prior, prior


def _calibrate(
    held_out: Array, prior: Array, labels: Array, weights: Array | None, rng: np.random.Generator
) -> tuple[float, Array]:
    """Choose the factor that turns held-out scores (rows, classes) into the best logits.

    The scores are as the solver gives them: weighted, and less the ``prior``. Returns the one of
    `SHARPNESSES` with the least log loss, and each row's held-out class.
    """
    held_out = _weighted(held_out, weights, -0.5) + prior
    sample = rng.choice(len(labels), min(CALIBRATION_ROWS, len(labels)), replace=False)
    margins = held_out[sample].T - held_out[sample, labels[sample]]
    losses = np.logaddexp.reduce(SHARPNESSES[:, None, None] * margins, axis=1)
    losses = (losses if weights is None else losses * weights[sample]).sum(axis=1)
    return float(SHARPNESSES[losses.argmin()]), held_out.argmax(axis=1)


def _clip(rows: Matrix) -> Matrix:
    return rows if sparse.issparse(rows) else np.clip(rows, -MAX_DEVIATIONS, MAX_DEVIATIONS)


def _softmax(logits: Array) -> Array:
    # NumPy reduces across a few long rows far faster than along many short ones.
    by_class = logits.T.copy()
    by_class -= by_class.max(axis=0)
    np.exp(by_class, out=by_class)
    by_class /= by_class.sum(axis=0)
    return by_class.T
