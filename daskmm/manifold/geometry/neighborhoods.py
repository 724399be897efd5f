"""Dynamic neighborhoods: each anchor's tangent, and the evidence on each edge."""

from dataclasses import dataclass

import numpy as np

from daskmm.arrays import Array
from daskmm.manifold import tasks
from daskmm.manifold.cluster.contraction import AGAINST, CONTACT, SUPPORT
from daskmm.manifold.geometry.growth import PAPER_ANGLE, expand_tangents, grow_neighborhoods
from daskmm.manifold.geometry.noise import is_stray
from daskmm.manifold.geometry.tangents import (
    allowance,
    borrow_tangents,
    candidate_costs,
    edge_costs,
    fit_tangents,
    trial_planes,
)
from daskmm.manifold.indexing import distinct, evenly
from daskmm.manifold.state.model import Model
from daskmm.manifold.state.table import Table

# On rough data, ranks count from 1. These were chosen together with the contraction's constants.
_RANKS = 12  # Candidates that have a say.
_SUPPORT_RANK = 2.8  # Support falls to 1/e at this blend of the two ends' ranks for each other.
_FARTHER_WEIGHT = 0.45  # The farther rank's weight in the blend.
_LENGTH_PENALTY = 0.55  # Support also falls with length, over the spacing at the ends.
_CONTACT_RANK = 4.1  # Contact falls to 1/e at this nearer rank.
# In few dimensions ranks hardly feel a valley between two peaks, so support follows density too.
_DENSITY_RANK = 9
_THINNEST = 0.1  # A lower floor would break up a sub-manifold that is sparse throughout.
_PATH_RANK = 6  # Paths take edges up to this nearer rank: few enough to follow a bend.

# Between crossing sheets nearly all evidence is against. Along a line through noise, half may be.
_AGAINST_WEIGHT = 0.2
# Contact per support on surfaces. This makes a neck of support under an eighth of the strength.
_SMOOTH_CONTACT = 20.0
# Between anchors of this many rows each, a stretch of this many radii is not empty by chance.
_FULL, _EMPTY = 8, 6.0
_CURVE_NEIGHBORS = 20  # A random gap in a curve outspans m neighbors once in 2**m rows.


@dataclass(frozen=True)
class Links:
    """Pairs of anchors (m, 2) with their lengths, evidence (m, 3) and fitness to carry paths."""

    pairs: Array
    length: Array
    evidence: Array
    passable: Array


def update_neighborhoods(model: Model, changed: Array) -> None:
    """Refit the tangents, and all that follows from them, of anchors whose candidates changed."""
    if model.settings.neighborhood == "growth" and len(changed):
        _grow(model, changed)
    elif model.settings.neighborhood == "robust":
        smooth = changed[model.scale_of("high", changed) > 0]
        if len(smooth):
            _fit_robustly(model, smooth)


def _grow(model: Model, changed: Array) -> None:
    anchors, settings = model.anchors, model.settings
    dim, sine = model.scales[0].high, float(np.sin(np.radians(settings.max_angle or PAPER_ANGLE)))
    shared = anchors.point, anchors.near, dim, sine, settings.growth_ratio
    tangents, taken = tasks.by_rows(grow_neighborhoods, shared, changed)
    if settings.assignment == "expansion":
        expand_tangents(
            anchors.point, anchors.near, sine, settings.growth_ratio, changed, tangents, taken
        )
    anchors.write("tangent", changed, tangents)
    anchors.write("grown", changed, taken)
    anchors.write("dim", changed, dim)


def _fit_robustly(model: Model, which: Array) -> None:
    anchors = model.anchors
    wanted = np.column_stack([which, model.scale_of("low", which), model.scale_of("high", which)])
    shared = anchors.point, anchors.near, trial_planes(anchors.tangent.shape[1])
    tangents, dims = tasks.by_rows(_fit, shared, wanted)
    anchors.write("tangent", which, tangents)
    anchors.write("dim", which, dims)
    for _ in range(1 + any(scale.crowded for scale in model.scales)):
        lenders = anchors.point, anchors.near, anchors.tangent, anchors.dim
        anchors.write("tangent", which, tasks.by_rows(_borrow, lenders, which))
    curvature, horizon = tasks.by_rows(_horizons, (_geometry(model),), which)
    anchors.write("curvature", which, curvature)
    anchors.write("horizon", which, horizon)


