"""The atlas's grouper: it sorts the anchors into groups, by the evidence of their edges."""

from collections.abc import Callable, Mapping
from dataclasses import astuple, dataclass, field, replace
from typing import Self

import numpy as np

from daskmm.base.arrays import Array, Matrix
from daskmm.compiled import kernel
from daskmm.manifold.atlas.graph import AnchorGraph
from daskmm.manifold.cluster.borders import find_crossings, nearest_in_group
from daskmm.manifold.cluster.decomposition import decompose
from daskmm.manifold.cluster.groups import Group, Grouping, Parts, tally
from daskmm.manifold.cluster.identity import carry_ids
from daskmm.manifold.geometry.short_circuits import find_short_circuits
from daskmm.manifold.geometry.tangents import best_fitting
from daskmm.manifold.indexing import MEDIAN_SAMPLE, by_label, evenly, relabeled
from daskmm.manifold.neighbors.index import Index
from daskmm.manifold.records import UNPLACED, Event
from daskmm.manifold.state.parts import Packed
from daskmm.manifold.state.sample import REVIEW_GROWTH, Sample
from daskmm.manifold.state.table import Table, Undoable

_LOOKED_AT = 8  # Nearest anchors that a new row considers.


@dataclass(frozen=True)
class Regrouping:
    """The result of sorting some anchors into groups again.

    The anchors ``free`` went from the groups ``left`` to the groups ``entered``: three arrays of
    one length. ``new_edges`` (m, 2) are the pairs of anchors that got an edge.
    """

    free: Array
    left: Array
    entered: Array
    new_edges: Array
    events: tuple[Event, ...]

    @property
    def moved(self) -> Array:
        """Marks the free anchors that left a group."""
        moved: Array = (self.left != self.entered) & (self.left != UNPLACED)
        return moved


