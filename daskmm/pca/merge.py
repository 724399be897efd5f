"""The solver for wide rows: a summary holds a thin factor F, with F Fᵀ close to the scatter.

Each truncation puts new vectors beside F and keeps the leading singular vectors, found from their
Gram matrix. What it drops is positive semi-definite, with the first dropped eigenvalue as its
norm, so the sum of those eigenvalues bounds the error of every variance.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from daskmm.arrays import Array, Matrix
from daskmm.pca.centred import centred, slabs, used_columns, weighted_mean
from daskmm.pca.summary import Summary, recentre, row_weights, weighed

# Spare directions beyond 2K, in which a component can gather variance before it leads.
_MARGIN = 14
# New vectors per truncation, over the rank. More tighten the bound, at a cubic cost.
_TRUNCATION_RANKS = 4
# Sparse rows have a cheap Gram matrix, so many truncations can share one pass over F.
_SPARSE_STEP_ROWS = 768


@dataclass(frozen=True)
class MergeSolver:
    n_components: int
    amnesia: float

    @property
    def rank(self) -> int:
        return 2 * self.n_components + _MARGIN

    def absorb(self, summary: Summary, rows: Matrix) -> Summary:
        columns, rows = used_columns(rows, summary.columns)
        narrow = replace(summary, mean=summary.mean[columns], matrix=summary.matrix_on(columns))
        step_rows = _SPARSE_STEP_ROWS if sparse.issparse(rows) else _TRUNCATION_RANKS * self.rank
        for slab in slabs(rows, step_rows):
            narrow = self._step(narrow, slab)
        mean = np.zeros_like(summary.mean)
        mean[columns] = narrow.mean
        return replace(narrow, mean=mean, columns=columns)

    def combine(self, earlier: Summary, later: Summary) -> Summary:
        if not (earlier.count and later.count):
            return later if later.count else earlier
        joint, fade, shift = recentre(earlier, later, self.amnesia)
        columns = np.union1d(earlier.columns, later.columns)
        vectors = np.column_stack(
            [np.sqrt(fade) * earlier.matrix_on(columns), later.matrix_on(columns), shift[columns]]
        )
        mixture, lost = self._truncate(vectors.T @ vectors)
        return replace(joint, matrix=vectors @ mixture, columns=columns, lost=joint.lost + lost)

    def axes(self, summary: Summary) -> tuple[Array, Array]:
        leading = summary.matrix[:, : self.n_components]
        return np.einsum("ij,ij->j", leading, leading), leading

    def scatter_along(self, summary: Summary, directions: Array) -> float:
        return float(np.square(directions.T @ summary.matrix).sum())

    def _step(self, summary: Summary, rows: Matrix) -> Summary:
        weights = row_weights(summary.last, rows.shape[0], self.amnesia)
        new = weighed(summary.last, weights, weighted_mean(rows, weights))
        joint, fade, shift = recentre(summary, new, self.amnesia)
        # About this centre the rows' scatter is their own plus outer(shift, shift).
        about = centred(rows, new.mean + shift / np.sqrt(new.weight))
        factor, held = summary.matrix, summary.matrix.shape[1]
        cross = about.times(factor)
        scales = np.sqrt(np.concatenate([np.full(held, fade), weights]))
        own = np.diag(np.einsum("ij,ij->j", factor, factor))  # Its columns are orthogonal.
        gram = np.block([[own, cross.T], [cross, about.gram()]])
        gram *= np.outer(scales, scales)
        joint = replace(joint, trace=fade * summary.trace + float(gram.diagonal()[held:].sum()))
        mixture, lost = self._truncate(gram)
        mixture *= scales[:, None]
        factor = factor @ mixture[:held]
        about.add_combinations(factor, mixture[held:])
        return replace(joint, matrix=factor, lost=joint.lost + lost)

    def _truncate(self, gram: Array) -> tuple[Array, float]:
        """The mixtures of the vectors that are kept, and the norm of the scatter that is not."""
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
