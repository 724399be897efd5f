"""Rows that differ by rounding, or by far less than the spacing around them.

Such rows fill each other's lists of neighbors, and each clump would pass for a group. A clump is
told by the *jump* in the distances from one of its rows: from its own rows to all the others.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from daskmm.arrays import Array
from daskmm.compiled import sum_kernel
from daskmm.manifold.indexing import evenly
from daskmm.manifold.neighbors.cells import nearest_center, transformed
from daskmm.manifold.neighbors.reduction import Axes
from daskmm.manifold.neighbors.searchers import Found, Spread

_ROUNDING_JUMP = 1e4  # No chance makes a jump this large, so one is enough.
# Chance makes one this large after a sixth of the rows on a curve, so this share must have it.
_JUMP, _COMMON = 6.0, 0.4
_FEWEST_CLUMPS = 200  # Fewer are more likely tight groups, unless they differ by rounding alone.
_FEWEST_ROUNDED = 24  # And fewer than this are groups that lie far apart, however tight.
_TRIED = 64  # Rows whose jumps are looked at.
_PRECISION = 2e-7  # Float32 cannot tell distances under this share of the coordinates.
_SKETCH_COLUMNS = 32  # A random projection this wide is off by far less than a jump.


def copied_rows(
    points: Array, nearest: Callable[[Array], Found], n_old: int, spacing: float
) -> Array:
    """For each point, the old row that it nearly copies, or -1. ``nearest`` finds two old rows."""

    def jumps(some: Array) -> tuple[Array, Array]:
        near, gap = nearest(some)
        return near[:, 0], np.minimum(gap[:, 1], spacing) / np.maximum(gap[:, 0], 1e-150)

    _, tried = jumps(evenly(points, _TRIED))
    common = n_old >= _FEWEST_CLUMPS and (tried > _JUMP).mean() >= _COMMON
    least = _JUMP if common else _ROUNDING_JUMP
    if not (tried > least).any():
        return np.full(len(points), -1)
    rows, found = jumps(points)
    return np.where(found > least, rows, -1)


def first_of_clump(
    points: Array, largest: int, n_old: int, spacing: float, spread: Spread
) -> Array:
    """For each point, the first of its clump. Past ``largest`` rows only rounding makes a clump.

    ``n_old`` rows with this ``spacing`` are known already.
    """
    first, rng, axes = np.arange(len(points)), np.random.default_rng(0), Axes.around(points)
    if points.shape[1] > _SKETCH_COLUMNS:
        shape = _SKETCH_COLUMNS, points.shape[1]
        axes = replace(axes, directions=rng.standard_normal(shape, np.float32) / shape[0] ** 0.5)
    sketch, tried = transformed(axes, points, spread)[0], evenly(first, _TRIED)
    blurs = _PRECISION * np.abs(sketch[tried]).max(axis=1).astype(np.float64)
    jump, beyond = _jumps(sketch.T.copy(), tried, blurs, largest, spacing / axes.unit)
    if (clumped := jump > _JUMP).mean() >= _COMMON:
        found = _gathered(sketch, float(np.median(beyond[clumped])) / 3, rng)
        if n_old + (found == first).sum() >= _FEWEST_CLUMPS:
            return found
    if (rounded := jump > _ROUNDING_JUMP).any():
        found = _gathered(sketch, float(beyond[rounded].min()) * 10 / _ROUNDING_JUMP, rng)
        if n_old + (found == first).sum() >= _FEWEST_ROUNDED:
            return found
    return first


@sum_kernel
def _jumps(
    columns: Array, tried: Array, blurs: Array, largest: int, spacing: float
) -> tuple[Array, Array]:
    """Each tried row's widest jump that counts, and the distance after it."""
    jump, beyond = np.zeros(len(tried)), np.zeros(len(tried))
    for at, row in enumerate(tried):
        squares = np.zeros(columns.shape[1], np.float32)
        for column in range(len(columns)):
            own = columns[column, row]
            for other in range(len(squares)):
                squares[other] += (columns[column, other] - own) * (columns[column, other] - own)
        counts = np.zeros(256, np.int64)  # By float32's exponent, and so by half octaves.
        for bits in squares.view(np.uint32):
            counts[bits >> 23] += 1
        counts[0] -= 1
        last, within, blur = 0, 0, blurs[at]
        for step in range(256):
            if not counts[step]:
                continue
            distance = min(2.0 ** ((step - 127) / 2), spacing)
            ratio = distance / max(2.0 ** ((last - 126) / 2), blur)
            small = within * _FEWEST_ROUNDED <= len(squares)
            counts_as_clump = within < largest or (small and ratio > _ROUNDING_JUMP)
            if within and ratio > jump[at] and counts_as_clump:
                jump[at], beyond[at] = ratio, distance
            last, within = step, within + counts[step]
    return jump, beyond


def _gathered(sketch: Array, radius: float, rng: np.random.Generator) -> Array:
    """Each row's first within ``radius``. A clump across two cells is joined in a later round."""
    first = leaders = np.arange(len(sketch))
    for _ in range(3):
        own = sketch[leaders]
        cells = nearest_center(own[rng.choice(len(own), int(len(own) ** 0.5), replace=False)], own)
        leader = np.arange(len(sketch))
        leader[leaders] = leaders[_leaders(own, np.argsort(cells, kind="stable"), cells, radius)]
        first, leaders = leader[first], leaders[leader[leaders] == leaders]
    return first


@sum_kernel
def _leaders(points: Array, order: Array, cells: Array, radius: float) -> Array:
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
