"""Sending values to a cluster, less the parts of their arrays that it holds already.

Arrays travel as *pages*, which are known by a hash of their bytes. A task depends on the pages of
its values, so Dask brings each to a worker once, and the worker puts the values together.
"""

import pickle
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice, pairwise
from typing import Any

import cloudpickle
import numpy as np
from dask.task_spec import List
from xxhash import xxh3_128_digest

from daskmm.arrays import Array
from daskmm.workers import current_client, scatter

_LEAST_PAGED = 2**15  # A smaller array costs less to send again than the scheduler to track.
# Each page is a dependency of many tasks. With more of them, a change would resend less.
_LEAST_PAGE, _MOST_PAGES = 2**19, 64
_LOAD = 2**26  # Bytes that go at once. The client and the scheduler each hold a copy of them.

_Name = tuple[str, bytes]
"""A client, and the hash of a page."""

# A page leaves the cluster with its future, which only `_kept`, `_held` and running rounds own.
_futures: weakref.WeakValueDictionary[_Name, Any] = weakref.WeakValueDictionary()
_kept: dict[int, dict[int, Any]] = {}  # By the array that owns the memory, and by offset in it.
_held: ContextVar[list[Any] | None] = ContextVar("held", default=None)
_opening = threading.Lock()


class Box:
    """Hides a value's structure from Dask."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def open(self, pages: Sequence[Array]) -> Any:
        return self.value


class _Parcel:
    """A pickle without its large arrays, and how many pages each of those has."""

    def __init__(self, pickled: bytes, counts: list[int]) -> None:
        self._pickled, self._counts = pickled, counts

    def __reduce__(self) -> tuple[Any, ...]:
        return _Parcel, (self._pickled, self._counts)

    def open(self, pages: Sequence[Array]) -> Any:
        """A worker's tasks share one copy of the value, which goes when their round ends."""
        with _opening:
            if not hasattr(self, "_value"):
                each = iter(pages)
                arrays = [np.concatenate(list(islice(each, count))) for count in self._counts]
                self._value = pickle.loads(self._pickled, buffers=arrays)
        return self._value


@contextmanager
def sent(shared: Any, parts: Sequence[Any]) -> Iterator[list[Any]]:
    """Arguments for tasks, which `opened` turns back into ``shared`` and each of the ``parts``.

    The pages of ``shared`` stay on the cluster until their arrays change or are freed here.
    """
    if (client := current_client()) is None:
        yield [[Box(value)] for value in (shared, *parts)]
        return
    parcels, paged = zip(*map(_packed, (shared, *parts)), strict=True)
    try:
        each = iter(_send_missing(client.id, [page for own in paged for *_, page in own]))
        futures = [list(islice(each, len(own))) for own in paged]
        for (owner, offset, _), future in zip(paged[0], futures[0], strict=True):
            if id(owner) not in _kept:
                weakref.finalize(owner, _kept.pop, id(owner), None).atexit = False
            _kept.setdefault(id(owner), {})[offset] = future
        if (held := _held.get()) is not None:
            held += futures[1:]
        yield [List(first, *own) for first, own in zip(scatter([*parcels]), futures, strict=True)]
    except BaseException:  # The client may not have heard yet of all that a dead worker held.
        _futures.clear()
        raise


def opened(argument: Sequence[Any]) -> Any:
    return argument[0].open(argument[1:])


@contextmanager
def holding() -> Iterator[None]:
    """Leave the pages of parts on the cluster too, for work that passes over its rows again."""
    held: list[Any] = []
    token = _held.set(held)
    try:
        yield
    finally:
        _held.reset(token)
        held.clear()  # The client's event loop may keep a copy of this context.


def _packed(value: Any) -> tuple[_Parcel, list[tuple[Array, int, Array]]]:
    """The parcel, and each of its pages with the array that owns it and its offset there."""
    arrays: list[list[tuple[Array, int, Array]]] = []

    def stays_in_pickle(buffer: pickle.PickleBuffer) -> bool:
        view = memoryview(buffer)
        if view.nbytes < _LEAST_PAGED or not isinstance(view.obj, np.ndarray):
            return True
        arrays.append(_pages(view.obj, np.frombuffer(buffer.raw(), np.uint8)))
        return False

    pickled = cloudpickle.dumps(value, protocol=5, buffer_callback=stays_in_pickle)
    return _Parcel(pickled, [len(own) for own in arrays]), [page for own in arrays for page in own]


def _pages(array: Array, raw: Array) -> list[tuple[Array, int, Array]]:
    """Cut by offsets in the owner, so that any two views of it have their inner pages in common."""
    owner = array.base if isinstance(array.base, np.ndarray) else array
    start, size = raw.ctypes.data - owner.ctypes.data, max(_LEAST_PAGE, owner.nbytes // _MOST_PAGES)
    cuts = [0, *range(size - start % size, len(raw), size), len(raw)]
    return [(owner, start + first, raw[first:last]) for first, last in pairwise(cuts)]


def _send_missing(client: str, pages: list[Array]) -> list[Any]:
    """A future for each page."""
    names = [(client, xxh3_128_digest(page.data)) for page in pages]
    found = {name: there for name in names if (there := _futures.get(name)) is not None}
    found = {name: future for name, future in found.items() if future.status == "finished"}
    missing = {name: page for name, page in zip(names, pages, strict=True) if name not in found}
    while missing:
        load, size = {}, 0
        while missing and size < _LOAD:
            name, page = missing.popitem()
            load[name], size = page.copy(), size + len(page)  # A worker may be in this process.
        found.update(zip(load, scatter(list(load.values())), strict=True))
    _futures.update(found)
    return [found[name] for name in names]
