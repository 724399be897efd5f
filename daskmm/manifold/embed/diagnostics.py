"""Each sub-manifold's dimension, and how faithful its chart is."""

import numpy as np
from scipy.spatial.distance import cdist

from daskmm.arrays import Array
from daskmm.manifold.embed.charts import Embedding
from daskmm.manifold.geometry.anchors import Anchors
from daskmm.manifold.indexing import by_label, evenly
from daskmm.manifold.records import UNPLACED

_SAMPLE = 1000  # Anchors per sub-manifold that the estimates rest on.
_NEIGHBORS = 10  # The low end of what Levina and Bickel advise, which suits small groups.


def diagnose(anchors: Anchors, embedding: Embedding) -> dict[int, tuple[int, float]]:
    samples = ((g, evenly(own, _SAMPLE)) for g, own in by_label(embedding.group) if g != UNPLACED)
    return {
        group: (
            _dimension(anchors, embedding.group, own),
            _residual_variance(embedding, group, own),
        )
        for group, own in samples
    }


def _dimension(anchors: Anchors, group: Array, own: Array) -> int:
    """That of most tangents, or without them Levina and Bickel's estimate from distances."""
    if dim := anchors.settings.intrinsic_dim or int(np.bincount(anchors.dim[own]).argmax()):
        return dim
    near, gap = anchors.near[own, :_NEIGHBORS], anchors.gap[own, :_NEIGHBORS]
    inside = (near >= 0) & (group[near] == group[own[0]]) & (gap > 0)
    farthest = np.where(inside, gap, 0).max(axis=1)[np.nonzero(inside)[0]]
    growth = np.log(farthest / gap[inside]).sum()
    estimate = (inside.sum() - len(own)) / growth if growth > 0 else np.inf
    return int(min(max(1, np.round(estimate)), len(own) - 1, anchors.point.shape[1]))


def _residual_variance(embedding: Embedding, group: int, own: Array) -> float:
    landmarks = embedding.charts[group].landmarks
    geodesic = embedding.geodesic[own, : len(landmarks)].ravel().astype(np.float64)
    mapped = cdist(embedding.positions(own), embedding.positions(landmarks)).ravel()
    if not np.ptp(geodesic) or not np.ptp(mapped):
        return 0.0
    return float(max(0, 1 - np.corrcoef(geodesic, mapped)[0, 1] ** 2))
