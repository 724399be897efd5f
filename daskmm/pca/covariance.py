"""The exact solver: a summary holds the whole scatter matrix."""

from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import eigh

from daskmm.arrays import Array, Matrix
from daskmm.blas import one_blas_thread
from daskmm.pca.centered import centered_slabs, weighted_mean
from daskmm.pca.summary import Summary, recenter, row_weights, weighed

# With fewer rows in a product, adding up the (p, p) results costs as much as making them.
_LEAST_SLAB_ROWS = 2048
# The mean of this many rows is near enough to the block's to multiply about, in one pass.
_PILOT_ROWS = 64
# Threads do not speed up a smaller eigenproblem, and they spin on into the next batch's tasks.
_THREADED_COLUMNS = 512
# A subtraction that leaves less of the scatter than this has lost six of its sixteen digits.
LEAST_SHARE_LEFT = 1e-6


@dataclass(frozen=True)
class CovarianceSolver:
    n_components: int | float
    amnesia: float

    def absorb(self, summary: Summary, rows: Matrix, given: Array | None = None) -> Summary:
        weights = row_weights(summary.last, rows.shape[0], self.amnesia)
        weights = weights if given is None else weights * given
        return self.combine(summary, self._summarize(rows, weights, summary.last))

    def combine(self, earlier: Summary, later: Summary) -> Summary:
        if not (earlier.count and later.count):
            return later if later.count else earlier
        joint, fade, shift = recenter(earlier, later, self.amnesia)
        scatter = np.outer(shift, shift)
        scatter += later.matrix
        scatter += fade * earlier.matrix
        return replace(joint, matrix=scatter, columns=later.columns)

    def subtract(self, whole: Summary, part: Summary) -> Summary | None:
        """Undo `combine`, for rows of equal weight. None if rounding would swamp what is left."""
        weight = whole.weight - part.weight
        mean = whole.mean + part.weight / weight * (whole.mean - part.mean)
        shift = np.sqrt(weight * part.weight / whole.weight) * (mean - part.mean)
        scatter = whole.matrix - part.matrix
        scatter -= np.outer(shift, shift)
        if np.trace(scatter) < LEAST_SHARE_LEFT * whole.trace:
            return None
        return replace(
            whole,
            mean=mean,
            count=whole.count - part.count,
            weight=weight,
            squared_weight=whole.squared_weight - part.squared_weight,
            trace=float(np.trace(scatter)),
            matrix=scatter,
        )

    def axes(self, summary: Summary) -> tuple[Array, Array]:
        size = len(summary.matrix)
        count = size if isinstance(self.n_components, float) else min(self.n_components, size)
        with one_blas_thread() if size < _THREADED_COLUMNS else nullcontext():
            values, vectors = eigh(summary.matrix, subset_by_index=(size - count, size - 1))
        if len(values) < count:  # LAPACK's search by index can miss equal eigenvalues.
            values, vectors = np.linalg.eigh(summary.matrix)
        return values[::-1][:count], vectors[:, ::-1][:, :count]

    def scatter_along(self, summary: Summary, directions: Array) -> float:
        return float(np.vdot(directions, summary.matrix @ directions))

    def _summarize(self, rows: Matrix, weights: Array, last: int) -> Summary:
        count, width = rows.shape
        sample = rows[:: max(1, count // _PILOT_ROWS)]
        pilot = weighted_mean(sample, np.ones(sample.shape[0]))
        scatter, total, done = np.zeros((width, width)), np.zeros(width), 0
        for about_pilot in centered_slabs(rows, pilot, _LEAST_SLAB_ROWS):
            share = weights[done : done + about_pilot.rows.shape[0]]
            scatter += about_pilot.scatter(share)
            total += about_pilot.total(share)
            done += len(share)
        correction = total / weights.sum()
        scatter -= np.outer(total, correction)
        summary = weighed(last, weights, pilot + correction, float(np.trace(scatter)))
        return replace(summary, matrix=scatter, columns=np.arange(width))
