"""Make the frozen stores that do not exist yet. The tests open them for as long as daskmm lives.

    python storage/freeze.py [NAME ...]

Beside each model it writes the rows used and the results that they gave, before and after learning
one more batch. A released store is never made again: give a new layout a new name in `MODELS`.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import daskmm
from daskmm.store.log import FORMAT
from daskmm.store.upkeep import compact, rollback

FROZEN = Path(__file__).parent / "frozen" / f"format-{FORMAT}"


def dense_stream(path):
    """Eight batches of two rows, with a page in each ledger, a compaction and a rollback."""
    stream = daskmm.Stream(path)
    for batch in range(9):
        rows = np.array([2 * batch, 2 * batch + 1])
        X = pd.DataFrame({"a": rows, "b": rows / 4})
        y = pd.Series([f"é{batch}", None], name="state")
        stream.append(X, y, rows, np.datetime64("2024-01-01", "s") + rows, f"batch-{batch}")
        if batch == 6:
            compact(stream._log, keep=1, grace=0)
    rollback(stream._log, stream._log.head().version - 1)


def sparse_stream(path):
    daskmm.Stream(path).append(sparse.eye_array(3, 1000, k=2, dtype=np.float32), y=[1, 2, 3])


def text_stream(path):
    daskmm.Stream(path).append(["first", "", "naïve\nthird"])


def squares():
    """Two flat squares far apart, in four columns, and the square of each row."""
    rng = np.random.default_rng(0)
    y = np.arange(400) % 2
    flat = rng.random((400, 2)) * [1.0, 0.6]
    return np.column_stack([flat, 5.0 * y, flat.sum(axis=1)]), y


def texts():
    words = [
        "oil",
        "prices",
        "rising",
        "wheat",
        "harvests",
        "falling",
        "banks",
        "lending",
        "rates",
        "the",
        "and",
    ]
    rng = np.random.default_rng(0)
    return np.array([" ".join(rng.choice(words, 6)) for _ in range(40)]), np.zeros(40)


MODELS = {
    "cipca": (lambda: daskmm.CIPCA(2), squares),
    "ihce": (lambda: daskmm.IHCEClassifier(), squares),
    "imm-isomap": (lambda: daskmm.IMMIsomap(sample_size=200), squares),
    "text": (lambda: daskmm.TextVectorizer(64), texts),
}


def results(model, X):
    """What each of the model's ways of answering gives for `X`."""
    methods = [name for name in ("transform", "predict", "predict_proba") if hasattr(model, name)]
    answers = {name: getattr(model, name)(X) for name in methods}
    return {name: got.toarray() if sparse.issparse(got) else got for name, got in answers.items()}


def model(path):
    make, data = MODELS[path.name]
    estimator, (X, y) = make(), data()
    half, most, probe = len(X) // 2, len(X) * 5 // 8, len(X) * 7 // 8
    for rows in slice(half), slice(half, most):
        daskmm.save(estimator.partial_fit(X[rows], y[rows]), path)
    record = {"probe": X[probe:], "X": X[most:probe], "y": y[most:probe]}
    record |= {f"before_{name}": got for name, got in results(estimator, X[probe:]).items()}
    estimator.partial_fit(record["X"], record["y"])
    record |= {f"after_{name}": got for name, got in results(estimator, X[probe:]).items()}
    np.savez_compressed(path.with_suffix(".npz"), **record)


def pipeline(path):
    X, _ = squares()
    chain = make_pipeline(StandardScaler(), daskmm.CIPCA(2)).fit(X)
    daskmm.save(chain, path)
    np.savez_compressed(
        path.with_suffix(".npz"), probe=X[:9], before_transform=chain.transform(X[:9])
    )


STORES = {
    "dense-stream": dense_stream,
    "sparse-stream": sparse_stream,
    "text-stream": text_stream,
    "pipeline": pipeline,
    **dict.fromkeys(MODELS, model),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or STORES:
        if not (FROZEN / name).exists():
            STORES[name](FROZEN / name)
            print(f"Froze {name}.")
