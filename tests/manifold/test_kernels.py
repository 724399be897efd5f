"""The map's kernels against slow, exact oracles."""

import tracemalloc
from itertools import combinations

import numpy as np
import pytest
from scipy import sparse
from scipy.linalg import subspace_angles
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist, pdist, squareform

from benchmarks import shapes
from daskmm import IMMIsomap
from daskmm.manifold import anchoring, gaps, hosting, memory, tangents
from daskmm.manifold.contraction import contract, is_neck, pool
from daskmm.manifold.duplicates import Seen, fingerprints
from daskmm.manifold.forest import components
from daskmm.manifold.geodesics import shortest_paths, spread_landmarks
from daskmm.manifold.graph import Graph, judge_short_circuits
from daskmm.manifold.growth import grow_neighbourhoods
from daskmm.manifold.identity import carry_ids
from daskmm.manifold.kdtree import Tree
from daskmm.manifold.mds import landmark_mds
from daskmm.manifold.records import Event
from daskmm.manifold.reduction import Reduced
from daskmm.manifold.search import Index
from daskmm.manifold.searchers import Cells, Scan
from daskmm.manifold.slopes import fit_slopes
from daskmm.manifold.stitching import push_apart
from daskmm.manifold.table import Table
from daskmm.manifold.tangents import best_fitting


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def graph_of(count, pairs, length):
    graph = Graph(Table(head=np.full(count, -1, np.int32)), Graph.no_edges())
    graph.add(np.array(pairs), np.array(length, float))
    return graph


@pytest.mark.parametrize(
    ("rank", "columns", "count", "manhattan", "kind", "least"),
    [
        (3, 3, 5000, False, Tree, 1),
        (3, 3, 5000, True, Tree, 1),
        (30, 30, 1500, False, Scan, 1),
        (30, 30, 1500, True, Scan, 1),
        (16, 16, 6000, False, Cells, 0.95),
        (4, 40, 6000, True, Cells, 0.95),
        (3, 100, 6000, False, Reduced, 0.98),
        (20, 100, 6000, False, Reduced, 0.95),
        (30, 200, 1500, False, Scan, 1),
    ],
)
def test_search_finds_the_nearest(rank, columns, count, manhattan, kind, least):
    flat = np.random.default_rng(0).normal(size=(count + 200, rank))
    rows = shapes.lifted(shapes.Shape(flat, None), columns).rows + np.float32(100)
    points, queries = rows[:count], rows[count:]
    index = Index(manhattan).grown(points[:-100]).grown(points)
    near, gap = index.query(queries, 10)
    exact = cdist(queries, points, "cityblock" if manhattan else "euclidean")
    assert isinstance(index.runs[0].searcher, kind)
    np.testing.assert_allclose(gap, np.take_along_axis(exact, near, axis=1), rtol=1e-5)
    assert (near[:, :, None] == exact.argsort()[:, None, :10]).any(axis=2).mean() >= least


@pytest.mark.parametrize("manhattan", [False, True])
@pytest.mark.parametrize("count", [0, 1, 5, 32, 33, 64, 65, 700])
@pytest.mark.parametrize("columns", [1, 3, 12])
def test_the_tree_is_exact_on_ties_and_sorted_rows(rng, columns, count, manhattan):
    points = np.sort(rng.integers(6, size=(count, columns)), axis=0).astype(np.float32)
    points[::3] += rng.normal(size=points[::3].shape).astype(np.float32)
    queries, before = rng.integers(-2, 8, size=(60, columns)).astype(np.float32), points.copy()
    near, gap = Tree(points, manhattan).query(points, queries, 40)
    exact = cdist(queries, points, "cityblock" if manhattan else "euclidean")
    found = near[:, :count]
    np.testing.assert_allclose(gap[:, :count], np.sort(exact)[:, :40])
    np.testing.assert_allclose(gap[:, :count], np.take_along_axis(exact, found, axis=1))
    assert np.diff(np.sort(found)).all()
    assert (near[:, count:] == -1).all()
    assert np.isinf(gap[:, count:]).all()
    np.testing.assert_array_equal(points, before)


