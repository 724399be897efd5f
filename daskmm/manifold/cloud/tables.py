"""All that the cloud derives from the kept rows."""

from dataclasses import dataclass, field

import numpy as np

from daskmm.manifold.cluster.communities import Levels
from daskmm.manifold.cluster.levels import RESOLUTIONS
from daskmm.manifold.embed.layouts import GeodesicLayout, NeighborLayout
from daskmm.manifold.extend.pulling import Puller
from daskmm.manifold.neighbors.search import Index
from daskmm.manifold.state.settings import Settings
from daskmm.manifold.state.table import Table

NEIGHBORS = 20  # Fewer give worse groups, and more cost time and give no better ones.


@dataclass
class Tables:
    """The table changes in place, and every other field by replacement."""

    settings: Settings
    rows: Table
    index: Index
    layout: NeighborLayout | GeodesicLayout | None = None
    level: Levels = field(default_factory=Levels)
    ids: list[int] = field(default_factory=list)
    threshold: float = 1.0
    n_reviewed: int = 0
    """The rows up to here have had a review. Later ones only joined a group, and were placed."""
    n_surveyed: int = 0
    """Kept rows when it was last checked that they are a cloud."""
    next_stale: int = 0
    """The row whose list is searched afresh next."""

    @property
    def puller(self) -> Puller:
        assert self.layout is not None
        rows = self.rows
        columns = rows.near, rows.gap, rows.group, rows.position, rows.geodesic
        return Puller(self.index, *columns, self.layout, self.threshold)


def no_rows(settings: Settings) -> Table:
    return Table(
        near=np.empty((0, NEIGHBORS), np.int32),
        gap=np.empty((0, NEIGHBORS)),
        batch=np.empty(0, np.int32),  # The first row of its batch.
        group=np.empty(0, np.int64),
        groups=np.empty((0, len(RESOLUTIONS)), np.int32),  # At every level.
        position=np.empty((0, settings.n_components)),
        geodesic=np.empty((0, 0), np.float32),
    )
