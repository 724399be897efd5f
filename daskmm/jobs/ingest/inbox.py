"""Appending each file of an inbox to the stream, once.

The stream's batch ids, which hold each file's name and hash, are the only record of what has been
appended.
"""

import logging
from contextlib import suppress
from dataclasses import asdict, dataclass, replace

from daskmm.errors import InputError
from daskmm.jobs.config.workflow import Workflow, in_workflow_terms
from daskmm.jobs.ingest.arrivals import Arrival, StillChangingError, complete, find_arrivals
from daskmm.jobs.logs import tell
from daskmm.jobs.state.notes import Note, read_notes, write_notes
from daskmm.jobs.state.stored import open_stream
from daskmm.readers.names import counted, listed
from daskmm.store.checked import digest, to_json
from daskmm.store.errors import StoreError
from daskmm.store.files import open_files

_PREFIX = "inbox:"


@dataclass(frozen=True)
class Intake:
    """How many files a run appended, left waiting, and newly set aside."""

    appended: int = 0
    waiting: int = 0
    set_aside: int = 0


class Inbox:
    """A workflow's inbox as it is now."""

    def __init__(self, workflow: Workflow) -> None:
        self._workflow, self._store = workflow, open_files(workflow.store)
        self._arrivals = find_arrivals(str(workflow.inbox))
        basis, self._noted = read_notes(self._store)
        self._notes_hold = basis == self._basis()
        self._notes = {
            arrival.name: note
            for arrival in self._arrivals
            if (note := self._noted.get(arrival.name)) and note.stamp == arrival.stamp
        }

    @property
    def has_news(self) -> bool:
        if not (self._arrivals or self._noted):
            return False
        return not self._notes_hold or not len(self._notes) == len(self._arrivals) == len(
            self._noted
        )

    def append_new(self) -> Intake:
        """Append what is new and complete. The store must exist."""
        ids = (batch["id"] or "" for batch in open_stream(self._workflow.stream).batches())
        pairs = [id.removeprefix(_PREFIX).split(":", 1) for id in ids if id.startswith(_PREFIX)]
        taken = {pair[-1]: pair[0] for pair in pairs}
        notes = {
            name: note
            for name, note in self._notes.items()
            if (self._notes_hold if note.reason else taken.get(name) == note.hash)
        }
        new = [arrival for arrival in self._arrivals if arrival.name not in notes]
        before = len(taken)
        for arrival in complete(new, self._workflow.settle):
            with suppress(StillChangingError):
                notes[arrival.name] = self._take(arrival, taken)
        waiting = [arrival.name for arrival in new if arrival.name not in notes]
        for name in waiting:
            tell("waiting", f"{listed([name])} is still being written, and waits.", file=name)
        refused = [
            name for name, note in notes.items() if note.reason and note != self._noted.get(name)
        ]
        for name in refused:
            reason = notes[name].reason
            message = f"Set aside {listed([name])}: {reason}"
            tell("set_aside", message, level=logging.WARNING, file=name, reason=reason)
        write_notes(self._store, self._basis(), notes)
        return Intake(len(taken) - before, len(waiting), len(refused))

    def _take(self, arrival: Arrival, taken: dict[str, str]) -> Note:
        """Append one file if it is new, and add it to `taken`, the hashes by name."""
        from daskmm.jobs.ingest.appending import append_arrival  # Late: most runs find no new file.

        try:
            note = Note(arrival.stamp, arrival.content_hash())
        except OSError as error:
            return Note(arrival.stamp, reason=f"It cannot be read: {error.strerror}.")
        if taken.get(arrival.name) == note.hash:
            return note
        try:
            _require_new(arrival.name, note.hash, taken)
            rows = append_arrival(self._workflow, arrival, f"{_PREFIX}{note.hash}:{arrival.name}")
        except StoreError:
            raise  # No fault of the file's.
        except InputError as error:
            arrival.require_unchanged()
            reason = in_workflow_terms(error).replace(str(arrival.path), arrival.name)
            return replace(note, reason=reason)
        taken[arrival.name] = note.hash
        message = f"Appended {counted(rows, 'row')} from {listed([arrival.name])}."
        tell("appended", message, file=arrival.name, rows=rows)
        return note

    def _basis(self) -> str:
        """All that decides, beside the file itself, whether it is refused."""
        head = open_stream(self._workflow.stream).commit.hash
        return digest(to_json([head, asdict(self._workflow._reading)]))


def _require_new(name: str, content_hash: str, taken: dict[str, str]) -> None:
    if name in taken:
        raise InputError(
            "A file of this name was appended before, with other content, so some of its rows "
            "may be in the stream. Put the new rows alone in a file or folder with a new name."
        )
    for other, other_hash in taken.items():
        if other_hash == content_hash:
            raise InputError(
                f"It is a copy of {listed([other])}, which was appended before. "
                "To add the same rows again, use daskmm append."
            )
