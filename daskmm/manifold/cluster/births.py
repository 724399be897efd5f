"""Noticing a new *kind* of row in a cloud: a set of similar rows that may become a new group.

A new kind is rarely far from all other rows, so distance misses it. But its rows are each other's
neighbors, and all arrived late. A row is *recent* here if more of its neighbors arrived late than
chance explains.

``batch`` (n,) serves as each sampled row's time of arrival: it is the first row of its batch.
"""

from functools import cache

import numpy as np
from scipy.special import betainc, betaincinv

from daskmm.base.arrays import Array
from daskmm.compiled import kernel
from daskmm.manifold.cluster.affinity import affinities, undirected
from daskmm.manifold.cluster.leiden import leiden, renumbered
from daskmm.manifold.indexing import by_label
from daskmm.manifold.records import UNPLACED

CHANCE = 1e-4  # A row is recent if so many late neighbors would come by chance this rarely.
_COMMUNITY_CHANCE = 1e-5  # Stricter, as each row's arrival is tested as a community's start.
FEWEST = 10  # Fewer recent rows than this do meet by chance.
ONSET = 0.1  # A kind begins at this quantile of its rows' arrivals. Earlier rows only resemble it.
# Kinds that arrive slowly are looked for only if the recent rows are under this share of the new
# ones. During a burst or a drift, that test would also take in the old kinds nearby.
_TRICKLE = 0.1
# Two sets of rows came at different times if the Kolmogorov-Smirnov distance of their arrivals is
# above this. A birth needs 0.4, so a group that has been fused is not born again.
_AHEAD = 1 / 3


def newcomers(neighbors: Array, batch: Array, n_reviewed: int, communities: Array) -> Array:
    """The rows that may be of a new kind, ascending, whether it came all at once or slowly.

    The search starts from the rows after the first ``n_reviewed``. ``communities`` (levels, n) are
    those of a fresh clustering.
    """
    recent = recent_rows(neighbors, batch, np.arange(n_reviewed, len(neighbors)))
    if len(recent) < _TRICKLE * (len(neighbors) - n_reviewed):
        for fine in communities[-2:]:
            recent = np.union1d(recent, recent_communities(fine, batch))
    return recent


@cache
def _latest_shares(k: int) -> Array:
    """For j = 1 to k, how large a share of all rows holds j of k neighbors with only `CHANCE`."""
    j = np.arange(1, k + 1)
    shares: Array = betaincinv(j, k - j + 1, CHANCE)
    return shares


def recent_rows(neighbors: Array, batch: Array, seeds: Array) -> Array:
    """The rows that have more late neighbors than chance allows, ascending.

    The search starts at the rows ``seeds``, and spreads through the neighbors of the rows that it
    finds. Every batch is tried as the first late one, so a slow arrival is seen as well as a sudden
    one.
    """
    since = len(neighbors) * (1 - _latest_shares(neighbors.shape[1]))
    return np.sort(_spread_recent(neighbors, batch, since, seeds))


@kernel
def _spread_recent(neighbors: Array, batch: Array, since: Array, seeds: Array) -> Array:
    """Breadth-first search for rows with more than j neighbors that came after row ``since[j]``.

    ``neighbors`` is (n, k) and ``since`` (k,). Returns the rows found, in no order.
    """
    seen, queue = np.zeros(len(neighbors), np.bool_), np.empty(len(neighbors), np.int64)
    arrived, end, count = np.empty(neighbors.shape[1]), 0, 0
    for seed in seeds:
        seen[seed], queue[end], end = True, seed, end + 1
    at = 0
    while at < end:
        row, at, recent = queue[at], at + 1, False
        for slot in range(len(arrived)):
            arrived[slot] = batch[neighbors[row, slot]] if neighbors[row, slot] >= 0 else 0
        for fewer in range(len(since)):
            late = 0
            for slot in range(len(arrived)):
                late += arrived[slot] > since[fewer]
            recent |= late > fewer
        if recent:
            queue[count], count = row, count + 1
            for other in neighbors[row]:
                if other >= 0 and not seen[other]:
                    seen[other], queue[end], end = True, other, end + 1
    return queue[:count]


