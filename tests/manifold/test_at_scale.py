"""Rows past the sample, rows read in place, and a cluster."""

import cloudpickle
import dask
import dask.array as da
import numpy as np
import pytest
import zarr
from sklearn.datasets import make_swiss_roll

from benchmarks import shapes
from benchmarks.shapes import accuracy, disparity
from daskmm import IMMIsomap, Stream
from daskmm.base.inputs import Rows, as_rows
from daskmm.errors import InputError
from daskmm.manifold import tasks

ROLL = shapes.roll(40_000, 5, 0.05)


@pytest.fixture(scope="module")
def sampled():
    return IMMIsomap(sample_size=5000).fit(ROLL.rows)


def test_unsampled_rows_are_placed_as_well_as_kept_rows(sampled):
    assert len(sampled._model.sampled) < 12_000
    assert accuracy(ROLL.groups, sampled.labels_) >= 0.999
    assert disparity(ROLL.flat, sampled.embedding_) <= 0.002
    assert sum(manifold.size for manifold in sampled.manifolds_) == 40_000
    np.testing.assert_array_equal(sampled.transform(ROLL.rows), sampled.embedding_)
    np.testing.assert_array_equal(sampled.predict(ROLL.rows), sampled.labels_)


def test_close_unsampled_rows_keep_their_distances(sampled):
    order = np.lexsort((ROLL.flat[:, 1], np.round(ROLL.flat[:, 0] * 4)))
    true, mapped = (
        np.linalg.norm(np.diff(points[order], axis=0), axis=1)
        for points in (ROLL.flat, sampled.embedding_)
    )
    assert np.median(np.abs(mapped - true)) < 0.07  # The noise alone makes it about 0.05.


@pytest.mark.parametrize("seed", range(5))
def test_a_small_group_is_not_lost_to_sampling(seed):
    rare = np.random.default_rng(0).random((12, 3)) + 100
    model = IMMIsomap(sample_size=3000, random_state=seed).fit(np.vstack([ROLL.rows, rare]))
    assert set(model.labels_[-12:]) == {5}
    assert set(model.labels_) == set(range(6))


def test_min_manifold_size_counts_rows_outside_the_sample():
    assert IMMIsomap(sample_size=3000, min_manifold_size=5000).fit(ROLL.rows).n_manifolds_ == 5


def test_copies_do_not_use_up_the_sample():
    model = IMMIsomap(sample_size=3000).fit(np.vstack([ROLL.rows[:10_000], np.zeros((200_000, 3))]))
    assert accuracy(ROLL.groups[:10_000], model.labels_[:10_000]) >= 0.99


def test_unsampled_rows_follow_the_map_through_a_fusion():
    shape = shapes.roll(30_000)
    strip = np.abs(shape.flat[:, 0] - 45) < 3
    model = IMMIsomap(sample_size=4000).fit(shape.rows[~strip]).partial_fit(shape.rows[strip])
    assert set(model.labels_) == {model.events_[-1].results[0]}
    assert disparity(np.vstack([shape.flat[~strip], shape.flat[strip]]), model.embedding_) <= 0.002


def test_copies_of_unsampled_rows_share_their_place():
    rows = ROLL.rows[:10_000]
    model = IMMIsomap(sample_size=3000).fit(np.vstack([rows, rows])).partial_fit(rows)
    first, second, third = np.split(model.embedding_, 3)
    np.testing.assert_array_equal(first, second)
    np.testing.assert_array_equal(first, third)


def test_stored_rows_are_never_gathered(sampled, tmp_path, monkeypatch):
    stream = Stream(tmp_path / "stream.zarr")
    for batch in np.array_split(ROLL.rows, 3):
        stream.append(batch)
    lazy = da.from_array(ROLL.rows, chunks=(7000, 2))
    filtered = lazy[lazy[:, 1] < np.inf]
    monkeypatch.delattr(Rows, "collect")
    for X in (stream, zarr.create_array(tmp_path / "a.zarr", data=ROLL.rows), lazy, filtered):
        model = IMMIsomap(sample_size=5000).fit(X)
        np.testing.assert_array_equal(model.embedding_, sampled.embedding_)


def test_a_bad_value_outside_the_sample_is_named():
    rows = ROLL.rows.copy()
    rows[31_234, 2] = np.inf
    with pytest.raises(InputError, match=r"row 31,?234"):
        IMMIsomap(sample_size=100).fit(da.from_array(rows, chunks=(5000, 3)))


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({"sample_size": 6000}, shapes.lifted(ROLL[:12_000], 20).rows),
        ({}, np.random.default_rng(0).normal(size=(5000, 16))),
        ({"neighborhood": "growth", "assignment": "expansion"}, shapes.roll(3000, 5).rows),
    ],
    ids=["sampled", "rough", "paper"],
)
def test_any_scheduler_gives_the_same_map(options, rows, on_cluster):
    def learnt():
        model = IMMIsomap(**options).fit(da.from_array(rows[:-1500], chunks=(2000, -1)))
        model.partial_fit(rows[-1500:])
        return model.embedding_, model.labels_, model.novelty_, model.transform(rows + 0.01)

    with dask.config.set(scheduler="synchronous"):
        alone = learnt()
    np.testing.assert_equal(learnt(), alone)
    with on_cluster():
        np.testing.assert_equal(learnt(), alone)


