"""A cloud under each option, through updates, saving and forgetting."""

from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from pathlib import Path

import dask
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_mutual_info_score as agreement

from daskmm import IMMIsomap, load
from daskmm.manifold.cloud.graph import KnnGraph
from daskmm.manifold.cloud.grouper import CommunityGrouper
from daskmm.manifold.embed import descent
from tests.manifold.lives import (
    DIGIT,
    DIGITS,
    assert_same_map,
    moved,
    recall,
    reloaded,
    reopened,
    texts,
)
from tests.manifold.state.test_stored import without_cache

ROUGH_MAP = Path(__file__).parents[3] / "storage/frozen/format-1/rough-map"
# One row, a few, enough for a review, and enough to rearrange the map.
SPANS = (800, 801), (801, 820), (820, 900), (900, 1200)


@pytest.fixture(scope="module")
def first():
    return IMMIsomap().fit(DIGITS[:800])


@pytest.fixture
def model(first):
    return deepcopy(first)


@pytest.mark.parametrize(
    "options",
    [
        {"layout": "geodesic"},
        {"n_components": 1},
        {"n_components": 3},
        {"metric": "manhattan"},
        {"metric": "cosine"},
        {"n_manifolds": 10},
        {"level": 3},
        {"sample_size": 500},
    ],
    ids=str,
)
def test_a_life_with_saving_is_the_life_without(options, tmp_path):
    model = broken = IMMIsomap(**options).fit(DIGITS[:800])
    assert len(model.levels_) == 7
    for start, stop in SPANS:
        before, batch = model.embedding_, DIGITS[start:stop]
        broken = reopened(broken).partial_fit(batch)
        assert_same_map(broken, model.partial_fit(batch))
        assert stop == 1200 or moved(before, model.embedding_) <= 0.02
        assert model.n_manifolds_ == options.get("n_manifolds", model.n_manifolds_)
    assert model.embedding_.shape == (1200, options.get("n_components", 2))
    assert model.embedding_.std(axis=0).all()
    assert agreement(DIGIT[:1200], model.labels_) > 0.8
    assert_allclose(model.transform(DIGITS[:1200]), model.embedding_, atol=1e-4)
    assert np.isfinite(model.transform(DIGITS[1200:1300])).all()
    assert [each.size for each in model.manifolds_] == [
        (model.labels_ == each.id).sum() for each in model.manifolds_
    ]

    labels, positions = model.labels_, model.embedding_
    model.forget(range(200))
    assert_array_equal(model.labels_, labels[200:])
    assert_allclose(model.embedding_, positions[200:], atol=1e-4)
    broken = reloaded(model, tmp_path).partial_fit(DIGITS[1200:1300])
    assert_same_map(broken, model.partial_fit(DIGITS[1200:1300]))


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "manhattan"])
def test_many_sparse_rows_find_their_topics(metric):
    rows, topics = texts(2500, np.random.default_rng(0))
    model = IMMIsomap(metric=metric).fit(rows[:2200])
    broken = reopened(model)
    for batch in (rows[2200:2210], rows[2210:2400]):
        assert_same_map(broken.partial_fit(batch), model.partial_fit(batch))
    assert agreement(topics[:2400], model.labels_) > 0.95
    known = (labels := model.predict(rows[2400:])) >= 0
    assert known.mean() > 0.9
    assert agreement(topics[2400:][known], labels[known]) > 0.95


def test_texts_that_share_phrases_are_still_a_cloud():
    rng = np.random.default_rng(0)
    phrases = texts(300, rng, n_topics=30)[0]
    first, second = rng.integers(300, size=(2, 900))
    assert len(IMMIsomap().fit(phrases[first] + phrases[second] / 2).levels_) > 1


@pytest.mark.parametrize("count", [0, 5])
def test_the_layout_is_changed_under_the_same_ids(model, count):
    labels, kept = model.labels_, recall(DIGITS[:800], model.embedding_)
    model.set_params(layout="geodesic").partial_fit(DIGITS[800 : 800 + count])
    assert recall(DIGITS[:800], model.embedding_[:800]) < kept - 0.1
    model.set_params(layout="auto").partial_fit(DIGITS[900 : 900 + count])
    assert recall(DIGITS[:800], model.embedding_[:800]) > kept - 0.04
    assert (model.labels_[:800] == labels).mean() >= 0.97


@pytest.mark.parametrize("count", [0, 5])
@pytest.mark.parametrize("level", [0, 5])
def test_the_level_is_changed_with_events_for_every_id(model, level, count):
    shown, before, ids = model.labels_at(level), model.embedding_, set(model.labels_)
    model.set_params(level=level).partial_fit(DIGITS[800 : 800 + count])
    assert_array_equal(model.labels_, model.labels_at(level))
    assert agreement(shown, model.labels_[:800]) > 0.9
    assert moved(before, model.embedding_) <= 0.02
    events = [event for event in model.events_ if event.update == 1]
    assert set(model.labels_) - ids <= {new for event in events for new in event.results}
    assert ids - set(model.labels_) <= {old for event in events for old in event.sources}


def test_the_false_alarm_rate_is_changed(model):
    model.set_params(false_alarm_rate=0.2).partial_fit(DIGITS[:0])
    assert 0.1 <= (model.novelty(DIGITS[800:]) > 1).mean() <= 0.4


@pytest.mark.parametrize("options", [{"false_alarm_rate": 0.2}, {"tolerance": 0.1}], ids=str)
def test_an_option_for_something_else_changes_no_id_or_position(model, options):
    labels, positions = model.labels_, model.embedding_
    model.set_params(**options).partial_fit(DIGITS[:0])
    assert_array_equal(model.labels_, labels)
    assert_array_equal(model.embedding_, positions)


