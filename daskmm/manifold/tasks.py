"""Spreading array code over the current Dask scheduler.

Work is cut by the size of the data alone, so any number of workers gives the same result.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from dask.base import compute, get_scheduler

from daskmm.arrays import Matrix
from daskmm.blas import one_blas_thread
from daskmm.inputs import constant, task
from daskmm.manifold.search import Found, Index

_LEAST_ROWS = 1024  # Fewer rows than this take less time than scheduling their task.
_MOST_ROWS = 32768  # Bounds a task's memory, and gives a large cluster enough tasks.


def spread(function: Callable[..., Any], shared: Sequence[Any], parts: Sequence[Any]) -> list[Any]:
    """``function(*shared, part)`` for each part, as tasks. Each worker gets ``shared`` once."""
    if len(parts) == 1:  # Sending the shared data would cost more than the work.
        with one_blas_thread():
            return [function(*shared, parts[0])]
    client = getattr(get_scheduler(), "__self__", None)
    if hasattr(client, "scatter"):
        # Data in the graph itself would pass through the scheduler's memory.
        common, *own = client.scatter([_Box(shared), *map(_Box, parts)], hash=False)  # type: ignore[union-attr]
    else:
        common, *own = map(constant, [_Box(shared), *map(_Box, parts)])
    return list(compute(*(task(_run, constant(function), common, part) for part in own)))


class _Box:
    """Hides a value's structure from Dask."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _run(function: Callable[..., Any], shared: _Box, part: _Box) -> Any:
    with one_blas_thread():
        return function(*shared.value, part.value)


def by_rows(function: Callable[..., Any], shared: Sequence[Any], rows: Matrix) -> Any:
    """`spread` over blocks of ``rows``. Joins the results, which are arrays or tuples of them."""
    count = rows.shape[0]
    step = int(np.clip(-(-count // 4), _LEAST_ROWS, _MOST_ROWS))
    results = spread(function, shared, [rows[at : at + step] for at in range(0, count or 1, step)])
    if isinstance(results[0], tuple):
        return tuple(np.concatenate(pieces) for pieces in zip(*results, strict=True))
    return np.concatenate(results)


def nearest(index: Index, queries: Matrix, k: int) -> Found:
    """`Index.query` on the workers."""
    found: Found = by_rows(_query, (index.built(), k), queries)
    return found


def _query(index: Index, k: int, queries: Matrix) -> Found:
    return index.query(queries, k)
