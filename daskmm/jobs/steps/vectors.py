"""The embeddings that an ``encode`` step has made. They stay in the store until they are needed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import dask.array as da
import numpy as np
import pandas as pd
from dask.base import compute

from daskmm.base.arrays import Array
from daskmm.base.inputs import constant, task
from daskmm.base.segments import Segment, SegmentWriter, segment_writer
from daskmm.base.state import State
from daskmm.store.errors import StoreError
from daskmm.store.models import Checkpoint, Step
from daskmm.store.rows import text_hashes

_METHOD = "vectors"
_VERSION = 2  # Version 1 had no segments: all its rows are in the tail.
# 6 MB at the default model's width, which is little for a run to read or to write again.
_SEGMENT_ROWS = 4096


@dataclass(frozen=True)
class Vectors:
    """For each row held, in order, a hash of its text (``keys``) and its embedding (``rows``).

    Attributes
    ----------
    maker : str
        Names all that the embeddings depend on: the model's files, and how texts are read.
    tail : dict
        The newest rows, which are too few for a segment, and are held in memory.
    segments : tuple of Segment
        All the rows before those.
    sizes : tuple of int
        The number of rows in each segment.
    """

    maker: str
    tail: dict[str, Array]
    segments: tuple[Segment, ...] = ()
    sizes: tuple[int, ...] = ()

    @classmethod
    def none(cls, encoder: Any) -> Self:
        """No embeddings yet, for this encoder."""
        rows = np.empty((0, encoder.n_components_), np.float32)
        return cls(encoder._fingerprint, {"keys": np.empty(0, np.uint64), "rows": rows})

    @classmethod
    def stored_for(cls, encoder: Any, checkpoint: Checkpoint, name: str) -> Self:
        """This encoder's embeddings in a version: of the step `name`, or else of any other."""
        empty = cls.none(encoder)
        steps = [key for key, method in checkpoint.methods.items() if method == _METHOD]
        for key in sorted(steps, key=lambda key: key != f"{name}.{_METHOD}"):
            state = checkpoint.read(key).state
            if state.version > _VERSION:
                raise StoreError(f"A newer daskmm stored the step {key!r}. Upgrade to use it.")
            if state.meta["maker"] == empty.maker:
                sizes = tuple(state.meta.get("sizes", ()))
                return cls(empty.maker, state.arrays, state.segments, sizes)
        return empty

    def stored(self, name: str) -> dict[str, Step]:
        meta = {"maker": self.maker, "sizes": list(self.sizes)}
        return {f"{name}.{_METHOD}": Step(_METHOD, State(_VERSION, meta, self.tail, self.segments))}

    def at(self, places: Array) -> Array:
        """The embeddings at some places, which must rise."""
        parts = [_rows_of(self._parts[part], own) for part, own in self._located(places).items()]
        return np.vstack([self._no_rows, *parts])

    def lazily_at(self, places: Array) -> Any:
        """As `at`, as a Dask array whose tasks read the segments."""
        blocks = []
        for part, own in self._located(places).items():
            if part < len(self.segments):
                rows = task(_rows_of, constant(self.segments[part]), constant(own))
                shape = len(own), self._no_rows.shape[1]
                blocks.append(da.from_delayed(rows, shape, meta=self._no_rows))
            else:
                blocks.append(_lazy(_rows_of(self.tail, own)))
        return da.concatenate(blocks or [_lazy(self._no_rows)])

    def with_texts(self, texts: Sequence[str], encoder: Any, known: Self | None) -> Self:
        """These and the embeddings of further texts. Tasks make them, and write full segments.

        Each distinct text is encoded once, unless `known` has it. If None, the tail is searched.
        """
        keys = text_hashes(texts)
        known = known or replace(self, segments=(), sizes=())
        rows = da.concatenate([_lazy(self.tail["rows"]), known._embeddings(texts, keys, encoder)])
        keys = np.r_[self.tail["keys"], keys]
        n_full = len(keys) // _SEGMENT_ROWS
        write = constant(segment_writer()) if n_full else None
        blocks = rows.rechunk((_SEGMENT_ROWS, -1)).to_delayed(optimize_graph=False).ravel()
        *own_keys, last_keys = np.split(keys, _SEGMENT_ROWS * np.arange(1, n_full + 1))
        written, last_rows = compute(
            [task(_write, write, constant(own), blocks[at]) for at, own in enumerate(own_keys)],
            blocks[-1] if len(last_keys) else self._no_rows,
        )
        return replace(
            self,
            tail={"keys": last_keys, "rows": last_rows},
            segments=(*self.segments, *written),
            sizes=self.sizes + (_SEGMENT_ROWS,) * n_full,
        )

    def without(self, places: Array) -> Self:
        """All but the rows at some places, which must rise. Tasks write their segments anew."""
        lost = self._located(places)
        tail = dict(_without(dict, self.tail, lost.pop(len(self.segments), places[:0])))
        sizes = [size - len(lost.get(part, ())) for part, size in enumerate(self.sizes)]
        changed = [part for part in lost if sizes[part]]
        write = constant(segment_writer()) if changed else None
        tasks = {
            part: task(_without, write, constant(self.segments[part]), constant(lost[part]))
            for part in changed
        }
        (rewritten,) = compute(tasks)
        left = [part for part, size in enumerate(sizes) if size]
        segments = tuple(rewritten.get(part, self.segments[part]) for part in left)
        return replace(self, tail=tail, segments=segments, sizes=tuple(filter(None, sizes)))

    def _embeddings(self, texts: Sequence[str], keys: Array, encoder: Any) -> Any:
        """A Dask array with a row for each text: taken from here, or else made by the encoder."""
        places = self._find(keys)
        is_new = places < 0
        found, places[~is_new] = np.unique(places[~is_new], return_inverse=True)
        rows = self.lazily_at(found)
        if is_new.any():
            copy_of, _ = pd.factorize(keys[is_new])
            first = np.flatnonzero(is_new)[np.unique(copy_of, return_index=True)[1]]
            rows = da.concatenate([rows, encoder._transform_lazily([texts[at] for at in first])])
            places[is_new] = len(found) + copy_of
        return rows[places]

    def _find(self, keys: Array) -> Array:
        """The place of a row with each of these hashes, or -1."""
        known, places = self._sorted_keys
        if not len(known):
            return np.full(len(keys), -1)
        at = np.searchsorted(known, keys).clip(max=len(known) - 1)
        return np.where(known[at] == keys, places[at], -1)

    @cached_property
    def _sorted_keys(self) -> tuple[Array, Array]:
        """The distinct hashes, and the first place of each."""
        return np.unique(np.concatenate([own["keys"] for own in self._parts]), return_index=True)

    def _located(self, places: Array) -> dict[int, Array]:
        """For each of `_parts` that holds some of these rising places, their places within it."""
        starts = np.cumsum([0, *self.sizes])
        pieces = np.split(places, np.searchsorted(places, starts[1:]))
        return {part: own - starts[part] for part, own in enumerate(pieces) if len(own)}

    @property
    def _parts(self) -> tuple[Segment, ...]:
        return *self.segments, self.tail

    @property
    def _no_rows(self) -> Array:
        return self.tail["rows"][:0].copy()


def _lazy(rows: Array) -> Any:
    return da.from_array(rows, (_SEGMENT_ROWS, -1), name=False)


def _rows_of(segment: Segment, places: Array) -> Array:
    return np.take(segment["rows"], places, axis=0)


def _write(write: SegmentWriter, keys: Array, rows: Array) -> Segment:
    return write({"keys": keys, "rows": rows})


def _without(write: SegmentWriter, segment: Segment, places: Array) -> Segment:
    return write({name: np.delete(column, places, axis=0) for name, column in segment.items()})
