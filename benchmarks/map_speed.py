"""`fit` and `transform` beside scikit-learn's Isomap and umap-learn, all warm.

``python -m benchmarks.map_speed PART... [--plot FILE]``. umap-learn has no seed, since a seed
would hold it to one thread.
"""

import argparse
from functools import partial
from pathlib import Path

from matplotlib.figure import Figure
from sklearn.manifold import Isomap

from benchmarks import shapes
from benchmarks.map_data import noisy_roll
from benchmarks.shapes import accuracy, disparity
from benchmarks.timing import print_table, timed
from daskmm import IMMIsomap

UMAPS = {"umap-learn": True, "umap-learn, new layout": False}


def warm_umap(rows, default=True):
    """UMAP as it is by default, or with the faster pipeline that release 0.6 offers."""
    from umap import UMAP

    make = partial(UMAP, compatibility_layout=default)
    for count in (500, 5000):  # Its search is exact up to 4,096 rows, and each kind compiles.
        make(n_epochs=11).fit(rows[:count])
    return make


def ours(rows, repeats=3):
    def fit():
        model = IMMIsomap().fit(rows)
        return model, model.embedding_

    IMMIsomap().fit(rows[:20_000]).transform(rows[:5000] + 0.01)
    return timed(fit, repeats)


def isomap(_):
    shape, new = shapes.roll(10_000), shapes.roll(10_000, seed=1).rows
    seconds, (model, mapped) = ours(shape.rows)
    slow, peer = timed(lambda: Isomap(n_neighbors=10).fit(shape.rows))
    rates = [len(new) / timed(lambda m=m: m.transform(new), 10)[0] for m in (model, peer)]
    million = noisy_roll(1_000_000)
    large, (_, large_map) = ours(million.rows)
    errors = disparity(shape.flat, mapped), disparity(shape.flat, peer.embedding_)
    print_table(
        ["roll", "daskmm", "Isomap", "ratio"],
        [
            ["fit 10,000 rows, s", seconds, slow, slow / seconds],
            ["disparity", *errors, ""],
            ["transform, rows/s", *(f"{rate:,.0f}" for rate in rates), rates[0] / rates[1]],
            ["1,000,000 rows against Isomap's 10,000, s", large, slow, slow / large],
            ["disparity", disparity(million.flat, large_map), "", ""],
        ],
    )


def umap(_):
    shape = shapes.lifted(shapes.roll(100_000, 5), 64)
    seconds, (model, mapped) = ours(shape.rows)
    right = accuracy(shape.groups, model.labels_)
    rows = [["daskmm", seconds, 1.0, disparity(shape.flat, mapped), right]]
    for name, default in UMAPS.items():
        slow, theirs = timed(partial(warm_umap(shape.rows, default)().fit_transform, shape.rows))
        rows.append([name, slow, slow / seconds, disparity(shape.flat, theirs), ""])
    print_table(["100,000 × 64 roll", "s", "ratio", "disparity", "accuracy"], rows)


def groups(_):
    rows = []
    for count in (500, 2000, 8000):
        shape = shapes.tiles(count, 30)
        seconds, (model, _) = ours(shape.rows, 1)
        right = accuracy(shape.groups, model.labels_)
        rows.append([count, seconds, 1000 * seconds / count, model.n_manifolds_, right])
    print_table(["squares of 30 rows", "s", "ms each", "found", "accuracy"], rows)


def curve(options):
    peer = warm_umap(noisy_roll(5000).rows)
    methods = {
        "daskmm": (lambda X: ours(X, 2)[0], [1, 3, 10, 30, 100, 300, 1000, 3000]),
        "umap-learn": (lambda X: timed(lambda: peer().fit(X))[0], [1, 3, 10, 30, 100]),
        "Isomap": (lambda X: timed(lambda: Isomap(n_neighbors=10).fit(X))[0], [1, 3, 10]),
    }
    figure, rows = Figure(figsize=(6, 3.6), layout="constrained"), []
    axes = figure.subplots()
    for name, (measure, thousands) in methods.items():
        sizes = [1000 * size for size in thousands]
        seconds = [measure(shapes.roll(size, noise=0.05).rows) for size in sizes]
        axes.loglog(sizes, seconds, "o-", label=name)
        rows += zip([name] * len(sizes), sizes, seconds, strict=True)
    axes.set(xlabel="rows of a Swiss roll", ylabel="seconds to fit")
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    options.plot.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(options.plot, dpi=110)
    print_table(["method", "rows", "s"], rows)


PARTS = {part.__name__: part for part in (isomap, umap, groups, curve)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--plot", type=Path, default=Path("benchmarks/results/time.png"))
    options = parser.parse_args()
    for part in options.parts:
        PARTS[part](options)


if __name__ == "__main__":
    main()
