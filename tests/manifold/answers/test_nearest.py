import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import NearestNeighbors

from daskmm import IMMIsomap
from daskmm.errors import InputError

RNG = np.random.default_rng(0)
X, QUERIES = RNG.normal(size=(400, 5)), RNG.normal(size=(300, 5))


@pytest.fixture(scope="module")
def model():
    return IMMIsomap().fit(X[:250]).partial_fit(X[250:])


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_it_agrees_with_scikit_learn(metric):
    ours, theirs = IMMIsomap(metric=metric).fit(X), NearestNeighbors(metric=metric).fit(X)
    for queries in QUERIES[:9], QUERIES, None:
        distances, rows = ours.kneighbors(queries, 7)
        expected = theirs.kneighbors(queries, 7)
        assert_allclose(distances, expected[0], atol=1e-9)
        assert_array_equal(rows, expected[1])


def test_an_index_of_wide_rows_recalls_the_true_ten():
    rng = np.random.default_rng(1)
    rows = (
        rng.normal(size=(40, 32))[rng.integers(40, size=2900)] + rng.normal(size=(2900, 32))
    ) / 9
    found = IMMIsomap().fit(rows[:2500]).kneighbors(rows[2500:], return_distance=False)
    true = pairwise_distances(rows[2500:], rows[:2500]).argsort(axis=1)[:, :10]
    assert (found[:, :, None] == true[:, None]).sum() >= 0.95 * true.size


def test_rows_between_the_learnt_ones_get_their_true_ten_too():
    rng = np.random.default_rng(1)
    rows = rng.normal(rng.normal(size=(200, 64))[rng.integers(200, size=9000)])
    between = (rows[:400] + rows[400:800]) / 2
    found = IMMIsomap().fit(rows).kneighbors(between, return_distance=False)
    true = pairwise_distances(between, rows).argsort(axis=1)[:, :10]
    assert (found[:, :, None] == true[:, None]).sum() >= 0.95 * true.size


def test_every_copy_is_a_neighbor():
    rows = X[RNG.integers(60, size=200)]
    model, true = IMMIsomap().fit(rows), pairwise_distances(QUERIES[:20], rows)
    for k in 1, 6, 200:
        distances, found = model.kneighbors(QUERIES[:20], k)
        assert_allclose(distances, np.sort(true)[:, :k])
        assert_allclose(distances, np.take_along_axis(true, found, axis=1))
        assert all(len(set(own)) == k for own in found)
    assert not (model.kneighbors(n_neighbors=2)[1] == np.arange(200)[:, None]).any()


def test_numbers_last_when_rows_are_forgotten():
    model = IMMIsomap().fit(X)
    model.kneighbors(X[:1])
    model.forget(np.arange(100))
    expected = 100 + pairwise_distances(X[:5], X[100:]).argsort(axis=1)[:, :10]
    assert_array_equal(model.kneighbors(X[:5])[1], expected)
    with pytest.raises(InputError, match="forgotten all"):
        model.forget(model.rows_).kneighbors(X[:1])


def test_wide_sparse_rows_and_one_without_direction():
    rows = sparse.vstack([sparse.random_array((80, 1100), density=0.1, rng=0), np.zeros((1, 1100))])
    distances, _ = IMMIsomap(metric="cosine").fit(rows.tocsr()).kneighbors(rows.tocsr()[:9], 5)
    assert_allclose(
        distances, np.sort(pairwise_distances(rows, metric="cosine"))[:9, :5], atol=1e-6
    )


def test_only_kept_rows_are_found_past_the_sample():
    rows = RNG.random((1500, 2))
    model = IMMIsomap(sample_size=300).fit(rows)
    distances, found = model.kneighbors(rows[:50], 3)
    assert_allclose(distances, np.linalg.norm(rows[found] - rows[:50, None], axis=2))
    with pytest.raises(InputError, match="only a sample"):
        model.kneighbors()


def test_lazy_rows_get_lazy_answers(model):
    distances, rows = model.kneighbors(da.from_array(QUERIES, chunks=(110, 5)), 4)
    assert isinstance(rows, da.Array)
    assert_array_equal(rows.compute(), model.kneighbors(QUERIES, 4)[1])
    assert_allclose(distances.compute(), model.kneighbors(QUERIES, 4)[0])


@pytest.mark.parametrize("count", [0, 401, 10**12, 2.5, "3"])
def test_a_bad_count_is_named(model, count):
    with pytest.raises(InputError, match="from 1 to 400"):
        model.kneighbors(QUERIES, count)


@pytest.mark.parametrize("method", ["kneighbors", "explain", "inverse_transform", "describe"])
def test_a_map_must_be_fitted(method):
    with pytest.raises(NotFittedError):
        getattr(IMMIsomap(), method)(X)


def test_a_row_of_zeros_is_named_as_the_reason_to_pass_the_rows():
    rows = X[:50] * (np.arange(50) != 3)[:, None]
    model = IMMIsomap(metric="cosine").fit(rows)
    with pytest.raises(InputError, match=r"rows of zeros.*Pass the rows as X"):
        model.kneighbors()
    distances, numbers = model.kneighbors(rows, 4)
    assert distances[3].tolist() == [1] * 4
    assert 3 not in numbers
