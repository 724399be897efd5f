"""The Dask graphs that summarize blocks of rows."""

from collections.abc import Callable
from functools import partial, reduce
from itertools import accumulate, islice, pairwise
from math import ceil
from typing import Any

import numpy as np
from dask.base import compute
from scipy import sparse

from daskmm.base.arrays import Array, Matrix
from daskmm.base.inputs import Rows, as_weights, constant, task
from daskmm.parallel.blas import one_blas_thread, one_blas_thread_for
from daskmm.pca.covariance import CovarianceSolver
from daskmm.pca.merge import FactorSolver
from daskmm.pca.summary import Solver, Summary

# Summaries that one task combines. They wait for it in memory, so there are few.
_FAN_IN = 4
# When blocks must be learnt in order, this many are read at a time. Without a limit, idle workers
# would read the whole input into memory.
_READ_AHEAD = 8
# Rows in memory cost far more to reduce than to read, so they are shared out in small blocks:
# of this many rows, or for narrow rows this many values, which still outweighs a task's cost.
_BLOCK_ROWS = 3072
_BLOCK_VALUES = 2**20


@one_blas_thread()  # Set once for all local tasks, by the thread that restores it.
def summarize(solver: Solver, summary: Summary, rows: Rows, sample_weight: Any = None) -> Summary:
    """``summary`` updated by ``rows``.

    Where the solver allows it, blocks are summarized in parallel and then combined. Each is read
    once, and once more if there are sample weights and the blocks' sizes are unknown.
    """
    if not isinstance(solver, CovarianceSolver | FactorSolver):
        return _summarize_in_order(solver, summary, rows.blocks())
    block_rows = _block_rows(solver, rows)
    blocks, starts = rows.blocks(block_rows), rows.starts(block_rows)
    weights: list[Any] = [None] * len(blocks)
    if sample_weight is not None:
        edges = [0, *accumulate(rows.sizes(block_rows))]
        given = as_weights(sample_weight, edges[-1])
        runs = [given[start:stop] for start, stop in pairwise(edges)]
        starts = [0, *accumulate(int(np.count_nonzero(run)) for run in runs)]
        weights = list(map(constant, runs))
    if starts is None and solver.amnesia:  # A row's weight needs its position.
        return _summarize_in_order(solver, summary, blocks)
    shared = constant(solver)
    parts = [task(_update, shared, constant(summary), blocks[0], weights[0])]
    for at, block in enumerate(blocks[1:], start=1):
        position = summary.last + (starts[at] if starts else 0)
        parts.append(task(_summarize_block, shared, position, block, weights[at]))
    combine = partial(_on_one_thread, solver.combine)
    result: Summary = compute(tree_reduce(combine, parts))[0]
    return result


def tree_reduce(combine: Callable[[Any, Any], Any], parts: list[Any]) -> Any:
    """Lazily reduce ``parts``, always combining neighbours in order."""
    shared = constant(combine)
    while len(parts) > 1:
        groups = [parts[at : at + _FAN_IN] for at in range(0, len(parts), _FAN_IN)]
        parts = [task(reduce, shared, group) for group in groups]
    return parts[0]


def map_rows(rows: Rows, function: Callable[[Matrix], Any], width: int | None) -> Any:
    """Apply ``function`` to each block, for results of ``width`` columns in the rows' own dtype."""
    with one_blas_thread_for(rows.n_rows):
        return rows.map(partial(_map_block, function), width, rows.dtype)


def _map_block(function: Callable[[Matrix], Any], block: Matrix) -> Any:
    with np.errstate(over="ignore", invalid="ignore"):
        return function(block)


def _on_one_thread(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call ``function`` with one BLAS thread. Overflow is silent, since `Summary` refuses it."""
    with one_blas_thread(), np.errstate(over="ignore", invalid="ignore"):
        return function(*arguments)


def _block_rows(solver: Solver, rows: Rows) -> int | None:
    """The size of the blocks that rows in memory are cut into, or None to leave them as they are.

    There is one block or an even number, so that no core is left to work on the last one alone.
    """
    if not (rows.in_memory and rows.n_rows):
        return None
    most = max(_BLOCK_ROWS, _BLOCK_VALUES // rows.n_columns)
    if isinstance(solver, FactorSolver):
        if not sparse.issparse(rows.data):
            return None
        most = _BLOCK_ROWS
    pieces = 1 if rows.n_rows <= most else 2 * ceil(rows.n_rows / (2 * most))
    return ceil(rows.n_rows / pieces)


def _summarize_in_order(solver: Solver, summary: Summary, blocks: list[Any]) -> Summary:
    """Update ``summary`` by one block after another."""
    waiting = iter(blocks)
    while next_blocks := list(islice(waiting, _READ_AHEAD)):
        shared, pending = constant(solver), constant(summary)
        for block in next_blocks:
            pending = task(_update, shared, pending, block)
        (summary,) = compute(pending)
    return summary


def _summarize_block(
    solver: Solver, position: int, block: Matrix, weights: Array | None
) -> Summary:
    """The summary of a block alone, whose rows follow ``position`` in the stream."""
    return _update(solver, Summary(np.zeros(block.shape[1]), last=position), block, weights)


def _update(
    solver: Solver, summary: Summary, block: Matrix, weights: Array | None = None
) -> Summary:
    """``summary`` updated by those rows of a block whose weight is not zero."""
    parts = (block,) if weights is None else (block[weights > 0], weights[weights > 0])
    return _on_one_thread(solver.update, summary, *parts) if parts[0].shape[0] else summary
