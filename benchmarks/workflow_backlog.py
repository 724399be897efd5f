"""A first run over a backlog, and one after a pause, each beside a rebuild, as whole processes.

Run `python -m benchmarks.workflow_backlog`. It makes its own blobs. Linux only.
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.timing import print_table
from benchmarks.workflow_rig import DASKMM
from daskmm import Stream

WORKFLOW = """
stream = "stream.zarr"
store = "{}.zarr"
[steps.map]
method = "imm-isomap"
"""
_APPEND_ROWS = 10_000


def append(folder, days, width):
    centers = np.random.default_rng(0).normal(0, 4, (10, width))
    for day in days:
        random = np.random.default_rng([1, day])
        X = random.normal(centers[random.integers(len(centers), size=_APPEND_ROWS)])
        Stream(folder / "stream.zarr").append(X)


def run(folder, name, *flags):
    """Seconds by the clock and of the processor, and the peak memory in MB."""
    (path := folder / f"{name}.toml").write_text(WORKFLOW.format(name))
    start, quiet = time.perf_counter(), subprocess.DEVNULL
    process = subprocess.Popen([DASKMM, "run", path, *flags], stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"daskmm run {path} failed.")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--columns", type=int, default=24)
    options = parser.parse_args()
    days = range(options.rows // _APPEND_ROWS)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        append(folder, days[: len(days) // 2], options.columns)
        run(folder, "paused")  # It also compiles the kernels of a fit.
        append(folder, days[len(days) // 2 :], options.columns)
        runs = {
            "--rebuild": run(folder, "rebuilt", "--rebuild"),
            "a first run": run(folder, "first"),
            "the second half, after a pause": run(folder, "paused"),
        }
    wall, cpu, _ = runs["--rebuild"]
    rows = [(name, s, s / wall, c, c / cpu, peak) for name, (s, c, peak) in runs.items()]
    print_table(["run", "s", "/ rebuild", "CPU s", "/ rebuild", "peak MB"], rows)


if __name__ == "__main__":
    main()
