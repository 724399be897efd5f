"""The paper's baselines do what they are known for, so that comparing with them is fair."""

import numpy as np

from benchmarks import manifold_baselines as baselines
from benchmarks import shapes
from benchmarks.shapes import accuracy, disparity


def test_d_c_finds_and_unrolls_separate_parts():
    shape = shapes.roll(1400, 5)
    labels, mapped = baselines.decompose_compose(shape.rows, 8)
    assert accuracy(shape.groups, labels) == 1
    assert disparity(shape.flat[shape.groups == 0], mapped[shape.groups == 0]) < 0.01
    assert baselines.residual_variance(shape.rows, shape.groups, mapped) < 0.02


def test_smmc_parts_crossing_planes_where_k_means_cannot():
    shape = shapes.planes(1000, noise=0.005)
    assert accuracy(shape.groups, baselines.smmc(shape.rows, 2, 2)[0]) > 0.95
    assert accuracy(shape.groups, baselines.k_means(shape.rows, 2)[0]) < 0.7


def test_isomap_labels_far_apart_blobs_and_a_random_map_leaves_all_variance():
    rng = np.random.default_rng(0)
    groups = np.arange(200) % 2
    rows = rng.normal(size=(200, 3)) + 30 * groups[:, None]
    assert accuracy(groups, baselines.isomap(rows, 2, 5)[0]) == 1
    assert baselines.residual_variance(rows, groups, rng.random((200, 2))) > 0.95
