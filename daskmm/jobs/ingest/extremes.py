"""Refusing a cell so large that it would outweigh all other rows for good.

A cell is compared with its column's usual size. Many different large values, as after a change of
units, make a new usual size and pass. One typo does not, and nor does a logger's code for "no
reading", however often it is repeated.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from daskmm.base.arrays import Array, Matrix, is_text
from daskmm.errors import InputError
from daskmm.readers.chunks import Chunk
from daskmm.store.snapshot import Snapshot

# Such a cell has the variance of 10¹² ordinary rows. Even a Cauchy column gets this far above its
# tenth largest value only about once in 100,000 files.
_LEAP = 1e6
# A size that this many different values reach is a usual one, and not a typo.
_VALUES_FOR_LEVEL = 10
# The stream's newest rows, up to this many cells, say what is usual.
_RECENT_CELLS = 1_000_000
_RECENT_SPARSE_ROWS = 1000


class ExtremeValueError(InputError):
    """A cell is far larger than is usual for its column."""


def refusing_extremes(stream: Snapshot, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """Pass on the chunks of one file, up to the first that has such a cell."""
    known = _recent_sizes(stream)
    for chunk in chunks:
        if not is_text(chunk.X) and (sizes := _sizes(chunk.X)).size:
            if known is None:  # In a stream's first rows, a constant column is no surprise.
                known = sizes.min(axis=0)
            elif len(known) != sizes.shape[1]:  # One is sparse, and the other dense.
                known = np.full(sizes.shape[1], known.max())
            _check(chunk, sizes, known)
            known = np.maximum(known, sizes.max(axis=0))
        yield chunk


def _check(chunk: Chunk, sizes: Array, known: Array) -> None:
    """Refuse a chunk with a cell far above both the `known` sizes and the chunk's own levels."""
    if (sizes.max(axis=0) / _LEAP <= known).all():
        return
    usual = np.maximum(known, _levels(sizes))
    if not usual.any():
        return
    # A column that has been zero, or nearly, may wake up to the size of the others.
    usual = np.maximum(usual, np.quantile(usual[usual > 0], 0.5, method="lower"))
    if len(found := np.argwhere(sizes / _LEAP > usual)):
        row, column = map(int, found[0])
        size = usual[column]
        if sparse.issparse(chunk.X):
            row, column = (int(index[row]) for index in chunk.X.tocoo().coords)
        raise ExtremeValueError(
            f"{chunk.locate(row, column)}: {chunk.X[row, column]:.3g} is over {_LEAP:,.0f} times "
            f"the usual size there, {size:.3g}, and would outweigh all other rows for good."
        )


def _levels(sizes: Array) -> Array:
    """Each column's tenth largest size, or its median if it has few. Repeats count once."""
    falling = np.sort(np.vstack([sizes, np.zeros(sizes.shape[1])]), axis=0)[::-1]
    ranks = np.cumsum(np.diff(falling, axis=0, prepend=np.inf) != 0, axis=0)
    wanted = np.minimum(_VALUES_FOR_LEVEL, ranks[-1] // 2 + 1)
    levels: Array = falling[(ranks == wanted).argmax(axis=0), np.arange(sizes.shape[1])]
    return levels


def _sizes(X: Matrix) -> Array:
    """Absolute values. Sparse columns hold too few each, so their values count as one column."""
    sizes: Array = np.abs(X.tocoo().data[:, None] if sparse.issparse(X) else X, dtype=float)
    return sizes


def _recent_sizes(stream: Snapshot) -> Array | None:
    """Each column's largest size among the stream's newest rows. None if it has no numbers."""
    if not len(stream) or not (width := stream.schema["width"]):
        return None
    dense = stream.schema["layout"] == "dense"
    n_rows = 1 + _RECENT_CELLS // width if dense else _RECENT_SPARSE_ROWS
    recent = stream.read(max(0, len(stream) - n_rows)).X
    largest: Array = _sizes(recent).max(axis=0, initial=0)
    return largest
