"""Storing a model's arrays so that each checkpoint writes only what changed since the last.

An array is flattened, and its elements (*cells*) are cut into *blocks*. A block is stored as a
*base*, which is all its cells at some time, and *patches*: cells that changed or were added later,
with their positions. Bases and patches (*pieces*) lie side by side in segments called *packs*,
since a file for each of hundreds of small arrays would cost more than their data.
"""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache, partial
from itertools import chain, compress, count, repeat
from math import prod
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np

from daskmm.base.arrays import Array
from daskmm.store.checked import Reference, digest
from daskmm.store.errors import DamagedStoreError
from daskmm.store.protocol import Files
from daskmm.store.segments import IO_THREADS, SEGMENT_BYTES, Segment
from daskmm.store.transaction import Writer

# Past this many, a block's patches are folded into one, so that loading does not slow with age.
_MAX_PATCHES = 16
# A patch also stores positions. Once patches cover this share of a block, a new base is cheaper.
_MAX_PATCHED_SHARE = 0.5
# Neighboring blocks share packs, so the cache holds all of one block's patches and some bases.
_CACHED_PACKS = 2 * _MAX_PATCHES
_WORD = np.dtype("<u8")
_GAP = np.dtype("<u4")


class Piece(TypedDict):
    """Where a base or a patch is: its ``cells`` values start at the 8-byte word ``at`` of a pack.

    A patch's values are followed by their positions, each as the difference from the one before.
    """

    pack: str
    at: int
    cells: int


class BlockEntry(TypedDict):
    hash: str
    cells: int
    base: Piece
    patches: NotRequired[list[Piece]]


class StoredArray(TypedDict):
    dtype: str
    shape: list[int]
    blocks: list[BlockEntry]


class Manifest(TypedDict):
    """Where each array's cells are. ``packs`` gives each segment's hash by its name.

    ``segments`` are those of the state itself.
    """

    arrays: dict[str, StoredArray]
    packs: dict[str, str]
    segments: NotRequired[list[Reference]]


def rewritten(writer: Writer, manifest: Manifest) -> Manifest:
    """The same state, with its arrays in new packs that hold nothing else."""
    return manifest | write_arrays(writer, read_arrays(writer.files, manifest))


def packs_of(manifest: Manifest) -> list[Reference]:
    return [{"name": name, "hash": hashed} for name, hashed in manifest["packs"].items()]


def stored_bytes(manifest: Manifest) -> int:
    """The size of the arrays in memory."""
    arrays = manifest["arrays"].values()
    return sum(prod(array["shape"]) * np.dtype(array["dtype"]).itemsize for array in arrays)


def fetch_shared(files: Files, manifest: Manifest) -> None:
    """Read the packs that hold small pieces, so that `files` has them in its cache."""
    _Reader(files, manifest)


def read_arrays(files: Files, manifest: Manifest) -> dict[str, Array]:
    """Rebuild the arrays, each writable and sharing no memory."""
    reader = _Reader(files, manifest)
    arrays, jobs = {}, []
    for name, stored in manifest["arrays"].items():
        arrays[name] = np.empty(stored["shape"], np.dtype(stored["dtype"]).newbyteorder("<"))
        cells, start = _cells(arrays[name]), 0
        for block in stored["blocks"]:
            jobs.append((block, cells[start : start + block["cells"]]))
            start += block["cells"]
    with ThreadPoolExecutor(IO_THREADS) as pool:
        list(pool.map(lambda job: reader.fill(*job), jobs))
    return arrays


