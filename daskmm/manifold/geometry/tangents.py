"""Robust tangent planes, and what it costs an edge to cross from one to another.

``points`` is (n, p) and ``neighbors`` (n, k) lists each point's candidates, nearest first and
padded with -1. ``tangents`` is (n, d, p): point i uses the first ``dims[i]`` of its d orthonormal
rows. A *chord* is the direction from a point to a candidate, and an *inlier* lies in the tangent.
"""

from functools import cache
from itertools import combinations

import numpy as np

from daskmm.base.arrays import Array, Matrix
from daskmm.compiled import sum_kernel

INLIER_SINE = 0.35  # A chord steeper than this has no say in a tangent; one at 0.2 has half.
CLEAR_SHARE = 0.65  # A lower dimension wins when it explains this much of a neighborhood.
_NEARLY = 0.65  # Or this much of what the next does, as a line does where it pierces a sheet.
BASE_ALLOWANCE = 0.2  # What any edge may cost, as the sine of an angle.
CURVATURE_MARGIN = 3.0  # How much more than the usual bend an edge may have.
_TRIALS = 40  # Planes tried per point: all that d of the nearest 2d + 3 span, for d up to 2.
_PERFECT, _GOOD = 0.97, 0.9  # Shares at which further trials, or lenders, are not worth their time.
_ALONG_DISCOUNT = 0.97  # So a row prefers a far anchor of its own sheet to a near one of another.
_BORROWED = 10  # Neighbors whose tangents a point tries.


@cache
def trial_planes(max_dim: int) -> Array:
    """For each dimension d, sets of d candidates that may span the tangent: (d + 1, trials, d)."""
    trials = np.full((max_dim + 1, _TRIALS, max_dim), -1)
    rng = np.random.default_rng(0)
    for dim in range(1, max_dim + 1):
        if dim <= 2:
            sets = list(combinations(range(2 * dim + 3), dim))
        else:
            sets = [tuple(rng.permutation(2 * dim + 3)[:dim]) for _ in range(_TRIALS)]
        trials[dim, : len(sets), :dim] = sets
    return trials


@sum_kernel
def dot(a: Array, b: Array) -> float:
    total = 0.0
    for column in range(len(a)):
        total += a[column] * b[column]
    return total


@sum_kernel
def _unit_chords(points: Array, point: int, neighbors: Array, chords: Array) -> int:
    """Fill ``chords`` with the directions to a point's candidates, and count them."""
    for slot, other in enumerate(neighbors):
        if other < 0:
            return slot
        for column in range(points.shape[1]):
            chords[slot, column] = points[other, column] - points[point, column]
        scale = 1 / max(np.sqrt(dot(chords[slot], chords[slot])), 1e-300)
        for column in range(points.shape[1]):
            chords[slot, column] *= scale
    return len(neighbors)


@sum_kernel
def _vote(along: Array, dim: int, count: int, votes: Array) -> float:
    """Weigh chords by how flat they lie, near ones more. Return the share of the full weight.

    ``along[t, j]`` is chord j's coordinate on the plane's axis t.
    """
    total, full = 0.0, 1e-300
    for slot in range(count):
        off = 1.0
        for axis in range(dim):
            off -= along[axis, slot] ** 2
        nearness = 1 / (1 + (slot / (4.0 * dim - 1)) ** 2)
        votes[slot] = nearness * max(0.0, 1 - off / INLIER_SINE**2) ** 2
        total += votes[slot]
        full += nearness
    return total / full


@sum_kernel
def _project(chords: Array, count: int, plane: Array, dim: int, along: Array) -> None:
    """Fill ``along`` with the first ``count`` chords' coordinates on the plane's ``dim`` axes."""
    for axis in range(dim):
        for slot in range(count):
            total = 0.0
            for column in range(chords.shape[1]):
                total += plane[axis, column] * chords[slot, column]
            along[axis, slot] = total


@sum_kernel
def _refit(chords: Array, count: int, along: Array, dim: int, votes: Array, plane: Array) -> float:
    """Refit the ``plane`` (d, p) to its inliers, in place, and return their share as `_vote` does.

    It makes two rounds of reweighted subspace iteration, starting from the chords' coordinates
    ``along`` (d, k) in the plane so far.
    """
    for _ in range(2):
        _vote(along, dim, count, votes)
        for axis in range(dim):
            for column in range(chords.shape[1]):
                plane[axis, column] = 0
            for slot in range(count):
                pull = votes[slot] * along[axis, slot]
                for column in range(chords.shape[1]):
                    plane[axis, column] += pull * chords[slot, column]
            for earlier in range(axis):
                shared = dot(plane[axis], plane[earlier])
                for column in range(chords.shape[1]):
                    plane[axis, column] -= shared * plane[earlier, column]
            length = np.sqrt(dot(plane[axis], plane[axis]))
            for column in range(chords.shape[1]):
                plane[axis, column] = plane[axis, column] / length if length > 1e-5 else 0.0
        _project(chords, count, plane, dim, along)
    return _vote(along, dim, count, votes)


