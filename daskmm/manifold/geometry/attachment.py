"""Attaching new rows to the atlas: their scales, the new anchors' neighbors, and rows' anchors."""

from dataclasses import dataclass

import numpy as np

from daskmm.base.arrays import Array, Matrix
from daskmm.manifold import tasks
from daskmm.manifold.geometry.anchors import Anchors, Scale
from daskmm.manifold.geometry.scales import choose_scales
from daskmm.manifold.geometry.tangents import best_fitting, tangent_coordinates
from daskmm.manifold.neighbors.connectivity import components
from daskmm.manifold.neighbors.index import Index
from daskmm.manifold.neighbors.searchers import insert_neighbors

_ATTACH_CANDIDATES = 6  # Enough to hold an anchor of a row's own sheet where two cross.
_SLACK = 1.2  # A new row becomes an anchor only this far past the radius, so noise does not.
_NOISE_DISCOUNT = 0.75  # Noise carries rows off the tangent, and anchors there would be noise too.
_TOUCHING = 2.0  # New rows within this many reaches of an anchor share its scale.
# So do those chained to them by steps to one of the nearest few, of at most so many spacings.
_CHAIN_NEIGHBORS, _CHAIN_SPACINGS = 8, 3
_FEW_TO_CHAIN = 16  # Among so few new rows, even the nearest neighbors may be far away.
_REVERSE = 3  # A new anchor looks this many times farther, for old ones that would list it.


@dataclass(frozen=True)
class Candidates:
    """The anchors whose lists change, and their new lists."""

    which: Array
    neighbors: Array
    distances: Array


def extend_scales(
    anchors: Anchors, index: Index, points: Matrix, rng: np.random.Generator
) -> tuple[tuple[Scale, ...], Array, Array]:
    """Choose scales for new rows. Those apart from all anchors may bring scales of their own.

    Returns all the scales, each row's place among them, and marks for the rows that no anchor
    covers.
    """
    neighbors, distances = (found[:, 0] for found in index.query(points, 1, tasks.parallel_map))
    scales, scale_of = anchors.scales, anchors.scale[neighbors].astype(np.int64)
    if anchors.settings.neighborhood == "robust":
        apart = _detached(points, distances > _TOUCHING * anchors.reach(neighbors), index.manhattan)
        if len(apart):
            found, own = choose_scales(points[apart], anchors.settings, rng)
            scales += tuple(dict.fromkeys(scale for scale in found if scale not in scales))
            scale_of[apart] = np.array([scales.index(scale) for scale in found])[own]
    return scales, scale_of, uncovered(anchors, points, neighbors)


def _detached(points: Matrix, far: Array, manhattan: bool) -> Array:
    """Those of the ``far`` rows that no chain of close neighbors leads to from the others."""
    if not far.any() or far.all():
        return np.flatnonzero(far)
    index = Index(manhattan).add(points)
    neighbors, distances = index.query(points, _CHAIN_NEIGHBORS + 1, tasks.parallel_map)
    spacing = distances[:, min(_CHAIN_NEIGHBORS // 2, len(distances) - 1)]
    close = distances <= _CHAIN_SPACINGS * np.minimum(spacing[:, None], spacing[neighbors])
    rows, slots = np.nonzero((neighbors >= 0) & close)
    chained = ~(far[rows] ^ far[neighbors[rows, slots]]) | (len(distances) > _FEW_TO_CHAIN)
    part = components(len(far), rows[chained], neighbors[rows, slots][chained])
    return np.flatnonzero(~np.isin(part, part[~far]))


def uncovered(anchors: Anchors, points: Matrix, nearest: Array) -> Array:
    """Marks the rows that lie too far from their ``nearest`` anchors to be attached to them."""
    radius = anchors.scale_of("radius", nearest)
    outside: Array = radius == 0
    if not outside.all():
        each = np.arange(len(nearest))
        along, squares = tangent_coordinates(points, each, anchors.point, anchors.tangent, nearest)
        off = squares - np.einsum("ij,ij->i", along, along)
        noise = off * anchors.scale_of("averaged", nearest)
        outside |= squares - _NOISE_DISCOUNT * noise > (_SLACK * radius) ** 2
    return outside


def list_candidates(anchors: Anchors, index: Index, new: Array) -> Candidates:
    """Find the neighbors of the last, ``new`` anchors, and enter those in the old ones' lists."""
    k, n_old = anchors.neighbors.shape[1], new[0]
    count = (_REVERSE * k if n_old else k) + 1
    neighbors, distances = index.query(anchors.point[n_old:], count, tasks.parallel_map)
    others = np.argsort(neighbors == new[:, None], axis=1, kind="stable")[:, :-1]
    neighbors, distances = (
        np.take_along_axis(neighbors, others, axis=1),
        np.take_along_axis(distances, others, axis=1),
    )
    if not n_old:
        return Candidates(new, neighbors, distances)
    rows, slots = np.nonzero(
        (neighbors >= 0) & (neighbors < n_old) & (distances < anchors.distances[neighbors, -1])
    )
    old, position = np.unique(neighbors[rows, slots], return_inverse=True)
    old_neighbors, old_distances = anchors.neighbors[old], anchors.distances[old]
    insert_neighbors(old_neighbors, old_distances, position, new[rows], distances[rows, slots])
    return Candidates(
        np.r_[old, new],
        np.r_[old_neighbors, neighbors[:, :k]],
        np.r_[old_distances, distances[:, :k]],
    )


def choose_owners(anchors: Anchors, index: Index, points: Matrix) -> Array:
    """For each row, the anchor that it is attached to: the nearby one whose tangent fits best."""
    owners: Array = tasks.map_rows(_owners, (index.build(), anchors.point, anchors.tangent), points)
    return owners


def _owners(index: Index, points: Array, tangents: Array, queries: Array) -> Array:
    return best_fitting(queries, index.query(queries, _ATTACH_CANDIDATES)[0], points, tangents)
