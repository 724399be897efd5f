"""Nets and tangents against slow, exact oracles."""

import numpy as np
import pytest
from scipy.linalg import subspace_angles
from scipy.spatial.distance import cdist

from daskmm.manifold.geometry import nets, tangents
from daskmm.manifold.geometry.growth import grow_neighborhoods
from daskmm.manifold.geometry.tangents import best_fitting


def test_a_row_prefers_the_anchor_whose_tangent_it_lies_in(rng):
    points, queries = rng.normal(size=(2, 50, 5))
    tangents = np.linalg.qr(rng.normal(size=(50, 5, 2)))[0].swapaxes(1, 2).astype(np.float32, "C")
    near = np.where(rng.random((50, 8)) < 0.2, -1, rng.integers(50, size=(50, 8)))
    steps = queries[:, None] - points[near]
    along = np.einsum("ikp,ikdp->ikd", steps, tangents[near])
    misfit = np.where(near < 0, np.inf, (steps**2).sum(axis=2) - 0.97 * (along**2).sum(axis=2))
    expected = near[np.arange(50), misfit.argmin(axis=1)]
    np.testing.assert_array_equal(best_fitting(queries, near, points, tangents), expected)


def test_tangents_are_the_plane_of_the_inliers(rng):
    plane = np.linalg.qr(rng.normal(size=(6, 2)))[0]
    points = np.vstack([rng.random((300, 2)) @ plane.T, rng.random((30, 2)) @ plane.T])
    points[300:] += rng.normal(size=(30, 6)) / 30
    near, which = cdist(points, points).argsort()[:, 1:21].astype(np.int32), np.arange(300)
    wanted = np.full(300, 2)
    robust = tangents.fit_tangents(points, near, which, wanted, wanted, tangents.trial_planes(2))[0]
    assert max(subspace_angles(each.T, plane).max() for each in robust) < 0.1
    flat = cdist(points[:300], points[:300]).argsort()[:, 1:21].astype(np.int32)
    grown, taken = grow_neighborhoods(points, flat, 2, 0.3, 0.6, which)
    assert taken.all()
    assert max(subspace_angles(each.T, plane).max() for each in grown) < 1e-4


def test_edge_costs_are_sines(rng):
    points = rng.normal(size=(2, 5))
    common = np.column_stack([points[1] - points[0], rng.normal(size=5)])
    planes = [np.linalg.qr(common + rng.normal(size=(5, 2)) / 5)[0] for _ in range(2)]
    chord = [2 * np.sin(subspace_angles(common[:, :1], plane)[0]) for plane in planes]
    expected = max(np.linalg.norm(np.sin(subspace_angles(*planes))), *chord)
    stacked = np.array([plane.T for plane in planes], np.float32)
    cost = tangents.edge_costs(points, stacked, np.full(2, 2, np.int8), *np.array([[0], [1]]))
    assert cost == pytest.approx(expected, rel=1e-4)


def test_a_net_covers_the_rows_and_means_are_means(rng):
    points, radius = rng.random((2000, 2)), np.full(2000, 0.05)
    net = nets.cover(points, radius, np.zeros(2000, bool), rng).points
    assert cdist(points, net).min(axis=1).max() <= 0.05
    assert np.quantile(cdist(net, net)[~np.eye(len(net), dtype=bool)], 0.001) > 0.05
    means = nets.cover(points, radius, np.ones(2000, bool), rng)
    inside = cdist(points[means.rows], points) <= 0.05
    np.testing.assert_allclose(means.points, inside @ points / inside.sum(1)[:, None], atol=2e-3)
