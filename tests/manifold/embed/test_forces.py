"""t-SNE's forces against their definitions, summed pair by pair."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from daskmm.manifold.embed import descent
from daskmm.manifold.embed.attraction import LINKS, WEIGHTS, attraction, links_of, settle
from daskmm.manifold.embed.frame import principal_frame
from daskmm.manifold.embed.repulsion import CELL, field_of, push_at, repulsion
from tests.manifold.lives import DIGITS, moved, nearest_lists, recall


def clumps(rng, count=700):
    centers = rng.normal(0, 15, (6, 2))
    return (centers[rng.integers(6, size=count)] + rng.normal(0, 3, (count, 2))).astype(np.float32)


def exact_push(points, positions):
    def weights(apart):
        return 1 / (1 + np.square(apart).sum(axis=2, dtype=np.float64))

    normalizer = weights(positions[:, None] - positions).sum() - len(positions)
    apart = points[:, None] - positions
    return len(positions) * (weights(apart)[..., None] ** 2 * apart).sum(axis=1) / normalizer


def test_attraction_is_that_of_every_link_however_the_rows_are_cut(rng):
    positions, near = clumps(rng, 150), rng.integers(150, size=(150, 20))
    near[::7, 9:] = -1
    exact = np.zeros((150, 2))
    for row, slot in zip(*np.nonzero(near[:, :LINKS] >= 0), strict=True):
        apart = positions[near[row, slot]] - positions[row]
        pull = WEIGHTS[slot] / 2 * apart / (1 + apart @ apart)
        exact[row] += pull
        exact[near[row, slot]] -= pull
    links = links_of(near)
    assert_allclose(attraction(links, 0, positions), exact, atol=1e-6)
    parts = [attraction(links[a:b], a, positions) for a, b in ((0, 1), (1, 65), (65, 150))]
    assert_allclose(sum(parts), exact, atol=1e-6)


@pytest.mark.parametrize("cell", [CELL, CELL / 2, CELL / 4])
def test_repulsion_nears_the_sum_over_all_pairs_as_the_cells_shrink(cell, rng, monkeypatch):
    """The usual cells are coarse for speed: single forces are off by up to a fifth."""
    monkeypatch.setattr("daskmm.manifold.embed.repulsion.CELL", cell)
    positions = clumps(rng)
    exact = exact_push(positions, positions)
    assert np.linalg.norm(repulsion(positions) - exact) < cell / 3 * np.linalg.norm(exact)


@pytest.mark.parametrize("scale", [(0, 0), (1, 0), (1e3, 1e3)], ids=["point", "line", "wide"])
def test_any_extent_has_a_small_finite_field(scale):
    field = field_of(clumps(np.random.default_rng(0)) * np.float32(scale))
    assert max(field.push.shape) < 600
    assert np.isfinite(field.push).all()
    assert np.abs(push_at(field, -1e9, 1e9)).max() == 0


def test_a_new_row_comes_to_rest_where_its_forces_cancel(rng):
    positions = clumps(rng)
    near = nearest_lists(positions)[0][:100]
    field = field_of(positions)
    rest = settle(near, positions.astype(np.float64) / 2, 2.0, field) * 2
    apart = positions[near[:, :LINKS]] - rest[:, None]
    pull = (WEIGHTS[:, None] * apart / (1 + np.square(apart).sum(axis=2, keepdims=True))).sum(1)
    push = np.array([push_at(field, x, y) for x, y in rest])
    assert np.median(np.abs(pull + push)) < 0.05 * np.median(np.abs(push))


def test_old_rows_keep_within_the_leash_however_wrong_they_lie(rng):
    rows, start = rng.normal(size=(300, 5)), clumps(rng, 300).astype(np.float64)
    settled = descent.refine(nearest_lists(rows)[0], rows[:, :2], start, 250)[:250]
    old, settled = start[:250] - start[:250].mean(axis=0), settled - settled.mean(axis=0)
    zoom = (settled * old).sum() / np.square(old).sum()
    assert moved(old, settled / zoom) == pytest.approx(descent.MAX_OLD_MOVEMENT, rel=0.01)


def test_strands_do_not_line_up_along_the_grid(rng):
    walk = rng.normal(size=(2000, 8)).cumsum(axis=0)
    near = nearest_lists(walk)[0]
    positions = descent.lay_out(near, principal_frame(walk, rng))
    angles = np.angle((positions[near[:, :10]] - positions[:, None]) @ [1, 1j])
    assert np.cos(4 * angles).mean() < 0.15  # It is 1 if all links run along the axes.


def test_one_far_row_does_not_spoil_the_layout(rng):
    def kept(rows):
        return recall(rows, descent.lay_out(nearest_lists(rows)[0], principal_frame(rows, rng)))

    rows = DIGITS[:1000]
    assert kept(np.vstack([rows, 1e4 * rows[:1]])) > kept(rows) - 0.02
