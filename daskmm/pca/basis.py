"""The components read from a summary, and rows seen through them."""

from dataclasses import dataclass

import numpy as np

from daskmm.arrays import Array, Matrix
from daskmm.pca.centered import centered_slabs
from daskmm.pca.summary import RANK_TOLERANCE, Solver, Summary, count_for_share

# Loadings this close count as equal, so that rounding does not choose the one that sets the sign.
_TIE = 1e-6


@dataclass(frozen=True, eq=False)
class Basis:
    """A (p,) mean, (p, K) unit vectors and their (K,) variances. Zeros pad beyond the rank."""

    mean: Array
    vectors: Array
    variances: Array

    def project(self, rows: Matrix, whiten: bool = False, keep_zeros: bool = False) -> Array:
        scores = np.vstack([about.times(self.vectors) for about in centered_slabs(rows, self.mean)])
        if keep_zeros:
            scores[np.ravel((rows != 0).sum(axis=1)) == 0] = 0
        return scores / self._deviations() if whiten else scores

    def reconstruct(self, scores: Matrix, whiten: bool = False) -> Array:
        vectors = self.vectors * self._deviations() if whiten else self.vectors
        return np.asarray(scores @ vectors.T + self.mean)

    def squared_errors(self, rows: Matrix) -> Array:
        """Each row's squared distance from its reconstruction, which is never formed."""
        overlap = 2 * np.eye(len(self.variances)) - self.vectors.T @ self.vectors
        errors = []
        for about in centered_slabs(rows, self.mean):
            scores = about.times(self.vectors)
            errors.append(about.squared_norms() - np.einsum("ij,ij->i", scores @ overlap, scores))
        return np.concatenate(errors).clip(min=0.0)

    def _deviations(self) -> Array:
        return np.sqrt(np.where(self.variances > 0, self.variances, 1.0))


def read_basis(solver: Solver, summary: Summary, n_components: int | float) -> Basis:
    """A number of leading components, or a share of the variance, with the solver's signs."""
    scatters, axes = solver.axes(summary)
    is_real = scatters[: summary.count - 1] > RANK_TOLERANCE * max(summary.trace, 0.0)
    rank = int(is_real.cumprod().sum())
    if isinstance(n_components, float):
        rank = count_for_share(n_components, scatters[:rank], summary.trace)
        n_components = max(rank, 1)
    vectors, variances = np.zeros((len(summary.mean), n_components)), np.zeros(n_components)
    axes = axes[:, :rank]
    vectors[summary.columns, :rank] = axes / np.sqrt(np.einsum("ij,ij->j", axes, axes))
    variances[:rank] = scatters[:rank] / summary.degrees_of_freedom
    return Basis(summary.mean, vectors, variances)


def hold_signs(basis: Basis, previous: Basis | None) -> Basis:
    """Turn each vector towards its predecessor; lacking one, make its largest loading positive."""
    vectors = basis.vectors
    agreement = np.zeros(vectors.shape[1])
    if previous is not None:
        both = slice(min(len(agreement), len(previous.variances)))
        agreement[both] = np.einsum("ij,ij->j", vectors[:, both], previous.vectors[:, both])
    for k in np.flatnonzero(agreement == 0):
        sizes = np.abs(vectors[:, k])
        agreement[k] = vectors[np.argmax(sizes >= (1 - _TIE) * sizes.max()), k]
    return Basis(basis.mean, vectors * np.where(agreement < 0, -1.0, 1.0), basis.variances)
