"""The cluster that tasks go to, if there is one, and what becomes of work that it loses."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from math import inf
from typing import Any, TypeVar

from dask import config
from dask.base import get_scheduler
from dask.system import CPU_COUNT

T = TypeVar("T")

# Enough to outlast a pre-empted worker, while work that kills its own workers still fails soon.
TRIES_AFTER_LOSS = 2

_LOGGER = logging.getLogger(__name__)


class LostWorkError(ConnectionError):
    """The cluster lost tasks or data, but still runs, so the work can be tried again."""


def current_client() -> Any:
    """The client that Dask work goes to, or None for threads."""
    owner = getattr(get_scheduler(), "__self__", None)  # A cluster's scheduler is `Client.get`.
    return owner if hasattr(owner, "scatter") else None


def least_worker_memory() -> float:
    """The lowest memory limit of the cluster's workers, in bytes. Infinite if there is none."""
    if (client := current_client()) is None:
        return inf
    workers = client.scheduler_info(n_workers=-1).get("workers", {}).values()
    return float(min((worker["memory_limit"] or inf for worker in workers), default=inf))


def n_threads() -> int:
    """How many tasks can run at once."""
    if client := current_client():
        return max(1, sum(client.nthreads().values()))
    return int(config.get("num_workers", None) or CPU_COUNT)


def scatter(values: list[Any]) -> list[Any]:
    """Send ``values`` to the current cluster's workers, and return their futures."""
    try:
        return list(current_client().scatter(values, hash=False))
    except OSError as error:  # A timeout too.
        raise LostWorkError(
            "No worker of the cluster took the data: they are dead, or paused for lack of memory "
            f"({error})."
        ) from error


def retried(work: Callable[[], T]) -> T:
    """Call ``work``, and again if the cluster loses what it scattered, which Dask cannot redo."""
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
    # Imported here, since `distributed` takes 0.2 s, and a run on threads does not need it.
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