def recent_communities(labels: Array, batch: Array) -> Array:
    """The late rows of each community of which most rows came later than chance allows, ascending.

    This finds a small, diffuse kind. Most of its rows' neighbors are old, so `recent_rows` misses
    it, but it still forms a community at a fine level.
    """
    order, sizes = np.argsort(labels, kind="stable"), np.bincount(labels)
    ends, own = np.cumsum(sizes), labels[order]
    later, size = ends[own] - np.arange(len(order)), sizes[own]  # From this row on.
    chance = betainc(later, size - later + 1, 1 - batch[order] / len(order))
    chance[2 * later <= size] = 1
    onsets = np.lexsort((chance, own))[(ends - sizes)[sizes > 0]]
    spans = [order[at : ends[own[at]]] for at in onsets[chance[onsets] < _COMMUNITY_CHANCE]]
    return np.sort(np.concatenate([order[:0], *spans]))


def kinds(
    neighbors: Array, distances: Array, recent: Array, resolution: float, rng: np.random.Generator
) -> list[Array]:
    """The communities of the ``recent`` rows that are large enough to be groups."""
    if len(recent) < FEWEST:
        return []
    lists = neighbors[recent]
    weights = affinities(neighbors, distances, lists, distances[recent])
    places = np.searchsorted(recent, lists).clip(max=len(recent) - 1)
    places[recent[places] != lists] = -1
    network = undirected(places.astype(np.int32), weights)
    # Modularity at this resolution over the whole cloud, of which these rows are a share.
    labels = leiden(network, resolution * len(recent) / len(neighbors), network.apart(), rng)
    return [recent[own] for _, own in by_label(labels) if len(own) >= FEWEST]


def is_new(kind: Array, labels: Array, batch: Array) -> bool:
    """Whether the rows ``kind`` are a new kind that has been put into an older group.

    That group must have had most of its other rows before the kind began. If not, the kind has its
    own group already, or is a surge of an old one.
    """
    ids, counts = np.unique(labels[kind], return_counts=True)
    members = labels == ids[counts.argmax()]
    onset = batch[kind[int(ONSET * len(kind))]]
    inside = (members[kind] & (batch[kind] < onset)).sum()
    members[kind] = False
    before = np.count_nonzero(members[: int(onset)])
    return bool(before > 2 * inside and 2 * before >= np.count_nonzero(members))


def with_newborn(labels: Array, kinds: list[Array], batch: Array) -> Array:
    """The ``labels``, renumbered, with a group of its own for each of ``kinds`` that is new."""
    labels = labels.copy()
    for kind in kinds:
        if is_new(kind, labels, batch):
            labels[kind] = labels.max() + 1
    return renumbered(labels)


def kept_apart(labels: Array, shown: Array, batch: Array) -> Array:
    """Undo each fusion in ``labels`` of ``shown`` groups whose rows arrived at different times.

    A group can be born for its rows' time of arrival alone, without a neck (see `necks`). So the
    lack of a neck must not fuse it again.
    """
    labels = labels.copy()
    groups = [rows for group, rows in by_label(shown) if group != UNPLACED]
    taken = set()
    for rows in sorted(groups, key=len, reverse=True):
        host = np.bincount(labels[rows]).argmax()
        if host in taken:
            own = rows[labels[rows] == host]
            if _lead(batch[own], batch[(labels == host) & (shown != shown[own[0]])]) > _AHEAD:
                labels[own] = labels.max() + 1
        taken.add(host)
    return labels


def _lead(first: Array, second: Array) -> float:
    """The Kolmogorov-Smirnov distance between two ascending arrays of arrival times."""
    times = np.union1d(first, second)
    a, b = (np.searchsorted(own, times, side="right") / len(own) for own in (first, second))
    return float(np.abs(a - b).max())
