"""Changes that a user makes to a map's groups. Each is one commit, which `rollback` can undo.

In each function, `seen` is the version in which the user chose the groups or rows, and `step` is
their map. The change is made to the newest version. A commit's record has groups' ids, but no name
and no row's id, since a purge leaves the records as they are.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from daskmm.base.arrays import Array
from daskmm.errors import InputError
from daskmm.manifold.answers.naming import updated
from daskmm.manifold.answers.summary import Groups
from daskmm.persistence.estimators import to_step
from daskmm.persistence.group_names import names_step
from daskmm.readers.labels import read_ids
from daskmm.readers.names import counted, listed, shown
from daskmm.results.opener import open_version
from daskmm.results.saved import SavedVersion
from daskmm.results.version import Version
from daskmm.results.workflow import WorkflowVersion
from daskmm.store.errors import ConflictError
from daskmm.store.models import ModelStore, Step

LONGEST_NAME = 200
T = TypeVar("T")


class _Draft:
    """A private copy of the newest map, which is changed and then committed.

    ``given`` has the names that the user now gives, and ``record`` what `history` will show.
    """

    def __init__(self, version: Version, step: str) -> None:
        self.version, self.step, self.view = version, step, version.view(step)
        self.map, self.names = self.view.model, self.view.names
        self.given: dict[int, str] = {}
        self.record: dict[str, Any] = {"step": step}
        self._n_events, self._n_updates = len(self.map.events_), len(self.map.updates_)

    def finish(self) -> dict[str, Step]:
        """Name the groups that have changed, note their events, and give the steps to store."""
        names, steps = self.names, {}
        if len(self.map.updates_) > self._n_updates:
            events = self.map.events_[self._n_events :]
            names = updated(names, Groups(self.map._model, self.view.source), events)
            names = replace(names, labelled=self.map._label_names)
            steps[self.step] = to_step(self.map)
            self.record["events"] = [
                {"kind": own.kind, "sources": own.sources, "results": own.results} for own in events
            ]
        given = {group: name for group, name in (names.given | self.given).items() if name}
        return steps | names_step(self.step, replace(names, given=given))


def rename(seen: Version, step: str | None, group: int, name: str) -> None:
    """Give a group a name that lasts. The empty name takes it back."""
    name = _checked_name(name)
    if not isinstance(group, int | np.integer):
        raise InputError(f"A group goes by its id, which is a whole number, not {group!r:.60}.")

    def change(draft: _Draft) -> None:
        if group not in draft.names.found:
            raise InputError(f"There is no group {group}. See groups for those that there are.")
        draft.given[int(group)], draft.record["group"] = name, int(group)

    _commit(seen, step, "rename", change)


def merge(seen: Version, step: str | None, groups: Iterable[int]) -> int:
    """Make one group of several. It has the user's name of the largest of those that had one."""
    groups = list(groups) if isinstance(groups, Iterable) else groups  # Each try reads them.

    def change(draft: _Draft) -> int:
        merged, names = draft.map.merge(groups), draft.names
        if named := [int(group) for group in groups if group in names.given]:
            draft.given[merged] = names.given[max(named, key=names.sizes.__getitem__)]
        return merged

    return _commit(seen, step, "merge", change)


def split(seen: Version, step: str | None, group: int) -> tuple[int, ...]:
    return _commit(seen, step, "split", lambda draft: draft.map.split(group))


def release(seen: Version, step: str | None, group: int) -> None:
    def change(draft: _Draft) -> None:
        draft.map.release(group)
        draft.record["group"] = int(group)

    _commit(seen, step, "release", change)


def move(seen: Version, step: str | None, ids: Iterable[Any], to: int | str | None) -> int:
    """Move the rows with these ids to the group with the id or the name `to`, or to a new one."""
    if isinstance(ids, str | pd.DataFrame) or not isinstance(ids, Iterable):
        raise InputError(f"ids must be a list or a column of rows' ids, not {ids!r:.60}.")
    wanted, name = list(ids), _checked_name(to) if isinstance(to, str) else None
    if name == "":
        raise InputError("The name of the group to move the rows to is empty. Nothing changed.")

    def change(draft: _Draft) -> int:
        rows = draft.view.numbers.at(_places_of(draft, wanted))
        target: Any = to if name is None else _group_called(draft.names.shown(), name)
        group: int = draft.map.move(rows, target)
        if name is not None and target is None:
            draft.given[group] = name
        draft.record |= {"rows": len(rows), "group": group}
        return group

    return _commit(seen, step, "move", change)


