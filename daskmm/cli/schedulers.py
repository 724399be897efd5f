"""The option ``--scheduler``, which says where a command's Dask tasks run."""

from contextlib import AbstractContextManager
from typing import Any

from dask import config, threaded

from daskmm.errors import InputError
from daskmm.parallel.addresses import is_address

LOCAL = ("threads", "processes")


def check_scheduler(scheduler: str) -> None:
    if scheduler not in LOCAL and not is_address(scheduler):
        raise InputError(
            "--scheduler takes threads, processes or an address such as tcp://127.0.0.1:8786, "
            f"not {scheduler!r}."
        )


def using_scheduler(scheduler: str = "threads") -> AbstractContextManager[Any]:
    """Send Dask work to threads, to new worker processes, or to a running cluster.

    Commands without the option name threads too, or Dask would import `distributed` to look for
    a cluster.
    """
    check_scheduler(scheduler)
    if scheduler == "threads":
        return config.set(scheduler=threaded.get)
    from daskmm.api.clusters import connected, local_processes  # Threads need no `distributed`.

    return local_processes() if scheduler == "processes" else connected(scheduler)
