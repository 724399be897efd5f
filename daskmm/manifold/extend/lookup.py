"""Labels, positions and novelty of any rows, be they sampled, unsampled or new."""

from copy import copy, deepcopy
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np

from daskmm.base.arrays import Array, Matrix
from daskmm.base.segments import in_memory
from daskmm.manifold import tasks
from daskmm.manifold.cluster.affinity import own_share
from daskmm.manifold.extend.unsampled import blend
from daskmm.manifold.indexing import by_label, commonest, distinct, evenly
from daskmm.manifold.neighbors.duplicates import KeyIndex, fingerprints
from daskmm.manifold.records import UNPLACED, Level, Manifold
from daskmm.manifold.state.arrivals import NO_LEADER, Arrivals, Block, Records, unsampled_code
from daskmm.manifold.state.holds import Holds
from daskmm.manifold.state.model import MapState
from daskmm.manifold.state.table import Table

_JUST_NOVEL = 1 + 1e-6  # Still above 1 in float32.
VOID_NOVELTY = 10.0  # A row without a direction has no distance. This is plainly novel.
_SEGMENTS_READ = 4  # With the tail, these stand for all rows of a large map.
_SEGMENTS_COUNTED = 16  # By one task. Counting fewer would take less time than scheduling it.
_FEWEST_SHOWN = 64  # A group that has fewer rows in them gets so many of its sampled rows besides.


@dataclass(frozen=True)
class Labeler:
    """Gives the groups of any records, as `labels_of` does, and is small enough for tasks."""

    groups: Array
    holds: Holds | None

    @classmethod
    def of(cls, model: MapState, level: int | None = None) -> Self:
        groups = model.grouper.labels(_all_entries(model), level)
        return cls(np.append(groups, UNPLACED), _holds_past_sample(model))

    def __call__(self, records: Records) -> Array:
        return self.groups.take(_entries(self.holds, records))


@dataclass(frozen=True)
class Locator:
    """Gives the positions of any records. ``sampled`` is as `blend` takes it."""

    sampled: Array

    @classmethod
    def of(cls, model: MapState, rows: Array | None = None) -> Self:
        """With ``rows``, it serves only the records that rest on those sampled rows."""
        at = slice(None) if rows is None else rows  # A slice is several times as quick to fill.
        rows = np.arange(len(model.sampled)) if rows is None else rows
        shape = max(len(model.sampled), 1), model.settings.n_components + 1
        sampled = np.zeros(shape)  # Without a sample, rows of zeros lie at the origin.
        if len(model.sampled) and len(rows):
            sampled[at, :-1] = model.layout.positions(model.sampled.point, rows)
            sampled[at, -1] = model.rules.grouper.labels(rows)
        return cls(sampled)

    def __call__(self, records: Records) -> Array:
        columns = records["supports"], records["weights"], records["offset"]
        positions: Array = blend(*columns, self.sampled)
        return positions


def labels_of(model: MapState, records: Records, level: int | None = None) -> Array:
    """The groups of learnt rows, at one level or the chosen one."""
    entries = _entries(_holds_past_sample(model), records)
    labels, has_entry = np.full(len(entries), UNPLACED), entries != NO_LEADER
    if has_entry.any():
        labels[has_entry] = model.grouper.labels(entries[has_entry], level)
    return labels


def positions_of(model: MapState, records: Records) -> Array:
    """The positions of learnt rows."""
    columns = {name: records[name] for name in ("supports", "weights", "offset")}
    # Picking out the sampled rows pays only for fewer records than there are of those.
    are_few = len(columns["supports"]) < len(model.sampled)
    return Locator.of(model, distinct(columns["supports"].ravel())[0] if are_few else None)(columns)


def probabilities_of(model: MapState, records: Records) -> Array:
    """How firmly learnt rows belong to their groups, from 0 to 1.

    A sampled row has the share of its ties that stay in its group. Any other has its leader's.
    """
    rows, shares, copies = np.arange(len(model.sampled)), np.empty(0), model.sampled.copies
    if len(rows):
        shares = own_share(*model.graph.ties(rows), model.grouper.labels(rows), copies)
    return np.append(shares, 0.0).take(records["leader"])  # A row with no leader (-1) gets the 0.


