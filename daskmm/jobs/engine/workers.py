"""What a run needs to know about the cluster that its tasks go to, if there is one."""

from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

from dask.base import get_scheduler

from daskmm.store.files import Files


class LostWorkError(ConnectionError):
    """The cluster lost tasks or data, but still runs, so the batch can be tried again."""


def current_client() -> Any:
    """The client that Dask work goes to, or None for threads."""
    client = getattr(get_scheduler(), "__self__", None)
    return client if hasattr(client, "scatter") else None


def require_reach(client: Any, files: Files, key: str) -> None:
    """Have every worker read a file. The same path on another disk does not pass."""
    expected = files.read(key)
    for worker, found in client.run(_read, files, key).items():
        if found != expected:
            cause = f" {found}" if isinstance(found, str) else ""
            raise ConnectionError(
                f"The worker {worker} cannot reach {files.location}.{cause} Workers need it at the "
                "same path on a shared file system, or in S3 with their own credentials."
            )


@contextmanager
def explaining_losses(client: Any) -> Iterator[None]:
    """Turn the many ways in which Dask reports a dead worker or scheduler into plain errors."""
    if client is None:
        yield
        return
    from distributed import KilledWorker
    from distributed.comm.core import CommClosedError

    address = client.scheduler.address
    try:
        yield
    except Exception as error:
        if client.status != "running":
            raise ConnectionError(
                f"Lost the scheduler at {address}. The next run goes on from the last commit."
            ) from error
        if isinstance(error, CancelledError | KilledWorker | CommClosedError):
            raise LostWorkError(f"The cluster at {address} lost its work. {error}") from error
        raise


def _read(files: Files, key: str) -> bytes | str | None:
    try:
        return files.read(key)
    except (OSError, ImportError) as error:
        return f"{str(error).rstrip('.')}."
