"""The table of `similar`: the learnt rows that are most like a learnt row, or like new ones."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from daskmm.base.arrays import Array, as_objects, is_text
from daskmm.errors import InputError
from daskmm.readers.chunks import Chunk
from daskmm.readers.names import shown
from daskmm.results.inputs import model_rows
from daskmm.results.tables import Columns
from daskmm.results.version import Version

_BETWEEN_NUMBERS = re.compile(r"[,;\s]+")


class Search:
    """A search for the `k` nearest rows in one map. It builds nothing: the map keeps its index."""

    def __init__(self, version: Version, step: str | None, k: int) -> None:
        if not isinstance(k, int | np.integer) or k < 1:
            raise InputError(f"k is the number of rows to find, from 1 up, not {k!r:.60}.")
        step = version.choose_map(step)
        self._version, self._k = version, int(k)
        self._view, self._rows = version.view(step), version.learnt_rows(step)

    def note_unsearched(self, note: Callable[[str], None]) -> None:
        """Tell the user if some learnt rows can never be found."""
        if count := self._view.n_unsearched:
            note(
                f"This map does not keep {count:,} rows (near-copies, rows of zeros or rows past "
                "its sample), so they cannot be found. A workflow reads them from its stream."
            )

    def like_id(self, id: Any) -> Columns:
        """The rows most like the learnt row with this id, or this number if there are no ids."""
        view = self._view
        if (position := max(self._rows.find([str(id).strip()], view.present), default=-1)) < 0:
            hint = " Its rows have no ids, so give a row's number, from 1."
            raise InputError(
                f"The map has no row with the id {shown(str(id))}."
                + (hint if self._rows.ids is None else "")
            )
        neighbors, distances = view.nearest(view.learnt_row(position), self._k + 1)
        others = np.flatnonzero(neighbors[0] != position)[: self._k]
        return self._table(neighbors[:, others], distances[:, others])

    def like_text(self, query: str) -> Columns:
        """The rows most like a text. For a map of numbers, the text spells out one row."""
        if (width := self._version.width) is None:
            prepared = self._view.prepared(np.array([query], object))
            if not abs(prepared).sum():
                raise InputError(f"The query {shown(query)} has no word that the map's rows have.")
            return self._table(*self._view.nearest(prepared, self._k))
        try:
            row = np.array(_BETWEEN_NUMBERS.split(query.strip()), float).reshape(1, width)
        except ValueError:
            raise InputError(
                f"This map reads numbers, so a query takes {width:,} of them, with commas between. "
                "Or give a table of rows."
            ) from None
        return self._table(*self._view.nearest(self._view.prepared(row), self._k))

    def like_rows(self, chunk: Chunk) -> Columns:
        """The rows most like each of a chunk's, with that row's id or number as ``query``."""
        prepared = self._view.prepared(model_rows(self._version, chunk))
        neighbors, distances = self._view.nearest(prepared, self._k)
        queries: Columns = {"query": chunk.rows if chunk.ids is None else chunk.ids}
        if is_text(chunk.X):
            queries["query_text"] = chunk.X
        repeated = {key: np.repeat(own, neighbors.shape[1]) for key, own in queries.items()}
        return repeated | self._table(neighbors, distances)

    def _table(self, neighbors: Array, distances: Array) -> Columns:
        """A row for each query and neighbor. Both arrays have the shape (n_queries, k)."""
        found, rows = neighbors.ravel(), self._rows
        labels = self._view.labels[found]
        table: Columns = {"rank": np.tile(1 + np.arange(neighbors.shape[1]), len(neighbors))}
        if rows.ids is None:
            table["row"] = 1 + rows.numbers.at(found)
        else:
            table["id"] = as_objects(rows.ids[found])
        table |= {"distance": distances.ravel().astype(float), "manifold": labels}
        table["manifold_name"] = self._view.names.column(labels)
        if rows.labels is not None:
            table["label"] = as_objects(rows.labels[found])
        if self._version.width is None and self._view.rows and len(found):
            distinct, which = np.unique(found, return_inverse=True)
            table["text"] = self._view.rows.take(distinct)[which]
        return table
