"""The members' weights, and their vote (paper, 3.2 and 3.3)."""

from dataclasses import dataclass

import numpy as np

from daskmm.arrays import Array, Matrix
from daskmm.blas import one_blas_thread
from daskmm.ensemble.members.published import one_hot
from daskmm.ensemble.members.training import Classifier, relative
from daskmm.ensemble.scaling import laid_out, tiles
from daskmm.ensemble.sketch import Hash, Sketch

RIGHT, WRONG, UNSCORED = 1, 0, -1
# Accuracies differ by a few hundredths, which plain products barely tell apart. Alpha rests on
# more rows than one bucket's beta does, and so bears the higher power.
ALPHA_POWER, BETA_POWER = 12, 6
# Beta starts from alpha, counted as this many rows, so that a thin bucket cannot swing the vote.
PRIOR_ROWS = 4.0


def update_alpha(alpha: Array, accuracy: Array, memory: float) -> Array:
    """Move each member's standing weight towards its accuracy on a block."""
    return memory * alpha + (1 - memory) * accuracy


def bucket_beta(outcomes: Array, sketch: Sketch, alpha: Array, published: bool) -> Array:
    """Each member's accuracy in each bucket, (members, buckets), from outcomes on the kept rows."""
    n_buckets, weights = len(sketch.hash.offsets), sketch.freshness * relative(sketch.weights)

    def tally(chosen: Array) -> Array:
        return np.array([np.bincount(sketch.buckets, row * weights, n_buckets) for row in chosen])

    right, scored = tally(outcomes == RIGHT), tally(outcomes != UNSCORED)
    if published:  # An empty bucket leaves the vote to alpha alone.
        return np.where(scored > 0, right / np.where(scored > 0, scored, 1), 1.0)
    beta: Array = (right + PRIOR_ROWS * alpha[:, None]) / (scored + PRIOR_ROWS)
    return beta


def combine_weights(alpha: Array, beta: Array, published: bool) -> Array:
    """Each member's share of the vote in each bucket. Where all are worthless, all are equal."""
    powers = (1, 1) if published else (ALPHA_POWER, BETA_POWER)
    weights = alpha[:, None] ** powers[0] * beta ** powers[1]
    weights[:, ~weights.any(axis=0)] = 1.0
    shares: Array = weights / weights.sum(axis=0)
    return shares


@dataclass(frozen=True)
class Voters:
    """All that prediction needs. With ``hard``, a member backs only its likeliest class."""

    classifiers: tuple[Classifier, ...]
    weights: Array
    hash: Hash
    n_classes: int
    hard: bool
    reads_sparse: bool

    @one_blas_thread()
    def vote(self, rows: Matrix) -> tuple[Array, Array, Array]:
        """The classes' shares (rows, classes), members' choices (members, rows) and the buckets."""
        n_rows = rows.shape[0]
        shares = np.zeros((self.n_classes, n_rows))
        choices = np.empty((len(self.classifiers), n_rows), np.int32)
        buckets = np.empty(n_rows, int)
        for part in tiles(rows.shape, self.reads_sparse):
            tile = laid_out(rows[part], self.reads_sparse)
            buckets[part] = self.hash.buckets(tile)
            for at, classifier in enumerate(self.classifiers):
                proba = classifier.proba(tile)
                likeliest = proba.argmax(axis=1)
                choices[at, part] = classifier.classes[likeliest]
                if self.hard:
                    proba = one_hot(likeliest, len(classifier.classes))
                shares[classifier.classes, part] += proba.T * self.weights[at, buckets[part]]
        return (shares / shares.sum(axis=0)).T, choices, buckets

    def proba(self, rows: Matrix) -> Array:
        """Each class's share of the vote."""
        return self.vote(rows)[0]

    def predict(self, classes: Array, rows: Matrix) -> Array:
        """The winning one of ``classes`` for each row."""
        winners: Array = classes[self.proba(rows).argmax(axis=1)]
        return winners
