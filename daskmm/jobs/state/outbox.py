"""A store's recent alerts, and which of them a webhook has yet to take.

The file lies beside the commits and is no part of any version. Alerts enter it from the commits and
the inbox's notes, so that a run which is killed loses none, and a lost file only repeats some.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

from daskmm.jobs.state.alerts import Alert, distinct, key_of
from daskmm.jobs.state.journal import now, read_job
from daskmm.jobs.state.notes import refusals, set_aside_files
from daskmm.jobs.state.runs import KINDS, Run, from_commit
from daskmm.store.checked import to_json
from daskmm.store.files import Files
from daskmm.store.log import Log
from daskmm.store.models import Checkpoint

_FILE = "alerts.json"
# Weeks of nights to look back on, and a backlog that a webhook can still work off.
_KEPT, _KEPT_DUE = 100, 1000


@dataclass(frozen=True)
class Entry:
    """``due`` while the webhook has not taken it. A failure's cause is with its ``job``."""

    alert: Alert
    time: str
    due: bool
    job: str | None = None


@dataclass(frozen=True)
class Outbox:
    """Commits up to ``version`` have been read. ``standing`` are the keys of the files that are
    still set aside, and ``failing`` marks the cause of the last run if it failed.
    """

    version: int = 0
    entries: tuple[Entry, ...] = ()
    standing: tuple[str, ...] = ()
    failing: str | None = None

    @classmethod
    def read(cls, store: Files) -> Self:
        try:
            stored = json.loads(store.read(_FILE) or b"")
            entries = tuple(
                Entry(**entry | {"alert": Alert.from_record(entry["alert"])})
                for entry in stored["entries"]
            )
            return cls(
                int(stored["version"]), entries, tuple(stored["standing"]), stored["failing"]
            )
        except (ValueError, LookupError, TypeError):
            return cls()

    def write(self, store: Files) -> None:
        entries = [vars(entry) | {"alert": entry.alert.to_record()} for entry in self.entries]
        store.replace(_FILE, to_json(vars(self) | {"entries": entries}))

    def gathered(self, log: Log, kinds: Sequence[str], due: bool) -> Self:
        """With the alerts of later commits, and of files that were set aside since."""
        head, found = log.head().version, []
        for commit in map(log.read, range(self.version + 1, head + 1)):
            alerts = from_commit(commit).alerts if commit.kind in KINDS else ()
            found += [Entry(alert, commit.time, due) for alert in alerts]
        aside = set_aside_alerts(log.files, set_aside_files(log.files))
        found += [Entry(alert, now(), due) for alert in aside if alert.kind in kinds]
        outbox = self.with_entries(e for e in found if e.alert.key not in self.standing)
        return replace(outbox, version=head, standing=tuple(alert.key for alert in aside))

    def with_entries(self, new: Iterable[Entry]) -> Self:
        known = {entry.alert.key: entry for entry in self.entries}
        for entry in new:
            known.setdefault(entry.alert.key, entry)
        entries = list(known.values())[-_KEPT_DUE:]
        older = [entry for entry in entries[:-_KEPT] if entry.due]
        return replace(self, entries=(*older, *entries[-_KEPT:]))


def set_aside_alerts(store: Files, names: Iterable[str]) -> tuple[Alert, ...]:
    """A file that is sent again and refused again is a new alert."""
    stamps = {name: note.stamp for name, note in refusals(store).items()}
    return distinct(
        Alert(kind="set_aside", key=key_of(store.location, name, stamps.get(name)), file=name)
        for name in names
    )


def with_names(records: Sequence[Run], log: Log) -> list[Run]:
    """The runs, with their alerts as `told` gives them."""
    alerts = iter(told([Entry(own, "", False) for run in records for own in run.alerts], log))
    return [replace(run, alerts=tuple(islice(alerts, len(run.alerts)))) for run in records]


def told(entries: Sequence[Entry], log: Log) -> list[Alert]:
    """The alerts with their messages, from the names and causes that the store has now."""
    names = {}
    if steps := {entry.alert.step for entry in entries if entry.alert.groups}:
        from daskmm.group_names import stored_names  # Late: most runs have no birth.

        head = Checkpoint(log, log.head())
        names = {step: own.shown() for step in steps if (own := stored_names(head, step or ""))}
    reasons = set_aside_files(log.files) if entries else {}

    def cause(entry: Entry) -> str | None:
        job = read_job(log.files, entry.job) if entry.job else None
        return job.error if job else reasons.get(entry.alert.file or "")

    return [entry.alert.told(names.get(entry.alert.step), cause(entry)) for entry in entries]
