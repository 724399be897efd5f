"""t-SNE's attraction between nearest neighbors, and placing new rows in a finished layout."""

import numpy as np

from daskmm.base.arrays import Array
from daskmm.compiled import sum_kernel
from daskmm.manifold.embed.repulsion import Field, push_at

LINKS = 16  # Neighbors that attract a row. They fill a vector register.
# A neighbor's weight depends on its rank alone. That needs no search for a perplexity, and keeps as
# many true neighbors together on the map. Equal weights would lose 0.03 of recall.
WEIGHTS = (np.arange(1, LINKS + 1) ** -0.7).astype(np.float32)
WEIGHTS /= WEIGHTS.sum()
_SETTLING_STEPS = 12  # A single row is at rest by then.
_BLOCK = 64  # Rows whose links are gathered at once, so that the arithmetic vectorizes.


def links_of(neighbors: Array) -> Array:
    """Each row's first `LINKS` neighbors. Padding (-1) becomes the row itself, with no pull."""
    itself = np.arange(len(neighbors))[:, None]
    return np.where(neighbors[:, :LINKS] < 0, itself, neighbors[:, :LINKS]).astype(np.uint32)


@sum_kernel
def attraction(links: Array, first: int, positions: Array) -> Array:
    """The attraction (rows, 2) that some rows' links cause among all float32 ``positions``.

    ``links`` is (some rows, `LINKS`), and ``links[i]`` holds the neighbors of row ``first + i``.
    Each end of a link gets half of its force.
    """
    force = np.zeros_like(positions)
    # Viewed as complex numbers, x and y are read or added in one operation.
    packed_positions = positions.view(np.complex64)
    packed_force = force.view(np.complex64)
    flat_links = links.ravel()
    ends = np.empty((_BLOCK * LINKS, 2), np.float32)
    packed_ends = ends.view(np.complex64)
    for start in range(0, len(links), _BLOCK):
        count, block_links = min(_BLOCK, len(links) - start), flat_links[start * LINKS :]
        for at in range(count * LINKS):
            packed_ends[at, 0] = packed_positions[block_links[at], 0]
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
            packed_force[block_links[at], 0] += packed_ends[at, 0]
    return force


@sum_kernel
def settle(neighbors: Array, positions: Array, zoom: float, field: Field) -> Array:
    """Place new rows in a finished layout, each on its own. Returns positions (new rows, 2).

    ``neighbors`` (new rows, k) indexes ``positions``, and is padded with -1. A row starts at the
    neighbor that has most of its other neighbors close by, and follows their attraction and the
    layout's repulsion. ``field`` is that repulsion, computed for ``positions * zoom``.
    """
    settled, ends = np.empty((len(neighbors), 2)), np.empty((3, LINKS))
    for row in range(len(neighbors)):
        count = 0
        for neighbor in neighbors[row]:
            if neighbor >= 0 and count < LINKS:
                ends[0, count] = zoom * positions[neighbor, 0]
                ends[1, count] = zoom * positions[neighbor, 1]
                ends[2, count], count = WEIGHTS[count], count + 1
        x = y = greatest = 0.0
        for slot in range(count):
            _, _, stiffness = _pull(ends, count, ends[0, slot], ends[1, slot])
            if stiffness > greatest:
                x, y, greatest = ends[0, slot], ends[1, slot], stiffness
        for _ in range(_SETTLING_STEPS):
            fx, fy, stiffness = _pull(ends, count, x, y)
            px, py = push_at(field, x, y)
            x, y = x + (fx + px) / stiffness, y + (fy + py) / stiffness
        settled[row, 0], settled[row, 1] = x / zoom, y / zoom
    return settled


@sum_kernel
def _pull(ends: Array, count: int, x: float, y: float) -> tuple[float, float, float]:
    """The attraction (fx, fy) at a point, and its stiffness: the sum of the springs' strengths.

    The first ``count`` columns of ``ends`` hold each neighbor's x, y and weight.
    """
    fx = fy = stiffness = 0.0
    for slot in range(count):
        dx, dy = ends[0, slot] - x, ends[1, slot] - y
        pull = ends[2, slot] / (1 + dx * dx + dy * dy)
        fx, fy, stiffness = fx + pull * dx, fy + pull * dy, stiffness + pull
    return fx, fy, stiffness
