"""Which rows are taken for curves, and which for a cloud."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors

from daskmm import IMMIsomap
from daskmm.manifold.geometry.roughness import is_chained


def variants(n_items):
    """Eight variants of each item, too unlike for near-copies; and their items and kinds."""
    rng = np.random.default_rng(0)
    kinds, items = rng.integers(6, size=n_items), np.tile(np.arange(n_items), 8)
    centers = rng.normal(rng.normal(0, 3, (6, 32))[kinds])
    return rng.normal(centers[items], 0.4), items, kinds[items]


def test_the_variants_of_few_items_are_grouped_by_item():
    X, items, _ = variants(60)
    assert adjusted_rand_score(items, IMMIsomap().fit(X).labels_) > 0.99


def test_the_variants_of_many_items_are_grouped_by_kind():
    X, _, kinds = variants(1500)
    assert adjusted_rand_score(kinds, IMMIsomap().fit(X).labels_) > 0.99


@pytest.mark.parametrize("was_cloud", [False, True])
def test_a_long_rough_curve_is_chained(was_cloud):
    walk = np.random.default_rng(0).normal(size=(12_000, 8)).cumsum(axis=0)
    near = NearestNeighbors(n_neighbors=20).fit(walk).kneighbors(return_distance=False)
    assert is_chained(walk, len(walk), lambda rows, links: near[rows, :links], was_cloud)
