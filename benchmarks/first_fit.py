"""The wait for the compiler: ``python -m benchmarks.first_fit [--against FOLDER] [--record]``.

Each fit has a process of its own: first with an empty cache, then with what that one left. FOLDER
is a checkout of another version. ``--record`` rewrites the list of the kernels that fits call.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import mean
from unittest.mock import patch

import dask
import numba
import numpy as np
from scipy import sparse

from benchmarks import shapes
from benchmarks.timing import print_table, timed
from daskmm import IMMIsomap
from daskmm.compiled import ahead
from daskmm.compiled.dispatch import Kernel

ROWS = 10_000
_HEADING = "# Written by `python -m benchmarks.first_fit --record`. Each letter is one fit.\n"
_FIT = "import sys, numpy, daskmm; daskmm.IMMIsomap().fit(numpy.load(sys.argv[1])).embedding_"


def smooth(columns=None):
    shape = shapes.roll(ROWS, 5, 0.05)
    return (shapes.lifted(shape, columns) if columns else shape).rows


def rough(columns=64):
    rng = np.random.default_rng(0)
    return rng.normal(size=(ROWS, columns)) + 6 * np.eye(columns)[rng.integers(8, size=ROWS)]


def _calls(X):
    """Those of one fit, in the order in which each first comes."""
    seen, call = {}, Kernel.__call__

    def noting(kernel, *arguments):
        seen[kernel.py_func, tuple(map(numba.typeof, arguments))] = None
        return call(kernel, *arguments)

    with patch.object(Kernel, "__call__", noting), dask.config.set(scheduler="synchronous"):
        _ = IMMIsomap().fit(X).embedding_
    return [ahead.described(*each) for each in seen]


def recorded():
    """What `ahead.PATHS` should hold."""
    words = sparse.random_array((3000, 2000), density=0.02, format="csr", rng=0)
    inputs = smooth(), smooth(64), rough(8), rough(), words
    fits = [_calls(X.astype(dtype)) for X in inputs for dtype in ("float32", "float64")]
    places = defaultdict(dict)
    for letter, calls in zip("abcdefghij", fits, strict=True):
        for at, call in enumerate(calls):
            places[call][letter] = at / len(calls)
    order = sorted(places, key=lambda call: mean(places[call].values()))
    return _HEADING + "".join(f"{''.join(places[call])} {call}\n" for call in order)


def _waits(checkout, rows):
    """Seconds of a whole process, without and with a cache."""
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "rows.npy"), rows)
        settings = os.environ | {"NUMBA_CACHE_DIR": folder, "PYTHONPATH": str(checkout)}
        options = {"env": settings, "cwd": folder, "check": True, "capture_output": True}
        command = [sys.executable, "-c", _FIT, path]
        return [timed(lambda: subprocess.run(command, **options))[0] for _ in range(2)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=["smooth", "rough"])
    parser.add_argument("--against", type=Path)
    parser.add_argument("--record", action="store_true")
    options, here, lines = parser.parse_args(), Path(__file__).resolve().parents[1], []
    if options.record:
        ahead.PATHS.write_text(recorded())
        return
    for kind in options.kinds:
        rows = {"smooth": smooth, "rough": lambda: rough().astype("float32")}[kind]()
        lines.append([kind, "this version", *_waits(here, rows)])
        if options.against:
            lines.append([kind, "the other", *_waits(options.against.resolve(), rows)])
    print_table([f"{ROWS:,} rows", "", "first process, s", "next"], lines)


if __name__ == "__main__":
    main()
