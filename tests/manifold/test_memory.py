"""The estimate that keeps a hopeless fit from starting."""

import tracemalloc

import numpy as np
import pytest

from benchmarks import shapes
from daskmm import IMMIsomap
from daskmm.manifold import memory


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (np.random.default_rng(0).normal(size=(20_000, 6)), {}),
        (shapes.roll(1500).rows, {"n_landmarks": "all", "neighborhood": "knn"}),
    ],
)
def test_the_memory_estimate_is_near_the_peak(rows, options):
    IMMIsomap(**options).fit(rows[:1100])
    tracemalloc.start()
    try:
        model = IMMIsomap(**options).fit(rows)._model
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    estimate = memory.for_rows(rows, len(rows), len(rows))
    estimate += memory.for_anchors(model.settings, rows, len(rows))
    assert 0.5 < estimate / peak < 2
