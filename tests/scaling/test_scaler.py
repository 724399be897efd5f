import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from daskmm import load, save
from daskmm.errors import InputError
from daskmm.scaling.estimator import ColumnScaler

WINE, DIGITS = load_wine(as_frame=True).data, load_digits().data
SPREADS = np.array([20, 7.6, 0.01])


def readings(count, seed=0):
    return [50, 1017, 0] + SPREADS * np.random.default_rng(seed).normal(size=(count, 3))


def in_batches(X, size, **options):
    scaler = ColumnScaler(**options)
    for start in range(0, len(X), size):
        scaler.partial_fit(X[start : start + size])
    return scaler


def named(X, pattern):
    return pd.DataFrame(X, columns=[pattern.format(at) for at in range(X.shape[1])])


def slow_clipped(column):
    count = len(column)
    outer = max(count // 200, min(5, count // 20))
    low, high = sorted(column)[outer], sorted(column)[-1 - outer]
    is_wild = [not 2 * low - high <= value <= 2 * high - low for value in column]
    return np.where(is_wild, np.clip(column, low, high), column)


@pytest.mark.parametrize("size", [7, 30, 5000])
def test_clean_rows_get_their_plain_scales(size):
    X = readings(3000)
    assert_allclose(in_batches(X, size).transform(X), StandardScaler().fit_transform(X), atol=1e-9)


@pytest.mark.parametrize("size", [13, 400, 9000])
def test_heavy_tails_are_clipped_alike_in_any_batches(size):
    X = np.random.default_rng(0).standard_cauchy((9000, 2))
    clipped = np.column_stack([slow_clipped(column) for column in X.T])
    assert (clipped != X).any()
    assert_allclose(in_batches(X, size).scale_, clipped.std(axis=0))


@pytest.mark.parametrize("glitch", [5503, -9999, 1e9, 1e30])
@pytest.mark.parametrize(("count", "size"), [(150, 150), (4000, 30), (4000, 4000)])
@pytest.mark.parametrize("at", [0, 148])
def test_a_few_wild_readings_change_no_scale(glitch, count, size, at):
    X = readings(count)
    clean = X.std(axis=0)
    X[at : at + 2, 1] = glitch
    scaler = in_batches(X, size)
    assert_allclose(scaler.scale_, clean, rtol=0.05)
    assert abs(scaler.transform(X)[at, 1]) > 500


@pytest.mark.parametrize("size", [500, 100_000])
def test_nor_does_a_steady_trickle_of_them(size):
    X = readings(100_000)
    X[::400, 1] = -9999
    assert_allclose(in_batches(X, size).scale_, SPREADS, rtol=0.02)


def test_a_lasting_change_is_learnt():
    X = readings(3000)
    X[2500:, 1] += 1000
    assert_allclose(in_batches(X, 10).scale_, X.std(axis=0))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_constant_column_stays_out_of_the_distances(dtype):
    parts = np.random.default_rng(0).dirichlet([1] * 5, 500).astype(dtype)
    X = np.c_[parts[:, 0], parts.sum(axis=1), np.full(500, 0.1, dtype)]
    scaled = ColumnScaler().fit_transform(X)
    assert scaled.dtype == dtype
    assert_allclose(scaled.std(axis=0), [1, 0, 0], atol=1e-5)


def spectra(bands):
    axis, rng = np.linspace(0, 1, bands), np.random.default_rng(0)
    peaks = np.exp(-(((axis - np.c_[[0.2, 0.5, 0.7]]) / 0.1) ** 2))
    return 1 + rng.random((200, 3)) @ peaks + rng.normal(0, 0.01, (200, bands))


COMPONENTS = PCA(3).fit_transform(WINE)
SORTED = np.random.default_rng(0).random((200, 40)) * np.geomspace(1, 100, 40)
ONE_FAMILY = {
    "pixels": DIGITS,
    "numbered pixels": named(DIGITS, "p{}"),
    "a few images": DIGITS[:25],
    "spectra": spectra(100),
    "few bands": named(spectra(20), "b{}"),
    "shifts around zero": pd.DataFrame(spectra(40), columns=[str(at) for at in range(-9, 31)]),
    "some bands": spectra(40),
    "wavelengths": named(WINE.to_numpy(), "4{:02}nm"),
    "embeddings": np.random.default_rng(0).normal(size=(50, 384)),
    "short embeddings": np.random.default_rng(0).normal(size=(50, 16)) * np.tile([1, 2.2], 8),
    "small counts": np.random.default_rng(0).binomial([1, 2, 3, 3, 2, 4], 0.5, (200, 6)),
    "unnamed coordinates": readings(99) / SPREADS % 5,
    "a glitch in a constant column": np.c_[readings(99) / SPREADS % 5, np.eye(99)[0] * 1e9],
    "a flat point cloud": pd.DataFrame(readings(200), columns=list("XYZ")),
    "a vector": named(WINE.to_numpy(), "v[{}]"),
    "components": COMPONENTS,
    "named components": named(COMPONENTS + 1000, "PC{}"),
    "coordinates": pd.DataFrame(readings(99) / SPREADS % 5, columns=list("xyz")),
    "counts": sparse.random_array((200, 500), density=0.02, rng=0).tocsr(),
}


@pytest.mark.parametrize("name", ONE_FAMILY)
def test_one_family_passes_through(name):
    X = ONE_FAMILY[name]
    found = ColumnScaler(columns="unlike").fit_transform(X)
    assert sparse.issparse(found) == sparse.issparse(X)
    assert_array_equal(*(sparse.csr_array(rows).toarray() for rows in (found, X)))


@pytest.mark.parametrize("table", [WINE, load_breast_cancer().data, readings(200), SORTED])
@pytest.mark.parametrize("form", [pd.DataFrame, np.array, lambda X: named(np.array(X), "x{}")])
def test_unlike_columns_are_scaled_whatever_their_names(table, form):
    scaled = ColumnScaler(columns="unlike").fit_transform(form(table))
    assert_allclose(np.median(scaled.std(axis=0)), 1, rtol=0.01)
    assert np.ptp(scaled.std(axis=0)) < 0.6


@pytest.mark.parametrize("form", [np.array, lambda X: named(X, "x{}")])
def test_a_flag_among_measurements_shows_that_they_are_a_table(form):
    X = np.random.default_rng(0).random((200, 8))
    assert not ColumnScaler(columns="unlike").fit(form(X)).changes_rows
    X[:, 3] = X[:, 3] > 0.8
    assert_allclose(ColumnScaler(columns="unlike").fit(form(X)).scale_, X.std(axis=0))


def test_a_few_sparse_columns_are_scaled_and_stay_sparse():
    scaled = ColumnScaler(columns="unlike").fit_transform(sparse.csr_array(X := readings(200)))
    assert_allclose(scaled.toarray(), X / X.std(axis=0))


def test_a_family_among_other_columns_keeps_its_proportions():
    table = named(DIGITS[:500], "p{}").assign(price=readings(500)[:, 0] * 1000)
    table["mode=idle"], table["mode=(other 1)"] = np.arange(500) % 10 == 0, 0
    scales = ColumnScaler(columns="unlike").fit(table).scale_
    assert len(set(scales[:64])) == 1
    assert_allclose(scales[64:], [table["price"].std(ddof=0), 1, 1])


def test_a_tiny_first_batch_decides_nothing():
    assert in_batches(readings(200), 1, columns="unlike").changes_rows
    assert not in_batches(DIGITS[:200], 2, columns="unlike").changes_rows


@pytest.mark.parametrize("window", [200, 260, 2000])
@pytest.mark.parametrize("step", [10, 200])
def test_a_window_keeps_no_value_of_the_rows_that_left(window, step):
    X = readings(4000 + window)
    scaler = ColumnScaler().fit(X[:window])
    for start in range(0, 4000, step):
        assert scaler.partial_fit(X[window + start :][:step])._forget(X[start : start + step])
    assert_allclose(scaler.transform(X), StandardScaler().fit(X[4000:]).transform(X), atol=1e-8)
    assert not np.isin(scaler._to_state().arrays["tails"], X[:4000]).any()


@pytest.mark.parametrize("X", [readings(900), DIGITS[:900]])
def test_a_stored_scaler_goes_on_as_if_it_never_was(tmp_path, X):
    save(ColumnScaler(columns="unlike"), tmp_path)
    for rows in np.split(X, [40, 300]):
        save(load(tmp_path).partial_fit(rows), tmp_path)
    whole = ColumnScaler(columns="unlike").fit(X)
    assert_allclose(load(tmp_path).transform(X), whole.transform(X), atol=1e-9)
    assert load(tmp_path).n_samples_seen_ == 900
    assert_allclose(whole.inverse_transform(whole.transform(X)), X, atol=1e-9)


def test_a_refused_batch_changes_nothing():
    scaler = ColumnScaler().fit(X := readings(100))
    with pytest.raises(InputError, match="overflow"):
        scaler.partial_fit(X * 1e200)
    assert_allclose(scaler.scale_, X.std(axis=0))
    with pytest.raises(InputError, match='"all" or "unlike"'):
        ColumnScaler(columns="some").fit(X)
