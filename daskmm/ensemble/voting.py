"""The members' weights, and their vote (paper, 3.2 and 3.3)."""

from dataclasses import dataclass

import numpy as np

from daskmm.base.arrays import Array, Matrix
from daskmm.ensemble.members.ridge import one_hot
from daskmm.ensemble.members.training import ScaledPredictor, with_mean_one
from daskmm.ensemble.scaling import as_float_matrix, tile_slices
from daskmm.ensemble.sketch import CosineHash, Sketch
from daskmm.parallel.blas import one_blas_thread

RIGHT, WRONG, UNSCORED = 1, 0, -1
# Members' accuracies differ by a few hundredths, so they are raised to powers that set them apart.
# Alpha is measured on more rows than one bucket's beta, and so gets the higher power.
ALPHA_POWER, BETA_POWER = 12, 6
# Beta starts from alpha, counted as this many rows, so that a thin bucket cannot swing the vote.
PRIOR_ROWS = 4.0


def update_alpha(alpha: Array, accuracy: Array, memory: float) -> Array:
    """Average each member's alpha, with weight ``memory``, and its accuracy on the new block."""
    return memory * alpha + (1 - memory) * accuracy


def bucket_beta(outcomes: Array, sketch: Sketch, alpha: Array, paper_voting: bool) -> Array:
    """Each member's accuracy in each bucket, (members, buckets).

    ``outcomes`` (members, sketch rows) says which of the sketch's rows each member got right.
    """
    n_buckets, weights = len(sketch.hash.offsets), sketch.freshness * with_mean_one(sketch.weights)

    def weight_by_bucket(chosen: Array) -> Array:
        return np.array([np.bincount(sketch.buckets, row * weights, n_buckets) for row in chosen])

    right, scored = weight_by_bucket(outcomes == RIGHT), weight_by_bucket(outcomes != UNSCORED)
    if paper_voting:  # An empty bucket leaves the vote to alpha alone.
        return np.where(scored > 0, right / np.where(scored > 0, scored, 1), 1.0)
    beta: Array = (right + PRIOR_ROWS * alpha[:, None]) / (scored + PRIOR_ROWS)
    return beta


def combine_weights(alpha: Array, beta: Array, paper_voting: bool) -> Array:
    """Each member's share of the vote in each bucket, (members, buckets).

    In a bucket where every member's weight is zero, all get equal shares.
    """
    powers = (1, 1) if paper_voting else (ALPHA_POWER, BETA_POWER)
    weights = alpha[:, None] ** powers[0] * beta ** powers[1]
    weights[:, ~weights.any(axis=0)] = 1.0
    shares: Array = weights / weights.sum(axis=0)
    return shares


@dataclass(frozen=True)
class Voters:
    """All that prediction needs.

    ``weights`` (members, buckets) are the members' shares of the vote. Each class's total is
    multiplied by its entry in ``class_factors``. With ``hard_votes``, a member gives its whole vote
    to its likeliest class. ``reads_sparse`` says whether the members trained on sparse rows.
    """

    classifiers: tuple[ScaledPredictor, ...]
    weights: Array
    hash: CosineHash
    class_factors: Array
    hard_votes: bool
    reads_sparse: bool

    @one_blas_thread()
    def vote(self, rows: Matrix) -> tuple[Array, Array, Array]:
        """Let the members vote on each row.

        Returns the classes' shares of the vote (rows, classes), each member's likeliest class
        (members, rows), and each row's bucket (rows,).
        """
        n_rows = rows.shape[0]
        shares = np.zeros((len(self.class_factors), n_rows))
        choices = np.empty((len(self.classifiers), n_rows), np.int32)
        buckets = np.empty(n_rows, int)
        for part in tile_slices(rows.shape, self.reads_sparse):
            tile = as_float_matrix(rows[part], self.reads_sparse)
            buckets[part] = self.hash.buckets(tile)
            for member, classifier in enumerate(self.classifiers):
                proba = classifier.proba(tile)
                likeliest = proba.argmax(axis=1)
                choices[member, part] = classifier.classes[likeliest]
                if self.hard_votes:
                    proba = one_hot(likeliest, len(classifier.classes))
                shares[classifier.classes, part] += proba.T * self.weights[member, buckets[part]]
        shares *= self.class_factors[:, None]
        return (shares / shares.sum(axis=0)).T, choices, buckets

    def proba(self, rows: Matrix) -> Array:
        """Each class's share of the vote."""
        return self.vote(rows)[0]

    def predict(self, classes: Array, rows: Matrix) -> Array:
        """The winning one of ``classes`` for each row."""
        winners: Array = classes[self.proba(rows).argmax(axis=1)]
        return winners
