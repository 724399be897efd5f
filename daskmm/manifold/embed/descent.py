"""The t-SNE layout: gradient descent on its attraction and repulsion.

Each step also pulls the rows a little towards the *frame*: positions (rows, 2) that show the data's
large distances, which t-SNE alone would lose.
"""

from collections.abc import Callable
from functools import partial
from itertools import chain, pairwise
from math import ceil

import numpy as np

from daskmm.base.arrays import Array
from daskmm.compiled import sum_kernel
from daskmm.manifold import tasks
from daskmm.manifold.embed.attraction import attraction, links_of
from daskmm.manifold.embed.repulsion import repulsion
from daskmm.manifold.neighbors.nearest_lists import by_locality

# Half as many steps, of a layout or of a review, would each lose about 0.01 of recall.
STEPS, REFINING_STEPS = 140, 60
# How far old rows may move (root mean square), as a share of the map's radius. That is just under
# the 2% that users are promised. Holding them quite still would lose 0.06 to 0.09 of recall.
MAX_OLD_MOVEMENT = 0.019
# Early exaggeration: the attraction's factor falls from this to 1 over so many steps. It gathers
# each group in one place before the groups push each other apart.
_EXAGGERATION, _EARLY_STEPS = 8.0, 35
# The share of the way to its place in the frame that a row goes in each step. It costs about 0.01
# of recall, and adds 0.06 to 0.2 to the rank correlation of distances.
_FRAME_PULL = 0.03
_MOMENTUM = 0.85  # A little over t-SNE's usual 0.8, since there are far fewer steps.
# A gain rises by the first while force and velocity agree, and else shrinks by the second.
# They too are a little bolder than t-SNE's usual 0.2 and 0.8.
_GAIN_RISE, _GAIN_DECAY = 0.3, 0.9
_RADIUS = 3.1  # The forces give n rows a radius of about this many times the fourth root of n.
# The start's share of that radius. From a smaller start, most steps would be spent on growing, and
# from a larger one more rows stay stranded in the wrong group.
_START_SHARE = 0.7
_ROWS_PER_TASK = 32768  # The attraction of so many rows takes about as long as the repulsion.


def usual_radius(count: int) -> float:
    """The root mean square radius that the forces give to a layout of so many rows."""
    return float(_RADIUS * count**0.25)


def lay_out(neighbors: Array, frame: Array, start: Array | None = None) -> Array:
    """Positions (rows, 2) for rows with these ``neighbors`` (rows, k), nearest first.

    The descent begins at the positions ``start``, or else at the frame.
    """
    exaggerations = np.interp(np.arange(STEPS), [0, _EARLY_STEPS], [_EXAGGERATION, 1])
    if start is None:
        start = _START_SHARE * usual_radius(len(frame)) * _standardized(frame)
    return tasks.on_worker(_descend, neighbors, frame, start, exaggerations, start[:0])


def refine(neighbors: Array, frame: Array, start: Array, n_old: int) -> Array:
    """Improve the positions ``start`` (rows, 2), while the first ``n_old`` rows hardly move.

    Apart from a common zoom and shift, those move by at most `MAX_OLD_MOVEMENT`.
    """
    exaggerations = np.ones(REFINING_STEPS)
    return tasks.on_worker(_descend, neighbors, frame, start, exaggerations, start[:n_old])


def _descend(
    neighbors: Array, frame: Array, start: Array, exaggerations: Array, old_positions: Array
) -> Array:
    """Take one step for each of ``exaggerations``. The first rows stay near ``old_positions``.

    Rows are sorted meanwhile so that neighbors are close in memory.
    """
    order, sorted_position, sorted_neighbors = by_locality(neighbors)
    links = links_of(sorted_neighbors)
    positions = (start - start.mean(axis=0)).astype(np.float32)[order]
    n_tasks = ceil(len(links) / _ROWS_PER_TASK)
    task_starts = np.linspace(0, len(links), n_tasks + 1).astype(int).tolist()
    forces = [partial(attraction, links[a:b], a) for a, b in pairwise(task_starts)]
    old = np.flatnonzero(order < len(old_positions))
    shown = _standardized(old_positions)[order[old]] if len(old) else positions[:0]
    frame = _standardized(frame)[order]
    velocity, gains = np.zeros_like(positions), np.ones_like(positions)
    # A small map's forces take less time than scheduling them, so they share one task.
    jobs = [[repulsion, *forces]] if len(forces) == 1 else [[one] for one in (repulsion, *forces)]
    for exaggeration in exaggerations:
        results = tasks.parallel_map(_forces_at, (positions,), jobs, local=True)
        push, *pulls = chain.from_iterable(results)
        force = sum(pulls, push * np.float32(1 / exaggeration))
        _advance(*(each.ravel() for each in (positions, velocity, gains, force, frame)))
        if len(old):
            _limit_movement(positions, old, shown)
    settled: Array = positions[sorted_position].astype(np.float64)
    return settled


def _forces_at(positions: Array, forces: list[Callable[[Array], Array]]) -> list[Array]:
    return [force(positions) for force in forces]


def _standardized(positions: Array) -> Array:
    """The positions in float32, centered, and scaled to a root mean square radius of 1."""
    centered = positions - positions.mean(axis=0)
    radius = np.sqrt(np.square(centered).sum(axis=1).mean())
    return np.ascontiguousarray(centered / (radius or 1), np.float32)


@sum_kernel
def _advance(positions: Array, velocity: Array, gains: Array, force: Array, frame: Array) -> None:
    """One step with momentum and adaptive gains (Jacobs), then a pull towards the scaled frame.

    All arrays are flattened from (rows, 2). The first three are changed in place.
    """
    f32, squares = np.float32, np.float32(0)
    for at in range(len(positions)):
        if force[at] * velocity[at] > 0:
            gains[at] += f32(_GAIN_RISE)
        else:
            gains[at] *= f32(_GAIN_DECAY)
        velocity[at] = f32(_MOMENTUM) * velocity[at] + gains[at] * force[at]
        positions[at] += velocity[at]
        squares += positions[at] * positions[at]
    radius = f32(np.sqrt(2 * squares / len(positions)))
    for at in range(len(positions)):
        positions[at] += f32(_FRAME_PULL) * (radius * frame[at] - positions[at])


@sum_kernel
def _limit_movement(positions: Array, rows: Array, old_positions: Array) -> None:
    """Pull ``positions[rows]`` back, in place, until they have moved by at most `MAX_OLD_MOVEMENT`.

    Movement is measured from the standardized ``old_positions``, zoomed and shifted to fit best.
    """
    x = y = zoom = squares = 0.0
    for at in range(len(rows)):
        a, b = np.float64(positions[rows[at], 0]), np.float64(positions[rows[at], 1])
        x, y, squares = x + a, y + b, squares + a * a + b * b
        zoom += a * old_positions[at, 0] + b * old_positions[at, 1]
    x, y, zoom = x / len(old_positions), y / len(old_positions), zoom / len(old_positions)
    movement = np.sqrt(max(squares / len(old_positions) - x * x - y * y - zoom * zoom, 1e-30))
    pull_back = max(0.0, 1 - MAX_OLD_MOVEMENT * zoom / movement)
    for at in range(len(rows)):
        row = np.uint64(rows[at])
        positions[row, 0] += pull_back * (x + zoom * old_positions[at, 0] - positions[row, 0])
        positions[row, 1] += pull_back * (y + zoom * old_positions[at, 1] - positions[row, 1])
