"""Which rows are taken for curves, and which for a cloud."""

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from daskmm import CIPCA, IMMIsomap
from daskmm.manifold.geometry.roughness import is_chained
from daskmm.manifold.geometry.scales import choose_scales
from daskmm.manifold.state.options import settings_from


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
@pytest.mark.parametrize("count", [500, 12_000])
def test_a_rough_curve_is_chained(count, was_cloud):
    walk = np.random.default_rng(0).normal(size=(count, 8)).cumsum(axis=0)
    gap, near = NearestNeighbors(n_neighbors=20).fit(walk).kneighbors()
    assert is_chained(walk, count, lambda rows, k: (near[rows, :k], gap[rows, :k]), was_cloud)


@pytest.mark.parametrize(("n_solid", "dimension"), [(900, 0), (2000, 3)])
def test_rough_rows_are_not_taken_for_the_solid_among_them(n_solid, dimension):
    """Five of eight sensors are stuck in the first rows, so those fill three dimensions."""
    X = np.random.default_rng(0).random((2000, 8))
    X[:n_solid, 3:] = 0.5
    settings = settings_from(IMMIsomap().get_params())
    for seed in range(6):
        scales, _ = choose_scales(X, settings, np.random.default_rng(seed))
        assert scales[0].high == dimension


@pytest.mark.parametrize("seed", range(3))
def test_a_few_hundred_short_texts_are_a_cloud(seed):
    rng = np.random.default_rng(seed)
    topics, odds = rng.integers(8, size=450), 1 / np.arange(1, 41)
    words = 20 * topics[:, None] + rng.choice(40, (450, 4), p=odds / odds.sum())
    counts = np.array([np.bincount(own, minlength=180) for own in words], float)
    model = IMMIsomap(metric="cosine").fit(CIPCA(30).fit_transform(normalize(counts)))
    assert len(model.levels_) > 1
    assert adjusted_mutual_info_score(topics, model.labels_) > 0.7


@pytest.mark.parametrize("seed", range(3))
def test_a_small_map_that_passes_through_the_cloud_ends_as_one_fit_does(seed):
    rng = np.random.default_rng(seed)
    items = rng.permutation(np.repeat(np.arange(40), 10))
    X, model = rng.normal(rng.normal(size=(40, 32))[items], 0.8)[:280], IMMIsomap()
    for batch in np.split(X, 7):
        model.partial_fit(batch)
    assert adjusted_rand_score(IMMIsomap().fit(X).labels_, model.labels_) > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_a_small_cloud_is_given_up_as_soon_as_its_items_show(seed):
    rng = np.random.default_rng(seed)
    items = rng.permutation(np.repeat(np.arange(60), 7))
    X, model = rng.normal(rng.normal(size=(60, 32))[items], 0.8)[:294], IMMIsomap()
    for batch in np.split(X, 7):
        model.partial_fit(batch)
    assert adjusted_rand_score(IMMIsomap().fit(X).labels_, model.labels_) > 0.95


def begun_with(n_rows, seed):
    """The first count of groups, and the model once the rest of 400 rows came ten at a time."""
    X, kinds = make_blobs(400, 12, centers=8, cluster_std=5, random_state=seed)
    model = IMMIsomap().fit(X[:n_rows])
    first_count = model.n_manifolds_
    for batch in np.split(X[n_rows:], (400 - n_rows) // 10):
        model.partial_fit(batch)
    whole = adjusted_mutual_info_score(kinds, IMMIsomap().fit(X).labels_)
    assert adjusted_mutual_info_score(kinds, model.labels_) > whole - 0.03
    return first_count, model


@pytest.mark.parametrize("seed", [0, 2])
def test_a_cloud_that_began_as_one_group_is_divided_as_in_one_fit(seed):
    first_count, model = begun_with(20, seed)
    assert first_count == 1
    assert any(event.kind == "split" and event.sources == (0,) for event in model.events_)


@pytest.mark.parametrize("seed", [0, 2])
def test_a_short_first_batch_has_most_of_the_groups(seed):
    first_count, _ = begun_with(190, seed)
    assert 4 < first_count <= 8
