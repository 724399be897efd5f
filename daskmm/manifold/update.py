"""One batch through a map. Here alone do rows enter the durable state."""

from functools import partial

import numpy as np

from daskmm.arrays import Array, Matrix
from daskmm.blas import one_blas_thread
from daskmm.manifold import choice, shipping, tasks
from daskmm.manifold.copies import stand_ins
from daskmm.manifold.embed.stillness import movement
from daskmm.manifold.extend.answers import VOID_NOVELTY, classify, hold_out, slim
from daskmm.manifold.extend.recording import record
from daskmm.manifold.extend.sampling import Batch
from daskmm.manifold.following import number_afresh
from daskmm.manifold.memory import require_memory
from daskmm.manifold.neighbors.duplicates import UNSEEN, KeyIndex, fingerprints
from daskmm.manifold.records import UNPLACED, Update
from daskmm.manifold.state.engine import SUPPORTS
from daskmm.manifold.state.model import Model, unsampled_code
from daskmm.manifold.state.settings import Settings
from daskmm.progress import announce

_MOVEMENT_SAMPLE = 400  # Old rows that are watched: enough for two digits, at a constant cost.


def learn(model: Model, batch: Batch, settings: Settings) -> None:
    """Add rows to the model under these settings, in place. On any failure it is left as it was."""
    with model.transaction(), one_blas_thread(), shipping.holding():
        model.settings, first = settings, not model.engine.ids
        require_memory(model.settings, model.rows.point, batch.count, batch.n_sampled)
        rng = np.random.default_rng([model.settings.seed, len(model.rows) + len(model.unsampled)])
        watched = _watched(model, rng)
        before = model.engine.positions(model.rows.point, watched)

        arrivals = model.arrivals.extend(batch.count)
        codes, novelty = arrivals["row"], arrivals["novelty"]
        tasks.by_spans_here(partial(_number, arrivals["number"], model.n_arrived), batch.count)
        model.n_arrived += batch.count
        take = _take_whole if batch.n_sampled == batch.count else _take_sample
        take(model, batch, codes, novelty, rng)
        if first and model.engine.ids:
            hold_out(model, codes, novelty)

        if not model.updates and any(event.kind != "birth" for event in model.events):
            number_afresh(model)
        moved = movement(before, model.engine.positions(model.rows.point, watched))
        model.updates += (Update(batch.count, 0 if first else int((novelty > 1).sum()), moved),)


def _number(numbers: Array, first: int, span: slice) -> None:
    numbers[span] = np.arange(first + span.start, first + span.stop)


def _watched(model: Model, rng: np.random.Generator) -> Array:
    if not len(model.rows):
        return np.arange(0)
    rows = np.unique(rng.integers(len(model.rows), size=_MOVEMENT_SAMPLE))
    return rows[model.engine.labels(rows) != UNPLACED] if model.engine.ids else rows


def _take_whole(
    model: Model, batch: Batch, codes: Array, novelty: Array, rng: np.random.Generator
) -> None:
    """Learn a batch, and fill in its rows' codes and novelty."""
    points = batch.whole(model.rows.room("point", batch.count))
    novelty[model.is_void(points)] = VOID_NOVELTY
    if batch.count and model.engine.ids:
        model.build_indexes()
        _, novelty[:] = tasks.by_rows(classify, (slim(model, with_positions=False),), points)
    codes[:] = _keep(model, points, tasks.by_rows_here(fingerprints, points), rng)


def _take_sample(
    model: Model, batch: Batch, codes: Array, novelty: Array, rng: np.random.Generator
) -> None:
    """As `_take_whole`, keeping only a sample and the rows that would extend the map."""
    announce("Drawing a sample")
    first, (sample, before) = not model.engine.ids, batch.sample(rng)
    n_rows = len(model.rows) + len(model.unsampled) + batch.count
    model.kept_share = (len(model.rows) + batch.n_sampled) / n_rows
    _keep(model, sample.points, sample.keys, rng)
    del sample
    announce("Placing the other rows")
    needed, blocks = batch.support()
    np.concatenate([block.novelty for block in blocks] if first else before, out=novelty)
    _keep(model, needed.points, needed.keys, rng)
    announce("Recording the other rows")
    record(model, blocks, KeyIndex().grown(needed.keys), codes)


def _keep(model: Model, points: Matrix, keys: Array, rng: np.random.Generator) -> Array:
    """Keep the rows that are new, and have the engine learn them. Return the codes of all."""
    n_old, codes = len(model.rows), model.find(keys)
    unseen = np.flatnonzero(codes == UNSEEN)
    _, first, copy_of = np.unique(keys[unseen], return_index=True, return_inverse=True)
    is_first = np.zeros(len(unseen), bool)
    is_first[first] = True
    fresh = unseen[is_first]
    added = _add(model, points if len(fresh) == len(codes) else points[fresh], keys[fresh])
    codes[unseen] = added[(np.cumsum(is_first) - 1)[first][copy_of]]

    retuned = n_old and model.settings != model.engine.settings
    # Copies may make a first group.
    if len(model.rows) > n_old or retuned or (len(codes) and not model.engine.ids):
        model.engine, events = choice.learn(model.engine, model.kept(n_old), rng)
        model.events += events
        model.next_id = max([model.next_id, *(new + 1 for e in events for new in e.results)])
    return codes


def _add(model: Model, points: Matrix, keys: Array) -> Array:
    """Enter distinct rows, and return their codes. Near-copies and void rows are not kept."""
    n_old, void = len(model.rows), model.is_void(points)
    stand_in = stand_ins(model, points, void)
    is_kept = stand_in == n_old + np.arange(len(keys))
    kept = points if is_kept.all() else points[np.flatnonzero(is_kept)]
    codes = np.empty(len(keys), np.int64)
    codes[is_kept] = model.rows.append(kept.shape[0], point=kept, key=keys[is_kept])
    model.row_keys = model.row_keys.grown(model.rows.key)
    if len(rows := stand_in[~is_kept]):
        rows[rows >= n_old] = codes[rows[rows >= n_old] - n_old]
        supported = {"supports": rows[:, None], "weights": np.arange(SUPPORTS) == 0}
        places = model.unsampled.append(
            len(rows), key=keys[~is_kept], outlying=void[~is_kept], **supported
        )
        codes[~is_kept] = unsampled_code(places)
        model.unsampled_keys = model.unsampled_keys.grown(model.unsampled.key)
    return codes
