"""One batch through IMM-ISOMAP. The first batch is DC-ISOMAP: the same steps on an empty model."""

from dataclasses import replace

import numpy as np

from daskmm.arrays import Array, Matrix
from daskmm.blas import one_blas_thread
from daskmm.manifold import tasks
from daskmm.manifold.atlas.charting import Before, settle
from daskmm.manifold.atlas.covering import admit, admit_guests, build_anchors, extend_anchors
from daskmm.manifold.cluster.borders import release_rows
from daskmm.manifold.cluster.decomposition import decompose
from daskmm.manifold.embed import landmarks
from daskmm.manifold.embed.arrangement import Witnesses, movement
from daskmm.manifold.extend.placing import judge, labels_of, locate_rows
from daskmm.manifold.extend.sampling import Batch
from daskmm.manifold.following import number_afresh
from daskmm.manifold.geometry.scales import choose_scales
from daskmm.manifold.indexing import by_label
from daskmm.manifold.memory import require_anchor_memory, require_memory
from daskmm.manifold.neighbors.duplicates import UNSEEN, KeyIndex, fingerprints
from daskmm.manifold.records import UNPLACED, Update
from daskmm.manifold.state.model import Model, Scale
from daskmm.progress import announce

# Work on all rows waits until they have grown by a factor, so its cost per row stays constant.
_SURVEY_GROWTH = 1.5  # The scale is chosen again.
_REBUILD_GROWTH = 1.1  # One sub-manifold's need for another scale may rebuild all anchors.
_DECOMPOSE_GROWTH = 1.08  # Groups are decomposed afresh, which mends early mistakes.
_SMALL_MODEL = 2000  # Up to this many rows, each decomposition of all comes with a survey.
_LARGE_BATCH = 0.25  # A batch of this share of the earlier rows may rearrange the map.
_WITNESSES_PER_CHANGE = 50  # Looking at this many anchors costs about as much as changing one.
_MOVEMENT_SAMPLE = 400


def learn(model: Model, batch: Batch) -> None:
    """Add rows to the model, in place. On any failure it is left as it was."""
    with model.transaction(), one_blas_thread():
        n_old, start = len(model.rows), len(model.arrivals)
        require_memory(model, batch.count, batch.n_sampled)
        rng = np.random.default_rng([model.settings.seed, n_old + len(model.guests)])
        sample = np.unique(rng.integers(n_old, size=_MOVEMENT_SAMPLE)) if n_old else np.arange(0)
        sample = sample[model.anchors.group[model.rows.anchor[sample]] != UNPLACED]
        before = locate_rows(model, sample)
        model.arrivals.append(batch.count)
        take = _take_whole if batch.n_sampled == batch.count else _take_sample
        model.arrivals.row[start:], novelty = take(model, batch, rng)
        model.arrivals.novelty[start:] = novelty
        if not start and any(event.kind != "birth" for event in model.events):
            number_afresh(model)
        moved = movement(before, locate_rows(model, sample))
        model.updates += (Update(batch.count, int((novelty > 1).sum()), moved),)


def _take_whole(model: Model, batch: Batch, rng: np.random.Generator) -> tuple[Array, Array]:
    """Learn a batch. Return its rows as `Model.find` gives them, and their novelty."""
    points, novelty = batch.whole(), np.zeros(batch.count)
    if batch.count and not model.provisional:
        model.index.built()
        _, novelty = tasks.by_rows(judge, (model,), points)
    return _keep(model, points, rng), novelty


def _take_sample(model: Model, batch: Batch, rng: np.random.Generator) -> tuple[Array, Array]:
    """As `_take_whole`, keeping only a sample and the rows that would extend the map."""
    announce("Drawing a sample")
    kept, novelty = batch.sample(rng)
    n_rows = len(model.rows) + len(model.guests) + batch.count
    model.kept_share = (len(model.rows) + batch.n_sampled) / n_rows
    _keep(model, kept.points, rng)
    announce("Placing the other rows")
    kept, hosted = batch.host()
    _keep(model, kept.points, rng)
    model.guests.reserve(batch.count)
    just_kept, rows = KeyIndex().grown(fingerprints(kept.points)), []
    while hosted:
        block = hosted.pop(0)
        copies = just_kept.find(block.columns["print"]) != UNSEEN
        block.row[copies] = model.find(block.columns["print"][copies])
        rows.append(admit_guests(model, block.row, **block.columns))
    model.seen_guests = model.seen_guests.grown(model.guests.print)
    return np.concatenate(rows), novelty


def _keep(model: Model, points: Matrix, rng: np.random.Generator) -> Array:
    rows, added = admit(model, points)
    if len(added) or (len(rows) and model.provisional):
        _learn_rows(model, added, rng)
    return rows


