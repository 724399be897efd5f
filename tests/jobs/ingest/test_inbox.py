import json
import os
import shutil
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from daskmm import Stream, Workflow, run
from daskmm.jobs.state.notes import set_aside_files
from daskmm.parallel import progress
from daskmm.store.files import open_files


@pytest.fixture
def inbox(toml):
    return toml.parent / "incoming"


def rows(toml):
    return Stream(toml.parent / "stream.zarr").to_dask().compute()


def reasons(toml):
    return set_aside_files(open_files(toml.parent / "model.zarr"))


def test_files_are_appended_once_in_natural_order(toml, drop):
    late, early = drop("day10.csv"), drop("day2.csv")
    assert run(toml).appended == 2
    last = drop("day1.csv")
    assert [run(toml).appended for _ in range(2)] == [1, 0]
    assert_array_equal(rows(toml), np.vstack([early, late, last]))


def test_once_holds_when_files_are_touched_and_all_is_moved(toml, drop, inbox, tmp_path_factory):
    drop("a.csv")
    run(toml)
    os.utime(inbox / "a.csv")
    assert run(toml).appended == 0
    moved = shutil.copytree(toml.parent, tmp_path_factory.mktemp("x") / "odd [name]*")
    (moved / "model.zarr" / "inbox.json").write_text("{")
    shutil.copy(inbox / "a.csv", moved / "incoming" / "a.csv")
    (moved / "incoming" / "b.csv").write_text("a,b,c\n1,2,3\n")
    record = run(moved / toml.name)
    assert (record.appended, record.set_aside, record.total_rows) == (1, 0, 11)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("a,b,c\n1,2,3\n4,oops,6\n", "oops"),
        ("a,b,c\n1,2,3\n4,,6\n", 'read.missing = "drop"'),
        ("a,b,z\n1,2,3\n", "Missing: c"),
        ("", "b.csv"),
    ],
)
def test_a_bad_file_is_set_aside_until_it_is_mended(toml, drop, inbox, cli, content, reason):
    good = [drop("a.csv"), drop("c.csv")]
    (inbox / "b.csv").write_text(content)
    assert reason in cli("run", toml).err
    assert_array_equal(rows(toml), np.vstack(good))
    drop("d.csv")
    assert "Set aside" not in cli("run", toml).err
    assert reason in reasons(toml)["b.csv"]
    drop("b.csv")
    assert (run(toml).rows, reasons(toml)) == (10, {})


def test_a_file_is_tried_again_with_other_reading_options(toml, inbox):
    (inbox / "a.csv").write_text("a,b\n1,2\n3,\n5,6\n")
    assert run(toml).set_aside == 1
    assert run(replace(Workflow.from_file(toml), read={"missing": "drop"})).rows == 2


def test_a_grown_file_and_a_copy_add_no_row_twice(toml, drop, inbox):
    drop("a.csv")
    run(toml)
    shutil.copy(inbox / "a.csv", inbox / "b.csv")
    with (inbox / "a.csv").open("a") as file:
        file.write("1,2,3\n")
    assert (run(toml).set_aside, len(rows(toml))) == (2, 10)
    assert "with other content" in reasons(toml)["a.csv"]
    assert "a copy of a.csv" in reasons(toml)["b.csv"]
    for name in ("a.csv", "b.csv"):
        (inbox / name).unlink()
    run(toml)
    assert reasons(toml) == {}


def test_a_corrected_file_goes_in_after_a_rollback(toml, drop, inbox, cli):
    drop("a.csv")
    drop("b.csv")
    run(toml)
    (inbox / "b.csv").write_text("a,b,c\n1,2,3\n")
    assert run(toml).set_aside == 1
    cli("rollback", toml.parent / "stream.zarr", 1)
    assert run(toml, rebuild=True).total_rows == 11


@pytest.mark.skipif(not os.path.exists("/proc"), reason="Only Linux tells a file's mode.")
def test_a_file_that_is_open_for_writing_waits(toml, drop, inbox):
    drop("b.csv")
    with (inbox / "a.csv").open("w") as file:
        print("a,b,c\n1,2,3\n4,5,6", end="", file=file, flush=True)
        record = run(toml)
        file.write("78\n")
    assert (record.waiting, record.rows) == (1, 10)
    run(toml)
    assert rows(toml)[-1].tolist() == [4, 5, 678]


def test_a_fresh_file_waits_until_it_has_settled(toml, inbox):
    (inbox / "a.csv").write_text("a,b,c\n1,2,3\n")
    workflow = Workflow.from_file(toml)
    assert run(replace(workflow, settle=600)).waiting == 1
    os.utime(inbox / "a.csv", (time.time() + 3600,) * 2)  # From a machine whose clock is ahead.
    assert run(replace(workflow, settle=0.05)).rows == 1


def test_a_file_that_changes_while_it_is_read_waits(toml, drop, inbox):
    drop("a.csv")
    with progress.listen(lambda stage: (inbox / "a.csv").write_text("a,b,c\n1,2,3\n")):
        assert run(toml).waiting == 1
    assert run(toml).total_rows == 1


def test_a_folder_as_the_inbox_skips_unfinished_names(toml, drop, inbox):
    for name in ("a.csv", "b.csv.part", ".c.csv", "~$d.csv"):
        drop(name)
    record = run(replace(Workflow.from_file(toml), inbox=inbox))
    assert (record.appended, record.set_aside) == (1, 0)


