"""The log of a store: numbered commits, each created only if its number is free."""

import json
import random
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, TypeAlias, TypeVar

from daskmm.store.checked import Json, damage, digest, read_present, to_json
from daskmm.store.errors import DamagedStoreError, StartOverError, StoreError
from daskmm.store.protocol import Files

T = TypeVar("T")
Kind: TypeAlias = Literal["stream", "model"]

# A store has format 1 until a commit needs more: a stream's first deletion or late labels (2),
# or a model's first segments (3).
FORMAT = 3
MARKER = "zarr.json"
HEAD = "head.json"
LOG = "log"
# The kinds of commit after which files may be deleted.
COLLECTING = ("compact", "purge")

_KINDS: tuple[Kind, ...] = ("stream", "model")
_SEAL_BYTES = len('{"hash":"","commit":') + len(digest(b""))
# An attempt is repeated only if a compaction has interrupted it, so a few are plenty.
_MOST_ATTEMPTS = 8
# S3 may refuse to create a file while another request for it is under way. These are the longest
# pauses before each new try: up to 205 seconds in all.
_CONTEST_PAUSES = [0.05 * 2**doubling for doubling in range(12)]
# Commits that are fetched together. It covers the runs that a starter workflow keeps.
_READ_AHEAD = 16
_jitter = random.SystemRandom()


class _OutcomeUnknownError(OSError):
    """Writing a commit failed, but it may have arrived all the same, so it is not repeated."""


@dataclass(frozen=True)
class Commit:
    """One version of a store. The defaults describe version 0, which holds nothing.

    Attributes
    ----------
    store, transaction : str
        The random ids of the store, and of the transaction that made this commit.
    parent : str
        The hash of the commit before.
    oldest : int
        The first version whose data is still kept.
    abandoned : list of str
        Unfinished transactions whose files are being deleted. They must not commit.
    record : dict
        What happened, for the history.
    content : dict
        References to all that the store holds at this version, so no commit is ever replayed.
    format : int
        Written only if above 1. It then stops an older release that is already at work.
    """

    version: int = 0
    kind: str = "create"
    time: str = ""
    store: str = ""
    transaction: str = ""
    parent: str = ""
    oldest: int = 1
    abandoned: list[str] = field(default_factory=list)
    record: Json = field(default_factory=dict)
    content: Json = field(default_factory=dict)
    format: int = 1
    hash: str = ""

    def sealed(self) -> bytes:
        """The bytes of the commit's file: a hash of its fields, and then the fields."""
        unwritten = ("hash", "format") if self.format == 1 else ("hash",)
        return _seal(to_json({key: own for key, own in vars(self).items() if key not in unwritten}))


def commit_key(version: int) -> str:
    return f"{LOG}/{version:012d}.json"


