"""Section 4 of the IHCE paper: ``python -m benchmarks.paper_ihce DATA --out FOLDER``.

Each table is shuffled and cut into ten blocks. Models learn nine in turn, and are tested on the
tenth after each. A random forest, fitted on all nine at once, shows what learning in blocks costs.
"""

import argparse
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.ensemble import RandomForestClassifier

from benchmarks import ihce_baselines as baselines
from benchmarks.timing import table
from daskmm import IHCEClassifier

BLOCKS = 10
PAPER, DEFAULT, FOREST = "IHCE, paper", "IHCE, default", "batch forest"
RIVALS = {
    "PA": lambda seed: baselines.passive_aggressive(),
    "SGD": lambda seed: baselines.sgd(),
    "perceptron": lambda seed: baselines.Standardised(baselines.BudgetPerceptron(seed)),
    "Learn++": baselines.LearnPlusPlus,
}
MODELS = RIVALS | {
    PAPER: lambda seed: IHCEClassifier.paper(random_state=seed),
    DEFAULT: lambda seed: IHCEClassifier(random_state=seed),
}


@dataclass
class Trial:
    """One shuffle of one table: by model, accuracy after each block, and processor seconds."""

    curves: dict
    seconds: dict
    parts: dict


def read_table(path):
    """The rows, and labels of +1 for the commonest class and -1 for the rest."""
    frame = pd.read_csv(path)
    labels = frame.pop("label")
    return frame.to_numpy(float), np.where(labels == labels.mode()[0], 1, -1)


def votes_in_part(model, rows, labels):
    """The accuracy of the trained members with a part of the method left out."""
    votes = model.explain(rows)

    def accuracy(weight):
        totals = (weight * votes["vote"]).groupby(votes["row"]).sum()
        return np.mean(np.where(totals > 0, 1, -1) == labels)

    parts = {"whole": votes["weight"], "no beta": votes["alpha"], "no weights": 1}
    for name in model.members:
        parts[f"{name} alone"] = votes["weight"] * (votes["algorithm"] == name)
    return {name: accuracy(weight) for name, weight in parts.items()}


def run_trial(rows, labels, seed):
    *blocks, test = np.array_split(np.random.default_rng(seed).permutation(len(labels)), BLOCKS)
    trial = Trial({}, {}, {})
    for name, make in MODELS.items():
        model, curve, began = make(seed), [], time.process_time()
        for block in blocks:
            model.partial_fit(rows[block], labels[block])
            curve.append(np.mean(model.predict(rows[test]) == labels[test]))
        trial.curves[name], trial.seconds[name] = curve, time.process_time() - began
        if name == PAPER:
            trial.parts = votes_in_part(model, rows[test], labels[test])
    learnt = np.concatenate(blocks)
    forest = RandomForestClassifier(random_state=seed).fit(rows[learnt], labels[learnt])
    trial.curves[FOREST] = [forest.score(rows[test], labels[test])] * len(blocks)
    return trial


def gather(trials, field):
    """``{column: array}`` of that field, with axes (table, repeat) or (table, repeat, block)."""
    grid = [[getattr(trial, field) for trial in repeats] for repeats in trials.values()]
    return {name: np.array([[cell[name] for cell in row] for row in grid]) for name in grid[0][0]}


def section(title, names, columns, form="{:.3f}", spread=False):
    """A table of each column's mean over the repeats, and over the tables as well."""

    def cell(values):
        deviation = f" ± {values.std():.3f}" if spread and values.ndim == 1 else ""
        return form.format(values.mean()) + deviation

    lines = [[name, *(cell(c[at]) for c in columns.values())] for at, name in enumerate(names)]
    lines.append(["mean", *map(cell, columns.values())])
    return f"## {title}\n\n{table(['table', *columns], lines)}\n"


def write_tables(trials, path):
    names, curves = list(trials), gather(trials, "curves")
    final = {name: curve[..., -1] for name, curve in curves.items()}
    gains = {name: curves[name][..., -1] - curves[name][..., 0] for name in MODELS}
    falls = {name: np.maximum(-np.diff(curves[name]), 0).mean(axis=2) for name in MODELS}
    best_rival = np.max([curves[name].mean(axis=1) for name in RIVALS], axis=0)
    leads = {name: curves[name].mean(axis=1) > best_rival for name in (PAPER, DEFAULT)}
    sections = [
        section("Accuracy after the last block", names, final, spread=True),
        section("Share of the blocks after which IHCE leads all four rivals", names, leads),
        section("Gain in accuracy from the first block to the last", names, gains),
        section("Mean fall in accuracy from one block to the next", names, falls, "{:.4f}"),
        section("Accuracy of the paper's settings, in part", names, gather(trials, "parts")),
        section("Processor seconds", names, gather(trials, "seconds")),
    ]
    path.write_text("\n".join(sections), encoding="utf-8")
    print(*sections, sep="\n")


def draw_curves(trials, path):
    figure, curves = Figure(figsize=(13, 10), layout="constrained"), gather(trials, "curves")
    side = int(np.ceil(np.sqrt(len(trials))))
    learnt = 100 * np.arange(1, BLOCKS) / BLOCKS
    styles = {PAPER: {"linewidth": 3}, DEFAULT: {"linewidth": 3}, FOREST: {"color": "k", "ls": ":"}}
    for at, title in enumerate(trials):
        axes = figure.add_subplot(side, side, at + 1)
        for name, curve in curves.items():
            axes.plot(learnt, curve[at].mean(axis=0), label=name, **styles.get(name, {}))
        axes.set(title=title, xlabel="% of the rows learnt", ylabel="accuracy")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=len(curves))
    figure.savefig(path)


def main(data, out, repeats):
    tables = {path.stem: read_table(path) for path in sorted(data.glob("tables/*.csv"))}
    if not tables:
        raise SystemExit(f"There are no CSV files in {data / 'tables'}.")
    out.mkdir(parents=True, exist_ok=True)
    IHCEClassifier().fit(*next(iter(tables.values())))  # Compiles the kernels before any clock.
    trials = {
        name: [run_trial(rows, labels, seed) for seed in range(repeats)]
        for name, (rows, labels) in tables.items()
    }
    write_tables(trials, out / "ihce.md")
    draw_curves(trials, out / "ihce.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--repeats", type=int, default=5)
    main(**vars(parser.parse_args()))
