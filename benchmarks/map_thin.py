"""How often thin smooth data go wrong, over many seeds: ``python -m benchmarks.map_thin``."""

import argparse

import numpy as np

from benchmarks import shapes
from benchmarks.shapes import accuracy, disparity
from benchmarks.timing import print_table
from daskmm import IMMIsomap

# A shape, and the rows of its first batch. The rest come a hundred at a time.
CASES = {
    "five-part roll, 900 + 5 × 100 rows": (lambda seed: shapes.roll(1400, 5, seed=seed), 900),
    "five-part roll, 600 rows": (lambda seed: shapes.roll(600, 5, seed=seed), 600),
    "line of 100 rows through a plane": (lambda seed: shapes.pierced(2000, 0.05, seed=seed), 2000),
    "line of 2,500 rows through a plane": (lambda seed: shapes.pierced(5000, 0.5, seed=seed), 5000),
}


def measure(shape, first):
    """Whether the count of groups is wrong, the accuracy, and the disparity."""
    model = IMMIsomap()
    for batch in np.split(shape.rows, range(first, len(shape.rows), 100)):
        model.partial_fit(batch)
    off = np.nan if shape.flat is None else disparity(shape.flat, model.embedding_)
    miscounted = model.n_manifolds_ != len(np.unique(shape.groups))
    return miscounted, accuracy(shape.groups, model.labels_), off


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    seeds, rows = range(parser.parse_args().seeds), []
    for name, (make, first) in CASES.items():
        miscounted, right, off = np.array([measure(make(seed), first) for seed in seeds]).T
        bent = ["", ""] if np.isnan(off).any() else [(off > 0.02).sum(), f"{off.max():.3f}"]
        rows.append([name, int(miscounted.sum()), f"{right.mean():.3f} ({right.min():.3f})", *bent])
    header = ["wrong count", "accuracy: mean (worst)", "disparity over 0.02", "worst disparity"]
    print_table(["data", *header], rows)


if __name__ == "__main__":
    main()
