"""Taking in a batch: its distinct rows, their scales, and the anchors that they need."""

from dataclasses import replace

import numpy as np

from daskmm.arrays import Array, Matrix
from daskmm.manifold import tasks
from daskmm.manifold.extend.placing import uncovered
from daskmm.manifold.extend.unsampled import guest_code
from daskmm.manifold.geometry.anchoring import attach, cover, list_candidates
from daskmm.manifold.geometry.neighborhoods import update_neighborhoods
from daskmm.manifold.geometry.scales import choose_scales
from daskmm.manifold.neighbors.connectivity import components
from daskmm.manifold.neighbors.duplicates import UNSEEN, fingerprints
from daskmm.manifold.neighbors.graph import Graph
from daskmm.manifold.neighbors.search import Index
from daskmm.manifold.records import UNPLACED
from daskmm.manifold.state.model import Model, Scale, no_anchors
from daskmm.progress import announce

_TOUCHING = 2.0  # New rows within this many reaches of an anchor share its scale.


def admit(model: Model, points: Matrix) -> tuple[Array, Array]:
    """Keep those rows that are new. Return what `Model.find` now gives for each, and the added."""
    keys = fingerprints(points)
    rows = model.find(keys)
    unseen = np.flatnonzero(rows == UNSEEN)
    _, first, copy_of = np.unique(keys[unseen], return_index=True, return_inverse=True)
    is_first = np.zeros(len(unseen), bool)
    is_first[first] = True
    rows[unseen] = len(model.rows) + (np.cumsum(is_first) - 1)[first][copy_of]
    fresh = unseen[is_first]
    distinct = points if len(fresh) == len(rows) else points[fresh]
    model.rows.start_with("point", distinct)
    added = model.rows.append(len(fresh), point=distinct, print=keys[fresh])
    model.seen = model.seen.grown(model.rows.print)
    return rows, added


def admit_guests(model: Model, rows: Array, **columns: Array) -> Array:
    """Record as guests those that are still unknown, and fill in their codes among ``rows``."""
    unseen = np.flatnonzero(rows == UNSEEN)
    if model.seen_guests.runs:
        known = model.seen_guests.find(columns["print"][unseen])
        rows[unseen] = np.where(known == UNSEEN, UNSEEN, guest_code(known))
        unseen = unseen[known == UNSEEN]
    fresh = {name: column.take(unseen, axis=0) for name, column in columns.items()}
    rows[unseen] = guest_code(model.guests.append(len(unseen), **fresh))
    return rows


def build_anchors(
    model: Model, scales: list[Scale], scale_of: Array, rng: np.random.Generator
) -> None:
    """Cover all rows afresh, at these scales."""
    settings, points = model.settings, model.rows.point
    model.scales, model.edges = tuple(scales), Graph.no_edges()
    model.anchors = no_anchors(settings, points, model.scales)
    model.index = Index(settings.manhattan, settings.exact)
    model.rows_built = len(model.rows)
    _add(model, np.arange(len(model.rows)), points, scale_of, np.ones(len(scale_of), bool), rng)


def extend_anchors(model: Model, rows: Array, rng: np.random.Generator) -> Array:
    """Cover new distinct rows. Return the anchors that are new, or have new candidates."""
    points = model.rows.point[rows]
    near, gap = (found[:, 0] for found in tasks.nearest(model.index, points, 1))
    scale_of = model.anchors.scale[near].astype(np.int64)
    needy = uncovered(model, points, near)
    if model.settings.neighborhood == "robust":
        foreign = _foreign(model, points, gap > _TOUCHING * model.reach(near))
        if len(foreign):
            scales, own = choose_scales(points[foreign], model.settings, rng)
            scales = [replace(scale, width=round(scale.width, 1)) for scale in scales]
            model.scales += tuple(dict.fromkeys(s for s in scales if s not in model.scales))
            scale_of[foreign] = np.array([model.scales.index(scale) for scale in scales])[own]
            model.anchors.widen("tangent", max(scale.high for scale in scales))
    return _add(model, rows, points, scale_of, needy, rng)


def _foreign(model: Model, points: Matrix, far: Array) -> Array:
    """Those of the ``far`` rows that no chain of close neighbors leads to from the others."""
    if not far.any() or far.all():
        return np.flatnonzero(far)
    near, gap = tasks.nearest(Index(model.settings.manhattan).grown(points), points, 9)
    spacing = gap[:, min(4, len(gap) - 1)]
    rows, slots = np.nonzero((near >= 0) & (gap <= 3 * np.minimum(spacing[:, None], spacing[near])))
    # Among a few new rows, even the nearest neighbors may be far away.
    chained = ~(far[rows] ^ far[near[rows, slots]]) | (len(gap) > 16)
    part = components(len(far), rows[chained], near[rows, slots][chained])
    return np.flatnonzero(~np.isin(part, part[~far]))


def _add(
    model: Model,
    rows: Array,
    points: Matrix,
    scale_of: Array,
    is_needy: Array,
    rng: np.random.Generator,
) -> Array:
    anchors, needy = model.anchors, np.flatnonzero(is_needy)
    radius = np.array([scale.radius for scale in model.scales])[scale_of[needy]]
    blurred = np.array([scale.blurred for scale in model.scales])[scale_of[needy]]
    announce("Finding neighbors")
    net = cover(points if is_needy.all() else points[needy], radius, blurred, rng)
    sources = needy[net.rows]
    anchors.start_with("point", net.points)
    new = anchors.append(
        len(sources),
        point=net.points,
        row=rows[sources],
        size=1,
        scale=scale_of[sources],
        head=-1,
        group=UNPLACED,
    )
    changed = list_candidates(model, new)
    announce("Fitting neighborhoods")
    update_neighborhoods(model, changed)
    model.rows.write("anchor", rows[sources], new)
    attach(model, np.delete(rows, sources))
    return changed
