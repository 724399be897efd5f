"""The sketch of the stream: cosine-LSH buckets of rows, first in, first out (paper, 3.1)."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from daskmm.arrays import Array, Matrix
from daskmm.ensemble.rules import Rules
from daskmm.ensemble.scaling import Scaler, fit_scaler, stack

# Bounds the stored directions on text. The commonest columns are enough to tell regions apart.
MAX_HASHED_COLUMNS = 4096
NO_KEY = -1


@dataclass(frozen=True)
class Hash:
    """Sends a row to the bucket whose direction has the greatest cosine with it."""

    scaler: Scaler
    directions: Array
    offsets: Array

    def buckets(self, rows: Matrix) -> Array:
        """Each row's bucket."""
        found: Array = (self.scaler.apply(rows) @ self.directions - self.offsets).argmax(axis=1)
        return found


@dataclass(frozen=True)
class Sketch:
    """The rows kept, oldest first, each with its class code, weight, bucket and recency.

    ``keys`` are numbers by which a workflow can have rows forgotten, or else `NO_KEY`.
    """

    rows: Matrix
    labels: Array
    weights: Array
    buckets: Array
    freshness: Array
    hash: Hash
    keys: Array


def update_sketch(
    sketch: Sketch | None, rows: Matrix, labels: Array, rules: Rules, weights: Array, keys: Array
) -> tuple[Sketch, Array]:
    """Put a block in the buckets. Also return which of the old rows, then the block's, stay.

    The standardisation follows the rows, so all are hashed afresh: under a fixed one, a column
    that keeps rising would in time send every row to one bucket.
    """
    n_new = len(labels)
    freshness = np.ones(n_new)
    if sketch is not None:
        rows = stack([sketch.rows, rows], sparse.issparse(sketch.rows))
        labels = np.concatenate([sketch.labels, labels])
        weights = np.concatenate([sketch.weights, weights])
        keys = np.concatenate([sketch.keys, keys])
        freshness = np.concatenate([sketch.freshness * rules.beta_memory(n_new), freshness])
    hashing = fit_hash(rows, rules.n_buckets, np.random.default_rng(rules.seed))
    buckets = hashing.buckets(rows)
    lend = rules.bucket_size == "auto"
    capacity = rules.capacity(n_new, rows.shape[1], len(np.unique(labels)))
    kept = first_in_first_out(buckets, rules.n_buckets, capacity, lend)
    after = Sketch(
        rows[kept], labels[kept], weights[kept], buckets[kept], freshness[kept], hashing, keys[kept]
    )
    return after, kept


def fit_hash(rows: Matrix, n_buckets: int, rng: np.random.Generator) -> Hash:
    """Draw unit directions about the centre of the standardised rows."""
    scaler = fit_scaler(rows, MAX_HASHED_COLUMNS)
    directions = rng.standard_normal((len(scaler.columns), n_buckets))
    directions /= np.linalg.norm(directions, axis=0) if len(directions) else 1
    if not sparse.issparse(rows):
        return Hash(scaler, directions, np.zeros(n_buckets))
    # Sparse rows cannot be centred, but their projections can.
    return Hash(scaler, directions, (scaler.apply(rows) @ directions).mean(axis=0))


def first_in_first_out(buckets: Array, n_buckets: int, capacity: int, lend: bool) -> Array:
    """The positions that stay, in order, when each bucket drops its oldest rows.

    With ``lend``, full buckets share the room that the others leave, so that the total is fixed.
    """
    newest_first = len(buckets) - 1 - np.argsort(buckets[::-1], kind="stable")
    counts = np.bincount(buckets, minlength=n_buckets)
    newer = np.empty(len(buckets), int)  # how many rows of the same bucket came later
    newer[newest_first] = np.arange(len(buckets)) - np.repeat(np.cumsum(counts) - counts, counts)
    if lend:
        return np.sort(np.argsort(newer, kind="stable")[: n_buckets * capacity])
    return np.flatnonzero(newer < capacity)
