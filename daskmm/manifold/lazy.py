"""Lazy answers, which carry a map only to where its pages are not."""

from collections.abc import Callable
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
        # Dask has no hook that tells a layer where it is going, but a client pickles it itself.
        submitting = any(own.f_locals.get("self") is self._client for own, _ in walk_stack(None))
        is_there = self._sent and all(future.status == "finished" for future in self._sent.args)
        tasks = self._tasks_with(self._sent) if submitting and is_there else self.mapping
        return MaterializedLayer, (tasks, self.annotations, self.collection_annotations)


def _answer(empty: Array, answer: Any, block: Matrix) -> Array:
    with one_blas_thread():
        return np.asarray(opened(answer)(block), empty.dtype) if block.shape[0] else empty
