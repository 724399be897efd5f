import base64
import io
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from daskmm import CIPCA, IMMIsomap, Stream, Workflow, load, run, save
from daskmm.cli.main import main
from tests.report.pages import column, groups, numbers

SQUARE = np.random.default_rng(0).random((200, 2))
TOPICS = {"farm": "wheat barley cattle soil seed", "sea": "cargo tanker crew tide hull"}


def call(command):
    return main(command.split())


def sensors(offset, label):
    rows = (SQUARE + offset) @ [[1, 0, 1], [0, 100, 1]]
    names = [f"{label}-{at}" for at in range(len(rows))]
    return pd.DataFrame(rows, columns=["a", "b", "c"]).assign(state=label, name=names)


def run_workflow(steps, read, tables):
    Path("in").mkdir()
    for at, table in enumerate(tables):
        table.to_csv(f"in/{at}.csv", index=False)
        flags = " ".join(f"--{name} {value}" for name, value in read.items())
        assert call(f"append rows in/{at}.csv {flags}") == 0
    run(Workflow(stream="rows", store="model", steps=steps, read=read))


def test_a_stream_at_an_earlier_version(sections):
    for _ in range(2):
        Stream("rows").append(SQUARE)
    assert call("report rows --version 1 --out r.html") == 0
    assert sections("r.html")[0]["data"]["summary"].startswith("200 rows of 2 dense columns")
    assert call("report rows --image-size 2x1") == call("report rows --version 3") == 2


def test_a_saved_map_takes_its_pictures_and_ids_from_a_stream(sections, monkeypatch, capsys):
    monkeypatch.setattr("daskmm.store.snapshot.Snapshot.block_rows", 64)
    X = np.rint(255 * SQUARE).astype(np.uint8).repeat(3, axis=1)
    Stream("rows").append(X, ids=np.arange(200) + 1000)
    save(IMMIsomap().fit(X[:150]), "model")
    assert call("report model --stream rows --image-size 3x2") == 0
    data = sections()[0]["data"]
    rows = numbers(data) - 1
    assert column(data, "Id") == [str(1000 + row) for row in rows]
    sheet = Image.open(io.BytesIO(base64.b64decode(data["thumbnails"]["url"].split(",")[1])))
    assert list(np.asarray(sheet)[1::2, ::3].ravel()[:150]) == list(X[rows, 3])

    Stream("short").append(X[:10])
    assert call("report model --stream short") == call("report model --image-size 5x5") == 2
    errors = capsys.readouterr().err
    assert "fewer rows" in errors
    assert "have 25 values" in errors


def test_components_as_pictures(sections):
    save(CIPCA(2).fit(SQUARE.repeat(6, axis=1)), "model")
    assert call("report model --image-size 2x2") == 0
    assert sections()[0]["data"]["panels"][1]["thumbnails"]["width"] == 2


@pytest.fixture
def branching_workflow():
    steps = {
        "unit": {"method": "scale"},
        "reduce": {"method": "cipca", "input": "unit", "options": {"n_components": 2}},
        "map": {"method": "imm-isomap", "input": "reduce"},
        "state": {"method": "ihce", "input": "unit"},
    }
    batches = [pd.concat([sensors(0, "idle"), sensors(5, "busy")]), sensors(5.001, "busy")[:50]]
    run_workflow(steps, {"label": "state", "id": "name"}, batches)


@pytest.mark.usefixtures("branching_workflow")
def test_a_workflow_with_and_without_its_stream(sections, capsys):
    assert call("report model") == 0
    found = {section["title"]: section["data"] for section in sections()}
    steps = ["Map", "Classifier (state)", "Principal components (reduce)", "Scaling (unit)"]
    assert list(found) == [*steps, "Stream"]
    assert {group["labels"][0][0] for group in groups(found["Map"]).values()} == {"idle", "busy"}
    assert column(found["Map"], "Id")[200] == "busy-0"
    top = found[steps[2]]["panels"][1]["lines"][0][-1]["loadings"]
    assert {name for name, _ in top} == {"a", "b", "c"}

    shutil.move("rows", "moved")
    assert call("report model") == 0
    assert "pass --stream" in capsys.readouterr().err
    assert [section["title"] for section in sections()] == steps
    assert call("report model --stream moved") == 0
    assert sections()[0]["data"] == found["Map"]


