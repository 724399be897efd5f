"""What a workflow keeps in its model store.

Each step is stored under its own name. One that others read also has ``NAME.pinned``, the copy
that they read through, and a classifier has ``NAME.predictions``. A commit's ``info`` holds a
`Progress`, so one file creation commits the steps and the offset. Its ``record`` is a `Run`.
"""

import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, Self

from daskmm.jobs.config.plan import Plan, StepSpec
from daskmm.store.checked import Json
from daskmm.store.errors import StoreError
from daskmm.store.files import open_files
from daskmm.store.log import Log
from daskmm.store.models import Checkpoint
from daskmm.store.snapshot import Position, Snapshot

PINNED = "{}.pinned"
PREDICTIONS = "{}.predictions"

_KEY = "workflow"
# A reader of version 1 would match results to the wrong rows once any have been passed over.
_VERSION, _VERSION_WITH_REFUSALS = 1, 2


@dataclass(frozen=True, order=True)
class Refusal:
    """Rows of the stream that no step has learnt, since one refused them."""

    start: int
    stop: int
    step: str

    @property
    def rows(self) -> str:
        return f"rows {self.start + 1:,} to {self.stop:,} of the stream"


def without(rows: range, refusals: Iterable[Refusal]) -> list[range]:
    """The runs of `rows` that are in none of the refusals."""
    runs, start = [], rows.start
    for refusal in sorted(refusals):
        runs.append(range(start, min(refusal.start, rows.stop)))
        start = max(start, refusal.stop)
    return list(filter(None, [*runs, range(start, rows.stop)]))


@dataclass(frozen=True)
class Progress:
    """Which steps have learnt which rows, and how new rows are read for them.

    ``stream`` is the stream's location. It is stored relative to the store where both are local,
    so that the two can be moved together.
    """

    plan: Plan
    read: dict[str, Any]
    stream: str
    position: Position
    refusals: tuple[Refusal, ...] = ()

    @property
    def learnt(self) -> list[range]:
        """The stream's rows that the steps have learnt, in that order."""
        return without(range(self.position.offset), self.refusals)

    @property
    def n_rows(self) -> int:
        return sum(map(len, self.learnt))

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> Self | None:
        """None for a store that is empty, or was written by `save`."""
        stored, store = checkpoint.info.get(_KEY), checkpoint.log.files.location
        if stored is None:
            return None
        if stored["version"] not in (_VERSION, _VERSION_WITH_REFUSALS):
            raise StoreError(f"A newer daskmm ran the workflow in {store}. Upgrade to use it.")
        stream = stored["stream"]
        if _are_local(stream, store):
            stream = os.path.normpath(os.path.join(store, stream))
        plan = {name: StepSpec(**spec) for name, spec in stored["steps"].items()}
        refusals = tuple(Refusal(**refusal) for refusal in stored.get("refusals", ()))
        return cls(plan, stored["read"], stream, Position(**stored["position"]), refusals)

    def info(self, store: str) -> Json:
        local = _are_local(self.stream, store)
        stored = {
            "version": _VERSION,
            "steps": {name: asdict(spec) for name, spec in self.plan.items()},
            "read": self.read,
            "stream": os.path.relpath(self.stream, store) if local else self.stream,
            "position": asdict(self.position),
        }
        if self.refusals:
            refusals = list(map(asdict, self.refusals))
            stored |= {"version": _VERSION_WITH_REFUSALS, "refusals": refusals}
        return {_KEY: stored}


def open_stream(location: str | os.PathLike[str]) -> Snapshot:
    """The rows that a stream holds now. It need not exist."""
    log = Log(open_files(location), "stream")
    return Snapshot(log, log.head())


def _are_local(*locations: str) -> bool:
    return not any("://" in location for location in locations)
