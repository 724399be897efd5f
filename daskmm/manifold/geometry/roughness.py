"""Telling clouds from sheets and curves."""

from collections.abc import Callable, Sequence

import numpy as np

from daskmm.arrays import Array, Matrix
from daskmm.manifold.geometry.anchors import Scale
from daskmm.manifold.indexing import MEDIAN_SAMPLE, evenly
from daskmm.manifold.state.settings import Settings

LINKS = 5
# `chaining` is about 0.42 on a plane of random rows, and 0.31 in a solid. Photographs of turning
# objects and faces have 0.42 to 0.56, and handwriting, spectra and embeddings 0.11 to 0.29.
CHAINED = 0.36
_BLURRED = 0.25  # Seen at this share of its own radius, any cloud with three long axes is a solid.


def chaining(rows: Array, near: Array, lists_of: Callable[[Array], Array]) -> float:
    """The share of links that are mutual, times the share of neighbors' links that stay among them.

    Both are high along curves and sheets, and fall with the dimension. ``near`` lists the `LINKS`
    nearest of ``rows``, and ``lists_of`` those of any rows.
    """
    onward = lists_of(near.ravel().clip(0))[:, :LINKS].reshape(len(rows), LINKS, LINKS)
    mutual = (onward == rows[:, None, None]).any(axis=2).mean()
    closing = (onward[..., None] == near[:, None, None]).any(axis=3).mean()
    return float(mutual * closing * LINKS / (LINKS - 1))


def smooth_share(scales: Sequence[Scale], rows: Array, points: Matrix, settings: Settings) -> float:
    """The share of the rows that have tangents. ``rows`` counts them at each scale.

    A solid has no thin places to cut at, so with a count of groups to find, it is a cloud.
    """
    smooth = np.array([scale.high > 0 for scale in scales])
    for at, scale in enumerate(scales):
        if scale.low >= 3 and not settings.intrinsic_dim:
            some = evenly(points, MEDIAN_SAMPLE)
            radius = np.median(np.linalg.norm(some - np.median(some, axis=0), axis=1))
            blurred = scale.averaged and scale.radius > _BLURRED * radius
            smooth[at] = not (blurred or settings.n_manifolds)
    return float(np.average(smooth[: len(rows)], weights=rows))
