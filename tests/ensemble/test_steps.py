"""The paper's steps, each against a literal reading of it."""

from collections import deque

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.preprocessing import scale

from daskmm import IHCEClassifier
from daskmm.ensemble.blocks import block_ends
from daskmm.ensemble.history import empty_history, record_block, records
from daskmm.ensemble.options import MIN_BUCKET_SIZE
from daskmm.ensemble.sketch import first_in_first_out, fit_hash
from daskmm.ensemble.voting import RIGHT, combine_weights

RNG = np.random.default_rng(0)
X = RNG.normal(size=(500, 4))
Y = (X[:, 0] * X[:, 1] + X[:, 2] + 0.5 * RNG.normal(size=500) > 0).astype(int)


@pytest.mark.parametrize("seed", range(5))
def test_buckets_are_queues(seed):
    buckets = np.random.default_rng(seed).choice(5, 90, p=[0.6, 0.25, 0.1, 0.05, 0])
    queues = [deque(maxlen=8) for _ in range(5)]
    for row, bucket in enumerate(buckets):
        queues[bucket].append(row)
    expected = sorted(row for queue in queues for row in queue)
    assert first_in_first_out(buckets, np.ones(90), 5, 8, lend=False).tolist() == expected

    lent = first_in_first_out(buckets, np.ones(90), 5, 8, lend=True)
    assert len(lent) == 40
    assert set(expected) < set(lent)
    for bucket in range(4):
        kept, arrived = lent[buckets[lent] == bucket], np.flatnonzero(buckets == bucket)
        assert_array_equal(kept, arrived[-len(kept) :])


def test_the_hash_goes_by_the_cosine_of_standardised_rows():
    raw = X * [1, 1000, 0.001, 1] + 1e6
    hashing = fit_hash(raw, 10, np.random.default_rng(0))
    expected = cosine_similarity(scale(X), hashing.directions.T).argmax(axis=1)
    assert_array_equal(hashing.buckets(raw), expected)
    assert len(set(expected)) == 10


@pytest.fixture(scope="module")
def stages():
    """The published form's ensemble after each of four blocks, and the model after the last."""
    model = IHCEClassifier.paper()
    blocks = np.arange(400).reshape(4, 100)
    return [model.partial_fit(X[rows], Y[rows])._ensemble for rows in blocks], model


def test_the_published_form_keeps_three_members_a_block_and_ten_small_buckets(stages):
    last = stages[0][-1]
    assert [member.algorithm for member in last.members] == ["tree", "svm", "adaboost"] * 4
    assert np.bincount(last.sketch.buckets).tolist() == [MIN_BUCKET_SIZE] * 10
    assert IHCEClassifier.paper()._options(0).capacity(3000, 1, 1) == 30


def test_alpha_moves_half_way_to_the_accuracy_on_each_block(stages):
    *_, before, after = stages[0]
    accuracy = [np.mean(m.classifier.predict(X[300:400]) == Y[300:400]) for m in before.members]
    expected = (before.alpha + accuracy) / 2
    assert_allclose(after.alpha, [*expected, *[expected.max()] * 3])


def test_beta_is_the_accuracy_on_the_bucket_with_own_rows_held_out(stages):
    last = stages[0][-1]
    sketch = last.sketch
    born = np.array([np.flatnonzero((row == X).all(axis=1))[0] // 100 for row in sketch.rows])
    for member, outcomes, beta in zip(last.members, last.outcomes, last.beta, strict=True):
        right = member.classifier.predict(sketch.rows) == sketch.labels
        unseen = born != member.block
        assert_array_equal(outcomes[unseen] == RIGHT, right[unseen])
        assert_allclose(beta, [np.mean(outcomes[sketch.buckets == at]) for at in range(10)])
    newest_tree = last.outcomes[-3]
    assert newest_tree[born == 3].mean() < 0.95  # It scores 1 on the rows that it has seen.


def test_the_published_vote_weighs_alpha_times_beta(stages):
    last, model = stages[0][-1], stages[1]
    expected = np.zeros((100, 2))
    for at, row in enumerate(X[400:, None]):
        bucket = last.sketch.hash.buckets(row)[0]
        for member, alpha, beta in zip(last.members, last.alpha, last.beta, strict=True):
            expected[at, member.classifier.predict(row)[0]] += alpha * beta[bucket]
    assert_allclose(model.predict_proba(X[400:]), expected / expected.sum(axis=1, keepdims=True))


def test_an_empty_bucket_leaves_the_vote_to_alpha():
    model = IHCEClassifier.paper(n_buckets=200, members=["tree", "svm"]).fit(X[:40], Y[:40])
    ensemble = model._ensemble
    empty = np.setdiff1d(np.arange(200), ensemble.sketch.buckets)[0]
    assert_allclose(ensemble.voters().weights[:, empty], ensemble.alpha / ensemble.alpha.sum())


def test_members_that_are_all_worthless_vote_equally():
    assert_allclose(combine_weights(np.zeros(4), np.ones((4, 3)), paper_voting=False), 0.25)


def flagged(n_rows, accuracies):
    history = empty_history()
    for accuracy in accuracies:
        history = record_block(history, np.zeros(n_rows), round(accuracy * n_rows), 0, 0)
    return [record.block for record in records(history) if record.drift]


@pytest.mark.parametrize(
    ("n_rows", "accuracies", "expected"),
    [
        (500, [0.9, 0.9, 0.9, 0.6, 0.6, 0.6], [4]),
        (500, [0.9, 0.9, 0.5, 0.9, 0.9, 0.5], [3, 6]),
        (500, [0.9, 0.9, 0.9, 0.83], []),
        (20, [0.9, 0.9, 0.9, 0.75], []),
        (500, [0.7, 0.9, 0.72, 0.9, 0.72, 0.9, 0.65], []),
    ],
    ids=["once per drop", "two drops", "small drop", "within chance", "within the usual swings"],
)
def test_only_a_sharp_drop_is_drift(n_rows, accuracies, expected):
    assert flagged(n_rows, accuracies) == expected


def test_a_steady_stream_raises_no_alarm():
    assert flagged(100, np.random.default_rng(0).binomial(100, 0.8, 300) / 100) == []


def test_block_ends():
    assert block_ends(250, 100, whole_stream=True) == [100, 200]
    assert block_ends(19, "auto", whole_stream=False) == []
    assert block_ends(9000, "auto", whole_stream=False) == [9000]
    assert block_ends(150, "auto", whole_stream=True) == [150]
    assert block_ends(2000, "auto", whole_stream=True) == list(range(200, 2001, 200))
    assert set(np.diff(block_ends(10**6, "auto", whole_stream=True))) == {5000}
