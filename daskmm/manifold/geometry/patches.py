"""Measuring how flat the rows around a seed row look, from the finest scale to the coarsest.

At each *level* the nearest rows are thinned to anchors a radius apart, which make a *patch*. Noise
hides a sheet at small radii, and its bends do at large ones.
"""

from dataclasses import dataclass

import numpy as np

from daskmm.base.arrays import Array
from daskmm.compiled import sum_kernel
from daskmm.manifold.geometry.tangents import edge_costs, fit_tangents, trial_planes
from daskmm.manifold.neighbors.distances import squared
from daskmm.manifold.state.settings import tangent_candidates

LEVELS = 64  # Radii that grow by √2 from level 1. Level 0 is the rows themselves.
CLEAR = 0.85  # A share that no higher dimension, and no much coarser level, needs to beat.
_ANCHORS = 56  # In a patch: enough that the inner ones have whole neighborhoods.
_FITTED, _MEASURED = 32, 12  # The inner ones that get tangents, and the innermost of those.
THINNED = 1.25  # With fewer rows per anchor, a level is no different from the rows themselves.
LINE_BY_CHANCE = 0.45  # The best line through rows on a plane holds less than this share.
FEWEST_ANCHORS = 16  # Fewer anchors than this may line up by chance.
_FEWEST_APART = 12  # If fewer of their means lie apart, whole clusters have shrunk to points.
CROWDED = 0.6  # Means closer than this share of the radius give chords that are mostly noise.
_TIER_ROWS = 768  # Coarse levels look at a thinned sample of this size, so all cost the same.
_TIER_STEP = 4  # Each such sample is this many times thinner: one step doubles a sheet's spacing.
_SPACING_RANK = 8  # A seed's spacing is its distance to this neighbor.
_TOO_FINE = 1 / 16  # A radius under this share of the spacing thins nothing.
_LEAST_CROWD = 8  # Levels with fewer rows per anchor are always measured, to see the share peak.


@dataclass(frozen=True)
class Profile:
    """Measures of patches, shape (n_patches, LEVELS, ...), NaN where a patch has too few anchors.

    With tangents of dimension d, ``share[..., d]`` says how much of a neighborhood lies in its
    tangent, and ``roughness[..., d]`` what its best few edges cost. Noise spoils both, and other
    sheets nearby only the share. ``crowd`` is the rows per anchor.
    """

    roughness: Array
    share: Array
    crowd: Array

    def of(self, patches: Array) -> "Profile":
        return Profile(self.roughness[patches], self.share[patches], self.crowd[patches])


def radius_at(level: int, base: float) -> float:
    """The least distance between a patch's anchors. At level 0 every row is one."""
    return float(base * 2 ** (level / 2)) if level else 0.0


