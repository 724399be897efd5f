"""The methods by which `IMMIsomap` answers in rows and words."""

from collections.abc import Callable
from functools import partial
from itertools import chain
from numbers import Integral
from operator import call
from typing import Any

import numpy as np
import pandas as pd
from dask.base import compute, is_dask_collection
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from daskmm.base.arrays import Array, Matrix, dense
from daskmm.base.inputs import Rows, as_rows
from daskmm.base.validation import require_memory
from daskmm.errors import InputError
from daskmm.manifold import tasks
from daskmm.manifold.answers.columns import RecordColumn, arrival_numbers
from daskmm.manifold.answers.names import spelled
from daskmm.manifold.answers.naming import choose, term_hashes
from daskmm.manifold.answers.nearest import FEW_QUERIES, RowSearch, sampled_arrivals, without_own
from daskmm.manifold.answers.summary import Groups
from daskmm.manifold.answers.traits import Source
from daskmm.manifold.answers.typical import (
    in_rows_scale,
    matching_earlier_rows,
    matching_rows,
    rows_at,
)
from daskmm.manifold.neighbors.index import Index
from daskmm.manifold.precomputed.embedders import Embedder, to_learnt
from daskmm.manifold.precomputed.matrices import nearest_in
from daskmm.manifold.state.model import MapState
from daskmm.parallel.locks import reads
from daskmm.pca.documents import as_documents


