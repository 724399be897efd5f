"""Finding near copies: rows that differ by rounding, or by far less than the rows around them.

Near copies fill each other's lists of neighbors, so each *clump* of them would look like a group. A
clump shows as a *jump* in one row's sorted distances: the ratio from the last distance within the
clump to the first beyond it.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from daskmm.base.arrays import Array
from daskmm.compiled import sum_kernel
from daskmm.manifold.indexing import evenly
from daskmm.manifold.neighbors.cells import one_cell
from daskmm.manifold.neighbors.inverted_file import assign, project_in_blocks
from daskmm.manifold.neighbors.projection import Projection
from daskmm.manifold.neighbors.searchers import Neighbors
from daskmm.parallel.blocks import ParallelMap, serial_map

_ROUNDING_JUMP = 1e4  # No chance makes a jump this large, so one is enough.
# On a curve, a sixth of the rows have a jump this large by chance, so the share `_COMMON` must.
_JUMP, _COMMON = 6.0, 0.4
# Chance hardly puts several rows at much the same distance, so after those a smaller jump will do.
_VARIANTS_JUMP, _SAME_DISTANCE = 2.5, 2.0
# Clumps differ in width, so a clump reaches at least this share of the way to the next row.
_LEAST_RADIUS = 1 / 3
_BINS = 8  # Distances are counted in this many bins for each doubling.
_FEWEST_CLUMPS = 200  # Fewer are more likely tight groups, unless they differ by rounding alone.
_FEWEST_ROUNDED = 24  # And fewer than this are groups that lie far apart, however tight.
_TRIED = 64  # Rows whose jumps are looked at.
_PRECISION = 2e-7  # Float32 cannot tell distances under this share of the coordinates.
_SKETCH_COLUMNS = 32  # A random projection this wide is off by far less than a jump.


def copied_rows(
    points: Array, nearest: Callable[[Array], Neighbors], n_old: int, spacing: float
) -> Array:
    """For each of the ``points`` (m, width), the sampled row that it nearly copies, or -1.

    A point does if the second nearest of the ``n_old`` sampled rows is many times as far as the
    nearest. ``nearest`` finds those two, and ``spacing`` is the rows' usual distance apart.
    """

    def jumps(some: Array) -> tuple[Array, Array]:
        neighbors, distances = nearest(some)
        first, second = np.maximum(distances[:, 0], 1e-150), np.minimum(distances[:, 1], spacing)
        return neighbors[:, 0], second / first

    _, tried = jumps(evenly(points, _TRIED))
    # A jump of r follows the nearest row of a curve once in r times.
    is_common = (tried > _JUMP).mean() >= _COMMON or (tried > _VARIANTS_JUMP).mean() >= 2 * _COMMON
    least = _VARIANTS_JUMP if n_old >= _FEWEST_CLUMPS and is_common else _ROUNDING_JUMP
    if not (tried > least).any():
        return np.full(len(points), -1)
    rows, found = jumps(points)
    return np.where(found > least, rows, -1)


def first_of_clump(
    points: Array, largest: int, n_old: int, spacing: float, parallel_map: ParallelMap
) -> Array:
    """Return for each point the number of the first point of its clump, or else its own.

    A clump of over ``largest`` rows counts only if they differ by mere rounding. The map already
    has ``n_old`` rows, whose usual distance to their nearest neighbor is ``spacing``.
    """
    first = np.arange(len(points))
    rng = np.random.default_rng(0)
    projection = Projection.around(points)
    if points.shape[1] > _SKETCH_COLUMNS:
        shape = _SKETCH_COLUMNS, points.shape[1]
        projection = replace(
            projection, directions=rng.standard_normal(shape, np.float32) / shape[0] ** 0.5
        )
    sketch, tried = project_in_blocks(projection, points, parallel_map)[0], evenly(first, _TRIED)
    blurs = _PRECISION * np.abs(sketch[tried]).max(axis=1).astype(np.float64)
    limits = largest, spacing / projection.unit
    jump, beyond, is_even = _jumps(sketch.T.copy(), tried, blurs, *limits)
    if (clumped := jump > np.where(is_even, _VARIANTS_JUMP, _JUMP)).mean() >= _COMMON:
        radius = np.median(beyond[clumped] * np.maximum(jump[clumped] ** -0.5, _LEAST_RADIUS))
        found = _first_within(sketch, float(radius), rng)
        if n_old + (found == first).sum() >= _FEWEST_CLUMPS:
            return found
    if (rounded := jump > _ROUNDING_JUMP).any():
        found = _first_within(sketch, float(beyond[rounded].min()) * 10 / _ROUNDING_JUMP, rng)
        if n_old + (found == first).sum() >= _FEWEST_ROUNDED:
            return found
    return first


@sum_kernel
def _jumps(
    columns: Array, tried: Array, blurs: Array, largest: int, spacing: float
) -> tuple[Array, Array, Array]:
    """Find the largest jump in the sorted distances from each ``tried`` row to all the others.

    ``columns`` (width, n) has the rows, transposed. Distances count as at least the row's entry in
    ``blurs``, which is its rounding error, and as at most ``spacing``. A histogram of their
    logarithms stands in for sorting them. ``largest`` is as for `first_of_clump`.

    Returns three arrays (len(tried),): the jump, the distance after it, and whether several rows
    before it lie at much the same distance.
    """
    jump, beyond = np.zeros(len(tried)), np.zeros(len(tried))
    is_even = np.zeros(len(tried), np.bool_)
    for at, row in enumerate(tried):
        squares = np.zeros(columns.shape[1], np.float32)
        for column in range(len(columns)):
            own = columns[column, row]
            for other in range(len(squares)):
                squares[other] += (columns[column, other] - own) * (columns[column, other] - own)
        counts = np.zeros(128 * _BINS, np.int64)  # By float32's exponent and next two bits.
        for bits in squares.view(np.uint32):
            counts[bits >> 21] += 1
        counts[0] -= 1
        first, last, within, blur = 0, 0, 0, blurs[at]
        for step in range(len(counts)):
            if not counts[step]:
                continue
            distance = min(2.0 ** (step / _BINS - 63.5), spacing)
            ratio = distance / max(2.0 ** ((last + 1) / _BINS - 63.5), blur)
            small = within * _FEWEST_ROUNDED <= len(squares)
            counts_as_clump = within < largest or (small and ratio > _ROUNDING_JUMP)
            if within and ratio > jump[at] and counts_as_clump:
                jump[at], beyond[at] = ratio, distance
                is_even[at] = within > 1 and 2.0 ** ((last - first) / _BINS) <= _SAME_DISTANCE
            first, last, within = first if within else step, step, within + counts[step]
    return jump, beyond, is_even


def _first_within(sketch: Array, radius: float, rng: np.random.Generator) -> Array:
    """Return for each row the first row within ``radius``, searching random cells.

    A clump that the cells of one round divide is joined in a later round.
    """
    first = leaders = np.arange(len(sketch))
    for _ in range(3):
        own = sketch[leaders]
        centers = own[rng.choice(len(own), int(len(own) ** 0.5), replace=False)]
        cells = assign(one_cell(centers), own, serial_map)
        leader = np.arange(len(sketch))
        leader[leaders] = leaders[_leaders(own, np.argsort(cells, kind="stable"), cells, radius)]
        first, leaders = leader[first], leaders[leader[leaders] == leaders]
    return first


@sum_kernel
def _leaders(points: Array, order: Array, cells: Array, radius: float) -> Array:
    """Leader clustering in each cell: a row joins the first leader within ``radius``, or leads.

    ``order`` sorts the ``points`` (n, width) by their ``cells`` (n,). Returns each one's leader.
    """
    leader, met, count = np.arange(len(points)), np.empty(len(points), np.int64), 0
    for row in order:
        count = count if count and cells[met[0]] == cells[row] else 0
        for other in met[:count]:
            total = np.float32(0)
            for column in range(points.shape[1]):
                step = points[row, column] - points[other, column]
                total += step * step
            if total < radius * radius:
                leader[row] = other
                break
        if leader[row] == row:
            met[count], count = row, count + 1
    return leader
