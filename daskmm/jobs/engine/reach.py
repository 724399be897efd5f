"""Checking that a cluster's workers see the files that a run needs."""

from typing import Any

from daskmm.store.protocol import Files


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


def _read(files: Files, key: str) -> bytes | str | None:
    """On a worker: the file's bytes, or the reason why it cannot be read."""
    try:
        return files.read(key)
    except (OSError, ImportError) as error:
        return f"{str(error).rstrip('.')}."