def _learn_rows(model: Model, rows: Array, rng: np.random.Generator) -> None:
    n_old = len(model.rows) - len(rows)
    large = len(rows) > _LARGE_BATCH * n_old
    if scales := _new_scales(model, rng):
        _rebuild(model, n_old, *scales, large, rng)
        return
    changed = extend_anchors(model, rows, rng)
    announce("Finding sub-manifolds")
    cut = landmarks.remove_short_circuits(model, changed)
    _tally_rows(model, rows)
    if thorough := len(model.anchors) >= _DECOMPOSE_GROWTH * model.anchors_decomposed:
        loose, model.anchors_decomposed = set(model.groups), len(model.anchors)
    else:
        near = np.intersect1d(model.anchors.group[changed], list(model.groups)).tolist()
        groups = model.groups
        loose = cut | {
            g
            for g in near
            if groups[g].n_anchors >= _DECOMPOSE_GROWTH * groups[g].anchors_decomposed
        }
    # An unplaced anchor that gained rows may now be enough for a sub-manifold.
    owners = np.unique(model.rows.anchor[rows])
    changed = np.union1d(changed, owners[model.anchors.group[owners] == UNPLACED])
    if not len(changed):
        return
    parts = decompose(model, changed, loose, wary=not thorough)
    redone = (model.anchors.group[parts.free] != UNPLACED).any()
    shown = labels_of(model, np.arange(n_old if redone else 0))
    release_rows(model, parts.free)
    former = model.anchors.group[parts.free]
    groups_met = sorted({*former.tolist(), *parts.whole} - {UNPLACED})
    if complete := bool(redone or len(model.anchors) <= _WITNESSES_PER_CHANGE * len(changed)):
        witnesses = np.flatnonzero(np.isin(model.anchors.group, groups_met))
    else:
        witnesses = np.concatenate([np.arange(0), *(model.charts[g].landmarks for g in groups_met)])
    seen = Witnesses(
        witnesses, model.anchors.group[witnesses], model.positions(witnesses), complete
    )
    settle(model, parts, Before(former, shown, seen), cut, large, rng)


def _new_scales(model: Model, rng: np.random.Generator) -> tuple[list[Scale], Array] | None:
    """The scales to rebuild at, if a survey is due and finds that the present ones will not do."""
    count, due = len(model.rows), model.provisional
    due |= (
        count
        >= (_SURVEY_GROWTH if count > _SMALL_MODEL else _DECOMPOSE_GROWTH) * model.rows_surveyed
    )
    if count >= _REBUILD_GROWTH * max(model.rows_built, model.rows_surveyed):
        due |= any(group.n_rows >= 2 * group.rows_surveyed for group in model.groups.values())
    if not due:
        return None
    announce("Choosing the scale")
    scales, scale_of = choose_scales(model.rows.point, model.settings, rng)
    model.rows_surveyed = count
    model.groups = {
        g: replace(group, rows_surveyed=group.n_rows) for g, group in model.groups.items()
    }
    if model.provisional:
        return scales, scale_of
    alike = np.array([[old.resembles(new) for new in scales] for old in model.scales])
    served = alike[model.anchors.scale, scale_of[model.anchors.row]]
    return None if np.average(served, weights=model.anchors.size) > 0.98 else (scales, scale_of)


def _tally_rows(model: Model, rows: Array) -> None:
    """Count the new rows that went to anchors of known groups."""
    groups = dict(model.groups)
    for group, own in by_label(model.anchors.group[model.rows.anchor[rows]]):
        if group != UNPLACED:
            groups[group] = replace(groups[group], n_rows=groups[group].n_rows + len(own))
    model.groups = groups


def _rebuild(
    model: Model,
    n_old: int,
    scales: list[Scale],
    scale_of: Array,
    large: bool,
    rng: np.random.Generator,
) -> None:
    """Make the anchors afresh. Ids and positions carry over through the rows."""
    labels = np.full(len(model.rows), UNPLACED)
    if not model.provisional:
        labels[:n_old] = labels_of(model, np.arange(n_old))
    positions = locate_rows(model, np.arange(0 if model.provisional else n_old))
    plain = np.array([scale.radius == 0 for scale in scales])[scale_of]
    require_anchor_memory(model, int(plain.sum()))
    build_anchors(model, scales, scale_of, rng)
    model.groups, model.charts, model.anchors_decomposed = {}, {}, len(model.anchors)
    announce("Finding sub-manifolds")
    former = np.full(len(model.anchors), UNPLACED)
    former[model.rows.anchor[labels != UNPLACED]] = labels[labels != UNPLACED]
    parts = decompose(model, np.arange(len(model.anchors)), set(), wary=False)
    old = np.flatnonzero(labels[model.anchors.row] != UNPLACED)
    rows = model.anchors.row[old]
    # A mean of rows was never shown, and its own row lay only near it.
    seen = Witnesses(old, labels[rows], positions[rows], not any(s.blurred for s in scales))
    settle(model, parts, Before(former, labels[:n_old], seen), set(), large, rng)
