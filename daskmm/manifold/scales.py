"""Choosing the scale and the intrinsic dimension from sampled patches."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from daskmm.arrays import Array, Matrix
from daskmm.manifold import tasks
from daskmm.manifold.forest import components
from daskmm.manifold.model import Scale
from daskmm.manifold.patches import LEVELS, VERY_SMOOTH, Profile, profile, radius_at
from daskmm.manifold.search import Index
from daskmm.manifold.settings import Settings

SMOOTH = 0.5  # Above this roughness, tangents say too little and ranks decide instead.
FEWEST_ROWS = 24  # Fewer rows cannot tell their scale.
_MAX_DIM = 3  # Higher dimensions need more rows for good tangents than ranks need for good groups.
_SKETCH_COLUMNS = 64  # A random projection this wide keeps small angles small.
_SAMPLE_ROWS = 1500
_PATCHES = 20
_REGIONS = 6
_FLAT = 1e-3  # Roughness this low means that the tangent spans all there is.


def choose_scales(
    points: Matrix, settings: Settings, rng: np.random.Generator
) -> tuple[list[Scale], Array]:
    """The scales that distinct rows call for, the commonest first, and each row's."""
    count = points.shape[0]
    alike = np.zeros(count, np.int64)
    if settings.neighborhood == "knn" or count < FEWEST_ROWS or sparse.issparse(points):
        return [_by_settings(Scale(), settings, points)], alike
    sketch = _sketch(points, rng)
    order = rng.permutation(count)
    shuffled = sketch[order]
    sample = shuffled[:_SAMPLE_ROWS]
    sample_index = Index(exact=True).grown(sample)
    regions = _regions(sample_index.query(sample, 11)[0])
    seeds = _seeds(regions)
    scanned = shuffled[: 8 * _SAMPLE_ROWS]
    _, gaps = Index(exact=True).grown(scanned).query(sample[:400], 5)
    if settings.intrinsic_dim:
        dims = range(settings.intrinsic_dim, settings.intrinsic_dim + 1)
    else:
        dims = range(1, min(_MAX_DIM, points.shape[1]) + 1)
    # Below the spacing where rows are densest, even if they lie on a curve.
    base = float(np.quantile(gaps[:, -1], 0.05)) / 3 * len(scanned) / count
    parts = tasks.spread(profile, (shuffled, base, dims), np.array_split(seeds, 4))
    found = Profile(
        *map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True))
    )

    rough = _by_settings(Scale(width=_rank_width(gaps)), settings, points)
    if settings.neighborhood == "growth":
        dim = settings.intrinsic_dim or _decide(found, base, 0)[0].high or rough.high
        return [Scale(low=dim, high=dim)], alike
    most_crowd = 0 if settings.exact else count / _enough_anchors(count)
    common, level = _decide(found, base, most_crowd)
    scales, scale_of = [common if common.high else rough], np.zeros(regions.max() + 1, np.int64)
    for region in np.unique(regions[seeds]) if np.ptp(regions[seeds]) else ():
        own = found.of(regions[seeds] == region)
        scale, own_level = _decide(own, base, most_crowd)
        if _needs_its_own(own, scale, own_level, common, level):
            scale_of[region] = len(scales)
            scales.append(scale if scale.high else rough)
    if len(scales) == 1:
        return scales, alike
    return scales, scale_of[regions[tasks.nearest(sample_index, sketch, 1)[0][:, 0]]]


def _by_settings(rough: Scale, settings: Settings, points: Matrix) -> Scale:
    """The scale for data that are not smooth: it has tangents only if the options insist."""
    if not settings.needs_tangents:
        return rough
    dim = settings.intrinsic_dim or min(_MAX_DIM, points.shape[1])
    return Scale(low=dim, high=dim)


def _enough_anchors(count: int) -> float:
    """Past this many anchors, more cost time and hardly change a smooth map."""
    return float(max(2000, 6 * count**0.6))


