"""What a command imports. Imports are most of a small run's time."""

import gc
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from daskmm.cli.main import main

# Runs the process's own command line, and prints the modules that it imported.
_COMMAND = """
import json, sys
from daskmm.cli.main import main
status = main()
print(json.dumps(list(sys.modules)))
sys.exit(status)
"""
_FOR_CLUSTERS_AND_OTHER_FORMATS = {"distributed", "zarr", "dask.dataframe"}


def imported_by(*arguments):
    command = [sys.executable, "-c", _COMMAND, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(json.loads(done.stdout.splitlines()[-1]))


def deliver(folder, day):
    random = np.random.default_rng(day)
    kind = random.integers(3, size=300)
    table = pd.DataFrame(random.normal(8 * np.eye(12)[kind])).add_prefix("c").assign(kind=kind)
    table.to_csv(folder / "incoming" / f"day{day}.csv", index=False)


@pytest.fixture(scope="module")
def workflow(tmp_path_factory):
    """The starter with a classifier, after one night, and with a second night's file waiting."""
    path = tmp_path_factory.mktemp("start") / "workflow.toml"
    assert main(["init", str(path), "--label", "kind"]) == 0
    path.write_text("settle = 0\n" + path.read_text())
    deliver(path.parent, 0)
    assert main(["run", str(path)]) == 0
    deliver(path.parent, 1)
    return path


@pytest.mark.parametrize("command", ["run", "groups", "trends", "status"])
def test_work_on_threads_imports_no_cluster_and_no_zarr(workflow, command):
    assert not _FOR_CLUSTERS_AND_OTHER_FORMATS & imported_by(command, workflow)


def test_apply_imports_no_cluster_and_no_zarr(workflow, tmp_path):
    rows = workflow.parent / "incoming" / "day0.csv"
    imported = imported_by("apply", workflow, rows, "--out", tmp_path / "out.csv")
    assert not _FOR_CLUSTERS_AND_OTHER_FORMATS & imported


def test_append_imports_no_estimator(workflow, tmp_path):
    imported = imported_by("append", tmp_path / "s.zarr", workflow.parent / "incoming" / "day0.csv")
    assert not {"sklearn", "zarr"} & imported


def test_help_imports_no_numerical_library():
    assert not {"numpy", "dask"} & imported_by("run", "--help")


@pytest.mark.parametrize("collects", [True, False])
def test_a_program_that_calls_a_command_keeps_its_collector(workflow, collects):
    frozen = gc.get_freeze_count()
    (gc.enable if collects else gc.disable)()
    try:
        assert main(["status", str(workflow)]) == 0
        assert (gc.isenabled(), gc.get_freeze_count()) == (collects, frozen)
    finally:
        gc.enable()
