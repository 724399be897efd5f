"""What sets each group apart from the other rows: words for text, and columns for tables.

It is judged on a sample, so that the cost does not grow with the rows.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from daskmm.arrays import Array, Matrix
from daskmm.manifold.indexing import split_by

# Samples are runs of consecutive rows, as (runs, rows in each), so that few files hold them.
_OF_A_GROUP = (16, 16)
_OF_ALL_ROWS = (32, 64)
_GROUPS_AT_ONCE = 128  # Bounds the rows in memory.
_KEPT = 12  # A trait that has fallen lower than this has no place in a name.
_FEWEST_TEXTS = 2  # A word of a single text says nothing of its group, and may be personal.


@dataclass(frozen=True)
class Source:
    """A map's rows as their owner knows them.

    ``take`` is given ascending positions in ``labels_``, and returns texts or a matrix. It need
    only know the positions that ``known`` marks, if that is given.
    """

    take: Callable[[Array], Any]
    columns: Sequence[str] | None = None
    known: Array | None = None


@dataclass(frozen=True)
class Trait:
    """A word, or a column and its direction. The first of its ``spellings`` is the commonest."""

    spellings: tuple[str, ...]
    score: float
    figures: str = ""

    def __str__(self) -> str:
        return f"{self.spellings[0]} {self.figures}".rstrip()


def traits_of(labels: Array, groups: Iterable[int], source: Source) -> dict[int, list[Trait]]:
    """Each group's traits, strongest first."""
    traits: dict[int, list[Trait]] = {group: [] for group in groups}
    if not traits:
        return traits
    known = np.arange(len(labels)) if source.known is None else np.flatnonzero(source.known)
    ids, part = np.unique(labels[known], return_inverse=True)
    members = dict(zip(ids.tolist(), split_by(part, len(ids)), strict=False))
    present, general = [group for group in traits if group in members], sample_of(known)
    for start in range(0, len(present), _GROUPS_AT_ONCE):
        some = present[start : start + _GROUPS_AT_ONCE]
        samples = [_runs(known[members[group]], *_OF_A_GROUP) for group in some]
        taken = np.unique(np.concatenate([general, *samples]))
        sides = [
            (np.searchsorted(taken, own), np.searchsorted(taken, general[labels[general] != group]))
            for group, own in zip(some, samples, strict=True)
        ]
        rows = source.take(taken)
        found = _words(rows, sides) if rows.ndim == 1 else _columns(rows, sides, source.columns)
        traits.update(zip(some, found, strict=True))
    return traits


def sample_of(positions: Array) -> Array:
    """Rows to stand for all of these."""
    return _runs(positions, *_OF_ALL_ROWS)


def column_name(columns: Sequence[str] | None, at: int) -> str:
    return f"column {at + 1}" if columns is None else str(columns[at])


def figure(value: float) -> str:
    """Four significant digits, and no exponent for a number of ordinary size."""
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e12 else f"{value + 0.0:.4g}"


def _runs(positions: Array, count: int, length: int) -> Array:
    if len(positions) <= count * length:
        return positions
    starts = np.arange(count) * (len(positions) - length) // (count - 1)
    return np.take(positions, (starts[:, None] + np.arange(length)).ravel())


def _words(texts: Array, sides: list[tuple[Array, Array]]) -> Iterator[list[Trait]]:
    """Class-based TF-IDF: the share of the group's texts with a word, by how rare it is outside."""
    from daskmm.manifold.answers.terms import Terms  # It brings in scikit-learn.

    terms = Terms(texts)
    for own, others in sides:
        inside, outside = terms.count(own), terms.count(others)
        share = inside / len(own)
        # With no other rows, every word is as rare as any other.
        rarity = np.log(np.maximum(share * (len(others) + 1) / (outside + 1), 1))
        scores = share * (rarity if len(others) else 1) * (inside >= _FEWEST_TEXTS)
        best = _best(scores)
        yield list(map(Trait, terms.spellings(best, own), scores[best].tolist()))


def _columns(
    rows: Matrix, sides: list[tuple[Array, Array]], names: Sequence[str] | None
) -> Iterator[list[Trait]]:
    """The share of a column's variance that lies between the group and as many other rows."""
    used = np.unique(rows.indices) if sparse.issparse(rows) else np.arange(rows.shape[1])
    rows = rows[:, used] if sparse.issparse(rows) else rows
    for own, others in sides:
        if not len(others):
            yield []
            continue
        (mean, variance), (usual, usual_variance) = _moments(rows[own]), _moments(rows[others])
        between = np.square(mean - usual)
        # Means that differ by rounding alone do not differ.
        between[np.abs(mean - usual) <= 1e-12 * np.abs(usual)] = 0
        total = between + 2 * (variance + usual_variance)
        scores = np.divide(between, total, out=np.zeros(len(used)), where=between > 0)
        yield [
            Trait(
                (f"{'high' if mean[at] > usual[at] else 'low'} {column_name(names, used[at])}",),
                float(scores[at]),
                f"({figure(mean[at])} against {figure(usual[at])})",
            )
            for at in _best(scores)
        ]


def _moments(rows: Matrix) -> tuple[Array, Array]:
    if not sparse.issparse(rows):
        return rows.mean(axis=0, dtype=np.float64), rows.var(axis=0, dtype=np.float64)
    rows = rows.astype(np.float64)
    mean = rows.mean(axis=0)
    return mean, np.maximum(rows.power(2).mean(axis=0) - mean**2, 0)


def _best(scores: Array) -> Array:
    positive = np.flatnonzero(scores > 0)
    return positive[np.argsort(-scores[positive], stable=True)[:_KEPT]]
