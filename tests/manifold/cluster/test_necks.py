"""Groups part at necks, and nowhere else."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, make_blobs
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score
from sklearn.preprocessing import scale

from daskmm import IMMIsomap

SHAPES = (60, 8), (200, 2), (1000, 3), (200, 4), (1000, 5), (3000, 4), (600, 20), (2000, 200)


@pytest.mark.parametrize("kind", ["normal", "uniform"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_rows_without_structure_are_one_group(kind, shape):
    rng = np.random.default_rng(0)
    assert IMMIsomap().fit(getattr(rng, kind)(size=shape)).n_manifolds_ == 1


def test_a_small_uniform_cloud_in_few_columns_is_one_group_in_nearly_all_draws():
    clouds = np.random.default_rng(0).uniform(size=(100, 200, 4))
    assert np.mean([IMMIsomap().fit(X).n_manifolds_ == 1 for X in clouds]) >= 0.95


@pytest.mark.parametrize("shape", [(3300, 40), (5000, 50), (8000, 45)], ids=str)
def test_the_dense_core_of_a_wide_gaussian_is_no_group(shape):
    assert IMMIsomap().fit(np.random.default_rng(0).normal(size=shape)).n_manifolds_ == 1


@pytest.mark.parametrize("rows", [200, 400])
def test_correlated_columns_are_one_group_in_nearly_all_draws(rows):
    rng, counts = np.random.default_rng(0), []
    for columns in [4, 6, 12, 30] * 10:
        common = np.outer(rng.normal(size=rows), rng.uniform(0.7, 1, columns))
        counts.append(IMMIsomap().fit(rng.normal(common, 0.4)).n_manifolds_)
    assert np.equal(counts, 1).mean() >= 0.95


def test_rows_without_structure_stay_one_group_through_batches():
    rng = np.random.default_rng(0)
    model = IMMIsomap().fit(rng.normal(size=(1000, 6)))
    for _ in range(6):
        assert model.partial_fit(rng.normal(size=(150, 6))).n_manifolds_ == 1


def test_the_touching_classes_of_a_real_table_are_parted_in_most_orders():
    X, y = load_breast_cancer(return_X_y=True)
    orders = [np.random.default_rng(seed).permutation(len(y)) for seed in range(20)]
    found = [IMMIsomap().fit(scale(X)[order]).labels_[order.argsort()] for order in orders]
    assert np.mean([adjusted_mutual_info_score(y, labels) > 0.3 for labels in found]) >= 0.8


def test_a_level_that_is_asked_for_still_cuts_them():
    rng = np.random.default_rng(0)
    assert IMMIsomap(level=2).fit(rng.normal(size=(600, 6))).n_manifolds_ > 5


def test_a_small_clear_group_beside_a_large_one_is_found():
    rng = np.random.default_rng(0)
    X, is_small = rng.normal(size=(5100, 50)), np.arange(5100) < 100
    X[is_small, 0] += 6
    model = IMMIsomap().fit(X)
    assert model.n_manifolds_ == 2
    assert adjusted_rand_score(is_small, model.labels_) > 0.9


@pytest.mark.parametrize("columns", [4, 8, 30])
@pytest.mark.parametrize("rows", [60, 100, 190])
def test_a_short_table_has_its_clear_groups(rows, columns):
    kinds = np.arange(rows) % 3
    X = np.random.default_rng(0).normal(4.25 * np.eye(columns)[kinds])  # Six deviations apart.
    assert adjusted_rand_score(kinds, IMMIsomap().fit_predict(X)) > 0.9


@pytest.mark.parametrize("prepare", [np.asarray, scale])
def test_the_iris_that_stands_apart_is_a_group(prepare):
    X, kinds = load_iris(return_X_y=True)
    labels = IMMIsomap().fit_predict(prepare(X))
    assert adjusted_rand_score(kinds == 0, labels == labels[0]) > 0.95


def test_groups_with_fewer_sampled_rows_than_a_list_stay_apart():
    X, kinds = make_blobs(6000, 10, centers=30, random_state=0)
    assert adjusted_rand_score(kinds, IMMIsomap(sample_size=500).fit_predict(X)) > 0.99


@pytest.mark.parametrize(("size", "columns"), [(7, 20), (8, 50)])
def test_groups_of_only_a_few_rows_stay_apart(size, columns):
    X, kinds = make_blobs(40 * size, columns, centers=40, random_state=0)
    assert adjusted_rand_score(kinds, IMMIsomap().fit_predict(X)) > 0.99


def test_the_kinds_of_items_with_many_variants_are_a_level():
    digits, kinds = (np.repeat(own[:150], 30, axis=0) for own in load_digits(return_X_y=True))
    model = IMMIsomap().fit(np.random.default_rng(0).normal(digits, 0.8))
    assert adjusted_rand_score(kinds, model.labels_at(0)) > 0.6


@pytest.mark.parametrize("columns", [6, 20])
@pytest.mark.parametrize("seed", [0, 1])
def test_rare_groups_of_which_the_sample_draws_only_a_few_rows_are_kept(columns, seed):
    X, kinds = make_blobs([5000] * 4 + [20, 40, 60, 80, 100, 140, 200], columns, random_state=seed)
    labels = IMMIsomap(sample_size=1000, random_state=seed).fit_predict(X)
    for kind in range(4, 11):
        group = np.bincount(labels[kinds == kind] + 1).argmax() - 1
        assert group >= 0
        assert np.mean((labels == group) == (kinds == kind)) > 1 - 0.1 * np.mean(kinds == kind)


@pytest.mark.parametrize("columns", [2, 3, 10])
@pytest.mark.parametrize(("grid", "apart"), [((6, 5), 12), ((5, 5), 25), ((30, 1), 10)])
def test_blobs_that_lie_in_a_plane_or_a_line_are_no_sheet(grid, apart, columns):
    centers = np.pad(apart * np.array(list(np.ndindex(grid))), ((0, 0), (0, columns - 2)))
    X, kinds = make_blobs(4000, centers=centers, random_state=0)
    assert adjusted_rand_score(kinds, IMMIsomap().fit_predict(X)) > 0.99


@pytest.mark.parametrize("n_far", [1, 10, 20])
@pytest.mark.parametrize("seed", [0, 1])
def test_far_rows_fuse_no_blobs(n_far, seed):
    X, kinds = make_blobs(600, centers=[[0, 0], [12, 0], [6, 10]], random_state=seed)
    far = 1000 * np.random.default_rng(seed).normal(size=(n_far, 2))
    assert adjusted_rand_score(kinds, IMMIsomap().fit_predict(np.vstack([X, far]))[:600]) > 0.99


def test_two_clouds_that_touch_are_two_groups():
    rng = np.random.default_rng(0)
    X, sides = rng.normal(size=(2000, 5)), np.arange(2000) % 2
    X[:, 0] += 5 * sides
    assert adjusted_rand_score(sides, IMMIsomap().fit_predict(X)) > 0.9
