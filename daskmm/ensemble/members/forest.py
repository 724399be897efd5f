"""Extremely randomised trees, and the flat form in which every built-in tree votes."""

from dataclasses import dataclass

import numpy as np

from daskmm.arrays import Array
from daskmm.compiled import kernel

# Several forests vote together, so one forest can be small.
N_TREES = 24
# The trees take turns to leave out one of this many parts of the rows, and predict those: 6 a row.
N_PARTS = 4
# Bounds a tree's size and training time, however large the block.
MAX_TREE_ROWS = 8192
# Random cuts tried at a node, beyond the usual square root of the columns. On narrow rows the
# root alone leaves the choice nearly blind.
EXTRA_CUTS = 2
# A large node compares its cuts on this many rows: enough to tell a good random cut from a bad.
SAMPLE_ROWS = 96
# Rows that step down a tree together: their positions stay in the first-level cache.
WALK_ROWS = 256


@dataclass(frozen=True)
class Forest:
    """Trees that each cast one weighted vote.

    Node i sends a row to ``child[i] + (row[feature[i]] > threshold[i])``. A negative child marks a
    leaf, which votes for class ``-1 - child[i]``.
    """

    roots: Array
    weights: Array
    feature: Array
    threshold: Array
    child: Array

    def votes(self, rows: Array, n_classes: int, voters: Array | None = None) -> Array:
        """Sum the votes, (rows, classes). ``voters``, (trees, rows), says who may vote on what."""
        if voters is None:
            voters = np.ones((len(self.roots), len(rows)), bool)
        total = np.zeros((len(rows), n_classes))
        _vote(
            rows, voters, self.roots, self.weights, self.feature, self.threshold, self.child, total
        )
        return total

    def proba(self, rows: Array, n_classes: int) -> Array:
        """Each class's share of the votes."""
        shares: Array = self.votes(rows, n_classes) / self.weights.sum()
        return shares


