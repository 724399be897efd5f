"""Reading files against the hashes that were recorded for them."""

import json
from typing import Any, TypeAlias, TypedDict

import xxhash

from daskmm.store.errors import DamagedStoreError
from daskmm.store.protocol import Files

Json: TypeAlias = dict[str, Any]

DATA = "data"


class Reference(TypedDict):
    """A document or a segment in the data folder, and the hash that vouches for it."""

    name: str
    hash: str


def digest(content: Any) -> str:
    """Hash bytes or a contiguous array. XXH3 outruns the disk, so that every read is checked."""
    return xxhash.xxh3_128_hexdigest(content)


def to_json(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":"), allow_nan=False).encode()


def damage(files: Files, key: str, fault: str) -> DamagedStoreError:
    return DamagedStoreError(f"The store is damaged: {files.location}/{key} {fault}.")


def read_present(files: Files, key: str) -> bytes:
    content = files.read(key)
    if content is None:
        raise damage(files, key, "is missing")
    return content


def read_checked(files: Files, key: str, expected: str) -> bytes:
    content = read_present(files, key)
    if digest(content) != expected:
        raise damage(files, key, "does not match its hash")
    return content


def read_unparsed(files: Files, reference: Reference) -> bytes:
    return read_checked(files, f"{DATA}/{reference['name']}", reference["hash"])


def read_document(files: Files, reference: Reference) -> Any:
    return json.loads(read_unparsed(files, reference))
