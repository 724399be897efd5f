"""Erasing from a store's files all that its newest version does not show.

One commit writes that version afresh and closes all before it. A collection without any grace then
deletes the rest. Killed at any point, a purge is finished by the next.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from daskmm.arrays import Array
from daskmm.store.checked import DATA, Json
from daskmm.store.checkpoints import read_arrays, write_arrays
from daskmm.store.edits import read_labels, with_labels
from daskmm.store.errors import StartOverError
from daskmm.store.ledger import empty_ledger, extended
from daskmm.store.log import Commit, Log
from daskmm.store.models import Checkpoint
from daskmm.store.rows import Placed, Table, blank, placed, write_rows
from daskmm.store.snapshot import Snapshot
from daskmm.store.transaction import Change, Transaction, Writer
from daskmm.store.upkeep import collect, first_of_last, merge


@dataclass(frozen=True)
class Purge:
    """The deleted rows that were erased, and the versions that can no longer be returned to."""

    rows: int
    closed: range
    freed_bytes: int = 0


def preview(log: Log) -> Purge:
    """What `purge` would erase and close."""
    head = log.resolve(None, log.head())
    stream = Snapshot(log, head)
    return Purge(len(stream.deleted - stream.purged), range(head.oldest, head.version + 1))


def purge(log: Log) -> Purge:
    """Leave on disk only what the newest version shows. Writers at work must start over."""
    oldest = log.resolve(None, log.head()).oldest
    commit = log.attempt(lambda head: _commit_afresh(log, head))
    merge(log)
    freed, _ = log.attempt(lambda head: collect(log, head, first_of_last(log, head, 1)))
    if left := sorted(freed.keys() & set(log.files.names(DATA))):
        raise OSError(
            f"{log.files.location}/{DATA}/{left[0]} could not be deleted, so the purge is not "
            "complete. Check its permissions, and purge again."
        )
    return Purge(commit.record.get("rows", 0), range(oldest, commit.version), sum(freed.values()))


def _commit_afresh(log: Log, base: Commit) -> Commit:
    with Transaction(log, base) as transaction:
        writer, stream = transaction.writer, Snapshot(log, base)
        if log.kind == "stream":
            parts = _stream_afresh(stream, writer)
            record = {"rows": len(stream.deleted - stream.purged)}
        else:
            parts, record = _model_afresh(Checkpoint(log, base), writer), {}

        def propose(head: Commit) -> Change:
            if any(commit.kind != "append" for commit in log.since(base)):
                raise StartOverError(f"{log.files.location} keeps changing. Repeat the purge.")
            content = head.content | parts
            if "segments" in parts:
                later = Snapshot(log, head).segments(stream.end)
                content["segments"] = extended(parts["segments"], later, writer)
            return Change("purge", content, record, oldest=head.version + 1)

        commit = transaction.commit(propose)
    assert commit is not None
    return commit


def _model_afresh(checkpoint: Checkpoint, writer: Writer) -> Json:
    """Old cells lie under patches, and beside other pieces in packs, so no file can stay."""
    steps = {}
    for name, step in checkpoint.commit.content["steps"].items():
        arrays = read_arrays(writer.files, checkpoint.manifest(name))
        steps[name] = {**step, "manifest": writer.document(write_arrays(writer, arrays))}
    return {"steps": steps}


def _stream_afresh(stream: Snapshot, writer: Writer) -> Json:
    if not (doomed := stream.deleted - stream.purged):
        return {}
    segments: list[Placed] = []
    for segment in stream.segments():
        span = segment["stop"] - segment["rows"], segment["stop"]
        if not doomed.within(*span):
            segments.append(segment)
        elif rows := stream.rows.within(*span):
            table = _spread(stream.as_appended(rows).read(), rows.numbers() - rows.start)
            segments += placed(write_rows(writer, table), rows.start)
    labelings = []
    for entry in stream.labelings():
        if read_labels(writer.files, entry, doomed):
            kept = read_labels(writer.files, entry, stream.rows) or (np.empty(0), np.empty(0))
            entry = with_labels(writer, entry, *kept)
        labelings.append(entry)
    return {
        "segments": extended(empty_ledger(), segments, writer),
        "labelings": extended(empty_ledger(), labelings, writer),
        "deletions": empty_ledger(),
        "purged": stream.commit.content["deleted"],
    }


def _spread(table: Table, places: Array) -> Table:
    """Put blank rows between these, so that each keeps its number. Blanks compress to nothing."""
    length, X = int(places[-1]) + 1, table.X
    if table.layout == "sparse":
        indptr = X.indptr[np.searchsorted(places, np.arange(length + 1))]
        X = sparse.csr_array((X.data, X.indices, indptr), shape=(length, X.shape[1]))
    else:
        X = np.full((length, *X.shape[1:]), "" if table.layout == "text" else 0, X.dtype)
        X[places] = table.X
    extras = {key: blank(length, values.dtype) for key, values in table.extras.items()}
    for key, values in table.extras.items():
        extras[key][places] = values
    return Table(X, extras)
