"""A cloud's groups: found in the first batch, and revised under lasting ids in each review."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from daskmm.base.arrays import Array
from daskmm.manifold.cluster import births, levels, necks, revision
from daskmm.manifold.cluster.budget import ArrivalCounts, within_budget
from daskmm.manifold.cluster.fixed_count import with_count
from daskmm.manifold.cluster.identity import carry_ids, transfers
from daskmm.manifold.cluster.leiden import aggregate, intersection, of_blocks, renumbered, within
from daskmm.manifold.cluster.levels import RESOLUTIONS, Partitions
from daskmm.manifold.cluster.ties import networks_of_means
from daskmm.manifold.indexing import distinct
from daskmm.manifold.records import UNPLACED, Event
from daskmm.manifold.state.sample import Sample

_AUTOMATIC_LEVEL = 1  # Automatic groups start from this level's communities, and take its place.
_NECK_LEVEL = 3  # Necks within a group are looked for between its communities at this level.
_SURVEY_GROWTH = 1.25  # The levels' stability is measured again once the rows have grown so much.
_FEW_OLD = 0.1  # A new group with at most this share of old rows is born, not split off.


@dataclass(frozen=True)
class Levels:
    """What one review hands on to the next, besides the groups."""

    chosen: int = _AUTOMATIC_LEVEL
    """The level whose groups are the map's labels."""
    stability: tuple[float, ...] = ()
    """Each level's stability. It is empty while the groups are yet to be found."""
    n_rows: int = 0
    """The size of the sample when the stability was measured."""
    allowance: float = 0.0
    """How many old rows may change their id. It is negative after a large change."""
    is_asked: bool = False
    """Whether the user chose the level."""

    @property
    def resolution(self) -> float:
        return RESOLUTIONS[self.chosen]


@dataclass(frozen=True)
class Known:
    """What a review starts from."""

    groups: Array
    """Each row's group at each level, (n, levels)."""
    level: Levels
    n_reviewed: int
    """The rows at the last review. Later ones have only taken the groups of a neighbor."""
    counted: Array
    """Each row's copies at the last review, or in its first batch if that came later."""


def revise(
    neighbors: Array, distances: Array, known: Known, sample: Sample, rng: np.random.Generator
) -> tuple[Array, Levels, list[Event]]:
    """Review the groups. Return each row's groups (n, levels), the new `Levels`, and the events.

    The groups are cut to the number that the user asked for, or else found afresh after a first or
    a large batch, or else mended. Only mended groups must keep to the budget of changed ids.
    """
    present = known.groups[:, known.level.chosen].astype(np.int64)
    former = np.where(np.arange(len(sample)) < sample.n_old, present, UNPLACED)
    is_fresh = sample.is_large or not known.level.stability or (former == UNPLACED).all()
    is_surveyed = is_fresh or len(sample) >= _SURVEY_GROWTH * known.level.n_rows
    partitions = levels.partition(sample, neighbors, distances, levels.DRAWS * is_surveyed, rng)
    level, recent, found = (
        _level(known.level, partitions, sample),
        np.arange(0),
        partitions.draws[0],
    )
    asked = sample.settings.level
    is_new_level = known.level.is_asked if asked is None else asked != known.level.chosen

    if count := sample.settings.n_manifolds:
        sizes = sample.copies, count, sample.smallest
        parts, chosen = with_count(partitions.network, found, present, *sizes, rng)
        level = replace(level, chosen=chosen)
    elif is_fresh or (is_new_level and asked is None):
        if not sample.outweighs_old:
            recent = births.recent_rows(neighbors, sample.batch, sample.new)
        parts = _by_necks(sample, partitions, levels.consensus(partitions, level.chosen, rng), rng)
        parts = revision.move_rows(partitions.broad, level.resolution, parts, 0)
    else:
        recent = births.newcomers(neighbors, sample.batch, known.n_reviewed, found)
        kinds = births.kinds(neighbors, distances, recent, level.resolution, rng)
        start = known.groups[:, level.chosen] if is_new_level else present
        parts = _mended(sample, partitions, start, level.chosen, kinds, rng)

    arrivals = _arrivals(known, sample, recent)
    parts = _without_small(sample, partitions, parts)
    labels = _carried(former, parts, arrivals.old, sample.next_id)
    if not (count or is_fresh or is_new_level or sample.is_young):
        # A large change moves region by region. In order of arrival, it would look like a burst.
        turn = np.argsort(np.lexsort((partitions.blocks, found[-1], found[_NECK_LEVEL])))
        labels, left = within_budget(present, labels, arrivals, level.allowance, turn)
        level = replace(level, allowance=left)
    labels, events = _with_events(former, labels, arrivals, sample)

    groups = _all_levels(sample, partitions, labels, level.chosen, rng)
    for other in set(range(len(RESOLUTIONS))) - {level.chosen}:
        before = known.groups[:, other]
        groups[:, other] = _carried(before, groups[:, other], sample.copies, before.max() + 1)
    return groups, level, events


