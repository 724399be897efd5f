"""Running array code in parallel, on the current Dask scheduler. There are three ways:

- `parallel_map` calls a function on each item of a list. Its short forms are `map_rows`, for the
  blocks of an array, and `on_worker`, for one long call.
- `map_blocks` calls it on each block of the user's rows, which workers may read themselves.
- `concurrently` runs two different jobs at once, each of which may use the other two ways.

Tasks go to the cluster if there is one. They stay on this process's threads if they are ``local``,
or if `for_batch` finds the batch small.

Work is cut by the size of the data alone, so any number of workers gives the same result.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import partial
from itertools import accumulate, chain
from operator import getitem
from threading import Event
from typing import Any, TypeVar
from uuid import uuid4

import numpy as np
from dask import config, threaded
from dask.base import get_scheduler
from dask.highlevelgraph import HighLevelGraph
from dask.local import get_sync
from dask.system import CPU_COUNT
from dask.task_spec import Task, TaskRef

from daskmm.base.arrays import Matrix
from daskmm.base.inputs import Rows
from daskmm.parallel.blas import one_blas_thread
from daskmm.parallel.blocks import MOST_ROWS, row_blocks
from daskmm.parallel.blocks import row_slices as row_slices
from daskmm.parallel.parcels import opened, sent, sent_once
from daskmm.parallel.workers import current_client, retried

T = TypeVar("T")
Function = Callable[..., Any]

# With so many lazy blocks, a task goes through all the parts of one. More tasks would only add to
# the time that the graph takes to build and to schedule.
_ENOUGH_TASKS = 256
_STOPPING_SECONDS = 5  # A job stops at its next task, unless it is waiting for a cluster.
# Learning a row takes about as long as sending this many sampled rows in each round of tasks.
_SENT_PER_ROW = 4

_stays_here: ContextVar[bool] = ContextVar("stays_here", default=False)
_cancelled: ContextVar[Event | None] = ContextVar("cancelled", default=None)


def parallel_map(
    function: Function, shared: Sequence[Any], items: Sequence[Any], local: bool = False
) -> list[Any]:
    """Return ``[function(*shared, item) for item in items]``, with a task for each item.

    On a cluster, each worker is sent ``shared`` once. With ``local``, the tasks run on threads of
    this process even if there is a cluster: use it when the work costs less than sending its
    data would, or when it writes to arrays of this process.
    """
    return _starmap(function, shared, [(item,) for item in items], local)


def map_rows(function: Function, shared: Sequence[Any], rows: Matrix, local: bool = False) -> Any:
    """Return ``function(*shared, rows)``, computed block by block with `parallel_map`.

    The function must return an array, or a tuple of arrays, with an entry for each row.
    """
    results = parallel_map(function, shared, row_blocks(rows), local)
    if isinstance(results[0], tuple):
        return tuple(np.concatenate(pieces) for pieces in zip(*results, strict=True))
    return np.concatenate(results)


def on_worker(function: Callable[..., T], *arguments: Any) -> T:
    """Return ``function(*arguments)``, as one task of the cluster if there is one.

    A worker has copies of the arguments, so the caller must not rely on any change to them.
    """
    if _stays_here.get() or current_client() is None:
        return function(*arguments)
    result: T = retried(partial(_compute, function, (), [arguments]))[0]
    return result


def map_blocks(
    function: Function,
    shared: Sequence[Any],
    rows: Rows,
    sizes: Sequence[int],
    extra: Callable[[int, int], tuple[Any, ...]] = lambda start, stop: (),
    local: bool = False,
) -> list[Any]:
    """Return ``function(*shared, rows[start:stop], *extra(start, stop))`` for each block, in order.

    ``sizes`` is ``rows.sizes()``. Lazy rows are read by the tasks, and never gathered. With
    ``local`` the rows do not move: threads here handle them, or the worker that read them.
    """
    if not rows.in_memory:
        return retried(partial(_compute_lazy, function, shared, rows, sizes, extra, local))
    blocks = [(rows.data[part], *extra(part.start, part.stop)) for part in row_slices(sum(sizes))]
    return _starmap(function, shared, blocks, local)


def concurrently(first: Callable[[], Any], second: Callable[[], Any]) -> tuple[Any, Any]:
    """Return ``(first(), second())``, run at once, so that each uses the cores the other leaves.

    Neither may write to what the other reads. The second gets a thread of its own, since in
    Dask's pool it could block the very tasks that it waits for. If the first fails, the second is
    stopped at its next task, because the caller is about to roll back the data that it reads.
    """
    if _local_scheduler() is get_sync or (config.get("num_workers", None) or CPU_COUNT) == 1:
        return first(), second()
    thread, context, cancelled = ThreadPoolExecutor(1), copy_context(), Event()
    context.run(_cancelled.set, cancelled)
    other = thread.submit(context.run, one_blas_thread()(second))
    thread.shutdown(wait=False)
    try:
        return first(), other.result()
    except BaseException:
        cancelled.set()
        wait([other], _STOPPING_SECONDS)
        raise


def for_batch(n_rows: int, n_sampled: int) -> AbstractContextManager[None]:
    """Keep the work on ``n_rows`` rows on this process's threads, if they are few.

    That is, if sending a cluster the map of ``n_sampled`` rows would take longer than the work.
    """
    are_few = _SENT_PER_ROW * n_rows < n_sampled
    return _staying_here() if are_few and current_client() is not None else nullcontext()


def _starmap(
    function: Function, shared: Sequence[Any], arguments: Sequence[Any], local: bool
) -> list[Any]:
    """`parallel_map` for items that are tuples of arguments."""
    _stop_if_cancelled()
    if len(arguments) < 2:  # Scheduling one task would only add to its cost.
        with nullcontext() if local else one_blas_thread():
            return [function(*shared, *own) for own in arguments]
    if local:  # A layout comes here for each of its steps, so these tasks are as bare as can be.
        calls = [partial(function, *shared, *own) for own in arguments]
        graph = {("local", at): Task(("local", at), call) for at, call in enumerate(calls)}
        return list(_local_scheduler()(graph, list(graph)))
    compute = partial(_compute, function, shared, arguments)
    return compute() if _stays_here.get() else retried(compute)


@one_blas_thread()  # Or tasks on local threads would set the limit over and over.
def _compute(function: Function, shared: Sequence[Any], arguments: Sequence[Any]) -> list[Any]:
    """Build and run a graph with a task for each tuple of ``arguments``."""
    _stop_if_cancelled()
    name = _task_name(function)
    get, common, own = _scheduler_for(shared, arguments, _stays_here.get())
    graph = {(name, at): Task((name, at), _run, function, common, p) for at, p in enumerate(own)}
    return list(get(graph, list(graph)))


@one_blas_thread()
def _compute_lazy(
    function: Function,
    shared: Sequence[Any],
    rows: Rows,
    sizes: Sequence[int],
    extra: Callable[[int, int], tuple[Any, ...]],
    whole_blocks: bool,
) -> list[Any]:
    """As `_compute`, on top of the graph that reads the rows. A long block is cut into parts."""
    name = _task_name(function)
    blocks: list[Any] = rows.blocks()
    graph: dict[Any, Task] = {}
    inputs, parts = [], []  # For each task: the key of its rows, and the parts to cut them into.
    for block, size, first in zip(blocks, sizes, accumulate(sizes, initial=0), strict=False):
        slices = row_slices(size, size if whole_blocks else MOST_ROWS) if size else []
        own_parts = [(part, extra(first + part.start, first + part.stop)) for part in slices]
        if len(slices) == 1 or (slices and len(blocks) >= _ENOUGH_TASKS):
            inputs.append(block.key)
            parts.append(own_parts)
            continue
        for part, own_extra in own_parts:  # Cut by a task, so that only the part has to travel.
            key = f"rows-{name}", len(inputs)
            graph[key] = Task(key, getitem, TaskRef(block.key), part)
            inputs.append(key)
            parts.append([(slice(None), own_extra)])
    here = rows.source == "store" and _stays_here.get()  # Dask input may exist only on a cluster.
    get, common, own = _scheduler_for(shared, parts, here)
    keys = [(name, at) for at in range(len(own))]
    for key, own_parts, source in zip(keys, own, inputs, strict=True):
        graph[key] = Task(key, _run_on_parts, function, common, own_parts, TaskRef(source))
    whole = HighLevelGraph.from_collections(name, graph, blocks[:1])  # They share one graph.
    return list(chain.from_iterable(get(whole, keys)))


def _scheduler_for(
    shared: Sequence[Any], arguments: Sequence[Any], here: bool
) -> tuple[Function, Any, Sequence[Any]]:
    """A scheduler, and the tasks' ``shared`` and own ``arguments`` in the form that reaches it."""
    if here:
        return _local_scheduler(), tuple(shared), arguments
    common = sent_once(tuple(shared)) if shared else ()
    return get_scheduler() or threaded.get, common, sent(arguments)


