"""What became of each file in an inbox, noted beside the commits.

The notes are no part of any version. They only save reading old and bad files again.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from daskmm.store.checked import Json, digest, to_json
from daskmm.store.protocol import Files

_NOTES, LABEL_NOTES = "inbox.json", "labels.json"


@dataclass(frozen=True)
class Note:
    """What became of a file as it was at ``stamp``. With a ``reason``, it is set aside.

    ``within`` is the stream's `Position` if all of the file's rows were there already.
    """

    stamp: str
    hash: str = ""
    reason: str | None = None
    within: Json | None = None


def read_notes(store: Files, key: str = _NOTES) -> tuple[str, dict[str, Note]]:
    """A hash of the conditions under which the notes were made, and the notes by file name."""
    try:
        stored = json.loads(store.read(key) or b"")
        return stored["basis"], {name: Note(**note) for name, note in stored["files"].items()}
    except (ValueError, LookupError, TypeError):  # Missing or damaged notes only cost time.
        return "", {}


def write_notes(store: Files, basis: str, notes: Mapping[str, Note], key: str = _NOTES) -> None:
    files = {name: vars(note) for name, note in notes.items()}
    store.replace(key, to_json({"basis": basis, "files": files}))


def set_aside_files(store: Files) -> dict[str, str]:
    """The files that the last run to look at them refused, each with its reason."""
    notes = (item for key in (LABEL_NOTES, _NOTES) for item in refusals(store, key).items())
    return {name: str(note.reason) for name, note in notes}


def refusals(store: Files, key: str = _NOTES) -> dict[str, Note]:
    """The notes that have a reason. Most often none has, which the bytes show without parsing."""
    if b'"reason":"' not in (store.read(key) or b""):
        return {}
    return {name: note for name, note in read_notes(store, key)[1].items() if note.reason}


def clear_notes(store: Files) -> None:
    """For a purge: drop all reasons and file names.

    The stream has no record of a file that added no batch of its own, so that file's note stays.
    """
    notes = {hashed_name(name): note for name, note in read_notes(store)[1].items() if note.within}
    store.remove(LABEL_NOTES)
    write_notes(store, "", notes)


def hashed_name(name: str) -> str:
    """A note's key after a purge. It is a hash, since a file's name may be a purged row's id."""
    return name if name.startswith("/") else f"/{digest(name.encode())}"
