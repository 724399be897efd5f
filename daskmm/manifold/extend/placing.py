"""Where rows lie on the map, on which sub-manifold, and how novel they are."""

from dataclasses import dataclass, replace

import numpy as np

from daskmm.arrays import Array, Matrix
from daskmm.compiled import kernel
from daskmm.manifold.extend.linear import along_tangents
from daskmm.manifold.extend.unsampled import Neighbors, blend, guest_code, rows_needed
from daskmm.manifold.geometry.tangents import best_fitting, tangent_coordinates
from daskmm.manifold.indexing import by_label
from daskmm.manifold.neighbors.duplicates import UNSEEN, fingerprints
from daskmm.manifold.neighbors.search import Index
from daskmm.manifold.records import UNPLACED
from daskmm.manifold.state.model import Model

_LOOKED_AT = 8  # Nearest anchors that a new row considers.
_SLACK = 1.2  # A new row becomes an anchor only this far past the radius, so noise does not.
_NOISE_DISCOUNT = 0.75
_MOST_NOVEL = 1e30  # Finite in float32.


@dataclass(frozen=True)
class Sighting(Neighbors):
    """New rows' nearest placed anchors."""

    novelty: Array


def sight(model: Model, points: Matrix) -> Sighting:
    found = _nearest_placed(model, points)
    novelty = _least_ratio(found.gap, model.reach(found.near))
    return Sighting(found.near, found.gap, found.anchor, novelty)


def _nearest_placed(model: Model, points: Matrix) -> Neighbors:
    anchors, settings = model.anchors, model.settings
    k = settings.n_neighbors if settings.neighborhood == "knn" else _LOOKED_AT
    near, gap = model.index.query(points, k)
    if (lost := _drop_unplaced(near, gap, anchors.group)).any():
        landmarks = np.concatenate(
            [model.charts[group].landmarks for group in sorted(model.charts)]
        )
        index = Index(settings.manhattan, exact=True).grown(anchors.point[landmarks])
        found, gap[lost] = index.query(points[lost], k)
        near[lost] = np.where(found < 0, -1, landmarks[found])
    return Neighbors(near, gap, best_fitting(points, near, anchors.point, anchors.tangent))


@kernel
def _drop_unplaced(near: Array, gap: Array, group: Array) -> Array:
    """Turn unplaced anchors into padding, and mark the rows that are left with none."""
    lost = np.ones(len(near), np.bool_)
    for row in range(len(near)):
        for slot in range(near.shape[1]):
            if near[row, slot] >= 0 and group[near[row, slot]] != UNPLACED:
                lost[row] = False
            else:
                near[row, slot], gap[row, slot] = -1, np.inf
    return lost


@kernel
def _least_ratio(gap: Array, reach: Array) -> Array:
    novelty = np.empty(len(gap))
    for row in range(len(gap)):
        least = _MOST_NOVEL
        for slot in range(gap.shape[1]):
            ratio = gap[row, slot] / reach[row, slot]
            least = ratio if ratio < least else least
        novelty[row] = least
    return novelty


def uncovered(model: Model, points: Matrix, nearest: Array) -> Array:
    """Marks the rows that lie too far from their ``nearest`` anchors to be attached to them."""
    anchors, radius = model.anchors, model.scale_of("radius", nearest)
    outside: Array = radius == 0
    if not outside.all():
        each = np.arange(len(nearest))
        along, squares = tangent_coordinates(points, each, anchors.point, anchors.tangent, nearest)
        # Noise carries rows off the tangent, and anchors there would be noise too.
        noise = (squares - np.einsum("ij,ij->i", along, along)) * model.scale_of("blurred", nearest)
        outside |= squares - _NOISE_DISCOUNT * noise > (_SLACK * radius) ** 2
    return outside


def judge(model: Model, points: Matrix) -> tuple[Array, Array]:
    """Each row's sub-manifold and novelty. A row that was learnt keeps its label."""
    sighting, rows = sight(model, points), model.find(fingerprints(points))
    labels = np.where(sighting.novelty <= 1, model.anchors.group[sighting.anchor], UNPLACED)
    labels[rows != UNSEEN] = labels_of(model, rows[rows != UNSEEN])
    if model.provisional:
        labels[:] = UNPLACED
    above_one = np.maximum(sighting.novelty, 1 + 1e-6)
    return labels, np.where(labels == UNPLACED, above_one, np.minimum(sighting.novelty, 1))


