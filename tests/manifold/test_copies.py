"""Near-copies and rows of zeros leave the other rows' groups alone."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from daskmm import IMMIsomap
from daskmm.manifold.neighbors.near_copies import first_of_clump
from daskmm.parallel.blocks import serial_map
from tests.manifold.lives import DIGITS, texts

KINDS = np.arange(150) % 3
BLOBS = np.random.default_rng(0).normal(size=(150, 32)) + 12 * np.eye(32)[KINDS]


def test_rows_that_differ_by_rounding_are_as_copies(rng):
    rows = np.tile(BLOBS, (6, 1)) + rng.normal(0, 1e-7, (900, 32))
    assert adjusted_rand_score(np.tile(KINDS, 6), IMMIsomap().fit_predict(rows)) == 1


def test_so_are_such_rows_in_later_batches(rng):
    model = IMMIsomap()
    for count in range(1, 8):
        model.partial_fit(BLOBS + rng.normal(0, 1e-7, BLOBS.shape))
        assert adjusted_rand_score(np.tile(KINDS, count), model.labels_) == 1


@pytest.mark.parametrize("width", [2, 32])
@pytest.mark.parametrize("n_others", [0, 300])
def test_a_pile_belongs_firmly_to_its_own_group(width, n_others, rng):
    piles = np.repeat(30 * np.eye(width)[:2], 100, axis=0)
    model = IMMIsomap().fit(np.vstack([piles, rng.normal(size=(n_others, width))]))
    assert_array_equal(np.bincount(model.labels_)[model.labels_[:200]], 100)
    assert model.probabilities_[:200] == pytest.approx(1)


def test_multiples_of_a_row_have_its_direction():
    labels = IMMIsomap(metric="cosine").fit_predict(np.kron(np.arange(1, 9)[:, None], BLOBS))
    assert adjusted_rand_score(np.tile(KINDS, 8), labels) == 1


@pytest.mark.parametrize(("share", "times", "noise"), [(0.1, 2, 1e-6), (1, 9, 0.05)])
def test_near_copies_of_digits_take_the_groups_of_the_originals(share, times, noise):
    rows, rng = DIGITS[:700], np.random.default_rng(0)
    copied = np.tile(np.arange(int(share * 700)), times)
    copies = rows[copied] + rng.normal(0, noise, (len(copied), 64))
    labels = IMMIsomap().fit_predict(np.vstack([rows, copies]))
    assert_array_equal(labels[700:], labels[copied])
    assert_array_equal(labels, IMMIsomap().fit_predict(np.vstack([rows, rows[copied]])))


def count_clumps(rows):
    return len(set(first_of_clump(rows, 20, 0, np.inf, serial_map)))


@pytest.mark.parametrize("noise", [1e-8, 1e-9, 1e-10])
def test_differences_at_the_edge_of_float32_divide_no_clump(noise, rng):
    assert count_clumps(np.tile(BLOBS, (6, 1)) + rng.normal(0, noise, (900, 32))) == 150


def test_wide_clumps_are_joined_among_narrow_ones(rng):
    noise = 10 ** rng.uniform(-3, -0.5, (400, 1))
    rows = np.vstack([rng.normal(DIGITS[:400], noise) for _ in range(8)])
    assert count_clumps(rows) == pytest.approx(400, rel=0.02)


def test_chance_makes_no_clumps_on_a_curve():
    for seed in range(40):
        angles = np.random.default_rng(seed).uniform(0, 6.28, 1500)
        assert count_clumps(np.column_stack([np.cos(angles), np.sin(angles)])) == 1500


def test_a_near_copy_outlives_the_row_that_stood_for_it():
    rows, rng = DIGITS[:400], np.random.default_rng(0)
    model = IMMIsomap().fit(rows).partial_fit(rows[:50] + rng.normal(0, 1e-6, (50, 64)))
    labels, positions = model.labels_, model.embedding_
    model.forget(range(50))
    assert_array_equal(model.labels_, labels[50:])
    assert np.abs(model.embedding_ - positions[50:]).max() < 1e-3


@pytest.mark.parametrize("form", [sparse.csr_array, np.asarray])
@pytest.mark.parametrize("at", [0, 200])
def test_rows_of_zeros_get_no_group_and_change_none(form, at):
    rows = texts(400, np.random.default_rng(0), width=1100)[0].toarray()
    plain = IMMIsomap(metric="cosine").fit(form(rows))
    model = IMMIsomap(metric="cosine").fit(form(np.insert(rows, [at] * 15, 0, axis=0)))
    model.partial_fit(form(np.zeros((2, 1100))))
    void = np.r_[at : at + 15, 415, 416]
    assert (model.labels_[void] == -1).all()
    assert (model.novelty_[void] > 1).all()
    assert not model.probabilities_[void].any()
    assert_array_equal(np.delete(model.labels_, void), plain.labels_)
    assert_array_equal(np.delete(model.embedding_, void, axis=0), plain.embedding_)


def test_a_first_batch_of_nothing_but_zeros_gets_no_group():
    model = IMMIsomap(metric="cosine").partial_fit(np.zeros((3, 64))).partial_fit(DIGITS[:300])
    assert model.labels_[:3].tolist() == [-1] * 3
