"""Describing a store, and checking every file that it needs."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from daskmm.store.checked import Json, damage, read_document
from daskmm.store.checkpoints import stored_bytes
from daskmm.store.errors import DamagedStoreError
from daskmm.store.ledger import length_of
from daskmm.store.log import COLLECTING, LOG, Commit, Log, commit_key
from daskmm.store.models import Checkpoint
from daskmm.store.reachability import documents_of, kept_commits, segments_of
from daskmm.store.schema import EXTRAS, kept_names
from daskmm.store.segments import Segment
from daskmm.store.snapshot import Snapshot


@dataclass
class Verdict:
    """How much `verify` read, and one message for each damaged file."""

    commits: int = 0
    segments: int = 0
    problems: list[str] = field(default_factory=list)

    @contextmanager
    def recording_damage(self) -> Iterator[None]:
        """Record a `DamagedStoreError` as a problem and go on."""
        try:
            yield
        except DamagedStoreError as error:
            if str(error) not in self.problems:
                self.problems.append(str(error))


def status(log: Log) -> Json:
    """Describe the newest version."""

    def describe(head: Commit) -> Json:
        log.resolve(None, head)
        common = {
            "path": log.files.location,
            "kind": log.kind,
            "format": head.format,
            "id": head.store,
            "version": head.version,
            "oldest_version": head.oldest,
            "updated": head.time,
            "bytes": sum(usage.size for usage in log.files.survey("").values()),
        }
        if log.kind == "stream":
            return common | _stream_status(Snapshot(log, head))
        return common | _model_status(Checkpoint(log, head))

    return log.attempt(describe)


def history(log: Log, last: int | None = None) -> list[Json]:
    """Describe the `last` commits, or all, oldest first."""
    head = log.resolve(None, log.head())
    first = 1 if last is None else max(1, head.version - last + 1)
    return [
        {
            "version": commit.version,
            "time": commit.time,
            "kind": commit.kind,
            "kept": commit.version >= head.oldest,
            "record": commit.record,
        }
        for commit in map(log.read, range(first, head.version + 1))
    ]


def verify(log: Log) -> Verdict:
    """Check the whole log, and every file of every kept version, against its hash."""
    while True:
        verdict = Verdict()
        commits = _verify_log(log, verdict)
        if not commits:
            return verdict
        _verify_data(log, kept_commits(commits, commits[-1].oldest), verdict)
        compacted = False
        with verdict.recording_damage():
            compacted = any(commit.kind in COLLECTING for commit in log.since(commits[-1]))
        # A compaction that ran meanwhile may have deleted files with good reason.
        if not (verdict.problems and compacted):
            return verdict


def _verify_log(log: Log, verdict: Verdict) -> list[Commit]:
    """Check each commit and its link to the one before. Give those that are sound."""
    with verdict.recording_damage():
        log.head()
    numbers = [int(name[:12]) for name in log.files.names(LOG) if re.match(r"\d{12}\.json$", name)]
    commits: list[Commit] = []
    parent = Commit()
    for version in range(1, max(numbers, default=0) + 1):
        with verdict.recording_damage():
            commit = log.read(version)
            if parent.version == version - 1 and commit.parent != parent.hash:
                raise damage(log.files, commit_key(version), "does not follow the commit before it")
            commits.append(parent := commit)
    verdict.commits = len(commits)
    return commits


def _verify_data(log: Log, commits: list[Commit], verdict: Verdict) -> None:
    """Check each document and segment that these commits need, once."""
    documents = {part["name"]: part for commit in commits for part in documents_of(log, commit)}
    # Documents that are damaged, or whose segments have been listed, are not read again.
    seen = set(documents)
    for name, document in documents.items():
        with verdict.recording_damage():
            read_document(log.files, document)
            seen.remove(name)
    segments = {}
    for commit in commits:
        with verdict.recording_damage():
            segments.update({part["name"]: part for part in segments_of(log, commit, seen)})
        seen.update(part["name"] for part in documents_of(log, commit))
    for segment in segments.values():
        with verdict.recording_damage():
            Segment(log.files, segment).check()
    verdict.segments = len(segments)


def _stream_status(stream: Snapshot) -> Json:
    schema = stream.schema
    return {
        "rows": len(stream),
        "deleted_rows": len(stream.deleted - stream.purged),
        "purged_rows": len(stream.purged),
        "layout": schema["layout"],
        "dtype": _type_name(schema["dtype"]),
        "width": schema["width"],
        "columns": stream.columns,
        "extras": {
            key: _type_name(extra["dtype"])
            for key, extra in schema["extras"].items()
            if key in EXTRAS
        },
        "kept": list(kept_names(schema).values()),
        "batches": stream.n_appends,
        "segments": length_of(stream.ledger("segments")),
    }


def _model_status(checkpoint: Checkpoint) -> Json:
    steps = {
        name: {"method": method, "bytes": stored_bytes(checkpoint.manifest(name))}
        for name, method in checkpoint.methods.items()
    }
    return {"steps": steps, "info": checkpoint.info}


def _type_name(dtype: str) -> str:
    return "text" if dtype == "object" else dtype