@sum_kernel
def _span(cosines: Array, count: int, picks: Array, dim: int, along: Array) -> None:
    """Fill ``along`` (d, k) with the chords' coordinates in the plane that ``picks`` (d,) span.

    It is Gram-Schmidt on the ``cosines`` (k, k) between chords, so its cost does not grow with p.
    """
    for axis in range(dim):
        pick = min(picks[axis], count - 1)
        left = 1.0
        for earlier in range(axis):
            left -= along[earlier, pick] ** 2
        scale = 1 / np.sqrt(left) if left > 1e-8 else 0.0
        for slot in range(count):
            value = cosines[pick, slot]
            for earlier in range(axis):
                value -= along[earlier, pick] * along[earlier, slot]
            along[axis, slot] = value * scale


@sum_kernel
def fit_tangents(
    points: Array, neighbors: Array, which: Array, low: Array, high: Array, trials: Array
) -> tuple[Array, Array, Array]:
    """For the points ``which``, the plane with the most inliers, of a dimension from low to high.

    Returns their tangents, dimensions, and the share of each neighborhood that lies in the plane.
    """
    k, width, max_dim = neighbors.shape[1], points.shape[1], trials.shape[2]
    tangents = np.zeros((len(which), max_dim, width), np.float32)
    dims, shares = np.zeros(len(which), np.int8), np.zeros(len(which))
    chords, plane = np.empty((k, width)), np.empty((max_dim, width))
    cosines, along, votes = np.empty((k, k)), np.empty((max_dim, k)), np.empty(k)
    for at, point in enumerate(which):
        count = _unit_chords(points, point, neighbors[point], chords) if high[at] else 0
        if count == 0:
            continue
        _project(chords, count, chords, min(count, 2 * high[at] + 3), cosines)
        for dim in range(low[at], high[at] + 1):
            best, winner = -1.0, 0
            for trial in range(trials.shape[1]):
                if trials[dim, trial, 0] < 0 or best > _PERFECT:
                    break
                _span(cosines, count, trials[dim, trial], dim, along)
                share = _vote(along, dim, count, votes)
                if share > best:
                    best, winner = share, trial
            _span(cosines, count, trials[dim, winner], dim, along)
            share = _refit(chords, count, along, dim, votes, plane)
            if share < CLEAR_SHARE and shares[at] > _NEARLY * share:
                break
            shares[at], dims[at] = share, dim
            for axis in range(dim):
                for column in range(width):
                    tangents[at, axis, column] = plane[axis, column]
            if share >= CLEAR_SHARE:
                break
    return tangents, dims, shares


@sum_kernel
def borrow_tangents(
    points: Array, neighbors: Array, which: Array, tangents: Array, dims: Array
) -> Array:
    """Let each of ``which`` start again from a neighbor's tangent, where that has more inliers."""
    k, width, max_dim = neighbors.shape[1], points.shape[1], tangents.shape[1]
    better = np.zeros((len(which), max_dim, width), np.float32)
    chords, plane = np.empty((k, width)), np.empty((max_dim, width))
    along, votes = np.empty((max_dim, k)), np.empty(k)
    for at, point in enumerate(which):
        dim = int(np.int64(dims[point]))
        if dim == 0:
            continue
        count = _unit_chords(points, point, neighbors[point], chords)
        best, winner = -1.0, point
        for slot in range(-1, min(count, _BORROWED)):
            lender = point if slot < 0 else np.int64(neighbors[point, slot])
            if dims[lender] == dim and best < _GOOD:
                _project(chords, count, tangents[lender], dim, along)
                share = _vote(along, dim, count, votes)
                if share > best:
                    best, winner = share, lender
        _project(chords, count, tangents[winner], dim, along)
        _refit(chords, count, along, dim, votes, plane)
        for axis in range(dim):
            for column in range(width):
                better[at, axis, column] = plane[axis, column]
    return better


@sum_kernel
def continue_curves(
    points: Array, neighbors: Array, which: Array, tangents: Array, dims: Array
) -> Array:
    """For each of ``which``, the neighbor whose curve it continues, or else the point itself.

    Where a curve pierces a sheet, its points have most of their candidates on the sheet, and so get
    a plane. Such a point is known by lying on the tangent of the nearest point of a curve.
    """
    chords, lenders = np.empty((neighbors.shape[1], points.shape[1])), which.copy()
    for at, point in enumerate(which):
        count = _unit_chords(points, point, neighbors[point], chords) if dims[point] > 1 else 0
        for slot in range(count):
            other = neighbors[point, slot]
            if dims[other] == 1:
                off = 1 - dot(chords[slot], tangents[other, 0]) ** 2
                if 2 * np.sqrt(max(off, 0.0)) < BASE_ALLOWANCE:
                    lenders[at] = other
                break
    return lenders


