"""The commands that read a workflow's store, given that store or the workflow's file."""

import json
import shutil
from dataclasses import asdict
from threading import Timer

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.workflow_rig import WORKFLOW, deliver, new_project
from daskmm import Stream, load, run
from daskmm.jobs.state.journal import Job, write_job
from daskmm.store.files import open_files

RESULTS = ["manifold", "x0", "x1", "novelty", "manifold_name", "reason", "prediction"]


@pytest.fixture(scope="module")
def learnt(tmp_path_factory):
    """Two runs of two batches each, through all kinds of step."""
    path, records = new_project(tmp_path_factory.mktemp("learnt"), WORKFLOW), []
    for day in (0, 1):
        deliver(path, day)
        records.append(run(path))
    return path, records


@pytest.fixture
def path(learnt, tmp_path, monkeypatch):
    """A copy of that project, somewhere else."""
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(learnt[0].parent, tmp_path / "project") / "workflow.toml"


def test_history_gives_the_records_that_the_runs_returned(learnt, path, cli):
    records = json.loads(json.dumps(list(map(asdict, learnt[1]))))
    assert json.loads(cli("history", path, "--json").out)["runs"] == records
    last = json.loads(cli("history", path.parent / "model.zarr", "--json", "--last", 1).out)
    assert last["runs"] == records[1:]
    assert [commit["version"] for commit in last["commits"]] == [3, 4]
    cli("rollback", path, 2)
    shown = cli("history", path).out
    assert [shown.count(text) for text in ("Learnt 300 rows", "accuracy", "rollback")] == [2, 2, 1]


def test_export_gives_each_rows_place_and_prediction(path, cli):
    for name in "rows.csv", "rows.parquet", "rows.zarr":
        assert "600 rows" in cli("export", path, "--out", name).out
    model, group = load(path.parent / "model.zarr", step="map"), xr.open_zarr("rows.zarr")
    labels = pd.concat(map(pd.read_csv, sorted(path.parent.glob("incoming/*"))))["part"].to_numpy()
    known = pd.notna(labels)
    frame = group.to_dataframe().reset_index()
    for table in pd.read_csv("rows.csv"), pd.read_parquet("rows.parquet"), frame:
        assert set(table) - {"part_absent"} == {"row", "part", *RESULTS}
        assert_array_equal(table["row"], np.arange(1, 601))
        assert_array_equal(table["manifold"], model.labels_)
        assert_allclose(table[["x0", "x1"]], model.embedding_)
        assert_array_equal(table["part"][known], labels[known])
        assert np.mean(table["prediction"][known] == labels[known]) > 0.95
    assert_array_equal(group["part_absent"], ~known)


def test_export_of_one_step_at_an_earlier_version(path, cli):
    cli("export", path, "--out", "rows.csv", "--step", "reduce", "--version", 2)
    table, store = pd.read_csv("rows.csv"), path.parent / "model.zarr"
    X = pd.read_csv(path.parent / "incoming/day0.csv").drop(columns="part").to_numpy()
    for step in "scale.pinned", "reduce.pinned":
        X = load(store, step=step, version=2).transform(X)
    assert_allclose(table[["x0", "x1", "x2"]], X, atol=1e-9)
    assert "'reduce'" in cli("export", path, "--out", "x.csv", "--step", "reduc", status=2).err


def test_export_keeps_ids_and_times_beside_columns_of_the_same_name(toml, cli, tmp_path):
    ids = pd.Series(["007", "=1+1", "c"], name="x0")
    times = pd.Series(np.array(["2024-01-31", "NaT", "2024-02-02"], "M8[s]"), name="day/time")
    Stream(tmp_path / "stream.zarr").append(np.eye(3), ids=ids, times=times)
    run(toml)
    for name in "rows.csv", "rows.zarr":
        cli("export", toml, "--out", tmp_path / name)
    table = pd.read_csv(tmp_path / "rows.csv", dtype=str)
    assert list(table) == ["x0_", "day/time", "x0", "x1"]
    assert list(table["x0_"]) == ["007", "'=1+1", "c"]
    assert_array_equal(xr.open_zarr(tmp_path / "rows.zarr")["day-time"], times)


