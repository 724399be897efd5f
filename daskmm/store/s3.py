"""Files in an S3 bucket. Credentials, region and endpoint come from the ``AWS_*`` variables."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import S3Store

from daskmm.store.cache import FileCache
from daskmm.store.errors import StoreError
from daskmm.store.log import HEAD
from daskmm.store.protocol import OldVersions, R, T, Usage

# A step's packs, or a month of small appends, are then fetched all at once.
_CALLS_AT_ONCE = 32


class S3Files:
    """`Files` on an object store that honours conditional writes."""

    def __init__(self, location: str) -> None:
        self.location = location
        self.cache: FileCache | None = None
        # The prefix is taken as typed. Parsed as a URL, it would lose "%20", "#" and "?".
        self._bucket_name, _, prefix = location.removeprefix("s3://").partition("/")
        self._prefix = prefix.removeprefix("/")

    def __reduce__(self) -> tuple[Any, ...]:
        # Only the URL travels to workers, never this process's credentials.
        return S3Files, (self.location,)

    def read(self, key: str) -> bytes | None:
        cache = self.cache
        content = cache.get(key) if cache else None
        if content is None:
            with self._bucket() as bucket, suppress(FileNotFoundError):
                content = bucket.get(key).bytes().to_bytes()
            if cache:
                cache.note_read(key, content)
        return content

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        with ThreadPoolExecutor(_CALLS_AT_ONCE) as pool:
            return pool.map(function, items)

    def last_head(self) -> bytes | None:
        return self.cache.head if self.cache else None

    def write(self, contents: Mapping[str, bytes]) -> None:
        list(self.map(lambda key: self.replace(key, contents[key]), contents))

    def create(self, key: str, content: bytes) -> bool:
        with self._bucket() as bucket:
            try:
                bucket.put(key, content, mode="create", use_multipart=False)
            except AlreadyExistsError:  # Also "409 Conflict": another request is under way.
                return False
        if self.cache:
            self.cache.note_written(key, content)
        return True

    def replace(self, key: str, content: bytes) -> None:
        with self._bucket() as bucket:
            bucket.put(key, content, use_multipart=False)
        if self.cache:
            self.cache.note_written(key, content)

    def sync(self, folder: str) -> None:
        """An object that can be seen is already durable."""

    def names(self, folder: str) -> list[str]:
        with self._bucket() as bucket:
            found = bucket.list_with_delimiter(folder or None)
        keys = [*found["common_prefixes"], *(entry["path"] for entry in found["objects"])]
        return [key.rpartition("/")[2] for key in keys if key]

    def is_empty(self) -> bool:
        # The object without a path is the prefix itself, as a console's "Create folder" makes it.
        with self._bucket() as bucket:
            return not any(entry["path"] for page in bucket.list() for entry in page)

    def survey(self, folder: str) -> dict[str, Usage]:
        with self._bucket() as bucket:
            entries = bucket.list(folder or None).collect()
        found: dict[str, Usage] = {}
        for entry in entries:
            name = entry["path"].removeprefix(folder).lstrip("/").partition("/")[0]
            so_far = found.get(name, Usage(0, 0.0))
            modified = max(so_far.modified, entry["last_modified"].timestamp())
            found[name] = Usage(so_far.size + entry["size"], modified)
        return found

    def remove(self, key: str) -> None:
        if self.cache:
            self.cache.discard(key)
        with self._bucket() as bucket:
            bucket.delete([entry["path"] for entry in bucket.list(key).collect()] or [key])

    def erase_old_versions(self, keys: Sequence[str]) -> OldVersions:
        try:
            from daskmm.store import object_versions  # It needs botocore, an optional extra.
        except ModuleNotFoundError:
            outcome = OldVersions(problem="botocore is missing: pip install 'daskmm[s3]'")
        else:
            paths = [f"{self._prefix}/{key}".removeprefix("/") for key in keys]
            outcome = object_versions.erase(self._bucket_name, paths)
        if outcome.problem and self._is_versioned():
            return replace(outcome, remain=True)
        return outcome

    def _is_versioned(self) -> bool:
        """Whether the bucket gave a version id to the file that each commit replaces."""
        with self._bucket() as bucket, suppress(FileNotFoundError):
            return bucket.head(HEAD)["version"] not in (None, "null")
        return False

    @cached_property
    def _client(self) -> S3Store:
        try:
            return S3Store(self._bucket_name, prefix=self._prefix or None)
        except ValueError as error:
            raise StoreError(f"Cannot keep a store at {self.location}. {error}.") from error

    @contextmanager
    def _bucket(self) -> Iterator[S3Store]:
        try:
            yield self._client
        except BaseError as error:
            cause = str(error).partition("\n\n")[0]  # Later paragraphs are a debug dump.
            raise OSError(f"Cannot use {self.location}: {cause}") from error
