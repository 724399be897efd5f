"""Records in segments, and recent rows that are thinned into the sample."""

from copy import deepcopy

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.workflow_rig import blobs
from daskmm import IMMIsomap, load, save
from daskmm.manifold import forgetting, thinning
from daskmm.manifold.cloud.grouper import CommunityGrouper
from daskmm.manifold.extend import lookup, recording, sampling
from daskmm.manifold.maintenance import replace_coordinates
from daskmm.manifold.state.arrivals import stand_ins
from daskmm.manifold.thinning import thin

X, KIND = blobs(12_000, 12)


def assert_sums_are_right(estimator):
    model, labels = estimator._model, estimator.labels_
    codes, leaders = model.arrivals.code, model.arrivals.leader
    assert_array_equal(model.sampled.members, np.bincount(leaders[leaders >= 0]))
    first = np.unique(codes[codes >= 0], return_index=True)[1]
    assert_array_equal(model.sampled.number, estimator.rows_[codes >= 0][first])
    assert model.n_unsampled == np.count_nonzero(codes < 0)
    sizes = dict(zip(*np.unique(labels[labels >= 0], return_counts=True), strict=True))
    assert {group.id: group.size for group in estimator.manifolds_} == sizes
    assert set(labels[lookup.representative(model)]) >= sizes.keys()


def life(path):
    """What a map shows after each kind of change. It is saved and loaded between them."""
    changes = [
        lambda model: model.fit(X[:4000]),
        lambda model: [model.partial_fit(rows) for rows in np.split(X[4000:5000], 10)],
        lambda model: model.move(np.flatnonzero(KIND[:5000] == 3)[::9]),
        lambda model: model.partial_fit(X[5000:7000]),
        lambda model: [model.partial_fit(rows) for rows in np.split(X[7000:7300], 3)],
        lambda model: model.forget(np.r_[:700, 2000:7200:7]),
        lambda model: replace_coordinates(model, 2 * X[model.rows_, ::-1]),
        lambda model: [model.partial_fit(2 * rows[:, ::-1]) for rows in np.split(X[-400:], 4)],
    ]
    model, shown = IMMIsomap(sample_size=1000), []
    for change in changes:
        change(model)
        save(model, path)
        model = load(path)
        assert_sums_are_right(model)
        shown.append([model.rows_, model.labels_, model.embedding_, model.novelty_])
    assert_array_equal(model.predict(2 * X[model.rows_, ::-1])[:-400], model.labels_[:-400])
    return model, shown


def test_a_map_is_the_same_however_its_records_are_cut(tmp_path, monkeypatch):
    whole, expected = life(tmp_path / "whole")
    monkeypatch.setattr(recording, "SEGMENT_ROWS", 400)
    cut, shown = life(tmp_path / "cut")
    assert (len(whole._model.arrivals.sealed), len(cut._model.arrivals.sealed) > 4) == (0, True)
    np.testing.assert_equal(shown, expected)


def test_any_rows_are_found_by_place_and_by_number(monkeypatch, rng):
    monkeypatch.setattr(recording, "SEGMENT_ROWS", 300)
    model = IMMIsomap().fit(X[:1000]).forget(np.r_[:10, 400:650:2, 999])
    arrivals, numbers = model._model.arrivals, model.rows_
    for places in rng.integers(len(numbers), size=200), np.arange(0), slice(280, 700), slice(0):
        assert_array_equal(arrivals.at(places)["number"], numbers[places])
    wanted = rng.permutation(np.arange(-5, 1010))
    expected = np.where(np.isin(wanted, numbers), np.searchsorted(numbers, wanted), -1)
    assert_array_equal(arrivals.places_of(wanted), expected)


def test_groups_are_counted_between_any_places(monkeypatch):
    monkeypatch.setattr(recording, "SEGMENT_ROWS", 100)
    model = IMMIsomap(sample_size=1000).fit(da.from_array(X[:4000], 100)).partial_fit(X[-3:] * 9)
    bounds, labels = np.array([150, 151, 151, 300, 3950, 4003]), model.labels_
    ids = [*range(model._model.next_id), -1]
    expected = [(own[:, None] == ids).sum(axis=0) for own in np.split(labels, bounds)[1:-1]]
    assert_array_equal(lookup.group_sizes_between(model._model, bounds), expected)


def test_unsampled_rows_are_forgotten_as_if_all_records_were_rewritten(monkeypatch):
    monkeypatch.setattr(recording, "SEGMENT_ROWS", 20)
    model = IMMIsomap(sample_size=300).fit(da.from_array(X[:9000], 20)).partial_fit(X[9000:9100])
    model.partial_fit(da.from_array(X[9100:9110], 5))
    arrivals = model._model.arrivals
    is_free = stand_ins(arrivals) < 0
    whole = next(own for own in arrivals.sealed if is_free[own.start : own.stop].all())
    gone = np.union1d(np.flatnonzero(is_free)[::97], np.arange(whole.start, whole.stop))
    n_segments, twin = len(arrivals.sealed), deepcopy(model)
    assert_sums_are_right(model.forget(gone))
    assert len(model._model.arrivals.sealed) == n_segments - 1
    monkeypatch.setattr(forgetting, "_changes_sample", lambda *_: True)
    twin.forget(gone)
    for name in "rows_", "labels_", "embedding_", "novelty_":
        assert_array_equal(getattr(model, name), getattr(twin, name))
    np.testing.assert_equal(model._model.sampled.columns(), twin._model.sampled.columns())


