"""Learning a run of blocks as Dask graphs.

Sketches form one chain and ensembles another. Training hangs off the first chain alone, so the
members of many blocks train at once while scores are folded into the second in stream order.
"""

from bisect import bisect_left, bisect_right
from itertools import accumulate, pairwise
from typing import Any

import dask

from daskmm.arrays import Array, Matrix
from daskmm.blas import one_blas_thread
from daskmm.ensemble import learning
from daskmm.ensemble.blocks import join
from daskmm.ensemble.learning import Ensemble, Intake, Recruit
from daskmm.ensemble.rules import Rules
from daskmm.inputs import Rows, constant, task
from daskmm.progress import announce

# Fixed, so that no sum depends on the number of workers.
SCORE_ROWS = 2048
# One graph covers a wave of blocks, which bounds how far training runs ahead, and so the memory.
MAX_WAVE_BLOCKS = 32
WAVE_BYTES = 2**30


class Chunks:
    """The rows that were waiting, then the new ones, to be cut anywhere."""

    def __init__(self, waiting: Matrix | None, rows: Rows) -> None:
        if rows.in_memory:
            chunks, sizes = [rows.data], [rows.data.shape[0]]
        else:
            chunks, sizes = rows.blocks(), list(rows.data.chunks[0])
            if rows.n_rows is None:
                sizes = list(dask.compute(*(task(_count, chunk) for chunk in chunks)))
        self.n_new: int = sum(sizes)
        if waiting is not None:
            chunks, sizes = [waiting, *chunks], [waiting.shape[0], *sizes]
        self._chunks, self._starts = chunks, [0, *accumulate(sizes)]
        self.values_per_row: float = (
            rows.data.size / max(1, self.n_new) if rows.in_memory else rows.n_columns
        )

    def cut(self, start: int, stop: int) -> Any:
        """Those rows, lazily, as one matrix."""
        spans, chunks = [], []
        for at in range(bisect_right(self._starts, start) - 1, bisect_left(self._starts, stop)):
            chunk, first = self._chunks[at], self._starts[at]
            span = slice(max(start - first, 0), stop - first)
            if not dask.is_dask_collection(chunk):  # Send a worker only the rows that it needs.
                chunk, span = constant(chunk[span]), slice(None)
            spans.append(span)
            chunks.append(chunk)
        return task(join, constant(spans), *chunks)


def learn_blocks(
    ensemble: Ensemble | None,
    chunks: Chunks,
    labels: Array,
    ends: list[int],
    n_classes: int,
    rules: Rules,
) -> Ensemble | None:
    """The ensemble after the blocks that finish at ``ends``. The given one is left as it is."""
    if not ends:
        return ensemble
    spans = list(pairwise([0, *ends]))
    rows_held = ends[0] + rules.n_buckets * rules.capacity(ends[0])
    affordable = int(WAVE_BYTES / (8 * rows_held * max(1, chunks.values_per_row)))
    wave = min(MAX_WAVE_BLOCKS, max(2, affordable))
    for first in range(0, len(spans), wave):
        if len(spans) > wave:
            announce(f"Learning blocks {first + 1} to {min(first + wave, len(spans))}")
        blocks = [(chunks.cut(a, b), labels[a:b]) for a, b in spans[first : first + wave]]
        (ensemble,) = dask.compute(_wave(ensemble, blocks, n_classes, rules), optimize_graph=False)
    return ensemble


def _wave(
    start: Ensemble | None, blocks: list[tuple[Any, Array]], n_classes: int, rules: Rules
) -> Any:
    ensemble, shared = None if start is None else constant(start), constant(rules)
    before = ensemble
    for block, (rows, labels) in enumerate(blocks, 0 if start is None else start.n_blocks):
        intake = before = task(_take_in, before, rows, constant(labels), shared)
        recruits = [task(_recruit, intake, line, block, shared) for line in rules.lines]
        if ensemble is None:
            ensemble = task(learning.found, intake, recruits, n_classes, shared)
        else:
            scores = [
                task(_score, ensemble, intake, at) for at in range(0, len(labels), SCORE_ROWS)
            ]
            ensemble = task(learning.fold, ensemble, intake, scores, recruits, shared)
    return ensemble


def _count(chunk: Matrix) -> int:
    return int(chunk.shape[0])


def _take_in(before: Ensemble | Intake | None, rows: Matrix, labels: Array, rules: Rules) -> Intake:
    with one_blas_thread():
        return learning.take_in(None if before is None else before.sketch, rows, labels, rules)


def _recruit(intake: Intake, line: tuple[int, str], block: int, rules: Rules) -> Recruit:
    with one_blas_thread():
        return learning.recruit(intake, line, block, rules)


def _score(ensemble: Ensemble, intake: Intake, start: int) -> tuple[Array, int]:
    part = slice(start, start + SCORE_ROWS)
    with one_blas_thread():
        return learning.score(ensemble.panel(), intake.rows[part], intake.labels[part])
