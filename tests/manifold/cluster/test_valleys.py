"""Rough rows in few columns part at valleys in their density, and nowhere else."""

import numpy as np
import pytest
from sklearn.datasets import make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score

from daskmm import IMMIsomap


@pytest.mark.parametrize("seed", range(400, 410))
def test_thin_groups_stay_whole_whatever_the_seed_or_a_far_row(seed):
    rows, moons = make_moons(700, noise=0.07, random_state=seed)
    labels = IMMIsomap().fit_predict(rows)
    assert adjusted_rand_score(moons, labels) > 0.99
    with_far_row = IMMIsomap().fit_predict(np.vstack([[60, -40], rows]))
    assert with_far_row[0] == -1
    assert adjusted_rand_score(labels, with_far_row[1:]) == 1
    assert adjusted_rand_score(labels, IMMIsomap(random_state=5).fit_predict(rows)) == 1


@pytest.mark.parametrize("columns", [2, 3])
def test_two_clouds_that_overlap_are_two_groups(columns):
    rows, sides = np.random.default_rng(0).normal(size=(2000, columns)), np.arange(2000) % 2
    rows[:, 0] += 4 * sides
    assert adjusted_rand_score(sides, IMMIsomap().fit_predict(rows)) > 0.85


def test_a_small_group_at_the_fringe_of_a_large_one_is_found():
    rows, is_small = np.random.default_rng(0).normal(size=(1500, 2)), np.arange(1500) < 60
    rows[is_small, 0] += 5.5
    assert adjusted_rand_score(is_small, IMMIsomap().fit_predict(rows)) > 0.9


@pytest.mark.parametrize("seed", [0, 4, 12, 13])
def test_touching_blobs_too_small_for_counts_part_at_their_necks(seed):
    deviations = np.random.default_rng(seed).uniform(0.5, 1.5, 8)
    rows, blobs = make_blobs(300, 3, centers=8, cluster_std=deviations, random_state=seed)
    assert adjusted_rand_score(blobs, IMMIsomap().fit_predict(rows)) > 0.95


def test_clouds_that_touch_keep_their_groups_through_batches():
    rng = np.random.default_rng(0)
    kinds = rng.integers(9, size=2500)
    rows = rng.normal(size=(2500, 2)) + 5 * np.column_stack(np.divmod(kinds, 3))
    model = IMMIsomap().fit(rows[:1500])
    for batch in np.split(rows[1500:], 10):
        assert model.partial_fit(batch).n_manifolds_ == 9
    assert adjusted_rand_score(kinds, model.labels_) > 0.9