def group_sizes(model: MapState, level: int | None = None) -> dict[int, int]:
    """The rows in each group, by id. Records are read only if rows past the sample are held."""
    label = Labeler.of(model, level)
    sizes = np.zeros(label.groups.max() + 2, np.int64)  # The last counts the unplaced rows.
    if label.holds is None:
        np.add.at(sizes, label.groups[:-1], model.sampled.members)
    else:
        for block in model.arrivals.blocks():
            np.add.at(sizes, label(block.records), 1)
    return {group: size for group, size in enumerate(sizes[:-1].tolist()) if size}


def group_sizes_between(model: MapState, bounds: Array) -> Array:
    """The rows (spans, ids) of each group between consecutive ``bounds``, which are places.

    The last column counts the unplaced rows. Tasks read the records that are in a store.
    """
    blocks = [own for own in model.arrivals.blocks() if own.stop > bounds[0]]
    sizes = np.zeros((len(bounds) - 1, model.next_id + 1), np.int64)
    runs = [blocks[own] for own in tasks.row_slices(len(blocks), _SEGMENTS_COUNTED)]
    shared = Labeler.of(model), bounds, sizes.shape[1]
    local = all(in_memory(block.records) for block in blocks)
    for span, counts in chain(*tasks.parallel_map(_count_by_span, shared, runs, local)):
        sizes[span] += counts
    return sizes


def _count_by_span(
    label: Labeler, bounds: Array, width: int, blocks: list[Block]
) -> list[tuple[int, Array]]:
    """For each block's part of a span: the span, and the rows of each group."""
    found = []
    for block in blocks:
        labels, ends = label(block.records) % width, (bounds - block.start).clip(0, len(block))
        for span in np.flatnonzero(np.diff(ends)).tolist():
            found.append((span, np.bincount(labels[ends[span] : ends[span + 1]], minlength=width)))
    return found


def representative(model: MapState) -> Array:
    """The places of a bounded number of rows that stand for all, ascending. Every group has some.

    They are all rows of a small map, and otherwise lie in few runs, so that few files hold them.
    """
    *sealed, tail = model.arrivals.blocks()
    blocks = [*(sealed[at] for at in evenly(np.arange(len(sealed)), _SEGMENTS_READ)), tail]
    places = np.concatenate([np.arange(block.start, block.stop) for block in blocks])
    return with_rare_groups(model, places)


def with_rare_groups(model: MapState, places: Array, level: int | None = None) -> Array:
    """These ascending places, and those of some sampled rows of each group that has few there."""
    if len(places) == len(model.arrivals):
        return places
    label, n_sampled = Labeler.of(model, level), len(model.sampled)
    counts = np.bincount(label(model.arrivals.at(places)) + 1, minlength=label.groups.max() + 2)
    entries = [
        own[-_FEWEST_SHOWN:]
        for group, own in by_label(label.groups[:-1])
        if group != UNPLACED and counts[group + 1] < _FEWEST_SHOWN
    ]
    if len(more := np.concatenate([places[:0], *entries])):
        rows, others = more[more < n_sampled], more[more >= n_sampled] - n_sampled
        places = np.union1d(places, model.arrivals.places_of(model.sampled.number[rows]))
        if label.holds:
            codes = label.holds.unsampled.code[others]
            places = np.union1d(places, model.arrivals.first_places(codes))
    return places


def _holds_past_sample(model: MapState) -> Holds | None:
    """The holds, if any unsampled row goes its own way, and not that of its leader."""
    return model.holds if model.holds and len(model.holds.unsampled) else None


def _all_entries(model: MapState) -> Array:
    return np.arange(len(model.sampled) + (len(model.holds.unsampled) if model.holds else 0))


def _entries(holds: Holds | None, records: Records) -> Array:
    """The entry that gives each record its group: its own in the holds, or else its leader."""
    if holds is None:
        return records["leader"]
    entries = holds.entries(records["code"])
    return np.where(entries < 0, records["leader"], entries)


def slim(model: MapState, with_positions: bool, in_segments: bool = True) -> MapState:
    """A view with all that `classify` reads, and `locate` if wanted, for workers.

    ``in_segments`` is as for `MapState.known_rows`.
    """
    view, rows = copy(model), model.sampled
    view.rules, view.events, view.updates = model.rules.slim(with_positions), (), ()
    view.sampled = Table(key=rows.key, point=rows.point if with_positions else rows.point[:0])
    read = ("code", "leader", *(("supports", "weights", "offset") if with_positions else ()))
    blocks = model.known_rows(in_segments).blocks
    view.arrivals = Arrivals(
        Arrivals.none(model.settings.n_components).tail,
        tuple(block.narrowed(read) for block in blocks if model.n_unsampled),
    )
    return view


