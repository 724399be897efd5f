"""Which rules suit the rows: the atlas's for sheets and curves, or the cloud's for the rest."""

from dataclasses import replace

import numpy as np

from daskmm.arrays import Array
from daskmm.manifold import tasks
from daskmm.manifold.atlas.covering import SURVEY_GROWTH
from daskmm.manifold.atlas.engine import Atlas
from daskmm.manifold.cloud.engine import Cloud
from daskmm.manifold.following import take_over
from daskmm.manifold.geometry.roughness import CHAINED, LINKS, chaining, smooth_share
from daskmm.manifold.geometry.scales import choose_scales
from daskmm.manifold.indexing import MEDIAN_SAMPLE, evenly
from daskmm.manifold.neighbors.nearest_lists import without_self
from daskmm.manifold.neighbors.search import Index
from daskmm.manifold.records import Event
from daskmm.manifold.relaid import Relaid
from daskmm.manifold.state.engine import Engine, KeptRows
from daskmm.progress import announce

ENGINES: tuple[type[Engine], ...] = (Atlas, Cloud, Relaid)
"""The first starts a map, and takes over from one whose cache is of none of them."""

_FEWEST_IN_CLOUD = 200  # In fewer rows, a cloud cannot be told from a thinly sampled surface.
_MOST_ATLAS_COLUMNS = 3  # Rows this narrow have gaps that ranks can follow, and need no layout.
_SMOOTH = 0.25  # With this share of the rows on smooth parts, the atlas takes the rough ones too.
_MARGIN = 0.04  # A cloud must chain this much more to go back, so that maps do not flip.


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
    if not settings.allows_cloud or width <= _MOST_ATLAS_COLUMNS:
        return present
    if isinstance(present, Cloud):
        return _resurveyed(present, kept, rng)
    if count < _FEWEST_IN_CLOUD:
        return present
    cloud = Cloud.empty(settings, kept.points)
    if count >= SURVEY_GROWTH * present.rows_surveyed:
        announce("Choosing the scale")
        present.foreseen = scales, scale_of = choose_scales(kept.points, settings, rng)
        if smooth_share(scales, np.bincount(scale_of), kept.points, settings) >= _SMOOTH:
            return present
        announce("Finding neighbors")
        cloud.index = cloud.index.grown(kept.points)
        chained = _chaining_of(cloud.index)
    else:
        anchors = present.anchors
        some = evenly(np.arange(len(anchors)), MEDIAN_SAMPLE)
        rows = np.bincount(anchors.scale[some], anchors.size[some])
        if smooth_share(present.scales, rows, kept.points, settings) >= _SMOOTH:
            return present
        chained = chaining(some, anchors.near[some, :LINKS], lambda rows: anchors.near[rows])
    cloud.n_surveyed = count
    return present if chained >= CHAINED else cloud


def _resurveyed(cloud: Cloud, kept: KeptRows, rng: np.random.Generator) -> Atlas | Cloud:
    count, near = kept.points.shape[0], cloud.rows.near
    if count < SURVEY_GROWTH * cloud.n_surveyed:
        return cloud
    announce("Choosing the scale")
    cloud.n_surveyed, atlas = count, Atlas.empty(kept.settings, kept.points)
    atlas.foreseen = scales, scale_of = choose_scales(kept.points, kept.settings, rng)
    if smooth_share(scales, np.bincount(scale_of), kept.points, kept.settings) >= 2 * _SMOOTH:
        return atlas
    if count < _FEWEST_IN_CLOUD:  # Most were forgotten.
        return atlas
    if kept.outweighs_old:
        chained = _chaining_of(cloud.index.grown(kept.points))
    else:
        some = evenly(np.arange(len(near)), MEDIAN_SAMPLE)
        chained = chaining(some, near[some, :LINKS], lambda rows: near[rows])
    return atlas if chained >= CHAINED + _MARGIN else cloud


def _chaining_of(index: Index) -> float:
    def lists(rows: Array) -> Array:
        return without_self(*tasks.nearest(index, index.points[rows], LINKS + 1), rows)[0]

    some = evenly(np.arange(index.points.shape[0]), MEDIAN_SAMPLE)
    return chaining(some, lists(some), lists)


def _restored(engine: Engine, kept: KeptRows, rng: np.random.Generator) -> Cloud:
    """A cloud of the old rows with their ids and positions. It lays them out anew unless stored."""
    old = np.arange(kept.n_old)
    before = replace(kept, points=kept.points[: kept.n_old], zoom=engine.zoom)
    cloud = Cloud.restore(before, engine.labels(old), engine.positions(kept.points, old), rng)
    cloud.n_surveyed = kept.points.shape[0]
    if kept.settings.layout != "stored" and not isinstance(engine, Relaid):
        cloud.layout = None
    return cloud
