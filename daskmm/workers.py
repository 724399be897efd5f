"""The cluster that tasks go to, if there is one, and what becomes of work that it loses."""

import logging
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any, TypeVar

from dask.base import get_scheduler

T = TypeVar("T")

# Enough to ride out a pre-empted worker. Work that kills its workers must fail in the end.
TRIES_AFTER_LOSS = 2

_LOGGER = logging.getLogger(__name__)


class LostWorkError(ConnectionError):
    """The cluster lost tasks or data, but still runs, so the work can be tried again."""


def current_client() -> Any:
    """The client that Dask work goes to, or None for threads."""
    if "distributed" not in sys.modules:  # Then there is none, and asking Dask would import it.
        return None
    client = getattr(get_scheduler(), "__self__", None)
    return client if hasattr(client, "scatter") else None


def scatter(values: list[Any]) -> list[Any]:
    """Futures of ``values`` on a cluster, where data in a graph would stay with the scheduler."""
    if (client := current_client()) is None:
        return values
    try:
        return list(client.scatter(values, hash=False))
    except OSError as error:  # A timeout too.
        raise LostWorkError(
            "No worker of the cluster took the data: they are dead, or paused for lack of memory "
            f"({error})."
        ) from error


def retried(work: Callable[[], T]) -> T:
    """Do work that sends its own data, and again if the cluster loses that."""
    for _ in range(TRIES_AFTER_LOSS):
        try:
            with explaining_losses():
                return work()
        except LostWorkError as error:
            _LOGGER.warning(f"{error} Trying again.", extra={"event": "retry"})
    with explaining_losses():
        return work()


@contextmanager
def explaining_losses(advice: str = "") -> Iterator[None]:
    """Turn the many ways in which Dask reports a dead worker or scheduler into plain errors.

    Also works as a decorator. ``advice`` is for a lost scheduler.
    """
    if (client := current_client()) is None:
        yield
        return
    from distributed import KilledWorker
    from distributed.comm.core import CommClosedError

    address = getattr(client.scheduler, "address", "its former address")
    try:
        yield
    except Exception as error:
        if client.status != "running":
            raise ConnectionError(f"Lost the scheduler at {address}. {advice}".strip()) from error
        if isinstance(error, CancelledError | KilledWorker | CommClosedError):
            raise LostWorkError(f"The cluster at {address} lost its work. {error}") from error
        raise
