"""Giving tasks values that this process holds: in the graph if they are small, else scattered."""

import pickle
import threading
from collections.abc import Iterable
from typing import Any

import cloudpickle
import numpy as np

from daskmm.parallel.workers import current_client, scatter

GRAPH_BYTES = 2**22  # What one graph may carry. Dask warns of a graph of 10 MB.
_LOAD_BYTES = 2**26  # Scattered at once. The client and the scheduler each hold a copy of them.

_opening = threading.Lock()


class Parcel:
    """A pickled value, which a worker unpickles once for all its tasks.

    Dask's own unpickling leaves arrays wherever they lay in the message, often unaligned, and
    NumPy then takes slower routes that round differently.
    """

    def __init__(self, pickled: Any) -> None:
        self._pickled = np.frombuffer(pickled, np.uint8)  # Dask sends an array without a copy.

    @classmethod
    def of(cls, value: Any) -> "Parcel":
        return cls(cloudpickle.dumps(value, protocol=5))

    @property
    def nbytes(self) -> int:
        return len(self._pickled)

    def __sizeof__(self) -> int:
        return self.nbytes

    def __reduce__(self) -> tuple[Any, ...]:
        return Parcel, (self._pickled,)

    def open(self) -> Any:
        with _opening:
            if not hasattr(self, "_value"):
                self._value = pickle.loads(self._pickled.data)
        return self._value


def sent(values: Iterable[Any]) -> list[Any]:
    """Wrap each value for the one task that takes it, which unwraps it with `opened`.

    Small values travel in the graph, so that the scheduler still has them when a worker dies.
    Large ones are scattered. Without a cluster, the values stay as they are.
    """
    if current_client() is None:
        return list(values)
    futures, load, size = list[Any](), list[Parcel](), 0
    for value in values:
        load.append(Parcel.of(value))
        if (size := size + load[-1].nbytes) > _LOAD_BYTES:
            futures += scatter(load)
            load, size = [], 0
    return futures + (scatter(load) if size > GRAPH_BYTES else load)


def sent_once(value: Any) -> Any:
    """As `sent`, for a value that many tasks share. Workers fetch it from each other."""
    return value if current_client() is None else scatter([Parcel.of(value)])[0]


def opened(argument: Any) -> Any:
    """In a task, the value that an argument from `sent` or `sent_once` stands for."""
    return argument.open() if isinstance(argument, Parcel) else argument
