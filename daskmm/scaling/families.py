"""Families: columns that measure one thing in one unit, such as pixels, and so share a scale.

Names say which columns may be a family, as ``p0`` to ``p63`` do. Where the names leave a doubt,
as ``x1`` to ``x8`` do, the values decide.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from daskmm.base.arrays import Array

UNSCALED = -1
"""The family of a category's columns. They hold 0 or 1, and are on a common scale as they are."""

# The pixels of an 8 × 8 image. A table of unlike measurements without names is seldom as wide.
_MANY_COLUMNS = 64
# Next to each other, the columns of a family usually differ in spread by less than this factor.
_NEIGHBOR_RATIO = 2.5
# In a short family, no column's values are this many times as large as the median column's.
_SIZE_RATIO = 5
# Nor do any two differ in spread by this factor, unless neighbours correlate as a spectrum's do.
_SPREAD_RATIO, _SMOOTH_CORRELATION = 10, 0.9
# Ratings and small counts have up to this many values, and one of them may have two by chance.
_MANY_VALUES = 10
# Allowances for a sample of principal components: in their order, and in their means.
_RISE, _OFF_CENTER = 1.25, 0.25

_NUMBER = re.compile(r"-?\d+(?:[.,]\d+)?")
_FAMILY_NAME = re.compile(
    r".*\[\d+\]"  # A vector's elements.
    r"|(pca?|x_pca|component|dim|emb|embedding|pixel|px|band|wavelength)[\d\W_]+"
    r"|x?(\d{3,}|\d+[.,]\d+) ?(nm|cm-1)?",  # Wavelengths.
    re.IGNORECASE,
)
_COORDINATES = ["x", "y", "z"]
_CATEGORY_MARK = "=(other 1)"


def find_families(
    names: Sequence[str] | None, means: Array, deviations: Array, rows: Array
) -> Array:
    """For each column, the position of the first column of its family, or `UNSCALED`.

    A column that is like no other is a family of its own. `rows` is a sample of the table.
    """
    families = np.arange(len(means))
    for columns in _numbered_alike(names, len(means)):
        is_named = names is not None and _name_a_family([names[at] for at in columns])
        could_be = len(columns) > 2 or len(columns) == len(means)
        values = means[columns], deviations[columns], rows[:, columns]
        if is_named or (could_be and _have_like_values(*values)):
            families[columns] = columns[0]
    if names is not None:
        families[_category_columns(names)] = UNSCALED
    return families


def _numbered_alike(names: Sequence[str] | None, width: int) -> list[list[int]]:
    """The columns, grouped by their names without the numbers. Single letters form one group."""
    if names is None:
        return [list(range(width))]
    groups = defaultdict(list)
    for at, name in enumerate(names):
        groups["#" if len(name) == 1 else _NUMBER.sub("#", name)].append(at)
    return list(groups.values())


def _name_a_family(names: list[str]) -> bool:
    """Whether these names leave no doubt."""
    return sorted(map(str.lower, names)) == _COORDINATES or all(map(_FAMILY_NAME.fullmatch, names))


def _have_like_values(means: Array, deviations: Array, rows: Array) -> bool:
    """Whether columns look like principal components, or like pixels, spectra or embeddings.

    The first are centred and fall in spread. The others change little from one column to the
    next, and no column dwarfs the rest. Constant columns tell nothing, and are passed over.
    """
    varies = deviations > 0
    means, deviations = means[varies], deviations[varies]
    if len(deviations) < 2:
        return True
    steps = np.diff(np.log(deviations))
    if (steps < np.log(_RISE)).all() and (abs(means) < _OFF_CENTER * deviations).all():
        return True
    if rows.shape[1] >= _MANY_COLUMNS:
        dwarfs = 2 * max(deviations**2) > sum(deviations**2)
        return bool(np.median(abs(steps)) < np.log(_NEIGHBOR_RATIO) and not dwarfs)
    sizes = np.hypot(means, deviations)
    return bool(
        np.mean(abs(steps)) < np.log(_NEIGHBOR_RATIO)
        and sizes.max() < _SIZE_RATIO * np.median(sizes)
        and (deviations.max() < _SPREAD_RATIO * deviations.min() or _are_smooth_curves(rows))
        and not _has_odd_flag(rows[:, varies])
    )


def _has_odd_flag(rows: Array) -> bool:
    """Whether a column has just two values, as for yes and no, among columns that have many."""
    n_values = 1 + np.count_nonzero(np.diff(np.sort(rows, axis=0), axis=0), axis=0)
    return bool((n_values == 2).any() and np.median(n_values) > _MANY_VALUES)


def _are_smooth_curves(rows: Array) -> bool:
    """Whether most columns rise and fall with the one before."""
    centred = rows - rows.mean(axis=0)
    lengths, products = np.linalg.norm(centred, axis=0), (centred[:, 1:] * centred[:, :-1]).sum(0)
    return bool(np.mean(products >= _SMOOTH_CORRELATION * lengths[1:] * lengths[:-1]) > 0.5)


def _category_columns(names: Sequence[str]) -> Array:
    """A mask of the columns that the reader made of categories, such as ``mode=idle``."""
    marked = (name for name in names if name.endswith(_CATEGORY_MARK))
    prefixes = tuple(name.removesuffix(_CATEGORY_MARK) + "=" for name in marked)
    return np.array([name.startswith(prefixes) for name in names])


def shared_scales(families: Array, variances: Array) -> Array:
    """Each column's scale: the root mean variance of its family, or 1 if that is constant."""
    _, family = np.unique(families, return_inverse=True)
    counts = np.bincount(family, variances > 0).clip(min=1)
    scales = np.sqrt(np.bincount(family, variances) / counts)[family]
    return np.where((scales > 0) & (families != UNSCALED), scales, 1.0)
