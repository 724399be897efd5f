"""CIPCA beside its peers: ``python -m benchmarks.cipca DATA [--case NAME]...``."""

import argparse
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
from scipy import sparse
from sklearn.decomposition import PCA, IncrementalPCA
from sklearn.feature_extraction.text import TfidfVectorizer
from threadpoolctl import threadpool_limits

from benchmarks.ccipca_loop import plain_loop
from benchmarks.reuters import read_stories
from benchmarks.timing import print_table, timed
from daskmm import CIPCA, TextVectorizer

BATCHES = 20
REPEATS = 5  # For calls of about a second. The least time also leaves out compiling.


def tfidf(folder):
    vectorizer = TfidfVectorizer(stop_words="english", sublinear_tf=True, token_pattern="[a-z]{2,}")
    X = sparse.csr_array(vectorizer.fit_transform(read_stories(folder)[0]))
    X.sort_indices()
    return X


def batches(X):
    step = -(-X.shape[0] // BATCHES)
    return [X[start : start + step] for start in range(0, X.shape[0], step)]


def updated(model, parts):
    for part in parts:
        model.partial_fit(part)
    return model.components_


def kept_variance(X, components):
    return (X @ np.linalg.qr(components.T)[0]).var(axis=0).sum()


def component_error(actual, exact):
    """The largest difference in any loading, signs aside."""
    signs = np.sign((actual * exact).sum(axis=1, keepdims=True))
    return np.abs(actual * signs - exact).max()


def compare(title, methods, score):
    """Time each (name, function, repeats), and give its ratio to the first."""
    results = [(name, *timed(function, repeats)) for name, function, repeats in methods]
    rows = [(name, took, took / results[0][1], score(found)) for name, took, found in results]
    print_table(["method", "seconds", "time ratio", title], rows)


def sparse_case(folder):
    from gensim.models import LsiModel

    X = tfidf(folder)
    parts = batches(X)
    print(f"Reuters, {X.shape[0]} x {X.shape[1]}, K = 5, {len(parts)} batches")

    def lsi():
        model = LsiModel(num_topics=5, id2word=dict.fromkeys(range(X.shape[1])), random_seed=0)
        for part in parts:
            model.add_documents(sparse.csc_matrix(part.T))
        return model.get_topics()

    def arpack():
        return PCA(5, svd_solver="arpack").fit(X).components_

    incremental = IncrementalPCA(5, batch_size=parts[0].shape[0])
    best = kept_variance(X, arpack())
    methods = [
        ("CIPCA", lambda: updated(CIPCA(5), parts), REPEATS),
        ("CIPCA, one fit", lambda: CIPCA(5).fit(X).components_, REPEATS),
        ("scikit-learn IncrementalPCA", lambda: incremental.fit(X).components_, 1),
        ("gensim LSI (does not centre)", lsi, 1),
        ("batch sparse SVD (ARPACK, centred)", arpack, REPEATS),
    ]
    compare("share of best variance", methods, lambda c: f"{kept_variance(X, c) / best:.5f}")


def dense_case(_):
    from dask_ml.decomposition import IncrementalPCA as DaskIncrementalPCA

    rng, size = np.random.default_rng(0), 10_000
    mixing = np.linalg.qr(rng.normal(size=(256, 256)))[0] / np.sqrt(np.arange(1, 257))[:, None]
    X = rng.normal(size=(200_000, 256)) @ mixing + 5
    lazy = da.from_array(X, chunks=(size, -1), name=False)
    exact = np.linalg.eigh(np.cov(X, rowvar=False))[1][:, :-21:-1].T
    print(f"Dense, {X.shape[0]} x {X.shape[1]}, K = 20, batches of {size}")
    unrandomised = DaskIncrementalPCA(20, batch_size=size, svd_solver="full")

    def fitted(model, rows):
        return lambda: np.asarray(model.fit(rows).components_)

    methods = [
        ("CIPCA, Dask array", fitted(CIPCA(20), lazy), REPEATS),
        ("CIPCA, NumPy array", fitted(CIPCA(20), X), REPEATS),
        ("CIPCA, a call per batch", lambda: updated(CIPCA(20), batches(X)), REPEATS),
        ("scikit-learn IncrementalPCA", fitted(IncrementalPCA(20, batch_size=size), X), 1),
        ("the same, its default batches", fitted(IncrementalPCA(20), X), 1),
        ("dask-ml IncrementalPCA", fitted(DaskIncrementalPCA(20, batch_size=size), lazy), 2),
        ("dask-ml IncrementalPCA, exact SVD", fitted(unrandomised, lazy), 1),
        ("scikit-learn PCA (batch)", fitted(PCA(20), X), REPEATS),
    ]
    compare("largest error in a loading", methods, partial(component_error, exact=exact))


def sequential_case(folder):
    X = tfidf(folder)
    parts = batches(X)
    with threadpool_limits(1):  # Threads make the loop's short products several times slower.
        slow, vectors = timed(lambda: plain_loop(X, 5, amnesia=2))
    fast, found = timed(lambda: updated(CIPCA(5, solver="sequential", amnesia=2), parts), REPEATS)
    error = component_error(found, vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
    print_table(
        ["sequential seconds", "NumPy loop seconds", "time ratio", "largest difference"],
        [(fast, slow, slow / fast, error)],
    )


def text_case(folder):
    texts = read_stories(folder)[0]
    peer = TfidfVectorizer(stop_words="english", sublinear_tf=True)
    methods = [
        ("TextVectorizer, first call", lambda: TextVectorizer().fit_transform(texts), 1),
        ("TextVectorizer, stems cached", lambda: TextVectorizer().fit_transform(texts), 2),
        ("scikit-learn TfidfVectorizer (no stems)", lambda: peer.fit_transform(texts), 2),
    ]
    compare("columns used", methods, lambda rows: len(np.unique(rows.indices)))


CASES = {
    "sparse": sparse_case,
    "dense": dense_case,
    "sequential": sequential_case,
    "text": text_case,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--case", choices=CASES, action="append")
    options = parser.parse_args()
    for case in options.case or CASES:
        CASES[case](options.data)
