"""`partial_fit`: events, stillness, repairs, and batches of any kind."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from sklearn.datasets import load_digits

from benchmarks import shapes
from benchmarks.shapes import accuracy, disparity
from daskmm import IMMIsomap, load, save
from daskmm.errors import InputError
from daskmm.manifold import choice, update
from daskmm.manifold.embed import arrangement
from daskmm.manifold.embed.diagnostics import movement
from daskmm.manifold.geometry import noise
from daskmm.manifold.maintenance import inherit

ROLL = shapes.roll(1400, 5)
BLOB = np.random.default_rng(0).normal(size=(600, 10))
DIGITS = load_digits().data


def fed(batches, model=None):
    model = model or IMMIsomap()
    for batch in batches:
        model.partial_fit(batch)
    return model


def kinds(model, since=1):
    return [event.kind for event in model.events_ if event.update >= since]


def between_layers(count):
    turn = 2 * np.pi + 0.02 * np.arange(count)
    radius = turn + 2 * np.pi * (1 + np.arange(count)) / (count + 1)
    return np.column_stack([radius * np.cos(turn), np.full(count, 10.0), radius * np.sin(turn)])


@pytest.mark.parametrize("seed", range(4))
def test_the_papers_roll(seed):
    shape = shapes.roll(1400, 5, seed=seed)
    model = fed(np.split(shape.rows, range(900, 1400, 100)))
    assert accuracy(shape.groups, model.labels_) >= 0.99
    assert disparity(shape.flat, model.embedding_) <= 0.01
    assert [update.rows_added for update in model.updates_] == [900, *[100] * 5]


def thin_roll(count, seed):
    """At the seeds used here, a row at the edge of a part is first given to another."""
    rng, pitch = np.random.default_rng(seed), (shapes.ROLL_LENGTH + 4) / 5
    along = pitch * rng.integers(5, size=count) + rng.uniform(0, pitch - 4, count)
    return np.column_stack([along, rng.uniform(0, shapes.ROLL_WIDTH, count)])


@pytest.mark.parametrize(("count", "seed"), [(1400, 931), (1000, 977), (1000, 988)])
def test_no_part_swings_about_a_misplaced_row(count, seed):
    flat = thin_roll(count, seed)[: 900 if count == 1400 else 600]
    assert disparity(flat, fed([shapes.rolled(flat)]).embedding_) <= 0.02


def test_parts_that_a_thin_start_laid_out_wrongly_are_stitched_anew(monkeypatch):
    flat = thin_roll(1400, 931)
    first, *later = np.split(shapes.rolled(flat), range(900, 1400, 100))
    with monkeypatch.context() as patch:
        patch.setattr(arrangement, "_MAX_PIVOT_ENDS", 0)
        patch.setattr(noise, "_FIRM", 0)
        model = fed([first])
    assert disparity(flat[:900], model.embedding_) > 0.5
    assert disparity(flat, fed(later, model).embedding_) <= 0.01


@pytest.mark.parametrize("count", [2000, 30_000])
@pytest.mark.parametrize("start", [IMMIsomap, IMMIsomap.paper])
def test_a_missing_strip_fuses_two_parts(count, start):
    shape = shapes.roll(count)
    strip = np.abs(shape.flat[:, 0] - 45) < 3
    model = start().fit(shape.rows[~strip])
    assert model.n_manifolds_ == 2
    model.partial_fit(shape.rows[strip])
    assert model.n_manifolds_ == 1
    assert (model.events_[-1].kind, model.events_[-1].sources) == ("fusion", (0, 1))
    assert disparity(np.vstack([shape.flat[~strip], shape.flat[strip]]), model.embedding_) <= 0.01


@pytest.mark.parametrize("later", [False, True])
def test_rows_between_layers_do_not_fold_the_roll(later):
    shape, outliers = shapes.roll(1000), between_layers(3)
    model = fed([shape.rows, outliers] if later else [np.vstack([shape.rows, outliers])])
    assert disparity(shape.flat, model.embedding_[:1000]) <= 0.01


@pytest.mark.parametrize("count", [1, 3, 5])
def test_outliers_fuse_nothing(count):
    gap = (shapes.ROLL_LENGTH + 4) / 5 - 4 * (np.arange(count) + 0.5) / count
    outliers = shapes.rolled(np.column_stack([gap, np.full(count, 10)]))
    assert not kinds(fed([ROLL.rows, outliers]))
    if count == 5:
        assert kinds(fed([ROLL.rows, outliers], IMMIsomap.paper())) == ["fusion"]


@pytest.mark.parametrize(
    "rows",
    [
        ROLL.rows,
        shapes.roll(20_000, 5, 0.3).rows,
        shapes.spheres().rows,
        BLOB,
        DIGITS,
    ],
    ids=["roll", "noisy roll", "spheres", "ten dimensions", "digits"],
)
def test_an_uneventful_update_leaves_the_map_still(rows):
    rows = rows[np.random.default_rng(0).permutation(len(rows))]
    model, quiet = IMMIsomap().fit(rows[: len(rows) // 2]), 0
    while (seen := len(before := model.embedding_)) * 1.1 < len(rows):
        model.partial_fit(rows[seen : seen + seen // 10])
        moved = movement(before, model.embedding_[:seen])
        assert model.updates_[-1].movement == pytest.approx(moved, rel=0.5, abs=0.005)
        if not kinds(model, len(model.updates_) - 1):
            quiet += 1
            assert moved <= 0.02
    assert quiet


def test_a_far_patch_is_born_and_keeps_its_shape():
    patch = 5 * np.random.default_rng(0).random((50, 2))
    model = fed([ROLL.rows, np.pad(patch, ((0, 0), (0, 1))) + 100])
    assert set(model.labels_[1400:]) == {5}
    assert (kinds(model), model.updates_[-1].novel_rows) == (["birth"], 50)
    assert disparity(patch, model.embedding_[1400:]) < 0.02
    assert model.novelty_[1400:].min() > 1


def test_rows_wait_until_they_are_enough():
    patch = np.pad(np.random.default_rng(0).random((30, 2)), ((0, 0), (0, 1))) + 100
    model = fed([ROLL.rows, patch[:3]])
    assert set(model.labels_[1400:]) == {-1}
    assert np.isfinite(model.embedding_).all()
    assert set(fed(patch[3:, None], model).labels_[1400:]) == {5}


def test_a_group_joined_on_thin_data_splits_and_ids_are_not_reused():
    shape = shapes.sheets(4000)
    model = fed([shape.rows[:150]])
    assert model.n_manifolds_ < 3
    fed(np.array_split(shape.rows[150:], 8), model)
    assert accuracy(shape.groups, model.labels_) >= 0.95
    assert "split" in kinds(model)
    alive, used = set(), set()
    for event in model.events_:
        assert set(event.sources) <= alive
        assert not (set(event.results) - set(event.sources)) & used
        alive = alive - set(event.sources) | set(event.results)
        used |= alive
    assert alive == {manifold.id for manifold in model.manifolds_}


def test_short_circuits_of_a_thin_start_are_removed():
    shape = shapes.roll(3000)
    model = IMMIsomap(neighborhood="knn").fit(shape.rows[:200])
    assert disparity(shape.flat[:200], model.embedding_) > 0.1
    assert disparity(shape.flat, fed(np.split(shape.rows[200:], 14), model).embedding_) < 0.01


@pytest.mark.parametrize("count", [3000, 40_000])
def test_landmarks_follow_growth_in_one_direction(count):
    shape = shapes.roll(count)
    shape = shape[np.argsort(shape.flat[:, 0])]
    model = fed(np.split(shape.rows, 20))
    assert model.n_manifolds_ == 1
    assert disparity(shape.flat, model.embedding_) < 0.005


def test_a_tiny_start_then_single_rows_then_the_rest():
    model = fed([np.empty((0, 3)), ROLL.rows[:2], *ROLL.rows[2:60, None], [], ROLL.rows[60:]])
    assert accuracy(ROLL.groups, model.labels_) >= 0.99
    assert disparity(ROLL.flat, model.embedding_) <= 0.01


def test_rows_sorted_by_class():
    shape = ROLL[np.argsort(ROLL.groups)]
    model = fed(np.split(shape.rows, 14))
    assert accuracy(shape.groups, model.labels_) >= 0.99
    assert disparity(shape.flat, model.embedding_) <= 0.02


def test_an_empty_batch_or_known_rows_change_no_position():
    model = fed([ROLL.rows])
    before = model.embedding_
    fed([np.empty((0, 3)), ROLL.rows[:10]], model)
    np.testing.assert_array_equal(model.embedding_, np.vstack([before, before[:10]]))


@pytest.mark.parametrize("seed", range(12))
def test_without_tolerance_distances_equal_dijkstra(seed, monkeypatch):
    monkeypatch.setattr(choice, "FEW_COLUMNS", 6)  # These are the atlas's paths.
    rng = np.random.default_rng(seed)
    rows = shapes.roll(1200, 1 + seed % 2, seed=seed).rows if seed % 4 else rng.random((1200, 6))
    model = IMMIsomap(tolerance=0, neighborhood=["robust", "knn", "growth"][seed % 3])
    cuts = np.sort(rng.choice(np.arange(100, 1200), 25, replace=False))
    for batch in np.split(rows, cuts):
        state = model.partial_fit(batch)._model.rules
        ends, length, group = (
            state.graph.edges.ends,
            state.graph.edges.length,
            state.grouper.anchors.group,
        )
        usable = np.isfinite(length) & (group[ends[:, 0]] == group[ends[:, 1]])
        graph = sparse.csr_array((length[usable], tuple(ends[usable].T)), (len(group),) * 2)
        for label, chart in state.charts.charts.items():
            exact = dijkstra(graph, directed=False, indices=chart.landmarks).T[group == label]
            assert np.isfinite(exact).all()
            kept = state.charts.anchors.geodesic[group == label, : len(chart.landmarks)]
            np.testing.assert_allclose(kept, exact, rtol=1e-5)
    if seed % 3 == 1 and seed % 4:
        assert np.isinf(length).any(), "No edge was removed, so removal went untested."


@pytest.mark.parametrize("size", [30, 1000])
@pytest.mark.parametrize("sample_size", ["auto", 1000])
def test_a_refused_or_interrupted_batch_leaves_no_trace(size, sample_size, monkeypatch):
    model, twin = (IMMIsomap(sample_size=sample_size).fit(ROLL.rows) for _ in range(2))
    batch = shapes.roll(size, seed=5).rows
    with pytest.raises(InputError, match="row 7"):
        model.partial_fit(np.where(np.arange(size)[:, None] == 7, np.nan, batch))
    with pytest.raises(InputError, match="2 features"):
        model.partial_fit(batch[:, :2])

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(update, "movement", interrupt)
        with pytest.raises(KeyboardInterrupt):
            model.partial_fit(batch)
    for _ in range(2):
        np.testing.assert_equal(vars(model._to_state()), vars(twin._to_state()))
        for each in (model, twin):
            each.partial_fit(batch[::-1] + 0.01)


def test_changed_options_are_refused():
    with pytest.raises(InputError, match="metric changed"):
        fed([ROLL.rows]).set_params(metric="cosine").partial_fit(ROLL.rows)


@pytest.mark.parametrize("sample_size", ["auto", 3000])
def test_a_saved_or_pickled_map_goes_on_exactly(sample_size, tmp_path):
    batches = np.split(shapes.roll(9000, 5, 0.2).rows, [6000, 6100, 6200, 6500])
    model = fed(batches[:2], IMMIsomap(sample_size=sample_size))
    save(model, tmp_path / "map.zarr")
    copies = load(tmp_path / "map.zarr"), pickle.loads(pickle.dumps(model))
    fed(batches[2:], model)
    for copy in copies:
        np.testing.assert_array_equal(fed(batches[2:], copy).embedding_, model.embedding_)
        assert (copy.events_, copy.updates_) == (model.events_, model.updates_)


def test_a_rebuilt_map_follows_the_old_one():
    old = fed([ROLL.rows[ROLL.groups < 4]])
    rows = np.vstack([ROLL.rows[ROLL.groups < 4], ROLL.rows[ROLL.groups == 4]])
    new = IMMIsomap().fit(rows[:, ::-1] * [1, -1, 1])
    count = len(old.labels_)
    inherit(new, old, np.arange(count))
    np.testing.assert_array_equal(new.labels_[:count], old.labels_)
    *earlier, last = new.events_
    assert (tuple(earlier), last.kind, last.results) == (old.events_, "birth", (4,))
    assert movement(old.embedding_, new.embedding_[:count]) < 0.05


@pytest.mark.parametrize("level", ["auto", 5])
def test_a_rebuild_is_a_redrawing_if_it_changes_the_groups(level):
    old, new = IMMIsomap().fit(DIGITS[:600]), IMMIsomap(level=level).fit(DIGITS[:600])
    inherit(new, old, np.arange(600))
    changed = (new.labels_ != old.labels_)[old.labels_ >= 0].mean()
    assert new.updates_[-1].regrouped == pytest.approx(changed)
    assert new.updates_[-1].redrawn == (level == 5)