def test_a_row_prefers_the_anchor_whose_tangent_it_lies_in(rng):
    points, queries = rng.normal(size=(2, 50, 5))
    tangents = np.linalg.qr(rng.normal(size=(50, 5, 2)))[0].swapaxes(1, 2).astype(np.float32, "C")
    near = np.where(rng.random((50, 8)) < 0.2, -1, rng.integers(50, size=(50, 8)))
    steps = queries[:, None] - points[near]
    along = np.einsum("ikp,ikdp->ikd", steps, tangents[near])
    misfit = np.where(near < 0, np.inf, (steps**2).sum(axis=2) - 0.97 * (along**2).sum(axis=2))
    expected = near[np.arange(50), misfit.argmin(axis=1)]
    np.testing.assert_array_equal(best_fitting(queries, near, points, tangents), expected)


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_slopes_are_ridge_regressions_that_skip_folds(rng, dim):
    along, mapped = rng.normal(size=(20, 13, dim)), rng.normal(size=(20, 13, 2))
    along[:, 0], mapped[:, 5] = 0, 1000
    blurred = np.arange(20) % 2 == 0
    intercepts, slopes = fit_slopes(along, np.full((20, 13), 100.0), mapped, blurred)
    for hub in range(20):
        x, y = np.delete(along[hub], 5, axis=0), np.delete(mapped[hub], 5, axis=0)
        x0, y0 = (x.mean(axis=0), y.mean(axis=0)) if blurred[hub] else (x[0], y[0])
        moments = (x - x0).T @ (x - x0)
        slope = np.linalg.solve(
            moments + 1e-4 * moments.trace() * np.eye(dim), (x - x0).T @ (y - y0)
        )
        np.testing.assert_allclose(slopes[hub], slope, atol=1e-10)
        np.testing.assert_allclose(intercepts[hub], y0 - x0 @ slope, atol=1e-10)


def test_search_finds_a_rare_group_off_the_principal_axes():
    rng = np.random.default_rng(0)
    points = np.pad(rng.normal(size=(20_000, 3)), ((0, 0), (0, 37)))
    points[:60] = np.pad(rng.normal(size=(60, 37)) / 20 + 1, ((0, 0), (3, 0)))
    index = Index().grown(points)
    assert isinstance(index.runs[0].searcher, Reduced)
    exact = cdist(points[:60], points).argsort()[:, :5]
    np.testing.assert_array_equal(index.query(points[:60], 5)[0], exact)


def test_fingerprints_find_exactly_the_rows_seen(rng):
    rows = np.unique(rng.integers(40, size=(3000, 3)), axis=0).astype(float)
    prints, seen = fingerprints(rng.permutation(rows)), Seen()
    for count in (1, 1500, 1600, 1601, 2000):
        seen = seen.grown(prints[:count])
        number = np.arange(len(prints))
        np.testing.assert_array_equal(seen.find(prints), np.where(number < count, number, -1))


def test_paths_landmarks_and_components(rng):
    pairs = np.unique(np.sort(rng.integers(200, size=(700, 2))), axis=0)
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    length = rng.random(len(pairs))
    matrix = sparse.csr_array((length, tuple(pairs.T)), (200, 200))
    exact, graph = csgraph.dijkstra(matrix, directed=False), graph_of(200, pairs, length)
    adjacency = graph.among(np.arange(200))
    np.testing.assert_allclose(shortest_paths(adjacency, np.arange(200)), exact)
    picked = [0]
    for _ in range(9):
        picked.append(exact[picked].min(axis=0).argmax())
    assert spread_landmarks(adjacency, np.ones(200), 10).tolist() == picked
    few = sparse.csr_array((length[::6], tuple(pairs[::6].T)), (200, 200))
    ours, theirs = components(200, *pairs[::6].T), csgraph.connected_components(few, False)[1]
    np.testing.assert_array_equal(ours[:, None] == ours, theirs[:, None] == theirs)


def test_two_short_circuits_do_not_protect_each_other():
    pairs = [*((at, at + 1) for at in range(59)), (10, 50), (11, 49), (20, 22)]
    graph = graph_of(60, pairs, np.ones(62))
    guilty = judge_short_circuits(graph.chains, np.array([59, 60, 61]), np.full(3, 4.0))
    assert guilty.tolist() == [True, True, False]


def test_contraction_equals_a_plain_greedy_loop(rng):
    pairs, evidence = pool(40, rng.integers(40, size=(160, 2)), rng.random((160, 3)) * [1, 0.8, 30])
    rows, volume, strength = np.ones(40), rng.random(40) + 1, np.zeros(40)
    arguments = (each.copy() for each in (pairs, evidence, rows, volume, strength))
    joins = contract(*arguments, np.full(40, -1))
    part = np.arange(40)
    while True:
        allowed = []
        for (a, b), (support, against, contact) in zip(
            *pool(40, part[pairs], evidence), strict=True
        ):
            weaker, stronger = sorted(strength[[a, b]])
            neck = is_neck(support, contact, weaker, stronger, rows[[a, b]].min())
            if support > against and not neck:
                allowed.append((support / volume[a] / volume[b], a, b, max(support, stronger)))
        if not allowed:
            break
        _, a, b, joined = max(allowed)
        part[part == b], strength[a] = a, joined
        rows[a], volume[a] = rows[a] + rows[b], volume[a] + volume[b]
    ours = components(40, *joins.T)
    assert 1 < len(set(part)) < 30
    np.testing.assert_array_equal(ours[:, None] == ours, part[:, None] == part)


