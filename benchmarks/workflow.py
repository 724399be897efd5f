"""A nightly run onto a large stored map, against `--rebuild`, both as whole processes.

    python -m benchmarks.workflow [--rows 500000] [--columns 32] [--nightly 1000] [--nights 5]

The rows lie on a Swiss roll in five pieces, turned into more columns, with noise in all of them.
Each night's rows arrive as a CSV file. A small run comes first, so that nothing is compiled later.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from benchmarks.timing import print_table, timed
from benchmarks.workflow_rig import DASKMM, new_project
from daskmm import Stream, load
from daskmm.cli.demo import swiss_roll

_NOISE = 0.02
_LIBRARIES = "dask.array, distributed, numba, pandas, pyarrow.csv, sklearn.pipeline, zarr"
_WORKFLOW = """
stream = "stream.zarr"
store = "model.zarr"
inbox = "incoming/*.csv"
settle = 0

[steps.map]
method = "imm-isomap"
"""


def make_rows(n_rows: int, n_columns: int) -> tuple[pd.DataFrame, np.ndarray]:
    random = np.random.default_rng(1)
    roll, pieces = swiss_roll(n_rows)
    axes = np.linalg.qr(random.normal(size=(n_columns, 3)))[0]
    X = roll @ axes.T + random.normal(0, _NOISE, (n_rows, n_columns))
    return pd.DataFrame(X, columns=[f"c{at}" for at in range(n_columns)]), pieces


def seconds_of_run(workflow: Path, *flags: str) -> float:
    command = [DASKMM, "run", workflow, *flags]
    return timed(lambda: subprocess.run(command, check=True, capture_output=True))[0]


def size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def measure(folder: Path, n_rows: int, n_columns: int, nightly: int, nights: int) -> list[tuple]:
    workflow, store = new_project(folder, _WORKFLOW), folder / "model.zarr"
    table, pieces = make_rows(n_rows + nights * nightly, n_columns)
    Stream(folder / "stream.zarr").append(table[:n_rows])
    seconds_of_run(workflow, "--rebuild")
    seconds, growth, stored = [], [], size(store)
    for start in range(n_rows, len(table), nightly):
        table[start : start + nightly].to_csv(folder / "incoming" / f"{start}.csv", index=False)
        before = size(store)
        seconds.append(seconds_of_run(workflow))
        growth.append(100 * (size(store) / before - 1))
    idle, updated = seconds_of_run(workflow), load(store).labels_
    rebuild, rebuilt = seconds_of_run(workflow, "--rebuild"), load(store).labels_
    importing = [sys.executable, "-c", f"import gc; gc.disable(); import {_LIBRARIES}; gc.freeze()"]
    return [
        ("nightly run, median (s)", median(seconds)),
        ("nightly run, slowest (s)", max(seconds)),
        ("--rebuild (s)", rebuild),
        ("--rebuild over the median night", rebuild / median(seconds)),
        ("importing the libraries alone (s)", timed(lambda: subprocess.check_call(importing))[0]),
        ("run with nothing new (s)", idle),
        ("store (MB)", stored / 1e6),
        ("growth in a night, median (%)", median(growth)),
        ("growth in a night, most (%)", max(growth)),
        ("adjusted Rand index of the updated map", adjusted_rand_score(pieces, updated)),
        ("share of rows whose id the rebuild kept", float(np.mean(updated == rebuilt))),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for name, default in {"rows": 500_000, "columns": 32, "nightly": 1000, "nights": 5}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure(Path(scratch, "small"), 5000, given.columns, 100, 1)
        rows = measure(
            Path(scratch, "full"), given.rows, given.columns, given.nightly, given.nights
        )
    print_table([f"{given.rows:,} × {given.columns}", ""], rows)


if __name__ == "__main__":
    main()
