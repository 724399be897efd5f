"""The steps that write the anchors and their neighborhoods."""

from dataclasses import replace

import numpy as np

from daskmm.arrays import Array
from daskmm.manifold.atlas.tables import Tables, no_anchors, no_edges
from daskmm.manifold.geometry import anchoring, neighborhoods
from daskmm.manifold.geometry.anchors import Scale
from daskmm.manifold.geometry.nets import Cover, cover
from daskmm.manifold.geometry.scales import choose_scales
from daskmm.manifold.indexing import by_label, distinct
from daskmm.manifold.memory import require_anchor_memory
from daskmm.manifold.neighbors.search import Index
from daskmm.manifold.records import UNPLACED
from daskmm.manifold.state.engine import KeptRows
from daskmm.progress import announce

# Work on all rows waits until they have grown by a factor, so its cost per row stays constant.
DECOMPOSE_GROWTH = 1.08  # Groups are decomposed afresh, which mends early mistakes.
SURVEY_GROWTH = 1.5  # The scale is chosen again.
_REBUILD_GROWTH = 1.1  # One sub-manifold that has doubled may have the scale chosen again.
_SMALL_MODEL = 2000  # Up to this many rows, each decomposition of all comes with a survey.
_SERVED = 0.98  # The anchors stay if their scales still suit this share of the rows.


def is_survey_due(count: int, n_surveyed: int) -> bool:
    return count >= (SURVEY_GROWTH if count > _SMALL_MODEL else DECOMPOSE_GROWTH) * n_surveyed


def survey(
    atlas: Tables, kept: KeptRows, rng: np.random.Generator
) -> tuple[list[Scale], Array] | None:
    """The scales to rebuild at, if a survey is due and finds that the present ones will not do."""
    count, anchors = len(atlas.rows), atlas.anchors
    due = atlas.provisional or is_survey_due(count, atlas.rows_surveyed)
    if count >= _REBUILD_GROWTH * max(atlas.rows_built, atlas.rows_surveyed):
        due |= any(group.n_rows >= 2 * group.rows_surveyed for group in atlas.groups.values())
    if not due:
        return None
    if not atlas.foreseen:
        announce("Choosing the scale")
    scales, scale_of = atlas.foreseen or choose_scales(kept.points, kept.settings, rng)
    atlas.rows_surveyed, atlas.foreseen = count, None
    atlas.groups = {g: replace(old, rows_surveyed=old.n_rows) for g, old in atlas.groups.items()}
    if atlas.provisional:
        return scales, scale_of
    alike = np.array([[old.resembles(new) for new in scales] for old in atlas.scales])
    served = alike[anchors.scale, scale_of[anchors.row]]
    return None if np.average(served, weights=anchors.size) > _SERVED else (scales, scale_of)


def cover_all(
    atlas: Tables, kept: KeptRows, scales: list[Scale], scale_of: Array, rng: np.random.Generator
) -> Array:
    """Make the anchors afresh at these scales, and return them."""
    settings, points = kept.settings, kept.points
    plain = np.array([scale.radius == 0 for scale in scales])[scale_of]
    require_anchor_memory(settings, points, int(plain.sum()))
    atlas.scales, atlas.groups, atlas.charts = tuple(scales), {}, {}
    atlas.anchors, atlas.edges = no_anchors(settings, points, atlas.scales), no_edges()
    atlas.index, atlas.rows_built = Index(settings.manhattan, settings.exact), len(scale_of)
    return _cover(atlas, kept, np.arange(len(scale_of)), scale_of, np.ones(len(plain), bool), rng)


def cover_new(atlas: Tables, kept: KeptRows, rng: np.random.Generator) -> Array:
    """Cover the new rows. Return the anchors that are new, or have new candidates."""
    rows, points = kept.new, kept.points[kept.n_old :]
    if kept.settings.exact:
        count, held = len(atlas.anchors) + len(rows), atlas.anchors.geodesic.nbytes
        require_anchor_memory(kept.settings, points, count, held)
    atlas.scales, scale_of, needy = anchoring.extend_scales(
        atlas.geometry, atlas.index, points, rng
    )
    atlas.anchors.widen("tangent", max(scale.high for scale in atlas.scales))
    changed = _cover(atlas, kept, rows, scale_of, needy, rng)
    groups = dict(atlas.groups)
    for group, own in by_label(atlas.anchors.group[atlas.rows.anchor[rows]]):
        if group != UNPLACED:
            groups[group] = replace(groups[group], n_rows=groups[group].n_rows + len(own))
    atlas.groups = groups
    return changed


