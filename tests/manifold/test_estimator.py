"""The estimator's contract, its options, and awkward input."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.manifold import Isomap
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from benchmarks import shapes
from benchmarks.shapes import accuracy, disparity
from daskmm import IMMIsomap
from daskmm.errors import InputError

ROLL = shapes.roll(1400, 5)
FEW_AXES = pytest.mark.filterwarnings("ignore:The geodesics span only")


@pytest.fixture(scope="module")
def model():
    return IMMIsomap().fit(ROLL.rows)


def circle(count):
    turn = np.arange(count) * 2 * np.pi / count
    return np.column_stack([np.cos(turn), np.sin(turn)])


@FEW_AXES
@parametrize_with_checks([IMMIsomap(), IMMIsomap.paper()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_pipeline_with_pandas_output():
    frame = pd.DataFrame(ROLL.rows, columns=list("abc"), index=np.arange(1400) + 7)
    pipeline = make_pipeline(StandardScaler(), IMMIsomap()).set_output(transform="pandas")
    mapped = pipeline.fit_transform(frame)
    assert list(mapped.columns) == ["immisomap0", "immisomap1"]
    pd.testing.assert_frame_equal(pipeline.transform(frame), mapped)
    assert mapped.index.equals(frame.index)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_knn_with_all_landmarks_is_isomap(metric):
    rows, new = np.split(shapes.roll(700).rows + 30 * (metric == "cosine"), [600])
    ours = IMMIsomap(neighborhood="knn", n_landmarks="all", metric=metric).fit(rows)
    theirs = Isomap(n_neighbors=10, metric=metric).fit(rows)
    signs = np.sign((ours.embedding_ * theirs.embedding_).sum(axis=0))
    np.testing.assert_allclose(ours.embedding_ * signs, theirs.embedding_, atol=1e-6)
    np.testing.assert_allclose(ours.transform(new) * signs, theirs.transform(new), atol=1e-6)


def test_the_papers_rules_find_the_five_parts():
    model = IMMIsomap.paper(intrinsic_dim=2).fit(ROLL.rows)
    assert accuracy(ROLL.groups, model.labels_) >= 0.95
    assert disparity(ROLL.flat, model.embedding_) <= 0.02


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "manhattan"},
        {"max_angle": 30},
        {"intrinsic_dim": 2},
        {"n_landmarks": "all"},
        {"n_landmarks": 8},
        {"neighborhood": "growth"},
        {"assignment": "expansion"},
        {"n_manifolds": 5},
    ],
    ids=str,
)
def test_options_still_find_the_five_parts(options):
    assert accuracy(ROLL.groups, IMMIsomap(**options).fit_predict(ROLL.rows)) >= 0.95


@pytest.mark.parametrize("count", [1, 3, 8])
def test_n_manifolds_fixes_the_count(count):
    model = IMMIsomap(n_manifolds=count).fit(ROLL.rows[:1200])
    assert set(model.labels_) == set(range(count))
    assert model.partial_fit(ROLL.rows[1200:]).n_manifolds_ == count


def test_cosine_ignores_the_length_of_rows():
    rows = shapes.lifted(ROLL, 8).rows.astype(float) + 40
    lengths = np.random.default_rng(0).uniform(0.1, 10, (len(rows), 1))
    assert accuracy(ROLL.groups, IMMIsomap(metric="cosine").fit_predict(rows * lengths)) >= 0.99


def test_narrow_sparse_rows_equal_dense_ones(model):
    from_sparse = IMMIsomap().fit(sparse.csr_matrix(ROLL.rows))
    np.testing.assert_array_equal(from_sparse.embedding_, model.embedding_)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("sample_size", ["auto", 200])
def test_wide_sparse_rows_stay_sparse(metric, sample_size):
    rng = np.random.default_rng(0)
    topics = rng.integers(3, size=450)
    words = (topics[:, None] * 300_000 + rng.integers(40, size=(450, 20))).ravel()
    X = sparse.csr_array((np.ones(9000), (np.repeat(np.arange(450), 20), words)), (450, 10**6))
    model = IMMIsomap(metric=metric, sample_size=sample_size).fit(X[:300]).partial_fit(X[300:400])
    assert accuracy(topics, np.r_[model.labels_, model.predict(X[400:])]) >= 0.95
    np.testing.assert_array_equal(model.transform(X[:400]), model.embedding_)


def test_learnt_rows_keep_their_place_and_label(model):
    np.testing.assert_array_equal(model.transform(ROLL.rows), model.embedding_)
    np.testing.assert_array_equal(model.predict(ROLL.rows), model.labels_)
    assert model.novelty(ROLL.rows).max() <= 1


def test_new_rows_land_where_they_belong(model):
    new = shapes.roll(500, 5, seed=1)
    mapped = np.vstack([model.embedding_, model.transform(new.rows)])
    assert disparity(np.vstack([ROLL.flat, new.flat]), mapped) <= 0.005
    labels = np.r_[model.labels_, model.predict(new.rows)]
    assert accuracy(np.r_[ROLL.groups, new.groups], labels) >= 0.99


@pytest.mark.parametrize("smooth", [True, False])
@pytest.mark.parametrize("method", ["transform", "predict", "novelty"])
def test_a_row_is_answered_alike_in_any_batch(smooth, method):
    rows = shapes.roll(9000, 5, 0.1).rows if smooth else np.random.default_rng(0).random((9000, 20))
    answer = getattr(IMMIsomap().fit(rows[:3000]), method)
    together = answer(rows[3000:])
    for at in (0, 1, 5999):
        np.testing.assert_array_equal(answer(rows[3000 + at][None])[0], together[at])


def test_a_far_row_is_novel_and_changes_nothing(model):
    far, before = np.array([[1000.0, 0, 0]]), pickle.dumps(model._to_state())
    assert model.predict(far) == [-1]
    assert model.novelty(far) > 100
    assert np.isfinite(model.transform(far)).all()
    assert pickle.dumps(model._to_state()) == before


def test_dask_input_gives_a_lazy_answer_about_the_present_map():
    model = IMMIsomap().fit(ROLL.rows[:700])
    lazy, expected = (model.transform(X) for X in (da.from_array(ROLL.rows, 500), ROLL.rows))
    model.partial_fit(ROLL.rows[700:])
    assert isinstance(lazy, da.Array)
    np.testing.assert_array_equal(lazy.compute(), expected)


def test_far_apart_squares_stay_squares():
    flat = np.random.default_rng(0).random((600, 2))
    groups = np.repeat([0, 1, 2], 200)
    model = IMMIsomap().fit(np.pad(flat, ((0, 0), (0, 1))) + 100 * np.eye(3)[groups])
    assert accuracy(groups, model.labels_) == 1
    for group in range(3):
        assert disparity(flat[groups == group], model.embedding_[groups == group]) < 0.005


def test_copies_change_nothing_and_share_a_position():
    rows = np.random.default_rng(0).random((40, 5))
    once, repeated = IMMIsomap().fit(rows), IMMIsomap().fit(np.repeat(rows, 7, axis=0))
    np.testing.assert_array_equal(repeated.embedding_, np.repeat(once.embedding_, 7, axis=0))
    np.testing.assert_array_equal(repeated.labels_, np.repeat(once.labels_, 7))


def test_axes_beyond_the_rank_are_zeros():
    with pytest.warns(UserWarning, match="of the 20 axes"):
        mapped = IMMIsomap(20).fit_transform(circle(30))
    assert mapped[:, :2].std(axis=0).min() > 0.5
    assert not mapped[:, -1].any()


def test_a_regular_circle_maps_the_same_twice():
    first, second = (IMMIsomap().fit(circle(300)) for _ in range(2))
    np.testing.assert_array_equal(first.embedding_, second.embedding_)
    assert first.n_manifolds_ == 1
    assert disparity(circle(300), first.embedding_) < 0.005


def test_float32_stays_float32():
    rows = ROLL.rows.astype(np.float32)
    model = IMMIsomap().fit(rows)
    assert model.embedding_.dtype == model.transform(rows + 1).dtype == np.float32


@FEW_AXES
@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_few_rows_keep_their_distances_and_wait(count):
    rows = np.outer(np.arange(count) ** 2, [3.0, 4.0])
    model = IMMIsomap().fit(rows)
    np.testing.assert_allclose(pdist(model.embedding_), pdist(rows), rtol=1e-5)
    assert (model.n_manifolds_, set(model.labels_)) == (0, {-1})


@FEW_AXES
def test_equal_rows_are_one_point():
    model = IMMIsomap().fit(np.ones((50, 3)))
    assert not model.embedding_.any()
    assert set(model.labels_) == {0}


def test_a_constant_column_does_no_harm():
    labels = IMMIsomap().fit_predict(np.column_stack([ROLL.rows, np.full(1400, 1e6)]))
    assert accuracy(ROLL.groups, labels) >= 0.99


@pytest.mark.parametrize(
    ("dtype", "unit"), [("f4", 1e-25), ("f4", 1e25), ("f8", 1e-60), ("f8", 1e60)]
)
def test_extreme_units(dtype, unit):
    model = IMMIsomap().fit((ROLL.rows * unit).astype(dtype))
    assert accuracy(ROLL.groups, model.labels_) >= 0.99
    assert disparity(ROLL.flat, model.embedding_.astype(float) / unit) <= 0.005


def test_a_fill_value_is_left_unplaced_and_a_huger_one_refused():
    rows = np.vstack([shapes.lifted(shapes.roll(3000, 5), 64).rows, np.full((1, 64), 1e36, "f4")])
    model = IMMIsomap().fit(rows)
    assert (model.n_manifolds_, model.labels_[-1]) == (5, -1)
    with pytest.raises(InputError, match="value of size 1e"):
        model.partial_fit(np.full((1, 64), 1e200))


def test_a_grid_is_one_flat_sheet():
    grid = np.indices((40, 30)).reshape(2, -1).T
    model = IMMIsomap().fit(grid)
    assert set(model.labels_) == {0}
    assert disparity(grid, model.embedding_) < 0.005


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "hamming"}, "metric must be one of"),
        ({"n_components": 0}, "n_components must be an integer from 1"),
        ({"n_landmarks": 2}, "larger than n_components"),
        ({"tolerance": -1}, "tolerance must be a number from 0"),
        ({"intrinsic_dim": 4}, "exceeds the 3 columns"),
        ({"sample_size": 5}, "sample_size must be an integer from 100 or 'auto' or 'all'"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(InputError, match=message):
        IMMIsomap(**options).fit(ROLL.rows)


@pytest.mark.parametrize(
    "options",
    [{"n_neighbors": 30}, {"growth_ratio": 0.5}, {"max_angle": 30, "neighborhood": "knn"}],
)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_an_option_that_has_no_effect_is_named(options, method):
    with pytest.warns(UserWarning, match=f"{next(iter(options))} has no effect"):
        getattr(IMMIsomap(**options), method)(shapes.roll(300).rows)


def test_a_fit_that_cannot_fit_in_memory_is_refused():
    with pytest.raises(InputError, match=r"GB of memory.*n_landmarks='auto'"):
        IMMIsomap(n_landmarks="all").fit(da.zeros((10**6, 3)))
    with pytest.raises(InputError, match=r"GB of memory.*sample_size"):
        IMMIsomap(sample_size="all").fit(da.zeros((10**8, 10**4), chunks=(10**6, -1)))
