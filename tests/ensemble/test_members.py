"""Each built-in member against a slow exact oracle."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.ensemble import AdaBoostClassifier, ExtraTreesClassifier
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from daskmm.ensemble.members import forest, paper, ridge, training
from daskmm.ensemble.members.training import BUILT_IN, train_member
from daskmm.ensemble.scaling import fit_scaler


def table(n_classes, n_rows=600):
    return make_classification(n_rows, 8, n_informative=5, n_classes=n_classes, random_state=0)


def leaf_class(trees, root, row):
    node = root
    while trees.child[node] >= 0:
        node = trees.child[node] + (row[trees.feature[node]] > trees.threshold[node])
    return -1 - trees.child[node]


def test_a_forest_votes_as_a_walk_down_each_tree():
    rng, (X, y) = np.random.default_rng(0), table(3)
    trees, _ = forest.train_extra_trees(X[:300], y[:300], rng)
    voters = rng.random((len(trees.roots), len(X))) < 0.5
    expected = np.zeros((len(X), 3))
    for tree, row in np.argwhere(voters):
        expected[row, leaf_class(trees, trees.roots[tree], X[row])] += 1
    assert_array_equal(trees.votes(X, 3, voters), expected)


def test_trees_fit_their_rows_even_when_a_class_is_rare_and_values_tie():
    X = np.random.default_rng(0).integers(0, 6, size=(2000, 4)).astype(float)
    y = ((X[:, 0] == 5) & (X[:, 1] == 0) & (X[:, 2] > 3)).astype(int)
    trees, _ = forest.train_extra_trees(X, y, np.random.default_rng(0))
    in_bag = forest.N_TREES - forest.N_TREES // forest.N_PARTS
    assert (trees.votes(X, 2)[np.arange(len(y)), y] >= in_bag).all()


def test_the_forest_is_as_accurate_as_scikit_learns():
    X, y = table(3, 3000)
    trees, _ = forest.train_extra_trees(X[:1000], y[:1000], np.random.default_rng(0))
    peer = ExtraTreesClassifier(forest.N_TREES, random_state=0).fit(X[:1000], y[:1000])
    accuracy = np.mean(trees.proba(X[1000:], 3).argmax(axis=1) == y[1000:])
    assert accuracy > peer.score(X[1000:], y[1000:]) - 0.02


@pytest.mark.parametrize("gamma", [1e-3, 0.3, 100.0])
def test_the_gaussian_kernel(gamma):
    X, _ = table(2, 200)
    expected = rbf_kernel(X[37:], X[:37], gamma=gamma)
    assert_allclose(ridge.gaussian_kernel(X[37:], X[:37], gamma), expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("form", ["primal", "dual", "sparse dual"])
def test_ridge_leaves_each_row_out_as_a_refit_would(form, monkeypatch):
    monkeypatch.setattr(ridge, "CACHED_ROWS", 7)
    rng = np.random.default_rng(0)
    X, targets, penalty = rng.normal(size=(30, 12)), rng.normal(size=(30, 3)), 0.7 * np.eye(12)

    def refit(kept):
        return np.linalg.solve(X[kept].T @ X[kept] + penalty, X[kept].T @ targets[kept])

    if form == "primal":
        weights, held_out = ridge.solve_primal(X, targets, penalty)
    else:
        rows = sparse.csr_array(X) if form == "sparse dual" else X
        weights, held_out = ridge.solve_dual(rows, targets, 0.7)
    assert_allclose(weights, refit(slice(None)))
    assert_allclose(held_out, [X[row] @ refit(np.arange(30) != row) for row in range(30)])


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("name", ["tree", "svm", "adaboost"])
def test_the_papers_members_predict_from_arrays_as_scikit_learn_does(name, n_classes):
    X, y = table(n_classes)
    peer = {
        "tree": DecisionTreeClassifier(random_state=1),
        "svm": SVC(gamma=ridge.rbf_gamma(X[:300])),
        "adaboost": AdaBoostClassifier(random_state=1),
    }[name].fit(X[:300], y[:300])
    model = training.PAPER_ALGORITHMS[name](X[:300], y[:300], 1)
    assert_array_equal(model.proba(X, n_classes).argmax(axis=1), peer.predict(X))


def test_boosting_survives_rows_on_which_no_stump_beats_chance():
    X, y = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])
    assert_array_equal(paper.fit_adaboost(X, y, 0).proba(X, 2).sum(axis=1), 1)


@pytest.mark.parametrize("algorithm", [*BUILT_IN, KNeighborsClassifier(1)], ids=str)
@pytest.mark.parametrize("n_columns", [5, 400])
def test_no_member_earns_credit_for_remembering_random_labels(algorithm, n_columns):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(120, n_columns)), rng.choice([3, 7], 120)
    _, held_out = train_member(algorithm, X, y, rng, np.ones(len(y)))
    assert set(held_out) <= {3, 7}
    assert 0.3 < np.mean(held_out == y) < 0.65


@pytest.mark.parametrize("algorithm", ["extra-trees", "rbf", "linear"])
def test_a_block_beyond_the_caps_is_still_judged_whole(algorithm, monkeypatch):
    monkeypatch.setattr(training, "MAX_TRAINING_ROWS", 400)
    monkeypatch.setattr(forest, "MAX_TREE_ROWS", 100)
    monkeypatch.setattr(ridge, "MAX_GRAM_ROWS", 150)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 2))
    y = (X[:, 0] > 0).astype(int)
    _, held_out = train_member(algorithm, sparse.csr_array(X), y, rng, np.ones(len(y)))
    assert np.mean(held_out == y) > 0.95


def test_a_frame_ignores_spikes_and_keeps_columns_that_seldom_vary():
    X = np.random.default_rng(0).normal(size=(1000, 3)) * [1, 1, 0]
    X[0, 0], X[501, 1], X[777, 2] = 1e30, -9999, 5
    scaler = fit_scaler(X)
    assert_allclose(scaler.center, 0, atol=0.1)
    assert_allclose(scaler.scale, [1, 1, X[:, 2].std()], rtol=0.1)


def test_a_frame_standardises_offset_columns_and_drops_constant_ones():
    X = np.random.default_rng(0).normal(size=(50, 3)) * [1e-6, 0, 2] + [0, 0.1, 1e9]
    scaled = fit_scaler(X).apply(X)
    assert_allclose(scaled.mean(axis=0), [0, 0], atol=1e-6)
    assert_allclose(scaled.std(axis=0), [1, 1], rtol=1e-6)
