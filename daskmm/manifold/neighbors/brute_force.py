"""The exact searcher that compares each query with every point."""

import numpy as np
from scipy import sparse

from daskmm.base.arrays import Matrix
from daskmm.manifold.neighbors.distances import between, to_listed
from daskmm.manifold.neighbors.searchers import (
    Neighbors,
    Searcher,
    closest,
    insert_scores,
    no_neighbors,
)

# Up to this many points, comparing with all costs little more than building an inverted file.
BRUTE_FORCE_POINTS = 2048
_FEW_QUERIES = 8  # Measuring these pair by pair costs less than copying the points for a product.
# Points and queries in one block. Dense blocks stay in the cache, and sparse ones are slow to cut.
_DENSE_BLOCK, _SPARSE_BLOCK, _QUERY_BLOCK = 1024, 16384, 256


class BruteForce(Searcher):
    """Goes through blocks of points and of queries, so that its memory is bounded."""

    def __init__(self, manhattan: bool) -> None:
        self.manhattan = manhattan

    def query(self, points: Matrix, queries: Matrix, k: int) -> Neighbors:
        neighbors, distances = no_neighbors(queries.shape[0], k)
        dense = not sparse.issparse(points)
        n_points = _DENSE_BLOCK if dense else _SPARSE_BLOCK
        for first in range(0, points.shape[0], n_points):
            block = points[first : first + n_points]
            numbers = np.arange(first, first + block.shape[0])
            for start in range(0, len(neighbors), _QUERY_BLOCK):
                asked = queries[start : start + _QUERY_BLOCK]
                if dense and len(asked) <= _FEW_QUERIES:
                    listed = np.tile(numbers, (len(asked), 1))
                    scores = to_listed(asked, points, listed, self.manhattan)
                else:
                    scores = between(asked, block, self.manhattan)
                insert_scores(
                    scores, np.arange(start, start + len(scores)), numbers, neighbors, distances
                )
        if dense:
            distances = to_listed(queries, points, neighbors, self.manhattan)
        return closest(neighbors, distances, k)
