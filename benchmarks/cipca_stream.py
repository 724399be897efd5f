"""CIPCA over a large stream, with one worker and with two.

``python -m benchmarks.cipca_stream write PATH`` appends random rows until the stream holds 8 GB,
and ``python -m benchmarks.cipca_stream reduce PATH`` reports time and peak memory. Linux only.
"""

import argparse
from pathlib import Path

import numpy as np
from distributed import Client

from benchmarks.timing import print_table, timed
from daskmm import CIPCA, Stream

COLUMNS = 256
APPEND_ROWS = 125_000


def write(stream, gigabytes):
    scales = 1 / np.sqrt(np.arange(1, COLUMNS + 1))
    while 8 * COLUMNS * len(stream) < gigabytes * 1e9:
        stream.append(np.random.default_rng(len(stream)).random((APPEND_ROWS, COLUMNS)) * scales)


def peak_megabytes():
    # Unlike getrusage, this figure is not inherited from the process that started a worker.
    with open("/proc/self/status") as status:
        line = next(line for line in status if line.startswith("VmHWM"))
    return round(int(line.split()[1]) * 1024 / 1e6)


def read_files(path):
    """Shows what the disk allows, and leaves every run with the same page cache."""
    return sum(len(file.read_bytes()) for file in Path(path).rglob("*") if file.is_file())


def reduce(path):
    stream = Stream(path)

    def seconds():
        CIPCA(20).fit(stream.to_dask()[:APPEND_ROWS])  # Lets every worker import what it needs.
        return timed(lambda: CIPCA(20).fit(stream))[0]

    print(f"{len(stream)} x {COLUMNS}, {8 * COLUMNS * len(stream) / 1e9:.2f} GB, K = 20")
    took, size = timed(lambda: read_files(path))
    print(f"Reading its {size / 1e9:.2f} GB of files takes {took:.1f} s.")
    rows = [("threads", seconds(), peak_megabytes(), "")]
    for count in (1, 2):
        with Client(
            n_workers=count, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as client:
            took, workers = seconds(), client.run(peak_megabytes).values()
        rows.append((f"{count} worker(s)", took, peak_megabytes(), " + ".join(map(str, workers))))
    print_table(["scheduler", "seconds", "peak MB, caller", "peak MB, workers"], rows)
    print(f"Two workers are {rows[1][1] / rows[2][1]:.2f} times as fast as one.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["write", "reduce"])
    parser.add_argument("path")
    parser.add_argument("--gigabytes", type=float, default=8.0)
    options = parser.parse_args()
    if options.action == "write":
        write(Stream(options.path), options.gigabytes)
    else:
        reduce(options.path)
