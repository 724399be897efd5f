"""Accuracy and time on drifting streams, predicting each block before learning it.

    python -m benchmarks.ihce_streams DATA [--streams elec2 ...] [--models ihce arf ...] [--block N]

Every model waits for a block's labels equally long, and the first block is not scored. Rivals keep
their libraries' defaults. Each model first runs on a few rows, so that times leave out imports and
compilation, and river's rows become dictionaries before its clock starts.
"""

import argparse
import time
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from river.datasets import synth
from river.ensemble import SRPClassifier
from river.forest import ARFClassifier
from sklearn.ensemble import RandomForestClassifier

import daskmm

REAL_BLOCKS = {"elec2": 500, "weather": 500, "outdoor": 200}
SYNTHETIC_ROWS, SYNTHETIC_BLOCK = 10_000, 250
# Each stream is its concepts, one after the other, in equal parts.
SYNTHETIC = {
    "sea": lambda: [synth.SEA(variant=v, noise=0.1, seed=v) for v in (0, 3, 2, 1)],
    "sine": lambda: [synth.Sine(classification_function=f, seed=f) for f in range(4)],
    "agrawal": lambda: [synth.Agrawal(classification_function=f, seed=f) for f in range(4)],
    "hyperplane": lambda: [synth.Hyperplane(seed=0, n_drift_features=5, mag_change=0.01)],
    "rbf": lambda: [synth.RandomRBFDrift(0, 0, n_classes=4, change_speed=0.0005)],
    "led": lambda: [synth.LED(seed=0, noise_percentage=0.1, irrelevant_features=True)],
}


class RowByRow:
    """A river model, given whole blocks of dictionaries."""

    def __init__(self, model):
        self.model = model

    def predict(self, rows):
        return np.array([self.model.predict_one(row) for row in rows])

    def partial_fit(self, rows, labels):
        for row, label in zip(rows, labels.tolist(), strict=True):
            self.model.learn_one(row, label)


class LastBlockForest(RandomForestClassifier):
    """A random forest that knows only the last block."""

    def partial_fit(self, rows, labels):
        self.fit(rows, labels)


MODELS = {
    "ihce": lambda seed: daskmm.IHCEClassifier(random_state=seed),
    "paper": lambda seed: daskmm.IHCEClassifier.paper(random_state=seed),
    "arf": lambda seed: RowByRow(ARFClassifier(seed=seed)),
    "srp": lambda seed: RowByRow(SRPClassifier(seed=seed)),
    "forest": lambda seed: LastBlockForest(random_state=seed),
}


def read_stream(data, name):
    if name in REAL_BLOCKS:
        table = pd.read_csv(data / "streams" / f"{name}.csv.gz")
        return table.drop(columns="label").to_numpy(float), table["label"].to_numpy()
    concepts = SYNTHETIC[name]()
    pairs = [pair for each in concepts for pair in islice(each, SYNTHETIC_ROWS // len(concepts))]
    rows, labels = zip(*pairs, strict=True)
    return pd.DataFrame(rows).to_numpy(float), np.array(labels, int)


def predict_then_learn(model, rows, labels, block):
    """Return the accuracy over all blocks but the first, and the seconds taken."""
    if isinstance(model, RowByRow):
        rows = pd.DataFrame(rows).to_dict("records")
    right, began = 0, time.perf_counter()
    for start in range(0, len(labels), block):
        part = slice(start, start + block)
        if start:
            right += np.sum(model.predict(rows[part]) == labels[part])
        model.partial_fit(rows[part], labels[part])
    return right / (len(labels) - block), time.perf_counter() - began


def main():
    streams = [*REAL_BLOCKS, *SYNTHETIC]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--streams", nargs="+", choices=streams, default=streams)
    parser.add_argument(
        "--models", nargs="+", choices=MODELS, default=["ihce", "arf", "srp", "forest"]
    )
    parser.add_argument("--block", type=int, help="rows per block, in place of each stream's own")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print(f"{'stream':12}{'block':>6}  {'model':8}{'accuracy':>9}{'seconds':>9}")
    for stream in options.streams:
        rows, labels = read_stream(options.data, stream)
        block = options.block or REAL_BLOCKS.get(stream, SYNTHETIC_BLOCK)
        for name in options.models:
            predict_then_learn(MODELS[name](options.seed), rows[:200], labels[:200], 100)
            accuracy, seconds = predict_then_learn(MODELS[name](options.seed), rows, labels, block)
            print(f"{stream:12}{block:6}  {name:8}{accuracy:9.4f}{seconds:9.2f}", flush=True)


if __name__ == "__main__":
    main()
