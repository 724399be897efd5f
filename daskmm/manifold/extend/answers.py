"""Labels, positions and novelty of any rows, be they kept, unsampled or new."""

import numpy as np

from daskmm.arrays import Array, Matrix
from daskmm.manifold.extend.unsampled import blend, rows_needed
from daskmm.manifold.neighbors.duplicates import UNSEEN, fingerprints
from daskmm.manifold.records import UNPLACED, Manifold
from daskmm.manifold.state.model import Model, unsampled_code

_JUST_NOVEL = 1 + 1e-6  # Still above 1 in float32.


def labels_of(model: Model, codes: Array) -> Array:
    """The labels of learnt rows."""
    if not len(codes):
        return codes.copy()
    is_unsampled, rows = codes < 0, codes.copy()
    places = unsampled_code(codes[is_unsampled])
    rows[is_unsampled] = model.unsampled.supports[places, 0]
    labels = model.engine.labels(rows)
    labels[np.flatnonzero(is_unsampled)[model.unsampled.outlying[places]]] = UNPLACED
    return labels


def positions_of(model: Model, codes: Array) -> Array:
    """The positions of learnt rows."""
    if not len(codes):
        return np.empty((0, model.settings.n_components))
    engine, unsampled, n_kept = model.engine, model.unsampled, len(model.rows)
    rows = rows_needed(codes, unsampled.supports, n_kept)
    positions, labels = np.empty((n_kept, model.settings.n_components)), np.empty(n_kept, np.int64)
    positions[rows], labels[rows] = engine.positions(model.rows.point, rows), engine.labels(rows)
    return blend(codes, unsampled.supports, unsampled.weights, unsampled.offset, positions, labels)


def locate(model: Model, points: Matrix) -> Array:
    """Each row's position. A row that was learnt keeps its own."""
    if not len(model.rows):  # All were forgotten.
        return np.zeros((points.shape[0], model.settings.n_components))
    codes = model.find(fingerprints(points))
    if not (learnt := codes != UNSEEN).any():
        return model.engine.place(points)
    positions = np.empty((len(codes), model.settings.n_components))
    positions[learnt] = positions_of(model, codes[learnt])
    if not learnt.all():
        positions[~learnt] = model.engine.place(points[~learnt])
    return positions


def classify(model: Model, points: Matrix) -> tuple[Array, Array]:
    """Each row's group and novelty. A row that was learnt keeps its label."""
    if not len(model.rows):
        return np.full(points.shape[0], UNPLACED), np.full(points.shape[0], _JUST_NOVEL)
    (labels, novelty), codes = model.engine.classify(points), model.find(fingerprints(points))
    labels[codes != UNSEEN] = labels_of(model, codes[codes != UNSEEN])
    unplaced = labels == UNPLACED
    return labels, np.where(unplaced, np.maximum(novelty, _JUST_NOVEL), np.minimum(novelty, 1))


def describe(model: Model) -> tuple[Manifold, ...]:
    """One record per group, by id."""
    if not model.engine.ids:
        return ()
    labels = labels_of(model, model.arrivals.row)
    sizes, shapes = np.bincount(labels[labels != UNPLACED]), model.engine.diagnose(model.rows.point)
    return tuple(Manifold(group, int(sizes[group]), *shapes[group]) for group in model.engine.ids)
