"""The peak memory of `--rebuild` on a stream far larger than it should take.

    python -m benchmarks.workflow_memory [--rows 4000000] [--columns 256]

The rows lie on a Swiss roll, and a map reads them directly or through a PCA. The tasks run on
threads, so the figure is that of the client and its workers together. Linux only.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.map_data import write_roll
from benchmarks.timing import print_table
from benchmarks.workflow_rig import DASKMM, cost_of
from daskmm import Stream

_TOP = 'stream = "stream.zarr"\nstore = "{}.zarr"\n[steps.map]\nmethod = "imm-isomap"\n'
_STEPS = {
    "map": "",
    "pca": 'input = "reduce"\n[steps.reduce]\nmethod = "cipca"\noptions = { n_components = 3 }\n',
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--columns", type=int, default=256)
    given, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        write_roll(stream := Path(scratch, "stream.zarr"), given.rows, given.columns)
        size = Stream(stream).to_dask().nbytes
        for name, steps in _STEPS.items():
            (path := Path(scratch, f"{name}.toml")).write_text(_TOP.format(name) + steps)
            cost = cost_of([DASKMM, "run", path, "--rebuild"])
            rows.append((name, cost.cpu_seconds, round(cost.peak_mb)))
    print_table(
        [f"{given.rows:,} × {given.columns}, {size / 1e9:.1f} GB", "CPU s", "peak MB"], rows
    )


if __name__ == "__main__":
    main()