def test_a_failed_batch_leaves_the_records_as_they_were(monkeypatch):
    monkeypatch.setattr(recording, "SEGMENT_ROWS", 400)
    model = IMMIsomap(sample_size=1000).fit(X[:2000]).partial_fit(X[2000:2100])
    before = vars(model._to_state())
    monkeypatch.setattr("daskmm.manifold.update.movement", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        model.partial_fit(X[2100:4000])
    np.testing.assert_equal(vars(model._to_state()), before)


def test_thinning_moves_no_row_and_changes_no_id():
    model = IMMIsomap(sample_size=1000).fit(X[:5000]).partial_fit(X[5000:5100])
    labels, positions, n_sampled = model.labels_, model.embedding_, len(model._model.sampled)
    thin(model._model, 1000, 0)
    model._views = {}
    assert n_sampled - 100 < len(model._model.sampled) < n_sampled - 50
    assert_array_equal(model.labels_, labels)
    assert_allclose(model.embedding_, positions, atol=1e-4)


def test_a_small_kind_is_born_past_the_sample_and_outlasts_thinning(rng):
    model = IMMIsomap(sample_size=1000).fit(X[:9000])
    clump = X[KIND == 0].mean(axis=0) + rng.normal(size=12) + 0.4 * rng.normal(size=(40, 12))
    n_groups, n_sampled = model.n_manifolds_, len(model._model.sampled)
    (group,) = set(model.partial_fit(np.vstack([clump, X[9000:9060]])).labels_[9000:9040])
    assert group == n_groups
    thin(model._model, 1000, 0)
    assert len(model._model.sampled) < n_sampled + 60
    assert (model._model.arrivals.code[9000:9040] >= 0).all()


def test_a_kind_that_trickles_in_is_not_thinned_out_before_it_is_born():
    """Earlier outliers have used up the rows that thinning keeps for every group."""
    rng = np.random.default_rng(0)
    outliers = np.vstack([sign * 10.0**far * np.eye(12) for sign in (-1, 1) for far in (2, 3, 4)])
    model = IMMIsomap(sample_size=1000).fit(np.vstack([outliers, X[72:9000]]))
    for rows in np.split(X[9000:10_980], 20):
        model.partial_fit(np.vstack([20 + rng.normal(size=12), rows]))
    (group,) = set(model.labels_[-500::100])
    assert group >= 0
    assert (np.flatnonzero(model.labels_ == group) % 100 == 0).all()


def test_rows_that_wait_for_a_group_outlast_thinning(rng, monkeypatch):
    """They may be the first of a kind that trickles in."""
    monkeypatch.setattr(thinning, "_FEWEST_KEPT", 0)  # As if earlier outliers had used these up.
    model = IMMIsomap(sample_size=1000).fit(X[:5000])
    model.partial_fit(100 * np.linalg.qr(rng.normal(size=(12, 12)))[0])
    thin(model._model, 1000, 0)
    assert (model.labels_[5000:] == -1).all()
    assert (model._model.arrivals.code[5000:] >= 0).all()


@pytest.fixture
def long_stream(monkeypatch):
    """A limit under which `X` has many more novel rows than a batch may add."""
    monkeypatch.setattr(sampling, "_LEAST_NOVEL", 0)


def test_false_alarms_neither_swell_the_sample_nor_set_off_a_review(long_stream, monkeypatch):
    reviewed, review = [], CommunityGrouper.review

    def noted(grouper, sample, rng):
        reviewed.append(len(sample))
        return review(grouper, sample, rng)

    monkeypatch.setattr(CommunityGrouper, "review", noted)
    model = IMMIsomap(sample_size=1000, false_alarm_rate=0.05).fit(da.from_array(X[:8000], 500))
    assert (reviewed, len(model._model.sampled)) == ([1000], 1050)
    model.partial_fit(da.from_array(X[8000:], 500))
    assert len(model._model.sampled) <= 1050 + 334 + 2 * 16


def test_a_kind_that_the_draw_misses_is_found_among_false_alarms(long_stream, rng):
    rows = X.copy()
    rows[7000:7025] = 20 + rng.normal(size=(25, 12))
    labels = (
        IMMIsomap(sample_size=1000, false_alarm_rate=0.05).fit(da.from_array(rows, 500)).labels_
    )
    assert np.flatnonzero(labels == labels[7000]).tolist() == list(range(7000, 7025))
    assert labels[7000] >= 0


def test_nights_never_double_the_sample():
    model = IMMIsomap(sample_size=1000).fit(X[:1000])
    for rows in np.split(X[1000:7000], 60):
        model.partial_fit(rows)
    assert 1000 < model._model.n_settled < 2000
    assert len(model._model.sampled) - model._model.n_settled in range(100, 201)
    assert_sums_are_right(model)


def test_a_batch_of_one_row_does_not_keep_the_recent_rows_for_good():
    model = IMMIsomap(sample_size=1000).fit(X[:5000]).partial_fit(X[5000:5100])
    n_settled = model._model.n_settled
    assert model.partial_fit(X[5100:5101])._model.n_settled == n_settled


def test_labels_outlast_thinning():
    model = IMMIsomap(sample_size=1000, guided=True).fit(X[:3000])
    y = np.where(np.arange(100) % 2, "odd", "even")
    model.partial_fit(X[3000:3100], y)
    for rows in np.split(X[3100:3500], 4):
        model.partial_fit(rows)
    assert (model._model.arrivals.code[3000:3100] < 0).sum() > 20
    assert [model._label_names[group] for group in model.labels_[3000:3100]] == y.tolist()
    assert_sums_are_right(model)
