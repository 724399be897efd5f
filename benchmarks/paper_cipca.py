"""Section 4 of the CIPCA paper: ``python -m benchmarks.paper_cipca DATA --out FOLDER``.

CCIPCA is the sequential solver with ``recenter=False``. Its recurrence, CIPCA's and the convergence
score (the cosine to batch PCA's first component) are reconstructions. The covariance solver on
the commonest words is a stand-in for that solver on all of them.
"""

import argparse
from itertools import pairwise
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.decomposition import PCA
from sklearn.metrics import f1_score
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.reuters import read_stories
from benchmarks.timing import table
from daskmm import CIPCA, TextVectorizer

TOPICS = ("earn", "acq")
BLOCKS, STORIES, COMPONENTS, AMNESIA = 20, 1000, 5, 2
# The exact solver's matrix would take 3.6 GB on all words, so it gets the commonest alone.
COVARIANCE_WORDS = 1000
# The recurrence starts from the first rows, so a difference may be their luck.
SKIPPED_STORIES = range(0, 100, 10)
METHODS = {
    "CCIPCA": {"solver": "sequential", "amnesia": AMNESIA, "recenter": False},
    "sequential": {"solver": "sequential", "amnesia": AMNESIA},
    "merge": {"solver": "merge", "amnesia": AMNESIA},
    "merge, no amnesia": {"solver": "merge"},
    f"covariance, {COVARIANCE_WORDS} words": {"solver": "covariance", "amnesia": AMNESIA},
}


def updates(X, options):
    """After each block: the number of rows learnt, and components over all of X's columns."""
    columns = np.arange(X.shape[1])
    if options["solver"] == "covariance":
        columns = np.sort(np.argsort(-X.count_nonzero(axis=0))[:COVARIANCE_WORDS])
    model, narrow = CIPCA(COMPONENTS, **options), X[:, columns]
    for block in np.array_split(np.arange(X.shape[0]), BLOCKS):
        components = np.zeros((COMPONENTS, X.shape[1]))
        components[:, columns] = model.partial_fit(narrow[block]).components_
        yield model.n_samples_seen_, components


def convergence(X, options):
    """After each block, the first component's cosine to that of all the rows."""
    exact = PCA(1, svd_solver="arpack", random_state=0).fit(X).components_[0]
    return [abs(components[0] @ exact) for _, components in updates(X, options)]


def next_block_f1(X, labels, options):
    """For each topic, the F1 of 1-NN on each block but the first, trained on those before it."""
    states = list(updates(X, options))
    scores = []
    for (seen, components), (end, _) in pairwise(states):
        reduced = X[:end] @ components.T
        found = KNeighborsClassifier(1).fit(reduced[:seen], labels[:seen]).predict(reduced[seen:])
        scores.append(f1_score(labels[seen:end], found, average=None, zero_division=np.nan))
    return dict(zip(TOPICS, np.transpose(scores), strict=True))


def f1_by_start(X, labels):
    """A table of both recurrences' mean F1, with the first few stories left out."""
    pair, rows = ("CCIPCA", "sequential"), []
    for skip in SKIPPED_STORIES:
        f1 = [next_block_f1(X[skip:], labels[skip:], METHODS[name]) for name in pair]
        rows.append([skip, *(np.nanmean(each[topic]) for topic in TOPICS for each in f1)])
    rows.append(["mean", *np.mean(rows, axis=0)[1:]])
    return table(["skipped", *(f"{topic}, {name}" for topic in TOPICS for name in pair)], rows)


def report(path, measure, curves):
    """Write ``curves[topic][method]``, which end at the last block, as tables and a plot."""
    figure, tables = Figure(figsize=(11, 4), layout="constrained"), []
    for axes, (topic, lines) in zip(
        figure.subplots(1, 2, sharey=True), curves.items(), strict=True
    ):
        values = np.transpose(list(lines.values()))
        blocks = range(BLOCKS + 1 - len(values), BLOCKS + 1)
        rows = [[block, *row] for block, row in zip(blocks, values, strict=True)]
        rows.append(["mean", *np.nanmean(values, axis=0)])
        tables.append(f"## {measure}: {topic}\n\n{table(['block', *lines], rows)}\n")
        for method, line in lines.items():  # CCIPCA is drawn wide, or CIPCA would hide it.
            axes.plot(blocks, line, label=method, linewidth=4 if method == "CCIPCA" else 1.5)
        axes.set(title=topic, xlabel="block", ylabel=measure, xticks=range(2, BLOCKS + 1, 2))
    figure.axes[0].legend()
    figure.savefig(path.with_suffix(".png"))
    path.with_suffix(".md").write_text("\n".join(tables))
    print(*tables, sep="\n")


def main(data, out):
    texts, topics = read_stories(data)
    X = TextVectorizer().fit_transform(texts)
    X = X[:, np.unique(X.indices)]
    labels = np.array([[topic in story for topic in TOPICS] for story in topics], dtype=int)
    out.mkdir(parents=True, exist_ok=True)

    cosines = {}
    for topic, has_topic in zip(TOPICS, labels.T, strict=True):
        first = X[np.flatnonzero(has_topic)[:STORIES]]
        cosines[topic] = {name: convergence(first, options) for name, options in METHODS.items()}
    report(out / "cipca_convergence", "cosine to the first component", cosines)

    f1 = {name: next_block_f1(X, labels, options) for name, options in METHODS.items()}
    by_topic = {topic: {name: f1[name][topic] for name in METHODS} for topic in TOPICS}
    report(out / "cipca_f1", "F1 on the next block", by_topic)

    starts = f"## Mean F1 by the stream's start\n\n{f1_by_start(X, labels)}\n"
    (out / "cipca_starts.md").write_text(starts)
    print(starts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    main(**vars(parser.parse_args()))
