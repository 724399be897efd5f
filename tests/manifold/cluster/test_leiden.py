"""Affinities, modularity and Leiden against their definitions on dense matrices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import adjusted_rand_score

from daskmm.manifold.cluster import leiden
from daskmm.manifold.cluster.affinity import affinities, own_share, undirected
from daskmm.manifold.cluster.fixed_count import with_count
from daskmm.manifold.cluster.levels import absorb_small, adjusted_rand, sweep
from daskmm.manifold.cluster.ties import density_likeness
from daskmm.manifold.voting import strongest_pull
from tests.manifold.lives import nearest_lists


def blobs(rng, apart):
    kinds = rng.integers(4, size=160)
    return rng.normal(size=(160, 6)) + apart * np.eye(6)[kinds], kinds


def network_of(rows):
    near, gap = nearest_lists(rows)
    return undirected(near, affinities(near, gap, near, gap))


def dense(network):
    shape = (len(network.volume),) * 2
    return sparse.csr_array((network.weights, network.others, network.starts), shape).toarray()


def exact_modularity(ties, resolution, labels):
    volume = ties.sum(axis=1, dtype=np.float64)
    surplus = ties - resolution * np.outer(volume, volume) / volume.sum()
    return surplus[labels[:, None] == labels].sum() / volume.sum()


def test_ties_weigh_less_between_rows_of_unlike_density():
    neighbors = np.array([[1, 2], [0, -1], [0, 1], [-1, -1]])
    distances = np.array([[1, 3], [1, np.inf], [3, 5], [np.inf, np.inf]])  # Means of 2, 1 and 4.
    likeness = density_likeness(neighbors, distances)
    assert_allclose(likeness[neighbors >= 0], [1 / 4, 1 / 4, 1 / 4, 1 / 4, 1 / 16])
    assert np.isfinite(likeness).all()


def test_affinities_are_shared_neighbors_over_rank(rng):
    rows = blobs(rng, 3)[0]
    rows[0] += 100
    near, gap = nearest_lists(rows)
    near[5, 15:], gap[5, 15:] = -1, np.inf
    exact = np.zeros(near.shape)
    for row in range(len(rows)):
        tied = [s for s, other in enumerate(near[row]) if other >= 0]
        tied = [s for s in tied if gap[row, s] <= 2 * gap[near[row, s], -1]]
        tied.sort(key=lambda s: gap[row, s] ** 2 / gap[near[row, s], :10].mean())
        for rank, slot in enumerate(tied, 1):
            common = set(near[row]) & set(near[near[row, slot]]) - {-1}
            exact[row, slot] = np.sqrt((len(common) + 1) / 21) / rank
    weights = affinities(near, gap, near, gap)
    assert_allclose(weights, exact, rtol=1e-6)
    assert not weights[0].any()

    ties = np.zeros((160, 160))
    np.add.at(ties, (np.arange(160)[:, None], near), exact)
    assert_allclose(dense(undirected(near, weights)), ties + ties.T, rtol=1e-6)

    labels = rng.integers(-1, 3, size=160)
    pulls, total = ties @ (labels[:, None] == np.arange(3)), ties.sum(axis=1).clip(1e-9)
    slots = strongest_pull(labels[near], weights * (labels[near] >= 0))
    assert slots[0] == 0
    chosen = near[np.arange(160), slots]
    assert_allclose(pulls[np.arange(160), labels[chosen]], pulls.max(axis=1), rtol=1e-6)
    own = np.where(labels < 0, 0, pulls[np.arange(160), labels] / total)
    assert_allclose(own_share(near, weights, labels, np.ones(len(near))), own, rtol=1e-6)


@pytest.mark.parametrize("resolution", [0.25, 4])
def test_aggregation_and_modularity(resolution, rng):
    network, labels = network_of(blobs(rng, 3)[0]), leiden.renumbered(rng.integers(9, size=160))
    ties, members = dense(network), np.eye(9)[labels]
    groups, between = leiden.aggregate(network, labels), members.T @ ties @ members
    assert_allclose(groups.volume, between.sum(axis=1), rtol=1e-6)
    assert_allclose(dense(groups), between * (1 - np.eye(9)), rtol=1e-6)
    assert_array_equal(dense(leiden.within(network, labels)), ties * (members @ members.T))
    exact = exact_modularity(ties, resolution, labels)
    assert leiden.modularity(network, resolution, labels) == pytest.approx(exact, abs=1e-6)


def test_leiden_gives_connected_groups_that_beat_the_planted_ones_and_any_fusion(rng):
    rows, kinds = blobs(rng, 3)
    network = network_of(rows)
    labels, ties = leiden.leiden(network, 1.0, network.apart(), rng), dense(network)
    reached = exact_modularity(ties, 1, labels)
    assert reached >= exact_modularity(ties, 1, kinds)
    assert connected_components(ties * (labels[:, None] == labels))[0] == labels.max() + 1
    for a, b in zip(*np.triu_indices(labels.max() + 1, 1), strict=True):
        assert exact_modularity(ties, 1, np.where(labels == a, b, labels)) < reached


def test_thinning_keeps_a_share_of_the_edges_in_both_directions_and_the_total_weight(rng):
    network = network_of(blobs(rng, 3)[0])
    ties, fewer = dense(network), dense(leiden.thinned(network, 0.75, rng))
    assert_array_equal(fewer > 0, fewer.T > 0)
    assert_allclose(fewer, np.where(fewer > 0, ties / 0.75, 0), rtol=1e-6)
    assert (fewer > 0).sum() / (ties > 0).sum() == pytest.approx(0.75, abs=0.03)


def test_bundles_are_small_and_connected(rng):
    network = network_of(blobs(rng, 3)[0])
    bundle = leiden.bundles(network, 16.0, rng)
    assert 2 < 160 / (bundle.max() + 1) < 6
    inside = dense(leiden.within(network, bundle))
    assert connected_components(inside)[0] == bundle.max() + 1


def test_small_groups_join_the_one_they_are_tied_to(rng):
    rows, kinds = blobs(rng, 30)
    labels = np.where(np.arange(160) < 5, 4 + np.arange(160), kinds).astype(np.int32)
    assert adjusted_rand_score(kinds, absorb_small(network_of(rows), labels, np.ones(160), 6)) == 1


@pytest.mark.parametrize("count", [1, 3, 4, 9])
def test_a_count_is_met_by_joining_or_cutting_the_true_groups(count, rng):
    rows, kinds = blobs(rng, 30)
    network = network_of(rows)
    labels, _ = with_count(
        network, sweep(network, rng)[1], np.full(160, -1), np.ones(160), count, 6, rng
    )
    assert len(set(labels)) == count
    assert len(set(zip(labels, kinds, strict=True))) == max(count, 4)


def test_the_adjusted_rand_index_is_scikit_learn_s(rng):
    some, other = rng.integers(6, size=(2, 300))
    partitions = some, other, np.where(other, some, 0), np.zeros(300, int), np.arange(300)
    for first in partitions:
        for second in partitions:
            exact = adjusted_rand_score(first, second)
            assert adjusted_rand(first, second) == pytest.approx(exact, abs=1e-12)
