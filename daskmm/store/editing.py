"""Deleting rows, undoing that, and labelling rows late. Each is one commit."""

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from daskmm.base.arrays import Array
from daskmm.base.validation import from_polars
from daskmm.errors import InputError
from daskmm.store.edits import Deletion, Labeling, read_row_set, with_labels, write_row_set
from daskmm.store.intake import AppendPart, checked_extras
from daskmm.store.ledger import empty_ledger, extended
from daskmm.store.log import Commit, Log
from daskmm.store.rowsets import RowSet
from daskmm.store.schema import Extra, joined
from daskmm.store.snapshot import Snapshot
from daskmm.store.transaction import Change, Transaction, Writer

# Readers of format 1 would miss deletions and late labels, so the first one raises the format.
_EDITED_FORMAT = 2
_IDS_NAMED = 10


@dataclass(frozen=True)
class Edit:
    """The result of a deletion, an undo or a labelling.

    ``rows`` counts the rows that changed, and ``unchanged_rows`` those that had their label
    already. No row has any of ``unknown_ids``. ``version`` is 0 if nothing had to be committed.
    """

    rows: int = 0
    unchanged_rows: int = 0
    unknown_ids: tuple[str, ...] = ()
    version: int = 0

    @property
    def unknown(self) -> str:
        """A sentence that counts the unknown ids, and names the first."""
        count = len(self.unknown_ids)
        named = ", ".join(f"{text!r:.80}" for text in self.unknown_ids[:_IDS_NAMED])
        more = ", ..." * (count > _IDS_NAMED)
        return f"{count:,} {'id is' if count == 1 else 'ids are'} not in the stream: {named}{more}"


def delete(log: Log, ids: Any, before: Any, dry_run: bool = False) -> Edit:
    """Delete the rows that have one of `ids`, or else those with a time `before` one."""
    if (ids is None) == (before is None):
        raise InputError("Say which rows to delete: give either ids or a time as before.")
    wanted = None if ids is None else _checked_lists(ids=ids)["ids"].compressed()

    def choose(stream: Snapshot) -> tuple[RowSet, tuple[str, ...]]:
        if wanted is None:
            return _rows_before(stream, before), ()
        rows, _, unknown = _find_ids(stream, wanted)
        return RowSet.of(rows), unknown

    return delete_chosen(log, choose, dry_run)


def delete_chosen(
    log: Log, choose: Callable[[Snapshot], tuple[RowSet, tuple[str, ...]]], dry_run: bool = False
) -> Edit:
    """Delete the rows that `choose` picks from the newest version.

    `choose` returns the rows, and any ids that it did not find.
    """

    def change(stream: Snapshot, writer: Writer) -> tuple[Edit, Change | None]:
        rows, unknown = choose(stream)
        edit = Edit(len(rows), unknown_ids=unknown)
        if dry_run or not rows:
            return edit, None
        content, count = stream.commit.content, len(stream.deletions())
        version = stream.commit.version + 1
        entry: Deletion = {**write_row_set(writer, rows), "stop": count + 1, "version": version}
        parts = {
            "deleted": write_row_set(writer, stream.deleted | rows),
            "deletions": extended(stream.ledger("deletions"), [entry], writer),
        }
        return edit, Change("delete", content | parts, {"rows": len(rows)}, format=_EDITED_FORMAT)

    return _edit(log, change)


def undo(log: Log, version: int, dry_run: bool = False) -> Edit:
    """Bring back the rows that one commit deleted, and keep all that has come since."""

    def change(stream: Snapshot, writer: Writer) -> tuple[Edit, Change | None]:
        deletions = {entry["version"]: entry for entry in stream.deletions()}
        if version not in deletions:
            others = ", ".join(map(str, deletions))
            raise InputError(
                f"Version {version} of {log.files.location} is no deletion, or it was purged or "
                f"undone. {f'These can be undone: {others}' if others else 'None can be undone'}."
            )
        rows = read_row_set(log.files, deletions.pop(version))
        if dry_run:
            return Edit(len(rows)), None
        entries = [{**entry, "stop": at} for at, entry in enumerate(deletions.values(), 1)]
        parts = {
            "deleted": write_row_set(writer, stream.deleted - rows),
            "deletions": extended(empty_ledger(), entries, writer),
        }
        record = {"rows": len(rows), "of": version}
        return Edit(len(rows)), Change("undelete", stream.commit.content | parts, record)

    return _edit(log, change)


