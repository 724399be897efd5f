"""Telling clouds from sheets and curves."""

from collections.abc import Callable, Sequence

import numpy as np

from daskmm.arrays import Array
from daskmm.manifold.geometry.anchors import Scale
from daskmm.manifold.indexing import MEDIAN_SAMPLE, evenly
from daskmm.manifold.state.engine import KeptRows

LINKS = 5
# `chaining` is about 0.42 on a plane of random rows, and 0.31 in a solid. Photographs of turning
# objects and faces have 0.42 to 0.56, and handwriting, spectra and embeddings 0.11 to 0.29.
_CHAINED = 0.36, 0.4  # A cloud has less. The second holds for one that was, so maps do not flip.
_SMOOTH = 0.25, 0.5  # Likewise for the share of the rows on smooth parts.
_BLURRED = 0.25  # Seen at this share of its own radius, any cloud with three long axes is a solid.


def chaining(count: int, lists_of: Callable[[Array], Array]) -> float:
    """The share of links that are mutual, times the share of neighbors' links that stay among them.

    Both are high along curves and sheets, and fall with the dimension. ``lists_of`` gives the
    nearest others of any of the ``count`` rows.
    """
    rows = evenly(np.arange(count), MEDIAN_SAMPLE)
    near = lists_of(rows)[:, :LINKS]
    onward = lists_of(near.ravel().clip(0))[:, :LINKS].reshape(len(rows), LINKS, LINKS)
    mutual = (onward == rows[:, None, None]).any(axis=2).mean()
    closing = (onward[..., None] == near[:, None, None]).any(axis=3).mean()
    return float(mutual * closing * LINKS / (LINKS - 1))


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