@pytest.mark.parametrize(
    "options",
    [{}, {"false_alarm_rate": 0.1}, {"level": 6}, {"layout": "neighbors"}, {"layout": "geodesic"}],
    ids=str,
)
@pytest.mark.parametrize("count", [0, 5])
def test_a_map_of_the_first_format_takes_up_an_option(options, count):
    model = load(ROUGH_MAP)
    rows, labels, positions = model._model.sampled.point.copy(), model.labels_, model.embedding_
    rng = np.random.default_rng(0)
    batch = rows[:count] + rows.std(axis=0) * rng.normal(0, 0.3, (count, rows.shape[1]))
    model.set_params(**options).partial_fit(batch)
    if "layout" not in options:
        assert moved(positions, model.embedding_) <= 0.02
    if "level" in options:
        assert_array_equal(model.labels_, model.labels_at(options["level"]))
        assert model.n_manifolds_ > 1.5 * len(set(labels))
    elif "layout" not in options:
        assert (model.labels_[: len(labels)] == labels).mean() >= 0.97
    if options.get("layout") == "neighbors":
        assert recall(rows, model.transform(rows)) > recall(rows, load(ROUGH_MAP).transform(rows))
    if "false_alarm_rate" in options:
        assert len(model.levels_) == 7
    batch = rows[:60] + rows.std(axis=0) * rng.normal(0, 0.3, (60, rows.shape[1]))
    assert_same_map(reopened(model).partial_fit(batch), model.partial_fit(batch))


@pytest.mark.parametrize("layout", ["neighbors", "geodesic"])
def test_a_map_of_the_first_format_keeps_its_ids_in_another_layout(layout):
    model = load(ROUGH_MAP)
    labels = model.labels_
    assert_array_equal(model.set_params(layout=layout).partial_fit(DIGITS[:0]).labels_, labels)


@pytest.mark.parametrize("layout", ["neighbors", "geodesic"])
@pytest.mark.parametrize("left", [1, 7])
def test_a_cloud_is_forgotten_down_to_a_few_rows_and_grows_again(layout, left):
    model = IMMIsomap(layout=layout).fit(DIGITS[:300]).forget(range(left, 300))
    restored = without_cache(model)
    assert_array_equal(restored.embedding_, model.embedding_)
    for each in (model, restored):
        assert agreement(DIGIT[300:800], each.partial_fit(DIGITS[300:800]).labels_[left:]) > 0.8


def test_forces_in_several_tasks_give_one_map_on_any_scheduler(first, monkeypatch):
    monkeypatch.setattr(descent, "_ROWS_PER_TASK", 300)
    maps = []
    for scheduler in ("threads", "synchronous"):
        with dask.config.set(scheduler=scheduler):
            maps.append(IMMIsomap().fit(DIGITS[:800]).partial_fit(DIGITS[800:900]))
    assert_same_map(*maps)
    whole = recall(DIGITS[:800], first.embedding_)
    assert recall(DIGITS[:900], maps[0].embedding_) > whole - 0.04


@pytest.mark.parametrize("layout", ["auto", "geodesic"])
@pytest.mark.parametrize(
    ("stop", "step"),
    [
        (805, (CommunityGrouper, "is_review_due")),
        (900, (KnnGraph, "calibrate")),
        (1300, (KnnGraph, "calibrate")),
    ],
)
def test_a_batch_that_fails_leaves_no_trace(layout, stop, step, monkeypatch):
    def fail(*_):
        raise KeyboardInterrupt

    model = IMMIsomap(layout=layout).fit(DIGITS[:790]).partial_fit(DIGITS[790:800])
    untouched = deepcopy(model)
    with monkeypatch.context() as patch:
        patch.setattr(*step, fail)
        with pytest.raises(KeyboardInterrupt):
            model.partial_fit(DIGITS[800:stop])
    after, before = model._to_state(), untouched._to_state()
    assert after.meta == before.meta
    for name, array in before.arrays.items():
        assert_array_equal(after.arrays[name], array, err_msg=name)
    assert_same_map(model.partial_fit(DIGITS[1400:1500]), untouched.partial_fit(DIGITS[1400:1500]))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_a_stored_index_is_not_trained_again(metric, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    rows = np.tile(DIGITS, (2, 1))[:2700] + rng.normal(0, 2, (2700, 64))
    model = IMMIsomap(metric=metric).fit(rows[:2500]).partial_fit(rows[2500:2520])
    monkeypatch.delattr("daskmm.manifold.neighbors.selection.tuned_inverted_file")
    broken = reloaded(model, tmp_path)
    assert_same_map(broken.partial_fit(rows[2520:]), model.partial_fit(rows[2520:]))


def test_a_shared_pool_of_one_thread_gives_the_same_map():
    with ThreadPoolExecutor(1) as pool, dask.config.set(pool=pool):
        pooled = IMMIsomap().fit(DIGITS[:400])
    assert_same_map(pooled, IMMIsomap().fit(DIGITS[:400]))


def test_a_later_glitch_is_shown_near_a_geodesic_map():
    model, rows = IMMIsomap(n_components=3).fit(DIGITS[:1200]), DIGITS[1200:1260].copy()
    extent, rows[0, 20] = np.abs(model.embedding_).max(), 1e8
    assert np.abs(model.partial_fit(rows).embedding_).max() < 2 * extent