def snapshot(model: MapState, with_positions: bool) -> MapState:
    """As `slim`, but later updates leave it alone. The tables' columns that it reads only grow."""
    view = slim(model, with_positions)
    view.rules, view.holds = deepcopy(view.rules), deepcopy(view.holds)
    view.sampled_keys = KeyIndex().add(model.sampled.key)
    return view


def locate(model: MapState, points: Matrix) -> Array:
    """Each row's position. A row that is recognized keeps its own."""
    if not len(model.sampled):  # All were forgotten.
        return np.zeros((points.shape[0], model.settings.n_components))
    is_learnt, records = _recognized(model, points)
    if not is_learnt.any():
        return model.layout.place(points)
    positions = np.empty((len(is_learnt), model.settings.n_components))
    positions[is_learnt] = positions_of(model, records)
    if not is_learnt.all():
        positions[~is_learnt] = model.layout.place(points[~is_learnt])
    return positions


def classify(model: MapState, points: Matrix) -> tuple[Array, Array]:
    """Each row's group and novelty. A row that is recognized keeps its label."""
    if not len(model.sampled):
        return np.full(points.shape[0], UNPLACED), np.full(points.shape[0], _JUST_NOVEL)
    return _as_shown(model, points, *_recognized(model, points), *model.grouper.classify(points))


def classify_and_locate(model: MapState, points: Matrix) -> tuple[Array, Array, Array]:
    """`classify` and `locate`, for less than the two would cost."""
    if model.holds or not len(model.sampled):
        return *classify(model, points), locate(model, points)
    is_learnt, records = _recognized(model, points)
    labels, novelty, positions = model.rules.classify_and_place(points)
    if is_learnt.any():
        positions[is_learnt] = positions_of(model, records)
    return *_as_shown(model, points, is_learnt, records, labels, novelty), positions


def _recognized(model: MapState, points: Matrix) -> tuple[Array, Records]:
    return model.known_rows(in_segments=True).find(fingerprints(points))


def _as_shown(
    model: MapState,
    points: Matrix,
    is_learnt: Array,
    records: Records,
    labels: Array,
    novelty: Array,
) -> tuple[Array, Array]:
    """A grouper's answer, corrected for the rows that were learnt and for rows of zeros."""
    if holds := _holds_past_sample(model):  # These are known also if their records are in a store.
        entries = holds.entries(unsampled_code(fingerprints(points)))
        labels[entries >= 0] = model.grouper.labels(entries[entries >= 0])
    labels[is_learnt] = labels_of(model, records)
    void = model.is_void(points)
    labels[void & ~is_learnt], novelty[void] = UNPLACED, VOID_NOVELTY
    unplaced = labels == UNPLACED
    return labels, np.where(unplaced, np.maximum(novelty, _JUST_NOVEL), np.minimum(novelty, 1))


def describe(model: MapState) -> tuple[Manifold, ...]:
    """One record per group, by id."""
    if not model.grouper.ids:
        return ()
    sizes, shapes = group_sizes(model), model.rules.diagnose(model.sampled.point)
    holds = model.holds
    if holds:  # A held group has the shape of the data's group that it mostly lies in.
        data = holds.at_supports(model.rules.grouper.labels(np.arange(len(model.sampled))))
        labels = holds.column("group")
        shapes = {
            own: shapes.get(int(of), (0, 0.0)) for own, of in enumerate(commonest(data, labels))
        }
    corrected = holds.corrected if holds else ()
    return tuple(
        Manifold(own, sizes[own], *shapes[own], own in corrected) for own in model.grouper.ids
    )


def levels_of(model: MapState) -> tuple[Level, ...]:
    """One record per level, from coarse to fine."""
    if not model.grouper.ids:
        return (Level(0, 1.0),)
    entries, grouper = _all_entries(model), model.grouper
    return tuple(
        Level(int(np.count_nonzero(np.bincount(grouper.labels(entries, at) + 1)[1:])), stable)
        for at, stable in enumerate(grouper.stabilities)
    )
