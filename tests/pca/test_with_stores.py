"""Both estimators over real streams, saved and loaded."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from daskmm import CIPCA, Stream, TextVectorizer, load, save


@pytest.mark.parametrize("solver", ["covariance", "merge", "sequential"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_model_of_a_stream_saves_loads_and_continues(tmp_path, solver, form):
    X = np.random.default_rng(0).poisson(np.linspace(0, 3, 8), (90, 8)).astype(float)
    stream = Stream(tmp_path / "rows.zarr")
    stream.append(form(X[:20]))
    stream.append(form(X[20:60]))
    save(CIPCA(3, solver=solver).fit(stream), tmp_path / "model.zarr")
    model = load(tmp_path / "model.zarr").partial_fit(form(X[60:]))
    unbroken = CIPCA(3, solver=solver).fit(X[:60]).partial_fit(X[60:])
    assert_allclose(model.transform(stream), unbroken.transform(X[:60]), atol=1e-9)


@pytest.mark.parametrize("texts", [["oil prices", "wheat prices", "café"], [""]])
def test_a_vectorizer_of_a_stream_saves_loads_and_continues(tmp_path, texts):
    stream = Stream(tmp_path / "texts.zarr")
    stream.append(texts)
    save(TextVectorizer(512).fit(stream), tmp_path / "model.zarr")
    model = load(tmp_path / "model.zarr").partial_fit(["oil wells"])
    unbroken = TextVectorizer(512).fit([*texts, "oil wells"])
    assert_array_equal(model.transform(stream).toarray(), unbroken.transform(texts).toarray())
    assert_array_equal(model.get_feature_names_out(), unbroken.get_feature_names_out())