def write_arrays(
    writer: Writer, arrays: Mapping[str, Array], previous: Manifest | None = None
) -> Manifest:
    """Write the cells that differ, bit for bit, from `previous`. Damaged blocks are rewritten."""
    previous = previous or {"arrays": {}, "packs": {}}
    reader = _Reader(writer.files, previous)
    stored: dict[str, StoredArray] = {}
    with ThreadPoolExecutor(IO_THREADS) as pool:
        # Patches have packs of their own, since many blocks read each.
        bases, patches = _PackWriter(writer, pool), _PackWriter(writer, pool)
        for name, array in arrays.items():
            before = previous["arrays"].get(name)
            old_blocks = before["blocks"] if before and before["dtype"] == array.dtype.name else []
            olds = chain(old_blocks, repeat(None))
            factors = map(partial(_limit_factor, name), count())
            plans = pool.map(partial(_plan, reader), _blocks(array), olds, factors)
            blocks = [_write_block(plan, bases, patches) for plan in plans]
            stored[name] = {"dtype": array.dtype.name, "shape": [*array.shape], "blocks": blocks}
        patches.flush()  # So that the last two packs are written at the same time.
        hashes = previous["packs"] | bases.finish() | patches.finish()
    blocks = [block for array in stored.values() for block in array["blocks"]]
    used = {piece["pack"] for block in blocks for piece in _pieces(block)}
    return {"arrays": stored, "packs": {name: hashes[name] for name in sorted(used)}}


def _cells(array: Array) -> Array:
    """View an array flat, as unsigned integers: NaN then equals itself, and -0.0 differs from 0."""
    little = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
    return little.reshape(-1).view(f"<u{array.itemsize}")


def _blocks(array: Array) -> Iterator[Array]:
    cells, step = _cells(array), SEGMENT_BYTES // array.itemsize
    return (cells[start : start + step] for start in range(0, len(cells), step))


def _pieces(block: BlockEntry) -> list[Piece]:
    return [block["base"], *block.get("patches", [])]


def _shared_packs(manifest: Manifest) -> list[str]:
    """The packs that are not filled by one block's base, in the order in which they are read."""
    packs = (
        piece["pack"]
        for array in manifest["arrays"].values()
        for block in array["blocks"]
        for piece in _pieces(block)
        if piece["cells"] * np.dtype(array["dtype"]).itemsize < SEGMENT_BYTES
    )
    return list(dict.fromkeys(packs))


