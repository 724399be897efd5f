"""Each sub-manifold's dimension, and how faithful its chart is."""

import numpy as np

from daskmm.arrays import Array
from daskmm.manifold.embed.charts import Embedding
from daskmm.manifold.embed.geodesics import shortest_paths
from daskmm.manifold.geometry.anchors import Anchors
from daskmm.manifold.indexing import by_label, evenly
from daskmm.manifold.neighbors.nearest_lists import adjacency
from daskmm.manifold.records import UNPLACED

_SAMPLE = 1000  # Anchors per sub-manifold that the estimates rest on.
_SOURCES = 6  # Rows of a cloud's group that geodesics are measured from.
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


def diagnose_cloud(
    near: Array, gap: Array, group: Array, positions: Array, dim: int | None, width: int
) -> dict[int, tuple[int, float]]:
    """With geodesics that stay within each group, from a few of its rows."""
    from scipy.spatial.distance import cdist

    found, place = {}, np.empty(len(near), np.int32)
    for label, own in by_label(group):
        if label == UNPLACED:
            continue
        place[own], sources = np.arange(len(own)), evenly(np.arange(len(own)), _SOURCES)
        lists = np.where((near[own] >= 0) & (group[near[own]] == label), place[near[own]], -1)
        geodesic = shortest_paths(adjacency(lists, gap[own]), sources)
        mapped, reached = cdist(positions[own[sources]], positions[own]), np.isfinite(geodesic)
        dimension = dim or _levina_bickel(near, gap, group, evenly(own, _SAMPLE), width)
        found[label] = dimension, _unexplained(geodesic[reached], mapped[reached])
    return found


def _dimension(anchors: Anchors, group: Array, own: Array) -> int:
    """That of most tangents, or without them Levina and Bickel's estimate from distances."""
    if dim := anchors.settings.intrinsic_dim or int(np.bincount(anchors.dim[own]).argmax()):
        return dim
    return _levina_bickel(anchors.near, anchors.gap, group, own, anchors.point.shape[1])


def _levina_bickel(near: Array, gap: Array, group: Array, own: Array, width: int) -> int:
    near, gap = near[own, :_NEIGHBORS], gap[own, :_NEIGHBORS]
    inside = (near >= 0) & (group[near] == group[own[0]]) & (gap > 0)
    farthest = np.where(inside, gap, 0).max(axis=1)[np.nonzero(inside)[0]]
    growth = np.log(farthest / gap[inside]).sum()
    estimate = (inside.sum() - len(own)) / growth if growth > 0 else np.inf
    return int(min(max(1, np.round(estimate)), len(own) - 1, width))


def _residual_variance(embedding: Embedding, group: int, own: Array) -> float:
    from scipy.spatial.distance import cdist

    landmarks = embedding.charts[group].landmarks
    geodesic = embedding.geodesic[own, : len(landmarks)].ravel().astype(np.float64)
    mapped = cdist(embedding.positions(own), embedding.positions(landmarks)).ravel()
    return _unexplained(geodesic, mapped)


def _unexplained(geodesic: Array, mapped: Array) -> float:
    if not np.ptp(geodesic) or not np.ptp(mapped):
        return 0.0
    return float(max(0, 1 - np.corrcoef(geodesic, mapped)[0, 1] ** 2))
