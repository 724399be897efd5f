"""`partial_fit` beside refitting and the peers: ``python -m benchmarks.map_updates``."""

from functools import partial

import numpy as np
from sklearn.manifold import Isomap

from benchmarks import shapes
from benchmarks.map_data import noisy_roll
from benchmarks.map_speed import warm_umap
from benchmarks.shapes import accuracy, disparity
from benchmarks.timing import print_table, timed
from daskmm import IMMIsomap

BATCH = 1000


def updates(shape, start):
    """Seconds for a refit of all rows, and for each batch past ``start``; then the quality."""
    refit, _ = timed(lambda: IMMIsomap().fit(shape.rows), 2)
    model = IMMIsomap().fit(shape.rows[:start])
    batches = np.split(shape.rows[start:], (len(shape.rows) - start) // BATCH)
    seconds = [timed(lambda b=batch: model.partial_fit(b))[0] for batch in batches]
    off = disparity(shape.flat, model.embedding_)
    spread = [1000 * float(summary(seconds)) for summary in (np.median, np.mean, np.max)]
    return [refit, *spread, 1000 * refit / spread[0], accuracy(shape.groups, model.labels_), off]


def against_refits():
    updates(noisy_roll(300_000), 297_000)
    cases = {
        "roll, 10 onto 100,000": (noisy_roll(110_000), 100_000),
        "roll, 10 onto 200,000": (noisy_roll(210_000), 200_000),
        "roll, 10 onto 1,000,000": (noisy_roll(1_010_000), 1_000_000),
        "roll, 100,000 doubling": (noisy_roll(200_000), 100_000),
    }
    print_table(
        [
            "batches of 1,000",
            "refit, s",
            "median, ms",
            "mean",
            "worst",
            "refit / median",
            "accuracy",
            "disparity",
        ],
        [[name, *updates(*case)] for name, case in cases.items()],
    )


def against_peers():
    rows = shapes.roll(200_000 + 5 * BATCH, noise=0.05).rows
    umap = warm_umap(rows)
    umap(n_epochs=11).fit(rows[:4200]).update(rows[-10:])

    def median(update, start):
        batches = np.split(rows[start : start + 5 * BATCH], 5)
        return float(np.median([timed(partial(update, batch))[0] for batch in batches]))

    table = []
    for start in (5000, 200_000):
        own = median(IMMIsomap().fit(rows[:start]).partial_fit, start)
        fitted = umap(init="pca").fit(rows[:start])  # Its spectral start stalls on a large roll.
        peers = {"UMAP.update": median(fitted.update, start)}
        if start < 10_000:
            peers["Isomap, refitted"], _ = timed(
                partial(Isomap(n_neighbors=10).fit, rows[: start + BATCH])
            )
        table += [[name, start, own, other, other / own] for name, other in peers.items()]
    print_table(["batches of 1,000", "onto", "daskmm, s", "peer, s", "ratio"], table)


if __name__ == "__main__":
    against_refits()
    against_peers()
