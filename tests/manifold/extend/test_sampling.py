"""A ``sample_size`` that is too small for the groups does not merge them unseen."""

import numpy as np
import pytest

from benchmarks import shapes
from benchmarks.shapes import accuracy
from daskmm import IMMIsomap


def blobs_on_grid(count, each, columns):
    rng = np.random.default_rng(0)
    blobs = rng.permutation(count * each) % count
    rows = rng.normal(size=(len(blobs), columns))
    rows[:, :2] += 15 * np.column_stack(np.divmod(blobs, int(np.sqrt(count))))
    return rows, blobs


@pytest.mark.parametrize("columns", [2, 3, 10])
@pytest.mark.parametrize("sample_size", [100, 250])
def test_a_sample_grows_until_it_holds_the_groups(columns, sample_size):
    rows, blobs = blobs_on_grid(30, 200, columns)
    model = IMMIsomap(sample_size=sample_size).fit(rows)
    assert accuracy(blobs, model.labels_) > 0.99
    assert len(model._model.sampled) < 2500


def test_a_sample_of_curves_keeps_its_size():
    model = IMMIsomap(sample_size=1000).fit(shapes.spheres(6000, 2).rows)
    assert len(model._model.sampled) < 1500


def test_a_sample_that_cannot_hold_the_groups_is_named_as_the_cause():
    with pytest.warns(UserWarning, match="sample_size=5000 leaves many groups only a few rows"):
        IMMIsomap(sample_size=5000).fit(blobs_on_grid(600, 20, 2)[0])
