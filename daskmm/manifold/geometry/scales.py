"""Choosing the scale and the intrinsic dimension from sampled patches.

*Level*, *share*, *roughness* and *crowd* are as `patches` defines them. In short, a level is a
radius, and a high share means that the rows look flat at that radius.
"""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from daskmm.base.arrays import Array, Matrix
from daskmm.manifold import tasks
from daskmm.manifold.geometry.anchors import Scale
from daskmm.manifold.geometry.patches import (
    CLEAR,
    FEWEST_ANCHORS,
    LEVELS,
    LINE_BY_CHANCE,
    THINNED,
    Profile,
    profile,
    radius_at,
)
from daskmm.manifold.geometry.random_order import shuffled
from daskmm.manifold.neighbors.connectivity import components
from daskmm.manifold.neighbors.distances import along_axes, middle
from daskmm.manifold.neighbors.index import Index
from daskmm.manifold.state.settings import Settings

SMOOTH = 0.68  # Below this share at every scale, tangents say too little and ranks decide.
_SMOOTH_CURVE = 0.57  # A curve's neighbors reach farther round its bends.
_SMOOTH_SOLID = 0.85  # A coarse net over any small cloud comes close to this in three dimensions.
# Rows are not taken for a solid, which has no true map, if over this share of patches are rough.
_ROUGH_IN_SOLID = 0.25
_SHARP, _SHARP_SHARE = 0.08, 0.45  # Unless edges are this exact: then other sheets lie close by.
_GAIN, _AHEAD = 0.035, 2  # One of so many coarser levels must add this much to the share.
# Of rows that spread in d + 1 dimensions, the best plane of d holds less than this share.
_BY_CHANCE = np.array([1, LINE_BY_CHANCE, 0.62])
FEWEST_ROWS = 24  # Fewer rows cannot tell their scale.
_MAX_DIM = 3  # Higher dimensions need more rows for good tangents than ranks need for good groups.
_SKETCH_COLUMNS = 64  # A random projection this wide keeps small angles small.
_SAMPLE_ROWS, _PATCHES = 1500, 20  # Enough for the medians over patches to be steady.
_LEAST_PATCHES = 4  # Enough for one region's median.
_PROFILE_TASKS = 4  # More tasks would cost more to start than they save.
# The spacing is that of some rows among many, to this neighbor: a steady quantile at a fixed cost.
_SPACED_ROWS, _SCANNED_ROWS, _SPACING_RANK = 400, 12_000, 4
# Enough anchors: all of a small input, 6,000 of 100,000 rows, and 24,000 of a million.
_LEAST_ANCHORS, _ANCHORS_FACTOR, _ANCHORS_POWER = 2000, 6, 0.6
_SAMPLE_NEIGHBORS = 10  # Enough to hold a region together, and too many to line up by chance.
# The sum of the squared shares of variance along their axes is 1 on a line, and 0.6 on a plane.
_LINEAR = 0.75
_AGREEING = 2  # Patches that must show a dimension before it counts.
_REGIONS, _REGIONS_SHARE = 6, 0.8  # If so many hold this share of the rows, each may have a scale.
_DENSEST = 0.05  # The quantile of the spacing that the levels start below.
_WIDTHS = {1: 3.0, 2: 2.4, 3: 1.3}  # In these dimensions, ranks must reach so many times farther.
_STALL_GROWTH, _STALL_CROWD = 1.3, 6  # Two levels that add so few rows have used up a cluster.
_THINNED_SHARE, _FALL = 0.7, 0.15  # Thinning stops where the share is below this, or falls so far.
_LAYERED = 0.75  # A lower share on a smooth surface means that other sheets lie close by.
_BEST = 0.9  # A share that is taken without looking at coarser levels.
_ROUGHER, _SMOOTHER = 0.1, 0.08  # Margins past the threshold, so that chance makes no scale.
_FINER = 4.1  # A region gets its own radius if that is over four levels finer.