def level_of(
    neighbors: Array, distances: Array, labels: Array, sample: Sample, rng: np.random.Generator
) -> tuple[Array, Levels]:
    """The groups (n, levels) and their `Levels`, if the chosen level is to have ``labels``."""
    partitions = levels.partition(sample, neighbors, distances, levels.DRAWS, rng)
    level = _level(Levels(), partitions, sample)
    return _all_levels(sample, partitions, labels, level.chosen, rng), level


def _level(last: Levels, partitions: Partitions, sample: Sample) -> Levels:
    """``last``, with the level that the options ask for, and the stability if it was measured."""
    asked = sample.settings.level
    chosen = _AUTOMATIC_LEVEL if asked is None else asked
    level = replace(last, chosen=chosen, is_asked=asked is not None)
    if len(partitions.draws) == 1:
        return level
    stability = tuple(levels.stability(partitions.draws).tolist())
    return replace(level, stability=stability, n_rows=len(sample))


def _by_necks(
    sample: Sample,
    partitions: Partitions,
    labels: Array,
    rng: np.random.Generator,
    shown: Array | None = None,
) -> Array:
    """Split the groups ``labels`` where they have a clear neck, and join them where they have none.

    ``shown`` has the groups that the user has seen, if ``labels`` were mended from those. Nothing
    changes if the user chose the level.
    """
    if sample.settings.level is not None:
        return labels
    if partitions.items is not None and not sample.is_pile.any():
        return _kinds_of_items(sample, partitions.items, rng)
    pieces = intersection(labels, partitions.blocks)
    inside = within(aggregate(partitions.network, pieces), of_blocks(labels, pieces))
    finer = levels.polished(inside, RESOLUTIONS[_NECK_LEVEL], inside.apart(), rng)[pieces]
    are_shown = shown is not None
    labels = necks.split_at_necks(sample.points, partitions.plain, labels, finer, rng, are_shown)
    if sparse.issparse(sample.points):  # Short texts' words have topics, yet hardly any necks.
        return labels
    labels = necks.join_without_necks(sample.points, partitions.plain, labels, rng)
    return labels if shown is None else births.kept_apart(labels, shown, sample.batch)


def _kinds_of_items(sample: Sample, items: Array, rng: np.random.Generator) -> Array:
    """Each row's group, from clustering the means of the ``items`` (see `Partitions`).

    The rows' own necks are of no use, since there is one around every item.
    """
    means, network, plain = networks_of_means(sample, items)
    kinds = levels.polished(network, RESOLUTIONS[_AUTOMATIC_LEVEL], network.apart(), rng)
    joined: Array = necks.join_without_necks(means, plain, kinds, rng)[items]
    return joined