@dataclass
class AnchorGrouper(Undoable):
    """Each anchor's ``group``. A row is in the group of its anchor."""

    graph: AnchorGraph
    anchors: Table
    tallies: dict[int, Group] = field(default_factory=dict)
    provisional: bool = True
    """No group is large enough yet. All anchors share one chart, and every label is -1."""
    n_reviewed: int = 0
    """The number of anchors when all were last sorted afresh."""

    @classmethod
    def empty(cls, graph: AnchorGraph) -> Self:
        """A grouper in which all of the graph's anchors are unplaced."""
        return cls(graph, Table(group=np.full(len(graph.anchors), UNPLACED)))

    @property
    def ids(self) -> list[int]:
        return [] if self.provisional else list(self.tallies)

    @property
    def stabilities(self) -> tuple[float, ...]:
        return (1.0,)

    def labels(self, rows: Array, level: int | None = None) -> Array:
        if self.provisional:
            return np.full(len(rows), UNPLACED)
        labels: Array = self.anchors.group[self.graph.rows.anchor[rows]]
        return labels

    def classify(self, points: Matrix) -> tuple[Array, Array]:
        anchors, distances, best = self.nearest_placed(points)
        novelty = self.graph.novelty(anchors, distances)
        is_placed = (novelty <= 1) & (not self.provisional)
        return np.where(is_placed, self.anchors.group[best], UNPLACED), novelty

    def nearest_placed(
        self, points: Matrix, spare: Callable[[], Array] | None = None
    ) -> tuple[Array, Array, Array]:
        """Each point's nearest anchors in any group (m, k), their distances, and the best (m,).

        The best is the one whose tangent fits the point best. A point that finds only unplaced
        anchors near it looks among those that ``spare`` returns, or else among an even sample of
        the placed ones.
        """
        graph, group, settings = self.graph, self.anchors.group, self.graph.settings
        k = settings.n_neighbors if settings.neighborhood == "knn" else _LOOKED_AT
        anchors, distances = graph.index.query(points, k)
        if (lost := _drop_unplaced(anchors, distances, group)).any():
            among = spare() if spare else evenly(np.flatnonzero(group != UNPLACED), MEDIAN_SAMPLE)
            index = Index(settings.manhattan, exact=True).add(graph.anchors.point[among])
            found, distances[lost] = index.query(points[lost], k)
            anchors[lost] = np.where(found < 0, -1, among[found])
        best = best_fitting(points, anchors, graph.anchors.point, graph.anchors.tangent)
        return anchors, distances, best

    def rename(self, ids: Mapping[int, int]) -> None:
        self.anchors.replace(group=relabeled(self.anchors.group, ids))
        self.tallies = dict(sorted((ids[old], counts) for old, counts in self.tallies.items()))

    def add(self, sample: Sample) -> None:
        """Enter the graph's new anchors as unplaced, and count the rows that old anchors gained."""
        self.anchors.append(len(self.graph.anchors) - len(self.anchors), group=UNPLACED)
        tallies = dict(self.tallies)
        for group, own in by_label(self.anchors.group[self.graph.rows.anchor[sample.n_old :]]):
            if group != UNPLACED:
                tallies[group] = replace(tallies[group], n_rows=tallies[group].n_rows + len(own))
        self.tallies = tallies

    def remove_short_circuits(self, changed: Array) -> set[int]:
        """Cut the false edges at the ``changed`` anchors, and return the groups that had them."""
        graph, group = self.graph, self.anchors.group
        if not len(graph.edges):
            return set()
        edges = find_short_circuits(graph.geometry, graph.edge_view, group, changed)
        graph.edges.write("length", edges, np.inf)
        return set(group[graph.edges.ends[edges, 0]].tolist()) - {UNPLACED}

    def propose(self, sample: Sample, changed: Array, cut: set[int]) -> Parts | None:
        """Sort the anchors around ``changed``, and any group that was ``cut`` or has grown enough.

        Nothing changes until the result is given to `adopt`. It is None if there is nothing to
        sort.
        """
        graph, group, loose = self.graph, self.anchors.group, set(self.tallies)
        if is_review := len(group) >= REVIEW_GROWTH * self.n_reviewed:
            self.n_reviewed = len(group)
        else:
            touched = np.intersect1d(group[changed], list(loose)).tolist()
            loose = cut | {
                own
                for own in touched
                if self.tallies[own].n_anchors
                >= REVIEW_GROWTH * self.tallies[own].anchors_decomposed
            }
        # An unplaced anchor that gained rows may now be enough for a group.
        owners = np.union1d(graph.rows.anchor[sample.n_old :], self._grouping(sample).piles)
        changed = np.union1d(changed, owners[group[owners] == UNPLACED])
        if not len(changed):
            return None
        views = graph.geometry, graph.edge_view, self._grouping(sample)
        return decompose(*views, changed, loose, not is_review)

    def adopt(self, sample: Sample, parts: Parts, former: Array, shown: Array) -> Regrouping:
        """Make groups of the ``parts``: give them ids, and add their edges to the graph.

        Ids follow the ``former`` ones of the free anchors. ``shown`` has the groups of the first
        rows, which keep them unless there is an event.
        """
        graph, settings, free = self.graph, sample.settings, parts.free
        left, sizes = self.anchors.group[free], graph.anchors.size[free]
        # Rows that are all alike, or all far apart, are one group once there are enough.
        are_enough = not settings.min_manifold_size and sample.n_arrivals >= settings.smallest
        self.provisional = (
            parts.provisional and not are_enough and (former == UNPLACED).all().item()
        )
        ids, found = carry_ids(
            former, parts.part, sizes, parts.whole, sample.next_id, sample.update
        )
        events = () if self.provisional else tuple(found)
        self.tallies = tally(self._grouping(sample), parts, ids, sizes)
        self.anchors.write("group", free, entered := np.append(ids, UNPLACED)[parts.part])

        # An anchor's own row may have been attached elsewhere by an earlier `_hold_rows`.
        robbed = free[graph.rows.anchor[graph.anchors.row[free]] != free]
        graph.rows.write("anchor", graph.anchors.row[robbed], robbed)
        if len(shown) and not events:
            events = self._hold_rows(sample, shown)
        return Regrouping(free, left, entered, graph.connect(parts.pairs, parts.length), events)

    def pack(self) -> Packed:
        tallies = np.array([(group, *astuple(own)) for group, own in self.tallies.items()], float)
        meta = {"provisional": self.provisional, "n_reviewed": self.n_reviewed}
        return meta, {"group": self.anchors.group.copy(), "tallies": tallies}

    @classmethod
    def unpack(cls, packed: Packed, graph: AnchorGraph) -> Self:
        meta, arrays = packed
        tallies = {
            int(group): Group(int(anchors), int(rows), strength, *map(int, counts))
            for group, anchors, rows, strength, *counts in arrays["tallies"].tolist()
        }
        return cls(graph, Table(group=arrays["group"]), tallies, **meta)

    def _grouping(self, sample: Sample) -> Grouping:
        anchor, groups = self.graph.rows.anchor, (self.anchors.group, self.tallies)
        return Grouping(*groups, sample.points, anchor, sample.smallest, anchor[sample.is_pile])

    def _hold_rows(self, sample: Sample, shown: Array) -> tuple[Event, ...]:
        """Attach old rows that would change group to an anchor of the group that was ``shown``.

        If too many would change, they do, and the splits that this makes are returned.
        """
        labels = self.labels(np.arange(len(shown)))
        rows, splits = find_crossings(self._grouping(sample), shown, labels, sample.update)
        if len(rows) and not splits:
            index, group = self.graph.index, self.anchors.group
            owners = nearest_in_group(index, group, sample.points[rows], shown[rows])
            # The anchors' sizes stay as they are, so that the next review sees the same evidence.
            self.graph.rows.write("anchor", rows[owners >= 0], owners[owners >= 0])
        return splits


@kernel
def _drop_unplaced(anchors: Array, distances: Array, group: Array) -> Array:
    """Replace the unplaced ``anchors`` (m, k) by -1, and their ``distances`` by infinity, in place.

    Returns a mask (m,) of the rows that have no anchor left.
    """
    lost = np.ones(len(anchors), np.bool_)
    for row in range(len(anchors)):
        for slot in range(anchors.shape[1]):
            if anchors[row, slot] >= 0 and group[anchors[row, slot]] != UNPLACED:
                lost[row] = False
            else:
                anchors[row, slot], distances[row, slot] = -1, np.inf
    return lost
