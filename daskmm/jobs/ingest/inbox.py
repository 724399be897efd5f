"""Appending each file of an inbox to the stream, once.

The stream's batch ids, which hold each file's name and hash, are the only record of what has been
appended. Loose images and documents are the exception: see `loose_files`.
"""

import logging
import re
from contextlib import suppress
from dataclasses import asdict, dataclass, replace

from daskmm.errors import InputError
from daskmm.jobs.config.workflow import Workflow, in_workflow_terms
from daskmm.jobs.ingest.appends import append_arrivals
from daskmm.jobs.ingest.arrivals import (
    NAME_TAKEN,
    Arrival,
    StillChangingError,
    find_arrivals,
    fully_written,
    in_order,
)
from daskmm.jobs.ingest.loose_files import LooseFiles
from daskmm.jobs.ingest.order import by_time
from daskmm.jobs.ingest.repeats import Repeats, StreamHashes
from daskmm.jobs.logs import tell
from daskmm.jobs.state.notes import Note, hashed_name, read_notes, write_notes
from daskmm.jobs.state.progress import open_stream
from daskmm.readers.finding import item_format
from daskmm.readers.names import counted, listed, listed_files
from daskmm.store.checked import digest, to_json
from daskmm.store.errors import StoreError
from daskmm.store.files import open_files
from daskmm.store.snapshot import Position, Snapshot

_BATCH_ID = re.compile(r"inbox:(?P<hash>[^:]*):(?P<name>.*)", re.DOTALL)


@dataclass(frozen=True)
class Intake:
    """What a run found in the inbox, as fields of `Run`."""

    appended: int = 0
    waiting: int = 0
    set_aside: int = 0
    set_aside_names: tuple[str, ...] = ()
    resent_rows: int = 0
    differing_rows: int = 0
    unknown_ids: int = 0


class Inbox:
    """A workflow's inbox: the files in it now, and the notes that earlier runs made on them."""

    def __init__(self, workflow: Workflow) -> None:
        self._workflow, self._store = workflow, open_files(workflow.store)
        self._arrivals = find_arrivals(str(workflow.inbox), workflow._reading)
        basis, self._noted = read_notes(self._store)
        self._known, self._repeats = StreamHashes(), list[Repeats]()
        self._refusals_hold = basis == self._retry_hash()
        self._notes = {
            arrival.name: note
            for arrival in self._arrivals
            if (note := self._noted.get(arrival.name) or self._noted.get(hashed_name(arrival.name)))
            and note.stamp == arrival.stamp
        }

    @property
    def has_changes(self) -> bool:
        """Whether any file came, changed or left, or one that was set aside might now be taken."""
        if not (self._arrivals or self._noted):
            return False
        is_all_noted = len(self._notes) == len(self._arrivals) == len(self._noted)
        return not (self._refusals_hold and is_all_noted)

    def append_new(self) -> Intake:
        """Append what is new and complete. The store must exist."""
        stream = open_stream(self._workflow.stream)
        taken = _appended_hashes(stream)

        def is_still_true(name: str, note: Note) -> bool:
            if note.within:
                return stream.holds(Position(**note.within))
            return self._refusals_hold if note.reason else taken.get(name) == note.hash

        notes = {name: note for name, note in self._notes.items() if is_still_true(name, note)}
        new = in_order(arrival for arrival in self._arrivals if arrival.name not in notes)
        before, n_loose = len(taken), 0
        ready = by_time(fully_written(new, self._workflow.settle), self._workflow._reading)
        for kind, files in self._divide(ready, taken):
            if kind:
                n_loose += self._append_loose(files, taken, notes)
                continue
            with suppress(StillChangingError):
                notes[files[0].name] = self._append_file(files[0], taken)
        waiting = [arrival.name for arrival in new if arrival.name not in notes]
        refused = log_waiting_and_refused(waiting, notes, self._noted)
        write_notes(self._store, self._retry_hash(), notes)
        return Intake(
            appended=len(taken) - before + n_loose,
            waiting=len(waiting),
            set_aside=len(refused),
            set_aside_names=tuple(refused),
            resent_rows=sum(found.resent_rows for found in self._repeats),
            differing_rows=sum(found.differing_rows for found in self._repeats),
        )

    def _divide(
        self, arrivals: list[Arrival], taken: dict[str, str]
    ) -> list[tuple[str | None, list[Arrival]]]:
        """Divide the files into appends, each with its format if it is of loose files.

        A table is an append of its own. Loose images go together, and so do loose documents.
        """
        appends: dict[tuple[str | None, str], list[Arrival]] = {}
        reading = self._workflow._reading
        for arrival in arrivals:
            could_be = arrival.path.is_file() and arrival.name not in taken
            kind = item_format(arrival.path, reading) if could_be else None
            # One that was refused before would only hold up the others.
            is_alone = kind is None or self._noted.get(arrival.name, Note("")).reason
            appends.setdefault((kind, arrival.name if is_alone else ""), []).append(arrival)
        return [(kind, files) for (kind, _), files in appends.items()]

    def _append_loose(
        self, files: list[Arrival], taken: dict[str, str], notes: dict[str, Note]
    ) -> int:
        """Append files of one row each, add to `notes`, and count the new ones."""
        names = {note.hash: name for name, note in notes.items() if note.within}
        names |= {content_hash: name for name, content_hash in taken.items()}
        fresh = {}
        for file in files:
            note = note_with_hash(file)
            if not note.reason and (first := names.setdefault(note.hash, file.name)) != file.name:
                note = replace(note, reason=_copy_of(first))
            if note.reason:
                notes[file.name] = note
            else:
                fresh[file] = note
        loose = LooseFiles(self._workflow, self._known)
        for file, outcome in loose.append(list(fresh)) if fresh else ():
            if isinstance(outcome, InputError):
                notes[file.name] = replace(fresh[file], reason=reason_of(outcome, file))
            else:
                notes[file.name] = replace(fresh[file], within=outcome)
        return loose.appended

    def _append_file(self, arrival: Arrival, taken: dict[str, str]) -> Note:
        """Append one file if it is new, and add it to `taken`, the hashes by name."""
        note = note_with_hash(arrival)
        if note.reason or taken.get(arrival.name) == note.hash:
            return note
        batch_id = f"inbox:{note.hash}:{arrival.name}"
        try:
            _require_new(arrival.name, note.hash, taken)
            rows, repeats = append_arrivals(self._workflow, [arrival], batch_id, self._known)
        except StoreError:
            raise  # No fault of the file's.
        except InputError as error:
            arrival.require_unchanged()
            if _appended_hashes(open_stream(self._workflow.stream)).get(arrival.name) == note.hash:
                return note  # A run that overlaps this one has just appended it.
            return replace(note, reason=reason_of(error, arrival))
        self._repeats.append(repeats)
        _tell_repeats(arrival.name, repeats)
        if repeats.resent_rows and not rows:
            stream = open_stream(self._workflow.stream)
            return replace(note, within=asdict(stream.position(stream.end)))
        taken[arrival.name] = note.hash
        message = f"Appended {counted(rows, 'row')} from {listed_files([arrival.name])}."
        tell("appended", message, file=arrival.name, rows=rows)
        return note

    def _retry_hash(self) -> str:
        """A hash of the stream's state and the options. A change retries refused files."""
        head = open_stream(self._workflow.stream).last_change
        allowed = self._workflow.allow_extremes
        return digest(to_json([head, asdict(self._workflow._reading), *allowed]))