class Answers:
    """The methods of `IMMIsomap` that answer questions. The estimator supplies the attributes."""

    _model: MapState
    _embedder: Embedder | None = None
    _view: Callable[[str, Callable[[MapState], Any]], Any]
    _name_hashes: dict[int, list[int]]
    _label_names: Any

    @reads
    def kneighbors(self, X: Any = None, n_neighbors: int = 10, return_distance: bool = True) -> Any:
        """The learnt rows that lie nearest to each row of ``X``, in the map's metric.

        Up to 256 rows get exact answers. More go through an index, which may miss a few neighbors
        of wide rows. Rows past ``sample_size`` are not kept, and so are not found. Nor are
        near-copies, or rows of zeros under the cosine or among wide sparse rows.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features), optional
            By default the learnt rows, of which none is then its own neighbor.
        n_neighbors : int, default=10
        return_distance : bool, default=True

        Returns
        -------
        distances, rows : arrays of shape (n_queries, n_neighbors)
            Nearest first. ``rows`` are arrival numbers, from 0. Lazy for Dask input.
        """
        check_is_fitted(self)
        model, embedder = self._model, self._embedder
        _require_sample(model)
        n_kept = embedder.count if embedder else len(model.arrivals) - model.n_unsampled
        limit = n_kept - (X is None)
        if not isinstance(n_neighbors, Integral) or not 1 <= int(n_neighbors) <= limit:
            raise InputError(
                f"n_neighbors must be an integer from 1 to {limit}, the rows that this map keeps"
                f"{', less one' * (X is None)}, not {n_neighbors!r}."
            )
        k = int(n_neighbors) + (X is None)
        if embedder is not None and X is not None:
            distances, numbers = nearest_in(to_learnt(embedder, X), k)
            return (distances, numbers) if return_distance else numbers
        self._require_columns("kneighbors without X")
        rows = _learnt_points(model) if X is None else as_rows(X, self)
        require_memory("n_neighbors", n_neighbors, 2 * k * (rows.n_rows or 0))
        side_by_side = _each_block(
            rows, partial(_nearest, self._row_search(rows), k), 2 * k, np.float64
        )
        distances, numbers = side_by_side[:, :k], side_by_side[:, k:].astype(np.int64)
        if X is None:
            distances, numbers = without_own(distances, numbers, model.arrivals.number)
        return (distances, numbers) if return_distance else numbers

    @reads
    def explain(self, X: Any) -> Any:
        """Each column's signed part in each row's distance from the known rows.

        That is the row minus the mean of the five known rows that match it best, in the columns'
        own units. The column that is largest in size is the main reason why a row is novel.

        Returns
        -------
        array of shape (n_samples, n_features)
            Lazy for Dask input. If the map keeps its rows sparse, a CSR array.
        """
        self._require_columns("explain")
        rows = as_rows(X, self)
        search = self._row_search(rows)
        differences = partial(_differences, search, self._model.settings.metric)
        if sparse.issparse(search.points):
            return differences(rows.collect())
        return _each_block(rows, differences, rows.n_columns, rows.dtype)

    @reads
    def inverse_transform(self, X: Any) -> Any:
        """A typical row for each position on the map: a blend of the learnt rows around it.

        Returns
        -------
        array of shape (n_samples, n_features)
            Lazy for Dask input. If the map keeps its rows sparse, a CSR array.
        """
        self._require_columns("inverse_transform")
        index, labels, points = self._view("positions", _indexed_positions)
        positions, n_axes = as_rows(X), self._model.settings.n_components
        if positions.n_columns != n_axes:
            raise InputError(
                f"X has {positions.n_columns} columns, but the map has {n_axes} axes. "
                "Pass positions, such as those that transform gives."
            )
        blend = partial(rows_at, index, labels, points)
        if sparse.issparse(points):
            return blend(positions.collect())
        return _each_block(positions, blend, points.shape[1], points.dtype)

    @reads
    def describe(self, documents: Any = None, y: Any = None) -> pd.DataFrame:
        """Name each group, and say what sets it apart.

        The map remembers a hash of each name, and a later call keeps those that still fit.

        Parameters
        ----------
        documents : texts, or a table, optional
            One for each row seen: what the rows were before they were encoded, scaled or reduced.
            By default the groups are described by the columns that the map was given.
        y : array-like, optional
            A label for each row seen.

        Returns
        -------
        DataFrame, indexed by the groups' ids
            ``name`` and ``size``. ``first_row`` and ``last_row``, as arrival numbers. ``new_rows``
            from the last batch, and ``growth``, their share of the size. ``traits``: words, or
            columns with their direction. ``example_rows``, the arrival numbers of three typical
            rows, and ``examples``, their texts if there are any. With ``y``, ``labels``: the shares
            of the commonest.
        """
        check_is_fitted(self)
        source = self._own_rows() if documents is None else _source(documents, self._model)
        return self._describe(source, y)

    def _own_rows(self) -> Source:
        """The map's own rows, to describe groups by. Precomputed distances give no columns.

        A row that is not kept is not marked as known, and the nearest sampled one stands in for it.
        """
        model = self._model
        supports, points = RecordColumn.named(model, "supports"), model.sampled.point
        points = points if self._embedder is None else points[:, :0]
        names = getattr(self, "feature_names_in_", None)
        is_sampled = None
        if model.n_unsampled:
            is_sampled = np.zeros(len(supports), bool)
            is_sampled[arrival_numbers(model.arrivals).places(sampled_arrivals(model)[1])] = True
        return Source(lambda places: points[supports[places][:, 0]], names, is_sampled)

    @reads
    def _describe(self, source: Source, y: Any) -> pd.DataFrame:
        """`describe` from a ready source of rows. Remembers the names that it chose."""
        if y is not None:
            y = np.asarray(y, object).ravel()
            y = y[_places("y", len(y), self._model)]
        groups = Groups(self._model, source)
        names = choose(groups.traits, self._name_hashes)
        self._name_hashes = {group: term_hashes(name) for group, name in names.items()}
        return groups.table(spelled(names) | self._label_names, y=y)

    @reads
    def _differences(self, X: Any, places: Array | None = None) -> Matrix:
        """As `explain`, but in memory.

        If the rows were learnt, ``places`` gives their indices in ``labels_``. Each is then
        compared only with rows of earlier batches.
        """
        self._require_columns("explain")
        rows, model = as_rows(X, self), self._model
        if places is None:
            return _differences(self._row_search(rows), model.settings.metric, rows.collect())
        block, numbers = rows.collect(), model.arrivals.at(places)["number"]
        matches = matching_earlier_rows(model, numbers, model.prepare(block))
        return _minus(block, matches, model.settings.metric)

    def _require_columns(self, method: str) -> None:
        """Refuse a method that needs the rows' columns, if the map has only distances."""
        check_is_fitted(self)
        if self._embedder is not None:
            raise InputError(
                f"{method} is not available with metric='precomputed', since such a map has only "
                "distances, and those that it began with fix its axes."
            )

    def _row_search(self, rows: Rows) -> RowSearch:
        """The cached search over the sampled rows: exact if there are few ``rows`` to look up."""
        _require_sample(self._model)
        exact = rows.n_rows is not None and rows.n_rows <= FEW_QUERIES
        search: RowSearch = self._view(f"search {exact}", partial(RowSearch.of, exact=exact))
        return search


