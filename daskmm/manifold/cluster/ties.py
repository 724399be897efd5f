"""The network that a cloud's groups are found in: the rows' ties, with copies counted as weight."""

import numpy as np
from scipy import sparse

from daskmm.base.arrays import Array, Matrix
from daskmm.manifold.cluster.affinity import all_affinities, undirected
from daskmm.manifold.cluster.leiden import Network
from daskmm.manifold.indexing import evenly, split_by
from daskmm.manifold.neighbors.distances import between
from daskmm.manifold.neighbors.index import Index
from daskmm.manifold.state.sample import Sample
from daskmm.manifold.state.settings import FEWEST_IN_GROUP

GAP = 2.0  # The 20th neighbor is twice as far as the 5th on a plane, and less in more columns.
# A pile is tied only to rows within this share of the usual distance between rows. Adjacent answers
# on a rating scale lie a third of it apart, and messages from unrelated templates all of it.
_PILE_REACH = 0.7
_COMPARED = 100  # Rows among which the usual distance is taken.
_ROWS_PER_MEAN = 200  # A group's mean is taken over so many rows. More would hardly move it.
_NEAREST_MEANS = 20  # A mean has as many neighbors as a row has.


def tie_weights(sample: Sample, neighbors: Array, distances: Array) -> Array:
    """The weights (n, k) of all rows' ties."""
    is_cut = spans_gap(neighbors, distances) | leaves_pile(sample, neighbors, distances)
    return np.where(is_cut, np.float32(0), all_affinities(neighbors, distances))


def density_likeness(neighbors: Array, distances: Array) -> Array:
    """For each tie (n, k), the density at its thinner end over that at its denser end.

    A loose group lists the rows of a tight one beside it, and would be drawn into it. Density is
    taken as on a plane, from a row's mean distance to its neighbors.
    """
    is_listed = neighbors >= 0
    total = distances.sum(axis=1, where=is_listed)
    spacing = np.maximum(total / is_listed.sum(axis=1).clip(min=1), 1e-300)
    own, other = spacing[:, None], spacing[neighbors]
    likeness: Array = np.square(np.minimum(own, other) / np.maximum(own, other), dtype=np.float32)
    return likeness


def spans_gap(neighbors: Array, distances: Array) -> Array:
    """Marks the ties (n, k) that are far longer than both ends' distances to their nearest few.

    A group of fewer than k rows must list rows of other groups as neighbors. These are the ties to
    those.
    """
    reach = GAP * distances[:, FEWEST_IN_GROUP - 2]
    is_long: Array = distances > np.maximum(reach[:, None], reach[neighbors])
    return is_long


def leaves_pile(sample: Sample, neighbors: Array, distances: Array) -> Array:
    """Marks the ties (n, k) between a pile and a row that is unlike it.

    If the distinct rows are so few that each lists all the others, the lists say nothing of which
    belong together, and every pile is a group.
    """
    piles = sample.is_pile
    if not piles.any() or len(sample) < 2:
        return np.zeros(neighbors.shape, bool)
    some = sample.points[evenly(np.arange(len(sample)), _COMPARED)]
    pairs = between(some, some, sample.settings.manhattan)[np.triu_indices(some.shape[0], 1)]
    is_far = distances > _PILE_REACH * np.median(pairs)
    lists_all = len(sample) <= neighbors.shape[1] + 1
    own, other = piles[:, None], piles[neighbors]
    is_cut: Array = (is_far & (own | other)) | (lists_all & own & other)
    return is_cut


def weighted_network(neighbors: Array, weights: Array, sample: Sample) -> Network:
    """The network in which each row counts once for each of its copies.

    The copies of two tied rows pair off, and those that are left over are tied only to their own
    row. So repeating all rows alike changes nothing, and a much repeated row stands apart. A
    pile's copies weigh at least as much as usual rows, however few ties it has left to others.
    """
    starts, others, ties, volume = network = undirected(neighbors, weights)
    if (copies := sample.copies).max() == 1:
        return network
    volume = np.maximum(volume, np.median(volume) * sample.is_pile)
    pairs = np.minimum(np.repeat(copies, np.diff(starts)), copies[others])
    return Network(starts, others, (ties * pairs).astype(np.float32), volume * copies)


def networks_of_means(sample: Sample, labels: Array) -> tuple[Matrix, Network, Network]:
    """The groups' means, a network of their ties, and a broader one like `Partitions.plain`."""
    means = group_means(sample.points, split_by(labels, labels.max() + 1))
    index = Index(sample.settings.manhattan).add(means.astype(sample.points.dtype))
    neighbors, distances = index.query_own(np.arange(means.shape[0]), _NEAREST_MEANS)
    weights = all_affinities(neighbors, distances)
    return means, undirected(neighbors, weights), undirected(neighbors, weights**0.5)


def group_means(points: Matrix, members: list[Array]) -> Matrix:
    """The mean of some of the rows of each group, (groups, columns)."""
    chosen = [evenly(own, _ROWS_PER_MEAN) for own in members]
    sizes = np.array([len(own) for own in chosen])
    shares = np.repeat(1 / sizes, sizes).astype(points.dtype)
    averaging = sparse.csr_array(
        (shares, np.concatenate(chosen), np.append(0, np.cumsum(sizes))),
        (len(members), points.shape[0]),
    )
    return (averaging @ points).astype(np.float64)
