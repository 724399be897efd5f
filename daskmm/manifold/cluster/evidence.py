"""What each link between two anchors says for and against their being one group."""

from dataclasses import dataclass, replace

import numpy as np

from daskmm.base.arrays import Array
from daskmm.manifold import tasks
from daskmm.manifold.cluster.contraction import AGAINST, CONTACT, SUPPORT
from daskmm.manifold.geometry.anchors import FARTHEST, Anchors
from daskmm.manifold.geometry.neighborhoods import lesser, tangent_fit
from daskmm.manifold.geometry.noise import is_hanging, is_noise
from daskmm.manifold.geometry.tangents import tangent_coordinates
from daskmm.manifold.indexing import MEDIAN_SAMPLE, distinct, evenly
from daskmm.manifold.state.settings import surrounding

# On rough data, ranks count from 1. These were chosen together with the contraction's constants.
_RANKS = 12  # Only so many nearest neighbors give evidence.
_SUPPORT_RANK = 2.8  # Support falls to 1/e at this blend of the two ends' ranks for each other.
_FARTHER_WEIGHT = 0.45  # The farther rank's weight in the blend.
_LENGTH_PENALTY = 0.55  # Support also falls with length, over the spacing at the ends.
_SPACING_RANKS = 3  # That spacing is the mean distance to so many, since one is too noisy.
_CONTACT_RANK = 4.1  # Contact falls to 1/e at this nearer rank.
# In few dimensions, ranks hardly show a valley between two peaks. So support is also scaled by the
# density, as measured at this neighbor.
_DENSITY_RANK = 9
_THINNEST = 0.1  # That scale's floor. A lower one would break up a group that is sparse throughout.
_PATH_RANK = 6  # Paths take edges up to this nearer rank: few enough to follow a bend.

# Between crossing sheets nearly all evidence is against. Along a line through noise, half may be.
_AGAINST_WEIGHT = 0.2
# Contact per support on surfaces. This makes a neck of support under an eighth of the strength.
_SMOOTH_CONTACT = 20.0
# A link gives no support if its ends have this many rows each, and are this many radii apart. Such
# a gap is not empty by chance.
_FULL, _EMPTY = 8, 6.0
# The share of its support that a link has lost at the horizon. With less, long links join small,
# sparse sheets. With more, thin sheets tear.
_FADE = 0.6
_PATH_HORIZONS = 1.5  # Paths take somewhat longer links, which makes geodesics straighter.
_CREASE = 0.5  # Among averaged anchors, a misfit up to this may be a noisy bend and no crossing.


@dataclass(frozen=True)
class Links:
    """Pairs of anchors (m, 2) with their lengths (m,) and their evidence (m, 3): see `contraction`.

    ``passable`` (m,) marks the links that geodesics may follow.
    """

    pairs: Array
    length: Array
    evidence: Array
    passable: Array

    def of(self, which: Array) -> "Links":
        return Links(*(column[which] for column in vars(self).values()))


def weigh_links(anchors: Anchors, which: Array) -> Links:
    """The links from the anchors ``which`` to their neighbors, each once, with their evidence."""
    asked = np.zeros(len(anchors), bool)
    asked[which] = True
    if not anchors.tangent.shape[1]:  # Ranks need no points, so none go to workers.
        anchors = replace(anchors, point=anchors.point[:0])
    links = Links(*tasks.map_rows(_weigh, (anchors, asked), which))
    on_sheets = which[anchors.dim[which] > 1]
    if anchors.settings.neighborhood != "robust" or not len(on_sheets):
        return links
    return replace(links, passable=_without_hanging(links, on_sheets, len(anchors)))


def _without_hanging(links: Links, on_sheets: Array, n_anchors: int) -> Array:
    """Marks the passable links (m,), but for those of the anchors ``on_sheets`` that only hang on.

    A path through such anchors could jump across a fold, from one row of noise to the next.
    """
    degrees = np.bincount(links.pairs[links.passable].ravel(), minlength=n_anchors)
    hanging = np.zeros(n_anchors, bool)
    hanging[on_sheets] = is_hanging(degrees[on_sheets])
    passable: Array = links.passable & ~hanging[links.pairs].any(axis=1)
    return passable


