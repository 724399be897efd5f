"""Writing: files that nothing refers to yet, then one commit that makes them count."""

import random
import secrets
import time
from collections.abc import Callable, Container, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Self

from daskmm.base.arrays import Array
from daskmm.store.checked import DATA, Json, Reference, digest, to_json
from daskmm.store.errors import DamagedStoreError, StartOverError
from daskmm.store.log import Commit, Log
from daskmm.store.protocol import Files
from daskmm.store.segments import write_segment

# About the time of one commit on a disk, so that writers who collided fall out of step.
_BACKOFF_SECONDS = 0.01
_jitter = random.SystemRandom()


def transaction_of(name: str) -> str:
    """The id of the transaction that wrote the segment or document of this name."""
    return name.partition("-")[0]


@dataclass(frozen=True)
class Writer:
    """Writes a transaction's files, in any process.

    Each file gets a random name, so a task that runs twice only leaves some garbage.
    """

    files: Files
    transaction: str

    def segment(self, arrays: Mapping[str, Array]) -> Reference:
        return write_segment(self.files, self._name(), arrays)

    def document(self, value: Any) -> Reference:
        name, content = f"{self._name()}.json", to_json(value)
        self.files.write({f"{DATA}/{name}": content})
        return {"name": name, "hash": digest(content)}

    def _name(self) -> str:
        return f"{self.transaction}-{secrets.token_hex(6)}"


@dataclass(frozen=True)
class Change:
    """The parts of a `Commit` that its writer chooses."""

    kind: str
    content: Json
    record: Json = field(default_factory=dict)
    oldest: int = 1
    abandoned: list[str] = field(default_factory=list)
    format: int = 1


class Transaction:
    """A context that ends in one commit, or withdraws the files that it wrote."""

    def __init__(self, log: Log, head: Commit) -> None:
        self._log = log
        self._head = head
        self._id = secrets.token_hex(10)
        self._writer: Writer | None = None
        self._may_have_committed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._writer is not None and not self._may_have_committed:
            self.withdraw()

    def withdraw(self, but: Container[str] = ()) -> None:
        """Delete the files that this transaction wrote, `but` for those with these names."""
        with suppress(OSError):  # What stays is garbage, which `compact` collects.
            files = self._log.files
            own = (name for name in files.names(DATA) if transaction_of(name) == self._id)
            list(files.map(files.remove, [f"{DATA}/{name}" for name in own if name not in but]))

    @property
    def writer(self) -> Writer:
        """The means to write files. Its first use creates the store."""
        if self._writer is None:
            if self._head.version == 0:
                self._log.prepare()
            self._writer = Writer(self._log.files, self._id)
        return self._writer

    def commit(self, propose: Callable[[Commit], Change | None]) -> Commit | None:
        """Commit what `propose` makes of the head, asking again whenever the head has moved.

        `propose` returns None when there is nothing left to do, and so then does this.
        """
        while True:
            self._catch_up()
            try:
                change = propose(self._head)
            except DamagedStoreError:  # A compaction may just have replaced what the head lists.
                if any(later.kind == "compact" for later in self._log.since(self._head)):
                    continue
                raise
            if change is None:
                return None
            commit = self._following(change)
            if commit.format > self._head.format:
                self._log.raise_format(commit.format)
            self._may_have_committed = True
            if published := self._log.publish(commit):
                return published
            self._may_have_committed = False
            time.sleep(_jitter.uniform(0, _BACKOFF_SECONDS))

    def _catch_up(self) -> None:
        """Move on to the newest commit. Fail if a compaction took this transaction's files."""
        for commit in self._log.since(self._head):
            if self._id in commit.abandoned:
                raise StartOverError(
                    f"A compaction of {self._log.files.location} took this write for abandoned and "
                    "deleted its files. Nothing was committed. Repeat it, or raise --grace."
                )
            self._head = commit

    def _following(self, change: Change) -> Commit:
        """The commit that applies `change` after the newest one."""
        head = self._head
        return Commit(
            version=head.version + 1,
            kind=change.kind,
            time=datetime.now(UTC).isoformat(timespec="microseconds"),
            store=head.store or self._id,
            transaction=self.writer.transaction,
            parent=head.hash,
            oldest=max(head.oldest, change.oldest),
            abandoned=change.abandoned,
            record=change.record,
            content=change.content,
            format=max(head.format, change.format),
        )
