"""Noticing a new kind of row in a cloud.

A new kind is rarely far from all else, so distance misses it. But its rows are each other's
neighbors, and all came lately. ``batch`` gives, for each kept row, the first row of its batch.
"""

from functools import cache

import numpy as np

from daskmm.arrays import Array
from daskmm.compiled import kernel
from daskmm.manifold.cluster.affinity import affinities, undirected
from daskmm.manifold.cluster.leiden import leiden
from daskmm.manifold.indexing import by_label

CHANCE = 1e-4  # A row is recent if so many late neighbors would come by chance this rarely.
_COMMUNITY_CHANCE = 1e-5  # A community is tried at each of its rows' arrivals, so it needs less.
FEWEST = 10  # Fewer recent rows than this do meet by chance.
ONSET = 0.1  # A kind begins at this quantile of its rows' arrivals. Earlier rows only resemble it.
COHESION = 0.3  # The share of its rows' ties that a kind must hold within itself.
_FINER = 2.0  # Kinds are told apart at this many times the groups' resolution, as they start small.


@cache
def _latest_shares(k: int) -> Array:
    """For each j, the share of the rows so small that j of k neighbors in it have `CHANCE`."""
    from scipy.special import betaincinv

    j = np.arange(1, k + 1)
    shares: Array = betaincinv(j, k - j + 1, CHANCE)
    return shares


def recent_rows(near: Array, batch: Array, seeds: Array) -> Array:
    """The rows with too many late neighbors that ``seeds`` lead to through such rows, ascending.

    Every span of batches counts as late in turn, so a trickle is seen as well as a burst.
    """
    since = len(near) * (1 - _latest_shares(near.shape[1]))
    return np.sort(_spread_recent(near, batch, since, seeds))


@kernel
def _spread_recent(near: Array, batch: Array, since: Array, seeds: Array) -> Array:
    seen, queue = np.zeros(len(near), np.bool_), np.empty(len(near), np.int64)
    arrived, end, count = np.empty(near.shape[1]), 0, 0
    for seed in seeds:
        seen[seed], queue[end], end = True, seed, end + 1
    at = 0
    while at < end:
        row, at, recent = queue[at], at + 1, False
        for slot in range(len(arrived)):
            arrived[slot] = batch[near[row, slot]] if near[row, slot] >= 0 else 0
        for fewer in range(len(since)):
            late = 0
            for slot in range(len(arrived)):
                late += arrived[slot] > since[fewer]
            recent |= late > fewer
        if recent:
            queue[count], count = row, count + 1
            for other in near[row]:
                if other >= 0 and not seen[other]:
                    seen[other], queue[end], end = True, other, end + 1
    return queue[:count]


def recent_communities(labels: Array, batch: Array) -> Array:
    """The late rows of the communities that mostly came too late for chance, ascending.

    A few rows of a diffuse kind list many old ones, but they still make a fine community.
    """
    from scipy.special import betainc

    order, sizes = np.argsort(labels, kind="stable"), np.bincount(labels)
    ends, own = np.cumsum(sizes), labels[order]
    later, size = ends[own] - np.arange(len(order)), sizes[own]  # From this row on.
    chance = betainc(later, size - later + 1, 1 - batch[order] / len(order))
    chance[2 * later <= size] = 1
    onsets = np.lexsort((chance, own))[(ends - sizes)[sizes > 0]]
    spans = [order[at : ends[own[at]]] for at in onsets[chance[onsets] < _COMMUNITY_CHANCE]]
    return np.sort(np.concatenate([order[:0], *spans]))


def kinds(
    near: Array, gap: Array, recent: Array, resolution: float, rng: np.random.Generator
) -> list[Array]:
    """The communities of the ``recent`` rows that are large and close enough to be groups."""
    if len(recent) < FEWEST:
        return []
    lists = near[recent]
    weights = affinities(near, gap, lists, gap[recent])
    places = np.searchsorted(recent, lists).clip(max=len(recent) - 1)
    places[recent[places] != lists] = -1
    network = undirected(places.astype(np.int32), weights)
    # Modularity at this resolution over the whole cloud, of which these rows are a share.
    labels = leiden(network, _FINER * resolution * len(recent) / len(near), network.apart(), rng)
    inside = (weights * ((places >= 0) & (labels[places] == labels[:, None]))).sum(axis=1)
    return [
        recent[own]
        for _, own in by_label(labels)
        if len(own) >= FEWEST and inside[own].sum() >= COHESION * weights[own].sum()
    ]


def is_new(kind: Array, labels: Array, batch: Array) -> bool:
    """Whether the group that holds most of a ``kind`` was there before it, and lies elsewhere.

    If not, the kind has its own group already, or is a surge of an old one.
    """
    ids, counts = np.unique(labels[kind], return_counts=True)
    members = labels == ids[counts.argmax()]
    onset = batch[kind[int(ONSET * len(kind))]]
    inside = (members[kind] & (batch[kind] < onset)).sum()
    members[kind] = False
    before = np.count_nonzero(members[: int(onset)])
    return bool(before > 2 * inside and 2 * before >= np.count_nonzero(members))
