"""A first run over a backlog, and one after a pause, each beside a rebuild, as whole processes.

    python -m benchmarks.workflow_backlog [--rows 200000] [--columns 24]

It makes its own blobs. Linux only.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.timing import print_table
from benchmarks.workflow_rig import DASKMM, blobs, cost_of
from daskmm import Stream

WORKFLOW = """
stream = "stream.zarr"
store = "{}.zarr"
[steps.map]
method = "imm-isomap"
"""
_APPEND_ROWS = 10_000


def append(folder, days, width):
    for day in days:
        Stream(folder / "stream.zarr").append(blobs(_APPEND_ROWS, width, day)[0])


def run(folder, name, *flags):
    (path := folder / f"{name}.toml").write_text(WORKFLOW.format(name))
    return cost_of([DASKMM, "run", path, *flags])


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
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
    rows = [(name, s, s / wall, c, c / cpu, round(peak)) for name, (s, c, peak) in runs.items()]
    print_table(["run", "s", "/ rebuild", "CPU s", "/ rebuild", "peak MB"], rows)


if __name__ == "__main__":
    main()
