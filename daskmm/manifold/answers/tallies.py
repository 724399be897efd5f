"""Counts of rows by group and by the value of some column, which add up from span to span."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from daskmm.base.arrays import Array

_DENSE = 4  # Pairs are counted in a table if it has at most so many cells for each row.


class GroupTally(NamedTuple):
    """A count of rows by group and value, as three arrays of one length.

    ``rows[i]`` rows of the group ``groups[i]`` have the value ``values[i]``, which is masked for a
    gap. A pair may be listed more than once, and its counts then add up.
    """

    groups: Array
    values: Any
    rows: Array


def tallies(levels: Sequence[Array], values: Any) -> list[GroupTally]:
    """Count the rows' ``values`` by group, once for each array of groups in ``levels``."""
    codes, examples = _factorized(values)
    found, width = [], max(len(examples), 1)
    for groups in levels:
        pairs = (groups.astype(np.int64, copy=False) + 1) * width + codes
        if pairs.max(initial=0) <= _DENSE * len(pairs):
            counts = np.bincount(pairs)
            pairs = np.flatnonzero(counts)
            counts = counts[pairs]
        else:
            pairs, counts = np.unique(pairs, return_counts=True)
        found.append(GroupTally(pairs // width - 1, values[examples[pairs % width]], counts))
    return found


def totals(values: Any) -> GroupTally:
    """Count the rows that have each value, whatever their group."""
    return tallies([np.zeros(len(values), int)], values)[0]


def joined(parts: Iterable[GroupTally]) -> GroupTally:
    """The tally of all the rows of several tallies."""
    groups, values, rows = zip(*parts, strict=True)
    return GroupTally(np.concatenate(groups), concatenated(values), np.concatenate(rows))


def concatenated(parts: Sequence[Any]) -> Any:
    """Parts of one column, masked if they are."""
    join: Any = np.ma.concatenate if np.ma.isMaskedArray(parts[0]) else np.concatenate
    return join(parts)


def factorized_texts(texts: Sequence[str] | Array) -> tuple[Array, Array]:
    """As `pandas.factorize`, which before pandas 3 compares texts only up to a NUL."""
    code_of = {text: code for code, text in enumerate(dict.fromkeys(texts))}
    codes = np.fromiter(map(code_of.__getitem__, texts), np.int64, len(texts))
    return codes, np.array(list(code_of), object)


def _factorized(column: Any) -> tuple[Array, Array]:
    """A code from 0 for each value, and the position of an example of each code."""
    values = np.ma.getdata(column)
    if values.dtype.kind in "OU":
        codes = factorized_texts(list(map(str, values)))[0]  # 1 equals True, and lists do not hash.
        codes[pd.isna(values)] = -1
    else:
        codes = pd.factorize(values)[0]
    if np.ma.is_masked(column):
        codes[column.mask] = -1
    codes += 1  # So a gap has the code 0.
    examples = np.zeros(codes.max(initial=-1) + 1, int)
    examples[codes] = np.arange(len(codes))
    return codes, examples
