"""Which rules suit the rows: the atlas's for sheets and curves, or the cloud's for all others.

The atlas takes over only when the map may be redrawn. The cloud can take over at any time, because
it can go on from any groups and positions, and changes them only a little in each batch.
"""

from dataclasses import replace

import numpy as np

from daskmm.base.arrays import Array
from daskmm.manifold import tasks
from daskmm.manifold.atlas.rules import SURVEY_GROWTH, Atlas
from daskmm.manifold.cloud.graph import NEIGHBORS
from daskmm.manifold.cloud.rules import Cloud
from daskmm.manifold.geometry.roughness import is_chained, is_cloud, is_piled
from daskmm.manifold.geometry.scales import choose_scales
from daskmm.manifold.neighbors.index import Index
from daskmm.manifold.records import MOST_MOVEMENT, MOST_REGROUPED, Event
from daskmm.manifold.state.model import MapState
from daskmm.manifold.state.parts import Rules, Shown
from daskmm.manifold.state.sample import REVIEW_GROWTH, Sample
from daskmm.manifold.state.settings import FEW_COLUMNS
from daskmm.manifold.succession import take_over
from daskmm.parallel.progress import announce

RULES: tuple[type[Rules], ...] = (Atlas, Cloud)
"""The first starts a map, and stands in for stored rules that this release does not know."""

_FEWEST_IN_CLOUD = 2 * NEIGHBORS  # With fewer rows, each would be tied to most of the others.
_NEW_PICTURE = 0.5  # After moving by this share of its radius, a map is not recognized again.


def learn(model: MapState, n_old: int, rng: np.random.Generator) -> tuple[Event, ...]:
    """Have the rules learn the sampled rows from ``n_old`` on. Other rules may take over first."""
    sample, former = model.sample(n_old), model.rules
    if not _is_choice_due(model, sample):
        return former.learn(sample, rng)
    is_first_choice, model.n_chosen = n_old < _FEWEST_IN_CLOUD, len(sample)
    may_hand_over = isinstance(former, Atlas) and not (sample.is_large or is_first_choice)
    index = Index(sample.settings.manhattan)
    if may_hand_over:  # The old rows then have a segment of their own, which is built only once.
        index = index.add(sample.points[:n_old])
    kind, sample = _suited(sample, index.add(sample.points), isinstance(former, Cloud), rng)
    if isinstance(former, kind):
        return former.learn(sample, rng)
    if may_hand_over:
        hand_to_cloud(model, n_old, index)
        return model.rules.learn(sample, rng)
    model.rules = kind.empty(sample.settings, sample.points)
    events = model.rules.learn(replace(sample, n_old=0), rng)
    return take_over(model.rules, former, sample) if n_old else events


def hand_to_cloud(model: MapState, n_old: int, index: Index | None = None) -> None:
    """Let the cloud take over the first ``n_old`` sampled rows, with their ids and positions."""
    sample, rules = model.sample(n_old), model.rules
    shown = Shown.by(rules, sample.points, n_old)
    columns = {name: getattr(sample, name)[:n_old] for name in ("points", "copies", "batch")}
    # Under the options that gave those ids and positions. The next `learn` applies new ones.
    sample = replace(sample, settings=rules.settings, index=index, **columns)
    model.rules = Cloud.restore(sample, shown, np.random.default_rng(sample.settings.seed))


def is_unsteady(model: MapState, n_old: int, moved: float, changed: float) -> bool:
    """Whether the rules are an atlas that has changed the first ``n_old`` rows for no good reason.

    ``moved`` is their movement, and ``changed`` the share of them that have another id. Sheets and
    curves have one true map, and may move to come closer to it. Solids and rough rows have none, so
    the atlas would only trade one picture of them for another.
    """
    atlas, settings = model.rules, model.settings
    if moved <= MOST_MOVEMENT and changed <= MOST_REGROUPED:
        return False
    if not isinstance(atlas, Atlas) or not settings.allows_cloud or settings.intrinsic_dim:
        return False
    dim, sizes, sample = atlas.graph.anchors.dim, atlas.graph.anchors.size, model.sample(n_old)
    is_solid = dim > max(2, settings.n_components)
    # A large batch may redraw the map. But a solid that gets a new picture then will do so again.
    has_no_map = is_solid & (moved > _NEW_PICTURE) if sample.is_large else is_solid | (dim == 0)
    return not sample.is_small and 2 * sizes[has_no_map].sum() > sizes.sum()


def _is_choice_due(model: MapState, sample: Sample) -> bool:
    may_change = isinstance(model.rules, Atlas) or sample.may_redraw
    # Curves look like a cloud until they have enough rows, so a small cloud is asked often.
    growth = REVIEW_GROWTH if isinstance(model.rules, Cloud) and sample.is_small else SURVEY_GROWTH
    has_grown = len(sample) >= growth * model.n_chosen
    if not (sample.settings.allows_cloud and may_change and has_grown):
        return False
    if len(sample) < _FEWEST_IN_CLOUD:
        return is_piled(sample)
    # In few columns the cloud would cut a scatter at chance gaps. Answers on a scale mostly repeat.
    is_wide = sample.points.shape[1] > FEW_COLUMNS
    return is_wide or (is_piled(sample) and bool(np.median(sample.copies) > 1))


def _suited(
    sample: Sample, index: Index, was_cloud: bool, rng: np.random.Generator
) -> tuple[type[Rules], Sample]:
    """The rules for this sample, and the sample with the work that they need not do again."""
    announce("Choosing the scale")
    scales, scale_of = choose_scales(sample.points, sample.settings, rng)

    def lists_of(rows: Array, k: int) -> tuple[Array, Array]:
        return index.query_own(rows, k, tasks.parallel_map)

    def chained() -> bool:
        announce("Finding neighbors")
        smallest = sample.settings.min_manifold_size
        return is_chained(sample.points, len(sample), lists_of, was_cloud, smallest)

    if is_cloud(scales, np.bincount(scale_of), sample, chained, was_cloud):
        return Cloud, replace(sample, index=index)
    return Atlas, replace(sample, scales=(scales, scale_of))
