"""The errors that daskmm raises on purpose."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class InputError(ValueError):
    """A mistake in the data or the call. The command line exits with status 2."""


@contextmanager
def naming_file(path: str | os.PathLike[str]) -> Iterator[None]:
    """Name ``path`` if the disk fills. A failed write names no file, or only a scratch one."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise OSError(error.errno, os.strerror(error.errno), os.fspath(path)) from error
