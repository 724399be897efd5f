"""Leaving out rows that are sent again: those whose id, time and values are all known."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import xxhash
from scipy import sparse

from daskmm.base.arrays import Array, Matrix, is_text
from daskmm.store.id_search import IdSearch
from daskmm.store.intake import AppendPart, checked_extras
from daskmm.store.rowsets import RowSet
from daskmm.store.schema import EXTRAS
from daskmm.store.snapshot import Position, Snapshot

_IDS_NAMED = 10
_NONE = np.empty(0, np.uint64)


@dataclass
class Repeats:
    """One file's rows that were left out, and those kept although their ids have other values.

    ``resent_ids`` and ``resent_labels`` are of those rows left out that came with a label.
    """

    resent_rows: int = 0
    differing_rows: int = 0
    differing_ids: list[str] = field(default_factory=list)
    resent_ids: list[Any] = field(default_factory=list)
    resent_labels: list[Any] = field(default_factory=list)


class StreamHashes:
    """Hashes of the stream's rows that have the ids of a run's files. Each is read once a run."""

    def __init__(self) -> None:
        self._search = IdSearch()
        self._position: Position | None = None
        self._read = RowSet()
        self._hashes = np.empty((0, 2), np.uint64)  # Of the id and of the whole, for those rows.

    def new_rows(
        self, stream: Snapshot, chunks: Iterable[AppendPart], found: Repeats
    ) -> Iterator[AppendPart]:
        """Pass on the rows of one file that are new, and count the others in `found`."""
        own_ids = own_rows = _NONE
        for chunk in chunks:
            if chunk.ids is None:
                yield chunk
                continue
            extras = checked_extras(chunk)
            ids, rows = _id_hashes(extras["ids"]), _row_hashes(chunk.X, extras)
            old_ids, old_rows = self._with_ids(stream, extras["ids"].compressed())
            resent = _is_repeat(rows, old_rows, own_rows) & (ids != 0)
            differing = _is_repeat(ids, old_ids, own_ids) & (ids != 0) & ~resent
            own_ids, own_rows = np.append(own_ids, ids), np.append(own_rows, rows)
            found.resent_rows += int(resent.sum())
            found.differing_rows += int(differing.sum())
            if "y" in extras:
                labeled = resent & ~extras["y"].mask
                found.resent_ids += extras["ids"].data[labeled].tolist()
                found.resent_labels += extras["y"].data[labeled].tolist()
            named = [*found.differing_ids, *map(str, extras["ids"].data[differing])]
            found.differing_ids = list(dict.fromkeys(named))[:_IDS_NAMED]
            if not resent.all():
                yield _rows_of(chunk, np.flatnonzero(~resent)) if resent.any() else chunk

    def _with_ids(self, stream: Snapshot, ids: Array) -> tuple[Array, Array]:
        """The id and row hashes of the stream's rows that have one of `ids`."""
        if not stream.end or "ids" not in stream.schema["extras"]:
            return _NONE, _NONE
        if self._position and not stream.holds(self._position):
            self._read, self._hashes = RowSet(), self._hashes[:0]
        self._position = stream.position(stream.end)
        # A deleted row that is sent again stays deleted.
        found = stream.as_appended().narrowed_to(ids, self._search)
        if unread := found.rows - self._read:
            hashes = [
                np.column_stack([_id_hashes(own.extras["ids"]), _row_hashes(own.X, own.extras)])
                for own in found.only(unread).tables()
            ]
            places = self._read.places(unread.numbers())
            self._hashes = np.insert(self._hashes, places, np.vstack(hashes), axis=0)
            self._read |= unread
        old_ids, old_rows = self._hashes[self._read.places(found.rows.numbers())].T
        return old_ids, old_rows


def _is_repeat(hashes: Array, *earlier: Array) -> Array:
    """Mark the hashes that are among the `earlier` ones, or came before in `hashes`."""
    repeats = pd.Series(np.concatenate([*earlier, hashes])).duplicated()
    return np.asarray(repeats)[-len(hashes) :]


def _id_hashes(ids: Any) -> Array:
    """A hash of each id, which is 0 only for a row that has none."""
    widest = {"i": np.int64, "u": np.int64, "f": float, "M": "M8[ns]"}.get(
        ids.dtype.kind, ids.dtype
    )
    hashes = pd.util.hash_array(ids.data.astype(widest), categorize=False) | np.uint64(1)
    return np.where(np.ma.getmaskarray(ids), np.uint64(0), hashes)


def _row_hashes(X: Matrix, extras: dict[str, Any]) -> Array:
    """A hash of each row's id, time and values, whatever their types. Labels do not count."""
    seeds = _id_hashes(extras["ids"])
    if (times := extras.get("times")) is not None:
        moments = times.data.astype("M8[ns]" if times.dtype.kind == "M" else float)
        seeds = seeds + np.where(times.mask, np.uint64(0), pd.util.hash_array(moments))
    hashes = map(xxhash.xxh3_64_intdigest, _row_bytes(X), seeds.tolist())
    return np.fromiter(hashes, np.uint64, len(seeds))


def _row_bytes(X: Matrix) -> Iterator[bytes]:
    """Each row in one form, so that sparse and dense rows of equal values are equal."""
    if is_text(X):
        return (text.encode(errors="surrogatepass") for text in X)
    rows = sparse.csr_array(X if sparse.issparse(X) else X.astype(float), dtype=float, copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    cells = np.column_stack([rows.indices, rows.data])
    return (cells[start:stop].tobytes() for start, stop in pairwise(rows.indptr.tolist()))


def _rows_of(chunk: AppendPart, rows: Array) -> AppendPart:
    """Some rows of a chunk."""
    extras = {
        key: values.iloc[rows] if isinstance(values, pd.Series) else values[rows]
        for key in EXTRAS
        if (values := getattr(chunk, key)) is not None
    }
    kept = {name: texts[rows] for name, texts in (chunk.kept or {}).items()}
    return chunk._replace(X=chunk.X[rows], kept=kept, **extras)