def _words(nbytes: int) -> int:
    return -(-nbytes // _WORD.itemsize)


class _Reader:
    """Reads the blocks of one manifest."""

    def __init__(self, files: Files, manifest: Manifest) -> None:
        def segment(pack: str) -> Segment:
            return Segment(files, {"name": pack, "hash": manifest["packs"][pack]})

        self._segment = segment
        self._words = lru_cache(_CACHED_PACKS)(lambda pack: segment(pack).read("words"))
        self._check = lru_cache(None)(lambda pack: segment(pack).check())
        # Small pieces share packs. Those are fetched now, together, and not by each block in turn.
        shared = _shared_packs(manifest)[:_CACHED_PACKS]
        self._intact = set(compress(shared, files.map(self._is_readable, shared)))

    def _is_readable(self, pack: str) -> bool:
        try:
            self._words(pack)
        except DamagedStoreError:
            return False
        return True

    def check(self, block: BlockEntry) -> None:
        """Raise `DamagedStoreError` if any pack that the block needs is damaged."""
        for piece in _pieces(block):
            if piece["pack"] not in self._intact:
                self._check(piece["pack"])

    def base(self, block: BlockEntry, dtype: np.dtype) -> Array:
        base = block["base"]
        return self._slice(base["pack"], base["at"], base["cells"], dtype)

    def fill(self, block: BlockEntry, out: Array) -> Array:
        """Read a block's base into `out`, and apply its patches in order."""
        base = block["base"]
        start = out[: base["cells"]]
        if start.nbytes == SEGMENT_BYTES and not base["at"]:  # It fills a pack, so is not cached.
            words = start.view(_WORD)
            if (read := self._segment(base["pack"]).read("words", words)) is not words:
                words[:] = read[: len(words)]  # The writer's packs were larger.
        else:
            start[:] = self.base(block, out.dtype)
        for patch in block.get("patches", []):
            values = self._slice(patch["pack"], patch["at"], patch["cells"], out.dtype)
            gaps = self._slice(
                patch["pack"], patch["at"] + _words(values.nbytes), len(values), _GAP
            )
            out[np.cumsum(gaps, dtype=np.intp)] = values
        return out

    def _slice(self, pack: str, at: int, cells: int, dtype: np.dtype) -> Array:
        return self._words(pack)[at:].view(dtype)[:cells]


class _Plan(NamedTuple):
    """How to store a block: the stored pieces to reuse, and the positions for a new patch.

    With no piece to reuse, the block gets a new base.
    """

    cells: Array
    hash: str
    kept: Sequence[Piece] = ()
    changed: Array | None = None


def _limit_factor(name: str, index: int) -> float:
    """A number from 0.5 to 1 that lowers one block's limits on patches.

    It differs among blocks, so that they do not all get a new base in the same checkpoint.
    """
    return 1 - int(digest(f"{name}/{index}".encode())[:4], 16) / 2**17


def _plan(reader: _Reader, cells: Array, old: BlockEntry | None, limit_factor: float) -> _Plan:
    """Choose the cheapest way to store a block that was `old` in the last checkpoint.

    In order of preference: reuse it as it is, add a patch, replace all its patches by one, or
    write a new base.
    """
    hashed = digest(cells)
    if old is None or old["cells"] > len(cells):
        return _Plan(cells, hashed)
    try:
        if old["hash"] == hashed:
            reader.check(old)
            return _Plan(cells, hashed, _pieces(old))
        kept, limit = _pieces(old), limit_factor * _MAX_PATCHED_SHARE * len(cells)
        if len(kept) <= limit_factor * _MAX_PATCHES:
            changed = _changed(reader.fill(old, np.empty(old["cells"], cells.dtype)), cells)
            if len(changed) + sum(patch["cells"] for patch in kept[1:]) <= limit:
                return _Plan(cells, hashed, kept, changed)
        changed = _changed(reader.base(old, cells.dtype), cells)
        if len(changed) <= limit:
            return _Plan(cells, hashed, kept[:1], changed)
    except DamagedStoreError:
        pass  # The right cells are in hand, so the new version need not inherit the damage.
    return _Plan(cells, hashed)


def _changed(old: Array, new: Array) -> Array:
    """The positions at which `new` differs from `old`, or goes beyond its end."""
    differs = np.ones(len(new), bool)
    np.not_equal(old, new[: len(old)], out=differs[: len(old)])
    return np.flatnonzero(differs)


class _PackWriter:
    """Fills one pack after another with pieces, and writes each in the background when full."""

    def __init__(self, writer: Writer, pool: ThreadPoolExecutor) -> None:
        self._writer, self._pool = writer, pool
        self._parts: list[Array] = []
        self._pieces: list[Piece] = []
        self._size = 0
        self._writes: list[Future[Reference]] = []

    def add(self, cells: Array, *more: Array) -> Piece:
        """Queue a piece. The name of its pack is filled in by the time that `finish` returns."""
        size = sum(_words(part.nbytes) for part in (cells, *more))
        if self._size + size > _words(SEGMENT_BYTES):
            self.flush()
        piece: Piece = {"pack": "", "at": self._size, "cells": len(cells)}
        self._parts += [cells, *more]
        self._pieces.append(piece)
        self._size += size
        return piece

    def finish(self) -> dict[str, str]:
        """Wait until all is written, and give each pack's hash by its name."""
        self.flush()
        return {pack["name"]: pack["hash"] for pack in (write.result() for write in self._writes)}

    def flush(self) -> None:
        if self._parts:
            self._writes.append(self._pool.submit(self._write, self._parts, self._pieces))
        self._parts, self._pieces, self._size = [], [], 0

    def _write(self, parts: list[Array], pieces: list[Piece]) -> Reference:
        words, at = np.zeros(sum(_words(part.nbytes) for part in parts), _WORD), 0
        for part in parts:
            words[at:].view(part.dtype)[: len(part)] = part
            at += _words(part.nbytes)
        pack = self._writer.segment({"words": words})
        for piece in pieces:
            piece["pack"] = pack["name"]
        return pack


def _write_block(plan: _Plan, bases: _PackWriter, patches: _PackWriter) -> BlockEntry:
    """Queue the new piece that a plan calls for, if any, and give the block's entry."""
    cells, hashed, kept, changed = plan
    base, *own_patches = kept or [bases.add(cells)]
    if changed is not None and len(changed):
        own_patches.append(patches.add(cells[changed], np.diff(changed, prepend=0).astype(_GAP)))
    block: BlockEntry = {"hash": hashed, "cells": len(cells), "base": base}
    if own_patches:
        block["patches"] = own_patches
    return block
