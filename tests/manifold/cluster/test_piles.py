"""Copies of a row count as weight."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

from benchmarks import shapes
from daskmm import IMMIsomap
from daskmm.manifold.records import Event
from tests.manifold.lives import DIGITS, assert_same_map, reopened, texts


@pytest.mark.parametrize(("count", "columns"), [(2, 2), (8, 2), (20, 3), (2, 30), (8, 50)])
def test_unrelated_piles_are_a_group_each(count, columns):
    rng = np.random.default_rng(0)
    piles, rows = np.arange(1000) % count, rng.normal(size=(count, columns))
    model = IMMIsomap().fit(rows[piles])
    assert adjusted_rand_score(piles, model.labels_) == 1
    assert len(np.unique(model.embedding_, axis=0)) == count
    model.forget(np.flatnonzero(piles == 0))
    assert model.events_[-1].kind == "end"


@pytest.mark.parametrize("items", [3, 4, 5])
def test_answers_on_a_scale_are_grouped_by_the_kind_of_person(items):
    rng = np.random.default_rng(0)
    kinds, means = rng.integers(3, size=2000), np.full((3, items), 1.5)
    means[1], means[2, ::2] = 4.5, 4.5
    answers = np.rint(rng.normal(means[kinds], 0.6)).clip(1, 5)
    assert adjusted_rand_score(kinds, IMMIsomap().fit_predict(answers)) > 0.9


@pytest.mark.parametrize(("n_forms", "n_names"), [(8, 1), (8, 30), (30, 8)])
def test_templated_messages_are_grouped_by_form(n_forms, n_names):
    rng = np.random.default_rng(0)
    forms = [" ".join(f"word{n}" for n in rng.integers(200, size=6)) for _ in range(n_forms)]
    odds = 1 / np.arange(1, n_forms + 1)
    drawn = rng.choice(n_forms, 2000, p=odds / odds.sum())
    messages = [f"{forms[form]} user{rng.integers(n_names)}" for form in drawn]
    X = HashingVectorizer(n_features=4096, alternate_sign=False).transform(messages)
    assert adjusted_mutual_info_score(drawn, IMMIsomap(metric="cosine").fit_predict(X)) > 0.85


@pytest.mark.parametrize("seed", range(8))
def test_stock_replies_that_each_resemble_one_real_text_take_no_topic(seed):
    real, stock = (
        texts(500, np.random.default_rng(seed), n_topics=12)[0].toarray(),
        np.eye(3000)[-3:],
    )
    real[:3] += 0.7 * stock * np.linalg.norm(real[:3], axis=1, keepdims=True)
    X = sparse.csr_array(np.vstack([real, np.repeat(stock, 66, axis=0)]))
    labels = IMMIsomap(metric="cosine").fit_predict(X)
    assert len(set(labels[500:])) == 3
    assert not np.isin(labels[:500], labels[500:]).any()


def test_repeating_all_rows_alike_changes_no_group():
    once = IMMIsomap().fit_predict(DIGITS[:600])
    assert_array_equal(IMMIsomap().fit_predict(np.tile(DIGITS[:600], (2, 1)))[:600], once)


@pytest.mark.parametrize("rows", [DIGITS[:1500], shapes.roll(2000, 5).rows], ids=["cloud", "atlas"])
def test_many_copies_of_a_far_row_are_a_birth(rows):
    model = IMMIsomap().fit(rows).partial_fit(np.tile(3 * rows.max(axis=0) + 9, (300, 1)))
    assert Event("birth", 1, (), (model.labels_[-1],)) in model.events_
    assert (model.labels_ == model.labels_[-1]).sum() == 300


@pytest.mark.parametrize("n_copies", [300, 1500])
@pytest.mark.parametrize("is_later", [False, True])
def test_a_large_pile_does_not_cut_up_blobs_in_two_columns(n_copies, is_later):
    rows, kinds = make_blobs(900, 2, centers=3, random_state=3)
    pile, model = np.full((n_copies, 2), 60.0), IMMIsomap()
    for batch in [rows, pile] if is_later else [np.vstack([rows, pile])]:
        model.partial_fit(batch)
    assert adjusted_rand_score(np.append(kinds, np.full(n_copies, 3)), model.labels_) == 1
    assert {event.kind for event in model.events_} == {"birth"}


@pytest.mark.parametrize("columns", [2, 3])
def test_a_far_pile_beside_narrow_rows_is_a_group_through_all_reviews(columns):
    rows = np.random.default_rng(0).normal(size=(1500, columns))
    model = IMMIsomap().fit(np.vstack([np.full((100, columns), 60.0), rows[:900]]))
    for batch in np.split(rows[900:], 4):
        model.partial_fit(batch)
    assert adjusted_rand_score(np.arange(1600) < 100, model.labels_) == 1
    assert [event.kind for event in model.events_] == ["birth", "birth"]


@pytest.mark.parametrize("is_later", [False, True])
def test_far_piles_on_one_side_of_a_scatter_are_a_group_each(is_later):
    rows, piles = np.random.default_rng(0).normal(size=(900, 2)), np.full((2, 100, 2), 60.0)
    piles[1] += 10
    batches, model = [np.vstack([rows, piles[0]]), piles[1]], IMMIsomap()
    for batch in batches if is_later else [np.vstack(batches)]:
        model.partial_fit(batch)
    assert adjusted_rand_score(np.repeat(range(3), [900, 100, 100]), model.labels_) == 1
    assert [event.kind for event in model.events_] == ["birth"] * 3


def test_a_known_row_that_piles_up_leaves_its_group_the_id():
    model = IMMIsomap().fit(DIGITS[:1000])
    before, broken, pile = model.labels_, reopened(model), np.tile(DIGITS[5], (200, 1))
    assert_same_map(model.partial_fit(pile), broken.partial_fit(pile))
    assert model.labels_[5] not in before
    assert (model.labels_[:1000] != before).mean() < 0.05
