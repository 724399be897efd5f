"""Keeping each sub-manifold's geodesics right, and embedding it."""

from dataclasses import replace

import numpy as np

from daskmm.arrays import Array
from daskmm.manifold import tasks
from daskmm.manifold.embed.geodesics import repair_conflict_paths, shortest_paths, spread_landmarks
from daskmm.manifold.embed.mds import landmark_mds, procrustes
from daskmm.manifold.geometry.neighborhoods import tangent_fit
from daskmm.manifold.geometry.noise import core
from daskmm.manifold.indexing import by_label
from daskmm.manifold.neighbors.graph import Adjacency, find_short_circuits
from daskmm.manifold.records import UNPLACED
from daskmm.manifold.state.model import Chart, Model

_TASK_STEPS = 1_000_000  # Edges that a task relaxes, at least: some tens of milliseconds.
_REPICK_GROWTH = 1.3  # Landmarks are picked anew when anchors have grown by this factor,
_REPICK_COVER = 2.0  # or when one lies this many times farther from them than any did.
_NEAR_TIE = 0.6  # An axis with this share of the last one's variance may stand in for it.
_SPARE_AXES = 4

_Job = tuple[int, Array]
"""A group, and some of its landmarks."""


def remove_short_circuits(model: Model, changed: Array) -> set[int]:
    """Cut the edges at ``changed`` that new anchors show up as false. Return the groups hit."""
    anchors = model.anchors
    edges = model.graph.touching(changed)
    first, second = np.ascontiguousarray(model.edges.ends[edges].T, np.int64)
    length = model.edges.length[edges]
    rejected = length > np.maximum(anchors.gap[first, -1], anchors.gap[second, -1])
    smooth = (anchors.dim[first] > 0) | (anchors.dim[second] > 0)
    if model.settings.neighborhood == "robust" and smooth.any():
        rejected[smooth] = tangent_fit(model, first[smooth], second[smooth], length[smooth]) < 0
    rejected &= anchors.group[first] == anchors.group[second]
    limits = 1.5 * length + model.reach(first) + model.reach(second)
    suspects = edges[rejected]
    is_short = suspects[find_short_circuits(model.graph.chains, suspects, limits[rejected])]
    model.graph.cut(is_short)
    return set(anchors.group[model.edges.ends[is_short, 0]].tolist()) - {UNPLACED}


def extend_geodesics(model: Model, joined: Array, added: Array) -> set[int]:
    """Reach the ``joined`` anchors, and repair the paths that the ``added`` edges (m, 2) shorten.

    Returns the groups whose landmarks no longer cover them.
    """
    anchors = model.anchors
    blank = np.zeros((len(joined), anchors.geodesic.shape[1]))
    for group, own in by_label(anchors.group[joined]):
        blank[own, : len(model.charts[group].landmarks)] = np.inf
    anchors.write("geodesic", joined, blank)
    near = anchors.near[joined]
    lends = (near >= 0) & (anchors.group[near] == anchors.group[joined, None])
    lends &= ~np.isin(near, joined)
    lender = near[np.arange(len(near)), lends.argmax(axis=1)]
    anchors.write("lag", joined, anchors.lag[lender] * lends.any(axis=1, keepdims=True))
    # An anchor that waited unplaced may have older edges into its group.
    added = np.concatenate([added, model.edges.ends[model.graph.touching(joined)]])
    table, tolerance = anchors.writable("geodesic"), model.settings.tolerance
    changed, former = repair_conflict_paths(
        model.graph.chains, anchors.group, table, added, tolerance
    )
    anchors.remember("geodesic", changed, former)
    uncovered = set()
    for group, own in by_label(anchors.group[joined]):
        chart = model.charts[group]
        remoteness = table[joined[own], : len(chart.landmarks)].min(axis=1).max()
        if remoteness > _REPICK_COVER * chart.cover:
            uncovered.add(group)
    return uncovered


def outgrown(model: Model, group: int) -> bool:
    return model.groups[group].n_anchors > _REPICK_GROWTH * model.charts[group].n_anchors


def compute_geodesics(
    model: Model, members: dict[int, Array], repick: set[int], rng: np.random.Generator
) -> dict[int, Chart]:
    """Fill the table for whole groups. Return their charts, with landmarks but no embedding yet."""
    anchors, charts, graphs = model.anchors, {}, {}
    batches: list[list[_Job]] = []
    load = _TASK_STEPS
    for group, own in members.items():
        graph = graphs[group] = model.graph.among(own)
        old = model.charts.get(group)
        if old and group not in repick and old.cover > 0 and np.isin(old.landmarks, own).all():
            charts[group], sources = old, np.searchsorted(own, old.landmarks)
        else:
            sources = _pick_landmarks(model, own, graph, rng)
            charts[group] = Chart(own[sources], np.empty(0), np.empty(0), 0.0, len(own))
        step = max(1, _TASK_STEPS // max(1, len(graph[1])), len(sources) // 64)
        for start in range(0, len(sources), step):
            if load >= _TASK_STEPS * 0.7:
                batches.append([])
                load = 0
            batches[-1].append((group, sources[start : start + step]))
            load += len(batches[-1][-1][1]) * len(graph[1])
    if not batches:
        return {}

    columns: dict[int, list[Array]] = {group: [] for group in members}
    results = tasks.spread(_columns, (graphs, anchors.geodesic.dtype), batches)
    for batch, blocks in zip(batches, results, strict=True):
        for (group, _), block in zip(batch, blocks, strict=True):
            columns[group].append(block)
    anchors.widen("geodesic", max(len(chart.landmarks) for chart in charts.values()))
    for group, own in members.items():
        distances = np.vstack(columns.pop(group)).T
        spare = anchors.geodesic.shape[1] - distances.shape[1]
        anchors.write("geodesic", own, np.pad(distances, ((0, 0), (0, spare))))
        if charts[group] is not model.charts.get(group):
            charts[group] = replace(charts[group], cover=float(distances.min(axis=1).max()))
    return charts


def _pick_landmarks(model: Model, own: Array, graph: Adjacency, rng: np.random.Generator) -> Array:
    count = model.settings.n_landmarks or len(own)
    if count >= len(own):
        return np.arange(len(own))
    # On rough data the farthest anchors are outliers, so chance has a say.
    appeal = np.where(model.anchors.dim[own] > 0, 1.0, rng.exponential(size=len(own)) ** -0.25)
    return np.unique(spread_landmarks(graph, appeal * np.where(core(model, own), 1, 1e-9), count))


def _columns(
    graphs: dict[int, Adjacency], dtype: np.dtype[np.generic], jobs: list[_Job]
) -> list[Array]:
    return [shortest_paths(graphs[group], sources).astype(dtype) for group, sources in jobs]


def embed(model: Model, chart: Chart, witnesses: Array, former: Array) -> Chart:
    """Solve a chart's embedding, and lay it so that the ``witnesses`` stay near ``former``."""
    table, wanted = model.anchors.geodesic, model.settings.n_components
    between = table[chart.landmarks, : len(chart.landmarks)]
    projection, offset, spectrum = landmark_mds(between, wanted + _SPARE_AXES)
    if len(witnesses):
        # Axes of nearly equal variance trade places by chance. Keep those that were shown.
        wanted = max(wanted, int((spectrum > _NEAR_TIE * spectrum[wanted - 1]).sum()))
    chart = replace(chart, projection=projection[:, :wanted], offset=offset[:wanted])
    if not len(witnesses):
        return chart
    return chart.moved(*procrustes(chart.project(table, witnesses), former))