def _mended(
    sample: Sample,
    partitions: Partitions,
    start: Array,
    level: int,
    kinds: list[Array],
    rng: np.random.Generator,
) -> Array:
    """Improve the groups ``start`` (n,) by the changes that are clearly better.

    Each of ``kinds`` lists some recent rows, which get a group of their own if they are new.
    """
    n_loyal = 0 if sample.is_young else sample.n_old
    labels = np.where(start == UNPLACED, start.max() + 1 + partitions.draws[0][level], start)
    labels = births.with_newborn(labels, kinds, sample.batch)
    labels = revision.move_rows(partitions.network, RESOLUTIONS[level], labels, n_loyal)
    labels = revision.split_groups(partitions, level, labels, rng)
    labels = revision.move_parts(partitions, level, labels)
    labels = _by_necks(sample, partitions, labels, rng, shown=start)
    labels = births.with_newborn(labels, kinds, sample.batch)
    return revision.move_rows(partitions.broad, RESOLUTIONS[level], labels, n_loyal)


def _without_small(sample: Sample, partitions: Partitions, parts: Array) -> Array:
    """Parts too small to be groups join a neighbor. The rows of those with none are unplaced."""
    parts = levels.absorb_small(partitions.network, parts, sample.copies, sample.smallest)
    return np.where(np.bincount(parts, sample.copies)[parts] >= sample.smallest, parts, UNPLACED)


def _arrivals(known: Known, sample: Sample, recent_rows: Array) -> ArrivalCounts:
    """Count each sampled row's copies by age, for the budget of changed ids."""
    rows, counted = np.arange(len(sample)), np.minimum(known.counted, sample.copies)
    old = np.where(rows < sample.n_old, counted, 0)
    recent = np.zeros_like(old)
    recent[recent_rows] = sample.copies[recent_rows]
    new = sample.copies - np.where(rows < known.n_reviewed, counted, 0)
    return ArrivalCounts(old, new, recent, sample.copies)


def _numbered(labels: Array) -> tuple[Array, Array]:
    """The labels in use, ascending, and each row's place among them, or -1 if it is unplaced."""
    parts, is_placed = np.full(len(labels), UNPLACED), labels != UNPLACED
    values, parts[is_placed] = distinct(labels[is_placed])
    return values, parts


def _carried(former: Array, labels: Array, weights: Array, next_id: int) -> Array:
    """Each row's id, when each of the ``labels`` takes the ``former`` id that it overlaps most."""
    _, parts = _numbered(labels)
    ids, _ = carry_ids(former, parts, np.maximum(weights, 1), {}, next_id, 0)
    carried: Array = np.append(ids, UNPLACED)[parts]
    return carried


def _with_events(
    former: Array, labels: Array, arrivals: ArrivalCounts, sample: Sample
) -> tuple[Array, list[Event]]:
    """Renumber the new ids in ``labels`` without gaps. Also return the events since ``former``."""
    values, parts = _numbered(labels)
    total, old, recent = (
        np.bincount(parts + 1, counts)[1:]
        for counts in (arrivals.total, arrivals.old, arrivals.recent)
    )
    is_born = (values >= sample.next_id) & ((2 * recent > total) | (old <= _FEW_OLD * total))
    # A group is born if it has no past, so the few old rows that it took in are left out.
    past = np.where(np.append(is_born, False)[parts], UNPLACED, former)
    living = {own: part for part, own in enumerate(values.tolist()) if own < sample.next_id}
    weights = np.where(past == UNPLACED, arrivals.total, np.maximum(arrivals.old, 1))
    ids, events = carry_ids(past, parts, weights, living, sample.next_id, sample.update)
    labels = np.append(ids, UNPLACED)[parts]
    return labels, events + transfers(former, labels, weights, sample.update)


def _all_levels(
    sample: Sample, partitions: Partitions, labels: Array, level: int, rng: np.random.Generator
) -> Array:
    """The groups (n, levels) that have ``labels`` at ``level``. Unplaced rows are in none."""
    is_unplaced = labels == UNPLACED
    parts = renumbered(np.where(is_unplaced, labels.max() + 1 + np.arange(len(labels)), labels))
    groups = np.column_stack(levels.nested(sample, partitions, parts, level, rng))
    groups[is_unplaced], groups[:, level] = UNPLACED, labels
    return groups
