"""What a map reports about itself."""

from dataclasses import dataclass
from typing import Literal

UNPLACED = -1
"""The label of a row that lies on no sub-manifold."""


@dataclass(frozen=True)
class Manifold:
    """One sub-manifold.

    Attributes
    ----------
    id : int
        Its value in ``labels_``.
    size : int
        Its rows, copies included.
    dimension : int
        Its estimated intrinsic dimension.
    residual_variance : float
        One minus the squared correlation of geodesic and map distances: 0 is a faithful map.
    """

    id: int
    size: int
    dimension: int
    residual_variance: float


@dataclass(frozen=True)
class Level:
    """The groups at one resolution.

    Attributes
    ----------
    n_manifolds : int
    stability : float
        How well the groups recur when 40% of the edges are left out, as an adjusted Rand index.
        It is 0 where one group holds nearly all rows.
        The one level of smooth and curve-like data is not tested, and has 1.
    """

    n_manifolds: int
    stability: float


@dataclass(frozen=True)
class Event:
    """A change in the set of sub-manifolds.

    Attributes
    ----------
    kind : {"birth", "fusion", "split", "end"}
    update : int
        The position in ``updates_`` of the batch that brought it.
    sources, results : tuple of int
        The ids before and after. A birth has no sources. Rows that leave one sub-manifold for
        another make a split with those two as its sources and its results. One that breaks into
        unplaced rows makes a split with no results. One whose rows are all forgotten ends.
    """

    kind: Literal["birth", "fusion", "split", "end"]
    update: int
    sources: tuple[int, ...]
    results: tuple[int, ...]


@dataclass(frozen=True)
class Update:
    """What one batch, or one call of ``forget``, did.

    Attributes
    ----------
    rows_added : int
    novel_rows : int
        Rows that lay on no sub-manifold known before the batch. 0 for the first batch.
    movement : float
        How far a sample of the earlier rows moved (root mean square), over the map's radius.
    rows_forgotten : int
    """

    rows_added: int
    novel_rows: int
    movement: float
    rows_forgotten: int = 0
