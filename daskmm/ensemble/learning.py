"""The steps of learning one block (paper, 3.4), as pure functions.

`sketch_block` and `train_new_member` depend on the data alone, so they can run ahead for many
blocks. `score` and `next_ensemble` need the ensemble as the block before left it.

Classes are numbered by their position in ``classes_``. An *outcome* says how a member did on a row:
`RIGHT`, `WRONG`, or `UNSCORED` if it trained on the row and has no held-out prediction for it.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from daskmm.base.arrays import Array, Matrix
from daskmm.ensemble.history import empty_history, record_block
from daskmm.ensemble.members.custom import takes_weights
from daskmm.ensemble.members.training import ScaledPredictor, train_member, with_mean_one
from daskmm.ensemble.options import MemberKind, Options
from daskmm.ensemble.rare_classes import (
    boosted_weights,
    class_boosts,
    corrected_vote_factors,
    max_vote_factors,
    rows_to_borrow,
)
from daskmm.ensemble.scaling import as_float_matrix, stack
from daskmm.ensemble.sketch import Sketch, update_sketch
from daskmm.ensemble.voting import (
    RIGHT,
    UNSCORED,
    Voters,
    bucket_beta,
    combine_weights,
    update_alpha,
)
from daskmm.parallel.blas import one_blas_thread


@dataclass(frozen=True)
class Member:
    """A trained classifier, with its algorithm's name, its kind and the block that added it.

    ``keys`` are the least and the greatest key of the rows that it was trained on.
    """

    classifier: ScaledPredictor
    algorithm: str
    kind: MemberKind
    block: int
    keys: tuple[int, int]


@dataclass(frozen=True)
class Ensemble:
    """Everything that has been learnt from the blocks so far.

    ``alpha`` (members,) is each member's recent accuracy, and ``beta`` (members, buckets) its
    accuracy in each bucket. Beta comes from ``outcomes`` (members, sketch rows). ``class_counts``
    (classes,) counts all rows learnt, and ``vote_factors`` (classes,) differs from 1 only for rare
    classes.
    """

    members: tuple[Member, ...]
    alpha: Array
    beta: Array
    outcomes: Array
    sketch: Sketch
    history: Array
    class_counts: Array
    vote_factors: Array
    last_label: int
    paper_voting: bool

    @property
    def n_blocks(self) -> int:
        return len(self.history) + 1

    def voters(self) -> Voters:
        """The parts that prediction needs, which leave out the sketch's rows."""
        return Voters(
            classifiers=tuple(member.classifier for member in self.members),
            weights=combine_weights(self.alpha, self.beta, self.paper_voting),
            hash=self.sketch.hash,
            class_factors=self.vote_factors,
            hard_votes=self.paper_voting,
            reads_sparse=sparse.issparse(self.sketch.rows),
        )

    def recoded(self, codes: Array, n_classes: int) -> "Ensemble":
        """The same ensemble after new classes appeared: class i is now class ``codes[i]``."""
        counts = np.zeros(n_classes, np.int64)
        counts[codes] = self.class_counts
        factors = np.ones(n_classes)
        factors[codes] = self.vote_factors
        members = tuple(
            replace(m, classifier=replace(m.classifier, classes=codes[m.classifier.classes]))
            for m in self.members
        )
        sketch = replace(self.sketch, labels=codes[self.sketch.labels])
        last = int(codes[self.last_label])
        return replace(
            self,
            members=members,
            sketch=sketch,
            class_counts=counts,
            vote_factors=factors,
            last_label=last,
        )


@dataclass(frozen=True)
class SketchedBlock:
    """A block, with the sketch and the class counts after it was added.

    The sketch had ``n_old`` rows before. Numbering those first and then the block's, ``kept`` lists
    the rows that are in the sketch now.
    """

    rows: Matrix
    labels: Array
    weights: Array
    keys: Array
    sketch: Sketch
    kept: Array
    n_old: int
    class_counts: Array


@dataclass(frozen=True)
class NewMember:
    """A new member, its outcomes on the sketch's rows, and its held-out accuracy on the block."""

    member: Member
    outcomes: Array
    accuracy: float


