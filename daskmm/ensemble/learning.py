"""The steps of learning one block (paper, 3.4), as pure functions.

`take_in` and `recruit` depend on the data alone, so they can run ahead, for many blocks at once.
`score` and `fold` need the ensemble as the block before left it.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from daskmm.arrays import Array, Matrix
from daskmm.ensemble.frames import laid_out
from daskmm.ensemble.history import empty_history, record_block
from daskmm.ensemble.members.training import Classifier, train_member
from daskmm.ensemble.rules import Rules
from daskmm.ensemble.sketch import Sketch, update_sketch
from daskmm.ensemble.voting import (
    RIGHT,
    UNJUDGED,
    Panel,
    bucket_beta,
    combine_weights,
    update_alpha,
)


@dataclass(frozen=True)
class Member:
    """A classifier, its algorithm's name, its line (see `Rules.lines`) and its block."""

    classifier: Classifier
    algorithm: str
    line: tuple[int, str]
    block: int


@dataclass(frozen=True)
class Ensemble:
    """All that is learnt. ``verdicts`` is (members, kept rows), ``beta`` (members, buckets)."""

    members: tuple[Member, ...]
    alpha: Array
    beta: Array
    verdicts: Array
    sketch: Sketch
    history: Array
    class_counts: Array
    last_label: int
    published: bool

    @property
    def n_blocks(self) -> int:
        return len(self.history) + 1

    def panel(self) -> Panel:
        """The members and their weights, without the kept rows."""
        return Panel(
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
class Intake:
    """A block and the sketch after it. ``kept`` indexes the old sketch's rows, then the block's."""

    rows: Matrix
    labels: Array
    sketch: Sketch
    kept: Array
    n_old: int


@dataclass(frozen=True)
class Recruit:
    """A new member, its verdicts on the kept rows, and its held-out accuracy on the block."""

    member: Member
    verdicts: Array
    accuracy: float


def take_in(sketch: Sketch | None, rows: Matrix, labels: Array, rules: Rules) -> Intake:
    """Put a block in the sketch. The first block settles whether rows are held sparse."""
    if sketch is not None:
        rows = laid_out(rows, sparse.issparse(sketch.rows))
    n_old = 0 if sketch is None else len(sketch.labels)
    return Intake(rows, labels, *update_sketch(sketch, rows, labels, rules), n_old)


def recruit(intake: Intake, line: tuple[int, str], block: int, rules: Rules) -> Recruit:
    """Train a block's member of one line. It is never judged on a row that it has seen."""
    algorithm, sketch = rules.members[line[0]], intake.sketch
    rng = np.random.default_rng([rules.seed, block, rules.lines.index(line)])
    n_older = int(np.searchsorted(intake.kept, intake.n_old))
    # One class alone teaches nothing, so such a block is learnt together with the kept rows.
    if line[1] == "sketch" or (intake.labels == intake.labels[0]).all():
        classifier, guesses = train_member(algorithm, sketch.rows, sketch.labels, rng)
        on_block = _judge(guesses[n_older:], sketch.labels[n_older:])
    else:
        classifier, guesses = train_member(algorithm, intake.rows, intake.labels, rng)
        on_block = _judge(guesses, intake.labels)
        guesses = guesses[intake.kept[n_older:] - intake.n_old]
        if n_older:
            guesses = np.concatenate([classifier.predict(sketch.rows[:n_older]), guesses])
    accuracy = np.sum(on_block == RIGHT) / max(1, np.sum(on_block != UNJUDGED))
    name = algorithm if isinstance(algorithm, str) else type(algorithm).__name__
    member = Member(classifier, name, line, block)
    return Recruit(member, _judge(guesses, sketch.labels), float(accuracy))


def score(panel: Panel, rows: Matrix, labels: Array) -> tuple[Array, int]:
    """Each member's verdict on each row, and how many rows the vote gets right."""
    shares, choices, _ = panel.vote(rows)
    return _judge(choices, labels), int(np.sum(shares.argmax(axis=1) == labels))


def found(intake: Intake, recruits: list[Recruit], n_classes: int, rules: Rules) -> Ensemble:
    """The ensemble after the first block."""
    alpha = np.array([each.accuracy for each in recruits])
    verdicts = np.array([each.verdicts for each in recruits])
    published = rules.voting == "paper"
    return Ensemble(
        members=tuple(each.member for each in recruits),
        alpha=alpha,
        beta=bucket_beta(verdicts, intake.sketch, alpha, published),
        verdicts=verdicts,
        sketch=intake.sketch,
        history=empty_history(),
        class_counts=np.bincount(intake.labels, minlength=n_classes),
        last_label=int(intake.labels[-1]),
        published=published,
    )


def fold(
    old: Ensemble,
    intake: Intake,
    scores: list[tuple[Array, int]],
    recruits: list[Recruit],
    rules: Rules,
) -> Ensemble:
    """The ensemble after a later block, from its chunks' scores, in order, and its new members."""
    labels, published = intake.labels, rules.voting == "paper"
    on_block = np.hstack([verdicts for verdicts, _ in scores])
    memory = rules.alpha_memory(len(labels))
    alpha = update_alpha(old.alpha, on_block.mean(axis=1), memory)
    starts = [starting_alpha(each, old.members, alpha, memory, published) for each in recruits]
    stay = survivors(old.members, alpha, rules)
    alpha = np.concatenate([alpha[stay], starts])
    verdicts = np.hstack([old.verdicts[stay], on_block[stay]])[:, intake.kept]
    verdicts = np.vstack([verdicts, *(each.verdicts for each in recruits)])
    n_right = sum(count for _, count in scores)
    commonest = int(old.class_counts.argmax())
    return Ensemble(
        members=(*(old.members[at] for at in stay), *(each.member for each in recruits)),
        alpha=alpha,
        beta=bucket_beta(verdicts, intake.sketch, alpha, published),
        verdicts=verdicts,
        sketch=intake.sketch,
        history=record_block(old.history, labels, n_right, old.last_label, commonest),
        class_counts=old.class_counts + np.bincount(labels, minlength=len(old.class_counts)),
        last_label=int(labels[-1]),
        published=published,
    )


def starting_alpha(
    new: Recruit, members: tuple[Member, ...], alpha: Array, memory: float, published: bool
) -> float:
    """The best current alpha; by default the best of its line, moved by its held-out accuracy.

    The line's record says which algorithm suits the stream. The held-out accuracy lets a member
    lead straight after a drift, when every older one has just failed.
    """
    if published:
        return float(alpha.max())
    elders = alpha[[member.line == new.member.line for member in members]]
    best = (elders if len(elders) else alpha).max()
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


def _judge(guesses: Array, labels: Array) -> Array:
    return np.where(guesses < 0, np.int8(UNJUDGED), guesses == labels)
