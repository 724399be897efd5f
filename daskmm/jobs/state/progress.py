"""What a workflow keeps in its model store.

Each step is stored under its own name. One that others read also has ``NAME.pinned``, the copy
that they read through, and a classifier has ``NAME.predictions``. A commit's ``info`` holds a
`Progress`, so one file creation commits the steps and the offset. Its ``record`` is a `Run`.
The numbers of forgotten rows may be many, so they are stored as one more step, ``rows.forgotten``.
"""

import os
from dataclasses import asdict, dataclass, field
from functools import reduce
from operator import or_
from typing import Any, Self

from daskmm.base.state import State
from daskmm.jobs.steps.base import Plan, StepSpec
from daskmm.store.checked import Json
from daskmm.store.errors import StoreError
from daskmm.store.files import open_files
from daskmm.store.log import Commit, Log
from daskmm.store.models import Checkpoint, Step
from daskmm.store.rowsets import RowSet
from daskmm.store.snapshot import Position, Snapshot

_KEY = "workflow"
_FORGOTTEN = "rows.forgotten"
# A reader of version 1 would match results to the wrong rows once any are passed over or forgotten.
_PLAIN_VERSION, _VERSION = 1, 2


@dataclass(frozen=True, order=True)
class Refusal:
    """Rows of the stream that no step has learnt, since one refused them."""

    start: int
    stop: int
    step: str

    @property
    def rows(self) -> str:
        return f"rows {self.start + 1:,} to {self.stop:,} of the stream"


@dataclass(frozen=True)
class LabelMark:
    """A stream's first ``count`` commits of late labels, known by the hash of the last."""

    count: int = 0
    hash: str = ""


@dataclass(frozen=True)
class Progress:
    """Which steps have learnt which rows, and how new rows are read for them.

    ``stream`` is the stream's location. It is stored relative to the store where both are local,
    so that the two can be moved together. Of the rows before ``position``, the steps lack those
    that were refused, ``deleted`` or ``expired`` from the window. ``n_expired`` is each
    transform's count of the rows that have expired since it last learnt afresh.
    """

    plan: Plan
    read: dict[str, Any]
    stream: str
    position: Position
    refusals: tuple[Refusal, ...] = ()
    labels: LabelMark = field(default_factory=LabelMark)
    window: int | str | None = None
    n_expired: dict[str, int] = field(default_factory=dict)
    deleted: RowSet = field(default_factory=RowSet)
    expired: RowSet = field(default_factory=RowSet)

    @property
    def refused(self) -> RowSet:
        return reduce(or_, (RowSet.between(own.start, own.stop) for own in self.refusals), RowSet())

    @property
    def learnt(self) -> RowSet:
        """The stream's rows that the steps hold. They hold them in that order."""
        return RowSet.between(0, self.position.offset) - self.refused - self.deleted - self.expired

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> Self | None:
        """None for a store that is empty, or was written by `save`."""
        stored, store = checkpoint.info.get(_KEY), checkpoint.log.files.location
        if stored is None:
            return None
        if stored["version"] not in (_PLAIN_VERSION, _VERSION):
            raise StoreError(f"A newer daskmm ran the workflow in {store}. Upgrade to use it.")
        stream = stored["stream"]
        if _are_local(stream, store):
            stream = os.path.normpath(os.path.join(store, stream))
        plan = {name: StepSpec(**spec) for name, spec in stored["steps"].items()}
        refusals = tuple(Refusal(**refusal) for refusal in stored.get("refusals", ()))
        forgotten = {}
        if _FORGOTTEN in checkpoint.methods:
            forgotten = checkpoint.read(_FORGOTTEN).state.arrays
        return cls(
            plan,
            stored["read"],
            stream,
            Position(**stored["position"]),
            refusals,
            LabelMark(**stored.get("labels", {})),
            stored.get("window"),
            stored.get("n_expired", {}),
            **{name: RowSet(edges) for name, edges in forgotten.items()},
        )

    def steps(self) -> dict[str, Step]:
        """The numbers of the forgotten rows, in the form of a stored step."""
        state = State(1, {}, {"deleted": self.deleted.edges, "expired": self.expired.edges})
        return {_FORGOTTEN: Step("row-sets", state)} if self.deleted or self.expired else {}

    def info(self, store: str) -> Json:
        """The rest of the progress, as the ``info`` of a commit to this store."""
        local = _are_local(self.stream, store)
        stored = {
            "version": _PLAIN_VERSION,
            "steps": {name: asdict(spec) for name, spec in self.plan.items()},
            "read": self.read,
            "stream": os.path.relpath(self.stream, store) if local else self.stream,
            "position": asdict(self.position),
        }
        optional = {
            "refusals": list(map(asdict, self.refusals)),
            "labels": self.labels.count and asdict(self.labels),
            "window": self.window,
            "n_expired": self.n_expired,
        }
        if (given := {key: value for key, value in optional.items() if value}) or self.steps():
            stored |= {"version": _VERSION, **given}
        return {_KEY: stored}


def position_of(commit: Commit) -> Position:
    """How far a workflow had come at a commit, whose files need not be kept any more."""
    return Position(**commit.content["info"][_KEY]["position"])


def require_rows(rows: RowSet, checkpoint: Checkpoint) -> None:
    """Refuse to give results if no row is left."""
    if not rows:
        store = checkpoint.log.files.location
        raise StoreError(f"{store} has no results: all the rows that it had learnt are deleted.")


def open_stream(location: str | os.PathLike[str]) -> Snapshot:
    """The rows that a stream holds now. It need not exist."""
    log = Log(open_files(location), "stream")
    return Snapshot(log, log.head())


def _are_local(*locations: str) -> bool:
    return not any("://" in location for location in locations)
