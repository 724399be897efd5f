"""What each rule of the cloud's layout earns: ``python -m benchmarks.layout_rules DATA [RULE...]``.

A rule is switched off through its constant or its function. The rows are then laid out in one fit
and over batches, as in `cloud_rules`. Neighbors are searched once, and no groups are found. Each
line gives the changes from the usual figures. "Placed" is the recall of new rows before a review.
Old rows' movement is "moved" in the worst small batch, and "redrawn" on average in large ones.
"""

from contextlib import contextmanager
from inspect import unwrap
from itertools import pairwise
from unittest.mock import patch

import numpy as np
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr
from sklearn.neighbors import NearestNeighbors

from benchmarks.cloud_rules import compare_rules, sample_of
from benchmarks.map_measures import ten_nearest, vote
from daskmm.compiled import sum_kernel
from daskmm.manifold.cloud.graph import NEIGHBORS, KnnGraph
from daskmm.manifold.cloud.neighbor_layout import NeighborLayout
from daskmm.manifold.embed import attraction, descent, repulsion
from daskmm.manifold.embed.diagnostics import movement
from daskmm.manifold.state.sample import REVIEW_GROWTH
from daskmm.manifold.state.table import Table

RULES = {
    "exaggeration": ("descent._EXAGGERATION", 1.0),
    "frame": ("descent._FRAME_PULL", 0.0),
    "momentum": ("descent._MOMENTUM", 0.0),
    "small start": ("descent._START_SHARE", 1.0),
    "half the steps": ("descent.STEPS", descent.STEPS // 2),
    "half a review's steps": ("descent.REFINING_STEPS", descent.REFINING_STEPS // 2),
    "old rows' movement": ("descent.MAX_OLD_MOVEMENT", 0.0),
    "weights by rank": ("attraction.WEIGHTS", np.full(attraction.LINKS, 1 / attraction.LINKS, "f")),
    "settling": ("attraction._SETTLING_STEPS", 0),
    "sharpening": ("repulsion._SHARPENING", 0.0),
    "fine cells": ("repulsion.CELL", 1.0),
    "extra axes": ("frame._TRIED_AXES", 2),
}


@contextmanager
def switched_off(rule):
    """Kernels have their constants built in, so those that use any are compiled again."""
    target, off = RULES[rule]
    kernels, settle = ("attraction", "_advance", "_limit_movement"), unwrap(attraction.settle)
    with (
        patch(f"daskmm.manifold.embed.{target}", off),
        patch.multiple(descent, **{own: sum_kernel(unwrap(vars(descent)[own])) for own in kernels}),
        patch("daskmm.manifold.cloud.neighbor_layout.settle", sum_kernel(settle)),
    ):
        repulsion._kernel.cache_clear()
        yield


def recall(true, shown):
    return float((true[:, :10, None] == shown[:, None]).any(axis=2).mean())


class Case:
    """A `Life`, with all that does not depend on the layout's rules."""

    def __init__(self, life):
        self.life, ends = life, [len(neighbors) for neighbors, _ in life.lists]
        self.starts, self.every = [0, *ends[:-1]], np.arange(ends[-1])
        self.true, self.some = ten_nearest(life.points, self.every), self.every[:: ends[-1] // 500]
        self.distances = pdist(life.points[self.some])
        self.nearest_old = [None] + [
            NearestNeighbors()
            .fit(life.points[:start])
            .kneighbors(life.points[start:end], NEIGHBORS)
            for start, end in pairwise(ends)
        ]

    def scores(self, when, positions):
        shown = ten_nearest(positions, self.every)
        return {
            f"{when}: recall": recall(self.true, shown),
            f"{when}: vote": vote(self.life.labels, self.every, shown),
            f"{when}: order": spearmanr(self.distances, pdist(positions[self.some]))[0],
        }

    def measure(self, settings, seed):
        graph, rng = KnnGraph.empty(settings), np.random.default_rng(seed)
        layout = NeighborLayout.of(graph, np.empty((0, 2)), 1.0, 0)
        placed, moved, redrawn = [], [], []
        for at, (neighbors, distances) in enumerate(self.life.lists):
            sample = sample_of(
                self.life.points[: len(neighbors)], self.starts[: at + 1], 0, settings
            )
            graph.rows, old = Table(neighbors=neighbors, distances=distances), layout.rows.position
            steps, nearest = self.nearest_old[at] or (distances, neighbors)
            layout.add(sample, nearest.astype(np.int32), steps)
            new = layout.rows.position[sample.n_old :].copy()
            if len(sample) >= REVIEW_GROWTH * layout.n_settled:
                layout = layout.reviewed(sample, rng)
            if not sample.is_large:
                shown = NearestNeighbors().fit(old).kneighbors(new, 10)[1]
                placed.append(recall(nearest, shown))
                moved.append(movement(old, layout.rows.position[: len(old)]))
            elif len(old):
                redrawn.append(movement(old, layout.rows.position[: len(old)]))
        fit = NeighborLayout.drawn(graph, sample, old[:0], rng)
        return (
            self.scores("fit", fit.rows.position)
            | self.scores("batches", layout.rows.position)
            | {"placed": np.mean(placed), "moved": max(moved), "redrawn": np.mean(redrawn)}
        )


def main():
    compare_rules(__doc__, RULES, switched_off, lambda life: Case(life).measure, seeds=1, rows=4000)


if __name__ == "__main__":
    main()
