"""Telling background noise from the anchors that lie on smooth groups."""

import numpy as np

from daskmm.base.arrays import Array
from daskmm.manifold.geometry.anchors import Anchors
from daskmm.manifold.indexing import MEDIAN_SAMPLE, evenly
from daskmm.manifold.neighbors.graph import Graph

# In noise the third neighbor is this many times farther than is usual, and even the better edges
# cost this much. Sparse sheets have cheap edges, and crossings are not sparse.
_SPARSE, _ROUGH = 1.6, 0.6
# Even at its rim, a sheet's anchors have over this share of the usual number of links. Noise that
# happens to lie in line with a few neighbors has fewer.
_FIRM = 0.5


def is_noise(anchors: Anchors, which: Array) -> Array:
    """Marks those of ``which`` that lie far from their neighbors, and in no plane with them."""
    sample = evenly(np.arange(len(anchors)), MEDIAN_SAMPLE)
    if not len(sample := sample[anchors.dim[sample] > 0]):
        return np.zeros(np.shape(which), bool)
    to_third = anchors.distances[:, min(2, anchors.distances.shape[1] - 1)]
    distances = to_third[which]
    rough = anchors.curvature[which] * np.where(np.isfinite(distances), distances, 0) > _ROUGH
    noise: Array = (distances > _SPARSE * np.median(to_third[sample])) & rough
    return noise


def is_hanging(degrees: Array) -> Array:
    """Marks the smooth anchors that merely hang on, from the numbers of links that they have."""
    hanging: Array = degrees < _FIRM * np.median(degrees)
    return hanging


def core(anchors: Anchors, graph: Graph, members: Array) -> Array:
    """Mark the ``members`` that may be landmarks or ends of bridges: not noise, and well linked."""
    smooth = anchors.dim[members] > 0
    if not smooth.any() or anchors.settings.neighborhood != "robust":
        return np.ones(len(members), bool)
    hanging = smooth & is_hanging(graph.degrees(members))
    fit: Array = ~(hanging | is_noise(anchors, members))
    return fit if 2 * fit.sum() > len(members) else np.ones(len(members), bool)
