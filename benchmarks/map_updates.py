"""`partial_fit` beside refitting and the peers: ``python -m benchmarks.map_updates``."""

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
    off = np.nan if shape.flat is None else disparity(shape.flat, model.embedding_)
    spread = [1000 * float(summary(seconds)) for summary in (np.median, np.mean, np.max)]
    return [refit, *spread, 1000 * refit / spread[0], accuracy(shape.groups, model.labels_), off]


def blobs(count):
    """Rough data, where every row is an anchor."""
    rng = np.random.default_rng(0)
    groups = rng.integers(8, size=count)
    return shapes.Shape(rng.standard_normal((count, 8)) + 10 * np.eye(8)[groups], groups)


def main():
    updates(noisy_roll(300_000), 297_000)
    cases = {
        "roll, 10 onto 100,000": (noisy_roll(110_000), 100_000),
        "roll, 10 onto 200,000": (noisy_roll(210_000), 200_000),
        "roll, 10 onto 1,000,000": (noisy_roll(1_010_000), 1_000_000),
        "roll, 100,000 doubling": (noisy_roll(200_000), 100_000),
        "8-D blobs, 10 onto 200,000": (blobs(210_000), 200_000),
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

    rows = shapes.roll(21_000, noise=0.05).rows
    umap = warm_umap(rows)
    umap(n_epochs=11).fit(rows[:5000]).update(rows[5000:5100])
    peer, model, small = umap().fit(rows[:-BATCH]), IMMIsomap().fit(rows[:-BATCH]), IMMIsomap()
    small.fit(rows[:5000])
    pairs = {
        "UMAP.update, onto 20,000": (
            timed(lambda: model.partial_fit(rows[-BATCH:]))[0],
            timed(lambda: peer.update(rows[-BATCH:]))[0],
        ),
        "Isomap refitted, onto 5,000": (
            timed(lambda: small.partial_fit(rows[5000:6000]))[0],
            timed(lambda: Isomap(n_neighbors=10).fit(rows[:6000]))[0],
        ),
    }
    print_table(
        ["1,000 rows", "daskmm, s", "peer, s", "ratio"],
        [[name, own, other, other / own] for name, (own, other) in pairs.items()],
    )


if __name__ == "__main__":
    main()
