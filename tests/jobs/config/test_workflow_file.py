import json
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pandas as pd
import pytest

from daskmm import Workflow, run
from daskmm.jobs.config.schedule import Schedule

METHOD, OPTIONS, SETTLE = 'method = "cipca"', "options = { n_components = 2 }", "settle = 0"
MAP = '\n[steps.map]\nmethod = "imm-isomap"\n'


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("stream =", "straem =", "straem: there is no such key. Did you mean 'stream'?"),
        ('store = "model.zarr"', "", "store: it is missing. Add store ="),
        ('"model.zarr"', '"stream.zarr/model"', "store: it overlaps the stream"),
        ('"model.zarr"', '"gs://b/m"', "store: expected a local path or an s3:// URL"),
        ('"model.zarr"', "3", "store: expected text in quotes, not 3"),
        ('"model.zarr"', "model.zarr", "(at line 3, column 9). Text goes in quotes"),
        ("incoming/", "incomming/", "incomming does not exist"),
        (SETTLE, "version = 2", "version: this daskmm reads 1, not 2"),
        (SETTLE, "settle = nan", "settle: expected seconds"),
        (SETTLE, "batch_rows = 0", "batch_rows: expected 1 or more"),
        (SETTLE, "batch_rows = true", "batch_rows: expected a whole number"),
        (SETTLE, 'schedule = "61 * * * *"', "schedule: Bad minute"),
        (SETTLE, 'schedule = "0s"', "schedule: an interval must be above zero"),
        (SETTLE, 'timezone = "new york"', "such as 'America/New_York'"),
        (SETTLE, 'sample = "digit"', "sample: there is no 'digit'. Did you mean 'digits'?"),
        (SETTLE, 'sample = "digits"', "sample: its rows would mix"),
        (
            SETTLE,
            'read = { lable = "y" }',
            "read.lable: there is no such key. Did you mean 'label'",
        ),
        (SETTLE, 'read = { missing = "skip" }', "read.missing takes error, drop or impute"),
        (SETTLE, 'read = { header = "yes" }', "read.header: expected true or false"),
        (SETTLE, 'read = { text = "body" }', "steps.reduce.input: the rows are text"),
        (
            METHOD,
            'method = "pca"',
            "steps.reduce.method: there is no method 'pca'. Did you mean 'c",
        ),
        (METHOD, "", "steps.reduce.method: it is missing"),
        (METHOD, 'method = "text"', "steps.reduce.method: the rows are numbers"),
        ("steps.reduce", 'steps."a.b"', "steps.a.b: a step's name may have"),
        (OPTIONS, "n_components = 2", "The estimator's own go in options"),
        (OPTIONS, "batch_rows = 5", "steps.reduce.batch_rows: move it to the top"),
        (OPTIONS, "max_drift = 5", "steps.reduce.max_drift: expected above 0 and up to 1"),
        (OPTIONS, 'input = "reduce"', "steps.reduce.input: the steps read each other in a circle"),
        (OPTIONS, f'{MAP}input = "reduec"', "steps.map.input: there is no step 'reduec'. Did you"),
        (OPTIONS, f'input = "map"{MAP}', "steps.reduce.input: 'map' is an imm-isomap step"),
        (OPTIONS, f"{MAP}options = {{ metric = 1 }}", "steps.map.options: metric must be one of"),
        ("n_components", "n_component", "options.n_component: there is no such key. Did you mean"),
        ("= 2", "= 0", "steps.reduce.options: n_components must be an integer from 1"),
        ("= 2", "= 2024-01-01", "steps.reduce.options.n_components: expected a finite number"),
        (f"{METHOD}\n{OPTIONS}", 'method = "ihce"\noptions.voting = "x"', "options: voting must"),
        (f"{METHOD}\n{OPTIONS}", 'method = "scale"\noptions.with_std = 3', "'with_std' parameter"),
    ],
)
def test_a_mistake_is_named_before_any_work(toml, drop, cli, old, new, message):
    drop("a.csv")
    toml.write_text(toml.read_text().replace(old, new))
    assert message in cli("run", toml, status=2).err
    assert not list(toml.parent.glob("*.zarr"))


def test_python_gives_the_same_workflow_as_a_file(toml, monkeypatch):
    from_file = Workflow.from_file(toml)
    monkeypatch.chdir(toml.parent)
    steps = {"reduce": {"method": "cipca", "options": {"n_components": 2}}}
    paths = {"stream": "stream.zarr", "store": "model.zarr", "inbox": "incoming/*.csv"}
    assert Workflow(steps=steps, settle=0, **paths) == from_file
    with pytest.raises(ValueError, match="steps: there are none"):
        Workflow(steps={}, **paths)