def _weigh(anchors: Anchors, asked: Array, which: Array) -> tuple[Array, Array, Array, Array]:
    """The fields of `Links` for ``which``, a block of the anchors that ``asked`` marks."""
    rule = anchors.settings.neighborhood
    k = anchors.neighbors.shape[1]
    at, rank = np.nonzero(anchors.neighbors[which] >= 0)
    first = which[at]
    second = anchors.neighbors[first, rank].astype(np.int64)
    listed = anchors.neighbors[second] == first[:, None].astype(np.int32)
    back = listed.argmax(axis=1)
    back[~listed[np.arange(len(back)), back]] = k
    once = (first < second) | (back == k) | ~asked[second]
    first, second, rank, back = first[once], second[once], rank[once], back[once]
    length = anchors.distances[first, rank]

    evidence, passable = np.zeros((len(first), 3)), np.ones(len(first), bool)
    if rule == "knn":
        evidence[:, SUPPORT] = 1
    elif rule == "growth":
        passable = anchors.grown[first, rank] | (anchors.grown[second, back % k] & (back < k))
        evidence[:, SUPPORT] = evidence[:, CONTACT] = passable
    else:
        smooth = (anchors.dim[first] > 0) | (anchors.dim[second] > 0)
        nearer, farther = np.minimum(rank, back), np.maximum(rank, back)
        if smooth.any():
            columns = (column[smooth] for column in (first, second, length, nearer))
            evidence[smooth], passable[smooth] = _by_tangents(anchors, *columns)
        if (rough := ~smooth).any():
            columns = (column[rough] for column in (first, second, length, nearer, farther))
            evidence[rough], passable[rough] = _by_ranks(anchors, *columns)
    return np.column_stack([first, second]), length, evidence, passable


def _by_tangents(
    anchors: Anchors, first: Array, second: Array, length: Array, nearer: Array
) -> tuple[Array, Array]:
    """The evidence (m, 3) of links on smooth data, and whether geodesics may follow them.

    A link is support if it lies in both ends' tangents, and counts against a join if it clearly
    does not. Each end has a rank, from 0, among the other's neighbors, and ``nearer`` is the lower
    of the two.
    """
    fit = tangent_fit(anchors, first, second, length)
    dim = np.maximum(anchors.dim[first], anchors.dim[second]).astype(np.int64)
    # Where close anchors meet widely spaced ones, the close side's horizon would not reach across.
    radii = _radii(anchors, first, second, length)
    horizon = np.maximum(lesser(anchors, anchors.horizon, first, second), 2 * np.ptp(radii, axis=0))
    outward = length / np.maximum(horizon, 1e-100)
    # A link past the horizon may reach the next turn of a rolled sheet, and is no sign of another.
    misfit = np.maximum(-fit - _CREASE * anchors.scale_of("averaged", first), 0) * (outward <= 1)
    full = np.minimum(anchors.size[first], anchors.size[second]) >= _FULL
    outward[full & (length > _EMPTY * radii.max(axis=0))] = np.inf
    outward[is_noise(anchors, first) | is_noise(anchors, second)] = np.inf
    evidence = np.zeros((len(first), 3))
    evidence[:, SUPPORT] = np.maximum(fit, 0) * np.where(outward <= 1, 1 - _FADE * outward**2, 0)
    evidence[:, AGAINST] = _AGAINST_WEIGHT * misfit * np.exp(-((nearer / surrounding(dim)) ** 2))
    has_necks = dim > 1  # A curve has none.
    evidence[:, CONTACT] = _SMOOTH_CONTACT * evidence[:, SUPPORT] * has_necks
    return evidence, (fit > 0) & (outward <= _PATH_HORIZONS)


def _radii(anchors: Anchors, first: Array, second: Array, length: Array) -> Array:
    """`Scale.radius` at both ends (2, m), converted from Euclidean distance to the map's metric."""
    radii = anchors.scale_of("radius", np.array([first, second]))
    if anchors.settings.manhattan:
        _, squares = tangent_coordinates(
            anchors.point, first, anchors.point, anchors.tangent, second
        )
        radii *= length / np.maximum(np.sqrt(squares), 1e-100)
    return radii


def _by_ranks(
    anchors: Anchors, first: Array, second: Array, length: Array, nearer: Array, farther: Array
) -> tuple[Array, Array]:
    """As `_by_tangents`, on rough data: support falls with both ranks, and with length."""
    ends, position = distinct(np.array([first, second]))
    distances = anchors.distances[ends, :_SPACING_RANKS]
    spacing = np.maximum(
        np.where(np.isfinite(distances), distances, distances[:, :1]).mean(axis=1), 1e-100
    )
    width = anchors.scale_of("width", ends)[position].max(axis=0)
    ranks = np.minimum(_RANKS * width, anchors.neighbors.shape[1])
    close = (nearer < ranks) & (length <= FARTHEST * anchors.reach(ends)[position].min(axis=0))
    blend = 1 + nearer + _FARTHER_WEIGHT * (np.minimum(farther, ranks) - nearer)
    stretch = length / np.sqrt(spacing[position]).prod(axis=0)
    evidence = np.zeros((len(first), 3))
    evidence[:, SUPPORT] = np.exp(
        -((blend / _SUPPORT_RANK / width) ** 2) - _LENGTH_PENALTY * stretch
    )
    evidence[:, CONTACT] = np.exp(-(1 + nearer) / _CONTACT_RANK)
    if (few := width > 1).any():
        sample = anchors.distances[evenly(np.arange(len(anchors)), MEDIAN_SAMPLE), _DENSITY_RANK]
        density = np.median(sample) ** 2 / anchors.distances[ends, _DENSITY_RANK][position].prod(
            axis=0
        )
        evidence[few, SUPPORT] *= np.clip(density[few], _THINNEST, 1)
    return evidence * close[:, None], close & (nearer < _PATH_RANK * width)
