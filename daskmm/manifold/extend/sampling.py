"""A batch as blocks that workers read in place, and what they report of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from daskmm.arrays import Array, Matrix
from daskmm.inputs import Rows
from daskmm.manifold import tasks
from daskmm.manifold.cluster.fragments import FARTHEST
from daskmm.manifold.extend.placing import Sighting, sight, uncovered
from daskmm.manifold.extend.unsampled import choose_hosts, interpolate
from daskmm.manifold.neighbors.duplicates import UNSEEN, fingerprints
from daskmm.manifold.state.model import Model

# A stored batch sends the coordinator at most this much, unless that is under `_LEAST_SAMPLE` rows.
_SAMPLE_BYTES = 2**27
_LEAST_SAMPLE = 50_000
_SAMPLE = 250_000  # More rows than this hardly change a map of a few dimensions.
# A block may add its share of the sample's size in novel rows, and a small batch all of its own.
_LEAST_NOVEL, _LEAST_NOVEL_PER_BLOCK = 5000, 32


@dataclass(frozen=True)
class Kept:
    """Rows for the model to keep, and their places in the batch."""

    places: Array
    points: Matrix


@dataclass(frozen=True)
class Hosted:
    """Per row of a block: the kept row that it copies or `UNSEEN`, and its record as a guest."""

    row: Array
    columns: dict[str, Array]


class Batch:
    """Rows to learn. If they are more than the sample takes, they are never gathered."""

    def __init__(self, model: Model, rows: Rows) -> None:
        self._model, self._rows = model, rows
        self._starts = np.cumsum([0, *tasks.block_sizes(rows)])
        self.count = int(self._starts[-1])
        self.n_sampled = _n_sampled(model, rows, self.count)

    def whole(self) -> Matrix:
        return self._model.prepared(self._rows.collect())

    def sample(self, rng: np.random.Generator) -> tuple[Kept, Array]:
        """A random sample and the rows that the map does not cover; and every row's novelty."""
        kept, novelty = self._draw(self.n_sampled, rng)
        if 2 * len(kept.places) < self.n_sampled:  # Copies took up most of the sample.
            return self._draw(min(self.count, self.n_sampled**2 // len(kept.places)), rng)
        return kept, novelty

    def _draw(self, count: int, rng: np.random.Generator) -> tuple[Kept, Array]:
        drawn = np.sort(rng.choice(self.count, count, replace=False, shuffle=False))
        drawn_by_block = np.split(drawn, np.searchsorted(drawn, self._starts[1:-1]))
        kept, novelty = zip(*self._ask(_sample, drawn_by_block), strict=True)
        return _distinct(_joined(kept)), np.concatenate(novelty)

    def host(self) -> tuple[Kept, list[Hosted]]:
        """The rows that the map still does not cover, and the hosts of all."""
        kept, hosted = zip(*self._ask(_host, [None] * (len(self._starts) - 1)), strict=True)
        return _joined(kept), list(hosted)

    def _ask(self, function: Callable[..., Any], extras: list[Any]) -> list[Any]:
        share = max(self.n_sampled, _LEAST_NOVEL) / self.count
        details = list(zip(self._starts.tolist(), extras, strict=False))
        self._model.index.built()
        return tasks.by_blocks(function, (self._model.for_search(), share), self._rows, details)


def _n_sampled(model: Model, rows: Rows, count: int) -> int:
    """Once past the sample's size, the share kept falls as 1 / rows, so the sample grows slowly."""
    settings, kept = model.settings, model.rows.point
    if settings.sample_size == "all" or (settings.exact and settings.sample_size is None):
        return count
    total = len(model.rows) + len(model.guests) + count
    wanted = min(count, -(-count * int(settings.sample_size or _SAMPLE) // max(total, 1)))
    if settings.sample_size or rows.in_memory or sparse.issparse(kept):
        return wanted
    return min(wanted, max(_LEAST_SAMPLE, _SAMPLE_BYTES // (kept.shape[1] * kept.itemsize)))


def _joined(pieces: tuple[Kept, ...]) -> Kept:
    points = [piece.points for piece in pieces]
    stacked = sparse.vstack(points, "csr") if sparse.issparse(points[0]) else np.vstack(points)
    return Kept(np.concatenate([piece.places for piece in pieces]), stacked)


def _distinct(kept: Kept) -> Kept:
    keys = fingerprints(kept.points)
    if np.diff(np.sort(keys)).all():
        return kept
    first = np.sort(np.unique(keys, return_index=True)[1])
    return Kept(kept.places[first], kept.points[first])


def _needed(model: Model, share: float, points: Matrix, novel: Array, seen: Sighting) -> Array:
    """The rows that would extend the map. Of too many, the strays and then any."""
    nearest = seen.near[np.arange(len(novel)), seen.gap.argmin(axis=1)]
    thinned = model.scale_of("radius", nearest) > 0
    needed = np.flatnonzero(novel | (thinned & uncovered(model, points, nearest)))
    quota = max(_LEAST_NOVEL_PER_BLOCK, int(np.ceil(share * len(novel))))
    if len(needed) <= quota:
        return needed
    order = np.lexsort((fingerprints(points[needed]), seen.novelty[needed] <= FARTHEST))
    return np.sort(needed[order[:quota]])


def _sample(
    model: Model, share: float, block: Matrix, detail: tuple[int, Array]
) -> tuple[Kept, Array]:
    start, drawn = detail
    if model.provisional or not block.shape[0]:
        novelty = np.zeros(block.shape[0], np.float32)
        return _distinct(Kept(drawn, model.prepared(block[drawn - start]))), novelty
    points = model.prepared(block)
    seen = sight(model, points)
    kept = np.union1d(drawn - start, _needed(model, share, points, seen.novelty > 1, seen))
    return _distinct(Kept(start + kept, points[kept])), seen.novelty.astype(np.float32)


def _host(
    model: Model, share: float, block: Matrix, detail: tuple[int, None]
) -> tuple[Kept, Hosted]:
    points, anchors = model.prepared(block), model.anchors
    keys, seen = fingerprints(points), sight(model, points)
    row = model.seen.find(keys)
    novel = (seen.novelty > 1) & (row == UNSEEN)
    hosts, weights = choose_hosts(seen, anchors.group)
    if anchors.tangent.shape[1]:
        # Unless anchors are means, they are their own rows.
        kept, at = (
            (model.rows.point, anchors.row[hosts]) if len(model.rows) else (anchors.point, hosts)
        )
        interpolate(points, kept, at, anchors.tangent, seen.anchor, weights)
    columns = {
        "print": keys,
        "hosts": anchors.row[hosts].astype(np.int32),
        "weights": weights.astype(np.float32),
        "stray": seen.novelty > FARTHEST,
    }
    needed = _needed(model, share, points, novel, seen)
    needed = needed[row[needed] == UNSEEN]
    return Kept(detail[0] + needed, points[needed]), Hosted(row, columns)
