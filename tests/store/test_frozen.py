"""Stores that were written once must keep opening, answering and learning."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xxhash
import zarr
from jsonschema import Draft202012Validator
from numpy.testing import assert_allclose, assert_array_equal
from referencing import Registry, Resource

import daskmm
from daskmm import Stream, load, run, save
from storage import freeze
from tests.tiny_encoder import stored_vectors

STORAGE = Path(freeze.__file__).parent
FORMAT_1 = STORAGE / "frozen/format-1"
SCHEMAS = {file.name: json.loads(file.read_text()) for file in STORAGE.glob("schemas/*.json")}
REGISTRY = Registry().with_resources(
    (name, Resource.from_contents(schema)) for name, schema in SCHEMAS.items()
)


def names(paths):
    return pytest.mark.parametrize("frozen", sorted(paths), ids=lambda path: path.name)


def fits(file, *schemas):
    document = json.loads(file.read_bytes())
    validators = [
        Draft202012Validator(SCHEMAS[f"{name}.json"], registry=REGISTRY) for name in schemas
    ]
    return any(validator.is_valid(document) for validator in validators)


def assert_follows_the_schemas(store):
    assert fits(store / "zarr.json", "marker")
    assert not fits(store / "zarr.json", "commit", "segment", "page", "columns", "manifest")
    for file in [store / "head.json", *store.glob("log/*")]:
        assert fits(file, "commit"), file
    for file in store.glob("data/*.json"):
        assert fits(file, "page", "columns", "manifest"), file
    for file in store.glob("data/*/zarr.json"):
        assert fits(file, "segment"), file


@pytest.mark.parametrize("name", freeze.STORES)
def test_each_kind_of_store_is_frozen(name):
    assert freeze.home(name).exists(), f"Run: python -m storage.freeze {name}"


@names(marker.parent for marker in STORAGE.glob("frozen/**/head.json"))
def test_a_frozen_store_is_whole_and_follows_the_schemas(frozen, command):
    command("verify", frozen)
    command("status", frozen)
    assert_follows_the_schemas(frozen)


@pytest.mark.parametrize(
    "name", ["dense-stream", "sparse-stream", "text-stream", "edited-stream", "imm-isomap"]
)
def test_a_new_store_follows_the_schemas(tmp_path, name):
    freeze.STORES[name](tmp_path / name)
    assert_follows_the_schemas(tmp_path / name)


def test_kept_columns_follow_the_schemas(tmp_path, command):
    (tmp_path / "t.csv").write_text("a,Customer\n1,007\n")
    command("append", tmp_path / "s", tmp_path / "t.csv", "--keep", "customer")
    assert Stream(tmp_path / "s")._snapshot().extras().popitem()[1].tolist() == ["007"]
    assert_follows_the_schemas(tmp_path / "s")


def test_the_frozen_streams(path):
    stream = Stream(shutil.copytree(FORMAT_1 / "dense-stream", path))
    table, rows = stream._snapshot().read(), np.arange(16)
    assert stream.columns == ["a", "b"]
    assert table.X.tolist() == [[row, row / 4] for row in rows]
    assert table.extras["y"].tolist() == [None if row % 2 else f"é{row // 2}" for row in rows]
    assert (table.extras["times"] == np.datetime64("2024-01-01", "s") + rows).all()
    again = table[2:4]
    assert stream.append(again.X, **again.extras, batch_id="batch-1") == 0
    assert stream.append(again.X, **again.extras, batch_id="batch-8") == 2
    found = Stream(FORMAT_1 / "sparse-stream").to_dask().compute()
    assert (found.toarray() == np.eye(3, 1000, 2)).all()
    texts = Stream(FORMAT_1 / "text-stream").to_dask().compute()
    assert texts.tolist() == ["first", "", "naïve\nthird"]


@names(
    record.with_suffix("")
    for record in STORAGE.glob("frozen/*/*.npz")
    if record.stem not in (*freeze.MAPS, "corrected-map", "segmented-map")
)
def test_a_frozen_model_answers_and_goes_on_learning(frozen, path):
    with np.load(frozen.with_suffix(".npz")) as file:
        record = dict(file)
    model = load(shutil.copytree(frozen, path))
    for name, got in freeze.results(model, record["probe"]).items():
        assert_allclose(got, record[f"before_{name}"], atol=1e-4)
    if "X" in record:
        save(model.partial_fit(record["X"], record["y"]), path)
        # A better way to learn may move a map or a vote a little, but never a PCA or a count.
        tolerance = 0.1 if hasattr(model, "predict") else 1e-6
        for name, got in freeze.results(load(path), record["probe"]).items():
            assert_allclose(got, record[f"after_{name}"], atol=tolerance)


def assert_is_as_recorded(model, record):
    assert model.labels_.tolist() == record["labels"].tolist()
    assert_allclose(model.embedding_, record["embedding"], rtol=1e-6, atol=1e-6)


def test_a_frozen_map_keeps_its_corrections_and_labels(path):
    with np.load(FORMAT_1 / "corrected-map.npz") as file:
        record = dict(file)
    model = load(shutil.copytree(FORMAT_1 / "corrected-map", path))
    assert_is_as_recorded(model, record)
    groups = daskmm.open(path).groups()
    assert {"0", "6", "Fives"} <= set(groups.name)
    is_held = np.isin(record["labels"], groups.id[groups.corrected])
    assert is_held.sum() > 200
    labels = model.partial_fit(record["X"]).labels_[: len(is_held)]
    assert (labels[is_held] == record["labels"][is_held]).all()


@pytest.fixture(scope="module", params=[*freeze.MAPS, "segmented-map"])
def grown_map(request, tmp_path_factory):
    """A frozen map of rough rows, its record, and that map after one more batch and a save."""
    frozen = freeze.home(request.param)
    path = shutil.copytree(frozen, tmp_path_factory.mktemp("map") / "store")
    with np.load(frozen.with_suffix(".npz")) as file:
        record = dict(file)
    save(load(path).partial_fit(record["X"]), path)
    return load(frozen), record, load(path)


def test_a_frozen_rough_map_opens_as_it_was_and_goes_on(grown_map):
    opened, record, grown = grown_map
    assert_is_as_recorded(opened, record)
    assert len(grown.labels_) == len(record["labels"]) + len(record["X"])


def test_nearly_all_rows_of_a_frozen_rough_map_keep_their_ids_and_places(grown_map):
    _, record, grown = grown_map
    labels, places = record["labels"], record["embedding"]
    radius = np.linalg.norm(places - places.mean(axis=0), axis=1).max()
    moves = np.linalg.norm(grown.embedding_[: len(places)] - places, axis=1)
    assert np.mean(grown.labels_[: len(labels)] == labels) >= 0.9
    assert np.mean(moves <= radius / 20) >= 0.9


@pytest.mark.parametrize("name", freeze.WORKFLOWS)
def test_a_frozen_workflow_goes_on(name, path, command):
    shutil.copytree(FORMAT_1 / name, path)
    with np.load(path / "map.npz") as file:
        record = dict(file)
    assert_is_as_recorded(load(path / "store", step="map"), record)
    night = freeze.WORKFLOWS[name][1](4)
    night.to_csv(path / "incoming/night4.csv", index=False)
    done = run(path / "workflow.toml")
    assert (done.appended, done.total_rows) == (1, 5 * len(night))
    labels = load(path / "store", step="map").labels_
    assert np.mean(labels[: len(record["labels"])] == record["labels"]) >= 0.9
    command("report", path / "workflow.toml", "--out", path / "report.html")


@pytest.mark.filterwarnings("ignore:.*(does not know their script|max_tokens)")
@pytest.mark.parametrize("name", ["encoder-workflow", "encoder-2-workflow"])
def test_the_frozen_encoder_workflow_goes_on_as_it_began(name, path, monkeypatch):
    monkeypatch.setattr("daskmm.jobs.steps.vectors._SEGMENT_ROWS", 100)
    monkeypatch.setattr("daskmm.manifold.state.model.YOUNG_MAP", 0)  # Or so few rows may regroup.
    old = stored_vectors(shutil.copytree(freeze.home(name), path) / "store")
    with np.load(path / "map.npz") as file:
        record = dict(file)
    assert_is_as_recorded(load(path / "store", step="map"), record)
    night = freeze.ticket_night(3)
    night.to_csv(path / "incoming/night3.csv", index=False)
    assert run(path / "workflow.toml").total_rows == 4 * len(night)
    vectors = stored_vectors(path / "store")
    assert_array_equal(vectors[: len(old)], old)
    assert_allclose(vectors[3 * len(night) :], record["next_vectors"], atol=1e-6)
    saved_again = load(path / "store", step="encode")
    assert_allclose(saved_again.transform(night.note), record["next_vectors"], atol=1e-6)
    labels = load(path / "store", step="map").labels_
    assert np.mean(labels[: len(record["labels"])] == record["labels"]) >= 0.9


def test_the_frozen_8_bit_encoder_goes_on_as_it_began(path):
    shutil.copytree(freeze.home("encoder-8-bit-workflow"), path)
    Stream(path / "stream").append(freeze.topic_night(2))
    run(path / "workflow.toml")
    assert load(path / "store").precision_ == "int8"
    assert_allclose(stored_vectors(path / "store"), np.load(path / "vectors.npy"), atol=1e-6)


def test_the_frozen_edited_stream(path, command):
    stream = Stream(shutil.copytree(freeze.home("edited-stream"), path))
    command("delete", path, "--undo", stream._log.head().version)
    table, rows = stream._snapshot().read(), [4, 5, 7, 8, 9, 10, 11]
    assert table.X.tolist() == [[row, -row] for row in rows]
    assert table.extras["y"].tolist() == [row % 3 for row in rows]


def test_ids_are_found_in_old_and_new_segments_alike(path):
    stream = Stream(shutil.copytree(freeze.home("edited-stream"), path))
    end = stream._snapshot().end
    stream.append(np.ones((2, 2)), ids=["r5", "new"])
    assert stream.delete(ids=["r5", "r11"]) == 3
    assert stream._snapshot().deleted.has(np.array([5, 11, end])).all()


def test_the_frozen_windowed_workflow_goes_on(path):
    shutil.copytree(freeze.home("windowed-workflow"), path)
    freeze.deliver_late(path, 4)
    done = run(path / "workflow.toml")
    assert (done.rows, done.expired_rows, done.late_labels, done.total_rows) == (80, 79, 79, 200)
    assert not any(step.rebuilt for step in done.steps.values())
    assert done.steps["classify"].accuracy == 1
    means = freeze.squares()[0].round(4)[np.r_[199:240, 241:400]].mean(axis=0)
    assert_allclose(load(path / "store", step="first").mean_, means)


def test_the_specification_is_enough_to_read_a_model(path, commit):
    """Follow storage/README.md with plain Zarr, and none of our readers."""
    table = np.arange(999, dtype=np.int16)
    commit({"x": table[:990]})
    table[[0, 500]] = -1
    commit({"x": table})
    sealed = max(path.glob("log/*")).read_bytes()
    assert xxhash.xxh3_128_hexdigest(sealed[52:-2]) == json.loads(sealed)["hash"]
    step = json.loads(sealed)["commit"]["content"]["steps"]["a"]
    manifest = json.loads((path / "data" / step["manifest"]["name"]).read_bytes())
    (block,) = manifest["arrays"]["array:x"]["blocks"]

    def cells(piece, dtype, skip=0):
        words = zarr.open_array(path / "data" / piece["pack"] / "words", mode="r")[:]
        return np.frombuffer(words, dtype, piece["cells"], 8 * (piece["at"] + skip))

    found = np.resize(cells(block["base"], "<i2"), block["cells"])
    (patch,) = block["patches"]
    values = cells(patch, "<i2")
    found[np.cumsum(cells(patch, "<u4", -(-values.nbytes // 8)))] = values
    assert found.tolist() == table.tolist()