def test_unsampled_rows_of_a_thin_sample_stay_on_the_map():
    X = make_swiss_roll(3000, random_state=0)[0]
    model = IMMIsomap(sample_size=300).fit(X[:1500])
    for batch in np.array_split(X[1500:], 3):
        model.partial_fit(batch)
    as_new = model.transform(X + 1e-5)
    assert (np.ptp(model.embedding_, axis=0) < 1.3 * np.ptp(as_new, axis=0)).all()


@pytest.mark.parametrize("question", ["transform", "predict", "novelty"])
def test_a_lazy_answer_carries_only_what_it_reads(question):
    model, rows = IMMIsomap(sample_size=5000).fit(ROLL.rows[:-500]), ROLL.rows[-1000:]
    lazy, expected = (getattr(model, question)(X) for X in (da.from_array(rows, 400), rows))
    share = len(cloudpickle.dumps(lazy)) / len(cloudpickle.dumps(model))
    assert share < (0.8 if question == "transform" else 0.6)
    model.partial_fit(ROLL.rows[-500:]).forget(range(39_000, 39_200))
    np.testing.assert_array_equal(cloudpickle.loads(cloudpickle.dumps(lazy)).compute(), expected)
    np.testing.assert_array_equal(lazy.compute(), expected)


def test_a_narrow_search_gives_the_groups_and_the_novel_rows_of_the_full_one(rng, monkeypatch):
    X = rng.normal(size=(14_000, 32)).astype(np.float32)
    X[:, 0] += 5 * (np.arange(len(X)) % 2)
    cloud, new = IMMIsomap().fit(X[:12_000])._model.rules, X[12_000:]
    assert cloud.graph.index.narrowed() is not cloud.graph.index
    labels, novelty = cloud.grouper.classify(new)
    coverage, is_novel = cloud.probe(X[:12_000])(new, True), novelty > 1
    assert is_novel.any()
    np.testing.assert_array_equal(coverage.novelty > 1, is_novel)
    np.testing.assert_array_equal(coverage.novelty[is_novel], novelty[is_novel])
    assert np.mean(coverage.novelty / novelty) < 1.03
    assert np.mean((cloud.grouper.labels(coverage.supports[:, 0]) == labels)[~is_novel]) > 0.995

    # Tasks share one narrow index, also on a worker, and a row's answer is the same in any block.
    probe = cloudpickle.loads(cloudpickle.dumps(cloud.probe(X[:12_000])))
    monkeypatch.delattr(type(cloud.graph.index), "narrowed")
    parts = [probe(block, True) for block in np.split(new, [1, 8, 700])]
    for name in "novelty", "outlying", "supports", "weights":
        joined = np.concatenate([getattr(part, name) for part in parts])
        np.testing.assert_array_equal(joined, getattr(coverage, name))


def test_a_row_past_the_sample_does_not_join_a_tight_clump_that_it_lies_well_outside(rng):
    X = rng.normal(size=(2000, 16))
    X[:100] = 8 + 0.1 * X[:100]
    cloud, outside = IMMIsomap().fit(X)._model.rules, rng.choice([7.5, 8.5], (50, 16))
    coverage = cloud.probe(X)(outside, False)
    assert (coverage.novelty <= 1).all()
    assert coverage.outlying.all()


@pytest.mark.parametrize(("enough", "n_tasks"), [(3, 2), (4, 5)])
def test_many_blocks_get_a_task_each_and_the_same_calls(enough, n_tasks, monkeypatch):
    def ends(block, start):
        return start, block[0, 0], len(block)

    def counting(graph, keys):
        assert len(keys) == n_tasks
        return dask.get(graph, keys)

    monkeypatch.setattr(tasks, "MOST_ROWS", 4)
    monkeypatch.setattr(tasks, "_ENOUGH_TASKS", enough)
    rows = as_rows(da.from_array(np.arange(15.0)[:, None], ((10, 0, 5), 1)))
    with dask.config.set(scheduler=counting):
        found = tasks.map_blocks(ends, (), rows, rows.sizes(), lambda start, _: (start,))
    assert found == [(0, 0, 4), (4, 4, 4), (8, 8, 2), (10, 10, 4), (14, 14, 1)]