def profile(points: Array, base: float, dims: range, most_crowd: float, seeds: Array) -> Profile:
    """Measure the patch around each of the ``seeds``, at every level and in each of ``dims``.

    ``points`` come in random order, so their first rows are a sample. A patch is made from a
    *tier*: the rows nearest to the seed in such a sample, which gets thinner as the radius grows.
    ``base`` is the radius that the levels grow from. Once a patch has looked flat, levels with over
    ``most_crowd`` rows per anchor are left out.
    """
    roughness, share = np.full((2, len(seeds), LEVELS, dims.stop), np.nan)
    crowd = np.full((len(seeds), LEVELS), np.nan)
    trials = trial_planes(dims.stop - 1)
    for patch, seed in enumerate(seeds):
        distances = _squared_from(points, seed)
        count = len(points)
        tier = _nearest(points, distances, count)
        spacing = np.sqrt(squared(tier[0], tier[_SPACING_RANK]))
        was_clear = False
        for level in range(LEVELS):
            if level and radius_at(level, base) < _TOO_FINE * spacing:
                for measure in (roughness, share, crowd):
                    measure[patch, level] = measure[patch, 0]
                continue
            anchors, used = _net(tier, radius_at(level, base))
            while len(anchors) < _ANCHORS and count > _TIER_ROWS:
                count = max(_TIER_ROWS, count // _TIER_STEP)
                tier = _nearest(points, distances, count)
                anchors, used = _net(tier, radius_at(level, base))
            if (
                len(anchors) < FEWEST_ANCHORS
                or _separate(anchors, radius_at(level, base)) < _FEWEST_APART
            ):
                break
            crowd[patch, level] = used / len(anchors) * len(points) / count
            if level and crowd[patch, level] < THINNED:
                roughness[patch, level], share[patch, level] = roughness[patch, 0], share[patch, 0]
                continue
            roughness[patch, level], share[patch, level] = _measure(anchors, dims, trials)
            if was_clear and crowd[patch, level] > max(most_crowd, _LEAST_CROWD):
                break
            # A solid, or a tangent that spans all the columns, may be noise.
            was_clear |= share[patch, level, : min(3, points.shape[1])].max() > CLEAR and (
                share[patch, level, 1] > CLEAR or share[patch, level, 1] < LINE_BY_CHANCE
            )
    return Profile(roughness, share, crowd)


def _nearest(points: Array, distances: Array, count: int) -> Array:
    """Of the first ``count`` points, the nearest to the seed, in order."""
    neighbors = np.argpartition(distances[:count], min(count, _TIER_ROWS) - 1)[:_TIER_ROWS]
    return points[neighbors[np.argsort(distances[neighbors])]].astype(np.float64)


@sum_kernel
def _squared_from(points: Array, seed: int) -> Array:
    """The squared distance (n,) of each point from ``points[seed]``."""
    distances = np.empty(len(points))
    for row in range(len(points)):
        distances[row] = squared(points[row], points[seed])
    return distances


@sum_kernel
def _net(rows: Array, radius: float) -> tuple[Array, int]:
    """Choose up to `_ANCHORS` of the ``rows`` that lie over ``radius`` apart, in their order.

    ``rows`` (n, width) come nearest to the seed first. Returns the mean of the rows within
    ``radius`` of each chosen one, and how many rows were gone through to choose them.
    """
    chosen = np.empty(_ANCHORS, np.int64)
    count = used = 0
    while used < len(rows) and count < _ANCHORS:
        at = count - 1
        while at >= 0 and squared(rows[used], rows[chosen[at]]) > radius**2:
            at -= 1
        if at < 0:
            chosen[count] = used
            count += 1
        used += 1
    anchors = np.zeros((count, rows.shape[1]))
    from_seed = np.empty(len(rows))  # By the triangle inequality, it rules most rows out.
    for row in range(len(rows)):
        from_seed[row] = np.sqrt(squared(rows[row], rows[0]))
    for at in range(count):
        mass = 0
        for row in range(len(rows)):
            if from_seed[row] > from_seed[chosen[at]] + radius:
                break
            if from_seed[row] >= from_seed[chosen[at]] - radius and (
                squared(rows[row], rows[chosen[at]]) <= radius**2
            ):
                mass += 1
                for column in range(rows.shape[1]):
                    anchors[at, column] += rows[row, column]
        for column in range(rows.shape[1]):
            anchors[at, column] /= max(mass, 1)
    return anchors, used


@sum_kernel
def _separate(means: Array, radius: float) -> int:
    """How many of the ``means`` are left if each that lies too near an earlier one is dropped."""
    kept, count = np.empty(len(means), np.int64), 0
    for at in range(len(means)):
        earlier = 0
        while earlier < count:
            if squared(means[at], means[kept[earlier]]) < (CROWDED * radius) ** 2:
                break
            earlier += 1
        kept[count] = at
        count += earlier == count
    return count


def _measure(anchors: Array, wanted_dims: range, trials: Array) -> tuple[Array, Array]:
    """A patch's roughness and share for each dimension, as `Profile` describes them."""
    roughness, share = np.full(wanted_dims.stop, np.inf), np.zeros(wanted_dims.stop)
    fitted = np.arange(min(len(anchors), _FITTED))
    order = _all_squared(anchors, len(fitted)).argsort(axis=1)[:, 1:].astype(np.int32)
    for dim in wanted_dims:
        neighbors, wanted = (
            np.ascontiguousarray(order[:, : tangent_candidates(dim)]),
            np.full(len(fitted), dim),
        )
        tangents, dims, shares = fit_tangents(anchors, neighbors, fitted, wanted, wanted, trials)
        ends = np.where(neighbors[:_MEASURED] < len(fitted), neighbors[:_MEASURED], np.int64(-1))
        starts = np.repeat(fitted[:_MEASURED], ends.shape[1])
        costs = edge_costs(anchors, tangents, dims, starts, ends.ravel()).reshape(ends.shape)
        ranked: Array = np.sort(costs, axis=1)
        roughness[dim:] = np.sort(ranked[:, min(dim, ends.shape[1] - 1)])[_MEASURED // 2]
        share[dim:] = shares[:_MEASURED].sum() / _MEASURED
        if share[dim] > CLEAR:
            break
    return roughness, share


@sum_kernel
def _all_squared(points: Array, count: int) -> Array:
    """The squared distances (count, n) from the first ``count`` points to all of them."""
    distances = np.empty((count, len(points)))
    for row in range(count):
        for other in range(len(points)):
            distances[row, other] = squared(points[row], points[other])
    return distances
