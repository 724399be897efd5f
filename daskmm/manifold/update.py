"""Learning one batch: the steps of `partial_fit` that are the same for the atlas and the cloud.

The batch's distinct rows enter the sample, or a random part of them if they are many. The rules
learn those (`choice.learn`), and every row gets a record.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from daskmm.base.arrays import Array, Matrix
from daskmm.manifold import choice, tasks
from daskmm.manifold.cloud.rules import Cloud
from daskmm.manifold.copies import match_near_copies
from daskmm.manifold.corrections.guidance import follow_batch
from daskmm.manifold.corrections.upkeep import holds_of
from daskmm.manifold.embed.diagnostics import movement
from daskmm.manifold.extend.lookup import VOID_NOVELTY, classify, slim
from daskmm.manifold.extend.recording import record, seal_settled, writer_for
from daskmm.manifold.extend.sampling import Batch, Drawn, sample_size
from daskmm.manifold.indexing import share_changed
from daskmm.manifold.memory import require_memory
from daskmm.manifold.neighbors.duplicates import fingerprints
from daskmm.manifold.records import UNPLACED, Update
from daskmm.manifold.state.arrivals import (
    NO_LEADER,
    NO_NUMBER,
    Block,
    KnownRows,
    placed_at,
    taken,
    unsampled_code,
)
from daskmm.manifold.state.model import MapState
from daskmm.manifold.state.settings import Settings
from daskmm.manifold.succession import number_afresh
from daskmm.manifold.thinning import thin
from daskmm.parallel.blas import one_blas_thread
from daskmm.parallel.progress import announce

_WATCHED = 400  # Old rows by which change is measured: enough for two digits, at a constant cost.
# Once its sample is full, a cloud still keeps all of its newest rows. They number from once to
# twice this share of the sample's size.
_RECENT_SHARE = 0.1


class _UnsteadyError(Exception):
    """The atlas has changed what the user saw too much, so the cloud is to take over."""


def learn(model: MapState, batch: Batch, settings: Settings, labels: Array | None = None) -> None:
    """Add rows to the model under these settings, in place. On any failure it is left as it was.

    A guided map follows the rows' ``labels``, which are texts or None.
    """
    with one_blas_thread(), tasks.for_batch(batch.count, len(model.sampled)):
        try:
            with model.transaction():
                _learn(model, batch, settings, labels)
        except _UnsteadyError:
            with model.transaction():
                choice.hand_to_cloud(model, len(model.sampled))
                model.n_chosen = len(model.sampled) + batch.n_sampled
                _learn(model, batch, settings, labels)


def _learn(model: MapState, batch: Batch, settings: Settings, labels: Array | None) -> None:
    """One attempt at `learn`, inside a transaction. It may raise `_UnsteadyError`."""
    stays_recent = _stays_recent(model, batch, settings)
    is_whole = stays_recent or batch.n_sampled == batch.count  # All its rows enter the sample.
    _thin_if_due(model, batch, settings, is_whole)

    n_old, is_first = len(model.sampled), not model.grouper.ids
    has_same_options, model.settings = model.settings == settings, settings
    _require_memory_for(model, batch, is_whole)
    rng = np.random.default_rng([settings.seed, n_old + model.n_unsampled])
    watched = _WatchedRows.of(model, rng)

    with _keeping_holds(model, labels):
        model.n_arriving = batch.count
        n_novel = (_take_whole if is_whole else _take_sample)(model, batch, is_first, rng)
        model.n_arrived, model.n_arriving = model.n_arrived + batch.count, 0
        if batch.count and not stays_recent:
            model.settle(len(model.sampled))
    if not model.updates and any(event.kind != "birth" for event in model.events):
        number_afresh(model)  # Splits and fusions within a first batch were never seen.

    moved, changed, regrouped = watched.change(model)
    if has_same_options and choice.is_unsteady(model, n_old, moved, changed):
        raise _UnsteadyError
    seal_settled(model)
    model.updates += (Update(batch.count, 0 if is_first else n_novel, moved, regrouped=regrouped),)


def _n_recent(settings: Settings) -> int:
    """How many of its newest arrivals a cloud keeps whole, at the least."""
    return int(_RECENT_SHARE * sample_size(settings))


def _stays_recent(model: MapState, batch: Batch, settings: Settings) -> bool:
    """Whether the batch enters a full sample whole, to be thinned out later: see `thinning`."""
    is_small = batch.count <= _n_recent(settings)
    return isinstance(model.rules, Cloud) and batch.is_past_sample and is_small


def _thin_if_due(model: MapState, batch: Batch, settings: Settings, is_whole: bool) -> None:
    """Thin out the recent rows: all before a sampled batch, and the older ones if they are many."""
    recent = model.sampled.number[model.n_settled :]
    n_since_oldest = model.n_arrived - int(recent[0]) if len(recent) else 0
    if not is_whole:
        thin(model, sample_size(settings), 0)
    elif n_since_oldest + batch.count > 2 * _n_recent(settings):
        thin(model, sample_size(settings), _n_recent(settings))


def _require_memory_for(model: MapState, batch: Batch, is_whole: bool) -> None:
    """Refuse a batch that would not fit. Records that tasks write to a store take no memory."""
    n_sampled = batch.count if is_whole else batch.n_sampled
    n_records = batch.count if writer_for(batch.count) is dict else n_sampled
    require_memory(model.settings, model.sampled.point, n_records, n_sampled)


@contextmanager
def _keeping_holds(model: MapState, labels: Array | None) -> Iterator[None]:
    """Apply the users' corrections, and the batch's ``labels``, to what is learnt in the block.

    The rules know nothing of those. So their events and ids are replaced by those of the groups
    that are shown.
    """
    if labels is not None and pd.notna(labels).any():
        holds_of(model)  # The first label starts the holds, from the groups as they are now.
    events, next_id, n_old_arrivals = model.events, model.next_id, len(model.arrivals)
    yield
    if model.holds:
        data_events = model.events[len(events) :]
        model.events, model.next_id = events, next_id
        model.note(follow_batch(model, data_events, n_old_arrivals, labels))


@dataclass(frozen=True)
class _WatchedRows:
    """Some sampled ``rows`` with their groups and positions, to measure what a batch changes."""

    rows: Array
    groups: Array
    """The data's own groups. Corrections and labels make those that are ``shown`` differ."""
    shown: Array
    positions: Array

    @classmethod
    def of(cls, model: MapState, rng: np.random.Generator) -> Self:
        """Draw them at random. Once there are groups, rows in none are left out."""
        grouper, count = model.rules.grouper, len(model.sampled)
        rows = np.unique(rng.integers(count, size=_WATCHED)) if count else np.arange(0)
        if grouper.ids:
            rows = rows[grouper.labels(rows) != UNPLACED]
        positions = model.layout.positions(model.sampled.point, rows)
        return cls(rows, grouper.labels(rows), model.grouper.labels(rows), positions)

    def change(self, model: MapState) -> tuple[float, float, float]:
        """Their `movement` since then, and the shares whose own and whose shown group changed."""
        moved = movement(self.positions, model.layout.positions(model.sampled.point, self.rows))
        changed = share_changed(self.groups, model.rules.grouper.labels(self.rows))
        return moved, changed, share_changed(self.shown, model.grouper.labels(self.rows))