@one_blas_thread()
def sketch_block(
    before: Ensemble | SketchedBlock | None,
    rows: Matrix,
    labels: Array,
    weights: Array,
    keys: Array,
    n_classes: int,
    options: Options,
) -> SketchedBlock:
    """Add a block to the sketch and to the count of each class's rows, as they were ``before``.

    That is None for the first block, which decides whether rows are held sparse.
    """
    sketch, n_old, class_counts = None, 0, np.bincount(labels, minlength=n_classes)
    if before is not None:
        sketch, n_old = before.sketch, len(before.sketch.labels)
        rows = as_float_matrix(rows, sparse.issparse(sketch.rows))
        class_counts += before.class_counts
    boosts = class_boosts(class_counts) if options.boosts_rare_classes else np.ones(n_classes)
    after, kept = update_sketch(sketch, rows, labels, weights, keys, boosts, options)
    return SketchedBlock(rows, labels, weights, keys, after, kept, n_old, class_counts)


@one_blas_thread()
def train_new_member(
    sketched: SketchedBlock, kind: MemberKind, block: int, options: Options
) -> NewMember:
    """Train the member of one kind that block number ``block`` adds, and score it.

    A row that the member trained on is scored by its held-out prediction.
    """
    algorithm, sketch = options.members[kind.position], sketched.sketch
    rng = np.random.default_rng([options.seed, block, options.member_kinds.index(kind)])
    # The sketch holds this many rows from earlier blocks, followed by rows of this block.
    n_older = int(np.searchsorted(sketched.kept, sketched.n_old))

    def train(rows: Matrix, labels: Array, weights: Array) -> tuple[ScaledPredictor, Array]:
        if options.boosts_rare_classes and takes_weights(algorithm):
            weights = boosted_weights(sketched.class_counts, labels, weights)
        return train_member(algorithm, rows, labels, rng, weights)

    # A block with a single class teaches nothing, so the sketch takes its place.
    if kind.trained_on == "sketch" or (sketched.labels == sketched.labels[0]).all():
        classifier, predicted = train(sketch.rows, sketch.labels, sketch.weights)
        on_block = _outcomes(predicted[n_older:], sketch.labels[n_older:])
        weights, keys = with_mean_one(sketch.weights)[n_older:], sketch.keys
    else:
        borrowed = np.zeros(0, int)
        if options.boosts_rare_classes:
            older_labels = sketch.labels[:n_older]
            borrowed = rows_to_borrow(sketched.class_counts, sketched.labels, older_labels)
        classifier, held_out = train(
            stack([sketch.rows[borrowed], sketched.rows], sparse.issparse(sketch.rows)),
            np.concatenate([sketch.labels[borrowed], sketched.labels]),
            np.concatenate([sketch.weights[borrowed], sketched.weights]),
        )
        of_borrowed, of_block = np.split(held_out, [len(borrowed)])
        on_block, weights = _outcomes(of_block, sketched.labels), with_mean_one(sketched.weights)
        keys = np.concatenate([sketch.keys[borrowed], sketched.keys])
        predicted = of_block[sketched.kept[n_older:] - sketched.n_old]
        if n_older:
            predicted = np.concatenate([classifier.predict(sketch.rows[:n_older]), predicted])
            predicted[borrowed] = of_borrowed
    accuracy = weights[on_block == RIGHT].sum() / (weights[on_block != UNSCORED].sum() or 1)
    name = algorithm if isinstance(algorithm, str) else type(algorithm).__name__
    member = Member(classifier, name, kind, block, (int(keys.min()), int(keys.max())))
    return NewMember(member, _outcomes(predicted, sketch.labels), float(accuracy))


def score(voters: Voters, rows: Matrix, labels: Array) -> tuple[Array, Array]:
    """The members' outcomes (members, rows), and the class that the vote gives each row."""
    shares, choices, _ = voters.vote(rows)
    return _outcomes(choices, labels), shares.argmax(axis=1)


