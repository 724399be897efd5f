"""The few operations that a store needs of a file system, and their form on a mounted one."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeAlias

from daskmm.store.errors import StoreError

Location: TypeAlias = str | os.PathLike[str]

SCRATCH_PREFIX = ".daskmm-"
# What FAT, and mounts of buckets or Windows shares, answer to a link.
_NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS)


@dataclass(frozen=True)
class Usage:
    """The size in bytes of a file or folder, and when it last changed, in Unix seconds."""

    size: int
    modified: float


class Files(Protocol):
    """Named files under one root. Every write is durable when it returns."""

    @property
    def location(self) -> str:
        """The root, as an absolute path or a URL."""

    def read(self, key: str) -> bytes | None:
        """Return the content, or None if there is no such file."""

    def write(self, contents: Mapping[str, bytes]) -> None:
        """Write new files. A crash may leave any part of them."""

    def create(self, key: str, content: bytes) -> bool:
        """Make a whole file appear if the name is free, and say whether it was."""

    def replace(self, key: str, content: bytes) -> None:
        """Make a whole file appear in place of another. A crash may leave the old one."""

    def sync(self, folder: str) -> None:
        """Make durable the names that another writer has just created."""

    def names(self, folder: str) -> list[str]:
        """List what is directly in a folder."""

    def survey(self, folder: str) -> dict[str, Usage]:
        """Measure each thing that is directly in a folder."""

    def remove(self, key: str) -> None:
        """Delete a file or a folder, if it is there."""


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
        from daskmm.store.s3 import S3Files
    except ModuleNotFoundError as error:
        raise StoreError(f"{text} needs obstore: pip install 'daskmm[s3]'") from error
    return S3Files(text.rstrip("/"))


@dataclass(frozen=True)
class LocalFiles:
    """`Files` on a local or shared file system that has hard links."""

    location: str

    def read(self, key: str) -> bytes | None:
        try:
            with open(os.path.join(self.location, key), "rb", buffering=0) as file:
                return file.readall()
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return None

    def write(self, contents: Mapping[str, bytes]) -> None:
        root = Path(self.location)
        paths = [root / key for key in contents]
        folders = {root / folder for key in contents for folder in Path(key).parents}
        for path, content in zip(paths, contents.values(), strict=True):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        # Syncing after all the writes lets one journal commit serve them all.
        for path in [*paths, *folders]:
            _fsync(path)

    def create(self, key: str, content: bytes) -> bool:
        path = Path(self.location, key)
        _make_folder(path.parent)
        with self._scratch(content) as scratch:
            try:
                os.link(scratch, path)
            except FileExistsError:
                return False
            except OSError as error:
                if error.errno not in _NO_HARD_LINKS:
                    raise
                raise StoreError(
                    f"{self.location} cannot hold a store: its file system refuses hard links "
                    f"({error.strerror}). Choose another disk, or an s3:// URL."
                ) from error
        _fsync(path.parent)
        return True

    def replace(self, key: str, content: bytes) -> None:
        with self._scratch(content) as scratch:
            os.replace(scratch, Path(self.location, key))

    def sync(self, folder: str) -> None:
        _fsync(Path(self.location, folder))

    def names(self, folder: str) -> list[str]:
        try:
            return os.listdir(Path(self.location, folder))
        except FileNotFoundError:
            return []
        except NotADirectoryError:
            raise StoreError(f"{self.location} is not a daskmm store: it is no folder.") from None

    def survey(self, folder: str) -> dict[str, Usage]:
        found = {}
        for name in self.names(folder):
            path = Path(self.location, folder, name)
            with suppress(FileNotFoundError):  # Its writer has just withdrawn it.
                stats = [part.stat() for part in (path, *path.rglob("*")) if not part.is_dir()]
                modified = max(stat.st_mtime for stat in [path.stat(), *stats])
                found[name] = Usage(sum(stat.st_size for stat in stats), modified)
        return found

    def remove(self, key: str) -> None:
        path = Path(self.location, key)
        if path.is_dir():
            # Its writer may still be adding files. What is left is found by the next collection.
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)

    @contextmanager
    def _scratch(self, content: bytes) -> Iterator[Path]:
        scratch = Path(self.location, SCRATCH_PREFIX + uuid.uuid4().hex)
        try:
            scratch.write_bytes(content)
            _fsync(scratch)
            yield scratch
        finally:
            scratch.unlink(missing_ok=True)


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _fsync(folder.parent)


def _fsync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