def _take_whole(model: MapState, batch: Batch, is_first: bool, rng: np.random.Generator) -> int:
    """Learn and record every row of a batch. Return how many were novel."""
    points = batch.whole(model.sampled.room("point", batch.count))
    novelty = np.where(model.is_void(points), VOID_NOVELTY, 0).astype(np.float32)
    if batch.count and model.grouper.ids:
        model.build_indexes()
        view = slim(model, with_positions=False, in_segments=False)
        _, novelty[:] = tasks.map_rows(classify, (view,), points)
    keys = tasks.map_rows(fingerprints, (), points, local=True)
    records = _enter(model, Drawn(points, keys, np.ones(len(keys), np.int64)), (), rng)
    records |= {"number": model.n_arrived + np.arange(batch.count), "novelty": novelty}
    _fill_in_novelty(records, _held_out_novelty(model, is_first))
    return model.add_records(records).n_novel


def _take_sample(model: MapState, batch: Batch, is_first: bool, rng: np.random.Generator) -> int:
    """As `_take_whole`, but learn only a random sample and the rows that would extend the map."""
    announce("Drawing a sample")
    drawn, novelty = batch.sample(rng)
    n_rows = len(model.sampled) + model.n_unsampled + batch.count
    model.sampled_share = (len(model.sampled) + batch.n_sampled) / n_rows
    entered: tuple[Block, ...] = (_unsampled(_enter(model, drawn, (), rng)),)
    del drawn
    announce("Placing the other rows")
    needed, drafts = batch.support(novelty)
    entered += (_unsampled(_enter(model, needed, entered, rng)),)
    announce("Recording the other rows")
    known = _known_rows(model, entered).build()
    finish = _Finisher(known, model.n_arrived, _held_out_novelty(model, is_first))
    return record(model, finish, drafts)


