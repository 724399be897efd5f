"""Nearest neighbors among points that keep arriving."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from daskmm.arrays import Matrix
from daskmm.manifold.neighbors.duplicates import grown_bounds
from daskmm.manifold.neighbors.kdtree import Tree
from daskmm.manifold.neighbors.reduction import Reduced, reduced
from daskmm.manifold.neighbors.searchers import (
    Cells,
    Found,
    Scan,
    closest,
    nothing_found,
    searcher_for,
)


@dataclass(frozen=True)
class _Run:
    points: Matrix
    manhattan: bool
    exact: bool

    @cached_property
    def searcher(self) -> Tree | Scan | Cells | Reduced:
        shortcut = None if self.exact or self.manhattan else reduced(self.points)
        return shortcut or searcher_for(self.points, self.manhattan, self.exact)


@dataclass(frozen=True)
class Index:
    """Runs of points, each with the searcher that suits it. Growing gives a new index."""

    manhattan: bool = False
    exact: bool = False
    bounds: tuple[int, ...] = (0,)
    runs: tuple[_Run, ...] = ()

    def grown(self, points: Matrix) -> "Index":
        """Cover ``points``, which start with those covered already."""
        return self.over(points, grown_bounds(self.bounds, points.shape[0]))

    def over(self, points: Matrix, bounds: tuple[int, ...]) -> "Index":
        """Cover ``points`` in these runs. The same points and runs give the same answers."""
        known = dict(zip(pairwise(self.bounds), self.runs, strict=True))
        runs = tuple(
            known.get(span) or _Run(points[span[0] : span[1]], self.manhattan, self.exact)
            for span in pairwise(bounds)
        )
        return replace(self, bounds=bounds, runs=runs)

    def built(self) -> "Index":
        """Build the searchers now, so that tasks do not each build their own."""
        for run in self.runs:
            _ = run.searcher
        return self

    def query(self, queries: Matrix, k: int) -> Found:
        """The ``k`` nearest points to each query, nearest first."""
        found = [run.searcher.query(run.points, queries, k) for run in self.runs]
        if len(found) < 2:
            return found[0] if found else nothing_found(queries.shape[0], k)
        near = [
            np.where(f[0] < 0, -1, f[0] + at) for f, at in zip(found, self.bounds, strict=False)
        ]
        return closest(np.hstack(near), np.hstack([f[1] for f in found]), k)