@sum_kernel
def deviation(first: Array, second: Array) -> float:
    """How far apart two tangents (d, p) are, from 0 to 1.

    That is the root of the summed squared sines of their principal angles.
    """
    shared, rank_first, rank_second = 0.0, 0.0, 0.0
    for axis in range(len(first)):
        rank_first += dot(first[axis], first[axis])
        rank_second += dot(second[axis], second[axis])
        for other in range(len(second)):
            shared += dot(first[axis], second[other]) ** 2
    return float(np.sqrt(min(1.0, max(0.0, min(rank_first, rank_second) - shared))))


@sum_kernel
def edge_costs(points: Array, tangents: Array, dims: Array, first: Array, second: Array) -> Array:
    """How badly each edge from ``first[i]`` to ``second[i]`` suits the tangents at its ends.

    The cost is the larger of the tangents' `deviation` and twice the sine of the chord's angle to
    either. On a circle the two agree. An end without a tangent adds nothing, and -1 as an end costs
    infinity.
    """
    costs = np.full(len(first), np.inf)
    chord = np.empty(points.shape[1])
    for edge in range(len(first)):
        a, b = first[edge], second[edge]
        if b < 0:
            continue
        for column in range(len(chord)):
            chord[column] = points[b, column] - points[a, column]
        length = max(dot(chord, chord), 1e-300)
        off = 0.0
        for end in (a, b):
            flat = 0.0
            for axis in range(dims[end]):
                flat += dot(chord, tangents[end, axis]) ** 2
            if dims[end]:
                off = max(off, 1 - flat / length)
        costs[edge] = max(2 * np.sqrt(off), deviation(tangents[a], tangents[b]))
    return costs


def allowance(curvature: Array, length: Array, max_angle: float | None) -> Array:
    """The highest cost that an edge of this length may have."""
    if max_angle is not None:
        return np.full(length.shape, np.sin(np.radians(max_angle)))
    allowed: Array = np.minimum(BASE_ALLOWANCE + CURVATURE_MARGIN * curvature * length, 1.0)
    return allowed


@sum_kernel
def tangent_coordinates(
    queries: Array, rows: Array, points: Array, tangents: Array, owners: Array
) -> tuple[Array, Array]:
    """Where each ``queries[rows[i]]`` lies, as seen from the point ``owners[i]``.

    Returns its coordinates (m, d) in that point's tangent, and its squared distance (m,).
    """
    along, lengths = np.zeros((len(rows), tangents.shape[1])), np.zeros(len(rows))
    for at, owner in enumerate(owners):
        for axis in range(tangents.shape[1]):
            total, length = 0.0, 0.0
            for column in range(points.shape[1]):
                step = np.float64(queries[rows[at], column] - points[owner, column])
                total += step * tangents[owner, axis, column]
                length += step * step
            along[at, axis], lengths[at] = total, length
    return along, lengths


def best_fitting(queries: Matrix, neighbors: Array, points: Matrix, tangents: Array) -> Array:
    """Of each query's listed anchors, nearest first, the one that suits it best.

    Distance off the tangent counts far more than distance along it. -1 is passed over.
    """
    if tangents.shape[1]:
        return _least_misfit(queries, neighbors, points, tangents)
    nearest: Array = neighbors[np.arange(len(neighbors)), (neighbors >= 0).argmax(axis=1)]
    return nearest


@sum_kernel
def _least_misfit(queries: Array, neighbors: Array, points: Array, tangents: Array) -> Array:
    """`best_fitting` for anchors with tangents. ``neighbors`` is (m, k), and the result (m,)."""
    best = np.full(len(neighbors), -1)
    for row in range(len(neighbors)):
        least = np.inf
        for slot in range(neighbors.shape[1]):
            if neighbors[row, slot] < 0:
                continue
            anchor, flat, length = np.uint64(neighbors[row, slot]), 0.0, 0.0
            for axis in range(tangents.shape[1]):
                along, length = 0.0, 0.0
                for column in range(points.shape[1]):
                    step = np.float64(queries[row, column] - points[anchor, column])
                    along += step * tangents[anchor, axis, column]
                    length += step * step
                flat += along * along
            if best[row] < 0 or length - _ALONG_DISCOUNT * flat < least:
                least, best[row] = length - _ALONG_DISCOUNT * flat, neighbors[row, slot]
    return best
