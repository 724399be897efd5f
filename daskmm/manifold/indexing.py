"""Picking and grouping row numbers."""

from collections.abc import Iterator

import numpy as np

from daskmm.arrays import Array

MEDIAN_SAMPLE = 500  # Enough items for a median or a mean, at a cost that does not grow.
_SPARSE = 16  # Where numbers are rarer than one in this many, sorting them is cheaper.


def distinct(numbers: Array) -> tuple[Array, Array]:
    """The different values of ``numbers`` from 0 up, ascending, and each one's place among them.

    It does without the sorting or hashing of `numpy.unique`.
    """
    top = int(numbers.max(initial=0))
    if top > _SPARSE * numbers.size:
        values, places = np.unique(numbers, return_inverse=True)
        return values.astype(np.int64), places
    present = np.zeros(top + 1, bool)
    present[numbers] = True
    return np.flatnonzero(present), (np.cumsum(present) - 1)[numbers]


def by_label(labels: Array) -> Iterator[tuple[int, Array]]:
    """Each label that occurs, with the positions that hold it, ascending."""
    order = np.argsort(labels, kind="stable")
    values, starts = np.unique(labels[order], return_index=True)
    return zip(values.tolist(), np.split(order, starts[1:]), strict=False)


def split_by(labels: Array, count: int) -> list[Array]:
    """For each label below ``count``, the positions that hold it, ascending."""
    order = np.argsort(labels.astype(np.min_scalar_type(count)), kind="stable")
    return np.split(order, np.cumsum(np.bincount(labels, minlength=count))[:-1])


def evenly(items: Array, most: int) -> Array:
    """At most ``most`` of ``items``, evenly spaced."""
    return items if len(items) <= most else items[np.arange(most) * len(items) // most]
