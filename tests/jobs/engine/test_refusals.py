"""Rows that are in the stream, but that a step cannot learn."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from benchmarks.workflow_rig import differences
from daskmm import Stream, load, run


def day(seed, value=None):
    X = np.random.default_rng(seed).random((100, 3)) * [1, 1, 0]
    X[5, 1] = value or X[5, 1]
    return X


@pytest.mark.parametrize("method", ["scale", "cipca", "imm-isomap"])
def test_a_refused_batch_stops_runs_only_until_more_rows_come(build, tmp_path, cli, method):
    steps = {"a": (method, None, {})}
    workflow, clean = build(steps), build(steps, stream=tmp_path / "s", store=tmp_path / "m")
    for seed, value in enumerate([1e300, None, 1e300]):
        Stream(workflow.stream).append(day(seed, value))
    with pytest.raises(ValueError, match=r"steps\.a refused rows 201 to 300"):
        run(workflow)
    Stream(workflow.stream).append(day(3))
    record = run(workflow)
    assert (record.rows, record.total_rows) == (100, 200)
    assert record.set_aside_names == ("rows 201 to 300 of the stream",)
    shown = cli("status", workflow.store).out
    assert "200 learnt, 0 left" in shown
    assert shown.count("steps.a refused them") == 2
    for seed in 1, 3:
        Stream(clean.stream).append(day(seed))
    for rebuild in False, True:
        assert run(workflow, rebuild=rebuild).total_rows == run(clean, rebuild=rebuild).total_rows
        assert differences(workflow.store, clean.store) == ["the offset"]


def test_results_keep_to_their_rows(toml, cli, tmp_path):
    steps = '[steps.map]\nmethod = "imm-isomap"\n[steps.classify]\nmethod = "ihce"\n'
    toml.write_text(
        f'allow_extremes = "*"\nread = {{ id = "key", label = "kind" }}\n{toml.read_text()}{steps}'
    )
    for seed, value in enumerate([None, 1e300, None]):
        rows = pd.DataFrame(day(seed, value), columns=[*"abc"])
        rows = rows.assign(key=[f"{seed}-{at}" for at in range(100)], kind=rows["a"] > 0.5)
        rows.to_csv(tmp_path / f"incoming/{seed}.csv", index=False)
    assert json.loads(cli("run", toml, "--json").out)["set_aside_names"] == ["1.csv"]
    keys = [f"{seed}-{at}" for seed in (0, 2) for at in range(100)]
    for name in "rows.zarr", "rows.parquet":
        assert "200 rows" in cli("export", toml, "--out", tmp_path / name).out
    table, model = (
        pd.read_parquet(tmp_path / "rows.parquet"),
        load(tmp_path / "model.zarr", step="map"),
    )
    assert list(table["key"]) == keys
    assert_array_equal(table[["map.x0", "map.x1"]], model.embedding_)
    page = tmp_path / "page.html"
    cli("report", toml, "--out", page)
    assert ["2-99" in page.read_text(), '"1-99"' in page.read_text()] == [True, False]


def test_steps_that_refuse_all_rows_pass_over_none(build):
    workflow = build({"c": ("ihce", None, {})})
    for seed in range(3):
        Stream(workflow.stream).append(day(seed), day(seed)[:, 0])
    for rebuild in False, True:
        with pytest.raises(ValueError, match="continuous"):
            run(workflow, rebuild=rebuild)
    assert run(build()).rows == 300
