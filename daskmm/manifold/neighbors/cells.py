"""The inner loop of the inverted file: find each query's nearest points in some cells.

Points are stored cell by cell, as their offsets from the cell's center, quantized to 8 bits
(`byte_codes`). Offsets are small, so little is lost. A scan keeps each query's best points
(`shortlist`), and `reranking` then measures those exactly. A query is *blurred* if 8 bits are too
coarse to tell its nearest points apart. It is then scanned again in floats.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from daskmm.base.arrays import Array
from daskmm.compiled import kernel
from daskmm.compiled.vectors import LANES
from daskmm.manifold.neighbors.byte_codes import TILE_POINTS, TILE_QUERIES, ZERO, encode, score_tile
from daskmm.manifold.neighbors.distances import middle
from daskmm.manifold.neighbors.reranking import measure, rerank
from daskmm.manifold.neighbors.searchers import Neighbors
from daskmm.manifold.neighbors.shortlist import (
    Shortlist,
    append_under,
    best,
    count_under,
    lower_limit,
    trim,
)

QUERY_BLOCK = 2048  # Queries that are scanned together. Their shortlists stay in the cache.
_POINTS = 1024  # Points scored at a time. Their scores for a tile of queries stay in the L1 cache.
# To be sure of the n nearest points despite rounding, a shortlist has `_ROOM` * n + `_SPARE`.
# With fewer, many queries would be blurred.
_ROOM, _SPARE = 1.15, 8


class CellLists(NamedTuple):
    """Points sorted by cell: those of cell c have the *slots* ``starts[c] : starts[c + 1]``.

    Each cell is padded to whole tiles with slots whose member is -1 and whose norm is infinite.
    """

    coordinates: Array
    """The points (n_points, width) in float32, in their original order."""
    centers: Array
    """The cells' centers (n_cells, width)."""
    starts: Array
    members: Array
    """The number of the point in each slot."""
    words: Array
    """The quantized offsets (n_tiles, width / 4, `TILE_POINTS`), four signed bytes to a word."""
    steps: Array
    """For each slot, the length that one unit of its codes stands for."""
    norms: Array
    """For each slot, the squared length of its quantized offset."""
    excess: Array
    """For each slot, `ZERO` times the sum of its codes, which `score_tile` has to subtract."""


Segments = Sequence[tuple[int, CellLists]]
"""Lists with the same centers, each with the number of its first row among all the points."""