def _sketch(points: Array, rng: np.random.Generator) -> Array:
    if points.shape[1] <= _SKETCH_COLUMNS:
        return points
    axes = rng.standard_normal((points.shape[1], _SKETCH_COLUMNS)) / np.sqrt(_SKETCH_COLUMNS)
    axes, step = axes.astype(points.dtype), max(1, 2**22 // points.shape[1])
    blocks = range(0, len(points), step)
    return np.vstack([(points[at : at + step] - points[0]) @ axes for at in blocks])


def _regions(near: Array) -> Array:
    return components(len(near), np.repeat(np.arange(len(near)), near.shape[1]), near.ravel())


def _seeds(regions: Array) -> Array:
    """Rows of the sample: a share of the patches for each large region, and at least four."""
    sizes = np.bincount(regions)
    large = np.argsort(-sizes, kind="stable")[:_REGIONS]
    if sizes[large].sum() < 0.8 * len(regions):
        regions[:] = 0  # Many small regions are judged together.
        return np.arange(_PATCHES)
    counts = np.maximum(4, _PATCHES * sizes // len(regions))
    return np.concatenate([np.flatnonzero(regions == region)[: counts[region]] for region in large])


def _rank_width(gaps: Array) -> float:
    """Rows scattered at random in few dimensions leave gaps that only a wide reach bridges."""
    ratios = np.log(gaps[:, 2] / np.maximum(gaps[:, 1], 1e-300))
    two_nearest_dim = 1 / max(float(ratios.mean()), 1e-9)
    return float(np.clip(3.6 / two_nearest_dim, 1, 3))


def _typical(values: Array) -> Array:
    """The median over the patches, or infinity where most have no value."""
    ordered = np.sort(np.where(np.isnan(values), np.inf, values), axis=0)
    middle: Array = ordered[len(values) // 2]
    return middle


def _decide(found: Profile, base: float, most_crowd: float) -> tuple[Scale, int]:
    """The lowest dimension that is smooth at some scale, at the finest scale that is best for it.

    Also returns that level. The radius is then thinned while an anchor has ``most_crowd`` rows.
    """
    roughness, crowd = _typical(found.roughness), _typical(found.crowd)
    # Where a larger radius gathers no more rows, whole clusters have shrunk to points.
    stalled = (crowd[2:] < 1.3 * crowd[:-2]) & (crowd[2:] > 6)
    roughness[1 + int(stalled.argmax()) if stalled.any() else LEVELS :] = np.inf
    plain = (roughness[0] < VERY_SMOOTH) & (roughness[0] > _FLAT)
    for dim in range(1, roughness.shape[1]):
        level = _first_valley(roughness[:, dim])
        if level is not None and (level == 0 or not plain.any() or plain[dim]):
            break
    else:
        return Scale(), 0
    level = level if crowd[level] >= 1.25 else 0
    low, high = _dimensions(found.roughness[:, level], dim)
    share, thinned = found.share[:, :, high].mean(axis=0), level
    while (
        thinned + 1 < LEVELS
        and crowd[thinned + 1] <= most_crowd
        and roughness[thinned + 1, dim] <= max(VERY_SMOOTH, roughness[level, dim])
        and share[thinned + 1] >= max(0.7, share[level] - 0.15)  # No other sheet comes into view.
    ):
        thinned += 1
    scale = Scale(radius_at(thinned, base), level > 0, low, high)
    return (scale if crowd[thinned] >= 1.25 else replace(scale, radius=0.0)), level


def _first_valley(roughness: Array) -> int | None:
    """The first smooth level that the next few do not clearly improve on."""
    for level in np.flatnonzero(roughness < SMOOTH):
        ahead = roughness[level : level + 3].min()
        if roughness[level] < VERY_SMOOTH or ahead > 0.85 * roughness[level]:
            return int(level)
    return None


def _dimensions(roughness: Array, dim: int) -> tuple[int, int]:
    """The range of dimensions that more than one patch clearly has. ``roughness`` is (patch, d)."""
    clear, possible = roughness < VERY_SMOOTH, roughness < 1.5 * SMOOTH
    own = clear.argmax(axis=1)[
        clear.any(axis=1) & (clear.argmax(axis=1) == possible.argmax(axis=1))
    ]
    shared = [dim, *np.flatnonzero(np.bincount(own, minlength=1) >= 2)]
    return int(min(shared)), int(max(shared))


def _needs_its_own(
    own: Profile, scale: Scale, level: int, common: Scale, common_level: int
) -> bool:
    roughness = _typical(own.roughness)
    if not scale.high:
        return bool(common.high and roughness[common_level, common.high] > 1.5 * SMOOTH)
    best = roughness[level, scale.high]
    if not common.high:
        return bool(best < 0.7 * SMOOTH)
    if not common.low <= scale.low <= scale.high <= common.high:
        return True
    too_coarse = common.radius > 2.1 * scale.radius and not np.isfinite(
        _typical(own.crowd)[min(common_level + 4, LEVELS - 1)]
    )
    return bool(too_coarse or roughness[common_level, common.high] > max(1.5 * best, 0.7 * SMOOTH))
