"""One batch through a map. Here alone do rows enter the durable state."""

import numpy as np

from daskmm.arrays import Array, Matrix
from daskmm.blas import one_blas_thread
from daskmm.manifold import tasks
from daskmm.manifold.atlas.engine import Atlas
from daskmm.manifold.embed.stillness import movement
from daskmm.manifold.extend.answers import classify
from daskmm.manifold.extend.sampling import Batch, Supported
from daskmm.manifold.following import number_afresh
from daskmm.manifold.memory import require_memory
from daskmm.manifold.neighbors.duplicates import UNSEEN, KeyIndex, fingerprints
from daskmm.manifold.records import UNPLACED, Update
from daskmm.manifold.state.engine import Engine
from daskmm.manifold.state.model import Model, unsampled_code
from daskmm.progress import announce

ENGINES: tuple[type[Engine], ...] = (Atlas,)
"""The first starts a map, and takes over from one whose cache is unknown."""

_MOVEMENT_SAMPLE = 400  # Old rows that are watched: enough for two digits, at a constant cost.


def learn(model: Model, batch: Batch) -> None:
    """Add rows to the model, in place. On any failure it is left as it was."""
    with model.transaction(), one_blas_thread():
        require_memory(model.settings, model.rows.point, batch.count, batch.n_sampled)
        rng = np.random.default_rng([model.settings.seed, len(model.rows) + len(model.unsampled)])
        watched = _watched(model, rng)
        before = model.engine.positions(model.rows.point, watched)

        start, numbers = len(model.arrivals), model.n_arrived + np.arange(batch.count)
        model.arrivals.append(batch.count, number=numbers)
        model.n_arrived += batch.count
        take = _take_whole if batch.n_sampled == batch.count else _take_sample
        model.arrivals.row[start:], novelty = take(model, batch, rng)
        model.arrivals.novelty[start:] = novelty

        if not model.updates and any(event.kind != "birth" for event in model.events):
            number_afresh(model)
        moved = movement(before, model.engine.positions(model.rows.point, watched))
        model.updates += (Update(batch.count, int((novelty > 1).sum()), moved),)


def _watched(model: Model, rng: np.random.Generator) -> Array:
    if not len(model.rows):
        return np.arange(0)
    rows = np.unique(rng.integers(len(model.rows), size=_MOVEMENT_SAMPLE))
    return rows[model.engine.labels(rows) != UNPLACED] if model.engine.ids else rows


def _take_whole(model: Model, batch: Batch, rng: np.random.Generator) -> tuple[Array, Array]:
    """Learn a batch. Return its rows' codes and novelty."""
    points, novelty = batch.whole(), np.zeros(batch.count)
    if batch.count and model.engine.ids:
        model.engine.build_index()
        _, novelty = tasks.by_rows(classify, (model,), points)
    return _keep(model, points, rng), novelty


def _take_sample(model: Model, batch: Batch, rng: np.random.Generator) -> tuple[Array, Array]:
    """As `_take_whole`, keeping only a sample and the rows that would extend the map."""
    announce("Drawing a sample")
    sample, novelty = batch.sample(rng)
    n_rows = len(model.rows) + len(model.unsampled) + batch.count
    model.kept_share = (len(model.rows) + batch.n_sampled) / n_rows
    _keep(model, sample.points, rng)
    announce("Placing the other rows")
    needed, blocks = batch.support()
    _keep(model, needed.points, rng)
    model.unsampled.reserve(batch.count)
    just_kept, codes = KeyIndex().grown(fingerprints(needed.points)), []
    while blocks:
        codes.append(_record_unsampled(model, blocks.pop(0), just_kept))
    model.unsampled_keys = model.unsampled_keys.grown(model.unsampled.key)
    return np.concatenate(codes), novelty


def _keep(model: Model, points: Matrix, rng: np.random.Generator) -> Array:
    """Keep the rows that are new, and have the engine learn them. Return the codes of all."""
    n_old, keys = len(model.rows), fingerprints(points)
    codes = model.find(keys)
    unseen = np.flatnonzero(codes == UNSEEN)
    _, first, copy_of = np.unique(keys[unseen], return_index=True, return_inverse=True)
    is_first = np.zeros(len(unseen), bool)
    is_first[first] = True
    codes[unseen] = n_old + (np.cumsum(is_first) - 1)[first][copy_of]
    fresh = unseen[is_first]
    distinct = points if len(fresh) == len(codes) else points[fresh]
    model.rows.start_with("point", distinct)
    model.rows.append(len(fresh), point=distinct, key=keys[fresh])
    model.row_keys = model.row_keys.grown(model.rows.key)

    if len(fresh) or (len(codes) and not model.engine.ids):  # Copies may make a first group.
        events = model.engine.learn(model.kept(n_old), rng)
        model.events += events
        model.next_id = max([model.next_id, *(new + 1 for e in events for new in e.results)])
    return codes


def _record_unsampled(model: Model, block: Supported, just_kept: KeyIndex) -> Array:
    """Record the rows of a block that are still unknown. Return the codes of all."""
    codes, keys = block.codes, block.columns["key"]
    copies = just_kept.find(keys) != UNSEEN
    codes[copies] = model.find(keys[copies])
    unseen = np.flatnonzero(codes == UNSEEN)
    if model.unsampled_keys.runs:
        known = model.unsampled_keys.find(keys[unseen])
        codes[unseen] = np.where(known == UNSEEN, UNSEEN, unsampled_code(known))
        unseen = unseen[known == UNSEEN]
    fresh = {name: column.take(unseen, axis=0) for name, column in block.columns.items()}
    codes[unseen] = unsampled_code(model.unsampled.append(len(unseen), **fresh))
    return codes
