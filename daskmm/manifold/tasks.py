"""Spreading array code over the current Dask scheduler.

Work is cut by the size of the data alone, so any number of workers gives the same result.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import ContextVar, copy_context
from functools import partial
from itertools import accumulate, pairwise
from operator import getitem
from threading import Event
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import numpy as np
from dask import config, threaded
from dask.base import get_scheduler
from dask.highlevelgraph import HighLevelGraph
from dask.local import get_sync
from dask.system import CPU_COUNT
from dask.task_spec import Task, TaskRef
from scipy import sparse

from daskmm.arrays import Array, Matrix
from daskmm.blas import one_blas_thread
from daskmm.inputs import Rows, task
from daskmm.manifold.shipping import Box, opened, sent
from daskmm.workers import retried, scatter

if TYPE_CHECKING:
    from daskmm.manifold.neighbors.search import Index
    from daskmm.manifold.neighbors.searchers import Found

_LEAST_ROWS = 1024  # Fewer rows than this take less time than scheduling their task.
_MOST_ROWS = 32768  # Bounds a task's memory, and gives a large cluster enough tasks.
_LIGHT_ROWS = 2**18  # Copying this many takes a millisecond or two.
_STOPPING_SECONDS = 5  # A job stops at its next task, unless it is waiting for a cluster.

_Measure = Callable[[Any], Any]
_given_up: ContextVar[Event | None] = ContextVar("given_up", default=None)


def spread(function: Callable[..., Any], shared: Sequence[Any], parts: Sequence[Any]) -> list[Any]:
    """``function(*shared, part)`` for each part, as tasks. Each worker gets ``shared`` once."""
    return _spread_tuples(function, shared, [(part,) for part in parts])


@one_blas_thread()  # Or tasks on local threads would set the limit over and over.
def _spread_tuples(
    function: Callable[..., Any], shared: Sequence[Any], parts: Sequence[Any]
) -> list[Any]:
    if len(parts) == 1:  # Sending the shared data would cost more than the work.
        return [function(*shared, *parts[0])]
    return retried(partial(_spread, function, shared, parts))


def _spread(function: Callable[..., Any], shared: Sequence[Any], parts: Sequence[Any]) -> list[Any]:
    name = _name(function)
    with sent(shared, parts) as (common, *own):
        graph = {
            (name, at): Task((name, at), _run, function, common, p) for at, p in enumerate(own)
        }
        return list((get_scheduler() or threaded.get)(graph, list(graph)))


def _name(function: Callable[..., Any]) -> str:
    return f"{function.__name__.strip('_')}-{uuid4().hex}"


@one_blas_thread()
def rounds(measures: Sequence[_Measure], step: Callable[..., Any], state: Any, count: int) -> Any:
    """`rounds_in_turn` as one graph, in which the measures of a round run side by side."""
    return retried(partial(_rounds, measures, step, state, count))


def _rounds(measures: Sequence[_Measure], step: Callable[..., Any], state: Any, count: int) -> Any:
    name = uuid4().hex
    start, stepper, *placed = scatter([Box(value) for value in (state, step, *measures)])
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
        _require_wanted()
        state = step(at, state, *(measure(state[0]) for measure in measures))
    return state


def _measure(measure: Box, state: Box) -> Any:
    return measure.value(state.value[0])


def _step(step: Box, at: int, state: Box, *measured: Any) -> Box:
    _require_wanted()
    return Box(step.value(at, state.value, *measured))


def _run(function: Callable[..., Any], shared: Any, part: Any, *block: Matrix) -> Any:
    _require_wanted()
    with one_blas_thread():
        return function(*opened(shared), *block, *opened(part))


def _spans(count: int, step: int = 0) -> list[tuple[int, int]]:
    step = step or int(np.clip(-(-count // 4), _LEAST_ROWS, _MOST_ROWS))
    return list(pairwise([*range(0, count or 1, step), count]))


def _cut(rows: Matrix) -> list[Matrix]:
    return [rows[start:stop] for start, stop in _spans(rows.shape[0])]


def is_sparse(rows: Rows) -> bool:
    """Whether the first block is."""
    first = rows.data if rows.in_memory else rows.blocks()[0]
    return bool(
        sparse.issparse(first) if rows.in_memory else task(sparse.issparse, first).compute()
    )


def block_sizes(rows: Rows) -> list[int]:
    """The rows in each block. Finding out may take a pass."""
    return [rows.data.shape[0]] if rows.in_memory else rows.sizes()


def by_blocks(
    function: Callable[..., Any],
    shared: Sequence[Any],
    rows: Rows,
    sizes: Sequence[int],
    detail: Callable[[int, int], tuple[Any, ...]] = lambda start, stop: (),
    light: bool = False,
) -> list[Any]:
    """``function(*shared, rows[start:stop], *detail(start, stop))`` for runs of rows, in order.

    Workers read lazy rows themselves. ``light`` work costs less than moving its rows would, so it
    is done where they are: on threads here, or on the workers that read them.
    """
    if not rows.in_memory:
        return retried(partial(_by_lazy_blocks, function, shared, rows, sizes, detail, light))
    parts = [(rows.data[start:stop], *detail(start, stop)) for start, stop in _spans(sizes[0])]
    if light:
        return here([partial(function, *shared, *part) for part in parts])
    return _spread_tuples(function, shared, parts)


@one_blas_thread()
def _by_lazy_blocks(
    function: Callable[..., Any],
    shared: Sequence[Any],
    rows: Rows,
    sizes: Sequence[int],
    detail: Callable[[int, int], tuple[Any, ...]],
    light: bool,
) -> list[Any]:
    name, details = _name(function), list[Any]()
    blocks: list[Any] = rows.blocks()
    graph: dict[Any, Task] = {}
    for block, size, first in zip(blocks, sizes, accumulate(sizes, initial=0), strict=False):
        for start, stop in _spans(size, size if light else _MOST_ROWS) if size else ():
            key = f"rows-{name}", len(details)
            graph[key] = Task(key, getitem, TaskRef(block.key), slice(start, stop))
            details.append(detail(first + start, first + stop))
    with sent(shared, details) as (common, *own):
        keys = [(name, at) for at in range(len(own))]
        runs = zip(keys, own, map(TaskRef, list(graph)), strict=True)
        graph |= {key: Task(key, _run, function, common, part, run) for key, part, run in runs}
        whole = HighLevelGraph.from_collections(name, graph, blocks[:1])  # They share one graph.
        return list((get_scheduler() or threaded.get)(whole, keys))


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
    blocks = zip(*(_cut(each) for each in (rows, out) if each is not None), strict=True)
    results = here([partial(function, *block) for block in blocks])
    return np.concatenate(results) if out is None else out


def spread_here(
    function: Callable[..., Any], shared: Sequence[Any], parts: Sequence[Any]
) -> list[Any]:
    """`spread` for a pass that costs less than sending its parts would."""
    return here([partial(function, *shared, part) for part in parts])


def by_spans_here(function: Callable[[slice], None], count: int) -> None:
    """`here` for slices of ``count`` rows, each of which takes only nanoseconds."""
    here([partial(function, slice(*span)) for span in _spans(count, _LIGHT_ROWS)])


def here(calls: Sequence[Callable[[], Any]]) -> list[Any]:
    """Make the calls on threads, even beside a cluster, so they may write to arrays here."""
    if len(calls) < 2:
        return [call() for call in calls]
    graph = {("pass", at): Task(("pass", at), call) for at, call in enumerate(calls)}
    get = get_sync if get_scheduler() is get_sync else threaded.get
    return list(get(graph, list(graph)))


def side_by_side(first: Callable[[], Any], second: Callable[[], Any]) -> tuple[Any, Any]:
    """Two jobs that write nothing, so that the tasks of one fill the pauses of the other.

    The second gets a thread of its own: in Dask's pool, it might wait for tasks that it holds up.
    If the first fails, the second is stopped, since what it reads is about to be rolled back.
    """
    if get_scheduler() is get_sync or (config.get("num_workers", None) or CPU_COUNT) == 1:
        return first(), second()
    thread, context, given_up = ThreadPoolExecutor(1), copy_context(), Event()
    context.run(_given_up.set, given_up)
    other = thread.submit(context.run, one_blas_thread()(second))
    thread.shutdown(wait=False)
    try:
        return first(), other.result()
    except BaseException:
        given_up.set()
        wait([other], _STOPPING_SECONDS)
        raise


def _require_wanted() -> None:
    if (given_up := _given_up.get()) and given_up.is_set():
        raise RuntimeError("The job beside this one has failed.")


def nearest(index: "Index", queries: Matrix, k: int) -> "Found":
    """`Index.query` on the workers."""
    found: Found = by_rows(_query, (index.built(spread), k), queries)
    return found


def _query(index: "Index", k: int, queries: Matrix) -> "Found":
    return index.query(queries, k)
