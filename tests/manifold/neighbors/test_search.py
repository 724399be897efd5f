"""The indexes against exact distances."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from benchmarks import shapes
from daskmm.manifold.neighbors.cells import BLOCK, Filed
from daskmm.manifold.neighbors.kdtree import Tree
from daskmm.manifold.neighbors.nearest_lists import by_locality
from daskmm.manifold.neighbors.reduction import Reduced
from daskmm.manifold.neighbors.search import Index
from daskmm.manifold.neighbors.searchers import Scan, in_turn


@pytest.mark.parametrize(
    ("rank", "columns", "count", "manhattan", "kind", "least"),
    [
        (3, 3, 5000, False, Tree, 1),
        (3, 3, 5000, True, Tree, 1),
        (30, 30, 1500, False, Scan, 1),
        (30, 30, 1500, True, Scan, 1),
        (16, 16, 6000, False, Filed, 0.95),
        (4, 40, 6000, True, Filed, 0.95),
        (3, 100, 6000, False, Reduced, 0.98),
        (20, 100, 6000, False, Filed, 0.95),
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


def test_search_finds_a_rare_group_off_the_principal_axes():
    rng = np.random.default_rng(0)
    points = np.pad(rng.normal(size=(20_000, 3)), ((0, 0), (0, 37)))
    points[:60] = np.pad(rng.normal(size=(60, 37)) / 20 + 1, ((0, 0), (3, 0)))
    index = Index().grown(points).built()
    assert isinstance(index.runs[0].searcher, Reduced)
    exact = cdist(points[:60], points).argsort()[:, :5]
    np.testing.assert_array_equal(index.query(points[:60], 5)[0], exact)


@pytest.mark.parametrize("manhattan", [False, True])
def test_filed_points_find_their_own_nearest(manhattan):
    """Some differ only off the axes, and the last block is shorter than a list."""
    rng = np.random.default_rng(0)
    points = np.pad(rng.normal(size=(BLOCK + 5, 14)), ((0, 0), (0, 50))).astype(np.float32)
    points[:40] = np.pad(rng.normal(size=(40, 50)), ((0, 0), (14, 0))) + np.float32(5) * (
        np.arange(64) >= 14
    )
    filed = Index(manhattan).grown(points).built().runs[0].searcher
    near, gap = (found[:400] for found in filed.own_nearest(points, 10, in_turn))
    exact = cdist(points[:400], points, "cityblock" if manhattan else "euclidean")
    np.testing.assert_allclose(gap, np.take_along_axis(exact, near, axis=1), rtol=1e-5)
    hits = (near[:, :, None] == exact.argsort()[:, None, :10]).any(axis=2)
    assert min(hits[:40].mean(), hits[40:].mean()) >= 0.95


def test_the_order_by_locality_renumbers_the_same_graph(rng):
    angles = rng.permutation(500) * 2 * np.pi / 500
    ring = np.column_stack([np.cos(angles), np.sin(angles)])
    near = cdist(ring, ring).argsort()[:, 1:7].astype(np.int32)
    near[::5, 4:] = -1
    order, place, lists = by_locality(near)
    np.testing.assert_array_equal(order[place], np.arange(500))
    np.testing.assert_array_equal(np.where(lists < 0, -1, order[lists])[place], near)
    assert np.abs(lists - np.arange(500)[:, None])[lists >= 0].max() < 15
