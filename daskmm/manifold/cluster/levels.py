"""A cloud's groups from coarse to fine, and how stable each level is."""

from collections.abc import Sequence
from copy import deepcopy
from functools import partial, reduce
from itertools import combinations, count
from typing import NamedTuple

import numpy as np

from daskmm.arrays import Array
from daskmm.manifold import tasks
from daskmm.manifold.cluster.affinity import all_affinities, undirected
from daskmm.manifold.cluster.leiden import (
    Network,
    aggregate,
    coarsen,
    intersection,
    leiden,
    of_blocks,
    renumbered,
    within,
)
from daskmm.manifold.indexing import evenly
from daskmm.manifold.neighbors.nearest_lists import by_locality
from daskmm.manifold.state.settings import N_LEVELS

RESOLUTIONS = tuple(2.0 ** (level - 2) for level in range(N_LEVELS))
DRAWS = 3  # Thinned graphs that stability is averaged over. One alone is off by about 0.04.
_KEPT_EDGES = 0.6
# Stability flatters the coarsest level, which has few cuts, and rises with the resolution on any
# graph, as small groups have fewer ways to differ.
_HANDICAP = np.array([0.12, 0, 0.02, 0.04, 0.06, 0.08, 0.1])
_USUAL, _CONVINCING = 1, 0.6  # The level that is taken unless another is this stable.
_SHAPELESS = 0.35  # Cuts through one large Gaussian recur less well than this at the usual level.
_GIANT = 0.9  # A level that leaves this share of the rows in one group has cut nothing.
_CLEARLY = 0.02  # About the error of the mean over the draws.
_COMPARED = 10_000  # Rows that the agreement of two draws is taken on.
_MOST_BLOCKS = 3000  # Enough that the finest level's communities have dozens each.
_ROUNDS = 2  # Of Leiden. The second gains about 0.01 of mutual information, and a third little.


class Swept(NamedTuple):
    """A network, its blocks, and its communities (levels, n): first whole, and then thinned."""

    network: Network
    blocks: Array
    draws: list[Array]


def sweep(network: Network, rng: np.random.Generator) -> tuple[Array, Array]:
    """Each row's block, and its community at each resolution, (levels, n).

    The blocks come from passes at the finest resolution: two, which gather about ten rows, and more
    while there are many. All resolutions then share them, which leaves each little work.
    """
    blocks = labels = network.apart()
    for passes in count(1):
        network, labels, coarser = coarsen(network, RESOLUTIONS[-1], labels, rng)
        blocks = coarser[blocks]
        if passes > 1 and (len(labels) <= _MOST_BLOCKS or len(labels) == len(coarser)):
            break
    found = [polished(network, resolution, network.apart(), rng) for resolution in RESOLUTIONS]
    return blocks, np.array(found)[:, blocks]


def sweeps(near: Array, gap: Array, n_thinned: int, rng: np.random.Generator) -> Swept:
    """`sweep` of the rows' lists, and again ``n_thinned`` times with random edges left out."""
    order, place, lists = by_locality(near)
    weights = all_affinities(lists, gap[order])
    draws = list(zip([1.0] + [_KEPT_EDGES] * n_thinned, rng.spawn(1 + n_thinned), strict=True))
    network, swept = tasks.side_by_side(
        lambda: undirected(near, weights[place]),
        partial(tasks.spread, _swept, (lists, weights), draws),
    )
    return Swept(network, swept[0][0][place], [found[:, place] for _, found in swept])


def _swept(
    near: Array, weights: Array, draw: tuple[float, np.random.Generator]
) -> tuple[Array, Array]:
    share, rng = draw[0], deepcopy(draw[1])  # A task that is run again draws the same.
    kept = weights if share == 1 else weights * (rng.random(weights.shape, np.float32) < share)
    return sweep(undirected(near, kept), rng)


def polished(network: Network, resolution: float, labels: Array, rng: np.random.Generator) -> Array:
    for _ in range(_ROUNDS):
        labels = leiden(network, resolution, labels, rng)
    return labels


