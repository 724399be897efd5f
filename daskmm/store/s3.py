"""Files in an S3 bucket. Credentials, region and endpoint come from the ``AWS_*`` variables."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any
from urllib.parse import quote

from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import S3Store

from daskmm.store.protocol import Usage


class S3Files:
    """`Files` on an object store that honours conditional writes."""

    def __init__(self, location: str) -> None:
        self.location = location

    def __reduce__(self) -> tuple[Any, ...]:
        # Only the URL travels to workers, never this process's credentials.
        return S3Files, (self.location,)

    def read(self, key: str) -> bytes | None:
        with self._bucket() as bucket:
            try:
                return bucket.get(key).bytes().to_bytes()
            except FileNotFoundError:
                return None

    def write(self, contents: Mapping[str, bytes]) -> None:
        for key, content in contents.items():
            self.replace(key, content)

    def create(self, key: str, content: bytes) -> bool:
        with self._bucket() as bucket:
            try:
                bucket.put(key, content, mode="create", use_multipart=False)
            except AlreadyExistsError:  # Also "409 Conflict": another request is under way.
                return False
        return True

    def replace(self, key: str, content: bytes) -> None:
        with self._bucket() as bucket:
            bucket.put(key, content, use_multipart=False)

    def sync(self, folder: str) -> None:
        """An object that can be seen is already durable."""

    def names(self, folder: str) -> list[str]:
        with self._bucket() as bucket:
            found = bucket.list_with_delimiter(folder or None)
        keys = [*found["common_prefixes"], *(entry["path"] for entry in found["objects"])]
        return [key.rpartition("/")[2] for key in keys if key]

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
        with self._bucket() as bucket:
            bucket.delete([key, *(entry["path"] for entry in bucket.list(key).collect())])

    @cached_property
    def _client(self) -> S3Store:
        # In a key, "#" and "?" are characters like any other. A URL would end at them.
        return S3Store.from_url(quote(self.location, safe=":/%"))

    @contextmanager
    def _bucket(self) -> Iterator[S3Store]:
        try:
            yield self._client
        except BaseError as error:
            cause = str(error).partition("\n\nDebug source")[0]
            raise OSError(f"Cannot use {self.location}: {cause}") from error