def _local_scheduler() -> Function:
    """Threads, unless the user has asked for none."""
    # Without the first test, Dask would open a client on a worker just to answer.
    is_synchronous = config.get("scheduler", None) and get_scheduler() is get_sync
    return get_sync if is_synchronous else threaded.get


def _task_name(function: Function) -> str:
    return f"{function.__name__.strip('_')}-{uuid4().hex}"


def _run(function: Function, shared: Any, arguments: Any) -> Any:
    """Call the function in a task. Any tasks that it starts stay on the same machine."""
    _stop_if_cancelled()
    with _staying_here(), one_blas_thread():
        return function(*opened(shared), *opened(arguments))


def _run_on_parts(function: Function, shared: Any, parts: Any, block: Matrix) -> list[Any]:
    """Call the function on each of the ``parts``: a slice of the block, and further arguments."""
    return [_run(function, shared, (block[rows], *extra)) for rows, extra in opened(parts)]


@contextmanager
def _staying_here() -> Iterator[None]:
    token = _stays_here.set(True)
    try:
        yield
    finally:
        _stays_here.reset(token)


def _stop_if_cancelled() -> None:
    if (cancelled := _cancelled.get()) and cancelled.is_set():
        raise RuntimeError("Stopped, because the job that ran beside this one has failed.")
