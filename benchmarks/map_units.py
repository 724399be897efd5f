"""The groups of tables with no scaling, with every column standardised, and by default.

    python -m benchmarks.map_units DATA

Each figure is the AMI with the table's labels, as a mean over several shuffles of its rows. The
second part lists what the default does with pixels, spectra and embeddings.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_mutual_info_score
from sklearn.preprocessing import StandardScaler

from daskmm import IMMIsomap
from daskmm.scaling.estimator import ColumnScaler

SHUFFLES = 8  # One alone moves a small table's AMI by more than the scalings differ.


def tables(folder):
    yield "wine", load_wine(as_frame=True).frame.rename(columns={"target": "label"})
    for path in sorted((folder / "tables").glob("*.csv")):
        yield path.stem, pd.read_csv(path)


def scores(table, seed):
    table = table.sample(frac=1, random_state=seed)
    X, labels = table.drop(columns="label"), table["label"]
    versions = {
        "unscaled": X.to_numpy(float),
        "always": StandardScaler().fit_transform(X),
        "default": ColumnScaler(columns="unlike").fit_transform(X),
    }
    return {
        name: adjusted_mutual_info_score(labels, IMMIsomap().fit(rows).labels_)
        for name, rows in versions.items()
    }


def mean_scores(table):
    return pd.DataFrame(scores(table, seed) for seed in range(SHUFFLES)).mean()


def scaled_families(folder):
    """The sets of one family that the default scales, of all, though they come without names."""
    scaled, count = [], 0
    for path in sorted([*folder.glob("rough/*.npz"), *folder.glob("images/*.npz")]):
        with np.load(path) as stored:
            X = stored["X"][:2000].astype(np.float32)
        components = PCA(10, random_state=0).fit_transform(X)
        for form, rows in {"": X, ", 30 rows": X[:30], ", 10 components": components}.items():
            count += 1
            if ColumnScaler(columns="unlike").fit(rows).changes_rows:
                scaled.append(path.stem + form)
    return scaled, count


def main(folder):
    found = pd.DataFrame({name: mean_scores(table) for name, table in tables(folder)}).T
    found.loc["mean without wine"], found.loc["mean"] = found.drop("wine").mean(), found.mean()
    print(found.round(3).to_string())
    scaled, count = scaled_families(folder)
    print(f"Sets of one family that were scaled: {len(scaled)} of {count}", *scaled, sep="\n  ")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
