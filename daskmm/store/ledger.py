"""Ledgers: the growing lists in a commit, of its segments, appends, deletions and labellings.

Copying such a list into every commit would cost ever more. So only the newest entries (the *tail*)
stand in the commit, and the rest in immutable files (*pages*). A new page absorbs the earlier ones
that are under twice its size, so n entries need about log n pages.
"""

import json
from bisect import bisect_right
from collections.abc import Sequence
from functools import partial
from typing import Any, TypedDict

from daskmm.store.checked import Reference, read_document, read_unparsed, to_json
from daskmm.store.protocol import Files
from daskmm.store.transaction import Writer

# Keeps a commit within one 4 KiB disk block.
_TAIL_ENTRIES = 8


class Page(Reference):
    stop: int
    entries: int


class Ledger(TypedDict):
    """Entries in order of rows. Each has a ``stop``, and starts where the one before stopped."""

    pages: list[Page]
    tail: list[Any]


def empty_ledger() -> Ledger:
    return {"pages": [], "tail": []}


def length_of(ledger: Ledger) -> int:
    return sum(page["entries"] for page in ledger["pages"]) + len(ledger["tail"])


def extended(ledger: Ledger, entries: Sequence[Any], writer: Writer) -> Ledger:
    """Add entries to the tail, and move it to a page if it is full."""
    pages, tail = list(ledger["pages"]), [*ledger["tail"], *entries]
    if len(tail) < _TAIL_ENTRIES:
        return {"pages": pages, "tail": tail}
    while pages and pages[-1]["entries"] < 2 * len(tail):
        tail = read_document(writer.files, pages.pop()) + tail
    page: Page = {**writer.document(tail), "stop": tail[-1]["stop"], "entries": len(tail)}
    return {"pages": [*pages, page], "tail": []}


def entries_from(ledger: Ledger, files: Files, start: int) -> list[Any]:
    """Read the entries that hold row `start` and all later rows."""
    wanted = [page for page in ledger["pages"] if page["stop"] > start]
    pages = files.map(partial(read_document, files), wanted)
    entries = [entry for page in (*pages, ledger["tail"]) for entry in page]
    return entries[bisect_right(entries, start, key=lambda entry: entry["stop"]) :]


def find(ledger: Ledger, files: Files, key: str, value: str) -> tuple[int, Any] | None:
    """Find the first entry whose `key` has this value. Give the row at which it starts, and it.

    Searching the bytes is far quicker than parsing them, so only a page that has it is parsed.
    """
    wanted, start = to_json({key: value})[1:-1], 0
    for page in [*ledger["pages"], None]:
        content = read_unparsed(files, page) if page else to_json(ledger["tail"])
        for entry in json.loads(content) if wanted in content else ():
            if entry[key] == value:
                return start, entry
            start = entry["stop"]
        start = page["stop"] if page else start
    return None
