"""What every step can do, and what it is given."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from daskmm.arrays import Array
from daskmm.jobs.config.methods import new_estimator
from daskmm.jobs.config.plan import Plan
from daskmm.jobs.state.runs import StepRecord
from daskmm.persistence import from_step, to_step
from daskmm.store.models import Checkpoint, Step
from daskmm.store.rowsets import RowSet


@dataclass(frozen=True)
class Batch:
    """A step's input for ``rows`` of the stream.

    ``labels`` reads a masked array, and ``earlier`` the input for so many of the first rows held.
    ``lazily`` gives the input for any rows as tasks, unless it is made from text or sparse rows.
    """

    X: Any
    labels: Callable[[], Any]
    earlier: Callable[[int], Iterator[Any]]
    rows: RowSet
    lazily: Callable[[RowSet], Any] | None = None


@dataclass(frozen=True)
class Leaving:
    """Some of the rows that a step holds, at ``places`` among them. ``n_left`` others stay.

    Rows that leave a window are still in the stream, and ``inputs`` reads them batch by batch.
    Deleted rows may be purged already, so they are never read.
    """

    rows: RowSet
    places: Array
    n_left: int
    is_deleted: bool
    inputs: Callable[[], Iterator[Any]]


class Learner:
    """One step of a plan. It starts with nothing learnt.

    A step that cannot follow a change sets ``is_stale``, and is then replaced by one that has
    replayed the rows held.
    """

    def __init__(self, plan: Plan, name: str) -> None:
        self.name, self.spec = name, plan[name]
        self.is_stale = False

    @cached_property
    def model(self) -> Any:
        """Made when it is needed, since a stored one may do without the estimator's imports."""
        return new_estimator(self.spec)

    def learn(self, batch: Batch) -> StepRecord:
        raise NotImplementedError

    def begin(self, batch: Batch) -> StepRecord:
        """Take a batch of a backlog, whose last one comes to `learn` before any commit."""
        return self.learn(batch)

    def forget(self, leaving: Leaving) -> StepRecord:
        raise NotImplementedError

    def inherit(self, checkpoint: Checkpoint) -> None:
        """Before a rebuild, take from the last version whatever need not be made again."""

    def replay(self, batch: Batch) -> None:
        """Take the next batch of a stream that is learnt afresh."""
        self.learn(batch)

    def succeed(self, old: "Learner | None") -> StepRecord:
        """End a replay. `old` is the step that this one replaces, if any."""
        return StepRecord()

    def stored(self) -> dict[str, Step]:
        return {self.name: to_step(self.model)}

    def restore(self, checkpoint: Checkpoint) -> Self:
        self.model = from_step(checkpoint.read(self.name))
        return self

    def resume(self, checkpoint: Checkpoint) -> None:
        """As `restore`, for a run that goes on learning. So `model` need not be an estimator."""
        self.restore(checkpoint)
