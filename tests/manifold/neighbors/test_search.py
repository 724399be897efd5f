"""The indexes against exact distances."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from benchmarks import shapes
from daskmm import IMMIsomap
from daskmm.manifold.neighbors.brute_force import BruteForce
from daskmm.manifold.neighbors.index import Index
from daskmm.manifold.neighbors.inverted_file import BLOCK, InvertedFile
from daskmm.manifold.neighbors.kdtree import KDTree
from daskmm.manifold.neighbors.nearest_lists import by_locality
from daskmm.manifold.neighbors.projected_tree import ProjectedTree
from daskmm.manifold.neighbors.searchers import Searcher


@pytest.mark.parametrize(
    ("rank", "columns", "count", "manhattan", "kind", "least"),
    [
        (3, 3, 5000, False, KDTree, 1),
        (3, 3, 5000, True, KDTree, 1),
        (30, 30, 1500, False, BruteForce, 1),
        (30, 30, 1500, True, BruteForce, 1),
        (16, 16, 6000, False, InvertedFile, 0.95),
        (4, 40, 6000, True, InvertedFile, 0.95),
        (3, 100, 6000, False, ProjectedTree, 0.98),
        (20, 100, 6000, False, InvertedFile, 0.95),
        (30, 200, 1500, False, BruteForce, 1),
    ],
)
def test_search_finds_the_nearest(rank, columns, count, manhattan, kind, least):
    flat = np.random.default_rng(0).normal(size=(count + 200, rank))
    rows = shapes.lifted(shapes.Shape(flat, None), columns).rows + np.float32(100)
    points, queries = rows[:count], rows[count:]
    index = Index(manhattan).add(points[:-100]).add(points)
    near, gap = index.query(queries, 10)
    exact = cdist(queries, points, "cityblock" if manhattan else "euclidean")
    assert isinstance(index._segments[0].searcher, kind)
    np.testing.assert_allclose(gap, np.take_along_axis(exact, near, axis=1), rtol=1e-5)
    assert (near[:, :, None] == exact.argsort()[:, None, :10]).any(axis=2).mean() >= least


@pytest.mark.parametrize("manhattan", [False, True])
@pytest.mark.parametrize("count", [0, 1, 5, 32, 33, 64, 65, 700])
@pytest.mark.parametrize("columns", [1, 3, 12])
def test_the_tree_is_exact_on_ties_and_sorted_rows(rng, columns, count, manhattan):
    points = np.sort(rng.integers(6, size=(count, columns)), axis=0).astype(np.float32)
    points[::3] += rng.normal(size=points[::3].shape).astype(np.float32)
    queries, before = rng.integers(-2, 8, size=(60, columns)).astype(np.float32), points.copy()
    near, gap = KDTree(points, manhattan).query(points, queries, 40)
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
    index = Index().add(points).build()
    assert isinstance(index._segments[0].searcher, ProjectedTree)
    exact = cdist(points[:60], points).argsort()[:, :5]
    np.testing.assert_array_equal(index.query(points[:60], 5)[0], exact)


@pytest.mark.parametrize("manhattan", [False, True])
def test_listed_points_find_their_own_nearest(manhattan):
    """Some differ only off the axes, and the last block is shorter than a list."""
    rng = np.random.default_rng(0)
    points = np.pad(rng.normal(size=(BLOCK + 5, 14)), ((0, 0), (0, 50))).astype(np.float32)
    points[:40] = np.pad(rng.normal(size=(40, 50)), ((0, 0), (14, 0))) + np.float32(5) * (
        np.arange(64) >= 14
    )
    index = Index(manhattan).add(points)
    near, gap = (found[:400] for found in index.query_own(np.arange(len(points)), 9))
    assert isinstance(index._segments[0].searcher, InvertedFile)
    exact = cdist(points[:400], points, "cityblock" if manhattan else "euclidean")
    np.fill_diagonal(exact, np.inf)
    np.testing.assert_allclose(gap, np.take_along_axis(exact, near, axis=1), rtol=1e-5)
    hits = (near[:, :, None] == exact.argsort()[:, None, :9]).any(axis=2)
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


@pytest.mark.parametrize("with_tuning", [False, True])
def test_an_unpacked_index_gives_the_same_answers(rng, with_tuning):
    points = rng.normal(size=(3300, 16)).astype(np.float32)
    index = Index().add(points[:3000]).build().add(points[:3200])
    meta, arrays = index.pack(with_tuning)
    assert bool(arrays) == with_tuning
    unpacked = Index().unpack(points[:3200], json.loads(json.dumps(meta)), arrays)
    np.testing.assert_equal(unpacked.query(points[3200:], 5), index.query(points[3200:], 5))


def test_an_unpacked_index_is_built_once_and_only_to_search(rng, monkeypatch):
    points = rng.normal(size=(3000, 16)).astype(np.float32)
    index = Index().add(points).build()
    monkeypatch.setattr(InvertedFile, "unpack", unpack := Mock(wraps=InvertedFile.unpack))
    unpacked = Index().unpack(points, *index.pack())
    sent = pickle.loads(pickle.dumps(unpacked))
    np.testing.assert_equal(sent.pack(), index.pack())
    assert unpack.call_count == 0
    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(lambda _: sent.query(points[:50], 5), range(8)))
    assert unpack.call_count == 1
    np.testing.assert_equal(answers, [index.query(points[:50], 5)] * 8)


def test_removed_points_are_not_found(rng):
    points = rng.normal(size=(300, 3))
    index = Index().add(points).remove(points[100:])
    assert index.n_points == 200
    np.testing.assert_array_equal(
        index.query(points, 1)[0].T[0], cdist(points, points[100:]).argmin(1)
    )


def test_a_new_kind_of_searcher_needs_only_query(rng, monkeypatch):
    class Sorting(Searcher):
        def query(self, points, queries, k):
            distances = cdist(queries, points)
            return distances.argsort()[:, :k], np.sort(distances)[:, :k]

    monkeypatch.setattr("daskmm.manifold.neighbors.index.new_searcher", lambda *_: Sorting())
    points, rows = rng.normal(size=(220, 3)), np.arange(220)
    index = Index().add(points[:200]).add(points).widened(2)
    index = Index().unpack(points, *index.pack())
    expected = cdist(points, points).argsort()[:, 1:5]
    np.testing.assert_array_equal(index.query_own(rows, 4)[0], expected)


def with_missing_values(rows, where, code):
    """The rows with ``code`` for a missing value in the first row, in most rows, or in any cell."""
    rng, rows = np.random.default_rng(1), rows.copy()
    if where == "any cell":
        rows[:, :4][rng.random((len(rows), 4)) < 0.2] = code
    else:
        rows[0 if where == "first row" else rng.random(len(rows)) < 0.6, 3] = code
    return rows


@pytest.mark.parametrize("where", ["first row", "most rows", "any cell"])
@pytest.mark.parametrize("code", [1e12, 1e20])
@pytest.mark.parametrize(("rank", "count"), [(20, 1000), (20, 2500), (3, 2500)])
def test_a_huge_code_for_missing_values_spoils_no_neighbors(rank, count, code, where):
    flat = np.random.default_rng(0).normal(size=(count, rank))
    points = with_missing_values(shapes.lifted(shapes.Shape(flat, None), 60).rows, where, code)
    _, distances = Index().add(points).query(points[:200], 10)
    tenth = np.sort(cdist(points[:200], points), axis=1)[:, 9:10]
    assert (distances <= tenth * (1 + 1e-5)).mean() >= 0.97


def with_huge_values(kind, count):
    """Counts of words, and in two columns the huge values of this kind."""
    rng = np.random.default_rng(0)
    rows = rng.poisson(0.5 / np.arange(1, 1101) ** 0.7, (count, 1100)).astype(float)
    is_hit, seconds = rng.random((count, 2)), rng.integers(count, size=(count, 2))
    rows[:, [7, 600]] += {
        "a constant": [1e9, 0],
        "codes": np.where(is_hit < 0.3, [1e12, -1e20], 0),
        "a rare code": np.where(is_hit < 0.001, 1e9, 0),
        "timestamps": (1.7e9 + seconds) * [1, 0],
        "some timestamps": np.where(is_hit < 0.1, 1.7e12 + 100 * seconds, 0),
    }[kind]
    return rows


@pytest.mark.parametrize(
    "kind", ["a constant", "codes", "a rare code", "timestamps", "some timestamps"]
)
@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
@pytest.mark.parametrize(("count", "least"), [(600, 1), (2600, 0.97)])
def test_huge_values_spoil_no_neighbors_of_sparse_rows(kind, metric, count, least):
    rows = with_huge_values(kind, count)
    points, asked = sparse.csr_array(rows), np.r_[:80, np.argsort(rows[:, 7])[-20:]]
    index = Index(metric == "cityblock").add(points[:-100]).add(points)
    neighbors, distances = index.query(points[asked], 10)
    exact = cdist(rows[asked], rows, metric)
    np.testing.assert_allclose(distances, np.take_along_axis(exact, neighbors, 1), rtol=1e-5)
    is_right = distances <= np.sort(exact)[:, 9:10] * (1 + 1e-5)
    assert min(is_right[:80].mean(), is_right[80:].mean()) >= least


@pytest.mark.parametrize("smooth", [False, True])
def test_a_glitch_in_the_first_row_changes_no_group(smooth):
    if smooth:
        shape = shapes.lifted(shapes.roll(1400, 5), 100)
    else:
        shape = shapes.Shape(*make_blobs(1500, 100, centers=6, cluster_std=12, random_state=0))
    labels = IMMIsomap().fit_predict(with_missing_values(shape.rows, "first row", 1e12))
    assert adjusted_rand_score(IMMIsomap().fit_predict(shape.rows)[1:], labels[1:]) >= 0.95