def choose_scales(
    points: Matrix, settings: Settings, rng: np.random.Generator
) -> tuple[list[Scale], Array]:
    """The scales that distinct rows call for, the commonest first, and each row's place in them.

    Patches around some seed rows are measured at every radius. The finest radius at which they look
    flat gives the scale and the dimension. A region apart from the rest may get its own.
    """
    count = points.shape[0]
    alike = np.zeros(count, np.int64)
    if settings.neighborhood == "knn" or count < FEWEST_ROWS:
        return [_by_settings(Scale(), settings, points)], alike
    if sparse.issparse(points):  # They have no tangents, so ranks must hold their sheets together.
        scanned = points[rng.permutation(count)[:_SCANNED_ROWS]]
        rough = Scale(width=_rank_width(_nearest_distances(scanned)))
        return [_by_settings(rough, settings, points)], alike
    sketch = _sketch(points, rng)
    mixed = sketch[shuffled(sketch, rng)]
    sample = mixed[:_SAMPLE_ROWS]
    sample_index = Index(exact=True).add(sample)
    neighbors = sample_index.query(sample, 1 + _SAMPLE_NEIGHBORS)[0]
    regions = _regions(neighbors)
    connected = _reached_both_ways(neighbors) * count / len(sample)
    seeds = _with_curves(_seeds(regions), sample, neighbors[:, 1:])
    scanned = mixed[:_SCANNED_ROWS]
    distances = _nearest_distances(scanned)
    if settings.intrinsic_dim:
        dims = range(settings.intrinsic_dim, settings.intrinsic_dim + 1)
    else:
        dims = range(1, min(_MAX_DIM, points.shape[1]) + 1)
    # Below the spacing where rows are densest, even if they lie on a curve.
    base = (
        float(np.quantile(distances[:, -1], _DENSEST)) / (_SPACING_RANK - 1) * len(scanned) / count
    )
    most_crowd = 0 if settings.exact else count / _enough_anchors(count)
    parts = tasks.parallel_map(
        profile, (mixed, base, dims, most_crowd), np.array_split(seeds, _PROFILE_TASKS)
    )
    found = Profile(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))

    rough = _by_settings(Scale(width=_rank_width(distances)), settings, points)
    # A tangent that spans all the columns says nothing, unless it was asked for. One column is
    # still taken as a curve, since ranks would break it at every chance gap.
    highest = settings.intrinsic_dim or min(_MAX_DIM, max(points.shape[1] - 1, 1))
    several = bool(np.ptp(regions[seeds]))
    common, level = _decide(found, connected[seeds], base, most_crowd, highest, not several)
    if settings.neighborhood == "growth":
        dim = common.high or rough.high
        return [Scale(low=dim, high=dim)], alike
    scales, scale_of = [common if common.high else rough], np.zeros(regions.max() + 1, np.int64)
    for region in np.unique(regions[seeds]) if several else ():
        own, inside = found.of(regions[seeds] == region), seeds[regions[seeds] == region]
        scale, own_level = _decide(own, connected[inside], base, most_crowd, highest, True)
        if _needs_its_own(own, scale, own_level, common, level):
            scale_of[region] = len(scales)
            scales.append(scale if scale.high else rough)
    if len(scales) == 1:
        return scales, alike
    return scales, scale_of[regions[sample_index.query(sketch, 1, tasks.parallel_map)[0][:, 0]]]


def _by_settings(rough: Scale, settings: Settings, points: Matrix) -> Scale:
    """The scale for data that are not smooth: it has tangents only if the options insist."""
    if not settings.needs_tangents:
        return rough
    dim = settings.intrinsic_dim or min(_MAX_DIM, points.shape[1])
    return Scale(low=dim, high=dim)


def _enough_anchors(count: int) -> float:
    """Past this many anchors, more cost time and hardly change a smooth map."""
    return float(max(_LEAST_ANCHORS, _ANCHORS_FACTOR * count**_ANCHORS_POWER))


def _sketch(points: Array, rng: np.random.Generator) -> Array:
    """The points in at most `_SKETCH_COLUMNS` columns, by a random projection."""
    if points.shape[1] <= _SKETCH_COLUMNS:
        return points
    axes = rng.standard_normal((points.shape[1], _SKETCH_COLUMNS)) / np.sqrt(_SKETCH_COLUMNS)
    project = partial(along_axes, points, middle(points), axes.astype(points.dtype))
    sketch: Array = tasks.map_rows(project, (), np.arange(len(points)), local=True)
    return sketch


def _nearest_distances(rows: Matrix) -> Array:
    """From each of the first few ``rows`` to itself and its nearest others, (m, 5)."""
    return Index(exact=True).add(rows).query(rows[:_SPACED_ROWS], 1 + _SPACING_RANK)[1]


