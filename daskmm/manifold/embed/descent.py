"""The layout that keeps neighbors: t-SNE's forces, in a frame that keeps the large distances."""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from daskmm.arrays import Array
from daskmm.compiled import sum_kernel
from daskmm.manifold import tasks
from daskmm.manifold.embed.attraction import attraction, links_of
from daskmm.manifold.embed.repulsion import repulsion
from daskmm.manifold.neighbors.nearest_lists import by_locality

STEPS, LEASHED_STEPS = 240, 100
LEASH = 0.019  # How far old rows may move (RMS), over the map's radius.
# The attraction falls from this to 1 in so many steps, so that groups gather.
_EXAGGERATION, _EARLY_STEPS = 10.0, 80
_HEAD_START = 1.5  # From a former layout, the steps are fewer by this factor.
_FRAME_PULL = 0.03  # The share of the way to its place in the frame that a row goes in each step.
_MOMENTUM, _LONGEST_STEP = 0.8, 5.0
_START = 15.0  # The first radius. From a small one, steps are spent on growing.
_ROWS_PER_TASK = 32768  # Their attraction takes about as long as the grid.


class _Motion(NamedTuple):
    positions: Array
    velocity: Array
    gains: Array


def lay_out(near: Array, frame: Array, start: Array | None = None) -> Array:
    """Positions for rows with the neighbors ``near``, from ``start`` or else from the frame."""
    steps = np.arange(0, STEPS, 1 if start is None else _HEAD_START)
    exaggerations = np.interp(steps, [0, _EARLY_STEPS], [_EXAGGERATION, 1])
    start = _START * _unit(frame) if start is None else start
    return _descend(near, frame, start, exaggerations, start[:0])


def refine(near: Array, frame: Array, start: Array, n_old: int) -> Array:
    """Let all rows settle. The first ``n_old`` keep within `LEASH`, but for a zoom and a shift."""
    return _descend(near, frame, start, np.ones(LEASHED_STEPS), start[:n_old])


def _descend(near: Array, frame: Array, start: Array, exaggerations: Array, held: Array) -> Array:
    order, place, lists = by_locality(near)
    links, positions = links_of(lists), (start - start.mean(axis=0)).astype(np.float32)[order]
    firsts = np.linspace(0, len(links), -(-len(links) // _ROWS_PER_TASK) + 1).astype(int).tolist()
    forces = [partial(attraction, links[a:b], a) for a, b in pairwise(firsts)]
    old = np.flatnonzero(order < len(held))
    leash = old, _unit(held)[order[old]] if len(held) else positions[:0]
    step = partial(_step, _unit(frame)[order], leash, exaggerations)
    motion = _Motion(positions, np.zeros_like(positions), np.ones_like(positions))
    rounds = tasks.rounds if len(forces) > 1 else tasks.rounds_in_turn
    settled: _Motion = rounds([repulsion, *forces], step, motion, len(exaggerations))
    return settled.positions[place].astype(np.float64)


def _unit(positions: Array) -> Array:
    """Centered, and with a radius of 1."""
    centered = positions - positions.mean(axis=0)
    radius = np.sqrt(np.square(centered).sum(axis=1).mean())
    return np.ascontiguousarray(centered / (radius or 1), np.float32)


def _step(
    frame: Array,
    leash: tuple[Array, Array],
    exaggerations: Array,
    at: int,
    motion: _Motion,
    *forces: Array,
) -> _Motion:
    pull = sum(forces[2:], forces[1])
    positions, velocity, gains, pull, push = (each.ravel() for each in (*motion, pull, forces[0]))
    flat = _advance(positions, velocity, gains, pull, push, frame.ravel(), exaggerations[at])
    moved = _Motion(*(each.reshape(-1, 2) for each in flat))
    if len(leash[0]):
        _tether(moved.positions, *leash)
    return moved


@sum_kernel
def _advance(
    positions: Array,
    velocity: Array,
    gains: Array,
    pull: Array,
    push: Array,
    frame: Array,
    exaggeration: float,
) -> tuple[Array, Array, Array]:
    """One step with momentum and Jacobs's gains, and then toward the frame at the layout's size."""
    f, weak = np.float32, np.float32(1 / exaggeration)
    moved, speed, gained = np.empty_like(positions), np.empty_like(positions), np.empty_like(gains)
    squares = f(0)
    for at in range(len(positions)):
        force = pull[at] + weak * push[at]
        gain = gains[at] + f(0.2) if force * velocity[at] > 0 else gains[at] * f(0.8) + f(0.01)
        step = f(_MOMENTUM) * velocity[at] + gain * force
        step = min(max(step, f(-_LONGEST_STEP)), f(_LONGEST_STEP))
        moved[at], speed[at], gained[at] = positions[at] + step, step, gain
        squares += moved[at] * moved[at]
    radius = f(np.sqrt(2 * squares / len(positions)))
    for at in range(len(positions)):
        moved[at] += f(_FRAME_PULL) * (radius * frame[at] - moved[at])
    return moved, speed, gained


@sum_kernel
def _tether(positions: Array, rows: Array, held: Array) -> None:
    """Draw ``rows`` back to within `LEASH` of the best zoom and shift of ``held``."""
    x = y = zoom = squares = 0.0
    for at in range(len(rows)):
        a, b = np.float64(positions[rows[at], 0]), np.float64(positions[rows[at], 1])
        x, y, squares = x + a, y + b, squares + a * a + b * b
        zoom += a * held[at, 0] + b * held[at, 1]
    x, y, zoom = x / len(held), y / len(held), zoom / len(held)
    strayed = np.sqrt(max(squares / len(held) - x * x - y * y - zoom * zoom, 1e-30))
    back = max(0.0, 1 - LEASH * zoom / strayed)
    for at in range(len(rows)):
        row = np.uint64(rows[at])
        positions[row, 0] += back * (x + zoom * held[at, 0] - positions[row, 0])
        positions[row, 1] += back * (y + zoom * held[at, 1] - positions[row, 1])