def test_apply_places_rows_where_the_map_has_them_and_learns_nothing(path, cli):
    rows = pd.read_csv(path.parent / "incoming/day1.csv").drop(columns="part")
    rows[rows.columns[::-1]].to_csv("new.csv", index=False)
    cli("apply", path, "new.csv", "--out", "placed.csv")
    table, model = pd.read_csv("placed.csv"), load(path.parent / "model.zarr", step="map")
    assert list(table) == RESULTS
    assert_allclose(table[["x0", "x1"]], model.embedding_[300:], atol=1e-5)
    assert json.loads(cli("status", path, "--json").out)["version"] == 4


def test_the_file_finds_a_stream_that_has_moved(path, cli):
    (path.parent / "stream.zarr").rename(path.parent / "moved.zarr")
    path.write_text(path.read_text().replace("stream.zarr", "moved.zarr"))
    store = path.parent / "model.zarr"
    assert "was moved" in cli("status", store).out
    assert "workflow's file" in cli("export", store, "--out", "rows.csv", status=2).err
    assert "600 learnt, 0 left" in cli("status", path).out
    cli("export", path, "--out", "rows.csv")
    assert "no labels" not in cli("report", path).err


@pytest.mark.parametrize("store", ["model.zarr", "stream.zarr"])
def test_no_result_is_written_into_a_store(path, cli, store):
    rows, folder = path.parent / "incoming/day0.csv", path.parent / store
    for *call, name in [("export", "a.csv"), ("report", "a.html"), ("apply", rows, "a.csv")]:
        error = cli(call[0], path, *call[1:], "--out", folder / name, status=2).err
        assert "within the store" in error


def test_status_from_before_the_first_run(toml, drop, cli):
    assert "0 learnt, 0 left" in cli("status", toml, "--follow").out
    assert "daskmm run" in cli("history", toml, status=2).err
    assert not list(toml.parent.glob("*.zarr"))
    X = drop("a.csv")
    (toml.parent / "incoming/bad.csv").write_text("a,b,c\n1,2,3\n4,five,6\n7,8,9\n")
    cli("run", toml)
    Stream(toml.parent / "stream.zarr").append(X[:3])
    shown = cli("status", toml).out
    for fact in "10 learnt, 3 left", "succeeded", "bad.csv, line 3, column 'b'":
        assert fact in shown
    assert "is a stream" in cli("status", toml.parent / "stream.zarr", "--follow", status=2).err


def test_following_a_job_until_it_fails(toml, drop, cli):
    drop("a.csv")
    run(toml)
    files, job = open_files(toml.parent / "model.zarr"), Job(state="running")
    write_job(files, job)
    (ending := Timer(0.3, write_job, [files, Job(job.id, "failed", error="No room.")])).start()
    assert "cause     No room." in cli("status", toml, "--follow", status=1).out
    ending.join()
    cli("status", toml)


@pytest.mark.parametrize("flags", [(), ("--keep", "day,key")])
def test_apply_gives_the_ids_and_times_of_rows_that_have_them(toml, cli, tmp_path, flags):
    toml.write_text(toml.read_text() + '\n[read]\nid = "key"\ntime = "day"\n')
    rows = pd.DataFrame(np.random.default_rng(0).random((10, 3)), columns=list("abc"))
    rows = rows.assign(key=list("ABCDEFGHIJ"), day=pd.date_range("2024-01-01", periods=10))
    rows.to_csv(dated := toml.parent / "incoming/dated.csv", index=False)
    rows[list("abc")].to_csv(bare := tmp_path / "bare.csv", index=False)
    run(toml)
    cli("apply", toml, dated, "--out", out := tmp_path / "out.csv", *flags)
    table = pd.read_csv(out)
    assert sorted(table) == ["day"] * bool(flags) + ["key", "time", "x0", "x1"]
    assert_array_equal(table["key"], rows["key"])
    assert_array_equal(pd.to_datetime(table["time"]).dt.date, rows["day"].dt.date)
    cli("apply", toml, bare, "--out", out)
    assert list(pd.read_csv(out)) == ["x0", "x1"]
