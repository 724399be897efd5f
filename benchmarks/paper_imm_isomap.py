"""Section 3 of the IMM-ISOMAP paper: ``python -m benchmarks.paper_imm_isomap DATA --out FOLDER``.

After each batch, IMM-ISOMAP learns that batch, and every other method refits on all rows so far.
k-means, Isomap and SMMC are told the number of groups. Isomap and D-C get the neighbour count that
scores best on the whole set.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks import shapes
from benchmarks.manifold_baselines import (
    decompose_compose,
    isomap,
    k_means,
    residual_variance,
    smmc,
)
from benchmarks.map_quality import images
from benchmarks.shapes import accuracy
from benchmarks.timing import table, timed
from daskmm import IMMIsomap

MEASURES = "accuracy", "residual variance", "seconds"
FACES = {"intrinsic_dim": 3, "growth_ratio": 0.5}


def streams(data):
    """Each set in its order of arrival, where its batches end, and the paper's options for it."""
    batch = np.load(data / "images" / "umist8.npz")["batch"]
    umist = images(data, "umist8")[np.argsort(batch, kind="stable")]
    orl = images(data, "orl")[np.random.default_rng(0).permutation(400)]
    return {
        "roll": (shapes.roll(1400, 5), range(900, 1401, 100), {"intrinsic_dim": 2}),
        "umist8": (umist, np.cumsum(np.unique(batch, return_counts=True)[1]), FACES),
        "orl": (orl, range(250, 401, 30), FACES),
    }


def refit(make, X, _):
    model = make().fit(X)
    return model.labels_, model.embedding_


def update(model, X, _):
    model.partial_fit(X[sum(each.rows_added for each in getattr(model, "updates_", ())) :])
    return model.labels_, model.embedding_


def methods(shape, options):
    """Functions from the rows so far and their number of groups to labels and a map."""

    def best(run):
        count = len(np.unique(shape.groups))
        k = max((2, 3, 5, 8), key=lambda k: accuracy(shape.groups, run(shape.rows, count, k)[0]))
        return partial(run, k=k)

    paper = partial(IMMIsomap.paper, **options)
    return {
        "k-means": k_means,
        "Isomap": best(isomap),
        "D-C": best(lambda X, _, k: decompose_compose(X, k)),
        "SMMC": partial(smmc, dim=options["intrinsic_dim"]),
        "DC-ISOMAP, published": partial(refit, paper),
        "IMM-ISOMAP, published": partial(update, paper()),
        "IMM-ISOMAP, growth with evidence": partial(update, paper(assignment="evidence")),
        "DC-ISOMAP, default": partial(refit, IMMIsomap),
        "IMM-ISOMAP, default": partial(update, IMMIsomap()),
    }


def follow(method, shape, ends):
    """`MEASURES` after each batch, and the last labels and map."""
    rows = []
    for seen in (shape[:end] for end in ends):
        run = partial(method, seen.rows, len(np.unique(seen.groups)))
        seconds, (labels, mapped) = timed(run)
        left = np.nan if mapped is None else residual_variance(seen.rows, seen.groups, mapped)
        rows.append((accuracy(seen.groups, labels), left, seconds))
    return np.array(rows), labels, mapped


def plot(path, ends, results):
    maps = {name: result[1:] for name, result in results.items() if result[2] is not None}
    figure = Figure(figsize=(16, 7), layout="constrained")
    above, below = figure.subfigures(2, height_ratios=[2, 1])
    for column, axes in enumerate(above.subplots(1, 3)):
        for name, (scores, *_) in results.items():
            axes.plot(ends, scores[:, column], "o-", label=name)
        axes.set(xlabel="rows", title=MEASURES[column], yscale="log" if column == 2 else "linear")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    for axes, (name, (labels, mapped)) in zip(below.subplots(1, 7), maps.items(), strict=True):
        axes.scatter(*mapped.T, c=labels % 20, s=3, cmap="tab20")
        axes.set(xticks=[], yticks=[])
        axes.set_title(name, fontsize=9)
    figure.savefig(path)


def main(data, out):
    out.mkdir(parents=True, exist_ok=True)
    for name, (shape, ends, options) in streams(data).items():
        for make in IMMIsomap, partial(IMMIsomap.paper, **options):  # Compiles the kernels.
            _ = make().fit(shape.rows[:-60]).partial_fit(shape.rows[-60:-2]).embedding_
        results = {n: follow(run, shape, ends) for n, run in methods(shape, options).items()}
        scores = {method: result[0] for method, result in results.items()}
        summary = table(
            [name, "accuracy", "mean", "residual variance", "s per later batch", "last / second"],
            [
                [method, s[-1, 0], s[:, 0].mean(), s[-1, 1], s[1:, 2].mean(), s[-1, 2] / s[1, 2]]
                for method, s in scores.items()
            ],
        )
        per_batch = [
            table([measure, *ends], [[method, *s[:, at]] for method, s in scores.items()])
            for at, measure in enumerate(MEASURES)
        ]
        (out / f"imm_isomap_{name}.md").write_text("\n\n".join([summary, *per_batch]) + "\n")
        plot(out / f"imm_isomap_{name}.png", list(ends), results)
        print(summary, end="\n\n", flush=True)
    planes = shapes.planes()
    for rules, model in {"published": IMMIsomap.paper(), "default": IMMIsomap()}.items():
        right = accuracy(planes.groups, model.fit_predict(planes.rows))
        print(f"Crossing planes, {rules} rules: accuracy {right:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    main(**vars(parser.parse_args()))
