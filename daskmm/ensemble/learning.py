"""The steps of learning one block (paper, 3.4), as pure functions.

`sketch_block` and `train_line` depend on the data alone, so they can run ahead for many blocks.
`score` and `next_ensemble` need the ensemble as the block before left it.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from daskmm.arrays import Array, Matrix
from daskmm.ensemble.history import empty_history, record_block
from daskmm.ensemble.members.training import Classifier, relative, train_member
from daskmm.ensemble.rules import Rules
from daskmm.ensemble.scaling import laid_out
from daskmm.ensemble.sketch import NO_KEY, Sketch, update_sketch
from daskmm.ensemble.voting import (
    RIGHT,
    UNSCORED,
    Voters,
    bucket_beta,
    combine_weights,
    update_alpha,
)


@dataclass(frozen=True)
class Member:
    """A classifier, its algorithm's name, its line (see `Rules.lines`) and its block.

    ``keys`` are the least and the greatest key of the rows that it was trained on.
    """

    classifier: Classifier
    algorithm: str
    line: tuple[int, str]
    block: int
    keys: tuple[int, int] = (NO_KEY, NO_KEY)


@dataclass(frozen=True)
class Ensemble:
    """All that is learnt. ``outcomes`` is (members, kept rows), ``beta`` (members, buckets)."""

    members: tuple[Member, ...]
    alpha: Array
    beta: Array
    outcomes: Array
    sketch: Sketch
    history: Array
    class_counts: Array
    last_label: int
    published: bool

    @property
    def n_blocks(self) -> int:
        return len(self.history) + 1

    def voters(self) -> Voters:
        """The members and their weights, without the kept rows."""
        return Voters(
            classifiers=tuple(member.classifier for member in self.members),
            weights=combine_weights(self.alpha, self.beta, self.published),
            hash=self.sketch.hash,
            n_classes=len(self.class_counts),
            hard=self.published,
            reads_sparse=sparse.issparse(self.sketch.rows),
        )

    def recoded(self, codes: Array, n_classes: int) -> "Ensemble":
        """The same ensemble, with class i renumbered ``codes[i]`` among more classes."""
        counts = np.zeros(n_classes, np.int64)
        counts[codes] = self.class_counts
        members = tuple(
            replace(m, classifier=replace(m.classifier, classes=codes[m.classifier.classes]))
            for m in self.members
        )
        sketch = replace(self.sketch, labels=codes[self.sketch.labels])
        last = int(codes[self.last_label])
        return replace(self, members=members, sketch=sketch, class_counts=counts, last_label=last)


@dataclass(frozen=True)
class SketchedBlock:
    """A block and the sketch after it. ``kept`` indexes the old sketch's rows, then the block's."""

    rows: Matrix
    labels: Array
    weights: Array
    keys: Array
    sketch: Sketch
    kept: Array
    n_old: int


@dataclass(frozen=True)
class NewMember:
    """A new member, its outcomes on the kept rows, and its held-out accuracy on the block."""

    member: Member
    outcomes: Array
    accuracy: float


def sketch_block(
    sketch: Sketch | None,
    rows: Matrix,
    labels: Array,
    rules: Rules,
    weights: Array | None = None,
    keys: Array | None = None,
) -> SketchedBlock:
    """Put a block in the sketch. The first block settles whether rows are held sparse."""
    if sketch is not None:
        rows = laid_out(rows, sparse.issparse(sketch.rows))
    n_old = 0 if sketch is None else len(sketch.labels)
    weights = np.ones(len(labels)) if weights is None else weights
    keys = np.full(len(labels), NO_KEY) if keys is None else keys
    after, kept = update_sketch(sketch, rows, labels, rules, weights, keys)
    return SketchedBlock(rows, labels, weights, keys, after, kept, n_old)


def train_line(
    sketched: SketchedBlock, line: tuple[int, str], block: int, rules: Rules
) -> NewMember:
    """Train a block's member of one line. It is never scored on a row that it has seen."""
    algorithm, sketch = rules.members[line[0]], sketched.sketch
    rng = np.random.default_rng([rules.seed, block, rules.lines.index(line)])
    n_older = int(np.searchsorted(sketched.kept, sketched.n_old))
    # One class alone teaches nothing, so such a block is learnt together with the kept rows.
    if line[1] == "sketch" or (sketched.labels == sketched.labels[0]).all():
        classifier, guesses = train_member(
            algorithm, sketch.rows, sketch.labels, rng, sketch.weights
        )
        on_block = _outcomes(guesses[n_older:], sketch.labels[n_older:])
        weights, keys = relative(sketch.weights)[n_older:], sketch.keys
    else:
        classifier, guesses = train_member(
            algorithm, sketched.rows, sketched.labels, rng, sketched.weights
        )
        on_block, weights = _outcomes(guesses, sketched.labels), relative(sketched.weights)
        guesses, keys = guesses[sketched.kept[n_older:] - sketched.n_old], sketched.keys
        if n_older:
            guesses = np.concatenate([classifier.predict(sketch.rows[:n_older]), guesses])
    accuracy = weights[on_block == RIGHT].sum() / (weights[on_block != UNSCORED].sum() or 1)
    name = algorithm if isinstance(algorithm, str) else type(algorithm).__name__
    member = Member(classifier, name, line, block, (int(keys.min()), int(keys.max())))
    return NewMember(member, _outcomes(guesses, sketch.labels), float(accuracy))


