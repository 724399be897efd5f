"""A searcher for sparse rows: a query reads the rows with the largest values in its columns.

A *huge* value, such as a timestamp or a code for a missing one, would cancel in the products of two
rows that have it, and the largest values of its column say nothing of which rows are near. For a
query that has one, the columns with such values are measured apart, by their differences.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from daskmm.base.arrays import Array, Matrix
from daskmm.compiled import kernel
from daskmm.manifold.neighbors.distances import (
    PRODUCT_RESOLUTION,
    SparseRows,
    sparse_distance,
    sparse_rows,
)
from daskmm.manifold.neighbors.searchers import RECALL, TRIAL_NEIGHBORS, Neighbors, Searcher, insert
from daskmm.parallel.blocks import ParallelMap

_SHALLOW, _DEEP = 128, 1024  # Rows read in each column: at least, and usually at most.
# Reading deeper costs time that grows with the rows, so it is done only to reach this recall. That
# is needed where a few columns that most rows fill decide the distances.
_LEAST_RECALL = 0.8
_CANDIDATES = 4  # For each neighbor wanted, since a score from the rows read is only partial.
# A value is huge if it dwarfs every value in this share of the columns.
_SMALL_COLUMNS = 0.1


@dataclass(frozen=True)
class _HugeColumns:
    """The columns that have a value over ``limit``."""

    limit: float
    columns: Array
    points: Matrix
    """The points, in these columns alone."""
    other_norms: Array
    """Their norms in all the other columns."""


@dataclass(frozen=True)
class SparseIndex(Searcher):
    columns: Array
    """The columns that have any entry, ascending."""
    by_column: SparseRows
    """For each of them, its rows and values, the largest first."""
    norms: Array
    shortest: Array
    """Rows in order of their norm. The first are the nearest that share no column with a query."""
    huge: _HugeColumns | None
    manhattan: bool
    depth: int

    @classmethod
    def of(cls, points: Matrix, manhattan: bool, depth: int = _DEEP) -> "SparseIndex":
        values = points.data.astype(np.float64)
        rows = np.repeat(np.arange(points.shape[0]), np.diff(points.indptr))
        order = np.lexsort((-np.abs(values), points.indices))
        columns, starts = np.unique(points.indices[order], return_index=True)
        by_column = np.append(starts, len(order)), rows[order], values[order]
        terms = np.abs(values) if manhattan else values**2
        norms, huge = np.bincount(rows, terms, points.shape[0]), None
        largest = np.abs(values[order[starts]])
        usual = np.quantile(largest, _SMALL_COLUMNS, method="lower") if len(largest) else 0
        if len(own := columns[largest > (limit := usual / PRODUCT_RESOLUTION)]):
            others = np.bincount(rows, terms * ~np.isin(points.indices, own), points.shape[0])
            huge = _HugeColumns(limit, own, points[:, own], others)
        shortest = np.argsort(norms, kind="stable")
        return cls(columns, by_column, norms, shortest, huge, manhattan, depth)

    def tuned(self, points: Matrix, queries: Matrix) -> "SparseIndex":
        """Return a copy with the least depth that finds the neighbors of ``queries``."""
        _, true = replace(self, depth=len(self.norms)).query(points, queries, TRIAL_NEIGHBORS)
        depth = _SHALLOW
        while depth < len(self.norms):
            _, distances = replace(self, depth=depth).query(points, queries, TRIAL_NEIGHBORS)
            recall = (distances <= true[:, -1:] * (1 + 1e-6)).mean()
            if recall >= (RECALL if depth < _DEEP else _LEAST_RECALL):
                break
            depth *= 2
        return replace(self, depth=depth)

    def for_more_points(self, points: Matrix, parallel_map: ParallelMap) -> "SparseIndex":
        return SparseIndex.of(points, self.manhattan, self.depth)

    def query(self, points: Matrix, queries: Matrix, k: int) -> Neighbors:
        return self.query_segments(points, [(slice(0, points.shape[0]), self)], queries, k)

    def query_segments(
        self, points: Matrix, segments: Sequence[tuple[slice, Any]], queries: Matrix, k: int
    ) -> Neighbors:
        """Read the segment in place, since slicing sparse points would copy them."""
        wanted = _CANDIDATES * k  # As many short rows too: entries of opposite sign rule some out.
        candidates = np.full((queries.shape[0], wanted), -1)
        plain = np.arange(len(candidates))
        if self.huge:
            plain = np.setdiff1d(plain, self._shortlist_huge(self.huge, queries, candidates))
        options = self.norms, self.shortest[:wanted], self.manhattan, self.depth
        _shortlist(self.by_column, self._asked(queries), plain, *options, candidates)
        candidates[candidates >= 0] += segments[0][0].start
        return _rerank(sparse_rows(queries), sparse_rows(points), candidates, self.manhattan, k)

    def _asked(self, queries: Matrix) -> SparseRows:
        """The queries, with each column given as its place in ``by_column``, or -1."""
        places = np.searchsorted(self.columns, queries.indices)
        places[np.append(self.columns, -1)[places] != queries.indices] = -1
        return queries.indptr.astype(np.int64), places, queries.data.astype(np.float64)

    def _shortlist_huge(self, huge: _HugeColumns, queries: Matrix, candidates: Array) -> Array:
        """Fill in the ``candidates`` of the queries that have a huge value, and return which do.

        A row's distance in the huge columns takes the place of its norm there. Queries that are
        equal in those columns, as with a code, share that work.
        """
        asked, parts = self._asked(queries), queries[:, huge.columns]
        asked[1][np.isin(queries.indices, huge.columns)] = -1
        rows = np.flatnonzero(abs(parts).max(axis=1).toarray() > huge.limit)
        alike = defaultdict(list)
        for row in rows.tolist():
            own = slice(*parts.indptr[row : row + 2])
            alike[parts.indices[own].tobytes(), parts.data[own].tobytes()].append(row)
        last = min(candidates.shape[1], len(self.norms)) - 1
        for some in alike.values():
            apart = _to_all(sparse_rows(parts), some[0], sparse_rows(huge.points), self.manhattan)
            norms = huge.other_norms + (apart if self.manhattan else apart**2)
            options = norms, np.argpartition(norms, last)[: last + 1], self.manhattan, self.depth
            _shortlist(self.by_column, asked, np.array(some), *options, candidates)
        return rows


@kernel
def _shortlist(
    by_column: SparseRows,
    asked: SparseRows,
    chosen: Array,
    norms: Array,
    shortest: Array,
    manhattan: bool,
    depth: int,
    neighbors: Array,
) -> None:
    """Write the nearest rows to the ``chosen`` queries over the -1s in ``neighbors`` (m, count).

    ``asked`` is from `SparseIndex._asked`. A row's distance is its norm minus its *overlap* with
    the query, up to a constant. The overlap is summed over only the first ``depth`` rows of each
    column. The ``shortest`` rows are always candidates.
    """
    (starts, rows, values), (bounds, places, entries) = by_column, asked
    scores = np.empty((1, neighbors.shape[1]))
    overlap, seen = np.zeros(len(norms)), np.zeros(len(norms), np.bool_)
    touched = np.empty(len(norms) + 1, np.int64)
    for query in chosen:
        count = 0
        for row in shortest:
            touched[count], seen[row], count = row, True, count + 1
        for entry in range(bounds[query], bounds[query + 1]):
            place, a = places[entry], entries[entry]
            if place < 0:
                continue
            for at in range(starts[place], min(starts[place + 1], starts[place] + depth)):
                row, b = rows[at], values[at]
                touched[count] = row
                count += not seen[row]
                seen[row] = True
                overlap[row] += abs(a) + abs(b) - abs(a - b) if manhattan else 2 * a * b
        scores[:], own = np.inf, neighbors[query : query + 1]
        for row in touched[:count]:
            if norms[row] - overlap[row] < scores[0, -1]:
                insert(own, scores, 0, row, norms[row] - overlap[row])
            overlap[row], seen[row] = 0, False


@kernel
def _to_all(queries: SparseRows, row: int, points: SparseRows, manhattan: bool) -> Array:
    """The exact distances from one of the ``queries`` to all the ``points``."""
    distances = np.empty(len(points[0]) - 1)
    for other in range(len(distances)):
        distances[other] = sparse_distance(queries, row, points, other, manhattan)
    return distances


@kernel
def _rerank(
    queries: SparseRows, points: SparseRows, candidates: Array, manhattan: bool, k: int
) -> Neighbors:
    """Measure each query's ``candidates`` (m, count) in full, and return the ``k`` nearest."""
    neighbors, distances = np.full((len(candidates), k), -1), np.full((len(candidates), k), np.inf)
    for row in range(len(candidates)):
        for other in candidates[row]:
            if other < 0:
                continue
            distance = sparse_distance(queries, row, points, other, manhattan)
            if distance < distances[row, -1]:
                insert(neighbors, distances, row, other, distance)
    return neighbors, distances