@dataclass(frozen=True)
class _Finisher:
    """Turns the drafts that `Batch.support` gave into records, in tasks.

    A row that has since entered the sample, or copies a ``known`` one, gets that row's record.
    """

    known: KnownRows
    first_number: int
    held_out: Array | None

    def __call__(self, block: Block) -> dict[str, Array]:
        keys = block.records["key"]
        records = {
            "number": self.first_number + np.arange(block.start, block.stop),
            "code": unsampled_code(keys),
            "offset": np.zeros((len(keys), self.known.n_axes), np.float32),
        }
        for name in "novelty", "leader", "supports", "weights":
            records[name] = block.records[name].copy()
        is_known, known = self.known.find(keys)
        for name, column in known.items():
            records[name][is_known] = column
        _fill_in_novelty(records, self.held_out)
        return records


def _held_out_novelty(model: MapState, is_first: bool) -> Array | None:
    """For a first batch, each sampled row's novelty against the others, and otherwise None.

    A first batch has no earlier map to be measured against.
    """
    is_due = is_first and model.rules.grouper.ids
    return model.graph.held_out_novelty(model.sample()) if is_due else None


def _fill_in_novelty(records: dict[str, Array], held_out: Array | None) -> None:
    """Give the `_held_out_novelty` to the sampled rows, and to any others that have no novelty."""
    if held_out is not None:
        which = (records["code"] >= 0) | (records["novelty"] <= 0)
        records["novelty"][which] = held_out[records["supports"][which, 0]]


def _unsampled(records: dict[str, Array]) -> Block:
    """The records of the rows that stayed out of the sample, for `KnownRows` to recognize."""
    rows = np.flatnonzero(records["code"] < 0)
    return Block(0, len(rows), taken(records, rows))


def _known_rows(model: MapState, entered: tuple[Block, ...]) -> KnownRows:
    """The rows that learning recognizes, with those ``entered`` earlier in this batch."""
    known = model.known_rows(in_segments=False)
    return replace(known, blocks=(*known.blocks, *entered))


def _enter(
    model: MapState, drawn: Drawn, entered: tuple[Block, ...], rng: np.random.Generator
) -> dict[str, Array]:
    """Add the ``drawn`` rows to the sample, and have the rules learn them. Return their records.

    A row that is in the sample already, or in the blocks ``entered`` earlier in this batch, only
    counts as a copy. The records lack ``number`` and ``novelty``.
    """
    n_old, points, keys = len(model.sampled), drawn.points, drawn.keys
    is_known, known = _known_rows(model, entered).find(keys)
    unseen = np.flatnonzero(~is_known)  # Of these, the first with each key is *fresh*.
    _, first, copy_of = np.unique(keys[unseen], return_index=True, return_inverse=True)
    is_first = np.zeros(len(unseen), bool)
    is_first[first] = True
    fresh = unseen[is_first]
    records = _append(model, points if len(fresh) == len(keys) else points[fresh], keys[fresh])
    if len(fresh) < len(keys):
        order = np.empty(len(keys), np.int64)  # Each row's place among the fresh and the known.
        order[unseen] = (np.cumsum(is_first) - 1)[first][copy_of]
        order[is_known] = np.arange(len(fresh), len(fresh) + len(keys) - len(unseen))
        records = {name: np.concatenate([records[name], known[name]])[order] for name in records}
    model.count_copies(records, drawn.copies)
    if len(model.sampled) and (len(keys) or model.settings != model.rules.settings):
        model.note(choice.learn(model, n_old, rng))
    return records


def _append(model: MapState, points: Matrix, keys: Array) -> dict[str, Array]:
    """Append distinct new rows to the sample, and return their records.

    Near-copies and void rows stay out of it. A near-copy is placed at the row that it copies.
    """
    n_old, void = len(model.sampled), model.is_void(points)
    rows = match_near_copies(model, points, void)
    is_sampled = (rows == n_old + np.arange(len(keys))) & ~void
    sampled = points if is_sampled.all() else points[np.flatnonzero(is_sampled)]
    columns = {"point": sampled, "key": keys[is_sampled], "batch": n_old, "number": NO_NUMBER}
    model.sampled.append(sampled.shape[0], **columns)
    model.sampled_keys = model.sampled_keys.add(model.sampled.key)
    # Renumber the new rows, since those that stayed out have left gaps.
    rows[rows >= n_old] = (n_old + np.cumsum(is_sampled) - 1)[rows[rows >= n_old] - n_old]
    rows[void] = 0  # They are shown at the first row, once there is one.
    records = placed_at(rows, model.settings.n_components)
    records["code"][~is_sampled] = unsampled_code(keys[~is_sampled])
    records["leader"][void] = NO_LEADER
    return records
