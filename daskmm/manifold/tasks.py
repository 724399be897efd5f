"""Spreading array code over the current Dask scheduler.

Work is cut by the size of the data alone, so any number of workers gives the same result.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import numpy as np
from dask import threaded
from dask.base import compute, get_scheduler
from dask.local import get_sync
from dask.task_spec import Task, TaskRef
from scipy import sparse

from daskmm.arrays import Array, Matrix
from daskmm.blas import one_blas_thread
from daskmm.inputs import Rows, constant, task
from daskmm.workers import retried, scatter

if TYPE_CHECKING:
    from daskmm.manifold.neighbors.search import Index
    from daskmm.manifold.neighbors.searchers import Found

_LEAST_ROWS = 1024  # Fewer rows than this take less time than scheduling their task.
_MOST_ROWS = 32768  # Bounds a task's memory, and gives a large cluster enough tasks.

_Measure = Callable[[Any], Any]


@one_blas_thread()  # Or tasks on local threads would set the limit over and over.
def spread(function: Callable[..., Any], shared: Sequence[Any], parts: Sequence[Any]) -> list[Any]:
    """``function(*shared, part)`` for each part, as tasks. Each worker gets ``shared`` once."""
    if len(parts) == 1:  # Sending the shared data would cost more than the work.
        return [function(*shared, parts[0])]
    return retried(partial(_spread, function, shared, parts))


def _spread(function: Callable[..., Any], shared: Sequence[Any], parts: Sequence[Any]) -> list[Any]:
    keys = [f"{function.__name__.strip('_')}-{uuid4().hex}" for _ in parts]
    common, *own = _place([shared, *parts])
    graph = {key: Task(key, _run, function, common, p) for key, p in zip(keys, own, strict=True)}
    return list((get_scheduler() or threaded.get)(graph, keys))


@one_blas_thread()
def rounds(measures: Sequence[_Measure], step: Callable[..., Any], state: Any, count: int) -> Any:
    """`rounds_in_turn` as one graph, in which the measures of a round run side by side."""
    return retried(partial(_rounds, measures, step, state, count))


def _rounds(measures: Sequence[_Measure], step: Callable[..., Any], state: Any, count: int) -> Any:
    name, (start, stepper, *placed) = uuid4().hex, _place([state, step, *measures])
    graph: dict[Any, Task] = {}
    for at in range(count):
        keys = [(f"measure-{name}", at, part) for part in range(len(placed))]
        graph |= {k: Task(k, _measure, m, start) for k, m in zip(keys, placed, strict=True)}
        key = f"step-{name}", at
        graph[key] = Task(key, _step, stepper, at, start, *map(TaskRef, keys))
        start = TaskRef(key)
    return (get_scheduler() or threaded.get)(graph, [key])[0].value


def rounds_in_turn(
    measures: Sequence[_Measure], step: Callable[..., Any], state: Any, count: int
) -> Any:
    """Repeat ``state = step(round, state, *measured)``. Each measure is of ``state[0]``."""
    for at in range(count):
        state = step(at, state, *(measure(state[0]) for measure in measures))
    return state


def _measure(measure: "_Box", state: "_Box") -> Any:
    return measure.value(state.value[0])


def _step(step: "_Box", at: int, state: "_Box", *measured: Any) -> "_Box":
    return _Box(step.value(at, state.value, *measured))


def _place(values: Sequence[Any]) -> list[Any]:
    return scatter([_Box(value) for value in values])


class _Box:
    """Hides a value's structure from Dask."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _run(function: Callable[..., Any], shared: _Box, part: _Box) -> Any:
    with one_blas_thread():
        return function(*shared.value, part.value)


def _run_on_block(function: Callable[..., Any], shared: _Box, block: Matrix, detail: _Box) -> Any:
    with one_blas_thread():
        return function(*shared.value, block, detail.value)


def _unpack(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments[:-1], *arguments[-1])


def _cut(rows: Matrix) -> list[Matrix]:
    count = rows.shape[0]
    step = int(np.clip(-(-count // 4), _LEAST_ROWS, _MOST_ROWS))
    return [rows[at : at + step] for at in range(0, count or 1, step)]


def is_sparse(rows: Rows) -> bool:
    """Whether the first block is."""
    first = rows.data if rows.in_memory else rows.blocks()[0]
    return bool(
        sparse.issparse(first) if rows.in_memory else task(sparse.issparse, first).compute()
    )


def block_sizes(rows: Rows) -> list[int]:
    """The rows in each block that `by_blocks` visits. Finding out may take a pass."""
    if rows.in_memory:
        return [block.shape[0] for block in _cut(rows.data)]
    if rows.n_rows is not None:
        return list(rows.data.chunks[0])
    return [shape[0] for shape in compute(*(task(np.shape, block) for block in rows.blocks()))]


def by_blocks(
    function: Callable[..., Any], shared: Sequence[Any], rows: Rows, details: Sequence[Any]
) -> list[Any]:
    """``function(*shared, block, detail)`` for each block. Workers read lazy rows themselves."""
    if rows.in_memory:
        parts = list(zip(_cut(rows.data), details, strict=True))
        return spread(_unpack, (function, *shared), parts)
    return retried(partial(_by_lazy_blocks, function, shared, rows, details))


def _by_lazy_blocks(
    function: Callable[..., Any], shared: Sequence[Any], rows: Rows, details: Sequence[Any]
) -> list[Any]:
    common, call = constant(_place([shared])[0]), constant(function)
    pairs = zip(rows.blocks(), details, strict=True)
    return list(compute(*(task(_run_on_block, call, common, b, _Box(d)) for b, d in pairs)))


def by_rows(function: Callable[..., Any], shared: Sequence[Any], rows: Matrix) -> Any:
    """`spread` over blocks of ``rows``. Joins the results, which are arrays or tuples of them."""
    results = spread(function, shared, _cut(rows))
    if isinstance(results[0], tuple):
        return tuple(np.concatenate(pieces) for pieces in zip(*results, strict=True))
    return np.concatenate(results)


def by_rows_here(function: Callable[..., Any], rows: Matrix, out: Array | None = None) -> Any:
    """A pass that costs less than sending the rows would: on threads, even beside a cluster.

    With ``out``, each call gets its part of that to write, and nothing is joined.
    """
    blocks = list(zip(*(_cut(each) for each in (rows, out) if each is not None), strict=True))
    graph = {("pass", at): Task(("pass", at), partial(function, *b)) for at, b in enumerate(blocks)}
    get = get_sync if len(blocks) == 1 or get_scheduler() is get_sync else threaded.get
    results = get(graph, list(graph))
    return np.concatenate(results) if out is None else out


def nearest(index: "Index", queries: Matrix, k: int) -> "Found":
    """`Index.query` on the workers."""
    found: Found = by_rows(_query, (index.built(spread), k), queries)
    return found


def _query(index: "Index", k: int, queries: Matrix) -> "Found":
    return index.query(queries, k)
