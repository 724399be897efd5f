"""A cloud's groups from coarse to fine, and how stable each level is."""

from collections.abc import Sequence
from functools import reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np

from daskmm.base.arrays import Array
from daskmm.manifold import tasks
from daskmm.manifold.cluster.leiden import (
    Network,
    aggregate,
    bundles,
    coarsen,
    intersection,
    leiden,
    of_blocks,
    renumbered,
    thinned,
    within,
)
from daskmm.manifold.cluster.ties import (
    density_likeness,
    networks_of_means,
    tie_weights,
    weighted_network,
)
from daskmm.manifold.geometry.roughness import items_of_variants
from daskmm.manifold.indexing import evenly
from daskmm.manifold.state.sample import Sample
from daskmm.manifold.state.settings import N_LEVELS

RESOLUTIONS = tuple(2.0 ** (level - 2) for level in range(N_LEVELS))
DRAWS = 3  # Thinned graphs that stability is averaged over. One alone is off by about 0.04.
_KEPT_TIES = 0.75  # The share of ties in a thinned graph. Clear groups survive it, others change.
_GIANT = 0.9  # A level that leaves this share of the rows in one group has cut nothing.
_COMPARED = 10_000  # Rows that the agreement of two draws is taken on.
_MOST_BLOCKS = 3000  # Enough that the finest level's communities have dozens each.
_MANY_ISLANDS = 100  # With so many groups that have no ties, coarser levels cluster their means.
_ROUNDS = 2  # Of Leiden. The second gains about 0.01 of mutual information, and a third little.


class Partitions(NamedTuple):
    """The network of a sample's rows, and what Leiden's method finds in it."""

    network: Network
    broad: Network
    """The same ties with the square roots of their weights, so that far neighbors count more."""
    plain: Network
    """The broad ties without their `density_likeness`, which would itself make necks."""
    blocks: Array
    """Each row's block: ten rows or more that lie together, and move together between groups."""
    draws: list[Array]
    """The communities (levels, n) of the whole network, and then those of each thinned one."""
    items: Array | None
    """Each row's *item*, if the rows fall into many small sets that are variants of one thing."""


def sweep(network: Network, rng: np.random.Generator) -> tuple[Array, Array]:
    """Each node's block, and its community at each resolution, (levels, n).

    A pass at the finest resolution gathers the nodes into blocks, and further passes follow while
    there are too many. Every resolution then works on the blocks, which is quick.
    """
    blocks = labels = network.apart()
    while True:
        network, labels, coarser = coarsen(network, RESOLUTIONS[-1], labels, rng)
        blocks = coarser[blocks]
        if len(labels) <= _MOST_BLOCKS or len(labels) == len(coarser):
            break
    found = [polished(network, resolution, network.apart(), rng) for resolution in RESOLUTIONS]
    return blocks, np.array(found)[:, blocks]


def partition(
    sample: Sample, neighbors: Array, distances: Array, n_thinned: int, rng: np.random.Generator
) -> Partitions:
    """`sweep` the whole network, and then ``n_thinned`` networks that each lack random ties.

    All draws begin from the same `bundles` of about four rows, so only one pass reads every tie.
    """
    plain_weights = tie_weights(sample, neighbors, distances)
    weights = plain_weights * density_likeness(neighbors, distances)
    network = weighted_network(neighbors, weights, sample)
    bundle = bundles(network, RESOLUTIONS[-1], rng)
    draws = list(zip([1.0] + [_KEPT_TIES] * n_thinned, rng.spawn(1 + n_thinned), strict=True))
    swept = tasks.parallel_map(_sweep_thinned, (aggregate(network, bundle),), draws, local=True)
    return Partitions(
        network,
        weighted_network(neighbors, np.sqrt(weights), sample),
        weighted_network(neighbors, np.sqrt(plain_weights), sample),
        swept[0][0][bundle],
        [found[:, bundle] for _, found in swept],
        items_of_variants(neighbors, sample.settings.min_manifold_size),
    )


