"""Lazy answers, which carry a map only to where its pages are not."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from traceback import walk_stack
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import DataNode, Task, TaskRef

from daskmm.arrays import Array, Matrix
from daskmm.blas import one_blas_thread
from daskmm.manifold.shipping import Box, opened, sent
from daskmm.workers import LostWorkError, current_client


def answered(answer: Callable[[Matrix], Array], blocks: Any, width: int | None, dtype: Any) -> Any:
    """`Rows.map` for a Dask array. What ``answer`` holds must never change."""
    name, empty = f"answer-{uuid4().hex}", np.empty((0,) if width is None else (0, width), dtype)

    def tasks_with(argument: Any) -> dict[Any, Any]:
        keys = [(name, at, 0)[: 1 + empty.ndim] for at in range(blocks.numblocks[0])]
        call = partial(_answer, empty)
        return {key: Task(key, call, argument, TaskRef((blocks.name, key[1], 0))) for key in keys}

    graph = HighLevelGraph.from_collections(name, _Answering(tasks_with, answer), [blocks])
    return da.Array(graph, name, (blocks.chunks[0], *zip(empty.shape[1:])), meta=empty)


class _Answering(MaterializedLayer):
    """Tasks with their value, so that they can run anywhere and outlive any cluster.

    The present cluster is given the value's pages. While it has them, it gets the tasks alone.
    """

    def __init__(self, tasks_with: Callable[[Any], dict[Any, Any]], value: Any) -> None:
        key = f"map-{uuid4().hex}"
        super().__init__({key: DataNode(key, [Box(value)])} | tasks_with(TaskRef(key)))
        self._tasks_with, self._client, self._sent = tasks_with, current_client(), None
        if self._client and not self._client.asynchronous and self._client.nthreads():
            with suppress(LostWorkError), sent(value, []) as (argument,):
                self._sent = argument

    def __reduce__(self) -> tuple[Any, ...]:
        is_there = self._sent and all(future.status == "finished" for future in self._sent.args)
        tasks = self._tasks_with(self._sent) if is_there and self._is_submitted() else self.mapping
        return MaterializedLayer, (tasks, self.annotations, self.collection_annotations)

    def _is_submitted(self) -> bool:
        """Whether our client is pickling this to compute it.

        Dask has no hook that tells a layer where it is going. A client also pickles answers that
        are published or lie within a task, and nothing would keep the pages for those.
        """
        scopes = (frame.f_locals for frame, _ in walk_stack(None))
        submitted = (own.get("expr") for own in scopes if own.get("self") is self._client)
        return any(layer is self for each in submitted for layer in _layers(each, set()))


def _layers(value: Any, seen: set[int]) -> Iterator[Any]:
    """Those of a graph, or of the graphs in one of Dask's expressions, whose parts may recur."""
    seen.add(id(value))
    if isinstance(value, HighLevelGraph):
        yield from value.layers.values()
    for operand in getattr(value, "operands", ()):
        if id(operand) not in seen:
            yield from _layers(operand, seen)


def _answer(empty: Array, answer: Any, block: Matrix) -> Array:
    with one_blas_thread():
        return np.asarray(opened(answer)(block), empty.dtype) if block.shape[0] else empty
