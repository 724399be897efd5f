"""Dynamic neighborhoods: each anchor's tangent, and how far its neighborhood goes."""

import numpy as np

from daskmm.base.arrays import Array
from daskmm.manifold import tasks
from daskmm.manifold.geometry import tangents
from daskmm.manifold.geometry.anchors import Anchors
from daskmm.manifold.geometry.growth import PAPER_ANGLE, expand_tangents, grow_neighborhoods
from daskmm.manifold.state.settings import surrounding

_LEAST_NEIGHBORS = 8  # With fewer, chance holes would open in a sheet.
_MOST_SHEETS = 3  # An anchor's curvature is still right if its candidates lie on so many sheets.
_FEWEST_PEERS = 2  # With fewer candidates of its own dimension, an anchor may have it by chance.
_CURVE_NEIGHBORS = 20  # A random gap in a curve outspans m neighbors once in 2**m rows.


def grow(anchors: Anchors, which: Array) -> tuple[Array, Array]:
    """By the paper's rule: the tangents of ``which``, and the candidates that each takes in."""
    settings, points, neighbors = anchors.settings, anchors.point, anchors.neighbors
    sine = float(np.sin(np.radians(settings.max_angle or PAPER_ANGLE)))
    shared = points, neighbors, anchors.scales[0].high, sine, settings.growth_ratio
    planes, taken = tasks.map_rows(grow_neighborhoods, shared, which)
    if settings.assignment == "expansion":
        expand_tangents(points, neighbors, sine, settings.growth_ratio, which, planes, taken)
    return planes, taken


def fit(anchors: Anchors, which: Array) -> tuple[Array, Array]:
    """The robust tangents of ``which``, and their dimensions."""
    dims = anchors.scale_of("low", which), anchors.scale_of("high", which)
    shared = anchors.point, anchors.neighbors, tangents.trial_planes(anchors.tangent.shape[1])
    planes, found = tasks.map_rows(_fit, shared, np.column_stack([which, *dims]))
    return planes, found


def borrow(anchors: Anchors, which: Array) -> Array:
    """The tangents of ``which``, each refitted from the best of its neighbors'."""
    lenders = anchors.point, anchors.neighbors, anchors.tangent, anchors.dim
    planes: Array = tasks.map_rows(_borrow, lenders, which)
    return planes


def curve_lenders(anchors: Anchors, which: Array) -> Array:
    """For each of ``which``, the anchor whose tangent it should have: see `continue_curves`."""
    shared = anchors.point, anchors.neighbors, anchors.tangent, anchors.dim
    lenders: Array = tasks.map_rows(_curve_lenders, shared, which)
    return lenders


def measure(anchors: Anchors, which: Array) -> tuple[Array, Array]:
    """Each anchor's curvature, and its horizon: how far its dynamic neighborhood reaches.

    The horizon is the distance at which it has enough neighbors that suit its tangent.
    """
    curvature, horizon = tasks.map_rows(_measure, (anchors,), which)
    return curvature, horizon


def _fit(points: Array, neighbors: Array, trials: Array, wanted: Array) -> tuple[Array, Array]:
    which, low, high = np.ascontiguousarray(wanted.T)
    return tangents.fit_tangents(points, neighbors, which, low, high, trials)[:2]


def _borrow(points: Array, neighbors: Array, planes: Array, dims: Array, which: Array) -> Array:
    return tangents.borrow_tangents(points, neighbors, which, planes, dims)


def _curve_lenders(
    points: Array, neighbors: Array, planes: Array, dims: Array, which: Array
) -> Array:
    return tangents.continue_curves(points, neighbors, which, planes, dims)


def _measure(anchors: Anchors, which: Array) -> tuple[Array, Array]:
    """One task of `measure`."""
    neighbors, distances, dim = (
        anchors.neighbors[which],
        anchors.distances[which],
        anchors.dim[which].astype(np.int64),
    )
    ends = np.repeat(which, neighbors.shape[1]), neighbors.ravel().astype(np.int64)
    costs = tangents.edge_costs(anchors.point, anchors.tangent, anchors.dim, *ends)
    costs, lengths = (
        costs.reshape(neighbors.shape),
        np.where(neighbors >= 0, np.maximum(distances, 1e-100), 1.0),
    )
    # The curvature is a low quantile of the edges' bends, since most candidates may lie on other
    # sheets. Candidates of another dimension surely do, and are left out.
    peers = (neighbors >= 0) & (anchors.dim[neighbors] == dim[:, None])
    peers = np.where(peers.sum(axis=1, keepdims=True) >= _FEWEST_PEERS, peers, neighbors >= 0)
    bends = np.sort(np.where(peers, costs / lengths, np.inf), axis=1)
    curvature = bends[np.arange(len(which)), peers.sum(axis=1) // _MOST_SHEETS]
    curvature = np.where(np.isfinite(curvature), curvature, 0)
    allowed = costs < tangents.allowance(curvature[:, None], lengths, anchors.settings.max_angle)
    wanted = np.maximum(_LEAST_NEIGHBORS, surrounding(dim))
    wanted[(dim == 1) & (anchors.scale_of("radius", which) == 0)] = _CURVE_NEIGHBORS
    within = (neighbors >= 0) & (np.cumsum(allowed, axis=1) - allowed < wanted[:, None])
    # Beside a sheet, a curve's list runs out early. Its further neighbors would be as far apart.
    shortfall = np.where(dim == 1, wanted / np.clip(allowed.sum(axis=1), 1, wanted), 1)
    return curvature, shortfall * np.where(within, distances, 0).max(axis=1)


def tangent_fit(anchors: Anchors, first: Array, second: Array, length: Array) -> Array:
    """From 1, for an edge that lies in both tangents, to -1, for one at twice its allowance."""
    costs = tangents.edge_costs(anchors.point, anchors.tangent, anchors.dim, first, second)
    curvature = lesser(anchors, anchors.curvature, first, second)
    allowed = tangents.allowance(curvature, length, anchors.settings.max_angle)
    fit: Array = np.clip(1 - costs / allowed, -1, 1)
    return fit


def lesser(anchors: Anchors, values: Array, first: Array, second: Array) -> Array:
    """For each pair of anchors, the smaller ``values`` among those that have a tangent."""
    ends = [np.where(anchors.dim[end] > 0, values[end], np.inf) for end in (first, second)]
    least: Array = np.minimum(ends[0], ends[1])
    return least