def score(voters: Voters, rows: Matrix, labels: Array) -> tuple[Array, int]:
    """Each member's outcome on each row, and how many rows the vote gets right."""
    shares, choices, _ = voters.vote(rows)
    return _outcomes(choices, labels), int(np.sum(shares.argmax(axis=1) == labels))


def first_ensemble(
    sketched: SketchedBlock, new_members: list[NewMember], n_classes: int, rules: Rules
) -> Ensemble:
    """The ensemble after the first block."""
    alpha = np.array([each.accuracy for each in new_members])
    outcomes = np.array([each.outcomes for each in new_members])
    published = rules.voting == "paper"
    return Ensemble(
        members=tuple(each.member for each in new_members),
        alpha=alpha,
        beta=bucket_beta(outcomes, sketched.sketch, alpha, published),
        outcomes=outcomes,
        sketch=sketched.sketch,
        history=empty_history(),
        class_counts=np.bincount(sketched.labels, minlength=n_classes),
        last_label=int(sketched.labels[-1]),
        published=published,
    )


def next_ensemble(
    old: Ensemble,
    sketched: SketchedBlock,
    scores: list[tuple[Array, int]],
    new_members: list[NewMember],
    rules: Rules,
) -> Ensemble:
    """The ensemble after a later block, from its chunks' scores, in order, and its new members."""
    labels, published = sketched.labels, rules.voting == "paper"
    on_block = np.hstack([outcomes for outcomes, _ in scores])
    memory = rules.alpha_memory(len(labels))
    accuracy = np.average(on_block, axis=1, weights=relative(sketched.weights))
    alpha = update_alpha(old.alpha, accuracy, memory)
    starts = [starting_alpha(each, old.members, alpha, memory, published) for each in new_members]
    stay = survivors(old.members, alpha, rules)
    alpha = np.concatenate([alpha[stay], starts])
    outcomes = np.hstack([old.outcomes[stay], on_block[stay]])[:, sketched.kept]
    outcomes = np.vstack([outcomes, *(each.outcomes for each in new_members)])
    n_right = sum(count for _, count in scores)
    commonest = int(old.class_counts.argmax())
    return Ensemble(
        members=(*(old.members[at] for at in stay), *(each.member for each in new_members)),
        alpha=alpha,
        beta=bucket_beta(outcomes, sketched.sketch, alpha, published),
        outcomes=outcomes,
        sketch=sketched.sketch,
        history=record_block(old.history, labels, n_right, old.last_label, commonest),
        class_counts=old.class_counts + np.bincount(labels, minlength=len(old.class_counts)),
        last_label=int(labels[-1]),
        published=published,
    )


def starting_alpha(
    new: NewMember, members: tuple[Member, ...], alpha: Array, memory: float, published: bool
) -> float:
    """The best current alpha; by default the best of its line, moved by its held-out accuracy.

    The line's record says which algorithm suits the stream. The held-out accuracy lets a member
    lead straight after a drift, when every older one has just failed.
    """
    if published:
        return float(alpha.max())
    same_line = alpha[[member.line == new.member.line for member in members]]
    best = (same_line if len(same_line) else alpha).max()
    return float(update_alpha(best, np.array(new.accuracy), memory))


def survivors(members: tuple[Member, ...], alpha: Array, rules: Rules) -> Array:
    """The positions of the members that stay: each line's best, the newer of equals.

    Equal room for each line keeps the members unlike, and the ensemble's size and speed level.
    """
    if rules.max_members is None:
        return np.arange(len(members))
    room = rules.max_members // len(rules.lines) - 1
    ranked = np.argsort(alpha, kind="stable")[::-1]
    best = [[at for at in ranked if members[at].line == line][:room] for line in rules.lines]
    return np.array(sorted(at for line in best for at in line), int)


def _outcomes(guesses: Array, labels: Array) -> Array:
    return np.where(guesses < 0, np.int8(UNSCORED), guesses == labels)