def test_a_file_from_notepad_is_read(toml):
    before = Workflow.from_file(toml)
    toml.write_bytes(toml.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert Workflow.from_file(toml) == before


def test_a_missing_file_or_stream_is_a_mistake(build, tmp_path):
    with pytest.raises(ValueError, match="Cannot read the workflow"):
        run(tmp_path / "none.toml")
    with pytest.raises(ValueError, match="stream: there is none at"):
        run(build())


@pytest.mark.parametrize("flags", [[], ["--label", 'a "b"', "--id", "n"], ["--text", "body"]])
def test_a_starter_runs_and_is_never_overwritten(tmp_path, cli, flags):
    path = tmp_path / "new" / "night {1}.toml"
    cli("init", path, *flags)
    assert list(Workflow.from_file(path).read.values()) == flags[1::2]
    assert "No rows yet" in cli("run", path).out
    assert "already exists" in cli("init", path, status=2).err


@pytest.mark.parametrize(
    ("flags", "columns"), [([], "unlike"), (["--standardize"], "all"), (["--no-standardize"], None)]
)
def test_a_starter_scales_as_it_is_told(tmp_path, cli, flags, columns):
    cli("init", tmp_path, *flags)
    steps = Workflow.from_file(tmp_path / "workflow.toml").steps
    assert steps["map"].get("input") == (columns and "scale")
    assert steps.get("scale", {}).get("options") == (columns and {"columns": columns})


@pytest.mark.parametrize("start", [datetime(2026, 3, 26, 12), datetime(2026, 10, 22, 12)])
def test_a_nightly_schedule_fires_once_on_the_night_that_clocks_change(start):
    schedule, times = Schedule("30 2 * * *", "Europe/Berlin"), [start.replace(tzinfo=UTC)]
    for _ in range(6):
        times.append(schedule.after(times[-1] + timedelta(minutes=45)))
    gaps = [(b - a) / timedelta(hours=1) for a, b in pairwise(times[1:])]
    assert 23 <= min(gaps) < max(gaps) <= 25


def test_intervals():
    now = datetime(2026, 1, 1, tzinfo=UTC)
    waits = [(Schedule(text).after(now) - now).total_seconds() for text in ("1.5s", "every 2 h")]
    assert waits == [1.5, 7200]


def test_a_starter_takes_every_reading_flag(tmp_path, cli):
    flags = "--keep who --keep note --time day --categorical mode --missing impute --skip-lines 1"
    cli("init", tmp_path, "--id", "n", "--no-transpose", *flags.split())
    path = tmp_path / "workflow.toml"
    path.write_text(path.read_text().replace("version = 1", "settle = 0"))
    for first in (0, 20):
        lines = [
            f"{n},c{n},=x,{1 + n % 28} Mar 2024,{'ab'[n % 2] if n < 35 else 'new'},{n},{n * n}"
            for n in range(first, first + 30)
        ]
        lines[-1] = lines[-1].rpartition(",")[0] + ","
        lines[:0] = ["1,2", "n,who,note,day,mode,a,b"]
        (tmp_path / f"incoming/{first}.csv").write_text("\n".join(lines))
        cli("run", path)
    cli("export", path, "--out", tmp_path / "out.parquet")
    out = pd.read_parquet(tmp_path / "out.parquet")
    assert list(out)[:5] == ["n", "time", "who", "note", "manifold"]
    assert out["who"].tolist() == [f"c{n}" for n in (*range(30), *range(29, 50))]
    assert out["time"][1] == pd.Timestamp("2024-03-02")
    cli("apply", path, tmp_path / "incoming/0.csv", "--out", tmp_path / "new.parquet")
    assert list(pd.read_parquet(tmp_path / "new.parquet"))[:5] == list(out)[:5]
    assert "takes error, drop" in cli("init", tmp_path / "x.toml", "--missing", "x", status=2).err


def test_a_starter_for_loose_documents(tmp_path, cli):
    cli("init", tmp_path, "--text", ".txt")
    path = tmp_path / "workflow.toml"
    path.write_text(path.read_text().replace("version = 1", "settle = 0"))
    for name, text in enumerate(["Rain, on the crop.", "Oil, gas\nand coal", "Rain and oil"]):
        (tmp_path / f"incoming/{name}.txt").write_text(text)
    assert json.loads(cli("run", path, "--json").out)["batches"] == 1
    cli("export", tmp_path / "data/workflow.zarr", "--out", tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").values[1].tolist() == ["1.txt", "Oil, gas\nand coal"]
