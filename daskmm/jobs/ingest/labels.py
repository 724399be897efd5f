"""Applying each file of late labels to the stream, once.

As with rows, the stream's record of each file's hash and name is the only one that counts.
"""

import logging
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

import pandas as pd

from daskmm.errors import InputError
from daskmm.jobs.config.workflow import Workflow
from daskmm.jobs.ingest.arrivals import (
    Arrival,
    StillChangingError,
    find_arrivals,
    fully_written,
    in_order,
)
from daskmm.jobs.ingest.inbox import Intake, log_waiting_and_refused, note_with_hash, reason_of
from daskmm.jobs.logs import tell
from daskmm.jobs.state.notes import LABEL_NOTES, Note, read_notes, write_notes
from daskmm.jobs.state.progress import open_stream
from daskmm.manifold.corrections.guidance import label_texts, require_few_labels
from daskmm.readers.labels import read_labels
from daskmm.readers.names import counted, listed_files
from daskmm.readers.options import ReadOptions
from daskmm.store import editing
from daskmm.store.checked import digest, to_json
from daskmm.store.errors import StoreError
from daskmm.store.files import open_files
from daskmm.store.snapshot import Snapshot


class LabelInbox:
    """A workflow's inbox of labels as it is now."""

    def __init__(self, workflow: Workflow) -> None:
        self._workflow, self._store = workflow, open_files(workflow.store)
        self._arrivals = find_arrivals(str(workflow.labels), ReadOptions(), "labels")
        basis, self._noted = read_notes(self._store, LABEL_NOTES)
        self._refusals_hold = basis == self._retry_hash()
        self._unknown_ids = self._applied = 0

    @property
    def has_changes(self) -> bool:
        stamps = {arrival.name: arrival.stamp for arrival in self._arrivals}
        noted = {name: note.stamp for name, note in self._noted.items()}
        return stamps != noted or bool(stamps and not self._refusals_hold)

    def apply_new(self, intake: Intake) -> Intake:
        """Apply what is new and complete, after the inbox of rows has brought `intake`."""
        stream = open_stream(self._workflow.stream)
        taken = {labeling["id"] for labeling in stream.labelings()}
        notes = {
            file.name: note
            for file in self._arrivals
            if (note := self._noted.get(file.name))
            and note.stamp == file.stamp
            and (self._refusals_hold if note.reason else _batch_id(file, note) in taken)
        }
        new = in_order(file for file in self._arrivals if file.name not in notes)
        ready = fully_written(new, self._workflow.settle) if stream.end else []
        for file in ready:
            with suppress(StillChangingError):
                note = note_with_hash(file)
                if not (note.reason or _batch_id(file, note) in taken):
                    if (applied := self._apply(file, note, rows_wait=bool(intake.waiting))) is None:
                        break  # Later files may correct this one, so they wait too.
                    note = applied
                notes[file.name] = note
        waiting = [file.name for file in new if file.name not in notes]
        refused = log_waiting_and_refused(waiting, notes, self._noted, "or its rows are, and waits")
        write_notes(self._store, self._retry_hash(), notes, LABEL_NOTES)
        return replace(
            intake,
            appended=intake.appended + self._applied,
            waiting=intake.waiting + len(waiting),
            set_aside=intake.set_aside + len(refused),
            set_aside_names=(*intake.set_aside_names, *refused),
            unknown_ids=self._unknown_ids,
        )

    def _apply(self, file: Arrival, note: Note, rows_wait: bool) -> Note | None:
        """Put one file's labels in the stream. None if it waits for rows still being written."""
        stream = open_stream(self._workflow.stream)
        try:
            ids, y = read_labels(
                [file.path], self._options, stream, lambda said: tell("note", said)
            )
            file.require_unchanged()
            if any(step.options.get("guided") for step in self._workflow._plan.values()):
                _require_followable(stream, y)
            if rows_wait and editing.label(stream.log, ids, y, dry_run=True).unknown_ids:
                return None
            edit = editing.label(stream.log, ids, y, _batch_id(file, note))
        except StoreError:
            raise  # No fault of the file's.
        except InputError as error:
            file.require_unchanged()
            return replace(note, reason=reason_of(error, file))
        self._applied += bool(edit.version)
        self._unknown_ids += len(edit.unknown_ids)
        message = f"Labelled {counted(edit.rows, 'row')} from {listed_files([file.name])}."
        tell("labeled", message, file=file.name, rows=edit.rows)
        if edit.unknown_ids:
            message = f"{listed_files([file.name])}: {edit.unknown}"
            tell(
                "unknown_ids", message, level=logging.WARNING, file=file.name, ids=edit.unknown_ids
            )
        return note

    @property
    def _options(self) -> ReadOptions:
        """Only these apply. The rest describe the files of rows, which may have another form."""
        reading = self._workflow._reading
        return ReadOptions(id=reading.id, label=reading.label, encoding=reading.encoding)

    def _retry_hash(self) -> str:
        """A hash of the stream's state and the options. A change retries refused files."""
        head = open_stream(self._workflow.stream).last_change
        return digest(to_json([head, asdict(self._options)]))


def _require_followable(stream: Snapshot, y: Any) -> None:
    """Refuse new labels if they would make more than a guided map can follow."""
    held = []
    for rows in stream.rows.pieces(stream.block_rows) if "y" in stream.schema["extras"] else ():
        held += list(pd.unique(stream.only(rows).extra("y").compressed()))
    known, given = (set(label_texts(labels, len(labels))) - {None} for labels in (held, list(y)))
    if given - known:
        require_few_labels(known | given)


def _batch_id(file: Arrival, note: Note) -> str:
    return f"labels:{note.hash}:{file.name}"