def test_tangents_are_the_plane_of_the_inliers(rng):
    plane = np.linalg.qr(rng.normal(size=(6, 2)))[0]
    points = np.vstack([rng.random((300, 2)) @ plane.T, rng.random((30, 2)) @ plane.T])
    points[300:] += rng.normal(size=(30, 6)) / 30
    near, which = cdist(points, points).argsort()[:, 1:21].astype(np.int32), np.arange(300)
    wanted = np.full(300, 2)
    robust = tangents.fit_tangents(points, near, which, wanted, wanted, tangents.trial_planes(2))[0]
    assert max(subspace_angles(each.T, plane).max() for each in robust) < 0.1
    flat = cdist(points[:300], points[:300]).argsort()[:, 1:21].astype(np.int32)
    grown, taken = grow_neighbourhoods(points, flat, 2, 0.3, 0.6, which)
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
    net = anchoring.cover(points, radius, np.zeros(2000, bool), rng).points
    assert cdist(points, net).min(axis=1).max() <= 0.05
    assert np.quantile(cdist(net, net)[~np.eye(len(net), dtype=bool)], 0.001) > 0.05
    means = anchoring.cover(points, radius, np.ones(2000, bool), rng)
    inside = cdist(points[means.rows], points) <= 0.05
    np.testing.assert_allclose(means.points, inside @ points / inside.sum(1)[:, None], atol=2e-3)


def test_a_group_that_breaks_into_unplaced_rows_is_recorded():
    ids, events = carry_ids(np.array([3, 3, 5, 5]), np.array([0, 0, -1, -1]), np.ones(4), {}, 6, 1)
    assert (ids.tolist(), events) == ([3], [Event("split", 1, (5,), ())])


def test_landmark_mds_recovers_euclidean_points(rng):
    points = rng.normal(size=(100, 3))
    projection, offset, _ = landmark_mds(squareform(pdist(points[:10])), 4)
    mapped = cdist(points, points[:10]) ** 2 @ projection + offset
    np.testing.assert_allclose(pdist(mapped), pdist(points))


def test_hosts_weights_solve_the_ridge_problem(rng):
    points, query = rng.normal(size=(4, 3)), rng.normal(size=(1, 3)) / 3
    prior, plane = rng.dirichlet(np.full(4, 9)), np.eye(3, dtype=np.float32)[None, :2]
    weights = prior[None].copy()
    hosting.interpolate(query, points, np.arange(4)[None], plane, np.zeros(1, int), weights)
    system = np.vstack([points[:, :2].T, np.ones(4)])
    miss = np.append(query[0, :2], 1) - system @ prior
    exact = prior + prior * (system.T @ np.linalg.solve(system * prior @ system.T, miss))
    np.testing.assert_allclose(weights[0], exact, atol=0.05)


def test_guests_lie_among_their_hosts_unless_those_have_parted(rng):
    points, labels = rng.normal(size=(200, 3)), (rng.random(200) < 0.2).astype(int)
    hosts, weights = rng.integers(200, size=(50, 4)), rng.dirichlet(np.ones(4), 50)
    together = np.ptp(labels[hosts], axis=1, keepdims=True) == 0
    exact = np.where(together, np.einsum("gh,ghp->gp", weights, points[hosts]), points[hosts[:, 0]])
    kept, guests = rng.integers(200, size=10), rng.integers(50, size=30)
    codes = np.concatenate([kept, hosting.guest_code(guests)])
    blended = hosting.blend(codes, hosts, weights, points, labels)
    np.testing.assert_allclose(blended, np.vstack([points[kept], exact[guests]]))
    assert hosting.rows_needed(codes, hosts, 200).tolist() == sorted({*kept, *hosts[guests].flat})


@pytest.mark.parametrize("count", [10, 700])
def test_the_gap_tree_is_a_minimum_spanning_tree(count):
    points = np.random.default_rng(0).random((count, 3))
    tree = gaps.gap_tree(points, list(np.arange(count)[:, None]), False)
    exact = csgraph.minimum_spanning_tree(squareform(pdist(points))).sum()
    assert sum(crossing.length[0] for crossing in tree) == pytest.approx(exact)


def test_pushed_squares_do_not_overlap(rng):
    corners, centres = np.array([[-2, -1], [-2, 1], [2, -1], [2, 1]]), 10 * rng.random((30, 2))
    centres += push_apart([corners + centre for centre in centres], 0)
    assert all((abs(a - b) > [3.79, 1.89]).any() for a, b in combinations(centres, 2))


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (np.random.default_rng(0).normal(size=(20_000, 6)), {}),
        (shapes.roll(1500).rows, {"n_landmarks": "all", "neighborhood": "knn"}),
    ],
)
def test_the_memory_estimate_is_near_the_peak(rows, options):
    IMMIsomap(**options).fit(rows[:1100])
    tracemalloc.start()
    try:
        model = IMMIsomap(**options).fit(rows)._model
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    estimate = memory.for_rows(model, len(rows), len(rows)) + memory.for_anchors(model, len(rows))
    assert 0.5 < estimate / peak < 2
