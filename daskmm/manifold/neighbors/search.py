"""Nearest neighbors among points that keep arriving."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy import sparse

from daskmm.arrays import Matrix
from daskmm.manifold.neighbors.cells import Cells, Filed
from daskmm.manifold.neighbors.duplicates import grown_bounds
from daskmm.manifold.neighbors.kdtree import Tree
from daskmm.manifold.neighbors.lists import Lists
from daskmm.manifold.neighbors.postings import Postings
from daskmm.manifold.neighbors.reduction import Reduced, principal_axes, reduced
from daskmm.manifold.neighbors.searchers import (
    SCAN_POINTS,
    TREE_COLUMNS,
    TRIALS,
    Found,
    Scan,
    Spread,
    closest,
    in_turn,
    nothing_found,
)
from daskmm.manifold.neighbors.training import WIDTHS, trained

_Searcher = Tree | Scan | Reduced | Filed | Postings


@dataclass
class _Run:
    searcher: _Searcher | None = None


@dataclass(frozen=True)
class Index:
    """Runs of points, each with the searcher that suits it. Growing gives a new index."""

    manhattan: bool = False
    exact: bool = False
    points: Matrix = None
    bounds: tuple[int, ...] = (0,)
    runs: tuple[_Run, ...] = ()

    def __deepcopy__(self, _: object) -> "Index":
        return self  # The points that it covers never change.

    def grown(self, points: Matrix) -> "Index":
        """Cover ``points``, which start with those covered already."""
        return self.over(points, grown_bounds(self.bounds, points.shape[0]))

    def over(self, points: Matrix, bounds: tuple[int, ...]) -> "Index":
        """Cover ``points`` in these runs. The same points and runs give the same answers."""
        known = dict(zip(pairwise(self.bounds), self.runs, strict=True))
        runs = tuple(known.get(span) or _Run() for span in pairwise(bounds))
        return replace(self, points=points, bounds=bounds, runs=runs)

    def built(self, spread: Spread = in_turn) -> "Index":
        """Build the searchers now, so that tasks do not each build their own."""
        for run, (start, stop) in zip(self.runs, pairwise(self.bounds), strict=True):
            run.searcher = run.searcher or self._searcher(self.points[start:stop], spread)
        return self

    def widened(self, factor: int) -> "Index":
        """Built, and looking so many times as far where it goes through cells."""
        searchers = (run.searcher for run in self.built().runs)
        wider = (
            replace(own, cells=own.cells.widened(factor)) if isinstance(own, Filed) else own
            for own in searchers
        )
        return replace(self, runs=tuple(map(_Run, wider)))

    @property
    def filed(self) -> Filed | None:
        """The first run's searcher, if that is built and is an inverted file."""
        first = self.runs[0].searcher if self.runs else None
        return first if isinstance(first, Filed) else None

    def _searcher(self, points: Matrix, spread: Spread) -> _Searcher:
        """A later run follows the first where it can, and so is spared the tuning."""
        first, (count, width) = self.runs[0].searcher, points.shape
        if isinstance(first, Postings):
            return Postings.of(points, self.manhattan, first.depth)
        if isinstance(first, Filed) and (filed := first.cells.file(points, spread)):
            return filed
        if width <= TREE_COLUMNS and not sparse.issparse(points):
            return Tree(points, self.manhattan)
        if self.exact or count <= SCAN_POINTS:
            return Scan(self.manhattan)
        rng = np.random.default_rng(count)
        sample = points[rng.choice(count, SCAN_POINTS, replace=False)]
        if sparse.issparse(points):
            return Postings.of(points, self.manhattan).tuned(points, sample[:TRIALS])
        if self.manhattan:
            return trained(points, sample[:TRIALS], None, rng, spread)
        principal = principal_axes(sample, min(WIDTHS[-1], width // 2), rng)
        tree = reduced(points, sample[:TRIALS], *principal)
        return tree or trained(points, sample[:TRIALS], principal, rng, spread)

    def query(self, queries: Matrix, k: int) -> Found:
        """The ``k`` nearest points to each query, nearest first."""
        found: list[Found] = []
        filed: dict[Cells, list[tuple[int, Lists]]] = {}
        for run, (start, stop) in zip(self.built().runs, pairwise(self.bounds), strict=True):
            if isinstance(searcher := run.searcher, Filed):
                filed.setdefault(searcher.cells, []).append((start, searcher.lists))
            elif isinstance(searcher, Postings):
                found.append(searcher.query(self.points, start, queries, k))
            elif searcher:
                near, gap = searcher.query(self.points[start:stop], queries, k)
                found.append((np.where(near < 0, -1, near + start) if start else near, gap))
        found += [cells.query(self.points, own, queries, k) for cells, own in filed.items()]
        if len(found) < 2:
            return found[0] if found else nothing_found(queries.shape[0], k)
        return closest(np.hstack([f[0] for f in found]), np.hstack([f[1] for f in found]), k)
