"""Corrections and guided groups in stores, through `daskmm.open` and `daskmm groups`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import daskmm
from daskmm import IMMIsomap, Stream, run
from daskmm.cli.main import main
from daskmm.errors import InputError
from daskmm.persistence.group_names import stored_names
from daskmm.store.models import ModelStore
from tests.api.races import assert_both_last
from tests.manifold.lives import DIGIT, DIGITS

NAMES = np.array([f"digit {digit}" for digit in range(10)], object)


def ids_of(rows):
    return [f"d{row}" for row in rows]


def deliver(rows, labelled=()):
    """Put digits in the inbox, with the labels of some."""
    table = pd.DataFrame(DIGITS[rows]).add_prefix("p").assign(key=ids_of(rows))
    table["kind"] = np.where(np.isin(rows, labelled), NAMES[DIGIT[rows]], "")
    table.to_csv(f"incoming/{rows[0]:04}.csv", index=False)


def start(command, options="", top=""):
    """Write the starter, without a classifier and with a scale that is soon pinned anew."""
    command(f"init w.toml --id key --label kind --standardize {options}")
    text = Path("w.toml").read_text().split("[steps.classify]")[0]
    text = text.replace('method = "scale"', 'method = "scale"\nmax_drift = 0.02')
    Path("w.toml").write_text(f"settle = 0\n{top}\n{text}")


def shown(column="manifold"):
    return daskmm.open("w.toml").export().set_index("key")[column]


def test_corrections_last_through_nights_pins_a_window_and_a_rebuild(command):
    start(command, top="window = 900")
    deliver(np.arange(700))
    run("w.toml")
    groups, model = shown(), daskmm.open("w.toml")
    usual_digit = (
        pd.crosstab(groups.to_numpy(), DIGIT[:700]).idxmax(axis=1).drop(-1, errors="ignore")
    )
    merged = model.merge(usual_digit.index[usual_digit.isin((0, 6))])
    parts = model.split(model.merge(usual_digit.index[usual_digit.isin((4, 7))]))
    moved = ids_of(np.flatnonzero(DIGIT[:700] == 2)[-20:])
    model.move(moved, to="Twos")
    corrected = shown()[lambda own: own.isin([merged, *parts])]

    def assert_they_last():
        now = shown()
        old = corrected.index.intersection(now.index)
        assert np.mean(now[old] == corrected[old]) > 0.99
        assert set(shown("manifold_name")[moved]) == {"Twos"}
        later, digits = now[ids_of(range(700, 1100))], DIGIT[700:1100]
        assert np.mean(later[np.isin(digits, (0, 6))] == merged) > 0.9
        assert later[digits == 4].mode()[0] != later[digits == 7].mode()[0]
        assert np.mean(shown("manifold_name")[later.index][digits == 2] == "Twos") >= 0.7
        table = daskmm.open("w.toml").groups()
        assert set(table.id[table.corrected]) == {merged, *parts, now[moved[0]]}

    runs = []
    for night in np.split(np.arange(700, 1100), 10):
        deliver(night)
        runs.append(run("w.toml"))
    assert any(own.steps["scale"].repinned for own in runs)
    assert sum(own.expired_rows for own in runs) == 200
    assert_they_last()
    run("w.toml", rebuild=True)
    assert_they_last()


def test_a_guided_workflow_follows_early_and_late_labels(command):
    def assert_named(rows, share):
        names = shown("manifold_name")[ids_of(rows)]
        assert np.mean(names == NAMES[DIGIT[rows]]) > share

    start(command, "--guided", "window = 700\nbacklog_rows = 100")
    first = [np.flatnonzero(digit == DIGIT)[:5] for digit in range(10)]
    for rows in np.split(np.arange(600), 3):
        deliver(rows, np.concatenate(first[1:]))
    assert run("w.toml").batches == 1
    assert "digit 0" not in set(shown("manifold_name"))
    Stream("data/w.zarr").label(ids_of(first[0]), ["digit 0"] * 5)
    assert run("w.toml").late_labels == 5
    assert_named(np.arange(600), 0.8)
    model = daskmm.open("w.toml")
    new = pd.DataFrame(DIGITS[DIGIT == 0][-5:]).add_prefix("p")
    assert set(model.apply(new).manifold_name) == {"digit 0"}
    model.report("r.html")
    run("w.toml", rebuild=True)
    assert_named(np.arange(600), 0.8)

    for night in np.split(np.arange(600, 900), 3):  # All labelled rows leave the window.
        deliver(night)
        run("w.toml")
    assert_named(np.arange(200, 900), 0.75)
    run("w.toml", rebuild=True)
    assert_named(np.arange(200, 900), 0.75)
    groups = daskmm.open("w.toml").groups().set_index("name")
    assert not groups.corrected.any()
    command(f"groups w.toml --rename {groups.id['digit 0']} Rings")
    deliver(np.arange(900, 950), np.arange(900, 950))
    run("w.toml")
    names = stored_names(ModelStore("models/w.zarr").checkpoint(), "map").shown()
    assert (names[groups.id["digit 0"]], names[groups.id["digit 6"]]) == ("Rings", "digit 6")


def test_each_command_is_one_commit_that_rollback_undoes(night, command):
    night(1)
    before, news = shown(), daskmm.open("w.toml").status()["workflow"]["news"]
    assert "200 rows" in command("groups w.toml --merge 0,1")
    assert "Split into 2 groups" in command("groups w.toml --split 0")
    command("export w.toml --out all.csv")
    pd.read_csv("all.csv")[:4].to_csv("some.csv", index=False)
    assert "'Odd ones', 4 rows" in command("groups w.toml --move some.csv --to", "Odd ones")
    Path("list.txt").write_text("key\nr1-7\n\nr1-8\n")
    assert "'Odd ones', 6 rows" in command("groups w.toml --move list.txt --to", "odd ONES")
    odd = shown()["r1-7"]
    command("groups w.toml --move list.txt --to 2")
    assert set(shown()[["r1-7", "r1-8"]]) == {2}
    command(f"groups w.toml --release {odd}")
    assert odd not in set(shown())
    assert "; corrected" in command("groups w.toml")
    history = daskmm.open("w.toml").history()
    assert history.kind.tolist() == ["run", "merge", "split", "move", "move", "move", "release"]
    lines = command("history w.toml").splitlines()
    assert "fusion of 0+1 into 0" in lines[-6]
    assert "split of 0 into 0+" in lines[-5]
    assert f"move from {odd} to 2" in lines[-2]
    assert all("(move from " in line and "split" not in line for line in lines[-4:-1])
    assert daskmm.open("w.toml").status()["workflow"]["news"] == news
    assert not night(2, 30).steps["map"].events
    command("report w.toml --out r.html")
    command("rollback w.toml 1")
    assert shown().equals(before)
    assert not daskmm.open("w.toml").groups().corrected.any()


def test_later_rows_that_follow_a_move_are_no_burst(night, readings):
    for day in 1, 2, 3:
        night(day)
    moved = daskmm.open("w.toml").move([f"r3-{at}" for at in range(0, 75, 3)], "Mine")
    assert not night(4).news
    assert np.mean(shown()[[f"r4-{at}" for at in range(0, 300, 3)]] == moved) > 0.9
    rows = readings(5, 1200)
    rows[(rows.index < 300) | (rows.kind == "idle")].to_csv("in/5.csv", index=False)
    assert [(item.kind, item.groups) for item in run("w.toml").news] == [("burst", (moved,))]


def test_a_file_with_more_labels_than_a_map_can_follow_is_set_aside(command):
    start(command, "--guided", 'labels = "labels/*"')
    Path("labels").mkdir()
    deliver(np.arange(1000), np.arange(50))
    run("w.toml")
    wrong = {"key": ids_of(range(5, 1000)), "kind": [f"order {row}" for row in range(5, 1000)]}
    pd.DataFrame(wrong).to_csv("labels/wrong.csv", index=False)
    deliver(np.arange(1000, 1050))
    done = run("w.toml")
    assert (done.rows, done.late_labels, done.set_aside_names) == (50, 0, ("wrong.csv",))
    assert "up to 1,000 different labels, and these make 1,005" in command("status w.toml")


def test_too_many_labels_in_the_stream_stop_no_run(command, caplog):
    start(command, "--guided", 'labels = "labels/*"')
    Path("labels").mkdir()
    deliver(np.arange(1100), np.arange(50))
    run("w.toml")
    wrong = [f"order {row}" for row in range(60, 1100)]
    Stream("data/w.zarr").label(ids_of(range(59, 1100)), ["digit 0", *wrong])
    pd.DataFrame({"key": ["d58"], "kind": ["digit 1"]}).to_csv("labels/right.csv", index=False)
    deliver(np.arange(1100, 1150))
    for rebuild in False, True:
        caplog.clear()
        done = run("w.toml", rebuild=rebuild)
        assert (done.total_rows, done.set_aside) == (1150, 0)
        assert "up to 1,000 different labels, and these make 1,050" in caplog.text
        names = shown("manifold_name")
        assert names[["d58", "d59"]].tolist() == ["digit 1", "digit 0"]
        assert set(NAMES) <= set(names)
        assert not set(wrong) & set(names)


def test_a_correction_that_cannot_be_made_changes_nothing(night, capsys):
    night(1)
    Path("ids.txt").write_text("r1-0\nr9-9\n")
    Path("one.txt").write_text("r1-0\n")
    Path("other.csv").write_text("a,b\n1,2\n")
    model = daskmm.open("w.toml")
    model.rename(0, "Twin"), model.rename(1, "Twin")
    for options, cause in {
        "--merge 0,9": "no group 9",
        "--merge 0,0": "two or more different",
        "--merge 0;1": "as in 3,7",
        "--merge 0,1 --split 0": "one change at a time",
        "--split 0 --level 2": "Leave --level out",
        "--split 0 --version 1": "Leave --version out",
        "--release 0": "no correction",
        "--to 1": "--move FILE",
        "--move ids.txt": "no row for 1 id: r9-9",
        "--move other.csv": "no column 'key'",
        "--move one.txt --to 9": "no group 9",
        "--move one.txt --to Twin": "0, 1 are all called",
    }.items():
        assert main(["groups", "w.toml", *options.split()]) == 2
        assert cause in capsys.readouterr().err
    with pytest.raises(InputError, match="a list or a column"):
        model.move("r1-0")
    assert not model.refresh()


def test_a_saved_model_is_corrected_by_row_numbers(command):
    daskmm.save(make_pipeline(StandardScaler(), IMMIsomap()).fit(DIGITS[:300]), "m")
    model, other = daskmm.open("m"), daskmm.open("m")
    smallest = model.groups().id.iloc[-1]
    model.rename(smallest, "Small")
    merged = other.merge(own for own in (0, smallest))
    Path("rows.csv").write_text("row,manifold\n1,0\n300,0\n")
    command("groups m --move rows.csv --to Ends")
    model.refresh()
    assert model.groups().set_index("id").name[merged] == "Small"
    assert np.flatnonzero(model.export().manifold_name == "Ends").tolist() == [0, 299]
    assert daskmm.load("m").labels_.tolist() == model.export().manifold.tolist()


def test_embed_follows_labels_and_its_table_gives_rows_to_move(readings, command):
    rows = readings(1, 150).drop(columns=["day", "site", "mode"])
    rows["key"] = "=" + rows.key
    rows.assign(kind=rows.kind.where(rows.index < 6)).to_csv("in.csv", index=False)
    command("embed in.csv --id key --label kind --guided --out out.csv --save m")
    assert pd.read_csv("out.csv").manifold_name.equals(rows.kind)
    pd.read_csv("out.csv")[-2:].to_csv("two.csv", index=False)
    assert "'idle', 52 rows" in command("groups m --move two.csv --to idle")


@pytest.mark.parametrize("first", ["run", "correction"])
def test_a_correction_races_a_run(tmp_path, monkeypatch, first):
    assert_both_last(tmp_path, first, monkeypatch)


@pytest.mark.parametrize("how", ["deleted", "expired"])
def test_a_purged_row_leaves_no_trace(command, how):
    start(command, "--guided", "window = 300")
    table = pd.DataFrame(DIGITS[:310]).add_prefix("p").assign(key=ids_of(range(310)), kind="")
    table.loc[:1, ["key", "kind"]] = [["secret id", ""], ["d1", "secret label"]]
    table[:300].to_csv("incoming/1.csv", index=False)
    run("w.toml")
    model = daskmm.open("w.toml")
    model.move(["secret id", "d20"], "Kept")
    if how == "deleted":
        command("delete w.toml --id d1", "secret id")
        with pytest.raises(InputError, match="no row for 1 id"):
            model.move(["secret id"])
    else:
        table[300:].to_csv("incoming/2.csv", index=False)
        run("w.toml")
    command("compact w.toml --purge")
    last = ModelStore("models/w.zarr").checkpoint()
    assert "secret" not in json.dumps([last.read(name).state.meta for name in last.methods])
    files = [path for path in Path("models").rglob("*") if path.is_file()]
    assert not any(b"secret" in path.read_bytes() for path in files)
    assert shown("manifold_name")["d20"] == "Kept"
    assert daskmm.load("models/w.zarr", step="map")._model.holds.is_moved.sum() == 1