def train_extra_trees(
    rows: Array, labels: Array, rng: np.random.Generator, weights: Array | None = None
) -> tuple[Forest, Array]:
    """Grow a forest. Also return each row's out-of-bag class, or -1 if every tree saw the row."""
    n_rows, n_columns = rows.shape
    n_classes = int(labels.max()) + 1
    bag_size = min(n_rows - n_rows // N_PARTS, MAX_TREE_ROWS)
    n_cuts = int(np.sqrt(n_columns) + 0.5) + EXTRA_CUTS
    room = N_TREES * 2 * bag_size
    feature, threshold, child = np.zeros(room, np.uint32), np.zeros(room), np.zeros(room, np.int32)
    roots, unseen = np.zeros(N_TREES, np.int32), np.ones((N_TREES, n_rows), bool)
    columns, codes = rows.T.copy(), labels.astype(np.uint32)
    order, state = np.arange(n_columns), rng.integers(1, 2**63, size=1, dtype=np.uint64)
    size = 0
    for tree in range(N_TREES):
        if tree % N_PARTS == 0:
            twice = np.tile(rng.permutation(n_rows), 2)
        chosen = twice[tree % N_PARTS * n_rows // N_PARTS :][:bag_size]
        if weights is not None:
            chosen = rng.choice(chosen, bag_size, p=weights[chosen] / weights[chosen].sum())
        roots[tree], unseen[tree][chosen], bag = size, False, chosen.astype(np.uint32)
        size = _grow(
            columns, codes, n_classes, bag, n_cuts, order, state, feature, threshold, child, size
        )
    nodes = (part[:size].copy() for part in (feature, threshold, child))
    forest = Forest(roots, np.ones(N_TREES), *nodes)
    votes = forest.votes(rows, n_classes, unseen)
    return forest, np.where(unseen.any(axis=0), votes.argmax(axis=1), -1)


@kernel
def _uniform(state: Array) -> float:
    """The next xorshift number, in [0, 1). A NumPy generator costs seconds to compile."""
    bits = state[0]
    bits ^= bits << np.uint64(13)
    bits ^= bits >> np.uint64(7)
    bits ^= bits << np.uint64(17)
    state[0] = bits
    return float(np.int64(bits >> np.uint64(11))) * 2.0**-53


@kernel
def _draw_cut(column: Array, labels: Array, members: Array, state: Array) -> float:
    """A random point between two of the rows, of different classes if possible; NaN if all agree.

    Unlike a draw between the extremes, this needs no pass over the rows and ignores outliers.
    """
    size = len(members)
    first = members[int(_uniform(state) * size)]
    one = other = column[first]
    at = int(_uniform(state) * size)
    for _ in range(size):
        row = members[at]
        if column[row] != one:
            other = column[row]
            if labels[row] != labels[first]:
                break
        at = at + 1 if at + 1 < size else 0
    if one == other:
        return np.nan
    low, high = (one, other) if one < other else (other, one)
    cut: float = low + _uniform(state) * (high - low)
    return cut if cut < high else low


@kernel
def _count(labels: Array, members: Array, counts: Array) -> int:
    """Count the rows' classes into ``counts``, and return the commonest."""
    for label in range(len(counts)):
        counts[label] = 0
    for row in members:
        counts[labels[row]] += 1
    commonest = np.int64(labels[members[0]])
    for label in range(len(counts)):
        if counts[label] > counts[commonest]:
            commonest = np.int64(label)
    return int(commonest)


@kernel
def _purity(
    column: Array, labels: Array, members: Array, cut: float, counts: Array, right: Array
) -> float:
    """Rows minus summed Gini impurity on the two sides of a cut. ``right`` is scratch."""
    for label in range(len(counts)):
        right[label] = 0
    for row in members:
        right[labels[row]] += column[row] > cut
    n_right = squares_right = squares_left = 0
    for label in range(len(counts)):
        n_right += right[label]
        squares_right += right[label] * right[label]
        squares_left += (counts[label] - right[label]) * (counts[label] - right[label])
    return squares_right / max(n_right, 1) + squares_left / max(len(members) - n_right, 1)


@kernel
def _grow(
    columns: Array,
    labels: Array,
    n_classes: int,
    bag: Array,
    n_cuts: int,
    order: Array,
    state: Array,
    feature: Array,
    threshold: Array,
    child: Array,
    root: int,
) -> int:
    """Grow a tree on rows ``bag`` of ``columns`` (columns, rows), from node ``root`` onwards.

    Returns the first unused node. ``bag`` and ``order``, the column numbers, are shuffled.
    """
    spans = np.empty(4 * len(bag), np.int64)  # each node's start and stop in the bag
    counts, scratch = np.empty(n_classes, np.int64), np.empty(n_classes, np.int64)
    spans[0], spans[1] = 0, len(bag)
    node, size = root, root + 1
    while node < size:
        start, stop = spans[2 * (node - root)], spans[2 * (node - root) + 1]
        members = bag[start:stop]
        # Partitioning leaves the bag's order random enough that the first rows are a sample.
        sample = members[:SAMPLE_ROWS]
        commonest = _count(labels, sample, counts)
        if counts[commonest] == SAMPLE_ROWS:
            sample = members
            commonest = _count(labels, sample, counts)

        best, tried = -1.0, 0
        for drawn in range(len(order) if counts[commonest] < len(sample) else 0):
            swap = drawn + int(_uniform(state) * (len(order) - drawn))
            order[drawn], order[swap] = order[swap], order[drawn]
            column = columns[order[drawn]]
            cut = _draw_cut(column, labels, members, state)
            if cut != cut:
                continue
            purity = _purity(column, labels, sample, cut, counts, scratch)
            if purity > best:
                best, feature[node], threshold[node] = purity, order[drawn], cut
            tried += 1
            if tried == n_cuts or len(members) == 2:
                break

        if tried:
            column, cut, n_left = columns[feature[node]], threshold[node], 0
            for at in range(len(members)):
                row = members[at]
                members[at], members[n_left] = members[n_left], row
                n_left += column[row] <= cut
            free = 2 * (size - root)
            spans[free], spans[free + 1] = start, start + n_left
            spans[free + 2], spans[free + 3] = start + n_left, stop
            child[node] = size
            size += 2
        else:
            if len(sample) < len(members):
                commonest = _count(labels, members, counts)
            child[node] = -1 - commonest
        node += 1
    return size


@kernel
def _vote(
    rows: Array,
    voters: Array,
    roots: Array,
    weights: Array,
    feature: Array,
    threshold: Array,
    child: Array,
    total: Array,
) -> None:
    """Add each tree's weight to ``total`` (rows, classes), where ``voters`` (trees, rows) allows.

    A tile of rows steps down a tree together, without branches, so that their loads overlap.
    """
    tile = WALK_ROWS
    walking, nodes = np.empty(tile, np.uint32), np.empty(tile, np.uint32)
    reached = np.empty(len(rows), np.int32)
    for tree in range(len(roots)):
        for start in range(0, len(rows), tile):
            count = np.uint64(0)
            for row in range(start, min(start + tile, len(rows))):
                walking[count], nodes[count], reached[row] = row, roots[tree], 0
                count += np.uint64(voters[tree, row])
            while count:
                left = np.uint64(0)
                for at in range(count):
                    walker, node = walking[at], nodes[at]
                    below = reached[walker] = child[node]
                    walking[left] = walker
                    nodes[left] = below + (rows[walker, feature[node]] > threshold[node])
                    left += np.uint64(below >= 0)
                count = left
        for row in range(len(rows)):
            if reached[row] < 0:
                total[row, -1 - reached[row]] += weights[tree]