@pytest.mark.usefixtures("branching_workflow")
def test_a_workflow_is_applied_to_rows_without_labels():
    sensors(5, "busy")[["c", "name", "b", "a"]][:20].to_csv("new.csv", index=False)
    assert call("apply model new.csv --id name --out out.csv") == 0
    out, fitted = pd.read_csv("out.csv"), load("model", step="map")
    assert set(out) == {
        "name",
        "manifold",
        "x0",
        "x1",
        "novelty",
        "manifold_name",
        "reason",
        "prediction",
    }
    assert set(out["prediction"]) == {"busy"}
    assert list(out["manifold"]) == list(fitted.labels_[200:220])
    assert np.allclose(out[["x0", "x1"]], fitted.embedding_[200:220], atol=1e-4)
    assert call("apply model new.csv --step state --out out.csv") == 0
    assert list(pd.read_csv("out.csv")) == ["name", "prediction"]


def test_a_text_workflow_shows_and_reads_its_text(sections):
    random = np.random.default_rng(0)
    texts = [" ".join(random.choice(own.split(), 20)) for own in [*TOPICS.values()] * 60]
    steps = {
        "words": {"method": "text"},
        "reduce": {"method": "cipca", "input": "words", "options": {"n_components": 3}},
        "map": {"method": "imm-isomap", "input": "reduce"},
    }
    run_workflow(steps, {"text": "story"}, [pd.DataFrame({"n": range(120), "story": texts})])
    assert call("report model") == 0
    data = sections()[0]["data"]
    assert column(data, "Text") == [texts[number - 1] for number in numbers(data)]
    assert (
        call("embed in/0.csv --text story --save saved") == call("report saved --out s.html") == 0
    )
    for page in data, sections("s.html")[0]["data"]:
        for group in (own for key, own in groups(page).items() if key >= 0):
            assert set(group["name"].split(", ")) <= set(texts[group["examples"][0] - 1].split())
    assert call("apply model in/0.csv --out out.csv") == 0
    assert list(pd.read_csv("out.csv")["manifold"]) == list(load("model", step="map").labels_)


def test_a_stream_remembers_the_size_of_its_pictures(sections, capsys):
    pictures = np.random.default_rng(0).integers(256, size=(30, 2, 3), dtype=np.uint8)
    np.save("wide.npy", pictures)
    np.save("tall.npy", pictures.transpose(0, 2, 1))
    Path("w.toml").write_text('stream = "rows"\nstore = "model"\nsteps.m.method = "imm-isomap"')
    assert call("append rows wide.npy") == call("run w.toml") == call("report w.toml") == 0
    assert call("embed rows --report map.html") == 0
    for page in "report.html", "map.html":
        assert sections(page)[0]["data"]["thumbnails"]["width"] == 3
    assert sections()[-1]["data"]["panels"][0]["lines"][0] == ["30", {"picture": 19}]
    assert call("append rows tall.npy") == 2
    assert "images of 2x3, but the stream's are 3x2" in capsys.readouterr().err


def test_flat_rows_become_pictures_of_the_size_given(sections, capsys):
    np.savez("flat.npz", X=np.rint(255 * SQUARE).astype(np.uint8).repeat(3, axis=1))
    assert call("embed flat.npz --image-size 3x2 --report map.html") == 0
    sheet = sections("map.html")[0]["data"]["thumbnails"]
    assert (sheet["width"], sheet["height"]) == (3, 2)
    assert call("embed flat.npz --image-size 28x28 --report map.html") == 0
    assert "thumbnails" not in sections("map.html")[0]["data"]
    assert "28x28 have 784 values" in capsys.readouterr().err


def test_the_command_on_a_page_exports_the_same_map(sections):
    table = sensors(0, "idle").assign(site="north", day="2024-03-01")
    table.to_csv("it's.csv", index=False)
    flags = "--standardize --id name --label state --keep site --time day --exclude c"
    assert call(f"embed it's.csv {flags} --report map.html --save model") == 0
    assert call("report model") == 0
    data = sections("map.html")[0]["data"]
    assert (column(data, "site")[0], column(data, "Time (UTC)")[0]) == ("north", "2024-03-01")
    exported = []
    for page in "map.html", "report.html":
        assert main(shlex.split(sections(page)[0]["data"]["export"])[1:]) == 0
        exported.append(pd.read_csv("rows.csv"))
    saved = sections()[0]["data"]
    assert all(column(saved, name) == column(data, name) for name in ("Id", "Label", "Time (UTC)"))
    assert np.allclose(*(rows[["manifold", "x0", "x1"]] for rows in exported))
    assert list(exported[0]["name"]) == column(data, "Id")
