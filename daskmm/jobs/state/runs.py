"""What a run did. Each commit records its own batch, and a run is the sum of its commits."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, fields, replace
from functools import reduce
from typing import Any, Literal

from daskmm.jobs.state.alerts import Alert, distinct
from daskmm.readers.names import counted
from daskmm.store.checked import Json
from daskmm.store.log import Commit, Log

KINDS = ("run", "rebuild")
_SUMMED = ("rows", "batches", "deleted_rows", "expired_rows", "late_labels")


@dataclass(frozen=True)
class ManifoldEvent:
    """A birth, fusion, split or end of sub-manifolds, with their ids before and after."""

    kind: str
    sources: tuple[int, ...]
    results: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class StepRecord:
    """What one step did in a run. A figure that its method does not have is None.

    Attributes
    ----------
    seconds : float
    rebuilt : bool
        Whether it learnt the whole stream afresh.
    drift : float or None
        For a step that others read, how far the pinned copy fell behind at most, from 0 to 1.
    repinned : bool
        Whether that passed ``max_drift``, so that the later steps were rebuilt.
    n_manifolds, novel_rows : int or None
        A map's sub-manifolds, and the new rows that lay on none known before.
    events : tuple of ManifoldEvent
    accuracy : float or None
        A classifier's accuracy on ``scored_rows`` labelled rows, each before it was learnt.
    scored_rows, drift_alarms : int or None
        The alarms are the blocks on which accuracy fell sharply.
    """

    seconds: float = 0.0
    rebuilt: bool = False
    drift: float | None = None
    repinned: bool = False
    n_manifolds: int | None = None
    novel_rows: int | None = None
    events: tuple[ManifoldEvent, ...] = ()
    accuracy: float | None = None
    scored_rows: int | None = None
    drift_alarms: int | None = None


@dataclass(frozen=True, kw_only=True)
class Run:
    """One run of a workflow, as ``daskmm history`` shows it.

    Attributes
    ----------
    id, started : str
        The time is in ISO 8601.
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
    alerts : tuple of Alert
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
    alerts: tuple[Alert, ...] = ()


def deeds(run: Run) -> str:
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
    record["alerts"] = [alert.to_record() for alert in batch.alerts]
    blank = asdict(StepRecord())
    record["steps"] = {
        name: {key: value for key, value in step.items() if value != blank[key]}
        for name, step in record["steps"].items()
    }
    return record


def from_commit(commit: Commit) -> Run:
    steps = {}
    for name, step in commit.record["steps"].items():
        events = tuple(
            ManifoldEvent(event["kind"], tuple(event["sources"]), tuple(event["results"]))
            for event in step.get("events", ())
        )
        steps[name] = StepRecord(**_known(StepRecord, step | {"events": events}))
    own = {"kind": commit.kind, "version": commit.version, "steps": steps}
    own["set_aside_names"] = tuple(commit.record.get("set_aside_names", ()))
    own["alerts"] = tuple(map(Alert.from_record, commit.record.get("alerts", ())))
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
        alerts=distinct(first.alerts + then.alerts),
        **{name: getattr(first, name) + getattr(then, name) for name in _SUMMED},
    )


def joined_steps(
    first: dict[str, StepRecord], then: dict[str, StepRecord]
) -> dict[str, StepRecord]:
    """What each step did in one piece of work and then another."""
    return first | {name: _joined_step(first.get(name, StepRecord()), then[name]) for name in then}


def _joined_step(first: StepRecord, then: StepRecord) -> StepRecord:
    def over(combine: Any, name: str) -> Any:
        values = [value for step in (first, then) if (value := getattr(step, name)) is not None]
        return combine(values) if values else None

    scored = over(sum, "scored_rows")
    right = sum((step.accuracy or 0) * (step.scored_rows or 0) for step in (first, then))
    return StepRecord(
        seconds=round(first.seconds + then.seconds, 3),
        rebuilt=first.rebuilt or then.rebuilt,
        drift=over(max, "drift"),
        repinned=first.repinned or then.repinned,
        n_manifolds=first.n_manifolds if then.n_manifolds is None else then.n_manifolds,
        novel_rows=over(sum, "novel_rows"),
        events=first.events + then.events,
        accuracy=right / scored if scored else None,
        scored_rows=scored,
        drift_alarms=over(sum, "drift_alarms"),
    )


def _known(kind: Any, stored: Json) -> Json:
    """Leave out what a later release may have added."""
    return {part.name: stored[part.name] for part in fields(kind) if part.name in stored}
