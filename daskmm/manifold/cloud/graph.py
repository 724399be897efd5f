"""The cloud's neighbor graph: every row of the sample with its nearest neighbors."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from daskmm.base.arrays import Array, Matrix
from daskmm.manifold import tasks
from daskmm.manifold.cluster.affinity import affinities
from daskmm.manifold.extend import novelty
from daskmm.manifold.indexing import MEDIAN_SAMPLE, evenly
from daskmm.manifold.memory import require_anchor_memory
from daskmm.manifold.neighbors.index import Index
from daskmm.manifold.neighbors.nearest_lists import with_new_rows, without_rows
from daskmm.manifold.neighbors.searchers import Neighbors, closest
from daskmm.manifold.state.parts import Packed
from daskmm.manifold.state.sample import Sample
from daskmm.manifold.state.settings import Settings
from daskmm.manifold.state.table import Table, Undoable
from daskmm.parallel.blocks import ParallelMap

NEIGHBORS = 20  # Fewer give worse groups, and more cost time and give no better ones.
# A new row may enter the lists of this many times the rows that it lists itself. Old rows do not
# search again, so their lists miss a few later rows. With 1, so many more are missed that a stream
# in time order gets needless births.
_REACH = 2
# A row searches again once forgetting leaves it fewer. Refilling every list would cost a search for
# about 20 times as many rows as were forgotten.
_SHORTEST_LIST = NEIGHBORS * 3 // 4


@dataclass
class KnnGraph(Undoable):
    """Each row's `NEIGHBORS` nearest, nearest first and padded with -1, and their distances."""

    rows: Table
    index: Index
    threshold: float = 1.0
    """The mean distance to the nearest rows at which novelty is 1."""

    @classmethod
    def empty(cls, settings: Settings) -> Self:
        shape = 0, NEIGHBORS
        rows = Table(neighbors=np.empty(shape, np.int32), distances=np.empty(shape))
        return cls(rows, Index(settings.manhattan))

    @classmethod
    def of(cls, sample: Sample) -> Self:
        """The graph of a whole sample."""
        graph = cls.empty(sample.settings)
        graph.add(replace(sample, n_old=0))
        graph.calibrate(sample.settings)
        return graph

    @property
    def lists(self) -> tuple[Array, Array]:
        """All rows' neighbors and distances."""
        return self.rows.neighbors, self.rows.distances

    @property
    def spacing(self) -> float:
        return float(np.median(evenly(self.rows.distances[:, 0], MEDIAN_SAMPLE)))

    def nearest(self, points: Matrix, k: int, parallel_map: ParallelMap | None = None) -> Neighbors:
        return self.index.query(points, k, parallel_map)

    def query(self, points: Matrix) -> tuple[Array, Array]:
        """The lists that these points would get."""
        neighbors, distances = self.index.query(points, NEIGHBORS)
        return neighbors.astype(np.int32), distances

    def ties(self, rows: Array) -> tuple[Array, Array]:
        neighbors = self.rows.neighbors[rows]
        return neighbors, affinities(*self.lists, neighbors, self.rows.distances[rows])

    def novelty(self, neighbors: Array, distances: Array) -> Array:
        """The novelty of points that have these lists."""
        return novelty.relative(novelty.scores(neighbors, distances), self.threshold)

    def held_out_novelty(self, sample: Sample) -> Array:
        return novelty.relative(self._held_out_scores(), self.threshold)

    def calibrate(self, settings: Settings) -> None:
        """Set the threshold of novelty so that ordinary rows pass it at the false-alarm rate."""
        self.threshold = novelty.threshold(self._held_out_scores(), settings.false_alarm_rate)

    def add(self, sample: Sample) -> tuple[Array, Array]:
        """Give the new rows lists, and enter them in the lists of the old rows.

        Returns the new rows' nearest old rows and the distances, by which a layout places them.
        If the new rows outweigh the old, the layout starts afresh, and these are their own lists.
        """
        rows, new, old_index = self.rows, sample.new, self.index
        if not len(new):
            return rows.neighbors[:0], rows.distances[:0]
        require_anchor_memory(sample.settings, sample.points, len(new))
        self.index = sample.index or self.index.add(sample.points)
        if sample.is_large:
            rows.append(len(new))
            neighbors, distances = self._search(np.arange(len(rows)), NEIGHBORS)
            rows.replace(neighbors=neighbors, distances=distances)
            rows.reserve(1)  # Or the next batch would pay for copying all lists.
            neighbors, distances = neighbors[sample.n_old :], distances[sample.n_old :]
        else:
            neighbors, distances = self._search(new, _REACH * NEIGHBORS)
            changed = with_new_rows(*self.lists, (neighbors, distances))
            own = {"neighbors": neighbors[:, :NEIGHBORS], "distances": distances[:, :NEIGHBORS]}
            rows.append(len(new), **own)
            self._write(*changed)
        if sample.outweighs_old:
            return neighbors, distances
        is_new = neighbors >= sample.n_old
        neighbors, distances = closest(
            np.where(is_new, -1, neighbors), np.where(is_new, np.inf, distances), NEIGHBORS
        )
        if len(lost := np.flatnonzero(neighbors[:, 0] < 0)):
            found = old_index.query(sample.points[new[lost]], NEIGHBORS, tasks.parallel_map)
            neighbors[lost], distances[lost] = found
        return neighbors, distances

    def rebuilt(self, sample: Sample, stay: Array) -> "KnnGraph":
        """The graph of the rows that ``stay``. If all do, they have new coordinates."""
        if stay.all():
            return self.of(sample)
        neighbors, distances = without_rows(*self.lists, np.where(stay, np.cumsum(stay) - 1, -1))
        rows = Table(neighbors=neighbors, distances=distances)
        graph = KnnGraph(rows, self.index.remove(sample.points), self.threshold)
        if len(short := np.flatnonzero(neighbors[:, _SHORTEST_LIST - 1] < 0)):
            graph._write(short, *graph._search(short, NEIGHBORS))
        return graph

    def pack(self) -> Packed:
        meta, arrays = self.index.pack()
        return meta | {"counters": [self.threshold]}, arrays | self.rows.snapshot()

    @classmethod
    def unpack(cls, packed: Packed, sample: Sample) -> Self:
        meta, arrays = packed
        index = Index(sample.settings.manhattan).unpack(sample.points, *packed)
        rows = Table(neighbors=arrays["neighbors"], distances=arrays["distances"])
        rows.reserve(1)
        return cls(rows, index, meta["counters"][0])

    def _search(self, rows: Array, k: int) -> Neighbors:
        return self.index.query_own(rows, k, tasks.parallel_map)

    def _write(self, rows: Array, neighbors: Array, distances: Array) -> None:
        self.rows.write("neighbors", rows, neighbors)
        self.rows.write("distances", rows, distances)

    def _held_out_scores(self) -> Array:
        return novelty.held_out_scores(*self.lists, np.arange(len(self.rows)), len(self.rows))
