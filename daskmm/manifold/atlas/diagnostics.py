"""The table of sub-manifolds."""

import numpy as np
from scipy.spatial.distance import cdist

from daskmm.arrays import Array
from daskmm.manifold.extend.placing import labels_of
from daskmm.manifold.indexing import by_label, evenly
from daskmm.manifold.records import UNPLACED, Manifold
from daskmm.manifold.state.model import Model

_SAMPLE = 1000  # Anchors per sub-manifold that the estimates rest on.


def describe(model: Model) -> tuple[Manifold, ...]:
    """One record per sub-manifold, by id."""
    if model.provisional:
        return ()
    labels = labels_of(model, model.arrivals.row)
    sizes = np.bincount(labels[labels != UNPLACED])
    samples = (
        (g, evenly(own, _SAMPLE)) for g, own in by_label(model.anchors.group) if g != UNPLACED
    )
    return tuple(
        Manifold(
            group, int(sizes[group]), _dimension(model, own), _residual_variance(model, group, own)
        )
        for group, own in samples
    )


def _dimension(model: Model, own: Array) -> int:
    """That of most tangents, or without them Levina and Bickel's estimate from distances."""
    anchors = model.anchors
    if dim := model.settings.intrinsic_dim or int(np.bincount(anchors.dim[own]).argmax()):
        return dim
    near, gap = anchors.near[own, :10], anchors.gap[own, :10]
    inside = (near >= 0) & (anchors.group[near] == anchors.group[own[0]]) & (gap > 0)
    farthest = np.where(inside, gap, 0).max(axis=1)[np.nonzero(inside)[0]]
    growth = np.log(farthest / gap[inside]).sum()
    estimate = (inside.sum() - len(own)) / growth if growth > 0 else np.inf
    return int(min(max(1, np.round(estimate)), len(own) - 1, anchors.point.shape[1]))


def _residual_variance(model: Model, group: int, own: Array) -> float:
    landmarks = model.charts[group].landmarks
    geodesic = model.anchors.geodesic[own, : len(landmarks)].ravel().astype(np.float64)
    mapped = cdist(model.positions(own), model.positions(landmarks)).ravel()
    if not np.ptp(geodesic) or not np.ptp(mapped):
        return 0.0
    return float(max(0, 1 - np.corrcoef(geodesic, mapped)[0, 1] ** 2))
