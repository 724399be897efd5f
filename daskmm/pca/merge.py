"""The solver for wide rows: a summary holds a thin factor F, with F Fᵀ close to the scatter.

Each truncation puts new vectors beside F and keeps the leading singular vectors, found from their
Gram matrix. What it drops is positive semi-definite, with the first dropped eigenvalue as its
norm, so the sum of those eigenvalues bounds the error of every variance.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from daskmm.arrays import Array, Matrix
from daskmm.pca.centered import centered, slabs, used_columns, weighted_mean
from daskmm.pca.summary import (
    RANK_TOLERANCE,
    Summary,
    count_for_share,
    recenter,
    row_weights,
    weighed,
)

# Spare directions beyond 2K, in which a component can gather variance before it leads.
_MARGIN = 14
# New vectors per truncation, over the rank. More tighten the bound, at a cubic cost.
_TRUNCATION_RANKS = 4
# Sparse rows have a cheap Gram matrix, so many truncations can share one pass over F.
_SPARSE_STEP_ROWS = 768


class FactorSolver(ABC):
    """The update of F. A subclass says how many of its columns to keep."""

    amnesia: float

    def absorb(self, summary: Summary, rows: Matrix, given: Array | None = None) -> Summary:
        columns, rows = used_columns(rows, summary.columns)
        narrow = replace(summary, mean=summary.mean[columns], matrix=summary.matrix_on(columns))
        step_rows = self._step_rows(rows)
        given = np.ones(rows.shape[0]) if given is None else given
        for slab, weights in zip(slabs(rows, step_rows), slabs(given, step_rows), strict=True):
            narrow = self._step(narrow, slab, weights)
        mean = np.zeros_like(summary.mean)
        mean[columns] = narrow.mean
        return replace(narrow, mean=mean, columns=columns)

    def combine(self, earlier: Summary, later: Summary) -> Summary:
        if not (earlier.count and later.count):
            return later if later.count else earlier
        joint, fade, shift = recenter(earlier, later, self.amnesia)
        columns = np.union1d(earlier.columns, later.columns)
        vectors = np.column_stack(
            [np.sqrt(fade) * earlier.matrix_on(columns), later.matrix_on(columns), shift[columns]]
        )
        mixture, lost = self._truncate(vectors.T @ vectors, joint.trace)
        return replace(joint, matrix=vectors @ mixture, columns=columns, lost=joint.lost + lost)

    def scatter_along(self, summary: Summary, directions: Array) -> float:
        return float(np.square(directions.T @ summary.matrix).sum())

    def _step(self, summary: Summary, rows: Matrix, given: Array) -> Summary:
        weights = given * row_weights(summary.last, rows.shape[0], self.amnesia)
        new = weighed(summary.last, weights, weighted_mean(rows, weights))
        joint, fade, shift = recenter(summary, new, self.amnesia)
        # About this centre the rows' scatter is their own plus outer(shift, shift).
        about = centered(rows, new.mean + shift / np.sqrt(new.weight))
        factor, held = summary.matrix, summary.matrix.shape[1]
        cross = about.times(factor)
        scales = np.sqrt(np.concatenate([np.full(held, fade), weights]))
        own = np.diag(np.einsum("ij,ij->j", factor, factor))  # Its columns are orthogonal.
        gram = np.block([[own, cross.T], [cross, about.gram()]])
        gram *= np.outer(scales, scales)
        joint = replace(joint, trace=fade * summary.trace + float(gram.diagonal()[held:].sum()))
        mixture, lost = self._truncate(gram, joint.trace)
        mixture *= scales[:, None]
        factor = factor @ mixture[:held]
        about.add_combinations(factor, mixture[held:])
        return replace(joint, matrix=factor, lost=joint.lost + lost)

    @abstractmethod
    def _step_rows(self, rows: Matrix) -> int:
        """How many rows to put beside F at once."""

    @abstractmethod
    def _truncate(self, gram: Array, trace: float) -> tuple[Array, float]:
        """The mixtures of the vectors that are kept, and the norm of the scatter that is not."""


@dataclass(frozen=True)
class MergeSolver(FactorSolver):
    """Keeps a fixed number of columns."""

    n_components: int
    amnesia: float

    @property
    def rank(self) -> int:
        return 2 * self.n_components + _MARGIN

    def axes(self, summary: Summary) -> tuple[Array, Array]:
        leading = summary.matrix[:, : self.n_components]
        return np.einsum("ij,ij->j", leading, leading), leading

    def _step_rows(self, rows: Matrix) -> int:
        return _SPARSE_STEP_ROWS if sparse.issparse(rows) else _TRUNCATION_RANKS * self.rank

    def _truncate(self, gram: Array, trace: float) -> tuple[Array, float]:
        start, step = min(self.rank, len(gram) - 1), _TRUNCATION_RANKS * self.rank
        mixture, kept, lost = np.eye(start), gram[:start, :start], 0.0
        for new in slabs(gram[start:], step):
            done, held = mixture.shape
            cross = new[:, :done] @ mixture
            joint = np.block([[kept, cross.T], [cross, new[:, done : done + len(new)]]])
            values, vectors = np.linalg.eigh(joint)
            values, vectors = values[::-1], vectors[:, ::-1][:, : self.rank]
            mixture = np.vstack([mixture @ vectors[:held], vectors[held:]])
            kept = np.diag(values[: self.rank])
            lost += values[self.rank :].max(initial=0.0)
        return mixture, float(lost)


@dataclass(frozen=True)
class ShareSolver(FactorSolver):
    """Takes for K the fewest components that keep ``share`` of the scatter so far.

    New rows arrive whole, so what is held never falls below that share.
    """

    share: float
    amnesia: float

    def axes(self, summary: Summary) -> tuple[Array, Array]:
        return np.einsum("ij,ij->j", summary.matrix, summary.matrix), summary.matrix

    def _step_rows(self, rows: Matrix) -> int:
        return _SPARSE_STEP_ROWS  # Each step solves a whole eigenproblem, so steps are long.

    def _truncate(self, gram: Array, trace: float) -> tuple[Array, float]:
        values, vectors = np.linalg.eigh(gram)
        values, vectors = values[::-1], vectors[:, ::-1]
        rank = (
            2 * count_for_share(self.share, values[values > RANK_TOLERANCE * trace], trace)
            + _MARGIN
        )
        return vectors[:, :rank].copy(), float(values[rank:].max(initial=0.0))
