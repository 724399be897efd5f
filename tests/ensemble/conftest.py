import numpy as np
import pytest
from numpy.testing import assert_allclose


def make_stream():
    """900 rows of three classes. The class "a", which sorts first, appears from row 500."""
    X = np.random.default_rng(0).normal(size=(900, 4))
    y = np.where(X[:, 0] + X[:, 1] ** 2 > 1, "b", "c")
    y[500:][X[500:, 2] > 0.5] = "a"
    return X, y


@pytest.fixture
def stream():
    return make_stream()


@pytest.fixture
def assert_same():
    """Check that two models hold the same state, and so will go on alike."""

    def check(one, other):
        first, second = one._to_state(), other._to_state()
        assert first.meta == second.meta
        assert first.arrays.keys() == second.arrays.keys()
        for name, array in first.arrays.items():
            assert_allclose(array, second.arrays[name], rtol=1e-7, atol=1e-9, err_msg=name)

    return check