def first_ensemble(
    sketched: SketchedBlock, new_members: list[NewMember], options: Options
) -> Ensemble:
    """The ensemble after the first block."""
    alpha = np.array([each.accuracy for each in new_members])
    outcomes = np.array([each.outcomes for each in new_members])
    paper_voting = options.voting == "paper"
    factors = np.ones(len(sketched.class_counts))
    if options.boosts_rare_classes:
        factors = max_vote_factors(sketched.class_counts)
    return Ensemble(
        members=tuple(each.member for each in new_members),
        alpha=alpha,
        beta=bucket_beta(outcomes, sketched.sketch, alpha, paper_voting),
        outcomes=outcomes,
        sketch=sketched.sketch,
        history=empty_history(),
        class_counts=sketched.class_counts,
        vote_factors=factors,
        last_label=int(sketched.labels[-1]),
        paper_voting=paper_voting,
    )


def next_ensemble(
    old: Ensemble,
    sketched: SketchedBlock,
    scores: list[tuple[Array, Array]],
    new_members: list[NewMember],
    options: Options,
) -> Ensemble:
    """The ensemble after a later block: weights updated, weakest members out, new members in.

    ``scores`` holds the results of `score` for consecutive parts of the block.
    """
    labels, paper_voting = sketched.labels, options.voting == "paper"
    on_block = np.hstack([outcomes for outcomes, _ in scores])
    memory = options.alpha_memory(len(labels))
    weights = with_mean_one(sketched.weights)
    accuracy = np.average(on_block, axis=1, weights=weights)
    alpha = update_alpha(old.alpha, accuracy, memory)
    new_alpha = [
        starting_alpha(each, old.members, alpha, memory, paper_voting) for each in new_members
    ]
    staying = survivors(old.members, alpha, options)
    alpha = np.concatenate([alpha[staying], new_alpha])
    outcomes = np.hstack([old.outcomes[staying], on_block[staying]])[:, sketched.kept]
    outcomes = np.vstack([outcomes, *(each.outcomes for each in new_members)])
    predicted = np.concatenate([classes for _, classes in scores])
    factors = np.ones(len(sketched.class_counts))
    if options.boosts_rare_classes:
        factors = corrected_vote_factors(
            old.vote_factors, sketched.class_counts, labels, predicted, weights
        )
    members = [old.members[at] for at in staying] + [each.member for each in new_members]
    n_right = int(np.sum(predicted == labels))
    commonest = int(old.class_counts.argmax())
    return Ensemble(
        members=tuple(members),
        alpha=alpha,
        beta=bucket_beta(outcomes, sketched.sketch, alpha, paper_voting),
        outcomes=outcomes,
        sketch=sketched.sketch,
        history=record_block(old.history, labels, n_right, old.last_label, commonest),
        class_counts=sketched.class_counts,
        vote_factors=factors,
        last_label=int(labels[-1]),
        paper_voting=paper_voting,
    )


def starting_alpha(
    new: NewMember, members: tuple[Member, ...], alpha: Array, memory: float, paper_voting: bool
) -> float:
    """The alpha that a new member starts with.

    With the paper's voting it is the best alpha of any member. Otherwise it is the best alpha of
    the member's kind, which says how well the algorithm suits the stream, averaged with the
    member's held-out accuracy. That lets it lead straight after a drift, when all older members
    have failed.
    """
    if paper_voting:
        return float(alpha.max())
    same_kind = alpha[[member.kind == new.member.kind for member in members]]
    best = (same_kind if len(same_kind) else alpha).max()
    return float(update_alpha(best, np.array(new.accuracy), memory))


def survivors(members: tuple[Member, ...], alpha: Array, options: Options) -> Array:
    """The positions of the members that stay: those of each kind with the highest alpha.

    Ties go to the newer member. Each kind has equal room, less one place for its new member. This
    keeps the members diverse, and the ensemble's size and speed constant.
    """
    if options.max_members is None:
        return np.arange(len(members))
    room = options.max_members // len(options.member_kinds) - 1
    ranked = np.argsort(alpha, kind="stable")[::-1]
    staying = []
    for kind in options.member_kinds:
        staying += [position for position in ranked if members[position].kind == kind][:room]
    return np.array(sorted(staying), int)


def _outcomes(predicted: Array, labels: Array) -> Array:
    return np.where(predicted < 0, np.int8(UNSCORED), predicted == labels)