def _sweep_thinned(
    network: Network, draw: tuple[float, np.random.Generator]
) -> tuple[Array, Array]:
    share, rng = draw
    return sweep(thinned(network, share, rng) if share < 1 else network, rng)


def polished(network: Network, resolution: float, labels: Array, rng: np.random.Generator) -> Array:
    """The communities that a few rounds of Leiden's method reach from ``labels``."""
    for _ in range(_ROUNDS):
        labels = leiden(network, resolution, labels, rng)
    return labels


def consensus(partitions: Partitions, level: int, rng: np.random.Generator) -> Array:
    """Communities made of the sets of rows that every draw keeps together at this level."""
    cores = reduce(intersection, (draw[level] for draw in partitions.draws))
    network = aggregate(partitions.network, cores)
    found: Array = polished(network, RESOLUTIONS[level], network.apart(), rng)[cores]
    return found


def stability(draws: Sequence[Array]) -> Array:
    """Per level, how well the communities of any two ``draws`` (levels, n) agree, on average."""
    some = evenly(np.arange(draws[0].shape[1]), _COMPARED)
    pairs = combinations([draw[:, some] for draw in draws], 2)
    mean = np.mean([list(map(adjusted_rand, *pair)) for pair in pairs], axis=0)
    uncut = [np.bincount(labels).max() >= _GIANT * len(some) for labels in draws[0][:, some]]
    return np.where(uncut, 0.0, mean)


def adjusted_rand(first: Array, second: Array) -> float:
    """The adjusted Rand index of two labelings from 0, in a fraction of scikit-learn's time."""
    together, a, b = (
        float(np.square(np.bincount(labels), dtype=np.float64).sum()) - len(first)
        for labels in (intersection(first, second), first, second)
    )
    chance = a * b / max(len(first) * (len(first) - 1), 1)
    return (together - chance) / ((a + b) / 2 - chance) if (a + b) / 2 > chance else 1.0


def nested(
    sample: Sample, partitions: Partitions, labels: Array, level: int, rng: np.random.Generator
) -> list[Array]:
    """The groups at all levels, coarse to fine, when ``labels`` are those at ``level``.

    Coarser levels join those groups and finer ones cut them, so each lies within the one before.
    """
    pieces = intersection(partitions.blocks, labels)
    network, smallest = aggregate(partitions.network, pieces), sample.smallest
    sizes = np.bincount(pieces, sample.copies)
    levels = [of_blocks(labels, pieces)]
    for resolution in RESOLUTIONS[level + 1 :]:
        inside = within(network, levels[-1])
        cut = polished(inside, resolution, network.apart(), rng)
        cut = absorb_small(inside, cut, sizes, smallest)
        # A small part without a tie to the rest of its group goes with the group's largest.
        rows, parent = np.bincount(cut, sizes), of_blocks(levels[-1], cut)
        ascending = np.argsort(rows, kind="stable")
        largest = of_blocks(ascending, parent[ascending])
        levels.append(renumbered(np.where(rows[cut] < smallest, largest[levels[-1]], cut)))
    for finer in range(level, 0, -1):
        groups, resolution = aggregate(network, levels[0]), RESOLUTIONS[finer - 1]
        if np.count_nonzero(np.diff(groups.starts) == 0) >= _MANY_ISLANDS:
            # The means stand in for rows, so they are clustered as finely as the rows were.
            _, groups, _ = networks_of_means(sample, levels[0][pieces])
            resolution = RESOLUTIONS[finer]
        levels.insert(0, polished(groups, resolution, groups.apart(), rng)[levels[0]])
    return [found[pieces] for found in levels]


def absorb_small(network: Network, labels: Array, rows: Array, smallest: int) -> Array:
    """Join each group of under ``smallest`` rows to the one that it is most tied to, if any.

    ``rows`` counts the rows that each node of the network stands for.
    """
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
