"""A given number of groups in a cloud."""

import numpy as np
from scipy import sparse

from daskmm.arrays import Array
from daskmm.manifold.cluster.leiden import Network, aggregate, modularity, renumbered
from daskmm.manifold.cluster.levels import RESOLUTIONS, absorb_small, polished
from daskmm.manifold.cluster.revision import move_rows
from daskmm.manifold.records import UNPLACED

_BETTER = 0.02  # Fresh groups replace the present ones if their modularity is this much higher.


def with_count(
    network: Network,
    found: Array,
    former: Array,
    count: int,
    smallest: int,
    rng: np.random.Generator,
) -> tuple[Array, int]:
    """``count`` groups of at least ``smallest`` rows, if there are so many; and their level.

    They come from the coarsest of the levels ``found`` that has enough, by joining the rest.
    """
    each, resolution = np.ones(len(former)), RESOLUTIONS[0] / 2
    for step in range(2 * len(found)):
        resolution *= 2
        labels = (
            found[step]
            if step < len(found)
            else polished(network, resolution, network.apart(), rng)
        )
        labels = absorb_small(network, labels, each, smallest)
        if _n_large(labels, smallest) >= count:
            break
    fresh, level = _joined(network, labels, count, smallest), min(step, len(found) - 1)
    if (former == UNPLACED).all():
        return fresh, level
    start = renumbered(np.where(former == UNPLACED, former.max() + 1 + fresh, former))
    held = move_rows(network, resolution, absorb_small(network, start, each, smallest), len(former))
    gain = modularity(network, resolution, fresh) - modularity(network, resolution, held)
    return fresh if gain > _BETTER or _n_large(held, smallest) != count else held, level


def _n_large(labels: Array, smallest: int) -> int:
    return int((np.bincount(labels) >= smallest).sum())


def _joined(network: Network, labels: Array, count: int, smallest: int) -> Array:
    """Join the pair with the most ties for their volumes, and again. With no ties, the smallest."""
    large = np.flatnonzero(np.bincount(labels) >= smallest)
    starts, others, weights, volume = aggregate(network, labels)
    ties = sparse.csr_array((weights, others, starts), (len(volume),) * 2)[large][
        :, large
    ].toarray()
    home, volume = np.arange(len(volume)), volume[large] + 1e-9
    # A trace of a tie between all groups decides among those that have none.
    ties = ties.astype(np.float64) + 1e-6
    np.fill_diagonal(ties, 0)
    for _ in range(len(large) - count):
        a, b = divmod(int((ties / volume / volume[:, None]).argmax()), len(large))
        ties[a] = ties[:, a] = ties[a] + ties[b]
        ties[b] = ties[:, b] = ties[a, a] = 0
        volume[a] += volume[b]
        home[home == large[b]] = large[a]
    return renumbered(home[labels])