@dataclass(frozen=True)
class Log:
    """The commits of one store, which need not exist yet."""

    files: Files
    kind: Kind

    @classmethod
    def existing(cls, files: Files) -> "Log":
        """Open a store of either kind."""
        kind = stored_kind(files)
        if kind is None:
            raise StoreError(f"There is no store at {files.location}.")
        return cls(files, kind)

    def head(self) -> Commit:
        """Find the newest commit, in a time that does not grow with the log."""
        if known := self._unchanged_head():
            return known
        if not self._exists():
            return Commit()
        head = self._head_copy()
        for commit in self.since(head):
            head = commit
        return head

    def read(self, version: int) -> Commit:
        key = commit_key(version)
        return self._parse(key, read_present(self.files, key), version)

    def since(self, commit: Commit) -> Iterator[Commit]:
        """Yield the commits that follow one, checking that each names the last as its parent."""
        while (content := self.files.read(key := commit_key(commit.version + 1))) is not None:
            parent, commit = commit, self._parse(key, content, commit.version + 1)
            if commit.parent != parent.hash:
                raise damage(self.files, key, "does not follow the commit before it")
            yield commit

    def kept(self, head: Commit) -> Iterator[Commit]:
        """Yield the commits whose data is kept, newest first."""
        yield head
        versions = range(head.version - 1, head.oldest - 1, -1)
        for start in range(0, len(versions), _READ_AHEAD):
            yield from self.files.map(self.read, versions[start : start + _READ_AHEAD])

    def changes(self, head: Commit) -> Iterator[Commit]:
        """As `kept`, without the compactions, which change no content."""
        return (commit for commit in self.kept(head) if commit.kind != "compact")

    def resolve(self, version: int | None, head: Commit) -> Commit:
        """Find the commit from which to read a version, by default the newest.

        If compactions directly follow it, that is the last of them: it has the same content,
        and the earlier files may be gone.
        """
        if head.version == 0:
            raise StoreError(f"There is no {self.kind} at {self.files.location}.")
        if version is None:
            return head
        if version not in range(head.oldest, head.version + 1):
            removed = " was removed by compact" if version in range(1, head.oldest) else ""
            raise StoreError(
                f"Version {version!r} of {self.files.location}{removed or ' does not exist'}. "
                f"It has versions {head.oldest} to {head.version}."
            )
        commit = self.read(int(version))
        while commit.version < head.version:
            following = self.read(commit.version + 1)
            if following.kind != "compact":
                break
            commit = following
        return commit

    def attempt(self, operation: Callable[[Commit], T], attempts: int = _MOST_ATTEMPTS) -> T:
        """Run `operation` on the newest commit, and again if a compaction took its files."""
        head = self.head()
        try:
            return operation(head)
        except StartOverError:
            if attempts == 1:
                raise
        except _OutcomeUnknownError:
            raise
        except OSError:
            if attempts == 1 or not any(commit.kind in COLLECTING for commit in self.since(head)):
                raise
        return self.attempt(operation, attempts - 1)

    def prepare(self) -> None:
        """Create the store, or finish a creation that was cut short."""
        marker = _marker(self.kind, 1)
        if not self._exists():
            self._create(MARKER, marker)
            self._exists()  # Whoever won a race to create it may have made the other kind.
        if self.files.create(MARKER, marker):  # A test: it exists by now, so this must fail.
            self.files.remove(MARKER)
            raise StoreError(
                f"{self.files.location} cannot hold a store: it lets a file be created twice, so "
                "writers would overwrite each other. It needs hard links or conditional writes."
            )
        self._create(HEAD, Commit().sealed())

    def raise_format(self, number: int) -> None:
        """Make older releases refuse the store, before a commit that they would misread."""
        self.files.replace(MARKER, _marker(self.kind, number))
        self.files.sync("")

    def publish(self, commit: Commit) -> Commit | None:
        """Add a commit. Return None if its number is taken."""
        key, content = commit_key(commit.version), commit.sealed()
        try:
            # When a reply is lost and the request repeated, the file in the way is our own.
            if not self._create(key, content):
                if read_present(self.files, key) != content:
                    return None
                self.files.sync(LOG)
        except OSError as error:
            unknown = _OutcomeUnknownError(
                f"{str(error).rstrip('.')}. Version {commit.version} may have been committed all "
                "the same: see `daskmm history`. An append with a batch id is safe to repeat."
            )
            unknown.errno = error.errno
            raise unknown from error
        with suppress(OSError):  # The commit stands. Readers look past a head that lags.
            self.files.replace(HEAD, content)
        return self._parse(key, content)

    def _create(self, key: str, content: bytes) -> bool:
        """Create a file, or return False if it exists. While neither is so, wait and try again."""
        for pause in _CONTEST_PAUSES:
            if self.files.create(key, content):
                return True
            if self.files.read(key) is not None:
                return False
            time.sleep(_jitter.uniform(0, pause))
        raise TimeoutError(f"{self.files.location} keeps refusing to create {key}.")

    def _exists(self) -> bool:
        """Whether the store exists. One of the other kind is an error."""
        kind = stored_kind(self.files)
        if kind not in (None, self.kind):
            raise StoreError(f"{self.files.location} holds a {kind}, not a {self.kind}.")
        return kind is not None

    def _unchanged_head(self) -> Commit | None:
        """The head that this run saw last, if it still is the newest. Its reads go out together."""
        if (last := self.files.last_head()) is None:
            return None
        with suppress(DamagedStoreError):
            known = self._parse(HEAD, last)
            keys = MARKER, HEAD, commit_key(known.version + 1)
            marker, *found = self.files.map(self.files.read, keys)
            if marker == _marker(self.kind, known.format) and found == [last, None]:
                return known if known.version else Commit()
        return None

    def _head_copy(self) -> Commit:
        """Read ``head.json``, a copy of a recent commit.

        It saves listing the log, and shows if the log has lost its last commits.
        """
        content = self.files.read(HEAD)
        if content is None and not self.files.names(LOG):
            return Commit()
        try:
            cached = self._parse(HEAD, content or read_present(self.files, HEAD))
        except DamagedStoreError as error:
            raise DamagedStoreError(f"{error} Copy the last file in {LOG}/ over it.") from None
        if cached.version == 0:
            return Commit()
        if self.read(cached.version).hash != cached.hash:
            raise damage(self.files, commit_key(cached.version), f"differs from {HEAD}")
        return cached

    def _parse(self, key: str, content: bytes, version: int | None = None) -> Commit:
        """Check a commit's file against its hash and the `version` expected, and read it."""
        body = content[_SEAL_BYTES:-2]
        if content != _seal(body):
            raise damage(self.files, key, "does not match its hash")
        commit = Commit(**json.loads(body), hash=digest(body))
        if version not in (None, commit.version):
            raise damage(self.files, key, f"holds version {commit.version}")
        return commit


def stored_kind(files: Files) -> Kind | None:
    """Say what a location holds: a stream, a model or nothing. Anything else is refused."""
    marker = files.read(MARKER)
    if marker is None:
        if files.is_empty():
            return None
        marker = files.read(MARKER)  # Another writer may have just created the store.
    for kind in _KINDS:
        if marker in [_marker(kind, number) for number in range(1, FORMAT + 1)]:
            return kind
    found = 0
    with suppress(ValueError, LookupError, TypeError):
        found = int(json.loads(marker or b"")["attributes"]["daskmm"]["format"])
    if found > FORMAT:
        raise StoreError(
            f"{files.location}/{MARKER} says that the store has format {found}, and this daskmm "
            f"reads formats up to {FORMAT}. Upgrade daskmm to open it."
        )
    if files.read(commit_key(1)) is not None:
        raise damage(files, MARKER, "is missing" if marker is None else "has been changed")
    raise StoreError(f"{files.location} is not a daskmm store, and not empty. It was left alone.")


def _marker(kind: Kind, number: int) -> bytes:
    """The root's ``zarr.json``, which gives the store's kind and format."""
    attributes = {"daskmm": {"format": number, "kind": kind}}
    return to_json({"zarr_format": 3, "node_type": "group", "attributes": attributes})


def _seal(body: bytes) -> bytes:
    return b'{"hash":"%s","commit":%s}\n' % (digest(body).encode(), body)
