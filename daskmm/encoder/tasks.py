"""The Dask graph that encodes a collection of texts."""

from itertools import chain, pairwise
from math import isnan
from typing import Any

import dask.array as da
import numpy as np
from dask.base import compute

from daskmm.arrays import Array
from daskmm.encoder.files import Pin
from daskmm.encoder.network import encode
from daskmm.inputs import constant, task
from daskmm.pca.documents import Documents

# A few seconds of work at most, so that tasks share out evenly and can be interrupted.
_TASK_TEXTS = 512
# A small batch is still cut in so many tasks, of at least so many texts.
_FEWEST_TASKS, _FEWEST_TEXTS = 8, 16


def encoded(pinned: Pin, max_tokens: int, width: int, documents: Documents) -> Any:
    """The embeddings: an array, or for Dask input a lazy array in the input's blocks."""
    shared, blocks = constant(pinned), []
    for block, size in zip(documents.blocks, documents.sizes, strict=True):
        count = _task_count(size)
        parts = task(_by_length, block, count)
        rows = [task(encode, shared, max_tokens, parts[at]) for at in range(count)]
        blocks.append(task(_in_order, block, parts, rows))
    if not documents.is_dask:
        return np.vstack(compute(*blocks))
    meta = np.empty((0, 0), np.float32)
    return da.concatenate(
        [
            da.from_delayed(block, (size, width), meta=meta)
            for block, size in zip(blocks, documents.sizes, strict=True)
        ]
    )


def _task_count(size: float) -> int:
    if isnan(size):
        return _FEWEST_TASKS
    return max(1, min(_FEWEST_TASKS, int(size) // _FEWEST_TEXTS), -(-int(size) // _TASK_TEXTS))


def _by_length(texts: list[str], count: int) -> list[list[str]]:
    """The distinct texts in parts of like length, where each finds more others to run with."""
    distinct = sorted(dict.fromkeys(texts), key=len, reverse=True)
    ends = np.arange(count + 1) * len(distinct) // count
    return [distinct[start:stop] for start, stop in pairwise(ends)]


def _in_order(texts: list[str], parts: list[list[str]], rows: list[Array]) -> Array:
    places = {text: at for at, text in enumerate(chain(*parts))}
    return np.take(np.vstack(rows), np.array([places[text] for text in texts], np.intp), axis=0)
