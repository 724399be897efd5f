"""Extending the map linearly from an anchor, with the Jacobian that its neighbors show."""

import numpy as np

from daskmm.arrays import Array, Matrix
from daskmm.compiled import kernel
from daskmm.manifold.embed.charts import Embedding
from daskmm.manifold.geometry.anchors import Anchors
from daskmm.manifold.geometry.tangents import tangent_coordinates
from daskmm.manifold.indexing import distinct

_NEIGHBORS = 12  # Enough to average out the error of geodesics, and still local.
_FOLD = 4  # One whose squared distance grows this many times on the map lies across a fold.
_RIDGE = 1e-4  # Keeps the Jacobian small across neighbors that nearly line up.


def along_tangents(
    anchors: Anchors, embedding: Embedding, points: Matrix, rows: Array, owners: Array
) -> Array:
    """The positions of ``points[rows]``, each from its anchor in ``owners``."""
    if not len(rows):
        return np.empty((0, anchors.settings.n_components))
    hubs, hub_of = distinct(owners)
    near = np.column_stack([hubs, anchors.near[hubs, :_NEIGHBORS]])
    near = np.where(
        (near >= 0) & (embedding.group[near] == embedding.group[near[:, :1]]), near, near[:, :1]
    )
    needed, slots = distinct(near)
    along, squares = tangent_coordinates(
        anchors.point, near.ravel(), anchors.point, anchors.tangent, np.repeat(hubs, near.shape[1])
    )
    intercepts, jacobians = fit_jacobians(
        along.reshape(*near.shape, -1),
        squares.reshape(near.shape),
        embedding.positions(needed).take(slots, axis=0),
        anchors.scale_of("averaged", hubs),
    )
    offsets, _ = tangent_coordinates(points, rows, anchors.point, anchors.tangent, owners)
    return _extend(intercepts, jacobians, hub_of, offsets)


@kernel
def fit_jacobians(
    along: Array, squares: Array, mapped: Array, averaged: Array
) -> tuple[Array, Array]:
    """Per hub, the ridge regression of ``mapped`` (k, axes) on ``along`` (k, d). Slot 0 is the hub.

    A neighborhood's mean is steadier than its hub, so the fit passes through that where the hub
    is ``averaged``. A plain hub is a row itself, and the fit passes through it.
    """
    count, k, dim = along.shape
    width = dim + mapped.shape[2]
    intercepts, jacobians = np.empty((count, width - dim)), np.empty((count, dim, width - dim))
    pairs, center, system = np.empty((k, width)), np.empty(width), np.empty((dim, width))
    for hub in range(count):
        used = 0
        for slot in range(k):
            apart = 0.0
            for column in range(dim):
                pairs[used, column] = along[hub, slot, column]
            for axis in range(width - dim):
                pairs[used, dim + axis] = mapped[hub, slot, axis]
                apart += (mapped[hub, slot, axis] - mapped[hub, 0, axis]) ** 2
            used += apart <= _FOLD * squares[hub, slot]
        pooled = used if averaged[hub] else 1
        for column in range(width):
            total = 0.0
            for slot in range(pooled):
                total += pairs[slot, column]
            center[column] = total / pooled
            for slot in range(used):
                pairs[slot, column] -= center[column]
        for line in range(dim):
            for column in range(width):
                total = 0.0
                for slot in range(used):
                    total += pairs[slot, line] * pairs[slot, column]
                system[line, column] = total
        _solve(system)
        for axis in range(width - dim):
            intercepts[hub, axis] = center[dim + axis]
            for line in range(dim):
                jacobians[hub, line, axis] = system[line, dim + axis]
                intercepts[hub, axis] -= center[line] * system[line, dim + axis]
    return intercepts, jacobians


@kernel
def _solve(system: Array) -> None:
    """Add the ridge to the normal equations, and eliminate. Being positive, they need no pivots."""
    dim, ridge = len(system), 1e-300
    for line in range(dim):
        ridge += _RIDGE * system[line, line]
    for line in range(dim):
        system[line, line] += ridge
    for line in range(dim):
        pivot = system[line, line]
        for column in range(system.shape[1]):
            system[line, column] /= pivot
        for other in range(dim):
            factor = system[other, line] if other != line else 0.0
            for column in range(system.shape[1]):
                system[other, column] -= factor * system[line, column]


@kernel
def _extend(intercepts: Array, jacobians: Array, hubs: Array, offsets: Array) -> Array:
    positions = np.empty((len(hubs), intercepts.shape[1]))
    for row, hub in enumerate(hubs):
        for column in range(intercepts.shape[1]):
            total = intercepts[hub, column]
            for axis in range(offsets.shape[1]):
                total += offsets[row, axis] * jacobians[hub, axis, column]
            positions[row, column] = total
    return positions
