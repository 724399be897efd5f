"""A batch as blocks that workers read in place, and what they report of it."""

import warnings
from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, cast

import numpy as np
from scipy import sparse

from daskmm.base.arrays import Array, Matrix
from daskmm.base.inputs import Rows
from daskmm.base.segments import Segment, SegmentWriter
from daskmm.manifold import tasks
from daskmm.manifold.extend.novelty import is_thin
from daskmm.manifold.extend.recording import writer_for
from daskmm.manifold.indexing import MEDIAN_SAMPLE, evenly
from daskmm.manifold.neighbors.duplicates import UNSEEN, KeyIndex, fingerprints
from daskmm.manifold.neighbors.index import Index
from daskmm.manifold.state.arrivals import NO_LEADER, Block
from daskmm.manifold.state.model import MapState
from daskmm.manifold.state.parts import SUPPORTS, Coverage, Probe
from daskmm.manifold.state.settings import Settings

# A stored batch sends the coordinator at most this much, unless that is under `_LEAST_SAMPLE` rows.
_SAMPLE_BYTES = 2**27
_LEAST_SAMPLE = 50_000
_SAMPLE = 250_000  # More rows than this hardly change a map of a few dimensions.
# A batch may add so many novel rows for each row drawn. More would mostly be false alarms, which in
# a long stream outnumber the sample, and their number alone would set off a cloud's review.
_NOVEL_PER_DRAWN, _LEAST_NOVEL = 0.05, 5000
# A block offers its share of those, but at least this many, since a new kind may lie in one block.
_LEAST_OFFERED = 32
# A sample is too small if this share of its rows `is_thin`, in lists of this length. By chance, a
# quarter of a curve's rows are. It is then drawn again, so many times larger.
_THIN_SHARE, _LISTED, _ENLARGED = 1 / 3, 20, 3


@dataclass(frozen=True)
class Drawn:
    """Rows for the sample, their fingerprints, and how many times each was drawn."""

    points: Matrix
    keys: Array
    copies: Array


@dataclass(frozen=True)
class _Offer:
    """A block's ``rows`` for the sample. Some may be there only because they are novel.

    ``novel`` has the fingerprints of those, and ``outlying`` marks which of them lie near no group.
    """

    rows: Drawn
    novel: Array
    outlying: Array


@dataclass(frozen=True)
class _Reader:
    """What a worker needs of the model. A block may offer ``share`` of its rows as novel."""

    prepare: Callable[..., Matrix]
    keys: KeyIndex
    probe: Probe | None
    share: float
    write: SegmentWriter


