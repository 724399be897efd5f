"""Picking and grouping row numbers."""

from collections.abc import Iterator, Mapping

import numpy as np

from daskmm.base.arrays import Array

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


def relabeled(labels: Array, ids: Mapping[int, int]) -> Array:
    """Each label replaced by its entry in ``ids``. A label that has none becomes -1."""
    table = np.full(max([labels.max(initial=0), *ids]) + 2, -1)
    table[list(ids)] = list(ids.values())
    replaced: Array = table[labels]
    return replaced


def commonest(values: Array, labels: Array) -> Array:
    """A table that gives, for each label from -1 up, the commonest value of its rows, or -1."""
    width = int(values.max(initial=0)) + 2
    pairs, counts = np.unique((labels + 1) * width + values + 1, return_counts=True)
    pairs = pairs[np.argsort(counts, kind="stable")]
    table = np.full(labels.max(initial=0) + 2, -1)
    table[pairs // width - 1] = pairs % width - 1  # Of several writes to a place, the last counts.
    return table


def share_changed(before: Array, after: Array) -> float:
    """The share of rows whose label differs, or 0 if there are no rows."""
    return int(np.count_nonzero(before != after)) / max(len(before), 1)
