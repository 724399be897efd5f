"""IHCE on sentence embeddings, a night at a time, beside logistic regression on all rows so far.

    python -m benchmarks.ihce_embeddings DATA [--sets banking stack] [--rows N]

The rows arrive over 14 nights, and 7% of the classes only in the last three. Each model predicts
the last night before learning it. The regression's penalty is the best of three on that very night.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.timing import print_table, timed
from daskmm import IHCEClassifier

NIGHTS, LATE_NIGHTS, LATE_SHARE = 14, 3, 0.07


def arrival_nights(labels, seed):
    rng, classes = np.random.default_rng(seed), np.unique(labels)
    late = rng.permutation(classes)[: max(1, round(LATE_SHARE * len(classes)))]
    if_late = rng.integers(NIGHTS - LATE_NIGHTS, NIGHTS, len(labels))
    return np.where(np.isin(labels, late), if_late, rng.integers(0, NIGHTS, len(labels)))


def compare(X, y, seed):
    """Each model's accuracy on the last night, and its seconds to learn the night before."""
    night, model = arrival_nights(y, seed), IHCEClassifier(random_state=seed)
    for number in range(NIGHTS - 1):
        rows = night == number
        seconds, _ = timed(lambda rows=rows: model.partial_fit(X[rows], y[rows]))
    last, peers = night == NIGHTS - 1, []
    for penalty in 1, 10, 100:
        peer = LogisticRegression(C=penalty, max_iter=1000)
        taken, _ = timed(lambda peer=peer: peer.fit(X[~last], y[~last]))
        peers.append((peer.score(X[last], y[last]), taken))
    best, taken = max(peers)
    return model.score(X[last], y[last]), best, seconds, taken, seconds / taken


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=["banking", "stack"])
    parser.add_argument("--rows", type=int, help="use only the first N rows")
    parser.add_argument("--seed", type=int, default=0)
    options, lines = parser.parse_args(), []
    for name in options.sets:
        with np.load(options.data / "rough" / f"{name}.npz") as data:
            X, y = data["X"][: options.rows].astype(np.float32), data["y"][: options.rows]
        lines.append((name, *compare(X, y, options.seed)))
    print_table(["set", "IHCE", "regression", "IHCE s", "regression s", "time ratio"], lines)


if __name__ == "__main__":
    main()
