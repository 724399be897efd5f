"""Any collection of texts as ordered blocks, and the Dask graphs over them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from itertools import accumulate
from math import isnan
from operator import add
from typing import Any

import dask.array as da
import numpy as np
from dask.base import compute, is_dask_collection
from scipy import sparse

from daskmm.base.arrays import Array, Matrix
from daskmm.base.inputs import constant, task
from daskmm.base.zarr_arrays import is_zarr
from daskmm.errors import InputError
from daskmm.pca.tasks import tree_reduce
from daskmm.pca.words import Hasher, WordTally, combine, ltc_weights

# About half a second of work on news stories.
_BLOCK_TEXTS = 4096
_ACCEPTED = "Pass a list, Series, Dask collection or Stream with one text for each row."


@dataclass(frozen=True)
class Documents:
    """Texts in blocks.

    Attributes
    ----------
    blocks : list of Delayed
        Each gives a list of texts, or raises `InputError` if it holds anything else.
    sizes : list of float
        The number of texts in each block, or NaN where that is unknown.
    is_dask : bool
        Whether they came as a Dask collection, in which case results stay lazy.
    """

    blocks: list[Any]
    sizes: list[float]
    is_dask: bool

    def lazy_array(self, results: list[Any], width: int, meta: Matrix) -> Any:
        """A Dask array from one lazy result for each block, with a row for each text."""
        sized = zip(results, self.sizes, strict=True)
        return da.concatenate([da.from_delayed(rows, (n, width), meta=meta) for rows, n in sized])


def as_documents(X: Any) -> Documents:
    """Wrap ``X`` without computing it. There is always a block, though it may be empty."""
    is_dask = is_dask_collection(X)
    if hasattr(X, "to_dask"):
        X = X.to_dask()
    elif is_zarr(X):
        X = da.from_zarr(X)
    if isinstance(X, str | bytes | Mapping | Set) or not (is_dask or isinstance(X, Iterable)):
        raise InputError(f"X is a {type(X).__name__}. {_ACCEPTED}")
    shape = getattr(X, "shape", (None,))
    if sparse.issparse(X) or shape[1:] not in ((), (1,)):
        raise InputError(f"X has {shape[-1]} columns. {_ACCEPTED}")
    if is_dask_collection(X):
        raw = list(np.ravel(X.to_delayed()) if isinstance(X, da.Array) else X.to_delayed())
        sizes = list(X.chunks[0]) if isinstance(X, da.Array) else [np.nan] * len(raw)
    else:
        texts = _flat(X)
        pieces = [texts[at : at + _BLOCK_TEXTS] for at in range(0, len(texts) or 1, _BLOCK_TEXTS)]
        raw, sizes = [constant(piece) for piece in pieces], [len(piece) for piece in pieces]
    starts = accumulate(sizes, initial=0)
    blocks = [task(_checked, block, next(starts), at) for at, block in enumerate(raw)]
    return Documents(blocks, sizes, is_dask)


def tally(hasher: Hasher, documents: Documents) -> WordTally:
    """The texts' document frequencies. Each block's word counts are dropped once it is read."""
    shared = constant(hasher)
    tallies = [task(_tally, shared, block) for block in documents.blocks]
    result: WordTally = compute(tree_reduce(combine, tallies))[0]
    return result


def count(hasher: Hasher, documents: Documents) -> tuple[Matrix, WordTally]:
    """Each text's word counts as a CSR array, and the texts' tally. They are read once."""
    shared = constant(hasher)
    counted = [task(Hasher.count, shared, block) for block in documents.blocks]
    blocks, total = compute([c[0] for c in counted], tree_reduce(combine, [c[1] for c in counted]))
    return sparse.vstack(blocks, format="csr"), total


def tally_and_uses(hasher: Hasher, documents: Documents) -> tuple[WordTally, Counter[str]]:
    """The tally, and how often each word is used, from one reading."""
    shared = constant(hasher)
    tallies = [task(_tally, shared, block) for block in documents.blocks]
    uses = [task(Hasher.uses, shared, block) for block in documents.blocks]
    total, counted = compute(tree_reduce(combine, tallies), tree_reduce(add, uses))
    return total, counted


def weigh(hasher: Hasher, idf: Array, X: Any) -> Any:
    """The ltc weights: a CSR array, or for Dask input a lazy Dask array of CSR blocks."""
    is_flat = isinstance(X, list) or (isinstance(X, np.ndarray) and X.ndim == 1)
    if is_flat and len(X) <= _BLOCK_TEXTS:  # A Dask graph would take longer than one text does.
        return _weigh(hasher, idf, _checked(X, 0, 0))
    documents = as_documents(X)
    shared = constant(hasher), constant(idf)
    blocks = [task(_weigh, *shared, block) for block in documents.blocks]
    if not documents.is_dask:
        return sparse.vstack(compute(*blocks), format="csr")
    return documents.lazy_array(blocks, hasher.n_features, sparse.csr_array((0, 0)))


def _flat(texts: Any) -> list[Any]:
    return list(np.asarray(texts, dtype=object).ravel() if hasattr(texts, "shape") else texts)


def _checked(block: Any, start: float, index: int) -> list[str]:
    """Block number ``index`` as a list of texts. Its first row is ``start``, or NaN if unknown."""
    texts = _flat(block)
    for row, text in enumerate(texts):
        if not isinstance(text, str):
            place = f"{row} of block {index}" if isnan(start) else start + row
            raise InputError(
                f"X has {text!r:.60} at row {place} (counting from 0), where text is expected. "
                'Use "" for a missing text, and decode bytes first.'
            )
    return texts


def _tally(hasher: Hasher, texts: list[str]) -> WordTally:
    return hasher.count(texts)[1]


def _weigh(hasher: Hasher, idf: Array, texts: list[str]) -> Matrix:
    return ltc_weights(hasher.count(texts)[0], idf)
