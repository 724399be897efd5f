"""What the rows ask of an engine: the part of a map that can be derived from them.

Kept rows are named by their positions in ``KeptRows.points``. Other points come in the same form.
"""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from daskmm.arrays import Array, Matrix
from daskmm.manifold.neighbors.searchers import Found
from daskmm.manifold.records import Event
from daskmm.manifold.state.settings import Settings

_LARGE_BATCH = 0.25  # A batch of this share of the earlier rows may rearrange the map,
_OUTWEIGHING = 2.0  # and one of this many times as many makes a cloud's afresh.
SUPPORTS = 4  # Kept rows that hold an unsampled row: the fewest that span three dimensions.


@dataclass(frozen=True)
class KeptRows:
    """All that an engine reads of the durable state. It has learnt the first ``n_old`` points."""

    settings: Settings
    points: Matrix
    n_old: int
    n_arrivals: int
    smallest: int
    """The fewest kept rows in a group."""
    next_id: int
    """The lowest id that was never given."""
    update: int
    """What `Event.update` is to say."""
    zoom: float = 1.0
    """The `Engine.zoom` of the positions that `Engine.restore` is given."""

    @property
    def new(self) -> Array:
        return np.arange(self.n_old, self.points.shape[0])

    @property
    def is_large(self) -> bool:
        """Whether the new rows are so many that they may rearrange the map."""
        return bool(self.points.shape[0] - self.n_old > _LARGE_BATCH * self.n_old)

    @property
    def outweighs_old(self) -> bool:
        """Whether the old rows are too few for their groups and positions to be a start."""
        return bool(self.points.shape[0] - self.n_old > _OUTWEIGHING * self.n_old)


@dataclass(frozen=True)
class Coverage:
    """How well a map covers each row of a block."""

    novelty: Array
    thin: Array
    """Marks rows that are worth keeping even if they are not novel."""
    outlying: Array
    """Marks rows that stay unplaced unless they are kept."""
    supports: Array | None = None
    """Kept rows (m, `SUPPORTS`). The first gives the label."""
    weights: Array | None = None
    """They add up to 1, and give the position from those of the supports."""


Probe = Callable[[Matrix, bool], Coverage]
"""Takes points, and whether their supports are wanted. It is pickled for workers."""


class Engine(Protocol):
    """Groups and positions for the kept rows, and for any other point."""

    name: ClassVar[str]
    version: ClassVar[int]
    """Of what `pack` gives. A cache with another name or version goes through `restore`."""

    @classmethod
    def empty(cls, settings: Settings, points: Matrix) -> Self:
        """An engine for rows of the width and kind of ``points``."""

    @classmethod
    def restore(
        cls, kept: KeptRows, labels: Array, positions: Array, rng: np.random.Generator
    ) -> Self:
        """An engine that has learnt all of ``kept``, and gives them these labels and positions."""

    def learn(self, kept: KeptRows, rng: np.random.Generator) -> tuple[Event, ...]:
        """Take in ``kept.new``. Each new id must be among the results of an event."""

    def forget(
        self,
        kept: KeptRows,
        labels: Array,
        positions: Array,
        stay: Array,
        rng: np.random.Generator,
    ) -> Self:
        """As `restore`, for some of the rows: ``stay`` marks them among those learnt so far.

        The result holds no trace of the others, and has no group without rows. It is a new
        engine, or this one changed within its `transaction`. At least one row stays.
        """

    def transaction(self) -> AbstractContextManager[None]:
        """Undo every change if the block fails."""

    @property
    def ids(self) -> list[int]:
        """The groups, ascending. While there are none, every label is -1."""

    @property
    def n_axes(self) -> int:
        """How many of the map's axes are not all zeros."""

    @property
    def settings(self) -> Settings:
        """Those of the last `learn`. Learning no rows with others applies them."""

    @property
    def stabilities(self) -> tuple[float, ...]:
        """One for each level of groups, from coarse to fine."""

    @property
    def zoom(self) -> float:
        """The layout's own lengths over the shown ones. It lasts, with the positions."""

    @property
    def spacing(self) -> float:
        """The usual distance from a rough row to its nearest. 0 on smooth data."""

    def labels(self, rows: Array, level: int | None = None) -> Array:
        """The groups of kept rows, in a new array. Without a ``level``, those that have `ids`."""

    def probabilities(self) -> Array:
        """How firmly each kept row belongs to its group, from 0 to 1."""

    def held_out_novelty(self, points: Matrix) -> Array:
        """The novelty that each of the kept ``points`` would have if it were new."""

    def nearest(self, points: Matrix, k: int) -> Found:
        """Other points' nearest among the kept rows that the engine searches."""

    def positions(self, points: Matrix, rows: Array) -> Array:
        """Where the kept rows ``points[rows]`` are shown, in float64."""

    def place(self, points: Matrix) -> Array:
        """Where other points lie, each regardless of the rest."""

    def classify(self, points: Matrix) -> tuple[Array, Array]:
        """Other points' labels and novelty. Above 1 the label is -1."""

    def build_index(self) -> None:
        """Do now what tasks that call `place` or `classify` would each do for themselves."""

    def slim(self, with_positions: bool) -> Self:
        """A view that serves only `labels` and `classify`, and `positions` and `place` if asked."""

    def probe(self, points: Matrix) -> Probe:
        """A slim copy for workers that read the rows past the sample. ``points`` are the kept."""

    def rename(self, ids: Mapping[int, int]) -> None:
        """Give each group another id."""

    def move(self, turn: Array, shift: Array) -> None:
        """Take every position to ``position @ turn + shift``, which is rigid."""

    def diagnose(self, points: Matrix) -> dict[int, tuple[int, float]]:
        """Each group's intrinsic dimension and residual variance."""

    def pack(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """The cache, as JSON values and arrays that later updates leave alone."""

    @classmethod
    def unpack(
        cls,
        meta: dict[str, Any],
        arrays: dict[str, Array],
        kept: KeptRows,
        labels: Array,
        positions: Array,
    ) -> Self:
        """Undo `pack`, which need not repeat the labels and positions. The arrays are writable."""