def cell_lists(coordinates: Array, centers: Array, cells: Array) -> CellLists:
    """Sort the points (n, width) by their ``cells`` (n,), and quantize them."""
    tiles = -(-np.bincount(cells, minlength=len(centers)) // TILE_POINTS)
    starts = TILE_POINTS * np.append(0, tiles.cumsum())
    slots = starts[-1]
    lists = CellLists(
        coordinates,
        np.ascontiguousarray(centers),
        starts,
        members=np.full(slots, -1, np.int32),
        words=np.zeros((tiles.sum(), -(-centers.shape[1] // 4), TILE_POINTS), np.uint32),
        steps=np.zeros(slots, np.float32),
        norms=np.full(slots, np.inf, np.float32),
        excess=np.zeros(slots, np.int32),
    )
    _fill(lists, cells.astype(np.int64), starts.copy(), _Scratch.of(lists))
    return lists


def one_cell(points: Array) -> CellLists:
    """List float32 points in a single cell, for `nearest`."""
    center = middle(points)[None]
    return cell_lists(np.ascontiguousarray(points), center, np.zeros(len(points), np.int64))


def nearest(lists: CellLists, queries: Array, k: int, manhattan: bool = False) -> Neighbors:
    """Find each float32 query's ``k`` nearest among all the points of `one_cell`."""
    order, only = np.arange(len(queries)), np.zeros((len(queries), 1), np.int64)
    found, _ = candidates([(0, lists)], only, queries, order, manhattan, k, 1.0)
    return rerank(queries, lists.coordinates, found, order, manhattan, k)


def candidates(
    segments: Segments,
    probed: Array,
    queries: Array,
    order: Array,
    manhattan: bool,
    k: int,
    per_neighbor: float,
) -> tuple[Array, Array]:
    """Shortlist about ``k * per_neighbor`` points for each of the ``queries`` (m, width).

    ``probed`` (m, n_probes) has the cells that each query looks into, the nearest first. Queries
    are taken in ``order``, which is fastest if those that probe the same cells come together.

    Returns the points' numbers (m, length), unsorted and padded with -1, and each query's squared
    distance (m,) to the farthest of them.
    """
    needed = max(k, int(k * per_neighbor))
    wanted = int(needed * _ROOM) + _SPARE
    chosen, worst = np.empty((len(queries), wanted), np.int32), np.empty(len(queries))
    scratch = _Scratch.of(segments[0][1])
    for start in range(0, len(order), QUERY_BLOCK):
        rows = order[start : start + QUERY_BLOCK]
        # The first pass is in 8 bits, unless distances are Manhattan, which dot products cannot
        # give. The second is in floats, and only for the blurred queries.
        for in_floats in manhattan, True:
            asked, found = queries[rows], Shortlist.empty(len(rows), wanted)
            # The nearest cell goes first: its points set low limits, which few others then pass.
            for cells in probed[rows, :1], probed[rows, 1:]:
                for first, lists in segments if cells.size else ():
                    _scan(lists, first, cells, asked, manhattan, in_floats, wanted, found, scratch)
            chosen[rows], worst[rows], blurred = best(found, wanted, needed)
            if not len(rows := rows[blurred]):
                break
    return chosen, worst


class _Scratch(NamedTuple):
    """Working memory for a *tile* of up to `TILE_QUERIES` rows. Each array has a line for each."""

    words: Array
    """The quantized rows, with their ``steps`` and ``norms``, as `encode` writes them."""
    steps: Array
    norms: Array
    scores: Array
    """The rows' squared distances to up to `_POINTS` points."""
    largest_code: int
    """127, unless rows are so wide that a sum of products could then leave int32."""

    @classmethod
    def of(cls, lists: CellLists) -> "_Scratch":
        width = lists.centers.shape[1]
        return cls(
            np.zeros((TILE_QUERIES, (width + LANES) // 4), np.uint32),
            np.zeros(TILE_QUERIES, np.float32),
            np.zeros(TILE_QUERIES, np.float32),
            np.empty((TILE_QUERIES, _POINTS + LANES), np.float32),
            min(ZERO - 1, int((2**31 / (width + 1)) ** 0.5)),
        )


@kernel
def _fill(lists: CellLists, cells: Array, free: Array, scratch: _Scratch) -> None:
    """Fill the empty ``lists``: give each point a slot in its cell, and quantize it there.

    ``cells`` (n_points,) has each point's cell. ``free`` has each cell's first free slot, and is
    advanced.
    """
    coordinates, centers, starts, members, words, steps, norms, excess = lists
    row_words, row_steps, row_norms, _, largest_code = scratch
    for row in range(len(cells)):
        members[free[cells[row]]] = row
        free[cells[row]] += 1
    for cell in range(len(centers)):
        for slot in range(starts[cell], free[cell]):
            row, total = members[slot], np.int64(0)
            encode(
                coordinates, row, centers, cell, largest_code, row_words, row_steps, row_norms, 0
            )
            for at in range(words.shape[1]):
                word = np.int64(row_words[0, at])
                words[slot // TILE_POINTS, at, slot % TILE_POINTS] = (
                    word ^ 0x80808080
                )  # Now signed.
                total += (word & 255) + (word >> 8 & 255) + (word >> 16 & 255) + (word >> 24)
            steps[slot], norms[slot] = row_steps[0], row_norms[0]
            excess[slot] = ZERO * (total - 4 * ZERO * words.shape[1])


@kernel
def _scan(
    lists: CellLists,
    first: int,
    probed: Array,
    queries: Array,
    manhattan: bool,
    in_floats: bool,
    wanted: int,
    found: Shortlist,
    scratch: _Scratch,
) -> None:
    """Score each query against the points of its ``probed`` cells, and keep the best in ``found``.

    ``queries`` is (m, width) and ``probed`` (m, n_probes). A score is a squared distance. A point
    is entered in ``found`` as its number in ``lists`` plus ``first``. The work goes cell by cell,
    so that a cell's points are still in the processor's cache for the next tile of queries.
    """
    visitors, ends = _by_cell(probed, len(lists.centers))
    for cell in range(len(lists.centers)):
        for top in range(ends[cell], ends[cell + 1], TILE_QUERIES):
            tile = visitors[top : min(top + TILE_QUERIES, ends[cell + 1])]
            if not in_floats:
                _quantize(queries, tile, lists.centers, cell, scratch)
            for start in range(lists.starts[cell], lists.starts[cell + 1], _POINTS):
                count = min(_POINTS, lists.starts[cell + 1] - start)
                if in_floats:
                    _score_in_floats(queries, tile, lists, start, count, manhattan, scratch)
                else:
                    _score_in_bytes(lists, start, count, scratch)
                _keep_best(scratch, tile, lists.members, start, count, first, wanted, found)


@kernel
def _quantize(queries: Array, tile: Array, centers: Array, cell: int, scratch: _Scratch) -> None:
    """Write the offsets of ``queries[tile]`` from one cell's center to ``scratch``, in 8 bits."""
    words, steps, norms, _, largest_code = scratch
    for line in range(len(tile)):
        encode(queries, tile[line], centers, cell, largest_code, words, steps, norms, line)


@kernel
def _score_in_bytes(lists: CellLists, start: int, count: int, scratch: _Scratch) -> None:
    """Score the quantized queries in ``scratch`` against the ``count`` slots from ``start`` on."""
    _, _, _, _, words, steps, norms, excess = lists
    q_words, q_steps, q_norms, scores, _ = scratch
    for at in range(0, count, TILE_POINTS):
        score_tile(q_words, q_steps, q_norms, words, steps, norms, excess, start + at, scores, at)


@kernel
def _score_in_floats(
    queries: Array,
    tile: Array,
    lists: CellLists,
    start: int,
    count: int,
    manhattan: bool,
    scratch: _Scratch,
) -> None:
    """Score ``queries[tile]`` exactly against the ``count`` slots from ``start`` on."""
    points, members, scores = lists.coordinates, lists.members, scratch.scores
    for line in range(len(tile)):
        measure(queries, tile[line], points, members, start, count, manhattan, scores, line)
        scratch.steps[line] = 0  # Nothing was rounded.


@kernel
def _keep_best(
    scratch: _Scratch,
    tile: Array,
    members: Array,
    start: int,
    count: int,
    first: int,
    wanted: int,
    found: Shortlist,
) -> None:
    """Add the points that scored under each query's limit to its shortlist in ``found``.

    ``scratch.scores`` has a line for each query of ``tile``, and a column for each of the points
    ``members[start : start + count] + first``. A shortlist that overflows gets a lower limit.
    """
    scores, (neighbors, listed, lengths, limits, coarsest) = scratch.scores, found
    most = (neighbors.shape[1] - LANES) // 2  # A list has room for so many old and new points.
    for line in range(len(tile)):
        query, step = tile[line], scratch.steps[line]
        limit = limits[query]
        reach = np.sqrt(limit) + step  # A point this near may be over the limit by rounding alone.
        hits = count_under(scores, line, count, max(limit, reach * reach))
        if hits == 0:
            continue
        coarsest[query] = max(coarsest[query], step)
        if hits > most:
            limit = lower_limit(scores, line, count, limit, wanted, most)
        limits[query], end = limit, lengths[query]
        lengths[query] = append_under(
            scores, line, count, limit, members, start, first, listed, neighbors, query, end
        )
        if lengths[query] > most:
            trim(found, query, wanted, most)


@kernel
def _by_cell(probed: Array, n_cells: int) -> tuple[Array, Array]:
    """List the queries that probe each cell, by a counting sort of ``probed`` (m, n_probes).

    The queries of cell c are ``visitors[ends[c] : ends[c + 1]]``.
    """
    visitors, ends = np.empty(probed.size, np.int64), np.empty(n_cells + 2, np.int64)
    for cell in range(len(ends)):
        ends[cell] = 0
    for cell in probed.flat:
        ends[cell + 2] += 1
    for cell in range(n_cells):
        ends[cell + 2] += ends[cell + 1]
    for query in range(len(probed)):
        for slot in range(probed.shape[1]):
            visitors[ends[probed[query, slot] + 1]] = query
            ends[probed[query, slot] + 1] += 1
    return visitors, ends
