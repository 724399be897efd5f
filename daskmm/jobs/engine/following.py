"""Finding the earlier maps from which rebuilt ones take their ids and alignment."""

import numpy as np

from daskmm.jobs.config.plan import MAP, Plan
from daskmm.jobs.engine.learner import Learner
from daskmm.jobs.engine.steps import Map
from daskmm.jobs.state.continuity import progress_of
from daskmm.store.models import Checkpoint
from daskmm.store.rowsets import RowSet
from daskmm.store.snapshot import Snapshot


def maps_to_follow(
    plan: Plan, head: Checkpoint, stream: Snapshot, rows: RowSet
) -> dict[str, Learner]:
    """The maps of the newest kept version that learnt from this stream, and some of these rows."""
    names = [name for name, spec in plan.items() if spec.method == MAP]
    for version in range(head.version, head.commit.oldest - 1, -1) if names else ():
        old = Checkpoint(head.log, head.log.resolve(version, head.commit))
        progress = progress_of(old)
        if progress and stream.holds(progress.position) and progress.learnt & rows:
            numbers = progress.learnt.numbers()
            places = np.where(rows.has(numbers), rows.places(numbers), -1)
            maps = [Map(plan, name).restore(old) for name in names if old.methods.get(name) == MAP]
            for step in maps:
                step.places = places
            return {step.name: step for step in maps}
    return {}
