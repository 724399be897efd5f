"""Labels, positions and novelty of any rows, be they kept, unsampled or new."""

from collections.abc import Callable
from copy import copy, deepcopy

import numpy as np

from daskmm.arrays import Array, Matrix
from daskmm.manifold.extend.unsampled import blend, rows_needed
from daskmm.manifold.neighbors.duplicates import UNSEEN, KeyIndex, fingerprints
from daskmm.manifold.records import UNPLACED, Level, Manifold
from daskmm.manifold.state.model import Model, unsampled_code
from daskmm.manifold.state.table import Table

_JUST_NOVEL = 1 + 1e-6  # Still above 1 in float32.
VOID_NOVELTY = 10.0  # A row without a direction has no distance. This is plainly novel.


def labels_of(model: Model, codes: Array, level: int | None = None) -> Array:
    """The labels of learnt rows."""
    if not len(codes):
        return codes.copy()
    rows, outlying = _first_supports(model, codes)
    labels = model.engine.labels(rows, level)
    labels[outlying] = UNPLACED
    return labels


def probabilities_of(model: Model, codes: Array) -> Array:
    """How firmly learnt rows belong to their groups."""
    if not len(codes):
        return np.empty(0)
    rows, outlying = _first_supports(model, codes)
    firm: Array = model.engine.probabilities()[rows]
    firm[outlying] = 0
    return firm


def hold_out(model: Model, codes: Array, novelty: Array) -> None:
    """Fill in the novelty of a map's first rows. Unsampled rows keep any that they have."""
    which = np.flatnonzero((codes >= 0) | (novelty <= 0))
    rows = _first_supports(model, codes[which])[0]
    novelty[which] = model.engine.held_out_novelty(model.rows.point)[rows]


def _first_supports(model: Model, codes: Array) -> tuple[Array, Array]:
    """The kept row that gives each code its label, and the places of the codes that take none."""
    unsampled, rows = np.flatnonzero(codes < 0), codes.copy()
    places = unsampled_code(codes[unsampled])
    rows[unsampled] = model.unsampled.supports[places, 0]
    return rows, unsampled[model.unsampled.outlying[places]]


def _at_once(function: Callable[[slice], None], count: int) -> None:
    function(slice(count))


def positions_of(model: Model, codes: Array, by_spans: Callable[..., None] = _at_once) -> Array:
    """The positions of learnt rows. ``by_spans`` may share the rows out among threads."""
    if not len(codes):
        return np.empty((0, model.settings.n_components))
    engine, unsampled, n_kept = model.engine, model.unsampled, len(model.rows)
    # Picking out the kept rows pays only for fewer codes than there are of those.
    rows = np.arange(n_kept) if len(codes) >= n_kept else rows_needed(codes, unsampled.supports)
    kept = np.empty((n_kept, model.settings.n_components + 1))
    kept[rows, :-1], kept[rows, -1] = engine.positions(model.rows.point, rows), engine.labels(rows)
    positions = np.empty((len(codes), model.settings.n_components))
    known = unsampled.supports, unsampled.weights, unsampled.offset, kept
    by_spans(lambda span: blend(codes[span], *known, positions[span]), len(codes))
    return positions


def slim(model: Model, with_positions: bool) -> Model:
    """A view with all that `classify` reads, and `locate` if wanted, for workers."""
    view, rows, unsampled = copy(model), model.rows, model.unsampled.columns()
    view.engine, view.arrivals = model.engine.slim(with_positions), Table(row=np.empty(0, np.int64))
    view.events, view.updates = (), ()
    view.rows = Table(key=rows.key, point=rows.point if with_positions else rows.point[:0])
    read = {name: unsampled[name] for name in ("supports", "outlying")}
    view.unsampled = Table(**unsampled if with_positions else read)
    return view


def snapshot(model: Model, with_positions: bool) -> Model:
    """As `slim`, but later updates leave it alone. Rows' columns are only appended to."""
    kept = slim(model, with_positions)
    kept.engine = deepcopy(kept.engine)
    kept.row_keys = KeyIndex().grown(model.rows.key)
    kept.unsampled_keys = KeyIndex().grown(model.unsampled.key)
    columns = {name: column for name, column in kept.unsampled.columns().items() if name != "key"}
    if not with_positions:
        columns["supports"] = columns["supports"][:, :1]
    kept.unsampled = Table(**columns)
    return kept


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
    void = model.is_void(points)
    labels[void], novelty[void] = UNPLACED, VOID_NOVELTY
    unplaced = labels == UNPLACED
    return labels, np.where(unplaced, np.maximum(novelty, _JUST_NOVEL), np.minimum(novelty, 1))


def describe(model: Model) -> tuple[Manifold, ...]:
    """One record per group, by id."""
    if not model.engine.ids:
        return ()
    labels = labels_of(model, model.arrivals.row)
    sizes, shapes = np.bincount(labels[labels != UNPLACED]), model.engine.diagnose(model.rows.point)
    return tuple(Manifold(group, int(sizes[group]), *shapes[group]) for group in model.engine.ids)


def levels_of(model: Model) -> tuple[Level, ...]:
    """One record per level, from coarse to fine."""
    if not model.engine.ids:
        return (Level(0, 1.0),)
    each = np.arange(len(model.rows))
    return tuple(
        Level(int(np.count_nonzero(np.bincount(model.engine.labels(each, at) + 1)[1:])), stable)
        for at, stable in enumerate(model.engine.stabilities)
    )
