"""What users see of IHCEClassifier."""

import copy
import doctest
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import ExtraTreeClassifier
from sklearn.utils import estimator_checks

from daskmm import IHCEClassifier
from daskmm.ensemble import estimator
from daskmm.errors import InputError

# Boosting is slow, and has its own tests.
FORMS = [IHCEClassifier(), IHCEClassifier.paper(members=("tree", "svm"))]
both_forms = pytest.mark.parametrize("form", FORMS, ids=["default", "paper"])


UNLIKE_COPIES = {
    f"check_sample_weight_equivalence_on_{kind}_data": "Copies of a row fill blocks and buckets."
    for kind in ("dense", "sparse")
}


@estimator_checks.parametrize_with_checks(
    FORMS, expected_failed_checks=lambda _: UNLIKE_COPIES, xfail_strict=True
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_scikit_learn_column_names():
    estimator_checks.check_dataframe_column_names_consistency("IHCEClassifier", IHCEClassifier())


def test_the_docstring_example():
    assert doctest.testmod(estimator) == (0, 7)


@both_forms
def test_a_late_class_is_learnt_and_probabilities_follow_classes(form, stream):
    (X, y), model = stream, copy.copy(form)
    assert model.partial_fit(X[:100], y[:100]).classes_.tolist() == ["b", "c"]
    for start in range(500, 800, 100):
        model.partial_fit(X[start : start + 100], y[start : start + 100])
    proba = model.predict_proba(X[800:])
    assert model.classes_.tolist() == ["a", "b", "c"]
    assert_allclose(proba.sum(axis=1), 1)
    assert_array_equal(model.classes_[proba.argmax(axis=1)], model.predict(X[800:]))
    assert model.score(X[800:], y[800:]) > 0.8


@pytest.mark.parametrize("container", [list, set, np.array])
def test_declared_classes_are_listed_and_others_may_follow(container, stream):
    X, y = stream
    model = IHCEClassifier().partial_fit([], classes=container(["zebra"]))
    assert model.partial_fit(X[:100], y[:100]).classes_.tolist() == ["b", "c", "zebra"]
    assert not model.predict_proba(X)[:, 2].any()
    assert model.partial_fit(X[500:], y[500:]).classes_.tolist() == ["a", "b", "c", "zebra"]


@pytest.mark.parametrize(
    "classes",
    [[False, True], [-5, 2**62 + 1], [1.0, 2.0], ["007", "7"], ["", "naïve <b>"], ["NA", "nan"]],
    ids=str,
)
@pytest.mark.parametrize("container", [list, pd.Series, pd.Categorical])
def test_labels_come_back_as_they_were_given(classes, container):
    X = np.repeat([[0.0], [1.0]], 15, axis=0)
    model = IHCEClassifier().fit(X, container([classes[0]] * 15 + [classes[1]] * 15))
    assert repr(model.predict([[0], [1]]).tolist()) == repr(classes)


def test_signed_and_unsigned_labels_stay_whole_numbers():
    model = IHCEClassifier().partial_fit([[0], [1]], np.array([2**62, 2**62 + 1], np.uint64))
    assert model.partial_fit([[2]], [-1]).predict([[1], [2]]).tolist() == [2**62 + 1, -1]


@both_forms
def test_blocks_of_one_class_each_are_all_remembered(form):
    rng, model, centres = np.random.default_rng(0), copy.copy(form), 6 * np.eye(3)
    for _ in range(2):
        for name, centre in zip("xyz", centres, strict=True):
            model.partial_fit(centre + rng.normal(size=(40, 3)), [name] * 40)
    assert model.predict(centres).tolist() == ["x", "y", "z"]


def test_single_rows_are_gathered_and_predicted_meanwhile(stream):
    (X, y), model = stream, IHCEClassifier()
    assert model.partial_fit(X[:1], y[:1]).predict(X[1:4]).tolist() == [y[0]] * 3
    for row in range(1, 65):
        model.partial_fit(X[row : row + 1], y[row : row + 1])
        if row == 15:
            assert_array_equal(model.predict(X[:16]), y[:16])
    assert [record.n_rows for record in model.history_] == [20, 20]
    assert model.n_samples_seen_ == 65


def test_it_predicts_before_a_first_block_is_full(stream):
    X, y = stream
    model = IHCEClassifier(1000).partial_fit(X[:400], y[:400])
    assert model.history_ == ()
    assert model.score(X[400:500], y[400:500]) > 0.85


@pytest.mark.parametrize("block_size", [1, 2, 7])
def test_tiny_blocks_learn(block_size):
    X = np.random.default_rng(0).normal(size=(260, 2))
    y = X[:, 0] > 0
    assert IHCEClassifier(block_size).fit(X[:60], y[:60]).score(X[60:], y[60:]) > 0.85


def test_empty_batches_change_nothing(stream, assert_same):
    X, y = stream
    model = IHCEClassifier().partial_fit(X[:0], y[:0])
    with pytest.raises(NotFittedError):
        model.predict(X)
    model.partial_fit(X[:100], y[:100]).partial_fit(X[:0]).partial_fit([], [])
    assert_same(model, IHCEClassifier().partial_fit(X[:100], y[:100]))


@both_forms
def test_rows_that_are_all_equal_give_the_commonest_class(form):
    model = copy.copy(form).fit(np.ones((300, 3)), np.arange(300) % 4 > 0)
    assert model.predict([[1, 1, 1], [5, 0, 2]]).all()


@pytest.mark.parametrize(("factor", "offset"), [(1e-200, 0), (1e200, 0), (1, 1e9), (1e-3, -50)])
def test_units_do_not_matter(factor, offset, stream):
    X, y = stream[0] * factor + offset, stream[1]
    assert IHCEClassifier().fit(X[:400], y[:400]).score(X[400:500], y[400:500]) > 0.9


@both_forms
def test_a_spike_harms_no_other_row(form, stream):
    X, y = stream
    X[[150, 250, 350, 450], [0, 1, 0, 1]] = 1e30, -1e30, 1e300, 1e300
    model = copy.copy(form).fit(X[:400], y[:400])
    assert np.isfinite(model.predict_proba(X)).all()
    assert model.score(X[400:500], y[400:500]) > 0.8


def test_wide_sparse_rows_are_learnt_and_never_made_dense():
    rng, width = np.random.default_rng(0), 2**20
    y, words = rng.integers(3, size=400), rng.choice(width, 1500, replace=False)
    topical, general = (
        y[:, None] * 30 + rng.integers(30, size=(400, 4)),
        rng.integers(1500, size=(400, 12)),
    )
    columns = words[np.hstack([topical, general])].ravel()
    X = sparse.csr_array((np.ones(6400), (np.repeat(np.arange(400), 16), columns)), (400, width))
    model = IHCEClassifier(100).fit(X[:200], y[:200])
    tracemalloc.start()
    accuracy = model.partial_fit(X[200:300], y[200:300]).score(X[300:], y[300:])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert accuracy > 0.95
    assert peak < 100 * width * 8 / 10


@pytest.mark.parametrize("width", [4, 600])
@pytest.mark.parametrize("sparse_first", [False, True])
def test_dense_and_sparse_batches_mix(width, sparse_first, stream):
    X, y = np.pad(stream[0], [(0, 0), (0, width - 4)]), stream[1]
    model = IHCEClassifier(130)
    for at, start in enumerate(range(0, 400, 50)):
        layout = sparse.csc_matrix if (at < 3) == sparse_first else np.asarray
        model.partial_fit(layout(X[start : start + 50]), y[start : start + 50])
    assert_allclose(model.predict_proba(sparse.coo_array(X)), model.predict_proba(X))
    assert model.score(X[400:500], y[400:500]) > 0.85


def test_any_scikit_learn_classifiers_are_members(stream):
    X, y = stream
    members = [
        make_pipeline(StandardScaler(), ExtraTreeClassifier()),
        LinearSVC(),
        KNeighborsClassifier(),
        GaussianNB(),
        "rbf",
    ]
    one, other = (
        IHCEClassifier(200, members=members, max_members=20).fit(X[:800], y[:800]) for _ in range(2)
    )
    assert one.score(X[800:], y[800:]) > 0.8
    assert_array_equal(one.predict_proba(X), other.predict_proba(X))
    assert set(one.explain(X[:1])["algorithm"]) >= {"Pipeline", "LinearSVC", "GaussianNB", "rbf"}
    assert not hasattr(members[1], "coef_")


def test_a_member_that_needs_more_rows_than_have_gathered(stream):
    X, y = stream
    model = IHCEClassifier(200, members=[KNeighborsClassifier(40)]).partial_fit(X[:30], y[:30])
    assert_array_equal(model.predict(X[:30]), y[:30])
    with pytest.raises(InputError, match="KNeighborsClassifier cannot learn a block of 30 rows"):
        model.set_params(block_size="auto").fit(X[:30], y[:30])


def test_a_member_that_fails_is_named_and_nothing_changes(stream):
    X, y = stream
    model = IHCEClassifier(members=["linear", MultinomialNB()]).fit(abs(X[:100]), y[:100])
    before = model.predict_proba(abs(X))
    with pytest.raises(InputError, match=r"member MultinomialNB.*Negative values"):
        model.partial_fit(X[500:], y[500:])
    assert_array_equal(model.predict_proba(abs(X)), before)


def test_history_holds_what_predicting_first_would_have_scored(stream):
    (X, y), model, expected = stream, IHCEClassifier(), []
    for start in range(0, 900, 100):
        rows, labels = X[start : start + 100], y[start : start + 100]
        if start:
            baselines = (y[start - 1], pd.Series(y[:start]).mode()[0])
            expected.append([model.score(rows, labels), *(np.mean(labels == b) for b in baselines)])
        model.partial_fit(rows, labels)
    assert_allclose([[r.accuracy, r.no_change, r.majority] for r in model.history_], expected)
    assert [record.block for record in model.history_ if record.drift] == [5]


def test_explain_gives_the_votes_that_decided(stream):
    X, y = stream
    model = IHCEClassifier.paper(members=("tree", "svm")).fit(X[:300], y[:300])
    votes = model.explain(X[:50])
    shares = votes.pivot_table("weight", "row", "vote", "sum", fill_value=0)
    assert_allclose(shares[model.classes_], model.predict_proba(X[:50]))
    product = votes["alpha"] * votes["beta"]
    assert_allclose(votes["weight"], product / product.groupby(votes["row"]).transform("sum"))
    assert votes.groupby("row")["weight"].is_monotonic_decreasing.all()
    assert set(votes["block"]) == {0, 1, 2}


def test_predicting_changes_nothing_and_the_callers_rows_are_not_kept(stream, assert_same):
    X, y = stream
    model, twin = (IHCEClassifier(200).fit(rows, y) for rows in (X, X.copy()))
    model.predict(X), model.explain(X[:3])
    X[:] = 0
    assert_same(model, twin)


def test_a_share_of_the_block_may_be_a_numpy_number(stream, assert_same):
    shares = (0.125, np.float32(0.125))
    assert_same(
        *(IHCEClassifier(bucket_size=s).fit(stream[0][:99], stream[1][:99]) for s in shares)
    )


def test_the_seed_decides(stream):
    X, y = stream
    one, same, other = (
        IHCEClassifier(random_state=seed).fit(X[:200], y[:200]).predict_proba(X)
        for seed in (1, 1, 2)
    )
    assert_array_equal(one, same)
    assert abs(one - other).max() > 0.01


def test_size_levels_off():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 3))
    y = X[:, 0] + rng.normal(size=8000) > 0
    model, sizes = IHCEClassifier(40, n_buckets=2), []
    for part in slice(1600), slice(1600, None):
        arrays = model.partial_fit(X[part], y[part])._to_state().arrays
        sizes.append(sum(array.nbytes for array in arrays.values()))
        assert len(model.explain(X[:1])) == model.max_members
        assert len(arrays["sketch.labels"]) == 2 * 200
    assert sizes[1] < 1.2 * sizes[0]


