"""IMM-ISOMAP's update, step by step. On an empty atlas the same steps are DC-ISOMAP."""

import numpy as np

from daskmm.arrays import Array
from daskmm.manifold.atlas import charting, covering, sorting
from daskmm.manifold.atlas.tables import Tables
from daskmm.manifold.cluster.decomposition import connect
from daskmm.manifold.geometry.scales import choose_scales
from daskmm.manifold.records import UNPLACED, Event
from daskmm.manifold.state.engine import KeptRows
from daskmm.progress import announce


def learn(atlas: Tables, kept: KeptRows, rng: np.random.Generator) -> tuple[Event, ...]:
    """Take in ``kept.new``. The sections are those of the paper."""
    large, shown = kept.is_large, None
    atlas.rows.append(len(kept.new))

    # §1.1, §2.1: the dynamic neighborhoods of the new rows, and of the old ones that they affect.
    if scales := covering.survey(atlas, kept, rng):
        shown = sorting.shown_rows(atlas, kept)
        changed = covering.cover_all(atlas, kept, *scales, rng)
    else:
        changed = covering.cover_new(atlas, kept, rng)

    # §2.2: join, start or fuse sub-manifolds, once no short circuit (§2.3) holds them together.
    announce("Finding sub-manifolds")
    cut = sorting.remove_short_circuits(atlas, changed)
    if not (found := sorting.find_parts(atlas, kept, changed, cut, shown)):
        return ()
    change = sorting.adopt(atlas, kept, *found, hold_rows=not large)

    # §2.3: repair conflict paths, and embed each sub-manifold that changed.
    announce("Measuring geodesics")
    measured = charting.measure_geodesics(atlas, change, cut, rng)
    announce("Laying out the map")
    steady = charting.embed_groups(atlas, measured, change.controls, large)

    # §2.4: place the sub-manifolds beside each other.
    charting.arrange(atlas, steady, change, large, rebuilt=shown is not None)
    return change.events


def restore(
    atlas: Tables, kept: KeptRows, labels: Array, positions: Array, rng: np.random.Generator
) -> None:
    """Fill an empty atlas by the same steps, but with the groups and positions given."""
    atlas.rows.append(len(labels))
    atlas.rows_surveyed = len(labels)
    covering.cover_all(atlas, kept, *choose_scales(kept.points, kept.settings, rng), rng)
    covering.separate(atlas, kept, labels)

    provisional = bool((labels == UNPLACED).all())
    group = np.where(provisional, kept.next_id, labels[atlas.anchors.row])
    parts = connect(atlas.geometry, atlas.graph, group)
    before = sorting.before_rebuild(atlas, labels, positions)
    change = sorting.adopt(atlas, kept, parts, before, hold_rows=False)
    atlas.provisional, atlas.anchors_decomposed = provisional, len(atlas.anchors)

    measured = charting.measure_geodesics(atlas, change, set(), rng)
    charting.embed_groups(atlas, measured, change.controls, large=True)
    charting.pin(atlas, kept, positions)
