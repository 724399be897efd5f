"""The sequential recurrence as a plain NumPy loop: the solver's oracle, and its baseline."""

import numpy as np
from scipy import sparse


def plain_loop(X, n_components, amnesia=0.0, recenter=True):
    """The (n_components, n_features) vectors v after every row of ``X``."""
    mean, vectors = np.zeros(X.shape[1]), np.zeros((n_components, X.shape[1]))
    for n, x in enumerate(_dense_rows(X), start=1):
        delta = (x - mean) / n
        mean += delta
        u = x - mean
        if n == 1:
            continue
        forget = min(amnesia, n - 2)
        floor = 1e-10 * (u @ u)
        for v in vectors:
            length = np.sqrt(v @ v)
            if length == 0 and u @ u <= floor:
                break
            w = v / length if length else u / np.sqrt(u @ u)
            if recenter:
                v += delta * (delta @ w)
            v *= (n - 1 - forget) / n
            v += u * ((1 + forget) / n * (u @ w))
            w = v / np.sqrt(v @ v)
            u -= w * (u @ w)
            delta -= w * (delta @ w)
    return vectors


def _dense_rows(X):
    if not sparse.issparse(X):
        yield from X
        return
    for start, end in zip(X.indptr[:-1], X.indptr[1:], strict=True):
        row = np.zeros(X.shape[1])
        row[X.indices[start:end]] = X.data[start:end]
        yield row
