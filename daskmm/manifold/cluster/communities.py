"""A cloud's groups at every level: found at first, and later revised under lasting ids."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from daskmm.arrays import Array
from daskmm.manifold.cluster import births, levels, revision
from daskmm.manifold.cluster.counting import with_count
from daskmm.manifold.cluster.identity import carry_ids
from daskmm.manifold.cluster.leiden import aggregate, intersection, of_blocks, renumbered
from daskmm.manifold.records import UNPLACED, Event
from daskmm.manifold.state.engine import KeptRows

SPLIT = 2.0  # A group splits only if it would at the resolution over this.
FUSE = 6.0  # Two fuse only if they would at the resolution times this.
# The share of its ties that a part of a group must gain to leave. A part that a fresh clustering
# bears out needs less than a block of ten rows, which gains as much by chance.
_PART_MARGIN, _BLOCK_MARGIN = 0.015, 0.1
# Each arrival allows this share of a change to an old row's id, and allowances add up to at most
# this share of the rows. A revision that would change more is made again with stricter tests.
_CHANGE_PER_ARRIVAL, _MOST_ALLOWED = 0.22, 0.1
_STRICTNESS = (1.0, 1.0), (1.0, 4.0), (3.0, 6.0)  # Of splits, which do most good, and of the rest.
_OVERDRAFT = 4.0  # If the strictest changes this many times the allowance, it is large.
_LENIENT = 1 / SPLIT, 0.4  # For a large batch, which may rearrange the groups as it may the map.
# With fewer recent rows than this per arrival, a trickle is looked for. Beside a burst or a drift,
# that test would take in the old kinds around them.
_TRICKLE = 0.1
_MOSTLY_NEW = 0.9  # A new group with this share of rows from the batch is born, not split off.


@dataclass(frozen=True)
class Levels:
    """The level that gives the labels, and the stability of each when ``n_rows`` were kept."""

    chosen: int = 0
    stability: tuple[float, ...] = ()
    """Empty if the groups are yet to be found."""
    n_rows: int = 0
    allowance: float = 0.0
    """Old rows that may change their id without stricter tests."""

    @property
    def resolution(self) -> float:
        return levels.resolution_at(self.chosen, np.array(self.stability))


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
    former = known.groups[:, known.level.chosen]
    swept = levels.sweeps(near, gap, levels.DRAWS * survey, rng)
    network, level, recent = swept.network, _level(known.level, swept.draws, kept), np.arange(0)
    if count := kept.settings.n_manifolds:
        labels, chosen = with_count(network, swept.draws[0], former, count, kept.smallest, rng)
        level = replace(level, chosen=chosen)
    elif kept.outweighs_old or not known.level.stability or (former == UNPLACED).all():
        found = levels.consensus(swept, level.chosen, rng)
        found = revision.fuse(network, level.resolution, found, rng)
        labels = revision.move_rows(network, level.resolution, found, 0)
    else:
        recent = births.recent_rows(near, known.batch, np.arange(known.n_revised, len(near)))
        if len(recent) < _TRICKLE * (len(near) - known.n_revised):
            for fine in swept.draws[0][-2:]:
                recent = np.union1d(recent, births.recent_communities(fine, known.batch))
        kinds = births.kinds(near, gap, recent, level.resolution, rng)
        labels, level = _within_allowance(swept, level, known, kinds, kept, rng)
    labels = levels.absorb_small(network, labels, np.ones(len(near)), kept.smallest)

    groups, placed = np.empty_like(known.groups), np.bincount(labels)[labels] >= kept.smallest
    for at, parts in enumerate(levels.nested(swept, labels, level.chosen, kept.smallest, rng)):
        parts = np.where(placed, parts, UNPLACED)
        parts[placed] = renumbered(parts[placed])
        if at == level.chosen:
            groups[:, at], events = _identified(former, parts, recent, kept)
        else:
            groups[:, at] = _carried(known.groups[:, at], parts)
    return groups, level, events


def level_of(
    near: Array, gap: Array, labels: Array, kept: KeptRows, rng: np.random.Generator
) -> tuple[Array, Levels]:
    """The groups at every level around given ``labels``, which stay as they are."""
    swept = levels.sweeps(near, gap, levels.DRAWS, rng)
    level, placed = _level(Levels(), swept.draws, kept), labels != UNPLACED
    own = renumbered(np.where(placed, labels, labels.max() + 1 + np.arange(len(labels))))
    groups = np.column_stack(levels.nested(swept, own, level.chosen, kept.smallest, rng))
    groups[~placed], groups[:, level.chosen] = UNPLACED, labels
    return groups, level


def _level(last: Levels, draws: list[Array], kept: KeptRows) -> Levels:
    wanted = kept.settings.level
    if len(draws) == 1:
        return last if wanted is None else replace(last, chosen=wanted)
    stable = levels.stability(draws)
    if settled := bool(last.stability) and not kept.outweighs_old:
        stable = (stable + last.stability) / 2
    if wanted is None:
        present = last.chosen if settled and not kept.is_large else None
        # Cuts through short texts' words recur as rarely as a Gaussian's, yet follow their topics.
        wanted = levels.most_stable(stable, present, not sparse.issparse(kept.points))
    return Levels(wanted, tuple(stable.tolist()), draws[0].shape[1], last.allowance)


def _within_allowance(
    swept: levels.Swept,
    level: Levels,
    known: Known,
    kinds: list[Array],
    kept: KeptRows,
    rng: np.random.Generator,
) -> tuple[Array, Levels]:
    """The boldest revision that changes few enough ids. With none saved, a large change waits."""
    former = known.groups[: kept.n_old, known.level.chosen]
    earned = _CHANGE_PER_ARRIVAL * (len(known.groups) - known.n_revised)
    allowed = min(level.allowance + earned, _MOST_ALLOWED * len(known.groups))
    if kept.is_large:
        labels = _mended(swept, level, _LENIENT, known, kinds, kept.n_old, rng)
        return labels, replace(level, allowance=allowed)
    usual = level if kept.settings.level is not None else replace(level, chosen=known.level.chosen)
    tries: list[tuple[Levels, tuple[float, float] | None, float]] = []
    tries += [(level, _STRICTNESS[0], allowed)] * (level != usual)
    tries += [(usual, strict, allowed) for strict in _STRICTNESS[:-1]]
    tries += [(usual, _STRICTNESS[-1], _OVERDRAFT * allowed)]
    tries += [(usual, None, np.inf)] * (level.allowance == 0)
    for level, strictness, limit in tries:
        labels = _mended(swept, level, strictness, known, kinds, kept.n_old, rng)
        moved = _carried(former, renumbered(labels[: kept.n_old])) != former
        if (changed := np.count_nonzero(moved & (former != UNPLACED))) <= limit:
            break
    return labels, replace(level, allowance=float(max(allowed - changed, 0)))


def _mended(
    swept: levels.Swept,
    level: Levels,
    strict: tuple[float, float] | None,
    known: Known,
    kinds: list[Array],
    n_old: int,
    rng: np.random.Generator,
) -> Array:
    """The known groups after the changes that are clearly better. With None, only rows move."""
    network, found, at, resolution = swept.network, swept.draws[0], level.chosen, level.resolution
    start = known.groups[:, at]
    labels = np.where(start == UNPLACED, start.max() + 1 + found[at], start)
    labels = revision.move_rows(network, resolution, _born(labels, kinds, known.batch), n_old)
    if strict is None:
        return labels
    of_splits, strictness = strict
    # Only whole pieces change from here on, so one pass over the edges serves every step.
    pieces = intersection(labels, swept.blocks)
    coarse, labels = aggregate(network, pieces), of_blocks(labels, pieces)
    labels = revision.split(coarse, resolution / (SPLIT * of_splits), labels, rng)
    moves = [(parts, _PART_MARGIN * strictness) for parts in found[at : at + 3 : 2]]
    for parts, margin in (*moves, (swept.blocks, _BLOCK_MARGIN * strictness**0.5)):
        labels = revision.move_blocks(coarse, resolution, labels, of_blocks(parts, pieces), margin)
    labels = revision.fuse(coarse, resolution * FUSE * strictness, labels, rng)[pieces]
    return revision.move_rows(network, resolution, _born(labels, kinds, known.batch), n_old)


def _carried(former: Array, parts: Array) -> Array:
    """Each row's id, which follows the largest overlap."""
    ids, _ = carry_ids(former.astype(np.int64), parts, np.ones(len(parts)), {}, former.max() + 1, 0)
    carried: Array = np.append(ids, UNPLACED)[parts]
    return carried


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