def _each_block(rows: Rows, answer: Callable[[Matrix], Array], width: int, dtype: Any) -> Any:
    """Apply ``answer`` to each block of rows, giving (rows, width). Lazy for Dask input."""
    if rows.in_memory:
        return tasks.map_rows(call, (answer,), rows.collect()).astype(dtype, copy=False)
    if rows.source == "dask":
        return rows.map(answer, width, dtype)
    answers = tasks.map_blocks(call, (answer,), rows, rows.sizes())
    return np.concatenate(answers, dtype=dtype)


def _nearest(search: RowSearch, k: int, block: Matrix) -> Array:
    """Each row's ``k`` distances and then its ``k`` arrival numbers, as (rows, 2 * k)."""
    return np.hstack(search.nearest(k, block), dtype=np.float64)


def _differences(search: RowSearch, metric: str, block: Matrix) -> Matrix:
    """Each row less the mean of the sampled rows that match it best."""
    return _minus(block, matching_rows(search.index, search.points, search.prepare(block)), metric)


def _minus(block: Matrix, matches: Matrix, metric: str) -> Matrix:
    """``block - matches`` in the rows' own scale, sparse if the matches are."""
    block = sparse.csr_array(block) if sparse.issparse(matches) else dense(block)
    return block - in_rows_scale(matches, block, metric)


def _indexed_positions(model: MapState) -> tuple[Index, Array, Matrix]:
    """An index of the sampled rows' positions on the map, their groups, and the rows themselves."""
    _require_sample(model)
    points, rows = model.sampled.point, np.arange(len(model.sampled))
    index = Index(exact=True).add(model.layout.positions(points, rows)).build()
    return index, model.grouper.labels(rows), points


def _require_sample(model: MapState) -> None:
    if not len(model.sampled):
        raise InputError("This map has forgotten all of its rows.")


def _learnt_points(model: MapState) -> Rows:
    """Every learnt row as the map keeps it, in order. Refused if some are not kept."""
    if model.n_unsampled:
        raise InputError(
            "This map keeps only a sample of its rows, or has left out near-copies or rows of "
            "zeros, so it cannot list the neighbors of each. Pass the rows as X. A fit with "
            "sample_size='all' keeps all other rows."
        )
    return Rows(model.sampled.point[model.arrivals.code], None, "memory")


def _source(documents: Any, model: MapState) -> Source:
    """The user's texts or table, which has one entry for each learnt row, as a `Source`."""
    shape = getattr(documents, "shape", None)
    if shape is None and not is_dask_collection(documents) and not hasattr(documents, "to_dask"):
        documents = documents if isinstance(documents, str) else list(documents)
    columns = None
    if _are_texts(documents):
        table = np.array(list(chain(*compute(*as_documents(documents).blocks))), object)
    else:
        rows = as_rows(documents)
        table, columns = rows.collect(), rows.names
    places = _places("documents", table.shape[0], model)
    return Source(lambda at: table[places[at]], columns)


def _are_texts(documents: Any) -> bool:
    """Whether the documents are a single column of texts, rather than a table of numbers."""
    if isinstance(documents, list):
        return all(np.ndim(first) == 0 for first in documents[:1])
    lazy = documents.to_dask() if hasattr(documents, "to_dask") else documents
    shape = getattr(lazy, "shape", ())
    if shape[1:] == (1,) and hasattr(lazy, "dtypes"):
        return not pd.api.types.is_numeric_dtype(next(iter(lazy.dtypes)))
    return len(shape) < 2


def _places(name: str, count: int, model: MapState) -> Array:
    """The index of each of the map's rows in a user's collection of ``count`` rows.

    The collection may have all rows that ever arrived, or only those not forgotten. ``name`` is
    what an error calls it.
    """
    if count not in (len(model.arrivals), model.n_arrived):
        raise InputError(
            f"{name} has {count} rows, but the map has {len(model.arrivals)}. "
            "Pass one for each row of all batches, in their order."
        )
    return model.arrivals.number if count == model.n_arrived else np.arange(count)
