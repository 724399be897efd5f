"""Where a command's Dask tasks run."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from daskmm.errors import InputError
from daskmm.version import __version__

_ADDRESS = re.compile(r"((tcp|tls)://)?([\w.-]+|\[[0-9a-fA-F:]+\]):(?P<port>\d{1,5})/?")
# A scheduler that is up answers at once. Workers started beside it may need a little longer.
_CONNECT_SECONDS = 3
_WORKER_SECONDS = 15


def check_scheduler(scheduler: str) -> None:
    """Refuse what is neither a keyword nor an address, so that a typo is not taken for a host."""
    address = _ADDRESS.fullmatch(scheduler)
    if scheduler not in ("threads", "processes") and not (address and int(address["port"]) < 2**16):
        raise InputError(
            "--scheduler takes threads, processes or an address such as tcp://127.0.0.1:8786, "
            f"not {scheduler!r}."
        )


@contextmanager
def scheduling(scheduler: str) -> Iterator[None]:
    """Send Dask work to threads, to new worker processes on loopback, or to a running cluster."""
    check_scheduler(scheduler)
    if scheduler == "threads":
        from dask import config, threaded

        with config.set(scheduler=threaded.get):  # By its name, Dask would import distributed.
            yield
        return
    from distributed import Client, LocalCluster

    scheduler = _encrypted_if_required(scheduler)
    if scheduler == "processes":
        cluster = LocalCluster(
            host="127.0.0.1",
            threads_per_worker=1,
            # The scheduler serves HTTP even without a dashboard, by default on every interface.
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.ERROR,
        )
        with cluster, Client(cluster):
            yield
        return
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS)
    except (OSError, TypeError) as error:  # TypeError: tls:// without credentials
        detail = f" {error}" if isinstance(error, TypeError) else ""
        raise ConnectionError(f"Cannot reach a Dask scheduler at {scheduler}.{detail}") from error
    with client:
        _check_cluster(client, scheduler)
        yield


def _encrypted_if_required(scheduler: str) -> str:
    from distributed import Security

    security = Security()
    if not security.require_encryption:
        return scheduler
    if scheduler.startswith("tcp://"):
        raise InputError(
            f"Dask's settings require encryption, which {scheduler} does not have. Give the "
            "scheduler's tls:// address."
        )
    if security.get_connection_args("client")["ssl_context"] is None:
        raise InputError(
            "Dask's settings require encryption, but name no certificates. Set those under "
            "distributed.comm.tls."
        )
    return scheduler if scheduler == "processes" else "tls://" + scheduler.removeprefix("tls://")


def _check_cluster(client: Any, address: str) -> None:
    """Without the package a worker dies at its first task; another version runs unnoticed."""

    def installed() -> str | None:  # Local, so that it is sent by value.
        try:
            package = import_module("daskmm")
        except ImportError:
            return None
        return getattr(package, "__version__", None)

    try:
        client.wait_for_workers(1, timeout=_WORKER_SECONDS)
    except TimeoutError:
        raise ConnectionError(f"The scheduler at {address} has no workers.") from None
    found = {"the scheduler": client.run_on_scheduler(installed)}
    found |= {f"worker {worker}": version for worker, version in client.run(installed).items()}
    for machine, version in found.items():
        if version != __version__:
            has = f"has daskmm {version}" if version else "does not have daskmm"
            raise ConnectionError(
                f"At {address}, {machine} {has}. Install daskmm {__version__} on the scheduler "
                "and on every worker."
            )
