"""Rolling back, merging small segments, and collecting garbage, all beside live writers."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import islice, pairwise

from daskmm.store.checked import DATA, Json
from daskmm.store.checkpoints import read_arrays, stored_bytes, write_arrays
from daskmm.store.errors import DamagedStoreError, StartOverError
from daskmm.store.ledger import empty_ledger, extended
from daskmm.store.log import COLLECTING, Commit, Log
from daskmm.store.models import Checkpoint
from daskmm.store.protocol import SCRATCH_PREFIX
from daskmm.store.reach import documents_of, kept_commits, segments_of
from daskmm.store.rows import Placed, placed, segment_rows, write_rows
from daskmm.store.rowsets import RowSet
from daskmm.store.segments import SEGMENT_BYTES
from daskmm.store.snapshot import Snapshot
from daskmm.store.transaction import Change, Transaction, transaction_of

# A writer that has written nothing for this long is taken for dead.
_SILENT_SECONDS = 3600


@dataclass(frozen=True)
class Compaction:
    """What `compact` did. ``waiting_bytes`` is garbage that is still within the grace period."""

    merged_segments: int
    freed_bytes: int
    waiting_bytes: int
    oldest_version: int


def rollback(log: Log, version: int) -> Commit:
    """Make an earlier version the newest, as a new commit, so that this too can be undone."""

    def propose(head: Commit) -> Change:
        return Change("rollback", log.resolve(version, head).content, {"to": version})

    with Transaction(log, log.head()) as transaction:
        commit = transaction.commit(propose)
    assert commit is not None
    return commit


def compact(log: Log, keep: int, grace: float) -> Compaction:
    """Merge, then delete what neither the last `keep` versions nor the last `grace` seconds need.

    Compactions change no content, so they do not count among the versions to keep.
    """
    return compact_from(log, first_of_last(log, log.resolve(None, log.head()), keep), grace)


def compact_from(log: Log, first: int, grace: float) -> Compaction:
    """As `compact`, keeping the versions from `first` on."""
    log.resolve(None, log.head())
    merged, cutoff = merge(log), time.time() - grace
    return _collected(log, merged, first, cutoff, cutoff)


def trim(log: Log, first: int) -> Compaction:
    """Compact a store that is compacted often, keeping the versions from `first` on.

    Kept versions hold on to what a merge replaces, so it rewrites little: no model, whose patches
    are bounded anyway, and a stream's rows only when as many have come after them.
    """
    merged = log.attempt(partial(_merge_rows, log, sparingly=True)) if log.kind == "stream" else 0
    return _collected(log, merged, first, math.inf, time.time() - _SILENT_SECONDS)


def first_of_last(log: Log, head: Commit, count: int) -> int:
    """The first of the last `count` versions that are no compactions."""
    last = list(islice(log.changes(head), count + 1))
    return last[count - 1].version if len(last) > count else head.oldest


def _collected(log: Log, merged: int, first: int, read: float, written: float) -> Compaction:
    freed, waiting = log.attempt(lambda head: collect(log, head, first, read, written))
    if any(name.startswith(SCRATCH_PREFIX) for name in log.files.names("")):
        _remove_stale_scratch(log)
    return Compaction(merged, sum(freed.values()), waiting, log.head().oldest)


def merge(log: Log) -> int:
    """Put the newest version in fewer segments, and count those that were replaced."""
    return log.attempt(partial(_merge_rows if log.kind == "stream" else _merge_patches, log))


def _merge_rows(log: Log, base: Commit, sparingly: bool = False) -> int:
    stream = Snapshot(log, base)
    runs = list(_runs(stream.segments(), segment_rows(stream.schema)))
    while sparingly and _is_top_heavy(runs[-1]):
        runs[-1:] = runs[-1][:1], runs[-1][1:]
    if all(len(run) <= 1 for run in runs):
        return 0
    with Transaction(log, base) as transaction:
        writer, segments = transaction.writer, []
        for run in runs:
            start = run[0]["stop"] - run[0]["rows"]
            if len(run) > 1:
                rows = stream.as_appended(RowSet.between(start, run[-1]["stop"]))
                run = placed(write_rows(writer, rows.read()), start)
            segments += run
        ledger = extended(empty_ledger(), segments, writer)
        merged = sum(len(run) for run in runs if len(run) > 1)

        def propose(head: Commit) -> Change:
            if any(commit.kind in (*COLLECTING, "rollback") for commit in log.since(base)):
                raise StartOverError(
                    f"{log.files.location} was compacted or rolled back meanwhile."
                )
            later = Snapshot(log, head).segments(stream.end)
            content = {**head.content, "segments": extended(ledger, later, writer)}
            return Change("compact", content, {"merged": merged})

        transaction.commit(propose)
    return merged


def _runs(segments: list[Placed], most_rows: int) -> Iterator[list[Placed]]:
    """Group neighbours that fit in one segment, and have no purged rows between them."""
    run: list[Placed] = []
    size = rows = 0
    for segment in segments:
        size, rows = size + segment["size"], rows + segment["rows"]
        is_apart = bool(run) and run[-1]["stop"] < segment["stop"] - segment["rows"]
        if run and (size > SEGMENT_BYTES or rows > most_rows or is_apart):
            yield run
            run, size, rows = [], segment["size"], segment["rows"]
        run.append(segment)
    yield run


def _is_top_heavy(run: list[Placed]) -> bool:
    return len(run) > 1 and run[0]["rows"] > sum(segment["rows"] for segment in run[1:])


def _merge_patches(log: Log, base: Commit) -> int:
    """Rewrite each step that is spread over more than twice the packs that its size calls for."""
    checkpoint, merged = Checkpoint(log, base), 0
    steps: Json = dict(base.content["steps"])
    with Transaction(log, base) as transaction:
        for name, step in steps.items():
            manifest = checkpoint.manifest(name)
            if len(manifest["packs"]) > 2 * (stored_bytes(manifest) // SEGMENT_BYTES + 1):
                fresh = write_arrays(transaction.writer, read_arrays(log.files, manifest))
                steps[name] = {**step, "manifest": transaction.writer.document(fresh)}
                merged += len(manifest["packs"])
        change = Change("compact", {**base.content, "steps": steps}, {"merged": merged})
        # After a newer checkpoint, this one is no longer worth tidying.
        done = transaction.commit(lambda head: change if merged and head is base else None)
    return merged if done else 0


def collect(
    log: Log, base: Commit, first: int, read: float = math.inf, written: float = math.inf
) -> tuple[dict[str, int], int]:
    """Delete garbage, having first said so in a commit. Give its bytes by name, and those left.

    That commit closes old versions to rollbacks, and names the unfinished transactions that lose
    their files. Their writers must read it before they can commit, so no clock has to be right.
    It spares the versions from `first` on, those that were the newest after the time `read`, and
    the unfinished transactions that wrote after the time `written`.
    """
    present = log.files.survey(DATA)
    history = [*map(log.read, range(base.oldest, base.version)), base]
    wanted = min(max(first, base.oldest), base.version)
    recent = [old for old, new in pairwise(history) if _seconds(new) > read]
    oldest = min([wanted, *(commit.version for commit in recent)])
    needed = _Needed(log)
    needed.add(kept_commits(history, wanted))
    unwanted = present.keys() - needed.names
    needed.add(kept_commits(history, oldest))
    for commit in recent:  # A reader may still be at one that a compaction has superseded.
        with suppress(DamagedStoreError):  # A collection with less grace got there first.
            needed.add([commit])
    earlier = _Needed(log)  # Its files show which transactions from before `history` finished.
    with suppress(DamagedStoreError):
        earlier.add(kept_commits(history, base.oldest)[:1])
    finished = {commit.transaction for commit in history} | set(map(transaction_of, earlier.names))
    # A long append is alive as long as any of its files is fresh.
    active = {transaction_of(name) for name, usage in present.items() if usage.modified > written}
    doomed = {name for name in unwanted if transaction_of(name) not in active - finished}
    latest = base

    def propose(head: Commit) -> Change | None:
        nonlocal latest
        for commit in log.since(latest):
            needed.add([commit])
            finished.add(commit.transaction)
            latest = commit
        doomed.difference_update(needed.names)
        if not doomed and oldest <= head.oldest:
            return None
        abandoned = sorted(set(map(transaction_of, doomed)) - finished)
        record = {"freed_bytes": sum(present[name].size for name in doomed)}
        return Change("compact", head.content, record, oldest, abandoned)

    with Transaction(log, base) as transaction:
        transaction.commit(propose)
    for name in doomed:
        log.files.remove(f"{DATA}/{name}")
    freed = {name: present[name].size for name in doomed}
    return freed, sum(present[name].size for name in unwanted) - sum(freed.values())


class _Needed:
    """The names in the data folder that some commits need."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self.names: set[str] = set()

    def add(self, commits: list[Commit]) -> None:
        for commit in commits:
            self.names |= {part["name"] for part in segments_of(self._log, commit, self.names)}
            self.names |= {part["name"] for part in documents_of(self._log, commit)}


def _seconds(commit: Commit) -> float:
    return datetime.fromisoformat(commit.time).timestamp()


def _remove_stale_scratch(log: Log) -> None:
    for name, usage in log.files.survey("").items():
        if name.startswith(SCRATCH_PREFIX) and usage.modified < time.time() - _SILENT_SECONDS:
            log.files.remove(name)
