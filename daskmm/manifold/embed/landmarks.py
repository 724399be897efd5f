"""Picking each sub-manifold's landmarks, and measuring the geodesics to them."""

from dataclasses import replace

import numpy as np

from daskmm.arrays import Array
from daskmm.manifold import tasks
from daskmm.manifold.embed.charts import Chart, Embedding
from daskmm.manifold.embed.geodesics import shortest_paths, spread_landmarks
from daskmm.manifold.geometry.anchors import Anchors
from daskmm.manifold.geometry.noise import core
from daskmm.manifold.indexing import by_label
from daskmm.manifold.neighbors.graph import Adjacency, Graph

_TASK_STEPS = 1_000_000  # Edges that a task relaxes: some tens of milliseconds.
_FULL_TASK = 0.7  # A task with this share of those steps takes no more work.
_MOST_TASKS = 64  # Per group, for when every anchor is a landmark.
_REPICK_GROWTH = 1.3  # Landmarks are picked anew when anchors have grown by this factor,
_REPICK_COVER = 2.0  # or when one lies this many times farther from them than any did.
_CHANCE = 0.25  # On rough data the farthest anchors are outliers, so chance has this much say.

_Job = tuple[int, Array]
"""A group, and some of its landmarks."""


def outgrown(chart: Chart, n_anchors: int) -> bool:
    return n_anchors > _REPICK_GROWTH * chart.n_anchors


def outreached(embedding: Embedding, joined: Array) -> set[int]:
    """The groups whose landmarks do not cover the anchors that have ``joined`` them."""
    groups = set()
    for group, own in by_label(embedding.group[joined]):
        chart = embedding.charts[group]
        remoteness = embedding.geodesic[joined[own], : len(chart.landmarks)].min(axis=1).max()
        if remoteness > _REPICK_COVER * chart.cover:
            groups.add(group)
    return groups


def unreached(embedding: Embedding, joined: Array) -> Array:
    """The geodesics of anchors that have ``joined`` groups, before any path leads to them."""
    blank = np.zeros((len(joined), embedding.geodesic.shape[1]))
    for group, own in by_label(embedding.group[joined]):
        blank[own, : len(embedding.charts[group].landmarks)] = np.inf
    return blank


def compute_geodesics(
    anchors: Anchors,
    graph: Graph,
    embedding: Embedding,
    members: dict[int, Array],
    repick: set[int],
    rng: np.random.Generator,
) -> tuple[dict[int, Chart], dict[int, Array]]:
    """Whole groups' charts, with landmarks but no embedding yet, and their members' geodesics."""
    charts, graphs, load = {}, {}, _TASK_STEPS
    batches: list[list[_Job]] = []
    for group, own in members.items():
        among = graphs[group] = graph.among(own)
        old = embedding.charts.get(group)
        if old and group not in repick and old.cover > 0 and np.isin(old.landmarks, own).all():
            charts[group], sources = old, np.searchsorted(own, old.landmarks)
        else:
            sources = _pick(anchors, graph, own, among, rng)
            charts[group] = Chart(own[sources], np.empty(0), np.empty(0), 0.0, len(own))
        step = max(1, _TASK_STEPS // max(1, len(among[1])), len(sources) // _MOST_TASKS)
        for start in range(0, len(sources), step):
            if load >= _TASK_STEPS * _FULL_TASK:
                batches.append([])
                load = 0
            batches[-1].append((group, sources[start : start + step]))
            load += len(batches[-1][-1][1]) * len(among[1])

    columns: dict[int, list[Array]] = {group: [] for group in members}
    results = tasks.spread(_columns, (graphs, embedding.geodesic.dtype), batches)
    for batch in batches:
        for (group, _), block in zip(batch, results.pop(0), strict=True):
            columns[group].append(block)
    geodesics = {group: np.vstack(columns.pop(group)).T for group in members}
    for group, distances in geodesics.items():
        if charts[group] is not embedding.charts.get(group):
            charts[group] = replace(charts[group], cover=float(distances.min(axis=1).max()))
    return charts, geodesics


def _pick(
    anchors: Anchors, graph: Graph, own: Array, among: Adjacency, rng: np.random.Generator
) -> Array:
    count = anchors.settings.n_landmarks or len(own)
    if count >= len(own):
        return np.arange(len(own))
    appeal = np.where(anchors.dim[own] > 0, 1.0, rng.exponential(size=len(own)) ** -_CHANCE)
    appeal *= np.where(core(anchors, graph, own), 1, 1e-9)
    return np.unique(spread_landmarks(among, appeal, count))


def _columns(
    graphs: dict[int, Adjacency], dtype: np.dtype[np.generic], jobs: list[_Job]
) -> list[Array]:
    return [shortest_paths(graphs[group], sources).astype(dtype) for group, sources in jobs]
