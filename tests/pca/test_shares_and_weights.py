"""A share of the variance as n_components, and sample_weight."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.decomposition import PCA

from daskmm import CIPCA, load, save
from daskmm.errors import InputError

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 8)) * np.arange(8, 0, -1) + 10
WEIGHTS = RNG.integers(0, 4, 300) * (np.arange(300) // 70 != 1) / 7
FORMS = {
    "array": np.asarray,
    "sparse": sparse.csr_array,
    "dask": lambda rows: da.from_array(rows, chunks=(70, -1)),
    "dask frame": lambda rows: dd.from_pandas(pd.DataFrame(rows), npartitions=3),
}
both_solvers = pytest.mark.parametrize("solver", ["covariance", "merge"])


@both_solvers
@pytest.mark.parametrize("share", [0.3, 0.95])
def test_a_share_follows_batch_pca_through_saved_batches(solver, share, tmp_path):
    model = CIPCA(share, solver=solver).partial_fit(X[:1])
    for start, stop in (1, 3), (3, 100), (100, 300):
        save(model, tmp_path / "model")
        model = load(tmp_path / "model").partial_fit(X[start:stop])
        assert_allclose(model.explained_variance_, PCA(share).fit(X[:stop]).explained_variance_)
    assert model.transform(X).shape[1] == len(model.get_feature_names_out()) == model.n_components_


def test_wide_rows_keep_their_share_in_a_thin_summary():
    rng = np.random.default_rng(0)
    wide = rng.normal(size=(600, 2100)) / np.arange(1, 2101)
    model = CIPCA(0.95).fit(da.from_array(wide[:400], chunks=(100, -1))).partial_fit(wide[400:])
    assert model.solver_ == "merge"
    assert model.n_components_ == PCA(0.95).fit(wide).n_components_
    assert model.transform(wide).var(axis=0).sum() >= 0.95 * wide.var(axis=0).sum()
    assert model._summary.matrix.shape[1] < 50


@both_solvers
def test_a_share_of_no_variance_is_one_component(solver):
    model = CIPCA(0.9, solver=solver).fit(np.ones((50, 3)))
    assert model.explained_variance_.tolist() == [0]


@both_solvers
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("amnesia", [0, 2])
def test_weights_give_the_weighted_covariance(solver, form, amnesia):
    model = CIPCA(3, solver=solver, amnesia=amnesia)
    for part in slice(0, 200), slice(200, 300):
        model.partial_fit(form(X[part]), sample_weight=WEIGHTS[part])
    weights = WEIGHTS * np.cumsum(WEIGHTS > 0) ** amnesia
    exact = np.linalg.eigvalsh(np.cov(X.T, aweights=weights))[::-1]
    assert_allclose(model.explained_variance_, exact[:3])
    assert_allclose(model.mean_, np.average(X, axis=0, weights=weights))
    assert model.n_samples_seen_ == np.count_nonzero(WEIGHTS)


def test_the_recurrence_refuses_shares_and_weights():
    with pytest.raises(InputError, match="does not take a share"):
        CIPCA(0.9, solver="sequential").fit(X)
    with pytest.raises(InputError, match="does not take sample_weight"):
        CIPCA(solver="sequential").fit(X, sample_weight=WEIGHTS)
