"""What a run did. Each commit records its own batch, and a run is the sum of its commits."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, fields, replace
from functools import reduce
from typing import Any, Literal

from daskmm.jobs.state.alerts import Alert, distinct
from daskmm.jobs.steps.records import AccuracyFall, ManifoldEvent, StepRecord, joined_steps
from daskmm.news.items import NewsItem, in_order, key_of
from daskmm.readers.names import counted
from daskmm.store.checked import Json
from daskmm.store.log import Commit, Log

KINDS = ("run", "rebuild")
_SUMMED = ("rows", "batches", "deleted_rows", "expired_rows", "late_labels")


@dataclass(frozen=True, kw_only=True)
class Run:
    """One run of a workflow, as ``daskmm history`` shows it.

    Attributes
    ----------
    id, started : str
        The run's id, and when it started, in ISO 8601.
    kind : {"run", "rebuild"}
    rows, batches : int
        The rows that the run learnt, and its commits. Without a commit, history has no entry.
    deleted_rows, expired_rows : int
        The rows that it forgot: those deleted from the stream, and those that left the window.
    late_labels, unknown_ids : int
        The labels that it learnt for earlier rows, and the ids in label files that no row has.
    total_rows, version : int
        The rows that the steps held, and the store's version, when it ended.
    seconds : float
        From its start until it began to write its last commit.
    appended, waiting, set_aside : int
        Inbox files that it added, that were still being written, and that it newly refused.
        Batches of the stream that it passed over, since a step refused them, count as refused.
    set_aside_names : tuple of str
    resent_rows, differing_rows : int
        Inbox rows with known ids: those left out, and those kept since their values differ.
    steps : dict of str to StepRecord
    news : tuple of NewsItem
        What changed with its rows, births first.
    alerts : tuple of Alert
        The news of the kinds that the workflow asks for, and the files set aside.
    """

    id: str
    started: str
    kind: Literal["run", "rebuild"] = "run"
    rows: int = 0
    batches: int = 0
    deleted_rows: int = 0
    expired_rows: int = 0
    late_labels: int = 0
    unknown_ids: int = 0
    total_rows: int = 0
    version: int = 0
    seconds: float = 0.0
    appended: int = 0
    waiting: int = 0
    set_aside: int = 0
    set_aside_names: tuple[str, ...] = ()
    resent_rows: int = 0
    differing_rows: int = 0
    steps: dict[str, StepRecord] = field(default_factory=dict)
    news: tuple[NewsItem, ...] = ()
    alerts: tuple[Alert, ...] = ()


def summary_of(run: Run) -> str:
    """What a run learnt and forgot, as the start of a sentence. Empty if nothing."""
    learnt = {"row": run.rows, "late label": run.late_labels}
    forgot = {"deleted row": run.deleted_rows, "expired row": run.expired_rows}
    clauses = [
        f"{verb} {' and '.join(counted(count, noun) for noun, count in counts.items() if count)}"
        for verb, counts in (
            ("rebuilt from" if run.kind == "rebuild" else "learnt", learnt),
            ("forgot", forgot),
        )
        if any(counts.values())
    ]
    return ", and ".join(clauses).capitalize()


def to_record(batch: Run) -> Json:
    """What a commit stores. It has the kind and the version already."""
    record = {key: value for key, value in asdict(batch).items() if key not in ("kind", "version")}
    record["news"] = [item.to_record() for item in batch.news]
    record["alerts"] = [alert.to_record() for alert in batch.alerts]
    blank = asdict(StepRecord())
    record["steps"] = {
        name: {key: value for key, value in step.items() if value != blank[key]}
        for name, step in record["steps"].items()
    }
    return record


def from_commit(commit: Commit) -> Run:
    """Undo `to_record`."""
    steps = {}
    for name, step in commit.record["steps"].items():
        events = tuple(map(_event, step.get("events", ())))
        falls = tuple(AccuracyFall(**_known(AccuracyFall, own)) for own in step.get("falls", ()))
        steps[name] = StepRecord(**_known(StepRecord, step | {"events": events, "falls": falls}))
    own: Json = {"kind": commit.kind, "version": commit.version, "steps": steps}
    own["set_aside_names"] = tuple(commit.record.get("set_aside_names", ()))
    own["alerts"] = tuple(map(Alert.from_record, commit.record.get("alerts", ())))
    own["news"] = tuple(map(NewsItem.from_record, commit.record.get("news", ())))
    if "news" not in commit.record:
        own["news"] = _news_of_earlier_release(commit, own["alerts"], steps)
    return Run(**_known(Run, commit.record | own))


def runs(log: Log, last: int | None = None) -> list[Run]:
    """The `last` runs that learnt something, or all of them, oldest first."""
    batches: dict[str, list[Run]] = {}
    for commit in map(log.read, range(log.head().version, 0, -1)):
        if commit.kind in KINDS:
            batch = from_commit(commit)
            if batch.id not in batches and len(batches) == last:
                break
            batches.setdefault(batch.id, []).append(batch)
    return [total(reversed(own)) for own in reversed(batches.values())]


def total(batches: Iterable[Run]) -> Run:
    """Join the batches of one run."""
    return reduce(_joined, batches)


def _joined(first: Run, then: Run) -> Run:
    return replace(
        then,
        kind=first.kind,
        steps=joined_steps(first.steps, then.steps),
        news=in_order(first.news + then.news),
        alerts=distinct(first.alerts + then.alerts),
        **{name: getattr(first, name) + getattr(then, name) for name in _SUMMED},
    )


def _news_of_earlier_release(
    commit: Commit, alerts: Iterable[Alert], steps: dict[str, StepRecord]
) -> tuple[NewsItem, ...]:
    """A commit that stored no news has its alerts and its maps' events to show."""
    items = [NewsItem.from_record(alert.to_record()) for alert in alerts if alert.is_news]
    items += [
        NewsItem(
            kind="regrouping",
            key=key_of(commit.hash, name, event),
            step=name,
            sources=event.sources,
            groups=event.results,
        )
        for name, step in steps.items()
        for event in step.events
        if event.sources and commit.kind == "run" and commit.record.get("rows")
    ]
    return in_order(items)


def _event(stored: Json) -> ManifoldEvent:
    ids = {key: tuple(stored[key]) for key in ("sources", "results")}
    return ManifoldEvent(**_known(ManifoldEvent, stored | ids))


def _known(kind: Any, stored: Json) -> Json:
    """Leave out what a later release may have added."""
    return {part.name: stored[part.name] for part in fields(kind) if part.name in stored}
