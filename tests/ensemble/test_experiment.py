"""The baselines of the paper's experiment, and its command."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale

from benchmarks import ihce_baselines as baselines

RNG = np.random.default_rng(0)
X = RNG.normal(size=(900, 3))
PLANE = np.where(X[:, 0] - X[:, 1] > 0.3, 1, -1)
BALL = np.where((X**2).sum(axis=1) > 2.4, 1, -1)


def accuracy(model, rows, labels):
    for block in np.arange(600).reshape(6, 100):
        model.partial_fit(rows[block], labels[block])
    return np.mean(model.predict(rows[600:]) == labels[600:])


@pytest.mark.parametrize("make", [baselines.passive_aggressive, baselines.sgd])
def test_the_linear_baselines_learn_a_plane_in_any_units(make):
    assert accuracy(make(), X * [1000, 0.01, 1] + 50, PLANE) > 0.95


@pytest.mark.parametrize(
    ("make", "step"),
    [
        (baselines.passive_aggressive, lambda loss, row: min(1, loss / (row @ row))),
        (baselines.sgd, lambda loss, row: 0.01 * (loss > 0)),
    ],
    ids=["passive-aggressive", "SGD"],
)
def test_the_linear_baselines_take_their_textbook_steps(make, step):
    weights, intercept = np.zeros(3), 0.0
    for row, label in zip(scale(X[:50]), PLANE[:50], strict=True):
        signed = label * step(max(0, 1 - label * (row @ weights + intercept)), row)
        weights, intercept = weights + signed * row, intercept + signed
    assert_allclose(make().partial_fit(X[:50], PLANE[:50]).learner.coef_[0], weights, rtol=1e-3)


def test_within_its_budget_the_perceptron_is_a_kernel_perceptron():
    kept = [0]
    for row in range(1, 200):
        if BALL[row] * (rbf_kernel(X[[row]], X[kept]) @ BALL[kept]) <= 0.5:
            kept.append(row)
    model = baselines.BudgetPerceptron(0).partial_fit(X[:90], BALL[:90])
    assert_array_equal(model.partial_fit(X[90:200], BALL[90:200]).rows, X[kept])


def test_the_perceptron_keeps_to_its_budget_and_still_learns_a_ball():
    model = baselines.BudgetPerceptron(0, budget=100)
    assert accuracy(model, X, BALL) > 0.8
    assert len(model.rows) == 100


def test_learn_plus_plus_keeps_every_blocks_trees_and_beats_one_block():
    model = baselines.LearnPlusPlus(0, trees_per_block=5)
    first = baselines.LearnPlusPlus(0, trees_per_block=5).partial_fit(X[:100], BALL[:100])
    assert_array_equal(first.predict(X[:100]), BALL[:100])
    assert accuracy(model, X, BALL) > np.mean(first.predict(X[600:]) == BALL[600:]) > 0.7
    assert len(model.trees) == 30
    assert min(model.says) > 0


def test_the_command_writes_tables_and_a_plot(tmp_path):
    pytest.importorskip("matplotlib")
    from benchmarks import paper_ihce

    (tmp_path / "tables").mkdir()
    table = pd.DataFrame(X[:200] + 4 * PLANE[:200, None]).assign(label=PLANE[:200])
    table.to_csv(tmp_path / "tables/apart.csv", index=False)
    paper_ihce.main(tmp_path, tmp_path / "out", repeats=1)
    last_block = (tmp_path / "out/ihce.md").read_text(encoding="utf-8").split("##")[1]
    assert last_block.count("1.000 ± 0.000") == len(paper_ihce.MODELS) + 1
    assert (tmp_path / "out/ihce.png").read_bytes().startswith(b"\x89PNG")
