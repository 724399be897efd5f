"""Telling clouds from sheets and curves."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse

from daskmm.arrays import Array, Matrix
from daskmm.manifold.geometry.anchors import Scale
from daskmm.manifold.indexing import MEDIAN_SAMPLE, evenly
from daskmm.manifold.neighbors.searchers import Found
from daskmm.manifold.state.engine import KeptRows

_LINKS, _MORE_LINKS = 5, 20
_MANY_ROWS = 10_000  # Cliques of a few rows each are then too many to be the groups.
# `chaining` is about 0.42 on a plane of random rows, and 0.31 in a solid. Photographs of turning
# objects and faces have 0.42 to 0.56, and handwriting, spectra and embeddings 0.11 to 0.29.
_CHAINED = 0.36, 0.4  # A cloud has less. The second holds for one that was, so maps do not flip.
_SMOOTH = 0.25, 0.5  # Likewise for the share of the rows on smooth parts.
# Short texts can be as well chained, but have both hubs and uneven spacing. The number of lists
# that a row is in deviates by 2.2 to 5 there, and by 1.8 on random sheets. Neighbors' spacings
# differ by a median of over 0.13 in their logarithm, and by under 0.1 in those photographs.
_HUBS, _UNEVEN = 2.2, 0.115
_BLURRED = 0.25  # Seen at this share of its own radius, any cloud with three long axes is a solid.

ListsOf = Callable[[Array, int], Found]
"""Up to so many nearest others of each of these rows."""


def chaining(count: int, lists_of: ListsOf, links: int) -> float:
    """The share of links that are mutual, times the share of neighbors' links that stay among them.

    Both are high along curves and sheets, and fall with the dimension.
    """
    rows = evenly(evenly(np.arange(count), MEDIAN_SAMPLE), MEDIAN_SAMPLE * _LINKS // links)
    near, _ = lists_of(rows, links)
    links = near.shape[1]
    onward = lists_of(near.ravel().clip(0).astype(np.int64), links)[0].reshape(-1, links, links)
    mutual = (onward == rows[:, None, None]).any(axis=2).mean()
    closing = (onward[..., None] == near[:, None, None]).any(axis=3).mean()
    return float(mutual * closing * links / (links - 1))


def is_chained(points: Matrix, count: int, lists_of: ListsOf, was_cloud: bool) -> bool:
    """Whether the first ``count`` points lie along curves or sheets.

    Texts that share a phrase, and variants of one item, are as closely linked, but only in small
    cliques. So sparse rows, and many rows, must be chained by longer lists too, and few rows must
    not be lumpy.
    """
    many = count > _MANY_ROWS
    lengths = (_LINKS, _MORE_LINKS) if many or sparse.issparse(points) else (_LINKS,)
    chained = all(chaining(count, lists_of, links) >= _CHAINED[was_cloud] for links in lengths)
    return chained and (many or not _is_lumpy(*lists_of(np.arange(count), _LINKS)))


def _is_lumpy(near: Array, gap: Array) -> bool:
    listed, spacing = np.bincount(near[near >= 0], minlength=len(near)), np.log(gap[:, -1] + 1e-300)
    return bool(listed.std() > _HUBS and np.median(abs(spacing[near].T - spacing)) > _UNEVEN)


def is_cloud(
    scales: Sequence[Scale],
    rows: Array,
    kept: KeptRows,
    chained: Callable[[], bool],
    was_cloud: bool,
) -> bool:
    """``rows`` counts those at each scale. Only rough ones need their `chaining` measured."""
    smooth = np.array([scale.high > 0 for scale in scales])
    for at, scale in enumerate(scales):
        if scale.low >= 3 and not kept.settings.intrinsic_dim:
            if kept.settings.n_manifolds and not at:  # A solid has no thin places to cut at.
                return True
            some = evenly(kept.points, MEDIAN_SAMPLE)
            radius = np.median(np.linalg.norm(some - np.median(some, axis=0), axis=1))
            smooth[at] = not (scale.averaged and scale.radius > _BLURRED * radius)
    if np.average(smooth[: len(rows)], weights=rows) >= _SMOOTH[was_cloud]:
        return False
    return not chained()
