"""Choosing the file system that a path or URL names."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeAlias

from daskmm.store.cache import FileCache
from daskmm.store.errors import StoreError
from daskmm.store.local import LocalFiles
from daskmm.store.protocol import Files

if TYPE_CHECKING:
    from daskmm.store.s3 import S3Files


Location: TypeAlias = str | os.PathLike[str]

_OPEN: ContextVar["dict[str, S3Files] | None"] = ContextVar("open_buckets", default=None)


def open_files(location: Location) -> Files:
    """Reach a local path or an ``s3://`` URL, without touching it yet."""
    text = os.fspath(location)
    scheme, is_url, _ = text.partition("://")
    if not text:
        raise StoreError("The path of the store is empty.")
    if not is_url:
        return LocalFiles(os.path.abspath(os.path.expanduser(text)))
    if scheme != "s3":
        raise StoreError(f"Cannot keep a store at {text}. Give a path or an s3:// URL.")
    try:
        from daskmm.store.s3 import S3Files  # It needs obstore, an optional extra.
    except ModuleNotFoundError as error:
        raise StoreError(f"{text} needs obstore: pip install 'daskmm[s3]'") from error
    files, opened = S3Files(text.rstrip("/")), _OPEN.get()
    if opened is None:
        return files
    files.cache = FileCache()
    return opened.setdefault(files.location, files)


@contextmanager
def caching() -> Iterator[None]:
    """Within this, each store on S3 has one client, and fetches its unchanging files only once.

    It is meant for one run. Held for longer, it would hide files that were damaged meanwhile.
    """
    opened: dict[str, S3Files] = {}
    token = _OPEN.set(opened)
    try:
        yield
    finally:
        _OPEN.reset(token)
        for files in opened.values():
            files.cache = None
