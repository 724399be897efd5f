"""Which rules suit the rows: the atlas's for sheets and curves, or the cloud's for the rest."""

from dataclasses import replace
from functools import partial

import numpy as np

from daskmm.arrays import Array
from daskmm.manifold import tasks
from daskmm.manifold.atlas.covering import SURVEY_GROWTH, is_survey_due
from daskmm.manifold.atlas.engine import Atlas
from daskmm.manifold.cloud.engine import Cloud
from daskmm.manifold.cluster.communities import Levels
from daskmm.manifold.following import take_over
from daskmm.manifold.geometry.roughness import is_chained, is_cloud
from daskmm.manifold.geometry.scales import choose_scales
from daskmm.manifold.indexing import MEDIAN_SAMPLE, evenly
from daskmm.manifold.neighbors.nearest_lists import without_self
from daskmm.manifold.neighbors.search import Index
from daskmm.manifold.neighbors.searchers import SCAN_POINTS, Found
from daskmm.manifold.records import Event
from daskmm.manifold.relaid import Relaid
from daskmm.manifold.state.engine import Engine, KeptRows
from daskmm.manifold.state.table import Table
from daskmm.progress import announce

ENGINES: tuple[type[Engine], ...] = (Atlas, Cloud, Relaid)
"""The first starts a map, and takes over from one whose cache is of none of them."""

_FEWEST_IN_CLOUD = 200  # In fewer rows, a cloud cannot be told from a thinly sampled surface.
_MOST_ATLAS_COLUMNS = 3  # Rows this narrow have gaps that ranks can follow, and need no layout.


def learn(
    engine: Engine, kept: KeptRows, rng: np.random.Generator
) -> tuple[Engine, tuple[Event, ...]]:
    """Have the engine that suits all of ``kept`` learn the new rows. It may be another."""
    present = engine.atlas if isinstance(engine, Relaid) else engine
    present = (
        present
        if kept.n_old or isinstance(present, Atlas)
        else Atlas.empty(kept.settings, kept.points)
    )
    assert isinstance(present, Atlas | Cloud)
    chosen = _suited(present, kept, rng)
    if isinstance(chosen, Cloud):
        if chosen is not present and kept.n_old:
            chosen = _restored(engine, kept, rng)
        return chosen, chosen.learn(kept, rng)
    if chosen is present:
        events = chosen.learn(kept, rng)
    else:
        chosen.learn(replace(kept, n_old=0), rng)
        events = take_over(chosen, engine, kept)
    return _laid_out(chosen, engine, kept, rng), events


def _laid_out(atlas: Atlas, former: Engine, kept: KeptRows, rng: np.random.Generator) -> Engine:
    """The atlas in the layout that the options ask for."""
    settings = kept.settings
    if settings.layout != "neighbors" or not settings.keeps_neighbors or not atlas.ids:
        return atlas
    cloud = former.cloud if isinstance(former, Relaid) else former
    relaid = Relaid(
        atlas, cloud if isinstance(cloud, Cloud) else Cloud.empty(settings, kept.points)
    )
    relaid.lay_out(kept, rng)
    return relaid


def _suited(present: Atlas | Cloud, kept: KeptRows, rng: np.random.Generator) -> Atlas | Cloud:
    """``present``, or an empty engine of the other kind."""
    settings, (count, width) = kept.settings, kept.points.shape
    atlas = present if isinstance(present, Atlas) else Atlas.empty(settings, kept.points[:0])
    cloud = present if isinstance(present, Cloud) else Cloud.empty(settings, kept.points)
    if cloud is present and not is_survey_due(count, cloud.n_surveyed):
        return cloud
    due = cloud is present or count >= SURVEY_GROWTH * atlas.rows_surveyed
    if not settings.allows_cloud or width <= _MOST_ATLAS_COLUMNS or count < _FEWEST_IN_CLOUD:
        return atlas
    if due:
        announce("Choosing the scale")
        atlas.foreseen = scales, scale_of = choose_scales(kept.points, settings, rng)
        rows = np.bincount(scale_of)
    else:
        scales = list(atlas.scales)
        some = evenly(np.arange(len(atlas.anchors)), MEDIAN_SAMPLE)
        rows = np.bincount(atlas.anchors.scale[some], atlas.anchors.size[some])

    def chained() -> bool:
        if cloud is present and not kept.outweighs_old and count > SCAN_POINTS:
            known, lists_of = len(cloud.rows), partial(_listed, cloud.rows)
        elif not due:
            known, lists_of = len(atlas.anchors), partial(_listed, atlas.anchors)
        else:
            announce("Finding neighbors")
            index = Index(settings.manhattan).grown(kept.points)
            cloud.index = cloud.index if cloud is present else index  # It need not be built again.
            known, lists_of = count, partial(_searched, index)
        return is_chained(kept.points, known, lists_of, cloud is present)

    cloud.n_surveyed = count
    return cloud if is_cloud(scales, rows, kept, chained, cloud is present) else atlas


def _listed(table: Table, rows: Array, links: int) -> Found:
    return table.near[rows, :links], table.gap[rows, :links]


def _searched(index: Index, rows: Array, links: int) -> Found:
    return without_self(*tasks.nearest(index, index.points[rows], links + 1), rows)


def _restored(engine: Engine, kept: KeptRows, rng: np.random.Generator) -> Cloud:
    """A cloud of the old rows with their ids and positions. It lays them out anew unless stored."""
    # The ids are not those of a level that is asked for only now. Learning takes that up.
    old, settings = np.arange(kept.n_old), replace(kept.settings, level=engine.settings.level)
    before = replace(kept, settings=settings, points=kept.points[: kept.n_old], zoom=engine.zoom)
    cloud = Cloud.restore(before, engine.labels(old), engine.positions(kept.points, old), rng)
    cloud.n_surveyed = kept.points.shape[0]
    if kept.settings.layout != "stored" and not isinstance(engine, Relaid):
        cloud.layout = None
    # An atlas may make one group of rows that are too few to tell, and no review would split it.
    undivided = len(engine.ids) == 1 and kept.n_old < SURVEY_GROWTH * _FEWEST_IN_CLOUD
    if undivided and kept.settings.layout != "stored":
        cloud.level, cloud.n_reviewed = Levels(cloud.level.chosen), 0
    return cloud
