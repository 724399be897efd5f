"""Guests: rows past the sample, of which only a place among a few kept rows is remembered.

Hosts are kept rows, not anchors, so a guest follows the map through any rebuild without being
read again.
"""

from dataclasses import dataclass

import numpy as np

from daskmm.arrays import Array
from daskmm.compiled import kernel, sum_kernel
from daskmm.manifold.neighbors.duplicates import UNSEEN
from daskmm.manifold.state.table import Table

HOSTS = 4  # The fewest that span a tangent of three dimensions.
_RIDGE = 1e-3  # Keeps the weights small where the hosts nearly line up.
_MOST_SHIFT = 4.0  # The weights' total change. More is a tangent that does not suit the hosts.


def no_guests() -> Table:
    return Table(
        print=np.empty(0, np.uint64),
        hosts=np.empty((0, HOSTS), np.int32),  # Kept rows. The first gives the label.
        weights=np.empty((0, HOSTS), np.float32),  # They add up to 1.
        stray=np.empty(0, bool),  # It lay on no sub-manifold, and stays unplaced.
    )


@kernel
def guest_code(numbers: Array) -> Array:
    """Guests' numbers as the codes below `UNSEEN`, and those codes as numbers again."""
    return UNSEEN - 1 - numbers


@dataclass(frozen=True)
class Neighbors:
    """Rows' nearest anchors (m, k), padded with -1, their distances, and the one that fits best."""

    near: Array
    gap: Array
    anchor: Array


def choose_hosts(found: Neighbors, group: Array) -> tuple[Array, Array]:
    """The best anchor and the next nearest of its group, weighed by inverse squared distance."""
    return _choose(found.near, found.gap, found.anchor, group)


@sum_kernel
def _choose(near: Array, gap: Array, best: Array, group: Array) -> tuple[Array, Array]:
    hosts, weights = np.empty((len(near), HOSTS), np.int64), np.zeros((len(near), HOSTS))
    for row in range(len(near)):
        count, total = 1, 0.0
        for slot in range(HOSTS):
            hosts[row, slot] = best[row]
        for slot in range(near.shape[1]):
            anchor = near[row, slot]
            if anchor == best[row]:
                at = 0
            elif anchor >= 0 and count < HOSTS and group[anchor] == group[best[row]]:
                at, count = count, count + 1
            else:
                continue
            hosts[row, at], weights[row, at] = anchor, max(gap[row, slot], 1e-100) ** -2
            total += weights[row, at]
        for slot in range(HOSTS):
            weights[row, slot] /= total
    return hosts, weights


@sum_kernel
def interpolate(
    queries: Array, points: Array, hosts: Array, tangents: Array, owners: Array, weights: Array
) -> None:
    """Correct ``weights`` in place, so that they give each query's place in its owner's tangent.

    The correction is the least one, counting each host by its weight, and is cut short where it
    would carry the query far past them. ``hosts`` index ``points``.
    """
    along = np.empty((tangents.shape[1], HOSTS))
    for row, owner in enumerate(owners):
        for axis in range(len(along)):
            for slot in range(HOSTS):
                total = 0.0
                for column in range(points.shape[1]):
                    step = points[hosts[row, slot], column] - queries[row, column]
                    total += step * tangents[owner, axis, column]
                along[axis, slot] = total
        _cancel(along, weights[row])


@sum_kernel
def _cancel(along: Array, weights: Array) -> None:
    """Bring ``along @ weights`` to zero, axis by axis, as Gram and Schmidt would."""
    misses, spread = np.zeros(len(along)), 0.0
    for axis in range(len(along)):
        for slot in range(HOSTS):
            misses[axis] += along[axis, slot] * weights[slot]
        for slot in range(HOSTS):
            along[axis, slot] -= misses[axis]
            spread += weights[slot] * along[axis, slot] ** 2
    gains = np.zeros(HOSTS)
    for axis in range(len(along)):
        variance = _RIDGE * spread + 1e-300
        for slot in range(HOSTS):
            variance += weights[slot] * along[axis, slot] ** 2
        for later in range(axis + 1, len(along)):
            shared = 0.0
            for slot in range(HOSTS):
                shared += weights[slot] * along[axis, slot] * along[later, slot] / variance
            misses[later] -= shared * misses[axis]
            for slot in range(HOSTS):
                along[later, slot] -= shared * along[axis, slot]
        for slot in range(HOSTS):
            gains[slot] -= along[axis, slot] / variance * misses[axis]
    shift = 0.0
    for slot in range(HOSTS):
        shift += abs(weights[slot] * gains[slot])
    for slot in range(HOSTS):
        weights[slot] *= 1 + gains[slot] * _MOST_SHIFT / max(shift, _MOST_SHIFT)


@kernel
def rows_needed(codes: Array, hosts: Array, n_kept: int) -> Array:
    """The kept rows that `blend` will look at, ascending."""
    needed = np.zeros(n_kept, np.bool_)
    for code in codes:
        for slot in range(HOSTS if code < 0 else 1):
            needed[hosts[guest_code(code), slot] if code < 0 else code] = True
    return np.flatnonzero(needed)


@sum_kernel
def blend(codes: Array, hosts: Array, weights: Array, positions: Array, labels: Array) -> Array:
    """Positions of kept rows and of guests, given by `guest_code`, from those of the kept rows.

    A guest whose hosts have since been parted stays with the first.
    """
    blended = np.empty((len(codes), positions.shape[1]))
    for row, code in enumerate(codes):
        guest = guest_code(code)
        first, parted = hosts[guest, 0] if code < 0 else code, code >= 0
        for slot in range(1, 0 if parted else HOSTS):
            parted |= labels[hosts[guest, slot]] != labels[first]
        for axis in range(positions.shape[1]):
            total = positions[first, axis]
            for slot in range(1, 0 if parted else HOSTS):
                step = positions[hosts[guest, slot], axis] - positions[first, axis]
                total += weights[guest, slot] * step
            blended[row, axis] = total
    return blended