class Batch:
    """Rows to learn. If they are more than the sample takes, they are never gathered."""

    def __init__(self, model: MapState, rows: Rows) -> None:
        self._model, self._rows, self._sizes = model, rows, rows.sizes()
        self.count = int(sum(self._sizes))
        total = len(model.sampled) + model.n_unsampled + self.count
        self.is_past_sample = not _keeps_all(model.settings) and total > sample_size(model.settings)
        self.n_sampled = _n_sampled(model, rows, self.count, total)
        self._most_novel = max(int(_NOVEL_PER_DRAWN * self.n_sampled), _LEAST_NOVEL)

    def whole(self, room: Array | None) -> Matrix:
        """All the rows in the sample's form. Dense ones are made in ``room``, to spare a copy."""
        rows, prepare = self._rows.collect(), self._model.prepare
        if room is None:
            return prepare(rows)
        blocks = tasks.row_slices(rows.shape[0])
        tasks.parallel_map(lambda block: prepare(rows[block], room[block]), (), blocks, local=True)
        return room

    def sample(self, rng: np.random.Generator) -> tuple[Drawn, list[Segment]]:
        """A random sample, and the rows that a map does not cover. Also each block's novelty.

        A sample that is too small to hold the groups grows by as many rows as novel ones may add.
        It grows evenly, since rows that were added only where it is thin would make false peaks.
        """
        drawn, novelty = self._draw(self.n_sampled, rng)
        while self.n_sampled < self.count and _is_too_small(self._model, drawn):
            if self.n_sampled >= _LEAST_NOVEL:
                warnings.warn(
                    f"sample_size={self._model.settings.sample_size} leaves many groups only a few "
                    "rows each, so they may be merged. Raise it.",
                    stacklevel=2,
                )
                break
            self.n_sampled = min(_ENLARGED * self.n_sampled, _LEAST_NOVEL, self.count)
            drawn, novelty = self._draw(self.n_sampled, rng)
        if 2 * len(drawn.keys) < self.n_sampled:  # Copies took up most of the sample.
            return self._draw(min(self.count, self.n_sampled**2 // len(drawn.keys)), rng)
        return drawn, novelty

    def _draw(self, count: int, rng: np.random.Generator) -> tuple[Drawn, list[Segment]]:
        chosen = np.sort(rng.choice(self.count, count, replace=False, shuffle=False))

        def detail(start: int, stop: int) -> tuple[Array]:
            return (chosen[slice(*np.searchsorted(chosen, (start, stop)))] - start,)

        answers = self._ask(_sample, detail, probed=bool(self._model.rules.grouper.ids))
        offers, novelty = zip(*answers, strict=True)
        drawn = _distinct(_accepted(offers, self._most_novel))
        return drawn, [own for own in novelty if own is not None]

    def support(self, novelty: list[Segment]) -> tuple[Drawn, list[Block]]:
        """The rows that the map still does not cover, and a draft of every row's record.

        A draft has the ``key``, ``leader``, ``supports``, ``weights`` and ``novelty`` of each row.
        The last is the ``novelty`` that `sample` gave, if there was a map to measure it by.
        """
        answers = self._ask(_support, lambda *_: (), probed=True)
        offers, sizes, drafts = zip(*answers, strict=True)
        if novelty:
            drafts = tuple(ChainMap(*own) for own in zip(cast(Any, novelty), drafts, strict=True))
        spans = zip(accumulate(sizes), sizes, drafts, strict=True)
        blocks = [Block(stop - size, stop, draft) for stop, size, draft in spans]
        return _accepted(offers, self._most_novel), blocks

    def _ask(
        self, function: Callable[..., Any], detail: Callable[[int, int], Any], probed: bool
    ) -> list[Any]:
        model, share = self._model, self._most_novel / self.count
        probe = model.rules.probe(model.sampled.point) if probed else None
        keys = model.sampled_keys.build() if function is _support else KeyIndex()
        reader = _Reader(model.prepare, keys, probe, share, writer_for(self.count))
        return tasks.map_blocks(function, (reader,), self._rows, self._sizes, detail, not probed)


def sample_size(settings: Settings) -> int:
    """The rows past which a map takes only a sample, unless it is to keep all."""
    return settings.sample_size if isinstance(settings.sample_size, int) else _SAMPLE


def _keeps_all(settings: Settings) -> bool:
    return settings.sample_size == "all" or (settings.exact and settings.sample_size is None)


def _n_sampled(model: MapState, rows: Rows, count: int, total: int) -> int:
    """How many of ``count`` rows to draw. Past the sample's size, the share falls as 1 / rows."""
    settings, points = model.settings, model.sampled.point
    if _keeps_all(settings):
        return count
    wanted = min(count, -(-count * sample_size(settings) // max(total, 1)))
    if settings.sample_size or rows.in_memory or sparse.issparse(points):
        return wanted
    return min(wanted, max(_LEAST_SAMPLE, _SAMPLE_BYTES // (points.shape[1] * points.itemsize)))


def _is_too_small(model: MapState, drawn: Drawn) -> bool:
    """Whether the ``sample_size`` that was given for a young map leaves many groups a few rows."""
    old = model.sampled
    if not isinstance(model.settings.sample_size, int) or len(old) >= _LEAST_NOVEL:
        return False
    points = _distinct(_joined([_once_each(old.point, old.key), drawn])).points
    some = evenly(np.arange(points.shape[0]), MEDIAN_SAMPLE)
    index = Index(model.settings.manhattan, exact=True).add(points)
    return bool(is_thin(*index.query_own(some, _LISTED, tasks.parallel_map)).mean() > _THIN_SHARE)


def _accepted(offers: Sequence[_Offer], most_novel: int) -> Drawn:
    """The rows that the blocks offer, with at most so many novel ones."""
    rows = _joined([offer.rows for offer in offers])
    novel, first = np.unique(np.concatenate([offer.novel for offer in offers]), return_index=True)
    if len(novel) <= most_novel:
        return rows
    outlying = np.concatenate([offer.outlying for offer in offers])[first]
    refused = np.delete(novel, _preferred(novel, outlying, most_novel))
    kept = np.flatnonzero(~np.isin(rows.keys, refused))
    return Drawn(rows.points[kept], rows.keys[kept], rows.copies[kept])


def _preferred(keys: Array, outlying: Array, count: int) -> Array:
    """The places of ``count`` novel rows: outlying ones first, and otherwise as if by chance."""
    return np.sort(np.lexsort((keys, ~outlying))[:count])


def _joined(pieces: Sequence[Drawn]) -> Drawn:
    points = [piece.points for piece in pieces]
    stacked = sparse.vstack(points, "csr") if sparse.issparse(points[0]) else np.vstack(points)
    return Drawn(
        stacked,
        np.concatenate([piece.keys for piece in pieces]),
        np.concatenate([piece.copies for piece in pieces]),
    )


def _once_each(points: Matrix, keys: Array) -> Drawn:
    return Drawn(points, keys, np.ones(len(keys), np.int64))


def _distinct(drawn: Drawn) -> Drawn:
    """Each distinct row once, in the order of first arrival, with its copies added up."""
    if np.diff(np.sort(drawn.keys)).all():
        return drawn
    _, first, copy_of = np.unique(drawn.keys, return_index=True, return_inverse=True)
    order, copies = np.argsort(first), np.bincount(copy_of, drawn.copies).astype(np.int64)
    return Drawn(drawn.points[first[order]], drawn.keys[first[order]], copies[order])


def _needed(points: Matrix, coverage: Coverage, allowed: float) -> Array:
    """The rows of a block that would extend the map, or about as many as are ``allowed``."""
    needed = np.flatnonzero((coverage.novelty > 1) | coverage.thin | coverage.outlying)
    quota = max(_LEAST_OFFERED, int(np.ceil(allowed)))
    if len(needed) <= quota:
        return needed
    return needed.take(_preferred(fingerprints(points[needed]), coverage.outlying[needed], quota))


def _sample(reader: _Reader, block: Matrix, drawn: Array) -> tuple[_Offer, Segment | None]:
    if reader.probe is None:
        keys = fingerprints(points := reader.prepare(block[drawn]))
        return _Offer(_distinct(_once_each(points, keys)), keys[:0], np.zeros(0, bool)), None
    coverage = reader.probe(points := reader.prepare(block), False)
    chosen = np.union1d(drawn, _needed(points, coverage, reader.share * block.shape[0]))
    keys, is_novel = fingerprints(points := points[chosen]), ~np.isin(chosen, drawn)
    rows = _distinct(_once_each(points, keys))
    offer = _Offer(rows, keys[is_novel], coverage.outlying[chosen[is_novel]])
    return offer, reader.write({"novelty": coverage.novelty.astype(np.float32)})


def _support(reader: _Reader, block: Matrix) -> tuple[_Offer, int, Segment]:
    """The draft is left blank for the rows that are in the sample."""
    assert reader.probe is not None
    keys = fingerprints(points := reader.prepare(block))
    count, unseen = len(keys), np.flatnonzero(reader.keys.find(keys) == UNSEEN)
    coverage = reader.probe(points := points[unseen], True)
    draft = {
        "novelty": np.zeros(count, np.float32),
        "supports": np.zeros((count, SUPPORTS), np.int32),
        "weights": np.zeros((count, SUPPORTS), np.float32),
    }
    for name, column in draft.items():
        column[unseen] = getattr(coverage, name)
    draft |= {"key": keys, "leader": draft["supports"][:, 0].copy()}
    draft["leader"][unseen[coverage.outlying]] = NO_LEADER
    needed = _needed(points, coverage, reader.share * count)
    rows = _once_each(points[needed], keys[unseen[needed]])
    return _Offer(rows, rows.keys, coverage.outlying[needed]), count, reader.write(draft)
