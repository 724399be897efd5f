"""A nightly run onto a large stored map, against `--rebuild`, both as whole processes.

    python -m benchmarks.workflow [--rough] [--rows N] [--nights 5]

Smooth rows lie on a Swiss roll in five pieces, turned into 32 columns, with noise in all of them.
Rough ones are ten blobs in 24 columns. Each night 1% more rows arrive as a CSV file. Run
`daskmm compile` first, or the first night includes the compiler.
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
from benchmarks.workflow_rig import DASKMM, blobs, new_project
from daskmm import Stream, load
from daskmm.cli.demo import swiss_roll

_NOISE, _SMOOTH_COLUMNS, _ROUGH_COLUMNS = 0.02, 32, 24
_LIBRARIES = "dask.array, numba, pandas, pyarrow.csv, sklearn.base"
_WORKFLOW = """
stream = "stream.zarr"
store = "model.zarr"
inbox = "incoming/*.csv"
settle = 0
keep_runs = 7

[steps.map]
method = "imm-isomap"
"""


def smooth_rows(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(1)
    roll, pieces = swiss_roll(n_rows)
    axes = np.linalg.qr(random.normal(size=(_SMOOTH_COLUMNS, 3)))[0]
    return roll @ axes.T + random.normal(0, _NOISE, (n_rows, _SMOOTH_COLUMNS)), pieces


def seconds_of_run(workflow: Path, *flags: str) -> float:
    command = [DASKMM, "run", workflow, *flags]
    return timed(lambda: subprocess.run(command, check=True, capture_output=True))[0]


def size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def measure(folder: Path, is_rough: bool, n_rows: int, nights: int) -> list[tuple]:
    workflow, store = new_project(folder, _WORKFLOW), folder / "model.zarr"
    total = n_rows + nights * (nightly := n_rows // 100)
    X, pieces = blobs(total, _ROUGH_COLUMNS) if is_rough else smooth_rows(total)
    table = pd.DataFrame(X).add_prefix("c")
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
    importing = [sys.executable, "-c", f"import gc, {_LIBRARIES}; gc.freeze()"]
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
    parser.add_argument("--rough", action="store_true")
    parser.add_argument("--rows", type=int, help="500,000 smooth ones, or 200,000 rough")
    parser.add_argument("--nights", type=int, default=5)
    given = parser.parse_args()
    n_rows = given.rows or (200_000 if given.rough else 500_000)
    with tempfile.TemporaryDirectory() as scratch:
        rows = measure(Path(scratch), given.rough, n_rows, given.nights)
    print_table([f"{n_rows:,} {'rough' if given.rough else 'smooth'} rows", ""], rows)


if __name__ == "__main__":
    main()