def test_options_may_change_between_batches(stream):
    X, y = stream
    model = IHCEClassifier(100).fit(X[:200], y[:200])
    model.set_params(members=["svm", LogisticRegression()], n_buckets=3, voting="paper")
    votes = model.partial_fit(X[200:400], y[200:400]).explain(X[:1])
    assert {"svm", "LogisticRegression"} <= set(votes["algorithm"])
    assert model.score(X[400:500], y[400:500]) > 0.8


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["b", None, "c"], "missing label.*row 1"),
        (["b", "c", np.nan], "missing label.*row 2"),
        (np.ma.array(["b", "c", "c"], mask=[0, 0, 1]), "missing label.*row 2"),
        (["b", 1, "c"], "mixes text"),
        ([1, 2, 3], "mix text and numbers"),
        ([1, 2.5, 3], "continuous.*2.5 at row 1"),
        (["new", "c"], "3 rows, but y has 2"),
        ([["b", "c"]] * 3, "one label a row"),
        (None, "y is None"),
    ],
)
def test_bad_labels_are_refused_whole(labels, message, stream, assert_same):
    X, y = stream
    model = IHCEClassifier(20).fit(X[:39], y[:39])
    before = copy.deepcopy(model)
    with pytest.raises(InputError, match=message):
        model.partial_fit(X[:3], labels)
    assert_same(model, before)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_one_nan_is_named_and_the_model_is_unchanged(method, stream, assert_same):
    X, y = pd.DataFrame(stream[0], columns=list("pqrs")), stream[1]
    model = IHCEClassifier().fit(X[:100], y[:100])
    before = copy.deepcopy(model)
    X.loc[777, "r"] = np.nan
    with pytest.raises(InputError, match="row 777, column 'r'"):
        getattr(model, method)(X, y)
    assert_same(model, before)


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("block_size", 0),
        ("block_size", "big"),
        ("members", []),
        ("members", "tree"),
        ("members", ["forest"]),
        ("members", [StandardScaler()]),
        ("members", [GaussianNB]),
        ("max_members", 5),
        ("n_buckets", 2.5),
        ("bucket_size", 1.5),
        ("train_on_sketch", "yes"),
        ("voting", "soft"),
        ("random_state", "seed"),
    ],
)
def test_a_bad_option_is_named(option, value, stream):
    with pytest.raises(InputError, match=option):
        IHCEClassifier(**{option: value}).fit(*stream)


def test_many_classes_in_wide_rows_get_more_landmarks_and_kept_rows():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 40, 4000)
    X = rng.normal(size=(40, 3, 352))[y, rng.integers(0, 3, 4000)] + rng.normal(size=(4000, 352))
    model = IHCEClassifier(members=["rbf"], train_on_sketch=False).partial_fit(X[:3600], y[:3600])
    assert len(model._ensemble.sketch.labels) == 16 * 220
    assert model.score(X[3600:], y[3600:]) > 0.99
