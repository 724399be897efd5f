"""One set of defaults finds the groups and the true coordinates of many shapes."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_digits, make_blobs
from sklearn.metrics import adjusted_rand_score

from benchmarks import shapes
from benchmarks.shapes import Shape, accuracy, disparity
from daskmm import IMMIsomap


def crossing_lines(seed):
    rng = np.random.default_rng(seed)
    groups, along = rng.integers(2, size=1000), rng.uniform(-1, 1, 1000)
    return Shape(np.column_stack([along, along * (2 * groups - 1) * 0.7]), groups)


def noisy_rings(seed):
    rng = np.random.default_rng(seed)
    groups, turn = rng.integers(2, size=3000), rng.uniform(0, 2 * np.pi, 3000)
    rows = (1 + groups)[:, None] * np.column_stack([np.cos(turn), np.sin(turn)])
    return Shape(rows + rng.normal(0, 0.04, rows.shape), groups)


def curve_sheet_and_ball(seed):
    rng = np.random.default_rng(seed)
    turn = rng.uniform(0, 9, 600)
    curve = np.column_stack([np.cos(turn), np.sin(turn), turn / 4, 0 * turn])
    sheet = np.pad(2 * rng.random((1200, 2)), ((0, 0), (0, 2))) + np.array([4, 0, 0, 0])
    ball = np.pad(rng.random((1200, 3)), ((0, 0), (1, 0))) + np.array([0, 4, 0, 0])
    shape = Shape(np.vstack([curve, sheet, ball]), np.repeat([0, 1, 2], [600, 1200, 1200]))
    return shape[rng.permutation(3000)]


SHAPES = {
    "five-part roll": (lambda seed: shapes.roll(1400, 5, seed=seed), 0.99),
    "whole roll": (lambda seed: shapes.roll(1400, seed=seed), 0.99),
    "noisy roll": (lambda seed: shapes.roll(20_000, 5, 0.3, seed), 0.98),
    "close sheets": (lambda seed: shapes.sheets(seed=seed), 0.97),
    "crossing planes": (lambda seed: shapes.planes(seed=seed), 0.97),
    "crossing spheres": (lambda seed: shapes.spheres(seed=seed), 0.97),
    "crossing circles": (lambda seed: shapes.spheres(columns=2, seed=seed), 0.97),
    "crossing lines": (crossing_lines, 0.97),
    "noisy rings": (noisy_rings, 0.97),
    "three dimensions": (curve_sheet_and_ball, 0.97),
}


@pytest.mark.parametrize("name", SHAPES)
def test_groups_are_found_in_one_fit_and_in_ten_batches(name):
    make, least = SHAPES[name]
    shape = make(0)
    at_once = accuracy(shape.groups, IMMIsomap().fit_predict(shape.rows))
    model = IMMIsomap()
    for batch in np.array_split(shape.rows, 10):
        model.partial_fit(batch)
    assert at_once >= least
    assert accuracy(shape.groups, model.labels_) >= at_once - 0.03


@pytest.mark.parametrize("name", SHAPES)
def test_units_offset_and_order_leave_the_groups_alone(name):
    rows = SHAPES[name][0](1).rows
    order = np.random.default_rng(0).permutation(len(rows))
    changed = IMMIsomap().fit_predict(rows[order] * 1e-3 + 50)
    assert adjusted_rand_score(IMMIsomap().fit_predict(rows)[order], changed) >= 0.98


@pytest.mark.parametrize(
    ("columns", "each"), [(4, 500), (5, 100), (5, 500), (10, 500), (100, 1500)]
)
def test_far_apart_clouds_are_one_group_each(columns, each):
    rng = np.random.default_rng(columns)
    groups = rng.integers(4, size=4 * each)
    rows = rng.normal(size=(len(groups), columns)) + 15 * np.eye(4, columns)[groups]
    assert accuracy(groups, IMMIsomap().fit_predict(rows)) >= 0.99


@pytest.mark.parametrize("count", [3, 25])
def test_small_clouds_in_four_columns_do_not_pass_for_one_solid(count):
    rows, groups = make_blobs(200 * count, 4, centers=count, center_box=(-40, 40), random_state=0)
    assert accuracy(groups, IMMIsomap().fit_predict(rows)) >= 0.95


@pytest.mark.parametrize(("count", "outliers"), [(3000, 3), (3000, 30), (3000, 600), (30_000, 300)])
@pytest.mark.parametrize("later", [False, True])
def test_background_noise_does_not_bend_the_map(count, outliers, later):
    shape = shapes.roll(count, 5)
    noise = np.random.default_rng(1).uniform(shape.rows.min(0), shape.rows.max(0), (outliers, 3))
    model = IMMIsomap()
    for batch in [shape.rows, noise] if later else [np.vstack([shape.rows, noise])]:
        model.partial_fit(batch)
    assert model.n_manifolds_ == 5
    assert disparity(shape.flat, model.embedding_[:count]) <= 0.005


@pytest.mark.parametrize(("count", "parts"), [(1400, 1), (1400, 5), (6000, 5)])
def test_sheets_among_wide_sparse_rows_stay_whole(count, parts):
    shape = shapes.roll(count, parts)
    rows = sparse.hstack([sparse.csr_array(shape.rows), sparse.csr_array((count, 2000))], "csr")
    assert accuracy(shape.groups, IMMIsomap().fit_predict(rows)) >= 0.99


@pytest.mark.parametrize(("count", "seeds"), [(700, range(12)), (500, [10, 19, 23, 24, 35, 37])])
def test_thin_rolls_stay_in_one_piece(count, seeds):
    counts = {IMMIsomap().fit(shapes.roll(count, seed=seed).rows).n_manifolds_ for seed in seeds}
    assert counts == {1}


@pytest.mark.parametrize(("parts", "seed"), [(1, 3), (1, 4), (5, 1), (5, 2)])
def test_much_background_noise_does_not_pass_for_a_solid(parts, seed):
    shape, rng = shapes.roll(2500, parts, seed=seed), np.random.default_rng(seed + 50)
    noise = rng.uniform(shape.rows.min(0), shape.rows.max(0), (750, 3))
    model = IMMIsomap().fit(np.vstack([shape.rows, noise]))
    assert model.n_manifolds_ == parts
    assert disparity(shape.flat, model.embedding_[:2500]) <= 0.005


def test_a_line_through_a_sheet_stays_whole():
    rng = np.random.default_rng(1)
    groups = rng.integers(2, size=5000)
    rows = rng.uniform(-1, 1, (5000, 3)) * np.array([[0, 0, 1], [1, 1, 0]])[groups]
    assert accuracy(groups, IMMIsomap().fit_predict(rows)) >= 0.97


@pytest.mark.parametrize(
    ("count", "share", "seed"),
    [
        (2000, 0.05, 6),
        (2000, 0.05, 8),
        (2000, 0.05, 9),
        (2000, 0.05, 33),
        (2000, 0.05, 130),
        (2000, 0.05, 136),
        (2000, 0.1, 2),
        (5000, 0.5, 3),
        (20_000, 0.1, 7),
    ],
)
def test_a_line_is_neither_joined_to_a_sheet_nor_broken_beside_it(count, share, seed):
    shape = shapes.pierced(count, share, seed=seed)
    model = IMMIsomap().fit(shape.rows)
    assert sorted(manifold.dimension for manifold in model.manifolds_) == [1, 2]
    assert accuracy(shape.groups, model.labels_) >= 0.98


@pytest.mark.parametrize(("count", "share"), [(1450, 0.17), (5000, 0.5)])
@pytest.mark.parametrize("noise", [0.001, 0.003])
@pytest.mark.parametrize("seed", [1, 5])
def test_noise_that_hides_only_a_line_does_not_break_it(count, share, noise, seed):
    shape = shapes.pierced(count, share, seed=seed)
    rows = shape.rows + np.random.default_rng(seed + 999).normal(0, noise, shape.rows.shape)
    model = IMMIsomap().fit(rows)
    assert model.n_manifolds_ == 2
    assert accuracy(shape.groups, model.labels_) >= 0.98


@pytest.mark.parametrize(("share", "degrees"), [(0.05, 90), (0.2, 30)])
@pytest.mark.parametrize("seed", [102, 104, 105, 108])
def test_a_line_that_keeps_some_of_its_noise_is_still_a_line(share, degrees, seed):
    shape = shapes.pierced(2000, share, degrees, seed)
    rows = shape.rows + np.random.default_rng(seed + 999).normal(0, 0.01, shape.rows.shape)
    model = IMMIsomap().fit(rows)
    assert model.n_manifolds_ == 2
    assert accuracy(shape.groups, model.labels_) >= 0.96


def test_manhattan_distances_in_many_columns_open_no_gaps():
    shape = shapes.lifted(shapes.roll(30_000, 5), 128)
    model = IMMIsomap(metric="manhattan").fit(shape.rows)
    assert accuracy(shape.groups, model.labels_) >= 0.999
    assert disparity(shape.flat, model.embedding_) <= 0.005


def test_digits():
    X, y = load_digits(return_X_y=True)
    assert accuracy(y, IMMIsomap().fit_predict(X)) >= 0.8


@pytest.mark.parametrize(
    ("shape", "most"),
    [
        (shapes.roll(1400, 5), 0.005),
        (shapes.roll(10_000), 0.001),
        (shapes.lifted(shapes.roll(10_000, 5), 64), 0.005),
    ],
)
def test_the_roll_unrolls(shape, most):
    assert disparity(shape.flat, IMMIsomap().fit_transform(shape.rows)) <= most


def test_the_table_gives_size_dimension_and_residual_variance():
    shape = curve_sheet_and_ball(0)
    model = IMMIsomap().fit(shape.rows)
    labels = [np.bincount(model.labels_[shape.groups == group]).argmax() for group in range(3)]
    curve, sheet, ball = (model.manifolds_[label] for label in labels)
    assert [m.size for m in (curve, sheet, ball)] == [600, 1200, 1200]
    assert [m.dimension for m in (curve, sheet, ball)] == [1, 2, 3]
    assert max(curve.residual_variance, sheet.residual_variance) < 0.01
    assert ball.residual_variance > 0.1


def test_crossing_sheets_are_pushed_apart_on_the_map():
    model = IMMIsomap().fit(shapes.planes().rows)
    first, second = (model.embedding_[model.labels_ == label] for label in range(2))
    assert np.linalg.norm(first.mean(axis=0) - second.mean(axis=0)) > 1.8


def test_many_small_groups():
    shape = shapes.tiles(150)
    assert accuracy(shape.groups, IMMIsomap().fit_predict(shape.rows)) >= 0.99


def test_long_links_do_not_join_sparse_sheets():
    shape = shapes.tiles(200, each=15, seed=1)
    assert accuracy(shape.groups, IMMIsomap().fit_predict(shape.rows)) == 1


@pytest.mark.parametrize("count", [1000, 10_000])
def test_one_column_parts_only_at_a_real_gap(count):
    rng = np.random.default_rng(0)
    sides = rng.integers(2, size=count)
    X = (rng.random(count) + 1.5 * sides)[:, None]
    assert accuracy(sides, IMMIsomap(n_components=1).fit_predict(X)) == 1
