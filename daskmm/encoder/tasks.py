"""The Dask graph that encodes a collection of texts."""

from math import isnan
from typing import Any

import dask.array as da
import numpy as np
from dask.base import compute

from daskmm.encoder.files import Pin
from daskmm.encoder.network import encode
from daskmm.inputs import constant, task
from daskmm.pca.documents import Documents

# A few seconds of work: short enough to share out evenly and to interrupt, and long enough that
# each length of text has others to run with.
_TASK_TEXTS = 512


def encoded(pinned: Pin, max_tokens: int, width: int, documents: Documents) -> Any:
    """The embeddings: an array, or for Dask input a lazy array in the input's blocks."""
    shared, blocks = constant(pinned), []
    for block, size in zip(documents.blocks, documents.sizes, strict=True):
        count = 1 if isnan(size) else max(1, -(-int(size) // _TASK_TEXTS))
        parts = [task(_encode_part, shared, max_tokens, block, at, count) for at in range(count)]
        blocks.append(task(np.vstack, parts))
    if not documents.is_dask:
        return np.vstack(compute(*blocks))
    meta = np.empty((0, 0), np.float32)
    return da.concatenate(
        [
            da.from_delayed(block, (size, width), meta=meta)
            for block, size in zip(blocks, documents.sizes, strict=True)
        ]
    )


def _encode_part(pinned: Pin, max_tokens: int, texts: list[str], at: int, count: int) -> Any:
    return encode(
        pinned, max_tokens, texts[len(texts) * at // count : len(texts) * (at + 1) // count]
    )
