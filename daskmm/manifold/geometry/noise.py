"""Telling background noise from the anchors that lie on smooth sub-manifolds."""

import numpy as np

from daskmm.arrays import Array
from daskmm.manifold.indexing import evenly
from daskmm.manifold.state.model import Model

# A stray's third neighbor is this many times farther than is usual, and even its better edges cost
# this much. Sparse sheets have cheap edges, and crossings are not sparse.
_SPARSE, _ROUGH = 1.6, 0.6


def is_stray(model: Model, which: Array) -> Array:
    anchors = model.anchors
    sample = evenly(np.arange(len(anchors)), 500)
    if not len(sample := sample[anchors.dim[sample] > 0]):
        return np.zeros(np.shape(which), bool)
    rank = min(2, anchors.gap.shape[1] - 1)
    sparse = anchors.gap[which, rank] > _SPARSE * np.median(anchors.gap[sample, rank])
    stray: Array = sparse & (anchors.curvature[which] * _finite(anchors.gap[which, rank]) > _ROUGH)
    return stray


def core(model: Model, members: Array) -> Array:
    """Marks the members fit to be landmarks or ends of bridges: not those that merely hang on."""
    smooth = model.anchors.dim[members] > 0
    if not smooth.any() or model.settings.neighborhood != "robust":
        return np.ones(len(members), bool)
    hanging = smooth & (model.graph.degrees(members) < 3)
    fit: Array = ~(hanging | is_stray(model, members))
    return fit if 2 * fit.sum() > len(members) else np.ones(len(members), bool)


def _finite(values: Array) -> Array:
    return np.where(np.isfinite(values), values, 0)
