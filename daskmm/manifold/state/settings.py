"""The options that a map was started with."""

from dataclasses import dataclass
from typing import Any, Literal

from daskmm.base.arrays import Array

N_LEVELS = 7  # A cloud has this many levels of groups, each at twice the resolution of the last.
FEWEST_IN_GROUP = 6  # Five rows or fewer are more likely outliers than a group.
FEW_COLUMNS = 3  # Rows this narrow have a density that can be counted, and need no layout.
_CANDIDATES = 20  # Enough to fit a plane through noise. Twice as many see past other sheets.


def tangent_candidates(dim: int) -> int:
    """The fewest candidates for a tangent, half of which may lie on other sheets."""
    return int(2 * surrounding(dim))


def surrounding(dim: Any) -> Any:
    """How many random neighbors it takes to surround a point in ``dim`` dimensions, or in each."""
    return 4 * dim + 2


@dataclass(frozen=True)
class Settings:
    """`IMMIsomap`'s options once checked. None stands for "auto"."""

    n_components: int
    intrinsic_dim: int | None
    metric: str
    min_manifold_size: int | None
    n_manifolds: int | None
    n_landmarks: int | None
    """None makes every anchor a landmark."""
    neighborhood: str
    assignment: str
    n_neighbors: int
    max_angle: float | None
    growth_ratio: float
    tolerance: float
    sample_size: int | Literal["all"] | None
    seed: int
    layout: str = "auto"
    level: int | None = None
    false_alarm_rate: float | None = None
    guided: bool = False

    @property
    def keeps_neighbors(self) -> bool:
        """Whether a cloud gets the layout that keeps neighbors, whose grid has two axes."""
        return self.layout in ("auto", "neighbors") and self.n_components == 2

    @property
    def asks_for_neighbors(self) -> bool:
        """Whether sheets and curves get that layout too."""
        return self.keeps_neighbors and self.layout == "neighbors"

    @property
    def allows_cloud(self) -> bool:
        """Whether the cloud may be chosen. Some options have a meaning only in the atlas."""
        own = self.neighborhood == "robust" and self.assignment == "evidence"
        return own and not self.exact and not self.needs_tangents

    @property
    def manhattan(self) -> bool:
        return self.metric == "manhattan"

    @property
    def exact(self) -> bool:
        """Whether to do without landmarks, thinning and approximate search."""
        return self.n_landmarks is None

    @property
    def needs_tangents(self) -> bool:
        """Whether the options call for tangents even on rough data."""
        by_hand = self.neighborhood == "robust" and self.max_angle is not None
        return by_hand or self.neighborhood == "growth"

    @property
    def smallest(self) -> int:
        """The fewest distinct rows in a group."""
        return self.min_manifold_size or FEWEST_IN_GROUP

    def seeks_valleys(self, n_columns: int) -> bool:
        """Whether rough rows are grouped by their density, which only few columns let one count."""
        own = self.neighborhood == "robust" and self.assignment == "evidence"
        is_free = not self.n_manifolds and self.smallest >= FEWEST_IN_GROUP
        return own and is_free and n_columns <= FEW_COLUMNS

    def n_candidates(self, max_dim: int, crowded: bool) -> int:
        """How many nearest anchors each anchor lists, as candidates for its neighborhood."""
        if self.neighborhood == "knn":
            return self.n_neighbors
        return max(_CANDIDATES * (1 + crowded), tangent_candidates(max_dim))

    def path_length(self, distance: Array) -> Array:
        """What an edge of this length adds to a path.

        Cosine distance is the chord between unit rows, except in the plain graph, which takes one
        minus the cosine as scikit-learn's Isomap does.
        """
        squared = self.metric == "cosine" and self.neighborhood == "knn"
        return distance**2 / 2 if squared else distance
