"""Learning a run of blocks as Dask graphs.

Sketches form one chain and ensembles another. Training hangs off the first chain alone, so the
members of many blocks train at once while scores are folded into the second in stream order.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from itertools import accumulate, pairwise
from operator import call
from typing import Any
from uuid import uuid4

import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, List, Task, TaskRef

from daskmm.arrays import Array, Matrix
from daskmm.blas import one_blas_thread
from daskmm.ensemble import learning
from daskmm.ensemble.blocks import join
from daskmm.ensemble.learning import Ensemble, NewMember, SketchedBlock
from daskmm.ensemble.rules import Rules
from daskmm.ensemble.scaling import TILE_ROWS
from daskmm.inputs import Rows
from daskmm.progress import announce

# One graph covers a wave of blocks, which bounds how far training runs ahead, and so the memory.
MAX_WAVE_BLOCKS = 32
WAVE_BYTES = 2**30


class Graph:
    """Tasks added one by one. Chaining `dask.delayed` calls costs as much as small blocks do."""

    def __init__(self) -> None:
        self._token = uuid4().hex
        self._tasks: dict[Any, Any] = {}
        self._inputs: dict[Any, Any] = {}

    def read(self, lazy: Delayed) -> TaskRef:
        self._inputs[lazy.key] = lazy
        return TaskRef(lazy.key)

    def hold(self, value: Any) -> TaskRef:
        key = (f"held-{self._token}", len(self._tasks))
        self._tasks[key] = DataNode(key, value)
        return TaskRef(key)

    def call(self, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        key = (f"{function.__name__.strip('_')}-{self._token}", len(self._tasks))
        self._tasks[key] = Task(key, function, *arguments)
        return TaskRef(key)

    def compute(self, result: TaskRef) -> Any:
        name = f"ihce-{self._token}"
        layers = HighLevelGraph.from_collections(name, self._tasks, list(self._inputs.values()))
        with one_blas_thread():  # Set once for all local tasks, by the thread that restores it.
            return Delayed(result.key, layers, layer=name).compute()


class Chunks:
    """The rows that were waiting, then the new ones, to be cut anywhere."""

    def __init__(self, waiting: Matrix | None, rows: Rows) -> None:
        chunks: list[Any] = [rows.data] if rows.in_memory else rows.blocks()
        sizes = [rows.data.shape[0]] if rows.in_memory else rows.sizes()
        self.n_new: int = sum(sizes)
        if waiting is not None:
            chunks, sizes = [waiting, *chunks], [waiting.shape[0], *sizes]
        self._chunks, self._starts = chunks, [0, *accumulate(sizes)]
        self._kept: Array | None = None
        self.n_columns = rows.n_columns
        self.values_per_row: float = (
            rows.data.size / max(1, self.n_new) if rows.in_memory else rows.n_columns
        )

    def keep(self, wanted: Array) -> None:
        """From now on, count and give only the rows that a mask over all of them marks."""
        self._kept = None if wanted.all() else np.flatnonzero(wanted)

    def cut(self, start: int, stop: int, graph: Graph) -> TaskRef:
        """Add the task that joins those rows into one matrix."""
        spans, chunks = [], []
        kept = None if self._kept is None else self._kept[start:stop]
        if kept is not None:
            start, stop = int(kept[0]), int(kept[-1]) + 1
        for at in range(bisect_right(self._starts, start) - 1, bisect_left(self._starts, stop)):
            chunk, first = self._chunks[at], self._starts[at]
            span: slice | Array = slice(max(start - first, 0), stop - first)
            if kept is not None:
                span = kept[(first <= kept) & (kept < self._starts[at + 1])] - first
            is_lazy = isinstance(chunk, Delayed)
            spans.append(span if is_lazy else slice(None))
            chunks.append(graph.read(chunk) if is_lazy else chunk[span])
        return graph.call(join, spans, *chunks)

    def collect(self, start: int, stop: int) -> Matrix:
        """Those rows, in memory."""
        graph = Graph()
        return graph.compute(self.cut(start, stop, graph))


def learn_blocks(
    ensemble: Ensemble | None,
    chunks: Chunks,
    labels: Array,
    weights: Array,
    keys: Array,
    ends: list[int],
    n_classes: int,
    rules: Rules,
) -> Ensemble | None:
    """The ensemble after the blocks that finish at ``ends``. The given one is left as it is."""
    if not ends:
        return ensemble
    spans = list(pairwise([0, *ends]))
    rows_held = ends[0] + rules.n_buckets * rules.capacity(ends[0], chunks.n_columns, n_classes)
    affordable = int(WAVE_BYTES / (8 * rows_held * max(1, chunks.values_per_row)))
    wave = min(MAX_WAVE_BLOCKS, max(2, affordable))
    for first in range(0, len(spans), wave):
        if len(spans) > wave:
            announce(f"Learning blocks {first + 1} to {min(first + wave, len(spans))}")
        graph = Graph()
        blocks = [
            (chunks.cut(a, b, graph), labels[a:b], weights[a:b], keys[a:b])
            for a, b in spans[first : first + wave]
        ]
        ensemble = graph.compute(_wave(graph, ensemble, blocks, n_classes, rules))
    return ensemble


def _wave(
    graph: Graph,
    start: Ensemble | None,
    blocks: list[tuple[TaskRef, Array, Array, Array]],
    n_classes: int,
    rules: Rules,
) -> TaskRef:
    ensemble, shared = graph.hold(start), graph.hold(rules)
    before = ensemble
    for block, (rows, labels, weights, keys) in enumerate(
        blocks, 0 if start is None else start.n_blocks
    ):
        sketched = before = graph.call(_sketch_block, before, rows, labels, weights, keys, shared)
        new = List(
            *(graph.call(_train_line, sketched, line, block, shared) for line in rules.lines)
        )
        if block == 0:
            ensemble = graph.call(learning.first_ensemble, sketched, new, n_classes, shared)
        else:
            starts = range(0, len(labels), TILE_ROWS)
            scores = List(*(graph.call(_score, ensemble, sketched, at) for at in starts))
            ensemble = graph.call(learning.next_ensemble, ensemble, sketched, scores, new, shared)
    return ensemble


@one_blas_thread()
def vote_on(rows: Rows, function: Callable[[Matrix], Array], width: int | None, dtype: Any) -> Any:
    """As `Rows.map`, in shorter runs: voting costs far more a row than reading it."""
    if not rows.in_memory or rows.data.shape[0] <= TILE_ROWS:
        return rows.map(function, width, dtype)
    graph = Graph()
    shared = graph.hold(function)
    starts = range(0, rows.data.shape[0], TILE_ROWS)
    parts = [graph.call(call, shared, rows.data[at : at + TILE_ROWS]) for at in starts]
    return graph.compute(graph.call(np.concatenate, List(*parts)))


def _sketch_block(
    before: Ensemble | SketchedBlock | None,
    rows: Matrix,
    labels: Array,
    weights: Array,
    keys: Array,
    rules: Rules,
) -> SketchedBlock:
    with one_blas_thread():
        return learning.sketch_block(
            None if before is None else before.sketch, rows, labels, rules, weights, keys
        )


def _train_line(
    sketched: SketchedBlock, line: tuple[int, str], block: int, rules: Rules
) -> NewMember:
    with one_blas_thread():
        return learning.train_line(sketched, line, block, rules)


def _score(ensemble: Ensemble, sketched: SketchedBlock, start: int) -> tuple[Array, int]:
    part = slice(start, start + TILE_ROWS)
    return learning.score(ensemble.voters(), sketched.rows[part], sketched.labels[part])