def ids_in(
    path: Path, version: Version, step: str | None, encoding: str, note: Callable[[str], None]
) -> list[Any]:
    """The ids in a plain list, or in a table that has the headings of `export` or of the report."""
    if version.learnt_rows(version.choose_map(step)).ids is None:
        headings = ["row"]
    elif isinstance(version, WorkflowVersion):
        headings = [version.require_stream().schema["extras"]["ids"]["name"] or "id"]
    else:  # A column's position in the learnt file says nothing about this one.
        name = version.read_options.id
        headings = [name] if name and not name.isdecimal() else ["id", "file"]
    ids = read_ids(path, headings, encoding).tolist()
    if ids and ids[0] in headings:  # A plain list may have a heading too.
        del ids[0]
    if n_empty := ids.count(None):
        note(f"Left out {counted(n_empty, 'row')} of {path} without an id.")
    return [own for own in ids if own is not None]


def _commit(seen: Version, step: str | None, kind: str, change: Callable[[_Draft], T]) -> T:
    """Make a change to the newest version, and commit it. If a run commits first, do it again."""
    step = seen.choose_map(step)
    while True:
        draft = _Draft(open_version(seen.store), step)
        last = draft.version.checkpoint
        if isinstance(seen, SavedVersion):
            _require_same_map(seen)
        result = change(draft)
        changed = draft.finish()
        steps = {name: changed.get(name) or last.read(name) for name in last.methods} | changed
        try:
            store = ModelStore(seen.store.location)
            store.commit(steps, last.info, kind=kind, record=draft.record, after=last)
        except ConflictError:
            continue
        return result


def _require_same_map(seen: SavedVersion) -> None:
    """A workflow's ids last from run to run, but a model that is saved anew has ids of its own."""
    later = seen.store.log.since(seen.checkpoint.commit)
    if any(commit.kind in ("save", "rollback") for commit in later):
        raise InputError(
            f"Another map was saved to {seen.store.location} since it was opened, and its "
            "groups may differ. Call refresh() first."
        )


def _checked_name(name: Any) -> str:
    if not (isinstance(name, str) and len(name.strip()) <= LONGEST_NAME):
        raise InputError(f"A name is a text of up to {LONGEST_NAME} characters.")
    if not name.strip().isprintable():
        raise InputError("A name is one line, without control characters.")
    return name.strip()


def _group_called(names: dict[int, str], name: str) -> int | None:
    """The group that has this name, or else the one that has it but for capitals."""
    exact = [group for group, own in names.items() if own == name]
    groups = exact or [group for group, own in names.items() if own.casefold() == name.casefold()]
    if len(groups) > 1:
        raise InputError(
            f"The groups {', '.join(map(str, groups))} are all called {shown(name)}. "
            "Give the id of one. Nothing changed."
        )
    return groups[0] if groups else None


def _places_of(draft: _Draft, ids: list[Any]) -> Array:
    """The positions of all rows that have one of these ids, or numbers if the rows have no ids."""
    rows = draft.version.learnt_rows(draft.step)
    texts = list(map(str, ids))
    # A CSV of results has an apostrophe before any text that a spreadsheet would run as a formula.
    found = rows.find({*texts, *(own.removeprefix("'") for own in texts)}, draft.view.present)
    known = set(found.values())
    texts = [own if own in known else own.removeprefix("'") for own in texts]
    if unknown := list(dict.fromkeys(own for own in texts if own not in known)):
        hint = " Its rows have no ids, so give their numbers, from 1." * (rows.ids is None)
        raise InputError(
            f"The map has no row for {counted(len(unknown), 'id')}: {listed(unknown)}.{hint} "
            "Nothing changed."
        )
    wanted = set(texts)
    return np.array([place for place, own in found.items() if own in wanted], int)
