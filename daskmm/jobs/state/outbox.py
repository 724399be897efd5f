"""A store's recent alerts, and which of them have yet to be delivered.

The file lies beside the commits and is no part of any version. Alerts enter it from the commits and
the inbox's notes, so that a run which is killed loses none, and a lost file only repeats some.
"""

import json
from collections.abc import Collection, Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Self

from daskmm.jobs.state.alerts import Alert, distinct
from daskmm.jobs.state.journal import now, read_job
from daskmm.jobs.state.news import NewsReader
from daskmm.jobs.state.notes import refusals, set_aside_files
from daskmm.jobs.state.runs import KINDS, Run, from_commit
from daskmm.news.items import key_of
from daskmm.store.checked import to_json
from daskmm.store.log import Log
from daskmm.store.models import Checkpoint
from daskmm.store.protocol import Files

_FILE = "alerts.json"
# Weeks of nights to look back on, and a backlog that a receiver can still work off.
_KEPT, _KEPT_DUE = 100, 1000


@dataclass(frozen=True)
class Entry:
    """An alert and the time when it was raised.

    It is ``due`` until every receiver has taken it, and ``taken_by`` names those that have.
    A failure's cause is not stored here, but in the record of its ``job``.
    """

    alert: Alert
    time: str
    due: bool
    job: str | None = None
    taken_by: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Outbox:
    """The contents of ``alerts.json``.

    Attributes
    ----------
    version : int
        The last commit whose alerts have been gathered.
    entries : tuple of Entry
        Oldest first.
    standing : tuple of str
        The keys of the alerts about files that are still set aside, so that none is raised twice.
    failing : str or None
        A hash of the last run's cause of failure, if it failed.
    paused_until : dict of str to float
        For a receiver that asked for a pause, the Unix time at which that ends.
    """

    version: int = 0
    entries: tuple[Entry, ...] = ()
    standing: tuple[str, ...] = ()
    failing: str | None = None
    paused_until: dict[str, float] = field(default_factory=dict)

    @classmethod
    def read(cls, store: Files) -> Self:
        """Read a store's outbox. A missing or damaged one counts as empty."""
        try:
            stored = json.loads(store.read(_FILE) or b"")
            entries = tuple(
                Entry(**entry | {"alert": Alert.from_record(entry["alert"])})
                for entry in stored["entries"]
            )
            return cls(
                int(stored["version"]),
                entries,
                tuple(stored["standing"]),
                stored["failing"],
                dict(stored.get("paused_until", {})),
            )
        except (ValueError, LookupError, TypeError):
            return cls()

    def write(self, store: Files) -> None:
        entries = [vars(entry) | {"alert": entry.alert.to_record()} for entry in self.entries]
        store.replace(_FILE, to_json(vars(self) | {"entries": entries}))

    def with_new_alerts(self, log: Log, kinds: Sequence[str], due: bool) -> Self:
        """Add the alerts of the commits since ``version``, and of files set aside since then."""
        head, found = log.head().version, []
        for commit in map(log.read, range(self.version + 1, head + 1)):
            alerts = from_commit(commit).alerts if commit.kind in KINDS else ()
            found += [Entry(alert, commit.time, due) for alert in alerts]
        aside = set_aside_alerts(log.files, set_aside_files(log.files))
        found += [Entry(alert, now(), due) for alert in aside if alert.kind in kinds]
        outbox = self.with_entries(e for e in found if e.alert.key not in self.standing)
        return replace(outbox, version=head, standing=tuple(alert.key for alert in aside))

    def with_entries(self, new: Iterable[Entry]) -> Self:
        """Add the entries whose keys are new, and drop the oldest that are no longer due."""
        known = {entry.alert.key: entry for entry in self.entries}
        for entry in new:
            known.setdefault(entry.alert.key, entry)
        entries = list(known.values())[-_KEPT_DUE:]
        older = [entry for entry in entries[:-_KEPT] if entry.due]
        return replace(self, entries=(*older, *entries[-_KEPT:]))

    def with_taken(self, keys: Container[str], receiver: str, receivers: Sequence[str]) -> Self:
        """Note that one of the workflow's `receivers` has taken the alerts with these keys."""
        entries = []
        for entry in self.entries:
            taken_by = [*entry.taken_by, receiver] if entry.alert.key in keys else entry.taken_by
            due = entry.due and not set(receivers) <= set(taken_by)
            entries.append(replace(entry, due=due, taken_by=taken_by))
        return replace(self, entries=tuple(entries))

    def with_pause(self, receiver: str, until: float) -> Self:
        return replace(self, paused_until=self.paused_until | {receiver: until})


def set_aside_alerts(store: Files, names: Collection[str]) -> tuple[Alert, ...]:
    """An alert for each of these files. One that is sent and refused again gets a new key."""
    if not names:
        return ()
    stamps = {name: note.stamp for name, note in refusals(store).items()}
    return distinct(
        Alert(kind="set_aside", key=key_of(store.location, name, stamps.get(name)), file=name)
        for name in names
    )


def with_names(records: Sequence[Run], log: Log) -> list[Run]:
    """Fill in the names, examples and causes in the news and the alerts of these runs."""
    reader = NewsReader(Checkpoint(log, log.head()))
    entries = [Entry(alert, "", False) for run in records for alert in run.alerts]
    alerts = iter(with_messages(entries, log, reader))
    return [
        replace(run, news=reader.completed(run.news), alerts=tuple(islice(alerts, len(run.alerts))))
        for run in records
    ]


def with_messages(
    entries: Sequence[Entry], log: Log, reader: NewsReader | None = None
) -> list[Alert]:
    """Give each entry's alert its message, from the names and causes that the store has now."""
    if not entries:
        return []
    news, reasons = reader or NewsReader(Checkpoint(log, log.head())), set_aside_files(log.files)

    def with_message(entry: Entry) -> Alert:
        if entry.alert.is_news:
            return news.completed([entry.alert])[0]
        job = read_job(log.files, entry.job) if entry.job else None
        return entry.alert.with_cause(job.error if job else reasons.get(entry.alert.file or ""))

    return list(map(with_message, entries))