def separate(atlas: Tables, kept: KeptRows, labels: Array) -> None:
    """Make an anchor of each row whose label is not that of its anchor's row."""
    rows = np.flatnonzero(labels != labels[atlas.anchors.row[atlas.rows.anchor]])
    _add(atlas, Cover(rows, kept.points[rows]), atlas.anchors.scale[atlas.rows.anchor[rows]])
    atlas.anchors.write("size", np.arange(len(atlas.anchors)), np.bincount(atlas.rows.anchor))


def _cover(
    atlas: Tables,
    kept: KeptRows,
    rows: Array,
    scale_of: Array,
    is_needy: Array,
    rng: np.random.Generator,
) -> Array:
    """Cast a net over the needy among the last ``rows``, and attach the rest of them."""
    points, needy = kept.points[rows[0] :], np.flatnonzero(is_needy)
    radius = np.array([scale.radius for scale in atlas.scales])[scale_of[needy]]
    averaged = np.array([scale.averaged for scale in atlas.scales])[scale_of[needy]]
    announce("Finding neighbors")
    net = cover(points if is_needy.all() else points[needy], radius, averaged, rng)
    sources = needy[net.rows]
    changed = _add(atlas, Cover(rows[sources], net.points), scale_of[sources])
    if len(others := np.delete(rows, sources)):
        owners = anchoring.choose_owners(atlas.geometry, atlas.index, kept.points[others])
        atlas.rows.write("anchor", others, owners)
        gaining, places = distinct(owners)
        atlas.anchors.write("size", gaining, atlas.anchors.size[gaining] + np.bincount(places))
    return changed


def _add(atlas: Tables, net: Cover, scale_of: Array) -> Array:
    """Append anchors. Return them, with the old ones whose neighborhoods they change."""
    anchors = atlas.anchors
    if not len(net.rows):
        return net.rows
    anchors.start_with("point", net.points)
    columns = {"point": net.points, "row": net.rows, "scale": scale_of}
    new = anchors.append(len(net.rows), **columns, size=1, head=-1, group=UNPLACED)
    atlas.rows.write("anchor", net.rows, new)
    atlas.index = atlas.index.grown(anchors.point)
    found = anchoring.list_candidates(atlas.geometry, atlas.index, new)
    anchors.write("near", found.which, found.near)
    anchors.write("gap", found.which, found.gap)
    announce("Fitting neighborhoods")
    if atlas.settings.neighborhood == "growth":
        _grow_tangents(atlas, found.which)
    elif len(smooth := found.which[atlas.geometry.scale_of("high", found.which) > 0]):
        _fit_tangents(atlas, smooth)
    return found.which


def _grow_tangents(atlas: Tables, which: Array) -> None:
    tangents, taken = neighborhoods.grow(atlas.geometry, which)
    atlas.anchors.write("tangent", which, tangents)
    atlas.anchors.write("grown", which, taken)
    atlas.anchors.write("dim", which, atlas.scales[0].high)


def _fit_tangents(atlas: Tables, which: Array) -> None:
    tangents, dims = neighborhoods.fit(atlas.geometry, which)
    atlas.anchors.write("tangent", which, tangents)
    atlas.anchors.write("dim", which, dims)
    for _ in range(1 + any(scale.crowded for scale in atlas.scales)):
        atlas.anchors.write("tangent", which, neighborhoods.borrow(atlas.geometry, which))
    curvature, horizon = neighborhoods.measure(atlas.geometry, which)
    atlas.anchors.write("curvature", which, curvature)
    atlas.anchors.write("horizon", which, horizon)