def _fit(points: Array, near: Array, trials: Array, wanted: Array) -> tuple[Array, Array]:
    which, low, high = np.ascontiguousarray(wanted.T)
    return fit_tangents(points, near, which, low, high, trials)[:2]


def _borrow(points: Array, near: Array, tangents: Array, dims: Array, which: Array) -> Array:
    return borrow_tangents(points, near, which, tangents, dims)


def _geometry(model: Model) -> Model:
    """The model with only what tasks on neighborhoods read, so that little goes to workers."""
    unread = {"geodesic", "lag", "head", "row"}
    if not model.anchors.tangent.shape[1]:
        unread.add("point")
    bare = Model.empty(model.settings, model.anchors.point)
    bare.anchors, bare.scales = model.anchors.without(*unread), model.scales
    return bare


def _horizons(model: Model, which: Array) -> tuple[Array, Array]:
    """Local curvature, and the distance to the last of an anchor's first few allowed neighbors."""
    anchors, each = model.anchors, np.arange(len(which))
    near, gap, dim = anchors.near[which], anchors.gap[which], anchors.dim[which].astype(np.int64)
    costs = candidate_costs(anchors.point, anchors.tangent, anchors.dim, which, near)
    lengths = np.where(near >= 0, np.maximum(gap, 1e-100), 1.0)
    # A low quantile, since most candidates may lie on other sheets.
    curvature = np.sort(costs / lengths, axis=1)[each, (near >= 0).sum(axis=1) // 3]
    curvature = np.where(np.isfinite(curvature), curvature, 0)
    allowed = costs < allowance(curvature[:, None], lengths, model.settings.max_angle)
    wanted = np.maximum(8, 4 * dim + 2)
    wanted[(dim == 1) & (model.scale_of("radius", which) == 0)] = _CURVE_NEIGHBORS
    within = (near >= 0) & (np.cumsum(allowed, axis=1) - allowed < wanted[:, None])
    return curvature, np.where(within, gap, 0).max(axis=1)


def weigh_links(model: Model, which: Array) -> Links:
    """Each pair of one of ``which`` and a candidate of its, once."""
    asked = np.zeros(len(model.anchors), bool)
    asked[which] = True
    return Links(*tasks.by_rows(_weigh, (_geometry(model), asked), which))


def _weigh(model: Model, asked: Array, which: Array) -> tuple[Array, Array, Array, Array]:
    anchors, rule = model.anchors, model.settings.neighborhood
    k = anchors.near.shape[1]
    at, rank = np.nonzero(anchors.near[which] >= 0)
    first = which[at]
    second = anchors.near[first, rank].astype(np.int64)
    listed = anchors.near[second] == first[:, None].astype(np.int32)
    back = listed.argmax(axis=1)
    back[~listed[np.arange(len(back)), back]] = k
    once = (first < second) | (back == k) | ~asked[second]
    first, second, rank, back = first[once], second[once], rank[once], back[once]
    length = anchors.gap[first, rank]

    evidence, passable = np.zeros((len(first), 3)), np.ones(len(first), bool)
    if rule == "knn":
        evidence[:, SUPPORT] = 1
    elif rule == "growth":
        passable = anchors.grown[first, rank] | (anchors.grown[second, back % k] & (back < k))
        evidence[:, SUPPORT] = evidence[:, CONTACT] = passable
    else:
        smooth = (anchors.dim[first] > 0) | (anchors.dim[second] > 0)
        nearer, farther = np.minimum(rank, back), np.maximum(rank, back)
        for own, weigh in ((smooth, _by_tangents), (~smooth, _by_ranks)):
            if own.any():
                evidence[own], passable[own] = weigh(
                    model, first[own], second[own], length[own], nearer[own], farther[own]
                )
    return np.column_stack([first, second]), length, evidence, passable


def tangent_fit(model: Model, first: Array, second: Array, length: Array) -> Array:
    """From 1, for an edge that lies in both tangents, to -1, for one at twice its allowance."""
    anchors = model.anchors
    costs = edge_costs(anchors.point, anchors.tangent, anchors.dim, first, second)
    curvature = _lesser(anchors, anchors.curvature, first, second)
    fit: Array = np.clip(1 - costs / allowance(curvature, length, model.settings.max_angle), -1, 1)
    return fit


def _lesser(anchors: Table, values: Array, first: Array, second: Array) -> Array:
    """The lesser value among those ends that have a tangent."""
    ends = [np.where(anchors.dim[end] > 0, values[end], np.inf) for end in (first, second)]
    lesser: Array = np.minimum(ends[0], ends[1])
    return lesser


def _by_tangents(
    model: Model, first: Array, second: Array, length: Array, nearer: Array, farther: Array
) -> tuple[Array, Array]:
    anchors = model.anchors
    fit = tangent_fit(model, first, second, length)
    dims = np.sort([anchors.dim[first], anchors.dim[second]], axis=0).astype(np.int64)
    fit[(dims[0] > 0) & (dims[0] != dims[1])] = 0
    # Where a fine net meets a coarse one, the fine side's horizon would end short of the other.
    mismatch = np.abs(model.scale_of("radius", first) - model.scale_of("radius", second))
    horizon = np.maximum(_lesser(anchors, anchors.horizon, first, second), 2 * mismatch)
    outward = length / np.maximum(horizon, 1e-100)
    radius = np.maximum(model.scale_of("radius", first), model.scale_of("radius", second))
    full = np.minimum(anchors.size[first], anchors.size[second]) >= _FULL
    outward[full & (length > _EMPTY * radius)] = np.inf
    outward[is_stray(model, first) | is_stray(model, second)] = np.inf
    # On noisy bends tangents form facets, and a crease between two is no crossing.
    doubt = 0.5 * model.scale_of("blurred", first)
    evidence = np.zeros((len(first), 3))
    evidence[:, SUPPORT] = np.maximum(fit, 0) * np.where(outward <= 1, 1 - 0.8 * outward**2, 0)
    evidence[:, AGAINST] = (
        _AGAINST_WEIGHT * np.maximum(-fit - doubt, 0) * np.exp(-((nearer / (4 * dims[1] + 2)) ** 2))
    )
    evidence[:, CONTACT] = (
        _SMOOTH_CONTACT * evidence[:, SUPPORT] * (dims[1] > 1)
    )  # Curves: no necks.
    return evidence, (fit > 0) & (outward <= 1.5)


def _by_ranks(
    model: Model, first: Array, second: Array, length: Array, nearer: Array, farther: Array
) -> tuple[Array, Array]:
    ends, position = distinct(np.array([first, second]))
    gaps = model.anchors.gap[ends, :3]
    spacing = np.maximum(np.where(np.isfinite(gaps), gaps, gaps[:, :1]).mean(axis=1), 1e-100)
    width = model.scale_of("width", ends)[position].max(axis=0)
    ranks = np.minimum(_RANKS * width, model.anchors.near.shape[1])
    close = (nearer < ranks) & (length <= 2 * model.reach(ends)[position].min(axis=0))
    blend = 1 + nearer + _FARTHER_WEIGHT * (np.minimum(farther, ranks) - nearer)
    stretch = length / np.sqrt(spacing[position]).prod(axis=0)
    evidence = np.zeros((len(first), 3))
    evidence[:, SUPPORT] = np.exp(
        -((blend / _SUPPORT_RANK / width) ** 2) - _LENGTH_PENALTY * stretch
    )
    evidence[:, CONTACT] = np.exp(-(1 + nearer) / _CONTACT_RANK)
    if (few := width > 1).any():
        sample = model.anchors.gap[evenly(np.arange(len(model.anchors)), 500), _DENSITY_RANK]
        density = np.median(sample) ** 2 / model.anchors.gap[ends, _DENSITY_RANK][position].prod(
            axis=0
        )
        evidence[few, SUPPORT] *= np.clip(density[few], _THINNEST, 1)
    return evidence * close[:, None], close & (nearer < _PATH_RANK * width)
