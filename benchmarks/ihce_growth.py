"""Stored size and prediction time as blocks go by: ``python -m benchmarks.ihce_growth DATA``.

The stream is elec2, begun again whenever it ends. Its concepts differ, and so does the size of the
trees that they need, so the blocks before each measurement are the same ones.
"""

import argparse
import copy
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.ihce_streams import read_stream
from benchmarks.timing import print_table, timed
from daskmm import IHCEClassifier, save

MARKS = (100, 1000)
PREDICTED_ROWS, REPEATS = 2000, 30


def stored_bytes(model):
    with tempfile.TemporaryDirectory() as folder:
        save(model, folder)
        return sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())


def main(data, block):
    rows, labels = read_stream(data, "elec2")
    lap = np.arange(MARKS[0] * block) % len(labels)
    model, models = IHCEClassifier(block), []
    for blocks in range(MARKS[0], MARKS[-1] + 1, MARKS[0]):
        model.partial_fit(rows[lap], labels[lap])
        if blocks in MARKS:
            models.append(copy.deepcopy(model))
    probe = rows[:PREDICTED_ROWS]
    # The two take turns, so that a slow spell of the machine falls on both.
    turns = [[timed(lambda m=m: m.predict(probe))[0] for m in models] for _ in range(REPEATS)]
    figures = np.array([[stored_bytes(m) / 1000 for m in models], 1000 * np.min(turns, axis=0)])
    lines = [[blocks, *each] for blocks, each in zip(MARKS, figures.T, strict=True)]
    lines.append(["ratio", *figures[:, 1] / figures[:, 0]])
    print_table(["blocks", "stored kB", f"ms to predict {PREDICTED_ROWS} rows"], lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--block", type=int, default=200, help="rows per block")
    main(**vars(parser.parse_args()))