def label(
    log: Log,
    ids: Any,
    y: Any,
    batch_id: str | None = None,
    *,
    correct: bool = True,
    dry_run: bool = False,
) -> Edit:
    """Label the rows that have these ids, or without `correct` only those that have no label.

    A `batch_id` is recorded even if no label changes, and then makes a repeat do nothing.
    """
    given = _checked_lists(ids=ids, y=y)
    if len(given["ids"]) != len(given["y"]):
        raise InputError(f"There are {len(given['ids'])} ids, but {len(given['y'])} labels.")
    usable = ~(given["ids"].mask | given["y"].mask)
    wanted, labels = given["ids"].data[usable], _checked_classes(given["y"].data[usable])
    name = y.name if isinstance(y, pd.Series) and isinstance(y.name, str) else None

    def change(stream: Snapshot, writer: Writer) -> tuple[Edit, Change | None]:
        if batch_id is not None and any(own["id"] == batch_id for own in stream.labelings()):
            return Edit(), None
        schema = stream.schema
        if len(labels):
            extra: Extra = {"dtype": labels.dtype.name, "name": name}
            schema = joined(schema, {**schema, "extras": {"y": extra}})
        rows, which, unknown = _find_ids(stream, wanted)
        unknown += ("",) * bool((given["ids"].mask & ~given["y"].mask).any())
        new = labels[which]
        old = stream.only(RowSet.of(rows)).extra("y") if len(rows) else None
        is_new = (
            np.ones(len(rows), bool) if old is None else old.mask | (correct & (old.data != new))
        )
        edit = Edit(int(is_new.sum()), int((~is_new).sum()), unknown)
        if dry_run or not (edit.rows or batch_id):
            return edit, None
        content, version = stream.commit.content, stream.commit.version + 1
        entry = Labeling(
            stop=stream.n_labelings + 1, version=version, offset=stream.end, id=batch_id
        )
        entry = with_labels(writer, entry, rows[is_new], new[is_new])
        parts = {
            "schema": schema if edit.rows else stream.schema,
            "labelings": extended(stream.ledger("labelings"), [entry], writer),
        }
        record = {"rows": edit.rows, "unknown_ids": len(unknown), "batch_id": batch_id}
        return edit, Change("label", content | parts, record, format=_EDITED_FORMAT)

    return _edit(log, change)


def _edit(log: Log, change: Callable[[Snapshot, Writer], tuple[Edit, Change | None]]) -> Edit:
    """Commit what `change` makes of the newest version, asking it again if that has moved."""
    edit = Edit()

    def attempt(base: Commit) -> Commit | None:
        with Transaction(log, log.resolve(None, base)) as transaction:

            def propose(head: Commit) -> Change | None:
                nonlocal edit
                edit, proposed = change(Snapshot(log, head), transaction.writer)
                return proposed

            return transaction.commit(propose)

    commit = log.attempt(attempt)
    return replace(edit, version=commit.version) if commit else edit


def _checked_lists(**given: Any) -> dict[str, Any]:
    """Check a caller's ``ids`` and ``y``, and give them as masked arrays."""
    for key, values in given.items():
        if values is None or np.isscalar(values) or isinstance(values, Mapping):
            raise InputError(f"{key} must be a list or an array, not {values!r:.60}.")
    if isinstance(given["ids"], Set) and "y" not in given:
        given["ids"] = list(given["ids"])
    return checked_extras(AppendPart(None, **{key: from_polars(own) for key, own in given.items()}))


def _find_ids(stream: Snapshot, wanted: Array) -> tuple[Array, Array, tuple[str, ...]]:
    """Look up ids among a stream's rows.

    Returns the numbers of the rows that have one, the index in `wanted` of each such row's id (the
    last, if it is repeated), and the ids that no row has.
    """
    stream = stream.narrowed_to(wanted)
    if (ids := stream.extra("ids")) is None:
        raise InputError(
            f"The rows of {stream.log.files.location} have no ids. Only rows that were appended "
            "with ids can be found by them."
        )
    held = ids.data
    if (held.dtype.kind == "O") != (wanted.dtype.kind == "O"):  # Files and commands give text.
        held, wanted = (pd.Index(own).astype(str).to_numpy(object) for own in (held, wanted))
    last = np.flatnonzero(~pd.Index(wanted, dtype=wanted.dtype).duplicated(keep="last"))
    found = pd.Index(wanted[last], dtype=wanted.dtype).get_indexer(pd.Index(held, dtype=held.dtype))
    places = np.flatnonzero((found >= 0) & ~ids.mask)
    unknown = np.delete(wanted[last], found[places])
    return stream.rows.at(places), last[found[places]], tuple(map(str, unknown))


def _rows_before(stream: Snapshot, before: Any) -> RowSet:
    """The rows whose time is earlier than `before`, a date or a number as the times are."""
    if (times := stream.extra("times")) is None:
        raise InputError(f"The rows of {stream.log.files.location} have no times to go by.")
    if times.dtype.kind != "M":
        limit = pd.to_numeric(before, errors="coerce") if isinstance(before, str) else before
        if not isinstance(limit, Real) or np.isnan(float(limit)):
            raise InputError(f"The stream's times are numbers, and {before!r:.60} is none.")
    else:
        moments = checked_extras(AppendPart(None, times=[before]))["times"]
        if moments.dtype.kind != "M":
            raise InputError(f"The stream's times are dates, and {before!r:.60} is none.")
        limit = moments.data[0]
    return RowSet.of(stream.rows.at(np.flatnonzero((times.data < limit) & ~times.mask)))


def _checked_classes(labels: Array) -> Array:
    """Refuse labels that a classifier cannot learn.

    A run can set aside an append with bad labels, but has no way to skip late ones.
    """
    bad = np.full(len(labels), labels.dtype.kind == "M")
    if labels.dtype.kind == "f":
        bad = np.isinf(labels) | (labels != labels.round())
    if bad.any():
        raise InputError(
            f"The label {labels[bad.argmax()]} is no class. Use text, whole numbers or booleans."
        )
    return labels