def _regions(neighbors: Array) -> Array:
    """Each row's connected part of the graph of these lists."""
    return components(
        len(neighbors), np.repeat(np.arange(len(neighbors)), neighbors.shape[1]), neighbors.ravel()
    )


def _reached_both_ways(neighbors: Array) -> Array:
    """For each row, how many rows these lists lead to from it and back again.

    A stray row may list rows of two clusters, but it joins them only one way.
    """
    rows, slots = np.nonzero(neighbors >= 0)
    ends = rows.astype(np.int32), neighbors[rows, slots].astype(np.int32)
    graph = sparse.csr_array((np.ones(len(rows)), ends), (len(neighbors),) * 2)
    parts = connected_components(graph, connection="strong")[1]
    sizes: Array = np.bincount(parts)[parts]
    return sizes


def _seeds(regions: Array) -> Array:
    """The rows to measure patches around: some in each large region.

    If the regions are many and small, this makes them all one, in place.
    """
    sizes = np.bincount(regions)
    large = np.argsort(-sizes, kind="stable")[:_REGIONS]
    if sizes[large].sum() < _REGIONS_SHARE * len(regions):
        regions[:] = 0  # Many small regions are measured together.
        return np.arange(_PATCHES)
    counts = np.maximum(_LEAST_PATCHES, _PATCHES * sizes // len(regions))
    return np.concatenate([np.flatnonzero(regions == region)[: counts[region]] for region in large])


def _with_curves(seeds: Array, sample: Array, neighbors: Array) -> Array:
    """Add seeds on any curve, since few may have hit one with few rows that pierces a sheet."""
    around = sample[neighbors].astype(np.float64)
    around -= around.mean(axis=1, keepdims=True)
    around /= np.maximum(np.linalg.norm(around, axis=(1, 2), keepdims=True), 1e-300)
    linearity = np.square(around @ around.transpose(0, 2, 1)).sum(axis=(1, 2))
    inner = np.flatnonzero(linearity[neighbors].mean(axis=1) > _LINEAR)
    return np.concatenate([seeds, np.setdiff1d(inner, seeds)[: _AGREEING + 1]])


def _rank_width(distances: Array) -> float:
    """`Scale.width` for rough rows, from the dimension that their two nearest distances give.

    Rows scattered at random in few dimensions leave gaps that only a wide reach bridges. The
    dimension is rounded, so that it hardly depends on the rows that were sampled.
    """
    ratios = np.diff(np.log(np.maximum(distances[:, 1:3], 1e-300)))
    return _WIDTHS.get(round(1 / np.clip(ratios.mean(), 1e-9, 1)), 1.0)


def _typical(values: Array, missing: float) -> Array:
    """The median over the patches, with ``missing`` for those that have no value."""
    middle: Array = np.median(np.where(np.isnan(values), missing, values), axis=0)
    return middle


def _decide(
    found: Profile, connected: Array, base: float, most_crowd: float, highest: int, one_region: bool
) -> tuple[Scale, int]:
    """The scale at the finest level where patches look flattest, and that level.

    Its radius then grows for as long as they stay flat and an anchor has at most ``most_crowd``
    rows. If they never look flat, the scale has no dimension. ``connected`` counts the rows that
    are connected to each patch's seed, and ``one_region`` says that all patches lie in the same.
    """
    share, crowd = _typical(found.share, 0), _typical(found.crowd, np.inf)
    # Where a larger radius gathers no more rows, whole clusters have shrunk to points.
    stalled = (crowd[2:] < _STALL_GROWTH * crowd[:-2]) & (crowd[2:] > _STALL_CROWD)
    share[1 + int(stalled.argmax()) if stalled.any() else LEVELS :] = 0
    levels = np.flatnonzero((crowd >= THINNED) | (np.arange(LEVELS) == 0))
    # A cluster must fill a patch by itself, or blobs that lie in a plane would pass for a sheet.
    cluster_rows = crowd[2:][stalled].min(initial=np.median(connected))
    fine = levels[(FEWEST_ANCHORS * crowd[levels] <= cluster_rows) | (levels == 0)]
    peak = _first_peak(share[fine], _typical(found.roughness, np.inf)[fine], highest)
    if peak is None:
        return Scale(), 0
    level, dim = int(fine[peak[0]]), peak[1]
    if dim >= 3 and np.mean(found.share[:, level, dim] < SMOOTH) > _ROUGH_IN_SOLID:
        return Scale(), 0
    # A fall in the share means that bends or other sheets come into view.
    thinned, least = level, max(_THINNED_SHARE, share[level, dim] - _FALL)
    for coarser in range(level + 1, LEVELS):
        if coarser in levels and share[coarser, dim] < least:
            break
        # A curve in a region of its own gets its own scale instead.
        if one_region and _uncovers_curve(found, level, coarser, dim):
            level = thinned = coarser
        elif coarser in levels and crowd[coarser] <= most_crowd:
            thinned = coarser
    width = 2.0 if dim > 1 and share[level, dim] < _LAYERED else 1.0
    dims = _dimensions(found, level, dim, highest)
    return Scale(radius_at(thinned, base), level > 0, *dims, width), level


def _proper(share: Array) -> Array:
    """Mark the dimensions, along the last axis of ``share``, that are not higher than needed.

    That is where a tangent of one dimension fewer fits no better than by chance.
    """
    proper = np.zeros(share.shape, bool)
    dims = np.arange(1, share.shape[-1])
    proper[..., 1:] = share[..., :-1] < _BY_CHANCE[np.minimum(dims - 1, 2)]
    return proper


def _first_peak(share: Array, roughness: Array, highest: int) -> tuple[int, int] | None:
    """The first smooth level, and its dimension, that the next few do not improve on."""
    sharp = (roughness < _SHARP) & (share > _SHARP_SHARE)
    least = np.where(np.arange(share.shape[1]) == 1, _SMOOTH_CURVE, SMOOTH)
    smooth = (sharp | (share > least)) & _proper(share)
    smooth[1:, 3:] &= share[1:, 3:] > _SMOOTH_SOLID
    for level, dim in np.argwhere(smooth[:, : highest + 1]).tolist():
        ahead = share[level : level + 1 + _AHEAD, dim].max()
        if share[level, dim] > _BEST or ahead < share[level, dim] + _GAIN:
            return level, dim
    return None


def _clear(found: Profile, level: int) -> Array:
    """Mark the dimension (patches, dimensions) that each patch clearly has at this level."""
    share = found.share[:, level]
    # Few of a sparse curve's rows can be averaged, so it keeps more of its noise.
    least = np.where(np.arange(share.shape[1]) == 1, SMOOTH, CLEAR)
    clear: Array = (share > least) & _proper(share)
    return clear


def _uncovers_curve(found: Profile, level: int, coarser: int, dim: int) -> bool:
    """Whether the ``coarser`` level shows curves beside the sheets, which noise hid at ``level``.

    A curve's rows lie closer together than a sheet's, so less noise hides its direction.
    """
    before, after = _clear(found, level), _clear(found, coarser)
    if dim == 1 or before[:, 1].sum() >= _AGREEING:
        return False
    return bool(min((after[:, 1] & ~before[:, dim]).sum(), after[:, dim].sum()) >= _AGREEING)


def _dimensions(found: Profile, level: int, dim: int, highest: int) -> tuple[int, int]:
    """The lowest and highest of ``dim`` and the dimensions that several patches clearly have."""
    share, clear = found.share[:, level], _clear(found, level)
    # Close sheets, and noise, pass for a higher dimension.
    clear[:, 1:] &= found.roughness[:, level, :-1] > 2 * _SHARP
    if np.nanmedian(share[:, dim]) <= CLEAR:  # Noise is left, but it fades at coarser levels.
        clear[:, dim + 1 :] &= _clear(found, min(level + _AHEAD, LEVELS - 1))[:, dim + 1 :]
    clear[:, highest + 1 :] = False  # Background noise would pass for a solid among the sheets.
    shared = [dim, *np.flatnonzero(clear.sum(axis=0) >= _AGREEING)]
    return int(min(shared)), int(max(shared))


def _needs_its_own(
    own: Profile, scale: Scale, level: int, common: Scale, common_level: int
) -> bool:
    """Whether the ``common`` scale serves a region much worse than its own ``scale`` would."""
    share = _typical(own.share, 0)
    served = share[common_level, common.low : common.high + 1].max() if common.high else 0.0
    if not scale.high:
        return bool(
            common.high and served < (_SMOOTH_CURVE if common.low == 1 else SMOOTH) - _ROUGHER
        )
    best = share[level, scale.high]
    if not common.high or not common.low <= scale.low <= scale.high <= common.high:
        return bool(best > SMOOTH + _SMOOTHER)
    return bool(common.radius > _FINER * scale.radius > 0 or served < best - _FALL)