def file_of(batch_id: str | None) -> str | None:
    """The name of the inbox file behind one of the stream's batch ids."""
    match = _BATCH_ID.fullmatch(batch_id or "")
    return match["name"] if match else None


def _appended_hashes(stream: Snapshot) -> dict[str, str]:
    """The hash of each file that was appended, by its name."""
    matches = (_BATCH_ID.fullmatch(batch["id"] or "") for batch in stream.appends())
    return {match["name"]: match["hash"] for match in matches if match}


def log_waiting_and_refused(
    waiting: list[str], notes: dict[str, Note], before: dict[str, Note], wait: str = "and waits"
) -> list[str]:
    """Log the files that wait and those that are newly set aside, and give the latter."""
    for name in waiting:
        tell("waiting", f"{listed_files([name])} is still being written, {wait}.", file=name)
    refused = [name for name, note in notes.items() if note.reason and note != before.get(name)]
    for name in refused:
        warn_of_set_aside(name, notes[name].reason)
    return refused


def warn_of_set_aside(name: str, reason: str | None) -> None:
    message = f"Set aside {listed_files([name])}: {reason}"
    tell("set_aside", message, level=logging.WARNING, file=name, reason=reason)


def _tell_repeats(name: str, found: Repeats) -> None:
    if rows := found.resent_rows:
        message = (
            f"{listed_files([name])}: left out {counted(rows, 'row')} with known ids and values."
        )
        tell("resent", message, file=name, rows=rows)
    if rows := found.differing_rows:
        named = found.differing_ids
        ids = listed(named) + ", ..." * (rows > len(named))
        kept = f"kept {counted(rows, 'row')} with known ids but other values"
        message = f"{listed_files([name])}: {kept}: {ids}"
        tell("differing", message, level=logging.WARNING, file=name, rows=rows, ids=named)


def note_with_hash(arrival: Arrival) -> Note:
    """A note with the file's hash, or with the reason why it cannot be read."""
    try:
        return Note(arrival.stamp, arrival.content_hash())
    except OSError as error:
        return Note(arrival.stamp, reason=f"It cannot be read: {error.strerror}.")


def reason_of(error: InputError, arrival: Arrival) -> str:
    """Why a file was refused, in the terms of the workflow's file."""
    return in_workflow_terms(error).replace(str(arrival.path), arrival.name)


def _require_new(name: str, content_hash: str, taken: dict[str, str]) -> None:
    """Refuse a file whose name or content was appended before."""
    if name in taken:
        raise InputError(NAME_TAKEN)
    for other, other_hash in taken.items():
        if other_hash == content_hash:
            raise InputError(_copy_of(other))


def _copy_of(name: str) -> str:
    return (
        f"It is a copy of {listed_files([name])}, which was appended before. "
        "To add the same rows again, use daskmm append."
    )
