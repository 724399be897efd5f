"""A cloud's groups at every level: found at first, and later revised under lasting ids."""

from dataclasses import dataclass

import numpy as np

from daskmm.arrays import Array
from daskmm.manifold.cluster import births, levels, revision
from daskmm.manifold.cluster.affinity import affinities
from daskmm.manifold.cluster.counting import with_count
from daskmm.manifold.cluster.identity import carry_ids
from daskmm.manifold.cluster.leiden import Network, renumbered
from daskmm.manifold.cluster.levels import RESOLUTIONS
from daskmm.manifold.records import UNPLACED, Event
from daskmm.manifold.state.engine import KeptRows

# The share of its ties that a part of a group must gain to leave. A part that a fresh clustering
# bears out needs less than a block of ten rows, which gains as much by chance.
_PART_MARGIN, _BLOCK_MARGIN = 0.015, 0.1
_MOSTLY_NEW = 0.9  # A new group with this share of rows from the batch is born, not split off.


@dataclass(frozen=True)
class Levels:
    """The level that gives the labels, and the stability of each when ``n_rows`` were kept."""

    chosen: int = 0
    stability: tuple[float, ...] = ()
    n_rows: int = 0


@dataclass(frozen=True)
class Known:
    """The groups (n, levels) that all rows have so far. Those from ``n_revised`` on only joined."""

    groups: Array
    level: Levels
    batch: Array
    n_revised: int


def revise(
    near: Array, gap: Array, known: Known, kept: KeptRows, survey: bool, rng: np.random.Generator
) -> tuple[Array, Levels, list[Event]]:
    """Every row's groups, their level and the events. A ``survey`` measures the stability anew."""
    weights, former = affinities(near, gap, near, gap), known.groups[:, known.level.chosen]
    network, blocks, draws = levels.sweeps(near, weights, levels.DRAWS * survey, rng)
    level, found = _level(known.level, draws, kept), draws[0]
    start, recent = known.groups[:, level.chosen], np.arange(0)
    if count := kept.settings.n_manifolds:
        labels, chosen = with_count(network, found, former, count, kept.smallest, rng)
        level = Levels(chosen, level.stability, level.n_rows)
    elif kept.outweighs_old or (start == UNPLACED).all():
        labels = revision.move_rows(network, RESOLUTIONS[level.chosen], found[level.chosen], 0)
    else:
        recent = births.recent_rows(near, known.batch, np.arange(known.n_revised, len(near)))
        kinds = births.kinds(near, gap, recent, RESOLUTIONS[level.chosen], rng)
        labels = _mended(network, blocks, found, level.chosen, known, kinds, kept.n_old, rng)
    labels = levels.absorb_small(network, labels, np.ones(len(near)), kept.smallest)

    groups, placed = np.empty_like(known.groups), np.bincount(labels)[labels] >= kept.smallest
    for at, parts in enumerate(
        levels.nested(network, blocks, labels, level.chosen, kept.smallest, rng)
    ):
        parts = np.where(placed, parts, UNPLACED)
        parts[placed] = renumbered(parts[placed])
        if at == level.chosen:
            groups[:, at], events = _identified(former, parts, recent, kept)
        else:
            old = known.groups[:, at].astype(np.int64)
            ids, _ = carry_ids(old, parts, np.ones(len(old)), {}, int(old.max()) + 1, 0)
            groups[:, at] = np.append(ids, UNPLACED)[parts]
    return groups, level, events


def level_of(
    near: Array, gap: Array, labels: Array, kept: KeptRows, rng: np.random.Generator
) -> tuple[Array, Levels]:
    """The groups at every level around given ``labels``, which stay as they are."""
    network, blocks, draws = levels.sweeps(
        near, affinities(near, gap, near, gap), levels.DRAWS, rng
    )
    level, placed = _level(Levels(), draws, kept), labels != UNPLACED
    own = renumbered(np.where(placed, labels, labels.max() + 1 + np.arange(len(labels))))
    groups = np.column_stack(levels.nested(network, blocks, own, level.chosen, kept.smallest, rng))
    groups[~placed], groups[:, level.chosen] = UNPLACED, labels
    return groups, level


def _level(last: Levels, draws: list[Array], kept: KeptRows) -> Levels:
    wanted = kept.settings.level
    if len(draws) == 1:
        return Levels(last.chosen if wanted is None else wanted, last.stability, last.n_rows)
    stable = levels.stability(draws)
    if settled := bool(last.stability) and not kept.outweighs_old:
        stable = (stable + last.stability) / 2
    if wanted is None:
        wanted = levels.most_stable(stable, last.chosen if settled else None)
    return Levels(wanted, tuple(stable.tolist()), draws[0].shape[1])


def _mended(
    network: Network,
    blocks: Array,
    found: Array,
    level: int,
    known: Known,
    kinds: list[Array],
    n_old: int,
    rng: np.random.Generator,
) -> Array:
    """The known groups after the changes that are clearly better. ``found`` is a fresh sweep."""
    resolution, start = RESOLUTIONS[level], known.groups[:, level]
    labels = np.where(start == UNPLACED, start.max() + 1 + found[level], start)
    labels = revision.move_rows(network, resolution, _born(labels, kinds, known.batch), n_old)
    labels = revision.split(network, resolution, labels, blocks, rng)
    for parts in found[level : level + 3 : 2]:
        labels = revision.move_blocks(network, resolution, labels, parts, _PART_MARGIN)
    labels = revision.move_blocks(network, resolution, labels, blocks, _BLOCK_MARGIN)
    labels = revision.fuse(network, resolution, labels, rng)
    return revision.move_rows(network, resolution, _born(labels, kinds, known.batch), n_old)


def _born(labels: Array, kinds: list[Array], batch: Array) -> Array:
    """With a group for each kind that has none."""
    labels = labels.copy()
    for kind in kinds:
        if births.is_new(kind, labels, batch):
            labels[kind] = labels.max() + 1
    return renumbered(labels)


def _identified(
    former: Array, parts: Array, recent: Array, kept: KeptRows
) -> tuple[Array, list[Event]]:
    """Each row's id, and the events. A new group of mostly ``recent`` rows is a birth."""
    former, each = former.astype(np.int64), np.ones(len(former))
    former[kept.n_old :] = UNPLACED
    ids, _ = carry_ids(former, parts, each, {}, kept.next_id, kept.update)
    sizes, lately, new = (
        np.bincount(own + 1, minlength=len(ids) + 1)[1:]
        for own in (parts, parts[recent], parts[kept.n_old :])
    )
    born = (ids >= kept.next_id) & ((2 * lately > sizes) | (new >= _MOSTLY_NEW * sizes))
    former[np.append(born, False)[parts]] = UNPLACED
    ids, events = carry_ids(former, parts, each, {}, kept.next_id, kept.update)
    return np.append(ids, UNPLACED)[parts], events
