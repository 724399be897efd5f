"""t-SNE's attraction along the lists of nearest neighbors, and the rest that it gives a new row."""

import numpy as np

from daskmm.arrays import Array
from daskmm.compiled import sum_kernel
from daskmm.manifold.embed.repulsion import Field, push_at

LINKS = 16  # Neighbors that attract a row. They fill a vector register.
# Weights by rank alone need no search for a perplexity, and keep as many neighbors.
WEIGHTS = (np.arange(1, LINKS + 1) ** -0.7).astype(np.float32)
WEIGHTS /= WEIGHTS.sum()
_SETTLING_STEPS = 12  # A single row is at rest by then.
_BLOCK = 64  # Rows whose links are gathered at once, so that the arithmetic vectorizes.


def links_of(near: Array) -> Array:
    """Lists in which padding is the row itself, which pulls it nowhere."""
    own = np.arange(len(near))[:, None]
    return np.where(near[:, :LINKS] < 0, own, near[:, :LINKS]).astype(np.uint32)


@sum_kernel
def attraction(links: Array, first: int, positions: Array) -> Array:
    """The forces on all rows from the ``links`` of those from ``first`` on. Both ends feel half."""
    force = np.zeros_like(positions)
    pairs, pulls, flat = positions.view(np.complex64), force.view(np.complex64), links.ravel()
    ends = np.empty((_BLOCK * LINKS, 2), np.float32)
    gathered = ends.view(np.complex64)
    for start in range(0, len(links), _BLOCK):
        count, own = min(_BLOCK, len(links) - start), flat[start * LINKS :]
        for at in range(count * LINKS):
            gathered[at, 0] = pairs[own[at], 0]
        for row in range(count):
            x, y = positions[first + start + row, 0], positions[first + start + row, 1]
            fx = fy = np.float32(0)
            for slot in range(links.shape[1]):
                link = np.uint64(row * LINKS + slot)
                dx, dy = x - ends[link, 0], y - ends[link, 1]
                pull = WEIGHTS[slot] / (np.float32(2) + np.float32(2) * (dx * dx + dy * dy))
                ends[link, 0], ends[link, 1] = pull * dx, pull * dy
                fx, fy = fx + pull * dx, fy + pull * dy
            force[first + start + row, 0] -= fx
            force[first + start + row, 1] -= fy
        for at in range(count * LINKS):
            pulls[own[at], 0] += gathered[at, 0]
    return force


@sum_kernel
def settle(lists: Array, positions: Array, zoom: float, field: Field) -> Array:
    """Where each row comes to rest alone, among its ``lists`` of ``positions``, padded with -1.

    It starts at the neighbor that has most of the others around it. The field is that of the
    positions times ``zoom``.
    """
    rest, ends = np.empty((len(lists), 2)), np.empty((3, LINKS))
    for row in range(len(lists)):
        count = 0
        for other in lists[row]:
            if other >= 0 and count < LINKS:
                ends[0, count], ends[1, count] = (
                    zoom * positions[other, 0],
                    zoom * positions[other, 1],
                )
                ends[2, count], count = WEIGHTS[count], count + 1
        x = y = most = 0.0
        for slot in range(count):
            _, _, total = _pull(ends, count, ends[0, slot], ends[1, slot])
            if total > most:
                x, y, most = ends[0, slot], ends[1, slot], total
        for _ in range(_SETTLING_STEPS):
            fx, fy, total = _pull(ends, count, x, y)
            px, py = push_at(field, x, y)
            dx, dy = (fx + px) / total, (fy + py) / total
            short = 1 / max(1.0, np.sqrt(dx * dx + dy * dy))
            x, y = x + short * dx, y + short * dy
        rest[row, 0], rest[row, 1] = x / zoom, y / zoom
    return rest


@sum_kernel
def _pull(ends: Array, count: int, x: float, y: float) -> tuple[float, float, float]:
    """The attraction at a point, and its stiffness."""
    fx = fy = total = 0.0
    for slot in range(count):
        dx, dy = ends[0, slot] - x, ends[1, slot] - y
        pull = ends[2, slot] / (1 + dx * dx + dy * dy)
        fx, fy, total = fx + pull * dx, fy + pull * dy, total + pull
    return fx, fy, total
