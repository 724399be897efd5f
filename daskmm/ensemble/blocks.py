"""Where a stream is cut into blocks, and the rows that wait for one to fill."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil

from scipy import sparse

from daskmm.arrays import Array, Matrix
from daskmm.blas import one_blas_thread
from daskmm.ensemble.learning import Ensemble, first_ensemble, sketch_block, train_line
from daskmm.ensemble.members.training import MAX_DENSE_COLUMNS
from daskmm.ensemble.rules import FULL_BLOCK_ROWS, Rules
from daskmm.ensemble.scaling import stack

# Fewer rows than this are gathered: most algorithms cannot be trained and checked on them.
MIN_BLOCK_ROWS = 20
# `fit` cuts about this many blocks, as the paper does, but none so large that drift hides in it.
FIT_BLOCKS = 10
MAX_FIT_BLOCK_ROWS = 5000


def block_ends(n_rows: int, block_size: int | str, whole_stream: bool) -> list[int]:
    """Where each block ends among ``n_rows`` unlearnt rows. Rows after the last end wait."""
    if not isinstance(block_size, str):
        return list(range(block_size, n_rows + 1, block_size))
    if n_rows < MIN_BLOCK_ROWS:
        return []
    if not whole_stream:
        return [n_rows]
    count = max(1, min(FIT_BLOCKS, n_rows // FULL_BLOCK_ROWS), ceil(n_rows / MAX_FIT_BLOCK_ROWS))
    return [n_rows * (at + 1) // count for at in range(count)]


def join(spans: Sequence[slice | Array], *chunks: Matrix) -> Matrix:
    """Copy a span of each chunk into one block. Narrow rows are made dense, which is faster."""
    is_wide = chunks[0].shape[1] > MAX_DENSE_COLUMNS
    parts = [chunk[span] for chunk, span in zip(chunks, spans, strict=True)]
    return stack(parts, is_wide and any(map(sparse.issparse, parts)))


@dataclass(frozen=True)
class Waiting:
    """Rows that do not fill a block yet."""

    rows: Matrix
    labels: Array
    weights: Array
    keys: Array
    n_classes: int
    rules: Rules

    @cached_property
    def provisional(self) -> Ensemble:
        """An ensemble of these rows alone, to predict with until a first block is full."""
        # Trees can learn from any number of rows. A user's classifier may need the whole block.
        enough = len(self.labels) >= MIN_BLOCK_ROWS
        members = [each for each in self.rules.members if enough and isinstance(each, str)]
        rules = replace(self.rules, members=members or ["extra-trees"])
        with one_blas_thread():
            sketched = sketch_block(None, self.rows, self.labels, rules, self.weights)
            new_members = [train_line(sketched, line, 0, rules) for line in rules.lines]
        return first_ensemble(sketched, new_members, self.n_classes, rules)