def consensus(swept: Swept, level: int, rng: np.random.Generator) -> Array:
    """Communities of the sets of rows that every draw keeps together. They beat any one draw's."""
    cores = reduce(intersection, (draw[level] for draw in swept.draws))
    network = aggregate(swept.network, cores)
    found: Array = polished(network, RESOLUTIONS[level], network.apart(), rng)[cores]
    return found


def stability(draws: Sequence[Array]) -> Array:
    """Per level, how well the communities of any two ``draws`` (levels, n) agree, on average."""
    some = evenly(np.arange(draws[0].shape[1]), _COMPARED)
    pairs = combinations([draw[:, some] for draw in draws], 2)
    mean = np.mean([list(map(adjusted_rand, *pair)) for pair in pairs], axis=0)
    uncut = [np.bincount(labels).max() >= _GIANT * len(some) for labels in draws[0][:, some]]
    return np.where(uncut, 0.0, mean)


def most_stable(stable: Array, present: int | None, may_be_whole: bool) -> int:
    """The best level. From a ``present`` one it is a step at most, and only for a clear gain."""
    merit = stable - _HANDICAP
    if merit.max() < _CONVINCING:
        merit = np.arange(len(stable)) == (0 if may_be_whole and _is_shapeless(stable) else _USUAL)
    best = int(merit.argmax())
    if present is None:
        return best
    return present + int(np.sign(best - present)) * int(merit[best] > merit[present] + _CLEARLY)


def resolution_at(level: int, stable: Array) -> float:
    """Where no cut recurs, the coarsest level is coarser still, and parts only at clear necks."""
    return RESOLUTIONS[level] / (4 if level == 0 and _is_shapeless(stable) else 1)


def _is_shapeless(stable: Array) -> bool:
    return bool(stable[: _USUAL + 2].max(initial=0) < _SHAPELESS)


def adjusted_rand(first: Array, second: Array) -> float:
    """Hubert and Arabie's index, of labels from 0."""
    together, a, b = (
        float(np.square(np.bincount(labels), dtype=np.float64).sum()) - len(first)
        for labels in (intersection(first, second), first, second)
    )
    chance = a * b / max(len(first) * (len(first) - 1), 1)
    return (together - chance) / ((a + b) / 2 - chance) if (a + b) / 2 > chance else 1.0


def nested(
    swept: Swept,
    labels: Array,
    level: int,
    smallest: int,
    rng: np.random.Generator,
) -> list[Array]:
    """All levels around ``labels``, which stand at ``level``: joined above it, and cut below."""
    pieces = intersection(swept.blocks, labels)
    network, sizes = aggregate(swept.network, pieces), np.bincount(pieces)
    levels = [of_blocks(labels, pieces)]
    for resolution in RESOLUTIONS[level + 1 :]:
        inside = within(network, levels[-1])
        cut = polished(inside, resolution, network.apart(), rng)
        cut = absorb_small(inside, cut, sizes, smallest)
        # A small part without a tie to the rest of its group goes with the group's largest.
        rows, parent = np.bincount(cut, sizes), of_blocks(levels[-1], cut)
        largest = of_blocks(
            np.argsort(rows, kind="stable"), parent[np.argsort(rows, kind="stable")]
        )
        levels.append(renumbered(np.where(rows[cut] < smallest, largest[levels[-1]], cut)))
    for resolution in reversed(RESOLUTIONS[:level]):
        groups = aggregate(network, levels[0])
        levels.insert(0, polished(groups, resolution, groups.apart(), rng)[levels[0]])
    return [found[pieces] for found in levels]


def absorb_small(network: Network, labels: Array, rows: Array, smallest: int) -> Array:
    """Join each group of under ``smallest`` ``rows`` to the one that it is most tied to, if any."""
    while True:
        sizes = np.bincount(labels, rows)
        if sizes.min() >= smallest:
            return labels
        starts, others, weights, _ = aggregate(network, labels)
        small = np.flatnonzero((sizes < smallest) & (np.diff(starts) > 0))
        if not len(small):
            return labels
        home = np.arange(len(sizes))
        for group in small[np.argsort(sizes[small], kind="stable")].tolist():
            if sizes[group] < smallest:
                own = slice(starts[group], starts[group + 1])
                target = home[others[own][weights[own].argmax()]]
                home[home == group] = target
                sizes[target] += sizes[group] * (target != group)
        labels = renumbered(home[labels])
