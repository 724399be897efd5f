"""Thin groups are not cut by chance, and parts that differ in shape stay apart."""

import numpy as np
import pytest

from benchmarks.shapes import accuracy
from daskmm import IMMIsomap


def thin_blobs(columns, long_axes, seed):
    """Four Gaussians that lie far apart, each long on so many axes and thin on the others."""
    rng = np.random.default_rng(seed)
    sizes, blobs = rng.integers(150, 700, 4), []
    for at, size in enumerate(sizes):
        deviations = rng.uniform(0.01, 0.15) * rng.uniform(0.1, 1, columns)
        deviations[:long_axes] = 1
        turn = np.linalg.qr(rng.normal(size=(columns, columns)))[0]
        blobs.append(rng.normal(0, deviations, (size, columns)) @ turn)
        blobs[-1][:, :2] += 20 * np.array(divmod(at, 2))
    return np.vstack(blobs), np.repeat(range(4), sizes)


@pytest.mark.parametrize(("columns", "long_axes"), [(2, 1), (3, 1), (3, 2), (4, 1), (6, 2)])
def test_thin_blobs_are_one_group_each(columns, long_axes):
    counts = [IMMIsomap().fit(thin_blobs(columns, long_axes, s)[0]).n_manifolds_ for s in range(6)]
    assert counts == [4] * 6


@pytest.mark.parametrize("seed", range(3))
def test_thin_blobs_are_one_group_each_after_batches(seed):
    rows, blobs = thin_blobs(3, 1, seed)
    order, model = np.random.default_rng(seed).permutation(len(rows)), IMMIsomap()
    for batch in np.array_split(rows[order], 12):
        model.partial_fit(batch)
    assert accuracy(blobs[order], model.labels_) > 0.98


def test_a_line_that_leaves_a_sheet_in_its_own_plane_stays_apart():
    rng = np.random.default_rng(0)
    on_line, rows = rng.random(2000) < 0.15, rng.random((2000, 3)) * [1, 1, 0]
    rows[on_line] = rows[on_line] * [1, 0, 0] + [1, 0.5, 0]
    assert accuracy(on_line, IMMIsomap().fit_predict(rows)) > 0.98
