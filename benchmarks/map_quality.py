"""The map's groups, with default settings: ``python -m benchmarks.map_quality DATA``.

DATA holds images/{umist8,umist,coil20,orl}.npz. Each seed draws a shape anew, or shuffles a set.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from sklearn.cluster import HDBSCAN, KMeans, SpectralClustering
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

from benchmarks import shapes
from benchmarks.shapes import Shape, accuracy, disparity
from benchmarks.timing import print_table
from daskmm import IMMIsomap

SHAPES = {
    "roll, 5 parts": lambda seed: shapes.roll(1400, 5, seed=seed),
    "roll, uncut": lambda seed: shapes.roll(1400, seed=seed),
    "roll, 20,000 noisy rows": lambda seed: shapes.roll(20_000, 5, 0.3, seed),
    "close sheets": lambda seed: shapes.sheets(seed=seed),
    "crossing planes": lambda seed: shapes.planes(seed=seed),
    "crossing spheres": lambda seed: shapes.spheres(seed=seed),
    "crossing circles": lambda seed: shapes.spheres(columns=2, seed=seed),
}


def images(folder, name):
    with np.load(folder / "images" / f"{name}.npz") as stored:
        return Shape(stored["X"].astype(np.float32), stored["y"])


def real_sets(folder):
    sets = {name: images(folder, name) for name in ("umist8", "umist", "coil20", "orl")}
    sets["digits"] = Shape(*load_digits(return_X_y=True))
    return {
        name: lambda seed, s=s: s[np.random.default_rng(seed).permutation(len(s.rows))]
        for name, s in sets.items()
    }


def in_batches(batches):
    model = IMMIsomap()
    for batch in batches:
        model.partial_fit(batch)
    return model


def measure(shape):
    """Accuracy at once and in ten batches, agreement with changed rows, and disparity."""
    model = IMMIsomap().fit(shape.rows)
    changed = IMMIsomap().fit_predict(shape.rows[::-1] / 1000 + 50)[::-1]
    return (
        accuracy(shape.groups, model.labels_),
        accuracy(shape.groups, in_batches(np.array_split(shape.rows, 10)).labels_),
        adjusted_rand_score(model.labels_, changed),
        np.nan if shape.flat is None else disparity(shape.flat, model.embedding_),
    )


def best_peer(shape):
    """k-means and spectral clustering are told the number of groups."""
    count = len(np.unique(shape.groups))
    peers = {
        "k-means": KMeans(count, n_init=10, random_state=0),
        "spectral": SpectralClustering(count, affinity="nearest_neighbors", random_state=0),
        "HDBSCAN": HDBSCAN(copy=True, algorithm="brute" if shape.rows.shape[1] > 20 else "auto"),
    }
    with warnings.catch_warnings(action="ignore"):  # Of graphs that are not connected.
        scores = {n: accuracy(shape.groups, p.fit_predict(shape.rows)) for n, p in peers.items()}
    name = max(scores, key=scores.get)
    return f"{scores[name]:.3f} ({name})" if count > 1 else ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    rows = []
    for name, make in (SHAPES | real_sets(options.data)).items():
        once, batched, agreed, off = np.array([measure(make(s)) for s in range(options.seeds)]).T
        spans = [f"{values.mean():.3f} ({values.min():.3f})" for values in (once, batched, agreed)]
        worst = "" if np.isnan(off).any() else f"{off.max():.4f}"
        rows.append([name, *spans, worst, "" if options.no_peers else best_peer(make(0))])
    header = ["accuracy: mean (worst)", "in 10 batches", "ARI, changed rows", "worst disparity"]
    print_table(["data", *header, "best peer"], rows)

    faces = images(options.data, "umist8")
    batch = np.load(options.data / "images" / "umist8.npz")["batch"]
    model = in_batches(faces.rows[batch == number] for number in np.unique(batch))
    in_order = accuracy(faces.groups[np.argsort(batch, kind="stable")], model.labels_)
    print(f"umist8 in its authors' batches: accuracy {in_order:.3f}")
    video = np.load(options.data / "images" / "frey.npz")["X"]
    model, once = in_batches(np.array_split(video, 40)), IMMIsomap().fit(video)
    print(
        f"frey in video order, 40 batches: {model.n_manifolds_} sub-manifolds, {once.n_manifolds_} "
        f"at once, adjusted Rand index {adjusted_rand_score(once.labels_, model.labels_):.2f}"
    )


if __name__ == "__main__":
    main()
