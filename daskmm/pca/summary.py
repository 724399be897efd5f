"""The summary that CIPCA keeps of the rows seen so far, and how two summaries are joined."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from daskmm.base.arrays import Array, Matrix
from daskmm.errors import InputError

# An eigenvalue below this share of the total is rounding, about 50 units in the last place.
RANK_TOLERANCE = 1e-14


@dataclass(frozen=True, eq=False)
class Summary:
    """The mean and scatter of a run of consecutive rows. No array in it is ever written to.

    Attributes
    ----------
    mean : ndarray of shape (p,)
    count, last : int
        The number of rows, and the last one's position in the stream, counting from 1.
    weight, squared_weight : float
        The sums of the rows' weights and of their squares. Amnesia weighs the last row by 1.
    trace : float
        The weighted sum of squared distances from the mean.
    matrix, columns : ndarray
        The solver's record of the scatter, with a row for each of the data's ``columns``.
        The other columns have held only zeros.
    lost : float
        A bound on the spectral norm of the scatter that ``matrix`` lacks.
    """

    mean: Array
    count: int = 0
    last: int = 0
    weight: float = 0.0
    squared_weight: float = 0.0
    trace: float = 0.0
    matrix: Array = field(default_factory=lambda: np.zeros((0, 0)))
    columns: Array = field(default_factory=lambda: np.zeros(0, dtype=np.int64))
    lost: float = 0.0

    def __post_init__(self) -> None:
        if not np.isfinite(self.trace):
            raise InputError("X has values so large that their squares overflow. Scale them down.")

    @property
    def degrees_of_freedom(self) -> float:
        """What turns scatter into unbiased variance: n − 1 for equal weights, 1 for one row."""
        return (self.weight - self.squared_weight / self.weight) or 1.0

    def matrix_on(self, columns: Array) -> Array:
        """``matrix`` with a row for each of ``columns``, a sorted superset of its own."""
        if len(columns) == len(self.columns):
            return self.matrix
        wider = np.zeros((len(columns), self.matrix.shape[1]))
        wider[np.searchsorted(columns, self.columns)] = self.matrix
        return wider


class Solver(Protocol):
    """A way to keep a `Summary`. Its methods are pure."""

    def update(self, summary: Summary, rows: Matrix) -> Summary:
        """The summary after ``rows``, of which there is at least one."""

    def axes(self, summary: Summary) -> tuple[Array, Array]:
        """The scatters along up to K leading axes, and the (columns, K) axes, of any length."""

    def scatter_along(self, summary: Summary, directions: Array) -> float:
        """The scatter within the span of orthonormal (columns, k) ``directions``."""


def count_for_share(share: float, scatters: Array, trace: float) -> int:
    """How many components explain ``share`` of the variance. If they never do, all of them.

    ``scatters`` has each component's sum of squares, largest first, and ``trace`` the rows' total.
    """
    return min(int(np.searchsorted(scatters.cumsum(), share * trace)) + 1, len(scatters))


def row_weights(last: int, count: int, amnesia: float) -> Array:
    """Weights iˡ of the ``count`` rows after position ``last``, scaled so that none overflows."""
    return np.asarray((np.arange(last + 1, last + count + 1) / (last + count)) ** amnesia)


def summary_of_weights(last: int, weights: Array, mean: Array, trace: float = 0.0) -> Summary:
    """The counts and sums for a run of rows with these ``weights`` (n,) and this ``mean``.

    ``last`` is the number of rows in the stream before them. The solver adds its own ``matrix``.
    """
    count = len(weights)
    return Summary(mean, count, last + count, float(weights.sum()), float(weights @ weights), trace)


def recenter(earlier: Summary, later: Summary, amnesia: float) -> tuple[Summary, float, Array]:
    """Join two runs of rows about their common mean.

    Returns their summary without a matrix, ``decay`` and ``shift``. The joint scatter is exactly
    ``decay * earlier's + later's + outer(shift, shift)``.
    """
    last = earlier.last + later.count
    decay = (earlier.last / last) ** amnesia
    earlier_weight = decay * earlier.weight
    weight = earlier_weight + later.weight
    difference = earlier.mean - later.mean
    shift = np.sqrt(earlier_weight * later.weight / weight) * difference
    joint = Summary(
        mean=later.mean + earlier_weight / weight * difference,
        count=earlier.count + later.count,
        last=last,
        weight=weight,
        squared_weight=decay**2 * earlier.squared_weight + later.squared_weight,
        trace=decay * earlier.trace + later.trace + float(shift @ shift),
        lost=decay * earlier.lost + later.lost,
    )
    return joint, decay, shift