@pytest.mark.parametrize(("pattern", "appended"), [("*", 2), ("**/*", 6)])
def test_a_folder_of_images_is_one_batch(toml, inbox, pattern, appended):
    for shade in range(6):
        (inbox / f"day{shade % 2}").mkdir(exist_ok=True)
        Image.new("L", (2, 2), shade).save(inbox / f"day{shade % 2}" / f"{shade}.png")
    record = run(replace(Workflow.from_file(toml), inbox=inbox / pattern))
    assert (record.appended, record.rows) == (appended, 6)


def test_images_go_by_their_paths_within_the_inbox(toml, inbox, cli):
    names = ["loose.png", "monday/0.png", "tuesday/0.png"]
    for shade, name in enumerate(names):
        (inbox / name).parent.mkdir(exist_ok=True)
        Image.new("L", (2, 2), shade).save(inbox / name)
    run(replace(Workflow.from_file(toml), inbox=inbox))
    cli("export", toml, "--out", toml.parent / "out.csv")
    assert list(pd.read_csv(toml.parent / "out.csv").iloc[:, 0]) == names


def test_a_changed_reading_is_said_to_miss_the_old_rows(toml, drop, cli):
    drop("a.csv")
    assert "Hint" not in cli("run", toml).err
    toml.write_text(toml.read_text() + '[read]\nlabel = "c"\n')
    assert "read.label applies only to new files" in cli("run", toml, "--rebuild").err


@pytest.mark.parametrize("rebuild", [False, True])
def test_text_is_not_read_into_a_stream_of_numbers(toml, drop, rebuild):
    drop("a.csv")
    run(toml)
    steps = {"words": {"method": "text"}, "reduce": {"method": "cipca", "input": "words"}}
    with pytest.raises(ValueError, match=r"already holds numbers.*new paths"):
        run(replace(Workflow.from_file(toml), read={"text": "a"}, steps=steps), rebuild=rebuild)


def test_hints_speak_of_the_workflows_keys(toml, inbox, cli):
    (inbox / "a.csv").write_text("id,x,y\n1000,1,2\n5000,2,1\n9000,3,3\n")
    notes = cli("run", toml).err
    assert 'set read.id = "id"' in notes


def test_a_run_that_sets_a_file_aside_says_so_and_can_fail(toml, drop, inbox, cli):
    drop("a.csv")
    (inbox / "b.csv").write_text("a,b,z\n1,2,3\n")
    printed = cli("run", toml, "--fail-on-set-aside", status=2)
    assert "Learnt 10 rows" in printed.out
    assert "The run set aside b.csv" in printed.err
    assert json.loads(cli("history", toml, "--json").out)["runs"][0]["set_aside_names"] == ["b.csv"]
    cli("run", toml, "--fail-on-set-aside")
    for name in "cd":
        (inbox / f"{name}.csv").write_text("")
    assert "Nothing new (2 files set aside)" in cli("run", toml).out
    assert "and set aside 2 files" in cli("status", toml).out


def test_a_command_can_raise_the_settling_time(toml, drop, cli):
    drop("a.csv")
    assert "1 file still being written" in cli("run", toml, "--settle", 600).out
    assert "Learnt 10 rows" in cli("run", toml, "--settle", 60).out


def pictures(inbox, shades, size=(2, 2), mode="L"):
    for shade in shades:
        Image.new(mode, size, shade).save(inbox / f"{shade}.png")


def test_loose_images_are_one_append_a_run_and_each_goes_in_once(toml, inbox):
    workflow = replace(Workflow.from_file(toml), inbox=inbox)
    pictures(inbox, range(12))
    assert (record := run(workflow)).appended == record.rows == 12
    assert record.batches == 1
    pictures(inbox, range(12, 15))
    (toml.parent / "model.zarr/inbox.json").unlink()  # As if the last run had died before it.
    assert [run(workflow).appended for _ in range(2)] == [3, 0]
    assert len(Stream(workflow.stream)._snapshot().appends()) == 2
    assert rows(toml)[:, 0].tolist() == list(range(15))


def test_bad_loose_images_are_set_aside_alone(toml, inbox):
    workflow = replace(Workflow.from_file(toml), inbox=inbox)
    pictures(inbox, [0], (3, 3))
    pictures(inbox, range(1, 6))
    (inbox / "3a.png").write_bytes(b"no picture")
    shutil.copy(inbox / "1.png", inbox / "copy.png")
    assert (record := run(workflow)).appended == 5
    assert (record.batches, record.set_aside) == (1, 3)
    pictures(inbox, [6, 7])
    pictures(inbox, [8], mode="RGB")
    assert run(workflow).batches == 1
    Image.new("L", (2, 2), 99).save(inbox / "2.png")
    assert run(workflow).appended == 0
    causes = {"0": "images of 3x3", "3a": "Cannot read", "copy": "copy of 1.png", "8": "colour"}
    for name, cause in (causes | {"2": "with other content"}).items():
        assert cause in reasons(toml)[f"{name}.png"]
    assert rows(toml)[:, 0].tolist() == list(range(1, 8))


def test_runs_that_overlap_append_no_loose_image_twice(toml, inbox):
    workflow, others = replace(Workflow.from_file(toml), inbox=inbox), []

    def overtake(message):
        if message == "read 4 rows" and not others:
            others.append(
                replace(workflow, inbox=inbox / "[012].png", store=inbox.parent / "other")
            )
            run(others[0])

    pictures(inbox, range(4))
    with progress.listen(overtake):
        assert run(workflow).appended == 1
    assert rows(toml)[:, 0].tolist() == list(range(4))
