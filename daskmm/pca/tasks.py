"""The Dask graphs that take blocks of rows into a summary."""

from collections.abc import Callable
from functools import partial, reduce
from itertools import accumulate, islice, pairwise
from math import ceil
from typing import Any

import numpy as np
from dask.base import compute
from scipy import sparse

from daskmm.arrays import Array, Matrix
from daskmm.blas import one_blas_thread
from daskmm.inputs import Rows, as_weights, constant, task
from daskmm.pca.covariance import CovarianceSolver
from daskmm.pca.merge import FactorSolver
from daskmm.pca.summary import Solver, Summary

# Summaries that wait for a combining task are the memory that a reduction holds.
_FAN_IN = 4
# Blocks read ahead of a chain. Unchecked, idle workers would read the whole input into memory.
_READ_AHEAD = 8
# Rows in memory cost far more to reduce than to read, so they are shared out in small blocks:
# of this many rows, or for narrow rows this many values, which still outweighs a task's cost.
_BLOCK_ROWS = 3072
_BLOCK_VALUES = 2**20


@one_blas_thread()  # Set once for all local tasks, by the thread that restores it.
def summarize(solver: Solver, summary: Summary, rows: Rows, sample_weight: Any = None) -> Summary:
    """``summary`` after ``rows``, reading each block once, apart from `Rows.sizes`."""
    if not isinstance(solver, CovarianceSolver | FactorSolver):
        return _chain(solver, summary, rows.blocks())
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
        return _chain(solver, summary, blocks)
    shared = constant(solver)
    parts = [task(_absorb, shared, constant(summary), blocks[0], weights[0])]
    for at, block in enumerate(blocks[1:], start=1):
        position = summary.last + (starts[at] if starts else 0)
        parts.append(task(_start, shared, position, block, weights[at]))
    result: Summary = compute(tree(partial(_combine, solver), parts))[0]
    return result


def tree(combine: Callable[[Any, Any], Any], parts: list[Any]) -> Any:
    """Lazily reduce ``parts``, always combining neighbours in order."""
    shared = constant(combine)
    while len(parts) > 1:
        groups = [parts[at : at + _FAN_IN] for at in range(0, len(parts), _FAN_IN)]
        parts = [task(_reduce, shared, *group) for group in groups]
    return parts[0]


@one_blas_thread()
def map_rows(rows: Rows, function: Callable[[Matrix], Any], width: int | None) -> Any:
    """As `Rows.map`, with results of the rows' own type."""
    return rows.map(partial(on_one_thread, function), width, rows.dtype)


def on_one_thread(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call array code as a task must. Overflow is silent here, since a summary refuses it."""
    with one_blas_thread(), np.errstate(over="ignore", invalid="ignore"):
        return function(*arguments)


def _block_rows(solver: Solver, rows: Rows) -> int | None:
    """Equal blocks, one or an even number, so that no core is left with a last block alone."""
    if not (rows.in_memory and rows.n_rows):
        return None
    most = max(_BLOCK_ROWS, _BLOCK_VALUES // rows.n_columns)
    if isinstance(solver, FactorSolver):
        if not sparse.issparse(rows.data):
            return None
        most = _BLOCK_ROWS
    pieces = 1 if rows.n_rows <= most else 2 * ceil(rows.n_rows / (2 * most))
    return ceil(rows.n_rows / pieces)


def _chain(solver: Solver, summary: Summary, blocks: list[Any]) -> Summary:
    waiting = iter(blocks)
    while wave := list(islice(waiting, _READ_AHEAD)):
        shared, link = constant(solver), constant(summary)
        for block in wave:
            link = task(_absorb, shared, link, block)
        (summary,) = compute(link)
    return summary


def _start(solver: Solver, position: int, block: Matrix, weights: Array | None) -> Summary:
    return _absorb(solver, Summary(np.zeros(block.shape[1]), last=position), block, weights)


def _absorb(
    solver: Solver, summary: Summary, block: Matrix, weights: Array | None = None
) -> Summary:
    parts = (block,) if weights is None else (block[weights > 0], weights[weights > 0])
    return on_one_thread(solver.absorb, summary, *parts) if parts[0].shape[0] else summary


def _combine(solver: CovarianceSolver | FactorSolver, earlier: Summary, later: Summary) -> Any:
    return on_one_thread(solver.combine, earlier, later)


def _reduce(combine: Callable[[Any, Any], Any], *parts: Any) -> Any:
    return reduce(combine, parts)
