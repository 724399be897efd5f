"""What became of each file in an inbox, noted beside the commits.

The notes are no part of any version. They only save reading old and bad files again.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass

from daskmm.store.checked import Json, to_json
from daskmm.store.files import Files

_NOTES = "inbox.json"


@dataclass(frozen=True)
class Note:
    """What became of a file as it was at ``stamp``. With a ``reason``, it is set aside.

    ``within`` is the stream's `Position` if all of the file's rows were there already.
    """

    stamp: str
    hash: str = ""
    reason: str | None = None
    within: Json | None = None


def read_notes(store: Files) -> tuple[str, dict[str, Note]]:
    """The basis on which files were refused, and the notes by file name."""
    try:
        stored = json.loads(store.read(_NOTES) or b"")
        return stored["basis"], {name: Note(**note) for name, note in stored["files"].items()}
    except (ValueError, LookupError, TypeError):  # Missing or damaged notes only cost time.
        return "", {}


def write_notes(store: Files, basis: str, notes: Mapping[str, Note]) -> None:
    files = {name: asdict(note) for name, note in notes.items()}
    store.replace(_NOTES, to_json({"basis": basis, "files": files}))


def set_aside_files(store: Files) -> dict[str, str]:
    """The files that the last run to look at them refused, each with its reason."""
    return {name: note.reason for name, note in read_notes(store)[1].items() if note.reason}