def labels_of(model: Model, rows: Array) -> Array:
    """The labels of learnt rows, given as `Model.find` gives them."""
    if model.provisional:
        return np.full(len(rows), UNPLACED)
    is_guest, kept = rows < 0, rows.copy()
    guests = guest_code(rows[is_guest])
    kept[is_guest] = model.guests.hosts[guests, 0]
    labels: Array = model.anchors.group[model.rows.anchor[kept]]
    labels[np.flatnonzero(is_guest)[model.guests.stray[guests]]] = UNPLACED
    return labels


def locate(model: Model, points: Matrix) -> Array:
    """Map positions of any rows. A row that was learnt gets its stored position."""
    rows = model.find(fingerprints(points))
    if (rows == UNSEEN).all():
        return _locate_new(model, points)
    positions = np.empty((len(rows), model.settings.n_components))
    positions[rows != UNSEEN] = positions_of(model, rows[rows != UNSEEN])
    positions[rows == UNSEEN] = _locate_new(model, points[rows == UNSEEN])
    return positions


def positions_of(model: Model, rows: Array) -> Array:
    """The positions of learnt rows, given as `Model.find` gives them."""
    guests, n_kept = model.guests, len(model.rows)
    needed = rows_needed(rows, guests.hosts, n_kept)
    positions, labels = np.empty((n_kept, model.settings.n_components)), np.empty(n_kept, np.int64)
    positions[needed], labels[needed] = locate_rows(model, needed), labels_of(model, needed)
    return blend(rows, guests.hosts, guests.weights, positions, labels)


def locate_rows(model: Model, rows: Array) -> Array:
    """Map positions of distinct rows."""
    owners = model.rows.anchor[rows]
    placed = model.anchors.group[owners] != UNPLACED
    exact = (
        placed
        & (model.anchors.row[owners] == rows)
        & ~model.scale_of("blurred", owners).astype(bool)
    )
    around = placed & ~exact & (model.anchors.dim[owners] > 0)
    others = ~exact & ~around
    positions = np.empty((len(rows), model.settings.n_components))
    positions[exact] = model.positions(owners[exact])
    positions[around] = along_tangents(model, model.rows.point, rows[around], owners[around])
    positions[others] = _locate_new(model, model.rows.point[rows[others]], owners[others])
    return positions


def _locate_new(model: Model, points: Matrix, owners: Array | None = None) -> Array:
    """From the nearest anchors: those in the sub-manifolds of ``owners``, where there are any."""
    positions = np.empty((points.shape[0], model.settings.n_components))
    if not len(positions):
        return positions
    seen, anchors = _nearest_placed(model, points), model.anchors
    if owners is not None:
        own = (seen.near >= 0) & (anchors.group[seen.near] == anchors.group[owners, None])
        nearest = seen.near[np.arange(len(own)), own.argmax(axis=1)]
        seen = replace(seen, anchor=np.where(own.any(axis=1), nearest, seen.anchor))
    smooth = (anchors.dim[seen.anchor] > 0) & (model.settings.neighborhood == "robust")
    positions[smooth] = along_tangents(model, points, np.flatnonzero(smooth), seen.anchor[smooth])
    rest = np.flatnonzero(~smooth)
    for group, own in by_label(anchors.group[seen.anchor[rest]]):
        step = max(1, 2**22 // len(model.charts[group].landmarks))
        for rows in np.split(rest[own], range(step, len(own), step)):
            positions[rows] = _through_graph(model, group, seen.near[rows], seen.gap[rows])
    return positions


def _through_graph(model: Model, group: int, near: Array, gap: Array) -> Array:
    """Isomap's own extension: geodesics by way of the nearest anchors in the group."""
    chart, anchors = model.charts[group], model.anchors
    gap = np.where(anchors.group[near] == group, gap, np.inf)
    # Squaring a far row's distances would throw it off the map in no meaningful direction.
    usual = np.where(np.isfinite(gap), model.reach(near), 0).max(axis=1, keepdims=True)
    if model.settings.neighborhood != "knn":
        gap = gap - np.maximum(gap.min(axis=1, keepdims=True) - 2 * usual, 0)
    geodesic = np.full((len(near), len(chart.landmarks)), np.inf)
    for slot in range(near.shape[1]):
        onward = anchors.geodesic[near[:, slot], : len(chart.landmarks)]
        np.minimum(geodesic, model.settings.path_length(gap[:, slot, None]) + onward, out=geodesic)
    inside = np.isfinite(gap)[..., None]
    lag = (anchors.lag[near] * inside).sum(axis=1) / inside.sum(axis=1)
    positions: Array = chart.project(geodesic, np.arange(len(near))) + lag
    return positions
