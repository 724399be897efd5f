"""Telling clouds from sheets and curves."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse

from daskmm.arrays import Array, Matrix
from daskmm.manifold.geometry.anchors import Scale
from daskmm.manifold.indexing import MEDIAN_SAMPLE, evenly
from daskmm.manifold.state.engine import KeptRows

_LINKS, MOST_LINKS = 5, 15
# `chaining` is about 0.42 on a plane of random rows, and 0.31 in a solid. Photographs of turning
# objects and faces have 0.42 to 0.56, and handwriting, spectra and embeddings 0.11 to 0.29.
_CHAINED = 0.36, 0.4  # A cloud has less. The second holds for one that was, so maps do not flip.
_SMOOTH = 0.25, 0.5  # Likewise for the share of the rows on smooth parts.
_BLURRED = 0.25  # Seen at this share of its own radius, any cloud with three long axes is a solid.


def chaining(points: Matrix, count: int, lists_of: Callable[[Array], Array]) -> float:
    """The share of links that are mutual, times the share of neighbors' links that stay among them.

    Both are high along curves and sheets, and fall with the dimension. ``lists_of`` gives the
    nearest others of any of the first ``count`` points. Texts that share a phrase are as closely
    linked, but only in small cliques, so sparse rows must be chained by longer lists too.
    """
    rows, found = evenly(np.arange(count), MEDIAN_SAMPLE), []
    for links in (_LINKS, MOST_LINKS) if sparse.issparse(points) else (_LINKS,):
        rows = evenly(rows, MEDIAN_SAMPLE * _LINKS // links)
        near = lists_of(rows)[:, :links]
        links = near.shape[1]
        onward = lists_of(near.ravel().clip(0).astype(np.int64))[:, :links].reshape(
            len(rows), links, links
        )
        mutual = (onward == rows[:, None, None]).any(axis=2).mean()
        closing = (onward[..., None] == near[:, None, None]).any(axis=3).mean()
        found.append(float(mutual * closing * links / (links - 1)))
    return min(found)


def is_cloud(
    scales: Sequence[Scale],
    rows: Array,
    kept: KeptRows,
    chained: Callable[[], float],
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
    return chained() < _CHAINED[was_cloud]
